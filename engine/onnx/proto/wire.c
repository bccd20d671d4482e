#include "onnx/proto/wire.h"

enum { MAX_VARINT_BYTES = 10, SPLICED_FROM = 4096, MAX_GROUP = 100 };

static inline void skip(Bytes *bytes, size_t count) {
    bytes->data += count;
    bytes->length -= count;
}

static inline bool take_varint(Bytes *bytes, uint64_t *value) {
    uint64_t sum = 0;
    for (size_t i = 0; i < bytes->length && i < MAX_VARINT_BYTES; i++) {
        sum |= (uint64_t)(bytes->data[i] & 127) << (7 * i);
        if (bytes->data[i] < 128) {
            *value = sum;
            skip(bytes, i + 1);
            return true;
        }
    }
    return false;
}

static inline bool take(Bytes *bytes, WireType type, uint64_t *value) {
    if (type == WIRE_VARINT || type == WIRE_BYTES)
        return take_varint(bytes, value);
    size_t size = type == WIRE_FIXED32 ? 4 : 8;
    if ((type != WIRE_FIXED32 && type != WIRE_FIXED64) || bytes->length < size)
        return false;
    *value = 0;
    memcpy(value, bytes->data, size);
    skip(bytes, size);
    return true;
}

bool wire_take(Bytes *bytes, WireType type, uint64_t *value) {
    return take(bytes, type, value);
}

static Field field_within(Bytes rest, int groups);

// Takes the fields of a group, and the tag that ends it.
static bool take_group(Bytes *bytes, uint64_t start_tag, int groups) {
    while (groups < MAX_GROUP) {
        Bytes after = *bytes;
        uint64_t tag = 0;
        if (take_varint(&after, &tag) && tag == start_tag - WIRE_GROUP + WIRE_GROUP_END) {
            *bytes = after;
            return true;
        }
        Field field = field_within(*bytes, groups + 1);
        if (field.number == 0)
            break;
        *bytes = field.rest;
    }
    return false;
}

static Field field_within(Bytes rest, int groups) {
    Bytes after = rest;
    uint64_t tag = 0, value = 0;
    if (!take_varint(&after, &tag) || tag > UINT32_MAX ||
        !((tag & 7) == WIRE_GROUP ? take_group(&after, tag, groups)
                                  : take(&after, (WireType)(tag & 7), &value)))
        return (Field){0};
    uint64_t length = (tag & 7) == WIRE_BYTES ? value : 0;
    if (length > after.length)
        return (Field){0};
    Bytes payload = {after.data, length};
    skip(&after, length);
    return (Field){(uint32_t)(tag >> 3),
                   (WireType)(tag & 7),
                   value,
                   payload,
                   {rest.data, rest.length - after.length},
                   after};
}

Field wire_any_field(Bytes rest) {
    return field_within(rest, 0);
}

Bytes wire_from(Bytes message, uint32_t number) {
    FOR_FIELDS (field, message) {
        if (field.number >= number)
            break;
        message = field.rest;
    }
    return message;
}

Bytes wire_bytes(Bytes message, uint32_t number) {
    Bytes last = {0};
    FOR_REPEATED (field, message, number)
        last = field.bytes;
    return last;
}

int64_t wire_int(Bytes message, uint32_t number) {
    uint64_t last = 0;
    FOR_REPEATED (field, message, number)
        last = field.value;
    return (int64_t)last;
}

bool wire_has(Bytes message, uint32_t number) {
    Field field = {.rest = message};
    return wire_next_numbered(&field, number);
}

bool wire_next_number(Numbers *numbers) {
    while (!take(&numbers->field.bytes, numbers->type, &numbers->value)) {
        if (!wire_next_numbered(&numbers->field, numbers->number))
            return false;
        if (numbers->field.type != WIRE_BYTES) {
            numbers->value = numbers->field.value;
            break;
        }
    }
    return true;
}

int64_t wire_count_numbers(Bytes message, uint32_t number, WireType type) {
    int64_t count = 0;
    FOR_REPEATED (field, message, number) {
        if (field.type != WIRE_BYTES)
            count++;
        else if (type != WIRE_VARINT)
            count += (int64_t)(field.bytes.length / (type == WIRE_FIXED32 ? 4 : 8));
        else
            for (uint64_t value = 0; take_varint(&field.bytes, &value);)
                count++;
    }
    return count;
}

typedef union FloatBits {
    float number;
    uint32_t bits;
} FloatBits;

