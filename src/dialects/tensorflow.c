// TensorFlow's tf.nn functions.
#include "dialects/tensorflow.h"

#include "dialects/rules.h"

static const char *const paddings[] = {"VALID", "SAME", NULL};

// Each number of axes has two: channels last, then channels first.
static const char *const formats[] = {"NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW", NULL};

static const pk_parameter ksize = {"ksize", PK_SIZES, .sign = PK_POSITIVE,
                                   .traits = PK_GEOMETRY | PK_SINGLETON};
static const pk_parameter strides = {"strides", PK_SIZES | PK_NONE, .sign = PK_POSITIVE,
                                     .traits = PK_GEOMETRY | PK_SINGLETON};
static const pk_parameter padding = {"padding", PK_WORD, .traits = PK_GEOMETRY, .words = paddings};
static const pk_parameter any_padding = {"padding", PK_WORD | PK_PAIRS, .sign = PK_NOT_NEGATIVE,
                                         .traits = PK_GEOMETRY, .words = paddings};
static const pk_parameter data_format = {"data_format", PK_WORD | PK_NONE, "None",
                                         .words = formats};

static const pk_parameter window_shape = {"window_shape", PK_LIST, .sign = PK_POSITIVE,
                                          .traits = PK_GEOMETRY};
static const pk_parameter pooling_type = {"pooling_type", PK_WORD, .words = PK_WORDS("MAX", "AVG")};
static const pk_parameter stride_list = {"strides", PK_LIST | PK_NONE, "None", .sign = PK_POSITIVE,
                                         .traits = PK_GEOMETRY};
static const pk_parameter optional_padding = {"padding", PK_WORD, "'VALID'", .traits = PK_GEOMETRY,
                                              .words = paddings};
static const pk_parameter dilations = {
    "dilations",         PK_LIST | PK_NONE,     "None",
    .sign = PK_POSITIVE, .traits = PK_GEOMETRY, .alias = "dilation_rate"};

static const pk_parameter *const padded[] = {&ksize, &strides, &any_padding, &data_format, NULL};
static const pk_parameter *const plain[] = {&ksize, &strides, &padding, &data_format, NULL};

static const pk_layer_type types[] = {
    {"max_pool", POOLKIT_MAX, -1, padded, "max_pool_v2"},
    {"max_pool1d", POOLKIT_MAX, 1, padded, NULL},
    {"max_pool2d", POOLKIT_MAX, 2, padded, NULL},
    {"max_pool3d", POOLKIT_MAX, 3, plain, NULL},
    {"avg_pool", POOLKIT_AVERAGE, -1, plain, "avg_pool_v2"},
    {"avg_pool1d", POOLKIT_AVERAGE, 1, plain, NULL},
    {"avg_pool2d", POOLKIT_AVERAGE, 2, plain, NULL},
    {"avg_pool3d", POOLKIT_AVERAGE, 3, plain, NULL},
    {"pool", POOLKIT_MAX, -1,
     PK_PARAMETERS(&window_shape, &pooling_type, &stride_list, &optional_padding, &data_format,
                   &dilations),
     NULL},
};

// Leaves an item for each pooled axis, or one integer if they agree.
static poolkit_status settle_sizes(pk_layer *layer, const char *name, poolkit_error *error) {
  const int axes = layer->axis_count, first = 2 - layer->trailing_axes;
  const pk_value given = *pk_argument(layer, name);
  if (given.form != PK_LIST) return POOLKIT_OK;
  if (given.count != axes && given.count != axes + 2) {
    return PK_REFUSE_ARGUMENT(error, layer, name, "in %d-D its length must be 1, %d or %d", axes,
                              axes, axes + 2);
  }
  pk_value sizes = {.form = PK_LIST, .count = axes};
  for (int i = 0; i < given.count; i++) {
    const int a = given.count == axes ? i : i - first;
    if (a >= 0 && a < axes) {
      sizes.items[a] = given.items[i];
    } else if (given.items[i] != 1) {
      return PK_REFUSE_ARGUMENT(error, layer, name,
                                "it must be 1 for the batch and the channels, which a poolkit.* "
                                "layer can pool");
    }
  }
  pk_set_argument(layer, name, sizes);
  if (pk_items_are(layer, name, sizes.items[0]))
    pk_set_argument(layer, name, pk_scalar(PK_INTEGER, sizes.items[0]));
  return POOLKIT_OK;
}

static poolkit_status check_explicit_padding(const pk_layer *layer, poolkit_error *error) {
  const pk_value *pairs = pk_argument(layer, "padding");
  if (pairs->form != PK_PAIRS) return POOLKIT_OK;
  if (layer->axis_count == 3 || pairs->count != layer->axis_count + 2) {
    return PK_REFUSE_ARGUMENT(error, layer, "padding",
                              "it needs a pair for each axis of an input of rank 3 or 4");
  }
  for (int i = 0; i < 2 * pairs->count; i++) {
    const int a = i / 2 - (2 - layer->trailing_axes);
    if (pairs->items[i] < (a >= 0 && a < layer->axis_count ? pk_item(layer, "ksize", a) : 1))
      continue;
    return PK_REFUSE_ARGUMENT(error, layer, "padding",
                              "it must be less than the window on each axis");
  }
  return POOLKIT_OK;
}

