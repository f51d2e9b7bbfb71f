// Whether two poolings give the same output for every finite input, decided without data.
// Both must pool equally many axes, of the same sizes.
#pragma once

#include "porting/view.h"

typedef enum {
  PK_EQUAL,
  PK_OTHER_SHAPE,
  PK_OTHER_CELLS,
  PK_OTHER_REDUCTION,
  PK_OTHER_ZEROS,
  PK_OTHER_DIVISOR,
  PK_OTHER_EMPTY_VALUE,
  PK_OTHER_CLAMP,
  PK_OTHER_NODATA,
  PK_OTHER_MIN_COUNT,
  PK_VERDICT_COUNT
} pk_verdict;

// What a pooling does with the cells of a window, however it is spelled.
typedef struct {
  poolkit_reduction kind;  // sums and signed norms of order 1 count as averages
  bool magnitudes;
  double order;
  double low, high;       // the clamp, as far as it can matter
  int64_t remainders[2];  // what these lack of 64-bit integers
} pk_operation;

pk_operation pk_operation_of(const poolkit_pooling *settled_rules);
bool pk_same_reduction(pk_operation a, pk_operation b);

// The output after `output` that is worth a look. Windows change regularly between the places
// where they meet an edge, so only those within `margin` of such a place are.
int64_t pk_next_sample(const pk_axis *a, const pk_axis *b, int64_t output, int64_t margin);

enum { PK_DECIDING_MARGIN = 6 };

bool pk_same_cells(const pk_axis *a, const pk_axis *b, int64_t output);
bool pk_nearly_equal(double a, double b);

// Whether true zeros of padding along this axis can change the window's result.
bool pk_meets_zeros(const poolkit_pooling *rules, const pk_axis *axis, int64_t output);

// What a window without a real cell gives.
double pk_empty_value(const pk_resolved *settled, const int64_t *output);

pk_verdict pk_compare_output(const pk_resolved *a, const pk_resolved *b, const int64_t *output);

// The first reason found for a difference.
pk_verdict pk_compare(const pk_resolved *a, const pk_resolved *b);

// Of the outputs that both have in one plane: how many get each verdict, and one that does.
typedef struct {
  int64_t counts[PK_VERDICT_COUNT];
  int64_t examples[PK_VERDICT_COUNT][POOLKIT_MAX_AXES];
} pk_census;

pk_census pk_take_census(const pk_resolved *a, const pk_resolved *b);
