// The names and signatures of the built-in functions, which the compiler and the loader both check.
#pragma once

#include "language/kinds.h"
#include "language/rule.h"

typedef struct BuiltinSignature {
    const char *name;
    Kinds args[3];
    Kinds result; // The empty set if it depends on the argument.
} BuiltinSignature;

extern const BuiltinSignature builtin_signatures[BUILTIN_COUNT];

// BUILTIN_COUNT if there is none.
Builtin builtin_named(const char *name);
int builtin_most_arguments(Builtin builtin);
bool builtin_takes(Builtin builtin, int count);
