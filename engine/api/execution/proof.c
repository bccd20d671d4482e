// A quick proof comes first, since it runs nothing. Only if it fails are the models run, to refute
// them and to suggest pairs for a thorough one. Extreme inputs come after that, because rounding
// can part two models on them that are equal over the reals.
#include "api/execution/proof.h"

#include <math.h>

enum { SHOWN_PIECES = 10, SHOWN_ELEMENTS = 8, SHOWN_INPUTS = 8, JSON_ELEMENTS = 4096 };

static void show_progress(void *context, int done, int all) {
    enum { NODES_BETWEEN = 32 };
    if (done % NODES_BETWEEN == 0)
        task_progress(context, "proving the models equal: %d of %d nodes", done, all);
}

static const Value **find_twins(Task *task, Model *const models[2], const Reference *sample) {
    const Tensor **inputs[2];
    bool bound = sample->trials.count > 0;
    for (int i = 0; i < 2 && bound; i++) {
        FeedVec feeds = sample->trials.items[0].feeds;
        feeds.items = COPY_ARRAY(task->arena, Feed, feeds.items, feeds.count);
        Error error;
        bound = feeds_bind(task->arena, &feeds, models[i]->graph, &inputs[i], &error) == STATUS_OK;
    }
    return equivalence_find_twins(task->arena, models,
                                  bound ? (const Tensor *const *[]){inputs[0], inputs[1]} : NULL);
}

static FeedVec refuting_feeds(const ModelProof *proof) {
    return proof->counterexample.reference.trials.items[0].feeds;
}

// In the layout of ONNX's test data, with what the first model makes of them.
static RewriteStatus write_counterexample(Task *task, const Graph *graph, ModelProof *proof) {
    const Options *options = &task->options;
    proof->folder =
        options->check.counterexamples ? options->check.counterexamples : options->outputs;
    Error error;
    if (proof->folder &&
        (feeds_write_inputs(task->files, proof->folder, refuting_feeds(proof), &error) !=
             STATUS_OK ||
         feeds_write_outputs(task->files, proof->folder, graph,
                             proof->counterexample.reference.trials.items[0].outputs,
                             &error) != STATUS_OK))
        return task_fail(task, REWRITE_CANNOT_WRITE, PROGRAM_NAME, &error);
    return REWRITE_DIFFERS;
}

LoadOptions proof_load_options(const Task *task) {
    return (LoadOptions){.shapes = task->options.shapes.items,
                         .shape_count = task->options.shapes.count,
                         .files = task->files,
                         .inline_functions = true};
}

static bool is_settled(const ModelProof *proof) {
    return proof->equivalence.proved || proof->counterexample.found;
}

RewriteStatus proof_make(Task *task, const char *path, Model *const models[2], ModelProof *proof) {
    ProofRequest request = {
        {models[0], models[1]}, EFFORT_QUICK, .progress = show_progress, .context = task};
    *proof = (ModelProof){.equivalence = equivalence_prove(task->arena, &request)};
    // Two runs that draw other numbers differ whether or not the models do.
    bool refutable = !proof->equivalence.draws;
    if (!is_settled(proof))
        PROCEED(counterexample_search(task, path, models, &proof->counterexample));
    proof->counterexample.found &= refutable;
    if (!is_settled(proof)) {
        request.twins = find_twins(task, models, &proof->counterexample.reference);
        request.effort = EFFORT_THOROUGH;
        proof->equivalence = equivalence_prove(task->arena, &request);
    }
    if (!is_settled(proof) && refutable)
        counterexample_search_extremes(task, models, &proof->counterexample);
    if (!is_settled(proof)) {
        request.effort = EFFORT_DIAGNOSE;
        proof->equivalence = equivalence_prove(task->arena, &request);
    }
    if (proof->counterexample.found) {
        proof->verdict = "refuted";
        return write_counterexample(task, models[0]->graph, proof);
    }
    proof->verdict = proof->equivalence.proved ? "proved" : "unknown";
    return proof->equivalence.proved ? REWRITE_OK : REWRITE_UNPROVED;
}

// ---- Reports

const char *proof_arithmetic(const ModelProof *proof) {
    return proof->equivalence.exact ? "bit for bit" : "over the reals";
}

static void add_refutation(Text *text, const ModelProof *proof) {
    FeedVec feeds = refuting_feeds(proof);
    for (int i = 0; i < feeds.count && i < SHOWN_INPUTS; i++) {
        text_format(text, "  input '%s': ", feeds.items[i].name);
        text_add_tensor(text, feeds.items[i].tensor, SHOWN_ELEMENTS);
        text_add(text, "\n");
    }
    if (feeds.count > SHOWN_INPUTS)
        text_format(text, "  and %d more inputs\n", feeds.count - SHOWN_INPUTS);
    if (proof->counterexample.failure)
        text_format(text, "  only the first model runs on them: %s\n",
                    proof->counterexample.failure);
    comparison_add_text(text, &proof->counterexample.comparison);
    for (int which = 0; which < 2; which++) {
        SentenceVec nodes = proof->equivalence.frontier[which];
        for (int i = 0; i < nodes.count; i++)
            text_format(text, "%s%s%s",
                        i       ? ", "
                        : which ? "  the second model departs at "
                                : "  the first model departs at ",
                        nodes.items[i], i + 1 == nodes.count ? "\n" : "");
    }
    if (proof->folder)
        text_format(text, "  The inputs are in %s, with the first model's outputs.\n",
                    proof->folder);
    else if (feeds.count)
        text_add(text, "  --counterexamples DIR writes the inputs.\n");
}

