// The driver's main loop, which takes nodes from the worklist until it is empty.
//
// A visit first infers the node's types again if its inputs have changed. It then tries constant
// folding, shape propagation and merging, and stops at the first that applies. Otherwise it runs
// the matcher, and fires the first match that match_prepare and the protections allow. Any change
// queues the nodes that it may affect: see worklist.c.
//
// Nothing guarantees that a set of rules terminates, so the budgets below bound the run.
#include "passes/fixed_point.h"

#include <inttypes.h>

#include "base/guard.h"
#include "ir/hints.h"
#include "ir/order.h"
#include "language/plain.h"
#include "onnx/export/naming.h"
#include "ops/sizes/nonzero.h"
#include "passes/driver.h"

// Rules may fire FIRINGS_PER_NODE times for each node of the model, and FREE_FIRINGS times more.
// Those that fire in the last WATCHED_FIRINGS are taken to be the loop.
enum { FREE_FIRINGS = 5000, FIRINGS_PER_NODE = 20, WATCHED_FIRINGS = 500 };
// A loop that makes many nodes or large constants would fill memory long before that. So memory may
// grow only so far while none of the model's own nodes is removed: by FREE_GROWTH, and more for
// each node and each byte of constants. After that, the user's rules have LAST_FIRINGS to come to
// an end.
enum { FREE_GROWTH = 128 << 20, GROWTH_PER_NODE = 4096, GROWTH_PER_BYTE = 2, LAST_FIRINGS = 3 };
// A rule that changes one operand of a wide node builds the whole node again. So that this is not
// quadratic, rules may handle each edge of the model WIDE_WORK_PER_EDGE times in wide nodes, and
// FREE_WIDE_WORK more. After that they leave wide nodes alone.
enum { WIDE = 64, FREE_WIDE_WORK = 1 << 19, WIDE_WORK_PER_EDGE = 4 };
// A rule with several roots may need a search of the graph for cycles each time that it matches.
enum { FREE_SEARCH_STEPS = 1 << 21, SEARCH_STEPS_PER_NODE = 16 };
// Each plan of layouts reads the whole graph, and a second one seldom finds anything.
enum { MOST_LAYOUT_PLANS = 8 };
enum { PROGRESS_INTERVAL = 1 << 14 };

// Whether a case is known to hold for so many outputs of its root.
typedef struct Widening {
    const RuleCase *rule_case;
    int count;
    bool holds;
} Widening;

typedef struct DriverRun {
    Driver driver;
    int64_t budget, firings, wide_budget, search_budget;
    int first_new_node;
    size_t growth_budget, bytes_at_progress;
    int last_firings;
    RuleVec looping;
    const Rule *tried, *over_budget;
    const char *last_place;
    Table warned;
    Table wasteful; // The rules that have been warned of a firing that freed nothing.
    VEC(Widening) widenings;
    // A rule whose phase is below the floor waits until nothing else can fire anywhere.
    int64_t floor, next_floor;
    NodeVec waiting;
    NodeVec planned; // What is left of the latest plan of layouts.
    int plans;
    Node *visited;
    bool resumed; // Of the visited node.
    bool vetoed;
} DriverRun;

static void warn_at(DriverRun *run, const Rule *rule, const Node *node, const char *complaint,
                    const char *reason) {
    Diagnostics *diagnostics = run->driver.options->diagnostics;
    if (diagnostics && pointer_set_add(&run->warned, rule))
        report_warning(
            diagnostics,
            arena_format(&run->driver.scratch, "%s:%d:%d", rule->file, rule->line, rule->column),
            "rule %s %s at node '%s', and was not applied there: %s", rule->name, complaint,
            node_label(node), reason);
}

static void warn_once(DriverRun *run, const Match *match, const char *complaint) {
    warn_at(run, match->rule, match->nodes[0], complaint, run->driver.builder.error->message);
}

// Answers for the limits that the last rule's clauses have met. The library's rules are meant to
// pass over what is too large for them.
static void note_limits(DriverRun *run) {
    ClauseLimit limit = run->driver.builder.exceeded;
    run->driver.builder.exceeded = CLAUSE_LIMIT_NONE;
    if (limit == CLAUSE_LIMIT_NONE || !run->tried || run->tried->shipped)
        return;
    if (limit == CLAUSE_LIMIT_BUDGET)
        run->over_budget = run->tried;
    else
        warn_at(run, run->tried, run->visited, "meets a limit", clause_limit_text(limit));
}

