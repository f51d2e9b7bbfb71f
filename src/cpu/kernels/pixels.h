// Small windows of any shape with vectors along the channels. This part cuts a tile into bands of
// rows that stay in L1, and those into blocks of outputs that are all reduced alike.
#pragma once

#include "cpu/kernels/pixel_walk.h"
#include "cpu/kernels/slides.h"

enum {
  PIXEL_MOST_SUMMED = 30,      // one after another in float32, within the error bound
  PIXEL_MOST_OVERLAPPED = 12,  // beyond this, sharing work between windows is faster
  PIXEL_MOST_REREADS = 6,      // of each cell, on average; likewise
  PIXEL_LISTS = 4,             // are kept, for windows at borders and between them
  PIXEL_MOST_COPIED_ROWS = 4,
  PIXEL_LEAST_LEAD_BYTES = 2048,
  PIXEL_BAND_BYTES = 16384,
  PIXEL_MOST_BAND_ROWS = 63
};

// With fewer channels than lanes, vectors run on into the next columns. This is for a column where
// that would leave the arrays. False if it raised the alarm.
static __attribute__((noinline)) bool pixel_at_end(fold_op op, const pk_tile *tile,
                                                   const tap_list *list, const element *source,
                                                   element *target, uint8_t *offsets,
                                                   lane divisor) {
  fold_state state = fold_start(tile);
  cell total = fold_identity(op);
  for (int64_t t = 0; t < list->count; t++) {
    vec tap = load_part(source + list->places[t], tile->channels);
    if (op != FOLD_SUM) tap = flipped(tap, state.flip);
    fold_watch(op, &state, &tap, 1);
    total = fold_add(op, total, tap, isplat(list->offsets[t]));
  }
  store_part(target, fold_result(op == FOLD_MAX ? FOLD_FLIPPED : op, &state, total, splat(divisor)),
             tile->channels);
  if (op == FOLD_WINNER) {
    state.alarm |= (ivec)(total.value == splat(LOWEST));
    store_offsets(offsets, 1, total.tag, tile->channels);
  }
  return !any(state.alarm);
}

// How many columns of a stretch have a vector's room after them, in both their rows.
static int64_t pixel_roomy_columns(const pk_tile *tile, const stretch *s) {
  const pk_tile_axis *width = &tile->axes[2];
  const pk_span span = width->spans[s->column];
  const int64_t room = pk_ceil_div(LANES, tile->channels),
                last_tap = span.first + (span.count - 1) * width->step;
  int64_t count = pk_max(0, pk_min(s->count, width->target - room - s->column + 1));
  while (count > 0 && last_tap + (count - 1) * s->source_step + room > width->source) count--;
  return count;
}

static bool pixel_line_has_room(const pk_tile *tile, line_place line) {
  const pk_tile_axis *axes = tile->axes;
  const char *end = pk_view_at(
      &tile->source, ELEMENT_BYTES, line.plane, axes[0].source - 1,
      axes[1].spans[line.row].first + (axes[1].spans[line.row].count - 1) * axes[1].step);
  const int64_t later_lines =
      ((tile->planes - line.plane) * axes[0].target - line.depth) * axes[1].target - line.row - 1;
  return tile->target_dense && later_lines * axes[2].target * tile->channels >= LANES &&
         tile->readable_end &&
         tile->readable_end - end >= (axes[2].source * tile->channels + LANES) * ELEMENT_BYTES;
}

typedef struct {
  const pk_tile *tile;
  fold_op op;
  fold_state state;
  const stretch *columns;
  tap_list *lists;
  pixel_block block;
} pixel_cutter;

// Whether neighbours that have the same span share one sum.
static bool pixels_merge(const pk_tile *tile) {
  return tile->backward && tile->channels >= LANES &&
         (tile->axes[1].stride > 1 || tile->axes[2].stride > 1 || !tile->axes[2].regular) &&
         tile->channels * ELEMENT_BYTES <= 4096;
}

static const tap_list *pixel_taps(pixel_cutter *c, int64_t depths, int64_t rows, int64_t columns) {
  tap_list *list = &c->lists[(columns + PIXEL_LISTS / 2 * rows) & (PIXEL_LISTS - 1)];
  if (columns != list->counts[2] || rows != list->counts[1] || depths != list->counts[0])
    list_taps(c->tile, list, depths, rows, columns);
  return list;
}

// Does the columns of a block's one row that have no room for whole vectors, after the others.
static bool pixel_reduce_tight_row(pixel_cutter *c, const stretch *columns) {
  pixel_block *b = &c->block;
  stretch roomy = *columns;
  roomy.count = pixel_roomy_columns(c->tile, columns);
  const stretch_runs runs = runs_of_stretch(c->tile, &roomy, c->op == FOLD_WINNER);
  b->inner.count = runs.count;
  bool silent = roomy.count == 0 || pixel_reduce_block(c->op, &c->state, b, runs.length);
  for (int64_t column = roomy.count; column < columns->count; column++) {
    const pixel_step at = pixel_moved((pixel_step){0}, b->inner.step, column);
    silent &= pixel_at_end(c->op, c->tile, b->taps, b->source + at.source, b->target + at.target,
                           c->op == FOLD_WINNER ? b->offsets + at.offset : NULL, b->divisor);
  }
  return silent;
}

