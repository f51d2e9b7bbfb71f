#include "cpu/array.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/tuning.h"

pk_array pk_dense_array(void *data, poolkit_dtype dtype, const int64_t size[PK_DIMS]) {
  pk_array array = {.view = {.data = data, .begin = data}, .dtype = dtype};
  int64_t pitch = 1;
  for (int d = PK_DIMS - 1; d >= 0; pitch *= size[d--]) array.view.pitch[d] = pitch;
  if (data) array.view.end = array.view.data + pitch * (int64_t)poolkit_dtype_size(dtype);
  return array;
}

pk_array pk_side_array(const pk_problem *problem, bool of_x, const void *data,
                       poolkit_dtype dtype) {
  pk_array array = {
      {.data = (char *)data}, dtype, (of_x ? &problem->input : &problem->output)->transfer};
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

pk_array pk_array_within(pk_array array, const pk_box *box, const pk_box *part) {
  int64_t corner[PK_DIMS];
  for (int d = 0; d < PK_DIMS; d++) corner[d] = part->begin[d] - box->begin[d];
  return pk_array_from(array, corner);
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

// Runs that lie close together in a dense array are read at once, with what lies between them.
static __attribute__((noinline)) void read_close_runs(const pk_array *to, const pk_array *from,
                                                      int64_t bytes, loop runs) {
  char span[TRANSFER_BUFFER_CELLS * sizeof(float)];
  const int64_t most = (int64_t)sizeof span / runs.from_pitch;
  for (int64_t at = 0; at < runs.count; at += most) {
    const int64_t count = pk_min(most, runs.count - at);
    from->transfer->read(from->transfer->data, span, from->view.data + at * runs.from_pitch,
                         (size_t)((count - 1) * runs.from_pitch + bytes));
    move_cells((size_t)bytes, to->view.data + at * runs.to_pitch, span,
               (loop){count, runs.to_pitch, runs.from_pitch});
  }
}

static void transfer_runs(const pk_array *to, const pk_array *from, int64_t bytes, loop runs) {
  if (from->transfer && from->view.begin && runs.from_pitch > bytes &&
      runs.from_pitch <= TRANSFER_CALL_BYTES) {
    read_close_runs(to, from, bytes, runs);
    return;
  }
  for (int64_t i = 0; i < runs.count; i++) {
    char *target = to->view.data + i * runs.to_pitch;
    const char *source = from->view.data + i * runs.from_pitch;
    if (from->transfer) {
      from->transfer->read(from->transfer->data, target, source, (size_t)bytes);
    } else {
      to->transfer->write(to->transfer->data, target, source, (size_t)bytes);
    }
  }
}

// If one array has a transfer, the other must be in memory and of the same type.
static void copy_runs(const pk_isa *isa, pk_array to, pk_array from, const int64_t size[PK_DIMS]) {
  const bool transfers = to.transfer || from.transfer;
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
  int64_t run_bytes = to_size;
  if (transfers && loops[0].to_pitch == to_size && loops[0].from_pitch == from_size) {
    run_bytes *= loops[0].count;
    memmove(loops, loops + 1, sizeof loops - sizeof *loops);
    loops[PK_DIMS - 1].count = 1;
  } else if (!transfers && loops[0].count < 8 && loops[1].count > loops[0].count) {
    const loop longer = loops[1];  // a long strided run beats many tiny contiguous ones
    loops[1] = loops[0];
    loops[0] = longer;
  }
  int64_t position[PK_DIMS] = {0};
  for (int d = 1; d < PK_DIMS;) {
    if (transfers) {
      transfer_runs(&to, &from, run_bytes, loops[0]);
    } else {
      copy_run(isa, to.view.data, to.dtype, from.view.data, from.dtype, loops[0]);
    }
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

// Each transfer may be a system call, so a dense buffer keeps runs long whatever the other layout.
static __attribute__((noinline)) void copy_through_buffer(const pk_isa *isa, pk_array to,
                                                          pk_array from,
                                                          const int64_t size[PK_DIMS]) {
  int64_t cells[TRANSFER_BUFFER_CELLS], piece[PK_DIMS], at[PK_DIMS] = {0}, room = PK_COUNT(cells);
  for (int d = PK_DIMS - 1; d >= 0; room /= piece[d--]) piece[d] = pk_min(size[d], room);
  for (int d = 0; d >= 0;) {
    int64_t part[PK_DIMS];
    for (d = 0; d < PK_DIMS; d++) part[d] = pk_min(piece[d], size[d] - at[d]);
    const pk_array buffer = pk_dense_array(cells, from.transfer ? from.dtype : to.dtype, part);
    copy_runs(isa, buffer, pk_array_from(from, at), part);
    copy_runs(isa, pk_array_from(to, at), buffer, part);
    for (d = PK_DIMS - 1; d >= 0 && at[d] + piece[d] >= size[d]; d--) at[d] = 0;
    if (d >= 0) at[d] += piece[d];
  }
}

void pk_copy(const pk_isa *isa, pk_array to, pk_array from, const int64_t size[PK_DIMS]) {
  if (pk_cell_count(size) == 0) return;
  if ((to.transfer || from.transfer) &&
      (to.dtype != from.dtype ||
       !pk_is_dense_from(to.transfer ? &from.view : &to.view, size, PK_PLANE))) {
    copy_through_buffer(isa, to, from, size);
  } else {
    copy_runs(isa, to, from, size);
  }
}

void pk_clear(const pk_isa *isa, pk_array to, const int64_t size[PK_DIMS]) {
  int64_t zero = 0;
  pk_copy(isa, to, (pk_array){.view.data = (char *)&zero, .dtype = to.dtype}, size);
}
