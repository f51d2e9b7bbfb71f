// One instruction set's entry: its type conversions, and its kernels for each type. The build
// compiles this file once for each set, and names the set PK_ISA.
#include "cpu/kernel.h"
#include "cpu/simd/bfloat16.h"

// Plain loops, which the compiler vectorises for the instruction set.
#define CONVERT(to_type, from_type) \
  for (int64_t i = 0; i < count; i++) ((to_type *)to)[i] = (to_type)((const from_type *)from)[i]

#define CONVERT_FROM_ANY(to_type)                           \
  switch (from_type) {                                      \
    case POOLKIT_FLOAT32: CONVERT(to_type, float); break;   \
    case POOLKIT_FLOAT64: CONVERT(to_type, double); break;  \
    case POOLKIT_INT8: CONVERT(to_type, int8_t); break;     \
    case POOLKIT_INT16: CONVERT(to_type, int16_t); break;   \
    case POOLKIT_UINT16: CONVERT(to_type, uint16_t); break; \
    case POOLKIT_INT32: CONVERT(to_type, int32_t); break;   \
    case POOLKIT_INT64: CONVERT(to_type, int64_t); break;   \
    default: CONVERT(to_type, uint8_t); break;              \
  }

static void convert_plain(void *restrict to, poolkit_dtype to_type, const void *restrict from,
                          poolkit_dtype from_type, int64_t count) {
  // NOLINTBEGIN(bugprone-signed-char-misuse): int8 holds numbers here
  switch (to_type) {
    case POOLKIT_FLOAT32: CONVERT_FROM_ANY(float) break;
    case POOLKIT_FLOAT64: CONVERT_FROM_ANY(double) break;
    case POOLKIT_INT8: CONVERT_FROM_ANY(int8_t) break;
    case POOLKIT_INT16: CONVERT_FROM_ANY(int16_t) break;
    case POOLKIT_UINT16: CONVERT_FROM_ANY(uint16_t) break;
    case POOLKIT_INT32: CONVERT_FROM_ANY(int32_t) break;
    case POOLKIT_INT64: CONVERT_FROM_ANY(int64_t) break;
    default: CONVERT_FROM_ANY(uint8_t) break;
  }
  // NOLINTEND(bugprone-signed-char-misuse)
}

static bool is_half(poolkit_dtype type) {
  return type == POOLKIT_FLOAT16 || type == POOLKIT_BFLOAT16;
}

INLINE void convert_half_vector(void *to, poolkit_dtype to_type, const void *from,
                                poolkit_dtype from_type) {
  f32v values;
  if (to_type == POOLKIT_FLOAT32) {
    values = from_type == POOLKIT_FLOAT16 ? load_f16(from) : load_bf16(from);
    memcpy(to, &values, sizeof values);
  } else {
    memcpy(&values, from, sizeof values);
    to_type == POOLKIT_FLOAT16 ? store_f16(to, values) : store_bf16(to, values);
  }
}

// Between float32 and a half type.
static void convert_half(char *to, poolkit_dtype to_type, const char *from, poolkit_dtype from_type,
                         int64_t count) {
  const int64_t to_size = is_half(to_type) ? 2 : 4, from_size = is_half(from_type) ? 2 : 4;
  int64_t at = 0;
  for (; at + F32_LANES <= count; at += F32_LANES) {
    convert_half_vector(to + at * to_size, to_type, from + at * from_size, from_type);
  }
  if (at == count) return;
  f32v given = {0}, converted = {0};
  memcpy(&given, from + at * from_size, (size_t)((count - at) * from_size));
  convert_half_vector(&converted, to_type, &given, from_type);
  memcpy(to + at * to_size, &converted, (size_t)((count - at) * to_size));
}

static void convert(void *to, poolkit_dtype to_type, const void *from, poolkit_dtype from_type,
                    int64_t count) {
  const int64_t to_size = (int64_t)poolkit_dtype_size(to_type);
  if (to_type == from_type) {
    memcpy(to, from, (size_t)(count * to_size));
  } else if (!is_half(to_type) && !is_half(from_type)) {
    convert_plain(to, to_type, from, from_type, count);
  } else if (to_type == POOLKIT_FLOAT32 || from_type == POOLKIT_FLOAT32) {
    convert_half(to, to_type, from, from_type, count);
  } else {
    enum { BATCH = 256 };
    float singles[BATCH];
    const int64_t from_size = (int64_t)poolkit_dtype_size(from_type);
    for (int64_t at = 0; at < count; at += BATCH) {
      const int64_t batch = pk_min(BATCH, count - at);
      convert(singles, POOLKIT_FLOAT32, (const char *)from + at * from_size, from_type, batch);
      convert((char *)to + at * to_size, to_type, singles, POOLKIT_FLOAT32, batch);
    }
  }
}

// The last vector overlaps the one before.
static void number(int64_t *to, const uint8_t *offsets, int64_t count, int64_t first, int64_t step,
                   const pk_offset_decoder *decoder) {
  typedef int64_t wide __attribute__((vector_size(2 * VECTOR_BYTES), aligned(sizeof(int64_t))));
  const pk_offset_decoder by = *decoder;
  wide steps;
  for (int i = 0; i < F32_LANES; i++) steps[i] = i * step;
  for (int64_t next = 0; next < count; next += F32_LANES) {
    const int64_t at = pk_min(next, count - F32_LANES);
    const u32v offset = (u32v)load_u8(offsets + at);
    const u32v slices = offset * by.reciprocals[0] >> 16, rest = offset - slices * by.weights[0];
    const u32v rows = rest * by.reciprocals[1] >> 16, columns = rest - rows * by.weights[1];
    const u32v distance =
        slices * by.distances[0] + rows * by.distances[1] + columns * by.distances[2];
    *(wide *)(to + at) = (steps + (first + at * step) + __builtin_convertvector(distance, wide)) |
                         __builtin_convertvector((i32v)(offset == 0xff), wide);
  }
}

#define JOIN(isa, part) pk_##isa##_##part
#define NAME_IN(isa, part) JOIN(isa, part)
#define NAME(part) NAME_IN(PK_ISA, part)

extern const pk_kernel_set NAME(float32), NAME(float64), NAME(float16),
    NAME(bfloat16), PK_BYTES_SET, NAME(int64);

#ifdef PK_NARROWER
extern const pk_isa PK_NARROWER;
#define NARROWER (&PK_NARROWER)
#else
#define NARROWER NULL
#endif

const pk_isa NAME(isa) = {PK_ISA_TEXT,
                          NARROWER,
                          convert,
                          number,
                          {[POOLKIT_FLOAT32] = &NAME(float32),
                           [POOLKIT_FLOAT64] = &NAME(float64),

#ifndef HAS_SOFT_FLOAT16
                           [POOLKIT_FLOAT16] = &NAME(float16),
                           [POOLKIT_BFLOAT16] = &NAME(bfloat16),
#endif
                           [POOLKIT_INT8] = &PK_BYTES_SET,
                           [POOLKIT_UINT8] = &PK_BYTES_SET,
                           [POOLKIT_BOOL] = &PK_BYTES_SET,
                           [POOLKIT_INT64] = &NAME(int64)}};
