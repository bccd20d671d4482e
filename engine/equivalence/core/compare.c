// Showing that two values are equal. They must have the same type, and then the same element at an
// index of variables. Two formulas are equal if they have the same form over equal parts, or by
// algebra, or because the prover of rules says so.
#include "equivalence/core/scalar.h"

enum { MAX_STEPS = 20000, MAX_SEPARATE_ELEMENTS = 64 };

static bool same_position(Inquiry *inquiry, Dim a, Dim b, const VariableMap *map) {
    return index_same(inquiry->digits, inquiry->arena, a, index_rename(inquiry->digits, b, map));
}

static bool same_read(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map) {
    if (a->tensor->value.constant && b->tensor->value.constant)
        return constants_identical(
            inquiry, (KnownFactor){.table = a->tensor, .at = a->at},
            (KnownFactor){.table = b->tensor, .at = index_rename(inquiry->digits, b->at, map)});
    if (a->tensor != b->tensor)
        return false;
    for (int axis = 0; axis < a->tensor->value.type.rank; axis++)
        if (!same_position(inquiry, a->index[axis], b->index[axis], map))
            return false;
    return true;
}

static bool same_total(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map) {
    const Digit *x = index_digit(inquiry->digits, a->at), *y = index_digit(inquiry->digits, b->at);
    if (!x || !y)
        return x == y && scalars_equal(inquiry, a->args[0], b->args[0], map);
    return dim_same(x->extent, y->extent) &&
           scalars_equal(inquiry, a->args[0], b->args[0], &(VariableMap){b->at, a->at, map});
}

static bool same_arguments(Inquiry *inquiry, const Scalar *a, const Scalar *b, bool crossed,
                           const VariableMap *map) {
    for (int i = 0; i < a->count; i++)
        if (!scalars_equal(inquiry, a->args[i], b->args[crossed ? 1 - i : i], map))
            return false;
    return true;
}

// Over the reals all floats are alike, except to a Cast, which rounds to its own.
static bool same_sort(const Inquiry *inquiry, const Scalar *a, const Scalar *b) {
    return a->dtype == b->dtype ||
           (inquiry->tactic->real && dtype_in(a->dtype, DTYPES_FLOAT) &&
            dtype_in(b->dtype, DTYPES_FLOAT) && !(a->code == OP_CAST && b->code == OP_CAST));
}

static bool same_form(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map) {
    if (a->kind != b->kind || a->code != b->code || a->extra != b->extra || a->count != b->count)
        return false;
    switch (a->kind) {
    case SCALAR_READ:
        return same_read(inquiry, a, b, map);
    case SCALAR_SIZE:
        return dim_same(a->at, b->at);
    case SCALAR_TOTAL:
        return same_total(inquiry, a, b, map);
    case SCALAR_CHOICE:
        return same_position(inquiry, a->at, b->at, map) &&
               same_arguments(inquiry, a, b, false, map);
    case SCALAR_OP:
        break;
    }
    unsigned flags = op_of(inquiry->joint->builder.ops, a->code)->flags;
    bool commutes = a->count == 2 && (flags & OP_ELEMENTWISE ? (flags & OP_COMMUTATIVE) != 0
                                                             : a->extra == STEP_PRODUCT);
    return same_arguments(inquiry, a, b, false, map) ||
           (commutes && same_arguments(inquiry, a, b, true, map));
}

bool scalars_alike(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map) {
    if (!inquiry_spend(inquiry, 1) || !same_sort(inquiry, a, b))
        return false;
    if (inquiry->tactic->real && (algebra_applies(a) || algebra_applies(b)))
        return equal_by_algebra(inquiry, a, b, map);
    return same_form(inquiry, a, b, map);
}

