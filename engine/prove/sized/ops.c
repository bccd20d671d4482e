// The ops in C, on tensors of known sizes. A primitive that has a definition is unrolled from it in
// nests.c. The other views have no second meaning here: the evaluator runs them on the elements'
// numbers.
#include <assert.h>

#include "ir/order.h"
#include "ops/kernel.h"
#include "ops/normalize.h"
#include "prove/sized/sized.h"

static Status checked(Path *path, Status status, const Op *op) {
    return status == STATUS_OK || status == STATUS_INVALID ? status : path_unsupported_op(path, op);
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

Status sized_choose_index(Path *path, Element element, int64_t size, int64_t *value) {
    Terms *terms = path->terms;
    // A `where` does not run its ops, so it says nothing of the indices that they would take.
    if (!path_checks_values(path))
        return path_unsupported(path, "indexing within a `where`");
    TRY(path_require(path, element.defined));
    const Term *index = element.value;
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

Status sized_position(Path *path, const SymTensor *position, const Term *count, const Term **at) {
    int64_t value = 0;
    if (position->count != 1)
        return path_unsupported(path, "a position of this shape");
    TRY(sized_choose_index(path, position->elements[0], count->value, &value));
    *at = term_integer(path->terms, value);
    return STATUS_OK;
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
        TRY(sized_choose_index(path, indices->elements[i], size, &data[i]));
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
    assert(sources || (*result)->count == 0);
    for (int i = 0; i < (*result)->count; i++)
        (*result)->elements[i] = sources[tensor_int(evaluated, i)];
    return STATUS_OK;
}

static Status apply_view(Path *path, Application *application) {
    TensorList operands = application->operands;
    DType dtype = operands.items[0]->dtype;
    Value **numbers = NEW_ARRAY(path_arena(path), Value *, operands.count);
    VEC(Element) sources = {0};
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
        if (operands.count == 1)
            application->results.items[i]->held_in = operands.items[0]->held_in;
    }
    return STATUS_OK;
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
        return path_unsupported_op(path, node->op);
    TRY(checked(path, eval_constant(path->builder, targets, &places), node->op));
    int way = COUNT_OF(names) - 1;
    while (way >= 0 && !string_equal(names[way], node->params[SCATTER_REDUCTION].string))
        way--;
    if (way >= 0 && !dtype_in(result->dtype, DTYPES_NUMBER))
        return path_unsupported_op(path, node->op);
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

// ---- ArgMax and ArgMin

static Element extreme_position(Path *path, const Node *node, const Element *line, int length,
                                int stride) {
    Terms *terms = path->terms;
    Element position = element_whole(path->arithmetic, DTYPE_INT64, 0);
    const Term *best = line[0].value;
    bool largest = node->op->id == OP_ARG_MAX;
    for (int i = 0; i < length; i++) {
        const Element *each = &line[(ptrdiff_t)i * stride];
        const Term *item = each->value;
        const Term *better = (node->params[ARG_SELECT_LAST_INDEX].integer
                                  ? term_at_most
                                  : term_less)(terms, largest ? best : item, largest ? item : best);
        const Term *is_number = term_not(terms, term_unary(terms, OP_IS_NAN, item));
        position.value =
            term_where(terms, better, term_whole(terms, DTYPE_INT64, i), position.value);
        position.defined =
            term_and(terms, position.defined, term_and(terms, each->defined, is_number));
        best = term_where(terms, better, item, best);
    }
    return position;
}

static Status apply_arg_extreme(Path *path, const Node *node, const SymTensor *x,
                                SymTensor *result) {
    assert(x);
    if (result->count > 0 && x->count == 0)
        return STATUS_INVALID;
    int axis = (int)node->params[ARG_AXIS].integer, stride = 1;
    int length = (int)x->type.dims[axis].value;
    for (int i = axis + 1; i < x->type.rank && result->count > 0; i++)
        stride *= (int)x->type.dims[i].value;
    for (int i = 0; i < result->count; i++)
        result->elements[i] = extreme_position(
            path, node, &x->elements[i / stride * stride * length + i % stride], length, stride);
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
        return path_unsupported_op(path, node->op);
    for (int i = 0; i < result->count; i++)
        result->elements[i] = element_whole(path->arithmetic, DTYPE_INT64, sizes[i].value);
    return STATUS_OK;
}

static SymTensor *known_draft(DraftVec drafts, const Value *value) {
    for (int i = 0; i < drafts.count; i++)
        if (drafts.items[i].value == value)
            return drafts.items[i].tensor;
    return NULL;
}

static Status find_draft(Path *path, DraftVec drafts, const Value *value, SymTensor **tensor) {
    *tensor = known_draft(drafts, value);
    if (*tensor)
        return STATUS_OK;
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

Status sized_draft(Path *path, DraftVec *drafts, Value *value, SymTensor **tensor) {
    NodeVec nodes = {0};
    draft_collect_nodes((ValueList){&value, 1}, path_arena(path), &nodes);
    for (int i = 0; i < nodes.count; i++)
        if (!known_draft(*drafts, nodes.items[i]->outputs[0]))
            TRY(apply_draft(path, nodes.items[i], drafts));
    return find_draft(path, *drafts, value, tensor);
}

static Status apply_expansion(Path *path, Application *application, const Node *node) {
    for (int i = 0; i < node->op->param_count; i++) // The node was built without such parameters.
        if (node->op->params[i].kind == PARAM_FLOAT || node->op->params[i].kind == PARAM_FLOATS)
            return path_unsupported_op(path, node->op);
    ValueList results;
    DraftVec drafts = {0};
    TRY(checked(path, expand_node(path->builder, node, &results), node->op));
    for (int i = 0; i < node->operand_count; i++)
        PUSH(path_arena(path), drafts, (Draft){node->inputs[i], application->operands.items[i]});
    application->results =
        (TensorList){NEW_ARRAY(path_arena(path), SymTensor *, results.count), results.count};
    for (int i = 0; i < results.count; i++)
        TRY(sized_draft(path, &drafts, results.items[i], &application->results.items[i]));
    return STATUS_OK;
}

static Status apply_primitive(Path *path, Application *application, Node *node) {
    const SymTensor *x = node->operand_count ? application->operands.items[0] : NULL;
    SymTensor *result;
    Value *indices;
    if (node->output_count != 1)
        return path_unsupported(path, "a second output");
    // Every index must be valid, even one that no element of the result reads.
    if (node->op->flags & OP_GATHERS)
        TRY(known_indices(path, node, application->operands.items[1], &indices));
    if (op_definition(path->terms->ops, node->op)) {
        TRY(sized_primitive(path, application, node, &result));
        // An `inplace` item may read through a reduction, which is computed first.
        bool hides =
            path->rule->kind == RULE_INPLACE && node->op->combine && x && x->count > result->count;
        for (int i = 0; hides && i < result->count; i++)
            result->elements[i].value = path_variable(path, result->elements[i].value->sort, false);
        return application_result(path, application, result);
    }
    TRY(sized_tensor(path, node->outputs[0]->type, &result));
    TRY(node->op->id == OP_SHAPE               ? apply_shape(path, node, result)
        : node->op->id == OP_CONSTANT_OF_SHAPE ? apply_constant_of_shape(path, application, result)
                                               : apply_arg_extreme(path, node, x, result));
    return application_result(path, application, result);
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

static bool is_understood(const OpTable *ops, const Op *op) {
    return op_definition(ops, op) || (op->flags & OP_SCATTERS) || op->id == OP_ARG_MAX ||
           op->id == OP_ARG_MIN || op->id == OP_SHAPE || (op->expand && op->id != OP_RESIZE);
}

Status sized_apply(Path *path, Application *application) {
    const Op *op = application->op;
    if ((op->flags & OP_VIEW) && !op_definition(path->terms->ops, op))
        return apply_view(path, application);
    if (op->id == OP_RANGE)
        return apply_range(path, application);
    if (!is_understood(path->terms->ops, op))
        return path_unsupported_op(path, op);
    Node *node;
    TRY(sized_node(path, application, sized_placeholders(path, application->operands), &node));
    if (op->flags & OP_SCATTERS)
        return apply_scatter(path, application, node);
    if (op->expand && op->id != OP_CONSTANT_OF_SHAPE)
        return apply_expansion(path, application, node);
    return apply_primitive(path, application, node);
}
