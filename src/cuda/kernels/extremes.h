// Max and min, with or without the winner.
#pragma once

#include "cuda/kernels/fold.h"

namespace pk {

template <class CellType, bool TAGGED>
struct Extreme : FoldBase<int> {
  using FoldBase::FoldBase;
  using Cell = CellType;
  using Number = decltype(widened(Cell{}));
  struct State {
    Number value;  // turned so that the greater wins
    int tag;
  };
  static constexpr bool ADDS = false, MARKS_SOURCES = TAGGED;
  static constexpr bool IS_FLOAT = !std::is_integral_v<Number>;

  PK_DEVICE Number turned(Number number) const {
    if constexpr (IS_FLOAT) {
      return number * (job.contest.minimum ? Number{-1} : Number{1});
    } else {
      return number ^ (job.contest.minimum ? 0xff : 0) ^ (job.contest.signed_bytes ? 0x80 : 0);
    }
  }

  PK_DEVICE int source_mark(int axis, int64_t cell) const {
    if (!job.step.owns[axis]) return 0;
    return static_cast<int>(job.numbers_cells ? cell * job.problem.dims[PK_DEPTH + axis].index_pitch
                                              : code_of(job.problem, axis, cell));
  }

  PK_DEVICE State marked(State state, int mark) const { return {state.value, state.tag + mark}; }

  template <int N, bool SOLE, class Place>
  PK_DEVICE Lanes<State, N> tap(const Views &views, Place place, int /*wanted*/) const {
    const auto cells = load<Cell, N>(views.at[SOURCE], place);
    Lanes<int, N> tags = {};
    if (TAGGED && !SOLE && !job.step.first)
      tags = load_tags<N>(views.at[SOURCE_TAGS], place, job.step.arrays[SOURCE_TAGS].bytes);
    return lanes_of<N>([&](int i) { return State{turned(widened(cells.lane[i])), tags.lane[i]}; });
  }

  PK_DEVICE State merge(State earlier, State later) const {
    if constexpr (!TAGGED && std::is_same_v<Number, float>) {
      return {job.contest.nan_propagates ? max_or_nan(earlier.value, later.value)
                                         : fmaxf(earlier.value, later.value),
              0};
    } else if constexpr (!TAGGED && !IS_FLOAT) {
      return {greater(earlier.value, later.value), 0};
    } else {
      const bool beaten = takes_lead(job.contest, earlier.value, later.value);
      return {beaten ? later.value : earlier.value, beaten ? later.tag : earlier.tag};
    }
  }

  // For states whose taps interleave. The tags must rise with the taps.
  PK_DEVICE State merge_unordered(State a, State b) const {
    const bool in_order = !TAGGED || a.tag <= b.tag;
    return merge(in_order ? a : b, in_order ? b : a);
  }

  // Takes the result and the tag of a window that no cell won, or whose result is clamped.
  PK_DEVICE State settled(State state) const {
    if constexpr (IS_FLOAT) {
      const poolkit_pooling &rules = job.problem.rules;
      const Number lowest = -INFINITY;
      if (is_nan(state.value) ? !job.contest.nan_propagates
                              : job.contest.infinity_never_wins && state.value == lowest) {
        state = {lowest, -1};
      }
      const double result = turned(state.value);
      if (rules.clamp && pk_is_clamped(result, rules.clamp_min, rules.clamp_max)) {
        state = {turned(static_cast<Number>(pk_clamped(result, rules.clamp_min, rules.clamp_max))),
                 job.numbers_cells ? state.tag : -1};
      }
    } else {
      const int bias = job.contest.signed_bytes ? 0x80 : 0;
      const int result = (turned(state.value) ^ bias) - bias;
      const int low = static_cast<int>(job.problem.rules.clamp_min);
      const int high = static_cast<int>(job.problem.rules.clamp_max);
      state.value = turned(lesser(greater(result, low), high) & 0xff);
    }
    return state;
  }

  template <int N, bool SOLE, class Place>
  PK_DEVICE void finish(const Views &views, const Target<Place, int> &target,
                        Lanes<State, N> states) const {
    const bool last = SOLE || job.step.last;
    if (last && (!job.contest.nan_propagates || job.contest.infinity_never_wins ||
                 job.problem.rules.clamp)) {
      states = lanes_of<N>([&](int i) { return settled(states.lane[i]); });
    }
    if (!TAGGED || job.step.arrays[TARGET].bytes) {
      store<Cell>(views.at[TARGET], target.place,
                  lanes_of<N>([&](int i) { return turned(states.lane[i].value); }));
    }
    if constexpr (TAGGED) {
      const auto tags = lanes_of<N>([&](int i) { return states.lane[i].tag; });
      if (last && job.numbers_cells) {
        const int pitch = static_cast<int>(job.problem.dims[PK_CHANNEL].index_pitch);
        store<int64_t>(views.at[TARGET_TAGS], target.tag_place, lanes_of<N>([&](int i) {
                         return tags.lane[i] < 0 ? -1 : tags.lane[i] + target.index + i * pitch;
                       }));
      } else {
        store_tags(views.at[TARGET_TAGS], target.tag_place, job.step.arrays[TARGET_TAGS].bytes,
                   tags);
      }
    }
  }
};

}  // namespace pk
