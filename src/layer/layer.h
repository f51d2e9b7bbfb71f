// From a parsed call to a layer, and back to text.
#pragma once

#include "layer/syntax.h"

struct poolkit_layer {
  pk_layer bound;
  const char *name;  // follows the text
  char text[];
};

// Checks an argument against its parameter. `text` is what the node was parsed from.
poolkit_status pk_convert(const char *text, bool in_camel_case, const pk_node *node,
                          const pk_parameter *parameter, const pk_layer *layer, pk_value *value,
                          poolkit_error *error);

// Gives each parameter of layer->type its argument or its default.
poolkit_status pk_bind(const pk_call *call, pk_layer *layer, poolkit_error *error);

// How many of the call's keywords the layer's type knows.
int pk_count_known_keywords(const pk_call *call, const pk_layer *layer);

// Whether the dialect's layers may have this prefix, which may be empty.
bool pk_has_prefix(pk_slice prefix, const pk_dialect *dialect);
bool pk_has_name(pk_slice name, const pk_layer_type *type, pk_match match);

// If the text is that of a framework without a dialect, puts that in place of the message.
void pk_blame_foreign_text(const pk_call *call, poolkit_error *error);

// Refuses a name that no layer has, with advice.
poolkit_status pk_refuse_name(const pk_call *call, poolkit_error *error);

// Finds the layer that a call means, binds it and settles it.
poolkit_status pk_look_up(const pk_call *call, pk_layer *layer, poolkit_error *error);

// Puts the layer's name before a message, and returns `status`.
poolkit_status pk_blame_layer(const pk_layer *layer, poolkit_status status, poolkit_error *error);
