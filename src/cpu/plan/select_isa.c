// Chooses the width of vector for a job.
#include "cpu/plan/select.h"
#include "cpu/tuning.h"

// The cells that a kernel's vectors run along without a break.
static int64_t run_of(const pk_kernel *kernel, int64_t lanes, const pk_tile *shape) {
  const pk_tile_axis *width = &shape->axes[PK_AXES - 1];
  const int64_t row = pk_min(width->source, width->target) * shape->channels,
                longer_row = pk_max(width->source, width->target) * shape->channels;
  if (kernel->traits & PK_IS_GENERAL) {
    // With few channels, it goes down along the rows and then transposes them.
    const int64_t lines = shape->planes * shape->axes[0].target * shape->axes[1].target;
    return shape->channels >= lanes ? shape->channels : pk_min(lines, longer_row / PK_GROUP);
  }
  switch (kernel->direction) {
    case PK_ALONG_ROW:
      return kernel->traits & PK_BUFFERS_ROWS ? pk_min(row, longer_row / PK_GROUP) : row;
    case PK_ALONG_CHANNELS: return shape->channels > 1 ? shape->channels : row;
    case PK_ALONG_PLANES: return shape->planes;
    // The search for the argmax stops anywhere, and ends in a step across all the lanes.
    case PK_ALONG_WINDOW: return shape->op == PK_ARGMAX ? 1 : width->most_taps;
    default: return longer_row;
  }
}

// Whether a kernel is made for such shapes, and is not one that takes almost any.
static bool is_special(const pk_kernel *kernel, const pk_tile *shape) {
  if (kernel->traits & (PK_IS_GENERAL | PK_BUFFERS_ROWS | PK_IGNORES_SPANS) ||
      (kernel->direction == PK_ALONG_ANYTHING && shape->channels == 1))
    return false;
  const bool is_small = kernel->traits & PK_WANTS_CHANNELS || pk_tile_taps(shape) <= FEW_TAPS;
  return kernel->direction != PK_ALONG_CHANNELS || (shape->channels > 1 && is_small);
}

const pk_isa *pk_select_isa(const pk_cpu_plan *plan, poolkit_dtype type, const pk_tile *shape) {
  const pk_isa *widest = plan->isa, *narrower = widest->narrower;
  if (!narrower || !narrower->sets[type]) return widest;
  if (narrower->sets[type] == widest->sets[type]) return narrower;
  if (plan->forced) return widest;
  const pk_kernel *narrow = pk_fastest_kernel(narrower->sets[type], shape),
                  *wide = pk_fastest_kernel(widest->sets[type], shape);
  if (!narrow || !wide) return widest;
  if (is_special(narrow, shape) && !is_special(wide, shape)) return narrower;
  const int64_t lanes = widest->sets[type]->lanes, run = pk_max(1, run_of(wide, lanes, shape));
  const double waste =
      100 * (double)pk_round_up(run, lanes) / (double)pk_round_up(run, narrower->sets[type]->lanes);
  const bool has_offsets = shape->op == PK_ARGMAX || shape->op == PK_ARGMAX_GRAD;
  return waste >= (has_offsets ? MOST_ARGMAX_WASTE_PERCENT : MOST_WASTE_PERCENT) ? narrower
                                                                                 : widest;
}
