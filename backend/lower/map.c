// Elementwise ops, which are fused lazily.
//
// Lowering such an op emits no step. It only adds a node to an expression whose leaves are views.
// When something needs the elements, the whole expression becomes one kernel, called a map. The
// result takes the layout of one operand, and the other operands are copied to match it.
//
// The kernel is a list of slots in topological order. A vertex runs it on a chunk of elements at a
// time, so intermediate results need no variables.
#include "backend/lower/lowering.h"

#include <math.h>

#include "ops/elementwise/loops.h"

enum {
    MAX_FUSED = 2 * MAX_NEEDS, // Ops and leaves, where a leaf that needs a field counts twice.
    CHUNK = 256,               // Elements that a register holds.
};

// ---- The kernel

typedef enum MapSlotKind { SLOT_FIELD, SLOT_IMMEDIATE, SLOT_COMPUTED } MapSlotKind;

// A leaf or an op. Operands come before their users, and the last slot is the result.
typedef struct MapSlot {
    MapSlotKind kind;
    int element_bytes;
    int step; // 0 if all its elements are the same.
    int field;
    uint64_t immediate;
    ElementwiseLoop *loop;
    int operand_count, operands[3], operand_steps[3];
} MapSlot;

typedef struct MapKernel {
    MapCost cost;
    int slot_count;
    MapSlot slots[];
} MapKernel;

static int64_t map_vertex_cycles(const Vertex *vertex) {
    return map_cycles(((const MapKernel *)vertex->state)->cost, vertex->counts[0]);
}

static Status run_map_vertex(const Vertex *vertex) {
    const MapKernel *kernel = vertex->state;
    uint64_t registers[MAX_FUSED][CHUNK];
    const void *values[MAX_FUSED];
    for (int64_t done = 0; done < vertex->counts[0]; done += CHUNK) {
        for (int i = 0; i < kernel->slot_count; i++) {
            const MapSlot *slot = &kernel->slots[i];
            int64_t offset = done * slot->step * slot->element_bytes;
            if (slot->kind != SLOT_COMPUTED) {
                values[i] = slot->kind == SLOT_FIELD ? (char *)vertex->fields[slot->field] + offset
                                                     : (const char *)&slot->immediate;
                continue;
            }
            const void *operands[3];
            for (int j = 0; j < slot->operand_count; j++)
                operands[j] = values[slot->operands[j]];
            void *out = i + 1 == kernel->slot_count ? (char *)vertex->fields[0] + offset
                                                    : (char *)registers[i];
            slot->loop(min_i64(CHUNK, vertex->counts[0] - done), out, operands,
                       slot->operand_steps);
            values[i] = out;
        }
    }
    return STATUS_OK;
}

static const Codelet map_codelet = {map_vertex_cycles, run_map_vertex};

// ---- Expressions

MapExpr *expr_of(Lowering *lowering, View *view) {
    MapExpr *expr = NEW(lowering->arena, MapExpr);
    *expr = (MapExpr){.dtype = view->dtype, .count = view->count, .view = view};
    return expr;
}

MapExpr *expr_filled(Lowering *lowering, const Tensor *scalar, int64_t count) {
    View *element = view_from_host(lowering, scalar, VARIABLE_CONSTANT, "constant");
    MapExpr *expr = expr_of(lowering, view_repeated(lowering->arena, element, count));
    expr->scalar = scalar;
    return expr;
}

static int expr_size(const MapExpr *expr) {
    return expr->scalar ? 1 : expr->view ? 2 : expr->size;
}

static MapExpr *expr_apply(Lowering *lowering, MapExpr expr) {
    expr.count = expr.operands[0]->count;
    expr.size = 1;
    for (int i = 0; i < expr.operand_count; i++) {
        int still_to_come = 2 * (expr.operand_count - 1 - i);
        if (expr.size + expr_size(expr.operands[i]) + still_to_come > MAX_FUSED)
            expr_view(lowering, expr.operands[i]);
        expr.size += expr_size(expr.operands[i]);
    }
    return COPY_ARRAY(lowering->arena, MapExpr, &expr, 1);
}

MapExpr *expr_binary(Lowering *lowering, OpCode code, MapExpr *a, MapExpr *b) {
    const Op *op = op_of(lowering->builder->ops, code);
    return expr_apply(lowering, (MapExpr){.dtype = op->flags & OP_COMPARES ? DTYPE_BOOL : a->dtype,
                                          .op = op,
                                          .operand_count = 2,
                                          .operands = {a, b}});
}

MapExpr *expr_rounded(Lowering *lowering, MapExpr *x, DType dtype) {
    if (x->dtype == dtype)
        return x;
    Attr params[] = {[CAST_TO] = attr_dtype(dtype), [CAST_SATURATE] = attr_int(1)};
    return expr_apply(lowering, (MapExpr){.dtype = dtype,
                                          .op = op_of(lowering->builder->ops, OP_CAST),
                                          .params = COPY_ARRAY(lowering->arena, Attr, params, 2),
                                          .operand_count = 1,
                                          .operands = {x}});
}

