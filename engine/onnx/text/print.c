#include "onnx/text/print.h"

#include <math.h>

#include "onnx/opsets/node_proto.h"
#include "onnx/proto/external.h"
#include "onnx/text/parse.h"

typedef struct Printer {
    Text *text;
    int depth;
    Error *error;
} Printer;

static void add(const Printer *printer, const char *string) {
    text_add(printer->text, string);
}

// Adds `*separator`, which then becomes `next`.
static void separate(const Printer *printer, const char **separator, const char *next) {
    add(printer, *separator);
    *separator = next;
}

static void new_line(const Printer *printer) {
    add(printer, "\n");
    for (int i = 0; i < printer->depth; i++)
        add(printer, "  ");
}

static Status no_syntax(const Printer *printer, const char *what) {
    return fail(printer->error, STATUS_UNSUPPORTED,
                "ONNX text has no syntax for %s: write the model as .onnx", what);
}

// ---- Names and numbers

static void print_string(const Printer *printer, Bytes string) {
    add(printer, "\"");
    for (size_t i = 0; i < string.length; i++) {
        // The escape keeps a reader from taking CR and LF for one line end.
        bool after_return = i > 0 && string.data[i - 1] == '\r';
        if (string.data[i] == '"' || string.data[i] == '\\' || after_return)
            add(printer, "\\");
        text_add_bytes(printer->text, &string.data[i], 1);
    }
    add(printer, "\"");
}

static void print_name(const Printer *printer, Bytes name) {
    if (text_is_plain_name(name))
        text_add_bytes(printer->text, name.data, name.length);
    else
        print_string(printer, name);
}

static void print_names(const Printer *printer, Bytes message, uint32_t number) {
    const char *separator = "";
    FOR_REPEATED (name, message, number) {
        separate(printer, &separator, ", ");
        print_name(printer, name.bytes);
    }
}

static void print_decimal(const Printer *printer, bool negative, uint64_t digits, int places) {
    char buffer[32] = {0}, *end = buffer + sizeof buffer, *start = end;
    for (int i = 0; i <= places || digits > 0; i++, digits /= 10) {
        if (i == places)
            *--start = '.';
        *--start = (char)('0' + digits % 10);
    }
    if (negative)
        *--start = '-';
    while (end[-1] == '0' && end[-2] != '.')
        end--;
    text_add_bytes(printer->text, start, (size_t)(end - start));
}

// Most weights are of this size, and printf would take a microsecond for each. Digits will do if
// they are well within half a step of the float on either side.
static bool print_ordinary_float(const Printer *printer, float value) {
    double size = fabsf(value), scale = 10;
    if (size < 1e-4 || size >= 1e5)
        return false;
    double slack = 0.499 * (size - nextafterf((float)size, 0));
    for (int places = 1; places < 16; places++, scale *= 10) {
        uint64_t digits = (uint64_t)llrint(size * scale);
        if (fabs((double)digits - size * scale) < slack * scale) {
            print_decimal(printer, value < 0, digits, places);
            return true;
        }
    }
    return false;
}

// Always in a form that is read as a float.
static void print_float(const Printer *printer, double value, bool single) {
    if (!isfinite(value)) {
        text_format(printer->text, "%s%s", signbit(value) ? "-" : "", isnan(value) ? "nan" : "inf");
        return;
    }
    if (single && print_ordinary_float(printer, (float)value))
        return;
    size_t start = printer->text->length;
    text_add_float(printer->text, value, single);
    if (!strpbrk(text_string(printer->text) + start, ".e"))
        add(printer, ".0");
}

static void print_number(const Printer *printer, WireType type, uint64_t bits, bool is_unsigned) {
    if (type == WIRE_VARINT && is_unsigned)
        text_format(printer->text, "%llu", (unsigned long long)bits);
    else if (type == WIRE_VARINT)
        text_format(printer->text, "%lld", (long long)bits);
    else if (type == WIRE_FIXED32)
        print_float(printer, wire_float(bits), true);
    else
        print_float(printer, wire_double(bits), false);
}

