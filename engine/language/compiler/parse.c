// Cuts a file into items and parses each alone, so that one syntax error hides no other.
//
// Braces occur only around an item's body, and two names in a row only at an item's start, so the
// cuts can be found without parsing.
#include "base/hash.h"
#include "base/text.h"
#include "grammar/rules_parser.h"
#include "language/compiler/syntax.h"

typedef VEC(Token) TokenVec;

typedef struct Reader {
    Arena *arena;
    const Source *source;
    Diagnostics *diagnostics;
    Token next, after;
    uint32_t end; // Of the last token taken.
    // Lines are counted once, as the reader moves on.
    uint32_t counted, line_start;
    int line;
} Reader;

static uint32_t end_of(Token token) {
    return token.span.offset + token.span.length;
}

static Token take(Reader *reader) {
    Token token = reader->next;
    reader->end = end_of(token);
    reader->next = reader->after;
    reader->after = syntax_next_token(reader->source, end_of(reader->after));
    return token;
}

static bool is_item_keyword(int kind) {
    return kind == TOKEN_RULE || kind == TOKEN_INPLACE || kind == TOKEN_OP || kind == TOKEN_DEF;
}

static bool is_name(int kind) {
    return kind == TOKEN_NAME || is_item_keyword(kind) || kind == TOKEN_ALIASES ||
           kind == TOKEN_MODIFIES;
}

static bool at_item(const Reader *reader) {
    return is_item_keyword(reader->next.kind) && is_name(reader->after.kind);
}

// Up to a closing brace or the next item, and then a TOKEN_END.
static void take_item(Reader *reader, TokenVec *tokens) {
    tokens->count = 0;
    if (at_item(reader))
        PUSH(reader->arena, *tokens, take(reader));
    do
        PUSH(reader->arena, *tokens, take(reader));
    while (tokens->items[tokens->count - 1].kind != TOKEN_CLOSE_BRACE &&
           reader->next.kind != TOKEN_END && !at_item(reader));
    PUSH(reader->arena, *tokens, (Token){TOKEN_END, {reader->end, 0}});
}

// The last run of `##` lines between two offsets, where there is nothing but comments and space.
static const char *read_doc(const Reader *reader, uint32_t from, uint32_t to) {
    const char *line = reader->source->text + from, *limit = reader->source->text + to;
    Text doc = {.arena = reader->arena};
    bool own_line = from == 0, continues = false;
    for (const char *end; (end = memchr(line, '\n', (size_t)(limit - line))); line = end + 1) {
        line += strspn(line, " \t");
        bool is_doc = own_line && line[0] == '#' && line[1] == '#';
        if (is_doc) {
            doc = continues ? doc : (Text){.arena = reader->arena};
            text_add(&doc, continues ? "\n" : "");
            line += line[2] == ' ' ? 3 : 2;
            const char *last = end;
            while (last > line && (last[-1] == ' ' || last[-1] == '\t' || last[-1] == '\r'))
                last--;
            text_add_bytes(&doc, line, (size_t)(last - line));
        }
        continues = is_doc || (continues && line[0] == '#');
        own_line = true;
    }
    return text_string(&doc);
}

static void locate(Reader *reader, Item *item) {
    for (; reader->counted < item->span.offset; reader->counted++) {
        if (reader->source->text[reader->counted] == '\n') {
            reader->line++;
            reader->line_start = reader->counted + 1;
        }
    }
    item->line = reader->line;
    item->column = (int)(item->span.offset - reader->line_start) + 1;
}

static uint64_t hash_tokens(const Source *source, const TokenVec *tokens) {
    uint64_t hash = 0;
    for (int i = 0; i < tokens->count; i++) {
        Span span = tokens->items[i].span;
        hash = hash_bytes(hash_mix(hash, span.length), source->text + span.offset, span.length);
    }
    return hash;
}

static Item parse_item(Reader *reader, const TokenVec *tokens) {
    Token first = tokens->items[0], name = tokens->items[1];
    Item item = {
        .kind = first.kind == TOKEN_RULE      ? ITEM_RULE
                : first.kind == TOKEN_INPLACE ? ITEM_INPLACE
                : first.kind == TOKEN_OP      ? ITEM_OP
                                              : ITEM_DEF,
        .name =
            arena_string(reader->arena, reader->source->text + name.span.offset, name.span.length),
        .span = {first.span.offset, reader->end - first.span.offset},
        .name_span = name.span,
        .hash = hash_tokens(reader->source, tokens),
    };
    locate(reader, &item);
    Parser parser = {.arena = reader->arena, .source = reader->source, .item = &item};
    int taken = syntax_parse_tokens(&parser, tokens->items, tokens->count);
    if (taken == tokens->count)
        return item;
    if (parser.too_deep)
        report_error_at(reader->diagnostics, reader->source, tokens->items[taken].span,
                        "this is nested more than %d deep; name its parts with 'let'", MAX_NESTING);
    else
        syntax_report(reader->arena, reader->source, reader->diagnostics, tokens->items, taken);
    item.body = NULL;
    return item;
}

ItemVec syntax_parse(Arena *arena, const Source *source, Diagnostics *diagnostics, bool only_defs) {
    Reader reader = {.arena = arena, .source = source, .diagnostics = diagnostics, .line = 1};
    reader.next = syntax_next_token(source, 0);
    reader.after = syntax_next_token(source, end_of(reader.next));
    ItemVec items = {0};
    TokenVec tokens = {0};
    bool lost = false; // Text that follows a syntax error and starts no item is part of that error.
    while (reader.next.kind != TOKEN_END) {
        uint32_t gap = reader.end;
        bool is_item = at_item(&reader);
        take_item(&reader, &tokens);
        if (only_defs && tokens.items[0].kind != TOKEN_DEF)
            continue;
        if (!is_item && lost)
            continue;
        Item item = parse_item(&reader, &tokens);
        item.doc = read_doc(&reader, gap, item.span.offset);
        lost = !item.body;
        if (is_item)
            PUSH(arena, items, item);
    }
    return items;
}
