// What the package needs of CUDA itself, for arrays whose library lends no stream or no memory.
#include "extension.h"

#ifdef WITH_CUDA
#include "../../src/cuda/context.h"

static const char MEMORY_NAME[] = "poolkit.cuda_memory";

typedef cudaError_t work_on_gpu(void **pointer, size_t size);

// Calls `work` with the GPU current, and without the GIL.
static cudaError_t on_gpu(int gpu, work_on_gpu *work, void **pointer, size_t size) {
  PyThreadState *state = PyEval_SaveThread();
  pk_cuda_caller caller;
  cudaError_t status = pk_cuda_switch_to(gpu, &caller);
  if (status == cudaSuccess) status = work(pointer, size);
  (void)pk_cuda_switch_back(&caller);
  if (status != cudaSuccess) (void)cudaGetLastError();  // or a later launch would report it
  PyEval_RestoreThread(state);
  return status;
}

static bool run_or_raise(int gpu, work_on_gpu *work, void **pointer, size_t size) {
  const cudaError_t status = on_gpu(gpu, work, pointer, size);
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
  return !PyErr_Occurred() && run_or_raise(gpu, wait_for, &stream, 0) ? Py_NewRef(Py_None) : NULL;
}

// Whoever took the memory through DLPack may still have work queued on it, on any stream.
static cudaError_t wait_and_free(void **memory, size_t Py_UNUSED(size)) {
  (void)cudaDeviceSynchronize();
  return cudaFree(*memory);
}

typedef struct {
  int gpu;
  void *memory;
} allocation;

static void release(allocation *block) {
  if (block->memory) (void)on_gpu(block->gpu, wait_and_free, &block->memory, 0);
  PyMem_Free(block);
}

static void free_memory(PyObject *owner) { release(PyCapsule_GetPointer(owner, MEMORY_NAME)); }

// An empty array has the address 0, as DLPack asks.
static PyObject *cuda_allocate(PyObject *Py_UNUSED(module), PyObject *args) {
  int gpu;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(args, "in", &gpu, &size)) return NULL;
  allocation *block = PyMem_Malloc(sizeof *block);
  if (!block) return PyErr_NoMemory();
  *block = (allocation){gpu, NULL};
  const bool has_memory = size <= 0 || run_or_raise(gpu, cudaMalloc, &block->memory, (size_t)size);
  PyObject *owner = has_memory ? PyCapsule_New(block, MEMORY_NAME, free_memory) : NULL;
  if (owner) return Py_BuildValue("NN", owner, PyLong_FromVoidPtr(block->memory));
  release(block);
  return NULL;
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
