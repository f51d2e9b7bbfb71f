// The one place where kernels are chosen. A job goes to the first in RULES that supports it and
// whose rule says that it is faster than those after it. The numbers are in cpu/tuning.h.
#include "cpu/plan/select.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/tuning.h"

// A job, and the kernels that compete for it.
typedef struct {
  const pk_tile *tile;
  const pk_tile_axis *depth, *height, *width;
  const pk_kernel_set *set;
  int64_t lanes, block_lanes;  // in a vector, and in 16 bytes of it
} candidate;

static candidate candidate_for(const pk_kernel_set *set, const pk_tile *tile) {
  return (candidate){tile, &tile->axes[0], &tile->axes[1],      &tile->axes[2],
                     set,  set->lanes,     16 / set->lane_bytes};
}

static bool would_take(const candidate *c, pk_kernel_id id);

// How often each cell of the source is read, if every window reads its own.
static double rereads_along(const pk_tile_axis *axis) {
  return (double)axis->most_taps * (double)axis->target / (double)pk_max(1, axis->source);
}

static double rereads(const candidate *c) {
  return rereads_along(c->depth) * rereads_along(c->height) * rereads_along(c->width);
}

// ---- Vectors along the row ----

// Bytes have so many lanes that small planes are better transposed.
static bool rows_square_is_faster(const candidate *c) {
  return !(c->set->lane_bytes == 1 && c->tile->channels == 1 && c->tile->planes >= c->lanes &&
           2 * c->width->target <= c->lanes && c->width->source <= c->lanes &&
           c->height->source <= 2 * c->lanes && !c->depth->active);
}

static bool rows_line_is_faster(const candidate *c) {
  const bool is_dense = c->width->stride == 1 && c->tile->op != PK_ARGMAX;
  return c->width->window <= LINE_MOST_TAPS_PER_STRIDE * c->width->stride &&
         c->width->target >= (is_dense ? 2 : 1) * LINE_LEAST_VECTORS * c->lanes;
}

static bool rows_global_is_faster(const candidate *c) {
  return c->width->most_taps >=
             (c->width->target == 1 ? 1 : ROWS_GLOBAL_LEAST_VECTORS) * c->lanes &&
         !pk_wants_van_herk(c->width);
}

// ---- Large windows ----

// At a stride, all but the last pass do work that is thrown away, and with few channels so does
// the last.
static bool overlap_affords_stride(const candidate *c) {
  const int64_t rows = c->depth->most_taps * c->height->most_taps, channels = c->tile->channels;
  const int64_t stride = c->width->stride, window = c->width->window;
  if (stride == 1) return true;
  if (stride > (channels > 1 ? 2 : 1) * window * c->width->step) return false;
  if (2 * channels >= c->lanes && window <= pk_max(OVERLAP_ONE_PASS_TAPS, pk_min(16, 4 * stride)))
    return true;
  return stride <= (channels == 1 && stride == 4 ? 4 : 2) * rows &&
         (rows > 1 || channels < PK_GROUP * c->lanes);
}

static bool is_dense(const pk_tile_axis *axis) { return axis->stride == 1 && axis->step == 1; }

static bool large_overlap_is_faster(const candidate *c) {
  const pk_tile_axis *width = c->width;
  const int64_t window =
      is_dense(width)
          ? pk_min(width->window, pk_max(PK_OVERLAP_BLOCK, width->source + width->target - 1))
          : width->window;
  return width->source * c->tile->channels >= c->lanes && overlap_affords_stride(c) &&
         (window - 1) * width->step <= 2 * width->source &&
         ((!c->depth->active && is_dense(c->height)) ||
          c->height->most_taps <= OVERLAP_MOST_ROWS_PER_STRIDE * c->height->stride);
}

static bool large_argmax_is_faster(const candidate *c) {
  bool overlaps = false;
  for (const pk_tile_axis *axis = c->depth; axis <= c->width; axis++)
    overlaps |= 100 * rereads_along(axis) >= ARGMAX_LEAST_REREADS_PERCENT;
  return overlaps;
}

