// The bands are ranges of the plan's own tasks, so that a result does not depend on them.
#include "bands.h"

#include <math.h>

#include "files/storage.h"
#include "progress.h"

// What all the threads' bands together may add to the resident pages between two trims.
static const double BYTES_IN_FLIGHT = 16 << 20;

static void run_in_bands(void *executor_data, int64_t count, int64_t grain, poolkit_task task,
                         void *task_data) {
  (void)grain;  // a band is far more than is worth a thread
  const bands *work = executor_data;
  if (count <= 0) return;
  const double share = BYTES_IN_FLIGHT / work->threads / work->bytes;
  const int64_t size = (int64_t)fmax(1, (double)count * share);
  progress_begin(work->label, count);
#ifdef _OPENMP
#pragma omp parallel for num_threads(work->threads) schedule(dynamic)
#endif
  for (int64_t begin = 0; begin < count; begin += size) {
    const int64_t end = count - begin > size ? begin + size : count;
    task(begin, end, task_data);
    storage_trim();
    progress_add(end - begin);
  }
  progress_end();
}

poolkit_context bands_context(bands *work) {
  poolkit_context context = {.threads = work->threads};
  if (work->bytes > STORAGE_SMALL) {
    context.executor = run_in_bands;
    context.executor_data = work;
  }
  return context;
}
