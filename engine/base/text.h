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
// The fewest significant digits, from `least` up, that read back as a finite value, which is a
// float if `single`.
int float_digits(double value, bool single, int least);
// The shortest digits that read back as the same double, or as the same float if `single`.
void text_add_float(Text *text, double value, bool single);
// What a terminal would obey, and bytes that are not UTF-8, are spelt as \x1b is. Tabs and line
// feeds stay. A NUL must come somewhere after the bytes.
void text_add_printable(Text *text, const char *bytes, size_t length);
const char *string_printable(Arena *arena, const char *string);
// A quoted JSON string. Bytes that are not UTF-8 become U+FFFD.
void text_add_json(Text *text, const char *string);
// Control characters are spelt as \u007f is, and bytes that are not UTF-8 become U+FFFD. A NUL must
// come somewhere after the bytes.
void text_add_unicode(Text *text, const char *bytes, size_t length);
// Adds the first character of a string, and returns the rest. A control character becomes a space,
// and a byte that is not UTF-8 becomes U+FFFD.
const char *text_add_character(Text *text, const char *string);
// With the characters that XML and HTML reserve escaped.
void text_add_markup(Text *text, const char *string);

typedef enum Style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_FAINT,
    STYLE_RED,
    STYLE_YELLOW,
    STYLE_GREEN,
    STYLE_COUNT
} Style;

// Marks a change of style as a NUL and a number, which no name can imitate. Whoever prints the text
// turns the marks into escape codes.
static inline void text_add_style(Text *text, Style style) {
    text_add_bytes(text, (char[]){'\0', (char)style}, 2);
}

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
