// Builds a report's text and its JSON side by side. Running out of memory shows at the end.
#pragma once

#include "core/tensor.h"

typedef struct {
  char *bytes;
  size_t length, capacity;
  bool failed;
} pk_sheet;

typedef struct {
  pk_sheet text, json;
} pk_writer;

pk_phrase pk_format(const char *format, ...) PK_PRINTF(1);

void pk_say(pk_writer *out, const char *format, ...) PK_PRINTF(2);

// Starts a line of text with a label in its margin.
void pk_label(pk_writer *out, const char *label);

// These put a comma first where one is due. `key` is NULL inside a list.
void pk_json(pk_writer *out, const char *key, const char *format, ...) PK_PRINTF(3);
void pk_json_string(pk_writer *out, const char *key, const char *text);  // NULL gives null
void pk_json_number(pk_writer *out, const char *key, double number);     // "nan", "inf", "-inf"
void pk_json_flag(pk_writer *out, const char *key, bool flag);
void pk_json_list(pk_writer *out, const char *key, const int64_t *items, int count);
void pk_json_close(pk_writer *out, char bracket);

// The text that was said to another writer, which this frees. null if nothing was.
void pk_json_text_of(pk_writer *out, const char *key, pk_writer *other);

// A labelled line of text and the same under a key.
void pk_write_field(pk_writer *out, const char *label, const char *key, const char *value);
void pk_write_shape(pk_writer *out, const char *label, const char *key, const poolkit_tensor *shape,
                    const char *axis_order);

// A labelled line of text that is also the next item of a JSON list.
void pk_write_item(pk_writer *out, const char *label, const char *format, ...) PK_PRINTF(3);

// Writes which positions below `size` pass a test: as text, and as an object under `key`.
// Writes no text and returns false if none does.
bool pk_write_positions(pk_writer *out, const char *label, const char *key, int64_t size,
                        bool (*test)(const void *subject, int64_t position), const void *subject);

// Frees the writer. Hands over its report if `status` is success.
poolkit_status pk_finish_report(pk_writer *out, poolkit_status status, bool exact,
                                poolkit_report **report, poolkit_error *error);
