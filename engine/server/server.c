// The Language Server Protocol: framing, the life cycle, and a function for each method.
//
// Every message is answered at once, since compiling a file takes milliseconds. Only checks are
// slow. They run one at a time on another thread, and saving a document again restarts its check.
#include "server/server.h"

#include <stdlib.h>
#include <strings.h>

#include "format/format.h"
#include "rewrite.h"
#include "server/workspace.h"

enum { MAX_HEADER_BYTES = 4096, MAX_MESSAGE_BYTES = 64 << 20 };

typedef enum ErrorCode {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602,
    NOT_INITIALIZED = -32002,
} ErrorCode;

struct Server {
    Workspace workspace;
    ServerState state;
    Text input; // What has come, and is not yet a whole message.
    Check *check;
};

// The handling of one message, or of the end of a check.
typedef struct Turn {
    Server *server;
    Text *output;
    Arena arena;
    const JsonValue *params;
    Document *document; // The one that the parameters name, if it is open.
    Json *reply;        // To a request, which is to get the member "result".
} Turn;

// ---- Sending

static Json *start_message(Text *body) {
    Json *json = json_new(body);
    json_object(json, NULL);
    json_string(json, "jsonrpc", "2.0");
    return json;
}

static void send_message(Turn *turn, Json *json, const Text *body) {
    json_end_object(json);
    text_format(turn->output, "Content-Length: %zu\r\n\r\n", body->length);
    text_add_bytes(turn->output, body->data, body->length);
}

static Json *start_notification(Text *body, const char *method) {
    Json *json = start_message(body);
    json_string(json, "method", method);
    json_object(json, "params");
    return json;
}

static void send_notification(Turn *turn, Json *json, const Text *body) {
    json_end_object(json);
    send_message(turn, json, body);
}

static Json *start_reply(Text *body, const JsonValue *request) {
    Json *json = start_message(body);
    if (json_at(request, "id")->kind == JSON_NUMBER)
        json_int(json, "id", json_int_at(request, "id", 0));
    else
        json_string(json, "id", json_string_at(request, "id"));
    return json;
}

static void refuse(Turn *turn, const JsonValue *request, ErrorCode code, const char *reason) {
    Text body = {.arena = &turn->arena};
    Json *json = start_reply(&body, request);
    json_object(json, "error");
    json_int(json, "code", code);
    json_string(json, "message", reason);
    json_end_object(json);
    send_message(turn, json, &body);
}

static void show_error(Turn *turn, const char *message) {
    Text body = {.arena = &turn->arena};
    Json *json = start_notification(&body, "window/showMessage");
    json_int(json, "type", SEVERITY_ERROR);
    json_string(json, "message", arena_format(&turn->arena, "cannot check the rules: %s", message));
    send_notification(turn, json, &body);
}

static void add_diagnostic(Json *json, const Document *document, const Remark *remark) {
    json_object(json, NULL);
    json_range(json, "range", &document->file.source, remark->span);
    json_int(json, "severity", remark->severity);
    json_string(json, "source", "rewrite");
    json_string(json, "message", remark->message);
    json_end_object(json);
}

static void publish_remarks(Turn *turn, const Document *document, RemarkVec remarks) {
    Text body = {.arena = &turn->arena};
    Json *json = start_notification(&body, "textDocument/publishDiagnostics");
    json_string(json, "uri", document->uri);
    json_int(json, "version", document->version);
    json_array(json, "diagnostics");
    for (int i = 0; i < remarks.count; i++)
        add_diagnostic(json, document, &remarks.items[i]);
    json_end_array(json);
    send_notification(turn, json, &body);
}

static void publish(Turn *turn, const Document *document) {
    publish_remarks(turn, document, document_remarks(&turn->arena, document));
}

// ---- Documents

static void start_next_check(Turn *turn) {
    Server *server = turn->server;
    for (Document *next = server->workspace.documents; next && !server->check; next = next->next) {
        if (next->wants_check && next->library && !server->workspace.options.isolated &&
            !(server->check = check_start(next, server->workspace.options.wakeup)))
            show_error(turn, "no thread can be started");
        next->wants_check = false;
    }
}

