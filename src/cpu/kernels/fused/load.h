// How fused_lines loads cells: it widens them, flips their bits, counts gaps and turns them into
// the identity, or raises them to a power. All of that happens on the way to the first reduction.
#pragma once

#include "cpu/kernels/common/offsets.h"
#include "cpu/kernels/common/power.h"

typedef enum { FUSED_SUM, FUSED_GAP_SUM, FUSED_GAP_MAX, FUSED_NORM } fused_op;

typedef struct {
  fused_op op;
  poolkit_dtype type;  // of the cells; of integers, only the size matters
  bool has_mask;
} fused_form;

// Integers are loaded without sign. `flip` makes them so, or turns a min into a max.
typedef struct {
  ivec flip, packed_flip;  // for widened cells, and for cells as they lie
  vec nodata;              // flipped, if it is an integer
  ivec nan_is_gap, has_nodata;
  ivec set_is_gap;  // in the mask
  power_rule power;
  bool signs;
} load_rule;

// `gaps` counts them. Only for a max of integers, whose lanes are too narrow, it is -1 if all the
// cells are gaps, and else 0.
typedef struct {
  vec value;
  ivec gaps;
} tally;

INLINE bool fused_counts(fused_op op) { return op == FUSED_GAP_SUM || op == FUSED_GAP_MAX; }

INLINE int fused_cell_bytes(fused_form form) {
  return form.type == POOLKIT_UINT8     ? 1
         : form.type == POOLKIT_UINT16  ? 2
         : form.type == POOLKIT_FLOAT64 ? 8
                                        : 4;
}

INLINE tally tally_identity(fused_op op) {
  return op == FUSED_GAP_MAX ? (tally){splat(LOWEST), isplat(IS_FLOAT ? 0 : -1)}
                             : (tally){splat(0), isplat(0)};
}

INLINE tally tally_join(fused_op op, tally a, tally b) {
  if (op != FUSED_GAP_MAX) return (tally){a.value + b.value, a.gaps + b.gaps};
  return (tally){(vec)((ivec)vmax(b.value, a.value) | unordered(b.value, b.value)),
                 IS_FLOAT ? a.gaps + b.gaps : a.gaps & b.gaps};
}

// In scratch, the gaps lie `apart` lanes after their values.
INLINE tally tally_load(fused_op op, const lane *from, int64_t apart) {
  return (tally){load_lanes(from), fused_counts(op) ? (ivec)load_lanes(from + apart) : isplat(0)};
}

INLINE void tally_store(fused_op op, lane *to, int64_t apart, tally total) {
  store_lanes(to, total.value);
  if (fused_counts(op)) store_lanes(to + apart, (vec)total.gaps);
}

// Integers come flipped. Without a mask their sums take in the gaps too, as it is cheaper to
// subtract those once. `mask` has the cells' bytes of the mask, if there is one.
INLINE tally tally_add(fused_form form, const load_rule *rule, tally total, vec cells, ivec mask) {
  const fused_op op = form.op;
  if (!fused_counts(op)) return (tally){total.value + cells, total.gaps};
  const ivec is_nan = unordered(cells, cells);
  ivec is_gap = (ivec)(cells == rule->nodata) | (is_nan & rule->nan_is_gap);
  if (form.has_mask && !IS_FLOAT) is_gap &= rule->has_nodata;
  if (form.has_mask) is_gap |= (ivec)(mask == 0) ^ rule->set_is_gap;
  if (op == FUSED_GAP_SUM) {
    return (tally){total.value + (IS_FLOAT || form.has_mask ? keep(~is_gap, cells) : cells),
                   total.gaps - is_gap};
  }
  if (!IS_FLOAT) return tally_join(op, total, (tally){keep(~is_gap, cells), is_gap});
  // A gap becomes NaN, which vmax passes over. A NaN that is no gap stays in the total.
  const vec best = vmax((vec)((ivec)flipped(cells, rule->flip) | is_gap), total.value);
  return (tally){(vec)((ivec)best | (is_nan & ~is_gap)), total.gaps - is_gap};
}

