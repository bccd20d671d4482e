// Every choice for a variable, a literal or a run of the pattern.
//
//          ranges over                  default
//   dtype  all that its op allows       that of its neighbour, or else of the first variable that
//                                       fits, or else the first that fits of DTYPE_ORDER
//   rank   0 to max_rank                its neighbour's, or 1 for a bias; without a neighbour, any
//   size   min_size to max_size         its neighbour's on the same axis from the end, or else 1
//   run    every length to max_length   any
//
// Its neighbour is the operand before it, or else the next that has been chosen already. Beside an
// operand of higher rank, a vector has any length by default, unless the op is elementwise.
// What an equation dictates is the only choice, within bounds or not.
#include "base/checked.h"
#include "prove/enumerate/internal.h"

// ---- Dtypes

static DTypeSet dictated_dtypes(Enumerator *enumerator) {
    const Stage *stage = current_stage(enumerator);
    DTypeSet allowed = DTYPES_ALL;
    for (int i = 0; i < stage->equations.count; i++) {
        Datum list;
        if (stage->equations.items[i].property != BUILTIN_DTYPE ||
            !clause_value(enumerator, &stage->equations.items[i].wanted, &list) ||
            list.kind != DATUM_LIST)
            continue;
        DTypeSet listed = 0;
        for (int k = 0; k < list.count; k++)
            if (list.items[k].kind == DATUM_DTYPE && dtype_in(list.items[k].dtype, DTYPES_ALL))
                listed |= 1U << list.items[k].dtype;
        allowed &= listed;
    }
    return allowed;
}

static DType choose_dtype(Enumerator *enumerator, const OperandSpec *spec, DType tied,
                          const Value *neighbour) {
    const Stage *stage = current_stage(enumerator);
    DTypeSet allowed = spec->dtypes & ~spec->inner_dtypes & dictated_dtypes(enumerator);
    DTypeSet likely = stage->call->likely_dtypes[spec - stage->call->pattern->op->operands];
    DTypeSet data = allowed & likely & ~(DTypeSet)DTYPES(BOOL);
    DType fallback = stage->feeds_param ? DTYPE_INT64 : DTYPE_UNKNOWN;
    if (neighbour && dtype_in(neighbour->type.dtype, data))
        fallback = neighbour->type.dtype;
    for (int i = 0; i < enumerator->leaves.count && !dtype_in(fallback, data); i++)
        if (!enumerator->leaves.items[i].value->constant)
            fallback = enumerator->leaves.items[i].value->type.dtype;
    return each_dtype(enumerator, tied == DTYPE_UNKNOWN ? allowed : allowed & 1U << tied,
                      dtype_in(fallback, data) ? 1U << fallback : likely);
}

// ---- Shapes

// The size that an equation dictates for one axis, or -1.
static int64_t dictated_size(Enumerator *enumerator, int axis, int rank) {
    const Stage *stage = current_stage(enumerator);
    for (int i = 0; i < stage->equations.count; i++) {
        const Equation *equation = &stage->equations.items[i];
        if (equation->property != BUILTIN_SHAPE || !equation->index)
            continue;
        Clause index = equation->wanted;
        index.expr = *equation->index;
        Datum at, size;
        if (clause_value(enumerator, &index, &at) && at.kind == DATUM_INT &&
            (dim_is(at.integer, axis) || dim_is(at.integer, axis - rank)) &&
            clause_value(enumerator, &equation->wanted, &size) && size.kind == DATUM_INT &&
            dim_known(size.integer))
            return size.integer.value;
    }
    return -1;
}

// Returns the rank.
static int choose_shape(Enumerator *enumerator, const OperandSpec *spec, const Value *neighbour,
                        int64_t *sizes) {
    const Bounds *bounds = &enumerator->bounds;
    Datum shape;
    if (dictated(enumerator, BUILTIN_SHAPE, DATUM_LIST, &shape) && shape.count <= MAX_RANK) {
        for (int axis = 0; axis < shape.count; axis++)
            sizes[axis] = shape.items[axis].integer.value;
        return shape.count;
    }
    int64_t beside[MAX_RANK];
    int beside_rank =
        neighbour && type_static_shape(neighbour->type, beside) ? neighbour->type.rank : -1;
    int rank = dictated_count(enumerator, BUILTIN_RANK);
    if (rank < 0 && beside_rank < 0)
        rank = (int)each_between(enumerator, 0, bounds->max_rank);
    else if (rank < 0)
        rank = (int)each_variation(enumerator, 0, bounds->max_rank,
                                   spec->arity == ARITY_OPTIONAL ? 1 : beside_rank);
    bool is_vector = rank == 1 && beside_rank > 1 &&
                     !(current_stage(enumerator)->call->pattern->op->flags & OP_ELEMENTWISE);
    bool is_single = dictated_count(enumerator, BUILTIN_NUMEL) == 1;
    for (int axis = 0; axis < rank; axis++) {
        int aligned = axis + beside_rank - rank;
        sizes[axis] = is_single ? 1 : dictated_size(enumerator, axis, rank);
        if (sizes[axis] < 0)
            sizes[axis] = is_vector ? each_between(enumerator, bounds->min_size, bounds->max_size)
                                    : each_variation(enumerator, bounds->min_size, bounds->max_size,
                                                     aligned >= 0 ? beside[aligned] : 1);
    }
    return rank;
}

