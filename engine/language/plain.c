// Three steps make a case plain. The first two only add matches, so they can hide no flaw.
//
// 1. Each `when` is dropped, and hinted(t, ...) becomes t.
// 2. An op without a definition becomes a variable, since its result may be any tensor. A `where`
//    that reads what lay below it is dropped. If the op is the root, and the rule builds it again
//    with one operand changed, then the rule holds if that operand keeps its value.
// 3. A run *[P for x in xs] is written out for each small length, as a case of its own. The
//    lengths go past any number that the rule compares them with.
#include "language/plain.h"

#include "base/checked.h"
#include "language/code.h"
#include "language/interpret.h"

typedef VEC(Expr) Steps;

// A case that is being changed.
typedef struct CaseDraft {
    Arena *arena;
    RuleCase rule_case;
    NameList slots;
    Steps steps; // Of its body.
} CaseDraft;

static CaseDraft draft_of(Arena *arena, const RuleCase *rule_case) {
    CaseDraft draft = {arena, .rule_case = *rule_case};
    for (int i = 0; i < rule_case->slot_count; i++)
        PUSH(arena, draft.slots, rule_case->slot_names[i]);
    draft.rule_case.roots = COPY_ARRAY(arena, Pattern, rule_case->roots, rule_case->root_count);
    return draft;
}

static Pattern *roots_of(CaseDraft *draft) {
    return (Pattern *)draft->rule_case.roots;
}

static int add_slot(CaseDraft *draft, const char *name) {
    PUSH(draft->arena, draft->slots, name);
    return draft->slots.count - 1;
}

static Expr variable(int slot) {
    return (Expr){.kind = EXPR_VARIABLE, .slot = slot};
}

static Expr integer(int value) {
    return (Expr){.kind = EXPR_INT, .integer = value};
}

static Expr builtin(Arena *arena, Builtin function, Expr argument) {
    return expr_with_args(arena, (Expr){.kind = EXPR_BUILTIN, .builtin = function}, 1, &argument);
}

static Expr binary(Arena *arena, ExprKind kind, Expr a, Expr b) {
    return expr_with_args(arena, (Expr){.kind = kind}, 2, (Expr[]){a, b});
}

static void add_let(CaseDraft *draft, int slot, Expr value) {
    if (slot != NO_SLOT)
        PUSH(draft->arena, draft->steps,
             expr_with_args(draft->arena, (Expr){.kind = EXPR_LET, .slot = slot}, 1, &value));
}

static void add_steps(CaseDraft *draft, const Expr *block) {
    for (int i = 0; i < block->arg_count; i++)
        PUSH(draft->arena, draft->steps, block->args[i]);
}

static RuleCase finish(CaseDraft *draft) {
    Expr body = expr_with_args(draft->arena, (Expr){.kind = EXPR_BLOCK}, draft->steps.count,
                               draft->steps.items);
    draft->rule_case.decoded_body = COPY_ARRAY(draft->arena, Expr, &body, 1);
    draft->rule_case.slot_names = draft->slots.items;
    draft->rule_case.slot_count = draft->slots.count;
    return draft->rule_case;
}

// Gives the pattern parts of its own, which can then be changed.
static void copy_parts(Arena *arena, Pattern *pattern) {
    pattern->operands = COPY_ARRAY(arena, Pattern, pattern->operands, pattern->operand_count);
    if (!pattern->op)
        return;
    ParamPattern *params =
        COPY_ARRAY(arena, ParamPattern, pattern->params, pattern->op->param_count);
    for (int i = 0; i < pattern->op->param_count; i++)
        params[i].tensor =
            params[i].tensor ? COPY_ARRAY(arena, Pattern, params[i].tensor, 1) : NULL;
    pattern->params = params;
}

// ---- `when`

static Expr without_when(Arena *arena, const Expr *expr) {
    if (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_HINTED)
        return without_when(arena, &expr->args[0]);
    Expr copy = *expr, *args = NEW_ARRAY(arena, Expr, expr->arg_count);
    copy.args = args;
    copy.arg_count = 0;
    for (int i = 0; i < expr->arg_count; i++)
        if (expr->args[i].kind != EXPR_WHEN)
            args[copy.arg_count++] = without_when(arena, &expr->args[i]);
    return copy;
}

