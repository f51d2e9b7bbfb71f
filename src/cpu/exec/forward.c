#include "cpu/exec/forward.h"

#include <math.h>
#include <string.h>

#include "core/float_mode.h"
#include "cpu/exec/bands.h"
#include "cpu/exec/fused.h"
#include "cpu/exec/mask.h"
#include "cpu/exec/overflow.h"
#include "cpu/exec/scan_forward.h"
#include "cpu/plan/tiling.h"

// A limb this wide can be summed exactly in a double over any window that is staged at once.
static int limb_bits(const pk_tile *tile) {
  return __builtin_clzll((uint64_t)pk_tile_taps(tile)) - 12;
}

// What a gap becomes. An argmax passes over gaps itself, as one must not tie with a real infinity.
static double gap_filler(const poolkit_pooling *rules, pk_op op) {
  if (op == PK_ARGMAX && !pk_is_norm(rules)) return NAN;
  return op == PK_SUM ? 0 : rules->reduction == POOLKIT_MIN ? INFINITY : -INFINITY;
}

// Copies the tile's source to scratch, and marks its gaps.
static pk_array load_source(pk_worker *worker, pk_placed_tile *placed, const pk_array *x) {
  const pk_cpu_plan *plan = worker->plan;
  const poolkit_pooling *rules = &plan->problem->rules;
  const pk_job *job = placed->job;
  // Gaps among 64-bit integers are found before these are rounded.
  const bool as_long = plan->in_limbs || (pk_counts_gaps(job) && pk_is_long(x->dtype));
  const int64_t *size = placed->source.size, count = pk_cell_count(size);
  pk_array staged =
      pk_scratch_array(worker, job->staged, as_long ? pk_long_type(x->dtype) : job->type, size);
  pk_copy(plan->isa, staged, pk_array_from(*x, placed->source.begin), size);
  poolkit_pooling masked;
  if (rules->where) {
    masked = *rules;
    rules = &masked;
    pk_mask_as_nodata(worker, staged, &placed->source, &masked);
    placed->tile.ordering = pk_ordering_of(rules, job->type);
  }
  if (pk_counts_gaps(job)) {
    pk_mark_gaps(rules, staged.dtype, staged.view.data,
                 (double *)(worker->scratch + job->staged_marks), count,
                 gap_filler(rules, placed->tile.op));
  }
  if (plan->in_limbs || staged.dtype == job->type) return staged;
  pk_round_longs(staged.dtype, staged.view.data, count);
  staged.dtype = job->type;
  return staged;
}

// Prepares the tile's source for the kernel. If some terms lie outside band 0, `bands` gets theirs.
static pk_array stage(pk_worker *worker, pk_placed_tile *placed, const pk_array *x,
                      double **bands) {
  const poolkit_pooling *rules = &worker->plan->problem->rules;
  const pk_job *job = placed->job;
  const pk_array staged = load_source(worker, placed, x);
  if (!pk_is_norm(rules) && !job->scales) return staged;
  const int64_t count = pk_cell_count(placed->source.size);
  double *cells = (double *)staged.view.data;
  if (!pk_raise(rules, cells, count) && job->scales) {
    load_source(worker, placed, x);
    *bands = (double *)(worker->scratch + job->source_bands);
    for (int64_t i = 0; i < count; i++) {
      const pk_scaled term = pk_term(rules, cells[i]);
      cells[i] = term.value;
      (*bands)[i] = term.band;
    }
  }
  const double *marks = (const double *)(worker->scratch + job->staged_marks);
  const double filler = gap_filler(rules, placed->tile.op);
  for (int64_t i = 0; pk_counts_gaps(job) && i < count; i++)
    cells[i] = marks[i] ? cells[i] : filler;
  return staged;
}

// Sums the buffer of marks into the job's target buffer.
static const double *sum_marks(pk_worker *worker, pk_placed_tile *placed, int step) {
  const pk_job *job = placed->job;
  pk_run_step(step, placed,
              pk_scratch_array(worker, job->staged_marks, POOLKIT_FLOAT64, placed->source.size),
              pk_scratch_array(worker, job->target, POOLKIT_FLOAT64, placed->target.size));
  return (const double *)(worker->scratch + job->target);
}

// The bits that hold every cell. Wide types mostly hold small numbers, which need only one limb.
static int width_of(const int64_t *cells, int64_t count, bool is_signed) {
  uint64_t used = 1;
  // Above its sign, a signed number's bits equal their neighbours.
  for (int64_t i = 0; i < count; i++)
    used |= (uint64_t)cells[i] ^ (is_signed ? (uint64_t)cells[i] << 1 : 0);
  return 64 - __builtin_clzll(used);
}

