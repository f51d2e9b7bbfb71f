// Finds the layer type that a name means: by its prefix, or else by its arguments.
#include <string.h>

#include "layer/layer.h"

static bool has_prefix(pk_slice prefix, const pk_dialect *dialect) {
  return prefix.length == 0 || pk_find_word(prefix, dialect->prefixes, PK_EXACTLY) >= 0 ||
         pk_matches((pk_slice){prefix.start, prefix.length - 1}, dialect->name, PK_EXACTLY);
}

static bool has_name(pk_slice name, const pk_layer_type *type) {
  return pk_matches(name, type->name, PK_EXACTLY) || pk_matches(name, type->alias, PK_EXACTLY);
}

// Makes `layer` the dialect's layer of the call's name, still without arguments.
static bool find_type(const pk_call *call, const pk_dialect *dialect, pk_layer *layer) {
  if (!has_prefix(call->prefix, dialect)) return false;
  for (int t = 0; t < dialect->type_count; t++) {
    const pk_layer_type *type = &dialect->types[t];
    if (!has_name(call->name, type)) continue;
    *layer = (pk_layer){dialect, type, type->axis_count, .trailing_axes = dialect->trailing_axes};
    return true;
  }
  return false;
}

// Lower is likelier. A slip in the name weighs less than the wrong dialect, and case least.
static int unlikeness(const pk_call *call, const pk_dialect *dialect, const pk_layer_type *type) {
  const int name = (int)pk_min(pk_name_distance(call->name, type->name),
                               pk_name_distance(call->name, type->alias));
  int prefix = 0;
  if (!has_prefix(call->prefix, dialect)) {
    const pk_slice framework = {call->prefix.start, strcspn(call->prefix.start, ".:")};
    prefix = 1 + (int)pk_min(pk_name_distance(framework, dialect->name), 7);
  }
  return 2 * (name + prefix) + !has_name(call->name, type);
}

static poolkit_status refuse_name(const pk_call *call, poolkit_error *error) {
  const pk_dialect *named = NULL;
  char advice[320];
  pk_text text = pk_text_over(advice, sizeof advice);
  int least = PK_UNLIKE;
  for (const pk_dialect *const *dialect = pk_dialects; *dialect; dialect++) {
    if (!named && call->prefix.length > 0 && has_prefix(call->prefix, *dialect)) named = *dialect;
    for (int t = 0; t < (*dialect)->type_count; t++) {
      const int distance = unlikeness(call, *dialect, &(*dialect)->types[t]);
      if (distance > least || distance >= PK_UNLIKE) continue;
      if (distance < least) text = pk_text_over(advice, sizeof advice);
      least = distance;
      pk_append(&text, "%s %s.%s", text.length ? " or" : "did you mean", (*dialect)->name,
                (*dialect)->types[t].name);
    }
  }
  if (text.length > 0) {
    pk_append(&text, "?");
  } else if (named) {
    pk_append(&text, "%s has", named->name);
    for (int t = 0; t < named->type_count; t++) {
      pk_append(&text, "%s %s", t ? "," : "", named->types[t].name);
    }
  } else {
    pk_append(&text, "a layer is written like torch.MaxPool2d(3, 2, 1), and the dialects are");
    for (int d = 0; pk_dialects[d]; d++)
      pk_append(&text, "%s %s", d ? "," : "", pk_dialects[d]->name);
  }
  const pk_slice path = {call->prefix.start, call->prefix.length + call->name.length};
  return PK_REFUSE_AT(error, call->text, named ? call->name.start : path.start,
                      "there is no layer %s; %s", pk_quoted(path).text, advice);
}

// Binds the call to each layer of its name. One must accept it, or one of several must claim it.
static poolkit_status choose_layer(const pk_call *call, pk_layer *layer, poolkit_error *error) {
  char names[256];
  pk_text accepted = pk_text_over(names, sizeof names);
  int accepted_count = 0, most_known = -1;
  poolkit_error likeliest;
  for (const pk_dialect *const *dialect = pk_dialects; *dialect; dialect++) {
    pk_layer candidate;
    poolkit_error failure;
    if (!find_type(call, *dialect, &candidate)) continue;
    if (pk_bind(call, &candidate, &failure) == POOLKIT_OK) {
      *layer = candidate;
      if ((*dialect)->claims && (*dialect)->claims(layer, &call->spelling)) return POOLKIT_OK;
      if (accepted_count++ > 0) pk_append(&accepted, " or ");
      pk_append_layer_name(&accepted, layer);
    } else if (pk_count_known_keywords(call, &candidate) > most_known) {
      most_known = pk_count_known_keywords(call, &candidate);
      pk_blame_layer(&candidate, POOLKIT_REFUSED, &failure);
      likeliest = failure;
    }
  }
  if (accepted_count == 1) return POOLKIT_OK;
  if (accepted_count > 1) {
    return PK_REFUSE_AT(error, call->text, call->name.start,
                        "%s is ambiguous, because frameworks differ on it; write %s",
                        pk_quoted(call->name).text, names);
  }
  return most_known < 0 ? refuse_name(call, error) : PK_REFUSE(error, "%s", likeliest.message);
}

poolkit_status pk_look_up(const pk_call *call, pk_layer *layer, poolkit_error *error) {
  PK_TRY(choose_layer(call, layer, error));
  if (!layer->dialect->settle) return POOLKIT_OK;
  return pk_blame_layer(layer, layer->dialect->settle(layer, &call->spelling, error), error);
}
