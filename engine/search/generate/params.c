// Drawing one parameter: what the pattern or a clause dictates, or else what suits its role.
#include "search/generate/draw.h"

#include "base/checked.h"
#include "language/interpret.h"
#include "ops/declared.h"

static Attr drawn_at(const Generator *generator, int index) {
    const PlannedParam *param = &current_call(generator)->params[index];
    if (param->step == NO_STEP)
        return param->spec.fallback;
    return param->step < generator->step ? generator->drawn[param->step].attr : (Attr){0};
}

Attr drawn_param(const Generator *generator, ParamRole role) {
    const PlannedCall *call = current_call(generator);
    for (int i = 0; i < call->pattern->op->param_count; i++) {
        const PlannedParam *param = &call->params[i];
        bool is_drawn = param->step == NO_STEP ? param->spec.fallback.kind != ATTR_NONE
                                               : param->step < generator->step;
        if (param->spec.role == role && is_drawn)
            return drawn_at(generator, i);
    }
    return (Attr){0};
}

static ParamContext context_of(Generator *generator) {
    const PlannedCall *call = current_call(generator);
    ParamContext context = {.call = call, .dtype = DTYPE_FLOAT32};
    context.spec = &call->params[current_step(generator)->position].spec;
    context.length = (int)constraint_count(generator, PROPERTY_LENGTH, MAX_DRAWN_LIST);
    int position = 0, found = 0;
    for (int i = 0; i < call->pattern->operand_count; i++) {
        ValueList values =
            i == call->gradient ? (ValueList){0} : feed_values(generator, call->operands[i]);
        position += i == call->gradient;
        for (int v = 0; v < values.count && found <= call->weights; v++) {
            if (position++ < context.spec->operand)
                continue;
            *(found == 0 ? &context.x : &context.w) = shape_of_value(values.items[v]);
            context.dtype = found++ == 0 ? values.items[v]->type.dtype : context.dtype;
        }
    }
    context.weighted = found > 1;
    return context;
}

// As its node has normalised it, if that has been built.
static Attr earlier_param(const Generator *generator, int step) {
    const PlanStep *planned = &generator->plan->steps.items[step];
    int node_step = generator->plan->calls.items[planned->call].step;
    if (node_step < generator->step)
        return generator->drawn[node_step].node->params[planned->position];
    return generator->drawn[step].attr;
}

// The same parameter of an earlier call with the same **attrs.
static bool shared_rest(const Generator *generator, Attr *attr) {
    const Pattern *pattern = current_call(generator)->pattern;
    int index = current_step(generator)->position;
    if (pattern->rest_slot == NO_SLOT || pattern->params[index].kind != PARAM_PATTERN_REST)
        return false;
    for (int i = 0; i < generator->sites.count; i++) {
        const DraftSite *site = &generator->sites.items[i];
        int other = op_param_index(site->node->op, pattern->op->params[index].name);
        if (site->site.pattern->rest_slot == pattern->rest_slot && other >= 0) {
            *attr = site->node->params[other];
            return true;
        }
    }
    return false;
}

// The gaps that were drawn along with the call's run, if the parameter is for them.
static bool gaps_of_run(const Generator *generator, Attr *attr) {
    const PlannedCall *call = current_call(generator);
    int last = call->pattern->operand_count - 1;
    if (last < 0 || current_step(generator)->position != op_gaps_param(call->pattern->op))
        return false;
    int run = call->operands[last].step;
    if (run == NO_STEP || run >= generator->step ||
        generator->plan->steps.items[run].kind != STEP_RUN ||
        generator->drawn[run].attr.kind == ATTR_NONE)
        return false;
    *attr = generator->drawn[run].attr;
    return true;
}

