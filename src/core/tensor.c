#include "core/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// Leaves room to turn an element count into bytes, for the widest type, without overflow.
static const int64_t MOST_ELEMENTS = INT64_MAX / 16;

static const struct {
  const char *name;
  size_t size;
  double lowest, highest;
  int digits, least_exponent;  // of floats, as frexp counts them
} DTYPES[PK_DTYPE_COUNT] = {
    [POOLKIT_FLOAT32] = {"float32", 4, -INFINITY, INFINITY, 24, -125},
    [POOLKIT_FLOAT64] = {"float64", 8, -INFINITY, INFINITY, 53, -1021},
    [POOLKIT_FLOAT16] = {"float16", 2, -INFINITY, INFINITY, 11, -13},
    [POOLKIT_BFLOAT16] = {"bfloat16", 2, -INFINITY, INFINITY, 8, -125},
    [POOLKIT_INT8] = {"int8", 1, INT8_MIN, INT8_MAX, 0, 0},
    [POOLKIT_UINT8] = {"uint8", 1, 0, UINT8_MAX, 0, 0},
    [POOLKIT_INT16] = {"int16", 2, INT16_MIN, INT16_MAX, 0, 0},
    [POOLKIT_UINT16] = {"uint16", 2, 0, UINT16_MAX, 0, 0},
    [POOLKIT_INT32] = {"int32", 4, INT32_MIN, INT32_MAX, 0, 0},
    [POOLKIT_INT64] = {"int64", 8, -0x1p63, 0x1p63, 0, 0},
    [POOLKIT_BOOL] = {"bool", 1, 0, 1, 0, 0},
    [POOLKIT_UINT32] = {"uint32", 4, 0, UINT32_MAX, 0, 0},
    [POOLKIT_UINT64] = {"uint64", 8, 0, 0x1p64, 0, 0},
};

size_t poolkit_dtype_size(poolkit_dtype dtype) {
  return (unsigned)dtype < PK_DTYPE_COUNT ? DTYPES[dtype].size : 0;
}

const char *poolkit_dtype_name(poolkit_dtype dtype) {
  return (unsigned)dtype < PK_DTYPE_COUNT ? DTYPES[dtype].name : NULL;
}

double pk_dtype_lowest(poolkit_dtype dtype) { return DTYPES[dtype].lowest; }
double pk_dtype_highest(poolkit_dtype dtype) { return DTYPES[dtype].highest; }

pk_float_format pk_format_of(poolkit_dtype dtype) {
  return (pk_float_format){DTYPES[dtype].digits, DTYPES[dtype].least_exponent};
}

double pk_next_in_dtype(double value, int direction, poolkit_dtype dtype) {
  if (!pk_is_float(dtype)) return value + direction;
  const pk_float_format format = pk_format_of(dtype);
  if (isinf(value) && value * direction < 0)
    return copysign(ldexp(2 - ldexp(2, -format.digits), 2 - format.least_exponent), value);
  const double beside = nextafter(value, direction * (double)INFINITY);
  if (dtype == POOLKIT_FLOAT64 || isinf(value)) return beside;
  int exponent;
  (void)frexp(beside, &exponent);
  const int last_place = (int)pk_max(exponent, format.least_exponent) - format.digits;
  return pk_round_to_format(value + ldexp(direction, last_place), format);
}

bool pk_all_zero(const int64_t *values, int count) {
  for (int i = 0; i < count; i++) {
    if (values[i] != 0) return false;
  }
  return true;
}

int64_t poolkit_tensor_count(const poolkit_tensor *tensor) {
  if (!tensor || tensor->rank < 0 || tensor->rank > POOLKIT_MAX_RANK) return -1;
  // An empty axis does not excuse the others: strides still multiply them.
  int64_t count = 1;
  bool empty = false;
  for (int i = 0; i < tensor->rank; i++) {
    const int64_t size = tensor->shape[i];
    if (size == 0) {
      empty = true;
    } else if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > MOST_ELEMENTS) {
      return -1;
    }
  }
  return empty ? 0 : count;
}

static bool strides_fit(const poolkit_tensor *tensor) {
  int64_t reach = 0;
  for (int i = 0; i < tensor->rank; i++) {
    const int64_t stride = tensor->strides[i], size = tensor->shape[i];
    if (stride < -MOST_ELEMENTS || stride > MOST_ELEMENTS) return false;
    if (size > 1 && llabs(stride) > (MOST_ELEMENTS - reach) / (size - 1)) return false;
    if (size > 1) reach += llabs(stride) * (size - 1);
  }
  return true;
}

