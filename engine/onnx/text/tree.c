#include "onnx/text/tree.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "grammar/onnx_text_parser.h"

void tree_error(TextParser *parser, Span span, const char *format, ...) {
    if (parser->failed)
        return;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    report_error_at(parser->diagnostics, parser->source, span, "%s", message);
    parser->failed = true;
}

// ---- Fields

#define FOR_PIECES(piece, list) for (Piece *piece = (list).first; piece; piece = piece->next)

Pieces tree_join(Pieces first, Pieces second) {
    if (!first.first || !second.first)
        return first.first ? first : second;
    first.last->next = second.first;
    return (Pieces){first.first, second.last};
}

Pieces tree_join_all(const Pieces *lists, int count) {
    Pieces all = {0};
    for (int i = 0; i < count; i++)
        all = tree_join(all, lists[i]);
    return all;
}

static Pieces single(TextParser *parser, Piece piece) {
    Piece *copy = COPY_ARRAY(parser->arena, Piece, &piece, 1);
    copy->next = NULL;
    return (Pieces){copy, copy};
}

Pieces tree_number(TextParser *parser, uint32_t number, int64_t value) {
    return single(parser, (Piece){.number = number, .value = (uint64_t)value});
}

Pieces tree_string(TextParser *parser, uint32_t number, Bytes string) {
    return single(parser, (Piece){NULL, number, WIRE_BYTES, string.length, .bytes = string});
}

static size_t encoded_size(const Piece *piece) {
    size_t tag = wire_varint_size((uint64_t)piece->number << 3);
    if (piece->type == WIRE_FIXED32)
        return tag + 4;
    return tag + wire_varint_size(piece->value) + (piece->type == WIRE_BYTES ? piece->value : 0);
}

Pieces tree_message(TextParser *parser, uint32_t number, Pieces fields) {
    size_t size = 0;
    FOR_PIECES (field, fields)
        size += encoded_size(field);
    return single(parser, (Piece){NULL, number, WIRE_BYTES, size, .children = fields});
}

Pieces tree_as(uint32_t number, Pieces fields) {
    FOR_PIECES (field, fields)
        field->number = number;
    return fields;
}

Pieces tree_at(Span span, Pieces field) {
    field.first->span = span;
    return field;
}

static const Piece *find(Pieces fields, uint32_t number) {
    FOR_PIECES (field, fields)
        if (field->number == number)
            return field;
    return NULL;
}

// ---- Literals

static Bytes spelling(const TextParser *parser, Span span) {
    return (Bytes){(const uint8_t *)parser->source->text + span.offset, span.length};
}

Bytes tree_text(TextParser *parser, TextToken token) {
    Bytes text = spelling(parser, token.span);
    if (token.kind != TEXT_STRING)
        return text;
    uint8_t *plain = NEW_ARRAY(parser->arena, uint8_t, text.length);
    size_t length = 0;
    for (size_t i = 1; i + 1 < text.length; i++) {
        i += text.data[i] == '\\';
        plain[length++] = text.data[i];
    }
    return (Bytes){plain, length};
}

Bytes tree_dotted(TextParser *parser, Bytes left, Bytes right) {
    if (left.length == 0)
        return right;
    if (left.length > 1000) {
        tree_error(parser, (Span){0}, "a dotted name is too long");
        return right;
    }
    Text text = {.arena = parser->arena};
    text_add_bytes(&text, left.data, left.length);
    text_add(&text, ".");
    text_add_bytes(&text, right.data, right.length);
    return (Bytes){(const uint8_t *)text.data, text.length};
}

static uint64_t integer_between(TextParser *parser, TextToken token, int64_t least, uint64_t most,
                                const char *what) {
    const char *digits = parser->source->text + token.span.offset;
    if (token.kind != TEXT_INTEGER) {
        tree_error(parser, token.span, "expected an integer for %s", what);
        return 0;
    }
    errno = 0;
    bool negative = digits[0] == '-';
    uint64_t value = negative ? (uint64_t)strtoll(digits, NULL, 10) : strtoull(digits, NULL, 10);
    if (errno != 0 || (negative ? (int64_t)value < least : value > most))
        tree_error(parser, token.span, "this number is out of range for %s", what);
    return value;
}

int64_t tree_integer(TextParser *parser, TextToken token) {
    return (int64_t)integer_between(parser, token, INT64_MIN, INT64_MAX, "int64");
}

