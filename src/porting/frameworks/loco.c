#include <inttypes.h>

#include "porting/framework.h"

static const pk_family families[] = {
    {"MaxPool2D", "", POOLKIT_MAX, .sizings = PK_SIZING(FLOOR), .traits = PK_UNEVEN_PADS},
    {"AvgPool2D", ", convention='Valid'", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL, PK_SIZING(FLOOR),
     PK_UNEVEN_PADS, 0},
    {"AvgPool2D", ", convention='Full'", POOLKIT_AVERAGE, POOLKIT_DIVISOR_WINDOW, PK_SIZING(FLOOR),
     PK_UNEVEN_PADS, 0},
};

static bool fits(const poolkit_axis *given, const pk_axis *settled) {
  return pk_reach(settled) == settled->input + given->pad_after;
}

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  const poolkit_axis *axes = pooling->axes;
  pk_append(call, "%s(window=[%s], stride=[%s]", family->name,
            pk_field_items(pooling, PK_WINDOWS).text, pk_field_items(pooling, PK_STRIDES).text);
  pk_append(call, ", pad=[%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "]%s)",
            axes[0].pad_before, axes[0].pad_after, axes[1].pad_before, axes[1].pad_after,
            family->choice);
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  pk_add_defect(defects, pk_is_word(view->layer, "convention", "Full"), PK_REFUSAL,
                "the interpreter throws on the convention Full");
  for (int a = 0; a < 2; a++) {
    const pk_axis *axis = &view->settled.axes[a];
    pk_add_defect(defects, !fits(&view->pooling.axes[a], axis), PK_REFUSAL,
                  "an assertion demands that the last window ends with the padding");
    pk_add_defect(defects, pk_window_start(axis, axis->output - 1) > axis->input, PK_WRONG_OUTPUT,
                  "a window that starts past the edge reads outside the input");
  }
  pk_add_finite_start_defect(defects, view);
}

const pk_framework pk_loco_framework = {
    .dialect = &pk_loco,
    .prefix = "loco::",
    .fewest_axes = 2,
    .most_axes = 2,
    .channels_last = true,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .fits = fits,
    .find_defects = find_defects,
};
