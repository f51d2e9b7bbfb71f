#include "cpu/plan/tables.h"

#include <stdlib.h>

#include "cpu/tuning.h"

enum { SPARE_DIVISORS = PK_WIDEST_VECTOR / sizeof(float) };

// Whether windows cover every cell, from both ends and between the taps.
static bool covers_input(const pk_axis *axis) {
  return !axis->adaptive && axis->pad_before >= 0 && axis->pad_after >= 0 &&
         axis->input + axis->pad_before < axis->output + pk_extent(axis) &&
         axis->output >= axis->dilation;
}

pk_tile_axis pk_describe_axis(const pk_problem *problem, int a, bool backward) {
  const pk_axis *axis = &problem->axes[a];
  pk_tile_axis shape = {.active = !pk_axis_is_identity(axis),
                        .step = backward ? axis->reader_step : axis->dilation,
                        .period = backward ? axis->dilation : axis->reader_step,
                        .most_taps = backward ? pk_most_readers(axis) : pk_most_taps(axis),
                        .cycle = 1,
                        .stride = axis->stride,
                        .window = axis->window,
                        .weight = problem->offsets.weight[a],
                        .dilation = axis->dilation};
  if (backward) {
    // At stride 1, the readers of a cell are themselves a window, of the same size.
    shape.regular = axis->stride == 1 && covers_input(axis);
    shape.cycle = axis->adaptive || axis->output == 1 ? 1 : axis->stride;
    const int64_t middle = axis->pad_before - axis->window / 2 * axis->dilation;
    shape.centred = middle >= 0 && middle + axis->input <= axis->output;
    shape.most_skipped = axis->window - 1 - axis->pad_before;
    shape.first_window = -axis->pad_before;
    shape.windows_fit = pk_window_start(axis, axis->output - 1) + pk_extent(axis) <= axis->input;
    shape.is_contiguous = !axis->adaptive && axis->dilation == 1 && axis->pad_before >= 0 &&
                          axis->pad_after >= 0 && !problem->has_empty_windows;
    shape.is_global = axis->output == 1 && axis->dilation == 1 && covers_input(axis);
  } else {
    shape.regular = !axis->adaptive && !problem->has_empty_windows;
    shape.most_skipped = axis->pad_before;
    const int64_t middle = (axis->window - 1) / 2 * axis->dilation;
    shape.centred = middle >= axis->pad_before &&
                    pk_window_start(axis, axis->output - 1) + middle < pk_axis_end(axis);
  }
  // Kernels multiply these by pitches. A distance beyond the array is never taken, so any will do.
  const int64_t sources = pk_max(1, backward ? axis->output : axis->input);
  const int64_t targets = pk_max(1, backward ? axis->input : axis->output);
  shape.regular &= shape.step <= sources && (axis->window | axis->stride) <= INT32_MAX;
  shape.step = pk_min(shape.step, sources);
  shape.period = pk_min(shape.period, targets);
  shape.cycle = pk_min(shape.cycle, targets);
  shape.dilation = pk_min(shape.dilation, pk_max(1, axis->input));
  return shape;
}

static int64_t table_entries(const pk_job *job, int a) {
  return pk_ignores_spans(job, a) ? 1 : job->tile[PK_DEPTH + a];
}

static int64_t first_cell_entries(const pk_job *job, int a) {
  return job->shape.op == PK_ARGMAX_GRAD ? job->reach[PK_DEPTH + a] : 0;
}

double pk_table_bytes(const pk_job *job, int a) {
  const size_t entry =
      sizeof(pk_span) + 2 * sizeof(double) + (job->has_tap_counts ? sizeof(pk_tap_counts) : 0);
  return (double)(table_entries(job, a) + SPARE_DIVISORS) * (double)entry +
         (double)first_cell_entries(job, a) * sizeof(int64_t);
}

// The targets whose windows hold no padding. Backward, that is every window that reads them.
static pk_span interior_of(const pk_axis *axis, bool backward) {
  if (axis->adaptive) return (pk_span){0, 0};
  const int64_t begin = backward ? pk_extent(axis) - 1 - pk_min(axis->pad_before, 0)
                                 : pk_ceil_div(axis->pad_before, axis->stride);
  const int64_t end =
      backward
          ? pk_min(pk_axis_end(axis),
                   pk_window_start(axis, axis->output - 1) + pk_min(axis->stride, axis->input))
          : pk_floor_div(pk_axis_end(axis) - pk_extent(axis) + axis->pad_before, axis->stride) + 1;
  return (pk_span){begin, pk_max(0, end - begin)};
}

// The part of them that lies in some targets, counted from its start.
static pk_span interior_within(const pk_axis *axis, bool backward, int64_t begin, int64_t size) {
  const pk_span all = interior_of(axis, backward);
  const int64_t first = pk_max(all.first, begin), end = pk_min(all.first + all.count, begin + size);
  return first < end ? (pk_span){first - begin, end - first} : (pk_span){0, 0};
}

