// Sums, for each target, those of its sources that claim it, with vectors along the channels.
// A source claims a target by naming it as its winner, or by holding the same key. Each target is
// written once, and in a fixed order of additions.
#pragma once

#include "cpu/kernels/lines.h"

// Beyond this many readers a cell, scattering the gradient is less work.
enum { GATHER_MOST_READERS = 27 };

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

// One source of a target, from the first in its row.
typedef struct {
  const element *source;
  const void *key;  // or offset
  ilane offset;
} gather_term;

typedef struct {
  const gather_term *terms, *terms_end;
  const pk_span *spans;
  element *target;
  const element *target_keys;
  int64_t source_pitch, key_pitch, target_pitch;
} gather_line;

// The columns all have the line's terms.
INLINE void gather_block(int op, void *given_line, vector_block block) {
  const gather_line *line = given_line;
  vec totals[GROUP], keys[GROUP];
  int64_t sources[GROUP], source_keys[GROUP], targets[GROUP];
  UNROLLED
  for (int v = 0; v < block.vectors; v++) {
    const int64_t column = block_column(block, v), channel = block_channel(block, v);
    sources[v] = line->spans[column].first * line->source_pitch + channel;
    source_keys[v] = line->spans[column].first * line->key_pitch + channel;
    targets[v] = column * line->target_pitch + channel;
    totals[v] = splat(0);
    if (op == PK_MATCH) keys[v] = load(line->target_keys + targets[v]);
  }
  for (const gather_term *term = line->terms; term < line->terms_end; term++) {
    // Adjacent vectors are reached from one address.
    const element *source = term->source + sources[0];
    const char *key =
        (const char *)term->key + source_keys[0] * (op == PK_MATCH ? ELEMENT_BYTES : 1);
    UNROLLED
    for (int v = 0; v < block.vectors; v++) {
      const int64_t to_source = block.channel_step ? v * LANES : sources[v] - sources[0];
      const int64_t to_key = block.channel_step ? v * LANES : source_keys[v] - source_keys[0];
      const ivec claims =
          op == PK_MATCH
              ? (ivec)(load((const element *)key + to_key) == keys[v])
              : (ivec)(load_byte_offsets((const uint8_t *)key + to_key) == isplat(term->offset));
      totals[v] += keep(claims, load(source + to_source));
    }
  }
  UNROLLED
  for (int v = 0; v < block.vectors; v++) store(line->target + targets[v], totals[v]);
}

static bool gather_alike(const pk_tile *tile, int64_t a, int64_t b) {
  const pk_tile_axis *width = &tile->axes[2];
  if (width->spans[a].count != width->spans[b].count) return false;
  for (int64_t t = 0; tile->op == PK_ROUTE && t < width->spans[a].count; t++) {
    if (gather_tap(width, width->spans[a].first + t * width->step, a) !=
        gather_tap(width, width->spans[b].first + t * width->step, b)) {
      return false;
    }
  }
  return true;
}

// Columns this far apart are likely to be alike.
static int64_t gather_cycle(const pk_tile *tile) {
  return tile->op == PK_ROUTE ? tile->axes[2].stride : tile->axes[2].cycle;
}

static gather_term *gather_list_terms(const pk_tile *tile, const gather_row *rows,
                                      int64_t row_count, int64_t column, gather_term *term) {
  const pk_tile_axis *width = &tile->axes[2];
  const pk_span span = width->spans[column];
  for (int64_t t = 0; t < span.count; t++) {
    const int64_t in_source = t * width->step * tile->source.pitch[PK_WIDTH];
    const int64_t tap =
        tile->op == PK_ROUTE ? gather_tap(width, span.first + t * width->step, column) : 0;
    for (const gather_row *row = rows; row < rows + row_count; row++, term++) {
      term->source = (const element *)tile->source.data + row->source + in_source;
      term->key =
          tile->op == PK_ROUTE
              ? (const void *)(row->offsets + t * width->step * tile->offsets.pitch[PK_WIDTH])
              : (const void *)((const element *)tile->source_keys + row->source + in_source);
      term->offset = (ilane)(row->offset + tap);
    }
  }
  return term;
}

INLINE void gather_lines(pk_op op, const pk_tile *tile) {
  const pk_tile_axis *width = &tile->axes[2];
  const int64_t *pitch = tile->target.pitch, columns = width->target, cycle = gather_cycle(tile),
                channels = tile->channels;
  int64_t *stretch_ends = (int64_t *)tile->scratch;
  gather_row *rows = (gather_row *)(stretch_ends + columns);
  gather_term *terms = (gather_term *)(rows + tile->axes[0].most_taps * tile->axes[1].most_taps);
  for (int64_t w = columns - 1; w >= 0 && !tile->repeats; w--) {
    stretch_ends[w] = w + cycle < columns && gather_alike(tile, w, w + cycle)
                          ? stretch_ends[w + cycle]
                          : w + cycle;
  }
  gather_line line = {
      .terms = terms,
      .spans = width->spans,
      .source_pitch = tile->source.pitch[PK_WIDTH],
      .key_pitch = (op == PK_ROUTE ? &tile->offsets : &tile->source)->pitch[PK_WIDTH],
      .target_pitch = pitch[PK_WIDTH]};
  for (line_place place = {0}; place.plane < tile->planes; line_advance(tile, &place)) {
    const int64_t row_count = gather_list_rows(tile, place, rows);
    line.target = line_in(&tile->target, ELEMENT_BYTES, place);
    if (op == PK_MATCH)
      line.target_keys =
          (const element *)(tile->target_keys + ((char *)line.target - tile->target.data));
    for (int64_t phase = 0; phase < pk_min(cycle, columns); phase++) {
      for (int64_t w = phase; w < columns; w = stretch_ends[w]) {
        line.terms_end = gather_list_terms(tile, rows, row_count, w, terms);
        line_visit_blocks(gather_block, op, &line, channels, w, pk_min(stretch_ends[w], columns),
                          cycle);
      }
    }
  }
}

static bool gather_run(const pk_tile *tile) {
  if (tile->op == PK_MATCH && ELEMENT_BYTES == LANE_BYTES) {
    gather_lines(PK_MATCH, tile);
  } else {
    gather_lines(PK_ROUTE, tile);
  }
  return true;
}

static bool gather_suits(const pk_tile *tile) {
  return tile->op == PK_MATCH ||
         (tile->op == PK_ROUTE && tile->channels >= LANES && tile->offset_format.bytes == 1 &&
          pk_tile_taps(tile) <= GATHER_MOST_READERS);
}

static size_t gather_scratch_bytes(const pk_tile *tile) {
  return (size_t)tile->axes[2].target * sizeof(int64_t) +
         (size_t)(tile->axes[0].most_taps * tile->axes[1].most_taps) * sizeof(gather_row) +
         (size_t)pk_tile_taps(tile) * sizeof(gather_term);
}

static const pk_kernel GATHER = {"gather", gather_suits, gather_scratch_bytes, gather_run,
                                 PK_STREAMING};