static uint64_t float_bits(TextParser *parser, TextToken token, bool single_precision) {
    if (token.kind == TEXT_STRING) {
        tree_error(parser, token.span, "expected a number");
        return 0;
    }
    // strtod reads more than a token can hold, such as "0x1" and "nan(1)".
    ArenaMark mark = arena_mark(parser->arena);
    const char *digits = bytes_string(parser->arena, spelling(parser, token.span));
    errno = 0;
    double value = single_precision ? strtof(digits, NULL) : strtod(digits, NULL);
    bool overflows = errno == ERANGE && isinf(value);
    arena_rewind(parser->arena, mark);
    if (overflows)
        tree_error(parser, token.span, "this number is out of range for %s",
                   single_precision ? "float" : "double");
    return single_precision ? wire_float_bits((float)value) : wire_double_bits(value);
}

// ---- Tensors and declarations

Pieces tree_tensor_type(TextParser *parser, TextToken element, Pieces shape) {
    int dtype = element_type_named(spelling(parser, element.span));
    return tree_join(dtype ? tree_number(parser, TENSOR_TYPE_ELEMENT, dtype) : (Pieces){0}, shape);
}

static uint64_t element_bits(TextParser *parser, int dtype, TextToken token) {
    const ElementType *type = element_type(dtype);
    if (element_wire_type(type) != WIRE_VARINT)
        return float_bits(parser, token, type->field == TENSOR_FLOATS);
    if (dtype_in((DType)dtype, DTYPES_INTEGER | DTYPES(BOOL)))
        return integer_between(parser, token, dtype_min((DType)dtype), dtype_max((DType)dtype),
                               type->name);
    if (token.kind != TEXT_INTEGER)
        tree_error(parser, token.span, "a %s is written as its bits, in an integer", type->name);
    return integer_between(parser, token, INT8_MIN, type->bits > 8 ? UINT16_MAX : UINT8_MAX,
                           type->name);
}

// The grammar has checked the literals and kept none, as there may be millions: they are scanned
// again now that their type is known.
static Pieces elements(TextParser *parser, int dtype, Span literals) {
    const ElementType *type = element_type(dtype);
    const Source *source = parser->source;
    Writer packed = {.buffer.arena = parser->arena};
    Pieces strings = {0};
    for (TextToken token = {TEXT_COMMA, {literals.offset, 1}}; token.kind != TEXT_RIGHT_BRACE;) {
        token = onnx_text_scan(source->text, source->length, token.span.offset + token.span.length);
        if (token.kind == TEXT_COMMA || token.kind == TEXT_RIGHT_BRACE)
            continue;
        if (type->field != TENSOR_STRINGS)
            wire_put_bare(&packed, element_wire_type(type), element_bits(parser, dtype, token));
        else if (token.kind == TEXT_STRING)
            strings =
                tree_join(strings, tree_string(parser, TENSOR_STRINGS, tree_text(parser, token)));
        else
            tree_error(parser, token.span, "expected a string");
    }
    return packed.buffer.length > 0 ? tree_string(parser, type->field, wire_flatten(&packed))
                                    : strings;
}

Pieces tree_tensor(TextParser *parser, Pieces type, TextToken name, TensorData data) {
    const Piece *tensor = find(type, TYPE_TENSOR);
    const Piece *element = tensor ? find(tensor->children, TENSOR_TYPE_ELEMENT) : NULL;
    const Piece *shape = tensor ? find(tensor->children, TENSOR_TYPE_SHAPE) : NULL;
    Pieces fields = {0};
    if (!element || !shape) {
        tree_error(parser, data.literals, "a tensor with data needs an element type and a shape");
        return fields;
    }
    FOR_PIECES (dimension, shape->children) {
        const Piece *size = find(dimension->children, DIMENSION_VALUE);
        if (!size)
            tree_error(parser, data.literals, "the sizes of a tensor with data must be numbers");
        fields =
            tree_join(fields, tree_number(parser, TENSOR_DIMS, size ? (int64_t)size->value : 0));
    }
    fields = tree_join(fields, tree_number(parser, TENSOR_DTYPE, (int64_t)element->value));
    if (!data.external.first)
        fields = tree_join(fields, elements(parser, (int)element->value, data.literals));
    if (name.span.length > 0)
        fields = tree_join(fields, tree_string(parser, TENSOR_NAME, tree_text(parser, name)));
    if (!data.external.first)
        return fields;
    return TREE(fields, tree_as(TENSOR_EXTERNAL, data.external),
                tree_number(parser, TENSOR_LOCATION, LOCATION_EXTERNAL));
}

