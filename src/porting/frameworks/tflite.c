#include "dialects/tflite.h"

#include "porting/framework.h"

enum { WINDOWED = PK_SIZING(FLOOR) | PK_SIZING(SAME) };

static const pk_family families[] = {
    {"MaxPool2D", "", POOLKIT_MAX, .sizings = WINDOWED, .traits = PK_CLAMPS},
    {"AveragePool2D", "", POOLKIT_AVERAGE, .sizings = WINDOWED, .traits = PK_CLAMPS},
    {"L2Pool2D", "", POOLKIT_LP, .sizings = WINDOWED, .traits = PK_CLAMPS | PK_MEAN_POWERS},
};

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  pk_append(call, "%s(%s, %s, '%s'", family->name, pk_field_items(pooling, PK_WINDOWS).text,
            pk_field_items(pooling, PK_STRIDES).text,
            pooling->axes[0].sizing == POOLKIT_SIZE_SAME ? "SAME" : "VALID");
  if (pooling->clamp) pk_append(call, ", '%s'", pk_tflite_activation(pooling->clamp_max));
  pk_append(call, ")");
}

// LiteRT gives max and average pooling to XNNPACK by default.
static void find_defects(const pk_view *view, pk_defects *defects) {
  const bool delegated = view->pooling.reduction != POOLKIT_LP;
  const bool has_input = poolkit_tensor_count(&view->settled.input) > 0;
  pk_add_defect(defects, delegated && !has_input, PK_REFUSAL,
                "LiteRT's default XNNPACK delegate fails on an empty input");
  pk_add_defect(defects, delegated && has_input && !pk_has_output(&view->settled), PK_WRONG_OUTPUT,
                "LiteRT's default XNNPACK delegate gives one output where the window does not fit");
  pk_add_defect(defects, pk_argument(view->layer, "scale")->reals[0] != 0, PK_NOTE,
                "scale and zero_point apply only to integers, and this report is of real values");
}

const pk_framework pk_tflite_framework = {
    .dialect = &pk_tflite,
    .prefix = "tflite.",
    .aliases = PK_WORDS("litert"),
    .converted_from = &pk_keras_framework,
    .fewest_axes = 2,
    .most_axes = 2,
    .channels_last = true,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .find_defects = find_defects,
};
