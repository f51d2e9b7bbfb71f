// Sums, for each target, those of its sources that claim it, with vectors along the channels.
// A source claims a target by naming it as its winner, or by holding the same key. Each target is
// written once, and in a fixed order of additions.
#pragma once

#include "cpu/kernels/streaming.h"
#include "cpu/kernels/stretches.h"

// Which tap of the window of `source` the target is, along one axis.
INLINE int64_t gather_tap(const pk_tile_axis *axis, int64_t source, int64_t target) {
  return pk_floor_div(target - axis->window_shift - axis->windows[source].first, axis->dilation);
}

// One row of sources that a line of targets draws on.
typedef struct {
  line_place place;
  int64_t source;
  const uint8_t *offsets;
  ilane offset;  // the part that depth and height add to the offset of a winner in the line
} gather_row;

static int64_t gather_list_rows(const pk_tile *tile, line_place line, gather_row *rows) {
  const pk_tile_axis *depth = &tile->axes[0], *height = &tile->axes[1];
  const line_place first = line_source(tile, line);
  const int64_t *pitch = tile->source.pitch;
  int64_t count = 0;
  for (int64_t i = 0; i < depth->spans[line.depth].count; i++) {
    for (int64_t j = 0; j < height->spans[line.row].count; j++, count++) {
      const line_place from = {line.plane, first.depth + i * depth->step,
                               first.row + j * height->step};
      rows[count] =
          (gather_row){.place = from,
                       .source = from.plane * pitch[PK_PLANE] + from.depth * pitch[PK_DEPTH] +
                                 from.row * pitch[PK_HEIGHT]};
      if (tile->op != PK_ROUTE) continue;
      rows[count].offsets = line_in(&tile->offsets, 1, from);
      rows[count].offset = (ilane)(gather_tap(depth, from.depth, line.depth) * depth->weight +
                                   gather_tap(height, from.row, line.row) * height->weight);
    }
  }
  return count;
}

// One source of the first target of a stretch.
typedef struct {
  const element *source;
  const void *key;  // or offset
  ilane offset;
} gather_term;

typedef struct {
  const gather_term *terms, *terms_end;
  element *target;
  const element *target_keys;
  int64_t source_pitch, key_pitch, target_pitch;
  bool streams;
  const char *target_ahead;  // the next line, fetched during this one
} gather_stretch;

INLINE void gather_group(int op, void *given_stretch, vector_group group) {
  gather_stretch *s = given_stretch;
  if (!(VECTORS_FILL_LINES && s->streams)) prefetch_next(&s->target_ahead, GROUP * LANES);
  vec totals[GROUP], keys[GROUP];
  UNROLLED
  for (int v = 0; v < GROUP; v++) {
    totals[v] = splat(0);
    if (op == PK_MATCH) keys[v] = load(s->target_keys + group_place(group, v, s->target_pitch));
  }
  for (const gather_term *term = s->terms; term < s->terms_end; term++) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) {
      const int64_t key = group_place(group, v, s->key_pitch);
      const vec source = load(term->source + group_place(group, v, s->source_pitch));
      totals[v] =
          op == PK_MATCH
              ? totals[v] + keep((ivec)(load((const element *)term->key + key) == keys[v]), source)
              : add_where_equal(totals[v], source,
                                load_byte_offsets((const uint8_t *)term->key + key),
                                isplat(term->offset));
    }
  }
  UNROLLED
  for (int v = 0; v < GROUP; v++)
    store_or_stream(s->streams, s->target + group_place(group, v, s->target_pitch), totals[v]);
}

static bool gather_alike(const pk_tile *tile, int64_t a, int64_t b) {
  const pk_tile_axis *width = &tile->axes[2];
  for (int64_t t = 0; tile->op == PK_ROUTE && t < width->spans[a].count; t++) {
    if (gather_tap(width, width->spans[a].first + t * width->step, a) !=
        gather_tap(width, width->spans[b].first + t * width->step, b)) {
      return false;
    }
  }
  return true;
}

