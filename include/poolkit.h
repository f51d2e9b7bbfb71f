/* poolkit: exact, fast pooling.
 *
 *   layer text --parse--> layer --with a shape--> pooling --plan--> plan --run--> y, indices, dx
 *
 * Start from layer text to get a framework's numbers, or fill a poolkit_pooling yourself.
 *
 * In every struct a zeroed field means the default, and `reserved` stays zero: later releases
 * take new fields from it. Every `error` argument may be NULL. Layers and plans are read-only,
 * so threads may share them. */
#ifndef POOLKIT_H
#define POOLKIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#if defined(__GNUC__) && !defined(POOLKIT_EMBEDDED)
#pragma GCC visibility push(default)
#endif

#define POOLKIT_VERSION "0.2.0"
#define POOLKIT_MAX_RANK 8
#define POOLKIT_MAX_AXES 3
#define POOLKIT_UNKNOWN_SIZE (-1) /* in the shape given to poolkit_translate */

/* ---- Errors ---- */

typedef enum poolkit_status {
  POOLKIT_OK,
  POOLKIT_REFUSED, /* an argument breaks a rule; nothing was written */
  POOLKIT_OUT_OF_MEMORY,
  POOLKIT_OVERFLOW,    /* an integer result does not fit its type; the output is unspecified */
  POOLKIT_DEVICE_ERROR /* CUDA reported an error; the output is unspecified */
} poolkit_status;

/* One line of UTF-8 that names the argument, its value and the rule. Written only on failure. */
typedef struct poolkit_error {
  char message[512];
} poolkit_error;

/* ---- Tensors ---- */

typedef enum poolkit_dtype {
  POOLKIT_FLOAT32,
  POOLKIT_FLOAT64,
  POOLKIT_FLOAT16,
  POOLKIT_BFLOAT16,
  POOLKIT_INT8,
  POOLKIT_UINT8,
  POOLKIT_INT16,
  POOLKIT_UINT16,
  POOLKIT_INT32,
  POOLKIT_INT64,
  POOLKIT_BOOL,
  POOLKIT_UINT32,
  POOLKIT_UINT64
} poolkit_dtype;

typedef enum poolkit_device { POOLKIT_CPU, POOLKIT_CUDA } poolkit_device;

/* Moves runs of bytes between scratch and an array that is not in memory, such as one in a file.
 * `address` is the array's pointer plus an offset. Several threads may call at once. */
typedef struct poolkit_transfer {
  void (*read)(void *data, void *to, const void *address, size_t bytes);
  void (*write)(void *data, void *address, const void *from, size_t bytes);
  void *data;
} poolkit_transfer;

/* The type, layout and place of an array, without its data. */
typedef struct poolkit_tensor {
  poolkit_dtype dtype;
  int rank;
  int64_t shape[POOLKIT_MAX_RANK];
  int64_t strides[POOLKIT_MAX_RANK]; /* in elements; all zero means dense and row-major */
  poolkit_device device;
  int device_index;                 /* which GPU, as CUDA numbers them */
  const poolkit_transfer *transfer; /* if set, runs reach such arrays only through it; CPU only */
  int64_t reserved[2];
} poolkit_tensor;

size_t poolkit_dtype_size(poolkit_dtype dtype);      /* 0 if there is no such type */
const char *poolkit_dtype_name(poolkit_dtype dtype); /* "float32"; NULL if there is no such type */

/* The number of elements, or -1 if the shape is invalid or too large to address. */
int64_t poolkit_tensor_count(const poolkit_tensor *tensor);

/* ---- The neutral description of a pooling ---- */

typedef enum poolkit_reduction {
  POOLKIT_MAX,
  POOLKIT_MIN,
  POOLKIT_AVERAGE,
  POOLKIT_SUM,
  POOLKIT_LP,
  POOLKIT_MODE /* the commonest integer or bool; of several, the smallest. CPU only */
} poolkit_reduction;

