// Matching a call's parameters against a node's.
#include "matching/attempt.h"

#include "ops/param.h"

static bool differs(Attempt *attempt, const Pattern *call, const Node *node, int index,
                    const char *wanted) {
    if (!attempt->visitor->missed)
        return false;
    Text actual = {.arena = attempt->builder->arena};
    text_add_attr(&actual, node->params[index]);
    return MISS(attempt, node, call->span, "its %s is %s, not %s", node->op->params[index].name,
                text_string(&actual), wanted);
}

static int axis_rank(const Node *node, const ParamSpec *spec) {
    if (spec->role == ROLE_NEW_AXES)
        return node->outputs[0]->type.rank;
    return node->inputs[spec->operand]->type.rank + (spec->role == ROLE_NEW_AXIS);
}

// Whether the node's value is what a number in the pattern means for that parameter.
static bool number_fits(const Node *node, const ParamSpec *spec, Datum actual, Datum wanted) {
    if (!datum_is_number(actual) || !datum_is_number(wanted))
        return false;
    long double value = datum_as_real(wanted);
    if (actual.kind == DATUM_FLOAT) {
        DType dtype = spec->kind == PARAM_ELEMENT ? node->inputs[0]->type.dtype : DTYPE_FLOAT32;
        return attr_equal(attr_float(actual.real), attr_float(dtype_round(dtype, (double)value)));
    }
    // The node's axes count from the front, but a pattern may count from the back.
    if (value < 0 && param_is_axis(spec) && node->operand_count > 0 && datum_as_real(actual) >= 0)
        value += axis_rank(node, spec);
    return datum_as_real(actual) == value;
}

static bool value_fits(const Node *node, const ParamSpec *spec, Datum actual, Datum wanted) {
    if (datum_is_number(actual))
        return number_fits(node, spec, actual, wanted);
    if (actual.kind != DATUM_LIST || wanted.kind != DATUM_LIST)
        return datum_equal(actual, wanted) == TRUTH_YES;
    for (int i = 0; i < actual.count && actual.count == wanted.count; i++)
        if (!number_fits(node, spec, actual.items[i], wanted.items[i]))
            return false;
    return actual.count == wanted.count;
}

static bool is_known(const Node *node, int index) {
    Attr param = node->params[index];
    const ParamSpec *spec = &node->op->params[index];
    if (param.kind == ATTR_NONE || param.kind == ATTR_INPUT)
        return false;
    // `pads` covers every axis only once `axes` has been spread into it.
    if (node->op->id == OP_PAD && index == PAD_PADS && node->params[PAD_AXES].kind == ATTR_INPUT)
        return false;
    if (spec->kind == PARAM_ELEMENT) { // The language's integers stop at 2^63.
        DType dtype = node->inputs[0]->type.dtype;
        return dtype != DTYPE_UNKNOWN && !(dtype == DTYPE_UINT64 && param.integer < 0);
    }
    return !(node->flags & NODE_UNSETTLED) || !param_is_axis(spec);
}

static bool match_named(Attempt *attempt, const Pattern *call, const Node *node, int index) {
    const ParamPattern *pattern = &call->params[index];
    const ParamSpec *spec = &node->op->params[index];
    if (!is_known(node, index))
        return MISS(attempt, node, call->span, "its %s is not known before the model runs",
                    spec->name);
    Datum actual = datum_of_attr(attempt->builder, node->params[index]), wanted;
    if (pattern->kind == PARAM_PATTERN_BIND) {
        if (attempt_bind(attempt, pattern->slot, actual))
            return true;
        wanted = attempt->slots[pattern->slot];
    } else {
        Interpreter in = {.builder = attempt->builder, .slots = attempt->slots};
        if (interpret(&in, pattern->value, &wanted) != OUTCOME_VALUE)
            return MISS(attempt, node, pattern->value->span, "%s",
                        attempt->builder->error->message);
        if (value_fits(node, spec, actual, wanted))
            return true;
    }
    Text text = {.arena = attempt->builder->arena};
    if (attempt->visitor->missed)
        text_add_datum(&text, wanted);
    return differs(attempt, call, node, index, text_string(&text));
}

static bool default_depends_on_operands(const Op *op, const ParamSpec *spec) {
    bool open = spec->fallback.kind == ATTR_NONE ||
                (spec->fallback.kind == ATTR_INTS && spec->fallback.count == 0);
    return op->normalize && !spec->required && (open || param_is_axis(spec));
}

