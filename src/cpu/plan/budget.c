#include "cpu/plan/budget.h"

#include <string.h>

#include "cpu/plan/batch.h"
#include "cpu/plan/plan.h"
#include "cpu/plan/select.h"
#include "cpu/plan/tables.h"
#include "cpu/plan/tiling.h"
#include "cpu/tuning.h"

// Each job's share of the scratch. The backward job has what the others leave, unless it scans.
static const double SHARES[PK_JOB_COUNT] = {
    [PK_FUSED_JOB] = 1,    [PK_VALUES_JOB] = 0.75,         [PK_WIDE_VALUES_JOB] = 0.5,
    [PK_ARGMAX_JOB] = 0.7, [PK_GENERAL_ARGMAX_JOB] = 0.25, [PK_BACKWARD_JOB] = 0.45,
    [PK_READERS_JOB] = 0.5};

// Long windows that slide along one axis share the totals of whole blocks, so that a tile reads
// only where its windows start and end. Returns the cells in a block, or 0.
static int64_t block_cells_of(const pk_problem *problem, const pk_job *job, int64_t channels) {
  const pk_axis *width = &problem->axes[PK_AXES - 1];
  if (!job->scans || pk_first_pooled_axis(job) < PK_AXES - 1 || width->adaptive ||
      width->dilation > 1 || width->window / LEAST_BLOCKS < width->stride)
    return 0;
  const int64_t blocks = pk_max(1, MOST_BLOCK_TOTALS / channels);
  const int64_t cells =
      pk_max(pk_ceil_div(MOST_BLOCK_TOTALS, BLOCKS_TO_CELLS * channels),
             pk_ceil_div(job->shape.backward ? width->output : width->input, blocks));
  return job->shape.axes[PK_AXES - 1].most_taps / LEAST_BLOCKS >= cells ? cells : 0;
}

// The sources that some adjacent targets draw on, but not all of them do, at either end.
static double edge_of(const pk_problem *problem, const pk_job *job, int64_t targets) {
  const double stride = (double)problem->axes[PK_AXES - 1].stride;
  return job->shape.backward ? (double)targets / stride : (double)targets * stride;
}

// How many cells the job touches with tiles of this size.
static double work_of(const pk_cpu_plan *plan, const pk_job *job, const int64_t tile[PK_DIMS]) {
  const pk_problem *problem = plan->problem;
  const bool backward = job->shape.backward;
  const bool recomputes = backward && !job->scans && (job->finishes || job->shape.op != PK_SUM);
  int64_t whole[PK_DIMS];
  pk_side_sizes(problem, backward, whole);
  const double block = (double)block_cells_of(problem, job, tile[PK_CHANNEL]);
  double targets = 1, sources = 1;
  for (int a = 0, d = PK_DEPTH; a < PK_AXES; a++, d++) {
    int64_t reach = pk_reach_of(&problem->axes[a], backward, tile[d]);
    if (recomputes) reach = pk_reach_of(&problem->axes[a], false, reach);
    const double taps = (double)job->shape.axes[a].most_taps;
    double read = job->scans ? (double)tile[d] * taps : INFINITY;
    if (d == PK_WIDTH && block > 0)
      read = 2 * edge_of(problem, job, tile[d]) + block + taps / block;
    targets *= (double)whole[d];
    sources *= fmin((double)reach, read) * (double)whole[d] / (double)tile[d];
  }
  // A transfer moves one run at a time, and a tile that lacks some channels has one for each pixel.
  const double channels = (double)tile[PK_CHANNEL];
  const double run =
      tile[PK_CHANNEL] < whole[PK_CHANNEL] ? channels : channels * (double)tile[PK_WIDTH];
  return (targets + sources) * (1 + (job->scans ? SCAN_PIXEL_COST / channels : 0) +
                                (pk_has_transfer(problem) ? TRANSFER_COST / run : 0));
}

static void resize(pk_cpu_plan *plan, pk_job *job, const int64_t tile[PK_DIMS]) {
  pk_job *readers = &plan->jobs[PK_READERS_JOB];
  pk_set_tile(plan->problem, job, tile);
  memcpy(job->scanned, job->tile, sizeof job->scanned);
  job->block_cells = block_cells_of(plan->problem, job, tile[PK_CHANNEL]);
  if (job->shape.backward && !job->scans && pk_main_kernel(readers))
    pk_set_tile(plan->problem, readers, job->reach);
  if (pk_has_trait(job, PK_TRANSPOSES)) pk_select_transposition(plan, job);
  pk_reserve_scratch(plan);
}

