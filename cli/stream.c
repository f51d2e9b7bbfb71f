#include "stream.h"

#include <math.h>
#include <stdlib.h>

#include "progress.h"

// With three small arrays in memory beside it, this keeps the command under 256 MB.
static const double SCRATCH_BYTES = 112 << 20;

static const storage *storage_at(const stream *run, const void *address) {
  for (int i = 0; i < 2 * STREAM_MOST_ARRAYS; i++) {
    const array *held = (i % 2 ? run->results : run->sources)[i / 2];
    const storage *bytes = held ? &held->storage : NULL;
    if (bytes && (uintptr_t)address - (uintptr_t)bytes->data < bytes->size) return bytes;
  }
  abort();
}

static void read_run(void *data, void *to, const void *address, size_t bytes) {
  const stream *run = data;
  storage_read(storage_at(run, address), to, address, bytes);
  if (!run->counts_results) progress_add((int64_t)bytes);
}

static void write_run(void *data, void *address, const void *from, size_t bytes) {
  const stream *run = data;
  storage_write(storage_at(run, address), address, from, bytes);
  if (run->counts_results) progress_add((int64_t)bytes);
}

poolkit_transfer stream_transfer(stream *run) {
  return (poolkit_transfer){.read = read_run, .write = write_run, .data = run};
}

static int64_t total_bytes(const array *const arrays[]) {
  return (int64_t)(tensor_bytes(&arrays[0]->tensor) +
                   (arrays[1] ? tensor_bytes(&arrays[1]->tensor) : 0));
}

poolkit_context stream_begin(stream *run, const poolkit_plan *plan, int threads) {
  const poolkit_plan_info *info = poolkit_plan_describe(plan);
  // Results are written once, and sources may be read often. A few results say little, though.
  run->counts_results = total_bytes(run->results) > STORAGE_SMALL;
  if (info->input.transfer)
    progress_begin(run->label, total_bytes(run->counts_results ? run->results : run->sources));
  const double affordable = fmax(1, SCRATCH_BYTES / (double)info->scratch_bytes);
  return (poolkit_context){.threads = (int)fmin(threads, affordable)};
}
