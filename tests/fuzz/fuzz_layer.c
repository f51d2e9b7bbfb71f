// Any text is refused in one line, or is a layer that prints back as itself and can be planned.
#include <stdlib.h>
#include <string.h>

#include "poolkit.h"

static void require(bool holds) {
  if (!holds) abort();
}

static void require_one_line(const poolkit_error *error) {
  require(error->message[0] && !strchr(error->message, '\n'));
}

static void run_if_small(const poolkit_plan *plan) {
  enum { MOST_CELLS = 4096 };
  static float x[MOST_CELLS], y[MOST_CELLS], dx[MOST_CELLS];
  if (poolkit_tensor_count(&poolkit_plan_describe(plan)->output) > MOST_CELLS) return;
  require(poolkit_forward(plan, x, y, NULL, NULL) == POOLKIT_OK);
  require(poolkit_backward(plan, x, NULL, y, dx, NULL, NULL) == POOLKIT_OK);
}

static void make_reports(const poolkit_layer *layer, const poolkit_tensor *input) {
  static const char *const TARGETS[] = {"megengine", "tfjs", "bigdl",  "tinytensor", "loco",
                                        "torch",     "onnx", "keras",  "tflite",     "tf.nn",
                                        "paddle",    "flax", "poolkit"};
  poolkit_report *report;
  require(poolkit_explain(layer, input, &report, NULL) == POOLKIT_OK);
  poolkit_report_free(report);
  poolkit_error error;
  const uint64_t hash = poolkit_layer_hash(layer);
  poolkit_tensor open = *input;
  for (int i = 0; i < open.rank; i++) {
    if ((hash >> (32 + 2 * i) & 3) == 0) open.shape[i] = POOLKIT_UNKNOWN_SIZE;
  }
  const char *target = TARGETS[hash % (sizeof TARGETS / sizeof *TARGETS)];
  if (poolkit_translate(layer, target, &open, &report, &error)) require_one_line(&error);
  poolkit_report_free(report);
}

static void check(const char *text) {
  poolkit_layer *layer, *again;
  poolkit_error error = {""};
  if (poolkit_layer_parse(text, &layer, &error)) {
    require_one_line(&error);
    return;
  }
  require(poolkit_layer_parse(poolkit_layer_text(layer), &again, NULL) == POOLKIT_OK);
  require(poolkit_layer_equal(layer, again) &&
          poolkit_layer_hash(layer) == poolkit_layer_hash(again));
  for (int rank = 3; rank <= 5; rank++) {
    const poolkit_tensor input = {.rank = rank, .shape = {2, 5, 7, 6, 3}};
    poolkit_pooling pooling;
    poolkit_plan *plan;
    if (poolkit_layer_pooling(layer, &input, &pooling, &error) ||
        poolkit_plan_create(&pooling, &input, NULL, &plan, &error)) {
      require_one_line(&error);
      continue;
    }
    run_if_small(plan);
    make_reports(layer, &input);
    poolkit_plan_free(plan);
  }
  poolkit_layer_free(layer);
  poolkit_layer_free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = calloc(1, size + 1);
  require(text);
  memcpy(text, data, size);
  check(text);
  free(text);
  return 0;
}
