// Making a counterexample small: first its graph, then its numbers.
//
// The graph is not edited directly. The generator's recorded choices are lowered one at a time and
// played again, so each candidate is valid and still meets the clauses. A candidate is kept if it
// is cheaper by cost_of and still shows a flaw. Then each element and float parameter is replaced
// by the simplest number that keeps the flaw.
#include "search/subject.h"

#include <math.h>

enum { GRAPH_BUDGET = 40000, NUMBER_BUDGET = 20000, SAMPLES = 6 };

typedef struct Shrinker {
    Subject *subject;
    Arena arena;
    Generator *generator;
    Random random;
    int64_t limit; // Of the subject's work.
} Shrinker;

static int64_t attr_cost(Attr attr) {
    int64_t cost = attr.kind == ATTR_INT && attr.integer != 0;
    for (int i = 0; attr.kind == ATTR_INTS && i < attr.count; i++)
        cost += 2 + (attr.ints[i] < -4 || attr.ints[i] > 8 ? 5
                     : attr.ints[i] < 0                    ? 1 - attr.ints[i]
                                                           : attr.ints[i]);
    return cost;
}

// What makes a graph harder to read, or to replay in another tool.
static int64_t cost_of(const Sketch *sketch) {
    enum { SHARING = 150 };
    int64_t cost =
        (sketch->symbolic != SYMBOLIC_NONE ? 400 : 0) + 20 * (int64_t)sketch->output_count;
    for (int i = 0; i < sketch->leaf_count; i++) {
        const Tensor *data = sketch->leaves[i].data;
        bool usual = dtype_in(data->dtype, DTYPES_INDEX | DTYPES(BOOL));
        cost += data->dtype == DTYPE_FLOAT32   ? 0
                : usual                        ? 100
                : data->dtype == DTYPE_FLOAT64 ? 200
                                               : 300;
        cost += 10 + 8 * data->count + (data->count == 0 ? 60 : 0) + 5 * (int64_t)data->rank +
                sketch->leaves[i].constant;
        for (int axis = 0; axis < data->rank; axis++)
            cost += data->dims[axis];
        if (sketch->leaves[i].pattern->kind == PATTERN_LITERAL && data->count > 0)
            cost += sketch->leaves[i].written == 0 && signbit(tensor_float(data, 0));
    }
    for (int i = 0; i < sketch->site_count; i++) {
        const SketchSite *site = &sketch->sites[i];
        for (int p = 0; p < site->pattern->op->param_count; p++)
            cost += attr_cost(site->params[p]);
        // One tensor in two places hides which of them matters.
        cost += SHARING * (int64_t)site->operand_count;
    }
    return cost - SHARING * (int64_t)sketch->leaf_count;
}

static bool has_time(const Shrinker *shrinker) {
    return shrinker->subject->effort.work < shrinker->limit;
}

static bool accept(Shrinker *shrinker, const Sketch *sketch, int samples) {
    Subject *subject = shrinker->subject;
    Counterexample *found = judge_sketch(subject, sketch, samples, random_bits(&shrinker->random));
    if (found)
        subject->counterexample = found;
    return found != NULL;
}

// Rare numbers would not be drawn again, so a smaller graph is tried with those that failed.
static Sketch *transplant(Shrinker *shrinker, const Sketch *smaller, int64_t offset) {
    const Sketch *failing = shrinker->subject->counterexample->sketch;
    Sketch *sketch = sketch_copy(&shrinker->subject->scratch, smaller);
    for (int i = 0; i < sketch->leaf_count && i < failing->leaf_count; i++) {
        const Tensor *from = failing->leaves[i].data;
        Tensor *to = (Tensor *)sketch->leaves[i].data;
        if (sketch->leaves[i].fixed || from->sequence || from->count == 0)
            continue;
        for (int64_t e = 0; e < to->count; e++) {
            int64_t source = (offset + e) % from->count;
            if (dtype_is_float(from->dtype))
                tensor_set_float(to, e, tensor_float(from, source));
            else
                tensor_set_int(to, e, tensor_int(from, source));
        }
    }
    return sketch;
}

