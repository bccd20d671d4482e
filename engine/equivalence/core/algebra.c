// Equality over the real numbers, by multiplying out.
//
// A formula becomes a sum of addends, each of the form
//
//     the sum, over some variables, of  known factors * unknown factors.
//
// Known factors are elements of finite constants, and the conditions of a Concat, a Pad or a
// window. Unknown factors, or atoms, are all the rest. Wherever an optimizer has put a scale, it
// ends among the known factors of the same addend. So addends with equal atoms are collected, and
// what remains is to compare their coefficients, which are numbers.
//
// No atom ever cancels: both sides must have the same ones. So neither side can hide an infinity or
// a NaN that the other makes, as it could if x / x were 1 or 0 * x were 0.
#include <math.h>

#include "equivalence/core/scalar.h"

enum { MAX_ADDENDS = 256, MAX_POWER = 4, MAX_MATCHED = 32 };

typedef VEC(const Scalar *) ScalarVec;

typedef struct Addend {
    bool negative;
    KnownFactorVec known;
    ScalarVec atoms;
    VariableVec variables;
} Addend;

typedef VEC(Addend) AddendVec;

// ---- Multiplying out

// The least magnitude of the elements that a constant may give; NaN unless they are all finite.
static double least_magnitude(Inquiry *inquiry, const Scalar *read) {
    double number;
    if (scalar_is_number(read, &number))
        return isfinite(number) ? fabs(number) : NAN;
    Joint *joint = inquiry->joint;
    void **known = pointer_slot(&joint->magnitudes, read->tensor);
    if (!*known) {
        const Tensor *tensor = read->tensor->value.constant;
        double least = INFINITY;
        for (int64_t i = 0; i < tensor->count && !isnan(least); i++) {
            number = fabs(tensor_float(tensor, i));
            least = !isfinite(number) ? NAN : number < least ? number : least;
        }
        *known = COPY_ARRAY(&joint->arena, double, &least, 1);
    }
    return *(const double *)*known;
}

static bool reads_constant(const Scalar *scalar) {
    return scalar->kind == SCALAR_READ && scalar->tensor->value.constant;
}

static bool is_step(const Scalar *scalar) {
    return scalar->code == OP_MATMUL || scalar->code == OP_CONV ||
           scalar->code == OP_CONV_TRANSPOSE;
}

// Whether it is min(max(x, 0), top), for a finite top above 0.
static bool is_clip(const Scalar *scalar, double *top) {
    double bottom;
    return scalar->code == OP_MIN && scalar_is_number(scalar->args[1], top) && *top > 0 &&
           isfinite(*top) && scalar->args[0]->kind == SCALAR_OP &&
           scalar->args[0]->code == OP_MAX && scalar_is_number(scalar->args[0]->args[1], &bottom) &&
           bottom == 0;
}

bool algebra_applies(const Scalar *scalar) {
    double top;
    if (scalar->atomic || !dtype_in(scalar->dtype, DTYPES_FLOAT))
        return false;
    if (scalar->kind == SCALAR_TOTAL)
        return is_step(scalar) || scalar->code == OP_REDUCE_SUM ||
               scalar->code == OP_AVERAGE_POOL || dim_known(scalar->at);
    if (scalar->kind != SCALAR_OP)
        return scalar->kind == SCALAR_CHOICE || reads_constant(scalar);
    switch (scalar->code) {
    case OP_NEG:
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
    case OP_POW:
    case OP_CHANGE_PRECISION:
        return true;
    default:
        return is_step(scalar) || is_clip(scalar, &top);
    }
}

static AddendVec only(Inquiry *inquiry, Addend addend) {
    AddendVec sum = {0};
    PUSH(inquiry->arena, sum, addend);
    return sum;
}

static AddendVec known_factor(Inquiry *inquiry, KnownFactor factor) {
    Addend addend = {0};
    PUSH(inquiry->arena, addend.known, factor);
    return only(inquiry, addend);
}

