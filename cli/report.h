// What explain, translate and diff share.
#pragma once

#include "command.h"

// Prints the report as --json asks and frees it, or says why there is none.
bool print_report(const arguments *, poolkit_status, poolkit_report *, const poolkit_error *);