// ---- Ops without a definition

static const Op *undefined_op_in(const Pattern *pattern) {
    const Op *op = pattern->op && op_is_undefined(pattern->op) ? pattern->op : NULL;
    for (int i = 0; i < pattern_part_count(pattern) && !op; i++)
        op = pattern_part(pattern, i) ? undefined_op_in(pattern_part(pattern, i)) : NULL;
    return op;
}

static const Op *undefined_op_of(const Expr *expr) {
    const Op *op = expr->kind == EXPR_CALL && op_is_undefined(expr->op) ? expr->op : NULL;
    for (int i = 0; i < expr->arg_count && !op; i++)
        op = undefined_op_of(&expr->args[i]);
    return op;
}

static bool names(const Pattern *pattern, const Expr *expr) {
    if (pattern_is_run(pattern) != (expr->kind == EXPR_SPREAD))
        return false;
    expr = expr->kind == EXPR_SPREAD ? expr->args : expr;
    return expr->kind == EXPR_VARIABLE &&
           (expr->slot == pattern->slot || expr->slot == pattern->alias);
}

// Whether the call's keywords, which start at `first`, give a parameter the value that it matched.
static bool passes_param(const Pattern *pattern, int index, const Expr *call, int first) {
    const ParamPattern *param = &pattern->params[index];
    const Expr *value = NULL;
    bool has_rest = false, has_other = false;
    for (const Expr *arg = call->args + first; arg < call->args + call->arg_count; arg++) {
        bool is_own = arg->args->kind == EXPR_VARIABLE && arg->args->slot == pattern->rest_slot;
        value = arg->kind == EXPR_KEYWORD && arg->param == index ? arg->args : value;
        has_rest |= arg->kind == EXPR_PARAMS && is_own;
        has_other |= arg->kind == EXPR_PARAMS && !is_own;
    }
    if (!value)
        return !has_other && (param->kind == PARAM_PATTERN_DEFAULT ||
                              (param->kind == PARAM_PATTERN_REST && has_rest));
    if (param->kind == PARAM_PATTERN_EQUAL)
        return expr_same(param->value, value);
    if (param->kind == PARAM_PATTERN_TENSOR)
        return names(param->tensor, value);
    return param->kind == PARAM_PATTERN_BIND && value->kind == EXPR_VARIABLE &&
           value->slot == param->slot;
}

// The position of the one operand in which the result differs from the root, or -1.
static int changed_operand(const Pattern *root, const Expr *call) {
    int count = 0, changed = -1;
    if (call->kind != EXPR_CALL || call->op != root->op || root->output != 0)
        return -1;
    while (count < call->arg_count && call->args[count].kind != EXPR_KEYWORD &&
           call->args[count].kind != EXPR_PARAMS)
        count++;
    if (count != root->operand_count)
        return -1;
    for (int i = 0; i < root->op->param_count; i++)
        if (!passes_param(root, i, call, count))
            return -1;
    for (int i = 0; i < count; i++) {
        if (names(&root->operands[i], &call->args[i]))
            continue;
        if (changed >= 0 || root->operands[i].kind != PATTERN_CALL ||
            call->args[i].kind == EXPR_SPREAD)
            return -1;
        changed = i;
    }
    return changed;
}

// The case becomes one about the changed operand, and its `out` means nothing any more.
static void descend_from_root(CaseDraft *draft, bool *lost) {
    Pattern *root = roots_of(draft);
    Expr *result = &draft->steps.items[draft->steps.count - 1];
    bool gives_all = result->kind == EXPR_BUILTIN && result->builtin == BUILTIN_OUTPUTS;
    const Expr *call = gives_all ? result->args : result;
    int changed = changed_operand(root, call);
    if (changed < 0 || draft->rule_case.root_count > 1 ||
        gives_all != (root->kind == PATTERN_OUTPUTS))
        return;
    *root = root->operands[changed];
    *result = call->args[changed];
    draft->rule_case.list_result = false;
    lost[draft->rule_case.out_slot] = true;
}

