#include "files/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "message.h"
#include "signals.h"

enum { CACHE_LINE = 64 };

static bool map(storage *bytes, int file, size_t size, int protection, const char *what) {
  void *data = mmap(NULL, size, protection, MAP_SHARED, file, 0);
  if (data == MAP_FAILED) return FAIL("cannot map %s into memory: %s", what, strerror(errno));
  *bytes = (storage){.data = data, .size = size, .mapped = true, .file = dup(file)};
  if (bytes->file >= 0) return true;
  say("cannot keep %s open: %s", what, strerror(errno));
  storage_free(bytes);
  return false;
}

bool storage_map(storage *bytes, int file, size_t size, const char *what) {
  return map(bytes, file, size, PROT_READ, what);
}

bool storage_map_new(storage *bytes, int file, size_t size, const char *what) {
  // Asking for more than there is would fill the disk before it failed.
  struct statvfs disk;
  if (fstatvfs(file, &disk) == 0 && disk.f_blocks > 0) {
    const double free_bytes = (double)disk.f_bavail * (double)disk.f_frsize;
    if ((double)size > free_bytes) {
      return FAIL("%s needs %.2f GB of disk space, but %.2f GB is free", what, (double)size / 1e9,
                  free_bytes / 1e9);
    }
  }
  const int problem = posix_fallocate(file, 0, (off_t)size);
  if (problem) return FAIL("cannot write %s: %s", what, strerror(problem));
  return map(bytes, file, size, PROT_READ | PROT_WRITE, what);
}

bool storage_fits_memory(double bytes, const char *what) {
  const double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  return memory <= 0 || bytes <= memory ||
         FAIL("%s needs %.1f GB of memory, but this computer has %.1f GB", what, bytes / 1e9,
              memory / 1e9);
}

bool storage_in_memory(storage *bytes, size_t size, const char *what) {
  if (!storage_fits_memory((double)size, what)) return false;
  void *data;
  if (posix_memalign(&data, CACHE_LINE, size > 0 ? size : 1) != 0) {
    return FAIL("out of memory: %s needs %zu bytes", what, size);
  }
  *bytes = (storage){.data = data, .size = size};
  return true;
}

int open_temporary_file(const char *what) {
  const char *folder = getenv("TMPDIR");
  // /tmp is often kept in memory, which would defeat the purpose.
  if (!folder || !*folder) folder = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/poolkit-XXXXXX", folder);
  signals_hold();
  const int file = mkstemp(path);
  if (file < 0) {
    say("cannot make a temporary file for %s in '%s': %s; set TMPDIR", what, folder,
        strerror(errno));
  } else {
    unlink(path);
  }
  signals_release();
  return file;
}

bool storage_allocate(storage *bytes, size_t size, const char *what) {
  if (size <= STORAGE_SMALL) return storage_in_memory(bytes, size, what);
  const int file = open_temporary_file(what);
  if (file < 0) return false;
  char label[PATH_MAX];
  snprintf(label, sizeof label, "a temporary file (see TMPDIR) for %s", what);
  const bool ok = storage_map_new(bytes, file, size, label);
  close(file);
  return ok;
}

void storage_free(storage *bytes) {
  if (bytes->mapped) {
    if (bytes->file >= 0) close(bytes->file);
    munmap(bytes->data, bytes->size);
  } else {
    free(bytes->data);
  }
  *bytes = (storage){0};
}

void storage_read(const storage *bytes, void *to, const void *address, size_t size) {
  if (!bytes->mapped) {
    memcpy(to, address, size);
  } else if (pread(bytes->file, to, size, (const unsigned char *)address - bytes->data) !=
             (ssize_t)size) {
    signals_exit_for_file();
  }
}

void storage_write(const storage *bytes, void *address, const void *from, size_t size) {
  if (!bytes->mapped) {
    memcpy(address, from, size);
  } else if (pwrite(bytes->file, from, size, (unsigned char *)address - bytes->data) !=
             (ssize_t)size) {
    signals_exit_for_file();
  }
}

bool write_all(int file, const void *data, size_t size) {
  for (const unsigned char *at = data; size > 0;) {
    const ssize_t written = write(file, at, size);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    at += written;
    size -= (size_t)written;
  }
  return true;
}
