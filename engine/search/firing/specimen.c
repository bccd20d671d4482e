// Copying a match out of a model. The pattern's nodes are built again over new leaves, which also
// tells whether they are valid at the sizes that were chosen, and what the sizes that follow from
// those are. The replacement is then built again over the same copies.
#include "search/firing/specimen.h"

#include <math.h>

#include "base/checked.h"
#include "ir/order.h"
#include "language/interpret.h"
#include "passes/protect/floats.h"

typedef struct MatchCopier {
    Builder *builder;
    const Plan *plan;
    const Match *match;
    Sizing sizing;
    int64_t most_elements;
    Specimen *specimen;
    Table matched, copies, atoms;
    bool settled; // The pattern has been copied, so no size is free any more.
} MatchCopier;

static Status give_up(const MatchCopier *copier, const char *why) {
    return fail(copier->builder->error, STATUS_UNSUPPORTED, "%s", why);
}

// ---- Sizes

static const int64_t *size_of_atom(MatchCopier *copier, Dim atom, bool choosing) {
    void **slot = pointer_slot(&copier->atoms, atom.symbolic);
    if (*slot || !choosing)
        return *slot;
    Sizing sizing = copier->sizing;
    int place = copier->specimen->symbolic_sizes++;
    int64_t size = place == sizing.long_place && sizing.long_size > 0
                       ? sizing.long_size
                       : sizing.usual + place * sizing.growth;
    return *slot = COPY_ARRAY(copier->builder->arena, int64_t, &size, 1);
}

static bool evaluate_dim(MatchCopier *copier, Dim dim, bool choosing, int64_t *size) {
    *size = dim.value;
    for (int t = 0; !dim_known(dim) && t < dim_term_count(dim); t++) {
        DimTerm term = dim_term(dim, t);
        int64_t product = term.coefficient;
        for (int a = 0; a < term.atom_count; a++) {
            const int64_t *atom = size_of_atom(copier, term.atoms[a], choosing);
            if (!atom || __builtin_mul_overflow(product, *atom, &product))
                return false;
        }
        if (__builtin_add_overflow(*size, product, size))
            return false;
    }
    return true;
}

// The model may know more of a value's sizes than its node alone shows, and may name them.
static Status reconcile(MatchCopier *copier, Type known, Type copied) {
    if (known.rank < 0 || copied.rank != known.rank)
        return STATUS_OK;
    for (int axis = 0; axis < known.rank; axis++) {
        Dim dim = known.dims[axis];
        int64_t size;
        if (!dim_known(copied.dims[axis]))
            continue;
        if (evaluate_dim(copier, dim, false, &size)) {
            if (size != copied.dims[axis].value)
                return give_up(copier, "no sizes were found at which it is valid");
        } else if (dim_term_count(dim) == 1 && dim_same(dim, dim_term(dim, 0).atoms[0])) {
            *pointer_slot(&copier->atoms, dim.symbolic) =
                COPY_ARRAY(copier->builder->arena, int64_t, &copied.dims[axis].value, 1);
        }
    }
    return STATUS_OK;
}

// ---- Leaves

static const char *variable_name(const MatchCopier *copier, const Value *value) {
    const Plan *plan = copier->plan;
    for (int i = 0; i < plan->bindings.count; i++) {
        const SlotSource *binding = &plan->bindings.items[i];
        if (binding->frame != RULE_FRAME || binding->call >= 0)
            continue;
        Datum datum = copier->match->slots[binding->slot];
        const char *name = plan->rule_case->slot_names[binding->slot];
        const Pattern *pattern = plan->steps.items[binding->step].pattern;
        if (datum.kind == DATUM_TENSOR && datum.tensor == value &&
            !(pattern && pattern->kind == PATTERN_LITERAL))
            return name;
        for (int item = 0; datum.kind == DATUM_LIST && item < datum.count; item++)
            if (datum.items[item].kind == DATUM_TENSOR && datum.items[item].tensor == value)
                return arena_format(copier->builder->arena, "%s[%d]", name, item);
    }
    return NULL;
}

