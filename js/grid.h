// What the page draws: the cells that each output reads, its divisor, and whether it differs.
#pragma once

#include "poolkit.h"

// `second` may be NULL. The report has only JSON, which `Grid` in src/reports.ts describes.
poolkit_status write_grid(const poolkit_layer *first, const poolkit_layer *second,
                          const poolkit_tensor *input, poolkit_report **report,
                          poolkit_error *error);
