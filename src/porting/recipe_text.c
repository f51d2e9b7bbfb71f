#include <inttypes.h>
#include <string.h>

#include "porting/recipe.h"
#include "porting/words.h"

enum { MOST_SHOWN_ITEMS = 48 };

static const char *const step_names[] = {"reshape", "crop",  "pad",  "gather",   "negate",
                                         "abs",     "power", "pool", "multiply", "multiply_along",
                                         "clamp"};

void pk_write_call(pk_writer *out, const pk_equivalent *match, const pk_framework *framework) {
  const int head = (int)strcspn(match->call, "(") + 1;
  const char *input = match->layer.dialect->input_names ? "x, " : "";
  char code[PK_LONGEST_CALL + 32];
  pk_text text = pk_text_over(code, sizeof code);
  if (framework->families) {
    pk_append(&text, "%s%.*s%s%s", framework->prefix, head, match->call, input, match->call + head);
  } else {
    pk_append(&text, "poolkit.Layer(\"%s%s\")", framework->prefix, match->call);
  }
  pk_json(out, "layer", "\"%s.%s\"", framework->dialect->name, match->call);
  pk_json_string(out, "code", code);
  pk_say(out, "%s", code);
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

static void write_gather(pk_writer *out, const pk_axis *axis, const pk_step *step) {
  pk_json(out, "indices", "[");
  for (int64_t i = -step->lead; i < axis->output * step->window; i++) {
    const pk_span span = pk_window_span(axis, pk_max(0, i) / step->window);
    const int64_t tap = i % step->window;
    const pk_phrase index =
        pk_format("%" PRId64, i >= 0 && tap < span.count ? span.first + tap * axis->dilation : -1);
    pk_json(out, NULL, "%s", index.text);
    say_item(out, i + step->lead, index.text);
  }
  pk_json_close(out, ']');
}

static void write_factors(pk_writer *out, const pk_recipe *recipe, int a) {
  const int64_t outputs = recipe->wanted.axes[a].output;
  pk_json(out, "runs", "[");
  for (int64_t first = 0, end = 0, number = 0; first < outputs; first = end) {
    const double factor = pk_recipe_factor(recipe, a, first);
    do {
      end = pk_next_factor(recipe, a, end);
    } while (end < outputs && pk_recipe_factor(recipe, a, end) == factor);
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
  const pk_resolved *pooled = &recipe->match.settled;
  const poolkit_pooling *wanted = &recipe->wanted.rules;
  const pk_phrase value = pk_number_text(step->value);
  const int axis = pooled->first_axis + step->axis;
  const pk_step_kind kind = step->kind;
  if (kind == PK_PAD || kind == PK_GATHER || kind == PK_POWER || kind == PK_MULTIPLY) {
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
      write_gather(out, &recipe->wanted.axes[step->axis], step);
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
  }
}

void pk_write_recipe(pk_writer *out, const pk_recipe *recipe, const pk_framework *framework) {
  for (int i = 0; i < recipe->count; i++) {
    pk_label(out, i == 0 ? "recipe" : "");
    pk_say(out, "%d. ", i + 1);
    pk_json(out, NULL, "{");
    pk_json_string(out, "op", step_names[recipe->steps[i].kind]);
    write_step(out, recipe, &recipe->steps[i], framework);
    pk_json_close(out, '}');
    pk_say(out, "\n");
  }
}
