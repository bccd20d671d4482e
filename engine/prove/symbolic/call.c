// Applying ops to symbolic tensors: what both domains share. A defined op means its definition.
#include <limits.h>

#include "ops/declared.h"
#include "prove/symbolic/path.h"

enum { MAX_TIES = 8 };

Status application_result(Path *path, Application *application, SymTensor *result) {
    application->results = (TensorList){COPY_ARRAY(path_arena(path), SymTensor *, &result, 1), 1};
    return STATUS_OK;
}

// ---- Operands and parameters

static bool differentiates(const Expr *expr) {
    bool found = expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_GRAD;
    for (int i = 0; i < expr->arg_count && !found; i++)
        found = differentiates(&expr->args[i]);
    return found;
}

// Whether the op can be followed with any number of operands from this position on.
static bool takes_run(const Op *op, int position) {
    if (!op->definition)
        return op->id == OP_CONCAT || op->id == OP_SEQUENCE_CONSTRUCT;
    return op->operand_count > 0 && position >= op->operand_count - 1 &&
           op->operands[op->operand_count - 1].arity == ARITY_ANY && !op->window &&
           !differentiates(rule_body(op->definition->cases));
}

static Status check_operands(Path *path, const Application *application) {
    const Op *op = application->op;
    DType tied[MAX_TIES] = {0};
    for (int i = 0; i < application->operands.count; i++)
        if (application->operands.items[i]->run && !takes_run(op, i))
            return path_unsupported(path, "any number of operands");
    if (application->operands.count < op_least_operands(op))
        return STATUS_INVALID;
    for (int i = 0; i < application->operands.count; i++) {
        const OperandSpec *spec = op_operand_spec(op, i);
        SymTensor *operand = application->operands.items[i];
        if (!spec)
            return STATUS_INVALID;
        if (spec->sequence != (operand->sequence != NULL))
            return path_unsupported(path, "a sequence");
        if (spec->sequence)
            continue;
        if (op->definition && spec->dtypes == DTYPES_ALL && !spec->tie)
            continue;
        TRY(tensor_settle(path, operand,
                          spec->dtypes & (tied[spec->tie] ? 1U << tied[spec->tie] : ~0U)));
        tied[spec->tie] = spec->tie ? operand->dtype : DTYPE_UNKNOWN;
    }
    return STATUS_OK;
}

static Status read_param_tensor(Path *path, const Application *application, const ParamSpec *spec,
                                Sym *param) {
    SymTensor *tensor = param->tensor;
    bool is_list = spec->kind == PARAM_INTS || spec->kind == PARAM_FLOATS;
    if (!path_checks_values(path) &&
        !(tensor->is_constant && path_knows(path, tensor->is_constant)))
        return path_unsupported(path, "a parameter input in a `where`");
    TRY(tensor_settle(path, tensor,
                      spec->kind == PARAM_ELEMENT ? 1U << application->operands.items[0]->dtype
                      : spec->kind == PARAM_INTS  ? DTYPES_INTEGER
                                                  : DTYPES_ALL));
    Terms *terms = path->terms;
    const Term *rank = list_length(path, path->domain->shape(path, tensor));
    if (is_list)
        TRY(path_require(path, term_at_most(terms, rank, term_integer(terms, 1))));
    TRY(path->domain->values(path, tensor, param));
    if (is_list)
        return STATUS_OK;
    if (term_is_whole(list_length(path, *param), 0))
        return path_unsupported(path, "an empty tensor as a parameter");
    TRY(path_require(path, term_same(terms, list_length(path, *param), term_integer(terms, 1))));
    return list_index(path, *param, term_integer(terms, 0), param);
}

static Status check_choice(const ParamSpec *spec, Sym param) {
    for (const char *const *choice = spec->choices; choice && *choice; choice++)
        if (param.string && string_equal(*choice, param.string))
            return STATUS_OK;
    return spec->choices ? STATUS_INVALID : STATUS_OK;
}

