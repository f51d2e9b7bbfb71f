// What the library asks of the operating system.
#pragma once

#include <stdbool.h>

int pk_processor_count(void);

// Whether this process forked and did not exec. Only Linux can tell.
bool pk_was_forked(void);
