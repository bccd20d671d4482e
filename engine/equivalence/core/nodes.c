// Adding a node to the joint graph.
//
// The node is built again over joint values, so its types are inferred afresh. If the graph has an
// equal node, that is the answer. Otherwise a defined op becomes the nodes of its definition, a
// primitive on constants becomes its value, and one on sizes becomes the polynomials that it gives.
// So what is left of shape arithmetic does not depend on how a model spells it.
#include <math.h>

#include "equivalence/core/core.h"
#include "eval/eval.h"
#include "ir/order.h"
#include "ops/compose.h"

enum { MAX_ROUNDINGS = 64, LIBRARY_ROUNDINGS = 4, FREE_ELEMENTS = 1 << 24 };

// ---- Keeping each node once

bool joint_nodes_alike(const JointNode *a, const JointNode *b) {
    const Node *x = a->draft, *y = b->draft;
    if (x->op != y->op || x->operand_count != y->operand_count ||
        x->input_count != y->input_count || x->output_count != y->output_count ||
        x->subgraph_count != y->subgraph_count || !string_equal(a->identity, b->identity))
        return false;
    for (int i = 0; i < x->op->param_count; i++)
        if (x->params[i].kind != y->params[i].kind ||
            (x->params[i].kind != ATTR_INPUT && !attr_equal(x->params[i], y->params[i])))
            return false;
    for (int i = 0; i < x->subgraph_count; i++)
        if (a->bodies[i].scope != b->bodies[i].scope ||
            a->bodies[i].results.count != b->bodies[i].results.count)
            return false;
    return true;
}

static bool same_values(int count, Value *const *a, Value *const *b) {
    for (int i = 0; i < count; i++)
        if (joint_value(a[i]) != joint_value(b[i]))
            return false;
    return true;
}

static bool same_node(const void *item, const void *key) {
    const JointNode *a = item, *b = key;
    return a->draw == b->draw &&
           (a->draws ? a->scope == b->scope : scope_encloses(a->scope, b->scope)) &&
           joint_nodes_alike(a, b) &&
           same_values(a->draft->input_count, a->draft->inputs, b->draft->inputs);
}

static uint64_t hash_node(const JointNode *node) {
    const Node *draft = node->draft;
    uint64_t hash = hash_mix(hash_mix(hash_string(node->identity), draft->op->id), node->draw);
    for (int i = 0; i < draft->input_count; i++)
        hash = hash_mix(hash, draft->inputs[i] ? (uint64_t)draft->inputs[i]->id : 0);
    for (int i = 0; i < draft->op->param_count; i++)
        hash = attr_hash(hash, draft->params[i]);
    return hash;
}

static JointNode *new_node(Joint *joint, JointNode key) {
    return COPY_ARRAY(&joint->arena, JointNode, &key, 1);
}

// A new node has no results yet. A random one is the first such that this model has not used.
static JointNode *find_node(Joint *joint, JointNode key) {
    key.scope = joint->scope;
    for (;; key.draw++) {
        uint64_t hash = hash_node(&key);
        JointNode *node = table_find(&joint->nodes, hash, same_node, &key);
        if (!node)
            table_add(&joint->nodes, hash, node = new_node(joint, key));
        if (!key.draws || !(node->sides & joint->side))
            return node;
    }
}

static JointValue **use_node(Joint *joint, JointNode *node) {
    for (int i = 0; i < node->conditions.count; i++)
        condition_add(joint, node->conditions.items[i]);
    node->sides |= joint->side;
    joint->guide.added(joint->guide.context, node, joint->side);
    return node->results;
}

