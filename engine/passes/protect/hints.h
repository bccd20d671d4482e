// The protection of what the hints of nodes ask for.
#pragma once

#include "matching/matcher.h"

// Whether no matched node excludes the rule, and the nodes may become one.
bool hints_allow_firing(const Match *match, Error *error);
// Whether either of two equal nodes can do the work of both.
bool hints_allow_merging(const Node *a, const Node *b);
// By the rule's name or one of its tags. "InPlace" stands for every inplace variant.
bool node_excludes_rule(const Node *node, const Rule *rule);
