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
  static constexpr bool IS_BARE_FLOAT = !TAGGED && std::is_same_v<Number, float>;

  PK_DEVICE Number turned(Number number) const {
    if constexpr (IS_FLOAT) {
      return number * job.sign;
    } else {
      return number ^ job.flipped_bits;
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
    return lanes_of<N>([&](int i) {
      Number value = turned(widened(cells.lane[i]));
      // Without tags, a skipped NaN may as well be -inf. The greater of NaN and a value is the
      // value.
      if constexpr (IS_BARE_FLOAT) value = fmaxf(value, job.least_cell);
      return State{value, tags.lane[i]};
    });
  }

  PK_DEVICE State merge(State earlier, State later) const {
    if constexpr (IS_BARE_FLOAT) {
      return {max_or_nan(earlier.value, later.value), 0};
    } else if constexpr (!TAGGED && !IS_FLOAT) {
      return {greater(earlier.value, later.value), 0};
    } else {
      const bool beaten = takes_lead(job.ordering, earlier.value, later.value);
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
    const poolkit_pooling &rules = job.problem.rules;
    const auto low = static_cast<Number>(rules.clamp_min),
               high = static_cast<Number>(rules.clamp_max);
    if constexpr (IS_FLOAT) {
      const Number lowest = -INFINITY;
      if (is_nan(state.value) ? !job.ordering.nan_propagates
                              : job.ordering.infinity_never_wins && state.value == lowest) {
        state = {lowest, -1};
      }
      const Number result = turned(state.value);
      if (rules.clamp && (result < low || result > high))
        state = {turned(result < low ? low : high), job.numbers_cells ? state.tag : -1};
    } else if (rules.clamp) {
      const int bias = job.ordering.is_signed ? 0x80 : 0;
      const int result = (turned(state.value) ^ bias) - bias;
      state.value = turned(lesser(greater(result, low), high) & 0xff);
    }
    return state;
  }

  template <int N, bool SOLE, class Place>
  PK_DEVICE void finish(const Views &views, const Target<Place, int> &target,
                        Lanes<State, N> states) const {
    const auto values = [&] {
      return lanes_of<N>([&](int i) { return turned(states.lane[i].value); });
    };
    const auto tags = [&] { return lanes_of<N>([&](int i) { return states.lane[i].tag; }); };
    if (job.finishes_plainly) {
      store<Cell>(views.at[TARGET], target.place, values());
      if constexpr (TAGGED) store<uint8_t>(views.at[TARGET_TAGS], target.tag_place, tags());
      return;
    }
    const bool last = SOLE || job.step.last;
    if (last) states = lanes_of<N>([&](int i) { return settled(states.lane[i]); });
    if (job.step.arrays[TARGET].bytes) store<Cell>(views.at[TARGET], target.place, values());
    if constexpr (TAGGED) {
      if (last && job.numbers_cells) {
        const int pitch = static_cast<int>(job.problem.dims[PK_CHANNEL].index_pitch);
        store<int64_t>(views.at[TARGET_TAGS], target.tag_place, lanes_of<N>([&](int i) {
                         const int tag = states.lane[i].tag;
                         return tag < 0 ? -1 : tag + target.index + i * pitch;
                       }));
      } else {
        store_tags(views.at[TARGET_TAGS], target.tag_place, job.step.arrays[TARGET_TAGS].bytes,
                   tags());
      }
    }
  }
};

}  // namespace pk
