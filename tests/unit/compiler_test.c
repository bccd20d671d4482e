// What the rule compiler makes of right files, and which item each name means.
#include "language/code.h"
#include "language/interpret.h"
#include "tests/support/compile.h"
#include "tests/support/unit.h"

static int open_library(void **state) {
    Arena *arena = test_calloc(1, sizeof(Arena));
    *state = library_new(arena);
    return 0;
}

static int close_library(void **state) {
    Arena *arena = ((Library *)*state)->arena;
    arena_free(arena);
    test_free(arena);
    return 0;
}

static const Expr *result_of(const Rule *rule) {
    const Expr *body = rule_body(rule->cases);
    return &body->args[body->arg_count - 1];
}

// The value of the last `let` of a rule, as text.
static const char *evaluate(Arena *arena, const char *defs, const char *expression) {
    Library *library = library_new(arena);
    const char *text =
        arena_format(arena, "%s rule r { Neg(x) let v = %s => x }", defs, expression);
    const RuleCase *rule_case = compile_item(library, text)->cases;
    Error error;
    DimTable dims = dim_table(arena);
    Builder builder = {.arena = arena, .ops = library->ops, .dims = &dims, .error = &error};
    Interpreter interpreter = {.builder = &builder,
                               .slots = NEW_ARRAY(arena, Datum, rule_case->slot_count)};
    Datum value;
    require(interpret(&interpreter, rule_body(rule_case)->args[0].args, &value) == OUTCOME_VALUE);
    Text shown = {.arena = arena};
    text_add_datum(&shown, value);
    return text_string(&shown);
}

TEST(expressions_mean_what_they_do_in_python) {
    static const char defs[] = "def affine(v, scale=2, shift=scale + 1) { => v * scale + shift }"
                               "def count(first, *rest) { => [first, len(rest)] }"
                               "def twice(i) { => [i for j in range(2)] }"
                               "def is_neg(F) { => F == Neg }";
    static const char *const cases[][2] = {
        {"1 + 2 * 3 - 4", "3"},
        {"10 - 3 - 2", "5"},
        {"-7 // 2 * 2 + -7 % 3", "-6"},
        {"not 1 == 2 and 3 not in [4] or false", "true"},
        {"1 if false else 2 if true else 3", "2"},
        {"-9223372036854775808", "-9223372036854775808"},
        {"[1e3, 1., .5, 2E-1] == [1000, 1, 0.5, 0.2]", "true"},
        {"[range(6)[1:5:2], range(3)[::-1], range(3)[:], range(3)[-1]]",
         "[[1, 3], [2, 1, 0], [0, 1, 2], 2]"},
        {"[i if i else 9 for i in range(4) if i != 2]", "[9, 1, 3]"},
        {"sum(i for i in range(4))", "6"},
        {"[0, *[1, 2], 3,]", "[0, 1, 2, 3]"},
        {"[min(3, 1, 2), max([3, 1]), max(*[4, 5]), max(1, *[7])]", "[1, 3, 5, 7]"},
        {"[len(floats), len(integers), bool in integers]", "[4, 8, false]"},
        {"[affine(1), affine(1, 3), affine(shift=0, v=5)]", "[5, 7, 10]"},
        {"affine(affine(1 + 1) + 0, affine(0 + 0))", "25"},
        {"[count(1), count(1, 2, *[3, 4])]", "[[1, 0], [1, 3]]"},
        {"[twice(j) for j in range(2)]", "[[0, 0], [1, 1]]"},
        {"[is_neg(Neg), is_neg(Abs), Abs not in [Neg]]", "[true, false, true]"},
    };
    Arena *arena = ((Library *)*state)->arena;
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(evaluate(arena, defs, cases[i][0]), cases[i][1]);
}

