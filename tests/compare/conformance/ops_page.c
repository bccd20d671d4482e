// Prints docs/ops.md with its generated part written afresh.
//
//     ops_page PAGE LOG
//
// LOG is what node_tests printed for Debian's tests; its last line holds the counts.
#include <stdlib.h>

#include "base/file.h"
#include "language/library.h"

static const char MARKER[] = "<!-- `make ops-page` writes the rest of this page. -->\n";

static const char *spelling(const Op *op) {
    return op->file_name ? op->file_name : op->name;
}

static int by_spelling(const void *a, const void *b) {
    return strcmp(spelling(*(const Op *const *)a), spelling(*(const Op *const *)b));
}

static void print_row(const Op *op, const Rule *definition) {
    printf("| %s", spelling(op));
    if (!string_equal(spelling(op), op->name))
        printf(" (`%s` in rules)", op->name);
    if (!op->domain)
        printf(" | %d", op->since);
    printf(" |");
    for (int i = 0; i < op->param_count; i++)
        printf("%s `%s`", i > 0 ? "," : "", op->params[i].name);
    if (definition)
        printf(" | %s[%s](../%s) |\n", definition->primitive ? "primitive, in " : "",
               strrchr(definition->file, '/') + 1, definition->file);
    else
        printf(" | %s |\n", op->expand ? "derived" : "primitive");
}

// `domain` is NULL for the standard one.
static void print_table(Arena *arena, const OpTable *table, const char *domain) {
    VEC(const Op *) ops = {0};
    for (int id = 0; id < table->by_id.count; id++) {
        const Op *op = table->by_id.items[id];
        if (op && !(op->flags & (OP_INTERNAL | OP_GRADIENT)) &&
            (domain ? op->domain && string_equal(op->domain, domain) : op->since > 0))
            PUSH(arena, ops, op);
    }
    if (ops.count > 0)
        qsort(ops.items, (size_t)ops.count, sizeof(Op *), by_spelling);
    printf("\n## The %d %s ops\n\n| Op |%s Parameters | Defined |\n|---|---|---|%s\n", ops.count,
           domain ? domain : "standard", domain ? "" : " Since |", domain ? "" : "---|");
    for (int i = 0; i < ops.count; i++)
        print_row(ops.items[i], op_definition(table, ops.items[i]));
}

static Status print_page(Arena *arena, const char *page_path, const char *log_path, Error *error) {
    char *page, *log;
    size_t length;
    TRY(file_read(arena, page_path, &page, &length, error));
    TRY(file_read(arena, log_path, &log, &length, error));
    const char *marker = strstr(page, MARKER);
    if (!marker || length == 0)
        return fail(error, STATUS_INVALID, "the page has no marker, or the log is empty");
    log[length - 1] = '\0';
    const char *last_break = strrchr(log, '\n');
    printf("%.*s%s\nOf the node tests in Debian's libonnx-testdata, %s.\n", (int)(marker - page),
           page, MARKER, last_break ? last_break + 1 : log);
    const OpTable *ops = library_shipped(arena)->ops;
    print_table(arena, ops, NULL);
    print_table(arena, ops, "com.microsoft");
    print_table(arena, ops, "ai.graphcore");
    return STATUS_OK;
}

int main(int argc, char **argv) {
    Arena arena = {0};
    Error error;
    Status status = argc == 3 ? print_page(&arena, argv[1], argv[2], &error)
                              : fail(&error, STATUS_INVALID, "usage: ops_page PAGE LOG");
    if (status != STATUS_OK)
        fprintf(stderr, "%s\n", error.message);
    arena_free(&arena);
    return status != STATUS_OK;
}
