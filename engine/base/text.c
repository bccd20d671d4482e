#include "base/text.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/json.h"

static const char REPLACEMENT[] = "\xEF\xBF\xBD";

void text_grow(Text *text, size_t extra) {
    size_t needed = text->length + extra + 1;
    size_t capacity = 2 * text->capacity > needed ? 2 * text->capacity : needed + 48;
    char *data = arena_take(text->arena, capacity, 1);
    if (text->length)
        memcpy(data, text->data, text->length);
    text->data = data;
    text->capacity = capacity;
}

void text_add_count(Text *text, uint64_t count) {
    char digits[20], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + count % 10);
    while (count /= 10);
    text_add_bytes(text, first, (size_t)(digits + sizeof digits - first));
}

void text_format(Text *text, const char *format, ...) {
    char *end = text_room(text, 0);
    size_t room = text->capacity - text->length;
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(end, room, format, arguments);
    va_end(arguments);
    if (length >= room) {
        va_start(arguments, format);
        vsnprintf(text_room(text, length), length + 1, format, arguments);
        va_end(arguments);
    }
    text->length += length;
}

int float_digits(double value, bool single, int least) {
    char digits[40];
    for (; least < DBL_DECIMAL_DIG; least++) {
        snprintf(digits, sizeof digits, "%.*g", least, value);
        if ((single ? strtof(digits, NULL) : strtod(digits, NULL)) == value)
            break;
    }
    return least;
}

void text_add_float(Text *text, double value, bool single) {
    enum { PLAIN_DIGITS = 6 }; // With fewer, %g would write 100 as 1e+02.
    if (isfinite(value))
        text_format(text, "%.*g", float_digits(single ? (float)value : value, single, PLAIN_DIGITS),
                    value);
    else
        text_add(text, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
}

int utf8_length(const char *string) {
    const unsigned char *bytes = (const unsigned char *)string;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4)
        return 0;
    int length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    // The second byte's range rules out overlong forms, surrogates and what is beyond Unicode.
    int low = bytes[0] == 0xE0 ? 0xA0 : bytes[0] == 0xF0 ? 0x90 : 0x80;
    int high = bytes[0] == 0xED ? 0x9F : bytes[0] == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < low || bytes[1] > high)
        return 0;
    for (int i = 2; i < length; i++)
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
    return length;
}

// The code of the control character that starts a string, or -1. Those from U+0080 take two bytes.
static int control_code(const char *string) {
    const unsigned char *bytes = (const unsigned char *)string;
    if (bytes[0] < ' ' || bytes[0] == 0x7F)
        return bytes[0];
    return bytes[0] == 0xC2 && bytes[1] >= 0x80 && bytes[1] < 0xA0 ? bytes[1] : -1;
}

const char *text_add_character(Text *text, const char *string) {
    int length = utf8_length(string);
    if (length == 0)
        text_add(text, REPLACEMENT);
    else if (control_code(string) >= 0)
        text_add(text, " ");
    else
        text_add_bytes(text, string, (size_t)length);
    return string + (length ? length : 1);
}

void text_add_printable(Text *text, const char *bytes, size_t length) {
    const char *end = bytes + length, *plain = bytes;
    while (bytes < end) {
        int size = utf8_length(bytes);
        if (size && size <= end - bytes &&
            (control_code(bytes) < 0 || *bytes == '\n' || *bytes == '\t')) {
            bytes += size;
            continue;
        }
        text_add_bytes(text, plain, (size_t)(bytes - plain));
        text_format(text, "\\x%02x", (unsigned char)*bytes);
        plain = ++bytes;
    }
    text_add_bytes(text, plain, (size_t)(end - plain));
}

const char *string_printable(Arena *arena, const char *string) {
    Text text = {.arena = arena};
    text_add_printable(&text, string, strlen(string));
    return text_string(&text);
}

void text_add_unicode(Text *text, const char *bytes, size_t length) {
    for (const char *end = bytes + length; bytes < end;) {
        const char *plain = bytes;
        while (bytes < end && *bytes >= ' ' && *bytes <= '~')
            bytes++;
        text_add_bytes(text, plain, (size_t)(bytes - plain));
        if (bytes < end && control_code(bytes) >= 0) {
            text_format(text, "\\u%04x", (unsigned)control_code(bytes));
            bytes += utf8_length(bytes);
        } else if (bytes < end) {
            bytes = text_add_character(text, bytes);
        }
    }
}

void text_add_json(Text *text, const char *string) {
    json_string(json_new(text), NULL, string);
}

void text_add_markup(Text *text, const char *string) {
    static const char reserved[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    while (*string) {
        const char *found = strchr(reserved, *string);
        if (found) {
            text_add(text, entities[found - reserved]);
            string++;
        } else if (*string == '\n' || *string == '\t') {
            text_add_bytes(text, string++, 1);
        } else if (string_starts_with(string, "\xEF\xBF\xBE") ||
                   string_starts_with(string, "\xEF\xBF\xBF")) { // XML has no U+FFFE or U+FFFF.
            text_add(text, REPLACEMENT);
            string += utf8_length(string);
        } else {
            string = text_add_character(text, string);
        }
    }
}

const char *text_string(const Text *text) {
    if (!text->data)
        return "";
    text->data[text->length] = '\0'; // The caller may have shortened it.
    return text->data;
}

bool string_starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool string_ends_with(const char *string, const char *suffix) {
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && string_equal(string + length - suffix_length, suffix);
}

enum { MAX_WORD_LENGTH = 63 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

// Insertions, deletions, changes and swaps of neighbours, ignoring case.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int64_t cost[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int64_t best = min_i64(min_i64(cost[i - 1][j], cost[i][j - 1]) + 1,
                                   cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = min_i64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return (int)cost[a_length][b_length];
}

void suggestion_offer(Suggestion *suggestion, const char *candidate) {
    size_t length = strlen(suggestion->word), candidate_length = strlen(candidate);
    if (length > MAX_WORD_LENGTH || candidate_length > MAX_WORD_LENGTH)
        return;
    int distance = edit_distance(suggestion->word, (int)length, candidate, (int)candidate_length);
    int allowed = (int)max_i64(1, ((int64_t)length + 1) / 3);
    if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
