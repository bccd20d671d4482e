// Sums and phrases for the reports.
#include "backend/report/describe.h"

#include <inttypes.h>
#include <math.h>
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
        expense->busy += (double)profile->costs[i].busy * (double)profile->executions[i];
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

const char *describe_peak_tile(Arena *arena, const RunReport *report) {
    if (report->chip_count == 1)
        return arena_format(arena, "%d", report->peak_tile);
    return arena_format(arena, "%d of chip %d", report->peak_tile, report->peak_chip);
}

const char *describe_throughput(Arena *arena, const RunReport *report) {
    double rate = report->target->gigahertz * 1e9 / fmax(1, (double)report->pipeline_cycles);
    return arena_format(
        arena, "a run every %s cycles, or %s a second, with %s bytes on the fullest tile%s",
        describe_count(arena, report->pipeline_cycles),
        rate < 100 ? arena_format(arena, "%.3g", rate) : describe_count(arena, (int64_t)rate),
        describe_count(arena, report->pipeline_tile_bytes),
        report->pipeline_tile_bytes > report->target->tile_bytes ? ", which do not fit" : "");
}

static void add_types(Text *text, Value *const *values, int count) {
    enum { MAX_SHOWN = 3 };
    for (int i = 0; i < count && i <= MAX_SHOWN; i++)
        text_format(text, "%s%s", i ? ", " : "",
                    i == MAX_SHOWN ? "..." : type_string(text->arena, values[i]->type));
}

const char *describe_shapes(Arena *arena, const Node *node) {
    Text text = {.arena = arena};
    add_types(&text, node->inputs, node->operand_count);
    text_add(&text, " -> ");
    add_types(&text, node->outputs, node->output_count);
    return text_string(&text);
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
    if (variable->kind == VARIABLE_CARRIED)
        return "a weight or a state that is trained";
    return variable->kind == VARIABLE_CONSTANT ? "a constant" : "an input";
}
