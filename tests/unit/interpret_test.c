// Expressions of the rule language, each against what Python gives or why it gives nothing.
#include "tests/support/unit.h"

#include "language/interpret.h"
#include "tests/support/compile.h"

// x is float32[batch,3], and c is the constant int32[2] {4, -1}.
static const struct {
    const char *expression, *expected;
} cases[] = {
    {"[7 // 2, -7 // 2, 7 % -2, -7 % 2, 7 / 2]", "[3, -4, -1, 1, 3.5]"},
    {"[7.5 // 2, -7.5 % 2]", "[3, 0.5]"},
    {"1 // (rank(x) - 2)", "fault: division by zero"},
    {"9223372036854775807 + rank(x)", "fault: an integer overflows"},
    {"(-9223372036854775807 - 1) // -1", "fault: an integer overflows"},
    {"9007199254740993 == 9007199254740992.0", "false"},
    {"[nan == nan, nan != nan, nan <= 1, 1 >= nan, 0.0 == -0.0]",
     "[false, true, false, false, true]"},
    {"range(5)[::-2] + range(5)[-2:] + range(5)[9:] + range(6, 0, -3)", "[4, 2, 0, 3, 4, 6, 3]"},
    {"[1, 2] * 2 + [3] * -1 + [*[5], 6]", "[1, 2, 1, 2, 5, 6]"},
    {"range(3)[3]", "fault: index 3 is out of range"},
    {"[i * i for i in range(5) if i % 2 == 0]", "[0, 4, 16]"},
    {"sorted([3, 1, 2, 1]) + reversed([1, 2]) + [index([5, 6], 6)]", "[1, 1, 2, 3, 2, 1, 1]"},
    {"[sum(range(0)), product(range(0)), min([2, 1]), max([2, 1]), abs(-3)]", "[0, 1, 1, 2, 3]"},
    {"min(range(0))", "fault: min of an empty list"},
    {"[[1, 2] < [1, 3], [2] < [1, 3], [1] < [1, 0], [1, 2] <= [1, 2], [1, 2] > [1, 2], [] >= []]",
     "[true, false, true, true, false, true]"},
    {"[[[1], [2]] < [[1], [2, 0]], [1, nan] <= [1, 2], [0, nan] < [1, 2], \"a\" < \"b\"]",
     "[true, false, true, true]"},
    {"sorted([[2, 0], [1, 5], [1]]) + [max([1, 2], [1, 3])]", "[[1], [1, 5], [2, 0], [1, 3]]"},
    {"[shape(x) < [shape(x)[0], 4], shape(x) > [-1, 9]]", "[true, true]"},
    {"shape(x) < [2, 3]", "undecided"},
    {"[not range(0), not shape(x), 1 if [0] else 2, range(0) or [5], [1] and 0]",
     "[true, false, 1, [5], 0]"},
    {"false and range(0)[0] == 1", "false"},
    {"broadcast([2, 1], [3, 1, 4])", "[3, 2, 4]"},
    {"broadcast([2], [3])", "fault: the shapes do not broadcast"},
    {"shape(x) + [numel(x), numel(x) // 3]", "[batch, 3, 3*batch, batch]"},
    {"[shape(x)[0] >= 0, shape(x) == [2, 4], 3 in shape(x), max([shape(x)[0], 0]) == shape(x)[0]]",
     "[true, false, true, true]"},
    {"shape(x)[0] > 0", "undecided"},
    {"shape(x) == [2, 3]", "undecided"},
    {"numel(x) // shape(x)[0]", "undecided"},
    {"range(shape(x)[0])", "undecided"},
    {"values(x)", "undecided"},
    {"values(c * 2 + 1)", "[9, -1]"},
    {"[const(c), const(-c), const(x)]", "[true, true, false]"},
    {"c * 0.5", "fault: 0.5 is not a value of type int32"},
    {"c + 3000000000", "fault: 3000000000 is not a value of type int32"},
    {"Where(Greater(x, 0), 1, x)", "float32[batch,3]"},
    {"Gather(x, 0, axis=1)", "float32[batch]"},
    {"x + c", "fault: Add: its operands must have one type"},
    {"Split(x, axis=1, split=[1, 2])", "[float32[batch,1], float32[batch,2]]"},
    {"tensor([1, 2.5], float16)", "float16[2] {1, 2.5}"},
};

static const char *outcome_of(Library *library, const char *expression) {
    Arena *arena = library->arena;
    const Rule *rule = compile_item(
        library, arena_format(arena, "rule r { Pow(x, c) let v = %s => x }", expression));
    const RuleCase *rule_case = &rule->cases[0];
    Error error;
    DimTable dims = dim_table(arena);
    Builder builder = {.arena = arena, .ops = library->ops, .dims = &dims, .error = &error};
    Interpreter in = {.builder = &builder, .slots = NEW_ARRAY(arena, Datum, rule_case->slot_count)};
    Tensor *c;
    assert_ok(tensor_new(arena, DTYPE_INT32, 1, &(int64_t){2}, &c, &error), &error);
    tensor_set_int(c, 0, 4);
    tensor_set_int(c, 1, -1);
    const Pattern *operands = rule_case->roots[0].operands;
    Type x = type_new(arena, DTYPE_FLOAT32, 2, (Dim[]){dim_named(&dims, "batch"), dim_of(3)});
    in.slots[operands[0].slot] = datum_tensor(build_placeholder(&builder, x));
    in.slots[operands[1].slot] = datum_tensor(build_constant(&builder, c));
    Datum result;
    Outcome outcome = interpret(&in, &rule_body(rule_case)->args[0].args[0], &result);
    if (outcome != OUTCOME_VALUE)
        return outcome == OUTCOME_FAULT ? arena_format(arena, "fault: %s", error.message)
                                        : "undecided";
    Text text = {.arena = arena};
    text_add_datum(&text, result);
    return text_string(&text);
}

TEST(expressions_mean_what_they_do_in_python) {
    Arena arena = {0};
    Library *library = library_new(&arena);
    int wrong = 0;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *got = outcome_of(library, cases[i].expression), *expected = cases[i].expected;
        if (string_starts_with(expected, "fault") ? string_starts_with(got, expected)
                                                  : string_equal(got, expected))
            continue;
        print_error("%s: got %s, not %s\n", cases[i].expression, got, expected);
        wrong++;
    }
    arena_free(&arena);
    assert_int_equal(wrong, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(expressions_mean_what_they_do_in_python)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
