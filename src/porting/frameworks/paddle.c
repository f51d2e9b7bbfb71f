#include "porting/function.h"

enum { WINDOWED = PK_SIZING(FLOOR) | PK_SIZING(CEIL) | PK_SIZING(SAME) };

static const pk_family families[] = {
    {"MaxPool", "", POOLKIT_MAX, .sizings = WINDOWED, .traits = PK_UNEVEN_PADS},
    {"AvgPool", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, WINDOWED, PK_UNEVEN_PADS, 0},
    {"AvgPool", ", exclusive=False", POOLKIT_AVERAGE, POOLKIT_DIVISOR_PADDED, WINDOWED,
     PK_EVEN_PADS, 0},
    {"AvgPool", ", exclusive=False", POOLKIT_AVERAGE, POOLKIT_DIVISOR_PADDED, PK_SIZING(FLOOR),
     PK_UNEVEN_PADS, 0},
    {"AvgPool", ", exclusive=False", POOLKIT_AVERAGE, POOLKIT_DIVISOR_FIXED, WINDOWED, PK_EVEN_PADS,
     2},
    {"AvgPool", ", exclusive=False", POOLKIT_AVERAGE, POOLKIT_DIVISOR_FIXED, WINDOWED, PK_EVEN_PADS,
     3},
    {"LPPool", "", POOLKIT_LP, .sizings = WINDOWED, .traits = PK_UNEVEN_PADS | PK_SIGNED_POWERS},
    {"AdaptiveMaxPool", "", POOLKIT_MAX, .sizings = PK_SIZING(ADAPTIVE)},
    {"AdaptiveAvgPool", "", POOLKIT_AVERAGE, .sizings = PK_SIZING(ADAPTIVE)},
};

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  const poolkit_sizing sizing = pooling->axes[0].sizing;
  if (!pk_spell_module(call, family, pooling, 'D')) return;
  if (sizing == POOLKIT_SIZE_SAME) pk_append(call, ", padding='SAME'");
  if (pk_has_uneven_pads(pooling)) {
    pk_append(call, ", padding=[%s]", pk_pad_items(pooling, "", "").text);
  } else if (pk_has_pads(pooling)) {
    pk_append(call, ", padding=%s", pk_field_text(pooling, PK_BEFORES, "()").text);
  }
  pk_finish_module(call, family, pooling);
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  const bool with_mask = pk_integer(view->layer, "return_mask");
  const bool scans_strictly = with_mask || pk_takes(view->layer, "output_size");
  for (int a = 0; a < view->pooling.axis_count; a++) {
    const pk_axis *axis = &view->settled.axes[a];
    pk_add_defect(defects,
                  with_mask && pk_is_word(view->layer, "padding", "SAME") && axis->pad_after > 0,
                  PK_WRONG_OUTPUT, "return_mask ignores 'SAME' padding");
    pk_add_defect(defects, axis->input == 0, PK_WRONG_OUTPUT,
                  "an axis without cells gives zeros or NaN");
  }
  pk_add_finite_start_defect(defects, view);
  pk_add_defect(defects, pk_is_extreme(&view->pooling) && !scans_strictly, PK_NOTE,
                "in Paddle itself a NaN discards the cells before it");
}

static const pk_language language = {
    .head = "import paddle\n\n\ndef pool(x):\n",
    .steps = {[PK_PAD] = "paddle.nn.functional.pad(@x, [@{@b, @e}], value=@v)",
              [PK_POOL] = "@c(@x)",
              [PK_MULTIPLY_ALONG] = "x * paddle.to_tensor(@f, x.dtype).reshape(@S)",
              [PK_CLAMP] = "x.clip(@l, @h)",
              [PK_SQUEEZE] = "x.squeeze([@A])",
              [PK_REDUCE] = "x.@m(axis=[@A], keepdim=True)"},
    .ones = "paddle.ones_like(x)",
};

const pk_framework pk_paddle_framework = {
    .dialect = &pk_paddle,
    .aliases = PK_WORDS("paddlepaddle"),
    .prefix = "paddle.nn.",
    .language = &language,
    .fewest_axes = 1,
    .most_axes = 3,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .find_defects = find_defects,
};
