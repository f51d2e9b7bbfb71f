// A run is a few steps. Each is one kernel launch, which folds a source array into a target along
// some of the axes. Forward, a target's taps are its window; backward, the windows that hold it.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/backend.h"

namespace pk {

// What a step computes. The two general folds take every type and rule, in float64.
enum class Fold {
  EXTREME,
  WINNER,  // the extreme, and a tag that names its cell
  SUM,
  GENERAL,
  SPREAD,  // the gradient of a sum
  ROUTE,   // the gradient of one winner
  MATCH,   // the gradient of every tied cell
  GENERAL_GRADIENT
};

// How its threads go over the taps. All but the last two work on a tile in shared memory.
enum class Walk { UNROLLED, LOOPED, SLIDING, LINE, LONG, REDUCE, CELLWISE };

// The arrays of a step. KEYS is an input of the target's shape.
enum Slot { SOURCE, SOURCE_TAGS, KEYS, TARGET, TARGET_TAGS, SLOTS };

constexpr int TILE_THREADS = 128, DIRECT_THREADS = 256, CHUNK_BYTES = 16;
constexpr int MOST_UNROLLED = 3;

// How many adjacent channels a thread takes at once, if it takes several.
constexpr int tile_lanes(int cell_bytes) { return cell_bytes == 8 ? 2 : 4; }
constexpr int reduce_lanes(int cell_bytes) {
  return cell_bytes == 1 ? 8 : CHUNK_BYTES / cell_bytes;
}

// How many outputs of a long window a thread makes. Along a row, an odd number of them meets no
// bank conflicts.
template <int LANES>
constexpr int LONG_OUTPUTS = LANES == 1 ? 7 : 4;

// Division of numbers below 2^31 by a multiplication.
struct Divider {
  unsigned divisor, magic, shift;
};

inline Divider divider_of(int64_t divisor) {
  unsigned shift = 0;
  while (int64_t{1} << shift < divisor) shift++;
  const int64_t magic = (((int64_t{1} << shift) - divisor) << 32) / divisor + 1;
  return {static_cast<unsigned>(divisor), static_cast<unsigned>(magic), shift};
}

enum class Home { NOWHERE, X, Y, DY, DX, SAVED, INDICES, SCRATCH };

struct Array {
  Home home;
  poolkit_dtype dtype;  // of values; tags have only a size
  int bytes;            // of an element; 0 if the step has no such array
  int64_t pitch[PK_DIMS];
  int64_t outer_pitch;   // of saved state and scratch, whose layout is ours
  int64_t dense_bytes;   // the size of an array without gaps, or else 0
  size_t scratch_place;  // in bytes
};

// How a tile of one array moves between global and shared memory, as contiguous runs.
struct Copy {
  struct Level {
    Divider size;
    int dim, shared_pitch;  // pitches in bytes
    int64_t global_pitch;
  };
  int place;       // in shared memory
  int run_dim;     // this and the faster dimensions form a run
  bool congruent;  // every run has the same alignment in both memories
  bool roomy;      // no two runs share a chunk of shared memory
  Divider chunks;  // of a run
  int slots, level_count;
  Level levels[PK_DIMS];  // the chunks of these dimensions are shared out among the threads,
  Level repeated;         // and each thread repeats its chunk along this one
};

struct TileSide {
  int size[PK_DIMS], pitch[PK_DIMS];  // in shared memory
};

struct Tiling {
  TileSide source, target;
  unsigned count[PK_DIMS], block_pitch[PK_DIMS + 1];  // outer axes come last
  int lanes, taps, rows;                              // see the walks
  bool is_sole;
  int tap_step[PK_AXES];
  Divider items[PK_DIMS];
  int item_count;
  int spans[PK_AXES], source_marks[PK_AXES], target_marks[PK_AXES];  // places in shared memory
  Copy copies[SLOTS];
};

// A team of threads reduces each window.
struct Teams {
  int size, log_size, lanes;
  bool along_memory;  // members read adjacent cells; otherwise adjacent teams do
  Divider items[PK_DIMS];
  unsigned item_count;
};

struct Step {
  Fold fold;
  Walk walk;
  bool transposed;
  bool first, last;       // of the steps that make one result
  bool weighs;            // the result is dy times each window's slope, for a gradient
  pk_axis axes[PK_AXES];  // those that another step folds are identities
  int along;              // the fastest axis that this step folds
  bool owns[PK_AXES];     // each axis of the problem belongs to one step
  int64_t source_size[PK_DIMS], target_size[PK_DIMS];
  Array arrays[SLOTS];
  unsigned blocks;
  int shared_bytes;
  union {
    Tiling tiling;
    Teams teams;
  };
};

// A kernel's argument.
struct Job {
  char *data[SLOTS];
  pk_ordering ordering;
  bool numbers_cells;  // tags become the caller's indices
  double no_winner;    // the extreme of nothing, in the output's type
  // What the fast extremes would otherwise work out for each cell.
  float sign, least_cell;
  int flipped_bits;
  // A power of two that keeps a sum of finite cells finite. The divisor makes up for it.
  float sum_scale;
  bool finishes_plainly;  // results are stored as they are, and any tags as bytes
  Step step;
  pk_problem problem;
};

// Where a tile lies. It heads the tile's shared memory.
struct Frame {
  struct Box {
    int64_t begin[PK_DIMS];
    int size[PK_DIMS];
  } source, target;
  struct Placed {
    char *global;
    int shared, run_bytes;
    bool in_chunks, overreads;
  } arrays[SLOTS];
  int index;  // of the tile's first plane and channel
};

struct TileSpan {
  int first, count;
};

PK_SHARED bool is_source(int slot) { return slot <= SOURCE_TAGS; }

PK_SHARED pk_span span_of(const Step &step, int axis, int64_t target) {
  return step.transposed ? pk_reader_span(&step.axes[axis], target)
                         : pk_window_span(&step.axes[axis], target);
}

PK_SHARED int64_t tap_step(const Step &step, int axis) {
  return step.transposed ? step.axes[axis].reader_step : step.axes[axis].dilation;
}

inline int64_t most_taps(const Step &step, int axis) {
  return step.transposed ? pk_most_readers(&step.axes[axis]) : pk_most_taps(&step.axes[axis]);
}

// Each family of kernels is compiled apart.
enum class Family { float32, float64, float16, bfloat16, bytes, general };

template <Family>
cudaError_t launch_step(const Job &job, cudaStream_t stream);

}  // namespace pk
