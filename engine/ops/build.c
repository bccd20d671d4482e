// Checking, normalising and typing a draft node.
#include "ops/build.h"

#include <math.h>

#include "ops/open_results.h"
#include "ops/param.h"
#include "ops/type_cache.h"

enum { MAX_OUTPUTS = 1 << 20 };

Builder builder_for(Model *model, Arena *scratch, Error *error) {
    return (Builder){.arena = scratch, .ops = model->ops, .dims = &model->dims, .error = error};
}

static Status check_operand(Builder *builder, const Node *node, int position) {
    const OperandSpec *spec = op_operand_spec(node->op, position);
    if (!spec)
        return fail(builder->error, STATUS_INVALID, "it takes at most %d operands, not %d",
                    node->op->operand_count, node->operand_count);
    Type type = node->inputs[position]->type;
    bool takes_sequences = node->subgraph_count || node->op->id == OP_IDENTITY;
    if (type.sequence ? !spec->sequence && !takes_sequences
                      : spec->sequence && type.rank != RANK_UNKNOWN)
        return fail(builder->error, STATUS_INVALID, "%s must be a %s", spec->name,
                    spec->sequence ? "sequence" : "tensor");
    if (dtype_in(type.dtype, spec->dtypes & DTYPES_ALL))
        return STATUS_OK;
    builder->unsuited |= builder->doubts;
    if (type.dtype == DTYPE_UNKNOWN)
        return STATUS_OK;
    if (!dtype_in(type.dtype, DTYPES_ALL))
        return spec->packed && dtype_bits(type.dtype) > 0
                   ? STATUS_OK
                   : fail(builder->error, STATUS_UNSUPPORTED, "ONNX type %d is not supported",
                          type.dtype);
    return fail(builder->error, STATUS_INVALID, "%s cannot be %s", spec->name,
                dtype_name(type.dtype));
}

static Status check_operands(Builder *builder, const Node *node) {
    enum { MAX_TIES = 8 };
    int least = op_least_operands(node->op);
    if (node->operand_count < least)
        return fail(builder->error, STATUS_INVALID, "it needs %d operand%s, not %d", least,
                    least == 1 ? "" : "s", node->operand_count);
    DType tied[MAX_TIES] = {0};
    for (int i = 0; i < node->operand_count; i++) {
        TRY(check_operand(builder, node, i));
        int tie = op_operand_spec(node->op, i)->tie;
        DType dtype = node->inputs[i]->type.dtype;
        if (tie == 0 || dtype == DTYPE_UNKNOWN)
            continue;
        if (tied[tie] != DTYPE_UNKNOWN && tied[tie] != dtype) {
            builder->unsuited |= builder->doubts;
            return fail(builder->error, STATUS_INVALID,
                        "its operands must have one type, not %s and %s", dtype_name(tied[tie]),
                        dtype_name(dtype));
        }
        tied[tie] = dtype;
    }
    return STATUS_OK;
}

static void list_param_inputs(Node *node) {
    node->input_count = node->operand_count;
    for (int i = 0; i < node->op->param_count; i++)
        if (node->params[i].kind == ATTR_INPUT)
            node->inputs[node->input_count++] = node->params[i].input;
}

// A float attribute has less range than a rule's numbers, and fewer digits than a float64 operand.
static bool fits_attribute(const Node *node, double number) {
    if (!isfinite(number) || number == 0)
        return true;
    bool is_wide = node->operand_count > 0 && node->inputs[0]->type.dtype == DTYPE_FLOAT64;
    return isnormal((float)number) && (!is_wide || (float)number == number);
}

static Status settle_params(Builder *builder, Node *node) {
    const Op *op = node->op;
    for (int i = 0; i < op->param_count; i++) {
        Attr given = node->params[i];
        TRY(param_settle(builder, node, &op->params[i], &node->params[i]));
        if (given.kind == ATTR_FLOAT && op->params[i].kind == PARAM_FLOAT &&
            !fits_attribute(node, given.real))
            node->flags |= NODE_PARAM_LOST;
    }
    list_param_inputs(node);
    return STATUS_OK;
}

static Status normalize_params(Builder *builder, Node *node) {
    const Op *op = node->op;
    Status status = op->normalize ? op->normalize(builder, node) : STATUS_OK;
    list_param_inputs(node);
    if (status != STATUS_UNDECIDED)
        return status;
    node->flags |= NODE_UNSETTLED;
    return STATUS_OK;
}

static Status add_outputs(Builder *builder, Node *node, int count) {
    if (count < 0 || count > MAX_OUTPUTS)
        return fail(builder->error, STATUS_INVALID, "it cannot have %d outputs", count);
    node->outputs = arena_take(builder->arena, (size_t)count, sizeof(Value *));
    node->output_count = count;
    for (int i = 0; i < count; i++) {
        node->outputs[i] = build_placeholder(builder, type_unranked(DTYPE_UNKNOWN));
        node->outputs[i]->producer = node;
        node->outputs[i]->output_index = i;
    }
    return STATUS_OK;
}

