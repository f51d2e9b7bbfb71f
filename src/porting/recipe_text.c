#include <inttypes.h>

#include "porting/function.h"
#include "porting/words.h"

enum { MOST_SHOWN_ITEMS = 48 };

static const char *const step_names[PK_STEP_KINDS] = {
    "reshape", "crop",        "pad",     "gather",   "negate",
    "abs",     "power",       "pool",    "multiply", "multiply_along",
    "clamp",   "expand_dims", "squeeze", "pad_same", "divide_by_ones",
    "reduce"};

void pk_write_call(pk_writer *out, const pk_equivalent *match, const pk_framework *framework) {
  pk_json(out, "layer", "\"%s.%s\"", framework->dialect->name, match->call);
  pk_writer code = {0};
  pk_say_code(&code, match, framework);
  pk_json_text_of(out, "code", &code);
  pk_say_code(out, match, framework);
}

pk_phrase pk_step_axes_text(const pk_step *step) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  for (int i = 0; i < POOLKIT_MAX_RANK; i++) {
    if (step->axes >> i & 1) pk_append(&text, "%s%d", text.length ? ", " : "", i);
  }
  return phrase;
}

static void write_same_padding(pk_writer *out, const pk_resolved *pooled, const pk_step *step) {
  int64_t spans[POOLKIT_MAX_RANK], strides[POOLKIT_MAX_RANK];
  for (int i = 0; i < pooled->input.rank; i++) {
    const int a = pk_place_of_axis(pooled, i);
    spans[i] = a < 0 ? 1 : pk_extent(&pooled->axes[a]);
    strides[i] = a < 0 ? 1 : pooled->rules.axes[a].stride;
  }
  pk_json_list(out, "spans", spans, pooled->input.rank);
  pk_json_list(out, "strides", strides, pooled->input.rank);
  pk_json_string(out, "odd_cell", step->odd_before ? "before" : "after");
  pk_say(out, "pad with %s as 'same' does at the input's size, with the odd cell %s",
         pk_number_text(step->value).text, step->odd_before ? "before" : "after");
}

static void write_border(pk_writer *out, const pk_resolved *pooled, const pk_step *step) {
  int64_t before[POOLKIT_MAX_RANK] = {0}, after[POOLKIT_MAX_RANK] = {0};
  const char *separator = "";
  for (int a = 0; a < pooled->rules.axis_count; a++) {
    const int axis = pooled->first_axis + a;
    before[axis] = step->before[a];
    after[axis] = step->after[a];
    if (before[axis] == 0 && after[axis] == 0) continue;
    pk_say(out, "%s axis %d by %" PRId64 " before and %" PRId64 " after", separator, axis,
           before[axis], after[axis]);
    separator = ",";
  }
  pk_json_list(out, "before", before, pooled->input.rank);
  pk_json_list(out, "after", after, pooled->input.rank);
}

static void say_item(pk_writer *out, int64_t number, const char *item) {
  if (number < MOST_SHOWN_ITEMS) pk_say(out, "%s%s", number ? ", " : " ", item);
  if (number == MOST_SHOWN_ITEMS) pk_say(out, ", ... (the JSON lists them all)");
}

static void write_gather(pk_writer *out, const pk_recipe *recipe, const pk_step *step) {
  pk_json(out, "indices", "[");
  for (int64_t i = 0; i < pk_gathered_count(recipe, step); i++) {
    const pk_phrase index = pk_format("%" PRId64, pk_gathered_cell(recipe, step, i));
    pk_json(out, NULL, "%s", index.text);
    say_item(out, i, index.text);
  }
  pk_json_close(out, ']');
}

static void write_factors(pk_writer *out, const pk_recipe *recipe, int a) {
  const int64_t outputs = recipe->wanted.axes[a].output;
  pk_json(out, "runs", "[");
  for (int64_t first = 0, end, number = 0; first < outputs; first = end) {
    const double factor = pk_recipe_factor(recipe, a, first);
    end = pk_end_of_factor(recipe, a, first);
    pk_json(out, NULL, "[%" PRId64, end - first);
    pk_json_number(out, NULL, factor);
    pk_json_close(out, ']');
    const pk_phrase run = pk_span_text((pk_span){first, end - first}, 1);
    say_item(out, number++, pk_format("%s by %s", run.text, pk_number_text(factor).text).text);
  }
  pk_json_close(out, ']');
}