// Whether a real is one of the pattern's float parameters, a number as written, or a choice of
// those.
static bool is_held_as_float32(const Path *path, const Term *value) {
    if (!(value->traits & HAS_VARIABLE) || term_map_get(&path->attributes, value, 0))
        return true;
    if (value->kind == OP_MUL && term_is_whole(value->args[0], -1))
        return is_held_as_float32(path, value->args[1]);
    if (value->kind == OP_CAST)
        return value->value && sort_holds(DTYPE_FLOAT32, (Sort)value->value);
    return value->kind == OP_WHERE && is_held_as_float32(path, value->args[1]) &&
           is_held_as_float32(path, value->args[2]);
}

// An attribute is a float32. Beside a float64 tensor, that loses more than real arithmetic excuses.
static Status round_attribute(Path *path, const Application *application, const Term **value) {
    if ((*value)->sort != SORT_REAL || is_held_as_float32(path, *value) ||
        application->operands.count == 0)
        return STATUS_OK;
    TRY(tensor_settle(path, application->operands.items[0], DTYPES_ALL));
    if (application->operands.items[0]->dtype == DTYPE_FLOAT64)
        *value = term_round_to(path->terms, *value, DTYPE_FLOAT32, false);
    return STATUS_OK;
}

static Status settle_value(Path *path, const Application *application, const ParamSpec *spec,
                           Sym *param) {
    Element element;
    switch (spec->kind) {
    case PARAM_INT:
        TRY(sym_as_integer(path, *param, &param->term));
        if (spec->role == ROLE_COUNT && application->op->definition)
            return path_require(
                path, term_within(path->terms, param->term,
                                  term_integer(path->terms, MAX_DECLARED_COUNT + INT64_C(1))));
        if (spec->role != ROLE_FLAG)
            return STATUS_OK;
        return path_require(path,
                            term_within(path->terms, param->term, term_integer(path->terms, 2)));
    case PARAM_FLOAT:
    case PARAM_ELEMENT:
        TRY(sym_as_element(path, *param,
                           spec->kind == PARAM_FLOAT ? DTYPE_FLOAT32
                                                     : application->operands.items[0]->dtype,
                           &element));
        if (spec->kind == PARAM_FLOAT)
            TRY(round_attribute(path, application, &element.value));
        *param = param->kind == SYM_NAN ? *param : sym_of_element(path, element.value);
        return STATUS_OK;
    case PARAM_STRING:
        if (param->kind == SYM_STRING && (param->string || !spec->choices))
            return check_choice(spec, *param);
        if (param->kind == SYM_STRING && param->choices == spec->choices)
            return STATUS_OK;
        break;
    case PARAM_DTYPE:
        if (param->kind == SYM_DTYPE)
            return STATUS_OK;
        break;
    case PARAM_INTS:
        if (param->kind == SYM_LIST ||
            (param->kind == SYM_SERIES && param->series->item->sort == SORT_INTEGER))
            return STATUS_OK;
        break;
    case PARAM_FLOATS:
        if (param->kind != SYM_LIST)
            break;
        param->items = COPY_ARRAY(path_arena(path), Sym, param->items, param->count);
        for (int i = 0; i < param->count && application->op->definition; i++)
            TRY(settle_value(path, application, &(ParamSpec){.kind = PARAM_FLOAT},
                             (Sym *)&param->items[i]));
        return STATUS_OK;
    case PARAM_TENSOR:
        if (param->kind == SYM_TENSOR)
            return tensor_settle(path, param->tensor, DTYPES_ALL);
        break;
    }
    return path_unsupported(path, "a parameter of this kind");
}

static Status settle_param(Path *path, const Application *application, int index) {
    const ParamSpec *spec = &application->op->params[index];
    Sym *param = &application->params[index];
    if (param->kind == SYM_TENSOR && spec->kind != PARAM_TENSOR)
        TRY(read_param_tensor(path, application, spec, param));
    if (param->kind == SYM_ABSENT)
        TRY(sym_of_attr(path, spec->fallback, true, param));
    if (param->kind == SYM_ABSENT)
        return spec->required ? STATUS_INVALID : STATUS_OK;
    return settle_value(path, application, spec, param);
}