static void forget_undefined(Arena *arena, Pattern *pattern) {
    if (pattern->op && op_is_undefined(pattern->op))
        *pattern = (Pattern){.kind = pattern->kind == PATTERN_CALL ? PATTERN_ANY : PATTERN_RUN,
                             .slot = pattern->slot,
                             .alias = pattern->alias,
                             .rest_slot = NO_SLOT,
                             .span = pattern->span};
    copy_parts(arena, pattern);
    for (int i = 0; i < pattern_part_count(pattern); i++)
        if (pattern_part(pattern, i))
            forget_undefined(arena, (Pattern *)pattern_part(pattern, i));
}

static int *count_names(CaseDraft *draft) {
    int *counts = NEW_ARRAY(draft->arena, int, draft->slots.count);
    for (int i = 0; i < draft->rule_case.root_count; i++)
        pattern_count_names(&draft->rule_case.roots[i], true, counts);
    return counts;
}

static bool reads_any(const Expr *expr, const bool *slots) {
    bool reads = expr->kind == EXPR_VARIABLE && slots[expr->slot];
    for (int i = 0; i < expr->arg_count && !reads; i++)
        reads = reads_any(&expr->args[i], slots);
    return reads;
}

// False if the case cannot do without the meaning of an op.
static bool forget_undefined_ops(CaseDraft *draft) {
    RuleCase *rule_case = &draft->rule_case;
    bool *lost = NEW_ARRAY(draft->arena, bool, draft->slots.count), is_plain = true;
    const int *before = count_names(draft);
    if (op_is_undefined(rule_case->roots->op))
        descend_from_root(draft, lost);
    for (int i = 0; i < rule_case->root_count; i++) {
        forget_undefined(draft->arena, &roots_of(draft)[i]);
        is_plain &= rule_case->roots[i].op != NULL;
    }
    const int *after = count_names(draft);
    for (int slot = 0; slot < draft->slots.count; slot++)
        lost[slot] |= before[slot] && !after[slot];
    int kept = 0;
    for (int i = 0; i < draft->steps.count; i++) {
        const Expr *step = &draft->steps.items[i];
        if (!reads_any(step, lost) && !undefined_op_of(step))
            draft->steps.items[kept++] = *step;
        else
            is_plain &= step->kind == EXPR_WHERE;
    }
    draft->steps.count = kept;
    return is_plain && roots_are_joined(draft->arena, rule_case->roots, rule_case->root_count,
                                        draft->slots.count);
}

// ---- Runs with a pattern

// The longest that is written out: always, and at most, by the number of runs in a case.
enum { USUAL_RUN = 4 };
static const int LONGEST_RUN[] = {0, 16, 8, USUAL_RUN};

static int count_each_runs(const Pattern *pattern) {
    int count = pattern->kind == PATTERN_EACH;
    for (int i = 0; i < pattern_part_count(pattern); i++)
        count += pattern_part(pattern, i) ? count_each_runs(pattern_part(pattern, i)) : 0;
    return count;
}

static int count_runs(const RuleCase *rule_case) {
    int runs = 0;
    for (int i = 0; i < rule_case->root_count; i++)
        runs += count_each_runs(&rule_case->roots[i]);
    return runs;
}

static void mark_gathered(const Pattern *pattern, bool *slots) {
    for (int i = 0; i < pattern->gathering_count; i++)
        if (pattern->gatherings[i].list != NO_SLOT)
            slots[pattern->gatherings[i].list] = true;
    for (int i = 0; i < pattern_part_count(pattern); i++)
        if (pattern_part(pattern, i))
            mark_gathered(pattern_part(pattern, i), slots);
}

