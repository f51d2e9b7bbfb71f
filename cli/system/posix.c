// What Linux and macOS share.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "system/path.h"

const char PATH_SEPARATOR = '/';
const char PYTHON_PROGRAM[] = "python3";

// Otherwise a file could be opened as a closed stderr, and have messages written into it.
void system_prepare_streams(void) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

bool system_is_terminal(int file) { return isatty(file); }

static void handle(int number, void (*handler)(int)) {
  struct sigaction action;
  // A signal that the caller ignores, as under nohup, stays ignored.
  if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action = (struct sigaction){.sa_flags = SA_RESTART};
  action.sa_handler = handler;
  sigaction(number, &action, NULL);
}

void system_catch_signals(void (*on_ending)(int), void (*on_file_failure)(int)) {
  static const int ENDING[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU};
  for (size_t i = 0; i < sizeof ENDING / sizeof *ENDING; i++) handle(ENDING[i], on_ending);
  handle(SIGBUS, on_file_failure);
  handle(SIGXFSZ, SIG_IGN);  // the write then fails, and gets a message
}

double system_seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double system_memory_bytes(void) {
  return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}

void system_run_instead(const char *const words[]) { execvp(words[0], (char *const *)words); }

void *system_map(int file, size_t size, bool writable) {
  void *data = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, file, 0);
  return data == MAP_FAILED ? NULL : data;
}

void system_unmap(void *data, size_t size) { munmap(data, size); }

bool system_read_at(int file, void *to, size_t size, int64_t offset) {
  return pread(file, to, size, offset) == (ssize_t)size;
}

bool system_write_at(int file, const void *from, size_t size, int64_t offset) {
  return pwrite(file, from, size, offset) == (ssize_t)size;
}

double system_free_bytes(int file) {
  struct statvfs disk;
  if (fstatvfs(file, &disk) != 0 || disk.f_blocks == 0) return INFINITY;
  return (double)disk.f_bavail * (double)disk.f_frsize;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool system_is_same_stream(int first, int second) {
  struct stat a, b;
  return fstat(first, &a) == 0 && fstat(second, &b) == 0 && !S_ISCHR(a.st_mode) &&
         is_same_file(&a, &b);
}

static bool stat_folder(const char *target, struct stat *status) {
  char folder[MOST_PATH];
  return path_beside(folder, target, ".") && stat(folder, status) == 0;
}

bool system_is_same_folder(const char *first, const char *second) {
  struct stat a, b;
  return stat_folder(first, &a) && stat_folder(second, &b) && is_same_file(&a, &b);
}

// /tmp is often kept in memory, which would defeat the purpose.
const char *system_temporary_folder(void) {
  return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

int system_open_temporary(const char *folder) {
  char path[MOST_PATH];
  snprintf(path, sizeof path, "%s/poolkit-XXXXXX", folder);
  const int file = mkstemp(path);
  if (file >= 0) unlink(path);
  return file;
}

// Paths such as /dev/stdout lead to a descriptor that is already open, even if it is of a file.
// Returns its number, or -1.
static int named_descriptor(const char *path) {
  static const char *const FOLDERS[] = {"/dev/fd/", "/proc/self/fd/"};
  for (size_t i = 0; i < sizeof FOLDERS / sizeof *FOLDERS; i++) {
    if (strncmp(path, FOLDERS[i], strlen(FOLDERS[i])) != 0) continue;
    const char *digits = path + strlen(FOLDERS[i]);
    char *end;
    const long number = strtol(digits, &end, 10);
    if (end != digits && !*end && number >= 0 && number <= INT_MAX) return (int)number;
  }
  return -1;
}

// A symbolic link is written through, even one whose file does not exist yet.
static bool follow_links(char target[MOST_PATH], const char *path) {
  enum { MOST_LINKS = 40 };
  if (!path_beside(target, "", path)) return false;
  for (int i = 0; i < MOST_LINKS; i++) {
    char link[MOST_PATH] = "", next[MOST_PATH];
    if (named_descriptor(target) >= 0 || readlink(target, link, sizeof link - 1) < 0) return true;
    if (!path_beside(next, target, link)) return false;
    memcpy(target, next, MOST_PATH);
  }
  errno = ELOOP;
  return false;
}

bool system_find_output(const char *path, char target[MOST_PATH], int *stream) {
  *stream = -1;
  if (!follow_links(target, path)) return false;
  const int descriptor = named_descriptor(target);
  struct stat existing;
  if (descriptor >= 0) {
    *stream = dup(descriptor);
  } else if (stat(path, &existing) != 0) {
    return errno == ENOENT && *path;
  } else if (S_ISREG(existing.st_mode)) {
    return true;
  } else {
    *stream = open(path, O_WRONLY);
  }
  return *stream >= 0;
}

void system_copy_permissions(const char *target, int file) {
  struct stat existing;
  if (stat(target, &existing) != 0) return;
  // Only root may keep another's ownership, and some file systems have no modes.
  const int ignored = fchown(file, existing.st_uid, existing.st_gid) == 0 ||
                      fchown(file, (uid_t)-1, existing.st_gid) == 0;
  (void)ignored;
  fchmod(file, existing.st_mode & 0777);
}

bool system_replace(int file, const char *path, const char *target) {
  (void)file;
  return rename(path, target) == 0;
}
