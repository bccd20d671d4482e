// Local functions. They are written back as they are; only for running are their calls inlined.
#include "base/checked.h"
#include "onnx/import/import.h"

// A few functions that each call the next twice describe more nodes than any machine holds.
enum { MAX_INLINED_NODES = 2000000 };

static const char *function_key(Arena *arena, Bytes domain, Bytes name, Bytes overload) {
    Text key = {.arena = arena};
    Bytes parts[] = {domain_is_standard(domain) ? (Bytes){0} : domain, name, overload};
    for (int i = 0; i < COUNT_OF(parts); i++)
        text_format(&key, "%zu:%s", parts[i].length, bytes_string(arena, parts[i]));
    return text_string(&key);
}

Status import_check_raising(Arena *arena, const NodeProto *node, int from, int to, Error *error) {
    if (from >= to || !domain_is_standard(node->domain))
        return STATUS_OK;
    int changed = history_break(history_of(bytes_string(arena, node->op_type)), from, to);
    if (changed == 0 && from >= OLDEST_OPSET)
        return STATUS_OK;
    if (changed == 0)
        return fail(error, STATUS_UNSUPPORTED,
                    "it cannot be raised from opset %d, which is older than %d", from,
                    OLDEST_OPSET);
    return fail(error, STATUS_UNSUPPORTED,
                "it cannot be raised from opset %d to %d, because the op changed in opset %d", from,
                to, changed);
}

static Status check_body(Importer *importer, Bytes message, uint32_t number, int from) {
    FOR_REPEATED (field, message, number) {
        NodeProto node = node_proto_parse(importer->arena, field.bytes);
        Status status = import_check_raising(importer->arena, &node, from, importer->model->opset,
                                             importer->error);
        if (status != STATUS_OK)
            return fail_within(importer->error, import_blame(importer, status, field.bytes), "%s",
                               node_proto_label(importer->arena, field.bytes));
        for (int i = 0; i < node.graphs.count; i++)
            TRY(check_body(importer, node.graphs.items[i], GRAPH_NODE, from));
    }
    return STATUS_OK;
}

static int function_opset(const Importer *importer, Bytes function) {
    int64_t opset = schema_standard_opset(function, FUNCTION_OPSET);
    return opset > 0 ? (int)min_i64(opset, INT32_MAX) : importer->model->origin->opset;
}

Status function_index(Importer *importer) {
    Arena *arena = importer->arena;
    const ModelOrigin *origin = importer->model->origin;
    bool raised = importer->options.opset > origin->opset;
    FOR_REPEATED (field, origin->proto, MODEL_FUNCTION) {
        Bytes function = field.bytes, name = wire_bytes(function, FUNCTION_NAME);
        *map_slot(&importer->functions,
                  function_key(arena, wire_bytes(function, FUNCTION_DOMAIN), name,
                               wire_bytes(function, FUNCTION_OVERLOAD))) =
            COPY_ARRAY(arena, Bytes, &function, 1);
        if (raised && !importer->options.inline_functions &&
            check_body(importer, function, FUNCTION_NODE, function_opset(importer, function)) !=
                STATUS_OK)
            return fail_within(importer->error, STATUS_UNSUPPORTED, "function '%.*s'", SHOWN(name));
    }
    return STATUS_OK;
}

Bytes function_find(Importer *importer, const NodeProto *node) {
    Arena *arena = importer->builder.arena;
    // A function cannot take the place of a standard op.
    if (importer->functions.count == 0 ||
        (domain_is_standard(node->domain) &&
         op_spelled(importer->model->ops, "", bytes_string(arena, node->op_type))))
        return (Bytes){0};
    const Bytes *function = map_get(
        &importer->functions, function_key(arena, node->domain, node->op_type, node->overload));
    return function ? *function : (Bytes){0};
}

static Bytes argument_named(const CallSite *site, Bytes name) {
    for (int i = 0; i < site->call->attributes.count; i++)
        if (bytes_equal(site->call->attributes.items[i].name, name))
            return site->call->attributes.items[i].proto;
    FOR_REPEATED (field, site->function, FUNCTION_DEFAULT)
        if (bytes_equal(wire_bytes(field.bytes, ATTRIBUTE_NAME), name))
            return field.bytes;
    return (Bytes){0};
}

