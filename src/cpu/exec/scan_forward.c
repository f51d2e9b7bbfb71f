#include "cpu/exec/scan_forward.h"

#include <math.h>
#include <string.h>

#include "cpu/exec/mask.h"

// A winner's tag is its position, complemented if the first of equal cells wins. This one is for
// a cell that is real but cannot win.
static const int64_t PASSED_OVER = INT64_MIN + 1;

void pk_position_shifts(const pk_problem *problem, int shifts[PK_AXES]) {
  for (int a = PK_AXES - 1, shift = 0; a >= 0; a--) {
    shifts[a] = shift;
    shift += 64 - __builtin_clzll((uint64_t)problem->axes[a].input | 1);
  }
}

// ---- From cells to pairs ----

typedef struct {
  const pk_worker *worker;
  const pk_job *job;
  const poolkit_pooling *rules;
  const pk_array *x;
  pk_batch *batch;
  pk_scan_source source;
  int shifts[PK_AXES];
  bool leaves_band;  // some term lies outside band 0
} loader;

// Fills the batch's cells and marks. Gaps become 0.
static void load_cells(const loader *l, const pk_box *row, int64_t step) {
  const poolkit_pooling *rules = l->rules;
  const int64_t count = pk_cell_count(row->size);
  const bool stays_whole = pk_is_long(pk_finished_type(l->worker->plan, l->job));
  const poolkit_dtype type =
      stays_whole || pk_is_long(l->x->dtype) ? pk_long_type(l->x->dtype) : POOLKIT_FLOAT64;
  pk_word *cells = l->batch->cells;
  double *marks = l->batch->marks;
  pk_array from = pk_array_from(*l->x, row->begin);
  from.view.pitch[PK_WIDTH] *= step;
  pk_copy(l->worker->plan->isa, pk_dense_array(cells, type, row->size), from, row->size);
  if (rules->has_nodata || rules->nan == POOLKIT_NAN_GAP) {
    pk_mark_gaps(rules, type, cells, marks, count, 0);
  } else {
    for (int64_t i = 0; i < count; i++) marks[i] = 1;
  }
  if (rules->where) {
    pk_clear_masked(l->worker, pk_dense_array(marks, POOLKIT_FLOAT64, row->size), row, step);
    pk_clear_masked(l->worker, pk_dense_array(cells, type, row->size), row, step);
  }
  if (pk_is_long(type) && !stays_whole) pk_round_longs(type, cells, count);
}

static void load_terms(void *data, const pk_box *row, int64_t step, pk_pair *pairs) {
  loader *l = data;
  load_cells(l, row, step);
  const int64_t count = pk_cell_count(row->size);
  pk_word *cells = l->batch->cells;
  const double *marks = l->batch->marks;
  if (l->source.join == PK_JOIN_SUMS) {
    if (l->job->scales) l->leaves_band |= !pk_raise(l->rules, &cells->real, count);
    for (int64_t i = 0; i < count; i++)
      pairs[i] = (pk_pair){{.whole = cells[i].whole & -(int64_t)marks[i]}, {marks[i]}};
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    if (l->source.join == PK_JOIN_INT128) {
      memcpy(&pairs[i], &(pk_int128){pk_integer_of(cells[i].whole, l->x->dtype)}, sizeof *pairs);
    } else {
      const pk_scaled term = marks[i] ? pk_term(l->rules, cells[i].real) : (pk_scaled){0, 0};
      pairs[i] = (pk_pair){{term.value}, {term.band}};
    }
  }
}

// Counts the real cells, and sums nothing.
static void load_marks(void *data, const pk_box *row, int64_t step, pk_pair *pairs) {
  const loader *l = data;
  load_cells(l, row, step);
  for (int64_t i = 0; i < pk_cell_count(row->size); i++)
    pairs[i] = (pk_pair){{0}, {l->batch->marks[i]}};
}

// Between a double's bits and an integer that sorts as it does.
static inline int64_t sortable(int64_t bits) { return bits ^ (bits >> 63 & INT64_MAX); }

// The bits to flip between a 64-bit integer and its key.
static int64_t key_flip(const pk_job *job) {
  return -(int64_t)job->shape.ordering.minimum ^ (job->type == POOLKIT_UINT64 ? INT64_MIN : 0);
}

