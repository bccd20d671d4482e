#include "ir/tensor.h"

#include <inttypes.h>
#include <math.h>

#include "base/checked.h"
#include "ir/packed.h"

bool shape_count(int rank, const int64_t *dims, int64_t *count) {
    // Sizes beside a 0 must not overflow either, since strides are made of them.
    int64_t product = 1;
    bool empty = false;
    for (int i = 0; i < rank; i++) {
        if (dims[i] < 0 || (dims[i] > 0 && !checked_mul(product, dims[i], &product)))
            return false;
        empty |= dims[i] == 0;
    }
    *count = empty ? 0 : product;
    return true;
}

static Tensor *tensor_header(Arena *arena, DType dtype, int rank, const int64_t *dims,
                             int64_t count) {
    Tensor *tensor = NEW(arena, Tensor);
    *tensor = (Tensor){.dtype = dtype,
                       .rank = rank,
                       .dims = COPY_ARRAY(arena, int64_t, dims, rank),
                       .count = count};
    return tensor;
}

Status tensor_new(Arena *arena, DType dtype, int rank, const int64_t *dims, Tensor **tensor,
                  Error *error) {
    int64_t count, bits;
    if (!shape_count(rank, dims, &count) || !checked_mul(count, dtype_bits(dtype), &bits))
        return fail(error, STATUS_UNSUPPORTED, "the size of a tensor overflows 64 bits");
    *tensor = tensor_header(arena, dtype, rank, dims, count);
    int64_t bytes = ceil_div(bits, 8);
    (*tensor)->data = arena_try(arena, (size_t)bytes);
    if (!(*tensor)->data)
        return fail(error, STATUS_UNSUPPORTED, "no memory for a tensor of %" PRId64 " bytes",
                    bytes);
    return STATUS_OK;
}

static Tensor *scalar_new(Arena *arena, DType dtype) {
    Tensor *tensor = tensor_header(arena, dtype, 0, NULL, 1);
    tensor->data = NEW(arena, int64_t);
    return tensor;
}

Tensor *tensor_scalar_float(Arena *arena, DType dtype, double value) {
    Tensor *tensor = scalar_new(arena, dtype);
    tensor_set_float(tensor, 0, value);
    return tensor;
}

Tensor *tensor_scalar_int(Arena *arena, DType dtype, int64_t value) {
    Tensor *tensor = scalar_new(arena, dtype);
    tensor_set_int(tensor, 0, value);
    return tensor;
}

Tensor *tensor_of_ints(Arena *arena, int count, const int64_t *values) {
    Tensor *tensor = tensor_header(arena, DTYPE_INT64, 1, &(int64_t){count}, count);
    tensor->data = COPY_ARRAY(arena, int64_t, values, count);
    return tensor;
}

Tensor *tensor_copy(Arena *arena, const Tensor *tensor) {
    Tensor *copy = tensor_header(arena, tensor->dtype, tensor->rank, tensor->dims, tensor->count);
    if (tensor->sequence) {
        const Tensor **items = NEW_ARRAY(arena, const Tensor *, tensor->count);
        for (int64_t i = 0; i < tensor->count; i++) {
            items[i] = tensor_copy(arena, tensor->sequence[i]);
            if (!items[i])
                return NULL;
        }
        copy->sequence = items;
    } else if (tensor->data) {
        copy->data = arena_try(arena, tensor_bytes(tensor));
        if (!copy->data)
            return NULL;
        memcpy(copy->data, tensor->data, tensor_bytes(tensor));
    } else {
        copy->origin = tensor->origin; // All there is of a type that only passes through.
    }
    return copy;
}

const Tensor *tensor_keep(Arena *arena, const Tensor *tensor) {
    if (tensor->origin)
        return tensor;
    const Tensor *copy = tensor_copy(arena, tensor);
    if (!copy)
        arena_exhausted();
    return copy;
}

const Tensor *tensor_aligned(Arena *arena, const Tensor *tensor) {
    uintptr_t size = (uintptr_t)dtype_size(tensor->dtype);
    return size && ((uintptr_t)tensor->data & (size - 1)) ? tensor_copy(arena, tensor) : tensor;
}

// Elements are little-endian, in files and in memory.
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a big-endian machine is not supported");

typedef union ElementBits {
    uint64_t bits;
    uint16_t narrow;
    float single;
    double wide;
} ElementBits;

static ElementBits load(const Tensor *tensor, int64_t index) {
    const char *data = tensor->data;
    ElementBits element = {0};
    switch (dtype_size(tensor->dtype)) { // Constant sizes become single moves.
    case 1:
        memcpy(&element, data + index, 1);
        break;
    case 2:
        memcpy(&element, data + 2 * index, 2);
        break;
    case 4:
        memcpy(&element, data + 4 * index, 4);
        break;
    case 8:
        memcpy(&element, data + 8 * index, 8);
        break;
    default:
        break;
    }
    return element;
}

static void store(Tensor *tensor, int64_t index, ElementBits element) {
    size_t size = (size_t)dtype_size(tensor->dtype);
    memcpy((char *)tensor->data + size * (size_t)index, &element, size);
}

static int64_t truncate_to(DType dtype, double value) {
    if (isnan(value))
        return 0;
    if (value <= (double)dtype_min(dtype))
        return dtype_min(dtype);
    if (value >= (double)dtype_max(dtype))
        return (int64_t)dtype_max(dtype);
    return dtype == DTYPE_UINT64 ? (int64_t)(uint64_t)value : (int64_t)value;
}

