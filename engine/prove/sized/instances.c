// Proving a rule for one instance of its pattern: the instance gives the sizes, the dtypes and the
// integer parameters, and every other value is an unknown.
#include "prove/sized/sized.h"

enum { FEW_INSTANCES = 200, MAX_MODEL_WORK = 6000000 };

typedef struct SymInstance {
    Path *path;
    const Instance *instance;
    SymTensor **leaves;
    Application *sites; // Applied so far.
    int site_count;
} SymInstance;

static SymTensor *tensor_for(const SymInstance *binding, const Value *value) {
    const Instance *instance = binding->instance;
    for (int i = 0; i < binding->site_count; i++)
        if (instance->sites[i].node == value->producer)
            return binding->sites[i].results.items[value->output_index];
    for (int i = 0; i < instance->leaf_count; i++)
        if (instance->leaves[i].value == value)
            return binding->leaves[i];
    return NULL;
}

static Status make_leaf(Path *path, const Leaf *leaf, SymTensor **made) {
    if (leaf->data->sequence)
        return path_unsupported(path, "a variable that is a sequence");
    bool is_literal = leaf->pattern && leaf->pattern->kind == PATTERN_LITERAL;
    if (leaf->fixed && !is_literal && !dtype_is_float(leaf->data->dtype)) {
        TRY(sized_constant(path, leaf->data, made));
    } else {
        TRY(sized_tensor(path, type_of_tensor(path_arena(path), leaf->data), made));
        (*made)->name = ++path->names;
    }
    SymTensor *tensor = *made;
    tensor->is_constant = term_bool(path->terms, leaf->value->constant != NULL);
    if (is_literal) {
        Sym *literal = NEW(path_arena(path), Sym);
        TRY(sym_evaluate(path, leaf->pattern->literal, literal));
        tensor->literal = literal;
    }
    for (int i = 0; tensor->name && i < tensor->count; i++)
        TRY(leaf_element(path, tensor, term_integer(path->terms, i), &tensor->elements[i]));
    return STATUS_OK;
}

static Status given_param(void *context, const Pattern *call, int index, Sym *value) {
    const SymInstance *binding = context;
    if (call->op->params[index].kind == PARAM_TENSOR) // It is only a sample.
        return path_unsupported(binding->path, "a parameter that is a tensor");
    return sym_of_attr(binding->path, binding->instance->sites[binding->site_count].params[index],
                       false, value);
}

static Status given_tensor(void *context, const Pattern *call, int index, SymTensor **tensor) {
    const SymInstance *binding = context;
    const Instance *instance = binding->instance;
    const Pattern *input = call->params[index].tensor;
    *tensor = NULL;
    if (input->slot != NO_SLOT && instance->slots[input->slot].kind == DATUM_TENSOR)
        *tensor = tensor_for(binding, instance->slots[input->slot].tensor);
    for (int i = 0; i < instance->leaf_count && !*tensor; i++)
        if (instance->leaves[i].pattern == input)
            *tensor = binding->leaves[i];
    for (int i = 0; i < binding->site_count && !*tensor; i++)
        if (instance->sites[i].pattern == input)
            *tensor = binding->sites[i].results.items[input->output];
    return *tensor ? STATUS_OK : path_unsupported(binding->path, "a parameter input");
}

static Status apply_site(SymInstance *binding) {
    Path *path = binding->path;
    const Site *site = &binding->instance->sites[binding->site_count];
    Application *application = &binding->sites[binding->site_count];
    int count = site->node->operand_count;
    application->operands = (TensorList){NEW_ARRAY(path_arena(path), SymTensor *, count), count};
    application->output_count = site->node->output_count;
    for (int i = 0; i < count; i++)
        if (!(application->operands.items[i] = tensor_for(binding, site->node->inputs[i])))
            return path_unsupported(path, "an operand of this kind");
    TRY(pattern_apply(path, site->pattern, &(Opening){given_param, given_tensor, binding},
                      application));
    binding->site_count++;
    return STATUS_OK;
}

// The variables that stand for tensors. Parameters have been bound already.
static Status bind_datum(const SymInstance *binding, Datum datum, Sym *sym) {
    Path *path = binding->path;
    if (datum.kind == DATUM_LIST) {
        Sym *items = NEW_ARRAY(path_arena(path), Sym, datum.count);
        *sym = sym_list(datum.count, items);
        for (int i = 0; i < datum.count; i++)
            TRY(bind_datum(binding, datum.items[i], &items[i]));
        return STATUS_OK;
    }
    *sym = sym_tensor(datum.kind == DATUM_TENSOR ? tensor_for(binding, datum.tensor) : NULL);
    return sym->tensor ? STATUS_OK : path_unsupported(path, "a variable of this kind");
}