// For a constant that no variable names, the literal that is nearest to it.
static void find_literal(const MatchCopier *copier, SketchLeaf *leaf) {
    const Plan *plan = copier->plan;
    Interpreter interpreter = {
        .builder = copier->builder,
        .slots = NEW_ARRAY(copier->builder->arena, Datum, plan->rule_case->slot_count)};
    double held = tensor_float(leaf->data, 0);
    double nearest = fabs(held) * 4 * unit_roundoff(leaf->data->dtype);
    for (int i = 0; i < plan->steps.count; i++) {
        const Pattern *pattern = plan->steps.items[i].pattern;
        Datum number;
        if (!pattern || pattern->kind != PATTERN_LITERAL ||
            interpret(&interpreter, pattern->literal, &number) != OUTCOME_VALUE)
            continue;
        double written = (double)datum_as_real(number);
        double gap = dtype_round(leaf->data->dtype, written) == held ? 0 : fabs(written - held);
        if (gap <= nearest) {
            leaf->pattern = pattern;
            leaf->written = written;
            nearest = gap;
        }
    }
}

// If the value holds positions for a matched node, the size of their axis; otherwise 0.
static int64_t index_size_of(MatchCopier *copier, const Value *value) {
    int64_t least = INT64_MAX;
    for (int n = 0; n < copier->match->node_count; n++) {
        const Node *node = copier->match->nodes[n];
        if (!(node->op->flags & (OP_GATHERS | OP_SCATTERS)) || node->inputs[1] != value)
            continue;
        Type data = node->inputs[0]->type;
        int only = -1;
        for (int p = 0; p < node->op->param_count; p++)
            if (node->op->params[p].role == ROLE_AXIS && node->params[p].kind == ATTR_INT)
                only = (int)node->params[p].integer;
        for (int axis = 0; axis < data.rank; axis++) {
            int64_t size;
            if (only < 0 || axis == only)
                least =
                    min_i64(least, evaluate_dim(copier, data.dims[axis], false, &size) ? size : 1);
        }
    }
    return least == INT64_MAX ? 0 : max_i64(least, 1);
}

static Status make_input(MatchCopier *copier, const Value *value, SketchLeaf *leaf) {
    Type type = value->type;
    int64_t dims[MAX_RANK], count;
    if (type.rank < 0 || !dtype_in(type.dtype, DTYPES_ALL))
        return give_up(copier, "an operand is not a tensor of a known type and rank");
    for (int axis = 0; axis < type.rank; axis++)
        if (!evaluate_dim(copier, type.dims[axis], !copier->settled, &dims[axis]))
            return give_up(copier, "the replacement reads a size that the match does not decide");
    if (!shape_count(type.rank, dims, &count) || count > copier->most_elements)
        return give_up(copier, "an operand is too large to check");
    Tensor *data;
    TRY(tensor_new(copier->builder->arena, type.dtype, type.rank, dims, &data,
                   copier->builder->error));
    leaf->data = data;
    leaf->fixed = value->elements != NULL;
    for (int64_t i = 0, element; leaf->fixed && i < count; i++) {
        if (!evaluate_dim(copier, value->elements[i], !copier->settled, &element))
            return give_up(copier, "the replacement reads a size that the match does not decide");
        tensor_set_int(data, i, element);
    }
    if (leaf->fixed)
        return STATUS_OK;
    NumberSource source =
        plan_numbers(copier->plan, (uint64_t)copier->specimen->leaves.count, type.dtype);
    leaf->index_size = index_size_of(copier, value);
    if (leaf->index_size > 0)
        numbers_fill_indices(&source, leaf->index_size, data);
    else
        numbers_fill(&source, dtype_in(type.dtype, DTYPES_INDEX) ? DATA_BINARY : DATA_SATURATED,
                     data);
    return STATUS_OK;
}