// ---- Vectors along the channels ----

// A 2x2 window is no better off than in channels_taps with whole groups of vectors, or short rows.
static bool channels_square_is_faster(const candidate *c) {
  const bool suits_taps =
      c->tile->channels % (PK_GROUP * c->lanes) == 0 ||
      (c->tile->channels >= c->lanes && c->width->target < SQUARE_LEAST_COLUMNS);
  return (c->height->window > 2 || !suits_taps) && 2 * c->width->most_taps > c->height->window;
}

static bool channels_global_is_faster(const candidate *c) {
  const int64_t channels = c->tile->channels;
  if (channels == 1 || rereads(c) > CHANNELS_GLOBAL_MOST_REREADS) return false;
  if (channels * c->set->element_bytes >= CHANNELS_GLOBAL_WIDE_BYTES)
    return pk_tile_taps(c->tile) > TAPS_MOST;
  return c->width->most_taps >= CHANNELS_GLOBAL_LEAST_COLUMNS &&
         (double)c->width->most_taps * (double)channels >=
             (double)((channels < c->lanes ? CHANNELS_GLOBAL_LEAST_NARROW_VECTORS
                                           : CHANNELS_GLOBAL_LEAST_VECTORS) *
                      c->lanes) &&
         (channels >= c->lanes || c->width->step == 1);
}

static bool channels_masked_is_faster(const candidate *c) {
  return c->tile->channels * pk_tile_taps(c->tile) >= MASKED_LEAST_GROUPS * PK_GROUP * c->lanes &&
         rereads(c) <= MASKED_MOST_REREADS;
}

// Compares the loads and stores for each pixel of the target.
static bool taps_beat_overlap(const candidate *c) {
  const double vectors = (double)c->tile->channels / (double)c->lanes,
               stride = (double)c->width->stride;
  const double last = stride > 1 ? ceil(vectors) : vectors;
  const double rows = (double)(c->depth->most_taps * c->height->most_taps);
  const bool has_blocks =
      is_dense(c->width) && c->width->window >= PK_OVERLAP_BLOCK && vectors >= PK_GROUP;
  return last * (double)(pk_tile_taps(c->tile) + 2) <=
         (has_blocks ? vectors * (rows + 5)
                     : vectors * stride * (rows + 2) + last * ((double)c->width->most_taps + 3));
}

static bool channels_taps_is_faster(const candidate *c) {
  const pk_tile_axis *width = c->width;
  const int64_t taps = pk_tile_taps(c->tile), channels = c->tile->channels;
  // Fewer channels waste lanes, unless columns lie end to end.
  const bool fills_lanes =
      channels >= c->lanes ||
      (width->stride == 1
           ? taps <= (channels > 1 ? TAPS_MOST_DENSE : TAPS_MOST_IN_ROW) &&
                 width->target >= TAPS_LEAST_DENSE_VECTORS * c->lanes
           : width->target >= PK_GROUP &&
                 (c->tile->op == PK_ARGMAX ? taps <= TAPS_MOST && 2 * channels >= c->lanes
                                           : taps <= TAPS_MOST_STRIDED && 2 * channels > c->lanes));
  const bool overlaps = pk_wants_van_herk(width) || pk_wants_van_herk(c->height);
  const bool has_few_taps =
      c->tile->op == PK_ARGMAX ? taps <= TAPS_MOST || (!overlaps && rereads(c) <= TAPS_MOST_REREADS)
                               : taps <= (overlaps ? TAPS_MOST_OVERLAPPED : TAPS_MOST);
  return fills_lanes && has_few_taps && (!would_take(c, PK_LARGE_OVERLAP) || taps_beat_overlap(c));
}

// ---- Integers, gaps and norms ----

