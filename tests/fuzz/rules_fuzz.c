// The parser and the compiler of rule files, with their messages.
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    char messages[4096];
    Diagnostics diagnostics = {.stream = fmemopen(messages, sizeof messages, "w")};
    Source source;
    if (source_from_bytes(&arena, FUZZ_PATH, data, size, false, &diagnostics, &source)) {
        // Without the shipped rules a run is quicker, and their own files do not clash with them.
        Library *library = size % 32 == 0 ? library_shipped(&arena) : library_new(&arena);
        bool compiled = library_compile(library, &source, 1, &diagnostics, NULL);
        fuzz_require(compiled == (diagnostics.errors == 0), "an error must mean a refusal");
    }
    fclose(diagnostics.stream);
    arena_free(&arena);
    return 0;
}
