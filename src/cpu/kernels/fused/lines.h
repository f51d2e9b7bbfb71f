// Sums and averages of integers, anything with gaps, and Lp norms, in one pass over the caller's
// own arrays. Integers stay integers, in the narrowest lanes that are exact.
//
// Each line of the target is made a chunk at a time, through scratch that stays in L1. Its rows are
// loaded and reduced down (load.h), then across (width.h), and then stored (store.h). Wide pixels,
// and small windows at a stride, are reduced both ways as they are loaded, and
// their plain averages need no scratch at all (direct.h).
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/fused/direct.h"
#include "cpu/kernels/fused/plan.h"

typedef struct {
  const pk_tile *tile;
  const fused_plan *plan;
  int64_t cell_bytes, result_bytes, apart, chunk_columns;
  lane *line, *spare, *results;
  const char *rows[FUSED_MOST_ROWS], *last_row;  // of the target's line; the second is the highest
  const char *mask_rows[FUSED_MOST_ROWS];
  int64_t row_count, ahead;
  int64_t lines,
      line_bytes;  // of the target that are made at once, and from the rows of one to the next's
  bool slides;     // `line` holds the whole width, and goes from one line of the target to the next
  bool is_clean;
} fused_state;

// Whether `bytes` may be loaded from `at` bytes along the line's rows, and from there in their
// mask.
static bool fused_has_room(const fused_state *s, int64_t at, int64_t bytes) {
  const pk_tile *tile = s->tile;
  const int64_t row = tile->flat ? tile->axes[2].source * tile->channels : 0;
  if (at + bytes > row * s->cell_bytes && !has_room(&tile->source, s->last_row, at + bytes))
    return false;
  if (!tile->mask.data) return true;
  const int64_t end = at / s->cell_bytes + bytes;
  return end <= row || has_room(&tile->mask, s->mask_rows[s->row_count - 1], end);
}

// Whether whole vectors may pass the end of the line's rows.
static bool fused_rows_have_room(const fused_state *s, int64_t end_column) {
  const int64_t end = (end_column - 1) * s->tile->source.pitch[PK_WIDTH] + s->tile->channels;
  return fused_has_room(s, end * s->cell_bytes, LANES * s->cell_bytes);
}

static fused_taps fused_taps_at(const fused_state *s, int64_t column, lane *to) {
  return (fused_taps){.rows = s->rows,
                      .mask_rows = s->tile->mask.data ? s->mask_rows : NULL,
                      .row_count = s->row_count,
                      .columns = 1,
                      .column_bytes = 0,
                      .repeats = 1,
                      .source_bytes = 0,
                      .leaving = NULL,
                      .has_room = false,
                      .first = column * s->tile->source.pitch[PK_WIDTH] * s->cell_bytes,
                      .run = s->tile->channels,
                      .to = to,
                      .target_pitch = s->tile->channels,
                      .apart = s->apart,
                      .lines = s->lines,
                      .line_bytes = s->line_bytes,
                      .line_lanes = s->tile->axes[2].target * s->tile->channels,
                      .ahead = s->ahead};
}

// Reduces columns [first, end) down into the line. Those outside the source become the identity.
static void fused_load_line(const fused_state *s, int64_t first, int64_t end, const char *leaving) {
  const pk_tile *tile = s->tile;
  const int64_t channels = tile->channels, begin = pk_max(first, 0),
                stop = pk_min(end, tile->axes[2].source);
  const fused_op op = s->plan->form.op;
  for (int64_t at = 0; !leaving && at < (begin - first) * channels; at += LANES)
    tally_store(op, s->line + at, s->apart, tally_identity(op));
  fused_taps taps = fused_taps_at(s, begin, s->line + (begin - first) * channels);
  taps.repeats = tile->flat ? 1 : stop - begin;
  taps.run *= tile->flat ? stop - begin : 1;
  taps.source_bytes = tile->source.pitch[PK_WIDTH] * s->cell_bytes;
  taps.has_room = fused_rows_have_room(s, stop);
  if (leaving) taps.rows = &s->rows[s->row_count - 1], taps.leaving = leaving;
  fused_load(s->plan->form, &s->plan->load, &taps, NULL);
  for (int64_t at = (stop - first) * channels; at < (end - first) * channels; at += LANES)
    tally_store(op, s->line + at, s->apart, tally_identity(op));
}

