// Passes over source code that need not be understood, such as a tensor or a layer's name.
#include <string.h>

#include "layer/syntax.h"

poolkit_status pk_skip_brackets(pk_scanner *scanner) {
  int depth = 0;
  scanner->depth++;
  do {
    pk_slice contents;
    const char next = pk_peek(scanner);
    if (next == '\0') return PK_REFUSE_UNEXPECTED(scanner, "a closing bracket");
    if (pk_take_string(scanner, &contents)) continue;
    depth += (strchr("([{", next) != NULL) - (strchr(")]}", next) != NULL);
    scanner->at++;
  } while (depth > 0);
  scanner->depth--;
  return POOLKIT_OK;
}

static bool take_operator(pk_scanner *scanner) {
  static const char *const pairs[] = {
      "===", "!==", "==", "!=", "<=", ">=", "**", "//", "&&", "||", "??"};
  for (int i = 0; i < PK_COUNT(pairs); i++) {
    if (pk_take(scanner, pairs[i])) return true;
  }
  if (*scanner->at && strchr("+-*/%@&|<>?:", *scanner->at)) return *scanner->at++;
  return pk_take_word(scanner, PK_WORDS("if", "else", "and", "or", "is", "in", "as"));
}

poolkit_status pk_skip_operations(pk_scanner *scanner, char close, pk_node *value) {
  for (;;) {
    pk_scanner ahead = *scanner;
    if (*scanner->at == '(' || *scanner->at == '[') {
      PK_TRY(pk_skip_brackets(scanner));
    } else if (pk_take(&ahead, ".") && pk_take_identifier(&ahead).length > 0) {
      *scanner = ahead;
    } else if (pk_peek(scanner) != close && take_operator(scanner)) {
      const int kept = scanner->node_count;
      pk_node *operand;
      pk_take_word(scanner, PK_WORDS("not"));
      PK_TRY(pk_parse_value(scanner, &operand));
      scanner->node_count = kept;
    } else {
      return POOLKIT_OK;
    }
    value->kind = PK_NODE_EXPRESSION;
    value->source.length = (size_t)(scanner->at - value->source.start);
  }
}
