// Judges computed numbers element by element. Almost every tensor of weights holds only normal
// numbers, which one quick pass over the exponents shows; the rest are compared with float64.
#include "passes/protect/floats.h"

#include <float.h>
#include <math.h>

#include "eval/eval.h"

typedef struct FloatFormat {
    uint64_t exponents; // The exponent fields of the elements in 8 bytes.
    double smallest_normal, epsilon;
    // The share of a term that a sum may lose. It is some way below the tolerance of --verify.
    double negligible;
} FloatFormat;

static FloatFormat format_of(DType dtype) {
    if (dtype == DTYPE_FLOAT16)
        return (FloatFormat){0x7c007c007c007c00, 0x1p-14, 0x1p-11, 0x1p-8};
    if (dtype == DTYPE_BFLOAT16)
        return (FloatFormat){0x7f807f807f807f80, FLT_MIN, 0x1p-8, 0x1p-6};
    if (dtype == DTYPE_FLOAT32)
        return (FloatFormat){0x7f8000007f800000, FLT_MIN, 0x1p-24, 0x1p-15};
    return (FloatFormat){0x7ff0000000000000, DBL_MIN, 0x1p-53, 0x1p-40};
}

// Whether some exponent field is all ones or, if `or_zeros`, all zeros. Adding 1 to a field of ones
// carries into the place of the sign.
static bool has_extreme_exponent(const Tensor *tensor, bool or_zeros) {
    uint64_t fields = format_of(tensor->dtype).exponents, ones = fields & ~(fields << 1);
    uint64_t flip = or_zeros ? fields : 0, carries = 0, word;
    const char *data = tensor->data;
    size_t bytes = tensor_bytes(tensor), at = 0;
    for (; at + sizeof word <= bytes; at += sizeof word) {
        memcpy(&word, data + at, sizeof word);
        carries |= ((word & fields) + ones) | (((word & fields) ^ flip) + ones);
    }
    word = ones;
    if (at < bytes)
        memcpy(&word, data + at, bytes - at);
    carries |= ((word & fields) + ones) | (((word & fields) ^ flip) + ones);
    return carries & (fields + ones);
}

bool has_only_finite(const Tensor *tensor) {
    return !has_extreme_exponent(tensor, false);
}

bool has_only_normal(const Tensor *tensor) {
    return !has_extreme_exponent(tensor, true);
}

double largest_magnitude(const Tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0; i < tensor->count; i++)
        largest = fmax(largest, fabs(tensor_float(tensor, i)));
    return largest;
}

double largest_harmless_term(DType dtype) {
    return format_of(dtype).negligible / (2 * format_of(dtype).epsilon);
}

// ---- Range

static bool is_subnormal(DType dtype, double number) {
    return number != 0 && fabs(number) < format_of(dtype).smallest_normal;
}

static const char *range_loss(Arena *arena, DType dtype, double wanted, double got) {
    if (!isfinite(wanted) || wanted == 0 ||
        (isfinite(got) && got != 0 && !is_subnormal(dtype, got)))
        return NULL;
    return arena_format(arena, "a number becomes %s in %s",
                        !isfinite(got) ? "infinite"
                        : got == 0     ? "0"
                                       : "subnormal",
                        dtype_name(dtype));
}

const char *number_lost_to_range(Arena *arena, DType dtype, double number) {
    return range_loss(arena, dtype, number, dtype_round(dtype, number));
}

