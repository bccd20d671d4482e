// What must hold for a node to run, and whether that follows from what another model needs.
//
// Inference gives a node the type that it has if it runs, and says nothing of when it does. A model
// that fixes a symbolic size and then restores it has the right types and elements, and fails for
// every other size. So each condition of the second model must be trivial or follow from the
// first's.
#include "base/checked.h"
#include "equivalence/core/core.h"
#include "onnx/proto/origin.h"
#include "ops/normalize.h"
#include "ops/sizes/extent.h"
#include "ops/windows/window.h"

enum { MAX_CHAIN = 4 };

// ---- Deciding

typedef struct FactList {
    Dim about;
    const void *subject;
    RunConditionVec facts;
} FactList;

// Rearranging indices does not change whether they are in range.
static const void *subject_of(RunCondition condition) {
    if (condition.kind == CONDITION_RUNS)
        return condition.node->equal ? condition.node->equal : condition.node;
    if (condition.kind != CONDITION_INDEXES)
        return NULL;
    const JointValue *indices = joint_value(&condition.indices->value);
    while (indices->node && indices->node->understood &&
           (indices->node->draft->op->id == OP_RESHAPE ||
            indices->node->draft->op->id == OP_TRANSPOSE))
        indices = joint_value(indices->node->draft->inputs[0]);
    return indices;
}

static bool same_subject(const void *item, const void *key) {
    const FactList *a = item, *b = key;
    return dim_same(a->about, b->about) && a->subject == b->subject;
}

static FactList *list_for(const Facts *facts, RunCondition condition, uint64_t *hash) {
    FactList key = {.about = condition.a, .subject = subject_of(condition)};
    *hash = hash_mix(dim_hash(0, key.about), (uintptr_t)key.subject);
    return table_find(&facts->by_subject, *hash, same_subject, &key);
}

static void add_fact(Facts *facts, RunCondition fact) {
    Arena *arena = facts->by_subject.arena;
    uint64_t hash;
    FactList *list = list_for(facts, fact, &hash);
    if (!list) {
        list = NEW(arena, FactList);
        *list = (FactList){.about = fact.a, .subject = subject_of(fact)};
        table_add(&facts->by_subject, hash, list);
    }
    for (int i = 0; i < list->facts.count; i++)
        if (list->facts.items[i].kind == fact.kind && dim_same(list->facts.items[i].b, fact.b))
            return;
    PUSH(arena, list->facts, fact);
}

Facts facts_new(Arena *arena, RunConditionVec conditions, const Facts *outer) {
    Facts facts = {{.arena = arena}, outer};
    for (int i = 0; i < conditions.count; i++) {
        RunCondition fact = conditions.items[i];
        add_fact(&facts, fact);
        if (fact.kind == CONDITION_EQUAL)
            add_fact(&facts, (RunCondition){CONDITION_EQUAL, .a = fact.b, .b = fact.a});
    }
    return facts;
}

static bool never_below(Dim a, Dim b) {
    return dim_less(a, b) == TRUTH_NO;
}

// The number is moved to one side, so that a size has all its bounds in one place.
static RunCondition at_least(Dim size, int64_t least) {
    if (!dim_known(size) && checked_sub(least, size.value, &least))
        size.value = 0;
    else if (!dim_known(size))
        least = INT64_MAX;
    return (RunCondition){CONDITION_AT_LEAST, .a = size, .b = dim_of(least)};
}

static bool is_trivial(RunCondition condition) {
    Dim a = condition.a, b = condition.b;
    switch (condition.kind) {
    case CONDITION_EQUAL:
        return dim_same(a, b);
    case CONDITION_STRETCHES:
        return dim_same(a, b) || dim_is(a, 1);
    case CONDITION_AT_LEAST:
        return never_below(a, b);
    case CONDITION_SLIDES:
        return never_below(a, dim_of(0));
    case CONDITION_ZERO_WITH:
        return dim_same(a, b) || dim_is(b, 0) || dim_is_never_zero(a);
    default:
        return false;
    }
}

static bool follows(const Facts *facts, RunCondition goal, int steps);

