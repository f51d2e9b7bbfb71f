// The gradient of a global pooling. For an average or sum, every cell of a plane gets the same
// value. For a max, one cell does.
#pragma once

#include "cpu/kernels/common/lines.h"

static void fill_plane(const element *from, element *to, int64_t count, lane divisor) {
  const element one[LANES] = {*from};
  const vec value = splat(load(one)[0] / divisor);
  if (count < LANES) {
    store_part(to, value, count);
    return;
  }
  int64_t at = 0;
  for (; at + GROUP * LANES < count; at += GROUP * LANES) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) store(to + at + v * LANES, value);
  }
  for (; at < count - LANES; at += LANES) store(to + at, value);
  store(to + count - LANES, value);
}

static void fill_pixels(const pk_tile *tile, const element *from, element *to, lane divisor) {
  const int64_t channels = tile->channels, pitch = tile->target.pitch[PK_WIDTH];
  for (int64_t next = 0; next < channels; next += LANES) {
    const int64_t at = pk_min(next, channels - LANES);
    store(to + at, load(from + at) / divisor);
  }
  // Not memcpy, which is several times slower on some processors once pixels are a few KB.
  element *copy = to;
  for (int64_t left = tile->axes[2].target - 1; left > 0; left--) {
    copy += pitch;
    int64_t at = 0;
    for (; at + GROUP * LANES < channels; at += GROUP * LANES) {
      UNROLLED
      for (int v = 0; v < GROUP; v++) store_exact(copy + at + v * LANES, load(to + at + v * LANES));
    }
    for (; at < channels - LANES; at += LANES) store_exact(copy + at, load_once(to + at));
    store_exact(copy + channels - LANES, load(to + channels - LANES));
  }
}

static void fill_argmaxes(const pk_tile *tile) {
  const int64_t cells = tile->axes[2].target, pitch = tile->target.pitch[PK_PLANE];
  element *to = (element *)tile->target.data;
  if (tile->target_dense) memset(to, 0, (size_t)(tile->planes * cells) * ELEMENT_BYTES);
  for (int64_t plane = 0; plane < tile->planes; plane++, to += pitch) {
    if (!tile->target_dense) memset(to, 0, (size_t)cells * ELEMENT_BYTES);
    const int64_t offset = pk_load_offset(tile->offsets.data, tile->offset_format.bytes,
                                          plane * tile->offsets.pitch[PK_PLANE]);
    const int64_t cell = tile->axes[2].first_cells[0] + offset;
    if (offset >= 0 && cell >= 0 && cell < cells)
      to[cell] = *(const element *)pk_view_at(&tile->source, ELEMENT_BYTES, plane, 0, 0);
  }
}

static bool fill_run(const pk_tile *tile) {
  if (tile->op == PK_ARGMAX_GRAD) {
    fill_argmaxes(tile);
    return true;
  }
  const lane divisor = line_divisor(tile, (line_place){0}) * divisors_of(&tile->axes[2])[0];
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    const element *from = line_in(&tile->source, ELEMENT_BYTES, line);
    element *to = line_in(&tile->target, ELEMENT_BYTES, line);
    if (tile->channels == 1) {
      fill_plane(from, to, tile->axes[2].target, divisor);
    } else {
      fill_pixels(tile, from, to, divisor);
    }
  }
  return true;
}

static bool fill_supports(const pk_tile *tile) {
  if (!tile->axes[2].is_global || tile->axes[0].active || tile->axes[1].active) return false;
  return tile->op == PK_SUM ? tile->channels == 1 || tile->channels >= LANES
                            : tile->op == PK_ARGMAX_GRAD && tile->channels == 1;
}

static const pk_kernel GRAD_GLOBAL = {fill_supports, fill_run, .traits = PK_IGNORES_SPANS};
