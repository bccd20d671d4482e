// Arithmetic on indices. A division is simplified from the ranges of the digits: in (32 h + d) / 32
// the first term divides, and the second is too small to matter. That is enough to undo a Reshape
// whatever its sizes. Indices whose forms still differ are compared at every value.
#include "equivalence/core/index.h"

#include "base/checked.h"
#include "ops/sizes/extent.h"
#include "ops/views/shared.h"

enum { MAX_PARTS = 16, MAX_TRIED_POSITIONS = 1 << 24 };

// An index, taken apart.
typedef struct LinearIndex {
    Dim constant;
    int count;
    struct {
        const Digit *digit;
        Dim coefficient;
    } parts[MAX_PARTS];
} LinearIndex;

Dim index_add(Digits *digits, Dim a, Dim b, Dim factor) {
    Dim sum;
    if (dim_mul(digits->dims, b, factor, &b) && dim_add(digits->dims, a, b, &sum))
        return sum;
    digits->failed = true;
    return dim_of(0);
}

static Dim times(Digits *digits, Dim a, Dim b) {
    return index_add(digits, dim_of(0), a, b);
}

static Dim plus(Digits *digits, Dim a, int64_t b) {
    return index_add(digits, a, dim_of(b), dim_of(1));
}

const Digit *index_digit(const Digits *digits, Dim index) {
    return index.value == 0 && index.symbolic ? pointer_get(&digits->known, index.symbolic) : NULL;
}

static LinearIndex take_apart(Digits *digits, Dim index) {
    LinearIndex linear = {.constant = dim_of(index.value)};
    for (int t = 0; t < dim_term_count(index); t++) {
        DimTerm term = dim_term(index, t);
        const Digit *digit = NULL;
        Dim coefficient = dim_of(term.coefficient);
        for (int i = 0; i < term.atom_count; i++) {
            const Digit *found = index_digit(digits, term.atoms[i]);
            digits->failed |= found && digit;
            digit = found ? found : digit;
            coefficient = found ? coefficient : times(digits, coefficient, term.atoms[i]);
        }
        int at = 0;
        while (digit && at < linear.count && linear.parts[at].digit != digit)
            at++;
        if (at == MAX_PARTS) {
            digits->failed = true;
            break;
        }
        if (digit && at == linear.count)
            linear.parts[linear.count++].digit = digit;
        Dim *sum = digit ? &linear.parts[at].coefficient : &linear.constant;
        *sum = index_add(digits, *sum, coefficient, dim_of(1));
    }
    return linear;
}

// The most that an index can be, or the least. False if a coefficient may have either sign.
static bool bound_of(Digits *digits, Dim index, bool most, Dim *bound) {
    LinearIndex linear = take_apart(digits, index);
    *bound = linear.constant;
    for (int i = 0; i < linear.count; i++) {
        Dim coefficient = linear.parts[i].coefficient;
        bool rises = extent_never_negative(coefficient);
        if (!rises && dim_less(dim_of(0), coefficient) != TRUTH_NO)
            return false;
        if (rises == most)
            *bound = index_add(digits, *bound, plus(digits, linear.parts[i].digit->extent, -1),
                               coefficient);
    }
    return true;
}

Truth index_not_negative(Digits *digits, Dim index) {
    Dim bound;
    if (bound_of(digits, index, false, &bound) && extent_never_negative(bound))
        return TRUTH_YES;
    if (bound_of(digits, index, true, &bound) && dim_less(bound, dim_of(0)) == TRUTH_YES)
        return TRUTH_NO;
    return TRUTH_MAYBE;
}

// ---- Digits

static Dim digit_of(Digits *digits, Digit digit) {
    static const char *const NAMES[] = {"variable", "index quotient", "index remainder", "look-up"};
    Dim by = digit.table
                 ? dim_function(digits->dims, "table", dim_of(digit.table->value.id), digit.by)
                 : digit.by;
    digit.self = dim_function(digits->dims, NAMES[digit.kind], digit.of, by);
    void **slot = pointer_slot(&digits->known, digit.self.symbolic);
    if (!*slot)
        *slot = COPY_ARRAY(digits->known.arena, Digit, &digit, 1);
    return digit.self;
}

