#include "report.h"

static int explain(const arguments *given) {
  poolkit_tensor input;
  if (!read_input_tensor(given, &input)) return STATUS_USAGE;
  poolkit_layer *layer = parse_layer(given->operands[0]);
  if (!layer) return STATUS_FAILED;
  poolkit_report *report;
  poolkit_error error;
  const poolkit_status status = poolkit_explain(layer, &input, &report, &error);
  poolkit_layer_free(layer);
  return print_report(given, status, report, &error) ? STATUS_OK : STATUS_FAILED;
}

const command explain_command = {
    .name = "explain",
    .summary = "Show a layer's windows, padding and rules, and its framework's defects",
    .operands = {"LAYER"},
    .options = {INPUT_OPTION, JSON_OPTION},
    .examples = {"poolkit explain \"keras.AveragePooling2D(3, 2, 'same')\" --input 1x112x112x64"},
    .run = explain,
};
