#include <errno.h>
#include <fcntl.h>
#include <mach-o/dyld.h>
#include <stdlib.h>
#include <unistd.h>

#include "system/system.h"

const bool NAMES_IGNORE_CASE = true;

bool system_program_path(char path[MOST_PATH]) {
  char started[MOST_PATH];
  uint32_t size = sizeof started;
  return _NSGetExecutablePath(started, &size) == 0 && realpath(started, path);
}

// Not every file system can set space aside, so only the lack of it counts as a failure.
bool system_reserve(int file, size_t size) {
  fstore_t space = {
      .fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = (off_t)size};
  if (fcntl(file, F_PREALLOCATE, &space) < 0 && errno == ENOSPC) return false;
  return ftruncate(file, (off_t)size) == 0;
}

// fsync alone leaves the data in the drive's cache.
bool system_flush(int file) {
  return fcntl(file, F_FULLFSYNC) == 0 || fsync(file) == 0 || errno == EINVAL;
}

// macOS has no nameless files.
int system_open_nameless(const char *target) {
  (void)target;
  return -1;
}

bool system_give_name(int file, const char *path) {
  (void)file, (void)path;
  errno = ENOTSUP;
  return false;
}
