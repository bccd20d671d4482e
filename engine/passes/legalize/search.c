// Finds the cheapest way from a node to nodes that the runtime accepts.
//
// Nodes are sorted into kinds, and each kind is explored once, on a draft that stands for it. That
// gives an and-or graph: a kind needs one of its ways, and a way needs all the kinds of its new
// nodes. An accepted kind costs one node, and any other costs what its cheapest way does. The costs
// are found by relaxation, as in the Bellman-Ford algorithm. Each firing costs something, so no
// cheapest way leads round a cycle, and rules that undo each other do no harm.
//
// The graph grows a level at a time, and only below the kinds that have no solution, or have only
// just got one. Nor does it grow along a way that needs a dead kind, which is one that no further
// exploring could solve. A search is bounded in depth and in size.
//
// The root is the model's own node, so that its neighbours, constants and hints count. The kinds
// only advise: each firing is matched and judged again where it happens.
#include "base/checked.h"
#include "base/guard.h"
#include "eval/eval.h"
#include "ir/order.h"
#include "onnx/export/naming.h"
#include "passes/legalize/legalizer.h"
#include "passes/protect/steps.h"

enum { MOST_LEVELS = 24, MOST_EXPLORED = 2048, LEVELS_AFTER_SOLUTION = 2 };
// What counts as much as a node: so many bytes of new constants. And a primitive's definition,
// which gathers every element by its index, is a last resort.
enum { BYTES_PER_NODE = 16 << 10, NODES_PER_LOOP_NEST = 256 };

// ---- Kinds

// Weights are told apart only by their types, so that layers share their kinds.
static bool has_telling_contents(const Value *value) {
    enum { MOST_FLOATS = 8, MOST_INTEGERS = 256 };
    int64_t count = type_static_count(value->type);
    return count >= 0 && count <= (dtype_is_float(value->type.dtype) ? MOST_FLOATS : MOST_INTEGERS);
}

// What a rule can know of a value without looking at its producer.
static Value *placeholder_for(Builder *builder, Value *value, bool is_constant) {
    Value *placeholder = build_placeholder(builder, value->type);
    placeholder->elements = value->elements;
    if (is_constant && (!has_telling_contents(value) ||
                        eval_constant(builder, value, &placeholder->constant) != STATUS_OK))
        placeholder->flags = VALUE_FOLDABLE;
    return placeholder;
}

static bool look_alike(const Value *a, const Value *b) {
    if (!type_same(a->type, b->type) || a->flags != b->flags || !a->constant != !b->constant)
        return false;
    return a->constant ? tensor_identical(a->constant, b->constant)
                       : (!a->elements && !b->elements) || value_same_elements(a, b);
}

// The first input that is the same tensor. Only near ones are compared, since a node may be wide.
static int first_use(const Node *node, int index) {
    enum { NEAR = 8 };
    int first = index < NEAR ? 0 : index - NEAR;
    while (node->inputs[first] != node->inputs[index])
        first++;
    return first;
}

static bool same_kind(const void *item, const void *key) {
    const Kind *first = item, *second = key;
    const Node *a = first->node, *b = second->node;
    if (a->op != b->op || a->input_count != b->input_count || a->flags != b->flags ||
        a->operand_count != b->operand_count || a->output_count != b->output_count ||
        first->flows_into_step != second->flows_into_step)
        return false;
    for (int i = 0; i < a->output_count; i++)
        if (first->is_read[i] != second->is_read[i])
            return false;
    for (int i = 0; i < a->op->param_count; i++)
        if (a->params[i].kind == ATTR_INPUT ? b->params[i].kind != ATTR_INPUT
                                            : !attr_equal(a->params[i], b->params[i]))
            return false;
    for (int i = 0; i < a->input_count; i++)
        if (!look_alike(a->inputs[i], b->inputs[i]) || first_use(a, i) != first_use(b, i))
            return false;
    return true;
}

static uint64_t hash_kind(const Node *node) {
    uint64_t hash = (uint64_t)node->op->id;
    for (int i = 0; i < node->op->param_count; i++)
        hash = node->params[i].kind == ATTR_INPUT ? hash : attr_hash(hash, node->params[i]);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        hash = hash_mix(hash, input->type.dtype);
        for (int axis = 0; axis < input->type.rank; axis++)
            hash = dim_hash(hash, input->type.dims[axis]);
        if (input->constant)
            hash = attr_hash(hash, (Attr){.kind = ATTR_TENSOR, .tensor = input->constant});
    }
    return hash;
}

