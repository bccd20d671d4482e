// Text files that people write, and messages that point into them.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/text.h"

typedef struct Source {
    const char *path;
    const char *text; // text[length] is a NUL, which lexers use as their sentinel.
    size_t length;
} Source;

typedef struct Span {
    uint32_t offset, length;
} Span;

typedef struct Diagnostic {
    bool is_error;
    const char *place, *text;
    int line, column;     // 0 if it points into no file.
    const Source *source; // Then NULL. The log does not keep it alive.
    Span span;
    const char *detail; // Whole lines that follow it; may be NULL. The log does not keep it alive.
} Diagnostic;

// Start one as {0}, and free its arena.
typedef struct DiagnosticLog {
    Arena arena;
    VEC(Diagnostic) messages;
} DiagnosticLog;

typedef struct Diagnostics {
    // Each of these three gets every message, if it is set.
    FILE *stream;
    void (*listener)(void *context, const Diagnostic *message);
    DiagnosticLog *log;
    void *context;
    int errors, warnings;
} Diagnostics;

// Reads a file without its byte-order mark and with CRLF as LF. Reports one that cannot be read,
// is UTF-16 or is too large for a Span.
bool source_read(Arena *arena, const char *path, Diagnostics *diagnostics, Source *source);
// The same, for bytes already in memory. A CR alone ends a line too, unless `strings_hold_returns`
// and the file ends its lines with LF.
bool source_from_bytes(Arena *arena, const char *path, const void *bytes, size_t length,
                       bool strings_hold_returns, Diagnostics *diagnostics, Source *source);
int source_line(const Source *source, uint32_t offset);

// "file:line:column: error: ...", then the line with a caret under the span.
void report_error_at(Diagnostics *diagnostics, const Source *source, Span span, const char *format,
                     ...) __attribute__((format(printf, 4, 5)));
void report_warning_at(Diagnostics *diagnostics, const Source *source, Span span,
                       const char *format, ...) __attribute__((format(printf, 4, 5)));
// "PLACE: error: ...", where the place is a path or the program's name.
void report_error(Diagnostics *diagnostics, const char *place, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void report_warning(Diagnostics *diagnostics, const char *place, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void report_message(Diagnostics *diagnostics, Diagnostic message);
// Reports the messages of a log by file and line, and empties it.
void report_in_order(Diagnostics *diagnostics, DiagnosticLog *log);
// A message for people, with control characters spelt out: its first line, and then its detail.
void text_add_diagnostic(Text *text, const Diagnostic *message, bool colour);
// The source's line with a caret, and the message's own `detail`.
void text_add_diagnostic_detail(Text *text, const Diagnostic *message, bool colour);
// For a lexer that is stuck at `offset`: names the character, with a hint for curly quotes and
// the like. Returns its length in bytes.
uint32_t report_stray_character(Diagnostics *diagnostics, const Source *source, uint32_t offset);
