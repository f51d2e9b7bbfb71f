// What the command needs from the operating system, beyond the POSIX calls that MinGW has too.
// Linux is posix.c with linux.c, macOS is posix.c with macos.c, and Windows is windows.c.
// A function that fails says nothing, and leaves the reason in errno.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_PATH = 4096 };

extern const char PATH_SEPARATOR;
extern const bool NAMES_IGNORE_CASE;
extern const char PYTHON_PROGRAM[];

// ---- The process ----

void system_prepare_streams(void);
bool system_is_terminal(int file);
// The second function is for a mapped file that could not be read or written.
void system_catch_signals(void (*on_ending)(int number), void (*on_file_failure)(int number));

double system_seconds(void);       // from any start
double system_memory_bytes(void);  // 0 or less if unknown

// This program's own file, with symbolic links followed.
bool system_program_path(char path[MOST_PATH]);
// Runs words[0], a path or a name on PATH, in place of this process. Returns only if it cannot.
void system_run_instead(const char *const words[]);

// ---- Open files ----

void *system_map(int file, size_t size, bool writable);  // NULL on failure
void system_unmap(void *data, size_t size);

// Several threads may call these at once. Each fails unless it moves every byte.
bool system_read_at(int file, void *to, size_t size, int64_t offset);
bool system_write_at(int file, const void *from, size_t size, int64_t offset);

double system_free_bytes(int file);  // on its disk; infinite if unknown
// Gives an empty file its size, and the disk space for it.
bool system_reserve(int file, size_t size);
// Returns once the file's content is on the disk.
bool system_flush(int file);

// Whether the two lead to one file or pipe.
bool system_is_same_stream(int first, int second);

// ---- Names ----

const char *system_temporary_folder(void);  // if TMPDIR names none
// A private file that vanishes when it is closed, or -1.
int system_open_temporary(const char *folder);

// Opens `stream` if the path leads to a device, a pipe or an open descriptor. Otherwise that is -1,
// and `target` is the file to write, with symbolic links followed. It need not exist.
bool system_find_output(const char *path, char target[MOST_PATH], int *stream);
// Whether two targets are in one folder.
bool system_is_same_folder(const char *first, const char *second);

// A file in the target's folder that vanishes even if the command is killed outright, or -1 where
// there are no such files.
int system_open_nameless(const char *target);
// Makes such a file last, under a name that is not yet taken.
bool system_give_name(int file, const char *path);
// Does nothing if the target does not exist.
void system_copy_permissions(const char *target, int file);
// Moves an open file from `path` to the target, which it replaces in one step.
bool system_replace(int file, const char *path, const char *target);
