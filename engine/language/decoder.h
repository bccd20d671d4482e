// The state of reading an item's code, and its scalars. Only the decode*.c files include this.
//
// The first fault is kept and empties the input. Every later read then gives 0 or "", so counts
// become 0 and the recursion unwinds without tests at each step.
#pragma once

#include "language/code.h"

typedef VEC(const Op *) OpVec;

typedef struct Decoder {
    Arena *arena;
    const OpTable *table;
    const Table *renamed;
    const unsigned char *next, *end;
    Error *error;
    Status status;
    Rule *rule;
    size_t source_length;
    BodyPool *shipped;
    OpVec ops;
    uint64_t hash;
    Expr *pool; // The expressions of a body, or of all the patterns, are one allocation.
    int pool_count;
    int slot_count; // Of the case.
    bool *bound;    // Which of its slots have been given a value so far.
    int each_runs;  // How many PATTERN_EACH it has so far.
    bool in_each;
} Decoder;

static inline void stop(Decoder *decoder, Status status) {
    decoder->status = status;
    decoder->next = decoder->end;
}

static inline bool expect(Decoder *decoder, bool condition, const char *what) {
    if (!condition && decoder->status == STATUS_OK)
        stop(decoder, fail(decoder->error, STATUS_INVALID, "its code is corrupt: bad %s", what));
    return decoder->status == STATUS_OK;
}

// ---- Scalars

static inline uint64_t get_long_number(Decoder *decoder) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && decoder->next < decoder->end; shift += 7) {
        unsigned char byte = *decoder->next++;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return number;
    }
    expect(decoder, false, "number");
    return 0;
}

static inline uint64_t get_number(Decoder *decoder) {
    if (decoder->next < decoder->end && *decoder->next < 0x80)
        return *decoder->next++;
    return get_long_number(decoder);
}

// In [0, most].
static inline int get_bounded(Decoder *decoder, int64_t most, const char *what) {
    uint64_t number = get_number(decoder);
    if (most >= 0 && number <= (uint64_t)most)
        return (int)number;
    expect(decoder, false, what);
    return 0;
}

// Of things that each take at least a byte.
static inline int get_count(Decoder *decoder) {
    return get_bounded(decoder, decoder->end - decoder->next - 1, "count");
}

static inline int64_t get_signed(Decoder *decoder) {
    uint64_t number = get_number(decoder);
    return (int64_t)(number >> 1 ^ (0 - (number & 1)));
}

static inline uint64_t get_word(Decoder *decoder) {
    uint64_t word = 0;
    if (expect(decoder, decoder->end - decoder->next >= 8, "length"))
        for (int i = 0; i < 8; i++)
            word |= (uint64_t)*decoder->next++ << 8 * i;
    return word;
}

static inline double get_float(Decoder *decoder) {
    uint64_t bits = get_word(decoder);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline const char *get_string(Decoder *decoder) {
    int length = get_count(decoder);
    const char *string = (const char *)decoder->next;
    if (!expect(decoder, decoder->end - decoder->next > length && !string[length], "string"))
        return "";
    decoder->next += length + 1;
    return string;
}

static inline const char *get_name(Decoder *decoder) {
    const char *name = get_string(decoder);
    expect(decoder, *name, "name");
    return name;
}

static inline const char *get_optional_string(Decoder *decoder) {
    const char *string = get_string(decoder);
    return *string ? string : NULL;
}

static inline DType get_dtype(Decoder *decoder) {
    DType dtype = (DType)get_bounded(decoder, DTYPE_LIMIT, "dtype");
    expect(decoder, dtype == DTYPE_UNKNOWN || dtype_in(dtype, DTYPES_ALL), "dtype");
    return dtype;
}

// The op of an `op` item.
Op *decode_signature(Decoder *decoder);
