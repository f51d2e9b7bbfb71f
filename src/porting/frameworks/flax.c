#include "porting/function.h"

enum { WINDOWED = PK_SIZING(FLOOR) | PK_SIZING(SAME) | PK_SIZING(SAME_LOWER) };

static const pk_family families[] = {
    {"max_pool", "", POOLKIT_MAX, .sizings = WINDOWED, .traits = PK_UNEVEN_PADS},
    {"min_pool", "", POOLKIT_MIN, .sizings = WINDOWED, .traits = PK_UNEVEN_PADS},
    {"avg_pool", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_WINDOW, WINDOWED, PK_UNEVEN_PADS, 0},
    {"avg_pool", ", count_include_pad=False", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, WINDOWED,
     PK_UNEVEN_PADS, 0},
};

// Flax takes only tuples.
static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  const poolkit_sizing sizing = pooling->axes[0].sizing;
  const char *comma = pooling->axis_count == 1 ? "," : "";
  pk_append(call, "%s(window_shape=(%s%s), strides=(%s%s)", family->name,
            pk_field_items(pooling, PK_WINDOWS).text, comma,
            pk_field_items(pooling, PK_STRIDES).text, comma);
  if (pk_has_pads(pooling))
    pk_append(call, ", padding=(%s%s)", pk_pad_items(pooling, "(", ")").text, comma);
  if (sizing != POOLKIT_SIZE_FLOOR) {
    pk_append(call, ", padding='%s'", sizing == POOLKIT_SIZE_SAME ? "SAME" : "SAME_LOWER");
  }
  pk_append(call, "%s)", family->choice);
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  for (int a = 0; a < view->pooling.axis_count; a++) {
    const pk_axis *axis = &view->settled.axes[a];
    const bool crops = pk_min(axis->pad_before, axis->pad_after) < 0;
    pk_add_defect(defects, crops && pk_is_extreme(&view->pooling), PK_WRONG_GRADIENT,
                  "the gradient of a max or min fails under negative padding");
    pk_add_defect(defects, crops, PK_NOTE, "under jit, XLA can abort on negative padding");
  }
}

static const pk_language language = {
    .head = "import flax.linen\nimport jax.numpy as jnp\n\n\ndef pool(x):\n",
    .steps = {[PK_PAD] = "jnp.pad(@x, [@{(@b, @e)}], constant_values=@v)",
              [PK_GATHER] = "x[@jjnp.array([@i])]",
              [PK_MULTIPLY_ALONG] = "x * jnp.array(@f, x.dtype).reshape(@S)",
              [PK_CLAMP] = "jnp.clip(x, @l, @h)",
              [PK_SQUEEZE] = "jnp.squeeze(x, [@A])",
              [PK_REDUCE] = "x.@m((@A), keepdims=True)"},
    .ones = "jnp.ones_like(x)",
};

const pk_framework pk_flax_framework = {
    .dialect = &pk_flax,
    .aliases = PK_WORDS("jax"),
    .prefix = "flax.linen.",
    .min_prefix = "flax.linen.pooling.",
    .takes_array = true,
    .language = &language,
    .fewest_axes = 1,
    .most_axes = 3,
    .channels_last = true,
    .keeps_infinity = true,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .find_defects = find_defects,
};