static void load_keys(void *data, const pk_box *row, int64_t step, pk_pair *pairs) {
  const loader *l = data;
  load_cells(l, row, step);
  const int64_t count = pk_cell_count(row->size), channels = row->size[PK_CHANNEL];
  pk_word *cells = l->batch->cells;
  if (pk_is_norm(l->rules)) pk_raise(l->rules, &cells->real, count);
  const pk_ordering ordering = l->job->shape.ordering;
  const double sign = ordering.minimum ? -1 : 1;
  const bool is_whole = pk_is_long(l->job->type);
  const int64_t flip = key_flip(l->job), first_wins = -(int64_t)!ordering.last_wins;
  const pk_pair passed_over = {{.whole = sortable((pk_word){-INFINITY}.whole)},
                               {.whole = PASSED_OVER}};
  int64_t position = 0;
  for (int a = 0; a < PK_AXES; a++) position += row->begin[PK_DEPTH + a] << l->shifts[a];
  for (int64_t i = 0, next_pixel = channels; i < count; i++) {
    if (i == next_pixel) position += step, next_pixel += channels;
    pairs[i].second.whole = position ^ first_wins;
    if (is_whole) {
      pairs[i].first.whole = cells[i].whole ^ flip;
      continue;
    }
    const pk_word key = {cells[i].real * sign + 0};  // so that the two zeros tie
    pairs[i].first.whole = sortable(key.whole);
    if (key.real > -INFINITY) continue;
    if (isnan(key.real) && ordering.nan_propagates) {
      pairs[i] = (pk_pair){{.whole = INT64_MAX}, {.whole = position}};
    } else if (isnan(key.real) || ordering.infinity_never_wins) {
      pairs[i] = passed_over;
    }
  }
  for (int64_t i = 0; pk_has_gaps(l->rules) && i < count; i++) {
    if (l->batch->marks[i] == 0) pairs[i] = pk_no_pair(PK_JOIN_BEST);
  }
}

// A NaN that propagates makes the count of ties NaN.
static void load_ties(void *data, const pk_box *row, int64_t step, pk_pair *pairs) {
  const loader *l = data;
  load_cells(l, row, step);
  const pk_ordering ordering = l->job->shape.ordering;
  const int64_t count = pk_cell_count(row->size);
  for (int64_t i = 0; i < count; i++) {
    const double key = l->batch->cells[i].real * (ordering.minimum ? -1 : 1);
    if (l->batch->marks[i] == 0 || (key == -INFINITY && ordering.infinity_never_wins)) {
      pairs[i] = pk_no_pair(PK_JOIN_TIED);
    } else if (isnan(key)) {
      pairs[i] = ordering.nan_propagates ? (pk_pair){{INFINITY}, {NAN}} : pk_no_pair(PK_JOIN_TIED);
    } else {
      pairs[i] = (pk_pair){{key}, {1}};
    }
  }
}

// Keeps the counts that a scan of PK_JOIN_SUMS gave, as the next scan will overwrite its pairs.
static const double *keep_counts(const pk_scanned *scanned, const pk_pair *pairs,
                                 const pk_box *box) {
  double *counts = (double *)(scanned->worker->scratch + scanned->job->counts);
  for (int64_t i = 0; i < pk_cell_count(box->size); i++) counts[i] = pairs[i].second.real;
  return counts;
}

pk_scanned pk_scan_windows(pk_worker *worker, const pk_job *job, pk_join join, const pk_array *x,
                           const pk_box *box) {
  const pk_cpu_plan *plan = worker->plan;
  if (plan->in_limbs) join = PK_JOIN_INT128;
  loader l = {.worker = worker,
              .job = job,
              .rules = &plan->problem->rules,
              .x = x,
              .batch = pk_batch_of(worker, job),
              .source = {.join = PK_JOIN_COUNTS, .load = load_marks, .data = &l}};
  pk_side_sizes(plan->problem, true, l.source.bounds.size);
  pk_position_shifts(plan->problem, l.shifts);
  pk_scanned scanned = {worker, job, join, NULL, NULL};
  if (pk_scans_counts(plan))
    scanned.counts = keep_counts(&scanned, pk_scan(worker, job, &l.source, box), box);
  l.source.join = join;
  l.source.load = join == PK_JOIN_BEST ? load_keys : join == PK_JOIN_TIED ? load_ties : load_terms;
  scanned.pairs = pk_scan(worker, job, &l.source, box);
  if (!l.leaves_band) return scanned;
  if (job->counts) scanned.counts = keep_counts(&scanned, scanned.pairs, box);
  scanned.join = l.source.join = PK_JOIN_SCALED;
  scanned.pairs = pk_scan(worker, job, &l.source, box);
  return scanned;
}

