// Van Herk's method, for a source that goes by only once. Each target first gathers the cells from
// its span's start to the next one's. When a span ends, the open targets are joined from the last
// to the first, and from then on each lacks only a running total.
#include "cpu/exec/scan.h"

#include <string.h>

// Each join gets its own loops, unless the build is for size.
#ifdef __OPTIMIZE_SIZE__
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

typedef struct {
  const pk_span *spans;
  int64_t targets, step, period, end;
  int64_t copies;           // of the one target, if all have the same span
  int64_t slice;            // pairs for each target
  pk_pair *running, *next;  // a slice each
} scan_axis;

typedef struct {
  const pk_scan_source *source;
  scan_axis axes[PK_AXES];
  pk_box row;  // where the source is being read
  pk_pair *loaded;
  pk_blocks blocks;
} scanner;

typedef double two_reals __attribute__((vector_size(16), aligned(8), may_alias));
typedef int64_t two_masks __attribute__((vector_size(16)));

// By masks, because branches on the data would often be mispredicted.
INLINE two_reals joined_reals(pk_join join, two_reals a, two_reals b) {
  if (join == PK_JOIN_SUMS) return a + b;
  const two_reals a_key = {a[0], a[0]}, b_key = {b[0], b[0]};
  const two_masks keeps_a = (two_masks)(a_key >= b_key), keeps_b = (two_masks)(b_key >= a_key);
  // Of two equal keys, only one is kept.
  return (two_reals)((two_masks)a & keeps_a) +
         (two_reals)((two_masks)b & keeps_b & ~(keeps_a & (two_masks){-1, 0}));
}

INLINE pk_pair joined(pk_join join, pk_pair a, pk_pair b) {
  if (join == PK_JOIN_SCALED) {
    const pk_scaled sum = pk_scaled_sum((pk_scaled){a.first.real, a.second.real},
                                        (pk_scaled){b.first.real, b.second.real});
    return (pk_pair){{sum.value}, {sum.value == 0 ? 0 : sum.band}};
  }
  if (join == PK_JOIN_INT128) {
    pk_int128 sum, more;
    memcpy(&sum, &a, sizeof sum);
    memcpy(&more, &b, sizeof more);
    sum += more;
    memcpy(&a, &sum, sizeof sum);
    return a;
  }
  const int64_t beats =
      -(int64_t)((b.first.whole > a.first.whole) |
                 ((b.first.whole == a.first.whole) & (b.second.whole > a.second.whole)));
  return (pk_pair){{.whole = pk_max(a.first.whole, b.first.whole)},
                   {.whole = a.second.whole ^ ((a.second.whole ^ b.second.whole) & beats)}};
}

INLINE bool joins_reals(pk_join join) { return join == PK_JOIN_SUMS || join == PK_JOIN_TIED; }

INLINE void join_into(pk_join join, pk_pair *totals, const pk_pair *more, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    if (joins_reals(join)) {
      *(two_reals *)&totals[i] =
          joined_reals(join, *(two_reals *)&totals[i], *(const two_reals *)&more[i]);
    } else {
      totals[i] = joined(join, totals[i], more[i]);
    }
  }
}

// Joins a run of pairs into its first.
INLINE void fold(pk_join join, pk_pair *pairs, int64_t count) {
  if (joins_reals(join)) {
    two_reals total = *(two_reals *)pairs;
    for (int64_t i = 1; i < count; i++) {
      if (join == PK_JOIN_SUMS || pairs[i].first.real >= total[0])
        total = joined_reals(join, total, *(two_reals *)&pairs[i]);
    }
    *(two_reals *)pairs = total;
    return;
  }
  pk_pair total = *pairs;
  for (int64_t i = 1; i < count; i++) {
    if (join != PK_JOIN_BEST || pairs[i].first.whole >= total.first.whole)
      total = joined(join, total, pairs[i]);
  }
  *pairs = total;
}

INLINE void clear(pk_join join, pk_pair *totals, int64_t count) {
  for (int64_t i = 0; i < count; i++) totals[i] = pk_no_pair(join);
}

// The next cell along an axis, and what is loaded from there on.
typedef struct {
  int64_t cell, loaded_end;
  pk_pair *pairs;
} cursor;

static void scan_from(scanner *s, int a, pk_pair *totals);

// Joins some pixels, at least one and none from `stop` on, into the first of them.
INLINE const pk_pair *take_pixels(pk_join join, scanner *s, const scan_axis *axis, cursor *at,
                                  int64_t stop) {
  if (at->cell >= at->loaded_end) {
    s->row.begin[PK_WIDTH] = at->cell;
    s->row.size[PK_WIDTH] =
        pk_min(PK_BATCH_CELLS / axis->slice, pk_ceil_div(axis->end - at->cell, axis->step));
    s->source->load(s->source->data, &s->row, axis->step, s->loaded);
    at->pairs = s->loaded;
    at->loaded_end = at->cell + s->row.size[PK_WIDTH] * axis->step;
  }
  pk_pair *first = at->pairs;
  int64_t count = 1;
  if (at->cell + axis->step < stop) {
    count = pk_ceil_div(pk_min(stop, at->loaded_end) - at->cell, axis->step);
    if (axis->slice == 1) fold(join, first, count);
    for (int64_t i = 1; axis->slice > 1 && i < count; i++)
      join_into(join, first, first + i * axis->slice, axis->slice);
  }
  at->pairs += count * axis->slice;
  at->cell += count * axis->step;
  return first;
}

