// The HTML report: one file with inline SVG and no script. Every string from the model goes through
// text_add_markup. A baseline is drawn beside the run, on the same scales.
#include "backend/report/describe.h"

#include <inttypes.h>

#include "base/checked.h"

enum { WIDTH = 520, HEIGHT = 130, LEFT = 62, TOP = 8, BELOW = 20 };
enum { TIMELINE_COLUMNS = 260, LISTED_ROWS = 10 };

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2330;--soft:#667085;--line:#d9dee7;--back:#fff}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6e9ef;--soft:#98a2b3;--line:#39414f;"
    "--back:#14181f}}\n"
    "body{font:14px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--back);"
    "max-width:1220px;margin:24px auto;padding:0 20px}\n"
    "h1{font-size:22px;margin:0;overflow-wrap:anywhere}h2{font-size:16px;margin:22px 0 2px}\n"
    "h3,p,th{font-size:13px;font-weight:400;color:var(--soft);margin:2px 0}\n"
    "p,.name{overflow-wrap:anywhere}\n"
    ".pair{display:flex;flex-wrap:wrap;gap:8px 28px}.pair>div{flex:1 1 420px;max-width:760px}\n"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}\n"
    "td,th{padding:3px 8px;text-align:right;border-bottom:1px solid var(--line)}\n"
    ".name{text-align:left}.summary{max-width:760px;margin-top:10px}\n"
    ".good{color:#12915a}.bad{color:#d92d20}\n"
    "svg{width:100%;display:block}text{font-size:11px;fill:var(--soft)}\n"
    ".axis{stroke:var(--line)}.limit{stroke:#d92d20;stroke-dasharray:5 3}\n"
    ".compute{fill:#3b76d6;background:#3b76d6}.exchange{fill:#eda137;background:#eda137}\n"
    ".sync{fill:#98a2b3;background:#98a2b3}.all{fill:#8ecdc0;background:#8ecdc0}\n"
    ".part{fill:#1f8a78;background:#1f8a78}\n"
    "i{display:inline-block;height:10px}p i{width:10px;margin:0 4px 0 10px}\n"
    ".bar{width:120px;text-align:left;white-space:nowrap}\n";

typedef struct Page {
    Text *text;
    Arena *arena;
    const RunReport *runs[2];
    int run_count;
} Page;

static const char *run_name(int run) {
    return run == 0 ? "With the rules" : "Mandatory rules only";
}

static const char *count_of(const Page *page, int64_t count) {
    return describe_count(page->arena, count);
}

// ---- The summary

static void add_change(const Page *page, int64_t now, int64_t before) {
    if (now == before || before == 0) {
        text_add(page->text, "<td></td>");
        return;
    }
    text_format(page->text, "<td class=%s>%+.1f%%</td>", now < before ? "good" : "bad",
                100 * (double)(now - before) / (double)before);
}

static void add_summary(const Page *page) {
    static const char *const names[] = {"Cycles",
                                        "&emsp;compute",
                                        "&emsp;exchange",
                                        "&emsp;sync",
                                        "Bytes on the fullest tile",
                                        "Bytes on all tiles",
                                        "Copies",
                                        "Rearrangements",
                                        "Steps"};
    Text *text = page->text;
    int64_t figures[2][COUNT_OF(names)];
    text_add(text, "<table class=summary><tr><th></th>");
    for (int i = 0; i < page->run_count; i++) {
        const RunReport *run = page->runs[i];
        int64_t own[] = {run->cycles,      run->compute_cycles,  run->exchange_cycles,
                         run->sync_cycles, run->peak_tile_bytes, run->total_bytes,
                         run->copies,      run->rearrangements,  run->steps};
        memcpy(figures[i], own, sizeof own);
        text_format(text, "<th>%s</th>", run_name(i));
    }
    text_add(text, page->run_count > 1 ? "<th>Change</th></tr>\n" : "</tr>\n");
    for (int row = 0; row < COUNT_OF(names); row++) {
        text_format(text, "<tr><td class=name>%s</td>", names[row]);
        for (int i = 0; i < page->run_count; i++)
            text_format(text, "<td>%s</td>", count_of(page, figures[i][row]));
        if (page->run_count > 1)
            add_change(page, figures[0][row], figures[1][row]);
        text_add(text, "</tr>\n");
    }
    text_add(text, "<tr><td class=name>Fits</td>");
    for (int i = 0; i < page->run_count; i++)
        text_add(text, page->runs[i]->fits ? "<td class=good>yes</td>" : "<td class=bad>no</td>");
    text_add(text, page->run_count > 1 ? "<td></td></tr></table>\n" : "</tr></table>\n");
}

