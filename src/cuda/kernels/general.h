// The folds that take every type and rule, in float64 and with 64-bit tags. In
// `tap_apart`, values and tags may be laid out differently.
#pragma once

#include "cuda/kernels/fold.h"

namespace pk {

// Calls `visit` with a value of the type that holds a dtype.
template <class Visit>
PK_DEVICE auto with_cell_type(poolkit_dtype dtype, Visit visit) {
  switch (dtype) {
    case POOLKIT_FLOAT32: return visit(float{});
    case POOLKIT_FLOAT64: return visit(double{});
    case POOLKIT_FLOAT16: return visit(Half{});
    case POOLKIT_BFLOAT16: return visit(BFloat{});
    case POOLKIT_INT8: return visit(int8_t{});
    case POOLKIT_INT16: return visit(int16_t{});
    case POOLKIT_UINT16: return visit(uint16_t{});
    case POOLKIT_INT32: return visit(int32_t{});
    case POOLKIT_UINT32: return visit(uint32_t{});
    case POOLKIT_INT64: return visit(int64_t{});
    default: return visit(uint8_t{});
  }
}

struct GeneralBase : FoldBase<int64_t> {
  using FoldBase::FoldBase;
  struct State {
    double value;
    int64_t tag;
  };
  static constexpr bool ADDS = true;

  PK_DEVICE double read(const Views &views, Slot slot, int64_t place) const {
    return with_cell_type(job.step.arrays[slot].dtype, [&](auto type) -> double {
      const auto cell = load<decltype(type), 1>(views.at[slot], place).lane[0];
      if constexpr (std::is_class_v<decltype(type)>) {
        return widened(cell);
      } else {
        return static_cast<double>(cell);
      }
    });
  }

  PK_DEVICE void write(const Views &views, Slot slot, int64_t place, double value) const {
    if (!job.step.arrays[slot].bytes) return;
    with_cell_type(job.step.arrays[slot].dtype, [&](auto type) {
      store<decltype(type)>(views.at[slot], place, Lanes<double, 1>{{value}});
    });
  }

  PK_DEVICE int64_t read_tag(const Views &views, int64_t place) const {
    return pk_load_offset(views.at[SOURCE_TAGS], job.step.arrays[SOURCE_TAGS].bytes, place);
  }

  PK_DEVICE void write_tag(const Views &views, int64_t place, int64_t tag) const {
    const int bytes = job.step.arrays[TARGET_TAGS].bytes;
    if (bytes) pk_store_offset(views.at[TARGET_TAGS], bytes, place, tag);
  }
};

// The tag of a sum counts its cells, and holds its band (see core/scaled.h) above that. That of an
// extreme is the winner's code, or if ties all win, their number; or it is one of the two below.
struct General : GeneralBase {
  using GeneralBase::GeneralBase;
  static constexpr int64_t NO_WINNER = -1, NO_CELL = -2;
  static constexpr double LOWEST = -HUGE_VAL;
  static constexpr bool MARKS_SOURCES = true;

  static constexpr int64_t BAND_UNIT = int64_t{1} << 40;

  static PK_DEVICE int64_t cells_of(State sum) { return sum.tag & (BAND_UNIT - 1); }

  static PK_DEVICE pk_scaled scaled(State sum) {
    const int64_t band = (sum.tag - cells_of(sum)) / BAND_UNIT;
    return {sum.value, static_cast<double>(band)};
  }

  static PK_DEVICE State sum_state(pk_scaled sum, int64_t cells) {
    return {sum.value, static_cast<int64_t>(sum.band) * BAND_UNIT + cells};
  }

  PK_DEVICE bool is_extreme() const { return pk_is_extreme(&job.problem.rules); }
  PK_DEVICE bool has_one_winner() const { return pk_has_one_winner(&job.problem.rules); }
  PK_DEVICE double turned(double value) const { return job.ordering.minimum ? -value : value; }
  PK_DEVICE State nothing() const { return is_extreme() ? State{LOWEST, NO_CELL} : State{0, 0}; }

  PK_DEVICE int64_t source_mark(int axis, int64_t cell) const {
    return has_one_winner() && job.step.owns[axis] ? code_of(job.problem, axis, cell) : 0;
  }

  PK_DEVICE State marked(State state, int64_t mark) const {
    return {state.value, state.tag < 0 ? state.tag : state.tag + mark};
  }

