// Many planes whose rows would leave lanes idle. A group of planes is transposed so that they lie
// side by side, as channels do, and the plan's inner kernel takes it from there. Large planes come
// in bands.
#pragma once

#include "cpu/kernels/common/transpose.h"

static int64_t planes_cells(const pk_tile *tile, bool of_source) {
  int64_t cells = 1;
  for (int a = 0; a < PK_AXES; a++)
    cells *= of_source ? tile->axes[a].source : tile->axes[a].target;
  return cells;
}

static bool planes_have_offsets(const pk_tile *tile) {
  return IS_FLOAT && (tile->op == PK_ARGMAX || tile->op == PK_ARGMAX_GRAD);
}

// The sums and averages of integers may be wider than their cells.
static int64_t planes_target_bytes(const pk_tile *tile) {
  return !IS_FLOAT && tile->op == PK_FUSED ? (int64_t)poolkit_dtype_size(tile->target_type)
                                           : LANE_BYTES;
}

// Places in scratch for a transposed group, whose source comes first.
typedef struct {
  size_t target, offsets, inner;
} planes_layout;

static planes_layout planes_lay_out(const pk_tile *tile) {
  const int64_t group = tile->transposition.planes;
  planes_layout at = {.target = whole_vectors(group * tile->transposition.source_cells)};
  at.inner = at.offsets = at.target + whole_vectors(group * planes_cells(tile, false) *
                                                    (planes_target_bytes(tile) / LANE_BYTES));
  if (planes_have_offsets(tile))
    at.inner += (size_t)pk_round_up(group * planes_cells(tile, tile->backward), PK_WIDEST_VECTOR);
  return at;
}

// The fallback takes a vector of planes at a time, which bounds its scratch.
static size_t planes_scratch_bytes(const pk_tile *tile) {
  pk_tile shape = pk_transposed_tile(tile, tile->transposition.planes);
  const size_t bytes =
      planes_lay_out(tile).inner + pk_scratch_bytes(tile->transposition.inner, &shape);
  shape = *tile;
  shape.planes = pk_min(tile->planes, LANES);
  return (size_t)pk_max((int64_t)bytes,
                        (int64_t)pk_scratch_bytes(tile->transposition.fallback, &shape));
}

// The fallback's part comes first.
static size_t planes_prepared_bytes(const pk_tile *tile) {
  const pk_tile transposed = pk_transposed_tile(tile, tile->transposition.planes);
  return pk_prepared_bytes(tile->transposition.fallback, tile) +
         pk_prepared_bytes(tile->transposition.inner, &transposed);
}

static void planes_prepare(const pk_tile *tile, char *prepared) {
  const pk_kernel *fallback = tile->transposition.fallback, *inner = tile->transposition.inner;
  const pk_tile transposed = pk_transposed_tile(tile, tile->transposition.planes);
  if (fallback->prepare) fallback->prepare(tile, prepared);
  if (inner->prepare) inner->prepare(&transposed, prepared + pk_prepared_bytes(fallback, tile));
}

// How many cells a plane of a view spans in memory, or -1 if its axes do not run forwards.
static int64_t planes_span(const pk_tile *tile, const pk_view *view, bool of_source) {
  int64_t span = 1;
  for (int a = 0; a < PK_AXES; a++) {
    const int64_t steps = (of_source ? tile->axes[a].source : tile->axes[a].target) - 1;
    if (steps < 0 || (steps > 0 && view->pitch[PK_DEPTH + a] < 1)) return -1;
    span += steps * view->pitch[PK_DEPTH + a];
  }
  return span;
}

static pk_view planes_as_channels(const pk_view *view, void *cells, int64_t group) {
  const int64_t *pitch = view->pitch;
  return (pk_view){.data = cells,
                   .pitch = {0, pitch[PK_DEPTH] * group, pitch[PK_HEIGHT] * group, group, 1}};
}

// Between a group of planes, from `first` on, and their `count` cells side by side. Cells are
// lanes, offsets of one byte, or wider results.
INLINE void planes_transpose(bool to_columns, int bytes, const pk_view *view, int64_t first,
                             int64_t group, void *columns, int64_t count) {
  const int64_t pitch = view->pitch[PK_PLANE];
  char *lines = view->data + first * pitch * bytes;
  if (count * bytes < BLOCK_BYTES || bytes > LANE_BYTES) {
    for (int64_t i = 0; i < count; i++) {
      for (int64_t p = 0; p < group; p++) {
        char *in_line = lines + (p * pitch + i) * bytes,
             *in_column = (char *)columns + (i * group + p) * bytes;
        memcpy(to_columns ? in_column : in_line, to_columns ? in_line : in_column, (size_t)bytes);
      }
    }
  } else if (bytes == LANE_BYTES) {
    transpose(to_columns, (lane *)lines, pitch, group, columns, count);
  } else {
    transpose_offsets(to_columns, (uint8_t *)lines, pitch, group, columns, count);
  }
}

