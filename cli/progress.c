#include "progress.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "system/system.h"

static const char FULL[] = "##############################",
                  EMPTY[] = "..............................";
enum { WIDTH = sizeof FULL - 1 };

static const char *bar_label;
static int64_t bar_total;
static _Atomic int64_t bar_done;
static atomic_bool is_shown;

// Without stdio, which a signal handler may not use.
static void show(const char *text) {
  const ssize_t ignored = write(STDERR_FILENO, text, strlen(text));
  (void)ignored;
}

static void draw(int percent) {
  const int filled = percent * WIDTH / 100;
  char line[128];
  snprintf(line, sizeof line, "\r%s [%.*s%s] %3d%%", bar_label, filled, FULL, EMPTY + filled,
           percent);
  show(line);
}

void progress_begin(const char *label, int64_t total) {
  if (total <= 0 || !system_is_terminal(STDERR_FILENO)) return;
  bar_label = label;
  bar_total = total;
  bar_done = 0;
  draw(0);
  is_shown = true;
}

// Some work is done twice, so the bar stops short of full.
static int percent_of(int64_t done) {
  return done < bar_total ? (int)(100.0 * (double)done / (double)bar_total) : 99;
}

void progress_add(int64_t done) {
  if (!is_shown) return;
  const int64_t before = atomic_fetch_add(&bar_done, done);
  if (percent_of(before + done) > percent_of(before)) draw(percent_of(before + done));
}

void progress_end(void) {
  static const char ERASE_LINE[] = "\r\033[K";
  if (atomic_exchange(&is_shown, false)) show(ERASE_LINE);
}
