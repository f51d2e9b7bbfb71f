// The backward pass of a job that scans. The windows that read a tile of dx are weighed a piece at
// a time, and each piece adds its part to the cells that it reaches.
#include <math.h>
#include <string.h>

#include "cpu/exec/backward.h"
#include "cpu/exec/mask.h"
#include "cpu/exec/scan_forward.h"
#include "cpu/plan/tables.h"

typedef struct {
  pk_worker *worker;
  const pk_problem *problem;
  const pk_job *job, *readers;
  const pk_gradients *arrays;
  int shifts[PK_AXES];
  // The current piece. Each window has a weight, and before it the position of its winner, or the
  // negative of its result's key. The weights of a sum are pk_scaled.
  pk_scan_source piece;
  pk_pair *windows;
} backward;

static pk_box readers_of(const backward *b, const pk_box *cells) {
  pk_box box = *cells;
  for (int a = 0, d = PK_DEPTH; a < PK_AXES; a++, d++) {
    const pk_span span = pk_bound_readers(&b->problem->axes[a], cells->begin[d], cells->size[d]);
    box.begin[d] = span.first, box.size[d] = span.count;
  }
  return box;
}

static pk_box overlap_of(pk_box a, const pk_box *b) {
  for (int d = 0; d < PK_DIMS; d++) {
    const int64_t end = pk_min(a.begin[d] + a.size[d], b->begin[d] + b->size[d]);
    a.begin[d] = pk_max(a.begin[d], b->begin[d]);
    a.size[d] = pk_max(0, end - a.begin[d]);
  }
  return a;
}

static pk_array load_doubles(const backward *b, double *to, pk_array from, const pk_box *box) {
  const pk_array cells = pk_dense_array(to, POOLKIT_FLOAT64, box->size);
  pk_copy(b->worker->plan->isa, cells, pk_array_from(from, box->begin), box->size);
  return cells;
}

// ---- Weighing windows ----

static void weigh_winners(const backward *b, const pk_placed_tile *placed, const double *weights,
                          pk_pair *windows) {
  int64_t pitch[PK_DIMS] = {0};
  for (int a = 0; a < PK_AXES; a++) pitch[PK_DEPTH + a] = INT64_C(1) << b->shifts[a];
  const pk_word *positions = pk_locate_winners(b->worker, placed, pitch, 0);
  const int64_t count = pk_cell_count(placed->target.size);
  for (int64_t i = 0; i < count; i++) windows[i] = (pk_pair){positions[i], {weights[i]}};
}

// No window's max is less than a cell of it. So the windows that a cell ties, if any, are those of
// its readers with the least max, and their weights can be joined without knowing the cell.
static void weigh_ties(const backward *b, const pk_placed_tile *placed, const double *weights,
                       const double *y, pk_pair *windows) {
  const poolkit_pooling *rules = &b->problem->rules;
  const int64_t count = pk_cell_count(placed->target.size),
                channels = placed->target.size[PK_CHANNEL];
  for (int64_t i = 0; i < count; i++) {
    double ties = windows[i].second.real;
    if (!(ties > 0) || weights[i] == 0) {
      windows[i] = pk_no_pair(PK_JOIN_TIED);
      continue;
    }
    if (y[i] == 0 && rules->zero_padding) ties += pk_padding_zeros_at(rules, placed, i / channels);
    windows[i] = (pk_pair){{-windows[i].first.real},
                           {rules->ties == POOLKIT_TIES_SHARED ? weights[i] / ties : weights[i]}};
  }
}

static void weigh_terms(backward *b, const double *weights, const double *y, int64_t count,
                        pk_pair *windows) {
  for (int64_t i = 0; i < count; i++) {
    const pk_scaled weight = b->job->scales ? pk_norm_weight(&b->problem->rules, weights[i], y[i])
                                            : (pk_scaled){weights[i], 0};
    windows[i] = (pk_pair){{weight.value}, {weight.band}};
    if (weight.band != 0) b->piece.join = PK_JOIN_SCALED;
  }
}

// `scanned` is NULL if the saved offsets say all.
static void weigh_batch(backward *b, const pk_scanned *scanned, const pk_box *box, int64_t first) {
  const int64_t count = pk_cell_count(box->size);
  pk_batch *batch = pk_batch_of(b->worker, b->readers);
  double *weights = batch->marks;
  const double *y = (const double *)batch->results;
  pk_placed_tile placed;
  pk_place_batch(b->worker, b->readers, box, &placed);
  load_doubles(b, weights, b->arrays->dy, box);
  if (scanned) {
    const pk_unfinished tile = pk_unpack_batch(scanned, &placed, first, true);
    pk_finish(b->worker, &placed, &tile);
    for (int64_t i = 0; i < count; i++)
      weights[i] = tile.slopes[i] == 0 ? 0 : weights[i] * tile.slopes[i];
  } else {
    pk_copy(b->worker->plan->isa, pk_dense_array(batch->offsets, b->arrays->saved.dtype, box->size),
            pk_array_from(b->arrays->saved, box->begin), box->size);
  }
  switch (b->job->shape.op) {
    case PK_ARGMAX_GRAD: weigh_winners(b, &placed, weights, b->windows + first); break;
    case PK_TIES_GRAD: weigh_ties(b, &placed, weights, y, b->windows + first); break;
    default: weigh_terms(b, weights, y, count, b->windows + first); break;
  }
}

