// What the driver and the vector kernels share. A kernel reduces one tile, and knows nothing of
// threads or frameworks. Only those for PK_FUSED know the rarer rules; for the others, the driver
// applies them before and after.
#pragma once

#include <float.h>

#include "core/rules.h"

enum {
  PK_WIDEST_VECTOR = 64,
  PK_GROUP = 4,          // vectors that a loop takes at once, to hide latency and loop overhead
  PK_OVERLAP_BLOCK = 6,  // rows that large_overlap takes at once
  PK_MOST_VECTOR_ORDER = 16,  // of an Lp norm whose powers are taken in vectors
  PK_FLOAT32_CHAIN = 31       // this many float32 additions in a row still meet the error bound
};

typedef struct {
  char *data;
  int64_t pitch[PK_DIMS];  // in elements
  // What a vector that passes the end of a row may touch, or NULL. See kernels/common/tail.h.
  const char *begin, *end;
} pk_view;

// How one axis of a tile's source maps to its target. Positions count from the tile's corner.
// Forward, the source is x and spans are windows; backward, it is dy and spans are their readers.
typedef struct {
  int64_t source, target;
  bool active;           // false if each target is just its own source
  const pk_span *spans;  // one for each target
  int64_t step;          // between the taps of a span
  int64_t period;        // spans this many targets apart lie on the same lattice, in order
  int64_t most_taps;
  int64_t cycle;     // in the interior, spans this many targets apart differ only by a shift
  pk_span interior;  // the targets that padding does not affect
  // If regular, the taps of target t are those of start + t * stride + j * step, j < window, that
  // fall inside the source.
  bool regular;
  int64_t start, stride, window;
  int64_t most_skipped;         // of a window's first taps, because they lie in the padding
  bool centred;                 // every span has its tap number (window - 1) / 2
  const double *divisors;       // this axis's factor of each target's divisor
  const float *float_divisors;  // the same; both may be read a vector past their end
  int64_t weight;               // of this axis's tap number in an offset

  // Backward only.
  bool is_contiguous;  // window s is the adjacent targets from first_window + s * stride on
  bool windows_fit;    // none runs past the last target
  bool is_global;      // one window holds every target
  int64_t first_window, dilation;
  const int64_t *first_cells;  // for PK_ARGMAX_GRAD: each window's first real target
} pk_tile_axis;

typedef enum {
  PK_EXTREME,      // the max, or the min
  PK_ARGMAX,       // the same, and its offset in the window (see pk_offset_format)
  PK_SUM,          // over the divisors; also the gradient of a sum
  PK_FUSED,        // the problem's own result, with all its rules, in its own types
  PK_DIVIDE,       // each cell over its divisor; spans are not used
  PK_ARGMAX_GRAD,  // the sum of those sources whose offset names the target
  PK_TIES_GRAD,    // the sum of those sources whose key equals the target's
  PK_INDICES       // from the offsets to int64 indices in the target
} pk_op;

typedef struct pk_kernel pk_kernel;

// How transpose_planes runs other kernels.
typedef struct {
  const pk_kernel *inner;     // takes a group of planes as channels
  const pk_kernel *fallback;  // takes the tiles whose layout cannot be transposed
  int64_t planes;             // in a group
  int64_t source_cells;       // the most that a plane's source may span in memory
} pk_transposition;

typedef struct {
  pk_op op;
  bool backward;  // if so, every target has the same divisor
  pk_ordering ordering;
  const pk_problem *problem;
  poolkit_dtype source_type, target_type;  // of the jobs that fuse the rules; see exec/fused.h
  int64_t planes, channels;
  pk_tile_axis axes[PK_AXES];
  // Channels are contiguous. Both views are flat, pixels following each other without a gap,
  // unless there is at least a vector of channels.
  pk_view source, target;
  pk_view offsets;  // of the source for PK_ARGMAX_GRAD, and else of the target
  pk_view mask;     // for PK_FUSED; within a row, it is laid out as the source
  bool flat;
  bool gives_slopes;    // PK_FUSED then stores one over each divisor, and 0 for a gap
  bool target_dense;    // the target is one block of memory, and so are its offsets
  bool is_large;        // the job is; unlike the next two, this may change the order of additions
  bool from_memory;     // the job does not fit this machine's cache, so prefetching pays
  bool bypasses_cache;  // its target would not stay there either, so non-temporal stores pay
  bool needs_int64;     // offsets, or distances in x or among indices, may not fit 32 bits
  pk_offset_format offset_format;
  const char *source_keys, *target_keys;      // for PK_TIES_GRAD; laid out as source and target
  int64_t first_index, index_pitch[PK_DIMS];  // for PK_INDICES
  pk_transposition transposition;
  const char *prepared;  // what the kernel's `prepare` made of these tables
  char *scratch;         // both are aligned to the widest vector
  bool repeats;    // the kernel's last tile had the same tables, and its scratch is as it was left
  bool continues;  // the same scratch, and the last tile ended at the row above; both are one slice
} pk_tile;

