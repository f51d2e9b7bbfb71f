// A fold says what a step computes, and a walk in which order. A fold has:
//
//   State           what a stretch of taps comes to
//   tap             the state of one tap, for N adjacent channels
//   merge           joins a state with that of the taps after it
//   finish          stores a target's state
//   Mark            what a position along one axis contributes; `joined` combines the axes' marks
//   source_mark     which `marked` applies to the state of the taps at that position
//   target_mark     which `wanted` and `finish` receive
//   ADDS            whether a tap that is taken twice counts twice; if so, `nothing` is neutral
//
// SOLE promises that a step is the only one, and that any tags that it reads are bytes.
#pragma once

#include "cuda/kernels/cells.h"

namespace pk {

// A step's arrays, in global or in shared memory.
struct Views {
  char *at[SLOTS];
};

template <class Place, class Mark>
struct Target {
  Place place, tag_place, key_place;
  Mark mark;
  Place index;
  const int64_t *position;  // in the whole array; for the general folds only
};

// A winner is saved as its cell's number along each axis, modulo the window. The cells of a window
// differ in that, and a cell knows its own code without a thought of where the window starts.
PK_DEVICE int64_t code_of(const pk_problem &problem, int axis, int64_t cell) {
  const pk_axis *geometry = &problem.axes[axis];
  return pk_floor_div(cell, geometry->dilation) % pk_most_taps(geometry) *
         problem.offsets.weight[axis];
}

// Whether a later key replaces the leader. A skipped NaN leads only until another key comes.
template <class Number>
PK_DEVICE bool takes_lead(const pk_ordering &ordering, Number leader, Number later) {
  const bool unordered = is_nan(ordering.nan_propagates ? later : leader);
  const bool beats = later > leader, ties = later == leader, last_wins = ordering.last_wins;
  return (last_wins && ties) || beats || unordered;
}

// What most folds leave out.
template <class MarkType>
struct FoldBase {
  using Mark = MarkType;
  static constexpr bool IS_GRADIENT = false, MARKS_SOURCES = false, MARKS_TARGETS = false;
  static constexpr bool SHARES_TAPS = true;  // a tap is the same for each target that has it

  const Job &job;

  explicit PK_DEVICE FoldBase(const Job &work) : job(work) {}

  PK_DEVICE Mark source_mark(int /*axis*/, int64_t /*position*/) const { return neutral(); }
  PK_DEVICE Mark target_mark(int /*axis*/, int64_t /*position*/) const { return neutral(); }

  // Whole marks add up, and the others are factors.
  static PK_DEVICE Mark neutral() { return std::is_integral_v<Mark> ? 0 : 1; }
  static PK_DEVICE Mark joined(Mark a, Mark b) { return std::is_integral_v<Mark> ? a + b : a * b; }

  template <class State>
  PK_DEVICE State marked(State state, Mark /*mark*/) const {
    return state;
  }

  // What the taps of a target are compared with.
  template <int N, class Place>
  PK_DEVICE Mark wanted(const Views & /*views*/, const Target<Place, Mark> &target) const {
    return target.mark;
  }
};

template <class Fold, int N>
using States = Lanes<typename Fold::State, N>;

template <class Fold, int N>
PK_DEVICE States<Fold, N> merged(const Fold &fold, const States<Fold, N> &earlier,
                                 const States<Fold, N> &later) {
  return lanes_of<N>([&](int i) { return fold.merge(earlier.lane[i], later.lane[i]); });
}

template <class Fold, int N>
PK_DEVICE States<Fold, N> marked(const Fold &fold, const States<Fold, N> &states,
                                 typename Fold::Mark mark) {
  return lanes_of<N>([&](int i) { return fold.marked(states.lane[i], mark); });
}

// For taps that were taken from a stand-in position, because they do not exist.
template <class Fold, int N>
PK_DEVICE States<Fold, N> kept_if(bool exists, const Fold &fold, const States<Fold, N> &states) {
  if constexpr (Fold::ADDS) {
    return lanes_of<N>([&](int i) { return exists ? states.lane[i] : fold.nothing(); });
  } else {
    return states;
  }
}

// Merges any number of states. Float32 sums go on in float64, so that no error builds up.
template <class Fold, int N>
class Total {
  using State = typename Fold::State;
  static constexpr bool WIDENS = std::is_same_v<decltype(State::value), float> && Fold::ADDS;

  States<Fold, N> states;
  double sums[N];

 public:
  explicit PK_DEVICE Total(const States<Fold, N> &first) : states(first) {
    PK_UNROLLED
    for (int i = 0; i < N; i++) sums[i] = WIDENS ? first.lane[i].value : 0;
  }

  PK_DEVICE void add(const Fold &fold, const States<Fold, N> &later) {
    states = merged(fold, states, later);
    PK_UNROLLED
    for (int i = 0; i < N; i++) sums[i] += WIDENS ? later.lane[i].value : 0;
  }

  PK_DEVICE States<Fold, N> result() const {
    States<Fold, N> result = states;
    if constexpr (WIDENS) {
      PK_UNROLLED
      for (int i = 0; i < N; i++) result.lane[i].value = static_cast<float>(sums[i]);
    }
    return result;
  }
};

// Adds tap(begin) to tap(end - 1) to a total, BATCH at a time so that their loads overlap.
template <int BATCH, class Fold, int N, class Count, class Tap>
PK_DEVICE void add_taps(const Fold &fold, Total<Fold, N> &total, Count begin, Count end, Tap tap) {
  PK_ROLLED
  for (; begin + BATCH <= end; begin += BATCH) {
    States<Fold, N> batch = tap(begin);
    PK_UNROLLED
    for (int i = 1; i < BATCH; i++) batch = merged(fold, batch, tap(begin + i));
    total.add(fold, batch);
  }
  if constexpr (BATCH > 1) add_taps<(BATCH > 4 ? 2 : 1)>(fold, total, begin, end, tap);
}

}  // namespace pk
