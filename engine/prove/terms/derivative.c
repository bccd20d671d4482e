// Derivatives of real terms, with the condition under which they exist.
//
// A term is followed as its marked part is approached from above, and again from below. Each time,
// every part gets a limit and a slope. The derivative exists where both limits are the value and
// both slopes agree, so kinks that cancel, as in max(x, 0) + log(1 + exp(-|x|)), are seen through.
// A step with an infinite slope has no derivative.
#include "prove/terms/element.h"

typedef struct Motion {
    const Term *limit, *slope; // A truth has no slope.
} Motion;

typedef struct Approach {
    Terms *terms;
    const Term *mark;
    bool from_above;
    const Term *zero, *one;
    TermMap *moving;  // Whether each term holds the mark.
    TermMap motions;  // With the conditions under which they are finite, at tag 1.
    bool unsupported; // Met something that has no slope.
} Approach;

static bool moves(Approach *approach, const Term *term) {
    if (term == approach->mark || !(term->traits & HAS_MARK))
        return term == approach->mark;
    const Term *known = term_map_get(approach->moving, term, 0);
    if (known)
        return known->value;
    bool result = false;
    for (int i = 0; i < term->count && !result; i++)
        result = moves(approach, term->args[i]);
    term_map_put(approach->moving, term, 0, term_bool(approach->terms, result));
    return result;
}

// What first derivatives leave open, such as the order of two values with equal slopes.
static const Term *undetermined(Approach *approach, const Term *term, Sort sort) {
    Terms *terms = approach->terms;
    const Term *args[] = {term_integer(terms, term->id), term_integer(terms, approach->mark->id),
                          term_bool(terms, approach->from_above)};
    return term_apply(terms, SYMBOL_OPAQUE, OPAQUE_SECOND_ORDER, sort, COUNT_OF(args), args);
}

static const Term *square(Terms *terms, const Term *a) {
    return term_multiply(terms, a, a);
}

static const Term *divide(Terms *terms, const Term *a, const Term *b) {
    return term_is_whole(a, 0) ? a : term_binary(terms, OP_DIV, a, b);
}

static Motion extremum_motion(Approach *approach, int kind, Motion a, Motion b) {
    Terms *terms = approach->terms;
    int tie = approach->from_above == (kind == OP_MAX) ? OP_MAX : OP_MIN;
    Motion high = kind == OP_MAX ? b : a, low = kind == OP_MAX ? a : b;
    const Term *slope = term_where(terms, term_less(terms, b.limit, a.limit), low.slope,
                                   term_binary(terms, tie, a.slope, b.slope));
    return (Motion){term_binary(terms, kind, a.limit, b.limit),
                    term_where(terms, term_less(terms, a.limit, b.limit), high.slope, slope)};
}

static const Term *comparison_limit(Approach *approach, const Term *term, Motion a, Motion b) {
    Terms *terms = approach->terms;
    const Term *level = term_same(terms, a.limit, b.limit);
    const Term *open = term_and(terms, term_same(terms, a.slope, b.slope),
                                undetermined(approach, term, SORT_BOOL));
    if (term->kind == TERM_SAME)
        return term_and(terms, level, open);
    const Term *falls_behind = approach->from_above ? term_less(terms, a.slope, b.slope)
                                                    : term_less(terms, b.slope, a.slope);
    return term_or(terms, term_less(terms, a.limit, b.limit),
                   term_and(terms, level, term_or(terms, falls_behind, open)));
}

static Motion follow(Approach *approach, const Term *term, const Term **finite);

// For a sum of squares, the sum of the squares of their slopes; otherwise NULL.
static const Term *squared_slopes(Approach *approach, const Term *sum) {
    const Term *ignored = approach->terms->yes;
    if (sum->kind == OP_MUL && sum->args[0] == sum->args[1])
        return square(approach->terms, follow(approach, sum->args[0], &ignored).slope);
    if (sum->kind != OP_ADD)
        return NULL;
    const Term *a = squared_slopes(approach, sum->args[0]);
    const Term *b = squared_slopes(approach, sum->args[1]);
    return a && b ? term_add(approach->terms, a, b) : NULL;
}

