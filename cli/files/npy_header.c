#include "files/npy_header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAGIC_LENGTH = sizeof NPY_MAGIC - 1, ALIGNMENT = 64, TYPE_COUNT = POOLKIT_UINT64 + 1 };

static const char NATIVE_ORDER = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<';
static const char *const TYPE_CODES[TYPE_COUNT] = {
    [POOLKIT_FLOAT32] = "f4", [POOLKIT_FLOAT64] = "f8", [POOLKIT_FLOAT16] = "f2",
    [POOLKIT_INT8] = "i1",    [POOLKIT_UINT8] = "u1",   [POOLKIT_INT16] = "i2",
    [POOLKIT_UINT16] = "u2",  [POOLKIT_INT32] = "i4",   [POOLKIT_INT64] = "i8",
    [POOLKIT_BOOL] = "b1",    [POOLKIT_UINT32] = "u4",  [POOLKIT_UINT64] = "u8",
};

// The header is a Python dictionary, which need not end with a NUL.
typedef struct {
  const unsigned char *at, *end;
  poolkit_error *error;
} reader;

typedef struct {
  char text[32];
} word;

__attribute__((format(printf, 2, 3))) static bool refuse(poolkit_error *error, const char *format,
                                                         ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(error->message, sizeof error->message, format, values);
  va_end(values);
  return false;
}

static bool expected(const reader *from, const char *what) {
  return refuse(from->error, "has a damaged .npy header: it lacks %s", what);
}

static void skip_blanks(reader *from) {
  while (from->at < from->end && isspace(*from->at)) from->at++;
}

static bool take(reader *from, const char *text) {
  skip_blanks(from);
  const size_t length = strlen(text);
  if ((size_t)(from->end - from->at) < length || memcmp(from->at, text, length) != 0) return false;
  from->at += length;
  return true;
}

static bool take_string(reader *from, word *string) {
  *string = (word){""};
  const char *quote = take(from, "'") ? "'" : take(from, "\"") ? "\"" : NULL;
  if (!quote) return false;
  for (size_t i = 0; i + 1 < sizeof string->text && from->at < from->end; i++) {
    if ((char)*from->at == *quote || !isprint(*from->at)) break;
    string->text[i] = (char)*from->at++;
  }
  return take(from, quote);
}

static const char *describe_kind(const char *code) {
  switch (code[0]) {
    case 'O': return "Python objects (an object array)";
    case 'c': return "complex numbers";
    case 'S':
    case 'U': return "text";
    case 'M':
    case 'm': return "dates or durations";
    case 'V': return "raw bytes, such as bfloat16 is saved as";
    case 'f': return "long doubles";
    default: return "an unknown type";
  }
}

static bool read_type(reader *from, npy_header *header) {
  if (take(from, "[")) {
    return refuse(from->error, "holds a structured array; save one of its fields instead");
  }
  word type;
  if (!take_string(from, &type)) return expected(from, "a type");
  const char order = type.text[0];
  const char *code = type.text + (order && strchr("<>|=", order));
  for (int i = 0; i < TYPE_COUNT; i++) {
    if (!TYPE_CODES[i] || strcmp(code, TYPE_CODES[i]) != 0) continue;
    header->tensor.dtype = (poolkit_dtype)i;
    header->swapped = (order == '<' || order == '>') && order != NATIVE_ORDER && code[1] != '1';
    return true;
  }
  return refuse(from->error,
                "holds %s ('%s'), which cannot be pooled; convert it to float16/32/64, "
                "int8/16/32/64, uint8/16/32/64 or bool",
                describe_kind(code), type.text);
}

static bool read_order(reader *from, npy_header *header) {
  header->fortran_order = take(from, "True");
  return header->fortran_order || take(from, "False") || expected(from, "True or False");
}

static bool read_shape(reader *from, npy_header *header) {
  poolkit_tensor *tensor = &header->tensor;
  tensor->rank = 0;
  if (!take(from, "(")) return expected(from, "a shape");
  while (!take(from, ")")) {
    if (from->at == from->end || !isdigit(*from->at)) return expected(from, "a size in its shape");
    if (tensor->rank == POOLKIT_MAX_RANK) {
      return refuse(from->error, "has more than %d axes", POOLKIT_MAX_RANK);
    }
    int64_t size = 0;
    for (; from->at < from->end && isdigit(*from->at); from->at++) {
      size = size < INT64_MAX / 10 ? size * 10 + (*from->at - '0') : INT64_MAX;
    }
    tensor->shape[tensor->rank++] = size;
    take(from, "L");  // written by Python 2
    if (!take(from, ",")) return take(from, ")") || expected(from, "the end of its shape");
  }
  return true;
}

