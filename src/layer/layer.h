// From a parsed call to a layer, and back to text.
#pragma once

#include "layer/syntax.h"

struct poolkit_layer {
  pk_layer bound;
  const char *name;  // follows the text
  char text[];
};

// False at the end of a table, and for the chained parameters just before it.
static inline bool pk_has_position(const pk_parameter *parameter) {
  return parameter && !(parameter->traits & PK_CHAINED);
}

// Checks an argument against its parameter. `text` is what the node was parsed from.
poolkit_status pk_convert(const char *text, const pk_node *node, const pk_parameter *parameter,
                          const pk_layer *layer, pk_value *value, poolkit_error *error);

// Gives each parameter of layer->type its argument or its default.
poolkit_status pk_bind(const pk_call *call, pk_layer *layer, poolkit_error *error);

// How many of the call's keywords the layer's type knows.
int pk_count_known_keywords(const pk_call *call, const pk_layer *layer);

// Finds the layer that a call means, binds it and settles it.
poolkit_status pk_look_up(const pk_call *call, pk_layer *layer, poolkit_error *error);

void pk_append_layer_name(pk_text *text, const pk_layer *layer);
void pk_append_layer(pk_text *text, const pk_layer *layer);

// Puts the layer's name before a message, and returns `status`.
poolkit_status pk_blame_layer(const pk_layer *layer, poolkit_status status, poolkit_error *error);
