// A layer on one input, and the same data in another framework's axis order.
#pragma once

#include "dialects/dialect.h"

typedef struct {
  const pk_layer *layer;
  poolkit_pooling pooling;  // as the dialect gave it
  pk_resolved settled;
} pk_view;

poolkit_status pk_view_of(const pk_layer *layer, const poolkit_tensor *input, pk_view *view,
                          poolkit_error *error);

// The same for a caller's arguments, with the layer's name in any message.
poolkit_status pk_open_view(const poolkit_layer *layer, const poolkit_tensor *input, pk_view *view,
                            poolkit_error *error);

// The input as a batch, channels and the pooled axes. Any further axes are folded into the first
// two.
poolkit_tensor pk_arrange(const pk_resolved *settled, bool channels_last);

// Whether pk_arrange only moves axes and adds axes of size 1.
bool pk_arranges_plainly(const pk_resolved *settled);

// Such as "NCHW".
pk_phrase pk_axis_order(const pk_resolved *settled);

// Makes a pooling cover `before` and `after` more axes, with windows of one cell.
void pk_widen(poolkit_pooling *pooling, int before, int after);

static inline bool pk_drops_axis(const pk_resolved *settled, int a) {
  return settled->rules.axes[a].sizing == POOLKIT_SIZE_WHOLE_DROPPED;
}

static inline bool pk_has_output(const pk_resolved *settled) {
  return poolkit_tensor_count(&settled->input) > 0 && poolkit_tensor_count(&settled->output) > 0;
}

// One past the last tap of the last window.
static inline int64_t pk_reach(const pk_axis *axis) {
  return axis->adaptive ? axis->input : pk_window_start(axis, axis->output - 1) + pk_extent(axis);
}
