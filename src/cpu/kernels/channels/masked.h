// Max, min and sums under a mask that is the same for all channels, as for padded sequences. Masked
// pixels are never read, and each run of the others is accumulated as in channels_global.
#pragma once

#include "cpu/kernels/channels/global.h"

// Accumulates the real pixels of one row of a window, unless `p` is NULL, and returns their number.
static int64_t masked_row(accumulator *p, const pk_tile *tile, line_place row, pk_span span) {
  const int64_t pitch = tile->source.pitch[PK_WIDTH], mask_pitch = tile->mask.pitch[PK_WIDTH],
                step = tile->axes[2].step;
  const element *cells = (element *)line_in(&tile->source, ELEMENT_BYTES, row) + span.first * pitch;
  const char *mask = (char *)line_in(&tile->mask, 1, row) + span.first * mask_pitch;
  const bool set_is_real = tile->problem->rules.where == POOLKIT_WHERE_REAL;
  int64_t real = 0;
  for (int64_t first = 0, end = 0; end < span.count; first = ++end) {
    while (end < span.count && (mask[end * step * mask_pitch] != 0) == set_is_real) end++;
    real += end - first;
    if (p && end > first)
      accumulate_slice(p, cells + first * step * pitch, 1, 0, end - first, step * pitch);
  }
  return real;
}

// Returns how many of the window's pixels are real.
static int64_t masked_window(accumulator *p, const pk_tile *tile, line_place line, pk_span span) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1];
  const line_place first = line_source(tile, line);
  int64_t real = 0;
  for (int64_t d = 0; d < depth->spans[line.depth].count; d++) {
    for (int64_t h = 0; h < height->spans[line.row].count; h++) {
      const line_place row = {line.plane, first.depth + d * depth->step,
                              first.row + h * height->step};
      real += masked_row(p, tile, row, span);
    }
  }
  return real;
}

INLINE double masked_divisor(const pk_tile *tile, line_place line, int64_t w, int64_t real) {
  const pk_tile_axis *axes = tile->axes;
  const int64_t cells =
      axes[0].spans[line.depth].count * axes[1].spans[line.row].count * axes[2].spans[w].count;
  return axes[0].divisors[line.depth] * axes[1].divisors[line.row] * axes[2].divisors[w] -
         (double)(tile->problem->rules.divisor == POOLKIT_DIVISOR_FIXED ? 0 : cells - real);
}

static void masked_store(accumulator *p, const pk_tile *tile, line_place line, int64_t w,
                         int64_t real) {
  const int64_t place = w * tile->target.pitch[PK_WIDTH];
  const bool is_gap = real < pk_max(1, tile->problem->rules.min_count);
  const double divisor = IS_FLOAT ? masked_divisor(tile, line, w, real) : 1;
  if (IS_FLOAT && tile->gives_slopes) {
    lane *to = (lane *)line_in(&tile->target, LANE_BYTES, line) + place;
    const vec slope = splat(is_gap ? 0 : (lane)(1 / divisor));
    for (int64_t c = 0; c < p->run; c += LANES) store_lanes(to + overlapped(c, p->run), slope);
    return;
  }
  accumulate_narrow(p);
  const vec gap = IS_FLOAT ? splat((lane)NAN) : flipped(splat(0), p->state.flip);
  for (int64_t v = 0; is_gap && v * LANES < p->run; v++) p->totals[v] = gap;
  accumulate_store(p, (element *)line_in(&tile->target, ELEMENT_BYTES, line) + place,
                   (lane)divisor);
}

static bool masked_attempt(fold_op op, const pk_tile *tile) {
  accumulator p = accumulator_for(op, tile);
  for (line_place line = {0}; line.plane < tile->planes; line_advance(tile, &line)) {
    for (int64_t w = 0; w < tile->axes[2].target; w++) {
      accumulate_clear(&p);
      const int64_t real =
          masked_window(tile->gives_slopes ? NULL : &p, tile, line, tile->axes[2].spans[w]);
      if (any(p.state.alarm)) return false;
      masked_store(&p, tile, line, w, real);
    }
  }
  return true;
}

static bool masked_run(const pk_tile *given) {
  const poolkit_pooling *rules = &given->problem->rules;
  pk_tile tile = *given;
  tile.op = pk_is_extreme(rules) ? PK_EXTREME : PK_SUM;
  tile.ordering = pk_ordering_of(rules, tile.source_type);
  return fold_run(&tile, masked_attempt);
}

static bool masked_supports(const pk_tile *tile) {
  const pk_problem *problem = tile->problem;
  const poolkit_pooling *rules = &problem->rules;
  const poolkit_dtype type = tile->source_type;
  return tile->op == PK_FUSED && rules->where && problem->dims[PK_CHANNEL].where_pitch == 0 &&
         tile->channels >= LANES && pk_is_float(type) == IS_FLOAT &&
         poolkit_dtype_size(type) == ELEMENT_BYTES && !pk_is_norm(rules) &&
         (pk_is_extreme(rules) || IS_FLOAT) && !rules->has_nodata &&
         rules->nan != POOLKIT_NAN_GAP && !rules->clamp && !rules->zero_padding &&
         !rules->times_window && !problem->has_empty_windows &&
         pk_greatest_divisor(problem) < 0x1p52;
}

static const pk_kernel CHANNELS_MASKED = {masked_supports, masked_run, PK_ALONG_CHANNELS,
                                          PK_WANTS_CHANNELS | PK_TAKES_ANY_MASK,
                                          .scratch_bytes = accumulate_scratch_bytes};
