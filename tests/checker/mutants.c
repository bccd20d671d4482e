// The mutation run: spoils each shipped rule in every small way, and asks the checker.
//
//     mutants [--every N] [RULE...]
//
// A mutant that the search does not refute goes to the prover, and if that cannot decide it, to a
// longer search. It is listed unless it is proved sound. The prover then gets each refuted mutant
// with the search off. The run fails if it proves one, or if the longer search refutes one.
#include <stdlib.h>

#include "checker/check.h"

typedef struct Mutator {
    Arena *arena;
    const Library *library;
    const Rule *rule;
    int countdown;      // The place at which it reaches 0 is changed.
    const char *change; // What was done; NULL until then.
} Mutator;

static bool is_chosen(Mutator *mutator, const char *what, Span span) {
    if (mutator->countdown-- != 0)
        return false;
    mutator->change = arena_format(mutator->arena, "%s `%.70s`", what,
                                   rule_excerpt(mutator->arena, mutator->rule, span));
    return true;
}

// An op that takes the same operands and parameters; NULL if there is none.
static const Op *rival_of(const Mutator *mutator, const Op *op) {
    static const char *const rivals[][2] = {{"Add", "Sub"},
                                            {"Mul", "Div"},
                                            {"Max", "Min"},
                                            {"And", "Or"},
                                            {"Sin", "Cos"},
                                            {"Sinh", "Cosh"},
                                            {"Exp", "Log"},
                                            {"Sigmoid", "Tanh"},
                                            {"Relu", "Abs"},
                                            {"Neg", "Sign"},
                                            {"Floor", "Ceil"},
                                            {"Sqrt", "Reciprocal"},
                                            {"Less", "LessOrEqual"},
                                            {"Greater", "GreaterOrEqual"},
                                            {"ArgMax", "ArgMin"},
                                            {"ReduceSum", "ReduceProd"},
                                            {"ReduceMax", "ReduceMin"},
                                            {"ReduceMean", "ReduceL1"},
                                            {"Softmax", "LogSoftmax"},
                                            {"Squeeze", "Unsqueeze"}};
    for (int i = 0; i < COUNT_OF(rivals); i++)
        for (int side = 0; side < 2; side++)
            if (string_equal(op->name, rivals[i][side]))
                return op_named(mutator->library->ops, rivals[i][1 - side]);
    return NULL;
}

static bool is_operand(const Expr *arg) {
    return arg->kind != EXPR_KEYWORD && arg->kind != EXPR_PARAMS;
}

static void mutate_operator(Mutator *mutator, Expr *expr, Expr *args) {
    static const ExprKind rivals[EXPR_KIND_COUNT] = {
        [EXPR_ADD] = EXPR_SUBTRACT,    [EXPR_SUBTRACT] = EXPR_ADD,
        [EXPR_MULTIPLY] = EXPR_DIVIDE, [EXPR_DIVIDE] = EXPR_MULTIPLY,
        [EXPR_LESS] = EXPR_LESS_EQUAL, [EXPR_GREATER] = EXPR_GREATER_EQUAL,
        [EXPR_EQUAL] = EXPR_NOT_EQUAL};
    bool is_call = expr->kind == EXPR_CALL;
    bool ordered = expr->kind == EXPR_SUBTRACT || expr->kind == EXPR_DIVIDE ||
                   (is_call && !(expr->op->flags & OP_COMMUTATIVE) && expr->arg_count > 1 &&
                    is_operand(&args[0]) && is_operand(&args[1]));
    if (ordered && is_chosen(mutator, "swapped the operands of", expr->span)) {
        int first = is_call && expr->op->id == OP_WHERE;
        Expr swapped = args[first];
        args[first] = args[first + 1];
        args[first + 1] = swapped;
    }
    if (rivals[expr->kind] && is_chosen(mutator, "changed the operator of", expr->span))
        expr->kind = rivals[expr->kind];
    if (is_call && rival_of(mutator, expr->op) &&
        is_chosen(mutator, "changed the op of", expr->span))
        expr->op = rival_of(mutator, expr->op);
    for (int i = 0; is_call && i < expr->arg_count; i++) {
        bool is_axis =
            args[i].kind == EXPR_KEYWORD && expr->op->params[args[i].param].role == ROLE_AXIS;
        if (is_axis && args[i].args->kind != EXPR_INT &&
            is_chosen(mutator, "set to 0 the axis of", expr->span))
            args[i].args = COPY_ARRAY(mutator->arena, Expr,
                                      (&(Expr){.kind = EXPR_INT, .span = expr->span}), 1);
    }
}

