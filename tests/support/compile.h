// Compiles rule files that are held in strings, and keeps what the compiler says.
#pragma once

#include "language/library.h"

typedef struct Compiled {
    bool sound;
    int errors, warnings;
    const char *messages;
    RuleVec added;
} Compiled;

typedef struct TextFile {
    const char *path, *text;
} TextFile;

Compiled compile_files(Library *library, const TextFile *files, int count);
// As "t.rules".
Compiled compile_text(Library *library, const char *text);
// The last item of a text that must compile.
const Rule *compile_item(Library *library, const char *text);