MapExpr *expr_unwidened(MapExpr *x) {
    bool casts = !x->view && (x->op->id == OP_CHANGE_PRECISION || x->op->id == OP_CAST);
    return casts && x->dtype == DTYPE_FLOAT32 && x->operands[0]->dtype == DTYPE_FLOAT16
               ? x->operands[0]
               : x;
}

// ---- Compiling one

typedef struct FusedExprs {
    MapExpr *items[MAX_FUSED];
    int count;
} FusedExprs;

static int find_term(const FusedExprs *terms, const MapExpr *expr) {
    for (int i = 0; i < terms->count; i++)
        if (terms->items[i] == expr)
            return i;
    return -1;
}

static void collect_terms(FusedExprs *terms, MapExpr *expr) {
    if (find_term(terms, expr) >= 0)
        return;
    for (int i = 0; !expr->view && i < expr->operand_count; i++)
        collect_terms(terms, expr->operands[i]);
    terms->items[terms->count++] = expr;
}

MapExpr *expr_range(Lowering *lowering, MapExpr *expr, int64_t first, int64_t count) {
    FusedExprs terms = {0};
    collect_terms(&terms, expr);
    MapExpr *parts = NEW_ARRAY(lowering->arena, MapExpr, terms.count);
    for (int i = 0; i < terms.count; i++) {
        MapExpr *part = &parts[i];
        *part = *terms.items[i];
        part->count = count;
        if (part->view)
            part->view = view_columns(lowering->arena, part->view, 1, first, count);
        for (int j = 0; !part->view && j < part->operand_count; j++)
            part->operands[j] = &parts[find_term(&terms, part->operands[j])];
    }
    return &parts[terms.count - 1];
}

// The one element that a view repeats, or NULL.
static View *repeated_element(Lowering *lowering, View *view) {
    view = view_resolve(view);
    if (view->kind != VIEW_STRIDED || view->rank != 1 || view->strides[0] != 0)
        return NULL;
    return view_columns(lowering->arena, view->source, 1, view->offset, 1);
}

// The operand whose fullest tile holds least, of those that are a whole variable; or NULL.
static View *choose_layout(const FusedExprs *terms) {
    View *best = NULL;
    int64_t least = INT64_MAX;
    for (int i = 0; i < terms->count; i++) {
        View *view = terms->items[i]->scalar ? NULL : terms->items[i]->view;
        const Variable *whole = view ? view_whole_variable(view) : NULL;
        if (whole && whole->mapping->widest < least && view->depth < MAX_VIEW_DEPTH / 4) {
            best = view;
            least = whole->mapping->widest;
        }
    }
    return best;
}

static MapOp compile_op(const FusedExprs *terms, const MapExpr *expr, MapSlot *slots,
                        MapSlot *slot) {
    MapOp op = {.code = expr->op->id, .from = expr->operands[0]->dtype, .to = expr->dtype};
    DType dtypes[3];
    slot->kind = SLOT_COMPUTED;
    slot->operand_count = expr->operand_count;
    for (int i = 0; i < expr->operand_count; i++) {
        slot->operands[i] = find_term(terms, expr->operands[i]);
        slot->operand_steps[i] = slots[slot->operands[i]].step;
        dtypes[i] = expr->operands[i]->dtype;
        bool again = i > 0 && slot->operands[i] == slot->operands[i - 1];
        op.tensor_operands += slot->operand_steps[i] && !again;
        op.has_scalar |= !slot->operand_steps[i];
    }
    op.from = op.code == OP_WHERE ? op.to : op.from;
    slot->loop = elementwise_loop(expr->op, expr->params, dtypes);
    return op;
}

static void compile_leaf(Lowering *lowering, const MapExpr *leaf, View *layout,
                         Superstep *superstep, MapSlot *slot) {
    if (leaf->scalar) {
        *slot = (MapSlot){.kind = SLOT_IMMEDIATE};
        memcpy(&slot->immediate, leaf->scalar->data, (size_t)dtype_size(leaf->dtype));
        return;
    }
    const Mapping *tiles = superstep->outputs[0]->mapping;
    View *element = repeated_element(lowering, leaf->view);
    slot->step = !element;
    slot->field = 1 + superstep->need_count;
    superstep->needs[superstep->need_count++] =
        element ? (Need){element, mapping_repeated(&lowering->program->mappings, tiles, 1)}
                : (Need){view_arranged(lowering->arena, layout, leaf->view), tiles};
}

