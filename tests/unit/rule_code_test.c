// The compact code of rules, and the compiler, on sound and on mutated input.
#include "base/random.h"
#include "language/code.h"
#include "language/interpret.h"
#include "tests/support/compile.h"
#include "tests/support/unit.h"

// Has every kind of expression, pattern and parameter.
static const char sample[] =
    "def pick(v, *more) { where len(more) >= 0 => [v, *more][0] }\n"
    "op Pair(x, axes: axes = [0], a=0.5, s=\"s\", t=int8, f=[0.5], n=int)\n"
    "    [since=3, inputs=[\"axes\"]] {\n"
    "    where a < 1 and s != \"t\" or not t in floats => [x * a, pick(-x, 1)] }\n"
    "op Slope(g, *xs) [domain=\"d\", name=\"S\"] { => grad(Exp(xs[0]), xs[0], g) }\n"
    "op Typed(w, x, k: count, m: one_of(\"a\", \"\"), r: axes_or_all(x, unless=f), f: flag = 0,\n"
    "    auto_pad=\"VALID\", kernel_shape=[], strides=[], dilations=[], pads=[])\n"
    "    [window=[\"x\", \"w\"], quantizes, dequantizes] { => x }\n"
    "## Doc.\n"
    "rule a [real, priority=2, tags=[\"t\"]] for F in [Neg, Abs] {\n"
    "    Concat(*xs, F(x as y) + sqrt(2), *Split(Reshape(x, s, **r), **_), axis=k)\n"
    "    let v = [i // 2 % 3 for i in range(rank(x))[::-1] if i <= 4 - k / 2]\n"
    "    where F not in [Exp] and v == [] => Pair(Reshape(y, s, **r), n=1)[1] if k > 0 else x }\n"
    "rule b { [ReduceSum(x, keepdims=0), Pair(x, **_)[1]] => [x, Slope(x, x)] }\n"
    "inplace C { Neg(x) => modifies x }\n";

static Text encoded(Arena *arena, const Rule *rule) {
    Text code = {.arena = arena};
    rule_encode(rule, &code);
    return code;
}