static Status infer_in_c(Builder *builder, Node *node, int output_count) {
    const Op *op = node->op;
    if (output_count > 1 && (op->flags & (OP_ELEMENTWISE | OP_VIEW)) && !op->count_outputs)
        return fail(builder->error, STATUS_INVALID, "it has one output, not %d", output_count);
    if (output_count == 0)
        output_count = op->count_outputs ? op->count_outputs(node) : 1;
    TRY(add_outputs(builder, node, output_count));
    Status status = op->infer ? op->infer(builder, node) : STATUS_OK;
    return status == STATUS_UNDECIDED ? STATUS_OK : status;
}

bool value_may_describe_shape(const Value *value) {
    enum { MAX_FLOATS = 8 }; // Scales, or the bounds of a range.
    return value->elements ||
           (value_is_constant(value) &&
            type_static_count(value->type) <=
                (dtype_is_float(value->type.dtype) ? MAX_FLOATS : MAX_TRACKED_ELEMENTS));
}

static bool is_size_of_operand(const Node *node, Dim dim) {
    for (int i = 0; i < node->operand_count; i++)
        for (int axis = 0; axis < node->inputs[i]->type.rank; axis++)
            if (dim_same(node->inputs[i]->type.dims[axis], dim))
                return true;
    return false;
}

bool results_can_be_shared(const Node *node, ValueList results) {
    for (int i = 0; i < results.count; i++) {
        Type type = results.items[i]->type;
        if (type.rank == RANK_UNKNOWN || type.dtype == DTYPE_UNKNOWN || results.items[i]->elements)
            return false;
        // A size that was made up for this node would be shared by nodes whose sizes differ.
        for (int axis = 0; axis < type.rank; axis++)
            if (dim_is_vague(type.dims[axis]) && !is_size_of_operand(node, type.dims[axis]))
                return false;
    }
    return true;
}

static bool follows_from_types(const Node *node, ValueList results) {
    for (int i = 0; i < node->input_count; i++)
        if (i >= node->operand_count || value_may_describe_shape(node->inputs[i]))
            return false;
    return results_can_be_shared(node, results);
}

// Infers from the operands' types alone, in case that is enough, as it is for a short bias.
static const ValueList *cache_without_contents(Builder *builder, const Node *node) {
    Node bare = *node;
    bare.inputs = NEW_ARRAY(builder->arena, Value *, node->input_count);
    bool hides = false;
    for (int i = 0; i < node->input_count; i++) {
        Value *input = bare.inputs[i] = node->inputs[i];
        if (!value_may_describe_shape(input) && i < node->operand_count)
            continue;
        if (!dtype_is_float(input->type.dtype) || i >= node->operand_count)
            return NULL;
        bare.inputs[i] = build_placeholder(builder, input->type);
        hides = true;
    }
    ValueList results;
    int reads = builder->content_reads;
    if (!hides || expand_node(builder, &bare, &results) != STATUS_OK ||
        builder->content_reads != reads || !follows_from_types(&bare, results))
        return NULL;
    type_cache_add(builder->types, node, results);
    return type_cache_find(builder->types, node);
}

static Status defined_results(Builder *builder, const Node *node, ValueList *results) {
    const ValueList *known = builder->types ? type_cache_find(builder->types, node) : NULL;
    if (!known && builder->types && builder->depth == 0)
        known = cache_without_contents(builder, node);
    if (known) {
        *results = *known;
        return STATUS_OK;
    }
    int reads = builder->content_reads;
    TRY(expand_node(builder, node, results));
    if (builder->types && builder->content_reads == reads && follows_from_types(node, *results))
        type_cache_add(builder->types, node, *results);
    return STATUS_OK;
}

static Status infer_by_definition(Builder *builder, Node *node, int output_count) {
    ValueList results = {0};
    Status status = defined_results(builder, node, &results);
    if (status == STATUS_UNDECIDED)
        return add_outputs(builder, node, output_count ? output_count : 1);
    TRY(status);
    if (output_count > results.count)
        return fail(builder->error, node->op->since ? STATUS_UNSUPPORTED : STATUS_INVALID,
                    "it has %d output%s, not %d", results.count, results.count == 1 ? "" : "s",
                    output_count);
    TRY(add_outputs(builder, node, output_count ? output_count : results.count));
    for (int i = 0; i < node->output_count; i++) {
        node->outputs[i]->type = results.items[i]->type;
        node->outputs[i]->elements = results.items[i]->elements;
    }
    return STATUS_OK;
}

