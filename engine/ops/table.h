// All the ops of one run: those in C, and those that `op` items define.
#pragma once

#include "base/hash.h"
#include "ir/op.h"
#include "ops/opcode.h"

typedef struct OpenCases OpenCases;

typedef struct OpTable {
    Arena *arena;
    VEC(const Op *) by_id;
    VEC(const OpenCases *) open_cases; // By id: see open_results.h.
    Table by_name;
    Table by_spelling;
    // The `op` items that say what primitives compute, by OpCode, and the hook that runs them.
    const Rule *primitive_definitions[OP_CODE_COUNT];
    Status (*expand_primitive)(Builder *builder, const Node *node, ValueList *results);
} OpTable;

// The ops of one source file. table.c lists the families.
typedef struct OpFamily {
    const Op *ops;
    int count;
} OpFamily;

// Starts with the ops in C.
OpTable *op_table_new(Arena *arena);
// Gives a defined op its id, and keeps the pointer. Its name must be new.
void op_table_add(OpTable *table, Op *op);
// By the name in rules; NULL if there is none.
const Op *op_named(const OpTable *table, const char *name);
// By the spelling in files, with "" for the standard domain; NULL if there is none.
const Op *op_spelled(const OpTable *table, const char *domain, const char *name);

static inline const Op *op_of(const OpTable *table, OpCode code) {
    return table->by_id.items[code];
}

// The `op` item of a defined op or of a primitive; NULL if it has none.
static inline const Rule *op_definition(const OpTable *table, const Op *op) {
    return op->definition ? op->definition : table->primitive_definitions[op->id];
}

// The position of the op's first parameter with this role; -1 if it has none.
static inline int op_param_with_role(const Op *op, ParamRole role) {
    for (int i = 0; i < op->param_count; i++)
        if (op->params[i].role == role)
            return i;
    return -1;
}

// For the tables that describe ops.
#define OPERANDS(...)                                                                              \
    .operands = (const OperandSpec[]){__VA_ARGS__},                                                \
    .operand_count = COUNT_OF(((const OperandSpec[]){__VA_ARGS__}))
#define PARAMS(...)                                                                                \
    .params = (const ParamSpec[]){__VA_ARGS__},                                                    \
    .param_count = COUNT_OF(((const ParamSpec[]){__VA_ARGS__}))