// `guards` says that the expression must be true for the rule to match.
static Expr mutate_expr(Mutator *mutator, const Expr *original, bool guards) {
    Expr expr = *original;
    bool passes_guard = guards && (expr.kind == EXPR_AND || expr.kind == EXPR_BLOCK);
    if (guards && !passes_guard && is_chosen(mutator, "dropped the guard", expr.span))
        return (Expr){.kind = EXPR_BOOL, .integer = true, .span = expr.span};
    // Within a guard, only dropping it is sure to widen what the rule claims.
    if (guards && !passes_guard)
        return expr;
    if (expr.kind == EXPR_INT && is_chosen(mutator, "added 1 to a number in", expr.span))
        expr.integer += expr.integer < INT64_MAX ? 1 : -1;
    if (expr.kind == EXPR_FLOAT && is_chosen(mutator, "scaled by 1.001 a number in", expr.span))
        expr.real *= 1.001;
    Expr *args = NEW_ARRAY(mutator->arena, Expr, expr.arg_count + 1);
    for (int i = 0; i < expr.arg_count; i++) {
        bool guarding = expr.kind == EXPR_WHERE ||
                        (passes_guard && (expr.kind == EXPR_AND || i == expr.arg_count - 1));
        args[i] = mutate_expr(mutator, &original->args[i], guarding);
    }
    expr.args = args;
    mutate_operator(mutator, &expr, args);
    return expr;
}

static const Expr *mutated(Mutator *mutator, const Expr *expr) {
    Expr copy = mutate_expr(mutator, expr, false);
    return COPY_ARRAY(mutator->arena, Expr, &copy, 1);
}

static Pattern mutate_pattern(Mutator *mutator, const Pattern *original) {
    Pattern pattern = *original;
    if (pattern.kind == PATTERN_LITERAL)
        pattern.literal = mutated(mutator, pattern.literal);
    if (!pattern.op)
        return pattern;
    Pattern *operands = NEW_ARRAY(mutator->arena, Pattern, pattern.operand_count + 1);
    ParamPattern *params =
        COPY_ARRAY(mutator->arena, ParamPattern, pattern.params, pattern.op->param_count);
    for (int i = 0; i < pattern.operand_count; i++)
        operands[i] = mutate_pattern(mutator, &original->operands[i]);
    for (int i = 0; i < pattern.op->param_count; i++)
        if (params[i].kind == PARAM_PATTERN_EQUAL &&
            is_chosen(mutator, "ignored the parameter", params[i].value->span))
            params[i] = (ParamPattern){.kind = PARAM_PATTERN_BIND, .slot = NO_SLOT};
    if (rival_of(mutator, pattern.op) && is_chosen(mutator, "changed the op of", pattern.span))
        pattern.op = rival_of(mutator, pattern.op);
    pattern.operands = operands;
    pattern.params = params;
    return pattern;
}

// Its `doc` says what was changed. NULL past the last mutant. Of a rule with a `for`, it takes the
// first case.
static const Rule *make_mutant(Arena *arena, const Library *library, const Rule *rule, int index) {
    Mutator mutator = {arena, library, rule, index, NULL};
    RuleCase *rule_case = COPY_ARRAY(arena, RuleCase, rule->cases, 1);
    Pattern *roots = NEW_ARRAY(arena, Pattern, rule_case->root_count);
    for (int i = 0; i < rule_case->root_count; i++)
        roots[i] = mutate_pattern(&mutator, &rule_case->roots[i]);
    rule_case->roots = roots;
    rule_case->decoded_body = mutated(&mutator, rule_body(rule->cases));
    rule_case->deferred_body = NULL;
    Rule *mutant = COPY_ARRAY(arena, Rule, rule, 1);
    mutant->cases = rule_case;
    mutant->case_count = 1;
    mutant->doc = mutator.change;
    return mutator.change ? mutant : NULL;
}

static bool is_wanted(const Rule *rule, char **names, int count) {
    bool wanted = count == 0;
    for (int i = 0; i < count; i++)
        wanted |= string_equal(rule->name, names[i]);
    return wanted && rule->kind != RULE_OP && rule->case_count > 0;
}

