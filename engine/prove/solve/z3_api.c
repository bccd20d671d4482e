// Finding Z3's functions.
#include "prove/solve/z3_api.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#include "base/arena.h"

typedef struct Entry {
    const char *name;
    size_t offset;
} Entry;

#define Z3_ENTRY(name) {"Z3_" #name, offsetof(Z3Api, name)},
static const Entry entries[] = {Z3_FUNCTIONS(Z3_ENTRY)};
static const char *const file_names[] = {"libz3.so.4", "libz3.so"};

bool z3_load(Z3Api *api) {
    void *library = NULL;
    for (int i = 0; i < COUNT_OF(file_names) && !library; i++)
        library = dlopen(file_names[i], RTLD_LAZY | RTLD_LOCAL);
    for (int i = 0; i < COUNT_OF(entries); i++) {
        void *function = library ? dlsym(library, entries[i].name) : NULL;
        if (!function)
            return false;
        memcpy((char *)api + entries[i].offset, &function, sizeof function);
    }
    return true;
}