static void weigh_piece(backward *b, const pk_box *box) {
  const pk_op op = b->job->shape.op;
  const pk_join join = op == PK_SUM         ? PK_JOIN_SUMS
                       : op == PK_TIES_GRAD ? PK_JOIN_TIED
                                            : PK_JOIN_BEST;
  const bool reads_x =
      b->worker->plan->backward_reads_x || (op == PK_ARGMAX_GRAD && !b->arrays->saved.view.data);
  b->piece.join = op == PK_TIES_GRAD ? PK_JOIN_TIED : PK_JOIN_SUMS;
  b->piece.bounds = *box;
  pk_scanned scanned = {b->worker, b->readers, join, b->windows, NULL};
  if (reads_x) {
    scanned = pk_scan_windows(b->worker, b->readers, join, &b->arrays->x, box);
  } else if (op == PK_SUM) {
    memset(b->windows, 0, (size_t)pk_cell_count(box->size) * sizeof(pk_pair));  // any sums will do
  }
  const pk_tiling batches = pk_batches_of(box);
  for (int64_t number = 0, first = 0; number < batches.count; number++) {
    const pk_box batch = pk_tiling_at(&batches, number);
    weigh_batch(b, reads_x || op == PK_SUM ? &scanned : NULL, &batch, first);
    first += pk_cell_count(batch.size);
  }
}

// ---- From windows to cells ----

static const pk_pair *window_at(const backward *b, const int64_t position[PK_DIMS]) {
  const pk_box *piece = &b->piece.bounds;
  int64_t place = 0;
  for (int d = 0; d < PK_DIMS; d++) place = place * piece->size[d] + position[d] - piece->begin[d];
  return b->windows + place;
}

static void load_windows(void *data, const pk_box *row, int64_t step, pk_pair *pairs) {
  const backward *b = data;
  const pk_pair *from = window_at(b, row->begin);
  const int64_t channels = row->size[PK_CHANNEL], runs = step == 1 ? 1 : row->size[PK_WIDTH];
  const int64_t run = row->size[PK_WIDTH] / runs * channels;
  for (int64_t i = 0; i < runs; i++)
    memcpy(pairs + i * run, from + i * step * channels, (size_t)run * sizeof *pairs);
}

// The place in `cells` of a winner's pixel, or -1 if it lies elsewhere.
static inline int64_t place_in(const backward *b, const pk_box *cells, int64_t position) {
  int64_t place = 0;
  for (int a = 0, d = PK_DEPTH; a < PK_AXES; a++, d++) {
    const int64_t cell = (position >> b->shifts[a]) - cells->begin[d];
    if (cell < 0 || cell >= cells->size[d]) return -1;
    position &= (INT64_C(1) << b->shifts[a]) - 1;
    place = place * cells->size[d] + cell;
  }
  return place;
}

static pk_pair *cleared_totals(const backward *b, const pk_box *cells) {
  return memset(b->worker->scratch + b->job->results, 0,
                (size_t)pk_cell_count(cells->size) * sizeof(pk_pair));
}

static pk_pair *scatter(const backward *b, const pk_box *windows, const pk_box *cells,
                        pk_pair *totals) {
  const int64_t *size = windows->size, channels = size[PK_CHANNEL];
  for (int64_t line = 0; line < size[PK_DEPTH] * size[PK_HEIGHT] && size[PK_WIDTH] > 0; line++) {
    pk_box row = *windows;
    row.begin[PK_DEPTH] += line / size[PK_HEIGHT];
    row.begin[PK_HEIGHT] += line % size[PK_HEIGHT];
    for (int64_t c = 0; c < channels; c++) {
      const pk_pair *window = window_at(b, row.begin) + c;
      for (int64_t w = 0; w < size[PK_WIDTH];) {
        // Large windows mostly have their neighbour's winner.
        const int64_t position = window[w * channels].first.whole,
                      place = place_in(b, cells, position);
        double sum = 0;
        for (; w < size[PK_WIDTH] && window[w * channels].first.whole == position; w++)
          sum += window[w * channels].second.real;
        if (place >= 0) totals[place * channels + c].first.real += sum;
      }
    }
  }
  return totals;
}

