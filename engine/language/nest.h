// Loop nests: what `tensor(element for i in ndindex(shape))` comes to once ranks and parameters are
// known.
//
// The interpreter runs the element once, with an unknown for each coordinate of the index. Lists,
// defs and all that does not depend on the index are worked out there and then. What is left is a
// short list of steps, in which each step names its arguments by their numbers. The expansion of a
// user's op, the bounded prover and the region maps all read this form.
//
// A loop is followed by one NEST_COORDINATE for each of its axes, and then by its body. Step 0 is
// the number 1, and step 1 is the loop over the result.
#pragma once

#include "language/interpret.h"

typedef enum NestStepKind {
    // Integers, among which a truth is 0 or 1. Their arithmetic wraps.
    NEST_NUMBER,     // `number`
    NEST_COORDINATE, // Runs from 0 to just below `number`.
    NEST_ADD,
    NEST_SUBTRACT,
    NEST_MULTIPLY,
    NEST_DIVIDE, // Rounds down. The divisor is a NEST_NUMBER above 0.
    NEST_LESS,
    NEST_EQUAL,
    NEST_NOT,
    NEST_AND,
    NEST_SELECT, // The condition and the two results, which are integers or else elements.
    // Elements.
    NEST_CONVERT, // An integer, as an int64.
    NEST_READ,    // `tensor`; its coordinates. One that is an element may count from the end.
    NEST_APPLY,   // `node`, of an elementwise primitive; its operands.
    NEST_LOOP,    // The item, and whether it counts. The items come in row-major order.
} NestStepKind;

typedef struct NestStep {
    NestStepKind kind;
    DType dtype; // DTYPE_UNKNOWN for an integer.
    int guard;   // An element is computed only where this step is true.
    int arg_count;
    const int *args;
    union {
        Dim number;
        Value *tensor;
        const Node *node;
        struct {
            OpCode reduction; // OP_IDENTITY for the loop over the result.
            int rank;
            int end; // The first step after the body.
        } loop;
    };
} NestStep;

struct Nest {
    VEC(NestStep) steps;
    Table elements; // The step that each tensor of rank 0 stands for.
    int guard;      // For the steps that are added next.
};

enum { NEST_ALWAYS, NEST_RESULT };

// Runs the definition of a node's primitive, which must have one.
Status nest_of_primitive(Builder *builder, const Node *node, Nest *nest);
// Drafts that compute it.
Status nest_expand(Builder *builder, const Nest *nest, Value **result);
// The value of an integer step that is no coordinate, given those of the steps before it.
int64_t nest_integer(const NestStep *step, const int64_t *values);
// Whether it applies an op to floats. A primitive's kernel may then round as it likes. Otherwise it
// gives the very bits of the nest, in which a total is that of a reduction over the same items.
bool nest_computes_floats(const Nest *nest);