// ---- From pairs to results ----

void pk_place_batch(const pk_worker *worker, const pk_job *job, const pk_box *box,
                    pk_placed_tile *placed) {
  const pk_problem *problem = worker->plan->problem;
  pk_tap_counts *taps = pk_batch_of(worker, job)->tap_counts;
  int64_t *first_cells = pk_batch_of(worker, job)->first_cells;
  placed->job = job;
  placed->target = *box;
  placed->tile.offset_format = problem->offsets;
  for (int a = 0; a < PK_AXES; a++) {
    const pk_axis axis = problem->axes[a];
    const int64_t begin = box->begin[PK_DEPTH + a], size = box->size[PK_DEPTH + a];
    placed->tap_counts[a] = taps;
    placed->tile.axes[a].first_cells = first_cells;
    for (int64_t i = 0, last_count = -1; i < size; i++, taps++) {
      const pk_span span = pk_window_span(&axis, begin + i);
      *first_cells++ = span.first;
      // Windows without padding are all alike.
      *taps = span.count == axis.window && last_count == axis.window
                  ? taps[-1]
                  : pk_axis_tap_counts(&problem->rules, &axis, begin + i);
      last_count = span.count;
    }
  }
}

// Moves to a batch's next cell.
static inline void advance(int64_t at[PK_DIMS], const int64_t size[PK_DIMS]) {
  if (++at[PK_CHANNEL] < size[PK_CHANNEL]) return;
  at[PK_CHANNEL] = 0;
  if (++at[PK_WIDTH] < size[PK_WIDTH]) return;
  at[PK_WIDTH] = 0;
  if (++at[PK_HEIGHT] < size[PK_HEIGHT]) return;
  at[PK_HEIGHT] = 0;
  at[PK_DEPTH]++;
}

static void unpack_offsets(const pk_problem *problem, const pk_placed_tile *placed,
                           const pk_pair *pairs, void *offsets) {
  int shifts[PK_AXES];
  pk_position_shifts(problem, shifts);
  int64_t at[PK_DIMS] = {0};
  const int64_t *size = placed->target.size, count = pk_cell_count(size);
  for (int64_t i = 0; i < count; i++, advance(at, size)) {
    const int64_t tag = pairs[i].second.whole;
    int64_t position = tag < 0 ? ~tag : tag, offset = tag <= PASSED_OVER ? -1 : 0;
    for (int a = 0; a < PK_AXES && tag > PASSED_OVER; a++) {
      const int64_t cell = position >> shifts[a];
      position -= cell << shifts[a];
      offset += problem->offsets.weight[a] *
                pk_floor_div(cell - placed->tile.axes[a].first_cells[at[PK_DEPTH + a]],
                             problem->axes[a].dilation);
    }
    pk_store_offset(offsets, problem->offsets.bytes, i, offset);
  }
}

static void unpack_keys(const pk_scanned *scanned, const pk_pair *pairs, int64_t count,
                        pk_word *results, double *counts) {
  const bool minimum = scanned->job->shape.ordering.minimum;
  for (int64_t i = 0; i < count; i++) {
    const int64_t key = pairs[i].first.whole;
    counts[i] = pairs[i].second.whole != INT64_MIN;
    if (pk_is_long(scanned->job->type)) {
      results[i].whole = key ^ key_flip(scanned->job);
    } else {
      const double value = key == INT64_MIN ? -INFINITY : (pk_word){.whole = sortable(key)}.real;
      results[i].real = minimum ? 0 - value : value;
    }
  }
}

