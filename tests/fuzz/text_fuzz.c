// The parser of ONNX text, with its messages.
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    char messages[4096];
    Diagnostics diagnostics = {.stream = fmemopen(messages, sizeof messages, "w")};
    LoadOptions options = fuzz_options(size);
    Source source;
    if (source_from_bytes(&arena, FUZZ_PATH, data, size, true, &diagnostics, &source)) {
        Model *model = onnx_load_text(&source, fuzz_ops(), &options, &diagnostics);
        fuzz_require(!model == (diagnostics.errors > 0), "an error must mean a refusal");
        fuzz_round_trip(model, size);
    }
    fclose(diagnostics.stream);
    arena_free(&arena);
    return 0;
}
