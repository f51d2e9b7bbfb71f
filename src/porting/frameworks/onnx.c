// The defects are those of ONNX Runtime, where it departs from the text of the operators.
#include "porting/function.h"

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
  if (pk_has_pads(pooling)) {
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
  const bool is_max = pk_is_extreme(&view->pooling);
  pk_add_defect(defects, is_max && pk_same_total(given, axis) < 0, PK_REFUSAL,
                "ONNX Runtime refuses a max whose SAME padding would be negative");
  pk_add_defect(defects, !is_max && (pk_same_total(given, axis) + lower) / 2 < 0, PK_WRONG_OUTPUT,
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

static const pk_language language = {
    .head = "import numpy as np\nimport onnx\n\n\ndef pool(x, y='y'):\n",
    .helpers =
        "    # Returns the nodes, of opset 19 or later, from the float32 tensor named x to y\n"
        "    nodes = []\n\n"
        "    def name(value):\n"
        "        if isinstance(value, str):\n"
        "            return value\n"
        "        array = np.int64(value).reshape(-1) if isinstance(value, (int, list)) else value\n"
        "        return add('Constant', value=onnx.numpy_helper.from_array(np.asarray(array)))\n\n"
        "    def add(op, *inputs, **attributes):\n"
        "        names = [name(value) for value in inputs]\n"
        "        nodes.append(onnx.helper.make_node(op, names, [f'{y}_{len(nodes)}'], "
        "**attributes))\n"
        "        return nodes[-1].output[0]\n\n",
    .tail = "    nodes[-1].output[0] = y\n    return nodes\n",
    .code = "onnx.helper.make_node('@n', ['x'], ['y']@r)",
    .steps = {[PK_CROP] = "add('Pad', x, [@{@b}, @{@e}])",
              [PK_PAD] = "add('Pad', @x, [@{@b}, @{@e}], np.float32(@v))",
              [PK_GATHER] = "add('Gather', x, [@i], axis=@a)",
              [PK_NEGATE] = "add('Neg', x)",
              [PK_ABS] = "add('Abs', x)",
              [PK_POWER] = "add('Pow', x, np.float32(@v))",
              [PK_POOL] = "add('@n', @x@r)",
              [PK_MULTIPLY] = "add('Mul', x, np.float32(@v))",
              [PK_MULTIPLY_ALONG] = "add('Mul', x, np.float32(@f).reshape(@S))",
              [PK_CLAMP] = "add('Clip', x, np.float32(@l), np.float32(@h))",
              [PK_SQUEEZE] = "add('Squeeze', x, [@A])",
              [PK_PAD_SAME] = "add('Pad', @x, add('Concat', @{@b}, @{@e}, axis=0), np.float32(@v))",
              [PK_DIVIDE_BY_ONES] = "add('Div', x, ones)",
              [PK_REDUCE] = "add('Reduce@M', x, [@A])"},
    .ones = "add('Expand', np.float32(1), add('Shape', x))",
    .same_total =
        "add('Sub', @k, add('Mod', add('Sub', add('Gather', add('Shape', x), @a), 1), @t))",
    .not_negative = "add('Max', @T, 0)",
    .half = "add('Div', @T, 2)",
    .other_half = "add('Div', add('Add', @T, 1), 2)",
};

const pk_framework pk_onnx_framework = {
    .dialect = &pk_onnx,
    .prefix = "onnx.",
    .language = &language,
    .fewest_axes = 1,
    .most_axes = 3,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .fits = fits,
    .find_defects = find_defects,
};
