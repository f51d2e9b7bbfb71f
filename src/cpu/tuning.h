// Every number that trades one speed for another. None of them makes a result wrong. To measure one
// again, force the kernels on both sides of it: `make bench ARGS=kernels`.
#pragma once

#include "cpu/kernel.h"

// The tests also run with far smaller tiles, so that small tensors have many seams.
#ifndef PK_TILE_SHRINK
#define PK_TILE_SHRINK 1
#endif

// ---- Caches and threads ----
enum {
  // One core reaches no more of the last cache than this. Machines with less say so.
  MOST_LAST_CACHE_BYTES = (32 << 20) / PK_TILE_SHRINK / PK_TILE_SHRINK,
  LARGE_JOB_BYTES = MOST_LAST_CACHE_BYTES / 2,
  TRAINING_TRAFFIC = 3,            // times a layer's own tensors pass through the cache
  THREAD_WORTH_BYTES = 160 << 10,  // less traffic takes about as long as waking a thread
  NEAR_PREFETCH_BYTES = 2048,      // ahead, into L1
  FAR_PREFETCH_BYTES = 4096,       // ahead, into L2
  TRANSFER_BUFFER_CELLS = 4096,    // on the stack, between a transfer and a conversion
  TRANSFER_CALL_BYTES = 2048,      // take as long to move as a call takes
  L1_SET_BYTES = 4096,             // rows this far apart compete for the same lines
};

// ---- Tiles. Their size sets the order of additions, so it does not follow the machine. ----
enum {
  UNBUFFERED_TILE_BYTES = (128 << 10) / PK_TILE_SHRINK,  // shares out evenly, and amortises set-up
  BUFFER_BYTES = (64 << 10) / PK_TILE_SHRINK,  // of each buffer that a tile passes through
  WHOLE_ROW_ALLOWANCE = 8,                     // a tile may be this much larger to keep rows whole
  LONG_WINDOW_ALLOWANCE = 4,                   // and may read this much more than it buffers
  ARGMAX_BUFFERS = 2,                          // values and offsets share a buffer's budget
  FALLBACK_SHRINK = 4,                         // a job that seldom runs saves scratch before time
  ROW_BUFFER_BYTES = (32 << 10) / PK_TILE_SHRINK,
  ROW_BUFFER_ROWS = 96 / PK_TILE_SHRINK,       // enough to amortise the halo
  SHORTEST_RUN_BYTES = 4096 / PK_TILE_SHRINK,  // of contiguous memory, for hardware prefetch
  STAGED_RUN_BYTES = 1024 / PK_TILE_SHRINK,  // the same for a buffered argmax; half for a gradient
  LONGEST_TABLE = 4096 / PK_TILE_SHRINK,
  LONGEST_WHOLE_STRIDE = 64,  // backward tiles hold whole strides up to this
  // The least tile, in halos, for kernels with vectors along rows, and for buffered tiles.
  ROW_HALOS = 6,
  BUFFERED_WIDTH_HALOS = 4,
  BUFFERED_HALOS = 2,
  RECOMPUTED_EXTENTS = 3,  // the least backward tile that redoes the forward pass, in windows
  CLEARED_PLANES = 8,      // keep threads busy while a sparse gradient is cleared in long runs
  PIECE_CELLS = (1 << 15) / PK_TILE_SHRINK,  // a larger window is staged in pieces
  PIECE_MOST_REREADS = 8,                    // unless windows overlap more than this
  PART_BYTES = (256 << 10) / PK_TILE_SHRINK / PK_TILE_SHRINK,  // of a window that threads share
  ENOUGH_TILES = 64,                                           // to keep any threads busy
  MOST_PARTIAL_CELLS = 16384,
  FUSED_MOST_STAGED_CELLS = 1024,  // of a window
  MOST_PREPARED_BYTES = 1 << 20,   // that a plan holds for one job
};

// ---- Jobs whose scratch would pass the limit; see cpu/plan/budget.c ----

// The tests also run with far less, so that small tensors are scanned, and in many tiles.
#ifndef PK_MOST_SCRATCH_BYTES
#define PK_MOST_SCRATCH_BYTES 16e6
#endif