// For magnitudes up to 2^51. Unlike a cast, this has a vector form on every processor.
static inline double exact_double(int64_t whole) {
  return (pk_word){.whole = (pk_word){0x1.8p52}.whole + whole}.real - 0x1.8p52;
}

// Sums integers exactly, a few bits at a time. The top limb carries the sign.
static void sum_limbs(pk_worker *worker, pk_placed_tile *placed, const int64_t *cells, bool first) {
  const pk_job *job = placed->job;
  const int64_t sources = pk_cell_count(placed->source.size),
                targets = pk_cell_count(placed->target.size);
  const int bits = limb_bits(&placed->tile);
  const poolkit_dtype type = worker->plan->problem->input.dtype;
  const bool is_signed = type != POOLKIT_UINT64;
  const int width = width_of(cells, sources, is_signed);
  double *limbs = (double *)(worker->scratch + job->staged_marks);
  pk_int128 *totals = (pk_int128 *)(worker->scratch + job->results);
  if (first) memset(totals, 0, (size_t)targets * sizeof *totals);
  for (int shift = 0; shift < width; shift += bits) {
    const bool has_sign = shift + bits >= width && is_signed;
    const int64_t mask = has_sign ? -1 : (INT64_C(1) << pk_min(bits, width - shift)) - 1;
    for (int64_t i = 0; i < sources; i++) limbs[i] = exact_double(cells[i] >> shift & mask);
    const double *sums = sum_marks(worker, placed, PK_MAIN_STEP);
    for (int64_t i = 0; i < targets; i++)
      totals[i] += (pk_int128)(int64_t)sums[i] * ((uint64_t)1 << shift);
  }
}

void pk_join_pieces(const pk_tile *tile, double *totals, const double *piece, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (tile->op == PK_SUM) {
      totals[i] += piece[i];
    } else if (isnan(piece[i]) ||
               (tile->ordering.minimum ? piece[i] < totals[i] : piece[i] > totals[i])) {
      totals[i] = piece[i];
    }
  }
}

// Reduces a tile, or one piece of it, into the job's results and counts. False if the kernel
// gave up.
static bool reduce_to_results(pk_worker *worker, pk_placed_tile *placed, const pk_array *x,
                              bool first, pk_unfinished *totals) {
  const pk_job *job = placed->job;
  const int64_t *size = placed->target.size, count = pk_cell_count(size);
  double *bands = NULL;
  const pk_array source =
      job->stages ? stage(worker, placed, x, &bands) : pk_array_from(*x, placed->source.begin);
  if (pk_counts_gaps(job)) {
    const double *piece = sum_marks(worker, placed, PK_COUNT_STEP);
    double *counts = (double *)(worker->scratch + job->counts);
    for (int64_t i = 0; i < count; i++) counts[i] = first ? piece[i] : counts[i] + piece[i];
  }
  if (worker->plan->in_limbs) {
    sum_limbs(worker, placed, (const int64_t *)source.view.data, first);
    return true;
  }
  if (bands || totals->bands) {
    const pk_scaled_array terms = {(double *)source.view.data,
                                   (double *)(worker->scratch + job->source_bands)};
    if (!bands) memset(terms.bands, 0, (size_t)pk_cell_count(placed->source.size) * sizeof *bands);
    if (first) memset(totals->results, 0, (size_t)count * sizeof *bands);
    if (!totals->bands)
      totals->bands = memset(worker->scratch + job->target_bands, 0, (size_t)count * sizeof *bands);
    pk_sum_bands(worker, placed, terms, (double *)(worker->scratch + job->target),
                 (pk_scaled_array){totals->results, totals->bands});
    return true;
  }
  const pk_array results =
      pk_scratch_array(worker, job->results, pk_finished_type(worker->plan, job), size);
  if (first && results.dtype == job->type)
    return pk_run_step(PK_MAIN_STEP, placed, source, results);
  const pk_array target = pk_scratch_array(worker, job->target, job->type, size);
  if (!pk_run_step(PK_MAIN_STEP, placed, source, target)) return false;
  if (first) {
    pk_copy(worker->plan->isa, results, target, size);
  } else {
    pk_join_pieces(&placed->tile, (double *)results.view.data, (const double *)target.view.data,
                   count);
  }
  return true;
}

