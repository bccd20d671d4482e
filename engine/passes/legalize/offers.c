// The single steps that can replace a node: each rule that matches there, and its op's definition.
#include "base/checked.h"
#include "ir/order.h"
#include "onnx/onnx.h"
#include "onnx/opsets/stand_in.h"
#include "passes/legalize/legalizer.h"

// A rule with this tag only changes the ranks or the dtypes on which its op runs.
#define ADAPTING_TAG "adapt"

// A definition is applied as this rule would be. It is the op's meaning, so it is not `real`.
static const Rule EXPANSION = {.name = OP_EXPANSION, .shipped = true};

bool is_accepted(Legalizer *legalizer, const Node *node) {
    Driver *driver = &legalizer->driver;
    bool is_new = node->id < 0 || (node->flags & NODE_REWRITTEN);
    return runtime_accepts(legalizer->task->runtime, &driver->builder, driver->model, node) &&
           (!is_new ||
            onnx_can_express(&driver->scratch, driver->model, node, driver->builder.error));
}

static int64_t bytes_of_values(Value *const *values, int count) {
    enum { ENOUGH = 1 << 30 };
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += min_i64(max_i64(type_static_count(values[i]->type), 0), ENOUGH) *
                 dtype_size(values[i]->type.dtype);
    return total;
}

// Unpacking and widening weights is no concern, but repeating them is.
int64_t fold_growth(const Node *node) {
    enum { FREE_BYTES = 64 << 10, FREE_FACTOR = 8 };
    int64_t read = bytes_of_values(node->inputs, node->input_count);
    int64_t made = bytes_of_values(node->outputs, node->output_count);
    return made > FREE_BYTES + FREE_FACTOR * read ? made - read : 0;
}

bool has_known_result(const Node *node) {
    Dim elements[MAX_TRACKED_ELEMENTS];
    int count = node->output_count == 1 ? value_elements(node->outputs[0], elements) : -1;
    return count >= 0 && type_static_shape((Type){.rank = count, .dims = elements}, NULL);
}

typedef struct Visit {
    Legalizer *legalizer;
    const Kind *kind;
    OfferVisitor *visitor;
    void *context;
    int count;
} Visit;

static bool offer(Visit *visit, Offer offer) {
    offer.ordinal = visit->count++;
    return visit->visitor(visit->legalizer, &offer, visit->context);
}

static const char *last_error(Builder *builder) {
    return arena_format(builder->arena, "%s", builder->error->message);
}

// ---- Rules

static bool wants(void *context, const Rule *rule) {
    const Visit *visit = context;
    for (int i = 0; i < rule->tag_count; i++)
        if (string_equal(rule->tags[i], ADAPTING_TAG))
            return runtime_has_op(visit->legalizer->task->runtime, visit->kind->node->op);
    return rule->kind == RULE_REWRITE;
}

static bool removes_node(const Kind *kind, const Match *match) {
    const Node *node = kind->node;
    int replaced = 0, read = 0;
    for (int i = 0; i < match->outs.count; i++) {
        if (match->outs.items[i]->producer != node)
            return false;
        replaced += kind->is_read[match->outs.items[i]->output_index];
    }
    for (int i = 0; i < node->output_count; i++)
        read += kind->is_read[i];
    return match->nodes[0] == node && replaced == read;
}

static bool knows_its_constants(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (value_is_constant(node->inputs[i]) && !node->inputs[i]->constant)
            return false;
    return true;
}

static const char *objection(Legalizer *legalizer, const Kind *kind, const Match *match,
                             ValueList replacement) {
    Driver *driver = &legalizer->driver;
    const Rule *rule = match->rule;
    if (pointer_set_has(legalizer->task->withheld, rule))
        return rule->off ? arena_format(&driver->scratch, "that takes --enable %s", rule->name)
                         : "the options leave it out";
    Circumstances circumstances = {kind->node->id < 0 && kind->flows_into_step,
                                   !knows_its_constants(kind->node), rule == &EXPANSION};
    const char *protection =
        protector_objector(driver->protector, &driver->builder, match, replacement, circumstances);
    return protection ? arena_format(&driver->scratch, "%s forbids that: %s", protection,
                                     driver->builder.error->message)
                      : NULL;
}

