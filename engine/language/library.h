// The rules and ops of one run: the shipped ones, and those from files or a database.
#pragma once

#include "base/file.h"
#include "base/text.h"
#include "language/rule.h"
#include "ops/table.h"

typedef struct Library {
    Arena *arena;
    OpTable *ops;
    RuleVec rules; // The `op` items and then the others, each in the order added.
    int op_item_count;
    RuleVec accepts;   // The `accept` items of all runtimes, which are not among `rules`.
    RuleVec tests;     // Of the files that have been compiled. They are not stored or shipped.
    Table by_name;     // Of the `rule` and `inplace` items.
    Table renamed_ops; // By the names that stored code knows them by.
    const Source *shipped_sources; // Where user files find the library's `def`s.
    int shipped_source_count;
} Library;

// With the ops in C and nothing else.
Library *library_new(Arena *arena);
// Whether `op` may take the other's spelling in files. A user's op may take that of a shipped
// kernel of onnxruntime, as users fuse into those by definitions of their own.
bool library_lets_take_over(const Op *op, const Op *other);
// With the shipped rules, which are built into the program.
Library *library_shipped(Arena *arena);

// Compiles files together, so that each sees the others' ops, and adds their items. An item with
// the name of an earlier call's takes its place; for an `op`, that is an error unless the two are
// alike, or the earlier is a shipped op outside the standard, which these files then do not see.
// Reports every error that it can, and adds nothing if there was one. The items are appended to
// `added`, which may be NULL, each after the ops that it names. Tests are not.
bool library_compile(Library *library, const Source *sources, int count, Diagnostics *diagnostics,
                     RuleVec *added);
// The same for files, and for folders, which stand for every .rules file below them.
bool library_compile_paths(Library *library, const char *const *paths, int count,
                           Diagnostics *diagnostics, RuleVec *added);
// A `rule` or `inplace` item; NULL if there is none.
const Rule *library_find(const Library *library, const char *name);

// Appends the compact code of one item: all that is needed to run and check it, but the ops that it
// names.
void rule_encode(const Rule *rule, Text *bytes);
// Validates such code, which may be corrupt, and adds the item. Its ops must have been added
// before; the order of `rules` is one that does so. An op whose name a built-in one has taken since
// gets a prime, and the code that is loaded after it still means that op.
Status library_load(Library *library, const void *bytes, size_t length, const Rule **rule,
                    Error *error);
