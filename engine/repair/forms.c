// Each form is a condition in the rule language, over the holes below. They are compiled together,
// as the clauses of one op. Of two forms that accept the same graphs, the shorter is preferred, and
// then the earlier.
#include "repair/forms.h"

#include <assert.h>

#include "language/compiler/syntax.h"
#include "language/library.h"

static const char SIGNATURE[] =
    "op Forms(t, u, result, *ts, n=int, m=int, a=float, b=float, p=[int], q=[int], xs=[float], "
    "ys=[float], "
    "d=dtype, e=dtype, s=string, k=float, r=int, name=dtype, choice=string)";

static const FormHole HOLES[] = {
    {"t", SORT_TENSOR | SORT_OUT, 0},
    {"u", SORT_TENSOR | SORT_OUT, 1},
    {"result", SORT_OUT, 2},
    {"ts", SORT_TENSORS, 3},
    {"n", SORT_INT, 4},
    {"m", SORT_INT, 5},
    {"a", SORT_INT | SORT_FLOAT, 6},
    {"b", SORT_INT | SORT_FLOAT, 7},
    {"p", SORT_INTS, 8},
    {"q", SORT_INTS, 9},
    {"xs", SORT_INTS | SORT_VALUES, 10},
    {"ys", SORT_INTS | SORT_VALUES, 11},
    {"d", SORT_DTYPE, 12},
    {"e", SORT_DTYPE, 13},
    {"s", SORT_STRING, 14},
    {"k", SORT_SMALL_NUMBER, 15},
    {"r", SORT_SMALL_COUNT, 16},
    {"name", SORT_DTYPE_NAME, 17},
    {"choice", SORT_CHOICE, 18},
};

static const char *const FORMS[] = {
    // Dtypes
    "d in floats",
    "d in integers",
    "d not in floats",
    "d in [float32, float64]",
    "d in [int8, int16, int32, int64]",
    "d in [uint8, uint16, uint32, uint64]",
    "d not in [int8, int16, int32, int64]",
    "d not in [uint8, uint16, uint32, uint64]",
    "d == float32",
    "d != name",
    "d == e",

    // Broadcasting
    "shape(t) == shape(u)",
    "broadcast(shape(t), shape(u)) == shape(u)",
    "broadcast(shape(t), shape(u)) == shape(result)",
    "rank(t) <= rank(u)",
    "rank(t) < rank(u)",
    "rank(t) == rank(u)",
    "numel(t) == 1",
    "numel(t) == numel(u)",
    "product(shape(t)[-1:]) == 1",
    "product(shape(t)[-2:]) == 1",
    "product(shape(t)[:-1]) == 1",
    "product(shape(t)[-2:-1]) == 1",
    "rank(t) < rank(u) - n or shape(t)[n - rank(u)] == 1",
    "[1] * (rank(u) - rank(t)) + shape(t) == [1, numel(t)] + [1] * (rank(u) - 2)",
    "all(shape(v) == shape(t) for v in ts)",

    // Ranks and sizes
    "numel(t) > 0",
    "rank(t) == r",
    "rank(t) >= r",
    "rank(t) <= r",
    "shape(t)[:1] == shape(u)[:1]",
    "shape(t)[-1:] == shape(u)[-1:]",
    "shape(t)[:-1] == shape(u)[:-1]",
    "shape(t)[:-2] == shape(u)[:-2]",
    "shape(t)[n] == shape(u)[n]",
    "shape(t)[n] == 1",
    "all(shape(t)[v] == 1 for v in p)",
    "len(ts) == r",
    "len(ts) <= r",
    "len(p) == r",
    "len(p) > 0",
    "len(p) == rank(t)",

    // Axes and permutations
    "n == rank(t) - 1",
    "n < rank(t) - 1",
    "n < rank(t) - 2",
    "n not in p",
    "n in p",
    "p[n] == n",
    "p == [0]",
    "p == [1, 0]",
    "p == [rank(t) - 1]",
    "rank(t) - 1 not in p",
    "sorted(p) == range(rank(t) - len(p), rank(t))",
    "sorted(p) == range(2, rank(t))",
    "p == sorted(p)",
    "p[0] == 0",
    "p[-1] == len(p) - 1",
    "p[-2:] == [len(p) - 2, len(p) - 1]",
    "p == range(len(p) - 2) + [len(p) - 1, len(p) - 2]",
    "[p[v] for v in q] == range(len(p))",
    "all(p[v] == v for v in q)",
    "all(v not in q for v in p)",
    "[v for v in p if shape(t)[v] != 1] == sorted(v for v in p if shape(t)[v] != 1)",

    // Pads and bounds
    "p[:2] + p[len(p) // 2:][:2] == [0, 0, 0, 0]",
    "all(p[v] >= shape(t)[q[v]] for v in range(len(p)))",
    "all(p[v] <= shape(t)[q[v]] for v in range(len(p)))",

    // Parameters and constants
    "s == choice",
    "s != choice",
    "a == k",
    "a != k",
    "a >= k",
    "a <= k",
    "a > k",
    "a < k",
    "a == b",
    "a != b",
    "a <= b",
    "a < b",
    "a == inf",
    "a == -inf",
    "abs(a) < inf",
    "xs == ys",
    "k not in xs",
    "all(v == k for v in xs)",
    "all(v >= k for v in xs)",
    "all(v <= k for v in xs)",
    "all(v > k for v in xs)",
    "all(v == a for v in xs)",
    "all(abs(v) < inf for v in xs)",
    "all(v % 2 == 0 for v in xs)",
    "all(v % 2 == 1 for v in xs)",
    "all(v == (-128 if d == int8 else 0) for v in xs)",
    "max(xs) <= min(ys)",
    "max(xs) < min(ys)",
    "all(xs[v] not in xs[:v] for v in range(len(xs)))",
};

