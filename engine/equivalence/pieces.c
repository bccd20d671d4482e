// Writing a piece that stays open as a rule.
//
// Starting from the two values, the latest value that only one side reads is replaced by the node
// that computes it, until the second side reads nothing that the first does not. What is left are
// the rule's variables. The first model's nodes are its pattern, and the second's its result.
#include <inttypes.h>

#include "equivalence/pairing.h"

enum { MAX_PIECE_NODES = 40, MAX_NAMED_NODES = 4, MAX_LISTED_ELEMENTS = 256 };

// A value of a model, as the rule has it.
typedef struct PieceValue {
    const Value *own;
    JointValue *joint; // NULL for a constant of the model's own.
    int which;
    bool inner;       // Its node is part of the rule.
    const char *name; // Once it has been written.
} PieceValue;

typedef struct PieceWriter {
    Pairing *pairing;
    Arena *arena;
    int pattern; // The model whose nodes are the pattern.
    VEC(PieceValue *) values;
    bool needs_sizes;
    bool failed; // No rule can say it.
    int names;
    Text clauses;
} PieceWriter;

const char *piece_node_text(Arena *arena, const Node *node) {
    return arena_format(arena, "node '%s' (%s)", node_label(node), node_op_name(node));
}

// ---- Finding the piece

static const Tensor *constant_of(const PieceValue *value) {
    return value->joint ? value->joint->value.constant : value->own->constant;
}

static bool is_same(const PieceValue *a, const PieceValue *b) {
    if (constant_of(a) && constant_of(b))
        return tensor_identical(constant_of(a), constant_of(b));
    return a->joint ? a->joint == b->joint : a->own == b->own;
}

static PieceValue *find(const PieceWriter *writer, int which, const PieceValue *key) {
    for (int i = 0; i < writer->values.count; i++)
        if (writer->values.items[i]->which == which && is_same(writer->values.items[i], key))
            return writer->values.items[i];
    return NULL;
}

// It skips the nodes that change nothing.
static PieceValue *value_for(PieceWriter *writer, int which, const Value *own) {
    PieceValue key = {own, pairing_placed(writer->pairing, which, own), .which = which};
    const Value *first =
        key.joint ? pairing_sighting(writer->pairing, key.joint)->own[which] : NULL;
    key.own = first ? first : own;
    PieceValue *value = find(writer, which, &key);
    if (!value)
        PUSH(writer->arena, writer->values, value = COPY_ARRAY(writer->arena, PieceValue, &key, 1));
    return value;
}

static bool is_computed(const PieceValue *value) {
    return value->joint && !constant_of(value) && !value->joint->value.elements;
}

static PieceValue *next_to_unfold(PieceWriter *writer) {
    PieceValue *latest = NULL;
    bool unbound = false;
    for (int i = 0; i < writer->values.count; i++) {
        PieceValue *value = writer->values.items[i];
        if (value->inner || !is_computed(value) || find(writer, !value->which, value))
            continue;
        unbound |= value->which != writer->pattern ||
                   !pairing_is_settled(writer->pairing, value->which, value->own);
        if (value->own->producer && (!latest || value->joint->value.id > latest->joint->value.id))
            latest = value;
    }
    return unbound ? latest : NULL;
}

static void find_piece(PieceWriter *writer, const Value *const own[2]) {
    value_for(writer, 0, own[0]);
    value_for(writer, 1, own[1]);
    int count = 0;
    for (PieceValue *value; (value = next_to_unfold(writer)) && count < MAX_PIECE_NODES; count++) {
        const Node *node = value->own->producer;
        value->inner = true;
        writer->needs_sizes |= !(node->op->flags & OP_ELEMENTWISE) && !node->op->definition;
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i])
                value_for(writer, value->which, node->inputs[i]);
    }
    writer->failed = count == MAX_PIECE_NODES;
}

// ---- Writing it

static Type type_of(const PieceValue *value) {
    return value->joint ? value->joint->value.type : value->own->type;
}