Pieces tree_declaration(TextParser *parser, Pieces type, TextToken name, const TensorData *data) {
    Pieces fields = tree_join(tree_string(parser, INFO_NAME, tree_text(parser, name)),
                              type.first ? tree_message(parser, INFO_TYPE, type) : type);
    Pieces info = tree_at(name.span, tree_message(parser, GRAPH_VALUE_INFO, fields));
    if (!data)
        return info;
    Pieces tensor = tree_tensor(parser, type, name, *data);
    return tree_join(info, tree_at(name.span, tree_message(parser, GRAPH_INITIALIZER, tensor)));
}

Pieces tree_graph_values(TextParser *parser, uint32_t number, Pieces declarations) {
    Pieces fields = {0};
    FOR_PIECES (piece, declarations) {
        bool has_data = piece->next && piece->next->number == GRAPH_INITIALIZER;
        if (has_data && number == GRAPH_OUTPUT)
            tree_error(parser, piece->span, "an output cannot be given a value");
        if (piece->number == GRAPH_INITIALIZER)
            fields = tree_join(fields, single(parser, *piece));
        else if (!has_data || number != GRAPH_VALUE_INFO)
            fields = tree_join(fields, tree_as(number, single(parser, *piece)));
    }
    return fields;
}

Pieces tree_function_values(TextParser *parser, uint32_t number, Pieces declarations) {
    Pieces fields = {0};
    FOR_PIECES (piece, declarations) {
        if (piece->number == GRAPH_INITIALIZER) {
            tree_error(parser, piece->span, "a function has no initializers: use a Constant node");
            break;
        }
        if (number != FUNCTION_VALUE_INFO)
            fields = tree_join(fields, tree_string(parser, number, piece->children.first->bytes));
        if (find(piece->children, INFO_TYPE))
            fields = tree_join(fields, tree_as(FUNCTION_VALUE_INFO, single(parser, *piece)));
    }
    return fields;
}

// ---- Attributes

// Numbers are converted by tree_attribute, which knows whether an integer is meant as a float.
Pieces tree_literal(TextParser *parser, TextToken literal) {
    if (literal.kind == TEXT_STRING)
        return tree_at(literal.span,
                       tree_string(parser, ATTRIBUTE_STRING, tree_text(parser, literal)));
    return tree_at(
        literal.span,
        tree_number(parser, literal.kind == TEXT_INTEGER ? ATTRIBUTE_INT : ATTRIBUTE_FLOAT, 0));
}

static Holds annotated_kind(TextParser *parser, TextToken kind) {
    for (Holds holds = HOLDS_FLOAT; holds < HOLDS_LIMIT && kind.span.length > 0; holds++)
        if (bytes_are(spelling(parser, kind.span), attribute_kind(holds)->name))
            return holds;
    if (kind.span.length > 0)
        tree_error(parser, kind.span, "'%.*s' is not a type of attribute",
                   SHOWN(spelling(parser, kind.span)));
    return HOLDS_NOTHING;
}

static Holds inferred_kind(Pieces values, bool is_list) {
    if (!values.first)
        return HOLDS_NOTHING;
    uint32_t field = find(values, ATTRIBUTE_FLOAT) ? ATTRIBUTE_FLOAT : values.first->number;
    for (Holds holds = HOLDS_FLOAT; holds < HOLDS_LIMIT; holds++) {
        Holds item = is_list ? attribute_kind(holds)->item : holds;
        if (attribute_kind(item)->field == field)
            return holds;
    }
    return HOLDS_NOTHING;
}

static void convert_values(TextParser *parser, TextToken name, Holds holds, Pieces values,
                           bool is_list) {
    const AttributeKind *kind = attribute_kind(holds);
    uint32_t wanted = attribute_kind(is_list ? kind->item : holds)->field;
    FOR_PIECES (value, values) {
        TextToken literal = {value->number == ATTRIBUTE_INT ? TEXT_INTEGER : TEXT_FLOAT,
                             value->span};
        if (wanted == ATTRIBUTE_FLOAT &&
            (value->number == ATTRIBUTE_INT || value->number == ATTRIBUTE_FLOAT)) {
            value->type = WIRE_FIXED32;
            value->value = float_bits(parser, literal, true);
        } else if (value->number != wanted) {
            tree_error(parser, value->span.length > 0 ? value->span : name.span,
                       "this does not suit an attribute of type %s", kind->name);
        } else if (wanted == ATTRIBUTE_INT) {
            value->value = (uint64_t)tree_integer(parser, literal);
        }
        value->number = kind->field;
        value->span = (Span){0};
    }
}

