// The gradient of an average whose windows are far apart. Runs of adjacent cells then have the same
// windows, and so do runs of lines: each value is summed once, and stored many times.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/common/non_temporal.h"

enum { BROADCAST_MOST_READERS = 12 };  // along the width, and along the other axes together

// Adjacent columns that have the same windows.
typedef struct {
  int64_t begin, end;
  pk_span readers;
} equal_columns;

static bool same_span(pk_span a, pk_span b) { return a.first == b.first && a.count == b.count; }

static size_t broadcast_prepared_bytes(const pk_tile *tile) {
  return (size_t)(tile->axes[2].target + 1) * sizeof(equal_columns);
}

// The list ends with an empty entry.
static void broadcast_prepare(const pk_tile *tile, char *prepared) {
  const pk_tile_axis *width = &tile->axes[2];
  equal_columns *next = (equal_columns *)prepared;
  for (int64_t w = 0; w < width->target; next++->end = w) {
    *next = (equal_columns){w, w, width->spans[w]};
    while (w < width->target && same_span(width->spans[w], next->readers)) w++;
  }
  next->begin = next->end = 0;
}

// The rows of windows that hold a line.
typedef struct {
  const element *starts[BROADCAST_MOST_READERS];
  int count;
} broadcast_rows;

static void broadcast_find_rows(const pk_tile *tile, line_place line, broadcast_rows *rows) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1];
  const line_place first = line_source(tile, line);
  rows->count = 0;
  for (int64_t d = 0; d < depth->spans[line.depth].count; d++) {
    for (int64_t h = 0; h < height->spans[line.row].count; h++)
      rows->starts[rows->count++] =
          pk_view_at(&tile->source, ELEMENT_BYTES, line.plane, first.depth + d * depth->step,
                     first.row + h * height->step);
  }
}

// ---- With few channels, one line is made and then copied ----

static void broadcast_sum_rows(const pk_tile *tile, const broadcast_rows *rows, lane divisor,
                               lane *sums) {
  const int64_t run = tile->axes[2].source * tile->channels;
  const bool multiplies = is_power_of_two((double)divisor);
  const lane factor = 1 / divisor;
  const int count = rows->count;
  for (int64_t next = 0; next < run; next += LANES) {
    const int64_t at = overlapped(next, run);
    vec sum = splat(0);
    if (run < LANES) {
      for (int i = 0; i < count; i++) sum += load_tail(tile->source.end, rows->starts[i], run);
    } else if (count > 0) {
      sum = load(rows->starts[0] + at);
      for (int i = 1; i < count; i++) sum += load(rows->starts[i] + at);
    }
    store_lanes(sums + at, multiplies ? sum * factor : sum / divisor);
  }
}

// One vector of each pixel. Later stores overwrite what earlier ones write past their columns.
INLINE void broadcast_sum_columns(bool planar, const pk_tile *tile, const lane *sums,
                                  element *cells) {
  const int64_t channels = planar ? 1 : tile->channels, step = tile->axes[2].step * channels;
  element *to = cells;
  for (const equal_columns *p = (const equal_columns *)tile->prepared; p->end > 0; p++) {
    const equal_columns here = *p;
    const lane *from = sums + here.readers.first * channels;
    vec value = splat(0);
    if (__builtin_expect(here.readers.count > 0, 1))
      value = planar ? splat(*from) : load_lanes(from);
    for (int64_t i = 1; __builtin_expect(i < here.readers.count, 0); i++)
      value += planar ? splat(from[i * step]) : load_lanes(from + i * step);
    element *end = cells + here.end * channels;
    do store(to, value);
    while ((to += planar ? LANES : channels) < end);
    to = end;
  }
}

static size_t broadcast_sums_bytes(const pk_tile *tile) {
  return whole_vectors(tile->axes[2].source * pk_min(tile->channels, GROUP * LANES) + LANES);
}

static size_t broadcast_scratch_bytes(const pk_tile *tile) {
  return broadcast_sums_bytes(tile) +
         whole_vectors(tile->axes[2].target * pk_min(tile->channels, GROUP * LANES) + LANES);
}

static void broadcast_lines(const pk_tile *tile, const broadcast_rows *rows, lane divisor,
                            element *to, int64_t lines) {
  const int64_t run = tile->axes[2].target * tile->channels, last = overlapped(run, run),
                pitch = tile->target.pitch[PK_HEIGHT];
  const int64_t channels = tile->channels;
  lane *sums = (lane *)tile->scratch;
  // The first line is made in place, if vectors may pass its end and would not wait for memory.
  const bool in_place =
      !tile->from_memory && (channels >= LANES || has_vector_room(&tile->target, to, run));
  element *cells = in_place ? to : (element *)(tile->scratch + broadcast_sums_bytes(tile));
  broadcast_sum_rows(tile, rows, divisor, sums);
  if (channels == 1) broadcast_sum_columns(true, tile, sums, cells);
  for (int64_t next = 0; channels > 1 && next < channels; next += LANES) {
    const int64_t c = overlapped(next, channels);
    broadcast_sum_columns(false, tile, sums + c, cells + c);
  }
  for (int64_t line = in_place; line < lines; line++) {
    element *copy = to + line * pitch;
    for (int64_t at = 0; at < last; at += LANES) {
      __builtin_prefetch((const char *)(copy + at) + FAR_PREFETCH_BYTES, 0, 2);
      store_exact(copy + at, load(cells + at));
    }
    store_tail(tile->target.end, copy + last, load(cells + last), run);
  }
}