// Lines of small windows without padding are made several at once.
static bool fused_batches(const candidate *c) {
  const poolkit_pooling *rules = &c->tile->problem->rules;
  const pk_tile_axis *width = c->width;
  const int64_t window_bytes =
      width->window * c->tile->channels * (int64_t)poolkit_dtype_size(c->tile->source_type);
  return width->regular && c->height->regular && width->most_skipped == 0 && width->target > 1 &&
         width->stride > 1 && window_bytes <= FUSED_MOST_BATCHED_BYTES &&
         (width->target - 1) * width->stride + width->window <= width->source &&
         !(rules->lp_signed && fmod(rules->lp_order, 2) == 1 && pk_is_norm(rules));
}

// Against converting, and the kernels that share work between windows.
static bool fused_lines_is_faster(const candidate *c) {
  const poolkit_pooling *rules = &c->tile->problem->rules;
  const double rows = (double)(c->depth->most_taps * c->height->most_taps);
  const double down = rows * (double)(c->depth->target * c->height->target) /
                      (double)(c->depth->source * c->height->source);
  const bool slides = !pk_is_float(c->tile->source_type) && !pk_is_extreme(rules) &&
                      !rules->where && !c->depth->active && is_dense(c->height) &&
                      is_dense(c->width);
  const double most =
      rules->lp_order == trunc(rules->lp_order) ? FUSED_MOST_REREADS : FUSED_MOST_POWER_REREADS;
  const bool is_plain = !pk_has_gaps(rules) && !pk_is_norm(rules);
  const double cells = (fused_batches(c) ? (double)(c->depth->most_taps * c->height->source)
                                         : rows / fmax(down, 1)) *
                       (double)c->width->source * (double)c->tile->channels;
  return (slides || down <= most) &&
         (c->width->stride == 1 || rereads(c) / down <= FUSED_MOST_REREADS) &&
         cells >= (is_plain ? FUSED_LEAST_PLAIN_LINE_CELLS : FUSED_LEAST_LINE_CELLS);
}

// Where windows overlap, a tally takes only the cells that enter and leave.
static bool fused_peel_is_faster(const candidate *c) {
  const double taps = (double)pk_tile_taps(c->tile);
  const double rereads_of_line =
      fmax(rereads_along(c->depth), fmax(rereads_along(c->height), rereads_along(c->width)));
  return taps / (double)c->block_lanes <= MODE_SLIDE_VECTORS + taps / rereads_of_line;
}

// ---- Gradients ----

static bool grad_rows_is_faster(const candidate *c) {
  return c->width->target >= c->lanes / 2 &&
         (c->tile->op == PK_SUM || pk_tile_taps(c->tile) <= GRAD_ROWS_MOST_ARGMAXES);
}

static bool grad_broadcast_is_faster(const candidate *c) {
  const int64_t channels = c->tile->channels;
  const bool suits_pixels = channels > 1 && (pk_tile_taps(c->tile) == 1 || 2 * channels > c->lanes);
  const int64_t least = channels >= c->lanes ? BROADCAST_LEAST_REPEATS_PERCENT
                        : suits_pixels       ? BROADCAST_NARROW_REPEATS_PERCENT
                                             : BROADCAST_ROW_REPEATS_PERCENT;
  if (c->width->regular && (channels >= c->lanes || c->width->source > 1)) return false;
  return 100 * (double)c->width->target >= (double)least * (double)c->width->source &&
         (channels < c->lanes || c->width->stride != 2 || c->width->window % 2 == 0);
}