// ---- Elementwise ops

static Status flag_of(Path *path, Sym param, bool *flag) {
    return path_branch(path, term_cast(path->terms, param.term, SORT_BOOL, false), flag);
}

static bool is_set(Sym flag) {
    return !term_is_whole(flag.term, 0);
}

Element elementwise_element(Path *path, const Op *op, const Sym *params, DType held_in, int count,
                            const Element *operands) {
    OpCode code = (OpCode)op->id;
    if (code == OP_CHANGE_PRECISION && path->arithmetic.real)
        return operands[0];
    if (code == OP_CAST || code == OP_CHANGE_PRECISION)
        return element_cast(path->arithmetic, operands[0], held_in, params[CAST_TO].dtype,
                            code == OP_CAST && is_set(params[CAST_SATURATE]));
    int64_t extra = code == OP_MOD ? is_set(params[MOD_FMOD])
                                   : code == OP_BIT_SHIFT &&
                                         string_equal(params[BIT_SHIFT_DIRECTION].string, "RIGHT");
    return element_apply(path->arithmetic, code, extra, count, operands);
}

static Element primitive_element(Path *path, const Application *application,
                                 const Element *operands) {
    return elementwise_element(path, application->op, application->params,
                               application->operands.items[0]->held_in, application->operands.count,
                               operands);
}

static DType elementwise_dtype(const Application *application) {
    int code = application->op->id;
    if (code == OP_CAST || code == OP_CHANGE_PRECISION)
        return application->params[CAST_TO].dtype;
    if (code == OP_IS_NAN || (application->op->flags & OP_COMPARES))
        return DTYPE_BOOL;
    return application->operands.items[code == OP_WHERE]->dtype;
}

static Status apply_elementwise(Path *path, Application *application) {
    const Op *op = application->op;
    DType dtype = elementwise_dtype(application), held_in = application->operands.items[0]->held_in;
    if (!dtype_in(dtype, op->id == OP_CHANGE_PRECISION ? DTYPES_FLOAT : DTYPES_ALL) ||
        (op->id == OP_MOD && dtype_is_float(dtype) && !is_set(application->params[MOD_FMOD])))
        return STATUS_INVALID;
    TRY(path->domain->broadcast(path, application, dtype, primitive_element));
    if ((op->id == OP_CAST || op->id == OP_CHANGE_PRECISION) && sort_holds(dtype, held_in) &&
        dtype_is_float(dtype))
        application->results.items[0]->held_in = held_in;
    return STATUS_OK;
}

static Element finite_limit(Arithmetic arithmetic, DType dtype, bool upper) {
    if (dtype_is_float(dtype))
        return element_number(arithmetic, dtype, (upper ? 1 : -1) * dtype_largest(dtype), false);
    return element_whole(arithmetic, dtype, upper ? (int64_t)dtype_max(dtype) : dtype_min(dtype));
}

static Status apply_clip(Path *path, Application *application) {
    DType dtype = application->operands.items[0]->dtype;
    SymTensor *x = tensor_duplicate(path, application->operands.items[0]);
    x->held_in = dtype;
    x->contents = NULL;
    for (int side = CLIP_MIN; side <= CLIP_MAX; side++) {
        Sym *bound = &application->params[side];
        Element limit = finite_limit(path->arithmetic, dtype, side == CLIP_MAX);
        if (bound->kind == SYM_ABSENT)
            *bound = sym_of_element(path, limit.value);
        else
            TRY(sym_as_element(path, *bound, dtype, &limit));
        for (int i = 0; i < x->count; i++)
            x->elements[i] = element_binary(path->arithmetic, side == CLIP_MIN ? OP_MAX : OP_MIN,
                                            x->elements[i], limit);
    }
    return application_result(path, application, x);
}

// ---- Defined ops