static void fused_reduce_by_line(const fused_state *s, pk_span columns, lane *to) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t channels = s->tile->channels, halo = (width->window - 1) * width->step;
  const fused_op op = s->plan->form.op;
  if (fused_is_dense(s->tile)) {
    const int64_t first = width->start + columns.first;
    if (!s->slides) fused_load_line(s, first, first + columns.count + halo, NULL);
    fused_dense_width(op, s->line + (s->slides ? columns.first * channels : 0), width->window,
                      width->step * channels, s->spare, to, columns.count * channels, s->apart);
    return;
  }
  // Dilated windows at a border may start and end out of order.
  int64_t first = width->source, end = 0;
  for (int64_t i = 0; i < columns.count; i += width->step == 1 ? pk_max(1, columns.count - 1) : 1) {
    const pk_span span = width->spans[columns.first + i];
    first = pk_min(first, span.first),
    end = pk_max(end, span.first + (span.count - 1) * width->step + 1);
  }
  fused_load_line(s, first, end, NULL);
  WITH_CONSTANT_JOIN(op, fused_spans_with, s->tile, s->line, first, columns, to, s->apart);
}

static void fused_reduce_run(const fused_state *s, pk_span span, lane *to) {
  const int64_t folds = span.count / FUSED_FOLD, rest = span.count % FUSED_FOLD;
  fused_taps taps = fused_taps_at(s, span.first, s->line);
  taps.run = FUSED_FOLD, taps.columns = folds, taps.column_bytes = FUSED_FOLD * s->cell_bytes;
  fused_load(s->plan->form, &s->plan->load, &taps, NULL);
  taps.first += folds * taps.column_bytes, taps.to += FUSED_FOLD, taps.run = rest, taps.columns = 1;
  taps.has_room = fused_rows_have_room(s, span.first + span.count);
  if (rest) fused_load(s->plan->form, &s->plan->load, &taps, NULL);
  WITH_CONSTANT_JOIN(s->plan->form.op, fused_join_lanes, s->line, FUSED_FOLD + rest, to, s->apart);
}

// For columns that all have as many taps as the first, evenly apart.
static fused_taps fused_pixel_taps(const fused_state *s, pk_span columns, lane *to) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t pixel_bytes = s->tile->source.pitch[PK_WIDTH] * s->cell_bytes;
  fused_taps taps = fused_taps_at(s, width->spans[columns.first].first, to);
  taps.columns = width->spans[columns.first].count;
  taps.column_bytes = width->step * pixel_bytes;
  taps.repeats = columns.count;
  taps.source_bytes = columns.count > 1 ? width->stride * pixel_bytes : 0;
  taps.has_room = fused_rows_have_room(s, width->source);
  return taps;
}

static void fused_reduce_pixels(const fused_state *s, pk_span columns, lane *to) {
  const fused_taps taps = fused_pixel_taps(s, columns, to);
  fused_load(s->plan->form, &s->plan->load, &taps, NULL);
}

// Does as many whole vectors of such columns as the rows have room for, and returns their columns.
static int64_t fused_reduce_picked(const fused_state *s, pk_span columns, lane *to) {
  const fused_picks *picks = &s->plan->picks;
  const int64_t each = BLOCKS * picks->pixels;
  fused_taps taps = fused_taps_at(s, s->tile->axes[2].spans[columns.first].first, to);
  for (taps.repeats = pk_ceil_div(columns.count, each); taps.repeats > 0; taps.repeats--) {
    const int64_t last = taps.first + (taps.repeats * BLOCKS - 1) * picks->source_bytes;
    if (fused_has_room(s, last, BLOCK_BYTES)) break;
  }
  fused_load(s->plan->form, &s->plan->load, &taps, picks);
  return pk_min(columns.count, taps.repeats * each);
}

