#include "ops/sizes/materialize.h"

bool sizes_fixed_target(Builder *builder, const Node *reshape, Attr *target) {
    Type from = reshape->inputs[0]->type;
    bool zero_copies = reshape->params[RESHAPE_ALLOWZERO].integer == 0;
    const Dim *entries;
    int count = param_dims(builder, reshape->params[RESHAPE_SHAPE], &entries);
    if (count < 0)
        return false;
    int64_t *fixed = NEW_ARRAY(builder->arena, int64_t, count);
    int inferred = 0;
    bool adds_inferred = false, rest_may_be_zero = false;
    for (int i = 0; i < count; i++) {
        bool copies = (i < from.rank && dim_same(entries[i], from.dims[i])) ||
                      (zero_copies && dim_is(entries[i], 0));
        if (dim_known(entries[i]) && entries[i].value != 0) {
            fixed[i] = entries[i].value;
            inferred += fixed[i] == -1;
        } else if (copies) {
            rest_may_be_zero |= i >= from.rank || dim_less(dim_of(0), from.dims[i]) != TRUTH_YES;
        } else if (dim_known(entries[i])) {
            return false; // Only allowzero can say this 0.
        } else {
            fixed[i] = -1;
            inferred++;
            adds_inferred = true;
        }
    }
    *target = (Attr){.kind = ATTR_INTS, .count = count, .ints = fixed};
    // A -1 beside a 0 cannot be worked out, and would turn an empty tensor into an error.
    return inferred <= 1 && !(adds_inferred && rest_may_be_zero);
}

bool sizes_has_loose_target(const Node *node) {
    return node->op->id == OP_RESHAPE && (node->params[RESHAPE_SHAPE].kind != ATTR_INTS ||
                                          node->params[RESHAPE_ALLOWZERO].integer != 0);
}

static Status fix_target(Builder *builder, const Node *draft, void *context, ValueList *outputs) {
    (void)context;
    Attr target;
    if (!sizes_has_loose_target(draft) || !sizes_fixed_target(builder, draft, &target))
        return STATUS_OK;
    builder->status = STATUS_OK;
    return build_single_result(builder, build_op(builder, OP_RESHAPE, 1, draft->inputs, 1, &target),
                               outputs);
}

typedef struct Sources {
    ValueList lists[2];
} Sources;

// A tensor that has the size, and on which axis; NULL if there is none.
static Value *find_size(const Sources *sources, Dim size, int *axis) {
    for (int l = 0; l < COUNT_OF(sources->lists); l++) {
        for (int i = 0; i < sources->lists[l].count; i++) {
            Value *value = sources->lists[l].items[i];
            for (*axis = 0; value && *axis < value->type.rank; ++*axis)
                if (dim_same(value->type.dims[*axis], size))
                    return value;
        }
    }
    return NULL;
}

static Value *int_list(Builder *builder, int count, const int64_t *values) {
    return build_constant(builder, tensor_of_ints(builder->arena, count, values));
}

static Value *read_sizes(Builder *builder, Value *tensor, int count, const int64_t *axes) {
    Value *shape = build_unary(builder, OP_SHAPE, tensor);
    bool whole = count == tensor->type.rank;
    for (int i = 0; i < count; i++)
        whole &= axes[i] == i;
    return whole ? shape : build_binary(builder, OP_GATHER, shape, int_list(builder, count, axes));
}

// These give int64 tensors of shape [1].
static Value *look_up(Builder *builder, const Sources *sources, Dim size) {
    int axis;
    Value *tensor = find_size(sources, size, &axis);
    if (!tensor)
        return build_failure(builder,
                             fail(builder->error, STATUS_UNDECIDED,
                                  "no tensor at hand has a size that the replacement needs"));
    return read_sizes(builder, tensor, 1, &(int64_t){axis});
}

static Value *compute(Builder *builder, const Sources *sources, Dim size) {
    Value *sum = size.value ? int_list(builder, 1, &size.value) : NULL;
    for (int t = 0; t < dim_term_count(size) && builder->status == STATUS_OK; t++) {
        DimTerm term = dim_term(size, t);
        Value *product = look_up(builder, sources, term.atoms[0]);
        for (int a = 1; a < term.atom_count; a++)
            product =
                build_binary(builder, OP_MUL, product, look_up(builder, sources, term.atoms[a]));
        if (term.coefficient != 1)
            product =
                build_binary(builder, OP_MUL, product, int_list(builder, 1, &term.coefficient));
        sum = sum ? build_binary(builder, OP_ADD, product, sum) : product;
    }
    return builder->status == STATUS_OK ? sum : NULL;
}

