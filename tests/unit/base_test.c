#include "tests/support/unit.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/output.h"
#include "base/random.h"
#include "ir/type.h"

TEST(rewinding_reuses_memory_and_keeps_what_came_before) {
    Arena arena = {0};
    char *kept = arena_string(&arena, "kept", 4);
    ArenaMark mark = arena_mark(&arena);
    int *first = NEW(&arena, int);
    *first = 7;
    for (int i = 0; i < 20; i++)
        NEW_ARRAY(&arena, char, 1 << i)[0] = 1;
    arena_rewind(&arena, mark);
    int *again = NEW(&arena, int);
    assert_ptr_equal(again, first);
    assert_int_equal(*again, 0);
    assert_string_equal(kept, "kept");
    assert_null(arena_try(&arena, SIZE_MAX - 8));
    arena_free(&arena);
}

TEST(an_arena_marked_while_empty_is_reused_from_its_start) {
    Arena arena = {0};
    ArenaMark mark = arena_mark(&arena);
    const int *first = NEW(&arena, int);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 23; i++)
            NEW_ARRAY(&arena, char, 1 << i)[0] = 1;
        arena_rewind(&arena, mark);
        assert_ptr_equal(NEW(&arena, int), first);
    }
    arena_free(&arena);
}

TEST(reserving_keeps_the_items_and_spares_later_moves) {
    Arena arena = {0};
    VEC(int) numbers = {0};
    PUSH(&arena, numbers, 7);
    RESERVE(&arena, numbers, 100);
    const int *place = numbers.items;
    for (int i = 0; i < 100; i++)
        PUSH(&arena, numbers, i);
    assert_ptr_equal(numbers.items, place);
    assert_int_equal(numbers.items[0], 7);
    arena_free(&arena);
}

static bool is_item(const void *item, const void *key) {
    return item == key;
}

TEST(table_agrees_with_an_array_under_collisions) {
    enum { ITEMS = 200 };
    Arena arena = {0};
    Table table = {.arena = &arena};
    bool present[ITEMS] = {0};
    Random random = {1};
    for (int step = 0; step < 20000; step++) {
        int i = random_below(&random, ITEMS);
        uint64_t hash = (uint64_t)(i % 13) * 37 - 5;
        assert_int_equal(table_find(&table, hash, is_item, &present[i]) != NULL, present[i]);
        if (present[i])
            table_remove(&table, hash, &present[i]);
        else
            table_add(&table, hash, &present[i]);
        present[i] = !present[i];
    }
    arena_free(&arena);
}

TEST(text_is_escaped) {
    Arena arena = {0};
    Text text = {.arena = &arena};
    text_add_json(&text, "a\"\\\n\xC3\xA9\xFF");
    text_add_markup(&text, "<a href='x'>&");
    assert_string_equal(text_string(&text),
                        "\"a\\\"\\\\\\n\xC3\xA9\xEF\xBF\xBD\"&lt;a href=&#39;x&#39;&gt;&amp;");
    arena_free(&arena);
}

static const char *suggest(const char *word) {
    static const char *const names[] = {"Transpose", "Reshape", "Relu", "ReduceSum"};
    Suggestion suggestion = {.word = word};
    for (int i = 0; i < COUNT_OF(names); i++)
        suggestion_offer(&suggestion, names[i]);
    return suggestion.best ? suggestion.best : "";
}

TEST(suggestions_are_close_or_absent) {
    assert_string_equal(suggest("Tranpsose"), "Transpose");
    assert_string_equal(suggest("RELU"), "Relu");
    assert_string_equal(suggest("Convolve"), "");
}

// Every code survives, and the point between two neighbours goes to the even one.
TEST(narrow_floats_round_to_nearest_even) {
    const DType dtypes[] = {DTYPE_FLOAT16, DTYPE_BFLOAT16, DTYPE_FLOAT8_143, DTYPE_FLOAT8_152};
    for (int d = 0; d < COUNT_OF(dtypes); d++) {
        for (int code = 0; code + 1 < 1 << (8 * dtype_size(dtypes[d]) - 1); code++) {
            double low = narrow_float_decode(dtypes[d], (uint16_t)code),
                   high = narrow_float_decode(dtypes[d], (uint16_t)(code + 1));
            if (!isfinite(high))
                break;
            double middle = (low + high) / 2;
            assert_int_equal(narrow_float_encode(dtypes[d], low, false), code);
            assert_int_equal(narrow_float_encode(dtypes[d], middle, false), code + code % 2);
            assert_int_equal(narrow_float_encode(dtypes[d], nextafter(middle, high), false),
                             code + 1);
            assert_int_equal(narrow_float_encode(dtypes[d], nextafter(middle, low), false), code);
        }
    }
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT16, 1, false), 0x3C00);
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT16, 65520, false), 0x7C00);
    assert_int_equal(narrow_float_encode(DTYPE_BFLOAT16, -2, false), 0xC000);
}

TEST(float8_matches_popart) {
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT8_143, 0.75, false), 0x3C);
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT8_143, 0.75 / 4, false), 0x2C);
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT8_143, 0.75 * 2, false), 0x44);
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT8_152, 0.25, false), 0x38);
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT8_152, 0.25 / 8, false), 0x2C);
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT8_143, 250, true), 0x7F);
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT8_143, 250, false), 0x80);
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT8_152, 70000, true), 0x7F);
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT8_152, INFINITY, true), 0x80);
    assert_int_equal(narrow_float_encode(DTYPE_FLOAT8_152, -0.0, true), 0);
}