/* How an axis gets its output size. */
typedef enum poolkit_sizing {
  POOLKIT_SIZE_FLOOR,
  POOLKIT_SIZE_CEIL,
  POOLKIT_SIZE_CEIL_INSIDE,  /* ceil, less a last window that starts past the input */
  POOLKIT_SIZE_ROUND,        /* halves go up */
  POOLKIT_SIZE_SAME,         /* ceil(input / stride); chooses the padding, odd cell after */
  POOLKIT_SIZE_SAME_LOWER,   /* the same, odd cell before */
  POOLKIT_SIZE_STATED,       /* `output` windows, which may be 0 */
  POOLKIT_SIZE_ADAPTIVE,     /* `output` bins: floor(i n / output) up to ceil((i + 1) n / output) */
  POOLKIT_SIZE_WHOLE,        /* one window over the whole axis */
  POOLKIT_SIZE_WHOLE_DROPPED /* the same, and the output lacks the axis */
} poolkit_sizing;

typedef struct poolkit_axis {
  int64_t window;
  int64_t stride;                /* default: the window */
  int64_t dilation;              /* default: 1 */
  int64_t pad_before, pad_after; /* negative padding crops */
  int64_t output;                /* for POOLKIT_SIZE_STATED and POOLKIT_SIZE_ADAPTIVE */
  poolkit_sizing sizing;
  int64_t reserved[2];
} poolkit_axis;

/* What an average divides by. */
typedef enum poolkit_divisor {
  POOLKIT_DIVISOR_REAL,   /* the taps inside the input */
  POOLKIT_DIVISOR_PADDED, /* the taps inside the input or its padding */
  POOLKIT_DIVISOR_WINDOW, /* all taps */
  POOLKIT_DIVISOR_FIXED   /* `fixed_divisor` */
} poolkit_divisor;

typedef enum poolkit_nan {
  POOLKIT_NAN_PROPAGATE, /* NaN wins, and the last NaN is the index */
  POOLKIT_NAN_SKIP,      /* max and min pass over it, as over padding */
  POOLKIT_NAN_GAP        /* left out of the reduction and the divisor; only gaps give a gap */
} poolkit_nan;

/* Which of several equal maxima gets the gradient. The index is the first unless LAST. */
typedef enum poolkit_ties {
  POOLKIT_TIES_FIRST,
  POOLKIT_TIES_LAST,
  POOLKIT_TIES_ALL,   /* each gets all of it */
  POOLKIT_TIES_SHARED /* each gets an equal share */
} poolkit_ties;

/* What an index counts cells of. It is -1 where no cell won. */
typedef enum poolkit_index_scope {
  POOLKIT_INDEX_PLANE,  /* the pooled axes */
  POOLKIT_INDEX_SAMPLE, /* every axis but a leading batch axis */
  POOLKIT_INDEX_TENSOR
} poolkit_index_scope;

/* The result of a window that holds only padding. Where there are gaps, NATURAL and SIGNED give
 * a gap. */
typedef enum poolkit_empty {
  POOLKIT_EMPTY_NATURAL, /* max -inf, min +inf or integer limits; average 0 / divisor; mode 0 */
  POOLKIT_EMPTY_ZERO,
  POOLKIT_EMPTY_REFUSE,
  POOLKIT_EMPTY_SIGNED /* natural, but a divisor goes negative once the window is clear of the
                          edge, so that only a window that abuts it gives NaN (BigDL) */
} poolkit_empty;

/* What an average of integers gives. */
typedef enum poolkit_integer_average {
  POOLKIT_INTEGER_TO_FLOAT32,
  POOLKIT_INTEGER_REFUSE,
  POOLKIT_INTEGER_TRUNCATE,
  POOLKIT_INTEGER_HALF_AWAY,
  POOLKIT_INTEGER_HALF_EVEN,
  POOLKIT_INTEGER_TO_FLOAT /* float64 for 32- and 64-bit integers, float32 for narrower ones */
} poolkit_integer_average;