static bool dictated(Generator *generator, const ParamContext *context, Attr *attr) {
    const PlanStep *step = current_step(generator);
    const ParamPattern *pattern = &context->call->pattern->params[step->position];
    Datum datum;
    if (step->same_as != NO_STEP) {
        *attr = earlier_param(generator, step->same_as);
        return true;
    }
    if (shared_rest(generator, attr) ||
        (pattern->kind != PARAM_PATTERN_EQUAL && gaps_of_run(generator, attr)))
        return true;
    bool scalar = context->spec->kind != PARAM_INTS && context->spec->kind != PARAM_FLOATS;
    ConstraintValue solved;
    if (pattern->kind == PARAM_PATTERN_EQUAL) {
        if (!evaluate_closed(generator, pattern->value, &datum))
            return false;
    } else if (step->pattern && step->pattern->kind == PATTERN_LITERAL && scalar) {
        if (!evaluate_closed(generator, step->pattern->literal, &datum))
            return false;
    } else if (scalar && constraint_next(generator, PROPERTY_VALUES, &(int){0}, &solved)) {
        datum = solved.value;
    } else if (!constraint_whole(generator, step->pattern ? PROPERTY_VALUES : PROPERTY_PARAM,
                                 &datum)) {
        return false;
    }
    *attr = datum_to_attr(&generator->drafts, context->spec, datum);
    return attr->kind != ATTR_NONE;
}

// The position among an op's parameters of one of the WINDOW_PARAMS; -1 if it has no window.
static int window_param(const Op *op, int which) {
    return op->window ? op->window->params[which] : op->flags & OP_SLIDES ? which : -1;
}

bool param_is_shorthand(const Op *op, int index) {
    return index == window_param(op, WINDOW_AUTO_PAD) ||
           (op->id == OP_SPLIT && index == SPLIT_NUM_OUTPUTS) ||
           (op->id == OP_PAD && index == PAD_AXES);
}

static bool is_spelled_out(const Generator *generator, const Op *op, int index) {
    if (op->id == OP_RESIZE && index == RESIZE_SIZES)
        return drawn_at(generator, RESIZE_SCALES).kind != ATTR_NONE;
    if (op->id == OP_SPLIT && index == SPLIT_SPLIT)
        return drawn_at(generator, SPLIT_NUM_OUTPUTS).kind != ATTR_NONE;
    if (index != window_param(op, WINDOW_PADS))
        return false;
    Attr auto_pad = drawn_at(generator, window_param(op, WINDOW_AUTO_PAD));
    return auto_pad.kind == ATTR_STRING && !string_equal(auto_pad.string, "NOTSET");
}

static bool leave_out(Generator *generator, const ParamContext *context) {
    const ParamSpec *spec = context->spec;
    const PlanStep *step = current_step(generator);
    const Op *op = context->call->pattern->op;
    Chooser *chooser = &generator->chooser;
    if (spec->required || step->pattern)
        return false;
    bool named = context->call->pattern->params[step->position].kind == PARAM_PATTERN_BIND;
    if (is_spelled_out(generator, op, step->position))
        return true;
    if (step->position == window_param(op, WINDOW_KERNEL_SHAPE) && context->weighted)
        return true;
    if (param_is_shorthand(op, step->position))
        return !chance(chooser, 20);
    bool stays_absent = spec->fallback.kind == ATTR_NONE && spec->kind != PARAM_ELEMENT &&
                        (spec->role == ROLE_ANY || spec->role == ROLE_AXIS ||
                         spec->role == ROLE_SHAPE || spec->role == ROLE_COUNT ||
                         (op->id == OP_CONV_TRANSPOSE && step->position == CONV_OUTPUT_SHAPE));
    return !chance(chooser, stays_absent && !named ? 30 : spec->role == ROLE_SPLIT ? 100 : 80);
}

