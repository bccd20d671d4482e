// Running a rule's expressions. Ops become drafts in the builder's arena.
#pragma once

#include "language/datum.h"
#include "language/rule.h"
#include "ops/build.h"

typedef enum Outcome {
    OUTCOME_VALUE,
    OUTCOME_REJECTED,  // A `where` was false or could not be evaluated: no match.
    OUTCOME_UNDECIDED, // Something is not known before the model runs: no match.
    OUTCOME_FAULT, // A `let` or a result failed, which makes the rule wrong; or the budget ran out.
} Outcome;

typedef struct Nest Nest;

// What the clauses of an `accept` item can ask beside their node.
typedef struct Setting {
    int opset;
    bool asked;
    DType assumed; // Unless it is DTYPE_UNKNOWN, a tensor of unknown type is taken to have it.
} Setting;

typedef struct Interpreter {
    Builder *builder; // Its error says why, for all but a `where` that is plainly false.
    Datum *slots;
    Setting setting;
    const Expr *stopped_at; // The clause or result that gave an outcome other than a value.
    bool was_false;         // Whether that was a `where` that is plainly false.
    bool rejected;          // Whether a `where` stopped it.
    // In an op's definition a `where` that is undecided is taken to hold, since the model is taken
    // to be valid.
    bool in_definition;
    bool ignores_when;
    Nest *nest;       // Within an element: the loop nest that is being made.
    Nest *unexpanded; // If set, it gets the nest of a tensor, and no drafts are built for that.
} Interpreter;

// What CLAUSE_LIMIT_LIST and CLAUSE_LIMIT_BUDGET mean, for messages.
const char *clause_limit_text(ClauseLimit limit);

Outcome interpret(Interpreter *interpreter, const Expr *expr, Datum *result);

// The tensors that a tensor or a list of tensors stands for; false for anything else.
bool datum_tensors(Arena *arena, Datum datum, ValueList *tensors);

// The `expand` hook of every defined op. It also expands a primitive that has a definition.
Status expand_definition(Builder *builder, const Node *node, ValueList *results);
