// Chooses the instruction set at run time.
#pragma once

#include "cpu/kernel.h"

// The best one that the processor has and POOLKIT_ISA allows.
poolkit_status pk_choose_isa(const pk_isa **isa, poolkit_error *error);
