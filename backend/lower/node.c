// Lowering one node: it is rebuilt over the actual shapes, and then either expanded into its
// definition or handed to the function for its primitive.
#include "backend/lower/lowering.h"

#include "backend/run.h"
#include "eval/eval.h"
#include "ir/order.h"
#include "ops/normalize.h"

// The most elements of a constant that a definition computes, for it to be folded.
enum { MAX_FOLDED = 64, MAX_FOLDED_DOUBLES = 1 << 24 };
// The most elements of an operand whose contents a definition is shown, if it has to see them.
enum { MAX_REVEALED = 1 << 16 };

Status lowering_check_dtype(Lowering *lowering, DType dtype) {
    // A definition may need more precision than its operands have. Software provides it, slowly.
    if (dtype_in(dtype, lowering->target->dtypes) ||
        (dtype == DTYPE_FLOAT64 && lowering->expansions > 0))
        return STATUS_OK;
    return fail(lowering->error, STATUS_UNSUPPORTED,
                "%s has no %s; --target reference runs any type", lowering->target->name,
                dtype_size(dtype) ? dtype_name(dtype) : "such type");
}

void bind_output(Lowering *lowering, const NodeCall *op, int index, MapExpr *elements) {
    int64_t dims[MAX_RANK];
    Type type = op->node->outputs[index]->type;
    type_static_shape(type, dims);
    op->outputs[index] = bind_expr(lowering, elements, type.rank, dims);
}

// Rebuilds the node with static types and known parameters. With `reveals`, small operands become
// constants too.
static Status specialize(Lowering *lowering, const NodeCall *op, bool reveals, Node **node) {
    Builder *builder = lowering->builder;
    Value **inputs = NEW_ARRAY(lowering->arena, Value *, op->node->input_count);
    for (int i = 0; i < op->node->input_count; i++) {
        Binding *input = op->inputs[i];
        if (!input->elements)
            return fail(lowering->error, STATUS_INVALID, "it takes tensors, not sequences");
        const Tensor *contents = input->constant ? input->known : NULL;
        if (i >= op->node->operand_count || (reveals && input->elements->count <= MAX_REVEALED))
            TRY(binding_contents(lowering, input, &contents));
        inputs[i] = contents
                        ? build_constant(builder, contents)
                        : build_placeholder(builder, type_of_shape(lowering->arena, input->dtype,
                                                                   input->rank, input->dims));
    }
    return rebuild_node(builder, op->node, inputs, node);
}

// ---- Definitions

static Binding *draft_binding(Lowering *lowering, Table *bindings, const Value *draft) {
    void **slot = pointer_slot(bindings, draft);
    if (!*slot)
        *slot = bind_tensor(lowering, draft->constant, VARIABLE_CONSTANT, "constant");
    return *slot;
}

// Whether all that follows draft `n` is rounding its result to float16.
static bool is_narrowed(NodeVec drafts, int n, ValueList results) {
    const Node *last = drafts.items[drafts.count - 1];
    return results.count == 1 && n == drafts.count - 2 && last->op->id == OP_CHANGE_PRECISION &&
           last->inputs[0]->producer == drafts.items[n] &&
           last->inputs[0]->type.dtype == DTYPE_FLOAT32 &&
           last->outputs[0]->type.dtype == DTYPE_FLOAT16;
}

// The values that are read both before a product and after it, as a recurrence's state is. Fusing
// one into each of its readers would compute it again and again.
static Table find_lasting(Arena *arena, NodeVec drafts) {
    Table first_read = {.arena = arena}, lasting = {.arena = arena};
    void *era = NEW(arena, char);
    for (int n = 0; n < drafts.count; n++) {
        const Node *draft = drafts.items[n];
        for (int i = 0; i < draft->operand_count; i++) {
            void **slot = pointer_slot(&first_read, draft->inputs[i]);
            *slot = *slot ? *slot : era;
            if (*slot != era)
                pointer_set_add(&lasting, draft->inputs[i]);
        }
        era = draft->op->id == OP_MATMUL ? NEW(arena, char) : era;
    }
    return lasting;
}

