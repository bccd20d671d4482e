#include "api/execution/steps.h"

#include "ops/kernel.h"
#include "passes/autodiff.h"
#include "passes/training/updates.h"

Table steps_targets(Arena *arena, const Graph *graph) {
    Table targets = {.arena = arena};
    for (int i = 0; i < graph->inputs.count; i++)
        *map_slot(&targets, graph->inputs.items[i]->name) = graph->inputs.items[i];
    for (int i = 0; i < graph->constants.count; i++)
        if (graph->constants.items[i]->flags & VALUE_WEIGHT)
            *map_slot(&targets, graph->constants.items[i]->name) = graph->constants.items[i];
    return targets;
}

static Status find_carry(const Graph *graph, const Table *targets, const char *word, Carry *carry,
                         Error *error) {
    const char *equals = strchr(word, '=');
    if (!equals)
        return fail(error, STATUS_INVALID, "--carry takes OUTPUT=INPUT, not '%s'", word);
    const char *output = arena_string(targets->arena, word, (size_t)(equals - word));
    *carry = (Carry){.output = -1, .target = map_get(targets, equals + 1)};
    for (int i = 0; i < graph->results->input_count; i++)
        if (string_equal(graph->ports[i].name, output))
            carry->output = i;
    if (carry->output < 0)
        return fail(error, STATUS_INVALID, "--carry: the model has no output '%s'", output);
    if (!carry->target)
        return fail(error, STATUS_INVALID,
                    "--carry: '%s' is neither an input nor a weight of --wrt", equals + 1);
    return STATUS_OK;
}

Status steps_find_carries(Arena *arena, const Options *options, const Graph *graph,
                          CarryVec *carries, Error *error) {
    Table targets = steps_targets(arena, graph);
    for (int i = 0; i < graph->results->input_count; i++)
        if (graph->ports[i].carried_to)
            PUSH(arena, *carries, (Carry){i, graph->ports[i].carried_to});
    for (int i = 0; i < options->carries.count; i++) {
        Carry carry;
        TRY(find_carry(graph, &targets, options->carries.items[i], &carry, error));
        PUSH(arena, *carries, carry);
    }
    return STATUS_OK;
}

Status steps_carry(Arena *arena, CarryVec carries, const Tensor *const *outputs, Error *error) {
    for (int i = 0; i < carries.count; i++) {
        Value *target = carries.items[i].target;
        const Tensor *output = outputs[carries.items[i].output];
        Type type = type_of_tensor(arena, output);
        if (output->sequence || !type_same(type, target->type))
            return fail(error, STATUS_INVALID, "'%s' is %s, so %s cannot be carried to it",
                        target->name, type_string(arena, target->type), type_string(arena, type));
        // An output may share its data with an input, which an earlier step owns.
        target->initial = tensor_copy(arena, output);
        if (!target->initial)
            return fail(error, STATUS_UNSUPPORTED, "there is not enough memory for a tensor");
    }
    return STATUS_OK;
}

FeedVec steps_without_carried(Arena *arena, CarryVec carries, FeedVec feeds) {
    Table carried = {.arena = arena};
    for (int i = 0; i < carries.count; i++)
        *map_slot(&carried, carries.items[i].target->name) = carries.items[i].target;
    FeedVec rest = {0};
    for (int i = 0; i < feeds.count; i++)
        if (!map_get(&carried, feeds.items[i].name))
            PUSH(arena, rest, feeds.items[i]);
    return rest;
}

Status steps_widen_feeds(Builder *builder, const Graph *graph, FeedVec *feeds) {
    Table targets = steps_targets(builder->arena, graph);
    feeds->items = COPY_ARRAY(builder->arena, Feed, feeds->items, feeds->count);
    for (int i = 0; i < feeds->count; i++) {
        const Value *input = map_get(&targets, feeds->items[i].name);
        const Tensor **fed = &feeds->items[i].tensor;
        if (!input || !(input->flags & VALUE_CARRIED) || input->type.dtype == (*fed)->dtype)
            continue;
        if (!(*fed)->data) {
            Tensor *outline = COPY_ARRAY(builder->arena, Tensor, *fed, 1);
            outline->dtype = input->type.dtype;
            *fed = outline;
            continue;
        }
        Value *wide = build_cast(builder, build_constant(builder, *fed), input->type.dtype);
        TRY(builder->status);
        TRY(eval_constant(builder, wide, fed));
    }
    return STATUS_OK;
}

void text_add_step(Text *text, const Graph *graph, CarryVec carries, int step,
                   const Tensor *const *outputs) {
    bool *carried = NEW_ARRAY(text->arena, bool, graph->results->input_count);
    for (int i = 0; i < carries.count; i++)
        carried[carries.items[i].output] = true;
    text_format(text, "step %d", step);
    for (int i = 0; i < graph->results->input_count; i++) {
        const char *name = graph->ports[i].name;
        if (carried[i] || outputs[i]->sequence || outputs[i]->count != 1 ||
            string_starts_with(name, GRADIENT_PREFIX) || string_equal(name, LOSS_FITS_NAME))
            continue;
        text_format(text, "  %s = ", name);
        text_add_element(text, outputs[i], 0);
    }
}

// ---- The loss scale

// The flag comes last, after the scale and the streak.
bool steps_overflowed(const Graph *graph, const Tensor *const *outputs) {
    int last = graph->results->input_count - 1;
    return last > 0 && graph->ports[last - 1].carried_to &&
           string_equal(graph->ports[last].name, LOSS_FITS_NAME) && !tensor_int(outputs[last], 0);
}

Status steps_lower_scale(Arena *arena, CarryVec carries, const Tensor *const *outputs,
                         double *scale, Error *error) {
    for (int i = 0; i < carries.count; i++) {
        const Value *target = carries.items[i].target;
        if (string_equal(target->name, LOSS_SCALE_NAME))
            *scale = tensor_float(target->initial, 0);
        if (string_starts_with(target->name, LOSS_PREFIX))
            TRY(steps_carry(arena, (CarryVec){&carries.items[i], 1, 1}, outputs, error));
    }
    return *scale > LEAST_LOSS_SCALE
               ? STATUS_OK
               : fail(error, STATUS_INVALID, "a gradient is infinite or NaN at every loss scale");
}
