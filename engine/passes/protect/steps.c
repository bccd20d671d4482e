// A step is an op whose result jumps where an input crosses some number: Floor and its like, Equal,
// a Cast to an integer, a quantiser, and whatever computes a size. One last bit there can change a
// pixel, a flag or a shape. Orderings and ArgMax jump too, but only at a tie, which ordinary inputs
// do not sit on as they sit on whole numbers. An op such as Sqrt jumps to NaN at the edge of its
// domain, and so is a step if its operand can get there.
//
// The map is a backward flow analysis. It marks the inputs at which each node steps, and then
// whatever a marked value is computed from. A mark is never taken back, and a replacement inherits
// the mark of what it replaces. So each value is marked once, and a whole run is linear in the
// graph.
//
// An op that is defined in the language is judged by its expansion, so a user's op needs to declare
// nothing. An op that is not understood may hold a step, and counts as one.
#include "passes/protect/steps.h"

#include <math.h>

#include "ir/order.h"
#include "ops/type_cache.h"
#include "passes/protect/divisors.h"
#include "passes/protect/domains.h"

enum { PHASE_VISITS = 32 };

typedef VEC(const Value *) ConstValueVec;
#define ANY_INPUTS UINT64_MAX

struct StepMap {
    Arena *arena;
    VEC(const Node *) steps; // By value id; NULL where the value flows into none.
    ConstValueVec pending;   // Marked, while what they are computed from is not yet.
    Table visited;           // The nodes with several outputs whose inputs are marked.
    TypeCache *kinds[2]; // What inputs_of_kind has found, by whether the results flow into a step.
    DivisorMap divisors;
};

// ---- One node

// Only overflow, and no rounding, makes a number equal to an infinity.
static bool is_infinity(const Value *value) {
    return value->constant && value->constant->count == 1 &&
           dtype_is_float(value->constant->dtype) && isinf(tensor_float(value->constant, 0));
}

// The backward pass keeps a gradient of 0 at 0, whatever slope it meets. That makes no jump.
static bool gates_gradient(const Node *equal) {
    const Tensor *other = equal->inputs[1]->constant;
    return equal->flags & NODE_BACKWARD && other && other->count == 1 &&
           tensor_float(other, 0) == 0;
}

// A running sum has no bound, so the last bit of a phase that is one may be a good part of a turn.
static bool is_accumulated(const Value *value, int *visits_left) {
    const Node *node = value->producer;
    if (!node || !may_be_float(value) || --*visits_left < 0)
        return false;
    int code = node->op->id;
    bool keeps_size = node->op->flags & (OP_VIEW | OP_GATHERS) || code == OP_RESIZE ||
                      code == OP_ADD || code == OP_SUB || code == OP_MUL || code == OP_DIV ||
                      code == OP_NEG || code == OP_CAST;
    for (int i = 0; keeps_size && i < node->operand_count; i++)
        if (is_accumulated(node->inputs[i], visits_left))
            return true;
    return code == OP_CUM_SUM;
}

static bool steps_at_operands(Builder *builder, const Node *node) {
    if (node->op->id == OP_OPAQUE || node->op->flags & OP_QUANTIZES)
        return true;
    bool on_floats = node->operand_count > 0 && may_be_float(node->inputs[0]);
    switch (node->op->id) {
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_SIGN:
    case OP_MOD:
        return on_floats;
    case OP_EQUAL:
        return on_floats && !is_infinity(node->inputs[0]) && !is_infinity(node->inputs[1]) &&
               !gates_gradient(node);
    case OP_CAST:
        return on_floats && !dtype_in(node->outputs[0]->type.dtype, DTYPES_FLOAT);
    case OP_SIN:
    case OP_COS:
    case OP_TAN:
        return is_accumulated(node->inputs[0], &(int){PHASE_VISITS});
    case OP_POW: // Its result has the type of its base.
        return on_floats ? may_leave_domain(builder, node) : may_be_float(node->inputs[1]);
    case OP_RANGE:
    case OP_NON_ZERO:
    case OP_UNIQUE:
    case OP_NON_MAX_SUPPRESSION:
        return true;
    default:
        return may_leave_domain(builder, node);
    }
}

// Adds the inputs of an op in C at which it steps, or which give it a size.
static void add_stepping_inputs(Builder *builder, const Node *node, ConstValueVec *inputs) {
    Arena *arena = builder->arena;
    enum { LOOP_CONTROLS = 2 }; // The count and the condition, which give the number of trips.
    int last = steps_at_operands(builder, node) ? node->operand_count
               : node->op->id == OP_LOOP        ? LOOP_CONTROLS
                                                : 0;
    for (int i = 0; i < last; i++)
        PUSH(arena, *inputs, node->inputs[i]);
    if (node->op->id == OP_LOOP)
        PUSH(arena, *inputs, node->subgraphs[0]->results->inputs[0]);
    if (node->op->id == OP_SPLIT_TO_SEQUENCE && node->operand_count > 1)
        PUSH(arena, *inputs, node->inputs[1]);
    for (int i = 0; i < node->op->param_count; i++) {
        ParamKind kind = node->op->params[i].kind;
        if (node->params[i].kind == ATTR_INPUT && kind != PARAM_ELEMENT && kind != PARAM_FLOAT)
            PUSH(arena, *inputs, node->params[i].input);
    }
}