TEST(valid_items_are_accepted) {
    static const char *const texts[] = {
        "rule rule { Add(op, def) let inplace = op let aliases = def => inplace + aliases }",
        "inplace op { Neg(modifies) => modifies modifies }",
        "rule r { Reshape(x, shape=shape) let rank = rank(x) where len(shape) == rank => x }",
        "rule r { Neg(x) let x = Abs(x) let x = shape(x) => Reshape(out, x) }",
        "rule r { Neg(x) => x * (2 if rank(x) else x) }",
        "rule r { Clip(x, min=a, max=b) => Clip(x, a + 0.5, max=x) }",
        "rule r { Reshape(x, s) => Reshape(x, shape=s) }",
        "rule r { Concat(*xs, **rest) => Concat(sum(xs), product(xs), **rest) }",
        "rule r { Erf(x * (1 / sqrt(2))) * sqrt(2 / pi) + -inf as out => x }",
        "rule r { Transpose(x, perm=[i for i in reversed(range(3))]) => x }",
        "rule r { Where(true, a, _) => a }",
        "rule r { Reshape(x, [1, -1]) => x }",
        "rule r { [Neg(x) as n, Abs(y), x + y] => [n, *out[1:]] }",
        "rule r { Concat(*Split(x, **_) as parts, **_) => parts[0] }",
        "rule r for F in both() + [Exp] { F(x) => x } def both() { => [Neg, Abs] }",
        "rule r { Neg(x) => apply(Neg, x) } def apply(G, t) { let H = G => H(t) }",
        "rule r for F in [Neg, Transpose] { F(x, **_) => F(x, perm=[0]) if F == Transpose else x }",
        "def again(t, attrs) { => Concat(t, **attrs) } rule r { Concat(x, **a) => again(x, a) }",
        "op G(g, x) { => slope(Exp(x), x, g) } def slope(y, x, g) { => grad(y, x, g) }",
        "op F(x) { => x } op F(x) { # the same\n => x }",
    };
    Arena *arena = ((Library *)*state)->arena;
    for (int i = 0; i < COUNT_OF(texts); i++)
        compile_item(library_new(arena), texts[i]);
    require(compile_text(*state, "# nothing").sound);
}

TEST(patterns_are_compiled) {
    const Rule *rule = compile_item(
        *state,
        "rule r { Concat(*xs, Reshape(x as y, s, **rest), -2 as c, Split(x, axis=k, **_)[1],"
        "                ReduceSum(_, keepdims=0), axis=k) => x }");
    const Pattern *root = rule->cases->roots, *operands = root->operands;
    const Pattern *reshape = &operands[1], *split = &operands[3], *sum = &operands[4];
    assert_int_equal(root->operand_count, 5);
    assert_int_equal(operands[0].kind, PATTERN_RUN);
    assert_string_equal(rule->cases->slot_names[reshape->operands->alias], "y");
    assert_int_equal(reshape->params[RESHAPE_SHAPE].kind, PARAM_PATTERN_TENSOR);
    assert_int_equal(reshape->params[RESHAPE_ALLOWZERO].kind, PARAM_PATTERN_REST);
    assert_string_equal(rule->cases->slot_names[reshape->rest_slot], "rest");
    assert_int_equal(operands[2].literal->integer, -2);
    assert_int_equal(split->output, 1);
    assert_int_equal(split->operands->slot, reshape->operands->slot);
    assert_int_equal(split->params[SPLIT_AXIS].slot, root->params[CONCAT_AXIS].slot);
    assert_int_equal(sum->operands->slot, NO_SLOT);
    assert_int_equal(sum->params[REDUCE_KEEPDIMS].kind, PARAM_PATTERN_EQUAL);
    assert_int_equal(sum->params[REDUCE_AXES].kind, PARAM_PATTERN_DEFAULT);
}