double tensor_float(const Tensor *tensor, int64_t index) {
    if (tensor->dtype == DTYPE_FLOAT32) { // Loops over weights spend their time here.
        float single;
        memcpy(&single, (const char *)tensor->data + index * (int64_t)sizeof single, sizeof single);
        return single;
    }
    if (!dtype_in(tensor->dtype, DTYPES_ALL) && tensor->data && packed_type(tensor->dtype))
        return packed_read(packed_type(tensor->dtype), tensor->data, index);
    if (!dtype_is_float(tensor->dtype)) {
        int64_t value = tensor_int(tensor, index);
        return tensor->dtype == DTYPE_UINT64 ? (double)(uint64_t)value : (double)value;
    }
    ElementBits element = load(tensor, index);
    if (tensor->dtype == DTYPE_FLOAT64)
        return element.wide;
    return narrow_float_decode(tensor->dtype, element.narrow);
}

int64_t tensor_int(const Tensor *tensor, int64_t index) {
    if (dtype_is_float(tensor->dtype) ||
        (!dtype_in(tensor->dtype, DTYPES_ALL) && tensor->data && packed_type(tensor->dtype)))
        return truncate_to(DTYPE_INT64, tensor_float(tensor, index));
    uint64_t bits = load(tensor, index).bits;
    if (tensor->dtype == DTYPE_BOOL)
        return bits != 0;
    int spare = dtype_in(tensor->dtype, DTYPES_SIGNED) ? 64 - 8 * dtype_size(tensor->dtype) : 0;
    return (int64_t)(bits << (spare & 63)) >> (spare & 63);
}

void tensor_set_float(Tensor *tensor, int64_t index, double value) {
    ElementBits element = {0};
    if (tensor->dtype == DTYPE_FLOAT32)
        element.single = (float)value;
    else if (tensor->dtype == DTYPE_FLOAT64)
        element.wide = value;
    else if (dtype_is_float(tensor->dtype))
        element.narrow = narrow_float_encode(tensor->dtype, value, false);
    else if (tensor->dtype == DTYPE_BOOL)
        element.bits = value != 0;
    else
        element.bits = (uint64_t)truncate_to(tensor->dtype, value);
    store(tensor, index, element);
}

void tensor_set_int(Tensor *tensor, int64_t index, int64_t value) {
    if (tensor->dtype == DTYPE_FLOAT32) // Going through a double would round twice.
        store(tensor, index, (ElementBits){.single = (float)value});
    else if (dtype_is_float(tensor->dtype))
        tensor_set_float(tensor, index, (double)value);
    else
        store(tensor, index,
              (ElementBits){.bits = tensor->dtype == DTYPE_BOOL ? value != 0 : (uint64_t)value});
}

bool tensor_is_uniform(const Tensor *tensor) {
    size_t size = (size_t)dtype_size(tensor->dtype);
    return tensor->count < 2 || memcmp(tensor->data, (const char *)tensor->data + size,
                                       tensor_bytes(tensor) - size) == 0;
}

bool tensor_same_shape(const Tensor *a, const Tensor *b) {
    if (a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i])
            return false;
    return true;
}

bool tensor_identical(const Tensor *a, const Tensor *b) {
    if (a == b)
        return true;
    if (a->dtype != b->dtype || a->count != b->count || !a->sequence != !b->sequence)
        return false;
    if (a->sequence) {
        for (int64_t i = 0; i < a->count; i++)
            if (!tensor_identical(a->sequence[i], b->sequence[i]))
                return false;
        return true;
    }
    if (!tensor_same_shape(a, b) || dtype_bits(a->dtype) == 0 ||
        (a->count && (!a->data || !b->data)))
        return false;
    return a->count == 0 || a->data == b->data || memcmp(a->data, b->data, tensor_bytes(a)) == 0;
}

void text_add_shape(Text *text, int rank, const int64_t *dims) {
    text_add(text, "[");
    for (int i = 0; i < rank; i++)
        text_format(text, "%s%" PRId64, i ? "," : "", dims[i]);
    text_add(text, "]");
}

void text_add_element(Text *text, const Tensor *tensor, int64_t index) {
    const PackedType *packed = packed_type(tensor->dtype);
    if (dtype_is_float(tensor->dtype) || (packed && !packed_is_integer(packed)))
        text_add_float(text, tensor_float(tensor, index), tensor->dtype != DTYPE_FLOAT64);
    else if (tensor->dtype == DTYPE_BOOL)
        text_add(text, tensor_int(tensor, index) ? "true" : "false");
    else if (tensor->dtype == DTYPE_UINT64)
        text_format(text, "%" PRIu64, (uint64_t)tensor_int(tensor, index));
    else
        text_format(text, "%" PRId64, tensor_int(tensor, index));
}

void text_add_tensor(Text *text, const Tensor *tensor, int64_t limit) {
    text_add(text, tensor->sequence ? "sequence" : dtype_name(tensor->dtype));
    if (!tensor->sequence)
        text_add_shape(text, tensor->rank, tensor->dims);
    text_add(text, " {");
    for (int64_t i = 0; i < tensor->count; i++) {
        text_add(text, i ? ", " : "");
        if (i == limit || (!tensor->sequence && !tensor->data)) {
            text_add(text, "...");
            break;
        }
        if (tensor->sequence)
            text_add_tensor(text, tensor->sequence[i], limit);
        else
            text_add_element(text, tensor, i);
    }
    text_add(text, "}");
}
