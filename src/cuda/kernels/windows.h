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

// The taps of a thread's column of targets along a row, which are the same for all of them. If MOST
// bounds their number, there is no branch: the last stands in for those that do not exist.
template <int MOST, bool SOLE, class Tile>
class Columns {
  const Tile &tile;
  TileSpan span;
  int base, places[MOST ? MOST : 1];
  typename Tile::Mark marks[MOST ? MOST : 1];

  PK_DEVICE int column(int i) const {
    return span.first + (MOST ? Tile::nearest(i, span.count) : i) * tile.tiling.tap_step[2];
  }

 public:
  PK_DEVICE Columns(const Tile &whole, const Item &item, int slice)
      : tile(whole),
        span(tile.span(2, item.at[PK_WIDTH])),
        base(tile.source_base(item) + slice * tile.source_pitch(0)) {
    PK_UNROLLED
    for (int i = 0; i < MOST; i++) {
      places[i] = base + column(i) * tile.source_pitch(2);
      marks[i] = tile.source_mark(2, column(i));
    }
  }

  PK_DEVICE bool any() const { return span.count > 0; }

  // `row` is a distance from the slice's first row.

  template <class Wanted>
  PK_DEVICE auto fold_row(int row, const Wanted &wanted) const {
    const auto &fold = tile.fold;
    return fold_few<MOST>(fold, MOST ? MOST : span.count, [&](int i) {
      const int place = MOST ? places[MOST ? i : 0] : base + column(i) * tile.source_pitch(2);
      const auto mark = MOST ? marks[MOST ? i : 0] : tile.source_mark(2, column(i));
      const auto state =
          fold.template tap<Tile::LANES, SOLE>(tile.views, SplitPlace{place, row}, wanted);
      return kept_if(!MOST || i == 0 || i < span.count, fold, marked(fold, state, mark));
    });
  }
};

// MOST bounds the taps along the height and the width, unless it is 0. If it is 1 or 2, a window
// lies in one slice.
template <int MOST, bool SOLE, class Tile>
PK_DEVICE void fold_windows(const Tile &tile, const Item &item, int end) {
  const auto &fold = tile.fold;
  const TileSpan slices = tile.span(0, item.at[PK_DEPTH]);
  const Columns<MOST, SOLE, Tile> columns(tile, item, slices.first);
  const auto first_slice_mark = tile.source_mark(0, slices.first);
  const auto line = tile.target_line(item, 1);
  const bool any = columns.any() && slices.count > 0;
  const auto fold_target = [&](int h) {
    const TileSpan rows = tile.span(1, h);
    const auto target = tile.target(line, 1, h);
    const auto wanted = fold.template wanted<Tile::LANES>(tile.views, target);
    const auto fold_slice = [&](int depth) {
      return fold_few<MOST>(fold, rows.count, [&](int i) {
        const int row = rows.first + i * tile.tiling.tap_step[1];
        const int place = depth * tile.source_pitch(0) + row * tile.source_pitch(1);
        return marked(fold, columns.fold_row(place, wanted), tile.source_mark(1, row));
      });
    };
    constexpr int MOST_SLICES = MOST == 1 || MOST == 2 ? 1 : 0;
    const auto total = fold_few<MOST_SLICES>(fold, slices.count, [&](int d) {
      const int depth = d * tile.tiling.tap_step[0];
      return marked(fold, fold_slice(depth),
                    d ? tile.source_mark(0, slices.first + depth) : first_slice_mark);
    });
    fold.template finish<Tile::LANES, SOLE>(tile.views, target,
                                            kept_if(any && rows.count > 0, fold, total));
  };
  PK_ROLLED
  for (int h = item.at[PK_HEIGHT]; h < end; h++) fold_target(h);
}

}  // namespace pk