static Status lower_drafts(Lowering *lowering, const NodeCall *op, ValueList results) {
    Table bindings = {.arena = lowering->arena};
    for (int i = 0; i < op->node->operand_count; i++)
        *pointer_slot(&bindings, op->node->inputs[i]) = op->inputs[i];
    NodeVec drafts = {0};
    draft_collect_nodes(results, lowering->arena, &drafts);
    Table lasting = find_lasting(lowering->arena, drafts);
    for (int n = 0; n < drafts.count; n++) {
        const Node *draft = drafts.items[n];
        Binding **inputs = NEW_ARRAY(lowering->arena, Binding *, draft->input_count);
        Binding **outputs = NEW_ARRAY(lowering->arena, Binding *, draft->output_count);
        for (int i = 0; i < draft->input_count; i++)
            inputs[i] = draft_binding(lowering, &bindings, draft->inputs[i]);
        TRY(lower_node(lowering,
                       &(NodeCall){draft, inputs, outputs, is_narrowed(drafts, n, results)}));
        for (int i = 0; i < draft->output_count; i++) {
            *pointer_slot(&bindings, draft->outputs[i]) = outputs[i];
            if (outputs[i]->elements && pointer_set_has(&lasting, draft->outputs[i]))
                expr_view(lowering, expr_unwidened(outputs[i]->elements));
        }
    }
    for (int i = 0; i < op->node->output_count; i++)
        op->outputs[i] = draft_binding(lowering, &bindings, results.items[i]);
    return STATUS_OK;
}

static Status lower_by_definition(Lowering *lowering, const NodeCall *op) {
    Node *node;
    ValueList results;
    TRY(specialize(lowering, op, false, &node));
    Status status = expand_node(lowering->builder, node, &results);
    if (status == STATUS_UNDECIDED) {
        TRY(specialize(lowering, op, true, &node));
        status = expand_node(lowering->builder, node, &results);
    }
    TRY(status);
    if (results.count < node->output_count)
        return fail(lowering->error, STATUS_UNSUPPORTED, "its definition has %d outputs, not %d",
                    results.count, node->output_count);
    for (int i = 0; i < node->operand_count; i++)
        TRY(lowering_check_dtype(lowering, op->inputs[i]->dtype));
    for (int i = 0; i < node->output_count; i++)
        TRY(lowering_check_dtype(lowering, results.items[i]->type.dtype));
    lowering->expansions++;
    status = lower_drafts(lowering, &(NodeCall){node, op->inputs, op->outputs, false}, results);
    lowering->expansions--;
    if (status == STATUS_OK && node->op->flags & OP_SHIPPED &&
        string_equal(node->op->name, "Softmax"))
        op->outputs[0]->elements->is_share = true;
    return status;
}

// ---- Primitives

// For results that are settled when the shapes are: they become constants.
static Status lower_by_evaluating(Lowering *lowering, const NodeCall *op) {
    const Node *node = op->node;
    const Tensor **inputs = NEW_ARRAY(lowering->arena, const Tensor *, node->input_count);
    const Tensor **outputs = NEW_ARRAY(lowering->arena, const Tensor *, node->output_count);
    for (int i = 0; i < node->input_count; i++)
        TRY(binding_contents(lowering, op->inputs[i], &inputs[i]));
    TRY(eval_node(lowering->builder, node, inputs, outputs));
    for (int i = 0; i < node->output_count; i++)
        op->outputs[i] = bind_tensor(lowering, outputs[i], VARIABLE_CONSTANT, "constant");
    return STATUS_OK;
}

static Status lower_shape(Lowering *lowering, const NodeCall *op) {
    Dim elements[MAX_TRACKED_ELEMENTS];
    int64_t sizes[MAX_TRACKED_ELEMENTS];
    int count = value_elements(op->node->outputs[0], elements);
    for (int i = 0; i < count; i++)
        sizes[i] = elements[i].value;
    const Tensor *shape = tensor_of_ints(lowering->arena, count < 0 ? 0 : count, sizes);
    op->outputs[0] = bind_tensor(lowering, shape, VARIABLE_CONSTANT, "shape");
    return STATUS_OK;
}

static Status lower_empty(Lowering *lowering, const NodeCall *op) {
    for (int i = 0; i < op->node->output_count; i++) {
        View *view = view_empty(lowering->arena, op->node->outputs[i]->type.dtype);
        bind_output(lowering, op, i, expr_of(lowering, view));
    }
    return STATUS_OK;
}

