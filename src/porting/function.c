#include "porting/function.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const pk_language python = {
    .tail = "    return x\n",
    .steps = {[PK_CROP] = "@x[@{@s}]",
              [PK_GATHER] = "@x[@j[@i]]",
              [PK_NEGATE] = "-@x",
              [PK_ABS] = "abs(@x)",
              [PK_POWER] = "@x ** @v",
              [PK_POOL] = "@c",
              [PK_MULTIPLY] = "@x * @v",
              [PK_DIVIDE_BY_ONES] = "x / ones"},
    .same_total = "@k - (x.shape[@a] - 1) % @t",
    .not_negative = "max(@T, 0)",
    .half = "@T // 2",
    .other_half = "@T - @T // 2",
};

// What a template is filled from.
typedef struct {
  pk_writer *out;
  const pk_framework *framework;
  const pk_equivalent *match;
  const pk_recipe *recipe;
  const pk_step *step;
  const char *array;
  int axis;           // of the array
  const char *total;  // a template for @T; by default, the variable that holds it
} context;

#define TEMPLATE(at, field) \
  ((at)->framework->language->field ? (at)->framework->language->field : python.field)

static void expand(const context *at, const char *text);

static void say_number(const context *at, double number) {
  const bool javascript = at->framework->language->is_javascript;
  const pk_phrase digits = pk_number_text(number);
  if (isfinite(number)) {
    pk_say(at->out, "%s%s", digits.text, javascript || strpbrk(digits.text, ".e") ? "" : ".0");
  } else if (javascript) {
    pk_say(at->out, "%s", isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
  } else {
    pk_say(at->out, "float('%s')", digits.text);
  }
}

static void say_call(const context *at) {
  const pk_framework *framework = at->framework;
  const char *call = at->match->call;
  const int head = (int)strcspn(call, "(") + 1;
  const bool elsewhere = framework->min_prefix && at->match->pooling.reduction == POOLKIT_MIN;
  const char *prefix = elsewhere ? framework->min_prefix : framework->prefix;
  if (!framework->families) {
    pk_say(at->out, "poolkit.Layer(\"%s%s\")", prefix, call);
  } else if (framework->takes_array) {
    pk_say(at->out, "%s%.*s%s, %s", prefix, head, call, at->array, call + head);
  } else {
    pk_say(at->out, "%s%s", prefix, call);
  }
}

// A missing cell is the one that was padded after the last.
static void say_indices(const context *at) {
  const pk_axis *axis = &at->recipe->wanted.axes[at->step->axis];
  for (int64_t i = 0; i < pk_gathered_count(at->recipe, at->step); i++) {
    const int64_t cell = pk_gathered_cell(at->recipe, at->step, i);
    pk_say(at->out, "%s%" PRId64, i ? ", " : "", cell < 0 ? axis->input : cell);
  }
}

static void say_factors(const context *at) {
  const bool javascript = at->framework->language->is_javascript;
  const int a = at->step->axis;
  const int64_t outputs = at->recipe->wanted.axes[a].output;
  pk_say(at->out, "[");
  for (int64_t first = 0, end; first < outputs; first = end) {
    end = pk_end_of_factor(at->recipe, a, first);
    const bool repeats = end - first > 1;
    pk_say(at->out, "%s%s", first ? ", " : "", repeats && !javascript ? "*[" : "");
    if (repeats && javascript) pk_say(at->out, "...Array(%" PRId64 ").fill(", end - first);
    say_number(at, pk_recipe_factor(at->recipe, a, first));
    if (repeats) pk_say(at->out, javascript ? ")" : "] * %" PRId64, end - first);
  }
  pk_say(at->out, "]");
}

static void say_border(const context *at, char part) {
  const pk_step *step = at->step;
  const int a = pk_place_of_axis(&at->recipe->pooled, at->axis);
  const int64_t before = a < 0 ? 0 : step->before[a], after = a < 0 ? 0 : step->after[a];
  if (step->kind == PK_PAD_SAME && a >= 0) {
    const bool is_larger = (part == 'b') == step->odd_before;
    expand(at, is_larger ? TEMPLATE(at, other_half) : TEMPLATE(at, half));
  } else if (part == 's') {
    if (before) pk_say(at->out, "%" PRId64, before);
    pk_say(at->out, after ? ":-%" PRId64 : ":", after);
  } else if (part == 'z') {
    pk_say(at->out, after ? "x.shape[%d] - %" PRId64 : "-1", at->axis, before + after);
  } else {
    const int64_t cells = part == 'e' ? after : before;
    pk_say(at->out, "%" PRId64, step->kind == PK_CROP && part != 'u' ? -cells : cells);
  }
}

static void say_step_part(const context *at, char part) {
  const pk_resolved *pooled = &at->recipe->pooled;
  const pk_axis *axis = &pooled->axes[pk_max(0, pk_place_of_axis(pooled, at->axis))];
  switch (part) {
    case 'v': say_number(at, at->step->value); break;
    case 'l': say_number(at, at->recipe->wanted.rules.clamp_min); break;
    case 'h': say_number(at, at->recipe->wanted.rules.clamp_max); break;
    case 'a': pk_say(at->out, "%d", at->axis); break;
    case 'A': pk_say(at->out, "%s", pk_step_axes_text(at->step).text); break;
    case 'i': say_indices(at); break;
    case 'f': say_factors(at); break;
    case 'k': pk_say(at->out, "%" PRId64, pk_extent(axis) - 1); break;
    case 't': pk_say(at->out, "%" PRId64, pooled->rules.axes[axis - pooled->axes].stride); break;
    case 'm': pk_say(at->out, "%s", at->step->reduction); break;
    case 'M':
      pk_say(at->out, "%c%s", *at->step->reduction - 'a' + 'A', at->step->reduction + 1);
      break;
    case 'j':
      for (int i = 0; i < at->axis; i++) pk_say(at->out, ":, ");
      break;
    case 'S':
      pk_say(at->out, "[%" PRId64, at->recipe->wanted.axes[at->step->axis].output);
      for (int i = at->axis + 1; i < pooled->input.rank; i++) pk_say(at->out, ", 1");
      pk_say(at->out, "]");
      break;
    default: say_border(at, part);
  }
}

// Returns the end of the repeated part.
static const char *repeat(const context *at, const char *text) {
  const pk_resolved *pooled = &at->recipe->pooled;
  const char *end = strchr(text, '}');
  const pk_phrase body = pk_format("%.*s", (int)(end - text) - 1, text + 1);
  const bool backward = *text == '<';
  context inner = *at;
  for (int i = 0; i < (backward ? pooled->rules.axis_count : pooled->input.rank); i++) {
    inner.axis = backward ? pooled->axis_numbers[pooled->rules.axis_count - 1 - i] : i;
    if (i > 0) pk_say(at->out, ", ");
    expand(&inner, body.text);
  }
  return end;
}

static void expand(const context *at, const char *text) {
  for (const char *mark; (mark = strchr(text, '@')); text = mark + 2) {
    pk_say(at->out, "%.*s", (int)(mark - text), text);
    const char *call = at->match->call;
    const int name = (int)strcspn(call, "("), rest = (int)strlen(call) - name - 2;
    switch (mark[1]) {
      case 'x': pk_say(at->out, "%s", at->array); break;
      case 'c': say_call(at); break;
      case 'n': pk_say(at->out, "%.*s", name, call); break;
      case 'r': pk_say(at->out, "%s%.*s", rest ? ", " : "", rest, call + name + 1); break;
      case 'T': expand(at, at->total ? at->total : "pad@a"); break;
      case '{':
      case '<': mark = repeat(at, mark + 1) - 1; break;
      default: say_step_part(at, mark[1]);
    }
  }
  pk_say(at->out, "%s", text);
}

void pk_say_code(pk_writer *out, const pk_equivalent *match, const pk_framework *framework) {
  const char *code = framework->language ? framework->language->code : NULL;
  expand(&(context){out, framework, match, .array = "x"}, code ? code : "@c");
}

static void assign(const context *at, const char *variable, bool is_new, const char *value) {
  const bool javascript = at->framework->language->is_javascript;
  pk_say(at->out, "    %s%s = ", javascript && is_new ? "let " : "", variable);
  expand(at, value);
  pk_say(at->out, javascript ? ";\n" : "\n");
}

static void find_same_totals(context at) {
  const pk_resolved *pooled = &at.recipe->pooled;
  at.total = TEMPLATE(&at, same_total);
  for (int a = 0; a < pooled->rules.axis_count; a++) {
    at.axis = pooled->axis_numbers[a];
    const bool can_be_negative = pooled->rules.axes[a].stride > pk_extent(&pooled->axes[a]);
    assign(&at, pk_format("pad%d", at.axis).text, true,
           can_be_negative ? TEMPLATE(&at, not_negative) : "@T");
  }
}

static void pad_for_missing_cells(context at) {
  bool missing = false;
  for (int64_t i = 0; i < pk_gathered_count(at.recipe, at.step); i++) {
    missing |= pk_gathered_cell(at.recipe, at.step, i) < 0;
  }
  pk_step pad = {.kind = PK_PAD, .value = at.step->value};
  pad.after[at.step->axis] = 1;
  at.step = &pad;
  if (missing) assign(&at, "x", false, TEMPLATE(&at, steps[PK_PAD]));
}

static void say_step(context at, int number) {
  const pk_recipe *recipe = at.recipe;
  at.step = &recipe->steps[number];
  at.axis = recipe->pooled.first_axis + at.step->axis;
  const pk_step_kind kind = at.step->kind;
  const char *value = TEMPLATE(&at, steps[kind]);
  if (kind == PK_PAD_SAME && !value) value = TEMPLATE(&at, steps[PK_PAD]);
  if (kind == PK_PAD_SAME) find_same_totals(at);
  if (kind == PK_GATHER) pad_for_missing_cells(at);
  for (int back = 1; back <= PK_STEPS_ON_ONES && number + back < recipe->count; back++) {
    if (recipe->steps[number + back].kind != PK_DIVIDE_BY_ONES) continue;
    if (back == PK_STEPS_ON_ONES) assign(&at, "ones", true, at.framework->language->ones);
    context on_ones = at;
    on_ones.array = "ones";
    assign(&on_ones, "ones", false, value);
  }
  if (kind != PK_RESHAPE) assign(&at, "x", false, value);  // the input has that shape already
}

void pk_say_function(pk_writer *out, const pk_recipe *recipe, const pk_framework *framework,
                     const char *summary) {
  const context at = {out, framework, &recipe->match, recipe, .array = "x"};
  const pk_language *language = framework->language;
  pk_say(out, "%s    %s %s\n%s", language->head, language->is_javascript ? "//" : "#", summary,
         language->helpers ? language->helpers : "");
  for (int i = 0; i < recipe->count; i++) say_step(at, i);
  pk_say(out, "%s", TEMPLATE(&at, tail));
}
