#include "cpu/plan/tiling.h"

#include "cpu/tuning.h"

int64_t pk_reach_of(const pk_axis *axis, bool backward, int64_t targets) {
  const int64_t sources = backward ? axis->output : axis->input;
  int64_t reach;
  if (axis->adaptive) {
    reach = pk_scale(targets, sources, 0, backward ? axis->input : axis->output) + 2;
  } else if (backward) {
    reach = (targets + pk_extent(axis) - 2) / axis->stride + 1;
  } else {
    reach = (targets - 1) * axis->stride + pk_extent(axis);
  }
  return pk_max(1, pk_min(reach, sources));
}

void pk_set_tile(const pk_problem *problem, pk_job *job, const int64_t tile[PK_DIMS]) {
  for (int d = 0; d < PK_DIMS; d++) job->tile[d] = job->reach[d] = tile[d];
  job->shape.planes = tile[PK_PLANE];
  job->shape.channels = tile[PK_CHANNEL];
  for (int a = 0; a < PK_AXES; a++) {
    pk_tile_axis *axis = &job->shape.axes[a];
    axis->target = tile[PK_DEPTH + a];
    axis->source = job->piece_taps[a]
                       ? (job->piece_taps[a] - 1) * axis->step + 1
                       : pk_reach_of(&problem->axes[a], job->shape.backward, axis->target);
    job->reach[PK_DEPTH + a] = axis->source;
  }
}

// `folded` is an axis that the kernel reduces as it loads, or -1.
static double tile_bytes(const pk_job *job, int folded) {
  double bytes = (double)poolkit_dtype_size(job->type);
  for (int d = 0; d < PK_DIMS; d++) {
    bytes *= (double)(d == folded ? job->tile[d] : pk_max(job->tile[d], job->reach[d]));
  }
  return bytes;
}

// How many targets' worth of source two neighbouring tiles share.
static double halo_of(const pk_axis *axis, bool backward) {
  if (axis->adaptive) return 0;
  const double span = (double)pk_reach_of(axis, backward, 1), stride = (double)axis->stride;
  return fmax(0, backward ? (span - 1) * stride : span / stride - 1);
}

// Tiles in multiples of this waste no work.
static int64_t grain_of(const pk_job *job, const pk_axis *axis, int a) {
  const pk_tile_axis *shape = &job->shape.axes[a];
  if (axis->adaptive) return 1;
  if (job->shape.backward && axis->stride > 1)
    return axis->stride <= LONGEST_WHOLE_STRIDE ? axis->stride : 1;
  if (pk_has_trait(job, PK_BUFFERS_ROWS) ? shape->stride == 1
                                         : a == 1 && !pk_has_trait(job, PK_IS_GENERAL))
    return pk_max(1, pk_main_kernel(job)->row_multiple);
  if (!pk_has_trait(job, PK_IS_GENERAL) || !pk_wants_van_herk(shape)) return 1;
  return shape->most_taps * shape->step / axis->stride + shape->period;
}

// How many times smaller than usual a job's buffers are.
static double shrink_of(const pk_job *job) {
  return job->is_fallback ? FALLBACK_SHRINK : job->shape.op == PK_ARGMAX ? ARGMAX_BUFFERS : 1;
}

// Whether the job goes straight from source to target, so that its tiles may be large.
static bool is_unbuffered(const pk_job *job) {
  return !pk_has_trait(job, PK_IS_GENERAL) && !job->stages && !job->finishes;
}

// How many times too large the tile is, when dimension `d` is the next to be cut.
static double excess_of(const pk_job *job, int d, int folded) {
  const bool cuts_rows = is_unbuffered(job) && d >= PK_WIDTH && job->shape.axes[1].active;
  if (cuts_rows && pk_has_trait(job, PK_BUFFERS_ROWS)) {
    return (double)job->reach[PK_WIDTH] * (double)job->tile[PK_CHANNEL] *
           (double)poolkit_dtype_size(job->type) / ROW_BUFFER_BYTES;
  }
  const bool has_tile_buffer =
      job->shape.backward || job->shape.op == PK_ARGMAX || pk_has_trait(job, PK_TRANSPOSES);
  const double budget = cuts_rows            ? WHOLE_ROW_ALLOWANCE * UNBUFFERED_TILE_BYTES
                        : is_unbuffered(job) ? (has_tile_buffer ? 1 : 2) * UNBUFFERED_TILE_BYTES
                                             : BUFFER_BYTES / shrink_of(job);
  // A large window has a small folded tile, and a long way to read: that must be shared out too.
  return fmax(
      tile_bytes(job, folded) / budget,
      d < PK_CHANNEL ? tile_bytes(job, -1) / (LONG_WINDOW_ALLOWANCE * UNBUFFERED_TILE_BYTES) : 0);
}

