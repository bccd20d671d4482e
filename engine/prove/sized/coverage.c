// What a bounded proof has covered, and the words for it. They must never claim a graph that was
// not proved.
#include "base/checked.h"
#include "prove/sized/sized.h"

bool bounds_include(Bounds a, Bounds b) {
    return a.max_dtype_variations >= b.max_dtype_variations && a.max_rank >= b.max_rank &&
           a.min_size <= b.min_size && a.max_size >= b.max_size && a.max_length >= b.max_length &&
           a.max_variations >= b.max_variations;
}

static Bounds common_bounds(Bounds a, Bounds b) {
    return (Bounds){(int)min_i64(a.max_rank, b.max_rank),
                    (int)max_i64(a.min_size, b.min_size),
                    (int)min_i64(a.max_size, b.max_size),
                    (int)min_i64(a.max_length, b.max_length),
                    (int)min_i64(a.max_variations, b.max_variations),
                    (int)min_i64(a.max_dtype_variations, b.max_dtype_variations),
                    a.integer_contents || b.integer_contents};
}

void covered_narrow(Covered *covered, const Covered *other) {
    for (int i = 0; i < DIRECTION_COUNT; i++)
        covered->bounds[i] = common_bounds(covered->bounds[i], other->bounds[i]);
    covered->default_dtypes |= other->default_dtypes;
}

// Of two that are the same, the first stays.
static bool is_redundant(const Covered *covered, int index) {
    const Bounds *bounds = covered->bounds;
    for (int i = 0; i < DIRECTION_COUNT; i++)
        if (bounds_include(bounds[i], bounds[index]) &&
            (i < index || !bounds_include(bounds[index], bounds[i])))
            return true;
    return bounds[index].max_size == 0;
}

static void add_phrases(Text *text, const char *before, NameList phrases) {
    for (int i = 0; i < phrases.count; i++)
        text_format(text, "%s%s", i == 0 ? before : ", ", phrases.items[i]);
}

static void add_dtypes(Text *text, DTypeSet dtypes) {
    NameList names = {0};
    for (; dtypes; dtypes &= dtypes - 1)
        PUSH(text->arena, names, dtype_name((DType)__builtin_ctz(dtypes)));
    add_phrases(text, names.count > 1 ? "default dtypes (" : "", names);
    text_add(text, names.count > 1 ? ")" : names.count ? "" : "no variable");
}

const char *covered_describe(const Covered *covered, const BoundsLegend *legend, Arena *arena) {
    Text text = {.arena = arena};
    text_add(&text, "for all values");
    add_phrases(&text, ", with ", legend->ranges);
    if (covered->bounds[DIRECTION_CORE_RANK].integer_contents)
        text_format(&text, ", with %d..%d in integer tensors that are read as numbers",
                    -MAX_BOUNDED_INTEGER, MAX_BOUNDED_INTEGER);
    bool is_limited = false;
    for (int i = 0, shown = 0; i < DIRECTION_COUNT; i++) {
        Bounds bounds = covered->bounds[i];
        if (is_redundant(covered, i))
            continue;
        text_add(&text, shown++ == 0 ? ": " : "; ");
        if (bounds.max_dtype_variations == 0)
            add_dtypes(&text, covered->default_dtypes);
        else if (bounds.max_dtype_variations == UNLIMITED_VARIATIONS)
            text_add(&text, "any dtypes");
        else
            text_format(&text, "any dtype for %d variable%s at a time", bounds.max_dtype_variations,
                        bounds.max_dtype_variations == 1 ? "" : "s");
        text_format(&text, ", ranks 0..%d, sizes %d..%d", bounds.max_rank, bounds.min_size,
                    bounds.max_size);
        if (legend->has_lists)
            text_format(&text, ", list lengths 0..%d", bounds.max_length);
        if (bounds.max_variations == 0)
            text_add(&text, ", varying nothing else");
        else if (bounds.max_variations != UNLIMITED_VARIATIONS)
            text_format(&text, ", varying %d at a time", bounds.max_variations);
        is_limited |= bounds.max_variations != UNLIMITED_VARIATIONS;
    }
    if (legend->has_equations)
        text_add(&text, "; what a clause dictates is taken as it is");
    if (is_limited) {
        text_add(&text, "; unless varied, a variable has the shape of the operand beside it, or "
                        "else sizes of 1");
        add_phrases(&text, ", and ", legend->defaults);
    }
    return text_string(&text);
}