static void cancel_check_of(Server *server, const Document *document) {
    if (server->check && string_equal(check_uri(server->check), document->uri))
        check_cancel(server->check);
}

static void refresh(Turn *turn, Document *document, const char *text, size_t length) {
    document_update(&turn->server->workspace, document, text, length);
    document->wants_check = true;
    cancel_check_of(turn->server, document);
    publish(turn, document);
}

static void did_open(Turn *turn) {
    const char *uri = json_string_at(turn->params, "textDocument.uri");
    const JsonValue *text = json_at(turn->params, "textDocument.text");
    if (!uri || !*uri || text->kind != JSON_STRING)
        return;
    Document *document =
        turn->document ? turn->document : workspace_open(&turn->server->workspace, uri);
    document->version = json_int_at(turn->params, "textDocument.version", 0);
    refresh(turn, document, text->text, text->length);
    start_next_check(turn);
}

static void did_change(Turn *turn) {
    Document *document = turn->document;
    const JsonValue *changes = json_at(turn->params, "contentChanges");
    Text text = {&turn->arena, (char *)document->text, document->length, 0};
    for (int i = 0; i < changes->items.count; i++) {
        const JsonValue *change = changes->items.items[i], *range = json_at(change, "range");
        size_t start = position_offset(text.data, text.length, json_at(range, "start"));
        size_t end = range->kind == JSON_OBJECT
                         ? position_offset(text.data, text.length, json_at(range, "end"))
                         : text.length;
        end = end < start ? start : end;
        Text changed = {.arena = &turn->arena};
        text_add_bytes(&changed, text.data, start);
        text_add_bytes(&changed, json_at(change, "text")->text, json_at(change, "text")->length);
        text_add_bytes(&changed, text.data + end, text.length - end);
        text = changed;
    }
    document->version = json_int_at(turn->params, "textDocument.version", 0);
    document_update(&turn->server->workspace, document, text.data, text.length);
    publish(turn, document);
}

// The saved file may define what another document uses, or has lacked.
static void did_save(Turn *turn) {
    for (Document *next = turn->server->workspace.documents; next; next = next->next)
        if (next == turn->document || next->unit.count > 1 || !next->library)
            refresh(turn, next, next->text, next->length);
    start_next_check(turn);
}

static void did_close(Turn *turn) {
    cancel_check_of(turn->server, turn->document);
    publish_remarks(turn, turn->document, (RemarkVec){0});
    workspace_close(&turn->server->workspace, turn->document);
}

// ---- Requests

static void initialize(Turn *turn) {
    enum { SYNC_WHOLE_TEXT = 1 };
    static const char *const providers[] = {"hoverProvider", "definitionProvider",
                                            "documentFormattingProvider", "codeActionProvider"};
    Json *json = turn->reply;
    turn->server->state = SERVER_RUNNING;
    json_object(json, "result");
    json_object(json, "capabilities");
    json_object(json, "textDocumentSync");
    json_bool(json, "openClose", true);
    json_int(json, "change", SYNC_WHOLE_TEXT);
    json_bool(json, "save", true);
    json_end_object(json);
    json_object(json, "completionProvider");
    json_end_object(json);
    for (int i = 0; i < COUNT_OF(providers); i++)
        json_bool(json, providers[i], true);
    json_end_object(json);
    json_object(json, "serverInfo");
    json_string(json, "name", "rewrite");
    json_string(json, "version", rewrite_version());
    json_end_object(json);
    json_end_object(json);
}

static void shut_down(Turn *turn) {
    turn->server->state = SERVER_SHUT_DOWN;
    json_null(turn->reply, "result");
}

static uint32_t offset_at(const Turn *turn, const char *path) {
    const Source *source = &turn->document->file.source;
    return position_offset(source->text, source->length, json_at(turn->params, path));
}

