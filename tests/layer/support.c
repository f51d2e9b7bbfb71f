#include "support.h"

#include <stdlib.h>
#include <string.h>

poolkit_layer *parsed(const char *text) {
  poolkit_layer *layer;
  poolkit_error error;
  if (poolkit_layer_parse(text, &layer, &error)) fail_msg("%s: %s", text, error.message);
  return layer;
}

poolkit_tensor tensor_of(const char *input) {
  poolkit_tensor tensor = {0};
  char *end;
  do {
    tensor.shape[tensor.rank++] = strtoll(input, &end, 10);
    input = end + 1;
  } while (*end == 'x');
  while (*end && strcmp(input, poolkit_dtype_name(tensor.dtype)) != 0) tensor.dtype++;
  return tensor;
}

poolkit_pooling pooling_of(const char *text, const char *input) {
  poolkit_layer *layer = parsed(text);
  const poolkit_tensor tensor = tensor_of(input);
  poolkit_pooling pooling;
  poolkit_error error;
  if (poolkit_layer_pooling(layer, &tensor, &pooling, &error)) fail_msg("%s", error.message);
  poolkit_layer_free(layer);
  return pooling;
}

static void assert_equality(const char *a, const char *b, bool expected) {
  poolkit_layer *first = parsed(a), *second = parsed(b), *again = parsed(poolkit_layer_text(first));
  if (poolkit_layer_equal(first, second) != expected) {
    fail_msg("%s gave %s; %s gave %s", a, poolkit_layer_text(first), b, poolkit_layer_text(second));
  }
  assert_int_equal(poolkit_layer_hash(first) == poolkit_layer_hash(second), expected);
  assert_string_equal(poolkit_layer_text(again), poolkit_layer_text(first));
  poolkit_layer_free(first);
  poolkit_layer_free(second);
  poolkit_layer_free(again);
}

void assert_same_layer(const char *a, const char *b) { assert_equality(a, b, true); }
void assert_different_layers(const char *a, const char *b) { assert_equality(a, b, false); }

void assert_output(const char *text, const char *input, const char *output) {
  const poolkit_pooling pooling = pooling_of(text, input);
  const poolkit_tensor x = tensor_of(input), expected = tensor_of(output);
  poolkit_tensor y;
  assert_int_equal(poolkit_pooling_output(&pooling, &x, &y, NULL), POOLKIT_OK);
  if (y.dtype != expected.dtype || y.rank != expected.rank ||
      memcmp(y.shape, expected.shape, sizeof y.shape) != 0) {
    fail_msg("%s on %s does not give %s", text, input, output);
  }
}

static void assert_refusal(const char *text, poolkit_status status, const poolkit_error *error,
                           const char *cause) {
  if (status != POOLKIT_REFUSED) fail_msg("%.200s was not refused", text);
  if (!strstr(error->message, cause) || strchr(error->message, '\n')) {
    fail_msg("%.200s: expected \"%s\" in \"%s\"", text, cause, error->message);
  }
}

void assert_text_refused(const char *text, const char *cause) {
  poolkit_layer *layer;
  poolkit_error error;
  assert_refusal(text, poolkit_layer_parse(text, &layer, &error), &error, cause);
  assert_null(layer);
  assert_int_equal(poolkit_layer_parse(text, &layer, NULL), POOLKIT_REFUSED);
}

void assert_input_refused(const char *text, const char *input, const char *cause) {
  poolkit_layer *layer = parsed(text);
  const poolkit_tensor tensor = tensor_of(input);
  poolkit_pooling pooling;
  poolkit_error error;
  assert_refusal(text, poolkit_layer_pooling(layer, &tensor, &pooling, &error), &error, cause);
  assert_ptr_equal(strstr(error.message, poolkit_layer_name(layer)), error.message);
  assert_int_equal(poolkit_layer_pooling(layer, &tensor, &pooling, NULL), POOLKIT_REFUSED);
  poolkit_layer_free(layer);
}

void assert_all_mean(const char *meaning, const char *const *spellings) {
  for (; *spellings; spellings++) assert_same_layer(*spellings, meaning);
}