// How many passes keep the operands that have to be brought, such as broadcasts, to a small share
// of a tile.
static int64_t count_passes(Lowering *lowering, const Superstep *superstep) {
    enum { SHARES_OF_A_TILE = 16, MAX_PASSES = 64 };
    const Mapping *tiles = superstep->outputs[0]->mapping;
    int64_t bytes = 0;
    for (int i = 0; i < superstep->need_count; i++) {
        Need need = superstep->needs[i];
        const Variable *stored = view_resolve(need.view)->variable;
        if (need.regions == tiles && !(stored && stored->mapping == tiles) &&
            !view_is_unplaced(lowering, need.view))
            bytes += tiles->widest * dtype_size(need.view->dtype);
    }
    int64_t passes =
        min_i64(MAX_PASSES, ceil_div(bytes * SHARES_OF_A_TILE, lowering->target->tile_bytes));
    for (int i = 0; i < tiles->count && passes > 1; i++)
        passes = min_i64(passes, tiles->parts[i].count);
    return passes;
}

static void add_in_passes(Lowering *lowering, Superstep *whole) {
    const Mapping *tiles = whole->outputs[0]->mapping;
    int64_t passes = count_passes(lowering, whole);
    if (passes <= 1) {
        superstep_add(lowering, whole);
        return;
    }
    for (int i = 0; i < whole->need_count; i++) {
        Need *need = &whole->needs[i];
        if (need->regions == tiles && view_is_unplaced(lowering, need->view))
            need->view = view_of_variable(lowering->arena, place_as(lowering, need->view, tiles));
    }
    for (int64_t i = 0; i < passes; i++) {
        Superstep pass = *whole;
        pass.written = mapping_share(&lowering->program->mappings, tiles, i, passes);
        for (int j = 0; j < pass.need_count; j++)
            if (pass.needs[j].regions == tiles)
                pass.needs[j].regions = pass.written;
        superstep_add(lowering, &pass);
    }
}

// `layout` is the view of `output` that the expression's elements go to.
static void add_map(Lowering *lowering, const FusedExprs *terms, View *layout, Variable *output) {
    MapKernel *kernel =
        arena_alloc(lowering->arena, 1, sizeof(MapKernel) + (size_t)terms->count * sizeof(MapSlot));
    kernel->slot_count = terms->count;
    Superstep superstep = {.codelet = &map_codelet, .state = kernel, .outputs = {output}};
    Text name = {.arena = lowering->arena};
    MapOp ops[MAX_FUSED];
    int op_count = 0, bytes = output->element_bytes;
    bool half = output->dtype == DTYPE_FLOAT16;
    for (int i = 0; i < terms->count; i++) {
        const MapExpr *term = terms->items[i];
        MapSlot *slot = &kernel->slots[i];
        *slot = (MapSlot){.element_bytes = dtype_size(term->dtype), .step = 1};
        if (term->view) {
            compile_leaf(lowering, term, layout, &superstep, slot);
            bytes += slot->step * slot->element_bytes;
            half &= term->scalar || term->dtype == DTYPE_FLOAT16;
        } else {
            text_format(&name, "%s%s", op_count ? ", " : "map ", term->op->name);
            ops[op_count++] = compile_op(terms, term, kernel->slots, slot);
        }
    }
    kernel->cost = map_cost(op_count, ops, bytes, half);
    superstep.name = text_string(&name);
    add_in_passes(lowering, &superstep);
}

// The operand that takes the most bytes sets the grain, so that no tile gets too much of it.
static const Mapping *even_mapping(Lowering *lowering, const MapExpr *result,
                                   const FusedExprs *terms) {
    DType widest = result->dtype;
    for (int i = 0; i < terms->count; i++)
        if (dtype_size(terms->items[i]->dtype) > dtype_size(widest))
            widest = terms->items[i]->dtype;
    return lowering_spread(lowering, widest, result->count);
}

View *expr_view(Lowering *lowering, MapExpr *expr) {
    if (expr->view)
        return expr->view;
    FusedExprs terms = {0};
    collect_terms(&terms, expr);
    View *layout = choose_layout(&terms);
    const Mapping *mapping =
        layout ? view_whole_variable(layout)->mapping : even_mapping(lowering, expr, &terms);
    const char *name = lowering->node ? node_label(lowering->node) : "result";
    Variable *output = lowering_variable(lowering, expr->dtype, mapping, name);
    View *view = view_of_variable(lowering->arena, output);
    view = layout ? view_rebased(lowering->arena, layout, view) : view;
    add_map(lowering, &terms, view, output);
    return expr->view = view;
}