TEST(a_call_is_all_its_outputs_only_where_a_list_is_needed) {
    compile_item(*state, "op Both(x) { => [Sin(x), Cos(x)] }");
    assert_int_equal(result_of(compile_item(*state, "rule r { Sin(x) => Both(x) }"))->kind,
                     EXPR_CALL);
    const Rule *rule = compile_item(*state, "rule r { [Sin(x), Cos(x)] => Both(x) }");
    assert_int_equal(result_of(rule)->builtin, BUILTIN_OUTPUTS);
    rule = compile_item(*state, "rule r { Cos(x) let both = Both(x) => both[1] }");
    assert_int_equal(rule_body(rule->cases)->args[0].args->builtin, BUILTIN_OUTPUTS);

    static const struct {
        const char *text;
        PatternKind root;
    } cases[] = {
        {"rule r { Both(x) => Sin(x) }", PATTERN_CALL},
        {"rule r { Both(x) => [Sin(x), Cos(x)] }", PATTERN_OUTPUTS},
        {"rule r { [*Both(x)] where len(out) == 2 => [Sin(x), Cos(x)] }", PATTERN_OUTPUTS},
        {"rule r { Split(x, **_) => [x] }", PATTERN_OUTPUTS},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const RuleCase *rule_case = compile_item(*state, cases[i].text)->cases;
        assert_int_equal(rule_case->roots->kind, cases[i].root);
        assert_int_equal(rule_case->list_result, cases[i].root == PATTERN_OUTPUTS);
    }
}

TEST(metadata_is_kept) {
    Library *library = *state;
    const Rule *rule =
        compile_item(library, "## Not this.\n\n## One,\n# (aside)\n##   two.\n"
                              "  rule r [real, off, priority=-3, tags=[\"a\", \"b\"]]\n"
                              "for F in [Neg, Abs] { F(x)\n"
                              "where \"a  #b\" != # why\n   \"\" => x } ## Nor this.");
    assert_string_equal(rule->doc, "One,\n  two.");
    require(rule->line == 6 && rule->column == 3 && rule->real && rule->off && !rule->mandatory);
    require(rule->priority == -3 && rule->tag_count == 2 && rule->case_count == 2);
    assert_string_equal(rule->cases[1].label, "F = Abs");
    Span clause = rule_body(rule->cases)->args[0].span;
    assert_string_equal(rule_excerpt(library->arena, rule, clause), "where \"a  #b\" != \"\"");
    assert_int_equal(rule_line(rule, clause), 8);

    rule =
        compile_item(library, "def f(t) { => -t } inplace I { Neg(x) let y = f(x) => modifies x }");
    require(rule->priority == 10 && rule->modifies && !*rule->doc);
    Span inner = rule_body(rule->cases)->args[0].args->args->span;
    assert_string_equal(rule_excerpt(library->arena, rule, inner), "f(x)");
}

TEST(ops_are_described) {
    const Op *op =
        compile_item(*state,
                     "op F(x, axes: axes = [], alpha=1 / 3, scales=[1, 0.5],"
                     "     to=undefined, mode=\"a\", size=[int]) [since=9, inputs=[\"axes\"]]"
                     "{ => x }")
            ->op;
    static const ParamKind kinds[] = {PARAM_INTS,  PARAM_FLOAT,  PARAM_FLOATS,
                                      PARAM_DTYPE, PARAM_STRING, PARAM_INTS};
    assert_int_equal(op->param_count, COUNT_OF(kinds));
    for (int i = 0; i < COUNT_OF(kinds); i++)
        require(op->params[i].kind == kinds[i] && op->params[i].is_input == (i == 0) &&
                op->params[i].required == (i == 5));
    require(op->params[1].fallback.real == (double)(1.0F / 3.0F));
    require(op->since == 9 && op->normalize && op->flags == 0);
    assert_ptr_equal(op_spelled(((Library *)*state)->ops, "", "F"), op);

    op = compile_item(*state, "op G(g, *xs) { => grad(Neg(xs[0]), xs[0], g) }")->op;
    require(op->flags == (OP_INTERNAL | OP_GRADIENT) && op->operands[1].arity == ARITY_ANY);
    op = compile_item(*state, "op H(x) [domain=\"a.b\", name=\"Neg\"] { => x }")->op;
    assert_ptr_equal(op_spelled(((Library *)*state)->ops, "a.b", "Neg"), op);
}

