#include "cpu/exec/worker.h"

#include <assert.h>

#include "cpu/plan/tables.h"

void pk_forget_last_tile(pk_worker *worker, pk_job_id id) {
  pk_last_tile *last = &worker->last[id];
  last->box.size[PK_PLANE] = 0;
  for (int a = 0; a < PK_AXES; a++) last->tables[a] = NULL, last->own_tables[a].size = 0;
}

void pk_worker_init(pk_worker *worker, const pk_cpu_plan *plan, char *scratch) {
  worker->plan = plan;
  worker->scratch = scratch;
  worker->outer = 0;
  worker->where = (pk_array){0};
  worker->overflowed = false;
  for (int id = 0; id < PK_JOB_COUNT; id++) pk_forget_last_tile(worker, (pk_job_id)id);
}

// Returns the number of the table among those that the plan holds, or -1.
static int place_axis(pk_worker *worker, pk_last_tile *last, int a, pk_placed_tile *placed) {
  const pk_job *job = placed->job;
  const pk_axis *axis = &worker->plan->problem->axes[a];
  const bool backward = job->shape.backward;
  const int64_t begin = placed->target.begin[PK_DEPTH + a],
                size = placed->target.size[PK_DEPTH + a];
  int number = job->held_count[a] - 1;
  while (number >= 0 && !pk_table_serves(&job->held[a][number], axis, backward, begin, size))
    number--;
  const pk_table *table = number >= 0 ? &job->held[a][number] : &last->own_tables[a];
  if (number < 0 && !pk_table_serves(table, axis, backward, begin, size)) {
    last->own_tables[a] = pk_make_table(worker->plan->problem, job, a, begin, size,
                                        worker->scratch + job->own_tables[a]);
    last->tables[a] = NULL;
  }
  placed->tile.repeats &= table == last->tables[a];
  last->tables[a] = table;
  pk_attach_table(table, axis, backward, &placed->tile.axes[a]);
  const int64_t shift = begin - table->begin;
  const int64_t source_shift = backward ? pk_floor_div(shift, axis->stride) : shift * axis->stride;
  placed->source.begin[PK_DEPTH + a] = table->sources ? table->source_begin + source_shift : 0;
  placed->source.size[PK_DEPTH + a] = table->sources;
  placed->tap_counts[a] = table->tap_counts;
  return number;
}

static bool lies_just_below(const pk_box *box, const pk_box *above) {
  if (above->size[PK_PLANE] != 1 || above->size[PK_DEPTH] != 1) return false;
  for (int d = 0; d < PK_DIMS; d++) {
    if (d == PK_HEIGHT ? box->begin[d] != above->begin[d] + above->size[d]
                       : box->begin[d] != above->begin[d] || box->size[d] != above->size[d]) {
      return false;
    }
  }
  return true;
}

void pk_place_tile(pk_worker *worker, pk_job_id id, const pk_box *target, pk_placed_tile *placed) {
  const pk_job *job = placed->job = &worker->plan->jobs[id];
  pk_last_tile *last = &worker->last[id];
  pk_tile *tile = &placed->tile;
  *tile = job->shape;
  placed->target = placed->source = *target;
  tile->repeats = true;
  tile->continues = lies_just_below(target, &last->box);
  tile->scratch = worker->scratch + job->kernel_scratch;
  last->box = *target;
  bool is_held = job->prepared;
  size_t combination = 0;
  for (int a = 0; a < PK_AXES; a++) {
    const int number = place_axis(worker, last, a, placed);
    is_held &= number >= 0;
    combination = combination * (size_t)job->held_count[a] + (size_t)number;
  }
  char *own = worker->scratch + job->own_prepared;
  if (!is_held && !tile->repeats) pk_prepare_steps(job, tile, own);
  placed->prepared = is_held ? job->prepared + combination * job->prepared_bytes : own;
  tile->planes = target->size[PK_PLANE];
  tile->channels = target->size[PK_CHANNEL];
}

bool pk_run_step(int step, pk_placed_tile *placed, pk_array source, pk_array target) {
  const pk_step *chosen = &placed->job->steps[step];
  pk_tile *tile = &placed->tile;
  const int64_t *size = placed->target.size;
  tile->op = chosen->op;
  tile->prepared = placed->prepared + chosen->prepared;
  tile->source = source.view;
  tile->target = target.view;
  tile->flat =
      pk_view_is_flat(&source.view, placed->source.size) && pk_view_is_flat(&target.view, size);
  pk_bound_target(tile, size, (int64_t)poolkit_dtype_size(target.dtype));
#ifdef PK_CHECKED
  assert(chosen->kernel->supports(tile));
#endif
  return chosen->kernel->run(tile);
}
