#include "checker/identity.h"

#include <inttypes.h>

#include "prove/solve/z3_api.h"

extern const char CHECKER_SOURCE_HASH[]; // The Makefile writes it.

// The checker trusts the shipped ops, also those that a rule reaches only through C. So their
// definitions count as part of it.
const char *checker_build_identity(Arena *arena, const RuleVec *shipped) {
    uint64_t hash = 0;
    for (int i = 0; i < shipped->count; i++)
        if (shipped->items[i]->kind == RULE_OP)
            hash = hash_mix(hash, hash_string(shipped->items[i]->hash));
    return arena_format(arena, "%s-%016" PRIx64, CHECKER_SOURCE_HASH, hash);
}

Status checker_identity(Arena *arena, const char *build, const char **identity, Error *error) {
    Z3Api z3;
    TRY(z3_load(&z3, error));
    *identity = arena_format(arena, "%s-z3-%s", build, z3.get_full_version());
    return STATUS_OK;
}