static bool follows_from(const Facts *facts, RunCondition fact, RunCondition goal, int steps) {
    bool chains = fact.kind == CONDITION_EQUAL || fact.kind == goal.kind;
    switch (goal.kind) {
    case CONDITION_EQUAL:
    case CONDITION_STRETCHES:
        goal.a = fact.b;
        return chains && follows(facts, goal, steps - 1);
    case CONDITION_AT_LEAST:
        return chains && never_below(fact.b, goal.b);
    case CONDITION_ZERO_WITH:
        return (chains && dim_same(fact.b, goal.b)) ||
               (fact.kind == CONDITION_AT_LEAST && fact.b.value > 0);
    case CONDITION_SLIDES:
        return fact.kind == goal.kind && dim_same(fact.b, goal.b);
    case CONDITION_INDEXES:
        return never_below(goal.b, fact.b);
    case CONDITION_RUNS:
        return true;
    }
    return false;
}

static bool follows(const Facts *facts, RunCondition goal, int steps) {
    if (is_trivial(goal))
        return true;
    if (goal.kind == CONDITION_SLIDES && follows(facts, at_least(goal.a, 0), steps))
        return true;
    for (const Facts *scope = facts; scope && steps > 0; scope = scope->outer) {
        uint64_t hash;
        const FactList *list = list_for(scope, goal, &hash);
        for (int i = 0; list && i < list->facts.count; i++)
            if (follows_from(facts, list->facts.items[i], goal, steps))
                return true;
    }
    return false;
}

bool facts_imply(const Facts *facts, RunCondition condition) {
    return follows(facts, condition, MAX_CHAIN);
}

bool facts_imply_positive(const Facts *facts, Dim size) {
    bool positive = size.value > 0;
    for (int t = 0; t < dim_term_count(size) && !positive; t++) {
        DimTerm term = dim_term(size, t);
        positive = true;
        for (int i = 0; i < term.atom_count; i++)
            positive &= facts_imply(
                facts, (RunCondition){CONDITION_AT_LEAST, .a = term.atoms[i], .b = dim_of(1)});
    }
    return positive && extent_never_negative(size);
}

// ---- Noting

void condition_add(Joint *joint, RunCondition condition) {
    condition.site = joint->site;
    if (!is_trivial(condition))
        PUSH(&joint->arena, *joint->conditions, condition);
}

static void need(Joint *joint, ConditionKind kind, Dim a, Dim b) {
    condition_add(joint, (RunCondition){kind, .a = a, .b = b});
}

static void need_at_least(Joint *joint, Dim size, int64_t least) {
    condition_add(joint, at_least(size, least));
}

// For a size that is never negative. A product is not 0 if no factor is.
static void need_nonzero(Joint *joint, Dim size) {
    if (size.value != 0 || dim_term_count(size) != 1) {
        need_at_least(joint, size, 1);
        return;
    }
    DimTerm term = dim_term(size, 0);
    for (int i = 0; i < term.atom_count; i++)
        need_at_least(joint, term.atoms[i], 1);
}

static void need_broadcast(Joint *joint, int rank, const Dim *dims, int to_rank, const Dim *to) {
    for (int back = 1; back <= rank; back++)
        need(joint, CONDITION_STRETCHES, dims[rank - back], to[to_rank - back]);
}

// ---- The primitives

static bool is_positive_constant(const Value *value) {
    for (int64_t i = 0; value->constant && i < value->constant->count; i++)
        if (tensor_int(value->constant, i) <= 0)
            return false;
    return value->constant != NULL;
}

static bool elementwise(Joint *joint, const Node *draft) {
    Type out = draft->outputs[0]->type;
    for (int i = 0; i < draft->operand_count; i++)
        need_broadcast(joint, draft->inputs[i]->type.rank, draft->inputs[i]->type.dims, out.rank,
                       out.dims);
    int code = draft->op->id;
    // Dividing integers may fail.
    return dtype_is_float(out.dtype) || (code != OP_DIV && code != OP_MOD) ||
           is_positive_constant(draft->inputs[1]);
}