static size_t bytes_in_use(const DriverRun *run) {
    const Driver *driver = &run->driver;
    return driver->model->arena.bytes + driver->arena.bytes + driver->journal->arena->bytes;
}

static void note_progress(DriverRun *run, const Node *node) {
    if (node->id >= run->first_new_node || !(node->flags & NODE_REMOVED))
        return;
    run->bytes_at_progress = bytes_in_use(run);
    run->last_firings = 0;
}

static void count_firing(DriverRun *run, const Match *match) {
    bool overgrown = bytes_in_use(run) > run->bytes_at_progress + run->growth_budget;
    run->last_firings += overgrown && !match->rule->shipped;
    if (++run->firings <= run->budget - WATCHED_FIRINGS && !overgrown)
        return;
    run->last_place = node_label(match->nodes[0]);
    for (int i = 0; i < run->looping.count; i++)
        if (run->looping.items[i] == match->rule)
            return;
    PUSH(&run->driver.arena, run->looping, match->rule);
}

// "conv1/Mul_7".
static const char *numbered_name(Arena *arena, const char *stem, const char *op, int number) {
    size_t stem_length = strlen(stem), op_length = strlen(op);
    size_t capacity = stem_length + op_length + sizeof "/_2147483647";
    Text name = {arena, arena_take(arena, capacity, 1), 0, capacity};
    text_add_bytes(&name, stem, stem_length);
    text_add_bytes(&name, "/", stem_length > 0);
    text_add_bytes(&name, op, op_length);
    text_add(&name, "_");
    text_add_count(&name, (uint64_t)number);
    return name.data;
}

// New nodes are named after the original node that they descend from.
void driver_name_new_nodes(Driver *driver, const Node *root, NodeVec added) {
    Arena *arena = &driver->model->arena;
    const char *stem = driver_state(driver, root)->stem;
    stem = stem ? stem : node_label(root);
    for (int n = 0; n < added.count; n++) {
        Node *node = added.items[n];
        node->name = numbered_name(arena, stem, node->op->name, ++driver->names_made);
        node->origin = root->origin;
        node->hints = hints_over(arena, node->hints, root->hints);
        node->flags |= NODE_REWRITTEN | (root->flags & NODE_BACKWARD);
        node->slice = root->slice;
        driver_state(driver, node)->stem = stem;
        for (int i = 0; i < node->output_count; i++)
            node->outputs[i]->name = i ? arena_format(arena, "%s_%d", node->name, i) : node->name;
    }
}

// The root may lack a hint that another matched node has, as the Add after a MatMul may.
static void inherit_inner_hints(Driver *driver, const Match *match, NodeVec added) {
    Arena *arena = &driver->model->arena;
    for (int m = 1; m < match->node_count; m++) {
        if (node_joins_slices(match->nodes[m]))
            continue;
        const Hints *hints = hints_to_pass_on(arena, match->nodes[m]->hints);
        for (int n = 0; n < added.count && hints; n++)
            if (!hints_include(added.items[n]->hints, hints))
                added.items[n]->hints = hints_over(arena, added.items[n]->hints, hints);
    }
}

static NodeVec adopt(Driver *driver, const Match *match, ValueList replacement) {
    if (replacement.count == 1 && !value_is_draft(replacement.items[0]))
        return (NodeVec){0};
    Node *root = match->nodes[0];
    ValueVec *constants = &driver->model->graph->constants;
    int first_constant = constants->count, first_value = driver->model->value_limit;
    NodeVec added = {0};
    graph_adopt(root->graph, &driver->scratch, replacement, root, &added);
    driver_name_new_nodes(driver, root, added);
    inherit_inner_hints(driver, match, added);
    for (int i = 0; i < replacement.count; i++) {
        Value *value = replacement.items[i];
        if (value->id < first_value)
            continue;
        value->name = match->outs.items[i]->name;
        value->origin = match->outs.items[i]->origin;
        refine_with(value, match->outs.items[i]->type);
    }
    for (int c = first_constant; c < constants->count && driver->options->simplify; c++) {
        Value *constant = constants->items[c];
        driver->size_budget -= constant->uses ? (int64_t)tensor_bytes(constant->constant) : 0;
        Value *merged = merge_constant(driver, constant);
        for (int i = 0; i < replacement.count; i++)
            replacement.items[i] = replacement.items[i] == constant ? merged : replacement.items[i];
    }
    return added;
}

