// Copies a poolkit_pooling to and from Python, field by field. See _pooling.py.
#include "extension.h"

typedef enum { FIELD_INT, FIELD_INT64, FIELD_BOOL, FIELD_DOUBLE } field_type;

typedef struct {
  const char *name;
  size_t offset;
  field_type type;
} field;

#define FIELD(owner, name, type) \
  { #name, offsetof(poolkit_##owner, name), FIELD_##type }

_Static_assert(sizeof(poolkit_sizing) == sizeof(int), "enums are copied as ints");

static const field AXIS_FIELDS[] = {
    FIELD(axis, window, INT64),    FIELD(axis, stride, INT64),
    FIELD(axis, dilation, INT64),  FIELD(axis, pad_before, INT64),
    FIELD(axis, pad_after, INT64), FIELD(axis, output, INT64),
    FIELD(axis, sizing, INT),      {0},
};

static const field POOLING_FIELDS[] = {
    FIELD(pooling, reduction, INT),     FIELD(pooling, trailing_axes, INT),
    FIELD(pooling, zero_padding, BOOL), FIELD(pooling, empty, INT),
    FIELD(pooling, divisor, INT),       FIELD(pooling, fixed_divisor, DOUBLE),
    FIELD(pooling, times_window, BOOL), FIELD(pooling, integer_average, INT),
    FIELD(pooling, lp_order, DOUBLE),   FIELD(pooling, lp_signed, BOOL),
    FIELD(pooling, lp_mean, BOOL),      FIELD(pooling, nan, INT),
    FIELD(pooling, has_nodata, BOOL),   FIELD(pooling, nodata, DOUBLE),
    FIELD(pooling, ties, INT),          FIELD(pooling, infinity_never_wins, BOOL),
    FIELD(pooling, index_scope, INT),   FIELD(pooling, index_column_major, BOOL),
    FIELD(pooling, clamp, BOOL),        FIELD(pooling, clamp_min, DOUBLE),
    FIELD(pooling, clamp_max, DOUBLE),  {0},
};

static bool read_fields(PyObject *object, const field *fields, void *target) {
  for (const field *f = fields; f->name; f++) {
    PyObject *value = PyObject_GetAttrString(object, f->name);
    if (!value) return false;
    void *place = (char *)target + f->offset;
    switch (f->type) {
      case FIELD_INT: *(int *)place = (int)PyLong_AsLong(value); break;
      case FIELD_INT64: *(int64_t *)place = PyLong_AsLongLong(value); break;
      case FIELD_BOOL: *(bool *)place = PyObject_IsTrue(value) > 0; break;
      case FIELD_DOUBLE: *(double *)place = PyFloat_AsDouble(value); break;
    }
    Py_DECREF(value);
    if (PyErr_Occurred()) return false;
  }
  return true;
}

static PyObject *value_of_field(const field *f, const void *source) {
  const void *place = (const char *)source + f->offset;
  switch (f->type) {
    case FIELD_INT: return PyLong_FromLong(*(const int *)place);
    case FIELD_INT64: return PyLong_FromLongLong(*(const int64_t *)place);
    case FIELD_BOOL: return PyBool_FromLong(*(const bool *)place);
    default: return PyFloat_FromDouble(*(const double *)place);
  }
}

static PyObject *dict_of_fields(const field *fields, const void *source) {
  PyObject *dict = PyDict_New();
  for (const field *f = fields; dict && f->name; f++) {
    PyObject *value = value_of_field(f, source);
    if (!value || PyDict_SetItemString(dict, f->name, value) < 0) Py_CLEAR(dict);
    Py_XDECREF(value);
  }
  return dict;
}

bool read_pooling(PyObject *object, poolkit_pooling *pooling) {
  *pooling = (poolkit_pooling){0};
  PyObject *axes = PyObject_GetAttrString(object, "axes");
  if (!axes) return false;
  pooling->axis_count = (int)PyTuple_Size(axes);
  bool ok = pooling->axis_count >= 0 && read_fields(object, POOLING_FIELDS, pooling);
  for (int a = 0; ok && a < pooling->axis_count && a < POOLKIT_MAX_AXES; a++) {
    ok = read_fields(PyTuple_GetItem(axes, a), AXIS_FIELDS, &pooling->axes[a]);
  }
  Py_DECREF(axes);
  return ok;
}

// Gives (the fields but for the axes, a list of each axis's fields).
PyObject *fields_of_pooling(const poolkit_pooling *pooling) {
  PyObject *axes = PyList_New(0);
  for (int a = 0; axes && a < POOLKIT_MAX_AXES; a++) {
    const poolkit_axis *axis = &pooling->axes[a];
    if (pooling->axis_count ? a >= pooling->axis_count : !axis->window && !axis->sizing) break;
    PyObject *fields = dict_of_fields(AXIS_FIELDS, axis);
    if (!fields || PyList_Append(axes, fields) < 0) Py_CLEAR(axes);
    Py_XDECREF(fields);
  }
  return axes ? Py_BuildValue("NN", dict_of_fields(POOLING_FIELDS, pooling), axes) : NULL;
}

PyObject *pooling_output(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *object, *shape;
  const char *dtype;
  poolkit_pooling pooling;
  poolkit_tensor input, output;
  poolkit_error error;
  if (!PyArg_ParseTuple(args, "OsO", &object, &dtype, &shape) || !read_pooling(object, &pooling) ||
      !read_tensor(dtype, shape, &input) ||
      !succeeded(poolkit_pooling_output(&pooling, &input, &output, &error), &error)) {
    return NULL;
  }
  return Py_BuildValue("sN", poolkit_dtype_name(output.dtype),
                       tuple_of_sizes(output.shape, output.rank));
}

#define CONSTANT(name) \
  { #name, POOLKIT_##name }

int add_pooling_constants(PyObject *module) {
  static const struct {
    const char *name;
    int value;
  } constants[] = {
      CONSTANT(MAX),
      CONSTANT(MIN),
      CONSTANT(AVERAGE),
      CONSTANT(SUM),
      CONSTANT(LP),
      CONSTANT(SIZE_SAME),
      CONSTANT(SIZE_SAME_LOWER),
      CONSTANT(SIZE_STATED),
      CONSTANT(SIZE_ADAPTIVE),
      CONSTANT(SIZE_WHOLE),
      CONSTANT(SIZE_WHOLE_DROPPED),
      CONSTANT(DIVISOR_REAL),
      CONSTANT(DIVISOR_FIXED),
      CONSTANT(NAN_SKIP),
      CONSTANT(NAN_GAP),
      CONSTANT(EMPTY_ZERO),
      CONSTANT(INTEGER_HALF_AWAY),
      CONSTANT(INTEGER_HALF_EVEN),
      CONSTANT(INDEX_PLANE),
      CONSTANT(INDEX_SAMPLE),
      CONSTANT(INDEX_TENSOR),
  };
  for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
    if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0) return -1;
  }
  return 0;
}
