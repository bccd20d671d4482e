// Preparing a rule's clauses for the generator.
//
// Each `where` is split at `and`, and loops over lists that are written out are unrolled. A
// dependency analysis finds the steps that each resulting condition reads, so it can be tested
// after the last of them, and those steps can be drawn again if it fails. A condition that compares
// a property of one step with earlier ones, such as `rank(y) == rank(x)` or `k > 3`, also becomes a
// constraint on that step, which then draws a fitting value at once.
#include "search/generate/plan.h"

#include "ops/declared.h"

// What the value of an expression depends on.
typedef struct Reads {
    StepSet steps;
    bool tensor;  // The value may be or hold a tensor.
    bool rounded; // Its elements may have been rounded on the way.
    bool number;  // It may be a float of the graph's: a parameter, or an element of a constant.
    bool deferred;
} Reads;

typedef struct ClauseVariable {
    Reads reads;
    const SlotSource *binding; // Of a variable of the pattern.
    const Expr *value;         // Of a `let` that is a condition.
} ClauseVariable;

typedef struct Splitter {
    Arena *arena;
    Plan *plan;
    int frame;
    ClauseVariable *variables;
    int next_slot, slot_limit; // The frame's spare slots.
    int run_step;              // That draws a definition's run, or NO_STEP.
    int run_slot;              // That holds the run, with its gaps if it may have any.
} Splitter;

static void join(Reads *reads, Reads other) {
    step_set_join(&reads->steps, &other.steps);
    reads->tensor |= other.tensor;
    reads->rounded |= other.rounded;
    reads->number |= other.number;
    reads->deferred |= other.deferred;
}

static int last_step(const StepSet *steps) {
    int last = MAX_STEPS - 1;
    while (last > 0 && !step_set_has(steps, last))
        last--;
    return last;
}

static void note_question(Splitter *splitter, const Reads *about, Builtin question) {
    for (int i = 0; i < splitter->plan->steps.count; i++) {
        PlanStep *step = &splitter->plan->steps.items[i];
        if (step_set_has(&about->steps, i)) {
            step->asked_const = true;
            step->asked_values |= question == BUILTIN_VALUES;
        }
    }
}

static void note_comparison(Splitter *splitter, Reads *reads) {
    splitter->plan->compares_tensors |= reads->tensor;
    reads->tensor = false;
}

static void analyse_builtin(Splitter *splitter, Builtin builtin, Reads *reads) {
    if (builtin == BUILTIN_CONST || builtin == BUILTIN_VALUES)
        note_question(splitter, reads, builtin);
    if (builtin == BUILTIN_INDEX)
        note_comparison(splitter, reads);
    reads->deferred |=
        builtin == BUILTIN_USES || builtin == BUILTIN_GRAD || builtin == BUILTIN_STATIC;
    splitter->plan->counts_uses |= builtin == BUILTIN_USES;
    if (builtin <= BUILTIN_ANY)
        reads->tensor = reads->rounded = reads->number = false;
    reads->number |= builtin == BUILTIN_VALUES;
    splitter->plan->reads_values |= builtin == BUILTIN_VALUES;
    reads->tensor |= builtin == BUILTIN_TENSOR;
}

static int param_step(const Plan *plan, const SlotSource *binding) {
    if (binding->call < 0 || binding->param < 0)
        return NO_STEP;
    return plan->calls.items[binding->call].params[binding->param].step;
}

static const Expr *see_through(const Splitter *splitter, const Expr *expr) {
    while (expr->kind == EXPR_VARIABLE && splitter->variables[expr->slot].value)
        expr = splitter->variables[expr->slot].value;
    return expr;
}

static void note_attribute(Splitter *splitter, const Op *op, const Expr *arg) {
    if (arg->kind != EXPR_KEYWORD || op->params[arg->param].kind != PARAM_FLOAT ||
        splitter->frame != RULE_FRAME)
        return;
    ExprKind kind = see_through(splitter, arg->args)->kind;
    splitter->plan->computes_attributes |= kind > EXPR_INDEX && kind != EXPR_NEGATE;
}

