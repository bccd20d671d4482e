// Casts go through the widest type of the source's kind, which is exact, and round from there.
#include "ops/elementwise/cast.h"

#include <inttypes.h>
#include <math.h>

#include "base/checked.h"

#define WIDEN(field, T, expression)                                                                \
    for (int i = 0; i < count; i++) {                                                              \
        T x = ((const T *)in)[i];                                                                  \
        chunk->field[i] = (expression);                                                            \
    }                                                                                              \
    return

static void widen(int count, WideChunk *restrict chunk, DType from, const void *restrict in) {
    switch (from) {
    case DTYPE_BOOL:
        WIDEN(ints, uint8_t, x != 0);
    case DTYPE_INT8:
        WIDEN(ints, int8_t, (int64_t)x);
    case DTYPE_INT16:
        WIDEN(ints, int16_t, x);
    case DTYPE_INT32:
        WIDEN(ints, int32_t, x);
    case DTYPE_UINT8:
        WIDEN(ints, uint8_t, x);
    case DTYPE_UINT16:
        WIDEN(ints, uint16_t, x);
    case DTYPE_UINT32:
        WIDEN(ints, uint32_t, x);
    case DTYPE_FLOAT32:
        WIDEN(floats, float, x);
    case DTYPE_FLOAT16:
    case DTYPE_BFLOAT16:
        WIDEN(floats, uint16_t, narrow_float_decode(from, x));
    case DTYPE_FLOAT8_143:
    case DTYPE_FLOAT8_152:
        WIDEN(floats, uint8_t, narrow_float_decode(from, x));
    default:
        memcpy(chunk, in, (size_t)count * sizeof(double));
    }
}

// A double that rounds to any narrower float as the integer itself would: bits that do not fit are
// folded into the lowest one that does.
static double round_to_odd(uint64_t magnitude) {
    const uint64_t low = 0x7FF;
    if (magnitude >> 53 && (magnitude & low))
        magnitude = (magnitude & ~low) | (low + 1);
    return (double)magnitude;
}

static double signed_to_odd(int64_t value) {
    return value < 0 ? -round_to_odd(0 - (uint64_t)value) : round_to_odd((uint64_t)value);
}

