// The bands are the plan's own tasks, so that a result does not depend on them.
#include "bands.h"

#include <math.h>

#include "files/resident.h"
#include "files/storage.h"
#include "progress.h"

static const double BAND_BYTES = 2 << 20, SCRATCH_BYTES = 48 << 20, MOST_BANDS = 1024;
enum { FEWEST_COUNTED_BANDS = 8 };

static void run_in_bands(void *executor_data, int64_t count, int64_t grain, poolkit_task task,
                         void *task_data) {
  (void)grain;  // a band is far more than is worth a thread
  const bands *work = executor_data;
  if (count >= FEWEST_COUNTED_BANDS) progress_begin(work->label, count);
#ifdef _OPENMP
#pragma omp parallel for num_threads(work->threads) schedule(dynamic)
#endif
  for (int64_t band = 0; band < count; band++) {
    resident_watch();
    task(band, band + 1, task_data);
    resident_unwatch();
    resident_trim();
    progress_add(1);
  }
}

poolkit_context bands_begin(const poolkit_plan *plan, bands *work) {
  if (work->bytes <= STORAGE_SMALL) return (poolkit_context){.threads = work->threads};
  resident_watch();  // a lone task runs on this thread, without the executor
  // One huge window cannot be cut into bands, so until there are some the bar is an estimate.
  progress_begin_estimate(work->label, (int64_t)fmin(work->bytes, 0x1p62));
  // The library makes one task, with its own scratch, for each thread that it is offered. So it
  // is offered one for each band, and the real threads take these in turn.
  const double affordable = SCRATCH_BYTES / (double)poolkit_plan_describe(plan)->scratch_bytes;
  const double count = fmin(fmin(work->bytes / BAND_BYTES, affordable), MOST_BANDS);
  return (poolkit_context){
      .threads = (int)fmax(count, work->threads), .executor = run_in_bands, .executor_data = work};
}

void bands_end(const bands *work) {
  if (work->bytes > STORAGE_SMALL) resident_unwatch();
  progress_end();
}
