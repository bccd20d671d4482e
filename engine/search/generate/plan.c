// Turning a pattern into steps. Within a call the order is: operands that are calls, the other
// operands, the parameters, a gradient op's `g`, the node. So each can be fitted to what is there.
#include "search/generate/plan.h"

#include "ops/opcode.h"

typedef struct Planner {
    Arena *arena;
    Plan *plan;
    const Pattern **defined_by; // For each slot, a call or a literal that `as` gives that name.
    bool *begun;                // For each slot, whether that pattern has been reached.
    StepFeed *feeds;            // For each slot; NO_STEP until it has one.
    int *drawn_at;              // For each slot of a parameter, the step that draws it.
    bool too_large;
} Planner;

static bool is_call(const Pattern *pattern) {
    return pattern->kind == PATTERN_CALL || pattern->kind == PATTERN_OUTPUTS;
}

static bool is_list(const Pattern *pattern) {
    return pattern->kind == PATTERN_RUN || pattern->kind == PATTERN_OUTPUTS;
}

static int add_step(Planner *planner, PlanStep step) {
    Plan *plan = planner->plan;
    if (plan->steps.count == MAX_STEPS) {
        planner->too_large = true;
        return MAX_STEPS - 1;
    }
    step_set_add(&step.made_from, plan->steps.count);
    PUSH(planner->arena, plan->steps, step);
    return plan->steps.count - 1;
}

static void bind_tensors(Planner *planner, int frame, int slot, StepFeed feed, bool list) {
    SlotSource binding = {.frame = frame, .slot = slot, .feed = feed, .list = list, .call = -1};
    binding.step = feed.step == NO_STEP ? 0 : feed.step;
    PUSH(planner->arena, planner->plan->bindings, binding);
}

static void bind_param(Planner *planner, int frame, int slot, int step, int call, int param) {
    SlotSource binding = {.frame = frame, .slot = slot, .step = step, .call = call, .param = param};
    PUSH(planner->arena, planner->plan->bindings, binding);
}

static void name_feed(Planner *planner, const Pattern *pattern, StepFeed feed) {
    const int slots[] = {pattern->slot, pattern->alias};
    for (int i = 0; i < COUNT_OF(slots); i++) {
        if (slots[i] == NO_SLOT || planner->feeds[slots[i]].step != NO_STEP)
            continue;
        planner->feeds[slots[i]] = feed;
        bind_tensors(planner, RULE_FRAME, slots[i], feed, is_list(pattern));
    }
}

static void find_definitions(Planner *planner, const Pattern *pattern) {
    bool defines = is_call(pattern) || pattern->kind == PATTERN_LITERAL;
    if (defines && pattern->slot != NO_SLOT && !planner->defined_by[pattern->slot])
        planner->defined_by[pattern->slot] = pattern;
    if (!is_call(pattern))
        return;
    for (int i = 0; i < pattern->operand_count; i++)
        find_definitions(planner, &pattern->operands[i]);
    for (int i = 0; i < pattern->op->param_count; i++)
        if (pattern->params[i].kind == PARAM_PATTERN_TENSOR)
            find_definitions(planner, pattern->params[i].tensor);
}

// The pattern that says what this one is: itself, unless it is a name that `as` gives elsewhere.
static const Pattern *resolve(const Planner *planner, const Pattern *pattern) {
    int slot = pattern->slot;
    bool elsewhere = slot != NO_SLOT && planner->defined_by[slot] && !planner->begun[slot];
    return elsewhere ? planner->defined_by[slot] : pattern;
}

static bool is_planned(const Planner *planner, const Pattern *pattern) {
    return pattern->slot != NO_SLOT && planner->feeds[pattern->slot].step != NO_STEP;
}

static int plan_call(Planner *planner, const Pattern *pattern, bool describes);

static StepFeed plan_tensor(Planner *planner, const Pattern *written, int call, int position,
                            bool describes) {
    const Pattern *pattern = resolve(planner, written);
    StepFeed feed;
    if (pattern->slot != NO_SLOT)
        planner->begun[pattern->slot] = true;
    if (is_planned(planner, pattern)) {
        feed = planner->feeds[pattern->slot];
    } else if (is_call(pattern)) {
        feed.step = plan_call(planner, pattern, describes);
        feed.output = pattern->kind == PATTERN_OUTPUTS ? ALL_OUTPUTS : pattern->output;
    } else {
        PlanStep step = {.pattern = pattern, .call = call, .position = position};
        step.kind = pattern->kind == PATTERN_RUN ? STEP_RUN : STEP_LEAF;
        step.describes = describes;
        feed = (StepFeed){add_step(planner, step), ALL_OUTPUTS};
    }
    name_feed(planner, pattern, feed);
    name_feed(planner, written, feed);
    return feed;
}

