// The IR: a model is graphs of nodes joined by values.
//
// - A node or value with no graph is a draft. Drafts are typed, live in any arena, may read values
//   of a model without counting as their users, and join a model through graph_adopt.
// - A node in a subgraph reads outer values directly, so a capture is an ordinary use.
// - A constant is a value with no producer. A constant parameter is an Attr, and no use.
// - A graph's outputs are the inputs of its `results` node, and their names belong to the graph's
//   ports. So any value can replace any other, and the writer adds an Identity where ONNX needs it.
// - Only the functions here change a model's edges, which keeps the use lists right.
#pragma once

#include "ir/op.h"
#include "ir/type.h"

typedef struct Graph Graph;
typedef struct Hints Hints;
typedef struct Model Model;
typedef struct OpTable OpTable;
// The file layer's records of what the IR has no use for, kept to be written back.
typedef struct ModelOrigin ModelOrigin;
typedef struct GraphOrigin GraphOrigin;
typedef struct NodeOrigin NodeOrigin;
typedef struct ValueOrigin ValueOrigin;

// Small integer and bool tensors are followed element by element, up to this many.
enum { MAX_TRACKED_ELEMENTS = 64 };

typedef struct Use {
    Node *node; // The input is node->inputs[use - node->uses].
    struct Use *previous, *next;
} Use;

typedef enum ValueFlag {
    VALUE_INPUT = 1 << 0,    // An input of its graph.
    VALUE_FOLDABLE = 1 << 1, // A draft computed from constants alone: see eval_constant.
    VALUE_WEIGHT = 1 << 2,   // Holds `initial`, which must be neither folded nor overwritten.
    VALUE_CARRIED = 1 << 3, // A port is carried to it, and only that port's value may overwrite it.
    VALUE_SLICED = 1 << 4,  // An input that --serialize-batch has cut.
} ValueFlag;

struct Value {
    int id; // Dense within the model; -1 in a draft.
    unsigned flags;
    const char *name; // NULL if it has none yet. The writer makes names unique.
    Type type;
    Node *producer;
    int output_index; // Or, for an input of a subgraph, its position among the inputs.
    int use_count;
    Use *uses;
    Graph *graph;
    const Tensor *constant;
    const Tensor *initial; // The default of an input, or the contents of a VALUE_WEIGHT.
    const Dim *elements;   // The contents in terms of sizes, if known: see value_elements.
    // For a draft float constant that was made from numbers, those numbers before they were
    // rounded: what it stands for in real arithmetic. Otherwise NULL.
    const double *written;
    const ValueOrigin *origin;
};

typedef enum NodeFlag {
    NODE_UNSETTLED = 1 << 0, // Its parameters could not be normalised, so no pattern reads them.
    NODE_REMOVED = 1 << 1,
    NODE_REWRITTEN = 1 << 2,  // Made by this run.
    NODE_LEFT_ALONE = 1 << 3, // It is not folded, and no rule matches it.
    NODE_PARAM_LOST = 1 << 4, // A number given for a float attribute does not fit a float32.
    NODE_BACKWARD = 1 << 5,   // It is part of the backward pass of --grad.
} NodeFlag;

// The inplace form that was chosen for a node.
typedef struct Variant {
    const char *name;
    bool modifies; // Otherwise the result is a view.
    int operand;   // What it overwrites or is a view of; -1 for a view of all operands.
    int more_count;
    const int *more; // The operands that the results after the first overwrite.
} Variant;

// How many of the node's results are written over operands. The variant may be NULL.
static inline int variant_write_count(const Variant *variant) {
    return variant && variant->modifies ? 1 + variant->more_count : 0;
}

// The operand that one of those is written over.
static inline int variant_target(const Variant *variant, int result) {
    return result == 0 ? variant->operand : variant->more[result - 1];
}

static inline bool variant_overwrites(const Variant *variant, int operand) {
    for (int i = 0; i < variant_write_count(variant); i++)
        if (variant_target(variant, i) == operand)
            return true;
    return false;
}

// What a file calls an op that is not understood, and why it is not.
typedef struct Opaque {
    const char *op, *reason;
} Opaque;

struct Node {
    int id; // Dense within the model; -1 in a draft.
    unsigned flags;
    int slice; // In a training graph, the slice of the batch that it works on, from 1; or 0.
    const Op *op;
    const char *name; // May be NULL.
    // The operands, then the value of each ATTR_INPUT parameter in order. Only an opaque node has
    // NULL among them, for an input that was left out.
    Value **inputs;
    int operand_count, input_count;
    Attr *params; // One for each of op->params. Nodes of a model may share them.
    Value **outputs;
    int output_count;
    int subgraph_count;
    Graph **subgraphs; // If: then, else. Loop and Scan: the body.
    Graph *graph;
    Node *previous, *next;
    Use *uses; // One for each input.
    const Variant *variant;
    const Hints *hints;   // See hints.h.
    const Opaque *opaque; // Of an opaque node from a file.
    // An opaque node's is its own. A node that a rule made shares that of the node that it
    // replaced, and so inherits its metadata.
    const NodeOrigin *origin;
};