static void add_sensitive_inputs(Builder *builder, const Node *node, bool results_step,
                                 ConstValueVec *inputs);

void steps_spread_through_drafts(Builder *builder, NodeVec drafts, Table *sensitive) {
    for (int n = drafts.count - 1; n >= 0; n--) {
        const Node *draft = drafts.items[n];
        bool results_step = false;
        for (int i = 0; i < draft->output_count; i++)
            results_step |= pointer_set_has(sensitive, draft->outputs[i]);
        ConstValueVec inputs = {0};
        add_sensitive_inputs(builder, draft, results_step, &inputs);
        for (int i = 0; i < inputs.count; i++)
            pointer_set_add(sensitive, inputs.items[i]);
    }
}

// The set of sensitive values in a node's expansion, its inputs included.
static Table sensitive_within(Builder *builder, const Node *node, ValueList results,
                              bool results_step) {
    Table sensitive = {.arena = builder->arena};
    NodeVec drafts = {0};
    draft_collect_between((ValueList){node->inputs, node->input_count}, results, builder->arena,
                          &drafts);
    for (int i = 0; i < results.count && results_step; i++)
        pointer_set_add(&sensitive, results.items[i]);
    steps_spread_through_drafts(builder, drafts, &sensitive);
    return sensitive;
}

// Adds the inputs that flow into a step within the node and, if its results flow into one, all
// whose elements it reads.
static void add_sensitive_inputs(Builder *builder, const Node *node, bool results_step,
                                 ConstValueVec *inputs) {
    Arena *arena = builder->arena;
    ValueList results;
    if (node->op->flags & OP_READS_SHAPE)
        return;
    if (!node->op->definition && !results_step) {
        add_stepping_inputs(builder, node, inputs);
        return;
    }
    bool expanded = node->op->definition && expand_node(builder, node, &results) == STATUS_OK;
    Table sensitive =
        expanded ? sensitive_within(builder, node, results, results_step) : (Table){0};
    for (int i = 0; i < node->input_count; i++)
        if (!expanded || pointer_set_has(&sensitive, node->inputs[i]))
            PUSH(arena, *inputs, node->inputs[i]);
}

// ---- The graph

const Node *step_after(const StepMap *map, const Value *value) {
    return value->id >= 0 && value->id < map->steps.count ? map->steps.items[value->id] : NULL;
}

static void mark(StepMap *map, const Value *value, const Node *step) {
    if (!value || step_after(map, value))
        return;
    while (map->steps.count <= value->id)
        PUSH(map->arena, map->steps, NULL);
    map->steps.items[value->id] = step;
    PUSH(map->arena, map->pending, value);
}

// The inputs that may be sensitive in any node of this kind, as bits; or ANY_INPUTS. Expanding is
// slow, so it is done once for each kind, over inputs that could be anything.
static uint64_t inputs_of_kind(const StepMap *map, const Builder *builder, const Node *node,
                               bool results_step) {
    if (!node->op->definition || node->input_count != node->operand_count ||
        node->input_count >= 64 || node->op->flags & OP_READS_SHAPE)
        return ANY_INPUTS;
    void **known = type_cache_slot(map->kinds[results_step], node);
    if (*known)
        return *(const uint64_t *)*known;
    Builder quiet = *builder;
    quiet.error = &(Error){0};
    quiet.opset_limit = 0;
    Node bare = *node;
    bare.inputs = NEW_ARRAY(quiet.arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        bare.inputs[i] = build_placeholder(&quiet, node->inputs[i]->type);
    ValueList results;
    uint64_t bits = ANY_INPUTS;
    if (expand_node(&quiet, &bare, &results) == STATUS_OK) {
        Table sensitive = sensitive_within(&quiet, &bare, results, results_step);
        bits = 0;
        for (int i = 0; i < node->input_count; i++)
            bits |= (uint64_t)pointer_set_has(&sensitive, bare.inputs[i]) << i;
    }
    bits = quiet.content_reads == builder->content_reads ? bits : ANY_INPUTS;
    *known = COPY_ARRAY(map->arena, uint64_t, &bits, 1);
    return bits;
}

static bool has_input(uint64_t bits, int index) {
    return bits == ANY_INPUTS || (bits >> index & 1);
}

// Nothing is computed before a constant, so a mark on one is of no use.
static bool has_unmarked_input(const StepMap *map, const Node *node, uint64_t among) {
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (has_input(among, i) && input && !input->constant && !step_after(map, input))
            return true;
    }
    return false;
}

