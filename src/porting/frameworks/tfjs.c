#include <inttypes.h>

#include "porting/framework.h"

enum { WINDOWED = PK_SIZING(FLOOR) | PK_SIZING(SAME) | PK_SIZING(CEIL) | PK_SIZING(ROUND) };
enum { PLANAR = PK_UNEVEN_PADS | PK_CROPS, CUBIC = PK_EVEN_PADS | PK_CROPS | PK_ONE_PAD };
enum { DILATED = PK_DILATES | PK_UNIT_STRIDE, DILATED_SAME = DILATED | PK_PADS_ZEROS };

static const pk_family families[] = {
    {"maxPool", "", POOLKIT_MAX, POOLKIT_DIVISOR_REAL, WINDOWED, PLANAR, 2},
    {"avgPool", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, WINDOWED, PLANAR, 2},
    {"maxPool3d", "", POOLKIT_MAX, POOLKIT_DIVISOR_REAL, WINDOWED, CUBIC, 3},
    {"avgPool3d", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, WINDOWED, CUBIC, 3},
    {"pool", "max", POOLKIT_MAX, POOLKIT_DIVISOR_REAL, PK_SIZING(FLOOR), DILATED, 2},
    {"pool", "avg", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, PK_SIZING(FLOOR), DILATED, 2},
    {"pool", "max", POOLKIT_MAX, POOLKIT_DIVISOR_REAL, PK_SIZING(SAME), DILATED_SAME, 2},
    {"pool", "avg", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, PK_SIZING(SAME), DILATED_SAME, 2},
};

static pk_phrase pad_text(const poolkit_pooling *pooling) {
  const poolkit_axis *axes = pooling->axes;
  const int64_t pad = axes[0].pad_before;
  const bool one_pad =
      pk_field_is(pooling, PK_BEFORES, pad) && pk_field_is(pooling, PK_AFTERS, pad);
  const bool square = axes[0].window == axes[1].window && axes[0].stride == axes[1].stride;
  if (axes[0].sizing == POOLKIT_SIZE_SAME) return pk_format("'same'");
  if (axes[0].sizing == POOLKIT_SIZE_FLOOR && one_pad && pad == 0) return pk_format("'valid'");
  if (pooling->axis_count == 3 || (one_pad && square)) return pk_format("%" PRId64, pad);
  return pk_format("[[0, 0], [%" PRId64 ", %" PRId64 "], [%" PRId64 ", %" PRId64 "], [0, 0]]", pad,
                   axes[0].pad_after, axes[1].pad_before, axes[1].pad_after);
}

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  const poolkit_sizing sizing = pooling->axes[0].sizing;
  pk_append(call, "%s(%s, ", family->name, pk_field_text(pooling, PK_WINDOWS, "[]").text);
  if (family->traits & PK_DILATES) {
    pk_append(call, "'%s', %s, %s)", family->choice, pad_text(pooling).text,
              pk_field_text(pooling, PK_DILATIONS, "[]").text);
    return;
  }
  pk_append(call, "%s, %s", pk_field_text(pooling, PK_STRIDES, "[]").text, pad_text(pooling).text);
  if (sizing == POOLKIT_SIZE_CEIL) pk_append(call, ", 'ceil'");
  if (sizing == POOLKIT_SIZE_ROUND) pk_append(call, ", 'round'");
  pk_append(call, ")");
}

static bool missizes_width(const pk_view *view) {
  if (pk_argument(view->layer, "pad")->form != PK_INTEGER) return false;
  poolkit_axis height = view->pooling.axes[0];
  const poolkit_axis *width = &view->pooling.axes[1];
  if (height.window == width->window && height.stride == width->stride) return false;
  const poolkit_sizing sizing =
      pk_is_word(view->layer, "dimRoundingMode", "ceil")    ? POOLKIT_SIZE_CEIL
      : pk_is_word(view->layer, "dimRoundingMode", "round") ? POOLKIT_SIZE_ROUND
                                                            : POOLKIT_SIZE_FLOOR;
  height.pad_after = height.pad_before;
  const pk_axis *settled = &view->settled.axes[1];
  return pk_max(0, pk_count_windows(height, sizing, settled->input)) != settled->output;
}

static void find_planar_defects(const pk_view *view, pk_defects *defects) {
  bool copied = !pk_takes(view->layer, "includeBatchInIndex"), identity = true, rounded = false;
  for (int a = 0; a < 2; a++) {
    const poolkit_axis *given = &view->pooling.axes[a];
    const pk_axis *axis = &view->settled.axes[a];
    copied &= axis->window == 1 && axis->output == axis->input;
    identity &= pk_axis_is_identity(axis);
    rounded |= pk_argument(view->layer, "dimRoundingMode")->form != PK_NONE && axis->output > 0 &&
               (given->sizing == POOLKIT_SIZE_STATED ||
                pk_count_windows(*given, POOLKIT_SIZE_FLOOR, axis->input) != axis->output);
  }
  pk_add_defect(defects, missizes_width(view), PK_WRONG_OUTPUT,
                "with a number as pad, the width is sized by the height's window and stride");
  pk_add_defect(defects, copied && !identity, PK_WRONG_OUTPUT,
                "a window of 1 that keeps the shape is a copy, whatever the stride and padding");
  pk_add_defect(defects, rounded, PK_WRONG_GRADIENT,
                "the gradient forgets dimRoundingMode, so the last window gets none");
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  const poolkit_pooling *pooling = &view->pooling;
  const bool is_3d = pooling->axis_count == 3, is_max = pk_is_extreme(pooling);
  if (!is_3d) find_planar_defects(view, defects);
  for (int a = 0; a < pooling->axis_count; a++) {
    const pk_axis *axis = &view->settled.axes[a];
    const bool clipped = axis->output > 0 && (axis->pad_before > 0 || pk_reach(axis) > axis->input);
    pk_add_defect(defects, is_3d && pk_same_total(&pooling->axes[a], axis) < 0, PK_WRONG_OUTPUT,
                  "3-D 'same' pads negatively here, which shifts the windows inward");
    pk_add_defect(defects, !is_max && clipped && !pooling->zero_padding, PK_WRONG_GRADIENT,
                  "the gradient divides by the whole window, even where forward does not");
  }
  pk_add_defect(defects, is_3d && is_max && pooling->axes[1].window != pooling->axes[2].window,
                PK_WRONG_GRADIENT,
                "the gradient goes astray when the window's height and width differ");
}

const pk_framework pk_tfjs_framework = {
    .dialect = "tfjs",
    .prefix = "tf.",
    .fewest_axes = 2,
    .most_axes = 3,
    .channels_last = true,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .keeps_infinity = true,
    .find_defects = find_defects,
};
