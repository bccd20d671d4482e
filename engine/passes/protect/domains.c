// Acos(1) is 0, and one last bit more makes it NaN. Most models keep clear of such edges by their
// form: they take the root of a sum of squares, or clip first. That holds however the values before
// are rounded, and it is what a short walk back from the operand looks for.
//
// The walk computes an interval. Ops that only select elements keep their operands' bounds.
// Arithmetic keeps no more than the sign, because a rule may round it differently.
#include "passes/protect/domains.h"

#include <math.h>

#include "ops/sizes/extent.h"

// These keep one question cheap, and so a whole run linear in the graph.
enum { MOST_VISITS = 64, MOST_ELEMENTS = 1 << 18 };

typedef struct Bounds {
    double least, most;
} Bounds;

static const Bounds UNBOUNDED = {-INFINITY, INFINITY}, NOT_NEGATIVE = {0, INFINITY};

typedef struct Walk {
    Builder *builder;
    int visits;
} Walk;

static Bounds bounds_of(Walk *walk, const Value *value);

static Bounds hull(Bounds a, Bounds b) {
    return (Bounds){fmin(a.least, b.least), fmax(a.most, b.most)};
}

static Bounds negated(Bounds x) {
    return (Bounds){-x.most, -x.least};
}

static Bounds not_negative_if(bool condition) {
    return condition ? NOT_NEGATIVE : UNBOUNDED;
}

static Bounds constant_bounds(const Tensor *tensor) {
    if (tensor->sequence || tensor->count == 0 || tensor->count > MOST_ELEMENTS)
        return UNBOUNDED;
    Bounds bounds = {INFINITY, -INFINITY};
    for (int64_t i = 0; i < tensor->count; i++)
        bounds = hull(bounds, (Bounds){tensor_float(tensor, i), tensor_float(tensor, i)});
    return bounds;
}

static Bounds size_bounds(const Value *value) {
    for (int64_t i = 0; i < type_static_count(value->type); i++)
        if (!extent_never_negative(value->elements[i]))
            return UNBOUNDED;
    return NOT_NEGATIVE;
}

static Bounds operands_hull(Walk *walk, const Node *node, int first) {
    Bounds bounds = bounds_of(walk, node->inputs[first]);
    for (int i = first + 1; i < node->operand_count; i++)
        bounds = hull(bounds, bounds_of(walk, node->inputs[i]));
    return bounds;
}

static Bounds extreme_bounds(Walk *walk, const Node *node, double (*pick)(double, double)) {
    // The bound is usually last, and must be seen before the visits run out.
    Bounds bounds = bounds_of(walk, node->inputs[node->operand_count - 1]);
    for (int i = node->operand_count - 2; i >= 0; i--) {
        Bounds next = bounds_of(walk, node->inputs[i]);
        bounds = (Bounds){pick(bounds.least, next.least), pick(bounds.most, next.most)};
    }
    return bounds;
}

static bool is_multiple_of(Walk *walk, const Value *value, double unit) {
    Bounds bounds = bounds_of(walk, value);
    return bounds.least == bounds.most && fmod(bounds.least, unit) == 0;
}

static Bounds result_bounds(Walk *walk, const Node *node, int output) {
    Value *const *in = node->inputs;
    switch (node->op->id) {
    case OP_ABS:
    case OP_EXP:
    case OP_SQRT:
        return NOT_NEGATIVE;
    case OP_SIGMOID:
        return (Bounds){0, 1};
    case OP_SIN:
    case OP_COS:
    case OP_TANH:
        return (Bounds){-1, 1};
    case OP_NEG:
        return negated(bounds_of(walk, in[0]));
    case OP_MAX:
        return extreme_bounds(walk, node, fmax);
    case OP_MIN:
        return extreme_bounds(walk, node, fmin);
    case OP_WHERE:
        return operands_hull(walk, node, 1);
    case OP_CONCAT:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
    case OP_MAX_POOL:
        return output == 0 ? operands_hull(walk, node, 0) : UNBOUNDED;
    case OP_CAST:
    case OP_CHANGE_PRECISION:
        return may_be_float(node->outputs[0]) ? bounds_of(walk, in[0]) : UNBOUNDED;
    case OP_PAD: {
        Attr filler = node->params[PAD_CONSTANT_VALUE];
        return filler.kind == ATTR_FLOAT
                   ? hull(bounds_of(walk, in[0]), (Bounds){filler.real, filler.real})
                   : UNBOUNDED;
    }
    case OP_ADD:
    case OP_SUB: {
        Bounds second = bounds_of(walk, in[1]);
        double least = node->op->id == OP_ADD ? second.least : -second.most;
        return not_negative_if(bounds_of(walk, in[0]).least + least >= 0);
    }
    case OP_POW:
        return not_negative_if(is_multiple_of(walk, in[1], 2) || bounds_of(walk, in[0]).least >= 0);
    case OP_MUL:
    case OP_DIV:
    case OP_LOG1P:
    case OP_REDUCE_SUM:
    case OP_REDUCE_PROD:
    case OP_CUM_SUM:
    case OP_MATMUL:
    case OP_CONV:
    case OP_AVERAGE_POOL:
        return not_negative_if((node->op->id == OP_MUL && in[0] == in[1]) ||
                               operands_hull(walk, node, 0).least >= 0);
    default:
        break;
    }
    if ((node->op->flags & OP_GATHERS) || ((node->op->flags & OP_VIEW) && node->operand_count == 1))
        return bounds_of(walk, in[0]);
    ValueList results;
    if (node->op->expand && !(node->op->flags & OP_RECURRENT) &&
        expand_node(walk->builder, node, &results) == STATUS_OK && output < results.count)
        return bounds_of(walk, results.items[output]);
    return UNBOUNDED;
}

static Bounds bounds_of(Walk *walk, const Value *value) {
    if (++walk->visits > MOST_VISITS)
        return UNBOUNDED;
    if (value->constant)
        return constant_bounds(value->constant);
    if (value->type.dtype == DTYPE_BOOL)
        return (Bounds){0, 1};
    if (value->elements)
        return size_bounds(value);
    return value->producer ? result_bounds(walk, value->producer, value->output_index) : UNBOUNDED;
}

bool may_leave_domain(Builder *builder, const Node *node) {
    Walk walk = {builder, 0};
    Bounds domain = NOT_NEGATIVE;
    switch (node->op->id) {
    case OP_SQRT:
    case OP_LOG:
        break;
    case OP_POW: // A negative base needs a whole exponent.
        if (!may_be_float(node->inputs[1]) || is_multiple_of(&walk, node->inputs[1], 1))
            return false;
        break;
    case OP_ASIN:
    case OP_ACOS:
    case OP_ATANH:
        domain = (Bounds){-1, 1};
        break;
    case OP_ACOSH:
        domain.least = 1;
        break;
    default:
        return false;
    }
    Bounds operand = bounds_of(&walk, node->inputs[0]);
    return operand.least < domain.least || operand.most > domain.most;
}
