#include "repair/traits.h"

static int64_t size_at(Type type, int axis) {
    axis += axis < 0 ? type.rank : 0;
    return axis >= 0 && axis < type.rank && dim_known(type.dims[axis]) ? type.dims[axis].value : 1;
}

static bool is_wide(Type type) {
    for (int i = 0; i < type.rank - 1 && size_at(type, -1) > 1; i++)
        if (size_at(type, i) > 1 && size_at(type, i) != size_at(type, -1))
            return true;
    return false;
}

// A constant of zeros or of ones.
static bool is_neutral(const Value *value) {
    const Tensor *tensor = value->constant;
    if (!tensor || tensor->sequence || tensor->dtype == DTYPE_BOOL)
        return false;
    double first = tensor_float(tensor, 0);
    for (int64_t i = 1; i < tensor->count; i++)
        if (tensor_float(tensor, i) != first)
            return false;
    return first == 0 || first == 1;
}

static bool has_weights(const Node *node) {
    return node->op->flags & OP_CONTRACTS && node->operand_count > 1;
}

// The first of the two axes that count a layer's inputs and outputs.
static int channel_axis(const Node *node) {
    return node->op->flags & OP_SLIDES ? 0 : -2;
}

static bool is_oblong(const Node *node) {
    return has_weights(node) && size_at(node->inputs[1]->type, channel_axis(node)) !=
                                    size_at(node->inputs[1]->type, channel_axis(node) + 1);
}

static bool does_something(const Node *node) {
    const Op *op = node->op;
    if (!node->operand_count || !node->inputs[0])
        return true;
    Type operand = node->inputs[0]->type, result = node->outputs[0]->type;
    if (has_weights(node))
        return size_at(node->inputs[1]->type, channel_axis(node)) > 1 &&
               size_at(node->inputs[1]->type, channel_axis(node) + 1) > 1 &&
               size_at(node->inputs[1]->type, -1) > 1;
    for (int i = 0; i < op->param_count && node->operand_count == 1; i++) {
        if (op->params[i].role == ROLE_AXIS && node->params[i].kind == ATTR_INT)
            return size_at(operand, (int)node->params[i].integer) > 1;
        if (op->params[i].role == ROLE_AXES && !(op->flags & OP_VIEW))
            return type_static_count(operand) != type_static_count(result);
    }
    for (int i = 0; i < node->operand_count && op->flags & OP_ELEMENTWISE; i++)
        if (node->inputs[i] && is_neutral(node->inputs[i]))
            return false;
    return node->operand_count > 1 || !type_same(operand, result);
}

bool traits_of_match(const Match *match, unsigned *traits) {
    // To remove a node, a rule has to ask that it does nothing.
    bool removes_one = match->node_count == 1 && match->replacement.count == 1 &&
                       !value_is_draft(match->replacement.items[0]);
    *traits = 0;
    for (int i = 0; i < match->node_count; i++) {
        const Node *node = match->nodes[i];
        for (int k = -1; k < node->operand_count; k++) {
            const Value *value = k < 0 ? node->outputs[0] : node->inputs[k];
            if (value && type_static_count(value->type) == 0)
                return false;
            if (value)
                *traits |= (unsigned)dtype_is_float(value->type.dtype) << TRAIT_FLOATS |
                           (unsigned)(value->type.dtype == DTYPE_FLOAT32) << TRAIT_FLOAT32 |
                           (unsigned)((value->flags & VALUE_INPUT) != 0) << TRAIT_INPUT |
                           (unsigned)is_wide(value->type) << TRAIT_WIDE;
        }
    }
    for (int i = 0, bit = TRAIT_NODES; i < match->node_count && bit < TRAIT_COUNT; i++, bit += 2) {
        bool acts = removes_one || does_something(match->nodes[i]);
        *traits |= (unsigned)acts << bit | (unsigned)(acts && is_oblong(match->nodes[i]))
                                               << (bit + 1);
    }
    return true;
}