bool joint_merge_nodes(Joint *joint, JointNode *a, JointNode *b) {
    if (a == b || a->equal || b->equal || b->sides != SIDE_SECOND || !(a->sides & SIDE_FIRST) ||
        !scope_encloses(a->scope, b->scope) ||
        (a->draws && (a->sides != SIDE_FIRST || a->scope != b->scope)) ||
        !joint_nodes_alike(a, b) ||
        !same_values(a->draft->input_count, a->draft->inputs, b->draft->inputs))
        return false;
    for (int i = 0; i < a->draft->subgraph_count; i++) {
        const JointBody *x = &a->bodies[i], *y = &b->bodies[i];
        if (!same_values(x->results.count, x->results.items, y->results.items))
            return false;
        Facts facts = facts_new(&joint->arena, x->conditions, &joint->facts);
        for (int k = 0; k < y->conditions.count; k++)
            if (!facts_imply(&facts, y->conditions.items[k]))
                return false;
    }
    b->equal = a;
    a->sides |= SIDE_SECOND;
    for (int i = 0; i < a->draft->output_count; i++)
        joint_unite(a->results[i], b->results[i]);
    return true;
}

// ---- Constants

// An underestimate only makes comparisons stricter.
static int roundings_of(const Node *draft) {
    int most = 0, total = 0;
    for (int i = 0; i < draft->operand_count; i++) {
        int own = joint_value(draft->inputs[i])->roundings;
        most = own > most ? own : most;
        total += total < MAX_ROUNDINGS ? own : 0;
    }
    if (!dtype_is_float(draft->outputs[0]->type.dtype))
        return 0;
    if (draft->op->flags & (OP_VIEW | OP_GATHERS))
        return most;
    switch (draft->op->id) {
    case OP_NEG:
    case OP_ABS:
    case OP_MAX:
    case OP_MIN:
    case OP_WHERE:
    case OP_CHANGE_PRECISION:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
        return most;
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
    case OP_SQRT:
        return total + 1;
    case OP_CAST:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_SIGN:
    case OP_MOD:
        return 0;
    default:
        return total + LIBRARY_ROUNDINGS;
    }
}

// A runtime may keep float32 between nodes of a narrower type, and then does not overflow.
static bool overflows_narrow_type(const Node *draft, const Tensor *result) {
    bool narrow = result->dtype == DTYPE_FLOAT16 && roundings_of(draft) > 0;
    for (int64_t i = 0; narrow && i < result->count; i++)
        if (!isfinite(tensor_float(result, i)))
            return true;
    return false;
}

static bool evaluate(Joint *joint, JointNode *node) {
    const Node *draft = node->draft;
    if (!node_is_foldable(draft))
        return false;
    const Tensor **inputs =
        NEW_ARRAY(&joint->arena, const Tensor *, draft->input_count + draft->output_count);
    const Tensor **outputs = inputs + draft->input_count;
    int64_t room = FREE_ELEMENTS;
    for (int i = 0; i < draft->input_count; i++)
        room += (inputs[i] = draft->inputs[i]->constant)->count;
    for (int i = 0; i < draft->output_count; i++) {
        int64_t count = type_static_count(draft->outputs[i]->type);
        if (count < 0 || count > room)
            return false;
    }
    if (eval_node(&joint->builder, draft, inputs, outputs) != STATUS_OK ||
        overflows_narrow_type(draft, outputs[0]))
        return false;
    for (int i = 0; i < draft->output_count; i++)
        node->results[i] = joint_model_constant(joint, outputs[i], node, roundings_of(draft));
    return true;
}

// ---- Expansions

// The operands of the SequenceConstruct that a sequence is; NULL if it is none.
static const Node *construction_of(const Value *sequence) {
    const JointNode *node = joint_value(sequence)->node;
    int code = node ? node->draft->op->id : OP_OPAQUE;
    return code == OP_SEQUENCE_CONSTRUCT || code == OP_SEQUENCE_EMPTY ? node->draft : NULL;
}

static Value *construct_parts(Builder *builder, const Node *split) {
    const SequenceType *type = split->outputs[0]->type.sequence;
    if (!type || type->count < 1)
        return NULL;
    Value *x = split->inputs[0], **parts = NEW_ARRAY(builder->arena, Value *, type->count);
    int64_t axis = split->params[SEQUENCE_AXIS].integer, start = 0;
    for (int i = 0; i < type->count; i++) {
        Type item = type->items[i];
        int64_t end = start + (item.rank == x->type.rank ? item.dims[axis].value : 1);
        parts[i] = build_reshape(builder, build_slice(builder, x, axis, dim_of(start), dim_of(end)),
                                 item.rank, item.dims);
        start = end;
    }
    return build_op(builder, OP_SEQUENCE_CONSTRUCT, type->count, parts, 0, NULL);
}