// ---- Charts

static double height_of(int64_t value, int64_t top) {
    return TOP + HEIGHT - HEIGHT * (double)value / (double)max_i64(top, 1);
}

static const char *short_bytes(const Page *page, int64_t bytes) {
    if (bytes >= 1 << 20)
        return arena_format(page->arena, "%.1f MiB", (double)bytes / (1 << 20));
    if (bytes >= 1 << 10)
        return arena_format(page->arena, "%.0f KiB", (double)bytes / (1 << 10));
    return arena_format(page->arena, "%" PRId64 " B", bytes);
}

static void open_chart(const Page *page, const char *top, const char *first, const char *last) {
    int base = TOP + HEIGHT;
    text_format(page->text,
                "<svg role=img viewBox='0 0 %d %d'><path class=axis fill=none d='M%d %dh%dM%d "
                "%dh%d'/><text x=%d y=%d text-anchor=end>%s</text>"
                "<text x=%d y=%d text-anchor=end>0</text><text x=%d y=%d>%s</text>"
                "<text x=%d y=%d text-anchor=end>%s</text>\n",
                LEFT + WIDTH, base + BELOW, LEFT, TOP, WIDTH, LEFT, base, WIDTH, LEFT - 5, TOP + 4,
                top, LEFT - 5, base, LEFT, base + 14, first, LEFT + WIDTH, base + 14, last);
}

// Where values share a column, the largest is drawn, so no peak is lost.
static void add_area(const Page *page, const char *class, const int64_t *values, int64_t count,
                     int64_t full_count, int64_t top) {
    int64_t group = ceil_div(full_count, WIDTH);
    text_format(page->text, "<path class=%s d='M%d %d", class, LEFT, TOP + HEIGHT);
    for (int64_t first = 0; first < count; first += group) {
        int64_t end = min_i64(count, first + group), largest = 0;
        for (int64_t i = first; i < end; i++)
            largest = max_i64(largest, values[i]);
        text_format(page->text, "V%.1fH%.1f", height_of(largest, top),
                    LEFT + WIDTH * (double)end / (double)full_count);
    }
    text_format(page->text, "V%dz'/>\n", TOP + HEIGHT);
}

static void add_tile_chart(const Page *page, const RunReport *run) {
    const Target *target = run->target;
    int64_t peak =
        max_i64(page->runs[0]->peak_tile_bytes, page->runs[page->run_count - 1]->peak_tile_bytes);
    // Against the whole of a tile, a small model would be a flat line.
    int64_t zoom = 1;
    while (peak > 0 && 8 * zoom * peak < target->tile_bytes)
        zoom *= 4;
    int64_t top = max_i64(peak, target->tile_bytes / zoom);
    open_chart(page, short_bytes(page, top), "tile 0", count_of(page, target->tiles - 1));
    add_area(page, "all", run->profile->tile_peak_bytes, target->tiles, target->tiles, top);
    add_area(page, "part", run->profile->tile_constant_bytes, target->tiles, target->tiles, top);
    double limit = height_of(target->tile_bytes / zoom, top);
    text_format(page->text, "<path class=limit d='M%d %.1fh%d'/><text x=%d y=%.1f text-anchor=end>",
                LEFT, limit, WIDTH, LEFT + WIDTH, limit + 13);
    if (zoom > 1)
        text_format(page->text, "1/%" PRId64 " of ", zoom);
    text_format(page->text, "the limit of %s bytes</text></svg>\n",
                count_of(page, target->tile_bytes));
}