// Against grad_scatter, which pays for each window, where this pays for each cell.
static bool grad_gather_is_faster(const candidate *c) {
  if (c->tile->op == PK_TIES_GRAD) return true;
  double windows = 1, cells = 1;
  for (const pk_tile_axis *axis = c->depth; axis <= c->width; axis++)
    windows *= (double)axis->source, cells *= (double)axis->target;
  const double vectors = (double)c->tile->channels / (double)c->lanes;
  const bool has_long_runs =
      c->set->lane_bytes == 4 && (c->width->stride == 1 || vectors >= PK_GROUP);
  const double cell_cost = c->width->dilation > 1 && !has_long_runs ? GATHER_DILATED_CELL_COST
                           : vectors < 2                            ? GATHER_NARROW_CELL_COST
                                                                    : GATHER_CELL_COST;
  // Wider vectors help gathering more than they help runs of windows.
  const bool has_runs = is_dense(c->width) && !c->depth->active && c->lanes <= 2 * c->block_lanes;
  // With few channels, scattering leaves no lanes idle.
  const double window_cost = vectors < SCATTER_BY_LINE_VECTORS
                                 ? SCATTER_NARROW_WINDOW_COST * vectors / ceil(vectors)
                             : has_runs ? SCATTER_DENSE_WINDOW_COST
                                        : SCATTER_WINDOW_COST;
  const bool is_half = c->set->element_bytes < c->set->lane_bytes;
  return cells * (cell_cost + GATHER_TAP_COST_PERCENT / 100.0 * (double)pk_tile_taps(c->tile)) <
         windows * window_cost + (is_half ? SCATTER_HALF_CELL_COST * cells : 0);
}

// ---- Transposing planes into channels ----

static int64_t outputs_along(const candidate *c, const pk_tile_axis *axis) {
  return c->tile->backward ? axis->source : axis->target;
}

static double shrinkage(const candidate *c, const pk_tile_axis *axis) {
  return (double)(c->tile->backward ? axis->target : axis->source) /
         (double)pk_max(1, outputs_along(c, axis));
}

static bool planes_leave_lanes_idle(const candidate *c) {
  return 100 * (double)c->tile->planes <
         TRANSPOSED_LEAST_USE_PERCENT * (double)pk_round_up(c->tile->planes, c->lanes);
}

// Against the kernels for large windows, whose vectors run along the rows.
static bool has_narrow_rows(const candidate *c) {
  const int64_t row = pk_max(c->width->source, c->width->target),
                pair = pk_min(c->lanes, 2 * c->block_lanes);
  if (pk_is_one_row(c->tile))
    return row <= (is_dense(c->width) ? NARROW_LINE : NARROW_STRIDED_LINE) * pair;
  const bool shrinks = c->height->source >= TALL_SHRINKAGE * c->height->target;
  return row <= (shrinks || planes_leave_lanes_idle(c) ? NARROW_SHRINKING_ROW_PERCENT * pair / 100
                                                       : NARROW_ROW * pair);
}

static bool values_gain_transposed(const candidate *c) {
  if (shrinkage(c, c->height) > TALL_SHRINKAGE &&
      c->height->source > TALL_BLOCKS * c->block_lanes &&
      c->width->source > TALL_ROW_BLOCKS * c->block_lanes)
    return false;
  return has_narrow_rows(c) ||
         (c->depth->active && c->depth->step == 1 && !planes_leave_lanes_idle(c) &&
          100 * shrinkage(c, c->width) <= MILD_SHRINKAGE_PERCENT);
}

// large_separable would transpose each line, with its offsets, and transpose it back.
static bool argmax_gains_transposed(const candidate *c) {
  const bool has_few_planes = c->height->active && c->tile->planes < PK_GROUP * c->lanes;
  if (shrinkage(c, c->width) * (has_few_planes ? 2 : 1) > ARGMAX_MOST_SHRINKAGE) return false;
  return !planes_leave_lanes_idle(c) || c->width->source <= ARGMAX_SMALL ||
         (pk_tile_taps(c->tile) <= ARGMAX_SMALL && !would_take(c, PK_LARGE_ARGMAX));
}

static bool argmax_grad_gains_transposed(const candidate *c) {
  const double all = shrinkage(c, c->depth) * shrinkage(c, c->height) * shrinkage(c, c->width);
  const int64_t outputs = c->width->source, readers = pk_tile_taps(c->tile);
  if (planes_leave_lanes_idle(c)) return outputs <= IDLE_GRAD_OUTPUTS;
  if (would_take(c, PK_GRAD_ROWS))
    return outputs <= (c->lanes > 2 * c->block_lanes ? AGAINST_WIDE_GRAD_ROWS : AGAINST_GRAD_ROWS);
  return (outputs <= AGAINST_SCATTER_OUTPUTS && all * (double)outputs <= AGAINST_SCATTER_CELLS) ||
         (readers <= (c->height->active ? FEW_READERS : FEW_LINE_READERS) &&
          all <= (readers <= 2 ? TWO_READERS_SHRINKAGE : FEW_READERS_SHRINKAGE));
}

