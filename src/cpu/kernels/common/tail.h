// The end of a row. A run of at least a vector ends with one that overlaps the one before. A
// shorter run takes a whole vector if its view has room, which the driver decides: a source has the
// rest of its dense array, and a target has the rest of its dense tile. Kernels store rows in the
// order of their addresses, so that each overwrites what the last stored past its end. Without
// room, part of a vector is loaded or stored, which touches no other memory.
#pragma once

#include "cpu/kernels/common/element.h"

// Where the vector that would start at `at` does, so as to stay inside a run.
INLINE int64_t overlapped(int64_t at, int64_t run) { return pk_min(at, pk_max(0, run - LANES)); }

INLINE bool has_room_before(const char *end, const void *from, int64_t bytes) {
  return (uintptr_t)from + (uint64_t)bytes <= (uintptr_t)end;
}

// Whether `bytes` from `from` on may be touched, or those just behind it if they are negative.
INLINE bool has_room(const pk_view *view, const void *from, int64_t bytes) {
  if (bytes < 0) return view->begin && (const char *)from - view->begin >= -bytes;
  return has_room_before(view->end, from, bytes);
}

// Whether a whole vector may start at each of `count` elements.
INLINE bool has_vector_room(const pk_view *view, const void *from, int64_t count) {
  return has_room(view, from, (count - 1 + LANES) * ELEMENT_BYTES);
}

// The lanes past `count` load as zero. copy_part takes `count` of LANES items of `size` bytes.
#ifdef HAS_RICH_VECTORS
INLINE vec load_part(const element *from, int64_t count) {
  const i32v bytes = load_first_bytes(from, count * ELEMENT_BYTES);
  element part[LANES];
  memcpy(part, &bytes, sizeof part);
  return load(part);
}

INLINE void copy_part(void *to, const void *part, int size, int64_t count) {
  store_first_bytes(to, part, LANES * size, count * size);
}
#else

static __attribute__((noinline, unused)) vec load_part(const element *from, int64_t count) {
  element part[LANES] = {0};
  memcpy(part, from, (size_t)count * sizeof(element));
  return load(part);
}

// Pieces of constant size: AVX2's masked store is several times slower on some processors.
INLINE void copy_part(void *to, const void *part, int size, int64_t count) {
  int at = 0;
  UNROLLED
  for (int piece = LANES / 2; piece > 0; piece /= 2) {
    if (!(count & piece)) continue;
    memcpy((char *)to + at, (const char *)part + at, (size_t)piece * size);
    at += piece * size;
  }
}
#endif

INLINE void store_part(element *to, vec values, int64_t count) {
  element part[LANES];
  store_any(part, values);
  copy_part(to, part, ELEMENT_BYTES, count);
}

// For a run of `count`, in a view that ends at `end`.
INLINE vec load_tail(const char *end, const element *from, int64_t count) {
  const bool is_whole = count >= LANES || has_room_before(end, from, LANES * ELEMENT_BYTES);
  return __builtin_expect(is_whole, 1) ? load_once(from) : load_part(from, count);
}

INLINE void store_tail(const char *end, element *to, vec values, int64_t count) {
  if (count >= LANES || has_room_before(end, to, LANES * ELEMENT_BYTES)) {
    store(to, values);
  } else {
    store_part(to, values, count);
  }
}
