// A layer on one input, and the same data in another framework's axis order.
#pragma once

#include "dialects/dialect.h"

typedef struct {
  const pk_layer *layer;
  poolkit_pooling pooling;  // as the dialect gave it
  pk_resolved settled;
  unsigned unknown;  // a bit for each axis of the input whose size stands for any
} pk_view;

poolkit_status pk_view_of(const pk_layer *layer, const poolkit_tensor *input, pk_view *view,
                          poolkit_error *error);

// The same for a caller's arguments, with the layer's name in any message. A mode, which takes no
// floats, gets int64.
poolkit_status pk_open_view(const poolkit_layer *layer, const poolkit_tensor *input, pk_view *view,
                            poolkit_error *error);

// The input as a batch, channels and the pooled axes. Any further axes are folded into the first
// two.
poolkit_tensor pk_arrange(const pk_resolved *settled, bool channels_last);

// Whether pk_arrange only moves axes and adds axes of size 1.
bool pk_arranges_plainly(const pk_resolved *settled);

// Such as "NCHW".
pk_phrase pk_axis_order(const pk_resolved *settled);

// Whether an axis that is not pooled follows one that is.
static inline bool pk_has_channels_after(const pk_resolved *settled) {
  return settled->first_axis + settled->rules.axis_count < settled->input.rank;
}

// A bit for each axis of the input that is pooled.
unsigned pk_pooled_axes(const pk_resolved *settled);

// Makes a pooling of the axes `own` cover `wanted`, which include them, with windows of one cell.
void pk_widen(poolkit_pooling *pooling, int rank, unsigned own, unsigned wanted);

// How explain draws a position in a window's row. The input's row has an `output` of -1.
char pk_symbol_at(const pk_axis *axis, int64_t output, int64_t position);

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
