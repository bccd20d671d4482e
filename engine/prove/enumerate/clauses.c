// Using clauses to cut the enumeration short.
//
// The clauses of the rule, and those of each defined op in its pattern, are copied into the
// schedule's frame and split into conjuncts. Each is evaluated after the first stage at which all
// that it reads is known, and a false one ends that branch. A conjunct such as
// `shape(g) == shape(x)` is also an equation, which tells g's stage the only choice that can match.
//
// Leaving a clause out is always safe, since the prover evaluates the whole rule on each instance.
// Using one is safe if every match meets it, with two exceptions. A clause is not used if it reads
// something that an instance leaves unknown. And a `let` of the rule that fails makes the rule
// wrong, whatever follows, so later clauses count as reading it and wait until it has a value.
#include "base/checked.h"
#include "prove/enumerate/internal.h"

enum { MAX_SLOTS_TO_UNROLL = 2000 };

typedef struct Copier {
    Schedule *schedule;
    Expr *meanings; // For each slot of the source, what stands for it in the copy.
    VEC(int) lets;  // The rule's so far.
} Copier;

int schedule_add_slot(Schedule *schedule, FrameSlot slot) {
    PUSH(schedule->arena, schedule->slots, slot);
    return schedule->slots.count - 1;
}

static Expr variable(int slot) {
    return (Expr){.kind = EXPR_VARIABLE, .slot = slot};
}

static Expr unknowable(Schedule *schedule) {
    return variable(schedule_add_slot(schedule, (FrameSlot){NEVER, NO_STAGE, true}));
}

static Stage *chooser_of(const Schedule *schedule, const Expr *expr) {
    int stage = expr->kind == EXPR_VARIABLE ? schedule->slots.items[expr->slot].chooser : NO_STAGE;
    return stage == NO_STAGE ? NULL : &schedule->stages.items[stage];
}

// ---- When a clause can be evaluated

// Adds what an expression reads to the clause, and raises `*ready` to the stage that it waits for.
// Returns whether its value may be or hold a tensor.
static bool scan(Schedule *schedule, const Expr *expr, Clause *clause, int *ready) {
    if (expr->kind == EXPR_VARIABLE) {
        FrameSlot slot = schedule->slots.items[expr->slot];
        if (slot.ready != NO_STAGE) // Otherwise the expression binds it itself.
            PUSH(schedule->arena, clause->reads, expr->slot);
        *ready = (int)max_i64(*ready, slot.ready);
        return slot.may_hold_tensor;
    }
    bool tensor = false;
    for (int i = 0; i < expr->arg_count; i++) {
        bool own = scan(schedule, &expr->args[i], clause, ready);
        if (i == 0 && (expr->kind == EXPR_LET || expr->kind == EXPR_COMPREHENSION))
            schedule->slots.items[expr->slot].may_hold_tensor = own;
        else
            tensor |= own;
    }
    Builtin builtin = expr->kind == EXPR_BUILTIN ? expr->builtin : BUILTIN_COUNT;
    bool compares = expr->kind == EXPR_EQUAL || expr->kind == EXPR_NOT_EQUAL ||
                    expr->kind == EXPR_IN || expr->kind == EXPR_NOT_IN || builtin == BUILTIN_INDEX;
    // Distinct variables may be one tensor, and a model may give any of them more readers, or
    // leave a size symbolic.
    if ((compares && tensor) || builtin == BUILTIN_USES || builtin == BUILTIN_STATIC)
        *ready = NEVER;
    if (builtin == BUILTIN_VALUES && chooser_of(schedule, expr->args))
        chooser_of(schedule, expr->args)->values_read = true;
    bool is_fact = builtin <= BUILTIN_ANY; // Such as shape() and len().
    return expr->kind == EXPR_CALL || expr->kind == EXPR_NDINDEX || builtin == BUILTIN_TENSOR ||
           (tensor && !is_fact);
}

static FrameSlot scan_clause(const Copier *copier, Clause *clause) {
    FrameSlot facts = {NO_STAGE, NO_STAGE, false};
    for (int i = 0; i < copier->lets.count; i++)
        scan(copier->schedule, (Expr[]){variable(copier->lets.items[i])}, clause, &facts.ready);
    facts.may_hold_tensor = scan(copier->schedule, &clause->expr, clause, &facts.ready);
    return facts;
}

// Returns a variable for its value, if it is a `let`.
static Expr add_clause(Copier *copier, Expr expr, bool is_let, bool is_required) {
    Schedule *schedule = copier->schedule;
    Clause clause = {.expr = expr, .slot = NO_SLOT, .is_required = is_required};
    FrameSlot facts = scan_clause(copier, &clause);
    facts.ready = (int)max_i64(facts.ready, 0);
    if (is_let)
        clause.slot = schedule_add_slot(schedule, facts);
    if (facts.ready != NEVER)
        PUSH(schedule->arena, schedule->stages.items[facts.ready].clauses, clause);
    return variable(clause.slot);
}

// ---- Equations

