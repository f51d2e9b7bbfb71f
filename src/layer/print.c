// Canonical layer text, and signatures.
#include <string.h>

#include "layer/layer.h"

void pk_append_layer_name(pk_text *text, const pk_layer *layer) {
  pk_append(text, "%s.%s", layer->dialect->name, layer->type->name);
}

poolkit_status pk_blame_layer(const pk_layer *layer, poolkit_status status, poolkit_error *error) {
  if (status == POOLKIT_OK || !error) return status;
  return PK_FAIL(status, error, "%s.%s: %s", layer->dialect->name, layer->type->name,
                 error->message);
}

void pk_append_layer(pk_text *text, const pk_layer *layer) {
  const pk_parameter *const *parameters = layer->type->parameters;
  pk_append_layer_name(text, layer);
  pk_append(text, "(");
  int i = 0;
  for (; pk_has_position(parameters[i]); i++) {
    pk_append(text, "%s%s=", i ? ", " : "", parameters[i]->name);
    pk_append_argument(text, layer, i);
  }
  pk_append(text, ")");
  for (; parameters[i]; i++) {
    for (const pk_method *method = layer->dialect->methods; method->name; method++) {
      const bool sets_it =
          method->value && method->parameter && strcmp(method->parameter, parameters[i]->name) == 0;
      if (sets_it && layer->values[i].items[0]) pk_append(text, ".%s()", method->name);
    }
  }
}

static void append_signature(pk_text *text, const pk_dialect *dialect, const pk_layer_type *type) {
  pk_append(text, "%s.%s(", dialect->name, type->name);
  for (int i = 0; pk_has_position(type->parameters[i]); i++) {
    const pk_parameter *parameter = type->parameters[i];
    pk_append(text, "%s%s", i ? ", " : dialect->by_name_only ? "*, " : "", parameter->name);
    if (parameter->fallback) pk_append(text, "=%s", parameter->fallback);
  }
  pk_append(text, ")");
}

size_t poolkit_layer_signature(size_t index, char *buffer, size_t capacity) {
  pk_text text = pk_text_over(buffer, buffer ? capacity : 0);
  for (const pk_dialect *const *dialect = pk_dialects; *dialect; dialect++) {
    if (index < (size_t)(*dialect)->type_count) {
      append_signature(&text, *dialect, &(*dialect)->types[index]);
      break;
    }
    index -= (size_t)(*dialect)->type_count;
  }
  return text.length;
}