// A gradient is partial: it is for one operand, even if another is the same tensor.
static void mark_operands(Path *path, TensorList *operands) {
    operands->items = COPY_ARRAY(path_arena(path), SymTensor *, operands->items, operands->count);
    for (int i = 0; i < operands->count; i++) {
        SymTensor *operand = operands->items[i];
        SymTensor *marked = operands->items[i] = tensor_duplicate(path, operand);
        marked->tag = ++path->tags;
        marked->stands_for = operand;
        if (operand->dtype != DTYPE_UNKNOWN)
            tensor_take_marks(path, marked);
    }
}

Status sym_run_definition(Path *path, const Op *op, TensorList operands, const Sym *params,
                          Sym *result) {
    const RuleCase *definition = op_definition(path->terms->ops, op)->cases;
    Sym *slots = NEW_ARRAY(path_arena(path), Sym, definition->slot_count);
    for (int i = 0; i < op->operand_count; i++)
        slots[i] = op->operands[i].arity == ARITY_ONE
                       ? sym_tensor(operands.items[i])
                       : sym_tensors(path, (TensorList){operands.items + i, operands.count - i});
    for (int i = 0; i < op->param_count; i++)
        slots[op->operand_count + i] = params[i];
    Sym *outer_slots = path->slots;
    bool in_definition = path->in_definition;
    path->slots = slots;
    path->in_definition = true;
    Status status = sym_evaluate(path, rule_body(definition), result);
    path->slots = outer_slots;
    path->in_definition = in_definition;
    return status;
}

static Status apply_definition(Path *path, Application *application) {
    const Op *op = application->op;
    const RuleCase *definition = &op->definition->cases[0];
    TensorList operands = application->operands;
    bool is_gradient = differentiates(rule_body(definition));
    // The marks of an outer gradient must stay, and so must those of its tape.
    int first_tag = is_gradient ? path->tags + 1 : INT_MAX;
    if (op->normalize)
        TRY(path->domain->normalize(path, application));
    if (is_gradient && path->in_gradient)
        return path_unsupported(path, "a gradient within a gradient");
    if (is_gradient)
        mark_operands(path, &operands);
    Sym result;
    bool in_gradient = path->in_gradient;
    path->in_gradient |= is_gradient;
    Status status = sym_run_definition(path, op, operands, application->params, &result);
    path->in_gradient = in_gradient;
    if (!in_gradient) {
        path->tape = NULL;
        path->has_differentiated = false;
    }
    TRY(status);
    TRY(sym_as_tensors(path, result, &application->results));
    for (int i = 0; i < application->results.count; i++) {
        SymTensor **item = &application->results.items[i];
        if ((*item)->run)
            return path_unsupported(path, "any number of results");
        TRY(tensor_settle(path, *item, DTYPES_ALL));
        *item = tensor_without_marks(path, *item, first_tag);
    }
    return application->results.count < application->output_count ? STATUS_INVALID : STATUS_OK;
}

// ---- Any op

static Status apply_checked(Path *path, Application *application) {
    const Op *op = application->op;
    for (int i = 0; i < op->param_count; i++) {
        TRY(settle_param(path, application, i));
        Sym *param = &application->params[i];
        bool flag;
        if (op->params[i].role == ROLE_FLAG && param->kind == SYM_NUMBER &&
            !term_is_constant(param->term) && !op->definition) {
            TRY(flag_of(path, *param, &flag));
            *param = sym_integer(path, flag);
        }
    }
    if (op->flags & OP_ON_SEQUENCES)
        return sym_sequence_op(path, application);
    if (op->definition)
        return apply_definition(path, application);
    if (op->flags & OP_ELEMENTWISE)
        return apply_elementwise(path, application);
    if (op->id == OP_CLIP)
        return apply_clip(path, application);
    bool keeps_all = op->id == OP_DROPOUT && application->output_count == 1 &&
                     !is_set(application->params[DROPOUT_TRAINING_MODE]);
    if (op->id == OP_IDENTITY || op->id == OP_DETACH || keeps_all) {
        int first_tag = op->id == OP_DETACH ? 1 : path->tags + 1;
        return application_result(
            path, application,
            tensor_without_marks(path, application->operands.items[0], first_tag));
    }
    return op->flags & OP_RANDOM ? path_unsupported_op(path, op)
                                 : path->domain->apply(path, application);
}