Dim index_variable(Digits *digits, Dim extent) {
    if (dim_is(extent, 1))
        return dim_of(0);
    return digit_of(digits, (Digit){DIGIT_VARIABLE, .extent = extent,
                                    .of = dim_of(digits->variables++), .by = extent});
}

static Dim first_term(Digits *digits, Dim dim) {
    DimTerm term = dim_term(dim, 0);
    Dim product = dim_of(term.coefficient);
    for (int i = 0; i < term.atom_count; i++)
        product = times(digits, product, term.atoms[i]);
    return product;
}

// If the divisor has several terms, the quotient is guessed from the first, and checked.
static bool divides(Digits *digits, Dim a, Dim b, Dim *quotient) {
    return dim_divide_exactly(digits->dims, a, b, quotient) ||
           (!dim_known(a) && !dim_known(b) &&
            dim_divide_exactly(digits->dims, first_term(digits, a), first_term(digits, b),
                               quotient) &&
            dim_same(times(digits, *quotient, b), a));
}

// Writes index = size * whole + rest with a rest that is not negative, and returns whether the rest
// is always less than the size.
static bool split(Digits *digits, Dim index, Dim size, Dim *whole, Dim *rest) {
    LinearIndex linear = take_apart(digits, index);
    Dim quotient;
    if (!divides(digits, linear.constant, size, whole))
        *whole = dim_of(dim_known(size) && size.value > 0 ? floor_div(index.value, size.value) : 0);
    for (int i = 0; i < linear.count; i++)
        if (divides(digits, linear.parts[i].coefficient, size, &quotient))
            *whole = index_add(digits, *whole, linear.parts[i].digit->self, quotient);
    *rest = index_add(digits, index, times(digits, *whole, size), dim_of(-1));
    if (index_not_negative(digits, *rest) != TRUTH_YES) {
        *whole = dim_of(0);
        *rest = index;
    }
    return index_not_negative(
               digits, index_add(digits, plus(digits, size, -1), *rest, dim_of(-1))) == TRUTH_YES;
}

static Dim quotient_digit(Digits *digits, Dim index, Dim size) {
    Dim most, extent;
    if (!bound_of(digits, index, true, &most))
        extent = dim_fresh(digits->dims);
    else if (dim_known(most) && dim_known(size) && size.value > 0)
        extent = plus(digits, dim_of(floor_div(most.value, size.value)), 1);
    else if (!divides(digits, plus(digits, most, 1), size, &extent))
        extent = plus(digits, most, 1);
    return digit_of(digits, (Digit){DIGIT_QUOTIENT, .extent = extent, .of = index, .by = size});
}

Dim index_quotient(Digits *digits, Dim index, Dim size) {
    Dim whole, rest;
    if (split(digits, index, size, &whole, &rest))
        return whole;
    return index_add(digits, whole, quotient_digit(digits, rest, size), dim_of(1));
}

Dim index_remainder(Digits *digits, Dim index, Dim size) {
    Dim whole, rest;
    if (split(digits, index, size, &whole, &rest))
        return rest;
    return digit_of(digits, (Digit){DIGIT_REMAINDER, .extent = size, .of = rest, .by = size});
}

// x % n is x - n * (x / n), which is the simpler form if the quotient then cancels.
Dim index_flatten(Digits *digits, int rank, const Dim *dims, const Dim *index) {
    Dim position = dim_of(0);
    for (int axis = 0; axis < rank; axis++) {
        Dim low = index[axis];
        const Digit *digit = index_digit(digits, low);
        if (digit && digit->kind == DIGIT_REMAINDER && dim_same(digit->by, dims[axis])) {
            Dim high = index_add(digits, position, quotient_digit(digits, digit->of, digit->by),
                                 dim_of(-1));
            if (dim_term_count(high) < dim_term_count(position)) {
                position = high;
                low = digit->of;
            }
        }
        position = index_add(digits, low, position, dims[axis]);
    }
    return position;
}

