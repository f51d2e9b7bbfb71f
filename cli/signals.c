#include "signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>

#include "progress.h"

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
  while (atomic_exchange(&is_ending, true)) pause();  // another thread has met it too
  clean_up();
  const ssize_t ignored = write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
  (void)ignored;
  _exit(1);
}

// The kernel's way of saying that a mapped file could not be read or written.
static void on_bus_error(int number) {
  (void)number;
  signals_exit_for_file();
}

static void handle(int number, void (*handler)(int)) {
  struct sigaction action;
  // A signal that the caller ignores, as under nohup, stays ignored.
  if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action = (struct sigaction){.sa_flags = SA_RESTART};
  action.sa_handler = handler;
  sigaction(number, &action, NULL);
}

void signals_install(void) {
  static const int ENDING[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU};
  for (size_t i = 0; i < sizeof ENDING / sizeof *ENDING; i++) handle(ENDING[i], on_ending_signal);
  handle(SIGBUS, on_bus_error);
  handle(SIGXFSZ, SIG_IGN);  // the write then fails, and gets a message
}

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
