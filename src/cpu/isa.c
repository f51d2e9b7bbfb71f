#include "cpu/isa.h"

#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

// The processor must have the instructions, and the system must save their registers.
static bool x86_has(unsigned leaf7_bits, unsigned register_bits) {
  const unsigned leaf1_bits = bit_OSXSAVE | bit_AVX | bit_F16C;
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || (c & leaf1_bits) != leaf1_bits) return false;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || (b & leaf7_bits) != leaf7_bits) return false;
  __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return (a & register_bits) == register_bits;
}

static bool has_avx2(void) { return x86_has(bit_AVX2, 0x06); }

static bool has_avx512(void) {
  return x86_has(bit_AVX2 | bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL, 0xe6);
}
#else
static bool has_avx2(void) { return false; }
static bool has_avx512(void) { return false; }
#endif

// The build lists the sets that it compiled in PK_BUILT_ISAS, as X(name) for each.
#define X(name) extern const pk_isa pk_##name##_isa;
PK_BUILT_ISAS
#undef X
#define X(name) &pk_##name##_isa,
static const pk_isa *const BUILT[] = {PK_BUILT_ISAS};
#undef X

// Slowest first.
static const struct {
  const char *name;
  bool (*detect)(void);  // NULL if every processor that can run the build has it
  bool by_default;       // otherwise POOLKIT_ISA must name it
} KNOWN[] = {
    {"portable", NULL, true},     {"portable512", NULL, false}, {"sse2", NULL, true},
    {"neon", NULL, true},         {"wasm", NULL, true},         {"avx2", has_avx2, true},
    {"avx512", has_avx512, true},
};

static const pk_isa *usable(int known) {
  // CPUID traps in a virtual machine and takes microseconds, so each answer is kept.
  enum { UNASKED, PRESENT, ABSENT };
  static _Atomic int answers[PK_COUNT(KNOWN)];
  if (answers[known] == UNASKED) {
    answers[known] = !KNOWN[known].detect || KNOWN[known].detect() ? PRESENT : ABSENT;
  }
  for (int i = 0; i < PK_COUNT(BUILT) && answers[known] == PRESENT; i++) {
    if (strcmp(BUILT[i]->name, KNOWN[known].name) == 0) return BUILT[i];
  }
  return NULL;
}

poolkit_status pk_choose_isa(const pk_isa **isa, poolkit_error *error) {
  const char *cap = getenv("POOLKIT_ISA");
  const bool capped = cap && *cap;
  *isa = NULL;
  bool named = false;
  for (int i = 0; i < PK_COUNT(KNOWN) && !named; i++) {
    named = capped && pk_is_named(cap, KNOWN[i].name);
    if ((KNOWN[i].by_default || named) && usable(i)) *isa = usable(i);
  }
  if (named || !capped) {
    return *isa ? POOLKIT_OK
                : PK_REFUSE(error,
                            "this build has no instruction set that both the processor and "
                            "POOLKIT_ISA allow");
  }
  return PK_REFUSE(error,
                   "POOLKIT_ISA is '%s'; it must be portable, sse2, avx2, avx512, neon or wasm",
                   pk_escaped_text(cap, strlen(cap)).text);
}

const char *poolkit_isa(void) {
  const pk_isa *isa;
  return pk_choose_isa(&isa, NULL) == POOLKIT_OK ? isa->name : NULL;
}

const char *poolkit_available_isa(size_t index) {
  for (int i = 0; i < PK_COUNT(KNOWN); i++) {
    if (usable(i) && index-- == 0) return KNOWN[i].name;
  }
  return NULL;
}
