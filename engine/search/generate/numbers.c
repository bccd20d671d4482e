// Filling tensors with numbers that tell right rules from wrong ones.
#include "search/generate/numbers.h"

#include <float.h>

// In real arithmetic, exponents beyond this only show overflow, which does not count.
enum { MODERATE = 40 };
// A longer tensor repeats so many numbers, which is a prime.
enum { PERIOD = 1021 };

static int below(NumberSource *source, int limit) {
    return random_below(&source->random, limit);
}

static double either_sign(NumberSource *source, double magnitude) {
    return below(source, 2) ? -magnitude : magnitude;
}

typedef struct FloatRange {
    int precision, min_exponent, max_exponent; // Of normal numbers.
} FloatRange;

static FloatRange float_format(DType dtype) {
    switch (dtype) {
    case DTYPE_FLOAT16:
        return (FloatRange){11, -14, 15};
    case DTYPE_BFLOAT16:
        return (FloatRange){8, -126, 127};
    case DTYPE_FLOAT64:
        return (FloatRange){53, -1022, 1023};
    case DTYPE_FLOAT8_143:
        return (FloatRange){4, -7, 7};
    case DTYPE_FLOAT8_152:
        return (FloatRange){3, -15, 15};
    default:
        return (FloatRange){24, -126, 127};
    }
}

// The largest, the smallest normal or the smallest value of this float type, or of another.
static double float_limit(NumberSource *source, DType dtype) {
    static const DType others[] = {DTYPE_FLOAT16, DTYPE_FLOAT32};
    bool own = dtype_is_float(dtype) && below(source, 4);
    FloatRange format = float_format(own ? dtype : others[below(source, COUNT_OF(others))]);
    switch (below(source, 3)) {
    case 0:
        return ldexp(2 - ldexp(1, 1 - format.precision), format.max_exponent);
    case 1:
        return ldexp(1, format.min_exponent);
    default:
        return ldexp(1, format.min_exponent + 1 - format.precision);
    }
}

static int value_bits(DType dtype) {
    return dtype_is_float(dtype) ? 64 : 8 * dtype_size(dtype);
}

// Halfway between two floats of some precision, where rounding twice goes wrong.
static double rounding_boundary(NumberSource *source, DType dtype) {
    static const int precisions[] = {8, 11, 24, 24};
    int bits = value_bits(dtype);
    int exponent = below(source, 2) ? bits - 2 - below(source, 4) : below(source, bits);
    if (dtype_is_float(dtype) && below(source, 2))
        exponent = below(source, 4);
    int precision = precisions[below(source, COUNT_OF(precisions))];
    return ldexp(1 + ldexp(1 + 2 * below(source, 2), -precision), exponent);
}

static double any_literal(NumberSource *source) {
    if (source->literals->count == 0)
        return below(source, 3);
    return source->literals->items[below(source, source->literals->count)];
}

static double derived_literal(NumberSource *source) {
    double a = any_literal(source), b = any_literal(source);
    const double derived[] = {-a, a + b, a - b, a * b, a / b, 1 / a, sqrt(fabs(a)), (a + b) / 2};
    double value = derived[below(source, COUNT_OF(derived))];
    return isfinite(value) ? value : a;
}

static double notable(NumberSource *source, DType dtype) {
    static const double plain[] = {0, 0, 0, 1, 1, 2, 0.5, 3, 1.5, 2.5, 0.1, 6};
    // Where exponentials saturate or overflow, and squares wrap.
    static const double steep[] = {10, 12, 17, 20, 40, 89, 104, 182, 710, 750, 46341, 3037000500};
    static const int widths[] = {7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64};
    switch (below(source, 12)) {
    case 0:
    case 1:
    case 2:
        return either_sign(source, plain[below(source, COUNT_OF(plain))]);
    case 3:
    case 4:
        return any_literal(source);
    case 5:
        return derived_literal(source);
    case 6:
        if (!dtype_is_float(dtype))
            return either_sign(source, INFINITY);
        if (source->finite)
            return either_sign(source, ldexp(1, -20 - below(source, 21)));
        return below(source, 3) ? either_sign(source, INFINITY) : NAN;
    case 7:
        return either_sign(source, source->finite ? ldexp(1, below(source, 2 * MODERATE) - MODERATE)
                                                  : float_limit(source, dtype));
    case 8:
        return either_sign(source, ldexp(1, widths[below(source, COUNT_OF(widths))]));
    case 9:
        return either_sign(source, rounding_boundary(source, dtype));
    case 10:
        return either_sign(source, steep[below(source, COUNT_OF(steep))]);
    default:
        return either_sign(source, ldexp(1, below(source, 53) - 26));
    }
}

