#include "language/format2.h"

#include "ops/declared.h"

static int operand_named(const Op *op, const char *name, int otherwise) {
    for (int i = 0; i < op->operand_count; i++)
        if (string_equal(op->operands[i].name, name) && op->operands[i].arity == ARITY_ONE)
            return i;
    return otherwise;
}

// An edited copy of a library op has primes after its name.
static bool is_copy_of(const Op *op, const char *name) {
    return string_starts_with(op->name, name) && strchr("'", op->name[strlen(name)]);
}

static ParamRole role_of_axis(const Op *op) {
    if (is_copy_of(op, "Compress") || is_copy_of(op, "QuantizeLinear") ||
        is_copy_of(op, "DequantizeLinear"))
        return ROLE_AXIS_OR_INT;
    return is_copy_of(op, "OneHot") ? ROLE_NEW_AXIS : ROLE_AXIS;
}

void format2_declare_types(Arena *arena, Op *op, ParamSpec *params) {
    if (op->operand_count == 0)
        return;
    int x = operand_named(op, "x", 0), noop = op_param_index(op, "noop_with_empty_axes");
    for (ParamSpec *spec = params; spec < params + op->param_count; spec++) {
        bool is_axes = string_equal(spec->name, "axes");
        if (spec->kind == PARAM_INT && string_equal(spec->name, "axis"))
            spec->role = role_of_axis(op);
        else if (spec->kind == PARAM_INTS && (is_axes || string_equal(spec->name, "dimensions")))
            spec->role = ROLE_AXES;
        else
            continue;
        spec->operand = x;
        spec->empty_means_all = is_axes && op_param_index(op, "starts") < 0;
        if (spec->empty_means_all && noop >= 0 && params[noop].kind == PARAM_INT &&
            !params[noop].is_input) {
            params[noop].role = ROLE_FLAG;
            spec->unless = noop + 1;
        }
    }
    if (op->operands[x].arity == ARITY_ONE && op_param_index(op, "output_padding") < 0)
        op_declare_window(arena, op, params, x, operand_named(op, "w", -1));
}
