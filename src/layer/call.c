// Parses a call, and passes over what surrounds it in source code or in a printed model.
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

static bool take_keyword(pk_scanner *scanner, const char *const *keywords) {
  const char *start = scanner->at;
  if (pk_find_word(pk_take_path(scanner), keywords, PK_EXACTLY) >= 0) return true;
  scanner->at = start;
  return false;
}

// "self.pool = " or "const y = ".
static bool take_assignment(pk_scanner *scanner) {
  const char *start = scanner->at;
  take_keyword(scanner, PK_WORDS("const", "let", "var", "val", "auto"));
  if (pk_take_path(scanner).length > 0 && pk_take(scanner, "=")) return true;
  scanner->at = start;
  return false;
}

static poolkit_status parse_arguments(pk_scanner *scanner, pk_call *call) {
  pk_node *list;
  if (pk_take(scanner, "[")) {  // Scala's [Float], or the instance's name that BigDL prints
    pk_peek(scanner);
    const pk_slice inside = {scanner->at, strcspn(scanner->at, "]( \t\r\n")};
    if (inside.length == 0) return PK_REFUSE_UNEXPECTED(scanner, "a type");
    scanner->at += inside.length;
    if (!pk_take(scanner, "]")) return PK_REFUSE_UNEXPECTED(scanner, "']'");
    const bool is_type =
        inside.length == 1 ||
        pk_find_word(pk_last_part(inside), PK_WORDS("Float", "Double"), PK_EXACTLY) >= 0;
    call->spelling.labelled |= !is_type;
  }
  call->end = scanner->at;
  if (pk_peek(scanner) == '\0') return POOLKIT_OK;
  if (*scanner->at != '(') return PK_REFUSE_UNEXPECTED(scanner, "'('");
  PK_TRY(pk_parse_list(scanner, &list));
  call->end = scanner->at - 1;
  call->arguments = list->first;
  for (const pk_node *argument = list->first; argument; argument = argument->next) {
    ++*(argument->keyword.length ? &call->spelling.by_name : &call->spelling.by_position);
  }
  return POOLKIT_OK;
}

static poolkit_status parse_methods(pk_scanner *scanner, pk_call *call) {
  while (pk_take(scanner, ".")) {
    if (call->method_count == PK_MOST_METHODS) {
      return PK_REFUSE_AT(scanner->error, scanner->text, scanner->at,
                          "at most %d methods may be chained", PK_MOST_METHODS);
    }
    const pk_slice name = pk_take_identifier(scanner);
    if (name.length == 0) return PK_REFUSE_UNEXPECTED(scanner, "a method's name");
    pk_node *arguments = NULL;  // Scala lets a call leave out its empty brackets
    if (pk_peek(scanner) == '(') PK_TRY(pk_parse_list(scanner, &arguments));
    call->methods[call->method_count].name = name;
    call->methods[call->method_count++].argument_count = arguments ? arguments->count : 0;
  }
  return POOLKIT_OK;
}

// The "(x)" that applies a Keras layer.
static bool take_application(pk_scanner *scanner) {
  const char *start = scanner->at;
  if (pk_take(scanner, "(") && pk_take_path(scanner).length > 0 && pk_take(scanner, ")"))
    return true;
  scanner->at = start;
  return false;
}

poolkit_status pk_parse_call(const char *text, pk_call *call, poolkit_error *error) {
  for (size_t length = 0; text[length]; length++) {
    if (length == PK_MOST_TEXT_BYTES) {
      return PK_REFUSE(error, "layer text may be at most %d bytes long", PK_MOST_TEXT_BYTES);
    }
  }
  memset(call, 0, offsetof(pk_call, nodes));
  call->text = text;
  pk_scanner scanner = {text, text, error, call->nodes, .node_capacity = PK_MOST_NODES};
  call->spelling.labelled = take_label(&scanner);
  call->spelling.in_source = take_assignment(&scanner);
  call->spelling.with_new = take_keyword(&scanner, PK_WORDS("new"));
  const pk_slice path = pk_take_path(&scanner);
  if (path.length == 0) {
    return PK_REFUSE_UNEXPECTED(&scanner, "a layer such as torch.MaxPool2d(3, 2, 1)");
  }
  call->name = pk_last_part(path);
  call->prefix = (pk_slice){path.start, path.length - call->name.length};
  PK_TRY(parse_arguments(&scanner, call));
  PK_TRY(parse_methods(&scanner, call));
  call->spelling.in_source |= take_application(&scanner);
  call->spelling.prefixed = call->prefix.length > 0;
  if (!pk_take(&scanner, ",")) pk_take(&scanner, ";");
  return pk_peek(&scanner) ? PK_REFUSE_UNEXPECTED(&scanner, "the end of the layer") : POOLKIT_OK;
}
