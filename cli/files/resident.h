// Keeps few pages of the mapped files resident. Their content stays in the files.
#pragma once

#include <stddef.h>

// Only the main thread may call these two, and not while others work.
void resident_track(void *data, size_t size);
void resident_untrack(const void *data);

// Lets go of the tracked pages if many are resident.
void resident_trim(void);

// Between these, which nest, a timer interrupts the calling thread to trim. So work that cannot
// be cut into bands stays small too. Every thread needs its own, or it would run on while the one
// that trims waits for a core.
void resident_watch(void);
void resident_unwatch(void);
