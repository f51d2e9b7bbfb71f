#include "core/pooling.h"

#include <inttypes.h>
#include <math.h>

#include "core/float_mode.h"

static poolkit_status check_choices(const poolkit_pooling *rules, poolkit_error *error) {
  const struct {
    const char *name;
    unsigned value, last;
  } fields[] = {
      {"reduction", rules->reduction, POOLKIT_MODE},
      {"empty", rules->empty, POOLKIT_EMPTY_SIGNED},
      {"divisor", rules->divisor, POOLKIT_DIVISOR_FIXED},
      {"integer_average", rules->integer_average, POOLKIT_INTEGER_TO_FLOAT},
      {"nan", rules->nan, POOLKIT_NAN_GAP},
      {"ties", rules->ties, POOLKIT_TIES_SHARED},
      {"index_scope", rules->index_scope, POOLKIT_INDEX_TENSOR},
      {"where", rules->where, POOLKIT_WHERE_GAP},
  };
  for (int i = 0; i < PK_COUNT(fields); i++) {
    if (fields[i].value > fields[i].last) {
      return PK_REFUSE(error, "the pooling's %s is %d; it must be from 0 to %u", fields[i].name,
                       (int)fields[i].value, fields[i].last);
    }
  }
  if (rules->min_count < 0) {
    return PK_REFUSE(error, "min_count is %" PRId64 "; it must not be negative", rules->min_count);
  }
  if (!pk_all_zero(rules->reserved, PK_COUNT(rules->reserved))) {
    return PK_REFUSE(error, "the pooling's reserved fields must be zero");
  }
  return POOLKIT_OK;
}

static poolkit_status check_mask(const poolkit_pooling *rules, const poolkit_tensor *input,
                                 poolkit_error *error) {
  if (!rules->where && !pk_all_zero(rules->where_strides, POOLKIT_MAX_RANK))
    return PK_REFUSE(error, "the pooling has where_strides, but its `where` is not set");
  double distance = 0;
  for (int i = 0; i < input->rank; i++)
    distance += fabs((double)rules->where_strides[i]) * (double)pk_max(1, input->shape[i]);
  return distance < 0x1p62 ? POOLKIT_OK
                           : PK_REFUSE(error, "where_strides are too large to address");
}

static poolkit_status settle_divisor(poolkit_pooling *rules, poolkit_error *error) {
  if (rules->divisor != POOLKIT_DIVISOR_FIXED) {
    if (rules->fixed_divisor != 0) {
      return PK_REFUSE(error, "fixed_divisor is %s, but divisor is not POOLKIT_DIVISOR_FIXED",
                       pk_number_text(rules->fixed_divisor).text);
    }
    rules->fixed_divisor = 1;
  } else if (rules->fixed_divisor == 0 || !isfinite(rules->fixed_divisor)) {
    return PK_REFUSE(error, "the divisor is %s; it must be finite and not 0",
                     pk_number_text(rules->fixed_divisor).text);
  }
  const bool divides =
      rules->reduction == POOLKIT_AVERAGE ||
      (rules->reduction == POOLKIT_LP && rules->lp_mean && !isinf(rules->lp_order));
  if (!divides) {
    rules->divisor = POOLKIT_DIVISOR_FIXED;
    rules->fixed_divisor = 1;
    rules->times_window = false;
  }
  if (rules->zero_padding && rules->divisor == POOLKIT_DIVISOR_REAL) {
    rules->divisor = POOLKIT_DIVISOR_PADDED;
  }
  return POOLKIT_OK;
}

