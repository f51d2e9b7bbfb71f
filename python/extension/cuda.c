// What the package needs of CUDA itself, for arrays whose library lends no stream or no memory.
#include "extension.h"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>

static const char MEMORY_NAME[] = "poolkit.cuda_memory";

// Calls `work` with the GPU current, and without the GIL. Raises if it fails.
static bool on_gpu(int gpu, cudaError_t (*work)(void **, size_t), void **pointer, size_t size) {
  PyThreadState *state = PyEval_SaveThread();
  int before = gpu;
  cudaError_t status = cudaGetDevice(&before);
  if (status == cudaSuccess && before != gpu) status = cudaSetDevice(gpu);
  if (status == cudaSuccess) status = work(pointer, size);
  if (before != gpu) (void)cudaSetDevice(before);
  if (status != cudaSuccess) (void)cudaGetLastError();  // or a later launch would report it
  PyEval_RestoreThread(state);
  if (status == cudaSuccess) return true;
  PyErr_Format(status == cudaErrorMemoryAllocation ? PyExc_MemoryError : PyExc_RuntimeError,
               "CUDA failed on GPU %d: %s", gpu, cudaGetErrorString(status));
  return false;
}

static cudaError_t wait_for(void **stream, size_t Py_UNUSED(size)) {
  return cudaStreamSynchronize(*stream);
}

static PyObject *cuda_wait(PyObject *Py_UNUSED(module), PyObject *args) {
  int gpu;
  PyObject *handle;
  if (!PyArg_ParseTuple(args, "iO", &gpu, &handle)) return NULL;
  void *stream = PyLong_AsVoidPtr(handle);
  return !PyErr_Occurred() && on_gpu(gpu, wait_for, &stream, 0) ? Py_NewRef(Py_None) : NULL;
}

// cudaFree waits for the GPU, so whoever took the memory through DLPack has finished with it.
static void free_memory(PyObject *owner) {
  void *memory = PyCapsule_GetPointer(owner, MEMORY_NAME);
  PyThreadState *state = PyEval_SaveThread();
  (void)cudaFree(memory);
  PyEval_RestoreThread(state);
}

static PyObject *cuda_allocate(PyObject *Py_UNUSED(module), PyObject *args) {
  int gpu;
  Py_ssize_t size;
  void *memory = NULL;
  if (!PyArg_ParseTuple(args, "in", &gpu, &size) ||
      !on_gpu(gpu, cudaMalloc, &memory, size > 0 ? (size_t)size : 1)) {
    return NULL;
  }
  PyObject *owner = PyCapsule_New(memory, MEMORY_NAME, free_memory);
  if (!owner) (void)cudaFree(memory);
  return owner ? Py_BuildValue("NN", owner, PyLong_FromVoidPtr(memory)) : NULL;
}

int add_cuda_functions(PyObject *module) {
  static PyMethodDef functions[] = {
      {"cuda_wait", cuda_wait, METH_VARARGS, "Waits until a GPU's stream is idle."},
      {"cuda_allocate", cuda_allocate, METH_VARARGS, "The owner and address of new GPU memory."},
      {0},
  };
  if (PyModule_AddFunctions(module, functions) < 0) return -1;
  return PyModule_AddObjectRef(module, "HAS_CUDA", Py_True);
}
#else
int add_cuda_functions(PyObject *module) {
  return PyModule_AddObjectRef(module, "HAS_CUDA", Py_False);
}
#endif
