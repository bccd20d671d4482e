// Telling whether a graph is of a new kind, as in pairwise testing. A graph is reduced to coarse
// traits, such as "the second size of x is 0" or "the first stride is 2". It is new if some pair of
// its traits has not been seen, which a bit set of the pairs' hashes remembers.
#include "search/generate/novelty.h"

#include "base/checked.h"

enum { MAX_TRAITS = 128 };

typedef struct Traits {
    uint64_t items[MAX_TRAITS];
    int count;
} Traits;

static void add(Traits *traits, uint64_t place, int64_t fact) {
    if (traits->count < MAX_TRAITS)
        traits->items[traits->count++] = hash_mix(place, (uint64_t)fact);
}

// Negative, 0, 1, 2, or more.
static int64_t coarse(int64_t number) {
    return max_i64(min_i64(number, 3), -1);
}

static void add_list(Traits *traits, uint64_t place, int count, const int64_t *items) {
    add(traits, place, count);
    for (int i = 0; i < count; i++)
        add(traits, hash_mix(place, (uint64_t)i), coarse(items[i]));
}

static void add_param(Traits *traits, uint64_t place, Attr attr) {
    if (attr.kind == ATTR_INTS)
        add_list(traits, place, attr.count, attr.ints);
    else if (attr.kind == ATTR_INT)
        add(traits, place, coarse(attr.integer));
    else if (attr.kind == ATTR_FLOAT)
        add(traits, place, (attr.real > 0) - (attr.real < 0));
    else
        add(traits, place, (int64_t)attr_hash(0, attr));
}

static void gather(Traits *traits, const Sketch *sketch) {
    uint64_t place = 0;
    add(traits, hash_mix(++place, 0), sketch->symbolic);
    for (int i = 0; i < sketch->leaf_count; i++) {
        const SketchLeaf *leaf = &sketch->leaves[i];
        add(traits, hash_mix(++place, 0), 2 * (int64_t)leaf->data->dtype + leaf->constant);
        add_list(traits, hash_mix(++place, 0), leaf->data->rank, leaf->data->dims);
    }
    for (int i = 0; i < sketch->site_count; i++) {
        const SketchSite *site = &sketch->sites[i];
        for (int p = 0; p < site->pattern->op->param_count; p++) {
            ParamPatternKind kind = site->pattern->params[p].kind;
            if (kind != PARAM_PATTERN_DEFAULT && kind != PARAM_PATTERN_EQUAL)
                add_param(traits, hash_mix((uint64_t)i, (uint64_t)p + 1), site->params[p]);
        }
    }
}

bool novelty_note(Novelty *novelty, const Sketch *sketch) {
    Traits traits = {.count = 0};
    bool is_new = false;
    gather(&traits, sketch);
    for (int i = 0; i < traits.count; i++) {
        for (int j = 0; j <= i; j++) {
            uint64_t pair = (traits.items[i] + 3 * traits.items[j]) >> 32;
            uint64_t *word = &novelty->seen[pair / 64 % COUNT_OF(novelty->seen)];
            uint64_t bit = UINT64_C(1) << pair % 64;
            is_new |= !(*word & bit);
            *word |= bit;
        }
    }
    return is_new;
}
