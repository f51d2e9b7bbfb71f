// Parses values: numbers, strings, constants and lists. Nothing is evaluated.
#include <math.h>
#include <string.h>

#include "layer/syntax.h"

enum { LONGEST_NUMBER = 400 };

poolkit_status pk_add_node(pk_scanner *scanner, pk_node_kind kind, pk_node **node) {
  pk_peek(scanner);
  if (scanner->node_count == scanner->node_capacity) {
    return PK_REFUSE_AT(scanner->error, scanner->text, scanner->at,
                        "layer text may hold at most %d values", scanner->node_capacity);
  }
  *node = &scanner->nodes[scanner->node_count++];
  **node = (pk_node){.kind = kind, .source = {scanner->at, 0}};
  return POOLKIT_OK;
}

static void end_node(const pk_scanner *scanner, pk_node *node) {
  node->source.length = (size_t)(scanner->at - node->source.start);
}

bool pk_read_special_number(pk_slice word, double *number) {
  const bool negative = word.length > 0 && word.start[0] == '-';
  if (negative || (word.length > 0 && word.start[0] == '+')) {
    word = (pk_slice){word.start + 1, word.length - 1};
  }
  const int found = pk_find_word(word, PK_WORDS("nan", "inf", "infinity"), PK_IN_ANY_CASE);
  if (found >= 0) *number = found == 0 ? NAN : negative ? -INFINITY : INFINITY;
  return found >= 0;
}

static const char *skip_digits(const char *at) {
  while (pk_is_digit(*at) || (*at == '_' && pk_is_digit(at[-1]) && pk_is_digit(at[1]))) at++;
  return at;
}

// An integer beyond int64 becomes a real, which no integer parameter takes.
static poolkit_status parse_number(pk_scanner *scanner, bool negative, pk_node *node) {
  const char *start = scanner->at, *end = skip_digits(start);
  const char *const integer_end = end;
  if (*end == '.') end = skip_digits(end + 1);
  if (pk_lower(*end) == 'e') {
    const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
    if (pk_is_digit(*exponent)) end = skip_digits(exponent);
  }
  if (end - start > LONGEST_NUMBER) {
    return PK_REFUSE_AT(scanner->error, scanner->text, start,
                        "a number may have at most %d characters", LONGEST_NUMBER);
  }
  char digits[LONGEST_NUMBER + 1];
  size_t length = 0;
  bool whole = end == integer_end;
  uint64_t magnitude = 0;
  for (const char *c = start; c < end; c++) {
    if (*c == '_') continue;
    digits[length++] = *c;
    whole = whole && !__builtin_mul_overflow(magnitude, 10, &magnitude) &&
            !__builtin_add_overflow(magnitude, *c - '0', &magnitude);
  }
  digits[length] = '\0';
  node->real = (negative ? -1 : 1) * pk_read_number(digits, length);
  const pk_int128 exact = negative ? -(pk_int128)magnitude : magnitude;
  whole = whole && exact >= INT64_MIN;
  node->kind = whole && exact <= INT64_MAX ? PK_NODE_INTEGER : PK_NODE_REAL;
  if (node->kind == PK_NODE_INTEGER) node->integer = (int64_t)exact;
  if (whole) node->remainder = (int64_t)(exact - (pk_int128)node->real);
  if (isinf(node->real)) {
    return PK_REFUSE_AT(scanner->error, scanner->text, start, "the number %s is too large",
                        pk_escaped_text(digits, length).text);
  }
  const pk_slice suffix = {end, strspn(end, "LlUuFf")};  // as in Scala's 3L and C's 3ULL
  const bool known =
      pk_find_word(suffix, PK_WORDS("f", "l", "u", "ll", "ul", "ull"), PK_IN_ANY_CASE) >= 0;
  scanner->at = end + (known ? suffix.length : 0);
  return POOLKIT_OK;
}

static bool take_times_sign(pk_scanner *scanner) {
  scanner->at += strspn(scanner->at, " ");
  const bool found =
      pk_take_here(scanner, "x") || pk_take_here(scanner, "X") || pk_take_here(scanner, "\xc3\x97");
  scanner->at += strspn(scanner->at, " ");
  return found;
}

