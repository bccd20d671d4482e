// The reports for a terminal.
#include "backend/report/describe.h"

#include <inttypes.h>

enum { LISTED_OPS = 5, LISTED_VARIABLES = 8 };

static double percent(int64_t part, int64_t whole) {
    return whole > 0 ? 100 * (double)part / (double)whole : 0;
}

static void add_chips(Text *text, Arena *arena, const RunReport *report) {
    for (int i = 0; i < report->chip_count; i++) {
        const ChipReport *chip = &report->chips[i];
        text_format(
            text, "chip %d: busy for %s cycles; fullest tile: %s bytes; all tiles: %s bytes\n", i,
            describe_count(arena, chip->cycles), describe_count(arena, chip->peak_tile_bytes),
            describe_count(arena, chip->total_bytes));
    }
    text_format(text, "as a pipeline: %s\n", describe_throughput(arena, report));
}

void text_add_run_summary(Text *text, const RunReport *report) {
    Arena scratch = {0}, *arena = &scratch;
    const Target *target = report->target;
    text_format(
        text, "%s: %s cycles (%.1f us at %g GHz): %s compute, %s exchange, %s sync\n", target->name,
        describe_count(arena, report->cycles), (double)report->cycles / target->gigahertz / 1000,
        target->gigahertz, describe_count(arena, report->compute_cycles),
        describe_count(arena, report->exchange_cycles), describe_count(arena, report->sync_cycles));
    text_format(text, "fullest tile: %s, with %s of %s bytes (%.1f%%); all tiles: %s bytes\n",
                describe_peak_tile(arena, report), describe_count(arena, report->peak_tile_bytes),
                describe_count(arena, target->tile_bytes),
                percent(report->peak_tile_bytes, target->tile_bytes),
                describe_count(arena, report->total_bytes));
    text_format(text, "steps: %d; copies: %" PRId64 "; rearrangements: %" PRId64 "\n",
                report->steps, report->copies, report->rearrangements);
    if (report->chip_count > 1)
        add_chips(text, arena, report);
    if (report->specialized)
        text_add(text, "compiled for these inputs: their values fix a shape or the control flow\n");
    ExpenseVec ops = expenses_by_op(arena, report->profile);
    for (int i = 0; i < ops.count && i < LISTED_OPS; i++) {
        int64_t cycles = cycles_total(ops.items[i].cycles);
        text_format(text, "%14s cycles %5.1f%%  %d %s\n", describe_count(arena, cycles),
                    percent(cycles, report->cycles), ops.items[i].nodes,
                    ops.items[i].node->op->name);
    }
    arena_free(arena);
}

void text_add_run_overflow(Text *text, const RunReport *report) {
    Arena scratch = {0}, *arena = &scratch;
    const Profile *profile = report->profile;
    const Target *target = report->target;
    int over = 0;
    for (int tile = 0; tile < report->chip_count * MAX_TILES; tile++)
        over += profile->tile_peak_bytes[tile] > target->tile_bytes;
    text_format(text, "the program does not fit %s: tile %s needs %s bytes and has %s\n",
                target->name, describe_peak_tile(arena, report),
                describe_count(arena, report->peak_tile_bytes),
                describe_count(arena, target->tile_bytes));
    text_format(text, "  %d of %d tiles overflow. This one is fullest at %s, where it holds:\n",
                over, report->chip_count * target->tiles,
                describe_step(arena, profile, profile->peak_step));
    OccupantVec occupants = peak_occupants(arena, profile);
    int64_t rest = report->peak_tile_bytes;
    for (int i = 0; i < occupants.count && i < LISTED_VARIABLES; i++) {
        const Variable *variable = occupants.items[i].variable;
        text_format(text, "%14s bytes of '%s', %s\n",
                    describe_count(arena, occupants.items[i].bytes), variable->name,
                    describe_origin(arena, variable));
        rest -= occupants.items[i].bytes;
    }
    if (rest > 0)
        text_format(text, "%14s bytes of %d other variables\n", describe_count(arena, rest),
                    occupants.count - LISTED_VARIABLES);
    arena_free(arena);
}

void text_add_run_remedy(Text *text, const char *options, const RunReport *with,
                         const RunReport *without) {
    text_format(text,
                "  It fits with %s: the fullest tile then needs %s bytes, and the cycles change by "
                "%+.0f%%.\n",
                options, describe_count(text->arena, with->peak_tile_bytes),
                percent(with->cycles - without->cycles, without->cycles));
}

// ---- The program

static void add_variables(Text *text, VariableVec variables) {
    for (int i = 0; i < variables.count; i++)
        text_format(text, " v%d", variables.items[i]->id);
}

static void add_variable(Text *text, const Variable *variable) {
    static const char *const kinds[] = {"variable", "input", "constant", "carried", "streamed"};
    const Mapping *mapping = variable->mapping;
    text_format(text, "%-8s v%d: %s[%" PRId64 "] on tiles %d..%d, '%s'\n", kinds[variable->kind],
                variable->id, dtype_name(variable->dtype), mapping->covered, mapping->first_tile,
                mapping->first_tile + mapping->count - 1, variable->name);
}

static void add_step(Text *text, const Step *step, StepCost cost) {
    if (step->kind == STEP_BRANCH || step->kind == STEP_JUMP) {
        text_format(text, "%-8s %s: to step %d%s", step->kind == STEP_JUMP ? "jump" : "branch",
                    step->name, step->target, step->kind == STEP_JUMP ? "" : " unless");
    } else {
        const char *kind = step->kind == STEP_COMPUTE ? "compute"
                           : step_crosses_chips(step) ? "link"
                           : cost.exchanged_bytes     ? "exchange"
                                                      : "local";
        text_format(text, "%-8s %s%s:", kind, step->name, cost.rearranges ? ", rearranged" : "");
        add_variables(text, step->writes);
        text_add(text, " <-");
    }
    add_variables(text, step->reads);
    if (cost.exchanged_bytes)
        text_format(text, "; %" PRId64 " bytes", cost.exchanged_bytes);
    text_format(text, "; %" PRId64 " cycles", cycles_total(cost.cycles));
}

void text_add_run_program(Text *text, const RunReport *report) {
    Arena scratch = {0};
    const Profile *profile = report->profile;
    const Program *program = profile->program;
    for (int i = 0; i < program->variables.count; i++)
        add_variable(text, program->variables.items[i]);
    const Node *node = NULL;
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = program->steps.items[i];
        if (step->node && step->node != node)
            text_format(text, "%s%s%s%s\n", describe_node(&scratch, step->node),
                        program->chips > 1 ? arena_format(&scratch, ", on chip %d", step->chip)
                                           : "",
                        step->node->variant ? ", as " : "",
                        step->node->variant ? step->node->variant->name : "");
        node = step->node;
        text_format(text, "%6d  ", i);
        add_step(text, step, profile->costs[i]);
        if (profile->executions[i] != 1)
            text_format(text, "; ran %" PRId64 " times", profile->executions[i]);
        text_add(text, "\n");
    }
    arena_free(&scratch);
}
