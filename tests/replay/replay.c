// Replays files of recorded cases through the C API, in every way that they can run, with the
// channels both first and last in memory. Usage: replay FILE...
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "runner.h"

typedef struct {
  const cJSON *record;
  const char *way, *layout;
  poolkit_pooling pooling;
  poolkit_plan *plan;
  array x;
  poolkit_error error;
} trial;

static const cJSON *field(const trial *t, const char *name) {
  return cJSON_GetObjectItem(t->record, name);
}

static const char *text_field(const trial *t, const char *name) {
  if (!cJSON_IsString(field(t, name))) give_up("a case lacks its id or its layer");
  return field(t, name)->valuestring;
}

__attribute__((format(printf, 2, 3))) static bool fail(const trial *t, const char *format, ...) {
  printf("%s (%s, %s): %s: ", text_field(t, "id"), t->way, t->layout, text_field(t, "layer"));
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
  putchar('\n');
  return false;
}

static bool ran(const trial *t, poolkit_status status) {
  return status == POOLKIT_OK || fail(t, "%s", t->error.message);
}

// Relative to 1 + |expected|: recorded data is of order 1, and its sums may cancel.
static double rounding_tolerance(poolkit_dtype dtype) {
  switch (dtype) {
    case POOLKIT_FLOAT32: return 2e-6;
    case POOLKIT_FLOAT64: return 1e-13;
    case POOLKIT_FLOAT16: return 0x1p-10;
    case POOLKIT_BFLOAT16: return 0x1p-7;
    default: return 0;
  }
}

static bool is_close(double actual, double expected, double tolerance) {
  if (!isfinite(expected)) return isnan(expected) ? isnan(actual) : actual == expected;
  return fabs(actual - expected) <= tolerance * (1 + fabs(expected));
}

static bool matches(const trial *t, const char *name, const array *actual, double tolerance) {
  const bool indices = strcmp(name, "indices") == 0;
  poolkit_tensor layout = recorded_layout(field(t, name), t->x.tensor.dtype);
  if (indices) layout.dtype = POOLKIT_INT64;
  if (layout.dtype != actual->tensor.dtype) {
    return fail(t, "%s is %s, not %s", name, poolkit_dtype_name(actual->tensor.dtype),
                poolkit_dtype_name(layout.dtype));
  }
  if (layout.rank != actual->tensor.rank ||
      memcmp(layout.shape, actual->tensor.shape, (size_t)layout.rank * sizeof(int64_t)) != 0) {
    return fail(t, "%s has another shape", name);
  }
  const array expected = array_from_record(&layout, field(t, name));
  bool ok = true;
  for (int64_t i = 0; ok && i < expected.count; i++) {
    const double got = array_get(actual, i), wanted = array_get(&expected, i);
    ok = is_close(got, wanted, tolerance) ||
         fail(t, "%s[%" PRId64 "] is %.17g, not %.17g", name, i, got, wanted);
  }
  free(expected.data);
  return ok;
}

static bool y_matches(const trial *t, const array *y) {
  const bool selects = t->pooling.reduction == POOLKIT_MAX || t->pooling.reduction == POOLKIT_MIN;
  return matches(t, "y", y, selects ? 0 : rounding_tolerance(y->tensor.dtype));
}

static bool check_forward(trial *t) {
  const array y = array_create(&poolkit_plan_describe(t->plan)->output);
  const bool ok =
      ran(t, RUNNER.forward(t->plan, t->x.data, y.data, NULL, &t->error)) && y_matches(t, &y);
  free(y.data);
  return ok;
}

static bool check_indices(trial *t) {
  poolkit_tensor layout = poolkit_plan_describe(t->plan)->output;
  const array y = array_create(&layout);
  layout.dtype = POOLKIT_INT64;
  const array indices = array_create(&layout);
  const bool ok =
      ran(t, RUNNER.forward_indices(t->plan, t->x.data, y.data, indices.data, NULL, &t->error)) &&
      y_matches(t, &y) && matches(t, "indices", &indices, 0);
  free(y.data);
  free(indices.data);
  return ok;
}

// The sum of values times weights. `size` gains the terms' magnitudes.
static double dot(const array *values, const array *weights, double *size) {
  double sum = 0;
  for (int64_t i = 0; i < values->count; i++) {
    const double weight = array_get(weights, i);
    const double term = weight == 0 ? 0 : array_get(values, i) * weight;
    sum += term;
    *size += fabs(term);
  }
  return sum;
}

static bool is_transpose(const trial *t, const array *y, const array *dy, const array *dx) {
  double size = 0;
  const double forward = dot(y, dy, &size), backward = dot(&t->x, dx, &size);
  return fabs(forward - backward) <= rounding_tolerance(dx->tensor.dtype) * size ||
         fail(t, "sum(y * dy) is %.17g, but sum(x * dx) is %.17g", forward, backward);
}

