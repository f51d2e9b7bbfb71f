// Transposes in registers, for any lane size and vector width.
//
// Each vector is loaded as blocks from several lines, so only squares of one block a side remain
// to be transposed. Zipping vector i with vector i + n/2, log2(n) times over, does that.
#pragma once

#include "cpu/kernels/common/offsets.h"

INLINE void transpose_squares(vec square[BLOCK_LANES]) {
  const ivec lanes = lane_numbers(), in_block = lanes % (ilane)BLOCK_LANES;
  const ivec lower = lanes - in_block + in_block / 2 + lanes % 2 * (ilane)LANES;
  UNROLLED
  for (int round = 1; round < BLOCK_LANES; round *= 2) {
    vec zipped[BLOCK_LANES];
    UNROLLED
    for (int i = 0; i < BLOCK_LANES / 2; i++) {
      const vec a = square[i], b = square[i + BLOCK_LANES / 2];
      zipped[2 * i] = shuffle(a, b, lower);
      zipped[2 * i + 1] = shuffle(a, b, lower + (ilane)(BLOCK_LANES / 2));
    }
    UNROLLED
    for (int i = 0; i < BLOCK_LANES; i++) square[i] = zipped[i];
  }
}

// Between `line_count` lines, `pitch` apart, and their columns, each `line_count` long. The count
// is a multiple of LANES, and columns are moved in whole blocks, the last of which overlaps the one
// before.
INLINE void transpose(bool to_columns, lane *lines, int64_t pitch, int64_t line_count,
                      lane *columns, int64_t column_count) {
  const int64_t block_pitch = BLOCK_LANES * pitch * LANE_BYTES;
  for (int64_t line = 0; line < line_count; line += LANES) {
    for (int64_t next = 0; next < column_count; next += BLOCK_LANES) {
      const int64_t column = pk_min(next, pk_max(0, column_count - BLOCK_LANES));
      lane *in_lines = lines + line * pitch + column,
           *in_columns = columns + column * line_count + line;
      vec square[BLOCK_LANES];
      UNROLLED
      for (int i = 0; i < BLOCK_LANES; i++) {
        square[i] = to_columns ? (vec)load_blocks((char *)(in_lines + i * pitch), block_pitch)
                               : load_lanes(in_columns + i * line_count);
      }
      transpose_squares(square);
      UNROLLED
      for (int i = 0; i < BLOCK_LANES; i++) {
        if (to_columns) {
          store_lanes(in_columns + i * line_count, square[i]);
        } else {
          store_blocks((char *)(in_lines + i * pitch), block_pitch, (i32v)square[i]);
        }
      }
    }
  }
}

// The same for one-byte offsets, whose lines are at least a block long. Several share a lane
// while they are transposed.
INLINE void transpose_offsets(bool to_columns, uint8_t *lines, int64_t pitch, int64_t line_count,
                              uint8_t *columns, int64_t column_count) {
  for (int64_t line = 0; line < line_count; line += LANES) {
    for (int64_t next = 0; next < column_count; next += BLOCK_BYTES) {
      const int64_t column = pk_min(next, column_count - BLOCK_BYTES);
      uint8_t *in_lines = lines + line * pitch + column,
              *in_columns = columns + column * line_count + line;
      vec square[BLOCK_LANES];
      UNROLLED
      for (int i = 0; i < BLOCK_LANES; i++) {
        ivec packed = to_columns
                          ? (ivec)load_blocks((char *)in_lines + i * pitch, BLOCK_LANES * pitch)
                          : isplat(0);
        UNROLLED
        for (int j = 0; j < LANE_BYTES; j++) {
          if (to_columns) break;
          packed |= (ivec)((uvec)load_byte_offsets(in_columns) << 8 * j);
          in_columns += line_count;
        }
        square[i] = (vec)packed;
      }
      transpose_squares(square);
      UNROLLED
      for (int i = 0; i < BLOCK_LANES; i++) {
        if (!to_columns)
          store_blocks((char *)in_lines + i * pitch, BLOCK_LANES * pitch, (i32v)square[i]);
        UNROLLED
        for (int j = 0; j < LANE_BYTES; j++) {
          if (!to_columns) break;
          store_offsets(in_columns, 1, (ivec)square[i] >> 8 * j, LANES);
          in_columns += line_count;
        }
      }
    }
  }
}
