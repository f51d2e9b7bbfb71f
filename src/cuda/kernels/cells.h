// Element types, packs of them, and the small arithmetic that all kernels use.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "cuda/launch.h"
#include "cuda/step.h"

namespace pk {

// Plain bits, so that a pack of them moves in one instruction.
struct Half {
  uint16_t bits;
};
struct BFloat {
  uint16_t bits;
};

PK_DEVICE float widened(float cell) { return cell; }
PK_DEVICE double widened(double cell) { return cell; }
PK_DEVICE float widened(Half cell) { return __half2float(__half_raw{cell.bits}); }
PK_DEVICE float widened(BFloat cell) { return __bfloat162float(__nv_bfloat16_raw{cell.bits}); }
PK_DEVICE int widened(uint8_t cell) { return cell; }

template <class Cell, class Number>
PK_DEVICE Cell narrowed(Number number) {
  if constexpr (std::is_same_v<Cell, Half>) {
    return {__half_raw(__half(number)).x};
  } else if constexpr (std::is_same_v<Cell, BFloat>) {
    return {__nv_bfloat16_raw(__nv_bfloat16(number)).x};
  } else if constexpr (std::is_integral_v<Cell> && !std::is_integral_v<Number>) {
    return static_cast<Cell>(static_cast<int64_t>(number));
  } else {
    return static_cast<Cell>(number);
  }
}

template <class Number>
PK_DEVICE bool is_nan(Number number) {
  if constexpr (std::is_integral_v<Number>) {
    return false;
  } else {
    return number != number;
  }
}

PK_DEVICE int lesser(int a, int b) { return a < b ? a : b; }
PK_DEVICE int greater(int a, int b) { return a > b ? a : b; }

// Values side by side in registers.
template <class Value, int N>
struct Lanes {
  Value lane[N];
};

template <int N, class Make>
PK_DEVICE auto lanes_of(Make make) {
  Lanes<decltype(make(0)), N> result;
  PK_UNROLLED
  for (int i = 0; i < N; i++) result.lane[i] = make(i);
  return result;
}

// The same in memory, aligned for the widest access.
template <class Cell, int N>
struct alignas(N * sizeof(Cell) < CHUNK_BYTES ? N * sizeof(Cell) : CHUNK_BYTES) Pack {
  Cell lane[N];
};

// A place in two parts, so that a loop which changes only the second need not redo the first.
struct SplitPlace {
  int fixed, moving;
};

template <class Cell>
PK_DEVICE const Cell *operator+(const Cell *array, SplitPlace place) {
  return array + place.fixed + place.moving;
}

template <class Cell, int N, class Place>
PK_DEVICE Pack<Cell, N> load(const char *array, Place place) {
  return *reinterpret_cast<const Pack<Cell, N> *>(reinterpret_cast<const Cell *>(array) + place);
}

template <class Cell, class Number, int N, class Place>
PK_DEVICE void store(char *array, Place place, const Lanes<Number, N> &numbers) {
  Pack<Cell, N> pack;
  PK_UNROLLED
  for (int i = 0; i < N; i++) pack.lane[i] = narrowed<Cell>(numbers.lane[i]);
  *reinterpret_cast<Pack<Cell, N> *>(reinterpret_cast<Cell *>(array) + place) = pack;
}

template <class Unsigned, int N, class Place>
PK_DEVICE Lanes<int, N> load_tags(const char *array, Place place) {
  const auto pack = load<Unsigned, N>(array, place);
  return lanes_of<N>([&](int i) { return static_cast<int>(pack.lane[i]); });
}

template <int N, class Place>
PK_DEVICE Lanes<int, N> load_tags(const char *array, Place place, int bytes) {
  if (bytes == 1) return load_tags<uint8_t, N>(array, place);
  return bytes == 2 ? load_tags<uint16_t, N>(array, place) : load_tags<uint32_t, N>(array, place);
}

template <int N, class Place>
PK_DEVICE void store_tags(char *array, Place place, int bytes, const Lanes<int, N> &tags) {
  if (bytes == 1) {
    store<uint8_t>(array, place, tags);
  } else if (bytes == 2) {
    store<uint16_t>(array, place, tags);
  } else {
    store<uint32_t>(array, place, tags);
  }
}

// Divides `number`, and returns the remainder.
PK_DEVICE int split_off(unsigned &number, const Divider &by) {
  const unsigned whole = number;
  number = (multiply_high(whole, by.magic) + whole) >> by.shift;
  return static_cast<int>(whole - number * by.divisor);
}

// The place in an array of a position in one setting of the outer axes.
PK_DEVICE int64_t place_in(const Array &array, int64_t outer, const pk_origin &origin,
                           const int64_t position[PK_DIMS]) {
  const bool like_x = array.home == Home::X || array.home == Home::DX;
  int64_t place = array.outer_pitch ? outer * array.outer_pitch : like_x ? origin.x : origin.y;
  PK_UNROLLED
  for (int d = 0; d < PK_DIMS; d++) place += position[d] * array.pitch[d];
  return place;
}

// What the axes that are not pooled add to an index.
PK_DEVICE int64_t index_base(const pk_problem &problem, const pk_origin &origin,
                             const int64_t position[PK_DIMS]) {
  return origin.index + position[PK_PLANE] * problem.dims[PK_PLANE].index_pitch +
         position[PK_CHANNEL] * problem.dims[PK_CHANNEL].index_pitch;
}

}  // namespace pk
