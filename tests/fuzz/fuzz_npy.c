// Built with cli/files/npy_header.c and cli/ on the include path.
#include <stdlib.h>
#include <string.h>

#include "files/npy_header.h"

static void require(bool holds) {
  if (!holds) abort();
}

// The header that poolkit writes for a tensor, followed by its data, must read back as it.
static void check_round_trip(const poolkit_tensor *tensor, size_t data_bytes) {
  unsigned char *file = calloc(1, NPY_MOST_WRITTEN + data_bytes);
  require(file);
  const size_t length = npy_format_header(tensor, file);
  require(length <= NPY_MOST_WRITTEN && length % 64 == 0);
  npy_header header;
  poolkit_error error;
  require(npy_parse_header(file, length + data_bytes, &header, &error));
  require(header.data_offset == length && !header.swapped && !header.fortran_order);
  require(header.tensor.dtype == tensor->dtype && header.tensor.rank == tensor->rank);
  for (int i = 0; i < tensor->rank; i++) require(header.tensor.shape[i] == tensor->shape[i]);
  require(!npy_parse_header(file, length + data_bytes - 1, &header, &error));
  free(file);
}

static void check(const uint8_t *file, size_t size) {
  npy_header header;
  poolkit_error error = {""};
  if (!npy_parse_header(file, size, &header, &error)) {
    require(error.message[0] && !strchr(error.message, '\n'));
    return;
  }
  const int64_t count = poolkit_tensor_count(&header.tensor);
  const size_t element = poolkit_dtype_size(header.tensor.dtype);
  require(count >= 0 && element > 0 && header.data_offset <= size);
  require((size_t)count <= (size - header.data_offset) / element);
  check_round_trip(&header.tensor, (size_t)count * element);
}

// Wraps the input in a valid file, so that the fuzzer needs no corpus to reach the dictionary.
static void check_wrapped(const char *before, const uint8_t *data, size_t size, const char *after,
                          size_t data_bytes) {
  enum { START = 12 };
  const size_t first = strlen(before), last = strlen(after), length = first + size + last;
  uint8_t *file = calloc(1, START + length + data_bytes);
  require(file);
  static const uint8_t VERSION_2[] = {0x93, 'N', 'U', 'M', 'P', 'Y', 2, 0};
  memcpy(file, VERSION_2, sizeof VERSION_2);
  for (size_t i = 0; i < 4; i++) file[sizeof VERSION_2 + i] = (uint8_t)(length >> 8 * i);
  for (size_t i = 0; i < first; i++) file[START + i] = (uint8_t)before[i];
  memcpy(file + START + first, data, size);
  for (size_t i = 0; i < last; i++) file[START + first + size + i] = (uint8_t)after[i];
  check(file, START + length + data_bytes);
  free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  check(data, size);
  check_wrapped("", data, size, "", 0);
  check_wrapped("{'descr': '<f4', 'fortran_order': True, 'shape': (", data, size, "), }", 256);
  check_wrapped("{'shape': (2, 3), 'fortran_order': False, 'descr': '", data, size, "'}", 24);
  return 0;
}