static bool reshape(Joint *joint, const Node *draft, JointNode *shaping) {
    Type x = draft->inputs[0]->type, out = draft->outputs[0]->type;
    Dim before, after;
    if (!dim_product(&joint->dims, x.rank, x.dims, &before) ||
        !dim_product(&joint->dims, out.rank, out.dims, &after))
        return false;
    need(joint, CONDITION_EQUAL, before, after);
    const Dim *entries;
    int count = param_dims(&joint->builder, draft->params[RESHAPE_SHAPE], &entries), wildcard = -1;
    bool plain = count == out.rank;
    for (int i = 0; plain && i < count; i++) {
        wildcard = dim_is(entries[i], -1) ? i : wildcard;
        plain = dim_known(entries[i]) || extent_never_negative(entries[i]);
    }
    if (!plain) {
        if (shaping)
            condition_add(joint, (RunCondition){CONDITION_RUNS, .node = shaping});
        return shaping != NULL;
    }
    for (int i = 0; i < count; i++) {
        if (wildcard >= 0 && i != wildcard)
            need_nonzero(joint, out.dims[i]);
        // An entry that turns out to be 0 copies a size, which inference may have taken to be 0.
        if (dim_known(entries[i]) || draft->params[RESHAPE_ALLOWZERO].integer)
            continue;
        if (i >= x.rank)
            need_nonzero(joint, entries[i]);
        else if (dim_same(entries[i], out.dims[i]))
            need(joint, CONDITION_ZERO_WITH, entries[i], x.dims[i]);
    }
    return true;
}

static bool expand(Joint *joint, const Node *draft, JointNode *shaping) {
    Type x = draft->inputs[0]->type, out = draft->outputs[0]->type;
    need_broadcast(joint, x.rank, x.dims, out.rank, out.dims);
    const Dim *entries;
    int count = param_dims(&joint->builder, draft->params[EXPAND_SHAPE], &entries);
    if (count < 0 && shaping)
        condition_add(joint, (RunCondition){CONDITION_RUNS, .node = shaping});
    need_broadcast(joint, count, entries, out.rank, out.dims);
    for (int i = 0; i < count; i++)
        need_at_least(joint, entries[i], 0);
    return count >= 0 || shaping;
}

static bool slice(Joint *joint, const Node *draft) {
    Dim firsts[MAX_RANK];
    int64_t steps[MAX_RANK];
    return index_slice_bounds(&joint->builder, draft, firsts, steps);
}

static bool pad(Joint *joint, const Node *draft) {
    Type out = draft->outputs[0]->type;
    const Dim *pads;
    Attr fill = draft->params[PAD_CONSTANT_VALUE];
    if (!string_equal(draft->params[PAD_MODE].string, "constant") ||
        draft->params[PAD_AXES].kind != ATTR_NONE ||
        param_dims(&joint->builder, draft->params[PAD_PADS], &pads) != 2 * out.rank ||
        (fill.kind == ATTR_INPUT &&
         (type_static_count(fill.input->type) != 1 || fill.input->type.dtype != out.dtype)))
        return false;
    for (int axis = 0; axis < out.rank; axis++)
        need_at_least(joint, out.dims[axis], 0);
    return true;
}

static bool concat(Joint *joint, const Node *draft) {
    Type out = draft->outputs[0]->type;
    int known = joint->conditions->count;
    for (int i = 0; i < draft->operand_count; i++)
        for (int axis = 0; axis < out.rank; axis++)
            if (axis != draft->params[CONCAT_AXIS].integer)
                need(joint, CONDITION_EQUAL, draft->inputs[i]->type.dims[axis], out.dims[axis]);
    joint->outcome.premises.joins |= joint->side == SIDE_FIRST && joint->conditions->count > known;
    return true;
}

static bool gather(Joint *joint, const Node *draft) {
    Dim size = draft->inputs[0]->type.dims[draft->params[GATHER_AXIS].integer];
    JointValue *indices = joint_value(draft->inputs[1]);
    const Tensor *known = indices->value.constant;
    int64_t least = 0;
    for (int64_t i = 0; known && i < known->count; i++) {
        int64_t index = tensor_int(known, i);
        least = max_i64(least, min_i64(index < 0 ? ~index : index, INT64_MAX - 1) + 1);
    }
    if (known)
        need_at_least(joint, size, least);
    else
        condition_add(joint, (RunCondition){CONDITION_INDEXES, .b = size, .indices = indices});
    return true;
}

