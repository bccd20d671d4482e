// The description of an op. Everything that is known of an op is reached from here.
//
// There are three kinds, told apart by their hooks:
//   a primitive has `infer` and `eval`; a structural one also has a definition: see op_definition;
//   a derived op has `infer` and `expand`: it is written in C but means its expansion;
//   a defined op has only `expand`, which runs its `op` item.
#pragma once

#include "ir/attr.h"

typedef struct Builder Builder;
typedef struct Kernel Kernel;
typedef struct Node Node;
typedef struct Rule Rule;

typedef enum Arity { ARITY_ONE, ARITY_OPTIONAL, ARITY_ONE_OR_MORE, ARITY_ANY } Arity;

typedef struct OperandSpec {
    const char *name;
    DTypeSet dtypes;
    int tie;     // Operands with the same number above 0 have the same dtype.
    Arity arity; // Only trailing operands are other than ARITY_ONE.
    bool sequence;
    // Those of `dtypes` that ONNX does not allow, but definitions need. No pattern matches them.
    DTypeSet inner_dtypes;
    bool packed; // It may also have a type of ir/packed.h.
} OperandSpec;

typedef enum ParamKind {
    PARAM_INT,
    PARAM_FLOAT, // Holds a float32.
    PARAM_STRING,
    PARAM_DTYPE,
    PARAM_INTS,
    PARAM_FLOATS,
    PARAM_TENSOR,
    PARAM_ELEMENT, // One element of the first operand's type: an ATTR_FLOAT or an ATTR_INT.
} ParamKind;

// What a parameter ranges over. The checker covers only these values, so building a node must
// refuse all others. Databases hold these numbers: a new role goes at the end.
typedef enum ParamRole {
    ROLE_ANY,
    ROLE_FLAG,         // 0 or 1.
    ROLE_CHOICE,       // One of `choices`.
    ROLE_COUNT,        // A number that is not negative, such as `group` or `k`.
    ROLE_AXIS,         // An axis of the operand.
    ROLE_AXES,         // Distinct axes of the operand.
    ROLE_NEW_AXES,     // Distinct axes of the result.
    ROLE_PERMUTATION,  // Of the operand's axes.
    ROLE_RESHAPE,      // A shape with as many elements, with 0 and -1.
    ROLE_SHAPE,        // Any shape.
    ROLE_BOUNDS,       // A position on each of `axes`.
    ROLE_STEPS,        // A step on each of `axes`.
    ROLE_PADS,         // Two amounts of either sign for each axis.
    ROLE_SPLIT,        // Sizes that add up to the size of `axis`.
    ROLE_PER_AXIS,     // A number that is not negative for each axis.
    ROLE_WINDOW,       // A positive number for each spatial axis.
    ROLE_WINDOW_EXTRA, // A number that is not negative for each spatial axis.
    ROLE_WINDOW_PADS,  // Two such numbers for each spatial axis.
    ROLE_NEW_AXIS,     // An axis of a tensor that has one more than the operand.
    ROLE_AXIS_OR_INT,  // Any integer. One that is an axis of the operand is normalised as such.
} ParamRole;

typedef struct ParamSpec {
    const char *name; // As in the newest ONNX specification.
    ParamKind kind;
    ParamRole role;
    Attr fallback; // The default; ATTR_NONE if there is none, or if `normalize` works it out.
    bool required;
    // An input in the newest specification. Such parameters follow the operands, in this order,
    // and only they can be ATTR_INPUT.
    bool is_input;
    const char *const *choices; // Ended by NULL.
    int operand;                // The position of the operand that the role speaks of.
    // Of a defined op's ROLE_AXES: an empty list stands for every axis, unless a flag is set.
    bool empty_means_all;
    int unless; // One more than the position of that flag; 0 if there is none.
} ParamSpec;

// A defined op that slides a window over an operand, as Conv and the pools do.
typedef struct WindowSpec {
    int operand, weights; // Positions of operands. `weights` is -1 for a pool.
    const int *params;    // The positions of its parameters, in the order of WINDOW_PARAMS.
} WindowSpec;