bool scalars_equal(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map) {
    if (scalars_alike(inquiry, a, b, map))
        return true;
    // Without Z3, the prover would only multiply out again.
    const Tactic *tactic = inquiry->tactic;
    bool in_vain = tactic->real && !tactic->solver && (algebra_applies(a) || algebra_applies(b));
    return !in_vain && same_sort(inquiry, a, b) && equal_by_prover(inquiry, a, b, map);
}

static bool equal_at(Inquiry *inquiry, JointValue *a, JointValue *b, const Dim *index) {
    inquiry->steps_left = MAX_STEPS;
    inquiry->which = 0;
    const Scalar *x = scalar_of(inquiry, a, index);
    inquiry->which = 1;
    const Scalar *y = scalar_of(inquiry, b, index);
    return scalars_equal(inquiry, x, y, NULL) && inquiry->steps_left >= 0 &&
           !inquiry->digits->failed;
}

static bool equal_everywhere(Inquiry *inquiry, JointValue *a, JointValue *b) {
    Type type = a->value.type;
    Dim index[MAX_RANK + 1] = {0};
    for (int axis = 0; axis < type.rank; axis++) {
        if (dim_is(type.dims[axis], 0))
            return true;
        index[axis] = index_variable(inquiry->digits, type.dims[axis]);
    }
    if (!inquiry->tactic->by_element)
        return equal_at(inquiry, a, b, index);
    int64_t count = type_static_count(type);
    if (count < 0 || count > MAX_SEPARATE_ELEMENTS)
        return false;
    for (int64_t position = 0; position < count; position++) {
        for (int64_t axis = type.rank - 1, rest = position; axis >= 0; axis--) {
            index[axis] = dim_of(rest % type.dims[axis].value);
            rest /= type.dims[axis].value;
        }
        if (!equal_at(inquiry, a, b, index))
            return false;
    }
    return true;
}

bool joint_types_agree(const Joint *joint, const JointValue *a, const JointValue *b) {
    Type x = a->value.type, y = b->value.type;
    bool agree = x.dtype == y.dtype && x.rank == y.rank && !x.sequence == !y.sequence;
    for (int axis = 0; agree && axis < x.rank; axis++)
        agree = facts_imply(&joint->facts,
                            (RunCondition){CONDITION_EQUAL, .a = x.dims[axis], .b = y.dims[axis]});
    return agree;
}

// A constant that is merged is replaced wherever its bits occur. That is right only for the result
// of a fold: a plain number that only the second model has.
static bool may_replace(const JointValue *kept, const JointValue *gone) {
    unsigned sides = gone->stated | (gone->node ? gone->node->sides : 0);
    return kept->age < gone->age && sides == SIDE_SECOND && gone->roundings == 0;
}

bool joint_merge_values(Joint *joint, JointValue *a, JointValue *b, const Tactic *tactic) {
    a = joint_value(&a->value);
    b = joint_value(&b->value);
    Type type = a->value.type;
    if (a == b)
        return true;
    if (!scopes_nest(a->scope, b->scope) || type.rank == RANK_UNKNOWN ||
        !dtype_in(type.dtype, DTYPES_ALL) || !joint_types_agree(joint, a, b))
        return false;
    bool constants = a->value.constant && b->value.constant;
    if (constants && !may_replace(a, b))
        return false;
    ArenaMark mark = arena_mark(&joint->scratch);
    joint->digits.variables = 0;
    joint->digits.failed = false;
    Inquiry inquiry = {
        .joint = joint, .digits = &joint->digits, .arena = &joint->scratch, .tactic = tactic};
    bool equal = equal_everywhere(&inquiry, a, b);
    arena_rewind(&joint->scratch, mark);
    if (!equal)
        return false;
    Premises *premises = &joint->outcome.premises;
    premises->reals |= tactic->real;
    premises->rounded += inquiry.rounded;
    if (inquiry.largest_error > premises->largest_error)
        premises->largest_error = inquiry.largest_error;
    a->stated |= constants ? SIDE_SECOND : 0;
    joint_unite(a, b);
    return true;
}
