// The ops on ONNX sequences. A sequence's type lists its items' types while its length is known.
#include <assert.h>
#include <inttypes.h>

#include "base/checked.h"
#include "ops/compose.h"
#include "ops/control/stack.h"
#include "ops/families.h"
#include "ops/kernel.h"
#include "ops/normalize.h"
#include "ops/sizes/extent.h"
#include "ops/views/shared.h"

// Longer sequences are typed as of unknown length, which keeps a chain of edits linear.
enum { MAX_TYPED_ITEMS = 1024 };

// Keeps `items`. A negative count is an unknown one.
static Status infer_sequence(Builder *builder, Node *node, DType dtype, int64_t count,
                             const Type *items) {
    SequenceType *sequence = NEW(builder->arena, SequenceType);
    *sequence = count >= 0 && count <= MAX_TYPED_ITEMS ? (SequenceType){(int)count, items}
                                                       : (SequenceType){.count = -1};
    node->outputs[0]->type = (Type){.dtype = dtype, .rank = RANK_UNKNOWN, .sequence = sequence};
    return STATUS_OK;
}

static SequenceType operand_sequence(const Node *node) {
    const SequenceType *sequence = node->inputs[0]->type.sequence;
    return sequence ? *sequence : (SequenceType){.count = -1};
}

// Sets a result of `count` tensors, and returns them for the caller to fill in.
static const Tensor **sequence_result(Kernel *kernel, int64_t count) {
    const Tensor **items = NEW_ARRAY(kernel->builder->arena, const Tensor *, count + 1);
    Tensor *sequence = NEW(kernel->builder->arena, Tensor);
    *sequence =
        (Tensor){.dtype = kernel->node->outputs[0]->type.dtype, .count = count, .sequence = items};
    kernel->results[0] = sequence;
    return items;
}

Status sequence_check_position(const Node *node, int64_t count, int64_t *position, Error *error) {
    if (*position < -count || *position >= count + (node->op->id == OP_SEQUENCE_INSERT))
        return fail(error, STATUS_INVALID,
                    "position %" PRId64 " is out of range for a sequence of %" PRId64, *position,
                    count);
    *position += *position < 0 ? count : 0;
    return STATUS_OK;
}

// The place that SequenceAt, SequenceInsert or SequenceErase works on, among `count` items.
static Status find_position(Builder *builder, const Node *node, int64_t count, int64_t *position) {
    bool inserts = node->op->id == OP_SEQUENCE_INSERT;
    int operand = inserts ? 2 : 1;
    Dim given[MAX_TRACKED_ELEMENTS] = {dim_of(inserts ? count : -1)};
    if (operand < node->operand_count) {
        const Value *value = node->inputs[operand];
        if (type_static_shape(value->type, NULL) && type_static_count(value->type) != 1)
            return fail(builder->error, STATUS_INVALID, "position must be one number");
        if (value_elements(value, given) < 0 || !dim_known(given[0]))
            return STATUS_UNDECIDED;
    }
    if (count < 0)
        return STATUS_UNDECIDED;
    *position = given[0].value;
    return sequence_check_position(node, count, position, builder->error);
}

static Status infer_empty(Builder *builder, Node *node) {
    return infer_sequence(builder, node, node->params[0].dtype, 0, NULL);
}

