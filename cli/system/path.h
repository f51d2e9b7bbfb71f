// The parts of a path.
#pragma once

#include "system/system.h"

// What follows the last separator.
const char *path_name(const char *path);
// Writes the path of `name` in the folder that holds `neighbour`. Sets errno if it is too long.
bool path_beside(char path[MOST_PATH], const char *neighbour, const char *name);
