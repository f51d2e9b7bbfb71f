// Which outputs of two layers differ, and why.
#include <inttypes.h>
#include <stdlib.h>

#include "core/float_mode.h"
#include "porting/pair.h"
#include "porting/words.h"

typedef struct {
  const pk_resolved *settled;  // two of them
  int a;
  bool by_divisor;
} axis_pair;

static bool window_differs(const void *subject, int64_t output) {
  const axis_pair *axes = subject;
  const pk_resolved *one = &axes->settled[0], *other = &axes->settled[1];
  const pk_axis *a = &one->axes[axes->a], *b = &other->axes[axes->a];
  const bool counted_alike = !axes->by_divisor || pk_axis_divisor(&one->rules, a, output) ==
                                                      pk_axis_divisor(&other->rules, b, output);
  return !pk_same_cells(a, b, output) || !counted_alike ||
         pk_meets_zeros(&one->rules, a, output) != pk_meets_zeros(&other->rules, b, output);
}

static pk_phrase position_text(const pk_resolved *settled, const int64_t *output) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  for (int a = 0; a < settled->rules.axis_count; a++) {
    pk_append(&text, "%s%" PRId64, a ? ", " : "[", output[a]);
  }
  pk_append(&text, "]");
  return phrase;
}

static void write_shifted_windows(pk_writer *out, const pk_resolved *settled, int a) {
  const pk_axis *one = &settled[0].axes[a], *other = &settled[1].axes[a];
  const int64_t shared = pk_min(one->output, other->output);
  int64_t output = 0;
  while (output < shared && pk_same_cells(one, other, output)) {
    output = pk_next_sample(one, other, output, PK_DECIDING_MARGIN);
  }
  if (output >= shared) return;
  const int64_t shift = other->pad_before - one->pad_before;
  const bool only_shifted = shift != 0 && one->window == other->window &&
                            one->stride == other->stride && one->dilation == other->dilation;
  const pk_phrase cause =
      only_shifted ? pk_format("the second's windows are shifted %" PRId64
                               " cell%s toward the %s, because it pads %" PRId64
                               " before the input and the first pads %" PRId64,
                               shift < 0 ? -shift : shift, llabs(shift) == 1 ? "" : "s",
                               shift > 0 ? "start" : "end", other->pad_before, one->pad_before)
                   : pk_format("the windows hold different cells");
  pk_write_item(out, "because",
                "on axis %d %s: output %" PRId64
                " reads cells %s in the first and %s in the second",
                settled[0].axis_numbers[a], cause.text, output,
                pk_span_text(pk_window_span(one, output), one->dilation).text,
                pk_span_text(pk_window_span(other, output), other->dilation).text);
}

static void write_other_size(pk_writer *out, const pk_resolved *settled, int a) {
  const int axis = settled[0].axis_numbers[a];
  const int longer = settled[1].axes[a].output > settled[0].axes[a].output;
  const pk_axis *more = &settled[longer].axes[a], *fewer = &settled[!longer].axes[a];
  if (more->output != fewer->output) {
    pk_write_item(out, "because",
                  "on axis %d the %s has %" PRId64 " outputs and the other %" PRId64
                  "; its last window reads cells %s",
                  axis, longer ? "second" : "first", more->output, fewer->output,
                  pk_span_text(pk_window_span(more, more->output - 1), more->dilation).text);
  } else if (pk_drops_axis(&settled[0], a) != pk_drops_axis(&settled[1], a)) {
    pk_write_item(out, "because", "the %s drops axis %d, and the other keeps it",
                  pk_drops_axis(&settled[0], a) ? "first" : "second", axis);
  }
}

// One layer's side of a difference.
static pk_phrase side_text(const pk_resolved *settled, pk_verdict verdict, const int64_t *output) {
  const poolkit_pooling *rules = &settled->rules;
  const pk_operation operation = pk_operation_of(rules);
  switch (verdict) {
    case PK_OTHER_REDUCTION: return pk_format("takes the %s", pk_reduction_text(rules).text);
    case PK_OTHER_ZEROS:
      return pk_format("%s", rules->zero_padding ? "pads with true zeros" : "ignores its padding");
    case PK_OTHER_DIVISOR:
      return pk_format(
          "has the divisor %s (%s)", pk_number_text(pk_divisor_at(settled, output)).text,
          rules->divisor == POOLKIT_DIVISOR_FIXED ? "fixed" : pk_divisor_text(rules).text);
    case PK_OTHER_EMPTY_VALUE:
      return pk_format("gives %s for a window with no real cell",
                       pk_number_text(pk_empty_value(settled, output)).text);
    case PK_OTHER_CLAMP:
      return pk_format("can give %s to %s", pk_number_text(operation.low).text,
                       pk_number_text(operation.high).text);
    case PK_OTHER_MIN_COUNT:
      return pk_format("gives a gap for fewer than %" PRId64 " real cells%s",
                       pk_max(1, rules->min_count),
                       rules->zero_padding ? ", with the padding's zeros" : "");
    default:
      return pk_format("leaves out %s",
                       rules->has_nodata ? pk_nodata_text(rules).text : "no value");
  }
}

