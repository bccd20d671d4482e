// Sums and phrases for the reports.
#include "backend/report/describe.h"

#include <inttypes.h>
#include <stdlib.h>

// Ties go to the earlier node, so that the order does not depend on the sort.
static int by_cycles(const void *left, const void *right) {
    const Expense *a = left, *b = right;
    int64_t difference = cycles_total(b->cycles) - cycles_total(a->cycles);
    return difference != 0 ? (difference > 0) - (difference < 0) : a->node->id - b->node->id;
}

static ExpenseVec sum_expenses(Arena *arena, const Profile *profile, bool by_op) {
    const Program *program = profile->program;
    ExpenseVec expenses = {.items = NEW_ARRAY(arena, Expense, program->steps.count)};
    Table sums = {.arena = arena}, seen = {.arena = arena};
    for (int i = 0; i < program->steps.count; i++) {
        const Node *node = program->steps.items[i]->node;
        if (!node)
            continue;
        void **slot = pointer_slot(&sums, by_op ? (const void *)node->op : node);
        if (!*slot) {
            expenses.items[expenses.count].node = node;
            *slot = &expenses.items[expenses.count++];
        }
        Expense *expense = *slot;
        expense->nodes += pointer_set_add(&seen, node);
        cycles_add(&expense->cycles, profile->costs[i].cycles, profile->executions[i]);
    }
    qsort(expenses.items, (size_t)expenses.count, sizeof(Expense), by_cycles);
    return expenses;
}

ExpenseVec expenses_by_node(Arena *arena, const Profile *profile) {
    return sum_expenses(arena, profile, false);
}

ExpenseVec expenses_by_op(Arena *arena, const Profile *profile) {
    return sum_expenses(arena, profile, true);
}

static int by_bytes(const void *left, const void *right) {
    const Occupant *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1)
                                : a->variable->id - b->variable->id;
}

OccupantVec peak_occupants(Arena *arena, const Profile *profile) {
    VariableVec variables = profile->program->variables;
    OccupantVec occupants = {.items = NEW_ARRAY(arena, Occupant, variables.count)};
    for (int i = 0; i < variables.count; i++) {
        Lifetime lifetime = profile->liveness.lifetimes[i];
        int64_t bytes = variable_bytes_on_tile(variables.items[i], profile->peak_tile);
        if (bytes > 0 && lifetime.first <= profile->peak_step &&
            profile->peak_step <= lifetime.last)
            occupants.items[occupants.count++] = (Occupant){variables.items[i], bytes};
    }
    qsort(occupants.items, (size_t)occupants.count, sizeof(Occupant), by_bytes);
    return occupants;
}

const char *describe_count(Arena *arena, int64_t count) {
    if (count > -1000 && count < 1000)
        return arena_format(arena, "%" PRId64, count);
    return arena_format(arena, "%s,%03d", describe_count(arena, count / 1000),
                        abs((int)(count % 1000)));
}

const char *describe_node(Arena *arena, const Node *node) {
    const char *label = node_label(node);
    return *label ? arena_format(arena, "%s '%s'", node->op->name, label) : node->op->name;
}

const char *describe_step(Arena *arena, const Profile *profile, int step) {
    if (step < 0)
        return "the start, when the host has written the inputs and weights";
    if (step == profile->program->steps.count)
        return "the end, when the host reads the outputs";
    const Step *found = profile->program->steps.items[step];
    if (!found->node)
        return arena_format(arena, "step %d (%s)", step, found->name);
    return arena_format(arena, "step %d (%s, for %s)", step, found->name,
                        describe_node(arena, found->node));
}

const char *describe_origin(Arena *arena, const Variable *variable) {
    if (variable->node)
        return arena_format(arena, "made by %s", describe_node(arena, variable->node));
    return variable->kind == VARIABLE_INPUT ? "an input" : "a constant";
}