// `"key" : value` for each entry, or opset import, in a field.
static void print_pairs(const Printer *printer, Bytes message, uint32_t number, bool versions) {
    const char *separator = "";
    add(printer, "[");
    FOR_REPEATED (pair, message, number) {
        separate(printer, &separator, ", ");
        print_string(printer, wire_bytes(pair.bytes, ENTRY_KEY));
        add(printer, " : ");
        if (versions)
            print_number(printer, WIRE_VARINT, (uint64_t)wire_int(pair.bytes, OPSET_VERSION),
                         false);
        else
            print_string(printer, wire_bytes(pair.bytes, ENTRY_VALUE));
    }
    add(printer, "]");
}

// ---- Types

static Status print_element_type(const Printer *printer, int64_t dtype) {
    if (dtype != 0 && !element_type(dtype))
        return no_syntax(printer, "an element type that is not known");
    add(printer, dtype == 0 ? "undefined" : element_type(dtype)->name);
    return STATUS_OK;
}

static Status print_tensor_type(const Printer *printer, Bytes type) {
    TRY(print_element_type(printer, wire_int(type, TENSOR_TYPE_ELEMENT)));
    Bytes shape = wire_bytes(type, TENSOR_TYPE_SHAPE);
    const char *separator = "[";
    FOR_REPEATED (dimension, shape, SHAPE_DIMENSION) {
        separate(printer, &separator, ",");
        Bytes name = wire_bytes(dimension.bytes, DIMENSION_NAME);
        if (wire_has(dimension.bytes, DIMENSION_VALUE))
            print_number(printer, WIRE_VARINT, (uint64_t)wire_int(dimension.bytes, DIMENSION_VALUE),
                         false);
        else if (name.data)
            print_name(printer, name);
        else
            add(printer, "?");
    }
    add(printer, !shape.data ? "[]" : *separator == ',' ? "]" : "");
    return STATUS_OK;
}

// Prints nothing for a type that says nothing.
static Status print_type(const Printer *printer, Bytes type) {
    FOR_FIELDS (field, type) {
        switch (field.number) {
        case TYPE_TENSOR:
            return print_tensor_type(printer, field.bytes);
        case TYPE_SEQUENCE:
        case TYPE_OPTIONAL:
            add(printer, field.number == TYPE_SEQUENCE ? "seq(" : "optional(");
            TRY(print_type(printer, wire_bytes(field.bytes, CONTAINER_ELEMENT)));
            break;
        case TYPE_MAP:
            add(printer, "map(");
            TRY(print_element_type(printer, wire_int(field.bytes, MAP_KEY)));
            add(printer, ", ");
            TRY(print_type(printer, wire_bytes(field.bytes, MAP_VALUE)));
            break;
        case TYPE_SPARSE:
            add(printer, "sparse_tensor(");
            TRY(print_tensor_type(printer, field.bytes));
            break;
        case TYPE_OPAQUE:
            add(printer, "opaque(");
            print_string(printer, wire_bytes(field.bytes, OPAQUE_DOMAIN));
            add(printer, ", ");
            print_string(printer, wire_bytes(field.bytes, OPAQUE_NAME));
            break;
        default:
            continue;
        }
        add(printer, ")");
        break;
    }
    return STATUS_OK;
}

static Status print_declaration(const Printer *printer, Bytes info) {
    size_t start = printer->text->length;
    TRY(print_type(printer, wire_bytes(info, INFO_TYPE)));
    if (printer->text->length > start)
        add(printer, " ");
    print_name(printer, wire_bytes(info, INFO_NAME));
    return STATUS_OK;
}

// ---- Tensors

static Status print_raw(const Printer *printer, int64_t dtype, Bytes raw) {
    const ElementType *type = element_type(dtype);
    WireType wire_type = element_wire_type(type);
    // Types narrower than a byte are packed alike in raw data and in text, but for those of 6 bits.
    if (type->bits == 0 || type->bits == 6)
        return no_syntax(printer, "raw data of this type");
    size_t size = wire_type == WIRE_FIXED32   ? 4
                  : wire_type == WIRE_FIXED64 ? 8
                                              : (size_t)(type->bits + 7) / 8;
    bool is_signed = dtype_in((DType)dtype, DTYPES_SIGNED);
    for (size_t at = 0; at + size <= raw.length; at += size) {
        uint64_t bits = 0, sign = is_signed ? UINT64_C(1) << (8 * size - 1) : 0;
        memcpy(&bits, raw.data + at, size);
        add(printer, at > 0 ? ", " : "");
        print_number(printer, wire_type, dtype == DTYPE_BOOL ? bits != 0 : (bits ^ sign) - sign,
                     !is_signed);
    }
    return STATUS_OK;
}

