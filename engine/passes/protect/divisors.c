// The sign of a zero shows only in a quotient, where it decides which infinity results. Like the
// map of steps, this marks each divisor and then works backwards, but only through the ops that
// hand a zero on. Each value is marked once.
#include "passes/protect/divisors.h"

#include "ops/opcode.h"

// Adding 0 turns -0 into +0. So may a Max or a Min with 0, where Relu and Clip keep the sign.
static bool sets_sign_of_zero(const Node *node) {
    int id = node->op->id;
    if (id != OP_ADD && id != OP_SUB && id != OP_MAX && id != OP_MIN)
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const Tensor *term = node->inputs[i]->constant;
        if (term && term->count > 0 && tensor_float(term, 0) == 0 && tensor_is_uniform(term))
            return true;
    }
    return false;
}

static bool divides_by(const Node *node, const Value *value) {
    if (node->op->id == OP_POW && node->inputs[0] == value) {
        const Tensor *exponent = node->inputs[1]->constant;
        return !exponent || exponent->count != 1 || tensor_float(exponent, 0) < 0;
    }
    return (node->op->id == OP_DIV && node->inputs[1] == value) ||
           string_equal(node->op->name, "Reciprocal");
}

static bool hands_zero_on(const Node *node) {
    static const char *const OPS[] = {"Cast", "Clip", "Div",  "LeakyRelu", "Max",  "Min",  "Mul",
                                      "Neg",  "Pow",  "Relu", "Sin",       "Sqrt", "Tanh", "Where"};
    for (int i = 0; i < COUNT_OF(OPS); i++)
        if (string_equal(node->op->name, OPS[i]))
            return true;
    return node->op->flags & (OP_VIEW | OP_GATHERS);
}

static const Node *division_after(const DivisorMap *map, const Value *value) {
    return value->id >= 0 && value->id < map->divisions.count ? map->divisions.items[value->id]
                                                              : NULL;
}

static void mark(DivisorMap *map, const Value *value, const Node *division) {
    if (!value || division_after(map, value))
        return;
    while (map->divisions.count <= value->id)
        PUSH(map->arena, map->divisions, NULL);
    map->divisions.items[value->id] = division;
    PUSH(map->arena, map->pending, value);
}

static void mark_inputs(DivisorMap *map, const Node *node, const Node *division) {
    for (int i = 0; i < node->input_count; i++)
        mark(map, node->inputs[i], division);
}

// A node with subgraphs may hand any of its inputs, or of their results, to any place.
static void spread(DivisorMap *map) {
    while (map->pending.count) {
        const Value *value = map->pending.items[--map->pending.count];
        const Node *division = division_after(map, value);
        const Node *node = value->flags & VALUE_INPUT ? value->graph->owner : value->producer;
        if (!node || !(node->subgraph_count || hands_zero_on(node)) ||
            !pointer_set_add(&map->visited, node))
            continue;
        mark_inputs(map, node, division);
        for (int g = 0; g < node->subgraph_count; g++)
            mark_inputs(map, node->subgraphs[g]->results, division);
    }
}

void divisor_map_add_node(DivisorMap *map, const Node *node) {
    for (int i = 0; i < node->operand_count && i < 2; i++)
        if (divides_by(node, node->inputs[i]))
            mark(map, node->inputs[i], node);
    spread(map);
}

void divisor_map_replace(DivisorMap *map, const Value *old, const Value *replacement) {
    if (division_after(map, old))
        mark(map, replacement, division_after(map, old));
    spread(map);
}

const Node *divisor_map_depends_on(const DivisorMap *map, const Node *node) {
    return sets_sign_of_zero(node) ? division_after(map, node->outputs[0]) : NULL;
}
