#include "cpu/indices.h"

typedef struct {
  const pk_cpu_plan *plan;
  bool is_short;  // offsets are bytes, and the distances that they stand for fit 32 bits
  pk_offset_decoder decoder;
  int64_t distances[0x100];  // of byte offsets
} numberer;

// What an offset adds to the index of its window's first cell.
static int64_t offset_distance(const pk_problem *problem, int64_t offset) {
  int64_t taps[PK_AXES], distance = 0;
  pk_offset_taps(&problem->offsets, offset, taps);
  for (int a = 0; a < PK_AXES; a++) {
    distance += taps[a] * problem->axes[a].dilation * problem->dims[PK_DEPTH + a].index_pitch;
  }
  return distance;
}

static void prepare(numberer *n, const pk_cpu_plan *plan) {
  const pk_problem *problem = plan->problem;
  n->plan = plan;
  n->is_short = problem->offsets.bytes == 1;
  if (!n->is_short) return;
  for (int64_t i = 0; i < problem->offsets.count; i++)
    n->distances[i] = offset_distance(problem, i);
  n->is_short = offset_distance(problem, problem->offsets.count - 1) <= INT32_MAX;
  for (int a = 0; a < PK_AXES; a++) {
    const int64_t weight = problem->offsets.weight[a];
    n->decoder.weights[a] = (uint32_t)weight;
    n->decoder.reciprocals[a] = (uint32_t)pk_ceil_div(1 << 16, weight);
    n->decoder.distances[a] =
        pk_most_taps(&problem->axes[a]) > 1 ? (uint32_t)offset_distance(problem, weight) : 0;
  }
}

// Windows whose first cells have the indices first, first + step, and so on.
static inline void number_run(const numberer *n, const char *offsets, int64_t count, int64_t first,
                              int64_t step, int64_t *to, int64_t pitch) {
  const pk_problem *problem = n->plan->problem;
  if (n->is_short && pitch == 1 && count >= n->plan->isa->sets[POOLKIT_FLOAT32]->lanes) {
    n->plan->isa->number(to, (const uint8_t *)offsets, count, first, step, &n->decoder);
    return;
  }
  const int bytes = problem->offsets.bytes;
  for (int64_t i = 0; i < count; i++) {
    const int64_t offset = pk_load_offset(offsets, bytes, i);
    to[i * pitch] =
        offset < 0 ? -1
                   : first + i * step +
                         (bytes == 1 ? n->distances[offset] : offset_distance(problem, offset));
  }
}

void pk_number_winners(const pk_cpu_plan *plan, const pk_placed_tile *placed, const char *offsets,
                       const pk_view *indices, int64_t origin) {
  const pk_problem *problem = plan->problem;
  const pk_tile_axis *axes = placed->tile.axes, *width = &axes[2];
  const int64_t channels = placed->tile.channels, *pitch = indices->pitch;
  numberer n;
  prepare(&n, plan);
  int64_t step[PK_DIMS];
  for (int d = 0; d < PK_DIMS; d++) {
    step[d] = problem->dims[d].index_pitch;
    origin += placed->source.begin[d] * step[d];
  }
  for (int64_t slice = 0; slice < placed->tile.planes * axes[0].target; slice++) {
    const int64_t p = slice / axes[0].target, d = slice % axes[0].target;
    for (int64_t h = 0; h < axes[1].target; h++) {
      int64_t *to = pk_view_at(indices, sizeof *to, p, d, h);
      const int64_t corner = origin + p * step[PK_PLANE] + axes[0].spans[d].first * step[PK_DEPTH] +
                             axes[1].spans[h].first * step[PK_HEIGHT];
      for (int64_t w = 0, columns; w < width->target; w += columns) {
        const int64_t first = corner + width->spans[w].first * step[PK_WIDTH];
        columns =
            channels == 1 && w == width->interior.first ? pk_max(1, width->interior.count) : 1;
        if (columns > 1) {
          number_run(&n, offsets, columns, first, width->stride * step[PK_WIDTH],
                     to + w * pitch[PK_WIDTH], pitch[PK_WIDTH]);
        } else {
          number_run(&n, offsets, channels, first, step[PK_CHANNEL], to + w * pitch[PK_WIDTH],
                     pitch[PK_CHANNEL]);
        }
        offsets += columns * channels * problem->offsets.bytes;
      }
    }
  }
}