pk_span pk_bound_readers(const pk_axis *axis, int64_t begin, int64_t size) {
  const int64_t last_cell = begin + size - 1;
  int64_t first, last;
  if (axis->adaptive) {
    const pk_span final = pk_reader_span(axis, last_cell);
    first = pk_reader_span(axis, begin).first;
    last = final.first + final.count - 1;
  } else {
    first = pk_max(0, pk_ceil_div(begin + axis->pad_before - pk_extent(axis) + 1, axis->stride));
    last = pk_min(axis->output - 1, pk_floor_div(last_cell + axis->pad_before, axis->stride));
  }
  return (pk_span){first, pk_max(0, last - first + 1)};
}

static void fill_spans(const pk_job *job, const pk_axis *given, int64_t step, pk_table *table) {
  pk_span *spans = table->spans;
  const pk_axis axis = *given;
  const int64_t cycle = job->shape.backward ? pk_min(axis.stride, table->size) : 1,
                move = job->shape.backward ? 1 : axis.stride;
  // Only the borders and the interior's first and last cycles need the geometry.
  const int64_t copied = table->interior.first + cycle;
  const int64_t resumed = pk_max(copied, table->interior.first + table->interior.count - cycle);
  int64_t first = INT64_MAX, end = 0;
  for (int64_t i = 0; i < table->size; i = i + 1 == copied ? resumed : i + 1) {
    const pk_span span = job->shape.backward ? pk_reader_span(&axis, table->begin + i)
                                             : pk_window_span(&axis, table->begin + i);
    spans[i] = span;
    if (span.count == 0) continue;
    first = pk_min(first, span.first);
    end = pk_max(end, span.first + (span.count - 1) * step + 1);
  }
  table->source_begin = pk_min(first, end);
  table->sources = end - table->source_begin;
  for (int64_t i = 0; i < table->size; i = i + 1 == copied ? resumed : i + 1)
    spans[i].first -= spans[i].count ? table->source_begin : 0;
  for (int64_t phase = copied - cycle; phase < copied && resumed > copied; phase++) {
    pk_span span = spans[phase];
    const int64_t by = span.count ? move : 0;
    for (int64_t i = phase + cycle; i < resumed; i += cycle)
      spans[i] = (pk_span){span.first += by, span.count};
  }
}

static void fill_divisors(const pk_problem *problem, const pk_job *job, int a, pk_table *table) {
  const int64_t entries = pk_min(table->size, table_entries(job, a));
  const double fixed = a == 0 ? problem->rules.fixed_divisor : 1;
  // Backward, all windows have the same divisor; forward, all those in the interior do.
  for (int64_t i = 0, end; i < entries; i = end) {
    end = job->shape.backward || !job->divides ? entries
          : i == table->interior.first         ? i + pk_max(1, table->interior.count)
                                               : i + 1;
    if (end >= entries) end = entries + SPARE_DIVISORS;
    const int64_t window = job->shape.backward ? 0 : table->begin + i;
    const double divisor =
        job->divides ? fixed * pk_axis_divisor(&problem->rules, &problem->axes[a], window) : 1;
    for (int64_t j = i; j < end; j++) {
      table->divisors[j] = divisor;
      table->float_divisors[j] = (float)divisor;
    }
  }
}

pk_table pk_make_table(const pk_problem *problem, const pk_job *job, int a, int64_t begin,
                       int64_t size, char *memory) {
  const pk_axis *axis = &problem->axes[a];
  const int64_t entries = table_entries(job, a) + SPARE_DIVISORS;
  pk_table table = {.begin = begin,
                    .size = size,
                    .interior = interior_within(axis, job->shape.backward, begin, size),
                    .spans = (pk_span *)memory};
  table.divisors = (double *)(table.spans + entries);
  table.float_divisors = (float *)(table.divisors + entries);
  table.first_cells = (int64_t *)(table.divisors + 2 * entries);
  table.tap_counts = (pk_tap_counts *)(table.first_cells + first_cell_entries(job, a));
  if (pk_ignores_spans(job, a)) {
    const pk_span readers = pk_bound_readers(axis, begin, size);
    table.source_begin = readers.first, table.sources = readers.count;
  } else {
    fill_spans(job, axis, job->shape.axes[a].step, &table);
  }
  fill_divisors(problem, job, a, &table);
  for (int64_t i = 0; first_cell_entries(job, a) && i < table.sources; i++)
    table.first_cells[i] = pk_window_span(axis, table.source_begin + i).first - begin;
  for (int64_t i = 0; job->has_tap_counts && i < size; i++)
    table.tap_counts[i] = pk_axis_tap_counts(&problem->rules, axis, begin + i);
  return table;
}

bool pk_table_serves(const pk_table *table, const pk_axis *axis, bool backward, int64_t begin,
                     int64_t size) {
  if (table->size != size || table->begin == begin) return table->size == size;
  return table->interior.count == size &&
         interior_within(axis, backward, begin, size).count == size &&
         (!backward || (begin - table->begin) % axis->stride == 0);
}

