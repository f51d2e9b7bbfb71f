// Signatures, and the name of a layer in its messages.
#include "layer/layer.h"

poolkit_status pk_blame_layer(const pk_layer *layer, poolkit_status status, poolkit_error *error) {
  if (status == POOLKIT_OK || !error) return status;
  return PK_FAIL(status, error, "%s.%s: %s", layer->dialect->name, layer->type->name,
                 error->message);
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
