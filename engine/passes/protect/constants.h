// Refuses the firings and folds whose new constants would lose a number.
#pragma once

#include "matching/matcher.h"

// Each leaves the reason for a refusal in the builder's error.
// For a rule that may change rounding.
bool constants_allow_firing(Builder *builder, const Match *match, ValueList replacement);
bool constants_allow_fold(Builder *builder, const Node *node, const Tensor *const *results);
