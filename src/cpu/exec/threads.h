// How many threads a run may use, and the OpenMP team that is the default.
#pragma once

#include "poolkit.h"

int pk_allowed_threads(const poolkit_context *context);

// Runs `count` items on a team of `threads`, which is no less.
void pk_run_on_team(int threads, int64_t count, poolkit_task task, void *work);
