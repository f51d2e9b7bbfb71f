// A tiny input on which two layers differ.
#include <math.h>

#include "porting/pair.h"

enum { LONGEST_AXIS = 128, MOST_CELLS = 1024, WHOLE_PATTERNS = 4, PATTERN_COUNT = 6 };

static bool shows(const pk_pair *pair, pk_verdict verdict) {
  return pk_has_output(&pair->aligned[0]) && pk_has_output(&pair->aligned[1]) &&
         pk_compare(&pair->aligned[0], &pair->aligned[1]) == verdict;
}

// Sizes that leave the same remainder by the stride come first, since they are padded alike.
static void shrink(pk_pair *pair, pk_verdict verdict) {
  for (int i = 0; i < pair->aligned[0].input.rank; i++) {
    const pk_resolved *own = &pair->aligned[0];
    poolkit_tensor input = {.rank = own->input.rank};
    for (int j = 0; j < input.rank; j++) input.shape[j] = own->input.shape[j];
    const int a = pk_place_of_axis(own, i);
    const int64_t size = input.shape[i];
    const int64_t stride = a >= 0 ? own->rules.axes[a].stride : 1;
    const int64_t step = stride > 0 && stride <= LONGEST_AXIS ? stride : 1;
    for (int64_t tried = (size - 1) % step + 1; tried < pk_min(size, LONGEST_AXIS); tried += step) {
      input.shape[i] = tried;
      pk_pair smaller;
      if (pk_open_pair(pair->layers[0], pair->layers[1], &input, &smaller, NULL) == POOLKIT_OK &&
          shows(&smaller, verdict)) {
        *pair = smaller;
        break;
      }
    }
  }
}

// Rising and falling ramps of either sign, then small values that no clamp hides.
static float cell_value(const pk_pair *pair, int pattern, int64_t cell, int64_t count) {
  for (int i = 0; i < 2 && cell == 0 && pattern == 0; i++) {
    if (pair->aligned[i].rules.has_nodata) return (float)pair->aligned[i].rules.nodata;
  }
  const float ramp = (float)(pattern % 2 ? count - cell : cell + 1);
  return pattern < 2 ? ramp : pattern < WHOLE_PATTERNS ? -ramp : ramp / MOST_CELLS;
}

static poolkit_status run(const pk_view *view, const void *x, void *y, poolkit_error *error) {
  poolkit_plan *plan;
  PK_TRY(poolkit_plan_create(&view->pooling, &view->settled.input, NULL, &plan, error));
  const poolkit_status status =
      poolkit_forward(plan, x, y, &(poolkit_context){.threads = 1}, error);
  poolkit_plan_free(plan);
  return status;
}

// A mode takes int64.
static poolkit_status run_on_floats(const pk_view *view, const float *x, float *y,
                                    poolkit_error *error) {
  if (view->settled.input.dtype == POOLKIT_FLOAT32) return run(view, x, y, error);
  int64_t labels[MOST_CELLS] = {0}, modes[MOST_CELLS] = {0};
  for (int64_t i = 0; i < MOST_CELLS; i++) labels[i] = (int64_t)x[i];
  PK_TRY(run(view, labels, modes, error));
  for (int64_t i = 0; i < MOST_CELLS; i++) y[i] = (float)modes[i];
  return POOLKIT_OK;
}

static bool differ(float (*y)[MOST_CELLS], int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    const float a = y[0][i], b = y[1][i];
    const bool close = a == b || fabsf(a - b) < 1e-5F * fabsf(a) || (isnan(a) && isnan(b));
    if (!close) return true;
  }
  return false;
}

static void write_array(pk_writer *out, const char *label, const char *key,
                        const poolkit_tensor *shape, int64_t row, const float *data) {
  pk_json(out, key, "{");
  pk_write_shape(out, label, "shape", shape, NULL);
  pk_json(out, "data", "[");
  for (int64_t i = 0; i < poolkit_tensor_count(shape); i++) {
    if (i % row == 0) pk_label(out, "");
    pk_say(out, "%7s%s", pk_number_text(round(data[i] * 1e4) / 1e4).text,
           i % row == row - 1 ? "\n" : " ");
    pk_json_number(out, NULL, data[i]);
  }
  pk_json_close(out, ']');
  pk_json_close(out, '}');
}

poolkit_status pk_write_example(pk_writer *out, const pk_pair *pair, pk_verdict verdict,
                                poolkit_error *error) {
  pk_pair small = *pair;
  bool usable =
      verdict != PK_EQUAL && pk_has_output(&small.aligned[0]) && pk_has_output(&small.aligned[1]);
  if (usable) shrink(&small, verdict);
  const pk_resolved *settled = small.aligned;
  const int64_t cells = poolkit_tensor_count(&settled[0].input);
  int64_t plane = 1;
  for (int a = 0; a < settled[0].rules.axis_count; a++)
    plane *= usable ? settled[0].axes[a].input : 1;
  // With one plane, both axis orders have the same order in memory.
  usable &= cells == plane && cells <= MOST_CELLS;
  int patterns = PATTERN_COUNT;
  for (int i = 0; i < 2; i++) {
    usable &= poolkit_tensor_count(&settled[i].output) <= MOST_CELLS;
    if (settled[i].rules.reduction != POOLKIT_MODE) continue;
    patterns = WHOLE_PATTERNS;
    usable &= fabs(settled[0].rules.nodata) + fabs(settled[1].rules.nodata) < 0x1p24;
  }
  for (int pattern = 0; usable && pattern < patterns; pattern++) {
    float x[MOST_CELLS] = {0}, y[2][MOST_CELLS] = {{0}};
    for (int64_t i = 0; i < cells; i++) x[i] = cell_value(&small, pattern, i, cells);
    for (int i = 0; i < 2; i++) PK_TRY(run_on_floats(&small.views[i], x, y[i], error));
    if (verdict != PK_OTHER_SHAPE && !differ(y, poolkit_tensor_count(&settled[0].output))) continue;
    const int last = settled[0].rules.axis_count - 1;
    pk_say(out, "\n");
    pk_json(out, "example", "{");
    write_array(out, "example", "input", &settled[0].input, settled[0].axes[last].input, x);
    write_array(out, "first", "first", &settled[0].output, settled[0].axes[last].output, y[0]);
    write_array(out, "second", "second", &settled[1].output, settled[1].axes[last].output, y[1]);
    pk_json_close(out, '}');
    return POOLKIT_OK;
  }
  pk_json_string(out, "example", NULL);
  return POOLKIT_OK;
}
