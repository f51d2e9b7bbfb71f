// The reductions of the kernels that keep a whole window in registers.
#pragma once

#include "cpu/kernels/partial.h"

typedef enum {
  // The bare max instruction, which mishandles NaN. An alarm notes whether there was one, and the
  // tile is then done again with FOLD_CAREFUL. The two may give a zero different signs, so
  // the choice must rest on the tile alone, and never on what its thread met before.
  FOLD_MAX,
  FOLD_FLIPPED,  // the same, through order_flip
  FOLD_CAREFUL,  // skips NaN in the value, and remembers it in the tag
  FOLD_SUM,
  // The tag is the first winner's offset. NaN and a result of -inf raise the alarm.
  FOLD_WINNER
} fold_op;

typedef struct {
  vec value;
  ivec tag;
} cell;

typedef struct {
  ivec flip, nan_propagates, alarm;
} fold_state;

INLINE fold_state fold_start(const pk_tile *tile) {
  return (fold_state){order_flip(&tile->contest), isplat(-tile->contest.nan_propagates), isplat(0)};
}

INLINE cell fold_identity(fold_op op) {
  return (cell){splat(op == FOLD_SUM ? 0 : LOWEST), isplat(0)};
}

INLINE vec fold_load(fold_op op, const fold_state *state, const element *from) {
  return op == FOLD_MAX || op == FOLD_SUM ? load_once(from) : flipped(load(from), state->flip);
}

// Raises the alarm if a tap is NaN. Adding taps first moves work off the comparing units; if two
// infinities cancel, the false alarm only costs time.
INLINE void fold_watch(fold_op op, fold_state *state, const vec *taps, int count) {
  if (!IS_FLOAT || op == FOLD_SUM || op == FOLD_CAREFUL) return;
  vec rest = taps[0];
  UNROLLED
  for (int i = 1; i < count - 1; i++) rest += taps[i];
  state->alarm = set_where_unordered(state->alarm, rest, taps[count - 1]);
}

// A cell of one tap.
INLINE cell fold_tap(fold_op op, vec tap) {
  if (op == FOLD_CAREFUL) return (cell){vmax(tap, splat(LOWEST)), unordered(tap, tap)};
  return (cell){tap, isplat(0)};
}

// Joins a cell with one whose taps all come later in the window, by `offset` more than their tags.
INLINE cell fold_join(fold_op op, cell earlier, cell later, ivec offset) {
  if (op == FOLD_SUM) return (cell){earlier.value + later.value, earlier.tag};
  cell joined = {vmax(later.value, earlier.value), earlier.tag};
  if (op == FOLD_CAREFUL) joined.tag |= later.tag;
  if (op == FOLD_WINNER)
    joined.tag = raise_where_greater(earlier.tag, later.tag + offset, later.value, earlier.value);
  return joined;
}

INLINE cell fold_add(fold_op op, cell earlier, vec tap, ivec offset) {
  const ivec tag = op == FOLD_CAREFUL ? unordered(tap, tap) : isplat(0);
  return fold_join(op, earlier, (cell){tap, tag}, offset);
}

// fold_join for cells whose taps interleave, so that a tie must compare the offsets.
INLINE cell fold_interleave(fold_op op, cell a, cell b, ivec offset) {
  if (op != FOLD_WINNER) return fold_join(op, a, b, offset);
  const ivec tag = b.tag + offset;
  const ivec beats = (ivec)(b.value > a.value) | ((ivec)(b.value == a.value) & (ivec)(tag < a.tag));
  return (cell){vmax(b.value, a.value), iselect(beats, tag, a.tag)};
}

INLINE vec fold_result(fold_op op, fold_state *state, cell total, vec divisor) {
  switch (op) {
    case FOLD_MAX: return total.value;
    case FOLD_FLIPPED: return flipped(total.value, state->flip);
    case FOLD_CAREFUL:
      return (vec)(((ivec)total.value ^ state->flip) | (total.tag & state->nan_propagates));
    case FOLD_SUM: return total.value / divisor;
    default:
      // Adding zero settles its sign as the general kernel does.
      return flipped(total.value, state->flip) + 0;
  }
}

INLINE void fold_store(fold_op op, element *to, vec values) {
  if (op == FOLD_SUM) {
    store(to, values);
  } else {
    store_exact(to, values);
  }
}

// Stores the offsets of those `lanes` that hold outputs.
INLINE void fold_store_winner(fold_state *state, uint8_t *to, cell total, ivec lanes) {
  state->alarm |= (ivec)(total.value == splat(LOWEST)) & lanes;
  store_offsets(to, 1, total.tag, LANES);
}

static inline bool fold_has_op(const pk_tile *tile) {
  if (tile->op == PK_WINNER)
    return IS_FLOAT && !tile->contest.last_wins && !tile->contest.has_nodata;
  return tile->op == PK_EXTREME || (tile->op == PK_SUM && IS_FLOAT);
}

// For kernels that store offsets as bytes.
static inline bool fold_supports(const pk_tile *tile) {
  return fold_has_op(tile) && (tile->op != PK_WINNER || tile->offset_format.bytes == 1);
}

// Runs `attempt`, which says whether its alarm stayed silent, with the fastest fold that is right.
static inline bool fold_run(const pk_tile *tile, bool (*attempt)(fold_op, const pk_tile *)) {
  if (tile->op != PK_EXTREME) return attempt(tile->op == PK_SUM ? FOLD_SUM : FOLD_WINNER, tile);
  const bool flips = tile->contest.minimum || tile->contest.signed_bytes;
  if (!attempt(flips ? FOLD_FLIPPED : FOLD_MAX, tile)) attempt(FOLD_CAREFUL, tile);
  return true;
}

// Calls an inline function once for each fold that the element type has, with that fold constant.
#define WITH_CONSTANT_FOLD(op, function, ...) \
  WITH_FEWER_FOLDS(LANE_BYTES == 8, op, function, __VA_ARGS__)

// Where flipping costs little, FOLD_FLIPPED may do for FOLD_MAX too, which saves its code.
#define WITH_FEWER_FOLDS(flips_always, op, function, ...)                    \
  ((op) == FOLD_MAX && !(flips_always) ? function(FOLD_MAX, __VA_ARGS__)     \
   : (op) <= FOLD_FLIPPED || !IS_FLOAT ? function(FOLD_FLIPPED, __VA_ARGS__) \
   : (op) == FOLD_CAREFUL              ? function(FOLD_CAREFUL, __VA_ARGS__) \
   : (op) == FOLD_SUM                  ? function(FOLD_SUM, __VA_ARGS__)     \
                                       : function(FOLD_WINNER, __VA_ARGS__))
