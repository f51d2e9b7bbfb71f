// NumPy imports every DLPack type that poolkit takes but bfloat16. Relabelled as uint16, that
// passes too, and NumPy still does the importing and owns the tensor's lifetime.
#include "extension.h"

enum { DLPACK_UINT = 1, DLPACK_BFLOAT = 4 };

// The leading fields of DLPack's DLTensor and DLManagedTensorVersioned, as its ABI fixes them.
typedef struct {
  void *data;
  int32_t device_type, device_id, rank;
  uint8_t type_code, bits;
} dlpack_tensor;

typedef struct {
  uint32_t major, minor;
  void *owner, *deleter;
  uint64_t flags;
  dlpack_tensor tensor;
} dlpack_versioned;

static dlpack_tensor *tensor_in(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor")) return PyCapsule_GetPointer(capsule, "dltensor");
  if (!PyCapsule_IsValid(capsule, "dltensor_versioned")) return NULL;
  dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
  return versioned->major == 1 ? &versioned->tensor : NULL;
}

PyObject *relabel_bfloat16(PyObject *Py_UNUSED(module), PyObject *capsule) {
  dlpack_tensor *tensor = tensor_in(capsule);
  if (!tensor || tensor->type_code != DLPACK_BFLOAT || tensor->bits != 16) Py_RETURN_FALSE;
  tensor->type_code = DLPACK_UINT;
  Py_RETURN_TRUE;
}
