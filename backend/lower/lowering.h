// What the parts of lowering share.
#pragma once

#include "backend/lower/array.h"
#include "backend/machine/cycles.h"
#include "backend/machine/program.h"
#include "backend/run.h"
#include "base/checked.h"
#include "ops/work.h"

// No tensor, and no view that lowering makes of one, has more elements.
#define MAX_LOWERED_ELEMENTS (INT64_C(1) << 40)

typedef struct Binding Binding;
typedef struct Unplaced Unplaced;

typedef struct Lowering {
    Builder *builder;
    Arena *arena;
    Error *error;
    const RunOptions *options;
    const Target *target;
    Program *program;
    Binding **values; // By the id of a value of the model, and for a constant by chip as well.
    const Node *node; // Of the model, that is being lowered.
    int expansions;   // How deep in that node's definition.
    VEC(Unplaced *) unplaced;
    VEC(Tensor *) received; // See Lowered.
    Table plans;
    int next_tile;                                     // For the next small constant.
    int64_t constant_bytes, first_tile_constant_bytes; // Placed so far.
    int result_tile;      // The first for results that need only part of the chip,
    int64_t result_bytes; // and what they have put on it.
    int64_t copies;
    bool unrolls;      // Control flow is decided now, from the inputs, and not on the tiles.
    bool branches;     // Some has been left to the tiles.
    int loops;         // How many loops on the tiles enclose the node.
    LoopBudget budget; // For unrolling,
    size_t paid_bytes; // which has paid for this much of the arena.
    bool specialized, needs_inputs; // See RunReport.
    uint64_t stream;                // Seeds random draws as the reference evaluator does.
} Lowering;

// ---- place.c: storage, and getting elements to where they are wanted

Variable *lowering_variable(Lowering *lowering, DType dtype, const Mapping *partition,
                            const char *name);
const Mapping *lowering_linear(Lowering *lowering, DType dtype, int64_t count);
// An even mapping for a result that has no layout to follow.
const Mapping *lowering_spread(Lowering *lowering, DType dtype, int64_t count);
// What the host writes. It gets its tiles from its first consumer.
View *view_from_host(Lowering *lowering, const Tensor *tensor, VariableKind kind, const char *name);
// One constant element.
View *view_of_number(Lowering *lowering, DType dtype, double value);
// Whether place_as could choose the view's tiles.
bool view_is_unplaced(Lowering *lowering, View *view);
// Layout unwinding: stores what an unplaced view is made from so that the view itself is a variable
// with this mapping. Returns that variable.
Variable *place_as(Lowering *lowering, View *view, const Mapping *partition);
// A view_columns whose result can be placed on its own, if the source has not been placed.
View *place_columns(Lowering *lowering, View *source, int64_t rows, int64_t first, int64_t count);
// Maps linearly whatever the view is made from that is still unplaced.
void place_anywhere(Lowering *lowering, View *view);
// Ends the program: places what is left, and adds the host's writes.
void place_finish(Lowering *lowering);

// A copy in new storage. It keeps the layout of a whole variable, and spreads anything else evenly.
View *copy_of(Lowering *lowering, View *view);
// A copy in a new variable with this mapping.
Variable *copy_as(Lowering *lowering, View *view, const Mapping *partition);
void copy_into(Lowering *lowering, View *source, View *destination);
bool views_share_variable(Lowering *lowering, View *a, View *b);

// What each vertex reads of a view.
typedef struct Need {
    View *view;
    const Mapping *regions;
} Need;

enum { MAX_OUTPUT_FIELDS = 4, MAX_NEEDS = MAX_FIELDS - MAX_OUTPUT_FIELDS };

typedef struct Superstep {
    const char *name;
    const Codelet *codelet;
    const void *state;
    Variable *outputs[MAX_OUTPUT_FIELDS]; // NULL after the last. Vertex i writes part i of each.
    Need needs[MAX_NEEDS];
    int need_count;
    const Mapping *written; // If not NULL, all that is written of the outputs.
} Superstep;

// Adds an exchange for the needs that are not in place, and then the compute set.
void superstep_add(Lowering *lowering, const Superstep *superstep);
// What the tiles of a grid need of a view that has some of its axes.
Need grid_need(Lowering *lowering, View *view, const Grid *grid, int axis_count, const int *axes);
// A new variable for a grid's results, and the row-major view of it.
Variable *grid_variable(Lowering *lowering, DType dtype, const Grid *grid, const char *name,
                        View **view);

// ---- map.c: elementwise expressions, which stay unevaluated until something needs their elements

typedef struct MapExpr MapExpr;
struct MapExpr {
    DType dtype;
    int64_t count;
    View *view;           // NULL until it has been computed.
    const Tensor *scalar; // If not NULL, what every element is known to be.
    bool is_share;        // Every element is known to lie between 0 and 1, or to be NaN.
    const Op *op;
    const Attr *params;
    int operand_count;
    MapExpr *operands[3]; // As long as this is.
    int size;             // Bounds the ops and leaves that computing it takes.
};

MapExpr *expr_of(Lowering *lowering, View *view);
MapExpr *expr_filled(Lowering *lowering, const Tensor *scalar, int64_t count);
MapExpr *expr_binary(Lowering *lowering, OpCode code, MapExpr *a, MapExpr *b);
// Between float types.
MapExpr *expr_rounded(Lowering *lowering, MapExpr *x, DType dtype);
// The float16 that `x` has yet to widen, or else `x`.
MapExpr *expr_unwidened(MapExpr *x);
// A range of its elements, which has yet to be computed if the whole has.
MapExpr *expr_range(Lowering *lowering, MapExpr *expr, int64_t first, int64_t count);
// Computes it, as one fused map, unless that has been done.
View *expr_view(Lowering *lowering, MapExpr *expr);
// Computes it over the elements of `target`.
Status expr_write(Lowering *lowering, MapExpr *expr, View *target);

