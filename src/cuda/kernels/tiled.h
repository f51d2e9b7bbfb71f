// A block brings a tile into shared memory, folds it there, and sends the result out. All traffic
// with global memory is in whole chunks, whatever the type, the layout and the width of a row.
#pragma once

#include "cuda/kernels/boxes.h"
#include "cuda/kernels/lines.h"
#include "cuda/kernels/sliding.h"

namespace pk {

template <class Fold, int N>
struct Tiled {
  static constexpr int THREADS = TILE_THREADS,
                       RESIDENT_BLOCKS = N == 1 && sizeof(typename Fold::Cell) < 8 ? 7 : 5;

  // Calls `walk` for each of a thread's items, which reach `tiling.rows` along one axis.
  template <class Walker>
  static PK_DEVICE void each_item(const Tile<Fold, N> &tile, int thread, int along, Walker walk) {
    PK_ROLLED
    for (int number = thread; number < tile.tiling.item_count; number += THREADS) {
      unsigned rest = number;
      Item item;
      bool inside = true;
      PK_UNROLLED
      for (int d = PK_DIMS - 1; d >= 0; d--) {
        const int scale = d == PK_CHANNEL ? N : d == PK_DEPTH + along ? tile.tiling.rows : 1;
        item.at[d] =
            (d > 0 ? split_off(rest, tile.tiling.items[d]) : static_cast<int>(rest)) * scale;
        inside &= item.at[d] < tile.frame().target.size[d];
      }
      if (inside) walk(item);
    }
  }

  static PK_DEVICE void fold_tile(const Tile<Fold, N> &tile, int thread) {
    const Walk walk = tile.step.walk;
    const int taps = tile.tiling.taps;
    if (walk == Walk::LINE || walk == Walk::LONG) {
      each_item(tile, thread, tile.step.along, [&](const Item &item) {
        if constexpr (Fold::SHARES_TAPS) {
          if (walk == Walk::LONG) return fold_long(tile, item);
        }
        fold_line(tile, item);
      });
      return;
    }
    each_item(tile, thread, 1, [&](const Item &item) {
      const int end =
          lesser(item.at[PK_HEIGHT] + tile.tiling.rows, tile.frame().target.size[PK_HEIGHT]);
      if constexpr (Fold::SHARES_TAPS) {
        if (walk == Walk::SLIDING)
          return taps == 3 ? slide<3>(tile, item, end) : slide<5>(tile, item, end);
      }
      if (walk == Walk::LOOPED) return fold_windows<0, false>(tile, item, end);
      if constexpr (Fold::IS_GRADIENT) {
        if (taps == 1 && tile.tiling.is_sole) return fold_windows<1, true>(tile, item, end);
        if (taps == 1) return fold_windows<1, false>(tile, item, end);
      }
      if (taps <= 2) return fold_windows<2, true>(tile, item, end);
      fold_windows<MOST_UNROLLED, true>(tile, item, end);
    });
  }

  static PK_DEVICE void run(const Job &job, const Block &block) {
    const Fold fold(job);
    Frame &frame = *reinterpret_cast<Frame *>(block.shared);
    Tile<Fold, N> tile = {fold, job.step, job.step.tiling, block.shared, {}};
    block.each_thread([&](int thread) {
      if (thread < PK_DIMS) place_dimension(job.step, block.index, thread, frame);
    });
    block.each_thread([&](int thread) {
      if (thread < SLOTS) place_array(job, block.index, thread, frame);
    });
    block.each_thread([&](int thread) {
      PK_ROLLED
      for (int slot = SOURCE; slot < TARGET; slot++)
        copy_tile<true>(job.step, slot, block.shared, thread);
      tile.fill_tables(thread);
      finish_copies();
    });
    PK_UNROLLED
    for (int slot = 0; slot < SLOTS; slot++)
      tile.views.at[slot] = block.shared + frame.arrays[slot].shared;
    block.each_thread([&](int thread) { fold_tile(tile, thread); });
    block.each_thread([&](int thread) {
      PK_ROLLED
      for (int slot = TARGET; slot < SLOTS; slot++)
        copy_tile<false>(job.step, slot, block.shared, thread);
    });
  }
};

}  // namespace pk