pk_unfinished pk_unpack_batch(const pk_scanned *scanned, const pk_placed_tile *placed,
                              int64_t first, bool with_slopes) {
  const pk_problem *problem = scanned->worker->plan->problem;
  const int64_t count = pk_cell_count(placed->target.size);
  const pk_pair *pairs = scanned->pairs + first;
  pk_batch *batch = pk_batch_of(scanned->worker, scanned->job);
  pk_word *results = (pk_word *)batch->results;
  pk_unfinished tile = {.results = results, .slopes = with_slopes ? batch->slopes : NULL};
  if (pk_has_gaps(&problem->rules))
    tile.counts = scanned->counts ? scanned->counts + first : batch->counts;
  if (scanned->join == PK_JOIN_INT128) {
    memcpy(results, pairs, (size_t)count * sizeof *pairs);
  } else if (scanned->join < PK_JOIN_BEST) {
    double *seconds = scanned->join == PK_JOIN_SCALED ? (tile.bands = batch->bands) : batch->counts;
    for (int64_t i = 0; i < count; i++)
      results[i] = pairs[i].first, seconds[i] = pairs[i].second.real;
    for (int64_t i = 0; scanned->job->shape.ordering.minimum && i < count; i++)
      results[i].real *= -1;
  } else {
    unpack_keys(scanned, pairs, count, results, batch->counts);
  }
  if (scanned->join == PK_JOIN_BEST && scanned->job->shape.op == PK_ARGMAX) {
    tile.offsets = pk_dense_array(batch->offsets, pk_offset_dtype(problem->offsets.bytes),
                                  placed->target.size);
    unpack_offsets(problem, placed, pairs, batch->offsets);
  }
  return tile;
}

const pk_word *pk_locate_winners(const pk_worker *worker, const pk_placed_tile *placed,
                                 const int64_t pitch[PK_DIMS], int64_t origin) {
  const pk_problem *problem = worker->plan->problem;
  const pk_offset_format format = problem->offsets;
  const pk_box *box = &placed->target;
  pk_batch *batch = pk_batch_of(worker, placed->job);
  origin += box->begin[PK_PLANE] * pitch[PK_PLANE] + box->begin[PK_CHANNEL] * pitch[PK_CHANNEL];
  const int first = pk_first_pooled_axis(placed->job);
  const int64_t count = pk_cell_count(box->size);
  int64_t at[PK_DIMS] = {0};
  for (int64_t i = 0; i < count; i++, advance(at, box->size)) {
    int64_t offset = pk_load_offset(batch->offsets, format.bytes, i);
    int64_t place = offset < 0 ? -1 : origin + at[PK_CHANNEL] * pitch[PK_CHANNEL];
    for (int a = first; a < PK_AXES && offset >= 0; a++) {
      // Beyond one byte the weights are powers of two.
      const int64_t tap = format.bytes > 1 ? offset >> __builtin_ctzll((uint64_t)format.weight[a])
                                           : pk_floor_div(offset, format.weight[a]);
      offset -= tap * format.weight[a];
      place += pitch[PK_DEPTH + a] * (placed->tile.axes[a].first_cells[at[PK_DEPTH + a]] +
                                      tap * problem->axes[a].dilation);
    }
    batch->cells[i].whole = place;
  }
  return batch->cells;
}

void pk_scan_forward(pk_worker *worker, const pk_job *job, const pk_array *x, const pk_box *box,
                     const pk_sinks *sinks) {
  const pk_isa *isa = worker->plan->isa;
  const pk_scanned scanned =
      pk_scan_windows(worker, job, job->shape.op == PK_SUM ? PK_JOIN_SUMS : PK_JOIN_BEST, x, box);
  const pk_tiling batches = pk_batches_of(box);
  for (int64_t number = 0, first = 0; number < batches.count; number++) {
    const pk_box batch = pk_tiling_at(&batches, number);
    const pk_sinks moved = pk_move_sinks(sinks, box, &batch);
    pk_placed_tile placed;
    pk_place_batch(worker, job, &batch, &placed);
    const pk_unfinished tile = pk_unpack_batch(&scanned, &placed, first, sinks->slopes.view.data);
    pk_finish_into(worker, &placed, &tile, &moved);
    if (moved.offsets.view.data) pk_copy(isa, moved.offsets, tile.offsets, batch.size);
    if (moved.indices.view.data) {
      const pk_word *indices =
          pk_locate_winners(worker, &placed, job->shape.index_pitch, sinks->first_index);
      pk_copy(isa, moved.indices, pk_dense_array((void *)indices, POOLKIT_INT64, batch.size),
              batch.size);
    }
    first += pk_cell_count(batch.size);
  }
}
