// Max, min, argmax and sums of small windows of any shape, and the gradient of such sums. Vectors
// run along the channels, and read every tap of every window from a list; taps_loop.h has the inner
// loop. This part cuts a tile into bands that stay in L1, and those into blocks of outputs that are
// all reduced alike.
#pragma once

#include "cpu/kernels/channels/taps_loop.h"

enum {
  PIXEL_LISTS = 4,  // are kept, for windows at borders and between them
  PIXEL_MOST_BAND_ROWS = 63
};

// With fewer channels than lanes, vectors run on into the next columns. This is for a column where
// that would leave the arrays. False if it raised the alarm.
static __attribute__((noinline)) bool pixel_at_end(fold_op op, const pk_tile *tile,
                                                   const tap_list *list, const element *source,
                                                   element *target, uint8_t *offsets,
                                                   lane divisor) {
  fold_state state = fold_start(tile);
  partial total = fold_identity(op);
  for (int64_t t = 0; t < list->count; t++) {
    vec tap = load_part(source + list->places[t], tile->channels);
    if (op != FOLD_SUM) tap = flipped(tap, state.flip);
    fold_watch(op, &state, &tap, 1);
    total = fold_add(op, total, tap, isplat(list->offsets[t]));
  }
  store_part(target, fold_result(op == FOLD_MAX ? FOLD_FLIPPED : op, &state, total, splat(divisor)),
             tile->channels);
  if (op == FOLD_ARGMAX) {
    state.alarm |= (ivec)(total.value == splat(LOWEST));
    store_offsets(offsets, 1, total.tag, tile->channels);
  }
  return !any(state.alarm);
}

// Whether whole vectors may run past the end of a line, and of the source rows that it reads.
static bool pixel_line_has_room(const pk_tile *tile, line_place line) {
  const pk_tile_axis *axes = tile->axes;
  const char *last_row = pk_view_at(
      &tile->source, ELEMENT_BYTES, line.plane, axes[0].source - 1,
      axes[1].spans[line.row].first + (axes[1].spans[line.row].count - 1) * axes[1].step);
  return has_vector_room(&tile->source, last_row, axes[2].source * tile->channels) &&
         has_vector_room(&tile->target, line_in(&tile->target, ELEMENT_BYTES, line),
                         axes[2].target * tile->channels);
}

// How many columns of a group have a vector's room inside their own rows.
static int64_t pixel_roomy_columns(const pk_tile *tile, const column_group *s) {
  const pk_tile_axis *width = &tile->axes[2];
  const pk_span span = width->spans[s->column];
  const int64_t room = pk_ceil_div(LANES, tile->channels),
                last_tap = span.first + (span.count - 1) * width->step;
  int64_t count = pk_max(0, pk_min(s->count, width->target - room - s->column + 1));
  while (count > 0 && last_tap + (count - 1) * s->source_step + room > width->source) count--;
  return count;
}

typedef struct {
  const pk_tile *tile;
  fold_op op;
  fold_state state;
  const column_group *columns;
  tap_list *lists;
  pixel_block block;
} pixel_tile;

static const tap_list *pixel_taps(pixel_tile *c, int64_t depths, int64_t rows, int64_t columns) {
  tap_list *list = &c->lists[(columns + PIXEL_LISTS / 2 * rows) & (PIXEL_LISTS - 1)];
  if (columns != list->counts[2] || rows != list->counts[1] || depths != list->counts[0])
    list_taps(c->tile, list, depths, rows, columns);
  return list;
}

// Does the columns of a block's one row that have no room for whole vectors, after the others.
static bool pixel_reduce_tight_row(pixel_tile *c, const column_group *columns) {
  pixel_block *b = &c->block;
  column_group roomy = *columns;
  roomy.count = pixel_roomy_columns(c->tile, columns);
  const column_runs runs = runs_of_columns(c->tile, &roomy, c->op == FOLD_ARGMAX);
  b->inner.count = runs.count;
  bool clean = roomy.count == 0 || pixel_reduce_block(c->op, &c->state, b, runs.length);
  for (int64_t column = roomy.count; column < columns->count; column++) {
    const pixel_step at = pixel_moved((pixel_step){0}, b->inner.step, column);
    clean &= pixel_at_end(c->op, c->tile, b->taps, b->source + at.source, b->target + at.target,
                          c->op == FOLD_ARGMAX ? b->offsets + at.offset : NULL, b->divisor);
  }
  return clean;
}

