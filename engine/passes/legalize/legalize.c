// Walks the model in order, and lowers each node that the runtime does not accept.
//
// The search gives the first step of the cheapest way. That is fired as any rule is, and its new
// nodes are folded or lowered at once, so that no simplification comes between the steps. A node
// with no whole way to accepted nodes stays as it is.
#include "passes/legalize/legalizer.h"

#include "base/guard.h"
#include "ir/order.h"
#include "onnx/export/naming.h"
#include "onnx/onnx.h"

enum { MOST_UNROLLED_NODES = 1 << 17 };
// A node of the model may differ from its kind, and so lead further than the search foresaw.
enum { MOST_DEPTH = 64, FREE_FIRINGS = 64, FIRINGS_PER_FORESEEN = 4 };

static bool has_stopped(const Legalizer *legalizer) {
    const Driver *driver = &legalizer->driver;
    int64_t limit = driver->options->stop_after;
    return legalizer->vetoed || (limit && driver->journal->steps >= limit);
}

typedef struct Choice {
    int ordinal;
    NodeVec added;
} Choice;

static bool fire_chosen(Legalizer *legalizer, const Offer *offer, void *context) {
    Choice *choice = context;
    Driver *driver = &legalizer->driver;
    const DriverOptions *options = driver->options;
    if (offer->ordinal != choice->ordinal)
        return false;
    legalizer->vetoed = options->approves && !options->approves(options->context, &driver->builder,
                                                                offer->match, offer->replacement);
    if (legalizer->vetoed)
        return true;
    driver_record(driver, offer->match->rule->name, offer->rule);
    NodeVec added = driver_fire(driver, offer->match, offer->replacement);
    for (int n = 0; n < added.count; n++) {
        PUSH(&driver->arena, choice->added, added.items[n]);
        PUSH(&driver->arena, driver->dying, added.items[n]);
    }
    return true;
}

static const Way *cheapest_way(const Kind *kind) {
    for (int i = 0; i < kind->ways.count && kind->cost < UNSOLVED; i++)
        if (!kind->ways.items[i].refusal && way_cost(&kind->ways.items[i]) <= kind->cost)
            return &kind->ways.items[i];
    return NULL;
}

static bool is_iterated(const Node *node) {
    return node->op->id == OP_LOOP || node->op->id == OP_SCAN;
}

static void note(Legalizer *legalizer, const Node *node, const char *what) {
    Driver *driver = &legalizer->driver;
    *pointer_slot(&legalizer->notes, node) =
        arena_format(&driver->arena, "; it cannot be %s: %s", what, driver->builder.error->message);
}

static bool fold(Legalizer *legalizer, Node *node) {
    Driver *driver = &legalizer->driver;
    if ((driver->options->skipped & SKIP_FOLDING) || (node->flags & NODE_LEFT_ALONE) ||
        naming_needs_node(node))
        return false;
    if (!node_is_foldable(node))
        return has_known_result(node) && fold_shapes(driver, node);
    fail(driver->builder.error, STATUS_UNSUPPORTED,
         "its result is too large or too slow to compute");
    if (fold_regardless(driver, node))
        return true;
    note(legalizer, node, "folded");
    return false;
}

// Where a node comes from, which decides whether it is folded although it is accepted.
typedef enum Provenance { FROM_MODEL, FROM_LOWERING, FROM_FOLDING_ALL } Provenance;

static Status lower(Legalizer *legalizer, Node *node, Provenance from, int depth);

static Status lower_all(Legalizer *legalizer, NodeVec nodes, Provenance from, int depth) {
    for (int n = 0; n < nodes.count; n++) {
        ArenaMark mark = arena_mark(&legalizer->driver.scratch);
        TRY(lower(legalizer, nodes.items[n], from, depth));
        arena_rewind(&legalizer->driver.scratch, mark);
    }
    return STATUS_OK;
}

static Status lower_subgraphs(Legalizer *legalizer, const Node *node) {
    for (int g = 0; g < node->subgraph_count; g++) {
        NodeVec nodes = {0};
        for (Node *inner = node->subgraphs[g]->first; inner; inner = inner->next)
            PUSH(&legalizer->driver.scratch, nodes, inner);
        TRY(lower_all(legalizer, nodes, FROM_MODEL, 0));
    }
    return STATUS_OK;
}

static Status lower_control(Legalizer *legalizer, Node *node) {
    Driver *driver = &legalizer->driver;
    NodeVec added = {0};
    if (!is_iterated(node) || (driver->options->skipped & SKIP_UNROLLING) ||
        is_accepted(legalizer, node))
        return lower_subgraphs(legalizer, node);
    if (unroll(legalizer, node, &added) == STATUS_OK)
        return lower_all(legalizer, added, FROM_MODEL, 0);
    note(legalizer, node, "unrolled");
    return lower_subgraphs(legalizer, node);
}

static Status lower_by_search(Legalizer *legalizer, Node *node, int depth) {
    arena_rewind(&legalizer->roots, (ArenaMark){0});
    const Kind *root = search_from(legalizer, node);
    const Way *way = cheapest_way(root);
    if (!way) {
        fold(legalizer, node);
        return STATUS_OK;
    }
    if (depth == 0)
        legalizer->fuel =
            FREE_FIRINGS + FIRINGS_PER_FORESEEN * (root->cost / NODE_COST + root->cost % NODE_COST);
    if (depth == MOST_DEPTH || --legalizer->fuel < 0)
        return STATUS_OK;
    bool names_output = naming_needs_node(node);
    Choice choice = {.ordinal = way->ordinal};
    Provenance from = way->folds_all ? FROM_FOLDING_ALL : FROM_LOWERING;
    offers_visit(legalizer, root, fire_chosen, &choice);
    return names_output ? STATUS_OK : lower_all(legalizer, choice.added, from, depth + 1);
}

