// The search, apart from the prover: pairs of wrong and right rules, and real numbers.
#include "tests/support/unit.h"

#include <math.h>

#include "checker/check.h"
#include "search/shadow/shadow.h"
#include "search/subject.h"
#include "tests/support/compile.h"

TEST(the_search_alone_tells_wrong_rules_from_their_repairs) {
    const char *path = "tests/verdicts/search";
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    Diagnostics diagnostics = {.stream = stderr};
    RuleVec rules = {0};
    CheckReport report;
    Error error;
    require(library_compile_paths(library, &path, 1, &diagnostics, &rules));
    CheckOptions options = {.no_proof = true, .terse = true};
    assert_ok(check_rules(&arena, library, rules.items, rules.count, &options, &report, &error),
              &error);
    int wrong = 0, misjudged = 0;
    for (int i = 0; i < report.count; i++) {
        const CheckResult *result = &report.results[i];
        const char *name = result->rule->name;
        bool is_wrong = string_ends_with(name, "_wrong") || string_ends_with(name, "Wrong");
        wrong += is_wrong;
        if (result->verdict != (is_wrong ? VERDICT_REFUTED : VERDICT_TESTED)) {
            print_error("%s is %s: %s\n%s", name, verdict_name(result->verdict), result->detail,
                        result->explanation);
            misjudged++;
        }
    }
    assert_int_equal(misjudged, 0);
    assert_true(wrong > 0);
    assert_int_equal(2 * wrong, report.count);
    arena_free(&arena);
}

// A rule that holds of any use of the op.
static const char *rule_over(Arena *arena, const Op *op) {
    Text text = {.arena = arena};
    text_format(&text, "rule over_%s { Identity(%s(", op->name, op->name);
    for (int i = 0; i < op->operand_count; i++) {
        text_add(&text, op->operands[i].arity == ARITY_ONE ? "_, " : "*_, ");
        if (op->operands[i].arity != ARITY_ONE)
            break;
    }
    text_format(&text, "**_)%s as t) => t }", op->flags & OP_LIST_RESULT ? "[0]" : "");
    return text_string(&text);
}

TEST(every_op_can_be_generated) {
    enum { BUDGET = 1500 };
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    int barren = 0, ops = library->ops->by_id.count;
    for (int id = 0; id < ops; id++) {
        const Op *op = library->ops->by_id.items[id];
        if (!op || (op->flags & OP_HIDDEN))
            continue;
        Subject *subject =
            subject_new(library->ops, compile_item(library, rule_over(&arena, op)), 0);
        for (int64_t budget = BUDGET;
             subject->effort.compared == 0 && budget < 100 * (int64_t)BUDGET; budget *= 4)
            search_run(subject, budget, 12 * budget);
        if (subject->counterexample || subject->effort.compared == 0) {
            print_error("%s: %s\n", op->name,
                        subject->counterexample ? "refuted"
                        : subject->obstacle     ? subject->obstacle
                                                : "undefined");
            barren++;
        }
        subject_free(subject);
    }
    assert_int_equal(barren, 0);
    arena_free(&arena);
}

typedef struct Operation {
    OpCode code;
    long double (*exact)(long double, long double);
} Operation;

static long double plus(long double a, long double b) {
    return a + b;
}
static long double minus(long double a, long double b) {
    return a - b;
}
static long double times(long double a, long double b) {
    return a * b;
}
static long double over(long double a, long double b) {
    return a / b;
}

// Random formulas, with the cancellation that reusing terms brings, against long double.
TEST(a_ball_holds_the_real_number) {
    enum { FORMULAS = 400, TERMS = 10, INPUTS = 3 };
    static const Operation binary[] = {{OP_ADD, plus},    {OP_SUB, minus}, {OP_MUL, times},
                                       {OP_DIV, over},    {OP_POW, powl},  {OP_MAX, fmaxl},
                                       {OP_ATAN2, atan2l}};
    static const struct {
        OpCode code;
        long double (*exact)(long double);
    } unary[] = {{OP_EXP, expl}, {OP_LOG, logl}, {OP_SQRT, sqrtl}, {OP_TANH, tanhl},
                 {OP_SIN, sinl}, {OP_TAN, tanl}, {OP_ERF, erfl},   {OP_ACOS, acosl}};
    Arena arena = {0};
    Error error;
    Model *model = model_new(op_table_new(&arena), 23);
    Builder builder = builder_for(model, &arena, &error);
    Random random = {1};
    int tight = 0, undefined = 0;
    for (int formula = 0; formula < FORMULAS; formula++) {
        Tracer tracer = tracer_new(&builder, SHADOW_REAL);
        Value *terms[TERMS];
        long double exact[TERMS];
        for (int i = 0; i < INPUTS; i++) {
            exact[i] = 4 * random_uniform(&random) - 1.5;
            terms[i] = build_constant(&builder,
                                      tensor_scalar_float(&arena, DTYPE_FLOAT64, (double)exact[i]));
        }
        for (int i = INPUTS; i < TERMS; i++) {
            int a = random_below(&random, i), b = random_below(&random, i);
            int two = random_below(&random, 2 * COUNT_OF(binary)),
                one = random_below(&random, COUNT_OF(unary));
            bool is_binary = two < COUNT_OF(binary);
            terms[i] = is_binary ? build_binary(&builder, binary[two].code, terms[a], terms[b])
                                 : build_unary(&builder, unary[one].code, terms[a]);
            exact[i] =
                is_binary ? binary[two].exact(exact[a], exact[b]) : unary[one].exact(exact[a]);
            Shadow shadow;
            assert_ok(shadow_evaluate(&tracer, terms[i], &shadow), &error);
            undefined += shadow_uncertainty(shadow, 0) == UNCERTAINTY_UNDEFINED;
            if (shadow_uncertainty(shadow, 0) != UNCERTAINTY_NONE)
                continue;
            long double slack = shadow_radius(shadow, 0) * 1.01L + fabsl(exact[i]) * 0x1p-62L;
            if (!(fabsl(tensor_float(shadow.value, 0) - exact[i]) <= slack))
                fail_msg("formula %d: %.20Lg is not within %g of %.20g", formula, exact[i],
                         shadow_radius(shadow, 0), tensor_float(shadow.value, 0));
            tight += shadow_radius(shadow, 0) <= 1e-13 * fabsl(exact[i]);
        }
    }
    assert_true(tight > FORMULAS * (TERMS - INPUTS) * 2 / 3);
    assert_true(undefined > 0);
    model_free(model);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_search_alone_tells_wrong_rules_from_their_repairs),
        cmocka_unit_test(every_op_can_be_generated),
        cmocka_unit_test(a_ball_holds_the_real_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
