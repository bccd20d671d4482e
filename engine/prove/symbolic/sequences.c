// The ops on sequences that a pattern builds itself, so that their tensors are known.
#include "prove/symbolic/path.h"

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
    Sym items = sym_tensors(path, *application->operands.items[0]->sequence), item;
    const Term *at;
    TRY(path->domain->position(path, application->operands.items[1], list_length(path, items),
                               &at));
    TRY(list_index(path, items, at, &item));
    return application_result(path, application, tensor_duplicate(path, item.tensor));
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
    Terms *terms = path->terms;
    Sym shape = path->domain->shape(path, application->operands.items[0]);
    Sym *axis = &application->params[SEQUENCE_AXIS], one = sym_integer(path, 1), size, sizes;
    TRY(list_index(path, shape, axis->term, &size));
    axis->term = path_wrap(path, axis->term, list_length(path, shape));
    TensorList items = {0}, squeezed;
    bool has_items;
    TRY(list_repeat(path, sym_list(1, &one), size.term, &sizes));
    TRY(path_branch(path, term_less(terms, term_integer(terms, 0), size.term), &has_items));
    if (has_items)
        TRY(apply_along(path, OP_SPLIT, application->operands, sizes, *axis, &items));
    for (int i = 0;
         i < items.count && term_is_whole(application->params[SEQUENCE_KEEPDIMS].term, 0); i++) {
        SymRun *run = items.items[i]->run;
        SymTensor *part = run ? run->item.tensor : items.items[i];
        TRY(apply_along(path, OP_SQUEEZE, (TensorList){&part, 1}, sym_list(1, axis), *axis,
                        &squeezed));
        if (run)
            TRY(sym_as_tensors(path,
                               sym_run(path, (SymRun){run->length, run->at,
                                                      .item = sym_tensor(squeezed.items[0])}),
                               &squeezed));
        items.items[i] = squeezed.items[0];
    }
    return give_sequence(path, application, application->operands.items[0]->dtype, items);
}

Status sym_sequence_op(Path *path, Application *application) {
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
    return path_unsupported_op(path, op);
}
