#include "porting/pair.h"

// For layers that pool different axes of one array.
static poolkit_status align(pk_pair *pair, poolkit_error *error) {
  const unsigned all =
      pk_pooled_axes(&pair->views[0].settled) | pk_pooled_axes(&pair->views[1].settled);
  if (__builtin_popcount(all) > POOLKIT_MAX_AXES) {
    return PK_REFUSE(error, "the layers pool different axes, %d in all; at most 3 can be compared",
                     __builtin_popcount(all));
  }
  for (int i = 0; i < 2; i++) {
    const pk_resolved *own = &pair->views[i].settled;
    poolkit_pooling wide = pair->views[i].pooling;
    pk_widen(&wide, own->input.rank, pk_pooled_axes(own), all);
    PK_TRY(pk_resolve(&wide, &own->input, &pair->aligned[i], error));
  }
  return POOLKIT_OK;
}

poolkit_status pk_open_pair(const poolkit_layer *first, const poolkit_layer *second,
                            const poolkit_tensor *input, pk_pair *pair, poolkit_error *error) {
  pair->layers[0] = first;
  pair->layers[1] = second;
  PK_TRY(pk_open_view(first, input, &pair->views[0], error));
  const pk_resolved *one = &pair->views[0].settled, *other = &pair->views[1].settled;
  const bool takes_input = pk_open_view(second, input, &pair->views[1], NULL) == POOLKIT_OK;
  // Explicit axes mean the array as given. A framework's layer gets it in its own order.
  const int trailing = poolkit_layer_trailing_axes(second);
  const bool names_axes =
      takes_input && pair->views[1].layer->dialect == &pk_neutral && trailing != -1;
  if (names_axes || (takes_input && pk_pooled_axes(one) == pk_pooled_axes(other))) {
    return align(pair, error);
  }
  const poolkit_tensor arranged = pk_arrange(one, trailing > 0);
  const poolkit_status status = pk_open_view(second, &arranged, &pair->views[1], error);
  // A refusal stands unless the layers pool different numbers of axes, and so need no rearranging.
  if (status != POOLKIT_OK &&
      (!takes_input || poolkit_layer_axis_count(second) == one->rules.axis_count))
    return status;
  if (status != POOLKIT_OK || other->rules.axis_count != one->rules.axis_count ||
      other->first_axis != (trailing > 0 ? 1 : 2)) {
    if (!takes_input) {
      return PK_REFUSE(error, "the first layer pools %d axes, and the second pools %d other ones",
                       one->rules.axis_count, other->rules.axis_count);
    }
    PK_TRY(pk_open_view(second, input, &pair->views[1], error));
    return align(pair, error);
  }
  pair->aligned[0] = *one;
  pair->aligned[1] = *other;
  return POOLKIT_OK;
}