static Reads analyse(Splitter *splitter, const Expr *expr) {
    if (expr->kind == EXPR_VARIABLE)
        return splitter->variables[expr->slot].reads;
    Reads reads = {0}, last = {0};
    for (int i = 0; i < expr->arg_count; i++) {
        last = analyse(splitter, &expr->args[i]);
        if (i == 0 && (expr->kind == EXPR_LET || expr->kind == EXPR_COMPREHENSION))
            splitter->variables[expr->slot].reads = last;
        if (i == 1 && expr->kind == EXPR_COMPREHENSION)
            reads.tensor = false;
        if (expr->kind == EXPR_CALL)
            note_attribute(splitter, expr->op, &expr->args[i]);
        join(&reads, last);
    }
    if (expr->kind == EXPR_BUILTIN)
        analyse_builtin(splitter, expr->builtin, &reads);
    if (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_VALUES &&
        splitter->frame == RULE_FRAME)
        splitter->plan->rounds_numbers |= last.rounded;
    reads.rounded |= expr->kind == EXPR_CALL ||
                     (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_TENSOR) ||
                     (reads.tensor && expr->kind >= EXPR_ADD && expr->kind <= EXPR_DIVIDE);
    if ((expr->kind == EXPR_ADD || expr->kind == EXPR_SUBTRACT) && splitter->frame == RULE_FRAME)
        splitter->plan->adds_numbers |= reads.number && !reads.tensor;
    if (expr->kind == EXPR_BLOCK)
        reads.tensor = last.tensor;
    reads.tensor |= expr->kind == EXPR_CALL;
    if (expr->kind >= EXPR_EQUAL && expr->kind <= EXPR_NOT_IN)
        note_comparison(splitter, &reads);
    return reads;
}

// ---- Constraints

static const SlotSource *binding_of(const Splitter *splitter, const Expr *expr) {
    expr = see_through(splitter, expr);
    return expr->kind == EXPR_VARIABLE ? splitter->variables[expr->slot].binding : NULL;
}

// A constraint on a node's result goes to the parameter that names its shape or dtype.
static int place_in_node(const Plan *plan, const PlanStep *node, Constraint *constraint) {
    const PlannedCall *call = &plan->calls.items[node->call];
    for (int i = 0; i < call->pattern->op->param_count; i++) {
        const ParamSpec *spec = &call->params[i].spec;
        bool shapes =
            (spec->role == ROLE_RESHAPE || spec->role == ROLE_SHAPE) &&
            (constraint->property == PROPERTY_SHAPE || constraint->property == PROPERTY_RANK);
        if (shapes || (spec->kind == PARAM_DTYPE && constraint->property == PROPERTY_DTYPE)) {
            constraint->property =
                constraint->property == PROPERTY_RANK ? PROPERTY_LENGTH : PROPERTY_PARAM;
            return call->params[i].step;
        }
    }
    return NO_STEP;
}

static int place_of_builtin(const Splitter *splitter, const Expr *expr, Constraint *constraint) {
    static const Property properties[] = {
        [BUILTIN_SHAPE] = PROPERTY_SHAPE, [BUILTIN_RANK] = PROPERTY_RANK,
        [BUILTIN_NUMEL] = PROPERTY_NUMEL, [BUILTIN_DTYPE] = PROPERTY_DTYPE,
        [BUILTIN_CONST] = PROPERTY_CONST, [BUILTIN_VALUES] = PROPERTY_VALUES,
        [BUILTIN_LEN] = PROPERTY_LENGTH};
    if (expr->builtin > BUILTIN_LEN || expr->builtin == BUILTIN_USES || expr->arg_count != 1)
        return NO_STEP;
    const SlotSource *binding = binding_of(splitter, expr->args);
    if (!binding)
        return NO_STEP;
    constraint->property = properties[expr->builtin];
    if (binding->call >= 0)
        return constraint->property == PROPERTY_LENGTH ? param_step(splitter->plan, binding)
                                                       : NO_STEP;
    if (binding->feed.step == NO_STEP)
        return NO_STEP;
    const PlanStep *step = &splitter->plan->steps.items[binding->feed.step];
    return step->kind == STEP_NODE ? place_in_node(splitter->plan, step, constraint)
                                   : binding->feed.step;
}

// The step that decides the value of `expr` outright, or NO_STEP.
static int place_of(Splitter *splitter, const Expr *expr, Constraint *constraint) {
    expr = see_through(splitter, expr);
    if ((expr->kind == EXPR_INDEX || expr->kind == EXPR_SLICE) && !constraint->part) {
        constraint->part = expr;
        return place_of(splitter, expr->args, constraint);
    }
    if (expr->kind == EXPR_BUILTIN)
        return place_of_builtin(splitter, expr, constraint);
    const SlotSource *binding = binding_of(splitter, expr);
    constraint->property = PROPERTY_PARAM;
    return binding ? param_step(splitter->plan, binding) : NO_STEP;
}

