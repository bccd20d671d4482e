// Local functions. Their calls are inlined if the options ask for that. The functions are written
// back as they are, unless no call is left.
#include "onnx/import/function.h"

#include "base/checked.h"
#include "onnx/import/import.h"

// A few functions that each call the next twice describe more nodes than any machine holds.
enum { MAX_INLINED_NODES = 2000000 };
// Where inlining is only preferred, it may add this many nodes, and one for each few bytes read.
enum { FREE_INLINED_NODES = 50000, BYTES_PER_INLINED_NODE = 8 };

static const char *function_key(Arena *arena, Bytes domain, Bytes name, Bytes overload) {
    Text key = {.arena = arena};
    Bytes parts[] = {domain_is_standard(domain) ? (Bytes){0} : domain, name, overload};
    for (int i = 0; i < COUNT_OF(parts); i++)
        text_format(&key, "%zu:%s", parts[i].length, bytes_string(arena, parts[i]));
    return text_string(&key);
}

Status import_check_moving(Arena *arena, const NodeProto *node, int from, int to, Error *error) {
    if (from == to || !domain_is_standard(node->domain))
        return STATUS_OK;
    if (from > to)
        return fail(error, STATUS_UNSUPPORTED, "it cannot be lowered from opset %d to %d", from,
                    to);
    const char *op = bytes_string(arena, node->op_type);
    int changed =
        history_retires(op, from, to) ? RETIRING_OPSET : history_break(history_of(op), from, to);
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
        Status status = import_check_moving(importer->arena, &node, from, importer->model->opset,
                                            importer->error);
        if (status != STATUS_OK)
            return fail_within(importer->error, import_blame(importer, status, field.bytes), "%s",
                               node_proto_label(importer->arena, field.bytes));
        for (int i = 0; i < node.graphs.count; i++)
            TRY(check_body(importer, node.graphs.items[i], GRAPH_NODE, from));
    }
    return STATUS_OK;
}

static int function_opset(const ModelOrigin *origin, Bytes function) {
    int64_t opset = schema_standard_opset(function, FUNCTION_OPSET);
    return opset > 0 ? (int)min_i64(opset, INT32_MAX) : origin->opset;
}

void function_index(Importer *importer) {
    Arena *arena = importer->arena;
    FOR_REPEATED (field, importer->model->origin->proto, MODEL_FUNCTION) {
        Bytes function = field.bytes;
        *map_slot(&importer->functions, function_key(arena, wire_bytes(function, FUNCTION_DOMAIN),
                                                     wire_bytes(function, FUNCTION_NAME),
                                                     wire_bytes(function, FUNCTION_OVERLOAD))) =
            COPY_ARRAY(arena, Bytes, &function, 1);
    }
}

static bool moves_opset(const Importer *importer) {
    return importer->options.opset && importer->options.opset != importer->model->origin->opset;
}

Status function_settle(Importer *importer) {
    ModelOrigin *origin = importer->model->origin;
    bool moves = moves_opset(importer);
    origin->drops_functions = (origin->inlines || moves) && !importer->keeps_calls &&
                              !wire_has(origin->proto, MODEL_TRAINING);
    if (origin->drops_functions || !moves)
        return STATUS_OK;
    FOR_REPEATED (function, origin->proto, MODEL_FUNCTION)
        if (check_body(importer, function.bytes, FUNCTION_NODE,
                       function_opset(origin, function.bytes)) != STATUS_OK)
            return fail_within(importer->error, STATUS_UNSUPPORTED, "function '%.*s'",
                               SHOWN(wire_bytes(function.bytes, FUNCTION_NAME)));
    return STATUS_OK;
}

// A function with the name of one of a runtime's own ops is only a fallback for its kernel.
static bool may_have_kernel(Bytes domain) {
    return domain.length == 0 || bytes_start_with(domain, "ai.onnx") ||
           bytes_start_with(domain, RUNTIME_DOMAIN) || bytes_start_with(domain, "com.ms.");
}

bool function_is_inlined(const Importer *importer, const NodeProto *call) {
    return importer->options.inline_functions ||
           (importer->options.prefer_inlining && !may_have_kernel(call->domain));
}

const char *import_name(Importer *importer, const NameScope *scope, Bytes name) {
    Arena *arena = &importer->model->arena;
    if (!scope->site)
        return bytes_string(arena, name);
    return arena_format(arena, "%s/%s", scope->site->prefix,
                        bytes_string(importer->builder.arena, name));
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

static Status take_results(Importer *importer, const NameScope *caller, const NameScope *body,
                           NameEntry *const *outputs) {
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
            result->value->name = import_name(importer, caller, names->items[i]);
        if (result->producer >= 0 && result->value->producer && outputs[i]->info.data)
            import_declaration(importer, caller, result->value, outputs[i]->info);
        outputs[i]->value = result->value;
    }
    return STATUS_OK;
}

