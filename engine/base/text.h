// A growing string in an arena, and small helpers for messages.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/arena.h"

// Start one as (Text){.arena = arena}. It may hold any bytes.
typedef struct Text {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Text;

void text_grow(Text *text, size_t extra);

// The end of the text, with room after it for `extra` bytes and a NUL.
static inline char *text_room(Text *text, size_t extra) {
    if (text->length + extra >= text->capacity)
        text_grow(text, extra);
    return text->data + text->length;
}

static inline void text_add_bytes(Text *text, const void *bytes, size_t length) {
    char *end = text_room(text, length);
    if (length)
        memcpy(end, bytes, length);
    end[length] = '\0';
    text->length += length;
}

static inline void text_add(Text *text, const char *string) {
    text_add_bytes(text, string, strlen(string));
}

// In decimal, and much faster than text_format.
void text_add_count(Text *text, uint64_t count);
void text_format(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
// The shortest digits that read back as the same double, or as the same float if `single`.
void text_add_float(Text *text, double value, bool single);
// A quoted JSON string. Bytes that are not UTF-8 become U+FFFD.
void text_add_json(Text *text, const char *string);
// With the characters that XML and HTML reserve escaped.
void text_add_markup(Text *text, const char *string);
// The contents, ended by a NUL.
const char *text_string(const Text *text);

static inline bool string_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

// The bytes in the UTF-8 character that starts a string; 0 if there is no valid one.
int utf8_length(const char *string);
bool string_starts_with(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);

// Finds what a misspelt word meant. Start one as (Suggestion){.word = word}, offer it every
// candidate, and read `best`, which stays NULL if none is close.
typedef struct Suggestion {
    const char *word, *best;
    int distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);