// Planes that are too large to transpose whole are cut along their outermost pooled axis.
static void cut_into_bands(const pk_job *job, int64_t tile[PK_DIMS], const int64_t grain[PK_DIMS]) {
  int a = 0;
  while (a < PK_AXES - 1 && !job->shape.axes[a].active) a++;
  const pk_tile_axis *axis = &job->shape.axes[a];
  double cells = 1;
  for (int d = PK_DEPTH; d <= PK_WIDTH; d++) cells *= (double)pk_max(job->tile[d], job->reach[d]);
  const double whole = (double)pk_max(axis->source, axis->target);
  const double share = fmax(TRANSPOSED_BAND_CELLS / cells, pk_least_band(axis) / whole);
  if (share < 0.5)
    tile[PK_DEPTH + a] = pk_max(grain[PK_DEPTH + a], (int64_t)(share * (double)axis->target));
}

// Each run of a transfer may be a system call, so it is as long as leaves a window's rows in cache.
static double least_run_bytes(const pk_problem *problem, const pk_job *job) {
  const pk_tile_axis *axes = job->shape.axes;
  const double rows = fmax(1, (double)axes[0].most_taps * (double)axes[1].most_taps);
  return fmax(SHORTEST_RUN_BYTES, pk_has_transfer(problem) ? UNBUFFERED_TILE_BYTES / rows : 0);
}

// The fewest targets along an axis for which a tile's halo and set-up are a small part of its work.
static int64_t least_along(const pk_problem *problem, const pk_job *job, int d, bool recomputes) {
  const pk_axis *axis = &problem->axes[d - PK_DEPTH];
  const int64_t channels = job->tile[PK_CHANNEL];
  const bool buffers_rows = is_unbuffered(job) && pk_has_trait(job, PK_BUFFERS_ROWS);
  const double halos = is_unbuffered(job)
                           ? (channels < pk_job_lanes(job) || buffers_rows ? ROW_HALOS : 1)
                       : job->is_fallback && job->shape.op == PK_SUM ? 1
                       : d == PK_WIDTH                               ? BUFFERED_WIDTH_HALOS
                                                                     : BUFFERED_HALOS;
  double least = halos * halo_of(axis, job->shape.backward);
  if (buffers_rows) least = fmax(least, fmin(3 * least, ROW_BUFFER_ROWS));
  // Tiles of a single slice continue each other, which saves more than a shared halo of slices.
  if (is_unbuffered(job) && pk_has_trait(job, PK_CONTINUES) && d == PK_DEPTH &&
      !job->shape.backward)
    least = 1;
  if (recomputes) least = fmax(least, RECOMPUTED_EXTENTS * (double)pk_extent(axis));
  if (d == PK_WIDTH) {
    const double pixel_bytes = (double)channels * (double)poolkit_dtype_size(job->type) *
                               fmax(1, (double)job->reach[d] / (double)job->tile[d]);
    least = fmax(least, least_run_bytes(problem, job) / shrink_of(job) / pixel_bytes);
  }
  return (int64_t)fmin(fmax(least, 1), (double)job->tile[d]);
}

static void limit_planes_and_channels(const pk_cpu_plan *plan, pk_job *job, int64_t least[PK_DIMS],
                                      int64_t grain[PK_DIMS]) {
  const int64_t lanes = pk_job_lanes(job), planes = job->tile[PK_PLANE];
  const int64_t run = SHORTEST_RUN_BYTES / (int64_t)poolkit_dtype_size(job->type);
  const bool transposes = pk_has_trait(job, PK_TRANSPOSES),
             is_wide = job == &plan->jobs[PK_WIDE_VALUES_JOB];
  const bool groups_planes =
      pk_has_trait(job, PK_WANTS_PLANES) && is_unbuffered(job) && planes >= PK_GROUP * lanes;
  job->least_planes = transposes ? lanes : 1;
  grain[PK_PLANE] = least[PK_PLANE] = transposes ? PK_GROUP * lanes : groups_planes ? lanes : 1;
  // The jobs that another may call on its tiles must find a full vector of channels there too.
  job->least_channels = is_wide ? lanes : pk_max(lanes, plan->isa->sets[POOLKIT_FLOAT32]->lanes);
  grain[PK_CHANNEL] = least[PK_CHANNEL] = (is_wide ? 2 : PK_GROUP) * job->least_channels;
  // Each run of a transfer may be a system call, so long runs matter more than the cache.
  if (pk_has_transfer(plan->problem))
    least[PK_CHANNEL] =
        pk_max(least[PK_CHANNEL],
               SHORTEST_RUN_BYTES / (int64_t)poolkit_dtype_size(plan->problem->input.dtype));
  // A stage reads or writes the caller's array one run of channels at a time.
  if (job->marks_gaps || job == &plan->jobs[PK_FUSED_BACKWARD_JOB])
    least[PK_CHANNEL] = pk_max(least[PK_CHANNEL], STAGED_RUN_BYTES / (job->marks_gaps ? 1 : 2) /
                                                      (int64_t)poolkit_dtype_size(job->type));
  if (!is_unbuffered(job)) return;
  if (pk_has_trait(job, PK_WANTS_CHANNELS)) least[PK_CHANNEL] = 2 * run;
  if (job->shape.backward && pk_tile_taps(&job->shape) == 1)
    least[PK_CHANNEL] =
        pk_max(least[PK_CHANNEL], pk_min(planes, CLEARED_PLANES) * run / CLEARED_PLANES);
}

