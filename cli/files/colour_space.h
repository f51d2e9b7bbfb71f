// What an image says about the meaning of its samples. A PNG result says the same.
#pragma once

#include "files/storage.h"

enum { MOST_PALETTE_COLOURS = 256 };

typedef struct {
  int colour_count;  // 0 unless the samples are indices
  int alpha_count;   // the colours after these are opaque
  unsigned char colours[MOST_PALETTE_COLOURS][3], alphas[MOST_PALETTE_COLOURS];
} palette;

typedef struct {
  palette palette;
  storage chunks;   // from a PNG: its colour chunks as stored, end to end
  storage profile;  // from a JPEG: its ICC profile
} colour_space;