bool node_is_foldable(const Node *node) {
    const Op *op = node->op;
    if ((!op->eval && !op->expand) || (op->flags & OP_RANDOM) || node->subgraph_count)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!value_is_constant(node->inputs[i]))
            return false;
    return true;
}

static Status check_outputs(Builder *builder, Node *node) {
    bool foldable = node_is_foldable(node);
    for (int i = 0; i < node->output_count; i++) {
        Type type = node->outputs[i]->type;
        if (type.rank > MAX_RANK)
            return fail(builder->error, STATUS_INVALID, "its result has rank %d; the limit is %d",
                        type.rank, MAX_RANK);
        if (type_static_count(type) < 0 && type_static_shape(type, NULL))
            return fail(builder->error, STATUS_INVALID,
                        "the size of its result, %s, overflows 64 bits",
                        type_string(builder->arena, type));
        if (foldable)
            node->outputs[i]->flags |= VALUE_FOLDABLE;
    }
    return STATUS_OK;
}

static Status normalize_and_infer(Builder *builder, Node *node, int output_count) {
    TRY(normalize_params(builder, node));
    bool is_defined = node->op->expand && !node->op->infer;
    return (is_defined ? infer_by_definition : infer_in_c)(builder, node, output_count);
}

// Normalising would write our reading into the parameters, so a copy is inferred. That we find it
// invalid does not mean that a runtime will.
static Status infer_open(Builder *builder, Node *node, int output_count, AxisSet open) {
    Node copy = *node;
    copy.params = COPY_ARRAY(builder->arena, Attr, node->params, node->op->param_count);
    copy.inputs = COPY_ARRAY(builder->arena, Value *, node->inputs,
                             node->operand_count + node->op->param_count);
    bool inferred = normalize_and_infer(builder, &copy, output_count) == STATUS_OK;
    TRY(add_outputs(builder, node, inferred ? copy.output_count : output_count ? output_count : 1));
    for (int i = 0; inferred && i < node->output_count; i++) {
        Type type = copy.outputs[i]->type;
        Dim dims[MAX_RANK];
        for (int axis = 0; axis < type.rank; axis++)
            dims[axis] = axis_in(axis, open) ? dim_fresh(builder->dims) : type.dims[axis];
        node->outputs[i]->type = type_new(builder->arena, type.dtype, type.rank, dims);
        if (type.sequence) {
            node->outputs[i]->type = type_unranked(type.dtype);
            node->outputs[i]->type.sequence =
                COPY_ARRAY(builder->arena, SequenceType, &(SequenceType){.count = -1}, 1);
        }
    }
    node->flags |= NODE_UNSETTLED;
    builder->open_nodes++;
    return STATUS_OK;
}

Status build_node(Builder *builder, Call call, Node **result) {
    Arena *arena = builder->arena;
    const Op *op = call.op;
    Node *node = NEW(arena, Node);
    node->id = -1;
    node->op = op;
    node->hints = builder->hints;
    node->inputs = NEW_ARRAY(arena, Value *, call.operand_count + op->param_count);
    node->operand_count = node->input_count = call.operand_count;
    for (int i = 0; i < call.operand_count; i++)
        node->inputs[i] = call.operands[i];
    node->params = call.params ? COPY_ARRAY(arena, Attr, call.params, op->param_count)
                               : NEW_ARRAY(arena, Attr, op->param_count);
    node->subgraphs = COPY_ARRAY(arena, Graph *, call.subgraphs, call.subgraph_count);
    node->subgraph_count = call.subgraph_count;
    *result = node;
    if (op->id == OP_OPAQUE)
        return add_outputs(builder, node, call.output_count);
    node->output_count = call.output_count; // Split's sizes may follow from it.
    TRY(check_operands(builder, node));
    TRY(settle_params(builder, node));
    int open_nodes = builder->open_nodes;
    AxisSet open = open_axes(builder, node);
    TRY(open ? infer_open(builder, node, call.output_count, open)
             : normalize_and_infer(builder, node, call.output_count));
    if (builder->open_nodes != open_nodes) { // This one, or one of its expansion.
        node->flags |= NODE_LEFT_ALONE;
        builder->content_reads++; // So that no cache repeats the types without the flag.
    }
    return check_outputs(builder, node);
}

Call node_call(const Node *node) {
    return (Call){node->op,           node->inputs,    node->operand_count, node->params,
                  node->output_count, node->subgraphs, node->subgraph_count};
}

Status rebuild_node(Builder *builder, const Node *node, Value *const *inputs, Node **rebuilt) {
    Status status =
        build_node(builder, node_call(node_over(builder->arena, node, inputs)), rebuilt);
    if (node->hints)
        (*rebuilt)->hints = node->hints;
    return status;
}

Value *build_placeholder(Builder *builder, Type type) {
    Value *value = NEW(builder->arena, Value);
    value->id = -1;
    value->type = type;
    return value;
}
