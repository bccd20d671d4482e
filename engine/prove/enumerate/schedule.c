// Turning a pattern into a list of stages. Each call contributes, in this order: the operands that
// are calls, the other operands, the parameters, a gradient op's `g`, and the node. The order does
// not change which graphs are valid. It lets each choice see those that its range depends on.
#include "language/signature.h"
#include "prove/enumerate/internal.h"

typedef struct Scheduler {
    Schedule *schedule;
    Arena *arena;
    // For each slot of the case:
    const Pattern **named;  // The call or literal that `as` gives this name, until it is reached.
    ScheduledParam *params; // The first parameter that has this name.
} Scheduler;

static bool is_call(const Pattern *pattern) {
    return pattern->kind == PATTERN_CALL || pattern->kind == PATTERN_OUTPUTS;
}

static void find_names(Scheduler *scheduler, const Pattern *pattern) {
    if ((is_call(pattern) || pattern->kind == PATTERN_LITERAL) && pattern->slot != NO_SLOT &&
        !scheduler->named[pattern->slot])
        scheduler->named[pattern->slot] = pattern;
    for (int i = 0; is_call(pattern) && i < pattern->operand_count; i++)
        find_names(scheduler, &pattern->operands[i]);
    for (int i = 0; is_call(pattern) && i < pattern->op->param_count; i++)
        if (pattern->params[i].kind == PARAM_PATTERN_TENSOR)
            find_names(scheduler, pattern->params[i].tensor);
}

// A name may be used before the `as` that says what it is.
static const Pattern *resolve(const Scheduler *scheduler, const Pattern *pattern) {
    bool is_named = pattern->slot != NO_SLOT && scheduler->named[pattern->slot];
    return is_named ? scheduler->named[pattern->slot] : pattern;
}

static int slot_of(const Scheduler *scheduler, const Pattern *pattern) {
    return pattern->slot == NO_SLOT ? NO_SLOT : scheduler->schedule->variables[pattern->slot];
}

static bool is_new_leaf(const Scheduler *scheduler, const Pattern *pattern) {
    return !is_call(resolve(scheduler, pattern)) && slot_of(scheduler, pattern) == NO_SLOT;
}

static void bind_name(Scheduler *scheduler, int name, int slot) {
    if (name != NO_SLOT && scheduler->schedule->variables[name] == NO_SLOT)
        scheduler->schedule->variables[name] = slot;
}

// Returns the slot of its tensors.
static int add_stage(Scheduler *scheduler, Stage stage) {
    Schedule *schedule = scheduler->schedule;
    int index = schedule->stages.count;
    stage.slot = schedule_add_slot(
        schedule, (FrameSlot){index, stage.kind == STAGE_NODE ? NO_STAGE : index, true});
    PUSH(scheduler->arena, schedule->stages, stage);
    return stage.slot;
}

static int add_call(Scheduler *scheduler, const Pattern *pattern, bool feeds_param);

// `leaf` is the stage to add if the pattern is a new leaf. Returns the slot of the tensors.
static int add_tensors(Scheduler *scheduler, const Pattern *written, Stage leaf) {
    const Pattern *pattern = leaf.pattern = resolve(scheduler, written);
    int slot = slot_of(scheduler, pattern);
    if (pattern->slot != NO_SLOT)
        scheduler->named[pattern->slot] = NULL;
    if (slot == NO_SLOT)
        slot = is_call(pattern) ? add_call(scheduler, pattern, leaf.feeds_param)
                                : add_stage(scheduler, leaf);
    bind_name(scheduler, pattern->slot, slot);
    bind_name(scheduler, pattern->alias, slot);
    bind_name(scheduler, written->alias, slot);
    return slot;
}

// Finds the earlier parameter that a repeated name, or a repeated **attrs, makes this one equal to.
static void find_same_param(Scheduler *scheduler, const ScheduledCall *call, int index) {
    const Pattern *pattern = call->pattern;
    const ParamPattern *written = &pattern->params[index];
    ScheduledParam *param = &call->params[index];
    if (written->kind == PARAM_PATTERN_BIND && written->slot != NO_SLOT) {
        param->same_call = scheduler->params[written->slot].same_call;
        param->same_index = scheduler->params[written->slot].same_index;
    }
    if (written->kind != PARAM_PATTERN_REST || pattern->rest_slot == NO_SLOT)
        return;
    for (int i = 0; i < scheduler->schedule->calls.count; i++) {
        const ScheduledCall *other = scheduler->schedule->calls.items[i];
        if (other->stage != NEVER && other->pattern->rest_slot == pattern->rest_slot &&
            other->pattern->op == pattern->op &&
            other->pattern->params[index].kind == PARAM_PATTERN_REST) {
            param->same_call = other;
            param->same_index = index;
        }
    }
}

// What is given comes first, then the axes, then the steps, which say where a Slice starts.
static int param_turn(const ScheduledCall *call, int index) {
    const ParamSpec *spec = &call->pattern->op->params[index];
    if (call->pattern->params[index].kind == PARAM_PATTERN_EQUAL || call->params[index].same_call)
        return 0;
    return param_is_axis(spec) ? 1 : spec->role == ROLE_STEPS ? 2 : 3;
}

