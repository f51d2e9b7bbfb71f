// A comparison and what it decides, as one operation. An instruction set with mask registers does
// these in fewer steps, and says so with HAS_MASK_REGISTERS.
#pragma once

#include PK_SIMD_HEADER

#ifndef HAS_MASK_REGISTERS
INLINE f32v add_where_equal_f32(f32v total, f32v values, i32v a, i32v b) {
  return total + (f32v)((a == b) & (i32v)values);
}

// `raised` where a > b, and else `tags`, which are less and not negative. A max does the work of a
// blend, on more execution units.
INLINE i32v raise_where_greater_f32(i32v tags, i32v raised, f32v a, f32v b) {
  return max_i32(tags, (a > b) & raised);
}

INLINE i32v set_where_unordered_f32(i32v flags, f32v a, f32v b) {
  return flags | unordered_f32(a, b);
}
#endif