static Status lower_unchanged(Lowering *lowering, const NodeCall *op) {
    bind_output(lowering, op, 0, op->inputs[0]->elements);
    return STATUS_OK;
}

// NULL if the backend does not know the op.
static OpLowering *lowering_of_primitive(const Op *op) {
    if (op->flags & OP_ELEMENTWISE)
        return lower_elementwise;
    switch (op->id) {
    case OP_IDENTITY:
    case OP_DETACH:
    case OP_RESHAPE:
        return lower_unchanged;
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_REVERSE:
    case OP_EXPAND:
    case OP_PAD:
    case OP_CONCAT:
        return lower_view;
    case OP_GATHER:
    case OP_GATHER_ELEMENTS:
    case OP_GATHER_ND:
        return lower_gather;
    case OP_SCATTER_ELEMENTS:
    case OP_SCATTER_ND:
        return lower_scatter;
    case OP_REDUCE_SUM:
    case OP_REDUCE_PROD:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
        return lower_reduce;
    case OP_ARG_MAX:
    case OP_ARG_MIN:
    case OP_TOP_K:
        return lower_selection;
    case OP_CUM_SUM:
    case OP_CUM_PROD:
        return lower_running_total;
    case OP_MATMUL:
        return lower_matmul;
    case OP_CONV:
    case OP_CONV_TRANSPOSE:
        return lower_conv;
    case OP_MAX_POOL:
    case OP_AVERAGE_POOL:
        return lower_pool;
    case OP_SHAPE:
        return lower_shape;
    case OP_RANGE:
        return lower_by_evaluating;
    case OP_RANDOM_UNIFORM:
    case OP_RANDOM_NORMAL:
        return lower_random;
    case OP_NON_ZERO:
    case OP_UNIQUE:
    case OP_NON_MAX_SUPPRESSION:
    case OP_DET:
        return lower_on_one_tile;
    default:
        return NULL;
    }
}

// For the ops that are lowered as they are, without being rebuilt over static types. Otherwise
// NULL.
static OpLowering *lowering_of_control(const Op *op) {
    switch (op->id) {
    case OP_IF:
        return lower_if;
    case OP_LOOP:
        return lower_loop;
    case OP_SCAN:
        return lower_scan;
    default:
        return op->flags & OP_ON_SEQUENCES ? lower_sequence : NULL;
    }
}

bool run_has_lowering(const Op *primitive) {
    return lowering_of_control(primitive) || lowering_of_primitive(primitive);
}

// The usual function, unless the sizes leave no work for the tiles.
static OpLowering *choose_lowering(const Lowering *lowering, const NodeCall *op) {
    const Node *node = op->node;
    OpLowering *usual = lowering_of_primitive(node->op);
    int64_t count = 0;
    for (int i = 0; i < node->output_count && count == 0; i++)
        count = type_static_count(node->outputs[i]->type); // -1 if it depends on the data.
    if (count == 0)
        return lower_empty;
    if (count < 0 && usual != lower_by_evaluating)
        usual = lower_on_one_tile;
    if (usual == lower_shape || node->operand_count == 0)
        return usual;
    bool emulated = node->inputs[0]->type.dtype == DTYPE_FLOAT64;
    bool folds = lowering->expansions > 0 && count > 0 &&
                 count <= (emulated ? MAX_FOLDED_DOUBLES : MAX_FOLDED) && usual != lower_view &&
                 usual != lower_unchanged;
    for (int i = 0; i < node->operand_count; i++) {
        folds &= op->inputs[i]->constant;
        if (op->inputs[i]->elements->count == 0 && usual != lower_view)
            return usual == lower_scatter && i > 0 ? lower_unchanged : lower_by_evaluating;
    }
    return folds ? lower_by_evaluating : usual;
}

static Status check_types(Lowering *lowering, const Node *node) {
    for (int i = 0; i < node->operand_count && !(node->op->flags & OP_READS_SHAPE); i++)
        TRY(lowering_check_dtype(lowering, node->inputs[i]->type.dtype));
    for (int i = 0; i < node->output_count; i++) {
        Type type = node->outputs[i]->type;
        TRY(lowering_check_dtype(lowering, type.dtype));
        if (type_static_count(type) > MAX_LOWERED_ELEMENTS)
            return fail(lowering->error, STATUS_UNSUPPORTED,
                        "its result, %s, is too large to lay out",
                        type_string(lowering->arena, type));
    }
    return STATUS_OK;
}

