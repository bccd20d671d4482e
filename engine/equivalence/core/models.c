// Walking the two models into the joint graph, and giving the verdict.
//
// The second model reads the first's inputs, so it must accept all that the first does. A subgraph
// is walked like any graph, with unknown tensors for its inputs, and keeps the conditions that it
// needs to itself. Its owner is then a function of its operands and of the subgraph's results.
#include "base/guard.h"
#include "equivalence/core/core.h"
#include "ir/order.h"
#include "onnx/import/function.h"
#include "onnx/proto/schema.h"
#include "ops/sizes/nonzero.h"

// What the sizes that a model was loaded with are in the joint graph, within one graph.
typedef struct SizeMap {
    Table sizes;
    const struct SizeMap *outer;
} SizeMap;

typedef struct ModelWalk {
    Joint *joint;
    JointValue **values; // By id, as is the next.
    bool *live;
    SizeMap *sizes;
} ModelWalk;

// ---- Sizes

static bool find_size(const ModelWalk *walk, Dim own, Dim *size) {
    *size = own;
    if (dim_known(own))
        return true;
    for (const SizeMap *map = walk->sizes; map; map = map->outer) {
        const Dim *terms = pointer_get(&map->sizes, own.symbolic);
        if (terms)
            return dim_add(&walk->joint->dims, *terms, dim_of(own.value), size);
    }
    return false;
}

// A size that an input declares, such as `past + length`, in terms of the sizes that it names. The
// first model's names are the joint graph's.
static bool declared_size(ModelWalk *walk, Dim own, Dim *size) {
    DimTable *dims = &walk->joint->dims;
    *size = dim_of(own.value);
    for (int t = 0; t < dim_term_count(own); t++) {
        DimTerm term = dim_term(own, t);
        Dim product = dim_of(term.coefficient), factor;
        for (int i = 0; i < term.atom_count; i++) {
            const char *name = walk->joint->side == SIDE_FIRST ? dim_name(term.atoms[i]) : NULL;
            if (name)
                factor = dim_named(dims, name);
            if ((!name && !find_size(walk, term.atoms[i], &factor)) ||
                !dim_mul(dims, product, factor, &product))
                return false;
        }
        if (!dim_add(dims, *size, product, size))
            return false;
    }
    return true;
}

static void note_size(ModelWalk *walk, Dim own, Dim size) {
    Dim known;
    if (!find_size(walk, own, &known) &&
        dim_sub(&walk->joint->dims, size, dim_of(own.value), &size))
        *pointer_slot(&walk->sizes->sizes, own.symbolic) =
            COPY_ARRAY(&walk->joint->arena, Dim, &size, 1);
}

// The type that the loader inferred. A size that is new is named after `place`, if that is given.
static Type translate(ModelWalk *walk, Type own, const Dim *place) {
    Joint *joint = walk->joint;
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < own.rank; axis++) {
        if (find_size(walk, own.dims[axis], &dims[axis]) ||
            (!joint->scope && declared_size(walk, own.dims[axis], &dims[axis])))
            continue;
        dims[axis] = place ? dim_function(&joint->dims, "carried", *place, dim_of(axis))
                           : dim_fresh(&joint->dims);
    }
    Type type = type_new(&joint->arena, own.dtype, own.rank, dims);
    if (own.sequence)
        type.sequence = COPY_ARRAY(&joint->arena, SequenceType, &(SequenceType){.count = -1}, 1);
    return type;
}

// ---- Values

static JointValue *value_of(ModelWalk *walk, const Value *own) {
    if (!walk->values[own->id])
        walk->values[own->id] =
            foreign_constant(walk->joint, own->constant ? own->constant : own->initial);
    return joint_value(&walk->values[own->id]->value);
}

static ValueList values_of(ModelWalk *walk, const Node *reader) {
    Value **values = NEW_ARRAY(&walk->joint->arena, Value *, reader->input_count);
    for (int i = 0; i < reader->input_count; i++)
        values[i] = reader->inputs[i] ? &value_of(walk, reader->inputs[i])->value : NULL;
    return (ValueList){values, reader->input_count};
}

