// Moves Transposes through whole regions of the graph.
//
// A rule moves a Transpose past one node, and its `when` lets it do so only if that step loses
// nothing. That is too timid where a tensor has several readers: in x * Sigmoid(x), or before a
// Split, the first step adds a Transpose, and only a later one removes two. So at the fixed point,
// this pass looks ahead with the rules that are tagged "layout", ignoring their `when` clauses.
//
// 1. In the order of the graph, each node that reads a Transpose is tried on drafts. If a rule
//    could fire, the node joins the Transpose's *region*. If the replacement ends in the same
//    Transpose, the node's readers are tried as though that were there already.
// 2. Each region is priced. It saves the Transposes that only it reads, and those that cancel in
//    it. It pays for those that its other operands, and the readers outside it, will need.
// 3. The rules fire throughout each region that leaves fewer Transposes, moving no more bytes. If
//    the whole does not pay, the part that leads to a cancelling Transpose still may.
//
// Each step is a firing like any other, so this file decides only what is worthwhile.
#include "base/guard.h"
#include "ir/order.h"
#include "passes/driver.h"

typedef struct Price {
    int count;
    Dim bytes;
    bool refused;
} Price;

typedef enum Extent { EXTENT_WHOLE, EXTENT_CANCELLING, EXTENT_COUNT } Extent;

typedef struct Member {
    struct Member *parent; // Towards the member that stands for the region; NULL in that one.
    const Node *source;    // A Transpose with the permutation that the region moves.
    bool moves[EXTENT_COUNT];
    bool carries; // The Transpose is behind the node, or will be once it has moved.
    Price operands;
    Price region[EXTENT_COUNT];
} Member;

typedef struct Layout {
    Driver *driver;
    Arena arena;
    Table members; // By node. A source is one that does not move.
} Layout;

// One node's trial, in which each operand that carries is a draft Transpose.
typedef struct Trial {
    Driver *driver;
    const Node *node;
    ValueVec transposed; // Those operands, and what they transpose.
    Member member;
} Trial;

static bool is_transpose(const Node *node) {
    return node && node->op->id == OP_TRANSPOSE && !(node->flags & NODE_UNSETTLED) &&
           node->outputs[0]->type.rank != RANK_UNKNOWN;
}

static bool permutes_like(const Node *node, const Node *source) {
    return is_transpose(node) &&
           attr_equal(node->params[TRANSPOSE_PERM], source->params[TRANSPOSE_PERM]);
}

// Whether transpose_to_reshape will take over a Transpose with this result.
static bool moves_no_data(Type result, const int64_t *perm) {
    int64_t last = -1;
    for (int axis = 0; axis < result.rank; axis++) {
        if (dim_is(result.dims[axis], 1))
            continue;
        if (perm[axis] < last || (perm[axis] + axis > 0 && !dim_known(result.dims[axis])))
            return false;
        last = perm[axis];
    }
    return true;
}

static void add_price(DimTable *dims, Price *total, Price part) {
    total->count += part.count;
    total->refused |= part.refused || !dim_add(dims, total->bytes, part.bytes, &total->bytes);
}

// Adds (sign 1) or saves (sign -1) a Transpose that gives `result`, and permutes like `like`.
static void charge(DimTable *dims, Price *total, int sign, const Value *result, const Node *like) {
    Type type = result->type;
    if (moves_no_data(type, like->params[TRANSPOSE_PERM].ints))
        return;
    Price part = {.count = sign};
    part.refused =
        !dim_product(dims, type.rank, type.dims, &part.bytes) ||
        !dim_mul(dims, part.bytes, dim_of((int64_t)sign * dtype_size(type.dtype)), &part.bytes);
    add_price(dims, total, part);
}

static Member *member_of(const Layout *layout, const Node *node) {
    return node ? pointer_get(&layout->members, node) : NULL;
}

static Member *region_of(Member *member) {
    for (; member->parent; member = member->parent)
        if (member->parent->parent)
            member->parent = member->parent->parent;
    return member;
}

static Member *carrier(const Layout *layout, const Node *node, int operand) {
    const Node *producer = node->inputs[operand] ? node->inputs[operand]->producer : NULL;
    Member *member = member_of(layout, producer);
    return member && member->carries && producer->graph == node->graph ? member : NULL;
}

