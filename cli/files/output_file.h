// A file that appears whole or not at all. Devices and pipes are written in place.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "system/system.h"

typedef struct {
  char label[MOST_PATH];  // for messages
  bool is_open;
  int descriptor;
  bool staged;  // the descriptor is of a new file, which will replace `target`
  char target[MOST_PATH];
  char temporary[MOST_PATH];  // the new file's name; empty while it has none
} output_file;

// "-" is stdout.
bool output_open(output_file *, const char *path);
bool output_write(output_file *, const void *data, size_t size);
// Puts the files under their names, once all of them are safely on the disk.
bool output_commit(output_file *const files[], int count);
// Discards what was not committed. Accepts a zeroed file.
void output_close(output_file *);

// Whether the two would take the same name or stream.
bool output_is_same(const output_file *, const output_file *);
