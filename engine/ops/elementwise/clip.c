// Clip, which is Min(Max(x, min), max). It is in C because its bounds have its operand's type.
// An absent bound is the type's finite limit, so a Clip without bounds still removes infinities.
#include "ops/build.h"
#include "ops/families.h"

static Status normalize_clip(Builder *builder, Node *node) {
    DType dtype = node->inputs[0]->type.dtype;
    Attr *least = &node->params[CLIP_MIN], *most = &node->params[CLIP_MAX];
    if (dtype == DTYPE_UNKNOWN)
        return fail(builder->error, STATUS_UNDECIDED, "the operand's type is not known");
    bool is_float = dtype_is_float(dtype);
    if (least->kind == ATTR_NONE)
        *least = is_float ? attr_float(-dtype_largest(dtype)) : attr_int(dtype_min(dtype));
    if (most->kind == ATTR_NONE)
        *most = is_float ? attr_float(dtype_largest(dtype)) : attr_int((int64_t)dtype_max(dtype));
    return STATUS_OK;
}

static Status infer_clip(Builder *builder, Node *node) {
    Type x = node->inputs[0]->type;
    for (int i = 0; i < node->op->param_count; i++) {
        if (node->params[i].kind != ATTR_INPUT)
            continue;
        Type bound = node->params[i].input->type;
        int64_t count = type_static_count(bound);
        bool known = bound.dtype != DTYPE_UNKNOWN && x.dtype != DTYPE_UNKNOWN;
        if ((count >= 0 && count != 1) || (known && bound.dtype != x.dtype))
            return fail(builder->error, STATUS_INVALID, "%s is %s, but must be one %s",
                        node->op->params[i].name, type_string(builder->arena, bound),
                        dtype_name(x.dtype));
    }
    node->outputs[0]->type = x;
    return STATUS_OK;
}

static Value *build_bound(Builder *builder, Attr bound, DType dtype) {
    if (bound.kind == ATTR_INPUT)
        return build_reshape(builder, bound.input, 0, NULL);
    if (bound.kind == ATTR_FLOAT)
        return build_number(builder, dtype, bound.real);
    return build_constant(builder, tensor_scalar_int(builder->arena, dtype, bound.integer));
}

static Status expand_clip(Builder *builder, const Node *node, ValueList *results) {
    Value *x = node->inputs[0];
    if (x->type.dtype == DTYPE_UNKNOWN)
        return fail(builder->error, STATUS_UNDECIDED, "the operand's type is not known");
    Value *least = build_bound(builder, node->params[CLIP_MIN], x->type.dtype);
    Value *most = build_bound(builder, node->params[CLIP_MAX], x->type.dtype);
    Value *raised = build_binary(builder, OP_MAX, x, least);
    return build_single_result(builder, build_binary(builder, OP_MIN, raised, most), results);
}

static const Op OPS[] = {
    {.id = OP_CLIP,
     .name = "Clip",
     .since = 1,
     OPERANDS({"x", .dtypes = DTYPES_NUMBER}),
     PARAMS({"min", PARAM_ELEMENT, .is_input = true}, {"max", PARAM_ELEMENT, .is_input = true}),
     .normalize = normalize_clip,
     .infer = infer_clip,
     .expand = expand_clip},
};

const OpFamily clip_family = {OPS, COUNT_OF(OPS)};
