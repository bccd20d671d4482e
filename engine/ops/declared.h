// The types that an `op` item declares for its parameters, such as `axis` and `flag`.
//
// A type narrows what the checker must cover, so no node may hold a value outside it. param_settle
// checks the types that need no operand, and the op's `normalize` hook checks the others.
#pragma once

#include "ops/build.h"

enum { MAX_DECLARED_COUNT = INT32_MAX };

typedef struct DeclaredType {
    const char *name;
    ParamKind kind;
    ParamRole role;
    bool empty_means_all;
} DeclaredType;

// Ended by a type without a name.
extern const DeclaredType DECLARED_TYPES[];

// Whether one of those is the parameter's type.
bool param_is_declared(const ParamSpec *spec);

// Makes ONNX's five attributes of a window the op's. `weights` is -1 for a pool. Returns NULL, or
// else the name of an attribute that the op lacks or that is of the wrong kind.
const char *op_declare_window(Arena *arena, Op *op, ParamSpec *params, int operand, int weights);
// Gives a defined op the `normalize` hook, if its parameters need it.
void op_enforce_types(Op *op);

// An op whose `*xs` may have inputs left out has this as its last parameter, which no rule and no
// file can name. It lists their positions within `*xs`. The operands are those that are given.
#define GAPS_PARAM "left out"
// Its index, or -1.
int op_gaps_param(const Op *op);
