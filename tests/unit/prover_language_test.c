// The prover's reading of the rule language, held to the interpreter's on random expressions.
#include "tests/support/unit.h"

#include <math.h>

#include "base/random.h"
#include "language/interpret.h"
#include "prove/symbolic/path.h"
#include "tests/support/compile.h"
#include "tests/support/world.h"

// ---- Expressions over the integer n, the float a, and the lists of integers p and q

// A capital stands for an Integer, a Float, a Truth or a List. The first few of each have none.
enum { LEAF_FORMS = 5 };

// clang-format off
static const char *const INTEGERS[] = {
    "n", "0", "1", "2", "-3", "I + I", "I - I", "I * I", "I // I", "I % I", "-I", "abs(I)", "len(L)",
    "L[I]", "L[-1]", "sum(L)", "product(L)", "min(L)", "max(L)", "max(I, I)", "index(L, I)",
    "I if T else I", "I and I", "I or I", "T + I", NULL};
static const char *const FLOATS[] = {
    "a", "0.1", "0.2", "0.3", "-0.0", "inf", "nan", "F + F", "F - F", "F * I", "F / F", "I / I", "-F",
    "abs(F)", "sqrt(F)", "sqrt(I)", "min(F, F)", "max([F, I])", "sum([F, F])", "sorted([F, F, F])[1]",
    "F // F", "F if T else F", NULL};
static const char *const TRUTHS[] = {
    "true", "false", "n > 0", "p == q", "a == 0.5", "I < I", "I >= I", "I == I", "F < F", "F <= I",
    "F == F", "I != F", "L == L", "L != L", "L < L", "L >= L", "I in L", "I not in L", "F in [F, I]",
    "not T", "not L", "not F", "T and T", "T or T", "all(v < I for v in L)", "any(L)",
    "any(T for v in L if v != I)", NULL};
static const char *const LISTS[] = {
    "p", "q", "range(n)", "[n]", "[1, n]", "L + L", "L * I", "[I] * I", "[*L, I]", "range(I, I)",
    "range(I, I, -1)", "range(I, I, 2)", "L[I:]", "L[:I]", "L[I:I:-1]", "L[I::2]", "L[::I]",
    "reversed(L)", "sorted(L)", "broadcast(L, L)", "[v * I for v in L]", "[L[v] for v in L]",
    "[v for v in L if v > I]", "[v + 1 for v in L if v not in L]", "[I if v < I else v for v in L]",
    "[index(L, v) for v in L]", "L if T else L", "L or L", NULL};
// clang-format on

static void add_expression(Text *text, Random *random, char kind, int depth) {
    const char *const *forms = kind == 'I'   ? INTEGERS
                               : kind == 'F' ? FLOATS
                               : kind == 'T' ? TRUTHS
                                             : LISTS;
    int count = LEAF_FORMS;
    while (depth > 0 && forms[count])
        count++;
    text_add(text, "(");
    for (const char *at = forms[random_below(random, count)]; *at; at++) {
        if (strchr("IFTL", *at))
            add_expression(text, random, *at, random_below(random, depth));
        else
            text_format(text, "%c", *at);
    }
    text_add(text, ")");
}

static Datum draw_list(Arena *arena, Random *random) {
    int count = random_below(random, 4);
    Datum *items = NEW_ARRAY(arena, Datum, count);
    for (int i = 0; i < count; i++)
        items[i] = datum_int(random_below(random, 5) - 1);
    return datum_list(count, items);
}

// ---- One expression, with one value for each variable

// How much the prover is told of the variables.
typedef enum Mode {
    MODE_KNOWN,
    MODE_KNOWN_REAL,
    MODE_UNKNOWN_ITEMS,
    MODE_UNKNOWN_LENGTHS,
    MODE_COUNT
} Mode;

enum { MAX_UNKNOWNS = 16 };

typedef struct Trial {
    const char *text;
    const Rule *rule;
    const Expr *expr;
    Datum *slots, wanted;
    bool is_valid; // Whether the interpreter gave a value.
    Mode mode;
    Datum unknowns[MAX_UNKNOWNS]; // By the variable's number.
    int unknown_count;
    bool
        is_beyond; // A term has no plain value: it holds a root, or an unknown such as max() makes.
} Trial;

