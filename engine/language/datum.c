#include "language/datum.h"

#include <math.h>

#include "ops/build.h"

Datum datum_of_values(Arena *arena, int count, Value *const *values) {
    Datum *items = arena_take(arena, (size_t)count, sizeof(Datum));
    for (int i = 0; i < count; i++)
        items[i] = datum_tensor(values[i]);
    return datum_list(count, items);
}

Datum datum_of_dims(Arena *arena, int count, const Dim *dims) {
    Datum *items = arena_take(arena, (size_t)count, sizeof(Datum));
    for (int i = 0; i < count; i++)
        items[i] = datum_dim(dims[i]);
    return datum_list(count, items);
}

static Attr attr_of_number(Datum number) {
    if (number.kind == DATUM_FLOAT)
        return attr_float(number.real);
    if (number.kind == DATUM_BOOL)
        return attr_int(number.boolean);
    return number.kind == DATUM_INT ? attr_int(number.integer.value) : (Attr){0};
}

static Attr attr_of_list(Arena *arena, const ParamSpec *spec, Datum list) {
    int64_t *ints = NEW_ARRAY(arena, int64_t, list.count);
    double *floats = NEW_ARRAY(arena, double, list.count);
    for (int i = 0; i < list.count; i++) {
        Attr item = attr_of_number(list.items[i]);
        ints[i] = item.kind == ATTR_INT ? item.integer : 0;
        floats[i] = item.kind == ATTR_FLOAT ? item.real : (double)ints[i];
    }
    if (spec->kind == PARAM_FLOATS)
        return (Attr){.kind = ATTR_FLOATS, .count = list.count, .floats = floats};
    return (Attr){.kind = ATTR_INTS, .count = list.count, .ints = ints};
}

Attr datum_to_attr(Arena *arena, const ParamSpec *spec, Datum datum) {
    bool is_list = spec->kind == PARAM_INTS || spec->kind == PARAM_FLOATS;
    if (datum.kind == DATUM_LIST && is_list)
        return attr_of_list(arena, spec, datum);
    if (datum.kind == DATUM_LIST)
        return datum.count == 1 ? attr_of_number(datum.items[0]) : (Attr){0};
    if (datum.kind == DATUM_TENSOR && datum.tensor->constant)
        return (Attr){.kind = ATTR_TENSOR, .tensor = datum.tensor->constant};
    if (datum.kind == DATUM_STRING)
        return attr_string(datum.string);
    return datum.kind == DATUM_DTYPE ? attr_dtype(datum.dtype) : attr_of_number(datum);
}

Datum datum_of_attr(Builder *builder, Attr attr) {
    switch (attr.kind) {
    case ATTR_NONE:
        break;
    case ATTR_INT:
        return datum_int(attr.integer);
    case ATTR_FLOAT:
        return datum_float(attr.real);
    case ATTR_STRING:
        return (Datum){.kind = DATUM_STRING, .string = attr.string};
    case ATTR_DTYPE:
        return (Datum){.kind = DATUM_DTYPE, .dtype = attr.dtype};
    case ATTR_INTS:
    case ATTR_FLOATS: {
        Datum *items = arena_take(builder->arena, (size_t)attr.count, sizeof(Datum));
        for (int i = 0; i < attr.count; i++)
            items[i] =
                attr.kind == ATTR_INTS ? datum_int(attr.ints[i]) : datum_float(attr.floats[i]);
        return datum_list(attr.count, items);
    }
    case ATTR_TENSOR:
        return datum_tensor(build_constant(builder, attr.tensor));
    case ATTR_INPUT:
        return datum_tensor(attr.input);
    }
    return (Datum){0};
}

static Truth truth(bool value) {
    return value ? TRUTH_YES : TRUTH_NO;
}

static Truth numbers_equal(Datum a, Datum b) {
    if (a.kind != DATUM_FLOAT && b.kind != DATUM_FLOAT)
        return dim_equal(datum_as_dim(a), datum_as_dim(b));
    if (datum_is_symbolic(a) || datum_is_symbolic(b))
        return TRUTH_MAYBE;
    return truth(datum_as_real(a) == datum_as_real(b));
}

