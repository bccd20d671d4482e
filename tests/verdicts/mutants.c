// The mutation run: spoils each shipped rule in every small way, and asks the checker.
//
//     mutants [--every N] [RULE...]
//
// A mutant that the search does not refute goes to the prover, and if that cannot decide it, to a
// longer search. It is listed unless it is proved sound. The prover then gets each refuted mutant
// with the search off, unless only floats refute it. The run fails if it proves one, if the longer
// search refutes one, or if one is left undecided that SOUND_LIST does not account for.
#include <stdlib.h>

#include "base/file.h"
#include "checker/check.h"
#include "language/expr_text.h"
#include "language/plain.h"

#define SOUND_LIST "tests/verdicts/sound_mutants.txt"

typedef struct Mutator {
    Arena *arena;
    const Library *library;
    const Rule *rule;
    int countdown;      // The place at which it reaches 0 is changed.
    const char *change; // What was done; NULL until then.
    const Expr *around; // The smallest expression that shows where a number stands.
} Mutator;

static bool is_chosen(Mutator *mutator) {
    return mutator->countdown-- == 0;
}

// The expression is written out, since one that comes from a `def` has no text in the rule.
static bool changes(Mutator *mutator, const char *what, const Expr *expr, const Expr *marked) {
    if (!is_chosen(mutator))
        return false;
    Text text = {.arena = mutator->arena};
    text_add_expr(&text, mutator->rule->cases, expr, marked);
    mutator->change = arena_format(mutator->arena, "%s `%.90s`", what, text_string(&text));
    return true;
}

static bool changes_call(Mutator *mutator, const char *what, const Pattern *call) {
    if (!is_chosen(mutator))
        return false;
    mutator->change = arena_format(mutator->arena, "%s `%.90s`", what,
                                   rule_excerpt(mutator->arena, mutator->rule, call->span));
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
    if (ordered && changes(mutator, "swapped the operands of", expr, NULL)) {
        int first = is_call && expr->op->id == OP_WHERE;
        Expr swapped = args[first];
        args[first] = args[first + 1];
        args[first + 1] = swapped;
    }
    if (rivals[expr->kind] && changes(mutator, "changed the operator of", expr, NULL))
        expr->kind = rivals[expr->kind];
    if (is_call && rival_of(mutator, expr->op) && changes(mutator, "changed the op of", expr, NULL))
        expr->op = rival_of(mutator, expr->op);
    for (int i = 0; is_call && i < expr->arg_count; i++) {
        bool is_axis =
            args[i].kind == EXPR_KEYWORD && expr->op->params[args[i].param].role == ROLE_AXIS;
        if (is_axis && args[i].args->kind != EXPR_INT &&
            changes(mutator, "set to 0 the axis of", expr, NULL))
            args[i].args = COPY_ARRAY(mutator->arena, Expr,
                                      (&(Expr){.kind = EXPR_INT, .span = expr->span}), 1);
    }
}

// `guards` says that the expression must be true for the rule to match.
static Expr mutate_expr(Mutator *mutator, const Expr *original, bool guards) {
    Expr expr = *original;
    bool passes_guard = guards && (expr.kind == EXPR_AND || expr.kind == EXPR_BLOCK);
    if (guards && !passes_guard && changes(mutator, "dropped the guard", original, NULL))
        return (Expr){.kind = EXPR_BOOL, .integer = true, .span = expr.span};
    // Within a guard, only dropping it is sure to widen what the rule claims.
    if (guards && !passes_guard)
        return expr;
    const Expr *around = mutator->around ? mutator->around : original;
    if (expr.kind == EXPR_INT && changes(mutator, "added 1 in", around, original))
        expr.integer += expr.integer < INT64_MAX ? 1 : -1;
    if (expr.kind == EXPR_FLOAT && changes(mutator, "scaled by 1.001 in", around, original))
        expr.real *= 1.001;
    Expr *args = NEW_ARRAY(mutator->arena, Expr, expr.arg_count + 1);
    for (int i = 0; i < expr.arg_count; i++) {
        bool guarding = expr.kind == EXPR_WHERE ||
                        (passes_guard && (expr.kind == EXPR_AND || i == expr.arg_count - 1));
        bool shows_place =
            expr.kind != EXPR_NEGATE && expr.kind != EXPR_KEYWORD && expr.kind != EXPR_LIST;
        mutator->around = shows_place ? original : around;
        args[i] = mutate_expr(mutator, &original->args[i], guarding);
    }
    expr.args = args;
    mutate_operator(mutator, &expr, args);
    return expr;
}

static const Expr *mutated(Mutator *mutator, const Expr *expr) {
    mutator->around = NULL;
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
            changes_call(mutator,
                         arena_format(mutator->arena, "ignored %s in", pattern.op->params[i].name),
                         original))
            params[i] = (ParamPattern){.kind = PARAM_PATTERN_BIND, .slot = NO_SLOT};
    if (rival_of(mutator, pattern.op) && changes_call(mutator, "changed the op of", original))
        pattern.op = rival_of(mutator, pattern.op);
    pattern.operands = operands;
    pattern.params = params;
    return pattern;
}

