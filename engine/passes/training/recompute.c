// Checkpointing. The forward pass of each slice on each chip is cut into segments. The values that
// cross a cut are kept. Any other that the backward pass reads is computed again, just before its
// first reader there, unless it is in the last segment. So no node runs more than twice.
//
// During a segment's backward pass, memory holds what was kept before it, its own activations, and
// the gradients so far. For a given limit on that sum, dynamic programming finds the cuts that keep
// least. Bisection finds the lowest limit. A view counts as the tensor under it.
#include "passes/training/recompute.h"

#include <math.h>

#include "base/checked.h"
#include "base/guard.h"
#include "ir/hints.h"
#include "ir/order.h"
#include "ops/opcode.h"
#include "passes/training/order.h"

enum { MAX_CUTS = 128, BISECTIONS = 24 };

// Positions are those of the nodes in their Stretch.
typedef struct Activation {
    int last_read; // By a forward node of its own stretch.
    bool stashed;  // The backward pass reads it.
    bool dropped;  // It will be computed again.
    Value *repeat;
} Activation;

typedef struct ForwardNode {
    bool feeds_backward;
    int stretch, position; // The first is from 1, and 0 if it is in none.
    double gradients;      // The bytes of the outputs that the backward pass makes on reaching it.
} ForwardNode;

typedef VEC(NodeVec) StretchVec;

typedef struct Recomputation {
    Graph *graph;
    Arena *arena;
    Activation *values; // By id.
    ForwardNode *nodes; // By id.
    NodeVec forward;    // The nodes that the backward pass depends on.
    StretchVec stretches;
} Recomputation;

static bool is_backward(const Node *node) {
    return node->flags & NODE_BACKWARD;
}

// -1 if there is none.
static int64_t hint_of(const Node *node) {
    Attr hint = hints_get(node->hints, HINT_RECOMPUTE);
    return hint.kind == ATTR_INT ? hint.integer != 0 : -1;
}

static bool is_drawn(const Value *value) {
    return value->producer && value->producer->op->flags & OP_RANDOM;
}

// A dropout's mask is kept in place of the larger numbers that it was made from. So are the rows
// picked from a larger table, since a look-up needs room for copies of the table.
static bool can_repeat(const Node *node) {
    bool masks = node->op->flags & OP_COMPARES && is_drawn(node->inputs[0]);
    bool looks_up = node->op->id == OP_GATHER && type_static_count(node->outputs[0]->type) <
                                                     type_static_count(node->inputs[0]->type);
    return node->op->id != OP_OPAQUE && !node->subgraph_count && !masks && !looks_up &&
           !(node->op->flags & (OP_RANDOM | OP_ON_SEQUENCES)) && hint_of(node) != 0 &&
           !node_copies_between_chips(node);
}

static double estimated_bytes(const Value *value) {
    enum { SYMBOLIC_SIZE = 32 };
    double bytes = dtype_size(value->type.dtype);
    for (int axis = 0; axis < value->type.rank; axis++) {
        Dim size = value->type.dims[axis];
        bytes *= dim_known(size) ? (double)size.value : SYMBOLIC_SIZE;
    }
    return bytes;
}

// What dropping it would free.
static double freed_bytes(const Value *value) {
    return value_under_views(value) == value && can_repeat(value->producer) ? estimated_bytes(value)
                                                                            : 0;
}

// ---- The forward pass

static void find_forward(Recomputation *job) {
    for (const Node *node = job->graph->last; node; node = node->previous) {
        if (!is_backward(node) && !job->nodes[node->id].feeds_backward)
            continue;
        ValueList inputs = node_dependencies(node, job->arena);
        for (int i = 0; i < inputs.count; i++) {
            const Value *input = inputs.items[i];
            if (!input || !input->producer)
                continue;
            job->nodes[input->producer->id].feeds_backward = true;
            job->values[value_under_views(input)->id].stashed |= is_backward(node);
        }
    }
    for (Node *node = job->graph->first; node; node = node->next)
        if (job->nodes[node->id].feeds_backward && !is_backward(node))
            PUSH(job->arena, job->forward, node);
}

