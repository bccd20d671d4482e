// Suggesting a repair for a refuted rule. Each suggestion has been tried: the search, run again
// with it, finds matches and no counterexample.
#include "checker/subject.h"

enum { LEAST_SAMPLES = 20, MOST_GUARDS = 3 };

// A `where` on one variable.
typedef struct Guard {
    const Subject *subject;
    int slot;
    DTypeSet dtypes; // 0 for `shape(v) == shape(out)`.
} Guard;

static const Tensor *data_of(const Sketch *sketch, int slot) {
    for (int i = 0; i < sketch->variable_count; i++) {
        const SketchVariable *variable = &sketch->variables[i];
        if (variable->slot == slot && !variable->list && variable->refs[0].leaf >= 0)
            return sketch->leaves[variable->refs[0].leaf].data;
    }
    return NULL;
}

static bool guard_holds(void *context, const Sketch *sketch) {
    const Guard *guard = context;
    const Tensor *data = data_of(sketch, guard->slot);
    if (!data || data->sequence)
        return false;
    if (guard->dtypes)
        return dtype_in(data->dtype, guard->dtypes);
    Arena arena = {0};
    Sketch unveiled = *sketch;
    unveiled.veil = VEIL_NONE;
    Instance *instance = instance_new(&arena, guard->subject->ops, &unveiled);
    Type type = type_of_tensor(&arena, data);
    bool holds = false;
    if (instance) {
        Type out = instance->model->graph->results->inputs[0]->type;
        type.dtype = out.dtype;
        holds = type_same(type, out);
    }
    instance_free(instance);
    arena_free(&arena);
    return holds;
}

static bool passes_with(const Subject *subject, bool real, Guard *guard, int64_t budget) {
    Rule rule = subject->rule;
    rule.real = real;
    Subject *trial = subject_new(subject->ops, &rule, 0);
    search_run(trial,
               &(Search){.budget = budget, .admits = guard ? guard_holds : NULL, .context = guard});
    bool passes = !trial->counterexample && trial->effort.substantial >= LEAST_SAMPLES;
    subject_free(trial);
    return passes;
}

static bool suggest_guard(const Subject *subject, DTypeSet dtypes, int64_t budget,
                          Text *explanation) {
    const Sketch *sketch = subject->counterexample->sketch;
    for (int i = 0, tried = 0; i < sketch->variable_count && tried < (dtypes ? 1 : MOST_GUARDS);
         i++) {
        Guard guard = {subject, sketch->variables[i].slot, dtypes};
        const Tensor *data = data_of(sketch, guard.slot);
        if (!data || (dtypes && !dtype_in(data->dtype, DTYPES_NUMBER)) ||
            guard_holds(&guard, sketch))
            continue;
        tried++;
        if (!passes_with(subject, subject->rule.real, &guard, budget))
            continue;
        const char *name = subject->rule.cases->slot_names[guard.slot];
        if (!dtypes)
            text_format(explanation,
                        "    hint: it fails by broadcasting; try `where shape(%s) == shape(out)`\n",
                        name);
        else
            text_format(explanation,
                        "    hint: it fails for integers; try `where dtype(%s) in floats`\n", name);
        return true;
    }
    return false;
}

static bool broadcasts(const Plan *plan) {
    for (int i = 0; i < plan->calls.count; i++) {
        const Pattern *call = plan->calls.items[i].pattern;
        if ((call->op->flags & OP_ELEMENTWISE || call->op->definition) && call->operand_count > 1)
            return true;
    }
    return false;
}

void suggest_repair(Subject *subject, int64_t budget, Text *explanation) {
    Flaw flaw = subject->counterexample->finding.flaw;
    bool in_values = flaw == FLAW_VALUE || flaw == FLAW_UNDEFINED;
    if (flaw == FLAW_VALUE && !subject->rule.real && passes_with(subject, true, NULL, budget)) {
        text_add(explanation, "    hint: `real` would pass: only rounding, the sign of zero, "
                              "infinities or NaN differ\n");
        return;
    }
    if ((in_values || flaw == FLAW_INVALID) &&
        suggest_guard(subject, DTYPES_FLOAT, budget, explanation))
        return;
    if (!in_values && broadcasts(subject->plan) && suggest_guard(subject, 0, budget, explanation))
        return;
    if (flaw == FLAW_VALUE && !subject->rule.real) {
        Subject relaxed = *subject;
        relaxed.rule.real = true;
        Text guard = {.arena = explanation->arena};
        if (suggest_guard(&relaxed, DTYPES_FLOAT, budget, &guard))
            text_format(explanation, "%.*s, with the flag `real`\n", (int)guard.length - 1,
                        guard.data);
    }
}