// Its `doc` says what was changed. NULL past the last mutant. Of a rule with several cases, it
// takes the first.
static Rule *make_mutant(Arena *arena, const Library *library, const Rule *written, int index) {
    const Rule *rule = rule_made_plain(arena, written).rule;
    Mutator mutator = {arena, library, rule, .countdown = index};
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

// Lists the undecided mutants, and returns how many of them are not known to be sound.
static int list_undecided(Arena *arena, RuleVec undecided, const char *known) {
    int unknown = 0;
    for (int i = 0; i < undecided.count; i++) {
        const Rule *mutant = undecided.items[i];
        bool sound = strstr(known, arena_format(arena, "\n%s: %s\n", mutant->name, mutant->doc));
        printf("%s: %s: %s\n",
               sound ? "undecided, listed as sound" : "UNDECIDED, AND NOT IN " SOUND_LIST,
               mutant->name, mutant->doc);
        unknown += !sound;
    }
    return unknown;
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

// Mutants of one rule that would read alike are numbered from the second on.
static void tell_apart(Arena *arena, Table *counts, Rule *mutant) {
    void **slot = map_slot(counts, arena_format(arena, "%s: %s", mutant->name, mutant->doc));
    int *count = *slot = *slot ? *slot : NEW(arena, int);
    if (++*count > 1)
        mutant->doc = arena_format(arena, "%s (%d)", mutant->doc, *count);
}

static RuleVec wanted_mutants(Arena *arena, const Library *library, int argc, char **argv) {
    bool thinned = argc > 2 && string_equal(argv[1], "--every");
    long every = thinned ? strtol(argv[2], NULL, 10) : 1, made = 0;
    int first_name = thinned ? 3 : 1;
    RuleVec mutants = {0};
    Table counts = {.arena = arena};
    for (int i = 0; i < library->rules.count && every > 0; i++) {
        const Rule *rule = library->rules.items[i];
        Rule *mutant;
        for (int k = 0; is_wanted(rule, argv + first_name, argc - first_name) &&
                        (mutant = make_mutant(arena, library, rule, k));
             k++) {
            tell_apart(arena, &counts, mutant);
            if (made++ % every == 0)
                PUSH(arena, mutants, mutant);
        }
    }
    return mutants;
}

int main(int argc, char **argv) {
    Arena arena = {0};
    Error error;
    char *known;
    size_t length;
    if (file_read(&arena, SOUND_LIST, &known, &length, &error) != STATUS_OK) {
        fprintf(stderr, "error: %s\n", error.message);
        arena_free(&arena);
        return 2;
    }
    const Library *library = library_shipped(&arena);
    RuleVec mutants = wanted_mutants(&arena, library, argc, argv);
    CheckReport searched = check(&arena, library, mutants, (CheckOptions){.no_proof = true});
    RuleVec refuted = with_verdict(&arena, searched, VERDICT_REFUTED);
    int vacuous = list(searched, VERDICT_VACUOUS, "vacuous");

    CheckReport survivors = check(&arena, library, with_verdict(&arena, searched, VERDICT_TESTED),
                                  (CheckOptions){.no_search = true});
    int late = list(survivors, VERDICT_REFUTED, "refuted only by the prover");
    int proved = list(survivors, VERDICT_PROVED, NULL);
    int bounded = list(survivors, VERDICT_BOUNDED, "sound within bounds");
    CheckReport longer = check(&arena, library, with_verdict(&arena, survivors, VERDICT_VACUOUS),
                               (CheckOptions){.no_proof = true, .effort = 5});
    int missed = list(longer, VERDICT_REFUTED, "MISSED: refuted only by a longer search");
    RuleVec open = with_verdict(&arena, longer, VERDICT_TESTED);
    int unlisted = list_undecided(&arena, open, known);

    RuleVec disproved = {0};
    for (int i = 0; i < searched.count; i++)
        if (searched.results[i].verdict == VERDICT_REFUTED && !searched.results[i].beyond_proof)
            PUSH(&arena, disproved, searched.results[i].rule);
    CheckReport unaided = check(&arena, library, disproved, (CheckOptions){.no_search = true});
    int beyond = show_beyond_bounds(&arena, library, unaided);
    int unsound = list(unaided, VERDICT_PROVED, "WRONG, YET PROVED");

    printf(
        "%d mutants: %d refuted (%d only by the prover), %d proved sound, %d sound within bounds, "
        "%d vacuous, %d undecided (%d not listed as sound), %d missed\n",
        mutants.count, refuted.count + late, late, proved, bounded, vacuous, open.count, unlisted,
        missed);
    printf("Of the %d that the search refutes within what a proof covers, the prover alone refutes "
           "%d, calls %d bounded and "
           "proves %d\n",
           disproved.count, list(unaided, VERDICT_REFUTED, NULL), beyond, unsound);
    bool passed = mutants.count > 0 && unsound == 0 && missed == 0 && unlisted == 0;
    arena_free(&arena);
    return passed ? 0 : 1;
}
