// What only passes through `rewrite`: unknown ops, and tensors of unknown types. Two of them are
// the same if their files say the same of them.
#include <stdlib.h>

#include "base/checked.h"
#include "equivalence/core/core.h"
#include "onnx/opsets/node_proto.h"
#include "onnx/proto/tensor_proto.h"

static const ModelOrigin *current_origin(const Joint *joint) {
    return joint->models[joint->side == SIDE_SECOND]->origin;
}

static void add_bytes(Text *text, Bytes bytes) {
    text_format(text, " %zu:", bytes.length);
    for (size_t i = 0; i < bytes.length; i++)
        text_add_bytes(
            text, (char[]){(char)('a' + bytes.data[i] / 16), (char)('a' + bytes.data[i] % 16)}, 2);
}

// A standard op is the same in two opsets if nothing changed it between them.
static int64_t version_of(const Joint *joint, const NodeProto *proto, Arena *arena) {
    const ModelOrigin *origin = current_origin(joint);
    if (domain_is_standard(proto->domain)) {
        int oldest = (int)min_i64(joint->models[0]->origin->opset, joint->models[1]->origin->opset);
        const History *history = history_of(bytes_string(arena, proto->op_type));
        return origin->opset > LAST_SURVEYED_OPSET || history_break(history, oldest, origin->opset)
                   ? origin->opset
                   : oldest;
    }
    return schema_domain_version(origin->proto, proto->domain);
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// Numbers can be encoded in several ways, so they are read. NULL if some data is in another file.
static const char *attribute_text(Arena *arena, const Attribute *attribute) {
    Text text = {.arena = arena};
    add_bytes(&text, attribute->name);
    Attr value = attribute_value(arena, attribute);
    text_format(&text, " %d", attribute->holds);
    if (value.kind == ATTR_INT || value.kind == ATTR_FLOAT) {
        add_bytes(&text, (Bytes){(const uint8_t *)&value.integer, sizeof value.integer});
    } else if (value.kind == ATTR_INTS || value.kind == ATTR_FLOATS) {
        add_bytes(&text,
                  (Bytes){(const uint8_t *)value.ints, (size_t)value.count * sizeof(int64_t)});
    } else {
        Bytes proto = attribute->proto;
        BytesVec external = {0};
        Error error;
        if (schema_validate(&proto, MESSAGE_ATTRIBUTE, arena, &external, NULL, &error) !=
                STATUS_OK ||
            external.count > 0)
            return NULL;
        add_bytes(&text, proto);
    }
    return text_string(&text);
}

static bool add_unknown_op(Joint *joint, Text *text, const Node *node) {
    Arena *arena = text->arena;
    NodeProto proto = node_proto_parse(arena, node->origin->proto);
    add_bytes(text, domain_is_standard(proto.domain) ? (Bytes){0} : proto.domain);
    add_bytes(text, proto.op_type);
    add_bytes(text, proto.overload);
    text_format(text, " %lld", (long long)version_of(joint, &proto, arena));
    for (int i = 0; i < proto.outputs.count; i++) // An op may look at which outputs are wanted.
        text_add(text, proto.outputs.items[i].length ? "+" : "-");
    for (int i = 0; i < node->subgraph_count; i++)
        text_format(text, " takes %d", node->subgraphs[i]->inputs.count);
    VEC(const char *) attributes = {0};
    for (int i = 0; i < proto.attributes.count; i++) {
        const Attribute *attribute = &proto.attributes.items[i];
        if (attribute->holds == HOLDS_GRAPH || attribute->holds == HOLDS_GRAPHS) {
            add_bytes(text, attribute->name); // In the order of the node's subgraphs.
            FOR_REPEATED (graph, attribute->proto, ATTRIBUTE_GRAPHS)
                text_add(text, "+");
            continue;
        }
        PUSH(arena, attributes, attribute_text(arena, attribute));
        if (!attributes.items[attributes.count - 1])
            return false;
    }
    if (attributes.count > 1)
        qsort(attributes.items, (size_t)attributes.count, sizeof *attributes.items, by_text);
    for (int i = 0; i < attributes.count; i++)
        text_format(text, ",%s", attributes.items[i]);
    return true;
}

// A Loop passes through if it carries strings, for example.
static bool is_loop(const Node *node) {
    return node->opaque ? string_equal(node->opaque->op, "Loop") && node->subgraph_count == 1
                        : node->op->id == OP_LOOP;
}

// Among the results of its body, which are the condition, the carried values and the stacks' items.
static int first_stack(const Node *loop) {
    return loop->operand_count > 2 ? loop->operand_count - 1 : 1;
}

bool foreign_stacks_are_open(const Node *node) {
    if (!is_loop(node))
        return false;
    const Graph *body = node->subgraphs[0];
    for (int i = first_stack(node); i < body->results->input_count && i <= node->output_count;
         i++) {
        Type stack = node->outputs[i - 1]->type;
        if (!type_static_shape(body->ports[i].declared, NULL) &&
            (stack.rank < 1 || dim_equal(stack.dims[0], dim_of(0)) != TRUTH_NO))
            return true;
    }
    return false;
}

// After no trip, the shapes of a loop's stacks come from the body's declarations.
static void add_stack_declarations(Text *text, const Node *loop) {
    const Graph *body = loop->subgraphs[0];
    for (int i = first_stack(loop); i < body->results->input_count; i++) {
        Type type = body->ports[i].declared;
        text_format(text, " rank %d", type.rank);
        for (int axis = 0; axis < type.rank; axis++)
            text_format(text, ",%lld",
                        dim_known(type.dims[axis]) ? (long long)type.dims[axis].value : 0);
    }
}

const char *foreign_identity(Joint *joint, const Node *node) {
    Text text = {.arena = &joint->arena};
    text_add(&text, "unknown");
    if (is_loop(node))
        add_stack_declarations(&text, node);
    return !node->opaque || add_unknown_op(joint, &text, node) ? text_string(&text) : NULL;
}

bool foreign_types_agree(const Value *a, const Value *b) {
    return a->origin && b->origin &&
           bytes_equal(wire_bytes(a->origin->info, INFO_TYPE),
                       wire_bytes(b->origin->info, INFO_TYPE));
}

bool foreign_draws(const Node *node) {
    static const char *const WORDS[] = {"Random", "Bernoulli", "Multinomial", "Dropout",
                                        "Sampling"};
    for (int i = 0; node->opaque && i < COUNT_OF(WORDS); i++)
        if (strstr(node->opaque->op, WORDS[i]))
            return true;
    return false;
}

// MultiHeadAttention reads its past only by way of the two outputs that extend it.
bool foreign_lacks_outputs(Joint *joint, const Node *node) {
    enum { PAST_KEY = 6, OUTPUTS = 3 };
    if (!node->origin || !string_equal(node->op->name, "MultiHeadAttention"))
        return false;
    NodeProto proto = node_proto_parse(&joint->arena, node->origin->proto);
    int named = 0;
    for (int i = 0; i < proto.outputs.count && i < OUTPUTS; i++)
        named += proto.outputs.items[i].length > 0;
    return proto.inputs.count > PAST_KEY && proto.inputs.items[PAST_KEY].length > 0 &&
           named < OUTPUTS;
}

bool foreign_is_inplace(const Node *node) {
    return !node->opaque && node->origin &&
           bytes_are(wire_bytes(node->origin->proto, NODE_DOMAIN), VARIANT_DOMAIN) &&
           !bytes_are(wire_bytes(node->origin->proto, NODE_OP_TYPE),
                      node->op->file_name ? node->op->file_name : node->op->name);
}

JointValue *foreign_constant(Joint *joint, const Tensor *tensor) {
    if (dtype_size(tensor->dtype) > 0)
        return joint_model_constant(joint, tensor, NULL, 0);
    Type type = type_of_tensor(&joint->arena, tensor);
    if (!tensor->origin || tensor->origin->sparse)
        return joint_new_value(joint, type);
    Bytes proto = tensor->origin->proto, raw = tensor_origin_raw(tensor->origin);
    if (tensor_is_external(proto) &&
        data_files_find(&current_origin(joint)->data, proto, &raw, &joint->error) != STATUS_OK)
        return joint_new_value(joint, type);
    Text contents = {.arena = &joint->arena};
    text_add(&contents, raw.length ? "raw " : "fields ");
    text_add_bytes(&contents, raw.data, raw.length);
    FOR_FIELDS (field, raw.length ? (Bytes){0} : proto)
        if (field.number != TENSOR_NAME && field.number != TENSOR_DOC &&
            field.number != TENSOR_DIMS)
            text_add_bytes(&contents, field.whole.data, field.whole.length);
    return joint_unknown(joint, type, (Bytes){(const uint8_t *)contents.data, contents.length});
}