  PK_DEVICE State tap_apart(const Views &views, int64_t place, int64_t tag_place,
                            int64_t /*wanted*/) const {
    const poolkit_pooling &rules = job.problem.rules;
    double value = read(views, SOURCE, place);
    if (!job.step.first) return {value, read_tag(views, tag_place)};
    if (pk_is_gap_cell(&rules, value)) return nothing();
    if (!is_extreme()) return sum_state(pk_term(&rules, value), 1);
    value = turned(pk_is_norm(&rules) ? fabs(value) : value);
    const bool barred = is_nan(value) ? !job.ordering.nan_propagates
                                      : job.ordering.infinity_never_wins && value == LOWEST;
    return barred ? State{LOWEST, NO_WINNER} : State{value, has_one_winner() ? 0 : 1};
  }

  template <int N, bool SOLE>
  PK_DEVICE Lanes<State, 1> tap(const Views &views, int64_t place, int64_t mark) const {
    return {{tap_apart(views, place, place, mark)}};
  }

  PK_DEVICE State merge(State earlier, State later) const {
    if (!is_extreme())
      return sum_state(pk_scaled_sum(scaled(earlier), scaled(later)),
                       cells_of(earlier) + cells_of(later));
    if (earlier.tag < 0 || later.tag < 0) return later.tag > earlier.tag ? later : earlier;
    if (!has_one_winner() && earlier.value == later.value)
      return {earlier.value, earlier.tag + later.tag};
    return takes_lead(job.ordering, earlier.value, later.value) ? later : earlier;
  }

  PK_DEVICE State merge_unordered(State a, State b) const {
    return a.tag <= b.tag ? merge(a, b) : merge(b, a);
  }

  struct Outcome {
    double result, slope;
    int64_t code, index;  // of the one winner, or -1
  };

  PK_DEVICE Outcome total(State state, const pk_tap_counts &window) const {
    const poolkit_pooling &rules = job.problem.rules;
    const double gaps = pk_uncounted_gaps(&rules, &window, static_cast<double>(cells_of(state)));
    const double divisor = (window.counted - gaps) * rules.fixed_divisor;
    if (job.problem.output.dtype > POOLKIT_BFLOAT16) {
      const auto by = static_cast<pk_int128>(pk_clamped(divisor, -0x1p100, 0x1p100));
      const auto sum = static_cast<int64_t>(state.value);
      return {static_cast<double>(pk_rounded_quotient(sum, by, rules.integer_average)), 0, -1, -1};
    }
    const pk_scaled mean = {state.value * window.multiplier / divisor, scaled(state).band};
    return {pk_root(mean, rules.reduction == POOLKIT_LP ? rules.lp_order : 1),
            window.multiplier / divisor, -1, -1};
  }

  PK_DEVICE Outcome extreme(State state, const pk_tap_counts &window,
                            const Target<int64_t, int64_t> &target) const {
    const pk_problem &problem = job.problem;
    const double zeros = pk_padding_zeros(&problem.rules, &window), result = turned(state.value);
    if (zeros > 0 && state.value < 0) return {0, 0, -1, -1};
    if (state.tag < 0) {
      const bool zero = window.real == 0 && problem.rules.empty == POOLKIT_EMPTY_ZERO;
      return {zero ? 0 : job.no_winner, 0, -1, -1};
    }
    if (!has_one_winner()) {
      const double ties = static_cast<double>(state.tag) + (result == 0 ? zeros : 0);
      return {result, problem.rules.ties == POOLKIT_TIES_SHARED ? 1 / ties : 1, -1, -1};
    }
    const int64_t *output = target.position + PK_DEPTH;
    int64_t taps[PK_AXES], index = target.index;
    pk_offset_taps(&problem.offsets, state.tag, taps);
    for (int a = 0; a < PK_AXES; a++) {
      const pk_axis *axis = &problem.axes[a];
      const int64_t first = pk_window_span(axis, output[a]).first, cycle = pk_most_taps(axis);
      taps[a] = (taps[a] + cycle - pk_floor_div(first, axis->dilation) % cycle) % cycle;
      index += (first + taps[a] * axis->dilation) * problem.dims[PK_DEPTH + a].index_pitch;
    }
    if (zeros > 0 && result == 0 && pk_padding_wins_tie(&problem, output, taps))
      return {0, 0, -1, -1};
    return {result, 1, state.tag, index};
  }