// A symbolic size is spelt as that of a tensor in the pattern. NULL if none has it.
static const char *size_text(PieceWriter *writer, Dim size) {
    if (dim_known(size))
        return arena_format(writer->arena, "%" PRId64, size.value);
    for (int i = 0; i < writer->values.count; i++) {
        const PieceValue *value = writer->values.items[i];
        Type type = type_of(value);
        for (int axis = 0; value->which == writer->pattern && value->name && axis < type.rank;
             axis++)
            if (dim_same(type.dims[axis], size))
                return arena_format(writer->arena, "shape(%s)[%d]", value->name, axis);
    }
    return NULL;
}

static void add_sizes(PieceWriter *writer, Text *text, int count, const Dim *sizes) {
    text_add(text, "[");
    for (int i = 0; i < count; i++) {
        const char *size = size_text(writer, sizes[i]);
        writer->failed |= !size;
        text_format(text, "%s%s", i ? ", " : "", size ? size : "");
    }
    text_add(text, "]");
}

static void add_elements(PieceWriter *writer, Text *text, const Tensor *tensor) {
    writer->failed |= tensor->count > MAX_LISTED_ELEMENTS || !tensor->data;
    text_add(text, "[");
    for (int64_t i = 0; i < tensor->count && !writer->failed; i++) {
        text_add(text, i ? ", " : "");
        text_add_attr(text, dtype_is_float(tensor->dtype) ? attr_float(tensor_float(tensor, i))
                                                          : attr_int(tensor_int(tensor, i)));
    }
    text_add(text, "]");
}

static void add_first_element(Text *text, const Tensor *tensor) {
    if (dtype_is_float(tensor->dtype))
        text_add_float(text, tensor_float(tensor, 0), tensor->dtype != DTYPE_FLOAT64);
    else
        text_format(text, "%" PRId64, tensor_int(tensor, 0));
}

static bool is_uniform(const Tensor *tensor) {
    return tensor && tensor->data && tensor->count > 0 && tensor_is_uniform(tensor);
}

static void describe_shape(PieceWriter *writer, const PieceValue *value, const char *name,
                           bool sizes) {
    Type type = type_of(value);
    Text *text = &writer->clauses;
    writer->failed |= type.rank == RANK_UNKNOWN || !dtype_in(type.dtype, DTYPES_ALL);
    text_format(text, "    where dtype(%s) == %s and ", name, dtype_name(type.dtype));
    if (sizes && type_static_shape(type, NULL)) {
        text_format(text, "shape(%s) == ", name);
        add_sizes(writer, text, type.rank, type.dims);
    } else {
        text_format(text, "rank(%s) == %d", name, type.rank);
        for (int axis = 0; sizes && axis < type.rank; axis++) {
            const char *size = size_text(writer, type.dims[axis]);
            if (size)
                text_format(text, " and shape(%s)[%d] == %s", name, axis, size);
        }
    }
    text_add(text, "\n");
}

static const char *new_name(PieceWriter *writer, const PieceValue *value) {
    const char *letter = value->inner ? "t" : constant_of(value) ? "c" : "x";
    return arena_format(writer->arena, "%s%d", letter, ++writer->names);
}

// A weight that both models have is any tensor.
static void add_pattern_leaf(PieceWriter *writer, Text *text, PieceValue *value) {
    const Tensor *constant = constant_of(value);
    const char *name = new_name(writer, value);
    bool spelt = constant && !is_uniform(constant) &&
                 !(dtype_is_float(constant->dtype) && find(writer, !value->which, value));
    if (is_uniform(constant)) {
        text_add(text, "(");
        add_first_element(text, constant);
        text_format(text, " as %s)", name);
    } else {
        text_add(text, name);
    }
    describe_shape(writer, value, name, writer->needs_sizes || spelt || is_uniform(constant));
    if (spelt) {
        text_format(&writer->clauses, "    where const(%s) and values(%s) == ", name, name);
        add_elements(writer, &writer->clauses, constant);
        text_add(&writer->clauses, "\n");
    }
    value->name = name;
}