static const Term *read_unknown(World *world, const Term *variable) {
    Trial *trial = (Trial *)world->context;
    if (variable->extra > trial->unknown_count) {
        trial->is_beyond = true;
        return term_whole(world->terms, variable->sort, 0);
    }
    Datum value = trial->unknowns[variable->extra];
    if (value.kind == DATUM_LIST) { // Beyond its ends it is anything.
        int64_t at = world_value(world, variable->args[0])->value;
        value = at >= 0 && at < value.count ? value.items[at] : datum_int(7);
    }
    return value.kind == DATUM_FLOAT ? term_number(world->terms, variable->sort, value.real, false)
                                     : term_integer(world->terms, value.integer.value);
}

static Sym sym_for(Trial *trial, Path *path, Datum datum) {
    if (datum.kind == DATUM_LIST && trial->mode == MODE_UNKNOWN_LENGTHS) {
        Series series = {.length = sym_for(trial, path, datum_int(datum.count)).term};
        series.item = path_function(path, SORT_INTEGER, false);
        trial->unknowns[trial->unknown_count = path->names] = datum;
        return sym_series(path, series);
    }
    if (datum.kind == DATUM_LIST) {
        Sym *items = NEW_ARRAY(path_arena(path), Sym, datum.count);
        for (int i = 0; i < datum.count; i++)
            items[i] = sym_for(trial, path, datum.items[i]);
        return sym_list(datum.count, items);
    }
    bool is_float = datum.kind == DATUM_FLOAT;
    if (trial->mode <= MODE_KNOWN_REAL)
        return is_float ? sym_float(path, datum.real, false)
                        : sym_integer(path, datum.integer.value);
    const Term *variable = path_variable(path, is_float ? DTYPE_FLOAT64 : SORT_INTEGER, false);
    trial->unknowns[trial->unknown_count = path->names] = datum;
    return sym_number(variable);
}

static bool agrees(World *world, Sym sym, Datum wanted) {
    if (sym.kind == SYM_NAN)
        return wanted.kind == DATUM_FLOAT && isnan(wanted.real);
    if (sym.kind == SYM_NUMBER) {
        if (!datum_is_number(wanted))
            return false;
        const Term *value = sym.rounded ? NULL : world_value(world, sym.term);
        double got = sym.rounded ? *sym.rounded : term_double(value),
               number = (double)datum_as_real(wanted);
        bool is_exact = !value || sort_is_float(value->sort);
        return (!value || term_is_constant(value)) &&
               (isnan(got) ? isnan(number)
                           : got == number && (!is_exact || !signbit(got) == !signbit(number)));
    }
    bool is_series = sym.kind == SYM_SERIES;
    int64_t count = is_series ? world_value(world, sym.series->length)->value : sym.count;
    bool same = wanted.kind == DATUM_LIST && count == wanted.count;
    for (int i = 0; same && i < count; i++)
        same = agrees(world,
                      is_series ? sym_number(term_at(world->terms, sym.series->item,
                                                     term_integer(world->terms, i)))
                                : sym.items[i],
                      wanted.items[i]);
    return same;
}

