// A progress bar on stderr, drawn only on a terminal.
#pragma once

#include <stdint.h>

void progress_begin(const char *label, int64_t total);
// Any thread may call this. It does nothing while there is no bar.
void progress_add(int64_t done);
// Erases the bar, if there is one. Safe in a signal handler.
void progress_end(void);
