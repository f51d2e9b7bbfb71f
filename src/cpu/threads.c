#include "cpu/threads.h"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

static _Atomic bool forked;

static void note_fork(void) { forked = true; }

// At load time, because another library may start the shared OpenMP runtime before we first run.
__attribute__((constructor)) static void watch_for_fork(void) {
  if (pthread_atfork(NULL, NULL, note_fork) != 0) forked = true;
}

bool poolkit_has_openmp(void) { return true; }
bool pk_default_executor_works(void) { return !forked; }
int poolkit_default_threads(void) { return forked ? 1 : omp_get_max_threads(); }
#else
bool poolkit_has_openmp(void) { return false; }
bool pk_default_executor_works(void) { return false; }
int poolkit_default_threads(void) { return 1; }
#endif

void pk_default_executor(void *unused, int64_t count, int64_t grain, poolkit_task task,
                         void *work) {
  (void)unused;
  (void)grain;
#ifdef _OPENMP
#pragma omp parallel for num_threads((int)count) schedule(static)
#endif
  for (int64_t i = 0; i < count; i++) task(i, i + 1, work);
}