// There is no wider type for float64 itself, so its extremes are drawn in to where a product of a
// few of them is a normal number. That leaves every number of a narrower type as it is.
static Value *widened(Builder *builder, const Tensor *tensor, bool *has_subnormals) {
    const double smallest = 1e-75, largest = 1e75;
    Tensor *wide;
    if (!dtype_in(tensor->dtype, DTYPES_FLOAT) || tensor->sequence)
        return build_constant(builder, tensor);
    if (tensor_new(builder->arena, DTYPE_FLOAT64, tensor->rank, tensor->dims, &wide,
                   builder->error) != STATUS_OK)
        return NULL;
    for (int64_t i = 0; i < tensor->count; i++) {
        double number = tensor_float(tensor, i);
        *has_subnormals |= is_subnormal(tensor->dtype, number);
        ((double *)wide->data)[i] =
            isfinite(number) && number != 0
                ? copysign(fmin(fmax(fabs(number), smallest), largest), number)
                : number;
    }
    return build_constant(builder, wide);
}

const char *lost_to_range(Builder *builder, const Node *node, const Tensor *const *inputs,
                          int output, const Tensor *result) {
    // A Where computes no number, and often fills a large mask with zeros and infinities.
    if (node->op->id == OP_WHERE || has_only_normal(result))
        return NULL;
    bool had_subnormals = false;
    Value **wide_inputs = NEW_ARRAY(builder->arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        if (!(wide_inputs[i] = widened(builder, inputs[i], &had_subnormals)))
            return "there is no memory to judge its result";
    const Tensor *wanted = inputs[0];
    Node *wide;
    bool converts = node->op->id == OP_CAST || node->op->id == OP_CHANGE_PRECISION;
    // An op that takes no float64, such as a quantiser, rounds as its own definition says.
    if (!converts && (rebuild_node(builder, node, wide_inputs, &wide) != STATUS_OK ||
                      eval_constant(builder, wide->outputs[output], &wanted) != STATUS_OK ||
                      wanted->count != result->count))
        return NULL;
    const char *loss = NULL;
    for (int64_t i = 0; i < result->count && !loss; i++) {
        double exact = tensor_float(wanted, i), got = tensor_float(result, i);
        if (!had_subnormals || exact != got)
            loss = range_loss(builder->arena, result->dtype, exact, got);
    }
    return loss;
}

// ---- Sums

static const char *const ABSORBED = "a small term is lost in its sum with a larger one";

const char *term_lost_to_error(DType dtype, double term, double error) {
    return error > format_of(dtype).negligible * term ? ABSORBED : NULL;
}

static const Tensor *broadcast_like(Builder *builder, const Tensor *tensor, const Tensor *like) {
    Type type = type_of_tensor(builder->arena, like);
    Value *expanded = build_expand(builder, build_constant(builder, tensor), type.rank, type.dims);
    return expanded && eval_constant(builder, expanded, &tensor) == STATUS_OK ? tensor : NULL;
}

// What is left of the small term shows once the large one is taken off again, which is exact. That
// is what the data does to a sum such as x - 1 + 1e-8 when x is 1.
const char *lost_in_sum(Builder *builder, const Tensor *const *terms, bool subtracted,
                        const Tensor *sum, bool by_chance) {
    const Tensor *whole[2];
    double allowed[2], harmless = largest_harmless_term(sum->dtype);
    for (int k = 0; k < 2; k++) {
        if (!(whole[k] = broadcast_like(builder, terms[k], sum)))
            return "there is no memory to judge a sum";
        double chances = by_chance && !tensor_is_uniform(terms[k]) ? (double)terms[k]->count : 1;
        allowed[k] = fmin(format_of(sum->dtype).negligible * chances, 0.5);
    }
    for (int64_t i = 0; i < sum->count; i++) {
        double pair[] = {tensor_float(whole[0], i),
                         tensor_float(whole[1], i) * (subtracted ? -1 : 1)};
        int smaller = fabs(pair[1]) < fabs(pair[0]);
        double small = pair[smaller], large = pair[!smaller], total = tensor_float(sum, i);
        if (fabs(total - large - small) > allowed[smaller] * fabs(small))
            return ABSORBED;
        if (fabs(small) > harmless && fabs(total) < fabs(small) / 2)
            return "two large terms cancel, which the model may rely on to round";
    }
    return NULL;
}
