// A progress bar on stderr, drawn only on a terminal.
#pragma once

#include <stdint.h>

void progress_begin(const char *label, int64_t total);
// For work that gives no word of itself: the bar follows the bytes of mapped files passed over.
void progress_begin_estimate(const char *label, int64_t total_bytes);

// These three are safe on any thread and in a signal handler. Each does nothing without its bar.
void progress_add(int64_t done);
void progress_add_passed_bytes(int64_t bytes);
void progress_end(void);
