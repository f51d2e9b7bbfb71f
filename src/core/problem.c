#include "core/problem.h"

#include <math.h>
#include <string.h>

static const pk_dim SINGLE = {.x_size = 1, .y_size = 1};
static const pk_axis UNPOOLED = {
    .input = 1, .output = 1, .window = 1, .stride = 1, .dilation = 1, .reader_step = 1};

static poolkit_status adopt_output(poolkit_tensor *output, const poolkit_tensor *given,
                                   poolkit_error *error) {
  poolkit_tensor checked;
  PK_TRY(pk_tensor_check(given, "output", &checked, error));
  if (checked.dtype != output->dtype || checked.rank != output->rank ||
      memcmp(checked.shape, output->shape, sizeof checked.shape) != 0) {
    return PK_REFUSE(error, "the output is %s %s, but this pooling gives %s %s",
                     poolkit_dtype_name(checked.dtype), pk_shape_text(&checked).text,
                     poolkit_dtype_name(output->dtype), pk_shape_text(output).text);
  }
  if (checked.device != output->device || checked.device_index != output->device_index) {
    return PK_REFUSE(error, "the output's device is not the input's");
  }
  if (!pk_tensor_is_writable(&checked)) {
    return PK_REFUSE(error, "the output's strides make its elements overlap");
  }
  *output = checked;
  return POOLKIT_OK;
}

static void list_dims(const pk_resolved *resolved, pk_dim dims[POOLKIT_MAX_RANK]) {
  const poolkit_pooling *rules = &resolved->rules;
  int output_axis = 0;
  for (int i = 0; i < resolved->input.rank; i++) {
    const int a = pk_place_of_axis(resolved, i);
    const bool dropped = a >= 0 && rules->axes[a].sizing == POOLKIT_SIZE_WHOLE_DROPPED;
    dims[i] = (pk_dim){.x_size = resolved->input.shape[i],
                       .y_size = dropped ? 1 : resolved->output.shape[output_axis],
                       .x_pitch = resolved->input.strides[i],
                       .y_pitch = dropped ? 0 : resolved->output.strides[output_axis],
                       .where_pitch = rules->where_strides[i]};
    output_axis += !dropped;
  }
  int64_t pitch = 1;
  for (int i = resolved->input.rank - 1; i >= 0; i--) {
    const int a = pk_place_of_axis(resolved, i);
    const bool counted = a >= 0 || rules->index_scope == POOLKIT_INDEX_TENSOR ||
                         (rules->index_scope == POOLKIT_INDEX_SAMPLE && i > 0);
    if (!counted) continue;
    const bool is_reversed = a >= 0 && rules->index_column_major;
    pk_dim *dim = &dims[is_reversed ? resolved->axis_numbers[rules->axis_count - 1 - a] : i];
    dim->index_pitch = pitch;
    pitch *= pk_max(1, dim->x_size);
  }
}

// Whether `slow` continues where `fast` ends, so that the two can be walked as one.
static bool continues(const pk_dim *slow, const pk_dim *fast) {
  return slow->x_pitch == fast->x_pitch * fast->x_size &&
         slow->where_pitch == fast->where_pitch * fast->x_size &&
         slow->index_pitch == fast->index_pitch * fast->x_size &&
         (slow->y_size == 1 || slow->y_pitch == fast->y_pitch * fast->y_size);
}

// `pooled` has a bit for each axis of the input.
static void place_unpooled(pk_problem *problem, const pk_dim *dims, unsigned pooled) {
  int order[POOLKIT_MAX_RANK];
  pk_memory_order(&problem->input, order);
  pk_dim merged[POOLKIT_MAX_RANK];
  int count = 0;
  for (int i = problem->input.rank - 1; i >= 0; i--) {
    const pk_dim *dim = &dims[order[i]];
    if ((pooled >> order[i] & 1) || dim->x_size == 1) continue;
    if (count > 0 && continues(dim, &merged[count - 1])) {
      merged[count - 1].x_size *= dim->x_size;
      merged[count - 1].y_size *= dim->x_size;
    } else {
      merged[count++] = *dim;
    }
  }
  int next = 0;
  problem->dims[PK_CHANNEL] = count > 0 && merged[0].x_pitch == 1 ? merged[next++] : SINGLE;
  problem->dims[PK_PLANE] = next < count ? merged[next++] : SINGLE;
  problem->outer_count = 1;
  for (; next < count; next++) {
    problem->outer[problem->outer_rank++] = merged[next];
    problem->outer_count *= merged[next].x_size;
  }
}

static bool is_whole(const pk_axis *axis) {
  return axis->output == 1 && axis->window == axis->input && axis->dilation == 1 &&
         axis->pad_before == 0 && axis->pad_after >= 0;
}

