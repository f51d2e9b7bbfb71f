// The pooling layers of tinytensor.
#include "dialects/rules.h"

static const pk_parameter kernel_size = {"kernel_size", PK_INTEGER, .sign = PK_POSITIVE,
                                         .traits = PK_GEOMETRY};
static const pk_parameter stride = {"stride", PK_INTEGER, .sign = PK_POSITIVE,
                                    .traits = PK_GEOMETRY};
static const pk_parameter padding = {"padding", PK_INTEGER, .sign = PK_NOT_NEGATIVE,
                                     .traits = PK_GEOMETRY};

static const pk_parameter *const parameters[] = {&kernel_size, &stride, &padding, NULL};

static const pk_layer_type types[] = {
    {"MinPool2d", POOLKIT_MIN, 2, parameters, NULL},
    {"MaxPool2d", POOLKIT_MAX, 2, parameters, NULL},
    {"AvgPool2d", POOLKIT_AVERAGE, 2, parameters, NULL},
};

static poolkit_status describe(const pk_layer *layer, const poolkit_tensor *input,
                               poolkit_pooling *pooling, poolkit_error *error) {
  PK_TRY(pk_check_rank(pooling, input, PK_BATCH_REQUIRED, error));
  for (int a = 0; a < 2; a++) {
    poolkit_axis *axis = &pooling->axes[a];
    axis->window = pk_integer(layer, "kernel_size");
    axis->stride = pk_integer(layer, "stride");
    axis->pad_before = axis->pad_after = pk_integer(layer, "padding");
    PK_TRY(
        pk_check_one_sided_fit(layer, "kernel_size", axis, pk_axis_size(pooling, input, a), error));
  }
  if (pk_is_extreme(pooling)) {
    pk_scan_strictly(pooling);
    pooling->ties = POOLKIT_TIES_SHARED;
  } else {
    pooling->divisor = POOLKIT_DIVISOR_WINDOW;
    if (input->dtype == POOLKIT_BOOL) pooling->integer_average = POOLKIT_INTEGER_REFUSE;
  }
  return POOLKIT_OK;
}

const pk_dialect pk_tinytensor = {
    .name = "tinytensor",
    .types = types,
    .type_count = PK_COUNT(types),
    .notation = &pk_c_notation,
    .prefixes = PK_WORDS("tinytensor.nn.", "tinytensor::", "tinytensor::nn::"),
    .describe = describe,
};
