// Spaces, comments and identifiers, and messages that point into the text.
#include <string.h>

#include "layer/syntax.h"

bool pk_take_here(pk_scanner *scanner, const char *token) {
  const size_t length = strlen(token);
  if (strncmp(scanner->at, token, length) != 0) return false;
  scanner->at += length;
  return true;
}

static bool take_space(pk_scanner *scanner) {
  // A continued line, and what web pages leave behind: no-break, thin and zero-width spaces, a BOM.
  static const char *const spaces[] = {
      "\\\n", "\\\r\n", "\xc2\xa0", "\xe2\x80\x89", "\xe2\x80\xaf", "\xe2\x80\x8b", "\xef\xbb\xbf"};
  const char next = *scanner->at;
  if (next == ' ' || (next >= '\t' && next <= '\r')) {
    scanner->at++;
    return true;
  }
  if (next != '\\' && (unsigned char)next < 0x80) return false;
  for (int i = 0; i < PK_COUNT(spaces); i++) {
    if (pk_take_here(scanner, spaces[i])) return true;
  }
  return false;
}

// Inside brackets, "// 2" is Python's division if only numbers follow, or no line is left to close
// the brackets. To take it for a comment would silently change an argument.
static bool is_division(const pk_scanner *scanner, size_t line_length) {
  const char *at = scanner->at;
  if (at[0] != '/' || scanner->depth == 0) return false;
  const bool only_numbers = strspn(at, "/0123456789+-*(),\t\r ") == line_length;
  return at[line_length] == '\0' || (only_numbers && strcspn(at, "0123456789\n") < line_length);
}

static bool take_comment(pk_scanner *scanner) {
  const char *at = scanner->at;
  if (at[0] == '#' || (at[0] == '/' && at[1] == '/')) {
    const size_t length = strcspn(at, "\n");
    if (is_division(scanner, length)) return false;
    scanner->at += length;
    return true;
  }
  const char *end = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;
  if (end) scanner->at = end + 2;
  return end != NULL;
}

char pk_peek(pk_scanner *scanner) {
  while (take_space(scanner) || take_comment(scanner)) continue;
  return *scanner->at;
}

bool pk_take(pk_scanner *scanner, const char *token) {
  pk_peek(scanner);
  return pk_take_here(scanner, token);
}

static bool starts_identifier(char c) {
  return (pk_lower(c) >= 'a' && pk_lower(c) <= 'z') || c == '_' || c == '$';
}

pk_slice pk_take_identifier(pk_scanner *scanner) {
  const bool found = starts_identifier(pk_peek(scanner));
  const char *start = scanner->at;
  while (found && (starts_identifier(*scanner->at) || pk_is_digit(*scanner->at))) scanner->at++;
  return (pk_slice){start, (size_t)(scanner->at - start)};
}

pk_slice pk_take_path(pk_scanner *scanner) {
  pk_slice path = pk_take_identifier(scanner);
  while (path.length > 0) {
    const char *at = scanner->at;
    const size_t separator = at[0] == '.' ? 1 : at[0] == ':' && at[1] == ':' ? 2 : 0;
    if (separator == 0 || !starts_identifier(at[separator])) break;
    scanner->at += separator;
    path.length += separator + pk_take_identifier(scanner).length;
  }
  return path;
}

bool pk_take_word(pk_scanner *scanner, const char *const *words) {
  const char *start = scanner->at;
  if (pk_find_word(pk_take_path(scanner), words, PK_EXACTLY) >= 0) return true;
  scanner->at = start;
  return false;
}

// Word processors curl quotes, and not always the right way: any of a kind closes a string.
static const char *const quotes[][4] = {{"'", "\xe2\x80\x98", "\xe2\x80\x99", NULL},
                                        {"\"", "\xe2\x80\x9c", "\xe2\x80\x9d", "\xe2\x80\x9e"},
                                        {"`", NULL, NULL, NULL}};

static bool take_quote(pk_scanner *scanner, int kind) {
  for (int i = 0; i < PK_COUNT(quotes[kind]) && quotes[kind][i]; i++) {
    if (pk_take_here(scanner, quotes[kind][i])) return true;
  }
  return false;
}

bool pk_take_string(pk_scanner *scanner, pk_slice *contents) {
  int kind = 0;
  while (kind < PK_COUNT(quotes) && !take_quote(scanner, kind)) kind++;
  if (kind == PK_COUNT(quotes)) return false;
  *contents = (pk_slice){scanner->at, 0};
  while (*scanner->at && !take_quote(scanner, kind)) {
    scanner->at += scanner->at[0] == '\\' && scanner->at[1] ? 2 : 1;
    contents->length = (size_t)(scanner->at - contents->start);
  }
  return true;
}

pk_slice pk_last_part(pk_slice path) {
  size_t start = path.length;
  while (start > 0 && path.start[start - 1] != '.' && path.start[start - 1] != ':') start--;
  return (pk_slice){path.start + start, path.length - start};
}

void pk_explain_at(poolkit_error *error, const char *text, const char *at, const char *format,
                   ...) {
  if (!error) return;
  int line = 1, column = 1;
  for (const char *c = text; c < at; c++) {
    line += *c == '\n';
    // Columns count characters, so UTF-8's continuation bytes do not.
    column = *c == '\n' ? 1 : column + ((*c & 0xc0) != 0x80);
  }
  pk_text message = pk_text_over(error->message, sizeof error->message);
  if (line > 1) pk_append(&message, "line %d, ", line);
  pk_append(&message, "column %d: ", column);
  va_list arguments;
  va_start(arguments, format);
  pk_append_list(&message, format, arguments);
  va_end(arguments);
}

void pk_explain_unexpected(pk_scanner *scanner, const char *expected) {
  if (pk_peek(scanner) == '\0') {
    pk_explain_at(scanner->error, scanner->text, scanner->at, "expected %s, but the text ends",
                  expected);
    return;
  }
  const pk_slice rest = {scanner->at, strcspn(scanner->at, "\r\n")};
  pk_explain_at(scanner->error, scanner->text, scanner->at, "expected %s, but found \"%s\"",
                expected, pk_quoted(rest).text);
}