static bool planes_are_contiguous(const pk_tile *tile, const pk_view *view, bool of_source) {
  return planes_span(tile, view, of_source) == planes_cells(tile, of_source);
}

// When the backward pass finds the argmax again, it has no use for the values.
static bool planes_discard_target(const pk_tile *tile) {
  return tile->op == PK_ARGMAX && tile->target.pitch[PK_PLANE] == 0;
}

static bool planes_can_transpose(const pk_tile *tile) {
  const int64_t sources = planes_span(tile, &tile->source, true);
  return tile->planes >= LANES && sources > 0 && sources <= tile->transposition.source_cells &&
         (tile->source.end || planes_are_contiguous(tile, &tile->source, true)) &&
         (planes_discard_target(tile) || planes_are_contiguous(tile, &tile->target, false)) &&
         (!planes_have_offsets(tile) ||
          planes_are_contiguous(tile, &tile->offsets, tile->backward));
}

static bool planes_run_fallback(const pk_tile *tile) {
  pk_tile part = *tile;
  part.repeats = false;
  bool is_clean = true;
  for (int64_t first = 0; first < tile->planes; first += LANES) {
    part.planes = pk_min(LANES, tile->planes - first);
    part.source.data = pk_view_at(&tile->source, LANE_BYTES, first, 0, 0);
    part.target.data = pk_view_at(&tile->target, planes_target_bytes(tile), first, 0, 0);
    if (planes_have_offsets(tile)) part.offsets.data = pk_view_at(&tile->offsets, 1, first, 0, 0);
    is_clean &= tile->transposition.fallback->run(&part);
  }
  return is_clean;
}

static bool planes_run(const pk_tile *tile) {
  if (!planes_can_transpose(tile)) return planes_run_fallback(tile);
  const int64_t sources = planes_span(tile, &tile->source, true),
                targets = planes_cells(tile, false), target_bytes = planes_target_bytes(tile);
  const planes_layout at = planes_lay_out(tile);
  char *from = tile->scratch, *to = from + at.target, *offsets = from + at.offsets;
  pk_tile inner = pk_transposed_tile(tile, 0);
  bool is_clean = true;
  inner.scratch += at.inner;
  inner.prepared += pk_prepared_bytes(tile->transposition.fallback, tile);
  for (int64_t done = 0; done < tile->planes; done += inner.channels) {
    // The last group overlaps the one before.
    const int64_t most = pk_min(tile->transposition.planes, tile->planes / LANES * LANES);
    const int64_t group = inner.channels = pk_min(most, pk_round_up(tile->planes - done, LANES));
    const int64_t first = pk_min(done, tile->planes - group);
    const int64_t size[PK_DIMS] = {1, tile->axes[0].target, tile->axes[1].target,
                                   tile->axes[2].target, group};
    inner.source = planes_as_channels(&tile->source, from, group);
    inner.target =
        planes_as_channels(planes_discard_target(tile) ? &tile->offsets : &tile->target, to, group);
    inner.offsets = planes_as_channels(&tile->offsets, offsets, group);
    pk_bound_target(&inner, size, target_bytes);

    planes_transpose(true, LANE_BYTES, &tile->source, first, group, from, sources);
    if (planes_have_offsets(tile) && tile->backward)
      planes_transpose(true, 1, &tile->offsets, first, group, offsets, planes_cells(tile, true));
    is_clean &= tile->transposition.inner->run(&inner);
    if (!IS_FLOAT && target_bytes > LANE_BYTES) {
      target_bytes == 4 ? planes_transpose(false, 4, &tile->target, first, group, to, targets)
                        : planes_transpose(false, 8, &tile->target, first, group, to, targets);
    } else if (!planes_discard_target(tile)) {
      planes_transpose(false, LANE_BYTES, &tile->target, first, group, to, targets);
    }
    if (planes_have_offsets(tile) && !tile->backward)
      planes_transpose(false, 1, &tile->offsets, first, group, offsets, targets);
  }
  return is_clean;
}

static bool planes_supports(const pk_tile *tile) {
  if (tile->op == PK_FUSED) {
    return tile->channels == 1 && !tile->problem->rules.where &&
           poolkit_dtype_size(tile->source_type) == LANE_BYTES;
  }
  return tile->channels == 1 &&
         (planes_have_offsets(tile) ? tile->offset_format.bytes == 1 && !tile->needs_int64
                                    : tile->op == PK_EXTREME || tile->op == PK_SUM);
}

static const pk_kernel TRANSPOSE_PLANES = {planes_supports,
                                           planes_run,
                                           PK_ALONG_PLANES,
                                           PK_TRANSPOSES,
                                           .scratch_bytes = planes_scratch_bytes,
                                           planes_prepare,
                                           planes_prepared_bytes};
