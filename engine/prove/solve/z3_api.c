// Finding Z3's functions.
#include "prove/solve/z3_api.h"

#include <dlfcn.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

static const char DEBIAN_NAME[] = "libz3.so.4";

typedef struct Z3Function {
    const char *name;
    size_t offset;
} Z3Function;

#define Z3_ENTRY(name) {"Z3_" #name, offsetof(Z3Api, name)},
static const Z3Function entries[] = {Z3_FUNCTIONS(Z3_ENTRY)};

static Status explain_failure(Error *error) {
    return fail(error, STATUS_UNSUPPORTED, "cannot load Z3, which checks the rules: %s", dlerror());
}

Status z3_load(Z3Api *api, Error *error) {
    const char *stated = secure_getenv("REWRITE_Z3");
    bool is_stated = stated && *stated;
    void *library = dlopen(is_stated ? stated : DEBIAN_NAME, RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        Status status = explain_failure(error);
        library = is_stated ? NULL : dlopen("libz3.so", RTLD_LAZY | RTLD_LOCAL);
        if (!library)
            return status;
    }
    for (int i = 0; i < COUNT_OF(entries); i++) {
        void *function = dlsym(library, entries[i].name);
        if (!function)
            return explain_failure(error);
        memcpy((char *)api + entries[i].offset, &function, sizeof function);
    }
    return STATUS_OK;
}