static void add_param(Scheduler *scheduler, const ScheduledCall *call, int index) {
    const ParamPattern *written = &call->pattern->params[index];
    ScheduledParam *param = &call->params[index];
    Stage stage = {.kind = STAGE_PARAM, .call = call, .position = index, .feeds_param = true};
    bool is_tensor = written->kind == PARAM_PATTERN_TENSOR;
    if (!is_tensor || is_new_leaf(scheduler, written->tensor))
        param->stage = scheduler->schedule->stages.count;
    if (is_tensor)
        param->input = add_tensors(scheduler, written->tensor, stage);
    else
        add_stage(scheduler, stage);
    if (written->kind == PARAM_PATTERN_BIND && written->slot != NO_SLOT && !param->same_call) {
        scheduler->params[written->slot] = (ScheduledParam){.same_call = call, .same_index = index};
        scheduler->schedule->is_param[written->slot] = true;
        bind_name(scheduler, written->slot, param->slot);
    }
}

static void add_params(Scheduler *scheduler, const ScheduledCall *call) {
    const Pattern *pattern = call->pattern;
    for (int turn = 0; turn <= 3; turn++) {
        for (int i = 0; i < pattern->op->param_count; i++) {
            if (pattern->params[i].kind == PARAM_PATTERN_DEFAULT ||
                call->params[i].stage != NO_STAGE || call->params[i].input != NO_SLOT)
                continue;
            find_same_param(scheduler, call, i);
            if (param_turn(call, i) <= turn)
                add_param(scheduler, call, i);
        }
    }
}

static ScheduledCall *new_call(Scheduler *scheduler, const Pattern *pattern) {
    Arena *arena = scheduler->arena;
    const Op *op = pattern->op;
    ScheduledCall *call = NEW(arena, ScheduledCall);
    *call = (ScheduledCall){pattern,
                            scheduler->schedule->calls.count,
                            NEW_ARRAY(arena, int, pattern->operand_count),
                            NEW_ARRAY(arena, DTypeSet, op->operand_count),
                            NEW_ARRAY(arena, ScheduledParam, op->param_count),
                            NEVER};
    for (int i = 0; i < op->operand_count; i++)
        call->likely_dtypes[i] = signature_dtypes(arena, op, i);
    for (int i = 0; i < op->param_count; i++) {
        int slot = schedule_add_slot(scheduler->schedule, (FrameSlot){NEVER, NO_STAGE, false});
        call->params[i] = (ScheduledParam){.stage = NO_STAGE, .slot = slot, .input = NO_SLOT};
    }
    PUSH(arena, scheduler->schedule->calls, call);
    return call;
}

// The next stage gives the parameters their normalised values.
static void make_params_ready(Schedule *schedule, const ScheduledCall *call) {
    for (int i = 0; i < call->pattern->op->param_count; i++)
        if (!pattern_param_is_sampled(call->pattern, i))
            schedule->slots.items[call->params[i].slot] =
                (FrameSlot){schedule->stages.count, call->params[i].stage,
                            call->pattern->op->params[i].kind == PARAM_TENSOR};
}

static int add_call(Scheduler *scheduler, const Pattern *pattern, bool feeds_param) {
    Schedule *schedule = scheduler->schedule;
    ScheduledCall *call = new_call(scheduler, pattern);
    int count = pattern->operand_count, last = signature_gradient_operand(pattern);
    Stage leaf = {.kind = STAGE_TENSORS, .call = call};
    leaf.feeds_param = feeds_param && !(pattern->op->flags & OP_READS_SHAPE);
    for (leaf.position = 0; leaf.position < count; leaf.position++)
        call->operands[leaf.position] =
            is_new_leaf(scheduler, &pattern->operands[leaf.position])
                ? NO_SLOT
                : add_tensors(scheduler, &pattern->operands[leaf.position], leaf);
    for (leaf.position = 0; leaf.position < count; leaf.position++)
        if (call->operands[leaf.position] == NO_SLOT && leaf.position != last)
            call->operands[leaf.position] =
                add_tensors(scheduler, &pattern->operands[leaf.position], leaf);
    add_params(scheduler, call);
    make_params_ready(schedule, call);
    if (pattern->op->definition && pattern->op->param_count > 0)
        add_stage(scheduler, (Stage){.kind = STAGE_NORMALIZE, .call = call});
    leaf.position = last;
    if (last >= 0 && call->operands[last] == NO_SLOT)
        call->operands[last] = add_tensors(scheduler, &pattern->operands[last], leaf);
    call->stage = schedule->stages.count;
    int slot = add_stage(scheduler, (Stage){.kind = STAGE_NODE, .call = call, .pattern = pattern});
    if (pattern->op->definition)
        schedule_definition_clauses(schedule, call);
    return slot;
}

Schedule *schedule_new(Arena *arena, const RuleCase *rule_case) {
    int slots = rule_case->slot_count;
    Schedule *schedule = NEW(arena, Schedule);
    *schedule = (Schedule){.arena = arena,
                           .rule_case = rule_case,
                           .variables = NEW_ARRAY(arena, int, slots),
                           .is_param = NEW_ARRAY(arena, bool, slots),
                           .roots = NEW_ARRAY(arena, int, rule_case->root_count)};
    Scheduler scheduler = {schedule, arena, NEW_ARRAY(arena, const Pattern *, slots),
                           NEW_ARRAY(arena, ScheduledParam, slots)};
    for (int i = 0; i < slots; i++)
        schedule->variables[i] = NO_SLOT;
    for (int i = 0; i < rule_case->root_count; i++)
        find_names(&scheduler, &rule_case->roots[i]);
    for (int i = 0; i < rule_case->root_count; i++)
        schedule->roots[i] = add_tensors(&scheduler, &rule_case->roots[i], (Stage){0});
    schedule_rule_clauses(schedule);
    return schedule;
}
