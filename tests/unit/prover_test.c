// The prover's verdicts, with the search off.
#include "tests/support/unit.h"

#include "checker/check.h"
#include "prove/any_rank/any_rank.h"
#include "prove/solve/canonical.h"
#include "tests/support/compile.h"

static RuleVec compile_path(Library *library, const char *path) {
    Diagnostics diagnostics = {.stream = stderr};
    RuleVec rules = {0};
    require(library_compile_paths(library, &path, 1, &diagnostics, &rules));
    return rules;
}

static CheckReport check_without_search(Arena *arena, const Library *library, RuleVec rules) {
    CheckReport report;
    Error error;
    CheckOptions options = {.no_search = true, .terse = true};
    assert_ok(check_rules(arena, library, rules.items, rules.count, &options, &report, &error),
              &error);
    return report;
}

TEST(no_wrong_rule_of_the_corpus_passes_and_most_right_ones_do) {
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    CheckReport report =
        check_without_search(&arena, library, compile_path(library, "tests/verdicts/corpus"));
    int wrong = 0, passed = 0, proved = 0;
    for (const CheckResult *result = report.results; result < report.results + report.count;
         result++) {
        const char *name = result->rule->name;
        bool is_wrong = string_ends_with(name, "_wrong") || string_ends_with(name, "Wrong");
        bool passes = verdict_passes(result->verdict, VERDICT_BOUNDED);
        if (is_wrong ? passes : result->verdict == VERDICT_REFUTED)
            fail_msg("%s is %s: %s", name, verdict_name(result->verdict), result->detail);
        wrong += is_wrong;
        passed += passes;
        proved += result->verdict == VERDICT_PROVED;
    }
    assert_int_equal(2 * wrong, report.count);
    assert_true(10 * passed >= 9 * wrong);
    assert_true(2 * proved >= wrong);
    arena_free(&arena);
}

TEST(no_rule_passes_on_a_difference_between_the_provers_reading_and_the_engines) {
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    CheckReport report = check_without_search(
        &arena, library, compile_path(library, "tests/verdicts/prover/wrong.rules"));
    for (int i = 0; i < report.count; i++)
        if (verdict_passes(report.results[i].verdict, VERDICT_BOUNDED))
            fail_msg("%s is %s", report.results[i].rule->name,
                     verdict_name(report.results[i].verdict));
    assert_true(report.count > 0);
    arena_free(&arena);
}

static void confirm_with_z3(Decider *decider, const Term *ground) {
    int64_t work = decider->terms->work;
    Query query = {.formula = ground, .limit = 3000000};
    assert_int_not_equal(solver_satisfiable(&decider->solver, &query), TRUTH_YES);
    decider->terms->work = work;
}

// Without the bounded proof behind it.
static bool proves_for_any_rank(const Library *library, const Rule *rule, const char **obstacle) {
    enum { BUDGET = 20000000 };
    Terms terms;
    terms_init(&terms, library->ops, (Arena){0});
    Decider decider = decider_new(&terms);
    decider.limit = BUDGET;
    decider.audit = string_ends_with(rule->name, "_proved") ? confirm_with_z3 : NULL;
    Arena drafts = {0};
    Error error;
    Builder builder = {.arena = &drafts, .ops = library->ops, .error = &error};
    bool proved = any_rank_prove(path_new(&decider, &builder, rule, &rule->cases[0]), obstacle);
    decider_close(&decider);
    arena_free(&drafts);
    terms_free(&terms);
    return proved;
}

TEST(each_argument_for_any_rank_proves_its_rule_and_not_the_false_variant) {
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    RuleVec rules = compile_path(library, "tests/verdicts/prover/any_rank.rules");
    int misjudged = 0;
    for (int i = 0; i < rules.count; i++) {
        const Rule *rule = rules.items[i];
        const char *obstacle = NULL;
        if (rule->kind == RULE_OP)
            continue;
        bool proved = proves_for_any_rank(library, rule, &obstacle);
        if (proved != string_ends_with(rule->name, "_proved")) {
            print_error("%s: %s\n", rule->name, proved ? "it is proved" : obstacle);
            misjudged++;
        }
    }
    assert_int_equal(misjudged, 0);
    arena_free(&arena);
}

static const Term *sum_over(Terms *terms, const Term *position, const Term *count,
                            const Term *item) {
    const Term *args[] = {count, term_function(terms, position, item)};
    return term_apply(terms, SYMBOL_REDUCE, OP_REDUCE_SUM, SORT_REAL, 2, args);
}