// All the tiles compute at once, so an element may be read only by the vertex that overwrites it.
static Status check_overlap(Lowering *lowering, const FusedExprs *terms, View *target) {
    Arena scratch = {0};
    bool clash = false;
    for (int i = 0; i < terms->count && !clash; i++) {
        View *view = terms->items[i]->view;
        if (!view || view == target || !views_share_variable(lowering, view, target))
            continue;
        place_anywhere(lowering, view);
        clash = !views_coincide(view, target) && views_overlap(&scratch, target, view);
    }
    arena_free(&scratch);
    if (clash)
        return fail(lowering->error, STATUS_INVALID,
                    "it cannot run in place: it reads elements of its target at other positions "
                    "than those that it writes");
    return STATUS_OK;
}

Status expr_write(Lowering *lowering, MapExpr *expr, View *target) {
    if (expr->view) {
        copy_into(lowering, expr->view, target);
        return STATUS_OK;
    }
    FusedExprs terms = {0};
    collect_terms(&terms, expr);
    View *layout = choose_layout(&terms);
    if (layout && view_is_unplaced(lowering, target))
        place_as(lowering, view_arranged(lowering->arena, layout, target),
                 view_whole_variable(layout)->mapping);
    place_anywhere(lowering, target);
    TRY(check_overlap(lowering, &terms, target));
    Variable *whole = view_whole_variable(target);
    if (whole)
        add_map(lowering, &terms, target, whole);
    else
        copy_into(lowering, expr_view(lowering, expr), target);
    return STATUS_OK;
}

// ---- Nodes

static MapExpr *broadcast_operand(Lowering *lowering, Binding *operand, Type result) {
    int64_t dims[MAX_RANK], count = type_static_count(result);
    if (operand->elements->count == count)
        return operand->elements;
    if (operand->elements->scalar)
        return expr_filled(lowering, operand->elements->scalar, count);
    type_static_shape(result, dims);
    Array array = binding_array(lowering, operand);
    return expr_of(lowering, array_broadcast(lowering->arena, array, result.rank, dims).view);
}

static bool is_one(const MapExpr *expr) {
    return expr->scalar && tensor_float(expr->scalar, 0) == 1;
}

static bool is_share(const MapExpr *expr) {
    return expr->is_share ||
           (expr->scalar && dtype_is_float(expr->dtype) && tensor_float(expr->scalar, 0) == 0);
}

// A definition that divides a product by a constant, as Attention does, scales it by the
// reciprocal. A kernel would, and the product's own rounding is larger. Otherwise this returns
// NULL.
static MapExpr *scaled_product(Lowering *lowering, const NodeCall *op, const MapExpr *division) {
    const Node *source = op->inputs[0]->recipe;
    if (op->node->op->id != OP_DIV || division->operand_count != 2 ||
        division->dtype != DTYPE_FLOAT32 || !lowering->expansions || !source ||
        source->op->id != OP_MATMUL || !division->operands[1]->scalar)
        return NULL;
    float factor = 1 / (float)tensor_float(division->operands[1]->scalar, 0);
    if (!isnormal(factor))
        return NULL;
    const Tensor *scalar = tensor_scalar_float(lowering->arena, DTYPE_FLOAT32, factor);
    return expr_binary(lowering, OP_MUL, division->operands[0],
                       expr_filled(lowering, scalar, division->operands[0]->count));
}

Status lower_elementwise(Lowering *lowering, const NodeCall *op) {
    const Node *node = op->node;
    Type type = node->outputs[0]->type;
    MapExpr expr = {.dtype = type.dtype, .op = node->op, .params = node->params};
    bool variadic = node->op->id == OP_MAX || node->op->id == OP_MIN;
    MapExpr *result = broadcast_operand(lowering, op->inputs[0], type);
    expr.operands[expr.operand_count++] = result;
    for (int i = 1; i < node->operand_count; i++) {
        MapExpr *operand = broadcast_operand(lowering, op->inputs[i], type);
        if (variadic)
            result = expr_binary(lowering, node->op->id, result, operand);
        else
            expr.operands[expr.operand_count++] = operand;
    }
    expr.is_share = node->op->id == OP_WHERE && expr.operand_count == 3 &&
                    is_share(expr.operands[1]) && is_share(expr.operands[2]);
    // A definition multiplies by its scale even when that is 1, as Gemm's usually is. A kernel
    // would not. In the model itself such a Mul stays: removing it is a rule's work.
    bool scales = node->op->id == OP_MUL && expr.operand_count == 2 && lowering->expansions > 0;
    MapExpr *scaled = scaled_product(lowering, op, &expr);
    if (scaled)
        result = scaled;
    else if (scales && (is_one(expr.operands[0]) || is_one(expr.operands[1])))
        result = expr.operands[is_one(expr.operands[0])];
    else if (node->op->id == OP_CHANGE_PRECISION && expr_unwidened(result)->dtype == type.dtype)
        result = expr_unwidened(result);
    else if (!variadic)
        result = expr_apply(lowering, expr);
    bind_output(lowering, op, 0, result);
    return STATUS_OK;
}
