// One axis of a large window.
#pragma once

#include "cuda/kernels/tile.h"

namespace pk {

// The line of sources and of targets that an item lies on.
template <class Tile>
struct Line {
  using Fold = typename Tile::Fold;

  const Tile &tile;
  int along, position = 0, place, pitch;
  typename Tile::Mark mark = Fold::neutral();  // of the sources, along the other axes
  Target<int, typename Tile::Mark> targets;

  PK_DEVICE Line(const Tile &whole, const Item &item)
      : tile(whole),
        along(tile.step.along),
        place(tile.source_base(item)),
        pitch(tile.source_pitch(along)),
        targets(tile.target_line(item, along)) {
    PK_UNROLLED
    for (int a = 0; a < PK_AXES; a++) {
      if (a == along) {
        position = item.at[PK_DEPTH + a];
      } else {
        place += item.at[PK_DEPTH + a] * tile.source_pitch(a);
        mark = Fold::joined(mark, tile.source_mark(a, item.at[PK_DEPTH + a]));
      }
    }
  }

  template <class Wanted>
  PK_DEVICE auto tap(int source, const Wanted &wanted) const {
    return marked(
        tile.fold,
        tile.fold.template tap<Tile::LANES, false>(tile.views, place + source * pitch, wanted),
        tile.source_mark(along, source));
  }

  template <class Wanted>
  PK_DEVICE auto fold_span(TileSpan span, int step, const Wanted &wanted) const {
    Total<Fold, Tile::LANES> total(tap(span.first, wanted));
    add_taps<4>(tile.fold, total, 1, span.count,
                [&](int i) { return tap(span.first + i * step, wanted); });
    return total.result();
  }

  PK_DEVICE void finish(int target, bool any, const typename Tile::Partial &total) const {
    tile.fold.template finish<Tile::LANES, false>(
        tile.views, tile.target(targets, along, target),
        kept_if(any, tile.fold, marked(tile.fold, total, mark)));
  }
};

// Any stride: a thread folds one target.
template <class Tile>
PK_DEVICE void fold_line(const Tile &tile, const Item &item) {
  const Line<Tile> line(tile, item);
  const TileSpan span = tile.span(line.along, line.position);
  const auto wanted = tile.fold.template wanted<Tile::LANES>(
      tile.views, tile.target(line.targets, line.along, line.position));
  line.finish(line.position, span.count > 0,
              line.fold_span(span, tile.tiling.tap_step[line.along], wanted));
}

// Stride 1: a thread folds several adjacent targets. Each is a suffix of the taps before those
// that all share, the shared taps, and a prefix of the taps after them. Nothing is subtracted.
template <class Tile>
PK_DEVICE void fold_long(const Tile &tile, const Item &item) {
  constexpr int OUTPUTS = LONG_OUTPUTS<Tile::LANES>;
  const auto &fold = tile.fold;
  const Line<Tile> line(tile, item);
  const int sources = tile.frame().source.size[PK_DEPTH + line.along];
  const int targets = tile.frame().target.size[PK_DEPTH + line.along];
  const int start = tile.unclipped_start(line.along, line.position);
  const int end = start + static_cast<int>(tile.step.axes[line.along].window);
  const typename Tile::Mark unused{};
  const auto tap = [&](int source) {
    return kept_if(source >= 0 && source < sources, fold,
                   line.tap(Tile::nearest(source, sources), unused));
  };

  const int first_shared = start + OUTPUTS - 1;
  const TileSpan shared = {Tile::nearest(first_shared, sources),
                           lesser(end, sources) - greater(first_shared, 0)};
  typename Tile::Partial suffixes[OUTPUTS];
  suffixes[OUTPUTS - 1] = kept_if(shared.count > 0, fold, line.fold_span(shared, 1, unused));
  PK_UNROLLED
  for (int i = OUTPUTS - 2; i >= 0; i--)
    suffixes[i] = merged(fold, tap(start + i), suffixes[i + 1]);
  auto prefix = tap(end);
  PK_UNROLLED
  for (int i = 1; i < OUTPUTS; i++) {
    if (i > 1) prefix = merged(fold, prefix, tap(end + i - 1));
    suffixes[i] = merged(fold, suffixes[i], prefix);
  }
  PK_UNROLLED
  for (int i = 0; i < OUTPUTS; i++) {
    if (line.position + i < targets) line.finish(line.position + i, true, suffixes[i]);
  }
}

}  // namespace pk