// The columns from `first` on, and before `end`, that are alike: some of the interior, or just one.
static pk_span fused_alike(const pk_tile_axis *width, int64_t first, int64_t end) {
  const int64_t interior_end = width->interior.first + width->interior.count;
  return (pk_span){first, first >= width->interior.first && first < interior_end
                              ? pk_min(end, interior_end) - first
                              : 1};
}

static void fused_reduce_chunk(const fused_state *s, pk_span chunk) {
  const pk_tile *tile = s->tile;
  if (fused_folds(tile)) {
    for (int64_t i = 0; i < chunk.count; i++)
      fused_reduce_run(s, tile->axes[2].spans[chunk.first + i], s->results + i);
    return;
  }
  const bool by_pixel = fused_goes_by_pixel(tile);
  if (!by_pixel && !s->plan->picks.pixels) {
    fused_reduce_by_line(s, chunk, s->results);
    return;
  }
  for (int64_t w = chunk.first, end = w + chunk.count; w < end;) {
    pk_span columns = fused_alike(&tile->axes[2], w, end);
    lane *to = s->results + (w - chunk.first) * tile->channels;
    const int64_t picked =
        !by_pixel && tile->flat && columns.count > 1 ? fused_reduce_picked(s, columns, to) : 0;
    if (!picked)
      by_pixel ? fused_reduce_pixels(s, columns, to) : fused_reduce_by_line(s, columns, to);
    w += picked ? picked : columns.count;
  }
}

// Where alike columns go, and what they are divided by.
static fused_results fused_results_of(const fused_state *s, line_place line, pk_span columns,
                                      const lane *values) {
  const pk_tile *tile = s->tile;
  const pk_tile_axis *width = &tile->axes[2];
  return (fused_results){values,
                         values + s->apart,
                         line_in(&tile->target, s->result_bytes, line) +
                             columns.first * tile->target.pitch[PK_WIDTH] * s->result_bytes,
                         s->lines * columns.count * tile->channels,
                         s->row_count * width->spans[columns.first].count,
                         tile->axes[0].divisors[line.depth] * tile->axes[1].divisors[line.row] *
                             width->divisors[columns.first],
                         {NULL, NULL}};
}

// The columns from `first` on, and before `end`, that are best stored by the table; maybe none. A
// short line goes whole, and a long one only with its borders.
static pk_span fused_tabled(const fused_state *s, int64_t first, int64_t end) {
  const pk_tile_axis *width = &s->tile->axes[2];
  const int64_t channels = s->tile->channels, tabled = s->plan->tabled;
  if (!tabled || tabled == width->target * channels)
    return (pk_span){first, tabled ? end - first : 0};
  const int64_t side = pk_floor_div(FUSED_TABLED_CELLS, channels);
  if (first >= pk_max(width->interior.first + width->interior.count, width->target - side))
    return (pk_span){first, end - first};
  return (pk_span){first, pk_max(0, pk_min(end, pk_min(side, width->interior.first)) - first)};
}

static void fused_use_table(const fused_state *s, line_place line, int64_t column,
                            fused_results *results) {
  const pk_tile_axis *axes = s->tile->axes;
  const int64_t cell = column * s->tile->channels,
                skipped = axes[2].target * s->tile->channels - s->plan->tabled;
  results->table = fused_table_from(s->plan, cell < FUSED_TABLED_CELLS ? cell : cell - skipped);
  results->cells = s->row_count;
  results->divisor = axes[0].divisors[line.depth] * axes[1].divisors[line.row];
}

static void fused_store_chunk(fused_state *s, line_place line, pk_span chunk) {
  for (int64_t w = chunk.first, end = w + chunk.count; w < end;) {
    const pk_span tabled = fused_tabled(s, w, end);
    // A max of integers has no count or divisor to tell its columns apart.
    const pk_span columns = tabled.count > 1 ? tabled
                            : !s->tile->flat ? (pk_span){w, 1}
                            : !IS_FLOAT && s->plan->form.op == FUSED_GAP_MAX
                                ? chunk
                                : fused_alike(&s->tile->axes[2], w, end);
    lane *values = s->results + (w - chunk.first) * s->tile->channels;
    fused_results results = fused_results_of(s, line, columns, values);
    if (tabled.count > 1) fused_use_table(s, line, w, &results);
    if (IS_FLOAT && s->plan->form.op == FUSED_NORM) {
      s->is_clean &= fused_take_roots(&s->plan->store, values, results.run, results.divisor);
      results.divisor = 1;
    }
    const bool gives_slopes = IS_FLOAT && s->tile->gives_slopes;
    for (int64_t at = 0; gives_slopes && at < results.run; at += LANES)
      store_lanes(values + at, splat(1));
    fused_store(s->plan->form.op, gives_slopes ? &s->plan->slopes : &s->plan->store, &results);
    w += columns.count;
  }
}

