// The public layer object.
#include "layer/layer.h"
#include "core/float_mode.h"

#include <stdlib.h>
#include <string.h>

static poolkit_status out_of_memory(poolkit_error *error) {
  return PK_FAIL(POOLKIT_OUT_OF_MEMORY, error, "there is no memory for a layer");
}

static poolkit_status read_layer(const char *text, pk_layer *bound, poolkit_error *error) {
  pk_call *call = malloc(sizeof *call);  // too large for a small thread's stack
  if (!call) return out_of_memory(error);
  poolkit_status status = pk_parse_call(text, call, error);
  if (status == POOLKIT_OK) status = pk_look_up(call, bound, error);
  if (status != POOLKIT_OK && error) pk_blame_foreign_text(call, error);
  free(call);
  return status;
}

// The text and the name, with a zero byte between them.
static void append_strings(pk_text *text, const pk_layer *bound) {
  pk_append_layer(text, bound);
  text->length++;
  pk_append_layer_name(text, bound);
}

poolkit_status poolkit_layer_parse(const char *text, poolkit_layer **layer, poolkit_error *error) {
  PK_DEFAULT_FLOAT_MODE;
  if (!layer) return PK_REFUSE(error, "the place for the layer is NULL");
  *layer = NULL;
  if (!text) return PK_REFUSE(error, "the layer text is NULL");
  pk_layer bound = {0};
  PK_TRY(read_layer(text, &bound, error));
  pk_text strings = pk_text_over(NULL, 0);
  append_strings(&strings, &bound);
  poolkit_layer *made = malloc(sizeof *made + strings.length + 1);
  if (!made) return out_of_memory(error);
  strings = pk_text_over(made->text, strings.length + 1);
  append_strings(&strings, &bound);
  made->bound = bound;
  made->name = made->text + strlen(made->text) + 1;
  *layer = made;
  return POOLKIT_OK;
}

void poolkit_layer_free(poolkit_layer *layer) { free(layer); }

const char *poolkit_layer_name(const poolkit_layer *layer) { return layer ? layer->name : NULL; }
const char *poolkit_layer_text(const poolkit_layer *layer) { return layer ? layer->text : NULL; }

bool poolkit_layer_equal(const poolkit_layer *a, const poolkit_layer *b) {
  return a && b ? strcmp(a->text, b->text) == 0 : a == b;
}

// FNV-1a.
uint64_t poolkit_layer_hash(const poolkit_layer *layer) {
  uint64_t hash = UINT64_C(0xcbf29ce484222325);
  for (const char *c = layer ? layer->text : ""; *c; c++) {
    hash = (hash ^ (unsigned char)*c) * UINT64_C(0x100000001b3);
  }
  return hash;
}

int poolkit_layer_axis_count(const poolkit_layer *layer) {
  return layer ? layer->bound.axis_count : -1;
}

int poolkit_layer_trailing_axes(const poolkit_layer *layer) {
  return layer ? layer->bound.trailing_axes : -1;
}

poolkit_status poolkit_layer_pooling(const poolkit_layer *layer, const poolkit_tensor *input,
                                     poolkit_pooling *pooling, poolkit_error *error) {
  PK_DEFAULT_FLOAT_MODE;
  if (!layer) return PK_REFUSE(error, "the layer is NULL");
  if (!pooling) return PK_REFUSE(error, "the place for the pooling is NULL");
  return pk_blame_layer(&layer->bound, pk_layer_pooling(&layer->bound, input, pooling, error),
                        error);
}
