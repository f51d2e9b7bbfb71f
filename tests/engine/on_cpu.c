// Runs each plan on every instruction set.
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runner.h"

// kernels.c sees to it that each one runs.
static const char *const KERNELS[] = {NULL};

static const char *choose_isa(size_t index) {
  const char *isa = poolkit_available_isa(index);
  if (!isa) return NULL;
  setenv("POOLKIT_ISA", isa, 1);
  const char *chosen = poolkit_isa();
  if (!chosen || strcmp(chosen, isa) != 0) {
    fprintf(stderr, "POOLKIT_ISA has no effect\n");
    abort();
  }
  return isa;
}

const plan_runner RUNNER = {.device = POOLKIT_CPU,
                            .kernels = KERNELS,
                            .choose_way = choose_isa,
                            .forward = poolkit_forward,
                            .forward_indices = poolkit_forward_indices,
                            .forward_saving = poolkit_forward_saving,
                            .forward_saving_indices = poolkit_forward_saving_indices,
                            .backward = poolkit_backward};
