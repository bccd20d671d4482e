// Puts into words why the search found no way for a node.
#include "base/checked.h"
#include "passes/legalize/legalizer.h"

enum { SHOWN_WAYS = 3, SHOWN_NEEDS = 4 };

static void add_way_name(Text *text, const Way *way) {
    if (way->rule)
        text_format(text, "the rule %s", way->rule->name);
    else
        text_add(text, "its definition");
}

// How many refused ways the kind needs at least, were they allowed. Each firing counts a little, so
// that following the least never leads round a cycle.
static int64_t way_refusals(const Way *way) {
    int64_t total = !way_is_open(way, SCOPE_ALL) ? UNSOLVED : way->refusal ? NODE_COST : 1;
    for (int i = 0; i < way->needs.count; i++)
        if (way->needs.items[i]->cost == UNSOLVED)
            total = min_i64(total + way->needs.items[i]->refusals, UNSOLVED);
    return total;
}

static void count_refusals(KindVec reach) {
    for (int k = 0; k < reach.count; k++)
        reach.items[k]->refusals = UNSOLVED;
    for (bool changed = true; changed;) {
        changed = false;
        for (int k = reach.count - 1; k >= 0; k--) {
            Kind *kind = reach.items[k];
            for (int w = 0; w < kind->ways.count; w++) {
                int64_t refusals = way_refusals(&kind->ways.items[w]);
                changed |= refusals < kind->refusals;
                kind->refusals = min_i64(kind->refusals, refusals);
            }
        }
    }
}

// The first refused step of a way that would have led to accepted nodes.
static bool add_refused_way(Legalizer *legalizer, Text *text, Kind *root) {
    count_refusals(search_reach(legalizer, root, SCOPE_ALL));
    for (const Kind *kind = root; kind && kind->refusals < UNSOLVED;) {
        const Way *way = kind->ways.items;
        while (way_refusals(way) > kind->refusals)
            way++;
        if (way->refusal) {
            text_add(text, "; ");
            if (kind != root)
                text_format(text, "there is a way through %s, where ", kind->node->op->name);
            add_way_name(text, way);
            text_format(text, " would lower it, but %s", way->refusal);
            return true;
        }
        kind = NULL;
        for (int i = 0; i < way->needs.count && !kind; i++)
            kind = way->needs.items[i]->cost == UNSOLVED ? way->needs.items[i] : NULL;
    }
    return false;
}

static void add_needs(Legalizer *legalizer, Text *text, const Way *way) {
    const Op *shown[SHOWN_NEEDS];
    int count = 0;
    for (int i = 0; i < way->needs.count && count < SHOWN_NEEDS; i++) {
        const Kind *need = way->needs.items[i];
        const Op *op = need->node->op;
        bool is_new = need->cost == UNSOLVED;
        for (int k = 0; k < count; k++)
            is_new &= shown[k] != op;
        if (!is_new)
            continue;
        text_format(text, "%s%s", count ? " and " : " needs ", op->name);
        if (runtime_has_op(legalizer->task->runtime, op))
            text_format(text, " (%s)", need->rejection);
        shown[count++] = op;
    }
}

// A way that keeps the op says nothing new.
static bool keeps_op(const Kind *kind, const Way *way) {
    for (int i = 0; i < way->needs.count; i++)
        if (way->needs.items[i]->node->op == kind->node->op &&
            way->needs.items[i]->cost == UNSOLVED)
            return true;
    return false;
}

static void add_dead_ends(Legalizer *legalizer, Text *text, const Kind *root) {
    int shown = 0;
    text_add(text, "; no way to lower it was found");
    text_add(text, root->was_cut_short ? " within the limits of the search" : "");
    for (int w = 0; w < root->ways.count && shown < SHOWN_WAYS; w++) {
        const Way *way = &root->ways.items[w];
        bool repeats = w > 0 && way->rule == way[-1].rule;
        if (repeats || way->is_last_resort || keeps_op(root, way) ||
            (way->is_whole && way->refusal))
            continue;
        text_add(text, shown++ ? ", and " : ": ");
        add_way_name(text, way);
        if (way->is_whole)
            add_needs(legalizer, text, way);
        else
            text_format(text, " cannot be used (%s)", way->refusal);
    }
}

const char *reason_for(Legalizer *legalizer, Kind *root) {
    Text text = {.arena = &legalizer->roots};
    text_add(&text, root->rejection);
    if (root->node->opaque && !strstr(root->rejection, root->node->opaque->reason))
        text_format(&text, "; it cannot be lowered, since it is not understood: %s",
                    root->node->opaque->reason);
    else if (root->node->opaque)
        return root->rejection;
    else if (root->node->flags & NODE_LEFT_ALONE)
        text_add(&text, "; protect_open_results leaves it alone, since runtimes may disagree about "
                        "its result");
    else if (root->cost < UNSOLVED)
        text_add(&text, "; its lowering did not come to an end");
    else if (!add_refused_way(legalizer, &text, root))
        add_dead_ends(legalizer, &text, root);
    return text_string(&text);
}