static Status copy_leaf(MatchCopier *copier, const Value *value, Value **copy) {
    Builder *builder = copier->builder;
    SketchLeaf leaf = {.name = variable_name(copier, value),
                       .constant = value->constant != NULL,
                       .read = copier->plan->reads_values};
    if (!leaf.constant) {
        TRY(make_input(copier, value, &leaf));
    } else {
        if (!value->constant->data || value->constant->count > copier->most_elements)
            return give_up(copier, "a constant is too large to check, or of an unusual type");
        leaf.data = tensor_aligned(builder->arena, value->constant);
        if (!leaf.data)
            return give_up(copier, "a constant is too large to check");
        if (!leaf.name && leaf.data->count > 0 && dtype_is_float(leaf.data->dtype) &&
            tensor_is_uniform(leaf.data))
            find_literal(copier, &leaf);
    }
    *copy = leaf.constant || leaf.fixed
                ? build_constant(builder, leaf.data)
                : build_placeholder(builder, type_of_tensor(builder->arena, leaf.data));
    PUSH(builder->arena, copier->specimen->leaves, leaf);
    PUSH(builder->arena, copier->specimen->values, *copy);
    return STATUS_OK;
}

// ---- Nodes

static Status copy_node(MatchCopier *copier, const Node *node);

static Status copy_value(MatchCopier *copier, Value *value, Value **copy) {
    bool is_inner = value->producer &&
                    (value_is_draft(value) || pointer_set_has(&copier->matched, value->producer));
    if (!pointer_get(&copier->copies, value)) {
        if (is_inner) {
            TRY(copy_node(copier, value->producer));
        } else {
            *copy = value; // A constant that the rule has made belongs to no model.
            if (!value_is_draft(value))
                TRY(copy_leaf(copier, value, copy));
            *pointer_slot(&copier->copies, value) = *copy;
        }
    }
    *copy = pointer_get(&copier->copies, value);
    return STATUS_OK;
}

static Status copy_node(MatchCopier *copier, const Node *node) {
    if (pointer_get(&copier->copies, node->outputs[0]))
        return STATUS_OK;
    if (node->subgraph_count > 0)
        return give_up(copier, "it has a subgraph");
    Value **inputs = NEW_ARRAY(copier->builder->arena, Value *, node->input_count + 1);
    for (int i = 0; i < node->input_count; i++)
        TRY(copy_value(copier, node->inputs[i], &inputs[i]));
    Node *copy;
    TRY(rebuild_node(copier->builder, node, inputs, &copy));
    for (int i = 0; i < node->output_count; i++) {
        *pointer_slot(&copier->copies, node->outputs[i]) = copy->outputs[i];
        if (!copier->settled)
            TRY(reconcile(copier, node->outputs[i]->type, copy->outputs[i]->type));
    }
    return STATUS_OK;
}

static Status copy_values(MatchCopier *copier, ValueList values, ValueList *copies) {
    *copies = (ValueList){NEW_ARRAY(copier->builder->arena, Value *, values.count), values.count};
    for (int i = 0; i < values.count; i++)
        TRY(copy_value(copier, values.items[i], &copies->items[i]));
    return STATUS_OK;
}

// Drafts go in an order that can run, since there may be too many to recurse along.
static Status copy_replacement(MatchCopier *copier, ValueList replacement) {
    NodeVec drafts = {0};
    draft_collect_nodes(replacement, copier->builder->arena, &drafts);
    for (int n = 0; n < drafts.count; n++)
        TRY(copy_node(copier, drafts.items[n]));
    return copy_values(copier, replacement, &copier->specimen->replacement);
}

