// Decides whether a match may be applied. These checks hold whatever the rule's verdict says.
#include "ir/hints.h"
#include "ir/order.h"
#include "onnx/export/naming.h"
#include "onnx/onnx.h"
#include "ops/kernel.h"
#include "ops/sizes/materialize.h"
#include "passes/driver.h"

static Refusal compare_types(Builder *builder, Type old, Type new) {
    if (type_same(old, new))
        return REFUSAL_NONE;
    Refusal refusal = REFUSAL_NONE;
    bool ranks_known = old.rank != RANK_UNKNOWN && new.rank != RANK_UNKNOWN;
    if (ranks_known ? old.rank != new.rank
                    : (old.sequence && new.rank != RANK_UNKNOWN) ||
                          (new.sequence &&old.rank != RANK_UNKNOWN))
        refusal = REFUSAL_SHAPE;
    for (int i = 0; ranks_known && i < old.rank && refusal != REFUSAL_SHAPE; i++) {
        Truth equal = dim_equal(old.dims[i], new.dims[i]);
        // A vague size says nothing. Two that are spelled out differently may well differ.
        if (equal == TRUTH_NO)
            refusal = REFUSAL_SHAPE;
        else if (equal == TRUTH_MAYBE && !dim_is_vague(old.dims[i]) && !dim_is_vague(new.dims[i]))
            refusal = REFUSAL_UNDECIDED;
    }
    if (old.dtype != new.dtype && old.dtype != DTYPE_UNKNOWN &&new.dtype != DTYPE_UNKNOWN)
        refusal = REFUSAL_DTYPE;
    if (refusal != REFUSAL_NONE)
        fail(builder->error, STATUS_INVALID, "the replacement is %s, but what it replaces is %s",
             type_string(builder->arena, new), type_string(builder->arena, old));
    return refusal;
}

static bool restates(Builder *builder, Value *draft, const Value *value);

static bool restates_node(Builder *builder, const Node *draft, const Node *node) {
    if (draft->op != node->op || draft->operand_count != node->operand_count ||
        !hints_include(node->hints, draft->hints))
        return false;
    for (int i = 0; i < node->op->param_count; i++) {
        Attr a = draft->params[i], b = node->params[i];
        bool both_inputs = a.kind == ATTR_INPUT && b.kind == ATTR_INPUT;
        if (both_inputs
                ? !value_same_elements(a.input, b.input) && !restates(builder, a.input, b.input)
                : !attr_equal(a, b))
            return false;
    }
    // Constants come last, since comparing them may mean computing them.
    for (int constants = 0; constants < 2; constants++)
        for (int i = 0; i < node->operand_count; i++)
            if ((node->inputs[i]->constant != NULL) == constants &&
                !restates(builder, draft->inputs[i], node->inputs[i]))
                return false;
    return true;
}

// Whether the draft only builds the value again.
static bool restates(Builder *builder, Value *draft, const Value *value) {
    if (draft == value)
        return true;
    if (value->constant) {
        const Tensor *contents;
        return value_is_constant(draft) && type_same(draft->type, value->type) &&
               eval_constant(builder, draft, &contents) == STATUS_OK &&
               tensor_identical(contents, value->constant);
    }
    return value_is_draft(draft) && draft->producer && value->producer &&
           draft->output_index == value->output_index &&
           restates_node(builder, draft->producer, value->producer);
}

static bool is_identical(Builder *builder, ValueList outs, ValueList replacement) {
    for (int i = 0; i < outs.count; i++)
        if (!restates(builder, replacement.items[i], outs.items[i]))
            return false;
    fail(builder->error, STATUS_INVALID, "the replacement is the same as the match");
    return true;
}

static bool is_out(const Match *match, const Value *value) {
    for (int i = 0; i < match->outs.count; i++)
        if (match->outs.items[i]->producer == value->producer && value->producer)
            return true;
    return false;
}

// How many of the roots a value lies below within the match, and the last of them.
typedef struct Below {
    int roots, last;
} Below;

