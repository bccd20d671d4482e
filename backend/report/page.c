// The HTML report: one file with inline SVG and no script. Every string from the model goes through
// text_add_markup. A baseline is drawn beside the run, on the same scales.
#include "backend/report/describe.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"

enum { WIDTH = 520, HEIGHT = 130, LEFT = 62, TOP = 8, BELOW = 20, BAND = 16 };
enum { TIMELINE_COLUMNS = 260, LISTED_ROWS = 10, COLOURED_OPS = 5 };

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
    "small{display:block;color:var(--soft)}.label{fill:#1c2330}\n"
    ".op0{fill:#a9c8f5;background:#a9c8f5}.op1{fill:#f5b5b0;background:#f5b5b0}\n"
    ".op2{fill:#a8dba8;background:#a8dba8}.op3{fill:#d4b8f0;background:#d4b8f0}\n"
    ".op4{fill:#f3dd88;background:#f3dd88}.op5{fill:#d9dee7;background:#d9dee7}\n"
    ".bar{width:70px;text-align:left;white-space:nowrap}.pair td{font-size:13px}\n"
    "summary{margin:6px 8px;color:var(--soft);cursor:pointer}\n";

typedef struct Page {
    Text *text;
    Arena *arena;
    const RunReport *runs[2];
    int run_count;
    ExpenseVec coloured; // The costliest ops of the first run.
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
    if (bytes >= 1000 << 20)
        return arena_format(page->arena, "%.2f GiB", (double)bytes / (1 << 30));
    if (bytes >= 1 << 20)
        return arena_format(page->arena, "%.1f MiB", (double)bytes / (1 << 20));
    if (bytes >= 1 << 10)
        return arena_format(page->arena, "%.0f KiB", (double)bytes / (1 << 10));
    return arena_format(page->arena, "%" PRId64 " B", bytes);
}

