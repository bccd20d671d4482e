// The remedies are tried from the one that costs the user least: smaller temporaries,
// recomputation, slices, and more chips. One is named only if its own estimate fits. Each estimate
// compiles the whole model, so those that cannot help are skipped, and the rest share a budget.
#include "api/execution/remedy.h"

#include <math.h>

#include "backend/machine/profile.h"
#include "base/checked.h"

enum { MAX_TRIALS = 8 };

typedef struct Remedy {
    double available_memory;
    bool recompute;
    int slices, chips;
} Remedy;

typedef struct RemedySearch {
    ModelRun *run;
    Remedy given;
    double work;
    int trials;
    const char *closest; // The options that came nearest,
    int64_t least;       // and their fullest tile.
} RemedySearch;

static void exchange_options(Options *options, Remedy *remedy) {
    Remedy old = {options->available_memory, options->recompute, options->batch_slices,
                  options->chips};
    options->available_memory = remedy->available_memory;
    options->recompute = remedy->recompute;
    options->batch_slices = remedy->slices;
    options->chips = remedy->chips;
    *remedy = old;
}

static const char *spell(Arena *arena, Remedy remedy, Remedy given) {
    Text text = {.arena = arena};
    if (remedy.chips != given.chips)
        text_format(&text, " --ipus %d", remedy.chips);
    if (remedy.slices != given.slices)
        text_format(&text, " --serialize-batch %d", remedy.slices);
    if (remedy.recompute != given.recompute)
        text_add(&text, " --recompute");
    if (remedy.available_memory != given.available_memory)
        text_format(&text, " --available-memory %g", remedy.available_memory);
    return text.length ? text_string(&text) + 1 : NULL;
}

// Returns the bytes of the fullest tile, or 0 if there is no estimate.
static int64_t try_remedy(RemedySearch *search, Remedy remedy) {
    ModelRun *run = search->run;
    Task *task = run->task;
    const RunReport *first = &run->main.report;
    const char *words = spell(task->arena, remedy, search->given);
    double work = estimate_work(first, fmax(1, remedy.slices) / fmax(1, search->given.slices));
    if (!words || run->remedy || search->trials == MAX_TRIALS ||
        search->work + work > MAX_ESTIMATE_WORK)
        return 0;
    search->work += work;
    search->trials++;
    Diagnostics diagnostics = task->diagnostics; // Options that do not apply are no error here.
    task->diagnostics = (Diagnostics){0};
    exchange_options(&task->options, &remedy);
    RunReport report;
    bool lowered = run_estimate_again(run, run->main.pipeline.selection, &report);
    exchange_options(&task->options, &remedy);
    task->diagnostics = diagnostics;
    if (lowered && report.fits) {
        run->remedy = words;
        Text advice = {.arena = task->arena};
        text_add_run_remedy(&advice, words, &report, first);
        run->advice = text_string(&advice);
    } else if (lowered && report.peak_tile_bytes < search->least) {
        search->closest = words;
        search->least = report.peak_tile_bytes;
    }
    return lowered ? report.peak_tile_bytes : 0;
}

// The size of the first axis of the first input that is no weight, or 0.
static int64_t batch_size(const ModelRun *run) {
    ValueVec inputs = run->main.model->graph->inputs;
    const Words *weights = &run->task->options.weights;
    for (int i = 0; i < inputs.count; i++) {
        const Value *input = inputs.items[i];
        bool is_data = !input->initial && input->type.rank > 0;
        for (int w = 0; w < weights->count && is_data; w++)
            is_data = !string_equal(weights->items[w], input->name);
        if (is_data)
            return dim_known(input->type.dims[0]) ? input->type.dims[0].value : 0;
    }
    return 0;
}

static int power_of_two_from(double least, int64_t most) {
    int64_t power = 2;
    while ((double)power < least && power < most)
        power *= 2;
    return (int)min_i64(power, most);
}

// Memory is taken to be a fixed part plus a part that the slices share out. The first guess is that
// little is fixed, and its estimate tells how much is.
static void try_slices(RemedySearch *search, Remedy remedy, double bytes) {
    enum { MAX_SLICES = 1024 };
    double room = (double)search->run->target->tile_bytes, before = fmax(1, remedy.slices);
    int64_t most = min_i64(MAX_SLICES, batch_size(search->run));
    if ((double)most <= before)
        return;
    remedy.slices = power_of_two_from(1.25 * before * bytes / room, most);
    double after = (double)try_remedy(search, remedy);
    double shared = (bytes - after) / (1 / before - 1.0 / remedy.slices);
    double fixed = bytes - shared / before;
    if (after == 0 || remedy.slices == most || fixed >= room)
        return;
    remedy.slices = power_of_two_from(fmax(remedy.slices + 1, shared / (room - fixed)), most);
    try_remedy(search, remedy);
}

static void try_chips(RemedySearch *search, Remedy remedy, double bytes) {
    double room = (double)search->run->target->tile_bytes;
    while (remedy.chips < MAX_CHIPS && bytes > 0) {
        remedy.chips = power_of_two_from(fmax(1, remedy.chips) * bytes / room, MAX_CHIPS);
        double after = (double)try_remedy(search, remedy);
        bytes = after < 0.9 * bytes ? after : 0;
    }
}

// What the fullest tile holds to the end, which only more chips can lessen.
static int64_t resident_bytes(const RunReport *report) {
    return report->profile->peak_tile_live_bytes[report->steps];
}

void run_find_remedy(ModelRun *run) {
    const Options *options = &run->task->options;
    const RunReport *report = &run->main.report;
    Remedy given = {options->available_memory, options->recompute, options->batch_slices,
                    options->chips};
    RemedySearch search = {run, given, .least = report->peak_tile_bytes};
    int64_t room = run->target->tile_bytes, bytes = report->peak_tile_bytes;
    bool may_stay = resident_bytes(report) < room;
    Remedy frugal = given, recomputing = given;
    frugal.available_memory = run_share_for_products(report);
    if (frugal.available_memory > 0)
        try_remedy(&search, frugal);
    recomputing.recompute = options->loss != NULL;
    int64_t recomputed = may_stay ? try_remedy(&search, recomputing) : 0;
    if (may_stay)
        try_slices(&search, given, (double)bytes);
    if (recomputed)
        try_slices(&search, recomputing, (double)recomputed);
    try_chips(&search, recomputing,
              recomputed ? (double)recomputed
              : recomputing.recompute != given.recompute
                  ? fmin((double)bytes, 2.0 * (double)resident_bytes(report))
                  : (double)bytes);
    if (!run->remedy && search.closest)
        run->advice = arena_format(run->task->arena,
                                   "  No remedy that was tried fits. With %s, the fullest tile "
                                   "still needs %.0f%% of its memory.\n",
                                   search.closest, ceil(100 * (double)search.least / (double)room));
}