// What the slices share is in no stretch.
static void find_stretches(Recomputation *job) {
    int64_t slices = 0, chips = 1;
    for (int n = 0; n < job->forward.count; n++) {
        slices = max_i64(slices, job->forward.items[n]->slice);
        chips = max_i64(chips, node_chip(job->forward.items[n]) % MAX_CUTS + 1);
    }
    int *numbers = NEW_ARRAY(job->arena, int, (slices + 1) * chips);
    for (int n = 0; n < job->forward.count; n++) {
        Node *node = job->forward.items[n];
        if (slices && !node->slice)
            continue;
        int *number = &numbers[node->slice * chips + max_i64(0, node_chip(node)) % MAX_CUTS];
        if (!*number) {
            PUSH(job->arena, job->stretches, (NodeVec){0});
            *number = job->stretches.count;
        }
        NodeVec *stretch = &job->stretches.items[*number - 1];
        job->nodes[node->id].stretch = *number;
        job->nodes[node->id].position = stretch->count;
        for (int i = 0; i < node->input_count; i++) {
            const Value *stored = node->inputs[i] ? value_under_views(node->inputs[i]) : NULL;
            if (stored && stored->producer && job->nodes[stored->producer->id].stretch == *number)
                job->values[stored->id].last_read = stretch->count;
        }
        PUSH(job->arena, *stretch, node);
    }
}

static bool leaves_backward(const Value *value) {
    for (const Use *use = value->uses; use; use = use->next)
        if (!is_backward(use->node))
            return true;
    return false;
}

// A finished gradient may stay to the end. It is charged to the activation last read before it.
// Accumulators take the same room throughout, and so play no part in the choice.
static void charge_gradients(Recomputation *job) {
    const Node *reached = NULL;
    for (const Node *node = job->graph->first; node; node = node->next) {
        if (!is_backward(node) || node->slice)
            continue;
        for (int i = 0; i < node->operand_count; i++) {
            const Node *producer = value_under_views(node->inputs[i])->producer;
            reached = producer && job->nodes[producer->id].stretch ? producer : reached;
        }
        for (int i = 0; i < node->output_count && reached; i++)
            if (leaves_backward(node->outputs[i]))
                job->nodes[reached->id].gradients += estimated_bytes(node->outputs[i]);
    }
}

// ---- Choosing the cuts

// A place just before a node of a stretch, or its end.
typedef struct Cut {
    int position;
    double stashed, gradients; // The bytes before it.
    double kept;               // The least that is kept up to here, within the limit,
    int previous;              // and the cut before it that does so.
} Cut;

typedef struct CutPlan {
    Cut cuts[MAX_CUTS + 3];
    int count;
    // [a][b]: the bytes that are made between cuts a and a + 1, and cross cut b.
    double crossing[MAX_CUTS + 3][MAX_CUTS + 3];
} CutPlan;

// The activations are divided into equal shares, and the narrowest place in each is a candidate.
static void find_candidates(const Recomputation *job, NodeVec stretch, CutPlan *plan) {
    Cut *places = NEW_ARRAY(job->arena, Cut, stretch.count + 1);
    double *widening = NEW_ARRAY(job->arena, double, stretch.count + 1);
    for (int n = 0; n < stretch.count; n++) {
        const Node *node = stretch.items[n];
        places[n + 1] = (Cut){n + 1, places[n].stashed,
                              .gradients = places[n].gradients + job->nodes[node->id].gradients};
        for (int i = 0; i < node->output_count; i++) {
            const Activation *value = &job->values[node->outputs[i]->id];
            double bytes = freed_bytes(node->outputs[i]);
            places[n + 1].stashed += value->stashed ? bytes : 0;
            widening[n + 1] += bytes;
            widening[max_i64(n, value->last_read) + 1] -= bytes;
        }
    }
    double share = fmax(1, places[stretch.count].stashed / MAX_CUTS), width = 0, narrowest = 0;
    plan->cuts[0] = places[0];
    plan->count = 1;
    for (int n = 1; n < stretch.count; n++) {
        width += widening[n];
        bool is_new = floor(places[n].stashed / share) > floor(places[n - 1].stashed / share);
        plan->count += is_new;
        if (is_new || (plan->count > 1 && width < narrowest)) {
            plan->cuts[plan->count - 1] = places[n];
            narrowest = width;
        }
    }
    plan->cuts[plan->count++] = places[stretch.count];
}

