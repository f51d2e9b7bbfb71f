#include "cpu/parts.h"

#include <math.h>

enum {
  PART_BYTES = (256 << 10) / PK_TILE_SHRINK / PK_TILE_SHRINK,
  ENOUGH_TILES = 64,
  MOST_PARTIAL_CELLS = 16384
};

static int64_t output_cells(const pk_problem *problem) {
  return problem->dims[PK_PLANE].y_size * problem->dims[PK_CHANNEL].y_size;
}

void pk_plan_parts(const pk_cpu_plan *plan, pk_route *route) {
  const pk_problem *problem = plan->problem;
  const double cell_bytes = (double)poolkit_dtype_size(route->type);
  route->parts = 1;
  // A half type would round the sum of each part.
  if (route->stages || route->finishes || route->type == POOLKIT_INT64 ||
      (route->shape.op == PK_SUM && cell_bytes < 4))
    return;
  // The kernels for long windows go by spans alone, so a window may be cut anywhere.
  const pk_kernel_style style = route->kernel->style;
  if (style != PK_GENERAL && style != PK_WHOLE_PIXELS && style != PK_PLANES_ABREAST) return;
  for (int a = PK_AXES - 1; a >= 0; a--) {
    if (problem->axes[a].output > 1 || problem->has_empty_windows) return;
    if (pk_most_taps(&problem->axes[a]) > 1) route->parted_axis = a;
  }
  pk_box whole = {{0}, {0}};
  pk_side_sizes(problem, false, whole.size);
  const double tiles = (double)pk_tile_box(route, &whole).count * (double)problem->outer_count;
  const double tile_bytes = pk_window_cells(problem) * cell_bytes *
                            (double)(route->tile[PK_PLANE] * route->tile[PK_CHANNEL]);
  const double most = fmin(MOST_PARTIAL_CELLS / (double)poolkit_tensor_count(&problem->output),
                           (double)pk_most_taps(&problem->axes[route->parted_axis]));
  // Each part costs a little, so they are larger where tiles already keep some threads busy.
  const double parts =
      fmin(fmin(tile_bytes / (PART_BYTES * fmin(tiles, 4)), ENOUGH_TILES / tiles), most);
  if (parts < 2) return;
  route->parts = (int64_t)parts / 2 * 2;  // an even number shares out best
  route->divides = false;
}

// After the parts come the doubles that they are joined in.
double pk_partial_cells(const pk_cpu_plan *plan, const pk_route *route) {
  return (double)((route->parts * plan->problem->outer_count + 2) * output_cells(plan->problem));
}

static pk_array partial_at(const pk_cpu_plan *plan, char *scratch, int64_t number,
                           poolkit_dtype dtype) {
  int64_t size[PK_DIMS];
  pk_side_sizes(plan->problem, false, size);
  double *partials = (double *)(scratch + plan->routes[PK_VALUES].partials);
  return pk_dense_array(partials + number * output_cells(plan->problem), dtype, size);
}

void pk_reduce_part(pk_worker *worker, const pk_source *x, const pk_box *box, int64_t outer,
                    int64_t part, char *shared_scratch) {
  pk_placed_tile placed;
  pk_place_tile(worker, PK_VALUES, box, &placed);
  const pk_route *route = placed.route;
  const int64_t taps = placed.tile.axes[route->parted_axis].spans[0].count;
  const int64_t first = pk_scale(taps, part, 0, route->parts);
  const pk_span span = {0, pk_scale(taps, part + 1, 0, route->parts) - first};
  pk_narrow_window(&placed, route->parted_axis, first, &span);
  placed.tile.readable_begin = x->begin;
  placed.tile.readable_end = x->end;
  const pk_array partial =
      partial_at(worker->plan, shared_scratch, outer * route->parts + part, route->type);
  pk_run_kernel(route->kernel, &placed, pk_array_from(x->array, placed.source.begin),
                pk_array_from(partial, box->begin));
}

void pk_join_parts(const pk_cpu_plan *plan, int64_t outer, char *shared_scratch, pk_array y) {
  const pk_problem *problem = plan->problem;
  const pk_route *route = &plan->routes[PK_VALUES];
  const int64_t end = route->parts * problem->outer_count, count = output_cells(problem);
  const pk_array totals = partial_at(plan, shared_scratch, end, POOLKIT_FLOAT64),
                 next = partial_at(plan, shared_scratch, end + 1, POOLKIT_FLOAT64);
  double *total = (double *)totals.view.data;
  int64_t size[PK_DIMS];
  pk_side_sizes(problem, false, size);
  for (int64_t part = 0; part < route->parts; part++) {
    pk_copy(plan->isa, part == 0 ? totals : next,
            partial_at(plan, shared_scratch, outer * route->parts + part, route->type), size);
    if (part > 0) pk_join_pieces(&route->shape, total, (const double *)next.view.data, count);
  }
  double divisor = problem->rules.fixed_divisor;
  for (int a = 0; a < PK_AXES; a++)
    divisor *= pk_axis_divisor(&problem->rules, &problem->axes[a], 0);
  for (int64_t i = 0; route->shape.op == PK_SUM && i < count; i++) total[i] /= divisor;
  pk_copy(plan->isa, y, totals, size);
}
