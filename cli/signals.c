#include "signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>

#include "progress.h"
#include "system/system.h"

enum { MOST_PATHS = 4 };

static const char *_Atomic unfinished[MOST_PATHS];
// A signal mask would not do: any of OpenMP's threads may take the signal.
static atomic_bool holding;
static atomic_int waiting_signal;

static void clean_up(void) {
  progress_end();
  for (int i = 0; i < MOST_PATHS; i++) {
    const char *path = unfinished[i];
    if (path) unlink(path);
  }
}

static void on_ending_signal(int number) {
  waiting_signal = number;
  if (holding) return;
  clean_up();
  signal(number, SIG_DFL);
  raise(number);
}

void signals_exit_for_file(void) {
  static const char MESSAGE[] =
      "poolkit: a file shrank, or its disk failed or filled, while in use\n";
  static atomic_bool is_ending;
  while (atomic_exchange(&is_ending, true)) sleep(1);  // another thread has met it too
  clean_up();
  const ssize_t ignored = write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
  (void)ignored;
  _exit(1);
}

static void on_file_failure(int number) {
  (void)number;
  signals_exit_for_file();
}

void signals_install(void) { system_catch_signals(on_ending_signal, on_file_failure); }

static void replace_path(const char *old, const char *new) {
  for (int i = 0; i < MOST_PATHS; i++) {
    if (unfinished[i] != old) continue;
    unfinished[i] = new;
    return;
  }
}

void signals_remove_on_exit(const char *path) { replace_path(NULL, path); }
void signals_keep(const char *path) { replace_path(path, NULL); }

void signals_hold(void) { holding = true; }

void signals_release(void) {
  holding = false;
  if (waiting_signal) raise(waiting_signal);
}
