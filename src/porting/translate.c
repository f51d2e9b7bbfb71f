// A layer in another framework's terms.
#include <inttypes.h>
#include <string.h>

#include "core/float_mode.h"
#include "porting/compare.h"
#include "porting/recipe.h"
#include "porting/words.h"

static bool has_step(const pk_recipe *recipe, pk_step_kind kind) {
  for (int i = 0; i < recipe->count; i++) {
    if (recipe->steps[i].kind == kind) return true;
  }
  return false;
}

static pk_phrase windows_text(const pk_resolved *settled) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  for (int a = 0; a < settled->rules.axis_count; a++) {
    const pk_axis *axis = &settled->axes[a];
    if (axis->adaptive) return pk_format("adaptive bins of uneven size or spacing");
    pk_append(&text, "%s%" PRId64 " before and %" PRId64 " after",
              a ? ", " : "padding by axis: ", axis->pad_before, pk_reach(axis) - axis->input);
    if (axis->dilation > 1) pk_append(&text, " at dilation %" PRId64, axis->dilation);
  }
  return phrase;
}

// The steps of the recipe show what the framework lacks.
static void write_obstacles(pk_writer *out, const pk_view *source, const pk_framework *framework,
                            const pk_equivalent *match, const pk_recipe *recipe) {
  const poolkit_pooling *rules = &source->settled.rules;
  const char *name = framework->dialect->name, *label = "because";
  const size_t written = out->text.length;
  if (match->obstacle) {
    pk_write_item(out, label, "%s can spell it, but %s", name, match->obstacle);
    return;
  }
  if (rules->axis_count < framework->fewest_axes || rules->axis_count > framework->most_axes) {
    pk_write_item(out, label, "%s has no %d-D pooling", name, rules->axis_count);
  } else if (!pk_arranges_plainly(&source->settled)) {
    pk_write_item(out, label, "%s takes only one batch axis and one channel axis", name);
  } else if (has_step(recipe, PK_RESHAPE)) {
    pk_write_item(out, label, "%s keeps the pooled axes, with size 1", name);
  }
  if (rules->has_nodata) pk_write_item(out, label, "%s has no nodata value", name);
  if (has_step(recipe, PK_NEGATE) || has_step(recipe, PK_ABS) || has_step(recipe, PK_POWER)) {
    pk_write_item(out, label, "%s has no %s over these windows", name,
                  pk_reduction_text(rules).text);
  }
  if (has_step(recipe, PK_MULTIPLY) || has_step(recipe, PK_MULTIPLY_ALONG)) {
    pk_write_item(out, label, "%s cannot divide these windows by %s", name,
                  pk_divisor_text(rules).text);
  }
  if (has_step(recipe, PK_CLAMP))
    pk_write_item(out, label, "%s has no layer with this clamp", name);
  if (!recipe->match.found && source->settled.has_empty_windows) {
    pk_write_item(out, label, "%s cannot give the same value for a window with no real cell", name);
  }
  if (has_step(recipe, PK_PAD) || has_step(recipe, PK_CROP) || has_step(recipe, PK_GATHER) ||
      out->text.length == written) {
    pk_write_item(out, label, "no %s layer has these windows and treats their edges alike (%s%s)",
                  name, windows_text(&source->settled).text,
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

static poolkit_status translate(pk_writer *out, const pk_view *source,
                                const pk_framework *framework, bool *all_exact,
                                poolkit_error *error) {
  const pk_resolved *settled = &source->settled;
  const int count = settled->rules.axis_count;
  const bool neutral = !framework->families, channels_last = framework->channels_last;
  pk_resolved frame = *settled;
  if (!neutral) {
    frame.input = pk_arrange(settled, channels_last);
    frame.first_axis = channels_last ? 1 : 2;
    frame.rules.trailing_axes = channels_last;
  }
  pk_equivalent match = {0};
  pk_recipe recipe = {0};
  if (count >= framework->fewest_axes && count <= framework->most_axes &&
      (neutral || pk_arranges_plainly(settled))) {
    PK_TRY(pk_find_layer(source, framework, &frame.input, &match, error));
  }
  if (!match.found && !neutral) {
    PK_TRY(pk_find_recipe(source, framework, channels_last, &recipe, error));
  }
  *all_exact &= match.found;

  pk_json(out, NULL, "{");
  pk_write_field(out, "to", "dialect", framework->dialect->name);
  pk_json_flag(out, "exact", match.found);
  pk_json_flag(out, "any_size", match.any_size);
  pk_label(out, "exact");
  pk_say(out, "%s\n",
         match.any_size       ? "yes, for every input size that holds a whole window"
         : match.found        ? "yes, for this input size only"
         : recipe.match.found ? "no single layer is equal; this recipe is, for this input size"
                              : "no single layer is equal, and there is no recipe");
  if (match.found) {
    pk_label(out, "layer");
    pk_write_call(out, &match, framework);
    pk_say(out, "\n");
  } else {
    pk_json_string(out, "layer", NULL);
    pk_json_string(out, "code", NULL);
  }
  const pk_phrase order = pk_axis_order(&frame);
  pk_json_string(out, "axis_order", order.text);
  pk_write_shape(out, "input", "input_shape", &frame.input, order.text);
  pk_json(out, "recipe", "%s", recipe.match.found ? "[" : "null");
  if (recipe.match.found) {
    pk_write_recipe(out, &recipe, framework);
    pk_json_close(out, ']');
  }
  pk_json(out, "differences", "[");
  if (!match.found) write_obstacles(out, source, framework, &match, &recipe);
  const pk_equivalent *used = match.found ? &match : &recipe.match;
  if (used->found) write_differences(out, source, used);
  pk_json_close(out, ']');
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
    pk_append(&names, "%s, ", (*framework)->dialect->name);
  }
  if (!target && !pk_is_named(dialect, "all")) {
    return PK_REFUSE(error, "there is no dialect '%s'; choose %sor all",
                     pk_escaped_text(dialect, strlen(dialect)).text, known.text);
  }
  pk_view source;
  PK_TRY(pk_open_view(layer, input, &source, error));
  if (!pk_has_output(&source.settled)) {
    return PK_REFUSE(error,
                     "%s turns shape %s into %s; translate with a shape that has cells in both",
                     poolkit_layer_name(layer), pk_shape_text(input).text,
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
