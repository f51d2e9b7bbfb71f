#include "porting/function.h"

enum { WINDOWED = PK_SIZING(FLOOR) | PK_SIZING(SAME) };
enum { DILATED = PK_DILATES | PK_UNIT_STRIDE };

static const pk_family families[] = {
    {"max_pool", "", POOLKIT_MAX, .sizings = WINDOWED, .traits = PK_UNEVEN_PADS},
    {"avg_pool", "", POOLKIT_AVERAGE, .sizings = WINDOWED},
    {"pool", "MAX", POOLKIT_MAX, .sizings = PK_SIZING(FLOOR), .traits = DILATED},
    {"pool", "AVG", POOLKIT_AVERAGE, .sizings = PK_SIZING(FLOOR), .traits = DILATED},
};

static bool fits(const poolkit_axis *given, const pk_axis *settled) {
  (void)settled;
  return pk_max(given->pad_before, given->pad_after) < given->window;
}

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  if (family->traits == DILATED) {
    pk_append(call, "pool(window_shape=[%s], pooling_type='%s', dilations=[%s])",
              pk_field_items(pooling, PK_WINDOWS).text, family->choice,
              pk_field_items(pooling, PK_DILATIONS).text);
    return;
  }
  pk_append(call, "%s%dd(ksize=%s, strides=%s, padding=", family->name, pooling->axis_count,
            pk_field_text(pooling, PK_WINDOWS, "[]").text,
            pk_field_text(pooling, PK_STRIDES, "[]").text);
  if (pk_has_pads(pooling)) {
    pk_append(call, "[[0, 0], %s, [0, 0]])", pk_pad_items(pooling, "[", "]").text);
  } else {
    pk_append(call, "'%s')", pooling->axes[0].sizing == POOLKIT_SIZE_SAME ? "SAME" : "VALID");
  }
}

void pk_add_tensorflow_defects(pk_defects *defects, const pk_view *view) {
  const poolkit_pooling *pooling = &view->pooling;
  const bool is_3d = pooling->axis_count == 3, is_max = pk_is_extreme(pooling);
  for (int a = 0; a < pooling->axis_count; a++) {
    const pk_axis *axis = &view->settled.axes[a];
    pk_add_defect(defects, is_3d && pk_same_total(&pooling->axes[a], axis) / 2 < 0, PK_WRONG_OUTPUT,
                  "3-D 'same' pads negatively here, which shifts the windows inward");
    pk_add_defect(defects, !is_max && axis->output > 0 && axis->window > axis->input,
                  PK_WRONG_GRADIENT,
                  "an average's gradient can be wrong when a 'same' window exceeds the input");
  }
  pk_add_defect(defects, is_3d && is_max, PK_NOTE,
                "the effect of a NaN in 3-D max depends on its position");
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  pk_add_tensorflow_defects(defects, view);
  pk_add_finite_start_defect(defects, view);
  pk_add_defect(defects, view->pooling.trailing_axes == 0, PK_NOTE,
                "without oneDNN, the CPU kernels refuse channels first");
}

static const pk_language language = {
    .head = "import tensorflow as tf\n\n\ndef pool(x):\n",
    .steps = {[PK_PAD] = "tf.pad(@x, [@{[@b, @e]}], constant_values=@v)",
              [PK_GATHER] = "tf.gather(x, [@i], axis=@a)",
              [PK_MULTIPLY_ALONG] = "x * tf.constant(@f, x.dtype, @S)",
              [PK_CLAMP] = "tf.clip_by_value(x, @l, @h)",
              [PK_SQUEEZE] = "tf.squeeze(x, [@A])",
              [PK_REDUCE] = "tf.reduce_@m(x, [@A], keepdims=True)"},
    .ones = "tf.ones_like(x)",
    .same_total = "@k - (tf.shape(x)[@a] - 1) % @t",
    .not_negative = "tf.maximum(@T, 0)",
};

const pk_framework pk_tensorflow_framework = {
    .dialect = &pk_tensorflow,
    .aliases = PK_WORDS("tensorflow", "tf"),
    .prefix = "tf.nn.",
    .takes_array = true,
    .language = &language,
    .fewest_axes = 1,
    .most_axes = 3,
    .channels_last = true,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .fits = fits,
    .find_defects = find_defects,
};
