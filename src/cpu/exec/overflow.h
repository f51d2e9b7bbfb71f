// Whether a box of sums needs to be computed again with a wider range.
#pragma once

#include "cpu/exec/forward.h"

// False if every result is finite and clear of the clamp's bounds, so that none can have
// overflowed. Where the processor keeps no overflow flag, as in WebAssembly, only this spares each
// tile a second pass.
bool pk_may_hold_overflow(const poolkit_pooling *rules, const pk_sinks *sinks,
                          const int64_t size[PK_DIMS]);
