// The formatter. It must take all that parses, keep every character but white space, and leave its
// own output alone.
#include "format/format.h"
#include "language/compiler/syntax.h"
#include "tests/fuzz/fuzz.h"

static const char *without_spaces(Arena *arena, const char *string) {
    Text text = {.arena = arena};
    for (; *string; string++)
        text_add_bytes(&text, string, !strchr(" \t\n\f", *string));
    return text_string(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Diagnostics parsing = {0}, quiet = {0};
    Source source;
    Text once, twice;
    if (source_from_bytes(&arena, FUZZ_PATH, data, size, false, &quiet, &source)) {
        syntax_parse(&arena, &source, &parsing, false);
        fuzz_require(format_rules(&arena, &source, &quiet, &once) == !parsing.errors,
                     "only a syntax error may stop the formatter");
        if (!parsing.errors) {
            Source formatted = {FUZZ_PATH, text_string(&once), once.length};
            fuzz_require(format_rules(&arena, &formatted, &quiet, &twice) &&
                             string_equal(formatted.text, text_string(&twice)),
                         "formatting again must change nothing");
            fuzz_require(string_equal(without_spaces(&arena, source.text),
                                      without_spaces(&arena, formatted.text)),
                         "only white space may change");
        }
    }
    arena_free(&arena);
    return 0;
}
