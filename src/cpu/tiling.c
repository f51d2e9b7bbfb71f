// The size of tiles. It follows from the geometry alone, never from the thread count, which is
// why results are the same on any number of threads.
#include <math.h>

#include "cpu/route.h"

enum {
  // Small enough to share out evenly, large enough to amortise set-up.
  STREAMED_BYTES = (128 << 10) / PK_TILE_SHRINK,
  CACHED_BYTES = (64 << 10) / PK_TILE_SHRINK,  // of each buffer that a tile passes through
  SLIDING_LINE_BYTES = (32 << 10) / PK_TILE_SHRINK,
  SLIDING_ROWS = 96 / PK_TILE_SHRINK,  // enough to amortise the rows that tiles share
  BAND_CELLS = 2048 / PK_TILE_SHRINK,  // of each plane, so that a vector of them stays in L2
  LONGEST_TABLE = 4096 / PK_TILE_SHRINK,
  SHORTEST_RUN_BYTES = 4096 / PK_TILE_SHRINK,  // of contiguous memory, for hardware prefetch
  LINES_PER_LANE = 4  // the width pass turns up to this many vectors of lines at once
};

// The most source cells that `targets` adjacent targets can draw on.
static int64_t reach_of(const pk_axis *axis, bool transposed, int64_t targets) {
  const int64_t sources = transposed ? axis->output : axis->input;
  int64_t reach;
  if (axis->adaptive) {
    reach = pk_scale(targets, sources, 0, transposed ? axis->input : axis->output) + 2;
  } else if (transposed) {
    reach = (targets + pk_extent(axis) - 2) / axis->stride + 1;
  } else {
    reach = (targets - 1) * axis->stride + pk_extent(axis);
  }
  return pk_max(1, pk_min(reach, sources));
}

void pk_set_tile(const pk_problem *problem, pk_route *route, const int64_t tile[PK_DIMS]) {
  for (int d = 0; d < PK_DIMS; d++) route->tile[d] = route->reach[d] = tile[d];
  route->shape.planes = tile[PK_PLANE];
  route->shape.channels = tile[PK_CHANNEL];
  for (int a = 0; a < PK_AXES; a++) {
    pk_tile_axis *axis = &route->shape.axes[a];
    axis->target = tile[PK_DEPTH + a];
    axis->source = route->piece_taps[a]
                       ? (route->piece_taps[a] - 1) * axis->step + 1
                       : reach_of(&problem->axes[a], route->transposed, axis->target);
    route->reach[PK_DEPTH + a] = axis->source;
  }
}

// `folded` is an axis that the kernel reduces as it loads, or -1.
static double tile_bytes(const pk_route *route, int folded) {
  double bytes = (double)poolkit_dtype_size(route->type);
  for (int d = 0; d < PK_DIMS; d++) {
    bytes *= (double)(d == folded ? route->tile[d] : pk_max(route->tile[d], route->reach[d]));
  }
  return bytes;
}

// How many targets' worth of source two neighbouring tiles share.
static double halo_of(const pk_axis *axis, bool transposed) {
  if (axis->adaptive) return 0;
  const double span = (double)reach_of(axis, transposed, 1), stride = (double)axis->stride;
  return fmax(0, transposed ? (span - 1) * stride : span / stride - 1);
}

// Tiles in multiples of this waste no work: whole sweeps, or whole strides of the input.
static int64_t grain_of(const pk_route *route, const pk_axis *axis, const pk_tile_axis *shape) {
  if (axis->adaptive) return 1;
  if (route->transposed && axis->stride > 1) return axis->stride <= 64 ? axis->stride : 1;
  if (route->kernel->style == PK_ROLLING) return shape == &route->shape.axes[1] ? 2 : 1;
  if (route->kernel->style == PK_SLIDING) return shape->stride == 1 ? PK_SLIDE_BLOCK : 1;

  if (route->kernel->style != PK_GENERAL || !pk_axis_sweeps(shape)) return 1;
  return shape->most_taps * shape->step / axis->stride + shape->period;
}

// How many times smaller than usual a route's tiles are.
static double thrift_of(const pk_route *route) {
  return route->is_fallback ? LINES_PER_LANE : route->shape.op == PK_WINNER ? 2 : 1;
}

