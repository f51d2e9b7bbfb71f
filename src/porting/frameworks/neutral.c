// poolkit's own dialect spells any pooling directly, with only the arguments that matter.
#include <inttypes.h>

#include "porting/function.h"

// Writes an enum by the dialect's own word for it, unless it is the default.
static void spell_word(pk_text *call, const pk_layer_type *type, const char *name, unsigned value) {
  const int number = pk_parameter_number(type, name);
  if (value == 0 || number < 0) return;
  pk_append(call, ", %s='%s'", name, type->parameters[number]->words[value]);
}

static void spell_pad(pk_text *call, const poolkit_pooling *pooling) {
  if (pk_has_uneven_pads(pooling)) {
    pk_append(call, ", pad=[%s]", pk_pad_items(pooling, "[", "]").text);
  } else if (pk_has_pads(pooling)) {
    pk_append(call, ", pad=%s", pk_field_text(pooling, PK_BEFORES, "()").text);
  }
}

static void spell_windows(pk_text *call, const pk_layer_type *type,
                          const poolkit_pooling *pooling) {
  pk_append(call, "window=%s, stride=%s", pk_field_text(pooling, PK_WINDOWS, "()").text,
            pk_field_text(pooling, PK_STRIDES, "()").text);
  spell_pad(call, pooling);
  if (!pk_field_is(pooling, PK_DILATIONS, 1)) {
    pk_append(call, ", dilation=%s", pk_field_text(pooling, PK_DILATIONS, "()").text);
  }
  poolkit_sizing rule = POOLKIT_SIZE_FLOOR;
  bool stated = false;
  for (int a = 0; a < pooling->axis_count; a++) {
    stated |= pooling->axes[a].sizing == POOLKIT_SIZE_STATED;
    if (pooling->axes[a].sizing != POOLKIT_SIZE_STATED) rule = pooling->axes[a].sizing;
  }
  if (rule >= POOLKIT_SIZE_SAME) {
    pk_append(call, ", pad='%s'", rule == POOLKIT_SIZE_SAME ? "same" : "same_lower");
  } else {
    spell_word(call, type, "rounding", rule);
  }
  for (int a = 0; stated && a < pooling->axis_count; a++) {
    pk_append(call, a ? ", " : ", output_size=[");
    pk_append(call, pooling->axes[a].sizing == POOLKIT_SIZE_STATED ? "%" PRId64 : "None",
              pooling->axes[a].output);
  }
  pk_append(call, "%s, ", stated ? "]" : "");
}

static void spell_rules(pk_text *call, const pk_layer_type *type, const poolkit_pooling *pooling) {
  const bool is_norm = pooling->reduction == POOLKIT_LP;
  if (is_norm) {
    pk_append(call, ", p=%s%s%s", pk_real_text(pooling->lp_order ? pooling->lp_order : 2, 0).text,
              pooling->lp_signed ? ", signed=True" : "", pooling->lp_mean ? ", mean=True" : "");
  }
  if (pooling->divisor == POOLKIT_DIVISOR_FIXED) {
    pk_append(call, ", divisor=%s", pk_number_text(pooling->fixed_divisor).text);
  } else {
    spell_word(call, type, "divisor", pooling->divisor);
  }
  if (pooling->times_window) pk_append(call, ", times_window=True");
  if (pooling->zero_padding) pk_append(call, ", pad_value=0");
  spell_word(call, type, "empty", pooling->empty);
  spell_word(call, type, "nan", pooling->nan);
  if (pooling->has_nodata) {
    pk_append(call, "%s, nodata=%s", pooling->nan ? "" : ", nan='propagate'",
              pk_real_text(pooling->nodata, pooling->nodata_int64).text);
  }
  if (pooling->clamp) {
    pk_append(call, ", clamp=(%s, %s)",
              pk_real_text(pooling->clamp_min, pooling->clamp_min_int64).text,
              pk_real_text(pooling->clamp_max, pooling->clamp_max_int64).text);
  }
  spell_word(call, type, "ties", pooling->ties);
  spell_word(call, type, "index_scope", pooling->index_scope);
  spell_word(call, type, "index_order", pooling->index_column_major);
  if (pooling->infinity_never_wins) pk_append(call, ", infinity_wins=False");
  if (pooling->min_count) pk_append(call, ", min_count=%" PRId64, pooling->min_count);
}

static void spell(pk_text *call, const pk_family *family, const poolkit_pooling *pooling) {
  (void)family;
  const pk_layer_type *type = pk_neutral.types;
  while (type->reduction != pooling->reduction) type++;
  const poolkit_sizing sizing = pooling->axes[0].sizing;
  pk_append(call, "%s(", type->name);
  if (sizing < POOLKIT_SIZE_ADAPTIVE) spell_windows(call, type, pooling);
  if (sizing == POOLKIT_SIZE_ADAPTIVE) {
    pk_append(call, "output_size=%s, ", pk_field_text(pooling, PK_OUTPUTS, "()").text);
  }
  for (int a = 0; a < pooling->axis_count; a++) {
    pk_append(call, "%s%d", a ? ", " : "axes=[",
              poolkit_pooled_axis(pooling, POOLKIT_MAX_RANK, a) - POOLKIT_MAX_RANK);
  }
  pk_append(call, "]%s", sizing == POOLKIT_SIZE_WHOLE_DROPPED ? ", keepdims=False" : "");
  spell_rules(call, type, pooling);
  pk_append(call, ")");
}

static const pk_language language = {.head = "import poolkit\n\n\ndef pool(x):\n",
                                     .steps = {[PK_POOL] = "@c(@x)"}};

const pk_framework pk_neutral_framework = {
    .dialect = &pk_neutral,
    .prefix = "poolkit.",
    .fewest_axes = 1,
    .most_axes = 3,
    .keeps_infinity = true,
    .spell = spell,
    .language = &language,
};