/* What a nonzero byte means in the mask that each run gives as `poolkit_context.where`. */
typedef enum poolkit_where {
  POOLKIT_WHERE_NONE, /* there is no mask */
  POOLKIT_WHERE_REAL, /* the cell is real, as in NumPy's `where` */
  POOLKIT_WHERE_GAP   /* the cell is a gap, as in numpy.ma */
} poolkit_where;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): released fields cannot move */
typedef struct poolkit_pooling {
  poolkit_reduction reduction;
  int axis_count;    /* 1 to 3 axes are pooled; default: as many as `axes` fills */
  int trailing_axes; /* how many axes follow them: 0 for NCHW, 1 for NHWC */
  poolkit_axis axes[POOLKIT_MAX_AXES];

  bool zero_padding; /* padding holds true zeros, instead of being ignored */
  poolkit_empty empty;

  poolkit_divisor divisor;
  double fixed_divisor;
  bool times_window; /* multiply the average by the whole window's taps */
  poolkit_integer_average integer_average;

  double lp_order; /* default: 2; +inf and -inf give the greatest and least magnitude */
  bool lp_signed;  /* raise x itself, as PyTorch does, instead of its magnitude */
  bool lp_mean;    /* take the root of the powers' average, as described above, not of their sum */

  poolkit_nan nan;
  bool has_nodata; /* cells equal to `nodata` are gaps, and a window of only gaps gives it */
  double nodata;   /* any other result that equals it moves to the type's nearest other value */

  poolkit_ties ties;
  bool infinity_never_wins; /* -inf (min: +inf) gets no index and no gradient */
  poolkit_index_scope index_scope;
  bool index_column_major; /* the first pooled axis counts fastest */

  bool clamp; /* limit the result to [clamp_min, clamp_max] */
  double clamp_min, clamp_max;

  /* A double cannot hold every 64-bit integer. Each of these is added, without rounding, to the
   * field that it is named after, so set either one of a pair. */
  int64_t nodata_int64, clamp_min_int64, clamp_max_int64;
  /* Masked cells are gaps, as well as those that `nodata` and `nan` name. Without `nodata`, a
   * window of only gaps gives NaN, or 0 if the output holds integers. CPU only. */
  int64_t where_strides[POOLKIT_MAX_RANK]; /* in bytes, for each axis of the input; 0 broadcasts */
  poolkit_where where;

  /* A window with fewer real cells gives a gap, no index and no gradient. True zeros in the padding
   * count, and a skipped NaN does not. An output of integers needs `nodata` or `where`. */
  int64_t min_count;
  /* How many axes that are not pooled lie after the first pooled axis, and after the second. */
  int skipped_axes[POOLKIT_MAX_AXES - 1];

  int64_t reserved[2];
} poolkit_pooling;

/* Which axis of an input of this rank `axes[index]` pools, or -1 if there is no such axis. */
int poolkit_pooled_axis(const poolkit_pooling *pooling, int rank, int index);

/* The output's type and shape, on the input's device, with dense strides in its memory order.
 * Sums of integers are int64, but of uint64 are uint64; Lp norms of integers are float32. */
poolkit_status poolkit_pooling_output(const poolkit_pooling *pooling, const poolkit_tensor *input,
                                      poolkit_tensor *output, poolkit_error *error);

/* Where the windows lie on this input, with every default and sizing rule applied. Each pooled
 * axis is POOLKIT_SIZE_STATED with all its fields filled in, or POOLKIT_SIZE_ADAPTIVE if its bins
 * differ in size. The rest of `axes` is zeroed. */
poolkit_status poolkit_pooling_axes(const poolkit_pooling *pooling, const poolkit_tensor *input,
                                    poolkit_axis axes[POOLKIT_MAX_AXES], poolkit_error *error);

/* ---- Layers: a pooling as a framework spells it, such as "tfjs.avgPool(3, 2, 'same')" ---- */

typedef struct poolkit_layer poolkit_layer;

poolkit_status poolkit_layer_parse(const char *text, poolkit_layer **layer, poolkit_error *error);
void poolkit_layer_free(poolkit_layer *layer);

/* Both strings live as long as the layer. The text parses to an equal layer. */
const char *poolkit_layer_name(const poolkit_layer *layer); /* "tfjs.avgPool" */
const char *poolkit_layer_text(const poolkit_layer *layer);

