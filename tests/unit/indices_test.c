// The solver for formulas about indices, against worlds whose values are known, and against Z3.
#include "tests/support/unit.h"

#include "base/random.h"
#include "language/library.h"
#include "prove/indices/indices.h"
#include "prove/solve/solver.h"
#include "prove/terms/axes.h"
#include "tests/support/world.h"

enum { VARIABLES = 4, EXTENTS = 3, FUNCTIONS = 5, RANK = 3, WORK = 60000 };

// The first functions are extents, and the others are indices. All are constant from RANK on.
typedef struct Draw {
    Terms terms;
    Random random;
    World world;
    bool is_linear; // Only what Z3 is told the meaning of.
    int64_t variables[VARIABLES], tables[FUNCTIONS][RANK];
} Draw;

static const Term *read_variable(World *world, const Term *variable) {
    const Draw *draw = world->context;
    int64_t name = variable->extra;
    if (variable->count == 0)
        return term_integer(world->terms, draw->variables[name]);
    int64_t at = world_value(world, variable->args[0])->value;
    return term_integer(world->terms,
                        at >= 0 && at < RANK ? draw->tables[name][at] : name < EXTENTS);
}

static int below(Draw *draw, int limit) {
    return random_below(&draw->random, limit);
}

static const Term *small(Draw *draw, int low, int high) {
    return term_integer(&draw->terms, low + below(draw, high - low + 1));
}

static const Term *call(Draw *draw, int name, const Term *argument) {
    return term_apply(&draw->terms, SYMBOL_VARIABLE, name, SORT_INTEGER, 1, &argument);
}

static const Term *draw_extent(Draw *draw) {
    Terms *terms = &draw->terms;
    const Term *k = axes_axis(terms), *size = call(draw, below(draw, EXTENTS), k);
    switch (below(draw, 6)) {
    case 0:
        return axes_of_rank(terms, below(draw, RANK + 1), size);
    case 1:
        return axes_along(terms, term_variable(terms, below(draw, VARIABLES), SORT_INTEGER), size);
    case 2:
        return axes_function(terms, term_replace(terms, size, k, term_offset(terms, k, 1)));
    default:
        return axes_function(terms, size);
    }
}

static const Term *draw_position(Draw *draw, const Term *extent) {
    const Term *index = call(draw, EXTENTS + below(draw, 2), axes_axis(&draw->terms));
    return axes_position(&draw->terms, extent, axes_function(&draw->terms, index));
}

// Only a position within the extent has coordinates.
static const Term *draw_coordinate(Draw *draw) {
    const Term *extent = draw_extent(draw), *at = draw_position(draw, draw_extent(draw));
    const Term *is_valid = term_within(&draw->terms, at, axes_product(&draw->terms, extent));
    return world_value(&draw->world, is_valid)->value
               ? axes_coordinate(&draw->terms, extent, at, small(draw, 0, RANK))
               : at;
}

static const Term *draw_truth(Draw *draw, int depth);

static const Term *draw_integer(Draw *draw, int depth) {
    Terms *terms = &draw->terms;
    int kind = depth == 0 ? below(draw, 3) : below(draw, draw->is_linear ? 9 : 15);
    if (kind < 3)
        return kind == 0 ? small(draw, -2, 4)
                         : term_variable(terms, below(draw, VARIABLES), SORT_INTEGER);
    if (kind >= 11)
        return kind == 11   ? axes_product(terms, draw_extent(draw))
               : kind == 12 ? draw_position(draw, draw_extent(draw))
                            : draw_coordinate(draw);
    const Term *a = draw_integer(draw, depth - 1), *b = draw_integer(draw, depth - 1);
    switch (kind) {
    case 3:
        return call(draw, below(draw, FUNCTIONS), a);
    case 4:
    case 5:
        return term_add(terms, a, term_multiply(terms, small(draw, -3, 3), b));
    case 6:
        return term_binary(terms, TERM_FLOOR_DIVIDE, a, small(draw, 2, 3));
    case 7:
    case 8:
        return term_where(terms, draw_truth(draw, depth - 1), a, b);
    case 9:
        return term_multiply(terms, a, b);
    default:
        return world_value(&draw->world, b)->value ? term_binary(terms, TERM_FLOOR_DIVIDE, a, b)
                                                   : a;
    }
}

static const Term *draw_truth(Draw *draw, int depth) {
    Terms *terms = &draw->terms;
    int kind = below(draw, depth == 0 ? 2 : draw->is_linear ? 5 : 6);
    if (kind == 5)
        return axes_agree(terms, draw_extent(draw), draw_extent(draw));
    const Term *a = kind < 2 ? draw_integer(draw, depth) : draw_truth(draw, depth - 1);
    const Term *b = kind < 2 ? draw_integer(draw, depth) : draw_truth(draw, depth - 1);
    return kind == 0   ? term_less(terms, a, b)
           : kind <= 2 ? term_same(terms, a, b)
                       : term_or(terms, a, term_not(terms, b));
}

