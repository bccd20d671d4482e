// A subject, and what it offers the prover.
#include "search/subject.h"

Subject *subject_new(const OpTable *ops, const Rule *rule, int case_index) {
    Arena arena = {0};
    Subject *subject = NEW(&arena, Subject);
    *subject = (Subject){.arena = arena, .ops = ops, .rule = *rule};
    subject->rule.cases = &rule->cases[case_index];
    subject->rule.case_count = 1;
    // Not the rule's name or text: renaming a rule must not change its verdict.
    subject->seed = hash_mix(0x5EED, (uint64_t)case_index);
    subject->plan = plan_new(&subject->arena, &subject->rule, subject->rule.cases);
    if (!subject->plan) {
        subject_free(subject);
        return NULL;
    }
    subject->matcher = matcher_new(&subject->arena, (const Rule *[]){&subject->rule}, 1);
    return subject;
}

void subject_free(Subject *subject) {
    if (!subject)
        return;
    Arena arena = subject->arena;
    arena_free(&subject->scratch);
    arena_free(&arena);
}

const Rule *subject_rule(const Subject *subject) {
    return &subject->rule;
}

const RuleCase *subject_case(const Subject *subject) {
    return subject->rule.cases;
}

typedef struct Tour {
    const Subject *subject;
    InstanceVisitor *visit;
    void *context;
    Arena arena;
    bool skipped; // A sketch had no model.
} Tour;

static bool visit_sketch(void *context, const Sketch *sketch) {
    Tour *tour = context;
    ArenaMark mark = arena_mark(&tour->arena);
    Instance *instance = instance_new(&tour->arena, tour->subject->ops, sketch);
    bool go_on = !instance || tour->visit(tour->context, instance);
    tour->skipped |= !instance;
    instance_free(instance);
    arena_rewind(&tour->arena, mark);
    return go_on;
}

Coverage instances_enumerate(Subject *subject, const Bounds *bounds, InstanceVisitor *visit,
                             void *context, Census *census) {
    Tour tour = {.subject = subject, .visit = visit, .context = context};
    Arena arena = {0};
    Generator *generator = generator_new(&arena, subject->ops, subject->plan, 0);
    Coverage coverage =
        generator_enumerate(generator, bounds, visit ? visit_sketch : NULL, &tour, census);
    generator_free(generator);
    arena_free(&arena);
    arena_free(&tour.arena);
    return coverage == COVERAGE_COMPLETE && tour.skipped ? COVERAGE_PARTIAL : coverage;
}

void instances_sample(Subject *subject, int count, InstanceVisitor *visit, void *context) {
    enum { WORK_PER_STEP = 60, ATTEMPTS = 8 };
    Tour tour = {.subject = subject, .visit = visit, .context = context};
    Arena arena = {0};
    Generator *generator = generator_new(&arena, subject->ops, subject->plan, subject->seed);
    int64_t budget = (int64_t)WORK_PER_STEP * subject->plan->steps.count;
    for (int64_t attempts = (int64_t)ATTEMPTS * (count + ATTEMPTS); count > 0 && attempts > 0;
         attempts--) {
        generator_load(generator, NULL);
        if (!generator_solve(generator, budget) || !generator_enforced_all(generator))
            continue;
        Sketch *sketch = generator_sketch(generator);
        sketch->symbolic = SYMBOLIC_NONE;
        sketch->hides_read_roots = false;
        count = visit_sketch(&tour, sketch) ? count - 1 : 0;
    }
    generator_free(generator);
    arena_free(&arena);
    arena_free(&tour.arena);
}

// A parameter that is given by a leaf goes with that leaf's contents.
static void apply_witness(Arena *arena, Sketch *sketch, const Witness *witness) {
    for (int i = 0; witness->leaves && i < sketch->leaf_count; i++)
        if (witness->leaves[i])
            sketch->leaves[i].data = witness->leaves[i];
    for (int i = 0; i < witness->param_count; i++) {
        SampledParam given = witness->params[i];
        sketch_set_param(sketch, given.site, given.param, given.value);
        int leaf = sketch->sites[given.site].inputs[given.param].leaf;
        if (leaf < 0 || (given.value.kind != ATTR_FLOAT && given.value.kind != ATTR_INT))
            continue;
        DType dtype = sketch->leaves[leaf].data->dtype;
        sketch->leaves[leaf].data = given.value.kind == ATTR_FLOAT
                                        ? tensor_scalar_float(arena, dtype, given.value.real)
                                        : tensor_scalar_int(arena, dtype, given.value.integer);
    }
}

bool instance_refutes(Subject *subject, const Instance *instance, const Witness *witness) {
    ArenaMark mark = arena_mark(&subject->scratch);
    Sketch *sketch = sketch_copy(&subject->scratch, instance->sketch);
    if (witness)
        apply_witness(&subject->scratch, sketch, witness);
    Counterexample *found = judge_sketch(subject, sketch, 0, 0);
    if (found && !subject->counterexample)
        subject->counterexample = found;
    arena_rewind(&subject->scratch, mark);
    return found != NULL;
}
