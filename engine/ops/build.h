// Making draft nodes. Every node of every model, rule and expansion is made here, so every node is
// checked, normalised and typed.
#pragma once

#include "ir/graph.h"
#include "ops/table.h"

// The limits of the rule language, from the mildest.
typedef enum ClauseLimit { CLAUSE_LIMIT_NONE, CLAUSE_LIMIT_LIST, CLAUSE_LIMIT_BUDGET } ClauseLimit;

// What a rule's clauses or an op's definition have used, with the definitions that they call.
typedef struct ClauseCost {
    const Arena *arena; // NULL unless some are running.
    size_t bytes_before;
    int64_t steps;
} ClauseCost;

struct Builder {
    Arena *arena; // Where drafts go.
    const OpTable *ops;
    DimTable *dims;
    Error *error;
    // The first failure of a function here that returns a pointer. Those return NULL on failure,
    // and when given a NULL operand, so a formula can be nested and tested once.
    Status status;
    int depth;          // Of nested expansions.
    const Hints *hints; // For the nodes that are built.
    // Counts the times that inference read the contents of an operand that may not be one of
    // value_may_describe_shape. What it found then holds for no other node.
    int content_reads;
    // If not 0, a rule does not match once it builds, other than over constants, an op that came
    // after this opset. That spares the inference of a node that no file could hold.
    int opset_limit;
    // Whether what is built or evaluated may end up in a model: see open_results.h.
    bool avoids_open_results;
    int open_nodes;          // Counts those that were built.
    int64_t largest_result;  // If not 0, a lower limit than MAX_EVALUATED_BYTES.
    struct TypeCache *types; // Remembers what defined ops infer; may be NULL.
    ClauseCost cost;
    // The worst limit that any have met. It stays until the builder's owner clears it, so no caller
    // that takes a failure for "no match" can hide it.
    ClauseLimit exceeded;
    // While `doubts` is set, `unsuited` is set for a node unless its operands are known to have
    // dtypes that its op allows, and the `where` clauses of its definition are known to hold.
    bool doubts, unsuited;
};

Builder builder_for(Model *model, Arena *scratch, Error *error);
// A cache that lives in `arena` and serves one DimTable.
struct TypeCache *type_cache_new(Arena *arena);

typedef struct Call {
    const Op *op;
    Value *const *operands;
    int operand_count;
    // One for each of op->params, with ATTR_NONE for the default; NULL for all defaults. An integer
    // is accepted for a float, and an ATTR_INPUT that is constant becomes its value.
    const Attr *params;
    int output_count; // 0 leaves it to the op.
    Graph *const *subgraphs;
    int subgraph_count;
} Call;

// STATUS_INVALID: the node is wrong. STATUS_UNSUPPORTED: it has a type that only passes through, or
// the library's definition of a standard op does not cover it. Outputs whose types cannot be worked
// out are left unknown, which is no failure.
Status build_node(Builder *builder, Call call, Node **result);
// The Call that would build the node again.
Call node_call(const Node *node);
// Builds the node again over other inputs, one for each of its own.
Status rebuild_node(Builder *builder, const Node *node, Value *const *inputs, Node **rebuilt);
// Whether inference may take a size from the value's contents.
bool value_may_describe_shape(const Value *value);
// Whether the types of a node's results are also those of any node that is built in the same way.
bool results_can_be_shared(const Node *node, ValueList results);
// Whether its outputs depend on constants alone.
bool node_is_foldable(const Node *node);
// One step of expansion, for a derived or defined op, or for a primitive that has a definition.
// STATUS_UNDECIDED if that needs a size or a parameter that is not known yet.
Status expand_node(Builder *builder, const Node *node, ValueList *results);
// The same, down to primitives. For a primitive it gives the node's own outputs.
Status expand_fully(Builder *builder, const Node *node, ValueList *results);

// May point `outputs`, which starts as the draft's own, at values that stand for them.
typedef Status DraftTransform(Builder *builder, const Node *draft, void *context,
                              ValueList *outputs);
// Gives `transform` each draft between `inputs` and `values`, rebuilt over what it made of those
// before, and points `values` at the results. The old drafts are left as they were.
Status transform_drafts(Builder *builder, ValueList inputs, ValueList *values,
                        DraftTransform *transform, void *context);

// Records a failure as the functions below do, and returns NULL.
Value *build_failure(Builder *builder, Status status);
// A draft with no producer, which stands for any tensor of a type.
Value *build_placeholder(Builder *builder, Type type);
Value *build_constant(Builder *builder, const Tensor *tensor);
// A constant of rank 0.
Value *build_number(Builder *builder, DType dtype, double value);
// An int64 tensor of rank 0 or 1: a constant, or an OP_SIZES if any element is symbolic. An
// OP_SIZES must be turned into real ops before it is adopted: see ops/sizes/materialize.h.
Value *build_sizes(Builder *builder, int rank, int count, const Dim *elements);
// ATTR_INTS, or an ATTR_INPUT from build_sizes if any element is symbolic.
Attr build_dims_attr(Builder *builder, int count, const Dim *dims);

// The first output of an op in C. `params` may be shorter than the op's list.
Value *build_op(Builder *builder, OpCode code, int operand_count, Value *const *operands,
                int param_count, const Attr *params);
Value *build_unary(Builder *builder, OpCode code, Value *x);
Value *build_binary(Builder *builder, OpCode code, Value *a, Value *b);
Value *build_where(Builder *builder, Value *condition, Value *a, Value *b);
// These three give `x` itself where they would change nothing.
Value *build_cast(Builder *builder, Value *x, DType to);
Value *build_reshape(Builder *builder, Value *x, int rank, const Dim *dims);
Value *build_expand(Builder *builder, Value *x, int rank, const Dim *dims);
Value *build_transpose(Builder *builder, Value *x, const int64_t *perm);
// Over exactly these axes: none means none.
Value *build_reduce(Builder *builder, OpCode code, Value *x, int axis_count, const int64_t *axes,
                    bool keepdims);
// For an `expand` hook: the list of one result, or the builder's failure if it is NULL.
Status build_single_result(Builder *builder, Value *value, ValueList *results);

// A list parameter's entries, known or symbolic, into an array in the builder's arena. Returns how
// many there are, or -1 if they are not known.
int param_dims(Builder *builder, Attr param, const Dim **dims);
