// Messages on stderr. Each is one line, whatever the user's text in it holds.
#pragma once

#include <stdbool.h>

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

// A function that fails says why and returns false, so its callers only pass the false on.
#define FAIL(...) (say(__VA_ARGS__), false)
