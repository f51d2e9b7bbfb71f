// Keeps a thread's scratch under a fixed limit, whatever the window and the tensor.
#pragma once

#include "cpu/plan/job.h"

// Reserves the plan's scratch. A job that needs too much gets smaller tiles, which read more of
// their source again. If that would cost too much time, it scans instead (see exec/scan.h), as do
// ties among many windows.
void pk_fit_budget(pk_cpu_plan *plan);
