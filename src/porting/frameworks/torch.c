#include "porting/function.h"

enum { WINDOWED = PK_SIZING(FLOOR) | PK_SIZING(CEIL_INSIDE) };
enum { NORM = PK_TIMES_WINDOW | PK_SIGNED_POWERS | PK_MEAN_POWERS };

static const pk_family families[] = {
    {"MaxPool", "", POOLKIT_MAX, .sizings = WINDOWED, .traits = PK_EVEN_PADS | PK_DILATES},
    {"AvgPool", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_PADDED, WINDOWED, PK_EVEN_PADS, 0},
    {"AvgPool", ", count_include_pad=False", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, WINDOWED,
     PK_EVEN_PADS, 0},
    {"AvgPool", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_FIXED, WINDOWED, PK_EVEN_PADS, 2},
    {"AvgPool", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_FIXED, WINDOWED, PK_EVEN_PADS, 3},
    {"LPPool", "", POOLKIT_LP, POOLKIT_DIVISOR_PADDED, WINDOWED, NORM, 0},
    {"AdaptiveMaxPool", "", POOLKIT_MAX, .sizings = PK_SIZING(ADAPTIVE)},
    {"AdaptiveAvgPool", "", POOLKIT_AVERAGE, .sizings = PK_SIZING(ADAPTIVE)},
};

static bool fits(const poolkit_axis *given, const pk_axis *settled) {
  (void)settled;
  return given->pad_before <= given->window / 2;
}

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  if (!pk_spell_module(call, family, pooling, 'd')) return;
  if (!pk_field_is(pooling, PK_BEFORES, 0)) {
    pk_append(call, ", padding=%s", pk_field_text(pooling, PK_BEFORES, "()").text);
  }
  if (!pk_field_is(pooling, PK_DILATIONS, 1)) {
    pk_append(call, ", dilation=%s", pk_field_text(pooling, PK_DILATIONS, "()").text);
  }
  pk_finish_module(call, family, pooling);
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  pk_add_defect(defects, view->settled.has_empty_windows && pk_is_extreme(&view->pooling),
                PK_WRONG_GRADIENT,
                "a dilated window with no real cell gets an index, and a gradient, outside it");
}

static const pk_language language = {
    .head = "import torch\n\n\ndef pool(x):\n",
    .steps = {[PK_PAD] = "torch.nn.functional.pad(@x, (@<@b, @e}), value=@v)",
              [PK_POOL] = "@c(@x)",
              [PK_MULTIPLY_ALONG] = "x * x.new_tensor(@f).reshape(@S)",
              [PK_CLAMP] = "x.clamp(@l, @h)",
              [PK_EXPAND_DIMS] = "x.unsqueeze(@A)",
              [PK_SQUEEZE] = "x.squeeze([@A])",
              [PK_REDUCE] = "x.@m([@A], keepdim=True)"},
    .ones = "torch.ones_like(x)",
};

const pk_framework pk_torch_framework = {
    .dialect = &pk_torch,
    .prefix = "torch.nn.",
    .aliases = PK_WORDS("pytorch"),
    .language = &language,
    .fewest_axes = 1,
    .most_axes = 3,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .keeps_infinity = true,
    .fits = fits,
    .find_defects = find_defects,
};
