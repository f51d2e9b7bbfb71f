#include "cuda/device.h"

poolkit_status poolkit_cuda_device_count(int *count, poolkit_error *error) {
  if (!count) return PK_REFUSE(error, "the place for the count is NULL");
  const cudaError_t result = cudaGetDeviceCount(count);
  if (result == cudaSuccess && *count > 0) return POOLKIT_OK;
  *count = 0;
  if (result == cudaSuccess || result == cudaErrorNoDevice)
    return PK_REFUSE(error, "there is no CUDA device");
  if (result == cudaErrorInsufficientDriver) {
    return PK_REFUSE(error, "there is no CUDA driver, or it is too old for CUDA %d.%d",
                     CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  }
  return PK_REFUSE(error, "no CUDA device can be used: %s (%s)", cudaGetErrorString(result),
                   cudaGetErrorName(result));
}

namespace pk {

poolkit_status check_call(cudaError_t result, const char *action, poolkit_error *error) {
  if (result == cudaSuccess) return POOLKIT_OK;
  cudaGetLastError();  // it is reported here, and must not surprise the caller's next check
  return PK_FAIL(POOLKIT_DEVICE_ERROR, error, "CUDA could not %s: %s (%s)", action,
                 cudaGetErrorString(result), cudaGetErrorName(result));
}

poolkit_status check_device(int device, poolkit_error *error) {
  int count;
  PK_TRY(poolkit_cuda_device_count(&count, error));
  if (device >= count)
    return PK_REFUSE(error, "device_index is %d, but the last CUDA device is %d", device,
                     count - 1);
  int major, minor;
  const char *action = "read the device's compute capability";
  PK_TRY(check_call(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device),
                    action, error));
  PK_TRY(check_call(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device),
                    action, error));
  const int architecture = 10 * major + minor;
  constexpr struct { int oldest, newest; } BUILT[] = {PK_ARCHITECTURE_RANGES};
  for (const auto &range : BUILT) {
    if (range.oldest <= architecture && architecture <= range.newest) return POOLKIT_OK;
  }
  return PK_REFUSE(error,
                   "CUDA device %d is sm_%d, for which this build has no code; add %d to "
                   "CMAKE_CUDA_ARCHITECTURES",
                   device, architecture, architecture);
}

poolkit_status check_memory(const void *pointer, const char *name, int device,
                            poolkit_error *error) {
  cudaPointerAttributes attributes;
  PK_TRY(check_call(cudaPointerGetAttributes(&attributes, pointer), "look up a pointer", error));
  if (attributes.type == cudaMemoryTypeUnregistered)
    return PK_REFUSE(error, "%s is in host memory, but the plan is for CUDA device %d", name,
                     device);
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != device) {
    return PK_REFUSE(error, "%s is on CUDA device %d, but the plan is for device %d", name,
                     attributes.device, device);
  }
  return POOLKIT_OK;
}

}  // namespace pk
