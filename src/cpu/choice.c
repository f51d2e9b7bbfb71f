#include "cpu/choice.h"

// The kernels that take several vectors of a row a step need rows that many times as long.
enum { GROUP_OF_VECTORS = 4 };
// With more, sharing work between windows gains as much as filling the lanes does.
enum { FEW_TAPS = 30 };

const pk_kernel *pk_find_kernel(const pk_isa *isa, poolkit_dtype type, const pk_tile *shape,
                                bool general_only) {
  for (const pk_kernel *const *kernel = isa->sets[type]->kernels; *kernel; kernel++) {
    if ((!general_only || (*kernel)->style == PK_GENERAL) && (*kernel)->suits(shape))
      return *kernel;
  }
  return NULL;
}

// The cells that a kernel's vectors run along at a stretch.
static int64_t run_of(const pk_kernel *kernel, int64_t lanes, const pk_tile *shape) {
  const pk_tile_axis *width = &shape->axes[PK_AXES - 1];
  const int64_t row = pk_min(width->source, width->target) * shape->channels,
                longer_row = pk_max(width->source, width->target) * shape->channels;
  if (kernel->style == PK_GENERAL) {
    // With few channels, it goes down along the rows and then turns them on their side.
    const int64_t lines = shape->planes * shape->axes[0].target * shape->axes[1].target;
    return shape->channels >= lanes ? shape->channels
                                    : pk_min(lines, longer_row / GROUP_OF_VECTORS);
  }
  switch (kernel->direction) {
    case PK_ALONG_ROW:
      return kernel->style == PK_SLIDING ? pk_min(row, longer_row / GROUP_OF_VECTORS) : row;
    case PK_ALONG_CHANNELS: return shape->channels > 1 ? shape->channels : row;
    case PK_ALONG_PLANES: return shape->planes;
    // Finding a winner again stops anywhere, and ends in a step across all the lanes.
    case PK_ALONG_WINDOW: return shape->op == PK_WINNER ? 1 : width->most_taps;
    default: return longer_row;
  }
}

// Whether a kernel is made for such shapes, and is not one that takes almost any.
static bool is_special(const pk_kernel *kernel, const pk_tile *shape) {
  if (kernel->style == PK_GENERAL || kernel->style == PK_SLIDING || kernel->style == PK_SPANLESS ||
      (kernel->direction == PK_ALONG_ANYTHING && shape->channels == 1))
    return false;
  const bool is_small = kernel->style == PK_WHOLE_PIXELS || pk_tile_taps(shape) <= FEW_TAPS;
  return kernel->direction != PK_ALONG_CHANNELS || (shape->channels > 1 && is_small);
}

const pk_isa *pk_fitting_isa(const pk_isa *widest, poolkit_dtype type, const pk_tile *shape) {
  const pk_isa *narrower = widest->narrower;
  if (!narrower) return widest;
  if (narrower->sets[type] == widest->sets[type]) return narrower;
  const pk_kernel *narrow = pk_find_kernel(narrower, type, shape, false),
                  *wide = pk_find_kernel(widest, type, shape, false);
  if (!narrow || !wide) return widest;
  if (is_special(narrow, shape) && !is_special(wide, shape)) return narrower;
  const int64_t lanes = widest->sets[type]->lanes, run = pk_max(1, run_of(wide, lanes, shape));
  const double waste =
      (double)pk_round_up(run, lanes) / (double)pk_round_up(run, narrower->sets[type]->lanes);
  // Winners gain more from mask registers, and so bear more idle lanes.
  return waste >= (shape->op == PK_WINNER || shape->op == PK_ROUTE ? 1.5 : 1.3) ? narrower : widest;
}
