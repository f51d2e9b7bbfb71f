// The gradient of any max: adds each dy to its argmax, at constant work however large the window.
//
// A tile owns its part of dx. It visits every window that reaches into that part, in an order that
// its shape fixes, and drops those whose argmax lies outside, so the sums do not depend on threads.
// This part works out the places, and scatter_batch.h adds to them. Where a cell has too many
// windows for float32, each plane is summed in doubles.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/grad/scatter_batch.h"

enum { SCATTER_FEW_CHANNELS = SCATTER_BY_LINE_VECTORS * LANES };

typedef struct {
  offset_decoder decoder;
  uvec dilation, pitch;
  ivec last;
} scatter_axis;

// Windows that lie end to end in dy and in the offsets: a line, or a pixel's channels.
typedef struct {
  const lane *gradients;
  const char *offsets;
  int64_t count, roomy;          // those before `roomy` may start a whole vector
  const ilane *columns, *lanes;  // of each window in a line; NULL for a pixel
  ilane plane, slice, row, column;
} scatter_stretch;

// Cells are counted from the least integer, so that one signed comparison checks both their bounds.
INLINE ilane scatter_biased(int64_t cell) {
  return (ilane)((ulane)cell ^ (ulane)1 << (SCATTER_LANE_BITS - 1));
}

static scatter_axis scatter_axis_of(const pk_tile *tile, int a, const int64_t *pitch) {
  const pk_tile_axis *axis = &tile->axes[a];
  return (scatter_axis){offset_decoder_for(tile, a), (uvec)isplat(axis->dilation),
                        (uvec)isplat(axis->target > 1 ? pitch[PK_DEPTH + a] : 0),
                        isplat(scatter_biased(axis->target - 1))};
}

// Moves `place` to the argmax along one axis, and notes whether that lies outside the tile.
INLINE void scatter_follow(bool dilated, const scatter_axis *axis, ivec taps, ivec first,
                           uvec *place, ivec *lost) {
  const uvec cell = (uvec)first + (dilated ? (uvec)taps * axis->dilation : (uvec)taps);
  *place += cell * axis->pitch;
  *lost |= (ivec)((ivec)cell > axis->last);
}

// The plain form has neither depth nor dilation.
INLINE void scatter_along(bool plain, int bytes, const scatter_axis *axes,
                          const scatter_stretch *stretch, scatterer *s) {
  const ivec none = isplat(bytes == 1 ? 0xff : -1);
  for (int64_t at = 0; at < stretch->count; at += LANES) {
    const int64_t left = stretch->count - at;
    const char *saved = stretch->offsets + at * bytes;
    ivec offsets;
    vec gradients;
    if (__builtin_expect(at < stretch->roomy, 1)) {
      offsets = __builtin_expect(bytes == 1, 1) ? load_byte_offsets((const uint8_t *)saved)
                                                : load_offsets(NULL, saved, bytes, LANES);
      gradients = load(stretch->gradients + at);
    } else {
      offsets = load_few_offsets(saved, bytes, left) & none;
      gradients = load_part(stretch->gradients + at, left);
    }
    ivec lost = (ivec)(offsets == none), columns = isplat(stretch->column);
    uvec place = (uvec)isplat(stretch->plane);
    if (stretch->lanes) {
      place += (uvec)load_lanes((lane *)stretch->lanes + at);
      columns = (ivec)load_lanes((lane *)stretch->columns + at);
    } else {
      place += (uvec)(lane_numbers() + (ilane)at);
    }
    if (!plain) {
      scatter_follow(true, &axes[0], take_taps(&axes[0].decoder, &offsets), isplat(stretch->slice),
                     &place, &lost);
    }
    scatter_follow(!plain, &axes[1], take_taps(&axes[1].decoder, &offsets), isplat(stretch->row),
                   &place, &lost);
    scatter_follow(!plain, &axes[2], offsets, columns, &place, &lost);
    scatter_vector(s, gradients, (ivec)place, lost, left);
  }
}

static void scatter_clear_plane(const pk_tile *tile, int64_t plane) {
  const pk_tile_axis *axes = tile->axes;
  if (tile->target_dense) {
    const int64_t count = axes[0].target * axes[1].target * axes[2].target * tile->channels;
    memset(pk_view_at(&tile->target, LANE_BYTES, plane, 0, 0), 0, (size_t)count * LANE_BYTES);
    return;
  }
  const int64_t run = tile->flat ? axes[2].target * tile->channels : tile->channels;
  for (line_place line = {plane, 0, 0}; line.plane == plane; line_advance(tile, &line)) {
    lane *to = line_in(&tile->target, LANE_BYTES, line);
    for (int64_t w = 0; w < (tile->flat ? 1 : axes[2].target); w++) {
      memset(to + w * tile->target.pitch[PK_WIDTH], 0, (size_t)run * LANE_BYTES);
    }
  }
}

