#include "dialects/rules.h"

#include <inttypes.h>
#include <string.h>

poolkit_status pk_check_rank(const poolkit_pooling *pooling, const poolkit_tensor *input,
                             pk_batch batch, poolkit_error *error) {
  const int rank = pooling->axis_count + 2;
  if (input->rank == rank || (batch == PK_BATCH_OPTIONAL && input->rank == rank - 1)) {
    return POOLKIT_OK;
  }
  const char *pooled = pooling->axis_count == 1 ? "L" : pooling->axis_count == 2 ? "HW" : "DHW";
  const bool channels_last = pooling->trailing_axes > 0;
  return PK_REFUSE(error, "the input has shape %s, of rank %d; it must be N%s%s%s, of rank %d%s",
                   pk_shape_text(input).text, input->rank, channels_last ? "" : "C", pooled,
                   channels_last ? "C" : "", rank,
                   batch == PK_BATCH_OPTIONAL ? ", or the same without N" : "");
}

poolkit_status pk_check_not_empty(const poolkit_tensor *input, int first, poolkit_error *error) {
  for (int i = first; i < input->rank; i++) {
    if (input->shape[i] == 0) {
      return PK_REFUSE(error, "the input has shape %s; axis %d must not be empty",
                       pk_shape_text(input).text, i);
    }
  }
  return POOLKIT_OK;
}

int pk_axis_number(const poolkit_pooling *pooling, const poolkit_tensor *input, int a) {
  return poolkit_pooled_axis(pooling, input->rank, a);
}

int64_t pk_axis_size(const poolkit_pooling *pooling, const poolkit_tensor *input, int a) {
  return input->shape[pk_axis_number(pooling, input, a)];
}

pk_int128 pk_slack(const poolkit_axis *axis, int64_t input) {
  const pk_int128 extent = (pk_int128)(axis->window - 1) * pk_max(1, axis->dilation) + 1;
  return (pk_int128)input + axis->pad_before + axis->pad_after - extent;
}

// Puts the layer's sizes and the input's shape before a message about geometry.
static poolkit_status blame_geometry(const pk_layer *layer, const poolkit_tensor *input,
                                     poolkit_error *error) {
  if (!error) return POOLKIT_REFUSED;
  char sizes[200];
  pk_text text = pk_text_over(sizes, sizeof sizes);
  for (int i = 0; layer->type->parameters[i]; i++) {
    const pk_parameter *parameter = layer->type->parameters[i];
    if (!(parameter->traits & PK_GEOMETRY) || layer->values[i].form == PK_NONE) continue;
    pk_append(&text, "%s%s=", text.length ? ", " : "", parameter->name);
    pk_append_argument(&text, layer, i);
  }
  return PK_REFUSE(error, "cannot pool shape %s%s%s: %s", pk_shape_text(input).text,
                   text.length ? " with " : "", sizes, error->message);
}

poolkit_status pk_settle_axis(const pk_layer *layer, const poolkit_pooling *pooling,
                              const poolkit_tensor *input, int a, pk_axis *axis,
                              poolkit_error *error) {
  const int number = pk_axis_number(pooling, input, a);
  if (pk_resolve_axis(&pooling->axes[a], input->shape[number], number, axis, error)) {
    return blame_geometry(layer, input, error);
  }
  return POOLKIT_OK;
}

int64_t pk_count_windows(poolkit_axis given, poolkit_sizing sizing, int64_t input) {
  given.sizing = sizing;
  given.output = 0;
  pk_axis settled;
  return pk_resolve_axis(&given, input, 0, &settled, NULL) == POOLKIT_OK ? settled.output : -1;
}

void pk_state_size(poolkit_axis *axis, int64_t output) {
  axis->sizing = POOLKIT_SIZE_STATED;
  axis->output = output;
}

void pk_allow_empty_output(poolkit_axis *axis, int64_t input) {
  if (axis->sizing > POOLKIT_SIZE_ROUND) return;
  // Each rule is a floor after a shift.
  const int64_t shift = axis->sizing == POOLKIT_SIZE_FLOOR   ? 0
                        : axis->sizing == POOLKIT_SIZE_ROUND ? axis->stride / 2
                                                             : axis->stride - 1;
  const pk_int128 slack = pk_slack(axis, input) + shift;
  if (slack < 0 && slack >= -axis->stride) pk_state_size(axis, 0);
}

void pk_allow_truncated_output(poolkit_axis *axis, int64_t input) {
  if (axis->sizing != POOLKIT_SIZE_FLOOR) return;
  const pk_int128 slack = pk_slack(axis, input);
  if (slack < 0 && slack > -2 * (pk_int128)axis->stride) pk_state_size(axis, 0);
}

void pk_read_past_crop(poolkit_axis *axis, const pk_axis *settled) {
  if (axis->pad_after >= 0 || settled->output == 0) return;
  const int64_t end = pk_window_start(settled, settled->output - 1) + pk_extent(settled);
  if (end <= pk_axis_end(settled)) return;
  axis->pad_after = 0;
  pk_state_size(axis, settled->output);
}

bool pk_fits_with_one_pad(const poolkit_axis *axis, int64_t input) {
  return (pk_int128)input + axis->pad_before >= axis->window;
}

