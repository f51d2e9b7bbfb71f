// The module poolkit._core: its types, its error and the thread limit.
#include "extension.h"

PyObject *error_type, *plan_type, *layer_type;
atomic_int thread_limit;

bool succeeded(poolkit_status status, const poolkit_error *error) {
  if (status == POOLKIT_OK) return true;
  PyObject *type = error_type;
  if (status == POOLKIT_OUT_OF_MEMORY) type = PyExc_MemoryError;
  if (status == POOLKIT_DEVICE_ERROR) type = PyExc_RuntimeError;
  PyErr_Format(type, "%s", error->message);
  return false;
}

void free_instance(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

static PyObject *address(PyObject *Py_UNUSED(module), PyObject *array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) < 0) return NULL;
  PyObject *result = PyLong_FromVoidPtr(view.buf);
  PyBuffer_Release(&view);
  return result;
}

static PyObject *set_threads(PyObject *Py_UNUSED(module), PyObject *args) {
  int limit;
  if (!PyArg_ParseTuple(args, "i", &limit)) return NULL;
  thread_limit = limit;
  return Py_NewRef(Py_None);
}

static PyObject *get_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  const int limit = thread_limit;
  return PyLong_FromLong(limit ? limit : poolkit_default_threads());
}

static PyMethodDef functions[] = {
    {"address", address, METH_O, "The address of an array's first element."},
    {"get_threads", get_threads, METH_NOARGS, "The most threads that a call uses."},
    {"set_threads", set_threads, METH_VARARGS, "Sets that limit; 0 restores the default."},
    {"pooling_axes", pooling_axes, METH_VARARGS, "The fields of each settled axis."},
    {"pooling_output", pooling_output, METH_VARARGS, "The output's type name and shape."},
    {"relabel_bfloat16", relabel_bfloat16, METH_O, "Marks a bfloat16 DLPack capsule as uint16."},
    {"read_dlpack", read_dlpack, METH_O, "What a DLPack capsule holds."},
    {"write_dlpack", write_dlpack, METH_VARARGS, "A DLPack capsule for dense memory on a GPU."},
    {0},
};

static int add_type(PyObject *module, PyType_Spec *spec, PyObject **type) {
  *type = PyType_FromSpec(spec);
  return *type ? PyModule_AddType(module, (PyTypeObject *)*type) : -1;
}

PyMODINIT_FUNC PyInit__core(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "poolkit._core", .m_size = -1,
                                   .m_methods = functions};
  PyObject *module = PyModule_Create(&definition);
  if (!module) return NULL;
#ifdef Py_GIL_DISABLED
  // Only the thread limit, which is atomic, and the shortcuts, which have a lock, ever change.
  PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  error_type = PyErr_NewExceptionWithDoc(
      "poolkit.Error", "A refusal. The message names the argument, its value and the rule.",
      PyExc_ValueError, NULL);
  if (PyModule_AddObjectRef(module, "Error", error_type) < 0 ||
      PyModule_AddStringConstant(module, "version", poolkit_version()) < 0 ||
      add_type(module, &plan_spec, &plan_type) < 0 ||
      add_type(module, &layer_spec, &layer_type) < 0 || add_pooling_constants(module) < 0 ||
      add_cuda_functions(module) < 0 || prepare_shortcuts() < 0) {
    Py_CLEAR(module);
  }
  return module;
}
