// Copying sketches, and building their models.
#include "search/generate/sketch.h"

#include "onnx/onnx.h"

const char *leaf_name(Arena *arena, const RuleCase *rule_case, const Pattern *pattern, int index,
                      int item) {
    if (pattern->slot == NO_SLOT)
        return arena_format(arena, "_%d", index);
    const char *name = rule_case->slot_names[pattern->slot];
    return item < 0 ? name : arena_format(arena, "%s[%d]", name, item);
}

Sketch *sketch_copy(Arena *arena, const Sketch *sketch) {
    Sketch *copy = COPY_ARRAY(arena, Sketch, sketch, 1);
    copy->leaves = COPY_ARRAY(arena, SketchLeaf, sketch->leaves, sketch->leaf_count);
    for (int i = 0; i < copy->leaf_count; i++) {
        SketchLeaf *leaf = &copy->leaves[i];
        leaf->name = arena_string(arena, leaf->name, strlen(leaf->name));
        leaf->data = tensor_keep(arena, leaf->data);
    }
    copy->sites = COPY_ARRAY(arena, SketchSite, sketch->sites, sketch->site_count);
    for (int i = 0; i < copy->site_count; i++) {
        SketchSite *site = &copy->sites[i];
        int count = site->pattern->op->param_count;
        site->operands = COPY_ARRAY(arena, Ref, site->operands, site->operand_count);
        site->inputs = COPY_ARRAY(arena, Ref, site->inputs, count);
        site->params = COPY_ARRAY(arena, Attr, site->params, count);
        for (int p = 0; p < count; p++)
            site->params[p] = attr_copy(arena, site->params[p]);
    }
    SketchVariable *variables =
        COPY_ARRAY(arena, SketchVariable, sketch->variables, sketch->variable_count);
    for (int i = 0; i < copy->variable_count; i++)
        variables[i].refs = COPY_ARRAY(arena, Ref, variables[i].refs, variables[i].count);
    copy->variables = variables;
    copy->outputs = COPY_ARRAY(arena, Ref, sketch->outputs, sketch->output_count);
    return copy;
}

static int bound_slot(const SketchSite *site, int param) {
    const ParamPattern *pattern = &site->pattern->params[param];
    return pattern->kind == PARAM_PATTERN_BIND ? pattern->slot : NO_SLOT;
}

void sketch_set_param(Sketch *sketch, int site, int param, Attr value) {
    const SketchSite *given = &sketch->sites[site];
    int slot = bound_slot(given, param), rest = given->pattern->rest_slot;
    given->params[param] = value;
    for (int i = 0; i < sketch->site_count; i++) {
        const SketchSite *other = &sketch->sites[i];
        for (int p = 0; p < other->pattern->op->param_count; p++) {
            bool same_rest = rest != NO_SLOT && other->pattern->rest_slot == rest && p == param &&
                             other->pattern->params[p].kind == PARAM_PATTERN_REST;
            if (same_rest || (slot != NO_SLOT && bound_slot(other, p) == slot))
                other->params[p] = value;
        }
    }
}

static Value *value_of(const Instance *instance, Ref ref) {
    if (ref.leaf >= 0)
        return instance->leaves[ref.leaf].value;
    const Node *node = instance->nodes[ref.site];
    return ref.output < node->output_count ? node->outputs[ref.output] : NULL;
}

// NULL if a node lacks one of the outputs, as it may once its parameters are hidden.
static Value **values_of(const Instance *instance, const Ref *refs, int count) {
    Value **values = NEW_ARRAY(instance->builder->arena, Value *, count + 1);
    for (int i = 0; i < count; i++) {
        values[i] = value_of(instance, refs[i]);
        if (!values[i])
            return NULL;
    }
    return values;
}

static Type input_type(Model *model, const SketchLeaf *leaf, SymbolicSizes symbolic) {
    Type type = type_of_tensor(&model->arena, leaf->data);
    if (symbolic == SYMBOLIC_NONE || leaf->fixed || type.rank <= 0)
        return type;
    Dim *dims = COPY_ARRAY(&model->arena, Dim, type.dims, type.rank);
    int end = symbolic == SYMBOLIC_FIRST_AXIS ? 1 : type.rank;
    for (int axis = symbolic == SYMBOLIC_IMAGE ? 2 : 0; axis < end; axis++) {
        int64_t size = dims[axis].value;
        if (size != 1 || symbolic == SYMBOLIC_FIRST_AXIS)
            dims[axis] = dim_named(&model->dims, arena_format(&model->arena, "n%d", (int)size));
    }
    type.dims = dims;
    return type;
}

static void add_leaves(Instance *instance) {
    const Sketch *sketch = instance->sketch;
    Model *model = instance->model;
    for (int i = 0; i < sketch->leaf_count; i++) {
        const SketchLeaf *leaf = &sketch->leaves[i];
        SymbolicSizes symbolic =
            sketch->symbolic == SYMBOLIC_IMAGE && i > 0 ? SYMBOLIC_NONE : sketch->symbolic;
        Value *value = leaf->constant ? graph_add_constant(model->graph, leaf->name, leaf->data)
                                      : graph_add_input(model->graph, leaf->name,
                                                        input_type(model, leaf, symbolic));
        instance->leaves[i] = (Leaf){leaf->name, leaf->pattern, leaf->written, leaf->data, value};
    }
}