// Lower goes first: a parameter comes after those that say how long it is or what it must add to.
static int param_order(const ParamSpec *spec) {
    switch (spec->role) {
    case ROLE_FLAG:
    case ROLE_CHOICE:
    case ROLE_AXIS:
    case ROLE_NEW_AXIS:
    case ROLE_AXIS_OR_INT:
    case ROLE_AXES:
        return 0;
    case ROLE_COUNT:
    case ROLE_STEPS:
    case ROLE_WINDOW:
        return 1;
    default:
        return 2;
    }
}

static void plan_param(Planner *planner, int call, int index, bool describes) {
    const PlannedCall *planned = &planner->plan->calls.items[call];
    const ParamPattern *pattern = &planned->pattern->params[index];
    PlannedParam *param = &planned->params[index];
    PlanStep step = {.kind = STEP_PARAM, .call = call, .position = index, .same_as = NO_STEP};
    if (pattern->kind == PARAM_PATTERN_DEFAULT)
        return;
    if (pattern->kind == PARAM_PATTERN_TENSOR) {
        step.pattern = resolve(planner, pattern->tensor);
        if (is_call(step.pattern) || is_planned(planner, step.pattern)) {
            param->input = plan_tensor(planner, pattern->tensor, call, index, true);
            return;
        }
    }
    step.describes = describes;
    bool named = pattern->kind == PARAM_PATTERN_BIND && pattern->slot != NO_SLOT;
    if (named)
        step.same_as = planner->drawn_at[pattern->slot];
    param->step = add_step(planner, step);
    if (named && step.same_as == NO_STEP)
        planner->drawn_at[pattern->slot] = param->step;
    if (step.pattern) {
        name_feed(planner, step.pattern, (StepFeed){param->step, ALL_OUTPUTS});
        name_feed(planner, pattern->tensor, (StepFeed){param->step, ALL_OUTPUTS});
    }
}

// Gives a defined op a frame, so that its clauses guide the steps before its node.
static void bind_definition(Planner *planner, int call) {
    const PlannedCall *planned = &planner->plan->calls.items[call];
    const Pattern *pattern = planned->pattern;
    const Op *op = pattern->op;
    int frame = planner->plan->frames.count;
    PUSH(planner->arena, planner->plan->frames, op->definition->cases);
    for (int i = 0; i < op->operand_count; i++) {
        bool list = op->operands[i].arity != ARITY_ONE;
        if (list && i == pattern->operand_count)
            bind_tensors(planner, frame, i, (StepFeed){NO_STEP, ALL_OUTPUTS}, true);
        // Past this point, which operand goes where is not known in advance.
        if (list ? i != pattern->operand_count - 1
                 : i >= pattern->operand_count || is_list(&pattern->operands[i]))
            break;
        bind_tensors(planner, frame, i, planned->operands[i], list);
    }
    for (int i = 0; i < op->param_count; i++)
        bind_param(planner, frame, op->operand_count + i, planned->settle_step, call, i);
}

static void join_sources(Plan *plan, PlanStep *step, int source) {
    if (source != NO_STEP)
        step_set_join(&step->made_from, &plan->steps.items[source].made_from);
}

// Adds a step that is made from all of the call's operands and parameters so far.
static int add_call_step(Planner *planner, PlanStepKind kind, int call) {
    Plan *plan = planner->plan;
    const PlannedCall *planned = &plan->calls.items[call];
    const Pattern *pattern = planned->pattern;
    PlanStep step = {.kind = kind, .pattern = pattern, .call = call};
    for (int i = 0; i < pattern->operand_count; i++)
        join_sources(plan, &step, planned->operands[i].step);
    for (int i = 0; i < pattern->op->param_count; i++) {
        int drawn = planned->params[i].step;
        join_sources(plan, &step, drawn);
        join_sources(plan, &step, planned->params[i].input.step);
        join_sources(plan, &step, drawn == NO_STEP ? NO_STEP : plan->steps.items[drawn].same_as);
    }
    return add_step(planner, step);
}

static int plan_node(Planner *planner, int call) {
    PlannedCall *planned = &planner->plan->calls.items[call];
    const Pattern *pattern = planned->pattern;
    planned->step = add_call_step(planner, STEP_NODE, call);
    for (int i = 0; i < pattern->op->param_count; i++) {
        const ParamPattern *param = &pattern->params[i];
        if (param->kind == PARAM_PATTERN_BIND && param->slot != NO_SLOT &&
            planner->drawn_at[param->slot] == planned->params[i].step)
            bind_param(planner, RULE_FRAME, param->slot, planned->step, call, i);
    }
    if (pattern->rest_slot != NO_SLOT)
        bind_param(planner, RULE_FRAME, pattern->rest_slot, planned->step, call, -1);
    if (pattern->op->definition)
        bind_definition(planner, call);
    return planned->step;
}