static void constrain_step(Splitter *splitter, int step, Constraint constraint) {
    Reads needs = constraint.wanted ? analyse(splitter, constraint.wanted) : (Reads){0};
    for (int i = 1; constraint.part && i < constraint.part->arg_count; i++)
        join(&needs, analyse(splitter, &constraint.part->args[i]));
    if (needs.deferred || last_step(&needs.steps) >= step)
        return;
    PUSH(splitter->arena, splitter->plan->steps.items[step].constraints, constraint);
}

static void add_constraint(Splitter *splitter, const Expr *subject, Constraint constraint) {
    int step = place_of(splitter, subject, &constraint);
    if (step != NO_STEP)
        constrain_step(splitter, step, constraint);
}

// 1 if the comparison wants its left side above its right, -1 if below, and 0 for any other test.
static int side_wanted(ExprKind kind) {
    if (kind == EXPR_GREATER || kind == EXPR_GREATER_EQUAL)
        return 1;
    return kind == EXPR_LESS || kind == EXPR_LESS_EQUAL ? -1 : 0;
}

// `optional` says that the test is only one way to meet the condition.
static void find_constraints(Splitter *splitter, const Condition *condition, const Expr *test,
                             bool optional) {
    test = see_through(splitter, test);
    for (int i = 0; (test->kind == EXPR_OR || test->kind == EXPR_AND) && i < test->arg_count; i++)
        find_constraints(splitter, condition, &test->args[i], true);
    Constraint constraint = {.condition = condition,
                             .among = test->kind == EXPR_IN,
                             .side = side_wanted(test->kind),
                             .strict = test->kind == EXPR_LESS || test->kind == EXPR_GREATER};
    constraint.optional = optional || constraint.side != 0;
    if (test->kind == EXPR_BUILTIN && test->builtin == BUILTIN_CONST)
        add_constraint(splitter, test, constraint);
    if (test->kind == EXPR_EQUAL && test->args[0].kind == EXPR_MODULO &&
        test->args[1].kind == EXPR_INT && test->args[1].integer == 0) {
        Constraint multiple = constraint;
        multiple.multiple = true;
        multiple.wanted = &test->args[0].args[1];
        add_constraint(splitter, &test->args[0].args[0], multiple);
    }
    int subjects = test->kind == EXPR_EQUAL || constraint.side != 0 ? 2 : constraint.among;
    for (int i = 0; i < subjects; i++, constraint.side = -constraint.side) {
        constraint.wanted = &test->args[1 - i];
        add_constraint(splitter, &test->args[i], constraint);
    }
}

// ---- Conditions

static Condition *add_condition(Splitter *splitter, const Expr *expr, int slot) {
    Plan *plan = splitter->plan;
    Reads reads = analyse(splitter, expr);
    Condition *condition = NEW(splitter->arena, Condition);
    *condition = (Condition){.expr = expr,
                             .slot = slot,
                             .frame = splitter->frame,
                             .order = splitter->frame == RULE_FRAME ? plan->condition_count++ : -1,
                             .reads = reads.steps,
                             .due = last_step(&reads.steps),
                             .deferred = reads.deferred};
    if (slot != NO_SLOT)
        splitter->variables[slot] = (ClauseVariable){.reads = reads, .value = expr};
    if (!reads.deferred)
        PUSH(splitter->arena, plan->steps.items[condition->due].conditions, condition);
    return condition;
}

static void describe_run(Splitter *splitter, const Condition *condition);

static void add_test(Splitter *splitter, const Expr *expr) {
    const Condition *condition = add_condition(splitter, expr, NO_SLOT);
    find_constraints(splitter, condition, expr, false);
    if (splitter->run_step != NO_STEP)
        describe_run(splitter, condition);
}

static bool cannot_fail(const Expr *expr) {
    if (expr->kind == EXPR_BUILTIN && expr->builtin <= BUILTIN_DTYPE)
        return expr->args->kind == EXPR_VARIABLE;
    return expr->kind <= EXPR_VARIABLE;
}