// A file may hold, say, an int8 in an int32 whose other bits are anything.
static uint64_t stored_element(int64_t dtype, uint64_t bits) {
    int width = 8 * dtype_size((DType)dtype);
    if (dtype == DTYPE_BOOL)
        return bits != 0;
    if (width == 0 || width == 64)
        return bits;
    uint64_t sign = dtype_in((DType)dtype, DTYPES_SIGNED) ? UINT64_C(1) << (width - 1) : 0;
    return ((bits & ((UINT64_C(1) << width) - 1)) ^ sign) - sign;
}

static Status print_elements(const Printer *printer, Bytes tensor, int64_t dtype) {
    const ElementType *type = element_type(dtype);
    const char *separator = "";
    add(printer, "{");
    if (wire_bytes(tensor, TENSOR_RAW).length > 0) {
        TRY(print_raw(printer, dtype, wire_bytes(tensor, TENSOR_RAW)));
    } else if (type->field == TENSOR_STRINGS) {
        FOR_REPEATED (string, tensor, TENSOR_STRINGS) {
            separate(printer, &separator, ", ");
            print_string(printer, string.bytes);
        }
    } else {
        FOR_NUMBERS (number, tensor, type->field, element_wire_type(type)) {
            separate(printer, &separator, ", ");
            print_number(printer, number.type, stored_element(dtype, number.value),
                         type->field == TENSOR_UINT64S);
        }
    }
    add(printer, "}");
    return STATUS_OK;
}

static Status print_tensor(const Printer *printer, Bytes tensor, bool named) {
    int64_t dtype = wire_int(tensor, TENSOR_DTYPE);
    TRY(print_element_type(printer, dtype == 0 ? -1 : dtype));
    const char *separator = "[";
    FOR_NUMBERS (dim, tensor, TENSOR_DIMS, WIRE_VARINT) {
        separate(printer, &separator, ",");
        print_number(printer, WIRE_VARINT, dim.value, false);
    }
    add(printer, *separator == ',' ? "] " : " ");
    if (named) {
        print_name(printer, wire_bytes(tensor, TENSOR_NAME));
        add(printer, " ");
    }
    if (named || tensor_is_external(tensor))
        add(printer, "= ");
    if (!tensor_is_external(tensor))
        return print_elements(printer, tensor, dtype);
    print_pairs(printer, tensor, TENSOR_EXTERNAL, false);
    return STATUS_OK;
}

// ---- Nodes

static Status print_graph(Printer *printer, Bytes graph);

static Status print_list(const Printer *printer, Bytes attribute, Holds holds) {
    const char *separator = "";
    add(printer, "[");
    if (holds == HOLDS_INTS || holds == HOLDS_FLOATS) {
        FOR_NUMBERS (number, attribute, attribute_kind(holds)->field,
                     holds == HOLDS_INTS ? WIRE_VARINT : WIRE_FIXED32) {
            separate(printer, &separator, ", ");
            print_number(printer, number.type, number.value, false);
        }
    } else {
        FOR_REPEATED (item, attribute, attribute_kind(holds)->field) {
            if (holds != HOLDS_STRINGS)
                return no_syntax(printer, "a list of tensors, graphs or types");
            separate(printer, &separator, ", ");
            print_string(printer, item.bytes);
        }
    }
    add(printer, "]");
    return STATUS_OK;
}

