// Finds the call in source code or in a printed model, and parses it.
#include <string.h>

#include "layer/syntax.h"

// "(maxpool): " in a printed model, or "(0-2): 3 x " before a layer that repeats.
static bool take_label(pk_scanner *scanner) {
  const char *start = scanner->at;
  if (pk_take(scanner, "(")) {
    scanner->at += strcspn(scanner->at, "()\n");
    if (pk_take(scanner, ")") && pk_take(scanner, ":")) {
      pk_peek(scanner);
      const size_t digits = strspn(scanner->at, "0123456789");
      if (digits > 0 && strncmp(scanner->at + digits, " x ", 3) == 0) scanner->at += digits + 3;
      return true;
    }
  }
  scanner->at = start;
  return false;
}

// "self.pool = " or "const y = ".
static bool take_assignment(pk_scanner *scanner) {
  const char *start = scanner->at;
  pk_take_word(scanner, PK_WORDS("const", "let", "var", "val", "auto"));
  if (pk_take_path(scanner).length > 0 && pk_take(scanner, "=")) return true;
  scanner->at = start;
  return false;
}

// A path, less the overload that follows one of PyTorch's operators.
static pk_slice take_name(pk_scanner *scanner) {
  pk_slice path = pk_take_path(scanner);
  const pk_slice last = pk_last_part(path);
  if (last.length < path.length && pk_matches(last, "default", PK_EXACTLY))
    path.length -= last.length + 1;
  return path;
}

static bool is_make_node(pk_slice name) { return pk_matches(name, "make_node", PK_EXACTLY); }

static bool may_be_a_layer(pk_slice path, char next) {
  const pk_slice name = pk_last_part(path);
  const bool is_class = pk_lower(*name.start) != *name.start;
  if (next != '(' && !(is_class && (next == '[' || next == '<'))) return false;
  for (size_t i = 0; i + 4 <= name.length; i++) {
    if (pk_matches((pk_slice){name.start + i, 4}, "pool", PK_IN_ANY_CASE)) return true;
  }
  return is_make_node(name) ||
         pk_matches((pk_slice){path.start, path.length - name.length}, "poolkit.", PK_EXACTLY);
}

// The text's one call of a pooling, whatever surrounds it.
typedef struct {
  const char *start;  // NULL if there is none
  char preceded_by;
  bool follows_new, has_op_type;
} location;

static poolkit_status locate(pk_scanner scanner, location *found) {
  poolkit_error *error = scanner.error;
  scanner.error = NULL;  // the parser proper reports the syntax
  pk_slice path = {0};
  for (char previous = ' '; pk_peek(&scanner); previous = scanner.at[-1]) {
    const bool follows_new = pk_matches(path, "new", PK_EXACTLY);
    if (pk_take_string(&scanner, &path)) continue;
    path = take_name(&scanner);
    if (path.length == 0) scanner.at++;
    found->has_op_type |= pk_matches(path, "op_type", PK_EXACTLY);
    pk_scanner ahead = scanner;
    if (path.length == 0 || !may_be_a_layer(path, pk_peek(&ahead))) continue;
    if (found->start) {
      return PK_REFUSE_AT(error, scanner.text, path.start,
                          "%s is a second layer; layer text holds one", pk_quoted(path).text);
    }
    *found = (location){path.start, previous, follows_new, false};
    for (scanner = ahead; *scanner.at == '(' || *scanner.at == '[';) {
      if (pk_skip_brackets(&scanner) != POOLKIT_OK) return POOLKIT_OK;
    }
  }
  return POOLKIT_OK;
}

// ONNX prints attributes as [strides = [2, 2]] or <strides: ints = [2, 2]>.
static bool has_attributes(pk_scanner ahead) {
  if (pk_take(&ahead, "<")) return true;
  return pk_take(&ahead, "[") && pk_take_identifier(&ahead).length > 0 && pk_take(&ahead, "=");
}