static pixel_loop pixel_loop_along(const pk_tile *tile, int a, const column_group *s) {
  const int64_t cycle = tile->axes[a].cycle;
  return (pixel_loop){
      s->count,
      {s->source_step * tile->source.pitch[PK_DEPTH + a], cycle * tile->target.pitch[PK_DEPTH + a],
       cycle * tile->offsets.pitch[PK_DEPTH + a]}};
}

// Reduces a group of rows, which starts at `line`.
static bool pixel_reduce_rows(pixel_tile *c, line_place line, const column_group *rows) {
  const pk_tile *tile = c->tile;
  const pk_tile_axis *width = &tile->axes[2];
  const element *source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, line));
  element *target = line_in(&tile->target, ELEMENT_BYTES, line);
  uint8_t *offsets = c->op == FOLD_ARGMAX ? line_in(&tile->offsets, 1, line) : NULL;
  const pixel_loop down = pixel_loop_along(tile, 1, rows);
  const bool is_roomy = tile->channels >= LANES || pixel_line_has_room(tile, line);
  pixel_block *b = &c->block;
  bool clean = true;
  for (const column_group *columns = c->columns; columns->count > 0; columns++) {
    const pk_span span = width->spans[columns->column];
    b->taps = pixel_taps(c, tile->axes[0].spans[line.depth].count,
                         tile->axes[1].spans[line.row].count, span.count);
    b->source = source + span.first * tile->source.pitch[PK_WIDTH];
    b->target = target + columns->column * tile->target.pitch[PK_WIDTH];
    if (offsets) b->offsets = offsets + columns->column * tile->offsets.pitch[PK_WIDTH];
    b->divisor = line_divisor(tile, line) * divisors_of(width)[columns->column];
    b->outer = down;
    b->inner = pixel_loop_along(tile, 2, columns);
    if (!is_roomy) {
      clean &= pixel_reduce_tight_row(c, columns);
      continue;
    }
    const column_runs runs = runs_of_columns(tile, columns, c->op == FOLD_ARGMAX);
    b->inner.count = runs.count;
    if (tile->channels >= LANES && runs.count < GROUP && down.count > runs.count) {
      b->outer = b->inner;
      b->inner = down;
    }
    clean &= pixel_reduce_block(c->op, &c->state, b, runs.length);
  }
  return clean;
}

// The rows from `first` on that are alike a cycle apart, and lie before `end`.
static column_group pixel_rows_alike(const pk_tile *tile, int64_t first, int64_t end) {
  const pk_tile_axis *height = &tile->axes[1];
  const pk_span *spans = height->spans;
  const int64_t cycle = height->cycle;
  column_group rows = {first, 1,
                       first + cycle < end ? spans[first + cycle].first - spans[first].first : 0};
  for (int64_t row = first + cycle; row < end; row += cycle, rows.count++) {
    if (spans[row].count != spans[first].count ||
        spans[row].first - spans[row - cycle].first != rows.source_step ||
        height->divisors[row] != height->divisors[first])
      break;
  }
  return rows;
}

// How many of some rows have room for whole vectors. Later rows have less, so the last decides.
static int64_t pixel_roomy_rows(const pk_tile *tile, line_place line, int64_t count) {
  if (count == 1 || !pixel_line_has_room(tile, line)) return 1;
  for (line.row += count - 1; !pixel_line_has_room(tile, line); line.row--) count--;
  return count;
}

