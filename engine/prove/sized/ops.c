// The ops in C, on tensors of known sizes. Ops that only move elements have no second definition
// here: the evaluator runs them on the elements' numbers.
#include "ir/order.h"
#include "ops/kernel.h"
#include "ops/normalize.h"
#include "prove/sized/sized.h"

static Status checked(Path *path, Status status, const Op *op) {
    return status == STATUS_OK || status == STATUS_INVALID ? status
                                                           : path_unsupported(path, op->name);
}

// ---- Moving elements

// A constant of the tensor's shape that counts up from `first`.
static Value *numbered(Path *path, const SymTensor *tensor, int first) {
    Tensor *numbers = NEW(path_arena(path), Tensor);
    int64_t *dims = NEW_ARRAY(path_arena(path), int64_t, tensor->type.rank);
    int64_t *data = NEW_ARRAY(path_arena(path), int64_t, tensor->count + 1);
    type_static_shape(tensor->type, dims);
    for (int i = 0; i < tensor->count; i++)
        data[i] = first + i;
    *numbers = (Tensor){.dtype = DTYPE_INT64,
                        .rank = tensor->type.rank,
                        .dims = dims,
                        .count = tensor->count,
                        .data = data};
    return build_constant(path->builder, numbers);
}

Status sized_choose_index(Path *path, const Term *index, int64_t size, int64_t *value) {
    Terms *terms = path->terms;
    const Term *integer = sym_of_element(path, index).term;
    *value = integer->value;
    if (term_is_constant(integer))
        return STATUS_OK;
    if (path->context)
        return path_unsupported(path, "indexing within a branch");
    if (size == 0)
        return STATUS_INVALID;
    TRY(path_require(path, term_and(terms, term_at_most(terms, term_integer(terms, -size), integer),
                                    term_less(terms, integer, term_integer(terms, size)))));
    *value = path_choose(path, 2 * (int)size) - size;
    const Term *chosen = term_whole(terms, index->sort, *value);
    path_assume(path, term_same(terms, index, chosen));
    term_map_put(&path->fixed, index, 0, chosen);
    path->rejected |= path->assumed == terms->no;
    return path->rejected ? STATUS_INVALID : STATUS_OK;
}

// The axis of the data that an element of the indices is on.
static int64_t indexed_axis(const Node *node, int position) {
    Type indices = node->inputs[1]->type;
    switch (node->op->id) {
    case OP_GATHER_ND:
        return node->params[GATHER_ND_BATCH_DIMS].integer +
               position % indices.dims[indices.rank - 1].value;
    case OP_SCATTER_ND:
        return position % indices.dims[indices.rank - 1].value;
    default:
        return node->params[node->op->id == OP_SCATTER_ELEMENTS ? SCATTER_AXIS : GATHER_AXIS]
            .integer;
    }
}

static Status known_indices(Path *path, const Node *node, const SymTensor *indices, Value **known) {
    *known = numbered(path, indices, 0);
    int64_t *data = (*known)->constant->data;
    for (int i = 0; i < indices->count; i++) {
        int64_t size = node->inputs[0]->type.dims[indexed_axis(node, i)].value;

        TRY(path_require(path, indices->elements[i].defined));
        TRY(sized_choose_index(path, indices->elements[i].value, size, &data[i]));
    }
    return STATUS_OK;
}

// `sources` has the element for each number.
static Status take_numbered(Path *path, Value *numbers, DType dtype, const Element *sources,
                            SymTensor **result) {
    const Tensor *evaluated;
    Type type = numbers->type;
    type.dtype = dtype;
    TRY(sized_tensor(path, type, result));
    TRY(checked(path, eval_constant(path->builder, numbers, &evaluated), numbers->producer->op));
    path->terms->work += 16;
    for (int i = 0; i < (*result)->count; i++)
        (*result)->elements[i] = sources[tensor_int(evaluated, i)];
    return STATUS_OK;
}

