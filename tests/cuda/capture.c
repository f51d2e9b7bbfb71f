// Captures a run into a graph, with memory that cudaMallocAsync gives during the capture, as the
// manual's example does. Needs a GPU.
#include <cuda_runtime_api.h>
#include <poolkit.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 1 << 20 };  // enough for a global max to need scratch

static poolkit_error error;

static void require(bool holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "%s failed: %s %s\n", what, error.message,
          cudaGetErrorString(cudaGetLastError()));
  exit(1);
}

#define REQUIRE(call) require((call) == 0, #call)

int main(void) {
  const poolkit_tensor input = {
      .dtype = POOLKIT_UINT8, .rank = 1, .shape = {CELLS}, .device = POOLKIT_CUDA};
  const poolkit_pooling pooling = {.axes = {{.sizing = POOLKIT_SIZE_WHOLE}}};
  poolkit_plan *plan;
  REQUIRE(poolkit_plan_create(&pooling, &input, NULL, &plan, &error));
  poolkit_context context = {.scratch_bytes = poolkit_plan_describe(plan)->forward_scratch_bytes};
  require(context.scratch_bytes > 0, "needing scratch");

  cudaStream_t stream;
  unsigned char *x, *y;
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  REQUIRE(cudaMalloc((void **)&y, 1));
  context.stream = stream;
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  REQUIRE(cudaMallocAsync((void **)&x, CELLS, stream));
  REQUIRE(cudaMallocAsync(&context.scratch, context.scratch_bytes, stream));
  REQUIRE(cudaMemsetAsync(x, 3, CELLS, stream));
  REQUIRE(cudaMemsetAsync(x + CELLS - 5, 200, 1, stream));
  REQUIRE(poolkit_forward(plan, x, y, &context, &error));
  REQUIRE(cudaFreeAsync(context.scratch, stream));
  REQUIRE(cudaFreeAsync(x, stream));
  poolkit_plan_free(plan);

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  REQUIRE(cudaStreamEndCapture(stream, &graph));
  REQUIRE(cudaGraphInstantiate(&executable, graph, 0));
  for (int launch = 0; launch < 2; launch++) {
    unsigned char greatest = 0;
    REQUIRE(cudaMemsetAsync(y, 0, 1, stream));
    REQUIRE(cudaGraphLaunch(executable, stream));
    REQUIRE(cudaMemcpyAsync(&greatest, y, 1, cudaMemcpyDeviceToHost, stream));
    REQUIRE(cudaStreamSynchronize(stream));
    require(greatest == 200, "finding the greatest cell");
  }
  return 0;
}
