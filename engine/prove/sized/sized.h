// Tensors of known sizes, each element of which is a term. Their types, and which nodes are valid,
// come from the real builder.
#pragma once

#include "prove/prove.h"
#include "prove/symbolic/path.h"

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
Status sized_choose_index(Path *path, Element element, int64_t size, int64_t *value);
// The `position` hook.
Status sized_position(Path *path, const SymTensor *position, const Term *count, const Term **at);

// A value of the builder's, and the tensor that it stands for.
typedef struct Draft {
    const Value *value;
    SymTensor *tensor;
} Draft;

typedef VEC(Draft) DraftVec;

// Computes a value from those in `drafts`, and adds the values between.
Status sized_draft(Path *path, DraftVec *drafts, Value *value, SymTensor **tensor);

// ---- nests.c

// By its definition. The node is the application's, over stand-ins.
Status sized_primitive(Path *path, const Application *application, Node *node, SymTensor **result);
// The `by_elements` hook.
Status sized_elements(Path *path, const Expr *expr, SymTensor **result);

// ---- instances.c

typedef struct Attempted {
    int64_t instances;    // Those that matched, and were proved.
    const char *obstacle; // Why the last was not; otherwise NULL.
    bool wants_contents;
    bool ran_out; // It was for want of budget.
} Attempted;

// Proves the claim for one instance, for all values. If that fails, the refuter may get a witness.
bool sized_prove(Path base, const SizedInstance *instance, Refuter refuter, Attempted *attempted);

// ---- coverage.c

// The ways in which bounds are widened.
typedef enum Direction {
    DIRECTION_VARIATIONS,
    DIRECTION_RANK,
    DIRECTION_SIZES,
    DIRECTION_DTYPES,
    DIRECTION_NAMED_SIZE, // These three go beyond a number that the rule names.
    DIRECTION_NAMED_RANK,
    DIRECTION_NAMED_LENGTH,
    DIRECTION_CORE_RANK, // These three are the least that a bounded proof must cover.
    DIRECTION_CORE_EMPTY,
    DIRECTION_CORE_DTYPES,
    DIRECTION_COUNT
} Direction;

typedef struct Covered {
    Bounds bounds[DIRECTION_COUNT]; // Zeroed where nothing has been covered.
    DTypeSet default_dtypes;
} Covered;

bool bounds_include(Bounds a, Bounds b);
// Keeps what both have covered.
void covered_narrow(Covered *covered, const Covered *other);
const char *covered_describe(const Covered *covered, const BoundsLegend *legend, Arena *arena);

// ---- bounds.c

// Proves every instance within the widest bounds that the budget allows. Returns NULL, or why there
// is no proof.
const char *sized_prove_within_bounds(Path base, const Schedule *schedule, Refuter refuter,
                                      int64_t budget, Covered *covered);
