#define _POSIX_C_SOURCE 200809L
#include "fake_runtime.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 8, MOST_ALLOCATIONS = 64, ALIGNMENT = 256, MOST_SHARED_BYTES = 48 * 1024 };

fake_state fake_cuda = {.device_count = 1};

typedef struct {
  void *begin;
  size_t bytes;
  int device;
} allocation;

static allocation allocations[MOST_ALLOCATIONS];
static cudaError_t last_error;

static cudaError_t fail(cudaError_t error) { return last_error = error; }

static bool is_failing(const char *call) {
  if (fake_cuda.device_count == 0) return fail(cudaErrorNoDevice);
  if (!fake_cuda.failing_call || strcmp(fake_cuda.failing_call, call) != 0) return false;
  return fake_cuda.calls_before_failure-- <= 0 && fail(fake_cuda.failure);
}

static allocation *allocation_of(const void *pointer) {
  for (allocation *a = allocations; a < allocations + MOST_ALLOCATIONS; a++) {
    if (a->begin && (uintptr_t)pointer - (uintptr_t)a->begin < a->bytes) return a;
  }
  return NULL;
}

cudaError_t cudaGetLastError(void) {
  const cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char *cudaGetErrorName(cudaError_t error) {
  switch (error) {
    case cudaErrorNoDevice: return "cudaErrorNoDevice";
    case cudaErrorInsufficientDriver: return "cudaErrorInsufficientDriver";
    case cudaErrorInvalidDevice: return "cudaErrorInvalidDevice";
    case cudaErrorInvalidConfiguration: return "cudaErrorInvalidConfiguration";
    case cudaErrorLaunchFailure: return "cudaErrorLaunchFailure";
    default: return "cudaErrorUnknown";
  }
}

const char *cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }

cudaError_t cudaGetDeviceCount(int *count) {
  if (is_failing(__func__)) return last_error;
  *count = fake_cuda.device_count;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
  if (is_failing(__func__)) return last_error;
  if (device < 0 || device >= fake_cuda.device_count) return fail(cudaErrorInvalidDevice);
  const int architecture = fake_cuda.architecture ? fake_cuda.architecture : 90;
  *value = attr == cudaDevAttrComputeCapabilityMajor ? architecture / 10 : architecture % 10;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
  if (is_failing(__func__)) return last_error;
  *device = fake_cuda.device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (is_failing(__func__)) return last_error;
  if (device < 0 || device >= fake_cuda.device_count) return fail(cudaErrorInvalidDevice);
  fake_cuda.device = device;
  fake_cuda.has_context = true;
  fake_cuda.contexts_made |= 1U << device;
  return cudaSuccess;
}

static char contexts[MOST_DEVICES];

static cudaError_t get_context(char **context) {
  if (is_failing("cuCtxGetCurrent")) return last_error;
  *context = fake_cuda.has_context ? &contexts[fake_cuda.device] : NULL;
  return cudaSuccess;
}

static cudaError_t set_context(const char *context) {
  if (is_failing("cuCtxSetCurrent")) return last_error;
  fake_cuda.has_context = context != NULL;
  fake_cuda.device = context ? (int)(context - contexts) : 0;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr,
                                             unsigned cudaVersion, unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus) {
  (void)cudaVersion, (void)flags;
  *funcPtr = strcmp(symbol, "cuCtxGetCurrent") == 0   ? (void *)get_context
             : strcmp(symbol, "cuCtxSetCurrent") == 0 ? (void *)set_context
                                                      : NULL;
  if (driverStatus)
    *driverStatus = *funcPtr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                  enum cudaStreamCaptureStatus *pCaptureStatus) {
  (void)stream;
  if (is_failing(__func__)) return last_error;
  *pCaptureStatus =
      fake_cuda.is_capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
  if (is_failing(__func__)) return last_error;
  const allocation *found = allocation_of(ptr);
  *attributes = (struct cudaPointerAttributes){
      .type = found ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered,
      .device = found ? found->device : cudaInvalidDeviceId,
      .devicePointer = found ? (void *)ptr : NULL,
      .hostPointer = found ? NULL : (void *)ptr};
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
  allocation *a = allocations;
  while (a < allocations + MOST_ALLOCATIONS && a->begin) a++;
  if (a == allocations + MOST_ALLOCATIONS || posix_memalign(devPtr, ALIGNMENT, size) != 0) {
    return fail(cudaErrorMemoryAllocation);
  }
  *a = (allocation){*devPtr, size, fake_cuda.device};
  fake_cuda.allocations++;
  return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr) {
  if (!devPtr) return cudaSuccess;
  allocation *a = allocation_of(devPtr);
  if (!a || a->begin != devPtr) return fail(cudaErrorInvalidValue);
  free(devPtr);
  a->begin = NULL;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
  (void)stream;
  if (!allocation_of(kind == cudaMemcpyHostToDevice ? dst : src)) {
    return fail(cudaErrorInvalidValue);
  }
  memcpy(dst, src, count);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
  static char stream;
  (void)flags;
  *pStream = (cudaStream_t)&stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  (void)stream;
  fake_cuda.waits++;
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void) { return cudaStreamSynchronize(NULL); }

cudaError_t fake_launch(unsigned blocks, size_t shared_bytes, cudaStream_t stream) {
  if (is_failing("cudaLaunchKernel")) return last_error;
  if (blocks < 1 || blocks > INT32_MAX || shared_bytes > MOST_SHARED_BYTES) {
    return fail(cudaErrorInvalidConfiguration);
  }
  fake_cuda.launches++;
  fake_cuda.launch_device = fake_cuda.device;
  fake_cuda.launch_stream = stream;
  return cudaSuccess;
}
