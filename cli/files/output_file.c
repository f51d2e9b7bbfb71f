#include "files/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "files/storage.h"
#include "message.h"
#include "signals.h"
#include "system/path.h"

enum { MOST_NAME_TRIES = 1000 };

static bool cannot_write(const output_file *file) {
  return FAIL("cannot write %s: %s", file->label, strerror(errno));
}

// Gives the nameless file a hidden name beside its target, or creates the file there.
static bool take_temporary_name(output_file *file) {
  for (int i = 0; i < MOST_NAME_TRIES; i++) {
    char name[48], path[MOST_PATH];
    snprintf(name, sizeof name, ".poolkit-%ld-%d", (long)getpid(), i);
    if (!path_beside(path, file->target, name)) return false;
    bool taken;
    if (file->descriptor < 0) {
      file->descriptor = open(path, O_RDWR | O_CREAT | O_EXCL, 0666);
      taken = file->descriptor >= 0;
    } else {
      taken = system_give_name(file->descriptor, path);
    }
    if (taken) {
      memcpy(file->temporary, path, MOST_PATH);
      signals_remove_on_exit(file->temporary);
    }
    if (taken || errno != EEXIST) return taken;
  }
  return false;
}

static bool stage(output_file *file) {
  if (access(file->target, W_OK) != 0 && errno != ENOENT) return false;
  file->staged = true;
  file->descriptor = system_open_nameless(file->target);
  if (file->descriptor < 0 && !take_temporary_name(file)) return false;
  system_copy_permissions(file->target, file->descriptor);
  return true;
}

static bool open_path(output_file *file, const char *path) {
  if (strcmp(path, "-") == 0) {
    file->descriptor = dup(STDOUT_FILENO);
    return file->descriptor >= 0;
  }
  return system_find_output(path, file->target, &file->descriptor) &&
         (file->descriptor >= 0 || stage(file));
}

bool output_open(output_file *file, const char *path) {
  *file = (output_file){.descriptor = -1, .label = "standard output"};
  if (strcmp(path, "-") != 0) snprintf(file->label, sizeof file->label, "'%s'", path);
  if (!open_path(file, path)) return cannot_write(file);
  file->is_open = true;
  return !system_is_terminal(file->descriptor) ||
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
  return !file->staged || system_flush(file->descriptor) || cannot_write(file);
}

static bool make_named(output_file *file) {
  return !file->staged || file->temporary[0] || take_temporary_name(file) || cannot_write(file);
}

static bool replace_target(output_file *file) {
  if (!file->staged) return true;
  if (!system_replace(file->descriptor, file->temporary, file->target)) return cannot_write(file);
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

bool output_is_same(const output_file *a, const output_file *b) {
  if (a->staged != b->staged) return false;
  if (!a->staged) return system_is_same_stream(a->descriptor, b->descriptor);
  return system_is_same_folder(a->target, b->target) &&
         (NAMES_IGNORE_CASE ? strcasecmp : strcmp)(path_name(a->target), path_name(b->target)) == 0;
}
