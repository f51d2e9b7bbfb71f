// A layer in another framework's terms.
#include <inttypes.h>
#include <string.h>

#include "core/float_mode.h"
#include "porting/compare.h"
#include "porting/function.h"
#include "porting/unknown.h"
#include "porting/words.h"

enum { LONGEST_SHOWN_FUNCTION = 4000 };

// A layer that is equal, or else a recipe, or neither.
typedef struct {
  pk_resolved frame;  // the input in the target's axis order
  pk_equivalent match;
  pk_recipe recipe;
} translation;

static bool has_step(const pk_recipe *recipe, pk_step_kind kind) {
  for (int i = 0; i < recipe->count; i++) {
    if (recipe->steps[i].kind == kind) return true;
  }
  return false;
}

static pk_phrase windows_text(const pk_view *source) {
  const pk_resolved *settled = &source->settled;
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  for (int a = 0; a < settled->rules.axis_count; a++) {
    const pk_axis *axis = &settled->axes[a];
    if (axis->adaptive) return pk_format("adaptive bins of uneven size or spacing");
    const poolkit_axis *given = &source->pooling.axes[a];
    pk_append(&text, a ? ", " : "padding by axis: ");
    if (!(pk_unknown_axes(source) >> a & 1)) {
      pk_append(&text, "%" PRId64 " before and %" PRId64 " after", axis->pad_before,
                pk_reach(axis) - axis->input);
    } else if (given->sizing == POOLKIT_SIZE_SAME || given->sizing == POOLKIT_SIZE_SAME_LOWER) {
      pk_append(&text, "'same'");
    } else {
      pk_append(&text, "%" PRId64 " before and %" PRId64 " after%s", axis->pad_before,
                axis->pad_after, given->sizing == POOLKIT_SIZE_FLOOR ? "" : " (rounding up)");
    }
    if (axis->dilation > 1) pk_append(&text, " at dilation %" PRId64, axis->dilation);
  }
  return phrase;
}

// Why no answer holds at every size, where there is one for a given size.
static const char *need_for_sizes(const pk_view *source) {
  bool binned = false, dilated = false;
  for (int a = 0; a < source->pooling.axis_count; a++) {
    binned |= source->pooling.axes[a].sizing >= POOLKIT_SIZE_ADAPTIVE;
    dilated |= source->settled.axes[a].dilation > 1;
  }
  if (pk_min_count_matters(source)) return "at some sizes a window misses its min_count";
  if (binned || pk_follows_the_size(source)) return "the windows grow with the input";
  return dilated ? "dilated windows must be gathered from a list of cells"
                 : "at some sizes the edges need steps of their own";
}

