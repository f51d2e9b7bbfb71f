// For the kernels with vectors along the channels: cuts a line into groups of columns that are all
// reduced alike, and each of those into groups of vectors.
#pragma once

#include "cpu/kernels/common/lines.h"
#include "cpu/kernels/common/offsets.h"

// `count` columns, a cycle apart, whose spans are `source_step` apart.
typedef struct {
  int64_t column, count, source_step;
} column_group;

static inline size_t column_groups_bytes(const pk_tile *tile) {
  return (size_t)(tile->axes[2].target + 1) * sizeof(column_group);
}

// Whether two columns whose spans are equally long also have the same divisor and tap numbers.
static inline bool columns_are_alike(const pk_tile *tile, int64_t a, int64_t b) {
  const pk_tile_axis *width = &tile->axes[2];
  for (int64_t t = 0; tile->op == PK_ARGMAX_GRAD && t < width->spans[a].count; t++) {
    if (tap_number(width, width->spans[a].first + t * width->step, a) !=
        tap_number(width, width->spans[b].first + t * width->step, b))
      return false;
  }
  return width->divisors[a] == width->divisors[b];
}

// The list ends with an empty group.
static inline void prepare_column_groups(const pk_tile *tile, char *prepared) {
  const pk_tile_axis *width = &tile->axes[2];
  const pk_span *spans = width->spans;
  const int64_t cycle = width->cycle, interior_end = width->interior.first + width->interior.count;
  const bool has_true_cycle = !tile->backward || cycle == width->stride;
  column_group *next = (column_group *)prepared;
  for (int64_t phase = 0; phase < pk_min(cycle, width->target); phase++) {
    for (int64_t w = phase; w < width->target; next++) {
      const int64_t first = w;
      *next = (column_group){
          first, 1, w + cycle < width->target ? spans[w + cycle].first - spans[w].first : 0};
      for (w += cycle; w < width->target; w += cycle, next->count++) {
        if (spans[w].count != spans[first].count ||
            spans[w].first - spans[w - cycle].first != next->source_step ||
            !columns_are_alike(tile, first, w))
          break;
        if (w - cycle < width->interior.first || w >= interior_end || !has_true_cycle) continue;
        // The rest of the interior is alike too.
        const int64_t more = (interior_end - 1 - w) / cycle;
        next->count += more;
        w += more * cycle;
      }
    }
  }
  next->count = 0;
}

// A group of columns as contiguous runs: one for each column, or one in all if they lie end to end.
typedef struct {
  int64_t count, length;
} column_runs;

INLINE column_runs runs_of_columns(const pk_tile *tile, const column_group *s, bool has_offsets) {
  const bool joins = s->source_step == 1 && tile->flat && tile->axes[2].cycle == 1 &&
                     (!has_offsets || tile->offsets.pitch[PK_WIDTH] == tile->channels);
  return joins ? (column_runs){1, s->count * tile->channels}
               : (column_runs){s->count, tile->channels};
}

// A number of vectors, and the step between them in each array.
typedef struct {
  int64_t count, source, target, offset;
} vector_loop;

typedef struct {
  int64_t channel;  // of the first vector
  vector_loop outer, inner;
} vector_loops;

// Covers a group of columns with one loop nest for its whole vectors, and one for the channels left
// over, whose vectors overlap the others or, if there are none, run on into the next column.
INLINE int list_vector_loops(const pk_tile *tile, const column_group *s, bool has_offsets,
                             vector_loops nests[2]) {
  const column_runs runs = runs_of_columns(tile, s, has_offsets);
  const int64_t cycle = tile->axes[2].cycle;
  const vector_loop channels = {runs.length / LANES, LANES, LANES, LANES};
  const vector_loop columns = {runs.count, s->source_step * tile->source.pitch[PK_WIDTH],
                               cycle * tile->target.pitch[PK_WIDTH],
                               cycle * tile->offsets.pitch[PK_WIDTH]};
  int count = 0;
  if (channels.count > 0) {
    const bool is_short = channels.count < 2 && columns.count > channels.count;
    nests[count++] =
        is_short ? (vector_loops){0, channels, columns} : (vector_loops){0, columns, channels};
  }
  if (runs.length % LANES != 0)
    nests[count++] = (vector_loops){pk_max(0, runs.length - LANES), {1, 0, 0, 0}, columns};
  return count;
}

typedef enum {
  GROUP_OF_CHANNELS,
  GROUP_OF_COLUMNS,       // the same channels of neighbouring columns
  GROUP_OF_LAST_CHANNELS  // stops at the last channel, so its vectors may overlap
} group_kind;

typedef struct {
  group_kind kind;
  int64_t column, channel, last_channel;  // the column counts within the group of columns
} vector_group;

// How far a vector lies from its group's first, in an array whose columns are `pitch` apart.
INLINE int64_t group_apart(vector_group group, int v, int64_t pitch) {
  if (group.kind == GROUP_OF_COLUMNS) return v * pitch;
  return group.kind == GROUP_OF_CHANNELS || v == 0
             ? v * LANES
             : pk_min(v * LANES, group.last_channel - group.channel);
}

INLINE int64_t group_place(vector_group group, int v, int64_t pitch) {
  return group.column * pitch + group.channel + group_apart(group, v, pitch);
}

// Covers a group of columns with groups, some of which overlap. `visit` is constant, and so is
// inlined for each kind.
INLINE void visit_groups(void (*visit)(int op, void *line, vector_group), int op, void *line,
                         int64_t channels, int64_t columns) {
  const int64_t grouped = channels - channels % (GROUP * LANES), last = channels - LANES;
  for (int64_t column = 0; column < columns && grouped > 0; column++) {
    for (int64_t c = 0; c < grouped; c += GROUP * LANES)
      visit(op, line, (vector_group){GROUP_OF_CHANNELS, column, c, last});
  }
  if (grouped == channels) return;
  if (columns < GROUP || channels - grouped > (GROUP - 1) * LANES) {
    for (int64_t column = 0; column < columns; column++) {
      visit(op, line, (vector_group){GROUP_OF_LAST_CHANNELS, column, pk_min(grouped, last), last});
    }
    return;
  }
  for (int64_t column = 0; column < columns; column += GROUP) {
    for (int64_t c = grouped; c < channels; c += LANES) {
      visit(
          op, line,
          (vector_group){GROUP_OF_COLUMNS, pk_min(column, columns - GROUP), pk_min(c, last), last});
    }
  }
}
