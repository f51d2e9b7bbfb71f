// poolkit and the floor, each called in a C loop so that Python adds nothing to a call.
#include <dlfcn.h>
#include <poolkit.h>
#include <stdlib.h>
#include <string.h>

#include "floor.h"

enum { FORWARD, TRAIN, BACKWARD, SAVING, INDICES };  // as Mode in harness/problem.py

// Mirrored in harness/own.py.
typedef struct {
  const void *x, *dy;
  void *y, *dx, *saved, *indices, *mask;
  size_t x_bytes, y_bytes, indices_bytes;
  int mode, threads;
} work;

// Functions are looked up in each job's own library, so that one run can time two releases.
// clang-format off
#define EACH_FUNCTION(X) \
  X(dtype_name) X(tensor_count) X(layer_parse) X(layer_pooling) X(layer_free) X(plan_create) \
  X(plan_describe) X(plan_free) X(forward) X(forward_indices) X(forward_saving) X(backward)
// clang-format on
#define DECLARE(name) __typeof__(poolkit_##name) *(name);
#define LOOK_UP(name) j->name = (__typeof__(j->name))dlsym(library, "poolkit_" #name);

typedef struct {
  EACH_FUNCTION(DECLARE)
  poolkit_pooling pooling;
  poolkit_tensor input;
  poolkit_plan *plan;
} job;

static poolkit_error error;

const char *own_error(void) { return error.message; }

job *own_create(void *library, const char *text, const char *dtype, int rank, const int64_t *shape,
                const int64_t *strides, const int64_t *mask_strides) {
  job *j = calloc(1, sizeof *j);
  if (!j) {
    error = (poolkit_error){"out of memory"};
    return NULL;
  }
  EACH_FUNCTION(LOOK_UP)
  const char *name;
  while ((name = j->dtype_name(j->input.dtype)) && strcmp(name, dtype) != 0) j->input.dtype++;
  j->input.rank = rank;
  memcpy(j->input.shape, shape, (size_t)rank * sizeof *shape);
  memcpy(j->input.strides, strides, (size_t)rank * sizeof *strides);

  poolkit_layer *layer = NULL;
  const bool failed = j->layer_parse(text, &layer, &error) ||
                      j->layer_pooling(layer, &j->input, &j->pooling, &error);
  j->layer_free(layer);
  if (mask_strides) {
    j->pooling.where = POOLKIT_WHERE_REAL;
    memcpy(j->pooling.where_strides, mask_strides, (size_t)rank * sizeof *mask_strides);
  }
  if (!failed && !j->plan_create(&j->pooling, &j->input, NULL, &j->plan, &error)) return j;
  free(j);
  return NULL;
}

void own_free(job *j) {
  j->plan_free(j->plan);
  free(j);
}

const char *own_kernel(const job *j, int mode) {
  const poolkit_plan_info *info = j->plan_describe(j->plan);
  switch (mode) {
    case BACKWARD: return info->backward_kernel;
    case SAVING: return info->argmax_kernel ? info->argmax_kernel : info->kernel;
    case INDICES: return info->indices_kernel;
    default: return info->kernel;
  }
}

size_t own_scratch_bytes(const job *j) { return j->plan_describe(j->plan)->scratch_bytes; }

size_t own_saved_bytes(const job *j) { return j->plan_describe(j->plan)->saved_bytes; }

int64_t own_output_count(const job *j) {
  return j->tensor_count(&j->plan_describe(j->plan)->output);
}

static poolkit_status run_once(const job *j, const work *w, int mode) {
  const poolkit_context context = {.threads = w->threads, .where = w->mask};
  switch (mode) {
    case BACKWARD: return j->backward(j->plan, w->x, w->saved, w->dy, w->dx, &context, &error);
    case SAVING: return j->forward_saving(j->plan, w->x, w->y, w->saved, &context, &error);
    case INDICES: return j->forward_indices(j->plan, w->x, w->y, w->indices, &context, &error);
    default: return j->forward(j->plan, w->x, w->y, &context, &error);
  }
}

bool own_run(const job *j, const work *w, int64_t calls) {
  for (; calls > 0; calls--) {
    if (w->mode == TRAIN ? run_once(j, w, SAVING) || run_once(j, w, BACKWARD)
                         : run_once(j, w, w->mode) != POOLKIT_OK)
      return false;
  }
  return true;
}

bool own_plan(const job *j, int64_t calls) {
  for (; calls > 0; calls--) {
    poolkit_plan *plan;
    if (j->plan_create(&j->pooling, &j->input, NULL, &plan, &error)) return false;
    j->plan_free(plan);
  }
  return true;
}

void own_floor(const work *w, int64_t calls) {
  for (; calls > 0; calls--) {
    if (w->mode != BACKWARD) floor_pass(w->x, w->x_bytes, w->y, w->y_bytes, w->threads);
    if (w->mode == INDICES) floor_pass(w->x, 0, w->indices, w->indices_bytes, w->threads);
    if (w->mode == TRAIN || w->mode == BACKWARD)
      floor_pass(w->dy, w->y_bytes, w->dx, w->x_bytes, w->threads);
  }
}