static void add_equation(Copier *copier, const Expr *subject, Expr wanted, bool is_among) {
    Schedule *schedule = copier->schedule;
    Equation equation = {.property = BUILTIN_VALUES, .wanted = {.expr = wanted, .slot = NO_SLOT}};
    int ready = scan_clause(copier, &equation.wanted).ready;
    if (subject->kind == EXPR_INDEX) {
        equation.index = &subject->args[1];
        scan(schedule, equation.index, &equation.wanted, &ready);
        subject = subject->args;
    }
    bool is_fact = subject->kind == EXPR_BUILTIN && subject->arg_count == 1;
    equation.property = is_fact ? subject->builtin : BUILTIN_VALUES;
    Stage *stage = chooser_of(schedule, is_fact ? subject->args : subject);
    if (!stage || ready >= stage - schedule->stages.items || (!is_fact && stage->pattern) ||
        equation.property > BUILTIN_LEN || (is_among && equation.property != BUILTIN_DTYPE))
        return;
    if (!is_among && equation.property == BUILTIN_DTYPE)
        equation.wanted.expr =
            expr_with_args(schedule->arena, (Expr){.kind = EXPR_LIST}, 1, &wanted);
    PUSH(schedule->arena, stage->equations, equation);
}

// grad(y, x, g) is valid only if g has y's dtype and shape.
static void add_gradient_equations(Copier *copier, const Expr *gradient) {
    static const Builtin properties[] = {BUILTIN_DTYPE, BUILTIN_SHAPE};
    Arena *arena = copier->schedule->arena;
    Expr y = add_clause(copier, gradient->args[0], true, true);
    for (int i = 0; i < COUNT_OF(properties); i++) {
        Expr fact = {.kind = EXPR_BUILTIN, .builtin = properties[i]};
        Expr of_g = expr_with_args(arena, fact, 1, &gradient->args[2]);
        add_equation(copier, &of_g, expr_with_args(arena, fact, 1, &y), false);
    }
}

// ---- Copying

static const Expr *add_block(Copier *copier, const Expr *expr, bool is_required);

// `is_required` says that there is no match unless the expression has a value. The same then goes
// for each part that is sure to be evaluated, so the clauses of a `def` there stand by themselves.
static Expr copy(Copier *copier, const Expr *expr, bool is_required) {
    Schedule *schedule = copier->schedule;
    expr = is_required ? add_block(copier, expr, true) : expr;
    if (expr->kind == EXPR_VARIABLE)
        return copier->meanings[expr->slot];
    bool is_lazy = expr->kind == EXPR_IF || expr->kind == EXPR_AND || expr->kind == EXPR_OR ||
                   expr->kind == EXPR_COMPREHENSION;
    Expr result = *expr, *args = NEW_ARRAY(schedule->arena, Expr, expr->arg_count);
    result.args = args;
    for (int i = 0; i < expr->arg_count; i++) {
        args[i] = copy(copier, &expr->args[i], is_required && (i == 0 || !is_lazy));
        if (i == 0 && (expr->kind == EXPR_LET || expr->kind == EXPR_COMPREHENSION)) {
            result.slot = schedule_add_slot(schedule, (FrameSlot){NO_STAGE, NO_STAGE, true});
            copier->meanings[expr->slot] = variable(result.slot);
        }
    }
    if (is_required && expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_GRAD &&
        expr->arg_count == 3)
        add_gradient_equations(copier, &result);
    return result;
}

static bool is_list_of_variables(const Expr *expr) {
    for (int i = 0; i < expr->arg_count; i++)
        if (expr->args[i].kind != EXPR_VARIABLE)
            return false;
    return expr->kind == EXPR_LIST;
}

static bool cannot_fail(const Expr *expr) {
    if (expr->kind == EXPR_BUILTIN && expr->builtin <= BUILTIN_DTYPE)
        return expr->args->kind == EXPR_VARIABLE;
    return expr->kind <= EXPR_VARIABLE || is_list_of_variables(expr);
}

// A simple value takes the place of its name, so that equations and loops see through the `let`.
static void add_let(Copier *copier, const Expr *let, bool is_required) {
    Expr value = copy(copier, add_block(copier, let->args, is_required), is_required);
    if (cannot_fail(&value) ||
        (is_required && value.kind == EXPR_ADD && is_list_of_variables(value.args))) {
        copier->meanings[let->slot] = value;
        return;
    }
    copier->meanings[let->slot] = add_clause(copier, value, true, is_required);
    if (!is_required)
        PUSH(copier->schedule->arena, copier->lets, copier->meanings[let->slot].slot);
}

static void add_test(Copier *copier, const Expr *test);

// all(test for v in [a, b] + rest) implies the test for a and for b.
static void unroll_all(Copier *copier, const Expr *loop) {
    Expr list = copy(copier, loop->args, false);
    while (list.kind == EXPR_ADD)
        list = list.args[0];
    for (int i = 0; is_list_of_variables(&list) && i < list.arg_count; i++) {
        copier->meanings[loop->slot] = list.args[i];
        if (copier->schedule->slots.count < MAX_SLOTS_TO_UNROLL)
            add_test(copier, &loop->args[1]);
    }
}

