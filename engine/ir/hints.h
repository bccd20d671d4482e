// Hints: the attributes whose names start with "__". They say where and how a node should run, and
// leave its value alone. A set of them is never changed, so nodes may share one. NULL is the empty
// set.
#pragma once

#include "ir/graph.h"

#define HINT_CHIP "__ipu_number"
#define HINT_STAGE "__pipeline_stage"
#define HINT_PHASE "__execution_phase"
#define HINT_PARTIALS "__partials_type"
#define HINT_MEMORY "__available_memory"
#define HINT_EXCLUDED "__exclude_patterns"
#define HINT_RECOMPUTE "__recompute_output_in_backward_pass"
#define HINT_REPEATED "__recomputed" // The node repeats one of the forward pass.

// The op that takes a tensor to another chip, and its parameters.
#define COPY_OP "IpuCopy"
enum { COPY_SOURCE, COPY_DESTINATION };

typedef struct Hint {
    const char *name;
    Attr value; // Numbers or a string. A list of strings is joined with commas.
} Hint;

struct Hints {
    int count;
    Hint items[];
};

// ATTR_NONE if there is none of that name.
Attr hints_get(const Hints *hints, const char *name);
// With this one in the place of any other of its name. The hint's contents are not copied.
const Hints *hints_with(Arena *arena, const Hints *hints, Hint hint);
const Hints *hints_without(Arena *arena, const Hints *hints, const char *name);
// Both sets. Where they differ, `top` wins.
const Hints *hints_over(Arena *arena, const Hints *top, const Hints *bottom);
// Those that also hold for a node that does part of this one's work, such as its gradient.
const Hints *hints_to_pass_on(Arena *arena, const Hints *hints);
// A deep copy.
const Hints *hints_copy(Arena *arena, const Hints *hints);
// Whether `hints` has each of `others`, with the same value.
bool hints_include(const Hints *hints, const Hints *others);
// Whether HINT_EXCLUDED lists the name.
bool hints_exclude(const Hints *hints, const char *name);

bool node_copies_between_chips(const Node *node);
// Whether it is the mark that --serialize-batch moves along. That runs nowhere, whatever its hints.
bool node_joins_slices(const Node *node);
// The chip that holds its results, or -1 if none is given.
int64_t node_chip(const Node *node);