poolkit_status pk_tensor_check(const poolkit_tensor *given, const char *role,
                               poolkit_tensor *checked, poolkit_error *error) {
  if (!given) return PK_REFUSE(error, "the %s tensor is NULL", role);
  if (!poolkit_dtype_name(given->dtype)) {
    return PK_REFUSE(error, "the %s's dtype is %d, which is no poolkit_dtype", role,
                     (int)given->dtype);
  }
  if (given->rank < 0 || given->rank > POOLKIT_MAX_RANK) {
    return PK_REFUSE(error, "the %s has rank %d; ranks up to %d are supported", role, given->rank,
                     POOLKIT_MAX_RANK);
  }
  if (!pk_all_zero(given->reserved, PK_COUNT(given->reserved))) {
    return PK_REFUSE(error, "the %s's reserved fields must be zero", role);
  }
  if ((unsigned)given->device > POOLKIT_CUDA) {
    return PK_REFUSE(error, "the %s's device is %d, which is no poolkit_device", role,
                     (int)given->device);
  }
  if (given->device_index < 0 || (given->device == POOLKIT_CPU && given->device_index != 0)) {
    return PK_REFUSE(error, "the %s's device_index is %d; GPUs count from 0, and the CPU is 0",
                     role, given->device_index);
  }
  const poolkit_transfer *transfer = given->transfer;
  if (transfer && (given->device != POOLKIT_CPU || !transfer->read || !transfer->write)) {
    return PK_REFUSE(error, "the %s's transfer needs both its functions, and the CPU", role);
  }
  if (poolkit_tensor_count(given) < 0) {
    return PK_REFUSE(error, "the %s's shape %s has a negative size or too many elements", role,
                     pk_shape_text(given).text);
  }
  if (!strides_fit(given)) {
    return PK_REFUSE(error, "the %s's strides reach further than memory can", role);
  }
  *checked = (poolkit_tensor){.dtype = given->dtype,
                              .rank = given->rank,
                              .device = given->device,
                              .device_index = given->device_index,
                              .transfer = transfer};
  const bool row_major = pk_all_zero(given->strides, given->rank);
  int64_t stride = 1;
  for (int i = given->rank - 1; i >= 0; i--) {
    checked->shape[i] = given->shape[i];
    checked->strides[i] = row_major ? stride : given->strides[i];
    if (given->shape[i] > 1) stride *= given->shape[i];
  }
  return POOLKIT_OK;
}

void pk_memory_order(const poolkit_tensor *tensor, int order[POOLKIT_MAX_RANK]) {
  // The stride of a single or repeated cell says nothing, so such an axis keeps its place.
  int places[POOLKIT_MAX_RANK], count = 0;
  for (int i = 0; i < POOLKIT_MAX_RANK; i++) order[i] = i;
  for (int i = 0; i < tensor->rank; i++) {
    if (tensor->shape[i] > 1 && tensor->strides[i] != 0) places[count++] = i;
  }
  for (int i = 1; i < count; i++) {
    for (int j = i; j > 0; j--) {
      const int slower = order[places[j - 1]], faster = order[places[j]];
      if (llabs(tensor->strides[slower]) >= llabs(tensor->strides[faster])) break;
      order[places[j - 1]] = faster;
      order[places[j]] = slower;
    }
  }
}

static bool axes_nest(const poolkit_tensor *tensor, bool tightly) {
  if (poolkit_tensor_count(tensor) == 0) return true;
  int order[POOLKIT_MAX_RANK];
  pk_memory_order(tensor, order);
  int64_t covered = 1;
  for (int i = tensor->rank - 1; i >= 0; i--) {
    const int64_t size = tensor->shape[order[i]], stride = tensor->strides[order[i]];
    if (size == 1) continue;
    if (tightly ? stride != covered : llabs(stride) < covered) return false;
    covered += llabs(stride) * (size - 1);
  }
  return true;
}

bool pk_tensor_is_dense(const poolkit_tensor *tensor) { return axes_nest(tensor, true); }
bool pk_tensor_is_writable(const poolkit_tensor *tensor) { return axes_nest(tensor, false); }