// Readers come before what they read, but for a node that the pattern reaches twice.
static void remove_matched(Driver *driver, const Match *match) {
    for (bool removed = true; removed;) {
        removed = false;
        for (int i = 0; i < match->node_count; i++) {
            Node *node = match->nodes[i];
            if (!(node->flags & NODE_REMOVED) && !node_is_used(node)) {
                driver_remove(driver, node);
                removed = true;
            }
        }
    }
}

static void record_matched(Driver *driver, const Match *match) {
    for (int i = 0; i < match->node_count; i++) {
        bool repeated = false;
        for (int j = 0; j < i; j++)
            repeated |= match->nodes[j] == match->nodes[i];
        if (!repeated)
            driver_record_node(driver, match->nodes[i], false);
    }
}

NodeVec driver_fire(Driver *driver, const Match *match, ValueList replacement) {
    record_matched(driver, match);
    int first_value = driver->model->value_limit;
    NodeVec added = adopt(driver, match, replacement);
    for (int n = 0; n < added.count; n++) {
        driver_record_node(driver, added.items[n], true);
        protector_node_added(driver->protector, &driver->builder, added.items[n]);
        driver_enqueue_new(driver, added.items[added.count - 1 - n]);
    }
    for (int i = 0; i < replacement.count; i++) {
        if (replacement.items[i]->id < first_value || !replacement.items[i]->producer)
            driver_record_value(driver, match->outs.items[i], replacement.items[i]);
        driver_replace(driver, match->outs.items[i], replacement.items[i]);
    }
    remove_matched(driver, match);
    return added;
}

static bool is_read_by(const Node *node, Node *const *readers, int count) {
    for (int n = 0; n < count; n++)
        for (int i = 0; !(readers[n]->flags & NODE_REMOVED) && i < readers[n]->input_count; i++)
            if (readers[n]->inputs[i]->producer == node)
                return true;
    return false;
}

// Warns if a matched node has stayed only for readers outside the match, and the graph has not
// become smaller. The new nodes then repeat its work.
static void warn_if_nothing_freed(DriverRun *run, const Match *match, ValueList replacement,
                                  NodeVec added) {
    Diagnostics *diagnostics = run->driver.options->diagnostics;
    if (!diagnostics || match->rule->shipped || match->node_count > WIDE)
        return;
    Table seen = {.arena = &run->driver.scratch};
    int made = 0, freed = 0;
    const Node *stayed = NULL;
    for (int i = 0; i < replacement.count; i++)
        if (replacement.items[i]->producer && replacement.items[i] != match->outs.items[i])
            pointer_set_add(&seen, replacement.items[i]->producer);
    for (int i = 0; i < added.count; i++)
        made += !node_is_foldable(added.items[i]);
    for (int i = 0; i < match->node_count; i++) {
        const Node *node = match->nodes[i];
        if (!pointer_set_add(&seen, node))
            continue;
        freed += (node->flags & NODE_REMOVED) != 0;
        if (!(node->flags & NODE_REMOVED) && !stayed &&
            !is_read_by(node, added.items, added.count) &&
            !is_read_by(node, match->nodes, match->node_count))
            stayed = node;
    }
    if (stayed && made > 0 && freed <= made && pointer_set_add(&run->wasteful, match->rule))
        rule_warn(diagnostics, match->rule, WARNING_FREES_NOTHING,
                  "rule %s frees no node at '%s', since something else still reads '%s' (%s); a "
                  "clause such as `when uses(t) == 1` would leave it alone",
                  match->rule->name, node_label(match->nodes[0]), node_label(stayed),
                  stayed->op->name);
}

// A rule speaks only of the first output of its root. If others are read, the old node would stay
// beside the new one. So the checker is asked whether the new node can take those over too.
static bool holds_for_outputs(DriverRun *run, const Match *wider) {
    const DriverOptions *options = run->driver.options;
    for (int i = 0; i < run->widenings.count; i++) {
        const Widening *known = &run->widenings.items[i];
        if (known->rule_case == wider->rule_case && known->count == wider->outs.count)
            return known->holds;
    }
    const Rule *rule =
        rule_for_outputs(&run->driver.scratch, wider->rule, wider->rule_case, wider->outs.count);
    bool holds = rule && options->passes(options->context, rule);
    PUSH(&run->driver.arena, run->widenings,
         (Widening){wider->rule_case, wider->outs.count, holds});
    return holds;
}