static AddendVec atom(Inquiry *inquiry, const Scalar *scalar) {
    Scalar *atomic = COPY_ARRAY(inquiry->arena, Scalar, scalar, 1);
    atomic->atomic = true;
    Addend addend = {0};
    PUSH(inquiry->arena, addend.atoms, atomic);
    return only(inquiry, addend);
}

static bool is_zero(const Addend *addend) {
    for (int i = 0; i < addend->known.count && addend->atoms.count == 0; i++) {
        KnownFactor factor = addend->known.items[i];
        Scalar read = {SCALAR_READ, .tensor = factor.table, .at = factor.at};
        double number;
        if (factor.table && scalar_is_number(&read, &number) && number == 0)
            return true;
    }
    return false;
}

// A plain 0 is dropped, unless nothing else would be left to keep the atoms that it multiplies.
static AddendVec add(Inquiry *inquiry, AddendVec a, AddendVec b, bool subtract) {
    AddendVec sum = {0};
    int count = a.count + b.count;
    for (int i = 0; i < count && inquiry_spend(inquiry, 1); i++) {
        Addend addend = i < a.count ? a.items[i] : b.items[i - a.count];
        addend.negative ^= subtract && i >= a.count;
        if (!is_zero(&addend) || (sum.count == 0 && i == count - 1))
            PUSH(inquiry->arena, sum, addend);
    }
    return sum;
}

// Of two conditions that differ by a number, the stricter is enough.
static void add_known(Inquiry *inquiry, KnownFactorVec *known, KnownFactor factor) {
    for (int i = 0; i < known->count && !factor.table; i++) {
        KnownFactor *other = &known->items[i];
        if (!other->table && other->at.symbolic == factor.at.symbolic) {
            other->at = factor.at.value < other->at.value ? factor.at : other->at;
            return;
        }
    }
    PUSH(inquiry->arena, *known, factor);
}

static void multiply_into(Inquiry *inquiry, Addend *product, const Addend *factor) {
    inquiry_spend(inquiry, 1 + factor->known.count + factor->atoms.count);
    product->negative ^= factor->negative;
    for (int i = 0; i < factor->known.count; i++)
        add_known(inquiry, &product->known, factor->known.items[i]);
    for (int i = 0; i < factor->atoms.count; i++)
        PUSH(inquiry->arena, product->atoms, factor->atoms.items[i]);
    for (int i = 0; i < factor->variables.count; i++)
        PUSH(inquiry->arena, product->variables, factor->variables.items[i]);
}

// Whether two of its conditions exclude each other.
static bool is_void(Inquiry *inquiry, const Addend *addend) {
    const KnownFactor *known = addend->known.items;
    for (int i = 0; i < addend->known.count; i++)
        for (int j = 0; j < i && !known[i].table; j++) {
            Dim sum;
            if (!known[j].table && dim_add(inquiry->digits->dims, known[i].at, known[j].at, &sum) &&
                dim_known(sum) && sum.value < 0)
                return true;
        }
    return false;
}

// The two must not sum over the same variable. Each total in a formula has a variable of its own.
static AddendVec multiply(Inquiry *inquiry, AddendVec a, AddendVec b) {
    AddendVec sum = {0};
    if ((int64_t)a.count * b.count > MAX_ADDENDS)
        inquiry->steps_left = -1;
    for (int i = 0; i < a.count && inquiry->steps_left >= 0; i++)
        for (int j = 0; j < b.count; j++) {
            Addend product = {0};
            multiply_into(inquiry, &product, &a.items[i]);
            multiply_into(inquiry, &product, &b.items[j]);
            if (!is_void(inquiry, &product))
                PUSH(inquiry->arena, sum, product);
        }
    return sum;
}

static AddendVec multiply_out(Inquiry *inquiry, const Scalar *scalar);