// The same, but a whole block is joined only once. Its total does not depend on when that was.
INLINE const pk_pair *take_run(pk_join join, scanner *s, const scan_axis *axis, cursor *at,
                               int64_t stop) {
  const int64_t cells = s->blocks.cells;
  if (cells == 0 || stop - at->cell < cells) return take_pixels(join, s, axis, at, stop);
  const int64_t number = pk_ceil_div(at->cell, cells);
  if (number * cells > at->cell) return take_pixels(join, s, axis, at, number * cells);
  pk_pair *total = s->blocks.totals + number * axis->slice;
  if (!s->blocks.known[number]) {
    scan_axis block = *axis;
    block.end = at->cell + cells;
    clear(join, total, axis->slice);
    for (at->loaded_end = -1; at->cell < block.end;)
      join_into(join, total, take_pixels(join, s, &block, at, block.end), axis->slice);
    s->blocks.known[number] = true;
  }
  *at = (cursor){(number + 1) * cells, -1, NULL};
  return total;
}

INLINE const pk_pair *take_slice(scanner *s, int a, cursor *at) {
  s->row.begin[PK_DEPTH + a] = at->cell;
  at->cell += s->axes[a].step;
  scan_from(s, a + 1, s->axes[a].next);
  return s->axes[a].next;
}

INLINE void skip_to(const scan_axis *axis, cursor *at, int64_t cell) {
  if (cell <= at->cell) return;
  if (cell < at->loaded_end) at->pairs += pk_floor_div(cell - at->cell, axis->step) * axis->slice;
  at->cell = cell;
}

// Does the targets from `phase` on whose spans lie on one lattice.
INLINE void scan_lattice(pk_join join, bool is_width, scanner *s, int a, const scan_axis *axis,
                         int64_t phase, pk_pair *totals) {
  const pk_span *spans = axis->spans;
  const int64_t slice = axis->slice, period = axis->period;
  // Targets before `opened` have begun, and those before `settled` lack only the running total.
  int64_t opened = phase, settled = phase, latest = phase - period;
  cursor at = {-1, -1, NULL};
  for (int64_t t = phase; t < axis->targets; t += period) {
    if (spans[t].count == 0) {
      clear(join, totals + t * slice, slice);
      continue;
    }
    skip_to(axis, &at, spans[t].first);
    for (const int64_t end = spans[t].first + spans[t].count * axis->step; at.cell < end;) {
      const int64_t before = latest;
      for (; opened < axis->targets && spans[opened].first <= at.cell; opened += period) {
        if (spans[opened].count > 0) latest = opened;
      }
      const int64_t stop = opened < axis->targets ? pk_min(end, spans[opened].first) : end;
      const pk_pair *part = is_width ? take_run(join, s, axis, &at, stop) : take_slice(s, a, &at);
      if (latest != before) {
        for (int64_t u = pk_max(t, before + period); u < latest; u += period)
          clear(join, totals + u * slice, slice);
        memcpy(totals + latest * slice, part, (size_t)slice * sizeof *part);
      } else if (latest >= settled) {
        join_into(join, totals + latest * slice, part, slice);
      }
      if (t < settled) join_into(join, axis->running, part, slice);
    }
    if (t < settled) {
      join_into(join, totals + t * slice, axis->running, slice);
      continue;
    }
    for (int64_t u = latest; u > t; u -= period)
      join_into(join, totals + (u - period) * slice, totals + u * slice, slice);
    settled = opened;
    if (latest > t) clear(join, axis->running, slice);
  }
}

INLINE void scan_axis_with(pk_join join, scanner *s, int a, pk_pair *totals) {
  scan_axis axis = s->axes[a];  // which no store can change
  for (int64_t phase = 0; phase < pk_min(axis.period, axis.targets); phase++) {
    if (a < PK_AXES - 1) {
      scan_lattice(join, false, s, a, &axis, phase, totals);
    } else if (axis.slice == 1) {
      pk_pair running = pk_no_pair(join);
      scan_axis single = axis;
      single.slice = 1, single.running = &running;
      scan_lattice(join, true, s, a, &single, phase, totals);
    } else {
      scan_lattice(join, true, s, a, &axis, phase, totals);
    }
  }
}

