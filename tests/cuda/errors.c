// Every CUDA error becomes a status and a message. The runtime is the fake one, told to fail.
#include "fake_runtime.h"
#include "support.h"

enum { X, Y, INDICES, SAVED, DY, DX, SCRATCH, ARRAYS, BYTES = 1 << 22 };
static const char *const NAMES[] = {"x", "y", "indices", "saved", "dy", "dx", "scratch"};

// Each call, and the arrays that it cannot do without.
enum { FORWARD, WITH_INDICES, SAVING, BACKWARD, BACKWARD_FROM_X, CALLS };
static const int NEEDS[CALLS] = {1 << X | 1 << Y, 1 << X | 1 << Y | 1 << INDICES,
                                 1 << X | 1 << Y | 1 << SAVED, 1 << SAVED | 1 << DY | 1 << DX,
                                 1 << X | 1 << DY | 1 << DX};

static const poolkit_pooling PAIRS = {.axes = {{.window = 2}}};
static const poolkit_tensor ROW = {
    .rank = 1, .shape = {64}, .device = POOLKIT_CUDA, .device_index = 1};

// The plan and its arrays are on device 1, and device 0 is current.
static poolkit_plan *plan;
static void *arrays[ARRAYS], *on_other_device, *on_host;
static poolkit_context context;
static poolkit_error error;

static int set_up(void **state) {
  (void)state;
  fake_cuda = (fake_state){.device_count = 2, .device = 1, .has_context = true};
  for (int i = 0; i < ARRAYS; i++) {
    assert_int_equal(cudaMalloc(&arrays[i], BYTES), cudaSuccess);
    memset(arrays[i], 0, BYTES);
  }
  fake_cuda.device = 0;
  assert_int_equal(cudaMalloc(&on_other_device, BYTES), cudaSuccess);
  on_host = calloc(BYTES, 1);
  context = (poolkit_context){.scratch = arrays[SCRATCH], .scratch_bytes = BYTES};
  plan = plan_pooling(&PAIRS, &ROW);
  return 0;
}

static int tear_down(void **state) {
  (void)state;
  poolkit_plan_free(plan);
  for (int i = 0; i < ARRAYS; i++) cudaFree(arrays[i]);
  cudaFree(on_other_device);
  free(on_host);
  cudaGetLastError();
  return 0;
}

static poolkit_status run_with(int call, void *const *a) {
  error.message[0] = '\0';
  fake_cuda.launches = 0;
  switch (call) {
    case FORWARD: return poolkit_forward(plan, a[X], a[Y], &context, &error);
    case WITH_INDICES:
      return poolkit_forward_indices(plan, a[X], a[Y], a[INDICES], &context, &error);
    case SAVING: return poolkit_forward_saving(plan, a[X], a[Y], a[SAVED], &context, &error);
    case BACKWARD: return poolkit_backward(plan, a[X], a[SAVED], a[DY], a[DX], &context, &error);
    default: return poolkit_backward(plan, a[X], NULL, a[DY], a[DX], &context, &error);
  }
}

static poolkit_status run(int call) { return run_with(call, arrays); }

// Its one long window is split among blocks, whose parts meet in scratch.
static const poolkit_plan_info *replan_to_need_scratch(void) {
  poolkit_tensor input = ROW;
  input.shape[0] = BYTES / sizeof(float);
  poolkit_plan_free(plan);
  plan = plan_layer("poolkit.max()", input);
  assert_true(poolkit_plan_describe(plan)->forward_scratch_bytes > 0);
  return poolkit_plan_describe(plan);
}

static void fail_call(const char *call, int calls_before, cudaError_t failure) {
  fake_cuda.failing_call = call;
  fake_cuda.calls_before_failure = calls_before;
  fake_cuda.failure = failure;
}

static void assert_device_error(poolkit_status status) {
  assert_int_equal(status, POOLKIT_DEVICE_ERROR);
  assert_non_null(strstr(error.message, cudaGetErrorString(fake_cuda.failure)));
}

static void assert_plan_refused(const poolkit_tensor *input, const char *cause) {
  poolkit_plan *refused = plan;
  assert_refused(poolkit_plan_create(&PAIRS, input, NULL, &refused, &error), &error, cause);
  assert_null(refused);
}

TEST(devices_are_counted) {
  int count = 0;
  assert_int_equal(poolkit_cuda_device_count(&count, &error), POOLKIT_OK);
  assert_int_equal(count, 2);
}