// With few channels, the lines of a tile fill the lanes, or for ties its planes do.
static int64_t least_lines(const pk_job *job, const int64_t tile[PK_DIMS], int d) {
  if (job->shape.op == PK_TIES_GRAD) return d == PK_PLANE ? pk_job_lanes(job) : 1;
  int64_t lines = (job->is_fallback ? 1 : PK_GROUP) * pk_job_lanes(job);
  for (int other = 0; other < PK_WIDTH; other++)
    lines = pk_ceil_div(lines, other == d ? 1 : tile[other]);
  return lines;
}

void pk_shape_tiles(const pk_cpu_plan *plan, pk_job *job, bool recomputes) {
  const pk_problem *problem = plan->problem;
  const bool is_general = pk_has_trait(job, PK_IS_GENERAL), pieces = job->piece_taps[0];
  const bool has_few_channels = job->tile[PK_CHANNEL] < pk_job_lanes(job);
  int64_t whole[PK_DIMS], tile[PK_DIMS], least[PK_DIMS], grain[PK_DIMS];
  for (int d = 0; d < PK_DIMS; d++) whole[d] = tile[d] = job->tile[d];
  limit_planes_and_channels(plan, job, least, grain);
  int folded = -1;
  for (int a = PK_AXES - 1, d = PK_WIDTH; a >= 0; a--, d--) {
    least[d] = least_along(problem, job, d, recomputes);
    grain[d] = pieces ? 1 : grain_of(job, &problem->axes[a], a);
    if (!pk_ignores_spans(job, a)) tile[d] = pk_min(tile[d], pk_max(least[d], LONGEST_TABLE));
    if (is_general && !job->stages && !job->finishes && job->shape.axes[a].active &&
        (d != PK_WIDTH || !has_few_channels))
      folded = d;
  }
  if (pk_has_trait(job, PK_TRANSPOSES)) {
    for (int d = PK_DEPTH; d < PK_DIMS; d++) tile[d] = whole[d];
    cut_into_bands(job, tile, grain);
    for (int d = PK_DEPTH; d < PK_DIMS; d++) least[d] = tile[d];
  }
  const bool fills_with_lines =
      has_few_channels && !pieces && (is_general || job->shape.op == PK_TIES_GRAD);
  for (int d = 0; d < PK_DIMS; d++) {
    if (fills_with_lines && d < PK_WIDTH) {
      least[d] = pk_max(least[d], least_lines(job, tile, d));
      if (grain[d] == 1) grain[d] = least_lines(job, tile, d);
    }
    for (;;) {
      pk_set_tile(problem, job, tile);
      const double excess = excess_of(job, d, folded);
      if (excess <= 1 || tile[d] <= least[d]) break;
      tile[d] = pk_max(least[d], pk_min(tile[d] - 1, (int64_t)((double)tile[d] / excess)));
    }
    // An even number of equal tiles shares out best.
    const int64_t count = pk_ceil_div(whole[d], tile[d]);
    tile[d] = pk_min(
        whole[d], pk_round_up(pk_ceil_div(whole[d], count > 1 ? count + count % 2 : 1), grain[d]));
  }
  pk_set_tile(problem, job, tile);
}

int64_t pk_tile_grain(const pk_problem *problem, const pk_job *job, int d) {
  if (job->scans) return 1;
  // Unless all tiles are full, the last may borrow from the one before.
  if (d == PK_PLANE) return job->least_planes > 1 ? 2 * job->least_planes : 1;
  if (d == PK_CHANNEL)
    return (problem->dims[d].x_size % job->least_channels ? 2 : 1) * job->least_channels;
  return job->shape.backward && !pk_has_trait(job, PK_IS_GENERAL)
             ? grain_of(job, &problem->axes[d - PK_DEPTH], d - PK_DEPTH)
             : 1;
}