static void set_integer(Tensor *tensor, int64_t index, int64_t value) {
    tensor_set_int(tensor, index, tensor->dtype == DTYPE_BOOL ? value & 1 : value);
}

// Stores the value, or the one that is `step` places from it in the tensor's type.
static void set_near(NumberSource *source, Tensor *tensor, int64_t index, double value, int step) {
    if (!dtype_is_float(tensor->dtype)) {
        if (fabs(value) < 100)
            set_integer(tensor, index, (int64_t)value);
        else
            tensor_set_float(tensor, index, value);
        set_integer(tensor, index, (int64_t)((uint64_t)tensor_int(tensor, index) + (uint64_t)step));
        return;
    }
    FloatRange format = float_format(tensor->dtype);
    double near = dtype_round(tensor->dtype, value);
    if (step != 0 && isfinite(near) && !(source->finite && near == 0)) {
        // Towards zero from a power of two, the places are closer.
        double inside = nextafter(near, step > 0 ? INFINITY : -INFINITY);
        int exponent = inside != 0 && isfinite(inside) ? ilogb(inside) : format.min_exponent;
        exponent = exponent < format.min_exponent ? format.min_exponent : exponent;
        near = dtype_round(tensor->dtype, near + ldexp(step, exponent + 1 - format.precision));
    }
    bool allowed = !source->finite || isfinite(near) || (isinf(value) && near == value);
    tensor_set_float(tensor, index, allowed ? near : 1);
}

static int nearby_step(NumberSource *source) {
    static const int steps[] = {0, 0, 0, 0, 1, -1};
    return steps[below(source, COUNT_OF(steps))];
}

// The x for which x * a wraps around to b, if a is odd.
static int64_t wrapped_quotient(NumberSource *source) {
    double a = any_literal(source), b = any_literal(source);
    if (!(fabs(a) < 0x1p62 && fabs(b) < 0x1p62))
        return 0;
    uint64_t odd = (uint64_t)(int64_t)a | 1, inverse = odd;
    for (int bits = 3; bits < 64; bits *= 2)
        inverse *= 2 - odd * inverse;
    return (int64_t)(inverse * (uint64_t)(int64_t)b);
}

static void set_any_bits(NumberSource *source, Tensor *tensor, int64_t index) {
    if (!dtype_is_float(tensor->dtype)) {
        int64_t bits = (int64_t)random_bits(&source->random);
        if (below(source, 8) == 0)
            bits = wrapped_quotient(source);
        else if (below(source, 2))
            bits >>= below(source, 64);
        set_integer(tensor, index, bits);
        return;
    }
    FloatRange format = float_format(tensor->dtype);
    int lowest = format.min_exponent - format.precision;
    int exponent = lowest + below(source, format.max_exponent - lowest + 1);
    exponent = source->finite ? exponent % MODERATE : exponent;
    double magnitude = ldexp(1 + random_uniform(&source->random), exponent);
    set_near(source, tensor, index, either_sign(source, magnitude), 0);
}

// Spread over a few binades, from sums of uniform numbers, which every machine rounds alike.
static double ordinary(NumberSource *source, DType dtype) {
    double value = random_uniform(&source->random) - random_uniform(&source->random);
    return value * (dtype_is_float(dtype) ? 3 : 40);
}

static double cancelling(NumberSource *source, DType dtype) {
    int exponent = float_format(dtype).max_exponent;
    if (below(source, 2))
        return either_sign(source, ldexp(1, exponent < 60 ? exponent : 60));
    return dtype == DTYPE_FLOAT16 && below(source, 2) ? 0x1p-24 : 1 + below(source, 3);
}

// Further off than a neighbour, which rounding or a difference quotient cannot tell from the
// number.
static double beside_literal(NumberSource *source) {
    double literal = any_literal(source),
           gap = either_sign(source, ldexp(1, -3 - below(source, 12)));
    return literal == 0 ? gap : literal * (1 + gap);
}

// Half are round, so that ties and exact cancellation are common.
static double typical(NumberSource *source, DType dtype) {
    static const double round[] = {1, 1, 2, 0.5, 3, 4, 0.25, 1.5};
    if (!dtype_is_float(dtype))
        return dtype == DTYPE_BOOL ? below(source, 8) > 0 : 1 + below(source, 4);
    return below(source, 2) ? round[below(source, COUNT_OF(round))]
                            : 0.25 + 3.75 * random_uniform(&source->random);
}

