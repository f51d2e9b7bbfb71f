#include "posix.h"

#include <string.h>
#include <sys/mman.h>
#include <windows.h>

long long getline(char **line, size_t *capacity, FILE *file) {
  size_t length = 0;
  for (int c = 0; c != '\n' && (c = getc(file)) != EOF;) {
    if (length + 2 > *capacity) *line = realloc(*line, *capacity = 2 * length + 2);
    if (!*line) abort();
    (*line)[length++] = (char)c;
    (*line)[length] = '\0';
  }
  return length > 0 ? (long long)length : -1;
}

char *strsep(char **rest, const char *separators) {
  char *start = *rest, *end = start ? strpbrk(start, separators) : NULL;
  if (end) *end++ = '\0';
  *rest = end;
  return start;
}

static DWORD page_kind(int protection) { return protection ? PAGE_READWRITE : PAGE_NOACCESS; }

void *mmap(void *address, size_t size, int protection, int flags, int file, int offset) {
  (void)flags, (void)file, (void)offset;
  return VirtualAlloc(address, size, MEM_RESERVE | MEM_COMMIT, page_kind(protection));
}

int mprotect(void *address, size_t size, int protection) {
  DWORD before;
  return VirtualProtect(address, size, page_kind(protection), &before) ? 0 : -1;
}

int munmap(void *address, size_t size) {
  (void)size;
  return VirtualFree(address, 0, MEM_RELEASE) ? 0 : -1;
}
