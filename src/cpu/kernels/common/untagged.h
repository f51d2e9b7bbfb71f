// The folds that need no tags, for kernels whose partial results wait in scratch. FOLD_MAX_NAN
// keeps a NaN in the value itself here.
#pragma once

#include "cpu/kernels/common/fold.h"

INLINE vec untagged_tap(fold_op op, const fold_state *state, vec tap) {
  if (op == FOLD_MAX || op == FOLD_SUM) return tap;
  tap = flipped(tap, state->flip);
  if (op != FOLD_MAX_NAN) return tap;
  return vselect(unordered(tap, tap) & ~state->nan_propagates, splat(LOWEST), tap);
}

INLINE vec untagged_join(fold_op op, vec a, vec b) {
  if (op == FOLD_SUM) return a + b;
  return op == FOLD_MAX_NAN ? (vec)((ivec)vmax(a, b) | unordered(a, a)) : vmax(a, b);
}

static inline bool untagged_supports(const pk_tile *tile) {
  return tile->op != PK_ARGMAX && fold_has_op(tile);
}

// Calls an inline function with a constant fold, as WITH_FEWER_FOLDS does.
#define WITH_UNTAGGED_FOLD(flips_always, op, function, ...)                  \
  ((op) == FOLD_MAX && !(flips_always) ? function(FOLD_MAX, __VA_ARGS__)     \
   : (op) <= FOLD_FLIPPED || !IS_FLOAT ? function(FOLD_FLIPPED, __VA_ARGS__) \
   : (op) == FOLD_MAX_NAN              ? function(FOLD_MAX_NAN, __VA_ARGS__) \
                                       : function(FOLD_SUM, __VA_ARGS__))