static poolkit_status settle_pool(pk_layer *layer, poolkit_error *error) {
  PK_TRY(pk_settle_list(layer, "strides", 1, layer->axis_count, "window_shape", error));
  PK_TRY(pk_settle_list(layer, "dilations", 1, layer->axis_count, "window_shape", error));
  if (!pk_items_are(layer, "dilations", 1) &&
      (!pk_items_are(layer, "strides", 1) || pk_is_word(layer, "padding", "SAME"))) {
    return PK_REFUSE_ARGUMENT(error, layer, "dilations",
                              "it needs strides of 1 and 'VALID' padding");
  }
  for (int a = 0; a < layer->axis_count; a++) {
    if (pk_item(layer, "strides", a) <= pk_item(layer, "window_shape", a)) continue;
    return PK_REFUSE_ARGUMENT(error, layer, "strides",
                              "it must not exceed window_shape, which is %s",
                              pk_argument_text(layer, "window_shape").text);
  }
  return POOLKIT_OK;
}

static poolkit_status settle_axes(pk_layer *layer, int axes, poolkit_error *error) {
  const int format = 2 * (axes - 1) + !layer->trailing_axes;
  if (pk_argument(layer, "data_format")->form == PK_WORD &&
      pk_integer(layer, "data_format") != format) {
    return PK_REFUSE_ARGUMENT(error, layer, "data_format", "in %d-D it must be '%s' or '%s'", axes,
                              formats[format & ~1], formats[format | 1]);
  }
  layer->axis_count = axes;
  pk_set_argument(layer, "data_format", pk_scalar(PK_WORD, format));
  if (pk_takes(layer, "window_shape")) return settle_pool(layer, error);
  PK_TRY(settle_sizes(layer, "ksize", error));
  PK_TRY(settle_sizes(layer, "strides", error));
  return check_explicit_padding(layer, error);
}

// -1 where only the input can tell: three sizes suit 1-D as well as 3-D.
static int implied_axes(const pk_layer *layer) {
  if (layer->axis_count > 0) return layer->axis_count;
  if (pk_takes(layer, "window_shape")) return pk_argument(layer, "window_shape")->count;
  if (pk_argument(layer, "data_format")->form == PK_WORD)
    return (int)pk_integer(layer, "data_format") / 2 + 1;
  if (pk_argument(layer, "padding")->form == PK_PAIRS)
    return pk_argument(layer, "padding")->count == 3 ? 1 : 2;
  const int64_t longest =
      pk_max(pk_argument(layer, "ksize")->count, pk_argument(layer, "strides")->count);
  return longest == 0 || longest == 3 ? -1 : longest > 4 ? 3 : 2;
}

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  (void)spelling;
  layer->trailing_axes = pk_integer(layer, "data_format") % 2 == 0;
  if (pk_takes(layer, "ksize") && pk_argument(layer, "strides")->form == PK_NONE)
    pk_set_argument(layer, "strides", pk_scalar(PK_INTEGER, 1));
  const int axes = implied_axes(layer);
  if (axes > POOLKIT_MAX_AXES) {
    return PK_REFUSE_ARGUMENT(error, layer, "window_shape", "its length must be 1, 2 or 3");
  }
  return axes < 0 ? POOLKIT_OK : settle_axes(layer, axes, error);
}

void pk_describe_tensorflow(const poolkit_tensor *input, poolkit_pooling *pooling) {
  for (int a = 0; a < pooling->axis_count; a++) {
    pk_allow_truncated_output(&pooling->axes[a], pk_axis_size(pooling, input, a));
  }
  if (pooling->reduction == POOLKIT_MAX) {
    pooling->nan = POOLKIT_NAN_SKIP;
    pooling->ties = pooling->axis_count == 3 ? POOLKIT_TIES_ALL : POOLKIT_TIES_FIRST;
  } else {
    pooling->integer_average = POOLKIT_INTEGER_REFUSE;
  }
}

static poolkit_status describe(const pk_layer *given, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  pk_layer layer = *given;
  PK_TRY(pk_take_axes_from_rank(pooling, input, error));
  if (given->axis_count < 0) PK_TRY(settle_axes(&layer, pooling->axis_count, error));
  const bool explicit = pk_argument(&layer, "padding")->form == PK_PAIRS;
  for (int a = 0; a < pooling->axis_count; a++) {
    poolkit_axis *axis = &pooling->axes[a];
    axis->window = pk_item(&layer, pk_takes(&layer, "ksize") ? "ksize" : "window_shape", a);
    axis->stride = pk_item(&layer, "strides", a);
    axis->dilation = pk_item(&layer, "dilations", a);
    if (pk_is_word(&layer, "padding", "SAME")) axis->sizing = POOLKIT_SIZE_SAME;
    if (!explicit) continue;
    axis->pad_before = pk_item(&layer, "padding", 2 * pk_axis_number(pooling, input, a));
    axis->pad_after = pk_item(&layer, "padding", 2 * pk_axis_number(pooling, input, a) + 1);
  }
  if (pk_is_word(&layer, "pooling_type", "AVG")) pooling->reduction = POOLKIT_AVERAGE;
  pk_describe_tensorflow(input, pooling);
  return POOLKIT_OK;
}

const pk_dialect pk_tensorflow = {
    .name = "tf.nn",
    .types = types,
    .type_count = PK_COUNT(types),
    .trailing_axes = 1,
    .notation = &pk_python_lists_notation,
    .prefixes = PK_WORDS("tensorflow.nn.", "tf.compat.v1.nn.", "tf.compat.v2.nn."),
    .input_names = PK_WORDS("input", "value"),
    .ignored = PK_WORDS("name"),
    .yields = true,
    .settle = settle,
    .describe = describe,
};