// Cuts the tile where that adds the least work for the bytes that it saves. False if no cut saves
// any within `most_work`.
static bool shrink(pk_cpu_plan *plan, pk_job *job, double most_work) {
  int64_t tile[PK_DIMS], best[PK_DIMS];
  memcpy(tile, job->tile, sizeof tile);
  memcpy(best, tile, sizeof tile);
  const double bytes = job->scratch_bytes, work = work_of(plan, job, tile);
  double least_price = INFINITY;
  // The readers keep the channels of the backward tile.
  for (int d = 0; d < (job == &plan->jobs[PK_READERS_JOB] ? PK_CHANNEL : PK_DIMS); d++) {
    const int64_t size = tile[d], grain = pk_tile_grain(plan->problem, job, d);
    tile[d] = pk_max(grain, (size - pk_ceil_div(size, 5)) / grain * grain);
    const double new_work = work_of(plan, job, tile);
    if (tile[d] < size && new_work <= most_work) {
      resize(plan, job, tile);
      const double saving = log(bytes / job->scratch_bytes);
      const double price = (log(new_work / work) + 0.001) / saving;
      if (saving > 0 && price < least_price) {
        least_price = price;
        memcpy(best, tile, sizeof tile);
      }
    }
    tile[d] = size;
  }
  resize(plan, job, best);
  return least_price < INFINITY;
}

static double least_work_of(const pk_cpu_plan *plan, const pk_job *job) {
  int64_t whole[PK_DIMS];
  pk_side_sizes(plan->problem, job->shape.backward, whole);
  whole[PK_CHANNEL] = pk_min(whole[PK_CHANNEL], PK_BATCH_CELLS);
  return work_of(plan, job, whole);
}

static bool shrink_cheaply(pk_cpu_plan *plan, pk_job *job) {
  const bool folds = !job->scans && !job->stages && job->shape.axes[1].active &&
                     (job->shape.op == PK_EXTREME || job->shape.op == PK_SUM);
  return shrink(
      plan, job,
      (folds ? SHRUNK_MOST_FOLDED_REREADS : SHRUNK_MOST_REREADS) * least_work_of(plan, job));
}

static double budget_of(const pk_cpu_plan *plan, const pk_job *job) {
  return SHARES[job - plan->jobs] * PK_MOST_SCRATCH_BYTES;
}

static bool shrink_to_budget(pk_cpu_plan *plan, pk_job *job) {
  while (job->scratch_bytes > budget_of(plan, job) && shrink_cheaply(plan, job)) continue;
  return job->scratch_bytes <= budget_of(plan, job);
}

// ---- Jobs that scan ----

static void make_scan(pk_cpu_plan *plan, pk_job *job, const pk_job *like) {
  static const pk_kernel NONE = {.traits = PK_IS_GENERAL};
  const pk_problem *problem = plan->problem;
  const bool sums = like->shape.op == PK_SUM, backward = like->shape.backward;
  *job = (pk_job){.steps = {{&NONE, "scan", like->shape.op, 0}},
                  .isa = plan->isa,
                  .type = !sums && pk_is_long(problem->input.dtype) && !pk_is_norm(&problem->rules)
                              ? problem->input.dtype
                              : POOLKIT_FLOAT64,
                  .shape = like->shape,
                  .scales = sums && (pk_is_norm(&problem->rules) ||
                                     (!backward && problem->input.dtype == POOLKIT_FLOAT64)),
                  .scans = true,
                  .least_planes = 1,
                  .least_channels = 1,
                  .parts = 1};
  for (int a = 0; a < PK_AXES; a++) job->shape.axes[a] = pk_describe_axis(problem, a, backward);
}

