// Running one step of a plan: drawing or building, binding variables, testing conditions.
// Nodes are drafts with every size and parameter known; a sketch's model may hide some of that.
#include "search/generate/draw.h"

#include <limits.h>

#include "eval/eval.h"
#include "language/interpret.h"
#include "ops/param.h"

static ValueList select_outputs(const Drawn *drawn, int output) {
    if (output == ALL_OUTPUTS)
        return drawn->values;
    return output < drawn->values.count ? (ValueList){drawn->values.items + output, 1}
                                        : (ValueList){0};
}

ValueList feed_values(const Generator *generator, StepFeed feed) {
    if (feed.step == NO_STEP || feed.step >= generator->step)
        return (ValueList){0};
    return select_outputs(&generator->drawn[feed.step], feed.output);
}

Ref ref_of_value(const Generator *generator, const Value *value) {
    for (int i = 0; i < generator->sites.count; i++)
        if (generator->sites.items[i].node == value->producer)
            return (Ref){-1, i, value->output_index};
    for (int i = 0; i < generator->leaves.count; i++)
        if (generator->leaves.items[i].value == value)
            return (Ref){i, -1, 0};
    return (Ref){-1, -1, 0};
}

// What a value holds with the leaves' samples; NULL if it cannot be computed.
static const Tensor *sample_of(Generator *generator, const Value *value) {
    Ref ref = ref_of_value(generator, value);
    if (type_static_count(value->type) > MAX_HELD_INPUT)
        return NULL;
    if (ref.leaf >= 0)
        return leaf_sample(generator, &generator->leaves.items[ref.leaf]);
    const Node *node = value->producer;
    const Tensor **inputs = NEW_ARRAY(&generator->drafts, const Tensor *, node->input_count);
    const Tensor **outputs = NEW_ARRAY(&generator->drafts, const Tensor *, node->output_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = sample_of(generator, node->inputs[i]);
        if (!inputs[i])
            return NULL;
    }
    generator->work += node->input_count;
    return eval_node(&generator->builder, node, inputs, outputs) == STATUS_OK
               ? outputs[value->output_index]
               : NULL;
}

// The current call, as far as it has been drawn. An operand that has not is stood in for by
// another.
static bool gather_call(Generator *generator, Call *call, Ref *inputs) {
    const PlannedCall *planned = current_call(generator);
    const Op *op = planned->pattern->op;
    ValueVec operands = {0};
    for (int i = 0; i < planned->pattern->operand_count; i++) {
        StepFeed feed = planned->operands[i];
        if (feed.step >= generator->step)
            feed = planned->operands[(i + 1) % planned->pattern->operand_count];
        ValueList values = feed_values(generator, feed);
        for (int v = 0; v < values.count; v++)
            PUSH(&generator->drafts, operands, values.items[v]);
    }
    Attr *params = NEW_ARRAY(&generator->drafts, Attr, op->param_count);
    for (int i = 0; i < op->param_count; i++) {
        const PlannedParam *param = &planned->params[i];
        ValueList given =
            feed_values(generator, param->step == NO_STEP ? param->input
                                                          : (StepFeed){param->step, ALL_OUTPUTS});
        inputs[i] = given.count > 0 ? ref_of_value(generator, given.items[0]) : (Ref){-1, -1, 0};
        if (param->step != NO_STEP)
            params[i] = generator->drawn[param->step].attr;
        if (param->input.step == NO_STEP)
            continue;
        const Tensor *sample = given.count > 0 ? sample_of(generator, given.items[0]) : NULL;
        if (!sample)
            return false;
        params[i] = attr_input(build_constant(&generator->builder, sample));
    }
    *call = (Call){
        .op = op, .operands = operands.items, .operand_count = operands.count, .params = params};
    // An optional output, such as MaxPool's indices, is there only if it is asked for.
    if (planned->pattern->output > 0 && !op->definition && !op->count_outputs)
        call->output_count = planned->pattern->output + 1;
    return true;
}

static bool settle_params(Generator *generator, Drawn *drawn) {
    const Op *op = current_call(generator)->pattern->op;
    Arena *arena = &generator->drafts;
    Call call;
    if (!gather_call(generator, &call, NEW_ARRAY(arena, Ref, op->param_count)))
        return false;
    Node *node = NEW(arena, Node);
    *node = (Node){.id = -1,
                   .op = op,
                   .inputs = COPY_ARRAY(arena, Value *, call.operands, call.operand_count),
                   .operand_count = call.operand_count,
                   .input_count = call.operand_count,
                   .params = COPY_ARRAY(arena, Attr, call.params, op->param_count)};
    drawn->node = node;
    for (int i = 0; i < op->param_count; i++)
        if (param_settle(&generator->builder, node, &op->params[i], &node->params[i]) != STATUS_OK)
            return false;
    if (call.operand_count < op_least_operands(op))
        return current_call(generator)->gradient >= 0;
    return !op->normalize || op->normalize(&generator->builder, node) == STATUS_OK;
}

