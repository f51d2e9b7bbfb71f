// The processor's floating-point mode belongs to the calling thread, and other libraries change it.
// Whatever computes with floats sets the IEEE defaults first, and puts the caller's mode back.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int rounding;
  uint64_t control, flags;
} pk_float_mode;

// Rounds to nearest, keeps subnormals, traps on nothing, and clears the overflow flag.
pk_float_mode pk_set_default_float_mode(void);
void pk_restore_float_mode(const pk_float_mode *saved);

// Holds the default mode until the end of the enclosing block.
#define PK_DEFAULT_FLOAT_MODE                                                                      \
  __attribute__((cleanup(pk_restore_float_mode), unused)) const pk_float_mode callers_float_mode = \
      pk_set_default_float_mode()

// Whether a result overflowed on this thread since the last call. Always true where the processor
// keeps no such flag.
bool pk_take_overflow_flag(void);
