// Runs an `op` item as its op's expansion.
#include "language/nest.h"
#include "language/run/run.h"

// As a tensor of rank 0, which holds any element exactly.
static Datum element_datum(Builder *builder, DType dtype, Attr param) {
    if (param.kind == ATTR_INPUT)
        return datum_tensor(build_reshape(builder, param.input, 0, NULL));
    return datum_tensor(
        param.kind == ATTR_FLOAT
            ? build_number(builder, dtype, param.real)
            : build_constant(builder, tensor_scalar_int(builder->arena, dtype, param.integer)));
}

static Datum param_datum(Builder *builder, const ParamSpec *spec, Attr param) {
    const Dim *dims;
    int count = param.kind == ATTR_INPUT ? param_dims(builder, param, &dims) : -1;
    if (count >= 0 && spec->kind == PARAM_INTS)
        return datum_of_dims(builder->arena, count, dims);
    return count == 1 && spec->kind == PARAM_INT ? datum_dim(dims[0])
                                                 : datum_of_attr(builder, param);
}

static Status bind_arguments(Builder *builder, const Node *node, Datum *slots) {
    const Op *op = node->op;
    Value **operands = COPY_ARRAY(builder->arena, Value *, node->inputs, node->operand_count);
    // A gradient is partial: it is for one operand, even if another is the same tensor.
    for (int i = 0; (op->flags & OP_GRADIENT) && i < node->operand_count; i++) {
        operands[i] = build_unary(builder, OP_IDENTITY, operands[i]);
        TRY(builder->status);
        // Folding what depends on it would cut the path that the gradient takes.
        if (dtype_is_float(operands[i]->type.dtype))
            operands[i]->flags &= ~(unsigned)VALUE_FOLDABLE;
    }
    for (int i = 0; i < op->operand_count; i++)
        slots[i] = op->operands[i].arity == ARITY_ONE
                       ? datum_tensor(operands[i])
                       : datum_of_values(builder->arena, node->operand_count - i, operands + i);
    for (int i = 0; i < op->param_count; i++)
        slots[op->operand_count + i] =
            op->params[i].kind == PARAM_ELEMENT
                ? element_datum(builder, operands[0]->type.dtype, node->params[i])
                : param_datum(builder, &op->params[i], node->params[i]);
    return builder->status;
}

static Status reject(Builder *builder, const Node *node, const Rule *item, const Expr *clause) {
    const Op *op = node->op;
    Text types = {.arena = builder->arena};
    for (int i = 0; i < node->operand_count && i < 8; i++) {
        text_add(&types, i ? ", " : "");
        text_add_type(&types, node->inputs[i]->type);
    }
    // The library's definition of a standard op may be narrower than the standard.
    Status status = op->since && (op->flags & OP_SHIPPED) ? STATUS_UNSUPPORTED : STATUS_INVALID;
    return fail(builder->error, status, "`%s` does not hold for (%s)",
                rule_excerpt(builder->arena, item, clause->span), text_string(&types));
}

static Status run_definition(Builder *builder, const Node *node, Nest *unexpanded, Datum *result) {
    const Rule *item = op_definition(builder->ops, node->op);
    Interpreter in = {.builder = builder,
                      .slots = NEW_ARRAY(builder->arena, Datum, item->cases->slot_count),
                      .in_definition = true,
                      .unexpanded = unexpanded};
    builder->status = STATUS_OK;
    TRY(bind_arguments(builder, node, in.slots));
    Status status = run_on_budget(&in, rule_body(item->cases), result);
    builder->unsuited |= builder->doubts && (in.rejected || status == STATUS_UNDECIDED);
    return in.rejected ? reject(builder, node, item, in.stopped_at) : status;
}

Status nest_of_primitive(Builder *builder, const Node *node, Nest *nest) {
    Datum result;
    TRY(run_definition(builder, node, nest, &result));
    return result.kind == DATUM_TENSOR && !result.tensor
               ? STATUS_OK
               : fail(builder->error, STATUS_UNSUPPORTED, "it is not defined by its elements");
}

Status expand_definition(Builder *builder, const Node *node, ValueList *results) {
    Datum result;
    TRY(run_definition(builder, node, NULL, &result));
    if (!datum_tensors(builder->arena, result, results) || results->count == 0)
        return fail(builder->error, STATUS_INVALID, "its definition gives %s, not a tensor",
                    datum_kind_name(result));
    return STATUS_OK;
}
