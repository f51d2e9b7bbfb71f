// The gradient of a max with channels, and of ties in any layout. Each cell of dx sums those of its
// windows whose argmax it is, or whose result it equals. Vectors run along the channels. Each cell
// is written once, and in a fixed order of additions.
#pragma once

#include "cpu/kernels/common/columns.h"
#include "cpu/kernels/common/non_temporal.h"
#include "cpu/kernels/grad/readers.h"

// One source of the first target of a group of columns.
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
  bool non_temporal;
  const char *target_ahead;  // the next line, fetched during this one
} gather_columns;

INLINE void gather_group(int op, void *given, vector_group group) {
  gather_columns *s = given;
  if (!(VECTORS_FILL_LINES && s->non_temporal)) prefetch_next(&s->target_ahead, GROUP * LANES);
  vec totals[GROUP], keys[GROUP];
  UNROLLED
  for (int v = 0; v < GROUP; v++) {
    totals[v] = splat(0);
    if (op == PK_TIES_GRAD) keys[v] = load(s->target_keys + group_place(group, v, s->target_pitch));
  }
  for (const gather_term *term = s->terms; term < s->terms_end; term++) {
    UNROLLED
    for (int v = 0; v < GROUP; v++) {
      const int64_t key = group_place(group, v, s->key_pitch);
      const vec source = load(term->source + group_place(group, v, s->source_pitch));
      totals[v] =
          op == PK_TIES_GRAD
              ? totals[v] + keep((ivec)(load((const element *)term->key + key) == keys[v]), source)
              : add_where_equal(totals[v], source,
                                load_byte_offsets((const uint8_t *)term->key + key),
                                isplat(term->offset));
    }
  }
  UNROLLED
  for (int v = 0; v < GROUP; v++)
    store_maybe_non_temporal(s->non_temporal, s->target + group_place(group, v, s->target_pitch),
                             totals[v]);
}

static gather_term *gather_list_terms(const pk_tile *tile, const reader_row *rows,
                                      int64_t row_count, int64_t column, gather_term *term) {
  const pk_tile_axis *width = &tile->axes[2];
  const pk_span span = width->spans[column];
  for (int64_t t = 0; t < span.count; t++) {
    const int64_t w = span.first + t * width->step;
    const int64_t in_source = w * tile->source.pitch[PK_WIDTH];
    const int64_t tap = tile->op == PK_ARGMAX_GRAD ? tap_number(width, w, column) : 0;
    for (const reader_row *row = rows; row < rows + row_count; row++, term++) {
      term->source = (const element *)tile->source.data + row->source + in_source;
      term->key =
          tile->op == PK_ARGMAX_GRAD
              ? (const void *)((uint8_t *)line_in(&tile->offsets, 1, row->place) +
                               w * tile->offsets.pitch[PK_WIDTH])
              : (const void *)((const element *)tile->source_keys + row->source + in_source);
      term->offset = (ilane)(row->offset + tap);
    }
  }
  return term;
}

INLINE void gather_lines(pk_op op, const pk_tile *tile) {
  const int64_t target_pitch = tile->target.pitch[PK_WIDTH];
  const column_group *groups = (const column_group *)tile->prepared;
  reader_row *rows = (reader_row *)tile->scratch;
  gather_term *terms = (gather_term *)(rows + tile->axes[0].most_taps * tile->axes[1].most_taps);
  gather_columns s = {.terms = terms,
                      .target_pitch = tile->axes[2].cycle * target_pitch,
                      .non_temporal = vectors_non_temporal(tile)};
  for (line_place line = {0}; line.plane < tile->planes; line_advance(tile, &line)) {
    const int64_t row_count = list_reader_rows(tile, line, rows);
    element *target = line_in(&tile->target, ELEMENT_BYTES, line);
    s.target_ahead = (const char *)(target + tile->target.pitch[PK_HEIGHT]);
    for (const column_group *next = groups; next->count > 0; next++) {
      s.terms_end = gather_list_terms(tile, rows, row_count, next->column, terms);
      s.source_pitch = next->source_step * tile->source.pitch[PK_WIDTH];
      s.key_pitch =
          op == PK_ARGMAX_GRAD ? next->source_step * tile->offsets.pitch[PK_WIDTH] : s.source_pitch;
      s.target = target + next->column * target_pitch;
      if (op == PK_TIES_GRAD)
        s.target_keys =
            (const element *)(tile->target_keys + ((char *)s.target - tile->target.data));
      const column_runs runs = runs_of_columns(tile, next, op == PK_ARGMAX_GRAD);
      visit_groups(gather_group, op, &s, runs.length, runs.count);
    }
  }
}

static bool gather_run(const pk_tile *tile) {
  if (tile->op == PK_TIES_GRAD && ELEMENT_BYTES == LANE_BYTES) {
    gather_lines(PK_TIES_GRAD, tile);
  } else {
    gather_lines(PK_ARGMAX_GRAD, tile);
  }
  if (vectors_non_temporal(tile)) finish_non_temporal();
  return true;
}

static bool gather_supports(const pk_tile *tile) {
  if (!gradients_add_plainly(tile)) return false;
  return tile->op == PK_TIES_GRAD ||
         (tile->op == PK_ARGMAX_GRAD && tile->channels >= LANES && tile->offset_format.bytes == 1);
}

static size_t gather_scratch_bytes(const pk_tile *tile) {
  return (size_t)(tile->axes[0].most_taps * tile->axes[1].most_taps) * sizeof(reader_row) +
         (size_t)pk_tile_taps(tile) * sizeof(gather_term);
}

static const pk_kernel GRAD_GATHER = {gather_supports,       gather_run,
                                      PK_ALONG_CHANNELS,     .scratch_bytes = gather_scratch_bytes,
                                      prepare_column_groups, column_groups_bytes};
