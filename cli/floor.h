// The least time that any pooling could take: that of moving its bytes.
#pragma once

#include <stddef.h>

// Reads `input` once and writes `output` once, in step with each other as a kernel would. What it
// writes depends on all that it has read. `threads` counts only when built with OpenMP.
void floor_pass(const void *input, size_t input_bytes, void *output, size_t output_bytes,
                int threads);
