// The language server for rule files. It reads and writes no stream itself: see
// command/modes/serve.c.
#pragma once

#include "language/library.h"

typedef struct Server Server;

typedef struct ServerOptions {
    Library *(*new_library)(Arena *arena); // What each document is compiled into.
    PathList rule_paths; // Where to find ops and defs, besides a document's own folder.
    bool isolated;       // It reads no file and checks no rule.
    int wakeup;          // A descriptor that gets a byte whenever a check has ended.
} ServerOptions;

typedef enum ServerState {
    SERVER_NEW,
    SERVER_RUNNING,
    SERVER_SHUT_DOWN,
    SERVER_ENDED,     // As the protocol asks. From here on, input is ignored.
    SERVER_ABANDONED, // Told to exit without a shutdown.
    SERVER_LOST,      // The input is not the protocol, so no further message can be found in it.
} ServerState;

Server *server_new(Arena *arena, const ServerOptions *options);
// Also ends the check that is running.
void server_free(Server *server);

// Takes any part of the client's stream, and appends what the client is to get.
ServerState server_receive(Server *server, const char *bytes, size_t length, Text *output);
// Call this once for each byte that `wakeup` gets.
void server_collect(Server *server, Text *output);