// The test of an `if` need not hold, but should now and then.
static void aim_at_branches(Splitter *splitter, const Expr *expr) {
    if (expr->kind == EXPR_COMPREHENSION || expr->kind == EXPR_BLOCK)
        return;
    if (expr->kind == EXPR_IF) {
        Condition branch = {.frame = splitter->frame, .order = splitter->plan->condition_count};
        // It is the equality that is rare, whichever way round it is asked.
        Expr test = *see_through(splitter, expr->args);
        test.kind = test.kind == EXPR_NOT_EQUAL ? EXPR_EQUAL
                    : test.kind == EXPR_NOT_IN  ? EXPR_IN
                                                : test.kind;
        find_constraints(splitter, COPY_ARRAY(splitter->arena, Condition, &branch, 1),
                         COPY_ARRAY(splitter->arena, Expr, &test, 1), true);
    }
    for (int i = 0; i < expr->arg_count; i++)
        aim_at_branches(splitter, &expr->args[i]);
}

static const Expr *split_block(Splitter *splitter, const Expr *expr, bool faults);

static void add_let(Splitter *splitter, int slot, const Expr *value, bool faults) {
    value = split_block(splitter, value, faults);
    Condition *condition = add_condition(splitter, value, slot);
    if (splitter->frame == RULE_FRAME)
        aim_at_branches(splitter, value);
    condition->faults = faults;
    if (faults && !cannot_fail(value))
        PUSH(splitter->arena, splitter->plan->lets, condition->order);
}

typedef struct Substitution {
    int slot;
    const Expr *value;
    int *renamed; // For each slot, the one that takes its place in the copy; 0 if none does.
} Substitution;

// Each `let` of the copy gets a slot of its own, unless `renamed` is NULL.
static Expr substitute(Splitter *splitter, const Expr *expr, Substitution *substitution) {
    if (expr->kind == EXPR_VARIABLE && expr->slot == substitution->slot)
        return *substitution->value;
    Expr copy = *expr;
    Expr *args = NEW_ARRAY(splitter->arena, Expr, expr->arg_count);
    for (int i = 0; i < expr->arg_count; i++)
        args[i] = substitute(splitter, &expr->args[i], substitution);
    copy.args = args;
    if (!substitution->renamed)
        return copy;
    if (expr->kind == EXPR_LET)
        substitution->renamed[expr->slot] = splitter->next_slot++;
    if ((expr->kind == EXPR_LET || expr->kind == EXPR_VARIABLE) &&
        substitution->renamed[expr->slot])
        copy.slot = substitution->renamed[expr->slot];
    return copy;
}

static int count_lets(const Expr *expr) {
    int count = expr->kind == EXPR_LET;
    for (int i = 0; i < expr->arg_count; i++)
        count += count_lets(&expr->args[i]);
    return count;
}

static bool is_plain_list(const Expr *expr) {
    for (int i = 0; i < expr->arg_count; i++)
        if (expr->args[i].kind == EXPR_SPREAD)
            return false;
    return expr->kind == EXPR_LIST;
}

// A comprehension's element for one item of its list; NULL if the spare slots have run out.
static const Expr *element_for(Splitter *splitter, const Expr *loop, const Expr *item) {
    if (splitter->next_slot + count_lets(&loop->args[1]) > splitter->slot_limit)
        return NULL;
    Substitution substitution = {loop->slot, item,
                                 NEW_ARRAY(splitter->arena, int, splitter->slot_limit)};
    Expr element = substitute(splitter, &loop->args[1], &substitution);
    return COPY_ARRAY(splitter->arena, Expr, &element, 1);
}

static void split_test(Splitter *splitter, const Expr *test);

// all(test for v in [a, b] + rest) implies the test for a and for b. Returns whether that is all.
static bool unroll_all(Splitter *splitter, const Expr *loop, const Expr *list) {
    list = see_through(splitter, list);
    if (list->kind == EXPR_ADD) {
        bool first = unroll_all(splitter, loop, &list->args[0]);
        return unroll_all(splitter, loop, &list->args[1]) && first;
    }
    bool whole = list->kind == EXPR_LIST;
    for (int i = 0; list->kind == EXPR_LIST && i < list->arg_count; i++) {
        const Expr *test =
            list->args[i].kind == EXPR_SPREAD ? NULL : element_for(splitter, loop, &list->args[i]);
        if (test)
            split_test(splitter, test);
        whole &= test != NULL;
    }
    return whole;
}

