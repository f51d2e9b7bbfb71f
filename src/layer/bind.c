// Matches a call's arguments and chained methods to a layer type's parameters.
#include "layer/layer.h"

enum { NOT_FOUND = -1, IGNORED = -2, MOST_DEFAULT_NODES = PK_MOST_ITEMS + 1 };

// A dialect without functional forms has input names only if all its layers are functions.
static const char *const *input_names(const pk_layer *layer) {
  return layer->is_function || !layer->dialect->function_prefixes ? layer->dialect->input_names
                                                                  : NULL;
}

static int find_keyword(const pk_call *call, const pk_layer *layer, pk_slice keyword) {
  const pk_dialect *dialect = layer->dialect;
  const pk_match match = dialect->loose_names || call->in_camel_case ? PK_LOOSELY : PK_EXACTLY;
  for (int i = 0; layer->type->parameters[i]; i++) {
    const pk_parameter *parameter = layer->type->parameters[i];
    if (pk_matches(keyword, parameter->name, match) ||
        pk_matches(keyword, parameter->alias, match)) {
      return i;
    }
  }
  const bool ignored = pk_find_word(keyword, dialect->ignored, match) >= 0 ||
                       pk_find_word(keyword, input_names(layer), match) >= 0;
  return ignored ? IGNORED : NOT_FOUND;
}

int pk_count_known_keywords(const pk_call *call, const pk_layer *layer) {
  int count = 0;
  for (const pk_node *argument = call->arguments; argument; argument = argument->next) {
    count +=
        argument->keyword.length > 0 && find_keyword(call, layer, argument->keyword) != NOT_FOUND;
  }
  return count;
}

static int count_positions(const pk_layer_type *type) {
  int count = 0;
  while (pk_has_position(type->parameters[count])) count++;
  return count;
}

// "it takes kernel_size, stride, padding"
static void append_parameters(pk_text *text, const pk_layer_type *type) {
  pk_append(text, "it takes%s", type->parameters[0] ? "" : " none");
  for (int i = 0; pk_has_position(type->parameters[i]); i++) {
    pk_append(text, "%s %s", i ? "," : "", type->parameters[i]->name);
  }
}

static poolkit_status refuse_keyword(const pk_call *call, const pk_layer_type *type,
                                     pk_slice keyword, poolkit_error *error) {
  const char *nearest = NULL;
  int least = PK_UNLIKE;
  for (int i = 0; type->parameters[i]; i++) {
    const int distance = pk_name_distance(keyword, type->parameters[i]->name);
    if (distance >= least) continue;
    least = distance;
    nearest = type->parameters[i]->name;
  }
  char advice[256];
  pk_text text = pk_text_over(advice, sizeof advice);
  if (nearest) {
    pk_append(&text, "did you mean %s?", nearest);
  } else {
    append_parameters(&text, type);
  }
  return PK_REFUSE_AT(error, call->text, keyword.start, "there is no argument %s; %s",
                      pk_quoted(keyword).text, advice);
}

static poolkit_status refuse_position(const pk_call *call, const pk_layer *layer,
                                      const pk_node *argument, const char *cause,
                                      poolkit_error *error) {
  char advice[256];
  pk_text text = pk_text_over(advice, sizeof advice);
  append_parameters(&text, layer->type);
  return PK_REFUSE_AT(error, call->text, argument->source.start, "%s %s; %s",
                      pk_quoted(argument->source).text, cause, advice);
}

static bool is_the_input(const pk_call *call, const pk_layer *layer, const pk_node *argument) {
  return argument == call->arguments && input_names(layer) &&
         (argument->kind == PK_NODE_NAME || argument->kind == PK_NODE_EXPRESSION);
}

static int parameter_at(const pk_layer *layer, int position) {
  const char *const *swapped = layer->is_function ? layer->dialect->swapped : NULL;
  const int one = swapped ? pk_parameter_number(layer->type, swapped[0]) : -1;
  const int other = swapped ? pk_parameter_number(layer->type, swapped[1]) : -1;
  if (one < 0 || other < 0) return position;
  return position == one ? other : position == other ? one : position;
}