void pk_attach_table(const pk_table *table, const pk_axis *axis, bool backward, pk_tile_axis *to) {
  to->source = table->sources;
  to->target = table->size;
  to->spans = table->spans;
  to->interior = table->interior;
  to->divisors = table->divisors;
  to->float_divisors = table->float_divisors;
  to->first_cells = table->first_cells;
  if (backward) to->first_window = pk_window_start(axis, table->source_begin) - table->begin;
  to->start = (backward ? table->begin + axis->pad_before - pk_extent(axis) + 1
                        : pk_window_start(axis, table->begin)) -
              table->source_begin;
}

void pk_prepare_steps(const pk_job *job, const pk_tile *tile, char *memory) {
  for (const pk_step *step = job->steps; step < job->steps + PK_STEP_COUNT; step++) {
    if (!step->kernel || !step->kernel->prepare) continue;
    pk_tile shape = *tile;
    shape.op = step->op;
    step->kernel->prepare(&shape, memory + step->prepared);
  }
}

// ---- What the plan holds ----

static int64_t tiles_along(const pk_cpu_plan *plan, const pk_job *job, int a) {
  // The readers are asked for the source of each backward tile.
  if (job == &plan->jobs[PK_READERS_JOB]) return plan->jobs[PK_BACKWARD_JOB].held_count[a];
  const pk_axis *axis = &plan->problem->axes[a];
  return pk_ceil_div(job->shape.backward ? axis->input : axis->output, job->tile[PK_DEPTH + a]);
}

// Lists the distinct tables along an axis, from both ends inwards, and leaves them to be filled.
static void list_tables(const pk_cpu_plan *plan, pk_job *job, int a) {
  const pk_axis *axis = &plan->problem->axes[a];
  const int64_t count = tiles_along(plan, job, a), tile = job->tile[PK_DEPTH + a];
  for (int64_t i = 0; i < pk_min(count, 2 * PK_HELD_TABLES) && job->held_count[a] < PK_HELD_TABLES;
       i++) {
    const int64_t number = i % 2 ? count - 1 - i / 2 : i / 2;
    pk_table next = {.begin = number * tile};
    next.size = pk_min(tile, (job->shape.backward ? axis->input : axis->output) - next.begin);
    if (job == &plan->jobs[PK_READERS_JOB]) {
      const pk_table *cells = &plan->jobs[PK_BACKWARD_JOB].held[a][number];
      const pk_span readers = pk_bound_readers(axis, cells->begin, cells->size);
      next = (pk_table){.begin = readers.first, .size = readers.count};
    }
    next.interior = interior_within(axis, job->shape.backward, next.begin, next.size);
    bool is_new = next.size > 0;
    for (int t = 0; t < job->held_count[a]; t++)
      is_new &=
          !pk_table_serves(&job->held[a][t], axis, job->shape.backward, next.begin, next.size);
    if (is_new) job->held[a][job->held_count[a]++] = next;
  }
}

static int64_t combinations(const pk_job *job) {
  const int64_t count = (int64_t)job->held_count[0] * job->held_count[1] * job->held_count[2];
  return (double)count * (double)job->prepared_bytes <= MOST_PREPARED_BYTES ? count : 0;
}

static char *fill_held(const pk_problem *problem, pk_job *job, char *memory) {
  for (int a = 0; a < PK_AXES; a++) {
    for (pk_table *table = job->held[a]; table < job->held[a] + job->held_count[a]; table++) {
      *table = pk_make_table(problem, job, a, table->begin, table->size, memory);
      memory += (size_t)pk_table_bytes(job, a);
    }
  }
  memory += (0 - (uintptr_t)memory) % PK_WIDEST_VECTOR;
  if (combinations(job) > 0) job->prepared = memory;
  for (int64_t i = 0; i < combinations(job); i++, memory += job->prepared_bytes) {
    pk_tile tile = job->shape;
    int64_t rest = i;
    for (int a = PK_AXES - 1; a >= 0; rest /= job->held_count[a--])
      pk_attach_table(&job->held[a][rest % job->held_count[a]], &problem->axes[a],
                      job->shape.backward, &tile.axes[a]);
    pk_prepare_steps(job, &tile, memory);
  }
  return memory;
}

bool pk_hold_tables(pk_cpu_plan *plan) {
  size_t bytes = 0;
  for (pk_job *job = plan->jobs; job < plan->jobs + PK_JOB_COUNT; job++) {
    for (int a = 0; pk_main_kernel(job) && !job->is_fallback && !job->scans && a < PK_AXES; a++) {
      if (pk_table_bytes(job, a) <= MOST_PREPARED_BYTES) list_tables(plan, job, a);
      bytes += (size_t)(job->held_count[a] * pk_table_bytes(job, a));
    }
    bytes += (size_t)combinations(job) * job->prepared_bytes + PK_WIDEST_VECTOR;
  }
  char *memory = plan->tables = malloc(bytes);
  for (int id = 0; memory && id < PK_JOB_COUNT; id++)
    memory = fill_held(plan->problem, &plan->jobs[id], memory);
  return memory;
}
