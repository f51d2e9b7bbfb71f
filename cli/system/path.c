#include "system/path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const char *path_name(const char *path) {
  const char *separator = strrchr(path, PATH_SEPARATOR);
  return separator ? separator + 1 : path;
}

bool path_beside(char path[MOST_PATH], const char *neighbour, const char *name) {
  const int kept = name[0] == PATH_SEPARATOR ? 0 : (int)(path_name(neighbour) - neighbour);
  if (snprintf(path, MOST_PATH, "%.*s%s", kept, neighbour, name) < MOST_PATH) return true;
  path[0] = '\0';
  errno = ENAMETOOLONG;
  return false;
}
