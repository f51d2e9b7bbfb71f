#include "cpu/exec/overflow.h"

#include <math.h>

static bool all_between(poolkit_dtype dtype, const char *cells, size_t count, double low,
                        double high) {
  int inside = -1;
  if (dtype == POOLKIT_FLOAT32) {
    const float *values = (const float *)cells;
    for (size_t i = 0; i < count; i++)
      inside &= -((values[i] > (float)low) & (values[i] < (float)high));
  } else {
    const double *values = (const double *)cells;
    for (size_t i = 0; i < count; i++) inside &= -((values[i] > low) & (values[i] < high));
  }
  return inside;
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
