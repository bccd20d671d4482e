// The parameters of a pattern's calls. Those that are floats or elements are always unknowns.
#include <math.h>

#include "prove/symbolic/path.h"

bool pattern_may_be_unknown(const Pattern *call, int index) {
    return call->params[index].kind == PARAM_PATTERN_REST && call->op->params[index].is_input;
}

// In real arithmetic an element that is a parameter may also be infinite, as Clip's are by default.
static Sym unknown_element(Path *path, DType dtype, bool may_be_infinite) {
    Sort sort = element_sort(path->arithmetic, dtype);
    int choice = sort == SORT_REAL && may_be_infinite ? path_choose(path, 3) : 0;
    if (choice > 0)
        return sym_float(path, choice == 1 ? -INFINITY : INFINITY, false);
    return sym_of_element(path, path_variable(path, sort, false));
}

static Status open_param(Path *path, const Pattern *call, const Opening *opening,
                         const Application *application, int index, Sym *value) {
    Attr fallback = call->op->params[index].fallback;
    switch (call->op->params[index].kind) {
    case PARAM_FLOAT:
        // A default that is no real number stands for "not given".
        if (path->arithmetic.real && fallback.kind == ATTR_FLOAT && !isfinite(fallback.real) &&
            path_choose(path, 2) == 0)
            return sym_of_attr(path, fallback, true, value);
        *value = unknown_element(path, DTYPE_FLOAT32, false);
        term_map_put(&path->attributes, value->term, 0, value->term);
        return STATUS_OK;
    case PARAM_ELEMENT: {
        SymTensor *x = application->operands.items[0];
        TRY(tensor_settle(path, x, call->op->operands[0].dtypes));
        *value = unknown_element(path, x->dtype, true);
        return STATUS_OK;
    }
    case PARAM_FLOATS:
        return path_unsupported(path, "a parameter that is a list of floats");
    default:
        return opening->param(opening->context, call, index, value);
    }
}

// What a name that the pattern has met before stands for; otherwise absent.
static Sym bound_before(const Path *path, const Pattern *call, int index) {
    const ParamPattern *pattern = &call->params[index];
    if (pattern->kind == PARAM_PATTERN_BIND && pattern->slot != NO_SLOT)
        return path->slots[pattern->slot];
    if (pattern->kind == PARAM_PATTERN_REST && call->rest_slot != NO_SLOT &&
        path->slots[call->rest_slot].op == call->op)
        return path->slots[call->rest_slot].items[index];
    return (Sym){0};
}

// In an op that does not normalise its axes, a negative one matches itself, and also the axis of
// the first operand that it would stand for.
static Status match_axes(Path *path, const Application *application, Sym *axes) {
    Terms *terms = path->terms;
    const Op *op = application->op;
    if (application->operands.count == 0 || op->normalize)
        return STATUS_OK;
    if (axes->kind == SYM_LIST) {
        Sym *items = COPY_ARRAY(path_arena(path), Sym, axes->items, axes->count);
        axes->items = items;
        for (int i = 0; i < axes->count; i++)
            TRY(match_axes(path, application, &items[i]));
    }
    if (axes->kind != SYM_NUMBER || axes->term->sort != SORT_INTEGER || axes->term->value >= 0 ||
        path_choose(path, 2) == 0)
        return STATUS_OK;
    const Term *rank = list_length(path, path->domain->shape(path, application->operands.items[0]));
    const Term *from_first = term_add(terms, axes->term, rank);
    bool exists;
    TRY(path_branch(path, term_at_most(terms, term_integer(terms, 0), from_first), &exists));
    if (exists)
        axes->term = from_first;
    return STATUS_OK;
}

static Status give_param(Path *path, const Pattern *call, const Opening *opening,
                         Application *application, int index) {
    const ParamPattern *pattern = &call->params[index];
    Sym *value = &application->params[index];
    *value = bound_before(path, call, index);
    if (value->kind != SYM_ABSENT || pattern->kind == PARAM_PATTERN_DEFAULT)
        return STATUS_OK;
    if (pattern->kind == PARAM_PATTERN_EQUAL) {
        TRY(sym_evaluate(path, pattern->value, value));
        ParamRole role = call->op->params[index].role;
        return role == ROLE_AXIS || role == ROLE_AXES ? match_axes(path, application, value)
                                                      : STATUS_OK;
    }
    if (pattern->kind == PARAM_PATTERN_TENSOR) {
        *value = sym_tensor(NULL);
        return opening->tensor(opening->context, call, index, &value->tensor);
    }
    TRY(open_param(path, call, opening, application, index, value));
    if (pattern->kind == PARAM_PATTERN_BIND && pattern->slot != NO_SLOT)
        path->slots[pattern->slot] = *value; // The call may name it again.
    return STATUS_OK;
}

// Names stand for normalised values. One that is met again must have been normalised already.
static Status bind_params(Path *path, const Pattern *call, const Sym *given, const Sym *earlier,
                          const Sym *normalised) {
    Sym *rest = NEW_ARRAY(path_arena(path), Sym, call->op->param_count);
    for (int i = 0; i < call->op->param_count; i++) {
        const ParamPattern *pattern = &call->params[i];
        const Term *same;
        if (earlier[i].kind != SYM_ABSENT && sym_is_list(given[i]) &&
            sym_compare(path, EXPR_EQUAL, given[i], normalised[i], &same) == STATUS_OK)
            TRY(path_require(path, same));
        if (pattern->kind == PARAM_PATTERN_REST)
            rest[i] =
                pattern_may_be_unknown(call, i) && sym_is_list(given[i]) ? given[i] : normalised[i];
        if (pattern->kind != PARAM_PATTERN_BIND)
            continue;
        if (normalised[i].kind == SYM_ABSENT)
            return path_unsupported(path, "a name for a parameter that is absent");
        if (pattern->slot != NO_SLOT && earlier[i].kind == SYM_ABSENT)
            path->slots[pattern->slot] = normalised[i];
    }
    if (call->rest_slot != NO_SLOT && path->slots[call->rest_slot].kind == SYM_ABSENT)
        path->slots[call->rest_slot] = (Sym){.kind = SYM_PARAMS, .items = rest, .op = call->op};
    return STATUS_OK;
}

Status pattern_apply(Path *path, const Pattern *call, const Opening *opening,
                     Application *application) {
    int count = call->op->param_count;
    Sym *earlier = NEW_ARRAY(path_arena(path), Sym, count);
    application->op = call->op;
    application->params = NEW_ARRAY(path_arena(path), Sym, count);
    for (int i = 0; i < count; i++) {
        earlier[i] = bound_before(path, call, i);
        TRY(give_param(path, call, opening, application, i));
    }
    const Sym *given = COPY_ARRAY(path_arena(path), Sym, application->params, count);
    TRY(sym_apply(path, application));
    return bind_params(path, call, given, earlier, application->params);
}
