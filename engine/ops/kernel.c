// Calling kernels, and through them evaluating the constants that inference needs.
#include "ops/kernel.h"

#include <inttypes.h>

#include "base/checked.h"
#include "ops/open_results.h"

// A smaller result is not worth the runtime's keeping track of it.
enum { MIN_ALLOCATED_BYTES = 512 };

// ---- For kernels

Status no_memory_for_tensor(Builder *builder) {
    return fail(builder->error, STATUS_UNSUPPORTED, "there is not enough memory for a tensor");
}

Status kernel_result(Kernel *kernel, int index, Tensor **result) {
    Builder *builder = kernel->builder;
    Type type = kernel->node->outputs[index]->type;
    int64_t dims[MAX_RANK], count, bits;
    if (!type_static_shape(type, dims) || dtype_bits(type.dtype) == 0)
        return fail(builder->error, STATUS_UNSUPPORTED, "a result of type %s cannot be computed",
                    type_string(builder->arena, type));
    if (!shape_count(type.rank, dims, &count) ||
        !checked_mul(count, dtype_bits(type.dtype), &bits) || bits > 8 * MAX_EVALUATED_BYTES)
        return fail(builder->error, STATUS_UNSUPPORTED,
                    "a result of type %s is above the limit of %" PRId64 " GiB for one tensor",
                    type_string(builder->arena, type), MAX_EVALUATED_BYTES >> 30);
    int64_t bytes = ceil_div(bits, 8);
    if (builder->largest_result && bytes > builder->largest_result)
        return fail(builder->error, STATUS_UNSUPPORTED, "a result is too large to try");
    Runtime *runtime = kernel->runtime;
    if (!runtime || !runtime->allocate || bytes < MIN_ALLOCATED_BYTES) {
        TRY(tensor_new(builder->arena, type.dtype, type.rank, dims, result, builder->error));
    } else {
        *result = NEW(builder->arena, Tensor);
        **result = (Tensor){.dtype = type.dtype,
                            .rank = type.rank,
                            .dims = COPY_ARRAY(builder->arena, int64_t, dims, type.rank),
                            .count = count,
                            .data = runtime->allocate(runtime, (size_t)bytes)};
        if (!(*result)->data)
            return no_memory_for_tensor(builder);
    }
    kernel->results[index] = *result;
    return STATUS_OK;
}

uint64_t stream_next_seed(uint64_t *stream) {
    return *stream = hash_mix(*stream, 1);
}

// A node draws by its output's name, so that rewriting the nodes around it changes nothing.
uint64_t stream_of_node(const Node *node, uint64_t outer) {
    const Value *first = node->output_count > 0 ? node->outputs[0] : NULL;
    return hash_mix(outer, first && first->name ? hash_string(first->name) : (uint64_t)node->id);
}

// ---- For their callers

Status node_check_runs(Builder *builder, const Node *node) {
    if (node->op->eval || node->op->expand)
        return STATUS_OK;
    if (node->op->id == OP_SIZES)
        return fail(builder->error, STATUS_UNDECIDED, "a size is not known");
    return fail(builder->error, STATUS_UNSUPPORTED, "it cannot be evaluated: %s",
                node->opaque ? node->opaque->reason : "its op has no definition");
}

static bool type_is_exactly(Type type, const Tensor *tensor) {
    if (tensor->sequence || type.dtype != tensor->dtype || type.rank != tensor->rank)
        return false;
    for (int axis = 0; axis < type.rank; axis++)
        if (!dim_is(type.dims[axis], tensor->dims[axis]))
            return false;
    return true;
}

// Whether building the node again over these tensors would give the same parameters.
static bool is_settled(const Node *node, const Tensor *const *inputs) {
    if ((node->flags & NODE_UNSETTLED) || node->input_count != node->operand_count)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!type_is_exactly(node->inputs[i]->type, inputs[i]))
            return false;
    return true;
}

// A model's node may have a dtype that its file declared, on which no kernel may rely.
static bool has_inferred_static_types(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->graph || !type_static_shape(node->outputs[i]->type, NULL))
            return false;
    return true;
}

