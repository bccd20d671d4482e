#include "ir/attr.h"

#include <inttypes.h>

#include "base/hash.h"

Attr attr_ints(Arena *arena, int count, const int64_t *values) {
    return (Attr){
        .kind = ATTR_INTS, .count = count, .ints = COPY_ARRAY(arena, int64_t, values, count)};
}

Attr attr_copy(Arena *arena, Attr attr) {
    if (attr.kind == ATTR_STRING)
        attr.string = arena_string(arena, attr.string, strlen(attr.string));
    else if (attr.kind == ATTR_INTS)
        attr.ints = COPY_ARRAY(arena, int64_t, attr.ints, attr.count);
    else if (attr.kind == ATTR_FLOATS)
        attr.floats = COPY_ARRAY(arena, double, attr.floats, attr.count);
    else if (attr.kind == ATTR_TENSOR)
        attr.tensor = tensor_keep(arena, attr.tensor);
    return attr;
}

bool attr_equal(Attr a, Attr b) {
    if (a.kind != b.kind)
        return false;
    switch (a.kind) {
    case ATTR_NONE:
        return true;
    case ATTR_INT:
    case ATTR_FLOAT:
        return a.integer == b.integer;
    case ATTR_STRING:
        return string_equal(a.string, b.string);
    case ATTR_DTYPE:
        return a.dtype == b.dtype;
    case ATTR_INTS:
    case ATTR_FLOATS:
        return a.count == b.count &&
               (a.count == 0 || memcmp(a.ints, b.ints, (size_t)a.count * sizeof *a.ints) == 0);
    case ATTR_TENSOR:
        return tensor_identical(a.tensor, b.tensor);
    case ATTR_INPUT:
        return a.input == b.input;
    }
    return false;
}

uint64_t attr_hash(uint64_t hash, Attr attr) {
    switch (attr.kind) {
    case ATTR_INT:
        return hash_mix(hash, (uint64_t)attr.integer);
    case ATTR_FLOAT: // Round numbers differ only in their high bits, which take two rounds to
                     // spread.
        return hash_mix(hash_mix(hash, (uint64_t)attr.integer), 0);
    case ATTR_STRING:
        return hash_bytes(hash, attr.string, strlen(attr.string));
    case ATTR_DTYPE:
        return hash_mix(hash, attr.dtype);
    case ATTR_INTS:
    case ATTR_FLOATS:
        return hash_bytes(hash, attr.ints, (size_t)attr.count * sizeof *attr.ints);
    case ATTR_TENSOR:
        hash = hash_mix(hash, (uint64_t)attr.tensor->count);
        return attr.tensor->data && attr.tensor->count
                   ? hash_bytes(hash, attr.tensor->data, (size_t)dtype_size(attr.tensor->dtype))
                   : hash;
    case ATTR_NONE:
    case ATTR_INPUT:
        break;
    }
    return hash_mix(hash, attr.kind);
}

static void add_real(Text *text, double value) {
    text_add_float(text, value, (float)value == value);
}

void text_add_attr(Text *text, Attr attr) {
    switch (attr.kind) {
    case ATTR_NONE:
        text_add(text, "absent");
        break;
    case ATTR_INT:
        text_format(text, "%" PRId64, attr.integer);
        break;
    case ATTR_FLOAT:
        add_real(text, attr.real);
        break;
    case ATTR_STRING:
        text_add_json(text, attr.string);
        break;
    case ATTR_DTYPE:
        text_add(text, dtype_name(attr.dtype));
        break;
    case ATTR_INTS:
    case ATTR_FLOATS:
        text_add(text, "[");
        for (int i = 0; i < attr.count; i++) {
            text_add(text, i ? ", " : "");
            text_add_attr(text, attr.kind == ATTR_INTS ? attr_int(attr.ints[i])
                                                       : attr_float(attr.floats[i]));
        }
        text_add(text, "]");
        break;
    case ATTR_TENSOR:
        text_add_tensor(text, attr.tensor, 8);
        break;
    case ATTR_INPUT:
        text_add(text, "?");
        break;
    }
}
