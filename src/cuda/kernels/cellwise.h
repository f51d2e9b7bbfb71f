// A thread for each target: takes any geometry, layout and size.
#pragma once

#include "cuda/kernels/direct.h"

namespace pk {

template <class Fold>
struct Cellwise {
  static constexpr int THREADS = DIRECT_THREADS, RESIDENT_BLOCKS = 2;

  static PK_DEVICE void fold_target(const Fold &fold, const Spot &spot) {
    const Job &job = fold.job;
    const Step &step = job.step;
    const Views views = global_views(job);
    const auto target = spot.target(fold);
    const auto wanted = fold.template wanted<1>(views, target);
    const pk_span slices = span_of(step, 0, spot.position[PK_DEPTH]);
    const pk_span rows = span_of(step, 1, spot.position[PK_HEIGHT]);
    const pk_span columns = span_of(step, 2, spot.position[PK_WIDTH]);
    const bool is_empty = slices.count == 0 || rows.count == 0 || columns.count == 0;
    States<Fold, 1> total = {{fold.nothing()}};
    Spot tap = spot;
    for (int64_t d = 0; d < slices.count && !is_empty; d++) {
      tap.position[PK_DEPTH] = slices.first + d * tap_step(step, 0);
      const auto slice_mark = fold.source_mark(0, tap.position[PK_DEPTH]);
      for (int64_t h = 0; h < rows.count; h++) {
        tap.position[PK_HEIGHT] = rows.first + h * tap_step(step, 1);
        tap.position[PK_WIDTH] = 0;
        const int64_t row = tap.place(job, SOURCE);
        const int64_t tag_row = tap.place(job, SOURCE_TAGS);
        const auto row_mark =
            Fold::joined(slice_mark, fold.source_mark(1, tap.position[PK_HEIGHT]));
        for (int64_t w = 0; w < columns.count; w++) {
          const int64_t column = columns.first + w * tap_step(step, 2);
          const auto state =
              fold.tap_apart(views, row + column * step.arrays[SOURCE].pitch[PK_WIDTH],
                             tag_row + column * step.arrays[SOURCE_TAGS].pitch[PK_WIDTH], wanted);
          total.lane[0] =
              fold.merge(total.lane[0],
                         fold.marked(state, Fold::joined(row_mark, fold.source_mark(2, column))));
        }
      }
    }
    fold.template finish<1, false>(views, target, total);
  }

  static PK_DEVICE void run(const Job &job, const Block &block) {
    block.each_thread([&](int thread) {
      Spot spot;
      spot.outer = int64_t{block.index} * THREADS + thread;
      PK_UNROLLED
      for (int d = PK_DIMS - 1; d >= 0; d--) {
        const int64_t size = job.step.target_size[d], rest = pk_floor_div(spot.outer, size);
        spot.position[d] = spot.outer - rest * size;
        spot.outer = rest;
      }
      if (spot.outer >= job.problem.outer_count) return;
      spot.origin = pk_outer_origin(&job.problem, spot.outer);
      fold_target(Fold(job), spot);
    });
  }
};

}  // namespace pk
