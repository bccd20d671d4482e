#include "ops/declared.h"

#include "ops/normalize.h"
#include "ops/windows/window.h"

const DeclaredType DECLARED_TYPES[] = {
    {"flag", PARAM_INT, ROLE_FLAG, false},
    {"count", PARAM_INT, ROLE_COUNT, false},
    {"axis", PARAM_INT, ROLE_AXIS, false},
    {"new_axis", PARAM_INT, ROLE_NEW_AXIS, false},
    {"axis_or_int", PARAM_INT, ROLE_AXIS_OR_INT, false},
    {"axes", PARAM_INTS, ROLE_AXES, false},
    {"axes_or_all", PARAM_INTS, ROLE_AXES, true},
    {"permutation", PARAM_INTS, ROLE_PERMUTATION, false},
    {"one_of", PARAM_STRING, ROLE_CHOICE, false},
    {0},
};

bool param_is_declared(const ParamSpec *spec) {
    for (const DeclaredType *type = DECLARED_TYPES; type->name; type++)
        if (type->kind == spec->kind && type->role == spec->role &&
            type->empty_means_all == spec->empty_means_all)
            return true;
    return false;
}

const char *op_declare_window(Arena *arena, Op *op, ParamSpec *params, int operand, int weights) {
    static const ParamSpec standard[WINDOW_PARAMS] = {WINDOW_PARAM_SPECS(false)};
    int *positions = NEW_ARRAY(arena, int, WINDOW_PARAMS);
    for (int i = 0; i < WINDOW_PARAMS; i++) {
        int at = positions[i] = op_param_index(op, standard[i].name);
        if (at < 0 || params[at].kind != standard[i].kind || params[at].is_input ||
            param_counts_axes(&params[at]))
            return standard[i].name;
    }
    for (int i = 0; i < WINDOW_PARAMS; i++) {
        int at = positions[i];
        params[at].role = standard[i].role;
        params[at].choices = standard[i].choices;
        params[at].operand = operand;
    }
    op->window = COPY_ARRAY(arena, WindowSpec, &((WindowSpec){operand, weights, positions}), 1);
    return NULL;
}

static Status normalize_declared_window(Builder *builder, Node *node) {
    const WindowSpec *spec = node->op->window;
    Attr window[WINDOW_PARAMS];
    for (int i = 0; i < WINDOW_PARAMS; i++)
        window[i] = node->params[spec->params[i]];
    TRY(normalize_window(builder, window, node->inputs[spec->operand]->type,
                         spec->weights >= 0 ? &node->inputs[spec->weights]->type : NULL, false));
    for (int i = 0; i < WINDOW_PARAMS; i++)
        if (window[i].kind != ATTR_NONE)
            node->params[spec->params[i]] = window[i];
    return STATUS_OK;
}

static Status normalize_declared_axes(Builder *builder, const Node *node, const ParamSpec *spec,
                                      Attr *param) {
    if (spec->operand >= node->operand_count)
        return fail(builder->error, STATUS_INVALID, "%s refers to %s, which is not given",
                    spec->name, node->op->operands[spec->operand].name);
    int rank = node->inputs[spec->operand]->type.rank;
    bool is_ranked = rank != RANK_UNKNOWN;
    if (spec->role == ROLE_AXIS_OR_INT && is_ranked && param->kind == ATTR_INT &&
        (param->integer < -rank || param->integer >= rank))
        return STATUS_OK;
    if (spec->kind == PARAM_INT)
        return normalize_axis(builder, param, rank + (is_ranked && spec->role == ROLE_NEW_AXIS));
    if (spec->role == ROLE_PERMUTATION && !is_ranked)
        return fail(builder->error, STATUS_UNDECIDED, "the operand's rank is not known");
    if (spec->role == ROLE_PERMUTATION && param->kind == ATTR_INTS && param->count != rank)
        return fail(builder->error, STATUS_INVALID, "%s has %d entries, but needs %d", spec->name,
                    param->count, rank);
    bool keeps_empty =
        !spec->empty_means_all || (spec->unless && node->params[spec->unless - 1].integer != 0);
    return normalize_reduced_axes(builder, param, rank, keeps_empty);
}

// An operand of unknown rank must not keep the parameters of the others from being checked.
static Status normalize_declared(Builder *builder, Node *node) {
    const Op *op = node->op;
    Status result = STATUS_OK;
    for (int i = 0; i < op->param_count; i++) {
        if (!param_counts_axes(&op->params[i]))
            continue;
        Status status = normalize_declared_axes(builder, node, &op->params[i], &node->params[i]);
        if (status == STATUS_UNDECIDED)
            result = status;
        else
            TRY(status);
    }
    if (op->window)
        TRY(normalize_declared_window(builder, node));
    return result;
}

void op_enforce_types(Op *op) {
    bool needs_operands = op->window != NULL;
    for (int i = 0; i < op->param_count; i++)
        needs_operands |= param_counts_axes(&op->params[i]);
    op->normalize = needs_operands ? normalize_declared : NULL;
}

int op_gaps_param(const Op *op) {
    int last = op->param_count - 1;
    bool is_variadic = op->operand_count && op->operands[op->operand_count - 1].arity == ARITY_ANY;
    return is_variadic && last >= 0 && op->params[last].kind == PARAM_INTS &&
                   string_equal(op->params[last].name, GAPS_PARAM)
               ? last
               : -1;
}