typedef struct Port {
    const char *name;
    Type declared;
    const ValueOrigin *origin;
    Value *carried_to; // The input that holds this output in the next step of training, or NULL.
} Port;

typedef VEC(Value *) ValueVec;
typedef VEC(Node *) NodeVec;

struct Graph {
    Model *model;
    Node *owner; // NULL for the main graph, and until the owner has been adopted.
    Graph *parent;
    const char *name;
    Node *first, *last; // In an order that can run, after graph_sort. `results` is not among them.
    ValueVec inputs;
    ValueVec constants; // With the VALUE_WEIGHTs; unused ones too.
    Node *results;
    Port *ports; // One for each input of `results`.
    const GraphOrigin *origin;
};

struct Model {
    Arena arena;
    Arena node_arena, value_arena; // Apart, so that a walk along the graph reads memory in order.
    DimTable dims;
    const OpTable *ops;
    Graph *graph;
    int opset;                   // Of the standard domain.
    int node_limit, value_limit; // One more than the largest id.
    bool nests;                  // Whether it has ever had a subgraph.
    ModelOrigin *origin;         // NULL for a model that was not read from a file.
};

// The op of every graph's `results` node. Its id is 1, which is OP_RESULTS.
extern const Op results_op;

// With an empty main graph. A Model must not be moved.
Model *model_new(const OpTable *ops, int opset);
void model_free(Model *model);

Graph *graph_new(Model *model, Graph *parent);
// These keep the pointers that they are given, which must live as long as the model.
Value *graph_add_input(Graph *graph, const char *name, Type type);
Value *graph_add_constant(Graph *graph, const char *name, const Tensor *tensor);
// Replaces all the outputs. Copies both arrays.
void graph_set_outputs(Graph *graph, int count, Value *const *values, const Port *ports);

// Copies one draft, all of whose inputs are in the model, to before `before` (NULL: to the end).
// Names and origins are not copied, so they must live as long as the model.
Node *graph_insert(Graph *graph, const Node *draft, Node *before);
// Appends a node that shares the op, parameters and result types of another in the model, which
// has no parameter inputs or subgraphs. The caller knows them to be right for these operands.
Node *graph_repeat(Graph *graph, const Node *node, Value *const *operands);
// Copies into the graph every draft that `values` depend on, and replaces each of `values` by its
// copy. The new nodes are appended to `added`, unless that is NULL, in an order that can run;
// it grows in `scratch`. New constants go to the main graph.
void graph_adopt(Graph *graph, Arena *scratch, ValueList values, Node *before, NodeVec *added);

// A copy of the node, for reading only, with other inputs in the place of its own.
const Node *node_over(Arena *arena, const Node *node, Value *const *inputs);

void node_set_input(Node *node, int index, Value *value);
// Takes the parameters and flags of a draft that was rebuilt from the node; inputs that became
// constant parameters are dropped.
void node_take_params(Node *node, const Node *rebuilt);
// Takes the type and elements of a draft.
void value_take_type(Value *value, const Value *draft);
// Moves every use, graph outputs and captures included.
void value_replace(Value *old, Value *replacement);
// Its outputs must have no uses. Removes the nodes of its subgraphs too.
void node_remove(Node *node);
// Gives up a subgraph that no node owns, so that it no longer uses outer values.
void graph_discard(Graph *graph);
// Moves a node, from any graph of the model, to before `before` (NULL: to the end).
void node_move(Node *node, Graph *graph, Node *before);
void graph_move_constants(Graph *from, Graph *to);

static inline bool value_is_draft(const Value *value) {
    return value->graph == NULL;
}

// A constant, or a draft that eval_constant can make one.
static inline bool value_is_constant(const Value *value) {
    return value->constant || (value->flags & VALUE_FOLDABLE);
}

static inline bool node_is_results(const Node *node) {
    return node->graph && node == node->graph->results;
}

// The op's name for people.
static inline const char *node_op_name(const Node *node) {
    return node->opaque ? node->opaque->op : node->op->name;
}

static inline bool node_is_used(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->uses)
            return true;
    return false;
}

bool value_is_graph_output(const Value *value);
// Whether `inner` is `outer` or lies within it.
bool graph_encloses(const Graph *outer, const Graph *inner);
// The node's name, or else that of its first output, or else "".
const char *node_label(const Node *node);
// The contents of a small integer or bool tensor, constant or symbolic, into `elements`, which has
// room for MAX_TRACKED_ELEMENTS. Returns how many there are, or -1 if they are not known.
int value_elements(const Value *value, Dim *elements);
// Whether both have `elements`, and the same ones.
bool value_same_elements(const Value *a, const Value *b);