// Number 0 is Pad's border.
static Status apply_view(Path *path, Application *application) {
    TensorList operands = application->operands;
    DType dtype = operands.items[0]->dtype;
    Value **numbers = NEW_ARRAY(path_arena(path), Value *, operands.count);
    VEC(Element) sources = {0};
    PUSH(path_arena(path), sources, element_whole(path->arithmetic, dtype, 0));
    if (application->op->id == OP_PAD)
        TRY(sym_as_element(path, application->params[PAD_CONSTANT_VALUE], dtype,
                           &sources.items[0]));
    for (int i = 0; i < operands.count; i++) {
        numbers[i] = numbered(path, operands.items[i], sources.count);
        for (int j = 0; j < operands.items[i]->count; j++)
            PUSH(path_arena(path), sources, operands.items[i]->elements[j]);
    }
    Node *node;
    TRY(sized_node(path, application, numbers, &node));
    application->results = (TensorList){
        NEW_ARRAY(path_arena(path), SymTensor *, node->output_count), node->output_count};
    for (int i = 0; i < node->output_count; i++) {
        TRY(take_numbered(path, node->outputs[i], dtype, sources.items,
                          &application->results.items[i]));
        if (operands.count == 1 && application->op->id != OP_PAD)
            application->results.items[i]->held_in = operands.items[0]->held_in;
    }
    return STATUS_OK;
}

static Status apply_gather(Path *path, Application *application, const Node *node) {
    SymTensor *data = application->operands.items[0], *result;
    Value *inputs[] = {numbered(path, data, 0), NULL};
    Node *moved;
    TRY(known_indices(path, node, application->operands.items[1], &inputs[1]));
    TRY(sized_node(path, application, inputs, &moved));
    TRY(take_numbered(path, moved->outputs[0], data->dtype, data->elements, &result));
    return application_result(path, application, result);
}

// Each update goes where a Gather would read it from.
static Status apply_scatter(Path *path, Application *application, const Node *node) {
    static const char *const names[] = {"add", "mul", "max", "min"};
    static const OpCode codes[] = {OP_ADD, OP_MUL, OP_MAX, OP_MIN};
    SymTensor *result = tensor_duplicate(path, application->operands.items[0]);
    const SymTensor *updates = application->operands.items[2];
    Value *inputs[] = {numbered(path, result, 0), NULL};
    TRY(known_indices(path, node, application->operands.items[1], &inputs[1]));
    bool by_rows = node->op->id == OP_SCATTER_ND;
    path->builder->status = STATUS_OK;
    Value *targets = build_op(path->builder, by_rows ? OP_GATHER_ND : OP_GATHER_ELEMENTS, 2, inputs,
                              !by_rows, by_rows ? NULL : &node->params[SCATTER_AXIS]);
    const Tensor *places;
    if (!targets || type_static_count(targets->type) != updates->count)
        return path_unsupported(path, node->op->name);
    TRY(checked(path, eval_constant(path->builder, targets, &places), node->op));
    int way = COUNT_OF(names) - 1;
    while (way >= 0 && !string_equal(names[way], node->params[SCATTER_REDUCTION].string))
        way--;
    if (way >= 0 && !dtype_in(result->dtype, DTYPES_NUMBER))
        return path_unsupported(path, node->op->name);
    bool *is_written = NEW_ARRAY(path_arena(path), bool, result->count);
    for (int i = 0; i < updates->count; i++) {
        int64_t place = tensor_int(places, i);
        Element *cell = &result->elements[place];
        *cell = way < 0 ? updates->elements[i]
                        : element_binary(path->arithmetic, codes[way], *cell, updates->elements[i]);
        if (way < 0 && is_written[place]) // ONNX does not say which update wins.
            cell->defined = path->terms->no;
        is_written[place] = true;
    }
    result->held_in = result->dtype;
    return application_result(path, application, result);
}

// ---- Along axes

