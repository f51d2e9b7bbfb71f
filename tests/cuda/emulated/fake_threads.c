// The order of emulated threads, and their copies to shared memory.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fake_runtime.h"

enum { COPY_BYTES = 16, MOST_COPIES = 48 * 1024 / COPY_BYTES };

static struct {
  void *to;
  const void *from;
} copies[MOST_COPIES];
static int copy_count;
static bool in_phase;

static void require(bool holds, const char *fault) {
  if (holds) return;
  fprintf(stderr, "emulated GPU: %s\n", fault);
  abort();
}

static unsigned common_divisor(unsigned a, unsigned b) { return b ? common_divisor(b, a % b) : a; }

fake_order fake_next_order(unsigned count) {
  static uint64_t state;
  state = state * 6364136223846793005U + 1442695040888963407U;
  const unsigned bits = (unsigned)(state >> 33);
  if (bits % 3 == 0) return (fake_order){0, 1};
  if (bits % 3 == 1) return (fake_order){count - 1, count - 1};
  unsigned step = bits / 3 % count;
  while (common_divisor(step, count) != 1) step++;
  return (fake_order){bits / 7 % count, step};
}

void fake_begin_phase(void) {
  require(!in_phase, "a phase began inside another");
  in_phase = true;
}

void fake_end_phase(void) {
  require(copy_count == 0, "a phase ended before its copies had finished");
  in_phase = false;
}

// The bytes arrive as late as they may, and are NaN until then.
void fake_start_copy(void *to, const void *from) {
  require(in_phase, "a copy started outside any phase");
  require(((uintptr_t)to | (uintptr_t)from) % COPY_BYTES == 0, "a copy is not aligned to 16 bytes");
  require(copy_count < MOST_COPIES, "more copies are pending than shared memory holds");
  memset(to, 0xff, COPY_BYTES);
  copies[copy_count].to = to;
  copies[copy_count++].from = from;
}

void fake_finish_copies(void) {
  for (int i = 0; i < copy_count; i++) memcpy(copies[i].to, copies[i].from, COPY_BYTES);
  copy_count = 0;
}