// What the driver needs to know of a kernel, to size its tiles and share out its work.
enum {
  PK_IS_GENERAL = 1 << 0,      // takes every tile, by way of scratch that should stay in cache
  PK_BUFFERS_ROWS = 1 << 1,    // keeps some whole rows in scratch, which should stay in cache
  PK_CONTINUES = 1 << 2,       // gains from a tile that continues the last
  PK_WANTS_CHANNELS = 1 << 3,  // is fastest if a pixel's channels stay in one tile
  PK_WANTS_PLANES = 1 << 4,    // is fastest with a vector of planes
  PK_TRANSPOSES = 1 << 5,      // needs whole vectors of planes, and a pk_transposition
  PK_SPLITS_WINDOWS = 1 << 6,  // goes by spans alone, so a window may be cut anywhere
  PK_IGNORES_SPANS = 1 << 7,   // reads no span, and one divisor, of any axis
  PK_IGNORES_WIDTH_SPANS = 1 << 8,
  PK_TAKES_ANY_MASK = 1 << 9  // in any layout; its slopes need no cells
};

// What a kernel's vectors run along. A row has its channels.
typedef enum {
  PK_ALONG_ANYTHING,
  PK_ALONG_ROW,
  PK_ALONG_CHANNELS,
  PK_ALONG_PLANES,
  PK_ALONG_WINDOW
} pk_direction;

// `supports` and the two sizes are given a tile of the greatest extent, without tables or data, and
// must hold for every smaller one. Whether a kernel is fast is for plan/select.c to say.
struct pk_kernel {
  bool (*supports)(const pk_tile *tile);
  // False if a PK_ARGMAX tile holds a NaN or an infinity that needs the general kernel.
  bool (*run)(const pk_tile *tile);
  pk_direction direction;
  unsigned traits;
  int row_multiple;                              // tiles of a multiple of these waste no work
  size_t (*scratch_bytes)(const pk_tile *tile);  // NULL for none
  // Optional: works out, once for the plan, whatever follows from a tile's tables. Runs may have
  // fewer planes, and fewer channels if they still fill a vector.
  void (*prepare)(const pk_tile *tile, char *prepared);
  size_t (*prepared_bytes)(const pk_tile *tile);
};

// Each is kernels/FAMILY/NAME.h; docs/architecture.md has a table.
typedef enum {
  PK_ROWS_SQUARE,
  PK_ROWS_LINE,
  PK_ROWS_GLOBAL,
  PK_CHANNELS_SQUARE,
  PK_CHANNELS_TAPS,
  PK_CHANNELS_GLOBAL,
  PK_CHANNELS_MASKED,
  PK_LARGE_OVERLAP,
  PK_LARGE_ARGMAX,
  PK_LARGE_SEPARABLE,
  PK_GRAD_ROWS,
  PK_GRAD_DISJOINT,
  PK_GRAD_STRIDE2,
  PK_GRAD_GATHER,
  PK_GRAD_SCATTER,
  PK_GRAD_GLOBAL,
  PK_GRAD_BROADCAST,
  PK_FUSED_LINES,
  PK_FUSED_MODE,
  PK_FUSED_PEEL,
  PK_TRANSPOSE_PLANES,
  PK_DIVIDE_CELLS,
  PK_OFFSETS_TO_INDICES,
  PK_KERNEL_COUNT
} pk_kernel_id;