static Truth lists_equal(Datum a, Datum b) {
    Truth all = truth(a.count == b.count);
    for (int i = 0; i < a.count && all != TRUTH_NO; i++) {
        const Datum *left = &a.items[i], *right = &b.items[i];
        Truth one = left->kind == DATUM_INT && right->kind == DATUM_INT
                        ? dim_equal(left->integer, right->integer)
                        : datum_equal(*left, *right);
        all = one == TRUTH_YES ? all : one;
    }
    return all;
}

Truth datum_equal(Datum a, Datum b) {
    if (datum_is_number(a) && datum_is_number(b))
        return numbers_equal(a, b);
    if (a.kind == DATUM_STEP || b.kind == DATUM_STEP)
        return TRUTH_MAYBE;
    if (a.kind != b.kind)
        return TRUTH_NO;
    switch (a.kind) {
    case DATUM_STRING:
        return truth(string_equal(a.string, b.string));
    case DATUM_DTYPE:
        return truth(a.dtype == b.dtype);
    case DATUM_LIST:
        return lists_equal(a, b);
    case DATUM_TENSOR:
        return truth(a.tensor == b.tensor ||
                     (a.tensor->constant && b.tensor->constant &&
                      tensor_identical(a.tensor->constant, b.tensor->constant)));
    case DATUM_OP:
        return truth(a.op == b.op);
    case DATUM_PARAMS:
        for (int i = 0; a.params.op == b.params.op && i < a.params.op->param_count; i++)
            if (!attr_equal(a.params.params[i], b.params.params[i]))
                return TRUTH_NO;
        return truth(a.params.op == b.params.op);
    default:
        return TRUTH_YES;
    }
}

const char *datum_kind_name(Datum datum) {
    static const char *const names[] = {
        [DATUM_UNBOUND] = "an absent parameter",
        [DATUM_BOOL] = "a truth value",
        [DATUM_INT] = "an integer",
        [DATUM_FLOAT] = "a float",
        [DATUM_STRING] = "a string",
        [DATUM_DTYPE] = "a dtype",
        [DATUM_LIST] = "a list",
        [DATUM_TENSOR] = "a tensor",
        [DATUM_OP] = "an op",
        [DATUM_PARAMS] = "a set of parameters",
        [DATUM_STEP] = "a value that depends on the index",
    };
    return names[datum.kind];
}

static void add_params(Text *text, ParamSet set) {
    const char *separator = "";
    text_add(text, "{");
    for (int i = 0; i < set.op->param_count; i++) {
        if (set.params[i].kind == ATTR_NONE)
            continue;
        text_format(text, "%s%s=", separator, set.op->params[i].name);
        text_add_attr(text, set.params[i]);
        separator = ", ";
    }
    text_add(text, "}");
}

void text_add_datum(Text *text, Datum datum) {
    enum { MOST_SHOWN = 16 };
    switch (datum.kind) {
    case DATUM_UNBOUND:
    case DATUM_STEP:
        text_add(text, "absent");
        break;
    case DATUM_BOOL:
        text_add(text, datum.boolean ? "true" : "false");
        break;
    case DATUM_INT:
        text_add_dim(text, datum.integer);
        break;
    case DATUM_FLOAT:
        text_add_attr(text, attr_float(datum.real));
        break;
    case DATUM_STRING:
        text_add_json(text, datum.string);
        break;
    case DATUM_DTYPE:
        text_add(text, dtype_name(datum.dtype));
        break;
    case DATUM_LIST:
        text_add(text, "[");
        for (int i = 0; i < datum.count && i < MOST_SHOWN; i++) {
            text_add(text, i ? ", " : "");
            text_add_datum(text, datum.items[i]);
        }
        text_add(text, datum.count > MOST_SHOWN ? ", ...]" : "]");
        break;
    case DATUM_TENSOR:
        if (datum.tensor->constant)
            text_add_tensor(text, datum.tensor->constant, MOST_SHOWN);
        else
            text_add_type(text, datum.tensor->type);
        break;
    case DATUM_OP:
        text_add(text, datum.op->name);
        break;
    case DATUM_PARAMS:
        add_params(text, datum.params);
        break;
    }
}
