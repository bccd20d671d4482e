// A polynomial's terms are sorted, as are each term's atoms, and no coefficient is 0.
#include "ir/dim.h"

#include <inttypes.h>

#include "base/checked.h"

enum { MAX_TERMS = 12 };

typedef struct Atom {
    int id;
    const char *name;     // Of a dim_named.
    const char *function; // Of a dim_function.
    Dim arguments[2];
    Dim alone;
    bool is_never_zero;
} Atom;

typedef struct WeightedProduct {
    int64_t coefficient;
    int atom_count;
    const Atom *atoms[MAX_TERM_ATOMS];
} WeightedProduct;

struct Polynomial {
    int count;
    const WeightedProduct *terms;
};

// A polynomial being worked out. Its constant is a term with no atoms.
typedef struct Sum {
    int count;
    WeightedProduct terms[MAX_TERMS + 1];
} Sum;

DimTable dim_table(Arena *arena) {
    return (DimTable){.arena = arena, .atoms = {.arena = arena}, .interned = {.arena = arena}};
}

static int compare_atoms(const WeightedProduct *a, const WeightedProduct *b) {
    if (a->atom_count != b->atom_count)
        return a->atom_count - b->atom_count;
    for (int i = 0; i < a->atom_count; i++)
        if (a->atoms[i] != b->atoms[i])
            return a->atoms[i]->id - b->atoms[i]->id;
    return 0;
}

static bool sum_add(Sum *sum, const WeightedProduct *term) {
    int at = 0;
    while (at < sum->count && compare_atoms(&sum->terms[at], term) < 0)
        at++;
    WeightedProduct *place = &sum->terms[at];
    if (at < sum->count && compare_atoms(place, term) == 0) {
        if (!checked_add(place->coefficient, term->coefficient, &place->coefficient))
            return false;
        if (place->coefficient == 0)
            memmove(place, place + 1, (size_t)(--sum->count - at) * sizeof *place);
    } else if (term->coefficient != 0) {
        if (sum->count == COUNT_OF(sum->terms))
            return false;
        memmove(place + 1, place, (size_t)(sum->count++ - at) * sizeof *place);
        *place = *term;
    }
    return true;
}

// Term 0 is the constant.
static WeightedProduct term_at(Dim dim, int index) {
    return index == 0 ? (WeightedProduct){.coefficient = dim.value}
                      : dim.symbolic->terms[index - 1];
}

static bool same_polynomial(const void *item, const void *key) {
    const Polynomial *a = item, *b = key;
    if (a->count != b->count)
        return false;
    for (int i = 0; i < a->count; i++)
        if (a->terms[i].coefficient != b->terms[i].coefficient ||
            compare_atoms(&a->terms[i], &b->terms[i]) != 0)
            return false;
    return true;
}

static Dim intern(DimTable *table, const Sum *sum) {
    bool has_constant = sum->count > 0 && sum->terms[0].atom_count == 0;
    Dim dim = dim_of(has_constant ? sum->terms[0].coefficient : 0);
    Polynomial key = {sum->count - has_constant, sum->terms + has_constant};
    if (key.count == 0)
        return dim;
    uint64_t hash = 0;
    for (int i = 0; i < key.count; i++) {
        hash = hash_mix(hash, (uint64_t)key.terms[i].coefficient);
        for (int j = 0; j < key.terms[i].atom_count; j++)
            hash = hash_mix(hash, (uint64_t)key.terms[i].atoms[j]->id);
    }
    dim.symbolic = table_find(&table->interned, hash, same_polynomial, &key);
    if (!dim.symbolic) {
        key.terms = COPY_ARRAY(table->arena, WeightedProduct, key.terms, key.count);
        Polynomial *polynomial = COPY_ARRAY(table->arena, Polynomial, &key, 1);
        table_add(&table->interned, hash, polynomial);
        dim.symbolic = polynomial;
    }
    return dim;
}

static Atom *atom_new(DimTable *table, Atom description) {
    Atom *atom = COPY_ARRAY(table->arena, Atom, &description, 1);
    atom->id = table->atom_count++;
    if (atom->name)
        atom->name = arena_string(table->arena, atom->name, strlen(atom->name));
    atom->alone = intern(table, &(Sum){1, {{1, 1, {atom}}}});
    return atom;
}

static bool same_atom(const void *item, const void *key) {
    const Atom *a = item, *b = key;
    if (!a->function || !b->function)
        return a->name && b->name && string_equal(a->name, b->name);
    return string_equal(a->function, b->function) && dim_same(a->arguments[0], b->arguments[0]) &&
           dim_same(a->arguments[1], b->arguments[1]);
}

static Atom *atom_intern(DimTable *table, uint64_t hash, Atom description) {
    Atom *atom = table_find(&table->atoms, hash, same_atom, &description);
    if (!atom) {
        atom = atom_new(table, description);
        table_add(&table->atoms, hash, atom);
    }
    return atom;
}

Dim dim_named(DimTable *table, const char *name) {
    return atom_intern(table, hash_string(name), (Atom){.name = name})->alone;
}