// An earlier parameter with the same role, or for a permutation its inverse.
static bool draw_echo(Generator *generator, const ParamContext *context, Attr *attr) {
    const Plan *plan = generator->plan;
    int candidates[MAX_STEPS], count = 0;
    for (int i = 0; i < generator->step; i++) {
        const PlanStep *step = &plan->steps.items[i];
        if (step->kind != STEP_PARAM)
            continue;
        const ParamSpec *spec = &plan->calls.items[step->call].params[step->position].spec;
        if (spec->kind == context->spec->kind && spec->role == context->spec->role)
            candidates[count++] = i;
    }
    if (count == 0 || !chance(&generator->chooser, context->spec->role == ROLE_FLAG ? 0 : 25))
        return false;
    *attr = earlier_param(generator, candidates[choose(&generator->chooser, count)]);
    if (context->spec->role == ROLE_PERMUTATION && attr->kind == ATTR_INTS &&
        chance(&generator->chooser, 60)) {
        int64_t *inverse = NEW_ARRAY(&generator->drafts, int64_t, attr->count);
        for (int i = 0; i < attr->count; i++)
            if (attr->ints[i] >= 0 && attr->ints[i] < attr->count)
                inverse[attr->ints[i]] = i;
        attr->ints = inverse;
    }
    return attr->kind != ATTR_NONE;
}

static int64_t draw_count(Generator *generator, const ParamContext *context) {
    Chooser *chooser = &generator->chooser;
    const Shape *x = &context->x, *w = &context->w;
    bool groups = context->weighted && x->rank > 1 && w->rank > 1 && w->dims[1] > 0 &&
                  context->call->core_op && context->call->core_op->id == OP_CONV;
    if (groups && chance(chooser, 95))
        return x->dims[1] / w->dims[1];
    if (x->rank > 0 && chance(chooser, 25))
        return x->dims[choose(chooser, x->rank)];
    return chance(chooser, 10) ? draw_integer(generator)
                               : 1 + choose_weighted(chooser, 4, (const int[]){5, 4, 2, 1});
}

static Attr draw_int(Generator *generator, const ParamContext *context) {
    switch (context->spec->role) {
    case ROLE_FLAG:
        // Without it an empty tensor can seldom be reshaped.
        if (context->call->pattern->op->id == OP_RESHAPE && shape_elements(&context->x) == 0 &&
            chance(&generator->chooser, 50))
            return attr_int(1);
        return attr_int(choose(&generator->chooser, 2));
    case ROLE_AXIS:
    case ROLE_NEW_AXIS:
        return attr_int(draw_axis(generator, context));
    case ROLE_AXIS_OR_INT:
        return attr_int(chance(&generator->chooser, 15) ? draw_integer(generator)
                                                        : draw_axis(generator, context));
    case ROLE_COUNT:
        return attr_int(draw_count(generator, context));
    default:
        return attr_int(chance(&generator->chooser, 40) ? choose(&generator->chooser, 2)
                                                        : draw_integer(generator));
    }
}

static Attr draw_number(Generator *generator, DType dtype) {
    static const double plain[] = {1, 2, 0, 0.5, -1, 3, -2, 0.25, 6};
    bool is_float = dtype_is_float(dtype);
    const Tensor *number =
        chance(&generator->chooser, 70) ? draw_contents(generator, dtype, &(Shape){0}, 0) : NULL;
    if (!number)
        number = tensor_scalar_float(&generator->drafts, dtype,
                                     plain[choose(&generator->chooser, COUNT_OF(plain))]);
    return is_float ? attr_float(tensor_float(number, 0)) : attr_int(tensor_int(number, 0));
}

// An Einsum equation for one or two operands, in which a letter stands for axes of one size.
static const char *draw_equation(Generator *generator, const ParamContext *context) {
    Text text = {.arena = &generator->drafts};
    int64_t sizes[2 * MAX_DRAWN_RANK];
    int letters = 0;
    for (int operand = 0; operand <= context->weighted; operand++) {
        const Shape *shape = operand == 0 ? &context->x : &context->w;
        text_add(&text, operand > 0 ? "," : "");
        for (int axis = 0; axis < shape->rank; axis++) {
            int letter = letters > 0 ? choose(&generator->chooser, letters) : 0;
            if (letters == 0 || sizes[letter] != shape->dims[axis] ||
                !chance(&generator->chooser, operand > 0 ? 85 : 15)) {
                letter = letters++;
                sizes[letter] = shape->dims[axis];
            }
            text_format(&text, "%c", 'a' + letter);
        }
    }
    text_add(&text, "->");
    for (int i = 0, first = choose(&generator->chooser, letters + 1); i < letters; i++)
        if (chance(&generator->chooser, 65))
            text_format(&text, "%c", 'a' + (first + i) % letters);
    return text_string(&text);
}

