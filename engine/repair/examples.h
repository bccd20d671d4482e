// Matches of one rule, each with whether the rule is right on it and which guards it satisfies.
#pragma once

#include "repair/guards.h"
#include "repair/traits.h"
#include "search/subject.h"

enum { MAX_EXAMPLES = 1024, SET_WORDS = MAX_EXAMPLES / 64 };

typedef struct ExampleSet {
    uint64_t words[SET_WORDS];
} ExampleSet;

static inline ExampleSet set_common(const ExampleSet *a, const ExampleSet *b) {
    ExampleSet both;
    for (int i = 0; i < SET_WORDS; i++)
        both.words[i] = a->words[i] & b->words[i];
    return both;
}

static inline int set_count_common(const ExampleSet *a, const ExampleSet *b) {
    int count = 0;
    for (int i = 0; i < SET_WORDS; i++)
        count += a->words[i] & b->words[i] ? __builtin_popcountll(a->words[i] & b->words[i]) : 0;
    return count;
}

typedef struct Examples {
    Arena *arena;
    const OpTable *ops;
    const Forms *forms;
    Edition edition;
    const Matcher *matcher;
    const Matcher *matcher_with_when;
    int64_t *work; // Grows with all that is done.

    Guards *guards;        // NULL until there is an example.
    ExampleSet *satisfied; // For each guard.
    int count;
    ExampleSet all, wrong;
    ExampleSet right; // But for those with an empty tensor.
    ExampleSet fair;  // Drawn from the rule itself, and so favouring no guard.
    ExampleSet traits[TRAIT_COUNT];
    bool values_differ; // In one of the wrong ones.
    bool overflows;     // On ordinary inputs, so only those show which graphs are wrong.
} Examples;

// Draws graphs that match `narrowed`, which is the rule with the `chosen` guards, and judges them.
// With any guard, it stops early once it has found a few on which the rule is wrong.
void examples_draw(Examples *examples, const Rule *narrowed, Conjunction chosen, int count);
// Adds the checker's counterexample to such a rule.
void examples_add_refutation(Examples *examples, const Subject *refuted, Conjunction chosen);
ExampleSet examples_satisfying(const Examples *examples, Conjunction chosen);
