#include "cuda/copies.h"

#include <algorithm>

namespace pk {
namespace {

// The dimensions from this one on are one run in global memory. Pitches of single cells say
// nothing.
int first_run_dim(const Array &array, const int size[PK_DIMS]) {
  int64_t run = 1;
  int d = PK_DIMS;
  for (; d > 0 && (size[d - 1] == 1 || array.pitch[d - 1] == run); d--) run *= size[d - 1];
  return d;
}

}  // namespace

double count_runs(const Array &array, const int size[PK_DIMS]) {
  double runs = 1;
  for (int d = first_run_dim(array, size) - 1; d >= 0; d--) runs *= size[d];
  return runs;
}

int lay_out_side(Step &step, bool source) {
  TileSide &side = source ? step.tiling.source : step.tiling.target;
  const Array *model = nullptr;
  int cycle = 1;  // cells this far apart are aligned alike, in each array of the side
  for (int slot = 0; slot < SLOTS; slot++) {
    const Array &array = step.arrays[slot];
    if (is_source(slot) != source || !array.bytes) continue;
    if (!model) model = &array;
    cycle = std::max(cycle, CHUNK_BYTES / array.bytes);
  }
  const int64_t *whole = source ? step.source_size : step.target_size;
  int cells = 1;
  bool in_run = true;
  for (int d = PK_DIMS - 1; d >= 0; d--) {
    const bool run_ends = model && in_run && side.size[d] > 1 && model->pitch[d] != cells;
    if (model && side.size[d] > 1 && cells >= cycle && model->pitch[d] % step.tiling.lanes == 0) {
      // Sources that may start anywhere in a chunk get room for the whole of it.
      const bool is_ragged =
          (cells | model->pitch[d]) % cycle != 0 ||
          (side.size[PK_CHANNEL] == whole[PK_CHANNEL] && whole[PK_CHANNEL] % cycle != 0);
      if (source && run_ends && is_ragged) cells += cycle;
      cells += static_cast<int>((model->pitch[d] - cells) & (cycle - 1));
    }
    in_run &= !run_ends;
    side.pitch[d] = cells;
    cells *= side.size[d];
  }
  return cells;
}

Copy plan_copy(const Step &step, int slot) {
  const Array &array = step.arrays[slot];
  const TileSide &side = is_source(slot) ? step.tiling.source : step.tiling.target;
  const int64_t *whole = is_source(slot) ? step.source_size : step.target_size;
  Copy copy = {};
  // A run ends at the first dimension that a tile may hold only part of.
  int run = 1;
  copy.run_dim = PK_DIMS;
  for (bool open = true; open && copy.run_dim > 0; copy.run_dim--) {
    const int d = copy.run_dim - 1;
    if (side.size[d] > 1 && (array.pitch[d] != run || side.pitch[d] != run)) break;
    run *= side.size[d];
    open = side.size[d] == whole[d] || side.size[d] == 1;
  }
  copy.congruent = true;
  copy.chunks = divider_of(((run - 1) * array.bytes + CHUNK_BYTES - 1) / CHUNK_BYTES + 1);
  copy.slots = static_cast<int>(copy.chunks.divisor);
  for (int d = copy.run_dim - 1; d >= 0; d--) {
    if (side.size[d] == 1) continue;
    const Copy::Level level = {divider_of(side.size[d]), d, side.pitch[d] * array.bytes,
                               array.pitch[d] * array.bytes};
    copy.levels[copy.level_count++] = level;
    copy.congruent &= (level.global_pitch - level.shared_pitch) % CHUNK_BYTES == 0;
    copy.slots *= side.size[d];
  }

  copy.roomy =
      copy.level_count == 0 || copy.levels[0].shared_pitch >= run * array.bytes + CHUNK_BYTES;

  // Repeating spares the divisions, but only pays while most threads still have a chunk.
  copy.repeated = {divider_of(1), 0, 0, 0};
  int chosen = 0;
  for (int i = 1; i < copy.level_count; i++) {
    const unsigned size = copy.levels[i].size.divisor;
    if (size <= copy.repeated.size.divisor || copy.slots / size < TILE_THREADS / 2) continue;
    copy.repeated = copy.levels[chosen = i];
  }
  if (chosen) {
    copy.slots /= static_cast<int>(copy.repeated.size.divisor);
    std::copy(copy.levels + chosen + 1, copy.levels + copy.level_count--, copy.levels + chosen);
  }
  return copy;
}

}  // namespace pk
