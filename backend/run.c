// A run from end to end: lower, validate, price, execute.
#include "backend/run.h"

#include "backend/lower/lower.h"
#include "backend/machine/profile.h"
#include "backend/machine/route.h"

static void summarize(const Profile *profile, RunReport *report) {
    const Program *program = profile->program;
    Cycles cycles = {0};
    for (int i = 0; i < program->steps.count; i++) {
        cycles_add(&cycles, profile->costs[i].cycles, profile->executions[i]);
        report->rearrangements += profile->costs[i].rearranges;
    }
    report->cycles = cycles_total(cycles);
    report->compute_cycles = cycles.compute;
    report->exchange_cycles = cycles.exchange;
    report->sync_cycles = cycles.sync;
    for (int tile = 0; tile < program->target->tiles; tile++)
        report->total_bytes += profile->tile_peak_bytes[tile];
    report->peak_tile = profile->peak_tile;
    report->peak_tile_bytes = profile->tile_peak_bytes[profile->peak_tile];
    report->fits = report->peak_tile_bytes <= program->target->tile_bytes;
    report->steps = program->steps.count;
    report->profile = profile;
}

Status run_graph(Builder *builder, const Graph *graph, const Tensor *const *inputs,
                 const RunOptions *options, const Tensor **outputs, RunReport *report) {
    Lowered lowered;
    TRY(lower_graph(builder, graph, inputs, options, &lowered));
    Program *program = lowered.program;
    TRY(program_validate(program, builder->error));
    program_add_routes(program);

    Profile *profile = NEW(builder->arena, Profile);
    int64_t *executions = NEW_ARRAY(builder->arena, int64_t, program->steps.count);
    *profile = (Profile){.program = program,
                         .liveness = program_liveness(program),
                         .costs = program_costs(program),
                         .executions = executions};
    profile_measure_memory(profile);
    TRY(program_execute(program, &profile->liveness, options->estimate, executions,
                        builder->error));

    for (int i = 0; i < graph->results->input_count && !options->estimate; i++)
        outputs[i] = lowered.outputs[i];
    *report = (RunReport){
        .target = options->target, .copies = lowered.copies, .specialized = lowered.specialized};
    summarize(profile, report);
    return STATUS_OK;
}
