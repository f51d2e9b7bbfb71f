// What a job that scans keeps in scratch. See cpu/exec/scan.h.
#pragma once

#include "core/rules.h"

typedef union {
  double real;
  int64_t whole;
} pk_word;

// What some cells come to. Its join says what the two words mean.
typedef struct {
  pk_word first, second;
} pk_pair;

enum { PK_BATCH_CELLS = 512 };

// Cells are loaded, and windows finished, this many at a time.
typedef struct {
  pk_pair pairs[PK_BATCH_CELLS], results[PK_BATCH_CELLS];
  pk_word cells[PK_BATCH_CELLS];
  double marks[PK_BATCH_CELLS], counts[PK_BATCH_CELLS], bands[PK_BATCH_CELLS],
      slopes[PK_BATCH_CELLS];
  int64_t offsets[PK_BATCH_CELLS];
  // These two hold each axis's entries in turn.
  pk_tap_counts tap_counts[PK_BATCH_CELLS + PK_AXES];
  int64_t first_cells[PK_BATCH_CELLS + PK_AXES];
} pk_batch;
