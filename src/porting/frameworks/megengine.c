#include "porting/function.h"

static const pk_family families[] = {
    {"MaxPool2d", "", POOLKIT_MAX, .sizings = PK_SIZING(FLOOR), .traits = PK_EVEN_PADS},
    {"AvgPool2d", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, PK_SIZING(FLOOR), PK_EVEN_PADS, 0},
    {"AvgPool2d", ", mode='average'", POOLKIT_AVERAGE, POOLKIT_DIVISOR_WINDOW, PK_SIZING(FLOOR),
     PK_EVEN_PADS, 0},
    {"AdaptiveMaxPool2d", "", POOLKIT_MAX, .sizings = PK_SIZING(ADAPTIVE)},
    {"AdaptiveAvgPool2d", "", POOLKIT_AVERAGE, .sizings = PK_SIZING(ADAPTIVE)},
};

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  if (pooling->axes[0].sizing == POOLKIT_SIZE_ADAPTIVE) {
    pk_append(call, "%s(%s)", family->name, pk_field_text(pooling, PK_OUTPUTS, "()").text);
    return;
  }
  pk_append(call, "%s(kernel_size=%s, stride=%s, padding=%s%s)", family->name,
            pk_field_text(pooling, PK_WINDOWS, "()").text,
            pk_field_text(pooling, PK_STRIDES, "()").text,
            pk_field_text(pooling, PK_BEFORES, "()").text, family->choice);
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  pk_add_defect(defects, view->settled.input.rank == 3, PK_REFUSAL,
                "an input without a batch axis is refused");
  pk_add_defect(defects, pk_is_extreme(&view->pooling), PK_NOTE,
                "in MegEngine itself a NaN discards the cells before it");
}

static const pk_language language = {
    .head =
        "import megengine\nimport megengine.functional\nimport megengine.module\n\n\ndef "
        "pool(x):\n",
    // Its pools refuse a slice that is not contiguous.
    .steps = {[PK_CROP] = "megengine.functional.copy(x[@{@s}])",
              [PK_PAD] = "megengine.functional.nn.pad(@x, (@{(@b, @e)}), constant_value=@v)",
              [PK_POOL] = "@c(@x)",
              [PK_MULTIPLY_ALONG] = "x * megengine.tensor(@f, x.dtype).reshape(@S)",
              [PK_CLAMP] = "megengine.functional.clip(x, @l, @h)",
              [PK_EXPAND_DIMS] = "megengine.functional.expand_dims(x, @A)",
              [PK_SQUEEZE] = "megengine.functional.squeeze(x, [@A])",
              [PK_REDUCE] = "x.@m([@A], keepdims=True)"},
    .ones = "megengine.functional.ones_like(x)",
};

const pk_framework pk_megengine_framework = {
    .dialect = &pk_megengine,
    .prefix = "megengine.module.",
    .language = &language,
    .fewest_axes = 2,
    .most_axes = 2,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .find_defects = find_defects,
};