// With `from_saved`, backward gets the forward pass's state, and x only if it says it needs it.
static bool check_backward(trial *t, bool from_saved) {
  const poolkit_plan_info *info = poolkit_plan_describe(t->plan);
  const array y = array_create(&info->output), dx = array_create(&info->input);
  array dy = array_from_record(&info->output, field(t, "dy"));
  void *saved = malloc(info->saved_bytes ? info->saved_bytes : 1);
  if (!saved) give_up("out of memory");
  bool ok = ran(t, RUNNER.forward_saving(t->plan, t->x.data, y.data, saved, NULL, &t->error)) &&
            y_matches(t, &y);
  // The two sums of the transpose check are only comparable over finite windows.
  for (int64_t i = 0; !field(t, "dx") && i < y.count; i++) {
    if (!isfinite(array_get(&y, i))) array_set(&dy, i, 0);
  }
  const void *x = from_saved && !info->backward_reads_x ? NULL : t->x.data;
  ok = ok && ran(t, RUNNER.backward(t->plan, x, from_saved ? saved : NULL, dy.data, dx.data, NULL,
                                    &t->error));
  ok = ok && (field(t, "dx") ? matches(t, "dx", &dx, rounding_tolerance(dx.tensor.dtype))
                             : is_transpose(t, &y, &dy, &dx));
  free(y.data);
  free(dy.data);
  free(dx.data);
  free(saved);
  return ok;
}

static bool check_plan(trial *t) {
  t->x.tensor.device = RUNNER.device;
  if (poolkit_plan_create(&t->pooling, &t->x.tensor, NULL, &t->plan, &t->error)) {
    return (RUNNER.may_refuse && RUNNER.may_refuse(&t->pooling, &t->x.tensor, &t->error)) ||
           fail(t, "%s", t->error.message);
  }
  const bool ok = check_forward(t) && (!field(t, "indices") || check_indices(t)) &&
                  (!field(t, "dy") || (check_backward(t, false) && check_backward(t, true)));
  poolkit_plan_free(t->plan);
  return ok;
}

static bool check_layout(trial *t, const char *name, const poolkit_tensor *layout) {
  t->layout = name;
  t->x = array_from_record(layout, field(t, "x"));
  bool ok = true;
  for (size_t i = 0; ok && RUNNER.choose_way(i); i++) {
    t->way = RUNNER.choose_way(i);
    ok = check_plan(t);
  }
  free(t->x.data);
  return ok;
}

// Goes by way of the canonical text, which must mean the same as the recorded one.
static poolkit_status describe(trial *t, const poolkit_tensor *input, bool *round_trips) {
  poolkit_layer *layer, *again = NULL;
  poolkit_status status = poolkit_layer_parse(text_field(t, "layer"), &layer, &t->error);
  if (status != POOLKIT_OK) return status;
  status = poolkit_layer_parse(poolkit_layer_text(layer), &again, &t->error);
  *round_trips = status == POOLKIT_OK && poolkit_layer_equal(layer, again);
  if (status == POOLKIT_OK) status = poolkit_layer_pooling(again, input, &t->pooling, &t->error);
  poolkit_layer_free(layer);
  poolkit_layer_free(again);
  return status;
}

static bool check_case(const cJSON *record) {
  trial t = {.record = record, .way = "any", .layout = "row-major"};
  const poolkit_tensor input = recorded_layout(field(&t, "x"), dtype_named(field(&t, "dtype")));
  bool round_trips = true;
  const poolkit_status status = describe(&t, &input, &round_trips);
  if (!round_trips) return fail(&t, "its canonical text does not parse to an equal layer");
  if (field(&t, "error")) {
    return (status == POOLKIT_REFUSED && t.error.message[0]) ||
           fail(&t, "it should be refused: %s", text_field(&t, "error"));
  }
  if (!ran(&t, status) || !check_layout(&t, "row-major", &input)) return false;
  const int last = input.rank - 1, before = last - t.pooling.axis_count;
  if (before < 0) return true;
  const bool channels_last = t.pooling.trailing_axes > 0;
  const poolkit_tensor moved =
      with_axis_moved(input, channels_last ? last : before, channels_last ? before : last);
  return check_layout(&t, channels_last ? "stored channels first" : "stored channels last", &moved);
}

static bool check_file(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) give_up("a case file cannot be opened");
  char *line = NULL;
  size_t capacity = 0;
  int count = 0, held = 0;
  for (; getline(&line, &capacity, file) > 0; count++) {
    cJSON *record = cJSON_Parse(line);
    if (!record) give_up("a line is not JSON");
    held += check_case(record);
    cJSON_Delete(record);
  }
  free(line);
  fclose(file);
  printf("%s: %d of %d cases hold\n", path, held, count);
  return count > 0 && held == count;
}

int main(int argc, char **argv) {
  if (argc < 2) give_up("name the case files");
  if (!RUNNER.choose_way(0)) give_up("no instruction set is available");
  bool ok = true;
  for (int i = 1; i < argc; i++) ok &= check_file(argv[i]);
  return ok ? 0 : 1;
}
