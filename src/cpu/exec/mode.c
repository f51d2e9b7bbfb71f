// Each window's cells are tallied, as 64-bit integers. Windows that overlap share a tally, which
// takes only the cells that enter and leave. A window with more values than the tally has room for
// is read several times, for a part of the values each.
#include "cpu/exec/mode.h"

#include "cpu/exec/mask.h"
#include "cpu/exec/mode_tally.h"
#include "cpu/exec/scan.h"
#include "cpu/tuning.h"

// Gaps among staged cells are tallied like any value, but from a count that can never win.
static const int64_t GAPS_START = -(INT64_C(1) << 62);

typedef struct {
  pk_worker *worker;
  const pk_problem *problem;
  const pk_job *job;
  const pk_array *x;
  pk_box source;    // what `staged` holds
  pk_array staged;  // absent if windows are too large; they are then read in batches
  bool has_gap;     // whether one value among the staged cells stands for a gap
  int64_t gap, nodata;
  pk_integer_range range;

  pk_tally tally;
  bool holds_window;            // the tally is that of a whole window, and can slide
  bool reads_batches;           // for this window
  int64_t cells;                // that it has met, without the gaps of batches
  int64_t tallied;              // of the cells of batches
  uint64_t least_hash, hashes;  // a batch's value is tallied only if it scrambles into this range
} counter;

// Zeros count as padding, not as cells.
typedef struct {
  pk_frequency best;
  int64_t real_cells;
} outcome;

// A window is a box of x whose sizes count taps.
static pk_array taps_of(const counter *c, pk_array array, const pk_box *window) {
  array = pk_array_from(array, window->begin);
  for (int a = 0; a < PK_AXES; a++) {
    if (window->size[PK_DEPTH + a] > 1)
      array.view.pitch[PK_DEPTH + a] *= c->problem->axes[a].dilation;
  }
  return array;
}

static inline pk_cells staged_cells(const counter *c, const pk_box *window) {
  const int64_t *pitch = c->staged.view.pitch;
  int64_t place = 0;
  for (int d = 0; d < PK_DIMS; d++) place += (window->begin[d] - c->source.begin[d]) * pitch[d];
  pk_cells cells = {.first = (const int64_t *)c->staged.view.data + place};
  for (int a = 0; a < PK_AXES; a++) {
    cells.count[a] = window->size[PK_DEPTH + a];
    cells.pitch[a] = cells.count[a] > 1 ? pitch[PK_DEPTH + a] * c->problem->axes[a].dilation : 0;
  }
  return cells;
}

static inline bool is_in_pass(const counter *c, int64_t value) {
  return pk_scrambled(value) - c->least_hash <= c->hashes;
}

// Leaves the real cells of a batch at the start of `cells`, and returns their number.
static int64_t drop_gaps(const counter *c, int64_t *cells, const uint8_t *mask, int64_t count) {
  const poolkit_pooling *rules = &c->problem->rules;
  const bool has_nodata = rules->has_nodata, masks_gaps = rules->where == POOLKIT_WHERE_GAP;
  const int64_t nodata = c->nodata;
  int64_t kept = 0;
  for (int64_t i = 0; i < count; i++) {
    const int64_t value = cells[kept] = cells[i];
    kept += !(has_nodata & (value == nodata)) & !(mask && (mask[i] != 0) == masks_gaps);
  }
  return kept;
}

static bool tally_batches(counter *c, const pk_box *window, int64_t weight) {
  const pk_isa *isa = c->worker->plan->isa;
  pk_batch *batch = pk_batch_of(c->worker, c->job);
  int64_t *cells = batch->offsets;
  uint8_t *mask = c->problem->rules.where ? (uint8_t *)batch->marks : NULL;
  const pk_array x = taps_of(c, *c->x, window), where = taps_of(c, c->worker->where, window);
  const pk_tiling batches = pk_batches_of(window);
  for (int64_t number = 0; number < batches.count; number++) {
    const pk_box box = pk_tiling_at(&batches, number);
    pk_copy(isa, pk_dense_array(cells, pk_long_type(x.dtype), box.size),
            pk_array_within(x, window, &box), box.size);
    if (mask) {
      pk_copy(isa, pk_dense_array(mask, where.dtype, box.size),
              pk_array_within(where, window, &box), box.size);
    }
    int64_t real = pk_cell_count(box.size), count = 0;
    if (pk_has_gaps(&c->problem->rules)) real = drop_gaps(c, cells, mask, real);
    if (c->hashes == UINT64_MAX) count = real;
    for (int64_t i = count; i < real; i++) count += is_in_pass(c, cells[count] = cells[i]);
    c->cells += weight * real, c->tallied += count;
    if (!pk_tally_cells(&c->tally, &(pk_cells){cells, {1, 1, count}, {0, 0, 1}}, weight))
      return false;
  }
  return true;
}