static uint64_t truncate_saturating(double value, int64_t least, uint64_t most) {
    if (isnan(value))
        return 0;
    if (value <= (double)least)
        return (uint64_t)least;
    if (value >= (double)most)
        return most;
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

#define STORE(T, expression)                                                                       \
    for (int i = 0; i < count; i++)                                                                \
        ((T *)out)[i] = (T)(expression);                                                           \
    return

static void store_integers(int count, DType to, void *restrict out, const WideChunk *chunk) {
    switch (dtype_size(to)) {
    case 1:
        STORE(uint8_t, chunk->naturals[i]);
    case 2:
        STORE(uint16_t, chunk->naturals[i]);
    case 4:
        STORE(uint32_t, chunk->naturals[i]);
    default:
        STORE(uint64_t, chunk->naturals[i]);
    }
}

static void store_from_floats(int count, DType to, void *restrict out, WideChunk *chunk,
                              bool saturate) {
    switch (to) {
    case DTYPE_BOOL:
        STORE(uint8_t, chunk->floats[i] != 0);
    case DTYPE_FLOAT64:
        STORE(double, chunk->floats[i]);
    case DTYPE_FLOAT32:
        STORE(float, chunk->floats[i]);
    case DTYPE_FLOAT16:
    case DTYPE_BFLOAT16:
        STORE(uint16_t, narrow_float_encode(to, chunk->floats[i], false));
    case DTYPE_FLOAT8_143:
    case DTYPE_FLOAT8_152:
        STORE(uint8_t, narrow_float_encode(to, chunk->floats[i], saturate));
    default:
        break;
    }
    int64_t least = dtype_min(to);
    uint64_t most = dtype_max(to);
    for (int i = 0; i < count; i++)
        chunk->naturals[i] = truncate_saturating(chunk->floats[i], least, most);
    store_integers(count, to, out, chunk);
}

static void store_from_integers(int count, DType to, void *restrict out, WideChunk *chunk,
                                bool is_signed, bool saturate) {
    switch (to) {
    case DTYPE_BOOL:
        STORE(uint8_t, chunk->naturals[i] != 0);
    case DTYPE_FLOAT64:
        STORE(double, is_signed ? (double)chunk->ints[i] : (double)chunk->naturals[i]);
    default:
        break;
    }
    if (!dtype_is_float(to)) {
        store_integers(count, to, out, chunk);
        return;
    }
    for (int i = 0; i < count; i++)
        chunk->floats[i] =
            is_signed ? signed_to_odd(chunk->ints[i]) : round_to_odd(chunk->naturals[i]);
    store_from_floats(count, to, out, chunk, saturate);
}

static void convert(int64_t count, DType to, void *out, DType from, const void *in, int step,
                    bool saturate) {
    if (from == to && step == 1) {
        if (count > 0)
            memmove(out, in, (size_t)count * (size_t)dtype_size(to));
        return;
    }
    WideChunk chunk;
    for (int64_t done = 0; done < count; done += CAST_CHUNK) {
        int size = (int)min_i64(CAST_CHUNK, count - done);
        widen(step ? size : 1, &chunk, from, element_at(in, from, done * step));
        for (int i = 1; i < size && step == 0; i++)
            chunk.naturals[i] = chunk.naturals[0];
        void *target = element_slot(out, to, done);
        if (dtype_is_float(from))
            store_from_floats(size, to, target, &chunk, saturate);
        else
            store_from_integers(size, to, target, &chunk, from != DTYPE_UINT64, saturate);
    }
}

void cast_elements(int64_t count, DType to, void *out, DType from, const void *in, int step) {
    convert(count, to, out, from, in, step, true);
}

// An ElementwiseLoop has no context, so each pair of types has a function of its own.
#define EACH_SOURCE(X, ...)                                                                        \
    X(BOOL, __VA_ARGS__)                                                                           \
    X(INT8, __VA_ARGS__)                                                                           \
    X(INT16, __VA_ARGS__)                                                                          \
    X(INT32, __VA_ARGS__)                                                                          \
    X(INT64, __VA_ARGS__)                                                                          \
    X(UINT8, __VA_ARGS__)                                                                          \
    X(UINT16, __VA_ARGS__)                                                                         \
    X(UINT32, __VA_ARGS__)                                                                         \
    X(UINT64, __VA_ARGS__)                                                                         \
    X(FLOAT16, __VA_ARGS__)                                                                        \
    X(BFLOAT16, __VA_ARGS__)                                                                       \
    X(FLOAT32, __VA_ARGS__)                                                                        \
    X(FLOAT64, __VA_ARGS__)                                                                        \
    X(FLOAT8_143, __VA_ARGS__)                                                                     \
    X(FLOAT8_152, __VA_ARGS__)
#define EACH_CAST(X)                                                                               \
    EACH_SOURCE(X, BOOL, 0)                                                                        \
    EACH_SOURCE(X, INT8, 0)                                                                        \
    EACH_SOURCE(X, INT16, 0)                                                                       \
    EACH_SOURCE(X, INT32, 0)                                                                       \
    EACH_SOURCE(X, INT64, 0)                                                                       \
    EACH_SOURCE(X, UINT8, 0)                                                                       \
    EACH_SOURCE(X, UINT16, 0)                                                                      \
    EACH_SOURCE(X, UINT32, 0)                                                                      \
    EACH_SOURCE(X, UINT64, 0)                                                                      \
    EACH_SOURCE(X, FLOAT16, 0)                                                                     \
    EACH_SOURCE(X, BFLOAT16, 0)                                                                    \
    EACH_SOURCE(X, FLOAT32, 0)                                                                     \
    EACH_SOURCE(X, FLOAT64, 0)                                                                     \
    EACH_SOURCE(X, FLOAT8_143, 0)                                                                  \
    EACH_SOURCE(X, FLOAT8_152, 0)                                                                  \
    EACH_SOURCE(X, FLOAT8_143, 1)                                                                  \
    EACH_SOURCE(X, FLOAT8_152, 1)

#define DEFINE_CAST(from, to, saturate)                                                            \
    static void cast_##from##_##to##_##saturate(int64_t count, void *out,                          \
                                                const void *const *operands, const int *steps) {   \
        convert(count, DTYPE_##to, out, DTYPE_##from, operands[0], steps[0], saturate);            \
    }
EACH_CAST(DEFINE_CAST)

#define CAST_ENTRY(from, to, saturate)                                                             \
    [saturate][DTYPE_##from][DTYPE_##to] = cast_##from##_##to##_##saturate,
static ElementwiseLoop *const CAST_LOOPS[2][DTYPE_LIMIT][DTYPE_LIMIT] = {EACH_CAST(CAST_ENTRY)};

ElementwiseLoop *cast_loop(DType from, DType to, bool saturate) {
    if (!dtype_in(from, DTYPES_ALL) || !dtype_in(to, DTYPES_ALL))
        return NULL;
    return CAST_LOOPS[saturate && dtype_in(to, DTYPES_FLOAT8)][from][to];
}

Status kernel_scratch(Kernel *kernel, DType dtype, int64_t rows, int64_t columns, void **data) {
    int64_t count, bytes;
    *data = NULL;
    if (checked_mul(rows, columns, &count) && checked_mul(count, dtype_size(dtype), &bytes) &&
        bytes <= MAX_EVALUATED_BYTES)
        *data = arena_try(kernel->builder->arena, (size_t)max_i64(bytes, 1));
    if (*data)
        return STATUS_OK;
    fail(kernel->builder->error, STATUS_UNSUPPORTED,
         "there is no room for %" PRId64 " by %" PRId64 " intermediate results", rows, columns);
    return STATUS_UNSUPPORTED;
}

Status kernel_operand_as(Kernel *kernel, int index, DType dtype, const void **data) {
    const Tensor *operand = kernel->operands[index];
    *data = operand->data;
    if (operand->dtype == dtype || !operand->data)
        return STATUS_OK;
    void *converted;
    TRY(kernel_scratch(kernel, dtype, 1, operand->count, &converted));
    cast_elements(operand->count, dtype, converted, operand->dtype, operand->data, 1);
    *data = converted;
    return STATUS_OK;
}