static bool changes_a_use(const Match *match, ValueList replacement) {
    for (int i = 0; i < match->outs.count; i++)
        if (match->outs.items[i]->uses && match->outs.items[i] != replacement.items[i])
            return true;
    return false;
}

static bool wants(void *context, const Rule *rule) {
    DriverRun *run = context;
    note_limits(run);
    if (run->over_budget)
        return false;
    run->tried = rule;
    // A user's rule goes on to get its warning.
    bool is_limited = rule->shipped && run->driver.options->for_file;
    run->driver.builder.opset_limit = is_limited ? run->driver.model->opset : 0;
    if (rule->phase >= run->floor)
        return !run->resumed || rule->phase == run->floor;
    if (run->waiting.count == 0 || rule->phase > run->next_floor)
        run->next_floor = rule->phase;
    NodeState *state = driver_state(&run->driver, run->visited);
    if (!state->waits)
        PUSH(&run->driver.arena, run->waiting, run->visited);
    state->waits = true;
    return false;
}

// NULL at the fixed point.
static Node *next_node(DriverRun *run) {
    Node *node = run->planned.count ? NULL : driver_next(&run->driver);
    if (node)
        return node;
    if (!run->planned.count && !run->waiting.count && run->plans++ < MOST_LAYOUT_PLANS)
        run->planned = layout_plan(&run->driver);
    if (run->planned.count || !run->waiting.count)
        return run->planned.count ? run->planned.items[0] : NULL;
    run->floor = run->next_floor;
    for (int i = 0; i < run->waiting.count; i++) {
        driver_enqueue(&run->driver, run->waiting.items[i]);
        NodeState *state = driver_state(&run->driver, run->waiting.items[i]);
        state->waits = state->tried = false;
        state->resumed = true;
    }
    run->waiting.count = 0;
    return driver_next(&run->driver);
}

static bool affords(DriverRun *run, const Node *node) {
    int width = node->input_count + node->output_count;
    if (width <= WIDE)
        return true;
    run->wide_budget -= width;
    return run->wide_budget >= 0;
}

static bool on_match(void *context, const Match *match) {
    DriverRun *run = context;
    if (match->rule->kind != RULE_REWRITE)
        return false;
    if (run->driver.builder.exceeded == CLAUSE_LIMIT_BUDGET)
        return !match->rule->shipped;
    for (int i = 0; i < match->node_count; i++)
        if (!affords(run, match->nodes[i]))
            return true;
    Match wider;
    if (!match->rule->shipped && run->driver.options->passes &&
        match_further_outputs(&run->driver.builder, match, &wider) &&
        holds_for_outputs(run, &wider))
        match = &wider;
    ValueList replacement;
    Refusal refusal = prepare_within(&run->driver.builder, match, run->driver.options->for_file,
                                     &run->search_budget, &replacement);
    if (refusal == REFUSAL_FAULT || refusal == REFUSAL_DTYPE || refusal == REFUSAL_SHAPE)
        warn_once(run, match, "is wrong");
    // The library's rules are meant to wait for a newer opset, but an author would wonder.
    if (refusal == REFUSAL_OPSET && !match->rule->shipped)
        warn_once(run, match, "cannot be written");
    if (refusal != REFUSAL_NONE || !changes_a_use(match, replacement))
        return false;
    if (matcher_run_larger(&run->driver.builder, match,
                           &(MatchVisitor){.matched = on_match, .context = run})) {
        if (!(match->nodes[0]->flags & NODE_REMOVED))
            driver_enqueue(&run->driver, match->nodes[0]);
        return true;
    }
    if (!protector_allows_firing(run->driver.protector, &run->driver.builder, match, replacement)) {
        if (match->rule->mandatory)
            warn_once(run, match, "is held back");
        return false;
    }
    const DriverOptions *options = run->driver.options;
    run->vetoed = options->approves &&
                  !options->approves(options->context, &run->driver.builder, match, replacement);
    if (run->vetoed)
        return true;
    count_firing(run, match);
    driver_record(&run->driver, match->rule->name, match->rule);
    warn_if_nothing_freed(run, match, replacement, driver_fire(&run->driver, match, replacement));
    for (int i = 0; i < match->node_count; i++)
        note_progress(run, match->nodes[i]);
    return true;
}