static bool try_graph(Shrinker *shrinker) {
    Subject *subject = shrinker->subject;
    const Sketch *sketch = generator_sketch(shrinker->generator);
    if (sketch->hollow || cost_of(sketch) >= cost_of(subject->counterexample->sketch))
        return false;
    ArenaMark mark = arena_mark(&subject->scratch);
    int64_t element = subject->counterexample->finding.element;
    bool smaller =
        accept(shrinker, transplant(shrinker, sketch, element < 0 ? 0 : element), 0) ||
        accept(shrinker, transplant(shrinker, sketch, random_below(&shrinker->random, 64)), 0) ||
        accept(shrinker, sketch, SAMPLES);
    arena_rewind(&subject->scratch, mark);
    if (smaller)
        subject->counterexample->recipe = generator_save(shrinker->generator, &subject->arena);
    return smaller;
}

// Tries the recipe with one choice lowered, and with the rest of its tape too if `cut`.
static bool try_lowering(Shrinker *shrinker, int step, int position, int value, bool cut) {
    Generator *generator = shrinker->generator;
    generator_load(generator, shrinker->subject->counterexample->recipe);
    generator_edit(generator, step, position, value, cut);
    int64_t before = generator_work(generator);
    bool valid = generator_replay(generator);
    shrinker->subject->effort.work += generator_work(generator) - before;
    return valid && try_graph(shrinker);
}

static bool lower_choices(Shrinker *shrinker) {
    Counterexample *const *best = &shrinker->subject->counterexample;
    bool progress = false;
    for (int step = 0; step < (*best)->recipe->count; step++) {
        for (int i = 0; i < (*best)->recipe->tapes[step].count && has_time(shrinker); i++) {
            int value = (*best)->recipe->tapes[step].items[i].value;
            progress |=
                (step > 0 && try_lowering(shrinker, step, i, 0, true)) ||
                (value > 0 && try_lowering(shrinker, step, i, 0, false)) ||
                (value > 1 && try_lowering(shrinker, step, i, value > 8 ? 1 : value - 1, false));
        }
    }
    return progress;
}

// One choice often cannot shrink without others, so variations are tried as well.
static void vary_choices(Shrinker *shrinker) {
    enum { TRIES = 150, WORK_PER_STEP = 6 };
    Subject *subject = shrinker->subject;
    Generator *generator = shrinker->generator;
    for (int i = 0; i < TRIES && has_time(shrinker); i++) {
        int64_t before = generator_work(generator);
        generator_load(generator, subject->counterexample->recipe);
        generator_mutate(generator, NULL);
        bool valid =
            generator_solve(generator, (int64_t)WORK_PER_STEP * subject->plan->steps.count);
        subject->effort.work += generator_work(generator) - before;
        if (valid)
            try_graph(shrinker);
    }
}

static void shrink_graph(Shrinker *shrinker) {
    enum { ROUNDS = 4 };
    for (int round = 0; round < ROUNDS; round++) {
        while (lower_choices(shrinker))
            continue;
        if (round < ROUNDS - 1)
            vary_choices(shrinker);
    }
}

// ---- Numbers

static const double simple_numbers[] = {0, 1, 2, -1, 3, 0.5, -2, 4};

// The position of a number in `simple_numbers`, or their count if it is not among them.
static int simplicity_rank(double value) {
    int rank = 0;
    while (rank < COUNT_OF(simple_numbers) &&
           (simple_numbers[rank] != value || signbit(value) != signbit(simple_numbers[rank])))
        rank++;
    return rank;
}

// The candidates for a number, simplest first. Returns how many there are.
static int simpler_numbers(double value, double *candidates) {
    int count = simplicity_rank(value);
    memcpy(candidates, simple_numbers, (size_t)count * sizeof(double));
    if (count < COUNT_OF(simple_numbers) || !isfinite(value) || value == 0)
        return count;
    double unit = pow(10, floor(log10(fabs(value))));
    const double rounded[] = {copysign(unit, value), round(value / unit) * unit,
                              round(value / unit * 100) * unit / 100};
    for (int i = 0; i < COUNT_OF(rounded) && rounded[i] != value; i++)
        candidates[count++] = rounded[i];
    return count;
}

typedef struct NumberPlace {
    int leaf; // -1 for a parameter.
    int64_t first, count;
    int site, param;
    int step; // From one element's number to the next.
} NumberPlace;

