#include "cuda/tiling.h"

#include <algorithm>
#include <array>

#include "cuda/copies.h"

// Tests shrink the tiles, so that small arrays have seams too.
#ifndef PK_TILE_SHRINK
#define PK_TILE_SHRINK 1
#endif

namespace pk {
namespace {

// No figure here comes from the device, so that every GPU adds in the same order.
constexpr double USUAL_TILE_BYTES = 27 << 10;  // seven blocks share a multiprocessor
constexpr double LEAST_TILE_BYTES = 6 << 10, MOST_TILE_BYTES = 48 << 10;
constexpr double ENOUGH_BLOCKS = 1024;

// Overheads, as the bytes of traffic that would take as long.
constexpr double RUN_COST = 32, TABLE_ENTRY_COST = 16, BLOCK_COST = 1024;

using Sizes = std::array<int, PK_DIMS>;

int folded_axes(const Step &step) {
  return static_cast<int>(std::count_if(step.axes, step.axes + PK_AXES, [](const pk_axis &axis) {
    return !pk_axis_is_identity(&axis);
  }));
}

// ---- The walk ----

bool slides(const pk_axis &axis) {
  constexpr int64_t MOST_CELLS = 1 << 20;  // keeps positions in the padding within an int
  return !axis.adaptive && axis.stride == 1 && axis.dilation == 1 && axis.pad_before >= 0 &&
         axis.pad_after >= 0 &&
         std::max({axis.window, axis.pad_before, axis.output - axis.input,
                   axis.input - axis.output}) <= MOST_CELLS;
}

bool choose_walk(Step &step) {
  Tiling &tiling = step.tiling;
  const bool shares_taps = step.fold != Fold::ROUTE && step.fold != Fold::MATCH;
  const bool sole =
      step.first && step.last && (step.fold != Fold::ROUTE || step.arrays[SOURCE_TAGS].bytes == 1);
  const int64_t slices = most_taps(step, 0), rows = most_taps(step, 1),
                columns = most_taps(step, 2);
  const int64_t window = step.axes[1].window, side = std::max(rows, columns);
  // More additions in a row could take a float32 sum past its promised error.
  const bool is_short = slices + rows + columns <= 31;
  const int long_outputs = tiling.lanes == 1 ? LONG_OUTPUTS<1> : LONG_OUTPUTS<2>;
  const pk_axis &line = step.axes[step.along];
  tiling.rows = 1;
  tiling.is_sole = sole;
  if (shares_taps && sole && pk_axis_is_identity(&step.axes[0]) && slides(step.axes[1]) &&
      (window == 3 || window == 5) && columns <= window) {
    step.walk = Walk::SLIDING;
    tiling.taps = static_cast<int>(window);
  } else if (is_short && (sole ? side <= MOST_UNROLLED : step.transposed && slices * side == 1)) {
    step.walk = Walk::UNROLLED;
    tiling.taps = slices > 1 ? MOST_UNROLLED : static_cast<int>(side);
  } else if (folded_axes(step) == 1 && shares_taps && slides(line) && line.window >= 7 &&
             step.target_size[PK_DEPTH + step.along] >= long_outputs) {
    step.walk = Walk::LONG;
    tiling.rows = long_outputs;
  } else if (folded_axes(step) == 1 && slices * rows * columns > 6) {
    step.walk = Walk::LINE;
  } else {
    step.walk = Walk::LOOPED;
    return is_short;
  }
  return true;
}

// ---- The tile ----

// An upper bound on the sources that a stretch of targets draws on.
int64_t most_sources(const Step &step, int d, int64_t targets) {
  if (d == PK_PLANE || d == PK_CHANNEL) return targets;
  const pk_axis &axis = step.axes[d - PK_DEPTH];
  const int64_t whole = step.source_size[d];
  const int64_t reach = axis.adaptive     ? pk_scale(targets, whole, 0, step.target_size[d]) + 2
                        : step.transposed ? (targets + pk_extent(&axis) - 2) / axis.stride + 1
                                          : (targets - 1) * axis.stride + pk_extent(&axis);
  // A whole row, with a few cells that nobody reads, joins the next in one run.
  return reach >= whole || (targets == step.target_size[d] && reach >= whole - whole / 8) ? whole
                                                                                          : reach;
}

struct Estimate {
  double bytes, cost;  // of shared memory; of traffic, for each target
};

Estimate estimate(const Step &step, const Sizes &targets) {
  Sizes sources;
  double entries = 0;
  for (int d = 0; d < PK_DIMS; d++) {
    sources[d] = static_cast<int>(pk_min(most_sources(step, d, targets[d]), INT32_MAX));
    if (d != PK_PLANE && d != PK_CHANNEL) entries += targets[d] + sources[d] / 4.0;
  }
  double bytes = 0, runs = 0;
  for (int slot = 0; slot < SLOTS; slot++) {
    const Array &array = step.arrays[slot];
    const int *size = is_source(slot) ? sources.data() : targets.data();
    bytes += cells_in(size) * array.bytes;
    if (array.bytes) runs += count_runs(array, size);
  }
  return {bytes + 12 * entries,
          (bytes + RUN_COST * runs + TABLE_ENTRY_COST * entries) / cells_in(targets.data())};
}

// The size that cuts a dimension into as many tiles as `size` does, and as evenly as may be.
int evened(const Step &step, int d, int64_t size) {
  const int64_t whole = step.target_size[d];
  const int64_t even = pk_ceil_div(whole, pk_ceil_div(whole, size));
  const int64_t unit = d == PK_CHANNEL ? (even >= 16 ? 8 : step.tiling.lanes)
                       : step.walk == Walk::LONG && d == PK_DEPTH + step.along ? step.tiling.rows
                       : d == PK_WIDTH && even >= 128                          ? 32
                       : d == PK_WIDTH && even >= 48                           ? 16
                                                                               : 1;
  return static_cast<int>(pk_min(whole, pk_round_up(even, unit)));
}

// Halves whichever dimension costs least for the memory it frees, until the tile fits.
Sizes fit_tile(const Step &step, double budget) {
  Sizes tile;
  for (int d = 0; d < PK_DIMS; d++) tile[d] = evened(step, d, 1 << 15);
  int last = -1;
  for (Estimate now = estimate(step, tile); now.bytes > budget; now = estimate(step, tile)) {
    double least_harm = INFINITY;
    Sizes best = tile;
    for (int d = 0; d < PK_DIMS; d++) {
      Sizes halved = tile;
      halved[d] = evened(step, d, (tile[d] + 1) / 2);
      if (halved[d] >= tile[d]) continue;
      const Estimate then = estimate(step, halved);
      const double harm = (then.cost / now.cost - 1) / (1.001 - then.bytes / now.bytes);
      if (harm >= least_harm) continue;
      least_harm = harm;
      best = halved;
      last = d;
    }
    if (best == tile) return tile;
    tile = best;
  }
  // The last cut may have gone too far.
  const Sizes halved = tile;
  for (int eighths = 15; last >= 0 && eighths > 8 && tile == halved; eighths--) {
    Sizes grown = halved;
    grown[last] = evened(step, last, int64_t{halved[last]} * eighths / 8);
    if (estimate(step, grown).bytes <= budget) tile = grown;
  }
  return tile;
}

// Longer columns spread a thread's set-up over more targets, and shorter ones keep more threads
// busy.
int choose_rows(const Step &step) {
  const Tiling &tiling = step.tiling;
  const int height = tiling.target.size[PK_HEIGHT];
  const auto columns = static_cast<int64_t>(cells_in(tiling.target.size)) / height / tiling.lanes;
  const int64_t set_up = step.walk == Walk::SLIDING ? tiling.taps + 1 : 2;
  int64_t best = height, least = INT64_MAX;
  for (int64_t strips = 1; strips <= pk_min(height, TILE_THREADS); strips++) {
    const int64_t rows = pk_ceil_div(height, strips), items = columns * pk_ceil_div(height, rows);
    const int64_t time =
        (pk_round_up(items, TILE_THREADS) + pk_round_up(items, 32)) * (rows + set_up);
    if (time >= least) continue;
    least = time;
    best = rows;
  }
  return static_cast<int>(best);
}

// Sets everything that follows from the tile's sizes. False if they ask too much.
bool adopt_tile(Step &step, const Sizes &tile, int64_t outer_count) {
  if (estimate(step, tile).bytes > MOST_TILE_BYTES) return false;
  Tiling &tiling = step.tiling;
  double blocks = 1;
  for (int d = PK_DIMS - 1; d >= 0; d--) {
    tiling.target.size[d] = tile[d];
    tiling.source.size[d] = static_cast<int>(most_sources(step, d, tile[d]));
    const int64_t count = pk_ceil_div(step.target_size[d], tile[d]);
    tiling.count[d] = static_cast<unsigned>(count);
    tiling.block_pitch[d] = static_cast<unsigned>(blocks);
    blocks *= static_cast<double>(count);
    if (blocks * static_cast<double>(outer_count) > INT32_MAX) return false;
  }
  tiling.block_pitch[PK_DIMS] = static_cast<unsigned>(blocks);
  step.blocks = tiling.block_pitch[PK_DIMS] * static_cast<unsigned>(outer_count);

  const bool by_lines = step.walk == Walk::LINE || step.walk == Walk::LONG;
  if (!by_lines) tiling.rows = choose_rows(step);
  tiling.item_count = 1;
  for (int d = 0; d < PK_DIMS; d++) {
    const int walked = PK_DEPTH + (by_lines ? step.along : 1);
    const int64_t items = pk_ceil_div(tile[d], d == PK_CHANNEL ? tiling.lanes
                                               : d == walked   ? tiling.rows
                                                               : 1);
    tiling.items[d] = divider_of(items);
    tiling.item_count *= static_cast<int>(items);
  }

  int64_t used = 0;
  const auto reserve = [&](int64_t bytes) {
    const int64_t place = used;
    used += pk_round_up(bytes, CHUNK_BYTES);
    return static_cast<int>(place);
  };
  reserve(sizeof(Frame));
  const int mark_bytes = step.arrays[SOURCE].bytes == 8 ? 8 : 4;
  const bool marks_sources = step.fold == Fold::WINNER || step.fold == Fold::SPREAD;
  const bool marks_targets = step.fold == Fold::SUM || step.fold == Fold::ROUTE;
  for (int a = 0; a < PK_AXES; a++) {
    const int sources = tiling.source.size[PK_DEPTH + a], targets = tile[PK_DEPTH + a];
    tiling.tap_step[a] = static_cast<int>(pk_min(tap_step(step, a), sources));
    tiling.spans[a] = reserve(targets * static_cast<int>(sizeof(TileSpan)));
    tiling.source_marks[a] = reserve(marks_sources ? sources * mark_bytes : 0);
    tiling.target_marks[a] = reserve(marks_targets ? targets * mark_bytes : 0);
  }
  const int source_cells = lay_out_side(step, true), target_cells = lay_out_side(step, false);
  for (int slot = 0; slot < SLOTS; slot++) {
    const int bytes = step.arrays[slot].bytes;
    if (!bytes) continue;
    tiling.copies[slot] = plan_copy(step, slot);
    tiling.copies[slot].place =
        reserve(int64_t{is_source(slot) ? source_cells : target_cells} * bytes + CHUNK_BYTES);
  }
  step.shared_bytes = static_cast<int>(used);
  return static_cast<double>(used) <= MOST_TILE_BYTES;
}

// ---- Teams ----

constexpr int64_t LEAST_TEAM_TAPS = 32 / (PK_TILE_SHRINK > 1 ? 4 : 1);
constexpr int64_t MOST_TEAM_TAPS = 1 << 30;
constexpr double ENOUGH_THREADS = ENOUGH_BLOCKS * DIRECT_THREADS;

}  // namespace

bool choose_tiles(Step &step, int64_t outer_count) {
  step.tiling = {};
  const int lanes = tile_lanes(step.arrays[SOURCE].bytes);
  step.tiling.lanes = step.target_size[PK_CHANNEL] % lanes == 0 ? lanes : 1;
  if (!choose_walk(step)) return false;

  const double traffic = (cells_in(step.source_size) + cells_in(step.target_size)) *
                         static_cast<double>(outer_count) * step.arrays[SOURCE].bytes;
  const double budget =
      std::clamp(traffic / ENOUGH_BLOCKS, LEAST_TILE_BYTES, USUAL_TILE_BYTES) / PK_TILE_SHRINK;
  const auto cost = [&](const Sizes &tile) {
    return estimate(step, tile).cost + BLOCK_COST / cells_in(tile.data());
  };
  // A large window leaves little of a usual tile for targets.
  const Sizes usual = fit_tile(step, budget), large = fit_tile(step, budget * 1.6);
  const Sizes &tile = cost(large) < 0.8 * cost(usual) ? large : usual;

  // Where taps are sparse, most of a tile would be loaded for nothing.
  double taps = 1;
  for (int a = 0; a < PK_AXES; a++) taps *= static_cast<double>(most_taps(step, a));
  if (PK_TILE_SHRINK == 1 && estimate(step, tile).cost > 256 + 32 * taps) return false;
  return adopt_tile(step, tile, outer_count) ||
         adopt_tile(step, fit_tile(step, budget / 2), outer_count);
}

bool choose_teams(Step &step, int64_t outer_count, bool aligned) {
  const pk_axis &axis = step.axes[step.along];
  const int64_t taps = pk_most_taps(&axis);
  const bool overlap_little = static_cast<double>(taps) * static_cast<double>(axis.output) <=
                              4 * static_cast<double>(axis.input);
  const double targets = cells_in(step.target_size) * static_cast<double>(outer_count);
  if (step.transposed || folded_axes(step) != 1 || axis.dilation != 1 || !overlap_little ||
      (taps < LEAST_TEAM_TAPS) || taps > MOST_TEAM_TAPS || targets > INT32_MAX) {
    return false;
  }
  const Array &source = step.arrays[SOURCE];
  const bool general = step.fold == Fold::GENERAL;
  const int lanes = general ? 1 : reduce_lanes(source.bytes);
  const bool contiguous = source.pitch[PK_DEPTH + step.along] == 1;
  bool packs =
      aligned && step.target_size[PK_CHANNEL] % lanes == 0 && source.pitch[PK_CHANNEL] == 1;
  for (int d = 0; d < PK_CHANNEL; d++)
    packs &= step.source_size[d] == 1 || source.pitch[d] % lanes == 0;

  Teams &teams = step.teams = {};
  teams.along_memory = contiguous;
  teams.lanes = packs && !contiguous ? lanes : 1;
  teams.item_count = static_cast<unsigned>(targets) / teams.lanes;
  for (int d = 0; d < PK_DIMS; d++)
    teams.items[d] = divider_of(step.target_size[d] / (d == PK_CHANNEL ? teams.lanes : 1));

  // Members want several loads each, and adjacent teams should fill a line of the cache.
  const int64_t loads = contiguous ? taps / lanes : taps;
  const int64_t side_by_side =
      contiguous ? 1 : pk_min(teams.item_count, 128 / (teams.lanes * source.bytes));
  for (teams.size = 1; 2 * teams.size * side_by_side <= DIRECT_THREADS;
       teams.size *= 2, teams.log_size++) {
    const bool busy = static_cast<double>(teams.item_count) * teams.size >= 4 * ENOUGH_THREADS;
    if (loads < teams.size * (contiguous && teams.size < 4 ? 4 : busy ? 32 : 8)) break;
  }
  step.walk = Walk::REDUCE;
  step.blocks = static_cast<unsigned>(pk_ceil_div(teams.item_count, DIRECT_THREADS / teams.size));
  return true;
}

int64_t window_parts(const Step &step, int64_t outer_count) {
  const pk_axis &axis = step.axes[step.along];
  if (step.transposed || folded_axes(step) != 1 || axis.output != 1 || axis.dilation != 1) return 1;
  const double targets = cells_in(step.target_size) * static_cast<double>(outer_count);
  const auto taps = static_cast<double>(pk_window_span(&axis, 0).count);
  const double bytes = targets * taps * step.arrays[SOURCE].bytes;
  const double side_by_side = step.arrays[SOURCE].pitch[PK_DEPTH + step.along] == 1 ? 1 : 32;
  const double blocks = std::max(1.0, targets / side_by_side);
  const double wanted =
      std::min(2 * ENOUGH_BLOCKS, bytes * PK_TILE_SHRINK * PK_TILE_SHRINK / (64 << 10));
  const double parts =
      blocks < ENOUGH_BLOCKS / 2 ? std::min(wanted / blocks, taps / LEAST_TEAM_TAPS) : 1;
  return static_cast<int64_t>(std::max({parts < 4 ? 1 : parts, ceil(taps / MOST_TEAM_TAPS)}));
}

bool choose_cellwise(Step &step, int64_t outer_count) {
  const double blocks =
      ceil(cells_in(step.target_size) * static_cast<double>(outer_count) / DIRECT_THREADS);
  if (blocks > INT32_MAX) return false;
  step.walk = Walk::CELLWISE;
  step.blocks = static_cast<unsigned>(blocks);
  return true;
}

}  // namespace pk