static void fused_make_columns(fused_state *s, line_place line, int64_t first, int64_t end) {
  for (; first < end; first += s->chunk_columns) {
    const pk_span chunk = {first, pk_min(s->chunk_columns, end - first)};
    fused_reduce_chunk(s, chunk);
    fused_store_chunk(s, line, chunk);
  }
}

// Averages the interior columns straight from the source or the line, if they allow it.
static bool fused_average_interior(const fused_state *s, line_place line) {
  if (IS_FLOAT) return false;
  const pk_tile *tile = s->tile;
  const fused_plan *plan = s->plan;
  const pk_span interior = tile->axes[2].interior;
  const bool by_pixel = fused_goes_by_pixel(tile);
  const pk_tile_axis *width = &tile->axes[2];
  const bool from_line = s->slides && width->window <= FUSED_RADIX;
  if (plan->form.op != FUSED_SUM || !tile->flat || interior.count * tile->channels < LANES ||
      !(by_pixel || from_line || (plan->picks.is_whole && s->row_count > 1)))
    return false;
  const fused_results results = fused_results_of(s, line, interior, s->results);
  if (!fused_is_plain_average(&plan->store, results.divisor)) return false;
  if (from_line) {
    fused_average_across(&plan->store, &results, s->line + interior.first * tile->channels,
                         width->window, width->step * tile->channels);
    return true;
  }
  const fused_taps taps = fused_pixel_taps(s, interior, NULL);
  fused_average_directly(&plan->load, &plan->store, &taps, by_pixel ? NULL : &plan->picks,
                         &results);
  return true;
}

// Lists the rows that a line reads in the source or its mask, and returns their number.
INLINE int64_t fused_list(const pk_tile *tile, const pk_view *view, int64_t bytes, line_place line,
                          const char **rows) {
  const line_place first = line_source(tile, line);
  const int64_t taps = tile->axes[1].spans[line.row].count,
                pitch = tile->axes[1].step * view->pitch[PK_HEIGHT] * bytes;
  int64_t count = 0;
  for (int64_t d = 0; d < tile->axes[0].spans[line.depth].count; d++) {
    const char *row =
        pk_view_at(view, bytes, line.plane, first.depth + d * tile->axes[0].step, first.row);
    for (int64_t h = 0; h < taps; h++) rows[count++] = row + h * pitch;
  }
  return count;
}

static void fused_list_rows(fused_state *s, line_place line) {
  s->row_count = fused_list(s->tile, &s->tile->source, s->cell_bytes, line, s->rows);
  s->last_row = s->rows[s->row_count - 1];
  if (s->tile->mask.data) fused_list(s->tile, &s->tile->mask, 1, line, s->mask_rows);
}

static bool fused_slides(const pk_tile *tile) {
  if (IS_FLOAT) return false;
  const pk_tile_axis *height = &tile->axes[1];
  return fused_op_of(tile) != FUSED_GAP_MAX && !tile->mask.data && !tile->axes[0].active &&
         height->regular && height->stride == 1 && height->step == 1 && height->most_taps > 2 &&
         fused_is_dense(tile) && tile->flat && !fused_goes_by_pixel(tile);
}

// Several lines can be made at once if all their windows are alike and need no line in scratch.
static bool fused_has_alike_lines(const pk_tile *tile, const fused_plan *plan) {
  const pk_tile_axis *width = &tile->axes[2];
  return width->interior.count == width->target && tile->flat &&
         (!tile->mask.data || tile->mask.pitch[PK_HEIGHT] == tile->source.pitch[PK_HEIGHT]) &&
         tile->target.pitch[PK_HEIGHT] == width->target * tile->channels &&
         (fused_goes_by_pixel(tile) || (plan->picks.pixels && width->target > 1));
}