// Joins trailing axes that are each pooled whole into one long axis. A few channels are the
// exception: they fill vectors best while the rows stay apart.
static void merge_whole_axes(pk_problem *problem) {
  const int64_t channels = problem->dims[PK_CHANNEL].x_size;
  if (channels > 1 && channels < 16) return;
  pk_axis *axes = problem->axes;
  pk_dim *dims = problem->dims;
  for (int round = 1; round < PK_AXES; round++) {
    if (!is_whole(&axes[1]) || !is_whole(&axes[2])) return;
    if (axes[1].input > 1 && !continues(&dims[PK_HEIGHT], &dims[PK_WIDTH])) return;
    dims[PK_WIDTH].x_size *= axes[1].input;
    axes[2].input = axes[2].window = axes[2].stride = dims[PK_WIDTH].x_size;
    axes[1] = axes[0];
    dims[PK_HEIGHT] = dims[PK_DEPTH];
    axes[0] = UNPOOLED;
    dims[PK_DEPTH] = SINGLE;
  }
}

static pk_offset_format choose_offset_format(const pk_axis axes[PK_AXES]) {
  const bool fits_byte =
      pk_most_taps(&axes[0]) * pk_most_taps(&axes[1]) * pk_most_taps(&axes[2]) <= 0xff;
  pk_offset_format format = {.count = 1};
  for (int a = PK_AXES - 1; a >= 0; a--) {
    format.weight[a] = format.count;
    int64_t radix = fits_byte ? pk_most_taps(&axes[a]) : 1;
    while (radix < pk_most_taps(&axes[a])) radix *= 2;
    format.count *= radix;
  }
  format.bytes = fits_byte ? 1 : format.count <= 1 << 15 ? 2 : format.count <= 1 << 28 ? 4 : 8;
  return format;
}

// Kernels want the fastest axis in memory last. Only the ties of a max or min follow the order of
// the axes, so for the others they are sorted by their strides.
static void sort_pooled_axes(pk_resolved *resolved) {
  if (pk_is_extreme(&resolved->rules)) return;
  const pk_resolved given = *resolved;
  int order[POOLKIT_MAX_RANK];
  pk_memory_order(&given.input, order);
  for (int i = 0, count = 0; i < given.input.rank; i++) {
    const int a = pk_place_of_axis(&given, order[i]);
    if (a < 0) continue;
    resolved->axes[count] = given.axes[a];
    resolved->axis_numbers[count++] = order[i];
  }
}

poolkit_status pk_problem_init(pk_problem *problem, const poolkit_pooling *pooling,
                               const poolkit_tensor *input, const poolkit_tensor *output,
                               poolkit_error *error) {
  pk_resolved resolved;
  PK_TRY(pk_resolve_complete(pooling, input, &resolved, error));
  if (output) PK_TRY(adopt_output(&resolved.output, output, error));
  *problem = (pk_problem){.rules = resolved.rules,
                          .nodata_move = resolved.nodata_move,
                          .input = resolved.input,
                          .output = resolved.output,
                          .has_empty_windows = resolved.has_empty_windows,
                          .x_dense = pk_tensor_is_dense(&resolved.input),
                          .y_dense = pk_tensor_is_dense(&resolved.output)};
  pk_dim dims[POOLKIT_MAX_RANK] = {{0}};
  list_dims(&resolved, dims);
  sort_pooled_axes(&resolved);

  // An outermost or innermost axis that the pooling leaves alone is just more planes or channels.
  int first = 0, end = resolved.rules.axis_count;
  while (end - first > 1 && pk_axis_is_identity(&resolved.axes[first])) first++;
  while (end - first > 1 && pk_axis_is_identity(&resolved.axes[end - 1])) end--;
  unsigned pooled = 0;
  for (int a = 0; a < PK_AXES; a++) {
    const int from = end - PK_AXES + a;
    problem->axes[a] = from < first ? UNPOOLED : resolved.axes[from];
    problem->dims[PK_DEPTH + a] = from < first ? SINGLE : dims[resolved.axis_numbers[from]];
    if (from >= first) pooled |= 1U << resolved.axis_numbers[from];
  }
  place_unpooled(problem, dims, pooled);
  merge_whole_axes(problem);
  problem->offsets = choose_offset_format(problem->axes);
  return POOLKIT_OK;
}

double pk_window_cells(const pk_problem *problem) {
  double cells = 1;
  for (int a = 0; a < PK_AXES; a++) cells *= (double)pk_most_taps(&problem->axes[a]);
  return cells;
}

double pk_greatest_divisor(const pk_problem *problem) {
  if (problem->rules.divisor == POOLKIT_DIVISOR_REAL && !problem->rules.times_window) {
    return pk_window_cells(problem);
  }
  double divisor = fmax(fabs(problem->rules.fixed_divisor), 1 / fabs(problem->rules.fixed_divisor));
  if (problem->rules.divisor == POOLKIT_DIVISOR_FIXED && !problem->rules.times_window)
    return divisor;
  for (int a = 0; a < PK_AXES; a++) divisor *= (double)problem->axes[a].window;
  return divisor;
}

double pk_greatest_sum(const pk_problem *problem) {
  const poolkit_dtype input = problem->input.dtype;
  return fmax(pk_window_cells(problem) * fmax(pk_dtype_highest(input), -pk_dtype_lowest(input)),
              pk_greatest_divisor(problem));
}