static bool sum_grad_gains_transposed(const candidate *c) {
  const double percent = 100 * shrinkage(c, c->width);
  if (would_take(c, PK_GRAD_ROWS)) return false;
  if (!would_take(c, PK_GRAD_BROADCAST))
    return has_narrow_rows(c) ||
           (pk_tile_taps(c->tile) <= AGAINST_SEPARABLE_READERS && !would_take(c, PK_LARGE_OVERLAP));
  // grad_broadcast gains from lines that repeat many times.
  if (planes_leave_lanes_idle(c) || pk_tile_taps(c->tile) > AGAINST_BROADCAST_READERS) return false;
  if (c->depth->active)
    return percent <= MILD_DEEP_SHRINKAGE_PERCENT || c->width->target <= c->lanes;
  return percent <= (c->height->active ? MILD_SHRINKAGE_PERCENT
                                       : 100 * AGAINST_BROADCAST_LINE_SHRINKAGE) ||
         (c->width->target <= AGAINST_BROADCAST_ROW_BLOCKS * c->block_lanes &&
          shrinkage(c, c->height) <= AGAINST_BROADCAST_HEIGHT_SHRINKAGE);
}

static bool fused_gains_transposed(const candidate *c) {
  const bool batches = fused_batches(c) && c->width->window <= NARROW_BATCHED_TAPS;
  return c->width->source <= (batches ? NARROW_BATCHED_CELLS : NARROW_FUSED_CELLS) &&
         !planes_leave_lanes_idle(c);
}

static bool transpose_planes_is_faster(const candidate *c) {
  double band = 1;
  bool is_cut = false;
  for (const pk_tile_axis *axis = c->depth; axis <= c->width; is_cut |= axis++->active) {
    const double whole = (double)pk_max(axis->source, axis->target);
    band *= is_cut ? whole : fmin(whole, pk_least_band(axis));
  }
  if (c->tile->planes < c->lanes || band > TRANSPOSED_MOST_CELLS || would_take(c, PK_ROWS_GLOBAL))
    return false;
  if (c->tile->op == PK_FUSED) return fused_gains_transposed(c);
  const bool is_square = would_take(c, PK_ROWS_SQUARE), is_argmax = c->tile->op == PK_ARGMAX;
  if (c->set->lane_bytes == 1)
    return !is_square && !would_take(c, PK_CHANNELS_TAPS) && has_narrow_rows(c);
  const double quarters = 4 * (double)outputs_along(c, c->width) / (double)c->block_lanes;
  if (is_square)
    return quarters <=
           (is_argmax && c->width->stride == 1 ? AGAINST_DENSE_SQUARE_ARGMAX : AGAINST_SQUARE);
  if (would_take(c, PK_GRAD_DISJOINT)) return quarters <= AGAINST_DISJOINT;
  if (would_take(c, PK_CHANNELS_TAPS) || would_take(c, PK_ROWS_LINE)) return false;
  if (c->tile->backward)
    return c->tile->op == PK_SUM ? sum_grad_gains_transposed(c) : argmax_grad_gains_transposed(c);
  return is_argmax ? argmax_gains_transposed(c) : values_gain_transposed(c);
}

// ---- The order ----