static void place(ModelWalk *walk, const Value *own, JointValue *value) {
    Joint *joint = walk->joint;
    walk->values[own->id] = value;
    joint->guide.placed(joint->guide.context, own, joint_value(&value->value), joint->side);
    Type type = joint_value(&value->value)->value.type;
    for (int axis = 0; own->type.rank == type.rank && axis < type.rank; axis++)
        note_size(walk, own->type.dims[axis], type.dims[axis]);
}

// ---- Graphs

static ValueList walk_graph(ModelWalk *walk, const Graph *graph);

// A branch runs whenever its condition says so. Any other subgraph gets inputs of its own, so it
// has at most one partner: the first over the same operands that this model has not used.
static JointScope *scope_for(Joint *joint, const Node *owner, Value *const *inputs, int index) {
    Text key = {.arena = &joint->arena};
    text_format(&key, "%d %d %d:", joint->scope ? joint->scope->id : 0, owner->op->id, index);
    for (int i = 0; i < owner->input_count; i++)
        text_format(&key, " %d", inputs[i] ? inputs[i]->id : -1);
    for (int number = 0;; number++) {
        void **slot = map_slot(&joint->scopes,
                               arena_format(&joint->arena, "%d %s", number, text_string(&key)));
        if (!*slot)
            *slot = COPY_ARRAY(&joint->arena, JointScope,
                               (&(JointScope){joint->scope, .id = (int)joint->scopes.count}), 1);
        JointScope *scope = *slot;
        if (owner->op->id == OP_IF || !(scope->sides & joint->side)) {
            scope->sides |= joint->side;
            return scope;
        }
    }
}

static JointBody walk_body(ModelWalk *walk, const Graph *graph, const JointScope *scope) {
    Joint *joint = walk->joint;
    JointBody body = {.scope = scope};
    RunConditionVec *outer_conditions = joint->conditions;
    SizeMap *outer_sizes = walk->sizes, sizes = {{.arena = &joint->arena}, outer_sizes};
    joint->conditions = &body.conditions;
    walk->sizes = &sizes;
    joint->scope = scope;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *own = graph->inputs.items[i];
        Dim where = dim_function(&joint->dims, "input", dim_of(scope->id), dim_of(i));
        const char *name = arena_format(&joint->arena, "input %d of %d", i, scope->id);
        JointValue *input =
            joint_unknown(joint, translate(walk, own->type, &where), bytes_of(name));
        place(walk, own, input);
    }
    body.results = walk_graph(walk, graph);
    joint->scope = scope->outer;
    walk->sizes = outer_sizes;
    joint->conditions = outer_conditions;
    return body;
}

// What is true of a result whichever branch gives it.
static Type either_type(ModelWalk *walk, Type own, Type a, Type b) {
    if (a.rank != b.rank || a.rank == RANK_UNKNOWN)
        return translate(walk, own, NULL);
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < a.rank; axis++)
        dims[axis] =
            dim_same(a.dims[axis], b.dims[axis]) ? a.dims[axis] : dim_fresh(&walk->joint->dims);
    return type_new(&walk->joint->arena, own.dtype, a.rank, dims);
}

static void note_unknown_op(Joint *joint, const char *name) {
    Premises *premises = &joint->outcome.premises;
    for (int i = 0; i < premises->unknown_ops.count; i++)
        if (string_equal(premises->unknown_ops.items[i], name))
            return;
    PUSH(&joint->arena, premises->unknown_ops, name);
}

// An op that does not count its own outputs computes the same whether or not the last are wanted.
static const Node *without_unused_outputs(const ModelWalk *walk, const Node *node) {
    int count = node->output_count;
    while (count > 1 && !walk->live[node->outputs[count - 1]->id])
        count--;
    if (count == node->output_count || node->opaque || node->op->count_outputs)
        return node;
    Node *shorter = COPY_ARRAY(&walk->joint->arena, Node, node, 1);
    shorter->output_count = count;
    return shorter;
}

