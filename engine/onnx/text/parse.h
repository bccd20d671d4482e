// ONNX's text syntax becomes the bytes of a ModelProto, so that there is one importer.
#pragma once

#include "base/source.h"
#include "onnx/proto/schema.h"

// Where the message that starts at an offset in the bytes was written.
typedef struct SourceMapEntry {
    size_t offset;
    Span span;
} SourceMapEntry;

typedef struct ParsedText {
    const Source *source;
    Bytes proto;
    VEC(SourceMapEntry) source_map; // By offset.
} ParsedText;

// What may stand between the angle brackets before a model or a function.
typedef struct HeaderKey {
    const char *name;
    uint32_t in_model, in_function; // 0 where it is not allowed.
    WireType type;                  // Of the value, or of each value in the list.
    bool is_list;
} HeaderKey;

// Ended by a NULL name.
extern const HeaderKey text_header_keys[];

// Returns false after reporting why.
bool text_parse(const Source *source, Arena *arena, Diagnostics *diagnostics, ParsedText *parsed);
// Finds the text of the node, declaration or tensor whose bytes start at `message`.
bool parsed_text_locate(const ParsedText *parsed, const uint8_t *message, Span *span);
// Whether a name can be written without quotes.
bool text_is_plain_name(Bytes name);
