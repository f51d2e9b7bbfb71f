// Compares the engine with the reference on seeded random poolings, on every instruction set.
// Usage: engine_property [TRIALS [FIRST_SEED]]
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trial.h"

// One trial in this many is large enough to span several tiles and threads.
enum { LARGE_ODDS = 25, SMALL_WORK = 200000, LARGE_WORK = 6000000, THOROUGH_TRIALS = 2000 };

static const char *const KERNELS[] = {"strips", "sliding", "pixels",  "runs",   "separable",
                                      "fill",   "gather",  "scatter", "spread", "strides"};
enum { KERNEL_COUNT = sizeof KERNELS / sizeof *KERNELS };
static long kernel_uses[KERNEL_COUNT];

static void note_kernel(const char *name) {
  for (int i = 0; i < KERNEL_COUNT; i++) kernel_uses[i] += strstr(name, KERNELS[i]) != NULL;
}

int main(int argc, char **argv) {
  const long trials = argc > 1 ? strtol(argv[1], NULL, 10) : 8000;
  const long first = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
  long passed = 0, failed = 0;
  for (long seed = first; seed < first + trials && failed < 8; seed++) {
    dice d = {.state = (uint64_t)seed * 0x9e3779b97f4a7c15U};
    const trial t = draw_trial(&d, seed % LARGE_ODDS == 0 ? LARGE_WORK : SMALL_WORK);
    if (check_trial(&d, &t, note_kernel)) {
      passed++;
    } else {
      fprintf(stderr, "  to repeat: %s 1 %ld\n", argv[0], seed);
      failed++;
    }
  }
  for (int i = 0; i < KERNEL_COUNT; i++) {
    printf("%s: %ld plans\n", KERNELS[i], kernel_uses[i]);
    failed += passed >= THOROUGH_TRIALS && kernel_uses[i] == 0;
  }
  for (size_t i = 0; poolkit_available_isa(i); i++) printf("ran on %s\n", poolkit_available_isa(i));
  printf("%ld passed, %ld failed\n", passed, failed);
  return failed > 0;
}