static void add_result_leaf(PieceWriter *writer, Text *text, const PieceValue *value) {
    const PieceValue *bound = find(writer, writer->pattern, value);
    const Tensor *constant = constant_of(value);
    if (bound && bound->name) {
        text_add(text, bound->name);
        return;
    }
    if (!constant) {
        writer->failed = true;
        return;
    }
    bool uniform = is_uniform(constant), shaped = constant->rank != (uniform ? 0 : 1);
    text_format(text, "%stensor(", !shaped ? "" : uniform ? "Expand(" : "Reshape(");
    if (uniform)
        add_first_element(text, constant);
    else
        add_elements(writer, text, constant);
    text_format(text, ", %s)", dtype_name(constant->dtype));
    if (shaped) {
        text_add(text, ", shape=");
        add_sizes(writer, text, constant->rank, type_of(value).dims);
        text_add(text, ")");
    }
}

static void add_value(PieceWriter *writer, Text *text, PieceValue *value, bool is_root);

// Returns false if a pattern has to leave it open, because it holds symbolic sizes.
static bool add_param(PieceWriter *writer, Text *text, int which, const ParamSpec *spec,
                      Attr param) {
    const PieceValue *input =
        param.kind == ATTR_INPUT ? value_for(writer, which, param.input) : NULL;
    const Tensor *constant = input ? constant_of(input) : NULL;
    const Dim *sizes = input && input->joint ? input->joint->value.elements : NULL;
    if (sizes && which == writer->pattern)
        return false;
    text_format(text, "%s%s=", text->data[text->length - 1] == '(' ? "" : ", ", spec->name);
    if (constant && (spec->kind == PARAM_INTS || spec->kind == PARAM_FLOATS))
        add_elements(writer, text, constant);
    else if (is_uniform(constant))
        add_first_element(text, constant);
    else if (sizes)
        add_sizes(writer, text, (int)type_static_count(type_of(input)), sizes);
    else if (input || param.kind == ATTR_TENSOR)
        writer->failed = true;
    else
        text_add_attr(text, param);
    return true;
}

// Returns whether it has all the node's parameters.
static bool add_call(PieceWriter *writer, Text *text, const PieceValue *value) {
    const Node *node = value->own->producer;
    writer->failed |= node->opaque || node->subgraph_count;
    text_format(text, "%s(", node->op->name);
    for (int i = 0; i < node->operand_count && !writer->failed; i++) {
        text_add(text, i ? ", " : "");
        add_value(writer, text, value_for(writer, value->which, node->inputs[i]), false);
    }
    bool whole = true;
    for (int i = 0; i < node->op->param_count; i++) {
        const ParamSpec *spec = &node->op->params[i];
        if (node->params[i].kind != ATTR_NONE && !attr_equal(node->params[i], spec->fallback))
            whole &= add_param(writer, text, value->which, spec, node->params[i]);
    }
    text_add(text, whole ? ")" : ", **_)");
    if ((node->op->flags & OP_LIST_RESULT) || value->own->output_index > 0)
        text_format(text, "[%d]", value->own->output_index);
    return whole;
}

// How often the rule reads it.
static int count_reads(PieceWriter *writer, const PieceValue *value) {
    int reads = find(writer, !value->which, value) != NULL;
    for (int i = 0; i < writer->values.count; i++) {
        const PieceValue *reader = writer->values.items[i];
        const Node *node =
            reader->inner && reader->which == value->which ? reader->own->producer : NULL;
        for (int k = 0; node && k < node->operand_count; k++)
            reads += node->inputs[k] && value_for(writer, value->which, node->inputs[k]) == value;
    }
    return reads;
}

