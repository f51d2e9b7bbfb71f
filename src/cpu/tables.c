#include "cpu/tables.h"

enum { SPARE_DIVISORS = PK_WIDEST_VECTOR / sizeof(float) };

void pk_forget_tables(pk_worker *worker, pk_route_id id) {
  worker->caches[id].last_box.size[PK_PLANE] = 0;
  for (int a = 0; a < PK_AXES; a++) worker->caches[id].made[a] = 0;
}

void pk_worker_init(pk_worker *worker, const pk_cpu_plan *plan, char *scratch) {
  worker->plan = plan;
  worker->scratch = scratch;
  worker->overflowed = false;
  for (int id = 0; id < PK_ROUTE_COUNT; id++) pk_forget_tables(worker, (pk_route_id)id);
}

// Whether windows cover every cell, from both ends and between the taps.
static bool covers_input(const pk_axis *axis) {
  return !axis->adaptive && axis->pad_before >= 0 && axis->pad_after >= 0 &&
         axis->input + axis->pad_before < axis->output + pk_extent(axis) &&
         axis->output >= axis->dilation;
}

pk_tile_axis pk_describe_axis(const pk_problem *problem, int a, bool transposed) {
  const pk_axis *axis = &problem->axes[a];
  pk_tile_axis shape = {.active = !pk_axis_is_identity(axis),
                        .step = transposed ? axis->reader_step : axis->dilation,
                        .period = transposed ? axis->dilation : axis->reader_step,
                        .most_taps = transposed ? pk_most_readers(axis) : pk_most_taps(axis),
                        .cycle = 1,
                        .stride = axis->stride,
                        .window = axis->window,
                        .weight = problem->offsets.weight[a],
                        .dilation = axis->dilation};
  if (transposed) {
    // At stride 1, the readers of a cell are themselves a window, of the same size.
    shape.regular = axis->stride == 1 && covers_input(axis);
    shape.cycle = axis->adaptive || axis->output == 1 ? 1 : axis->stride;
    const int64_t middle = axis->pad_before - axis->window / 2 * axis->dilation;
    shape.centred = middle >= 0 && middle + axis->input <= axis->output;
    shape.most_skipped = axis->window - 1 - axis->pad_before;
    shape.first_window = -axis->pad_before;
    shape.windows_fit = pk_window_start(axis, axis->output - 1) + pk_extent(axis) <= axis->input;
    shape.spreads = !axis->adaptive && axis->dilation == 1 && axis->pad_before >= 0 &&
                    axis->pad_after >= 0 && !problem->has_empty_windows;
    shape.broadcasts = axis->output == 1 && axis->dilation == 1 && covers_input(axis);
  } else {
    shape.regular = !axis->adaptive && !problem->has_empty_windows;
    shape.most_skipped = axis->pad_before;
    const int64_t middle = (axis->window - 1) / 2 * axis->dilation;
    shape.centred = middle >= axis->pad_before &&
                    pk_window_start(axis, axis->output - 1) + middle < pk_axis_end(axis);
  }
  // Kernels multiply these by pitches. A distance beyond the array is never taken, so any will do.
  const int64_t sources = pk_max(1, transposed ? axis->output : axis->input);
  const int64_t targets = pk_max(1, transposed ? axis->input : axis->output);
  shape.regular &= shape.step <= sources && (axis->window | axis->stride) <= INT32_MAX;
  shape.step = pk_min(shape.step, sources);
  shape.period = pk_min(shape.period, targets);
  shape.cycle = pk_min(shape.cycle, targets);
  shape.dilation = pk_min(shape.dilation, pk_max(1, axis->input));
  return shape;
}

typedef struct {
  pk_span *spans;
  double *divisors;
  float *float_divisors;
  pk_window_facts *facts;
} table;

double pk_table_bytes(const pk_route *route, int a) {
  const size_t entry =
      sizeof(pk_span) + 2 * sizeof(double) + (route->has_facts ? sizeof(pk_window_facts) : 0);
  return (double)(route->table_entries[a] + SPARE_DIVISORS) * (double)entry;
}

static table table_in_slot(const pk_worker *worker, const pk_route *route, int a, int slot) {
  const int64_t entries = route->table_entries[a] + SPARE_DIVISORS;
  table t = {.spans = (pk_span *)(worker->scratch + route->tables[a] +
                                  (size_t)slot * (size_t)pk_table_bytes(route, a))};
  t.divisors = (double *)(t.spans + entries);
  t.float_divisors = (float *)(t.divisors + entries);
  t.facts = route->has_facts ? (pk_window_facts *)(t.divisors + 2 * entries) : NULL;
  return t;
}