TEST(no_device_is_a_refusal) {
  int count = -1;
  fake_cuda.device_count = 0;
  assert_refused(poolkit_cuda_device_count(&count, &error), &error, "CUDA");
  assert_int_equal(count, 0);
  assert_plan_refused(&ROW, "CUDA");
}

TEST(no_driver_is_a_refusal) {
  int count = -1;
  fail_call("cudaGetDeviceCount", 0, cudaErrorInsufficientDriver);
  assert_refused(poolkit_cuda_device_count(&count, &error), &error, "driver");
  assert_int_equal(count, 0);
  assert_plan_refused(&ROW, "driver");
}

TEST(a_device_that_is_not_there_is_refused) {
  poolkit_tensor input = ROW;
  input.device_index = 2;
  assert_plan_refused(&input, "2");
  input.device_index = -1;
  assert_plan_refused(&input, "-1");
}

// The build is for 80-real, 90a and 100-virtual.
TEST(a_device_that_the_build_has_no_code_for_is_refused) {
  static const int SERVED[] = {80, 86, 90, 100, 120}, REFUSED[] = {70, 75, 91};
  for (size_t i = 0; i < sizeof SERVED / sizeof *SERVED; i++) {
    fake_cuda.architecture = SERVED[i];
    poolkit_plan_free(plan_pooling(&PAIRS, &ROW));
  }
  for (size_t i = 0; i < sizeof REFUSED / sizeof *REFUSED; i++) {
    fake_cuda.architecture = REFUSED[i];
    assert_plan_refused(&ROW, "CMAKE_CUDA_ARCHITECTURES");
  }
}

TEST(what_only_the_cpu_does_is_refused) {
  static const struct {
    poolkit_pooling pooling;
    poolkit_dtype dtype;
    const char *cause;
  } CASES[] = {{{.reduction = POOLKIT_MODE}, POOLKIT_UINT8, "no mode"},
               {{.min_count = 2}, POOLKIT_FLOAT32, "no min_count"},
               {{.where = POOLKIT_WHERE_REAL}, POOLKIT_FLOAT32, "no mask"},
               {{0}, POOLKIT_INT64, "is int64"},
               {{0}, POOLKIT_UINT64, "is uint64"}};
  for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
    poolkit_pooling pooling = CASES[i].pooling;
    poolkit_tensor input = ROW;
    poolkit_plan *refused;
    pooling.axes[0].window = 2;
    input.dtype = CASES[i].dtype;
    assert_refused(poolkit_plan_create(&pooling, &input, NULL, &refused, &error), &error,
                   CASES[i].cause);
  }
}

TEST(a_run_makes_no_context_on_another_device) {
  fake_cuda.has_context = false;
  assert_int_equal(run(FORWARD), POOLKIT_OK);
  assert_int_equal(fake_cuda.launch_device, 1);
  assert_int_equal(fake_cuda.contexts_made, 1U << 1);
  assert_false(fake_cuda.has_context);
}

// The fake runtime does not know this memory, as the real one does not know a graph's.
TEST(a_capture_takes_memory_that_is_not_mapped_yet) {
  replan_to_need_scratch();
  fake_cuda.is_capturing = true;
  void *unmapped[ARRAYS] = {[X] = on_host, [Y] = calloc(BYTES, 1)};
  context.scratch = calloc(BYTES, 1);
  assert_int_equal(run_with(FORWARD, unmapped), POOLKIT_OK);
  assert_true(fake_cuda.launches > 0);
  free(unmapped[Y]);
  free(context.scratch);
}

TEST(a_run_only_launches_on_the_plans_device_and_the_given_stream) {
  cudaStream_t stream;
  assert_int_equal(cudaStreamCreateWithFlags(&stream, 0), cudaSuccess);
  context.stream = stream;
  const int allocations = fake_cuda.allocations;
  replan_to_need_scratch();
  for (int call = 0; call < CALLS; call++) {
    assert_int_equal(run(call), POOLKIT_OK);
    assert_true(fake_cuda.launches > 0);
    assert_int_equal(fake_cuda.launch_device, 1);
    assert_ptr_equal(fake_cuda.launch_stream, stream);
    assert_int_equal(fake_cuda.device, 0);
  }
  assert_int_equal(fake_cuda.allocations, allocations);
  assert_int_equal(fake_cuda.waits, 0);
}

