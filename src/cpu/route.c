// Chooses each route's working type and kernel, and lays out its scratch.
#include "cpu/route.h"

#include <math.h>
#include <string.h>

#include "cpu/choice.h"
#include "cpu/parts.h"

// A window with more cells than this is staged in pieces.
enum { PIECE_CELLS = (1 << 15) / PK_TILE_SHRINK };
// This many float32 additions in a row still meet the error bound.
enum { FLOAT32_CHAIN = 32 };
// About what one core can reach of the last cache, on a large processor.
enum { LAST_CACHE_BYTES = (32 << 20) / PK_TILE_SHRINK / PK_TILE_SHRINK };

pk_array pk_side_array(const pk_problem *problem, bool of_x, const void *data,
                       poolkit_dtype dtype) {
  pk_array array = {{(char *)data, {0}}, dtype};
  for (int d = 0; d < PK_DIMS; d++) {
    array.view.pitch[d] = of_x ? problem->dims[d].x_pitch : problem->dims[d].y_pitch;
  }
  return array;
}

bool pk_kernel_accepts(const pk_route *route, const pk_array *array, const int64_t size[PK_DIMS]) {
  const bool wide = size[PK_CHANNEL] >= pk_route_lanes(route) && array->view.pitch[PK_CHANNEL] == 1;
  return array->dtype == route->type && (wide || pk_view_is_flat(&array->view, size));
}

static bool side_needs_copy(const pk_cpu_plan *plan, const pk_route *route, bool of_x) {
  const pk_problem *problem = plan->problem;
  int64_t size[PK_DIMS];
  pk_side_sizes(problem, of_x, size);
  const pk_array array =
      pk_side_array(problem, of_x, NULL, (of_x ? &problem->input : &problem->output)->dtype);
  return !pk_kernel_accepts(route, &array, size);
}

// Reserves `count` items in a thread's scratch, with a vector to spare.
static size_t reserve(pk_cpu_plan *plan, double count, size_t item_bytes) {
  const size_t place = plan->scratch;
  const double bytes = count * (double)item_bytes + PK_WIDEST_VECTOR;
  const bool absurd = (double)place + bytes > 0x1p52;
  plan->scratch = absurd ? SIZE_MAX : place + (size_t)pk_round_up((int64_t)bytes, PK_WIDEST_VECTOR);
  return place;
}

static double cells_in(const int64_t size[PK_DIMS]) {
  double cells = 1;
  for (int d = 0; d < PK_DIMS; d++) cells *= (double)size[d];
  return cells;
}

static bool is_vast(const pk_problem *problem) {
  double distance = 0;
  for (int d = 0; d < PK_DIMS; d++)
    distance += fmax(1, fabs((double)problem->dims[d].x_pitch)) * (double)problem->dims[d].x_size;
  return problem->offsets.bytes == 8 || distance > 0x1p30;
}

static double tensor_bytes(const poolkit_tensor *tensor) {
  return (double)poolkit_tensor_count(tensor) * (double)poolkit_dtype_size(tensor->dtype);
}

// A target in scratch always stays in the cache. In training, x and y go through it as well as
// their gradients, and so do other layers' tensors.
static void weigh_against_cache(const pk_problem *problem, pk_route *route, bool target_in_place) {
  const double x = tensor_bytes(&problem->input), y = tensor_bytes(&problem->output);
  route->shape.strains_cache = x + y > 0.5 * LAST_CACHE_BYTES;
  route->shape.outgrows_cache =
      target_in_place &&
      (route->transposed ? 3 * (x + y) > LAST_CACHE_BYTES
                         : y > LAST_CACHE_BYTES || x + y > 1.5 * LAST_CACHE_BYTES);
}

// Describes the route's whole job as one tile, for kernels to judge.
static void describe(const pk_cpu_plan *plan, pk_route *route, pk_op op, poolkit_dtype type) {
  const pk_problem *problem = plan->problem;
  const poolkit_pooling *rules = &problem->rules;
  route->type = type;
  route->shape = (pk_tile){.op = op,
                           .backward = route->transposed,
                           .contest = pk_contest_of(rules, type),
                           .flat = true,  // or else made so, unless there are many channels
                           .vast = is_vast(problem),
                           .offset_format = problem->offsets};
  int64_t whole[PK_DIMS];
  pk_side_sizes(problem, route->transposed, whole);
  for (int a = 0; a < PK_AXES; a++)
    route->shape.axes[a] = pk_describe_axis(problem, a, route->transposed);
  pk_set_tile(problem, route, whole);
  route->isa = pk_fitting_isa(plan->isa, type, &route->shape);
}

