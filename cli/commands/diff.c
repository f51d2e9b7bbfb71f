#include "report.h"

// As diff(1) has them.
enum { SAME, DIFFERS, TROUBLE };

static int compare_layers(const arguments *given) {
  poolkit_tensor input;
  if (!read_input_tensor(given, &input)) return TROUBLE;
  poolkit_layer *first = parse_layer(given->operands[0]);
  poolkit_layer *second = first ? parse_layer(given->operands[1]) : NULL;
  int result = TROUBLE;
  if (second) {
    poolkit_report *report;
    poolkit_error error;
    const poolkit_status status = poolkit_diff(first, second, &input, &report, &error);
    const bool same = report && report->exact;
    if (print_report(given, status, report, &error)) result = same ? SAME : DIFFERS;
  }
  poolkit_layer_free(first);
  poolkit_layer_free(second);
  return result;
}

const command diff_command = {
    .name = "diff",
    .summary = "Say which outputs of two layers differ, and why",
    .operands = {"LAYER", "LAYER"},
    .options = {INPUT_OPTION, JSON_OPTION},
    .details =
        "SHAPE is in the first layer's axis order. The exit status is 0 if the layers are the\n"
        "same, 1 if they differ, and 2 for any error.",
    .examples =
        {"poolkit diff 'torch.AvgPool2d(3, 1, 1)' 'megengine.AvgPool2d(3, 1, 1)' --input 1x3x8x8"},
    .run = compare_layers,
    .failure_status = TROUBLE,
};
