// What patterns.c and runs.c share.
#pragma once

#include "language/compiler/compiler.h"

// A list that gets its name once the rest of the pattern has been compiled.
typedef struct GatheredList {
    const Syntax *name;
    Kinds kinds;
    int *slot;
} GatheredList;

typedef struct PatternCompiler {
    Compiler *compiler;
    const ScopedName *outside; // The scope before the pattern, which is all that its constants see.
    ExprVec *clauses;
    VEC(GappedRun) gapped_runs;
    VEC(GatheredList) lists;
    int each_runs;
    bool in_each;
} PatternCompiler;

// patterns.c
Pattern new_pattern(const Compiler *compiler, PatternKind kind, Span span);
Pattern compile_operand(PatternCompiler *patterns, const Syntax *syntax);
// The slot of a name, which is new unless the pattern has met it before.
int bind_in_pattern(Compiler *compiler, const Syntax *syntax, Typed value);
int hidden_slot(Compiler *compiler, Span span);
// After an error, so that the clauses can still read the names that the pattern meant to bind.
Pattern salvage_pattern(Compiler *compiler, const Syntax *syntax);
// Reports an error, and salvages.
Pattern reject_pattern(Compiler *compiler, const Syntax *syntax, const char *reason);

// runs.c
// `as` names the run, and may be NULL.
Pattern compile_each_run(PatternCompiler *patterns, const Syntax *each, const Syntax *as);
void name_gathered_list(Compiler *compiler, GatheredList list);
