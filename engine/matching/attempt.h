// One try of one entry at one node, as the parts of the matcher share it.
#pragma once

#include "matching/tree.h"

// A call of the pattern, and the node that it stands for.
typedef struct Pairing {
    const Pattern *pattern;
    Node *node;
} Pairing;

typedef struct Attempt {
    PatternEntry entry;
    Builder *builder;
    const MatchVisitor *visitor;
    Datum *slots;
    VEC(int) trail; // The slots that are bound, so that they can be unbound on backtracking.
    VEC(Pairing) pairings;
    Node **roots; // By position in the pattern; NULL until found.
    int progress;
    int siblings_tried, widest; // The latter is the most readers of a tensor that was searched.
    bool visited;               // The visitor has been called.
} Attempt;

// attempt.c
// Visits the matches of one entry at a node. Returns whether the visitor ended the search.
bool attempt_entry(PatternEntry entry, Builder *builder, Node *root, const MatchVisitor *visitor);
bool attempt_report_miss(Attempt *attempt, const Node *node, Span span, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
// False, so that a test can end with `return MISS(...)`. The reason is only worked out if asked
// for.
#define MISS(attempt, ...) ((attempt)->visitor->missed && attempt_report_miss(attempt, __VA_ARGS__))
// Binds a slot, or compares with what it holds. NO_SLOT takes anything.
bool attempt_bind(Attempt *attempt, int slot, Datum datum);

// params.c
// Tests and binds the parameters that the call names.
bool params_match(Attempt *attempt, const Pattern *call, const Node *node);
// Tests those left out whose default depends on the operands, which costs more.
bool params_have_defaults(Attempt *attempt, const Pattern *call, const Node *node);
// A parameter input as a tensor; NULL if it is absent.
Value *params_tensor(Builder *builder, const Node *node, int index);

// outputs.c
// A node may list fewer outputs than its op has. This drops their replacements, if there is one for
// every output of the op.
void drop_absent_outputs(const Attempt *attempt, Match *match);

// conclude.c
// With the pattern matched, runs the clauses and tells the visitor. Returns what that returns.
bool attempt_conclude(Attempt *attempt);