Dim dim_fresh(DimTable *table) {
    return atom_new(table, (Atom){0})->alone;
}

Dim dim_function(DimTable *table, const char *function, Dim a, Dim b) {
    uint64_t hash = dim_hash(dim_hash(hash_string(function), a), b);
    return atom_intern(table, hash, (Atom){.function = function, .arguments = {a, b}})->alone;
}

// The atom that the Dim is exactly, or NULL.
static const Atom *lone_atom(Dim dim) {
    if (dim_known(dim))
        return NULL;
    const Atom *atom = dim.symbolic->terms[0].atoms[0];
    return dim_same(atom->alone, dim) ? atom : NULL;
}

const char *dim_name(Dim dim) {
    const Atom *atom = lone_atom(dim);
    return atom ? atom->name : NULL;
}

bool dim_is_vague(Dim dim) {
    for (int i = 0; i < dim_term_count(dim); i++)
        for (int j = 0; j < dim.symbolic->terms[i].atom_count; j++)
            if (!dim.symbolic->terms[i].atoms[j]->name)
                return true;
    return false;
}

void dim_rule_out_zero(DimTable *table, const char *name) {
    atom_intern(table, hash_string(name), (Atom){.name = name})->is_never_zero = true;
}

bool dim_is_never_zero(Dim dim) {
    const Atom *atom = lone_atom(dim);
    return (atom && atom->is_never_zero) || dim_equal(dim, dim_of(0)) == TRUTH_NO;
}

// sum = a + sign * b
static bool combine(Dim a, int sign, Dim b, Sum *sum) {
    sum->count = 0;
    for (int i = 0; i <= dim_term_count(a); i++) {
        WeightedProduct term = term_at(a, i);
        if (!sum_add(sum, &term))
            return false;
    }
    for (int i = 0; i <= dim_term_count(b); i++) {
        WeightedProduct term = term_at(b, i);
        if (!checked_mul(term.coefficient, sign, &term.coefficient) || !sum_add(sum, &term))
            return false;
    }
    return true;
}

static bool add_signed(DimTable *table, Dim a, int sign, Dim b, Dim *result) {
    if (dim_known(b)) {
        result->symbolic = a.symbolic;
        return sign > 0 ? checked_add(a.value, b.value, &result->value)
                        : checked_sub(a.value, b.value, &result->value);
    }
    Sum sum;
    if (!combine(a, sign, b, &sum))
        return false;
    *result = intern(table, &sum);
    return true;
}

bool dim_add(DimTable *table, Dim a, Dim b, Dim *sum) {
    return add_signed(table, a, 1, b, sum);
}

bool dim_sub(DimTable *table, Dim a, Dim b, Dim *difference) {
    return add_signed(table, a, -1, b, difference);
}

static bool multiply_terms(WeightedProduct a, WeightedProduct b, WeightedProduct *product) {
    product->atom_count = a.atom_count + b.atom_count;
    if (product->atom_count > MAX_TERM_ATOMS)
        return false;
    for (int i = 0, j = 0; i + j < product->atom_count;) {
        bool from_a = j == b.atom_count || (i < a.atom_count && a.atoms[i]->id < b.atoms[j]->id);
        product->atoms[i + j] = from_a ? a.atoms[i] : b.atoms[j];
        i += from_a;
        j += !from_a;
    }
    return checked_mul(a.coefficient, b.coefficient, &product->coefficient);
}

bool dim_mul(DimTable *table, Dim a, Dim b, Dim *product) {
    if (dim_known(a) && dim_known(b)) {
        product->symbolic = NULL;
        return checked_mul(a.value, b.value, &product->value);
    }
    if (dim_is(a, 1) || dim_is(b, 1)) {
        *product = dim_is(a, 1) ? b : a;
        return true;
    }
    Sum sum;
    sum.count = 0;
    for (int i = 0; i <= dim_term_count(a); i++) {
        for (int j = 0; j <= dim_term_count(b); j++) {
            WeightedProduct term;
            if (!multiply_terms(term_at(a, i), term_at(b, j), &term) || !sum_add(&sum, &term))
                return false;
        }
    }
    *product = intern(table, &sum);
    return true;
}

bool dim_product(DimTable *table, int count, const Dim *dims, Dim *product) {
    Dim symbolic = dim_of(1);
    int64_t factor = 1;
    for (int i = 0; i < count; i++) {
        if (dim_known(dims[i]) ? !checked_mul(factor, dims[i].value, &factor)
                               : !dim_mul(table, symbolic, dims[i], &symbolic))
            return false;
    }
    return dim_mul(table, symbolic, dim_of(factor), product);
}

static bool divide_term(WeightedProduct a, WeightedProduct b, WeightedProduct *quotient) {
    if ((b.coefficient == -1 && a.coefficient == INT64_MIN) || a.coefficient % b.coefficient != 0)
        return false;
    *quotient = (WeightedProduct){.coefficient = a.coefficient / b.coefficient};
    int cancelled = 0;
    for (int i = 0; i < a.atom_count; i++) {
        if (cancelled < b.atom_count && a.atoms[i] == b.atoms[cancelled])
            cancelled++;
        else
            quotient->atoms[quotient->atom_count++] = a.atoms[i];
    }
    return cancelled == b.atom_count || a.coefficient == 0;
}

