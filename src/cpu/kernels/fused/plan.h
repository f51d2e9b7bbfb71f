// What fused_lines works out once: its form, its buffers and constants, and what it supports.
#pragma once

#include "cpu/kernels/fused/store.h"
#include "cpu/kernels/fused/width.h"

enum { FUSED_MOST_ROWS = 256, FUSED_MOST_CELLS = 1 << 18, FUSED_SLACK = (GROUP + 1) * LANES };

// What the plan holds.
typedef struct {
  fused_form form;
  load_rule load;
  store_rule store, slopes;
  fused_picks picks;  // has no pixels if windows do not fit in blocks
  int64_t tabled;     // cells at the ends of a line; a column_table for them follows the plan
} fused_plan;

static fused_op fused_op_of(const pk_tile *tile) {
  const poolkit_pooling *rules = &tile->problem->rules;
  return pk_is_norm(rules)      ? FUSED_NORM
         : pk_is_extreme(rules) ? FUSED_GAP_MAX
         : pk_has_gaps(rules)   ? FUSED_GAP_SUM
                                : FUSED_SUM;
}

static bool fused_is_dense(const pk_tile *tile) {
  return tile->axes[2].regular && tile->axes[2].stride == 1 && tile->axes[2].target > 1;
}

// Wide pixels whose windows barely overlap need no line.
static bool fused_goes_by_pixel(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return tile->channels >= LANES &&
         (!width->regular || width->window < FUSED_MOST_PIXEL_REREADS * width->stride);
}

// Long runs that barely overlap need none either. They are folded into a few vectors.
enum { FUSED_FOLD = GROUP * LANES };
static bool fused_folds(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  return fused_has_long_runs(tile) && width->most_taps >= FUSED_LEAST_FOLDS * FUSED_FOLD &&
         (!width->regular || width->window < FUSED_MOST_PIXEL_REREADS * width->stride);
}

// How many target columns make a chunk, and how many lanes each of its three buffers has.
static int64_t fused_chunk_columns(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t stride = pk_ceil_div(width->source, width->target),
                extent = width->most_taps * width->step;
  const int64_t lanes = FUSED_CHUNK_BYTES / LANE_BYTES / (fused_counts(fused_op_of(tile)) ? 2 : 1);
  return pk_max(pk_max(1, lanes / (tile->channels * stride)),
                extent > stride ? FUSED_CHUNK_HALOS * extent / stride : 0);
}

static int64_t fused_buffer_lanes(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t padded =
      width->regular && width->stride == 1 ? width->target + (width->window - 1) * width->step : 0;
  // An odd number of cache lines, so that the buffers do not share sets.
  const int64_t line = PK_WIDEST_VECTOR / LANE_BYTES;
  const int64_t batch =
      pk_min(tile->axes[1].target * width->target * tile->channels, FUSED_BATCH_BYTES / LANE_BYTES);
  const int64_t columns = fused_folds(tile) ? pk_max(width->target, 2 * FUSED_FOLD)
                          : fused_goes_by_pixel(tile)
                              ? width->target
                              : pk_max(pk_max(padded, width->source), width->target);
  return (pk_ceil_div(pk_max(batch, columns * tile->channels) + 2 * FUSED_SLACK, line) | 1) * line;
}

static size_t fused_scratch_bytes(const pk_tile *tile) {
  return whole_vectors(6 * fused_buffer_lanes(tile));
}

// Narrow pixels at the borders would otherwise be stored one by one.
static int64_t fused_tabled_cells(const pk_tile *tile) {
  const fused_op op = fused_op_of(tile);
  if (op == FUSED_NORM ||
      (!IS_FLOAT && (op == FUSED_GAP_MAX || tile->target_type == POOLKIT_INT64)))
    return 0;
  return tile->channels < LANES
             ? pk_min(tile->axes[2].target * tile->channels, 2 * FUSED_TABLED_CELLS)
             : 0;
}

static size_t fused_prepared_bytes(const pk_tile *tile) {
  return sizeof(fused_plan) + 2 * (size_t)(fused_tabled_cells(tile) + LANES) * sizeof(rlane);
}

static column_table fused_table_from(const fused_plan *plan, int64_t entry) {
  const rwhole *taps = (const rwhole *)(plan + 1);
  return (column_table){taps + entry, (const rlane *)(taps + plan->tabled + LANES) + entry};
}

static void fused_plan_table(const pk_tile *tile, fused_plan *plan) {
  const pk_tile_axis *width = &tile->axes[2];
  plan->tabled = width->interior.count < width->target ? fused_tabled_cells(tile) : 0;
  const column_table table = fused_table_from(plan, 0);
  const int64_t skipped = width->target * tile->channels - plan->tabled;
  for (int64_t i = 0; plan->tabled && i < plan->tabled + LANES; i++) {
    const int64_t cell = pk_min(i, plan->tabled - 1) + (i < FUSED_TABLED_CELLS ? 0 : skipped),
                  column = pk_floor_div(cell, tile->channels);
    ((rwhole *)table.taps)[i] = (rwhole)width->spans[column].count;
    ((rlane *)table.divisors)[i] = (rlane)width->divisors[column];
  }
}

