// What the lexer and the grammar of ONNX text share: tokens, and the tree of protobuf fields that
// the grammar's actions build. After an error the actions go on building, and the tree is dropped.
#pragma once

#include "onnx/text/parse.h"

typedef struct Piece Piece;

typedef struct Pieces {
    Piece *first, *last;
} Pieces;

// One field. A WIRE_BYTES holds its `bytes` and then its `children`.
struct Piece {
    Piece *next;
    uint32_t number;
    WireType type;
    uint64_t value; // For WIRE_BYTES, the size of all that it holds.
    Bytes bytes;
    Pieces children;
    Span span; // Empty unless a message may have to point here.
};

typedef struct TextToken {
    int kind;
    Span span;
} TextToken;

typedef struct TextParser {
    const Source *source;
    Arena *arena;
    Diagnostics *diagnostics;
    bool failed;
    Pieces model;
} TextParser;

// Kinds beside the grammar's own.
enum { TOKEN_END = 0, TOKEN_STRAY = -1, TOKEN_OPEN_STRING = -2 };

// The first token at or after `offset`. text[length] is a NUL.
TextToken onnx_text_scan(const char *text, size_t length, uint32_t offset);
// Feeds the whole source to the grammar.
void onnx_text_run(TextParser *parser);

// Only the first is reported.
void tree_error(TextParser *parser, Span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

Pieces tree_join(Pieces first, Pieces second);
#define TREE(...)                                                                                  \
    tree_join_all((const Pieces[]){__VA_ARGS__}, COUNT_OF(((const Pieces[]){__VA_ARGS__})))
Pieces tree_join_all(const Pieces *lists, int count);
Pieces tree_number(TextParser *parser, uint32_t number, int64_t value);
Pieces tree_string(TextParser *parser, uint32_t number, Bytes string);
Pieces tree_message(TextParser *parser, uint32_t number, Pieces fields);
// Gives each field in the list this number.
Pieces tree_as(uint32_t number, Pieces fields);
Pieces tree_at(Span span, Pieces field);

// A name or a string, without quotes and escapes.
Bytes tree_text(TextParser *parser, TextToken token);
Bytes tree_dotted(TextParser *parser, Bytes left, Bytes right);
int64_t tree_integer(TextParser *parser, TextToken token);
// The fields of a TypeProto.Tensor. `shape` is a TENSOR_TYPE_SHAPE or nothing.
Pieces tree_tensor_type(TextParser *parser, TextToken element, Pieces shape);

// Either the tokens between braces, or the entries that locate external data.
typedef struct TensorData {
    Span literals;
    Pieces external;
} TensorData;

// The fields of a TensorProto, given those of its TypeProto.
Pieces tree_tensor(TextParser *parser, Pieces type, TextToken name, TensorData data);
// A GRAPH_VALUE_INFO, and with data a GRAPH_INITIALIZER after it. `data` may be NULL.
Pieces tree_declaration(TextParser *parser, Pieces type, TextToken name, const TensorData *data);
// Declarations as a graph's inputs, outputs or locals; GRAPH_INPUT and so on says which.
Pieces tree_graph_values(TextParser *parser, uint32_t number, Pieces declarations);
// The same for a function, with FUNCTION_INPUT, FUNCTION_OUTPUT or FUNCTION_VALUE_INFO.
Pieces tree_function_values(TextParser *parser, uint32_t number, Pieces declarations);

// The field of an AttributeProto that holds a literal.
Pieces tree_literal(TextParser *parser, TextToken literal);
// A NODE_ATTRIBUTE. `kind` is the type annotation, if its span is not empty.
Pieces tree_attribute(TextParser *parser, TextToken name, TextToken kind, Pieces values,
                      bool is_list);

// One `key: value` between the angle brackets before a model or a function. The value is a
// literal, or else a list of entries.
Pieces tree_header_entry(TextParser *parser, TextToken key, const TextToken *literal,
                         Pieces entries);
// Makes such entries the fields of a model or of a function.
Pieces tree_header(TextParser *parser, Pieces entries, bool of_function);
