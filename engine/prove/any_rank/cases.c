// Proving a rule for every graph that matches. The pattern's tensors have any rank and sizes, and
// its parameters any values; dtypes, flags and choices are taken case by case.
#include "prove/any_rank/any_rank.h"

enum { MAX_OPTIONAL_OPERANDS = 3 };

// `variable` is NULL for a tensor that is not one variable of the pattern.
static SymTensor *new_leaf(Path *path, const Pattern *variable, bool may_be_empty) {
    Terms *terms = path->terms;
    int name = ++path->names;
    const Term *rank =
        variable ? guesses_rank_of(path, variable) : path_variable(path, SORT_INTEGER, false);
    SymTensor *leaf = any_rank_like(path, &(SymTensor){0}, rank,
                                    path_function(path, SORT_INTEGER, false), (Element){0});
    leaf->name = name;
    const Term *size = axes_each(terms, leaf->extent);
    const Term *facts[] = {term_at_most(terms, term_integer(terms, !may_be_empty), size),
                           term_less(terms, size, term_integer(terms, MAX_PROVED_SIZE)),
                           term_or(terms, term_less(terms, axes_axis(terms), leaf->rank),
                                   term_same(terms, size, term_integer(terms, 1)))};
    path_assume(path, term_within(terms, leaf->rank, term_integer(terms, MAX_PROVED_SIZE)));
    path_assume(path, axes_for_both(terms, leaf->extent, leaf->extent,
                                    term_all_of(terms, COUNT_OF(facts), facts)));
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
    path_assume(path, term_within(terms, list.length, term_integer(terms, MAX_PROVED_SIZE)));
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

static Sym open_string(Path *path, const Pattern *call, const ParamSpec *spec) {
    // A window whose pads are known has no `auto_pad`. Otherwise windows.c takes it for any.
    bool is_auto_pad = (call->op->flags & OP_SLIDES) && spec == &call->op->params[WINDOW_AUTO_PAD];
    if (is_auto_pad && (call->params[WINDOW_PADS].kind == PARAM_PATTERN_BIND ||
                        call->params[WINDOW_PADS].kind == PARAM_PATTERN_EQUAL))
        return sym_string(path, "NOTSET");
    if (!spec->choices || is_auto_pad)
        return (Sym){.kind = SYM_STRING,
                     .term = path_variable(path, SORT_INTEGER, false),
                     .choices = spec->choices};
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
    // A Split into equal parts is one with some sizes, unless the rule can tell the difference.
    if (call->op->id == OP_SPLIT && index != SPLIT_AXIS) {
        bool is_hidden =
            call->params[index].kind == PARAM_PATTERN_REST && call->rest_slot == NO_SLOT;
        bool has_sizes = call->params[SPLIT_SPLIT].kind == PARAM_PATTERN_BIND;
        if (!is_hidden && !(has_sizes && (index == SPLIT_SPLIT ||
                                          call->params[index].kind == PARAM_PATTERN_REST)))
            return path_unsupported(path, "a Split into equal parts");
        if (index == SPLIT_NUM_OUTPUTS)
            return STATUS_OK;
    }
    bool may_be_absent =
        !spec->required && spec->fallback.kind == ATTR_NONE && !call->op->normalize;
    if (may_be_absent && call->params[index].kind == PARAM_PATTERN_REST &&
        path_choose(path, 2) == 0)
        return STATUS_OK;
    if (spec->kind == PARAM_INTS)
        *value = open_list(path, spec,
                           has_normal_axes(call->op, spec) && !pattern_may_be_unknown(call, index));
    else if (spec->kind == PARAM_TENSOR)
        *value = sym_tensor(new_leaf(path, NULL, true));
    else if (spec->kind == PARAM_STRING)
        *value = open_string(path, call, spec);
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
    SymTensor *result = new_leaf(path, NULL, true);
    result->elements[0].defined = term_at(path->terms, path_function(path, SORT_BOOL, false),
                                          axes_own_position(path->terms, result->extent));
    return result;
}

// ---- The background
//
// A call is background if the replacement cannot depend on what it computes: it has an operand with
// no name, and only conditions read the names within it. Taking it for any tensor saves its cases.

static bool reads_slot(const Expr *expr, int slot) {
    bool found = expr->kind == EXPR_VARIABLE && expr->slot == slot;
    for (int i = 0; i < expr->arg_count && !found; i++)
        found = expr->args[i].kind != EXPR_WHERE && reads_slot(&expr->args[i], slot);
    return found;
}

static bool is_call(const Pattern *pattern) {
    return pattern->kind == PATTERN_CALL || pattern->kind == PATTERN_OUTPUTS;
}

static bool has_needed_name(const Expr *body, const Pattern *call) {
    bool found = reads_slot(body, call->rest_slot);
    for (int i = 0; i < call->op->param_count; i++)
        found |=
            call->params[i].kind == PARAM_PATTERN_TENSOR ||
            (call->params[i].kind == PARAM_PATTERN_BIND && reads_slot(body, call->params[i].slot));
    for (const Pattern *operand = call->operands; operand < call->operands + call->operand_count;
         operand++)
        found |= reads_slot(body, operand->slot) || reads_slot(body, operand->alias) ||
                 (is_call(operand) && has_needed_name(body, operand));
    return found;
}

static bool has_nameless_operand(const Pattern *call) {
    bool found = false;
    for (const Pattern *operand = call->operands; operand < call->operands + call->operand_count;
         operand++)
        found |= is_call(operand) ? has_nameless_operand(operand)
                                  : operand->kind != PATTERN_LITERAL && operand->slot == NO_SLOT;
    return found;
}

static bool is_background(const RuleCase *rule_case, const Pattern *pattern) {
    return pattern->kind == PATTERN_CALL &&
           (pattern != rule_case->roots || rule_case->root_count > 1) &&
           has_nameless_operand(pattern) && !has_needed_name(rule_body(rule_case), pattern);
}

static bool has_background(const RuleCase *rule_case, const Pattern *patterns, int count) {
    for (const Pattern *pattern = patterns; pattern < patterns + count; pattern++)
        if (is_background(rule_case, pattern) ||
            (is_call(pattern) &&
             has_background(rule_case, pattern->operands, pattern->operand_count)))
            return true;
    return false;
}

// ---- Operands

// The greatest length that a condition allows the list in `slot`, going by its form; otherwise -1.
static int length_limit(const Expr *condition, int slot) {
    if (condition->kind == EXPR_AND) {
        int first = length_limit(&condition->args[0], slot);
        return first >= 0 ? first : length_limit(&condition->args[1], slot);
    }
    bool is_listed = condition->kind == EXPR_IN && condition->args[1].kind == EXPR_LIST;
    if (condition->kind != EXPR_EQUAL && condition->kind != EXPR_LESS_EQUAL &&
        condition->kind != EXPR_LESS && !is_listed)
        return -1;
    const Expr *length = &condition->args[0], *limits = &condition->args[1];
    if (length->kind != EXPR_BUILTIN || length->builtin != BUILTIN_LEN ||
        length->args[0].kind != EXPR_VARIABLE || length->args[0].slot != slot)
        return -1;
    int most = -1;
    for (int i = 0; i < (is_listed ? limits->arg_count : 1); i++) {
        const Expr *limit = is_listed ? &limits->args[i] : limits;
        if (limit->kind != EXPR_INT || limit->integer < 0 || limit->integer > MAX_OPTIONAL_OPERANDS)
            return -1;
        most = most > limit->integer ? most : (int)limit->integer;
    }
    return most;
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

// Whether a valid node's operands are sure to be joined by one Concat.
static bool joins_operands(const Op *op) {
    if (!op->definition)
        return op->id == OP_CONCAT;
    const Expr *body = rule_body(op->definition->cases), *result = &body->args[body->arg_count - 1];
    return op->operand_count == 1 && result->kind == EXPR_CALL && result->op->id == OP_CONCAT &&
           result->args[0].kind == EXPR_SPREAD && result->args[0].args[0].kind == EXPR_VARIABLE &&
           result->args[0].args[0].slot == 0 && body->arg_count <= 2 &&
           body->args[0].kind != EXPR_LET;
}

// Items that have nothing in common but their dtype. Each unknown also takes the item's position.
static SymRun unrelated_items(Path *path, DType dtype) {
    Terms *terms = path->terms;
    SymRun run = {.length = path_variable(path, SORT_INTEGER, false),
                  .at = path_variable(path, SORT_INTEGER, false)};
    path_assume(path, term_less(terms, term_integer(terms, 0), run.length));
    const Term *rank = term_at(terms, path_function(path, SORT_INTEGER, false), run.at);
    const Term *args[] = {run.at, axes_axis(terms)};
    const Term *size = term_apply(terms, SYMBOL_VARIABLE, ++path->names, SORT_INTEGER, 2, args);
    rank = term_unary(terms, OP_ABS, rank);
    size = term_where(terms, term_less(terms, args[1], rank), term_unary(terms, OP_ABS, size),
                      term_integer(terms, 1));
    const Term *extent = axes_function(terms, size);
    args[1] = axes_own_position(terms, extent);
    const Term *place = term_apply(terms, SYMBOL_VARIABLE, ++path->names, SORT_INTEGER, 2, args);
    const Term *value =
        term_at(terms, path_function(path, element_sort(path->arithmetic, dtype), false), place);
    run.item = sym_tensor(any_rank_like(path, &(SymTensor){.dtype = dtype, .held_in = dtype}, rank,
                                        extent, element_of(path->arithmetic, value)));
    return run;
}

// Its items have one of these dtypes.
static Status endless_run(Path *path, const Op *op, DTypeSet dtypes, Sym *list) {
    *list = sym_list(0, NULL);
    if (!joins_operands(op) && op->id != OP_SEQUENCE_CONSTRUCT)
        return path_unsupported(path, "any number of operands");
    if (path_choose(path, 2) == 1)
        return STATUS_OK;
    if (!joins_operands(op)) {
        *list = sym_run(path, unrelated_items(path, path_choose_dtype(path, dtypes)));
        return STATUS_OK;
    }
    SymTensor *whole = new_leaf(path, NULL, true);
    TRY(tensor_settle(path, whole, dtypes));
    *list = sym_run(path, any_rank_joined_run(path, whole));
    return STATUS_OK;
}

// If the op or a clause limits its length, each length is a case.
static Status walk_run(Path *path, const Pattern *call, const Pattern *run, DTypeSet dtypes,
                       TensorList *tensors) {
    if (run->slot != NO_SLOT && path->slots[run->slot].kind != SYM_ABSENT)
        return sym_as_tensors(path, path->slots[run->slot], tensors);
    int most = call->op->operand_count;
    if (op_operand_spec(call->op, most))
        most = longest_run(path, call, run);
    if (most < 0) {
        Sym list;
        TRY(endless_run(path, call->op, dtypes, &list));
        TRY(sym_as_tensors(path, list, tensors));
        return bind_name(path, run->slot, list);
    }
    tensors->count = path_choose(path, most + 1);
    tensors->items = NEW_ARRAY(path_arena(path), SymTensor *, tensors->count);
    for (int i = 0; i < tensors->count; i++)
        tensors->items[i] = new_leaf(path, NULL, true);
    return bind_name(path, run->slot, sym_tensors(path, *tensors));
}

typedef VEC(SymTensor *) SymTensorVec;

// The runs come last. A run of any length has the dtype of the other operands, if that is known.
static Status walk_operands(Path *path, const Pattern *call, SymTensorVec *operands) {
    TensorList *parts = NEW_ARRAY(path_arena(path), TensorList, call->operand_count);
    DTypeSet dtypes = DTYPES_ALL;
    for (int of_runs = 0; of_runs < 2; of_runs++)
        for (int i = 0; i < call->operand_count; i++) {
            const Pattern *operand = &call->operands[i];
            if ((operand->kind == PATTERN_RUN) != of_runs)
                continue;
            TRY(of_runs ? walk_run(path, call, operand, dtypes, &parts[i])
                        : walk(path, operand, &parts[i]));
            if (parts[i].count > 0 && parts[i].items[0]->dtype != DTYPE_UNKNOWN)
                dtypes = 1U << parts[i].items[0]->dtype;
        }
    for (int i = 0; i < call->operand_count; i++)
        for (int j = 0; j < parts[i].count; j++)
            PUSH(path_arena(path), *operands, parts[i].items[j]);
    return STATUS_OK;
}

static bool is_any_reshape(const Pattern *call) {
    const ParamPattern *shape = &call->params[RESHAPE_SHAPE];
    return call->op->id == OP_RESHAPE && call->rest_slot == NO_SLOT &&
           (shape->kind == PARAM_PATTERN_REST ||
            (shape->kind == PARAM_PATTERN_BIND && shape->slot == NO_SLOT)) &&
           call->params[RESHAPE_ALLOWZERO].kind != PARAM_PATTERN_BIND;
}

// If the rule cannot see how the shape is written, it is any shape with as many elements.
static Status any_reshape(Path *path, const Pattern *call, SymTensor *x, SymTensor **result) {
    TRY(tensor_settle(path, x, DTYPES_ALL));
    const SymTensor *like = new_leaf(path, call, true);
    *result = any_rank_reshaped(path, x, like->rank, like->extent);
    if (call != path->rule_case->roots)
        *result = guesses_shape_of(path, call, (TensorList){&x, 1}, *result);
    return STATUS_OK;
}

static Status walk_call(Path *path, const Pattern *call, TensorList *results) {
    SymTensorVec operands = {0};
    TRY(walk_operands(path, call, &operands));
    bool is_custom = call->op->definition && !call->op->since;
    if (call->kind == PATTERN_OUTPUTS && call->op->id != OP_SPLIT && !is_custom)
        return path_unsupported(path, "any number of results");
    for (int i = 0; i < operands.count; i++) {
        const OperandSpec *spec = op_operand_spec(call->op, i);
        if (spec && spec->inner_dtypes)
            TRY(tensor_settle(path, operands.items[i], spec->dtypes & ~spec->inner_dtypes));
    }
    if (is_any_reshape(call) && operands.count == 1 && !operands.items[0]->run)
        return any_reshape(path, call, operands.items[0], &results->items[0]);
    Application application = {.operands = {operands.items, operands.count},
                               .output_count = call->output + 1};
    TRY(pattern_apply(path, call, &(Opening){open_param, open_tensor, path}, &application));
    if (call->kind == PATTERN_OUTPUTS) {
        *results = application.results;
        if (is_custom) // A node may list only the first few of its definition's results.
            results->count -= path_choose(path, results->count);
        return STATUS_OK;
    }
    if (application.results.count > 0 && application.results.items[0]->run) {
        Sym part;
        TRY(list_index(path, sym_tensors(path, application.results),
                       term_integer(path->terms, call->output), &part));
        results->items[0] = part.tensor;
        return STATUS_OK;
    }
    if (application.results.count <= call->output)
        return path_unsupported(path, "a further result");
    *results = (TensorList){&application.results.items[call->output], 1};
    if (call != path->rule_case->roots &&
        (!(call->op->flags & OP_VIEW) || call->op->id == OP_RESHAPE))
        results->items[0] = guesses_shape_of(path, call, application.operands, results->items[0]);
    return STATUS_OK;
}

static Status walk(Path *path, const Pattern *pattern, TensorList *tensors) {
    *tensors = (TensorList){NEW(path_arena(path), SymTensor *), 1};
    if (path->skips_background && is_background(path->rule_case, pattern)) {
        tensors->items[0] = stand_in(path);
    } else if (is_call(pattern)) {
        Status status = path_blame(path, &pattern->span, walk_call(path, pattern, tensors));
        if (status != STATUS_UNSUPPORTED || pattern->kind != PATTERN_CALL ||
            path->rule->kind != RULE_REWRITE) {
            TRY(status);
        } else {
            path_skip(path);
            tensors->items[0] = stand_in(path);
        }
    } else if (pattern->kind == PATTERN_LITERAL) {
        Sym *literal = NEW(path_arena(path), Sym);
        TRY(sym_evaluate(path, pattern->literal, literal));
        tensors->items[0] = new_leaf(path, pattern, false);
        tensors->items[0]->literal = literal;
    } else {
        bool is_bound = pattern->slot != NO_SLOT && path->slots[pattern->slot].kind == SYM_TENSOR;
        tensors->items[0] =
            is_bound ? path->slots[pattern->slot].tensor : new_leaf(path, pattern, true);
    }
    Sym value = pattern->kind == PATTERN_OUTPUTS ? sym_tensors(path, *tensors)
                                                 : sym_tensor(tensors->items[0]);
    TRY(bind_name(path, pattern->slot, value));
    return bind_name(path, pattern->alias, value);
}

static Status prove_path(Path *path, const RuleCase *rule_case) {
    path->slots = NEW_ARRAY(path_arena(path), Sym, rule_case->slot_count);
    guesses_choose_case(path);
    SymTensorVec outs = {0};
    for (int i = 0; i < rule_case->root_count; i++) {
        TensorList tensors;
        TRY(walk(path, &rule_case->roots[i], &tensors));
        for (int j = 0; j < tensors.count; j++)
            PUSH(path_arena(path), outs, tensors.items[j]);
    }
    guesses_after_pattern(path);
    return claim_prove(path, rule_case, (TensorList){outs.items, outs.count});
}

// Follows the first path that gets past the clauses, if one does soon.
static void make_guesses(Path base) {
    enum { MAX_SCOUTS = 50 };
    ArenaMark mark = arena_mark(base.builder->arena);
    Arena choices = {0};
    Trail trail = {.arena = &choices};
    base.trail = &trail;
    base.is_scouting = true;
    for (int i = 0; i < MAX_SCOUTS; i++) {
        Path path = base;
        Status status = prove_path(&path, base.rule_case);
        if (path.proving && !path.rejected && status == STATUS_UNSUPPORTED) {
            guesses_keep_implied(&path);
            break;
        }
        base.guesses->all.count = 0;
        if (!trail_advance(&trail))
            break;
    }
    arena_free(&choices);
    arena_rewind(base.builder->arena, mark);
}

static bool prove_paths(Path base, const char **obstacle) {
    Arena choices = {0};
    Trail trail = {.arena = &choices};
    bool settled, matches = false;
    base.domain = &any_rank_domain;
    base.guesses = &(Guesses){0};
    make_guesses(base);
    base.trail = &trail;
    do {
        ArenaMark mark = arena_mark(base.builder->arena);
        Path path = base;
        Status status = prove_path(&path, base.rule_case);
        settled = claim_is_settled(&path, status);
        matches = matches || claim_has_match(&path, status);
        if (decider_exhausted(base.decider)) {
            settled = false;
            path.obstacle.what = "the budget ran out";
        }
        if (!settled)
            *obstacle = path_explain(&path);
        arena_rewind(base.builder->arena, mark);
    } while (settled && trail_advance(&trail));
    arena_free(&choices);
    if (settled && !matches)
        *obstacle = "the clauses: nothing seems to pass them";
    return settled && matches;
}

bool any_rank_prove(Path base, const char **obstacle) {
    const RuleCase *rule_case = base.rule_case;
    Path foreground = base;
    foreground.skips_background = true;
    return (base.rule->kind == RULE_REWRITE &&
            has_background(rule_case, rule_case->roots, rule_case->root_count) &&
            prove_paths(foreground, obstacle)) ||
           prove_paths(base, obstacle);
}