static Status infer_construct(Builder *builder, Node *node) {
    Type *items = NEW_ARRAY(builder->arena, Type, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        items[i] = node->inputs[i]->type;
    return infer_sequence(builder, node, first_known_dtype(node->operand_count, node->inputs),
                          node->operand_count, items);
}

static Status eval_construct(Kernel *kernel) {
    const Tensor **items = sequence_result(kernel, kernel->node->operand_count);
    for (int i = 0; i < kernel->node->operand_count; i++)
        items[i] = kernel->operands[i];
    return STATUS_OK;
}

static Status infer_at(Builder *builder, Node *node) {
    SequenceType sequence = operand_sequence(node);
    int64_t position = 0;
    node->outputs[0]->type = type_unranked(node->inputs[0]->type.dtype);
    TRY(find_position(builder, node, sequence.count, &position));
    assert(sequence.items);
    node->outputs[0]->type = sequence.items[position];
    return STATUS_OK;
}

static Status eval_at(Kernel *kernel) {
    int64_t position = 0;
    TRY(find_position(kernel->builder, kernel->node, kernel->operands[0]->count, &position));
    kernel->results[0] = kernel->operands[0]->sequence[position];
    return STATUS_OK;
}

// Copies `count` items of `size` bytes, with `inserted` put in at the position, or else without the
// item there.
static void edit_items(void *to, const void *from, size_t size, int64_t count, int64_t position,
                       const void *inserted) {
    char *next = to;
    for (int64_t i = 0; i <= count; i++) {
        if (i == position && inserted)
            next = mempcpy(next, inserted, size);
        if (i < count && (i != position || inserted))
            next = mempcpy(next, (const char *)from + (size_t)i * size, size);
    }
}

static Status infer_edit(Builder *builder, Node *node) {
    bool inserts = node->op->id == OP_SEQUENCE_INSERT;
    DType dtype = first_known_dtype(inserts ? 2 : 1, node->inputs);
    SequenceType sequence = operand_sequence(node);
    int64_t position = 0;
    Status status = find_position(builder, node, sequence.count, &position);
    if (status == STATUS_UNDECIDED)
        return infer_sequence(builder, node, dtype, -1, NULL);
    TRY(status);
    Type *items = NEW_ARRAY(builder->arena, Type, sequence.count + 1);
    edit_items(items, sequence.items, sizeof(Type), sequence.count, position,
               inserts ? &node->inputs[1]->type : NULL);
    return infer_sequence(builder, node, dtype, sequence.count + (inserts ? 1 : -1), items);
}

static Status eval_edit(Kernel *kernel) {
    bool inserts = kernel->node->op->id == OP_SEQUENCE_INSERT;
    const Tensor *sequence = kernel->operands[0];
    int64_t position = 0;
    TRY(find_position(kernel->builder, kernel->node, sequence->count, &position));
    edit_items(sequence_result(kernel, sequence->count + (inserts ? 1 : -1)), sequence->sequence,
               sizeof(Tensor *), sequence->count, position, inserts ? &kernel->operands[1] : NULL);
    return STATUS_OK;
}

static Status infer_length(Builder *builder, Node *node) {
    Dim count = dim_of(operand_sequence(node).count);
    node->outputs[0]->type = (Type){.dtype = DTYPE_INT64, .rank = 0};
    if (count.value >= 0)
        node->outputs[0]->elements = COPY_ARRAY(builder->arena, Dim, &count, 1);
    return STATUS_OK;
}

static Status eval_length(Kernel *kernel) {
    kernel->results[0] =
        tensor_scalar_int(kernel->builder->arena, DTYPE_INT64, kernel->operands[0]->count);
    return STATUS_OK;
}

// ---- SplitToSequence and ConcatFromSequence

typedef struct Cuts {
    int axis;
    bool keep_axis;
    int64_t size, count;
    int64_t chunk;       // The length of all parts but the last,
    const Tensor *sizes; // or else of each.
} Cuts;

static int64_t cut_length(const Cuts *cuts, int64_t index) {
    return cuts->sizes ? tensor_int(cuts->sizes, index)
                       : min_i64(cuts->chunk, cuts->size - index * cuts->chunk);
}

static Status plan_cuts(Builder *builder, const Node *node, Cuts *cuts) {
    Type x = node->inputs[0]->type;
    const Tensor *split = node->operand_count > 1 ? node->inputs[1]->constant : NULL;
    builder->content_reads += split != NULL;
    int64_t axis = node->params[SEQUENCE_AXIS].integer;
    if (x.rank == RANK_UNKNOWN || !dim_known(x.dims[axis]) || (node->operand_count > 1 && !split))
        return STATUS_UNDECIDED;
    *cuts = (Cuts){.axis = (int)axis,
                   .keep_axis = split || node->params[SEQUENCE_KEEPDIMS].integer,
                   .size = x.dims[axis].value};
    bool valid = true;
    if (split && split->rank > 0) {
        cuts->sizes = split;
        cuts->count = split->count;
        int64_t left = cuts->size;
        for (int64_t i = 0; valid && i < split->count; i++) {
            valid = tensor_int(split, i) >= 0 && tensor_int(split, i) <= left;
            left -= valid ? tensor_int(split, i) : 0;
        }
        valid &= left == 0 && split->rank == 1;
    } else {
        cuts->chunk = split ? tensor_int(split, 0) : 1;
        valid = cuts->chunk > 0;
        cuts->count = valid ? ceil_div(cuts->size, cuts->chunk) : 0;
    }
    if (!valid)
        return fail(builder->error, STATUS_INVALID,
                    "split must be a positive size, or a list that adds up to %" PRId64,
                    cuts->size);
    if (cuts->count > MAX_SEQUENCE_PARTS)
        return fail(builder->error, STATUS_UNSUPPORTED, "it makes more than %d parts",
                    MAX_SEQUENCE_PARTS);
    return STATUS_OK;
}

static Status normalize_split_to_sequence(Builder *builder, Node *node) {
    return normalize_axis(builder, &node->params[SEQUENCE_AXIS], node->inputs[0]->type.rank);
}

static Status infer_split_to_sequence(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    Cuts cuts;
    Status status = plan_cuts(builder, node, &cuts);
    if (status == STATUS_UNDECIDED || (status == STATUS_OK && cuts.count > MAX_TYPED_ITEMS))
        return infer_sequence(builder, node, x.dtype, -1, NULL);
    TRY(status);
    Type *items = NEW_ARRAY(builder->arena, Type, cuts.count);
    for (int64_t i = 0; i < cuts.count; i++) {
        Dim dims[MAX_RANK];
        int rank = 0;
        for (int axis = 0; axis < x.rank; axis++)
            if (axis != cuts.axis || cuts.keep_axis)
                dims[rank++] = axis == cuts.axis ? dim_of(cut_length(&cuts, i)) : x.dims[axis];
        items[i] = type_new(builder->arena, x.dtype, rank, dims);
    }
    return infer_sequence(builder, node, x.dtype, cuts.count, items);
}

static Status eval_split_to_sequence(Kernel *kernel) {
    Cuts cuts;
    TRY(plan_cuts(kernel->builder, kernel->node, &cuts));
    const Tensor **items = sequence_result(kernel, cuts.count);
    for (int64_t i = 0, start = 0; i < cuts.count; start += cut_length(&cuts, i++))
        TRY(stack_take(kernel->builder, kernel->operands[0], cuts.axis, start, cut_length(&cuts, i),
                       cuts.keep_axis, &items[i]));
    return STATUS_OK;
}

static Status infer_concat_from_sequence(Builder *builder, Node *node) {
    SequenceType sequence = operand_sequence(node);
    node->outputs[0]->type = type_unranked(node->inputs[0]->type.dtype);
    if (sequence.count < 0)
        return STATUS_OK;
    if (sequence.count == 0)
        return fail(builder->error, STATUS_INVALID, "the sequence is empty");
    Value **parts = NEW_ARRAY(builder->arena, Value *, sequence.count);
    for (int i = 0; i < sequence.count; i++)
        parts[i] = build_placeholder(builder, sequence.items[i]);
    Value *joined = build_stack(builder, sequence.count, parts, node->params[SEQUENCE_AXIS].integer,
                                node->params[SEQUENCE_NEW_AXIS].integer != 0);
    if (!joined)
        return builder->status;
    node->outputs[0]->type = joined->type;
    return STATUS_OK;
}

static Status eval_concat_from_sequence(Kernel *kernel) {
    const Attr *params = kernel->node->params;
    const Tensor *sequence = kernel->operands[0];
    return stack_join(kernel->builder, (int)sequence->count, sequence->sequence,
                      params[SEQUENCE_AXIS].integer, params[SEQUENCE_NEW_AXIS].integer != 0,
                      &kernel->results[0]);
}

#define SEQUENCE                                                                                   \
    { .name = "input_sequence", .dtypes = DTYPES_ALL, .tie = 1, .sequence = true }
#define POSITION(kind)                                                                             \
    { .name = "position", .dtypes = DTYPES_INDEX, .arity = (kind) }

static const Op sequence_ops[] = {
    {.id = OP_SEQUENCE_EMPTY,
     .name = "SequenceEmpty",
     .since = 11,
     .flags = OP_ON_SEQUENCES,
     PARAMS({"dtype", PARAM_DTYPE, .fallback = {.kind = ATTR_DTYPE, .dtype = DTYPE_FLOAT32}}),
     .infer = infer_empty,
     .eval = eval_construct},
    {.id = OP_SEQUENCE_CONSTRUCT,
     .name = "SequenceConstruct",
     .since = 11,
     .flags = OP_ON_SEQUENCES,
     OPERANDS({.name = "inputs", .dtypes = DTYPES_ALL, .tie = 1, .arity = ARITY_ONE_OR_MORE}),
     .infer = infer_construct,
     .eval = eval_construct},
    {.id = OP_SEQUENCE_AT,
     .name = "SequenceAt",
     .since = 11,
     .flags = OP_ON_SEQUENCES,
     OPERANDS(SEQUENCE, POSITION(ARITY_ONE)),
     .infer = infer_at,
     .eval = eval_at},
    {.id = OP_SEQUENCE_INSERT,
     .name = "SequenceInsert",
     .since = 11,
     .flags = OP_ON_SEQUENCES,
     OPERANDS(SEQUENCE, {.name = "tensor", .dtypes = DTYPES_ALL, .tie = 1},
              POSITION(ARITY_OPTIONAL)),
     .infer = infer_edit,
     .eval = eval_edit},
    {.id = OP_SEQUENCE_ERASE,
     .name = "SequenceErase",
     .since = 11,
     .flags = OP_ON_SEQUENCES,
     OPERANDS(SEQUENCE, POSITION(ARITY_OPTIONAL)),
     .infer = infer_edit,
     .eval = eval_edit},
    {.id = OP_SEQUENCE_LENGTH,
     .name = "SequenceLength",
     .since = 11,
     .flags = OP_ON_SEQUENCES,
     OPERANDS(SEQUENCE),
     .infer = infer_length,
     .eval = eval_length},
    {.id = OP_SPLIT_TO_SEQUENCE,
     .name = "SplitToSequence",
     .since = 11,
     .flags = OP_ON_SEQUENCES,
     OPERANDS({.name = "input", .dtypes = DTYPES_ALL},
              {.name = "split", .dtypes = DTYPES_INDEX, .arity = ARITY_OPTIONAL}),
     PARAMS({"axis", PARAM_INT, ROLE_AXIS, .fallback = INT_ATTR(0)},
            {"keepdims", PARAM_INT, ROLE_FLAG, .fallback = INT_ATTR(1)}),
     .normalize = normalize_split_to_sequence,
     .infer = infer_split_to_sequence,
     .eval = eval_split_to_sequence},
    {.id = OP_CONCAT_FROM_SEQUENCE,
     .name = "ConcatFromSequence",
     .since = 11,
     .flags = OP_ON_SEQUENCES,
     OPERANDS(SEQUENCE),
     PARAMS({"axis", PARAM_INT, ROLE_AXIS, .required = true},
            {"new_axis", PARAM_INT, ROLE_FLAG, .fallback = INT_ATTR(0)}),
     .infer = infer_concat_from_sequence,
     .eval = eval_concat_from_sequence},
};

const OpFamily sequence_family = {sequence_ops, COUNT_OF(sequence_ops)};
