// The types of the inputs of a Loop's or a Scan's body.
//
// A carried value may change its shape from trip to trip, whatever the body declares. So the body
// is first read as if each carried value kept the type that it starts with. Wherever the body's
// output does not bear that out, the size or the rank is given up and the body is read again. Once
// nothing changes, the types hold on the first trip, and by induction on every other.
#include "onnx/import/import.h"

// Nested loops multiply the readings. Beyond this many bytes, carried values get no shapes at all.
enum { FREE_REREAD_BYTES = 1 << 20, REREADS_OF_FILE = 8 };

typedef struct BodyTypes {
    int count;
    Type *inputs;
    int first_carried, carried; // Input `first_carried + i` is output `i` of the trip before.
} BodyTypes;

// A sequence may grow, and its declaration says all that holds throughout.
static Type starting_type(const Value *operand) {
    return !operand || operand->type.sequence ? type_unranked(DTYPE_UNKNOWN) : operand->type;
}

// The trip's number and the first condition are made by the runtime, as scalars or as vectors of
// one element, whichever the body declares.
static Type counter_type(Importer *importer, Bytes info, DType dtype) {
    Type declared;
    if (import_declared_type(importer, true, info, &declared) != STATUS_OK ||
        (declared.rank != 0 && declared.rank != 1))
        return type_unranked(dtype);
    return type_of_shape(&importer->model->arena, dtype, declared.rank, (int64_t[]){1});
}

static void start_loop(Importer *importer, Bytes body, BodyTypes *types) {
    Field input = {.rest = body};
    for (int i = 0; i < 2 && wire_next_numbered(&input, GRAPH_INPUT); i++)
        types->inputs[i] = counter_type(importer, input.bytes, i == 0 ? DTYPE_INT64 : DTYPE_BOOL);
    types->first_carried = 1;
    types->carried = types->count - 1;
}

static Type without_axis(Arena *arena, Type type, int64_t axis) {
    if (type.rank < 1 || axis < -type.rank || axis >= type.rank)
        return type_unranked(type.dtype);
    axis += axis < 0 ? type.rank : 0;
    Dim dims[MAX_RANK];
    for (int i = 0; i < type.rank - 1; i++)
        dims[i] = type.dims[i + (i >= axis)];
    return type_new(arena, type.dtype, type.rank - 1, dims);
}

static void start_scan(Importer *importer, const NodeProto *scan, BodyTypes *types) {
    Arena *scratch = importer->builder.arena;
    Attr scanned = node_proto_value(scratch, scan, "num_scan_inputs");
    Attr axes = node_proto_value(scratch, scan, "scan_input_axes");
    if (scanned.kind != ATTR_INT || scanned.integer < 1 || scanned.integer > types->count) {
        types->count = 0;
        return;
    }
    types->carried = types->count - (int)scanned.integer;
    for (int i = 0; i < scanned.integer; i++) {
        Type *type = &types->inputs[types->carried + i];
        *type = without_axis(&importer->model->arena, *type,
                             axes.kind == ATTR_INTS && i < axes.count ? axes.ints[i] : 0);
    }
}

// Gives up what `output` does not confirm, and returns whether there was any. A size that is no
// longer that of the `start` has been given up already.
static bool widen(Model *model, Type start, Type output, Type *assumed) {
    if (assumed->rank == RANK_UNKNOWN)
        return false;
    if (assumed->rank != output.rank) {
        *assumed = type_unranked(assumed->dtype);
        return true;
    }
    Dim dims[MAX_RANK];
    bool changed = false;
    for (int axis = 0; axis < assumed->rank; axis++) {
        Dim size = assumed->dims[axis];
        bool refuted = dim_same(size, start.dims[axis]) && !dim_same(size, output.dims[axis]);
        dims[axis] = refuted ? dim_fresh(&model->dims) : size;
        changed |= refuted;
    }
    if (changed)
        *assumed = type_new(&model->arena, assumed->dtype, assumed->rank, dims);
    return changed;
}

static Status read_to_fixed_point(Importer *importer, const NameScope *outer, Bytes proto,
                                  BodyTypes types, Graph **body) {
    Model *model = importer->model;
    size_t budget = FREE_REREAD_BYTES + REREADS_OF_FILE * model_binary_length(model);
    Type *carried = types.inputs + types.first_carried;
    const Type *starts = COPY_ARRAY(importer->builder.arena, Type, carried, types.carried);
    for (;;) {
        bool gives_up = importer->reread > budget || importer->options.trust_declared_shapes;
        for (int i = 0; i < types.carried && gives_up; i++)
            carried[i] = type_unranked(carried[i].dtype);
        TRY(import_subgraph(importer, outer, proto, types.count, types.inputs, body));
        const Node *results = (*body)->results;
        bool changed = false;
        for (int i = 0; i < types.carried && i < results->input_count; i++)
            changed |= widen(model, starts[i], results->inputs[i]->type, &carried[i]);
        if (!changed)
            return STATUS_OK;
        graph_discard(*body);
        importer->reread += proto.length;
    }
}

Status import_body(Importer *importer, const NameScope *outer, Bytes proto, const NodeProto *owner,
                   Value *const *operands, Graph **graph) {
    enum { FIRST_PLAIN_SCAN = 9 }; // Before it, Scan had a batch axis.
    bool is_loop = bytes_are(owner->op_type, "Loop") && owner->inputs.count >= 2;
    bool is_scan = bytes_are(owner->op_type, "Scan") && outer->opset >= FIRST_PLAIN_SCAN;
    if (!domain_is_standard(owner->domain) || !(is_loop || is_scan))
        return import_subgraph(importer, outer, proto, 0, NULL, graph);
    BodyTypes types = {.count = owner->inputs.count,
                       .inputs = NEW_ARRAY(importer->builder.arena, Type, owner->inputs.count)};
    for (int i = 0; i < types.count; i++)
        types.inputs[i] = starting_type(operands[i]);
    if (is_loop)
        start_loop(importer, proto, &types);
    else
        start_scan(importer, owner, &types);
    return read_to_fixed_point(importer, outer, proto, types, graph);
}
