// The differentiator: what grad(y, x, g) means. It knows the primitives and no rule.
//
// Where operands of Max, Min or a reduction tie, they share the gradient evenly. What it builds is
// standard ONNX, but for ChangePrecision and for the forward values that it reads.
#pragma once

#include "ops/build.h"

// Builds the gradient for `x`, given the gradient `g` for `y`, through the drafts between them.
// It has x's type, and is zeros if y does not depend on x.
Status differentiate(Builder *builder, Value *y, Value *x, Value *g, Value **gradient);

// The gradient that has reached a value.
typedef struct Adjoint {
    Value *gradient; // NULL stands for zeros.
    // It has come through a Where, so a 0 in it may belong to a dropped element, whose slope need
    // not be finite.
    bool gated;
} Adjoint;

// A gradient, and the node of the model whose derivative made it.
typedef struct Contribution {
    Value *gradient;
    const Node *node;
} Contribution;

typedef VEC(Contribution) Trail;

// One pass from results back to sources.
typedef struct Backward {
    Builder *builder;
    // May build the gradient for one operand of a node from that for its first output, the only one
    // that has any. It returns NULL to leave that to the differentiator. May be NULL itself.
    Value *(*shortcut)(void *context, const Node *node, int operand, Value *g);
    void *context;
    bool wide_scatters;  // Scatters add float16 in float32, as onnxruntime has no other kernel.
    bool plain_scatters; // Avoids a scatter that adds, which opsets before 16 lack, where it can.
    Trail *trail;        // Gets each sum of gradients as it grows; may be NULL.
} Backward;

// Carries `seeds`, one for each of `results`, back through `nodes`, which are in an order that can
// run, and sets an adjoint for each of `sources`. A failure names the model's node.
Status backpropagate(const Backward *backward, NodeVec nodes, ValueList results,
                     const Adjoint *seeds, ValueList sources, Adjoint *adjoints);
// Zeros of a value's type and shape.
Value *build_zeros_like(Builder *builder, const Value *like);
