#include "tests/support/model_text.h"

#include <stdlib.h>

#include "tests/support/unit.h"

static Model *load(Arena *arena, const OpTable *ops, const char *text, const LoadOptions *options,
                   const char **report) {
    if (text[0] != '<')
        text = arena_format(
            arena, "<ir_version: 10, opset_import: [\"\" : 18, \"ai.graphcore\" : 1]> %s", text);
    char *messages = NULL;
    size_t length = 0;
    Diagnostics diagnostics = {.stream = open_memstream(&messages, &length)};
    require(diagnostics.stream);
    Source source = {"test.onnxtxt", text, strlen(text)};
    Model *model = onnx_load_text(&source, ops, options, &diagnostics);
    fclose(diagnostics.stream);
    *report = arena_string(arena, messages, length);
    free(messages);
    return model;
}

Model *model_from_text(const OpTable *ops, const char *text, const LoadOptions *options) {
    Arena arena = {0};
    const char *report = NULL;
    Model *model = load(&arena, ops, text, options, &report);
    if (!model)
        fail_msg("%s", report);
    arena_free(&arena);
    return model;
}

const char *model_text_error(Arena *arena, const OpTable *ops, const char *text,
                             const LoadOptions *options) {
    const char *report = NULL;
    if (load(arena, ops, text, options, &report))
        fail_msg("this should not load: %s", text);
    return report;
}

const char *model_to_text(Arena *arena, const Model *model) {
    Text text = {.arena = arena};
    Error error;
    assert_ok(onnx_print(model, NULL, &text, &error), &error);
    return text_string(&text);
}
