#define _DEFAULT_SOURCE
#include "cpu/exec/threads.h"

#include "cpu/system.h"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

// After a fork, the OpenMP runtime waits for ever for its parent's threads.
static _Atomic bool forked;

// MinGW, which has no fork, defines pthread_atfork away.
__attribute__((unused)) static void note_fork(void) { forked = true; }

// At load time, because another library may have started the shared runtime, even in our parent.
__attribute__((constructor)) static void watch_for_fork(void) {
  forked = pk_was_forked() || pthread_atfork(NULL, NULL, note_fork) != 0;
}

static bool has_team(void) { return !forked; }
bool poolkit_has_openmp(void) { return true; }
int poolkit_default_threads(void) { return forked ? 1 : omp_get_max_threads(); }
#else
static bool has_team(void) { return false; }
bool poolkit_has_openmp(void) { return false; }
int poolkit_default_threads(void) { return 1; }
#endif

int pk_allowed_threads(const poolkit_context *context) {
  if (!context->executor && !has_team()) return 1;
  if (context->threads) return context->threads;
  if (!context->executor) return poolkit_default_threads();
  // Asking reads a file, so the answer is kept.
  static _Atomic int processors;
  if (!processors) processors = pk_processor_count();
  return processors > 2 ? processors : 2;
}

void pk_run_on_team(int threads, int64_t count, poolkit_task task, void *work) {
  // The whole team starts even for fewer items: libgomp ends the threads that a team leaves out.
  (void)threads;
#ifdef _OPENMP
#pragma omp parallel for num_threads(threads) schedule(static, 1)
#endif
  for (int64_t i = 0; i < count; i++) task(i, i + 1, work);
}
