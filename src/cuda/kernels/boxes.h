// Finds a block's tile, and moves it between global and shared memory 16 bytes at a time. A run
// keeps its alignment in shared memory, so rows of any width and offset move in whole chunks, and
// only their two ends go cell by cell. Inside a dense input, even those are read as whole chunks.
#pragma once

#include "cuda/kernels/cells.h"

namespace pk {

// The sources that the targets from `first` to `last` draw on, with those between.
PK_DEVICE pk_span reach_of(const Step &step, int a, int64_t first, int64_t last) {
  const pk_axis *axis = &step.axes[a];
  int64_t begin, end;
  if (axis->adaptive) {
    const pk_span final = span_of(step, a, last);
    begin = span_of(step, a, first).first;
    end = final.first + final.count;
  } else if (step.transposed) {
    begin = pk_ceil_div(first + axis->pad_before - pk_extent(axis) + 1, axis->stride);
    end = pk_floor_div(last + axis->pad_before, axis->stride) + 1;
  } else {
    begin = pk_window_start(axis, first);
    end = pk_window_start(axis, last) + pk_extent(axis);
  }
  begin = pk_max(begin, 0);
  end = pk_min(end, step.source_size[PK_DEPTH + a]);
  return begin < end ? pk_span{begin, end - begin} : pk_span{0, 0};
}

PK_DEVICE void place_dimension(const Step &step, unsigned block, int d, Frame &frame) {
  const Tiling &tiling = step.tiling;
  const int64_t begin =
      int64_t{block / tiling.block_pitch[d] % tiling.count[d]} * tiling.target.size[d];
  const int64_t size = pk_min(tiling.target.size[d], step.target_size[d] - begin);
  pk_span source = {begin, size};
  if (tiling.source.size[d] == step.source_size[d] && d != PK_PLANE && d != PK_CHANNEL) {
    source = {0, step.source_size[d]};
  } else if (d != PK_PLANE && d != PK_CHANNEL) {
    source = reach_of(step, d - PK_DEPTH, begin, begin + size - 1);
  }
  frame.target.begin[d] = begin;
  frame.target.size[d] = static_cast<int>(size);
  frame.source.begin[d] = source.first;
  frame.source.size[d] = static_cast<int>(source.count);
}

PK_DEVICE void place_array(const Job &job, unsigned block, int slot, Frame &frame) {
  const Tiling &tiling = job.step.tiling;
  const Array &array = job.step.arrays[slot];
  const Copy &copy = tiling.copies[slot];
  const Frame::Box &box = is_source(slot) ? frame.source : frame.target;
  const int64_t outer = block / tiling.block_pitch[PK_DIMS];
  const pk_origin origin = pk_outer_origin(&job.problem, outer);
  if (slot == TARGET_TAGS)
    frame.index = static_cast<int>(index_base(job.problem, origin, box.begin));
  Frame::Placed placed = {nullptr, 0, array.bytes, false, false};
  if (array.bytes) {
    const int64_t begin = place_in(array, outer, origin, box.begin) * array.bytes;
    int64_t end = begin + array.bytes;
    PK_UNROLLED
    for (int d = 0; d < PK_DIMS; d++) {
      if (d >= copy.run_dim || box.size[d] == 0) placed.run_bytes *= box.size[d];
      end += (box.size[d] - 1) * array.pitch[d] * array.bytes;
    }
    placed.global = job.data[slot] + begin;
    const int phase = static_cast<int>(reinterpret_cast<uintptr_t>(placed.global) % CHUNK_BYTES);
    placed.in_chunks = copy.congruent && (phase & (tiling.lanes * array.bytes - 1)) == 0;
    placed.overreads = placed.in_chunks && copy.roomy && begin >= CHUNK_BYTES &&
                       end + CHUNK_BYTES <= array.dense_bytes;
    placed.shared = copy.place + (placed.in_chunks ? phase : 0);
  }
  frame.arrays[slot] = placed;
}

template <class Cell>
PK_DEVICE void copy_cells_as(char *to, const char *from, int begin, int end) {
  PK_ROLLED
  for (int at = begin; at < end; at += sizeof(Cell))
    *reinterpret_cast<Cell *>(to + at) = *reinterpret_cast<const Cell *>(from + at);
}

PK_DEVICE void copy_cells(char *to, const char *from, int begin, int end, int cell_bytes) {
  if (cell_bytes >= 4) {
    copy_cells_as<uint32_t>(to, from, begin, end);
  } else if (cell_bytes == 2) {
    copy_cells_as<uint16_t>(to, from, begin, end);
  } else {
    copy_cells_as<uint8_t>(to, from, begin, end);
  }
}

template <bool INWARD>
PK_DEVICE void copy_tile(const Step &step, int slot, char *shared_memory, int thread) {
  const Frame &frame = *reinterpret_cast<const Frame *>(shared_memory);
  const Frame::Placed placed = frame.arrays[slot];
  if (placed.run_bytes == 0) return;
  const Copy &copy = step.tiling.copies[slot];
  const int *size = is_source(slot) ? frame.source.size : frame.target.size;
  const int cell_bytes = step.arrays[slot].bytes;

  const auto move_chunk = [](char *global, char *shared) {
    if (INWARD) {
      start_copy(shared, global);
    } else {
      *reinterpret_cast<uint4 *>(global) = *reinterpret_cast<uint4 *>(shared);
    }
  };
  const auto move_cells = [&](char *global, char *shared, int begin, int end) {
    copy_cells(INWARD ? shared : global, INWARD ? global : shared, greater(begin, 0),
               lesser(end, placed.run_bytes), cell_bytes);
  };
  const auto phase_of = [](const char *global) {
    return static_cast<int>(reinterpret_cast<uintptr_t>(global) % CHUNK_BYTES);
  };
  // A chunk moves whole if it starts between these two places in its run.
  const int slack = INWARD && placed.overreads ? CHUNK_BYTES - 1 : 0;
  const int least = -slack,
            most = placed.in_chunks ? placed.run_bytes - CHUNK_BYTES + slack : least - 1;

  if (copy.level_count == 0 && placed.in_chunks) {
    char *const shared = shared_memory + placed.shared;
    const int phase = phase_of(placed.global),
              first = -phase < least ? CHUNK_BYTES - phase : -phase;
    int at = first + thread * CHUNK_BYTES;
    for (; at <= most; at += TILE_THREADS * CHUNK_BYTES)
      move_chunk(placed.global + at, shared + at);
    if (thread == TILE_THREADS - 1) move_cells(placed.global, shared, 0, first);
    move_cells(placed.global, shared, at, placed.run_bytes);
    return;
  }
  const Copy::Level repeated = copy.repeated;
  const int repeats = repeated.size.divisor > 1 ? size[repeated.dim] : 1;
  for (int at = thread; at < copy.slots; at += TILE_THREADS) {
    unsigned rest = at;
    const int offset = split_off(rest, copy.chunks) * CHUNK_BYTES;
    char *global = placed.global, *shared = shared_memory + placed.shared;
    bool inside = true;
    PK_ROLLED
    for (int i = 0; i < copy.level_count; i++) {
      const Copy::Level &level = copy.levels[i];
      const int position = split_off(rest, level.size);
      inside &= position < size[level.dim];
      if (!inside) break;
      global += position * level.global_pitch;
      shared += position * level.shared_pitch;
    }
    PK_ROLLED
    for (int i = inside ? repeats : 0; i > 0; i--) {
      const int begin = offset - phase_of(global);
      if (begin >= least && begin <= most) {
        move_chunk(global + begin, shared + begin);
      } else if (begin < placed.run_bytes) {
        move_cells(global, shared, begin, begin + CHUNK_BYTES);
      }
      global += repeated.global_pitch;
      shared += repeated.shared_pitch;
    }
  }
}

}  // namespace pk