static bool matmul(Joint *joint, const Node *draft) {
    Type a = draft->inputs[0]->type, b = draft->inputs[1]->type, out = draft->outputs[0]->type;
    int batch = out.rank - (a.rank > 1) - (b.rank > 1);
    need(joint, CONDITION_EQUAL, a.dims[a.rank - 1], b.dims[b.rank > 1 ? b.rank - 2 : 0]);
    need_broadcast(joint, a.rank - 2, a.dims, batch, out.dims);
    need_broadcast(joint, b.rank - 2, b.dims, batch, out.dims);
    return true;
}

// onnxruntime pools an image that is a little smaller than the window, and its ConvTranspose takes
// an empty one. So that such an op runs does not bound the image; it tells only that its like runs.
static bool need_room(Joint *joint, Dim size, int64_t least, int64_t stride) {
    Dim spare;
    if (!dim_sub(&joint->dims, size, dim_of(least), &spare))
        return false;
    need(joint, CONDITION_SLIDES, spare, dim_of(stride));
    return true;
}

static bool convolution(Joint *joint, const Node *draft) {
    Type x = draft->inputs[0]->type, w = draft->inputs[1]->type, out = draft->outputs[0]->type;
    const Attr *params = draft->params;
    bool transposed = draft->op->id == OP_CONV_TRANSPOSE;
    if (type_static_count(w) < 1 || params[WINDOW_PADS].kind != ATTR_INTS ||
        params[WINDOW_KERNEL_SHAPE].kind != ATTR_INTS ||
        (transposed && params[CONV_OUTPUT_SHAPE].kind != ATTR_NONE))
        return false;
    need(joint, CONDITION_EQUAL, x.dims[1],
         transposed ? w.dims[0] : dim_of(w.dims[1].value * params[CONV_GROUP].integer));
    if (draft->operand_count > 2)
        need(joint, CONDITION_EQUAL, draft->inputs[2]->type.dims[0], out.dims[1]);
    for (int i = 0, count = x.rank - 2; i < count; i++) {
        const int64_t *pads = params[WINDOW_PADS].ints;
        int64_t reach = (w.dims[i + 2].value - 1) * params[WINDOW_DILATIONS].ints[i] + 1;
        if (!transposed) {
            need_at_least(joint, x.dims[i + 2], reach - pads[i] - pads[i + count]);
            continue;
        }
        need_at_least(joint, out.dims[i + 2], 0);
        if (!need_room(joint, x.dims[i + 2], 1, -params[WINDOW_STRIDES].ints[i]))
            return false;
    }
    return true;
}

// Only where each window is whole, and the dtype holds the number of its taps.
static bool pool(Joint *joint, const Node *draft) {
    Type x = draft->inputs[0]->type;
    const Attr *params = draft->params;
    Attr pads = params[WINDOW_PADS], kernel = params[WINDOW_KERNEL_SHAPE];
    int64_t taps;
    if (pads.kind != ATTR_INTS || params[POOL_CEIL_MODE].integer || !dtype_is_float(x.dtype) ||
        !shape_count(kernel.count, kernel.ints, &taps) ||
        dtype_round(x.dtype, (double)taps) != (double)taps)
        return false;
    for (int i = 0; i < pads.count; i++)
        if (pads.ints[i] != 0 && draft->op->id == OP_AVERAGE_POOL &&
            !params[AVERAGE_POOL_COUNT_INCLUDE_PAD].integer)
            return false;
    for (int i = 0; i < kernel.count; i++) {
        int64_t least = window_reach(params, i) - pads.ints[i] - pads.ints[i + kernel.count];
        if (!need_room(joint, x.dims[i + 2], least, params[WINDOW_STRIDES].ints[i]))
            return false;
    }
    return true;
}

static bool is_shaped(const Value *value) {
    return value->type.rank != RANK_UNKNOWN && dtype_in(value->type.dtype, DTYPES_ALL);
}

