// A run from end to end: lower, validate, price, execute.
#include "backend/run.h"

#include "backend/lower/lower.h"
#include "backend/machine/memory.h"
#include "backend/machine/profile.h"
#include "backend/machine/route.h"
#include "base/checked.h"

static void summarize_cycles(const Profile *profile, ChipReport *chips, RunReport *report) {
    const Program *program = profile->program;
    Cycles cycles = {0};
    for (int i = 0; i < program->steps.count; i++) {
        cycles_add(&cycles, profile->costs[i].cycles, profile->executions[i]);
        report->rearrangements += profile->costs[i].rearranges;
        const Step *step = program->steps.items[i];
        int64_t spent = cycles_total(profile->costs[i].cycles) * profile->executions[i];
        chips[step->chip].cycles += spent;
        chips[step->source_chip].cycles += step_crosses_chips(step) ? spent : 0;
    }
    for (int chip = 0; chip < program->chips; chip++)
        report->pipeline_cycles = max_i64(report->pipeline_cycles, chips[chip].cycles);
    const int64_t *pipelined = profile_pipeline_bytes(profile, report->pipeline_cycles);
    for (int tile = 0; tile < program->chips * MAX_TILES; tile++) {
        int64_t *most = &chips[tile / MAX_TILES].pipeline_tile_bytes;
        *most = max_i64(*most, pipelined[tile]);
        report->pipeline_tile_bytes = max_i64(report->pipeline_tile_bytes, *most);
    }
    report->cycles = cycles_total(cycles);
    report->compute_cycles = cycles.compute;
    report->exchange_cycles = cycles.exchange;
    report->sync_cycles = cycles.sync;
    report->steps = program->steps.count;
}

static void summarize_memory(const Profile *profile, ChipReport *chips, RunReport *report) {
    const Program *program = profile->program;
    for (int tile = 0; tile < program->chips * MAX_TILES; tile++) {
        ChipReport *chip = &chips[tile / MAX_TILES];
        chip->peak_tile_bytes = max_i64(chip->peak_tile_bytes, profile->tile_peak_bytes[tile]);
        chip->total_bytes += profile->tile_peak_bytes[tile];
        report->total_bytes += profile->tile_peak_bytes[tile];
    }
    report->chips = chips;
    report->chip_count = program->chips;
    report->peak_chip = profile->peak_tile / MAX_TILES;
    report->peak_tile = profile->peak_tile % MAX_TILES;
    report->peak_tile_bytes = profile->tile_peak_bytes[profile->peak_tile];
    report->fits = report->peak_tile_bytes <= program->target->tile_bytes;
    report->profile = profile;
}

// A product's temporaries die with it, or with the reduction of its partial sums.
double run_share_for_products(const RunReport *report) {
    const Profile *profile = report->profile;
    const Program *program = profile->program;
    Table products = {.arena = program->arena};
    for (int i = 0; i < program->steps.count; i++)
        if (string_equal(program->steps.items[i]->name, PRODUCT_STEP))
            pointer_set_add(&products, program->steps.items[i]->node);
    int64_t *changes = NEW_ARRAY(program->arena, int64_t, program->steps.count + 1);
    for (int i = 0; i < program->variables.count; i++) {
        const Variable *variable = program->variables.items[i];
        Lifetime lifetime = profile->liveness.lifetimes[i];
        if (!variable->node || !pointer_set_has(&products, variable->node) || lifetime.first < 0 ||
            lifetime.first > lifetime.last || lifetime.last == program->steps.count ||
            program->steps.items[lifetime.last]->node != variable->node)
            continue;
        changes[lifetime.first] += variable_bytes_on_tile(variable, profile->peak_tile);
        changes[lifetime.last + 1] -= variable_bytes_on_tile(variable, profile->peak_tile);
    }
    int64_t room = report->target->tile_bytes, rest = 0, temporaries = 0;
    for (int i = 0; i < program->steps.count; i++) {
        temporaries += changes[i];
        int64_t others = profile->peak_tile_live_bytes[i] - temporaries;
        rest = temporaries || others > room ? max_i64(rest, others) : rest;
    }
    enum { PERCENT_OFFERED = 90 }; // Other tiles may be a little fuller.
    return rest == 0 ? 0 : (double)max_i64(0, (room - rest) * PERCENT_OFFERED / room) / 100;
}

// What executing would take of this computer's memory.
static int64_t host_bytes(const Profile *profile, const Lowered *lowered) {
    int64_t bytes = 0;
    for (int step = -1; step <= profile->program->steps.count; step++)
        bytes = max_i64(bytes, profile->live_bytes[step]);
    for (int i = 0; i < profile->program->outputs.count; i++)
        bytes += (int64_t)tensor_bytes(lowered->received[i]);
    return bytes;
}

static Status allocate_outputs(Builder *builder, const Lowered *lowered) {
    Program *program = lowered->program;
    for (int i = 0; i < program->outputs.count; i++) {
        Tensor *received = lowered->received[i], *room;
        TRY(tensor_new(builder->arena, received->dtype, received->rank, received->dims, &room,
                       builder->error));
        program->outputs.items[i].data = received->data = room->data;
    }
    return STATUS_OK;
}

Status run_graph(Builder *builder, const Graph *graph, const Tensor *const *inputs,
                 const RunOptions *options, const Tensor **outputs, RunReport *report) {
    Lowered lowered = {0};
    Status status = lower_graph(builder, graph, inputs, options, &lowered);
    *report = (RunReport){.target = options->target,
                          .copies = lowered.copies,
                          .specialized = lowered.specialized,
                          .needs_inputs = lowered.needs_inputs,
                          .culprit = lowered.culprit};
    TRY(status);
    Program *program = lowered.program;
    TRY(program_validate(program, builder->error));
    report->needs_inputs = program_branches_on_absent_input(program);
    if (report->needs_inputs)
        return fail(builder->error, STATUS_UNSUPPORTED, "an input's elements are needed");

    Profile *profile = NEW(builder->arena, Profile);
    int64_t *executions = NEW_ARRAY(builder->arena, int64_t, program->steps.count);
    *profile = (Profile){
        .program = program, .liveness = program_liveness(program), .executions = executions};
    profile_measure_memory(profile);
    ChipReport *chips = NEW_ARRAY(builder->arena, ChipReport, program->chips);
    summarize_memory(profile, chips, report);
    RunOptions tighter = *options;
    if (!report->fits && options->thrifty && options->available_memory == 0)
        tighter.available_memory = run_share_for_products(report);
    if (tighter.available_memory > options->available_memory)
        return run_graph(builder, graph, inputs, &tighter, outputs, report);
    program_add_routes(program);
    profile->costs = program_costs(program);

    report->executed =
        !options->estimate && (report->fits || memory_host_holds(host_bytes(profile, &lowered)));
    if (report->executed)
        TRY(allocate_outputs(builder, &lowered));
    TRY(program_execute(program, &profile->liveness, !report->executed, options->loop_limit,
                        executions, builder->error));
    for (int i = 0; i < graph->results->input_count && report->executed; i++)
        outputs[i] = lowered.outputs[i];
    summarize_cycles(profile, chips, report);
    return STATUS_OK;
}