// Adds some taps to the tally, or with a weight of -1 removes them. False if it ran out of room.
static bool tally_taps(counter *c, const pk_box *taps, int64_t weight) {
  if (pk_cell_count(taps->size) == 0) return true;
  if (c->reads_batches) return tally_batches(c, taps, weight);
  const pk_cells cells = staged_cells(c, taps);
  c->cells += weight * pk_cell_count(taps->size);
  return pk_tally_cells(&c->tally, &cells, weight);
}

static bool tallies_gaps(const counter *c) { return c->has_gap && !c->reads_batches; }

// Padding gets its entry first, so that adding zeros never needs more room.
static void start_tally(counter *c) {
  pk_tally_clear(&c->tally);
  c->cells = c->tallied = 0;
  if (tallies_gaps(c)) pk_tally_value(&c->tally, c->gap, GAPS_START);
  if (c->problem->rules.zero_padding) pk_tally_value(&c->tally, 0, 0);
}

static outcome read_tally(counter *c, int64_t zeros, int64_t changes) {
  if (zeros) pk_tally_value(&c->tally, 0, zeros);
  const pk_frequency best = pk_commonest(&c->tally, changes);
  if (zeros) pk_tally_value(&c->tally, 0, -zeros);
  return (outcome){best, c->cells - (tallies_gaps(c) ? c->tally.entries[1].count - GAPS_START : 0)};
}

static bool grow_tally(counter *c) {
  const int64_t room = c->tally.room;
  c->tally.room = pk_min(4 * room, c->job->mode.room);
  return c->tally.room > room;
}

// A pass that runs out of room shows, by how far it came, how much narrower it must be.
static outcome count_in_passes(counter *c, const pk_box *window, int64_t zeros) {
  outcome total = {{0, 0}, 0};
  c->reads_batches = true;
  for (int64_t tallied = 0;;) {
    start_tally(c);
    if (!tally_batches(c, window, 1)) {
      const double share = (double)c->cells / (double)pk_cell_count(window->size);
      c->hashes = (uint64_t)((double)c->hashes * 0.8 * fmax(share, 0.25));
      continue;
    }
    const outcome part = read_tally(c, is_in_pass(c, 0) ? zeros : 0, INT64_MAX);
    if (pk_is_commoner(&c->tally, part.best, total.best)) total.best = part.best;
    total.real_cells = part.real_cells;
    tallied += c->tallied;
    const bool is_decided = total.real_cells - tallied + zeros < total.best.count;
    if (is_decided || c->least_hash + c->hashes == UINT64_MAX) break;
    c->least_hash += c->hashes + 1;
    if (c->hashes > UINT64_MAX - c->least_hash) c->hashes = UINT64_MAX - c->least_hash;
  }
  c->least_hash = 0, c->hashes = UINT64_MAX;
  return total;
}

static outcome count_afresh(counter *c, const pk_box *window, int64_t zeros) {
  c->reads_batches = !c->staged.view.data;
  do {
    start_tally(c);
    c->holds_window = tally_taps(c, window, 1);
  } while (!c->holds_window && grow_tally(c));
  return c->holds_window ? read_tally(c, zeros, INT64_MAX) : count_in_passes(c, window, zeros);
}

// The tally holds the window whose taps along dimension `d` were `last`.
static outcome count_by_sliding(counter *c, const pk_box *window, int d, pk_span last,
                                int64_t zeros) {
  const int64_t step = c->problem->axes[d - PK_DEPTH].dilation;
  pk_box leaving = *window, entering = *window;
  leaving.begin[d] = last.first;
  leaving.size[d] = pk_floor_div(window->begin[d] - last.first, step);
  const int64_t staying = last.count - leaving.size[d];
  if (!c->holds_window || leaving.size[d] < 0 || staying <= 0 || staying > window->size[d])
    return count_afresh(c, window, zeros);
  entering.size[d] -= staying;
  entering.begin[d] += staying * step;
  if (tally_taps(c, &leaving, -1) && tally_taps(c, &entering, 1))
    return read_tally(c, zeros, pk_cell_count(leaving.size) + pk_cell_count(entering.size));
  grow_tally(c);
  return count_afresh(c, window, zeros);
}

