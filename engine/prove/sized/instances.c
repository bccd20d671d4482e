// Proving a rule for one instance of its pattern. The instance gives the sizes, the dtypes and the
// integer parameters, and every other value is an unknown. The pattern's ops are applied to those
// unknowns, and then the rule's claim is proved on each path through its clauses.
#include "prove/sized/sized.h"

enum { FEW_INSTANCES = 200, MAX_MODEL_WORK = 6000000 };

typedef struct SymInstance {
    Path *path;
    const SizedInstance *instance;
    SymTensor **leaves;
    Application *applied; // For each node so far.
    int applied_count;
} SymInstance;

static SymTensor *tensor_for(const SymInstance *symbolic, const Value *value) {
    const SizedInstance *instance = symbolic->instance;
    for (int i = 0; i < symbolic->applied_count; i++)
        if (instance->nodes[i].node == value->producer)
            return symbolic->applied[i].results.items[value->output_index];
    for (int i = 0; i < instance->leaf_count; i++)
        if (instance->leaves[i].value == value)
            return symbolic->leaves[i];
    return NULL;
}

// Whether a variable is constant stays unknown, even if its elements are known.
static Status make_leaf(Path *path, const InstanceLeaf *leaf, SymTensor **made) {
    bool is_literal = leaf->pattern->kind == PATTERN_LITERAL;
    if (leaf->value->constant && !is_literal)
        return sized_constant(path, leaf->value->constant, made);
    TRY(sized_tensor(path, leaf->value->type, made));
    SymTensor *tensor = *made;
    tensor->name = ++path->names;
    if (is_literal) {
        Sym *literal = NEW(path_arena(path), Sym);
        TRY(sym_evaluate(path, leaf->pattern->literal, literal));
        tensor->literal = literal;
        tensor->is_constant = path->terms->yes;
    }
    for (int i = 0; i < tensor->count; i++)
        TRY(leaf_element(path, tensor, term_integer(path->terms, i), &tensor->elements[i]));
    return STATUS_OK;
}

static Status given_param(void *context, const Pattern *call, int index, Sym *value) {
    (void)call;
    const SymInstance *symbolic = context;
    const Node *node = symbolic->instance->nodes[symbolic->applied_count].node;
    return sym_of_attr(symbolic->path, node->params[index], false, value);
}

static Status given_tensor(void *context, const Pattern *call, int index, SymTensor **tensor) {
    (void)call;
    const SymInstance *symbolic = context;
    *tensor =
        tensor_for(symbolic, symbolic->instance->nodes[symbolic->applied_count].inputs[index]);
    return STATUS_OK;
}

// The enumerator went on from the builder's types, so the prover's must be the same.
static bool agrees_with_builder(const InstanceNode *call, TensorList results) {
    bool agrees = !call->is_refused && results.count >= call->node->output_count;
    for (int i = 0; agrees && i < call->node->output_count; i++) {
        Type type = call->node->outputs[i]->type;
        agrees = !type_static_shape(type, NULL) || type_same(type, results.items[i]->type);
    }
    return agrees;
}

static Status apply_node(SymInstance *symbolic) {
    Path *path = symbolic->path;
    const InstanceNode *call = &symbolic->instance->nodes[symbolic->applied_count];
    Application *application = &symbolic->applied[symbolic->applied_count];
    int count = call->node->operand_count;
    application->operands = (TensorList){NEW_ARRAY(path_arena(path), SymTensor *, count), count};
    application->output_count = call->node->output_count;
    for (int i = 0; i < count; i++)
        application->operands.items[i] = tensor_for(symbolic, call->node->inputs[i]);
    TRY(pattern_apply(path, call->pattern, &(Opening){given_param, given_tensor, symbolic},
                      application));
    if (!agrees_with_builder(call, application->results))
        return path_unsupported(path, "an op whose validity or type depends on an unknown");
    symbolic->applied_count++;
    return STATUS_OK;
}

