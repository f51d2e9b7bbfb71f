// The syntax of layer text: one call, in the common ground of Python, JavaScript, Scala and C++.
#pragma once

#include "dialects/dialect.h"

enum {
  PK_MOST_TEXT_BYTES = 65536,
  PK_MOST_NESTING = 16,
  PK_MOST_NODES = 256,
  PK_MOST_METHODS = 32,
};

// A stretch of the text.
typedef struct {
  const char *start;
  size_t length;
} pk_slice;

typedef enum {
  PK_NODE_NONE,
  PK_NODE_FLAG,
  PK_NODE_INTEGER,
  PK_NODE_REAL,
  PK_NODE_STRING,  // also 3x3, with or without quotes
  PK_NODE_NAME,    // a variable, or a constant such as DataFormat.NHWC
  PK_NODE_LIST,
  PK_NODE_EXPRESSION,  // a call, a sum or an object, which only an ignored argument may be
} pk_node_kind;

typedef struct pk_node {
  pk_node_kind kind;
  int count;  // of a list's items
  pk_slice source;
  pk_slice word;     // a string's contents, or a name's last part
  pk_slice keyword;  // the `keyword=` before it, if any
  int64_t integer;
  double real;
  int64_t remainder;  // what `real` lacks of a 64-bit integer, signed or not
  struct pk_node *first, *next;
} pk_node;

typedef struct {
  const char *text, *at;
  poolkit_error *error;
  pk_node *nodes;
  int node_count, node_capacity, depth;
} pk_scanner;

typedef struct {
  const char *text;
  pk_slice prefix, name;  // "torch.nn." and "MaxPool2d"
  const char *dialect;    // if the form of the text decides it, whatever the prefix
  bool has_tensor;        // the layer is given an input
  bool in_camel_case;     // its arguments' names and words may be
  const pk_node *arguments;
  const char *end;  // of the arguments
  pk_spelling spelling;
  int method_count;
  struct {
    pk_slice name;
    int argument_count;
  } methods[PK_MOST_METHODS];
  pk_node nodes[PK_MOST_NODES];
} pk_call;

poolkit_status pk_parse_call(const char *text, pk_call *call, poolkit_error *error);

// Reads one value, or the items of a list or a call from its opening bracket on.
poolkit_status pk_parse_value(pk_scanner *scanner, pk_node **node);
poolkit_status pk_parse_list(pk_scanner *scanner, pk_node **list);

poolkit_status pk_add_node(pk_scanner *scanner, pk_node_kind kind, pk_node **node);
poolkit_status pk_enter_brackets(pk_scanner *scanner);

// An object is braces around named items, as in JSON. A missing field is NULL.
bool pk_is_object(const pk_node *node);
const pk_node *pk_field_of(const pk_node *node, const char *keyword);

// These start at the opening bracket, or at a message's first field.
poolkit_status pk_parse_keras_config(pk_scanner *scanner, pk_call *call);
poolkit_status pk_parse_make_node(pk_scanner *scanner, pk_call *call);
poolkit_status pk_parse_onnx_message(pk_scanner *scanner, pk_call *call);
poolkit_status pk_skip_brackets(pk_scanner *scanner);

// Passes the operators, calls and subscripts that follow a value, which becomes an expression.
// `close` ends the list that it is in.
poolkit_status pk_skip_operations(pk_scanner *scanner, char close, pk_node *value);

// Reads "nan", "inf" or "infinity" in any case and with any sign.
bool pk_read_special_number(pk_slice word, double *number);

// Reads sizes such as 3x3 from the start of `text`. Returns their length in bytes, or 0.
size_t pk_read_dimensions(const char *text, pk_value *list);

// ---- Scanning ----

// Passes spaces and comments, and returns the next byte.
char pk_peek(pk_scanner *scanner);

// Passes `token` if it comes next. pk_take_here allows no space before it.
bool pk_take(pk_scanner *scanner, const char *token);
bool pk_take_here(pk_scanner *scanner, const char *token);

bool pk_take_word(pk_scanner *scanner, const char *const *words);

// Passes a string if one starts here. Without a closing quote, `contents` runs to the end.
bool pk_take_string(pk_scanner *scanner, pk_slice *contents);

// An identifier, or several joined by "." or "::". Empty if none comes next.
pk_slice pk_take_identifier(pk_scanner *scanner);
pk_slice pk_take_path(pk_scanner *scanner);
pk_slice pk_last_part(pk_slice path);

static inline bool pk_is_digit(char c) { return c >= '0' && c <= '9'; }
static inline char pk_lower(char c) { return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c); }

// ---- Names ----

typedef enum { PK_EXACTLY, PK_IN_ANY_CASE, PK_LOOSELY /* underscores do not count */ } pk_match;

pk_slice pk_slice_of(const char *text);
bool pk_matches(pk_slice given, const char *name, pk_match match);  // false for a NULL name

// The number of the matching word, or -1. `words` ends with NULL, or is NULL.
int pk_find_word(pk_slice given, const char *const *words, pk_match match);

// How many slips turn one into the other, or PK_UNLIKE if they are too different to confuse.
enum { PK_UNLIKE = 1000 };
int pk_name_distance(pk_slice given, const char *name);

// ---- Messages ----

static inline pk_phrase pk_quoted(pk_slice slice) {
  return pk_escaped_text(slice.start, slice.length);
}

// Refuses with "column 7: " and then the rest.
void pk_explain_at(poolkit_error *error, const char *text, const char *at, const char *format, ...)
    PK_PRINTF(4);
#define PK_REFUSE_AT(...) (pk_explain_at(__VA_ARGS__), POOLKIT_REFUSED)

// Refuses with "expected ..., but found ...".
void pk_explain_unexpected(pk_scanner *scanner, const char *expected);
#define PK_REFUSE_UNEXPECTED(...) (pk_explain_unexpected(__VA_ARGS__), POOLKIT_REFUSED)
