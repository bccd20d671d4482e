// The operands of an attention op must agree in half a dozen sizes, some of which are products of
// others. Chance meets all that only where nearly every size is 0 or 1. So a graph's preferences
// give each such size a value, and a layout spells the shape of each operand with them.
#include "search/generate/draw.h"

#include <ctype.h>

#include "base/checked.h"

enum { MAX_PLACES = 11 };

// Spaces separate the axes, each of which is a product of digits and the letters of size_of. "i:"
// and "l:" mean positions of type int32 and int64, and "|" comes before a second form.
static const struct {
    const char *op, *operands[MAX_PLACES];
} LAYOUTS[] = {
    {"Attention",
     {"b s hd|b h s d", "b k gd|b g k d", "b k gd|b g k d", "s t|b h s t", "b g p d", "b g p d"}},
    {"MultiHeadAttention",
     {"b s hd", "b k hd|b h k d", "b k hd|b h k d", "3hd", "i:b t", "b h s t", "b h p d",
      "b h p d"}},
    {"MicrosoftAttention", {"b s k", "k 3hd", "3hd", "i:b t|i:b", "2 b h p d", "b h s t"}},
    {"GroupQueryAttention",
     {"b s hd|b s wd", "b s gd", "b s gd", "b g p d", "b g p d", "i:b", "i:", "2t e", "2t e",
      "l:b s", "b h s t"}},
    {"RotaryEmbedding", {"b s hd|b h s d", "2t e|b s e", "2t e|b s e", "l:b s"}},
    {"MicrosoftRotaryEmbedding", {"b s hd|b h s d", "l:b s", "2t e", "2t e"}},
};

typedef struct Letters {
    int64_t sizes['z' - 'a' + 1];
} Letters;

static const char *const *layout_of(const Op *op) {
    for (int i = 0; i < COUNT_OF(LAYOUTS); i++)
        if (string_equal(LAYOUTS[i].op, op->name))
            return LAYOUTS[i].operands;
    return NULL;
}

void draw_layout_preferences(Generator *generator) {
    Chooser *chooser = &generator->chooser;
    bool wanted = false;
    for (int i = 0; i < generator->plan->calls.count; i++)
        wanted |= layout_of(generator->plan->calls.items[i].pattern->op) != NULL;
    if (!wanted || !chance(chooser, 75))
        return;
    AttentionSizes *sizes = &generator->preferences.attention;
    sizes->batch = 1 + chance(chooser, 40);
    sizes->queries = 1 + choose(chooser, 3);
    sizes->keys = chance(chooser, 30) ? 1 + choose(chooser, 3) : sizes->queries;
    sizes->past = chance(chooser, 60) ? 1 + choose(chooser, 3) : 0;
    sizes->groups = 1 + choose(chooser, 2);
    sizes->heads = sizes->groups * (1 + choose_weighted(chooser, 3, (const int[]){5, 4, 1}));
    sizes->width = 1 + choose_weighted(chooser, 4, (const int[]){1, 6, 1, 2});
    sizes->second_form = chance(chooser, 30);
}

int layout_places(const Generator *generator) {
    const char *const *layout = layout_of(current_call(generator)->pattern->op);
    int count = 0;
    while (layout && generator->preferences.attention.batch && count < MAX_PLACES && layout[count])
        count++;
    return count;
}

static int64_t size_of(const Letters *letters, char letter) {
    switch (letter) {
    case 't': // All the keys.
        return size_of(letters, 'p') + size_of(letters, 'k');
    case 'w': // The heads of queries, keys and values side by side.
        return size_of(letters, 'h') + 2 * size_of(letters, 'g');
    case 'e':
        return size_of(letters, 'd') / 2;
    default:
        return isdigit(letter) ? letter - '0' : letters->sizes[letter - 'a'];
    }
}

// The letter that a parameter counts, or 0.
static char letter_of_param(const char *name) {
    if (!string_ends_with(name, "num_heads"))
        return 0;
    if (string_starts_with(name, "kv_"))
        return 'g';
    return 'h';
}

static const char *chosen_form(const Generator *generator, int place) {
    const char *first = layout_of(current_call(generator)->pattern->op)[place];
    const char *bar = strchr(first, '|');
    return bar && generator->preferences.attention.second_form ? bar + 1 : first;
}

// With `given`, the last letter of each axis first takes the size that makes the axis fit that.
static Shape spell(const char *form, Letters *letters, const Shape *given) {
    Shape shape = {0};
    while (*form && *form != '|') {
        int64_t size = 1;
        for (; isalnum(form[1]); form++)
            size *= size_of(letters, *form);
        if (given && shape.rank < given->rank && size > 0)
            letters->sizes[*form - 'a'] = given->dims[shape.rank] / size;
        shape.dims[shape.rank++] = size * size_of(letters, *form++);
        form += *form == ' ';
    }
    return shape;
}

// The preferred sizes, but for those that the pattern states or the first operand already has.
static Letters letters_of_call(Generator *generator) {
    const AttentionSizes *sizes = &generator->preferences.attention;
    const PlannedCall *call = current_call(generator);
    Letters letters = {{['b' - 'a'] = sizes->batch,
                        ['s' - 'a'] = sizes->queries,
                        ['k' - 'a'] = sizes->keys,
                        ['p' - 'a'] = sizes->past,
                        ['g' - 'a'] = sizes->groups,
                        ['h' - 'a'] = sizes->heads,
                        ['d' - 'a'] = sizes->width}};
    for (int i = 0; i < call->pattern->op->param_count; i++) {
        char letter = letter_of_param(call->pattern->op->params[i].name);
        const ParamPattern *param = &call->pattern->params[i];
        Datum stated;
        if (letter && param->kind == PARAM_PATTERN_EQUAL &&
            evaluate_closed(generator, param->value, &stated) && stated.kind == DATUM_INT &&
            stated.integer.value > 0)
            letters.sizes[letter - 'a'] = min_i64(stated.integer.value, MAX_SEARCH_ELEMENTS);
    }
    ValueList first = feed_values(generator, call->operands[0]);
    if (first.count > 0) {
        Shape given = shape_of_value(first.items[0]);
        spell(chosen_form(generator, 0), &letters, &given);
    }
    return letters;
}

bool layout_operand(Generator *generator, int place, LaidOperand *operand) {
    if (place >= layout_places(generator) || chance(&generator->chooser, 4))
        return false;
    const char *form = chosen_form(generator, place);
    Letters letters = letters_of_call(generator);
    *operand = (LaidOperand){0};
    if (form[1] == ':') {
        operand->index_dtype = form[0] == 'i' ? DTYPE_INT32 : DTYPE_INT64;
        operand->index_size = size_of(&letters, 't') + 1;
        form += 2;
    }
    operand->shape = spell(form, &letters, NULL);
    return true;
}

bool layout_param(Generator *generator, const ParamSpec *spec, Attr *attr) {
    char letter = letter_of_param(spec->name);
    if (!letter || layout_places(generator) == 0 || chance(&generator->chooser, 15))
        return false;
    Letters letters = letters_of_call(generator);
    *attr = attr_int(size_of(&letters, letter));
    return true;
}