// Whether it is one of the marked lists, its length, or a simple function of either.
static bool follows_run(const Expr *expr, const bool *slots) {
    if (expr->kind == EXPR_VARIABLE)
        return slots[expr->slot];
    if (expr->kind == EXPR_BUILTIN)
        return expr->builtin == BUILTIN_LEN && follows_run(expr->args, slots);
    return (expr->kind == EXPR_COMPREHENSION || expr->kind == EXPR_SLICE ||
            expr->kind == EXPR_ADD || expr->kind == EXPR_SUBTRACT) &&
           follows_run(expr->args, slots);
}

static int64_t largest_integer(const Expr *expr) {
    int64_t largest = expr->kind == EXPR_INT ? expr->integer : 0;
    for (int i = 0; i < expr->arg_count && (expr->kind == EXPR_LIST || expr->kind == EXPR_NEGATE);
         i++)
        largest = max_i64(largest, largest_integer(&expr->args[i]));
    return largest;
}

// The largest number that stands beside a run or its length, as in `len(xs) < 6` and `xs[:5]`.
static int64_t named_length(const Expr *expr, bool *slots) {
    int64_t named = 0, beside = 0;
    bool has_run = false;
    for (const Expr *arg = expr->args; arg < expr->args + expr->arg_count; arg++) {
        named = max_i64(named, named_length(arg, slots));
        beside = max_i64(beside, largest_integer(arg));
        has_run |= follows_run(arg, slots);
    }
    if (expr->kind == EXPR_LET && has_run)
        slots[expr->slot] = true;
    return has_run ? max_i64(named, beside) : named;
}

static int longest_run(Arena *arena, const Rule *rule) {
    int64_t named = 0;
    int runs = 0;
    for (const RuleCase *each = rule->cases; each < rule->cases + rule->case_count; each++) {
        if (count_runs(each) == 0)
            continue;
        runs = (int)max_i64(runs, count_runs(each));
        bool *slots = NEW_ARRAY(arena, bool, each->slot_count);
        for (int i = 0; i < each->root_count; i++)
            mark_gathered(&each->roots[i], slots);
        named = max_i64(named, named_length(rule_body(each), slots));
    }
    int most = LONGEST_RUN[min_i64(runs, COUNT_OF(LONGEST_RUN) - 1)];
    return named >= most ? most : (int)max_i64(named + 1, USUAL_RUN);
}

static void rename_slot(int *slot, int from, int to) {
    *slot = *slot == from ? to : *slot;
}

static void rename_in(Arena *arena, Pattern *pattern, int from, int to) {
    copy_parts(arena, pattern);
    rename_slot(&pattern->slot, from, to);
    rename_slot(&pattern->alias, from, to);
    rename_slot(&pattern->rest_slot, from, to);
    for (int i = 0; pattern->op && i < pattern->op->param_count; i++)
        rename_slot((int *)&pattern->params[i].slot, from, to);
    for (int i = 0; i < pattern_part_count(pattern); i++)
        if (pattern_part(pattern, i))
            rename_in(arena, (Pattern *)pattern_part(pattern, i), from, to);
}

// Writes `length` items, and adds a `let` for each list that gathers them.
static void write_items(CaseDraft *draft, const Pattern *run, int length, Pattern *items) {
    Arena *arena = draft->arena;
    Expr **lists = NEW_ARRAY(arena, Expr *, draft->slots.count);
    for (int i = 0; i < length; i++)
        items[i] = *run->operands;
    for (const Gathering *each = run->gatherings; each < run->gatherings + run->gathering_count;
         each++) {
        bool is_new = !lists[each->item];
        lists[each->item] = is_new ? NEW_ARRAY(arena, Expr, length) : lists[each->item];
        for (int i = 0; is_new && i < length; i++) {
            int slot =
                add_slot(draft, arena_format(arena, "%s%d", draft->slots.items[each->item], i));
            rename_in(arena, &items[i], each->item, slot);
            lists[each->item][i] = variable(slot);
        }
        add_let(draft, each->list,
                expr_with_args(arena, (Expr){.kind = EXPR_LIST}, length, lists[each->item]));
    }
}

