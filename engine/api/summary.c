#include "api/summary.h"

#include <stdlib.h>

#include "api/rules/database.h"
#include "onnx/export/naming.h"
#include "onnx/onnx.h"

static int *count_for(Census *census, const char *op, bool after) {
    Arena *arena = census->by_op.arena;
    OpCount *entry = map_get(&census->by_op, op);
    if (!entry) {
        entry = NEW(arena, OpCount);
        entry->op = arena_string(arena, op, strlen(op));
        *map_slot(&census->by_op, entry->op) = entry;
        PUSH(arena, census->ops, entry);
    }
    return after ? &entry->after : &entry->before;
}

// `counts` leads from the address of a name to its count, which spares reading the name.
static int count_ops(Census *census, Table *counts, const Graph *graph, bool after) {
    int total = 0;
    for (const Node *node = graph->first; node; node = node->next, total++) {
        void **count = pointer_slot(counts, node_op_name(node));
        if (!*count)
            *count = count_for(census, node_op_name(node), after);
        ++*(int *)*count;
        for (int i = 0; i < node->subgraph_count; i++)
            total += count_ops(census, counts, node->subgraphs[i], after);
    }
    return total;
}

static int compare_op_counts(const void *left, const void *right) {
    const OpCount *a = *(OpCount *const *)left, *b = *(OpCount *const *)right;
    return a->before != b->before ? b->before - a->before : strcmp(a->op, b->op);
}

void census_take(Census *census, const Model *model, bool after) {
    Table counts = {.arena = census->by_op.arena};
    int nodes = count_ops(census, &counts, model->graph, after),
        copies = naming_count_copies(model);
    if (copies)
        *count_for(census, "Identity", after) += copies;
    *(after ? &census->after : &census->before) = nodes + copies;
    if (census->ops.count)
        qsort(census->ops.items, (size_t)census->ops.count, sizeof(OpCount *), compare_op_counts);
}

static int compare_tallies(const void *left, const void *right) {
    const Tally *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : strcmp(a->name, b->name);
}

const Tally *summary_tallies(Arena *arena, const Journal *journal) {
    Tally *tallies = COPY_ARRAY(arena, Tally, journal->tallies.items, journal->tallies.count);
    qsort(tallies, (size_t)journal->tallies.count, sizeof(Tally), compare_tallies);
    return tallies;
}

void summary_add_json(Json *json, const Pipeline *pipeline, int64_t run, int nodes_before,
                      int nodes_after) {
    const Task *task = pipeline->task;
    if (run)
        json_int(json, "run", run);
    else
        json_null(json, "run");
    if (task->database) {
        Words names = database_supplied(task, &pipeline->selection.all);
        json_object(json, "database");
        json_string(json, "path", task->database);
        json_bool(json, "created", task->store_created);
        json_strings(json, "rules", names.items, names.count);
        json_end_object(json);
    } else {
        json_null(json, "database");
    }
    json_int(json, "nodes_before", nodes_before);
    json_int(json, "nodes_after", nodes_after);
    const Tally *tallies = summary_tallies(task->arena, &pipeline->journal);
    json_object(json, "fired");
    for (int i = 0; i < pipeline->journal.tallies.count; i++)
        json_int(json, tallies[i].name, tallies[i].count);
    json_end_object(json);
}