static double at_kink(NumberSource *source) {
    if (below(source, 2))
        return (below(source, 13) - 6) / 2.0;
    double own =
        below(source, 2) ? any_literal(source) : source->palette[below(source, PALETTE_SIZE)];
    return fabs(own) <= 16 && own * 16 == floor(own * 16) ? own : 0;
}

static double plain_element(NumberSource *source, Distribution distribution, DType dtype,
                            int64_t index) {
    switch (distribution) {
    case DATA_COUNTING:
        return (double)(index % 99 + 1);
    case DATA_SMALL:
        return below(source, 7) - 3;
    case DATA_POSITIVE:
        return fabs(ordinary(source, dtype)) + (dtype_is_float(dtype) ? 0.125 : 1);
    case DATA_FRACTION:
        return ordinary(source, dtype) / 3;
    case DATA_BINARY:
        return below(source, 2);
    case DATA_SCALED:
        return ordinary(source, dtype) * source->scale;
    case DATA_THRESHOLDS:
        return beside_literal(source);
    case DATA_SATURATED:
        if (dtype_is_float(dtype) || dtype == DTYPE_BOOL)
            return dtype == DTYPE_BOOL ? below(source, 64) > 0 : typical(source, dtype);
        return fmin((double)dtype_max(dtype), INT32_MAX) - (below(source, 4) == 0);
    case DATA_KINKS:
        return at_kink(source);
    case DATA_TYPICAL:
        return dtype_in(dtype, DTYPES_UNSIGNED) ? typical(source, dtype)
                                                : either_sign(source, typical(source, dtype));
    case DATA_TYPICAL_POSITIVE:
        return typical(source, dtype);
    case DATA_LEVEL:
        return dtype_is_float(dtype) ? source->scale * (1 - below(source, 4) / 256.0)
                                     : typical(source, dtype);
    case DATA_CANCELLING:
        return cancelling(source, dtype);
    default:
        return ordinary(source, dtype);
    }
}

static void set_element(NumberSource *source, Distribution distribution, Tensor *tensor,
                        int64_t index) {
    double value;
    int step = 0;
    if (distribution == DATA_BITS) {
        set_any_bits(source, tensor, index);
        return;
    }
    if (distribution == DATA_NOTABLE) {
        value = notable(source, tensor->dtype);
        step = nearby_step(source);
    } else if (distribution == DATA_PALETTE) {
        value = source->palette[below(source, PALETTE_SIZE)];
        value = below(source, 4) ? value : -value;
        step = nearby_step(source);
    } else {
        value = plain_element(source, distribution, tensor->dtype, index);
    }
    set_near(source, tensor, index, value, step);
}

NumberSource numbers_new(uint64_t seed, const NumberVec *literals, bool finite, DType dtype) {
    static const double scales[] = {0x1p-30, 0x1p-20, 0x1p-10, 0x1p-5, 8, 32, 0x1p10, 0x1p30};
    NumberSource source = {.random = {seed}, .literals = literals, .finite = finite};
    for (int i = 0; i < PALETTE_SIZE; i++)
        source.palette[i] = notable(&source, dtype);
    source.scale = scales[below(&source, COUNT_OF(scales))];
    return source;
}

static void repeat_along_axis(NumberSource *source, Tensor *tensor) {
    int axis = below(source, 2) ? tensor->rank - 1 : below(source, tensor->rank);
    int64_t size = tensor->dims[axis], stride = 1;
    int64_t period = size % 2 == 0 && below(source, 3) ? size / 2 : 1;
    for (int i = axis + 1; i < tensor->rank; i++)
        stride *= tensor->dims[i];
    for (int64_t i = 0; i < tensor->count; i++)
        if (i / stride % size >= period)
            tensor_set_float(tensor, i, tensor_float(tensor, i - period * stride));
}

static void fill_band(NumberSource *source, Tensor *tensor) {
    int64_t columns = tensor->rank > 0 ? tensor->dims[tensor->rank - 1] : 1;
    int64_t rows = tensor->rank > 1 ? tensor->dims[tensor->rank - 2] : 1;
    int64_t shift = below(source, 3) ? 0 : columns - rows;
    bool triangle = below(source, 2), masks = below(source, 3) == 0;
    double inside = masks ? 0 : 1, outside = 0;
    if (masks)
        outside = below(source, 2) || (source->finite && !source->masks) ? any_literal(source)
                                                                         : -INFINITY;
    for (int64_t i = 0; i < tensor->count; i++) {
        int64_t above = i % columns - i / columns % rows - shift;
        set_near(source, tensor, i, above == 0 || (triangle && above < 0) ? inside : outside, 0);
    }
}

