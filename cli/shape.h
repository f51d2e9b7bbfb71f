// Shapes as people type them and as poolkit prints them.
#pragma once

#include "poolkit.h"

// Reads 1x3x224x224, 1,3,224,224, (1, 3, 224, 224), [None, 224, 224, 3], torch.Size([1, 3, 8])
// and the like into a dense float32 tensor. An unknown batch size is 1, unless unknown sizes are
// to be kept: any may then be POOLKIT_UNKNOWN_SIZE.
bool parse_shape(const char *text, bool keeps_unknown, poolkit_tensor *tensor);

typedef struct {
  char text[POOLKIT_MAX_RANK * 21 + 1];
} shape_text;

// "1x3x224x224", or "scalar".
shape_text format_shape(const poolkit_tensor *tensor);
