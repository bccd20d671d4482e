// Proving a rule for every graph that matches. The pattern's tensors have any rank and sizes, and
// its parameters any values; dtypes, flags and choices are taken case by case.
#include "prove/any_rank/any_rank.h"

enum { MAX_OPTIONAL_OPERANDS = 3 };

static SymTensor *new_leaf(Path *path, bool may_be_empty) {
    Terms *terms = path->terms;
    SymTensor *leaf = tensor_symbolic(path, DTYPE_UNKNOWN, 1);
    leaf->name = ++path->names;
    leaf->rank = path_variable(path, SORT_INTEGER, false);
    leaf->extent = path_function(path, SORT_INTEGER, false);
    const Term *size = axes_each(terms, leaf->extent);
    const Term *facts[] = {term_at_most(terms, term_integer(terms, !may_be_empty), size),
                           term_less(terms, size, term_integer(terms, MAX_PROVED_SIZE)),
                           term_or(terms, term_less(terms, axes_axis(terms), leaf->rank),
                                   term_same(terms, size, term_integer(terms, 1)))};
    path_assume(path, term_at_most(terms, term_integer(terms, 0), leaf->rank));
    path_assume(path, axes_for_all(terms, term_all_of(terms, COUNT_OF(facts), facts)));
    return leaf;
}

// ---- Parameters

static const Term *fits_64_bits(Terms *terms, const Term *integer) {
    return term_and(terms, term_at_most(terms, term_integer(terms, INT64_MIN), integer),
                    term_at_most(terms, integer, term_integer(terms, INT64_MAX)));
}

static bool is_wide(const ParamSpec *spec) {
    return spec->role == ROLE_ANY || spec->role == ROLE_AXIS_OR_INT || spec->role == ROLE_BOUNDS ||
           spec->role == ROLE_STEPS;
}

static Series unknown_list(Path *path, const ParamSpec *spec) {
    Terms *terms = path->terms;
    Series list = {.length = path_variable(path, SORT_INTEGER, false),
                   .item = path_function(path, SORT_INTEGER, is_wide(spec))};
    path_assume(path, term_at_most(terms, term_integer(terms, 0), list.length));
    if (is_wide(spec))
        path_assume(path, axes_for_all(terms, fits_64_bits(terms, series_each(path, &list))));
    return list;
}

// Whether the op has made its axes distinct and not negative before any rule sees them.
static bool has_normal_axes(const Op *op, const ParamSpec *spec) {
    return op->normalize && (spec->role == ROLE_PERMUTATION || spec->role == ROLE_AXES ||
                             spec->role == ROLE_NEW_AXES);
}

static Sym open_list(Path *path, const ParamSpec *spec, bool is_normal) {
    Terms *terms = path->terms;
    Series list = unknown_list(path, spec);
    if (is_normal) {
        const Term *each = series_each(path, &list);
        list.position = path_function(path, SORT_INTEGER, false);
        path_assume(path,
                    series_all(path, list.length,
                               term_and(terms, term_at_most(terms, term_integer(terms, 0), each),
                                        term_same(terms, term_at(terms, list.position, each),
                                                  axes_axis(terms)))));
    }
    return sym_series(path, list);
}

static Sym open_string(Path *path, const ParamSpec *spec) {
    if (!spec->choices)
        return (Sym){.kind = SYM_STRING, .term = path_variable(path, SORT_INTEGER, false)};
    int count = 0;
    while (spec->choices[count])
        count++;
    return sym_string(path, spec->choices[path_choose(path, count)]);
}

// The default may be `undefined`.
static Sym open_dtype(Path *path, const ParamSpec *spec) {
    DTypeSet fallback = spec->fallback.kind == ATTR_DTYPE ? 1U << spec->fallback.dtype : 0;
    return (Sym){.kind = SYM_DTYPE, .dtype = path_choose_dtype(path, DTYPES_ALL | fallback)};
}

static Sym open_integer(Path *path, const ParamSpec *spec) {
    if (spec->role == ROLE_FLAG)
        return sym_integer(path, path_choose(path, 2));
    const Term *integer = path_variable(path, SORT_INTEGER, is_wide(spec));
    if (is_wide(spec))
        path_assume(path, fits_64_bits(path->terms, integer));
    return sym_number(integer);
}