// A leading 0 is left alone, because 0x10 is hexadecimal.
size_t pk_read_dimensions(const char *text, pk_value *list) {
  *list = (pk_value){.form = PK_LIST};
  pk_scanner scanner = {.at = text};
  const char *end = text;
  for (bool more = *text != '0'; more && pk_is_digit(*scanner.at);
       more = take_times_sign(&scanner)) {
    if (list->count == POOLKIT_MAX_RANK) return 0;
    int64_t *size = &list->items[list->count++];
    for (; pk_is_digit(*scanner.at); scanner.at++) {
      if (*size > (INT64_MAX - 9) / 10) return 0;
      *size = 10 * *size + (*scanner.at - '0');
    }
    end = scanner.at;
  }
  return list->count > 1 ? (size_t)(end - text) : 0;
}

static poolkit_status parse_name(pk_scanner *scanner, pk_node *node) {
  const pk_slice path = pk_take_path(scanner);
  if (path.length == 0) return PK_REFUSE_UNEXPECTED(scanner, "a value");
  node->word = pk_last_part(path);
  const int flag = pk_find_word(path, PK_WORDS("false", "true"), PK_IN_ANY_CASE);
  if (flag >= 0) {
    node->kind = PK_NODE_FLAG;
    node->integer = flag;
  } else if (pk_find_word(path, PK_WORDS("None", "null", "undefined"), PK_IN_ANY_CASE) >= 0) {
    node->kind = PK_NODE_NONE;
  } else if (pk_read_special_number(node->word, &node->real)) {
    node->kind = PK_NODE_REAL;
  }
  if (pk_matches(path, "float", PK_EXACTLY) && *scanner->at == '(') {
    pk_node *inside;
    PK_TRY(pk_parse_list(scanner, &inside));
    const bool special = inside->count == 1 && inside->first->kind == PK_NODE_STRING &&
                         pk_read_special_number(inside->first->word, &node->real);
    node->kind = special ? PK_NODE_REAL : PK_NODE_EXPRESSION;
  }
  return POOLKIT_OK;
}

static poolkit_status parse_scalar(pk_scanner *scanner, pk_node *node) {
  const char *at = scanner->at;
  if (at[0] && strchr("bfru", at[0]) && (at[1] == '\'' || at[1] == '"')) scanner->at++;
  if (pk_take_string(scanner, &node->word)) {
    node->kind = PK_NODE_STRING;
    if (node->word.start[node->word.length] != '\0') return POOLKIT_OK;
    return PK_REFUSE_AT(scanner->error, scanner->text, at, "this string has no closing quote");
  }
  if (at[0] == '%') {  // a tensor in a printed graph
    node->kind = PK_NODE_EXPRESSION;
    scanner->at += strcspn(at, ",)");
    return POOLKIT_OK;
  }
  pk_value dimensions;
  node->word = (pk_slice){scanner->at, pk_read_dimensions(scanner->at, &dimensions)};
  if (node->word.length > 0) {
    node->kind = PK_NODE_STRING;
    scanner->at += node->word.length;
    return POOLKIT_OK;
  }
  const bool negative = pk_take_here(scanner, "-") || pk_take_here(scanner, "\xe2\x88\x92");
  const bool has_sign = negative || pk_take_here(scanner, "+");
  const char next = pk_peek(scanner);
  if (pk_is_digit(next) || (next == '.' && pk_is_digit(scanner->at[1]))) {
    return parse_number(scanner, negative, node);
  }
  PK_TRY(parse_name(scanner, node));
  if (has_sign && node->kind != PK_NODE_REAL) node->kind = PK_NODE_EXPRESSION;
  if (negative) node->real = -node->real;
  return POOLKIT_OK;
}

