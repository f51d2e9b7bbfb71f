// What an image says about the meaning of its samples. A PNG result says the same.
#pragma once

#include "files/storage.h"

typedef struct {
  storage chunks;   // from a PNG: its colour chunks as stored, end to end
  storage profile;  // from a JPEG: its ICC profile
} colour_space;