static Value *kept_value(Arena *arena, const Value *value) {
    Value *kept = NEW(arena, Value);
    *kept = (Value){.id = -1, .type = type_copy(arena, value->type)};
    if (value->elements)
        kept->elements = COPY_ARRAY(arena, Dim, value->elements, type_static_count(value->type));
    return kept;
}

// A copy of a node over placeholders, which outlives the scratch arena.
static Node *kept_node(Driver *driver, const Node *node) {
    Arena *arena = &driver->arena;
    Value **inputs = NEW_ARRAY(arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        inputs[i] = first_use(node, i) < i ? inputs[first_use(node, i)] : kept_value(arena, input);
        inputs[i]->flags = input->flags;
        inputs[i]->constant = input->constant ? tensor_keep(arena, input->constant) : NULL;
    }
    Node *kept = NEW(arena, Node);
    *kept = (Node){.id = -1,
                   .flags = node->flags,
                   .op = node->op,
                   .inputs = inputs,
                   .operand_count = node->operand_count,
                   .input_count = node->input_count,
                   .params = NEW_ARRAY(arena, Attr, node->op->param_count),
                   .outputs = NEW_ARRAY(arena, Value *, node->output_count),
                   .output_count = node->output_count,
                   .graph = driver->model->graph}; // From whose inputs sizes can be read.
    for (int i = 0, next = node->operand_count; i < node->op->param_count; i++)
        kept->params[i] = node->params[i].kind == ATTR_INPUT ? attr_input(inputs[next++])
                                                             : attr_copy(arena, node->params[i]);
    for (int i = 0; i < node->output_count; i++) {
        kept->outputs[i] = kept_value(arena, node->outputs[i]);
        kept->outputs[i]->producer = kept;
        kept->outputs[i]->output_index = i;
    }
    return kept;
}

static void judge(Legalizer *legalizer, Kind *kind, Arena *arena) {
    kind->explored = is_accepted(legalizer, kind->node);
    kind->cost = kind->explored ? NODE_COST : UNSOLVED;
    if (!kind->explored)
        kind->rejection = arena_format(arena, "%s", legalizer->driver.builder.error->message);
}

// The members of `computed` will be no constants, whatever their flags say.
static Kind *kind_of(Legalizer *legalizer, Kind key, const Table *computed) {
    Driver *driver = &legalizer->driver;
    const Node *node = key.node;
    Value **inputs = NEW_ARRAY(&driver->scratch, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        Value *input = node->inputs[i];
        bool is_constant = value_is_constant(input) && !pointer_set_has(computed, input);
        inputs[i] = first_use(node, i) < i ? inputs[first_use(node, i)]
                                           : placeholder_for(&driver->builder, input, is_constant);
    }
    Node bare = *node;
    bare.inputs = inputs;
    bare.flags &= NODE_UNSETTLED;
    key.node = &bare;
    uint64_t hash = hash_kind(&bare);
    Kind *kind = table_find(&legalizer->kinds, hash, same_kind, &key);
    if (kind)
        return kind;
    kind = NEW(&driver->arena, Kind);
    *kind = (Kind){.node = kept_node(driver, &bare),
                   .is_read = COPY_ARRAY(&driver->arena, bool, key.is_read, node->output_count),
                   .flows_into_step = key.flows_into_step};
    judge(legalizer, kind, &driver->arena);
    table_add(&legalizer->kinds, hash, kind);
    return kind;
}

// ---- Ways

typedef struct Exploration {
    Kind *kind;
    Arena *arena; // For its ways.
    bool covers_neighbours;
} Exploration;

// The new nodes of an offer, and what is known of their results.
typedef struct Drafts {
    NodeVec nodes;
    Table read, sensitive;
} Drafts;

static Drafts drafts_of(Driver *driver, const Kind *kind, const Offer *offer) {
    Arena *arena = &driver->scratch;
    Drafts drafts = {.read.arena = arena, .sensitive.arena = arena};
    ValueVec results = {0};
    for (int i = 0; i < offer->replacement.count; i++) {
        if (!kind->is_read[offer->match->outs.items[i]->output_index])
            continue;
        PUSH(arena, results, offer->replacement.items[i]);
        pointer_set_add(&drafts.read, offer->replacement.items[i]);
        if (kind->flows_into_step)
            pointer_set_add(&drafts.sensitive, offer->replacement.items[i]);
    }
    draft_collect_nodes((ValueList){results.items, results.count}, arena, &drafts.nodes);
    for (int n = 0; n < drafts.nodes.count; n++)
        for (int i = 0; i < drafts.nodes.items[n]->input_count; i++)
            pointer_set_add(&drafts.read, drafts.nodes.items[n]->inputs[i]);
    steps_spread_through_drafts(&driver->builder, drafts.nodes, &drafts.sensitive);
    return drafts;
}

