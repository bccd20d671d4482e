// Sequences exist only while compiling: each is a list of tensors whose length is known. A tensor
// is copied on its way in, so that no later write in place can change an item.
#include "backend/lower/lowering.h"

#include <inttypes.h>

#include "ops/views/shared.h"

// The one output of a primitive that only lowering applies.
static Status apply(Lowering *lowering, OpCode code, const Attr *params, int count,
                    Binding *const *operands, Binding **result) {
    const Op *op = op_of(lowering->builder->ops, code);
    Node *node = NEW(lowering->arena, Node);
    *node = (Node){.op = op, .operand_count = count, .input_count = count, .output_count = 1};
    node->params = COPY_ARRAY(lowering->arena, Attr, params, op->param_count);
    operands = COPY_ARRAY(lowering->arena, Binding *, operands, count);
    return lower_node(lowering, &(NodeCall){node, operands, result, false});
}

Status binding_take(Lowering *lowering, Binding *x, int64_t axis, int64_t start, int64_t count,
                    bool keep_axis, Binding **part) {
    Attr axes = attr_ints(lowering->arena, 1, &axis);
    Attr bounds[] = {[SLICE_STARTS] = attr_ints(lowering->arena, 1, &start),
                     [SLICE_ENDS] = attr_ints(lowering->arena, 1, (int64_t[]){start + count}),
                     [SLICE_AXES] = axes,
                     [SLICE_STEPS] = {0}};
    TRY(apply(lowering, OP_SLICE, bounds, 1, &x, part));
    return keep_axis ? STATUS_OK : apply(lowering, OP_SQUEEZE, &axes, 1, part, part);
}

Status bindings_join(Lowering *lowering, int count, Binding *const *items, int64_t axis,
                     bool new_axis, Binding **joined) {
    Binding **pieces = COPY_ARRAY(lowering->arena, Binding *, items, count);
    Attr axes = attr_ints(lowering->arena, 1, &axis);
    for (int i = 0; i < count && new_axis; i++)
        TRY(apply(lowering, OP_UNSQUEEZE, &axes, 1, &items[i], &pieces[i]));
    return apply(lowering, OP_CONCAT, (Attr[]){attr_int(axis)}, count, pieces, joined);
}

static Status find_position(Lowering *lowering, const NodeCall *op, int64_t *position) {
    bool inserts = op->node->op->id == OP_SEQUENCE_INSERT;
    int64_t count = op->inputs[0]->item_count;
    *position = inserts ? count : -1;
    if (op->node->operand_count > 1 + inserts)
        TRY(binding_scalar(lowering, op->inputs[1 + inserts], "position", position));
    return sequence_check_position(op->node, count, position, lowering->error);
}

static Status lower_at_position(Lowering *lowering, const NodeCall *op) {
    const Binding *sequence = op->inputs[0];
    int64_t position;
    TRY(find_position(lowering, op, &position));
    if (op->node->op->id == OP_SEQUENCE_AT) {
        op->outputs[0] = binding_copy(lowering, sequence->items[position]);
        return STATUS_OK;
    }
    bool inserts = op->node->op->id == OP_SEQUENCE_INSERT;
    Binding **items = NEW_ARRAY(lowering->arena, Binding *, sequence->item_count + 1);
    int count = 0;
    for (int i = 0; i <= sequence->item_count; i++) {
        if (i == position && inserts)
            items[count++] = binding_copy(lowering, op->inputs[1]);
        if (i < sequence->item_count && (i != position || inserts))
            items[count++] = sequence->items[i];
    }
    op->outputs[0] = bind_sequence(lowering, op->inputs[inserts]->dtype, count, items);
    return STATUS_OK;
}

static Status lower_split(Lowering *lowering, const NodeCall *op) {
    Binding *x = op->inputs[0];
    const Tensor *split = NULL;
    if (op->node->operand_count > 1)
        TRY(binding_contents(lowering, op->inputs[1], &split));
    int64_t axis = op->node->params[SEQUENCE_AXIS].integer;
    axis += axis < 0 ? x->rank : 0;
    if (axis < 0 || axis >= x->rank)
        return fail(lowering->error, STATUS_INVALID, "its axis is out of range");
    bool listed = split && split->rank > 0, valid = true;
    bool keep_axis = split || op->node->params[SEQUENCE_KEEPDIMS].integer;
    int64_t chunk = split && !listed ? tensor_int(split, 0) : 1, start = 0, size = x->dims[axis];
    int64_t count = listed ? split->count : ceil_div(size, max_i64(1, chunk));
    if (count > MAX_SEQUENCE_PARTS)
        return fail(lowering->error, STATUS_UNSUPPORTED, "it makes more than %d parts",
                    MAX_SEQUENCE_PARTS);
    Binding **items = NEW_ARRAY(lowering->arena, Binding *, count);
    for (int i = 0; i < count; i++) {
        int64_t length = listed ? tensor_int(split, i) : min_i64(chunk, size - start);
        valid = chunk > 0 && length >= 0 && length <= size - start;
        if (!valid)
            break;
        TRY(binding_take(lowering, x, axis, start, length, keep_axis, &items[i]));
        items[i] = binding_copy(lowering, items[i]);
        start += length;
    }
    if (!valid || start != size)
        return fail(lowering->error, STATUS_INVALID,
                    "split must be a positive size, or a list that adds up to %" PRId64, size);
    op->outputs[0] = bind_sequence(lowering, x->dtype, (int)count, items);
    return STATUS_OK;
}

static Status lower_construct(Lowering *lowering, const NodeCall *op) {
    int count = op->node->operand_count;
    Binding **items = NEW_ARRAY(lowering->arena, Binding *, count);
    for (int i = 0; i < count; i++)
        items[i] = binding_copy(lowering, op->inputs[i]);
    DType dtype = count ? items[0]->dtype : op->node->outputs[0]->type.dtype;
    op->outputs[0] = bind_sequence(lowering, dtype, count, items);
    return STATUS_OK;
}

Status lower_sequence(Lowering *lowering, const NodeCall *op) {
    const Node *node = op->node;
    for (int i = 0; i < node->operand_count; i++)
        if (op_operand_spec(node->op, i)->sequence != !op->inputs[i]->elements)
            return fail(lowering->error, STATUS_INVALID, "operand %d must be a %s", i,
                        op->inputs[i]->elements ? "sequence" : "tensor");
    switch (node->op->id) {
    case OP_SEQUENCE_EMPTY:
    case OP_SEQUENCE_CONSTRUCT:
        return lower_construct(lowering, op);
    case OP_SPLIT_TO_SEQUENCE:
        return lower_split(lowering, op);
    case OP_SEQUENCE_LENGTH:
        op->outputs[0] = bind_tensor(
            lowering, tensor_scalar_int(lowering->arena, DTYPE_INT64, op->inputs[0]->item_count),
            VARIABLE_CONSTANT, "length");
        return STATUS_OK;
    case OP_CONCAT_FROM_SEQUENCE:
        return bindings_join(lowering, op->inputs[0]->item_count, op->inputs[0]->items,
                             node->params[SEQUENCE_AXIS].integer,
                             node->params[SEQUENCE_NEW_AXIS].integer != 0, op->outputs);
    case OP_SEQUENCE_AT:
    case OP_SEQUENCE_INSERT:
    case OP_SEQUENCE_ERASE:
        return lower_at_position(lowering, op);
    default:
        return fail(lowering->error, STATUS_UNSUPPORTED, "%s has no lowering", node->op->name);
    }
}
