#include "porting/function.h"

enum { WINDOWED = PK_SIZING(FLOOR) | PK_SIZING(SAME) };
enum { GLOBAL = PK_SIZING(WHOLE) | PK_SIZING(WHOLE_DROPPED) };

static const pk_family families[] = {
    {"MaxPooling", "", POOLKIT_MAX, .sizings = WINDOWED},
    {"AveragePooling", "", POOLKIT_AVERAGE, .sizings = WINDOWED},
    {"GlobalMaxPooling", "", POOLKIT_MAX, .sizings = GLOBAL},
    {"GlobalAveragePooling", "", POOLKIT_AVERAGE, .sizings = GLOBAL},
};

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  const poolkit_sizing sizing = pooling->axes[0].sizing;
  pk_append(call, "%s%dD(", family->name, pooling->axis_count);
  if (family->sizings == GLOBAL) {
    pk_append(call, "%s)", sizing == POOLKIT_SIZE_WHOLE ? "keepdims=True" : "");
    return;
  }
  pk_append(call, "pool_size=%s, strides=%s, padding='%s')",
            pk_field_text(pooling, PK_WINDOWS, "()").text,
            pk_field_text(pooling, PK_STRIDES, "()").text,
            sizing == POOLKIT_SIZE_SAME ? "same" : "valid");
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  const poolkit_pooling *pooling = &view->pooling;
  const bool is_max = pk_is_extreme(pooling);
  if (!pk_takes(view->layer, "pool_size")) {
    pk_add_defect(defects, is_max && view->settled.has_empty_windows, PK_REFUSAL,
                  "a global max over an empty axis fails");
    return;
  }
  for (int a = 0; a < pooling->axis_count; a++) {
    const pk_axis *axis = &view->settled.axes[a];
    pk_add_defect(defects, axis->output == 0 && pk_is_word(view->layer, "padding", "valid"),
                  PK_REFUSAL,
                  "a model cannot be built with a 'valid' window larger than its input");
  }
  pk_add_tensorflow_defects(defects, view);
}

static const pk_language language = {
    .head = "import keras\n\n\ndef pool(x):\n",
    .steps = {[PK_PAD] = "keras.ops.pad(@x, [@{[@b, @e]}], constant_values=@v)",
              [PK_GATHER] = "keras.ops.take(x, [@i], axis=@a)",
              [PK_POOL] = "@c(@x)",
              [PK_MULTIPLY_ALONG] = "x * keras.ops.reshape(keras.ops.array(@f, x.dtype), @S)",
              [PK_CLAMP] = "keras.ops.clip(x, @l, @h)",
              [PK_EXPAND_DIMS] = "keras.ops.expand_dims(x, @A)",
              [PK_SQUEEZE] = "keras.ops.squeeze(x, [@A])",
              [PK_REDUCE] = "keras.ops.@m(x, [@A], keepdims=True)"},
    .ones = "keras.ops.ones_like(x)",
    .same_total = "@k - (keras.ops.shape(x)[@a] - 1) % @t",
    .not_negative = "keras.ops.maximum(@T, 0)",
};

const pk_framework pk_keras_framework = {
    .dialect = &pk_keras,
    .prefix = "keras.layers.",
    .language = &language,
    .fewest_axes = 1,
    .most_axes = 3,
    .channels_last = true,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .find_defects = find_defects,
};