static bool reads_any(const Node *node, const Table *values) {
    for (int i = 0; i < node->input_count; i++)
        if (pointer_set_has(values, node->inputs[i]))
            return true;
    return false;
}

// Returns whether a node was kept because its fold would be large.
static bool add_needs(Legalizer *legalizer, const Drafts *drafts, bool folds, Way *way,
                      Arena *arena) {
    Arena *scratch = &legalizer->driver.scratch;
    Table computed = {.arena = scratch};
    bool spared = false;
    for (int n = 0; n < drafts->nodes.count; n++) {
        Node *node = drafts->nodes.items[n];
        bool foldable = folds && node_is_foldable(node) && !reads_any(node, &computed);
        int64_t growth = foldable ? fold_growth(node) : 0;
        if ((foldable && (!growth || way->folds_all)) || (folds && has_known_result(node))) {
            way->cost += growth / BYTES_PER_NODE * NODE_COST;
            continue;
        }
        spared |= foldable;
        bool *is_read = NEW_ARRAY(scratch, bool, node->output_count);
        Kind key = {.node = node, .is_read = is_read};
        for (int i = 0; i < node->output_count; i++) {
            is_read[i] = pointer_set_has(&drafts->read, node->outputs[i]);
            key.flows_into_step |= pointer_set_has(&drafts->sensitive, node->outputs[i]);
            pointer_set_add(&computed, node->outputs[i]);
        }
        Kind *need = kind_of(legalizer, key, &computed);
        PUSH(arena, way->needs, need);
    }
    return spared;
}

// What names an output must stay a node, so nothing may simplify it further.
static bool leaves_a_node(const Way *way) {
    for (int i = 0; i < way->needs.count; i++)
        if (way->needs.items[i]->rejection)
            return false;
    return way->needs.count > 0;
}

static bool add_way(Legalizer *legalizer, const Offer *offer, void *context) {
    Exploration *exploration = context;
    Kind *kind = exploration->kind;
    Arena *arena = exploration->arena;
    Way bare = {offer->rule, offer->ordinal, .is_whole = offer->match, .cost = 1};
    bare.refusal = offer->refusal ? arena_format(arena, "%s", offer->refusal) : NULL;
    if (!offer->match) {
        PUSH(arena, kind->ways, bare);
        return false;
    }
    bare.is_last_resort = offer->is_loop_nest;
    bare.cost += bare.is_last_resort ? NODES_PER_LOOP_NEST * NODE_COST : 0;
    exploration->covers_neighbours |= offer->match->node_count > 1;
    bool names_output = kind->node->id >= 0 && naming_needs_node(kind->node);
    bool folds = !names_output && !(legalizer->driver.options->skipped & SKIP_FOLDING);
    Drafts drafts = drafts_of(&legalizer->driver, kind, offer);
    Way way = bare;
    bool spared = add_needs(legalizer, &drafts, folds, &way, arena);
    if (!names_output || leaves_a_node(&way))
        PUSH(arena, kind->ways, way);
    if (spared) {
        bare.folds_all = true;
        add_needs(legalizer, &drafts, folds, &bare, arena);
        PUSH(arena, kind->ways, bare);
    }
    return false;
}

static bool explore(Legalizer *legalizer, Kind *kind, Arena *arena) {
    guard_poll();
    Exploration exploration = {kind, arena, false};
    kind->explored = true;
    offers_visit(legalizer, kind, add_way, &exploration);
    return exploration.covers_neighbours;
}

// ---- Costs

int64_t way_cost(const Way *way) {
    int64_t cost = way->cost;
    for (int i = 0; i < way->needs.count; i++)
        cost = min_i64(cost + way->needs.items[i]->cost, UNSOLVED);
    return cost;
}

static bool relax(Kind *kind) {
    int64_t before = kind->cost;
    for (int i = 0; i < kind->ways.count; i++)
        if (!kind->ways.items[i].refusal)
            kind->cost = min_i64(kind->cost, way_cost(&kind->ways.items[i]));
    return kind->cost < before;
}