// The position in a tensor whose reduced axes have size 1.
static int reduced_position(Type type, AxisSet reduced, int position) {
    int64_t result = 0, stride = 1;
    for (int axis = type.rank - 1; axis >= 0; axis--) {
        int64_t size = type.dims[axis].value;
        if (!axis_in(axis, reduced)) {
            result += position % size * stride;
            stride *= size;
        }
        position /= (int)size;
    }
    return (int)result;
}

// The elements that go into each of `count` results, one line after another.
static const Element *lines_of(Path *path, const SymTensor *x, AxisSet reduced, int count) {
    Element *lines = NEW_ARRAY(path_arena(path), Element, x->count + 1);
    int *filled = NEW_ARRAY(path_arena(path), int, count);
    for (int i = 0; i < x->count; i++) {
        int line = reduced_position(x->type, reduced, i);
        lines[line * (x->count / count) + filled[line]++] = x->elements[i];
    }
    return lines;
}

static Status apply_reduce(Path *path, const Node *node, const SymTensor *x, SymTensor *result) {
    Attr axes = node->params[REDUCE_AXES];
    const Element *lines = lines_of(path, x, axis_set(axes.count, axes.ints), result->count);
    for (int i = 0; i < result->count; i++) {
        int length = x->count / result->count;
        result->elements[i] = element_total(path->arithmetic, (OpCode)node->op->id, x->dtype,
                                            length, &lines[(ptrdiff_t)i * length]);
        // An `inplace` item may read through a reduction, which is computed first.
        if (path->rule->kind == RULE_INPLACE && length > 1)
            result->elements[i].value = path_variable(path, result->elements[i].value->sort, false);
    }
    return STATUS_OK;
}

static Element extreme_position(Path *path, const Node *node, const Element *line, int length) {
    Terms *terms = path->terms;
    Element position = element_whole(path->arithmetic, DTYPE_INT64, 0);
    const Term *best = line[0].value;
    bool largest = node->op->id == OP_ARG_MAX;
    for (int i = 0; i < length; i++) {
        const Term *item = line[i].value;
        const Term *better = (node->params[ARG_SELECT_LAST_INDEX].integer
                                  ? term_at_most
                                  : term_less)(terms, largest ? best : item, largest ? item : best);
        const Term *is_number = term_not(terms, term_unary(terms, OP_IS_NAN, item));
        position.value =
            term_where(terms, better, term_whole(terms, DTYPE_INT64, i), position.value);
        position.defined =
            term_and(terms, position.defined, term_and(terms, line[i].defined, is_number));
        best = term_where(terms, better, item, best);
    }
    return position;
}

static Status apply_arg_extreme(Path *path, const Node *node, const SymTensor *x,
                                SymTensor *result) {
    if (result->count > 0 && x->count == 0)
        return STATUS_INVALID;
    const Element *lines =
        lines_of(path, x, axis_set(1, &node->params[ARG_AXIS].integer), result->count);
    for (int i = 0; i < result->count; i++) {
        int length = x->count / result->count;
        result->elements[i] = extreme_position(path, node, &lines[(ptrdiff_t)i * length], length);
    }
    return STATUS_OK;
}

static Status apply_cum_sum(Path *path, const Node *node, const SymTensor *x, SymTensor *result) {
    int axis = (int)node->params[CUM_SUM_AXIS].integer, stride = 1;
    int length = (int)x->type.dims[axis].value;
    for (int i = axis + 1; i < x->type.rank; i++)
        stride *= (int)x->type.dims[i].value;
    bool backwards = node->params[CUM_SUM_REVERSE].integer;
    Element *line = NEW_ARRAY(path_arena(path), Element, length + 1);
    for (int i = 0; i < result->count; i++) {
        int along = i / stride % length, start = i - along * stride;
        int count =
            (backwards ? length - along : along + 1) - !!node->params[CUM_SUM_EXCLUSIVE].integer;
        for (int j = 0; j < count; j++)
            line[j] = x->elements[start + (backwards ? length - 1 - j : j) * stride];
        result->elements[i] = element_total(path->arithmetic, OP_REDUCE_SUM, x->dtype, count, line);
    }
    return STATUS_OK;
}

