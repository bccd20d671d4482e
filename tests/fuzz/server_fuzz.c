// The language server. Each input is tried as a document, in which every request is made, as the
// body of a message, and as the stream itself. All that the server sends must be framed JSON.
#include "base/json.h"
#include "base/json_reader.h"
#include "server/server.h"
#include "tests/fuzz/fuzz.h"

static void send_body(Server *server, const char *body, size_t length, Text *output) {
    const char *header = arena_format(output->arena, "Content-Length: %zu\r\n\r\n", length);
    server_receive(server, header, strlen(header), output);
    server_receive(server, body, length, output);
}

static void send_text(Server *server, const char *body, Text *output) {
    send_body(server, body, strlen(body), output);
}

static void use_as_document(Server *server, const char *text, size_t size, Text *output) {
    static const char *const requests[] = {"hover", "definition", "formatting", "codeAction",
                                           "completion"};
    Text quoted = {.arena = output->arena};
    json_bytes(json_new(&quoted), NULL, text, size);
    send_text(server,
              arena_format(output->arena,
                           "{\"method\":\"textDocument/didOpen\",\"params\":{\"textDocument\":"
                           "{\"uri\":\"a\",\"text\":%s}}}",
                           quoted.data),
              output);
    uint64_t place = hash_bytes(0, text, size);
    // Completion, which comes last, lists every op and is slow for that.
    for (int i = 0; i < COUNT_OF(requests) - (size % 4 > 0); i++, place = hash_mix(place, 1))
        send_text(
            server,
            arena_format(output->arena,
                         "{\"id\":1,\"method\":\"textDocument/%s\",\"params\":{\"textDocument\":"
                         "{\"uri\":\"a\"},\"position\":{\"line\":%d,\"character\":%d}}}",
                         requests[i], (int)(place % 5), (int)(place / 5 % 50)),
            output);
}

static void require_frames(const Text *output) {
    for (char *next = output->data, *end = next + output->length; next < end;) {
        size_t length = strtoul(next + strlen("Content-Length: "), &next, 10);
        next += strlen("\r\n\r\n");
        const JsonValue *message;
        fuzz_require(next + length <= end &&
                         json_read(output->arena, next, length, &message, &(Error){0}) == STATUS_OK,
                     "the server must send framed JSON");
        next += length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Text output = {.arena = &arena};
    const char *text = arena_string(&arena, (const char *)data, size);
    // Without the shipped rules a run is much quicker.
    ServerOptions options = {size % 128 ? library_new : library_shipped, .isolated = true};
    Server *server = server_new(&arena, &options);
    send_text(server, "{\"id\":0,\"method\":\"initialize\"}", &output);
    if (*text != '{')
        use_as_document(server, text, size, &output);
    for (const char *line = text; *line == '{'; line += strspn(line, "\n")) {
        send_body(server, line, strcspn(line, "\n"), &output);
        line += strcspn(line, "\n");
    }
    server_receive(server, text, size, &output);
    require_frames(&output);
    server_free(server);
    arena_free(&arena);
    return 0;
}
