// Layers that are written as data: a Keras config, and an ONNX node. Each becomes a call.
#include "layer/syntax.h"

static void name_call(pk_call *call, const char *dialect, pk_slice name) {
  call->dialect = dialect;
  call->name = name;
  call->prefix = (pk_slice){name.start, 0};
}

poolkit_status pk_parse_keras_config(pk_scanner *scanner, pk_call *call) {
  pk_node *record;
  PK_TRY(pk_parse_list(scanner, &record));
  const pk_node *name = pk_field_of(record, "class_name"), *config = pk_field_of(record, "config");
  if (!name || name->kind != PK_NODE_STRING || !config || !pk_is_object(config)) {
    return PK_REFUSE_AT(scanner->error, scanner->text, record->source.start,
                        "a Keras config does not say which layer it is for, unless it is written "
                        "{\"class_name\": \"MaxPooling2D\", \"config\": {...}}");
  }
  name_call(call, "keras", name->word);
  call->arguments = config->first;
  call->end = config->source.start + config->source.length - 1;
  return POOLKIT_OK;
}

static poolkit_status check_domain(const pk_scanner *scanner, const pk_node *domain) {
  if (domain->kind == PK_NODE_NONE ||
      (domain->kind == PK_NODE_STRING &&
       pk_find_word(domain->word, PK_WORDS("", "ai.onnx"), PK_EXACTLY) >= 0)) {
    return POOLKIT_OK;
  }
  return PK_REFUSE_AT(scanner->error, scanner->text, domain->source.start,
                      "the domain is %s; only ONNX's own operators are known",
                      pk_quoted(domain->source).text);
}

// Takes the operator from a node's fields, and leaves its attributes as the arguments.
static poolkit_status read_node(const pk_scanner *scanner, pk_node *fields, pk_call *call) {
  static const char *const in_order[] = {"op_type",    "inputs", "outputs", "name",
                                         "doc_string", "domain", NULL};
  enum { OP_TYPE = 0, OP_DOMAIN = 5 };  // macOS has a macro DOMAIN
  const pk_node *op_type = NULL;
  pk_node **link = &fields->first;
  for (int position = 0; *link; position++) {
    const pk_node *field = *link;
    const int number =
        field->keyword.length ? pk_find_word(field->keyword, in_order, PK_EXACTLY) : position;
    if (number == OP_TYPE) op_type = field;
    if (number == OP_DOMAIN) PK_TRY(check_domain(scanner, field));
    if (number >= 0 && number <= OP_DOMAIN) {
      *link = field->next;
    } else {
      link = &(*link)->next;
    }
  }
  if (!op_type || op_type->kind != PK_NODE_STRING) {
    return PK_REFUSE_AT(scanner->error, scanner->text, (op_type ? op_type : fields)->source.start,
                        "a node needs its op_type in quotes, such as 'MaxPool'");
  }
  name_call(call, "onnx", op_type->word);
  call->arguments = fields->first;
  return POOLKIT_OK;
}

poolkit_status pk_parse_make_node(pk_scanner *scanner, pk_call *call) {
  pk_node *arguments;
  PK_TRY(pk_parse_list(scanner, &arguments));
  call->end = scanner->at - 1;
  return read_node(scanner, arguments, call);
}

// Protocol Buffers' text: `key: value` and `key { ... }`, up to a closing brace or the end.
static poolkit_status parse_message(pk_scanner *scanner, pk_node **message) {
  PK_TRY(pk_add_node(scanner, PK_NODE_LIST, message));
  PK_TRY(pk_enter_brackets(scanner));
  for (pk_node **link = &(*message)->first; pk_peek(scanner) && *scanner->at != '}';
       link = &(*link)->next) {
    const pk_slice key = pk_take_identifier(scanner);
    const bool has_colon = key.length > 0 && pk_take(scanner, ":");
    if (key.length > 0 && pk_take(scanner, "{")) {
      PK_TRY(parse_message(scanner, link));
      if (!pk_take(scanner, "}")) return PK_REFUSE_UNEXPECTED(scanner, "'}'");
    } else if (has_colon) {
      PK_TRY(pk_parse_value(scanner, link));
    } else {
      return PK_REFUSE_UNEXPECTED(scanner, "a field such as op_type: \"MaxPool\"");
    }
    (*link)->keyword = key;
    pk_take(scanner, ",");
  }
  scanner->depth--;
  return POOLKIT_OK;
}

// Turns `attribute { name: "strides" ints: 2 ints: 2 type: INTS }` into `strides=[2, 2]`.
static poolkit_status read_attribute(const pk_scanner *scanner, pk_node *attribute) {
  const pk_node *name = pk_field_of(attribute, "name");
  if (!name || name->word.length == 0) {
    return PK_REFUSE_AT(scanner->error, scanner->text, attribute->keyword.start,
                        "this attribute has no name");
  }
  pk_node value = {.kind = PK_NODE_LIST, .source = {attribute->keyword.start, 0}};
  pk_node **link = &value.first;
  for (pk_node *field = attribute->first, *next; field; field = next) {
    next = field->next;
    if (pk_find_word(field->keyword, PK_WORDS("name", "type", "doc_string"), PK_EXACTLY) >= 0)
      continue;
    if (!pk_matches(field->keyword, "ints", PK_EXACTLY) || field->kind == PK_NODE_LIST) {
      value = *field;
      break;
    }
    if (value.count++ == 0) value.source = field->keyword;
    value.source.length = (size_t)(field->source.start - value.source.start) + field->source.length;
    field->next = NULL;
    *link = field;
    link = &field->next;
  }
  value.keyword = name->word;
  value.next = attribute->next;
  *attribute = value;
  return POOLKIT_OK;
}

poolkit_status pk_parse_onnx_message(pk_scanner *scanner, pk_call *call) {
  pk_node *node;
  PK_TRY(parse_message(scanner, &node));
  call->end = scanner->at;
  if (node->first && !node->first->next && pk_matches(node->first->keyword, "node", PK_EXACTLY))
    node = node->first;
  for (pk_node *field = node->first; field; field = field->next) {
    if (pk_matches(field->keyword, "attribute", PK_EXACTLY)) {
      PK_TRY(read_attribute(scanner, field));
    } else if (pk_find_word(field->keyword, PK_WORDS("input", "output", "metadata_props"),
                            PK_EXACTLY) >= 0) {
      field->keyword = pk_slice_of("inputs");
    }
  }
  return read_node(scanner, node, call);
}
