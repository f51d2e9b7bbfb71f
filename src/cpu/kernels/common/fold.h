// The reductions of the kernels that keep a whole window in registers.
#pragma once

#include "cpu/kernels/common/offsets.h"

typedef enum {
  // The bare max instruction, which mishandles NaN. An alarm notes whether there was one, and the
  // tile is then done again with FOLD_MAX_NAN. The two may give a zero different signs, so
  // the choice must rest on the tile alone, and never on what its thread met before.
  FOLD_MAX,
  FOLD_FLIPPED,  // the same, through order_flip
  FOLD_MAX_NAN,  // skips NaN in the value, and remembers it in the tag
  FOLD_SUM,
  // The tag is the offset of the first maximum. NaN and a result of -inf raise the alarm.
  FOLD_ARGMAX
} fold_op;

// What some of a window's taps come to.
typedef struct {
  vec value;
  ivec tag;
} partial;

typedef struct {
  ivec flip, nan_propagates, alarm;
} fold_state;

INLINE fold_state fold_start(const pk_tile *tile) {
  return (fold_state){order_flip(&tile->ordering), isplat(-tile->ordering.nan_propagates),
                      isplat(0)};
}

INLINE partial fold_identity(fold_op op) {
  return (partial){splat(op == FOLD_SUM ? 0 : LOWEST), isplat(0)};
}

INLINE vec fold_load(fold_op op, const fold_state *state, const element *from) {
  return op == FOLD_MAX || op == FOLD_SUM ? load_once(from) : flipped(load(from), state->flip);
}

// Raises the alarm if a tap is NaN. Adding taps first moves work off the comparing units; if two
// infinities cancel, the false alarm only costs time.
INLINE void fold_watch(fold_op op, fold_state *state, const vec *taps, int count) {
  if (!IS_FLOAT || op == FOLD_SUM || op == FOLD_MAX_NAN) return;
  vec rest = taps[0];
  UNROLLED
  for (int i = 1; i < count - 1; i++) rest += taps[i];
  state->alarm = set_where_unordered(state->alarm, rest, taps[count - 1]);
}

INLINE partial fold_tap(fold_op op, vec tap) {
  if (op == FOLD_MAX_NAN) return (partial){vmax(tap, splat(LOWEST)), unordered(tap, tap)};
  return (partial){tap, isplat(0)};
}

// Joins a partial result with one whose taps all come later in the window, by `offset` more than
// their tags.
INLINE partial fold_join(fold_op op, partial earlier, partial later, ivec offset) {
  if (op == FOLD_SUM) return (partial){earlier.value + later.value, earlier.tag};
  partial joined = {vmax(later.value, earlier.value), earlier.tag};
  if (op == FOLD_MAX_NAN) joined.tag |= later.tag;
  if (op == FOLD_ARGMAX)
    joined.tag = raise_where_greater(earlier.tag, later.tag + offset, later.value, earlier.value);
  return joined;
}

INLINE partial fold_add(fold_op op, partial earlier, vec tap, ivec offset) {
  const ivec tag = op == FOLD_MAX_NAN ? unordered(tap, tap) : isplat(0);
  return fold_join(op, earlier, (partial){tap, tag}, offset);
}

// fold_join for partial results whose taps interleave, so that a tie must compare the offsets.
INLINE partial fold_interleave(fold_op op, partial a, partial b, ivec offset) {
  if (op != FOLD_ARGMAX) return fold_join(op, a, b, offset);
  const ivec tag = b.tag + offset;
  const ivec beats = (ivec)(b.value > a.value) | ((ivec)(b.value == a.value) & (ivec)(tag < a.tag));
  return (partial){vmax(b.value, a.value), iselect(beats, tag, a.tag)};
}

INLINE vec fold_result(fold_op op, fold_state *state, partial total, vec divisor) {
  switch (op) {
    case FOLD_MAX: return total.value;
    case FOLD_FLIPPED: return flipped(total.value, state->flip);
    case FOLD_MAX_NAN:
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
INLINE void fold_store_argmax(fold_state *state, uint8_t *to, partial total, ivec lanes) {
  state->alarm |= (ivec)(total.value == splat(LOWEST)) & lanes;
  store_offsets(to, 1, total.tag, LANES);
}

static inline bool fold_has_op(const pk_tile *tile) {
  if (tile->op == PK_ARGMAX)
    return IS_FLOAT && !tile->ordering.last_wins && !tile->ordering.has_nodata;
  return tile->op == PK_EXTREME || (tile->op == PK_SUM && IS_FLOAT);
}

// For kernels that store offsets as bytes.
static inline bool fold_supports(const pk_tile *tile) {
  return fold_has_op(tile) && (tile->op != PK_ARGMAX || tile->offset_format.bytes == 1);
}

// Runs `attempt`, which says whether it raised no alarm, with the fastest fold that is right.
static inline bool fold_run(const pk_tile *tile, bool (*attempt)(fold_op, const pk_tile *)) {
  if (tile->op != PK_EXTREME) return attempt(tile->op == PK_SUM ? FOLD_SUM : FOLD_ARGMAX, tile);
  const bool flips = tile->ordering.minimum || tile->ordering.is_signed;
  if (!attempt(flips ? FOLD_FLIPPED : FOLD_MAX, tile)) attempt(FOLD_MAX_NAN, tile);
  return true;
}

// Calls an inline function once for each fold that the element type has, with that fold constant.
#define WITH_CONSTANT_FOLD(op, function, ...) \
  WITH_FEWER_FOLDS(LANE_BYTES == 8, op, function, __VA_ARGS__)

// Where flipping costs little, FOLD_FLIPPED may do for FOLD_MAX too, which saves its code.
#define WITH_FEWER_FOLDS(flips_always, op, function, ...)                    \
  ((op) == FOLD_MAX && !(flips_always) ? function(FOLD_MAX, __VA_ARGS__)     \
   : (op) <= FOLD_FLIPPED || !IS_FLOAT ? function(FOLD_FLIPPED, __VA_ARGS__) \
   : (op) == FOLD_MAX_NAN              ? function(FOLD_MAX_NAN, __VA_ARGS__) \
   : (op) == FOLD_SUM                  ? function(FOLD_SUM, __VA_ARGS__)     \
                                       : function(FOLD_ARGMAX, __VA_ARGS__))
