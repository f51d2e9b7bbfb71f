// Turns the offsets of an argmax, which are the source, into the caller's indices. An index is that
// of its window's first cell, plus the distance that the offset stands for.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/common/offsets.h"

enum { INDEX_LANES = VECTOR_BYTES / sizeof(int64_t) };
typedef ilane index_part __attribute__((vector_size(INDEX_LANES * LANE_BYTES)));

// One vector of int64 at a time, as compilers take a wider one through memory.
INLINE void store_indices(int64_t *to, int64_t start, ivec distance, ivec none) {
  UNROLLED
  for (int at = 0; at < LANES; at += INDEX_LANES) {
    index_part distances, nones;
    memcpy(&distances, (const ilane *)&distance + at, sizeof distances);
    memcpy(&nones, (const ilane *)&none + at, sizeof nones);
    const i64v indices =
        (start + __builtin_convertvector(distances, i64v)) | __builtin_convertvector(nones, i64v);
    memcpy(to + at, &indices, sizeof indices);
  }
}

static size_t indices_prepared_bytes(const pk_tile *tile) {
  return whole_vectors(tile->axes[2].target * pk_min(tile->channels, PK_WIDEST_VECTOR / 4) + LANES);
}

// With few channels, a line is one run, and this lists where each of its windows starts.
static bool indices_go_by_line(const pk_tile *tile) { return tile->channels < LANES; }

static void indices_prepare(const pk_tile *tile, char *prepared) {
  ilane *starts = (ilane *)prepared;
  for (int64_t w = 0; indices_go_by_line(tile) && w < tile->axes[2].target; w++) {
    for (int64_t c = 0; c < tile->channels; c++)
      *starts++ = (ilane)(tile->axes[2].spans[w].first * tile->index_pitch[PK_WIDTH] +
                          c * tile->index_pitch[PK_CHANNEL]);
  }
  memset(starts, 0, VECTOR_BYTES);
}

static bool indices_run(const pk_tile *given) {
  const pk_tile local = *given, *tile = &local;  // which no store can change
  const pk_tile_axis *axes = tile->axes;
  const int64_t *pitch = tile->index_pitch;
  const offset_decoder depth = offset_decoder_for(tile, 0), height = offset_decoder_for(tile, 1);
  const int bytes = tile->offset_format.bytes;
  const bool by_line = indices_go_by_line(tile);
  const int64_t runs = by_line ? 1 : axes[2].target, run = axes[2].target / runs * tile->channels;
  ilane tap_pitch[PK_AXES];
  for (int a = 0; a < PK_AXES; a++) tap_pitch[a] = (ilane)(axes[a].step * pitch[PK_DEPTH + a]);
  const char *from = tile->source.data;
  for (line_place line = {0}; line.plane < tile->planes; line_advance(tile, &line)) {
    const line_place first = line_source(tile, line);
    const int64_t corner = tile->first_index + line.plane * pitch[PK_PLANE] +
                           first.depth * pitch[PK_DEPTH] + first.row * pitch[PK_HEIGHT];
    int64_t *to = line_in(&tile->target, sizeof *to, line);
    for (int64_t r = 0; r < runs; r++, from += run * bytes, to += tile->target.pitch[PK_WIDTH]) {
      const int64_t start = corner + (by_line ? 0 : axes[2].spans[r].first * pitch[PK_WIDTH]);
      for (int64_t next = 0; next < run; next += LANES) {
        const int64_t at = overlapped(next, run);
        ivec offsets = load_offsets(&tile->source, from + at * bytes, bytes, run);
        const ivec none = (ivec)(offsets < 0);
        offsets &= ~none;
        ivec distance = by_line ? (ivec)load_lanes((const lane *)tile->prepared + at)
                                : (lane_numbers() + (ilane)at) * (ilane)pitch[PK_CHANNEL];
        if (axes[0].active) distance += take_taps(&depth, &offsets) * tap_pitch[0];
        distance += take_taps(&height, &offsets) * tap_pitch[1];
        distance += offsets * tap_pitch[2];
        int64_t part[LANES];
        const bool is_whole = run >= LANES || has_room(&tile->target, to, sizeof part);
        store_indices(is_whole ? to + at : part, start, distance, none);
        for (int i = 0; !is_whole && i < run; i++) to[i] = part[i];
      }
    }
  }
  return true;
}

static bool indices_supports(const pk_tile *tile) {
  return tile->op == PK_INDICES && !(IS_SINGLE && tile->needs_int64);
}

static const pk_kernel OFFSETS_TO_INDICES = {indices_supports, indices_run,
                                             .prepare = indices_prepare,
                                             .prepared_bytes = indices_prepared_bytes};