// Item `index` of a list whose items are written out, or come one for one from such a list.
static const Expr *written_item(Splitter *splitter, const Expr *list, int index) {
    list = see_through(splitter, list);
    if (list->kind == EXPR_COMPREHENSION && list->arg_count == 2) {
        const Expr *item = written_item(splitter, list->args, index);
        return item ? element_for(splitter, list, item) : NULL;
    }
    return is_plain_list(list) && index < list->arg_count ? &list->args[index] : NULL;
}

// [a, b] == list implies a == list[0] and b == list[1], which can be met one at a time.
static void unroll_equality(Splitter *splitter, const Expr *test, const Expr *list,
                            const Expr *other) {
    Arena *arena = splitter->arena;
    const Expr *item;
    for (int i = 0; (item = written_item(splitter, list, i)); i++) {
        const Expr *counterpart = written_item(splitter, other, i);
        Expr index = {.kind = EXPR_INT, .integer = i};
        Expr sides[] = {*item, counterpart ? *counterpart
                                           : expr_with_args(arena, (Expr){.kind = EXPR_INDEX}, 2,
                                                            (Expr[]){*other, index})};
        Expr equality = expr_with_args(arena, *test, 2, sides);
        add_test(splitter, COPY_ARRAY(arena, Expr, &equality, 1));
    }
}

static void split_test(Splitter *splitter, const Expr *test) {
    test = split_block(splitter, test, false);
    if (test->kind == EXPR_AND) {
        for (int i = 0; i < test->arg_count; i++)
            split_test(splitter, &test->args[i]);
        return;
    }
    bool is_all = test->kind == EXPR_BUILTIN && test->builtin == BUILTIN_ALL &&
                  test->args->kind == EXPR_COMPREHENSION && test->args->arg_count == 2;
    if (is_all && unroll_all(splitter, test->args, test->args->args))
        return;
    if (test->kind == EXPR_EQUAL)
        unroll_equality(splitter, test, &test->args[0], &test->args[1]);
    add_test(splitter, test);
}

// Adds the clauses of a block, if `expr` is one, and returns what is left to evaluate.
static const Expr *split_block(Splitter *splitter, const Expr *expr, bool faults) {
    for (; expr->kind == EXPR_BLOCK; expr = &expr->args[expr->arg_count - 1]) {
        for (int i = 0; i < expr->arg_count - 1; i++) {
            const Expr *clause = &expr->args[i];
            if (clause->kind == EXPR_LET)
                add_let(splitter, clause->slot, clause->args, faults);
            else
                split_test(splitter, clause->args);
        }
    }
    return expr;
}

// ---- The items of a run
//
// A definition that says `len(rest) == 9` gives each place a meaning of its own, and chance will
// not fill them all. So what it goes on to say of the dtype or shape of `rest[i]` guides that item.

static const Expr *with_value(Splitter *splitter, const Expr *expr, int slot, const Expr *value) {
    Expr copy = substitute(splitter, expr, &(Substitution){slot, value, NULL});
    return COPY_ARRAY(splitter->arena, Expr, &copy, 1);
}

// What a variable stands for, or the result of a block with its `let`s written out.
static const Expr *written_out(Splitter *splitter, const Expr *expr) {
    expr = see_through(splitter, expr);
    if (expr->kind != EXPR_BLOCK)
        return expr;
    const Expr *result = &expr->args[expr->arg_count - 1];
    for (int i = expr->arg_count - 2; i >= 0; i--)
        if (expr->args[i].kind == EXPR_LET)
            result = with_value(splitter, result, expr->args[i].slot, expr->args[i].args);
    return written_out(splitter, result);
}

static bool is_builtin(const Expr *expr, Builtin builtin) {
    return expr->kind == EXPR_BUILTIN && expr->builtin == builtin;
}

static bool is_run(const Splitter *splitter, const Expr *expr) {
    while (expr && expr->kind == EXPR_VARIABLE && expr->slot != splitter->run_slot)
        expr = splitter->variables[expr->slot].value;
    return expr && expr->kind == EXPR_VARIABLE;
}

static void constrain_item(Splitter *splitter, const Expr *subject, Constraint constraint) {
    subject = written_out(splitter, subject);
    bool is_dtype = is_builtin(subject, BUILTIN_DTYPE);
    if (!is_dtype && !is_builtin(subject, BUILTIN_SHAPE))
        return;
    constraint.property = is_dtype ? PROPERTY_ITEM_DTYPE : PROPERTY_ITEM_SHAPE;
    constraint.part = written_out(splitter, subject->args);
    if (constraint.part->kind == EXPR_INDEX && is_run(splitter, constraint.part->args))
        constrain_step(splitter, splitter->run_step, constraint);
}

