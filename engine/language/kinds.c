// Sets of kinds, nested seven lists deep. The top bit says that anything may lie deeper.
#include "language/kinds.h"

#define OWN_KINDS ((Kinds)KIND_LIST * 2 - 1)
#define DEEPER (UINT64_C(1) << 63)

Kinds kinds_list(Kinds elements) {
    return KINDS_LIST(elements) | (elements >> (63 - KIND_BITS) ? DEEPER : 0);
}

Kinds kinds_elements(Kinds list) {
    return list >> KIND_BITS | (list & DEEPER ? ~(KINDS_ANY >> KIND_BITS) : 0);
}

bool kinds_fit(Kinds kinds, Kinds wanted) {
    Kinds shared = kinds & wanted & OWN_KINDS;
    if (kinds == 0 || (shared & ~(Kinds)KIND_LIST))
        return true;
    return shared && kinds_fit(kinds_elements(kinds), kinds_elements(wanted));
}

bool kinds_comparable(Kinds a, Kinds b) {
    Kinds shared = a & b & OWN_KINDS;
    if (a == 0 || b == 0 || (shared & ~(Kinds)KIND_LIST) || (a & KINDS_NUMBER && b & KINDS_NUMBER))
        return true;
    return shared && kinds_comparable(kinds_elements(a), kinds_elements(b));
}

bool kinds_ordered(Kinds a, Kinds b) {
    if (a == 0 || b == 0 || (a & KINDS_NUMBER && b & KINDS_NUMBER) || a & b & KIND_STRING)
        return true;
    return a & b & KIND_LIST && kinds_ordered(kinds_elements(a), kinds_elements(b));
}

Kinds kinds_of_param(ParamKind kind) {
    static const Kinds kinds[] = {
        [PARAM_INT] = KIND_INT,
        [PARAM_FLOAT] = KIND_FLOAT,
        [PARAM_STRING] = KIND_STRING,
        [PARAM_DTYPE] = KIND_DTYPE,
        [PARAM_INTS] = KINDS_LIST(KIND_INT),
        [PARAM_FLOATS] = KINDS_LIST(KIND_FLOAT),
        [PARAM_TENSOR] = KIND_TENSOR,
        [PARAM_ELEMENT] = KIND_INT | KIND_FLOAT,
    };
    return kinds[kind];
}

static Kinds with_narrower_numbers(Kinds kinds) {
    return kinds & KIND_FLOAT ? KINDS_NUMBER : kinds & KIND_INT ? KINDS_WHOLE : kinds;
}

Kinds kinds_for_param(ParamKind kind) {
    Kinds kinds = kinds_of_param(kind);
    return kinds & KIND_LIST ? kinds_list(with_narrower_numbers(kinds_elements(kinds)))
                             : with_narrower_numbers(kinds);
}

static void describe(Text *text, Kinds kinds, bool plural) {
    static const struct {
        Kinds kinds;
        const char *one, *many;
    } names[] = {
        {KINDS_NUMBER, "a number", "numbers"},
        {KIND_INT | KIND_FLOAT, "a number", "numbers"},
        {KINDS_WHOLE, "an integer", "integers"},
        {KIND_INT, "an integer", "integers"},
        {KIND_FLOAT, "a float", "floats"},
        {KIND_BOOL, "a truth value", "truth values"},
        {KIND_STRING, "a string", "strings"},
        {KIND_DTYPE, "a dtype", "dtypes"},
        {KIND_TENSOR, "a tensor", "tensors"},
        {KIND_OP, "an op", "ops"},
        {KIND_PARAMS, "a set of parameters", "sets of parameters"},
        {KIND_LIST, "a list", "lists"},
    };
    Kinds left = kinds;
    for (int i = 0; i < COUNT_OF(names); i++) {
        if ((left & names[i].kinds) != names[i].kinds)
            continue;
        text_format(text, "%s%s", left == kinds ? "" : " or ",
                    plural ? names[i].many : names[i].one);
        left &= ~names[i].kinds;
    }
    Kinds elements = kinds_elements(kinds);
    if (kinds & KIND_LIST && elements && (elements & OWN_KINDS) != OWN_KINDS) {
        text_add(text, " of ");
        describe(text, elements, true);
    }
}

const char *kinds_describe(Arena *arena, Kinds kinds) {
    if ((kinds & OWN_KINDS) == 0 || (kinds & OWN_KINDS) == OWN_KINDS)
        return "a value";
    Text text = {.arena = arena};
    describe(&text, kinds, false);
    return text_string(&text);
}

bool kinds_hold_tensor(Kinds kinds) {
    for (Kinds level = kinds; level && kinds != KINDS_ANY; level >>= KIND_BITS)
        if (level & KIND_TENSOR)
            return true;
    return false;
}