static bool read_dictionary(reader *from, npy_header *header) {
  static const struct {
    const char *key;
    bool (*read)(reader *, npy_header *);
  } FIELDS[] = {{"descr", read_type}, {"fortran_order", read_order}, {"shape", read_shape}};
  enum { FIELD_COUNT = sizeof FIELDS / sizeof *FIELDS };
  bool seen[FIELD_COUNT] = {false};
  if (!take(from, "{")) return expected(from, "a dictionary");
  for (bool may_continue = true; !take(from, "}"); may_continue = take(from, ",")) {
    word key;
    if (!may_continue || !take_string(from, &key) || !take(from, ":")) {
      return expected(from, "a key or its end");
    }
    int i = 0;
    while (i < FIELD_COUNT && strcmp(key.text, FIELDS[i].key) != 0) i++;
    if (i == FIELD_COUNT) return refuse(from->error, "has an unknown .npy key '%s'", key.text);
    if (!FIELDS[i].read(from, header)) return false;
    seen[i] = true;
  }
  for (int i = 0; i < FIELD_COUNT; i++) {
    if (!seen[i]) return expected(from, FIELDS[i].key);
  }
  return true;
}

bool npy_parse_header(const unsigned char *file, size_t size, npy_header *header,
                      poolkit_error *error) {
  static const char CUT_SHORT[] = "is truncated: it ends inside its .npy header";
  *header = (npy_header){0};
  if (size < MAGIC_LENGTH || memcmp(file, NPY_MAGIC, MAGIC_LENGTH) != 0) {
    return refuse(error, "is not a .npy file");
  }
  if (size < MAGIC_LENGTH + 2) return refuse(error, CUT_SHORT);
  const int version = file[MAGIC_LENGTH];
  if (version < 1 || version > 3) {
    return refuse(error, "is .npy version %d; versions 1 to 3 are supported", version);
  }
  const size_t start = MAGIC_LENGTH + 2 + (version == 1 ? 2 : 4);
  if (size < start) return refuse(error, CUT_SHORT);
  size_t length = 0;
  for (size_t i = start; i > MAGIC_LENGTH + 2; i--) length = length << 8 | file[i - 1];
  if (length > size - start) return refuse(error, CUT_SHORT);
  header->data_offset = start + length;

  reader from = {file + start, file + header->data_offset, error};
  if (!read_dictionary(&from, header)) return false;
  const int64_t count = poolkit_tensor_count(&header->tensor);
  if (count < 0) return refuse(error, "has a shape with too many elements");
  const uint64_t needed = (uint64_t)count * poolkit_dtype_size(header->tensor.dtype);
  if (needed <= size - header->data_offset) return true;
  return refuse(error, "is truncated: its shape needs %" PRIu64 " bytes of data, but it has %zu",
                needed, size - header->data_offset);
}

size_t npy_format_header(const poolkit_tensor *tensor, unsigned char header[NPY_MOST_WRITTEN]) {
  enum { START = MAGIC_LENGTH + 4 };
  char *text = (char *)header;
  size_t used = START;
  used += (size_t)snprintf(
      text + used, NPY_MOST_WRITTEN - used, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
      poolkit_dtype_size(tensor->dtype) == 1 ? '|' : NATIVE_ORDER, TYPE_CODES[tensor->dtype]);
  for (int i = 0; i < tensor->rank; i++) {
    used += (size_t)snprintf(text + used, NPY_MOST_WRITTEN - used, "%s%" PRId64 "%s", i ? ", " : "",
                             tensor->shape[i], tensor->rank == 1 ? "," : "");
  }
  used += (size_t)snprintf(text + used, NPY_MOST_WRITTEN - used, "), }");
  const size_t size = (used / ALIGNMENT + 1) * ALIGNMENT;
  memset(header + used, ' ', size - used);
  header[size - 1] = '\n';
  const unsigned char version_and_length[] = {1, 0, (size - START) & 0xff, (size - START) >> 8};
  memcpy(header, NPY_MAGIC, MAGIC_LENGTH);
  memcpy(header + MAGIC_LENGTH, version_and_length, sizeof version_and_length);
  return size;
}
