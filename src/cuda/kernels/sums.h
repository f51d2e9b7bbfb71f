// The folds that add: averages, and the three kinds of gradient.
#pragma once

#include "cuda/kernels/fold.h"

namespace pk {

template <class Cell>
using SumOf = std::conditional_t<std::is_same_v<Cell, double>, double, float>;

template <class CellType, class MarkType>
struct Adding : FoldBase<MarkType> {
  using FoldBase<MarkType>::FoldBase;
  using Cell = CellType;
  using Number = SumOf<Cell>;
  struct State {
    Number value;
  };
  static constexpr bool ADDS = true;
  using FoldBase<MarkType>::job;

  PK_DEVICE State nothing() const { return {0}; }
  PK_DEVICE State merge(State earlier, State later) const { return {earlier.value + later.value}; }
  PK_DEVICE State merge_unordered(State a, State b) const { return merge(a, b); }

  template <int N, bool SOLE, class Place, class Wanted>
  PK_DEVICE Lanes<State, N> tap(const Views &views, Place place, Wanted /*wanted*/) const {
    const auto cells = load<Cell, N>(views.at[SOURCE], place);
    return lanes_of<N>([&](int i) {
      if constexpr (std::is_integral_v<Cell>) {
        const int bias = job.ordering.is_signed ? 0x80 : 0;
        return State{static_cast<Number>((cells.lane[i] ^ bias) - bias)};
      } else {
        return State{widened(cells.lane[i])};
      }
    });
  }

  // Between steps, sums of the half types are float32, so that they are rounded once.
  template <int N, bool SOLE, class Place, class AnyState>
  PK_DEVICE void finish(const Views &views, const Target<Place, MarkType> &target,
                        const Lanes<AnyState, N> &states) const {
    const auto sums = lanes_of<N>([&](int i) { return states.lane[i].value; });
    const poolkit_dtype dtype = job.step.arrays[TARGET].dtype;
    if constexpr (SOLE || std::is_same_v<Cell, double>) {
      store<Cell>(views.at[TARGET], target.place, sums);
    } else if (dtype == POOLKIT_FLOAT32) {
      store<float>(views.at[TARGET], target.place, sums);
    } else if (dtype == POOLKIT_FLOAT16) {
      store<Half>(views.at[TARGET], target.place, sums);
    } else {
      store<BFloat>(views.at[TARGET], target.place, sums);
    }
  }

  PK_DEVICE double divisor(int axis, int64_t output) const {
    const poolkit_pooling &rules = job.problem.rules;
    return pk_axis_divisor(&rules, &job.problem.axes[axis], output) *
           (axis == 0 ? rules.fixed_divisor : 1);
  }
};

template <class Cell>
struct Sum : Adding<Cell, SumOf<Cell>> {
  using Base = Adding<Cell, SumOf<Cell>>;
  using Base::Base;
  using Base::job;
  using typename Base::Number;
  using typename Base::State;
  static constexpr bool MARKS_TARGETS = true;

  PK_DEVICE Number target_mark(int axis, int64_t output) const {
    if (!job.step.last) return 1;
    return static_cast<Number>(this->divisor(axis, output)) * (axis == 0 ? job.sum_scale : 1);
  }

  template <int N, bool SOLE, class Place, class Wanted>
  PK_DEVICE Lanes<State, N> tap(const Views &views, Place place, Wanted wanted) const {
    const auto cells = Base::template tap<N, SOLE>(views, place, wanted);
    const float scale = SOLE || job.step.first ? job.sum_scale : 1;
    return lanes_of<N>([&](int i) { return State{cells.lane[i].value * scale}; });
  }

  PK_DEVICE double clamped(double result) const {
    const poolkit_pooling &rules = job.problem.rules;
    return rules.clamp ? pk_clamped(result, rules.clamp_min, rules.clamp_max) : result;
  }

