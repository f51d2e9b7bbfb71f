// For the kernels with vectors along the channels: cuts a line into stretches of columns that are
// all reduced alike, and a stretch into groups of vectors.
#pragma once

#include "cpu/kernels/lines.h"

// `count` columns, a cycle apart, whose spans are `source_step` apart. Each stands for `breadth`
// adjacent columns that have the same span.
typedef struct {
  int64_t column, count, source_step, breadth;
} stretch;

INLINE bool same_span(pk_span a, pk_span b) { return a.first == b.first && a.count == b.count; }

// How many targets from `first` on, and before `end`, have its span.
static int64_t breadth_from(const pk_tile_axis *axis, int64_t first, int64_t end) {
  int64_t next = first + 1;
  while (next < end && same_span(axis->spans[next], axis->spans[first])) next++;
  return next - first;
}

// 0 for a column that the one before stands for.
static int64_t stretch_breadth(const pk_tile_axis *width, bool merges, int64_t column) {
  if (!merges) return 1;
  const bool repeats = column > 0 && same_span(width->spans[column], width->spans[column - 1]);
  return repeats ? 0 : breadth_from(width, column, width->target);
}

static inline size_t stretch_list_bytes(const pk_tile *tile) {
  return (size_t)(tile->axes[2].target + 1) * sizeof(stretch);
}

// Lists the stretches at the start of scratch, ending with an empty one.
static const stretch *list_stretches(const pk_tile *tile, bool merges,
                                     bool (*alike)(const pk_tile *, int64_t, int64_t)) {
  const pk_tile_axis *width = &tile->axes[2];
  const pk_span *spans = width->spans;
  const int64_t cycle = width->cycle;
  const int64_t interior_end = width->interior.first + width->interior.count - (merges ? cycle : 0);
  const bool has_true_cycle = !tile->backward || cycle == width->stride;
  stretch *next = (stretch *)tile->scratch;
  if (tile->repeats) return next;
  for (int64_t phase = 0; phase < pk_min(cycle, width->target); phase++) {
    for (int64_t w = phase; w < width->target;) {
      const int64_t first = w, breadth = stretch_breadth(width, merges, w);
      *next = (stretch){first, 1,
                        w + cycle < width->target ? spans[w + cycle].first - spans[w].first : 0,
                        breadth};
      for (w += cycle; w < width->target; w += cycle, next->count++) {
        if (spans[w].count != spans[first].count ||
            spans[w].first - spans[w - cycle].first != next->source_step ||
            !alike(tile, first, w) || stretch_breadth(width, merges, w) != breadth)
          break;
        if (w - cycle < width->interior.first + merges || w >= interior_end || !has_true_cycle)
          continue;
        const int64_t more = (interior_end - 1 - w) / cycle;
        next->count += more;
        w += more * cycle;
      }
      next += breadth > 0;
    }
  }
  next->count = 0;
  return (stretch *)tile->scratch;
}

static bool divide_alike(const pk_tile *tile, int64_t a, int64_t b) {
  return divisors_of(&tile->axes[2])[a] == divisors_of(&tile->axes[2])[b];
}

// A stretch as contiguous runs: one for each column, or one in all if they lie end to end.
typedef struct {
  int64_t count, length;
} stretch_runs;

INLINE stretch_runs runs_of_stretch(const pk_tile *tile, const stretch *s, bool has_offsets) {
  const bool joins = s->source_step == 1 && tile->flat && tile->axes[2].cycle == 1 &&
                     (!has_offsets || tile->offsets.pitch[PK_WIDTH] == tile->channels);
  return joins ? (stretch_runs){1, s->count * tile->channels}
               : (stretch_runs){s->count, tile->channels};
}

INLINE stretch_runs runs_of_line(const pk_tile *tile, int64_t columns) {
  return tile->flat ? (stretch_runs){1, columns * tile->channels}
                    : (stretch_runs){columns, tile->channels};
}

// A number of vectors, and the step between them in each array.
typedef struct {
  int64_t count, source, target, offset;
} vector_loop;

typedef struct {
  int64_t channel;  // of the first vector
  vector_loop outer, inner;
} vector_walk;

// Covers a stretch with one walk for its whole vectors, and one for the channels left over, whose
// vectors overlap the others or, if there are none, run on into the next column.
INLINE int list_walks(const pk_tile *tile, const stretch *s, bool has_offsets,
                      vector_walk walks[2]) {
  const stretch_runs runs = runs_of_stretch(tile, s, has_offsets);
  const int64_t cycle = tile->axes[2].cycle;
  const vector_loop channels = {runs.length / LANES, LANES, LANES, LANES};
  const vector_loop columns = {runs.count, s->source_step * tile->source.pitch[PK_WIDTH],
                               cycle * tile->target.pitch[PK_WIDTH],
                               cycle * tile->offsets.pitch[PK_WIDTH]};
  int count = 0;
  if (channels.count > 0) {
    const bool is_short = channels.count < 2 && columns.count > channels.count;
    walks[count++] =
        is_short ? (vector_walk){0, channels, columns} : (vector_walk){0, columns, channels};
  }
  if (runs.length % LANES != 0)
    walks[count++] = (vector_walk){pk_max(0, runs.length - LANES), {1, 0, 0, 0}, columns};
  return count;
}

typedef enum {
  GROUP_OF_CHANNELS,
  GROUP_OF_COLUMNS,       // the same channels of neighbouring columns
  GROUP_OF_LAST_CHANNELS  // stops at the last channel, so its vectors may overlap
} group_kind;

typedef struct {
  group_kind kind;
  int64_t column, channel, last_channel;  // the column counts within the stretch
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

// Covers a stretch with groups, some of which overlap. `visit` is constant, and so is inlined for
// each kind.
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
