// _core.Plan: a poolkit_plan that runs on raw addresses, without the GIL.
#include "extension.h"

static bool find_pooling(PyObject *source, const poolkit_tensor *input, poolkit_pooling *pooling) {
  if (PyTuple_Check(source)) return read_pooling(source, pooling);
  poolkit_layer *layer;
  if (!read_layer(source, &layer)) return false;
  poolkit_error error;
  const poolkit_status status = poolkit_layer_pooling(layer, input, pooling, &error);
  poolkit_layer_free(layer);
  return succeeded(status, &error);
}

static PyObject *plan_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  static char *names[] = {"layer_text", "dtype", "shape", "strides", "output_strides", "gpu", NULL};
  PyObject *source, *shape, *strides, *output_strides = Py_None;
  const char *dtype;
  int gpu = -1;
  poolkit_tensor input, output;
  poolkit_pooling pooling;
  poolkit_error error;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "OsOO|Oi", names, &source, &dtype, &shape,
                                   &strides, &output_strides, &gpu) ||
      !read_tensor(dtype, shape, &input) || !read_strides(strides, &input)) {
    return NULL;
  }
  if (gpu >= 0) {
    input.device = POOLKIT_CUDA;
    input.device_index = gpu;
  }
  if (!find_pooling(source, &input, &pooling) ||
      !succeeded(poolkit_pooling_output(&pooling, &input, &output, &error), &error) ||
      !read_strides(output_strides, &output)) {
    return NULL;
  }
  plan_object *self = (plan_object *)PyType_GenericAlloc(type, 0);
  if (self &&
      !succeeded(poolkit_plan_create(&pooling, &input, &output, &self->plan, &error), &error)) {
    Py_CLEAR(self);
  }
  return (PyObject *)self;
}

static void plan_dealloc(PyObject *self) {
  poolkit_plan_free(((plan_object *)self)->plan);
  free_instance(self);
}

// ---- Attributes ----

static const poolkit_plan_info *describe(PyObject *self) {
  return poolkit_plan_describe(((plan_object *)self)->plan);
}

static PyObject *get_output_shape(PyObject *self, void *Py_UNUSED(closure)) {
  return tuple_of_sizes(describe(self)->output.shape, describe(self)->output.rank);
}

static PyObject *get_output_strides(PyObject *self, void *Py_UNUSED(closure)) {
  return tuple_of_sizes(describe(self)->output.strides, describe(self)->output.rank);
}

static PyObject *get_output_dtype(PyObject *self, void *Py_UNUSED(closure)) {
  return PyUnicode_FromString(poolkit_dtype_name(describe(self)->output.dtype));
}

static PyObject *get_saved_bytes(PyObject *self, void *Py_UNUSED(closure)) {
  return PyLong_FromSize_t(describe(self)->saved_bytes);
}

static PyObject *get_scratch_bytes(PyObject *self, void *Py_UNUSED(closure)) {
  return PyLong_FromSize_t(describe(self)->scratch_bytes);
}

static PyObject *get_forward_scratch_bytes(PyObject *self, void *Py_UNUSED(closure)) {
  return PyLong_FromSize_t(describe(self)->forward_scratch_bytes);
}

static PyObject *get_backward_reads_x(PyObject *self, void *Py_UNUSED(closure)) {
  return PyBool_FromLong(describe(self)->backward_reads_x);
}

static PyObject *get_nodata_replacement(PyObject *self, void *Py_UNUSED(closure)) {
  const poolkit_plan_info *info = describe(self);
  return value_of_exact(info->nodata_replacement, info->nodata_replacement_int64);
}

static PyObject *get_kernel(PyObject *self, void *Py_UNUSED(closure)) {
  return PyUnicode_FromString(describe(self)->kernel);
}

// ---- Running ----

// The type of PyTorch's torch_parallel_for.
typedef int32_t (*parallel_for)(int64_t begin, int64_t end, int64_t grain, poolkit_task task,
                                void *work);

typedef struct {
  parallel_for function;
  int32_t failure;
} foreign_executor;

static void run_on_foreign_threads(void *data, int64_t count, int64_t grain, poolkit_task task,
                                   void *work) {
  foreign_executor *executor = data;
  executor->failure |= executor->function(0, count, grain, task, work);
}

typedef enum {
  FORWARD,
  FORWARD_INDICES,
  FORWARD_SAVING,
  FORWARD_SAVING_INDICES,
  BACKWARD,
  UNPOOL
} run_kind;
enum { MOST_ARRAYS = 4 };