// A sequence whose items are known is written as a SequenceConstruct, and read through that.
static Value *expand_sequence_op(Builder *builder, const Node *draft) {
    if (draft->op->id == OP_SPLIT_TO_SEQUENCE)
        return construct_parts(builder, draft);
    const Node *list = draft->operand_count ? construction_of(draft->inputs[0]) : NULL;
    if (!list)
        return NULL;
    int count = list->operand_count;
    Value **items = NEW_ARRAY(builder->arena, Value *, count + 1);
    for (int i = 0; i < count; i++)
        items[i] = list->inputs[i];
    Dim at[MAX_TRACKED_ELEMENTS];
    if (draft->op->id == OP_SEQUENCE_AT && value_elements(draft->inputs[1], at) == 1 &&
        dim_known(at[0]) && at[0].value >= -count && at[0].value < count)
        return items[at[0].value < 0 ? at[0].value + count : at[0].value];
    if (draft->op->id == OP_SEQUENCE_INSERT && draft->operand_count == 2) {
        items[count] = draft->inputs[1];
        return build_op(builder, OP_SEQUENCE_CONSTRUCT, count + 1, items, 0, NULL);
    }
    if (draft->op->id == OP_CONCAT_FROM_SEQUENCE && count > 0)
        return build_stack(builder, count, items, draft->params[SEQUENCE_AXIS].integer,
                           draft->params[SEQUENCE_NEW_AXIS].integer);
    return NULL;
}

// What a node means, as drafts over joint values. False if it is to stay as it is.
static bool meaning_of(Builder *builder, const Node *draft, ValueList *results) {
    const Op *op = draft->op;
    builder->status = STATUS_OK;
    if (op->id == OP_IDENTITY || op->id == OP_DETACH ||
        (op->id == OP_CAST && draft->inputs[0]->type.dtype == draft->params[CAST_TO].dtype))
        return build_single_result(builder, draft->inputs[0], results) == STATUS_OK;
    if (draft->flags & (NODE_UNSETTLED | NODE_LEFT_ALONE))
        return false;
    if (op->flags & OP_ON_SEQUENCES)
        return build_single_result(builder, expand_sequence_op(builder, draft), results) ==
               STATUS_OK;
    // These have long expansions, and no optimizer looks into them.
    if (!op->expand || (op->flags & OP_RECURRENT) || op->id == OP_RESIZE ||
        (op->domain && (op->flags & OP_DEQUANTIZES)))
        return false;
    return expand_node(builder, draft, results) == STATUS_OK &&
           results->count == draft->output_count;
}

static JointValue *value_of_draft(Joint *joint, const Table *added, const Value *value) {
    if (value->id >= 0)
        return joint_value(value);
    if (value->constant) {
        bool rounded = value->written && value->constant->count > 0 &&
                       *value->written != tensor_float(value->constant, 0);
        return joint_model_constant(joint, value->constant, NULL, rounded);
    }
    if (!value->producer)
        return joint_new_value(joint, value->type);
    if (value->producer->op->id == OP_SIZES)
        return joint_sizes(joint, value->type, value->elements);
    JointValue **results = pointer_get(added, value->producer);
    return joint_value(&results[value->output_index]->value);
}

// Whether a `where` of the node's definition was taken to hold without being known to.
static bool is_in_doubt(Builder builder, const Node *draft) {
    builder.doubts = true;
    builder.unsuited = false;
    return !meaning_of(&builder, draft, &(ValueList){0}) || builder.unsuited;
}

// A definition says what an op gives if it runs, and may run where the op does not: it adds Gemm's
// bias with an Add, which would also stretch the product. So a node that only the second model has
// may not count on a symbolic size being stretched, nor on a `where` that is undecided.
static void need_no_leniency(Joint *joint, JointNode *node) {
    for (int i = 0; i < node->conditions.count; i++)
        if (node->conditions.items[i].kind == CONDITION_STRETCHES)
            node->conditions.items[i].kind = CONDITION_EQUAL;
    if (is_in_doubt(joint->builder, node->draft))
        condition_add(joint, (RunCondition){CONDITION_RUNS, .node = node});
}