// Most small windows of labels have a majority, and the first cell is most often part of it.
static inline outcome count_small(counter *c, const pk_box *window, int64_t zeros) {
  const pk_cells cells = staged_cells(c, window);
  const int64_t first = *cells.first, gap = c->gap;
  const bool has_gap = c->has_gap;
  int64_t count = 0, equal = 0;
  for (int64_t d = 0; d < cells.count[0]; d++) {
    for (int64_t h = 0; h < cells.count[1]; h++) {
      const int64_t *line = cells.first + d * cells.pitch[0] + h * cells.pitch[1];
      for (int64_t w = 0; w < cells.count[2]; w++) {
        const int64_t value = line[w * cells.pitch[2]];
        equal += value == first;
        count += !(has_gap & (value == gap));
      }
    }
  }
  if (count == 0) return (outcome){{0, zeros}, 0};
  if (2 * equal > count + zeros && !(has_gap && first == gap))
    return (outcome){{first, equal}, count};
  return count_afresh(c, window, zeros);
}

static inline int64_t result_of(const counter *c, outcome found, const pk_tap_counts *taps) {
  const poolkit_pooling *rules = &c->problem->rules;
  const double least = pk_least_cells(rules, taps);
  if ((double)found.real_cells < least) return c->nodata;
  int64_t result = found.best.count > 0 ? found.best.value : 0;
  if (rules->clamp) {
    const pk_int128 value = pk_integer_of(result, c->x->dtype);
    if (value < c->range.lowest) result = (int64_t)c->range.lowest;
    if (value > c->range.highest) result = (int64_t)c->range.highest;
  }
  const bool moves = rules->has_nodata && result == c->nodata && found.best.count > 0;
  return moves ? (int64_t)((uint64_t)result + (uint64_t)c->problem->nodata_move.step) : result;
}

// The windows of one channel that differ only along the job's line.
typedef struct {
  pk_box window;
  pk_tap_counts across;  // of the other axes
  const pk_span *spans;
  int64_t begin, count;
  int64_t *results, pitch;
} line;

static void count_line(counter *c, line *l) {
  const int a = c->job->mode.line_axis, d = PK_DEPTH + a;
  const pk_axis *axis = &c->problem->axes[a];
  const bool slides = c->job->mode.slides, has_zeros = c->problem->rules.zero_padding;
  const int64_t period = slides ? axis->reader_step : 1;
  const int64_t most_small = slides || !c->staged.view.data ? 0 : MODE_SMALL_WINDOW;
  for (int64_t phase = 0; phase < pk_min(period, l->count); phase++) {
    pk_span last = {0, 0};
    for (int64_t t = phase; t < l->count; last = l->spans[t], t += period) {
      l->window.begin[d] = l->spans[t].first, l->window.size[d] = l->spans[t].count;
      pk_tap_counts taps = l->across;
      taps.real *= (double)l->spans[t].count;
      if (has_zeros) taps.padded *= (double)pk_padded_taps(axis, l->begin + t);
      // More zeros than this would outnumber any array's cells no less.
      const int64_t zeros = has_zeros ? (int64_t)fmin(taps.padded - taps.real, 0x1p60) : 0;
      const outcome found = taps.real == 0                    ? (outcome){{0, zeros}, 0}
                            : taps.real <= (double)most_small ? count_small(c, &l->window, zeros)
                            : slides ? count_by_sliding(c, &l->window, d, last, zeros)
                                     : count_afresh(c, &l->window, zeros);
      l->results[t * l->pitch] = result_of(c, found, &taps);
    }
  }
}