// How many times too large the tile is, when dimension `d` is the next to be cut.
static double excess_of(const pk_route *route, int d, bool streams, int folded) {
  const bool cuts_rows = streams && d >= PK_WIDTH && route->shape.axes[1].active;
  if (cuts_rows && route->kernel->style == PK_SLIDING) {
    return (double)route->reach[PK_WIDTH] * (double)route->tile[PK_CHANNEL] *
           (double)poolkit_dtype_size(route->type) / SLIDING_LINE_BYTES;
  }
  const bool has_tile_buffer =
      route->transposed || route->shape.op == PK_WINNER || route->kernel->style == PK_ACROSS_PLANES;
  const double streamed = (has_tile_buffer ? 1 : 2) * STREAMED_BYTES;
  const double budget = cuts_rows ? 8 * STREAMED_BYTES
                        : streams ? streamed
                                  : CACHED_BYTES / thrift_of(route);
  // A large window has a small folded tile, and a long way to read: that must be shared out too.
  return fmax(tile_bytes(route, folded) / budget,
              d < PK_CHANNEL ? tile_bytes(route, -1) / (4 * STREAMED_BYTES) : 0);
}

// Planes that are too large to turn whole are cut along their outermost pooled axis.
static void cut_into_bands(const pk_route *route, int64_t tile[PK_DIMS],
                           const int64_t grain[PK_DIMS]) {
  int a = 0;
  while (a < PK_AXES - 1 && !route->shape.axes[a].active) a++;
  const pk_tile_axis *axis = &route->shape.axes[a];
  double cells = 1;
  for (int d = PK_DEPTH; d <= PK_WIDTH; d++) cells *= (double)pk_max(tile[d], route->reach[d]);
  const double whole = (double)pk_max(axis->source, axis->target);
  const double share = fmax(BAND_CELLS / cells, pk_least_band(axis) / whole);
  if (share < 0.5)
    tile[PK_DEPTH + a] = pk_max(grain[PK_DEPTH + a], (int64_t)(share * (double)axis->target));
}