typedef union DoubleBits {
    double number;
    uint64_t bits;
} DoubleBits;

float wire_float(uint64_t bits) {
    return (FloatBits){.bits = (uint32_t)bits}.number;
}

double wire_double(uint64_t bits) {
    return (DoubleBits){.bits = bits}.number;
}

uint32_t wire_float_bits(float value) {
    return (FloatBits){.number = value}.bits;
}

uint64_t wire_double_bits(double value) {
    return (DoubleBits){.number = value}.bits;
}

static inline size_t encode(uint8_t *out, WireType type, uint64_t value) {
    if (type == WIRE_FIXED32 || type == WIRE_FIXED64) {
        memcpy(out, &value, sizeof value);
        return type == WIRE_FIXED32 ? 4 : 8;
    }
    size_t size = 0;
    for (; value >= 128; value >>= 7)
        out[size++] = (uint8_t)(value | 128);
    out[size++] = (uint8_t)value;
    return size;
}

size_t wire_varint_size(uint64_t value) {
    uint8_t bytes[MAX_VARINT_BYTES];
    return encode(bytes, WIRE_VARINT, value);
}

void wire_put_bare(Writer *writer, WireType type, uint64_t value) {
    uint8_t bytes[MAX_VARINT_BYTES];
    text_add_bytes(&writer->buffer, bytes, encode(bytes, type, value));
}

void wire_put_number(Writer *writer, uint32_t number, WireType type, uint64_t value) {
    uint8_t *end = (uint8_t *)text_room(&writer->buffer, (size_t)2 * MAX_VARINT_BYTES);
    size_t size = encode(end, WIRE_VARINT, (uint64_t)number << 3 | type);
    writer->buffer.length += size + encode(end + size, type, value);
}

void wire_put_raw(Writer *writer, Bytes bytes) {
    if (bytes.length >= SPLICED_FROM) {
        PUSH(writer->buffer.arena, writer->splices, (Splice){writer->buffer.length, bytes});
        writer->spliced += bytes.length;
    } else if (bytes.length > 0) {
        text_add_bytes(&writer->buffer, bytes.data, bytes.length);
    }
}

void wire_put_bytes(Writer *writer, uint32_t number, Bytes bytes) {
    wire_put_number(writer, number, WIRE_BYTES, bytes.length);
    wire_put_raw(writer, bytes);
}

void wire_put_string(Writer *writer, uint32_t number, const char *string) {
    wire_put_bytes(writer, number, bytes_of(string));
}

void wire_put_int(Writer *writer, uint32_t number, int64_t value) {
    wire_put_number(writer, number, WIRE_VARINT, (uint64_t)value);
}

Nested wire_begin(Writer *writer, uint32_t number) {
    wire_put_number(writer, number, WIRE_BYTES, 0);
    return (Nested){writer->buffer.length, writer->spliced, writer->splices.count};
}

// wire_begin left one byte for the length, which is enough for most messages. The others move up.
void wire_end(Writer *writer, Nested nested) {
    size_t buffered = writer->buffer.length - nested.at;
    uint8_t length[MAX_VARINT_BYTES];
    size_t extra = encode(length, WIRE_VARINT, buffered + writer->spliced - nested.spliced) - 1;
    if (extra > 0) {
        text_add_bytes(&writer->buffer, length, extra);
        char *start = writer->buffer.data + nested.at;
        memmove(start + extra, start, buffered);
        for (int i = nested.splice_count; i < writer->splices.count; i++)
            writer->splices.items[i].at += extra;
    }
    memcpy(writer->buffer.data + nested.at - 1, length, extra + 1);
}

void wire_append(const Writer *writer, Text *text) {
    const char *buffer = text_string(&writer->buffer);
    text_room(text, wire_length(writer));
    size_t done = 0;
    for (int i = 0; i < writer->splices.count; i++) {
        Splice splice = writer->splices.items[i];
        text_add_bytes(text, buffer + done, splice.at - done);
        text_add_bytes(text, splice.bytes.data, splice.bytes.length);
        done = splice.at;
    }
    text_add_bytes(text, buffer + done, writer->buffer.length - done);
}

Bytes wire_flatten(const Writer *writer) {
    Text flat = writer->buffer;
    if (writer->splices.count) {
        flat = (Text){.arena = writer->buffer.arena};
        wire_append(writer, &flat);
    }
    return (Bytes){(const uint8_t *)text_string(&flat), flat.length};
}