static int64_t value_at(Dim dim, Dim n, int64_t n_value, int64_t m_value) {
    int64_t total = dim.value;
    for (int t = 0; t < dim_term_count(dim); t++) {
        DimTerm term = dim_term(dim, t);
        int64_t product = term.coefficient;
        for (int a = 0; a < term.atom_count; a++)
            product *= dim_same(term.atoms[a], n) ? n_value : m_value;
        total += product;
    }
    return total;
}

static Dim random_dim(DimTable *table, Random *random, int depth) {
    int choice = random_below(random, depth ? 6 : 3);
    if (choice < 3)
        return choice ? dim_named(table, choice == 1 ? "n" : "m")
                      : dim_of(random_below(random, 7) - 2);
    Dim a = random_dim(table, random, depth - 1), b = random_dim(table, random, depth - 1), result;
    require((choice == 3 ? dim_add : choice == 4 ? dim_sub : dim_mul)(table, a, b, &result));
    return result;
}

TEST(what_is_decided_of_sizes_holds_for_all_values) {
    Arena arena = {0};
    DimTable table = dim_table(&arena);
    Random random = {2};
    Dim n = dim_named(&table, "n");
    int decided = 0;
    for (int trial = 0; trial < 3000; trial++) {
        Dim a = random_dim(&table, &random, 2), b = random_dim(&table, &random, 1), sum, product,
            quotient;
        Truth less = dim_less(a, b), equal = dim_equal(a, b);
        bool divides = dim_divide_exactly(&table, a, b, &quotient);
        require(dim_add(&table, a, b, &sum) && dim_mul(&table, a, b, &product));
        decided += less != TRUTH_MAYBE && a.symbolic != b.symbolic;
        for (int point = 0; point < 25; point++) {
            int64_t i = point / 5, j = point % 5, x = value_at(a, n, i, j),
                    y = value_at(b, n, i, j);
            require(less == TRUTH_MAYBE || (less == TRUTH_YES) == (x < y));
            require(equal == TRUTH_MAYBE || (equal == TRUTH_YES) == (x == y));
            require(value_at(sum, n, i, j) == x + y && value_at(product, n, i, j) == x * y);
            require(!divides || value_at(quotient, n, i, j) * y == x);
        }
    }
    require(decided > 100);
    arena_free(&arena);
}

TEST(sizes_that_overflow_are_refused) {
    int64_t count;
    assert_false(shape_count(3, (int64_t[]){0, INT64_MAX, 2}, &count));
    assert_true(shape_count(3, (int64_t[]){2, 65536, 65536}, &count));
    assert_int_equal(count, INT64_C(1) << 33);
}

TEST(an_output_is_what_was_written_and_copied_at_any_alignment) {
    enum { SIZE = 3 << 20, BLOCK = 512 << 10 };
    static const size_t parts[][2] = {{0, SIZE},  {1, 0},    {7, BLOCK - 1}, {4096, 1},
                                      {5, BLOCK}, {0, 4096}, {8192, 70001},  {3, SIZE - 3}};
    Arena arena = {0};
    Error error;
    uint64_t *noise = NEW_ARRAY(&arena, uint64_t, SIZE / 8);
    for (int i = 0; i < SIZE / 8; i++)
        noise[i] = hash_mix(1, (uint64_t)i);
    char *path = arena_format(&arena, "%s/output-XXXXXX", path_of_temporary_folder());
    close(mkstemp(path));
    MappedFile source;
    assert_ok(file_write(NULL, path, noise, SIZE, &error), &error);
    assert_ok(file_map(path, &source, &error), &error);
    for (int copied = 0; copied < 2; copied++) { // Each part goes both ways.
        Text wanted = {.arena = &arena};
        Output output;
        assert_ok(output_open(&arena, NULL, path, 0, &output, &error), &error);
        output_expect(&output, 4 * (size_t)SIZE);
        for (int i = 0; i < COUNT_OF(parts); i++) {
            const char *bytes = (const char *)noise + parts[i][0];
            text_add_bytes(&wanted, bytes, parts[i][1]);
            if (i % 2 == copied)
                output_copy(&output, &source, parts[i][0], parts[i][1]);
            else
                output_write(&output, bytes, parts[i][1]);
        }
        assert_ok(output_commit(&output, &error), &error);
        output_close(&output);
        char *got;
        size_t length;
        assert_ok(file_read(&arena, path, &got, &length, &error), &error);
        require(length == wanted.length && memcmp(got, wanted.data, length) == 0);
    }
    file_unmap(&source);
    unlink(path);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rewinding_reuses_memory_and_keeps_what_came_before),
        cmocka_unit_test(an_arena_marked_while_empty_is_reused_from_its_start),
        cmocka_unit_test(reserving_keeps_the_items_and_spares_later_moves),
        cmocka_unit_test(table_agrees_with_an_array_under_collisions),
        cmocka_unit_test(text_is_escaped),
        cmocka_unit_test(suggestions_are_close_or_absent),
        cmocka_unit_test(narrow_floats_round_to_nearest_even),
        cmocka_unit_test(float8_matches_popart),
        cmocka_unit_test(what_is_decided_of_sizes_holds_for_all_values),
        cmocka_unit_test(sizes_that_overflow_are_refused),
        cmocka_unit_test(an_output_is_what_was_written_and_copied_at_any_alignment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
