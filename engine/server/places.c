// Positions and file names, as the protocol spells them.
#include "server/workspace.h"

#include <ctype.h>
#include <stdlib.h>

// A byte that is not UTF-8 counts as one character.
static int character_bytes(const char *text) {
    int length = utf8_length(text);
    return length ? length : 1;
}

static bool ends_line(const char *text) {
    return text[0] == '\n' || (text[0] == '\r' && text[1] != '\n');
}

static uint32_t find_offset(const char *text, size_t length, int64_t line, int64_t column,
                            bool in_utf16) {
    uint32_t at = 0;
    for (; at < length && line > 0; at++)
        line -= ends_line(text + at);
    while (at < length && column > 0 && text[at] != '\n' && text[at] != '\r') {
        int bytes = character_bytes(text + at);
        column -= in_utf16 && bytes == 4 ? 2 : 1;
        at += (uint32_t)bytes;
    }
    return at;
}

uint32_t position_offset(const char *text, size_t length, const JsonValue *position) {
    return find_offset(text, length, json_int_at(position, "line", 0),
                       json_int_at(position, "character", 0), true);
}

uint32_t place_offset(const Source *source, int64_t line, int64_t column) {
    return find_offset(source->text, source->length, line - 1, column - 1, false);
}

static void add_position(Json *json, const char *key, const Source *source, uint32_t offset) {
    int64_t line = 0, character = 0;
    for (uint32_t at = 0; at < offset && at < source->length;) {
        int bytes = character_bytes(source->text + at);
        line += source->text[at] == '\n';
        character = source->text[at] == '\n' ? 0 : character + (bytes == 4 ? 2 : 1);
        at += (uint32_t)bytes;
    }
    json_object(json, key);
    json_int(json, "line", line);
    json_int(json, "character", character);
    json_end_object(json);
}

void json_range(Json *json, const char *key, const Source *source, Span span) {
    json_object(json, key);
    add_position(json, "start", source, span.offset);
    add_position(json, "end", source, span.offset + span.length);
    json_end_object(json);
}

const char *uri_path(Arena *arena, const char *uri) {
    if (!string_starts_with(uri, "file:///"))
        return arena_format(arena, "%s", uri);
    Text path = {.arena = arena};
    for (const char *next = uri + strlen("file://"); *next; next++) {
        char byte = *next;
        if (byte == '%' && isxdigit((unsigned char)next[1]) && isxdigit((unsigned char)next[2])) {
            byte = (char)strtol((char[]){next[1], next[2], '\0'}, NULL, 16);
            next += 2;
        }
        text_add_bytes(&path, &byte, 1);
    }
    return text_string(&path);
}

const char *path_uri(Arena *arena, const char *path) {
    Text uri = {.arena = arena};
    text_add(&uri, "file://");
    for (const unsigned char *next = (const unsigned char *)path; *next; next++)
        text_format(&uri, isalnum(*next) || strchr("/-._~", *next) ? "%c" : "%%%02X", *next);
    return text_string(&uri);
}