// A reduction or a GatherElements needs its operand computed, and then a copy of that in its own
// layout. If the operand is large, it is taken some rows at a time.
static int64_t count_row_passes(const Lowering *lowering, const NodeCall *op, OpLowering *lower) {
    enum { SHARES_OF_A_TILE = 32, FEWEST_SHARES = 4, MAX_PASSES = 64 };
    const Node *node = op->node;
    const Binding *x = op->inputs[0];
    bool by_rows = lower == lower_reduce
                       ? node->params[REDUCE_AXES].count > 0 &&
                             !axis_in(0, axis_set(node->params[REDUCE_AXES].count,
                                                  node->params[REDUCE_AXES].ints))
                       : node->op->id == OP_GATHER_ELEMENTS && node->params[0].integer != 0 &&
                             op->inputs[1]->dims[0] == x->dims[0];
    const Target *target = lowering->target;
    int64_t shares = x->elements->count * dtype_size(x->dtype) * SHARES_OF_A_TILE /
                     (target->tiles * target->tile_bytes);
    return by_rows && shares >= FEWEST_SHARES ? min_i64(x->dims[0], min_i64(shares, MAX_PASSES))
                                              : 1;
}

static Status lower_by_rows(Lowering *lowering, const NodeCall *op, OpLowering *lower,
                            int64_t passes) {
    Arena *arena = lowering->arena;
    Binding **results = NEW_ARRAY(arena, Binding *, passes);
    for (int64_t pass = 0, rows = op->inputs[0]->dims[0]; pass < passes; pass++) {
        int64_t first = rows * pass / passes, count = rows * (pass + 1) / passes - first;
        Binding **parts = NEW_ARRAY(arena, Binding *, op->node->operand_count);
        for (int i = 0; i < op->node->operand_count; i++) {
            const Binding *whole = op->inputs[i];
            int64_t width = whole->elements->count / rows;
            int64_t *dims = COPY_ARRAY(arena, int64_t, whole->dims, whole->rank);
            dims[0] = count;
            MapExpr *range = expr_range(lowering, whole->elements, first * width, count * width);
            parts[i] = bind_expr(lowering, range, whole->rank, dims);
        }
        NodeCall part = {op->node, parts, &results[pass], op->narrowed};
        Node *node = NULL;
        TRY(specialize(lowering, &part, false, &node));
        part.node = node;
        TRY(lower(lowering, &part));
    }
    return bindings_join(lowering, (int)passes, results, 0, false, op->outputs);
}

static Status lower_primitive(Lowering *lowering, const NodeCall *given) {
    if (!lowering_of_primitive(given->node->op))
        return fail(lowering->error, STATUS_UNSUPPORTED, "%s has no lowering",
                    given->node->op->name);
    Node *node;
    TRY(specialize(lowering, given, false, &node));
    NodeCall op = {node, given->inputs, given->outputs, given->narrowed};
    OpLowering *lower = choose_lowering(lowering, &op);
    if (lower != lower_by_evaluating)
        TRY(check_types(lowering, node));
    int64_t passes =
        lower == lower_reduce || lower == lower_gather ? count_row_passes(lowering, &op, lower) : 1;
    TRY(passes > 1 ? lower_by_rows(lowering, &op, lower, passes) : lower(lowering, &op));
    for (int i = 0; i < node->output_count && !(node->op->flags & OP_RANDOM); i++) {
        Binding *output = op.outputs[i];
        if (output->known)
            continue;
        output->recipe = node;
        output->ingredients = op.inputs;
        output->output_index = i;
        output->constant = true;
        for (int j = 0; j < given->node->input_count; j++)
            output->constant &= op.inputs[j]->constant;
    }
    return STATUS_OK;
}

Status lower_node(Lowering *lowering, const NodeCall *op) {
    if (op->node->op->id == OP_IDENTITY && !op->inputs[0]->elements) {
        op->outputs[0] = op->inputs[0];
        return STATUS_OK;
    }
    OpLowering *control = lowering_of_control(op->node->op);
    if (control)
        return control(lowering, op);
    return op->node->op->expand ? lower_by_definition(lowering, op) : lower_primitive(lowering, op);
}
