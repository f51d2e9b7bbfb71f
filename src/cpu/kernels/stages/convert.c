// Conversions between types, clamps, and one instruction set's table of kernel sets. The build
// compiles this file once for each instruction set.
#define PK_ELEMENT_float32
#include "cpu/kernels/common/element.h"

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
    case POOLKIT_UINT32: CONVERT(to_type, uint32_t); break; \
    case POOLKIT_UINT64: CONVERT(to_type, uint64_t); break; \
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
    case POOLKIT_UINT32: CONVERT_FROM_ANY(uint32_t) break;
    case POOLKIT_UINT64: CONVERT_FROM_ANY(uint64_t) break;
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

#define CLAMP(type)                                                                        \
  VECTORISED                                                                               \
  for (int64_t i = 0; i < cells.count; i++) {                                              \
    const type cell = ((type *)cells.to)[i], raised = cell < (type)low ? (type)low : cell; \
    ((type *)cells.to)[i] = raised > (type)high ? (type)high : raised;                     \
  }                                                                                        \
  break

static bool clamp_cells(const poolkit_pooling *rules, pk_cell_run cells) {
  const double low = rules->clamp_min, high = rules->clamp_max;
  switch (cells.to_type) {
    case POOLKIT_FLOAT32: CLAMP(float);
    case POOLKIT_FLOAT64: CLAMP(double);
    case POOLKIT_INT8: CLAMP(int8_t);
    case POOLKIT_INT16: CLAMP(int16_t);
    case POOLKIT_UINT16: CLAMP(uint16_t);
    case POOLKIT_INT32: CLAMP(int32_t);
    case POOLKIT_UINT32: CLAMP(uint32_t);
    default: CLAMP(uint8_t);
  }
  return true;
}

// The build lists the sets as X(type, set) in PK_SETS, and may name a narrower instruction set.
#define X(type, set) extern const pk_kernel_set set;
PK_SETS
#undef X
#ifdef PK_NARROWER
extern const pk_isa PK_NARROWER;
#endif

const pk_isa PK_ISA = {.name = PK_ISA_TEXT,
#ifdef PK_NARROWER
                       .narrower = &PK_NARROWER,
#endif
                       .convert = convert,
                       .clamp = clamp_cells,
#define X(type, set) [POOLKIT_##type] = &(set),
                       .sets = {PK_SETS}};