static void fused_plan_picks(const pk_tile *tile, int cell_bytes, fused_picks *p) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t channels = tile->channels, pixel = channels * cell_bytes,
                extent = (width->window - 1) * width->step + 1;
  if (!CAN_SHUFFLE_BYTES || (IS_FLOAT && cell_bytes < LANE_BYTES) || !width->regular ||
      width->stride == 1 || width->window > FUSED_MOST_PICKS || channels > BLOCK_LANES ||
      extent > BLOCK_BYTES / pixel)
    return;
  p->taps = width->window;
  p->pixels = pk_min((BLOCK_BYTES / pixel - extent) / width->stride + 1, BLOCK_LANES / channels);
  p->source_bytes = p->pixels * width->stride * pixel;
  p->target_bytes = p->pixels * channels * LANE_BYTES;
  p->is_whole =
      p->taps == 2 && width->stride == 2 && width->step == 1 && p->source_bytes == BLOCK_BYTES;
  for (int i = 0; i < VECTOR_BYTES; i++) p->spread[i] = (uint8_t)(i % BLOCK_BYTES / cell_bytes);
  for (int64_t t = 0; t < p->taps; t++) {
    for (int i = 0; i < VECTOR_BYTES; i++) {
      const int64_t number = i % BLOCK_BYTES / LANE_BYTES, column = number / channels,
                    byte = i % LANE_BYTES;
      const int64_t place = (column * width->stride + t * width->step) * pixel +
                            number % channels * cell_bytes + byte;
      p->picks[t][i] = (uint8_t)(column < p->pixels && byte < cell_bytes ? place : 0x80);
    }
  }
}

static void fused_prepare(const pk_tile *tile, char *prepared) {
  const poolkit_pooling *rules = &tile->problem->rules;
  const poolkit_dtype input = tile->source_type, output = tile->target_type;
  const pk_nodata_move *move = &tile->problem->nodata_move;
  const int bytes = (int)poolkit_dtype_size(input);
  const bool minimum = rules->reduction == POOLKIT_MIN;
  const int64_t bias = IS_FLOAT ? 0 : -(int64_t)pk_dtype_lowest(input);
  const int64_t ones = IS_FLOAT ? 1 : ((int64_t)1 << 8 * bytes) - 1,
                flip = bias ^ (minimum ? ones : 0);
  const int64_t gap_cell = !IS_FLOAT && rules->has_nodata ? (int64_t)rules->nodata : 0;
  const double gap = rules->has_nodata || pk_is_float(output) ? pk_gap_result(rules) : 0;
  fused_plan *plan = (fused_plan *)prepared;
  *plan = (fused_plan){
      .form = {fused_op_of(tile),
               bytes == 1   ? POOLKIT_UINT8
               : bytes == 2 ? POOLKIT_UINT16
                            : input,
               rules->where != POOLKIT_WHERE_NONE},
      .load = {.flip = IS_FLOAT ? sign_bit() & isplat(-minimum) : isplat(flip),
               .packed_flip = isplat(flip * (UINT32_MAX / ones)),
               .nodata = IS_FLOAT ? splat((lane)gap) : (vec)isplat((gap_cell & ones) ^ flip),
               .nan_is_gap = isplat(-(rules->nan == POOLKIT_NAN_GAP)),
               .has_nodata = isplat(-rules->has_nodata),
               .set_is_gap = isplat(-(rules->where == POOLKIT_WHERE_GAP)),
               .power = power_rule_of(IS_FLOAT && pk_is_norm(rules) ? rules->lp_order : 0),
               .signs = rules->lp_signed},
      .store = {
          .bytes = (int)poolkit_dtype_size(output),
          .rounding = rules->integer_average,
          .counts_cells = rules->divisor != POOLKIT_DIVISOR_FIXED,
          .clamps = rules->clamp,
          .moves = move->applies,
          .has_long_sums = pk_window_cells(tile->problem) * (double)ones >= FUSED_SHORT_SUM,
          .flip = flip,
          .bias = bias,
          .gap_cell = rules->where ? -bias : gap_cell,
          .least_cells = (int32_t)pk_max(1, pk_min(rules->min_count, INT32_MAX / 2)),
          .values = {rules->clamp ? rules->clamp_min : pk_dtype_lowest(output),
                     rules->clamp ? rules->clamp_max : pk_dtype_highest(output), gap,
                     move->applies ? move->nodata : gap, move->applies ? move->replacement : gap},
          .order = rules->lp_order,
          .root = split_order_of(1 / rules->lp_order)}};
  plan->slopes = plan->store;
  plan->slopes.values = (result_values){0};
  fused_plan_table(tile, plan);
  fused_plan_picks(tile, bytes, &plan->picks);
}

