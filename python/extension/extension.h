// What the files of poolkit._core share. The module is private: the package decides what to copy
// and checks every array before its address gets here.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

// After Python.h, which must come first.
#include <stdatomic.h>

#include "poolkit.h"

// Newer headers define these to take no reference, which a wheel for Python 3.11 still needs.
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#undef Py_RETURN_NOTIMPLEMENTED
#undef Py_RETURN_RICHCOMPARE

// Fits any calling convention into a PyMethodDef.
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

// ---- module.c ----

extern PyObject *error_type;     // poolkit.Error
extern atomic_int thread_limit;  // 0 for the library's default

// Returns whether `status` is success; if not, raises.
bool succeeded(poolkit_status status, const poolkit_error *error);

// Frees an instance of a heap type.
void free_instance(PyObject *self);

// ---- convert.c: each returns false or NULL with an exception set ----

bool read_layer(PyObject *text, poolkit_layer **layer);
bool read_tensor(const char *dtype, PyObject *shape, poolkit_tensor *tensor);
bool read_strides(PyObject *strides, poolkit_tensor *tensor);  // None leaves them dense
// Returns how many there are, or -1.
int read_sizes(PyObject *sequence, const char *role, int64_t sizes[POOLKIT_MAX_RANK]);
PyObject *tuple_of_sizes(const int64_t *sizes, int count);

// ---- pooling.c ----

bool read_pooling(PyObject *object, poolkit_pooling *pooling);
PyObject *value_of_exact(double rounded, int64_t remainder);  // their sum, as a float or an int
PyObject *fields_of_pooling(const poolkit_pooling *pooling);
int add_pooling_constants(PyObject *module);
PyObject *pooling_axes(PyObject *module, PyObject *args);
PyObject *pooling_output(PyObject *module, PyObject *args);

// ---- plan.c ----

typedef struct {
  PyObject_HEAD
  poolkit_plan *plan;
} plan_object;

extern PyType_Spec plan_spec;
extern PyObject *plan_type;

// ---- shortcuts.c ----

enum { SHORTCUT_COUNT = 16 };

typedef struct {
  PyObject *dtype;
  int rank;
  Py_ssize_t shape[POOLKIT_MAX_RANK], strides[POOLKIT_MAX_RANK];
} array_layout;

// A cached call: Python code has validated it once, so it can be repeated from C.
typedef struct {
  plan_object *plan;
  PyObject *allocation;  // ndarray's arguments for a new output; NULL if the call had out=
  array_layout x, y;
} shortcut;

// When it is full, a new entry replaces the oldest.
typedef struct {
  shortcut *entries[SHORTCUT_COUNT];
  int next;
#ifdef Py_GIL_DISABLED
  PyMutex mutex;
#endif
} shortcut_cache;

int prepare_shortcuts(void);
bool add_shortcut(shortcut_cache *cache, plan_object *plan, PyObject *x, PyObject *y, bool is_out);
void clear_shortcuts(shortcut_cache *cache);

// Returns the output. NULL without an exception means that no shortcut fits. `out` may be NULL.
PyObject *take_shortcut(shortcut_cache *cache, PyObject *x, PyObject *out);

// ---- layer.c ----

typedef struct {
  PyObject_HEAD
  poolkit_layer *layer;
  shortcut_cache shortcuts;
} layer_object;

extern PyType_Spec layer_spec;
extern PyObject *layer_type;

// ---- dlpack.c ----

PyObject *relabel_bfloat16(PyObject *module, PyObject *capsule);
PyObject *read_dlpack(PyObject *module, PyObject *capsule);
PyObject *write_dlpack(PyObject *module, PyObject *args);

// ---- cuda.c ----

int add_cuda_functions(PyObject *module);
