// Max unpooling. The indices come from the caller, so all are checked before anything is written.
#include <inttypes.h>
#include <string.h>

#include "core/problem.h"

// Walks a tensor in memory order, keeping its place in x, in y and in the index numbering.
typedef struct {
  int rank;
  pk_dim dims[POOLKIT_MAX_RANK + PK_DIMS];  // fastest first
  int64_t sizes[POOLKIT_MAX_RANK + PK_DIMS], position[POOLKIT_MAX_RANK + PK_DIMS];
  int64_t x, y;
} walk;

static walk start_walk(const pk_problem *problem, bool over_output) {
  walk w = {0};
  for (int i = 0; i < PK_DIMS + problem->outer_rank; i++) {
    pk_dim dim = i < PK_DIMS ? problem->dims[PK_DIMS - 1 - i] : problem->outer[i - PK_DIMS];
    const int64_t size = over_output ? dim.y_size : dim.x_size;
    if (size == 1) continue;
    // An axis that indices count gets its coordinate from the index instead.
    if (over_output && dim.index_pitch != 0) dim.x_pitch = 0;
    if (!over_output) dim.y_pitch = 0;
    w.sizes[w.rank] = size;
    w.dims[w.rank++] = dim;
  }
  return w;
}

static void advance(walk *w) {
  for (int i = 0; i < w->rank; i++) {
    const bool wraps = ++w->position[i] == w->sizes[i];
    const int64_t steps = wraps ? 1 - w->sizes[i] : 1;
    w->x += steps * w->dims[i].x_pitch;
    w->y += steps * w->dims[i].y_pitch;
    if (!wraps) return;
    w->position[i] = 0;
  }
}

// The axes that an index counts, slowest first, joined where memory follows the numbering.
typedef struct {
  int rank;
  pk_dim dims[POOLKIT_MAX_RANK + PK_DIMS];
  int64_t count;
} numbering;

static numbering find_numbering(const pk_problem *problem) {
  const walk all = start_walk(problem, false);
  numbering n = {.count = poolkit_tensor_count(&problem->input) > 0};
  for (int found = 0; found < all.rank; found++) {
    for (int i = 0; i < all.rank && n.count > 0; i++) {
      const pk_dim *dim = &all.dims[i];
      if (dim->index_pitch != n.count) continue;
      n.count *= dim->x_size;
      if (n.rank > 0 && dim->x_pitch == n.dims[0].x_pitch * n.dims[0].x_size) {
        n.dims[0].x_size *= dim->x_size;
      } else {
        memmove(n.dims + 1, n.dims, (size_t)n.rank++ * sizeof *n.dims);
        n.dims[0] = *dim;
      }
    }
  }
  return n;
}

static int64_t locate(const numbering *n, int64_t index) {
  int64_t place = 0;
  for (int i = 0; i < n->rank; i++) {
    const int64_t coordinate = pk_floor_div(index, n->dims[i].index_pitch);
    index -= coordinate * n->dims[i].index_pitch;
    place += coordinate * n->dims[i].x_pitch;
  }
  return place;
}

poolkit_status pk_unpool(const pk_problem *problem, const void *y, const int64_t *indices, void *x,
                         poolkit_error *error) {
  const int64_t x_count = poolkit_tensor_count(&problem->input);
  const int64_t y_count = poolkit_tensor_count(&problem->output);
  const int64_t size = (int64_t)poolkit_dtype_size(problem->input.dtype);
  const numbering n = find_numbering(problem);

  walk w = start_walk(problem, true);
  for (int64_t i = 0; i < y_count; i++, advance(&w)) {
    if (indices[w.y] < -1 || indices[w.y] >= n.count) {
      return PK_REFUSE(error, "index %" PRId64 " is outside the %" PRId64 " cells that it numbers",
                       indices[w.y], n.count);
    }
  }
  if (problem->x_dense && x_count > 0) {
    memset(x, 0, (size_t)(x_count * size));
  } else {
    w = start_walk(problem, false);
    for (int64_t i = 0; i < x_count; i++, advance(&w)) {
      memset((char *)x + w.x * size, 0, (size_t)size);
    }
  }
  w = start_walk(problem, true);
  for (int64_t i = 0; i < y_count; i++, advance(&w)) {
    if (indices[w.y] < 0) continue;
    char *to = (char *)x + (w.x + locate(&n, indices[w.y])) * size;
    const char *from = (const char *)y + w.y * size;
    if (size == sizeof(float)) {
      memcpy(to, from, sizeof(float));  // a constant size needs no call
    } else {
      memcpy(to, from, (size_t)size);
    }
  }
  return POOLKIT_OK;
}
