// A team of threads for each long window along one axis, as in global pooling. The members take
// turns at the taps, and then merge their states in a fixed tree.
#pragma once

#include "cuda/kernels/direct.h"

namespace pk {

// A load is N adjacent channels, or else RUN adjacent taps.
template <class Fold, int N, int RUN>
struct Reduce {
  static constexpr int THREADS = DIRECT_THREADS;
  static constexpr int RESIDENT_BLOCKS = N * sizeof(typename Fold::State) > 16 ? 2 : 3;
  static constexpr int BATCH = sizeof(typename Fold::State) > 8 ? 1 : 4, RADIX = 8;
  using Partial = States<Fold, N>;

  static PK_DEVICE Spot spot_of(const Job &job, unsigned item) {
    Spot spot;
    PK_UNROLLED
    for (int d = PK_DIMS - 1; d >= 0; d--)
      spot.position[d] = split_off(item, job.step.teams.items[d]);
    spot.position[PK_CHANNEL] *= N;
    spot.outer = item;
    spot.origin = pk_outer_origin(&job.problem, item);
    return spot;
  }

  static PK_DEVICE Partial take_turns(const Fold &fold, Spot spot, int member) {
    const Job &job = fold.job;
    const Views views = global_views(job);
    const int along = job.step.along, team = job.step.teams.size;
    const int64_t output = spot.along(along);
    const pk_span span = pk_window_span(&job.step.axes[along], output);
    const int64_t pitch = job.step.arrays[SOURCE].pitch[PK_DEPTH + along];
    const int64_t first = spot.place(job, SOURCE) + (span.first - output) * pitch;
    const int count = static_cast<int>(span.count);

    // Planning sees to it that marks rise evenly along the window.
    using Mark = typename Fold::Mark;
    const Mark first_mark = fold.source_mark(along, span.first);
    const Mark rise = fold.source_mark(along, 1);
    const auto tap = [&](int i) {
      return marked(fold, fold.template tap<N, false>(views, first + i * pitch, Mark{}),
                    first_mark + rise * i);
    };
    Total<Fold, N> total([&] {
      if constexpr (Fold::ADDS) {
        return lanes_of<N>([&](int) { return fold.nothing(); });
      } else {
        return tap(0);
      }
    }());
    // How many of the first n taps or runs fall to this member. Teams are powers of two.
    const auto turns = [&](int n) { return (n - member + team - 1) >> job.step.teams.log_size; };
    if constexpr (RUN == 1) {
      add_taps<2 * BATCH>(fold, total, 0, turns(count),
                          [&](int i) { return tap(member + i * team); });
    } else {
      const auto start =
          reinterpret_cast<uintptr_t>(views.at[SOURCE]) / sizeof(typename Fold::Cell);
      const int head = lesser(count, static_cast<int>(-(start + first) % RUN));
      const int runs = (count - head) / RUN;
      for (int i = member; i < head; i += team) total.add(fold, tap(i));
      add_taps<BATCH>(fold, total, 0, turns(runs), [&](int turn) {
        const int i = head + (member + turn * team) * RUN;
        const auto cells = fold.template tap<RUN, false>(views, first + i, Mark{});
        auto state = cells.lane[0];
        PK_UNROLLED
        for (int j = 1; j < RUN; j++)
          state = fold.merge(state, fold.marked(cells.lane[j], rise * j));
        return Partial{{fold.marked(state, first_mark + rise * i)}};
      });
      for (int i = head + runs * RUN + member; i < count; i += team) total.add(fold, tap(i));
    }
    return total.result();
  }

  static PK_DEVICE void deliver(const Fold &fold, Spot spot, int lane, typename Fold::State state) {
    spot.position[PK_CHANNEL] += lane;
    PK_ROLLED
    for (int a = 0; a < PK_AXES; a++) {
      if (a != fold.job.step.along) state = fold.marked(state, fold.source_mark(a, spot.along(a)));
    }
    fold.template finish<1, false>(global_views(fold.job), spot.target(fold),
                                   States<Fold, 1>{{state}});
  }

  static PK_DEVICE void run(const Job &job, const Block &block) {
    const Fold fold(job);
    const Teams &teams = job.step.teams;
    const int per_block = THREADS >> teams.log_size;
    const bool adjacent = teams.along_memory;
    const int team_pitch = adjacent ? teams.size : 1, member_pitch = adjacent ? 1 : per_block;
    const auto team_of = [&](int thread) {
      return adjacent ? thread >> teams.log_size : thread & (per_block - 1);
    };
    const auto member_of = [&](int thread) {
      return adjacent ? thread & (teams.size - 1) : (thread << teams.log_size) / THREADS;
    };
    const unsigned first_item = block.index * per_block;
    const int team_count = lesser(per_block, static_cast<int>(teams.item_count - first_item));
    auto *partials = reinterpret_cast<Partial *>(block.shared);

    // Merges `count` states that are `pitch` apart, in one lane.
    const auto merge_lane = [&](int from, int pitch, int count, int lane) {
      auto state = partials[from].lane[lane];
      for (int i = 1; i < count; i++)
        state = fold.merge_unordered(state, partials[from + i * pitch].lane[lane]);
      return state;
    };
    block.each_thread([&](int thread) {
      if (team_of(thread) >= team_count) return;
      partials[thread] =
          take_turns(fold, spot_of(job, first_item + team_of(thread)), member_of(thread));
    });
    int members = teams.size;
    while (members > RADIX) {
      members /= RADIX;
      block.each_thread([&](int thread) {
        if (team_of(thread) >= team_count || member_of(thread) >= members) return;
        for (int lane = 0; lane < N; lane++)
          partials[thread].lane[lane] = merge_lane(thread, members * member_pitch, RADIX, lane);
      });
    }
    block.each_thread([&](int thread) {
      for (int i = thread; i < team_count * N; i += THREADS) {
        deliver(fold, spot_of(job, first_item + i / N), i % N,
                merge_lane(i / N * team_pitch, member_pitch, members, i % N));
      }
    });
  }
};

}  // namespace pk
