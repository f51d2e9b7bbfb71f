// Random poolings, and the check of one against the reference. Needs no test framework, so that
// it can be cross-compiled and fuzzed.
#pragma once

#include "guarded.h"

// Choices come from `bytes` while they last, so that a fuzzer can steer them, and then from
// `state`.
typedef struct {
  uint64_t state;
  const uint8_t *bytes;
  size_t byte_count;
} dice;

int64_t roll(dice *d, int64_t least, int64_t most);

typedef enum { DATA_TIED, DATA_SMOOTH, DATA_CONSTANT, DATA_WILD, DATA_BLOCKY } data_style;

typedef struct {
  poolkit_pooling pooling;
  poolkit_tensor input;
  data_style style;
  int exponent;      // floats are scaled by 2 to this power
  int special_odds;  // one cell in this many is NaN, infinite or nodata; 0 for none
  bool own_output_layout;
} trial;

// `work` bounds the taps that the reference will visit.
trial draw_trial(dice *d, int64_t work);
// Dense, with the types that have tuned kernels, the rules that networks use, and sizes that fill
// whole vectors.
trial draw_network_trial(dice *d, int64_t work);
// The same rules, with windows that are long along at least one axis.
trial draw_long_trial(dice *d, int64_t work);
// The same rules, on many planes without channels. Some are large enough to be cut into bands.
trial draw_planes_trial(dice *d, int64_t work);
// Integers, gaps, clamps and norms, on long rows with few channels or on wide pixels.
trial draw_raster_trial(dice *d, int64_t work);
// Turns a trial into a mode, and gives it integers if it has floats.
void draw_mode(dice *d, trial *t);
// Asks for a least number of real cells, which some windows are likely to lack.
void draw_min_count(dice *d, trial *t);
// Moves axes that are not pooled in between those that are. Memory keeps its order, or not.
void draw_skipped_axes(dice *d, trial *t);
// Gives the pooling a mask, with a layout of its own.
void draw_mask(dice *d, trial *t);
void draw_strides(dice *d, poolkit_tensor *tensor);
// `previous` is the value of the cell before.
real draw_value(dice *d, const trial *t, real previous);

void print_trial(const trial *t);

// Runs the trial in each of the runner's ways, and says on stderr what differed. `note_kernel`,
// unless NULL, hears of each kernel that ran.
bool check_trial(dice *d, const trial *t, void (*note_kernel)(const char *name));
