// Anonymous pages, so that an array can lie between pages that fault.
#pragma once

#include <stddef.h>

enum { PROT_NONE, PROT_READ, PROT_WRITE, MAP_PRIVATE = 0, MAP_ANONYMOUS = 0 };
#define MAP_FAILED NULL
#define sysconf(page_size) 4096

void *mmap(void *address, size_t size, int protection, int flags, int file, int offset);
int mprotect(void *address, size_t size, int protection);
int munmap(void *address, size_t size);
