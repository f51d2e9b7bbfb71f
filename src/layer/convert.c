// Checks one parsed value against its parameter, and gives it its normal form.
#include <math.h>

#include "layer/layer.h"

// The length that a list must have, or 0 for any.
static int list_length(const pk_parameter *parameter, const pk_layer *layer) {
  return parameter->traits & PK_PER_AXIS ? layer->type->axis_count : parameter->length;
}

// JavaScript has no integers, so 2.0 is one.
static bool read_integer(const pk_node *node, int64_t *integer) {
  const bool whole =
      node->kind == PK_NODE_REAL && node->real == trunc(node->real) && fabs(node->real) < 0x1p53;
  *integer = whole ? (int64_t)node->real : node->integer;
  return whole || node->kind == PK_NODE_INTEGER;
}

static bool read_real(const pk_node *node, pk_value *value, int index) {
  if (node->kind == PK_NODE_STRING) return pk_read_special_number(node->word, &value->reals[index]);
  value->reals[index] = node->real;
  value->remainders[index] = node->remainder;
  return node->kind == PK_NODE_INTEGER || node->kind == PK_NODE_REAL;
}

static bool read_size(const pk_node *node, const pk_parameter *parameter, int64_t *size) {
  static const int64_t least[] = {
      [PK_ANY_SIGN] = PK_NO_ITEM + 1, [PK_NOT_NEGATIVE] = 0, [PK_POSITIVE] = 1};
  return read_integer(node, size) && *size >= least[parameter->sign];
}

static bool read_word(const pk_node *node, const pk_parameter *parameter, int64_t *number) {
  if (node->kind != PK_NODE_STRING && node->kind != PK_NODE_NAME) return false;
  *number = pk_find_word(node->word, parameter->words,
                         parameter->traits & PK_CAMEL_CASE ? PK_LOOSELY
                         : parameter->traits & PK_ANY_CASE ? PK_IN_ANY_CASE
                                                           : PK_EXACTLY);
  return *number >= 0;
}

static bool read_dimensions(const pk_node *node, const pk_parameter *parameter, pk_value *value) {
  if (node->kind != PK_NODE_STRING || node->word.length == 0 ||
      pk_read_dimensions(node->word.start, value) != node->word.length) {
    return false;
  }
  for (int i = 0; i < value->count; i++) {
    if (value->items[i] == 0 && parameter->sign == PK_POSITIVE) return false;
  }
  return true;
}

static bool read_list(const pk_node *node, const pk_parameter *parameter, int64_t *items) {
  if (node->count > POOLKIT_MAX_RANK) return false;
  for (const pk_node *item = node->first; item; item = item->next, items++) {
    if (item->kind == PK_NODE_NONE && (parameter->traits & PK_NONE_ITEMS)) {
      *items = PK_NO_ITEM;
    } else if (!read_size(item, parameter, items)) {
      return false;
    }
  }
  return true;
}

// Where plain lists are allowed too, a number among the pairs stands for both sides.
static bool read_pairs(const pk_node *node, const pk_parameter *parameter, int64_t *items) {
  if (2 * node->count > PK_MOST_ITEMS) return false;
  for (const pk_node *item = node->first; item; item = item->next, items += 2) {
    if (item->kind == PK_NODE_LIST) {
      if (item->count != 2 || !read_list(item, parameter, items)) return false;
    } else {
      if (!(parameter->forms & PK_LIST) || !read_size(item, parameter, items)) return false;
      items[1] = items[0];
    }
  }
  return true;
}

static bool read_range(const pk_node *node, pk_value *range) {
  if (node->count != 2) return false;
  int side = 0;
  for (const pk_node *end = node->first; end; end = end->next, side++) {
    range->reals[side] = side == 0 ? -INFINITY : INFINITY;
    if (end->kind != PK_NODE_NONE && !read_real(end, range, side)) return false;
  }
  return true;
}

