// A rule as text, with changes: how they are made, and how the result is compiled.
#pragma once

#include "language/compiler/syntax.h"
#include "language/library.h"

typedef struct Edition {
    Source source; // The text of the one item.
    Item item;
    const Rule *rule, *plain; // As it is written, and as the checker reads it.
} Edition;

// What an edition is compiled with.
typedef struct Press {
    Arena *arena;
    const Library *library;
    Source *sources; // The helpers of each file.
    int count, own;  // The rule's file is one of them.
} Press;

Press press_new(Arena *arena, const Library *library, const Source *sources, int count,
                const Rule *rule);
// The rule is over the library's ops, but is not added to it. False if the text does not compile.
bool edition_compile(const Press *press, const char *text, Edition *edition);

typedef struct Edit {
    Span span;
    const char *text; // Takes its place.
} Edit;

typedef VEC(Edit) EditVec;

// The spans must not overlap. Edits at one place are made in their order.
const char *edition_apply(Arena *arena, const Edition *edition, EditVec edits);
// NULL if the rule has a flag of that name already.
const char *edition_with_flag(Arena *arena, const Edition *edition, const char *flag);
// Adds a clause after the `where` clauses that follow an offset.
Edit edition_add_clause(Arena *arena, const Edition *edition, uint32_t after, const char *clause);
bool edition_has_word(const Edition *edition, const char *word);
// A name that the rule does not use and that is not built in.
const char *edition_fresh_name(Arena *arena, const Edition *edition, const char *wanted,
                               NameList *taken);
