#include "api/rules/edit.h"

#include "api/rules/database.h"

enum { MAX_ATTEMPTS = 64 };

// Says what the user's items are to be, given a library of the shipped ones.
typedef RewriteStatus Edit(Task *task, Assembly *assembly);

// An edit is worked out without a lock, and again if another process has got in first.
static RewriteStatus apply_edit(Task *task, Edit *edit, DatabaseUse use, Assembly *assembly) {
    Status status = STATUS_UNDECIDED;
    Error error;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && status == STATUS_UNDECIDED; attempt++) {
        PROCEED(database_open(task, attempt ? use : DATABASE_NEEDED));
        PROCEED(edit(task, assembly));
        if (assembly->stranded) {
            report_error(&task->diagnostics, task->database,
                         "nothing was changed, because other stored rules need an op as it "
                         "is; name their files too");
            return REWRITE_BAD_DATABASE;
        }
        // A missing file is made only now, so that a refused edit leaves none behind.
        if (task->store)
            status = store_replace_items(task->store, &task->stored, assembly->items.items,
                                         assembly->items.count, &error);
    }
    return status == STATUS_OK ? REWRITE_OK
                               : task_fail(task, REWRITE_BAD_DATABASE, task->database, &error);
}

RewriteStatus edit_compile(Task *task, Assembly *assembly) {
    return apply_edit(task, assembly_load, DATABASE_CREATED, assembly);
}

static RewriteStatus check_stored(Task *task, const char *word) {
    Suggestion suggestion = {.word = word};
    for (int i = 0; i < task->stored.count; i++) {
        if (assembly_covers(word, &task->stored.items[i]))
            return REWRITE_OK;
        suggestion_offer(&suggestion, task->stored.items[i].name);
    }
    report_error(
        &task->diagnostics, task->database, "none of your stored rules is, or is from, '%s'%s",
        word,
        suggestion.best ? arena_format(task->arena, "; did you mean '%s'?", suggestion.best) : "");
    return REWRITE_BAD_DATABASE;
}

static RewriteStatus remove_items(Task *task, Assembly *assembly) {
    Words words = {0};
    for (int i = 0; i < task->options.operands.count; i++) {
        const char *word = task->options.operands.items[i];
        bool is_name = false;
        for (int k = 0; k < task->stored.count; k++)
            is_name |= string_equal(word, task->stored.items[k].name);
        if (!is_name && (strpbrk(word, "./") || folder_exists(word)))
            word = assembly_resolve(task->arena, word);
        PROCEED(check_stored(task, word));
        PUSH(task->arena, words, word);
    }
    assembly_build(task, task->library, &words, &(SourceVec){0}, &task->diagnostics, assembly);
    return REWRITE_OK;
}

RewriteStatus edit_forget(Task *task, Assembly *assembly) {
    return apply_edit(task, remove_items, DATABASE_EDITED, assembly);
}

RewriteStatus edit_prune(Task *task, int kept_runs, int64_t *dropped) {
    PROCEED(database_open(task, DATABASE_EDITED));
    Error error;
    return store_prune(task->store, kept_runs, dropped, &error) == STATUS_OK
               ? REWRITE_OK
               : task_fail(task, REWRITE_BAD_DATABASE, task->database, &error);
}
