// Formats a file an item at a time, and copies the comments that lie between its tokens.
//
// Of the author's white space, only four things survive: an item that is on one line, a body that
// is on one line, a blank line between items or clauses, and the distance of a comment from the
// code before it. The output has all four as the formatter would keep them, so formatting it again
// changes nothing.
#include "format/format.h"

#include "format/words.h"
#include "grammar/rules_parser.h"

typedef struct Formatter {
    const Source *source;
    Text *out;
    uint32_t done; // How much of the source has been printed.
} Formatter;

// Where a blank line may stay, among the comments and the word that follow a line's end.
typedef enum Blanks { BLANK_FIRST = 1, BLANK_LAST = 2 } Blanks;

static void add_spaces(Text *text, size_t count) {
    for (size_t i = 0; i < count; i++)
        text_add(text, " ");
}

static void start_line(Formatter *formatter, bool after_blank, int indent) {
    if (formatter->out->length)
        text_add(formatter->out, after_blank ? "\n\n" : "\n");
    add_spaces(formatter->out, (size_t)indent);
}

// Prints the comments before an offset, and returns whether a blank line follows the last.
static bool print_comments(Formatter *formatter, uint32_t limit, int indent, unsigned blanks) {
    const char *text = formatter->source->text;
    int line_ends = formatter->done == 0;
    for (uint32_t at = formatter->done; at < limit; at++) {
        line_ends += text[at] == '\n';
        if (text[at] != '#')
            continue;
        if (line_ends) {
            start_line(formatter, line_ends > 1 && blanks & BLANK_FIRST, indent);
            blanks |= BLANK_FIRST;
        } else {
            add_spaces(formatter->out, at > formatter->done ? at - formatter->done : 1);
        }
        size_t length = strcspn(text + at, "\n"), shown = length;
        while (text[at + shown - 1] == ' ' || text[at + shown - 1] == '\t')
            shown--;
        text_add_bytes(formatter->out, text + at, shown);
        at += (uint32_t)length - 1;
        line_ends = 0;
    }
    return line_ends > 1 && blanks == (BLANK_FIRST | BLANK_LAST);
}

static void print_word(Formatter *formatter, const Word *word, unsigned blanks) {
    Span span = word->token.span;
    if (word->indent != SAME_LINE) {
        int comment_indent = word->token.kind == TOKEN_CLOSE_BRACE ? INDENT : word->indent;
        start_line(formatter, print_comments(formatter, span.offset, comment_indent, blanks),
                   word->indent);
    } else if (word->spaced) {
        text_add(formatter->out, " ");
    }
    text_add_bytes(formatter->out, formatter->source->text + span.offset, span.length);
    formatter->done = word_end(word);
}

static bool stays_on_one_line(const Source *source, const Word *words, int first, int end,
                              int column) {
    uint32_t from = words[first].token.span.offset;
    for (int i = first; i < end && column <= LINE_WIDTH; i++)
        column += words[i].width + (i > first && words[i].spaced);
    return column <= LINE_WIDTH &&
           !memchr(source->text + from, '\n', word_end(&words[end - 1]) - from);
}

static void lay_out_body(Arena *arena, const Source *source, Word *words, int first, int end) {
    words[first].indent = INDENT;
    words[end].indent = 0;
    if (stays_on_one_line(source, words, first, end, INDENT))
        return;
    for (int start = first, i = first + 1; i <= end; i++) {
        if (i < end && !words[i].starts_clause)
            continue;
        words[start].indent = INDENT;
        layout_lines(arena, words, start, i, INDENT);
        start = i;
    }
}

static void print_item(Formatter *formatter, const Item *item) {
    Arena arena = {0};
    WordVec vec = words_of_item(&arena, formatter->source, item);
    Word *words = vec.items;
    int body = 1;
    while (body < vec.count && words[body - 1].token.kind != TOKEN_OPEN_BRACE)
        body++;
    words[0].indent = 0;
    if (!stays_on_one_line(formatter->source, words, 0, vec.count, 0)) {
        layout_lines(&arena, words, 0, body, 0);
        if (body < vec.count)
            lay_out_body(&arena, formatter->source, words, body, vec.count - 1);
    }
    for (int i = 0; i < vec.count; i++)
        print_word(formatter, &words[i],
                   i == body                          ? BLANK_LAST
                   : i == 0 || words[i].starts_clause ? BLANK_FIRST | BLANK_LAST
                   : i == vec.count - 1               ? BLANK_FIRST
                                                      : 0);
    arena_free(&arena);
}

// An item's hash covers its tokens, so with its documentation that is all that the compiler reads.
static bool means_the_same(Arena *arena, const ItemVec *items, const Text *formatted) {
    Diagnostics quiet = {0};
    Source source = {"", text_string(formatted), formatted->length};
    ItemVec after = syntax_parse(arena, &source, &quiet, false);
    bool same = !quiet.errors && after.count == items->count;
    for (int i = 0; same && i < after.count; i++)
        same = after.items[i].hash == items->items[i].hash &&
               string_equal(after.items[i].doc, items->items[i].doc);
    return same;
}

bool format_rules(Arena *arena, const Source *source, Diagnostics *diagnostics, Text *formatted) {
    *formatted = (Text){.arena = arena};
    Arena scratch = {0};
    int errors = diagnostics->errors;
    ItemVec items = syntax_parse(&scratch, source, diagnostics, false);
    if (diagnostics->errors == errors) {
        Formatter formatter = {source, formatted, 0};
        for (int i = 0; i < items.count; i++)
            print_item(&formatter, &items.items[i]);
        print_comments(&formatter, (uint32_t)source->length, 0, BLANK_FIRST);
        text_add(formatted, formatted->length ? "\n" : "");
        if (!means_the_same(&scratch, &items, formatted))
            report_error(diagnostics, source->path, "formatting would change what the file means");
    }
    arena_free(&scratch);
    return diagnostics->errors == errors;
}

const char *format_item(Arena *arena, const char *item) {
    Text text;
    if (!format_rules(arena, &(Source){"", item, strlen(item)}, &(Diagnostics){0}, &text) ||
        !text.length)
        return NULL;
    return arena_string(arena, text.data, text.length - 1);
}

Text format_with_line_ends(const Text *text, const char *original, size_t length) {
    const char *line_end = memchr(original, '\n', length);
    bool returns = line_end && line_end > original && line_end[-1] == '\r';
    Text like = {.arena = text->arena};
    for (size_t i = 0; i < text->length; i++) {
        if (returns && text->data[i] == '\n')
            text_add(&like, "\r");
        text_add_bytes(&like, &text->data[i], 1);
    }
    return like;
}
