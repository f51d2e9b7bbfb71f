#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "system/path.h"

const bool NAMES_IGNORE_CASE = false;

bool system_program_path(char path[MOST_PATH]) { return realpath("/proc/self/exe", path); }

bool system_reserve(int file, size_t size) {
  errno = posix_fallocate(file, 0, (off_t)size);
  return errno == 0;
}

bool system_flush(int file) { return fsync(file) == 0 || errno == EINVAL; }

typedef struct {
  char text[32];
} descriptor_path;

static descriptor_path path_of(int file) {
  descriptor_path path;
  snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", file);
  return path;
}

int system_open_nameless(const char *target) {
  char folder[MOST_PATH];
  const int file = path_beside(folder, target, ".") ? open(folder, O_TMPFILE | O_RDWR, 0666) : -1;
  if (file < 0 || access(path_of(file).text, F_OK) == 0) return file;
  close(file);  // without /proc, it could never get a name
  return -1;
}

bool system_give_name(int file, const char *path) {
  return linkat(AT_FDCWD, path_of(file).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}