  template <int N, bool SOLE, class Place>
  PK_DEVICE void finish(const Views &views, const Target<Place, Number> &target,
                        Lanes<State, N> states) const {
    if constexpr (std::is_integral_v<Cell>) {
      if (job.step.arrays[TARGET].bytes == 1) {
        store<Cell>(
            views.at[TARGET], target.place, lanes_of<N>([&](int i) {
              const double average = static_cast<double>(states.lane[i].value) / target.mark;
              return clamped(pk_rounded_average(average, job.problem.rules.integer_average));
            }));
        return;
      }
    }
    states = lanes_of<N>([&](int i) { return State{states.lane[i].value / target.mark}; });
    if (job.problem.rules.clamp && job.step.last) {
      states = lanes_of<N>(
          [&](int i) { return State{static_cast<Number>(clamped(states.lane[i].value))}; });
    }
    Base::template finish<N, SOLE && !std::is_integral_v<Cell>>(views, target, states);
  }
};

template <class Cell>
struct Spread : Adding<Cell, SumOf<Cell>> {
  using Adding<Cell, SumOf<Cell>>::Adding;
  using Number = SumOf<Cell>;
  using State = typename Adding<Cell, Number>::State;
  static constexpr bool IS_GRADIENT = true, MARKS_SOURCES = true;

  PK_DEVICE Number source_mark(int axis, int64_t output) const {
    return this->job.step.first ? 1 / static_cast<Number>(this->divisor(axis, output)) : 1;
  }

  PK_DEVICE State marked(State state, Number share) const { return {state.value * share}; }
};

// Windows that differ along the slowest axis alone, and whose winners are level along it, have the
// same winner. So a step may sum them, and hand the rest of their common code to the next.
template <class Cell>
struct Route : Adding<Cell, int> {
  using Base = Adding<Cell, int>;
  using Base::Base;
  using Base::job;
  struct State {
    SumOf<Cell> value;
    int rest;
  };
  static constexpr bool IS_GRADIENT = true, MARKS_TARGETS = true, SHARES_TAPS = false;

  PK_DEVICE State nothing() const { return {0, -1}; }

  PK_DEVICE State merge(State earlier, State later) const {
    return {earlier.value + later.value, greater(earlier.rest, later.rest)};
  }

  PK_DEVICE int target_mark(int axis, int64_t cell) const {
    return job.step.owns[axis] ? static_cast<int>(code_of(job.problem, axis, cell)) : 0;
  }

  template <int N, bool SOLE, class Place>
  PK_DEVICE Lanes<State, N> tap(const Views &views, Place place, int code) const {
    const auto cells = load<Cell, N>(views.at[SOURCE], place);
    const auto tags =
        load_tags<N>(views.at[SOURCE_TAGS], place, SOLE ? 1 : job.step.arrays[SOURCE_TAGS].bytes);
    const auto rests = static_cast<unsigned>(job.problem.offsets.weight[job.step.along]);
    return lanes_of<N>([&](int i) {
      const int rest = tags.lane[i] - code;
      const bool won = SOLE ? tags.lane[i] == code : static_cast<unsigned>(rest) < rests;
      return State{won ? widened(cells.lane[i]) : 0, won ? rest : -1};
    });
  }

  template <int N, bool SOLE>
  PK_DEVICE void finish(const Views &views, const Target<int, int> &target,
                        const Lanes<State, N> &states) const {
    Base::template finish<N, SOLE>(views, target, states);
    if (SOLE || job.step.last) return;
    store_tags(views.at[TARGET_TAGS], target.tag_place, job.step.arrays[TARGET_TAGS].bytes,
               lanes_of<N>([&](int i) { return states.lane[i].rest; }));
  }
};

// The source's tags are y, and the keys are x.
template <class Cell>
struct Match : Adding<Cell, int> {
  using Adding<Cell, int>::Adding;
  using Number = SumOf<Cell>;
  using State = typename Adding<Cell, int>::State;
  static constexpr bool IS_GRADIENT = true, SHARES_TAPS = false;

  template <int N>
  PK_DEVICE Lanes<Number, N> wanted(const Views &views, const Target<int, int> &target) const {
    const pk_ordering &ordering = this->job.ordering;
    const Number barred = !ordering.infinity_never_wins ? NAN
                          : ordering.minimum            ? INFINITY
                                                        : -INFINITY;
    const auto cells = load<Cell, N>(views.at[KEYS], target.key_place);
    return lanes_of<N>([&](int i) -> Number {
      return widened(cells.lane[i]) == barred ? NAN : widened(cells.lane[i]);
    });
  }

  template <int N, bool SOLE, class Place>
  PK_DEVICE Lanes<State, N> tap(const Views &views, Place place, const Lanes<Number, N> &x) const {
    const auto dy = load<Cell, N>(views.at[SOURCE], place);
    const auto y = load<Cell, N>(views.at[SOURCE_TAGS], place);
    return lanes_of<N>(
        [&](int i) { return State{widened(y.lane[i]) == x.lane[i] ? widened(dy.lane[i]) : 0}; });
  }
};

}  // namespace pk