/* Layers are equal when they have the same name and arguments, however those were spelled. */
bool poolkit_layer_equal(const poolkit_layer *a, const poolkit_layer *b);
uint64_t poolkit_layer_hash(const poolkit_layer *layer);

/* How many axes the layer pools, and how many it expects after them (1 for channels last).
 * Either is -1 where the layer leaves it to the input's rank or does not say, as a poolkit.* layer
 * without `axes` does. The second is -2 where `axes` counts any axis from the front. */
int poolkit_layer_axis_count(const poolkit_layer *layer);
int poolkit_layer_trailing_axes(const poolkit_layer *layer);

/* What the layer does to this input. Refuses what its framework refuses. */
poolkit_status poolkit_layer_pooling(const poolkit_layer *layer, const poolkit_tensor *input,
                                     poolkit_pooling *pooling, poolkit_error *error);

/* Each known layer with its parameters, such as "tinytensor.MaxPool2d(kernel_size, stride,
 * padding)". Writes like snprintf and returns the full length: 0 once `index` is past the last. */
size_t poolkit_layer_signature(size_t index, char *buffer, size_t capacity);

/* ---- Porting: why two frameworks disagree, and what to write instead ---- */

/* Owned by the caller. Later releases append fields. */
typedef struct poolkit_report {
  const char *text; /* lines for people */
  const char *json; /* the same as one object */
  bool exact;       /* translate: each target has an equal layer; diff: the outputs are equal */
} poolkit_report;

/* Where the layer's windows lie, its rules, and the defects that its framework would hit. */
poolkit_status poolkit_explain(const poolkit_layer *layer, const poolkit_tensor *input,
                               poolkit_report **report, poolkit_error *error);

/* The equal layer in a dialect such as "torch", or in "all"; failing that, a recipe. A size may
 * be POOLKIT_UNKNOWN_SIZE, and the answer then holds whatever that size is. */
poolkit_status poolkit_translate(const poolkit_layer *layer, const char *dialect,
                                 const poolkit_tensor *input, poolkit_report **report,
                                 poolkit_error *error);

/* Which outputs of two layers differ, and why. `input` is in the first layer's axis order. */
poolkit_status poolkit_diff(const poolkit_layer *first, const poolkit_layer *second,
                            const poolkit_tensor *input, poolkit_report **report,
                            poolkit_error *error);
void poolkit_report_free(poolkit_report *report);

/* ---- Plans ---- */

typedef struct poolkit_plan poolkit_plan;

/* Validates, sizes and chooses kernels once. The plan runs on the input's device. `output` is NULL
 * for what poolkit_pooling_output gives, or is that tensor with strides of your own. */
poolkit_status poolkit_plan_create(const poolkit_pooling *pooling, const poolkit_tensor *input,
                                   const poolkit_tensor *output, poolkit_plan **plan,
                                   poolkit_error *error);
void poolkit_plan_free(poolkit_plan *plan);

/* Owned by the plan. Later releases append fields. */
typedef struct poolkit_plan_info {
  poolkit_tensor input, output; /* with their strides filled in */
  const char *kernel;           /* what runs, for people, such as "avx2 float32 rows_square" */
  const char *backward_kernel;  /* NULL for integers, which have no gradient */
  size_t scratch_bytes;         /* what each thread or stream needs, for any of the runs below */
  size_t forward_scratch_bytes; /* what is enough for the forward ones */
  size_t saved_bytes;           /* what poolkit_forward_saving keeps; may be 0 */
  bool backward_reads_x;        /* whether poolkit_backward needs x even when given `saved` */
  const char *argmax_kernel;    /* what poolkit_forward_saving runs; NULL unless max or min */
  const char *indices_kernel;   /* the same for poolkit_forward_indices */
  /* What a real result that equals `nodata` becomes: the sum of these two. */
  double nodata_replacement;
  int64_t nodata_replacement_int64;
} poolkit_plan_info;

const poolkit_plan_info *poolkit_plan_describe(const poolkit_plan *plan);

