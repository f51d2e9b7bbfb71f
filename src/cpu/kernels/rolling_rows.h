// The rolling kernel's way down a tile: which rows each sweep reads and writes.
#pragma once

#include "cpu/kernels/rolling.h"

typedef struct {
  // With fewer channels than lanes, vectors run past a row's end. Where that is not allowed, a
  // spare row stands in.
  size_t kept, spare_sources, spare_target, spare_offsets, end;
} roll_scratch;

static roll_scratch roll_lay_out(const pk_tile *tile) {
  const pk_tile_axis *height = &tile->axes[1], *width = &tile->axes[2];
  const int64_t kept_row = width->target * pk_round_up(tile->channels, LANES);
  const int64_t target_row = width->target * tile->channels + LANES;
  const int64_t source_row = tile->channels < LANES ? width->source * tile->channels + LANES : 0;
  roll_scratch at = {
      .kept = pk_round_up((int64_t)(stretch_list_bytes(tile) + sizeof(int)), PK_WIDEST_VECTOR)};
  at.spare_sources = at.kept + whole_vectors((height->window - height->stride) * kept_row *
                                             (tile->op == PK_SUM ? 1 : 2));
  at.spare_target = at.spare_sources + ROLL_MOST_ROWS * whole_vectors(source_row);
  at.spare_offsets = at.spare_target + (tile->channels < LANES ? whole_vectors(target_row) : 0);
  at.end = at.spare_offsets + (tile->channels < LANES ? whole_vectors(target_row) : 0);
  return at;
}

static size_t rolling_scratch_bytes(const pk_tile *tile) { return roll_lay_out(tile).end; }

static void roll_choose_source(roll_sweep *sweep, const roll_scratch *at, int r, line_place line) {
  const pk_tile *tile = sweep->tile;
  const int64_t rows = tile->axes[1].source, cells = tile->axes[2].source * tile->channels;
  sweep->real[r] = line.row >= 0 && line.row < rows;
  line.row = pk_max(0, pk_min(line.row, rows - 1));
  const element *source = sweep->sources[r] = line_in(&tile->source, ELEMENT_BYTES, line);
  if (tile->channels >= LANES || (tile->readable_end && tile->readable_end - (const char *)source >=
                                                            (cells + LANES) * ELEMENT_BYTES)) {
    return;
  }
  element *spare =
      (element *)(tile->scratch + at->spare_sources + r * whole_vectors(cells + LANES));
  store(spare + cells, splat(0));
  sweep->sources[r] = memcpy(spare, source, (size_t)cells * ELEMENT_BYTES);
}

// `line` is the first of the sweep's outputs.
static bool roll_run_sweep(fold_op op, roll_function function, roll_sweep *sweep,
                           const roll_scratch *at, line_place line) {
  const pk_tile *tile = sweep->tile;
  const pk_tile_axis *height = &tile->axes[1];
  // An output below the tile goes first to the row above it, and is overwritten.
  for (int r = 0; r < ROLL_MOST_ROWS / height->stride; r++) {
    const line_place output = {line.plane, line.depth, pk_min(line.row + r, height->target - 1)};
    sweep->targets[r] = line_in(&tile->target, ELEMENT_BYTES, output);
    if (op == FOLD_WINNER) sweep->offsets[r] = line_in(&tile->offsets, 1, output);
    sweep->divisors[r] = line_divisor(tile, output);
    sweep->skipped[r] =
        (ilane)(pk_max(0, -height->start - output.row * height->stride) * height->weight);
  }
  const int64_t cells = tile->axes[2].target * tile->channels;
  const int64_t later_lines = (tile->planes - line.plane) * height->target - line.row - 1;
  if (tile->channels >= LANES || (tile->target_dense && later_lines * cells >= LANES))
    return function(op, sweep);
  element *target = sweep->targets[0];
  uint8_t *offsets = sweep->offsets[0];
  sweep->targets[0] = (element *)(tile->scratch + at->spare_target);
  sweep->offsets[0] = (uint8_t *)tile->scratch + at->spare_offsets;
  const bool silent = function(op, sweep);
  memcpy(target, sweep->targets[0], (size_t)cells * ELEMENT_BYTES);
  if (op == FOLD_WINNER) memcpy(offsets, sweep->offsets[0], (size_t)cells);
  return silent;
}

