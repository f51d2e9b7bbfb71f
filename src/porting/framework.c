#include "porting/framework.h"

#include <inttypes.h>

#define ADDRESS(name) &pk_##name##_framework,
const pk_framework *const pk_frameworks[] = {PK_EACH_DIALECT(ADDRESS) NULL};

pk_defects pk_defects_of(const pk_view *view) {
  pk_defects defects = {0};
  for (const pk_framework *const *framework = pk_frameworks; *framework; framework++) {
    if ((*framework)->dialect == view->layer->dialect && (*framework)->find_defects) {
      (*framework)->find_defects(view, &defects);
    }
  }
  return defects;
}

const char *pk_blocking_defect(const pk_defects *defects) {
  for (int i = 0; i < defects->count; i++) {
    if (defects->items[i].kind <= PK_WRONG_OUTPUT) return defects->items[i].text;
  }
  return NULL;
}

int pk_defect_weight(const pk_defects *defects) {
  int weight = 0;
  for (int i = 0; i < defects->count; i++) {
    const pk_defect_kind kind = defects->items[i].kind;
    weight += kind == PK_BACKEND_OUTPUT ? 2 : kind == PK_WRONG_GRADIENT;
  }
  return weight;
}

void pk_add_defect(pk_defects *defects, bool applies, pk_defect_kind kind, const char *text) {
  for (int i = 0; i < defects->count; i++) applies &= defects->items[i].text != text;
  if (!applies || defects->count == PK_MOST_DEFECTS) return;
  defects->items[defects->count].kind = kind;
  defects->items[defects->count++].text = text;
}

void pk_add_finite_start_defect(pk_defects *defects, const pk_view *view) {
  pk_add_defect(defects, view->settled.has_empty_windows && pk_is_extreme(&view->pooling),
                PK_WRONG_OUTPUT,
                "a window with no real cell gives the extreme finite float instead of an infinity");
}

int64_t pk_same_total(const poolkit_axis *given, const pk_axis *settled) {
  const bool same = given->sizing == POOLKIT_SIZE_SAME || given->sizing == POOLKIT_SIZE_SAME_LOWER;
  return same && settled->output > 0 ? pk_reach(settled) + settled->pad_before - settled->input : 0;
}

static int64_t field_of(const poolkit_axis *axis, pk_field field) {
  const int64_t values[] = {axis->window,     axis->stride,    pk_max(1, axis->dilation),
                            axis->pad_before, axis->pad_after, axis->output};
  return values[field];
}

bool pk_field_is(const poolkit_pooling *pooling, pk_field field, int64_t value) {
  for (int a = 0; a < pooling->axis_count; a++) {
    if (field_of(&pooling->axes[a], field) != value) return false;
  }
  return true;
}

pk_phrase pk_field_items(const poolkit_pooling *pooling, pk_field field) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  for (int a = 0; a < pooling->axis_count; a++) {
    pk_append(&text, "%s%" PRId64, a ? ", " : "", field_of(&pooling->axes[a], field));
  }
  return phrase;
}

pk_phrase pk_field_text(const poolkit_pooling *pooling, pk_field field, const char *brackets) {
  const int64_t first = field_of(&pooling->axes[0], field);
  if (pk_field_is(pooling, field, first)) return pk_format("%" PRId64, first);
  return pk_format("%c%s%c", brackets[0], pk_field_items(pooling, field).text, brackets[1]);
}

bool pk_has_pads(const poolkit_pooling *pooling) {
  return !pk_field_is(pooling, PK_BEFORES, 0) || !pk_field_is(pooling, PK_AFTERS, 0);
}

bool pk_has_uneven_pads(const poolkit_pooling *pooling) {
  for (int a = 0; a < pooling->axis_count; a++) {
    if (pooling->axes[a].pad_before != pooling->axes[a].pad_after) return true;
  }
  return false;
}

pk_phrase pk_pad_items(const poolkit_pooling *pooling, const char *open, const char *close) {
  pk_phrase phrase;
  pk_text text = pk_text_over(phrase.text, sizeof phrase.text);
  for (int a = 0; a < pooling->axis_count; a++) {
    pk_append(&text, "%s%s%" PRId64 ", %" PRId64 "%s", a ? ", " : "", open,
              pooling->axes[a].pad_before, pooling->axes[a].pad_after, close);
  }
  return phrase;
}

bool pk_spell_module(pk_text *call, const pk_family *family, const poolkit_pooling *pooling,
                     char letter) {
  pk_append(call, "%s%d%c(", family->name, pooling->axis_count, letter);
  if (pooling->axes[0].sizing == POOLKIT_SIZE_ADAPTIVE) {
    pk_append(call, "%s)", pk_field_text(pooling, PK_OUTPUTS, "()").text);
    return false;
  }
  if (family->reduction == POOLKIT_LP) {
    pk_append(call, "norm_type=%s, ", pk_real_text(pooling->lp_order, 0).text);
  }
  pk_append(call, "kernel_size=%s, stride=%s", pk_field_text(pooling, PK_WINDOWS, "()").text,
            pk_field_text(pooling, PK_STRIDES, "()").text);
  return true;
}

void pk_finish_module(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  const poolkit_sizing sizing = pooling->axes[0].sizing;
  if (sizing == POOLKIT_SIZE_CEIL || sizing == POOLKIT_SIZE_CEIL_INSIDE)
    pk_append(call, ", ceil_mode=True");
  if (family->divisor == POOLKIT_DIVISOR_FIXED) {
    pk_append(call, ", divisor_override=%s", pk_number_text(pooling->fixed_divisor).text);
  }
  pk_append(call, "%s)", family->choice);
}
