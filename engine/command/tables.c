#include "command/tables.h"

#include <inttypes.h>

#include "api/rules/database.h"
#include "base/checked.h"

enum { NARROWEST_COLUMN = 12, MOST_NAMES_SHOWN = 20 };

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

void text_add_census(Text *text, const Census *census, bool colour) {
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

void text_add_fired(Text *text, const Journal *journal, bool colour) {
    if (!journal->tallies.count) {
        text_add(text, "No rule fired.\n");
        return;
    }
    const Tally *tallies = summary_tallies(text->arena, journal);
    int width = NARROWEST_COLUMN;
    for (int i = 0; i < journal->tallies.count; i++)
        width = (int)max_i64(width, (int64_t)strlen(tallies[i].name));
    add_styled_line(text, arena_format(text->arena, "%-*s   fired", width, "rule"),
                    colour ? STYLE_BOLD : STYLE_PLAIN);
    for (int i = 0; i < journal->tallies.count; i++)
        text_format(text, "%-*s %7" PRId64 "\n", width, tallies[i].name, tallies[i].count);
}

void text_add_database(Text *text, const Task *task, const RuleVec *selected) {
    if (task->store_created)
        text_format(text, "Created %s, which holds no rules of yours yet.\n", task->database);
    Words names = database_supplied(task, selected);
    if (!names.count)
        return;
    text_format(text, "%s supplied %d rule%s of yours", task->database, names.count,
                names.count == 1 ? "" : "s");
    for (int i = 0; i < names.count && i < MOST_NAMES_SHOWN; i++)
        text_format(text, "%s%s", i ? ", " : ": ", names.items[i]);
    if (names.count > MOST_NAMES_SHOWN)
        text_format(text, " and %d more", names.count - MOST_NAMES_SHOWN);
    text_add(text, ".\n");
}

const char *size_string(Arena *arena, int64_t bytes) {
    static const char *const units[] = {"kB", "MB", "GB", "TB"};
    if (bytes < 1000)
        return arena_format(arena, "%" PRId64 " bytes", bytes);
    double size = (double)bytes / 1000;
    int unit = 0;
    for (; size >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1000;
    return arena_format(arena, "%.1f %s", size, units[unit]);
}