// Scala's [Float], or the instance's name that BigDL prints.
static poolkit_status parse_type(pk_scanner *scanner, pk_call *call) {
  pk_peek(scanner);
  const pk_slice inside = {scanner->at, strcspn(scanner->at, "]( \t\r\n")};
  if (inside.length == 0) return PK_REFUSE_UNEXPECTED(scanner, "a type");
  scanner->at += inside.length;
  if (!pk_take(scanner, "]")) return PK_REFUSE_UNEXPECTED(scanner, "']'");
  const bool is_type =
      inside.length == 1 ||
      pk_find_word(pk_last_part(inside), PK_WORDS("Float", "Double"), PK_EXACTLY) >= 0;
  call->spelling.labelled |= !is_type;
  return POOLKIT_OK;
}

static poolkit_status parse_arguments(pk_scanner *scanner, pk_call *call) {
  const bool attributes = has_attributes(*scanner);
  if (!attributes && pk_take(scanner, "[")) PK_TRY(parse_type(scanner, call));
  call->end = scanner->at;
  if (pk_peek(scanner) == '\0') return POOLKIT_OK;
  if (*scanner->at != '(' && !attributes) return PK_REFUSE_UNEXPECTED(scanner, "'('");
  pk_node *list;
  PK_TRY(pk_parse_list(scanner, &list));
  call->end = scanner->at - 1;
  const pk_node *first = list->first;
  call->has_tensor = first && !first->keyword.length &&
                     (first->kind == PK_NODE_NAME || first->kind == PK_NODE_EXPRESSION);
  if (first && !first->next && !first->keyword.length && pk_is_object(first)) {
    call->in_camel_case = true;  // TF.js's layers take one object
    call->has_tensor = false;
    list = list->first;
  } else if (list->count == 1 && call->has_tensor && pk_peek(scanner) == '{') {
    PK_TRY(pk_parse_list(scanner, &list));  // onnx_ir prints the attributes last
  }
  call->arguments = list->first;
  for (const pk_node *argument = list->first; argument; argument = argument->next) {
    ++*(argument->keyword.length ? &call->spelling.by_name : &call->spelling.by_position);
  }
  return POOLKIT_OK;
}

// The "(x)" or ".apply(x)" that runs a layer.
static poolkit_status pass_application(pk_scanner *scanner, pk_call *call) {
  pk_scanner ahead = *scanner;
  pk_take(&ahead, ".apply");
  const char *open = pk_peek(&ahead) == '(' ? ahead.at++ : NULL;
  if (!open || pk_is_digit(pk_peek(&ahead)) || *ahead.at == ')') return POOLKIT_OK;
  pk_scanner label = *scanner;
  if (take_label(&label)) return POOLKIT_OK;  // a printed model's next line
  call->spelling.in_source = call->has_tensor = true;
  scanner->at = open;
  return pk_skip_brackets(scanner);
}

// Once there is a tensor, methods are later operations on the result.
static poolkit_status parse_methods(pk_scanner *scanner, pk_call *call) {
  PK_TRY(pass_application(scanner, call));
  while (pk_take(scanner, ".")) {
    if (call->method_count == PK_MOST_METHODS) {
      return PK_REFUSE_AT(scanner->error, scanner->text, scanner->at,
                          "at most %d methods may be chained", PK_MOST_METHODS);
    }
    const pk_slice name = pk_take_identifier(scanner);
    if (name.length == 0) return PK_REFUSE_UNEXPECTED(scanner, "a method's name");
    pk_node *arguments = NULL;  // Scala lets a call leave out its empty brackets
    if (pk_peek(scanner) == '(') {
      PK_TRY(call->has_tensor ? pk_skip_brackets(scanner) : pk_parse_list(scanner, &arguments));
    }
    if (call->has_tensor) continue;
    call->methods[call->method_count].name = name;
    call->methods[call->method_count++].argument_count = arguments ? arguments->count : 0;
    PK_TRY(pass_application(scanner, call));
  }
  // One of a function's several results.
  return call->has_tensor && *scanner->at == '[' ? pk_skip_brackets(scanner) : POOLKIT_OK;
}