static void add_expansion(Joint *joint, JointNode *node, ValueList results) {
    Arena *arena = &joint->arena;
    NodeVec drafts = {0};
    draft_collect_nodes(results, arena, &drafts);
    Table added = {.arena = arena};
    for (int n = 0; n < drafts.count; n++) {
        const Node *draft = drafts.items[n];
        if (draft->op->id == OP_SIZES)
            continue;
        Value **inputs = NEW_ARRAY(arena, Value *, draft->input_count);
        for (int i = 0; i < draft->input_count; i++)
            inputs[i] = &value_of_draft(joint, &added, draft->inputs[i])->value;
        JointValue **outputs = joint_add(joint, draft, inputs);
        *pointer_slot(&added, draft) = outputs;
    }
    for (int i = 0; i < results.count; i++)
        node->results[i] = value_of_draft(joint, &added, results.items[i]);
    conditions_of_expanded(joint, node->draft);
    if (joint->side == SIDE_SECOND)
        need_no_leniency(joint, node);
}

// ---- Primitives

// The shape of a Reshape or an Expand does not depend on its operand's elements. So a node over
// any tensor of the same shape stands for them all, and gives them the same unknown sizes.
static JointNode *shaping_of(Joint *joint, const Node *draft) {
    int code = draft->op->id;
    Type type = draft->input_count == 2 ? draft->inputs[0]->type : type_unranked(DTYPE_UNKNOWN);
    if ((code != OP_RESHAPE && code != OP_EXPAND) || type.rank == RANK_UNKNOWN)
        return NULL;
    type.dtype = DTYPE_FLOAT32;
    Value *inputs[] = {&joint_unknown(joint, type, bytes_of("any"))->value, draft->inputs[1]};
    const Node *any =
        node_over(&joint->arena, draft, COPY_ARRAY(&joint->arena, Value *, inputs, 2));
    JointNode *shaping = find_node(joint, (JointNode){.draft = any, .identity = "shape"});
    DType dtype = draft->outputs[0]->type.dtype;
    draft->outputs[0]->type = shaping->draft->outputs[0]->type;
    draft->outputs[0]->type.dtype = dtype;
    return shaping;
}

static JointValue *new_result(Joint *joint, JointNode *node, Type type) {
    JointValue *result = joint_new_value(joint, type);
    result->node = node;
    result->scope = node->scope;
    return result;
}

static void add_primitive(Joint *joint, JointNode *node) {
    const Node *draft = node->draft;
    node->understood = conditions_of_primitive(joint, draft, shaping_of(joint, draft));
    if (evaluate(joint, node)) {
        node->conditions.count = 0;
        return;
    }
    int code = draft->op->id;
    bool followed = !(draft->op->flags & OP_ELEMENTWISE);
    for (int i = 0; i < draft->output_count; i++) {
        const Value *out = draft->outputs[i];
        node->results[i] = out->elements ? joint_sizes(joint, out->type, out->elements)
                                         : new_result(joint, node, out->type);
        followed &= out->elements != NULL;
    }
    bool never_fails =
        code == OP_SHAPE || code == OP_SEQUENCE_CONSTRUCT || code == OP_SEQUENCE_EMPTY;
    if (!node->understood && !followed && !never_fails)
        condition_add(joint, (RunCondition){CONDITION_RUNS, .node = node});
}

// An entry of a Reshape's target that may be 0 gives a size that is not known. If the first model
// has no such size, and runs only where the entries are not 0, they are taken as they are.
static Node *with_nonzero_entries(Joint *joint, Node *draft) {
    if (joint->side != SIDE_SECOND || draft->op->id != OP_RESHAPE)
        return draft;
    Type out = draft->outputs[0]->type;
    const Dim *entries;
    int count = param_dims(&joint->builder, draft->params[RESHAPE_SHAPE], &entries);
    bool is_new = false;
    for (int i = 0; i < count && i < out.rank; i++) {
        if (!dim_is(entries[i], -1) && !facts_imply_positive(&joint->facts, entries[i]))
            return draft;
        is_new |= !dim_known(entries[i]) && !dim_same(entries[i], out.dims[i]) &&
                  !pointer_set_has(&joint->first_sizes, out.dims[i].symbolic);
    }
    Call call = node_call(draft);
    call.params =
        (Attr[]){[RESHAPE_SHAPE] = draft->params[RESHAPE_SHAPE], [RESHAPE_ALLOWZERO] = attr_int(1)};
    Node *plain;
    return is_new && build_node(&joint->builder, call, &plain) == STATUS_OK ? plain : draft;
}

