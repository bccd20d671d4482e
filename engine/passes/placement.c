// A model without hints is cut, in the order of its nodes, into one stretch for each chip. A node
// weighs its share of the model's work plus its share of the weights. Near each point that would
// make the stretches equal, the cut is made where the fewest bytes cross.
//
// Only nodes that depend on an input are placed in that way. Any node that is left, there or after
// rewriting, goes with its largest placed operand, or else with its first reader.
#include "passes/placement.h"

#include <inttypes.h>
#include <math.h>

#include "ir/hints.h"
#include "ir/order.h"

enum { UNPLACED = -1 };
// A smaller constant is stored on each chip that reads it.
enum { MAX_REPEATED_ELEMENTS = 1024 };
// How far a cut may move, as a share of one chip's load.
static const double LEEWAY = 0.1;

typedef struct Placer {
    Model *model;
    int chips;
    Arena arena;
    Builder builder;
    NodeVec nodes;
    int *chip; // By node id.
} Placer;

static double elements_of(const Value *value) {
    return value ? fmax(0, (double)type_static_count(value->type)) : 0;
}

static double bytes_of_value(const Value *value) {
    return value ? elements_of(value) * dtype_size(value->type.dtype) : 0;
}

// The node that computes a value in the main graph, or NULL.
static const Node *producer_of(const Value *value) {
    return value && value->producer && !value->graph->parent ? value->producer : NULL;
}

// ---- Following hints

static Status read_hints(Placer *placer, bool *any) {
    bool numbered = false;
    for (int n = 0; n < placer->nodes.count; n++)
        numbered |= hints_get(placer->nodes.items[n]->hints, HINT_CHIP).kind != ATTR_NONE;
    const char *name = numbered ? HINT_CHIP : HINT_STAGE;
    for (int n = 0; n < placer->nodes.count; n++) {
        const Node *node = placer->nodes.items[n];
        bool copies = node_copies_between_chips(node);
        Attr hint = copies ? node->params[COPY_DESTINATION] : hints_get(node->hints, name);
        placer->chip[node->id] = UNPLACED;
        if (hint.kind == ATTR_NONE)
            continue;
        if (hint.kind != ATTR_INT || hint.integer < 0)
            return fail(placer->builder.error, STATUS_INVALID,
                        "node '%s' (%s): its %s must be a whole number from 0", node_label(node),
                        node_op_name(node), copies ? "destination" : name);
        if ((numbered || copies) && hint.integer >= placer->chips)
            return fail(placer->builder.error, STATUS_INVALID,
                        "node '%s' (%s) is placed on chip %" PRId64 ", but --ipus is %d",
                        node_label(node), node_op_name(node), hint.integer, placer->chips);
        placer->chip[node->id] = (int)(hint.integer % placer->chips);
        *any = true;
    }
    return STATUS_OK;
}

static void follow_operands(Placer *placer, const Node *node) {
    ValueList inputs = node_dependencies(node, &placer->arena);
    double largest = -1;
    for (int i = 0; i < inputs.count; i++) {
        const Node *producer = producer_of(inputs.items[i]);
        if (producer && placer->chip[producer->id] != UNPLACED &&
            bytes_of_value(inputs.items[i]) > largest) {
            largest = bytes_of_value(inputs.items[i]);
            placer->chip[node->id] = placer->chip[producer->id];
        }
    }
}

// Places the rest, and writes each node's chip into its hints.
static void complete(Placer *placer) {
    for (int n = 0; n < placer->nodes.count; n++)
        if (placer->chip[placer->nodes.items[n]->id] == UNPLACED)
            follow_operands(placer, placer->nodes.items[n]);
    int *first_reader = NEW_ARRAY(&placer->arena, int, placer->model->node_limit);
    for (int n = placer->nodes.count - 1; n >= 0; n--) {
        Node *node = placer->nodes.items[n];
        int *chip = &placer->chip[node->id];
        *chip = *chip == UNPLACED ? first_reader[node->id] : *chip;
        ValueList inputs = node_dependencies(node, &placer->arena);
        for (int i = 0; i < inputs.count; i++)
            if (producer_of(inputs.items[i]))
                first_reader[inputs.items[i]->producer->id] = *chip;
        node->hints =
            hints_with(&placer->model->arena, node->hints, (Hint){HINT_CHIP, attr_int(*chip)});
    }
}

// ---- Balancing

