#include "job.h"

#include <string.h>

#include "command.h"
#include "files/image.h"
#include "files/load.h"
#include "message.h"
#include "shape.h"

// What poolkit_layer_trailing_axes gives for a poolkit.* layer whose axes count from the front.
enum { AXES_FROM_FRONT = -2 };

bool succeeded(poolkit_status status, const poolkit_error *error) {
  return status == POOLKIT_OK || FAIL("%s", error->message);
}

static int pooled_axis(const job *work, int index) {
  return poolkit_pooled_axis(&work->pooling, work->x_view.rank, index);
}

// Known before the input is, since it decides how a palette image is read.
static bool is_mode(const job *work) {
  return strcmp(poolkit_layer_name(work->layer), "poolkit.mode") == 0;
}

static bool resolve(job *work, poolkit_error *error) {
  if (poolkit_layer_pooling(work->layer, &work->x_view, &work->pooling, error) != POOLKIT_OK)
    return false;
  const bool has_integer = strcmp(poolkit_layer_name(work->layer), "poolkit.avg") == 0;
  work->integer = has_integer ? work->pooling.integer_average : POOLKIT_INTEGER_TO_FLOAT;
  return poolkit_pooling_output(&work->pooling, &work->x_view, &work->y_view, error) == POOLKIT_OK;
}

static bool is_dropped(const job *work, int axis) {
  for (int i = 0; i < work->pooling.axis_count; i++) {
    if (pooled_axis(work, i) == axis)
      return work->pooling.axes[i].sizing == POOLKIT_SIZE_WHOLE_DROPPED;
  }
  return false;
}

// Two axes are pooled, or three of which the last is left as it is, as in (2, 2, 1).
static bool pools_a_plane(const job *work) {
  poolkit_axis axes[POOLKIT_MAX_AXES];
  if (work->pooling.axis_count != 3) return work->pooling.axis_count == 2;
  return poolkit_pooling_axes(&work->pooling, &work->x_view, axes, NULL) == POOLKIT_OK &&
         axes[2].window == 1 && axes[2].stride == 1 && axes[2].pad_before == 0 &&
         axes[2].output == work->x_view.shape[pooled_axis(work, 2)];
}

// y with the axes that the layer drops put back, so that they are numbered as the input's.
static poolkit_tensor y_with_every_axis(const job *work) {
  poolkit_tensor full = {.dtype = work->y_view.dtype, .rank = work->x_view.rank};
  for (int i = 0, from = 0; i < full.rank; i++) {
    full.shape[i] = is_dropped(work, i) ? 1 : work->y_view.shape[from++];
  }
  set_row_major(&full);
  return full;
}

// The pixels with their axes in `order`, such as "NCHW". Nothing is copied.
static poolkit_tensor view_image(const poolkit_tensor *pixels, const char *order) {
  static const char STORED[] = "NHWC";
  poolkit_tensor stored = {
      .rank = 4,
      .shape = {1, pixels->shape[0], pixels->shape[1], pixels->rank == 3 ? pixels->shape[2] : 1}};
  set_row_major(&stored);
  poolkit_tensor view = {.dtype = pixels->dtype, .rank = (int)strlen(order)};
  for (int i = 0; i < view.rank; i++) {
    const ptrdiff_t axis = strchr(STORED, order[i]) - STORED;
    view.shape[i] = stored.shape[axis];
    view.strides[i] = stored.strides[axis];
  }
  return view;
}

// Makes y an image too, and gives the layer's view of it the strides to match.
static void lay_out_image(job *work, const char *order) {
  const poolkit_tensor full = y_with_every_axis(work);
  work->y = work->x.tensor;
  work->y.dtype = full.dtype;
  work->y.shape[0] = full.shape[pooled_axis(work, 0)];
  work->y.shape[1] = full.shape[pooled_axis(work, 1)];
  set_row_major(&work->y);
  const poolkit_tensor seen = view_image(&work->y, order);
  for (int i = 0, to = 0; i < seen.rank; i++) {
    if (!is_dropped(work, i)) work->y_view.strides[to++] = seen.strides[i];
  }
}

// A TFLite activation's limits depend on the input's type, and pixels are integers even while they
// are held as floats.
static bool clamp_as_stored(job *work) {
  const bool is_tflite = strstr(poolkit_layer_name(work->layer), "tflite.") != NULL;
  if (!is_tflite || work->pooling.reduction == POOLKIT_LP) return true;
  poolkit_tensor stored = work->x_view;
  stored.dtype = work->stored_dtype;
  poolkit_error error;
  return succeeded(poolkit_layer_pooling(work->layer, &stored, &work->pooling, &error), &error);
}

// Finds the axis order in which the layer pools the image's height and width.
static bool resolve_image(job *work, poolkit_dtype dtype) {
  static const char *const FIRST[] = {"NCHW", NULL}, *const LAST[] = {"NHWC", NULL};
  static const char *const ANY[] = {"HWC", "NHWC", "NCHW", NULL}, *const STORED[] = {"HWC", NULL};
  const int trailing = poolkit_layer_trailing_axes(work->layer);
  const int count = poolkit_layer_axis_count(work->layer);
  const char *const *orders = trailing == AXES_FROM_FRONT ? ANY : trailing == 1 ? LAST : FIRST;
  const bool sizes_channels = count == 3 && trailing < 0;
  if (sizes_channels) orders = STORED;
  poolkit_error error = {""};
  for (; *orders && (count == 2 || count < 0 || sizes_channels); orders++) {
    work->x_view = view_image(&work->x.tensor, *orders);
    work->x_view.dtype = dtype;
    poolkit_error attempt;
    if (!resolve(work, &attempt)) {
      if (!error.message[0]) error = attempt;
      continue;
    }
    if (!pools_a_plane(work) || (*orders)[pooled_axis(work, 0)] != 'H' ||
        (*orders)[pooled_axis(work, 1)] != 'W') {
      continue;
    }
    lay_out_image(work, *orders);
    return clamp_as_stored(work);
  }
  if (error.message[0]) return FAIL("%s", error.message);
  return FAIL("an image is pooled over its height and width, which %s does not do; use a 2-D layer",
              poolkit_layer_text(work->layer));
}

