// Small windows at stride 1: a thread walks down a column of targets, and keeps the states of the
// last rows in registers, so that each target costs one new row.
#pragma once

#include "cuda/kernels/windows.h"

namespace pk {

template <int ROWS, class Tile>
PK_DEVICE void slide(const Tile &tile, const Item &item, int end) {
  const auto &fold = tile.fold;

  const int slice = tile.span(0, item.at[PK_DEPTH]).first,
            rows = tile.frame().source.size[PK_HEIGHT];
  const Columns<ROWS, true, Tile> columns(tile, item, slice);
  const auto slice_mark = tile.source_mark(0, slice);
  const auto fold_row = [&](int row) {
    const int nearest = Tile::nearest(row, rows);
    const int place = nearest * tile.source_pitch(1);
    return kept_if(
        columns.any() && row >= 0 && row < rows, fold,
        marked(fold, columns.fold_row(place, typename Tile::Mark{}), tile.source_mark(1, nearest)));
  };
  int row = tile.unclipped_start(1, item.at[PK_HEIGHT]);
  typename Tile::Partial recent[ROWS];
  PK_UNROLLED
  for (int i = 1; i < ROWS; i++) recent[i] = fold_row(row++);
  const auto line = tile.target_line(item, 1);
  PK_ROLLED
  for (int h = item.at[PK_HEIGHT]; h < end; h++) {
    PK_UNROLLED
    for (int i = 1; i < ROWS; i++) recent[i - 1] = recent[i];
    recent[ROWS - 1] = fold_row(row++);
    const auto total = fold_few<ROWS>(fold, ROWS, [&](int i) { return recent[i]; });
    fold.template finish<Tile::LANES, true>(tile.views, tile.target(line, 1, h),
                                            marked(fold, total, slice_mark));
  }
}

}  // namespace pk
