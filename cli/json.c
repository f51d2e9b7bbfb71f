#include "json.h"

#include <inttypes.h>
#include <stdio.h>

// The length of the UTF-8 sequence of several bytes at `text`, or 0 if there is none.
static size_t sequence_length(const unsigned char *text) {
  static const uint32_t LEAST[] = {0, 0, 0x80, 0x800, 0x10000};
  if (text[0] < 0xc0 || text[0] >= 0xf8) return 0;
  const size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
  uint32_t code = text[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3fU);
  }
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= LEAST[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void json_string(const char *text) {
  if (!text) {
    fputs("null", stdout);
    return;
  }
  putchar('"');
  for (const unsigned char *at = (const unsigned char *)text; *at;) {
    const size_t length = sequence_length(at);
    if (length > 0) {
      fwrite(at, 1, length, stdout);
    } else if (*at == '"' || *at == '\\') {
      printf("\\%c", *at);
    } else if (*at < ' ' || *at >= 0x7f) {
      printf("\\u%04x", *at > 0x7f ? 0xfffd : *at);
    } else {
      putchar(*at);
    }
    at += length > 0 ? length : 1;
  }
  putchar('"');
}

void json_shape(const poolkit_tensor *tensor) {
  putchar('[');
  for (int i = 0; i < tensor->rank; i++) printf("%s%" PRId64, i ? ", " : "", tensor->shape[i]);
  putchar(']');
}
