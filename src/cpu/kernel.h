// What the driver and the vector kernels share. A kernel reduces one tile, and knows nothing of
// threads, frameworks, or the rarer rules, which the driver applies before and after it.
#pragma once

#include "core/rules.h"

enum {
  PK_WIDEST_VECTOR = 64,
  PK_SLIDE_BLOCK = 6  // rows that a PK_SLIDING kernel takes at once
};

typedef struct {
  char *data;
  int64_t pitch[PK_DIMS];  // in elements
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
  int64_t cycle;     // spans this many targets apart are likely to be alike
  pk_span interior;  // targets that no border touches, and that are alike a cycle apart
  // Backward: whether source s has the window of adjacent targets that starts at first_window +
  // s * stride, and every window has a real cell.
  bool spreads;
  int64_t first_window;
  bool windows_fit;  // none runs past the last target
  bool broadcasts;   // every target is the one source, over the same divisor
  // If regular, the taps of target t are those of start + t * stride + j * step, j < window, that
  // fall inside the source.
  bool regular;
  int64_t start, stride, window;
  int64_t most_skipped;         // of a window's first taps, because they lie before the source
  bool centred;                 // every span has its tap number (window - 1) / 2
  const double *divisors;       // this axis's factor of each target's divisor
  const float *float_divisors;  // the same; both may be read a vector past their end
  int64_t weight;               // of this axis's tap number in an offset

  // For routing gradients to winners: each source's own window, which starts at target
  // windows[s].first + window_shift and has taps `dilation` apart.
  const pk_span *windows;
  int64_t window_shift, dilation;
} pk_tile_axis;

typedef enum {
  PK_EXTREME,  // the max, or the min
  PK_WINNER,   // the same, and the winner's offset
  PK_SUM,      // over the divisors
  PK_DIVIDE,   // each cell over its divisor; spans are not used
  PK_ROUTE,    // the sum of those sources whose offset names the target
  PK_MATCH     // the sum of those sources whose key equals the target's
} pk_op;

typedef struct {
  pk_op op;
  bool backward;  // if so, every target has the same divisor
  pk_contest contest;
  int64_t planes, channels;
  pk_tile_axis axes[PK_AXES];
  // Channels are contiguous. Both are flat, pixels following each other without a gap, unless
  // there is at least a vector of channels.
  pk_view source, target;
  bool flat;
  bool outgrows_cache;  // the whole job does, so its target would not stay there anyway
  bool strains_cache;   // it is large enough that some of it comes from memory
  bool vast;            // offsets, or distances in x, may need more than 32 bits
  bool target_dense;    // the target is one block of memory, and so are its offsets
  pk_view offsets;      // of the target for PK_WINNER, of the source for PK_ROUTE
  pk_offset_format offset_format;
  const char *source_keys, *target_keys;  // for PK_MATCH; laid out as the source and the target
  // Memory around the source that may be read, though not used; NULL if there is none.
  const char *readable_begin, *readable_end;
  // The last tile of this kernel had the same tables, and its scratch is as it was left.
  bool repeats;
  bool continues;  // the same scratch, and the last tile ended at the row above; both are one slice
  char *scratch;   // aligned to the widest vector
} pk_tile;

typedef enum {
  PK_STREAMING,       // goes straight from source to target, so tiles may be large
  PK_ROLLING,         // streams rows in pairs, and gains from a tile that continues the last
  PK_SLIDING,         // streams rows in blocks, through lines in scratch that should stay in cache
  PK_WHOLE_PIXELS,    // streams, and is fastest if channels stay together
  PK_PLANES_ABREAST,  // streams, and is fastest with a vector of planes
  PK_ACROSS_PLANES,   // streams, and wants its planes in whole vectors
  PK_GENERAL,         // takes every tile, by way of scratch that should stay in cache
  PK_SPANLESS,        // streams, and looks at no span of its targets, and at one divisor
  PK_SPANLESS_ROWS    // the same, along the width alone
} pk_kernel_style;

// What a kernel's vectors run along. A row has its channels.
typedef enum {
  PK_ALONG_ANYTHING,
  PK_ALONG_ROW,
  PK_ALONG_CHANNELS,
  PK_ALONG_PLANES,
  PK_ALONG_WINDOW
} pk_direction;

// `suits` and `scratch_bytes` are given a tile of the greatest sizes, without tables or data.
typedef struct {
  const char *name;
  bool (*suits)(const pk_tile *tile);
  size_t (*scratch_bytes)(const pk_tile *tile);  // NULL for none
  // False if a PK_WINNER tile holds a NaN or an infinity that needs the general kernel.
  bool (*run)(const pk_tile *tile);
  pk_kernel_style style;
  pk_direction direction;
} pk_kernel;

// The kernels for one element type, best first, ending with NULL.
typedef struct {
  int lanes;
  const pk_kernel *kernels[20];
} pk_kernel_set;

// Converts `count` contiguous cells. To an integer type it truncates, and the values must fit.
typedef void (*pk_converter)(void *to, poolkit_dtype to_type, const void *from,
                             poolkit_dtype from_type, int64_t count);

// From a one-byte offset to its cell's distance from the window's first. Dividing by a weight is
// multiplying by its reciprocal, which has 16 bits of fraction.
typedef struct {
  uint32_t weights[PK_AXES], reciprocals[PK_AXES], distances[PK_AXES];
} pk_offset_decoder;

// Stores first + i * step plus the distance of offset i, or -1 where no cell won. `count` is at
// least the lanes of float32.
typedef void (*pk_numberer)(int64_t *to, const uint8_t *offsets, int64_t count, int64_t first,
                            int64_t step, const pk_offset_decoder *decoder);

typedef struct pk_isa {
  const char *name;
  const struct pk_isa *narrower;  // for shapes that would leave lanes idle; may be NULL
  pk_converter convert;
  pk_numberer number;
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

// Whether spans along an axis overlap so much that running totals beat reducing each afresh.
static inline bool pk_axis_sweeps(const pk_tile_axis *axis) {
  return axis->most_taps > 5 && axis->target / axis->period > 2 &&
         (double)axis->most_taps * (double)axis->target >
             3.0 * (double)(axis->source + axis->target);
}

// The fewest cells of x in a band that shares little of them with the next band.
static inline double pk_least_band(const pk_tile_axis *axis) {
  const double stride = (double)pk_ceil_div(pk_max(axis->source, axis->target),
                                            pk_max(1, pk_min(axis->source, axis->target)));
  const double extent = (double)pk_max(1, axis->window - 1) * (double)axis->dilation + 1;
  return extent < 1.25 * stride ? 2 * stride : 4 * extent - 3 * stride;
}
