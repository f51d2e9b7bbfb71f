// The defects are those of ONNX Runtime, where it departs from the text of the operators.
#include "porting/framework.h"

enum {
  WINDOWED = PK_SIZING(FLOOR) | PK_SIZING(CEIL_INSIDE) | PK_SIZING(SAME) | PK_SIZING(SAME_LOWER)
};
enum { FREE = PK_UNEVEN_PADS | PK_DILATES };

static const pk_family families[] = {
    {"MaxPool", "", POOLKIT_MAX, .sizings = WINDOWED, .traits = FREE},
    {"AveragePool", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, WINDOWED, FREE, 0},
    {"AveragePool", ", count_include_pad=1", POOLKIT_AVERAGE, POOLKIT_DIVISOR_PADDED, WINDOWED,
     FREE, 0},
    {"LpPool", "", POOLKIT_LP, .sizings = WINDOWED, .traits = FREE},
    {"GlobalMaxPool", "", POOLKIT_MAX, .sizings = PK_SIZING(WHOLE)},
    {"GlobalAveragePool", "", POOLKIT_AVERAGE, .sizings = PK_SIZING(WHOLE)},
    {"GlobalLpPool", "", POOLKIT_LP, .sizings = PK_SIZING(WHOLE)},
};

static bool pads_fit(const poolkit_axis *given) {
  return pk_max(given->pad_before, given->pad_after) < given->window;
}

static bool fits(const poolkit_axis *given, const pk_axis *settled) {
  return pads_fit(given) && pk_same_total(given, settled) >= 0;
}

static void spell_windows(pk_text *call, const poolkit_pooling *pooling) {
  const poolkit_sizing sizing = pooling->axes[0].sizing;
  pk_append(call, "kernel_shape=[%s], strides=[%s]", pk_field_items(pooling, PK_WINDOWS).text,
            pk_field_items(pooling, PK_STRIDES).text);
  if (!pk_field_is(pooling, PK_BEFORES, 0) || !pk_field_is(pooling, PK_AFTERS, 0)) {
    pk_append(call, ", pads=[%s, %s]", pk_field_items(pooling, PK_BEFORES).text,
              pk_field_items(pooling, PK_AFTERS).text);
  }
  if (!pk_field_is(pooling, PK_DILATIONS, 1)) {
    pk_append(call, ", dilations=[%s]", pk_field_items(pooling, PK_DILATIONS).text);
  }
  if (sizing == POOLKIT_SIZE_SAME) pk_append(call, ", auto_pad='SAME_UPPER'");
  if (sizing == POOLKIT_SIZE_SAME_LOWER) pk_append(call, ", auto_pad='SAME_LOWER'");
  if (sizing == POOLKIT_SIZE_CEIL_INSIDE) pk_append(call, ", ceil_mode=1");
}

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  const bool windowed = family->sizings == WINDOWED;
  pk_append(call, "%s(", family->name);
  if (windowed) spell_windows(call, pooling);
  if (family->reduction == POOLKIT_LP) {
    pk_append(call, "%sp=%s", windowed ? ", " : "", pk_number_text(pooling->lp_order).text);
  }
  pk_append(call, "%s)", family->choice);
}

// The runtime reads `pads` as if each axis's two were adjacent, when it clips a window's end.
static bool clips_by_wrong_pad(const pk_view *view, int a) {
  const int count = view->pooling.axis_count, item = 2 * a + 1;
  const pk_axis *axis = &view->settled.axes[a], *owner = &view->settled.axes[item % count];
  const int64_t taken = item < count ? owner->pad_before : owner->pad_after;
  const int64_t last = axis->output - 1;
  return view->pooling.divisor == POOLKIT_DIVISOR_PADDED && last >= 0 &&
         pk_taps_before(axis, last, axis->input + taken) != pk_padded_taps(axis, last);
}

static void find_axis_defects(const pk_view *view, int a, pk_defects *defects) {
  const poolkit_axis *given = &view->pooling.axes[a];
  const pk_axis *axis = &view->settled.axes[a];
  const bool lower = given->sizing == POOLKIT_SIZE_SAME_LOWER;
  const bool ceils_valid =
      pk_is_word(view->layer, "auto_pad", "VALID") && pk_integer(view->layer, "ceil_mode");
  pk_add_defect(defects, !pads_fit(given), PK_REFUSAL,
                "ONNX Runtime refuses padding as large as the window");
  pk_add_defect(defects, (lower || given->sizing == POOLKIT_SIZE_SAME) && axis->dilation > 1,
                PK_WRONG_OUTPUT, "ONNX Runtime ignores dilation when it chooses SAME padding");
  pk_add_defect(defects, (pk_same_total(given, axis) + lower) / 2 < 0, PK_WRONG_OUTPUT,
                "ONNX Runtime pads negatively here, which shifts the windows inward");
  pk_add_defect(
      defects,
      ceils_valid && pk_count_windows(*given, POOLKIT_SIZE_CEIL_INSIDE, axis->input) > axis->output,
      PK_WRONG_OUTPUT, "ONNX Runtime applies ceil_mode under VALID, and adds a window");
  const int64_t excess = pk_extent(axis) - (axis->input + axis->pad_before + axis->pad_after);
  pk_add_defect(defects, axis->output == 0 && excess > 0 && excess < given->stride, PK_WRONG_OUTPUT,
                "ONNX Runtime gives one output where the window does not fit");
  pk_add_defect(defects, clips_by_wrong_pad(view, a), PK_WRONG_OUTPUT,
                "ONNX Runtime 1.24 can miscount the last divisor when pads differ by axis");
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  const poolkit_pooling *pooling = &view->pooling;
  for (int a = 0; pk_takes(view->layer, "kernel_shape") && a < pooling->axis_count; a++) {
    find_axis_defects(view, a, defects);
  }
  const int64_t *shape = view->settled.input.shape;
  pk_add_defect(defects, shape[0] > 0 && poolkit_tensor_count(&view->settled.input) == 0,
                PK_REFUSAL, "ONNX Runtime refuses an empty axis other than the batch");
  const bool blocked =
      pooling->axis_count == 2 && pooling->reduction != POOLKIT_LP && shape[1] % 8 == 0;
  pk_add_defect(defects, blocked && view->settled.axes[0].output == 0, PK_REFUSAL,
                "ONNX Runtime can crash on an output with no rows and a multiple of 8 channels");
  const bool counts_cells =
      pooling->reduction == POOLKIT_AVERAGE && pooling->divisor == POOLKIT_DIVISOR_REAL;
  pk_add_defect(defects, counts_cells && view->settled.has_empty_windows, PK_WRONG_OUTPUT,
                "ONNX Runtime averages a window with no real cell to 0 instead of NaN");
  pk_add_finite_start_defect(defects, view);
  pk_add_defect(defects, pk_is_extreme(pooling), PK_NOTE,
                "in ONNX Runtime the effect of a NaN depends on its position");
}

const pk_framework pk_onnx_framework = {
    .dialect = &pk_onnx,
    .prefix = "onnx.",
    .fewest_axes = 1,
    .most_axes = 3,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .fits = fits,
    .find_defects = find_defects,
};
