// A witness describes a graph by drafts, and a sketch describes the same graph by indices.
#include "checker/witness.h"

#include "language/interpret.h"
#include "search/subject.h"

static Ref ref_of(const SizedInstance *instance, const Value *value) {
    for (int i = 0; value && i < instance->node_count; i++)
        if (instance->nodes[i].node == value->producer)
            return (Ref){-1, i, value->output_index};
    for (int i = 0; i < instance->leaf_count; i++)
        if (instance->leaves[i].value == value)
            return (Ref){i, -1, 0};
    return (Ref){-1, -1, 0};
}

static Ref *refs_of(Arena *arena, const SizedInstance *instance, Value *const *values, int count) {
    Ref *refs = NEW_ARRAY(arena, Ref, count + 1);
    for (int i = 0; i < count; i++)
        refs[i] = ref_of(instance, values[i]);
    return refs;
}

static double written_number(Subject *subject, const Pattern *pattern) {
    Arena *arena = &subject->scratch;
    DimTable dims = dim_table(arena);
    Builder builder = {
        .arena = arena, .ops = subject->ops, .dims = &dims, .error = NEW(arena, Error)};
    Interpreter interpreter = {&builder,
                               .slots = NEW_ARRAY(arena, Datum, subject->rule.cases->slot_count)};
    Datum number;
    bool has_number = pattern->kind == PATTERN_LITERAL &&
                      interpret(&interpreter, pattern->literal, &number) == OUTCOME_VALUE;
    return has_number ? (double)datum_as_real(number) : 0;
}

static void sketch_leaves(Subject *subject, Sketch *sketch, const Witness *witness) {
    Arena *arena = &subject->scratch;
    sketch->leaf_count = witness->instance->leaf_count;
    sketch->leaves = NEW_ARRAY(arena, SketchLeaf, sketch->leaf_count);
    for (int i = 0; i < sketch->leaf_count; i++) {
        const InstanceLeaf *leaf = &witness->instance->leaves[i];
        sketch->leaves[i] = (SketchLeaf){
            .name = leaf_name(arena, sketch->plan->rule_case, leaf->pattern, i, leaf->item),
            .pattern = leaf->pattern,
            .written = written_number(subject, leaf->pattern),
            .data = witness->contents[i],
            .constant = witness->is_constant[i],
            .fixed = leaf->value->constant || leaf->pattern->kind == PATTERN_LITERAL,
            .read = witness->is_constant[i]};
    }
}

static void sketch_sites(Arena *arena, Sketch *sketch, const Witness *witness) {
    const SizedInstance *instance = witness->instance;
    sketch->site_count = instance->node_count;
    sketch->sites = NEW_ARRAY(arena, SketchSite, sketch->site_count);
    for (int i = 0; i < sketch->site_count; i++) {
        const InstanceNode *call = &instance->nodes[i];
        const Node *node = call->node;
        sketch->sites[i] = (SketchSite){
            call->pattern,       refs_of(arena, instance, node->inputs, node->operand_count),
            node->operand_count, call->output_count,
            witness->params[i],  refs_of(arena, instance, call->inputs, node->op->param_count)};
    }
}

bool witness_refutes(void *context, const Witness *witness) {
    Subject *subject = context;
    const SizedInstance *instance = witness->instance;
    Arena *arena = &subject->scratch;
    ArenaMark mark = arena_mark(arena);
    VEC(SketchVariable) variables = {0};
    for (int slot = 0; slot < subject->rule.cases->slot_count; slot++) {
        Datum datum = instance->variables[slot];
        ValueList values;
        if (datum_tensors(arena, datum, &values))
            PUSH(arena, variables,
                 (SketchVariable){slot, refs_of(arena, instance, values.items, values.count),
                                  values.count, datum.kind == DATUM_LIST});
    }
    Sketch sketch = {.plan = subject->plan,
                     .variables = variables.items,
                     .variable_count = variables.count,
                     .outputs =
                         refs_of(arena, instance, instance->outs.items, instance->outs.count),
                     .out_count = instance->outs.count,
                     .output_count = instance->outs.count};
    sketch.root = sketch.outputs[0].site;
    sketch_leaves(subject, &sketch, witness);
    sketch_sites(arena, &sketch, witness);
    if (!subject->counterexample)
        subject->counterexample = judge_sketch(subject, &sketch, 0, 0);
    arena_rewind(arena, mark);
    return subject->counterexample != NULL;
}
