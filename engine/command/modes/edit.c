// The modes that change the database: --compile, --forget and --prune.
#include "command/modes/modes.h"

#include <inttypes.h>

#include "api/rules/edit.h"
#include "base/json.h"

static void report_items(Session *session, const Assembly *assembly) {
    int ops = 0, rules = 0;
    for (int i = 0; i < assembly->items.count; i++) {
        const ItemUpdate *update = &assembly->items.items[i];
        *((update->rule ? update->rule->kind == RULE_OP : update->item.is_op) ? &ops : &rules) += 1;
    }
    Text text = session_text(session);
    if (session->task.options.format == FORMAT_JSON) {
        Json *json = json_report(&text);
        json_int(json, "compiled", assembly->compiled.count);
        json_int(json, "user_rules", rules);
        json_int(json, "user_ops", ops);
        json_end_report(json);
    } else {
        text_format(&text, "%s holds the shipped library, and %d rule%s and %d op%s of yours.\n",
                    session->task.database, rules, rules == 1 ? "" : "s", ops, ops == 1 ? "" : "s");
    }
    session_print(session, stdout, &text);
}

RewriteStatus mode_compile(Session *session) {
    session->task.options.rule_paths = session->task.options.operands;
    Assembly assembly;
    PROCEED(edit_compile(&session->task, &assembly));
    report_items(session, &assembly);
    return REWRITE_OK;
}

RewriteStatus mode_forget(Session *session) {
    Assembly assembly;
    PROCEED(edit_forget(&session->task, &assembly));
    report_items(session, &assembly);
    return REWRITE_OK;
}

RewriteStatus mode_prune(Session *session) {
    Task *task = &session->task;
    int64_t dropped;
    PROCEED(edit_prune(task, task->options.kept_runs, &dropped));
    Text text = session_text(session);
    if (task->options.format == FORMAT_JSON) {
        Json *json = json_report(&text);
        json_int(json, "dropped", dropped);
        json_end_report(json);
    } else {
        text_format(&text, "Dropped %" PRId64 " run%s from %s.\n", dropped, dropped == 1 ? "" : "s",
                    task->database);
    }
    session_print(session, stdout, &text);
    return REWRITE_OK;
}
