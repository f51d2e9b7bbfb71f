#include "porting/view.h"

#include "layer/layer.h"

poolkit_status pk_view_of(const pk_layer *layer, const poolkit_tensor *input, pk_view *view,
                          poolkit_error *error) {
  view->layer = layer;
  view->unknown = 0;
  PK_TRY(pk_layer_pooling(layer, input, &view->pooling, error));
  return pk_resolve(&view->pooling, input, &view->settled, error);
}

poolkit_status pk_open_view(const poolkit_layer *layer, const poolkit_tensor *input, pk_view *view,
                            poolkit_error *error) {
  if (!layer) return PK_REFUSE(error, "the layer is NULL");
  poolkit_tensor dense;
  PK_TRY(pk_tensor_check(input, "input", &dense, error));
  if (dense.dtype != POOLKIT_FLOAT32) {
    return PK_REFUSE(error,
                     "the input is %s; reports describe float32, which every framework takes",
                     poolkit_dtype_name(dense.dtype));
  }
  for (int i = 0; i < dense.rank; i++) dense.strides[i] = 0;
  if (layer->bound.type->reduction == POOLKIT_MODE) dense.dtype = POOLKIT_INT64;
  const poolkit_status status = pk_view_of(&layer->bound, &dense, view, error);
  if (status != POOLKIT_OK) pk_blame_layer(&layer->bound, status, error);
  return status;
}

poolkit_tensor pk_arrange(const pk_resolved *settled, bool channels_last) {
  const int count = settled->rules.axis_count, first = settled->first_axis;
  const int batch_axes = pk_has_channels_after(settled) ? first : first - 1;
  poolkit_tensor arranged = {.rank = count + 2, .shape = {1}};
  int64_t channels = 1;
  for (int i = 0; i < settled->input.rank; i++) {
    const int64_t size = settled->input.shape[i];
    const int a = pk_place_of_axis(settled, i);
    if (a >= 0) {
      arranged.shape[a + (channels_last ? 1 : 2)] = size;
    } else if (i < batch_axes) {
      arranged.shape[0] *= size;
    } else {
      channels *= size;
    }
  }
  arranged.shape[channels_last ? count + 1 : 1] = channels;
  return arranged;
}

bool pk_arranges_plainly(const pk_resolved *settled) {
  const int others = settled->input.rank - settled->rules.axis_count;
  return others <= 2 && others - settled->first_axis <= 1;
}

pk_phrase pk_axis_order(const pk_resolved *settled) {
  const int count = settled->rules.axis_count, first = settled->first_axis;
  const bool channels_last = pk_has_channels_after(settled);
  pk_phrase order = {""};
  for (int i = 0; i < settled->input.rank; i++) {
    const bool is_channel = channels_last ? i >= first : i == first - 1;
    const char *letter = is_channel ? "C" : "N";
    const int a = pk_place_of_axis(settled, i);
    if (a >= 0) letter = count == 1 ? "L" : &"DHW"[3 - count + a];
    order.text[i] = *letter;
  }
  return order;
}

unsigned pk_pooled_axes(const pk_resolved *settled) {
  unsigned axes = 0;
  for (int a = 0; a < settled->rules.axis_count; a++) axes |= 1U << settled->axis_numbers[a];
  return axes;
}

void pk_widen(poolkit_pooling *pooling, int rank, unsigned own, unsigned wanted) {
  const poolkit_pooling narrow = *pooling;
  pooling->axis_count = pooling->trailing_axes = 0;
  pooling->skipped_axes[0] = pooling->skipped_axes[1] = 0;
  for (int i = 0, taken = 0; i < rank; i++) {
    pooling->trailing_axes++;
    if (!(wanted >> i & 1)) continue;
    const int a = pooling->axis_count++;
    if (a > 0) pooling->skipped_axes[a - 1] = pooling->trailing_axes - 1;
    pooling->trailing_axes = 0;
    pooling->axes[a] =
        own >> i & 1 ? narrow.axes[taken++] : (poolkit_axis){.window = 1, .stride = 1};
  }
}