static Sym sym_of_tensors(const SymInstance *symbolic, Datum datum) {
    if (datum.kind == DATUM_TENSOR)
        return sym_tensor(tensor_for(symbolic, datum.tensor));
    Sym *items = NEW_ARRAY(path_arena(symbolic->path), Sym, datum.count);
    for (int i = 0; i < datum.count; i++)
        items[i] = sym_of_tensors(symbolic, datum.items[i]);
    return sym_list(datum.count, items);
}

static Status prove_path(SymInstance *symbolic) {
    Path *path = symbolic->path;
    Arena *arena = path_arena(path);
    const SizedInstance *instance = symbolic->instance;
    path->slots = NEW_ARRAY(arena, Sym, path->rule_case->slot_count);
    symbolic->leaves = NEW_ARRAY(arena, SymTensor *, instance->leaf_count);
    symbolic->applied = NEW_ARRAY(arena, Application, instance->node_count);
    for (int i = 0; i < instance->leaf_count; i++)
        TRY(make_leaf(path, &instance->leaves[i], &symbolic->leaves[i]));
    while (symbolic->applied_count < instance->node_count)
        TRY(apply_node(symbolic));
    if (instance->is_probe)
        return STATUS_INVALID; // Nothing is left to prove.
    for (int i = 0; i < path->rule_case->slot_count; i++)
        if (instance->variables[i].kind != DATUM_UNBOUND)
            path->slots[i] = sym_of_tensors(symbolic, instance->variables[i]);
    TensorList outs = {NEW_ARRAY(arena, SymTensor *, instance->outs.count), instance->outs.count};
    for (int i = 0; i < outs.count; i++)
        outs.items[i] = tensor_for(symbolic, instance->outs.items[i]);
    if (outs.count == 0)
        return path_unsupported(path, "a pattern without results");
    return claim_prove(path, path->rule_case, outs);
}

// ---- Asking Z3 for values that break a goal which was not proved

static const Term *value_under(Path *path, const Term *term, const TermMap *model) {
    term = term ? term_substitute(path->terms, term, model) : NULL;
    return term && (term->kind == TERM_CONSTANT || term->kind == TERM_NUMERAL) ? term : NULL;
}

// The elements that the model leaves free count from 1, so that they can be told apart.
static const Tensor *contents_under(Path *path, const SymTensor *tensor, const TermMap *model) {
    int64_t sizes[MAX_RANK];
    Tensor *data;
    if (!tensor || !type_static_shape(tensor->type, sizes) ||
        type_static_count(tensor->type) != tensor->count ||
        tensor_new(path_arena(path), tensor->dtype, tensor->type.rank, sizes, &data,
                   path->builder->error) != STATUS_OK)
        return NULL;
    for (int i = 0; i < tensor->count; i++) {
        const Term *value = value_under(path, tensor->elements[i].value, model);
        if (dtype_is_float(data->dtype))
            tensor_set_float(data, i, value ? term_double(value) : i + 1);
        else
            tensor_set_int(data, i, value ? value->value : i + 1);
    }
    return data;
}

static Attr *params_under(const SymInstance *symbolic, int index, const TermMap *model) {
    const InstanceNode *call = &symbolic->instance->nodes[index];
    int count = call->node->op->param_count;
    Attr *params = COPY_ARRAY(path_arena(symbolic->path), Attr, call->node->params, count);
    for (int i = 0; i < count; i++) {
        Sym param = index < symbolic->applied_count ? symbolic->applied[index].params[i] : (Sym){0};
        const Term *value = param.kind == SYM_NUMBER && pattern_param_is_sampled(call->pattern, i)
                                ? value_under(symbolic->path, param.term, model)
                                : NULL;
        if (value)
            params[i] = value->sort == SORT_INTEGER ? attr_int(value->value)
                                                    : attr_float(term_double(value));
        else if (params[i].kind == ATTR_INPUT)
            params[i] = (Attr){0};
    }
    return params;
}

