#include "base/json.h"

#include <yajl/yajl_gen.h>

struct Json {
    Text *text;
    yajl_gen generator;
    bool spaced, in_string, starts_row;
};

static void *allocate(void *arena, size_t size) {
    return arena_take(arena, size, 1);
}

static void release(void *arena, void *memory) {
    (void)arena, (void)memory;
}

// Only yajl's own buffer grows, and `print` takes its place.
static void *reallocate(void *arena, void *memory, size_t size) {
    (void)arena, (void)memory, (void)size;
    return NULL;
}

// yajl hands over a token at a time, or the part of a string between two escapes. It leaves alone
// what is not UTF-8, and some characters that a terminal would obey.
static void print(void *context, const char *bytes, size_t length) {
    Json *json = context;
    bool is_quote = length == 1 && *bytes == '"';
    json->in_string ^= is_quote;
    if (json->in_string && !is_quote) {
        text_add_unicode(json->text, bytes, length);
        return;
    }
    if (json->starts_row && *bytes == '{')
        text_add(json->text, "\n  ");
    text_add_bytes(json->text, bytes, length);
    if (json->spaced && !json->starts_row && (*bytes == ',' || *bytes == ':'))
        text_add(json->text, " ");
}

Json *json_new(Text *text) {
    Json *json = NEW(text->arena, Json);
    yajl_alloc_funcs memory = {allocate, reallocate, release, text->arena};
    *json = (Json){text, .generator = yajl_gen_alloc(&memory)};
    yajl_gen_config(json->generator, yajl_gen_print_callback, print, json);
    return json;
}

Json *json_report(Text *text) {
    Json *json = json_new(text);
    json->spaced = true;
    json_object(json, NULL);
    return json;
}

void json_end_report(Json *json) {
    json_end_object(json);
    text_add(json->text, "\n");
}

void json_row(Json *json) {
    json->starts_row = true;
    json_object(json, NULL);
    json->starts_row = false;
}

static yajl_gen member(Json *json, const char *key) {
    if (key)
        json_string(json, NULL, key);
    return json->generator;
}

void json_object(Json *json, const char *key) {
    yajl_gen_map_open(member(json, key));
}

void json_end_object(Json *json) {
    yajl_gen_map_close(json->generator);
}

void json_array(Json *json, const char *key) {
    yajl_gen_array_open(member(json, key));
}

void json_end_array(Json *json) {
    yajl_gen_array_close(json->generator);
}

void json_null(Json *json, const char *key) {
    yajl_gen_null(member(json, key));
}

void json_bool(Json *json, const char *key, bool value) {
    yajl_gen_bool(member(json, key), value);
}

void json_int(Json *json, const char *key, int64_t value) {
    yajl_gen_integer(member(json, key), value);
}

void json_float(Json *json, const char *key, double value) {
    Text digits = {.arena = json->text->arena};
    text_add_float(&digits, value, false);
    yajl_gen_number(member(json, key), digits.data, digits.length);
}

void json_bytes(Json *json, const char *key, const char *bytes, size_t length) {
    yajl_gen_string(member(json, key), (const unsigned char *)bytes, length);
}

void json_string(Json *json, const char *key, const char *string) {
    if (string)
        json_bytes(json, key, string, strlen(string));
    else
        json_null(json, key);
}

void json_strings(Json *json, const char *key, const char *const *strings, int count) {
    json_array(json, key);
    for (int i = 0; i < count; i++)
        json_string(json, NULL, strings[i]);
    json_end_array(json);
}
