#pragma once

#include "array.h"

// Reads a .npy, PNG or JPEG file, as its content says. "-" is stdin.
bool load_array(const char *path, array *);