// About the cycles that one tile would take.
static double primitive_work(const Node *node) {
    enum { PRODUCTS_PER_CYCLE = 16 };
    if (node->output_count == 0 || node->op->flags & (OP_VIEW | OP_READS_SHAPE))
        return 0;
    double results = elements_of(node->outputs[0]);
    int code = node->op->id;
    if (code != OP_MATMUL && code != OP_CONV && code != OP_CONV_TRANSPOSE)
        return results;
    Type right = node->inputs[1]->type;
    if (results == 0 || elements_of(node->inputs[1]) == 0 || right.rank < 1)
        return results;
    double terms = code == OP_MATMUL ? (double)right.dims[right.rank > 1 ? right.rank - 2 : 0].value
                                     : elements_of(node->inputs[1]) / (double)right.dims[0].value;
    return (code == OP_CONV_TRANSPOSE ? elements_of(node->inputs[0]) : results) * terms /
           PRODUCTS_PER_CYCLE;
}

static double node_work(const Placer *placer, const Node *node) {
    Arena scratch = {0};
    Error ignored;
    Builder builder = builder_for(placer->model, &scratch, &ignored);
    ValueList results;
    NodeVec drafts = {0};
    bool expands = node->op->expand && expand_fully(&builder, node, &results) == STATUS_OK;
    if (expands)
        draft_collect_nodes(results, &scratch, &drafts);
    double work = expands ? 0 : primitive_work(node);
    for (int n = 0; n < drafts.count; n++)
        work += primitive_work(drafts.items[n]);
    arena_free(&scratch);
    return work;
}

// A node that depends on an input.
typedef struct Load {
    const Node *node;
    double work, bytes;
    double crossing; // The bytes that would cross a cut just before it.
} Load;

typedef VEC(Load) LoadVec;

static bool is_data(const Value *value) {
    return value->flags & VALUE_INPUT && !value->initial;
}

static LoadVec weigh_nodes(Placer *placer) {
    Arena *arena = &placer->arena;
    const Graph *graph = placer->model->graph;
    bool has_data = false;
    for (int i = 0; i < graph->inputs.count; i++)
        has_data |= is_data(graph->inputs.items[i]);
    LoadVec loads = {0};
    // By node id: its position in `loads` plus one, and else the weights that lie behind it.
    int *position = NEW_ARRAY(arena, int, placer->model->node_limit);
    double *behind = NEW_ARRAY(arena, double, placer->model->node_limit);
    int *reached = NEW_ARRAY(arena, int, placer->model->value_limit); // As `position`, of a reader.
    double *changes = NEW_ARRAY(arena, double, placer->nodes.count + 1);
    for (int n = 0; n < placer->nodes.count; n++) {
        const Node *node = placer->nodes.items[n];
        ValueList inputs = node_dependencies(node, arena);
        bool depends = !has_data;
        for (int i = 0; i < inputs.count; i++) {
            const Value *input = inputs.items[i];
            const Node *producer = producer_of(input);
            if (producer && position[producer->id]) {
                depends = true;
                changes[reached[input->id] ? reached[input->id] : position[producer->id]] +=
                    bytes_of_value(input);
                changes[loads.count + 1] -= bytes_of_value(input);
                reached[input->id] = loads.count + 1;
            } else if (input && !reached[input->id]) {
                behind[node->id] += producer ? behind[producer->id] : bytes_of_value(input);
                reached[input->id] = 1;
            }
            depends |= input && is_data(input);
        }
        if (!depends)
            continue;
        PUSH(arena, loads, (Load){node, node_work(placer, node), behind[node->id], 0});
        position[node->id] = loads.count;
    }
    for (int i = 1; i < loads.count; i++)
        loads.items[i].crossing = loads.items[i - 1].crossing + changes[i];
    return loads;
}

// `before` has the share of the load that comes before each node.
static int choose_cut(LoadVec loads, const double *before, int first, double ideal, double leeway) {
    int best = first;
    for (int i = first; i < loads.count; i++) {
        double distance = fabs(before[i] - ideal), least = fabs(before[best] - ideal);
        double saved = loads.items[best].crossing - loads.items[i].crossing;
        bool both_near = distance <= leeway && least <= leeway;
        if (both_near && saved != 0 ? saved > 0 : distance < least)
            best = i;
    }
    return best;
}

static void balance(Placer *placer) {
    LoadVec loads = weigh_nodes(placer);
    double work = 0, bytes = 0, *before = NEW_ARRAY(&placer->arena, double, loads.count + 1);
    for (int i = 0; i < loads.count; i++) {
        work += loads.items[i].work;
        bytes += loads.items[i].bytes;
    }
    for (int i = 0; i < loads.count; i++)
        before[i + 1] =
            before[i] + loads.items[i].work / fmax(1, work) + loads.items[i].bytes / fmax(1, bytes);
    double each = before[loads.count] / placer->chips;
    for (int chip = 0, first = 0; first < loads.count; chip++) {
        int end = chip + 1 == placer->chips
                      ? loads.count
                      : choose_cut(loads, before, first + 1, each * (chip + 1), each * LEEWAY);
        for (; first < end; first++)
            placer->chip[loads.items[first].node->id] = chip;
    }
}

