// The ops on sequences that a pattern builds itself, so that their tensors are known.
#include "prove/sized/sized.h"

static Status give_sequence(Path *path, Application *application, DType dtype, TensorList items) {
    SymTensor *sequence = tensor_symbolic(path, dtype, 0);
    sequence->sequence = COPY_ARRAY(path_arena(path), TensorList, &items, 1);
    return application_result(path, application, sequence);
}

// Applies an op with its first parameter set, and Split with its axis too.
static Status apply_along(Path *path, OpCode code, TensorList operands, Sym first, Sym axis,
                          TensorList *results) {
    const Op *op = op_of(path->terms->ops, code);
    Application step = {op, operands, NEW_ARRAY(path_arena(path), Sym, op->param_count), 0, {0}};
    step.params[0] = first;
    if (code == OP_SPLIT)
        step.params[SPLIT_AXIS] = axis;
    Status status = sym_apply(path, &step);
    *results = step.results;
    return status;
}

static Status take_item(Path *path, Application *application) {
    TensorList items = *application->operands.items[0]->sequence;
    const SymTensor *position = application->operands.items[1];
    int64_t at;
    if (position->count != 1)
        return path_unsupported(path, "a position of this shape");
    TRY(sized_choose_index(path, position->elements[0], items.count, &at));
    if (at < -items.count || at >= items.count)
        return STATUS_INVALID;
    return application_result(path, application,
                              tensor_duplicate(path, items.items[at < 0 ? at + items.count : at]));
}

static Status append(Path *path, Application *application) {
    const SymTensor *sequence = application->operands.items[0];
    SymTensor *last = application->operands.items[1];
    if (last->dtype != sequence->dtype)
        return STATUS_INVALID;
    TensorList items = {NEW_ARRAY(path_arena(path), SymTensor *, sequence->sequence->count + 1), 0};
    for (; items.count < sequence->sequence->count; items.count++)
        items.items[items.count] = sequence->sequence->items[items.count];
    items.items[items.count++] = last;
    return give_sequence(path, application, last->dtype, items);
}

// Into parts of size 1.
static Status unstack(Path *path, Application *application) {
    const SymTensor *x = application->operands.items[0];
    Node *node;
    TRY(sized_node(path, application, sized_placeholders(path, application->operands), &node));
    Sym axis = application->params[SEQUENCE_AXIS], one = sym_integer(path, 1), sizes;
    int64_t size = x->type.dims[axis.term->value].value;
    TensorList items = {0}, squeezed;
    TRY(list_repeat(path, sym_list(1, &one), term_integer(path->terms, size), &sizes));
    if (size > 0)
        TRY(apply_along(path, OP_SPLIT, application->operands, sizes, axis, &items));
    for (int i = 0; i < items.count && !node->params[SEQUENCE_KEEPDIMS].integer; i++) {
        TRY(apply_along(path, OP_SQUEEZE, (TensorList){&items.items[i], 1}, sym_list(1, &axis),
                        axis, &squeezed));
        items.items[i] = squeezed.items[0];
    }
    return give_sequence(path, application, x->dtype, items);
}

Status sized_sequence_op(Path *path, Application *application) {
    const Op *op = application->op;
    TensorList operands = application->operands;
    const Sym *params = application->params;
    if (op->id == OP_SEQUENCE_EMPTY)
        return give_sequence(path, application, params[0].dtype, operands);
    if (op->id == OP_SEQUENCE_CONSTRUCT)
        return give_sequence(path, application, operands.items[0]->dtype, operands);
    if (op->id == OP_SEQUENCE_AT)
        return take_item(path, application);
    if (op->id == OP_SEQUENCE_INSERT && operands.count == 2)
        return append(path, application);
    if (op->id == OP_SPLIT_TO_SEQUENCE && operands.count == 1)
        return unstack(path, application);
    if (op->id == OP_CONCAT_FROM_SEQUENCE && term_is_whole(params[SEQUENCE_NEW_AXIS].term, 0))
        return apply_along(path, OP_CONCAT, *operands.items[0]->sequence, params[0], params[0],
                           &application->results);
    return path_unsupported(path, op->name);
}
