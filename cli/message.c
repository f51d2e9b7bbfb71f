#include "message.h"

#include <stdarg.h>
#include <stdio.h>

#include "progress.h"

void say(const char *format, ...) {
  char text[8192];
  va_list values;
  va_start(values, format);
  vsnprintf(text, sizeof text, format, values);
  va_end(values);
  progress_end();
  fputs("poolkit: ", stderr);
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    if (*c < ' ' || *c == 0x7f) {
      fprintf(stderr, "\\x%02x", *c);
    } else {
      fputc(*c, stderr);
    }
  }
  fputc('\n', stderr);
  fflush(stderr);  // Windows has no line buffering
}