// ---- What these lanes compute exactly, or within the error bound ----

static bool fused_supports_integers(const pk_tile *tile, fused_op op) {
  const pk_problem *problem = tile->problem;
  const poolkit_dtype input = tile->source_type, output = tile->target_type;
  if (pk_is_float(input) || op == FUSED_NORM) return false;
  if (op == FUSED_GAP_MAX)
    return poolkit_dtype_size(input) == LANE_BYTES && problem->rules.min_count <= 1;
  // Without a mask, these lanes find gaps only by nodata.
  const poolkit_pooling *rules = &problem->rules;
  if (poolkit_dtype_size(input) >= LANE_BYTES ||
      (op == FUSED_GAP_SUM && !rules->has_nodata && !rules->where))
    return false;
  const bool rounds = !pk_is_float(output) && output != POOLKIT_INT64;
  const double most =
      pk_window_cells(problem) * (pk_dtype_highest(input) - pk_dtype_lowest(input)) +
      pk_greatest_divisor(problem) / 2;
  return most < ldexp(1, 8 * LANE_BYTES - 1) &&
         !(rounds && (problem->rules.divisor == POOLKIT_DIVISOR_FIXED ||
                      pk_greatest_divisor(problem) >= FUSED_SHORT_SUM / 4)) &&
         !(problem->rules.clamp && output == POOLKIT_INT64);
}

static bool fused_supports_floats(const pk_tile *tile, fused_op op) {
  const poolkit_pooling *rules = &tile->problem->rules;
  const poolkit_dtype input = tile->source_type, output = tile->target_type;
  const bool has_type = input == POOLKIT_FLOAT32 ||
                        (!IS_SINGLE && (input == POOLKIT_FLOAT64 || input == POOLKIT_INT32));
  if (!has_type || (op == FUSED_GAP_MAX && rules->nan == POOLKIT_NAN_SKIP)) return false;
  if (op == FUSED_GAP_MAX) return pk_is_float(input) && poolkit_dtype_size(input) == LANE_BYTES;
  if (isinf(rules->nodata)) return false;  // it would hide an overflow
  if (op == FUSED_NORM) {
    const double order = rules->lp_order;
    // Odd powers of both signs cancel, which float32 would not survive.
    const bool fits_lanes =
        IS_SINGLE ? !(rules->lp_signed && fmod(order, 2) == 1)
                  : input == POOLKIT_FLOAT64 ||
                        (order == trunc(order) && order <= 6);  // no power of a float32 underflows
    if (!pk_is_float(input) || pk_has_gaps(rules) || order < 1 || order > PK_MOST_VECTOR_ORDER ||
        !fits_lanes || rules->fixed_divisor < 0)
      return false;
  }
  if (!pk_is_float(output) || (op == FUSED_SUM && pk_is_float(input))) return false;
  if (!IS_SINGLE) return true;
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t rows = tile->axes[0].most_taps * tile->axes[1].most_taps;
  // Tiles may go either way across the width. A norm's power and root round too.
  const int64_t across = pk_max(
      width->regular && width->stride == 1 ? fused_dense_chain(width->window) : 0,
      fused_has_long_runs(tile) ? width->most_taps / (2 * LANES) + FUSED_RADIX : width->most_taps);
  const int64_t chain = fused_folds(tile)
                            ? rows * (width->most_taps / FUSED_FOLD) + GROUP + FUSED_RADIX
                        : fused_goes_by_pixel(tile) ? rows * width->most_taps
                                                    : rows + across;
  return chain <= PK_FLOAT32_CHAIN - (op == FUSED_NORM ? FUSED_RADIX : 0);
}

static bool fused_supports(const pk_tile *tile) {
  if (tile->op != PK_FUSED || tile->problem->rules.reduction == POOLKIT_MODE) return false;
  const pk_problem *problem = tile->problem;
  const poolkit_pooling *rules = &problem->rules;
  const pk_tile_axis *width = &tile->axes[2];
  const fused_op op = fused_op_of(tile);
  const bool has_rules =
      pk_has_gaps(rules) ? !rules->zero_padding && !rules->times_window : op != FUSED_GAP_MAX;
  return has_rules && !problem->has_empty_windows && pk_greatest_divisor(problem) < 0x1p22 &&
         pk_window_cells(problem) < 0x1p29 &&
         tile->axes[0].most_taps * tile->axes[1].most_taps <= FUSED_MOST_ROWS &&
         (fused_goes_by_pixel(tile) || fused_folds(tile) ||
          (double)(width->regular && width->stride == 1 ? width->window : width->most_taps) *
                  (double)width->step * (double)pk_min(tile->channels, PK_WIDEST_VECTOR) <=
              FUSED_MOST_CELLS) &&
         (IS_FLOAT ? fused_supports_floats(tile, op) : fused_supports_integers(tile, op));
}