// The steps of the recipe show what the framework lacks.
static void write_obstacles(pk_writer *out, const pk_view *source, const pk_framework *framework,
                            const pk_equivalent *match, const pk_recipe *recipe) {
  const poolkit_pooling *rules = &source->settled.rules;
  const char *name = framework->dialect->name, *label = "because";
  const size_t written = out->text.length;
  if (rules->reduction == POOLKIT_MODE) {
    pk_write_item(out, label, "%s has no mode pooling", name);
    return;
  }
  if (match->obstacle) {
    pk_write_item(out, label, "%s can spell it, but %s", name, match->obstacle);
    return;
  }
  if (rules->axis_count < framework->fewest_axes || rules->axis_count > framework->most_axes) {
    pk_write_item(out, label, "%s has no %d-D pooling", name, rules->axis_count);
  } else if (!pk_arranges_plainly(&source->settled)) {
    pk_write_item(out, label, "%s takes only one batch axis and one channel axis", name);
  } else if (has_step(recipe, PK_SQUEEZE)) {
    pk_write_item(out, label, "%s keeps the pooled axes, with size 1", name);
  }
  if (rules->has_nodata) pk_write_item(out, label, "%s has no nodata value", name);
  if (pk_min_count_matters(source)) pk_write_item(out, label, "%s has no min_count", name);
  if (has_step(recipe, PK_REDUCE)) {
    pk_write_item(out, label, "no %s layer takes this over whole axes of any size", name);
  }
  if (has_step(recipe, PK_PAD_SAME)) {
    pk_write_item(out, label,
                  "'same' padding depends on the input's size, and no %s layer follows it here",
                  name);
  }
  if (has_step(recipe, PK_NEGATE) || has_step(recipe, PK_ABS) || has_step(recipe, PK_POWER)) {
    pk_write_item(out, label, "%s has no %s over these windows", name,
                  pk_reduction_text(rules).text);
  }
  if (has_step(recipe, PK_MULTIPLY) || has_step(recipe, PK_MULTIPLY_ALONG) ||
      has_step(recipe, PK_DIVIDE_BY_ONES)) {
    pk_write_item(out, label, "%s cannot divide these windows by %s", name,
                  pk_divisor_text(rules).text);
  }
  if (has_step(recipe, PK_CLAMP))
    pk_write_item(out, label, "%s has no layer with this clamp", name);
  if (!recipe->count && source->settled.has_empty_windows) {
    pk_write_item(out, label, "%s cannot give the same value for a window with no real cell", name);
  }
  if (has_step(recipe, PK_PAD) || has_step(recipe, PK_CROP) || has_step(recipe, PK_GATHER) ||
      out->text.length == written) {
    pk_write_item(out, label, "no %s layer has these windows and treats their edges alike (%s%s)",
                  name, windows_text(source).text,
                  rules->zero_padding ? "; the padding is true zeros" : "");
  }
}

static void write_differences(pk_writer *out, const pk_view *source, const pk_equivalent *used) {
  const char *const names[] = {source->layer->dialect->name, used->layer.dialect->name};
  const pk_defects own = pk_defects_of(source);
  pk_write_rule_differences(out, &source->settled.rules, &used->settled.rules, names);
  pk_write_defects(out, "warning", names[1], &used->defects, PK_BACKEND_OUTPUT, PK_WRONG_GRADIENT);
  pk_write_defects(out, "note", names[1], &used->defects, PK_BACKEND_RULE, PK_NOTE);
  if (source->layer->dialect == used->layer.dialect) return;
  pk_write_defects(out, "note", pk_format("not carried over from %s", names[0]).text, &own,
                   PK_WRONG_OUTPUT, PK_NOTE);
}

static poolkit_status find_translation(const pk_view *source, const pk_framework *framework,
                                       translation *found, poolkit_error *error) {
  const pk_resolved *settled = &source->settled;
  const int count = settled->rules.axis_count;
  const bool neutral = !framework->families, channels_last = framework->channels_last;
  *found = (translation){.frame = *settled};
  if (!neutral) {
    found->frame.input = pk_arrange(settled, channels_last);
    found->frame.first_axis = channels_last ? 1 : 2;
    for (int a = 0; a < count; a++) found->frame.axis_numbers[a] = found->frame.first_axis + a;
  }
  if (count >= framework->fewest_axes && count <= framework->most_axes &&
      (neutral || pk_arranges_plainly(settled))) {
    PK_TRY(pk_find_layer(source, framework, &found->frame.input, &found->match, error));
  }
  if (found->match.found || neutral) return POOLKIT_OK;
  return pk_find_recipe(source, framework, &found->recipe, error);
}

static bool has_answer(const translation *found) {
  return found->match.found || found->recipe.count > 0;
}

// The target's input, with 0 for each size that is unknown.
static poolkit_tensor known_sizes(const pk_view *source, const pk_framework *framework) {
  pk_resolved known = source->settled;
  for (int i = 0; i < known.input.rank; i++) {
    if (source->unknown >> i & 1) known.input.shape[i] = 0;
  }
  return framework->families ? pk_arrange(&known, framework->channels_last) : known.input;
}

static pk_phrase sizes_text(const poolkit_tensor *known, const char *between, const char *unknown) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  for (int i = 0; i < known->rank; i++) {
    pk_append(&text, "%s%s", i ? between : "",
              known->shape[i] ? pk_format("%" PRId64, known->shape[i]).text : unknown);
  }
  return phrase;
}