static Status print_value(Printer *printer, Bytes attribute, Holds holds) {
    uint32_t number = attribute_kind(holds)->field;
    switch (holds) {
    case HOLDS_INT:
    case HOLDS_FLOAT:
        print_number(printer, holds == HOLDS_INT ? WIRE_VARINT : WIRE_FIXED32,
                     (uint64_t)wire_int(attribute, number), false);
        return STATUS_OK;
    case HOLDS_STRING:
        print_string(printer, wire_bytes(attribute, number));
        return STATUS_OK;
    case HOLDS_TENSOR:
        return print_tensor(printer, wire_bytes(attribute, number), false);
    case HOLDS_GRAPH:
        return print_graph(printer, wire_bytes(attribute, number));
    case HOLDS_TYPE:
        return print_type(printer, wire_bytes(attribute, number));
    case HOLDS_SPARSE:
        return no_syntax(printer, "a sparse tensor");
    case HOLDS_NOTHING:
        return no_syntax(printer, "an attribute of a type that is not known");
    default:
        return print_list(printer, attribute, holds);
    }
}

static Status print_attribute(Printer *printer, Bytes attribute) {
    Holds holds = attribute_holds(attribute);
    const AttributeKind *kind = attribute_kind(holds);
    Bytes reference = wire_bytes(attribute, ATTRIBUTE_REFERENCE);
    print_name(printer, wire_bytes(attribute, ATTRIBUTE_NAME));
    bool is_empty = kind->item && wire_count_numbers(attribute, kind->field, WIRE_VARINT) == 0;
    if (holds != HOLDS_NOTHING && (reference.length > 0 || is_empty))
        text_format(printer->text, ": %s", kind->name);
    add(printer, " = ");
    if (reference.length == 0)
        return print_value(printer, attribute, holds);
    add(printer, "@");
    print_name(printer, reference);
    return STATUS_OK;
}

static Status print_attributes(Printer *printer, Bytes node, bool on_lines) {
    const char *separator = " <";
    printer->depth += on_lines;
    FOR_REPEATED (attribute, node, NODE_ATTRIBUTE) {
        separate(printer, &separator, on_lines ? "," : ", ");
        if (on_lines)
            new_line(printer);
        TRY(print_attribute(printer, attribute.bytes));
    }
    printer->depth -= on_lines;
    if (on_lines)
        new_line(printer);
    add(printer, *separator == ',' ? ">" : "");
    return STATUS_OK;
}

static void print_op(const Printer *printer, Bytes node) {
    Bytes domain = wire_bytes(node, NODE_DOMAIN), overload = wire_bytes(node, NODE_OVERLOAD);
    while (domain.length > 0) {
        const uint8_t *dot = memchr(domain.data + 1, '.', domain.length - 1);
        Bytes part = {domain.data, dot ? (size_t)(dot - domain.data) : domain.length};
        if (part.length + 1 == domain.length)
            part = domain;
        print_name(printer, part);
        add(printer, ".");
        size_t done = part.length + (part.length < domain.length);
        domain = (Bytes){domain.data + done, domain.length - done};
    }
    print_name(printer, wire_bytes(node, NODE_OP_TYPE));
    if (overload.length > 0) {
        add(printer, ":");
        print_name(printer, overload);
    }
}

static Status print_node(Printer *printer, Bytes node) {
    bool nests = false;
    FOR_REPEATED (attribute, node, NODE_ATTRIBUTE)
        nests |= wire_has(attribute.bytes, ATTRIBUTE_GRAPH);
    if (wire_bytes(node, NODE_NAME).length > 0) {
        add(printer, "[");
        print_name(printer, wire_bytes(node, NODE_NAME));
        add(printer, "] ");
    }
    print_names(printer, node, NODE_OUTPUT);
    add(printer, " = ");
    print_op(printer, node);
    if (!nests)
        TRY(print_attributes(printer, node, false));
    add(printer, " (");
    print_names(printer, node, NODE_INPUT);
    add(printer, ")");
    return nests ? print_attributes(printer, node, true) : STATUS_OK;
}

static Status print_body(Printer *printer, Bytes message, uint32_t number) {
    new_line(printer);
    add(printer, "{");
    printer->depth++;
    FOR_REPEATED (node, message, number) {
        new_line(printer);
        TRY(print_node(printer, node.bytes));
    }
    printer->depth--;
    new_line(printer);
    add(printer, "}");
    return STATUS_OK;
}

// ---- Graphs, functions and models

static Status print_ports(const Printer *printer, Bytes graph, uint32_t number) {
    const char *separator = "";
    add(printer, "(");
    FOR_REPEATED (info, graph, number) {
        separate(printer, &separator, ", ");
        TRY(print_declaration(printer, info.bytes));
    }
    add(printer, ")");
    return STATUS_OK;
}