// Leaves the gradients of a batch of cells in the batch's slopes.
static pk_array unpack_gradients(const backward *b, const pk_pair *totals, const pk_box *box) {
  const poolkit_pooling *rules = &b->problem->rules;
  const int64_t count = pk_cell_count(box->size);
  pk_batch *batch = pk_batch_of(b->worker, b->job);
  double *x = batch->marks, *dx = batch->slopes;
  const bool ties = b->job->shape.op == PK_TIES_GRAD,
             unstages = pk_is_norm(rules) || pk_has_gaps(rules);
  if (ties || unstages) load_doubles(b, x, b->arrays->x, box);
  const double sign = rules->reduction == POOLKIT_MIN ? -1 : 1;
  for (int64_t i = 0; i < count; i++) {
    if (ties) {
      dx[i] = -totals[i].first.real == x[i] * sign ? totals[i].second.real : 0;
    } else {
      dx[i] = totals[i].first.real, batch->bands[i] = totals[i].second.real;
    }
  }
  const pk_array gradients = pk_dense_array(dx, POOLKIT_FLOAT64, box->size);
  if (unstages) pk_unstage_gradient(rules, x, dx, batch->bands, count);
  pk_fill_masked(b->worker, gradients, box, 0);
  return gradients;
}

static bool adds_nothing(const backward *b, const pk_pair *totals, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if ((b->job->shape.op == PK_TIES_GRAD ? totals[i].second : totals[i].first).whole != 0)
      return false;
  }
  return true;
}

// Puts the gradients of some cells in `sums`, or adds them to it.
static void store_gradients(const backward *b, const pk_pair *totals, const pk_box *cells,
                            pk_array sums, bool adds) {
  const pk_isa *isa = b->worker->plan->isa;
  const pk_tiling batches = pk_batches_of(cells);
  for (int64_t number = 0, count = 0; number < batches.count; number++, totals += count) {
    const pk_box box = pk_tiling_at(&batches, number);
    count = pk_cell_count(box.size);
    if (adds && adds_nothing(b, totals, count)) continue;
    const pk_array gradients = unpack_gradients(b, totals, &box),
                   to = pk_array_within(sums, cells, &box);
    if (adds) {
      double *earlier = pk_batch_of(b->worker, b->job)->counts;
      pk_copy(isa, pk_dense_array(earlier, POOLKIT_FLOAT64, box.size), to, box.size);
      for (int64_t i = 0; i < count; i++) ((double *)gradients.view.data)[i] += earlier[i];
    }
    pk_copy(isa, to, gradients, box.size);
  }
}

// `sums` is seen from the corner of `tile`. The first piece overwrites it.
static void add_piece(const backward *b, const pk_box *tile, pk_array sums, bool is_first) {
  const pk_tiling parts = pk_cut_box(tile, b->job->scanned);
  for (int64_t part = 0; part < parts.count; part++) {
    const pk_box cells = pk_tiling_at(&parts, part);
    const pk_box windows = overlap_of(readers_of(b, &cells), &b->piece.bounds);
    if (!is_first && pk_cell_count(windows.size) == 0) continue;
    const pk_pair *totals = b->job->shape.op == PK_ARGMAX_GRAD
                                ? scatter(b, &windows, &cells, cleared_totals(b, &cells))
                                : pk_scan(b->worker, b->job, &b->piece, &cells);
    store_gradients(b, totals, &cells, pk_array_within(sums, tile, &cells), !is_first);
  }
}

// ---- Long rows, which have blocks. Only the pieces that are asked for are weighed. ----

// Returns the first windows of `row`, and makes their piece the current one. Pieces lie on a fixed
// grid, so that a weight does not depend on which tiles its thread did before.
static pk_box weigh_start_of(backward *b, const pk_box *row) {
  const int64_t size = b->readers->tile[PK_WIDTH];
  pk_box piece = *row;
  piece.begin[PK_WIDTH] -= piece.begin[PK_WIDTH] % size;
  piece.size[PK_WIDTH] = pk_min(size, b->problem->dims[PK_WIDTH].y_size - piece.begin[PK_WIDTH]);
  if (memcmp(&piece, &b->piece.bounds, sizeof piece) != 0) weigh_piece(b, &piece);
  return overlap_of(piece, row);
}

static void drop_start(pk_box *row, const pk_box *start) {
  row->begin[PK_WIDTH] += start->size[PK_WIDTH];
  row->size[PK_WIDTH] -= start->size[PK_WIDTH];
}

