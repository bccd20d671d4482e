#include "passes/protect/hints.h"

#include "ir/hints.h"

// Where a node runs, and how a product is computed.
static const char *const PLACES[] = {HINT_CHIP, HINT_STAGE, HINT_PHASE, HINT_REPEATED};
static const char *const METHODS[] = {HINT_PARTIALS, HINT_MEMORY};

bool node_excludes_rule(const Node *node, const Rule *rule) {
    bool excludes = hints_exclude(node->hints, rule->name) ||
                    (rule->kind == RULE_INPLACE && hints_exclude(node->hints, "InPlace"));
    for (int i = 0; node->hints && i < rule->tag_count; i++)
        excludes |= hints_exclude(node->hints, rule->tags[i]);
    return excludes;
}

// The first of the hints on which the nodes differ, or NULL. Unless `strictly`, one that lacks a
// hint agrees with any other.
static const char *disagreement(const Node *a, const Node *b, const char *const *names, int count,
                                bool strictly) {
    for (int i = 0; a->hints != b->hints && i < count; i++) {
        Attr first = hints_get(a->hints, names[i]), second = hints_get(b->hints, names[i]);
        bool compared = strictly || (first.kind != ATTR_NONE && second.kind != ATTR_NONE);
        if (compared && !attr_equal(first, second))
            return names[i];
    }
    return NULL;
}

static bool slices_differ(const Node *a, const Node *b) {
    return a->slice && b->slice && a->slice != b->slice;
}

bool hints_allow_firing(const Match *match, Error *error) {
    bool places_itself = false; // A rule that matches a copy between chips is about placement.
    for (int n = 0; n < match->node_count; n++)
        places_itself |= node_copies_between_chips(match->nodes[n]);
    for (int n = 0; n < match->node_count; n++) {
        const Node *node = match->nodes[n];
        if (slices_differ(node, match->nodes[0]) && !match->rule->mandatory) {
            fail(error, STATUS_UNSUPPORTED, "nodes '%s' and '%s' work on different slices",
                 node_label(node), node_label(match->nodes[0]));
            return false;
        }
        if (!node->hints || node_joins_slices(node))
            continue;
        if (node_excludes_rule(node, match->rule)) {
            fail(error, STATUS_UNSUPPORTED, "node '%s' lists it in %s", node_label(node),
                 HINT_EXCLUDED);
            return false;
        }
        for (int m = 0; m < match->node_count && !places_itself; m++) {
            const Node *other = match->nodes[m];
            if (node_joins_slices(other))
                continue;
            const char *hint = disagreement(node, other, PLACES, COUNT_OF(PLACES), false);
            if (!hint)
                hint = disagreement(node, other, METHODS, COUNT_OF(METHODS), node->op == other->op);
            if (hint) {
                fail(error, STATUS_UNSUPPORTED, "nodes '%s' and '%s' differ in %s",
                     node_label(node), node_label(other), hint);
                return false;
            }
        }
    }
    return true;
}

bool hints_allow_merging(const Node *a, const Node *b) {
    if (node_copies_between_chips(a) && node_copies_between_chips(b))
        return true;
    return !slices_differ(a, b) && !disagreement(a, b, PLACES, COUNT_OF(PLACES), true) &&
           !disagreement(a, b, METHODS, COUNT_OF(METHODS), true);
}
