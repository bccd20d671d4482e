// Runs an `op` item as its op's expansion.
#include "language/run/run.h"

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
        slots[op->operand_count + i] = param_datum(builder, &op->params[i], node->params[i]);
    return STATUS_OK;
}

static Status reject(Builder *builder, const Node *node, const Expr *clause) {
    const Op *op = node->op;
    Text types = {.arena = builder->arena};
    for (int i = 0; i < node->operand_count && i < 8; i++) {
        text_add(&types, i ? ", " : "");
        text_add_type(&types, node->inputs[i]->type);
    }
    // The library's definition of a standard op may be narrower than the standard.
    Status status = op->since && (op->flags & OP_SHIPPED) ? STATUS_UNSUPPORTED : STATUS_INVALID;
    return fail(builder->error, status, "`%s` does not hold for (%s)",
                rule_excerpt(builder->arena, op->definition, clause->span), text_string(&types));
}

Status expand_definition(Builder *builder, const Node *node, ValueList *results) {
    const RuleCase *definition = &node->op->definition->cases[0];
    Interpreter in = {.builder = builder,
                      .slots = NEW_ARRAY(builder->arena, Datum, definition->slot_count),
                      .in_definition = true};
    TRY(bind_arguments(builder, node, in.slots));
    Datum result;
    Status status = run_expr(&in, rule_body(definition), &result);
    if (in.rejected)
        return reject(builder, node, in.stopped_at);
    TRY(status);
    if (!datum_tensors(builder->arena, result, results) || results->count == 0)
        return fail(builder->error, STATUS_INVALID, "its definition gives %s, not a tensor",
                    datum_kind_name(result));
    return STATUS_OK;
}