// At zero the root of a sum of squares is a cone, and that of anything else may be anything.
static const Term *root_slope(Approach *approach, const Term *term, Motion a, const Term *root,
                              const Term **finite) {
    Terms *terms = approach->terms;
    const Term *positive = term_less(terms, approach->zero, a.limit);
    *finite = term_and(terms, *finite,
                       term_or(terms, positive, term_same(terms, a.slope, approach->zero)));
    const Term *cone = squared_slopes(approach, term->args[0]);
    const Term *at_zero =
        cone ? term_unary(terms, OP_SQRT, cone) : undetermined(approach, term, SORT_REAL);
    if (cone && !approach->from_above)
        at_zero = term_unary(terms, OP_NEG, at_zero);
    return term_where(terms, positive, divide(terms, a.slope, term_add(terms, root, root)),
                      at_zero);
}

static const Term *power_slope(Approach *approach, const Term *term, Motion x, Motion y,
                               const Term *power, const Term **finite) {
    Terms *terms = approach->terms;
    const Term *zero = approach->zero, *slope = zero;
    if (moves(approach, term->args[0])) {
        const Term *lower =
            term_binary(terms, OP_POW, x.limit, term_subtract(terms, y.limit, approach->one));
        const Term *factor = term_where(terms, term_same(terms, y.limit, zero), zero,
                                        term_multiply(terms, y.limit, lower));
        slope = term_multiply(terms, x.slope, factor);
        const Term *both_sides =
            term_or(terms, term_less(terms, zero, x.limit), real_is_whole(terms, y.limit));
        *finite =
            term_and(terms, *finite, term_or(terms, both_sides, term_same(terms, x.slope, zero)));
    }
    if (moves(approach, term->args[1])) {
        const Term *at_zero = term_same(terms, x.limit, zero);
        const Term *factor = term_multiply(terms, power, term_unary(terms, OP_LOG, x.limit));
        slope = term_add(terms, slope,
                         term_multiply(terms, y.slope, term_where(terms, at_zero, zero, factor)));
        const Term *smooth = term_or(terms, term_less(terms, zero, x.limit),
                                     term_and(terms, at_zero, term_less(terms, zero, y.limit)));
        *finite = term_and(terms, *finite, term_or(terms, smooth, term_same(terms, y.slope, zero)));
    }
    return slope;
}

// The derivative of a smooth function of one argument, whose result there is `y`; NULL if unknown.
static const Term *smooth_factor(Approach *approach, int kind, const Term *x, const Term *y) {
    Terms *terms = approach->terms;
    const Term *one = approach->one;
    switch (kind) {
    case OP_EXP:
        return y;
    case OP_LOG:
        return divide(terms, one, x);
    case OP_SIN:
        return term_unary(terms, OP_COS, x);
    case OP_COS:
        return term_unary(terms, OP_NEG, term_unary(terms, OP_SIN, x));
    case OP_ASIN:
        return divide(terms, one,
                      term_unary(terms, OP_SQRT, term_subtract(terms, one, square(terms, x))));
    case OP_ATAN:
        return divide(terms, one, term_add(terms, one, square(terms, x)));
    case OP_ERF: {
        const Term *bell = term_unary(terms, OP_EXP, term_unary(terms, OP_NEG, square(terms, x)));
        return divide(terms, term_add(terms, bell, bell),
                      term_unary(terms, OP_SQRT, real_pi(terms)));
    }
    case OP_FLOOR:
    case OP_ROUND:
        return approach->zero;
    case TERM_MARK:
        return one;
    default:
        return NULL;
    }
}