static bool has_fixed_default(Builder *builder, const Node *node, int index) {
    Attr fallback = {0};
    return attr_equal(node->params[index], node->op->params[index].fallback) ||
           (param_settle(builder, node, &node->op->params[index], &fallback) == STATUS_OK &&
            attr_equal(node->params[index], fallback));
}

static const char not_default[] =
    "the default, which is all that a parameter left out matches (**_ takes any)";

static bool bind_rest(Attempt *attempt, const Pattern *call, const Node *node) {
    Attr *rest = NEW_ARRAY(attempt->builder->arena, Attr, node->op->param_count);
    for (int i = 0; i < node->op->param_count; i++)
        if (call->params[i].kind == PARAM_PATTERN_REST)
            rest[i] = node->params[i];
    return attempt_bind(attempt, call->rest_slot,
                        (Datum){.kind = DATUM_PARAMS, .params = {node->op, rest}}) ||
           MISS(attempt, node, call->span,
                "its parameters are not the same as elsewhere in the pattern");
}

bool params_match(Attempt *attempt, const Pattern *call, const Node *node) {
    const Op *op = node->op;
    // A valid model vouches for a standard op's axes. Nothing has yet checked those of another.
    if ((node->flags & NODE_UNSETTLED) && op->definition && !op->since &&
        attempt->entry.rule->kind != RULE_ACCEPT)
        return MISS(attempt, node, call->span, "its operand's rank is not known");
    for (int i = 0; i < op->param_count; i++) {
        ParamPatternKind kind = call->params[i].kind;
        if (kind == PARAM_PATTERN_BIND || kind == PARAM_PATTERN_EQUAL) {
            if (!match_named(attempt, call, node, i))
                return false;
            attempt->progress++;
        } else if (kind == PARAM_PATTERN_DEFAULT &&
                   !default_depends_on_operands(op, &op->params[i]) &&
                   !has_fixed_default(attempt->builder, node, i)) {
            return differs(attempt, call, node, i, not_default);
        }
    }
    return call->rest_slot == NO_SLOT || bind_rest(attempt, call, node);
}

// Builds the node as the pattern spells it, and compares what the op fills in.
bool params_have_defaults(Attempt *attempt, const Pattern *call, const Node *node) {
    const Op *op = node->op;
    Attr *spelled = NULL;
    int first = 0;
    for (int i = op->param_count - 1; i >= 0; i--) {
        const ParamSpec *spec = &op->params[i];
        if (call->params[i].kind != PARAM_PATTERN_DEFAULT ||
            !default_depends_on_operands(op, spec) || node->params[i].kind == ATTR_NONE)
            continue;
        if (!spelled)
            spelled = COPY_ARRAY(attempt->builder->arena, Attr, node->params, op->param_count);
        spelled[i] = (Attr){0};
        first = i;
    }
    if (!spelled)
        return true;
    Call plain = node_call(node);
    plain.params = spelled;
    Node *built;
    if (build_node(attempt->builder, plain, &built) != STATUS_OK)
        return differs(attempt, call, node, first, not_default);
    for (int i = 0; i < op->param_count; i++)
        if (!attr_equal(built->params[i], node->params[i]))
            return differs(attempt, call, node, i, not_default);
    return true;
}

Value *params_tensor(Builder *builder, const Node *node, int index) {
    Attr param = node->params[index];
    Arena *arena = builder->arena;
    bool is_element = node->op->params[index].kind == PARAM_ELEMENT;
    DType dtype = is_element               ? node->inputs[0]->type.dtype
                  : param.kind == ATTR_INT ? DTYPE_INT64
                                           : DTYPE_FLOAT32;
    Tensor *tensor = NULL;
    if (param.kind == ATTR_INPUT || param.kind == ATTR_TENSOR)
        return datum_of_attr(builder, param).tensor;
    if (param.kind == ATTR_INTS) {
        tensor = tensor_of_ints(arena, param.count, param.ints);
    } else if (param.kind == ATTR_INT && dtype != DTYPE_UNKNOWN) {
        tensor = tensor_scalar_int(arena, dtype, param.integer);
    } else if (param.kind == ATTR_FLOAT && dtype != DTYPE_UNKNOWN) {
        tensor = tensor_scalar_float(arena, dtype, param.real);
    } else if (param.kind == ATTR_FLOATS) {
        if (tensor_new(arena, dtype, 1, &(int64_t){param.count}, &tensor, builder->error) !=
            STATUS_OK)
            return NULL;
        for (int i = 0; i < param.count; i++)
            tensor_set_float(tensor, i, param.floats[i]);
    }
    return build_constant(builder, tensor);
}
