// Lists every variant that matches, and tries them by descending priority.
#include <inttypes.h>
#include <stdlib.h>

#include "ir/hints.h"
#include "passes/inplace/alias.h"
#include "passes/inplace/schedule.h"
#include "passes/protect/hints.h"

typedef struct Candidate {
    Node *node;
    const Rule *rule;
    int operand;
    double priority;
    int step, serial;
} Candidate;

typedef struct InplacePass {
    const InplaceOptions *options;
    Arena arena, scratch;
    Error error;
    Builder builder;
    Ordering ordering;
    VEC(Candidate) candidates;
    const Rule *over_budget;
} InplacePass;

// A node may list variants by name, each with a priority that replaces the item's.
static double priority_at(const Node *node, const Rule *rule) {
    Attr names = hints_get(node->hints, "__inplace_op_names");
    if (names.kind != ATTR_STRING)
        return rule->priority;
    Attr priorities = hints_get(node->hints, "__inplace_op_priorities");
    const char *name = names.string;
    for (int i = 0; *name && i < priorities.count; i++) {
        size_t length = strcspn(name, ",");
        if (length == strlen(rule->name) && memcmp(name, rule->name, length) == 0)
            return priorities.kind == ATTR_FLOATS ? priorities.floats[i]
                                                  : (double)priorities.ints[i];
        name += length + (name[length] == ',');
    }
    return rule->priority;
}

// The position of the one operand that is claimed, -1 for all of them, or -2 for any other claim.
static int claimed_operand(const Match *match) {
    const Node *node = match->nodes[0];
    bool all = !match->rule->modifies && match->replacement.count == node->operand_count;
    for (int i = 0; all && i < node->operand_count; i++)
        all = match->replacement.items[i] == node->inputs[i];
    for (int i = 0; !all && match->replacement.count == 1 && i < node->operand_count; i++)
        if (match->replacement.items[0] == node->inputs[i])
            return i;
    return all ? -1 : -2;
}

static bool add_candidate(void *context, const Match *match) {
    InplacePass *pass = context;
    Node *node = match->nodes[0];
    if (match->fault && pass->builder.exceeded == CLAUSE_LIMIT_BUDGET && !match->rule->shipped) {
        pass->over_budget = match->rule;
        return true;
    }
    pass->builder.exceeded = CLAUSE_LIMIT_NONE;
    int operand = match->rule->kind == RULE_INPLACE && !match->fault ? claimed_operand(match) : -2;
    // Whatever the verdict said, a result is only written over a tensor of its own type.
    if (operand < -1 ||
        (match->rule->modifies && !type_same(node->inputs[operand]->type, node->outputs[0]->type)))
        return false;
    PUSH(&pass->arena, pass->candidates,
         (Candidate){node, match->rule, operand, priority_at(node, match->rule),
                     ordering_index(&pass->ordering, node), pass->candidates.count});
    return false;
}

// Of equal priorities, the later node goes first: the last reader of a tensor can overwrite it
// without moving anything.
static int compare_candidates(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    if (a->priority > b->priority || a->priority < b->priority)
        return a->priority > b->priority ? -1 : 1;
    return a->step != b->step ? b->step - a->step : a->serial - b->serial;
}

static Hazard try_candidate(InplacePass *pass, Aliases *aliases, const Candidate *candidate) {
    Node *node = candidate->node;
    if (!(candidate->priority > 0)) {
        fail(&pass->error, STATUS_INVALID, "its priority there is %g", candidate->priority);
        return HAZARD_DISABLED;
    }
    if (node_excludes_rule(node, candidate->rule)) {
        fail(&pass->error, STATUS_INVALID, "the node lists it in %s", HINT_EXCLUDED);
        return HAZARD_DISABLED;
    }
    if (node->variant) {
        fail(&pass->error, STATUS_INVALID, "%s was chosen first", node->variant->name);
        return HAZARD_TAKEN;
    }
    Variant variant = {candidate->rule->name, candidate->rule->modifies,
                       .operand = candidate->operand};
    Hazard hazard = aliases_try(aliases, node, &variant);
    if (hazard == HAZARD_NONE)
        node->variant = COPY_ARRAY(&node->graph->model->arena, Variant, &variant, 1);
    return hazard;
}

static void record(Journal *journal, const Candidate *candidate) {
    const char *name = candidate->rule->name;
    journal_fire(journal, name, candidate->rule);
    journal_note_node(journal, candidate->node, false);
    journal_note(journal, node_label(candidate->node), name, true);
    if (!journal->trace)
        return;
    Arena *arena = journal->arena;
    journal_trace(journal, arena, arena_format(arena, "step %" PRId64 ": ", journal->steps), name);
    journal_trace(journal, arena, "  at ", node_label(candidate->node));
}

static void choose(InplacePass *pass, const Model *model, Journal *journal) {
    const InplaceOptions *options = pass->options;
    Aliases aliases = aliases_new(&pass->arena, model, &pass->builder, &pass->ordering);
    aliases.overlooked = options->overlooked;
    ArenaMark mark = arena_mark(&pass->scratch);
    for (int i = 0; i < pass->candidates.count; i++, arena_rewind(&pass->scratch, mark)) {
        const Candidate *candidate = &pass->candidates.items[i];
        if (options->stop_after && journal->steps >= options->stop_after)
            return;
        if (try_candidate(pass, &aliases, candidate) == HAZARD_NONE)
            record(journal, candidate);
        else if (options->refused)
            options->refused(options->context, candidate->rule, candidate->node,
                             pass->error.message);
    }
}

const Rule *inplace_model(Model *model, const InplaceOptions *options, Journal *journal) {
    InplacePass pass = {.options = options};
    pass.builder = builder_for(model, &pass.scratch, &pass.error);
    pass.ordering = ordering_new(&pass.arena, model->graph);
    ArenaMark mark = arena_mark(&pass.scratch);
    for (Node *node = model->graph->first; node && !pass.over_budget; node = node->next) {
        matcher_run(options->matcher, &pass.builder, node,
                    &(MatchVisitor){.matched = add_candidate, .context = &pass});
        arena_rewind(&pass.scratch, mark);
    }
    if (pass.candidates.count)
        qsort(pass.candidates.items, (size_t)pass.candidates.count, sizeof(Candidate),
              compare_candidates);
    choose(&pass, model, journal);
    schedule_apply(model->graph, &pass.ordering, &pass.arena, options->shuffle);
    arena_free(&pass.scratch);
    arena_free(&pass.arena);
    return pass.over_budget;
}
