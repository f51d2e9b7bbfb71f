// Reads and prints the arguments of a layer.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "dialects/dialect.h"

const pk_notation pk_python_notation = {"None", "False", "True", '(', ')'};
const pk_notation pk_python_lists_notation = {"None", "False", "True", '[', ']'};
const pk_notation pk_c_notation = {"null", "false", "true", '[', ']'};

int pk_parameter_number(const pk_layer_type *type, const char *name) {
  for (int i = 0; type->parameters[i]; i++) {
    if (strcmp(type->parameters[i]->name, name) == 0) return i;
  }
  return -1;
}

bool pk_takes(const pk_layer *layer, const char *name) {
  return pk_parameter_number(layer->type, name) >= 0;
}

const pk_value *pk_argument(const pk_layer *layer, const char *name) {
  static const pk_value none = {.form = PK_NONE};
  const int number = pk_parameter_number(layer->type, name);
  return number < 0 ? &none : &layer->values[number];
}

void pk_set_argument(pk_layer *layer, const char *name, pk_value value) {
  const int number = pk_parameter_number(layer->type, name);
  if (number >= 0) layer->values[number] = value;
}

int64_t pk_integer(const pk_layer *layer, const char *name) {
  return pk_argument(layer, name)->items[0];
}

int64_t pk_item(const pk_layer *layer, const char *name, int index) {
  const pk_value *value = pk_argument(layer, name);
  return value->items[value->form & (PK_LIST | PK_PAIRS) ? index : 0];
}

static bool holds_only(const pk_value *value, int64_t item) {
  const int count = value->form == PK_PAIRS ? 2 * value->count : value->count;
  for (int i = 1; i < count; i++) {
    if (value->items[i] != item) return false;
  }
  return value->items[0] == item;
}

bool pk_items_are(const pk_layer *layer, const char *name, int64_t item) {
  const pk_value *value = pk_argument(layer, name);
  return (value->form & (PK_SIZES | PK_PAIRS)) && holds_only(value, item);
}

bool pk_is_word(const pk_layer *layer, const char *name, const char *word) {
  const int number = pk_parameter_number(layer->type, name);
  if (number < 0 || layer->values[number].form != PK_WORD) return false;
  return strcmp(layer->type->parameters[number]->words[layer->values[number].items[0]], word) == 0;
}

pk_value pk_scalar(pk_form form, int64_t item) { return (pk_value){.form = form, .items = {item}}; }

pk_value pk_repeated(int64_t item, int count) {
  pk_value value = {.form = PK_LIST, .count = count};
  for (int i = 0; i < count; i++) value.items[i] = item;
  return value;
}

static void append_list(pk_text *text, const pk_notation *notation, const pk_value *value) {
  pk_append(text, "%c", notation->open);
  for (int i = 0; i < value->count; i++) {
    if (i > 0) pk_append(text, ", ");
    if (value->form == PK_PAIRS) {
      const int64_t *pair = value->items + 2 * (ptrdiff_t)i;
      pk_append(text, "%c%" PRId64 ", %" PRId64 "%c", notation->open, pair[0], pair[1],
                notation->close);
    } else if (value->items[i] == PK_NO_ITEM) {
      pk_append(text, "%s", notation->none);
    } else {
      pk_append(text, "%" PRId64, value->items[i]);
    }
  }
  const bool lone_tuple = value->count == 1 && notation->open == '(';
  pk_append(text, "%s%c", lone_tuple ? "," : "", notation->close);
}

// Python has no literal for NaN or the infinities.
pk_phrase pk_real_text(double real, int64_t remainder) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  const bool whole = real == trunc(real) && fabs(real) <= 0x1p64;
  const pk_int128 integer = whole ? (pk_int128)real + remainder : 0;
  if (whole && integer >= INT64_MIN && integer <= UINT64_MAX) {
    pk_append(&text, "%s%" PRIu64, integer < 0 ? "-" : "",
              (uint64_t)(integer < 0 ? -integer : integer));
  } else {
    pk_append(&text, isfinite(real) ? "%s" : "float('%s')", pk_number_text(real).text);
  }
  return phrase;
}

static void append_real(pk_text *text, const pk_value *value, int index) {
  pk_append(text, "%s", pk_real_text(value->reals[index], value->remainders[index]).text);
}

void pk_append_argument(pk_text *text, const pk_layer *layer, int number) {
  const pk_parameter *parameter = layer->type->parameters[number];
  const pk_notation *notation = layer->dialect->notation;
  const pk_value *value = &layer->values[number];
  const int64_t first = value->items[0];
  const bool one_for_all = value->form == PK_LIST && (parameter->traits & PK_PER_AXIS) &&
                           (parameter->forms & PK_INTEGER) && first != PK_NO_ITEM &&
                           holds_only(value, first);
  switch (one_for_all ? PK_INTEGER : value->form) {
    case PK_NONE: pk_append(text, "%s", notation->none); break;
    case PK_FLAG: pk_append(text, "%s", first ? notation->yes : notation->no); break;
    case PK_INTEGER: pk_append(text, "%" PRId64, first); break;
    case PK_REAL: append_real(text, value, 0); break;
    case PK_WORD: pk_append(text, "'%s'", parameter->words[first]); break;
    case PK_LIST:
    case PK_PAIRS: append_list(text, notation, value); break;
    case PK_RANGE:
      pk_append(text, "%c", notation->open);
      append_real(text, value, 0);
      pk_append(text, ", ");
      append_real(text, value, 1);
      pk_append(text, "%c", notation->close);
      break;
  }
}

pk_phrase pk_argument_text(const pk_layer *layer, const char *name) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  const int number = pk_parameter_number(layer->type, name);
  if (number >= 0) pk_append_argument(&text, layer, number);
  return phrase;
}

void pk_append_layer_name(pk_text *text, const pk_layer *layer) {
  pk_append(text, "%s.%s", layer->dialect->name, layer->type->name);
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

void pk_explain_argument(poolkit_error *error, const pk_layer *layer, const char *name,
                         const char *rule, ...) {
  if (!error) return;
  pk_text text = pk_text_over(error->message, sizeof error->message);
  pk_append(&text, "%s is %s; ", name, pk_argument_text(layer, name).text);
  va_list arguments;
  va_start(arguments, rule);
  pk_append_list(&text, rule, arguments);
  va_end(arguments);
}
