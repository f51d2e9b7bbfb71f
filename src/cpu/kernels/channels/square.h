// Max, min, argmax and sums of square windows of 2 or 3 at stride 2, and of 3 or 5 at stride 1,
// with channels. Vectors run along the channels; square_loop.h has the inner loop. This part goes
// down a tile, two source rows a step.
#pragma once

#include "cpu/kernels/channels/square_loop.h"

typedef struct {
  // Spare rows stand in for those that have no room for whole vectors.
  size_t kept, spare_sources, spare_target, spare_offsets, end;
} square_scratch;

static square_scratch square_lay_out(const pk_tile *tile) {
  const pk_tile_axis *height = &tile->axes[1], *width = &tile->axes[2];
  const int64_t kept_row = width->target * pk_round_up(tile->channels, LANES);
  const int64_t target_row = width->target * tile->channels + LANES;
  const int64_t source_row = tile->channels < LANES ? width->source * tile->channels + LANES : 0;
  square_scratch at = {.kept = PK_WIDEST_VECTOR};
  at.spare_sources = at.kept + whole_vectors((height->window - height->stride) * kept_row *
                                             (tile->op == PK_SUM ? 1 : 2));
  at.spare_target = at.spare_sources + SQUARE_MOST_ROWS * whole_vectors(source_row);
  at.spare_offsets = at.spare_target + (tile->channels < LANES ? whole_vectors(target_row) : 0);
  at.end = at.spare_offsets + (tile->channels < LANES ? whole_vectors(target_row) : 0);
  return at;
}

static size_t square_scratch_bytes(const pk_tile *tile) { return square_lay_out(tile).end; }

static void square_choose_source(square_step *step, const square_scratch *at, int r,
                                 line_place line) {
  const pk_tile *tile = step->tile;
  const int64_t rows = tile->axes[1].source, cells = tile->axes[2].source * tile->channels;
  step->real[r] = line.row >= 0 && line.row < rows;
  line.row = pk_max(0, pk_min(line.row, rows - 1));
  const element *source = step->sources[r] = line_in(&tile->source, ELEMENT_BYTES, line);
  if (tile->channels >= LANES || has_vector_room(&tile->source, source, cells)) return;
  element *spare =
      (element *)(tile->scratch + at->spare_sources + r * whole_vectors(cells + LANES));
  store(spare + cells, splat(0));
  step->sources[r] = memcpy(spare, source, (size_t)cells * ELEMENT_BYTES);
}

// `line` is the first of the step's outputs.
static bool square_run_step(fold_op op, square_function function, square_step *step,
                            const square_scratch *at, line_place line) {
  const pk_tile *tile = step->tile;
  const pk_tile_axis *height = &tile->axes[1];
  // An output below the tile goes first to the row above it, and is overwritten.
  for (int r = 0; r < SQUARE_MOST_ROWS / height->stride; r++) {
    const line_place output = {line.plane, line.depth, pk_min(line.row + r, height->target - 1)};
    step->targets[r] = line_in(&tile->target, ELEMENT_BYTES, output);
    if (op == FOLD_ARGMAX) step->offsets[r] = line_in(&tile->offsets, 1, output);
    step->divisors[r] = line_divisor(tile, output);
    step->skipped[r] =
        (ilane)(pk_max(0, -height->start - output.row * height->stride) * height->weight);
  }
  const int64_t cells = tile->axes[2].target * tile->channels;
  if (tile->channels >= LANES || has_vector_room(&tile->target, step->targets[0], cells))
    return function(op, step);
  element *target = step->targets[0];
  uint8_t *offsets = step->offsets[0];
  step->targets[0] = (element *)(tile->scratch + at->spare_target);
  step->offsets[0] = (uint8_t *)tile->scratch + at->spare_offsets;
  const bool clean = function(op, step);
  memcpy(target, step->targets[0], (size_t)cells * ELEMENT_BYTES);
  if (op == FOLD_ARGMAX) memcpy(offsets, step->offsets[0], (size_t)cells);
  return clean;
}