static poolkit_status choose_output_type(const poolkit_pooling *rules, poolkit_dtype input,
                                         poolkit_dtype *output, poolkit_error *error) {
  const bool is_mode = rules->reduction == POOLKIT_MODE;
  if (is_mode && pk_is_float(input)) {
    return PK_REFUSE(error, "the input is %s; a mode needs integers or bool",
                     poolkit_dtype_name(input));
  }
  *output = input;
  if (pk_is_float(input) || pk_is_extreme(rules) || is_mode) return POOLKIT_OK;
  if (rules->reduction == POOLKIT_SUM) {
    *output = input == POOLKIT_UINT64 ? POOLKIT_UINT64 : POOLKIT_INT64;
  } else if (rules->integer_average == POOLKIT_INTEGER_REFUSE) {
    return PK_REFUSE(error, "the input is %s, and this layer defines no %s of integers; use floats",
                     poolkit_dtype_name(input),
                     rules->reduction == POOLKIT_LP ? "norm" : "average");
  } else if (rules->integer_average == POOLKIT_INTEGER_TO_FLOAT32 ||
             rules->reduction == POOLKIT_LP) {
    *output = POOLKIT_FLOAT32;
  } else if (rules->integer_average == POOLKIT_INTEGER_TO_FLOAT) {
    *output = poolkit_dtype_size(input) >= 4 ? POOLKIT_FLOAT64 : POOLKIT_FLOAT32;
  } else if (input == POOLKIT_BOOL) {
    return PK_REFUSE(error, "the input is bool, which has no rounded average; use floats");
  } else if (rules->times_window || rules->fixed_divisor != trunc(rules->fixed_divisor)) {
    return PK_REFUSE(error, "a rounded average of integers needs a whole divisor, unscaled");
  }
  return POOLKIT_OK;
}

static poolkit_status settle_order(poolkit_pooling *rules, poolkit_error *error) {
  if (rules->lp_order == 0 || rules->reduction != POOLKIT_LP) rules->lp_order = 2;
  if (isnan(rules->lp_order)) return PK_REFUSE(error, "the Lp order is nan; it must be a number");
  if (isinf(rules->lp_order)) {
    rules->reduction = rules->lp_order > 0 ? POOLKIT_MAX : POOLKIT_MIN;
    rules->lp_signed = false;
    rules->ties = POOLKIT_TIES_FIRST;
  }
  return POOLKIT_OK;
}

// Leaves the nearest double to their sum in `value`, and the rest in `remainder`.
static void normalise(double *value, int64_t *remainder) {
  if (*value == trunc(*value) && fabs(*value) <= 0x1p64) {
    const pk_int128 sum = (pk_int128)*value + *remainder;
    if (*remainder) *value = (double)sum;
    *remainder = (int64_t)(sum - (pk_int128)*value);
  } else {
    *value += (double)*remainder;
    *remainder = 0;
  }
}

static poolkit_status settle_nodata(poolkit_pooling *rules, poolkit_dtype input,
                                    poolkit_error *error) {
  if (rules->has_nodata && isnan(rules->nodata)) {
    rules->has_nodata = false;
    rules->nan = POOLKIT_NAN_GAP;
  }
  if (!rules->has_nodata) rules->nodata = 0, rules->nodata_int64 = 0;
  normalise(&rules->nodata, &rules->nodata_int64);
  if (pk_is_float(input)) {
    rules->nodata = pk_round_to_dtype(rules->nodata, input);
    rules->nodata_int64 = 0;
    return POOLKIT_OK;
  }
  rules->nan = POOLKIT_NAN_PROPAGATE;
  rules->infinity_never_wins = false;
  // 2^63 and 2^64 pass, as they are what the greatest int64 and uint64 become in a double.
  const double nodata = rules->nodata, rest = (double)rules->nodata_int64;
  if (nodata != trunc(nodata) || nodata - pk_dtype_lowest(input) < -rest ||
      nodata - pk_dtype_highest(input) > -rest) {
    return PK_REFUSE(error, "nodata is %s, which %s cannot hold", pk_number_text(nodata).text,
                     poolkit_dtype_name(input));
  }
  return POOLKIT_OK;
}

