// Reading JSON into a tree in an arena, through yajl.
#pragma once

#include "base/status.h"
#include "base/text.h"

typedef enum JsonKind {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
} JsonKind;

typedef struct JsonValue {
    JsonKind kind;
    const char *key;  // Within an object.
    const char *text; // A string's bytes, or how a number or a bool is spelt. A NUL follows.
    size_t length;
    VEC(struct JsonValue *) items;
} JsonValue;

Status json_read(Arena *arena, const char *bytes, size_t length, const JsonValue **value,
                 Error *error);

// A path is keys with dots between them. What is absent reads as null, and never as NULL.
const JsonValue *json_at(const JsonValue *value, const char *path);
// NULL unless it is a string.
const char *json_string_at(const JsonValue *value, const char *path);
// `fallback` unless it is an integer that fits.
int64_t json_int_at(const JsonValue *value, const char *path, int64_t fallback);
