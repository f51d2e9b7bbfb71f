#include "progress.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static const char FULL[] = "##############################",
                  EMPTY[] = "..............................";
enum { WIDTH = sizeof FULL - 1 };

static const char *bar_label;
static int64_t bar_total;
static _Atomic int64_t bar_done;
static atomic_bool is_shown;

static void draw(int percent) {
  const int filled = percent * WIDTH / 100;
  dprintf(STDERR_FILENO, "\r%s [%.*s%s] %3d%%", bar_label, filled, FULL, EMPTY + filled, percent);
}

void progress_begin(const char *label, int64_t total) {
  if (total <= 0 || !isatty(STDERR_FILENO)) return;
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
  if (!atomic_exchange(&is_shown, false)) return;
  const ssize_t ignored = write(STDERR_FILENO, ERASE_LINE, sizeof ERASE_LINE - 1);
  (void)ignored;
}
