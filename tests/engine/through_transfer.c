// Runs each plan on addresses that no process has, so that only a transfer can reach the arrays.
#include <string.h>

#include "runner.h"

static const uintptr_t FAR = (uintptr_t)1 << (sizeof(void *) < 8 ? 31 : 52);

// NOLINTBEGIN(performance-no-int-to-ptr): such an address lies in no object
static void *far(const void *array) { return array ? (void *)((uintptr_t)array + FAR) : NULL; }
static void *near(const void *address) { return (void *)((uintptr_t)address - FAR); }
// NOLINTEND(performance-no-int-to-ptr)

static void read_run(void *data, void *to, const void *address, size_t bytes) {
  (void)data;
  memcpy(to, near(address), bytes);
}

static void write_run(void *data, void *address, const void *from, size_t bytes) {
  (void)data;
  memcpy(near(address), from, bytes);
}

static poolkit_status forward(const poolkit_plan *plan, const void *x, void *y,
                              const poolkit_context *context, poolkit_error *error) {
  return poolkit_forward(plan, far(x), far(y), context, error);
}

static poolkit_status forward_indices(const poolkit_plan *plan, const void *x, void *y,
                                      int64_t *indices, const poolkit_context *context,
                                      poolkit_error *error) {
  return poolkit_forward_indices(plan, far(x), far(y), far(indices), context, error);
}

static poolkit_status forward_saving(const poolkit_plan *plan, const void *x, void *y, void *saved,
                                     const poolkit_context *context, poolkit_error *error) {
  return poolkit_forward_saving(plan, far(x), far(y), saved, context, error);
}

static poolkit_status forward_saving_indices(const poolkit_plan *plan, const void *x, void *y,
                                             void *saved, int64_t *indices,
                                             const poolkit_context *context, poolkit_error *error) {
  return poolkit_forward_saving_indices(plan, far(x), far(y), saved, far(indices), context, error);
}

static poolkit_status backward(const poolkit_plan *plan, const void *x, const void *saved,
                               const void *dy, void *dx, const poolkit_context *context,
                               poolkit_error *error) {
  return poolkit_backward(plan, far(x), saved, far(dy), far(dx), context, error);
}

static const char *choose_widest(size_t index) { return index == 0 ? poolkit_isa() : NULL; }

static const poolkit_transfer TRANSFER = {.read = read_run, .write = write_run};
static const char *const KERNELS[] = {NULL};

const plan_runner RUNNER = {.device = POOLKIT_CPU,
                            .transfer = &TRANSFER,
                            .kernels = KERNELS,
                            .choose_way = choose_widest,
                            .forward = forward,
                            .forward_indices = forward_indices,
                            .forward_saving = forward_saving,
                            .forward_saving_indices = forward_saving_indices,
                            .backward = backward};