// As many of the first sizes as can be had in one piece: numbers, or sizes of one tensor.
static Value *leading_piece(Builder *builder, const Sources *sources, int count, const Dim *sizes,
                            int *taken) {
    int64_t entries[MAX_TRACKED_ELEMENTS];
    int axis = 0;
    Value *tensor = dim_known(sizes[0]) ? NULL : find_size(sources, sizes[0], &axis);
    if (!tensor && !dim_known(sizes[0])) {
        *taken = 1;
        return compute(builder, sources, sizes[0]);
    }
    const Sources only = {{{&tensor, 1}}};
    for (*taken = 0; *taken < count; ++*taken) {
        Dim size = sizes[*taken];
        bool in_place =
            tensor && *taken < tensor->type.rank && dim_same(tensor->type.dims[*taken], size);
        if (tensor ? !find_size(&only, size, &axis) : !dim_known(size))
            break;
        entries[*taken] = in_place ? *taken : tensor ? axis : size.value;
    }
    return tensor ? read_sizes(builder, tensor, *taken, entries)
                  : int_list(builder, *taken, entries);
}

// An operand of the tensor's producer that has all these sizes, or NULL.
static Value *operand_with_sizes(const Value *tensor, int count, const Dim *sizes) {
    for (int i = 0; tensor->producer && i < tensor->producer->operand_count; i++) {
        Value *operand = tensor->producer->inputs[i];
        const Sources only = {{{&operand, 1}}};
        int found = 0, axis;
        while (found < count && find_size(&only, sizes[found], &axis))
            found++;
        if (found == count)
            return operand;
    }
    return NULL;
}

// Only ancestors are tried, since none of them can depend on the sizes that are being replaced.
Value *sizes_read_earlier(Builder *builder, const Node *node) {
    enum { MAX_STEPS = 1024 };
    const Value *wanted = node->outputs[0];
    const Node *shape = node->op->id == OP_GATHER ? node->inputs[0]->producer : node;
    if (!shape || shape->op->id != OP_SHAPE || wanted->type.rank > 1)
        return NULL;
    int count = (int)type_static_count(wanted->type), steps = 0;
    Value *best = NULL;
    for (Value *at = shape->inputs[0]; (at = operand_with_sizes(at, count, wanted->elements));) {
        if (++steps > MAX_STEPS)
            return NULL;
        // A Shape moves only where it needs no Gather.
        Type whole = {.dtype = at->type.dtype, .rank = count, .dims = wanted->elements};
        if (shape != node || type_same(at->type, whole))
            best = at;
    }
    if (!best || count == 0)
        return NULL;
    builder->status = STATUS_OK;
    Value *sizes = build_unary(builder, OP_SHAPE, best);
    if (shape == node)
        return sizes;
    int64_t axes[MAX_TRACKED_ELEMENTS] = {0};
    for (int i = 0, axis = 0; i < count; i++) {
        find_size(&(Sources){{{&best, 1}}}, wanted->elements[i], &axis);
        axes[i] = axis;
    }
    return build_binary(builder, OP_GATHER, sizes,
                        wanted->type.rank ? int_list(builder, count, axes)
                                          : build_number(builder, DTYPE_INT64, (double)axes[0]));
}

static Status spell_out(Builder *builder, const Node *draft, void *context, ValueList *outputs) {
    if (draft->op->id != OP_SIZES)
        return STATUS_OK;
    const Value *wanted = draft->outputs[0];
    Value *pieces[MAX_TRACKED_ELEMENTS] = {0};
    int count = (int)type_static_count(wanted->type), piece_count = 0;
    builder->status = STATUS_OK;
    for (int done = 0, taken; done < count; done += taken)
        pieces[piece_count++] =
            leading_piece(builder, context, count - done, wanted->elements + done, &taken);
    Value *list = piece_count == 1
                      ? pieces[0]
                      : build_op(builder, OP_CONCAT, piece_count, pieces, 1, (Attr[]){attr_int(0)});
    return build_single_result(
        builder, build_reshape(builder, list, wanted->type.rank, wanted->type.dims), outputs);
}

Status sizes_materialize(Builder *builder, const Model *model, ValueList at_hand,
                         ValueList values) {
    // The model's inputs come first: their Shape is likely to be there already, and keeps nothing
    // alive.
    ValueVec inputs = model ? model->graph->inputs : (ValueVec){0};
    Sources sources = {{{inputs.items, inputs.count}, at_hand}};
    ValueList results = values;
    TRY(transform_drafts(builder, (ValueList){0}, &results, fix_target, NULL));
    TRY(transform_drafts(builder, (ValueList){0}, &results, spell_out, &sources));
    for (int i = 0; i < values.count; i++)
        values.items[i] = results.items[i];
    return STATUS_OK;
}