static pixel_loop pixel_loop_along(const pk_tile *tile, int a, const stretch *s) {
  const int64_t cycle = tile->axes[a].cycle;
  return (pixel_loop){
      s->count,
      {s->source_step * tile->source.pitch[PK_DEPTH + a], cycle * tile->target.pitch[PK_DEPTH + a],
       cycle * tile->offsets.pitch[PK_DEPTH + a]}};
}

static void pixel_list_copies(const pk_tile *tile, pixel_block *b, int64_t rows, int64_t columns) {
  int64_t *place = b->copy_places;
  for (int64_t h = 0; h < rows; h++) {
    for (int64_t w = 0; w < columns; w++)
      *place++ = h * tile->target.pitch[PK_HEIGHT] + w * tile->target.pitch[PK_WIDTH];
  }
  b->copies = rows * columns;
}

// Reduces a stretch of rows, which starts at `line`.
static bool pixel_reduce_rows(pixel_cutter *c, line_place line, const stretch *rows) {
  const pk_tile *tile = c->tile;
  const pk_tile_axis *width = &tile->axes[2];
  const element *source = line_in(&tile->source, ELEMENT_BYTES, line_source(tile, line));
  element *target = line_in(&tile->target, ELEMENT_BYTES, line);
  uint8_t *offsets = c->op == FOLD_WINNER ? line_in(&tile->offsets, 1, line) : NULL;
  const pixel_loop down = pixel_loop_along(tile, 1, rows);
  const bool has_room = tile->channels >= LANES || pixel_line_has_room(tile, line);
  pixel_block *b = &c->block;
  bool silent = true;
  for (const stretch *columns = c->columns; columns->count > 0; columns++) {
    const pk_span span = width->spans[columns->column];
    b->taps = pixel_taps(c, tile->axes[0].spans[line.depth].count,
                         tile->axes[1].spans[line.row].count, span.count);
    b->source = source + span.first * tile->source.pitch[PK_WIDTH];
    b->target = target + columns->column * tile->target.pitch[PK_WIDTH];
    if (offsets) b->offsets = offsets + columns->column * tile->offsets.pitch[PK_WIDTH];
    b->divisor = line_divisor(tile, line) * divisors_of(width)[columns->column];
    if (tile->backward) pixel_list_copies(tile, b, rows->breadth, columns->breadth);
    b->outer = down;
    b->inner = pixel_loop_along(tile, 2, columns);
    if (!has_room) {
      silent &= pixel_reduce_tight_row(c, columns);
      continue;
    }
    const stretch_runs runs = runs_of_stretch(tile, columns, c->op == FOLD_WINNER);
    b->inner.count = runs.count;
    if (tile->channels >= LANES && runs.count < GROUP && down.count > runs.count) {
      b->outer = b->inner;
      b->inner = down;
    }
    silent &= pixel_reduce_block(c->op, &c->state, b, runs.length);
  }
  return silent;
}

// The rows from `first` on that are alike a cycle apart, and lie before `end`.
static stretch pixel_rows_alike(const pk_tile *tile, int64_t first, int64_t end) {
  const pk_tile_axis *height = &tile->axes[1];
  const pk_span *spans = height->spans;
  const int64_t cycle = height->cycle;
  stretch rows = {
      first, 1, first + cycle < end ? spans[first + cycle].first - spans[first].first : 0,
      pixels_merge(tile) ? breadth_from(height, first, pk_min(end, first + PIXEL_MOST_COPIED_ROWS))
                         : 1};
  for (int64_t row = first + cycle; rows.breadth <= cycle && row < end;
       row += cycle, rows.count++) {
    if (spans[row].count != spans[first].count ||
        spans[row].first - spans[row - cycle].first != rows.source_step ||
        divisors_of(height)[row] != divisors_of(height)[first] ||
        (rows.breadth > 1 && breadth_from(height, row, end) < rows.breadth))
      break;
  }
  return rows;
}

// Rows go together only if all have room. They lie evenly apart, so the first and last tell.
static int64_t pixel_roomy_rows(const pk_tile *tile, line_place line, int64_t count) {
  if (count == 1 || !pixel_line_has_room(tile, line)) return 1;
  for (line.row += count - 1; !pixel_line_has_room(tile, line); line.row--) count--;
  return count;
}

static bool pixel_reduce_band(pixel_cutter *c, line_place line, int64_t count) {
  const pk_tile *tile = c->tile;
  const int64_t top = line.row, cycle = tile->axes[1].cycle;
  // Phases write the target out of order, which the hardware does not foresee.
  if (tile->axes[2].cycle > 1 && !c->block.streams && tile->strains_cache) {
    c->block.target_ahead =
        pk_view_at(&tile->target, ELEMENT_BYTES, line.plane, line.depth, top + count);
  }
  for (uint64_t left = (UINT64_C(1) << count) - 1; left;) {
    line.row = top + __builtin_ctzll(left);
    stretch rows = pixel_rows_alike(tile, line.row, top + count);
    if (tile->channels < LANES) rows.count = pixel_roomy_rows(tile, line, rows.count);
    if (!pixel_reduce_rows(c, line, &rows)) return false;
    for (int64_t i = 0; i < rows.count; i++)
      left &= ~(((UINT64_C(1) << rows.breadth) - 1) << (line.row - top + i * cycle));
  }
  return true;
}

