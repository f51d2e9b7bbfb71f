#include "dialects/dialect.h"

#define ADDRESS(name) &pk_##name,
const pk_dialect *const pk_dialects[] = {PK_EACH_DIALECT(ADDRESS) NULL};