// The list of `list[i]`, where i is the loop's variable; otherwise NULL.
static const Expr *list_walked(const Expr *loop, const Expr *item) {
    bool walks = item->kind == EXPR_INDEX && item->args[1].kind == EXPR_VARIABLE &&
                 item->args[1].slot == loop->slot;
    return walks ? item->args : NULL;
}

static void find_item_constraints(Splitter *splitter, const Condition *condition,
                                  const Expr *test) {
    test = written_out(splitter, test);
    for (int i = 0; (test->kind == EXPR_OR || test->kind == EXPR_AND) && i < test->arg_count; i++)
        find_item_constraints(splitter, condition, &test->args[i]);
    Constraint constraint = {.condition = condition, .among = test->kind == EXPR_IN};
    for (int i = 0; i < (test->kind == EXPR_EQUAL ? 2 : constraint.among); i++) {
        constraint.wanted = &test->args[1 - i];
        constrain_item(splitter, &test->args[i], constraint);
    }
    if (!is_builtin(test, BUILTIN_ALL) || test->args->kind != EXPR_COMPREHENSION)
        return;
    const Expr *loop = test->args, *each = &loop->args[1];
    // Two lists that are compared item by item had better be equal.
    for (int i = 0; each->kind == EXPR_EQUAL && i < 2; i++) {
        const Expr *subject = list_walked(loop, &each->args[i]);
        constraint.wanted = list_walked(loop, &each->args[1 - i]);
        if (subject && constraint.wanted)
            constrain_item(splitter, subject, constraint);
    }
    const Expr *list = written_out(splitter, loop->args);
    if (list->kind == EXPR_IF) // As in `[rest[0]] if given(rest[0]) else []`.
        list = written_out(splitter, &list->args[1]);
    for (int i = 0; is_plain_list(list) && i < list->arg_count; i++)
        find_item_constraints(splitter, condition,
                              with_value(splitter, each, loop->slot, &list->args[i]));
}

static void describe_run(Splitter *splitter, const Condition *condition) {
    PlanStep *step = &splitter->plan->steps.items[splitter->run_step];
    const Expr *test = condition->expr;
    if (step->places > 0)
        find_item_constraints(splitter, condition, test);
    else if (test->kind == EXPR_EQUAL && is_builtin(test->args, BUILTIN_LEN) &&
             is_run(splitter, test->args->args) && test->args[1].kind == EXPR_INT &&
             test->args[1].integer > 0 && test->args[1].integer <= MAX_DRAWN_RUN)
        step->places = (int)test->args[1].integer;
}

// A definition whose run may have gaps opens with the `let` that puts them back.
static void note_run(Splitter *splitter, const SlotSource *binding, const Expr *body) {
    const Plan *plan = splitter->plan;
    const PlanStep *step = &plan->steps.items[binding->step];
    if (splitter->frame == RULE_FRAME || !binding->list || step->kind != STEP_RUN)
        return;
    bool has_gaps = op_gaps_param(plan->calls.items[step->call].pattern->op) >= 0;
    splitter->run_step = binding->step;
    splitter->run_slot = has_gaps && body->kind == EXPR_BLOCK ? body->args->slot : binding->slot;
}

// ---- Frames

static bool has_guard(const Expr *expr) {
    bool found = expr->kind == EXPR_WHERE || expr->kind == EXPR_WHEN;
    for (int i = 0; i < expr->arg_count && !found; i++)
        found = has_guard(&expr->args[i]);
    return found;
}

// A `def` that the replacement is sure to call may reject the match too.
static void split_inner_blocks(Splitter *splitter, const Expr *expr) {
    bool conditional = expr->kind == EXPR_IF || expr->kind == EXPR_AND || expr->kind == EXPR_OR ||
                       expr->kind == EXPR_COMPREHENSION;
    if (conditional || !has_guard(expr))
        return;
    if (expr->kind == EXPR_BLOCK) {
        split_inner_blocks(splitter, split_block(splitter, expr, true));
        return;
    }
    for (int i = 0; i < expr->arg_count; i++)
        split_inner_blocks(splitter, &expr->args[i]);
}