// `below` is room under the axis's labels.
static void open_chart(const Page *page, const char *top, const char *first, const char *last,
                       int below) {
    int base = TOP + HEIGHT;
    text_format(page->text,
                "<svg role=img viewBox='0 0 %d %d'><path class=axis fill=none d='M%d %dh%dM%d "
                "%dh%d'/><text x=%d y=%d text-anchor=end>%s</text>"
                "<text x=%d y=%d text-anchor=end>0</text><text x=%d y=%d>%s</text>"
                "<text x=%d y=%d text-anchor=end>%s</text>\n",
                LEFT + WIDTH, base + BELOW + below, LEFT, TOP, WIDTH, LEFT, base, WIDTH, LEFT - 5,
                TOP + 4, top, LEFT - 5, base, LEFT, base + 14, first, LEFT + WIDTH, base + 14,
                last);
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

// The tiles of all the chips in a row, without the gaps that the profile leaves between them.
static const int64_t *by_tile(const Page *page, const RunReport *run, const int64_t *values) {
    int64_t tiles = run->target->tiles;
    int64_t *row = NEW_ARRAY(page->arena, int64_t, run->chip_count * tiles);
    for (int64_t i = 0; i < run->chip_count * tiles; i++)
        row[i] = values[i / tiles * MAX_TILES + i % tiles];
    return row;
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
    bool several = run->chip_count > 1;
    open_chart(page, short_bytes(page, top), several ? "" : "tile 0",
               several ? "" : count_of(page, target->tiles - 1), 0);
    int64_t count = (int64_t)run->chip_count * target->tiles;
    add_area(page, "all", by_tile(page, run, run->profile->tile_peak_bytes), count, count, top);
    add_area(page, "part", by_tile(page, run, run->profile->tile_constant_bytes), count, count,
             top);
    for (int chip = 0; chip < run->chip_count && several; chip++) {
        enum { MAX_NAMED = 8 };
        double width = (double)WIDTH / run->chip_count, left = LEFT + chip * width;
        text_format(page->text, "<path class=axis d='M%.1f %dv%d'/>", left, TOP, HEIGHT);
        if (chip % ceil_div(run->chip_count, MAX_NAMED) == 0)
            text_format(page->text, "<text x=%.1f y=%d text-anchor=middle>chip %d</text>",
                        left + width / 2, TOP + HEIGHT + 14, chip);
    }
    double limit = height_of(target->tile_bytes / zoom, top);
    text_format(page->text, "<path class=limit d='M%d %.1fh%d'/><text x=%d y=%.1f>", LEFT, limit,
                WIDTH, LEFT + 4, limit + 13);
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
    for (int tile = 0; tile < run->chip_count * MAX_TILES; tile++)
        constants += run->profile->tile_constant_bytes[tile];
    open_chart(page, short_bytes(page, top), "step 0", count_of(page, steps), 0);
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

// A box for a stretch of one op's nodes, with as much of the op's name as fits.
static void add_label(const Page *page, const Node *node, double from, double to) {
    enum { LETTER_WIDTH = 6, FEWEST_LETTERS = 3 };
    if (!node || to - from < 0.25)
        return;
    int colour = COLOURED_OPS;
    for (int i = 0; i < page->coloured.count; i++)
        colour = page->coloured.items[i].node->op == node->op ? i : colour;
    int top = TOP + HEIGHT + BELOW, letters = (int)(to - from - 2) / LETTER_WIDTH;
    text_add(page->text, "<g><title>");
    text_add_markup(page->text, describe_node(page->arena, node));
    text_format(page->text, "</title><path class=op%d d='M%.1f %dH%.1fv%dH%.1fz'/>", colour,
                LEFT + from, top, LEFT + to, BAND - 1, LEFT + from);
    if (letters >= FEWEST_LETTERS) {
        text_format(page->text, "<text class=label x=%.1f y=%d text-anchor=middle>",
                    LEFT + (from + to) / 2, top + BAND - 5);
        text_add_markup(page->text, arena_format(page->arena, "%.*s", letters, node->op->name));
        text_add(page->text, "</text>");
    }
    text_add(page->text, "</g>\n");
}

// `scale` is the width of a cycle.
static void label_timeline(const Page *page, const Profile *profile, double scale) {
    const Node *node = NULL;
    double start = 0, now = 0;
    for (int i = 0; i < profile->program->steps.count; i++) {
        const Node *next = profile->program->steps.items[i]->node;
        if (!next || !node || next->op != node->op) {
            add_label(page, node, start, now);
            node = next;
            start = now;
        }
        now += scale * (double)(cycles_total(profile->costs[i].cycles) * profile->executions[i]);
    }
    add_label(page, node, start, now);
}

// A second band, with the number of the chip that works.
static void label_chips(const Page *page, const Profile *profile, double scale) {
    enum { NARROWEST_LABEL = 9 };
    const Program *program = profile->program;
    int top = TOP + HEIGHT + BELOW + BAND;
    double start = 0, now = 0;
    for (int i = 0; i < program->steps.count; i++) {
        int chip = program->steps.items[i]->chip;
        now += scale * (double)(cycles_total(profile->costs[i].cycles) * profile->executions[i]);
        if (i + 1 < program->steps.count &&
            (program->steps.items[i + 1]->chip == chip || now - start < 1))
            continue;
        text_format(page->text, "<path class=%s d='M%.1f %dH%.1fv%dH%.1fz'/>",
                    chip % 2 ? "all" : "op5", LEFT + start, top, LEFT + now, BAND - 1,
                    LEFT + start);
        if (now - start >= NARROWEST_LABEL)
            text_format(page->text, "<text class=label x=%.1f y=%d text-anchor=middle>%d</text>",
                        LEFT + (start + now) / 2, top + BAND - 5, chip);
        start = now;
    }
    text_format(page->text, "<text x=%d y=%d text-anchor=end>chip</text>\n", LEFT - 5,
                top + BAND - 5);
}

static void add_timeline(const Page *page, const RunReport *run) {
    static const char *const classes[] = {"sync", "exchange", "compute"};
    int64_t longest = max_i64(page->runs[0]->cycles, page->runs[page->run_count - 1]->cycles);
    int64_t span = max_i64(1, ceil_div(longest, TIMELINE_COLUMNS));
    const Column *columns = divide_time(page, run->profile, span);
    open_chart(page, "100%", "cycle 0", count_of(page, span * TIMELINE_COLUMNS),
               run->chip_count > 1 ? 2 * BAND : BAND);
    double scale = (double)WIDTH / (double)(span * TIMELINE_COLUMNS);
    label_timeline(page, run->profile, scale);
    if (run->chip_count > 1)
        label_chips(page, run->profile, scale);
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
    for (int quarter = 1; quarter < 4; quarter++)
        text_format(page->text, "<text x=%d y=%d text-anchor=middle>%s</text>",
                    LEFT + WIDTH * quarter / 4, TOP + HEIGHT + 14,
                    count_of(page, span * (TIMELINE_COLUMNS * quarter / 4)));
    text_add(page->text, "</svg>\n<p>");
    for (int i = 0; i < page->coloured.count; i++) {
        text_format(page->text, "<i class=op%d></i>", i);
        text_add_markup(page->text, page->coloured.items[i].node->op->name);
    }
    text_format(page->text, "<i class=op%d></i>other ops</p>\n", COLOURED_OPS);
}

// ---- Tables

static void add_name_cell(const Page *page, const char *name, const char *note) {
    text_add(page->text, "<td class=name>");
    text_add_markup(page->text, name);
    if (note) {
        text_add(page->text, "<small>");
        text_add_markup(page->text, note);
        text_add(page->text, "</small>");
    }
    text_add(page->text, "</td>");
}

static void add_expenses(const Page *page, const RunReport *run, ExpenseVec expenses, bool by_op) {
    text_format(
        page->text,
        "<table><tr><th "
        "class=name>%s</th><th>Cycles</th><th>Share</th><th>Utilisation</th><th></th></tr>\n",
        by_op ? "Op (nodes)" : "Node");
    for (int i = 0; i < expenses.count && i < LISTED_ROWS; i++) {
        const Expense *expense = &expenses.items[i];
        Cycles cycles = expense->cycles;
        double scale = 70 / (double)max_i64(1, cycles_total(expenses.items[0].cycles));
        text_add(page->text, "<tr>");
        if (by_op)
            add_name_cell(
                page, arena_format(page->arena, "%s (%d)", expense->node->op->name, expense->nodes),
                NULL);
        else
            add_name_cell(page, describe_node(page->arena, expense->node),
                          describe_shapes(page->arena, expense->node));
        text_format(page->text,
                    "<td>%s</td><td>%.1f%%</td><td>%.1f%%</td><td class=bar><i class=compute "
                    "style='width:%.1fpx'>"
                    "</i><i class=exchange style='width:%.1fpx'></i><i class=sync "
                    "style='width:%.1fpx'></i></td></tr>\n",
                    count_of(page, cycles_total(cycles)),
                    100 * (double)cycles_total(cycles) / (double)max_i64(1, run->cycles),
                    100 * expense->busy / run->target->tiles /
                        (double)max_i64(1, cycles_total(cycles)),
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
    text_format(page->text, "<p%s>Tile %s holds %s bytes at ", run->fits ? "" : " class=bad",
                describe_peak_tile(page->arena, run), count_of(page, run->peak_tile_bytes));
    text_add_markup(page->text, describe_step(page->arena, run->profile, run->profile->peak_step));
    text_add(page->text, ".</p><table><tr><th class=name>Variable</th><th class=name>Origin</th>"
                         "<th>Bytes</th></tr>\n");
    OccupantVec occupants = peak_occupants(page->arena, run->profile);
    for (int i = 0; i < occupants.count && i < LISTED_ROWS; i++) {
        text_add(page->text, "<tr>");
        add_name_cell(page, occupants.items[i].variable->name, NULL);
        add_name_cell(page, describe_origin(page->arena, occupants.items[i].variable), NULL);
        text_format(page->text, "<td>%s</td></tr>\n", count_of(page, occupants.items[i].bytes));
    }
    text_add(page->text, "</table>\n");
}

// Those that make most difference either way come first.
static int by_worth(const void *left, const void *right) {
    const RuleGain *a = left, *b = right;
    if (!a->unmeasured != !b->unmeasured)
        return a->unmeasured ? 1 : -1;
    if (!a->unmeasured && llabs(a->cycles) != llabs(b->cycles))
        return llabs(a->cycles) < llabs(b->cycles) ? 1 : -1;
    if (!a->unmeasured && llabs(a->peak_tile_bytes) != llabs(b->peak_tile_bytes))
        return llabs(a->peak_tile_bytes) < llabs(b->peak_tile_bytes) ? 1 : -1;
    return a->firings != b->firings ? (a->firings < b->firings ? 1 : -1) : strcmp(a->name, b->name);
}

static void add_saving(const Page *page, int64_t saved) {
    text_format(page->text, "<td%s>%s</td>",
                saved > 0   ? " class=good"
                : saved < 0 ? " class=bad"
                            : "",
                count_of(page, saved));
}

static void add_gain_table(const Page *page, const RuleGain *gains, int count) {
    text_add(page->text, "<table class=summary><tr><th class=name>Rule</th><th>Fired</th>"
                         "<th>Cycles saved</th><th>Bytes saved on the fullest tile</th></tr>\n");
    for (const RuleGain *gain = gains; gain < gains + count; gain++) {
        text_add(page->text, "<tr>");
        add_name_cell(page, gain->name, NULL);
        text_format(page->text, "<td>%s</td>", count_of(page, gain->firings));
        if (gain->unmeasured) {
            text_format(page->text, "<td><small>%s</small></td><td></td>", gain->unmeasured);
        } else {
            add_saving(page, gain->cycles);
            add_saving(page, gain->peak_tile_bytes);
        }
        text_add(page->text, "</tr>\n");
    }
    text_add(page->text, "</table>\n");
}

static void add_gains(const Page *page, RuleGainVec gains) {
    if (gains.count == 0)
        return;
    RuleGain *sorted = COPY_ARRAY(page->arena, RuleGain, gains.items, gains.count);
    qsort(sorted, (size_t)gains.count, sizeof(RuleGain), by_worth);
    text_add(page->text,
             "<h2>What each rule gained</h2><p>Against the same run without that one "
             "rule. Rules help and replace one another, so the rows do not add up.</p>\n");
    int shown = (int)min_i64(gains.count, LISTED_ROWS);
    add_gain_table(page, sorted, shown);
    if (shown == gains.count)
        return;
    text_format(page->text, "<details><summary>%d more</summary>\n", gains.count - shown);
    add_gain_table(page, sorted + shown, gains.count - shown);
    text_add(page->text, "</details>\n");
}

static void add_chips(const Page *page, const RunReport *run) {
    text_format(page->text,
                "<h2>Chips</h2><p>As a pipeline, they finish %s.</p>\n<table class=summary><tr>"
                "<th class=name>Chip</th><th>Busy cycles</th><th>Bytes on the fullest tile</th>"
                "<th>The same in a full pipeline</th><th>Bytes on all tiles</th></tr>\n",
                describe_throughput(page->arena, run));
    for (int i = 0; i < run->chip_count; i++) {
        const ChipReport *chip = &run->chips[i];
        text_format(page->text, "<tr><td class=name>%d</td><td>%s</td>", i,
                    count_of(page, chip->cycles));
        const int64_t peaks[] = {chip->peak_tile_bytes, chip->pipeline_tile_bytes};
        for (int j = 0; j < COUNT_OF(peaks); j++)
            text_format(page->text, "<td%s>%s</td>",
                        peaks[j] > run->target->tile_bytes ? " class=bad" : "",
                        count_of(page, peaks[j]));
        text_format(page->text, "<td>%s</td></tr>\n", count_of(page, chip->total_bytes));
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
    {"Timeline",
     "The band below shows which op runs. Point at a column to see its longest step." PHASE_KEY,
     add_timeline},
    {"Costliest ops", "Utilisation is the share of the tiles' time in which they compute.",
     add_ops},
    {"Costliest nodes", "", add_nodes},
    {"The fullest tile", "", add_occupants},
};

void text_add_run_page(Text *text, const char *title, const RunReport *report,
                       const RunReport *baseline, RuleGainVec gains) {
    Arena scratch = {0};
    Page page = {text,
                 &scratch,
                 {report, baseline},
                 baseline ? 2 : 1,
                 expenses_by_op(&scratch, report->profile)};
    page.coloured.count = (int)min_i64(page.coloured.count, COLOURED_OPS);
    const Target *target = report->target;
    double micros = (double)report->cycles / target->gigahertz / 1000;
    text_add(text, "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
                   "<meta name=viewport content='width=device-width,initial-scale=1'>\n<title>");
    text_add_markup(text, title);
    text_format(text, "</title>\n<style>\n%s</style>\n<h1>", style);
    text_add_markup(text, title);
    text_format(text,
                "</h1>\n<p>Simulated on %s: %d tiles of %s bytes at %g GHz, where it takes %.1f "
                "%s. The figures are estimates.</p>\n",
                target->name, target->tiles, count_of(&page, target->tile_bytes), target->gigahertz,
                micros < 1000 ? micros : micros / 1000, micros < 1000 ? "&micro;s" : "ms");
    add_summary(&page);
    if (report->chip_count > 1)
        add_chips(&page, report);
    add_gains(&page, gains);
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