static Status too_many_outputs(Builder *builder) {
    return fail(builder->error, STATUS_INVALID, "it has more outputs than the op gives");
}

Status kernel_call(Builder *builder, Runtime *runtime, const Node *node,
                   const Tensor *const *inputs, const Tensor **results) {
    if (!is_settled(node, inputs) || !has_inferred_static_types(node)) {
        Value **constants = NEW_ARRAY(builder->arena, Value *, node->input_count);
        for (int i = 0; i < node->input_count; i++)
            constants[i] = build_constant(builder, inputs[i]);
        Node *rebuilt;
        TRY(rebuild_node(builder, node, constants, &rebuilt));
        node = rebuilt;
    }
    bool aligns = !(node->op->flags & (OP_READS_SHAPE | OP_ANY_ALIGNMENT));
    const Tensor **operands = NEW_ARRAY(builder->arena, const Tensor *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] =
            aligns && !inputs[i]->sequence ? tensor_aligned(builder->arena, inputs[i]) : inputs[i];
        if (!operands[i])
            return no_memory_for_tensor(builder);
    }
    for (int i = 0; i < node->output_count; i++)
        results[i] = NULL;
    TRY(node->op->eval(&(Kernel){builder, node, operands, results, runtime}));
    for (int i = 0; i < node->output_count; i++)
        if (!results[i])
            return too_many_outputs(builder);
    if (runtime)
        loop_budget_spend_on(runtime->budget, node, operands, results);
    return STATUS_OK;
}

Status expand_over_tensors(Builder *builder, const Node *node, const Tensor *const *inputs,
                           Value **constants, ValueList *results) {
    for (int i = 0; i < node->input_count; i++)
        constants[i] = build_constant(builder, inputs[i]);
    Node copy = *node, *over_constants = &copy;
    // Building a defined op expands it, which need not be done twice.
    if (!node->op->infer && is_settled(node, inputs))
        copy.inputs = constants;
    else
        TRY(rebuild_node(builder, node, constants, &over_constants));
    TRY(expand_node(builder, over_constants, results));
    if (results->count < node->output_count)
        return too_many_outputs(builder);
    results->count = node->output_count;
    return STATUS_OK;
}

// ---- Constants

static Status fold_draft(Builder *builder, const Node *draft) {
    int count = draft->input_count;
    const Tensor **inputs = NEW_ARRAY(builder->arena, const Tensor *, count + draft->output_count);
    const Tensor **outputs = inputs + count;
    for (int i = 0; i < count; i++)
        inputs[i] = draft->inputs[i]->constant;
    if (draft->op->eval) {
        TRY(kernel_call(builder, NULL, draft, inputs, outputs));
    } else {
        ValueList results = {0};
        TRY(expand_over_tensors(builder, draft, inputs, NEW_ARRAY(builder->arena, Value *, count),
                                &results));
        for (int i = 0; i < results.count; i++)
            TRY(eval_constant(builder, results.items[i], &outputs[i]));
    }
    TRY(check_not_open(builder, draft, inputs, outputs));
    for (int i = 0; i < draft->output_count; i++)
        draft->outputs[i]->constant = outputs[i];
    return STATUS_OK;
}

Status eval_constant(Builder *builder, Value *value, const Tensor **tensor) {
    ValueVec pending = {0};
    if (!value->constant)
        PUSH(builder->arena, pending, value);
    while (pending.count > 0) {
        int depth = pending.count;
        const Value *top = pending.items[depth - 1];
        if (top->constant) {
            pending.count--;
            continue;
        }
        if (!(top->flags & VALUE_FOLDABLE) || !top->producer)
            return fail(builder->error, STATUS_UNDECIDED, "the tensor is not a constant");
        for (int i = 0; i < top->producer->input_count; i++)
            if (!top->producer->inputs[i]->constant)
                PUSH(builder->arena, pending, top->producer->inputs[i]);
        if (pending.count == depth)
            TRY(fold_draft(builder, top->producer));
    }
    *tensor = value->constant;
    return STATUS_OK;
}