static bool has_wanted_outputs(const Generator *generator, const Pattern *pattern,
                               const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        Shape shape = shape_of_value(node->outputs[i]);
        if (node->outputs[i]->type.rank > MAX_DRAWN_RANK || !shape_fits(generator, &shape))
            return false;
    }
    return pattern->kind == PATTERN_OUTPUTS || pattern->output < node->output_count;
}

// A node need not have every output that its op allows, which a pattern for all of them can tell.
static void draw_output_count(Generator *generator, Call *call) {
    enum { MOST = 4 };
    if (current_call(generator)->pattern->kind == PATTERN_OUTPUTS && call->op->id != OP_SPLIT &&
        chance(&generator->chooser, 35))
        call->output_count = 1 + choose(&generator->chooser, MOST);
}

// Normalising spells a shorthand out here, where all is known. In a model it may have to stay, so
// then the sketch gets the parameters as they were drawn.
static void keep_shorthand(Generator *generator, const Call *call, DraftSite *draft) {
    const Op *op = call->op;
    bool kept = false;
    for (int i = 0; i < op->param_count; i++) {
        if (!param_is_shorthand(op, i) || call->params[i].kind == ATTR_NONE ||
            attr_equal(call->params[i], draft->node->params[i]))
            continue;
        kept = true;
        draft->pads_itself |= call->params[i].kind == ATTR_STRING;
    }
    if (!kept)
        return;
    draft->site.params = COPY_ARRAY(&generator->drafts, Attr, call->params, op->param_count);
    for (int i = 0; i < op->param_count; i++)
        if (call->params[i].kind == ATTR_INPUT)
            draft->site.params[i] = draft->node->params[i];
}

static bool build_site(Generator *generator, Drawn *drawn) {
    const PlannedCall *planned = current_call(generator);
    const Op *op = planned->pattern->op;
    Ref *inputs = NEW_ARRAY(&generator->drafts, Ref, op->param_count);
    Call call;
    Node *node;
    generator->work += op->definition ? 3 : 0;
    if (!gather_call(generator, &call, inputs))
        return false;
    draw_output_count(generator, &call);
    if (build_node(&generator->builder, call, &node) != STATUS_OK ||
        !has_wanted_outputs(generator, planned->pattern, node))
        return false;
    if (call.operand_count > 0 &&
        dtype_in(call.operands[0]->type.dtype, op->operands->inner_dtypes))
        return false;
    Ref *operands = NEW_ARRAY(&generator->drafts, Ref, call.operand_count);
    for (int i = 0; i < call.operand_count; i++)
        operands[i] = ref_of_value(generator, call.operands[i]);
    // A model's values are never folded in advance, so a clause must not take these for constants.
    for (int i = 0; i < node->output_count; i++)
        node->outputs[i]->flags &= ~(unsigned)VALUE_FOLDABLE;
    SketchSite site = {planned->pattern,  operands,     call.operand_count,
                       call.output_count, node->params, inputs};
    DraftSite draft = {.site = site, .node = node};
    keep_shorthand(generator, &call, &draft);
    PUSH(generator->arena, generator->sites, draft);
    drawn->node = node;
    drawn->values = (ValueList){node->outputs, node->output_count};
    return true;
}

// What the pattern's **attrs stands for at a node.
static Datum rest_params(Arena *arena, const Pattern *pattern, const Node *node) {
    Attr *params = NEW_ARRAY(arena, Attr, node->op->param_count);
    for (int i = 0; i < node->op->param_count; i++)
        if (pattern->params[i].kind == PARAM_PATTERN_REST)
            params[i] = node->params[i];
    return (Datum){.kind = DATUM_PARAMS, .params = {node->op, params}};
}

static Datum bound_datum(Generator *generator, const SlotSource *binding) {
    const Drawn *drawn = &generator->drawn[binding->step];
    if (binding->call >= 0 && binding->param >= 0)
        return datum_of_attr(&generator->builder, drawn->node->params[binding->param]);
    if (binding->call >= 0)
        return rest_params(&generator->drafts, generator->plan->calls.items[binding->call].pattern,
                           drawn->node);
    ValueList values = select_outputs(drawn, binding->feed.output);
    if (binding->list)
        return datum_of_values(&generator->drafts, values.count, values.items);
    return values.count > 0 ? datum_tensor(values.items[0]) : (Datum){0};
}

