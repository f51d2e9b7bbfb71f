// Runs plans for the property test and the replay, whose arrays are in host memory. A program links
// on_cpu.c, through_transfer.c or tests/cuda/on_cuda.c.
#pragma once

#include "poolkit.h"

typedef struct {
  poolkit_device device;
  const poolkit_transfer *transfer;  // for both tensors of each plan
  const char *const *kernels;        // a word from each kernel's name, then NULL

  // Each plan is tried in several ways, such as on each instruction set. Chooses one and returns
  // its name, or NULL once `index` is past the last.
  const char *(*choose_way)(size_t index);

  // Whether the manual lets this device refuse a pooling that is valid. NULL if it never may.
  bool (*may_refuse)(const poolkit_pooling *pooling, const poolkit_tensor *input,
                     const poolkit_error *error);

  __typeof__(poolkit_forward) *forward;
  __typeof__(poolkit_forward_indices) *forward_indices;
  __typeof__(poolkit_forward_saving) *forward_saving;
  __typeof__(poolkit_forward_saving_indices) *forward_saving_indices;
  __typeof__(poolkit_backward) *backward;
} plan_runner;

extern const plan_runner RUNNER;
