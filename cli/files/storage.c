#include "files/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/time.h>
#include <unistd.h>

#include "message.h"
#include "progress.h"
#include "signals.h"

enum {
  MOST_MAPPINGS = 8,
  MOST_RESIDENT = 96 << 20,
  TRIM_MICROSECONDS = 2000,  // a thread maps some tens of megabytes in this time
  CACHE_LINE = 64,
  WRITE_PIECE = 8 << 20
};

static struct {
  void *_Atomic data;
  size_t size;
} mappings[MOST_MAPPINGS];
static atomic_flag mappings_busy = ATOMIC_FLAG_INIT;
static int mapping_count, statistics_file = -1;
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
    if (mappings[i].data) madvise(mappings[i].data, mappings[i].size, MADV_DONTNEED);
  }
}

void storage_trim(void) {
  const int64_t resident = resident_file_bytes();
  if (resident >= 0 && resident <= MOST_RESIDENT) return;
  drop_pages();
  progress_add_passed_bytes(resident - resident_file_bytes());
}

// The timer may interrupt any thread, even while another unmaps.
static void on_timer(int number) {
  (void)number;
  if (atomic_flag_test_and_set(&mappings_busy)) return;
  const int saved = errno;
  storage_trim();
  errno = saved;
  atomic_flag_clear(&mappings_busy);
}

static void set_timer(int microseconds) {
  const struct timeval period = {.tv_usec = microseconds};
  setitimer(ITIMER_REAL, &(struct itimerval){.it_interval = period, .it_value = period}, NULL);
}

static void start_trimming(void) {
  page_size = sysconf(_SC_PAGESIZE);
  if (statistics_file < 0) statistics_file = open("/proc/self/statm", O_RDONLY);
  struct sigaction action = {.sa_flags = SA_RESTART};
  action.sa_handler = on_timer;
  sigaction(SIGALRM, &action, NULL);
  set_timer(TRIM_MICROSECONDS);
}

static void replace_mapping(const void *old, void *new, size_t size) {
  while (atomic_flag_test_and_set(&mappings_busy)) {
  }
  for (int i = 0; i < MOST_MAPPINGS; i++) {
    if (mappings[i].data != old) continue;
    mappings[i].size = size;
    mappings[i].data = new;
    break;
  }
  atomic_flag_clear(&mappings_busy);
}

static bool map(storage *bytes, int file, size_t size, int protection, const char *what) {
  void *data = mmap(NULL, size, protection, MAP_SHARED, file, 0);
  if (data == MAP_FAILED) return FAIL("cannot map %s into memory: %s", what, strerror(errno));
#ifdef MADV_NOHUGEPAGE
  // With huge pages, a few dozen rows of a wide array would be all that may stay resident.
  madvise(data, size, MADV_NOHUGEPAGE);
#endif
  *bytes = (storage){.data = data, .size = size, .mapped = true};
  replace_mapping(NULL, data, size);
  if (mapping_count++ == 0) start_trimming();
  return true;
}

bool storage_map(storage *bytes, int file, size_t size, const char *what) {
  return map(bytes, file, size, PROT_READ, what);
}

bool storage_map_new(storage *bytes, int file, size_t size, const char *what) {
  // Asking for more than there is would fill the disk before it failed.
  struct statvfs disk;
  if (fstatvfs(file, &disk) == 0 && disk.f_blocks > 0) {
    const double free_bytes = (double)disk.f_bavail * (double)disk.f_frsize;
    if ((double)size > free_bytes) {
      return FAIL("%s needs %.3g GB of disk space, but %.3g GB is free", what, (double)size / 1e9,
                  free_bytes / 1e9);
    }
  }
  // The timer's signal would make some file systems start a long allocation again and again.
  if (mapping_count > 0) set_timer(0);
  const int problem = posix_fallocate(file, 0, (off_t)size);
  if (mapping_count > 0) set_timer(TRIM_MICROSECONDS);
  if (problem) return FAIL("cannot write %s: %s", what, strerror(problem));
  return map(bytes, file, size, PROT_READ | PROT_WRITE, what);
}

bool storage_fits_memory(double bytes, const char *what) {
  const double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  return memory <= 0 || bytes <= memory ||
         FAIL("%s needs %.3g GB of memory, but this computer has %.3g GB", what, bytes / 1e9,
              memory / 1e9);
}

bool storage_in_memory(storage *bytes, size_t size, const char *what) {
  if (!storage_fits_memory((double)size, what)) return false;
  void *data;
  if (posix_memalign(&data, CACHE_LINE, size > 0 ? size : 1) != 0) {
    return FAIL("out of memory: %s needs %zu bytes", what, size);
  }
  *bytes = (storage){.data = data, .size = size};
  return true;
}

int open_temporary_file(const char *what) {
  const char *folder = getenv("TMPDIR");
  // /tmp is often kept in memory, which would defeat the purpose.
  if (!folder || !*folder) folder = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/poolkit-XXXXXX", folder);
  signals_hold();
  const int file = mkstemp(path);
  if (file < 0) {
    say("cannot make a temporary file for %s in '%s': %s; set TMPDIR", what, folder,
        strerror(errno));
  } else {
    unlink(path);
  }
  signals_release();
  return file;
}

bool storage_allocate(storage *bytes, size_t size, const char *what) {
  if (size <= STORAGE_SMALL) return storage_in_memory(bytes, size, what);
  const int file = open_temporary_file(what);
  if (file < 0) return false;
  char label[PATH_MAX];
  snprintf(label, sizeof label, "a temporary file (see TMPDIR) for %s", what);
  const bool ok = storage_map_new(bytes, file, size, label);
  close(file);
  return ok;
}

void storage_free(storage *bytes) {
  if (bytes->mapped) {
    replace_mapping(bytes->data, NULL, 0);
    if (--mapping_count == 0) set_timer(0);
    munmap(bytes->data, bytes->size);
  } else {
    free(bytes->data);
  }
  *bytes = (storage){0};
}

bool write_all(int file, const void *data, size_t size) {
  // In pieces, so that a mapped source can be trimmed on the way.
  for (const unsigned char *at = data; size > 0;) {
    const ssize_t written = write(file, at, size < WRITE_PIECE ? size : WRITE_PIECE);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    at += written;
    size -= (size_t)written;
  }
  return true;
}
