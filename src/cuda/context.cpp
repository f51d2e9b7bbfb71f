#include "cuda/context.h"

#include <cuda.h>

#include <atomic>

namespace {

// The runtime finds the driver's functions, so that the library loads without a driver.
template <class Argument>
cudaError_t call_driver(const char *name, Argument argument) {
  static std::atomic<void *> known;  // one for each of the two functions, as their types differ
  void *function = known;
  if (!function) {
#if CUDART_VERSION >= 12050
    const cudaError_t result =
        cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
    const cudaError_t result = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
    if (result != cudaSuccess) return result;
    if (!function) return cudaErrorSymbolNotFound;
    known = function;
  }
  // The driver and the runtime number their errors alike.
  return static_cast<cudaError_t>(reinterpret_cast<CUresult (*)(Argument)>(function)(argument));
}

}  // namespace

cudaError_t pk_cuda_switch_to(int device, pk_cuda_caller *caller) {
  *caller = {};
  int current;
  CUcontext context;
  cudaError_t result = cudaGetDevice(&current);
  if (result == cudaSuccess) result = call_driver("cuCtxGetCurrent", &context);
  if (result != cudaSuccess || (context && current == device)) return result;
  result = cudaSetDevice(device);
  *caller = {context, result == cudaSuccess};
  return result;
}

cudaError_t pk_cuda_switch_back(const pk_cuda_caller *caller) {
  if (!caller->has_switched) return cudaSuccess;
  return call_driver("cuCtxSetCurrent", static_cast<CUcontext>(caller->context));
}