static void measure_crossings(const Recomputation *job, NodeVec stretch, CutPlan *plan) {
    memset(plan->crossing, 0, sizeof plan->crossing);
    for (int n = 0, a = 0; n < stretch.count; n++) {
        a += n == plan->cuts[a + 1].position;
        for (int i = 0; i < stretch.items[n]->output_count; i++) {
            const Value *value = stretch.items[n]->outputs[i];
            for (int b = a + 1; plan->cuts[b].position <= job->values[value->id].last_read; b++)
                plan->crossing[a][b] += freed_bytes(value);
        }
    }
}

// Of equal choices the longer segment wins, which for the last one means less to repeat.
static bool cut_within(CutPlan *plan, double limit) {
    Cut *cuts = plan->cuts, *end = &cuts[plan->count - 1];
    for (int b = 1; b < plan->count; b++) {
        double crossing = 0;
        cuts[b].kept = INFINITY;
        for (int a = b - 1; a >= 0; a--) {
            crossing += plan->crossing[a][b];
            double held = cuts[a].kept + cuts[b].stashed - cuts[a].stashed + end->gradients -
                          cuts[a].gradients;
            if (held <= limit && cuts[a].kept + crossing <= cuts[b].kept) {
                cuts[b].kept = cuts[a].kept + crossing;
                cuts[b].previous = a;
            }
        }
    }
    return end->kept < INFINITY;
}

static void drop_between_cuts(Recomputation *job, NodeVec stretch, CutPlan *plan) {
    find_candidates(job, stretch, plan);
    measure_crossings(job, stretch, plan);
    const Cut *end = &plan->cuts[plan->count - 1];
    double low = 0, high = end->stashed + end->gradients;
    for (int i = 0; i < BISECTIONS; i++)
        *(cut_within(plan, (low + high) / 2) ? &high : &low) = (low + high) / 2;
    if (!cut_within(plan, high))
        return;
    for (int b = end->previous; b > 0; b = plan->cuts[b].previous) {
        int stop = plan->cuts[b].position;
        for (int n = plan->cuts[plan->cuts[b].previous].position; n < stop; n++) {
            const Node *node = stretch.items[n];
            for (int i = 0; i < node->output_count; i++) {
                Activation *value = &job->values[node->outputs[i]->id];
                value->dropped = value->last_read < stop;
            }
        }
    }
}

// A view goes with the tensor under it, and an output of the graph stays anyway.
static void choose_dropped(Recomputation *job) {
    bool hinted = false;
    for (const Node *node = job->graph->first; node; node = node->next)
        hinted |= hint_of(node) == 1;
    if (!hinted) {
        find_stretches(job);
        charge_gradients(job);
        CutPlan *plan = NEW(job->arena, CutPlan);
        for (int i = 0; i < job->stretches.count; i++, guard_poll())
            drop_between_cuts(job, job->stretches.items[i], plan);
    }
    for (int n = 0; n < job->forward.count; n++) {
        const Node *node = job->forward.items[n];
        for (int i = 0; i < node->output_count; i++) {
            const Value *output = node->outputs[i];
            bool *dropped = &job->values[output->id].dropped;
            *dropped = value_under_views(output) != output
                           ? job->values[node->inputs[0]->id].dropped
                           : (*dropped || hint_of(node) == 1) && can_repeat(node) &&
                                 !value_is_graph_output(output);
        }
    }
}

// ---- Repeating

static Value *for_backward(const Recomputation *job, Value *value) {
    return job->values[value->id].dropped ? job->values[value->id].repeat : value;
}