static Status lower(Legalizer *legalizer, Node *node, Provenance from, int depth) {
    Driver *driver = &legalizer->driver;
    guard_poll();
    driver_sweep(driver);
    // What only names an output comes last, or simplification would undo its lowering.
    if (has_stopped(legalizer) || (node->flags & NODE_REMOVED) ||
        (naming_needs_node(node) && !legalizer->task->finished))
        return STATUS_OK;
    if (driver_state(driver, node)->stale) {
        driver_state(driver, node)->stale = false;
        TRY(refine_types(driver, node));
    }
    if (node->subgraph_count)
        return lower_control(legalizer, node);
    bool is_cheap = from == FROM_FOLDING_ALL || node->opaque || !fold_growth(node);
    if (from != FROM_MODEL && is_cheap && fold(legalizer, node))
        return STATUS_OK;
    if (node->opaque || is_accepted(legalizer, node) || !node_is_used(node) ||
        (from == FROM_MODEL && is_cheap && fold(legalizer, node)))
        return STATUS_OK;
    return lower_by_search(legalizer, node, depth);
}

// ---- Finishing

// The writer adds an Identity for an output whose value has another name.
static Status lower_copies(Legalizer *legalizer, Naming *naming, Graph *graph) {
    Driver *driver = &legalizer->driver;
    const PortName *ports = naming_ports(naming, graph);
    for (int i = 0; i < graph->results->input_count; i++) {
        Value *value = graph->results->inputs[i];
        Node *copy = value->producer;
        if (ports[i].needs_copy) {
            if (build_node(
                    &driver->builder,
                    (Call){op_of(driver->model->ops, OP_IDENTITY), &value, .operand_count = 1},
                    &copy) != STATUS_OK ||
                is_accepted(legalizer, copy))
                continue;
            copy = graph_insert(graph, copy, NULL);
            copy->outputs[0]->name = graph->ports[i].name;
            node_set_input(graph->results, i, copy->outputs[0]);
        }
        if (copy && naming_needs_node(copy))
            TRY(lower(legalizer, copy, FROM_MODEL, 0));
    }
    return STATUS_OK;
}

static void list_node(Legalizer *legalizer, Node *node) {
    Legalization *task = legalizer->task;
    arena_rewind(&legalizer->roots, (ArenaMark){0});
    Kind *root = search_from(legalizer, node);
    const char *obstacle = pointer_get(&legalizer->notes, node);
    Unaccepted left = {arena_format(task->arena, "%s", node_label(node)),
                       arena_format(task->arena, "%s", node_op_name(node)),
                       obstacle ? arena_format(task->arena, "%s%s", root->rejection, obstacle)
                                : arena_format(task->arena, "%s", reason_for(legalizer, root))};
    PUSH(task->arena, task->left, left);
}

// The runtime has judged the pads that `auto_pad` stands for, so those are what the file gets.
static void make_pads_explicit(Driver *driver, Node *node) {
    if (((node->op->flags & OP_SLIDES) || node->op->window) && !(node->flags & NODE_LEFT_ALONE) &&
        onnx_can_express(&driver->scratch, driver->model, node, driver->builder.error))
        node->flags |= NODE_REWRITTEN;
}

static Status finish(Legalizer *legalizer) {
    Driver *driver = &legalizer->driver;
    Graph *graph = driver->model->graph;
    NodeVec nodes = {0};
    graph_collect_nodes(graph, &driver->arena, &nodes);
    Naming naming = naming_new(&driver->arena, driver->model);
    TRY(lower_copies(legalizer, &naming, graph));
    for (int n = 0; n < nodes.count; n++)
        for (int g = 0; g < nodes.items[n]->subgraph_count; g++)
            TRY(lower_copies(legalizer, &naming, nodes.items[n]->subgraphs[g]));
    nodes.count = 0;
    graph_collect_nodes(graph, &driver->arena, &nodes);
    for (int n = 0; n < nodes.count && !has_stopped(legalizer); n++) {
        ArenaMark mark = arena_mark(&driver->scratch);
        make_pads_explicit(driver, nodes.items[n]);
        if (!runtime_accepts(legalizer->task->runtime, &driver->builder, driver->model,
                             nodes.items[n]))
            list_node(legalizer, nodes.items[n]);
        arena_rewind(&driver->scratch, mark);
    }
    return STATUS_OK;
}

static Status run(Legalizer *legalizer) {
    Driver *driver = &legalizer->driver;
    Legalization *task = legalizer->task;
    int64_t steps = driver->journal->steps;
    NodeVec nodes = {0};
    for (Node *node = driver->model->graph->first; node; node = node->next)
        PUSH(&driver->arena, nodes, node);
    TRY(lower_all(legalizer, nodes, FROM_MODEL, 0));
    driver_sweep(driver);
    task->finished = task->is_last || driver->journal->steps == steps || has_stopped(legalizer);
    if (task->finished)
        TRY(finish(legalizer));
    return graph_sort(driver->model->graph, driver->builder.error);
}

DriverResult legalize_model(Model *model, const DriverOptions *options, Legalization *legalization,
                            Journal *journal, Error *error) {
    Legalizer legalizer = {.task = legalization, .unroll_budget = MOST_UNROLLED_NODES};
    driver_open(&legalizer.driver, model, options, journal, error);
    legalizer.kinds.arena = legalizer.notes.arena = &legalizer.driver.arena;
    Status status = run(&legalizer);
    arena_free(&legalizer.roots);
    driver_close(&legalizer.driver);
    return status != STATUS_OK ? DRIVER_INVALID : legalizer.vetoed ? DRIVER_VETOED : DRIVER_DONE;
}