// Makes cells ready to be added.
INLINE void fused_prepare_cells(fused_form form, const load_rule *rule, ivec flip, vec *cells,
                                int vectors) {
  if (form.op == FUSED_NORM)
    raise_to_power(&rule->power, rule->signs, fused_cell_bytes(form) < LANE_BYTES, cells, vectors);
  UNROLLED
  for (int v = 0; v < vectors; v++) cells[v] = IS_FLOAT ? cells[v] : flipped(cells[v], flip);
}

// Calls an inline function with a constant op. Once loaded, powers are summed as any cells are.
#define WITH_CONSTANT_JOIN(op, function, ...)                                      \
  ((op) == FUSED_GAP_MAX || LANE_BYTES == 1 ? function(FUSED_GAP_MAX, __VA_ARGS__) \
   : (op) == FUSED_GAP_SUM                  ? function(FUSED_GAP_SUM, __VA_ARGS__) \
                                            : function(FUSED_SUM, __VA_ARGS__))

INLINE vec load_whole(const char *from) {
  vec cells;
  memcpy(&cells, from, sizeof cells);
  return cells;
}

INLINE vec load_widened(fused_form form, const char *from) {
  if (fused_cell_bytes(form) == LANE_BYTES) return load_whole(from);
  if (LANE_BYTES == 2) return (vec)load_u8_as_u16((const uint8_t *)from);
  if (LANE_BYTES == 8)
    return (vec)(form.type == POOLKIT_FLOAT32 ? load_f32_as_f64((const float *)from)
                                              : load_i32_as_f64((const int32_t *)from));
  return (vec)(form.type == POOLKIT_UINT8 ? load_u8((const uint8_t *)from)
                                          : load_u16((const uint16_t *)from));
}

// The taps of `repeats` runs of cells. Each row has `columns` taps, `column_bytes` apart.
typedef struct {
  const char *const *rows, *const *mask_rows;
  int64_t row_count, columns, column_bytes;
  int64_t first, run, repeats, source_bytes;  // `first` is in bytes too
  lane *to;
  int64_t target_pitch, apart;
  int64_t lines, line_bytes, line_lanes;  // all of that again, further down
  const char *leaving;  // if not NULL, the one row is added to `to` and this is subtracted
  int64_t ahead;        // bytes from each load to its prefetch
  bool has_room;        // for whole vectors at the end of the last run
} fused_taps;

// The mask for the cell that lies `at` bytes along row `r`.
INLINE const char *fused_mask_at(fused_form form, const fused_taps *t, int64_t r, int64_t at) {
  return form.has_mask ? t->mask_rows[r] + (uint64_t)at / (unsigned)fused_cell_bytes(form) : NULL;
}

// Reduces `vectors` vectors, or if there is no room for one, `count` cells.
INLINE void fused_reduce(fused_form form, int vectors, const load_rule *rule, const fused_taps *t,
                         int64_t at, int64_t count, tally *totals) {
  const int vector_bytes = LANES * fused_cell_bytes(form);
  UNROLLED
  for (int v = 0; v < vectors; v++) totals[v] = tally_identity(form.op);
  for (int64_t r = 0; r < t->row_count; r++) {
    const char *from = t->rows[r] + at;
    for (int64_t left = t->columns; left > 0; left--, from += t->column_bytes) {
      vec part = splat(0);
      const char *cells =
          count < LANES ? memcpy(&part, from, (size_t)(count * fused_cell_bytes(form))) : from;
      vec loaded[GROUP];
      UNROLLED
      for (int v = 0; v < vectors; v++) {
        if (v * vector_bytes % 64 == 0) __builtin_prefetch(from + t->ahead + v * vector_bytes);
        loaded[v] = load_widened(form, cells + v * vector_bytes);
      }
      fused_prepare_cells(form, rule, rule->flip, loaded, vectors);
      const uint8_t *mask = (const uint8_t *)fused_mask_at(form, t, r, from - t->rows[r]);
      if (form.has_mask && count < LANES) mask = memcpy(&part, mask, (size_t)count);
      UNROLLED
      for (int v = 0; v < vectors; v++)
        totals[v] = tally_add(form, rule, totals[v], loaded[v],
                              form.has_mask ? load_byte_offsets(mask + v * LANES) : isplat(0));
    }
  }
}

