// yajl's own tree would end a string at a NUL, and free a deep document by recursion.
#include "base/json_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <yajl/yajl_parse.h>

#include "base/guard.h"

typedef struct TreeBuilder {
    Arena *arena;
    VEC(JsonValue *) open; // The first is an array that holds the document.
    const char *key;
} TreeBuilder;

static JsonValue *add(TreeBuilder *builder, JsonKind kind, const void *text, size_t length) {
    JsonValue *value = NEW(builder->arena, JsonValue);
    *value = (JsonValue){kind, builder->key, arena_string(builder->arena, text, length),
                         .length = length};
    builder->key = NULL;
    PUSH(builder->arena, builder->open.items[builder->open.count - 1]->items, value);
    return value;
}

static int read_null(void *builder) {
    return add(builder, JSON_NULL, "", 0) != NULL;
}

static int read_bool(void *builder, int value) {
    const char *text = value ? "true" : "false";
    return add(builder, JSON_BOOL, text, strlen(text)) != NULL;
}

static int read_number(void *builder, const char *text, size_t length) {
    return add(builder, JSON_NUMBER, text, length) != NULL;
}

static int read_string(void *builder, const unsigned char *text, size_t length) {
    return add(builder, JSON_STRING, text, length) != NULL;
}

static int read_key(void *context, const unsigned char *text, size_t length) {
    TreeBuilder *builder = context;
    builder->key = arena_string(builder->arena, (const char *)text, length);
    return 1;
}

static int open_value(TreeBuilder *builder, JsonKind kind) {
    JsonValue *value = add(builder, kind, "", 0);
    PUSH(builder->arena, builder->open, value);
    return 1;
}

static int open_object(void *builder) {
    return open_value(builder, JSON_OBJECT);
}

static int open_array(void *builder) {
    return open_value(builder, JSON_ARRAY);
}

static int close_value(void *builder) {
    ((TreeBuilder *)builder)->open.count--;
    return 1;
}

static void free_parser(void *parser) {
    guard_drop(parser);
    yajl_free(parser);
}

Status json_read(Arena *arena, const char *bytes, size_t length, const JsonValue **value,
                 Error *error) {
    static const yajl_callbacks callbacks = {read_null,   read_bool,   NULL,        NULL,
                                             read_number, read_string, open_object, read_key,
                                             close_value, open_array,  close_value};
    TreeBuilder builder = {.arena = arena};
    JsonValue *document = NEW(arena, JsonValue);
    PUSH(arena, builder.open, document);
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &builder);
    guard_hold(free_parser, parser);
    yajl_config(parser, yajl_dont_validate_strings, 1);
    Status status = STATUS_OK;
    if (yajl_parse(parser, (const unsigned char *)bytes, length) == yajl_status_ok &&
        yajl_complete_parse(parser) == yajl_status_ok) {
        *value = document->items.items[0];
    } else {
        unsigned char *reason = yajl_get_error(parser, 0, NULL, 0);
        status =
            fail(error, STATUS_INVALID, "%.*s", (int)strcspn((char *)reason, "\n"), (char *)reason);
        yajl_free_error(parser, reason);
    }
    free_parser(parser);
    return status;
}

const JsonValue *json_at(const JsonValue *value, const char *path) {
    static const JsonValue absent = {JSON_NULL, .text = ""};
    size_t length = strcspn(path, ".");
    for (int i = 0; value->kind == JSON_OBJECT && i < value->items.count; i++) {
        const JsonValue *member = value->items.items[i];
        if (strncmp(member->key, path, length) == 0 && !member->key[length])
            return path[length] ? json_at(member, path + length + 1) : member;
    }
    return &absent;
}

const char *json_string_at(const JsonValue *value, const char *path) {
    value = json_at(value, path);
    return value->kind == JSON_STRING ? value->text : NULL;
}

int64_t json_int_at(const JsonValue *value, const char *path, int64_t fallback) {
    value = json_at(value, path);
    char *end;
    errno = 0;
    int64_t number = strtoll(value->text, &end, 10);
    return value->kind == JSON_NUMBER && !*end && !errno ? number : fallback;
}
