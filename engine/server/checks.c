// Checking a document's rules in the background, as any client of rewrite.h would. The thread
// shares nothing with the server but its own copy of the text.
#include "server/workspace.h"

#include <pthread.h>
#include <unistd.h>

#include "rewrite.h"

enum { STACK_BYTES = 16 << 20 };

struct Check {
    Arena arena;
    const char *uri;
    RuleFile file;
    Table rule_hashes; // By name.
    Rewrite *rw;
    pthread_t thread;
    int wakeup;

    // The thread's, until it has ended.
    RewriteStatus status;
    RewriteResult *result;
    Arena heard;
    VEC(RewriteMessage) messages;
};

static void hear(void *context, const RewriteMessage *message) {
    Check *check = context;
    if (message->level > REWRITE_WARNING || !message->place.line ||
        !string_equal(message->place.file, check->file.source.path))
        return;
    RewriteMessage kept = *message;
    kept.text = arena_format(&check->heard, "%s", message->text);
    PUSH(&check->heard, check->messages, kept);
}

static void *run(void *context) {
    Check *check = context;
    check->status = rewrite_check(check->rw, &check->result);
    return write(check->wakeup, "", 1) == 1 ? check : NULL;
}

static void check_free(Check *check) {
    rewrite_free_result(check->result);
    rewrite_free(check->rw);
    arena_free(&check->heard);
    Arena arena = check->arena;
    arena_free(&arena);
}

static void copy_document(Check *check, const Document *document) {
    Arena *arena = &check->arena;
    const Source *source = &document->file.source;
    check->uri = arena_format(arena, "%s", document->uri);
    check->file.source =
        (Source){arena_format(arena, "%s", source->path),
                 arena_string(arena, source->text, source->length), source->length};
    check->file.items = syntax_parse(arena, &check->file.source, &(Diagnostics){0}, false);
    check->rule_hashes.arena = arena;
    for (int i = 0; i < check->file.items.count; i++) {
        const char *name = check->file.items.items[i].name;
        const Rule *rule = library_find(document->library, name);
        if (rule)
            *map_slot(&check->rule_hashes, name) = arena_format(arena, "%s", rule->hash);
    }
}

Check *check_start(const Document *document, int wakeup) {
    Arena arena = {0};
    Check *check = NEW(&arena, Check);
    *check = (Check){arena, .rw = rewrite_new(), .wakeup = wakeup};
    copy_document(check, document);
    bool started = check->rw;
    for (int i = 0; started && i < document->unit.count; i++) {
        const Source *source = &document->unit.items[i];
        started = rewrite_add_rules(check->rw, rewrite_memory(source->path, source->text,
                                                              source->length)) == REWRITE_OK;
    }
    if (started) {
        rewrite_listen(check->rw, hear, check);
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        started = pthread_create(&check->thread, &attributes, run, check) == 0;
        pthread_attr_destroy(&attributes);
    }
    if (!started)
        check_free(check);
    return started ? check : NULL;
}

const char *check_uri(const Check *check) {
    return check->uri;
}

void check_cancel(Check *check) {
    rewrite_cancel(check->rw);
}

// ---- From the report to judgements

// The token at a place, or an item's name for the item.
static Span span_at(const Check *check, int64_t line, int64_t column) {
    uint32_t offset = place_offset(&check->file.source, line, column);
    const Item *item = file_item_at(&check->file, offset);
    return item && item->span.offset == offset
               ? item->name_span
               : syntax_next_token(&check->file.source, offset).span;
}

static void judge(const Check *check, Document *document, Remark remark) {
    const Item *item = file_item_at(&check->file, remark.span.offset);
    if (!item)
        return;
    const char *rule_hash = map_get(&check->rule_hashes, item->name);
    remark.span.offset -= item->span.offset;
    remark.fix_span.offset -= remark.fix_text ? item->span.offset : 0;
    PUSH(&document->judged, document->judgements,
         (Judgement){file_item_hash(&check->file, item),
                     rule_hash ? arena_format(&document->judged, "%s", rule_hash) : NULL, remark});
}

static void judge_rule(const Check *check, Document *document, const RewriteVerdict *verdict,
                       const JsonValue *report) {
    Arena *arena = &document->judged;
    Remark remark = {!string_equal(json_at(report, "passed")->text, "true") ? SEVERITY_ERROR
                     : string_equal(verdict->verdict, "tested")             ? SEVERITY_INFORMATION
                                                                            : SEVERITY_HINT,
                     .span = span_at(check, verdict->place.line, verdict->place.column)};
    char *message = arena_format(arena, "%s: %s\n%s%s", verdict->verdict, verdict->summary,
                                 verdict->explanation, json_at(report, "test_failures")->text);
    message[strlen(message) - 1] = '\0'; // Each part ends its last line.
    remark.message = message;
    const Item *item = file_item_at(&check->file, remark.span.offset);
    const char *repair = json_string_at(report, "repair");
    if (repair && item) {
        remark.fix_title = arena_format(arena, "Repair %s: %s", verdict->rule,
                                        json_string_at(report, "repair_summary"));
        remark.fix_text = arena_format(arena, "%s", repair);
        remark.fix_span = item->span;
    }
    judge(check, document, remark);
    const JsonValue *unneeded = json_at(report, "unneeded");
    for (int i = 0; i < unneeded->items.count; i++) {
        const JsonValue *clause = unneeded->items.items[i];
        Span span =
            span_at(check, json_int_at(clause, "line", 0), json_int_at(clause, "column", 0));
        judge(check, document,
              (Remark){SEVERITY_HINT, span,
                       arena_format(arena, "%s without this `where`, which could be a `when`",
                                    verdict->verdict),
                       "Change `where` to `when`", "when", span});
    }
}

// The compiler's warnings are shown already, and a rule's failure is shown with its verdict.
static bool is_news(const Document *document, const RewriteMessage *message) {
    for (int i = 0; i < document->remarks.count; i++)
        if (string_equal(document->remarks.items[i].message, message->text))
            return false;
    return message->level == REWRITE_WARNING || !string_starts_with(message->text, "rule ");
}

static void take_report(Check *check, Document *document) {
    const char *text = rewrite_json(check->result);
    const JsonValue *report;
    if (json_read(&check->arena, text, strlen(text), &report, &(Error){0}) != STATUS_OK)
        return;
    arena_free(&document->judged);
    memset(&document->judgements, 0, sizeof document->judgements);
    const JsonValue *rules = json_at(report, "rules");
    for (int i = 0; i < rules->items.count; i++)
        judge_rule(check, document, rewrite_verdict(check->result, (size_t)i),
                   rules->items.items[i]);
    for (int i = 0; i < check->messages.count; i++) {
        const RewriteMessage *message = &check->messages.items[i];
        if (is_news(document, message))
            judge(check, document,
                  (Remark){message->level == REWRITE_ERROR ? SEVERITY_ERROR : SEVERITY_WARNING,
                           span_at(check, message->place.line, message->place.column),
                           .message = arena_format(&document->judged, "%s", message->text)});
    }
}

const char *check_finish(Check *check, Document *document, Arena *arena) {
    pthread_join(check->thread, NULL);
    const char *failure = NULL;
    if (check->result && document)
        take_report(check, document);
    else if (!check->result && check->status != REWRITE_CANCELLED)
        failure = arena_format(arena, "%s", rewrite_error(check->rw)->message);
    check_free(check);
    return failure;
}