static AddendVec reciprocal(Inquiry *inquiry, const Scalar *x) {
    while (x->kind == SCALAR_OP && x->code == OP_CHANGE_PRECISION)
        x = x->args[0];
    if (reads_constant(x) && least_magnitude(inquiry, x) > 0)
        return known_factor(inquiry, (KnownFactor){x->tensor, x->at, true});
    return atom(inquiry,
                scalar_op(inquiry, OP_DIV, x->dtype, scalar_number(inquiry, x->dtype, 1), x));
}

static AddendVec power(Inquiry *inquiry, const Scalar *scalar) {
    double exponent;
    if (!scalar_is_number(scalar->args[1], &exponent))
        return atom(inquiry, scalar);
    if (fabs(exponent) == 0.5) {
        const Scalar *root = scalar_op(inquiry, OP_SQRT, scalar->dtype, scalar->args[0], NULL);
        return exponent > 0 ? atom(inquiry, root) : reciprocal(inquiry, root);
    }
    if (exponent == -1)
        return reciprocal(inquiry, scalar->args[0]);
    if (!(exponent >= 1 && exponent <= MAX_POWER) || exponent != floor(exponent))
        return atom(inquiry, scalar);
    AddendVec base = multiply_out(inquiry, scalar->args[0]), product = base;
    for (int i = 0; i < base.count; i++)
        if (base.items[i].variables.count > 0 && exponent > 1)
            return atom(inquiry, scalar);
    for (int i = 1; i < (int)exponent; i++)
        product = multiply(inquiry, product, base);
    return product;
}

// min(max(x, 0), top) is top * min(max(x / top, 0), 1), which is how HardSigmoid is defined.
static AddendVec clip(Inquiry *inquiry, const Scalar *scalar, double top) {
    if (top == 1)
        return atom(inquiry, scalar);
    DType dtype = scalar->dtype;
    const Scalar *raised = scalar->args[0], *limit = scalar->args[1];
    const Scalar *share = scalar_op(inquiry, OP_DIV, dtype, raised->args[0], limit);
    const Scalar *unit =
        scalar_op(inquiry, OP_MIN, dtype, scalar_op(inquiry, OP_MAX, dtype, share, raised->args[1]),
                  scalar_number(inquiry, dtype, 1));
    return multiply(inquiry, multiply_out(inquiry, limit), atom(inquiry, unit));
}

static AddendVec where(Inquiry *inquiry, Dim at, const Scalar *scalar) {
    return multiply(inquiry, known_factor(inquiry, (KnownFactor){.at = at}),
                    multiply_out(inquiry, scalar));
}

static AddendVec multiply_out(Inquiry *inquiry, const Scalar *scalar) {
    if (!inquiry_spend(inquiry, 1) || !algebra_applies(scalar))
        return atom(inquiry, scalar);
    if (scalar->kind == SCALAR_READ)
        return least_magnitude(inquiry, scalar) >= 0
                   ? known_factor(inquiry, (KnownFactor){scalar->tensor, scalar->at, false})
                   : atom(inquiry, scalar);
    const Scalar *a = scalar->args[0], *b = scalar->args[1];
    if (scalar->kind == SCALAR_CHOICE) {
        Dim opposite = index_add(inquiry->digits, dim_of(-1), scalar->at, dim_of(-1));
        return add(inquiry, where(inquiry, scalar->at, a), where(inquiry, opposite, b), false);
    }
    if (scalar->kind == SCALAR_TOTAL) {
        Addend summing = {0};
        if (!dim_known(scalar->at))
            PUSH(inquiry->arena, summing.variables, scalar->at);
        return multiply(inquiry, only(inquiry, summing), multiply_out(inquiry, a));
    }
    double top;
    if (is_clip(scalar, &top))
        return clip(inquiry, scalar, top);
    if (scalar->code == OP_POW)
        return power(inquiry, scalar);
    AddendVec first = multiply_out(inquiry, a);
    if (scalar->code == OP_CHANGE_PRECISION)
        return first;
    if (scalar->code == OP_NEG)
        return add(inquiry, (AddendVec){0}, first, true);
    if (scalar->code == OP_DIV)
        return multiply(inquiry, first, reciprocal(inquiry, b));
    if (scalar->code == OP_MUL || (is_step(scalar) && scalar->extra == STEP_PRODUCT))
        return multiply(inquiry, first, multiply_out(inquiry, b));
    return add(inquiry, first, multiply_out(inquiry, b), scalar->code == OP_SUB);
}