// The targets that no border touches, nor, backward, the start of any of their windows. Each has
// the span of the one a cycle before, moved along.
static pk_span interior_of(const pk_axis *axis, bool transposed) {
  if (axis->adaptive) return (pk_span){0, 0};
  const int64_t begin = transposed ? pk_extent(axis) - 1 - pk_min(axis->pad_before, 0)
                                   : pk_ceil_div(axis->pad_before, axis->stride);
  const int64_t end =
      transposed
          ? pk_min(pk_axis_end(axis),
                   pk_window_start(axis, axis->output - 1) + pk_min(axis->stride, axis->input))
          : pk_floor_div(pk_axis_end(axis) - pk_extent(axis) + axis->pad_before, axis->stride) + 1;
  return (pk_span){begin, pk_max(0, end - begin)};
}

// The part of them that lies in a stretch of targets, counted from its start.
static pk_span interior_within(const pk_axis *axis, bool transposed, int64_t begin, int64_t size) {
  const pk_span all = interior_of(axis, transposed);
  const int64_t first = pk_max(all.first, begin), end = pk_min(all.first + all.count, begin + size);
  return first < end ? (pk_span){first - begin, end - first} : (pk_span){0, 0};
}

// The windows whose extent meets some cells, without looking at each cell.
static void bound_readers(const pk_axis *axis, pk_table_key *key) {
  const int64_t last_cell = key->begin + key->size - 1;
  int64_t first, last;
  if (axis->adaptive) {
    const pk_span final = pk_reader_span(axis, last_cell);
    first = pk_reader_span(axis, key->begin).first;
    last = final.first + final.count - 1;
  } else {
    first =
        pk_max(0, pk_ceil_div(key->begin + axis->pad_before - pk_extent(axis) + 1, axis->stride));
    last = pk_min(axis->output - 1, pk_floor_div(last_cell + axis->pad_before, axis->stride));
  }
  key->source_begin = first;
  key->sources = pk_max(0, last - first + 1);
}

static void fill_spans(const pk_route *route, const pk_axis *given, int64_t step, pk_span *spans,
                       pk_table_key *key) {
  const pk_axis axis = *given;
  const int64_t cycle = route->transposed ? pk_min(axis.stride, key->size) : 1,
                move = route->transposed ? 1 : axis.stride;
  // Only the borders and the interior's first and last cycles need the geometry.
  const int64_t copied = key->interior.first + cycle;
  const int64_t resumed = pk_max(copied, key->interior.first + key->interior.count - cycle);
  int64_t first = INT64_MAX, end = 0;
  for (int64_t i = 0; i < key->size; i = i + 1 == copied ? resumed : i + 1) {
    const pk_span span = route->transposed ? pk_reader_span(&axis, key->begin + i)
                                           : pk_window_span(&axis, key->begin + i);
    spans[i] = span;
    if (span.count == 0) continue;
    first = pk_min(first, span.first);
    end = pk_max(end, span.first + (span.count - 1) * step + 1);
  }
  key->source_begin = pk_min(first, end);
  key->sources = end - key->source_begin;
  for (int64_t i = 0; i < key->size; i = i + 1 == copied ? resumed : i + 1)
    spans[i].first -= spans[i].count ? key->source_begin : 0;
  for (int64_t phase = copied - cycle; phase < copied && resumed > copied; phase++) {
    pk_span span = spans[phase];
    const int64_t by = span.count ? move : 0;
    for (int64_t i = phase + cycle; i < resumed; i += cycle)
      spans[i] = (pk_span){span.first += by, span.count};
  }
}

static void fill_table(const pk_problem *problem, const pk_route *route, int a, table t,
                       pk_table_key *key) {
  const pk_axis *axis = &problem->axes[a];
  const poolkit_pooling *rules = &problem->rules;
  const int64_t entries = pk_min(key->size, route->table_entries[a]);
  if (pk_is_spanless(route, a)) {
    bound_readers(axis, key);
  } else {
    fill_spans(route, axis, route->shape.axes[a].step, t.spans, key);
  }
  const double fixed = a == 0 ? rules->fixed_divisor : 1;
  // Backward, all windows have the same divisor; forward, all those in the interior do.
  for (int64_t i = 0, end; i < entries; i = end) {
    end = route->transposed || !route->divides ? entries
          : i == key->interior.first           ? i + pk_max(1, key->interior.count)
                                               : i + 1;
    if (end >= entries) end = entries + SPARE_DIVISORS;
    const double divisor =
        route->divides
            ? fixed * pk_axis_divisor(rules, axis, route->transposed ? 0 : key->begin + i)
            : 1;
    for (int64_t j = i; j < end; j++) {
      t.divisors[j] = divisor;
      t.float_divisors[j] = (float)divisor;
    }
  }
  for (int64_t i = 0; t.facts && i < entries; i++) {
    t.facts[i] = pk_axis_facts(rules, axis, key->begin + i);
  }
}

