// One attempt at a proof, and what it found, in words.
#include "equivalence/equivalence.h"

#include <inttypes.h>

#include "equivalence/pairing.h"
#include "ir/order.h"

enum { MAX_FRONTIER = 3, MAX_PIECES = 1000 };

typedef struct Findings {
    Arena *arena;
    Equivalence result;
    Table open_nodes; // Of the second model.
} Findings;

// ---- Assumptions

static void add_names(Text *text, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        text_format(text, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " and ", names[i]);
}

static void list_assumptions(Arena *arena, const Premises *premises, SentenceVec *list) {
    PUSH(arena, *list, "the first model runs without an error on the inputs");
    if (premises->symbolic) {
        PUSH(arena, *list,
             "the sizes of the inputs are related as their names say, and each size is below 2^31");
        PUSH(arena, *list, "arithmetic on sizes does not overflow");
    }
    if (premises->joins)
        PUSH(arena, *list, "the operands of each Concat fit together, even those that are empty");
    if (premises->stacks)
        PUSH(arena, *list,
             "each Loop runs at least once, unless its body declares every size that it stacks");
    if (premises->reals)
        PUSH(arena, *list, "floats are real numbers, so arithmetic neither rounds nor overflows");
    if (premises->rounded)
        PUSH(arena, *list,
             arena_format(
                 arena,
                 "%" PRId64 " folded number%s for %s exact value%s, from which rounding has "
                 "moved %s by at most %.2g, relatively",
                 premises->rounded, premises->rounded == 1 ? " stands" : "s stand",
                 premises->rounded == 1 ? "its" : "their", premises->rounded == 1 ? "" : "s",
                 premises->rounded == 1 ? "it" : "them", premises->largest_error));
    if (premises->unknown_ops.count) {
        Text text = {.arena = arena};
        text_add(&text, "the results of ");
        add_names(&text, premises->unknown_ops.items, premises->unknown_ops.count);
        text_add(&text, " depend only on their inputs and attributes");
        PUSH(arena, *list, text_string(&text));
    }
    if (premises->draws)
        PUSH(arena, *list,
             "each random op draws the same numbers as its partner in the other model");
    if (premises->inplace)
        PUSH(arena, *list, "no inplace op overwrites a tensor that is still needed");
    if (premises->by_position)
        PUSH(arena, *list, "inputs and outputs whose names differ correspond by their positions");
    if (premises->dropped_inputs.count) {
        Text text = {.arena = arena};
        text_add(&text, "the second model is not given ");
        add_names(&text, premises->dropped_inputs.items, premises->dropped_inputs.count);
        text_add(&text, ", which it does not have and the outputs do not depend on");
        PUSH(arena, *list, text_string(&text));
    }
}

// ---- What stays open

// Appends the nodes between a value and the settled values before it, unless `seen` has them.
static void collect_open(Pairing *pairing, int which, const Value *value, Table *seen,
                         NodeVec *nodes) {
    Arena *arena = pairing->arena;
    int next = nodes->count;
    if (value->producer && !pairing_is_settled(pairing, which, value) &&
        pointer_set_add(seen, value->producer))
        PUSH(arena, *nodes, value->producer);
    for (; next < nodes->count; next++) {
        const Node *node = nodes->items[next];
        for (int g = -1; g < node->subgraph_count; g++) {
            const Node *reader = g < 0 ? node : node->subgraphs[g]->results;
            for (int i = 0; i < reader->input_count; i++) {
                const Value *input = reader->inputs[i];
                if (input && input->producer && !pairing_is_settled(pairing, which, input) &&
                    pointer_set_add(seen, input->producer))
                    PUSH(arena, *nodes, input->producer);
            }
        }
    }
}

static void add_piece(Findings *findings, OpenPiece piece) {
    Equivalence *result = &findings->result;
    for (int i = 0; i < result->pieces.count && piece.rule; i++)
        if (result->pieces.items[i].rule &&
            string_equal(result->pieces.items[i].rule, piece.rule)) {
            result->pieces.items[i].places++;
            return;
        }
    if (result->pieces.count < MAX_PIECES)
        PUSH(findings->arena, result->pieces, piece);
}

static void stays_open(Pairing *pairing, const Value *first, const Value *second) {
    Findings *findings = pairing->context;
    collect_open(pairing, 1, second, &findings->open_nodes, &(NodeVec){0});
    add_piece(findings, piece_between(pairing, findings->arena, first, second));
}

// How deep an open node is if all that it reads is settled; else -1.
static int frontier_level(Pairing *pairing, int which, const Node *node) {
    int level = node->subgraph_count ? -1 : 0;
    for (int i = 0; i < node->input_count && level >= 0; i++) {
        const JointValue *input =
            node->inputs[i] ? pairing_placed(pairing, which, node->inputs[i]) : NULL;
        if (input && !pairing_is_settled(pairing, which, node->inputs[i]))
            return -1;
        if (input && pairing_sighting(pairing, input)->level > level)
            level = pairing_sighting(pairing, input)->level;
    }
    return level;
}