static bool same_bytes(Text a, Text b) {
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

static void copy_library(const Library *from, Library *to, int count) {
    for (int i = 0; i < count; i++) {
        Text code = encoded(to->arena, from->rules.items[i]);
        const Rule *loaded = NULL;
        Error error;
        assert_ok(library_load(to, code.data, code.length, &loaded, &error), &error);
        assert_string_equal(loaded->hash, from->rules.items[i]->hash);
        require(same_bytes(encoded(to->arena, loaded), code));
    }
}

TEST(code_is_the_same_in_any_library) {
    Arena arena = {0};
    Library *library = library_new(&arena), *other = library_new(&arena);
    compile_item(library, sample);
    compile_item(other, "op ShiftsTheIds(x) { => x }");
    copy_library(library, other, library->rules.count);
    Library *shipped = library_shipped(&arena);
    for (int i = 0; i < shipped->rules.count; i++) {
        const Rule *rule = shipped->rules.items[i];
        require(rule->shipped && (!rule->op || rule->op->flags & OP_SHIPPED));
        assert_string_equal(rule_hash(&arena, rule), rule->hash);
    }
    arena_free(&arena);
}

static void seal(Text *code) {
    size_t length = code->length - CODE_CHECKSUM_BYTES;
    uint64_t checksum = hash_bytes(0, code->data, length);
    for (int i = 0; i < CODE_CHECKSUM_BYTES; i++)
        code->data[length + i] = (char)(checksum >> 8 * i);
}

static const char *refusal(Library *library, Text code) {
    Error error;
    require(library_load(library, code.data, code.length, NULL, &error) != STATUS_OK);
    return arena_format(library->arena, "%s", error.message);
}

TEST(code_follows_or_refuses_a_changed_library) {
    Arena arena = {0};
    const Rule *rule =
        compile_item(library_new(&arena), "op F(x, a=1, b=2) { => x } rule r { F(x, b=v) => x }");
    Text code = encoded(&arena, rule);
    Library *library = library_new(&arena);
    assert_contains(refusal(library, code), "it needs an op 'F'");
    compile_item(library, "op F(x, a=1) { => x }");
    assert_contains(refusal(library, code), "F has no parameter 'b'");
    assert_contains(refusal(library, encoded(&arena, rule->cases->roots->op->definition)),
                    "clashes");

    library = library_new(&arena);
    compile_item(library, "op F(x, b=2, a=1) { => -x }");
    const Rule *loaded = NULL;
    Error error;
    assert_ok(library_load(library, code.data, code.length, &loaded, &error), &error);
    assert_int_equal(loaded->cases->roots->params[0].kind, PARAM_PATTERN_BIND);
    assert_string_not_equal(loaded->hash, rule->hash);

    code.data[strlen(CODE_MAGIC)]++;
    assert_contains(refusal(library, code), "checksum");
    seal(&code);
    assert_contains(refusal(library, code), "version");
    arena_free(&arena);
}

// Stores the items of a text as a program without defined ops would, and loads them into this one.
// Returns the op at the root of the last, which is a rule.
static const Op *root_after_upgrade(Library *later, const char *text, bool op_loads) {
    Library *earlier = library_new(later->arena);
    compile_item(earlier, text);
    const Rule *loaded = NULL;
    for (int i = 0; i < earlier->rules.count; i++) {
        Text code = encoded(later->arena, earlier->rules.items[i]);
        Error error;
        Status status = library_load(later, code.data, code.length, &loaded, &error);
        require((status == STATUS_OK) == (op_loads || i > 0));
    }
    require(loaded);
    return loaded->cases->roots->op;
}

TEST(a_stored_op_outlives_a_new_one_of_its_name) {
    Arena arena = {0};
    Library *later = library_shipped(&arena);
    const Op *op = root_after_upgrade(
        later, "op Elu(x) [domain=\"team\"] { => -x } rule r { Elu(x) => -x }", true);
    assert_string_equal(op->name, "Elu'");
    require(op == op_spelled(later->ops, "team", "Elu"));
    require(compile_item(later, "rule s { Elu(x) => x }")->cases->roots->op->flags & OP_SHIPPED);
    op =
        root_after_upgrade(later, "op Selu(x) [since=6] { => -x } rule r { Selu(x) => -x }", false);
    require(op->flags & OP_SHIPPED);
    arena_free(&arena);
}

static void mutate(Random *random, Text *bytes, const char *alphabet) {
    for (int edits = 1 + random_below(random, 3); edits > 0 && bytes->length > 16; edits--) {
        char *at = bytes->data + random_below(random, (int)bytes->length - 8);
        int choice = random_below(random, 4), count = 1 + random_below(random, 7);
        if (choice == 0) {
            bytes->length -= (size_t)count;
            memmove(at, at + count, (size_t)(bytes->data + bytes->length - at) + 1);
        } else if (choice == 1) {
            memmove(at, bytes->data + random_below(random, (int)bytes->length - 8), (size_t)count);
        } else if (alphabet) {
            *at = alphabet[random_below(random, (int)strlen(alphabet))];
        } else {
            *at = (char)(choice == 2 ? *at + count - 4 : random_below(random, 256));
        }
    }
}

// Reads every part of a rule that loaded, for the sanitizers to watch.
static void exercise(Library *library, const Rule *rule) {
    Arena *arena = library->arena;
    Text code = encoded(arena, rule);
    Error error;
    assert_ok(library_load(library, code.data, code.length, NULL, &error), &error);
    rule_unused_variables(arena, rule);
    const RuleCase *rule_case = rule->cases;
    rule_excerpt(arena, rule, rule_body(rule_case)->span);
    DimTable dims = dim_table(arena);
    Builder builder = {.arena = arena, .ops = library->ops, .dims = &dims, .error = &error};
    Datum *slots = NEW_ARRAY(arena, Datum, rule_case->slot_count), result;
    for (int i = 0; i < rule_case->slot_count; i++)
        slots[i] = datum_tensor(build_number(&builder, DTYPE_FLOAT32, i));
    interpret(&(Interpreter){.builder = &builder, .slots = slots}, rule_body(rule_case), &result);
}

TEST(mutated_code_is_refused_or_sound) {
    Arena arena = {0};
    Library *original = library_new(&arena);
    compile_item(original, sample);
    Random random = {1};
    int refused = 0, rounds = 20000;
    for (int round = 0; round < rounds; round++) {
        Arena scratch = {0};
        Library *library = library_new(&scratch);
        int index = round % original->rules.count;
        copy_library(original, library, index < 2 ? index : 2);
        Text code = encoded(&scratch, original->rules.items[index]);
        mutate(&random, &code, NULL);
        seal(&code);
        const Rule *rule = NULL;
        Error error;
        int before = library->rules.count;
        if (library_load(library, code.data, code.length, &rule, &error) == STATUS_OK) {
            exercise(library, rule);
        } else {
            refused++;
            assert_int_equal(library->rules.count, before);
        }
        arena_free(&scratch);
    }
    assert_in_range(refused, rounds / 2, rounds - 1);
    arena_free(&arena);
}

TEST(mutated_text_is_reported_or_compiled) {
    Random random = {2};
    int compiled = 0;
    for (int round = 0; round < 5000; round++) {
        Arena arena = {0};
        Text text = {.arena = &arena};
        text_add(&text, sample);
        mutate(&random, &text, "()[]{},:=*-+_x1. \n\"#\\\xE2");
        Library *library = library_new(&arena);
        Compiled result = compile_text(library, text_string(&text));
        // The loader must never refuse what the compiler let through.
        if (result.sound != (result.errors == 0) || strstr(result.messages, "cannot add"))
            fail_msg("%s\n%s", text_string(&text), result.messages);
        require(result.sound || library->rules.count == 0);
        compiled += result.sound;
        arena_free(&arena);
    }
    require(compiled > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_is_the_same_in_any_library),
        cmocka_unit_test(code_follows_or_refuses_a_changed_library),
        cmocka_unit_test(a_stored_op_outlives_a_new_one_of_its_name),
        cmocka_unit_test(mutated_code_is_refused_or_sound),
        cmocka_unit_test(mutated_text_is_reported_or_compiled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