static const struct {
  pk_kernel_id id;
  const char *name;
  bool (*is_faster)(const candidate *c);  // NULL if it always is
} RULES[PK_KERNEL_COUNT] = {
    {PK_GRAD_GLOBAL, "grad_global", NULL},
    {PK_TRANSPOSE_PLANES, "transpose_planes", transpose_planes_is_faster},
    {PK_ROWS_SQUARE, "rows_square", rows_square_is_faster},
    {PK_CHANNELS_SQUARE, "channels_square", channels_square_is_faster},
    {PK_GRAD_DISJOINT, "grad_disjoint", NULL},
    {PK_GRAD_ROWS, "grad_rows", grad_rows_is_faster},
    {PK_GRAD_BROADCAST, "grad_broadcast", grad_broadcast_is_faster},
    {PK_CHANNELS_GLOBAL, "channels_global", channels_global_is_faster},
    {PK_CHANNELS_TAPS, "channels_taps", channels_taps_is_faster},
    {PK_ROWS_LINE, "rows_line", rows_line_is_faster},
    {PK_ROWS_GLOBAL, "rows_global", rows_global_is_faster},
    {PK_GRAD_STRIDE2, "grad_stride2", NULL},
    {PK_GRAD_GATHER, "grad_gather", grad_gather_is_faster},
    {PK_GRAD_SCATTER, "grad_scatter", NULL},
    {PK_LARGE_OVERLAP, "large_overlap", large_overlap_is_faster},
    {PK_LARGE_ARGMAX, "large_argmax", large_argmax_is_faster},
    {PK_LARGE_SEPARABLE, "large_separable", NULL},
    {PK_CHANNELS_MASKED, "channels_masked", channels_masked_is_faster},
    {PK_FUSED_MODE, "fused_mode", NULL},
    {PK_FUSED_PEEL, "fused_peel", fused_peel_is_faster},
    {PK_FUSED_LINES, "fused_lines", fused_lines_is_faster},
    {PK_DIVIDE_CELLS, "divide_cells", NULL},
    {PK_OFFSETS_TO_INDICES, "offsets_to_indices", NULL},
};

static bool supports(const candidate *c, pk_kernel_id id) {
  return c->set->kernels[id] && c->set->kernels[id]->supports(c->tile);
}

static bool would_take(const candidate *c, pk_kernel_id id) {
  int rule = 0;
  while (RULES[rule].id != id) rule++;
  return supports(c, id) && (!RULES[rule].is_faster || RULES[rule].is_faster(c));
}

// `barred` has a bit for each kernel that may not be chosen.
static pk_step choose(const pk_kernel_set *set, const pk_tile *tile, uint32_t forced,
                      uint32_t barred) {
  const candidate c = candidate_for(set, tile);
  for (int by_speed = !forced; by_speed < 2; by_speed++) {
    for (int rule = 0; rule < PK_KERNEL_COUNT; rule++) {
      const pk_kernel_id id = RULES[rule].id;
      if (!(barred >> id & 1) &&
          (by_speed ? would_take(&c, id) : forced >> id & 1 && supports(&c, id)))
        return (pk_step){set->kernels[id], RULES[rule].name, tile->op, 0};
    }
  }
  return (pk_step){0};
}

static const uint32_t ALL_BUT_GENERAL = ~(1U << PK_LARGE_SEPARABLE | 1U << PK_GRAD_SCATTER);

pk_step pk_select_step(const pk_cpu_plan *plan, const pk_job *job, pk_op op, poolkit_dtype type) {
  pk_tile shape = job->shape;
  shape.op = op;
  // A job has one transposition, which is its main kernel's.
  const uint32_t barred = job->is_fallback                        ? ALL_BUT_GENERAL
                          : pk_main_kernel(job) || op == PK_FUSED ? 1U << PK_TRANSPOSE_PLANES
                                                                  : 0;
  return choose(job->isa->sets[type], &shape, plan->forced, barred);
}

pk_step pk_select_fused_transposition(const pk_cpu_plan *plan, const pk_job *job,
                                      const pk_kernel_set *inner_set) {
  const pk_kernel_set *set = job->isa->sets[job->type];
  const pk_tile transposed = pk_transposed_tile(&job->shape, PK_GROUP * set->lanes);
  const candidate as_given = candidate_for(inner_set, &job->shape),
                  inner = candidate_for(inner_set, &transposed);
  const bool is_forced = plan->forced >> PK_TRANSPOSE_PLANES & 1;
  if ((plan->forced && !is_forced) || !supports(&as_given, PK_FUSED_LINES) ||
      !(is_forced ? supports(&inner, PK_FUSED_LINES) : would_take(&inner, PK_FUSED_LINES)))
    return (pk_step){0};
  return choose(set, &job->shape, plan->forced, ~(1U << PK_TRANSPOSE_PLANES));
}