// Fills the rest of the tensor with copies of its first PERIOD elements.
static void repeat_period(Tensor *tensor) {
    size_t total = tensor_bytes(tensor), done = PERIOD * (size_t)dtype_size(tensor->dtype);
    for (char *data = tensor->data; done < total; done *= 2)
        memcpy(data + done, data, done < total - done ? done : total - done);
}

static void fill_splat(NumberSource *source, Tensor *tensor) {
    double value = below(source, 3) ? notable(source, tensor->dtype) : any_literal(source);
    int step = nearby_step(source);
    for (int64_t i = 0; i < tensor->count && i < PERIOD; i++)
        set_near(source, tensor, i, value, step);
    repeat_period(tensor);
    if (tensor->count > 1 && below(source, 6) == 0)
        numbers_disturb(source, tensor);
}

void numbers_fill(NumberSource *source, Distribution distribution, Tensor *tensor) {
    bool is_small = tensor->count <= (int64_t)PERIOD * 16;
    if (distribution == DATA_SPLAT) {
        fill_splat(source, tensor);
    } else if (distribution == DATA_BANDED && is_small) {
        fill_band(source, tensor);
    } else {
        for (int64_t i = 0; i < tensor->count && i < PERIOD; i++)
            set_element(source, distribution, tensor, i);
        repeat_period(tensor);
    }
    if (distribution == DATA_REPEATING && tensor->rank > 0 && is_small)
        repeat_along_axis(source, tensor);
}

int64_t numbers_work(const Tensor *tensor) {
    return 1 + (tensor->count < PERIOD ? tensor->count : PERIOD) / 12 + tensor->count / 1024;
}

double numbers_level(NumberSource *source) {
    static const double levels[] = {16, 40, 100, 128, 255, 255};
    double level = levels[below(source, COUNT_OF(levels))];
    return below(source, 3) ? level : -level;
}

static int64_t any_place(NumberSource *source, const Tensor *tensor) {
    return (int64_t)(random_bits(&source->random) % (uint64_t)tensor->count);
}

void numbers_enlarge(NumberSource *source, Tensor *tensor) {
    enum { MOST = 32 };
    static const double sizes[] = {300, 300, 128, 100};
    int sign = below(source, 3) - 1; // 0 for both.
    for (int64_t i = 0; i < tensor->count && i < MOST; i++) {
        double size = below(source, 2) ? sizes[below(source, COUNT_OF(sizes))]
                                       : 4 * pow(75, random_uniform(&source->random));
        tensor_set_float(tensor, tensor->count <= MOST ? i : any_place(source, tensor),
                         sign ? sign * size : either_sign(source, size));
    }
}

void numbers_scatter(NumberSource *source, double value, Tensor *tensor) {
    enum { ONE, SOME, ALL, WAYS };
    int way = below(source, WAYS);
    for (int64_t i = 0; way != ONE && i < tensor->count; i++)
        if (way == ALL || below(source, 2))
            tensor_set_float(tensor, i, value);
    if (tensor->count > 0)
        tensor_set_float(tensor, any_place(source, tensor), value);
}

void numbers_disturb(NumberSource *source, Tensor *tensor) {
    enum { LAST, NEAR_THE_END, ANY, SWAP, WAYS };
    int way = below(source, WAYS);
    int64_t place = way == LAST           ? tensor->count - 1
                    : way == NEAR_THE_END ? tensor->count - 2
                                          : any_place(source, tensor);
    int64_t other = any_place(source, tensor);
    double old = tensor_float(tensor, place), new = tensor_float(tensor, other);
    if (way == SWAP)
        tensor_set_float(tensor, other, old);
    tensor_set_float(tensor, place, new != old ? new : old == 0 ? 1 : 0);
}

void numbers_fill_indices(NumberSource *source, int64_t size, Tensor *tensor) {
    enum { FORWARD, BACKWARD, ANY, ANY_SIGN, STYLES };
    int limit = size < 1 ? 1 : size > INT32_MAX ? INT32_MAX : (int)size;
    int style = below(source, STYLES);
    int first = below(source, 2) ? 0 : below(source, limit);
    for (int64_t i = 0; i < tensor->count; i++) {
        int64_t position = style < ANY ? (first + i) % limit : below(source, limit);
        if (style == BACKWARD)
            position = limit - 1 - position;
        if (style == ANY_SIGN && below(source, 2))
            position -= limit;
        tensor_set_int(tensor, i, position);
    }
}