// A sum of n rows, and one of k rows in the other order, are equal only where n is k.
TEST(a_spelling_from_one_branch_is_not_used_in_the_other) {
    Arena arena = {0};
    Terms all, *terms = &all;
    terms_init(terms, op_table_new(&arena), (Arena){0});
    Decider decider = decider_new(terms);
    decider.limit = 2000000;
    const Term *n = term_variable(terms, 1, SORT_INTEGER),
               *k = term_variable(terms, 2, SORT_INTEGER);
    const Term *columns = term_integer(terms, 7), *zero = term_whole(terms, SORT_REAL, 0);
    const Term *i = term_placeholder(terms, 2), *j = term_placeholder(terms, 3);
    const Term *at = term_add(terms, term_multiply(terms, columns, i), j);
    const Term *item = term_apply(terms, SYMBOL_VARIABLE, 3, SORT_REAL, 1, &at);
    const Term *by_rows = sum_over(terms, i, n, sum_over(terms, j, columns, item));
    const Term *by_columns = sum_over(terms, j, columns, sum_over(terms, i, k, item));
    const Term *gap = term_subtract(terms, by_rows, by_columns), *agree = term_same(terms, n, k);
    const Term *if_agreed = term_where(terms, agree, gap, zero);
    const Term *always = term_where(terms, agree, gap, term_unary(terms, OP_NEG, gap));
    Canonicalizer c = {.decider = &decider, .reach = REACH_DEEP};
    assert_true(decide_plainly(&decider, terms->yes,
                               term_same(terms, canonical(&c, terms->yes, if_agreed), zero)));
    assert_false(decide_plainly(&decider, terms->yes,
                                term_same(terms, canonical(&c, terms->yes, always), zero)));
    arena_free(&c.arena);
    decider_close(&decider);
    terms_free(terms);
    arena_free(&arena);
}

TEST(verdicts_say_what_they_cover) {
    static const struct {
        const char *rule;
        Verdict verdict;
        const char *detail;
    } cases[] = {
        {"rule r { Neg(Neg(x)) => x }", VERDICT_PROVED, "every dtype, rank, size and value"},
        {"rule r { Identity(Max(*xs)) => Max(*xs) }", VERDICT_BOUNDED, ", list lengths 0.."},
        // A verdict that falls short says where the proof stopped.
        {"rule r { Identity(CumSum(x, axis=0)) => CumSum(x, axis=0) }", VERDICT_BOUNDED,
         "stopped at `CumSum(x, axis=0)`: no argument covers CumSum"},
        {"rule r { Identity(Conv(x, w, **attrs)) => Conv(x, w, **attrs) }", VERDICT_BOUNDED,
         "Conv(strides=1..2, dilations=1..2, pads=0..2, "},
        // A valid node's indices are in range, since its result needs them.
        {"op Pick(x, p) { where rank(x) == 1 and rank(p) == 1 and dtype(p) == int64 => "
         "tensor(x[p[i]] for i in ndindex(shape(p))) } rule r { Pick(x, p) => Gather(x, p) }",
         VERDICT_BOUNDED, ""},
        // All four sizes must be varied at once.
        {"rule r { CumSum(x, axis=0) => CumSum(x, axis=0) if shape(x) != [2, 2, 2, 2] else x }",
         VERDICT_REFUTED, ""},
        // The operands of a defined op take another dtype together.
        {"rule r [real] { Gemm(a, b, c, alpha=0.5) => Gemm(a, b, c, alpha=0.5) if dtype(a) != "
         "float16 else -c }",
         VERDICT_REFUTED, ""},
        // Its bounds would stop short of rank 3.
        {"rule r { Slice(Slice(Slice(Concat(*_, axis=0), **_), **_), **_) => "
         "out if sum([1.0] * rank(out)) >= 0 else -out }",
         VERDICT_VACUOUS, "too few"},
        // The bounds hold for every case.
        {"rule r for F in [Neg, Sqrt] { F(CumSum(x, axis=0)) => F(CumSum(x, axis=0)) }",
         VERDICT_BOUNDED, "any dtypes, ranks 0.."},
        // Z3 finds the one value, and the evaluator confirms it.
        {"rule r { Equal(x * 7, 5) where dtype(x) == int64 and shape(x) == shape(out) => Less(x, "
         "x) }",
         VERDICT_REFUTED, ""},
        // Float parameters are unknowns, not samples.
        {"rule r [real] { LeakyRelu(x, alpha=a) where a != 0.125 => Relu(x) }", VERDICT_REFUTED,
         ""},
        {"rule r { CumSum(x, axis=0) where shape(x)[0] > 30 and rank(x) == 1 => x }",
         VERDICT_VACUOUS, "no proof"},
        {"rule r { Neg(TopK(x, k=1)[0]) => -TopK(x, k=1)[0] + 0 * 0 }", VERDICT_VACUOUS, "TopK"},
    };
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const Rule *rule = compile_item(library, cases[i].rule);
        CheckResult first =
            check_without_search(&arena, library, (RuleVec){&rule, 1, 1}).results[0];
        CheckResult again =
            check_without_search(&arena, library, (RuleVec){&rule, 1, 1}).results[0];
        if (first.verdict != cases[i].verdict)
            fail_msg("%s is %s: %s", cases[i].rule, verdict_name(first.verdict), first.detail);
        assert_contains(first.detail, cases[i].detail);
        assert_string_equal(first.detail, again.detail);
    }
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_argument_for_any_rank_proves_its_rule_and_not_the_false_variant),
        cmocka_unit_test(
            no_rule_passes_on_a_difference_between_the_provers_reading_and_the_engines),
        cmocka_unit_test(a_spelling_from_one_branch_is_not_used_in_the_other),
        cmocka_unit_test(verdicts_say_what_they_cover),
        cmocka_unit_test(no_wrong_rule_of_the_corpus_passes_and_most_right_ones_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
