// The domain of tensors of known sizes, but for its ops.
#include "ops/normalize.h"
#include "prove/sized/sized.h"

Status sized_tensor(Path *path, Type type, SymTensor **tensor) {
    int64_t count = type_static_count(type);
    bool fits = count >= 0 && count <= MAX_INSTANCE_ELEMENTS && dtype_in(type.dtype, DTYPES_ALL);
    *tensor = tensor_symbolic(path, type.dtype, fits ? (int)count : 0);
    (*tensor)->type = type;
    return fits ? STATUS_OK
                : path_unsupported(path, "a large tensor, or one whose size depends on values");
}

Status sized_constant(Path *path, const Tensor *data, SymTensor **tensor) {
    TRY(sized_tensor(path, type_of_tensor(path_arena(path), data), tensor));
    for (int i = 0; i < (*tensor)->count; i++)
        (*tensor)->elements[i] =
            dtype_is_float(data->dtype)
                ? element_number(path->arithmetic, data->dtype, tensor_float(data, i),
                                 data->dtype == DTYPE_FLOAT32)
                : element_whole(path->arithmetic, data->dtype, tensor_int(data, i));
    return STATUS_OK;
}

Value **sized_placeholders(Path *path, TensorList tensors) {
    Value **values = NEW_ARRAY(path_arena(path), Value *, tensors.count);
    for (int i = 0; i < tensors.count; i++)
        values[i] = build_placeholder(path->builder, tensors.items[i]->type);
    return values;
}

static bool is_structural(const ParamSpec *spec) {
    return spec->kind != PARAM_FLOAT && spec->kind != PARAM_ELEMENT && spec->kind != PARAM_TENSOR &&
           spec->kind != PARAM_FLOATS;
}

static Status known_integer(Path *path, Sym sym, int64_t *value) {
    const Term *integer;
    *value = 0;
    TRY(sym_as_integer(path, sym, &integer));
    return path_known_integer(path, integer, value);
}

static Status structural_attr(Path *path, Sym param, Attr *attr) {
    if (param.kind == SYM_STRING || param.kind == SYM_DTYPE) {
        *attr = param.kind == SYM_STRING ? attr_string(param.string) : attr_dtype(param.dtype);
        return STATUS_OK;
    }
    if (param.kind != SYM_LIST) {
        *attr = attr_int(0);
        return known_integer(path, param, &attr->integer);
    }
    int64_t *ints = NEW_ARRAY(path_arena(path), int64_t, param.count);
    *attr = (Attr){.kind = ATTR_INTS, .count = param.count, .ints = ints};
    for (int i = 0; i < param.count; i++)
        TRY(known_integer(path, param.items[i], &ints[i]));
    return STATUS_OK;
}

static Status structural_attrs(Path *path, const Application *application, Attr **attrs) {
    const Op *op = application->op;
    *attrs = NEW_ARRAY(path_arena(path), Attr, op->param_count);
    for (int i = 0; i < op->param_count; i++)
        if (application->params[i].kind != SYM_ABSENT && is_structural(&op->params[i]))
            TRY(structural_attr(path, application->params[i], &(*attrs)[i]));
    return STATUS_OK;
}

// Takes the builder's word on a node, and its normalised parameters.
static Status take_node(Path *path, Status status, const Node *node, Application *application) {
    path->terms->work += 8;
    if (status == STATUS_INVALID)
        return status;
    if (status != STATUS_OK)
        return path_unsupported_op(path, node->op);
    for (int i = 0; i < node->op->param_count; i++)
        if (is_structural(&node->op->params[i]))
            TRY(sym_of_attr(path, node->params[i], false, &application->params[i]));
    return STATUS_OK;
}

Status sized_node(Path *path, Application *application, Value *const *operands, Node **node) {
    Attr *attrs;
    TRY(structural_attrs(path, application, &attrs));
    Call call = {.op = application->op,
                 .operands = operands,
                 .operand_count = application->operands.count,
                 .params = attrs,
                 .output_count = application->output_count};
    Status status = build_node(path->builder, call, node);
    return take_node(path, status, *node, application);
}

static Status normalize(Path *path, Application *application) {
    Node node = {.op = application->op,
                 .inputs = sized_placeholders(path, application->operands),
                 .operand_count = application->operands.count,
                 .input_count = application->operands.count};
    TRY(structural_attrs(path, application, &node.params));
    return take_node(path, node.op->normalize(path->builder, &node), &node, application);
}

// The position in `from` that broadcasting reads for a position in `to`.
static int broadcast_position(Type from, Type to, int position) {
    int64_t source = 0, stride = 1;
    for (int back = 1; back <= from.rank; back++) {
        int64_t size = to.dims[to.rank - back].value, own = from.dims[from.rank - back].value;
        source += own == 1 ? 0 : position % size * stride;
        position /= (int)size;
        stride *= own;
    }
    return (int)source;
}

