// The model as it was given, with what training has made of its weights. It is loaded afresh, so no
// rule has touched it. Rules leave weights alone, so each still has its name and its layout.
#include <math.h>

#include "api/execution/execute.h"
#include "ops/kernel.h"

RewriteStatus run_load_given(ModelRun *run) {
    Task *task = run->task;
    Words names = {0};
    for (int i = 0; i < run->carries.count; i++)
        PUSH(task->arena, names, run->carries.items[i].target->name);
    LoadOptions options = {.weights = names.items, .weight_count = names.count};
    options.files = task->files;
    Task quiet = *task; // The warnings have been given.
    quiet.diagnostics = (Diagnostics){0};
    return run->given || pipeline_read(&quiet, run->source, options, &run->given) == REWRITE_OK
               ? REWRITE_OK
               : pipeline_read(task, run->source, options, &run->given);
}

// A mask may hold infinities from the start.
static bool has_diverged(const Tensor *before, const Tensor *after) {
    for (int64_t i = 0; dtype_is_float(after->dtype) && i < after->count; i++)
        if (!isfinite(tensor_float(after, i)) && (!before || isfinite(tensor_float(before, i))))
            return true;
    return false;
}

static Status take_weight(Builder *builder, Model *given, Value *weight, const Tensor *trained) {
    const Tensor *before = weight->initial;
    if (before && !tensor_same_shape(before, trained))
        return fail(builder->error, STATUS_INVALID, "'%s' no longer has its initializer's shape",
                    weight->name);
    Value *rounded = build_cast(builder, build_constant(builder, trained), weight->type.dtype);
    TRY(builder->status);
    TRY(eval_constant(builder, rounded, &trained));
    if (has_diverged(before, trained))
        return fail(builder->error, STATUS_INVALID,
                    "training has made '%s' infinite or NaN, so the model is not saved; try a "
                    "lower rate",
                    weight->name);
    onnx_replace_initializer(given, weight, trained);
    return STATUS_OK;
}

Status run_take_weights(ModelRun *run, Error *error) {
    if (!run_has_outputs(run))
        return fail(error, STATUS_UNSUPPORTED, "the model was not executed, so nothing is trained");
    Builder builder = builder_for(run->given, run->task->arena, error);
    Table targets = steps_targets(builder.arena, run->given->graph);
    for (int i = 0; i < run->carries.count; i++) {
        Carry carry = run->carries.items[i];
        Value *weight = map_get(&targets, carry.target->name);
        // An input that only --carry feeds is some other state.
        if (weight && (weight->initial || carry.target->flags & VALUE_CARRIED))
            TRY(take_weight(&builder, run->given, weight, run->main.outputs[carry.output]));
    }
    return STATUS_OK;
}