TEST(unused_variables_are_found) {
    Library *library = *state;
    const Rule *rule = compile_item(
        library,
        "rule r { Concat(x, same, same, idle, _quiet, axis=k) let n = [1 for i in [0]] => x }");
    NameList unused = rule_unused_variables(library->arena, rule);
    assert_int_equal(unused.count, 3);
    assert_string_equal(unused.items[0], "idle");
    assert_string_equal(unused.items[1], "k");
    assert_string_equal(unused.items[2], "n");
}

static const char *hash_of(Arena *arena, const char *def, const char *op, const char *rule) {
    return compile_item(library_new(arena), arena_format(arena, "%s %s %s", def, op, rule))->hash;
}

TEST(the_hash_covers_what_an_item_reaches) {
    Arena *arena = ((Library *)*state)->arena;
    const char *def = "def f(t) { => -t }", *op = "op F(x) { => f(x) }";
    const char *rule = "rule r { F(x) => -x }", *hash = hash_of(arena, def, op, rule);
    assert_string_equal(hash, hash_of(arena, "\n\ndef f( t ){ # c\n=>-t} def g() { => 1 }", op,
                                      "## Doc.\nrule r {\n F(x)\n => -x\n}"));
    assert_string_not_equal(hash, hash_of(arena, "def f(t) { => t }", op, rule));
    assert_string_not_equal(hash, hash_of(arena, def, "op F(x) { => f(f(x)) }", rule));
    assert_string_not_equal(hash, hash_of(arena, def, op, "rule r [real] { F(x) => -x }"));
}

// ---- On top of a library

static const TextFile library_files[] = {
    {"rules/ops/helpers.rules", "def scale() { => 2 }"},
    {"rules/ops/some.rules",
     "op Twice(x) [since=1] { => x * scale() } op Inner(x) { => Twice(x) }"},
    {"rules/simplify/some.rules", "rule expand { Inner(x) => x * scale() } rule b { Neg(x) => x }"},
};

static Library *ship(Arena *arena) {
    Library *built = library_new(arena);
    require(compile_files(built, library_files, COUNT_OF(library_files)).sound);
    Source *sources = NEW_ARRAY(arena, Source, COUNT_OF(library_files));
    for (int i = 0; i < COUNT_OF(library_files); i++)
        sources[i] =
            (Source){library_files[i].path, library_files[i].text, strlen(library_files[i].text)};
    LibraryImage image = library_image(built, sources, COUNT_OF(library_files));
    return library_from_image(arena, &image);
}

static int64_t factor_of(const Rule *rule) {
    return result_of(rule)->args[1].args->integer;
}

TEST(a_def_hides_the_librarys_in_its_own_file_only) {
    TextFile files[] = {
        {"a.rules", "def scale() { => 3 } def extra() { => 4 } rule a { Neg(x) => x * scale() }"},
        {"b.rules", "rule c { Neg(x) => x * scale() } rule d { Neg(x) => x * extra() }"},
        {"c.rules", "def extra() { => 5 }"},
    };
    Library *library = ship(((Library *)*state)->arena);
    assert_contains(compile_files(library, files, 3).messages,
                    "'extra' could be the def at a.rules");
    require(compile_files(library, files, 2).sound);
    assert_int_equal(factor_of(library_find(library, "a")), 3);
    assert_int_equal(factor_of(library_find(library, "c")), 2);
    assert_int_equal(factor_of(library_find(library, "d")), 4);
}

TEST(the_library_compiles_on_top_of_itself) {
    Library *library = ship(((Library *)*state)->arena);
    const Op *twice = op_named(library->ops, "Twice");
    const char *hash = library_find(library, "expand")->hash;
    Compiled same = compile_files(library, library_files, COUNT_OF(library_files));
    require(same.sound && same.warnings == 0 && same.added.count == 4 && library->rules.count == 4);
    assert_ptr_equal(same.added.items[0]->op, twice);
    assert_string_equal(library_find(library, "expand")->hash, hash);
}

