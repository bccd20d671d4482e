// An opset is scored by asking the runtime's items about the model's nodes as if they were written
// in it. Fewer refused nodes are better, then fewer sound nodes that gain a limit, and then fewer
// limits. Among equals the nearest wins, so a model keeps its opset unless a clause with opset() is
// a reason to leave.
//
// The score assumes that each node can be carried across. Loading the model in that opset shows
// whether it can, and otherwise the next best is tried.
#include "api/opset_choice.h"

#include "ir/order.h"
#include "onnx/opsets/history.h"

enum { MOST_LOADS = 4 };

typedef struct Score {
    int refused, spoilt, limits;
} Score;

typedef struct Survey {
    RuntimeSpec *runtime;
    Builder builder;
    const Model *model;
    NodeVec flawed, sound; // In the model's own opset.
    bool failed[LAST_SURVEYED_OPSET + 1];
} Survey;

static bool is_better(Score a, Score b) {
    return a.refused != b.refused ? a.refused < b.refused
           : a.spoilt != b.spoilt ? a.spoilt < b.spoilt
                                  : a.limits < b.limits;
}

// Returns whether the node has a flaw.
static bool add_to_score(Survey *survey, int opset, const Node *node, Score *score) {
    ArenaMark mark = arena_mark(survey->builder.arena);
    Judgement judgement =
        runtime_judge_fully(survey->runtime, &survey->builder, survey->model, opset, node);
    arena_rewind(survey->builder.arena, mark);
    score->refused += judgement.fit < FIT_LIMITED;
    score->limits += judgement.fit == FIT_LIMITED ? judgement.objections.count : 0;
    return judgement.fit != FIT_FULL;
}

// It stops once the opset cannot beat `best`. The flawed nodes usually show that.
static Score score_of(Survey *survey, int opset, Score best) {
    Score score = {0};
    const NodeVec *lists[] = {&survey->flawed, &survey->sound};
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int i = 0; i < lists[list]->count && is_better(score, best); i++) {
            bool is_flawed = add_to_score(survey, opset, lists[list]->items[i], &score);
            score.spoilt += is_flawed && lists[list] == &survey->sound;
        }
    return score;
}

// 0 if none is better than `best`.
static int best_opset(Survey *survey, Score best) {
    int chosen = 0, own = survey->model->opset;
    for (int distance = 1; distance <= LAST_SURVEYED_OPSET; distance++) {
        for (int way = 1; way >= -1 && own <= LAST_SURVEYED_OPSET; way -= 2) {
            int opset = own + way * distance;
            if (opset < OLDEST_OPSET || opset > LAST_SURVEYED_OPSET || survey->failed[opset])
                continue;
            Score score = score_of(survey, opset, best);
            if (is_better(score, best))
                best = score, chosen = opset;
        }
    }
    return chosen;
}

int opset_count_unaccepted(RuntimeSpec *runtime, Model *model) {
    Arena arena = {0};
    Builder builder = builder_for(model, &arena, &(Error){0});
    NodeVec nodes = {0};
    graph_collect_nodes(model->graph, &arena, &nodes);
    ArenaMark mark = arena_mark(&arena);
    int count = 0;
    for (int i = 0; i < nodes.count; i++) {
        count += !runtime_accepts(runtime, &builder, model, nodes.items[i]);
        arena_rewind(&arena, mark);
    }
    arena_free(&arena);
    return count;
}

int opset_next_to_try(const RuntimeSpec *runtime, const OpTable *ops, int opset) {
    enum { ALLOWZERO_OPSET = 14 }; // Before it, few Reshapes can be written for symbolic sizes.
    int newest = 0;
    for (int i = 0; i < runtime->items.count; i++) {
        const Rule *item = runtime->items.items[i];
        for (int k = 0; k < item->case_count; k++) {
            const Op *op = op_named(ops, item->tags[k]);
            newest = op && op->since > newest ? op->since : newest;
        }
    }
    return opset < ALLOWZERO_OPSET ? ALLOWZERO_OPSET : opset < newest ? newest : 0;
}

void opset_choose(RuntimeSpec *runtime, const char *path, LoadOptions options, Model **model) {
    Arena arena = {0};
    Error error;
    Survey survey = {
        .runtime = runtime, .builder = builder_for(*model, &arena, &error), .model = *model};
    NodeVec nodes = {0};
    graph_collect_nodes((*model)->graph, &arena, &nodes);
    Score own = {0};
    for (int i = 0; i < nodes.count; i++) {
        bool is_flawed = add_to_score(&survey, (*model)->opset, nodes.items[i], &own);
        NodeVec *list = is_flawed ? &survey.flawed : &survey.sound;
        PUSH(&arena, *list, nodes.items[i]);
    }
    for (int loads = 0; loads < MOST_LOADS && (options.opset = best_opset(&survey, own)); loads++) {
        Model *moved = onnx_load(path, (*model)->ops, &options, &(Diagnostics){0});
        if (moved && opset_count_unaccepted(runtime, moved) <= own.refused) {
            onnx_close(*model);
            *model = moved;
            break;
        }
        onnx_close(moved);
        survey.failed[options.opset] = true;
    }
    arena_free(&arena);
}
