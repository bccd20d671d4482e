#include "onnx/text/parse.h"

#include "grammar/onnx_text_parser.h"
#include "onnx/text/tree.h"

// The grammar's stack limits how deep this recurses.
static void encode(Writer *writer, Pieces fields, ParsedText *parsed) {
    for (const Piece *piece = fields.first; piece; piece = piece->next) {
        wire_put_number(writer, piece->number, piece->type, piece->value);
        if (piece->span.length > 0)
            PUSH(writer->buffer.arena, parsed->source_map,
                 (SourceMapEntry){writer->buffer.length, piece->span});
        if (piece->bytes.length > 0)
            text_add_bytes(&writer->buffer, piece->bytes.data, piece->bytes.length);
        encode(writer, piece->children, parsed);
    }
}

bool text_parse(const Source *source, Arena *arena, Diagnostics *diagnostics, ParsedText *parsed) {
    Arena tree = {0};
    TextParser parser = {.source = source, .arena = &tree, .diagnostics = diagnostics};
    onnx_text_run(&parser);
    *parsed = (ParsedText){.source = source};
    if (!parser.failed) {
        Writer writer = {.buffer.arena = arena};
        encode(&writer, parser.model, parsed);
        parsed->proto = wire_flatten(&writer);
    }
    arena_free(&tree);
    return !parser.failed;
}

bool parsed_text_locate(const ParsedText *parsed, const uint8_t *message, Span *span) {
    size_t offset = (uintptr_t)message - (uintptr_t)parsed->proto.data;
    int low = 0, high = parsed->source_map.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (parsed->source_map.items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == parsed->source_map.count || parsed->source_map.items[low].offset != offset)
        return false;
    *span = parsed->source_map.items[low].span;
    return true;
}

bool text_is_plain_name(Bytes name) {
    char copy[256];
    if (name.length == 0 || name.length >= sizeof copy)
        return false;
    *(char *)mempcpy(copy, name.data, name.length) = '\0';
    TextToken token = onnx_text_scan(copy, name.length, 0);
    return token.kind == TEXT_NAME && token.span.length == name.length;
}
