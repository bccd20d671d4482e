// The modes that change the database: --compile, --forget and --prune.
#include "command/modes/modes.h"

#include <inttypes.h>

#include "api/rules/edit.h"
#include "base/json.h"

static void report_items(Session *session, const Assembly *assembly) {
    int ops = 0, rules = 0, accepts = 0;
    for (int i = 0; i < assembly->items.count; i++) {
        const ItemUpdate *update = &assembly->items.items[i];
        bool is_op = update->rule ? update->rule->kind == RULE_OP : update->item.is_op;
        bool is_accept = update->rule ? update->rule->kind == RULE_ACCEPT : update->item.is_accept;
        *(is_op ? &ops : is_accept ? &accepts : &rules) += 1;
    }
    Text text = session_text(session);
    if (session->task.options.format == FORMAT_JSON) {
        Json *json = json_report(&text);
        json_int(json, "compiled", assembly->compiled.count);
        json_int(json, "user_rules", rules);
        json_int(json, "user_ops", ops);
        json_int(json, "user_accepts", accepts);
        json_end_report(json);
    } else {
        text_format(&text, "%s holds the shipped library, and %d rule%s%s %d op%s",
                    session->task.database, rules, rules == 1 ? "" : "s", accepts ? "," : " and",
                    ops, ops == 1 ? "" : "s");
        if (accepts)
            text_format(&text, " and %d accept item%s", accepts, accepts == 1 ? "" : "s");
        text_add(&text, " of yours.\n");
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
