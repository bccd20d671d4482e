// What the fuzz targets share. Besides running clean under the sanitizers, a model that loads must
// be sound, and what is written of it must load again.
#pragma once

#include <stdlib.h>

#include "ir/order.h"
#include "language/library.h"
#include "onnx/onnx.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// No such folder exists, so no input can make a target open a file.
#define FUZZ_PATH "/dev/null/fuzzed"

// Loading the library takes longer than most inputs do, so it is kept.
static inline const OpTable *fuzz_ops(void) {
    static Arena arena;
    static const Library *library;
    if (!library)
        library = library_shipped(&arena);
    return library->ops;
}

static inline void fuzz_require(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "fuzz: %s\n", what);
    abort();
}

// The input's length picks the options, so that the seeds stay plain files.
static inline LoadOptions fuzz_options(size_t size) {
    return (LoadOptions){.opset = size % 4 == 1 ? DEFAULT_OPSET : 0,
                         .inline_functions = size % 4 == 2};
}

// Takes the model, which may be NULL.
static inline void fuzz_round_trip(Model *model, size_t size) {
    if (!model)
        return;
    Arena arena = {0};
    Error error;
    Diagnostics quiet = {0};
    SaveOptions options = {.verbatim = size % 3 == 0};
    LoadOptions again_options = {.inline_functions = fuzz_options(size).inline_functions};
    Text bytes = {.arena = &arena}, text = {.arena = &arena};
    fuzz_require(model_verify(model, &error) == STATUS_OK, error.message);
    if (onnx_encode(model, &options, &bytes, &error) == STATUS_OK) {
        Model *again = onnx_load_bytes(FUZZ_PATH, bytes.data, bytes.length, model->ops,
                                       &again_options, &quiet);
        if (!again)
            onnx_load_bytes(FUZZ_PATH, bytes.data, bytes.length, model->ops, &again_options,
                            &(Diagnostics){.stream = stderr});
        fuzz_require(again, "what was written does not load");
        onnx_close(again);
    }
    // Text cannot hold all that a corrupt file can, so this need not load.
    if (onnx_print(model, &options, &text, &error) == STATUS_OK)
        onnx_close(onnx_load_text(&(Source){FUZZ_PATH, text_string(&text), text.length}, model->ops,
                                  NULL, &quiet));
    onnx_close(model);
    arena_free(&arena);
}
