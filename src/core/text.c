#include "core/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_QUOTED_BYTES = 40, MOST_DIGITS = 400 };

pk_text pk_text_over(char *buffer, size_t capacity) {
  if (capacity > 0) buffer[0] = '\0';
  return (pk_text){buffer, capacity, 0};
}

void pk_append_list(pk_text *text, const char *format, va_list arguments) {
  const bool has_room = text->length < text->capacity;
  const int written = vsnprintf(has_room ? text->buffer + text->length : NULL,
                                has_room ? text->capacity - text->length : 0, format, arguments);
  if (written > 0) text->length += (size_t)written;
}

void pk_append(pk_text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  pk_append_list(text, format, arguments);
  va_end(arguments);
}

// Moves the point into the exponent, because strtod would want the locale's own point.
double pk_read_number(const char *digits, size_t count) {
  char plain[MOST_DIGITS + 32];
  size_t length = 0, at = 0;
  long exponent = 0;
  bool after_point = false;
  for (; at < count && digits[at] != 'e' && digits[at] != 'E'; at++) {
    if (digits[at] == '.') {
      after_point = true;
    } else if (length < MOST_DIGITS) {
      plain[length++] = digits[at];
      exponent -= after_point;
    } else {
      exponent += !after_point;
    }
  }
  if (at < count) {
    const long stated = strtol(digits + at + 1, NULL, 10);
    exponent += stated > 99999 ? 99999 : stated < -99999 ? -99999 : stated;
  }
  snprintf(plain + length, sizeof plain - length, "e%ld", exponent);
  return strtod(plain, NULL);
}

void pk_append_number(pk_text *text, double number) {
  if (!isfinite(number)) {
    pk_append(text, "%s", isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
    return;
  }
  if (number == trunc(number) && fabs(number) < 1e15) {
    pk_append(text, "%" PRId64, (int64_t)number);
    return;
  }
  char digits[40];
  for (int precision = 1; precision <= 17; precision++) {
    char local[40];
    snprintf(local, sizeof local, "%.*g", precision, number);
    size_t length = 0;
    for (const char *c = local; *c; c++) {
      if (strchr("0123456789+-e", *c)) {
        digits[length++] = *c;
      } else if (length > 0 && digits[length - 1] != '.') {
        digits[length++] = '.';
      }
    }
    digits[length] = '\0';
    if (pk_read_number(digits, length) == number) break;
  }
  pk_append(text, "%s", digits);
}

// The length of the printable UTF-8 character at `bytes`, or 0.
static size_t printable_length(const unsigned char *bytes, size_t available) {
  if (bytes[0] < 0x80) return bytes[0] >= 0x20 && bytes[0] != 0x7f;
  const size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
  if (bytes[0] < 0xc2 || bytes[0] > 0xf4 || length > available) return 0;
  uint32_t code = bytes[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (bytes[i] & 0x3fU);
  }
  static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  const bool line_break = code == 0x2028 || code == 0x2029;
  return code >= least[length] && code <= 0x10ffff && !surrogate && !line_break ? length : 0;
}

void pk_append_escaped(pk_text *text, const char *bytes, size_t count) {
  size_t at = 0;
  while (at < count && at < MOST_QUOTED_BYTES) {
    const size_t length = printable_length((const unsigned char *)bytes + at, count - at);
    if (length > 0) {
      pk_append(text, "%.*s", (int)length, bytes + at);
      at += length;
    } else {
      pk_append(text, "\\x%02x", (unsigned char)bytes[at++]);
    }
  }
  if (at < count) pk_append(text, "...");
}

pk_phrase pk_shape_text(const poolkit_tensor *tensor) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  for (int i = 0; i < tensor->rank && i < POOLKIT_MAX_RANK; i++) {
    pk_append(&text, "%s%" PRId64, i ? "x" : "", tensor->shape[i]);
  }
  if (tensor->rank == 0) pk_append(&text, "()");
  return phrase;
}

pk_phrase pk_number_text(double number) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  pk_append_number(&text, number);
  return phrase;
}

pk_phrase pk_escaped_text(const char *bytes, size_t count) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  pk_append_escaped(&text, bytes, count);
  return phrase;
}

void pk_explain_failure(poolkit_error *error, const char *format, ...) {
  if (!error) return;
  // Built aside, because a message may quote the one that it replaces.
  poolkit_error built;
  pk_text text = pk_text_over(built.message, sizeof built.message);
  va_list arguments;
  va_start(arguments, format);
  pk_append_list(&text, format, arguments);
  va_end(arguments);
  *error = built;
}

bool pk_is_named(const char *given, const char *name) {
  for (; *name; name++, given++) {
    if (*given != *name && !(*name >= 'a' && *given == *name - 'a' + 'A')) return false;
  }
  return *given == '\0';
}
