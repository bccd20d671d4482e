// The shapes of well-known ops that only pass through. Declared shapes are not believed, so without
// these nothing would be known of a model beyond its first such node.
#include "onnx/import/import.h"

// Returns the shape of the first output. The first input has a known rank.
typedef Type ShapeRule(Builder *builder, const NodeProto *proto, const Node *node);

static int64_t integer_attribute(Builder *builder, const NodeProto *proto, const char *name) {
    Attr value = node_proto_value(builder->arena, proto, name);
    return value.kind == ATTR_INT ? value.integer : 0;
}

static Type like_first_input(Builder *builder, const NodeProto *proto, const Node *node) {
    (void)builder;
    (void)proto;
    return node->inputs[0]->type;
}

static Type hidden_states(Builder *builder, const NodeProto *proto, const Node *node) {
    Type x = node->inputs[0]->type;
    int64_t hidden = integer_attribute(builder, proto, "hidden_size");
    if (x.rank != 3 || hidden < 1 || integer_attribute(builder, proto, "layout"))
        return type_unranked(x.dtype);
    Attr direction = node_proto_value(builder->arena, proto, "direction");
    bool both = direction.kind == ATTR_STRING && string_equal(direction.string, "bidirectional");
    Dim dims[] = {x.dims[0], dim_of(both ? 2 : 1), x.dims[1], dim_of(hidden)};
    return type_new(builder->arena, x.dtype, COUNT_OF(dims), dims);
}

// The standard ops here pass through on types such as float6, or with unusual attributes.
static const struct {
    const char *domain, *op;
    ShapeRule *shape;
    bool keeps_dtype; // Of the first input.
} FOREIGN_OPS[] = {
    {"", "Cast", like_first_input, false},
    {"", "DequantizeLinear", like_first_input, false},
    {"", "QuantizeLinear", like_first_input, false},
    {"", "GRU", hidden_states, true},
    {"", "LSTM", hidden_states, true},
    {"", "RNN", hidden_states, true},
    {RUNTIME_DOMAIN, "DequantizeLinear", like_first_input, false},
    {RUNTIME_DOMAIN, "QuantizeLinear", like_first_input, false},
};

void import_foreign_shapes(Builder *builder, const NodeProto *proto, Node *node) {
    if (node->input_count == 0 || node->output_count == 0 || !node->inputs[0] ||
        node->inputs[0]->type.rank == RANK_UNKNOWN)
        return;
    for (int i = 0; i < COUNT_OF(FOREIGN_OPS); i++) {
        const char *domain = FOREIGN_OPS[i].domain;
        if (!bytes_are(proto->op_type, FOREIGN_OPS[i].op) ||
            !(*domain ? bytes_are(proto->domain, domain) : domain_is_standard(proto->domain)))
            continue;
        Type type = FOREIGN_OPS[i].shape(builder, proto, node);
        type.dtype = FOREIGN_OPS[i].keeps_dtype ? node->inputs[0]->type.dtype : DTYPE_UNKNOWN;
        node->outputs[0]->type = type_copy(&node->graph->model->arena, type);
    }
}