// `initializers` is 0 for a function, which has none.
static Status print_locals(Printer *printer, Bytes message, uint32_t infos, uint32_t initializers) {
    const char *separator = "<";
    FOR_FIELDS (field, message) {
        if (field.number != infos && field.number != initializers)
            continue;
        if (*separator == '<')
            new_line(printer);
        separate(printer, &separator, ",");
        new_line(printer);
        add(printer, "  ");
        TRY(field.number == infos ? print_declaration(printer, field.bytes)
                                  : print_tensor(printer, field.bytes, true));
    }
    if (*separator == ',') {
        new_line(printer);
        add(printer, ">");
    }
    return STATUS_OK;
}

// onnx.parser takes a subgraph's name for a string if it is quoted, and for a number if it starts
// as "inf_" does.
static void print_subgraph_name(const Printer *printer, Bytes name) {
    size_t letters = 0;
    while (letters < name.length && name.data[letters] != '_')
        letters++;
    bool plain = text_is_plain_name(name) &&
                 (letters == 0 || text_is_plain_name((Bytes){name.data, letters}));
    if (plain)
        print_name(printer, name);
    else
        add(printer, "subgraph");
}

static Status print_graph(Printer *printer, Bytes graph) {
    if (wire_has(graph, GRAPH_SPARSE_INITIALIZER))
        return no_syntax(printer, "a sparse initializer");
    (printer->depth > 0 ? print_subgraph_name : print_name)(printer, wire_bytes(graph, GRAPH_NAME));
    add(printer, " ");
    TRY(print_ports(printer, graph, GRAPH_INPUT));
    add(printer, " => ");
    TRY(print_ports(printer, graph, GRAPH_OUTPUT));
    TRY(print_locals(printer, graph, GRAPH_VALUE_INFO, GRAPH_INITIALIZER));
    return print_body(printer, graph, GRAPH_NODE);
}

static void print_header(const Printer *printer, Bytes message, bool of_function) {
    const char *separator = "<";
    for (const HeaderKey *key = text_header_keys; key->name; key++) {
        uint32_t number = of_function ? key->in_function : key->in_model;
        if (!wire_has(message, number))
            continue;
        separate(printer, &separator, ", ");
        text_format(printer->text, "%s: ", key->name);
        if (key->is_list)
            print_pairs(printer, message, number, key->type == WIRE_VARINT);
        else if (key->type == WIRE_VARINT)
            print_number(printer, WIRE_VARINT, (uint64_t)wire_int(message, number), false);
        else
            print_string(printer, wire_bytes(message, number));
    }
    add(printer, *separator == ',' ? ">\n" : "");
}

static Status print_function(Printer *printer, Bytes function) {
    print_header(printer, function, true);
    print_name(printer, wire_bytes(function, FUNCTION_NAME));
    const char *separator = " <";
    FOR_FIELDS (field, function) {
        if (field.number != FUNCTION_ATTRIBUTE && field.number != FUNCTION_DEFAULT)
            continue;
        separate(printer, &separator, ", ");
        if (field.number == FUNCTION_ATTRIBUTE)
            print_name(printer, field.bytes);
        else
            TRY(print_attribute(printer, field.bytes));
    }
    add(printer, *separator == ',' ? "> (" : " (");
    print_names(printer, function, FUNCTION_INPUT);
    add(printer, ") => (");
    print_names(printer, function, FUNCTION_OUTPUT);
    add(printer, ")");
    TRY(print_locals(printer, function, FUNCTION_VALUE_INFO, 0));
    return print_body(printer, function, FUNCTION_NODE);
}

Status text_print_model(Bytes model, Text *text, Error *error) {
    Printer printer = {.text = text, .error = error};
    if (wire_has(model, MODEL_TRAINING))
        return no_syntax(&printer, "training graphs");
    print_header(&printer, model, false);
    TRY(print_graph(&printer, wire_bytes(model, MODEL_GRAPH)));
    FOR_REPEATED (function, model, MODEL_FUNCTION) {
        add(&printer, "\n\n");
        TRY(print_function(&printer, function.bytes));
    }
    add(&printer, "\n");
    return STATUS_OK;
}