void pk_narrow_window(pk_placed_tile *placed, int a, int64_t first_tap, const pk_span *span) {
  pk_tile_axis *axis = &placed->tile.axes[a];
  axis->spans = span;
  axis->source = placed->source.size[PK_DEPTH + a] = pk_max(0, (span->count - 1) * axis->step + 1);
  axis->regular = placed->tile.repeats = placed->tile.continues = false;
  placed->source.begin[PK_DEPTH + a] += first_tap * axis->step;
}

// The tile holds one window of each plane and channel.
static void reduce_in_pieces(pk_worker *worker, const pk_placed_tile *placed, const pk_array *x,
                             pk_unfinished *totals) {
  const int64_t *most = placed->job->piece_taps;
  int64_t done[PK_AXES] = {0};
  bool first = true;
  for (int a = 0; a >= 0; first = false) {
    pk_placed_tile piece = *placed;
    pk_span spans[PK_AXES];
    for (a = 0; a < PK_AXES; a++) {
      spans[a] = (pk_span){0, pk_min(most[a], piece.tile.axes[a].spans[0].count - done[a])};
      pk_narrow_window(&piece, a, done[a], &spans[a]);
    }
    reduce_to_results(worker, &piece, x, first, totals);
    for (a = PK_AXES - 1; a >= 0; a--) {
      done[a] += most[a];
      if (done[a] < placed->tile.axes[a].spans[0].count) break;
      done[a] = 0;
    }
  }
}

// Keeps the results that did not overflow as they were, so that a huge cell affects only its own
// windows. A clamp hides an overflow as one of its bounds.
static void keep_sound_results(pk_worker *worker, const pk_placed_tile *placed, pk_array y,
                               double *results) {
  const poolkit_pooling *rules = &worker->plan->problem->rules;
  const int64_t *size = placed->target.size, count = pk_cell_count(size);
  const double low = rules->clamp ? pk_round_to_dtype(rules->clamp_min, y.dtype) : -INFINITY;
  const double high = rules->clamp ? pk_round_to_dtype(rules->clamp_max, y.dtype) : INFINITY;
  double *earlier = (double *)(worker->scratch + placed->job->target);
  pk_copy(worker->plan->isa, pk_dense_array(earlier, POOLKIT_FLOAT64, size), y, size);
  for (int64_t i = 0; i < count; i++) {
    if ((earlier[i] > low && earlier[i] < high) || (isnan(earlier[i]) && isnan(results[i])))
      results[i] = earlier[i];
  }
}

void pk_finish_into(pk_worker *worker, const pk_placed_tile *placed, const pk_unfinished *tile,
                    const pk_sinks *sinks) {
  const pk_cpu_plan *plan = worker->plan;
  const int64_t *size = placed->target.size;
  pk_finish(worker, placed, tile);
  if (placed->job == &plan->jobs[PK_WIDE_VALUES_JOB])
    keep_sound_results(worker, placed, sinks->y, tile->results);
  pk_copy(plan->isa, sinks->y,
          pk_dense_array(tile->results, pk_finished_type(plan, placed->job), size), size);
  if (tile->slopes)
    pk_copy(plan->isa, sinks->slopes, pk_dense_array(tile->slopes, POOLKIT_FLOAT64, size), size);
}

static bool reduce_and_finish(pk_worker *worker, pk_placed_tile *placed, const pk_array *x,
                              const pk_sinks *sinks) {
  const pk_job *job = placed->job;
  pk_unfinished unfinished = {
      .results = worker->scratch + job->results,
      .counts = pk_counts_gaps(job) ? (double *)(worker->scratch + job->counts) : NULL,
      .slopes = sinks->slopes.view.data ? (double *)(worker->scratch + job->slopes) : NULL,
      .offsets = sinks->offsets};
  if (job->piece_taps[0]) {
    reduce_in_pieces(worker, placed, x, &unfinished);
  } else if (!reduce_to_results(worker, placed, x, true, &unfinished)) {
    return false;
  }
  pk_finish_into(worker, placed, &unfinished, sinks);
  return true;
}

static bool reduce(pk_worker *worker, pk_placed_tile *placed, const pk_array *x, pk_array y) {
  const pk_job *job = placed->job;
  const pk_isa *isa = worker->plan->isa;
  const int64_t *size = placed->target.size;
  const pk_array source =
      job->stages ? load_source(worker, placed, x) : pk_array_from(*x, placed->source.begin);
  if (pk_kernel_accepts(job, &y, size)) return pk_run_step(PK_MAIN_STEP, placed, source, y);
  const pk_array target = pk_scratch_array(worker, job->target, job->type, size);
  if (!pk_run_step(PK_MAIN_STEP, placed, source, target)) return false;
  pk_copy(isa, y, target, size);
  return true;
}

