// Bytes in memory or, when there are many, in a mapped file.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// The most that one array takes from the heap.
enum { STORAGE_SMALL = 32 << 20 };

typedef struct {
  unsigned char *data;
  size_t size;
  bool mapped;
  int file;     // if mapped
  void *block;  // otherwise: what malloc gave
} storage;

// In each of these, `what` names the bytes in a message: "the output", or a file's name.
bool storage_in_memory(storage *, size_t size, const char *what);
// In memory if small, otherwise in a temporary file.
bool storage_allocate(storage *, size_t size, const char *what);
// The first `size` bytes of a file. The descriptor may then be closed.
bool storage_map(storage *, int file, size_t size, const char *what);
// The same for writing. The file gets its space first, so that a full disk is found out at once.
bool storage_map_new(storage *, int file, size_t size, const char *what);
// Accepts a zeroed storage, and leaves one.
void storage_free(storage *);

// Each copies to or from an address in the storage. Unlike using the mapping, this leaves no page
// of a file resident. If the file fails, the command ends with a message.
void storage_read(const storage *, void *to, const void *address, size_t size);
void storage_write(const storage *, void *address, const void *from, size_t size);

// Whether this many bytes could be in memory at once; if not, says so.
bool storage_fits_memory(double bytes, const char *what);

// A nameless file under TMPDIR, or -1.
int open_temporary_file(const char *what);
// Leaves the reason for a failure in errno, and says nothing.
bool write_all(int file, const void *data, size_t size);
