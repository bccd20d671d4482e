// What the values of a graph have been lowered to, and their contents where compiling needs them.
#include "backend/lower/lowering.h"

#include "eval/eval.h"

Binding *bind_expr(Lowering *lowering, MapExpr *elements, int rank, const int64_t *dims) {
    Binding *binding = NEW(lowering->arena, Binding);
    *binding = (Binding){.dtype = elements->dtype,
                         .rank = rank,
                         .dims = COPY_ARRAY(lowering->arena, int64_t, dims, rank),
                         .elements = elements,
                         .chip = lowering->program->chip};
    if (elements->count == 0) {
        Tensor empty = {.dtype = binding->dtype, .rank = rank, .dims = binding->dims};
        empty.data = NEW(lowering->arena, int64_t);
        binding->known = COPY_ARRAY(lowering->arena, Tensor, &empty, 1);
        binding->constant = true;
    }
    return binding;
}

Binding *bind_array(Lowering *lowering, Array array) {
    return bind_expr(lowering, expr_of(lowering, array.view), array.rank, array.dims);
}

Binding *bind_sequence(Lowering *lowering, DType dtype, int count, Binding **items) {
    Binding *binding = NEW(lowering->arena, Binding);
    *binding = (Binding){.dtype = dtype, .items = items, .item_count = count};
    return binding;
}

Binding *bind_tensor(Lowering *lowering, const Tensor *tensor, VariableKind kind,
                     const char *name) {
    if (tensor->sequence) {
        Binding **items = NEW_ARRAY(lowering->arena, Binding *, tensor->count);
        for (int i = 0; i < tensor->count; i++)
            items[i] = bind_tensor(lowering, tensor->sequence[i], kind, name);
        return bind_sequence(lowering, tensor->dtype, (int)tensor->count, items);
    }
    MapExpr *elements = expr_of(lowering, view_from_host(lowering, tensor, kind, name));
    Binding *binding = bind_expr(lowering, elements, tensor->rank, tensor->dims);
    if (tensor->count > 0)
        binding->known = tensor;
    binding->constant |= kind == VARIABLE_CONSTANT;
    elements->scalar = kind == VARIABLE_CONSTANT && tensor->count == 1 ? tensor : NULL;
    return binding;
}

Binding *binding_moved(Lowering *lowering, const Binding *binding, View *view) {
    Binding *moved = COPY_ARRAY(lowering->arena, Binding, binding, 1);
    moved->elements = expr_of(lowering, view);
    moved->chip = lowering->program->chip;
    return moved;
}

Array binding_array(Lowering *lowering, Binding *binding) {
    return (Array){expr_view(lowering, binding->elements), binding->rank, binding->dims};
}

// ---- Contents

static Status follow_recipe(Lowering *lowering, Binding *binding) {
    const Node *node = binding->recipe;
    const Tensor **inputs = NEW_ARRAY(lowering->arena, const Tensor *, node->input_count);
    const Tensor **outputs = NEW_ARRAY(lowering->arena, const Tensor *, node->output_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = binding->ingredients[i]->known;
    TRY(eval_node(lowering->builder, node, inputs, outputs));
    loop_budget_spend_on(&lowering->budget, node, inputs, outputs);
    binding->known = outputs[binding->output_index];
    return STATUS_OK;
}

Status binding_contents(Lowering *lowering, Binding *binding, const Tensor **tensor) {
    VEC(Binding *) stack = {0};
    PUSH(lowering->arena, stack, binding);
    while (stack.count > 0) {
        Binding *top = stack.items[stack.count - 1];
        if (top->known && !top->known->data) {
            lowering->needs_inputs = true;
            return fail(lowering->error, STATUS_UNSUPPORTED, "an input's elements are needed");
        }
        if (top->known) {
            stack.count--;
            continue;
        }
        if (!top->recipe)
            return fail(lowering->error, STATUS_UNDECIDED,
                        "a shape, a parameter or a trip count depends on a value that only running "
                        "can give, and a program for the chip is laid out before it runs");
        int waiting = stack.count;
        for (int i = 0; i < top->recipe->input_count; i++)
            if (!top->ingredients[i]->known || !top->ingredients[i]->known->data)
                PUSH(lowering->arena, stack, top->ingredients[i]);
        if (stack.count == waiting)
            TRY(follow_recipe(lowering, top));
    }
    lowering->specialized |= !binding->constant;
    *tensor = binding->known;
    return STATUS_OK;
}

Status binding_scalar(Lowering *lowering, Binding *binding, const char *name, int64_t *value) {
    const Tensor *tensor = NULL;
    *value = 0;
    if (!binding->elements || binding->elements->count != 1)
        return fail(lowering->error, STATUS_INVALID, "%s must be one element", name);
    TRY(binding_contents(lowering, binding, &tensor));
    *value = tensor_int(tensor, 0);
    return STATUS_OK;
}

// ---- Ownership

Binding *binding_copy(Lowering *lowering, Binding *binding) {
    if (!binding->elements)
        return binding;
    return binding_moved(lowering, binding,
                         copy_of(lowering, expr_view(lowering, binding->elements)));
}

void bindings_unshare(Lowering *lowering, int count, Binding **bindings, int first_step) {
    Table taken = {.arena = lowering->arena};
    for (int i = 0; i < count; i++) {
        // No step writes an item of a sequence: it is copied on the way in and on the way out.
        if (!bindings[i]->elements)
            continue;
        View *view = expr_view(lowering, bindings[i]->elements);
        const Variable *whole = view_whole_variable(view);
        bool fresh = whole && whole->kind == VARIABLE_TEMPORARY && whole->first_step >= first_step;
        if (!fresh || !pointer_set_add(&taken, whole))
            bindings[i] = binding_copy(lowering, bindings[i]);
    }
}
