// Finds the layer type that a name means: by its prefix, or else by its arguments.
#include <string.h>

#include "layer/layer.h"

static bool is_own_name(pk_slice prefix, const pk_dialect *dialect) {
  return prefix.length > 0 && pk_matches((pk_slice){prefix.start, prefix.length - 1}, dialect->name,
                                         dialect->loose_text ? PK_IN_ANY_CASE : PK_EXACTLY);
}

static bool is_among(pk_slice prefix, const pk_dialect *dialect, const char *const *prefixes) {
  return prefix.length == 0 || is_own_name(prefix, dialect) ||
         pk_find_word(prefix, prefixes, PK_EXACTLY) >= 0;
}

bool pk_has_prefix(pk_slice prefix, const pk_dialect *dialect) {
  return is_among(prefix, dialect, dialect->prefixes) ||
         is_among(prefix, dialect, dialect->function_prefixes);
}

bool pk_has_name(pk_slice name, const pk_layer_type *type, pk_match match) {
  return pk_matches(name, type->name, match) || pk_matches(name, type->alias, match);
}

// The layer's name in a call of its functional form, or nothing. In camel case it needs a prefix,
// because TF.js's functions are named so.
static pk_slice function_name(const pk_call *call, const pk_dialect *dialect) {
  static const char suffix[] = "_with_indices";
  const size_t extra = sizeof suffix - 1;
  pk_slice name = call->name;
  if (!dialect->function_prefixes || call->dialect || pk_lower(*name.start) != *name.start ||
      !is_among(call->prefix, dialect, dialect->function_prefixes) ||
      (call->prefix.length == 0 && !memchr(name.start, '_', name.length))) {
    return (pk_slice){name.start, 0};
  }
  if (name.length > extra && memcmp(name.start + name.length - extra, suffix, extra) == 0)
    name.length -= extra;
  return name;
}

// Makes `layer` the dialect's layer of the call's name, still without arguments.
static bool find_type(const pk_call *call, const pk_dialect *dialect, pk_layer *layer) {
  const bool may_be_layer = call->dialect ? strcmp(call->dialect, dialect->name) == 0
                                          : is_among(call->prefix, dialect, dialect->prefixes);
  const pk_match match =
      dialect->loose_text && call->prefix.length > 0 ? PK_IN_ANY_CASE : PK_EXACTLY;
  const pk_slice function = function_name(call, dialect);
  for (int t = 0; t < dialect->type_count; t++) {
    const pk_layer_type *type = &dialect->types[t];
    const bool is_function = pk_has_name(function, type, PK_LOOSELY);
    if (!is_function && !(may_be_layer && pk_has_name(call->name, type, match))) continue;
    *layer = (pk_layer){dialect, type, type->axis_count, dialect->trailing_axes,
                        .is_function = is_function};
    return true;
  }
  return false;
}

// Binds the call to each layer of its name. One must accept it, or one of several must claim it.
static poolkit_status choose_layer(const pk_call *call, pk_layer *layer, poolkit_error *error) {
  char names[256];
  pk_text accepted = pk_text_over(names, sizeof names);
  int accepted_counts[2] = {0}, most_known = -1;  // of the dialects that do not yield, and do
  poolkit_error likeliest;
  for (const pk_dialect *const *dialect = pk_dialects; *dialect; dialect++) {
    pk_layer candidate;
    poolkit_error failure;
    if (!find_type(call, *dialect, &candidate)) continue;
    if (pk_bind(call, &candidate, &failure) == POOLKIT_OK) {
      accepted_counts[(*dialect)->yields]++;
      if (!(*dialect)->yields || accepted_counts[0] == 0) *layer = candidate;
      if ((*dialect)->claims && (*dialect)->claims(layer, &call->spelling)) return POOLKIT_OK;
      if (accepted.length > 0) pk_append(&accepted, " or ");
      pk_append_layer_name(&accepted, &candidate);
    } else if (pk_count_known_keywords(call, &candidate) > most_known) {
      most_known = pk_count_known_keywords(call, &candidate);
      pk_blame_layer(&candidate, POOLKIT_REFUSED, &failure);
      likeliest = failure;
    }
  }
  const int accepted_count = accepted_counts[accepted_counts[0] == 0];
  if (accepted_count == 1) return POOLKIT_OK;
  if (accepted_count > 1) {
    return PK_REFUSE_AT(error, call->text, call->name.start,
                        "%s is ambiguous, because frameworks differ on it; write %s",
                        pk_quoted(call->name).text, names);
  }
  return most_known < 0 ? pk_refuse_name(call, error) : PK_REFUSE(error, "%s", likeliest.message);
}

poolkit_status pk_look_up(const pk_call *call, pk_layer *layer, poolkit_error *error) {
  PK_TRY(choose_layer(call, layer, error));
  if (!layer->dialect->settle) return POOLKIT_OK;
  pk_spelling spelling = call->spelling;
  const pk_slice first = {call->prefix.start, strcspn(call->prefix.start, ".:")};
  spelling.names_dialect = spelling.prefixed && pk_matches(first, layer->dialect->name, PK_EXACTLY);
  spelling.in_source |= layer->is_function;
  return pk_blame_layer(layer, layer->dialect->settle(layer, &spelling, error), error);
}