// Roots are numbered from 1.
static void count_below(const Table *matched, const Node *node, int root, Table *counts) {
    for (int i = 0; i < node->input_count; i++) {
        void **slot = pointer_slot(counts, node->inputs[i]);
        if (!*slot)
            *slot = NEW(counts->arena, Below);
        Below *below = *slot;
        if (below->last == root)
            continue;
        *below = (Below){below->roots + 1, root};
        if (node->inputs[i]->producer && pointer_set_has(matched, node->inputs[i]->producer))
            count_below(matched, node->inputs[i]->producer, root, counts);
    }
}

// Whether the replacement reads a root's result. What lies below every root cannot, which spares a
// search of the graph in all but rare cases. A search that the budget cannot pay for says yes.
static bool closes_cycle(Builder *builder, const Match *match, ValueList replacement,
                         int64_t *budget) {
    enum { FREE_STEPS = 64 };
    Arena *arena = builder->arena;
    Table matched = {.arena = arena}, counts = {.arena = arena}, seen = {.arena = arena};
    for (int i = 0; i < match->node_count; i++)
        pointer_set_add(&matched, match->nodes[i]);
    int roots = 0;
    for (int i = 0; i < match->outs.count; i++)
        if (i == 0 || match->outs.items[i]->producer != match->outs.items[i - 1]->producer)
            count_below(&matched, match->outs.items[i]->producer, ++roots, &counts);
    ValueVec pending = {0};
    for (int i = 0; i < replacement.count; i++)
        if (replacement.items[i] != match->outs.items[i])
            PUSH(arena, pending, replacement.items[i]);
    while (pending.count) {
        const Value *value = pending.items[--pending.count];
        if (!value || !value->producer || !pointer_set_add(&seen, value->producer))
            continue;
        if (is_out(match, value) || (seen.count > FREE_STEPS && --*budget < 0))
            return true;
        const Below *below = pointer_get(&counts, value);
        ValueList needs = below && below->roots == roots
                              ? (ValueList){0}
                              : node_dependencies(value->producer, arena);
        for (int i = 0; i < needs.count; i++)
            PUSH(arena, pending, needs.items[i]);
    }
    return false;
}

static bool reads_out(const Match *match, NodeVec drafts) {
    for (int n = 0; n < drafts.count; n++)
        for (int i = 0; i < drafts.items[n]->input_count; i++)
            if (is_out(match, drafts.items[n]->inputs[i]))
                return true;
    return false;
}

bool node_draws(const Node *node) {
    if (node->op->id != OP_DROPOUT)
        return node->op->flags & OP_RANDOM;
    Attr training = node->params[DROPOUT_TRAINING_MODE];
    return training.kind == ATTR_INPUT || training.integer;
}

static bool is_replaced(const Match *match, const Value *value) {
    for (int i = 0; i < match->outs.count; i++)
        if (match->outs.items[i] == value)
            return true;
    return false;
}

// Whether something outside the match will go on reading the node, directly or through others.
static bool survives(const Match *match, const Table *matched, Table *seen, const Node *node) {
    if (!pointer_set_has(matched, node))
        return true;
    if (!pointer_set_add(seen, node))
        return false;
    for (int i = 0; i < node->output_count; i++)
        for (const Use *use = node->outputs[i]->uses; use; use = use->next)
            if (!is_replaced(match, node->outputs[i]) && survives(match, matched, seen, use->node))
                return true;
    return false;
}

// The readers of one random node see the same numbers, and must go on doing so.
static bool splits_a_draw(Arena *arena, const Match *match, NodeVec drafts) {
    bool draws_anew = false;
    for (int n = 0; n < drafts.count; n++)
        draws_anew |= node_draws(drafts.items[n]);
    if (!draws_anew)
        return false;
    Table matched = {.arena = arena}, seen = {.arena = arena};
    for (int n = 0; n < match->node_count; n++)
        pointer_set_add(&matched, match->nodes[n]);
    for (int n = 0; n < match->node_count; n++)
        if (node_draws(match->nodes[n]) && survives(match, &matched, &seen, match->nodes[n]))
            return true;
    return false;
}

