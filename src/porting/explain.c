// What a layer does to one shape.
#include <inttypes.h>

#include "core/float_mode.h"
#include "porting/compare.h"
#include "porting/words.h"

enum { WINDOWS_AT_EACH_END = 3, COLUMNS_AT_EACH_END = 16, MOST_COLUMNS = 48 };

static bool is_unread(const void *subject, int64_t cell) {
  const pk_axis *axis = subject;
  return axis->output == 0 || pk_reader_span(axis, cell).count == 0;
}

static bool is_empty(const void *axis, int64_t output) {
  return pk_window_span(axis, output).count == 0;
}

char pk_symbol_at(const pk_axis *axis, int64_t output, int64_t position) {
  const bool real = position >= 0 && position < axis->input;
  if (output < 0) {
    if (real) return is_unread(axis, position) ? 'x' : '=';
    return position < axis->input + axis->pad_after ? '.' : ' ';
  }
  const pk_span span = pk_window_span(axis, output);
  const int64_t offset = position - (axis->adaptive ? span.first : pk_window_start(axis, output));
  const int64_t taps = axis->adaptive ? span.count : axis->window;
  if (offset < 0 || offset % axis->dilation != 0 || offset / axis->dilation >= taps) return ' ';
  return real && position < pk_axis_end(axis) ? '#' : 'o';
}

static void draw_row(pk_writer *out, const pk_axis *axis, int64_t output) {
  const int64_t start = pk_min(0, -axis->pad_before);
  const int64_t end =
      pk_max(axis->input + pk_max(0, axis->pad_after), axis->output ? pk_reach(axis) : 0);
  pk_say(out, "%9s |", output < 0 ? "cells" : pk_format("%" PRId64, output).text);
  for (int64_t position = start; position < end; position++) {
    if (end - start > MOST_COLUMNS && position == start + COLUMNS_AT_EACH_END) {
      pk_say(out, " ~ ");
      position = end - COLUMNS_AT_EACH_END;
    }
    pk_say(out, "%c", pk_symbol_at(axis, output, position));
  }
  pk_say(out, "|");
}

static void write_windows(pk_writer *out, const poolkit_pooling *rules, const pk_axis *axis) {
  draw_row(out, axis, -1);
  pk_say(out, "\n");
  pk_json(out, "edge_windows", "[");
  for (int64_t output = 0; output < axis->output; output++) {
    if (output == WINDOWS_AT_EACH_END && axis->output > 2 * WINDOWS_AT_EACH_END + 1) {
      pk_say(out, "%9s\n", "~");
      output = axis->output - WINDOWS_AT_EACH_END;
    }
    const pk_span span = pk_window_span(axis, output);
    draw_row(out, axis, output);
    pk_say(out, " reads %s", pk_span_text(span, axis->dilation).text);
    pk_json(out, NULL, "{");
    pk_json(out, "output", "%" PRId64, output);
    pk_json(out, "first_cell", span.count ? "%" PRId64 : "null", span.first);
    pk_json(out, "cells", "%" PRId64, span.count);
    if (pk_divides(rules) && rules->divisor != POOLKIT_DIVISOR_FIXED) {
      pk_say(out, ", counts %" PRId64, pk_counted_taps(rules, axis, output));
      pk_json(out, "divisor", "%" PRId64, pk_counted_taps(rules, axis, output));
    }
    pk_json_close(out, '}');
    pk_say(out, "\n");
  }
  pk_json_close(out, ']');
}

static void write_axis(pk_writer *out, const pk_view *view, int a) {
  const pk_axis *axis = &view->settled.axes[a];
  const int number = view->settled.axis_numbers[a];
  const int64_t stride = view->pooling.axes[a].stride ? view->pooling.axes[a].stride : axis->stride;
  const int64_t past_input = axis->output ? pk_max(0, pk_reach(axis) - axis->input) : 0;
  const int64_t overhang = pk_max(0, past_input - pk_max(0, axis->pad_after));
  const struct {
    const char *key;
    int64_t value;
    bool regular_only;
  } sizes[] = {{"axis", number, false},
               {"input", axis->input, false},
               {"output", axis->output, false},
               {"window", axis->window, true},
               {"stride", stride, true},
               {"dilation", axis->dilation, false},
               {"pad_before", axis->pad_before, false},
               {"pad_after", axis->pad_after, false},
               {"overhang", overhang, false}};
  pk_json(out, NULL, "{");
  for (int i = 0; i < PK_COUNT(sizes); i++) {
    const bool varies = axis->adaptive && sizes[i].regular_only;
    pk_json(out, sizes[i].key, varies ? "null" : "%" PRId64, sizes[i].value);
  }
  pk_say(out, "\naxis %-4d %" PRId64 " -> %" PRId64 ": ", number, axis->input, axis->output);
  if (axis->adaptive) {
    pk_say(out, "adaptive bins");
  } else {
    pk_say(out, "window %" PRId64 ", stride %" PRId64, axis->window, stride);
    if (axis->dilation > 1) pk_say(out, ", dilation %" PRId64, axis->dilation);
    pk_say(out, ", padding %" PRId64 " before and %" PRId64 " after", axis->pad_before,
           axis->pad_after);
  }
  if (overhang > 0) pk_say(out, "; the last window overhangs by %" PRId64, overhang);
  pk_say(out, "\n");
  write_windows(out, &view->settled.rules, axis);
  if (pk_write_positions(out, "unread", "unread_cells", axis->input, is_unread, axis)) {
    pk_say(out, ": no window reads these cells\n");
  }
  if (pk_write_positions(out, "empty", "empty_windows", axis->output, is_empty, axis)) {
    pk_say(out, ": these windows hold no real cell\n");
  }
  pk_json_close(out, '}');
}