static bool on_match(void *context, const Match *match) {
    Visit *visit = context;
    ValueList replacement;
    if (!removes_node(visit->kind, match) || match_prepare(&visit->legalizer->driver.builder, match,
                                                           false, &replacement) != REFUSAL_NONE)
        return false;
    return offer(visit,
                 (Offer){0, match->rule, match, replacement,
                         .refusal = objection(visit->legalizer, visit->kind, match, replacement)});
}

// ---- Definitions

// A primitive is defined by its elements, and all those of its sums are then held at once.
static Status expand_primitive(Builder *builder, const Node *node, ValueList *results) {
    enum { MOST_ELEMENTS = 1 << 24 };
    TRY(expand_node(builder, node, results));
    NodeVec drafts = {0};
    draft_collect_nodes(*results, builder->arena, &drafts);
    int64_t most = max_i64(MOST_ELEMENTS, type_static_count(node->outputs[0]->type));
    for (int i = 0; i < node->input_count; i++)
        most = max_i64(most, type_static_count(node->inputs[i]->type));
    for (int n = 0; n < drafts.count; n++)
        if (type_static_count(drafts.items[n]->outputs[0]->type) > most)
            return fail(builder->error, STATUS_UNSUPPORTED, "it would make a tensor of %s",
                        type_string(builder->arena, drafts.items[n]->outputs[0]->type));
    return STATUS_OK;
}

static Status match_definition(Builder *builder, const Kind *kind, ValueList results,
                               Match *match) {
    ValueVec outs = {0}, replacement = {0};
    for (int i = 0; i < kind->node->output_count; i++) {
        if (!kind->is_read[i])
            continue;
        if (i >= results.count)
            return fail(builder->error, STATUS_UNSUPPORTED, "it does not give output %d", i);
        PUSH(builder->arena, outs, kind->node->outputs[i]);
        PUSH(builder->arena, replacement, results.items[i]);
    }
    *match = (Match){.rule = &EXPANSION,
                     .nodes = &kind->node,
                     .node_count = 1,
                     .outs = {outs.items, outs.count},
                     .replacement = {replacement.items, replacement.count}};
    return STATUS_OK;
}

static bool offer_definition(Visit *visit) {
    Driver *driver = &visit->legalizer->driver;
    Builder *builder = &driver->builder;
    const Node *node = visit->kind->node;
    ValueList results, replacement;
    builder->status = STATUS_OK;
    Status status = stand_in(builder, node, &results);
    bool is_loop_nest = status != STATUS_OK && !node->op->expand;
    if (is_loop_nest) {
        if (!op_definition(builder->ops, node->op))
            return false;
        status = expand_primitive(builder, node, &results);
    }
    Match match = {.rule = &EXPANSION};
    if (status != STATUS_OK || match_definition(builder, visit->kind, results, &match) != STATUS_OK)
        return offer(visit, (Offer){.refusal = last_error(builder)});
    Refusal refusal = match_prepare(builder, &match, false, &replacement);
    if (refusal != REFUSAL_NONE)
        return refusal != REFUSAL_IDENTICAL &&
               offer(visit, (Offer){.refusal = last_error(builder)});
    const char *forbidden = driver->options->skipped & SKIP_EXPANSION
                                ? "the options leave it out"
                                : objection(visit->legalizer, visit->kind, &match, replacement);
    return offer(visit, (Offer){0, NULL, &match, replacement, forbidden, is_loop_nest});
}

void offers_visit(Legalizer *legalizer, const Kind *kind, OfferVisitor *visitor, void *context) {
    Driver *driver = &legalizer->driver;
    if (kind->node->flags & NODE_LEFT_ALONE)
        return;
    Visit visit = {legalizer, kind, visitor, context, 0};
    ArenaMark mark = arena_mark(&driver->scratch);
    bool ended = offer_definition(&visit);
    arena_rewind(&driver->scratch, mark);
    if (!ended)
        matcher_run(driver->options->matcher, &driver->builder, kind->node,
                    &(MatchVisitor){.matched = on_match, .wants = wants, .context = &visit});
    driver->builder.exceeded = CLAUSE_LIMIT_NONE;
}
