// The symbols of the prover's terms, computed from what they mean.
#include "tests/support/world.h"

#include "prove/terms/element.h"
#include "tests/support/unit.h"

static const Term *interpret_part(void *context, const Term *term, int depth);

const Term *world_value(World *world, const Term *term) {
    return term_rewrite(world->terms, term, interpret_part, world);
}

int64_t world_integer_at(World *world, const Term *function, int64_t argument) {
    const Term *value =
        world_value(world, term_at(world->terms, function, term_integer(world->terms, argument)));
    require(term_is_constant(value));
    return value->value;
}

static int64_t stride_of(World *world, const Term *extent, int64_t axis) {
    int64_t stride = 1;
    for (int64_t k = 0; k < axis; k++)
        stride *= world_integer_at(world, extent, k);
    return stride;
}

static const Term *interpret_reduce(World *world, const Term *term) {
    int count = (int)world_value(world, term->args[0])->value;
    Element *items = NEW_ARRAY(&world->terms->arena, Element, count + 1);
    for (int i = 0; i < count; i++)
        items[i] = (Element){
            world_value(world, term_at(world->terms, term->args[1], term_integer(world->terms, i))),
            world->terms->yes};
    return element_total((Arithmetic){world->terms, true}, (OpCode)term->extra,
                         term->sort == SORT_REAL ? DTYPE_FLOAT64 : (DType)term->sort, count, items)
        .value;
}

// Each long axis of either extent has a partner of its size, and they are in the same order.
static bool squeezes(World *world, const Term *relation) {
    bool holds = true;
    for (int side = 0; side < 2; side++)
        for (int64_t k = 0, last = -1; k < WORLD_AXES; k++) {
            int64_t size = world_integer_at(world, relation->args[side], k);
            if (size == 1)
                continue;
            int64_t partner = world_integer_at(world, relation->args[3 - side], k);
            holds &=
                partner > last && world_integer_at(world, relation->args[!side], partner) == size;
            last = partner;
        }
    return holds;
}

static const Term *interpret_opaque(World *world, const Term *term) {
    Terms *terms = world->terms;
    if (term->extra == OPAQUE_SQUEEZES)
        return term_bool(terms, squeezes(world, term));
    int64_t last = term->count > 1 ? world_value(world, term->args[1])->value : WORLD_AXES,
            kept = 0;
    if (term->extra == OPAQUE_PREFIX) {
        for (int64_t i = 0; i < last; i++)
            kept += world_integer_at(world, term->args[0], i);
        return term_integer(terms, kept);
    }
    if (term->extra == OPAQUE_FIRST_POSITION) {
        int64_t at = 0;
        while (at < WORLD_AXES && world_integer_at(world, term->args[0], at) != last)
            at++;
        return term_integer(terms, at);
    }
    if (term->extra == OPAQUE_QUOTIENT || term->extra == OPAQUE_DIVIDES) {
        int64_t whole = world_value(world, term->args[0])->value;
        last += last == 0;
        return term->extra == OPAQUE_QUOTIENT ? term_integer(terms, whole / last)
                                              : term_bool(terms, whole % last == 0);
    }
    for (int64_t i = 0; i < (term->extra == OPAQUE_KEPT ? WORLD_AXES : last); i++)
        if (world_integer_at(world, term->args[0], i) && kept++ == last &&
            term->extra == OPAQUE_KEPT)
            return term_integer(terms, i);
    return term_integer(terms, kept);
}

static const Term *interpret_call(World *world, const Term *term) {
    Terms *terms = world->terms;
    int64_t result = 0;
    switch (term->value) {
    case SYMBOL_VARIABLE:
        return world->variable(world, term);
    case SYMBOL_INDEX:
        result = world_value(world, term->args[0])->value;
        return term_integer(terms, result >= 0 && result < WORLD_AXES ? world->index[result] : 0);
    case SYMBOL_PRODUCT:
        return term_integer(terms, stride_of(world, term->args[0], WORLD_AXES));
    case SYMBOL_POSITION:
        for (int k = WORLD_AXES - 1; k >= 0; k--) {
            int64_t size = world_integer_at(world, term->args[0], k);
            result = size == 1 ? result : result * size + world_integer_at(world, term->args[1], k);
        }
        return term_integer(terms, result);
    case SYMBOL_COORDINATE: {
        int64_t axis = world_value(world, term->args[2])->value;
        return term_integer(terms, world_value(world, term->args[1])->value /
                                       stride_of(world, term->args[0], axis) %
                                       world_integer_at(world, term->args[0], axis));
    }
    case SYMBOL_REDUCE:
        return interpret_reduce(world, term);
    default:
        return interpret_opaque(world, term);
    }
}

static const Term *interpret_part(void *context, const Term *term, int depth) {
    (void)depth;
    World *world = context;
    bool holds = true;
    for (int k = 0; term->kind == TERM_ALL && k < WORLD_AXES; k++)
        holds &= world_integer_at(world, term, k) != 0;
    return term->kind == TERM_ALL     ? term_bool(world->terms, holds)
           : term->kind == TERM_APPLY ? interpret_call(world, term)
                                      : NULL;
}
