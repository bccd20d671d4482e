// Decides whether a variant is safe beside those already chosen.
//
// Views join values into groups that share storage. The result of a write starts a new group: the
// write has already been put after every reader of what it overwrites, so nothing older can be told
// from a fresh allocation. A write is safe if, among the values of its group that hold an element
// of its target, none must keep its contents, and all their readers can go first.
#pragma once

#include "passes/inplace.h"
#include "passes/inplace/ordering.h"
#include "regions/region.h"

typedef struct AliasGroup AliasGroup;

typedef struct Aliases {
    Builder *builder; // Its arena is scratch, and its error gets the reason for a refusal.
    RegionMapper regions;
    Ordering *ordering;
    AliasGroup *groups; // By value id.
    unsigned overlooked;
} Aliases;

Aliases aliases_new(Arena *arena, const Model *model, Builder *builder, Ordering *ordering);
// Gives the node the variant, and adds the ordering that it needs; or changes nothing.
Hazard aliases_try(Aliases *aliases, Node *node, const Variant *variant);

// Whether a result of the variant is the next step's value of the operand that it overwrites.
bool is_carried_over(const Node *node, const Variant *variant, int result);

// Whether the node's outputs are views of this input.
static inline bool is_viewed(const Node *node, int input) {
    const Variant *variant = node->variant;
    return variant && !variant->modifies && input < node->operand_count &&
           (variant->operand < 0 || variant->operand == input);
}