// ---- The rest

static Status apply_constant_of_shape(Path *path, Application *application, SymTensor *result) {
    Sym value = application->params[CONSTANT_OF_SHAPE_VALUE];
    Element fill = element_whole(path->arithmetic, DTYPE_FLOAT32, 0);
    if (value.kind == SYM_TENSOR && value.tensor->count != 1)
        return STATUS_INVALID;
    if (value.kind == SYM_TENSOR) {
        fill = value.tensor->elements[0];
        result->dtype = result->held_in = result->type.dtype = value.tensor->dtype;
    }
    for (int i = 0; i < result->count; i++)
        result->elements[i] = fill;
    return STATUS_OK;
}

static Status apply_shape(Path *path, const Node *node, SymTensor *result) {
    Dim sizes[MAX_TRACKED_ELEMENTS];
    if (value_elements(node->outputs[0], sizes) != result->count)
        return path_unsupported(path, node->op->name);
    for (int i = 0; i < result->count; i++)
        result->elements[i] = element_whole(path->arithmetic, DTYPE_INT64, sizes[i].value);
    return STATUS_OK;
}

// The drafts of a derived op's expansion, and what they stand for.
typedef struct Draft {
    const Value *value;
    SymTensor *tensor;
} Draft;

typedef VEC(Draft) DraftVec;

static Status find_draft(Path *path, DraftVec drafts, const Value *value, SymTensor **tensor) {
    for (int i = 0; i < drafts.count; i++)
        if (drafts.items[i].value == value) {
            *tensor = drafts.items[i].tensor;
            return STATUS_OK;
        }
    return value->constant ? sized_constant(path, value->constant, tensor)
                           : path_unsupported(path, "a derived op");
}

static Status apply_draft(Path *path, const Node *node, DraftVec *drafts) {
    Application step = {.op = node->op,
                        .operands = {NEW_ARRAY(path_arena(path), SymTensor *, node->operand_count),
                                     node->operand_count},
                        .params = NEW_ARRAY(path_arena(path), Sym, node->op->param_count),
                        .output_count = node->output_count};
    for (int i = 0; i < node->operand_count; i++)
        TRY(find_draft(path, *drafts, node->inputs[i], &step.operands.items[i]));
    for (int i = 0; i < node->op->param_count; i++)
        TRY(sym_of_attr(path, node->params[i], true, &step.params[i]));
    TRY(sym_apply(path, &step));
    for (int i = 0; i < node->output_count; i++)
        PUSH(path_arena(path), *drafts, (Draft){node->outputs[i], step.results.items[i]});
    return STATUS_OK;
}

static Status apply_expansion(Path *path, Application *application, const Node *node) {
    for (int i = 0; i < node->op->param_count; i++) // The node was built without such parameters.
        if (node->op->params[i].kind == PARAM_FLOAT || node->op->params[i].kind == PARAM_FLOATS)
            return path_unsupported(path, node->op->name);
    ValueList results;
    NodeVec nodes = {0};
    DraftVec drafts = {0};
    TRY(checked(path, expand_node(path->builder, node, &results), node->op));
    draft_collect_nodes(results, path_arena(path), &nodes);
    for (int i = 0; i < node->operand_count; i++)
        PUSH(path_arena(path), drafts, (Draft){node->inputs[i], application->operands.items[i]});
    for (int i = 0; i < nodes.count; i++)
        TRY(apply_draft(path, nodes.items[i], &drafts));
    application->results =
        (TensorList){NEW_ARRAY(path_arena(path), SymTensor *, results.count), results.count};
    for (int i = 0; i < results.count; i++)
        TRY(find_draft(path, drafts, results.items[i], &application->results.items[i]));
    return STATUS_OK;
}

