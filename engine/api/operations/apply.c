#include "api/operations/apply.h"

#include "api/execution/verify.h"
#include "api/rules/gate.h"
#include "passes/protect/kernels.h"
#include "passes/protect/protect.h"

static void record(Applied *applied, const char *outcome) {
    Census *census = &applied->census;
    census_take(census, applied->model, true);
    const ModelProof *proof = &applied->proof;
    Text detail = {.arena = applied->pipeline.task->arena};
    if (proof->equivalence.proved)
        text_format(&detail, "%s\n", proof_arithmetic(proof));
    if (proof->verdict)
        proof_add_text(&detail, proof);
    applied->run =
        pipeline_record(&applied->pipeline,
                        (RunRecord){.status = outcome,
                                    .nodes_before = census->before,
                                    .nodes_after = census->after,
                                    .proof = proof->verdict,
                                    .proof_detail = proof->verdict ? text_string(&detail) : NULL});
}

static RewriteStatus prove(Applied *applied) {
    Pipeline *pipeline = &applied->pipeline;
    RewriteStatus status =
        prove_rewritten(pipeline, applied->model, &applied->saving, &applied->proof);
    if (!status_is_finding(status))
        return status;
    return proof_report(
        pipeline->task, &applied->proof, pipeline->source.name,
        status == REWRITE_DIFFERS
            ? "refuted: the rewritten model differs from the original, so it was not written"
            : "unknown: the rewritten model is not proved equal to the original, so it was not "
              "written");
}

// One line for each reason, so that a deep model does not hide the rarer ones.
static RewriteStatus report_unaccepted(Pipeline *pipeline) {
    enum { MOST_NAMES = 8 };
    typedef struct Group {
        const Unaccepted *first;
        Text names;
        int count;
    } Group;
    Task *task = pipeline->task;
    const UnacceptedVec *left = &pipeline->unaccepted;
    Table by_reason = {.arena = task->arena};
    VEC(Group *) groups = {0};
    for (const Unaccepted *node = left->items; node < left->items + left->count; node++) {
        void **slot = map_slot(&by_reason, node->reason);
        if (!*slot) {
            *slot = COPY_ARRAY(task->arena, Group, &((Group){node, .names.arena = task->arena}), 1);
            PUSH(task->arena, groups, *slot);
        }
        Group *group = *slot;
        if (group->count++ < MOST_NAMES)
            text_format(&group->names, "%s'%s'", group->count > 1 ? ", " : "", node->node);
    }
    Text detail = {.arena = task->arena};
    for (int i = 0; i < groups.count; i++) {
        Group *group = groups.items[i];
        if (group->count > MOST_NAMES)
            text_format(&group->names, " and %d more", group->count - MOST_NAMES);
        text_format(
            &detail, "  %s\n",
            string_printable(task->arena,
                             arena_format(task->arena, "node%s %s (%s): %s",
                                          group->count > 1 ? "s" : "", text_string(&group->names),
                                          group->first->op, group->first->reason)));
    }
    const char *message =
        arena_format(task->arena, "%s does not accept %d node%s, so the model was not written",
                     pipeline->runtime->name, left->count, left->count == 1 ? "" : "s");
    report_message(&task->diagnostics, (Diagnostic){.is_error = true,
                                                    pipeline->source.name,
                                                    message,
                                                    .detail = text_string(&detail)});
    return REWRITE_UNACCEPTED;
}

RewriteStatus apply_rules(Task *task, RewriteSource source, Applied *applied) {
    *applied = (Applied){.census.by_op.arena = task->arena};
    Pipeline *pipeline = &applied->pipeline;
    PROCEED(pipeline_start(task, source, pipeline));
    PROCEED(
        pipeline_read_for_runtime(pipeline, pipeline_load_options(task, false), &applied->model));
    applied->saving = (SaveOptions){!pipeline->selection.built_in, .files = task->files};
    applied->bytes_before = onnx_loaded_bytes(applied->model);
    census_take(&applied->census, applied->model, false);
    PROCEED(gate_admit(task, &pipeline->selection.all));
    PROCEED(pipeline_differentiate(pipeline, applied->model));
    RewriteStatus status = pipeline_rewrite(pipeline, applied->model);
    if (status == REWRITE_OK && pipeline->unaccepted.count)
        status = report_unaccepted(pipeline);
    if (status == REWRITE_OK && !(pipeline->selection.unprotected & PROTECT_KERNELS))
        kernels_warn_of_opset(pipeline->runtime, applied->model, source.name, &task->diagnostics);
    if (status == REWRITE_OK && task->options.verify)
        status = verify_rewritten(pipeline, applied->model, &applied->saving, &applied->widened);
    if (status == REWRITE_OK && task->options.prove)
        status = prove(applied);
    if (status_is_finding(status) && status != REWRITE_RULE_FAILS)
        record(applied, status == REWRITE_LOOPS        ? "loops"
                        : status == REWRITE_UNACCEPTED ? "unaccepted"
                        : status == REWRITE_UNPROVED   ? "unproved"
                                                       : "differs");
    return status;
}

void apply_record(Applied *applied) {
    record(applied, "ok");
}

void apply_add_unaccepted_json(Json *json, const UnacceptedVec *left) {
    json_array(json, "unaccepted");
    for (int i = 0; i < left->count; i++) {
        json_row(json);
        json_string(json, "node", left->items[i].node);
        json_string(json, "op", left->items[i].op);
        json_string(json, "reason", left->items[i].reason);
        json_end_object(json);
    }
    json_end_array(json);
}

void apply_add_json(Json *json, const Applied *applied) {
    const Census *census = &applied->census;
    summary_add_json(json, &applied->pipeline, applied->run, census->before, census->after);
    json_object(json, "ops");
    for (int i = 0; i < census->ops.count; i++) {
        json_object(json, census->ops.items[i]->op);
        json_int(json, "before", census->ops.items[i]->before);
        json_int(json, "after", census->ops.items[i]->after);
        json_end_object(json);
    }
    json_end_object(json);
    json_int(json, "opset_before", onnx_file_opset(applied->model));
    json_int(json, "opset_after", applied->model->opset);
    json_int(json, "bytes_before", applied->bytes_before);
    if (applied->pipeline.task->options.verify)
        json_bool(json, "widened", applied->widened);
    if (applied->proof.verdict)
        proof_add_json(json, &applied->proof);
}