// Has the library round the average of the stored integers, which is exact. Fails for a layer that
// needs floats, and for one whose result may need clipping.
static bool round_in_library(job *work) {
  job rounded = *work;
  rounded.pooling.integer_average = POOLKIT_INTEGER_HALF_AWAY;
  rounded.x_view.dtype = rounded.y_view.dtype = rounded.y.dtype = work->stored_dtype;
  poolkit_tensor output;
  if (work->pooling.divisor == POOLKIT_DIVISOR_FIXED ||
      poolkit_pooling_output(&rounded.pooling, &rounded.x_view, &output, NULL) != POOLKIT_OK) {
    return false;
  }
  *work = rounded;
  return true;
}

static bool prepare_image(job *work, job_purpose purpose) {
  if (is_mode(work)) return resolve_image(work, work->stored_dtype);
  if (!resolve_image(work, POOLKIT_FLOAT64)) return false;
  const poolkit_reduction reduction = work->pooling.reduction;
  const poolkit_integer_average integer = work->integer;
  if (integer != POOLKIT_INTEGER_TO_FLOAT && integer != POOLKIT_INTEGER_TO_FLOAT32) {
    return resolve_image(work, work->stored_dtype) &&
           (purpose != FOR_GRADIENT ||
            FAIL("a rounded average has no gradient; leave out the layer's integer argument"));
  }
  if (purpose != FOR_GRADIENT && (reduction == POOLKIT_MAX || reduction == POOLKIT_MIN)) {
    return resolve_image(work, work->stored_dtype);
  }
  // Enough digits that rounding the result to a pixel is the only rounding that shows.
  const bool is_rounded = purpose == FOR_PNG && reduction == POOLKIT_AVERAGE;
  if (is_rounded && round_in_library(work)) return true;
  const bool is_narrow =
      work->stored_dtype == POOLKIT_UINT8 || integer == POOLKIT_INTEGER_TO_FLOAT32;
  const poolkit_dtype floats = is_narrow && !is_rounded ? POOLKIT_FLOAT32 : POOLKIT_FLOAT64;
  return resolve_image(work, floats) && array_convert(&work->x, floats, "the image");
}

static bool prepare_array(job *work) {
  work->x_view = work->x.tensor;
  poolkit_error error;
  if (!resolve(work, &error)) return FAIL("%s", error.message);
  set_row_major(&work->y_view);
  work->y = work->y_view;
  return true;
}

bool job_open(job *work, const char *layer_text, const char *path) {
  *work = (job){.layer = parse_layer(layer_text)};
  if (!work->layer || !load_array(path, is_mode(work), &work->x, &work->colours)) return false;
  work->stored_dtype = work->x.tensor.dtype;
  return true;
}

bool job_prepare(job *work, job_purpose purpose) {
  if (purpose == FOR_GRADIENT && is_mode(work)) return FAIL("a mode has no gradient");
  return work->x.is_image ? prepare_image(work, purpose) : prepare_array(work);
}

bool job_plan(job *work, bool with_indices) {
  poolkit_tensor x = work->x_view, y = work->y_view, widest_result = y;
  if (with_indices) widest_result.dtype = POOLKIT_INT64;
  // Only sizes decide this, so that a result is the same from any file or pipe.
  if (!work->x.is_image &&
      (tensor_bytes(&x) > STORAGE_SMALL || tensor_bytes(&widest_result) > STORAGE_SMALL)) {
    work->transfer = stream_transfer(&work->stream);
    x.transfer = y.transfer = &work->transfer;
  }
  poolkit_error error;
  return succeeded(poolkit_plan_create(&work->pooling, &x, &y, &work->plan, &error), &error);
}

void job_close(job *work) {
  poolkit_plan_free(work->plan);
  array_free(&work->x);
  colour_space_free(&work->colours);
  poolkit_layer_free(work->layer);
}

bool job_picture(const job *work, poolkit_tensor *picture) {
  const poolkit_tensor y = work->x.is_image ? work->y : y_with_every_axis(work);
  *picture = (poolkit_tensor){.dtype = y.dtype, .rank = 3, .shape = {1, 1, 1}};
  bool fits = pools_a_plane(work);
  const int rows = work->x.is_image ? 0 : pooled_axis(work, 0);
  const int columns = work->x.is_image || !fits ? 1 : pooled_axis(work, 1);
  for (int i = 0; fits && i < y.rank; i++) {
    const int axis = i == rows ? 0 : i == columns ? 1 : 2;
    if (axis == 2) {
      if (y.shape[i] == 1) continue;
      const bool is_batch = i == 0 && y.rank > 3;
      fits = !is_batch && picture->shape[2] == 1 && y.shape[i] > 0 &&
             y.shape[i] <= IMAGE_MOST_CHANNELS;
    }
    picture->shape[axis] = y.shape[i];
    picture->strides[axis] = y.strides[i];
  }
  return fits || FAIL(
                     "the result is %s, but a PNG holds one picture: two pooled axes and 1 to %d "
                     "channels; name a .npy file",
                     format_shape(&work->y).text, IMAGE_MOST_CHANNELS);
}