// The variables that the rule has not asked const() of are inputs, and then constants.
static void offer_witness(const SymInstance *symbolic, Refuter refuter, const TermMap *model) {
    Path *path = symbolic->path;
    Arena *arena = path_arena(path);
    const SizedInstance *instance = symbolic->instance;
    Witness witness = {instance, NEW_ARRAY(arena, const Tensor *, instance->leaf_count),
                       NEW_ARRAY(arena, bool, instance->leaf_count),
                       NEW_ARRAY(arena, Attr *, instance->node_count)};
    for (int i = 0; i < instance->node_count; i++)
        witness.params[i] = params_under(symbolic, i, model);
    for (int i = 0; i < instance->leaf_count; i++)
        if (!(witness.contents[i] = contents_under(path, symbolic->leaves[i], model)))
            return;
    for (int constants = 0; constants < 2; constants++) {
        for (int i = 0; i < instance->leaf_count; i++) {
            const Term *asked = value_under(path, symbolic->leaves[i]->is_constant, model);
            witness.is_constant[i] =
                asked ? asked->value != 0 : constants || instance->leaves[i].value->constant;
        }
        if (refuter.refutes(refuter.context, &witness))
            return;
    }
}

static void look_for_witness(const SymInstance *symbolic, Refuter refuter) {
    Path *path = symbolic->path;
    Terms *terms = path->terms;
    const Term *formula = term_and(terms, path->assumed,
                                   term_not(terms, path->unproved ? path->unproved : terms->no));
    TermVec parts = {0}, variables = {0};
    term_collect(formula, &(TermMap){.arena = path_arena(path)}, &parts);
    for (int i = 0; i < parts.count; i++)
        if (term_applies(parts.items[i], SYMBOL_VARIABLE))
            PUSH(path_arena(path), variables, parts.items[i]);
    const Term **values = NEW_ARRAY(path_arena(path), const Term *, variables.count);
    Query query = {.formula = formula,
                   .limit = path->arithmetic.real ? 0 : MAX_MODEL_WORK,
                   .wanted_count = variables.count,
                   .wanted = variables.items,
                   .values = values};
    if (decide_satisfiable(path->decider, query) != TRUTH_YES)
        return;
    TermMap model = {.arena = path_arena(path)};
    for (int i = 0; i < variables.count; i++)
        if (values[i])
            term_map_put(&model, variables.items[i], 0, values[i]);
    offer_witness(symbolic, refuter, &model);
}

bool sized_prove(Path base, const SizedInstance *instance, Refuter refuter, Attempted *attempted) {
    Arena choices = {0};
    Trail trail = {.arena = &choices};
    bool settled, matched = false;
    base.domain = &sized_domain;
    base.trail = &trail;
    do {
        ArenaMark mark = arena_mark(base.builder->arena);
        Path path = base;
        SymInstance symbolic = {.path = &path, .instance = instance};
        Status status = prove_path(&symbolic);
        matched |= attempted->instances > 0 ? status == STATUS_OK : claim_has_match(&path, status);
        settled = claim_is_settled(&path, status);
        if (!settled) {
            attempted->obstacle = path.obstacle.what;
            attempted->wants_contents = path.wants_contents;
            attempted->ran_out = decider_exhausted(path.decider);
            // A rare value that breaks a rule is worth a longer search, but only in a small
            // instance.
            if (attempted->instances < FEW_INSTANCES)
                path.decider->limit = path.terms->work + (int64_t)Z3_UNIT * MAX_MODEL_WORK;
            if (!path.wants_contents && instance->outs.count > 0)
                look_for_witness(&symbolic, refuter);
        }
        arena_rewind(base.builder->arena, mark);
    } while (settled && trail_advance(&trail));
    arena_free(&choices);
    attempted->instances += matched;
    return settled;
}
