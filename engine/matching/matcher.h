// Finding the rules that match at a node.
#pragma once

#include "language/interpret.h"

// The patterns of some rules, merged into one decision tree. It is not changed by matching.
typedef struct Matcher Matcher;

// Rules are tried by phase, then by descending priority, then in the order given. `op` items are
// ignored.
Matcher *matcher_new(Arena *arena, const Rule *const *rules, int count);

// All of it lives in the builder's arena, until the visitor returns.
typedef struct Match {
    const Rule *rule;
    const RuleCase *rule_case;
    const Datum *slots;
    Node *const *nodes;          // Every node that the pattern covers, with repeats; `root` first.
    const Pattern *const *calls; // The call of the pattern that each of them matches.
    int node_count;
    ValueList outs;
    // Drafts or values of the model, one for each of `outs`. For an `inplace` item, the tensors
    // that are aliased or modified.
    ValueList replacement;
    const char *fault; // Not NULL if a `let` or the replacement failed; then there is none.
} Match;

// Whether it is a mandatory rule for an op that runtimes do not have. Nothing may hold that back.
bool case_must_fire(const Rule *rule, const RuleCase *rule_case);

// Why an attempt to match ended.
typedef struct Miss {
    const Rule *rule;
    const RuleCase *rule_case;
    const Node *node;   // Where it stopped.
    Span span;          // The part of the rule that stopped it.
    const Expr *clause; // If that was a clause.
    const Datum *slots;
    int progress; // Grows with each test passed, so the nearest miss has the most.
    const char *reason;
} Miss;

typedef struct MatchVisitor {
    bool (*matched)(void *context, const Match *match); // True ends the search.
    // Usually NULL. If set, no rule is skipped by the decision tree.
    void (*missed)(void *context, const Miss *miss);
    // If set, it is asked before a rule is tried, and may pass it over.
    bool (*wants)(void *context, const Rule *rule);
    void *context;
    // Passes over the patterns that are no higher than this, and so cannot cover a node that lies
    // this many steps below the root.
    int depth;
    bool ignores_when; // The caller knows better than `when` clauses what is worthwhile.
} MatchVisitor;

// Visits every way in which a rule matches with `root` as one of its roots, until the visitor
// returns true, and returns whether it did. The model may be changed only in the visit that returns
// true.
bool matcher_run(const Matcher *matcher, Builder *builder, Node *root, const MatchVisitor *visitor);
// The same for one case. The clauses of an `accept` item are left for the visitor to run, so its
// matches have only their slots.
bool matcher_run_case(const Rule *rule, const RuleCase *rule_case, Builder *builder, Node *root,
                      const MatchVisitor *visitor);
// The same for the matches of a rule's larger cases that cover a match's root from above.
bool matcher_run_larger(Builder *builder, const Match *match, const MatchVisitor *visitor);
// If a match replaces a node's first output by that of a new node, and later outputs are read too:
// the match that replaces those likewise. Whether that is right is for rule_for_outputs to say.
bool match_further_outputs(Builder *builder, const Match *match, Match *wider);
// The earliest phase of any of its rules, or the main one.
int64_t matcher_first_phase(const Matcher *matcher);
// A call's height is the most calls on a path from it to a leaf. This is the greatest among the
// calls of an op that are not roots, or 0.
int matcher_inner_height(const Matcher *matcher, const Op *op);
