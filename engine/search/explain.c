// Showing a counterexample to people, and writing it for other tools.
#include "search/subject.h"

#include "base/file.h"
#include "onnx/onnx.h"
#include "ops/declared.h"

typedef struct Explainer {
    const Subject *subject;
    const Instance *instance;
    Text *text;
} Explainer;

static const Leaf *leaf_of(const Instance *instance, const Value *value) {
    for (int i = 0; i < instance->leaf_count; i++)
        if (instance->leaves[i].value == value)
            return &instance->leaves[i];
    return NULL;
}

static void add_value(Explainer *explainer, const Value *value) {
    const Leaf *leaf = leaf_of(explainer->instance, value);
    if (leaf || value->constant)
        text_add_tensor(explainer->text, leaf ? leaf->data : value->constant, SHOWN_ELEMENTS);
    else
        text_format(explainer->text, "the result of %s",
                    value->producer ? value->producer->op->name : "an input");
    if (leaf && !value->constant && !value->type.sequence && !type_static_shape(value->type, NULL))
        text_format(explainer->text, " declared as %s",
                    type_string(explainer->text->arena, value->type));
}

static void add_datum(Explainer *explainer, Datum datum) {
    if (datum.kind == DATUM_TENSOR) {
        add_value(explainer, datum.tensor);
    } else if (datum.kind == DATUM_LIST && datum.count > 0 && datum.items[0].kind == DATUM_TENSOR) {
        for (int i = 0; i < datum.count; i++) {
            text_add(explainer->text, i == 0 ? "[" : ", ");
            add_value(explainer, datum.items[i].tensor);
        }
        text_add(explainer->text, "]");
    } else {
        text_add_datum(explainer->text, datum);
    }
}

// The variable, other than `slot`, that came first with the same tensor.
static int earlier_name(const Plan *plan, const Match *match, int binding) {
    Datum datum = match->slots[plan->bindings.items[binding].slot];
    for (int i = 0; datum.kind == DATUM_TENSOR && i < binding; i++) {
        const SlotSource *other = &plan->bindings.items[i];
        if (other->frame == RULE_FRAME && match->slots[other->slot].kind == DATUM_TENSOR &&
            match->slots[other->slot].tensor == datum.tensor)
            return other->slot;
    }
    return NO_SLOT;
}

static void add_bindings(void *context, const Match *match) {
    Explainer *explainer = context;
    const Plan *plan = explainer->subject->plan;
    const char *const *names = plan->rule_case->slot_names;
    for (int i = 0; i < plan->bindings.count; i++) {
        const SlotSource *binding = &plan->bindings.items[i];
        bool is_inner = binding->call < 0 && plan->steps.items[binding->step].kind == STEP_NODE;
        if (binding->frame != RULE_FRAME || is_inner || (binding->call >= 0 && binding->param < 0))
            continue;
        Datum datum = match->slots[binding->slot];
        int same = earlier_name(plan, match, i);
        bool is_gaps =
            binding->call >= 0 &&
            binding->param == op_gaps_param(plan->calls.items[binding->call].pattern->op);
        text_format(explainer->text,
                    "    %s = ", is_gaps ? "positions left out" : names[binding->slot]);
        if (same != NO_SLOT)
            text_add(explainer->text, names[same]);
        else
            add_datum(explainer, datum);
        bool constant = same == NO_SLOT && datum.kind == DATUM_TENSOR && datum.tensor->constant;
        text_add(explainer->text, constant ? ", a constant\n" : "\n");
    }
}

// What the pattern leaves open without a name: literals' shapes, `_`, and what ** covers.
static void add_unnamed(Explainer *explainer) {
    const Instance *instance = explainer->instance;
    Text *text = explainer->text;
    for (int i = 0; i < instance->leaf_count; i++) {
        const Leaf *leaf = &instance->leaves[i];
        bool plain = leaf->pattern->kind == PATTERN_LITERAL && leaf->data->rank == 0 &&
                     (leaf->written != 0 || !signbit(tensor_float(leaf->data, 0)));
        if (leaf->pattern->slot != NO_SLOT || plain)
            continue;
        text_format(text,
                    "    `%s` = ", rule_excerpt(text->arena, instance->rule, leaf->pattern->span));
        add_value(explainer, leaf->value);
        text_add(text, "\n");
    }
    for (int i = 0; i < instance->site_count; i++) {
        const SketchSite *site = &instance->sketch->sites[i];
        const Op *op = site->pattern->op;
        for (int p = 0; p < op->param_count; p++) {
            const ParamPattern *pattern = &site->pattern->params[p];
            bool open = pattern->kind == PARAM_PATTERN_REST ||
                        (pattern->kind == PARAM_PATTERN_BIND && pattern->slot == NO_SLOT);
            if (!open || site->params[p].kind == ATTR_NONE ||
                attr_equal(site->params[p], op->params[p].fallback))
                continue;
            text_format(text, "    %s's %s = ", op->name, op->params[p].name);
            text_add_attr(text, site->params[p]);
            text_add(text, "\n");
        }
    }
}

void explain_counterexample(Subject *subject, Text *detail, Text *explanation) {
    Replay replay;
    replay_run(subject, subject->counterexample, &replay);
    // The replay has changed its own graph's outputs, and uses() with them.
    Instance *instance =
        instance_new(&subject->scratch, subject->ops, subject->counterexample->sketch);
    Explainer explainer = {.subject = subject, .instance = instance, .text = explanation};
    text_add_finding(detail, subject->rule.cases, subject->rule.real,
                     &subject->counterexample->finding, replay.wanted, replay.got);
    visit_way(subject, instance, subject->counterexample->finding.way, add_bindings, &explainer);
    add_unnamed(&explainer);
    instance_free(instance);
    int count = replay.out_count;
    text_add_results(explanation,
                     subject->rule.kind == RULE_INPLACE ? "out =" : "before:", replay.wanted,
                     count);
    if (replay.got)
        text_add_results(explanation, "after: ", replay.got, count);
    replay_free(&replay);
}

static Status add_model(OutputSet *set, const char *name, const Model *model, Error *error) {
    Text bytes = {.arena = &set->arena};
    TRY(onnx_encode(model, NULL, &bytes, error));
    return output_set_add(set, name, bytes.data, bytes.length, error);
}

static Status add_files(OutputSet *set, const Replay *replay, Error *error) {
    const Graph *graph = replay->before->model->graph;
    TRY(add_model(set, "before.onnx", replay->before->model, error));
    for (int i = 0; i < graph->inputs.count; i++)
        TRY(tensor_file_write(set, arena_format(&set->arena, "input_%d.pb", i), replay->inputs[i],
                              graph->inputs.items[i]->name, error));
    return replay->after ? add_model(set, "after.onnx", replay->after->model, error) : STATUS_OK;
}

Status counterexample_write(Subject *subject, const RunFiles *files, const char *folder,
                            Error *error) {
    OutputSet set;
    TRY(output_set_start(files, folder, COUNTEREXAMPLE_FILES, &set, error));
    Replay replay;
    replay_run(subject, subject->counterexample, &replay);
    Status status = output_set_finish(&set, add_files(&set, &replay, error), error);
    replay_free(&replay);
    return status;
}
