#include <string.h>

#include "alpha.h"
#include "command.h"
#include "files/load.h"
#include "files/result.h"
#include "job.h"
#include "message.h"
#include "progress.h"
#include "shape.h"

static bool check_differentiable(const job *work, const char *path) {
  return poolkit_plan_describe(work->plan)->backward_kernel ||
         FAIL("'%s' holds %s, which has no gradient; use floats", path,
              poolkit_dtype_name(work->x.tensor.dtype));
}

static bool load_dy(const job *work, const char *path, array *dy) {
  colour_space unused;
  const bool loaded = load_array(path, false, dy, &unused);
  colour_space_free(&unused);
  if (!loaded) return false;
  const poolkit_tensor *y = &work->y;
  if (dy->tensor.rank != y->rank ||
      memcmp(dy->tensor.shape, y->shape, (size_t)y->rank * sizeof *y->shape) != 0) {
    return FAIL("'%s' is %s, but DY needs the shape of the layer's output, %s", path,
                format_shape(&dy->tensor).text, format_shape(y).text);
  }
  if (y->dtype == POOLKIT_FLOAT16 && dy->tensor.dtype != y->dtype) {
    return FAIL("'%s' holds %s, but DY must be float16, as X is", path,
                poolkit_dtype_name(dy->tensor.dtype));
  }
  return array_convert(dy, y->dtype, "DY");
}

static bool differentiate(job *work, int threads, const array *dy, array *dx) {
  work->stream = (stream){.label = "gradient", .sources = {&work->x, dy}, .results = {dx}};
  const poolkit_context context = stream_begin(&work->stream, work->plan, threads);
  poolkit_error error;
  const poolkit_status status =
      poolkit_backward(work->plan, work->x.data, NULL, dy->data, dx->data, &context, &error);
  progress_end();
  return succeeded(status, &error) && weight_gradient_by_alpha(work, threads, dy, dx);
}

static int grad(const arguments *given) {
  const char *x_path = given->operands[1], *dy_path = given->operands[2];
  int threads;
  if (!read_threads(given, &threads)) return STATUS_USAGE;
  if (strcmp(x_path, "-") == 0 && strcmp(dy_path, "-") == 0) {
    say("X and DY cannot both come from standard input");
    return STATUS_USAGE;
  }
  job work;
  array dy = {0};
  result dx = {0};
  bool ok = job_open(&work, given->operands[0], x_path) && job_prepare(&work, FOR_GRADIENT) &&
            job_plan(&work, false) && check_differentiable(&work, x_path) &&
            load_dy(&work, dy_path, &dy) &&
            result_open_npy(&dx, given->operands[3], &work.x.tensor) &&
            differentiate(&work, threads, &dy, &dx.array);
  // First, because DX may replace an input, which Windows refuses while it is open.
  array_free(&dy);
  job_close(&work);
  ok = ok && results_save(&dx, 1);
  result_close(&dx);
  return ok ? STATUS_OK : STATUS_FAILED;
}

const command grad_command = {
    .name = "grad",
    .summary = "Write the gradient at X, given the gradient DY at the layer's output",
    .operands = {"LAYER", "X", "DY", "DX"},
    .options = {THREADS_OPTION},
    .details = "DY has the shape that 'poolkit run' writes. DX is a .npy file of X's shape.",
    .examples = {"poolkit grad 'bigdl.SpatialMaxPooling(3, 3, 2, 2)' x.npy dy.npy dx.npy"},
    .run = grad,
};