static void write_reasons(pk_writer *out, const pk_resolved *settled, const pk_census *census) {
  for (int a = 0; a < settled[0].rules.axis_count; a++) {
    write_other_size(out, settled, a);
    if (census->counts[PK_OTHER_CELLS] > 0) write_shifted_windows(out, settled, a);
  }
  for (int i = PK_OTHER_REDUCTION; i < PK_VERDICT_COUNT; i++) {
    if (census->counts[i] == 0) continue;
    const int64_t *output = census->examples[i];
    pk_write_item(out, "because", "at output %s the first %s, and the second %s",
                  position_text(&settled[0], output).text,
                  side_text(&settled[0], (pk_verdict)i, output).text,
                  side_text(&settled[1], (pk_verdict)i, output).text);
  }
}

static void write_places(pk_writer *out, const pk_resolved *settled, const pk_census *census) {
  int64_t differing = 0;
  for (int i = PK_EQUAL + 1; i < PK_VERDICT_COUNT; i++) differing += census->counts[i];
  const int64_t shared = differing + census->counts[PK_EQUAL];
  pk_json(out, "shared_outputs", "%" PRId64, shared);
  pk_json(out, "differing_outputs", "%" PRId64, differing);
  pk_json(out, "axes", "[");
  if (differing > 0) {
    pk_label(out, "outputs");
    pk_say(out, "%" PRId64 " of the %" PRId64 " that both have in each plane\n", differing, shared);
  }
  for (int a = 0; differing > 0 && a < settled[0].rules.axis_count; a++) {
    const axis_pair axes = {
        settled, a, census->counts[PK_OTHER_DIVISOR] + census->counts[PK_OTHER_EMPTY_VALUE] > 0};
    const int number = settled[0].axis_numbers[a];
    pk_json(out, NULL, "{\"axis\": %d", number);
    if (pk_write_positions(out, pk_format("axis %d", number).text, "differing_windows",
                           pk_min(settled[0].axes[a].output, settled[1].axes[a].output),
                           window_differs, &axes)) {
      pk_say(out, "\n");
    }
    pk_json_close(out, '}');
  }
  pk_json_close(out, ']');
}

static poolkit_status write_diff(pk_writer *out, const pk_pair *pair, bool *same,
                                 poolkit_error *error) {
  static const char *const keys[] = {"first", "second"}, *const names[] = {"the first",
                                                                           "the second"};
  const pk_resolved *settled = pair->aligned;
  const pk_verdict verdict = pk_compare(&settled[0], &settled[1]);
  *same = verdict == PK_EQUAL;
  pk_say(out, "%s\n", *same ? "same" : "differs");
  pk_json(out, NULL, "{");
  pk_json_flag(out, "same", *same);
  for (int i = 0; i < 2; i++) {
    const pk_resolved *own = &pair->views[i].settled;
    pk_json(out, keys[i], "{");
    pk_json_string(out, "layer", poolkit_layer_text(pair->layers[i]));
    pk_json_string(out, "axis_order", pk_axis_order(own).text);
    pk_json_list(out, "input_shape", own->input.shape, own->input.rank);
    pk_json_list(out, "output_shape", own->output.shape, own->output.rank);
    pk_json_close(out, '}');
    if (*same) continue;
    pk_label(out, keys[i]);
    pk_say(out, "%s: %s -> %s, as %s\n", poolkit_layer_name(pair->layers[i]),
           pk_shape_text(&own->input).text, pk_shape_text(&own->output).text,
           pk_axis_order(own).text);
  }
  const pk_census census = pk_take_census(&settled[0], &settled[1]);
  write_places(out, settled, &census);
  pk_json(out, "differences", "[");
  write_reasons(out, settled, &census);
  pk_json_close(out, ']');
  pk_json(out, "notes", "[");
  pk_write_rule_differences(out, &settled[0].rules, &settled[1].rules, names);
  for (int i = 0; i < 2; i++) {
    const pk_defects defects = pk_defects_of(&pair->views[i]);
    pk_write_defects(
        out, "note",
        pk_format("%s, in real %s", names[i], pair->views[i].layer->dialect->name).text, &defects,
        PK_REFUSAL, PK_NOTE);
  }
  pk_json_close(out, ']');
  PK_TRY(pk_write_example(out, pair, verdict, error));
  pk_json_close(out, '}');
  return POOLKIT_OK;
}

poolkit_status poolkit_diff(const poolkit_layer *first, const poolkit_layer *second,
                            const poolkit_tensor *input, poolkit_report **report,
                            poolkit_error *error) {
  PK_DEFAULT_FLOAT_MODE;
  pk_writer out = {0};
  pk_pair pair;
  bool same = false;
  poolkit_status status = pk_open_pair(first, second, input, &pair, error);
  if (status == POOLKIT_OK) status = write_diff(&out, &pair, &same, error);
  return pk_finish_report(&out, status, same, report, error);
}