enum {
  SHRUNK_MOST_REREADS = 6,          // by a job with kernels; with more, scanning is faster
  SHRUNK_MOST_FOLDED_REREADS = 24,  // if it reduces rows as it loads them
  SCAN_CACHED_BYTES = 256 << 10,
  SCAN_CACHED_WORK_PERCENT = 125,  // that a scan may take to come nearer to that size
  SCAN_PIXEL_COST = 3,             // in cells
  TRANSFER_COST = 100,             // the same
  TIES_MOST_VECTORS = 52,          // compared for each cell; with more, scanning is faster
  SHARED_TIES_COST = 2,            // they are counted first
  MOST_BLOCK_TOTALS = (int)PK_MOST_SCRATCH_BYTES / 500,
  BLOCKS_TO_CELLS = 16,  // at most so many times the cells in one
  LEAST_BLOCKS = 4,      // in a window
  PIECES_IN_EDGE = 4,    // a tile weighs whole pieces, and uses only part of the outer ones
  SCANNED_EXTENTS = 3,   // the least backward tile, in windows
};

// ---- The mode of any window; see cpu/exec/mode.c ----
enum {
  MODE_TILE_CELLS = (1 << 14) / PK_TILE_SHRINK,
  MODE_MOST_STAGED_CELLS = (1 << 18) / PK_TILE_SHRINK,  // larger windows are read in pieces
  MODE_HALOS = 4,                                       // the least tile
  MODE_LEAST_RUN = 64,                                  // of cells that a tile reads in a row
  MODE_FIRST_VALUES = 1024,  // that a tally has room for, until a window needs more
  MODE_MOST_VALUES = (1 << 18) / PK_TILE_SHRINK / PK_TILE_SHRINK,
  MODE_MOST_PASSES = 32,           // over a window with more values than that
  MODE_SMALL_WINDOW = 64,          // cells; these are first tried for a majority
  MODE_LEAST_SLIDE_GAIN = 4,       // cells of a window for each that enters, for sliding to pay
  MODE_PEELS_FOR_EACH_LANE = 10,   // after so many values of a window, a tally is faster
  MODE_MOST_PEELED_CELLS = 16384,  // of a window
  MODE_SLIDE_VECTORS = 32,  // are peeled in the time that a tally takes to slide, besides its cells
  MODE_TREE_COST = 16,      // values that are compared while the tree takes one change
};

// ---- Inside kernels ----
enum {
  STRIP_BAND_BYTES = 8192,  // rows_square's bands stay in L1
  STRIP_LEAST_ROWS = 8,
  STRIP_LEAST_DISJOINT_ROWS = 2,
  PIXEL_BAND_BYTES = 16384,            // so do those of channels_taps
  PIXEL_LEAST_PREFETCHED_BYTES = 128,  // narrower pixels are one stream to the hardware
  OVERLAP_GROUP_BYTES = 4096,          // of the lines that large_overlap reduces at once
  OVERLAP_LEAST_DOUBLED_VECTORS = 7,   // in a line, to make up for starting before it
  ACCUMULATE_STREAMS = 7,              // memory delivers several streams faster than one
  BROADCAST_MOST_LINES = 4,            // written at once, with channels
  BROADCAST_WIDE_PIXEL_BYTES = 4096,   // wider ones are written one by one, in order
  FUSED_CHUNK_BYTES = 8192,            // of the line that fused_lines reduces at once
  FUSED_BATCH_BYTES = 2048,            // of the results of short lines that it makes at once
  FUSED_CHUNK_HALOS = 8,
  FUSED_LEAST_BLOCK_TAPS = 12,   // across wide pixels, for running totals to pay
  FUSED_TABLED_CELLS = 128,      // at each end of a line, whose own divisors it lists
  FUSED_MOST_PIXEL_REREADS = 2,  // up to which it reads each window of wide pixels afresh
  FUSED_LEAST_FOLDS = 2,     // groups of vectors in a run that it reduces straight from the source
  FUSED_LEAST_LONG_RUN = 7,  // taps that it reduces across the lanes
  FUSED_MOST_AHEAD_BYTES = 128 << 10,  // to the next line, for that to be prefetched
  SCATTER_BATCH = 1024,
  SCATTER_LEAST_RUN = 4,        // of the windows that hold a cell, for summing runs to pay
  SCATTER_BY_LINE_VECTORS = 3,  // with fewer of channels, a line is one run
  DIVIDE_MOST_TABLED = 4096,    // cells of a plane whose divisors are all listed
  PASS_SHORT_RUN = 256,         // cells; such runs lie end to end, and are one stream
  PASS_LONG_RUN_BYTES = 1024,
  PASS_PLANE_PREFETCH_BYTES = 16384,
  VAN_HERK_LEAST_TAPS = 6,
  VAN_HERK_COST = 3,  // for each source and target, against 1 for each tap
};