static void write_renamed(Writer *writer, Bytes attribute, Bytes name) {
    Nested nested = wire_begin(writer, NODE_ATTRIBUTE);
    wire_put_bytes(writer, ATTRIBUTE_NAME, name);
    FOR_FIELDS (field, attribute)
        if (field.number != ATTRIBUTE_NAME)
            wire_put_raw(writer, field.whole);
    wire_end(writer, nested);
}

static Bytes reference_in(const Field *field) {
    return field->number == NODE_ATTRIBUTE ? wire_bytes(field->bytes, ATTRIBUTE_REFERENCE)
                                           : (Bytes){0};
}

Bytes function_resolve_attributes(Arena *arena, const CallSite *site, Bytes node) {
    bool refers = false;
    FOR_FIELDS (field, node)
        refers |= reference_in(&field).length > 0;
    if (!refers)
        return node;
    Writer writer = {.buffer.arena = arena};
    FOR_FIELDS (field, node) {
        Bytes reference = reference_in(&field);
        if (reference.length == 0) {
            wire_put_raw(&writer, field.whole);
            continue;
        }
        Bytes argument = argument_named(site, reference);
        if (argument.data)
            write_renamed(&writer, argument, wire_bytes(field.bytes, ATTRIBUTE_NAME));
    }
    return wire_flatten(&writer);
}

static Status bind_arguments(Importer *importer, NameScope *body, Value *const *inputs) {
    int position = 0, given = body->site->call->inputs.count;
    FOR_REPEATED (input, body->site->function, FUNCTION_INPUT) {
        NameEntry *binding = NULL;
        TRY(import_bind(importer, body, input.bytes, &binding));
        binding->value = position < given ? inputs[position] : NULL;
        position++;
    }
    if (given > position)
        return fail(importer->error, STATUS_INVALID, "it has %d inputs, and its function takes %d",
                    given, position);
    return STATUS_OK;
}

static Status take_results(Importer *importer, const NameScope *body, NameEntry *const *outputs) {
    const BytesVec *names = &body->site->call->outputs;
    Field output = {.rest = body->site->function};
    for (int i = 0; i < names->count; i++) {
        if (!wire_next_numbered(&output, FUNCTION_OUTPUT))
            return fail(importer->error, STATUS_INVALID, "it has more outputs than its function");
        if (!outputs[i])
            continue;
        const NameEntry *result = scope_find(body, output.bytes);
        if (!result || !result->value)
            return fail(importer->error, STATUS_INVALID, "its function does not compute '%.*s'",
                        SHOWN(output.bytes));
        if (result->producer >= 0 && result->value->producer)
            result->value->name = bytes_string(&importer->model->arena, names->items[i]);
        outputs[i]->value = result->value;
    }
    return STATUS_OK;
}

Status function_inline(Importer *importer, const NameScope *scope, const CallSite *site,
                       Value *const *inputs, NameEntry *const *outputs) {
    if (scope->depth >= MAX_NESTING)
        return fail(importer->error, STATUS_UNSUPPORTED,
                    "a function calls itself, or calls are nested beyond the limit of %d levels",
                    MAX_NESTING);
    FOR_REPEATED (node, site->function, FUNCTION_NODE)
        if (++importer->inlined > MAX_INLINED_NODES)
            return fail(importer->error, STATUS_UNSUPPORTED,
                        "the calls of functions stand for more than the limit of %d nodes",
                        MAX_INLINED_NODES);
    importer->model->origin->inlines = true;
    NameScope body = {.names = scope->names,
                      .graph = scope->graph,
                      .site = site,
                      .opset = function_opset(importer, site->function),
                      .depth = scope->depth + 1};
    TRY(bind_arguments(importer, &body, inputs));
    TRY(import_nodes(importer, &body, site->function));
    TRY(take_results(importer, &body, outputs));
    scope_close(&body);
    return STATUS_OK;
}