static bool holds_for_any_size(const pk_view *source, const translation *found) {
  const bool all_unknown = pk_unknown_axes(source) + 1 == 1U << source->pooling.axis_count;
  return found->match.any_size || (all_unknown && has_answer(found));
}

static poolkit_status say_function(pk_writer *out, const pk_view *source,
                                   const pk_framework *framework, translation found,
                                   poolkit_error *error) {
  if (has_answer(&found) && framework->converted_from) {
    framework = framework->converted_from;
    PK_TRY(find_translation(source, framework, &found, error));
  }
  if (!has_answer(&found) || !framework->language) return POOLKIT_OK;
  const poolkit_tensor known = known_sizes(source, framework);
  poolkit_tensor pooled = {.rank = source->pooling.axis_count};
  for (int a = 0; a < pooled.rank; a++) pooled.shape[a] = known.shape[found.frame.axis_numbers[a]];
  const pk_phrase summary =
      pk_format(holds_for_any_size(source, &found) ? "x is %s" : "x is %s; written for size %s",
                pk_axis_order(&found.frame).text, sizes_text(&pooled, "x", "?").text);
  if (found.match.found) {
    found.recipe = (pk_recipe){.steps = {{.kind = PK_POOL}}, .count = 1, .match = found.match};
  }
  pk_say_function(out, &found.recipe, framework, summary.text);
  return POOLKIT_OK;
}

static void show_function(pk_writer *out, const pk_sheet *source) {
  const char *line = source->length > LONGEST_SHOWN_FUNCTION
                         ? "(too long to show; the JSON has it)\n"
                         : source->bytes;
  for (const char *label = "function"; line && *line; line = strchr(line, '\n') + 1, label = "") {
    if (*line != '\n') pk_label(out, label);
    pk_say(out, "%.*s\n", (int)strcspn(line, "\n"), line);
  }
}

static const char *verdict_text(const pk_view *source, const translation *found) {
  if (pk_unknown_axes(source)) {
    return found->match.found    ? "yes, whatever the unknown sizes are"
           : found->recipe.count ? "no single layer is equal at every size; this recipe is"
                                 : "no single layer is equal at every size, and there is no recipe";
  }
  return found->match.any_size ? "yes, for every input size that holds a whole window"
         : found->match.found  ? "yes, for this input size only"
         : found->recipe.count ? "no single layer is equal; this recipe is, for this input size"
                               : "no single layer is equal, and there is no recipe";
}

static poolkit_status write_reasons(pk_writer *out, const pk_view *source,
                                    const pk_framework *framework, const translation *found,
                                    poolkit_error *error) {
  if (!has_answer(found) && pk_unknown_axes(source)) {
    pk_view sized = *source;
    sized.unknown = 0;
    translation at_one_size;
    PK_TRY(find_translation(&sized, framework, &at_one_size, error));
    if (has_answer(&at_one_size)) {
      pk_write_item(out, "because", "%s, so %s needs to know the sizes; give them",
                    need_for_sizes(source), framework->dialect->name);
      return POOLKIT_OK;
    }
  }
  if (!found->match.found) write_obstacles(out, source, framework, &found->match, &found->recipe);
  const pk_equivalent *used = found->match.found ? &found->match : &found->recipe.match;
  if (used->found) write_differences(out, source, used);
  return POOLKIT_OK;
}

