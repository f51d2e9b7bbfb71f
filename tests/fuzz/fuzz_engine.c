// Lets the fuzzer choose a pooling and its data, and compares the engine with the reference.
#include <stdlib.h>

#include "trial.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  dice d = {.bytes = data, .byte_count = size};
  const trial t = draw_trial(&d, 30000);
  if (!check_trial(&d, &t, NULL)) abort();
  return 0;
}