// ---- Collecting

// An addend, parted into what must match another's and what can be computed.
typedef struct PartedAddend {
    ScalarVec atoms;
    VariableVec conditions; // Those that depend on symbolic sizes.
    VariableVec variables;  // Those that these two or a look-up depend on, or of a symbolic extent.
    Coefficient coefficient;
} PartedAddend;

typedef struct LikeAddends {
    PartedAddend model;
    CoefficientVec sides[2];
} LikeAddends;

// A mask of zeros and ones is its own square.
static bool repeats_mask(Inquiry *inquiry, ScalarVec atoms, const Scalar *atom) {
    bool is_mask =
        atom->kind == SCALAR_OP && atom->code == OP_CAST && atom->args[0]->dtype == DTYPE_BOOL;
    for (int i = 0; is_mask && i < atoms.count; i++)
        if (scalars_alike(inquiry, atoms.items[i], atom, NULL))
            return true;
    return false;
}

static PartedAddend part(Inquiry *inquiry, const Addend *addend) {
    Arena *arena = inquiry->arena;
    PartedAddend parted = {.coefficient.negative = addend->negative};
    for (int i = 0; i < addend->atoms.count; i++)
        if (!repeats_mask(inquiry, parted.atoms, addend->atoms.items[i]))
            PUSH(arena, parted.atoms, addend->atoms.items[i]);
    for (int i = 0; i < addend->known.count; i++) {
        KnownFactor factor = addend->known.items[i];
        if (factor.table ||
            address_of(&(Odometer){.digits = inquiry->digits, .arena = arena}, factor.at))
            PUSH(arena, parted.coefficient.factors, factor);
        else
            PUSH(arena, parted.conditions, factor.at);
    }
    for (int v = 0; v < addend->variables.count; v++) {
        Dim variable = addend->variables.items[v],
            extent = index_digit(inquiry->digits, variable)->extent;
        bool needed = !dim_known(extent) || extent.value < 1 ||
                      (parted.atoms.count > 0 && !inquiry->tactic->composes);
        for (int i = 0; i < parted.atoms.count && !needed; i++)
            needed = scalar_mentions(inquiry, parted.atoms.items[i], variable);
        for (int i = 0; i < parted.conditions.count && !needed; i++)
            needed = index_mentions(inquiry->digits, parted.conditions.items[i], variable);
        // An odometer tries one value of a look-up at a time, but a sum would read a new one at
        // each step.
        for (int i = 0; i < addend->known.count && !needed; i++)
            needed = index_looks_up_by(inquiry->digits, addend->known.items[i].at, variable);
        VariableVec *list = needed ? &parted.variables : &parted.coefficient.summed;
        PUSH(arena, *list, variable);
    }
    return parted;
}

static bool factors_match(Inquiry *inquiry, const PartedAddend *a, const PartedAddend *b,
                          const VariableMap *map) {
    uint64_t taken = 0; // The atoms of `b`, and then its conditions.
    for (int i = 0, atoms = a->atoms.count, count = atoms + a->conditions.count; i < count; i++) {
        int j = i < atoms ? 0 : atoms, end = i < atoms ? atoms : count;
        for (; j < end; j++)
            if (!(taken >> j & 1U) &&
                (i < atoms ? scalars_equal(inquiry, a->atoms.items[i], b->atoms.items[j], map)
                           : dim_same(a->conditions.items[i - atoms],
                                      index_rename(inquiry->digits, b->conditions.items[j - atoms],
                                                   map))))
                break;
        if (j == end)
            return false;
        taken |= UINT64_C(1) << j;
    }
    return true;
}

