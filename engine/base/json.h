// Writing JSON into a Text, through yajl. Each function takes the key of the member that it adds,
// which is NULL within an array and at the top.
#pragma once

#include "base/text.h"

typedef struct Json Json;

// It lives in the text's arena, and adds one value to the text.
Json *json_new(Text *text);
// The same, spaced for people and with an object begun. Ending it ends the line too.
Json *json_report(Text *text);
void json_end_report(Json *json);

// An object in an array, on a line of its own.
void json_row(Json *json);
void json_object(Json *json, const char *key);
void json_end_object(Json *json);
void json_array(Json *json, const char *key);
void json_end_array(Json *json);

void json_null(Json *json, const char *key);
void json_bool(Json *json, const char *key, bool value);
void json_int(Json *json, const char *key, int64_t value);
// A finite number, in the shortest digits that read back as it.
void json_float(Json *json, const char *key, double value);
// NULL gives null. Bytes that are not UTF-8 become U+FFFD.
void json_string(Json *json, const char *key, const char *string);
// The same, for bytes that may hold a NUL and are followed by one.
void json_bytes(Json *json, const char *key, const char *bytes, size_t length);
void json_strings(Json *json, const char *key, const char *const *strings, int count);