static void weigh_and_load(void *data, const pk_box *row, int64_t step, pk_pair *pairs) {
  for (pk_box rest = *row; rest.size[PK_WIDTH] > 0;) {
    const pk_box start = weigh_start_of(data, &rest);
    load_windows(data, &start, step, pairs);
    pairs += pk_cell_count(start.size);
    drop_start(&rest, &start);
  }
}

// Widens each channel's least and greatest position to those of some windows' winners.
static void bound_winners(const backward *b, const pk_box *windows, pk_pair *bounds) {
  const pk_pair *window = window_at(b, windows->begin);
  for (int64_t w = 0; w < windows->size[PK_WIDTH]; w++) {
    for (pk_pair *bound = bounds; bound < bounds + windows->size[PK_CHANNEL]; bound++, window++) {
      if (window->first.whole < 0) continue;
      bound->first.whole = pk_min(bound->first.whole, window->first.whole);
      bound->second.whole = pk_max(bound->second.whole, window->first.whole);
    }
  }
}

// Winners come in the order of their windows, so few blocks have any among the cells.
static const pk_pair *scatter_blocks(backward *b, const pk_box *readers, const pk_box *cells) {
  const pk_blocks blocks = pk_blocks_of(b->worker, b->job, PK_JOIN_BEST, cells);
  const int64_t channels = cells->size[PK_CHANNEL], low = cells->begin[PK_WIDTH],
                high = low + cells->size[PK_WIDTH];
  const int64_t end = readers->begin[PK_WIDTH] + readers->size[PK_WIDTH];
  pk_pair *totals = cleared_totals(b, cells);
  for (int64_t number = readers->begin[PK_WIDTH] / blocks.cells; number * blocks.cells < end;
       number++) {
    pk_pair *bounds = blocks.totals + number * channels;
    const bool is_known = blocks.known[number];
    bool is_needed = !is_known;
    for (int64_t c = 0; c < channels; c++) {
      if (!is_known) bounds[c] = (pk_pair){{.whole = INT64_MAX}, {.whole = -1}};
      is_needed |= bounds[c].first.whole < high && bounds[c].second.whole >= low;
    }
    pk_box rest = *readers;
    rest.begin[PK_WIDTH] = number * blocks.cells;
    rest.size[PK_WIDTH] =
        pk_min(blocks.cells, b->problem->dims[PK_WIDTH].y_size - rest.begin[PK_WIDTH]);
    while (is_needed && rest.size[PK_WIDTH] > 0) {
      const pk_box start = weigh_start_of(b, &rest);
      scatter(b, &start, cells, totals);
      if (!is_known) bound_winners(b, &start, bounds);
      drop_start(&rest, &start);
    }
    blocks.known[number] = true;
  }
  return totals;
}

static const pk_pair *scan_long_row(backward *b, const pk_box *readers, const pk_box *cells) {
  if (b->job->shape.op == PK_ARGMAX_GRAD) return scatter_blocks(b, readers, cells);
  const pk_join join = b->job->shape.op == PK_TIES_GRAD ? PK_JOIN_TIED
                       : b->job->scales                 ? PK_JOIN_SCALED
                                                        : PK_JOIN_SUMS;
  return pk_scan(b->worker, b->job, &(pk_scan_source){join, *readers, weigh_and_load, b}, cells);
}

void pk_scan_backward(pk_worker *worker, const pk_gradients *arrays, const pk_box *box) {
  const pk_cpu_plan *plan = worker->plan;
  backward b = {.worker = worker,
                .problem = plan->problem,
                .job = &plan->jobs[PK_BACKWARD_JOB],
                .readers = &plan->jobs[PK_READERS_JOB],
                .arrays = arrays,
                .piece = {.load = load_windows, .data = &b}};
  b.windows = (pk_pair *)(worker->scratch + b.readers->results);
  pk_position_shifts(b.problem, b.shifts);
  const pk_array dx = pk_array_from(arrays->dx, box->begin);
  const pk_box readers = readers_of(&b, box);
  if (pk_cell_count(readers.size) == 0) {
    pk_clear(plan->isa, dx, box->size);
    return;
  }
  if (b.job->block_cells) {
    store_gradients(&b, scan_long_row(&b, &readers, box), box, dx, false);
    return;
  }
  const pk_array sums =
      b.job->stages ? pk_scratch_array(worker, b.job->staged, POOLKIT_FLOAT64, box->size) : dx;
  const pk_tiling pieces = pk_tile_box(b.readers, &readers);
  for (int64_t number = 0; number < pieces.count; number++) {
    const pk_box piece = pk_tiling_at(&pieces, number);
    weigh_piece(&b, &piece);
    add_piece(&b, box, sums, number == 0);
  }
  if (b.job->stages) pk_copy(plan->isa, dx, sums, box->size);
}