// Kernels that keep nothing from tile to tile take turns in one scratch. That of the values stands
// apart, because a forward run has no other.
static bool shares_scratch(const pk_cpu_plan *plan, const pk_route *route) {
  return route > &plan->routes[PK_WIDE_VALUES] && route->kernel && !route->counter &&
         (route->kernel->style == PK_GENERAL || route->kernel->style == PK_ACROSS_PLANES);
}

static void reserve_for_kernels(pk_cpu_plan *plan, pk_route *route) {
  int64_t whole[PK_DIMS];
  pk_side_sizes(plan->problem, route->transposed, whole);
  for (int a = 0; a < PK_AXES; a++) {
    route->table_entries[a] = pk_is_spanless(route, a) ? 1 : route->tile[PK_DEPTH + a];
    // A route that serves a backward tile may be placed anywhere, but then tables are just remade.
    route->table_slots[a] = (int)pk_min(
        PK_TABLE_SLOTS,
        pk_ceil_div(pk_max(1, whole[PK_DEPTH + a]), pk_max(1, route->tile[PK_DEPTH + a])));
    const double bytes = pk_table_bytes(route, a);
    route->tables[a] = reserve(plan, bytes * route->table_slots[a], 1);
  }
  double bytes = 0;
  const pk_kernel *kernels[] = {route->kernel, route->counter};
  for (int i = 0; i < PK_COUNT(kernels); i++) {
    if (!kernels[i] || !kernels[i]->scratch_bytes) continue;
    double cells = 1;  // a bound that keeps the kernel's own arithmetic from overflowing
    for (int d = 0; d < PK_DIMS; d++) cells *= (double)pk_max(route->tile[d], route->reach[d]);
    pk_tile shape = route->shape;
    if (i > 0) shape.op = PK_SUM;
    bytes = fmax(bytes, cells > 0x1p48 ? 0x1p53 : (double)kernels[i]->scratch_bytes(&shape));
  }
  if (shares_scratch(plan, route)) {
    plan->shared_kernel_bytes = fmax(plan->shared_kernel_bytes, bytes);
  } else {
    route->kernel_scratch = reserve(plan, bytes, 1);
  }
}

static poolkit_dtype forward_type(const pk_cpu_plan *plan, pk_op op) {
  const pk_problem *problem = plan->problem;
  const poolkit_dtype input = problem->input.dtype;
  const bool narrow = poolkit_dtype_size(input) <= 2;
  if (op != PK_SUM && problem->output.dtype == POOLKIT_INT64) return input;
  if (pk_has_gaps(&problem->rules) || pk_is_norm(&problem->rules)) return POOLKIT_FLOAT64;
  if (op == PK_WINNER && problem->offsets.bytes == 8) return POOLKIT_FLOAT64;
  if (op == PK_SUM && pk_greatest_divisor(problem) > 0x1p100) return POOLKIT_FLOAT64;
  if (pk_is_float(input)) return plan->isa->sets[input] ? input : POOLKIT_FLOAT32;
  if (op == PK_EXTREME && poolkit_dtype_size(input) == 1) return input;
  // Below 2^22, a float32 quotient is still on the right side of every half.
  if (op == PK_SUM && problem->output.dtype != POOLKIT_FLOAT32) {
    return pk_greatest_sum(problem) < 0x1p22 ? POOLKIT_FLOAT32 : POOLKIT_FLOAT64;
  }
  return narrow ? POOLKIT_FLOAT32 : POOLKIT_FLOAT64;
}

// Whether a kernel's results need more than a conversion.
static bool needs_finishing(const pk_problem *problem) {
  const poolkit_pooling *rules = &problem->rules;
  const bool integer = !pk_is_float(problem->output.dtype);
  if (rules->clamp || pk_has_gaps(rules) || pk_is_norm(rules)) return true;
  if (!pk_is_extreme(rules)) return integer;
  return rules->zero_padding ||
         (problem->has_empty_windows && (integer || rules->empty == POOLKIT_EMPTY_ZERO));
}