bool way_is_open(const Way *way, Scope scope) {
    if (!way->is_whole || (scope == SCOPE_LIKELY && (way->refusal || way->is_last_resort)))
        return false;
    for (int i = 0; i < way->needs.count; i++)
        if (way->needs.items[i]->is_dead[scope])
            return false;
    return true;
}

KindVec search_reach(Legalizer *legalizer, Kind *root, Scope scope) {
    Arena *arena = &legalizer->driver.scratch;
    KindVec reach = {0};
    PUSH(arena, reach, root);
    legalizer->walks++;
    for (int k = 0; k < reach.count; k++) {
        const Kind *kind = reach.items[k];
        for (const Way *way = kind->ways.items; way < kind->ways.items + kind->ways.count; way++) {
            int count = way_is_open(way, scope) ? way->needs.count : 0;
            for (int i = 0; i < count; i++) {
                Kind *need = way->needs.items[i];
                if (need->last_walk != legalizer->walks && need->rejection &&
                    need->levels_solved <= LEVELS_AFTER_SOLUTION)
                    PUSH(arena, reach, need);
                need->last_walk = legalizer->walks;
            }
        }
    }
    return reach;
}

// A kind lives if it would have a solution, were all that is unexplored to have one.
static void bury_dead(KindVec reach, Scope scope) {
    for (int k = 0; k < reach.count; k++)
        reach.items[k]->is_dead[scope] =
            reach.items[k]->explored && reach.items[k]->cost == UNSOLVED;
    for (bool changed = true; changed;) {
        changed = false;
        for (int k = reach.count - 1; k >= 0; k--) {
            Kind *kind = reach.items[k];
            for (int w = 0; w < kind->ways.count && kind->is_dead[scope]; w++) {
                kind->is_dead[scope] = !way_is_open(&kind->ways.items[w], scope);
                changed |= !kind->is_dead[scope];
            }
        }
    }
}

// Returns how many kinds it has explored.
static int add_level(Legalizer *legalizer, Kind *root, Scope scope, int most) {
    ArenaMark mark = arena_mark(&legalizer->driver.scratch);
    bury_dead(search_reach(legalizer, root, scope), scope);
    KindVec reach = search_reach(legalizer, root, scope);
    int explored = 0;
    for (int k = 0; k < reach.count && explored < most; k++) {
        if (!reach.items[k]->explored) {
            explore(legalizer, reach.items[k], &legalizer->driver.arena);
            explored++;
        }
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (int k = reach.count - 1; k >= 0; k--)
            changed |= relax(reach.items[k]);
    }
    for (int k = 0; k < reach.count; k++)
        reach.items[k]->levels_solved += reach.items[k]->cost < UNSOLVED;
    arena_rewind(&legalizer->driver.scratch, mark);
    return explored;
}

// Returns false if a limit has ended it.
static bool search_within(Legalizer *legalizer, Kind *root, Scope scope) {
    int budget = MOST_EXPLORED;
    for (int i = 0; i < root->ways.count; i++)
        budget += root->ways.items[i].needs.count;
    for (int level = 0; level < MOST_LEVELS && budget > 0; level++) {
        int explored = add_level(legalizer, root, scope, budget);
        if (!explored || root->levels_solved > LEVELS_AFTER_SOLUTION)
            return true;
        budget -= explored;
    }
    return false;
}

Kind *search_from(Legalizer *legalizer, Node *node) {
    Driver *driver = &legalizer->driver;
    Arena *arena = &legalizer->roots;
    bool *is_read = NEW_ARRAY(arena, bool, node->output_count);
    Kind *root = NEW(arena, Kind);
    *root = (Kind){.node = node, .is_read = is_read};
    for (int i = 0; i < node->output_count; i++) {
        is_read[i] = node->outputs[i]->uses;
        root->flows_into_step |=
            protector_flows_into_step(driver->protector, &driver->builder, node->outputs[i]);
    }
    judge(legalizer, root, arena);
    if (node->opaque || node->subgraph_count)
        return root;
    bool covers_neighbours = explore(legalizer, root, arena);
    relax(root);
    Kind *twin = kind_of(legalizer, *root, &(Table){0});
    if (!twin->was_root || covers_neighbours || twin->root_was_solved != (root->cost < UNSOLVED)) {
        twin->was_cut_short = !search_within(legalizer, root, SCOPE_LIKELY);
        if (root->cost == UNSOLVED)
            twin->was_cut_short |= !search_within(legalizer, root, SCOPE_ALL);
        twin->was_root = true;
        twin->root_was_solved = root->cost < UNSOLVED;
    }
    root->was_cut_short = twin->was_cut_short;
    return root;
}
