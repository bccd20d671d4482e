// The ops that files spell with a standard name that is not their own in rules.
//
// Rules are checked against an op's definition, so widening one could make a rule wrong. What a
// later opset adds to an op is therefore another op, its fallback, which reads only the nodes that
// the first does not cover. Like any op, it is written as its expansion in an opset that lacks it.
#pragma once

#include "ops/build.h"

typedef enum AliasKind {
    ALIAS_REPLACES,   // It is what the name means in these opsets.
    ALIAS_FALLBACK,   // It reads the nodes that the op of that name cannot.
    ALIAS_UNOFFICIAL, // Only onnxruntime has it in the standard domain.
} AliasKind;

typedef struct Alias {
    const char *name;
    int from, until; // The first opset that has it, and the first that no longer does.
    const char *op;
    AliasKind kind;
} Alias;

// Each returns NULL if there is none.
const Alias *alias_named(const char *name, int opset, bool fallback);
const Alias *alias_of_op(const Op *op);
const Op *alias_op(const OpTable *ops, const Alias *alias);

static inline bool alias_is_in(const Alias *alias, int opset) {
    return alias && opset >= alias->from && opset < alias->until;
}