static bool is_root(const Sketch *sketch, int site) {
    for (int i = 0; i < sketch->out_count; i++)
        if (sketch->outputs[i].site == site)
            return true;
    return false;
}

static bool same_call(const Node *a, const Node *b) {
    bool same = a->op == b->op && a->operand_count == b->operand_count;
    for (int i = 0; same && i < a->operand_count; i++)
        same = a->inputs[i] == b->inputs[i];
    for (int i = 0; same && i < a->op->param_count; i++)
        same = attr_equal(a->params[i], b->params[i]);
    return same;
}

// An earlier node that the draft repeats. Roots are distinct, and samples are equal only by chance.
static Node *find_twin(const Instance *instance, int site, const Node *draft) {
    const Sketch *sketch = instance->sketch;
    if (sketch->keeps_twins || pattern_has_samples(sketch->sites[site].pattern) ||
        (draft->op->flags & OP_RANDOM))
        return NULL;
    for (int i = 0; i < site; i++)
        if (same_call(instance->nodes[i], draft) &&
            !pattern_has_samples(sketch->sites[i].pattern) &&
            !(is_root(sketch, i) && is_root(sketch, site)))
            return instance->nodes[i];
    return NULL;
}

static bool add_site(Instance *instance, int index) {
    const SketchSite *site = &instance->sketch->sites[index];
    const Op *op = site->pattern->op;
    Attr *params = COPY_ARRAY(instance->builder->arena, Attr, site->params, op->param_count);
    for (int i = 0; i < op->param_count; i++) {
        if (site->inputs[i].leaf < 0 && site->inputs[i].site < 0)
            continue;
        params[i] = attr_input(value_of(instance, site->inputs[i]));
        if (!params[i].input)
            return false;
    }
    Call call = {.op = op,
                 .operand_count = site->operand_count,
                 .params = params,
                 .output_count = site->output_count};
    call.operands = values_of(instance, site->operands, site->operand_count);
    Node *draft;
    if (!call.operands || build_node(instance->builder, call, &draft) != STATUS_OK)
        return false;
    Node *node = find_twin(instance, index, draft);
    instance->nodes[index] = node ? node : graph_insert(instance->model->graph, draft, NULL);
    return true;
}

bool instance_set_outputs(Instance *instance, ValueList outs) {
    const Sketch *sketch = instance->sketch;
    Arena *arena = instance->builder->arena;
    int extra = sketch->output_count - sketch->out_count, count = outs.count + extra;
    Value **others = values_of(instance, sketch->outputs + sketch->out_count, extra);
    Value **values = NEW_ARRAY(arena, Value *, count + 1);
    Port *ports = NEW_ARRAY(arena, Port, count + 1);
    for (int i = 0; others && i < count; i++) {
        values[i] = i < outs.count ? outs.items[i] : others[i - outs.count];
        ports[i].name = i == 0 ? "out" : arena_format(&instance->model->arena, "out_%d", i);
        ports[i].declared = type_unranked(DTYPE_UNKNOWN);
    }
    if (others)
        graph_set_outputs(instance->model->graph, count, values, ports);
    return others != NULL;
}

static bool add_outputs(Instance *instance) {
    const Sketch *sketch = instance->sketch;
    ValueList outs = {values_of(instance, sketch->outputs, sketch->out_count), 0};
    for (int i = 0; outs.items && i < sketch->out_count; i++)
        if (!sketch->hides_read_roots || outs.items[i]->use_count == 0)
            outs.items[outs.count++] = outs.items[i];
    return outs.items && instance_set_outputs(instance, outs);
}

Instance *instance_new(Arena *arena, const OpTable *ops, const Sketch *sketch) {
    Instance *instance = NEW(arena, Instance);
    *instance = (Instance){.rule = sketch->plan->rule,
                           .rule_case = sketch->plan->rule_case,
                           .model = model_new(ops, DEFAULT_OPSET),
                           .builder = NEW(arena, Builder),
                           .leaves = NEW_ARRAY(arena, Leaf, sketch->leaf_count),
                           .leaf_count = sketch->leaf_count,
                           .nodes = NEW_ARRAY(arena, Node *, sketch->site_count),
                           .site_count = sketch->site_count,
                           .sketch = sketch};
    *instance->builder = builder_for(instance->model, arena, NEW(arena, Error));
    add_leaves(instance);
    bool valid = true;
    for (int i = 0; valid && i < sketch->site_count; i++)
        valid = add_site(instance, i);
    if (!valid || !add_outputs(instance)) {
        instance_free(instance);
        return NULL;
    }
    instance->root = instance->nodes[sketch->root];
    return instance;
}

void instance_free(Instance *instance) {
    if (instance)
        model_free(instance->model);
}

const Tensor **instance_inputs(Arena *arena, const Instance *instance) {
    const Tensor **inputs = NEW_ARRAY(arena, const Tensor *, instance->leaf_count);
    for (int i = 0, count = 0; i < instance->leaf_count; i++)
        if (!instance->leaves[i].value->constant)
            inputs[count++] = instance->leaves[i].data;
    return inputs;
}