static Inquiry query_of(Turn *turn) {
    return (Inquiry){&turn->arena, &turn->server->workspace, turn->document,
                     offset_at(turn, "position")};
}

static void hover(Turn *turn) {
    Inquiry query = query_of(turn);
    answer_hover(&query, turn->reply);
}

static void complete(Turn *turn) {
    Inquiry query = query_of(turn);
    answer_completion(&query, turn->reply);
}

static void define(Turn *turn) {
    Inquiry query = query_of(turn);
    answer_definition(&query, turn->reply);
}

static void add_edit(Turn *turn, Span span, const char *replacement) {
    const Document *document = turn->document;
    Text text = {.arena = &turn->arena};
    text_add(&text, replacement);
    text = format_with_line_ends(&text, document->text, document->length);
    json_object(turn->reply, NULL);
    json_range(turn->reply, "range", &document->file.source, span);
    json_string(turn->reply, "newText", text_string(&text));
    json_end_object(turn->reply);
}

// A text with a syntax error gets no edit. Its diagnostics say why.
static void format_document(Turn *turn) {
    const Source *source = &turn->document->file.source;
    Text formatted;
    json_array(turn->reply, "result");
    if (format_rules(&turn->arena, source, &(Diagnostics){0}, &formatted) &&
        !string_equal(text_string(&formatted), source->text))
        add_edit(turn, (Span){0, (uint32_t)source->length}, text_string(&formatted));
    json_end_array(turn->reply);
}

static void offer_fixes(Turn *turn) {
    Json *json = turn->reply;
    uint32_t start = offset_at(turn, "range.start"), end = offset_at(turn, "range.end");
    RemarkVec remarks = document_remarks(&turn->arena, turn->document);
    json_array(json, "result");
    for (int i = 0; i < remarks.count; i++) {
        const Remark *remark = &remarks.items[i];
        Span span = remark->fix_span;
        if (!remark->fix_text || end < span.offset || start > span.offset + span.length)
            continue;
        json_object(json, NULL);
        json_string(json, "title", remark->fix_title);
        json_string(json, "kind", "quickfix");
        json_array(json, "diagnostics");
        add_diagnostic(json, turn->document, remark);
        json_end_array(json);
        json_object(json, "edit");
        json_object(json, "changes");
        json_array(json, turn->document->uri);
        add_edit(turn, span, remark->fix_text);
        json_end_array(json);
        json_end_object(json);
        json_end_object(json);
        json_end_object(json);
    }
    json_end_array(json);
}

// ---- Receiving

typedef struct Method {
    const char *name;
    void (*handle)(Turn *turn);
    bool is_request, needs_document;
} Method;

static const Method METHODS[] = {
    {"initialize", initialize, true, false},
    {"shutdown", shut_down, true, false},
    {"textDocument/didOpen", did_open, false, false},
    {"textDocument/didChange", did_change, false, true},
    {"textDocument/didSave", did_save, false, true},
    {"textDocument/didClose", did_close, false, true},
    {"textDocument/hover", hover, true, true},
    {"textDocument/completion", complete, true, true},
    {"textDocument/definition", define, true, true},
    {"textDocument/formatting", format_document, true, true},
    {"textDocument/codeAction", offer_fixes, true, true},
};

static void answer(Turn *turn, const JsonValue *request, const Method *method) {
    ServerState state = turn->server->state;
    bool initializes = method && method->handle == initialize;
    if (state == SERVER_NEW && !initializes) {
        refuse(turn, request, NOT_INITIALIZED, "the first request must be 'initialize'");
    } else if (state == SERVER_SHUT_DOWN || (state != SERVER_NEW && initializes)) {
        refuse(turn, request, INVALID_REQUEST,
               initializes ? "the server has been initialized" : "the server has been shut down");
    } else if (!method || !method->is_request) {
        refuse(turn, request, METHOD_NOT_FOUND, "there is no such request");
    } else if (method->needs_document && !turn->document) {
        refuse(turn, request, INVALID_PARAMS, "the document is not open");
    } else {
        Text body = {.arena = &turn->arena};
        turn->reply = start_reply(&body, request);
        method->handle(turn);
        send_message(turn, turn->reply, &body);
    }
}