static poolkit_status match_arguments(const pk_call *call, const pk_layer *layer,
                                      const pk_node *given[PK_MOST_PARAMETERS],
                                      poolkit_error *error) {
  int position = 0;
  bool in_order = true;  // Scala lets a positional argument follow named ones that are in place
  for (const pk_node *argument = call->arguments; argument; argument = argument->next) {
    int number = parameter_at(layer, position);
    if (argument->keyword.length > 0) {
      number = find_keyword(call, layer, argument->keyword);
      if (number == NOT_FOUND) return refuse_keyword(call, layer->type, argument->keyword, error);
      if (number == IGNORED) continue;
      if (given[number]) {
        return PK_REFUSE_AT(error, call->text, argument->keyword.start, "%s is given twice",
                            layer->type->parameters[number]->name);
      }
    } else if (is_the_input(call, layer, argument)) {
      continue;
    } else if (position >= count_positions(layer->type)) {
      return refuse_position(call, layer, argument, "is one argument too many", error);
    } else if (layer->dialect->by_name_only || !in_order) {
      return refuse_position(call, layer, argument, "needs its argument's name", error);
    }
    in_order &= number == parameter_at(layer, position++);
    given[number] = argument;
  }
  return POOLKIT_OK;
}

static poolkit_status convert_default(const pk_parameter *parameter, const pk_layer *layer,
                                      pk_value *value, poolkit_error *error) {
  pk_node nodes[MOST_DEFAULT_NODES], *node;
  pk_scanner scanner = {parameter->fallback, parameter->fallback, error, nodes,
                        .node_capacity = MOST_DEFAULT_NODES};
  PK_TRY(pk_parse_value(&scanner, &node));
  return pk_convert(parameter->fallback, false, node, parameter, layer, value, error);
}

static poolkit_status apply_method(const pk_call *call, int index, pk_layer *layer,
                                   poolkit_error *error) {
  const pk_slice name = call->methods[index].name;
  char known[128];
  pk_text text = pk_text_over(known, sizeof known);
  for (const pk_method *method = layer->dialect->methods; method && method->name; method++) {
    if (method->parameter && !pk_takes(layer, method->parameter)) continue;
    if (method->parameter)
      pk_append(&text, "%s .%s()", text.length ? "," : "; it has", method->name);
    if (!pk_matches(name, method->name, PK_EXACTLY)) continue;
    if (!method->parameter) return POOLKIT_OK;
    if (call->methods[index].argument_count > 0) {
      return PK_REFUSE_AT(error, call->text, name.start, ".%s() takes no arguments", method->name);
    }
    pk_set_argument(layer, method->parameter, pk_scalar(PK_FLAG, method->value));
    layer->given |= 1U << pk_parameter_number(layer->type, method->parameter);
    return POOLKIT_OK;
  }
  return PK_REFUSE_AT(error, call->text, name.start, "there is no method .%s()%s",
                      pk_quoted(name).text, known);
}

poolkit_status pk_bind(const pk_call *call, pk_layer *layer, poolkit_error *error) {
  const pk_node *given[PK_MOST_PARAMETERS] = {NULL};
  PK_TRY(match_arguments(call, layer, given, error));
  for (int i = 0; layer->type->parameters[i]; i++) {
    const pk_parameter *parameter = layer->type->parameters[i];
    pk_value *value = &layer->values[i];
    if (given[i]) {
      layer->given |= 1U << i;
      PK_TRY(pk_convert(call->text, call->in_camel_case, given[i], parameter, layer, value, error));
      if (value->form != PK_NONE || !parameter->fallback) continue;
    }
    if (!parameter->fallback) {
      return PK_REFUSE_AT(error, call->text, call->end, "the argument %s is missing",
                          parameter->name);
    }
    if (parameter->like) {
      *value = *pk_argument(layer, parameter->like);
    } else {
      PK_TRY(convert_default(parameter, layer, value, error));
    }
  }
  for (int i = 0; i < call->method_count; i++) PK_TRY(apply_method(call, i, layer, error));
  return POOLKIT_OK;
}
