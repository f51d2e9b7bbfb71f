#include <inttypes.h>

#include "porting/function.h"

// In 2-D, pads can say all that dimRoundingMode can, and they are right on every backend.
enum { PADDED = PK_SIZING(FLOOR) | PK_SIZING(SAME) };
enum { ROUNDED = PADDED | PK_SIZING(CEIL) | PK_SIZING(ROUND) };
enum { PLANAR = PK_UNEVEN_PADS | PK_CROPS, CUBIC = PK_EVEN_PADS | PK_CROPS | PK_ONE_PAD };
enum { DILATED = PK_DILATES | PK_UNIT_STRIDE, DILATED_SAME = DILATED | PK_PADS_ZEROS };

static const pk_family families[] = {
    {"maxPool", "", POOLKIT_MAX, POOLKIT_DIVISOR_REAL, PADDED, PLANAR, 2},
    {"avgPool", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, PADDED, PLANAR, 2},
    {"maxPool3d", "", POOLKIT_MAX, POOLKIT_DIVISOR_REAL, ROUNDED, CUBIC, 3},
    {"avgPool3d", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, ROUNDED, CUBIC, 3},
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

static bool missizes_width(const pk_view *view, bool in_gradient) {
  if (pk_argument(view->layer, "pad")->form != PK_INTEGER) return false;
  poolkit_axis height = view->pooling.axes[0];
  const poolkit_axis *width = &view->pooling.axes[1];
  if (height.window == width->window && height.stride == width->stride) return false;
  const poolkit_sizing sizing =
      in_gradient                                           ? POOLKIT_SIZE_FLOOR
      : pk_is_word(view->layer, "dimRoundingMode", "ceil")  ? POOLKIT_SIZE_CEIL
      : pk_is_word(view->layer, "dimRoundingMode", "round") ? POOLKIT_SIZE_ROUND
                                                            : POOLKIT_SIZE_FLOOR;
  height.pad_after = height.pad_before;
  const pk_axis *settled = &view->settled.axes[1];
  return pk_max(0, pk_count_windows(height, sizing, settled->input)) != settled->output;
}

static bool rounds_up(const pk_view *view) {
  if (pk_argument(view->layer, "dimRoundingMode")->form == PK_NONE) return false;
  for (int a = 0; a < 2; a++) {
    const poolkit_axis *given = &view->pooling.axes[a];
    const pk_axis *axis = &view->settled.axes[a];
    if (axis->output == 0) continue;
    if (given->sizing == POOLKIT_SIZE_STATED ||
        pk_count_windows(*given, POOLKIT_SIZE_FLOOR, axis->input) != axis->output) {
      return true;
    }
  }
  return false;
}

static void find_planar_defects(const pk_view *view, pk_defects *defects) {
  bool copied = !pk_takes(view->layer, "includeBatchInIndex"), identity = true;
  for (int a = 0; a < 2; a++) {
    const pk_axis *axis = &view->settled.axes[a];
    copied &= axis->window == 1 && axis->output == axis->input;
    identity &= pk_axis_is_identity(axis);
  }
  pk_add_defect(defects, missizes_width(view, false), PK_WRONG_OUTPUT,
                "with a number as pad, the width is sized by the height's window and stride");
  pk_add_defect(defects, copied && !identity, PK_WRONG_OUTPUT,
                "a window of 1 that keeps the shape is a copy, whatever the stride and padding");
  pk_add_defect(defects,
                rounds_up(view) || (pk_argument(view->layer, "dimRoundingMode")->form != PK_NONE &&
                                    missizes_width(view, true)),
                PK_WRONG_GRADIENT,
                "the gradient forgets dimRoundingMode, so the last window gets none");
}

// The wasm backend gives maxPool, avgPool and pool to XNNPACK.
static void find_xnnpack_defects(const pk_view *view, pk_defects *defects) {
  const pk_axis *axes = view->settled.axes;
  const bool lone_cells = pk_field_is(&view->pooling, PK_WINDOWS, 1);
  const bool is_max = pk_is_extreme(&view->pooling);
  const bool has_empty = view->settled.has_empty_windows && !view->pooling.zero_padding;
  pk_add_defect(
      defects, rounds_up(view), PK_BACKEND_OUTPUT,
      "the wasm backend ignores dimRoundingMode, and leaves part of the output unwritten");
  pk_add_defect(defects, has_empty, PK_BACKEND_OUTPUT,
                lone_cells ? "the wasm backend ignores the padding of a window of 1"
                           : "the wasm backend gives a wrong value for a window with no real cell");
  pk_add_defect(defects, axes[0].pad_before < 0 || axes[1].pad_before < 0, PK_BACKEND_OUTPUT,
                "the wasm backend misplaces the windows after a negative pad");
  pk_add_defect(defects, axes[0].output == 0 || axes[1].output == 0, PK_BACKEND_OUTPUT,
                "the wasm backend can crash or hang where the window does not fit");
  pk_add_defect(defects, is_max || !lone_cells, PK_BACKEND_RULE,
                is_max ? "on the wasm backend a NaN can make a max -inf, NaN or a smaller cell"
                       : "on the wasm backend a NaN makes an average -inf");
}

static void find_wasm_defects(const pk_view *view, pk_defects *defects) {
  const bool with_argmax = pk_takes(view->layer, "includeBatchInIndex");
  const bool is_3d = view->pooling.axis_count == 3, is_max = pk_is_extreme(&view->pooling);
  if (!is_3d && !with_argmax) find_xnnpack_defects(view, defects);
  pk_add_defect(defects, is_max && (is_3d || with_argmax), PK_BACKEND_OUTPUT,
                "the wasm backend gives 1.2e-38 for a window with no positive cell");
  pk_add_defect(defects, is_max && !with_argmax, PK_BACKEND_RULE,
                "the wasm backend sends a tied gradient to the last cell, and that of a window "
                "with no positive cell to the input's first");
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
  find_wasm_defects(view, defects);
}

static const pk_language language = {
    .head =
        "import * as tf from '@tensorflow/tfjs';\n\nfunction pool(x) {\n  return tf.tidy(() => {\n",
    .tail = "    return x;\n  });\n}\n",
    .steps = {[PK_CROP] = "tf.slice(x, [@{@u}], [@{@z}])",
              [PK_PAD] = "tf.pad(@x, [@{[@b, @e]}], @v)",
              [PK_GATHER] = "tf.gather(x, [@i], @a)",
              [PK_NEGATE] = "tf.neg(x)",
              [PK_ABS] = "tf.abs(x)",
              [PK_POWER] = "tf.pow(x, @v)",
              [PK_MULTIPLY] = "tf.mul(x, @v)",
              [PK_MULTIPLY_ALONG] = "tf.mul(x, tf.tensor(@f, @S))",
              [PK_CLAMP] = "tf.clipByValue(x, @l, @h)",
              [PK_EXPAND_DIMS] = "tf.expandDims(x, @A)",
              [PK_SQUEEZE] = "tf.squeeze(x, [@A])",
              [PK_DIVIDE_BY_ONES] = "tf.div(x, ones)",
              [PK_REDUCE] = "tf.@m(x, [@A], true)"},
    .ones = "tf.onesLike(x)",
    .not_negative = "Math.max(@T, 0)",
    .half = "Math.floor(@T / 2)",
    .other_half = "Math.ceil(@T / 2)",
    .is_javascript = true,
};

const pk_framework pk_tfjs_framework = {
    .dialect = &pk_tfjs,
    .prefix = "tf.",
    .takes_array = true,
    .aliases = PK_WORDS("tf.js", "tensorflow.js"),
    .language = &language,
    .fewest_axes = 2,
    .most_axes = 3,
    .channels_last = true,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .keeps_infinity = true,
    .find_defects = find_defects,
};