bool pk_cut_into_pieces(const pk_problem *problem, pk_job *job) {
  if (job->shape.op == PK_ARGMAX || pk_is_long(job->type)) return false;
  const int64_t channels = pk_min(job->tile[PK_CHANNEL], PK_WIDEST_VECTOR);
  const int64_t cells = PIECE_CELLS / (job->is_fallback ? 2 * FALLBACK_SHRINK : 1);
  // Windows that overlap heavily share their work instead, and need the space for that.
  if (pk_window_cells(problem) * (double)channels <= LONG_WINDOW_ALLOWANCE * (double)cells ||
      pk_window_cells(problem) * pk_cells_in(job->tile) >
          PIECE_MOST_REREADS * pk_cells_in(job->reach)) {
    return false;
  }
  int64_t room = pk_max(1, cells / channels);
  for (int a = PK_AXES - 1; a >= 0; a--) {
    pk_tile_axis *axis = &job->shape.axes[a];
    job->piece_taps[a] = axis->most_taps = pk_min(axis->most_taps, pk_ceil_div(room, axis->step));
    axis->regular = false;
    room = pk_max(1, room / ((job->piece_taps[a] - 1) * axis->step + 1));
  }
  const int64_t one_window[PK_DIMS] = {job->tile[PK_PLANE], 1, 1, 1, job->tile[PK_CHANNEL]};
  pk_set_tile(problem, job, one_window);
  return true;
}

void pk_cut_into_parts(const pk_problem *problem, pk_job *job) {
  const double cell_bytes = (double)poolkit_dtype_size(job->type);
  job->parts = 1;
  // A half type would round the sum of each part.
  if (job->stages || job->finishes || pk_is_long(job->type) || problem->has_empty_windows ||
      (job->shape.op == PK_SUM && cell_bytes < 4) || !pk_has_trait(job, PK_SPLITS_WINDOWS))
    return;
  for (int a = PK_AXES - 1; a >= 0; a--) {
    if (problem->axes[a].output > 1) return;
    if (pk_most_taps(&problem->axes[a]) > 1) job->parted_axis = a;
  }
  pk_box whole = {{0}, {0}};
  pk_side_sizes(problem, false, whole.size);
  const double tiles = (double)pk_tile_box(job, &whole).count * (double)problem->outer_count;
  const double bytes = pk_window_cells(problem) * cell_bytes * pk_cells_in(job->tile);
  const double most = fmin(MOST_PARTIAL_CELLS / (double)poolkit_tensor_count(&problem->output),
                           (double)pk_most_taps(&problem->axes[job->parted_axis]));
  // Each part costs a little, so they are larger where tiles already keep some threads busy.
  const double parts = fmin(
      fmin(bytes / (PART_BYTES * fmin(tiles, LONG_WINDOW_ALLOWANCE)), ENOUGH_TILES / tiles), most);
  if (parts < 2) return;
  job->parts = (int64_t)parts / 2 * 2;  // an even number shares out best
  job->divides = false;
}

pk_tiling pk_cut_box(const pk_box *box, const int64_t size[PK_DIMS]) {
  pk_tiling tiling = {.box = *box, .least_planes = 1, .least_channels = 1};
  for (int d = 0; d < PK_DIMS; d++) {
    tiling.size[d] = size[d];
    tiling.counts[d] = box->size[d] <= size[d] ? 1 : pk_ceil_div(box->size[d], size[d]);
  }
  tiling.count = pk_cell_count(tiling.counts);
  return tiling;
}

pk_tiling pk_tile_box(const pk_job *job, const pk_box *box) {
  pk_tiling tiling = pk_cut_box(box, job->tile);
  tiling.least_planes = job->least_planes;
  tiling.least_channels = job->least_channels;
  return tiling;
}

// Where tile `number` starts along a dimension. The last one borrows planes or channels if it has
// too few.
static int64_t tile_edge(const pk_tiling *tiling, int d, int64_t number) {
  const int64_t size = tiling->box.size[d], edge = number * tiling->size[d];
  if (number == tiling->counts[d]) return size;
  if (number == 0 || (d != PK_PLANE && d != PK_CHANNEL)) return edge;
  return pk_min(edge, size - (d == PK_PLANE ? tiling->least_planes : tiling->least_channels));
}

pk_box pk_tiling_at(const pk_tiling *tiling, int64_t number) {
  pk_box box = tiling->box;
  for (int d = PK_DIMS - 1; d >= 0; d--) {
    if (tiling->counts[d] == 1) continue;
    const int64_t position = number % tiling->counts[d], begin = tile_edge(tiling, d, position);
    number /= tiling->counts[d];
    box.begin[d] += begin;
    box.size[d] = tile_edge(tiling, d, position + 1) - begin;
  }
  return box;
}