static void add_liveness_chart(const Page *page, const RunReport *run) {
    int64_t top = 0, steps = 0, constants = 0;
    for (int i = 0; i < page->run_count; i++) {
        steps = max_i64(steps, page->runs[i]->steps);
        for (int step = -1; step <= page->runs[i]->steps; step++)
            top = max_i64(top, page->runs[i]->profile->live_bytes[step]);
    }
    for (int tile = 0; tile < run->target->tiles; tile++)
        constants += run->profile->tile_constant_bytes[tile];
    open_chart(page, short_bytes(page, top), "step 0", count_of(page, steps));
    add_area(page, "all", run->profile->live_bytes - 1, run->steps + 2, steps + 2, top);
    text_format(page->text, "<path class=part d='M%d %dV%.1fh%.1fV%dz'/></svg>\n", LEFT,
                TOP + HEIGHT, height_of(constants, top),
                WIDTH * (double)(run->steps + 2) / (double)(steps + 2), TOP + HEIGHT);
}

// A stretch of time: how it divides into the three phases, and the step that takes most of it.
typedef struct Column {
    int64_t phases[3];
    int64_t longest;
    int step;
} Column;

static Column *divide_time(const Page *page, const Profile *profile, int64_t span) {
    Column *columns = NEW_ARRAY(page->arena, Column, TIMELINE_COLUMNS);
    int64_t now = 0;
    for (int step = 0; step < profile->program->steps.count; step++) {
        Cycles cycles = {0};
        cycles_add(&cycles, profile->costs[step].cycles, profile->executions[step]);
        int64_t phases[] = {cycles.sync, cycles.exchange, cycles.compute};
        for (int phase = 0; phase < COUNT_OF(phases); phase++) {
            for (int64_t end = now + phases[phase]; now < end;) {
                Column *column = &columns[now / span];
                int64_t share = min_i64(end, (now / span + 1) * span) - now;
                column->phases[phase] += share;
                column->step = share > column->longest ? step : column->step;
                column->longest = max_i64(column->longest, share);
                now += share;
            }
        }
    }
    return columns;
}

static void add_timeline(const Page *page, const RunReport *run) {
    static const char *const classes[] = {"sync", "exchange", "compute"};
    int64_t longest = max_i64(page->runs[0]->cycles, page->runs[page->run_count - 1]->cycles);
    int64_t span = max_i64(1, ceil_div(longest, TIMELINE_COLUMNS));
    const Column *columns = divide_time(page, run->profile, span);
    open_chart(page, "100%", "cycle 0", count_of(page, span * TIMELINE_COLUMNS));
    for (int i = 0; i < TIMELINE_COLUMNS && columns[i].longest > 0; i++) {
        text_add(page->text, "<g shape-rendering=crispEdges><title>");
        text_add_markup(page->text, describe_step(page->arena, run->profile, columns[i].step));
        text_add(page->text, "</title>");
        int64_t below = 0;
        for (int phase = COUNT_OF(classes) - 1; phase >= 0; phase--) {
            int64_t above = below + columns[i].phases[phase];
            if (above > below)
                text_format(page->text, "<path class=%s d='M%d %.1fV%.1fh%dV%.1fz'/>",
                            classes[phase], LEFT + i * WIDTH / TIMELINE_COLUMNS,
                            height_of(below, span), height_of(above, span),
                            WIDTH / TIMELINE_COLUMNS, height_of(below, span));
            below = above;
        }
        text_add(page->text, "</g>\n");
    }
    text_add(page->text, "</svg>\n");
}

// ---- Tables

static void add_name_cell(const Page *page, const char *name) {
    text_add(page->text, "<td class=name>");
    text_add_markup(page->text, name);
    text_add(page->text, "</td>");
}

static void add_expenses(const Page *page, const RunReport *run, ExpenseVec expenses, bool by_op) {
    text_format(page->text,
                "<table><tr><th class=name>%s</th><th>Cycles</th><th>Share</th><th></th></tr>\n",
                by_op ? "Op (nodes)" : "Node");
    for (int i = 0; i < expenses.count && i < LISTED_ROWS; i++) {
        const Expense *expense = &expenses.items[i];
        Cycles cycles = expense->cycles;
        double scale = 120 / (double)max_i64(1, cycles_total(expenses.items[0].cycles));
        text_add(page->text, "<tr>");
        add_name_cell(page, by_op ? arena_format(page->arena, "%s (%d)", expense->node->op->name,
                                                 expense->nodes)
                                  : describe_node(page->arena, expense->node));
        text_format(page->text,
                    "<td>%s</td><td>%.1f%%</td><td class=bar><i class=compute style='width:%.1fpx'>"
                    "</i><i class=exchange style='width:%.1fpx'></i><i class=sync "
                    "style='width:%.1fpx'></i></td></tr>\n",
                    count_of(page, cycles_total(cycles)),
                    100 * (double)cycles_total(cycles) / (double)max_i64(1, run->cycles),
                    scale * (double)cycles.compute, scale * (double)cycles.exchange,
                    scale * (double)cycles.sync);
    }
    text_add(page->text, "</table>\n");
}