// This is a rule file.
static void add_pieces(Text *text, const ModelProof *proof) {
    const Equivalence *found = &proof->equivalence;
    int trials = proof->counterexample.trials;
    text_format(text, "# %d of the second model's %d nodes are proved. ",
                found->nodes - found->open_nodes, found->nodes);
    if (trials)
        text_format(text, "%d set%s of inputs showed no difference.\n", trials,
                    trials == 1 ? "" : "s");
    else
        text_add(text, "The models were not run.\n");
    for (int i = 0; i < found->pieces.count && i < SHOWN_PIECES; i++) {
        const OpenPiece *piece = &found->pieces.items[i];
        text_add(text, "\n# Open: ");
        for (const char *rest = piece->what; *rest;) // A name may hold a line feed.
            rest = text_add_character(text, rest);
        if (piece->places > 1)
            text_format(text, ", and the like in %d more place%s", piece->places - 1,
                        piece->places == 2 ? "" : "s");
        text_format(text, ".\n%s", piece->rule ? piece->rule : "");
    }
    if (found->pieces.count > SHOWN_PIECES)
        text_format(text, "\n# --format json lists %d more.\n", found->pieces.count - SHOWN_PIECES);
}

void proof_add_text(Text *text, const ModelProof *proof) {
    const Equivalence *found = &proof->equivalence;
    if (proof->counterexample.found)
        add_refutation(text, proof);
    else if (!found->proved)
        add_pieces(text, proof);
    for (int i = 0; found->proved && i < found->assumptions.count; i++)
        text_format(text, "  assuming that %s\n", found->assumptions.items[i]);
}

static void add_input_json(Json *json, Feed feed) {
    const Tensor *tensor = feed.tensor;
    json_row(json);
    json_string(json, "name", feed.name);
    json_string(json, "dtype", dtype_name(tensor->dtype));
    json_array(json, "shape");
    for (int axis = 0; axis < tensor->rank; axis++)
        json_int(json, NULL, tensor->dims[axis]);
    json_end_array(json);
    bool listed = tensor->data && tensor->count <= JSON_ELEMENTS;
    for (int64_t i = 0; listed && i < tensor->count; i++)
        listed = isfinite(tensor_float(tensor, i));
    (listed ? json_array : json_null)(json, "values");
    for (int64_t i = 0; listed && i < tensor->count; i++)
        if (dtype_is_float(tensor->dtype))
            json_float(json, NULL, tensor_float(tensor, i));
        else
            json_int(json, NULL, tensor_int(tensor, i));
    if (listed)
        json_end_array(json);
    json_end_object(json);
}

static void add_refutation_json(Json *json, const ModelProof *proof) {
    const SentenceVec *frontier = proof->equivalence.frontier;
    json_object(json, "counterexample");
    json_array(json, "inputs");
    for (int i = 0; i < refuting_feeds(proof).count; i++)
        add_input_json(json, refuting_feeds(proof).items[i]);
    json_end_array(json);
    json_string(json, "folder", proof->folder);
    json_string(json, "failure", proof->counterexample.failure);
    comparison_add_json(json, &proof->counterexample.comparison);
    json_strings(json, "first_model_nodes", frontier[0].items, frontier[0].count);
    json_strings(json, "second_model_nodes", frontier[1].items, frontier[1].count);
    json_end_object(json);
}

void proof_add_json(Json *json, const ModelProof *proof) {
    const Equivalence *found = &proof->equivalence;
    json_string(json, "proof", proof->verdict);
    if (proof->counterexample.found) {
        add_refutation_json(json, proof);
        return;
    }
    json_string(json, "arithmetic", !found->proved ? NULL : found->exact ? "exact" : "real");
    json_strings(json, "assumptions", found->assumptions.items, found->assumptions.count);
    json_int(json, "nodes", found->nodes);
    json_int(json, "proved_nodes", found->nodes - found->open_nodes);
    json_array(json, "pieces");
    for (int i = 0; i < found->pieces.count; i++) {
        json_row(json);
        json_string(json, "detail", found->pieces.items[i].what);
        json_string(json, "rule", found->pieces.items[i].rule);
        json_int(json, "places", found->pieces.items[i].places);
        json_end_object(json);
    }
    json_end_array(json);
}

RewriteStatus proof_report(Task *task, const ModelProof *proof, const char *place,
                           const char *message) {
    Text detail = {.arena = task->arena};
    proof_add_text(&detail, proof);
    report_message(&task->diagnostics,
                   (Diagnostic){.is_error = true, place, message, .detail = text_string(&detail)});
    return proof->counterexample.found ? REWRITE_DIFFERS : REWRITE_UNPROVED;
}
