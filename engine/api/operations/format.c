#include "api/operations/format.h"

#include "api/rules/assembly.h"
#include "base/output.h"
#include "format/format.h"

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

// A stream counts as changed whenever it is to be printed.
static void format_file(Task *task, RewriteSource file, bool prints, ReformattingVec *changes) {
    const char *path = file.name;
    char *bytes = (char *)file.bytes;
    size_t length = file.length;
    Error error;
    Source source;
    Text text;
    if (!bytes && file_read(task->arena, path, &bytes, &length, &error) != STATUS_OK) {
        task_fail(task, REWRITE_BAD_RULES, path, &error);
        return;
    }
    if (!source_from_bytes(task->arena, path, bytes, length, false, &task->diagnostics, &source) ||
        !format_rules(task->arena, &source, &task->diagnostics, &text))
        return;
    Text marked = {.arena = task->arena};
    text_format(&marked, "%s%s", string_starts_with(bytes, BYTE_ORDER_MARK) ? BYTE_ORDER_MARK : "",
                text_string(&text));
    text = format_with_line_ends(&marked, bytes, length);
    if (prints || text.length != length || memcmp(text_string(&text), bytes, length) != 0)
        PUSH(task->arena, *changes, (Reformatting){path, text});
}

// A link stays a link, and the file that it leads to is replaced.
static RewriteStatus write_change(Task *task, const Reformatting *change) {
    Output output;
    Error error;
    Status status =
        output_open(task->arena, task->files, assembly_resolve(task->arena, change->path),
                    INPUT_RULES, &output, &error);
    if (status == STATUS_OK) {
        output_write(&output, change->bytes.data, change->bytes.length);
        status = output_commit(&output, &error);
        output_close(&output);
    }
    return status == STATUS_OK ? REWRITE_OK
                               : task_fail(task, REWRITE_CANNOT_WRITE, PROGRAM_NAME, &error);
}

RewriteStatus format_files(Task *task, ReformattingVec *changes, const Text **streamed) {
    SourceVec files = {0};
    PROCEED(assembly_find_files(task, &files, &(Words){0}));
    bool writes = !task->options.only_checks, prints = false;
    for (int i = 0; i < files.count; i++) {
        prints = writes && files.items[i].bytes;
        if (prints && files.count > 1) {
            report_error(&task->diagnostics, files.items[i].name,
                         "a stream is printed, so it must come alone");
            return REWRITE_BAD_USAGE;
        }
        format_file(task, files.items[i], prints, changes);
    }
    if (task->diagnostics.errors)
        return REWRITE_BAD_RULES;
    *streamed = prints && changes->count ? &changes->items[0].bytes : NULL;
    for (int i = 0; i < changes->count && writes && !prints; i++)
        PROCEED(write_change(task, &changes->items[i]));
    return REWRITE_OK;
}