static void mark_inputs(StepMap *map, Builder *builder, const Node *node, bool results_step,
                        const Node *step) {
    if (node->op->definition && !has_unmarked_input(map, node, ANY_INPUTS))
        return;
    uint64_t bits = inputs_of_kind(map, builder, node, results_step);
    // Whether an input reaches the results does not depend on its values. Whether it steps may.
    if (bits != ANY_INPUTS && (results_step || !has_unmarked_input(map, node, bits))) {
        for (int i = 0; i < node->input_count; i++)
            if (has_input(bits, i))
                mark(map, node->inputs[i], step);
        return;
    }
    Error ignored;
    Builder quiet = *builder;
    quiet.error = &ignored;
    quiet.opset_limit = 0;
    ConstValueVec inputs = {0};
    add_sensitive_inputs(&quiet, node, results_step, &inputs);
    for (int i = 0; i < inputs.count; i++)
        mark(map, inputs.items[i], step);
}

static void mark_input_at(StepMap *map, const Node *node, int index, const Node *step) {
    if (index >= 0 && index < node->input_count)
        mark(map, node->inputs[index], step);
}

// A Loop's body gives its condition before the values that it carries, and the Loop takes the count
// and the condition before them. In a Scan all three lists start with the carried values.
static void mark_carried(StepMap *map, const Node *owner, int carried, const Node *step) {
    bool is_loop = owner->op->id == OP_LOOP;
    mark_input_at(map, owner, is_loop ? carried + 2 : carried, step);
    mark_input_at(map, owner->subgraphs[0]->results, is_loop ? carried + 1 : carried, step);
}

static void mark_sources(StepMap *map, Builder *builder, const Value *value) {
    const Node *node = value->producer, *owner = value->graph->owner,
               *step = step_after(map, value);
    if (node && node->op->id == OP_IF) {
        mark(map, node->inputs[0], step);
        for (int i = 0; i < node->subgraph_count; i++)
            mark_input_at(map, node->subgraphs[i]->results, value->output_index, step);
    } else if (node && (node->op->id == OP_LOOP || node->op->id == OP_SCAN)) {
        mark_carried(map, node, value->output_index, step);
    } else if (node && (node->output_count == 1 || pointer_set_add(&map->visited, node))) {
        mark_inputs(map, builder, node, true, step);
    } else if (!node && owner && (value->flags & VALUE_INPUT) && owner->op->id != OP_OPAQUE) {
        mark_carried(map, owner, value->output_index - (owner->op->id == OP_LOOP ? 2 : 0), step);
    }
}

static void spread(StepMap *map, Builder *builder) {
    while (map->pending.count)
        mark_sources(map, builder, map->pending.items[--map->pending.count]);
}

void step_map_add_node(StepMap *map, Builder *builder, const Node *node) {
    divisor_map_add_node(&map->divisors, node);
    mark_inputs(map, builder, node, false, node);
    for (int g = 0; g < node->subgraph_count && node->op->id == OP_OPAQUE; g++)
        for (int i = 0; i < node->subgraphs[g]->results->input_count; i++)
            mark(map, node->subgraphs[g]->results->inputs[i], node);
    spread(map, builder);
}

StepMap *step_map_new(Arena *arena, Builder *builder, const Model *model) {
    StepMap *map = NEW(arena, StepMap);
    map->arena = map->visited.arena = arena;
    map->divisors = (DivisorMap){.arena = arena, .visited.arena = arena};
    for (int i = 0; i < COUNT_OF(map->kinds); i++)
        map->kinds[i] = type_cache_new(arena);
    Arena scratch = {0};
    Builder local = *builder;
    local.arena = &scratch;
    NodeVec nodes = {0};
    graph_collect_nodes(model->graph, &scratch, &nodes);
    for (int n = 0; n < nodes.count; n++) {
        ArenaMark before = arena_mark(&scratch);
        step_map_add_node(map, &local, nodes.items[n]);
        arena_rewind(&scratch, before);
    }
    arena_free(&scratch);
    return map;
}

void step_map_replace(StepMap *map, Builder *builder, const Value *old, const Value *replacement) {
    divisor_map_replace(&map->divisors, old, replacement);
    if (step_after(map, old))
        mark(map, replacement, step_after(map, old));
    spread(map, builder);
}

// ---- Decisions

static bool refuse(Builder *builder, const Node *step) {
    const char *label = node_label(step);
    fail(builder->error, STATUS_INVALID,
         "it may change rounding, and the value flows into %s (%s), %s",
         *label ? arena_format(builder->arena, "node '%s'", label) : "a new node",
         node_op_name(step),
         step->op->id == OP_OPAQUE
             ? "which is not understood and so may round or quantise it"
             : "where the smallest difference can become a whole step or a NaN");
    return false;
}

