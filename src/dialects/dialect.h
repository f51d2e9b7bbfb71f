// A dialect is a table of one framework's layers, and the function that turns their arguments
// into a neutral pooling. The tables drive binding, validation, printing and signatures.
#pragma once

#include "core/pooling.h"

enum { PK_MOST_PARAMETERS = 20, PK_MOST_ITEMS = 2 * POOLKIT_MAX_RANK };

// A None inside a list.
#define PK_NO_ITEM INT64_MIN

// What an argument can be. A parameter accepts a set of these.
typedef enum {
  PK_NONE = 1 << 0,
  PK_FLAG = 1 << 1,
  PK_INTEGER = 1 << 2,
  PK_REAL = 1 << 3,
  PK_WORD = 1 << 4,
  PK_LIST = 1 << 5,   // of integers
  PK_PAIRS = 1 << 6,  // a list of [before, after]
  PK_RANGE = 1 << 7,  // [low, high], where None is unbounded
} pk_form;

// One integer for every axis, or one for each.
#define PK_SIZES (PK_INTEGER | PK_LIST)

typedef struct {
  pk_form form;
  int count;                     // of list items, or of pairs
  int64_t items[PK_MOST_ITEMS];  // the first also holds a flag, an integer or a word's number
  double reals[2];
  int64_t remainders[2];  // what each real lacks of the 64-bit integer that was written
} pk_value;

enum {
  PK_GEOMETRY = 1 << 0,      // is quoted when windows do not fit an input
  PK_PER_AXIS = 1 << 1,      // a list has an item for each axis; an integer becomes such a list
  PK_SINGLETON = 1 << 2,     // a list of one is an integer, and an empty list is None
  PK_NONE_ITEMS = 1 << 3,    // a list may hold None
  PK_ZERO_IS_NONE = 1 << 4,  // Python's `stride or kernel_size`
  PK_ANY_CASE = 1 << 5,      // of a word
  PK_CHAINED = 1 << 6,       // is set by a method, not by the constructor
  PK_CAMEL_CASE = 1 << 7,    // neither case nor a word's underscores matter
};

typedef enum { PK_ANY_SIGN, PK_NOT_NEGATIVE, PK_POSITIVE } pk_sign;

typedef struct {
  const char *name;
  unsigned forms;
  const char *fallback;  // the default, as layer text; NULL if the argument is required
  const char *like;      // the earlier parameter that None stands for; otherwise, the default
  pk_sign sign;          // of every integer
  int length;            // of a list or of pairs, if it is fixed
  unsigned traits;
  const char *const *words;
  const char *alias;
} pk_parameter;

// False at the end of a table, and for the chained parameters just before it.
static inline bool pk_has_position(const pk_parameter *parameter) {
  return parameter && !(parameter->traits & PK_CHAINED);
}

// The lists in these tables end with NULL.
#define PK_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define PK_PARAMETERS(...) ((const pk_parameter *const[]){__VA_ARGS__, NULL})

typedef struct {
  const char *name;
  poolkit_reduction reduction;
  int axis_count;  // -1 if the arguments or the input decide
  const pk_parameter *const *parameters;
  const char *alias;
} pk_layer_type;

// A chained call such as .ceil(), which sets a flag. Without a parameter, it changes nothing.
typedef struct {
  const char *name, *parameter;
  bool value;
} pk_method;

// How a call was written, for the few rules that depend on it.
typedef struct {
  bool with_new, prefixed;
  bool names_dialect;  // the prefix starts with the dialect's own name
  bool labelled;       // as in a printed model
  bool in_source;      // assigned, or applied to an input
  int by_position, by_name;
} pk_spelling;

typedef struct pk_dialect pk_dialect;

// A layer type with a value for each of its parameters.
typedef struct {
  const pk_dialect *dialect;
  const pk_layer_type *type;
  int axis_count, trailing_axes;  // as poolkit_layer_axis_count and _trailing_axes give them
  pk_value values[PK_MOST_PARAMETERS];
  bool is_function;  // the text calls the layer's functional form
  unsigned given;    // a bit for each parameter that the text sets
} pk_layer;

