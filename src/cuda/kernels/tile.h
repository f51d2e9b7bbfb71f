// A tile in shared memory, as the walks see it: its arrays, and for each axis a table of spans and
// tables of marks. The tables come from the geometry that the CPU uses, once for each block.
#pragma once

#include "cuda/kernels/fold.h"

namespace pk {

// A thread's share of a tile: N channels of a few targets, from this position on.
struct Item {
  int at[PK_DIMS];
};

template <class FoldType, int N>
struct Tile {
  using Fold = FoldType;
  using Mark = typename Fold::Mark;
  using Partial = States<Fold, N>;
  static constexpr int LANES = N;

  const Fold &fold;
  const Step &step;
  const Tiling &tiling;
  char *shared;
  Views views;

  PK_DEVICE const Frame &frame() const { return *reinterpret_cast<const Frame *>(shared); }

  template <class Entry>
  PK_DEVICE Entry &entry(int table, int at) const {
    return reinterpret_cast<Entry *>(shared + table)[at];
  }

  PK_DEVICE void fill_tables(int thread) const {
    PK_ROLLED
    for (int a = 0; a < PK_AXES; a++) {
      const int d = PK_DEPTH + a;
      const int64_t first_target = frame().target.begin[d], first_source = frame().source.begin[d];
      // Each table starts on another warp, as most are short.
      const int start = (thread + 32 * a) % TILE_THREADS;
      PK_ROLLED
      for (int i = start; i < frame().target.size[d]; i += TILE_THREADS) {
        const pk_span taps = span_of(step, a, first_target + i);
        entry<Pack<int, 2>>(tiling.spans[a],
                            i) = {{taps.count ? static_cast<int>(taps.first - first_source) : 0,
                                   static_cast<int>(taps.count)}};
        if (Fold::MARKS_TARGETS)
          entry<Mark>(tiling.target_marks[a], i) = fold.target_mark(a, first_target + i);
      }
      PK_ROLLED
      for (int i = start; Fold::MARKS_SOURCES && i < frame().source.size[d]; i += TILE_THREADS)
        entry<Mark>(tiling.source_marks[a], i) = fold.source_mark(a, first_source + i);
    }
  }

  // An empty span starts at 0, where there is memory to read, though maybe no cell.
  PK_DEVICE TileSpan span(int axis, int target) const {
    const auto pair = entry<Pack<int, 2>>(tiling.spans[axis], target);
    return {pair.lane[0], pair.lane[1]};
  }

  PK_DEVICE Mark source_mark(int axis, int source) const {
    return Fold::MARKS_SOURCES ? entry<Mark>(tiling.source_marks[axis], source) : Fold::neutral();
  }

  PK_DEVICE Mark target_mark(int axis, int target) const {
    return Fold::MARKS_TARGETS ? entry<Mark>(tiling.target_marks[axis], target) : Fold::neutral();
  }

  PK_DEVICE int source_pitch(int axis) const { return tiling.source.pitch[PK_DEPTH + axis]; }

  // The place of the item's plane and channel in the source.
  PK_DEVICE int source_base(const Item &item) const {
    return item.at[PK_PLANE] * tiling.source.pitch[PK_PLANE] + item.at[PK_CHANNEL];
  }

  // The item's line of targets along an axis, at position 0 and without that axis's mark.
  PK_DEVICE Target<int, Mark> target_line(const Item &item, int along) const {
    const pk_dim *dims = fold.job.problem.dims;
    int place = item.at[PK_PLANE] * tiling.target.pitch[PK_PLANE] + item.at[PK_CHANNEL];
    Mark mark = Fold::neutral();
    PK_UNROLLED
    for (int a = 0; a < PK_AXES; a++) {
      if (a == along) continue;
      place += item.at[PK_DEPTH + a] * tiling.target.pitch[PK_DEPTH + a];
      mark = Fold::joined(mark, target_mark(a, item.at[PK_DEPTH + a]));
    }
    const int index = frame().index +
                      item.at[PK_PLANE] * static_cast<int>(dims[PK_PLANE].index_pitch) +
                      item.at[PK_CHANNEL] * static_cast<int>(dims[PK_CHANNEL].index_pitch);
    return {place, place, place, mark, index, nullptr};
  }

  PK_DEVICE Target<int, Mark> target(const Target<int, Mark> &line, int along, int position) const {
    const int place = line.place + position * tiling.target.pitch[PK_DEPTH + along];
    return {place,      place,  place, Fold::joined(line.mark, target_mark(along, position)),
            line.index, nullptr};
  }

  // At stride 1, where the taps of a target would start if none lay in the padding.
  PK_DEVICE int unclipped_start(int axis, int target) const {
    const pk_axis *geometry = &step.axes[axis];
    const int64_t position = frame().target.begin[PK_DEPTH + axis] + target;
    const int64_t start = step.transposed ? position + geometry->pad_before - geometry->window + 1
                                          : pk_window_start(geometry, position);
    return static_cast<int>(start - frame().source.begin[PK_DEPTH + axis]);
  }

  // The nearest source in the tile. It belongs to any window that holds `source` and a real cell.
  static PK_DEVICE int nearest(int source, int sources) {
    return greater(0, lesser(source, sources - 1));
  }
};

}  // namespace pk