TEST(an_edited_library_is_compiled_as_edited) {
    Library *library = ship(((Library *)*state)->arena);
    const Op *twice = op_named(library->ops, "Twice");
    TextFile files[] = {
        {"copy/ops/helpers.rules", "def scale() { => 3 }"}, library_files[1], library_files[2]};
    Compiled edited = compile_files(library, files, COUNT_OF(files));
    require(edited.sound && edited.warnings == 1);
    assert_int_equal(factor_of(edited.added.items[0]), 3);
    assert_ptr_equal(edited.added.items[2]->cases->roots->op, edited.added.items[1]->op);
    assert_int_equal(factor_of(edited.added.items[2]), 3);
    assert_ptr_equal(op_spelled(library->ops, "", "Twice"), twice);
    assert_ptr_equal(op_named(library->ops, "Twice"), twice);
}

TEST(a_user_may_hide_only_ops_outside_the_standard) {
    Library *library = ship(((Library *)*state)->arena);
    assert_contains(compile_text(library, "op Twice(x) { => x }").messages, "name=\"Twice\"");
    const Rule *shipped = library_find(library, "expand");
    for (int round = 0; round < 2; round++) {
        Compiled own = compile_text(library, "op Inner(x) { => x } rule expand { Inner(x) => x }");
        require(own.sound && own.warnings == 1);
        assert_string_equal(own.added.items[1]->cases->roots->op->name, "Inner'");
    }
    assert_ptr_equal(library_find(library, "expand"), shipped);
    const Op *op = compile_item(library, "op Inner(x) [domain=\"mine\"] { => x }")->op;
    assert_ptr_equal(op_spelled(library->ops, "mine", "Inner"), op);
}

TEST(a_rule_takes_the_place_of_its_namesake) {
    Library *library = ship(((Library *)*state)->arena);
    const Rule *rule = compile_item(library, "op New(x) { => x } rule expand { Neg(x) => New(x) }");
    assert_int_equal(library->rules.count, 5);
    assert_string_equal(library->rules.items[2]->name, "New");
    assert_ptr_equal(library->rules.items[3], rule);
    assert_ptr_equal(library_find(library, "expand"), rule);
}

TEST(the_corpus_and_the_library_compile_on_the_shipped_library) {
    Library *library = library_shipped(((Library *)*state)->arena);
    int shipped = library->rules.count, accepts = library->accepts.count;
    Diagnostics diagnostics = {.stream = stderr};
    RuleVec added = {0};
    require(library_compile_paths(library, (const char *[]){"rules", "rules/ops"}, 2, &diagnostics,
                                  &added));
    require(added.count == shipped + accepts && library->rules.count == shipped);
    require(library_compile_paths(library, (const char *[]){"tests/verdicts/corpus"}, 1,
                                  &diagnostics, NULL));
    Table hashes = {.arena = library->arena};
    for (int i = 0; i < library->rules.count; i++) {
        void **seen = map_slot(&hashes, library->rules.items[i]->hash);
        assert_null(*seen);
        *seen = library;
    }
    require(library_find(library, "where_true_shape_wrong") && diagnostics.warnings == 0);
}

#define WITH_LIBRARY(test) cmocka_unit_test_setup_teardown(test, open_library, close_library)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_LIBRARY(expressions_mean_what_they_do_in_python),
        WITH_LIBRARY(valid_items_are_accepted),
        WITH_LIBRARY(patterns_are_compiled),
        WITH_LIBRARY(a_call_is_all_its_outputs_only_where_a_list_is_needed),
        WITH_LIBRARY(metadata_is_kept),
        WITH_LIBRARY(ops_are_described),
        WITH_LIBRARY(unused_variables_are_found),
        WITH_LIBRARY(the_hash_covers_what_an_item_reaches),
        WITH_LIBRARY(a_def_hides_the_librarys_in_its_own_file_only),
        WITH_LIBRARY(the_library_compiles_on_top_of_itself),
        WITH_LIBRARY(an_edited_library_is_compiled_as_edited),
        WITH_LIBRARY(a_user_may_hide_only_ops_outside_the_standard),
        WITH_LIBRARY(a_rule_takes_the_place_of_its_namesake),
        WITH_LIBRARY(the_corpus_and_the_library_compile_on_the_shipped_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