// The values must lead down some path that gives the interpreter's result, and down no other,
// unless the prover does not follow. Returns whether it does.
static bool compare_paths(Trial *trial, Path base) {
    World world = {base.terms, read_unknown, trial, NULL};
    Trail trail = {.arena = path_arena(&base)};
    bool is_found = false, is_same = true;
    base.trail = &trail;
    base.arithmetic.real = trial->mode == MODE_KNOWN_REAL;
    trial->is_beyond = false;
    trial->unknown_count = 0;
    do {
        Path path = base;
        path.slots = NEW_ARRAY(path_arena(&path), Sym, base.rule_case->slot_count);
        for (int i = 0; i < base.rule_case->slot_count; i++)
            if (trial->slots[i].kind != DATUM_UNBOUND)
                path.slots[i] = sym_for(trial, &path, trial->slots[i]);
        Sym result;
        Status status = sym_evaluate(&path, trial->expr, &result);
        if (status == STATUS_UNSUPPORTED)
            return false;
        const Term *is_taken =
            status == STATUS_OK ? world_value(&world, path.assumed) : base.terms->no;
        trial->is_beyond |= !term_is_constant(is_taken);
        if (is_taken == base.terms->yes) {
            is_found = true;
            is_same &= trial->is_valid && agrees(&world, result, trial->wanted);
        }
    } while (trail_advance(&trail));
    if (!trial->is_beyond && (!is_same || is_found != trial->is_valid)) {
        Text text = {.arena = path_arena(&base)};
        for (int i = 0; i < base.rule_case->slot_count; i++) {
            text_format(&text, " %s=", base.rule_case->slot_names[i]);
            text_add_datum(&text, trial->slots[i]);
        }
        fail_msg("mode %d reads %s differently, for%s", trial->mode, trial->text,
                 text_string(&text));
    }
    return !trial->is_beyond;
}

static void draw_values(Trial *trial, Arena *arena, Random *random) {
    static const double floats[] = {0, -0.0, 0.5, -1, 0.1, 3, INFINITY, NAN};
    const RuleCase *rule_case = trial->rule->cases;
    trial->slots = NEW_ARRAY(arena, Datum, rule_case->slot_count);
    for (int i = 0; i < rule_case->slot_count; i++) {
        const char *name = rule_case->slot_names[i];
        if (string_equal(name, "n"))
            trial->slots[i] = datum_int(random_below(random, 6) - 2);
        else if (string_equal(name, "a"))
            trial->slots[i] = datum_float(floats[random_below(random, COUNT_OF(floats))]);
        else if (string_equal(name, "p") || string_equal(name, "q"))
            trial->slots[i] = draw_list(arena, random);
    }
}

TEST(expressions_mean_to_the_prover_what_they_do_to_the_interpreter) {
    enum { EXPRESSIONS = 1200, VALUES = 3, DEPTH = 3 };
    Arena arena = {0};
    Library *library = library_shipped(&arena);
    Terms terms;
    terms_init(&terms, library->ops, (Arena){0});
    Decider decider = decider_new(&terms);
    Random random = {1};
    int compared[MODE_COUNT] = {0};
    for (int i = 0; i < EXPRESSIONS; i++) {
        Arena scratch = {0};
        Text text = {.arena = &scratch};
        add_expression(&text, &random, "IFTL"[i % 4], DEPTH);
        Trial trial = {.text = text_string(&text)};
        trial.rule =
            compile_item(library, arena_format(&arena,
                                               "rule r%d { Elu(Flatten(Slice(x, starts=p, ends=q), "
                                               "axis=n), alpha=a) let e = %s => x }",
                                               i, trial.text));
        trial.expr = rule_body(trial.rule->cases)->args[0].args;
        Error error;
        DimTable dims = dim_table(&scratch);
        Builder builder = {.arena = &scratch, .ops = library->ops, .dims = &dims, .error = &error};
        // Z3 only serves to simplify here, and is slow, so it mostly takes no part.
        decider.solver.failure = i % 100 >= 4 ? "switched off" : NULL;
        for (int j = 0; j < VALUES; j++) {
            draw_values(&trial, &scratch, &random);
            Interpreter interpreter = {
                .builder = &builder,
                .slots = COPY_ARRAY(&scratch, Datum, trial.slots, trial.rule->cases->slot_count)};
            trial.is_valid = interpret(&interpreter, trial.expr, &trial.wanted) == OUTCOME_VALUE;
            for (trial.mode = 0; trial.mode < MODE_COUNT; trial.mode++)
                compared[trial.mode] += compare_paths(
                    &trial, path_new(&decider, &builder, trial.rule, trial.rule->cases));
        }
        arena_free(&scratch);
    }
    for (int mode = 0; mode < MODE_COUNT; mode++)
        assert_true(compared[mode] > EXPRESSIONS * VALUES / 2);
    decider_close(&decider);
    terms_free(&terms);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_mean_to_the_prover_what_they_do_to_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