// Each run takes its length from the next digit of `*lengths`.
static void unroll(CaseDraft *draft, Pattern *pattern, int longest, int *lengths) {
    copy_parts(draft->arena, pattern);
    for (int i = 0; i < pattern->operand_count; i++) {
        const Pattern *run = &pattern->operands[i];
        if (run->kind != PATTERN_EACH)
            continue;
        int length = 1 + *lengths % longest, after = pattern->operand_count - i - 1;
        *lengths /= longest;
        Pattern *operands = NEW_ARRAY(draft->arena, Pattern, i + length + after);
        memcpy(operands, pattern->operands, (size_t)i * sizeof *operands);
        memcpy(operands + i + length, run + 1, (size_t)after * sizeof *operands);
        write_items(draft, run, length, operands + i);
        pattern->operands = operands;
        pattern->operand_count += length - 1;
    }
    for (int i = 0; i < pattern_part_count(pattern); i++)
        if (pattern_part(pattern, i))
            unroll(draft, (Pattern *)pattern_part(pattern, i), longest, lengths);
}

static bool reads_only_lengths(const Expr *expr, const Datum *slots) {
    if (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_LEN &&
        expr->args->kind == EXPR_VARIABLE)
        return slots[expr->args->slot].kind == DATUM_LIST;
    bool only =
        expr->kind != EXPR_VARIABLE && expr->kind != EXPR_CALL && expr->kind != EXPR_BUILTIN;
    for (int i = 0; i < expr->arg_count && only; i++)
        only = reads_only_lengths(&expr->args[i], slots);
    return only;
}

static bool is_false_by_lengths(Arena *arena, const Expr *test, Datum *slots) {
    if (test->kind == EXPR_WHERE || test->kind == EXPR_AND)
        return is_false_by_lengths(arena, test->args, slots) ||
               (test->kind == EXPR_AND && is_false_by_lengths(arena, &test->args[1], slots));
    DimTable dims = dim_table(arena);
    Builder builder = {.arena = arena, .dims = &dims, .error = NEW(arena, Error)};
    Datum value;
    return reads_only_lengths(test, slots) &&
           interpret(&(Interpreter){&builder, .slots = slots}, test, &value) == OUTCOME_VALUE &&
           value.kind == DATUM_BOOL && !value.boolean;
}

// Whether one of the first clauses, such as `where len(xs) > 1`, rules these lengths out.
static bool rules_out_lengths(const CaseDraft *draft, const Expr *body) {
    Datum *slots = NEW_ARRAY(draft->arena, Datum, draft->slots.count);
    for (const Expr *let = draft->steps.items; let < draft->steps.items + draft->steps.count; let++)
        slots[let->slot] = datum_list(let->args->arg_count, NULL);
    for (const Expr *clause = body->args; clause->kind == EXPR_WHERE; clause++)
        if (is_false_by_lengths(draft->arena, clause, slots))
            return true;
    return false;
}

typedef VEC(RuleCase) CaseList;

static void add_unrolled(Arena *arena, const RuleCase *rule_case, int longest, CaseList *cases) {
    int total = 1, before = cases->count;
    for (int i = 0; i < count_runs(rule_case); i++)
        total *= longest;
    for (int choice = 0; choice < total; choice++) {
        CaseDraft draft = draft_of(arena, rule_case);
        for (int i = 0, lengths = choice; i < rule_case->root_count; i++)
            unroll(&draft, &roots_of(&draft)[i], longest, &lengths);
        // If no length is left, the last stays to show that nothing matched.
        if (rules_out_lengths(&draft, rule_body(rule_case)) &&
            (choice < total - 1 || cases->count > before))
            continue;
        add_steps(&draft, rule_body(rule_case));
        PUSH(arena, *cases, finish(&draft));
    }
}

// ---- Rules

bool case_has_plain_pattern(const RuleCase *rule_case) {
    for (int i = 0; i < rule_case->root_count; i++)
        if (count_each_runs(&rule_case->roots[i]) || undefined_op_in(&rule_case->roots[i]))
            return false;
    return true;
}

