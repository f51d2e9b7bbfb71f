// Plans the job that takes the mode of any window; see cpu/exec/mode.c.
#include "cpu/plan/plan.h"
#include "cpu/plan/tiling.h"
#include "cpu/tuning.h"

enum { LEAST_ROOM = 8 };  // a tally keeps some entries for itself

// Windows slide along the axis where the fewest of their cells change.
static void choose_line(const pk_problem *problem, pk_job *job) {
  double best = MODE_LEAST_SLIDE_GAIN;
  job->mode.line_axis = PK_AXES - 1;
  for (int a = 0; a < PK_AXES; a++) {
    const pk_axis *axis = &problem->axes[a];
    const double moved = (double)axis->stride * (double)axis->reader_step / (double)axis->dilation;
    const double gain = fmin((double)pk_most_taps(axis) / moved,
                             (double)pk_ceil_div(axis->output, axis->reader_step));
    if (axis->adaptive || gain < best) continue;
    best = gain;
    job->mode.line_axis = a;
    job->mode.slides = true;
  }
}

// Counting many distinct values in fixed memory takes quadratic time. So the room for a huge window
// follows its size, except with a transfer, whose purpose is to save memory. Runs touch only as
// much of it as their values need.
static int64_t room_of(const pk_problem *problem, const pk_job *job) {
  const poolkit_dtype type = problem->input.dtype;
  const double cells = pk_window_cells(problem);
  const double values = fmin(cells, pk_dtype_highest(type) - pk_dtype_lowest(type) + 1);
  const double most =
      fmax(MODE_MOST_VALUES, pk_has_transfer(problem) ? 0 : values / MODE_MOST_PASSES);
  // A tally that slides keeps the values that have left, until it is full.
  const double wanted = fmin((job->mode.slides ? 2 : 1) * values + 4, fmin(most, 0x1p30));
  int64_t room = LEAST_ROOM;
  while ((double)room < wanted) room *= 2;
  return room;
}

static double cells_of(const pk_job *job) {
  double cells = 1;
  for (int d = 0; d < PK_DIMS; d++)
    cells *= (double)(job->stages ? pk_max(job->tile[d], job->reach[d]) : job->tile[d]);
  return cells;
}

// Halves the tile along one dimension until it fits, or reaches its least size.
static void cut(const pk_problem *problem, pk_job *job, int d, int64_t least, double most_cells) {
  while (job->tile[d] > least && cells_of(job) > most_cells) {
    job->tile[d] = pk_max(least, pk_ceil_div(job->tile[d], 2));
    pk_set_tile(problem, job, job->tile);
  }
}

static void shape_tiles(const pk_problem *problem, pk_job *job) {
  const int line = PK_DEPTH + job->mode.line_axis;
  int64_t tile[PK_DIMS];
  pk_side_sizes(problem, false, tile);
  tile[line] = pk_min(tile[line], MODE_MOST_STAGED_CELLS / MODE_HALOS);
  pk_set_tile(problem, job, tile);
  if (!job->stages) {
    const double cells = job->mode.slides ? 1 : MODE_TILE_CELLS / pk_window_cells(problem);
    for (int d = 0; d < PK_DIMS; d++) {
      if (d != line || !job->mode.slides) cut(problem, job, d, 1, cells);
    }
    return;
  }
  for (int d = 0; d < PK_DIMS; d++) {
    int64_t least = d == PK_CHANNEL ? MODE_LEAST_RUN : 1;
    if (d >= PK_DEPTH && d <= PK_WIDTH) {
      const pk_axis *axis = &problem->axes[d - PK_DEPTH];
      const int64_t run = d == PK_WIDTH ? MODE_LEAST_RUN / tile[PK_CHANNEL] : 0;
      const int64_t halo = axis->adaptive ? 0 : pk_reach_of(axis, false, 1) - axis->stride;
      least = pk_max(1, pk_max(run, MODE_HALOS * pk_max(0, halo)) / axis->stride);
    }
    cut(problem, job, d, least, MODE_TILE_CELLS);
  }
  cut(problem, job, PK_CHANNEL, 1, MODE_MOST_STAGED_CELLS);
  for (int d = 0; d < PK_DIMS; d++) {
    if (d != line) cut(problem, job, d, 1, MODE_MOST_STAGED_CELLS);
  }
  cut(problem, job, line, 1, MODE_MOST_STAGED_CELLS);
}

void pk_plan_mode(pk_cpu_plan *plan) {
  static const pk_kernel NONE = {.traits = PK_IS_GENERAL};
  const pk_problem *problem = plan->problem;
  double extent = 1;
  for (int a = 0; a < PK_AXES; a++) extent *= (double)pk_reach_of(&problem->axes[a], false, 1);
  pk_job *job = &plan->jobs[PK_VALUES_JOB];
  *job = (pk_job){.steps = {{.kernel = &NONE, .name = "tally"}},
                  .isa = plan->isa,
                  .type = pk_long_type(problem->input.dtype),
                  .stages = extent * MODE_HALOS <= MODE_MOST_STAGED_CELLS,
                  .scans = true,
                  .least_planes = 1,
                  .least_channels = 1,
                  .parts = 1};
  choose_line(problem, job);
  job->mode.room = room_of(problem, job);
  shape_tiles(problem, job);
}