static bool results_are_free(const StepMap *map, Builder *builder, ValueList results) {
    for (int i = 0; i < results.count; i++)
        if (step_after(map, results.items[i]))
            return refuse(builder, step_after(map, results.items[i]));
    return true;
}

static bool may_step_after(const StepMap *map, const Builder *builder, const Node *node,
                           const Table *producers) {
    for (int i = 0; i < node->input_count && node->op->definition; i++)
        if (pointer_set_has(producers, node->inputs[i]->producer) &&
            has_input(inputs_of_kind(map, builder, node, false), i))
            return true;
    return !node->op->definition;
}

// Whether none of the nodes steps at a number that another of them has computed.
static bool hold_no_step(const StepMap *map, Builder *builder, Node *const *nodes, int count) {
    Table members = {.arena = builder->arena};
    for (int n = 0; n < count && count > 1; n++)
        pointer_set_add(&members, nodes[n]);
    for (int n = 0; n < count && count > 1; n++) {
        ConstValueVec inputs = {0};
        if (may_step_after(map, builder, nodes[n], &members))
            add_sensitive_inputs(builder, nodes[n], false, &inputs);
        for (int i = 0; i < inputs.count; i++)
            if (may_be_float(inputs.items[i]) &&
                pointer_set_has(&members, inputs.items[i]->producer))
                return refuse(builder, nodes[n]);
    }
    return true;
}

// The sign of a zero decides which infinity a division gives.
static bool keeps_signs_of_divisors(const StepMap *map, Builder *builder, const Match *match) {
    for (int n = 0; n < match->node_count; n++) {
        const Node *division = divisor_map_depends_on(&map->divisors, match->nodes[n]);
        if (division)
            return refuse(builder, division);
    }
    return true;
}

bool steps_allow_firing(const StepMap *map, Builder *builder, const Match *match,
                        ValueList replacement) {
    NodeVec drafts = {0};
    draft_collect_nodes(replacement, builder->arena, &drafts);
    return results_are_free(map, builder, match->outs) &&
           keeps_signs_of_divisors(map, builder, match) &&
           hold_no_step(map, builder, match->nodes, match->node_count) &&
           hold_no_step(map, builder, drafts.items, drafts.count);
}

bool steps_allow_change(const StepMap *map, Builder *builder, const Node *node) {
    return results_are_free(map, builder, (ValueList){node->outputs, node->output_count});
}

// ---- Folds

typedef enum Rounding { ROUNDS_NEVER, ROUNDS_CORRECTLY, ROUNDS_FREELY } Rounding;

static Rounding rounding_of(const Node *primitive) {
    DType dtype = primitive->outputs[0]->type.dtype;
    if (!dtype_is_float(dtype) || (primitive->op->flags & (OP_VIEW | OP_GATHERS | OP_ON_SEQUENCES)))
        return ROUNDS_NEVER;
    if (primitive->op->flags & OP_SCATTERS) {
        const char *how = primitive->params[SCATTER_REDUCTION].string;
        return string_equal(how, "add") || string_equal(how, "mul") ? ROUNDS_FREELY : ROUNDS_NEVER;
    }
    switch (primitive->op->id) {
    case OP_NEG:
    case OP_ABS:
    case OP_SIGN:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_MOD:
    case OP_MAX:
    case OP_MIN:
    case OP_WHERE:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
    case OP_TOP_K:
        return ROUNDS_NEVER;
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
    case OP_SQRT:
    case OP_CHANGE_PRECISION:
    case OP_CAST: // Runtimes may keep float32 between nodes of a narrower type.
        return dtype_size(dtype) < dtype_size(DTYPE_FLOAT32) ? ROUNDS_FREELY : ROUNDS_CORRECTLY;
    default:
        return ROUNDS_FREELY;
    }
}

bool rounding_depends_on_runtime(Builder *builder, const Node *node) {
    if (!node->op->expand)
        return rounding_of(node) == ROUNDS_FREELY;
    bool on_floats = node->input_count > 0 && may_be_float(node->inputs[0]);
    if ((node->op->flags & OP_VIEW) || !(on_floats || may_be_float(node->outputs[0])))
        return false;
    // Two roundings are free too, since a runtime may order or fuse them as it likes.
    ValueList results;
    NodeVec primitives = {0};
    if (expand_fully(builder, node, &results) != STATUS_OK)
        return true;
    draft_collect_nodes(results, builder->arena, &primitives);
    int total = 0;
    for (int n = 0; n < primitives.count; n++)
        total += (int)rounding_of(primitives.items[n]);
    return total > ROUNDS_CORRECTLY;
}