static void draw_world(Draw *draw) {
    draw->world = (World){&draw->terms, read_variable, draw, NULL};
    for (int i = 0; i < VARIABLES; i++)
        draw->variables[i] = below(draw, 7) - 2;
    for (int k = 0; k < RANK; k++)
        for (int i = 0; i < FUNCTIONS; i++)
            draw->tables[i][k] = i == 1 && below(draw, 2) ? draw->tables[0][k]
                                 : i < EXTENTS ? (int64_t[]){0, 1, 1, 1, 2, 2, 3}[below(draw, 7)]
                                               : below(draw, 2);
}

// Much of the world is given away, so that the lemmas have something to contradict.
static const Term *draw_facts(Draw *draw) {
    Terms *terms = &draw->terms;
    const Term *facts = terms->yes, *k = axes_axis(terms);
    for (int i = 0; i < FUNCTIONS; i++) {
        const Term *beyond = term_same_as(terms, call(draw, i, k), i < EXTENTS);
        facts = term_and(
            terms, facts,
            axes_for_all(terms,
                         term_or(terms, term_less(terms, k, term_integer(terms, RANK)), beyond)));
        for (int at = 0; at < RANK; at++)
            if (below(draw, 5) > 0)
                facts = term_and(terms, facts,
                                 term_same_as(terms, call(draw, i, term_integer(terms, at)),
                                              draw->tables[i][at]));
    }
    for (int i = 0; i < VARIABLES; i++)
        if (below(draw, 3) > 0)
            facts = term_and(
                terms, facts,
                term_same_as(terms, term_variable(terms, i, SORT_INTEGER), draw->variables[i]));
    return facts;
}

TEST(what_holds_in_some_world_is_never_refuted_and_its_opposite_often_is) {
    enum { TRIALS = 400 };
    Arena arena = {0};
    Draw draw = {.random = {1}};
    terms_init(&draw.terms, library_shipped(&arena)->ops, (Arena){0});
    Terms *terms = &draw.terms;
    int refuted = 0;
    for (int i = 0; i < TRIALS; i++) {
        draw_world(&draw);
        const Term *facts = draw_facts(&draw), *truth = terms->yes;
        const Term *last = terms->yes;
        for (int j = 0; j < 3; j++) {
            const Term *number = draw_integer(&draw, 2), *test = draw_truth(&draw, 1);
            last = term_same(terms, number, world_value(&draw.world, number));
            truth = term_and(terms, truth, last);
            facts = term_and(terms, facts, term_same(terms, test, world_value(&draw.world, test)));
        }
        if (indices_refute(terms, facts, truth, EFFORT_FULL, terms->work + WORK, NULL))
            fail_msg("formula %d is true, and has been refuted", i);
        if (i % 4 == 0)
            refuted += indices_refute(terms, facts, term_not(terms, last), EFFORT_FULL,
                                      terms->work + WORK, NULL);
    }
    assert_true(refuted > TRIALS / 16);
    terms_free(terms);
    arena_free(&arena);
}

TEST(linear_formulas_get_the_same_answers_as_from_z3) {
    enum { TRIALS = 150 };
    Arena arena = {0};
    Draw draw = {.random = {2}, .is_linear = true};
    terms_init(&draw.terms, library_shipped(&arena)->ops, (Arena){0});
    Terms *terms = &draw.terms;
    Solver solver = {.terms = terms};
    int false_ones = 0, missed = 0;
    for (int i = 0; i < TRIALS; i++) {
        const Term *formula = terms->yes;
        while (formula->kind != OP_AND || formula->count < 9) {
            const Term *more = term_and(terms, formula, draw_truth(&draw, 2));
            formula = more == terms->no ? formula : more;
        }
        Truth truth = solver_satisfiable(&solver, &(Query){.formula = formula, .limit = 1000000});
        bool is_refuted =
            indices_refute(terms, terms->yes, formula, EFFORT_FULL, terms->work + WORK, NULL);
        if (is_refuted && truth == TRUTH_YES)
            fail_msg("formula %d can be true, and has been refuted", i);
        false_ones += truth == TRUTH_NO;
        missed += truth == TRUTH_NO && !is_refuted;
    }
    assert_true(false_ones > TRIALS / 5 && false_ones < 4 * TRIALS / 5);
    assert_true(missed <= false_ones / 20);
    solver_close(&solver);
    terms_free(terms);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_holds_in_some_world_is_never_refuted_and_its_opposite_often_is),
        cmocka_unit_test(linear_formulas_get_the_same_answers_as_from_z3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
