// Preferring the alternative that covers more nodes.
//
// At one node, a rule's cases are tried from the largest down. But in `MatMul(x, w) + b |
// MatMul(x, w)` the larger one has its root further on in the graph, where the driver has not been
// yet. So before a match fires, the larger cases are tried at the nodes that read it, and at those
// that read them, as far as such a pattern can reach.
#include "matching/attempt.h"

enum { MOST_READERS_TRIED = 128 };

typedef struct Ascent {
    Builder *builder;
    const Match *smaller;
    const MatchVisitor *visitor;
    PatternEntry entry;
    int tried;
} Ascent;

static bool visit_if_covering(void *context, const Match *match) {
    const Ascent *ascent = context;
    for (int i = 0; i < match->node_count; i++)
        if (match->nodes[i] == ascent->smaller->nodes[0])
            return ascent->visitor->matched(ascent->visitor->context, match);
    return false;
}

// The calls from a part of the pattern up to its root.
typedef struct Stair {
    const Op *op;
    const struct Stair *above;
} Stair;

static bool ascend(Ascent *ascent, Node *node, const Stair *stair) {
    if (!stair)
        return attempt_entry(ascent->entry, ascent->builder, node,
                             &(MatchVisitor){.matched = visit_if_covering, .context = ascent});
    for (int i = 0; i < node->output_count; i++)
        for (const Use *use = node->outputs[i]->uses; use && ascent->tried++ < MOST_READERS_TRIED;
             use = use->next)
            if (use->node->op == stair->op && ascend(ascent, use->node, stair->above))
                return true;
    return false;
}

// Tries each part below the root that could be the smaller match's root.
static bool try_parts(Ascent *ascent, const Pattern *pattern, const Stair *above) {
    Node *node = ascent->smaller->nodes[0];
    ascent->tried = 0;
    if (above && pattern->op == node->op && ascend(ascent, node, above))
        return true;
    Stair stair = {pattern->op, above};
    for (int i = 0; i < pattern_part_count(pattern); i++) {
        const Pattern *part = pattern_part(pattern, i);
        if (part && try_parts(ascent, part, pattern->op ? &stair : above))
            return true;
    }
    return false;
}

bool matcher_run_larger(Builder *builder, const Match *match, const MatchVisitor *visitor) {
    const RuleCase *larger = match->rule->cases;
    int size = larger == match->rule_case ? 0 : case_count_calls(match->rule_case);
    for (; larger != match->rule_case && case_count_calls(larger) > size; larger++) {
        for (int root = 0; root < larger->root_count; root++) {
            Ascent ascent = {builder, match, visitor, {match->rule, larger, root, 0}, 0};
            if (try_parts(&ascent, &larger->roots[root], NULL))
                return true;
        }
    }
    return false;
}