// Returns the end of the list.
static const square_loop *square_list_loops(const pk_tile *tile, square_loop *loop) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t pixel = tile->source.pitch[PK_WIDTH];
  for (const column_group *s = (const column_group *)tile->prepared; s->count > 0; s++) {
    const pk_span span = width->spans[s->column];
    vector_loops nests[2];
    const int count = list_vector_loops(tile, s, tile->op == PK_ARGMAX, nests);
    for (const vector_loops *nest = nests; nest < nests + count; nest++, loop++) {
      loop->source = span.first * pixel + nest->channel;
      loop->target = s->column * tile->target.pitch[PK_WIDTH] + nest->channel;
      loop->offset = s->column * tile->offsets.pitch[PK_WIDTH] + nest->channel;
      loop->outer = nest->outer;
      loop->inner = nest->inner;
      loop->prefetch_bytes =
          tile->from_memory && tile->flat ? nest->outer.source * ELEMENT_BYTES : 0;
      loop->divisor = divisors_of(width)[s->column];
      for (int t = 0; t < SQUARE_MOST_TAPS; t++) {
        loop->places[t] = pk_min(t, span.count - 1) * pixel;
        loop->tap_masks[t] = (ilane) - (t < span.count);
      }
    }
  }
  return loop;
}

static bool square_attempt(fold_op op, const pk_tile *tile) {
  const pk_tile_axis *height = &tile->axes[1];
  const square_function function = square_function_for(tile);
  const square_scratch at = square_lay_out(tile);
  const int64_t kept_rows = height->window - height->stride,
                outputs = SQUARE_MOST_ROWS / height->stride;
  // The fold that left the last rows of the tile above in scratch, or -1.
  int *kept_op = (int *)tile->scratch;
  const bool is_primed = tile->continues && *kept_op == (int)op;
  *kept_op = -1;
  square_loop loops[SQUARE_MOST_LOOPS];
  square_step step = {.tile = tile,
                      .loops = loops,
                      .loops_end = square_list_loops(tile, loops),
                      .kept = (vec *)(tile->scratch + at.kept)};
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    for (line.depth = 0; line.depth < tile->axes[0].target; line.depth++) {
      const pk_span slices = tile->axes[0].spans[line.depth];
      line_place source = {line.plane, slices.first, height->start};
      step.depth_taps = slices.count;
      for (step.kept_row = 0; step.kept_row < kept_rows; step.kept_row++, source.row++) {
        if (is_primed) continue;
        square_choose_source(&step, &at, 0, source);
        step.sources[1] = step.sources[0];
        if (!square_primer_for(tile)(op, &step)) return false;
      }
      for (line.row = 0; line.row < height->target; line.row += outputs) {
        for (int r = 0; r < SQUARE_MOST_ROWS; r++, source.row++)
          square_choose_source(&step, &at, r, source);
        if (!square_run_step(op, function, &step, &at, line)) return false;
      }
    }
  }
  if (height->target % outputs == 0) *kept_op = (int)op;
  return true;
}

static bool square_run(const pk_tile *tile) { return fold_run(tile, square_attempt); }

static bool square_supports(const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  return fold_supports(tile) && depth->regular && height->regular && width->regular &&
         height->step == 1 && width->step == 1 && square_function_for(tile) &&
         depth->most_taps <= SQUARE_MOST_SLICES && width->window <= height->window &&
         (tile->op != PK_ARGMAX || height->most_skipped <= height->window - height->stride) &&
         (tile->channels >= LANES || (tile->channels > 1 && height->stride == 2 && !depth->active));
}

static const pk_kernel CHANNELS_SQUARE = {
    square_supports,  square_run,           PK_ALONG_CHANNELS,     PK_CONTINUES,
    SQUARE_MOST_ROWS, square_scratch_bytes, prepare_column_groups, column_groups_bytes};