// `name=`, an object's `name:` or `"name":`, or ONNX's `name: type =`.
static pk_slice take_keyword(pk_scanner *scanner, char close) {
  const char *start = scanner->at;
  pk_slice keyword = pk_take_identifier(scanner);
  const bool is_quoted = keyword.length == 0 && close == '}' && pk_take_string(scanner, &keyword);
  const bool has_colon =
      (close == '}' || close == '>') && !pk_take(scanner, "::") && pk_take(scanner, ":");
  if (has_colon && close == '>') pk_take_identifier(scanner);
  const bool assigns = !is_quoted && !pk_take(scanner, "==") && pk_take(scanner, "=");
  if (keyword.length > 0 && (assigns || has_colon)) return keyword;
  scanner->at = start;
  return (pk_slice){NULL, 0};
}

static poolkit_status parse_item(pk_scanner *scanner, char close, pk_node **item) {
  const pk_slice keyword = take_keyword(scanner, close);
  PK_TRY(pk_parse_value(scanner, item));
  (*item)->keyword = keyword;
  return pk_skip_operations(scanner, close, *item);
}

poolkit_status pk_enter_brackets(pk_scanner *scanner) {
  if (++scanner->depth <= PK_MOST_NESTING) return POOLKIT_OK;
  return PK_REFUSE_AT(scanner->error, scanner->text, scanner->at,
                      "brackets may nest at most %d deep", PK_MOST_NESTING);
}

bool pk_is_object(const pk_node *node) {
  return *node->source.start == '{' && (!node->first || node->first->keyword.length > 0);
}

const pk_node *pk_field_of(const pk_node *node, const char *keyword) {
  const pk_node *field = node->first;
  while (field && !pk_matches(field->keyword, keyword, PK_EXACTLY)) field = field->next;
  return field;
}

// JSON has no tuples, so Keras may write {"class_name": "__tuple__", "config": [2, 2]}.
static const pk_node *stored_tuple(const pk_node *node) {
  const pk_node *name = pk_field_of(node, "class_name"), *items = pk_field_of(node, "items");
  if (!name || !pk_matches(name->word, "__tuple__", PK_EXACTLY)) return NULL;
  return items ? items : pk_field_of(node, "config");
}

// `comma` says whether there was any, which tells Python's (3,) from (3).
static poolkit_status parse_items(pk_scanner *scanner, pk_node **list, bool *comma) {
  PK_TRY(pk_add_node(scanner, PK_NODE_LIST, list));
  PK_TRY(pk_enter_brackets(scanner));
  const char open = *scanner->at++;
  const char *close = open == '(' ? ")" : open == '[' ? "]" : open == '<' ? ">" : "}";
  pk_node **link = &(*list)->first;
  for (bool more = true; !pk_take(scanner, close);) {
    if (!more) {
      char expected[] = "',' or ')'";
      expected[sizeof expected - 3] = *close;
      return PK_REFUSE_UNEXPECTED(scanner, expected);
    }
    pk_node *item;
    PK_TRY(parse_item(scanner, *close, &item));
    *link = item;
    link = &item->next;
    (*list)->count++;
    more = pk_take(scanner, ",");
    *comma |= more;
  }
  scanner->depth--;
  end_node(scanner, *list);
  return POOLKIT_OK;
}

poolkit_status pk_parse_list(pk_scanner *scanner, pk_node **list) {
  bool comma = false;
  return parse_items(scanner, list, &comma);
}

poolkit_status pk_parse_value(pk_scanner *scanner, pk_node **node) {
  const char next = pk_peek(scanner);
  if (next != '(' && next != '[' && next != '{') {
    PK_TRY(pk_add_node(scanner, PK_NODE_NAME, node));
    PK_TRY(parse_scalar(scanner, *node));
    end_node(scanner, *node);
    return POOLKIT_OK;
  }
  bool comma = false;
  PK_TRY(parse_items(scanner, node, &comma));
  for (const pk_node *item = (*node)->first; item; item = item->next) {
    if (item->keyword.length > 0) (*node)->kind = PK_NODE_EXPRESSION;
  }
  if ((*node)->kind == PK_NODE_LIST && next == '(' && (*node)->first && !comma) {
    **node = *(*node)->first;
  }
  const pk_node *tuple = stored_tuple(*node);
  if (tuple) **node = (pk_node){tuple->kind, tuple->count, tuple->source, .first = tuple->first};
  return POOLKIT_OK;
}