static void split_replacement(Splitter *splitter, const Expr *replacement) {
    analyse(splitter, replacement);
    aim_at_branches(splitter, replacement);
    if (!has_guard(replacement))
        return;
    // Any part of it may fail before such a `def` is reached.
    PUSH(splitter->arena, splitter->plan->lets, splitter->plan->condition_count);
    split_inner_blocks(splitter, replacement);
}

// grad(y, x, g) implies that g has y's dtype and shape. y goes into the first spare slot.
static void add_gradient_tests(Splitter *splitter, const Expr *gradient, int spare) {
    Arena *arena = splitter->arena;
    if (gradient->args[2].kind != EXPR_VARIABLE)
        return;
    const SlotSource *binding = splitter->variables[gradient->args[2].slot].binding;
    if (!binding || binding->list)
        return;
    add_let(splitter, spare, gradient->args, false);
    const Expr y = {.kind = EXPR_VARIABLE, .slot = spare};
    const Builtin facts[] = {BUILTIN_DTYPE, BUILTIN_SHAPE};
    for (int i = 0; i < COUNT_OF(facts); i++) {
        Expr fact = {.kind = EXPR_BUILTIN, .builtin = facts[i]};
        Expr sides[] = {expr_with_args(arena, fact, 1, &gradient->args[2]),
                        expr_with_args(arena, fact, 1, &y)};
        Expr test = expr_with_args(arena, (Expr){.kind = EXPR_EQUAL}, 2, sides);
        add_test(splitter, COPY_ARRAY(arena, Expr, &test, 1));
    }
}

static Reads reads_of_binding(const Plan *plan, const SlotSource *binding) {
    Reads reads = {.tensor = binding->call < 0};
    if (binding->step > 0)
        reads.steps = plan->steps.items[binding->step].made_from;
    if (binding->call >= 0 && binding->param >= 0) {
        ParamKind kind = plan->calls.items[binding->call].params[binding->param].spec.kind;
        reads.number = kind == PARAM_FLOAT || kind == PARAM_FLOATS || kind == PARAM_ELEMENT;
    }
    const Pattern *pattern = plan->steps.items[binding->step].pattern;
    reads.rounded = reads.tensor && pattern && pattern->kind == PATTERN_LITERAL;
    return reads;
}

static void bind_out(Splitter *splitter) {
    const Plan *plan = splitter->plan;
    ClauseVariable out = {.reads.tensor = true};
    for (int i = 0; i < plan->rule_case->root_count; i++)
        step_set_join(&out.reads.steps, &plan->steps.items[plan->roots[i].step].made_from);
    if (!plan->rule_case->list_result) {
        SlotSource binding = {.step = plan->roots->step, .feed = *plan->roots, .call = -1};
        out.binding = COPY_ARRAY(splitter->arena, SlotSource, &binding, 1);
    }
    if (plan->rule_case->out_slot != NO_SLOT)
        splitter->variables[plan->rule_case->out_slot] = out;
}

static void split_frame(Arena *arena, Plan *plan, int frame) {
    const RuleCase *clauses = plan->frames.items[frame];
    Splitter splitter = {.arena = arena, .plan = plan, .frame = frame, .run_step = NO_STEP};
    splitter.next_slot = clauses->slot_count + 1;
    splitter.slot_limit = clauses->slot_count + SPARE_SLOTS;
    splitter.variables = NEW_ARRAY(arena, ClauseVariable, splitter.slot_limit);
    for (int i = 0; i < clauses->slot_count; i++)
        splitter.variables[i].reads.deferred = true;
    for (int i = 0; i < plan->bindings.count; i++) {
        const SlotSource *binding = &plan->bindings.items[i];
        if (binding->frame != frame)
            continue;
        splitter.variables[binding->slot] =
            (ClauseVariable){.reads = reads_of_binding(plan, binding), .binding = binding};
        note_run(&splitter, binding, rule_body(clauses));
    }
    if (frame == RULE_FRAME)
        bind_out(&splitter);
    const Expr *result = split_block(&splitter, rule_body(clauses), frame == RULE_FRAME);
    if (frame == RULE_FRAME)
        split_replacement(&splitter, result);
    else if (result->kind == EXPR_BUILTIN && result->builtin == BUILTIN_GRAD)
        add_gradient_tests(&splitter, result, clauses->slot_count);
}

void plan_conditions(Arena *arena, Plan *plan) {
    // Definitions first: a clause of the rule may count on the nodes being valid.
    for (int frame = plan->frames.count - 1; frame >= 0; frame--)
        split_frame(arena, plan, frame);
}
