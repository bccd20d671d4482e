#include "tests/support/compile.h"

#include <stdlib.h>

#include "tests/support/unit.h"

Compiled compile_files(Library *library, const TextFile *files, int count) {
    Source *sources = NEW_ARRAY(library->arena, Source, count);
    for (int i = 0; i < count; i++)
        sources[i] = (Source){files[i].path, files[i].text, strlen(files[i].text)};
    char *messages = NULL;
    size_t length = 0;
    Diagnostics diagnostics = {.stream = open_memstream(&messages, &length)};
    require(diagnostics.stream);
    Compiled result = {0};
    result.sound = library_compile(library, sources, count, &diagnostics, &result.added);
    fclose(diagnostics.stream);
    result.errors = diagnostics.errors;
    result.warnings = diagnostics.warnings;
    result.messages = arena_string(library->arena, messages, length);
    free(messages);
    return result;
}

Compiled compile_text(Library *library, const char *text) {
    return compile_files(library, &(TextFile){"t.rules", text}, 1);
}

const Rule *compile_item(Library *library, const char *text) {
    Compiled result = compile_text(library, text);
    if (!result.sound || result.added.count == 0)
        fail_msg("%s\n%s", text, result.messages);
    return result.added.items[result.added.count - 1];
}
