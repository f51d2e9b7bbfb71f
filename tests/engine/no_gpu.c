// Where there is no GPU to be had, asking for one is a clear refusal, and the CPU still works.
// Usage: no_gpu CAUSE..., of which the messages must name one. It needs only the public header.
#include <poolkit.h>
#include <stdio.h>
#include <string.h>

static bool is_clear_refusal(poolkit_status status, const poolkit_error *error, char **causes) {
  printf("status %d: %s\n", (int)status, error->message);
  while (*causes && !strstr(error->message, *causes)) causes++;
  return status == POOLKIT_REFUSED && *causes && strstr(error->message, "CUDA");
}

int main(int argc, char **argv) {
  if (argc < 2) return 2;
  const poolkit_pooling pooling = {.axes = {{.window = 2}}};
  poolkit_tensor input = {.rank = 1, .shape = {2}, .device = POOLKIT_CUDA};
  poolkit_error counting = {""}, planning = {""};
  poolkit_plan *plan = NULL;
  int count = -1;
  bool ok = is_clear_refusal(poolkit_cuda_device_count(&count, &counting), &counting, argv + 1);
  ok &= is_clear_refusal(poolkit_plan_create(&pooling, &input, NULL, &plan, &planning), &planning,
                         argv + 1);
  ok &= count == 0 && !plan;

  input.device = POOLKIT_CPU;
  float y = 0;
  ok &= !poolkit_plan_create(&pooling, &input, NULL, &plan, NULL) &&
        !poolkit_forward(plan, (const float[]){1, 2}, &y, NULL, NULL) && y == 2;
  poolkit_plan_free(plan);
  return !ok;
}
