#include "progress.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

enum { WIDTH = 30 };

static const char *bar_label;
static int64_t bar_total;
static _Atomic int64_t bar_done;
static atomic_bool visible;

static int percent_of(int64_t done) { return (int)(100.0 * (double)done / (double)bar_total); }

static void draw(int percent) {
  char cells[WIDTH + 1] = "";
  for (int i = 0; i < WIDTH; i++) cells[i] = i < percent * WIDTH / 100 ? '#' : '.';
  dprintf(STDERR_FILENO, "\r%s [%s] %3d%%", bar_label, cells, percent);
}

void progress_begin(const char *label, int64_t total) {
  if (total <= 0 || !isatty(STDERR_FILENO)) return;
  bar_label = label;
  bar_total = total;
  bar_done = 0;
  visible = true;
  draw(0);
}

void progress_add(int64_t done) {
  if (!visible) return;
  const int64_t before = atomic_fetch_add(&bar_done, done);
  if (percent_of(before + done) > percent_of(before)) draw(percent_of(before + done));
}

void progress_end(void) {
  static const char ERASE_LINE[] = "\r\033[K";
  if (!atomic_exchange(&visible, false)) return;
  const ssize_t ignored = write(STDERR_FILENO, ERASE_LINE, sizeof ERASE_LINE - 1);
  (void)ignored;
}
