#include "alpha.h"
#include "command.h"
#include "files/result.h"
#include "job.h"
#include "message.h"
#include "progress.h"

enum { VALUES, INDICES };

static bool open_values(job *work, const char *path, result *values) {
  file_format format;
  if (!choose_format(path, work->x.is_image ? FORMAT_PNG : FORMAT_NPY, &format) ||
      !job_prepare(work, format == FORMAT_PNG ? FOR_PNG : FOR_NPY)) {
    return false;
  }
  if (format == FORMAT_NPY) return result_open_npy(values, path, &work->y);
  png_format png = {
      .samples = work->stored_dtype == POOLKIT_UINT16 ? POOLKIT_UINT16 : POOLKIT_UINT8,
      .pooling = &work->pooling,
      .colours = &work->colours};
  return job_picture(work, &png.view) && result_open_png(values, path, work->x.is_image, &png);
}

static void warn_if_floats_were_rounded(const job *work, const result *values) {
  if (values->format == FORMAT_PNG && work->integer == POOLKIT_INTEGER_TO_FLOAT32) {
    say("warning: the layer asks for floats, and %s rounds them, halves up; a .npy keeps them",
        values->file.label);
  }
}

static bool open_indices(const job *work, const char *path, result outputs[]) {
  if (work->pooling.reduction != POOLKIT_MAX && work->pooling.reduction != POOLKIT_MIN) {
    return FAIL("--indices needs max or min pooling, and %s is neither",
                poolkit_layer_text(work->layer));
  }
  poolkit_tensor indices = work->y;
  indices.dtype = POOLKIT_INT64;
  return result_open_npy(&outputs[INDICES], path, &indices) &&
         (!output_is_same(&outputs[VALUES].file, &outputs[INDICES].file) ||
          FAIL("the output and the indices would both go to %s", outputs[VALUES].file.label));
}

static bool pool(job *work, int threads, result outputs[]) {
  void *y = outputs[VALUES].array.data;
  int64_t *indices = outputs[INDICES].array.data;
  work->stream =
      (stream){.label = "pooling",
               .sources = {&work->x},
               .results = {&outputs[VALUES].array, indices ? &outputs[INDICES].array : NULL}};
  const poolkit_context context = stream_begin(&work->stream, work->plan, threads);
  poolkit_error error;
  const poolkit_status status =
      indices ? poolkit_forward_indices(work->plan, work->x.data, y, indices, &context, &error)
              : poolkit_forward(work->plan, work->x.data, y, &context, &error);
  progress_end();
  return succeeded(status, &error) && weight_by_alpha(work, threads, &outputs[VALUES].array);
}

static int run(const arguments *given) {
  int threads;
  if (!read_threads(given, &threads)) return STATUS_USAGE;
  const char *indices_path = option_value(given, "--indices");
  job work;
  result outputs[2] = {0};
  bool ok = job_open(&work, given->operands[0], given->operands[1]) &&
            open_values(&work, given->operands[2], &outputs[VALUES]) &&
            (!indices_path || open_indices(&work, indices_path, outputs)) &&
            job_plan(&work, indices_path != NULL) && pool(&work, threads, outputs);
  array_free(&work.x);  // an output may replace it, which Windows refuses while it is open
  ok = ok && results_save(outputs, indices_path ? 2 : 1);
  if (ok) warn_if_floats_were_rounded(&work, &outputs[VALUES]);
  result_close(&outputs[VALUES]);
  result_close(&outputs[INDICES]);
  job_close(&work);
  return ok ? STATUS_OK : STATUS_FAILED;
}

const command run_command = {
    .name = "run",
    .summary = "Pool a .npy array or a PNG or JPEG image",
    .operands = {"LAYER", "INPUT", "OUTPUT"},
    .options = {{.name = "--indices",
                 .value = "FILE",
                 .help = "also write the winning cells of max or min pooling, as .npy"},
                THREADS_OPTION},
    .details =
        "An image is pooled over its height and width, whatever the dialect. OUTPUT is a\n"
        ".npy or .png file, and appears whole or not at all. '-' is stdin or stdout.",
    .examples = {"poolkit run 'tinytensor.MaxPool2d(3, 2, 1)' photo.jpg out.png",
                 "poolkit run \"tfjs.avgPool(3, 2, 'same')\" x.npy y.npy",
                 "poolkit run 'torch.MaxPool2d(2)' x.npy y.npy --indices where.npy"},
    .run = run,
};
