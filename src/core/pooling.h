// Turns a caller's pooling into settled geometry and rules, or refuses it.
#pragma once

#include "core/geometry.h"
#include "core/tensor.h"

// What takes the place of a result that equals nodata although its window has a real cell.
typedef struct {
  bool applies;
  pk_float_format format;  // of the output
  double nodata, below, above, replacement;
  int64_t step;  // from nodata to the replacement, if they are integers
} pk_nodata_move;

typedef struct {
  // Defaults are filled in, and sums are spelled as averages with a fixed divisor of 1.
  // `fixed_divisor` is 1 under the other divisor rules.
  // The int64 fields hold only what the doubles cannot; see pk_exact_integer.
  // `min_count` is 0 if it changes nothing.
  poolkit_pooling rules;
  pk_nodata_move nodata_move;
  poolkit_tensor input, output;
  int first_axis;
  int axis_numbers[POOLKIT_MAX_AXES];  // in the input, rising from `first_axis`
  pk_axis axes[POOLKIT_MAX_AXES];
  bool has_empty_windows;
} pk_resolved;

poolkit_status pk_resolve(const poolkit_pooling *pooling, const poolkit_tensor *input,
                          pk_resolved *resolved, poolkit_error *error);

// The same, and also refuses what only a mask could make sound. A layer's pooling gets its mask
// later, so pk_resolve lets that pass.
poolkit_status pk_resolve_complete(const poolkit_pooling *pooling, const poolkit_tensor *input,
                                   pk_resolved *resolved, poolkit_error *error);

// Settles one axis of `input` cells. `number` is the tensor's axis, for messages.
poolkit_status pk_resolve_axis(const poolkit_axis *given, int64_t input, int number, pk_axis *axis,
                               poolkit_error *error);

// The first window without a real cell, or -1.
int64_t pk_find_empty_window(const pk_axis *axis);

// Which of the pooled axes an axis of the input is, or -1.
int pk_place_of_axis(const pk_resolved *resolved, int number);

// A double and its remainder as one integer, or the nearest that pk_integer_of gives for `dtype`.
PK_SHARED pk_int128 pk_exact_integer(double value, int64_t remainder, poolkit_dtype dtype) {
  const pk_int128 sum = (pk_int128)fmax(-0x1p100, fmin(value, 0x1p100)) + remainder;
  const pk_int128 lowest = dtype == POOLKIT_UINT64 ? 0 : INT64_MIN, highest = lowest + UINT64_MAX;
  return sum > highest ? highest : sum < lowest ? lowest : sum;
}

// Nodata as a cell of an integer type, widened to 64 bits.
PK_SHARED int64_t pk_nodata_bits(const poolkit_pooling *rules, poolkit_dtype dtype) {
  return (int64_t)pk_exact_integer(rules->nodata, rules->nodata_int64, dtype);
}

// The least and greatest result that an output of integers may hold: the clamp's or the type's.
typedef struct {
  pk_int128 lowest, highest;
} pk_integer_range;

pk_integer_range pk_result_range(const poolkit_pooling *rules, poolkit_dtype output);

PK_SHARED bool pk_is_extreme(const poolkit_pooling *rules) {
  return rules->reduction == POOLKIT_MAX || rules->reduction == POOLKIT_MIN;
}

// An Lp norm. One of infinite order is settled as the max or min of the magnitudes.
PK_SHARED bool pk_is_norm(const poolkit_pooling *rules) {
  return rules->reduction == POOLKIT_LP || rules->lp_order != 2;
}

// Whether a cell or a result can be a gap.
PK_SHARED bool pk_has_gaps(const poolkit_pooling *rules) {
  return rules->has_nodata || rules->nan == POOLKIT_NAN_GAP || rules->where != POOLKIT_WHERE_NONE ||
         rules->min_count > 0;
}

// Whether one cell of a window gets the whole gradient, and the others none.
PK_SHARED bool pk_has_one_winner(const poolkit_pooling *rules) {
  return pk_is_extreme(rules) && rules->ties <= POOLKIT_TIES_LAST;
}