bool conditions_of_primitive(Joint *joint, const Node *draft, JointNode *shaping) {
    if ((draft->flags & (NODE_UNSETTLED | NODE_LEFT_ALONE)) || draft->output_count != 1 ||
        !is_shaped(draft->outputs[0]))
        return false;
    for (int i = 0; i < draft->operand_count; i++)
        if (!is_shaped(draft->inputs[i]))
            return false;
    if (draft->op->eval && (draft->op->flags & OP_ELEMENTWISE))
        return elementwise(joint, draft);
    switch (draft->op->id) {
    case OP_TRANSPOSE:
    case OP_REVERSE:
        return true;
    case OP_RESHAPE:
        return reshape(joint, draft, shaping);
    case OP_EXPAND:
        return expand(joint, draft, shaping);
    case OP_SLICE:
        return slice(joint, draft);
    case OP_PAD:
        return pad(joint, draft);
    case OP_CONCAT:
        return concat(joint, draft);
    case OP_GATHER:
        return gather(joint, draft);
    case OP_REDUCE_SUM:
    case OP_REDUCE_PROD:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
        return draft->params[REDUCE_AXES].kind == ATTR_INTS;
    case OP_MATMUL:
        return matmul(joint, draft);
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
        return convolution(joint, draft);
    case OP_MAX_POOL:
    case OP_AVERAGE_POOL:
        return pool(joint, draft);
    default:
        return false;
    }
}

// For an op that asked for one shape until an opset. Without a rank, such a node equals only the
// same op in the first model, which must then be as old.
static void need_one_shape_before(Joint *joint, int opset, Type a, Type b) {
    if (joint->models[joint->side == SIDE_SECOND]->origin->opset >= opset)
        return;
    if (a.rank != RANK_UNKNOWN && a.rank == b.rank)
        for (int axis = 0; axis < a.rank; axis++)
            need(joint, CONDITION_EQUAL, a.dims[axis], b.dims[axis]);
    else if (joint->models[0]->origin->opset >= opset)
        need(joint, CONDITION_EQUAL, dim_fresh(&joint->dims), dim_fresh(&joint->dims));
}

void conditions_of_opset(Joint *joint, const Node *own, Value *const *inputs,
                         JointValue *const *results) {
    enum { BROADCASTING_OPSET = 8, UNEVEN_SPLIT_OPSET = 18 };
    int code = own->op->id;
    // An older Split is read as one with `num_outputs`, but its last part may not be shorter.
    if (code == OP_SPLIT && own->params[SPLIT_NUM_OUTPUTS].kind == ATTR_INT)
        need_one_shape_before(joint, UNEVEN_SPLIT_OPSET, results[0]->value.type,
                              results[own->output_count - 1]->value.type);
    if (code == OP_MAX || code == OP_MIN || string_equal(own->op->name, "Sum") ||
        string_equal(own->op->name, "Mean"))
        for (int i = 1; i < own->operand_count; i++)
            need_one_shape_before(joint, BROADCASTING_OPSET, inputs[0]->type, inputs[i]->type);
}

void conditions_of_expanded(Joint *joint, const Node *draft) {
    if (draft->op->id == OP_SQUEEZE) {
        Attr axes = draft->params[SQUEEZE_AXES];
        Type x = draft->inputs[0]->type;
        if (param_known_axes(&joint->builder, &axes, x.rank) == STATUS_OK)
            for (int i = 0; i < axes.count; i++)
                need(joint, CONDITION_EQUAL, x.dims[axes.ints[i]], dim_of(1));
    } else if (draft->op->id == OP_SPLIT) {
        int64_t axis = draft->params[SPLIT_AXIS].integer;
        Dim total = dim_of(0);
        for (int i = 0; i < draft->output_count; i++) {
            Dim part = draft->outputs[i]->type.dims[axis];
            need_at_least(joint, part, 0);
            if (!dim_add(&joint->dims, total, part, &total))
                total = dim_fresh(&joint->dims);
        }
        need(joint, CONDITION_EQUAL, draft->inputs[0]->type.dims[axis], total);
    }
}