static uint64_t checks_of(TensorList tensors) {
    uint64_t checks = 0;
    for (int i = 0; i < tensors.count; i++)
        checks |= tensors.items[i]->checks;
    return checks;
}

// A definition may build an op that none of its results needs, such as a Gather whose shape alone
// it reads. That op is never run, so a valid node says nothing of its indices.
static Status apply_with_checks(Path *path, Application *application) {
    const Op *op = application->op;
    const Term *assumed = path->assumed;
    uint64_t before = op->flags & OP_READS_SHAPE ? 0 : checks_of(application->operands);
    for (int i = 0; i < op->param_count; i++)
        before |=
            application->params[i].kind == SYM_TENSOR ? application->params[i].tensor->checks : 0;
    int first = path->checks;
    Status status = apply_checked(path, application);
    uint64_t own = path_checks_since(path, first, !op->definition);
    for (int i = 0; status == STATUS_OK && !op->definition && i < application->results.count; i++)
        application->results.items[i]->checks = before | own;
    if (!op->definition || op->definition->shipped || path->checks == first ||
        status == STATUS_INVALID ||
        (status == STATUS_OK && own && !(own & ~checks_of(application->results))))
        return status;
    path->assumed = assumed;
    return status == STATUS_OK
               ? path_unsupported(path, "a definition with an op that may never run")
               : status;
}

static Status apply_on_trust(Path *path, Application *application) {
    if (path->context)
        return path_unsupported(path, "an op within a branch");
    path->proving = true;
    Status status = apply_with_checks(path, application);
    path->proving = false;
    return status == STATUS_INVALID && !path->rejected
               ? path_unsupported(path, "an op that may be invalid")
               : status;
}

// Within valid(...), operands of the wrong dtypes are no match. All that a primitive needs beyond
// that must still be proved, since inference takes it on trust where a size is symbolic.
Status sym_apply(Path *path, Application *application) {
    if (path->expects_rejection && path->proving && !path->context) { // The clauses have been met.
        path->expects_rejection = false;
        path->rejected = decide_indices(path->decider, path->assumed, path->terms->no);
        if (path->rejected)
            return STATUS_INVALID;
    }
    bool proving = path->proving, in_valid = path->in_valid, guards = in_valid && !path->context;
    path->proving &= !guards;
    Status status = check_operands(path, application);
    path->proving = proving;
    path->rejected |= guards && status == STATUS_INVALID;
    TRY(status);
    path->in_valid &= application->op->definition != NULL;
    status = (path_is_on_trust(path) ? apply_on_trust : apply_with_checks)(path, application);
    path->in_valid = in_valid;
    return status;
}

// The type that the op ties an operand to, or else the first operand's, or else one that it allows.
static Status number_dtype(Path *path, const Op *op, Sym operands, int position, DType *dtype) {
    const OperandSpec *spec = op_operand_spec(op, position);
    SymTensor *first = NULL;
    *dtype = DTYPE_UNKNOWN;
    if (!spec)
        return STATUS_INVALID;
    for (int i = 0; i < operands.count; i++) {
        const OperandSpec *other = op_operand_spec(op, i);
        if (operands.items[i].kind != SYM_TENSOR)
            continue;
        bool tied = spec->tie && other && other->tie == spec->tie;
        first = first && !tied ? first : operands.items[i].tensor;
        TRY(tensor_settle(path, first, DTYPES_ALL));
        *dtype = first->dtype;
        if (tied)
            return STATUS_OK;
    }
    if (first && dtype_in(first->dtype, spec->dtypes))
        return STATUS_OK;
    Sym number = operands.items[position];
    bool is_whole = number.kind == SYM_NUMBER &&
                    (number.term->sort == SORT_INTEGER || number.term->sort == SORT_BOOL);
    *dtype = is_whole && dtype_in(DTYPE_INT64, spec->dtypes) ? DTYPE_INT64
             : spec->dtypes == DTYPES(BOOL)                  ? DTYPE_BOOL
                                                             : DTYPE_FLOAT32;
    return STATUS_OK;
}