static const VariableMap *extended(Inquiry *inquiry, const VariableMap *map, Dim from, Dim to) {
    return COPY_ARRAY(inquiry->arena, VariableMap, (&(VariableMap){from, to, map}), 1);
}

// Tries each way to pair the variables of `b`, from the one at `next` on, with those of `a` that
// are not `taken`. If the factors then match, `map` has gained the pairs.
static bool match(Inquiry *inquiry, const PartedAddend *a, const PartedAddend *b, int next,
                  uint64_t taken, const VariableMap **map) {
    if (next == b->variables.count)
        return factors_match(inquiry, a, b, *map);
    const Digit *own = index_digit(inquiry->digits, b->variables.items[next]);
    for (int i = 0; i < a->variables.count && inquiry_spend(inquiry, 1); i++) {
        const Digit *other = index_digit(inquiry->digits, a->variables.items[i]);
        const VariableMap *longer = extended(inquiry, *map, own->self, other->self);
        if (!(taken >> i & 1U) && dim_same(own->extent, other->extent) &&
            match(inquiry, a, b, next + 1, taken | UINT64_C(1) << i, &longer)) {
            *map = longer;
            return true;
        }
    }
    return false;
}

static bool is_like(Inquiry *inquiry, const PartedAddend *a, const PartedAddend *b,
                    const VariableMap **map) {
    return a->atoms.count == b->atoms.count && a->conditions.count == b->conditions.count &&
           a->variables.count == b->variables.count && a->atoms.count <= MAX_MATCHED &&
           a->conditions.count <= MAX_MATCHED && a->variables.count <= MAX_MATCHED &&
           match(inquiry, a, b, 0, 0, map);
}

// The variables that it sums over become new ones, so that none is mistaken for another addend's.
static Coefficient renamed(Inquiry *inquiry, Coefficient own, const VariableMap *map) {
    Coefficient coefficient = {.negative = own.negative};
    for (int i = 0; i < own.summed.count; i++) {
        Dim old = own.summed.items[i];
        Dim fresh = index_variable(inquiry->digits, index_digit(inquiry->digits, old)->extent);
        map = extended(inquiry, map, old, fresh);
        PUSH(inquiry->arena, coefficient.summed, fresh);
    }
    for (int i = 0; i < own.factors.count; i++) {
        KnownFactor factor = own.factors.items[i];
        factor.at = index_rename(inquiry->digits, factor.at, map);
        PUSH(inquiry->arena, coefficient.factors, factor);
    }
    return coefficient;
}

bool equal_by_algebra(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map) {
    VEC(LikeAddends) groups = {0};
    PUSH(inquiry->arena, groups, (LikeAddends){0}); // For the constants, which one side may lack.
    for (int side = 0; side < 2; side++) {
        AddendVec sum = multiply_out(inquiry, side ? b : a);
        for (int i = 0; i < sum.count; i++) {
            if (is_zero(&sum.items[i]))
                continue;
            PartedAddend addend = part(inquiry, &sum.items[i]);
            const VariableMap *pairs = side ? map : NULL;
            int g = 0;
            while (g < groups.count && !is_like(inquiry, &groups.items[g].model, &addend, &pairs))
                g++;
            if (inquiry->steps_left < 0 || (g == groups.count && side == 1))
                return false;
            if (g == groups.count)
                PUSH(inquiry->arena, groups, (LikeAddends){.model = addend});
            Coefficient coefficient = renamed(inquiry, addend.coefficient, pairs);
            PUSH(inquiry->arena, groups.items[g].sides[side], coefficient);
        }
    }
    for (int g = 1; g < groups.count; g++)
        if (groups.items[g].sides[1].count == 0)
            return false;
    DType coarser = dtype_size(a->dtype) < dtype_size(b->dtype) ? a->dtype : b->dtype;
    for (int g = 0; g < groups.count; g++)
        if (!coefficients_equal(inquiry, groups.items[g].sides[0], groups.items[g].sides[1],
                                coarser))
            return false;
    return true;
}
