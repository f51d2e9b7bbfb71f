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
  // The int64 fields hold only what the doubles cannot; see pk_exact_int64.
  poolkit_pooling rules;
  pk_nodata_move nodata_move;
  poolkit_tensor input, output;
  int first_axis;
  pk_axis axes[POOLKIT_MAX_AXES];
  bool has_empty_windows;
} pk_resolved;

poolkit_status pk_resolve(const poolkit_pooling *pooling, const poolkit_tensor *input,
                          pk_resolved *resolved, poolkit_error *error);

// Settles one axis of `input` cells. `number` is the tensor's axis, for messages.
poolkit_status pk_resolve_axis(const poolkit_axis *given, int64_t input, int number, pk_axis *axis,
                               poolkit_error *error);

// The first window without a real cell, or -1.
int64_t pk_find_empty_window(const pk_axis *axis);

// A double and its remainder as one integer, or the nearest int64.
PK_SHARED int64_t pk_exact_int64(double value, int64_t remainder) {
  const pk_int128 sum = (pk_int128)fmax(-0x1p100, fmin(value, 0x1p100)) + remainder;
  return sum > INT64_MAX ? INT64_MAX : sum < INT64_MIN ? INT64_MIN : (int64_t)sum;
}

PK_SHARED bool pk_is_extreme(const poolkit_pooling *rules) {
  return rules->reduction == POOLKIT_MAX || rules->reduction == POOLKIT_MIN;
}

// An Lp norm. One of infinite order is settled as the max or min of the magnitudes.
PK_SHARED bool pk_is_norm(const poolkit_pooling *rules) {
  return rules->reduction == POOLKIT_LP || rules->lp_order != 2;
}

PK_SHARED bool pk_has_gaps(const poolkit_pooling *rules) {
  return rules->has_nodata || rules->nan == POOLKIT_NAN_GAP || rules->where != POOLKIT_WHERE_NONE;
}

// Whether one cell of a window gets the whole gradient, and the others none.
PK_SHARED bool pk_has_one_winner(const poolkit_pooling *rules) {
  return pk_is_extreme(rules) && rules->ties <= POOLKIT_TIES_LAST;
}
