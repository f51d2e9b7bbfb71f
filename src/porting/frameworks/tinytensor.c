#include <inttypes.h>

#include "porting/framework.h"

enum { SQUARE = PK_EVEN_PADS | PK_ONE_PAD | PK_SQUARE };

static const pk_family families[] = {
    {"MaxPool2d", "", POOLKIT_MAX, .sizings = PK_SIZING(FLOOR), .traits = SQUARE},
    {"MinPool2d", "", POOLKIT_MIN, .sizings = PK_SIZING(FLOOR), .traits = SQUARE},
    {"AvgPool2d", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_WINDOW, PK_SIZING(FLOOR), SQUARE, 0},
};

static bool fits(const poolkit_axis *given, const pk_axis *settled) {
  return pk_fits_with_one_pad(given, settled->input);
}

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  const poolkit_axis *axis = &pooling->axes[0];
  pk_append(call, "%s(%" PRId64 ", %" PRId64 ", %" PRId64 ")", family->name, axis->window,
            axis->stride, axis->pad_before);
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  pk_add_defect(defects, pk_integer(view->layer, "padding") == 0, PK_REFUSAL,
                "the layers refuse a padding of 0, although functions such as max_pool2d take it");
  pk_add_finite_start_defect(defects, view);
}

const pk_framework pk_tinytensor_framework = {
    .dialect = &pk_tinytensor,
    .prefix = "tinytensor::nn::",
    .fewest_axes = 2,
    .most_axes = 2,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .fits = fits,
    .find_defects = find_defects,
};
