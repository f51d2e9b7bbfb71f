#include "files/storage.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "message.h"
#include "signals.h"
#include "system/system.h"

enum { CACHE_LINE = 64 };

static bool map(storage *bytes, int file, size_t size, bool writable, const char *what) {
  void *data = system_map(file, size, writable);
  if (!data) return FAIL("cannot map %s into memory: %s", what, strerror(errno));
  *bytes = (storage){.data = data, .size = size, .mapped = true, .file = dup(file)};
  if (bytes->file >= 0) return true;
  say("cannot keep %s open: %s", what, strerror(errno));
  storage_free(bytes);
  return false;
}

bool storage_map(storage *bytes, int file, size_t size, const char *what) {
  return map(bytes, file, size, false, what);
}

bool storage_map_new(storage *bytes, int file, size_t size, const char *what) {
  // Asking for more than there is would fill the disk before it failed.
  const double free_bytes = system_free_bytes(file);
  if ((double)size > free_bytes) {
    return FAIL("%s needs %.2f GB of disk space, but %.2f GB is free", what, (double)size / 1e9,
                free_bytes / 1e9);
  }
  if (!system_reserve(file, size)) return FAIL("cannot write %s: %s", what, strerror(errno));
  return map(bytes, file, size, true, what);
}

bool storage_fits_memory(double bytes, const char *what) {
  const double memory = system_memory_bytes();
  return memory <= 0 || bytes <= memory ||
         FAIL("%s needs %.1f GB of memory, but this computer has %.1f GB", what, bytes / 1e9,
              memory / 1e9);
}

bool storage_in_memory(storage *bytes, size_t size, const char *what) {
  if (!storage_fits_memory((double)size, what)) return false;
  unsigned char *block = malloc(size + CACHE_LINE);  // Windows has no aligned_alloc
  if (!block) return FAIL("out of memory: %s needs %zu bytes", what, size);
  *bytes = (storage){.data = block + -(uintptr_t)block % CACHE_LINE, .size = size, .block = block};
  return true;
}

int open_temporary_file(const char *what) {
  const char *folder = getenv("TMPDIR");
  if (!folder || !*folder) folder = system_temporary_folder();
  signals_hold();
  const int file = system_open_temporary(folder);
  if (file < 0) {
    say("cannot make a temporary file for %s in '%s': %s; set TMPDIR", what, folder,
        strerror(errno));
  }
  signals_release();
  return file;
}

bool storage_allocate(storage *bytes, size_t size, const char *what) {
  if (size <= STORAGE_SMALL) return storage_in_memory(bytes, size, what);
  const int file = open_temporary_file(what);
  if (file < 0) return false;
  char label[MOST_PATH];
  snprintf(label, sizeof label, "a temporary file (see TMPDIR) for %s", what);
  const bool ok = storage_map_new(bytes, file, size, label);
  close(file);
  return ok;
}

void storage_free(storage *bytes) {
  if (bytes->mapped) {
    if (bytes->file >= 0) close(bytes->file);
    system_unmap(bytes->data, bytes->size);
  } else {
    free(bytes->block);
  }
  *bytes = (storage){0};
}

void storage_read(const storage *bytes, void *to, const void *address, size_t size) {
  if (!bytes->mapped) {
    memcpy(to, address, size);
  } else if (!system_read_at(bytes->file, to, size, (const unsigned char *)address - bytes->data)) {
    signals_exit_for_file();
  }
}

void storage_write(const storage *bytes, void *address, const void *from, size_t size) {
  if (!bytes->mapped) {
    memcpy(address, from, size);
  } else if (!system_write_at(bytes->file, from, size, (unsigned char *)address - bytes->data)) {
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