// `count` contiguous cells of two arrays. `mask` may be NULL, and its pitch is 0 or 1.
typedef struct {
  void *to;
  const void *from;
  const char *mask;
  int64_t mask_pitch, count;
  poolkit_dtype to_type, from_type;
} pk_cell_run;

// Changes each cell of `to` on its own. False if it raised the alarm.
typedef bool (*pk_stage)(const poolkit_pooling *rules, pk_cell_run cells);

// What a gap becomes for an argmax: the finite value that every other beats.
static inline double pk_gap_marker(const poolkit_pooling *rules, poolkit_dtype type) {
  const double greatest = type == POOLKIT_FLOAT32 ? FLT_MAX : DBL_MAX;
  return rules->reduction == POOLKIT_MIN ? greatest : -greatest;
}

// The kernels for one instruction set and element type. Those that it lacks are NULL.
typedef struct {
  int lanes, lane_bytes, element_bytes;
  const pk_kernel *kernels[PK_KERNEL_COUNT];
  pk_stage divide_by_slopes, multiply_by_slopes;  // see kernels/stages/slopes.h
  pk_stage mark_gaps, clear_gaps, weigh;          // see kernels/stages/gaps.h
} pk_kernel_set;

typedef struct pk_isa {
  const char *name;
  const struct pk_isa *narrower;  // for shapes that would leave lanes idle; may be NULL
  // Converts `count` contiguous cells. To an integer type it truncates, and the values must fit.
  void (*convert)(void *to, poolkit_dtype to_type, const void *from, poolkit_dtype from_type,
                  int64_t count);
  pk_stage clamp;
  const pk_kernel_set *sets[PK_DTYPE_COUNT];  // NULL for types that are converted first
} pk_isa;

static inline void *pk_view_at(const pk_view *view, int64_t element_size, int64_t plane,
                               int64_t depth, int64_t row) {
  return view->data + element_size * (plane * view->pitch[PK_PLANE] +
                                      depth * view->pitch[PK_DEPTH] + row * view->pitch[PK_HEIGHT]);
}

static inline int64_t pk_tile_taps(const pk_tile *tile) {
  return tile->axes[0].most_taps * tile->axes[1].most_taps * tile->axes[2].most_taps;
}

// Whether each plane is one contiguous row.
static inline bool pk_is_one_row(const pk_tile *tile) {
  return tile->channels == 1 && !tile->axes[0].active && !tile->axes[1].active;
}

// Whether a view's dimensions from `slowest` on are one block of memory.
static inline bool pk_is_dense_from(const pk_view *view, const int64_t size[PK_DIMS], int slowest) {
  int64_t pitch = 1;
  for (int d = PK_DIMS - 1; d >= slowest; pitch *= size[d--]) {
    if (size[d] > 1 && view->pitch[d] != pitch) return false;
  }
  return true;
}

// A store may pass the end of a row only into rows of the same tile, which are yet to be written.
static inline void pk_bound_target(pk_tile *tile, const int64_t size[PK_DIMS],
                                   int64_t element_bytes) {
  tile->target_dense = pk_is_dense_from(&tile->target, size, PK_PLANE) &&
                       (tile->op != PK_ARGMAX || pk_is_dense_from(&tile->offsets, size, PK_PLANE));
  const int64_t count = size[0] * size[1] * size[2] * size[3] * size[4];
  tile->target.end = tile->target_dense ? tile->target.data + count * element_bytes : NULL;
}

static inline size_t pk_scratch_bytes(const pk_kernel *kernel, const pk_tile *tile) {
  return kernel && kernel->scratch_bytes ? kernel->scratch_bytes(tile) : 0;
}

static inline size_t pk_prepared_bytes(const pk_kernel *kernel, const pk_tile *tile) {
  if (!kernel || !kernel->prepare) return 0;
  return (size_t)pk_round_up((int64_t)kernel->prepared_bytes(tile), PK_WIDEST_VECTOR);
}

// What transpose_planes hands its inner kernel: `planes` planes as the channels of one.
static inline pk_tile pk_transposed_tile(const pk_tile *tile, int64_t planes) {
  pk_tile transposed = *tile;
  transposed.planes = 1;
  transposed.channels = planes;
  transposed.repeats = transposed.continues = transposed.bypasses_cache = false;
  transposed.flat = true;
  return transposed;
}
