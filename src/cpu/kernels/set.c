// The kernels for one instruction set and one element type. The build compiles this file once for
// each pair, and names the result PK_SET_NAME. Without PK_TUNED, it has only the general kernels.
#include "cpu/kernels/large/separable.h"

#if defined(PK_ELEMENT_float32) || defined(PK_ELEMENT_float64)
#define IS_FULL_FLOAT
#include "cpu/kernels/grad/gather.h"
#include "cpu/kernels/grad/scatter.h"
#include "cpu/kernels/stages/divide_cells.h"
#include "cpu/kernels/stages/offsets_to_indices.h"
#endif

#if defined(PK_ELEMENT_bytes) || defined(PK_ELEMENT_words) || defined(PK_ELEMENT_int32)
#define IS_INTEGER
#elif !defined(IS_FULL_FLOAT)
#define IS_HALF
#endif

// The 64-bit integers get only the kernels for small windows.
#if defined(PK_ELEMENT_int64) && defined(PK_TUNED)
#undef PK_TUNED
#define IS_TUNED_LONG
#include "cpu/kernels/channels/taps.h"
#include "cpu/kernels/fused/mode.h"
#include "cpu/kernels/fused/peel.h"
#include "cpu/kernels/rows/square.h"
#endif

#ifdef PK_TUNED
#include "cpu/kernels/channels/global.h"
#include "cpu/kernels/channels/masked.h"
#include "cpu/kernels/channels/square.h"
#include "cpu/kernels/channels/taps.h"
#include "cpu/kernels/large/overlap.h"
#include "cpu/kernels/rows/global.h"
#include "cpu/kernels/rows/square.h"
#ifndef IS_HALF
#include "cpu/kernels/fused/lines.h"
#include "cpu/kernels/stages/transpose_planes.h"
#endif
#ifdef IS_FULL_FLOAT
#include "cpu/kernels/large/argmax.h"
#include "cpu/kernels/stages/gaps.h"
#include "cpu/kernels/stages/slopes.h"
#endif
#if !defined(IS_HALF) && !defined(PK_ELEMENT_bytes)
#include "cpu/kernels/rows/line.h"
#endif
#ifdef IS_INTEGER
#include "cpu/kernels/fused/mode.h"
#include "cpu/kernels/fused/peel.h"
#else
#include "cpu/kernels/grad/broadcast.h"
#include "cpu/kernels/grad/disjoint.h"
#include "cpu/kernels/grad/gather.h"
#include "cpu/kernels/grad/global.h"
#include "cpu/kernels/grad/rows.h"
#include "cpu/kernels/grad/stride2.h"
#endif
#endif

// NOLINTNEXTLINE(bugprone-macro-parentheses): a designator cannot have them
#define KERNEL(name) [PK_##name] = &(name)

// The half types lack the kernels that add into memory, or leave partial results there, which
// would round more than once.
const pk_kernel_set PK_SET_NAME = {
    .lanes = LANES,
    .lane_bytes = LANE_BYTES,
    .element_bytes = ELEMENT_BYTES,
#if defined(PK_TUNED) && defined(IS_FULL_FLOAT)
    .divide_by_slopes = divide_by_slopes,
    .multiply_by_slopes = multiply_by_slopes,
    .mark_gaps = mark_gaps,
    .clear_gaps = clear_gaps,
    .weigh = weigh,
#endif
    .kernels = {
        KERNEL(LARGE_SEPARABLE),
#ifdef IS_FULL_FLOAT
        KERNEL(GRAD_GATHER),        KERNEL(GRAD_SCATTER),    KERNEL(DIVIDE_CELLS),
        KERNEL(OFFSETS_TO_INDICES),
#endif
#ifdef IS_TUNED_LONG
        KERNEL(ROWS_SQUARE),        KERNEL(CHANNELS_TAPS),   KERNEL(FUSED_MODE),
        KERNEL(FUSED_PEEL),
#endif
#ifdef PK_TUNED
        KERNEL(ROWS_SQUARE),        KERNEL(ROWS_GLOBAL),     KERNEL(CHANNELS_SQUARE),
        KERNEL(CHANNELS_TAPS),      KERNEL(CHANNELS_GLOBAL), KERNEL(LARGE_OVERLAP),
        KERNEL(CHANNELS_MASKED),
#ifdef IS_INTEGER
        KERNEL(FUSED_MODE),         KERNEL(FUSED_PEEL),
#else
        KERNEL(GRAD_ROWS),          KERNEL(GRAD_DISJOINT),   KERNEL(GRAD_STRIDE2),
        KERNEL(GRAD_GLOBAL),        KERNEL(GRAD_BROADCAST),
#endif
#ifdef IS_HALF
        KERNEL(GRAD_GATHER),
#else
        KERNEL(TRANSPOSE_PLANES),   KERNEL(FUSED_LINES),
#endif
#if !defined(IS_HALF) && !defined(PK_ELEMENT_bytes)
        KERNEL(ROWS_LINE),
#endif
#ifdef IS_FULL_FLOAT
        KERNEL(LARGE_ARGMAX),
#endif
#endif
    }};
