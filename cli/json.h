// JSON values, written to stdout.
#pragma once

#include "poolkit.h"

// NULL is written as null, and bytes that are not UTF-8 as U+FFFD.
void json_string(const char *text);
// The shape as a list.
void json_shape(const poolkit_tensor *tensor);
