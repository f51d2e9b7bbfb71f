// ONNX pooling operators, as the text of opset 22 defines them.
#include "dialects/rules.h"

static const pk_notation attribute_notation = {"None", "0", "1", '[', ']'};

static const pk_parameter kernel_shape = {"kernel_shape", PK_LIST, .sign = PK_POSITIVE,
                                          .traits = PK_GEOMETRY};
static const pk_parameter strides = {"strides", PK_LIST | PK_NONE, "None", .sign = PK_POSITIVE,
                                     .traits = PK_GEOMETRY};
static const pk_parameter pads = {"pads", PK_LIST | PK_NONE, "None", .sign = PK_NOT_NEGATIVE,
                                  .traits = PK_GEOMETRY};
static const pk_parameter dilations = {"dilations", PK_LIST | PK_NONE, "None", .sign = PK_POSITIVE,
                                       .traits = PK_GEOMETRY};
static const pk_parameter auto_pad = {
    "auto_pad", PK_WORD, "'NOTSET'",
    .words = PK_WORDS("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")};
static const pk_parameter ceil_mode = {"ceil_mode", PK_FLAG, .fallback = "0"};
static const pk_parameter storage_order = {"storage_order", PK_FLAG, .fallback = "0"};
static const pk_parameter count_include_pad = {"count_include_pad", PK_FLAG, .fallback = "0"};
static const pk_parameter order = {"p", PK_INTEGER, "2", .sign = PK_POSITIVE};

#define WINDOW_ATTRIBUTES &kernel_shape, &strides, &pads, &dilations, &auto_pad, &ceil_mode

static const pk_parameter *const no_attributes[] = {NULL};

static const pk_layer_type types[] = {
    {"MaxPool", POOLKIT_MAX, -1, PK_PARAMETERS(WINDOW_ATTRIBUTES, &storage_order), NULL},
    {"AveragePool", POOLKIT_AVERAGE, -1, PK_PARAMETERS(WINDOW_ATTRIBUTES, &count_include_pad),
     NULL},
    {"LpPool", POOLKIT_LP, -1, PK_PARAMETERS(WINDOW_ATTRIBUTES, &order), NULL},
    {"GlobalMaxPool", POOLKIT_MAX, -1, no_attributes, NULL},
    {"GlobalAveragePool", POOLKIT_AVERAGE, -1, no_attributes, NULL},
    {"GlobalLpPool", POOLKIT_LP, -1, PK_PARAMETERS(&order), NULL},
};

static poolkit_status settle(pk_layer *layer, const pk_spelling *spelling, poolkit_error *error) {
  (void)spelling;
  if (!pk_takes(layer, "kernel_shape")) return POOLKIT_OK;
  const int axes = layer->axis_count = pk_argument(layer, "kernel_shape")->count;
  if (axes > POOLKIT_MAX_AXES) {
    return PK_REFUSE_ARGUMENT(error, layer, "kernel_shape", "poolkit pools at most 3 axes");
  }
  PK_TRY(pk_settle_list(layer, "strides", 1, axes, "kernel_shape", error));
  PK_TRY(pk_settle_list(layer, "dilations", 1, axes, "kernel_shape", error));
  PK_TRY(pk_settle_list(layer, "pads", 0, 2 * axes, "kernel_shape", error));
  if (pk_is_word(layer, "auto_pad", "NOTSET")) return POOLKIT_OK;
  if (!pk_items_are(layer, "pads", 0)) {
    return PK_REFUSE_ARGUMENT(error, layer, "pads", "it cannot be combined with auto_pad=%s",
                              pk_argument_text(layer, "auto_pad").text);
  }
  pk_set_argument(layer, "pads", pk_scalar(PK_NONE, 0));  // ONNX forbids stating both
  return POOLKIT_OK;
}

static poolkit_sizing sizing_of(const pk_layer *layer) {
  if (!pk_takes(layer, "kernel_shape")) return POOLKIT_SIZE_WHOLE;
  if (pk_is_word(layer, "auto_pad", "SAME_UPPER")) return POOLKIT_SIZE_SAME;
  if (pk_is_word(layer, "auto_pad", "SAME_LOWER")) return POOLKIT_SIZE_SAME_LOWER;
  const bool rounds_up = pk_is_word(layer, "auto_pad", "NOTSET") && pk_integer(layer, "ceil_mode");
  return rounds_up ? POOLKIT_SIZE_CEIL_INSIDE : POOLKIT_SIZE_FLOOR;
}

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  PK_TRY(pk_take_axes_from_rank(pooling, input, error));
  for (int a = 0; a < pooling->axis_count; a++) {
    pooling->axes[a] = (poolkit_axis){.window = pk_item(layer, "kernel_shape", a),
                                      .stride = pk_item(layer, "strides", a),
                                      .dilation = pk_item(layer, "dilations", a),
                                      .pad_before = pk_item(layer, "pads", a),
                                      .pad_after = pk_item(layer, "pads", pooling->axis_count + a),
                                      .sizing = sizing_of(layer)};
    pk_allow_empty_output(&pooling->axes[a], pk_axis_size(pooling, input, a));
  }
  if (pooling->reduction != POOLKIT_MAX) {
    pooling->integer_average = POOLKIT_INTEGER_REFUSE;
  } else if (pk_takes(layer, "storage_order")) {
    pooling->index_scope = POOLKIT_INDEX_TENSOR;
    pooling->index_column_major = pk_integer(layer, "storage_order");
  }
  if (pk_integer(layer, "count_include_pad")) pooling->divisor = POOLKIT_DIVISOR_PADDED;
  pooling->lp_order = (double)pk_integer(layer, "p");
  return POOLKIT_OK;
}

const pk_dialect pk_onnx = {
    .name = "onnx",
    .types = types,
    .type_count = PK_COUNT(types),
    .notation = &attribute_notation,
    .prefixes = PK_WORDS("onnx::", "ai.onnx.", "op."),
    .input_names = PK_WORDS("X"),
    .ignored = PK_WORDS("name", "onnx_name", "doc_string", "inputs", "outputs"),
    .by_name_only = true,
    .settle = settle,
    .describe = describe,
};