// Reduces the axes from `a` on, where the cursors of those before it stand.
static void scan_from(scanner *s, int a, pk_pair *totals) {
  switch (s->source->join) {
    case PK_JOIN_COUNTS:
    case PK_JOIN_SUMS: scan_axis_with(PK_JOIN_SUMS, s, a, totals); break;
    case PK_JOIN_SCALED: scan_axis_with(PK_JOIN_SCALED, s, a, totals); break;
    case PK_JOIN_INT128: scan_axis_with(PK_JOIN_INT128, s, a, totals); break;
    case PK_JOIN_BEST: scan_axis_with(PK_JOIN_BEST, s, a, totals); break;
    default: scan_axis_with(PK_JOIN_TIED, s, a, totals); break;
  }
  const int64_t slice = s->axes[a].slice, count = slice * s->axes[a].copies;
  for (int64_t done = slice; done < count; done *= 2)
    memcpy(totals + done, totals, (size_t)pk_min(done, count - done) * sizeof *totals);
}

INLINE pk_span clipped_span(const pk_axis *geometry, bool backward, int64_t step, pk_span bounds,
                            int64_t target) {
  const pk_span span =
      backward ? pk_reader_span(geometry, target) : pk_window_span(geometry, target);
  const int64_t skipped = pk_max(0, pk_ceil_div(bounds.first - span.first, step));
  const int64_t count =
      pk_min(span.count, pk_ceil_div(bounds.first + bounds.count - span.first, step)) - skipped;
  return count > 0 ? (pk_span){span.first + skipped * step, count} : (pk_span){0, 0};
}

static scan_axis lay_out_axis(const pk_worker *worker, const pk_job *job, int a,
                              const pk_box *bounds, const pk_box *targets) {
  const int d = PK_DEPTH + a;
  const pk_axis geometry = worker->plan->problem->axes[a];
  pk_span *spans = (pk_span *)(worker->scratch + job->own_tables[a]);
  scan_axis axis = {.spans = spans,
                    .targets = targets->size[d],
                    .step = job->shape.axes[a].step,
                    .period = job->shape.axes[a].period,
                    .slice = 1,
                    .running = (pk_pair *)(worker->scratch + job->slices[a])};
  for (int inner = d + 1; inner < PK_DIMS; inner++) axis.slice *= targets->size[inner];
  axis.next = axis.running + axis.slice;
  const bool backward = job->shape.backward;
  const pk_span limits = {bounds->begin[d], bounds->size[d]};
  const pk_span last =
      clipped_span(&geometry, backward, axis.step, limits, targets->begin[d] + axis.targets - 1);
  for (int64_t t = 0; t < axis.targets; t++) {
    const pk_span span = spans[t] =
        clipped_span(&geometry, backward, axis.step, limits, targets->begin[d] + t);
    if (span.count == 0) continue;
    axis.end = pk_max(axis.end, span.first + (span.count - 1) * axis.step + 1);
    if (t == 0 && geometry.dilation == 1 && span.first == last.first && span.count == last.count)
      axis.copies = axis.targets, axis.targets = 1;
  }
  return axis;
}

pk_blocks pk_blocks_of(pk_worker *worker, const pk_job *job, pk_join join, const pk_box *targets) {
  pk_blocks blocks = {job->block_cells, (pk_pair *)(worker->scratch + job->blocks),
                      (bool *)(worker->scratch + job->known_blocks)};
  if (!blocks.cells) return blocks;
  pk_last_tile *last = &worker->last[job - worker->plan->jobs];
  pk_box row = *targets;
  row.begin[PK_WIDTH] = row.size[PK_WIDTH] = 0;
  const int64_t count = pk_block_count(worker->plan->problem, job);
  const bool is_new_row = !last->box.size[PK_PLANE] || memcmp(&row, &last->box, sizeof row) != 0 ||
                          last->outer != worker->outer;
  last->box = row, last->outer = worker->outer;
  if (is_new_row) last->join = -1;
  if (join == PK_JOIN_COUNTS) {
    blocks.totals += count * job->scanned[PK_CHANNEL];
    blocks.known += count;
  }
  if (join == PK_JOIN_COUNTS ? is_new_row : last->join != (int)join)
    memset(blocks.known, 0, (size_t)count);
  if (join != PK_JOIN_COUNTS) last->join = (int)join;
  return blocks;
}

pk_pair *pk_scan(pk_worker *worker, const pk_job *job, const pk_scan_source *source,
                 const pk_box *targets) {
  scanner s = {.source = source,
               .row = *targets,
               .loaded = pk_batch_of(worker, job)->pairs,
               .blocks = pk_blocks_of(worker, job, source->join, targets)};
  s.row.size[PK_DEPTH] = s.row.size[PK_HEIGHT] = 1;
  const int first = pk_first_pooled_axis(job);
  for (int a = first; a < PK_AXES; a++)
    s.axes[a] = lay_out_axis(worker, job, a, &source->bounds, targets);
  pk_pair *totals = (pk_pair *)(worker->scratch + job->results);
  scan_from(&s, first, totals);
  return totals;
}

pk_tiling pk_batches_of(const pk_box *box) {
  int64_t size[PK_DIMS], room = PK_BATCH_CELLS;
  for (int d = PK_DIMS - 1; d >= 0; d--) {
    size[d] = pk_min(room, box->size[d]);
    room /= size[d];
  }
  return pk_cut_box(box, size);
}