static void write_divisors(pk_writer *out, const pk_resolved *settled) {
  static const char *const places[] = {"first", "middle", "last"};
  if (!pk_divides(&settled->rules) || !pk_has_output(settled)) {
    pk_json_string(out, "divisor", NULL);
    return;
  }
  pk_json(out, "divisor", "{");
  pk_json_string(out, "rule", pk_divisor_text(&settled->rules).text);
  pk_label(out, "divisor");
  pk_say(out, "%s", pk_divisor_text(&settled->rules).text);
  for (int i = 0; i < PK_COUNT(places); i++) {
    int64_t output[POOLKIT_MAX_AXES] = {0};
    for (int a = 0; a < settled->rules.axis_count; a++) {
      output[a] = (settled->axes[a].output - 1) * i / 2;
    }
    const double divisor = pk_divisor_at(settled, output);
    pk_json_number(out, places[i], divisor);
    pk_say(out, "%s %s in the %s%s", i ? "," : ":", pk_number_text(divisor).text, places[i],
           i ? "" : " window");
  }
  pk_json_close(out, '}');
  pk_say(out, "\n");
}

static void write_rules(pk_writer *out, const pk_resolved *settled) {
  const poolkit_pooling *rules = &settled->rules;
  pk_write_field(out, "takes", "reduction", pk_reduction_text(rules).text);
  write_divisors(out, settled);
  const bool counted = pk_divides(rules) && rules->divisor != POOLKIT_DIVISOR_REAL;
  pk_write_field(out, "padding", "padding", rules->zero_padding || counted ? "zeros" : "ignored");
  int64_t empty[POOLKIT_MAX_AXES] = {0};
  for (int a = 0; a < rules->axis_count; a++) {
    empty[a] = pk_max(0, pk_find_empty_window(&settled->axes[a]));
  }
  const bool has_empty = settled->has_empty_windows && poolkit_tensor_count(&settled->output) > 0;
  pk_write_field(out, "if empty", "empty_value",
                 has_empty ? pk_number_text(pk_empty_value(settled, empty)).text : NULL);
  const pk_phrase range = pk_format("%s to %s", pk_number_text(rules->clamp_min).text,
                                    pk_number_text(rules->clamp_max).text);
  pk_write_field(out, "clamp", "clamp", rules->clamp ? range.text : NULL);
  pk_write_field(out, "nodata", "nodata", rules->has_nodata ? pk_nodata_text(rules).text : NULL);
  pk_json(out, "min_count", rules->min_count ? "%" PRId64 : "null", rules->min_count);
  if (rules->min_count) {
    pk_label(out, "min_count");
    pk_say(out, "a window with fewer than %" PRId64 " real cells gives a gap\n", rules->min_count);
  }
  pk_write_field(out, "NaN", "nan", rules->reduction == POOLKIT_MODE ? NULL : pk_nan_text(rules));
  const char *ties = pk_ties_text(rules);
  pk_write_field(out, "ties", "ties", ties ? pk_format("the gradient %s", ties).text : NULL);
}

static void write_explanation(pk_writer *out, const poolkit_layer *layer, const pk_view *view) {
  const pk_resolved *settled = &view->settled;
  const pk_phrase order = pk_axis_order(settled);
  pk_json(out, NULL, "{");
  pk_write_field(out, "layer", "layer", poolkit_layer_text(layer));
  pk_json_string(out, "axis_order", order.text);
  pk_write_shape(out, "input", "input_shape", &settled->input, order.text);
  pk_write_shape(out, "output", "output_shape", &settled->output, NULL);
  write_rules(out, settled);
  const pk_defects defects = pk_defects_of(view);
  const char *framework = view->layer->dialect->name;
  pk_json_flag(out, "forward_works", !pk_blocking_defect(&defects));
  pk_json(out, "defects", "[");
  pk_write_defects(out, "defect", framework, &defects, PK_REFUSAL, PK_BACKEND_RULE);
  pk_json_close(out, ']');
  pk_json(out, "notes", "[");
  pk_write_defects(out, "note", framework, &defects, PK_NOTE, PK_NOTE);
  pk_json_close(out, ']');
  pk_json(out, "axes", "[");
  for (int a = 0; a < settled->rules.axis_count; a++) write_axis(out, view, a);
  pk_json_close(out, ']');
  pk_json_close(out, '}');
  pk_say(out, "\n= cell   x unread cell   . padding   # tap on a cell   o tap off the cells\n");
}

poolkit_status poolkit_explain(const poolkit_layer *layer, const poolkit_tensor *input,
                               poolkit_report **report, poolkit_error *error) {
  PK_DEFAULT_FLOAT_MODE;
  pk_writer out = {0};
  pk_view view;
  const poolkit_status status = pk_open_view(layer, input, &view, error);
  if (status == POOLKIT_OK) write_explanation(&out, layer, &view);
  return pk_finish_report(&out, status, false, report, error);
}
