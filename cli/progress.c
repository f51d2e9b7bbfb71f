#include "progress.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum { WIDTH = 30, MOST_LABEL = 16 };
typedef enum { HIDDEN, COUNTED, ESTIMATED } bar_kind;

static const char *_Atomic bar_label;
static _Atomic int64_t bar_total, bar_done;
static _Atomic bar_kind bar;

static void show(const char *text, size_t length) {
  const ssize_t ignored = write(STDERR_FILENO, text, length);
  (void)ignored;
}

// By hand, because a signal handler may not use stdio.
static void draw(int percent) {
  char line[MOST_LABEL + WIDTH + 16] = "\r";
  char *at = stpcpy(stpncpy(line + 1, bar_label, MOST_LABEL), " [");
  for (int i = 0; i < WIDTH; i++) *at++ = i < percent * WIDTH / 100 ? '#' : '.';
  at = stpcpy(at, "] ");
  for (int place = 100; place > 0; place /= 10) {
    *at++ = (char)(percent >= place || place == 1 ? '0' + percent / place % 10 : ' ');
  }
  *at++ = '%';
  show(line, (size_t)(at - line));
}

static void begin(bar_kind kind, const char *label, int64_t total) {
  if (total <= 0 || !isatty(STDERR_FILENO)) return;
  bar = HIDDEN;
  bar_label = label;
  bar_total = total;
  bar_done = 0;
  draw(0);
  bar = kind;
}

static void advance(bar_kind kind, int64_t done) {
  if (bar != kind) return;
  const int64_t before = atomic_fetch_add(&bar_done, done);
  const double old = 100.0 * (double)before / (double)bar_total;
  const double new = 100.0 * (double)(before + done) / (double)bar_total;
  const int most = kind == ESTIMATED ? 99 : 100;
  if (old < most && (int64_t) new > (int64_t)old) draw(new < most ? (int)new : most);
}

void progress_begin(const char *label, int64_t total) { begin(COUNTED, label, total); }
void progress_begin_estimate(const char *label, int64_t total_bytes) {
  begin(ESTIMATED, label, total_bytes);
}

void progress_add(int64_t done) { advance(COUNTED, done); }
void progress_add_passed_bytes(int64_t bytes) { advance(ESTIMATED, bytes); }

void progress_end(void) {
  static const char ERASE_LINE[] = "\r\033[K";
  if (atomic_exchange(&bar, HIDDEN) != HIDDEN) show(ERASE_LINE, sizeof ERASE_LINE - 1);
}
