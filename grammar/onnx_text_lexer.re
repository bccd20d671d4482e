// The tokens of ONNX's text syntax.
#include "grammar/onnx_text_parser.h"
#include "onnx/text/tree.h"

static int word_kind(const unsigned char *start, const unsigned char *end) {
    Bytes word = {start, (size_t)(end - start)};
    return element_type_named(word) ? TEXT_ELEMENT : TEXT_NAME;
}

TextToken onnx_text_scan(const char *text, size_t length, uint32_t offset) {
    const unsigned char *base = (const unsigned char *)text, *limit = base + length;
    const unsigned char *cursor = base + offset, *marker = cursor;
#define YIELD(kind) return (TextToken){(kind), {(uint32_t)(start - base), (uint32_t)(cursor - start)}}
    for (;;) {
        const unsigned char *start = cursor;
        /*!re2c
        re2c:define:YYCTYPE = "unsigned char";
        re2c:define:YYCURSOR = cursor;
        re2c:define:YYMARKER = marker;
        re2c:define:YYLIMIT = limit;
        re2c:yyfill:enable = 0;
        re2c:eof = 0;

        digits = [0-9]+;
        exponent = [eE] [+-]? digits;
        special = 'inf' | 'infinity' | 'nan';
        element_start = "float" | "bfloat" | "int" | "uint" | "complex";

        $                                   { YIELD(TOKEN_END); }
        [ \t\r\n\v\f]+ | "#" [^\r\n]*       { continue; }

        "-"? digits                         { YIELD(TEXT_INTEGER); }
        "-"? digits ("." [0-9]*)? exponent? { YIELD(TEXT_FLOAT); }
        "-" special                         { YIELD(TEXT_FLOAT); }
        special                             { YIELD(TEXT_SPECIAL); }
        ["] ([^"\\] | [\\] [^])* ["]        { YIELD(TEXT_STRING); }
        ["]                                 { YIELD(TOKEN_OPEN_STRING); }

        "seq"                               { YIELD(TEXT_SEQ); }
        "map"                               { YIELD(TEXT_MAP); }
        "optional"                          { YIELD(TEXT_OPTIONAL); }
        "sparse_tensor"                     { YIELD(TEXT_SPARSE); }
        "opaque"                            { YIELD(TEXT_OPAQUE); }
        "bool" | "double" | "string"        { YIELD(TEXT_ELEMENT); }
        "undefined"                         { YIELD(TEXT_ELEMENT); }
        element_start [a-z0-9]*             { YIELD(word_kind(start, cursor)); }
        [A-Za-z_] [A-Za-z0-9_]*             { YIELD(TEXT_NAME); }

        "=>"                                { YIELD(TEXT_ARROW); }
        "="                                 { YIELD(TEXT_EQUALS); }
        ","                                 { YIELD(TEXT_COMMA); }
        ":"                                 { YIELD(TEXT_COLON); }
        "."                                 { YIELD(TEXT_DOT); }
        "?"                                 { YIELD(TEXT_QUESTION); }
        "@"                                 { YIELD(TEXT_AT); }
        "("                                 { YIELD(TEXT_LEFT_PAREN); }
        ")"                                 { YIELD(TEXT_RIGHT_PAREN); }
        "["                                 { YIELD(TEXT_LEFT_BRACKET); }
        "]"                                 { YIELD(TEXT_RIGHT_BRACKET); }
        "{"                                 { YIELD(TEXT_LEFT_BRACE); }
        "}"                                 { YIELD(TEXT_RIGHT_BRACE); }
        "<"                                 { YIELD(TEXT_LEFT_ANGLE); }
        ">"                                 { YIELD(TEXT_RIGHT_ANGLE); }
        *                                   { YIELD(TOKEN_STRAY); }
        */
    }
}
