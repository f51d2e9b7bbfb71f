#include "porting/words.h"

#include <inttypes.h>
#include <string.h>

pk_phrase pk_span_text(pk_span span, int64_t step) {
  if (span.count == 0) return pk_format("none");
  if (span.count == 1) return pk_format("%" PRId64, span.first);
  return pk_format(
      step > 1 ? "%" PRId64 "-%" PRId64 " in steps of %" PRId64 : "%" PRId64 "-%" PRId64,
      span.first, span.first + (span.count - 1) * step, step);
}

pk_phrase pk_reduction_text(const poolkit_pooling *rules) {
  static const char *const names[] = {"max", "min", "average", "sum", [POOLKIT_MODE] = "mode"};
  if (rules->reduction != POOLKIT_LP) {
    return pk_format("%s%s", names[rules->reduction], pk_is_norm(rules) ? " of magnitudes" : "");
  }
  return pk_format("L%s norm%s", pk_number_text(rules->lp_order).text,
                   rules->lp_signed ? " of signed values" : "");
}

pk_phrase pk_divisor_text(const poolkit_pooling *rules) {
  static const char *const names[] = {"the real cells", "the real cells and the padding",
                                      "the whole window"};
  const bool fixed = rules->divisor == POOLKIT_DIVISOR_FIXED;
  const pk_phrase number = pk_number_text(rules->fixed_divisor);
  return pk_format("%s%s", fixed ? number.text : names[rules->divisor],
                   rules->times_window ? ", then multiplied by the whole window" : "");
}

pk_phrase pk_nodata_text(const poolkit_pooling *rules) {
  return rules->nodata_int64 ? pk_real_text(rules->nodata, rules->nodata_int64)
                             : pk_number_text(rules->nodata);
}

const char *pk_nan_text(const poolkit_pooling *rules) {
  if (rules->nan == POOLKIT_NAN_GAP) return "is left out as a gap";
  return rules->nan == POOLKIT_NAN_SKIP && pk_is_extreme(rules) ? "is skipped" : "propagates";
}

const char *pk_ties_text(const poolkit_pooling *rules) {
  static const char *const names[] = {"goes to the first", "goes to the last",
                                      "goes in full to each", "is shared equally"};
  return pk_is_extreme(rules) ? names[rules->ties] : NULL;
}

bool pk_divides(const poolkit_pooling *rules) {
  return rules->reduction == POOLKIT_AVERAGE || (rules->reduction == POOLKIT_LP && rules->lp_mean);
}

double pk_divisor_at(const pk_resolved *settled, const int64_t *output) {
  double divisor = settled->rules.fixed_divisor;
  for (int a = 0; a < settled->rules.axis_count; a++) {
    divisor *= pk_axis_divisor(&settled->rules, &settled->axes[a], output[a]);
  }
  return divisor;
}

void pk_write_rule_differences(pk_writer *out, const poolkit_pooling *first,
                               const poolkit_pooling *second, const char *const names[2]) {
  if (strcmp(pk_nan_text(first), pk_nan_text(second)) != 0) {
    pk_write_item(out, "note", "NaN %s in %s, but %s in %s", pk_nan_text(first), names[0],
                  pk_nan_text(second), names[1]);
  }
  const bool has_nan_gaps = first->nan == POOLKIT_NAN_GAP && second->nan == POOLKIT_NAN_GAP;
  if (has_nan_gaps && first->min_count != second->min_count) {
    pk_write_item(out, "note",
                  "among NaN, a window needs %" PRId64 " real cells in %s, but %" PRId64 " in %s",
                  pk_max(1, first->min_count), names[0], pk_max(1, second->min_count), names[1]);
  }
  if (pk_is_extreme(first) && pk_is_extreme(second) && first->ties != second->ties) {
    pk_write_item(out, "note", "the gradient of tied cells %s in %s, but %s in %s",
                  pk_ties_text(first), names[0], pk_ties_text(second), names[1]);
  }
}

void pk_write_defects(pk_writer *out, const char *label, const char *framework,
                      const pk_defects *defects, pk_defect_kind least, pk_defect_kind most) {
  for (int i = 0; i < defects->count; i++) {
    if (defects->items[i].kind < least || defects->items[i].kind > most) continue;
    pk_write_item(out, label, "%s: %s", framework, defects->items[i].text);
  }
}
