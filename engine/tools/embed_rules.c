// embed_rules FOLDER OUT.c: compiles the library while the program is built, and writes C that
// defines library_shipped from the items' code and the files' text.
#include "base/output.h"
#include "language/code.h"

// As a string literal, which C compilers read much faster than a list of numbers.
static void add_literal(Text *out, const char *bytes, size_t length) {
    text_add(out, "\"");
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (byte >= ' ' && byte <= '~' && !strchr("\"\\?", byte))
            text_add_bytes(out, &byte, 1);
        else
            text_format(out, "\\%03o", byte);
        if (i % 64 == 63)
            text_add(out, "\"\n\"");
    }
    text_add(out, "\"");
}

static Text write_program(const Library *library, const Source *sources, int count) {
    LibraryImage image = library_image(library, sources, count);
    Text out = {.arena = library->arena};
    text_add(&out, "// Written by embed_rules.\n#include \"language/code.h\"\n\n"
                   "static const unsigned char code[] =\n");
    add_literal(&out, (const char *)image.code, image.length);
    text_add(&out, ";\n\nstatic const Source sources[] = {\n");
    for (int i = 0; i < count; i++) {
        text_add(&out, "{");
        add_literal(&out, sources[i].path, strlen(sources[i].path));
        text_add(&out, ",\n");
        add_literal(&out, sources[i].text, sources[i].length);
        text_format(&out, ", %zu},\n", sources[i].length);
    }
    text_format(
        &out,
        "};\n\nLibrary *library_shipped(Arena *arena) {\n"
        "    return library_from_image(arena, &(LibraryImage){code, %zu, %d, %d, sources, %d});\n"
        "}\n",
        image.length, image.item_count, image.body_expr_count, count);
    return out;
}

static bool embed(Arena *arena, const char *folder, const char *path, Diagnostics *diagnostics) {
    PathList files = {0};
    Error error;
    if (file_find(arena, folder, ".rules", &files, &error) != STATUS_OK) {
        report_error(diagnostics, folder, "%s", error.message);
        return false;
    }
    Source *sources = NEW_ARRAY(arena, Source, files.count);
    for (int i = 0; i < files.count; i++)
        if (!source_read(arena, files.items[i], diagnostics, &sources[i]))
            return false;
    Library *library = library_new(arena);
    if (!library_compile(library, sources, files.count, diagnostics, NULL))
        return false;
    Text out = write_program(library, sources, files.count);
    if (file_write(NULL, path, out.data, out.length, &error) != STATUS_OK) {
        report_error(diagnostics, path, "%s", error.message);
        return false;
    }
    return true;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: embed_rules FOLDER OUT.c\n", stderr);
        return 2;
    }
    Arena arena = {0};
    Diagnostics diagnostics = {.stream = stderr};
    bool written = embed(&arena, argv[1], argv[2], &diagnostics);
    arena_free(&arena);
    return written ? 0 : 2;
}