static Status compute(Path *path, Application *application, const Node *node, SymTensor *result) {
    switch (node->op->id) {
    case OP_REDUCE_SUM:
    case OP_REDUCE_PROD:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
        return apply_reduce(path, node, application->operands.items[0], result);
    case OP_ARG_MAX:
    case OP_ARG_MIN:
        return apply_arg_extreme(path, node, application->operands.items[0], result);
    case OP_CUM_SUM:
        return apply_cum_sum(path, node, application->operands.items[0], result);
    case OP_SHAPE:
        return apply_shape(path, node, result);
    case OP_CONSTANT_OF_SHAPE:
        return apply_constant_of_shape(path, application, result);
    case OP_MATMUL:
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
    case OP_MAX_POOL:
    case OP_AVERAGE_POOL:
        return sized_window_op(path, node, application->operands, result);
    default:
        return path_unsupported(path, node->op->name);
    }
}

static Status apply_range(Path *path, Application *application) {
    Value *bounds[3];
    Node *node;
    const Tensor *numbers;
    SymTensor *result;
    for (int i = 0; i < COUNT_OF(bounds); i++) {
        const SymTensor *operand = application->operands.items[i];
        int64_t value;
        if (operand->type.rank != 0 || dtype_is_float(operand->dtype) ||
            operand->elements[0].defined != path->terms->yes)
            return path_unsupported(path, "a Range of floats");
        TRY(path_known_integer(path, sym_of_element(path, operand->elements[0].value).term,
                               &value));
        bounds[i] = build_constant(path->builder,
                                   tensor_scalar_int(path_arena(path), operand->dtype, value));
    }
    TRY(sized_node(path, application, bounds, &node));
    TRY(sized_tensor(path, node->outputs[0]->type, &result));
    TRY(checked(path, eval_constant(path->builder, node->outputs[0], &numbers), node->op));
    TRY(sized_constant(path, numbers, &result));
    return application_result(path, application, result);
}

static bool takes_indices(const Op *op) {
    return (op->flags & (OP_GATHERS | OP_SCATTERS)) || op->id == OP_SEQUENCE_AT;
}

static bool is_understood(const Op *op) {
    switch (op->id) {
    case OP_GATHER:
    case OP_GATHER_ELEMENTS:
    case OP_GATHER_ND:
    case OP_SCATTER_ELEMENTS:
    case OP_SCATTER_ND:
    case OP_ARG_MAX:
    case OP_ARG_MIN:
    case OP_CUM_SUM:
    case OP_SHAPE:
        return true;
    default:
        return op->combine || (op->flags & (OP_CONTRACTS | OP_SLIDES)) ||
               (op->expand && op->id != OP_RESIZE);
    }
}

Status sized_apply(Path *path, Application *application) {
    const Op *op = application->op;
    // A `where` does not run its ops, so it says nothing of the indices that they would take.
    if (path->in_guard && takes_indices(op))
        return path_unsupported(path, "indexing within a `where`");
    if (op->flags & OP_VIEW)
        return apply_view(path, application);
    if (op->flags & OP_ON_SEQUENCES)
        return sized_sequence_op(path, application);
    if (op->id == OP_RANGE)
        return apply_range(path, application);
    if (!is_understood(op))
        return path_unsupported(path, op->name);
    Node *node;
    TRY(sized_node(path, application, sized_placeholders(path, application->operands), &node));
    if (takes_indices(op))
        return (op->flags & OP_GATHERS ? apply_gather : apply_scatter)(path, application, node);
    if (op->expand && op->id != OP_CONSTANT_OF_SHAPE)
        return apply_expansion(path, application, node);
    if (node->output_count != 1)
        return path_unsupported(path, "a second output");
    SymTensor *result;
    TRY(sized_tensor(path, node->outputs[0]->type, &result));
    TRY(compute(path, application, node, result));
    return application_result(path, application, result);
}
