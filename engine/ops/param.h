// Checking a parameter's value against its description.
#pragma once

#include "ops/build.h"

// Gives the parameter its default if it is absent, its value if it is a constant input, and the
// representation that its kind asks for. The node's operands must be set.
Status param_settle(Builder *builder, const Node *node, const ParamSpec *spec, Attr *param);