static Status open_param(void *context, const Pattern *call, int index, Sym *value) {
    Path *path = context;
    const ParamSpec *spec = &call->op->params[index];
    *value = (Sym){0};
    // Known axes have been spread into the pads. Others could be, and `pads=` does not match then.
    if (call->op->id == OP_PAD && index == PAD_AXES &&
        call->params[PAD_PADS].kind != PARAM_PATTERN_TENSOR)
        return STATUS_OK;
    bool may_be_absent =
        !spec->required && spec->fallback.kind == ATTR_NONE && !call->op->normalize;
    if (may_be_absent && call->params[index].kind == PARAM_PATTERN_REST &&
        path_choose(path, 2) == 0)
        return STATUS_OK;
    if (spec->kind == PARAM_INTS)
        *value = open_list(path, spec,
                           has_normal_axes(call->op, spec) && !pattern_may_be_unknown(call, index));
    else if (spec->kind == PARAM_TENSOR)
        *value = sym_tensor(new_leaf(path, true));
    else if (spec->kind == PARAM_STRING)
        *value = open_string(path, spec);
    else if (spec->kind == PARAM_DTYPE)
        *value = open_dtype(path, spec);
    else
        *value = open_integer(path, spec);
    return STATUS_OK;
}

static Status walk(Path *path, const Pattern *pattern, TensorList *tensors);

static Status bind_name(Path *path, int slot, Sym value) {
    if (slot == NO_SLOT)
        return STATUS_OK;
    Sym bound = path->slots[slot];
    if (bound.kind != SYM_ABSENT && !(bound.kind == SYM_TENSOR && bound.tensor == value.tensor))
        return path_unsupported(path, "a name that stands for two parts of the pattern");
    path->slots[slot] = value;
    return STATUS_OK;
}

static Status open_tensor(void *context, const Pattern *call, int index, SymTensor **tensor) {
    Path *path = context;
    const Pattern *input = call->params[index].tensor;
    const ParamSpec *spec = &call->op->params[index];
    if (input->kind == PATTERN_ANY && spec->kind == PARAM_INTS &&
        (input->slot == NO_SLOT || path->slots[input->slot].kind == SYM_ABSENT)) {
        DType dtype = path_choose_dtype(path, DTYPES_INDEX);
        Sym list = sym_series(path, unknown_list(path, spec));
        TRY(path->domain->constant(path, list, dtype, tensor));
        TRY(bind_name(path, input->slot, sym_tensor(*tensor)));
        return bind_name(path, input->alias, sym_tensor(*tensor));
    }
    TensorList tensors;
    TRY(walk(path, input, &tensors));
    *tensor = tensors.items[0];
    return STATUS_OK;
}

// The result of a call that cannot be followed may be any tensor. Names within the call may be left
// unbound, and then no clause that reads them can be followed.
static SymTensor *stand_in(Path *path) {
    SymTensor *result = new_leaf(path, true);
    result->elements[0].defined = term_at(path->terms, path_function(path, SORT_BOOL, false),
                                          axes_own_position(path->terms, result->extent));
    path->skipped = path->skipped ? path->skipped : path->obstacle;
    return result;
}

// ---- Operands

// The greatest length that a condition allows the list in `slot`, going by its form; otherwise -1.
static int length_limit(const Expr *condition, int slot) {
    if (condition->kind == EXPR_AND) {
        int first = length_limit(&condition->args[0], slot);
        return first >= 0 ? first : length_limit(&condition->args[1], slot);
    }
    if (condition->kind != EXPR_EQUAL && condition->kind != EXPR_LESS_EQUAL &&
        condition->kind != EXPR_LESS)
        return -1;
    const Expr *length = &condition->args[0], *limit = &condition->args[1];
    bool fits = length->kind == EXPR_BUILTIN && length->builtin == BUILTIN_LEN &&
                length->args[0].kind == EXPR_VARIABLE && length->args[0].slot == slot &&
                limit->kind == EXPR_INT && limit->integer >= 0 &&
                limit->integer <= MAX_OPTIONAL_OPERANDS;
    return fits ? (int)limit->integer : -1;
}

static int length_limit_in(const Expr *block, int slot) {
    for (int i = 0; i < block->arg_count && block->args[i].kind == EXPR_WHERE; i++)
        if (length_limit(&block->args[i].args[0], slot) >= 0)
            return length_limit(&block->args[i].args[0], slot);
    return -1;
}

static int longest_run(const Path *path, const Pattern *call, const Pattern *run) {
    int most = length_limit_in(rule_body(path->rule_case), run->slot);
    const Op *op = call->op;
    if (most >= 0 || !op->definition)
        return most;
    int last = op->operand_count - 1;
    most = length_limit_in(rule_body(&op->definition->cases[0]), last);
    return most < 0 ? most : last + most;
}

