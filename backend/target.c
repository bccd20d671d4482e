// The table of chips. docs/simulator.md says which figures are published and which are assumed.
#include "backend/target.h"

#include "base/text.h"

enum { COMMON_DTYPES = DTYPES(BOOL) | DTYPES_INTEGER | DTYPES(FLOAT16) | DTYPES(FLOAT32) };

static const Target targets[] = {
    {"gc2", 1216, 262144, 1.6, 4, 150, 8, COMMON_DTYPES},
    {"gc200", 1472, 638976, 1.33, 4, 150, 16, COMMON_DTYPES},
    {"bow", 1472, 638976, 1.85, 4, 150, 16, COMMON_DTYPES},
    {"c600", 1472, 638976, 1.5, 4, 150, 16, COMMON_DTYPES | DTYPES_FLOAT8},
};

const Target *target_at(int index) {
    return index >= 0 && index < COUNT_OF(targets) ? &targets[index] : NULL;
}

const Target *target_named(const char *name) {
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (string_equal(targets[i].name, name))
            return &targets[i];
    return NULL;
}
