// Tensors of known sizes, each element of which is a term. Their types, and which nodes are valid,
// come from the real builder.
#pragma once

#include "checker/instance.h"
#include "checker/prove/symbolic/path.h"

extern const Domain sized_domain;

// ---- tensors.c

// Its elements are not set yet.
Status sized_tensor(Path *path, Type type, SymTensor **tensor);
Status sized_constant(Path *path, const Tensor *data, SymTensor **tensor);
// The node of an application, over stand-ins for its operands. Parameters that are floats or
// elements are left out, and the others are normalised.
Status sized_node(Path *path, Application *application, Value *const *operands, Node **node);
Value **sized_placeholders(Path *path, TensorList tensors);

// ---- ops.c

Status sized_apply(Path *path, Application *application);
// Takes one case of an index that is not known, which must be within `size` from either end.
Status sized_choose_index(Path *path, const Term *index, int64_t size, int64_t *value);

// ---- sequences.c

Status sized_sequence_op(Path *path, Application *application);

// ---- windows.c

// MatMul, the convolutions and the pools.
Status sized_window_op(Path *path, const Node *node, TensorList operands, SymTensor *result);

// ---- instances.c

typedef struct Attempted {
    int64_t instances;    // Those that matched, and were proved.
    const char *obstacle; // Why the last was not; otherwise NULL.
    bool wants_contents;
    bool ran_out; // It was for want of budget.
} Attempted;

// Proves the claim for one instance, for all values. A doubt is given to the search to replay.
bool sized_prove(Path base, Subject *subject, const Instance *instance, Attempted *attempted);

// ---- bounds.c

// What making an instance costs, in Terms.work.
enum { INSTANCE_COST = 150 };

// Proves every instance within the widest bounds that the budget allows.
Proof sized_prove_within_bounds(Path base, Subject *subject, int64_t budget, Arena *arena);