static void try_rules(DriverRun *run, Node *node) {
    Driver *driver = &run->driver;
    const Matcher *matcher = driver->options->matcher;
    NodeState *state = driver_state(driver, node);
    bool changed = state->changed;
    int depth = state->depth;
    MatchVisitor visitor = {.matched = on_match,
                            .wants = wants,
                            .context = run,
                            .depth = changed && state->tried ? depth : 0};
    run->visited = node;
    run->tried = NULL;
    run->resumed = state->resumed;
    state->changed = false;
    state->tried = true;
    // If it survives a firing, the rules after that one have not had their turn.
    if (affords(run, node) && matcher_run(matcher, &driver->builder, node, &visitor))
        driver_state(driver, node)->tried = false;
    note_limits(run);
    if (changed && !(node->flags & NODE_REMOVED) && depth < matcher_inner_height(matcher, node->op))
        for (int i = 0; i < node->output_count; i++)
            driver_enqueue_users(driver, node->outputs[i], depth + 1, false);
}

static unsigned excluded_built_ins(const Node *node) {
    return (hints_exclude(node->hints, CONSTANT_FOLDING) ? SKIP_FOLDING : 0U) |
           (hints_exclude(node->hints, COMMON_SUBEXPRESSION) ? SKIP_MERGING : 0U) |
           (hints_exclude(node->hints, SHAPE_PROPAGATION) ? SKIP_SHAPES : 0U);
}

static Status visit(DriverRun *run, Node *node) {
    Driver *driver = &run->driver;
    if (run->planned.count) {
        run->planned.items++;
        run->planned.count--;
        if (!(node->flags & NODE_REMOVED))
            layout_move(driver, node, (MatchVisitor){.matched = on_match, .context = run});
        return STATUS_OK;
    }
    if (driver_state(driver, node)->stale) {
        driver_state(driver, node)->stale = false;
        TRY(refine_types(driver, node));
    }
    if (driver->options->simplify) {
        if (!node_is_used(node)) {
            PUSH(&driver->arena, driver->dying, node);
            return STATUS_OK;
        }
        unsigned skipped = driver->options->skipped;
        if ((driver->options->for_file && naming_needs_node(node)) || node->flags & NODE_LEFT_ALONE)
            skipped |= SKIP_FOLDING | SKIP_MERGING | SKIP_SHAPES;
        if (node->hints && !(driver->options->unprotected & PROTECT_HINTS))
            skipped |= excluded_built_ins(node);
        if ((!(skipped & SKIP_FOLDING) && fold_constants(driver, node)) ||
            (!(skipped & SKIP_SHAPES) && fold_shapes(driver, node)) ||
            (!(skipped & SKIP_MERGING) && merge_node(driver, node)))
            return STATUS_OK;
    }
    if (driver->options->matcher)
        try_rules(run, node);
    merge_remember(driver);
    const Rule *rule = run->over_budget;
    return rule ? fail(driver->builder.error, STATUS_INVALID, "rule %s (%s:%d) at node '%s': %s",
                       rule->name, rule->file, rule->line, node_label(node),
                       clause_limit_text(CLAUSE_LIMIT_BUDGET))
                : STATUS_OK;
}

static void merge_constants_of(Driver *driver, const Graph *graph) {
    for (int i = 0; i < graph->constants.count; i++) {
        Value *constant = graph->constants.items[i];
        const Value *survivor = constant->uses ? merge_constant(driver, constant) : constant;
        if (survivor == constant)
            continue;
        driver_record(driver, COMMON_SUBEXPRESSION, NULL);
        journal_note(driver->journal, constant->name ? constant->name : "", "Constant", false);
        driver_record_value(driver, constant, survivor);
    }
}

static size_t constant_bytes(const Graph *graph) {
    size_t bytes = 0;
    for (int i = 0; i < graph->constants.count; i++)
        if (graph->constants.items[i]->constant) // Autodiff hides the contents of a weight.
            bytes += tensor_bytes(graph->constants.items[i]->constant);
    return bytes;
}