INLINE void fused_reduce_into(fused_form form, int vectors, const load_rule *rule,
                              const fused_taps *t, int64_t at, int64_t count, lane *to) {
  tally totals[GROUP];
  fused_reduce(form, vectors, rule, t, at, count, totals);
  UNROLLED
  for (int v = 0; v < vectors; v++) tally_store(form.op, to + v * LANES, t->apart, totals[v]);
}

// Integer sums are exact, so a window can slide down by adding one row and subtracting another.
INLINE void fused_slide(fused_form form, const load_rule *rule, const fused_taps *t) {
  const char *entering = t->rows[0] + t->first, *leaving = t->leaving + t->first;
  for (int64_t at = 0; at < t->run; at += LANES) {
    const int64_t place = at * fused_cell_bytes(form);
    __builtin_prefetch(entering + place + t->ahead);
    const tally old =
        tally_add(form, rule, tally_identity(form.op),
                  flipped(load_widened(form, leaving + place), rule->flip), isplat(0));
    const tally total =
        tally_add(form, rule, tally_load(form.op, t->to + at, t->apart),
                  flipped(load_widened(form, entering + place), rule->flip), isplat(0));
    tally_store(form.op, t->to + at, t->apart,
                (tally){total.value - old.value, total.gaps - old.gaps});
  }
}

INLINE void fused_reduce_runs(fused_form form, const load_rule *rule, const fused_taps *t) {
  if (!IS_FLOAT && form.op != FUSED_GAP_MAX && !form.has_mask && t->leaving) {
    fused_slide(form, rule, t);
    return;
  }
  const int bytes = fused_cell_bytes(form),
            vectors = (form.op == FUSED_NORM && bytes == LANE_BYTES) || form.has_mask ? 2 : GROUP;
  lane *to = t->to;
  for (int64_t i = 0, first = t->first; i < t->repeats;
       i++, first += t->source_bytes, to += t->target_pitch) {
    int64_t at = 0;
    for (; at + vectors * LANES <= t->run; at += vectors * LANES)
      fused_reduce_into(form, vectors, rule, t, first + at * bytes, LANES, to + at);
    for (; at < t->run; at += LANES)
      fused_reduce_into(form, 1, rule, t, first + at * bytes, t->has_room ? LANES : t->run - at,
                        to + at);
  }
}

// ---- Small windows at a stride, with few channels ----

enum { FUSED_MOST_PICKS = 8, FUSED_HELD_PICKS = 4 };

// Each block of 16 bytes holds the taps of `pixels` windows. One shuffle picks a tap of each.
typedef struct {
  u8v picks[FUSED_MOST_PICKS];
  u8v spread;  // gives every byte of a cell that cell's byte of the mask
  int64_t taps, pixels, source_bytes, target_bytes;  // the last two from block to block
  bool is_whole;  // the windows are adjacent pairs that fill the block
} fused_picks;

INLINE tally fused_pick(fused_op op, tally cells, u8v picks) {
  return (tally){(vec)shuffle_in_blocks((u8v)cells.value, picks),
                 fused_counts(op) ? (ivec)shuffle_in_blocks((u8v)cells.gaps, picks) : cells.gaps};
}

INLINE u8v fused_picked_mask(fused_form form, const fused_taps *t, const fused_picks *p, int64_t r,
                             int64_t at) {
  if (!form.has_mask) return (u8v){0};
  const u8v bytes =
      (u8v)load_blocks(fused_mask_at(form, t, r, at),
                       p->source_bytes >> __builtin_ctz((unsigned)fused_cell_bytes(form)));
  return fused_cell_bytes(form) == 1 ? bytes : shuffle_in_blocks(bytes, p->spread);
}

INLINE tally fused_add_pick(fused_form form, const load_rule *rule, tally total, vec cells,
                            u8v mask, u8v picks) {
  return tally_add(form, rule, total, (vec)shuffle_in_blocks((u8v)cells, picks),
                   (ivec)shuffle_in_blocks(mask, picks));
}