bool dim_divide_exactly(DimTable *table, Dim a, Dim b, Dim *quotient) {
    if (!dim_known(b) && dim_same(a, b)) {
        *quotient = dim_of(1);
        return true;
    }
    if (dim_term_count(b) + (b.value != 0) != 1)
        return false;
    WeightedProduct divisor = term_at(b, dim_term_count(b));
    Sum sum = {0};
    for (int i = 0; i <= dim_term_count(a); i++) {
        WeightedProduct term;
        if (!divide_term(term_at(a, i), divisor, &term) || !sum_add(&sum, &term))
            return false;
    }
    *quotient = intern(table, &sum);
    return true;
}

Truth dim_less(Dim a, Dim b) {
    if (a.symbolic == b.symbolic)
        return a.value < b.value ? TRUTH_YES : TRUTH_NO;
    if (dim_is(a, INT64_MAX) || dim_is(b, INT64_MIN))
        return TRUTH_NO;
    Sum gap; // b - a, but for the constants.
    if (!combine((Dim){0, b.symbolic}, -1, (Dim){0, a.symbolic}, &gap))
        return TRUTH_MAYBE;
    bool only_grows = true, only_shrinks = true;
    for (int i = 0; i < gap.count; i++) {
        only_grows &= gap.terms[i].coefficient > 0;
        only_shrinks &= gap.terms[i].coefficient < 0;
    }
    if (only_grows && a.value < b.value)
        return TRUTH_YES;
    return only_shrinks && a.value >= b.value ? TRUTH_NO : TRUTH_MAYBE;
}

Truth dim_equal(Dim a, Dim b) {
    if (a.symbolic == b.symbolic)
        return a.value == b.value ? TRUTH_YES : TRUTH_NO;
    bool apart = dim_less(a, b) == TRUTH_YES || dim_less(b, a) == TRUTH_YES;
    return apart ? TRUTH_NO : TRUTH_MAYBE;
}

// Whether `part` is min(whole, k), for a k above 1. The two then broadcast only if they are equal.
static bool is_capped(Dim whole, Dim part) {
    const Atom *atom = lone_atom(part);
    return atom && atom->function && string_equal(atom->function, "min") &&
           dim_same(atom->arguments[0], whole) && dim_known(atom->arguments[1]) &&
           atom->arguments[1].value > 1;
}

// Whether `whole` is already a broadcast with `part`.
static bool absorbs(Dim whole, Dim part, int depth) {
    const Atom *atom = lone_atom(whole);
    if (dim_same(whole, part) || is_capped(whole, part))
        return true;
    return depth > 0 && atom && atom->function && string_equal(atom->function, "broadcast") &&
           (absorbs(atom->arguments[0], part, depth - 1) ||
            absorbs(atom->arguments[1], part, depth - 1));
}

bool dim_broadcast(DimTable *table, Dim a, Dim b, Dim *result) {
    enum { DEPTH = 4 };
    if (dim_is(b, 1) || absorbs(a, b, DEPTH)) {
        *result = a;
    } else if (dim_is(a, 1) || absorbs(b, a, DEPTH)) {
        *result = b;
    } else if (dim_known(a) || dim_known(b)) {
        *result = dim_known(a) ? a : b;
        return !dim_known(a) || !dim_known(b);
    } else {
        bool ordered = compare_atoms(a.symbolic->terms, b.symbolic->terms) <= 0;
        *result = dim_function(table, "broadcast", ordered ? a : b, ordered ? b : a);
    }
    return true;
}

int dim_term_count(Dim dim) {
    return dim.symbolic ? dim.symbolic->count : 0;
}

DimTerm dim_term(Dim dim, int index) {
    const WeightedProduct *term = &dim.symbolic->terms[index];
    DimTerm result = {.coefficient = term->coefficient, .atom_count = term->atom_count};
    for (int i = 0; i < term->atom_count; i++)
        result.atoms[i] = term->atoms[i]->alone;
    return result;
}

void text_add_dim(Text *text, Dim dim) {
    for (int i = 0; i < dim_term_count(dim); i++) {
        const WeightedProduct *term = &dim.symbolic->terms[i];
        text_add(text, term->coefficient == -1 ? "-" : i && term->coefficient > 0 ? "+" : "");
        if (term->coefficient != 1 && term->coefficient != -1)
            text_format(text, "%" PRId64 "*", term->coefficient);
        for (int j = 0; j < term->atom_count; j++)
            text_format(text, "%s%s", j ? "*" : "",
                        term->atoms[j]->name ? term->atoms[j]->name : "?");
    }
    if (dim_known(dim))
        text_format(text, "%" PRId64, dim.value);
    else if (dim.value != 0)
        text_format(text, "%+" PRId64, dim.value);
}