static poolkit_status call_library(const poolkit_plan *plan, run_kind kind, void *const *at,
                                   const poolkit_context *context, poolkit_error *error) {
  switch (kind) {
    case FORWARD: return poolkit_forward(plan, at[0], at[1], context, error);
    case FORWARD_INDICES: return poolkit_forward_indices(plan, at[0], at[1], at[2], context, error);
    case FORWARD_SAVING: return poolkit_forward_saving(plan, at[0], at[1], at[2], context, error);
    case FORWARD_SAVING_INDICES:
      return poolkit_forward_saving_indices(plan, at[0], at[1], at[2], at[3], context, error);
    case BACKWARD: return poolkit_backward(plan, at[0], at[1], at[2], at[3], context, error);
    default: return poolkit_unpool(plan, at[0], at[1], at[2], error);
  }
}

// The arguments are the arrays' addresses and then, unless unpooling, threads and an executor;
// or on a GPU, a stream and the address of as much scratch as the plan asks for this kind of run.
// A mask's address may follow.
static PyObject *run(PyObject *self, run_kind kind, int arrays, PyObject *const *args,
                     Py_ssize_t count) {
  const int expected = kind == UNPOOL ? arrays : arrays + 2;
  if (count != expected && count != expected + 1) {
    return PyErr_Format(PyExc_TypeError, "expected %d arguments, got %zd", expected, count);
  }
  void *addresses[MOST_ARRAYS] = {0};
  for (int i = 0; i < arrays; i++) addresses[i] = PyLong_AsVoidPtr(args[i]);
  foreign_executor foreign = {0};
  poolkit_context context = {.executor_data = &foreign};
  const poolkit_plan_info *info = describe(self);
  if (kind != UNPOOL && info->input.device == POOLKIT_CUDA) {
    context.stream = PyLong_AsVoidPtr(args[arrays]);
    context.scratch = PyLong_AsVoidPtr(args[arrays + 1]);
    if (context.scratch) {
      context.scratch_bytes = kind == BACKWARD ? info->scratch_bytes : info->forward_scratch_bytes;
    }
  } else if (kind != UNPOOL) {
    context.threads = (int)PyLong_AsLong(args[arrays]);
    foreign.function = (parallel_for)PyLong_AsVoidPtr(args[arrays + 1]);
    if (foreign.function) context.executor = run_on_foreign_threads;
  }
  if (count > expected) context.where = PyLong_AsVoidPtr(args[expected]);
  if (PyErr_Occurred()) return NULL;

  poolkit_error error;
  PyThreadState *state = PyEval_SaveThread();
  const poolkit_status status =
      call_library(((plan_object *)self)->plan, kind, addresses, &context, &error);
  PyEval_RestoreThread(state);
  if (foreign.failure) return PyErr_Format(PyExc_RuntimeError, "the executor failed to run a task");
  return succeeded(status, &error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *forward(PyObject *self, PyObject *const *args, Py_ssize_t count) {
  return run(self, FORWARD, 2, args, count);
}

static PyObject *forward_indices(PyObject *self, PyObject *const *args, Py_ssize_t count) {
  return run(self, FORWARD_INDICES, 3, args, count);
}

static PyObject *forward_saving(PyObject *self, PyObject *const *args, Py_ssize_t count) {
  return run(self, FORWARD_SAVING, 3, args, count);
}

static PyObject *forward_saving_indices(PyObject *self, PyObject *const *args, Py_ssize_t count) {
  return run(self, FORWARD_SAVING_INDICES, 4, args, count);
}

static PyObject *backward(PyObject *self, PyObject *const *args, Py_ssize_t count) {
  return run(self, BACKWARD, 4, args, count);
}

static PyObject *unpool(PyObject *self, PyObject *const *args, Py_ssize_t count) {
  return run(self, UNPOOL, 3, args, count);
}

static PyMethodDef methods[] = {
    {"forward", AS_METHOD(forward), METH_FASTCALL, NULL},
    {"forward_indices", AS_METHOD(forward_indices), METH_FASTCALL, NULL},
    {"forward_saving", AS_METHOD(forward_saving), METH_FASTCALL, NULL},
    {"forward_saving_indices", AS_METHOD(forward_saving_indices), METH_FASTCALL, NULL},
    {"backward", AS_METHOD(backward), METH_FASTCALL, NULL},
    {"unpool", AS_METHOD(unpool), METH_FASTCALL, NULL},
    {0},
};

static PyGetSetDef attributes[] = {
    {.name = "output_shape", .get = get_output_shape},
    {.name = "output_strides", .get = get_output_strides},
    {.name = "output_dtype", .get = get_output_dtype},
    {.name = "saved_bytes", .get = get_saved_bytes},
    {.name = "scratch_bytes", .get = get_scratch_bytes},
    {.name = "forward_scratch_bytes", .get = get_forward_scratch_bytes},
    {.name = "backward_reads_x", .get = get_backward_reads_x},
    {.name = "nodata_replacement", .get = get_nodata_replacement},
    {.name = "kernel", .get = get_kernel},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, plan_new},
    {Py_tp_dealloc, plan_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, attributes},
    {0},
};

PyType_Spec plan_spec = {.name = "poolkit._core.Plan",
                         .basicsize = sizeof(plan_object),
                         .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
                         .slots = slots};