static bool changes_between(Arena *arena, Bytes message, uint32_t number, int first, int last) {
    FOR_REPEATED (field, message, number) {
        NodeProto node = node_proto_parse(arena, field.bytes);
        if (domain_is_standard(node.domain) &&
            history_break(history_of(bytes_string(arena, node.op_type)), first, last))
            return true;
        for (int i = 0; i < node.graphs.count; i++)
            if (changes_between(arena, node.graphs.items[i], GRAPH_NODE, first, last))
                return true;
    }
    return false;
}

// The nodes will join a model that has one version of each domain. onnxruntime reads them in the
// model's opset, whatever the function imports, so an op that differs in the two has two meanings.
static Status check_imports(Arena *arena, const ModelOrigin *origin, bool moves, Bytes function,
                            Error *error) {
    int inner = function_opset(origin, function), outer = origin->opset;
    if (outer > 0 && inner != outer && !moves &&
        changes_between(arena, function, FUNCTION_NODE, (int)min_i64(inner, outer),
                        (int)max_i64(inner, outer)))
        return fail(error, STATUS_UNSUPPORTED,
                    "its function has an op that differs between its opset %d and the model's %d",
                    inner, outer);
    FOR_REPEATED (own, function, FUNCTION_OPSET) {
        Bytes domain = wire_bytes(own.bytes, OPSET_DOMAIN);
        if (!domain_is_standard(domain) &&
            schema_domain_version(origin->proto, domain) != wire_int(own.bytes, OPSET_VERSION))
            return fail(error, STATUS_UNSUPPORTED,
                        "its function imports another version of '%.*s' than the model does",
                        SHOWN(domain));
    }
    return STATUS_OK;
}

Status function_check_meanings(Arena *arena, const ModelOrigin *origin, Error *error) {
    if (!origin->inlines)
        return STATUS_OK;
    FOR_REPEATED (function, origin->proto, MODEL_FUNCTION) {
        Status status =
            may_have_kernel(wire_bytes(function.bytes, FUNCTION_DOMAIN))
                ? fail(error, STATUS_UNSUPPORTED, "a runtime may use its own kernel for it")
                : check_imports(arena, origin, false, function.bytes, error);
        if (status != STATUS_OK)
            return fail_within(error, status, "op '%.*s'",
                               SHOWN(wire_bytes(function.bytes, FUNCTION_NAME)));
    }
    return STATUS_OK;
}

static int most_inlined_nodes(const Importer *importer) {
    if (importer->options.inline_functions)
        return MAX_INLINED_NODES;
    size_t length = model_binary_length(importer->model);
    return (int)min_i64(MAX_INLINED_NODES,
                        FREE_INLINED_NODES + (int64_t)(length / BYTES_PER_INLINED_NODE));
}

Status function_inline(Importer *importer, const NameScope *scope, CallSite *site,
                       Value *const *inputs, NameEntry *const *outputs) {
    if (scope->depth >= MAX_NESTING)
        return fail(importer->error, STATUS_UNSUPPORTED,
                    "a function calls itself, or calls are nested beyond the limit of %d levels",
                    MAX_NESTING);
    FOR_REPEATED (node, site->function, FUNCTION_NODE)
        if (++importer->inlined > most_inlined_nodes(importer))
            return fail(importer->error, STATUS_UNSUPPORTED,
                        "the calls of functions stand for more than the limit of %d nodes",
                        most_inlined_nodes(importer));
    if (!importer->options.inline_functions)
        TRY(check_imports(importer->builder.arena, importer->model->origin, moves_opset(importer),
                          site->function, importer->error));
    importer->model->origin->inlines = true;
    site->prefix = arena_format(importer->builder.arena, "%.*s_%d", SHOWN(site->call->op_type),
                                ++importer->calls);
    NameScope body = {.names = scope->names,
                      .graph = scope->graph,
                      .site = site,
                      .opset = function_opset(importer->model->origin, site->function),
                      .depth = scope->depth + 1};
    TRY(bind_arguments(importer, &body, inputs));
    TRY(import_nodes(importer, &body, site->function));
    TRY(take_results(importer, scope, &body, outputs));
    scope_close(&body);
    return STATUS_OK;
}