static CheckReport check(Arena *arena, const Library *library, RuleVec rules,
                         CheckOptions options) {
    CheckReport report;
    Error error;
    options.terse = true;
    check_rules(arena, library, rules.items, rules.count, &options, &report, &error);
    return report;
}

static RuleVec with_verdict(Arena *arena, CheckReport report, Verdict verdict) {
    RuleVec rules = {0};
    for (int i = 0; i < report.count; i++)
        if (report.results[i].verdict == verdict)
            PUSH(arena, rules, report.results[i].rule);
    return rules;
}

// Returns how many there are.
static int list(CheckReport report, Verdict verdict, const char *label) {
    int count = 0;
    for (int i = 0; i < report.count; i++) {
        const Rule *rule = report.results[i].rule;
        count += report.results[i].verdict == verdict;
        if (report.results[i].verdict == verdict && label)
            printf("%s: %s: %s\n", label, rule->name, rule->doc);
    }
    fflush(stdout);
    return count;
}

// `bounded` is honest only if the counterexample lies beyond the bounds, so both are shown.
static int show_beyond_bounds(Arena *arena, const Library *library, CheckReport unaided) {
    RuleVec rules = with_verdict(arena, unaided, VERDICT_BOUNDED);
    CheckReport shrunk;
    Error error;
    check_rules(arena, library, rules.items, rules.count, &(CheckOptions){.no_proof = true},
                &shrunk, &error);
    for (int i = 0, k = 0; i < unaided.count; i++) {
        const CheckResult *result = &unaided.results[i];
        if (result->verdict != VERDICT_BOUNDED)
            continue;
        printf("wrong, yet bounded: %s: %s\n  %s\n  %s\n%s", result->rule->name, result->rule->doc,
               result->detail, shrunk.results[k].detail, shrunk.results[k].explanation);
        k++;
    }
    return rules.count;
}

int main(int argc, char **argv) {
    Arena arena = {0};
    const Library *library = library_shipped(&arena);
    bool thinned = argc > 2 && string_equal(argv[1], "--every");
    long every = thinned ? strtol(argv[2], NULL, 10) : 1, made = 0;
    int first_name = thinned ? 3 : 1;
    RuleVec mutants = {0};
    for (int i = 0; i < library->rules.count && every > 0; i++) {
        const Rule *rule = library->rules.items[i], *mutant;
        for (int k = 0; is_wanted(rule, argv + first_name, argc - first_name) &&
                        (mutant = make_mutant(&arena, library, rule, k));
             k++)
            if (made++ % every == 0)
                PUSH(&arena, mutants, mutant);
    }
    CheckReport searched = check(&arena, library, mutants, (CheckOptions){.no_proof = true});
    RuleVec refuted = with_verdict(&arena, searched, VERDICT_REFUTED);
    int vacuous = list(searched, VERDICT_VACUOUS, "matches nothing");

    CheckReport survivors = check(&arena, library, with_verdict(&arena, searched, VERDICT_TESTED),
                                  (CheckOptions){.no_search = true});
    int late = list(survivors, VERDICT_REFUTED, "refuted only by the prover");
    int proved = list(survivors, VERDICT_PROVED, NULL);
    int bounded = list(survivors, VERDICT_BOUNDED, "sound within bounds");
    CheckReport longer = check(&arena, library, with_verdict(&arena, survivors, VERDICT_VACUOUS),
                               (CheckOptions){.no_proof = true, .effort = 5});
    int missed = list(longer, VERDICT_REFUTED, "MISSED: refuted only by a longer search");
    int open = list(longer, VERDICT_TESTED, "neither refuted nor proved");

    CheckReport unaided = check(&arena, library, refuted, (CheckOptions){.no_search = true});
    int beyond = show_beyond_bounds(&arena, library, unaided);
    int unsound = list(unaided, VERDICT_PROVED, "WRONG, YET PROVED");

    printf(
        "%d mutants: %d refuted (%d only by the prover), %d proved sound, %d sound within bounds, "
        "%d match nothing, %d undecided, %d missed\n",
        mutants.count, refuted.count + late, late, proved, bounded, vacuous, open, missed);
    printf("Of the %d that the search refutes, the prover alone refutes %d, calls %d bounded and "
           "proves %d\n",
           refuted.count, list(unaided, VERDICT_REFUTED, NULL), beyond, unsound);
    bool passed = mutants.count > 0 && unsound == 0 && missed == 0;
    arena_free(&arena);
    return passed ? 0 : 1;
}
