// Compares the engine with the reference on seeded random poolings, in every way that it can run.
// Usage: engine_property [TRIALS [FIRST_SEED [MOST_SECONDS]]]
#define _DEFAULT_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "runner.h"
#include "trial.h"

// One trial in this many is large enough to span several tiles and threads.
enum { LARGE_ODDS = 25, SMALL_WORK = 200000, LARGE_WORK = 6000000 };

// And one in this many has long windows, another has many planes, and a third is a raster.
enum { LONG_ODDS = 10, LONG_WORK = 2000000 };

// One in this many has a mask, a min_count, axes that are not adjacent, or is a mode.
enum { MASK_ODDS = 7, MIN_COUNT_ODDS = 6, SKIPPED_ODDS = 6, MODE_ODDS = 9 };

enum { MOST_KERNELS = 20 };
static long kernel_uses[MOST_KERNELS];

static void note_kernel(const char *name) {
  for (int i = 0; RUNNER.kernels[i]; i++) kernel_uses[i] += strstr(name, RUNNER.kernels[i]) != NULL;
}

static const char *program;
static long seed;
static trial current;

// NOLINTBEGIN(bugprone-signal-handler): the program is ending, and has only this left to say
static void print_seed(void) { fprintf(stderr, "  to repeat: %s 1 %ld\n", program, seed); }

static void report_abort(int number) {
  (void)number;
  print_trial(&current);
  print_seed();
}
// NOLINTEND(bugprone-signal-handler)

// So that a sanitizer's finding also names its trial.
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
  return "abort_on_error=1";
}
__attribute__((visibility("default"))) const char *__ubsan_default_options(void) {
  return "abort_on_error=1";
}

int main(int argc, char **argv) {
  const long trials = argc > 1 ? strtol(argv[1], NULL, 10) : 8000;
  const long first = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
  const time_t deadline = argc > 3 ? time(NULL) + strtol(argv[3], NULL, 10) : 0;
  program = argv[0];
  signal(SIGABRT, report_abort);
  long passed = 0, failed = 0;
  for (seed = first; seed < first + trials && failed < 8; seed++) {
    if (deadline && seed > first && time(NULL) >= deadline) break;
    dice d = {.state = (uint64_t)seed * 0x9e3779b97f4a7c15U};
    const int64_t work = seed % LARGE_ODDS == 0 ? LARGE_WORK : SMALL_WORK;
    // A GPU has kernels of its own for what networks hold.
    current = seed % LONG_ODDS == 1 ? draw_long_trial(&d, LONG_WORK)
              : RUNNER.device == POOLKIT_CPU && seed % LONG_ODDS == 2
                  ? draw_planes_trial(&d, LONG_WORK)
              : RUNNER.device == POOLKIT_CPU && seed % LONG_ODDS == 3
                  ? draw_raster_trial(&d, LONG_WORK / 4)
              : RUNNER.device == POOLKIT_CUDA && seed % 2 ? draw_network_trial(&d, work)
                                                          : draw_trial(&d, work);
    if (roll(&d, 1, SKIPPED_ODDS) == 1) draw_skipped_axes(&d, &current);
    if (RUNNER.device == POOLKIT_CPU) {
      if (roll(&d, 1, MODE_ODDS) == 1) draw_mode(&d, &current);
      if (seed % MASK_ODDS == 0) draw_mask(&d, &current);
      if (roll(&d, 1, MIN_COUNT_ODDS) == 1) draw_min_count(&d, &current);
    }
    current.input.device = RUNNER.device;
    if (check_trial(&d, &current, note_kernel)) {
      passed++;
    } else {
      print_seed();
      failed++;
    }
  }
  for (int i = 0; RUNNER.kernels[i]; i++) {
    printf("%s: %ld plans\n", RUNNER.kernels[i], kernel_uses[i]);
    failed += trials > 1 && kernel_uses[i] == 0;
  }
  for (size_t i = 0; RUNNER.choose_way(i); i++) printf("ran on %s\n", RUNNER.choose_way(i));
  printf("%ld passed, %ld failed\n", passed, failed);
  return failed > 0;
}