static bool needs_sizes(NodeVec drafts) {
    for (int n = 0; n < drafts.count; n++)
        if (drafts.items[n]->op->id == OP_SIZES || sizes_has_loose_target(drafts.items[n]))
            return true;
    return false;
}

// The values that the matched nodes read from outside the match.
static ValueList leaves_of(Arena *arena, const Match *match) {
    Table matched = {.arena = arena};
    for (int i = 0; i < match->node_count; i++)
        pointer_set_add(&matched, match->nodes[i]);
    ValueVec leaves = {0};
    for (int n = 0; n < match->node_count; n++) {
        for (int i = 0; i < match->nodes[n]->input_count; i++) {
            Value *input = match->nodes[n]->inputs[i];
            if (!input->producer || !pointer_set_has(&matched, input->producer))
                PUSH(arena, leaves, input);
        }
    }
    return (ValueList){leaves.items, leaves.count};
}

Refusal prepare_within(Builder *builder, const Match *match, bool for_file, int64_t *search_budget,
                       ValueList *replacement) {
    if (match->fault) {
        fail(builder->error, STATUS_INVALID, "%s", match->fault);
        return REFUSAL_FAULT;
    }
    for (int i = 0; i < match->outs.count; i++) {
        Refusal refusal =
            compare_types(builder, match->outs.items[i]->type, match->replacement.items[i]->type);
        if (refusal != REFUSAL_NONE)
            return refusal;
    }
    if (for_file && match->outs.count == 1 && naming_needs_node(match->nodes[0]) &&
        match->replacement.items[0] == match->nodes[0]->inputs[0]) {
        fail(builder->error, STATUS_INVALID, "the file needs this node to name an output");
        return REFUSAL_IDENTICAL;
    }
    Arena *arena = builder->arena;
    const Model *model = match->nodes[0]->graph->model;
    *replacement = (ValueList){
        COPY_ARRAY(arena, Value *, match->replacement.items, match->outs.count), match->outs.count};
    NodeVec drafts = {0};
    draft_collect_nodes(*replacement, arena, &drafts);
    // Spelling sizes out is slow, and would only make what is there already.
    if (needs_sizes(drafts) && !is_identical(builder, match->outs, *replacement)) {
        if (sizes_materialize(builder, model, leaves_of(arena, match), *replacement) != STATUS_OK)
            return REFUSAL_UNDECIDED;
        drafts.count = 0;
        draft_collect_nodes(*replacement, arena, &drafts);
    }
    if (is_identical(builder, match->outs, *replacement))
        return REFUSAL_IDENTICAL;
    if (match->outs.count > 1 ? closes_cycle(builder, match, *replacement, search_budget)
                              : reads_out(match, drafts)) {
        fail(builder->error, STATUS_INVALID, "the replacement would depend on its own result");
        return REFUSAL_CYCLE;
    }
    if (splits_a_draw(arena, match, drafts)) {
        fail(builder->error, STATUS_INVALID,
             "a random node stays for another reader, and the replacement draws other numbers");
        return REFUSAL_DRAW;
    }
    for (int n = 0; n < drafts.count; n++) {
        if (drafts.items[n]->flags & NODE_LEFT_ALONE &&
            !case_must_fire(match->rule, match->rule_case)) {
            fail(builder->error, STATUS_UNDECIDED, "runtimes may disagree about the new %s",
                 drafts.items[n]->op->name);
            return REFUSAL_UNDECIDED;
        }
    }
    for (int n = 0; for_file && n < drafts.count; n++)
        if (!node_is_foldable(drafts.items[n]) &&
            !onnx_can_express(arena, model, drafts.items[n], builder->error))
            return REFUSAL_OPSET;
    return REFUSAL_NONE;
}

Refusal match_prepare(Builder *builder, const Match *match, bool for_file, ValueList *replacement) {
    return prepare_within(builder, match, for_file, &(int64_t){INT64_MAX}, replacement);
}
