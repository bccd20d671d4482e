// What ops that are defined by their elements compute, and what they refuse.
#include "tests/support/formula.h"
#include "tests/support/unit.h"

#define X "counting([2, 3])"
// A tensor of this shape, in whose element x is X.
#define OVER(shape, element) "[tensor(" element " for i in ndindex(" shape ")) for x in [" X "]][0]"
#define INTEGER(size, integer) OVER(size, "tensor(" integer ", int32)")

// clang-format off
static const FormulaCase CASES[] = {
    {OVER("3, 2", "x[i[1], i[0]]"), "float32[3,2] {1, 4, 2, 5, 3, 6}"},
    {OVER("[]", "x[1, 2]"), "float32[] {6}"},
    {OVER("2, 2", "x[0, 0]"), "float32[2,2] {1, 1, 1, 1}"},
    {OVER("0, 2", "x[9, 9]"), "float32[0,2] {}"},
    {OVER("2", "Relu(x[i[0], 0] - 2) + i[0] * 10"), "float32[2] {0, 12}"},
    {OVER("2", "x[i[0], 0] / ReduceMax(x, keepdims=0) * 3"), "float32[2] {0.5, 2}"},
    {OVER("3", "x[0, i[0] - 1] if i[0] > 0 else tensor(-1, float32)"), "float32[3] {-1, 1, 2}"},
    {OVER("2", "x[0, Cast(x[0, i[0]], to=int64) - 2]"), "float32[2] {3, 1}"},
    {OVER("3", "next(x[n, 0] for n in [0, 1] if i[0] <= 2 * n)"), "float32[3] {1, 4, 4}"},
    // Totals.
    {OVER("2", "product(x[*i, *j] for j in ndindex(3))"), "float32[2] {6, 120}"},
    {OVER("3", "sum(x[1, *j] for j in ndindex(3) if j[0] < i[0])"), "float32[3] {0, 4, 9}"},
    {OVER("2", "max(x[1, *j] for j in ndindex(3) if j[0] < i[0])"), "float32[2] {-inf, 4}"},
    {OVER("2", "sum(x[*i, 0] for j in ndindex(3, 2))"), "float32[2] {6, 24}"},
    {OVER("1", "sum(x[0, 7] for j in ndindex(0))"), "float32[1] {0}"},
    {OVER("2", "min(sum(x[*j, *k] for k in ndindex(3) if k[0] >= i[0]) for j in ndindex(2))"), "float32[2] {6, 5}"},
    // Integers behave as they do elsewhere in the language.
    {INTEGER("4", "(i[0] - 3) // 2"), "int32[4] {-2, -1, -1, 0}"},
    {INTEGER("4", "(i[0] - 3) % 2 - abs(1 - i[0])"), "int32[4] {0, 0, 0, -2}"},
    {INTEGER("4", "min(i[0], 2) + max(-i[0], -1)"), "int32[4] {0, 0, 1, 1}"},
    {INTEGER("4", "(i[0] in [1, 3]) + 2 * (i[0] not in [1, 2])"), "int32[4] {2, 1, 0, 3}"},
    {INTEGER("3", "(i[0] and 7) + (i[0] or 20) + 100 * (not i[0])"), "int32[3] {120, 8, 9}"},
    {INTEGER("4", "any([i[0] == 0, i[0] > 2]) + 2 * all([i[0]])"), "int32[4] {1, 2, 2, 3}"},
    // A coordinate that is out of range never wraps into another row.
    {OVER("4", "x[0, i[0]]"), "!out of range"},
    {OVER("2", "x[1, i[0] - 1]"), "!out of range"},
    {OVER("4", "x[0, i[0]] if i[0] != 1 else x[1, 1]"), "!out of range"},
    {OVER("2", "next(x[n, 0] for n in [0] if i[0] == n)"), "!out of range"},
    {OVER("2", "x[i]"), "!needs 2 coordinates, not 1"},
    {OVER("-1", "x[0, 0]"), "!a negative size"},
    {OVER("2", "x[0, x[0, 0]]"), "!must be int32 or int64"},
    {OVER("2", "x[0, [2, 1][i[0]]]"), "!not a value that depends on the index"},
    {OVER("2", "x[0, 2 // (i[0] + 1)]"), "!an index is divided"},
    {OVER("2", "sum(x[0, *j] for j in ndindex(i[0]))"), "!expected a size"},
    {OVER("2", "ReduceSum(x[0, 0])"), "!ReduceSum is not elementwise"},
    {OVER("2", "x[0, 0] + x"), "!needs 2 coordinates, not 0"},
    {OVER("2", "x[0, 0] if i[0] else tensor(0, int8)"), "!one branch gives float32 and the other int8"},
};
// clang-format on

TEST(elements_are_what_the_language_says) {
    formulas_check(*state, CASES, COUNT_OF(CASES));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(elements_are_what_the_language_says)};
    return cmocka_run_group_tests(tests, formulas_setup, formulas_teardown);
}
