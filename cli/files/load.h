#pragma once

#include "array.h"
#include "files/colour_space.h"

// Reads a .npy, PNG or JPEG file, as its content says. "-" is stdin. The caller frees the
// results, also on failure.
bool load_array(const char *path, array *, colour_space *);
// Accepts a zeroed colour space.
void colour_space_free(colour_space *);