poolkit_status pk_check_one_sided_fit(const pk_layer *layer, const char *window,
                                      const poolkit_axis *axis, int64_t input,
                                      poolkit_error *error) {
  if (pk_fits_with_one_pad(axis, input)) return POOLKIT_OK;
  return PK_REFUSE_ARGUMENT(error, layer, window,
                            "it must not exceed the input's %" PRId64
                            " cells plus one side's padding of %" PRId64,
                            input, axis->pad_before);
}

poolkit_status pk_check_half_window(const pk_layer *layer, const char *padding, const char *window,
                                    int a, poolkit_error *error) {
  if (pk_item(layer, padding, a) <= pk_item(layer, window, a) / 2) return POOLKIT_OK;
  return PK_REFUSE_ARGUMENT(error, layer, padding, "it must be at most half of %s, which is %s",
                            window, pk_argument_text(layer, window).text);
}

poolkit_status pk_settle_list(pk_layer *layer, const char *name, int64_t fallback, int count,
                              const char *model, poolkit_error *error) {
  if (pk_argument(layer, name)->form == PK_NONE) {
    pk_set_argument(layer, name, pk_repeated(fallback, count));
  }
  if (pk_argument(layer, name)->count == count) return POOLKIT_OK;
  return PK_REFUSE_ARGUMENT(error, layer, name, "its length must be %d, since %s is %s", count,
                            model, pk_argument_text(layer, model).text);
}

poolkit_status pk_take_axes_from_rank(poolkit_pooling *pooling, const poolkit_tensor *input,
                                      poolkit_error *error) {
  if (pooling->axis_count < 0) pooling->axis_count = input->rank - 2;
  if (pooling->axis_count < 1 || pooling->axis_count > POOLKIT_MAX_AXES) {
    return PK_REFUSE(error, "the input has shape %s, of rank %d; it must be N, C and 1 to 3 axes",
                     pk_shape_text(input).text, input->rank);
  }
  return pk_check_rank(pooling, input, PK_BATCH_REQUIRED, error);
}

void pk_describe_bins(const pk_layer *layer, const poolkit_tensor *input,
                      poolkit_pooling *pooling) {
  for (int a = 0; a < pooling->axis_count; a++) {
    const int64_t size = pk_item(layer, "output_size", a);
    pooling->axes[a].sizing = POOLKIT_SIZE_ADAPTIVE;
    pooling->axes[a].output = size == PK_NO_ITEM ? pk_axis_size(pooling, input, a) : size;
  }
}

bool pk_is_printed(const pk_layer *layer, const pk_spelling *spelling, int count) {
  const bool bare = !spelling->prefixed && !spelling->in_source;  // as a module prints itself
  return (spelling->labelled || bare) && spelling->by_position == 0 &&
         layer->given == (1U << count) - 1;
}

poolkit_status pk_refuse_printed(const pk_layer *layer, const char *hidden, poolkit_error *error) {
  char whole[256];
  pk_text text = pk_text_over(whole, sizeof whole);
  pk_append_layer(&text, layer);
  return PK_REFUSE(error,
                   "a printed line leaves out %s, so this result is ambiguous; write %s, with the "
                   "layer's own values",
                   hidden, whole);
}

poolkit_status pk_refuse_unknown_rounding(const pk_layer *layer, poolkit_error *error) {
  pk_layer shown = *layer;
  pk_set_argument(&shown, "ceil_mode", pk_scalar(PK_FLAG, false));
  return pk_refuse_printed(&shown, "ceil_mode", error);
}

void pk_scan_strictly(poolkit_pooling *pooling) {
  if (!pk_is_extreme(pooling)) return;
  pooling->nan = POOLKIT_NAN_SKIP;
  pooling->infinity_never_wins = true;
}

// Gives the refusals that geometry causes in the layer's own terms.
static poolkit_status check_geometry(const pk_layer *layer, const poolkit_pooling *pooling,
                                     const poolkit_tensor *input, poolkit_error *error) {
  poolkit_pooling geometry = {.axis_count = pooling->axis_count,
                              .trailing_axes = pooling->trailing_axes,
                              .zero_padding = pooling->zero_padding,
                              .empty = pooling->empty};
  memcpy(geometry.axes, pooling->axes, sizeof geometry.axes);
  memcpy(geometry.skipped_axes, pooling->skipped_axes, sizeof geometry.skipped_axes);
  pk_resolved resolved;
  if (pk_resolve(&geometry, input, &resolved, error)) return blame_geometry(layer, input, error);
  return POOLKIT_OK;
}

poolkit_status pk_layer_pooling(const pk_layer *layer, const poolkit_tensor *input,
                                poolkit_pooling *pooling, poolkit_error *error) {
  poolkit_tensor checked;
  PK_TRY(pk_tensor_check(input, "input", &checked, error));
  poolkit_pooling described = {.reduction = layer->type->reduction,
                               .axis_count = layer->axis_count,
                               .trailing_axes = layer->trailing_axes};
  PK_TRY(layer->dialect->describe(layer, input, &described, error));
  pk_resolved resolved;
  const poolkit_status status = pk_resolve(&described, input, &resolved, error);
  if (status != POOLKIT_OK) {
    PK_TRY(check_geometry(layer, &described, input, error));
    return status;
  }
  *pooling = described;
  return POOLKIT_OK;
}