TEST(each_failed_launch_is_reported_and_the_device_restored) {
  replan_to_need_scratch();
  for (int call = 0; call < CALLS; call++) {
    fail_call(NULL, 0, cudaSuccess);
    assert_int_equal(run(call), POOLKIT_OK);
    for (int launch = fake_cuda.launches - 1; launch >= 0; launch--) {
      fail_call("cudaLaunchKernel", launch, cudaErrorLaunchFailure);
      assert_device_error(run(call));
      assert_int_equal(fake_cuda.device, 0);
    }
  }
}

TEST(each_failed_call_of_the_runtime_is_reported) {
  static const char *const FAILING[] = {"cudaGetDevice", "cuCtxGetCurrent", "cudaSetDevice",
                                        "cudaStreamIsCapturing", "cudaPointerGetAttributes"};
  for (size_t i = 0; i < sizeof FAILING / sizeof *FAILING; i++) {
    fail_call(FAILING[i], 0, cudaErrorLaunchFailure);
    assert_device_error(run(FORWARD));
    assert_int_equal(fake_cuda.launches, 0);
    assert_int_equal(fake_cuda.device, 0);
  }
  fail_call(NULL, 0, cudaSuccess);
  assert_int_equal(run(FORWARD), POOLKIT_OK);
  fail_call("cuCtxSetCurrent", 0, cudaErrorLaunchFailure);  // on the way back
  assert_device_error(run(FORWARD));
}

static void assert_each_array_refused(void *wrong) {
  for (int call = 0; call < CALLS; call++) {
    for (int i = 0; i < ARRAYS; i++) {
      if (!(NEEDS[call] >> i & 1)) continue;
      void *given[ARRAYS];
      memcpy(given, arrays, sizeof given);
      given[i] = wrong;
      assert_refused(run_with(call, given), &error, NAMES[i]);
      assert_int_equal(fake_cuda.launches, 0);
      assert_int_equal(fake_cuda.device, 0);
    }
  }
  replan_to_need_scratch();
  context.scratch = wrong;
  assert_refused(run(WITH_INDICES), &error, NAMES[SCRATCH]);
  assert_int_equal(fake_cuda.launches, 0);
}

TEST(host_memory_is_refused) { assert_each_array_refused(on_host); }
TEST(another_devices_memory_is_refused) { assert_each_array_refused(on_other_device); }

TEST(too_little_scratch_is_refused) {
  const poolkit_plan_info *info = replan_to_need_scratch();
  for (int call = 0; call < CALLS; call++) {
    if (call == BACKWARD) continue;  // needs none
    context = (poolkit_context){0};
    assert_refused(run(call), &error, "scratch");
    context = (poolkit_context){.scratch = arrays[SCRATCH], .scratch_bytes = 1};
    assert_refused(run(call), &error, "scratch");
    assert_int_equal(fake_cuda.launches, 0);
    context.scratch_bytes = call < BACKWARD ? info->forward_scratch_bytes : info->scratch_bytes;
    assert_int_equal(run(call), POOLKIT_OK);
  }
}

TEST(unpooling_is_refused) {
  assert_refused(poolkit_unpool(plan, arrays[Y], arrays[INDICES], arrays[X], &error), &error,
                 "CUDA");
}

#define WITH_DEVICES(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      WITH_DEVICES(devices_are_counted),
      WITH_DEVICES(no_device_is_a_refusal),
      WITH_DEVICES(no_driver_is_a_refusal),
      WITH_DEVICES(a_device_that_is_not_there_is_refused),
      WITH_DEVICES(a_device_that_the_build_has_no_code_for_is_refused),
      WITH_DEVICES(what_only_the_cpu_does_is_refused),
      WITH_DEVICES(a_run_makes_no_context_on_another_device),
      WITH_DEVICES(a_capture_takes_memory_that_is_not_mapped_yet),
      WITH_DEVICES(a_run_only_launches_on_the_plans_device_and_the_given_stream),
      WITH_DEVICES(each_failed_launch_is_reported_and_the_device_restored),
      WITH_DEVICES(each_failed_call_of_the_runtime_is_reported),
      WITH_DEVICES(host_memory_is_refused),
      WITH_DEVICES(another_devices_memory_is_refused),
      WITH_DEVICES(too_little_scratch_is_refused),
      WITH_DEVICES(unpooling_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
