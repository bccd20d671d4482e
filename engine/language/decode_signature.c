// Reads the operands, parameters and flags of an `op` item, trusting none of them.
#include "language/decoder.h"

#include "language/format2.h"
#include "language/interpret.h"
#include "ops/declared.h"

static Attr get_default(Decoder *decoder, ParamKind kind) {
    if (kind == PARAM_INT)
        return attr_int(get_signed(decoder));
    if (kind == PARAM_FLOAT)
        return attr_float(get_float(decoder));
    if (kind == PARAM_STRING)
        return attr_string(get_string(decoder));
    if (kind == PARAM_DTYPE)
        return attr_dtype(get_dtype(decoder));
    int count = get_count(decoder);
    if (kind == PARAM_INTS) {
        int64_t *ints = NEW_ARRAY(decoder->arena, int64_t, count);
        for (int i = 0; i < count; i++)
            ints[i] = get_signed(decoder);
        return (Attr){.kind = ATTR_INTS, .count = count, .ints = ints};
    }
    double *floats = NEW_ARRAY(decoder->arena, double, count);
    for (int i = 0; i < count; i++)
        floats[i] = get_float(decoder);
    return (Attr){.kind = ATTR_FLOATS, .count = count, .floats = floats};
}

// Returns whether the last is *xs.
static bool get_operands(Decoder *decoder, Op *op) {
    op->operand_count = get_bounded(decoder, MAX_PARAMS, "count");
    OperandSpec *operands = NEW_ARRAY(decoder->arena, OperandSpec, op->operand_count);
    op->operands = operands;
    bool variadic = false;
    for (int i = 0; i < op->operand_count; i++) {
        operands[i].name = get_name(decoder);
        variadic = get_bounded(decoder, i == op->operand_count - 1, "operand");
        operands[i].arity = variadic ? ARITY_ANY : ARITY_ONE;
        operands[i].dtypes = DTYPES_ALL;
    }
    return variadic;
}

static void get_type(Decoder *decoder, const Op *op, int param_count, ParamSpec *spec) {
    spec->role = (ParamRole)get_bounded(decoder, INT8_MAX, "type");
    spec->operand = get_bounded(decoder, op->operand_count - param_counts_axes(spec), "type");
    spec->empty_means_all = get_bounded(decoder, 1, "type");
    spec->unless = get_bounded(decoder, spec->empty_means_all ? param_count : 0, "type");
    int count = get_count(decoder);
    const char **choices = count ? NEW_ARRAY(decoder->arena, const char *, count + 1) : NULL;
    for (int i = 0; i < count; i++)
        choices[i] = get_string(decoder);
    spec->choices = choices;
    expect(decoder, param_is_declared(spec) && (spec->role == ROLE_CHOICE) == (count > 0), "type");
}

static void get_window(Decoder *decoder, Op *op, ParamSpec *params, int single_operands) {
    int operand = get_bounded(decoder, single_operands - 1, "window");
    int weights = get_bounded(decoder, single_operands, "window") - 1;
    expect(decoder, !op_declare_window(decoder->arena, op, params, operand, weights), "window");
}

static ParamSpec *get_params(Decoder *decoder, Op *op, bool allow_inputs) {
    int count = get_bounded(decoder, MAX_PARAMS, "count");
    ParamSpec *params = NEW_ARRAY(decoder->arena, ParamSpec, count);
    op->params = params;
    for (; op->param_count < count; op->param_count++) {
        ParamSpec *spec = &params[op->param_count];
        spec->name = get_name(decoder);
        expect(decoder, op_param_index(op, spec->name) < 0, "parameter");
        spec->kind = (ParamKind)get_bounded(decoder, PARAM_FLOATS, "parameter");
        bool numeric = spec->kind != PARAM_STRING && spec->kind != PARAM_DTYPE;
        int flags = get_bounded(decoder, 2 * CODE_DECLARED - 1, "parameter");
        spec->required = flags & CODE_REQUIRED;
        spec->is_input = flags & CODE_IS_INPUT;
        expect(decoder, !spec->is_input || (allow_inputs && numeric), "parameter");
        if (!spec->required)
            spec->fallback = get_default(decoder, spec->kind);
        if (flags & CODE_DECLARED)
            get_type(decoder, op, count, spec);
    }
    for (int i = 0; i < count; i++) {
        const ParamSpec *flag = params[i].unless ? &params[params[i].unless - 1] : NULL;
        expect(decoder, !flag || (flag->role == ROLE_FLAG && !flag->is_input), "type");
    }
    return params;
}

Op *decode_signature(Decoder *decoder) {
    Op *op = NEW(decoder->arena, Op);
    op->name = get_name(decoder);
    op->domain = get_optional_string(decoder);
    op->file_name = get_optional_string(decoder);
    op->since = get_bounded(decoder, MAX_FLAG_NUMBER, "opset");
    op->expand = expand_definition;
    op->definition = decoder->rule;
    int flags = get_bounded(decoder, 2 * CODE_DEQUANTIZES - 1, "flag");
    bool variadic = get_operands(decoder, op);
    ParamSpec *params = get_params(decoder, op, !variadic);
    if (flags & CODE_WINDOW)
        get_window(decoder, op, params, op->operand_count - variadic);
    if (flags & CODE_IMPLIED_TYPES)
        format2_declare_types(decoder->arena, op, params);
    op_enforce_types(op);
    op->flags = (decoder->rule->shipped ? OP_SHIPPED : 0) |
                (flags & CODE_INTERNAL ? OP_INTERNAL : 0) |
                (flags & CODE_GRADIENT ? OP_GRADIENT : 0) | (flags & CODE_RANDOM ? OP_RANDOM : 0) |
                (flags & CODE_QUANTIZES ? OP_QUANTIZES : 0) |
                (flags & CODE_DEQUANTIZES ? OP_DEQUANTIZES : 0);
    return op;
}