Status specimen_make(Builder *builder, const Plan *plan, const Match *match, ValueList replacement,
                     Sizing sizing, int64_t most_elements, Specimen *specimen) {
    Arena *arena = builder->arena;
    Table empty = {.arena = arena};
    MatchCopier copier = {builder,  plan,  match, sizing, most_elements,
                          specimen, empty, empty, empty,  false};
    *specimen = (Specimen){.match = *match};
    for (int n = 0; n < match->node_count; n++)
        pointer_set_add(&copier.matched, match->nodes[n]);
    Node **nodes = NEW_ARRAY(arena, Node *, match->node_count);
    for (int n = 0; n < match->node_count; n++) {
        TRY(copy_node(&copier, match->nodes[n]));
        nodes[n] = ((Value *)pointer_get(&copier.copies, match->nodes[n]->outputs[0]))->producer;
    }
    specimen->match.nodes = nodes;
    TRY(copy_values(&copier, match->outs, &specimen->match.outs));
    copier.settled = true;
    Status status = copy_replacement(&copier, replacement);
    if (status != STATUS_INVALID)
        return status;
    specimen->replacement = (ValueList){0};
    specimen->fault = arena_format(arena, "%s", builder->error->message);
    return STATUS_OK;
}

// ---- Hashing

typedef struct FiringHasher {
    const Plan *plan;
    Table places; // Of each value, in the order in which they are met.
    uint64_t hash;
} FiringHasher;

static void hash_constant(FiringHasher *hasher, const Tensor *tensor) {
    if (!tensor->data)
        return;
    bool is_weight = tensor->count > MAX_SEARCH_ELEMENTS && dtype_in(tensor->dtype, DTYPES_FLOAT);
    if (!is_weight || hasher->plan->reads_values)
        hasher->hash = hash_bytes(hasher->hash, tensor->data, tensor_bytes(tensor));
    else
        hasher->hash = hash_mix(hasher->hash, (uint64_t)ilogb(fmax(largest_magnitude(tensor), 1)));
}

// Each value has vague sizes of its own, and they are all given numbers alike.
static void hash_dims(FiringHasher *hasher, int64_t count, const Dim *dims) {
    for (int64_t i = 0; i < count; i++)
        hasher->hash = dim_hash(hasher->hash, dim_is_vague(dims[i]) ? dim_of(-1) : dims[i]);
}

static void hash_value(FiringHasher *hasher, const Value *value) {
    void **slot = pointer_slot(&hasher->places, value);
    if (!*slot) {
        size_t place = hasher->places.count;
        *slot = COPY_ARRAY(hasher->places.arena, size_t, &place, 1);
        hasher->hash =
            hash_mix(hash_mix(hasher->hash, value->type.dtype), (uint64_t)value->type.rank);
        hash_dims(hasher, value->type.rank, value->type.dims);
        if (value->elements)
            hash_dims(hasher, type_static_count(value->type), value->elements);
        if (value->constant && !value->producer)
            hash_constant(hasher, value->constant);
    }
    hasher->hash = hash_mix(hasher->hash, *(size_t *)*slot);
}

static void hash_node(FiringHasher *hasher, const Node *node) {
    hasher->hash = hash_mix(hasher->hash, (uint64_t)node->op->id);
    for (int i = 0; i < node->op->param_count; i++)
        if (node->params[i].kind != ATTR_INPUT)
            hasher->hash = attr_hash(hasher->hash, node->params[i]);
    for (int i = 0; i < node->input_count; i++)
        hash_value(hasher, node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        hash_value(hasher, node->outputs[i]);
}

uint64_t specimen_hash(Arena *arena, const Plan *plan, const Match *match, ValueList replacement) {
    FiringHasher hasher = {.plan = plan, .places = {.arena = arena}};
    NodeVec drafts = {0};
    draft_collect_nodes(replacement, arena, &drafts);
    for (int n = 0; n < match->node_count; n++)
        hash_node(&hasher, match->nodes[n]);
    for (int n = 0; n < drafts.count; n++)
        hash_node(&hasher, drafts.items[n]);
    for (int i = 0; i < replacement.count; i++)
        hash_value(&hasher, replacement.items[i]);
    return hasher.hash;
}
