// BigDL's spatial pooling modules, which put the width before the height.
#include "dialects/rules.h"

static const pk_parameter kW = {"kW", PK_INTEGER, .traits = PK_GEOMETRY};
static const pk_parameter kH = {"kH", PK_INTEGER, .traits = PK_GEOMETRY};
static const pk_parameter dW = {"dW", PK_INTEGER, "1", .sign = PK_POSITIVE, .traits = PK_GEOMETRY};
static const pk_parameter dH = {"dH", PK_INTEGER, "1", .sign = PK_POSITIVE, .traits = PK_GEOMETRY};
static const pk_parameter padW = {"padW", PK_INTEGER, "0", .traits = PK_GEOMETRY};
static const pk_parameter padH = {"padH", PK_INTEGER, "0", .traits = PK_GEOMETRY};
static const pk_parameter global_pooling = {"globalPooling", PK_FLAG, .fallback = "false"};
static const pk_parameter ceil_mode = {"ceilMode", PK_FLAG, .fallback = "false"};
static const pk_parameter chained_ceil_mode = {"ceilMode", PK_FLAG, "false", .traits = PK_CHAINED,
                                               .alias = "to_ceil"};
static const pk_parameter count_include_pad = {"countIncludePad", PK_FLAG, .fallback = "true"};
static const pk_parameter divide = {"divide", PK_FLAG, .fallback = "true"};
static const pk_parameter format = {"format", PK_WORD, "'NCHW'", .words = PK_WORDS("NCHW", "NHWC")};

static const pk_layer_type types[] = {
    {"SpatialAveragePooling", POOLKIT_AVERAGE, 2,
     PK_PARAMETERS(&kW, &kH, &dW, &dH, &padW, &padH, &global_pooling, &ceil_mode,
                   &count_include_pad, &divide, &format),
     NULL},
    {"SpatialMaxPooling", POOLKIT_MAX, 2,
     PK_PARAMETERS(&kW, &kH, &dW, &dH, &padW, &padH, &format, &chained_ceil_mode), NULL},
};

static const pk_method methods[] = {
    {"ceil", "ceilMode", true},
    {"floor", "ceilMode", false},
    {"setCountIncludePad", "countIncludePad", true},
    {"setCountExcludePad", "countIncludePad", false},
    {"setName", NULL, false},
    {"set_name", NULL, false},
    {NULL, NULL, false},
};

static const struct {
  const char *window, *stride, *pad;
} names[] = {{"kH", "dH", "padH"}, {"kW", "dW", "padW"}};

static bool both_pads_are(const pk_layer *layer, int64_t pad) {
  return pk_integer(layer, "padW") == pad && pk_integer(layer, "padH") == pad;
}

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  const bool is_max = layer->type->reduction == POOLKIT_MAX;
  // The class has a second constructor, which the companion object's apply does not share.
  const bool tiles = is_max && spelling->with_new && spelling->by_position + spelling->by_name == 2;
  for (int a = 0; a < 2; a++) {
    if (pk_integer(layer, names[a].window) < 1 && !pk_integer(layer, "globalPooling")) {
      return PK_REFUSE_ARGUMENT(error, layer, names[a].window, "it must be at least 1");
    }
    if (tiles) pk_set_argument(layer, names[a].stride, *pk_argument(layer, names[a].window));
    if (is_max) PK_TRY(pk_check_half_window(layer, names[a].pad, names[a].window, 0, error));
  }
  // BigDL prints only the six sizes.
  if (spelling->labelled && spelling->by_name == 0 && layer->given == (1U << 6) - 1) {
    return pk_refuse_printed(layer, is_max ? "format and .ceil()" : "every argument after padH",
                             error);
  }
  layer->trailing_axes = pk_is_word(layer, "format", "NHWC");
  return POOLKIT_OK;
}

// If either axis is padded, both drop a last window that starts past the input, even under floor.
static poolkit_status size_axis(const pk_layer *layer, const poolkit_tensor *input, int a,
                                poolkit_pooling *pooling, poolkit_error *error) {
  poolkit_axis *axis = &pooling->axes[a];
  const bool drops = !both_pads_are(layer, 0), rounds_up = pk_integer(layer, "ceilMode");
  const bool is_max = pooling->reduction == POOLKIT_MAX;
  axis->pad_before = axis->pad_after = pk_integer(layer, names[a].pad);
  if (rounds_up) axis->sizing = drops ? POOLKIT_SIZE_CEIL_INSIDE : POOLKIT_SIZE_CEIL;
  if (is_max) {
    PK_TRY(pk_check_one_sided_fit(layer, names[a].window, axis, pk_axis_size(pooling, input, a),
                                  error));
  }
  pk_axis settled;
  PK_TRY(pk_settle_axis(layer, pooling, input, a, &settled, error));
  if (drops && !rounds_up && pk_window_start(&settled, settled.output - 1) >= settled.input) {
    if (settled.output == 1) {
      return PK_REFUSE_ARGUMENT(error, layer, names[a].pad,
                                "no window starts inside the input of shape %s",
                                pk_shape_text(input).text);
    }
    pk_state_size(axis, --settled.output);
  }
  if (is_max) pk_read_past_crop(axis, &settled);
  return POOLKIT_OK;
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  PK_TRY(pk_check_rank(pooling, input, PK_BATCH_OPTIONAL, error));
  const bool global = pk_integer(layer, "globalPooling");
  for (int a = 0; a < 2; a++) {
    poolkit_axis *axis = &pooling->axes[a];
    const int64_t size = pk_axis_size(pooling, input, a);
    if (global && size > 0 && both_pads_are(layer, 0)) {
      axis->sizing = POOLKIT_SIZE_WHOLE;
      continue;
    }
    axis->window = global ? size : pk_integer(layer, names[a].window);
    axis->stride = pk_integer(layer, names[a].stride);
    if (both_pads_are(layer, -1)) {
      axis->sizing = POOLKIT_SIZE_SAME;
    } else {
      PK_TRY(size_axis(layer, input, a, pooling, error));
    }
  }
  pk_scan_strictly(pooling);
  if (pooling->reduction == POOLKIT_AVERAGE) {
    if (pk_integer(layer, "countIncludePad")) pooling->divisor = POOLKIT_DIVISOR_PADDED;
    pooling->times_window = !pk_integer(layer, "divide");
    pooling->empty = POOLKIT_EMPTY_SIGNED;
    pooling->integer_average = POOLKIT_INTEGER_REFUSE;
  }
  return POOLKIT_OK;
}

const pk_dialect pk_bigdl = {
    .name = "bigdl",
    .types = types,
    .type_count = PK_COUNT(types),
    .notation = &pk_c_notation,
    .prefixes =
        PK_WORDS("nn.", "bigdl.nn.", "bigdl.nn.layer.", "bigdl.dllib.nn.", "bigdl.dllib.nn.layer.",
                 "com.intel.analytics.bigdl.nn.", "com.intel.analytics.bigdl.dllib.nn."),
    .ignored = PK_WORDS("bigdl_type"),
    .methods = methods,
    .loose_names = true,  // its Python API writes padW as pad_w
    .settle = settle,
    .describe = describe,
};
