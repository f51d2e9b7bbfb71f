// Copies an array to row-major order, and to this processor's byte order.
#include <math.h>
#include <string.h>

#include "array.h"
#include "progress.h"

// A piece stays in the cache. A block is large enough that its runs in both files are long.
enum { PIECE_ELEMENTS = 4096, BLOCK_BYTES = 16 << 20 };

typedef struct {
  const int64_t *from_strides, *to_strides;
  int rank;
  int64_t size;  // of an element
  bool swap_bytes;
  // Only if the arrays may be in files: they are then copied block by block, through the buffers.
  const storage *source, *result;
  storage given, arranged;
} copying;

// Inlined so that each size gets a loop of plain loads and stores.
static inline __attribute__((always_inline)) void copy_elements(unsigned char *to,
                                                                const unsigned char *from,
                                                                int64_t from_step, int64_t count,
                                                                int size, bool swap_bytes) {
  for (int64_t i = 0; i < count; i++, to += size) {
    const unsigned char *element = from + i * from_step;
    if (!swap_bytes) memcpy(to, element, (size_t)size);
    for (int b = 0; swap_bytes && b < size; b++) to[b] = element[size - 1 - b];
  }
}

static void copy_piece(const copying *job, unsigned char *to, const unsigned char *from,
                       const int64_t *shape, int axis) {
  const int64_t from_step = job->from_strides[axis] * job->size, count = shape[axis];
  if (axis < job->rank - 1) {
    const int64_t to_step = job->to_strides[axis] * job->size;
    for (int64_t i = 0; i < count; i++) {
      copy_piece(job, to + i * to_step, from + i * from_step, shape, axis + 1);
    }
    return;
  }
  switch (job->size) {
    case 1: copy_elements(to, from, from_step, count, 1, false); break;
    case 2: copy_elements(to, from, from_step, count, 2, job->swap_bytes); break;
    case 4: copy_elements(to, from, from_step, count, 4, job->swap_bytes); break;
    default: copy_elements(to, from, from_step, count, 8, job->swap_bytes); break;
  }
}

// Reads or writes a box of the file, whose runs lie end to end in the buffer. Returns their end.
static unsigned char *move_runs(const storage *file, bool writes, unsigned char *address,
                                poolkit_tensor box, unsigned char *buffer) {
  const int64_t size = (int64_t)poolkit_dtype_size(box.dtype);
  int64_t span = 1;
  int slowest = -1;
  for (int i = 0; i < box.rank; i++) {
    span += (box.shape[i] - 1) * box.strides[i];
    if (box.shape[i] > 1 && (slowest < 0 || box.strides[i] > box.strides[slowest])) slowest = i;
  }
  if (slowest < 0 || span == poolkit_tensor_count(&box)) {
    if (writes) {
      storage_write(file, address, buffer, (size_t)(span * size));
    } else {
      storage_read(file, buffer, address, (size_t)(span * size));
    }
    return buffer + span * size;
  }
  const int64_t count = box.shape[slowest];
  box.shape[slowest] = 1;
  for (int64_t i = 0; i < count; i++)
    buffer = move_runs(file, writes, address + i * box.strides[slowest] * size, box, buffer);
  return buffer;
}

static void copy_box(const copying *job, unsigned char *to, unsigned char *from,
                     poolkit_tensor box);

// An array in a file is in row-major or column-major order.
static void copy_block(const copying *job, unsigned char *to, unsigned char *from,
                       poolkit_tensor box) {
  poolkit_tensor given = box, arranged = box;
  (box.strides[0] < box.strides[box.rank - 1] ? set_column_major : set_row_major)(&given);
  set_row_major(&arranged);
  const copying in_memory = {.from_strides = given.strides,
                             .to_strides = arranged.strides,
                             .rank = job->rank,
                             .size = job->size,
                             .swap_bytes = job->swap_bytes};
  move_runs(job->source, false, from, box, job->given.data);
  copy_box(&in_memory, job->arranged.data, job->given.data, given);
  memcpy(box.strides, job->to_strides, sizeof box.strides);
  move_runs(job->result, true, to, box, job->arranged.data);
  progress_add(poolkit_tensor_count(&box));
}

// Halves the box until it is a block, or in memory a piece, so that a transposition works on few
// runs and cache lines at a time. It cuts the axis that is widest in the layout where it is
// narrower.
static void copy_box(const copying *job, unsigned char *to, unsigned char *from,
                     poolkit_tensor box) {
  const int64_t count = poolkit_tensor_count(&box);
  if (job->source && count * job->size <= BLOCK_BYTES) {
    copy_block(job, to, from, box);
    return;
  }
  if (count <= PIECE_ELEMENTS) {
    copy_piece(job, to, from, box.shape, 0);
    return;
  }
  int cut = 0;
  double widest = 0;
  for (int i = 0; i < box.rank; i++) {
    const double stride = fmin(fabs((double)job->from_strides[i]), (double)job->to_strides[i]);
    const double width = (double)(box.shape[i] - 1) * stride;
    if (width > widest) cut = i;
    widest = fmax(widest, width);
  }
  const int64_t whole = box.shape[cut], half = whole / 2;
  box.shape[cut] = half;
  copy_box(job, to, from, box);
  box.shape[cut] = whole - half;
  copy_box(job, to + half * job->to_strides[cut] * job->size,
           from + half * job->from_strides[cut] * job->size, box);
}

bool array_rearrange(array *source, const poolkit_tensor *view, int64_t offset, bool swap_bytes,
                     const char *what) {
  array result;
  if (!array_allocate(&result, view, source->is_image, what)) return false;
  copying job = {.from_strides = view->strides,
                 .to_strides = result.tensor.strides,
                 .rank = view->rank,
                 .size = (int64_t)poolkit_dtype_size(view->dtype),
                 .swap_bytes = swap_bytes};
  unsigned char *from = (unsigned char *)source->data + offset;
  const int64_t count = poolkit_tensor_count(view);
  bool ok = true;
  if (result.storage.mapped) {
    job.source = &source->storage;
    job.result = &result.storage;
    ok = storage_in_memory(&job.given, BLOCK_BYTES, what) &&
         storage_in_memory(&job.arranged, BLOCK_BYTES, what);
    if (ok) progress_begin("reordering", count);
  }
  if (view->rank == 0) {
    copy_elements(result.data, from, 0, 1, (int)job.size, swap_bytes);
  } else if (ok && count > 0) {
    copy_box(&job, result.data, from, *view);
  }
  progress_end();
  storage_free(&job.given);
  storage_free(&job.arranged);
  array_free(source);
  *source = result;
  return ok;
}