// Makes the tile the largest part of `most` that fits.
static void fit_scan(pk_cpu_plan *plan, pk_job *job, const int64_t most[PK_DIMS]) {
  int64_t tile[PK_DIMS];
  // The first cut keeps the arithmetic in range.
  const int64_t longest = (int64_t)(budget_of(plan, job) / sizeof(pk_pair));
  for (int d = 0; d < PK_DIMS; d++)
    tile[d] = d == PK_PLANE     ? 1
              : d == PK_CHANNEL ? pk_min(most[d], PK_BATCH_CELLS)
                                : pk_min(most[d], longest);
  while (pk_cells_in(tile) > 0x1p40)
    tile[tile[PK_DEPTH] > tile[PK_HEIGHT] ? PK_DEPTH : PK_HEIGHT] /= 2;
  resize(plan, job, tile);
  while (job->scratch_bytes > budget_of(plan, job) && shrink(plan, job, INFINITY)) continue;
}

static void plan_scan(pk_cpu_plan *plan, pk_job *job) {
  int64_t whole[PK_DIMS];
  pk_side_sizes(plan->problem, job->shape.backward, whole);
  fit_scan(plan, job, whole);
  const double most_work = SCAN_CACHED_WORK_PERCENT / 100.0 * least_work_of(plan, job);
  while (job->scratch_bytes > SCAN_CACHED_BYTES && shrink(plan, job, most_work)) continue;
}

// How many times a cell of dx is added to, at most.
static double pieces_of_cell(const pk_cpu_plan *plan) {
  const pk_job *job = &plan->jobs[PK_BACKWARD_JOB], *readers = &plan->jobs[PK_READERS_JOB];
  double pieces = 1;
  for (int a = 0, d = PK_DEPTH; a < PK_AXES; a++, d++) {
    const int64_t reach = pk_reach_of(&plan->problem->axes[a], true, 1), piece = readers->tile[d];
    pieces *= (double)pk_min(pk_ceil_div(reach - 1, piece) + 1, pk_ceil_div(job->reach[d], piece));
  }
  return pieces;
}

// A tile of several windows weighs each window about once, but its cells must gather their sums in
// dx. If that would round too often, tiles are only as large as a sum in scratch can be.
static void plan_backward_scan(pk_cpu_plan *plan) {
  const pk_problem *problem = plan->problem;
  pk_job *job = &plan->jobs[PK_BACKWARD_JOB], *readers = &plan->jobs[PK_READERS_JOB];
  make_scan(plan, job, job);
  make_scan(plan, readers,
            &plan->jobs[job->shape.op == PK_ARGMAX_GRAD ? PK_ARGMAX_JOB : PK_VALUES_JOB]);
  plan_scan(plan, job);
  int64_t tile[PK_DIMS];
  memcpy(tile, job->tile, sizeof tile);
  if (job->block_cells) {
    tile[PK_WIDTH] = pk_min(job->reach[PK_WIDTH],
                            1 + (int64_t)edge_of(problem, job, tile[PK_WIDTH]) / PIECES_IN_EDGE);
    fit_scan(plan, readers, tile);
    return;
  }
  for (int a = 0, d = PK_DEPTH; a < PK_AXES; a++, d++) {
    const pk_axis *axis = &problem->axes[a];
    const int64_t least = SCANNED_EXTENTS * pk_min(axis->input, pk_extent(axis));
    tile[d] = pk_min(axis->input, pk_round_up(least, tile[d]));
  }
  pk_set_tile(problem, job, tile);
  fit_scan(plan, readers, job->reach);
  const poolkit_dtype type = problem->input.dtype;
  const bool adds_well = type == POOLKIT_FLOAT64 ||
                         pieces_of_cell(plan) <= (type == POOLKIT_FLOAT32 ? PK_FLOAT32_CHAIN : 1);
  // A transfer need not be able to read dx back.
  if (problem->input.transfer ? pk_cells_in(readers->tile) == pk_cells_in(job->reach) : adds_well)
    return;
  job->stages = true;
  plan_scan(plan, job);
  fit_scan(plan, readers, job->reach);
}

static bool has_slow_ties(const pk_cpu_plan *plan) {
  const pk_job *job = &plan->jobs[PK_BACKWARD_JOB];
  if (!pk_main_kernel(job) || job->shape.op != PK_TIES_GRAD) return false;
  const double used = (double)job->tile[PK_PLANE] * (double)job->tile[PK_CHANNEL];
  const double taps = (double)pk_tile_taps(&job->shape);
  const double passes = plan->problem->rules.ties == POOLKIT_TIES_SHARED ? SHARED_TIES_COST : 1;
  const double vectors = taps * passes / fmin(used, (double)pk_job_lanes(job));
  return vectors > TIES_MOST_VECTORS;
}

