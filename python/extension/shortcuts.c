// Repeats a layer's call without entering Python. Once Python code has validated a call and run it
// without a copy, any call with the same types, shapes and strides is valid too, provided that its
// arrays are aligned and do not overlap. All other calls, and all errors, are left to Python code.
#include "extension.h"

// Below this many bytes a run is shorter than the wait to get the GIL back.
enum { BYTES_WORTH_RELEASING = 4096 };

static PyObject *ndarray_type, *dtype_name;

// Where there is a GIL, it guards the cache.
#ifdef Py_GIL_DISABLED
#define LOCK(cache) PyMutex_Lock(&(cache)->mutex)
#define UNLOCK(cache) PyMutex_Unlock(&(cache)->mutex)
#else
#define LOCK(cache) (void)(cache)
#define UNLOCK(cache) (void)(cache)
#endif

int prepare_shortcuts(void) {
  PyObject *numpy = PyImport_ImportModule("numpy");
  if (!numpy) return -1;
  ndarray_type = PyObject_GetAttrString(numpy, "ndarray");
  Py_DECREF(numpy);
  dtype_name = ndarray_type ? PyUnicode_InternFromString("dtype") : NULL;
  return dtype_name ? 0 : -1;
}

typedef struct {
  Py_buffer view;
  PyObject *dtype;
} open_array;

// Takes only a plain ndarray: a subclass may mean more than its buffer says. Raises nothing.
// The dtype is used instead of the buffer's format, which is slower to get and lacks bfloat16.
static bool open_plain_array(PyObject *object, int flags, open_array *array) {
  if ((PyObject *)Py_TYPE(object) != ndarray_type) return false;
  array->dtype = PyObject_GetAttr(object, dtype_name);
  if (array->dtype && PyObject_GetBuffer(object, &array->view, PyBUF_STRIDES | flags) == 0) {
    return true;
  }
  Py_CLEAR(array->dtype);
  PyErr_Clear();
  return false;
}

static void close_array(open_array *array) {
  if (!array->dtype) return;
  PyBuffer_Release(&array->view);
  Py_CLEAR(array->dtype);
}

static bool has_layout(const open_array *array, const array_layout *layout) {
  const Py_buffer *view = &array->view;
  if (view->ndim != layout->rank) return false;
  for (int i = 0; i < layout->rank; i++) {
    if (view->shape[i] != layout->shape[i] || view->strides[i] != layout->strides[i]) return false;
  }
  const int same = PyObject_RichCompareBool(array->dtype, layout->dtype, Py_EQ);
  if (same < 0) PyErr_Clear();
  return same > 0;
}

static array_layout layout_of(const open_array *array) {
  array_layout layout = {.dtype = Py_NewRef(array->dtype), .rank = array->view.ndim};
  for (int i = 0; i < layout.rank; i++) {
    layout.shape[i] = array->view.shape[i];
    layout.strides[i] = array->view.strides[i];
  }
  return layout;
}

// `out` is NULL for a call without one.
static const shortcut *find(const shortcut_cache *cache, const open_array *x,
                            const open_array *out) {
  for (int i = 0; i < SHORTCUT_COUNT && cache->entries[i]; i++) {
    const shortcut *entry = cache->entries[i];
    if (!entry->allocation != !!out || !has_layout(x, &entry->x)) continue;
    if (!out || has_layout(out, &entry->y)) return entry;
  }
  return NULL;
}

static void free_shortcut(shortcut *entry) {
  if (!entry) return;
  Py_DECREF(entry->plan);
  Py_XDECREF(entry->allocation);
  Py_DECREF(entry->x.dtype);
  Py_DECREF(entry->y.dtype);
  PyMem_Free(entry);
}

void clear_shortcuts(shortcut_cache *cache) {
  for (int i = 0; i < SHORTCUT_COUNT; i++) free_shortcut(cache->entries[i]);
}

static PyObject *allocation_like(PyObject *array) {
  return Py_BuildValue("NNOiN", PyObject_GetAttrString(array, "shape"),
                       PyObject_GetAttr(array, dtype_name), Py_None, 0,
                       PyObject_GetAttrString(array, "strides"));
}

