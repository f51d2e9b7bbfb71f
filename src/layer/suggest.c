// Advice for an unknown layer name. Frameworks give different numbers under nearly the same names,
// so it corrects only a slip, and only within the framework that the text names.
#include <string.h>

#include "layer/layer.h"

enum { MOST_PREFIX_SLIPS = 2, MOST_NAME_SLIPS = 1 };

// The dialect whose name the prefix starts with, slips allowed, or NULL.
static const pk_dialect *named_dialect(pk_slice prefix) {
  if (prefix.length == 0) return NULL;
  const pk_slice first = {prefix.start, strcspn(prefix.start, ".:")};
  for (const pk_dialect *const *dialect = pk_dialects; *dialect; dialect++) {
    const char *name = (*dialect)->name;
    if (pk_lower(*first.start) != *name) continue;  // Flax's nnx is no slip for onnx
    if (pk_name_distance(first, name) <= MOST_PREFIX_SLIPS) return *dialect;
  }
  return NULL;
}

// A longer name, such as MaxPool2dSame, is another layer. A shorter one may be an abbreviation.
static int count_slips(pk_slice given, const char *name) {
  const int distance = pk_name_distance(given, name);
  if (distance <= MOST_NAME_SLIPS || distance == PK_UNLIKE) return distance;
  const bool abbreviates =
      given.length < strlen(name) && strncmp(given.start, name, given.length) == 0;
  return abbreviates ? distance : PK_UNLIKE;
}

// Lists the nearest layers of `only`, or if it is NULL, of each dialect that has the call's prefix.
static void append_nearest(pk_text *text, const pk_call *call, const pk_dialect *only) {
  int least = PK_UNLIKE;
  for (const pk_dialect *const *dialect = pk_dialects; *dialect; dialect++) {
    if (only ? *dialect != only : !pk_has_prefix(call->prefix, *dialect)) continue;
    for (int t = 0; t < (*dialect)->type_count; t++) {
      const pk_layer_type *type = &(*dialect)->types[t];
      const int slips =
          (int)pk_min(count_slips(call->name, type->name), count_slips(call->name, type->alias));
      if (slips > least || slips == PK_UNLIKE) continue;
      if (slips < least) *text = pk_text_over(text->buffer, text->capacity);
      least = slips;
      pk_append(text, "%s %s.%s", text->length ? " or" : "did you mean", (*dialect)->name,
                type->name);
    }
  }
  if (text->length > 0) {
    pk_append(text,
              only ? "?" : "? Other frameworks' layers of such a name can give other numbers");
  }
}

// nn.GlobalAvgPool2D is no slip: it is MXNet's spelling.
static bool is_foreign_spelling(const pk_call *call) {
  if (!pk_matches(call->prefix, "nn.", PK_EXACTLY)) return false;
  for (const pk_dialect *const *dialect = pk_dialects; *dialect; dialect++) {
    for (int t = 0; t < (*dialect)->type_count; t++) {
      if (pk_has_name(call->name, &(*dialect)->types[t], PK_LOOSELY)) return true;
    }
  }
  return false;
}

static void append_dialects(pk_text *text) {
  pk_append(text, "the dialects are");
  for (int d = 0; pk_dialects[d]; d++) pk_append(text, "%s %s", d ? "," : "", pk_dialects[d]->name);
}

// Gluon's layers have the names of Paddle's, and the arguments of others.
static bool is_gluon(const pk_call *call) {
  const pk_slice name = call->name;
  if (!pk_matches(call->prefix, "nn.", PK_EXACTLY) || name.start[name.length - 1] != 'D')
    return false;
  for (const pk_node *argument = call->arguments; argument; argument = argument->next) {
    if (pk_find_word(argument->keyword,
                     PK_WORDS("pool_size", "strides", "layout", "count_include_pad"),
                     PK_EXACTLY) >= 0)
      return true;
  }
  return false;
}

void pk_blame_foreign_text(const pk_call *call, poolkit_error *error) {
  static const struct {
    const char *framework, *marks[2];  // the text holds both
  } signs[] = {{"Caffe", {"pooling_param", ""}}, {"Caffe", {"L.Pooling", ""}},
               {"Darknet", {"[maxpool]", ""}},   {"Darknet", {"avgpool]", "["}},
               {"MXNet", {"mx.", "Pool"}},       {"MXNet", {"mxnet.", "Pool"}},
               {"MXNet", {"gluon.", "Pool"}},    {"MXNet", {"pool_type", "kernel"}},
               {"ncnn", {"ncnn", "Pooling"}},    {"ncnn", {"Pooling", " 0="}}};
  const char *framework = is_gluon(call) ? "MXNet" : NULL;
  for (int i = 0; call->text && i < PK_COUNT(signs); i++) {
    if (strstr(call->text, signs[i].marks[0]) && strstr(call->text, signs[i].marks[1]))
      framework = signs[i].framework;
  }
  if (framework) {
    pk_explain_failure(
        error,
        "this looks like %s, which has no dialect, and whose rules differ from the others'; "
        "state the windows, padding and rounding in a poolkit.* layer",
        framework);
  }
}

poolkit_status pk_refuse_name(const pk_call *call, poolkit_error *error) {
  const pk_dialect *named =
      named_dialect(call->dialect ? pk_slice_of(call->dialect) : call->prefix);
  bool known_prefix = false;
  for (int d = 0; pk_dialects[d]; d++) known_prefix |= pk_has_prefix(call->prefix, pk_dialects[d]);
  char advice[400];
  pk_text text = pk_text_over(advice, sizeof advice);
  if (is_foreign_spelling(call)) {
    pk_append(&text, "several frameworks have a module nn, and each has its own defaults; ");
    append_dialects(&text);
  } else if (!named && !known_prefix) {
    pk_append(&text, "no dialect has the prefix %s, and frameworks differ in their defaults; ",
              pk_quoted(call->prefix).text);
    append_dialects(&text);
  } else {
    append_nearest(&text, call, named);
  }
  if (text.length == 0 && named) {
    pk_append(&text, "%s has", named->name);
    for (int t = 0; t < named->type_count; t++) {
      pk_append(&text, "%s %s", t ? "," : "", named->types[t].name);
    }
  } else if (text.length == 0) {
    pk_append(&text, "a layer is written as dialect.Layer(arguments), and ");
    append_dialects(&text);
  }
  const pk_slice path = {call->prefix.start, call->prefix.length + call->name.length};
  return PK_REFUSE_AT(error, call->text, known_prefix ? call->name.start : path.start,
                      "there is no layer %s; %s", pk_quoted(path).text, advice);
}