static PlannedCall describe_call(Arena *arena, const Pattern *pattern) {
    const Op *op = pattern->op;
    PlannedCall call = {.pattern = pattern, .core_op = signature_core_op(op), .step = NO_STEP};
    call.gradient = signature_gradient_operand(pattern);
    bool has_weights = op->window && op->window->weights > op->window->operand;
    call.weights = has_weights ? op->window->weights - op->window->operand : 1;
    call.operands = NEW_ARRAY(arena, StepFeed, pattern->operand_count);
    call.expected = NEW_ARRAY(arena, DTypeSet, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        call.expected[i] = signature_dtypes(arena, op, i);
    call.params = NEW_ARRAY(arena, PlannedParam, op->param_count);
    for (int i = 0; i < pattern->operand_count; i++)
        call.operands[i].step = NO_STEP;
    for (int i = 0; i < op->param_count; i++)
        call.params[i] = (PlannedParam){NO_STEP, {NO_STEP, 0}, signature_param(arena, op, i)};
    return call;
}

static int plan_call(Planner *planner, const Pattern *pattern, bool describes) {
    PlannedCall call = describe_call(planner->arena, pattern);
    describes &= !(pattern->op->flags & OP_READS_SHAPE);
    int index = planner->plan->calls.count;
    PUSH(planner->arena, planner->plan->calls, call);
    planner->plan->windowed |= call.core_op && (call.core_op->flags & OP_SLIDES);
    for (int leaves = 0; leaves < 2; leaves++) {
        for (int i = 0; i < pattern->operand_count; i++) {
            const Pattern *operand = &pattern->operands[i];
            bool ready = is_call(resolve(planner, operand)) || is_planned(planner, operand);
            if (call.operands[i].step == NO_STEP && (ready || (leaves && i != call.gradient)))
                call.operands[i] = plan_tensor(planner, operand, index, i, describes);
        }
    }
    for (int order = 0; order < 3; order++)
        for (int i = 0; i < pattern->op->param_count; i++)
            if (param_order(&call.params[i].spec) == order)
                plan_param(planner, index, i, describes);
    if (pattern->op->definition && pattern->op->param_count > 0)
        planner->plan->calls.items[index].settle_step = add_call_step(planner, STEP_SETTLE, index);
    if (call.gradient >= 0 && call.operands[call.gradient].step == NO_STEP)
        call.operands[call.gradient] = plan_tensor(planner, &pattern->operands[call.gradient],
                                                   index, call.gradient, describes);
    return plan_node(planner, index);
}

bool rule_claims_range(const Rule *rule) {
    for (int i = 0; i < rule->tag_count; i++)
        if (string_equal(rule->tags[i], "fast_math"))
            return false;
    return rule->real && rule->kind == RULE_REWRITE;
}

const Plan *plan_new(Arena *arena, const Rule *rule, const RuleCase *rule_case) {
    int slots = rule_case->slot_count;
    Plan *plan = NEW(arena, Plan);
    *plan = (Plan){.rule = rule, .rule_case = rule_case};
    plan->claims_range = rule_claims_range(rule);
    plan->roots = NEW_ARRAY(arena, StepFeed, rule_case->root_count);
    Planner planner = {.arena = arena,
                       .plan = plan,
                       .defined_by = NEW_ARRAY(arena, const Pattern *, slots),
                       .begun = NEW_ARRAY(arena, bool, slots),
                       .feeds = NEW_ARRAY(arena, StepFeed, slots),
                       .drawn_at = NEW_ARRAY(arena, int, slots)};
    for (int i = 0; i < slots; i++)
        planner.feeds[i].step = planner.drawn_at[i] = NO_STEP;
    PUSH(arena, plan->frames, rule_case);
    add_step(&planner, (PlanStep){.kind = STEP_PREFERENCES});
    for (int i = 0; i < rule_case->root_count; i++)
        find_definitions(&planner, &rule_case->roots[i]);
    for (int i = 0; i < rule_case->root_count; i++)
        plan->roots[i] = plan_tensor(&planner, &rule_case->roots[i], -1, 0, false);
    if (planner.too_large)
        return NULL;
    plan_literals(arena, plan);
    plan_conditions(arena, plan);
    return plan;
}