// How a framework's language writes values.
typedef struct {
  const char *none, *no, *yes;
  char open, close;
} pk_notation;

extern const pk_notation pk_python_notation, pk_python_lists_notation, pk_c_notation;

struct pk_dialect {
  const char *name;
  const pk_layer_type *types;
  int type_count;
  int trailing_axes;  // unless `settle` says otherwise
  const pk_notation *notation;
  const char *const *prefixes;  // what may precede a layer's name, besides "name."
  // What may precede a functional form, which is the layer's name in snake case or camel case.
  const char *const *function_prefixes;
  const char *const *input_names;  // of the tensor, which functions take first
  const char *const *swapped;      // two parameters that change places in a functional form
  const char *const *ignored;      // arguments that do not affect the result
  const pk_method *methods;        // ends with an unnamed one
  bool by_name_only;
  bool yields;       // a name that another dialect accepts too is that one's
  bool loose_names;  // case and underscores do not matter in argument names
  bool loose_text;   // nor does case in layer names and words, and 3x3 is a size

  // Optional: whether a bare name that several dialects accept is clearly this one's.
  bool (*claims)(const pk_layer *layer, const pk_spelling *spelling);

  // Optional: checks what concerns several arguments, and gives equal layers equal values.
  poolkit_status (*settle)(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error);

  // Completes a pooling that has the type's reduction and the layer's axis counts.
  poolkit_status (*describe)(const pk_layer *layer, const poolkit_tensor *input,
                             poolkit_pooling *pooling, poolkit_error *error);
};

// The one list of dialects. Each has a pk_NAME here and a pk_NAME_framework in porting/frameworks.
// Where a bare name fits none, the message is that of the earliest likely one.
// clang-format off
#define PK_EACH_DIALECT(X) \
  X(torch) X(keras) X(onnx) X(tflite) X(tfjs) X(megengine) X(bigdl) X(tinytensor) X(loco) \
  X(tensorflow) X(paddle) X(flax) X(neutral)
// clang-format on

#define PK_DECLARE_DIALECT(name) extern const pk_dialect pk_##name;
PK_EACH_DIALECT(PK_DECLARE_DIALECT)

// Every dialect, then NULL.
extern const pk_dialect *const pk_dialects[];

// What the layer does to an input, validated. Messages do not name the layer.
poolkit_status pk_layer_pooling(const pk_layer *layer, const poolkit_tensor *input,
                                poolkit_pooling *pooling, poolkit_error *error);

// ---- Arguments, by their parameter's name. One that the layer lacks reads as None, or 0. ----

int pk_parameter_number(const pk_layer_type *type, const char *name);  // or -1
bool pk_takes(const pk_layer *layer, const char *name);
const pk_value *pk_argument(const pk_layer *layer, const char *name);
void pk_set_argument(pk_layer *layer, const char *name, pk_value value);

// A flag, an integer, or the number of a word among its parameter's words.
int64_t pk_integer(const pk_layer *layer, const char *name);

// A list's item, or the integer that stands for all of them.
int64_t pk_item(const pk_layer *layer, const char *name, int index);
bool pk_items_are(const pk_layer *layer, const char *name, int64_t item);
bool pk_is_word(const pk_layer *layer, const char *name, const char *word);

pk_value pk_scalar(pk_form form, int64_t item);
pk_value pk_repeated(int64_t item, int count);

// Values as layer text. A number is the exact sum of `real` and `remainder`.
pk_phrase pk_real_text(double real, int64_t remainder);
void pk_append_argument(pk_text *text, const pk_layer *layer, int number);
pk_phrase pk_argument_text(const pk_layer *layer, const char *name);

// "torch.MaxPool2d", and the canonical text that starts with it.
void pk_append_layer_name(pk_text *text, const pk_layer *layer);
void pk_append_layer(pk_text *text, const pk_layer *layer);

// Refuses with "stride is 0; " and then the rule.
void pk_explain_argument(poolkit_error *error, const pk_layer *layer, const char *name,
                         const char *rule, ...) PK_PRINTF(4);
#define PK_REFUSE_ARGUMENT(...) (pk_explain_argument(__VA_ARGS__), POOLKIT_REFUSED)
