#include <inttypes.h>

#include "porting/framework.h"

// Ceil mode is one or the other rule, as the padding decides.
enum { WINDOWED = PK_SIZING(FLOOR) | PK_SIZING(CEIL) | PK_SIZING(CEIL_INSIDE) | PK_SIZING(SAME) };
enum { PADS = PK_EVEN_PADS | PK_CROPS };

static const pk_family families[] = {
    {"SpatialMaxPooling", "", POOLKIT_MAX, .sizings = WINDOWED, .traits = PADS},
    {"SpatialAveragePooling", "", POOLKIT_AVERAGE, POOLKIT_DIVISOR_PADDED,
     WINDOWED | PK_SIZING(WHOLE), PADS, 0},
    {"SpatialAveragePooling", ", countIncludePad=false", POOLKIT_AVERAGE, POOLKIT_DIVISOR_REAL,
     WINDOWED, PADS, 0},
    {"SpatialAveragePooling", ", divide=false", POOLKIT_AVERAGE, POOLKIT_DIVISOR_PADDED,
     WINDOWED | PK_SIZING(WHOLE), PADS | PK_TIMES_WINDOW, 0},
    {"SpatialAveragePooling", ", countIncludePad=false, divide=false", POOLKIT_AVERAGE,
     POOLKIT_DIVISOR_REAL, WINDOWED, PADS | PK_TIMES_WINDOW, 0},
};

static bool fits(const poolkit_axis *given, const pk_axis *settled) {
  return given->sizing == POOLKIT_SIZE_SAME ||
         (given->pad_before <= given->window / 2 && pk_fits_with_one_pad(given, settled->input));
}

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  const poolkit_axis *height = &pooling->axes[0], *width = &pooling->axes[1];
  if (height->sizing == POOLKIT_SIZE_WHOLE) {
    pk_append(call, "%s(1, 1, globalPooling=true%s)", family->name, family->choice);
    return;
  }
  const bool same = height->sizing == POOLKIT_SIZE_SAME;
  const bool rounds_up = !same && height->sizing != POOLKIT_SIZE_FLOOR;
  pk_append(call, "%s(%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64, family->name, width->window,
            height->window, width->stride, height->stride);
  pk_append(call, ", %" PRId64 ", %" PRId64 "%s)%s", same ? -1 : width->pad_before,
            same ? -1 : height->pad_before, family->choice, rounds_up ? ".ceil()" : "");
}

static void find_defects(const pk_view *view, pk_defects *defects) {
  const poolkit_axis *given = view->pooling.axes;
  const pk_axis *axes = view->settled.axes;
  pk_add_defect(defects, poolkit_tensor_count(&view->settled.input) == 0, PK_REFUSAL,
                "an empty input fails");
  if (given[0].sizing == POOLKIT_SIZE_SAME || given[0].sizing == POOLKIT_SIZE_WHOLE) return;
  const bool forgets_ceil = pk_integer(view->layer, "ceilMode") && given[1].pad_before == 0 &&
                            (axes[1].input - given[1].window) % given[1].stride == 0;
  poolkit_axis height = given[0];
  height.pad_after = height.pad_before;
  pk_add_defect(
      defects,
      forgets_ceil && pk_count_windows(height, POOLKIT_SIZE_FLOOR, axes[0].input) < axes[0].output,
      PK_WRONG_OUTPUT, "the first call switches ceil mode off, so later calls lose a row");
  pk_add_defect(defects, !fits(&given[0], &axes[0]) || !fits(&given[1], &axes[1]), PK_REFUSAL,
                "backward refuses padding above half the window, and a window larger than the "
                "input with one side's padding");
  pk_add_finite_start_defect(defects, view);
}

const pk_framework pk_bigdl_framework = {
    .dialect = &pk_bigdl,
    .prefix = "",
    .fewest_axes = 2,
    .most_axes = 2,
    .families = families,
    .family_count = PK_COUNT(families),
    .spell = spell,
    .fits = fits,
    .find_defects = find_defects,
};
