#include "command.h"
#include "files/storage.h"

static int list_layers(const arguments *given) {
  (void)given;
  size_t length;
  for (size_t i = 0; (length = poolkit_layer_signature(i, NULL, 0)) > 0; i++) {
    storage text;
    if (!storage_in_memory(&text, length + 1, "a signature")) return STATUS_FAILED;
    poolkit_layer_signature(i, (char *)text.data, text.size);
    puts((char *)text.data);
    storage_free(&text);
  }
  return STATUS_OK;
}

const command layers_command = {
    .name = "layers",
    .summary = "List every layer with its parameters",
    .examples = {"poolkit layers | grep keras"},
    .run = list_layers,
};