// TF.js's tensors have these as methods, which take no tensor of their own.
static bool is_chained(const pk_call *call, bool follows_a_dot) {
  if (pk_find_word(call->name, PK_WORDS("maxPool", "avgPool", "pool"), PK_EXACTLY) < 0 ||
      call->has_tensor)
    return false;
  if (call->prefix.length == 0) return follows_a_dot;
  // Any variable will do, but not the library or a slip for it.
  return strncmp(call->prefix.start, "tf", 2) != 0 && call->spelling.by_name == 0 &&
         call->spelling.by_position >= 3;
}

static poolkit_status parse_call(pk_scanner *scanner, bool follows_a_dot, pk_call *call) {
  const pk_slice path = take_name(scanner);
  if (path.length == 0) {
    return PK_REFUSE_UNEXPECTED(scanner, "a layer such as torch.MaxPool2d(3, 2, 1)");
  }
  call->name = pk_last_part(path);
  call->prefix = (pk_slice){path.start, path.length - call->name.length};
  call->spelling.prefixed = call->prefix.length > 0;
  if (is_make_node(call->name) && pk_peek(scanner) == '(') return pk_parse_make_node(scanner, call);
  PK_TRY(parse_arguments(scanner, call));
  if (is_chained(call, follows_a_dot)) {
    call->dialect = "tfjs";
    call->has_tensor = true;
  }
  return parse_methods(scanner, call);
}

static bool is_operator(char c) { return c && strchr("+-*/@", c); }

// What surrounds a layer may hold anything, but arithmetic on it would be another pooling.
static poolkit_status parse_inside(pk_scanner *scanner, const location *found, pk_call *call) {
  scanner->at = found->start;
  call->spelling.in_source |= found->preceded_by == '=';
  call->spelling.labelled |= found->preceded_by == ':';
  call->spelling.with_new = found->follows_new;
  PK_TRY(parse_call(scanner, found->preceded_by == '.', call));
  if (!is_operator(found->preceded_by) && !is_operator(pk_peek(scanner))) return POOLKIT_OK;
  return PK_REFUSE_AT(
      scanner->error, scanner->text, found->start,
      "the layer is part of a calculation, and layer text is not evaluated; give the layer alone");
}

poolkit_status pk_parse_call(const char *text, pk_call *call, poolkit_error *error) {
  memset(call, 0, offsetof(pk_call, nodes));
  for (size_t length = 0; text[length]; length++) {
    if (length == PK_MOST_TEXT_BYTES) {
      return PK_REFUSE(error, "layer text may be at most %d bytes long", PK_MOST_TEXT_BYTES);
    }
  }
  call->text = text;
  pk_scanner scanner = {text, text, error, call->nodes, .node_capacity = PK_MOST_NODES};
  call->spelling.labelled = take_label(&scanner);
  call->spelling.in_source = take_assignment(&scanner);
  call->spelling.with_new = pk_take_word(&scanner, PK_WORDS("new"));
  pk_peek(&scanner);
  location found = {0};
  PK_TRY(locate(scanner, &found));
  if (found.start && found.start != scanner.at) return parse_inside(&scanner, &found, call);
  pk_scanner in_list = scanner;
  if (pk_take(&in_list, "[") && pk_peek(&in_list) == '{') scanner = in_list;
  if (*scanner.at == '{') {
    PK_TRY(pk_parse_keras_config(&scanner, call));
  } else if (found.has_op_type && !found.start) {
    PK_TRY(pk_parse_onnx_message(&scanner, call));
  } else {
    PK_TRY(parse_call(&scanner, false, call));
  }
  // A line may bring along a condition, or the end of a list or a model.
  if (pk_take_word(&scanner, PK_WORDS("if"))) return POOLKIT_OK;
  while (pk_peek(&scanner) && strchr(",;)]}", *scanner.at)) scanner.at++;
  return *scanner.at ? PK_REFUSE_UNEXPECTED(&scanner, "the end of the layer") : POOLKIT_OK;
}
