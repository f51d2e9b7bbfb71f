// The kernels for one instruction set and one element type. The build compiles this file once for
// each pair, and names the result PK_SET_NAME.
#include "cpu/kernels/separable.h"

#if defined(PK_ELEMENT_int64)
const pk_kernel_set PK_SET_NAME = {LANES, {&SEPARABLE}};
#else
#include "cpu/kernels/piles.h"
#include "cpu/kernels/pixels.h"
#include "cpu/kernels/rolling_rows.h"
#include "cpu/kernels/runs.h"
#include "cpu/kernels/slides.h"
#include "cpu/kernels/strips.h"

#if defined(PK_ELEMENT_bytes)
#include "cpu/kernels/planes_suit.h"

const pk_kernel_set PK_SET_NAME = {
    LANES, {&PLANES, &STRIPS, &ROLLING, &PILES, &PIXELS, &RUNS, &SLIDES, &SEPARABLE}};
#elif defined(PK_ELEMENT_float16) || defined(PK_ELEMENT_bfloat16)
#include "cpu/kernels/blocks.h"
#include "cpu/kernels/fill.h"
#include "cpu/kernels/stamps.h"

// The kernels that add into memory, or leave partial results there, would round more than once.
const pk_kernel_set PK_SET_NAME = {LANES,
                                   {&FILL, &STRIPS, &ROLLING, &PILES, &PIXELS, &RUNS, &STAMPS,
                                    &SPREAD, &BLOCKS_OF_CELLS, &GATHER, &SLIDES, &SEPARABLE}};
#else
#include "cpu/kernels/blocks.h"
#include "cpu/kernels/divide.h"
#include "cpu/kernels/fill.h"
#include "cpu/kernels/planes_suit.h"
#include "cpu/kernels/plateaus.h"
#include "cpu/kernels/scatter.h"
#include "cpu/kernels/stamps.h"
#include "cpu/kernels/strides.h"

const pk_kernel_set PK_SET_NAME = {
    LANES,
    {&FILL, &PLANES, &STRIPS, &ROLLING, &STAMPS, &SPREAD, &PLATEAUS, &PILES, &PIXELS, &STRIDES,
     &RUNS, &BLOCKS_OF_CELLS, &GATHER, &SCATTER, &DIVIDE, &SLIDES, &SEPARABLE}};
#endif
#endif