void pk_shape_tiles(const pk_cpu_plan *plan, pk_route *route, bool recomputes) {
  const pk_problem *problem = plan->problem;
  const pk_kernel_style style = route->kernel->style;
  const int64_t lanes = pk_route_lanes(route);
  const int64_t cell_bytes = (int64_t)poolkit_dtype_size(route->type);
  const bool buffered = route->stages || route->finishes;
  const bool streams = style != PK_GENERAL && !buffered;
  int64_t whole[PK_DIMS], tile[PK_DIMS], least[PK_DIMS], grain[PK_DIMS];
  for (int d = 0; d < PK_DIMS; d++) whole[d] = tile[d] = route->tile[d];

  // Every type's kernels must find a full vector of channels in every tile, if the tensor has one.
  route->least_channels = pk_max(lanes, plan->isa->sets[POOLKIT_FLOAT32]->lanes);
  route->least_planes = style == PK_ACROSS_PLANES ? lanes : 1;
  grain[PK_PLANE] = least[PK_PLANE] = style == PK_ACROSS_PLANES ? 4 * lanes : 1;
  if (style == PK_PLANES_ABREAST && streams && whole[PK_PLANE] >= 4 * lanes)
    grain[PK_PLANE] = least[PK_PLANE] = lanes;
  if (route == &plan->routes[PK_WIDE_VALUES]) route->least_channels = lanes;
  grain[PK_CHANNEL] = least[PK_CHANNEL] =
      (route == &plan->routes[PK_WIDE_VALUES] ? 2 : 4) * route->least_channels;
  if (style == PK_WHOLE_PIXELS && streams) least[PK_CHANNEL] = 2 * SHORTEST_RUN_BYTES / cell_bytes;
  // A gradient that is mostly zeros is cleared fastest in long runs, if planes keep the threads
  // busy.
  if (route->transposed && streams && pk_tile_taps(&route->shape) == 1)
    least[PK_CHANNEL] =
        pk_max(least[PK_CHANNEL], pk_min(whole[PK_PLANE], 8) * SHORTEST_RUN_BYTES / 8 / cell_bytes);
  int folded = -1;
  for (int a = PK_AXES - 1; a >= 0; a--) {
    const int d = PK_DEPTH + a;
    const pk_axis *axis = &problem->axes[a];
    const double shares = streams ? (whole[PK_CHANNEL] < lanes || style == PK_SLIDING ? 6 : 1)
                          : route == &plan->routes[PK_WIDE_VALUES] ? 1
                          : d == PK_WIDTH                          ? 4
                                                                   : 2;
    double worthwhile = shares * halo_of(axis, route->transposed);
    if (streams && style == PK_SLIDING)
      worthwhile = fmax(worthwhile, fmin(3 * worthwhile, SLIDING_ROWS));
    // A tile of one slice continues the one above, which saves more than sharing slices does.
    if (streams && style == PK_ROLLING && d == PK_DEPTH && !route->transposed) worthwhile = 1;
    if (recomputes) worthwhile = fmax(worthwhile, 3 * (double)pk_extent(axis));
    if (d == PK_WIDTH) {
      const double pixel_bytes = (double)(whole[PK_CHANNEL] * cell_bytes) *
                                 fmax(1, (double)route->reach[d] / (double)whole[d]);
      worthwhile = fmax(worthwhile, SHORTEST_RUN_BYTES / thrift_of(route) / pixel_bytes);
    }
    least[d] = route->piece_taps[a] ? 1 : (int64_t)fmin(fmax(worthwhile, 1), (double)whole[d]);
    grain[d] = route->piece_taps[a] ? 1 : grain_of(route, axis, &route->shape.axes[a]);
    if (!pk_is_spanless(route, a)) tile[d] = pk_min(tile[d], pk_max(least[d], LONGEST_TABLE));
    if (route->piece_taps[a]) tile[d] = 1;
    if (style == PK_GENERAL && !buffered && route->shape.axes[a].active &&
        (d != PK_WIDTH || whole[PK_CHANNEL] >= lanes)) {
      folded = d;
    }
  }

  if (style == PK_ACROSS_PLANES) {
    for (int d = PK_DEPTH; d < PK_DIMS; d++) least[d] = tile[d] = whole[d];
    cut_into_bands(route, tile, grain);
    for (int d = PK_DEPTH; d < PK_DIMS; d++) least[d] = tile[d];
  }
  const bool turns = whole[PK_CHANNEL] < lanes && !route->piece_taps[0] &&
                     (style == PK_GENERAL || route->shape.op == PK_MATCH);
  for (int d = 0; d < PK_DIMS; d++) {
    if (turns && d < PK_WIDTH) {
      // Lines fill the lanes; for matching, planes do.
      int64_t lines = route->shape.op == PK_MATCH
                          ? (d == PK_PLANE ? lanes : 1)
                          : (route->is_fallback ? 1 : LINES_PER_LANE) * lanes;
      for (int other = 0; other < PK_WIDTH && route->shape.op != PK_MATCH; other++) {
        if (other != d) lines = pk_ceil_div(lines, tile[other]);
      }
      least[d] = pk_max(least[d], lines);
      if (grain[d] == 1) grain[d] = lines;
    }
    for (;;) {
      pk_set_tile(problem, route, tile);
      const double excess = excess_of(route, d, streams, folded);
      if (excess <= 1 || tile[d] <= least[d]) break;
      tile[d] = pk_max(least[d], pk_min(tile[d] - 1, (int64_t)((double)tile[d] / excess)));
    }
    // An even number of equal tiles shares out best.
    const int64_t count = pk_ceil_div(whole[d], tile[d]);
    tile[d] = pk_min(
        whole[d], pk_round_up(pk_ceil_div(whole[d], count > 1 ? count + count % 2 : 1), grain[d]));
  }
  pk_set_tile(problem, route, tile);
}

pk_tiling pk_tile_box(const pk_route *route, const pk_box *box) {
  pk_tiling tiling = {.route = route, .box = *box};
  for (int d = 0; d < PK_DIMS; d++) {
    tiling.counts[d] =
        box->size[d] <= route->tile[d] ? 1 : pk_ceil_div(box->size[d], route->tile[d]);
  }
  tiling.count = pk_cell_count(tiling.counts);
  return tiling;
}

// Where tile `number` starts along a dimension. The last one borrows planes or channels if it has
// too few.
static int64_t tile_edge(const pk_tiling *tiling, int d, int64_t number) {
  const int64_t size = tiling->box.size[d], edge = number * tiling->route->tile[d];
  if (number == tiling->counts[d]) return size;
  if (number == 0 || (d != PK_PLANE && d != PK_CHANNEL)) return edge;
  return pk_min(
      edge, size - (d == PK_PLANE ? tiling->route->least_planes : tiling->route->least_channels));
}

pk_box pk_tiling_at(const pk_tiling *tiling, int64_t number) {
  pk_box box = tiling->box;
  for (int d = PK_DIMS - 1; d >= 0; d--) {
    if (tiling->counts[d] == 1) continue;
    const int64_t position = number % tiling->counts[d], begin = tile_edge(tiling, d, position);
    number /= tiling->counts[d];
    box.begin[d] += begin;
    box.size[d] = tile_edge(tiling, d, position + 1) - begin;
  }
  return box;
}
