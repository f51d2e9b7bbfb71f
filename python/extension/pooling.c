// Copies a poolkit_pooling to and from Python, field by field. See _pooling.py.
#include "extension.h"

// After Python.h, which must come first.
#include <math.h>

// An exact field is a double plus an int64 in C, and one float or int in Python.
typedef enum {
  FIELD_INT,
  FIELD_INT_PAIR,
  FIELD_INT64,
  FIELD_BOOL,
  FIELD_DOUBLE,
  FIELD_EXACT
} field_type;

typedef struct {
  const char *name;
  size_t offset;
  field_type type;
  size_t remainder_offset;  // of an exact field's int64
} field;

#define FIELD(owner, name, type) \
  { #name, offsetof(poolkit_##owner, name), FIELD_##type, 0 }
#define EXACT_FIELD(name) \
  { #name, offsetof(poolkit_pooling, name), FIELD_EXACT, offsetof(poolkit_pooling, name##_int64) }

_Static_assert(sizeof(poolkit_sizing) == sizeof(int), "enums are copied as ints");

static const field AXIS_FIELDS[] = {
    FIELD(axis, window, INT64),    FIELD(axis, stride, INT64),
    FIELD(axis, dilation, INT64),  FIELD(axis, pad_before, INT64),
    FIELD(axis, pad_after, INT64), FIELD(axis, output, INT64),
    FIELD(axis, sizing, INT),      {0},
};

static const field POOLING_FIELDS[] = {
    FIELD(pooling, reduction, INT),
    FIELD(pooling, trailing_axes, INT),
    FIELD(pooling, zero_padding, BOOL),
    FIELD(pooling, empty, INT),
    FIELD(pooling, divisor, INT),
    FIELD(pooling, fixed_divisor, DOUBLE),
    FIELD(pooling, times_window, BOOL),
    FIELD(pooling, integer_average, INT),
    FIELD(pooling, lp_order, DOUBLE),
    FIELD(pooling, lp_signed, BOOL),
    FIELD(pooling, lp_mean, BOOL),
    FIELD(pooling, nan, INT),
    FIELD(pooling, has_nodata, BOOL),
    EXACT_FIELD(nodata),
    FIELD(pooling, ties, INT),
    FIELD(pooling, infinity_never_wins, BOOL),
    FIELD(pooling, index_scope, INT),
    FIELD(pooling, index_column_major, BOOL),
    FIELD(pooling, clamp, BOOL),
    EXACT_FIELD(clamp_min),
    EXACT_FIELD(clamp_max),
    FIELD(pooling, where, INT),
    FIELD(pooling, min_count, INT64),
    FIELD(pooling, skipped_axes, INT_PAIR),
    {0},
};

static void read_exact(PyObject *value, double *rounded, int64_t *remainder) {
  *rounded = PyFloat_AsDouble(value);
  if (PyErr_Occurred() || !PyIndex_Check(value) || fabs(*rounded) > 0x1p64) return;
  PyObject *whole = PyLong_FromDouble(*rounded);
  PyObject *rest = whole ? PyNumber_Subtract(value, whole) : NULL;
  if (rest) *remainder = PyLong_AsLongLong(rest);
  Py_XDECREF(whole);
  Py_XDECREF(rest);
}

PyObject *value_of_exact(double rounded, int64_t remainder) {
  if (!remainder) return PyFloat_FromDouble(rounded);
  if (!isfinite(rounded) || rounded != trunc(rounded)) {
    return PyFloat_FromDouble(rounded + (double)remainder);
  }
  PyObject *whole = PyLong_FromDouble(rounded), *rest = PyLong_FromLongLong(remainder);
  PyObject *sum = whole && rest ? PyNumber_Add(whole, rest) : NULL;
  Py_XDECREF(whole);
  Py_XDECREF(rest);
  return sum;
}

static bool read_fields(PyObject *object, const field *fields, void *target) {
  for (const field *f = fields; f->name; f++) {
    PyObject *value = PyObject_GetAttrString(object, f->name);
    if (!value) return false;
    void *place = (char *)target + f->offset;
    switch (f->type) {
      case FIELD_INT: *(int *)place = (int)PyLong_AsLong(value); break;
      case FIELD_INT_PAIR: PyArg_Parse(value, "(ii)", place, (int *)place + 1); break;
      case FIELD_INT64: *(int64_t *)place = PyLong_AsLongLong(value); break;
      case FIELD_BOOL: *(bool *)place = PyObject_IsTrue(value) > 0; break;
      case FIELD_DOUBLE: *(double *)place = PyFloat_AsDouble(value); break;
      case FIELD_EXACT:
        read_exact(value, place, (void *)((char *)target + f->remainder_offset));
        break;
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
    case FIELD_INT_PAIR: return Py_BuildValue("ii", *(const int *)place, ((const int *)place)[1]);
    case FIELD_INT64: return PyLong_FromLongLong(*(const int64_t *)place);
    case FIELD_BOOL: return PyBool_FromLong(*(const bool *)place);
    case FIELD_EXACT: {
      const void *remainder = (const char *)source + f->remainder_offset;
      return value_of_exact(*(const double *)place, *(const int64_t *)remainder);
    }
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

static bool read_where_strides(PyObject *object, poolkit_pooling *pooling) {
  PyObject *strides = PyObject_GetAttrString(object, "where_strides");
  if (!strides) return false;
  const bool ok = read_sizes(strides, "strides", pooling->where_strides) >= 0;
  Py_DECREF(strides);
  return ok;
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
  return ok && read_where_strides(object, pooling);
}

// A count of 0 means as many as are filled.
static PyObject *fields_of_axes(const poolkit_axis axes[POOLKIT_MAX_AXES], int count) {
  PyObject *list = PyList_New(0);
  for (int a = 0; list && a < POOLKIT_MAX_AXES; a++) {
    if (count ? a >= count : !axes[a].window && !axes[a].sizing) break;
    PyObject *fields = dict_of_fields(AXIS_FIELDS, &axes[a]);
    if (!fields || PyList_Append(list, fields) < 0) Py_CLEAR(list);
    Py_XDECREF(fields);
  }
  return list;
}

// Gives (the fields but for the axes, a list of each axis's fields).
PyObject *fields_of_pooling(const poolkit_pooling *pooling) {
  PyObject *axes = fields_of_axes(pooling->axes, pooling->axis_count);
  return axes ? Py_BuildValue("NN", dict_of_fields(POOLING_FIELDS, pooling), axes) : NULL;
}

PyObject *pooling_axes(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *object, *shape;
  poolkit_pooling pooling;
  poolkit_tensor input;
  poolkit_axis axes[POOLKIT_MAX_AXES];
  poolkit_error error;
  if (!PyArg_ParseTuple(args, "OO", &object, &shape) || !read_pooling(object, &pooling) ||
      !read_tensor("float64", shape, &input) ||
      !succeeded(poolkit_pooling_axes(&pooling, &input, axes, &error), &error)) {
    return NULL;
  }
  return fields_of_axes(axes, pooling.axis_count);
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
      CONSTANT(MODE),
      CONSTANT(SIZE_FLOOR),
      CONSTANT(SIZE_CEIL),
      CONSTANT(SIZE_CEIL_INSIDE),
      CONSTANT(SIZE_ROUND),
      CONSTANT(SIZE_SAME),
      CONSTANT(SIZE_SAME_LOWER),
      CONSTANT(SIZE_STATED),
      CONSTANT(SIZE_ADAPTIVE),
      CONSTANT(SIZE_WHOLE),
      CONSTANT(SIZE_WHOLE_DROPPED),
      CONSTANT(DIVISOR_REAL),
      CONSTANT(DIVISOR_PADDED),
      CONSTANT(DIVISOR_WINDOW),
      CONSTANT(DIVISOR_FIXED),
      CONSTANT(NAN_PROPAGATE),
      CONSTANT(NAN_SKIP),
      CONSTANT(NAN_GAP),
      CONSTANT(TIES_FIRST),
      CONSTANT(TIES_LAST),
      CONSTANT(TIES_ALL),
      CONSTANT(TIES_SHARED),
      CONSTANT(INDEX_PLANE),
      CONSTANT(INDEX_SAMPLE),
      CONSTANT(INDEX_TENSOR),
      CONSTANT(EMPTY_NATURAL),
      CONSTANT(EMPTY_ZERO),
      CONSTANT(EMPTY_REFUSE),
      CONSTANT(EMPTY_SIGNED),
      CONSTANT(INTEGER_TO_FLOAT32),
      CONSTANT(INTEGER_REFUSE),
      CONSTANT(INTEGER_TRUNCATE),
      CONSTANT(INTEGER_HALF_AWAY),
      CONSTANT(INTEGER_HALF_EVEN),
      CONSTANT(INTEGER_TO_FLOAT),
      CONSTANT(WHERE_NONE),
      CONSTANT(WHERE_REAL),
      CONSTANT(WHERE_GAP),
  };
  for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
    if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0) return -1;
  }
  return 0;
}
