// Boxes of cells, and typed views of them.
#pragma once

#include "cpu/kernel.h"

typedef struct {
  int64_t begin[PK_DIMS], size[PK_DIMS];
} pk_box;

// Absent if `view.data` is NULL. Offsets use the integer type of their size.
typedef struct {
  pk_view view;
  poolkit_dtype dtype;
  const poolkit_transfer *transfer;  // if not NULL, only pk_copy may reach the cells
} pk_array;

static inline int64_t pk_cell_count(const int64_t size[PK_DIMS]) {
  return size[0] * size[1] * size[2] * size[3] * size[4];
}

// The 64-bit integer type that holds every value of an integer type.
static inline poolkit_dtype pk_long_type(poolkit_dtype dtype) {
  return dtype == POOLKIT_UINT64 ? dtype : POOLKIT_INT64;
}

pk_array pk_dense_array(void *data, poolkit_dtype dtype, const int64_t size[PK_DIMS]);

// A caller's array with the layout of x or of y.
pk_array pk_side_array(const pk_problem *problem, bool of_x, const void *data, poolkit_dtype dtype);

static inline bool pk_has_transfer(const pk_problem *problem) {
  return problem->input.transfer || problem->output.transfer;
}

// The same array, seen from `position`.
pk_array pk_array_from(pk_array array, const int64_t position[PK_DIMS]);

// An array that is seen from the corner of `box`, seen from that of `part`.
pk_array pk_array_within(pk_array array, const pk_box *box, const pk_box *part);

static inline bool pk_view_is_flat(const pk_view *view, const int64_t size[PK_DIMS]) {
  return pk_is_dense_from(view, size, PK_WIDTH);
}

// Copies between any two layouts and types. At most one of the arrays may have a transfer.
void pk_copy(const pk_isa *isa, pk_array to, pk_array from, const int64_t size[PK_DIMS]);

void pk_clear(const pk_isa *isa, pk_array to, const int64_t size[PK_DIMS]);
