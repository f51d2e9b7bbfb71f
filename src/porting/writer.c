#include "porting/writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANGES = 12, SCANNED_AT_EACH_END = 1 << 18 };

static void write_list(pk_sheet *sheet, const char *format, va_list arguments) {
  pk_text text = pk_text_over(NULL, 0);
  va_list again;
  va_copy(again, arguments);
  pk_append_list(&text, format, again);
  va_end(again);
  const size_t needed = sheet->length + text.length + 1;
  if (!sheet->failed && needed > sheet->capacity) {
    char *grown = realloc(sheet->bytes, 2 * needed);
    sheet->failed = !grown;
    if (grown) *sheet = (pk_sheet){grown, sheet->length, 2 * needed, false};
  }
  if (sheet->failed) return;
  text = (pk_text){sheet->bytes, sheet->capacity, sheet->length};
  pk_append_list(&text, format, arguments);
  sheet->length = text.length;
}

PK_PRINTF(2) static void put(pk_sheet *sheet, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_list(sheet, format, arguments);
  va_end(arguments);
}

pk_phrase pk_format(const char *format, ...) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  va_list arguments;
  va_start(arguments, format);
  pk_append_list(&text, format, arguments);
  va_end(arguments);
  return phrase;
}

void pk_say(pk_writer *out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_list(&out->text, format, arguments);
  va_end(arguments);
}

void pk_label(pk_writer *out, const char *label) { pk_say(out, "%-9s ", label); }

void pk_json(pk_writer *out, const char *key, const char *format, ...) {
  pk_sheet *json = &out->json;
  if (json->length > 0 && !strchr("[{", json->bytes[json->length - 1])) put(json, ", ");
  if (key) put(json, "\"%s\": ", key);
  va_list arguments;
  va_start(arguments, format);
  write_list(json, format, arguments);
  va_end(arguments);
}

// Reports hold only the library's own words and canonical layer text, so only quotes and line
// breaks need escapes.
void pk_json_string(pk_writer *out, const char *key, const char *text) {
  pk_json(out, key, "%s", text ? "\"" : "null");
  if (!text) return;
  for (const char *special; (special = strpbrk(text, "\"\n")); text = special + 1) {
    put(&out->json, "%.*s\\%c", (int)(special - text), text, *special == '"' ? '"' : 'n');
  }
  put(&out->json, "%s\"", text);
}

void pk_json_text_of(pk_writer *out, const char *key, pk_writer *other) {
  out->json.failed |= other->text.failed;
  pk_json_string(out, key, other->text.bytes);
  free(other->text.bytes);
}

void pk_json_number(pk_writer *out, const char *key, double number) {
  pk_json(out, key, isfinite(number) ? "%s" : "\"%s\"", pk_number_text(number).text);
}

void pk_json_flag(pk_writer *out, const char *key, bool flag) {
  pk_json(out, key, "%s", flag ? "true" : "false");
}

void pk_json_list(pk_writer *out, const char *key, const int64_t *items, int count) {
  pk_json(out, key, "[");
  for (int i = 0; i < count; i++) pk_json(out, NULL, "%" PRId64, items[i]);
  pk_json_close(out, ']');
}

void pk_json_close(pk_writer *out, char bracket) { put(&out->json, "%c", bracket); }

void pk_write_field(pk_writer *out, const char *label, const char *key, const char *value) {
  pk_json_string(out, key, value);
  if (!value) return;
  pk_label(out, label);
  pk_say(out, "%s\n", value);
}

void pk_write_shape(pk_writer *out, const char *label, const char *key, const poolkit_tensor *shape,
                    const char *axis_order) {
  pk_json_list(out, key, shape->shape, shape->rank);
  pk_label(out, label);
  pk_say(out, "%s%s%s\n", pk_shape_text(shape).text, axis_order ? ", as " : "",
         axis_order ? axis_order : "");
}

void pk_write_item(pk_writer *out, const char *label, const char *format, ...) {
  pk_label(out, label);
  const size_t start = out->text.length;
  va_list arguments;
  va_start(arguments, format);
  write_list(&out->text, format, arguments);
  va_end(arguments);
  if (!out->text.failed) pk_json_string(out, NULL, out->text.bytes + start);
  pk_say(out, "\n");
}

// The first ranges, and in the last place the latest one.
typedef struct {
  int64_t ranges[MOST_RANGES][2], count;
  int range_count;
  bool overflowed;
} positions;

static void add_position(positions *found, int64_t position) {
  if (found->count++ == 0 || found->ranges[found->range_count - 1][1] != position - 1) {
    found->overflowed = found->range_count == MOST_RANGES;
    found->range_count += !found->overflowed;
    found->ranges[found->range_count - 1][0] = position;
  }
  found->ranges[found->range_count - 1][1] = position;
}

bool pk_write_positions(pk_writer *out, const char *label, const char *key, int64_t size,
                        bool (*test)(const void *subject, int64_t position), const void *subject) {
  const bool scans_all = size <= 2 * SCANNED_AT_EACH_END;
  positions found = {0};
  for (int64_t i = 0; i < size; i++) {
    if (!scans_all && i == SCANNED_AT_EACH_END) i = size - SCANNED_AT_EACH_END;
    if (test(subject, i)) add_position(&found, i);
  }
  pk_json(out, key, "{");
  pk_json(out, "count", scans_all ? "%" PRId64 : "null", found.count);
  pk_json_flag(out, "complete", scans_all && !found.overflowed);
  pk_json(out, "ranges", "[");
  if (found.count > 0) pk_label(out, label);
  for (int i = 0; i < found.range_count; i++) {
    const int64_t *range = found.ranges[i];
    pk_json_list(out, NULL, range, 2);
    const bool after_gap = found.overflowed && i == MOST_RANGES - 1;
    pk_say(out, "%s%" PRId64, after_gap ? ", ..., " : i ? ", " : "", range[0]);
    if (range[1] > range[0]) pk_say(out, "-%" PRId64, range[1]);
  }
  pk_json_close(out, ']');
  pk_json_close(out, '}');
  if (found.count == 0) return false;
  if (scans_all) {
    pk_say(out, " (%" PRId64 " of %" PRId64 ")", found.count, size);
  } else {
    pk_say(out, " (of the first and last %d)", SCANNED_AT_EACH_END);
  }
  return true;
}

poolkit_status pk_finish_report(pk_writer *out, poolkit_status status, bool exact,
                                poolkit_report **report, poolkit_error *error) {
  const size_t text_bytes = out->text.length + 1, json_bytes = out->json.length + 1;
  const bool written = out->text.bytes && out->json.bytes && !out->text.failed && !out->json.failed;
  poolkit_report *made = NULL;
  if (status == POOLKIT_OK && !report) {
    status = PK_REFUSE(error, "the place for the report is NULL");
  } else if (status == POOLKIT_OK) {
    if (written) made = malloc(sizeof *made + text_bytes + json_bytes);
    if (!made) status = PK_FAIL(POOLKIT_OUT_OF_MEMORY, error, "there is no memory for a report");
  }
  if (made) {
    char *strings = (char *)(made + 1);
    *made = (poolkit_report){.text = memcpy(strings, out->text.bytes, text_bytes),
                             .json = memcpy(strings + text_bytes, out->json.bytes, json_bytes),
                             .exact = exact};
  }
  if (report) *report = made;
  free(out->text.bytes);
  free(out->json.bytes);
  return status;
}

void poolkit_report_free(poolkit_report *report) { free(report); }
