// Turns the offsets of a tile's winners into the caller's indices.
#pragma once

#include "cpu/tables.h"

// `offsets` is dense. `origin` is what the outer axes add to an index.
void pk_number_winners(const pk_cpu_plan *plan, const pk_placed_tile *placed, const char *offsets,
                       const pk_view *indices, int64_t origin);
