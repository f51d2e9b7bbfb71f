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
} pk_array;

static inline int64_t pk_cell_count(const int64_t size[PK_DIMS]) {
  return size[0] * size[1] * size[2] * size[3] * size[4];
}

static inline int64_t pk_place(const pk_view *view, const int64_t position[PK_DIMS]) {
  int64_t place = 0;
  for (int d = 0; d < PK_DIMS; d++) place += position[d] * view->pitch[d];
  return place;
}

pk_array pk_dense_array(void *data, poolkit_dtype dtype, const int64_t size[PK_DIMS]);

// The same array, seen from `position`.
pk_array pk_array_from(pk_array array, const int64_t position[PK_DIMS]);

bool pk_view_is_dense(const pk_view *view, const int64_t size[PK_DIMS]);
bool pk_view_is_flat(const pk_view *view, const int64_t size[PK_DIMS]);

// Copies between any two layouts and types.
void pk_copy(const pk_isa *isa, pk_array to, pk_array from, const int64_t size[PK_DIMS]);

void pk_clear(const pk_isa *isa, pk_array to, const int64_t size[PK_DIMS]);

poolkit_dtype pk_offset_dtype(const pk_offset_format *format);
