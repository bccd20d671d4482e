// Making a subject, and drawing plain instances of its pattern.
#include "search/subject.h"

#include "language/plain.h"

Subject *subject_new(const OpTable *ops, const Rule *rule, int case_index) {
    if (!case_has_plain_pattern(&rule->cases[case_index]))
        return NULL;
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

void instances_sample(Subject *subject, int count, InstanceVisitor *visit, void *context) {
    enum { WORK_PER_STEP = 60, ATTEMPTS = 8 };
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
        ArenaMark mark = arena_mark(&subject->scratch);
        Instance *instance = instance_new(&subject->scratch, subject->ops, sketch);
        count = !instance || visit(context, instance) ? count - 1 : 0;
        instance_free(instance);
        arena_rewind(&subject->scratch, mark);
    }
    generator_free(generator);
    arena_free(&arena);
}