static void add_test(Copier *copier, const Expr *test) {
    test = add_block(copier, test, true);
    if (test->kind == EXPR_AND) {
        add_test(copier, &test->args[0]);
        add_test(copier, &test->args[1]);
        return;
    }
    if (test->kind == EXPR_BUILTIN && test->builtin == BUILTIN_ALL &&
        test->args->kind == EXPR_COMPREHENSION && test->args->arg_count == 2)
        unroll_all(copier, test->args);
    Expr copied = copy(copier, test, true);
    add_clause(copier, copied, false, true);
    if (copied.kind == EXPR_EQUAL || copied.kind == EXPR_IN)
        add_equation(copier, &copied.args[0], copied.args[1], copied.kind == EXPR_IN);
    if (copied.kind == EXPR_EQUAL)
        add_equation(copier, &copied.args[1], copied.args[0], false);
}

// Adds the clauses of a block, if `expr` is one, and returns what is left to evaluate.
static const Expr *add_block(Copier *copier, const Expr *expr, bool is_required) {
    for (; expr->kind == EXPR_BLOCK; expr = &expr->args[expr->arg_count - 1]) {
        for (const Expr *clause = expr->args; clause < expr->args + expr->arg_count - 1; clause++) {
            if (clause->kind == EXPR_LET)
                add_let(copier, clause, is_required);
            else
                add_test(copier, clause->args);
        }
    }
    return expr;
}

// ---- Frames

static void collect_strings(Schedule *schedule, const Expr *expr) {
    if (expr->kind == EXPR_STRING)
        name_list_add(schedule->arena, &schedule->strings, expr->string);
    for (int i = 0; i < expr->arg_count; i++) {
        const Expr *arg = &expr->args[i];
        collect_strings(schedule, arg);
        if (expr->kind == EXPR_CALL && expr->op->definition && arg->kind == EXPR_KEYWORD &&
            expr->op->params[arg->param].kind == PARAM_STRING)
            collect_strings(schedule, rule_body(expr->op->definition->cases));
    }
}

static Copier copier_new(Schedule *schedule, const RuleCase *source) {
    Copier copier = {schedule, .meanings = NEW_ARRAY(schedule->arena, Expr, source->slot_count)};
    Expr unknown = unknowable(schedule);
    for (int i = 0; i < source->slot_count; i++)
        copier.meanings[i] = unknown;
    collect_strings(schedule, rule_body(source));
    return copier;
}

static bool stands_for_list(const Pattern *pattern) {
    return pattern->kind == PATTERN_RUN || pattern->kind == PATTERN_OUTPUTS;
}

// The list of all the tensors that some patterns stand for.
static Expr list_of(Arena *arena, const Pattern *patterns, const int *slots, int count) {
    if (count == 1 && stands_for_list(patterns))
        return variable(slots[0]);
    Expr *items = NEW_ARRAY(arena, Expr, count);
    for (int i = 0; i < count; i++) {
        items[i] = variable(slots[i]);
        if (stands_for_list(&patterns[i]))
            items[i] = expr_with_args(arena, (Expr){.kind = EXPR_SPREAD}, 1, &items[i]);
    }
    return (Expr){.kind = EXPR_LIST, .arg_count = count, .args = items};
}

void schedule_definition_clauses(Schedule *schedule, const ScheduledCall *call) {
    const Pattern *pattern = call->pattern;
    const Op *op = pattern->op;
    Copier copier = copier_new(schedule, op->definition->cases);
    for (int i = 0; i < op->operand_count && i <= pattern->operand_count; i++) {
        int left = pattern->operand_count - i;
        if (op->operands[i].arity != ARITY_ONE && i == op->operand_count - 1)
            copier.meanings[i] =
                list_of(schedule->arena, pattern->operands + i, call->operands + i, left);
        // After a run, which operand goes where is not known in advance.
        if (op->operands[i].arity != ARITY_ONE || !left || stands_for_list(&pattern->operands[i]))
            break;
        copier.meanings[i] = variable(call->operands[i]);
    }
    for (int i = 0; i < op->param_count; i++)
        copier.meanings[op->operand_count + i] = variable(call->params[i].slot);
    copy(&copier, rule_body(op->definition->cases), true);
}

void schedule_rule_clauses(Schedule *schedule) {
    const RuleCase *rule_case = schedule->rule_case;
    Copier copier = copier_new(schedule, rule_case);
    for (int i = 0; i < rule_case->slot_count; i++)
        if (schedule->variables[i] != NO_SLOT)
            copier.meanings[i] = variable(schedule->variables[i]);
    if (rule_case->out_slot != NO_SLOT)
        copier.meanings[rule_case->out_slot] =
            rule_case->list_result
                ? list_of(schedule->arena, rule_case->roots, schedule->roots, rule_case->root_count)
                : variable(schedule->roots[0]);
    Expr replacement = copy(&copier, add_block(&copier, rule_body(rule_case), false), false);
    scan(schedule, &replacement, &(Clause){0}, &(int){0}); // For the values that it reads.
}
