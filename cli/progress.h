// A progress bar on stderr, drawn only on a terminal.
#pragma once

#include <stdint.h>

void progress_begin(const char *label, int64_t total);

// Safe on any thread, and the second also in a signal handler. Each does nothing without a bar.
void progress_add(int64_t done);
void progress_end(void);
