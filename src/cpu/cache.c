#define _DEFAULT_SOURCE
#include <unistd.h>

#include "cpu/isa.h"
#include "cpu/tuning.h"

int64_t pk_last_cache_bytes(void) {
  static _Atomic long known;  // asking runs CPUID, which traps in a virtual machine
#ifdef _SC_LEVEL3_CACHE_SIZE
  if (!known) known = pk_max(1, sysconf(_SC_LEVEL3_CACHE_SIZE));
#endif
  return known > 1 ? pk_min(known, MOST_LAST_CACHE_BYTES) : MOST_LAST_CACHE_BYTES;
}