static void write_step(pk_writer *out, const pk_recipe *recipe, const pk_step *step,
                       const pk_framework *framework) {
  const pk_resolved *pooled = &recipe->pooled;
  const poolkit_pooling *wanted = &recipe->wanted.rules;
  const pk_phrase value = pk_number_text(step->value);
  const int axis = pooled->first_axis + step->axis;
  const bool reshapes = step->kind == PK_EXPAND_DIMS || step->kind == PK_SQUEEZE;
  const pk_step_kind kind = reshapes && !recipe->has_unknown_size ? PK_RESHAPE : step->kind;
  const pk_phrase axes = pk_step_axes_text(step);
  pk_json_string(out, "op", step_names[kind]);
  if (kind != PK_RESHAPE && step->axes) pk_json(out, "axes", "[%s]", axes.text);
  if (kind == PK_PAD || kind == PK_PAD_SAME || kind == PK_GATHER || kind == PK_POWER ||
      kind == PK_MULTIPLY) {
    pk_json_number(out, "value", step->value);
  }
  if (kind == PK_GATHER || kind == PK_MULTIPLY_ALONG) pk_json(out, "axis", "%d", axis);
  switch (kind) {
    case PK_RESHAPE:
      pk_say(out, "reshape to %s", pk_shape_text(&step->shape).text);
      pk_json_list(out, "shape", step->shape.shape, step->shape.rank);
      break;
    case PK_CROP:
    case PK_PAD:
      pk_say(out, kind == PK_PAD ? "pad with %s:" : "crop", value.text);
      write_border(out, pooled, step);
      break;
    case PK_GATHER:
      pk_say(out, "along axis %d take these cells, with %s for -1:", axis, value.text);
      write_gather(out, recipe, step);
      break;
    case PK_NEGATE: pk_say(out, "negate"); break;
    case PK_ABS: pk_say(out, "take absolute values"); break;
    case PK_POWER: pk_say(out, "raise to the power %s", value.text); break;
    case PK_POOL: pk_write_call(out, &recipe->match, framework); break;
    case PK_MULTIPLY: pk_say(out, "multiply by %s", value.text); break;
    case PK_MULTIPLY_ALONG:
      pk_say(out, "along axis %d multiply output", axis);
      write_factors(out, recipe, step->axis);
      break;
    case PK_CLAMP:
      pk_say(out, "clamp to [%s, %s]", pk_number_text(wanted->clamp_min).text,
             pk_number_text(wanted->clamp_max).text);
      pk_json_number(out, "low", wanted->clamp_min);
      pk_json_number(out, "high", wanted->clamp_max);
      break;
    case PK_EXPAND_DIMS: pk_say(out, "insert axis %s, of size 1", axes.text); break;
    case PK_SQUEEZE: pk_say(out, "drop the axes of size 1 at %s", axes.text); break;
    case PK_PAD_SAME: write_same_padding(out, pooled, step); break;
    case PK_DIVIDE_BY_ONES:
      pk_say(out, "divide by what the last two steps make of an array of ones");
      break;
    default:
      pk_say(out, "take the %s over axes %s, and keep them", step->reduction, axes.text);
      pk_json_string(out, "reduction", step->reduction);
  }
}

void pk_write_recipe(pk_writer *out, const pk_recipe *recipe, const pk_framework *framework) {
  for (int i = 0; i < recipe->count; i++) {
    pk_label(out, i == 0 ? "recipe" : "");
    pk_say(out, "%d. ", i + 1);
    pk_json(out, NULL, "{");
    write_step(out, recipe, &recipe->steps[i], framework);
    pk_json_close(out, '}');
    pk_say(out, "\n");
  }
}