// ---- Finding the regions

static bool is_layout_rule(void *context, const Rule *rule) {
    (void)context;
    for (int i = 0; i < rule->tag_count; i++)
        if (string_equal(rule->tags[i], "layout"))
            return true;
    return false;
}

static bool note_outcome(void *context, const Match *match) {
    Trial *trial = context;
    Builder *builder = &trial->driver->builder;
    ValueList results;
    if (match->outs.count != trial->node->output_count ||
        match_prepare(builder, match, trial->driver->options->for_file, &results) != REFUSAL_NONE ||
        !protector_allows_firing(trial->driver->protector, builder, match, results))
        return false;
    Member *member = &trial->member;
    NodeVec drafts = {0};
    draft_collect_between((ValueList){trial->transposed.items, trial->transposed.count}, results,
                          builder->arena, &drafts);
    int carried = 0;
    for (int n = 0; n < drafts.count; n++) {
        const Node *draft = drafts.items[n];
        bool is_result = false, cancels = false;
        for (int i = 0; i < results.count; i++)
            is_result |= results.items[i]->producer == draft;
        for (int i = 0; i < trial->transposed.count && is_transpose(draft); i += 2)
            cancels |= trial->transposed.items[i] == draft->inputs[0];
        if (is_result && permutes_like(draft, member->source))
            carried++;
        else if (is_transpose(draft) && !cancels && !node_is_foldable(draft))
            charge(builder->dims, &member->operands, 1, draft->outputs[0], draft);
    }
    member->carries = carried == results.count;
    // A Transpose that only merges gains nothing, and other rules may be looking for it.
    member->moves[EXTENT_WHOLE] =
        is_transpose(trial->node) ? drafts.count == 0 : member->carries || carried == 0;
    return true;
}

static Value *as_transposed(Builder *builder, Value *value, const Node *source) {
    Attr perm = source->params[TRANSPOSE_PERM];
    if (permutes_like(value->producer, source) || value->type.rank != perm.count)
        return value->type.rank == perm.count ? value : NULL;
    int64_t inverse[MAX_RANK];
    for (int axis = 0; axis < perm.count; axis++)
        inverse[perm.ints[axis]] = axis;
    Value *result = build_transpose(builder, build_transpose(builder, value, inverse), perm.ints);
    return result && permutes_like(result->producer, source) ? result : NULL;
}

// A copy of the node and its results, which the protections take for the node itself.
static Node *copy_over(Arena *arena, const Node *node, Value *const *inputs) {
    Node *copy = COPY_ARRAY(arena, Node, node_over(arena, node, inputs), 1);
    copy->outputs = NEW_ARRAY(arena, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        copy->outputs[i] = COPY_ARRAY(arena, Value, node->outputs[i], 1);
        copy->outputs[i]->producer = copy;
    }
    return copy;
}

static Member try_node(const Layout *layout, const Node *node, const Node *source) {
    Builder *builder = &layout->driver->builder;
    Trial trial = {layout->driver, node, .member.source = source};
    Value **inputs = COPY_ARRAY(builder->arena, Value *, node->inputs, node->input_count);
    for (int i = 0; i < node->operand_count; i++) {
        const Member *member = carrier(layout, node, i);
        const Node *other = member ? member->source : inputs[i] ? inputs[i]->producer : NULL;
        if (is_transpose(other) && !permutes_like(other, source))
            return trial.member; // A rule might move that one instead.
        if (!member)
            continue;
        if (!(inputs[i] = as_transposed(builder, inputs[i], source)))
            return trial.member;
        PUSH(builder->arena, trial.transposed, inputs[i]);
        PUSH(builder->arena, trial.transposed, inputs[i]->producer->inputs[0]);
    }
    MatchVisitor visitor = {
        .matched = note_outcome, .wants = is_layout_rule, .context = &trial, .ignores_when = true};
    matcher_run(layout->driver->options->matcher, builder, copy_over(builder->arena, node, inputs),
                &visitor);
    return trial.member;
}

