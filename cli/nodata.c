#include "nodata.h"

#include <math.h>

bool is_nodata(const poolkit_pooling *rules, poolkit_dtype type, double value) {
  const double nodata = rules->nodata + (double)rules->nodata_int64;
  return rules->has_nodata && value == (type == POOLKIT_FLOAT32 ? (float)nodata : nodata);
}

double limit_result(const poolkit_pooling *rules, poolkit_dtype type, double result) {
  double low = rules->clamp ? rules->clamp_min + (double)rules->clamp_min_int64 : -INFINITY;
  double high = rules->clamp ? rules->clamp_max + (double)rules->clamp_max_int64 : INFINITY;
  if (type == POOLKIT_UINT8 || type == POOLKIT_UINT16) {
    low = fmax(ceil(low), 0);
    high = fmin(floor(high), type == POOLKIT_UINT8 ? UINT8_MAX : UINT16_MAX);
  }
  const double limited = result < low ? low : result > high ? high : result;
  return type == POOLKIT_FLOAT32 ? (float)limited : limited;
}

static double neighbour(poolkit_dtype type, double value, float infinity) {
  if (type == POOLKIT_FLOAT32) return nextafterf((float)value, infinity);
  return type == POOLKIT_FLOAT64 ? nextafter(value, infinity) : value + copysign(1, infinity);
}

double avoid_nodata(const poolkit_pooling *rules, poolkit_dtype type, double result) {
  if (!is_nodata(rules, type, result)) return result;
  const double up = neighbour(type, result, INFINITY), down = neighbour(type, result, -INFINITY);
  const bool may_rise = limit_result(rules, type, up) == up;
  if (limit_result(rules, type, down) != down) return may_rise ? up : result;
  return may_rise && up - result <= result - down ? up : down;
}
