#include "report.h"

static int translate(const arguments *given) {
  poolkit_tensor input;
  if (!read_input_tensor(given, &input)) return STATUS_USAGE;
  poolkit_layer *layer = parse_layer(given->operands[0]);
  if (!layer) return STATUS_FAILED;
  poolkit_report *report;
  poolkit_error error;
  const char *dialect = option_value(given, "--to");
  const poolkit_status status = poolkit_translate(layer, dialect, &input, &report, &error);
  poolkit_layer_free(layer);
  return print_report(given, status, report, &error) ? STATUS_OK : STATUS_FAILED;
}

const command translate_command = {
    .name = "translate",
    .summary = "Write the equal layer in another framework, or else an exact recipe",
    .operands = {"LAYER"},
    .options = {{.name = "--to",
                 .value = "DIALECT",
                 .help = "a dialect such as torch or onnx, or all",
                 .required = true},
                INPUT_OPTION,
                JSON_OPTION},
    .details =
        "Sizes may be unknown, as in '(None, None, None, 64)'. The answer then holds at any size.",
    .examples = {"poolkit translate 'torch.MaxPool2d(3, 2, 1)' --to keras --input 1x64x112x112"},
    .run = translate,
    .takes_unknown_sizes = true,
};