static void forward_tile(pk_worker *worker, pk_job_id id, const pk_array *x, const pk_box *box,
                         const pk_sinks *sinks, pk_placed_tile *placed) {
  pk_place_tile(worker, id, box, placed);
  placed->tile.offsets = sinks->offsets.view;
  if (pk_counts_gaps(placed->job) || placed->job->piece_taps[0] || worker->plan->in_limbs)
    placed->tile.repeats = placed->tile.continues = false;
  placed->tile.continues &= !placed->job->scales;
  const bool done = placed->job->marks_gaps ? pk_argmax_of_gaps(worker, placed, x, sinks)
                    : placed->job->finishes ? reduce_and_finish(worker, placed, x, sinks)
                                            : reduce(worker, placed, x, sinks->y);
  if (!done) pk_forward_box(worker, PK_GENERAL_ARGMAX_JOB, x, box, sinks);
  if (id == PK_VALUES_JOB && worker->plan->jobs[PK_WIDE_VALUES_JOB].steps[PK_MAIN_STEP].kernel &&
      pk_take_overflow_flag())
    pk_mend_overflows(worker, x, box, sinks);
}

void pk_mend_overflows(pk_worker *worker, const pk_array *x, const pk_box *box,
                       const pk_sinks *sinks) {
  if (!pk_may_hold_overflow(&worker->plan->problem->rules, sinks, box->size)) return;
  // The forward jobs share their scratch.
  pk_forget_last_tile(worker, PK_WIDE_VALUES_JOB);
  pk_forward_box(worker, PK_WIDE_VALUES_JOB, x, box, sinks);
  pk_forget_last_tile(worker, PK_VALUES_JOB);
  pk_forget_last_tile(worker, PK_FUSED_JOB);
  pk_take_overflow_flag();
}

// Computes one tile of PK_ARGMAX_JOB, with its indices.
static void forward_indices(pk_worker *worker, const pk_array *x, const pk_box *box,
                            const pk_sinks *given) {
  const pk_job *job = &worker->plan->jobs[PK_ARGMAX_JOB];
  const poolkit_dtype offset_type = pk_offset_dtype(worker->plan->problem->offsets.bytes);
  const pk_sinks sinks = {
      .y = given->y, .offsets = pk_scratch_array(worker, job->offsets, offset_type, box->size)};
  pk_placed_tile placed;
  forward_tile(worker, PK_ARGMAX_JOB, x, box, &sinks, &placed);
  if (given->offsets.view.data)
    pk_copy(worker->plan->isa, given->offsets, sinks.offsets, box->size);
  placed.tile.first_index = given->first_index;
  for (int d = 0; d < PK_DIMS; d++)
    placed.tile.first_index += placed.source.begin[d] * placed.tile.index_pitch[d];
  const pk_array flat = job->indices
                            ? pk_scratch_array(worker, job->indices, POOLKIT_INT64, box->size)
                            : given->indices;
  pk_run_step(PK_INDICES_STEP, &placed, sinks.offsets, flat);
  if (job->indices) pk_copy(worker->plan->isa, given->indices, flat, box->size);
}

pk_sinks pk_move_sinks(const pk_sinks *sinks, const pk_box *box, const pk_box *part) {
  return (pk_sinks){pk_array_within(sinks->y, box, part),
                    pk_array_within(sinks->offsets, box, part),
                    pk_array_within(sinks->slopes, box, part),
                    pk_array_within(sinks->indices, box, part), sinks->first_index};
}

void pk_forward_box(pk_worker *worker, pk_job_id id, const pk_array *x, const pk_box *box,
                    const pk_sinks *sinks) {
  const pk_job *job = &worker->plan->jobs[id];
  const pk_tiling tiling = pk_tile_box(job, box);
  pk_sinks moved;
  for (int64_t number = 0; number < tiling.count; number++) {
    const pk_box tile = pk_tiling_at(&tiling, number);
    if (number > 0) moved = pk_move_sinks(sinks, box, &tile);
    const pk_sinks *own = number > 0 ? &moved : sinks;
    pk_placed_tile placed;
    if (job->scans) {
      pk_scan_forward(worker, job, x, &tile, own);
    } else if (sinks->indices.view.data) {
      forward_indices(worker, x, &tile, own);
    } else {
      forward_tile(worker, id, x, &tile, own, &placed);
    }
  }
}
