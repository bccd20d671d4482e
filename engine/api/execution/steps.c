// A carried tensor becomes its target's initial value, and any feed for the target is dropped.
#include "api/execution/steps.h"

#include "passes/autodiff.h"
#include "passes/training/updates.h"

static Table carry_targets(Arena *arena, const Graph *graph) {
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
    Table targets = carry_targets(arena, graph);
    for (int i = 0; i < graph->results->input_count && options->learning_rate > 0; i++) {
        const char *name = graph->ports[i].name;
        Value *target = string_starts_with(name, UPDATED_PREFIX)
                            ? map_get(&targets, name + strlen(UPDATED_PREFIX))
                            : NULL;
        if (target)
            PUSH(arena, *carries, (Carry){i, target});
    }
    for (int i = 0; i < options->carries.count; i++) {
        Carry carry;
        TRY(find_carry(graph, &targets, options->carries.items[i], &carry, error));
        PUSH(arena, *carries, carry);
    }
    return STATUS_OK;
}

Status steps_carry(Arena *arena, CarryVec carries, const Tensor *const *outputs, FeedVec *feeds,
                   Error *error) {
    Table carried = {.arena = arena};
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
        *map_slot(&carried, target->name) = target;
    }
    int kept = 0;
    for (int i = 0; i < feeds->count; i++)
        if (!map_get(&carried, feeds->items[i].name))
            feeds->items[kept++] = feeds->items[i];
    feeds->count = kept;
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
            string_starts_with(name, GRADIENT_PREFIX))
            continue;
        text_format(text, "  %s = ", name);
        text_add_element(text, outputs[i], 0);
    }
}