bool add_shortcut(shortcut_cache *cache, plan_object *plan, PyObject *x, PyObject *y, bool is_out) {
  PyObject *allocation = is_out ? NULL : allocation_like(y);
  if (!is_out && !allocation) return false;
  open_array input = {0}, output = {0};
  const bool plain = open_plain_array(x, 0, &input) && open_plain_array(y, 0, &output) &&
                     input.view.ndim <= POOLKIT_MAX_RANK && output.view.ndim <= POOLKIT_MAX_RANK;
  LOCK(cache);
  const bool is_new = plain && !find(cache, &input, is_out ? &output : NULL);
  shortcut *entry = is_new ? PyMem_Malloc(sizeof *entry) : NULL, *oldest = NULL;
  if (entry) {
    Py_INCREF((PyObject *)plan);
    *entry = (shortcut){plan, Py_XNewRef(allocation), layout_of(&input), layout_of(&output)};
    oldest = cache->entries[cache->next];
    cache->entries[cache->next] = entry;
    cache->next = (cache->next + 1) % SHORTCUT_COUNT;
  }
  UNLOCK(cache);
  free_shortcut(oldest);
  Py_XDECREF(allocation);
  close_array(&input);
  close_array(&output);
  return true;
}

typedef struct {
  uintptr_t begin, end;
} byte_range;

static byte_range bytes_spanned(const Py_buffer *view) {
  byte_range range = {(uintptr_t)view->buf, (uintptr_t)view->buf + (uintptr_t)view->itemsize};
  for (int i = 0; i < view->ndim; i++) {
    const Py_ssize_t reach = (view->shape[i] - 1) * view->strides[i];
    *(reach < 0 ? &range.begin : &range.end) += (uintptr_t)reach;
  }
  return range;
}

static bool are_apart(const Py_buffer *a, const Py_buffer *b) {
  const byte_range first = bytes_spanned(a), second = bytes_spanned(b);
  return first.end <= second.begin || second.end <= first.begin;
}

static bool is_aligned(const Py_buffer *view) {
  return ((uintptr_t)view->buf & (uintptr_t)(view->itemsize - 1)) == 0;
}

static bool run_forward(const poolkit_plan *plan, const Py_buffer *x, const Py_buffer *y) {
  const poolkit_context context = {.threads = thread_limit};
  poolkit_error error;
  PyThreadState *state = x->len + y->len >= BYTES_WORTH_RELEASING ? PyEval_SaveThread() : NULL;
  const poolkit_status status = poolkit_forward(plan, x->buf, y->buf, &context, &error);
  if (state) PyEval_RestoreThread(state);
  return succeeded(status, &error);
}

static PyObject *repeat_call(shortcut_cache *cache, const open_array *x, open_array *y,
                             PyObject *out) {
  LOCK(cache);
  const shortcut *entry = find(cache, x, out ? y : NULL);
  plan_object *plan = entry ? (plan_object *)Py_NewRef((PyObject *)entry->plan) : NULL;
  PyObject *allocation = entry ? Py_XNewRef(entry->allocation) : NULL;
  UNLOCK(cache);  // another thread may evict the entry from here on
  if (!plan) return NULL;
  PyObject *result = out ? Py_NewRef(out) : PyObject_CallObject(ndarray_type, allocation);
  const bool ready = result && (out || open_plain_array(result, PyBUF_WRITABLE, y)) &&
                     is_aligned(&x->view) && is_aligned(&y->view) &&
                     (!out || are_apart(&x->view, &y->view));
  if (!ready || !run_forward(plan->plan, &x->view, &y->view)) Py_CLEAR(result);
  Py_XDECREF(allocation);
  Py_DECREF(plan);
  return result;
}

PyObject *take_shortcut(shortcut_cache *cache, PyObject *x, PyObject *out) {
  open_array input, output;
  input.dtype = output.dtype = NULL;
  const bool plain =
      open_plain_array(x, 0, &input) && (!out || open_plain_array(out, PyBUF_WRITABLE, &output));
  PyObject *result = plain ? repeat_call(cache, &input, &output, out) : NULL;
  close_array(&input);
  close_array(&output);
  return result;
}
