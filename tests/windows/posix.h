// The POSIX functions that the tests use and Windows lacks. The build includes this in every test.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define setenv(name, value, overwrite) _putenv_s(name, value)
#define unsetenv(name) _putenv_s(name, "")

long long getline(char **line, size_t *capacity, FILE *file);
char *strsep(char **rest, const char *separators);