static Status apply_to(Path *path, const Op *op, Sym operands, Sym *params, bool all_outputs,
                       Sym *result) {
    TensorList tensors;
    if (operands.kind == SYM_RUNS) { // From here on, one tensor stands for each run.
        TRY(sym_as_tensors(path, operands, &tensors));
        Sym *items = NEW_ARRAY(path_arena(path), Sym, tensors.count);
        for (int i = 0; i < tensors.count; i++)
            items[i] = sym_tensor(tensors.items[i]);
        operands = sym_list(tensors.count, items);
    }
    if (operands.kind != SYM_LIST)
        return path_unsupported(path, "any number of operands");
    if (all_outputs && op->id == OP_MAX_POOL) // They include the positions.
        return path_unsupported(path, "a second output");
    Application application = {
        .op = op,
        .operands = {NEW_ARRAY(path_arena(path), SymTensor *, operands.count), operands.count},
        .params = params ? params : NEW_ARRAY(path_arena(path), Sym, op->param_count),
        .output_count = !all_outputs && !(op->flags & OP_LIST_RESULT)};
    for (int i = 0; i < operands.count; i++) {
        DType dtype;
        if (operands.items[i].kind == SYM_TENSOR) {
            application.operands.items[i] = operands.items[i].tensor;
            continue;
        }
        if (sym_is_list(operands.items[i]))
            return STATUS_INVALID;
        TRY(number_dtype(path, op, operands, i, &dtype));
        TRY(path->domain->constant(path, operands.items[i], dtype, &application.operands.items[i]));
    }
    TRY(sym_apply(path, &application));
    *result = application.output_count ? sym_tensor(application.results.items[0])
                                       : sym_tensors(path, application.results);
    return STATUS_OK;
}

Status sym_apply_operator(Path *path, OpCode code, Sym operands, Sym *result) {
    return apply_to(path, op_of(path->terms->ops, code), operands, NULL, false, result);
}

// Those that the call has set already keep their values.
static Status pass_params(Path *path, const Op *op, Sym set, Sym *params) {
    if (set.kind != SYM_PARAMS)
        return path_unsupported(path, "a set of parameters of this kind");
    for (int i = 0; i < set.op->param_count; i++) {
        int index = set.op == op ? i : op_param_index(op, set.op->params[i].name);
        if (index >= 0 && params[index].kind == SYM_ABSENT)
            params[index] = set.items[i];
        if (index >= 0 || set.items[i].kind == SYM_ABSENT)
            continue;
        Sym fallback;
        const Term *is_default;
        TRY(sym_of_attr(path, set.op->params[i].fallback, true, &fallback));
        TRY(sym_compare(path, EXPR_EQUAL, set.items[i], fallback, &is_default));
        TRY(path_require(path, is_default));
    }
    return STATUS_OK;
}

Status sym_call(Path *path, const Expr *call, bool all_outputs, Sym *result) {
    const Op *op = call->op;
    Sym *params = NEW_ARRAY(path_arena(path), Sym, op->param_count), operands;
    int positional = 0;
    for (const Expr *argument = call->args; argument < call->args + call->arg_count; argument++) {
        Sym set;
        if (argument->kind == EXPR_KEYWORD) {
            TRY(sym_evaluate(path, &argument->args[0], &params[argument->param]));
        } else if (argument->kind == EXPR_PARAMS) {
            TRY(sym_evaluate(path, &argument->args[0], &set));
            TRY(pass_params(path, op, set, params));
        } else {
            positional++;
        }
    }
    TRY(sym_evaluate_list(path, call->args, positional, &operands));
    return apply_to(path, op, operands, params, all_outputs, result);
}