static poolkit_status translate(pk_writer *out, const pk_view *source,
                                const pk_framework *framework, bool *all_exact,
                                poolkit_error *error) {
  translation found;
  PK_TRY(find_translation(source, framework, &found, error));
  *all_exact &= found.match.found;

  pk_json(out, NULL, "{");
  pk_write_field(out, "to", "dialect", framework->dialect->name);
  pk_json_flag(out, "exact", found.match.found);
  pk_json_flag(out, "any_size", holds_for_any_size(source, &found));
  pk_label(out, "exact");
  pk_say(out, "%s\n", verdict_text(source, &found));
  if (found.match.found) {
    pk_label(out, "layer");
    pk_write_call(out, &found.match, framework);
    pk_say(out, "\n");
  } else {
    pk_json_string(out, "layer", NULL);
    pk_json_string(out, "code", NULL);
  }
  const pk_phrase order = pk_axis_order(&found.frame);
  const poolkit_tensor known = known_sizes(source, framework);
  pk_json_string(out, "axis_order", order.text);
  pk_json(out, "input_shape", "[%s]", sizes_text(&known, ", ", "null").text);
  pk_label(out, "input");
  pk_say(out, "%s, as %s\n", sizes_text(&known, "x", "?").text, order.text);
  pk_json(out, "recipe", "%s", found.recipe.count ? "[" : "null");
  if (found.recipe.count) {
    pk_write_recipe(out, &found.recipe, framework);
    pk_json_close(out, ']');
  }
  pk_json(out, "differences", "[");
  PK_TRY(write_reasons(out, source, framework, &found, error));
  pk_json_close(out, ']');
  pk_writer function = {0};
  PK_TRY(say_function(&function, source, framework, found, error));
  if (found.recipe.count && !function.text.failed) show_function(out, &function.text);
  pk_json_text_of(out, "function", &function);
  pk_json_close(out, '}');
  return POOLKIT_OK;
}

static poolkit_status translate_to_all(pk_writer *out, const pk_view *source, bool *all_exact,
                                       poolkit_error *error) {
  pk_json(out, NULL, "{");
  pk_json(out, "translations", "[");
  for (const pk_framework *const *framework = pk_frameworks; *framework; framework++) {
    if (framework != pk_frameworks) pk_say(out, "\n");
    PK_TRY(translate(out, source, *framework, all_exact, error));
  }
  pk_json_close(out, ']');
  pk_json_flag(out, "exact", *all_exact);
  pk_json_close(out, '}');
  return POOLKIT_OK;
}

static poolkit_status write_translations(pk_writer *out, const poolkit_layer *layer,
                                         const char *dialect, const poolkit_tensor *input,
                                         bool *all_exact, poolkit_error *error) {
  if (!dialect) return PK_REFUSE(error, "the dialect is NULL");
  const pk_framework *target = NULL;
  pk_phrase known;
  pk_text names = pk_text_over(known.text, sizeof known.text);
  for (const pk_framework *const *framework = pk_frameworks; *framework; framework++) {
    if (pk_is_named(dialect, (*framework)->dialect->name)) target = *framework;
    for (const char *const *alias = (*framework)->aliases; alias && *alias; alias++) {
      if (pk_is_named(dialect, *alias)) target = *framework;
    }
    pk_append(&names, "%s, ", (*framework)->dialect->name);
  }
  if (!target && !pk_is_named(dialect, "all")) {
    return PK_REFUSE(error, "there is no dialect '%s'; choose %sor all",
                     pk_escaped_text(dialect, strlen(dialect)).text, known.text);
  }
  pk_view source;
  PK_TRY(pk_open_view_of_any_size(layer, input, &source, error));
  if (!pk_has_output(&source.settled)) {
    return PK_REFUSE(error,
                     "%s turns shape %s into %s; translate with a shape that has cells in both",
                     poolkit_layer_name(layer), pk_shape_text(&source.settled.input).text,
                     pk_shape_text(&source.settled.output).text);
  }
  return target ? translate(out, &source, target, all_exact, error)
                : translate_to_all(out, &source, all_exact, error);
}

poolkit_status poolkit_translate(const poolkit_layer *layer, const char *dialect,
                                 const poolkit_tensor *input, poolkit_report **report,
                                 poolkit_error *error) {
  PK_DEFAULT_FLOAT_MODE;
  pk_writer out = {0};
  bool exact = true;
  const poolkit_status status = write_translations(&out, layer, dialect, input, &exact, error);
  return pk_finish_report(&out, status, exact, report, error);
}
