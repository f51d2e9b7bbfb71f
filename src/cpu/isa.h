// What this machine has: its instruction set, and its cache.
#pragma once

#include "cpu/kernel.h"

// The best one that the processor has and POOLKIT_ISA allows.
poolkit_status pk_choose_isa(const pk_isa **isa, poolkit_error *error);

// What one core can reach of the last cache.
int64_t pk_last_cache_bytes(void);
