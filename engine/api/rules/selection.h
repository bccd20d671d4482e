// Which rules take part, by --level, --only, --enable, --disable and --exact.
#pragma once

#include "api/task.h"

typedef struct Selection {
    bool built_in;    // Constant folding, common subexpressions, dead code and shape propagation.
    unsigned skipped; // Of those: see Skip.
    unsigned unprotected; // The Protections that --disable names.
    RuleVec simplifying;
    RuleVec lowering; // The second fixed point: the `lower` rules, with the mandatory ones.
    RuleVec mandatory;
    // Under --runtime, the `lower` rules that legalisation may use, and those that it may not.
    RuleVec legalizing, withheld;
    RuleVec inplace; // Empty unless the model is to be run, or --inplace is given.
    RuleVec all;     // Each of the above once.
} Selection;

// Whether the name is that of a built-in simplification or of a protection.
bool selection_is_built_in(const char *name);
// The Skip that leaves out the built-in simplification of this name, or 0.
unsigned selection_skip(const char *name);
// The `rule` and `inplace` items that are in force.
RuleVec selection_candidates(Arena *arena, const Library *library);
// Reports each name in the options that stands for none of `rules`, with a suggestion.
RewriteStatus selection_check_names(Task *task, const RuleVec *rules);
// The rules to apply: for a run if that is the mode, and else for a file.
Selection selection_make(Arena *arena, const Options *options, const RuleVec *candidates);
// Reports a name in --disable that stands for mandatory rules alone.
RewriteStatus selection_check_mandatory(Task *task, const RuleVec *rules);
// Warns of each name in --only or --enable that stands for a rule which --exact leaves out.
void selection_warn_of_exact(Task *task, const RuleVec *rules);
unsigned selection_unprotected(const Options *options);
// Whether the calls of local functions are to be inlined in a model that is written.
bool selection_inlines(const Options *options);
// The rules to list or to check: all of them unless an option says otherwise, with no exception for
// mandatory ones.
RuleVec selection_filter(Arena *arena, const Options *options, const RuleVec *rules);

typedef struct RuntimeListing {
    const char *name;
    NameList files, ops; // Of its items. The ops are sorted.
} RuntimeListing;

typedef VEC(RuntimeListing) RuntimeListingVec;

// All of them, or under --only, those with an item that it names by runtime, file or folder.
RuntimeListingVec selection_list_runtimes(const Task *task);