static bool read_as(pk_form form, const pk_node *node, const pk_parameter *parameter, int length,
                    pk_value *value) {
  *value = (pk_value){.form = form};
  const bool is_list = node->kind == PK_NODE_LIST;
  const bool fits = is_list && node->count > 0 && (length == 0 || node->count == length);
  switch (form) {
    case PK_NONE:
      return node->kind == PK_NODE_NONE ||
             (is_list && node->count == 0 && (parameter->traits & PK_SINGLETON)) ||
             (node->kind == PK_NODE_INTEGER && node->integer == 0 &&
              (parameter->traits & PK_ZERO_IS_NONE));
    case PK_FLAG:
      value->items[0] = node->integer;
      return node->kind == PK_NODE_FLAG ||
             (node->kind == PK_NODE_INTEGER && (node->integer == 0 || node->integer == 1));
    case PK_INTEGER:
      if (is_list && node->count == 1 && (parameter->traits & PK_SINGLETON)) node = node->first;
      if (!read_size(node, parameter, value->items)) return false;
      if (length > 0 && (parameter->forms & PK_LIST)) *value = pk_repeated(value->items[0], length);
      return true;
    case PK_REAL: return read_real(node, value, 0);
    case PK_WORD: return read_word(node, parameter, value->items);
    case PK_LIST:
      value->count = node->count;
      return fits && read_list(node, parameter, value->items);
    case PK_PAIRS:
      value->count = node->count;
      return fits && read_pairs(node, parameter, value->items);
    default: return is_list && read_range(node, value);
  }
}

static void append_list_form(pk_text *text, int length, const char *items) {
  if (length > 0) {
    pk_append(text, "a list of %d%s", length, items);
  } else {
    pk_append(text, "a list of%s", *items ? items : " them");
  }
}

static void append_form(pk_text *text, pk_form form, const pk_parameter *parameter,
                        const pk_layer *layer) {
  static const char *const bounds[] = {"", " of at least 0", " of at least 1"};
  const pk_notation *notation = layer->dialect->notation;
  const int length = list_length(parameter, layer);
  switch (form) {
    case PK_NONE: pk_append(text, "%s", notation->none); break;
    case PK_FLAG: pk_append(text, "%s or %s", notation->yes, notation->no); break;
    case PK_INTEGER: pk_append(text, "an integer%s", bounds[parameter->sign]); break;
    case PK_REAL: pk_append(text, "a number"); break;
    case PK_WORD:
      for (int i = 0; parameter->words[i]; i++) {
        pk_append(text, "%s'%s'", i ? " or " : "", parameter->words[i]);
      }
      break;
    case PK_LIST:
      if (parameter->forms & PK_INTEGER) {
        append_list_form(text, length, "");
      } else {
        append_list_form(text, length, " integers");
        pk_append(text, "%s", bounds[parameter->sign]);
      }
      break;
    case PK_PAIRS: append_list_form(text, length, " [before, after] pairs"); break;
    case PK_RANGE: pk_append(text, "a pair of numbers"); break;
  }
}

// What else may have gone wrong, where the list of forms would not show it.
static const char *hint(const pk_node *node, const pk_parameter *parameter) {
  if (node->kind == PK_NODE_EXPRESSION ||
      (node->kind == PK_NODE_NAME && !(parameter->forms & PK_WORD))) {
    return " (layer text is not evaluated, so write the value itself)";
  }
  if ((parameter->forms & PK_SIZES) && isfinite(node->real) && fabs(node->real) >= 0x1p63) {
    return " (integers must be smaller than 2^63)";
  }
  for (const pk_node *item = node->first; item; item = item->next) {
    const char *found = hint(item, parameter);
    if (*found) return found;
  }
  return "";
}

poolkit_status pk_convert(const char *text, bool in_camel_case, const pk_node *node,
                          const pk_parameter *parameter, const pk_layer *layer, pk_value *value,
                          poolkit_error *error) {
  static const pk_form forms[] = {PK_FLAG,  PK_INTEGER, PK_REAL, PK_LIST,
                                  PK_PAIRS, PK_RANGE,   PK_WORD, PK_NONE};
  const int length = list_length(parameter, layer);
  pk_parameter relaxed = *parameter;
  if (in_camel_case) relaxed.traits |= PK_CAMEL_CASE;
  if (layer->dialect->loose_text) {
    if ((parameter->traits & PK_GEOMETRY) && read_dimensions(node, parameter, value))
      return POOLKIT_OK;
    relaxed.traits |= PK_ANY_CASE;
  }
  for (int i = 0; i < PK_COUNT(forms); i++) {
    if ((parameter->forms & forms[i]) && read_as(forms[i], node, &relaxed, length, value)) {
      return POOLKIT_OK;
    }
  }
  char rule[200];
  pk_text accepted = pk_text_over(rule, sizeof rule);
  for (int i = 0; i < PK_COUNT(forms); i++) {
    if (!(parameter->forms & forms[i])) continue;
    if (accepted.length > 0) pk_append(&accepted, ", or ");
    append_form(&accepted, forms[i], parameter, layer);
  }
  return PK_REFUSE_AT(error, text, node->source.start, "%s is %s; it must be %s%s", parameter->name,
                      pk_quoted(node->source).text, rule, hint(node, parameter));
}