static poolkit_status settle_clamp(poolkit_pooling *rules, poolkit_dtype output,
                                   poolkit_error *error) {
  if (!rules->clamp) return POOLKIT_OK;
  normalise(&rules->clamp_min, &rules->clamp_min_int64);
  normalise(&rules->clamp_max, &rules->clamp_max_int64);
  const double low = rules->clamp_min, high = rules->clamp_max;
  const bool is_ordered =
      low < high || (low == high && rules->clamp_min_int64 <= rules->clamp_max_int64);
  if (!pk_is_float(output)) {
    rules->clamp_min = fmax(ceil(low), pk_dtype_lowest(output));
    rules->clamp_max = fmin(floor(high), pk_dtype_highest(output));
  }
  if (!pk_is_long(output) || rules->clamp_min != low) rules->clamp_min_int64 = 0;
  if (!pk_is_long(output) || rules->clamp_max != high) rules->clamp_max_int64 = 0;
  // The greatest value of a 64-bit type is 1 less than its double.
  const bool is_past =
      pk_is_long(output) && low == pk_dtype_highest(output) && rules->clamp_min_int64 > 0;
  if (!is_ordered || is_past || rules->clamp_min > rules->clamp_max) {
    return PK_REFUSE(error, "the clamp from %s to %s holds no %s value", pk_number_text(low).text,
                     pk_number_text(high).text, poolkit_dtype_name(output));
  }
  return POOLKIT_OK;
}

pk_integer_range pk_result_range(const poolkit_pooling *rules, poolkit_dtype output) {
  if (!rules->clamp) {
    return (pk_integer_range){pk_exact_integer(pk_dtype_lowest(output), 0, output),
                              pk_exact_integer(pk_dtype_highest(output), 0, output)};
  }
  return (pk_integer_range){pk_exact_integer(rules->clamp_min, rules->clamp_min_int64, output),
                            pk_exact_integer(rules->clamp_max, rules->clamp_max_int64, output)};
}

static void settle_min_count(poolkit_pooling *rules) {
  if (rules->min_count == 0) return;
  if (rules->nan == POOLKIT_NAN_SKIP && pk_is_extreme(rules)) rules->nan = POOLKIT_NAN_GAP;
  const bool has_gap_cells = rules->has_nodata || rules->nan == POOLKIT_NAN_GAP || rules->where;
  if (rules->min_count == 1 && has_gap_cells && rules->empty != POOLKIT_EMPTY_ZERO)
    rules->min_count = 0;
}

static poolkit_status settle_nodata_move(pk_resolved *resolved, poolkit_error *error) {
  const poolkit_pooling *rules = &resolved->rules;
  const poolkit_dtype output = resolved->output.dtype;
  if (!rules->has_nodata) return POOLKIT_OK;
  pk_nodata_move *move = &resolved->nodata_move;
  move->format = pk_format_of(output);
  move->nodata = pk_is_float(output) ? pk_round_to_dtype(rules->nodata, output) : rules->nodata;
  move->below = pk_next_in_dtype(move->nodata, -1, output);
  move->above = pk_next_in_dtype(move->nodata, 1, output);
  bool can_fall, can_rise;
  if (pk_is_float(output)) {
    const double low = rules->clamp ? pk_round_to_dtype(rules->clamp_min, output) : -INFINITY;
    const double high = rules->clamp ? pk_round_to_dtype(rules->clamp_max, output) : INFINITY;
    can_fall = low < move->nodata, can_rise = move->nodata < high;
  } else {
    const pk_int128 nodata = pk_exact_integer(rules->nodata, rules->nodata_int64, output);
    const pk_integer_range range = pk_result_range(rules, output);
    can_fall = range.lowest < nodata, can_rise = nodata < range.highest;
  }
  if (!can_fall && !can_rise) {
    return PK_REFUSE(error, "the clamp holds only nodata, which is %s, so no result could be real",
                     pk_number_text(rules->nodata).text);
  }
  const bool is_nearer_below =
      pk_is_float(output) && move->nodata - move->below < move->above - move->nodata;
  move->step = can_fall && (!can_rise || is_nearer_below) ? -1 : 1;
  move->replacement = move->step < 0 ? move->below : move->above;
  move->applies = true;
  return POOLKIT_OK;
}

static int count_axes(const poolkit_pooling *pooling) {
  int count = pooling->axis_count;
  for (int a = 0; pooling->axis_count == 0 && a < POOLKIT_MAX_AXES; a++) {
    if (pooling->axes[a].window != 0 || pooling->axes[a].sizing != 0) count = a + 1;
  }
  return count;
}