static void repeat_node(Recomputation *job, const Node *node) {
    Arena *lasting = &job->graph->model->arena;
    Value **inputs = NEW_ARRAY(job->arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = for_backward(job, node->inputs[i]);
    Node *repeat = graph_insert(job->graph, node_over(job->arena, node, inputs), NULL);
    repeat->name = arena_format(lasting, "%s/again", node_label(node));
    repeat->flags |= NODE_REWRITTEN | NODE_BACKWARD;
    repeat->slice = node->slice;
    repeat->hints = hints_with(lasting, node->hints, (Hint){HINT_REPEATED, attr_int(1)});
    for (int i = 0; i < node->output_count; i++) {
        Value *output = job->values[node->outputs[i]->id].repeat = repeat->outputs[i];
        output->name = output->name ? arena_format(lasting, "%s/again", output->name) : NULL;
    }
}

static bool has_dropped_output(const Recomputation *job, const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (job->values[node->outputs[i]->id].dropped)
            return true;
    return false;
}

// The repeats go to the end, from where sorting brings each to its first reader.
static void repeat_dropped(Recomputation *job) {
    Graph *graph = job->graph;
    int first_repeat = graph->model->node_limit;
    for (int n = 0; n < job->forward.count; n++)
        if (has_dropped_output(job, job->forward.items[n]))
            repeat_node(job, job->forward.items[n]);
    for (Node *node = graph->first; node && node->id < first_repeat; node = node->next)
        for (int i = 0; i < node->input_count && is_backward(node); i++)
            node_set_input(node, i, for_backward(job, node->inputs[i]));
    for (Node *node = graph->last; node; node = node->previous)
        if ((node->id >= first_repeat || has_dropped_output(job, node)) && !node_is_used(node))
            node_remove(node);
}

Status recompute_activations(Model *model, Error *error) {
    Arena arena = {0};
    Recomputation job = {model->graph, &arena, NEW_ARRAY(&arena, Activation, model->value_limit),
                         .nodes = NEW_ARRAY(&arena, ForwardNode, model->node_limit)};
    find_forward(&job);
    choose_dropped(&job);
    repeat_dropped(&job);
    arena_free(&arena);
    return graph_sort(model->graph, error);
}

// A repeat can be taken for its original only if the two read the same tensors.
static bool could_merge(const Node *node, const Table *repeats) {
    for (int i = 0; i < node->operand_count; i++) {
        const Value *operand = node->inputs[i];
        if (operand && operand->producer &&
            (operand->use_count == 1 || pointer_set_has(repeats, operand->producer)))
            return false;
    }
    return true;
}

void recompute_drop_needless_marks(Model *model) {
    Arena arena = {0};
    Table repeats = {.arena = &arena};
    for (Node *node = model->graph->first; node; node = node->next) {
        if (hints_get(node->hints, HINT_REPEATED).kind == ATTR_NONE)
            continue;
        pointer_set_add(&repeats, node);
        if (!could_merge(node, &repeats))
            node->hints = hints_without(&model->arena, node->hints, HINT_REPEATED);
    }
    arena_free(&arena);
}

// ---- Master weights

static bool is_narrowed_weight(const Value *value) {
    const Node *cast = value_under_views(value)->producer;
    const Value *master = cast && cast->op->id == OP_CAST ? cast->inputs[0] : NULL;
    return master && !master->producer && !(master->flags & VALUE_SLICED) &&
           dtype_size(master->type.dtype) > dtype_size(value->type.dtype);
}

// Going backwards, the views of a Cast are repeated first, and then the Cast for each of them.
void recompute_weight_casts(Model *model) {
    for (Node *node = model->graph->last; node; node = node->previous) {
        if (node->output_count != 1 || !is_narrowed_weight(node->outputs[0]))
            continue;
        for (Use *use = node->outputs[0]->uses, *next; use; use = next) {
            next = use->next;
            Node *reader = use->node;
            if (reader->graph != node->graph || node_is_results(reader))
                continue;
            Node *own = graph_insert(node->graph, node, reader);
            own->name = own->outputs[0]->name =
                arena_format(&model->arena, "%s/for_%d", node_label(node), own->id);
            own->flags = NODE_REWRITTEN | (reader->flags & NODE_BACKWARD);
            own->slice = reader->slice;
            own->hints =
                hints_with(&model->arena, node->hints, (Hint){HINT_REPEATED, attr_int(own->id)});
            node_set_input(reader, (int)(use - reader->uses), own->outputs[0]);
        }
        if (!node_is_used(node))
            node_remove(node);
    }
}
