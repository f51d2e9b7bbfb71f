// The default executor.
#pragma once

#include "poolkit.h"

// Gives each item a thread of its own with OpenMP.
void pk_default_executor(void *unused, int64_t count, int64_t grain, poolkit_task task, void *work);

// False without OpenMP, and in a forked child, where the OpenMP runtime would hang.
bool pk_default_executor_works(void);
