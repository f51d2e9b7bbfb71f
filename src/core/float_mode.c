// fegetenv and fesetenv take longer than a small pooling, so this goes to the registers.
#include "core/float_mode.h"

#include <fenv.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { DEFAULT_CONTROL = _MM_MASK_MASK, OVERFLOW_FLAG = _MM_EXCEPT_OVERFLOW };

static uint64_t read_control(void) { return _mm_getcsr() & ~_MM_EXCEPT_MASK; }
static uint64_t read_flags(void) { return _mm_getcsr() & _MM_EXCEPT_MASK; }
static void write_state(uint64_t control, uint64_t flags) {
  _mm_setcsr((unsigned)(control | flags));
}
#elif defined(__aarch64__)
enum { DEFAULT_CONTROL = 0, OVERFLOW_FLAG = FE_OVERFLOW };

static uint64_t read_control(void) {
  uint64_t control;
  __asm__ volatile("mrs %0, fpcr" : "=r"(control));
  return control;
}

static uint64_t read_flags(void) {
  uint64_t flags;
  __asm__ volatile("mrs %0, fpsr" : "=r"(flags));
  return flags;
}

static void write_state(uint64_t control, uint64_t flags) {
  __asm__ volatile("msr fpcr, %0\n\tmsr fpsr, %1" : : "r"(control), "r"(flags));
}
#else
enum { DEFAULT_CONTROL = 0, OVERFLOW_FLAG = 1 };

static uint64_t read_control(void) { return DEFAULT_CONTROL; }
static uint64_t read_flags(void) { return OVERFLOW_FLAG; }
static void write_state(uint64_t control, uint64_t flags) { (void)control, (void)flags; }
#endif

pk_float_mode pk_set_default_float_mode(void) {
  // The C library's conversions of text follow fegetround, which on x86 reads another register.
  const pk_float_mode saved = {fegetround(), read_control(), read_flags()};
  if (saved.rounding != FE_TONEAREST) fesetround(FE_TONEAREST);
  if (saved.control != DEFAULT_CONTROL || saved.flags & OVERFLOW_FLAG)
    write_state(DEFAULT_CONTROL, 0);
  return saved;
}

void pk_restore_float_mode(const pk_float_mode *saved) {
  if (saved->rounding != FE_TONEAREST) fesetround(saved->rounding);
  if (saved->control != DEFAULT_CONTROL || saved->flags != read_flags())
    write_state(saved->control, saved->flags);
}

bool pk_take_overflow_flag(void) {
  const uint64_t flags = read_flags();
  if (!(flags & OVERFLOW_FLAG)) return false;
  write_state(DEFAULT_CONTROL, flags & ~(uint64_t)OVERFLOW_FLAG);
  return true;
}
