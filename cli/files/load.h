#pragma once

#include "array.h"
#include "files/colour_space.h"

// Reads a .npy, PNG or JPEG file, as its content says. "-" is stdin. A palette image gives its
// colours, unless it is to keep its indices. The caller frees the results, also on failure.
bool load_array(const char *path, bool keeps_indices, array *, colour_space *);
// Accepts a zeroed colour space.
void colour_space_free(colour_space *);