int poolkit_pooled_axis(const poolkit_pooling *pooling, int rank, int index) {
  const int count = pooling ? count_axes(pooling) : 0;
  if (index < 0 || index >= count || count > POOLKIT_MAX_AXES) return -1;
  int64_t number = (int64_t)rank - pooling->trailing_axes - (count - index);
  for (int a = index; a + 1 < count; a++) number -= pooling->skipped_axes[a];
  return number >= 0 && number < rank ? (int)number : -1;
}

int pk_place_of_axis(const pk_resolved *resolved, int number) {
  int a = resolved->rules.axis_count - 1;
  while (a >= 0 && resolved->axis_numbers[a] != number) a--;
  return a;
}

static poolkit_status place_axes(pk_resolved *resolved, poolkit_error *error) {
  poolkit_pooling *rules = &resolved->rules;
  rules->axis_count = count_axes(rules);
  if (rules->axis_count < 1 || rules->axis_count > POOLKIT_MAX_AXES) {
    return PK_REFUSE(error, "the pooling has %d axes; give 1 to 3 of them a window",
                     rules->axis_count);
  }
  if (rules->trailing_axes < 0 || rules->trailing_axes > resolved->input.rank - rules->axis_count) {
    return PK_REFUSE(error, "an input of shape %s has no room for %d pooled axes and %d after them",
                     pk_shape_text(&resolved->input).text, rules->axis_count, rules->trailing_axes);
  }
  for (int a = 0; a < PK_COUNT(rules->skipped_axes); a++) {
    const bool lies_between = a + 1 < rules->axis_count;
    if (lies_between ? rules->skipped_axes[a] < 0 : rules->skipped_axes[a] != 0) {
      return PK_REFUSE(error, "skipped_axes[%d] is %d; it must %s", a, rules->skipped_axes[a],
                       lies_between ? "not be negative" : "be 0, as no pooled axis follows");
    }
  }
  for (int a = 0; a < rules->axis_count; a++)
    resolved->axis_numbers[a] = poolkit_pooled_axis(rules, resolved->input.rank, a);
  resolved->first_axis = resolved->axis_numbers[0];
  if (resolved->first_axis < 0) {
    return PK_REFUSE(error, "an input of shape %s has no room for the skipped axes",
                     pk_shape_text(&resolved->input).text);
  }
  return POOLKIT_OK;
}

static poolkit_status resolve_axes(pk_resolved *resolved, poolkit_error *error) {
  const poolkit_pooling *rules = &resolved->rules;
  for (int a = 0; a < rules->axis_count; a++) {
    const int number = resolved->axis_numbers[a];
    pk_axis *axis = &resolved->axes[a];
    PK_TRY(pk_resolve_axis(&rules->axes[a], resolved->input.shape[number], number, axis, error));
    pk_axis cells = *axis;
    if (rules->zero_padding && !axis->adaptive) {
      cells.input += axis->pad_before + axis->pad_after;
      cells.pad_before = cells.pad_after = 0;
    }
    const int64_t empty = pk_find_empty_window(&cells);
    if (empty >= 0 && rules->empty == POOLKIT_EMPTY_REFUSE) {
      return PK_REFUSE(error,
                       "axis %d: window %" PRId64 " holds none of the input's %" PRId64
                       " cells, only padding",
                       number, empty, axis->input);
    }
    resolved->has_empty_windows |= pk_find_empty_window(axis) >= 0;
  }
  return POOLKIT_OK;
}

static poolkit_status shape_output(pk_resolved *resolved, poolkit_error *error) {
  poolkit_tensor kept = resolved->input;
  for (int a = 0; a < resolved->rules.axis_count; a++) {
    kept.shape[resolved->axis_numbers[a]] = resolved->axes[a].output;
  }
  if (poolkit_tensor_count(&kept) < 0) {
    return PK_REFUSE(error, "the output's shape %s has too many elements",
                     pk_shape_text(&kept).text);
  }
  int order[POOLKIT_MAX_RANK];
  pk_memory_order(&resolved->input, order);
  int64_t stride = 1;
  for (int i = kept.rank - 1; i >= 0; i--) {
    kept.strides[order[i]] = stride;
    stride *= pk_max(1, kept.shape[order[i]]);
  }
  poolkit_tensor *output = &resolved->output;
  output->device = kept.device;
  output->device_index = kept.device_index;
  for (int i = 0; i < kept.rank; i++) {
    const int a = pk_place_of_axis(resolved, i);
    if (a >= 0 && resolved->rules.axes[a].sizing == POOLKIT_SIZE_WHOLE_DROPPED) continue;
    output->shape[output->rank] = kept.shape[i];
    output->strides[output->rank++] = kept.strides[i];
  }
  return POOLKIT_OK;
}