static void split_large_windows(const pk_cpu_plan *plan, pk_route *route) {
  const pk_problem *problem = plan->problem;
  if (route->shape.op == PK_WINNER || route->type == POOLKIT_INT64) return;
  const int64_t channels = pk_min(route->tile[PK_CHANNEL], PK_WIDEST_VECTOR);
  const double outputs =
      cells_in(route->tile) / (double)(route->tile[PK_PLANE] * route->tile[PK_CHANNEL]);
  const double inputs =
      cells_in(route->reach) / (double)(route->tile[PK_PLANE] * route->tile[PK_CHANNEL]);
  const int64_t piece_cells = PIECE_CELLS / (route->is_fallback ? 8 : 1);
  // Windows that overlap heavily share their work instead, and need the space for that.
  if (pk_window_cells(problem) * (double)channels <= 4 * (double)piece_cells ||
      pk_window_cells(problem) * outputs > 8 * inputs) {
    return;
  }
  int64_t room = pk_max(1, piece_cells / channels);
  for (int a = PK_AXES - 1; a >= 0; a--) {
    pk_tile_axis *axis = &route->shape.axes[a];
    route->piece_taps[a] = axis->most_taps = pk_min(axis->most_taps, pk_ceil_div(room, axis->step));
    axis->regular = false;
    room = pk_max(1, room / ((route->piece_taps[a] - 1) * axis->step + 1));
  }
  const int64_t one_window[PK_DIMS] = {route->tile[PK_PLANE], 1, 1, 1, route->tile[PK_CHANNEL]};
  pk_set_tile(problem, route, one_window);
  route->finishes = true;
}

// The half types lack some kernels. Converting first loses less than doing without those.
static void prefer_float32_kernel(const pk_cpu_plan *plan, pk_route *route) {
  if (route->type != POOLKIT_FLOAT16 && route->type != POOLKIT_BFLOAT16) return;
  // Short rows convert quickly only if they lie end to end.
  const pk_axis *width = &plan->problem->axes[PK_AXES - 1];
  const int64_t row = width->input * plan->problem->dims[PK_CHANNEL].x_size;
  const bool reads_whole_rows =
      width->adaptive ||
      (width->dilation == 1 &&
       pk_window_start(width, width->output - 1) + width->window >= width->input);
  if (row < 256 && !reads_whole_rows) return;
  const pk_kernel *own = pk_find_kernel(route->isa, route->type, &route->shape, false),
                  *wide = pk_find_kernel(route->isa, POOLKIT_FLOAT32, &route->shape, false);
  if (strcmp(own->name, wide->name) != 0) route->type = POOLKIT_FLOAT32;
}

static void reserve_bands(pk_cpu_plan *plan, pk_route *route, double sources, double targets) {
  route->source_bands = reserve(plan, sources, sizeof(double));
  route->target_bands = reserve(plan, targets, sizeof(double));
}

// Whether a sum of finite cells can leave the range of the route's type.
static bool may_overflow(const pk_problem *problem, const pk_route *route) {
  const poolkit_dtype input = problem->input.dtype;
  return route->shape.op == PK_SUM && pk_is_float(input) && input != POOLKIT_FLOAT16 &&
         !route->scales && (route->type != POOLKIT_FLOAT64 || input == POOLKIT_FLOAT64);
}

static void plan_forward(pk_cpu_plan *plan, pk_route_id id, pk_op op) {
  const pk_problem *problem = plan->problem;
  const bool gaps = pk_has_gaps(&problem->rules);
  pk_route *route = &plan->routes[id];
  const bool is_wide = id == PK_WIDE_VALUES;
  route->is_fallback = is_wide || id == PK_GENERAL_WINNERS;
  describe(plan, route, op, is_wide ? POOLKIT_FLOAT64 : forward_type(plan, op));
  if (!route->is_fallback) prefer_float32_kernel(plan, route);
  route->finishes = is_wide || needs_finishing(problem);
  route->stages =
      is_wide || gaps || pk_is_norm(&problem->rules) || side_needs_copy(plan, route, true);
  if (route->stages) split_large_windows(plan, route);
  const bool pieces = route->piece_taps[0] != 0;
  if (pieces) route->type = POOLKIT_FLOAT64;
  route->shape.contest.signed_bytes = route->type == POOLKIT_INT8;
  route->divides = op == PK_SUM && !gaps && !pieces && !plan->in_limbs;
  route->has_facts = route->finishes;
  route->kernel = pk_find_kernel(route->isa, route->type, &route->shape, route->is_fallback);
  route->scales = op == PK_SUM && route->stages && route->finishes &&
                  (pk_is_norm(&problem->rules) || problem->input.dtype == POOLKIT_FLOAT64);
  if (gaps) {
    pk_tile counting = route->shape;
    counting.op = PK_SUM;
    route->counter = pk_find_kernel(route->isa, POOLKIT_FLOAT64, &counting, false);
  }
  pk_shape_tiles(plan, route, false);
  if (id == PK_VALUES) pk_plan_parts(plan, route);

  const double sources = cells_in(route->reach), targets = cells_in(route->tile);
  const size_t size = poolkit_dtype_size(route->type);
  reserve_for_kernels(plan, route);
  if (route->stages) route->staged = reserve(plan, sources, size);
  if (gaps || plan->in_limbs || route->scales)
    route->staged_marks = reserve(plan, sources, sizeof(double));
  if (route->scales) reserve_bands(plan, route, sources, targets);
  if (route->finishes || plan->backward_reads_x || side_needs_copy(plan, route, false)) {
    route->target = reserve(plan, targets, size);
  }
  weigh_against_cache(problem, route, !route->target);
  if (route->finishes) {
    route->results = reserve(plan, targets, plan->in_limbs ? sizeof(pk_int128) : sizeof(double));
    route->slopes = reserve(plan, targets, sizeof(double));
  }
  if (route->parts > 1)
    route->partials = reserve(plan, pk_partial_cells(plan, route), sizeof(double));
  if (gaps) route->counts = reserve(plan, targets, sizeof(double));
  if (id == PK_WINNERS) route->offsets = reserve(plan, targets, (size_t)problem->offsets.bytes);
}

