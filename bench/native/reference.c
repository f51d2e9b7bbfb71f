// What every contender's output is checked against. It works on one axis of an
// [outer, size, inner] array at a time, which keeps it quick for large windows, and shares no code
// with the library. It is compiled twice, with REAL as float and as double.
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifndef REAL
#define REAL double
#endif

// One output's taps that lie inside the input: first, first + step, and so on.
typedef struct {
  int64_t first, step, count;
} window;

typedef struct {
  int64_t outer, size, inner, outputs;
  const window *windows;
} axis;

// `sign` is 1 for max and -1 for min. NaN wins, and otherwise the first of equals. `x_origin` and
// `y_origin`, if given, say which cell of the original input each value came from.
void reference_extreme(const axis *a, int sign, const REAL *x, const int32_t *x_origin, REAL *y,
                       int32_t *y_origin) {
  for (int64_t o = 0; o < a->outer; o++) {
    for (const window *w = a->windows; w < a->windows + a->outputs; w++) {
      for (int64_t i = 0; i < a->inner; i++) {
        int64_t cell = (o * a->size + w->first) * a->inner + i, winner = cell;
        REAL best = -INFINITY;
        for (int64_t tap = 0; tap < w->count; tap++, cell += w->step * a->inner) {
          const REAL value = (REAL)sign * x[cell];
          if (value > best || isnan(value)) {
            best = value;
            winner = cell;
          }
        }
        *y++ = x[winner];
        if (y_origin) *y_origin++ = x_origin[winner];
      }
    }
  }
}

void reference_sum(const axis *a, const REAL *x, REAL *y) {
  for (int64_t o = 0; o < a->outer; o++) {
    for (const window *w = a->windows; w < a->windows + a->outputs; w++) {
      for (int64_t i = 0; i < a->inner; i++) {
        const REAL *cells = x + (o * a->size + w->first) * a->inner + i;
        double sum = 0;
        for (int64_t tap = 0; tap < w->count; tap++) sum += cells[tap * w->step * a->inner];
        *y++ = (REAL)sum;
      }
    }
  }
}

void reference_sum_backward(const axis *a, const REAL *dy, REAL *dx) {
  memset(dx, 0, (size_t)(a->outer * a->size * a->inner) * sizeof *dx);
  for (int64_t o = 0; o < a->outer; o++) {
    for (const window *w = a->windows; w < a->windows + a->outputs; w++) {
      for (int64_t i = 0; i < a->inner; i++) {
        REAL *cells = dx + (o * a->size + w->first) * a->inner + i;
        const REAL share = *dy++;
        for (int64_t tap = 0; tap < w->count; tap++) cells[tap * w->step * a->inner] += share;
      }
    }
  }
}