// Copies the cells that the tile's windows hold.
static void stage(counter *c, const pk_box *box) {
  c->source = *box;
  for (int a = 0, d = PK_DEPTH; a < PK_AXES; a++, d++) {
    const pk_axis *axis = &c->problem->axes[a];
    const int64_t last = box->begin[d] + box->size[d] - 1;
    const pk_span span = pk_window_span(axis, last);
    const int64_t begin = axis->adaptive ? pk_window_span(axis, box->begin[d]).first
                                         : pk_max(0, pk_window_start(axis, box->begin[d]));
    const int64_t end =
        axis->adaptive ? span.first + span.count : pk_window_start(axis, last) + pk_extent(axis);
    c->source.begin[d] = begin;
    c->source.size[d] = pk_min(end, axis->input) - begin;
    if (c->source.size[d] <= 0) return;
  }
  poolkit_pooling rules = c->problem->rules;
  c->staged = pk_scratch_array(c->worker, c->job->staged, c->job->type, c->source.size);
  pk_copy(c->job->isa, c->staged, pk_array_from(*c->x, c->source.begin), c->source.size);
  if (rules.where) pk_mask_as_nodata(c->worker, c->staged, &c->source, &rules);
  c->has_gap = rules.has_nodata;
  c->gap = pk_nodata_bits(&rules, c->job->type);
}

static void count_lines(counter *c, const pk_box *box, pk_array results) {
  const int along = PK_DEPTH + c->job->mode.line_axis;
  pk_span *spans = (pk_span *)(c->worker->scratch + c->job->own_tables[0]);
  for (int64_t t = 0; t < box->size[along]; t++)
    spans[t] = pk_window_span(&c->problem->axes[along - PK_DEPTH], box->begin[along] + t);
  line l = {.window.size = {1, 1, 1, 1, 1},
            .spans = spans,
            .begin = box->begin[along],
            .count = box->size[along],
            .pitch = results.view.pitch[along]};
  int64_t at[PK_DIMS] = {0};
  for (int d = 0; d >= 0;) {
    l.window.begin[PK_PLANE] = box->begin[PK_PLANE] + at[PK_PLANE];
    l.across = (pk_tap_counts){1, 1, 1, 1};
    for (d = PK_DEPTH; d <= PK_WIDTH; d++) {
      if (d == along) continue;
      const pk_axis *axis = &c->problem->axes[d - PK_DEPTH];
      const pk_span span = pk_window_span(axis, box->begin[d] + at[d]);
      l.window.begin[d] = span.first, l.window.size[d] = span.count;
      l.across.real *= (double)span.count;
      l.across.padded *= (double)pk_padded_taps(axis, box->begin[d] + at[d]);
    }
    l.results = (int64_t *)pk_array_from(results, at).view.data;
    for (int64_t channel = 0; channel < box->size[PK_CHANNEL]; channel++, l.results++) {
      l.window.begin[PK_CHANNEL] = box->begin[PK_CHANNEL] + channel;
      count_line(c, &l);
    }
    for (d = PK_WIDTH; d >= 0 && (d == along || ++at[d] == box->size[d]); d--) at[d] = 0;
  }
}

static void mode_of_tile(pk_worker *worker, const pk_array *x, const pk_box *box, pk_array y) {
  const pk_problem *problem = worker->plan->problem;
  const pk_job *job = &worker->plan->jobs[PK_VALUES_JOB];
  counter c = {.worker = worker,
               .problem = problem,
               .job = job,
               .x = x,
               .nodata = pk_nodata_bits(&problem->rules, job->type),
               .range = pk_result_range(&problem->rules, x->dtype),
               .tally = {.entries = (pk_frequency *)(worker->scratch + job->mode.entries),
                         .slots = (uint32_t *)(worker->scratch + job->mode.slots),
                         .tree = (uint32_t *)(worker->scratch + job->mode.tree),
                         .room = pk_min(MODE_FIRST_VALUES, job->mode.room),
                         .sign_flip = job->type == POOLKIT_UINT64 ? INT64_MIN : 0},
               .hashes = UINT64_MAX};
  if (job->stages) stage(&c, box);
  const pk_array results = pk_scratch_array(worker, job->results, job->type, box->size);
  count_lines(&c, box, results);
  pk_copy(job->isa, y, results, box->size);
}

void pk_mode_box(pk_worker *worker, const pk_array *x, const pk_box *box, pk_array y) {
  const pk_tiling tiling = pk_tile_box(&worker->plan->jobs[PK_VALUES_JOB], box);
  for (int64_t number = 0; number < tiling.count; number++) {
    const pk_box tile = pk_tiling_at(&tiling, number);
    mode_of_tile(worker, x, &tile, pk_array_within(y, box, &tile));
  }
  pk_forget_last_tile(worker, PK_FUSED_JOB);  // the forward jobs share their scratch
}