// Moves a plane's totals from doubles to the target, and leaves them zero.
static void scatter_narrow_plane(const pk_tile *tile, int64_t plane, double *totals) {
  const pk_tile_axis *axes = tile->axes;
  const int64_t rows = tile->target_dense ? axes[0].target * axes[1].target : 1;
  const int64_t pixels = tile->flat || tile->target_dense ? axes[2].target : 1;
  const int64_t run = rows * pixels * tile->channels;
  for (line_place line = {plane, 0, 0}; line.plane == plane; line_advance(tile, &line)) {
    for (int64_t w = 0; w < axes[2].target; w += pixels, totals += run) {
      lane *to =
          (lane *)line_in(&tile->target, LANE_BYTES, line) + w * tile->target.pitch[PK_WIDTH];
      int64_t at = 0;
      for (; at + LANES <= run; at += LANES) {
        const f64v lower = (f64v)load_lanes((lane *)(totals + at)),
                   upper = (f64v)load_lanes((lane *)(totals + at) + LANES);
        store_lanes(to + at, (vec)narrow_halves(lower, upper));
        memset(totals + at, 0, 2 * VECTOR_BYTES);
      }
      for (; at < run; at++) to[at] = (lane)totals[at], totals[at] = 0;
    }
    if (tile->target_dense) return;
  }
}

// With few channels, a line is one run, and tables give each element's first column and channel.
static int64_t scatter_table_lanes(const pk_tile *tile) {
  return tile->axes[2].source * pk_min(tile->channels, SCATTER_FEW_CHANNELS) + LANES;
}

static size_t scatter_prepared_bytes(const pk_tile *tile) {
  return whole_vectors(1 + 2 * scatter_table_lanes(tile));
}

// The tables follow the number of channels that they are for.
static void scatter_prepare(const pk_tile *tile, char *prepared) {
  ilane *columns = (ilane *)prepared, *lanes = columns + 1 + scatter_table_lanes(tile);
  *columns++ = (ilane)(tile->channels < SCATTER_FEW_CHANNELS ? tile->channels : 0);
  for (int64_t w = 0; tile->channels < SCATTER_FEW_CHANNELS && w < tile->axes[2].source; w++) {
    for (int64_t c = 0; c < tile->channels; c++) {
      *columns++ = scatter_biased(tile->axes[2].first_cells[w]);
      *lanes++ = (ilane)c;
    }
  }
  memset(columns, 0, VECTOR_BYTES);
  memset(lanes, 0, VECTOR_BYTES);
}

// Runs go down the height, unless neighbours along the width lie in different vectors too.
static bool scatter_runs_go_down(const pk_tile *tile, bool by_line) {
  return tile->axes[1].most_taps > 1 && (by_line || tile->axes[2].most_taps == 1);
}

static bool scatter_has_runs(const pk_tile *tile, bool by_line) {
  const pk_tile_axis *axis = &tile->axes[scatter_runs_go_down(tile, by_line) ? 1 : 2];
  const int64_t apart = by_line && axis == &tile->axes[2] ? LANES : 1;
  return !gradients_add_plainly(tile) || axis->most_taps >= SCATTER_LEAST_RUN * apart;
}

// How far apart the windows that share cells lie.
static int64_t scatter_step(const pk_tile_axis *axis) { return pk_min(axis->step, axis->source); }

// The vectors from one window to the next such in the same lane.
static int64_t scatter_run_vectors(const pk_tile *tile, bool by_line) {
  const int64_t channels = tile->channels, width = tile->axes[2].source;
  const int64_t pixel = pk_ceil_div(channels, LANES), across = scatter_step(&tile->axes[2]);
  if (scatter_runs_go_down(tile, by_line))
    return (by_line ? pk_ceil_div(width * channels, LANES) : width * pixel) *
           scatter_step(&tile->axes[1]);
  const int64_t apart = across * channels;
  return by_line ? apart / pk_min(apart & -apart, LANES) : across * pixel;
}

// A tile with many channels may have a smaller one with few.
static size_t scatter_runs_bytes(const pk_tile *tile) {
  if (!scatter_has_runs(tile, false) && !scatter_has_runs(tile, true)) return 0;
  const int64_t few = pk_min(tile->channels, SCATTER_FEW_CHANNELS);
  const int64_t by_line =
      scatter_runs_go_down(tile, true)
          ? pk_ceil_div(tile->axes[2].source * few, LANES) * scatter_step(&tile->axes[1])
          : few * scatter_step(&tile->axes[2]);
  return whole_vectors(2 * LANES * pk_max(scatter_run_vectors(tile, false), by_line));
}

// The windows along an axis that share an argmax follow each other, and make one run.
// So a cell's longest chain of additions is one run, and then one for each of its other runs.
static bool scatter_needs_doubles(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  const int64_t slices = axes[0].most_taps, rows = axes[1].most_taps, columns = axes[2].most_taps;
  return !gradients_add_plainly(tile) &&
         pk_max(rows + slices * columns, columns + slices * rows) - 2 > PK_FLOAT32_CHAIN;
}

static size_t scatter_wide_bytes(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  const int64_t cells = axes[0].target * axes[1].target * axes[2].target * tile->channels;
  return scatter_needs_doubles(tile) ? (size_t)cells * sizeof(double) : 0;
}