// Cells that need no widening are reduced down before they are picked, which saves shuffles.
INLINE tally fused_add_rows(fused_form form, int rows, const load_rule *rule, const u8v *picks,
                            int64_t taps, int64_t block_pitch, const char *const from[2],
                            const u8v masks[2], int64_t ahead, tally total) {
  vec cells[2];
  UNROLLED
  for (int r = 0; r < rows; r++) {
    __builtin_prefetch(from[r] + ahead);
    cells[r] = __builtin_constant_p(block_pitch) && block_pitch == BLOCK_BYTES
                   ? load_whole(from[r])
                   : (vec)load_blocks(from[r], block_pitch);
  }
  fused_prepare_cells(form, rule, rule->packed_flip, cells, rows);
  UNROLLED
  for (int r = 0; r < rows; r++) {
    const u8v mask = form.has_mask ? masks[r] : (u8v){0};
    if (fused_cell_bytes(form) == LANE_BYTES) {
      total = tally_add(form, rule, total, cells[r], (ivec)mask);
      continue;
    }
    UNROLLED
    for (int i = 0; i < FUSED_HELD_PICKS; i++) {
      if (i < taps) total = fused_add_pick(form, rule, total, cells[r], mask, picks[i]);
    }
    for (int64_t i = FUSED_HELD_PICKS; i < taps; i++)
      total = fused_add_pick(form, rule, total, cells[r], mask, picks[i]);
  }
  return total;
}

// With a constant number of taps, there are at least two rows.
INLINE void fused_reduce_picks(fused_form form, int constant_taps, bool is_whole,
                               const load_rule *rule, const fused_taps *t, const fused_picks *p) {
  const int first_rows = constant_taps ? 2 : 1;
  const char *const top = t->rows[0], *const second = t->rows[first_rows - 1];
  const int64_t taps = constant_taps ? constant_taps : p->taps,
                source_bytes = is_whole ? BLOCK_BYTES : p->source_bytes,
                target_bytes = p->target_bytes;
  const u8v held[FUSED_HELD_PICKS] = {p->picks[0], p->picks[1], p->picks[2], p->picks[3]},
            *picks = constant_taps ? held : p->picks;
  char *to = (char *)t->to;
  for (int64_t left = t->repeats, at = t->first; left > 0;
       left--, at += BLOCKS * source_bytes, to += BLOCKS * target_bytes) {
    tally total = fused_add_rows(form, first_rows, rule, picks, taps, source_bytes,
                                 (const char *[2]){top + at, second + at},
                                 (u8v[2]){fused_picked_mask(form, t, p, 0, at),
                                          fused_picked_mask(form, t, p, first_rows - 1, at)},
                                 t->ahead, tally_identity(form.op));
    for (int64_t r = first_rows; r < t->row_count; r++)
      total = fused_add_rows(form, 1, rule, picks, taps, source_bytes,
                             (const char *[2]){t->rows[r] + at},
                             (u8v[2]){fused_picked_mask(form, t, p, r, at)}, t->ahead, total);
    if (fused_cell_bytes(form) == LANE_BYTES) {
      const tally columns = total;
      total = fused_pick(form.op, columns, picks[0]);
      for (int64_t i = 1; i < taps; i++)
        total = tally_join(form.op, total, fused_pick(form.op, columns, picks[i]));
    } else if (is_whole) {
      tally_store(form.op, (lane *)to, t->apart, total);
      continue;
    }
    store_blocks(to, target_bytes, (i32v)total.value);
    if (fused_counts(form.op))
      store_blocks(to + t->apart * LANE_BYTES, target_bytes, (i32v)total.gaps);
  }
}