/* ---- Running ---- */

/* An executor calls task(begin, end, work) on disjoint ranges that cover [0, count), on any
 * threads, and returns when all have finished. Ranges of `grain` items are worth a thread. */
typedef void (*poolkit_task)(int64_t begin, int64_t end, void *work);
typedef void (*poolkit_executor)(void *executor_data, int64_t count, int64_t grain,
                                 poolkit_task task, void *work);

/* The resources of one run. NULL means all defaults.
 * On CUDA a run only queues work on `stream`. It never waits or allocates, so whatever scratch it
 * needs must be given, in device memory. */
typedef struct poolkit_context {
  int threads;               /* at most this many; default: poolkit_default_threads(), or with an
                                executor as many as there are processors, and at least 2 */
  poolkit_executor executor; /* default: OpenMP */
  void *executor_data;
  void *scratch;        /* given this, a run allocates nothing; any alignment */
  size_t scratch_bytes; /* the plan's scratch_bytes for each thread that may be used */
  void *stream;         /* a cudaStream_t; default: the legacy default stream */
  const void *where;    /* the mask's byte for x's first element, if the pooling has a mask */
  int64_t reserved[6];
} poolkit_context;

/* x and dx are laid out as the plan's input; y, dy and indices as its output. Each pointer is to
 * the element whose coordinates are all 0. No output may overlap another array. */
poolkit_status poolkit_forward(const poolkit_plan *plan, const void *x, void *y,
                               const poolkit_context *context, poolkit_error *error);

/* For max and min: also says which cell won each window. */
poolkit_status poolkit_forward_indices(const poolkit_plan *plan, const void *x, void *y,
                                       int64_t *indices, const poolkit_context *context,
                                       poolkit_error *error);

/* For training: also fills `saved` (saved_bytes, aligned as malloc aligns) with opaque state
 * that spares this plan's backward pass from finding the winners again. */
poolkit_status poolkit_forward_saving(const poolkit_plan *plan, const void *x, void *y, void *saved,
                                      const poolkit_context *context, poolkit_error *error);

/* Both of the above in one run. */
poolkit_status poolkit_forward_saving_indices(const poolkit_plan *plan, const void *x, void *y,
                                              void *saved, int64_t *indices,
                                              const poolkit_context *context, poolkit_error *error);

/* Overwrites dx. `saved` may be NULL. x may be NULL if backward_reads_x is false and either
 * `saved` is given or saved_bytes is 0. */
poolkit_status poolkit_backward(const poolkit_plan *plan, const void *x, const void *saved,
                                const void *dy, void *dx, const poolkit_context *context,
                                poolkit_error *error);

/* Max unpooling: fills x with zeros and puts each y at its index, numbered as the plan numbers
 * them. -1 places nothing; of equal indices the last stays. CPU plans only. */
poolkit_status poolkit_unpool(const poolkit_plan *plan, const void *y, const int64_t *indices,
                              void *x, poolkit_error *error);

/* ---- The library ---- */

const char *poolkit_version(void);

/* The widest instruction set that a new plan may use, such as "avx2". The environment variable
 * POOLKIT_ISA caps it; if that names none, this is NULL and planning is refused. */
const char *poolkit_isa(void);

/* Each instruction set that this build can run on this processor, slowest first, then NULL. */
const char *poolkit_available_isa(size_t index);

/* Each CPU kernel, then NULL. For tests and benchmarks, the environment variable POOLKIT_KERNEL
 * names some, with commas between them, and these then take every job that they support. */
const char *poolkit_kernel_name(size_t index);

/* What OpenMP offers (see OMP_NUM_THREADS). 1 without OpenMP, and in a forked child. */
int poolkit_default_threads(void);
bool poolkit_has_openmp(void);

/* How many GPUs plans can use. If there is none, this is refused, and the message says whether the
 * build, the driver or a device is lacking. */
poolkit_status poolkit_cuda_device_count(int *count, poolkit_error *error);

#if defined(__GNUC__) && !defined(POOLKIT_EMBEDDED)
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
#endif
