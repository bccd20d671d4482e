// The simplex method in the form that SMT solvers use, which has no objective.
//
// Each row of the tableau gives one *basic* variable as a sum of the others. Every variable has a
// value, and the values always satisfy the rows. A variable that is not basic is also always within
// its bounds. While a basic variable is out of its bounds, it is exchanged with a variable of its
// row that has room to move. If none has, the bounds of that row contradict each other.
//
// Bounds are whole, so the variables that are not basic are whole too. A row therefore needs only
// one denominator, and there are no fractions elsewhere.
#include "prove/indices/simplex.h"

#include <stdlib.h>

#include "base/checked.h"

enum { NONE = -1, PIVOTS_BEFORE_BLAND = 40 };

typedef struct Bound {
    Wide limit;
    int reason; // NONE if there is no bound.
} Bound;

typedef struct SimplexColumn {
    Wide value;      // Of a basic variable, times its row's denominator.
    Bound bounds[2]; // The lower and the upper.
    int row;         // NONE unless it is basic.
    bool is_suspect;
    IntVec uses; // The rows whose sums have it.
} Column;

typedef struct SimplexRow {
    int basic;
    int64_t denominator; // Positive.
    VEC(Multiple) sum;   // By variable.
} Row;

typedef struct SimplexChange {
    int variable;
    bool is_upper;
    Bound before;
} BoundChange;

