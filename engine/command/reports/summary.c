// Tables of ops and of firings, as text and as JSON.
#include "command/reports/summary.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "onnx/export/naming.h"
#include "onnx/onnx.h"

enum { NARROWEST_COLUMN = 12 };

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

void census_take(Census *census, const Model *model, bool after) {
    Table counts = {.arena = census->by_op.arena};
    int nodes = count_ops(census, &counts, model->graph, after),
        copies = naming_count_copies(model);
    if (copies)
        *count_for(census, "Identity", after) += copies;
    *(after ? &census->after : &census->before) = nodes + copies;
}

static int compare_op_counts(const void *left, const void *right) {
    const OpCount *a = *(OpCount *const *)left, *b = *(OpCount *const *)right;
    return a->before != b->before ? b->before - a->before : strcmp(a->op, b->op);
}

static void sort_census(Census *census) {
    if (census->ops.count)
        qsort(census->ops.items, (size_t)census->ops.count, sizeof(OpCount *), compare_op_counts);
}

static void add_styled_line(Text *text, const char *line, Style style) {
    if (style != STYLE_PLAIN)
        text_add_style(text, style);
    text_add(text, line);
    if (style != STYLE_PLAIN)
        text_add_style(text, STYLE_PLAIN);
    text_add(text, "\n");
}

static void add_census_row(Text *text, int width, OpCount row, Style style) {
    const char *change =
        row.after == row.before ? "" : arena_format(text->arena, " %+7d", row.after - row.before);
    add_styled_line(
        text,
        arena_format(text->arena, "%-*s %7d %7d%s", width, row.op, row.before, row.after, change),
        style);
}

void census_add_text(Text *text, Census *census, bool colour) {
    sort_census(census);
    int width = NARROWEST_COLUMN;
    for (int i = 0; i < census->ops.count; i++)
        width = (int)max_i64(width, (int64_t)strlen(census->ops.items[i]->op));
    add_styled_line(text, arena_format(text->arena, "%-*s  before   after", width, "op"),
                    colour ? STYLE_BOLD : STYLE_PLAIN);
    for (int i = 0; i < census->ops.count; i++) {
        const OpCount *row = census->ops.items[i];
        add_census_row(text, width, *row,
                       colour && row->before == row->after ? STYLE_FAINT : STYLE_PLAIN);
    }
    add_census_row(text, width, (OpCount){"all nodes", census->before, census->after},
                   colour ? STYLE_BOLD : STYLE_PLAIN);
}

void census_add_json(Text *text, Census *census) {
    sort_census(census);
    text_add(text, "{");
    for (int i = 0; i < census->ops.count; i++) {
        const OpCount *row = census->ops.items[i];
        text_add(text, i ? ", " : "");
        text_add_json(text, row->op);
        text_format(text, ": {\"before\": %d, \"after\": %d}", row->before, row->after);
    }
    text_add(text, "}");
}

static int compare_tallies(const void *left, const void *right) {
    const Tally *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : strcmp(a->name, b->name);
}

static const Tally *sorted_tallies(Arena *arena, const Journal *journal) {
    Tally *tallies = COPY_ARRAY(arena, Tally, journal->tallies.items, journal->tallies.count);
    qsort(tallies, (size_t)journal->tallies.count, sizeof(Tally), compare_tallies);
    return tallies;
}

void summary_add_fired_text(Text *text, const Journal *journal, bool colour) {
    if (!journal->tallies.count) {
        text_add(text, "No rule fired.\n");
        return;
    }
    const Tally *tallies = sorted_tallies(text->arena, journal);
    int width = NARROWEST_COLUMN;
    for (int i = 0; i < journal->tallies.count; i++)
        width = (int)max_i64(width, (int64_t)strlen(tallies[i].name));
    add_styled_line(text, arena_format(text->arena, "%-*s   fired", width, "rule"),
                    colour ? STYLE_BOLD : STYLE_PLAIN);
    for (int i = 0; i < journal->tallies.count; i++)
        text_format(text, "%-*s %7" PRId64 "\n", width, tallies[i].name, tallies[i].count);
}

void summary_add_fired_json(Text *text, const Journal *journal) {
    const Tally *tallies = sorted_tallies(text->arena, journal);
    text_add(text, "{");
    for (int i = 0; i < journal->tallies.count; i++) {
        text_add(text, i ? ", " : "");
        text_add_json(text, tallies[i].name);
        text_format(text, ": %" PRId64, tallies[i].count);
    }
    text_add(text, "}");
}

void summary_add_run_json(Text *text, int64_t run) {
    if (run)
        text_format(text, "%" PRId64, run);
    else
        text_add(text, "null");
}

const char *summary_size(Arena *arena, int64_t bytes) {
    static const char *const units[] = {"kB", "MB", "GB", "TB"};
    if (bytes < 1000)
        return arena_format(arena, "%" PRId64 " bytes", bytes);
    double size = (double)bytes / 1000;
    int unit = 0;
    for (; size >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1000;
    return arena_format(arena, "%.1f %s", size, units[unit]);
}