// A run of any length cannot be covered, unless the op or a clause limits it.
static Status walk_run(Path *path, const Pattern *call, const Pattern *run, TensorList *tensors) {
    if (run->slot != NO_SLOT && path->slots[run->slot].kind != SYM_ABSENT)
        return sym_as_tensors(path, path->slots[run->slot], tensors);
    int most = call->op->operand_count;
    if (op_operand_spec(call->op, most)) {
        most = longest_run(path, call, run);
        if (most < 0)
            return path_unsupported(path, "any number of operands");
    }
    tensors->count = path_choose(path, most + 1);
    tensors->items = NEW_ARRAY(path_arena(path), SymTensor *, tensors->count);
    for (int i = 0; i < tensors->count; i++)
        tensors->items[i] = new_leaf(path, true);
    return bind_name(path, run->slot, sym_tensors(path, *tensors));
}

static Status walk_call(Path *path, const Pattern *call, TensorList *results) {
    VEC(SymTensor *) operands = {0};
    for (const Pattern *operand = call->operands; operand < call->operands + call->operand_count;
         operand++) {
        TensorList tensors = {0};
        TRY(operand->kind == PATTERN_RUN ? walk_run(path, call, operand, &tensors)
                                         : walk(path, operand, &tensors));
        for (int i = 0; i < tensors.count; i++)
            PUSH(path_arena(path), operands, tensors.items[i]);
    }
    if (call->kind == PATTERN_OUTPUTS)
        return path_unsupported(path, "any number of results");
    Application application = {.operands = {operands.items, operands.count},
                               .output_count = call->output + 1};
    TRY(pattern_apply(path, call, &(Opening){open_param, open_tensor, path}, &application));
    if (application.results.count <= call->output)
        return path_unsupported(path, "a further result");
    *results = (TensorList){&application.results.items[call->output], 1};
    return STATUS_OK;
}

static Status walk(Path *path, const Pattern *pattern, TensorList *tensors) {
    *tensors = (TensorList){NEW(path_arena(path), SymTensor *), 1};
    if (pattern->kind == PATTERN_CALL || pattern->kind == PATTERN_OUTPUTS) {
        Status status = walk_call(path, pattern, tensors);
        if (status == STATUS_UNSUPPORTED && pattern->kind == PATTERN_CALL &&
            path->rule->kind == RULE_REWRITE)
            tensors->items[0] = stand_in(path);
        else
            TRY(status);
    } else if (pattern->kind == PATTERN_LITERAL) {
        Sym *literal = NEW(path_arena(path), Sym);
        TRY(sym_evaluate(path, pattern->literal, literal));
        tensors->items[0] = new_leaf(path, false);
        tensors->items[0]->literal = literal;
    } else {
        bool is_bound = pattern->slot != NO_SLOT && path->slots[pattern->slot].kind == SYM_TENSOR;
        tensors->items[0] = is_bound ? path->slots[pattern->slot].tensor : new_leaf(path, true);
    }
    TRY(bind_name(path, pattern->slot, sym_tensor(tensors->items[0])));
    return bind_name(path, pattern->alias, sym_tensor(tensors->items[0]));
}

static Status prove_path(Path *path, const RuleCase *rule_case) {
    path->slots = NEW_ARRAY(path_arena(path), Sym, rule_case->slot_count);
    TensorList outs = {NEW_ARRAY(path_arena(path), SymTensor *, rule_case->root_count),
                       rule_case->root_count};
    for (int i = 0; i < outs.count; i++) {
        TensorList tensors;
        TRY(walk(path, &rule_case->roots[i], &tensors));
        outs.items[i] = tensors.items[0];
    }
    return claim_prove(path, rule_case, outs);
}

bool any_rank_prove(Path base, const char **obstacle) {
    Arena choices = {0};
    Trail trail = {.arena = &choices};
    bool settled, matches = false;
    base.domain = &any_rank_domain;
    base.trail = &trail;
    do {
        ArenaMark mark = arena_mark(base.builder->arena);
        Path path = base;
        Status status = prove_path(&path, base.rule_case);
        settled = claim_is_settled(&path, status);
        matches = matches || claim_has_match(&path, status);
        *obstacle = path.skipped ? path.skipped : path.obstacle;
        arena_rewind(base.builder->arena, mark);
        if (decider_exhausted(base.decider)) {
            settled = false;
            *obstacle = "it takes too long";
        }
    } while (settled && trail_advance(&trail));
    arena_free(&choices);
    if (settled && !matches)
        *obstacle = "nothing seems to match";
    return settled && matches;
}
