// Bounded text building, and the error messages made with it.
#pragma once

#include <stdarg.h>

#include "poolkit.h"

#define PK_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define PK_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

// Returns from the calling function unless the call gave POOLKIT_OK.
#define PK_TRY(call)                           \
  do {                                         \
    const poolkit_status status_ = (call);     \
    if (status_ != POOLKIT_OK) return status_; \
  } while (0)

// As with snprintf, `length` keeps counting after the buffer is full.
typedef struct {
  char *buffer;
  size_t capacity, length;
} pk_text;

pk_text pk_text_over(char *buffer, size_t capacity);
void pk_append(pk_text *text, const char *format, ...) PK_PRINTF(2);
void pk_append_list(pk_text *text, const char *format, va_list arguments);

// The shortest digits that read back as the same number, with a point in any locale.
void pk_append_number(pk_text *text, double number);

// A user's bytes, cut to a readable length, with anything unprintable escaped.
void pk_append_escaped(pk_text *text, const char *bytes, size_t count);

// Text for one message argument, returned by value: pk_shape_text(tensor).text.
typedef struct {
  char text[176];
} pk_phrase;

pk_phrase pk_shape_text(const poolkit_tensor *tensor);
pk_phrase pk_number_text(double number);
pk_phrase pk_escaped_text(const char *bytes, size_t count);

void pk_explain_failure(poolkit_error *error, const char *format, ...) PK_PRINTF(2);

// Macros, so that static analysis sees that the result is never POOLKIT_OK.
#define PK_FAIL(status, error, ...) (pk_explain_failure(error, __VA_ARGS__), status)
#define PK_REFUSE(error, ...) PK_FAIL(POOLKIT_REFUSED, error, __VA_ARGS__)

// Reads a decimal number with a point, whatever the locale.
double pk_read_number(const char *digits, size_t count);

// Whether `given` is `name`, which is in lower case, in either case and whatever the locale.
bool pk_is_named(const char *given, const char *name);
