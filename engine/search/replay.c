// Replaying a counterexample through the real driver and the real evaluator. Nothing is `refuted`
// on the shadow evaluator's word alone.
#include "search/subject.h"

#include "eval/eval.h"
#include "ir/order.h"
#include "passes/fixed_point.h"

typedef struct WayVisitor {
    int way;
    void (*visit)(void *context, const Match *match);
    void *context;
} WayVisitor;

static bool count_ways(void *context, const Match *match) {
    WayVisitor *visitor = context;
    if (visitor->way-- > 0)
        return false;
    visitor->visit(visitor->context, match);
    return true;
}

bool visit_way(const Subject *subject, const Instance *instance, int way,
               void (*visit)(void *context, const Match *match), void *context) {
    WayVisitor visitor = {way, visit, context};
    return matcher_run(subject->matcher, instance->builder, instance->root,
                       &(MatchVisitor){.matched = count_ways, .context = &visitor});
}

typedef struct Forcing {
    Instance *instance;
    bool applied;
} Forcing;

// Applies a match that the driver refuses, or passes over for another. Only the outputs change.
static void force(void *context, const Match *match) {
    Forcing *forcing = context;
    Builder *builder = forcing->instance->builder;
    Graph *graph = forcing->instance->model->graph;
    ValueList replacement;
    if (match->fault)
        return;
    if (match_prepare(builder, match, false, &replacement) != REFUSAL_NONE)
        replacement = (ValueList){
            COPY_ARRAY(builder->arena, Value *, match->replacement.items, match->outs.count),
            match->outs.count};
    graph_adopt(graph, builder->arena, replacement, NULL, NULL);
    instance_set_outputs(forcing->instance, replacement);
    for (Node *node = graph->last, *previous; node; node = previous) {
        previous = node->previous;
        if (!node_is_used(node))
            node_remove(node);
    }
    forcing->applied = true;
}

static void expose(void *context, const Match *match) {
    Replay *replay = context;
    replay->out_count = match->outs.count;
    instance_set_outputs(replay->before, match->outs);
}

static bool drive(const Subject *subject, Instance *instance) {
    Journal journal = {.arena = instance->builder->arena};
    DriverOptions options = {
        .unprotected = PROTECT_ALL, .matcher = subject->matcher, .stop_after = 1};
    return driver_run(instance->model, &options, &journal, instance->builder->error) ==
               DRIVER_DONE &&
           journal.steps > 0;
}

static const Tensor **evaluate(const Instance *instance, const Tensor **inputs) {
    const Graph *graph = instance->model->graph;
    const Tensor **outputs =
        NEW_ARRAY(instance->builder->arena, const Tensor *, graph->results->input_count);
    return eval_graph(instance->builder, graph, inputs, outputs, NULL) == STATUS_OK ? outputs
                                                                                    : NULL;
}

static bool shows(const Subject *subject, const Finding *finding, const Replay *replay) {
    if (finding->flaw == FLAW_INVALID)
        return !replay->got;
    if (!replay->got)
        return finding->flaw == FLAW_DTYPE || finding->flaw == FLAW_SHAPE;
    if (finding->flaw == FLAW_DTYPE || finding->flaw == FLAW_SHAPE) {
        for (int i = 0; i < replay->out_count; i++) {
            const Tensor *wanted = replay->wanted[i], *got = replay->got[i];
            if (wanted->dtype != got->dtype || wanted->sequence || got->sequence ||
                !tensor_same_shape(wanted, got))
                return true;
        }
        return false;
    }
    return finding->flaw == FLAW_DRAW ||
           finding_shows(&subject->rule, finding, replay->wanted[finding->output],
                         replay->got[finding->output]);
}

static bool try_rewriting(Subject *subject, const Counterexample *counterexample, bool by_driver,
                          Replay *replay) {
    instance_free(replay->after);
    Instance *after = replay->after =
        instance_new(&subject->scratch, subject->ops, counterexample->sketch);
    Forcing forcing = {.instance = after};
    replay->got = NULL;
    if (by_driver)
        forcing.applied = drive(subject, after);
    else
        visit_way(subject, after, counterexample->finding.way, force, &forcing);
    if (!forcing.applied) {
        instance_free(after);
        replay->after = NULL;
        return !by_driver && counterexample->finding.flaw == FLAW_INVALID;
    }
    replay->got = evaluate(after, replay->inputs);
    replay->failure = replay->got ? NULL : after->builder->error->message;
    return shows(subject, &counterexample->finding, replay);
}

bool replay_run(Subject *subject, const Counterexample *counterexample, Replay *replay) {
    const Finding *finding = &counterexample->finding;
    *replay =
        (Replay){.before = instance_new(&subject->scratch, subject->ops, counterexample->sketch)};
    subject->effort.work += 40 + 12 * counterexample->sketch->site_count;
    if (!replay->before)
        return false;
    const Node *results = replay->before->model->graph->results;
    ValueList outputs = {
        COPY_ARRAY(&subject->scratch, Value *, results->inputs, results->input_count),
        results->input_count};
    if (!visit_way(subject, replay->before, finding->way, expose, replay))
        return false;
    results = replay->before->model->graph->results;
    bool outputs_agree = outputs.count == results->input_count;
    for (int i = 0; outputs_agree && i < outputs.count; i++)
        outputs_agree = outputs.items[i] == results->inputs[i];
    replay->inputs = instance_inputs(&subject->scratch, replay->before);
    replay->wanted = evaluate(replay->before, replay->inputs);
    if (!replay->wanted || subject->rule.kind == RULE_INPLACE)
        return replay->wanted != NULL;
    // Where the flaw need not show in the numbers, nothing would tell that the driver took another
    // way.
    bool by_driver = (finding->flaw == FLAW_VALUE || finding->flaw == FLAW_OVERFLOW ||
                      (finding->flaw == FLAW_UNDEFINED && finding->way == 0)) &&
                     outputs_agree;
    return (by_driver && try_rewriting(subject, counterexample, true, replay)) ||
           try_rewriting(subject, counterexample, false, replay);
}

void replay_free(Replay *replay) {
    instance_free(replay->before);
    instance_free(replay->after);
}