Wide wide_floor_divide(Wide a, Wide b) {
    return b == 1 ? a : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int simplex_variable(Simplex *simplex) {
    PUSH(simplex->arena, simplex->variables,
         (Column){.bounds = {{0, NONE}, {0, NONE}}, .row = NONE});
    return simplex->variables.count - 1;
}

static void suspect(Simplex *simplex, int variable) {
    if (!simplex->variables.items[variable].is_suspect)
        PUSH(simplex->arena, simplex->suspects, variable);
    simplex->variables.items[variable].is_suspect = true;
}

// ---- Rows

static int64_t coefficient_of(const Row *row, int variable) {
    for (int i = 0; i < row->sum.count; i++)
        if (row->sum.items[i].variable == variable)
            return row->sum.items[i].coefficient;
    return 0;
}

static void remove_use(Column *variable, int row) {
    int *rows = variable->uses.items, at = variable->uses.count - 1;
    while (rows[at] != row)
        at--;
    rows[at] = rows[--variable->uses.count];
}

// Multiplies a row's sum and denominator by `scale`, and adds `factor` times another sum to it.
static void combine(Simplex *simplex, int index, int64_t scale, int64_t factor, int count,
                    const Multiple *other) {
    Row *row = &simplex->rows.items[index];
    const Multiple *own = row->sum.items;
    simplex->merged.count = 0;
    RESERVE(simplex->arena, simplex->merged, row->sum.count + count);
    int64_t divisor = row->denominator *= scale;
    for (int i = 0, j = 0; i < row->sum.count || j < count;) {
        bool has_own = j == count || (i < row->sum.count && own[i].variable <= other[j].variable);
        bool has_other = !has_own || (j < count && own[i].variable == other[j].variable);
        Multiple item = {has_own ? own[i].variable : other[j].variable, 0};
        item.coefficient += has_own ? scale * own[i++].coefficient : 0;
        item.coefficient += has_other ? factor * other[j++].coefficient : 0;
        Column *variable = &simplex->variables.items[item.variable];
        if (item.coefficient == 0) {
            remove_use(variable, index);
            continue;
        }
        if (!has_own)
            PUSH(simplex->arena, variable->uses, index);
        simplex->merged.items[simplex->merged.count++] = item;
        divisor = divisor == 1 ? 1 : greatest_common_divisor(item.coefficient, divisor);
    }
    row->sum.count = 0;
    RESERVE(simplex->arena, row->sum, simplex->merged.count);
    row->denominator /= divisor > 1 ? divisor : 1;
    simplex->is_spoilt |= row->denominator > MAX_COEFFICIENT;
    Wide value = 0;
    for (int i = 0; i < simplex->merged.count && !simplex->is_spoilt; i++) {
        Multiple item = simplex->merged.items[i];
        item.coefficient = divisor > 1 ? item.coefficient / divisor : item.coefficient;
        simplex->is_spoilt |= llabs(item.coefficient) > MAX_COEFFICIENT;
        if (!simplex->is_spoilt)
            value += item.coefficient * simplex->variables.items[item.variable].value;
        row->sum.items[row->sum.count++] = item;
    }
    simplex->variables.items[row->basic].value = value;
    suspect(simplex, row->basic);
    *simplex->work += 1 + row->sum.count / 4;
}

int simplex_sum(Simplex *simplex, int count, const Multiple *sum) {
    int basic = simplex_variable(simplex), index = simplex->rows.count;
    PUSH(simplex->arena, simplex->rows, (Row){.basic = basic, .denominator = 1});
    simplex->variables.items[basic].row = index;
    for (int i = 0; i < count && !simplex->is_spoilt; i++) {
        int source = simplex->variables.items[sum[i].variable].row;
        int64_t factor = sum[i].coefficient * simplex->rows.items[index].denominator;
        simplex->is_spoilt |= llabs(factor) > MAX_COEFFICIENT;
        if (simplex->is_spoilt)
            break;
        const Row *row = source == NONE ? NULL : &simplex->rows.items[source];
        if (row)
            combine(simplex, index, row->denominator, factor, row->sum.count, row->sum.items);
        else
            combine(simplex, index, 1, factor, 1, &(Multiple){sum[i].variable, 1});
    }
    return basic;
}

// Makes `entering` the row's basic variable, and gives this value to the one that was.
static void pivot(Simplex *simplex, int index, int entering, Wide value) {
    Row *row = &simplex->rows.items[index];
    Column *variables = simplex->variables.items;
    int leaving = row->basic;
    int64_t coefficient = coefficient_of(row, entering), sign = coefficient > 0 ? 1 : -1;
    // The row as a sum that is zero, in which `entering` is negative.
    int count = 0, at = 0;
    Multiple *zero = arena_take(simplex->arena, (size_t)row->sum.count + 1, sizeof(Multiple));
    for (; at < row->sum.count && row->sum.items[at].variable < leaving; at++)
        zero[count++] = row->sum.items[at];
    zero[count++] = (Multiple){leaving, -row->denominator};
    for (; at < row->sum.count; at++)
        zero[count++] = row->sum.items[at];
    for (int i = 0; i < count; i++)
        zero[i].coefficient *= -sign;
    variables[leaving].row = NONE;
    variables[leaving].value = value;
    variables[entering].row = index;
    // The row starts again as `entering = entering`, and is then treated like the others.
    for (int i = 0; i < row->sum.count; i++)
        if (row->sum.items[i].variable != entering)
            remove_use(&variables[row->sum.items[i].variable], index);
    row->basic = entering;
    row->denominator = 1;
    row->sum.items[0] = (Multiple){entering, 1};
    row->sum.count = 1;
    IntVec *uses = &variables[entering].uses;
    while (uses->count > 0 && !simplex->is_spoilt) {
        int user = uses->items[uses->count - 1];
        combine(simplex, user, sign * coefficient,
                coefficient_of(&simplex->rows.items[user], entering), count, zero);
    }
}

// ---- Bounds

static bool is_beyond(Wide value, Bound bound, bool is_upper, int64_t denominator) {
    return bound.reason != NONE &&
           (is_upper ? value > bound.limit * denominator : value < bound.limit * denominator);
}

bool simplex_bound(Simplex *simplex, int index, bool is_upper, Wide limit, int reason) {
    Column *variable = &simplex->variables.items[index];
    Bound bound = {limit, reason}, *own = &variable->bounds[is_upper];
    if (is_beyond(limit, *own, is_upper, 1))
        return true;
    if (is_beyond(limit, variable->bounds[!is_upper], !is_upper, 1)) {
        simplex->conflict.count = 0;
        PUSH(simplex->arena, simplex->conflict, reason);
        PUSH(simplex->arena, simplex->conflict, variable->bounds[!is_upper].reason);
        return false;
    }
    PUSH(simplex->arena, simplex->changes, (BoundChange){index, is_upper, *own});
    *own = bound;
    if (variable->row != NONE) {
        suspect(simplex, index);
    } else if (is_beyond(variable->value, bound, is_upper, 1) && !simplex->is_spoilt) {
        for (int i = 0; i < variable->uses.count; i++) {
            const Row *row = &simplex->rows.items[variable->uses.items[i]];
            simplex->variables.items[row->basic].value +=
                coefficient_of(row, index) * (limit - variable->value);
            suspect(simplex, row->basic);
        }
        *simplex->work += variable->uses.count / 4;
        variable->value = limit;
    }
    return true;
}

void simplex_undo(Simplex *simplex, int count) {
    while (simplex->changes.count > count) {
        BoundChange change = simplex->changes.items[--simplex->changes.count];
        simplex->variables.items[change.variable].bounds[change.is_upper] = change.before;
    }
}

// The first basic variable that is out of its bounds, or NONE.
static int find_violation(Simplex *simplex, bool *is_upper) {
    int first = NONE, kept = 0;
    for (int i = 0; i < simplex->suspects.count; i++) {
        int index = simplex->suspects.items[i];
        Column *variable = &simplex->variables.items[index];
        int64_t scale = variable->row == NONE ? 1 : simplex->rows.items[variable->row].denominator;
        bool above = is_beyond(variable->value, variable->bounds[1], true, scale);
        variable->is_suspect =
            above || is_beyond(variable->value, variable->bounds[0], false, scale);
        if (!variable->is_suspect)
            continue;
        simplex->suspects.items[kept++] = index;
        if (first == NONE || index < first) {
            first = index;
            *is_upper = above;
        }
    }
    simplex->suspects.count = kept;
    return first;
}

// The variable in the fewest rows makes the cheapest pivot. Always taking the first, which is
// Bland's rule, cannot go round in circles.
bool simplex_check(Simplex *simplex) {
    bool is_upper = false;
    for (int pivots = 0; !simplex->is_spoilt; pivots++) {
        int basic = find_violation(simplex, &is_upper), entering = NONE;
        if (basic == NONE)
            break;
        const Column *variables = simplex->variables.items;
        const Row *row = &simplex->rows.items[variables[basic].row];
        simplex->conflict.count = 0;
        PUSH(simplex->arena, simplex->conflict, variables[basic].bounds[is_upper].reason);
        for (const Multiple *item = row->sum.items; item < row->sum.items + row->sum.count;
             item++) {
            const Column *other = &variables[item->variable];
            Bound stop = other->bounds[(item->coefficient > 0) != is_upper];
            if (stop.reason != NONE && stop.limit == other->value)
                PUSH(simplex->arena, simplex->conflict, stop.reason);
            else if (entering == NONE || (pivots < PIVOTS_BEFORE_BLAND &&
                                          other->uses.count < variables[entering].uses.count))
                entering = item->variable;
        }
        if (entering == NONE)
            return false;
        pivot(simplex, variables[basic].row, entering, variables[basic].bounds[is_upper].limit);
    }
    return true;
}

Wide simplex_value(const Simplex *simplex, int index) {
    const Column *variable = &simplex->variables.items[index];
    return variable->row == NONE
               ? variable->value
               : -wide_floor_divide(-variable->value,
                                    simplex->rows.items[variable->row].denominator);
}

// Branching on q in q = m - s / 2 could go on for ever, as q and m rise together. So the whole
// multiples in the row are taken off first, which gives q - m.
int simplex_fractional(Simplex *simplex) {
    const Row *first = NULL;
    for (const Row *row = simplex->rows.items; row < simplex->rows.items + simplex->rows.count;
         row++)
        if (row->denominator != 1 &&
            simplex->variables.items[row->basic].value % row->denominator != 0 &&
            (!first || row->basic < first->basic))
            first = row;
    if (!first)
        return NONE;
    Multiple *sum = NEW_ARRAY(simplex->arena, Multiple, first->sum.count + 1);
    int count = 0;
    sum[count++] = (Multiple){first->basic, 1};
    for (const Multiple *item = first->sum.items; item < first->sum.items + first->sum.count;
         item++)
        if (item->coefficient % first->denominator == 0)
            sum[count++] = (Multiple){item->variable, -item->coefficient / first->denominator};
    return count == 1 ? first->basic : simplex_sum(simplex, count, sum);
}
