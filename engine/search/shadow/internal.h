// What the parts of the shadow evaluator share.
#pragma once

#include "search/shadow/shadow.h"

// A real number: somewhere within `radius` of `mid`. An infinity is exact.
typedef struct Ball {
    double mid, radius;
    Uncertainty uncertainty;
} Ball;

// A primitive node whose parameters are known, and the shadows of its operands.
typedef struct ShadowCall {
    Tracer *tracer;
    const Node *node;
    const Shadow *operands;
    Shadow *results;
} ShadowCall;

// balls.c
// An elementwise primitive on real numbers. For a comparison, `mid` is 0 or 1.
Ball ball_apply(const Node *node, Ball a, Ball b);

// primitives.c
Status shadow_primitive(const ShadowCall *call);
// Runs the call's op on other tensors, and with other parameters unless `params` is NULL.
Status run_on(const ShadowCall *call, const Attr *params, const Tensor *const *operands,
              const Tensor **results);
Tensor *tensor_like(Tracer *tracer, const Tensor *like, DType dtype);
// The relative error of a float parameter.
double param_slack(const Tracer *tracer, const Node *node, int param);

// elementwise.c
bool holds_every_value(DType wide, DType narrow);
Status shadow_elementwise(const ShadowCall *call);

// usage.c
// Follows the leaves through a primitive that has been run, and rounds its results if it is
// narrower than the pattern.
void follow_usage(const ShadowCall *call);
// Whether the replacement, in computing from these leaves in this type, is narrower than the
// pattern.
bool is_narrower(const Tracer *tracer, DType dtype, LeafSet sources);

// quotients.c
// Holds the result of a gradient op, whose inputs have been evaluated, against the function that it
// is the gradient of.
Status check_gradient(Tracer *tracer, const Node *node, Shadow *result);