static void start(DriverRun *run) {
    Driver *driver = &run->driver;
    run->warned.arena = run->wasteful.arena = &driver->arena;
    run->floor = driver->options->matcher ? matcher_first_phase(driver->options->matcher) : 0;
    // Rules seldom make more nodes than there were.
    RESERVE(&driver->arena, driver->states, 2 * (size_t)driver->model->node_limit);
    RESERVE(&driver->arena, driver->queue, driver->model->node_limit);
    graph_collect_nodes(driver->model->graph, &driver->arena, &driver->queue);
    int count = driver->queue.count;
    run->budget = FREE_FIRINGS + (int64_t)FIRINGS_PER_NODE * count;
    run->search_budget = FREE_SEARCH_STEPS + (int64_t)SEARCH_STEPS_PER_NODE * count;
    run->wide_budget = FREE_WIDE_WORK;
    run->first_new_node = driver->model->node_limit;
    run->bytes_at_progress = bytes_in_use(run);
    run->growth_budget = FREE_GROWTH + (size_t)GROWTH_PER_NODE * (size_t)count +
                         GROWTH_PER_BYTE * constant_bytes(driver->model->graph);
    bool knows_more = sizes_rule_out_zeros(&driver->builder, driver->model);
    for (int n = 0; n < count; n++) {
        Node *node = driver->queue.items[n];
        driver_state(driver, node)->stale = knows_more && node->op->id == OP_RESHAPE;
        for (int i = 0; i < node->subgraph_count; i++)
            run->growth_budget += GROWTH_PER_BYTE * constant_bytes(node->subgraphs[i]);
        driver_state(driver, node)->queued = true;
        run->wide_budget += (int64_t)WIDE_WORK_PER_EDGE * (node->input_count + node->output_count);
        if (driver->options->simplify && !node_is_used(node))
            PUSH(&driver->arena, driver->dying, node);
    }
    if (!driver->options->simplify)
        return;
    fold_start(driver);
    driver_sweep(driver);
    merge_constants_of(driver, driver->model->graph);
    for (int n = 0; n < count && driver->model->nests; n++)
        for (int i = 0; i < driver->queue.items[n]->subgraph_count; i++)
            merge_constants_of(driver, driver->queue.items[n]->subgraphs[i]);
    if (driver->options->for_file && !(driver->options->skipped & SKIP_MERGING))
        tie_weights(driver);
}

static DriverResult report_loop(DriverRun *run, Error *error) {
    Text names = {.arena = &run->driver.arena};
    for (int i = 0; i < run->looping.count; i++) {
        const Rule *rule = run->looping.items[i];
        text_format(&names, "%s%s (%s:%d)", i ? ", " : "", rule->name, rule->file, rule->line);
    }
    fail(error, STATUS_INVALID,
         "the rules loop: after %" PRId64 " firings, these still fire, last at node '%s': %s",
         run->firings, run->last_place, text_string(&names));
    return DRIVER_LOOPS;
}

static DriverResult run_to_fixed_point(DriverRun *run, Error *error) {
    Driver *driver = &run->driver;
    const DriverOptions *options = driver->options;
    start(run);
    int64_t visits = 0;
    for (Node *node; (node = next_node(run));) {
        guard_poll();
        ArenaMark mark = arena_mark(&driver->scratch);
        if (options->stop_after && driver->journal->steps >= options->stop_after)
            break;
        if (visit(run, node) != STATUS_OK)
            return DRIVER_INVALID;
        if (run->vetoed)
            return DRIVER_VETOED;
        driver_sweep(driver);
        arena_rewind(&driver->scratch, mark);
        note_progress(run, node);
        if (run->firings >= run->budget || run->last_firings >= LAST_FIRINGS)
            return report_loop(run, error);
        if (options->progress && ++visits % PROGRESS_INTERVAL == 0)
            options->progress(options->context, driver->journal->steps);
    }
    return graph_sort(driver->model->graph, error) == STATUS_OK ? DRIVER_DONE : DRIVER_INVALID;
}

void driver_open(Driver *driver, Model *model, const DriverOptions *options, Journal *journal,
                 Error *error) {
    *driver = (Driver){.model = model, .options = options, .journal = journal};
    driver->builder = builder_for(model, &driver->scratch, error);
    driver->builder.avoids_open_results = !(options->unprotected & PROTECT_OPEN_RESULTS);
    driver->builder.types = type_cache_new(&driver->arena);
    driver->protector = protector_new(&driver->arena, model, options->unprotected,
                                      options->for_file ? options->runtime : NULL);
    driver->expressions.arena = driver->constants.arena = driver->sizes.arena = &driver->arena;
    driver->names_made = model->node_limit; // So that no name repeats one of an earlier run.
}

void driver_close(Driver *driver) {
    arena_free(&driver->scratch);
    arena_free(&driver->arena);
}

DriverResult driver_run(Model *model, const DriverOptions *options, Journal *journal,
                        Error *error) {
    DriverRun run = {0};
    driver_open(&run.driver, model, options, journal, error);
    DriverResult result = run_to_fixed_point(&run, error);
    driver_close(&run.driver);
    return result;
}
