// poolkit and the floor, each called in a C loop so that Python adds nothing to a call.
#include <poolkit.h>
#include <stdlib.h>
#include <string.h>

#include "floor.h"

enum { FORWARD, TRAIN, BACKWARD };  // as Mode in harness/problem.py

// Mirrored in harness/own.py.
typedef struct {
  const void *x, *dy;
  void *y, *dx, *saved;
  size_t x_bytes, y_bytes;
  int mode, threads;
} work;

typedef struct {
  poolkit_pooling pooling;
  poolkit_tensor input;
  poolkit_plan *plan;
} job;

static poolkit_error error;

const char *own_error(void) { return error.message; }

job *own_create(const char *text, const char *dtype, int rank, const int64_t *shape,
                const int64_t *strides) {
  job *j = calloc(1, sizeof *j);
  if (!j) {
    error = (poolkit_error){"out of memory"};
    return NULL;
  }
  const char *name;
  while ((name = poolkit_dtype_name(j->input.dtype)) && strcmp(name, dtype) != 0) j->input.dtype++;
  j->input.rank = rank;
  memcpy(j->input.shape, shape, (size_t)rank * sizeof *shape);
  memcpy(j->input.strides, strides, (size_t)rank * sizeof *strides);

  poolkit_layer *layer = NULL;
  if (poolkit_layer_parse(text, &layer, &error) ||
      poolkit_layer_pooling(layer, &j->input, &j->pooling, &error) ||
      poolkit_plan_create(&j->pooling, &j->input, NULL, &j->plan, &error)) {
    free(j);
    j = NULL;
  }
  poolkit_layer_free(layer);
  return j;
}

void own_free(job *j) {
  poolkit_plan_free(j->plan);
  free(j);
}

const char *own_kernel(const job *j, bool backward) {
  const poolkit_plan_info *info = poolkit_plan_describe(j->plan);
  return backward ? info->backward_kernel : info->kernel;
}

size_t own_scratch_bytes(const job *j) { return poolkit_plan_describe(j->plan)->scratch_bytes; }

size_t own_saved_bytes(const job *j) { return poolkit_plan_describe(j->plan)->saved_bytes; }

int64_t own_output_count(const job *j) {
  return poolkit_tensor_count(&poolkit_plan_describe(j->plan)->output);
}

bool own_run(const job *j, const work *w, int64_t calls) {
  const poolkit_context context = {.threads = w->threads};
  for (; calls > 0; calls--) {
    if (w->mode == FORWARD && poolkit_forward(j->plan, w->x, w->y, &context, &error)) return false;
    if (w->mode == TRAIN && poolkit_forward_saving(j->plan, w->x, w->y, w->saved, &context, &error))
      return false;
    if (w->mode != FORWARD &&
        poolkit_backward(j->plan, w->x, w->saved, w->dy, w->dx, &context, &error))
      return false;
  }
  return true;
}

bool own_plan(const job *j, int64_t calls) {
  for (; calls > 0; calls--) {
    poolkit_plan *plan;
    if (poolkit_plan_create(&j->pooling, &j->input, NULL, &plan, &error)) return false;
    poolkit_plan_free(plan);
  }
  return true;
}

void own_floor(const work *w, int64_t calls) {
  for (; calls > 0; calls--) {
    if (w->mode != BACKWARD) floor_pass(w->x, w->x_bytes, w->y, w->y_bytes, w->threads);
    if (w->mode != FORWARD) floor_pass(w->dy, w->y_bytes, w->dx, w->x_bytes, w->threads);
  }
}