// ---- Contents

// Leaves `*contents` NULL if the elements stay unknown. False if there is no such tensor.
static bool choose_contents(Enumerator *enumerator, Type type, const int64_t *sizes,
                            Tensor **contents) {
    const Stage *stage = current_stage(enumerator);
    int64_t count = type_static_count(type);
    bool is_literal = stage->pattern->kind == PATTERN_LITERAL;
    Datum given = {0};
    if (is_literal && (count == 0 || !closed_value(enumerator, stage->pattern->literal, &given)))
        return false;
    bool is_given = is_literal ? given.kind == DATUM_INT
                               : dictated(enumerator, BUILTIN_VALUES, DATUM_LIST, &given);
    if (is_given && !is_literal && given.count != count)
        return false;
    bool is_listed = enumerator->bounds.integer_contents && !is_literal &&
                     (stage->values_read || stage->feeds_param);
    if (dtype_is_float(type.dtype) || !(is_given || is_listed))
        return true;
    if (count > MAX_INSTANCE_ELEMENTS ||
        tensor_new(enumerator->builder.arena, type.dtype, type.rank, sizes, contents,
                   enumerator->builder.error) != STATUS_OK)
        return cannot_list(enumerator);
    int64_t low = max_i64(dtype_min(type.dtype), -MAX_BOUNDED_INTEGER);
    int64_t high = type.dtype == DTYPE_BOOL ? 1 : MAX_BOUNDED_INTEGER;
    for (int64_t i = 0; i < count; i++)
        tensor_set_int(*contents, i,
                       is_given ? (is_literal ? given : given.items[i]).integer.value
                                : each_between(enumerator, low, high));
    return true;
}

Value *add_instance_leaf(Enumerator *enumerator, Type type, const Tensor *contents, int item) {
    Value *value = contents ? build_constant(&enumerator->builder, contents)
                            : build_placeholder(&enumerator->builder, type);
    PUSH(enumerator->arena, enumerator->leaves,
         (InstanceLeaf){current_stage(enumerator)->pattern, item, value});
    return value;
}

// ---- Operands

// Adds the next operand to those `before` it. `next` is the first after it that has been chosen.
static bool choose_operand(Enumerator *enumerator, ValueVec *before, const Value *next, int item) {
    const Op *op = current_stage(enumerator)->call->pattern->op;
    const OperandSpec *spec = op_operand_spec(op, before->count);
    if (!spec || spec->sequence)
        return spec && cannot_list(enumerator);
    const Value *neighbour = next;
    DType tied = DTYPE_UNKNOWN;
    for (int i = 0; i < before->count; i++) {
        if (before->items[i]->type.dtype == DTYPE_UNKNOWN)
            continue;
        neighbour = before->items[i];
        tied = spec->tie > 0 && op_operand_spec(op, i)->tie == spec->tie ? neighbour->type.dtype
                                                                         : tied;
    }
    DType dtype = choose_dtype(enumerator, spec, tied, neighbour);
    int64_t sizes[MAX_RANK], count;
    int rank = dtype == DTYPE_UNKNOWN ? -1 : choose_shape(enumerator, spec, neighbour, sizes);
    if (rank < 0 || !shape_count(rank, sizes, &count))
        return false;
    Type type = type_of_shape(enumerator->builder.arena, dtype, rank, sizes);
    Tensor *contents = NULL;
    if (!choose_contents(enumerator, type, sizes, &contents))
        return false;
    PUSH(enumerator->builder.arena, *before, add_instance_leaf(enumerator, type, contents, item));
    return true;
}

bool choose_tensors(Enumerator *enumerator) {
    const Stage *stage = current_stage(enumerator);
    ValueVec before = call_operands(enumerator, 0, stage->position);
    ValueVec after =
        call_operands(enumerator, stage->position + 1, stage->call->pattern->operand_count);
    const Value *next = NULL;
    for (int i = after.count - 1; i >= 0; i--)
        next = after.items[i]->type.dtype == DTYPE_UNKNOWN ? next : after.items[i];
    bool is_run = stage->pattern->kind == PATTERN_RUN;
    int first = before.count, count = is_run ? dictated_count(enumerator, BUILTIN_LEN) : 1;
    if (count < 0)
        count = (int)each_between(enumerator, 0, enumerator->bounds.max_length);
    if (count > 0 && !op_operand_spec(stage->call->pattern->op, first + count - 1))
        return false;
    for (int i = 0; i < count; i++)
        if (!choose_operand(enumerator, &before, next, is_run ? i : -1))
            return false;
    enumerator->result.steps += is_run ? count : 0;
    enumerator->frame[stage->slot] = is_run ? datum_of_values(enumerator->builder.arena, count,
                                                              count ? before.items + first : NULL)
                                            : datum_tensor(before.items[first]);
    return true;
}