// Open nodes before any product, such as those of a mask, are mostly open only because a later one
// is.
static void find_frontier(Pairing *pairing, const JointOutcome *outcome, int which) {
    Findings *findings = pairing->context;
    Table seen = {.arena = pairing->arena};
    NodeVec nodes = {0};
    for (int i = 0; i < outcome->outputs.count; i++)
        collect_open(pairing, which, outcome->outputs.items[i].own[which], &seen, &nodes);
    int first = 0;
    for (int i = 0; i < nodes.count; i++) {
        int level = frontier_level(pairing, which, nodes.items[i]);
        first = level > 0 && (first == 0 || level < first) ? level : first;
    }
    SentenceVec *frontier = &findings->result.frontier[which];
    for (int i = nodes.count - 1; i >= 0 && frontier->count < MAX_FRONTIER; i--)
        if (frontier_level(pairing, which, nodes.items[i]) == first)
            PUSH(findings->arena, *frontier, piece_node_text(findings->arena, nodes.items[i]));
}

static void add_condition(Text *text, RunCondition condition) {
    static const char *const WORDS[][3] = {
        [CONDITION_EQUAL] = {"it needs ", " to be ", ""},
        [CONDITION_STRETCHES] = {"it needs ", " to be ", " or 1"},
        [CONDITION_AT_LEAST] = {"it needs ", " to be at least ", ""},
        [CONDITION_SLIDES] = {"it needs ", " to be at least 0, for a window with the stride ", ""},
        [CONDITION_ZERO_WITH] = {"if ", " is 0, it needs ", " to be 0"},
    };
    if (condition.kind == CONDITION_INDEXES || condition.kind == CONDITION_RUNS) {
        text_add(text, condition.kind == CONDITION_RUNS ? "the first model has no such node"
                                                        : "an index may be out of range");
        return;
    }
    text_add(text, WORDS[condition.kind][0]);
    text_add_dim(text, condition.a);
    text_add(text, WORDS[condition.kind][1]);
    text_add_dim(text, condition.b);
    text_add(text, WORDS[condition.kind][2]);
}

static void add_unmet(Findings *findings, const JointOutcome *outcome) {
    for (int i = 0; i < outcome->unmet.count; i++) {
        RunCondition condition = outcome->unmet.items[i];
        if (!pointer_set_add(&findings->open_nodes, condition.site))
            continue;
        Text what = {.arena = findings->arena};
        text_format(&what, "%s of the second model may fail where the first model runs: ",
                    piece_node_text(findings->arena, condition.site));
        add_condition(&what, condition);
        add_piece(findings, (OpenPiece){text_string(&what), NULL, 1});
    }
}

static void name_rules(Arena *arena, Equivalence *result) {
    for (int i = 0; i < result->pieces.count; i++) {
        OpenPiece *piece = &result->pieces.items[i];
        if (piece->rule)
            piece->rule = arena_format(arena, "rule piece_%d [real] %s", i + 1, piece->rule);
    }
}

// ---- The attempt

static void conclude(Pairing *pairing, const JointOutcome *outcome) {
    Findings *findings = pairing->context;
    Equivalence *result = &findings->result;
    for (int i = 0; i < outcome->outputs.count; i++)
        pairing_insist(pairing, outcome->outputs.items[i].own, outcome->outputs.items[i].values);
    result->proved = joint_proves(pairing->joint);
    result->exact = !outcome->premises.reals;
    list_assumptions(findings->arena, &outcome->premises, &result->assumptions);
    if (result->proved)
        return;
    find_frontier(pairing, outcome, 0);
    find_frontier(pairing, outcome, 1);
    if (pairing->request->effort == EFFORT_DIAGNOSE)
        add_unmet(findings, outcome);
    const char *failure = joint_solver_failure(pairing->joint);
    if (failure)
        add_piece(findings,
                  (OpenPiece){arena_format(findings->arena, "Z3 could not be asked: %s", failure),
                              NULL, 1});
    name_rules(findings->arena, result);
    result->open_nodes = (int)findings->open_nodes.count;
}

Equivalence equivalence_prove(Arena *arena, const ProofRequest *request) {
    Arena scratch = {0};
    Model *const *models = request->models;
    Findings findings = {
        arena, {.nodes = graph_count_nodes(models[1]->graph)}, {.arena = &scratch}};
    Pairing pairing = {&scratch,
                       request,
                       .placed = {NEW_ARRAY(&scratch, JointValue *, models[0]->value_limit),
                                  NEW_ARRAY(&scratch, JointValue *, models[1]->value_limit)},
                       .all = graph_count_nodes(models[0]->graph) + findings.result.nodes,
                       .stays_open = stays_open,
                       .context = &findings};
    pairing.joint = joint_new(models[0], models[1], pairing_guide(&pairing));
    const JointOutcome *outcome;
    Error error;
    if (joint_build(pairing.joint, &outcome, &error) == STATUS_OK) {
        conclude(&pairing, outcome);
    } else {
        add_piece(&findings, (OpenPiece){arena_format(arena, "%s", error.message), NULL, 1});
        findings.result.open_nodes = findings.result.nodes;
    }
    findings.result.draws = outcome->premises.draws;
    joint_free(pairing.joint);
    arena_free(&scratch);
    return findings.result;
}
