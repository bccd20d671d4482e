// rewrite --fmt [--check] PATH...: formats rule files in place, or finds those that need it.
#include "command/modes/modes.h"

#include "api/operations/format.h"
#include "base/json.h"

static void report(Session *session, const ReformattingVec *changes) {
    const Options *options = &session->task.options;
    Text text = session_text(session);
    if (options->format == FORMAT_JSON) {
        Json *json = json_report(&text);
        json_array(json, "changed");
        for (int i = 0; i < changes->count; i++)
            json_string(json, NULL, changes->items[i].path);
        json_end_array(json);
        json_end_report(json);
    }
    for (int i = 0; i < changes->count && options->format == FORMAT_TEXT; i++)
        text_format(&text, options->only_checks ? "%s is not formatted\n" : "formatted %s\n",
                    changes->items[i].path);
    session_print(session, stdout, &text);
}

RewriteStatus mode_format(Session *session) {
    Options *options = &session->task.options;
    options->rule_paths = options->operands;
    ReformattingVec changes = {0};
    const Text *streamed = NULL;
    PROCEED(format_files(&session->task, &changes, &streamed));
    session->reported = true;
    if (streamed)
        session_print_model(session, streamed);
    else
        report(session, &changes);
    return options->only_checks && changes.count ? REWRITE_DIFFERS : REWRITE_OK;
}