poolkit_status pk_resolve(const poolkit_pooling *pooling, const poolkit_tensor *input,
                          pk_resolved *resolved, poolkit_error *error) {
  if (!pooling) return PK_REFUSE(error, "the pooling is NULL");
  PK_DEFAULT_FLOAT_MODE;
  *resolved = (pk_resolved){.rules = *pooling};
  poolkit_pooling *rules = &resolved->rules;
  PK_TRY(pk_tensor_check(input, "input", &resolved->input, error));
  PK_TRY(check_choices(rules, error));
  PK_TRY(check_mask(rules, &resolved->input, error));
  PK_TRY(settle_divisor(rules, error));
  PK_TRY(choose_output_type(rules, input->dtype, &resolved->output.dtype, error));
  PK_TRY(settle_order(rules, error));
  PK_TRY(settle_nodata(rules, input->dtype, error));
  PK_TRY(settle_clamp(rules, resolved->output.dtype, error));
  settle_min_count(rules);
  PK_TRY(settle_nodata_move(resolved, error));
  PK_TRY(place_axes(resolved, error));
  PK_TRY(resolve_axes(resolved, error));
  // Zeros that won a mode would have to move off nodata, to a label that no cell has.
  if (rules->reduction == POOLKIT_MODE && rules->has_nodata && rules->nodata == 0)
    rules->zero_padding = false;
  return shape_output(resolved, error);
}

poolkit_status pk_resolve_complete(const poolkit_pooling *pooling, const poolkit_tensor *input,
                                   pk_resolved *resolved, poolkit_error *error) {
  PK_TRY(pk_resolve(pooling, input, resolved, error));
  const poolkit_pooling *rules = &resolved->rules;
  const poolkit_dtype output = resolved->output.dtype;
  if (!rules->min_count || pk_is_float(output) || rules->has_nodata || rules->where)
    return POOLKIT_OK;
  return PK_REFUSE(error,
                   "min_count needs nodata or a mask here, because %s has no NaN to mark a gap",
                   poolkit_dtype_name(output));
}

poolkit_status poolkit_pooling_output(const poolkit_pooling *pooling, const poolkit_tensor *input,
                                      poolkit_tensor *output, poolkit_error *error) {
  if (!output) return PK_REFUSE(error, "the place for the output tensor is NULL");
  pk_resolved resolved;
  PK_TRY(pk_resolve_complete(pooling, input, &resolved, error));
  *output = resolved.output;
  return POOLKIT_OK;
}

poolkit_status poolkit_pooling_axes(const poolkit_pooling *pooling, const poolkit_tensor *input,
                                    poolkit_axis axes[POOLKIT_MAX_AXES], poolkit_error *error) {
  if (!axes) return PK_REFUSE(error, "the place for the axes is NULL");
  pk_resolved resolved;
  PK_TRY(pk_resolve(pooling, input, &resolved, error));
  for (int a = 0; a < POOLKIT_MAX_AXES; a++) {
    const pk_axis *axis = &resolved.axes[a];
    if (a >= resolved.rules.axis_count) {
      axes[a] = (poolkit_axis){0};
    } else if (axis->adaptive) {
      axes[a] = (poolkit_axis){.output = axis->output, .sizing = POOLKIT_SIZE_ADAPTIVE};
    } else {
      axes[a] = (poolkit_axis){.window = axis->window,
                               .stride = axis->stride,
                               .dilation = axis->dilation,
                               .pad_before = axis->pad_before,
                               .pad_after = axis->pad_after,
                               .output = axis->output,
                               .sizing = POOLKIT_SIZE_STATED};
    }
  }
  return POOLKIT_OK;
}