Dim index_lookup(Digits *digits, const JointValue *table, Dim position, Dim size) {
    const Tensor *known = table->value.constant;
    if (known && dim_known(position) && position.value >= 0 && position.value < known->count) {
        int64_t entry = tensor_int(known, position.value);
        return entry < 0 ? plus(digits, size, entry) : dim_of(entry);
    }
    return digit_of(
        digits, (Digit){DIGIT_LOOKUP, .extent = size, .of = position, .by = size, .table = table});
}

Dim index_rename(Digits *digits, Dim index, const VariableMap *map) {
    if (!map || dim_known(index))
        return index;
    LinearIndex linear = take_apart(digits, index);
    Dim renamed = linear.constant;
    for (int i = 0; i < linear.count; i++) {
        Digit digit = *linear.parts[i].digit;
        const VariableMap *entry = map;
        while (entry && !dim_same(entry->from, digit.self))
            entry = entry->next;
        digit.of = index_rename(digits, digit.of, map);
        renamed = index_add(digits, renamed, entry ? entry->to : digit_of(digits, digit),
                            linear.parts[i].coefficient);
    }
    return renamed;
}

bool index_mentions(Digits *digits, Dim index, Dim variable) {
    LinearIndex linear = take_apart(digits, index);
    for (int i = 0; i < linear.count; i++)
        if (dim_same(linear.parts[i].digit->self, variable) ||
            index_mentions(digits, linear.parts[i].digit->of, variable))
            return true;
    return false;
}

bool index_looks_up_by(Digits *digits, Dim index, Dim variable) {
    LinearIndex linear = take_apart(digits, index);
    for (int i = 0; i < linear.count; i++) {
        const Digit *digit = linear.parts[i].digit;
        bool unknown = digit->table && !digit->table->value.constant;
        if ((unknown ? index_mentions : index_looks_up_by)(digits, digit->of, variable))
            return true;
    }
    return false;
}

// ---- Slices

// If a start lies beyond the axis, the result is empty, so it need not be clamped there.
static bool first_position(Builder *builder, Dim size, Dim start, int64_t step, Dim *first) {
    if (dim_known(size) && dim_known(start)) {
        *first = dim_of(slice_first_position(size.value, start.value, step));
        return true;
    }
    if (step < 0)
        return (dim_is(start, -1) || dim_is(start, INT64_MAX)) &&
               dim_sub(builder->dims, size, dim_of(1), first);
    if (dim_add(builder->dims, size, start, first) && dim_is(*first, 0))
        return true; // Minus the size, which is the front even if it is 0.
    *first = dim_known(start) && start.value <= -INT64_MAX ? dim_of(0) : start;
    if (extent_never_negative(*first))
        return true;
    if (dim_less(start, dim_of(0)) != TRUTH_YES || !dim_add(builder->dims, size, start, first))
        return false;
    *first = extent_positive_part(builder, *first);
    return true;
}

bool index_slice_bounds(Builder *builder, const Node *slice, Dim *firsts, int64_t *steps) {
    Type x = slice->inputs[0]->type;
    Attr axes = slice->params[SLICE_AXES], strides = slice->params[SLICE_STEPS];
    const Dim *starts, *ends;
    if (param_known_axes(builder, &axes, x.rank) != STATUS_OK ||
        !param_known_ints(builder, &strides) ||
        param_dims(builder, slice->params[SLICE_STARTS], &starts) != axes.count ||
        param_dims(builder, slice->params[SLICE_ENDS], &ends) != axes.count)
        return false;
    for (int axis = 0; axis < x.rank; axis++) {
        firsts[axis] = dim_of(0);
        steps[axis] = 1;
    }
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.ints[i];
        steps[axis] = strides.ints[i];
        if (!first_position(builder, x.dims[axis], starts[i], steps[axis], &firsts[axis]))
            return false;
    }
    return true;
}