JointValue **joint_add(Joint *joint, const Node *node, Value *const *inputs) {
    Node *draft;
    bool built = rebuild_node(&joint->builder, node, inputs, &draft) == STATUS_OK;
    draft = built ? with_nonzero_entries(joint, draft) : NULL;
    for (int i = 0; built && i < draft->input_count; i++)
        built = draft->inputs[i]->id >= 0; // Normalising has not put a draft among them.
    if (!built)
        return joint_add_unknown(joint, node, inputs, NULL, NULL);
    JointNode key = {.draft = draft,
                     .identity = "",
                     .scope = joint->scope,
                     .draws = draft->op->flags & OP_RANDOM};
    // A random op that has an expansion leaves the drawing to that.
    ValueList results = {0};
    bool expands = key.draws && meaning_of(&joint->builder, draft, &results);
    JointNode *added = expands ? new_node(joint, key) : find_node(joint, key);
    if (!added->results) {
        added->results = NEW_ARRAY(&joint->arena, JointValue *, draft->output_count);
        RunConditionVec *outer = joint->conditions;
        joint->conditions = &added->conditions;
        if (expands || meaning_of(&joint->builder, draft, &results))
            add_expansion(joint, added, results);
        else
            add_primitive(joint, added);
        joint->conditions = outer;
    }
    joint->outcome.premises.draws |= key.draws && !expands;
    return use_node(joint, added);
}

JointValue *joint_view(Joint *joint, JointValue *value, const int64_t *perm, Type like) {
    Builder *builder = &joint->builder;
    Type type = value->value.type;
    Dim before, after;
    if (type.rank == RANK_UNKNOWN || like.rank == RANK_UNKNOWN ||
        !dim_product(builder->dims, type.rank, type.dims, &before) ||
        !dim_product(builder->dims, like.rank, like.dims, &after) || !dim_same(before, after))
        return NULL;
    const Value *view = perm ? build_transpose(builder, &value->value, perm)
                             : build_reshape(builder, &value->value, like.rank, like.dims);
    if (!view || !view->producer || !type_same(view->type, like))
        return NULL;
    view->producer->input_count = 1; // Its target is no joint value, and its type says as much.
    JointNode *node = new_node(joint, (JointNode){.draft = view->producer,
                                                  .identity = "",
                                                  .scope = value->scope,
                                                  .understood = true});
    JointValue *result = new_result(joint, node, like);
    result->age = value->age;
    node->results = COPY_ARRAY(&joint->arena, JointValue *, &result, 1);
    return result;
}

JointValue **joint_add_unknown(Joint *joint, const Node *node, Value *const *inputs,
                               const Type *types, JointBody *bodies) {
    const char *identity = foreign_identity(joint, node);
    JointNode key = {.draft = node_over(&joint->arena, node, inputs),
                     .identity = identity ? identity
                                          : arena_format(&joint->arena, "%d", joint->value_count),
                     .draws = foreign_draws(node) || (node->op->flags & OP_RANDOM),
                     .scope = joint->scope,
                     .bodies = bodies};
    joint->outcome.premises.draws |= key.draws;
    JointNode *added = bodies ? new_node(joint, key) : find_node(joint, key);
    if (!added->results) {
        added->results = NEW_ARRAY(&joint->arena, JointValue *, node->output_count);
        for (int i = 0; i < node->output_count; i++)
            added->results[i] =
                new_result(joint, added, types ? types[i] : type_unranked(DTYPE_UNKNOWN));
        PUSH(&joint->arena, added->conditions, (RunCondition){CONDITION_RUNS, .node = added});
    }
    return use_node(joint, added);
}