static Attr draw_string(Generator *generator, const ParamContext *context) {
    const ParamSpec *spec = context->spec;
    int count = 0;
    while (spec->choices && spec->choices[count])
        count++;
    if (count > 0)
        return attr_string(spec->choices[choose(&generator->chooser, count)]);
    count = generator->plan->strings.count;
    if (context->call->pattern->op->id == OP_EINSUM &&
        (count == 0 || chance(&generator->chooser, 70)))
        return attr_string(draw_equation(generator, context));
    if (spec->fallback.kind == ATTR_STRING && chance(&generator->chooser, 20))
        return spec->fallback;
    return count > 0
               ? attr_string(generator->plan->strings.items[choose(&generator->chooser, count)])
               : spec->fallback;
}

// A factor for each axis, or else two fractions for each, as a region has.
static Attr draw_floats(Generator *generator, const ParamContext *context) {
    static const double factors[] = {1, 2, 0.5, 1.25, 1.5, 3, 0.7},
                        fractions[] = {0, 1, 0.5, 0.25, 0.8, -0.5, 1.5};
    static const int weights[COUNT_OF(factors)] = {12, 4, 2, 3, 1, 1, 1};
    Chooser *chooser = &generator->chooser;
    bool per_axis = context->spec->role == ROLE_PER_AXIS;
    Attr axes = drawn_param(generator, ROLE_AXES);
    int count = (axes.kind == ATTR_INTS ? axes.count : context->x.rank) *
                (per_axis || chance(chooser, 30) ? 1 : 2);
    count = context->length >= 0 ? context->length : count;
    double *floats = NEW_ARRAY(&generator->drafts, double, count);
    for (int i = 0; i < count; i++)
        floats[i] = per_axis ? factors[choose_weighted(chooser, COUNT_OF(factors), weights)]
                             : fractions[choose(chooser, COUNT_OF(fractions))];
    return (Attr){.kind = ATTR_FLOATS, .count = count, .floats = floats};
}

static Attr draw_ints(Generator *generator, const ParamContext *context) {
    const Pattern *leaf = current_step(generator)->pattern;
    IntList list;
    Datum literal;
    draw_list(generator, context, &list);
    constraint_parts(generator, leaf ? PROPERTY_VALUES : PROPERTY_PARAM, list.count, list.items);
    if (leaf && leaf->kind == PATTERN_LITERAL &&
        evaluate_closed(generator, leaf->literal, &literal))
        for (int i = 0; i < list.count; i++)
            list.items[i] = literal.kind == DATUM_INT ? literal.integer.value : 0;
    return attr_ints(&generator->drafts, list.count, list.items);
}

// The inputs that are left out may lie anywhere before the last operand, and may be many.
static Attr draw_gaps(Generator *generator, const PlannedCall *call) {
    enum { FEW_GAPS = 2, MOST_GAPS = 16 };
    Chooser *chooser = &generator->chooser;
    int given = 1 - call->pattern->op->operand_count, count = 0;
    for (int i = 0; i < call->pattern->operand_count; i++)
        given += i == call->gradient ? 1 : feed_values(generator, call->operands[i]).count;
    int wanted = given > 0 ? 1 + choose(chooser, chance(chooser, 50) ? MOST_GAPS : FEW_GAPS) : 0;
    int64_t gaps[MOST_GAPS];
    for (int at = 0, places = given - 1 + wanted; count < wanted; at++)
        if (choose(chooser, places - at) < wanted - count)
            gaps[count++] = at;
    return attr_ints(&generator->drafts, count, gaps);
}