static bool has_uniform_divisors(const pk_problem *problem) {
  if (problem->has_empty_windows) return false;
  for (int a = 0; a < PK_AXES; a++) {
    const pk_axis *axis = &problem->axes[a];
    if (axis->output == 1 ||
        (problem->rules.divisor == POOLKIT_DIVISOR_FIXED && !problem->rules.times_window))
      continue;
    if (axis->adaptive) return false;
    // If the first and last windows count every tap, so do those between.
    const int64_t full = problem->rules.divisor == POOLKIT_DIVISOR_FIXED ? 1 : axis->window;
    if (pk_counted_taps(&problem->rules, axis, 0) != full ||
        pk_counted_taps(&problem->rules, axis, axis->output - 1) != full) {
      return false;
    }
  }
  return true;
}

// The cells of a box, with its planes and channels side by side and filling at least one vector.
static double interleaved_cells(const pk_route *route, const int64_t size[PK_DIMS]) {
  const int64_t lanes = pk_max(size[PK_PLANE] * size[PK_CHANNEL], pk_route_lanes(route));
  return cells_in(size) / (double)(size[PK_PLANE] * size[PK_CHANNEL]) * (double)lanes;
}

static pk_op backward_op(const poolkit_pooling *rules) {
  return pk_has_one_winner(rules) ? PK_ROUTE : pk_is_extreme(rules) ? PK_MATCH : PK_SUM;
}

static bool backward_finishes(const poolkit_pooling *rules) {
  return rules->clamp || pk_has_gaps(rules) || pk_is_norm(rules) ||
         (backward_op(rules) == PK_MATCH && rules->zero_padding);
}