static const FormHole *hole_at(const char *text, Span span, const FormHole *holes, int count) {
    for (int i = 0; i < count; i++)
        if (strlen(holes[i].name) == span.length &&
            string_starts_with(text + span.offset, holes[i].name))
            return &holes[i];
    return NULL;
}

static Span next_word(const char *text, Span last) {
    return syntax_next_token(&(Source){"", text, strlen(text)}, last.offset + last.length).span;
}

Forms forms_compile(Arena *arena) {
    Text text = {.arena = arena};
    text_format(&text, "%s {\n", SIGNATURE);
    for (int i = 0; i < COUNT_OF(FORMS); i++)
        text_format(&text, "where %s\n", FORMS[i]);
    text_add(&text, "=> t }");
    RuleVec added = {0};
    library_compile(library_new(arena), &(Source){"", text.data, text.length}, 1, &(Diagnostics){0},
                    &added);
    assert(added.count == 1 && "every form must compile");
    const RuleCase *compiled = added.items[0]->cases;
    Forms forms = {NEW_ARRAY(arena, Form, COUNT_OF(FORMS)), COUNT_OF(FORMS), compiled->slot_count};
    for (int i = 0; i < forms.count; i++) {
        Form *form = &forms.items[i];
        *form = (Form){FORMS[i], .condition = rule_body(compiled)->args[i].args};
        for (Span word = {0}; (word = next_word(form->text, word)).length; form->word_count++) {
            const FormHole *hole = hole_at(form->text, word, HOLES, COUNT_OF(HOLES));
            if (hole && !hole_at(form->text, word, form->holes, form->hole_count))
                form->holes[form->hole_count++] = *hole;
        }
    }
    return forms;
}

const char *form_fill(Arena *arena, const Form *form, const char *const *fillings,
                      const char *item) {
    Text text = {.arena = arena};
    uint32_t done = 0;
    for (Span word = {0}; (word = next_word(form->text, word)).length;) {
        const FormHole *hole = hole_at(form->text, word, form->holes, form->hole_count);
        if (!hole && !(word.length == 1 && form->text[word.offset] == 'v'))
            continue;
        text_add_bytes(&text, form->text + done, word.offset - done);
        text_add(&text, hole ? fillings[hole - form->holes] : item);
        done = word.offset + word.length;
    }
    text_add(&text, form->text + done);
    return text_string(&text);
}
