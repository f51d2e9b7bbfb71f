#include "files/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files/storage.h"
#include "message.h"
#include "signals.h"

enum { MOST_LINKS = 40, MOST_NAME_TRIES = 1000 };

static bool cannot_write(const output_file *file) {
  return FAIL("cannot write %s: %s", file->label, strerror(errno));
}

static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash - path) + 1 : 0;
}

// Writes the path of `name` in the folder that holds `neighbour`.
static bool path_beside(char path[PATH_MAX], const char *neighbour, const char *name) {
  const int kept = name[0] == '/' ? 0 : folder_length(neighbour);
  if (snprintf(path, PATH_MAX, "%.*s%s", kept, neighbour, name) < PATH_MAX) return true;
  path[0] = '\0';
  errno = ENAMETOOLONG;
  return false;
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
static bool follow_links(char target[PATH_MAX], const char *path) {
  if (!path_beside(target, "", path)) return false;
  for (int i = 0; i < MOST_LINKS; i++) {
    char link[PATH_MAX] = "", next[PATH_MAX];
    if (named_descriptor(target) >= 0 || readlink(target, link, sizeof link - 1) < 0) return true;
    if (!path_beside(next, target, link)) return false;
    memcpy(target, next, PATH_MAX);
  }
  errno = ELOOP;
  return false;
}

typedef struct {
  char text[32];
} descriptor_path;

static descriptor_path path_of(int descriptor) {
  descriptor_path path;
  snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
  return path;
}

// A file without a name vanishes even if the command is killed outright.
static int open_nameless(const char *folder) {
#ifdef O_TMPFILE
  const int descriptor = open(folder, O_TMPFILE | O_RDWR, 0666);
  if (descriptor < 0 || access(path_of(descriptor).text, F_OK) == 0) return descriptor;
  close(descriptor);
#endif
  (void)folder;
  return -1;
}

// Links the nameless file under a hidden name beside its target, or creates the file there.
static bool take_temporary_name(output_file *file) {
  for (int i = 0; i < MOST_NAME_TRIES; i++) {
    char name[48], path[PATH_MAX];
    snprintf(name, sizeof name, ".poolkit-%ld-%d", (long)getpid(), i);
    if (!path_beside(path, file->target, name)) return false;
    bool taken;
    if (file->descriptor < 0) {
      file->descriptor = open(path, O_RDWR | O_CREAT | O_EXCL, 0666);
      taken = file->descriptor >= 0;
    } else {
      const descriptor_path source = path_of(file->descriptor);
      taken = linkat(AT_FDCWD, source.text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
    }
    if (taken) {
      memcpy(file->temporary, path, PATH_MAX);
      signals_remove_on_exit(file->temporary);
    }
    if (taken || errno != EEXIST) return taken;
  }
  return false;
}

static bool stage(output_file *file, const struct stat *existing) {
  if (existing && access(file->target, W_OK) != 0) return false;
  char folder[PATH_MAX];
  if (!path_beside(folder, file->target, ".")) return false;
  file->staged = true;
  file->descriptor = open_nameless(folder);
  if (file->descriptor < 0 && !take_temporary_name(file)) return false;
  if (existing) {
    // Only root may keep another's ownership, and some file systems have no modes.
    const int ignored = fchown(file->descriptor, existing->st_uid, existing->st_gid) == 0 ||
                        fchown(file->descriptor, (uid_t)-1, existing->st_gid) == 0;
    (void)ignored;
    fchmod(file->descriptor, existing->st_mode & 0777);
  }
  return true;
}

static bool open_path(output_file *file, const char *path) {
  if (!follow_links(file->target, path)) return false;
  const int descriptor = strcmp(path, "-") == 0 ? STDOUT_FILENO : named_descriptor(file->target);
  struct stat existing;
  if (descriptor >= 0) {
    file->descriptor = dup(descriptor);
  } else if (stat(path, &existing) != 0) {
    return errno == ENOENT && *path && stage(file, NULL);
  } else if (S_ISREG(existing.st_mode)) {
    return stage(file, &existing);
  } else {
    file->descriptor = open(path, O_WRONLY);
  }
  return file->descriptor >= 0;
}

bool output_open(output_file *file, const char *path) {
  *file = (output_file){.descriptor = -1, .label = "standard output"};
  if (strcmp(path, "-") != 0) snprintf(file->label, sizeof file->label, "'%s'", path);
  if (!open_path(file, path)) return cannot_write(file);
  file->is_open = true;
  return !isatty(file->descriptor) ||
         FAIL("%s is a terminal, and the result is binary; name a file or a pipe", file->label);
}

bool output_write(output_file *file, const void *data, size_t size) {
  return write_all(file->descriptor, data, size) || cannot_write(file);
}

static void forget_temporary(output_file *file) {
  signals_keep(file->temporary);
  file->temporary[0] = '\0';
}

static bool make_durable(output_file *file) {
  if (!file->staged) return true;
  return fsync(file->descriptor) == 0 || errno == EINVAL || cannot_write(file);
}

static bool make_named(output_file *file) {
  return !file->staged || file->temporary[0] || take_temporary_name(file) || cannot_write(file);
}

static bool replace_target(output_file *file) {
  if (!file->staged) return true;
  if (rename(file->temporary, file->target) != 0) return cannot_write(file);
  forget_temporary(file);
  return true;
}

bool output_commit(output_file *const files[], int count) {
  bool ok = true;
  for (int i = 0; ok && i < count; i++) ok = make_durable(files[i]);
  signals_hold();
  for (int i = 0; ok && i < count; i++) ok = make_named(files[i]);
  for (int i = 0; ok && i < count; i++) ok = replace_target(files[i]);
  signals_release();
  return ok;
}

void output_close(output_file *file) {
  if (!file->is_open) return;
  close(file->descriptor);
  if (file->temporary[0]) {
    unlink(file->temporary);
    forget_temporary(file);
  }
  file->is_open = false;
}

// The folder of a staged file, or the stream itself.
static bool find_place(const output_file *file, struct stat *place) {
  if (!file->staged) return fstat(file->descriptor, place) == 0 && !S_ISCHR(place->st_mode);
  char folder[PATH_MAX];
  return path_beside(folder, file->target, ".") && stat(folder, place) == 0;
}

bool output_is_same(const output_file *a, const output_file *b) {
  struct stat first, second;
  if (!find_place(a, &first) || !find_place(b, &second)) return false;
  if (first.st_dev != second.st_dev || first.st_ino != second.st_ino) return false;
  return !a->staged ||
         strcmp(a->target + folder_length(a->target), b->target + folder_length(b->target)) == 0;
}