// ---- With many, each group of vectors goes from registers to every pixel that shares it ----

INLINE void broadcast_pixels(bool whole_groups, const pk_tile *tile, const broadcast_rows *rows,
                             lane divisor, element *to, int64_t lines) {
  const int64_t channels = tile->channels, pixel = tile->source.pitch[PK_WIDTH],
                step = tile->axes[2].step * pixel;
  const int64_t target_pixel = tile->target.pitch[PK_WIDTH],
                line_pitch = tile->target.pitch[PK_HEIGHT];
  const int64_t most = channels * ELEMENT_BYTES > BROADCAST_WIDE_PIXEL_BYTES ? 1 : INT32_MAX;
  const bool non_temporal = whole_groups && wants_non_temporal(tile),
             multiplies = is_power_of_two((double)divisor);
  const lane factor = 1 / divisor;
  const char *ahead = (const char *)(to + lines * line_pitch);
  for (const equal_columns *p = (const equal_columns *)tile->prepared; p->end > 0; p++) {
    const equal_columns here = *p;
    for (int64_t w = here.begin; w < here.end; w += most) {
      for (int64_t c = 0; c < channels; c += GROUP * LANES) {
        vec sums[GROUP] = {{0}};
        int64_t at[GROUP];
        UNROLLED
        for (int v = 0; v < GROUP; v++)
          at[v] = whole_groups ? c + v * LANES : overlapped(c + v * LANES, channels);
        for (int r = 0; r < rows->count; r++) {
          const element *from = rows->starts[r] + here.readers.first * pixel;
          for (int64_t left = here.readers.count; left > 0; left--, from += step) {
            UNROLLED
            for (int v = 0; v < GROUP; v++) sums[v] += load(from + at[v]);
          }
        }
        UNROLLED
        for (int v = 0; v < GROUP; v++) sums[v] = multiplies ? sums[v] * factor : sums[v] / divisor;
        for (int64_t line = 0; line < lines; line++) {
          element *copy = to + line * line_pitch + w * target_pixel;
          for (int64_t left = pk_min(most, here.end - w); left > 0; left--, copy += target_pixel) {
            if (tile->from_memory && !non_temporal) prefetch_next(&ahead, GROUP * LANES);
            UNROLLED
            for (int v = 0; v < GROUP; v++)
              non_temporal ? store_non_temporal(copy + at[v], (i32v)sums[v])
                           : store(copy + at[v], sums[v]);
          }
        }
      }
    }
  }
}

static bool broadcast_run(const pk_tile *tile) {
  const pk_tile_axis *height = &tile->axes[1];
  const lane divisor = line_divisor(tile, (line_place){0}) * divisors_of(&tile->axes[2])[0];
  const bool by_pixel = tile->channels >= (tile->flat ? (GROUP - 1) * LANES : LANES);
  const int64_t most =
      !by_pixel ? height->target
      : tile->channels * ELEMENT_BYTES > BROADCAST_WIDE_PIXEL_BYTES || wants_non_temporal(tile)
          ? 1
          : BROADCAST_MOST_LINES;
  for (line_place line = {0}; line.plane < tile->planes; line_advance(tile, &line)) {
    element *to = line_in(&tile->target, ELEMENT_BYTES, line);
    if (!by_pixel && line.depth > 0 && tile->target_dense &&
        same_span(tile->axes[0].spans[line.depth], tile->axes[0].spans[line.depth - 1])) {
      const int64_t slice = tile->target.pitch[PK_DEPTH];
      memcpy(to, to - slice, (size_t)slice * ELEMENT_BYTES);
      line.row = height->target - 1;
      continue;
    }
    broadcast_rows rows;
    broadcast_find_rows(tile, line, &rows);
    int64_t lines = 1;
    for (; lines < most && line.row + 1 < height->target &&
           same_span(height->spans[line.row], height->spans[line.row + 1]);
         line.row++)
      lines++;
    if (!by_pixel) {
      broadcast_lines(tile, &rows, divisor, to, lines);
    } else if (IS_COMMON_TYPE && tile->channels % (GROUP * LANES) == 0) {
      broadcast_pixels(true, tile, &rows, divisor, to, lines);
    } else {
      broadcast_pixels(false, tile, &rows, divisor, to, lines);
    }
  }
  if (wants_non_temporal(tile)) finish_non_temporal();
  return true;
}

static bool broadcast_supports(const pk_tile *tile) {
  return tile->op == PK_SUM && tile->backward && tile->axes[2].dilation == 1 &&
         tile->axes[2].most_taps <= BROADCAST_MOST_READERS &&
         pk_tile_taps(tile) <= PK_FLOAT32_CHAIN &&
         tile->axes[0].most_taps * tile->axes[1].most_taps <= BROADCAST_MOST_READERS;
}

static const pk_kernel GRAD_BROADCAST = {
    broadcast_supports, broadcast_run,
    PK_ALONG_ANYTHING,  .scratch_bytes = broadcast_scratch_bytes,
    broadcast_prepare,  broadcast_prepared_bytes};
