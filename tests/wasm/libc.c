// Where Emscripten's C library does not do what the tests need.
#include <locale.h>
#include <math.h>
#include <sys/mman.h>

// WebAssembly has no guard pages, and the library's own function warns of that at every call.
int mprotect(void *address, size_t bytes, int access) {
  (void)address, (void)bytes, (void)access;
  return 0;
}

// The library's own has only the range of a double.
long double powl(long double x, long double y) {
  const double narrow = pow((double)x, (double)y);
  if (x == 0 || !isfinite(x) || !isfinite(y) || (isnormal((double)x) && isnormal(narrow)))
    return narrow;
  int exponent;
  const double fraction = (double)frexpl(fabsl(x), &exponent);
  const long double bits = fmaxl(-1e5L, fminl(y * (exponent + (long double)log2(fraction)), 1e5L));
  const double sign = pow(x < 0 ? -1 : 1, (double)y);
  return ldexpl(sign * exp2((double)(bits - floorl(bits))), (int)floorl(bits));
}

// The library's own accepts any name, and changes nothing.
char *setlocale(int category, const char *name) { return (void)category, (void)name, NULL; }
