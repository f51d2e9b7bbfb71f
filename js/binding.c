// What the npm package calls. It keeps the layout of poolkit's structs out of JavaScript.
// A function that fails returns NULL or false, and leaves its cause in last_error().
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../cli/message.h"
#include "../cli/shape.h"
#include "grid.h"

#ifdef __wasm__
#define EXPORT(name) __attribute__((export_name(#name))) name
#else
#define EXPORT(name) name
#endif

static poolkit_error error;

const char *EXPORT(last_error)(void) { return error.message; }

// Takes the place of the command's function, for its reader of shapes.
void say(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(error.message, sizeof error.message, format, arguments);
  va_end(arguments);
}

// There is no environment, and the C library's own function would import one from the host.
char *getenv(const char *name) { return (void)name, NULL; }

poolkit_layer *EXPORT(parse)(const char *text) {
  poolkit_layer *layer = NULL;
  return poolkit_layer_parse(text, &layer, &error) ? NULL : layer;
}

static poolkit_tensor *allocated(poolkit_tensor tensor) {
  poolkit_tensor *copy = malloc(sizeof *copy);
  if (copy) *copy = tensor;
  if (!copy) say("could not allocate a tensor");
  return copy;
}

poolkit_tensor *EXPORT(tensor)(const char *dtype, const int64_t *shape, int rank) {
  poolkit_tensor tensor = {.rank = rank};  // The library refuses an unknown type or a great rank.
  for (int i = 0; i < rank && i < POOLKIT_MAX_RANK; i++) tensor.shape[i] = shape[i];
  for (const char *name; (name = poolkit_dtype_name(tensor.dtype)) && strcmp(name, dtype) != 0;)
    tensor.dtype++;
  return allocated(tensor);
}

poolkit_tensor *EXPORT(read_shape)(const char *text, bool keeps_unknown) {
  poolkit_tensor tensor;
  return parse_shape(text, keeps_unknown, &tensor) ? allocated(tensor) : NULL;
}

const char *EXPORT(tensor_dtype)(const poolkit_tensor *tensor) {
  return poolkit_dtype_name(tensor->dtype);
}
int EXPORT(tensor_rank)(const poolkit_tensor *tensor) { return tensor->rank; }
const int64_t *EXPORT(tensor_shape)(const poolkit_tensor *tensor) { return tensor->shape; }

poolkit_plan *EXPORT(plan)(const poolkit_layer *layer, const poolkit_tensor *input) {
  poolkit_pooling pooling;
  poolkit_plan *plan = NULL;
  const bool failed = poolkit_layer_pooling(layer, input, &pooling, &error) ||
                      poolkit_plan_create(&pooling, input, NULL, &plan, &error);
  return failed ? NULL : plan;
}

const poolkit_tensor *EXPORT(output)(const poolkit_plan *plan) {
  return &poolkit_plan_describe(plan)->output;
}

bool EXPORT(forward)(const poolkit_plan *plan, const void *x, void *y) {
  return !poolkit_forward(plan, x, y, NULL, &error);
}

// Leaves the indices as int32, which holds any that a 32-bit address space can have.
bool EXPORT(forward_indices)(const poolkit_plan *plan, const void *x, void *y, int64_t *indices) {
  if (poolkit_forward_indices(plan, x, y, indices, NULL, &error)) return false;
  const int64_t count = poolkit_tensor_count(output(plan));
  for (int64_t i = 0; i < count; i++) {
    const int32_t index = (int32_t)indices[i];
    memcpy((char *)indices + i * (int64_t)sizeof index, &index, sizeof index);
  }
  return true;
}

bool EXPORT(backward_reads_x)(const poolkit_plan *plan) {
  const poolkit_plan_info *info = poolkit_plan_describe(plan);
  return info->backward_reads_x || info->saved_bytes > 0;
}

bool EXPORT(backward)(const poolkit_plan *plan, const void *x, const void *dy, void *dx) {
  return !poolkit_backward(plan, x, NULL, dy, dx, NULL, &error);
}

poolkit_report *EXPORT(explain)(const poolkit_layer *layer, const poolkit_tensor *input) {
  poolkit_report *report = NULL;
  return poolkit_explain(layer, input, &report, &error) ? NULL : report;
}

poolkit_report *EXPORT(translate)(const poolkit_layer *layer, const char *dialect,
                                  const poolkit_tensor *input) {
  poolkit_report *report = NULL;
  return poolkit_translate(layer, dialect, input, &report, &error) ? NULL : report;
}

poolkit_report *EXPORT(diff)(const poolkit_layer *first, const poolkit_layer *second,
                             const poolkit_tensor *input) {
  poolkit_report *report = NULL;
  return poolkit_diff(first, second, input, &report, &error) ? NULL : report;
}

poolkit_report *EXPORT(grid)(const poolkit_layer *first, const poolkit_layer *second,
                             const poolkit_tensor *input) {
  poolkit_report *report = NULL;
  return write_grid(first, second, input, &report, &error) ? NULL : report;
}

const char *EXPORT(report_text)(const poolkit_report *report) { return report->text; }
const char *EXPORT(report_json)(const poolkit_report *report) { return report->json; }
