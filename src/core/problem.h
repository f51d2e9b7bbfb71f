// A pooling as back ends see it: any tensor becomes [outer..., plane, depth, height, width,
// channel], where the channel is the axis that is contiguous in memory, if one is.
#pragma once

#include "core/pooling.h"

enum { PK_PLANE, PK_DEPTH, PK_HEIGHT, PK_WIDTH, PK_CHANNEL, PK_DIMS };
enum { PK_AXES = 3 };  // axis a is dimension PK_DEPTH + a

typedef struct {
  int64_t x_size, y_size;
  int64_t x_pitch, y_pitch;
  int64_t index_pitch;  // what a step along the input adds to an index
  int64_t where_pitch;
} pk_dim;

// A winner is stored as its offset in the window: the sum of tap number times weight over the
// axes, where taps count from the first real cell. All ones means that no cell won. CUDA uses the
// same weights, but numbers the taps in its own way (see code_of).
typedef struct {
  int bytes;  // 1, 2, 4 or 8; beyond 1 the weights are powers of two
  int64_t weight[PK_AXES];
  int64_t count;  // every offset is less
} pk_offset_format;

typedef struct {
  poolkit_pooling rules;  // as in pk_resolved; its own `axes` are not used
  pk_nodata_move nodata_move;
  poolkit_tensor input, output;
  bool has_empty_windows;
  bool x_dense, y_dense;
  pk_axis axes[PK_AXES];
  pk_dim dims[PK_DIMS];
  int outer_rank;
  pk_dim outer[POOLKIT_MAX_RANK];  // fastest first
  int64_t outer_count;
  pk_offset_format offsets;
} pk_problem;

poolkit_status pk_problem_init(pk_problem *problem, const poolkit_pooling *pooling,
                               const poolkit_tensor *input, const poolkit_tensor *output,
                               poolkit_error *error);

// Upper bounds: on a window's real cells, on a divisor or its inverse, and on both an integer sum
// and its divisor.
double pk_window_cells(const pk_problem *problem);
double pk_greatest_divisor(const pk_problem *problem);
double pk_greatest_sum(const pk_problem *problem);

// The integer type of an offset's size.
static inline poolkit_dtype pk_offset_dtype(int bytes) {
  return bytes == 1   ? POOLKIT_UINT8
         : bytes == 2 ? POOLKIT_UINT16
         : bytes == 4 ? POOLKIT_INT32
                      : POOLKIT_INT64;
}

// As a double, because a planner's guesses may be too large for an integer.
static inline double pk_cells_in(const int64_t size[PK_DIMS]) {
  double cells = 1;
  for (int d = 0; d < PK_DIMS; d++) cells *= (double)size[d];
  return cells;
}

// Forward if `dx` is NULL. Arrays that the run does not use are NULL.
typedef struct {
  const void *x, *dy;
  void *y, *saved, *dx;
  int64_t *indices;
} pk_arrays;

static inline void pk_side_sizes(const pk_problem *problem, bool of_x, int64_t size[PK_DIMS]) {
  for (int d = 0; d < PK_DIMS; d++)
    size[d] = of_x ? problem->dims[d].x_size : problem->dims[d].y_size;
}

// Where one setting of the outer axes starts.
typedef struct {
  int64_t x, y, index, where;
} pk_origin;

PK_SHARED pk_origin pk_outer_origin(const pk_problem *problem, int64_t outer) {
  pk_origin origin = {0, 0, 0, 0};
  for (int i = 0; i < problem->outer_rank; i++) {
    const pk_dim *dim = &problem->outer[i];
    const int64_t position = outer % dim->x_size;
    outer /= dim->x_size;
    origin.x += position * dim->x_pitch;
    origin.y += position * dim->y_pitch;
    origin.index += position * dim->index_pitch;
    origin.where += position * dim->where_pitch;
  }
  return origin;
}

// The tap number along each axis that an offset stands for.
PK_SHARED void pk_offset_taps(const pk_offset_format *format, int64_t offset,
                              int64_t taps[PK_AXES]) {
  for (int a = 0; a < PK_AXES; a++) {
    taps[a] = offset / format->weight[a];
    offset -= taps[a] * format->weight[a];
  }
}

// Entry `at` of an array of offsets, or -1 if no cell won.
PK_SHARED int64_t pk_load_offset(const void *offsets, int bytes, int64_t at) {
  if (bytes == 1)
    return ((const uint8_t *)offsets)[at] == 0xff ? -1 : ((const uint8_t *)offsets)[at];
  if (bytes == 2) return ((const int16_t *)offsets)[at];
  return bytes == 4 ? ((const int32_t *)offsets)[at] : ((const int64_t *)offsets)[at];
}

PK_SHARED void pk_store_offset(void *offsets, int bytes, int64_t at, int64_t offset) {
  if (bytes == 1) {
    ((uint8_t *)offsets)[at] = (uint8_t)offset;
  } else if (bytes == 2) {
    ((int16_t *)offsets)[at] = (int16_t)offset;
  } else if (bytes == 4) {
    ((int32_t *)offsets)[at] = (int32_t)offset;
  } else {
    ((int64_t *)offsets)[at] = offset;
  }
}

poolkit_status pk_unpool(const pk_problem *problem, const void *y, const int64_t *indices, void *x,
                         poolkit_error *error);