static Status prove_path(SymInstance *binding) {
    Path *path = binding->path;
    const Instance *instance = binding->instance;
    const RuleCase *rule_case = instance->rule_case;
    path->slots = NEW_ARRAY(path_arena(path), Sym, rule_case->slot_count);
    binding->leaves = NEW_ARRAY(path_arena(path), SymTensor *, instance->leaf_count);
    binding->sites = NEW_ARRAY(path_arena(path), Application, instance->site_count);
    for (int i = 0; i < instance->leaf_count; i++)
        TRY(make_leaf(path, &instance->leaves[i], &binding->leaves[i]));
    while (binding->site_count < instance->site_count)
        TRY(apply_site(binding));
    for (int i = 0; i < rule_case->slot_count; i++)
        if (path->slots[i].kind == SYM_ABSENT && instance->slots[i].kind != DATUM_UNBOUND)
            TRY(bind_datum(binding, instance->slots[i], &path->slots[i]));
    VEC(SymTensor *) outs = {0};
    for (const Pattern *root = rule_case->roots; root < rule_case->roots + rule_case->root_count;
         root++)
        for (int i = 0; i < instance->site_count; i++)
            for (int j = 0;
                 instance->sites[i].pattern == root && j < instance->sites[i].node->output_count;
                 j++)
                if (root->kind == PATTERN_OUTPUTS || j == root->output)
                    PUSH(path_arena(path), outs, binding->sites[i].results.items[j]);
    if (outs.count == 0)
        return path_unsupported(path, "a pattern without results");
    return claim_prove(path, rule_case, (TensorList){outs.items, outs.count});
}

// ---- Handing a doubt to the search

static const Term *value_under(Path *path, const Term *term, const TermMap *model) {
    term = term_substitute(path->terms, term, model);
    return term->kind == TERM_CONSTANT || term->kind == TERM_NUMERAL ? term : NULL;
}

static const Tensor *witness_leaf(Path *path, const Leaf *leaf, const SymTensor *tensor,
                                  const TermMap *model) {
    Tensor *data = tensor_copy(path_arena(path), leaf->data);
    for (int i = 0; data && tensor && tensor->name && i < tensor->count; i++) {
        const Term *value = value_under(path, tensor->elements[i].value, model);
        if (value && dtype_is_float(data->dtype))
            tensor_set_float(data, i, term_double(value));
        else if (value)
            tensor_set_int(data, i, value->value);
    }
    return data;
}

static void replay(const SymInstance *binding, Subject *subject, const TermMap *model) {
    Path *path = binding->path;
    const Instance *instance = binding->instance;
    const Tensor **leaves = NEW_ARRAY(path_arena(path), const Tensor *, instance->leaf_count);
    VEC(SampledParam) params = {0};
    for (int i = 0; i < instance->leaf_count; i++)
        leaves[i] = witness_leaf(path, &instance->leaves[i], binding->leaves[i], model);
    for (int i = 0; i < binding->site_count; i++)
        for (int j = 0; j < instance->sites[i].node->op->param_count; j++) {
            Sym param = binding->sites[i].params[j];
            const Term *value =
                param.kind == SYM_NUMBER ? value_under(path, param.term, model) : NULL;
            if (value && (instance->sites[i].sampled >> j & 1U))
                PUSH(path_arena(path), params,
                     (SampledParam){i, j,
                                    value->sort == SORT_INTEGER ? attr_int(value->value)
                                                                : attr_float(term_double(value))});
        }
    instance_refutes(subject, instance, &(Witness){leaves, params.items, params.count});
}

static void report_unproved(const SymInstance *binding, Subject *subject) {
    Path *path = binding->path;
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
    replay(binding, subject, &model);
}

bool sized_prove(Path base, Subject *subject, const Instance *instance, Attempted *attempted) {
    Arena choices = {0};
    Trail trail = {.arena = &choices};
    bool settled, matched = false;
    base.domain = &sized_domain;
    base.trail = &trail;
    do {
        ArenaMark mark = arena_mark(base.builder->arena);
        Path path = base;
        SymInstance binding = {.path = &path, .instance = instance};
        Status status = prove_path(&binding);
        matched |= attempted->instances > 0 ? status == STATUS_OK : claim_has_match(&path, status);
        settled = claim_is_settled(&path, status);
        if (!settled) {
            attempted->obstacle = path.obstacle;
            attempted->wants_contents = path.wants_contents;
            attempted->ran_out = decider_exhausted(path.decider);
            // A rare value that breaks a rule is worth a longer search, but only in a small
            // instance.
            if (attempted->instances < FEW_INSTANCES)
                path.decider->limit = path.terms->work + (int64_t)Z3_UNIT * MAX_MODEL_WORK;
            if (!path.wants_contents)
                report_unproved(&binding, subject);
        }
        arena_rewind(base.builder->arena, mark);
    } while (settled && trail_advance(&trail));
    arena_free(&choices);
    attempted->instances += matched;
    return settled;
}
