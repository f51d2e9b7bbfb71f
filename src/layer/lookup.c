// Finds the layer type that a name means: by its prefix, or else by its arguments.
#include "layer/layer.h"

bool pk_has_prefix(pk_slice prefix, const pk_dialect *dialect) {
  return prefix.length == 0 || pk_find_word(prefix, dialect->prefixes, PK_EXACTLY) >= 0 ||
         pk_matches((pk_slice){prefix.start, prefix.length - 1}, dialect->name,
                    dialect->loose_text ? PK_IN_ANY_CASE : PK_EXACTLY);
}

bool pk_has_name(pk_slice name, const pk_layer_type *type, pk_match match) {
  return pk_matches(name, type->name, match) || pk_matches(name, type->alias, match);
}

// Makes `layer` the dialect's layer of the call's name, still without arguments.
static bool find_type(const pk_call *call, const pk_dialect *dialect, pk_layer *layer) {
  if (!pk_has_prefix(call->prefix, dialect)) return false;
  const pk_match match =
      dialect->loose_text && call->prefix.length > 0 ? PK_IN_ANY_CASE : PK_EXACTLY;
  for (int t = 0; t < dialect->type_count; t++) {
    const pk_layer_type *type = &dialect->types[t];
    if (!pk_has_name(call->name, type, match)) continue;
    *layer = (pk_layer){dialect, type, type->axis_count, .trailing_axes = dialect->trailing_axes};
    return true;
  }
  return false;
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
  return most_known < 0 ? pk_refuse_name(call, error) : PK_REFUSE(error, "%s", likeliest.message);
}

poolkit_status pk_look_up(const pk_call *call, pk_layer *layer, poolkit_error *error) {
  PK_TRY(choose_layer(call, layer, error));
  if (!layer->dialect->settle) return POOLKIT_OK;
  return pk_blame_layer(layer, layer->dialect->settle(layer, &call->spelling, error), error);
}