static void place_axis(pk_worker *worker, pk_route_id id, int a, pk_placed_tile *placed) {
  const pk_route *route = placed->route;
  const pk_axis *axis = &worker->plan->problem->axes[a];
  const int64_t begin = placed->target.begin[PK_DEPTH + a],
                size = placed->target.size[PK_DEPTH + a];
  const pk_span interior = interior_within(axis, route->transposed, begin, size);
  pk_table_cache *cache = &worker->caches[id];
  const int slots = route->table_slots[a], filled = cache->made[a] < slots ? cache->made[a] : slots;
  int slot = 0;
  int64_t moved = 0;
  for (; slot < filled; slot++) {
    const pk_table_key *key = &cache->keys[a][slot];
    moved = begin - key->begin;
    if (key->size != size) continue;
    if (moved == 0) break;
    // A stretch that no border touches serves other such stretches too.
    if (interior.count == size && key->interior.count == size &&
        (!route->transposed || moved % axis->stride == 0))
      break;
  }
  placed->tile.repeats &= slot < filled && slot == cache->last_slot[a];
  if (slot == filled) {
    moved = 0;
    slot = cache->made[a] < slots ? cache->made[a] : cache->made[a] - slots;
    cache->made[a] = cache->made[a] == 2 * slots - 1 ? slots : cache->made[a] + 1;
    cache->keys[a][slot] = (pk_table_key){.begin = begin, .size = size, .interior = interior};
    fill_table(worker->plan->problem, route, a, table_in_slot(worker, route, a, slot),
               &cache->keys[a][slot]);
  }
  cache->last_slot[a] = slot;
  const pk_table_key *key = &cache->keys[a][slot];
  const table t = table_in_slot(worker, route, a, slot);
  const int64_t source_begin =
      key->source_begin +
      (route->transposed ? pk_floor_div(moved, axis->stride) : moved * axis->stride);
  placed->source.begin[PK_DEPTH + a] = key->sources ? source_begin : 0;
  placed->source.size[PK_DEPTH + a] = key->sources;
  placed->facts[a] = t.facts;
  pk_tile_axis *shape = &placed->tile.axes[a];
  shape->source = key->sources;
  shape->target = size;
  shape->spans = t.spans;
  shape->interior = interior;
  if (route->transposed) shape->first_window = pk_window_start(axis, source_begin) - begin;
  shape->divisors = t.divisors;
  shape->float_divisors = t.float_divisors;
  shape->start = -source_begin + (route->transposed ? begin + axis->pad_before - pk_extent(axis) + 1
                                                    : pk_window_start(axis, begin));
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

void pk_place_tile(pk_worker *worker, pk_route_id id, const pk_box *target,
                   pk_placed_tile *placed) {
  placed->route = &worker->plan->routes[id];
  placed->tile = placed->route->shape;
  placed->target = placed->source = *target;
  placed->tile.planes = target->size[PK_PLANE];
  placed->tile.channels = target->size[PK_CHANNEL];
  placed->tile.repeats = true;
  placed->tile.continues = lies_just_below(target, &worker->caches[id].last_box);
  worker->caches[id].last_box = *target;

  placed->tile.scratch = worker->scratch + placed->route->kernel_scratch;
  for (int a = 0; a < PK_AXES; a++) place_axis(worker, id, a, placed);
}

bool pk_run_kernel(const pk_kernel *kernel, pk_placed_tile *placed, pk_array source,
                   pk_array target) {
  pk_tile *tile = &placed->tile;
  const int64_t *size = placed->target.size;
  tile->source = source.view;
  tile->target = target.view;
  tile->flat =
      pk_view_is_flat(&source.view, placed->source.size) && pk_view_is_flat(&target.view, size);
  tile->target_dense = pk_view_is_dense(&target.view, size) &&
                       (tile->op != PK_WINNER || pk_view_is_dense(&tile->offsets, size));
  return kernel->run(tile);
}

pk_array pk_scratch_source(pk_worker *worker, pk_tile *tile, size_t place, poolkit_dtype dtype,
                           const int64_t size[PK_DIMS]) {
  char *data = worker->scratch + place;
  tile->readable_begin = data;
  tile->readable_end = data + pk_cell_count(size) * (int64_t)poolkit_dtype_size(dtype);
  return pk_dense_array(data, dtype, size);
}