static size_t scatter_scratch_bytes(const pk_tile *tile) {
  return sizeof(scatter_batch) + scatter_runs_bytes(tile) + scatter_wide_bytes(tile);
}

// How many of some windows may start a whole vector.
INLINE int64_t scatter_roomy(const pk_tile *tile, const scatter_stretch *stretch, int bytes) {
  const int64_t whole = stretch->count - stretch->count % LANES;
  return has_vector_room(&tile->source, stretch->gradients + whole, 1) &&
                 has_room(&tile->offsets, stretch->offsets + whole * bytes, LANES * bytes)
             ? stretch->count
             : whole;
}

INLINE void scatter_planes(bool plain, const pk_tile *tile) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1], *width = &tile->axes[2];
  const int size = tile->offset_format.bytes;
  const int64_t channels = tile->channels;
  const ilane *columns = (const ilane *)tile->prepared + 1;
  const bool by_line = channels == columns[-1] && (channels < LANES || tile->flat) &&
                       tile->offsets.pitch[PK_WIDTH] == channels;
  scatterer s = {(scatter_batch *)tile->scratch, .totals = tile->target.data,
                 .is_wide = scatter_needs_doubles(tile)};
  const ivec numbers = lane_numbers();
  s.harmless =
      numbers &
      (ivec)(numbers < isplat(pk_min(LANES, tile->flat ? width->target * channels : channels)));
  if (scatter_has_runs(tile, by_line)) {
    s.next = s.runs = (scatter_runs *)(s.batch + 1);
    s.runs_end = s.runs + scatter_run_vectors(tile, by_line);
    for (scatter_runs *runs = s.runs; runs < s.runs_end; runs++)
      *runs = (scatter_runs){splat(0), nowhere()};
  }
  if (s.is_wide)
    s.totals = memset((char *)s.runs + scatter_runs_bytes(tile), 0, scatter_wide_bytes(tile));
  const int64_t row = width->target * channels,
                wide_pitch[PK_DIMS] = {0, height->target * row, row, channels, 1};
  const int64_t *pitch = s.is_wide ? wide_pitch : tile->target.pitch;
  const scatter_axis axes[PK_AXES] = {scatter_axis_of(tile, 0, pitch),
                                      scatter_axis_of(tile, 1, pitch),
                                      scatter_axis_of(tile, 2, pitch)};
  // What the biased cells add to every place.
  const ulane bias = (ulane)scatter_biased(0) *
                     ((plain ? 0 : axes[0].pitch[0]) + axes[1].pitch[0] + axes[2].pitch[0]);
  scatter_stretch stretch = {.count = by_line ? width->source * channels : channels,
                             .columns = columns,
                             .lanes = by_line ? columns + scatter_table_lanes(tile) : NULL};
  for (line_place line = {0}; line.plane < tile->planes; line.plane++) {
    if (!s.is_wide) scatter_clear_plane(tile, line.plane);
    for (line.depth = 0; line.depth < depth->source; line.depth++) {
      stretch.slice = scatter_biased(depth->first_cells[line.depth]);
      const int64_t slice = plain ? depth->first_cells[line.depth] * pitch[PK_DEPTH] : 0;
      stretch.plane = (ilane)((ulane)(line.plane * pitch[PK_PLANE] + slice) - bias);
      for (line.row = 0; line.row < height->source; line.row++) {
        stretch.row = scatter_biased(height->first_cells[line.row]);
        const lane *gradients = line_in(&tile->source, LANE_BYTES, line);
        const char *offsets = line_in(&tile->offsets, size, line);
        for (int64_t w = 0; w < (by_line ? 1 : width->source); w++) {
          stretch.gradients = gradients + w * tile->source.pitch[PK_WIDTH];
          stretch.offsets = offsets + w * tile->offsets.pitch[PK_WIDTH] * size;
          stretch.column = scatter_biased(width->first_cells[w]);
          stretch.roomy = scatter_roomy(tile, &stretch, size);
          scatter_along(plain, size, axes, &stretch, &s);
        }
      }
    }
    if (s.is_wide || line.plane + 1 == tile->planes) scatter_finish(&s);
    if (s.is_wide) scatter_narrow_plane(tile, line.plane, s.totals);
  }
}

static bool scatter_run(const pk_tile *tile) {
  const pk_tile_axis *axes = tile->axes;
  const bool is_plain = !axes[0].active && axes[1].dilation == 1 && axes[2].dilation == 1;
  is_plain ? scatter_planes(true, tile) : scatter_planes(false, tile);
  return true;
}

static bool scatter_supports(const pk_tile *tile) {
  return tile->op == PK_ARGMAX_GRAD && !(IS_SINGLE && tile->needs_int64);
}

static const pk_kernel GRAD_SCATTER = {scatter_supports,
                                       scatter_run,
                                       PK_ALONG_ROW,
                                       PK_IGNORES_SPANS,
                                       .scratch_bytes = scatter_scratch_bytes,
                                       scatter_prepare,
                                       scatter_prepared_bytes};
