// Small windows of any stride: a thread walks down a column of targets, and folds each whole.
#pragma once

#include "cuda/kernels/tile.h"

namespace pk {

// Merges tap(0) to tap(count - 1), or gives tap(0) if there is none. MOST is 0, or bounds the
// count.
template <int MOST, class Fold, class Tap>
PK_DEVICE auto fold_few(const Fold &fold, int count, Tap tap) {
  auto total = tap(0);
  if constexpr (MOST == 0) {
    PK_ROLLED
    for (int i = 1; i < count; i++) total = merged(fold, total, tap(i));
  } else {
    PK_UNROLLED
    for (int i = 1; i < MOST; i++) {
      if (i < count) total = merged(fold, total, tap(i));
    }
  }
  return total;
}

// The taps of a thread's column of targets along a row, which are the same for all of them.
template <int MOST, bool SOLE, class Tile>
class Columns {
  const Tile &tile;
  TileSpan span;
  int first_place, pitch;
  typename Tile::Mark marks[MOST ? MOST : 1];

 public:
  PK_DEVICE Columns(const Tile &whole, const Item &item)
      : tile(whole),
        span(tile.span(2, item.at[PK_WIDTH])),
        first_place(tile.source_base(item) + span.first * tile.source_pitch(2)),
        pitch(tile.tiling.tap_step[2] * tile.source_pitch(2)) {
    PK_UNROLLED
    for (int i = 0; i < MOST; i++) marks[i] = mark(i < span.count ? i : 0);
  }

  PK_DEVICE bool any() const { return span.count > 0; }

  PK_DEVICE auto mark(int i) const {
    return tile.source_mark(2, span.first + i * tile.tiling.tap_step[2]);
  }

  template <class Wanted>
  PK_DEVICE auto fold_row(int slice, int row, const Wanted &wanted) const {
    const int place = first_place + slice * tile.source_pitch(0) + row * tile.source_pitch(1);
    const auto total = fold_few<MOST>(tile.fold, span.count, [&](int i) {
      return marked(
          tile.fold,
          tile.fold.template tap<Tile::LANES, SOLE>(tile.views, place + i * pitch, wanted),
          MOST ? marks[MOST ? i : 0] : mark(i));
    });
    return marked(tile.fold, total, tile.source_mark(1, row));
  }
};

// MOST bounds the taps along the height and the width, unless it is 0.
template <int MOST, class Tile>
PK_DEVICE void fold_windows(const Tile &tile, const Item &item, int end) {
  constexpr bool SOLE = MOST > 1;
  const auto &fold = tile.fold;
  const Columns<MOST, SOLE, Tile> columns(tile, item);
  const TileSpan slices = tile.span(0, item.at[PK_DEPTH]);
  const auto first_slice_mark = tile.source_mark(0, slices.first);
  const auto line = tile.target_line(item, 1);
  PK_ROLLED
  for (int h = item.at[PK_HEIGHT]; h < end; h++) {
    const TileSpan rows = tile.span(1, h);
    const auto target = tile.target(line, 1, h);
    const auto wanted = fold.template wanted<Tile::LANES>(tile.views, target);
    const auto total = fold_few<0>(fold, slices.count, [&](int d) {
      const int slice = slices.first + d * tile.tiling.tap_step[0];
      const auto section = fold_few<MOST>(fold, rows.count, [&](int i) {
        return columns.fold_row(slice, rows.first + i * tile.tiling.tap_step[1], wanted);
      });
      return marked(fold, section, d == 0 ? first_slice_mark : tile.source_mark(0, slice));
    });
    const bool any = columns.any() && slices.count > 0 && rows.count > 0;
    fold.template finish<Tile::LANES, SOLE>(tile.views, target, kept_if(any, fold, total));
  }
}

}  // namespace pk