typedef enum OpFlag {
    OP_COMMUTATIVE = 1 << 0, // With two operands, their order does not matter.
    OP_ELEMENTWISE = 1 << 1, // Each result element comes from the broadcast operands' at its place.
    OP_VIEW = 1 << 2, // Each result element is an operand's or a fixed one, by position alone.
    OP_LIST_RESULT = 1 << 3,    // In a rule, a call stands for all the outputs.
    OP_RANDOM = 1 << 4,         // Never folded or merged.
    OP_READS_SHAPE = 1 << 5,    // Reads its operand's shape and none of its elements.
    OP_INTERNAL = 1 << 6,       // Has no spelling in a file.
    OP_HIDDEN = 1 << 7,         // Rules cannot name it.
    OP_SHIPPED = 1 << 8,        // Defined by the built-in library.
    OP_GRADIENT = 1 << 9,       // Its definition's result is a grad(...).
    OP_ANY_ALIGNMENT = 1 << 10, // Its kernel can read operands where they lie in a file.
    OP_QUANTIZES = 1 << 11,     // Turns real numbers into quantised ones.
    OP_DEQUANTIZES = 1 << 12,   // Turns quantised numbers into real ones.

    // Classes of ops in C, beside OP_ELEMENTWISE and OP_VIEW. The order of opcodes means nothing.
    OP_COMPARES = 1 << 16,     // Elementwise, from two numbers to a bool.
    OP_GATHERS = 1 << 17,      // Reads its first operand at the positions in its second.
    OP_SCATTERS = 1 << 18,     // Writes its third operand into its first at those positions.
    OP_CONTRACTS = 1 << 19,    // Sums products of its first two operands' elements.
    OP_SLIDES = 1 << 20,       // Slides a window. Its parameters start with the WINDOW_PARAMS.
    OP_ON_SEQUENCES = 1 << 21, // Makes or reads a sequence.
    OP_RECURRENT = 1 << 22,    // Has the RECURRENT_ operands.
    OP_PLACEHOLDER = 1 << 23,  // Has a place in a graph, but no meaning.
} OpFlag;

typedef struct ValueList {
    Value **items;
    int count;
} ValueList;

typedef struct Op {
    int id;                // Dense within its OpTable. For an op in C it is its OpCode.
    const char *name;      // As rules spell it.
    const char *domain;    // NULL for standard ONNX.
    const char *file_name; // As files spell it; NULL if that is `name`.
    int since;             // The first standard opset that has it; 0 if it is not standard.
    unsigned flags;
    int combine; // Of a reduction, the OpCode that joins two of its elements; otherwise 0.
    const OperandSpec *operands;
    int operand_count;
    const ParamSpec *params;
    int param_count;
    const WindowSpec *window; // NULL unless an `op` item declares one.
    // How many outputs a new node gets if its maker does not say; NULL means one.
    int (*count_outputs)(const Node *node);

    // Fills in defaults that depend on the operands and makes axes non-negative. Running it again
    // changes nothing. STATUS_UNDECIDED, for an unknown rank, leaves the parameters as they were.
    Status (*normalize)(Builder *builder, Node *node);
    // Checks the node, and sets its outputs' `type` and, where it can, `elements`. Operand counts
    // and dtypes have been checked, but any dtype, rank or parameter input may be unknown: then it
    // sets what it knows. STATUS_UNDECIDED is as good as STATUS_OK here.
    Status (*infer)(Builder *builder, Node *node);
    Status (*eval)(Kernel *kernel);
    // Builds drafts, over the node's own inputs, that compute its outputs.
    Status (*expand)(Builder *builder, const Node *node, ValueList *results);
    const Rule *definition; // The `op` item of a defined op.
} Op;

// Whether a negative value counts back from the last axis.
static inline bool param_is_axis(const ParamSpec *spec) {
    return spec->role == ROLE_AXIS || spec->role == ROLE_AXES || spec->role == ROLE_NEW_AXES ||
           spec->role == ROLE_NEW_AXIS || spec->role == ROLE_AXIS_OR_INT;
}

// Whether it can be checked only once the operand's rank is known.
static inline bool param_counts_axes(const ParamSpec *spec) {
    return param_is_axis(spec) || spec->role == ROLE_PERMUTATION;
}

// The index of a parameter, or -1.
int op_param_index(const Op *op, const char *name);
// The description of the operand at a position, or NULL past the last.
const OperandSpec *op_operand_spec(const Op *op, int position);
int op_least_operands(const Op *op);