static const Term *slope_of(Approach *approach, const Term *term, const Motion *args,
                            const Term *limit, const Term **finite) {
    Terms *terms = approach->terms;
    Motion a = args[0], b = args[term->count - 1];
    switch (term->kind) {
    case OP_ADD:
        return term_add(terms, a.slope, b.slope);
    case OP_MUL:
        return term_add(terms, term_multiply(terms, a.slope, b.limit),
                        term_multiply(terms, a.limit, b.slope));
    case OP_DIV:
        return divide(terms, term_subtract(terms, a.slope, term_multiply(terms, limit, b.slope)),
                      b.limit);
    case OP_WHERE:
        return term_where(terms, a.limit, args[1].slope, b.slope);
    case OP_ABS: {
        const Term *down = term_unary(terms, OP_NEG, a.slope), *zero = approach->zero;
        const Term *tie = term_binary(terms, approach->from_above ? OP_MAX : OP_MIN, a.slope, down);
        return term_where(terms, term_less(terms, a.limit, zero), down,
                          term_where(terms, term_less(terms, zero, a.limit), a.slope, tie));
    }
    case OP_MAX:
    case OP_MIN:
        for (int i = 1; i < term->count; i++)
            a = extremum_motion(approach, term->kind, a, args[i]);
        return a.slope;
    case OP_SQRT:
        return root_slope(approach, term, a, limit, finite);
    case OP_POW:
        return power_slope(approach, term, a, b, limit, finite);
    case OP_ATAN2: {
        const Term *radius = term_add(terms, square(terms, a.limit), square(terms, b.limit));
        *finite = term_and(terms, *finite, term_less(terms, approach->zero, radius));
        return divide(terms,
                      term_subtract(terms, term_multiply(terms, a.slope, b.limit),
                                    term_multiply(terms, a.limit, b.slope)),
                      radius);
    }
    case OP_ASIN:
        *finite = term_and(terms, *finite, term_less(terms, square(terms, a.limit), approach->one));
        break;
    default:
        break;
    }
    const Term *factor = smooth_factor(approach, term->kind, a.limit, limit);
    approach->unsupported |= !factor;
    return factor ? term_multiply(terms, a.slope, factor) : approach->zero;
}

static Motion follow_parts(Approach *approach, const Term *term, const Term **finite) {
    Terms *terms = approach->terms;
    Motion *args = NEW_ARRAY(approach->motions.arena, Motion, term->count);
    const Term **limits = NEW_ARRAY(approach->motions.arena, const Term *, term->count);
    for (int i = 0; i < term->count; i++) {
        const Term *own = terms->yes;
        args[i] = follow(approach, term->args[i], &own);
        limits[i] = args[i].limit;
        if (term->kind == OP_WHERE && i > 0)
            own = term_implies(terms, i == 1 ? limits[0] : term_not(terms, limits[0]), own);
        *finite = term_and(terms, *finite, own);
    }
    if (term->args[0]->sort == SORT_REAL && (term->kind == OP_LESS || term->kind == TERM_SAME))
        return (Motion){comparison_limit(approach, term, args[0], args[1]), approach->zero};
    const Term *limit = term_rebuild(terms, term, limits);
    if (term->sort == SORT_REAL)
        return (Motion){limit, slope_of(approach, term, args, limit, finite)};
    approach->unsupported |= term->sort != SORT_BOOL || term->kind == TERM_ALL;
    return (Motion){limit, approach->zero};
}

// Adds to `finite` what it takes for the slope to be finite.
static Motion follow(Approach *approach, const Term *term, const Term **finite) {
    if (term == approach->mark || !moves(approach, term))
        return (Motion){term, term == approach->mark ? approach->one : approach->zero};
    if (!term_map_get(&approach->motions, term, 0)) {
        const Term *own = approach->terms->yes;
        Motion motion = follow_parts(approach, term, &own);
        term_map_put(&approach->motions, term, 0,
                     COPY_ARRAY(approach->motions.arena, Motion, &motion, 1));
        term_map_put(&approach->motions, term, 1, own);
    }
    *finite = term_and(approach->terms, *finite, term_map_get(&approach->motions, term, 1));
    return *(const Motion *)term_map_get(&approach->motions, term, 0);
}

bool term_derivative(Terms *terms, const Term *root, const Term *mark, const Term **derivative,
                     const Term **exists) {
    ArenaMark start = arena_mark(&terms->scratch);
    TermMap moving = {.arena = &terms->scratch};
    const Term *slopes[2];
    bool supported = true;
    *exists = terms->yes;
    for (int side = 0; side < 2; side++) {
        Approach approach = {.terms = terms,
                             .mark = mark,
                             .from_above = side == 0,
                             .zero = term_whole(terms, SORT_REAL, 0),
                             .one = term_whole(terms, SORT_REAL, 1),
                             .moving = &moving,
                             .motions = {.arena = &terms->scratch}};
        Motion motion = follow(&approach, root, exists);
        *exists = term_and(terms, *exists, term_same(terms, motion.limit, root));
        slopes[side] = motion.slope;
        supported &= !approach.unsupported;
    }
    *exists = term_and(terms, *exists, term_same(terms, slopes[0], slopes[1]));
    *derivative = slopes[0];
    arena_rewind(&terms->scratch, start);
    return supported;
}
