// DLPack capsules: reading them, and making them for results that have no library to belong to.
#include "extension.h"

// After Python.h, which must come first.
#include <stdlib.h>

// ---- DLPack's ABI ----

enum { DLPACK_INT, DLPACK_UINT, DLPACK_FLOAT, DLPACK_BFLOAT = 4, DLPACK_COMPLEX, DLPACK_BOOL };
enum { DLPACK_CUDA = 2 };
enum { DLPACK_READ_ONLY = 1, DLPACK_IS_COPY = 2 };

typedef struct {
  void *data;
  int32_t device_type, device_id, rank;
  uint8_t type_code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_plain {
  dlpack_tensor tensor;
  void *owner;
  void (*deleter)(struct dlpack_plain *);
} dlpack_plain;

typedef struct dlpack_versioned {
  uint32_t major, minor;
  void *owner;
  void (*deleter)(struct dlpack_versioned *);
  uint64_t flags;
  dlpack_tensor tensor;
} dlpack_versioned;

static const char PLAIN[] = "dltensor", VERSIONED[] = "dltensor_versioned";

// ---- Reading ----

static dlpack_tensor *tensor_in(PyObject *capsule, uint64_t *flags) {
  *flags = 0;
  if (PyCapsule_IsValid(capsule, PLAIN)) return PyCapsule_GetPointer(capsule, PLAIN);
  if (!PyCapsule_IsValid(capsule, VERSIONED)) return NULL;
  dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, VERSIONED);
  if (versioned->major != 1) return NULL;
  *flags = versioned->flags;
  return &versioned->tensor;
}

// NumPy imports every DLPack type that poolkit takes but bfloat16. Relabelled as uint16, that
// passes too, and NumPy still does the importing and owns the tensor's lifetime.
PyObject *relabel_bfloat16(PyObject *Py_UNUSED(module), PyObject *capsule) {
  uint64_t flags;
  dlpack_tensor *tensor = tensor_in(capsule, &flags);
  const bool is_bfloat16 = tensor && tensor->type_code == DLPACK_BFLOAT && tensor->bits == 16;
  if (is_bfloat16) tensor->type_code = DLPACK_UINT;
  return PyBool_FromLong(is_bfloat16);
}

static PyObject *type_name(const dlpack_tensor *tensor) {
  static const char *const KINDS[] = {"int", "uint", "float", "opaque", "bfloat", "complex"};
  const int code = tensor->type_code, bits = tensor->bits, lanes = tensor->lanes;
  if (lanes == 1 && code == DLPACK_BOOL && bits == 8) return PyUnicode_FromString("bool");
  if (lanes == 1 && code < DLPACK_BOOL) return PyUnicode_FromFormat("%s%d", KINDS[code], bits);
  return PyUnicode_FromFormat("DLPack's type %d of %dx%d bits", code, lanes, bits);
}

// The capsule is only borrowed: it stays unused, and keeps the memory alive until it is dropped.
PyObject *read_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
  uint64_t flags;
  const dlpack_tensor *tensor = tensor_in(capsule, &flags);
  if (!tensor || tensor->rank < 0) {
    return PyErr_Format(PyExc_BufferError, "it gave no unused capsule of DLPack 0 or 1");
  }
  return Py_BuildValue(
      "KNiNNN", (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset,
      type_name(tensor), (tensor->bits + 7) / 8, tuple_of_sizes(tensor->shape, tensor->rank),
      tensor->strides ? tuple_of_sizes(tensor->strides, tensor->rank) : Py_NewRef(Py_None),
      PyBool_FromLong(!(flags & (DLPACK_READ_ONLY | DLPACK_IS_COPY))));
}

// ---- Writing ----

typedef struct {
  union {
    dlpack_plain plain;
    dlpack_versioned versioned;
  };
  poolkit_tensor layout;
} exported;

// A consumer may call this from any thread, even after the interpreter has gone.
static void release(void *block, PyObject *owner) {
  if (Py_IsInitialized()) {
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(owner);
    PyGILState_Release(state);
  }
  free(block);
}

static void delete_plain(dlpack_plain *self) { release(self, self->owner); }
static void delete_versioned(dlpack_versioned *self) { release(self, self->owner); }

// A consumer renames the capsule, and calls the deleter itself.
static void delete_if_unused(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, PLAIN)) delete_plain(PyCapsule_GetPointer(capsule, PLAIN));
  if (PyCapsule_IsValid(capsule, VERSIONED)) {
    delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED));
  }
}

static uint8_t type_code(poolkit_dtype dtype) {
  switch (dtype) {
    case POOLKIT_FLOAT16:
    case POOLKIT_FLOAT32:
    case POOLKIT_FLOAT64: return DLPACK_FLOAT;
    case POOLKIT_BFLOAT16: return DLPACK_BFLOAT;
    case POOLKIT_UINT8:
    case POOLKIT_UINT16:
    case POOLKIT_UINT32:
    case POOLKIT_UINT64: return DLPACK_UINT;
    case POOLKIT_BOOL: return DLPACK_BOOL;
    default: return DLPACK_INT;
  }
}

PyObject *write_dlpack(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *owner, *address, *shape, *strides;
  const char *dtype;
  int gpu, is_versioned;
  poolkit_tensor layout;
  if (!PyArg_ParseTuple(args, "OOsOOip", &owner, &address, &dtype, &shape, &strides, &gpu,
                        &is_versioned) ||
      !read_tensor(dtype, shape, &layout) || !read_strides(strides, &layout)) {
    return NULL;
  }
  void *data = PyLong_AsVoidPtr(address);
  if (PyErr_Occurred()) return NULL;
  exported *block = malloc(sizeof *block);
  if (!block) return PyErr_NoMemory();
  block->layout = layout;
  const dlpack_tensor tensor = {.data = data,
                                .device_type = DLPACK_CUDA,
                                .device_id = gpu,
                                .rank = layout.rank,
                                .type_code = type_code(layout.dtype),
                                .bits = (uint8_t)(8 * poolkit_dtype_size(layout.dtype)),
                                .lanes = 1,
                                .shape = block->layout.shape,
                                .strides = block->layout.strides};
  if (is_versioned) {
    block->versioned = (dlpack_versioned){
        .major = 1, .owner = owner, .deleter = delete_versioned, .tensor = tensor};
  } else {
    block->plain = (dlpack_plain){.tensor = tensor, .owner = owner, .deleter = delete_plain};
  }
  Py_INCREF(owner);
  PyObject *capsule = PyCapsule_New(block, is_versioned ? VERSIONED : PLAIN, delete_if_unused);
  if (!capsule) release(block, owner);
  return capsule;
}