// ---- binding.c: what a value of the graph has become

struct Binding {
    DType dtype;
    int rank;
    const int64_t *dims;
    MapExpr *elements; // NULL for a sequence.
    int chip;          // That has them.
    View *destination; // What `elements` would have overwritten, had it been computed.
    Binding **items;
    int item_count;
    // For working out the contents while compiling, where a shape or a trip count needs them.
    const Tensor *known;
    bool constant; // They do not depend on the inputs.
    const Node *recipe;
    Binding *const *ingredients;
    int output_index;
};

Binding *bind_expr(Lowering *lowering, MapExpr *elements, int rank, const int64_t *dims);
Binding *bind_array(Lowering *lowering, Array array);
// A tensor or a sequence that the host writes.
Binding *bind_tensor(Lowering *lowering, const Tensor *tensor, VariableKind kind, const char *name);
Binding *bind_sequence(Lowering *lowering, DType dtype, int count, Binding **items);
// The same value in other storage.
Binding *binding_moved(Lowering *lowering, const Binding *binding, View *view);
Array binding_array(Lowering *lowering, Binding *binding);
// Evaluates it on the host. STATUS_UNDECIDED if it depends on control flow that the tiles decide.
Status binding_contents(Lowering *lowering, Binding *binding, const Tensor **tensor);
// The same for one integer or bool, which `name` describes if it is anything else.
Status binding_scalar(Lowering *lowering, Binding *binding, const char *name, int64_t *value);
// A copy, made now. A sequence needs none.
Binding *binding_copy(Lowering *lowering, Binding *binding);
// Copies each tensor, unless it is the only one of them in a variable made since `first_step`.
void bindings_unshare(Lowering *lowering, int count, Binding **bindings, int first_step);

// ---- link.c: several chips

// Makes the node's chip the one that new variables and steps are on.
Status lowering_enter_chip(Lowering *lowering, const Node *node);
// Where the host writes a value.
int lowering_home_chip(const Lowering *lowering, const Value *value);
// The same value on the current chip.
Binding *binding_fetch(Lowering *lowering, Binding *binding);

// ---- One function for each family of ops

// A node with its inputs lowered. For a primitive other than control flow and sequences, the node's
// parameters are all known and its types all static, and no operand or result is empty unless it is
// a view's operand.
typedef struct NodeCall {
    const Node *node;
    Binding *const *inputs;
    Binding **outputs; // To be set.
    bool narrowed;     // Its float32 result will only be rounded to float16, so it may be already.
} NodeCall;

typedef Status OpLowering(Lowering *lowering, const NodeCall *op);

// graph.c. Inputs and outputs are in the graph's order.
Status lower_subgraph(Lowering *lowering, const Graph *graph, Binding *const *inputs,
                      Binding **outputs);
// node.c: any node, a draft or not.
OpLowering lower_node;
// Gives a result the shape that was inferred for it.
void bind_output(Lowering *lowering, const NodeCall *op, int index, MapExpr *elements);
Status lowering_check_dtype(Lowering *lowering, DType dtype);

OpLowering lower_elementwise, lower_view, lower_reduce, lower_matmul;
OpLowering lower_conv, lower_pool, lower_maxima, lower_gather, lower_scatter;
OpLowering lower_running_total, lower_selection, lower_on_one_tile, lower_random;
OpLowering lower_if, lower_loop, lower_scan, lower_sequence;

typedef struct Reduction {
    OpCode combine;   // OP_ADD, OP_MUL, OP_MAX, OP_MIN or OP_BITWISE_OR.
    bool squares;     // Each element first.
    bool of_partials; // That a grid of tiles has just made, which a simpler kernel can take.
    DType result;
    int64_t outer, reduced, inner;
} Reduction;

// Reduces the middle axis of [outer, reduced, inner].
View *lower_reduction(Lowering *lowering, View *x, Reduction reduction);

typedef struct Matmul {
    int64_t groups, m, k, n;
    DType result;
    bool is_part; // Of a product that has been cut into rows.
} Matmul;

// [groups, m, k] x [groups, k, n].
Status lower_product(Lowering *lowering, View *a, View *b, Matmul matmul, View **product);
// sequence.c: a range of one axis, and tensors side by side along an axis that they have or gain.
Status binding_take(Lowering *lowering, Binding *x, int64_t axis, int64_t start, int64_t count,
                    bool keep_axis, Binding **part);
Status bindings_join(Lowering *lowering, int count, Binding *const *items, int64_t axis,
                     bool new_axis, Binding **joined);
// maxima.c: the result of a scatter whose indices are a MaxPool's, or NULL for any other.
View *scatter_to_maxima(Lowering *lowering, const NodeCall *op);

// ---- overwrite.c: inplace variants, and what training carries from step to step

// What a result is to be written over; NULL if that operand has been fused away.
Status overwrite_find_target(Lowering *lowering, const NodeCall *op, int result, View **storage);
// Stores the results of a node that overwrites operands.
Status overwrite_operands(Lowering *lowering, const NodeCall *op, int first_step);
// Copies each of the graph's outputs into its target, unless that is NULL or holds it already.
void overwrite_carried(Lowering *lowering, const Node *results, Binding *const *targets,
                       Binding **outputs);