INLINE void fused_load_with(fused_form form, const load_rule *given_rule, const fused_taps *given,
                            const fused_picks *picks) {
  // Local copies, which the compiler knows that no store can change.
  const load_rule rule = *given_rule;
  for (fused_taps t = *given; t.lines > 0;
       t.lines--, t.first += t.line_bytes, t.to += t.line_lanes) {
    if (!picks || !CAN_SHUFFLE_BYTES || (IS_FLOAT && fused_cell_bytes(form) < LANE_BYTES)) {
      fused_reduce_runs(form, &rule, &t);
    } else if (form.has_mask) {
      picks->taps == 2 && t.row_count > 1 && LANE_BYTES < 8
          ? fused_reduce_picks(form, 2, false, &rule, &t, picks)
          : fused_reduce_picks(form, 0, false, &rule, &t, picks);
    } else if (fused_cell_bytes(form) < LANE_BYTES && picks->taps == 3 && t.row_count > 1) {
      fused_reduce_picks(form, 3, false, &rule, &t, picks);
    } else if (fused_cell_bytes(form) < LANE_BYTES && picks->taps == 4 && t.row_count > 1) {
      fused_reduce_picks(form, 4, false, &rule, &t, picks);
    } else if (picks->taps != 2 || t.row_count < 2 || LANE_BYTES == 8) {
      fused_reduce_picks(form, 0, false, &rule, &t, picks);
    } else if (picks->is_whole && 2 * fused_cell_bytes(form) >= LANE_BYTES) {
      fused_reduce_picks(form, 2, true, &rule, &t, picks);
    } else {
      fused_reduce_picks(form, 2, false, &rule, &t, picks);
    }
  }
}

// Calls fused_load_with for the type, among those that these lanes can sum.
INLINE void fused_load_sums(fused_op op, poolkit_dtype type, bool has_mask, const load_rule *rule,
                            const fused_taps *t, const fused_picks *picks) {
  if (!IS_FLOAT && (LANE_BYTES == 2 || type == POOLKIT_UINT8)) {
    fused_load_with((fused_form){op, POOLKIT_UINT8, has_mask}, rule, t, picks);
  } else if (!IS_FLOAT) {
    fused_load_with((fused_form){op, POOLKIT_UINT16, has_mask}, rule, t, picks);
  } else if (!IS_SINGLE && op != FUSED_NORM && (op == FUSED_SUM || type == POOLKIT_INT32)) {
    fused_load_with((fused_form){op, POOLKIT_INT32, has_mask}, rule, t, picks);
  } else if (IS_SINGLE || type == POOLKIT_FLOAT32) {
    fused_load_with((fused_form){op, POOLKIT_FLOAT32, has_mask}, rule, t, picks);
  } else {
    fused_load_with((fused_form){op, POOLKIT_FLOAT64, has_mask}, rule, t, picks);
  }
}

INLINE void fused_load_gaps(fused_form form, bool has_mask, const load_rule *rule,
                            const fused_taps *t, const fused_picks *picks) {
  const poolkit_dtype own = LANE_BYTES == 1   ? POOLKIT_UINT8
                            : LANE_BYTES == 2 ? POOLKIT_UINT16
                            : LANE_BYTES == 4 ? POOLKIT_FLOAT32
                                              : POOLKIT_FLOAT64;
  if (form.op == FUSED_GAP_MAX || LANE_BYTES == 1) {
    fused_load_with((fused_form){FUSED_GAP_MAX, own, has_mask}, rule, t, picks);
  } else {
    fused_load_sums(FUSED_GAP_SUM, form.type, has_mask, rule, t, picks);
  }
}

// These three are apart because compilers give worse registers to the loops of a huge function.
static __attribute__((noinline)) void fused_load_masked(fused_form form, const load_rule *rule,
                                                        const fused_taps *t,
                                                        const fused_picks *picks) {
  fused_load_gaps(form, true, rule, t, picks);
}

static __attribute__((noinline)) void fused_load_unmasked(fused_form form, const load_rule *rule,
                                                          const fused_taps *t,
                                                          const fused_picks *picks) {
  fused_load_gaps(form, false, rule, t, picks);
}

static __attribute__((noinline)) void fused_load_plain(fused_form form, const load_rule *rule,
                                                       const fused_taps *t,
                                                       const fused_picks *picks) {
  if (IS_SINGLE || (IS_FLOAT && form.op == FUSED_NORM)) {
    fused_load_sums(FUSED_NORM, form.type, false, rule, t, picks);
  } else if (LANE_BYTES > 1) {
    fused_load_sums(FUSED_SUM, form.type, false, rule, t, picks);
  }
}

// Reduces the taps into scratch: whole runs, or with `picks` the windows in `repeats` vectors.
INLINE void fused_load(fused_form form, const load_rule *rule, const fused_taps *t,
                       const fused_picks *picks) {
  (form.has_mask           ? fused_load_masked
   : fused_counts(form.op) ? fused_load_unmasked
                           : fused_load_plain)(form, rule, t, picks);
}