// How many lines from this one on are alike, and have room for whole vectors after their rows.
static int64_t fused_lines_from(const fused_state *s, int64_t row) {
  const int64_t lines = fused_alike(&s->tile->axes[1], row, s->tile->axes[1].target).count;
  const int64_t row_bytes = s->tile->axes[2].source * s->tile->channels * s->cell_bytes +
                            pk_max(VECTOR_BYTES, BLOCKS * s->plan->picks.source_bytes) +
                            BLOCK_BYTES;
  if (s->line_bytes <= 0 || !fused_has_room(s, 0, row_bytes)) return 1;
  int64_t room = s->tile->source.end - s->last_row - row_bytes;
  if (s->tile->mask.data) {
    const char *last = s->mask_rows[s->row_count - 1];
    room = pk_min(room, (s->tile->mask.end - last - row_bytes) * s->cell_bytes);
  }
  return pk_min(lines, 1 + room / s->line_bytes);
}

static bool fused_run(const pk_tile *tile) {
  const pk_tile_axis *height = &tile->axes[1], *width = &tile->axes[2];
  const int64_t lanes = fused_buffer_lanes(tile);
  fused_state s;
  s.tile = tile, s.plan = (const fused_plan *)tile->prepared, s.apart = 3 * lanes;
  s.cell_bytes = fused_cell_bytes(s.plan->form), s.result_bytes = s.plan->store.bytes;
  s.line = (lane *)tile->scratch, s.spare = s.line + lanes, s.results = s.spare + lanes;
  s.chunk_columns = fused_chunk_columns(tile), s.slides = fused_slides(tile), s.is_clean = true;
  // The next line's rows, or for a lone row or wide pixels, what comes next along them.
  const int64_t line_bytes =
      tile->source.pitch[PK_HEIGHT] * s.cell_bytes * pk_ceil_div(height->source, height->target);
  s.ahead =
      height->active && line_bytes > NEAR_PREFETCH_BYTES && line_bytes <= FUSED_MOST_AHEAD_BYTES
          ? line_bytes
          : NEAR_PREFETCH_BYTES;
  s.line_bytes = tile->source.pitch[PK_HEIGHT] * s.cell_bytes * height->stride;
  const bool has_alike_lines = fused_has_alike_lines(tile, s.plan);
  const int64_t most_buffered =
      width->target > s.chunk_columns
          ? 1
          : pk_max(1, FUSED_BATCH_BYTES / LANE_BYTES / (width->target * tile->channels));
  for (line_place line = {0}; line.plane < tile->planes;
       line.row += s.lines - 1, line_advance(tile, &line)) {
    const pk_span *rows = &height->spans[line.row];
    const bool follows = s.slides && line.row > 0 && rows[0].first > rows[-1].first &&
                         rows[0].count == rows[-1].count;
    const char *leaving = follows ? s.rows[0] : NULL;
    fused_list_rows(&s, line);
    s.lines = has_alike_lines ? fused_lines_from(&s, line.row) : 1;
    if (s.slides) {
      fused_load_line(&s, width->start,
                      width->start + width->target + (width->window - 1) * width->step,
                      fused_rows_have_room(&s, width->source) ? leaving : NULL);
    }
    const pk_span done = fused_average_interior(&s, line) ? width->interior : (pk_span){0, 0};
    if (!done.count) s.lines = pk_min(s.lines, most_buffered);
    fused_make_columns(&s, line, 0, done.first);
    fused_make_columns(&s, line, done.first + done.count, width->target);
  }
  return s.is_clean;
}

static const pk_kernel FUSED_LINES = {fused_supports,
                                      fused_run,
                                      PK_ALONG_ROW,
                                      PK_BUFFERS_ROWS,
                                      .scratch_bytes = fused_scratch_bytes,
                                      fused_prepare,
                                      fused_prepared_bytes};