static void add_ops(const Page *page, const RunReport *run) {
    add_expenses(page, run, expenses_by_op(page->arena, run->profile), true);
}

static void add_nodes(const Page *page, const RunReport *run) {
    add_expenses(page, run, expenses_by_node(page->arena, run->profile), false);
}

static void add_occupants(const Page *page, const RunReport *run) {
    text_format(page->text, "<p%s>Tile %d holds %s bytes at ", run->fits ? "" : " class=bad",
                run->peak_tile, count_of(page, run->peak_tile_bytes));
    text_add_markup(page->text, describe_step(page->arena, run->profile, run->profile->peak_step));
    text_add(page->text, ".</p><table><tr><th class=name>Variable</th><th class=name>Origin</th>"
                         "<th>Bytes</th></tr>\n");
    OccupantVec occupants = peak_occupants(page->arena, run->profile);
    for (int i = 0; i < occupants.count && i < LISTED_ROWS; i++) {
        text_add(page->text, "<tr>");
        add_name_cell(page, occupants.items[i].variable->name);
        add_name_cell(page, describe_origin(page->arena, occupants.items[i].variable));
        text_format(page->text, "<td>%s</td></tr>\n", count_of(page, occupants.items[i].bytes));
    }
    text_add(page->text, "</table>\n");
}

// ---- The page

#define PHASE_KEY "<i class=compute></i>compute<i class=exchange></i>exchange<i class=sync></i>sync"
#define MEMORY_KEY "<i class=part></i>weights and constants<i class=all></i>everything else"

static const struct {
    const char *heading, *note;
    void (*add)(const Page *page, const RunReport *run);
} sections[] = {
    {"Memory per tile", "Each tile at its own peak." MEMORY_KEY, add_tile_chart},
    {"Live bytes", "On all tiles, step by step." MEMORY_KEY, add_liveness_chart},
    {"Timeline", "Point at a column to see its longest step." PHASE_KEY, add_timeline},
    {"Costliest ops", "", add_ops},
    {"Costliest nodes", "", add_nodes},
    {"The fullest tile", "", add_occupants},
};

void text_add_run_page(Text *text, const char *title, const RunReport *report,
                       const RunReport *baseline) {
    Arena scratch = {0};
    Page page = {text, &scratch, {report, baseline}, baseline ? 2 : 1};
    const Target *target = report->target;
    text_add(text, "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
                   "<meta name=viewport content='width=device-width,initial-scale=1'>\n<title>");
    text_add_markup(text, title);
    text_format(text, "</title>\n<style>\n%s</style>\n<h1>", style);
    text_add_markup(text, title);
    text_format(text,
                "</h1>\n<p>Simulated on %s: %d tiles of %s bytes at %g GHz, where it takes %.1f "
                "&micro;s. The figures are estimates.</p>\n",
                target->name, target->tiles, count_of(&page, target->tile_bytes), target->gigahertz,
                (double)report->cycles / target->gigahertz / 1000);
    add_summary(&page);
    for (int i = 0; i < COUNT_OF(sections); i++) {
        text_format(text, "<h2>%s</h2><p>%s</p>\n<div class=pair>", sections[i].heading,
                    sections[i].note);
        for (int run = 0; run < page.run_count; run++) {
            text_format(text, "<div><h3>%s</h3>\n", baseline ? run_name(run) : "");
            sections[i].add(&page, page.runs[run]);
            text_add(text, "</div>");
        }
        text_add(text, "</div>\n");
    }
    text_add(text, "</html>\n");
    arena_free(&scratch);
}
