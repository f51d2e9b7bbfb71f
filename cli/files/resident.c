#include "files/resident.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "progress.h"

enum { MOST_MAPPINGS = 8, MOST_RESIDENT = 64 << 20 };

static struct {
  void *_Atomic data;
  _Atomic size_t size;
} mappings[MOST_MAPPINGS];
static int statistics_file = -1;
static long page_size;

// Linux counts a process's resident file pages in the third field of statm. Elsewhere this is -1.
static int64_t resident_file_bytes(void) {
  char text[128] = "";
  if (pread(statistics_file, text, sizeof text - 1, 0) <= 0) return -1;
  int64_t pages = 0;
  int field = 0;
  for (const char *c = text; *c && field <= 2; c++) {
    if (*c == ' ') {
      field++;
    } else if (field == 2) {
      pages = pages * 10 + (*c - '0');
    }
  }
  return pages * page_size;
}

static void drop_pages(void) {
  for (int i = 0; i < MOST_MAPPINGS; i++) {
    void *data = mappings[i].data;
    if (data) madvise(data, mappings[i].size, MADV_DONTNEED);
  }
}

void resident_trim(void) {
  const int64_t resident = resident_file_bytes();
  if (resident >= 0 && resident <= MOST_RESIDENT) return;
  drop_pages();
  progress_add_passed_bytes(resident - resident_file_bytes());
}

#ifdef __linux__
#include <sys/syscall.h>

#ifndef sigev_notify_thread_id  // glibc names it only from 2.41
#define sigev_notify_thread_id _sigev_un._tid
#endif

// A thread that strides through a cached file maps some tens of megabytes in this time.
enum { TRIM_NANOSECONDS = 250000 };

static _Thread_local timer_t timer;
static _Thread_local bool has_timer;
static _Thread_local int watch_depth;

// Wound up afresh each time, so that the work goes on however long a trim takes.
static void wind_timer(void) {
  if (has_timer)
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = TRIM_NANOSECONDS}, NULL);
}

static void on_timer(int number) {
  (void)number;
  const int saved = errno;
  resident_trim();
  wind_timer();
  errno = saved;
}

void resident_watch(void) {
  if (watch_depth++ > 0) return;
  struct sigaction action = {.sa_flags = SA_RESTART};
  action.sa_handler = on_timer;
  sigaction(SIGRTMIN, &action, NULL);
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN};
  event.sigev_notify_thread_id = (pid_t)syscall(SYS_gettid);
  has_timer = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
  wind_timer();
}

void resident_unwatch(void) {
  if (--watch_depth > 0 || !has_timer) return;
  has_timer = false;
  timer_delete(timer);
}
#else
void resident_watch(void) {}
void resident_unwatch(void) {}
#endif

static void replace_mapping(const void *old, void *new, size_t size) {
  for (int i = 0; i < MOST_MAPPINGS; i++) {
    if (mappings[i].data != old) continue;
    mappings[i].size = size;
    mappings[i].data = new;
    return;
  }
}

void resident_track(void *data, size_t size) {
  page_size = sysconf(_SC_PAGESIZE);
  if (statistics_file < 0) statistics_file = open("/proc/self/statm", O_RDONLY);
#ifdef MADV_NOHUGEPAGE
  // With huge pages, a few dozen rows of a wide array would be all that may stay resident.
  madvise(data, size, MADV_NOHUGEPAGE);
#endif
  replace_mapping(NULL, data, size);
}

void resident_untrack(const void *data) { replace_mapping(data, NULL, 0); }