static void handle_message(Turn *turn, const char *bytes, size_t length) {
    Server *server = turn->server;
    const JsonValue *message = &(JsonValue){0};
    Error error;
    if (json_read(&turn->arena, bytes, length, &message, &error) != STATUS_OK) {
        refuse(turn, message, PARSE_ERROR, error.message);
        return;
    }
    const char *name = json_string_at(message, "method");
    const char *uri = json_string_at(message, "params.textDocument.uri");
    turn->params = json_at(message, "params");
    turn->document = uri ? workspace_find(&server->workspace, uri) : NULL;
    const Method *method = NULL;
    for (int i = 0; name && i < COUNT_OF(METHODS); i++)
        method = string_equal(name, METHODS[i].name) ? &METHODS[i] : method;
    if (!name)
        refuse(turn, message, INVALID_REQUEST, "the message names no method");
    else if (string_equal(name, "exit"))
        server->state = server->state == SERVER_SHUT_DOWN ? SERVER_ENDED : SERVER_ABANDONED;
    else if (json_at(message, "id")->kind != JSON_NULL)
        answer(turn, message, method);
    else if (method && !method->is_request && server->state == SERVER_RUNNING &&
             (turn->document || !method->needs_document))
        method->handle(turn);
}

// -1 unless the header gives a length that is within the limit.
static int64_t content_length(const char *header, const char *end) {
    static const char field[] = "Content-Length:";
    for (const char *line = header; line < end; line += strcspn(line, "\n") + 1) {
        if (strncasecmp(line, field, strlen(field)) != 0)
            continue;
        char *after;
        int64_t length = strtoll(line + strlen(field), &after, 10);
        return *after == '\r' && length <= MAX_MESSAGE_BYTES ? length : -1;
    }
    return -1;
}

ServerState server_receive(Server *server, const char *bytes, size_t length, Text *output) {
    static const char blank_line[] = "\r\n\r\n";
    Text *input = &server->input;
    text_add_bytes(input, bytes, length);
    char *next = input->data, *end = next + input->length;
    while (server->state < SERVER_ENDED) {
        size_t left = (size_t)(end - next);
        char *body = memmem(next, left < MAX_HEADER_BYTES ? left : MAX_HEADER_BYTES, blank_line,
                            strlen(blank_line));
        int64_t size = body ? content_length(next, body) : 0;
        if (size < 0 || (!body && left >= MAX_HEADER_BYTES))
            server->state = SERVER_LOST;
        if (size < 0 || !body || end - (body += strlen(blank_line)) < size)
            break;
        Turn turn = {server, .output = output};
        handle_message(&turn, body, (size_t)size);
        arena_free(&turn.arena);
        next = body + size;
    }
    input->length = (size_t)(end - next);
    if (next != input->data)
        memmove(input->data, next, input->length + 1);
    return server->state;
}

void server_collect(Server *server, Text *output) {
    Turn turn = {server, .output = output};
    Document *document = workspace_find(&server->workspace, check_uri(server->check));
    // A document that waits for a check has changed since this one began.
    document = document && !document->wants_check ? document : NULL;
    const char *failure = check_finish(server->check, document, &turn.arena);
    server->check = NULL;
    if (failure)
        show_error(&turn, failure);
    else if (document)
        publish(&turn, document);
    start_next_check(&turn);
    arena_free(&turn.arena);
}

Server *server_new(Arena *arena, const ServerOptions *options) {
    Server *server = NEW(arena, Server);
    *server = (Server){workspace_new(arena, options), .input = {.arena = arena}};
    return server;
}

void server_free(Server *server) {
    if (server->check) {
        check_cancel(server->check);
        Arena scratch = {0};
        check_finish(server->check, NULL, &scratch);
        arena_free(&scratch);
    }
    while (server->workspace.documents)
        workspace_close(&server->workspace, server->workspace.documents);
}
