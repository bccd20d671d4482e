// Lists every variant that matches, and tries them by descending priority.
#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "ir/hints.h"
#include "passes/inplace/alias.h"
#include "passes/inplace/schedule.h"
#include "passes/protect/hints.h"

typedef struct Candidate {
    Node *node;
    const Rule *rule;
    Variant variant;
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

static int operand_position(const Node *node, const Value *value) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->inputs[i] == value)
            return i;
    return -1;
}

// A view is of one operand or of all of them.
static bool claim_view(const Match *match, Variant *variant) {
    const Node *node = match->nodes[0];
    ValueList viewed = match->replacement;
    bool all = viewed.count == node->operand_count;
    for (int i = 0; all && i < viewed.count; i++)
        all = viewed.items[i] == node->inputs[i];
    variant->operand = !all && viewed.count == 1 ? operand_position(node, viewed.items[0]) : -1;
    return all || variant->operand >= 0;
}

// Whatever the verdict said, a result is only written over an operand of its own type.
static bool claim_writes(Arena *arena, const Match *match, Variant *variant) {
    const Node *node = match->nodes[0];
    int count = (int)min_i64(match->replacement.count, match->outs.count);
    int *operands = NEW_ARRAY(arena, int, count + 1);
    for (int i = 0; i < count; i++) {
        const Value *target = match->replacement.items[i];
        operands[i] = operand_position(node, target);
        for (int j = 0; j < i; j++)
            if (operands[j] == operands[i])
                return false;
        if (operands[i] < 0 || match->outs.items[i] != node->outputs[i] ||
            !type_same(target->type, node->outputs[i]->type))
            return false;
    }
    *variant = (Variant){variant->name, true, operands[0], count - 1, operands + 1};
    return count > 0;
}

static bool add_candidate(void *context, const Match *match) {
    InplacePass *pass = context;
    Node *node = match->nodes[0];
    if (match->fault && pass->builder.exceeded == CLAUSE_LIMIT_BUDGET && !match->rule->shipped) {
        pass->over_budget = match->rule;
        return true;
    }
    pass->builder.exceeded = CLAUSE_LIMIT_NONE;
    Variant variant = {.name = match->rule->name};
    if (match->rule->kind != RULE_INPLACE || match->fault ||
        !(match->rule->modifies ? claim_writes(&pass->arena, match, &variant)
                                : claim_view(match, &variant)))
        return false;
    PUSH(&pass->arena, pass->candidates,
         (Candidate){node, match->rule, variant, priority_at(node, match->rule),
                     ordering_index(&pass->ordering, node), pass->candidates.count});
    return false;
}

static bool updates_in_place(const Candidate *candidate) {
    return candidate->variant.modifies && is_carried_over(candidate->node, &candidate->variant, 0);
}

// The update of a weight goes first, as that saves a copy too. Of equal priorities, the later node
// goes first: the last reader of a tensor can overwrite it without moving anything.
static int compare_candidates(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    if (updates_in_place(a) != updates_in_place(b))
        return updates_in_place(a) ? -1 : 1;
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
    Hazard hazard = aliases_try(aliases, node, &candidate->variant);
    if (hazard == HAZARD_NONE) {
        Arena *arena = &node->graph->model->arena;
        Variant *kept = COPY_ARRAY(arena, Variant, &candidate->variant, 1);
        kept->more = COPY_ARRAY(arena, int, kept->more, kept->more_count);
        node->variant = kept;
    }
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
