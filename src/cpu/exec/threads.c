#define _DEFAULT_SOURCE
#include "cpu/exec/threads.h"

#include <unistd.h>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// After a fork, the OpenMP runtime waits for ever for its parent's threads.
static _Atomic bool forked;

static void note_fork(void) { forked = true; }

// Linux flags a process that forked and did not exec, in the ninth field of its stat file.
static bool was_forked(void) {
  enum { FORKED_WITHOUT_EXEC = 0x40, FLAGS_FIELD = 9, NAME_FIELD = 2 };
  char line[256] = "";
  FILE *file = fopen("/proc/self/stat", "re");
  if (!file) return false;
  const size_t length = fread(line, 1, sizeof line - 1, file);
  (void)fclose(file);
  const char *field = length ? strrchr(line, ')') : NULL;  // the name may hold spaces
  for (int i = NAME_FIELD; field && i < FLAGS_FIELD; i++) field = strchr(field + 1, ' ');
  return field && strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}

// At load time, because another library may have started the shared runtime, even in our parent.
__attribute__((constructor)) static void watch_for_fork(void) {
  forked = was_forked() || pthread_atfork(NULL, NULL, note_fork) != 0;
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
  if (!processors) processors = (int)sysconf(_SC_NPROCESSORS_ONLN);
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
