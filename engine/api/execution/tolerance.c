// A sum that nearly cancels has an error in proportion to its terms and not to itself, so each
// element is allowed a share of the tensor's usual magnitude. That is taken from the lower
// quartile: the largest element may be a mask's -3e38, beside which nothing would differ.
#include "api/execution/tolerance.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "ir/packed.h"

static double default_tolerance(DType dtype) {
    switch (dtype) {
    case DTYPE_FLOAT64:
        return 1e-10;
    case DTYPE_FLOAT32:
        return FLOAT32_TOLERANCE;
    case DTYPE_FLOAT16:
        return FLOAT16_TOLERANCE;
    case DTYPE_BFLOAT16:
        return 5e-2;
    default:
        return 0.125;
    }
}

static double inherited(const double *tolerances, const Node *node) {
    double tolerance = 0;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            tolerance = fmax(tolerance, tolerances[node->inputs[i]->id]);
    return tolerance;
}

// Moving elements rounds nothing, and what is computed from constants alone is rounded alike.
static bool may_round(const Node *node) {
    if (node->op->flags & (OP_VIEW | OP_GATHERS))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant)
            return true;
    return false;
}

static void add_tolerances(double *tolerances, const Graph *graph) {
    for (const Node *node = graph->first; node; node = node->next) {
        double tolerance = inherited(tolerances, node);
        for (int g = 0; g < node->subgraph_count; g++) {
            add_tolerances(tolerances, node->subgraphs[g]);
            tolerance = fmax(tolerance, inherited(tolerances, node->subgraphs[g]->results));
        }
        for (int i = 0; i < node->output_count; i++) {
            const Value *value = node->outputs[i];
            if (dtype_in(value->type.dtype, DTYPES_FLOAT) && (tolerance > 0 || may_round(node)))
                tolerances[value->id] = fmax(tolerance, default_tolerance(value->type.dtype));
        }
    }
}

const double *tolerances_by_value(Arena *arena, const Model *model) {
    double *tolerances = NEW_ARRAY(arena, double, model->value_limit);
    add_tolerances(tolerances, model->graph);
    for (int id = 0; id < model->value_limit; id++)
        tolerances[id] = tolerances[id] > 0 ? tolerances[id] : -1;
    return tolerances;
}

// The power of two just above the lower quartile of the finite magnitudes other than 0.
static double usual_magnitude(const Tensor *tensor) {
    enum { LOWEST = DBL_MIN_EXP - DBL_MANT_DIG, EXPONENTS = DBL_MAX_EXP - LOWEST };
    int64_t counts[EXPONENTS] = {0}, total = 0, seen = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        double value = tensor_float(tensor, i);
        if (value != 0 && isfinite(value)) {
            counts[ilogb(value) - LOWEST]++;
            total++;
        }
    }
    for (int i = 0; i < EXPONENTS && total; i++) {
        seen += counts[i];
        if (seen > total / 4)
            return fmin(ldexp(2, i + LOWEST), DBL_MAX);
    }
    return 0;
}

static bool floats_agree(double a, double b, double tolerance, double usual) {
    if (!isfinite(a) || !isfinite(b))
        return a == b || (isnan(a) && isnan(b));
    return fabs(a - b) <= tolerance * fabs(a) + tolerance * usual;
}

static void add_position(Text *text, const Tensor *tensor, int64_t index) {
    int64_t position[MAX_RANK];
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        position[axis] = index % tensor->dims[axis];
        index /= tensor->dims[axis];
    }
    text_add_shape(text, tensor->rank, position);
}

static const char *elements_differ(Arena *arena, const Tensor *a, const Tensor *b,
                                   double tolerance) {
    const PackedType *packed = packed_type(a->dtype);
    bool is_float = packed ? !packed_is_integer(packed) : dtype_is_float(a->dtype);
    double usual = is_float ? usual_magnitude(a) : 0, largest = 0;
    int64_t count = 0, first = 0;
    for (int64_t i = 0; i < a->count; i++) {
        double x = tensor_float(a, i), y = tensor_float(b, i);
        if (is_float ? floats_agree(x, y, tolerance, usual) : tensor_int(a, i) == tensor_int(b, i))
            continue;
        if (count++ == 0)
            first = i;
        largest = fmax(largest, fabs(x - y));
    }
    if (!count)
        return NULL;
    Text text = {.arena = arena};
    text_format(&text, "%" PRId64 " of %" PRId64 " elements differ", count, a->count);
    if (largest > 0)
        text_format(&text, ", by up to %.3g", largest);
    text_add(&text, "; at ");
    add_position(&text, a, first);
    text_add(&text, ", ");
    text_add_element(&text, a, first);
    text_add(&text, " against ");
    text_add_element(&text, b, first);
    return text_string(&text);
}

static const char *sequences_differ(Arena *arena, const Tensor *a, const Tensor *b,
                                    double tolerance) {
    if (a->count != b->count)
        return arena_format(arena, "%" PRId64 " tensors against %" PRId64, a->count, b->count);
    for (int64_t i = 0; i < a->count; i++) {
        const char *how = tensors_differ(arena, a->sequence[i], b->sequence[i], tolerance);
        if (how)
            return arena_format(arena, "tensor %" PRId64 ": %s", i, how);
    }
    return NULL;
}

Deviation tensor_deviation(const Tensor *a, const Tensor *b) {
    if (a->sequence || b->sequence || !dtype_is_float(a->dtype) || a->dtype != b->dtype ||
        !tensor_same_shape(a, b))
        return (Deviation){INFINITY, INFINITY};
    double usual = usual_magnitude(a), largest = 0, squares = 0;
    for (int64_t i = 0; i < a->count; i++) {
        double x = tensor_float(a, i), y = tensor_float(b, i);
        if (floats_agree(x, y, 0, 0))
            continue;
        double share = isfinite(x - y) ? fabs(x - y) / (fabs(x) + usual) : INFINITY;
        largest = fmax(largest, share);
        squares += share * share;
    }
    return (Deviation){largest, sqrt(squares / fmax((double)a->count, 1))};
}

const char *tensors_differ(Arena *arena, const Tensor *a, const Tensor *b, double tolerance) {
    if (a->sequence && b->sequence)
        return sequences_differ(arena, a, b, tolerance);
    if (a->sequence || b->sequence || a->dtype != b->dtype || !tensor_same_shape(a, b))
        return arena_format(arena, "%s against %s", type_string(arena, type_of_tensor(arena, a)),
                            type_string(arena, type_of_tensor(arena, b)));
    if (a->count && (!a->data || !b->data))
        return "its type cannot be compared";
    if (tensor_identical(a, b))
        return NULL;
    return elements_differ(arena, a, b, tolerance < 0 ? default_tolerance(a->dtype) : tolerance);
}