static void enrol(Layout *layout, const Node *node) {
    const Member *first = NULL;
    for (int i = 0; i < node->operand_count && !first; i++)
        first = carrier(layout, node, i);
    ArenaMark mark = arena_mark(&layout->driver->scratch);
    Member found = first ? try_node(layout, node, first->source) : (Member){0};
    arena_rewind(&layout->driver->scratch, mark);
    bool moves = found.moves[EXTENT_WHOLE];
    if (!moves && !is_transpose(node))
        return;
    Member *member = NEW(&layout->arena, Member);
    *member = moves ? found : (Member){.source = node, .carries = true};
    *pointer_slot(&layout->members, node) = member;
    for (int i = 0; moves && i < node->operand_count; i++) {
        Member *operand = carrier(layout, node, i);
        if (operand && region_of(operand) != region_of(member))
            region_of(member)->parent = region_of(operand);
    }
}

// ---- Pricing them

// Whether a reader of the value moves, if `moving`, or else whether one stays.
static bool has_reader(const Layout *layout, const Value *value, Extent extent, bool moving) {
    for (const Use *use = value->uses; use; use = use->next) {
        const Member *reader = member_of(layout, use->node);
        bool is_operand = use - use->node->uses < use->node->operand_count;
        if ((reader && reader->moves[extent] && is_operand && use->node->graph == value->graph) ==
            moving)
            return true;
    }
    return false;
}

// Readers must have been priced first.
static void price(const Layout *layout, const Node *node, Member *member, Extent extent) {
    DimTable *dims = layout->driver->builder.dims;
    Price *total = &region_of(member)->region[extent];
    if (!member->moves[EXTENT_WHOLE]) {
        if (!has_reader(layout, node->outputs[0], extent, false))
            charge(dims, total, -1, node->outputs[0], node);
        return;
    }
    member->moves[extent] |= is_transpose(node);
    for (int i = 0; member->carries && i < node->output_count; i++)
        member->moves[extent] |= has_reader(layout, node->outputs[i], extent, true);
    if (!member->moves[extent])
        return;
    add_price(dims, total, member->operands);
    if (is_transpose(node))
        charge(dims, total, -1, node->outputs[0], node);
    for (int i = 0; member->carries && i < node->output_count; i++) {
        const Value *value = node->outputs[i];
        if (!has_reader(layout, value, extent, false))
            continue;
        charge(dims, total, 1, value, member->source);
        // Runtimes look for a quantised op directly between its pairs.
        total->refused |= (node->op->flags & (OP_QUANTIZES | OP_DEQUANTIZES)) &&
                          !value_is_graph_output(value) &&
                          !(layout->driver->options->unprotected & PROTECT_QUANTIZERS);
    }
}

static bool pays(Price price) {
    return !price.refused && price.count < 0 && dim_less(dim_of(0), price.bytes) == TRUTH_NO;
}

static bool is_chosen(Member *member) {
    for (int extent = 0; member && extent < EXTENT_COUNT; extent++)
        if (pays(region_of(member)->region[extent]))
            return member->moves[extent];
    return false;
}

NodeVec layout_plan(Driver *driver) {
    NodeVec nodes = {0}, chosen = {0};
    const Matcher *matcher = driver->options->matcher;
    if (!matcher || !matcher_inner_height(matcher, op_of(driver->model->ops, OP_TRANSPOSE)) ||
        graph_sort(driver->model->graph, driver->builder.error) != STATUS_OK)
        return chosen;
    Layout layout = {driver, .members.arena = &layout.arena};
    graph_collect_nodes(driver->model->graph, &layout.arena, &nodes);
    for (int n = 0; n < nodes.count; n++) {
        guard_poll();
        enrol(&layout, nodes.items[n]);
    }
    for (int n = nodes.count - 1; n >= 0; n--) {
        Member *member = member_of(&layout, nodes.items[n]);
        for (int extent = 0; member && extent < EXTENT_COUNT; extent++)
            price(&layout, nodes.items[n], member, extent);
    }
    for (int n = 0; n < nodes.count; n++)
        if (is_chosen(member_of(&layout, nodes.items[n])))
            PUSH(&driver->arena, chosen, nodes.items[n]);
    arena_free(&layout.arena);
    return chosen;
}

void layout_move(Driver *driver, Node *node, MatchVisitor visitor) {
    visitor.wants = is_layout_rule;
    visitor.ignores_when = true;
    matcher_run(driver->options->matcher, &driver->builder, node, &visitor);
}