// Returns the end of the list.
static const roll_leg *roll_list_legs(const pk_tile *tile, roll_leg *leg) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t pixel = tile->source.pitch[PK_WIDTH];
  for (const stretch *s = list_stretches(tile, false, divide_alike); s->count > 0; s++) {
    const pk_span span = width->spans[s->column];
    vector_walk walks[2];
    const int count = list_walks(tile, s, tile->op == PK_WINNER, walks);
    for (const vector_walk *walk = walks; walk < walks + count; walk++, leg++) {
      leg->source = span.first * pixel + walk->channel;
      leg->target = s->column * tile->target.pitch[PK_WIDTH] + walk->channel;
      leg->offset = s->column * tile->offsets.pitch[PK_WIDTH] + walk->channel;
      leg->outer = walk->outer;
      leg->inner = walk->inner;
      leg->prefetch_bytes =
          tile->strains_cache && tile->flat ? walk->outer.source * ELEMENT_BYTES : 0;
      leg->divisor = divisors_of(width)[s->column];
      for (int t = 0; t < ROLL_MOST_TAPS; t++) {
        leg->places[t] = pk_min(t, span.count - 1) * pixel;
        leg->tap_masks[t] = (ilane) - (t < span.count);
      }
    }
  }
  return leg;
}

static bool rolling_attempt(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *height = &tile->axes[1];
  const roll_function function = roll_function_for(tile);
  const roll_scratch at = roll_lay_out(tile);
  const int64_t kept_rows = height->window - height->stride,
                outputs = ROLL_MOST_ROWS / height->stride;
  // The fold that left the last rows of the tile above in scratch, or -1.
  int *kept_op = (int *)(tile->scratch + stretch_list_bytes(tile));
  const bool is_primed = tile->continues && *kept_op == (int)op;
  *kept_op = -1;
  roll_leg legs[ROLL_MOST_LEGS];
  roll_sweep sweep = {.tile = tile,
                      .legs = legs,
                      .legs_end = roll_list_legs(tile, legs),
                      .kept = (vec *)(tile->scratch + at.kept)};
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    for (line.depth = 0; line.depth < tile->axes[0].target; line.depth++) {
      const pk_span slices = tile->axes[0].spans[line.depth];
      line_place source = {line.plane, slices.first, height->start};
      sweep.depth_taps = slices.count;
      for (sweep.kept_row = 0; sweep.kept_row < kept_rows; sweep.kept_row++, source.row++) {
        if (is_primed) continue;
        roll_choose_source(&sweep, &at, 0, source);
        sweep.sources[1] = sweep.sources[0];
        if (!roll_primer_for(tile)(op, &sweep)) return false;
      }
      for (line.row = 0; line.row < height->target; line.row += outputs) {
        for (int r = 0; r < ROLL_MOST_ROWS; r++, source.row++)
          roll_choose_source(&sweep, &at, r, source);
        if (!roll_run_sweep(op, function, &sweep, &at, line)) return false;
      }
    }
  }
  if (height->target % outputs == 0) *kept_op = (int)op;
  return true;
}

static bool rolling_run(const pk_tile *tile) { return fold_run(tile, rolling_attempt); }

static bool rolling_suits(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  const bool spills = tile->channels < LANES;
  return fold_supports(tile) && depth->regular && height->regular && width->regular &&
         height->step == 1 && roll_function_for(tile) && depth->most_taps <= ROLL_MOST_SLICES &&
         (height->window > 2 || tile->channels % (GROUP * LANES) != 0) && width->step == 1 &&
         width->window <= height->window && 2 * width->most_taps > height->window &&
         (tile->op != PK_WINNER || height->most_skipped <= height->window - height->stride) &&
         (!spills || (tile->channels > 1 && height->stride == 2 && !depth->active));
}

static const pk_kernel ROLLING = {"rolling",   rolling_suits, rolling_scratch_bytes,
                                  rolling_run, PK_ROLLING,    PK_ALONG_CHANNELS};
