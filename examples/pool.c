// Pools a small picture as TensorFlow.js would, then trains through a pooling given as a struct.
#include <poolkit.h>
#include <stdio.h>
#include <stdlib.h>

static poolkit_error error;

static void check(poolkit_status status) {
  if (status == POOLKIT_OK) return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static void print(const char *name, const float *values, int count) {
  printf("%s:", name);
  for (int i = 0; i < count; i++) printf(" %g", values[i]);
  printf("\n");
}

int main(void) {
  const float x[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  float y[4], dx[9];

  poolkit_layer *layer;
  poolkit_pooling pooling;
  poolkit_plan *plan;
  const poolkit_tensor picture = {.dtype = POOLKIT_FLOAT32, .rank = 3, .shape = {3, 3, 1}};
  check(poolkit_layer_parse("tfjs.avgPool(2, 2, 'same')", &layer, &error));
  check(poolkit_layer_pooling(layer, &picture, &pooling, &error));
  check(poolkit_plan_create(&pooling, &picture, NULL, &plan, &error));
  check(poolkit_forward(plan, x, y, NULL, &error));
  print("average", y, 4);
  poolkit_plan_free(plan);
  poolkit_layer_free(layer);

  // With scratch of the caller's own, a run allocates nothing.
  const poolkit_tensor plane = {.dtype = POOLKIT_FLOAT32, .rank = 2, .shape = {3, 3}};
  const poolkit_axis axis = {.window = 2, .stride = 1};
  const poolkit_pooling max = {.reduction = POOLKIT_MAX, .axes = {axis, axis}};
  check(poolkit_plan_create(&max, &plane, NULL, &plan, &error));
  const poolkit_plan_info *info = poolkit_plan_describe(plan);
  const poolkit_context context = {.scratch = malloc(info->scratch_bytes),
                                   .scratch_bytes = info->scratch_bytes};
  void *saved = malloc(info->saved_bytes);
  const float dy[4] = {1, 1, 1, 1};
  check(poolkit_forward_saving(plan, x, y, saved, &context, &error));
  check(poolkit_backward(plan, NULL, saved, dy, dx, &context, &error));
  print("gradient", dx, 9);
  free(saved);
  free(context.scratch);
  poolkit_plan_free(plan);
  return 0;
}
