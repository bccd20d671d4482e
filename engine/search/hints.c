// Suggesting a repair for a refuted rule. The usual repairs are tried in turn on a copy of the
// rule: the flag `real`, a guard for floats, and a guard against broadcasting. One is suggested
// only if the copy withstands the counterexample, and a short search finds matches and no new one.
#include "search/subject.h"

enum { MIN_SAMPLES = 20, MAX_VARIABLES = 3 };

typedef struct Advisor {
    Subject *subject;
    int64_t budget;
    Text *explanation;
} Advisor;

static Expr fact(Arena *arena, Builtin builtin, int slot) {
    Expr variable = {.kind = EXPR_VARIABLE, .slot = slot};
    return expr_with_args(arena, (Expr){.kind = EXPR_BUILTIN, .builtin = builtin}, 1, &variable);
}

// dtype(v) in floats
static Expr float_guard(Arena *arena, int slot) {
    static const Expr floats[] = {{.kind = EXPR_DTYPE, .dtype = DTYPE_FLOAT16},
                                  {.kind = EXPR_DTYPE, .dtype = DTYPE_BFLOAT16},
                                  {.kind = EXPR_DTYPE, .dtype = DTYPE_FLOAT32},
                                  {.kind = EXPR_DTYPE, .dtype = DTYPE_FLOAT64}};
    Expr sides[] = {fact(arena, BUILTIN_DTYPE, slot),
                    {.kind = EXPR_LIST, .arg_count = COUNT_OF(floats), .args = floats}};
    return expr_with_args(arena, (Expr){.kind = EXPR_IN}, 2, sides);
}

// shape(v) == shape(out)
static Expr shape_guard(Arena *arena, int slot, int out) {
    Expr sides[] = {fact(arena, BUILTIN_SHAPE, slot), fact(arena, BUILTIN_SHAPE, out)};
    return expr_with_args(arena, (Expr){.kind = EXPR_EQUAL}, 2, sides);
}

// `guard`, unless it is NULL, becomes the first clause.
static bool passes_with(const Advisor *advisor, bool real, const Expr *guard) {
    Arena *arena = &advisor->subject->arena;
    Rule rule = advisor->subject->rule;
    RuleCase repaired = *rule.cases;
    Expr body = *rule_body(rule.cases);
    if (guard) {
        Expr *clauses = NEW_ARRAY(arena, Expr, body.arg_count + 1);
        clauses[0] = expr_with_args(arena, (Expr){.kind = EXPR_WHERE}, 1, guard);
        memcpy(clauses + 1, body.args, (size_t)body.arg_count++ * sizeof(Expr));
        body.args = clauses;
    }
    repaired.decoded_body = &body;
    rule.cases = &repaired;
    rule.real = real;
    Subject *trial = subject_new(advisor->subject->ops, &rule, 0);
    // The search may be unable to find the counterexample again.
    trial->counterexample = judge_sketch(trial, advisor->subject->counterexample->sketch, 0, 0);
    search_run(trial, advisor->budget, false);
    bool passes = !trial->counterexample && trial->effort.substantial >= MIN_SAMPLES;
    subject_free(trial);
    return passes;
}

static bool suggest_floats(const Advisor *advisor, bool real) {
    Subject *subject = advisor->subject;
    const Sketch *sketch = subject->counterexample->sketch;
    for (int i = 0; i < sketch->variable_count; i++) {
        const SketchVariable *variable = &sketch->variables[i];
        const SketchLeaf *leaf = variable->list || variable->refs->leaf < 0
                                     ? NULL
                                     : &sketch->leaves[variable->refs->leaf];
        if (!leaf || leaf->fixed || leaf->index_size > 0 ||
            !dtype_in(leaf->data->dtype, DTYPES_NUMBER))
            continue;
        Expr guard = float_guard(&subject->arena, variable->slot);
        if ((dtype_is_float(leaf->data->dtype) && real == subject->rule.real) ||
            !passes_with(advisor, real, &guard))
            return false;
        text_format(advisor->explanation,
                    "    hint: it fails for integers; try `where dtype(%s) in floats`%s\n",
                    subject->rule.cases->slot_names[variable->slot],
                    real == subject->rule.real ? "" : ", with the flag `real`");
        return true;
    }
    return false;
}

static bool broadcasts(const Plan *plan) {
    for (int i = 0; i < plan->calls.count; i++) {
        const Pattern *call = plan->calls.items[i].pattern;
        if ((call->op->flags & OP_ELEMENTWISE) && call->operand_count > 1)
            return true;
    }
    return false;
}

static void suggest_shape(const Advisor *advisor) {
    Subject *subject = advisor->subject;
    const RuleCase *rule_case = subject->rule.cases;
    const Sketch *sketch = subject->counterexample->sketch;
    if (rule_case->list_result || rule_case->out_slot == NO_SLOT || !broadcasts(subject->plan))
        return;
    for (int i = 0, tried = 0; i < sketch->variable_count && tried < MAX_VARIABLES; i++) {
        int slot = sketch->variables[i].slot;
        if (sketch->variables[i].list || slot == rule_case->out_slot)
            continue;
        Expr guard = shape_guard(&subject->arena, slot, rule_case->out_slot);
        tried++;
        if (passes_with(advisor, subject->rule.real, &guard)) {
            text_format(advisor->explanation,
                        "    hint: it fails by broadcasting; try `where shape(%s) == shape(out)`\n",
                        rule_case->slot_names[slot]);
            return;
        }
    }
}

void suggest_repair(Subject *subject, int64_t budget, Text *explanation) {
    Advisor advisor = {subject, budget, explanation};
    Flaw flaw = subject->counterexample->finding.flaw;
    bool real = subject->rule.real, in_values = flaw == FLAW_VALUE || flaw == FLAW_UNDEFINED;
    if (flaw == FLAW_VALUE && !real && passes_with(&advisor, true, NULL)) {
        text_add(explanation, "    hint: `real` would pass: only rounding, the sign of zero, "
                              "infinities or NaN differ\n");
        return;
    }
    if ((in_values || flaw == FLAW_INVALID) && suggest_floats(&advisor, real))
        return;
    if (!in_values)
        suggest_shape(&advisor);
    else if (!real)
        suggest_floats(&advisor, true);
}
