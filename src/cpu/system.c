#define _DEFAULT_SOURCE
#include "cpu/system.h"

#ifdef _WIN32
#include <windows.h>

int pk_processor_count(void) { return (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS); }
#else
#include <unistd.h>

int pk_processor_count(void) { return (int)sysconf(_SC_NPROCESSORS_ONLN); }
#endif

#ifdef __linux__
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Linux flags a process that forked and did not exec, in the ninth field of its stat file.
bool pk_was_forked(void) {
  enum { FORKED_WITHOUT_EXEC = 0x40, FLAGS_FIELD = 9, NAME_FIELD = 2 };
  char line[256] = "";
  FILE *file = fopen("/proc/self/stat", "re");
  if (!file) return false;
  const size_t length = fread(line, 1, sizeof line - 1, file);
  (void)fclose(file);
  const char *field = length ? strrchr(line, ')') : NULL;  // the name may hold spaces
  for (int i = NAME_FIELD; field && i < FLAGS_FIELD; i++) field = strchr(field + 1, ' ');
  return field && strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}
#else
bool pk_was_forked(void) { return false; }
#endif
