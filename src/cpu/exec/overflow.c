#include "cpu/exec/overflow.h"

#include <math.h>
#include <string.h>

enum { LANES = 4 };
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t masks __attribute__((vector_size(sizeof(floats))));

// Compilers do not vectorise this loop themselves, and it then takes longer than the pooling.
static bool floats_between(const float *values, size_t count, float low, float high) {
  masks inside = ~(masks){0};
  size_t i = 0;
  for (floats next; i + LANES <= count; i += LANES) {
    memcpy(&next, values + i, sizeof next);
    inside &= (next > low) & (next < high);
  }
  while (i < count && values[i] > low && values[i] < high) i++;
  return i == count && (inside[0] & inside[1] & inside[2] & inside[3]);
}

static bool all_between(poolkit_dtype dtype, const void *cells, size_t count, double low,
                        double high) {
  if (dtype == POOLKIT_FLOAT32) return floats_between(cells, count, (float)low, (float)high);
  const double *value = cells, *end = value + count;
  while (value<end && * value> low && *value < high) value++;
  return value == end;
}

bool pk_may_hold_overflow(const poolkit_pooling *rules, const pk_sinks *sinks,
                          const int64_t size[PK_DIMS]) {
  const pk_array y = sinks->y;
  if (y.transfer || sinks->slopes.view.data ||
      (y.dtype != POOLKIT_FLOAT32 && y.dtype != POOLKIT_FLOAT64))
    return true;
  const double low = rules->clamp ? rules->clamp_min : -INFINITY;
  const double high = rules->clamp ? rules->clamp_max : INFINITY;
  int64_t run = 1, position[PK_DIMS] = {0};
  int outer = PK_DIMS;
  while (outer > 0 && pk_is_dense_from(&y.view, size, outer - 1)) run *= size[--outer];
  for (int d = 0; d >= 0;) {
    if (!all_between(y.dtype, pk_array_from(y, position).view.data, (size_t)run, low, high))
      return true;
    for (d = outer - 1; d >= 0 && ++position[d] == size[d]; d--) position[d] = 0;
  }
  return false;
}