static JointValue **walk_node(ModelWalk *walk, const Node *node) {
    Joint *joint = walk->joint;
    Value **inputs = values_of(walk, node).items;
    joint->site = node->outputs[0]->producer;
    joint->outcome.premises.inplace |= foreign_is_inplace(node);
    joint->outcome.premises.stacks |= joint->side == SIDE_FIRST && foreign_stacks_are_open(node);
    if (!node->opaque && !node->subgraph_count && !foreign_lacks_outputs(joint, node)) {
        JointValue **results = joint_add(joint, node, inputs);
        conditions_of_opset(joint, node, inputs, results);
        return results;
    }
    bool branches = node->op->id == OP_IF;
    const Tensor *decided = branches ? inputs[0]->constant : NULL;
    if (decided && decided->count == 1) {
        ValueList taken = walk_graph(walk, node->subgraphs[tensor_int(decided, 0) ? 0 : 1]);
        JointValue **results = NEW_ARRAY(&joint->arena, JointValue *, taken.count);
        for (int i = 0; i < taken.count; i++)
            results[i] = joint_value(taken.items[i]);
        return results;
    }
    JointBody *bodies =
        node->subgraph_count ? NEW_ARRAY(&joint->arena, JointBody, node->subgraph_count) : NULL;
    for (int i = 0; i < node->subgraph_count; i++)
        bodies[i] = walk_body(walk, node->subgraphs[i], scope_for(joint, node, inputs, i));
    Type *types = NEW_ARRAY(&joint->arena, Type, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        types[i] = branches && bodies
                       ? either_type(walk, node->outputs[i]->type, bodies[0].results.items[i]->type,
                                     bodies[1].results.items[i]->type)
                       : translate(walk, node->outputs[i]->type, NULL);
    if (node->opaque)
        note_unknown_op(joint, node->opaque->op);
    joint->site = node->outputs[0]->producer;
    return joint_add_unknown(joint, node, inputs, types, bodies);
}

static bool is_live(const ModelWalk *walk, const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (walk->live[node->outputs[i]->id])
            return true;
    return false;
}

static void mark_read_by(ModelWalk *walk, const Node *node) {
    ValueList read = node_dependencies(node, &walk->joint->arena);
    for (int i = 0; i < read.count; i++)
        if (read.items[i])
            walk->live[read.items[i]->id] = true;
}

// A runtime may skip a node that no result depends on, so such a node tells nothing.
static ValueList walk_graph(ModelWalk *walk, const Graph *graph) {
    mark_read_by(walk, graph->results);
    for (const Node *node = graph->last; node; node = node->previous)
        if (is_live(walk, node))
            mark_read_by(walk, node);
    for (const Node *node = graph->first; node; node = node->next) {
        guard_poll();
        if (!is_live(walk, node))
            continue;
        const Node *used = without_unused_outputs(walk, node);
        JointValue **results = walk_node(walk, used);
        for (int i = 0; i < used->output_count; i++)
            place(walk, node->outputs[i], results[i]);
    }
    return values_of(walk, graph->results);
}

// ---- Inputs and outputs

// A name stands for the first size that it is given alone.
static void name_sizes(ModelWalk *walk, Type own, Type given) {
    for (int axis = 0; own.rank == given.rank && axis < own.rank; axis++) {
        Dim size = own.dims[axis];
        if (dim_term_count(size) == 1 && dim_term(size, 0).atom_count == 1 &&
            dim_term(size, 0).coefficient == 1)
            note_size(walk, size, given.dims[axis]);
    }
}

static bool accepts(ModelWalk *walk, Type own, Type given) {
    if (own.dtype != given.dtype || !own.sequence != !given.sequence)
        return false;
    if (own.rank != RANK_UNKNOWN && own.rank != given.rank)
        return false;
    for (int axis = 0; axis < own.rank; axis++) {
        Dim size;
        // Names that never stand alone keep the meaning that the first model gives them.
        for (int t = 0; t < dim_term_count(own.dims[axis]); t++)
            for (int i = 0; i < dim_term(own.dims[axis], t).atom_count; i++) {
                Dim atom = dim_term(own.dims[axis], t).atoms[i];
                if (dim_name(atom))
                    note_size(walk, atom, dim_named(&walk->joint->dims, dim_name(atom)));
            }
        if (!declared_size(walk, own.dims[axis], &size) || !dim_same(size, given.dims[axis]))
            return false;
    }
    return true;
}

static Status share_input(ModelWalk *second, const Value *own, const Value *twin, JointValue *value,
                          Error *error) {
    Joint *joint = second->joint;
    if (!accepts(second, own->type, value->value.type))
        return fail(error, STATUS_INVALID,
                    "input '%s' is %s in the first model, and %s in the second", own->name,
                    type_string(&joint->arena, twin->type), type_string(&joint->arena, own->type));
    if (own->type.dtype == DTYPE_NOT_A_TENSOR && !foreign_types_agree(own, twin))
        return fail(error, STATUS_INVALID, "input '%s' has another type in the second model",
                    own->name);
    if (twin->initial && (!own->initial || !tensor_identical(own->initial, twin->initial)))
        return fail(error, STATUS_INVALID, "input '%s' has another default in the second model",
                    own->name);
    place(second, own, value);
    return STATUS_OK;
}

// Inputs go by name, or by position if the second model needs one whose name the first lacks.
static Status share_inputs(ModelWalk *first, ModelWalk *second, Error *error) {
    Joint *joint = first->joint;
    Premises *premises = &joint->outcome.premises;
    ValueVec firsts = joint->models[0]->graph->inputs, seconds = joint->models[1]->graph->inputs;
    Table by_name = {.arena = &joint->arena}, shared = {.arena = &joint->arena};
    for (int i = 0; i < firsts.count; i++)
        *map_slot(&by_name, firsts.items[i]->name) = firsts.items[i];
    const char *missing = NULL;
    bool moved = false;
    for (int i = 0; i < seconds.count; i++) {
        const Value *twin = map_get(&by_name, seconds.items[i]->name);
        if (!twin && !seconds.items[i]->initial)
            missing = seconds.items[i]->name;
        moved |= twin && (i >= firsts.count || twin != firsts.items[i]);
    }
    if (missing && (moved || firsts.count != seconds.count))
        return fail(error, STATUS_INVALID, "only the second model has the input '%s'", missing);
    premises->by_position |= missing != NULL;
    for (int i = 0; i < seconds.count; i++) {
        const Value *twin = missing ? firsts.items[i] : map_get(&by_name, seconds.items[i]->name);
        if (twin)
            name_sizes(second, seconds.items[i]->type, first->values[twin->id]->value.type);
    }
    for (int i = 0; i < seconds.count; i++) {
        const Value *own = seconds.items[i];
        const Value *twin = missing ? firsts.items[i] : map_get(&by_name, own->name);
        if (twin) // Otherwise it keeps its default.
            TRY(share_input(second, own, twin, first->values[twin->id], error));
        if (twin)
            pointer_set_add(&shared, twin);
    }
    for (int i = 0; i < firsts.count; i++)
        if (!pointer_set_has(&shared, firsts.items[i]))
            PUSH(&joint->arena, premises->dropped_inputs, firsts.items[i]->name);
    return STATUS_OK;
}

// Outputs go by name, or by position if no name is in another place.
static Status pair_outputs(Joint *joint, const ValueList results[2], Error *error) {
    const Graph *a = joint->models[0]->graph, *b = joint->models[1]->graph;
    if (results[0].count != results[1].count)
        return fail(error, STATUS_INVALID, "the first model has %d outputs, and the second has %d",
                    results[0].count, results[1].count);
    Table by_name = {.arena = &joint->arena}, taken = {.arena = &joint->arena};
    for (int i = 0; i < results[1].count; i++)
        *map_slot(&by_name, b->ports[i].name) = &b->ports[i];
    const char *missing = NULL;
    bool moved = false;
    for (int i = 0; i < results[0].count; i++) {
        const Port *port = map_get(&by_name, a->ports[i].name);
        // A name may stand twice.
        int twin = port && !string_equal(port->name, b->ports[i].name) ? (int)(port - b->ports) : i;
        pointer_set_add(&taken, map_get(&by_name, b->ports[twin].name));
        missing = port ? missing : a->ports[i].name;
        moved |= twin != i;
        PUSH(&joint->arena, joint->outcome.outputs,
             (OutputPair){a->ports[i].name,
                          {a->results->inputs[i], b->results->inputs[twin]},
                          {joint_value(results[0].items[i]), joint_value(results[1].items[twin])}});
    }
    if (missing && moved)
        return fail(error, STATUS_INVALID, "only the first model has the output '%s'", missing);
    for (int i = 0; i < results[1].count; i++)
        if (!pointer_set_has(&taken, map_get(&by_name, b->ports[i].name)))
            return fail(error, STATUS_INVALID, "only the second model has the output '%s'",
                        b->ports[i].name);
    joint->outcome.premises.by_position |= missing != NULL;
    return STATUS_OK;
}

// ---- The whole

Joint *joint_new(const Model *first, const Model *second, Guide guide) {
    Arena own = {0};
    Joint *joint = NEW(&own, Joint);
    *joint = (Joint){.arena = own, .models = {first, second}, .guide = guide};
    Arena *arena = &joint->arena;
    joint->dims = dim_table(arena);
    joint->builder = (Builder){.arena = arena,
                               .ops = first->ops,
                               .dims = &joint->dims,
                               .error = &joint->error,
                               .avoids_open_results = true};
    joint->first_sizes.arena = joint->magnitudes.arena = arena;
    joint->scopes.arena = joint->leaves.arena = joint->nodes.arena = arena;
    joint->digits = (Digits){.dims = &joint->dims, .known.arena = arena};
    terms_init(&joint->terms, first->ops, (Arena){0});
    joint->decider = decider_new(&joint->terms);
    return joint;
}

void joint_free(Joint *joint) {
    decider_close(&joint->decider);
    terms_free(&joint->terms);
    arena_free(&joint->scratch);
    Arena own = joint->arena; // The joint graph itself is in it.
    arena_free(&own);
}

static ModelWalk start_walk(Joint *joint, ModelSide side) {
    int which = side == SIDE_SECOND, count = joint->models[which]->value_limit;
    joint->side = side;
    joint->conditions = &joint->main_conditions[which];
    SizeMap *sizes = NEW(&joint->arena, SizeMap);
    sizes->sizes.arena = &joint->arena;
    return (ModelWalk){joint, NEW_ARRAY(&joint->arena, JointValue *, count),
                       NEW_ARRAY(&joint->arena, bool, count), sizes};
}

Status joint_build(Joint *joint, const JointOutcome **outcome, Error *error) {
    *outcome = &joint->outcome;
    for (int i = 0; i < 2; i++)
        if (function_check_meanings(&joint->arena, joint->models[i]->origin, error) != STATUS_OK)
            return fail_within(error, STATUS_UNSUPPORTED, "the %s model", i ? "second" : "first");
    sizes_rule_out_zeros(&joint->builder, joint->models[0]);
    ValueList results[2];
    ModelWalk first = start_walk(joint, SIDE_FIRST);
    const Graph *graph = joint->models[0]->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        place(&first, input, joint_new_value(joint, translate(&first, input->type, NULL)));
        joint->outcome.premises.symbolic |= !type_static_shape(input->type, NULL);
    }
    results[0] = walk_graph(&first, graph);
    joint->facts = facts_new(&joint->arena, joint->main_conditions[0], NULL);
    ModelWalk second = start_walk(joint, SIDE_SECOND);
    TRY(share_inputs(&first, &second, error));
    results[1] = walk_graph(&second, joint->models[1]->graph);
    TRY(pair_outputs(joint, results, error));
    joint->paired = true;
    return STATUS_OK;
}

bool joint_proves(Joint *joint) {
    JointOutcome *outcome = &joint->outcome;
    Facts facts = facts_new(&joint->arena, joint->main_conditions[0], NULL);
    RunConditionVec needed = joint->main_conditions[1];
    outcome->unmet.count = 0;
    for (int i = 0; i < needed.count; i++)
        if (!facts_imply(&facts, needed.items[i]))
            PUSH(&joint->arena, outcome->unmet, needed.items[i]);
    for (int i = 0; i < outcome->outputs.count; i++) {
        JointValue *const *values = outcome->outputs.items[i].values;
        if (joint_value(&values[0]->value) != joint_value(&values[1]->value))
            return false;
    }
    return joint->paired && !joint->assumed && outcome->unmet.count == 0;
}

void joint_assume(Joint *joint, JointValue *a, JointValue *b) {
    joint->assumed = true;
    if (joint_types_agree(joint, a, b))
        joint_unite(a, b);
}

const char *joint_solver_failure(const Joint *joint) {
    return joint->decider.solver.failure;
}