// ---- Inside large_argmax ----
enum {
  SLIDE_VECTORS = 2,          // taken at once; more run out of registers
  ARGMAX_BLOCK_BYTES = 64,    // of channels; more would leave L2
  ARGMAX_BLOCK_HALOS = 4,     // a block's width
  ARGMAX_LEAST_COLUMNS = 32,  // unless that is less than this, with channels
  ARGMAX_LEAST_TRANSPOSED_COLUMNS = 128,
  ARGMAX_LEAST_GROUPS = 6,  // of transposed lines in a block, if planes are small
};

// ---- Choosing a width of vector ----
enum {
  FEW_TAPS = 30,  // with more, sharing work between windows gains as much as filling the lanes
  MOST_WASTE_PERCENT = 130,         // of the narrower set's lanes
  MOST_ARGMAX_WASTE_PERCENT = 150,  // an argmax gains more from mask registers
  SHORT_HALF_ROW = 256,             // shorter rows convert quickly only if they lie end to end
};

// ---- Choosing a kernel. Sizes that end in VECTORS count whole vectors, and BLOCKS 16 bytes. ----
enum {
  LINE_MOST_TAPS_PER_STRIDE = 5,
  LINE_LEAST_VECTORS = 8,  // of outputs; twice that at stride 1, where large_overlap does well
  ROWS_GLOBAL_LEAST_VECTORS = 3,  // in each window, unless a row has only one
  TAPS_MOST = 30,                 // unless an argmax has few rereads
  TAPS_MOST_OVERLAPPED = 12,
  TAPS_MOST_REREADS = 6,   // of each cell, on average
  TAPS_MOST_IN_ROW = 5,    // without channels, at stride 1
  TAPS_MOST_DENSE = 6,     // with less than a vector of channels, at stride 1
  TAPS_MOST_STRIDED = 16,  // and at other strides, unless it is an argmax
  TAPS_LEAST_DENSE_VECTORS = 16,
  CHANNELS_GLOBAL_MOST_REREADS = 2,
  CHANNELS_GLOBAL_WIDE_BYTES = 1024,  // of a pixel; narrower ones need long rows
  CHANNELS_GLOBAL_LEAST_COLUMNS = 49,
  CHANNELS_GLOBAL_LEAST_VECTORS = 256,
  CHANNELS_GLOBAL_LEAST_NARROW_VECTORS = 128,  // with less than a vector of channels
  SQUARE_LEAST_COLUMNS = 7,                    // of 2x2 windows
  OVERLAP_MOST_ROWS_PER_STRIDE = 5,
  OVERLAP_ONE_PASS_TAPS = 7,           // or else up to 4 strides, and 16
  ARGMAX_LEAST_REREADS_PERCENT = 220,  // of each cell, along some axis
  GRAD_ROWS_MOST_ARGMAXES = 18,        // windows to a cell; with more, scattering is faster
  FUSED_MOST_REREADS = 48,             // of each cell, down the height or across a strided width
  FUSED_MOST_POWER_REREADS = 12,       // the same, for an order that is not whole
  FUSED_MOST_BATCHED_BYTES = 16,       // of a row of a window, which is picked from one block
  FUSED_LEAST_LINE_CELLS = 48,         // that it reduces at once, to pay for the set-up
  FUSED_LEAST_PLAIN_LINE_CELLS = 200,  // the same without gaps or powers, where converting is cheap
  MASKED_LEAST_GROUPS = 4,             // of vectors in a window, to pay for its set-up
  MASKED_MOST_REREADS = 12,
  MASK_LEAST_PIXEL_CELLS = 64,  // for a stage to take each pixel alone, and not spread its mask
  BROADCAST_LEAST_REPEATS_PERCENT = 150,   // cells of x to each of y along a row, with channels
  BROADCAST_NARROW_REPEATS_PERCENT = 190,  // with a few, that fill half a vector or have one window
  BROADCAST_ROW_REPEATS_PERCENT = 250,     // otherwise
  // Rough cycles for a vector of channels.
  SCATTER_WINDOW_COST = 45,
  SCATTER_DENSE_WINDOW_COST = 33,  // at stride 1, where runs of windows share an argmax
  SCATTER_NARROW_WINDOW_COST = 40,
  GATHER_TAP_COST_PERCENT = 150,
  GATHER_CELL_COST = 2,
  SCATTER_HALF_CELL_COST = 4,  // the half types are scattered in float32, and converted
  GATHER_NARROW_CELL_COST = 5,
  GATHER_DILATED_CELL_COST = 10,
};

