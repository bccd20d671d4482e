// The protobuf wire format: reading in place, and writing without copying large payloads.
//
// Readers never leave their bytes, and stop at the first malformed field. They do not report it:
// schema_validate does that, once, before anything else reads a file.
#pragma once

#include "base/text.h"

typedef struct Bytes {
    const uint8_t *data;
    size_t length;
} Bytes;

static inline Bytes bytes_of(const char *string) {
    return (Bytes){(const uint8_t *)string, strlen(string)};
}

static inline bool bytes_equal(Bytes a, Bytes b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool bytes_are(Bytes bytes, const char *string) {
    return bytes_equal(bytes, bytes_of(string));
}

static inline bool bytes_start_with(Bytes bytes, const char *prefix) {
    size_t length = strlen(prefix);
    return bytes.length >= length && memcmp(bytes.data, prefix, length) == 0;
}

// Whether a C string would cut them short.
static inline bool bytes_hold_nul(Bytes bytes) {
    return bytes.length > 0 && memchr(bytes.data, 0, bytes.length) != NULL;
}

static inline const char *bytes_string(Arena *arena, Bytes bytes) {
    return bytes.length > 0 ? arena_string(arena, (const char *)bytes.data, bytes.length) : "";
}

// The arguments of a "%.*s" in a message.
#define SHOWN(bytes)                                                                               \
    (int)((bytes).length < 200 ? (bytes).length : 200),                                            \
        ((bytes).data ? (const char *)(bytes).data : "")

// ---- Reading

// A group is an old way to nest fields. ONNX has none, but a field that is unknown may be one.
typedef enum WireType {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_BYTES,
    WIRE_GROUP,
    WIRE_GROUP_END,
    WIRE_FIXED32
} WireType;

typedef struct Field {
    uint32_t number;
    WireType type;
    uint64_t value; // For WIRE_BYTES, the length that the field claims.
    Bytes bytes;    // Empty unless WIRE_BYTES.
    Bytes whole;    // With its tag.
    Bytes rest;     // Of the message.
} Field;

// Takes a number, or the length that starts a WIRE_BYTES, off the front.
bool wire_take(Bytes *bytes, WireType type, uint64_t *value);
// The field at the front, whatever its form. Its number is 0 if it is malformed.
Field wire_any_field(Bytes rest);

// Steps to the next field. At a malformed one it returns false and leaves `rest` there. Inline, and
// never giving its argument away, so that a loop over fields runs in registers.
static inline bool wire_next(Field *field) {
    const uint8_t *at = field->rest.data;
    size_t left = field->rest.length;
    // Most fields have one byte of tag, and one of number or length.
    if (left >= 2 && at[0] >= 8 && !((at[0] & 0x85) | (at[1] & 0x80))) {
        size_t size = 2 + (at[0] & WIRE_BYTES ? (size_t)at[1] : 0);
        if (size > left)
            return false;
        *field = (Field){at[0] >> 3, (WireType)(at[0] & 7),   at[1], {at + 2, size - 2},
                         {at, size}, {at + size, left - size}};
        return true;
    }
    if (left == 0)
        return false;
    Field any = wire_any_field(field->rest);
    if (any.number != 0)
        *field = any;
    return any.number != 0;
}

static inline bool wire_next_numbered(Field *field, uint32_t number) {
    while (wire_next(field))
        if (field->number == number)
            return true;
    return false;
}

#define FOR_FIELDS(field, message) for (Field field = {.rest = (message)}; wire_next(&field);)
#define FOR_REPEATED(field, message, number)                                                       \
    for (Field field = {.rest = (message)}; wire_next_numbered(&field, (number));)

// The message from its first field with at least this number on, which holds all such fields. Files
// list a graph's nodes first, so this spares searches for other fields a walk over them.
Bytes wire_from(Bytes message, uint32_t number);
// The last such field; if there is none, `data` is NULL or the result is 0.
Bytes wire_bytes(Bytes message, uint32_t number);
int64_t wire_int(Bytes message, uint32_t number);
bool wire_has(Bytes message, uint32_t number);

// Walks a repeated number, packed or not.
typedef struct Numbers {
    uint32_t number;
    WireType type;
    uint64_t value;
    Field field;
} Numbers;

bool wire_next_number(Numbers *numbers);
int64_t wire_count_numbers(Bytes message, uint32_t number, WireType type);

#define FOR_NUMBERS(each, message, field_number, wire_type)                                        \
    for (Numbers each = {.number = (field_number), .type = (wire_type), .field.rest = (message)};  \
         wire_next_number(&each);)

float wire_float(uint64_t bits);
double wire_double(uint64_t bits);
uint32_t wire_float_bits(float value);
uint64_t wire_double_bits(double value);

// ---- Writing

// A payload that stays where it is, and belongs before buffer.data[at].
typedef struct Splice {
    size_t at;
    Bytes bytes;
} Splice;

// Start one as (Writer){.buffer.arena = arena}.
typedef struct Writer {
    Text buffer;
    VEC(Splice) splices;
    size_t spliced;
} Writer;

typedef struct Nested {
    size_t at, spliced;
    int splice_count;
} Nested;

static inline size_t wire_length(const Writer *writer) {
    return writer->buffer.length + writer->spliced;
}

size_t wire_varint_size(uint64_t value);
// A number with no tag, as in a packed field.
void wire_put_bare(Writer *writer, WireType type, uint64_t value);
// A tag and a number; for WIRE_BYTES, the length of a payload that the caller adds.
void wire_put_number(Writer *writer, uint32_t number, WireType type, uint64_t value);
// Bytes that are large are spliced, and so must outlive the writer.
void wire_put_raw(Writer *writer, Bytes bytes);
void wire_put_bytes(Writer *writer, uint32_t number, Bytes bytes);
void wire_put_string(Writer *writer, uint32_t number, const char *string);
void wire_put_int(Writer *writer, uint32_t number, int64_t value);
// What is written between these two is one nested message.
Nested wire_begin(Writer *writer, uint32_t number);
void wire_end(Writer *writer, Nested nested);
// Adds all that was written to a text.
void wire_append(const Writer *writer, Text *text);
// All that was written, in one piece in the writer's arena.
Bytes wire_flatten(const Writer *writer);