static Status broadcast(Path *path, Application *application, DType dtype, ElementRule *rule) {
    TensorList operands = application->operands;
    Type type = operands.items[0]->type;
    for (int i = 1; i < operands.count; i++)
        TRY(broadcast_types(path->builder, type, operands.items[i]->type, &type));
    type.dtype = dtype;
    SymTensor *result;
    TRY(sized_tensor(path, type, &result));
    Element *row = NEW_ARRAY(path_arena(path), Element, operands.count);
    for (int at = 0; at < result->count; at++) {
        for (int i = 0; i < operands.count; i++)
            row[i] =
                operands.items[i]->elements[broadcast_position(operands.items[i]->type, type, at)];
        result->elements[at] = rule(path, application, row);
        if (!result->elements[at].value)
            return path_unsupported_op(path, application->op);
    }
    return application_result(path, application, result);
}

static Status constant(Path *path, Sym contents, DType dtype, SymTensor **tensor) {
    bool is_list = contents.kind == SYM_LIST;
    TRY(sized_tensor(
        path, type_of_shape(path_arena(path), dtype, is_list, &(int64_t){contents.count}), tensor));
    (*tensor)->is_constant = path->terms->yes;
    for (int i = 0; i < (*tensor)->count; i++)
        TRY(sym_as_element(path, is_list ? contents.items[i] : contents, dtype,
                           &(*tensor)->elements[i]));
    return STATUS_OK;
}

static Sym shape(Path *path, const SymTensor *tensor) {
    Sym *sizes = NEW_ARRAY(path_arena(path), Sym, tensor->type.rank);
    for (int i = 0; i < tensor->type.rank; i++)
        sizes[i] = sym_integer(path, tensor->type.dims[i].value);
    return sym_list(tensor->type.rank, sizes);
}

static Status values(Path *path, SymTensor *tensor, Sym *list) {
    Sym *items = NEW_ARRAY(path_arena(path), Sym, tensor->count);
    *list = sym_list(tensor->count, items);
    for (int i = 0; i < tensor->count; i++) {
        if (tensor->elements[i].defined != path->terms->yes && !path->proving)
            return path_unsupported(path, "the values of a tensor that may be undefined");
        TRY(path_require(path, tensor->elements[i].defined));
        items[i] = sym_of_element(path, tensor->elements[i].value);
    }
    return STATUS_OK;
}

// Adds to each element of the gradient what one element of y gives it.
static Status add_gradient(Path *path, Element y, Element g, int tag, SymTensor *gradient) {
    Terms *terms = path->terms;
    TermVec parts = {0};
    term_collect(y.value, &(TermMap){.arena = path_arena(path)}, &parts);
    for (int i = 0; i < parts.count; i++) {
        const Term *mark = parts.items[i];
        Element slope;
        if (mark->kind != TERM_MARK || mark->value != tag)
            continue;
        if (!term_derivative(terms, y.value, mark, &slope.value, &slope.defined))
            return path_unsupported(path, "a derivative");
        slope.defined = term_and(terms, slope.defined, y.defined);
        Element *total = &gradient->elements[mark->extra];
        *total = element_binary(path->arithmetic, OP_ADD, *total,
                                element_binary(path->arithmetic, OP_MUL, g, slope));
    }
    return STATUS_OK;
}

static Status gradient(Path *path, SymTensor *y, SymTensor *x, SymTensor *g, SymTensor **result) {
    TRY(sized_tensor(path, x->type, result));
    for (int i = 0; i < x->count; i++)
        (*result)->elements[i] = element_whole(path->arithmetic, x->dtype, 0);
    for (int i = 0; i < y->count; i++)
        TRY(add_gradient(path, y->elements[i], g->elements[i], x->tag, *result));
    return STATUS_OK;
}

static Status compare(Path *path, const SymTensor *before, const SymTensor *after) {
    for (int i = 0; i < before->count; i++)
        TRY(claim_same_element(path, path->assumed, before->elements[i], after->elements[i]));
    return STATUS_OK;
}

static bool holds_element(TensorList tensors, const Term *value) {
    for (int i = 0; i < tensors.count; i++)
        for (int j = 0; j < tensors.items[i]->count; j++)
            if (tensors.items[i]->elements[j].value == value)
                return true;
    return false;
}

static Status check_access(Path *path, const SymTensor *result, TensorList leaves) {
    if (path->fixed.count > 0)
        return path_unsupported(path, "positions that depend on values");
    for (int i = 0; i < result->count; i++) {
        const Term *value = result->elements[i].value;
        if (!path->rule->modifies && !holds_element(leaves, value))
            return path_unsupported(path, "the result may not be a view");
        for (int j = 0; path->rule->modifies && j < result->count; j++)
            if (j != i && term_contains(path->terms, value, leaves.items[0]->elements[j].value))
                return path_unsupported(path, "an element may be read after it is overwritten");
    }
    return STATUS_OK;
}

const Domain sized_domain = {sized_apply,  normalize,      broadcast,     constant,
                             shape,        values,         gradient,      compare,
                             check_access, sized_elements, sized_position};