// ---- Transposing planes into channels. Shrinkage is the cells of x to each of y. ----
enum {
  TRANSPOSED_SCRATCH_BYTES = 160 << 10,           // unless one vector of planes needs more
  TRANSPOSED_BAND_CELLS = 2048 / PK_TILE_SHRINK,  // of each plane, so that a vector stays in L2
  TRANSPOSED_MOST_CELLS = 4096,                   // in the least band
  TRANSPOSED_LEAST_USE_PERCENT = 75,              // of the lanes; with less, they count as idle
  // The widest rows that gain, in pairs of blocks.
  NARROW_LINE = 4,
  NARROW_STRIDED_LINE = 16,
  NARROW_ROW = 6,
  NARROW_SHRINKING_ROW_PERCENT = 250,
  NARROW_FUSED_CELLS = 64,    // of a row, against the set-up of each line in fused_lines
  NARROW_BATCHED_CELLS = 32,  // if it makes several lines at once,
  NARROW_BATCHED_TAPS = 4,    // of windows no wider than this
  TALL_SHRINKAGE = 4,         // beyond this, most of the work is to shrink the height
  TALL_BLOCKS = 32,
  TALL_ROW_BLOCKS = 4,
  MILD_SHRINKAGE_PERCENT = 350,
  MILD_DEEP_SHRINKAGE_PERCENT = 450,
  // The most outputs in a row, in quarters of a block, against each kernel with vectors along it.
  AGAINST_SQUARE = 5,
  AGAINST_DENSE_SQUARE_ARGMAX = 11,
  AGAINST_DISJOINT = 6,
  ARGMAX_MOST_SHRINKAGE = 16,  // half of that for few planes with a height
  ARGMAX_SMALL = 16,           // taps, or cells in a row, that gain even with idle lanes
  // The gradient of a max: the most outputs in a row, or windows to a cell, and their shrinkage.
  IDLE_GRAD_OUTPUTS = 3,
  AGAINST_GRAD_ROWS = 7,
  AGAINST_WIDE_GRAD_ROWS = 20,
  AGAINST_SCATTER_OUTPUTS = 12,
  AGAINST_SCATTER_CELLS = 70,
  FEW_READERS = 9,
  FEW_LINE_READERS = 5,
  FEW_READERS_SHRINKAGE = 3,
  TWO_READERS_SHRINKAGE = 5,
  // The gradient of a sum, against large_separable and grad_broadcast.
  AGAINST_SEPARABLE_READERS = 16,
  AGAINST_BROADCAST_READERS = 27,
  AGAINST_BROADCAST_LINE_SHRINKAGE = 12,
  AGAINST_BROADCAST_ROW_BLOCKS = 8,
  AGAINST_BROADCAST_HEIGHT_SHRINKAGE = 6,
};

// Whether spans along an axis overlap so much that running totals beat reducing each afresh.
static inline bool pk_wants_van_herk(const pk_tile_axis *axis) {
  return axis->most_taps >= VAN_HERK_LEAST_TAPS && axis->target / axis->period > 2 &&
         (double)axis->most_taps * (double)axis->target >
             VAN_HERK_COST * (double)(axis->source + axis->target);
}

// The fewest cells of x in a band of which the halo is a small part.
static inline double pk_least_band(const pk_tile_axis *axis) {
  const double stride = (double)pk_ceil_div(pk_max(axis->source, axis->target),
                                            pk_max(1, pk_min(axis->source, axis->target)));
  const double extent = (double)pk_max(1, axis->window - 1) * (double)axis->dilation + 1;
  return extent < 1.25 * stride ? 2 * stride : 4 * extent - 3 * stride;
}