// A backward job with kernels needs its scratch beside that of the forward jobs. This shrinks the
// largest of them until all fit. False, and nothing changed, if they do not.
static bool fit_together(pk_cpu_plan *plan) {
  const pk_cpu_plan before = *plan;
  bool is_least[PK_JOB_COUNT] = {false};
  while ((double)plan->scratch > PK_MOST_SCRATCH_BYTES) {
    int largest = -1;
    for (int id = PK_VALUES_JOB; id <= PK_BACKWARD_JOB; id++) {
      if (pk_main_kernel(&plan->jobs[id]) && !is_least[id] &&
          (largest < 0 || plan->jobs[id].scratch_bytes > plan->jobs[largest].scratch_bytes))
        largest = id;
    }
    if (largest < 0) {
      *plan = before;
      return false;
    }
    const bool is_beside = largest >= PK_ARGMAX_JOB || pk_redoes_values(plan);
    is_least[largest] = !is_beside || !shrink_cheaply(plan, &plan->jobs[largest]);
  }
  return true;
}

// It seldom runs, so its tiles are simply halved until they need no more than the backward job.
static void plan_wide_backward(pk_cpu_plan *plan) {
  const pk_problem *problem = plan->problem;
  const pk_job *backward = &plan->jobs[PK_BACKWARD_JOB];
  if (!backward->divides || pk_tile_taps(&backward->shape) == 1 ||
      problem->input.dtype == POOLKIT_FLOAT16)
    return;
  pk_job *job = &plan->jobs[PK_WIDE_BACKWARD_JOB];
  make_scan(plan, job, backward);
  int64_t *tile = memcpy(job->scanned, backward->tile, sizeof job->scanned);
  tile[PK_PLANE] = 1;
  tile[PK_CHANNEL] = pk_min(tile[PK_CHANNEL], PK_BATCH_CELLS);
  // A cell takes a pair, and at most as much again for its span and twice for the running totals.
  const double most = fmax(PK_BATCH_CELLS, backward->scratch_bytes / (5.0 * sizeof(pk_pair)));
  while (pk_cells_in(tile) > most) {
    int longest = PK_DEPTH;
    for (int d = PK_HEIGHT; d < PK_DIMS; d++) longest = tile[d] > tile[longest] ? d : longest;
    tile[longest] = pk_ceil_div(tile[longest], 2);
  }
  pk_set_tile(problem, job, tile);
  pk_reserve_scratch(plan);
}

static void fit_jobs(pk_cpu_plan *plan) {
  pk_job *backward = &plan->jobs[PK_BACKWARD_JOB];
  if (has_slow_ties(plan)) plan_backward_scan(plan);
  pk_reserve_scratch(plan);
  // The job for a mode sees to its own size.
  if ((double)plan->scratch <= PK_MOST_SCRATCH_BYTES || plan->jobs[PK_VALUES_JOB].mode.room) return;
  // Once no backward job calls it, the fused job may take all the scratch.
  pk_job *fused = &plan->jobs[PK_FUSED_JOB];
  plan->jobs[PK_FUSED_BACKWARD_JOB] = (pk_job){0};
  if (!shrink_to_budget(plan, fused)) *fused = (pk_job){0};
  pk_reserve_scratch(plan);
  for (pk_job *job = &plan->jobs[PK_VALUES_JOB]; job < backward; job++) {
    if (shrink_to_budget(plan, job)) continue;
    // A scan never falls back on the next job, but fused sums do.
    const bool fused_falls_back = job == &plan->jobs[PK_VALUES_JOB] && pk_main_kernel(fused);
    if (!job->is_fallback && !fused_falls_back) job[1] = (pk_job){0};
    make_scan(plan, job, job);
    plan_scan(plan, job);
  }
  if (pk_main_kernel(backward) && !backward->scans && !fit_together(plan)) plan_backward_scan(plan);
}

void pk_fit_budget(pk_cpu_plan *plan) {
  fit_jobs(plan);
  plan_wide_backward(plan);
}