static void bind_out(Generator *generator) {
    const Plan *plan = generator->plan;
    ValueVec outs = {0};
    for (int i = 0; i < plan->rule_case->root_count; i++) {
        ValueList values =
            select_outputs(&generator->drawn[plan->roots[i].step], plan->roots[i].output);
        for (int v = 0; v < values.count; v++)
            PUSH(&generator->drafts, outs, values.items[v]);
    }
    generator->frames[RULE_FRAME][plan->rule_case->out_slot] =
        plan->rule_case->list_result || outs.count == 0
            ? datum_of_values(&generator->drafts, outs.count, outs.items)
            : datum_tensor(outs.items[0]);
}

// False if a variable of the rule names a parameter that is absent.
static bool bind_variables(Generator *generator) {
    const Plan *plan = generator->plan;
    for (int i = 0; i < plan->bindings.count; i++) {
        const SlotSource *binding = &plan->bindings.items[i];
        if (binding->step != generator->step)
            continue;
        Datum datum = bound_datum(generator, binding);
        generator->frames[binding->frame][binding->slot] = datum;
        if (datum.kind == DATUM_UNBOUND && binding->frame == RULE_FRAME)
            return false;
    }
    if (generator->step == plan->steps.count - 1 && plan->rule_case->out_slot != NO_SLOT)
        bind_out(generator);
    return true;
}

// A draft remembers its contents once it is folded. If a later step did that, they would be lost
// when that step is run again.
static void fold_now(Builder *builder, Datum datum) {
    const Tensor *contents;
    if (datum.kind == DATUM_TENSOR && (datum.tensor->flags & VALUE_FOLDABLE))
        eval_constant(builder, datum.tensor, &contents);
    for (int i = 0; datum.kind == DATUM_LIST && i < datum.count; i++)
        fold_now(builder, datum.items[i]);
}

static bool holds(Generator *generator, const Condition *condition) {
    Datum *slots = generator->frames[condition->frame], result;
    Interpreter interpreter = {.builder = &generator->builder, .slots = slots};
    generator->builder.status = STATUS_OK;
    Outcome outcome = interpret(&interpreter, condition->expr, &result);
    if (condition->slot == NO_SLOT)
        return outcome == OUTCOME_VALUE && (result.kind != DATUM_BOOL || result.boolean);
    if (outcome == OUTCOME_VALUE) {
        slots[condition->slot] = result;
        fold_now(&generator->builder, result);
        return true;
    }
    if (outcome != OUTCOME_FAULT || !condition->faults)
        return false;
    generator->cutoff = condition->order;
    return true;
}

static bool draw_step(Generator *generator, Drawn *drawn) {
    switch (current_step(generator)->kind) {
    case STEP_PREFERENCES:
        draw_preferences(generator);
        return true;
    case STEP_PARAM:
        return draw_param(generator, drawn);
    case STEP_SETTLE:
        return settle_params(generator, drawn);
    case STEP_NODE:
        return build_site(generator, drawn);
    default:
        return draw_leaves(generator, drawn);
    }
}

bool step_run(Generator *generator, int index) {
    const PlanStep *step = &generator->plan->steps.items[index];
    Drawn *drawn = &generator->drawn[index];
    arena_rewind(&generator->drafts, drawn->mark);
    generator->leaves.count = drawn->leaf_count;
    generator->sites.count = drawn->site_count;
    generator->cutoff = index > 0 ? drawn[-1].cutoff : INT_MAX;
    generator->step = index;
    generator->failed = NULL;
    generator->error.message[0] = '\0';
    generator->builder.status = STATUS_OK;
    generator->work++;
    if (generator_is_over_budget(generator))
        return false;
    drawn->values = (ValueList){0};
    chooser_start(&generator->chooser, &generator->tapes[index]);
    bool passed = draw_step(generator, drawn);
    chooser_finish(&generator->chooser);
    if (!passed || !bind_variables(generator))
        return false;
    for (int i = 0; i < step->conditions.count; i++) {
        const Condition *condition = step->conditions.items[i];
        if (condition->order < generator->cutoff && !holds(generator, condition)) {
            generator->failed = condition;
            return false;
        }
    }
    drawn->cutoff = generator->cutoff;
    drawn[1].mark = arena_mark(&generator->drafts);
    drawn[1].leaf_count = generator->leaves.count;
    drawn[1].site_count = generator->sites.count;
    return true;
}