static Attr draw_by_kind(Generator *generator, const ParamContext *context) {
    if (current_step(generator)->position == op_gaps_param(context->call->pattern->op))
        return draw_gaps(generator, context->call);
    switch (context->spec->kind) {
    case PARAM_INT:
        return draw_int(generator, context);
    case PARAM_FLOAT:
        // Such as an epsilon, which is ordinary though it is tiny.
        if (generator->aim.ordinary && context->spec->fallback.kind == ATTR_FLOAT &&
            chance(&generator->chooser, 30))
            return context->spec->fallback;
        return draw_number(generator, DTYPE_FLOAT32);
    case PARAM_ELEMENT:
        return dtype_in(context->dtype, DTYPES_ALL) ? draw_number(generator, context->dtype)
                                                    : (Attr){0};
    case PARAM_STRING:
        return draw_string(generator, context);
    case PARAM_DTYPE: {
        DType likely =
            chance(&generator->chooser, 25) ? generator->preferences.dtype : DTYPE_UNKNOWN;
        return attr_dtype(draw_dtype(generator, DTYPES_ALL, likely));
    }
    case PARAM_INTS:
        return draw_ints(generator, context);
    case PARAM_FLOATS:
        return draw_floats(generator, context);
    default: {
        DType dtype = draw_dtype(generator, DTYPES_ALL, generator->preferences.dtype);
        const Tensor *tensor = draw_contents(generator, dtype, &(Shape){1, {1}}, 0);
        return (Attr){.kind = tensor ? ATTR_TENSOR : ATTR_NONE, .tensor = tensor};
    }
    }
}

// The tensor that gives a parameter input this value; NULL if there is none.
static const Tensor *tensor_of_attr(Generator *generator, const ParamContext *context, Attr attr) {
    Arena *arena = &generator->drafts;
    DType dtype = context->spec->kind == PARAM_ELEMENT ? context->dtype
                  : context->spec->kind == PARAM_INT   ? DTYPE_INT64
                                                       : DTYPE_FLOAT32;
    Tensor *floats = NULL;
    switch (attr.kind) {
    case ATTR_INT:
        if (context->spec->role == ROLE_COUNT)
            return tensor_of_ints(arena, 1, &attr.integer);
        return tensor_scalar_int(arena, dtype, attr.integer);
    case ATTR_FLOAT:
        return tensor_scalar_float(arena, dtype, attr.real);
    case ATTR_INTS:
        return tensor_of_ints(arena, attr.count, attr.ints);
    case ATTR_FLOATS:
        if (tensor_new(arena, dtype, 1, &(int64_t){attr.count}, &floats, &generator->error) !=
            STATUS_OK)
            return NULL;
        for (int i = 0; i < attr.count; i++)
            tensor_set_float(floats, i, attr.floats[i]);
        return floats;
    default:
        return attr.kind == ATTR_TENSOR ? attr.tensor : NULL;
    }
}

static bool add_param_leaf(Generator *generator, const ParamContext *context, Drawn *drawn) {
    SketchLeaf leaf = {.pattern = current_step(generator)->pattern};
    bool literal = leaf.pattern->kind == PATTERN_LITERAL;
    leaf.data = tensor_of_attr(generator, context, drawn->attr);
    if (!leaf.data)
        return false;
    leaf.constant = literal || draw_constness(generator, 50);
    leaf.fixed =
        !pattern_param_is_sampled(context->call->pattern, current_step(generator)->position);
    if (literal && leaf.data->count > 0)
        leaf.written =
            drawn->attr.kind == ATTR_FLOAT ? drawn->attr.real : tensor_float(leaf.data, 0);
    Value *value = add_leaf(generator, leaf, type_of_tensor(&generator->drafts, leaf.data), -1);
    drawn->values = (ValueList){COPY_ARRAY(&generator->drafts, Value *, &value, 1), 1};
    return true;
}

bool draw_param(Generator *generator, Drawn *drawn) {
    ParamContext context = context_of(generator);
    if (!dictated(generator, &context, &drawn->attr) &&
        !layout_param(generator, context.spec, &drawn->attr)) {
        if (leave_out(generator, &context))
            drawn->attr = (Attr){0};
        else if (!draw_echo(generator, &context, &drawn->attr))
            drawn->attr = draw_by_kind(generator, &context);
    }
    return !current_step(generator)->pattern || add_param_leaf(generator, &context, drawn);
}