static bool try_number(Shrinker *shrinker, NumberPlace place, double value) {
    Subject *subject = shrinker->subject;
    Counterexample *best = subject->counterexample;
    ArenaMark mark = arena_mark(&subject->scratch);
    Sketch *sketch = sketch_copy(&subject->scratch, best->sketch);
    if (place.leaf < 0) {
        bool is_float = sketch->sites[place.site].params[place.param].kind == ATTR_FLOAT;
        sketch_set_param(sketch, place.site, place.param,
                         is_float ? attr_float(value)
                                  : attr_int((int64_t)fmax(fmin(value, 0x1p62), -0x1p62)));
    }
    for (int64_t i = 0; i < place.count; i++)
        tensor_set_float((Tensor *)sketch->leaves[place.leaf].data, place.first + i,
                         place.step ? value + (double)(i * place.step) : value);
    bool kept = accept(shrinker, sketch, 0);
    if (kept && subject->counterexample->finding.flaw != best->finding.flaw) {
        subject->counterexample = best;
        kept = false;
    }
    arena_rewind(&subject->scratch, mark);
    return kept;
}

static void simplify_number(Shrinker *shrinker, NumberPlace place, double value) {
    double candidates[COUNT_OF(simple_numbers) + 3];
    int count = simpler_numbers(value, candidates);
    // The lowest number is an ordinary mask, and a rounder one near it is not.
    if (shrinker->subject->counterexample->finding.flaw == FLAW_OVERFLOW && value < -1e4 &&
        count > COUNT_OF(simple_numbers))
        count = COUNT_OF(simple_numbers);
    for (int i = 0; i < count && has_time(shrinker); i++)
        if (try_number(shrinker, place, candidates[i]))
            return;
}

static void simplify_leaf(Shrinker *shrinker, int leaf) {
    Counterexample *const *best = &shrinker->subject->counterexample;
    int64_t count = (*best)->sketch->leaves[leaf].data->count;
    if ((*best)->sketch->leaves[leaf].fixed)
        return;
    // 1, 2, 3... shows best where each element went.
    Flaw flaw = (*best)->finding.flaw;
    NumberPlace whole = {.leaf = leaf, .count = count},
                counting = {.leaf = leaf, .count = count, .step = 1};
    bool stays_ordinary = flaw != FLAW_OVERFLOW || count <= 4;
    if ((count > 1 || !flaw_is_in_element(flaw)) && stays_ordinary &&
        try_number(shrinker, counting, 1))
        return;
    if (count > 1 && (try_number(shrinker, whole, 1) || try_number(shrinker, whole, 0)))
        return;
    for (int64_t i = 0; i < count; i++)
        simplify_number(shrinker, (NumberPlace){.leaf = leaf, .first = i, .count = 1},
                        tensor_float((*best)->sketch->leaves[leaf].data, i));
}

static void shrink_numbers(Shrinker *shrinker) {
    Counterexample *const *best = &shrinker->subject->counterexample;
    for (int i = 0; i < (*best)->sketch->site_count; i++) {
        for (int p = 0; p < (*best)->sketch->sites[i].pattern->op->param_count; p++) {
            const SketchSite *site = &(*best)->sketch->sites[i];
            Attr attr = site->params[p];
            if (pattern_param_is_sampled(site->pattern, p) && site->inputs[p].leaf < 0 &&
                (attr.kind == ATTR_FLOAT || attr.kind == ATTR_INT))
                simplify_number(shrinker, (NumberPlace){.leaf = -1, .site = i, .param = p},
                                attr.kind == ATTR_FLOAT ? attr.real : (double)attr.integer);
        }
    }
    for (int i = 0; i < (*best)->sketch->leaf_count; i++)
        simplify_leaf(shrinker, i);
}

void shrink_counterexample(Subject *subject) {
    Effort effort = subject->effort;
    Shrinker shrinker = {.subject = subject, .random = {subject->seed}};
    shrinker.generator = generator_new(&shrinker.arena, subject->ops, subject->plan, subject->seed);
    generator_aim(shrinker.generator, subject->counterexample->sketch->aim);
    shrinker.limit = subject->effort.work + GRAPH_BUDGET;
    if (subject->counterexample->recipe)
        shrink_graph(&shrinker);
    shrinker.limit = subject->effort.work + NUMBER_BUDGET;
    for (int pass = 0; pass < 2; pass++)
        shrink_numbers(&shrinker);
    generator_free(shrinker.generator);
    arena_free(&shrinker.arena);
    subject->effort = effort;
}