// ---- Copies

static bool is_table_of_gather(const Node *node, int operand) {
    return node->op->flags & OP_GATHERS && operand == 0;
}

static bool needs_transfer(const Node *node, int operand) {
    const Value *value = node->inputs[operand];
    return value && !value->type.sequence && !(node->op->flags & OP_READS_SHAPE) &&
           !(value->constant && value->constant->count <= MAX_REPEATED_ELEMENTS);
}

// By value id. What the host writes lives with its first reader. A gather counts only if there is
// no other, since it is cheaper to bring a gather to its table than the table to it.
static int *find_homes(Placer *placer) {
    int *homes = NEW_ARRAY(&placer->arena, int, placer->model->value_limit);
    for (int gathers = 1; gathers >= 0; gathers--) {
        for (int n = placer->nodes.count - 1; n >= 0; n--) {
            const Node *node = placer->nodes.items[n];
            for (int i = 0; i < node->operand_count; i++) {
                if (!needs_transfer(node, i) || is_table_of_gather(node, i) != gathers)
                    continue;
                const Node *producer = node->inputs[i]->producer;
                homes[node->inputs[i]->id] = placer->chip[(producer ? producer : node)->id];
            }
        }
    }
    return homes;
}

// NULL if the op does not take the value's type. The backend then moves it unasked.
static Value *add_copy(Placer *placer, Value *value, int source, Node *reader) {
    Model *model = placer->model;
    int destination = placer->chip[reader->id];
    Attr params[] = {[COPY_SOURCE] = attr_int(source), [COPY_DESTINATION] = attr_int(destination)};
    const Op *op = op_named(model->ops, COPY_OP);
    Node *draft;
    if (!op || !(op->flags & OP_SHIPPED) ||
        build_node(&placer->builder, (Call){op, &value, 1, params, .output_count = 1}, &draft) !=
            STATUS_OK)
        return NULL;
    Attr stage = hints_get(reader->hints, HINT_STAGE);
    if (stage.kind != ATTR_NONE)
        draft->hints = hints_with(&placer->arena, NULL, (Hint){HINT_STAGE, stage});
    const char *name = value->name || !value->producer ? value->name : node_label(value->producer);
    draft->name = draft->outputs[0]->name =
        arena_format(&model->arena, "%s/on_%d", name ? name : "constant", destination);
    draft->flags |= NODE_REWRITTEN | (reader->flags & NODE_BACKWARD);
    Node *copy = graph_insert(model->graph, draft, reader);
    copy->slice = value->producer ? value->producer->slice : 0;
    return copy->outputs[0];
}

static void insert_copies(Placer *placer) {
    const int *homes = find_homes(placer);
    Value ***copies = NEW_ARRAY(&placer->arena, Value **, placer->model->value_limit);
    for (int n = 0; n < placer->nodes.count; n++) {
        Node *node = placer->nodes.items[n];
        int chip = placer->chip[node->id];
        for (int i = 0; i < node->operand_count && !node_copies_between_chips(node); i++) {
            Value *value = node->inputs[i];
            if (!needs_transfer(node, i) || homes[value->id] == chip)
                continue;
            if (!copies[value->id])
                copies[value->id] = NEW_ARRAY(&placer->arena, Value *, placer->chips);
            Value **copy = &copies[value->id][chip];
            *copy = *copy ? *copy : add_copy(placer, value, homes[value->id], node);
            if (*copy)
                node_set_input(node, i, *copy);
        }
    }
}

static Status place(Model *model, int chips, bool copies, Error *error) {
    Placer placer = {.model = model, .chips = chips};
    placer.builder = builder_for(model, &placer.arena, error);
    placer.chip = NEW_ARRAY(&placer.arena, int, model->node_limit);
    for (Node *node = model->graph->first; node; node = node->next)
        PUSH(&placer.arena, placer.nodes, node);
    bool hinted = false;
    Status status = read_hints(&placer, &hinted);
    if (status == STATUS_OK) {
        if (!hinted)
            balance(&placer);
        complete(&placer);
        if (copies)
            insert_copies(&placer);
    }
    arena_free(&placer.arena);
    return status;
}

Status placement_choose(Model *model, int chips, Error *error) {
    return place(model, chips, false, error);
}

Status placement_insert_copies(Model *model, int chips, Error *error) {
    return place(model, chips, true, error);
}
