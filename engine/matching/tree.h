// The decision tree: from a node to the few patterns whose ops, literals and parameters it has.
//
// Each pattern is a sequence of tests, "the producer of operand i of the k-th node found so far is
// this op". The sequences share a trie, and each test is one look-up in a hash table, so the work
// at a node does not grow with the patterns that fail. The tree only filters; attempt.c decides.
#pragma once

#include "matching/matcher.h"

// One way into a rule: one of its cases, entered at one of that case's roots.
typedef struct PatternEntry {
    const Rule *rule;
    const RuleCase *rule_case;
    int root, height;
} PatternEntry;

typedef VEC(int) EntryIndices;

struct Matcher {
    VEC(PatternEntry) entries; // In the order in which they are tried.
    Table edges;
    VEC(int) inner_heights; // By op id.
};

// The indices of the entries that may match at the node and are higher than `depth`, ascending.
EntryIndices tree_candidates(const Matcher *matcher, Arena *arena, const Node *node, int depth);