static bool pixel_reduce_band(pixel_tile *c, line_place line, int64_t count) {
  const pk_tile *tile = c->tile;
  const int64_t top = line.row, cycle = tile->axes[1].cycle;
  // Phases write the target out of order, which defeats the hardware prefetcher.
  if (tile->axes[2].cycle > 1 && !c->block.non_temporal && tile->from_memory) {
    c->block.target_ahead =
        pk_view_at(&tile->target, ELEMENT_BYTES, line.plane, line.depth, top + count);
  }
  for (uint64_t left = (UINT64_C(1) << count) - 1; left;) {
    line.row = top + __builtin_ctzll(left);
    column_group rows = pixel_rows_alike(tile, line.row, top + count);
    if (tile->channels < LANES) rows.count = pixel_roomy_rows(tile, line, rows.count);
    if (!pixel_reduce_rows(c, line, &rows)) return false;
    for (int64_t i = 0; i < rows.count; i++) left &= ~(UINT64_C(1) << (line.row - top + i * cycle));
  }
  return true;
}

static int64_t pixel_band_rows(const pk_tile *tile, const column_group *columns) {
  const pk_tile_axis *height = &tile->axes[1], *width = &tile->axes[2];
  // Vectors that run on into the next pixel must be stored in order.
  if (tile->channels < LANES && columns[1].count > 0) return 1;
  const int64_t pixels =
      width->target + width->source * tile->axes[0].most_taps * height->source / height->target;
  const int64_t rows = PIXEL_BAND_BYTES / (pixels * tile->channels * ELEMENT_BYTES);
  return pk_min(pk_round_up(pk_max(1, rows), height->cycle), PIXEL_MOST_BAND_ROWS);
}

// Loads alternate between the taps of wide pixels, which defeats the hardware prefetcher.
static int64_t pixel_source_lead(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t pixel_bytes = tile->channels * ELEMENT_BYTES;
  const bool gains = tile->from_memory && !tile->backward &&
                     pixel_bytes >= PIXEL_LEAST_PREFETCHED_BYTES && width->most_taps > 1 &&
                     width->most_taps <= width->stride;
  return gains ? pk_max(NEAR_PREFETCH_BYTES, 2 * pk_min(width->stride, width->source) * pixel_bytes)
               : 0;
}

static bool pixel_attempt(fold_op op, const pk_tile *tile) {
  const bool has_whole_groups = tile->channels % (GROUP * LANES) == 0;
  pixel_tile c = {.tile = tile,
                  .op = op,
                  .columns = (const column_group *)tile->prepared,
                  .lists = (tap_list *)tile->scratch,
                  .state = fold_start(tile),
                  .block = {.non_temporal = wants_non_temporal(tile) && has_whole_groups,
                            .source_lead = pixel_source_lead(tile)}};
  for (int i = 0; i < PIXEL_LISTS; i++) list_taps(tile, &c.lists[i], 0, 0, 0);
  const int64_t rows = tile->axes[1].target, band = pixel_band_rows(tile, c.columns);
  bool clean = true;
  for (line_place line = {0}; clean && line.plane < tile->planes; line_advance(tile, &line)) {
    const int64_t count = pk_min(band, rows - line.row);
    clean = pixel_reduce_band(&c, line, count);
    line.row += count - 1;
  }
  if (c.block.non_temporal) finish_non_temporal();
  return clean;
}

static bool pixel_run(const pk_tile *tile) { return fold_run(tile, pixel_attempt); }

static size_t pixel_scratch_bytes(const pk_tile *tile) {
  (void)tile;
  return PIXEL_LISTS * sizeof(tap_list);
}

static bool pixel_supports(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const bool is_regular = tile->axes[0].regular && tile->axes[1].regular && width->regular &&
                          (width->stride == 1 || width->step == 1);
  return fold_supports(tile) && (tile->channels >= LANES || is_regular) &&
         pk_tile_taps(tile) <= (tile->op == PK_SUM ? PK_FLOAT32_CHAIN : PIXEL_MOST_TAPS);
}

static const pk_kernel CHANNELS_TAPS = {pixel_supports,        pixel_run,
                                        PK_ALONG_CHANNELS,     .scratch_bytes = pixel_scratch_bytes,
                                        prepare_column_groups, column_groups_bytes};