  template <int N, bool SOLE>
  PK_DEVICE void finish(const Views &views, const Target<int64_t, int64_t> &target,
                        const Lanes<State, 1> &states) const {
    const State state = states.lane[0];
    if (!job.step.last) {
      write(views, TARGET, target.place, state.value);
      write_tag(views, target.tag_place, state.tag);
      return;
    }
    const poolkit_pooling &rules = job.problem.rules;
    pk_tap_counts window = {1, 1, 1, 1};
    for (int a = 0; a < PK_AXES; a++) {
      window = pk_joined_tap_counts(
          window, pk_axis_tap_counts(&rules, &job.problem.axes[a], target.position[PK_DEPTH + a]));
    }
    Outcome outcome = is_extreme() ? extreme(state, window, target) : total(state, window);
    if (state.tag == nothing().tag && pk_gaps_fill(&rules, &window)) {
      outcome = {pk_gap_result(&rules), 0, -1, -1};
    } else if (rules.clamp && pk_is_clamped(outcome.result, rules.clamp_min, rules.clamp_max)) {
      outcome = {pk_clamped(outcome.result, rules.clamp_min, rules.clamp_max), 0, -1,
                 outcome.index};
    }
    if (job.step.weighs) {
      const double dy = read(views, KEYS, target.key_place);
      pk_scaled weight = {outcome.slope == 0 ? 0 : dy * outcome.slope, 0};
      if (rules.reduction == POOLKIT_LP) {
        weight = pk_norm_weight(&rules, weight.value, outcome.result);
        write_tag(views, target.tag_place, static_cast<int64_t>(weight.band));
      } else {
        write(views, TARGET_TAGS, target.tag_place, outcome.result);
      }
      write(views, TARGET, target.place, weight.value);
    } else {
      const bool has_cell = state.tag != nothing().tag || pk_padding_zeros(&rules, &window) > 0;
      write(views, TARGET, target.place,
            has_cell ? pk_off_nodata(&job.problem.nodata_move, outcome.result) : outcome.result);
      write_tag(views, target.tag_place, job.numbers_cells ? outcome.index : outcome.code);
    }
  }
};

// Routes as Route does if there is one winner, matches as Match does if ties share, and else sums.
// The tag of a norm's weight is its band.
struct GeneralGradient : GeneralBase {
  using GeneralBase::GeneralBase;
  struct Wanted {
    int64_t code;
    double x;
  };

  PK_DEVICE bool routes() const { return pk_has_one_winner(&job.problem.rules); }
  PK_DEVICE State nothing() const { return {0, -1}; }

  PK_DEVICE bool has_bands() const { return job.problem.rules.reduction == POOLKIT_LP; }

  PK_DEVICE pk_scaled scaled(State sum) const {
    return {sum.value, has_bands() ? static_cast<double>(sum.tag) : 0};
  }

  PK_DEVICE State merge(State earlier, State later) const {
    const pk_scaled sum = pk_scaled_sum(scaled(earlier), scaled(later));
    return {sum.value,
            has_bands() ? static_cast<int64_t>(sum.band) : pk_max(earlier.tag, later.tag)};
  }

  PK_DEVICE int64_t target_mark(int axis, int64_t cell) const {
    return routes() && job.step.owns[axis] ? code_of(job.problem, axis, cell) : 0;
  }

  template <int N>
  PK_DEVICE Wanted wanted(const Views &views, const Target<int64_t, int64_t> &target) const {
    return {target.mark, job.step.arrays[KEYS].bytes ? read(views, KEYS, target.key_place) : 0};
  }

  PK_DEVICE State tap_apart(const Views &views, int64_t place, int64_t tag_place,
                            Wanted cell) const {
    int64_t rest = has_bands() ? read_tag(views, tag_place) : 0;
    if (routes()) {
      rest = read_tag(views, tag_place) - cell.code;
      if (rest < 0 || rest >= job.problem.offsets.weight[job.step.along]) return nothing();
    } else if (pk_is_extreme(&job.problem.rules) && read(views, SOURCE_TAGS, tag_place) != cell.x) {
      return nothing();
    }
    return {read(views, SOURCE, place), rest};
  }

  template <int N, bool SOLE>
  PK_DEVICE void finish(const Views &views, const Target<int64_t, int64_t> &target,
                        const Lanes<State, 1> &states) const {
    const poolkit_pooling &rules = job.problem.rules;
    double dx = states.lane[0].value;
    if (job.step.arrays[KEYS].bytes && dx != 0) {
      const double x = read(views, KEYS, target.key_place);
      if (pk_is_norm(&rules)) dx = pk_norm_gradient(&rules, scaled(states.lane[0]), x);
      if (pk_is_gap_cell(&rules, x)) dx = 0;
    }
    write(views, TARGET, target.place, dx);
    write_tag(views, target.tag_place, states.lane[0].tag);
  }
};

}  // namespace pk
