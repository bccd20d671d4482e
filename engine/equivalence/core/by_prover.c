// Giving the elementwise part of two formulas to the prover of rules.
//
// Whatever is not elementwise becomes a variable, and so does every op that may be undefined, so
// that no goal is true for lack of a value. Over the reals, that includes an infinity and a test
// for NaN. Variables are numbered in order, so each layer of a model asks the same question, and
// the prover answers it once.
#include <math.h>

#include "equivalence/core/scalar.h"
#include "prove/terms/element.h"

enum { PROVER_STEPS = 20, PROVER_WORK = 3000000, MAX_SOLVER_WORK = 30000000 };

typedef struct GoalLeaf {
    const Scalar *scalar;
    const Term *variable;
    bool shared;
    int last_use;
} GoalLeaf;

typedef struct GoalBuilder {
    Inquiry *inquiry;
    Arithmetic arithmetic;
    VEC(GoalLeaf) leaves; // Of the first formula.
    bool second;
    const VariableMap *map;
    int variables;
    // Uses of leaves and of zeros are numbered. This is the latest that may cancel: that of a leaf
    // which was used again, or of a 0 in a product.
    int uses, cancelling_use;
    bool rounds; // It has arithmetic on floats that Z3 would have to follow bit by bit.
} GoalBuilder;

static const Term *variable_for(GoalBuilder *goal, const Scalar *scalar) {
    for (int i = 0; i < goal->leaves.count; i++) {
        GoalLeaf *leaf = &goal->leaves.items[i];
        if (scalars_alike(goal->inquiry, leaf->scalar, scalar, goal->second ? goal->map : NULL)) {
            leaf->shared |= goal->second;
            if (leaf->last_use > goal->cancelling_use)
                goal->cancelling_use = leaf->last_use;
            leaf->last_use = ++goal->uses;
            return leaf->variable;
        }
    }
    const Term *variable = term_variable(goal->arithmetic.terms, goal->variables++,
                                         element_sort(goal->arithmetic, scalar->dtype));
    if (!goal->second)
        PUSH(goal->inquiry->arena, goal->leaves, (GoalLeaf){scalar, variable, false, ++goal->uses});
    return variable;
}

// Whether the op has a value for all operands, and that value is the prover's.
static bool is_total(const GoalBuilder *goal, const Scalar *op) {
    double number;
    bool floats = dtype_is_float(op->args[0]->dtype);
    if (!(op_of(goal->arithmetic.terms->ops, op->code)->flags & OP_ELEMENTWISE))
        return false;
    switch (op->code) {
    case OP_CAST:
        return !floats || !dtype_in(op->dtype, DTYPES_INTEGER);
    case OP_DIV:
        if (floats && !goal->arithmetic.real)
            return true;
        return scalar_is_number(op->args[1], &number) && number > 0 && isfinite(number);
    case OP_POW:
    case OP_MOD:
    case OP_BIT_SHIFT:
        return false;
    case OP_IS_NAN:
    case OP_SQRT:
    case OP_LOG:
    case OP_LOG1P:
    case OP_TAN:
    case OP_ASIN:
    case OP_ACOS:
    case OP_ACOSH:
    case OP_ATANH:
        return !goal->arithmetic.real;
    default:
        return true;
    }
}

// NULL if the prover has no total meaning for some part.
static const Term *term_of(GoalBuilder *goal, const Scalar *scalar) {
    Arithmetic arithmetic = goal->arithmetic;
    double number;
    if (!inquiry_spend(goal->inquiry, 1))
        return NULL;
    if (scalar_is_number(scalar, &number) && !dtype_is_float(scalar->dtype))
        return element_whole(arithmetic, scalar->dtype,
                             tensor_int(scalar->tensor->value.constant, scalar->at.value))
            .value;
    if (scalar_is_number(scalar, &number) && (!arithmetic.real || isfinite(number)))
        return element_number(arithmetic, scalar->dtype, number, false).value;
    if (scalar->kind != SCALAR_OP || !is_total(goal, scalar))
        return variable_for(goal, scalar);
    Element operands[3] = {0};
    int earlier_uses = goal->uses;
    for (int i = 0; i < scalar->count; i++) {
        operands[i] = element_of(arithmetic, term_of(goal, scalar->args[i]));
        if (!operands[i].value)
            return NULL;
        if (scalar->code == OP_MUL && scalar_is_number(scalar->args[i], &number) && number == 0)
            goal->cancelling_use = ++goal->uses;
    }
    OpCode code = scalar->code;
    goal->rounds |=
        !arithmetic.real && dtype_is_float(scalar->dtype) &&
        (code == OP_ADD || code == OP_SUB || code == OP_MUL || code == OP_DIV || code == OP_SQRT);
    Element result = operands[0];
    if (scalar->code != OP_CAST && scalar->code != OP_CHANGE_PRECISION)
        result = element_apply(arithmetic, scalar->code, scalar->extra, scalar->count, operands);
    else if (scalar->code == OP_CAST || !arithmetic.real)
        result =
            element_cast(arithmetic, result, scalar->args[0]->dtype, scalar->dtype, scalar->extra);
    // A test in which a float may cancel, as in x == x or x - x == 0, may be one for NaN.
    if (arithmetic.real && scalar->dtype == DTYPE_BOOL && dtype_is_float(scalar->args[0]->dtype) &&
        goal->cancelling_use > earlier_uses)
        return variable_for(goal, scalar);
    // A runtime may keep float32 between nodes on float16, and then does not overflow.
    if (result.value && result.value->sort == DTYPE_FLOAT16 && term_is_constant(result.value) &&
        !isfinite(term_double(result.value)))
        return NULL;
    return result.defined == arithmetic.terms->yes ? result.value : NULL;
}

bool equal_by_prover(Inquiry *inquiry, const Scalar *a, const Scalar *b, const VariableMap *map) {
    Joint *joint = inquiry->joint;
    Terms *terms = &joint->terms;
    GoalBuilder goal = {inquiry, {terms, inquiry->tactic->real}, .map = map};
    if (!inquiry_spend(inquiry, PROVER_STEPS) || !((a->kind == SCALAR_OP && is_total(&goal, a)) ||
                                                   (b->kind == SCALAR_OP && is_total(&goal, b))))
        return false;
    const Term *first = term_of(&goal, a);
    goal.second = true;
    const Term *second = first ? term_of(&goal, b) : NULL;
    if (!second)
        return false;
    // As in algebra.c, neither side may lose an unknown that could be an infinity or a NaN.
    int shared = 0;
    for (int i = 0; i < goal.leaves.count; i++)
        shared += goal.leaves.items[i].shared;
    if (first != second && goal.variables != goal.leaves.count)
        return false;
    if (goal.arithmetic.real && shared != goal.variables)
        return false;
    const Term *claim = term_same(terms, first, second);
    joint->decider.limit = terms->work + PROVER_WORK;
    bool asks =
        inquiry->tactic->solver && !goal.rounds && joint->decider.solver.work < MAX_SOLVER_WORK;
    return claim == terms->yes ||
           (asks ? decide_scalar : decide_plainly)(&joint->decider, terms->yes, claim);
}