static gather_term *gather_list_terms(const pk_tile *tile, const gather_row *rows,
                                      int64_t row_count, int64_t column, gather_term *term) {
  const pk_tile_axis *width = &tile->axes[2];
  const pk_span span = width->spans[column];
  for (int64_t t = 0; t < span.count; t++) {
    const int64_t w = span.first + t * width->step;
    const int64_t in_source = w * tile->source.pitch[PK_WIDTH];
    const int64_t tap = tile->op == PK_ROUTE ? gather_tap(width, w, column) : 0;
    for (const gather_row *row = rows; row < rows + row_count; row++, term++) {
      term->source = (const element *)tile->source.data + row->source + in_source;
      term->key =
          tile->op == PK_ROUTE
              ? (const void *)(row->offsets + w * tile->offsets.pitch[PK_WIDTH])
              : (const void *)((const element *)tile->source_keys + row->source + in_source);
      term->offset = (ilane)(row->offset + tap);
    }
  }
  return term;
}

INLINE void gather_lines(pk_op op, const pk_tile *tile) {
  const int64_t target_pitch = tile->target.pitch[PK_WIDTH];
  const stretch *stretches = list_stretches(tile, false, gather_alike);
  gather_row *rows = (gather_row *)(tile->scratch + stretch_list_bytes(tile));
  gather_term *terms = (gather_term *)(rows + tile->axes[0].most_taps * tile->axes[1].most_taps);
  gather_stretch s = {.terms = terms,
                      .target_pitch = tile->axes[2].cycle * target_pitch,
                      .streams = vectors_stream(tile)};
  for (line_place line = {0}; line.plane < tile->planes; line_advance(tile, &line)) {
    const int64_t row_count = gather_list_rows(tile, line, rows);
    element *target = line_in(&tile->target, ELEMENT_BYTES, line);
    s.target_ahead = (const char *)(target + tile->target.pitch[PK_HEIGHT]);
    for (const stretch *next = stretches; next->count > 0; next++) {
      s.terms_end = gather_list_terms(tile, rows, row_count, next->column, terms);
      s.source_pitch = next->source_step * tile->source.pitch[PK_WIDTH];
      s.key_pitch =
          op == PK_ROUTE ? next->source_step * tile->offsets.pitch[PK_WIDTH] : s.source_pitch;
      s.target = target + next->column * target_pitch;
      if (op == PK_MATCH)
        s.target_keys =
            (const element *)(tile->target_keys + ((char *)s.target - tile->target.data));
      const stretch_runs runs = runs_of_stretch(tile, next, op == PK_ROUTE);
      visit_groups(gather_group, op, &s, runs.length, runs.count);
    }
  }
}

static bool gather_run(const pk_tile *tile) {
  if (tile->op == PK_MATCH && ELEMENT_BYTES == LANE_BYTES) {
    gather_lines(PK_MATCH, tile);
  } else {
    gather_lines(PK_ROUTE, tile);
  }
  if (vectors_stream(tile)) finish_streaming();
  return true;
}

// Weighs this kernel against scatter, in rough cycles for a vector of channels.
static bool gather_is_cheaper(const pk_tile *tile) {
  double sources = 1, targets = 1;
  for (int a = 0; a < PK_AXES; a++) {
    sources *= (double)tile->axes[a].source;
    targets *= (double)tile->axes[a].target;
  }
  const double taps = (double)pk_tile_taps(tile);
  const bool is_long = IS_SINGLE && (tile->axes[2].stride == 1 || tile->channels >= GROUP * LANES);
  const double set_up = tile->axes[2].dilation > 1 && !is_long ? 10
                        : tile->channels < 2 * LANES           ? 5
                                                               : 2;
  // With few channels, scatter leaves no lanes idle.
  const double vectors = (double)tile->channels / LANES;
  return targets * (set_up + 1.5 * taps) <
         (vectors < 3 ? 40 * vectors / ceil(vectors) : 45) * sources;
}

static bool gather_suits(const pk_tile *tile) {
  return tile->op == PK_MATCH || (tile->op == PK_ROUTE && tile->channels >= LANES &&
                                  tile->offset_format.bytes == 1 && gather_is_cheaper(tile));
}

static size_t gather_scratch_bytes(const pk_tile *tile) {
  return stretch_list_bytes(tile) +
         (size_t)(tile->axes[0].most_taps * tile->axes[1].most_taps) * sizeof(gather_row) +
         (size_t)pk_tile_taps(tile) * sizeof(gather_term);
}

static const pk_kernel GATHER = {"gather",   gather_suits, gather_scratch_bytes,
                                 gather_run, PK_STREAMING, PK_ALONG_CHANNELS};
