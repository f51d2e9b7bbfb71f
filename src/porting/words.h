// A pooling's rules in words.
#pragma once

#include "porting/framework.h"

pk_phrase pk_span_text(pk_span span, int64_t step);  // "none", "3", "0-2" or "0-4 in steps of 2"
pk_phrase pk_reduction_text(const poolkit_pooling *settled_rules);
pk_phrase pk_divisor_text(const poolkit_pooling *settled_rules);  // "the real cells"
pk_phrase pk_nodata_text(const poolkit_pooling *settled_rules);
const char *pk_nan_text(const poolkit_pooling *settled_rules);
const char *pk_ties_text(const poolkit_pooling *settled_rules);  // NULL unless a max or min

bool pk_divides(const poolkit_pooling *settled_rules);

// What the sum of one output's window is divided by.
double pk_divisor_at(const pk_resolved *settled, const int64_t *output);

// Writes an item for each rule on NaN and ties that differs. `names` say whose rules they are.
void pk_write_rule_differences(pk_writer *out, const poolkit_pooling *first,
                               const poolkit_pooling *second, const char *const names[2]);

// Writes an item for each defect whose kind is in the range.
void pk_write_defects(pk_writer *out, const char *label, const char *framework,
                      const pk_defects *defects, pk_defect_kind least, pk_defect_kind most);