static void plan_backward(pk_cpu_plan *plan) {
  const pk_problem *problem = plan->problem;
  const poolkit_pooling *rules = &problem->rules;
  const pk_op op = backward_op(rules);
  pk_route *route = &plan->routes[PK_BACKWARD], *readers = &plan->routes[PK_READERS];
  // The slopes from pk_finish include the divisors.
  route->finishes = backward_finishes(rules);
  plan->divides_first = op == PK_SUM && !route->finishes && !has_uniform_divisors(problem);
  route->divides = op == PK_SUM && !route->finishes && !plan->divides_first;
  route->transposed = true;

  route->scales = rules->reduction == POOLKIT_LP;
  // A cell adds the gradients of the windows that it wins one after another.
  double chain = op != PK_SUM;
  for (int a = 0; a < PK_AXES; a++) chain *= (double)pk_most_readers(&problem->axes[a]);
  const bool wide = route->finishes || chain > FLOAT32_CHAIN ||
                    problem->input.dtype == POOLKIT_FLOAT64 ||
                    pk_greatest_divisor(problem) > 0x1p100;
  const poolkit_dtype full_type = wide ? POOLKIT_FLOAT64 : POOLKIT_FLOAT32;
  const bool buffers =
      wide || plan->divides_first || op == PK_MATCH || !plan->isa->sets[problem->input.dtype];
  const poolkit_dtype types[] = {buffers ? full_type : problem->input.dtype, full_type,
                                 POOLKIT_FLOAT64};
  for (int i = 0; i < PK_COUNT(types) && !route->kernel; i++) {
    describe(plan, route, op, types[i]);
    route->kernel = pk_find_kernel(route->isa, route->type, &route->shape, false);
  }
  route->stages = route->finishes || op == PK_MATCH || side_needs_copy(plan, route, false);
  pk_shape_tiles(plan, route, op != PK_SUM || route->finishes);
  reserve_for_kernels(plan, route);

  describe(plan, readers, op == PK_MATCH ? PK_MATCH : PK_DIVIDE, route->type);
  readers->isa = route->isa;
  pk_set_tile(problem, readers, route->reach);
  readers->divides = plan->divides_first;
  readers->has_facts = op == PK_MATCH;
  if (plan->divides_first || op == PK_MATCH) {
    readers->kernel = pk_find_kernel(route->isa, route->type, &readers->shape, false);
  }
  if (readers->kernel || op == PK_ROUTE) reserve_for_kernels(plan, readers);

  const size_t size = poolkit_dtype_size(route->type);
  const bool matches = op == PK_MATCH;
  const double sources = matches ? interleaved_cells(route, route->reach) : cells_in(route->reach);
  const double targets = matches ? interleaved_cells(route, route->tile) : cells_in(route->tile);
  if (route->stages) route->staged = reserve(plan, sources, size);
  if (route->stages || side_needs_copy(plan, route, true))
    route->target = reserve(plan, targets, size);
  weigh_against_cache(problem, route, !route->target);
  if (route->finishes) route->slopes = reserve(plan, sources, size);
  if (route->finishes || matches) {
    route->results = reserve(plan, sources, size);
    route->keys = reserve(plan, targets, size);
  }
  if (route->scales) {
    route->staged_marks = reserve(plan, sources, size);
    reserve_bands(plan, route, sources, targets);
  }
  if (op == PK_ROUTE) route->offsets = reserve(plan, sources, (size_t)problem->offsets.bytes);
  // Finding the winners again also gives y, whose rows may all go to one place.
  const double row = (double)route->reach[PK_WIDTH] * (double)route->reach[PK_CHANNEL];
  if (readers->kernel || op == PK_ROUTE)
    readers->target = reserve(plan, op == PK_ROUTE ? row : sources, size);
  if (matches) {
    readers->keys = reserve(plan, sources, size);
    readers->staged = reserve(plan, interleaved_cells(route, readers->reach), size);
    readers->staged_marks = reserve(plan, interleaved_cells(route, readers->reach), size);
  }
}

void pk_cpu_plan_init(pk_cpu_plan *plan, const pk_problem *problem, const pk_isa *isa) {
  const poolkit_pooling *rules = &problem->rules;
  const bool extreme = pk_is_extreme(rules), is_float = pk_is_float(problem->input.dtype);
  *plan = (pk_cpu_plan){.problem = problem, .isa = isa};
  plan->in_limbs =
      !extreme && !pk_is_float(problem->output.dtype) && pk_greatest_sum(problem) >= 0x1p51;
  plan->backward_reads_x = is_float && (rules->clamp || pk_has_gaps(rules) || pk_is_norm(rules) ||
                                        (extreme && !pk_has_one_winner(rules)));
  if (poolkit_tensor_count(&problem->output) == 0) return;

  // Routes that no run uses together share their scratch.
  const bool backward_needs_values = backward_finishes(rules) || backward_op(rules) == PK_MATCH;
  plan_forward(plan, PK_VALUES, extreme ? PK_EXTREME : PK_SUM);
  plan->forward_scratch = plan->scratch;
  if (may_overflow(problem, &plan->routes[PK_VALUES])) {
    plan->scratch = 0;
    plan_forward(plan, PK_WIDE_VALUES, PK_SUM);
    if (plan->scratch < plan->forward_scratch) plan->scratch = plan->forward_scratch;
    plan->forward_scratch = plan->scratch;
  }
  if (!backward_needs_values) plan->scratch = 0;
  if (extreme) plan_forward(plan, PK_WINNERS, PK_WINNER);
  if (extreme && plan->routes[PK_WINNERS].kernel->style != PK_GENERAL) {
    plan_forward(plan, PK_GENERAL_WINNERS, PK_WINNER);
  }
  if (is_float && poolkit_tensor_count(&problem->input) > 0) plan_backward(plan);
  const size_t shared = reserve(plan, plan->shared_kernel_bytes, 1);
  for (pk_route *route = plan->routes; route < plan->routes + PK_ROUTE_COUNT; route++) {
    if (shares_scratch(plan, route)) route->kernel_scratch = shared;
  }
  if (plan->scratch < plan->forward_scratch) plan->scratch = plan->forward_scratch;
}