static void add_value(PieceWriter *writer, Text *text, PieceValue *value, bool is_root) {
    bool in_pattern = value->which == writer->pattern;
    const PieceValue *bound = in_pattern ? NULL : find(writer, writer->pattern, value);
    if (value->name) {
        text_add(text, value->name);
    } else if (!value->inner || (bound && bound->name)) {
        if (in_pattern)
            add_pattern_leaf(writer, text, value);
        else
            add_result_leaf(writer, text, value);
    } else {
        Text call = {.arena = writer->arena};
        bool whole = add_call(writer, &call, value);
        bool named = !is_root && (!whole || count_reads(writer, value) > 1);
        const char *name = named ? new_name(writer, value) : "out";
        if (!whole)
            describe_shape(writer, value, name, true);
        if (named && !in_pattern)
            text_format(&writer->clauses, "    let %s = %s\n", name, text_string(&call));
        if (named && in_pattern)
            text_format(text, "(%s as %s)", text_string(&call), name);
        else
            text_add(text, named ? name : text_string(&call));
        value->name = named ? name : NULL;
    }
}

// The rule's text from its opening brace on; NULL if there is none.
static const char *rule_body(PieceWriter *writer) {
    PieceValue *root = writer->values.items[writer->pattern];
    Text pattern = {.arena = writer->arena}, result = {.arena = writer->arena};
    if (writer->failed || !root->inner)
        return NULL;
    add_value(writer, &pattern, root, true);
    add_value(writer, &result, writer->values.items[!writer->pattern], true);
    return writer->failed
               ? NULL
               : arena_format(writer->arena, "{\n    %s\n%s    => %s\n}\n", text_string(&pattern),
                              text_string(&writer->clauses), text_string(&result));
}

static void add_nodes(PieceWriter *writer, Text *text, int which) {
    int count = 0;
    for (int i = 0; i < writer->values.count; i++) {
        const PieceValue *value = writer->values.items[i];
        if (value->which == which && value->inner && count++ < MAX_NAMED_NODES)
            text_format(text, "%s%s", count > 1 ? ", " : "",
                        piece_node_text(writer->arena, value->own->producer));
    }
    const char *name = writer->values.items[which]->own->name;
    if (count == 0)
        text_format(text, "'%s'", name ? name : "");
    if (count > MAX_NAMED_NODES)
        text_format(text, " and %s",
                    writer->failed
                        ? "more"
                        : arena_format(writer->arena, "%d more", count - MAX_NAMED_NODES));
}

// The constants that only one model has are likely to be the cause.
static void add_constants(PieceWriter *writer, Text *text) {
    int count = 0;
    for (int i = 0; i < writer->values.count; i++) {
        const PieceValue *value = writer->values.items[i];
        const Tensor *constant = constant_of(value);
        if (value->which == 1 && constant && constant->count > 1 &&
            dtype_is_float(constant->dtype) && value->own->name && !find(writer, 0, value) &&
            count++ < MAX_NAMED_NODES)
            text_format(text, "%s'%s'", count > 1 ? ", " : "; only the second has the values of ",
                        value->own->name);
    }
}

OpenPiece piece_between(Pairing *pairing, Arena *arena, const Value *first, const Value *second) {
    Arena scratch = {0};
    OpenPiece piece = {.places = 1};
    // If the first model's side cannot be a pattern, the rule goes the other way.
    for (int pattern = 0; pattern < 2 && !piece.rule; pattern++) {
        PieceWriter writer = {pairing, &scratch, pattern, .clauses.arena = &scratch};
        find_piece(&writer, (const Value *[]){first, second});
        Text what = {.arena = arena};
        add_nodes(&writer, &what, 0);
        text_add(&what, " in the first model, against ");
        add_nodes(&writer, &what, 1);
        text_add(&what, " in the second");
        add_constants(&writer, &what);
        const char *rule = rule_body(&writer);
        piece.rule = rule ? arena_format(arena, "%s", rule) : NULL;
        piece.what = piece.what && !rule ? piece.what : text_string(&what);
    }
    arena_free(&scratch);
    return piece;
}