// The greatest group whose buffers stay in the cache. Four vectors of planes are the most
// efficient.
void pk_select_transposition(const pk_cpu_plan *plan, pk_job *job) {
  const pk_kernel_set *set = job->isa->sets[job->type];
  pk_transposition *chosen = &job->shape.transposition;
  const pk_kernel_set *inner_set = job->inner_set ? job->inner_set : set;
  const uint32_t forced = job->inner_set ? 1U << PK_FUSED_LINES : plan->forced;
  chosen->fallback = job->inner_set ? inner_set->kernels[PK_FUSED_LINES]
                                    : choose(set, &job->shape, 0, ALL_BUT_GENERAL).kernel;
  // A plane's rows may end in cells that no window reads.
  const pk_dim *dims = plan->problem->dims;
  double cells = 1, span = 1;
  for (int d = PK_DEPTH; d <= PK_WIDTH; d++) {
    cells *= (double)job->reach[d];
    span += (double)(job->reach[d] - 1) *
            fabs((double)(job->shape.backward ? dims[d].y_pitch : dims[d].x_pitch));
  }
  chosen->source_cells = (int64_t)(span < 2 * cells + 16 ? fmax(span, cells) : cells);
  for (int64_t vectors = pk_min(PK_GROUP, pk_max(1, job->tile[PK_PLANE] / set->lanes)); vectors > 0;
       vectors--) {
    chosen->planes = vectors * set->lanes;
    const pk_tile transposed = pk_transposed_tile(&job->shape, chosen->planes);
    const pk_step inner =
        choose(inner_set, &transposed, forced, 1U << PK_TRANSPOSE_PLANES | 1U << PK_GRAD_GLOBAL);
    chosen->inner = inner.kernel;
    job->inner_name = inner.name;
    if (pk_scratch_bytes(pk_main_kernel(job), &job->shape) <= TRANSPOSED_SCRATCH_BYTES) break;
  }
}

const pk_kernel *pk_fastest_kernel(const pk_kernel_set *set, const pk_tile *shape) {
  return choose(set, shape, 0, 0).kernel;
}

bool pk_prefers_float32(const pk_cpu_plan *plan, const pk_job *job) {
  if (job->type != POOLKIT_FLOAT16 && job->type != POOLKIT_BFLOAT16) return false;
  const pk_axis *width = &plan->problem->axes[PK_AXES - 1];
  const bool reads_whole_rows =
      width->adaptive ||
      (width->dilation == 1 &&
       pk_window_start(width, width->output - 1) + width->window >= width->input);
  if (width->input * job->shape.channels < SHORT_HALF_ROW && !reads_whole_rows) return false;
  return pk_select_step(plan, job, job->shape.op, job->type).name !=
         pk_select_step(plan, job, job->shape.op, POOLKIT_FLOAT32).name;
}

// ---- Forcing ----

const char *poolkit_kernel_name(size_t index) {
  return index < PK_KERNEL_COUNT ? RULES[index].name : NULL;
}

poolkit_status pk_read_forced_kernels(uint32_t *forced, poolkit_error *error) {
  for (const char *names = getenv("POOLKIT_KERNEL"); names && *names; names += *names == ',') {
    const size_t length = strcspn(names, ",");
    int rule = 0;
    while (rule < PK_KERNEL_COUNT &&
           (strncmp(names, RULES[rule].name, length) != 0 || RULES[rule].name[length]))
      rule++;
    if (rule == PK_KERNEL_COUNT) {
      return PK_REFUSE(error,
                       "POOLKIT_KERNEL names '%s', which is no kernel; `poolkit info` lists them",
                       pk_escaped_text(names, length).text);
    }
    *forced |= 1U << RULES[rule].id;
    names += length;
  }
  return POOLKIT_OK;
}
