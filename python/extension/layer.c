// _core.Layer, the base of poolkit.Layer: a parsed layer, and the start of every call to it.
#include "extension.h"

static const poolkit_layer *layer_of(PyObject *self) { return ((layer_object *)self)->layer; }

static PyObject *layer_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  static char *names[] = {"text", NULL};
  PyObject *text;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:Layer", names, &text)) return NULL;
  layer_object *self = (layer_object *)PyType_GenericAlloc(type, 0);
  if (self && !read_layer(text, &self->layer)) Py_CLEAR(self);
  return (PyObject *)self;
}

static void layer_dealloc(PyObject *self) {
  clear_shortcuts(&((layer_object *)self)->shortcuts);
  poolkit_layer_free(((layer_object *)self)->layer);
  free_instance(self);
}

// Reads (x) and (x, out=...) by hand, since the general parser costs as much as a small pooling.
static bool read_call(PyObject *args, PyObject *keywords, PyObject **x, PyObject **out,
                      PyObject **where) {
  const Py_ssize_t named = keywords ? PyDict_Size(keywords) : 0;
  if (PyTuple_Size(args) == 1 && named <= 1) {
    *x = PyTuple_GetItem(args, 0);
    Py_ssize_t position = 0;
    PyObject *name;
    if (named == 0 || (PyDict_Next(keywords, &position, &name, out) && PyUnicode_Check(name) &&
                       PyUnicode_CompareWithASCIIString(name, "out") == 0)) {
      return true;
    }
    *out = Py_None;
  }
  static char *names[] = {"x", "out", "where", NULL};
  return PyArg_ParseTupleAndKeywords(args, keywords, "O|O$O:Layer", names, x, out, where);
}

static PyObject *layer_call(PyObject *self, PyObject *args, PyObject *keywords) {
  PyObject *x, *out = Py_None, *where = Py_None;
  if (!read_call(args, keywords, &x, &out, &where)) return NULL;
  shortcut_cache *shortcuts = &((layer_object *)self)->shortcuts;
  PyObject *y = where == Py_None ? take_shortcut(shortcuts, x, out == Py_None ? NULL : out) : NULL;
  return y || PyErr_Occurred() ? y : PyObject_CallMethod(self, "_call", "OOO", x, out, where);
}

static PyObject *layer_add_shortcut(PyObject *self, PyObject *args) {
  PyObject *plan, *x, *y;
  int is_out;
  if (!PyArg_ParseTuple(args, "O!OOp", plan_type, &plan, &x, &y, &is_out) ||
      !add_shortcut(&((layer_object *)self)->shortcuts, (plan_object *)plan, x, y, is_out)) {
    return NULL;
  }
  return Py_NewRef(Py_None);
}

static PyObject *layer_pooling_fields(PyObject *self, PyObject *args) {
  const char *dtype;
  PyObject *shape;
  poolkit_tensor input;
  poolkit_pooling pooling;
  poolkit_error error;
  if (!PyArg_ParseTuple(args, "sO", &dtype, &shape) || !read_tensor(dtype, shape, &input) ||
      !succeeded(poolkit_layer_pooling(layer_of(self), &input, &pooling, &error), &error)) {
    return NULL;
  }
  return fields_of_pooling(&pooling);
}

// Frees the report.
static PyObject *report_strings(poolkit_status status, poolkit_report *report,
                                const poolkit_error *error) {
  if (!succeeded(status, error)) return NULL;
  PyObject *strings = Py_BuildValue("ss", report->text, report->json);
  poolkit_report_free(report);
  return strings;
}

// The subject is None to explain, a dialect's name to translate, or a layer to compare with.
static PyObject *layer_report(PyObject *self, PyObject *args) {
  PyObject *shape, *subject;
  poolkit_tensor input;
  if (!PyArg_ParseTuple(args, "OO", &shape, &subject) || !read_tensor("float32", shape, &input)) {
    return NULL;
  }
  poolkit_report *report;
  poolkit_error error;
  poolkit_status status;
  const char *dialect;
  if (subject == Py_None) {
    status = poolkit_explain(layer_of(self), &input, &report, &error);
  } else if (PyObject_TypeCheck(subject, (PyTypeObject *)layer_type)) {
    status = poolkit_diff(layer_of(self), layer_of(subject), &input, &report, &error);
  } else if (PyArg_Parse(subject, "y", &dialect)) {
    status = poolkit_translate(layer_of(self), dialect, &input, &report, &error);
  } else {
    return NULL;
  }
  return report_strings(status, report, &error);
}

static PyObject *layer_compare(PyObject *self, PyObject *other, int operation) {
  if ((operation != Py_EQ && operation != Py_NE) ||
      !PyObject_TypeCheck(other, (PyTypeObject *)layer_type)) {
    return Py_NewRef(Py_NotImplemented);
  }
  return PyBool_FromLong(poolkit_layer_equal(layer_of(self), layer_of(other)) ==
                         (operation == Py_EQ));
}

static Py_hash_t layer_hash(PyObject *self) {
  return (Py_hash_t)(poolkit_layer_hash(layer_of(self)) & PY_SSIZE_T_MAX);
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure)) {
  return PyUnicode_FromString(poolkit_layer_name(layer_of(self)));
}

static PyObject *get_text(PyObject *self, void *Py_UNUSED(closure)) {
  return PyUnicode_FromString(poolkit_layer_text(layer_of(self)));
}

static PyMethodDef methods[] = {
    {"_add_shortcut", layer_add_shortcut, METH_VARARGS, NULL},
    {"_report", layer_report, METH_VARARGS, NULL},
    {"_pooling_fields", layer_pooling_fields, METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {.name = "name", .get = get_name, .doc = "The dialect and class, such as 'tfjs.avgPool'."},
    {.name = "text", .get = get_text, .doc = "Layer text that parses to an equal layer."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, layer_new},     {Py_tp_dealloc, layer_dealloc},
    {Py_tp_call, layer_call},   {Py_tp_richcompare, layer_compare},
    {Py_tp_hash, layer_hash},   {Py_tp_methods, methods},
    {Py_tp_getset, attributes}, {0},
};

PyType_Spec layer_spec = {
    .name = "poolkit._core.Layer",
    .basicsize = sizeof(layer_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots};
