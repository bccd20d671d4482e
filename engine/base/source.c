#include "base/source.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"

enum { MAX_EXCERPT_LENGTH = 160 };

static bool looks_like_utf16(const unsigned char *bytes, size_t length) {
    if (length >= 2 && (memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0))
        return true;
    return length >= 4 && !bytes[0] == !bytes[2] && !bytes[1] == !bytes[3] &&
           !bytes[0] != !bytes[1];
}

bool source_from_bytes(Arena *arena, const char *path, const void *bytes, size_t length,
                       bool strings_hold_returns, Diagnostics *diagnostics, Source *source) {
    const char *next = bytes;
    if (looks_like_utf16(bytes, length)) {
        report_error(diagnostics, path, "the file is UTF-16 text; save it as UTF-8");
        return false;
    }
    char *text = length < INT32_MAX ? arena_try(arena, length + 1) : NULL;
    if (!text) {
        report_error(diagnostics, path, "the file is too large to read as text");
        return false;
    }
    char lone_return = strings_hold_returns && length && memchr(bytes, '\n', length) ? '\r' : '\n';
    size_t kept = 0;
    for (size_t i = length >= 3 && memcmp(next, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; i < length; i++) {
        if (next[i] != '\r')
            text[kept++] = next[i];
        else if (i + 1 == length || next[i + 1] != '\n')
            text[kept++] = lone_return;
    }
    text[kept] = '\0';
    *source = (Source){path, text, kept};
    return true;
}

bool source_read(Arena *arena, const char *path, Diagnostics *diagnostics, Source *source) {
    Arena raw = {0};
    Error error;
    char *bytes;
    size_t length;
    bool read = file_read(&raw, path, &bytes, &length, &error) == STATUS_OK;
    if (!read)
        report_error(diagnostics, path, "%s", error.message);
    read = read && source_from_bytes(arena, path, bytes, length, false, diagnostics, source);
    arena_free(&raw);
    return read;
}

int source_line(const Source *source, uint32_t offset) {
    int line = 1;
    for (uint32_t i = 0; i < offset && i < source->length; i++)
        line += source->text[i] == '\n';
    return line;
}

static bool continues_character(char byte) {
    return (byte & 0xC0) == 0x80;
}

static const char *style(bool colour, const char *escape) {
    return colour ? escape : "";
}

// Shows the line, or the part of a long one that is around `at`.
static void add_excerpt(Text *text, const char *line, const char *at, uint32_t length,
                        bool colour) {
    const char *start = at - line > MAX_EXCERPT_LENGTH ? at - MAX_EXCERPT_LENGTH / 2 : line;
    const char *end = at;
    while (*end && *end != '\n' && (end - at < MAX_EXCERPT_LENGTH || continues_character(*end)))
        end++;
    while (start < at && continues_character(*start))
        start++;
    for (const char *c = start; c < end;) { // A character for a character, so the caret lines up.
        if (*c == '\t')
            text_add_bytes(text, c++, 1);
        else
            c = text_add_character(text, c);
    }
    text_add(text, "\n");
    for (const char *c = start; c < at; c++)
        if (!continues_character(*c))
            text_add(text, *c == '\t' ? "\t" : " ");
    text_format(text, "%s^", style(colour, "\033[1;32m"));
    for (uint32_t i = 1; i < length && at + i < end; i++)
        if (!continues_character(at[i]))
            text_add(text, "~");
    text_format(text, "%s\n", style(colour, "\033[0m"));
}

static const char *position(const Source *source, Span span) {
    return source->text + (span.offset < source->length ? span.offset : source->length);
}

static const char *line_start(const Source *source, const char *at) {
    while (at > source->text && at[-1] != '\n')
        at--;
    return at;
}

void text_add_diagnostic_detail(Text *text, const Diagnostic *message, bool colour) {
    if (message->source) {
        const char *at = position(message->source, message->span);
        add_excerpt(text, line_start(message->source, at), at, message->span.length, colour);
    }
    if (message->detail)
        text_add_printable(text, message->detail, strlen(message->detail));
}

void text_add_diagnostic(Text *text, const Diagnostic *message, bool colour) {
    text_format(text, "%s%s:", style(colour, "\033[1m"),
                string_printable(text->arena, message->place));
    if (message->line)
        text_format(text, "%d:%d:", message->line, message->column);
    text_format(text, " %s%s:%s %s\n",
                style(colour, message->is_error ? "\033[1;31m" : "\033[1;35m"),
                message->is_error ? "error" : "warning", style(colour, "\033[0m"),
                string_printable(text->arena, message->text));
    text_add_diagnostic_detail(text, message, colour);
}

void report_message(Diagnostics *diagnostics, Diagnostic message) {
    *(message.is_error ? &diagnostics->errors : &diagnostics->warnings) += 1;
    if (diagnostics->stream) {
        Arena arena = {0};
        Text text = {.arena = &arena};
        text_add_diagnostic(&text, &message, false);
        fputs(text_string(&text), diagnostics->stream);
        arena_free(&arena);
    }
    if (diagnostics->listener)
        diagnostics->listener(diagnostics->context, &message);
    DiagnosticLog *log = diagnostics->log;
    if (!log)
        return;
    message.place = arena_string(&log->arena, message.place, strlen(message.place));
    message.text = arena_string(&log->arena, message.text, strlen(message.text));
    PUSH(&log->arena, log->messages, message);
}

static void report(Diagnostics *diagnostics, Diagnostic message, const char *format,
                   va_list arguments) {
    if (message.source && (diagnostics->stream || diagnostics->listener || diagnostics->log)) {
        const char *at = position(message.source, message.span);
        message.line = source_line(message.source, message.span.offset);
        message.column = 1;
        for (const char *c = line_start(message.source, at); c < at; c++)
            message.column += !continues_character(*c);
    }
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    Arena arena = {0};
    char *text = arena_take(&arena, size, 1);
    vsnprintf(text, size, format, arguments);
    message.text = text;
    report_message(diagnostics, message);
    arena_free(&arena);
}

static int compare_messages(const void *left, const void *right) {
    const Diagnostic *a = *(const Diagnostic *const *)left, *b = *(const Diagnostic *const *)right;
    int by_place = strcmp(a->place, b->place);
    if (by_place)
        return by_place;
    return a->line != b->line ? a->line - b->line : (a > b) - (a < b);
}

void report_in_order(Diagnostics *diagnostics, DiagnosticLog *log) {
    int count = log->messages.count;
    const Diagnostic **sorted = NEW_ARRAY(&log->arena, const Diagnostic *, count + 1);
    for (int i = 0; i < count; i++)
        sorted[i] = &log->messages.items[i];
    qsort((void *)sorted, (size_t)count, sizeof(const Diagnostic *), compare_messages);
    for (int i = 0; i < count; i++)
        report_message(diagnostics, *sorted[i]);
    arena_free(&log->arena);
    *log = (DiagnosticLog){0};
}

void report_error_at(Diagnostics *diagnostics, const Source *source, Span span, const char *format,
                     ...) {
    va_list arguments;
    va_start(arguments, format);
    report(diagnostics,
           (Diagnostic){.is_error = true, .place = source->path, .source = source, .span = span},
           format, arguments);
    va_end(arguments);
}

void report_warning_at(Diagnostics *diagnostics, const Source *source, Span span,
                       const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(diagnostics, (Diagnostic){.place = source->path, .source = source, .span = span}, format,
           arguments);
    va_end(arguments);
}

void report_error(Diagnostics *diagnostics, const char *place, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(diagnostics, (Diagnostic){.is_error = true, .place = place}, format, arguments);
    va_end(arguments);
}

void report_warning(Diagnostics *diagnostics, const char *place, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(diagnostics, (Diagnostic){.place = place}, format, arguments);
    va_end(arguments);
}

// What word processors and web pages put in place of plain characters.
static const struct {
    const char *characters, *complaint;
} look_alikes[] = {
    {"\u201C\u201D\u201E\u2018\u2019", "curly quote; write a straight one (\")"},
    {"\u2212\u2013\u2014", "typographic dash; write a plain minus (-)"},
    {"\u00A0\u2009\u202F\u3000", "non-breaking or wide space; write a plain one"},
    {"\u200B\uFEFF", "invisible character; delete it"},
    {"\u21D2\u2192", "typographic arrow; write =>"},
};

uint32_t report_stray_character(Diagnostics *diagnostics, const Source *source, uint32_t offset) {
    const char *at = source->text + offset;
    int length = utf8_length(at);
    Span span = {offset, length ? (uint32_t)length : 1};
    for (int i = 0; length > 1 && i < COUNT_OF(look_alikes); i++) {
        const char *characters = look_alikes[i].characters;
        if (memmem(characters, strlen(characters), at, (size_t)length)) {
            report_error_at(diagnostics, source, span, "%s", look_alikes[i].complaint);
            return span.length;
        }
    }
    if (length == 0 || (unsigned char)*at < ' ' || *at == 0x7F)
        report_error_at(diagnostics, source, span, "unexpected byte 0x%02X; is this UTF-8 text?",
                        (unsigned char)*at);
    else
        report_error_at(diagnostics, source, span, "unexpected character '%.*s'", length, at);
    return span.length;
}