Pieces tree_attribute(TextParser *parser, TextToken name, TextToken kind, Pieces values,
                      bool is_list) {
    Holds holds = annotated_kind(parser, kind);
    bool is_reference = !is_list && values.first->number == ATTRIBUTE_REFERENCE;
    if (!values.first && attribute_kind(holds)->item == HOLDS_NOTHING)
        tree_error(parser, name.span, "an empty list needs a type, as in `axes: ints = []`");
    else if (holds == HOLDS_NOTHING && !is_reference)
        holds = inferred_kind(values, is_list);
    if (!is_reference)
        convert_values(parser, name, holds, values, is_list);
    return tree_message(parser, NODE_ATTRIBUTE,
                        TREE(tree_string(parser, ATTRIBUTE_NAME, tree_text(parser, name)), values,
                             holds ? tree_number(parser, ATTRIBUTE_KIND, holds) : (Pieces){0}));
}

// ---- Headers

const HeaderKey text_header_keys[] = {
    {"ir_version", MODEL_IR_VERSION, 0, WIRE_VARINT, false},
    {"opset_import", MODEL_OPSET, FUNCTION_OPSET, WIRE_VARINT, true},
    {"producer_name", MODEL_PRODUCER_NAME, 0, WIRE_BYTES, false},
    {"producer_version", MODEL_PRODUCER_VERSION, 0, WIRE_BYTES, false},
    {"domain", MODEL_DOMAIN, FUNCTION_DOMAIN, WIRE_BYTES, false},
    {"model_version", MODEL_VERSION, 0, WIRE_VARINT, false},
    {"doc_string", MODEL_DOC, FUNCTION_DOC, WIRE_BYTES, false},
    {"metadata_props", MODEL_METADATA, 0, WIRE_BYTES, true},
    {"overload", 0, FUNCTION_OVERLOAD, WIRE_BYTES, false},
    {0},
};

static int find_header_key(TextParser *parser, TextToken key) {
    const char *word = bytes_string(parser->arena, spelling(parser, key.span));
    Suggestion suggestion = {.word = word};
    for (int i = 0; text_header_keys[i].name; i++) {
        if (string_equal(word, text_header_keys[i].name))
            return i;
        suggestion_offer(&suggestion, text_header_keys[i].name);
    }
    if (suggestion.best)
        tree_error(parser, key.span, "unknown key '%s'; did you mean '%s'?", word, suggestion.best);
    tree_error(parser, key.span, "unknown key '%s'", word);
    return 0;
}

// Until tree_header, a field's number is its position in text_header_keys.
Pieces tree_header_entry(TextParser *parser, TextToken key, const TextToken *literal,
                         Pieces entries) {
    uint32_t index = (uint32_t)find_header_key(parser, key);
    const HeaderKey *found = &text_header_keys[index];
    bool suits = found->is_list == !literal;
    if (literal)
        entries = literal->kind == TEXT_STRING
                      ? tree_string(parser, index, tree_text(parser, *literal))
                      : tree_number(parser, index, tree_integer(parser, *literal));
    FOR_PIECES (entry, entries) {
        suits &= (literal ? entry : entry->children.last)->type == found->type;
        entry->number = index;
        entry->span = key.span;
    }
    if (!suits)
        tree_error(parser, key.span, "%s takes %s%s", found->name,
                   found->is_list ? "a list in brackets of \"name\" : " : "one ",
                   found->type == WIRE_BYTES ? "\"string\"" : "integer");
    return entries;
}

Pieces tree_header(TextParser *parser, Pieces entries, bool of_function) {
    FOR_PIECES (entry, entries) {
        const HeaderKey *key = &text_header_keys[entry->number];
        entry->number = of_function ? key->in_function : key->in_model;
        if (entry->number == 0)
            tree_error(parser, entry->span, "a %s has no %s", of_function ? "function" : "model",
                       key->name);
    }
    return entries;
}
