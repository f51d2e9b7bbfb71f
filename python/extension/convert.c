// Layer text, shapes and strides, between Python and C.
#include "extension.h"

// After Python.h, which must come first.
#include <string.h>

bool read_layer(PyObject *text, poolkit_layer **layer) {
  Py_ssize_t length = 0;
  const char *bytes = PyUnicode_Check(text) ? PyUnicode_AsUTF8AndSize(text, &length) : NULL;
  if (!bytes || strlen(bytes) != (size_t)length) {
    PyErr_Clear();
    PyErr_Format(error_type, "the layer is %.80R; it must be text such as 'torch.MaxPool2d(2)'",
                 text);
    return false;
  }
  poolkit_error error;
  return succeeded(poolkit_layer_parse(bytes, layer, &error), &error);
}

int read_sizes(PyObject *sequence, const char *role, int64_t sizes[POOLKIT_MAX_RANK]) {
  const Py_ssize_t count = PySequence_Size(sequence);
  if (count > POOLKIT_MAX_RANK) {
    PyErr_Format(error_type, "the input has rank %zd; ranks up to %d are supported", count,
                 POOLKIT_MAX_RANK);
    return -1;
  }
  for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
    PyObject *item = PySequence_GetItem(sequence, i);
    if (item) sizes[i] = PyLong_AsLongLong(item);
    Py_XDECREF(item);
  }
  if (!PyErr_Occurred()) return (int)count;
  if (PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_OverflowError)) {
    PyErr_Clear();
    PyErr_Format(error_type, "the %s %.80R is not a sequence of 64-bit integers", role, sequence);
  }
  return -1;
}

bool read_tensor(const char *dtype, PyObject *shape, poolkit_tensor *tensor) {
  *tensor = (poolkit_tensor){0};
  for (const char *name; (name = poolkit_dtype_name(tensor->dtype)); tensor->dtype++) {
    if (strcmp(name, dtype) != 0) continue;
    tensor->rank = read_sizes(shape, "shape", tensor->shape);
    return tensor->rank >= 0;
  }
  PyErr_Format(error_type,
               "the input's type is %s; convert it to float16, bfloat16, float32, float64, int8, "
               "uint8, int16, uint16, int32, uint32, int64, uint64 or bool",
               dtype);
  return false;
}

bool read_strides(PyObject *strides, poolkit_tensor *tensor) {
  if (strides == Py_None) return true;
  const int count = read_sizes(strides, "strides", tensor->strides);
  if (count >= 0 && count != tensor->rank) {
    PyErr_Format(error_type, "there are %d strides for %d axes", count, tensor->rank);
  }
  return count == tensor->rank;
}

PyObject *tuple_of_sizes(const int64_t *sizes, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *size = PyLong_FromLongLong(sizes[i]);
    if (!size || PyTuple_SetItem(tuple, i, size) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}
