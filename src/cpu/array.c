#include "cpu/array.h"

#include <stdlib.h>
#include <string.h>

pk_array pk_dense_array(void *data, poolkit_dtype dtype, const int64_t size[PK_DIMS]) {
  pk_array array = {{.data = data, .begin = data}, dtype};
  int64_t pitch = 1;
  for (int d = PK_DIMS - 1; d >= 0; pitch *= size[d--]) array.view.pitch[d] = pitch;
  if (data) array.view.end = array.view.data + pitch * (int64_t)poolkit_dtype_size(dtype);
  return array;
}

pk_array pk_side_array(const pk_problem *problem, bool of_x, const void *data,
                       poolkit_dtype dtype) {
  pk_array array = {{.data = (char *)data}, dtype};
  for (int d = 0; d < PK_DIMS; d++)
    array.view.pitch[d] = of_x ? problem->dims[d].x_pitch : problem->dims[d].y_pitch;
  return array;
}

pk_array pk_array_from(pk_array array, const int64_t position[PK_DIMS]) {
  int64_t place = 0;
  for (int d = 0; d < PK_DIMS; d++) place += position[d] * array.view.pitch[d];
  if (array.view.data) array.view.data += place * (int64_t)poolkit_dtype_size(array.dtype);
  return array;
}

// Pitches are in bytes.
typedef struct {
  int64_t count, to_pitch, from_pitch;
} loop;

static inline void move_cells(size_t size, char *to, const char *from, loop cells) {
  for (int64_t i = 0; i < cells.count; i++) {
    memcpy(to + i * cells.to_pitch, from + i * cells.from_pitch, size);
  }
}

// A constant size makes each cell one move.
static void move_strided(size_t size, char *to, const char *from, loop cells) {
  switch (size) {
    case 1: move_cells(1, to, from, cells); break;
    case 2: move_cells(2, to, from, cells); break;
    case 4: move_cells(4, to, from, cells); break;
    default: move_cells(8, to, from, cells); break;
  }
}

static void copy_run(const pk_isa *isa, char *to, poolkit_dtype to_type, const char *from,
                     poolkit_dtype from_type, loop run) {
  const int64_t to_size = (int64_t)poolkit_dtype_size(to_type);
  const int64_t from_size = (int64_t)poolkit_dtype_size(from_type);
  if (run.to_pitch == to_size && run.from_pitch == from_size) {
    isa->convert(to, to_type, from, from_type, run.count);
    return;
  }
  if (to_type == from_type) {
    move_strided((size_t)to_size, to, from, run);
    return;
  }
  enum { BATCH = 128 };
  _Alignas(int64_t) char given[BATCH * sizeof(int64_t)], converted[BATCH * sizeof(int64_t)];
  for (int64_t at = 0; at < run.count; at += BATCH) {
    const int64_t count = pk_min(BATCH, run.count - at);
    move_strided((size_t)from_size, given, from + at * run.from_pitch,
                 (loop){count, from_size, run.from_pitch});
    isa->convert(converted, to_type, given, from_type, count);
    move_strided((size_t)to_size, to + at * run.to_pitch, converted,
                 (loop){count, run.to_pitch, to_size});
  }
}

void pk_copy(const pk_isa *isa, pk_array to, pk_array from, const int64_t size[PK_DIMS]) {
  if (pk_cell_count(size) == 0) return;
  const int64_t to_size = (int64_t)poolkit_dtype_size(to.dtype);
  const int64_t from_size = (int64_t)poolkit_dtype_size(from.dtype);
  loop loops[PK_DIMS];  // fastest first, joined where both sides allow
  int rank = 0;
  for (int d = PK_DIMS - 1; d >= 0; d--) {
    if (size[d] == 1) continue;
    const loop next = {size[d], to.view.pitch[d] * to_size, from.view.pitch[d] * from_size};
    loop *last = &loops[rank > 0 ? rank - 1 : 0];
    if (rank > 0 && next.to_pitch == last->to_pitch * last->count &&
        next.from_pitch == last->from_pitch * last->count) {
      last->count *= next.count;
    } else {
      loops[rank++] = next;
    }
  }
  for (int i = rank; i < PK_DIMS; i++) loops[i] = (loop){1, to_size, from_size};
  if (loops[0].count < 8 && loops[1].count > loops[0].count) {
    const loop longer = loops[1];  // a long strided run beats many tiny contiguous ones
    loops[1] = loops[0];
    loops[0] = longer;
  }
  int64_t position[PK_DIMS] = {0};
  for (int d = 1; d < PK_DIMS;) {
    copy_run(isa, to.view.data, to.dtype, from.view.data, from.dtype, loops[0]);
    for (d = 1; d < PK_DIMS; d++) {
      const bool wraps = ++position[d] == loops[d].count;
      const int64_t steps = wraps ? 1 - loops[d].count : 1;
      to.view.data += steps * loops[d].to_pitch;
      from.view.data += steps * loops[d].from_pitch;
      if (!wraps) break;
      position[d] = 0;
    }
  }
}

void pk_clear(const pk_isa *isa, pk_array to, const int64_t size[PK_DIMS]) {
  int64_t zero = 0;
  pk_copy(isa, to, (pk_array){{.data = (char *)&zero}, to.dtype}, size);
}
