// The modes that change the database: --compile, --forget and --prune.
#include "command/modes/modes.h"

#include <inttypes.h>

#include "command/rules/assembly.h"
#include "command/rules/database.h"

enum { MAX_ATTEMPTS = 64 };

// Says what the user's items are to be, given a library of the shipped ones.
typedef Exit Edit(Session *session, Assembly *assembly);

// An edit is worked out without a lock, and again if another process has got in first.
static Exit apply_edit(Session *session, Edit *edit, DatabaseUse use, Assembly *assembly) {
    Status status = STATUS_UNDECIDED;
    Error error;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && status == STATUS_UNDECIDED; attempt++) {
        PROCEED(database_open(session, attempt ? use : DATABASE_NEEDED));
        PROCEED(edit(session, assembly));
        if (assembly->stranded) {
            report_error(&session->diagnostics, session->database,
                         "nothing was changed, because other stored rules need an op as it "
                         "is; name their files too");
            return EXIT_BAD_INPUT;
        }
        // A missing file is made only now, so that a refused edit leaves none behind.
        if (session->store)
            status = store_replace_items(session->store, &session->stored, assembly->items.items,
                                         assembly->items.count, &error);
    }
    return status == STATUS_OK ? EXIT_OK : session_refuse(session, session->database, &error);
}

static void report_items(Session *session, const Assembly *assembly) {
    int ops = 0, rules = 0;
    for (int i = 0; i < assembly->items.count; i++) {
        const ItemUpdate *update = &assembly->items.items[i];
        *((update->rule ? update->rule->kind == RULE_OP : update->item.is_op) ? &ops : &rules) += 1;
    }
    Text text = session_text(session);
    if (session->options.format == FORMAT_JSON)
        text_format(&text, "{\"compiled\": %d, \"user_rules\": %d, \"user_ops\": %d}\n",
                    assembly->compiled.count, rules, ops);
    else
        text_format(&text, "%s holds the shipped library, and %d rule%s and %d op%s of yours.\n",
                    session->database, rules, rules == 1 ? "" : "s", ops, ops == 1 ? "" : "s");
    session_print(session, stdout, &text);
}

static Exit add_files(Session *session, Assembly *assembly) {
    return assembly_load(session, &session->options.operands, assembly);
}

Exit mode_compile(Session *session) {
    Assembly assembly;
    PROCEED(apply_edit(session, add_files, DATABASE_CREATED, &assembly));
    report_items(session, &assembly);
    return EXIT_OK;
}

static Exit check_stored(Session *session, const char *word) {
    Suggestion suggestion = {.word = word};
    for (int i = 0; i < session->stored.count; i++) {
        if (assembly_covers(word, &session->stored.items[i]))
            return EXIT_OK;
        suggestion_offer(&suggestion, session->stored.items[i].name);
    }
    report_error(&session->diagnostics, session->database,
                 "none of your stored rules is, or is from, '%s'%s", word,
                 suggestion.best
                     ? arena_format(session->arena, "; did you mean '%s'?", suggestion.best)
                     : "");
    return EXIT_BAD_INPUT;
}

static Exit remove_items(Session *session, Assembly *assembly) {
    Words words = {0};
    for (int i = 0; i < session->options.operands.count; i++) {
        const char *word = session->options.operands.items[i];
        bool is_name = false;
        for (int k = 0; k < session->stored.count; k++)
            is_name |= string_equal(word, session->stored.items[k].name);
        if (!is_name && (strpbrk(word, "./") || folder_exists(word)))
            word = assembly_resolve(session->arena, word);
        PROCEED(check_stored(session, word));
        PUSH(session->arena, words, word);
    }
    assembly_build(session, session->library, &words, &(Words){0}, &session->diagnostics, assembly);
    return EXIT_OK;
}

Exit mode_forget(Session *session) {
    Assembly assembly;
    PROCEED(apply_edit(session, remove_items, DATABASE_EDITED, &assembly));
    report_items(session, &assembly);
    return EXIT_OK;
}

Exit mode_prune(Session *session) {
    PROCEED(database_open(session, DATABASE_EDITED));
    int64_t dropped;
    Error error;
    if (store_prune(session->store, session->options.kept_runs, &dropped, &error) != STATUS_OK)
        return session_refuse(session, session->database, &error);
    Text text = session_text(session);
    if (session->options.format == FORMAT_JSON)
        text_format(&text, "{\"dropped\": %" PRId64 "}\n", dropped);
    else
        text_format(&text, "Dropped %" PRId64 " run%s from %s.\n", dropped, dropped == 1 ? "" : "s",
                    session->database);
    session_print(session, stdout, &text);
    return EXIT_OK;
}