static int64_t pixel_band_rows(const pk_tile *tile, const stretch *columns) {
  const pk_tile_axis *height = &tile->axes[1], *width = &tile->axes[2];
  // Vectors that run on into the next pixel must be stored in order.
  if (tile->channels < LANES && columns[1].count > 0) return 1;
  const int64_t pixels =
      width->target + width->source * tile->axes[0].most_taps * height->source / height->target;
  const int64_t rows = PIXEL_BAND_BYTES / (pixels * tile->channels * ELEMENT_BYTES);
  return pk_min(pk_round_up(pk_max(1, rows), height->cycle), PIXEL_MOST_BAND_ROWS);
}

// Groups go to and fro between the taps of wide pixels, which the hardware does not foresee.
static int64_t pixel_source_lead(const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t pixel_bytes = tile->channels * ELEMENT_BYTES;
  const bool gains = tile->strains_cache && !tile->backward && pixel_bytes >= 128 &&
                     width->most_taps > 1 && width->most_taps <= width->stride;
  return gains ? pk_max(PIXEL_LEAST_LEAD_BYTES,
                        2 * pk_min(width->stride, width->source) * pixel_bytes)
               : 0;
}

static bool pixels_attempt(fold_op op, const pk_tile *tile) {
  const bool has_whole_groups = tile->channels % (GROUP * LANES) == 0;
  pixel_cutter c = {.tile = tile,
                    .op = op,
                    .columns = list_stretches(tile, pixels_merge(tile), divide_alike),
                    .lists = (tap_list *)(tile->scratch + stretch_list_bytes(tile)),
                    .state = fold_start(tile),
                    .block = {.copy_places = (int64_t *)(tile->scratch + stretch_list_bytes(tile) +
                                                         PIXEL_LISTS * sizeof(tap_list)),
                              .streams = target_streams(tile) && has_whole_groups,
                              .source_lead = pixel_source_lead(tile)}};
  for (int i = 0; i < PIXEL_LISTS; i++) list_taps(tile, &c.lists[i], 0, 0, 0);
  const int64_t rows = tile->axes[1].target, band = pixel_band_rows(tile, c.columns);
  bool silent = true;
  for (line_place line = {0}; silent && line.plane < tile->planes; line_advance(tile, &line)) {
    const int64_t count = pk_min(band, rows - line.row);
    silent = pixel_reduce_band(&c, line, count);
    line.row += count - 1;
  }
  if (c.block.streams) finish_streaming();
  return silent;
}

static bool pixels_run(const pk_tile *tile) { return fold_run(tile, pixels_attempt); }

static size_t pixels_scratch_bytes(const pk_tile *tile) {
  return stretch_list_bytes(tile) + PIXEL_LISTS * sizeof(tap_list) +
         (size_t)(PIXEL_MOST_COPIED_ROWS * tile->axes[2].target) * sizeof(int64_t);
}

static bool pixels_suit(const pk_tile *tile) {
  const int64_t taps = pk_tile_taps(tile);
  const bool overlaps = pk_axis_sweeps(&tile->axes[2]) || pk_axis_sweeps(&tile->axes[1]);
  // Fewer channels waste lanes, unless columns lie end to end.
  const pk_tile_axis *width = &tile->axes[2];
  const bool is_regular =
      tile->axes[0].regular && tile->axes[1].regular && width->regular && width->target >= GROUP;
  const bool fills_lanes =
      tile->channels >= LANES ||
      (is_regular &&
       (width->stride == 1 ? taps <= 6 && width->target >= 16 * LANES
                           : taps <= 9 && width->step == 1 && 2 * tile->channels > LANES));
  double rereads = (double)taps;
  for (int a = 0; a < PK_AXES; a++)
    rereads *= (double)tile->axes[a].target / (double)pk_max(1, tile->axes[a].source);
  const int64_t most =
      tile->op == PK_WINNER
          ? (overlaps || rereads > PIXEL_MOST_REREADS ? PIXEL_MOST_SUMMED : PIXEL_MOST_TAPS)
      : overlaps ? PIXEL_MOST_OVERLAPPED
                 : PIXEL_MOST_SUMMED;
  if (!fold_supports(tile) || !fills_lanes || taps > most) return false;
  const double vectors = (double)tile->channels / LANES;
  const double cost = (width->stride > 1 ? ceil(vectors) : vectors) * (double)(taps + 2);
  return !slides_suit(tile) || cost <= slides_cost(tile);
}

static const pk_kernel PIXELS = {"pixels",   pixels_suit,  pixels_scratch_bytes,
                                 pixels_run, PK_STREAMING, PK_ALONG_CHANNELS};