// ---- Trying every value

typedef struct AddressPart {
    int64_t coefficient;
    const Digit *digit;
    const Counter *counter; // Or else the digit is computed from the next.
    const Address *of;
} AddressPart;

struct Address {
    int64_t constant;
    int count;
    AddressPart parts[];
};

static Counter *counter_for(Odometer *odometer, const Digit *digit) {
    for (int i = 0; i < odometer->counters.count; i++)
        if (odometer->counters.items[i]->digit == digit)
            return odometer->counters.items[i];
    Counter *counter = COPY_ARRAY(odometer->arena, Counter, &(Counter){.digit = digit}, 1);
    PUSH(odometer->arena, odometer->counters, counter);
    return counter;
}

const Address *address_of(Odometer *odometer, Dim index) {
    LinearIndex linear = take_apart(odometer->digits, index);
    if (!dim_known(linear.constant))
        return NULL;
    Address *address = arena_alloc(odometer->arena, 1,
                                   sizeof(Address) + (size_t)linear.count * sizeof(AddressPart));
    *address = (Address){linear.constant.value, linear.count};
    for (int i = 0; i < linear.count; i++) {
        const Digit *digit = linear.parts[i].digit;
        AddressPart *part = &address->parts[i];
        *part = (AddressPart){.coefficient = linear.parts[i].coefficient.value, .digit = digit};
        if (!dim_known(linear.parts[i].coefficient) || !dim_known(digit->by) || digit->by.value < 1)
            return NULL;
        if (digit->kind == DIGIT_VARIABLE || (digit->table && !digit->table->value.constant))
            part->counter = counter_for(odometer, digit);
        else
            part->of = address_of(odometer, digit->of);
        if (!part->counter && !part->of)
            return NULL;
    }
    return address;
}

static int64_t computed_digit(const Digit *digit, int64_t of) {
    int64_t by = digit->by.value;
    if (digit->kind == DIGIT_QUOTIENT)
        return floor_div(of, by);
    if (digit->kind == DIGIT_REMAINDER)
        return of % by + (of % by < 0 ? by : 0);
    const Tensor *table = digit->table->value.constant;
    int64_t entry = of >= 0 && of < table->count ? tensor_int(table, of) : 0;
    return entry < 0 ? entry + by : entry;
}

// It may wrap, but only outside a tensor, where no value counts.
int64_t address_value(const Address *address) {
    uint64_t sum = (uint64_t)address->constant;
    for (int i = 0; i < address->count; i++) {
        const AddressPart *part = &address->parts[i];
        int64_t value = part->counter ? part->counter->value
                                      : computed_digit(part->digit, address_value(part->of));
        sum += (uint64_t)part->coefficient * (uint64_t)value;
    }
    return (int64_t)sum;
}

double counters_span(CounterVec counters) {
    double span = 1;
    for (int i = 0; i < counters.count; i++)
        span *= (double)counters.items[i]->digit->extent.value;
    return span;
}

bool counters_advance(CounterVec counters) {
    for (int i = 0; i < counters.count; i++) {
        Counter *counter = counters.items[i];
        if (++counter->value < counter->digit->extent.value)
            return true;
        counter->value = 0;
    }
    return false;
}

bool index_same(Digits *digits, Arena *scratch, Dim a, Dim b) {
    if (dim_same(a, b))
        return true;
    Odometer odometer = {.digits = digits, .arena = scratch};
    const Address *difference = address_of(&odometer, index_add(digits, a, b, dim_of(-1)));
    if (!difference || counters_span(odometer.counters) > MAX_TRIED_POSITIONS)
        return false;
    do {
        if (address_value(difference) != 0)
            return false;
    } while (counters_advance(odometer.counters));
    return true;
}
