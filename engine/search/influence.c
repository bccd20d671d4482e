// Where operands are hard to fit together, the graphs that match may all be nearly empty, and
// agreeing on those is no test: attention with one key ignores its queries. So the search counts,
// for each variable, the compared samples in which it matters. It does if other elements in its
// place change the pattern's result. If the replacement does not read it, the rule claims that
// they would not, and then it need only have elements. Where every axis of every
// tensor has two or more, a variable that changes nothing is not kept from it by its sizes.
#include "search/subject.h"

#include <math.h>

enum { MAX_PROBES = 1000 };

static bool is_size(const Expr *expr) {
    expr = expr->kind == EXPR_INDEX ? expr->args : expr;
    return expr->kind == EXPR_BUILTIN &&
           (expr->builtin == BUILTIN_NUMEL || expr->builtin == BUILTIN_SHAPE);
}

static bool is_or_lists_zero(const Expr *expr) {
    for (int i = 0; expr->kind == EXPR_LIST && i < expr->arg_count; i++)
        if (is_or_lists_zero(&expr->args[i]))
            return true;
    return expr->kind == EXPR_INT && expr->integer == 0;
}

static bool asks_for_empty_tensor(const Expr *expr) {
    for (int i = 0; (expr->kind == EXPR_EQUAL || expr->kind == EXPR_IN) && i < 2; i++)
        if (is_size(&expr->args[i]) && is_or_lists_zero(&expr->args[1 - i]))
            return true;
    bool may_ask = expr->kind != EXPR_NOT && expr->kind != EXPR_IF;
    for (int i = 0; may_ask && i < expr->arg_count; i++)
        if (asks_for_empty_tensor(&expr->args[i]))
            return true;
    return false;
}

void influence_start(Subject *subject) {
    const RuleCase *rule_case = subject->rule.cases;
    if (subject->rule.kind == RULE_REWRITE && !asks_for_empty_tensor(rule_body(rule_case)))
        subject->influences = NEW_ARRAY(&subject->arena, Influence, rule_case->slot_count + 1);
}

static LeafSet origins_of(MatchTrial *trial, ValueList values) {
    LeafSet origins = 0;
    Shadow shadow;
    for (int i = 0; i < values.count; i++)
        if (shadow_evaluate(&trial->tracer, values.items[i], &shadow) == STATUS_OK)
            origins |= shadow.origins;
    return origins;
}

// A NaN or an infinity gets through where no number would.
static bool numbers_differ(const Tensor *a, const Tensor *b) {
    if (a->sequence || b->sequence || !tensor_same_shape(a, b))
        return true;
    for (int64_t i = 0; i < a->count; i++)
        if (isfinite(tensor_float(a, i)) && isfinite(tensor_float(b, i)) &&
            !same_element(a, i, b, i))
            return true;
    return false;
}

static bool changes_result(MatchTrial *trial, int leaf, const Tensor **usual, uint64_t seed) {
    Arena *arena = trial->builder->arena;
    const Tensor *own = trial->data[leaf];
    Tensor *other;
    if (tensor_new(arena, own->dtype, own->rank, own->dims, &other, trial->builder->error))
        return false;
    NumberSource source = plan_numbers(trial->plan, seed, own->dtype);
    if (trial->leaves[leaf].index_size > 0)
        numbers_fill_indices(&source, trial->leaves[leaf].index_size, other);
    else
        numbers_fill(&source, seed % 2 ? DATA_ORDINARY : DATA_NOTABLE, other);
    int count = trial->match->outs.count;
    const Tensor **results = NEW_ARRAY(arena, const Tensor *, 2 * count);
    trial->data[leaf] = other;
    trial_evaluate(trial, results, results + count);
    trial->data[leaf] = own;
    for (int i = 0; i < count; i++)
        if (results[i] && numbers_differ(results[i], usual[i]))
            return true;
    return false;
}

static bool is_roomy(const MatchTrial *trial, int leaf) {
    for (int i = 0; i < trial->leaf_count; i++)
        for (int axis = 0; axis < trial->data[i]->rank; axis++)
            if (trial->data[i]->dims[axis] < 2)
                return false;
    return trial->data[leaf]->rank > 0;
}

// NULL unless the leaf is a variable whose elements are free, and more is to be learnt of it.
static Influence *open_influence(const Subject *subject, const SketchLeaf *leaf) {
    if (leaf_is_literal(leaf) || leaf->fixed || leaf->read || leaf->pattern->slot == NO_SLOT)
        return NULL;
    Influence *influence = &subject->influences[leaf->pattern->slot];
    return influence->samples < AMPLE_INFLUENCE && influence->probes < MAX_PROBES ? influence
                                                                                  : NULL;
}

void influence_probe(Subject *subject, MatchTrial *trial) {
    bool open = false;
    for (int i = 0; subject->influences && trial->replacement.items && i < trial->leaf_count; i++)
        open |= open_influence(subject, &trial->leaves[i]) != NULL;
    if (!open)
        return;
    int count = trial->match->outs.count;
    int64_t work = trial->tracer.work; // The search proper keeps its whole budget.
    const Tensor **usual = NEW_ARRAY(trial->builder->arena, const Tensor *, 2 * count);
    bool runs = trial_evaluate(trial, usual, usual + count) == STATUS_OK;
    LeafSet read = runs ? origins_of(trial, trial->match->outs) : 0;
    LeafSet kept = runs ? origins_of(trial, trial->replacement) : 0;
    for (int i = 0; i < trial->leaf_count; i++) {
        Influence *influence = open_influence(subject, &trial->leaves[i]);
        if (!influence)
            continue;
        influence->probes += trial->compared_elements > 0;
        if (!(read & leaf_set_of(i)))
            continue;
        influence->name = influence->name
                              ? influence->name
                              : arena_format(&subject->arena, "%s", trial->leaves[i].name);
        bool matters = trial->compared_elements > 0 && trial->data[i]->count > 0 &&
                       (!(kept & leaf_set_of(i)) || is_roomy(trial, i) ||
                        changes_result(trial, i, usual, (uint64_t)influence->probes));
        influence->samples += matters;
        subject->effort.influential += matters;
    }
    trial->tracer.work = work;
}

const char *influence_lacking(const Subject *subject, int samples) {
    for (int i = 0; subject->influences && i < subject->rule.cases->slot_count; i++)
        if (subject->influences[i].name && subject->influences[i].samples < samples)
            return subject->influences[i].name;
    return NULL;
}