PlainRule rule_made_plain(Arena *arena, const Rule *rule) {
    PlainRule plain = {0};
    int longest = longest_run(arena, rule);
    CaseList cases = {0};
    for (const RuleCase *each = rule->cases; each < rule->cases + rule->case_count; each++) {
        CaseDraft draft = draft_of(arena, each);
        Expr body = without_when(arena, rule_body(each));
        add_steps(&draft, &body);
        const Op *undefined = undefined_op_of(&body);
        for (int i = 0; i < each->root_count && !undefined; i++)
            undefined = undefined_op_in(&each->roots[i]);
        if (undefined && !forget_undefined_ops(&draft))
            return (PlainRule){.obstacle = arena_format(
                                   arena,
                                   "%s has no definition, so a rule can only use its results, or "
                                   "build it again with one operand simplified",
                                   undefined->name)};
        RuleCase changed = finish(&draft);
        if (count_runs(&changed) > 0) {
            plain.longest_run = longest;
            add_unrolled(arena, &changed, longest, &cases);
        } else {
            PUSH(arena, cases, changed);
        }
    }
    Rule *copy = COPY_ARRAY(arena, Rule, rule, 1);
    copy->cases = cases.items;
    copy->case_count = cases.count;
    plain.rule = copy;
    return plain;
}

// ---- Further outputs

// Makes the call that gives an expression's value give all its outputs. False if there is none.
static bool take_all_outputs(Arena *arena, Expr *expr) {
    if (expr->kind == EXPR_CALL) {
        bool has_several = op_may_have_several_outputs(expr->op);
        *expr = builtin(arena, BUILTIN_OUTPUTS, *expr);
        return has_several;
    }
    if (expr->kind != EXPR_BLOCK && expr->kind != EXPR_IF &&
        (expr->kind != EXPR_BUILTIN || expr->builtin != BUILTIN_VALID))
        return false;
    Expr *args = COPY_ARRAY(arena, Expr, expr->args, expr->arg_count);
    expr->args = args;
    return take_all_outputs(arena, &args[expr->arg_count - 1]) &&
           (expr->kind != EXPR_IF || take_all_outputs(arena, &args[1]));
}

static Expr slice(Arena *arena, Expr list, Expr start, Expr stop) {
    Expr args[] = {list, start, stop, {.kind = EXPR_NONE}};
    return expr_with_args(arena, (Expr){.kind = EXPR_SLICE}, COUNT_OF(args), args);
}

// The rule is `[*root] where len(out) >= count ... => [*call][:count] + out[count:]`.
const Rule *rule_for_outputs(Arena *arena, const Rule *rule, const RuleCase *rule_case, int count) {
    CaseDraft draft = draft_of(arena, rule_case);
    Pattern *root = roots_of(&draft);
    if (rule_case->list_result || root->output != 0)
        return NULL;
    Expr outputs = variable(add_slot(&draft, "outputs")), none = {.kind = EXPR_NONE};
    Expr enough =
        binary(arena, EXPR_GREATER_EQUAL, builtin(arena, BUILTIN_LEN, outputs), integer(count));
    PUSH(arena, draft.steps, expr_with_args(arena, (Expr){.kind = EXPR_WHERE}, 1, &enough));
    const int firsts[] = {rule_case->out_slot, root->slot, root->alias};
    for (int i = 0; i < COUNT_OF(firsts); i++)
        add_let(&draft, firsts[i], binary(arena, EXPR_INDEX, outputs, integer(0)));
    add_steps(&draft, rule_body(rule_case));
    Expr *result = &draft.steps.items[draft.steps.count - 1];
    if (!take_all_outputs(arena, result))
        return NULL;
    *result = binary(arena, EXPR_ADD, slice(arena, *result, none, integer(count)),
                     slice(arena, outputs, integer(count), none));
    root->kind = PATTERN_OUTPUTS;
    root->slot = root->alias = NO_SLOT;
    draft.rule_case.list_result = true;
    draft.rule_case.out_slot = outputs.slot;
    RuleCase widened = finish(&draft);
    Rule *copy = COPY_ARRAY(arena, Rule, rule, 1);
    copy->cases = COPY_ARRAY(arena, RuleCase, &widened, 1);
    copy->case_count = 1;
    return copy;
}
