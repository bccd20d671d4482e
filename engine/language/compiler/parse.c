// Cuts a file into items and parses each alone, so that one syntax error hides no other.
//
// Braces occur only around an item's body, and an item's word before a name only at an item's
// start, so the cuts can be found without parsing.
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

const char *const item_words[ITEM_KIND_COUNT] = {"rule", "inplace", "op",   "def",   "pattern",
                                                 "let",  "phase",   "test", "accept"};

// ITEM_KIND_COUNT unless the token is an item's word.
static ItemKind item_kind(int token) {
    static const int tokens[ITEM_KIND_COUNT] = {TOKEN_RULE,  TOKEN_INPLACE, TOKEN_OP,
                                                TOKEN_DEF,   TOKEN_PATTERN, TOKEN_LET,
                                                TOKEN_PHASE, TOKEN_TEST,    TOKEN_ACCEPT};
    ItemKind kind = 0;
    while (kind < ITEM_KIND_COUNT && tokens[kind] != token)
        kind++;
    return kind;
}

static bool is_name(int kind) {
    return kind == TOKEN_NAME || kind == TOKEN_ALIASES || kind == TOKEN_MODIFIES ||
           kind == TOKEN_WHEN || (kind != TOKEN_LET && item_kind(kind) != ITEM_KIND_COUNT);
}

static bool starts_item(Token word, Token name) {
    return item_kind(word.kind) != ITEM_KIND_COUNT && is_name(name.kind);
}

// An item's word may also be a variable: before a `when`, or last in an item without braces.
static bool at_next_item(const Reader *reader, bool in_body) {
    if (!starts_item(reader->next, reader->after))
        return false;
    if (in_body)
        return reader->next.kind != TOKEN_LET && reader->after.kind != TOKEN_WHEN;
    return reader->next.kind == TOKEN_LET ||
           !starts_item(reader->after, syntax_next_token(reader->source, end_of(reader->after)));
}

// Up to a closing brace or the next item, and then a TOKEN_END.
static void take_item(Reader *reader, TokenVec *tokens) {
    ItemKind kind = item_kind(reader->next.kind);
    bool in_body = kind != ITEM_OP && kind != ITEM_LET && kind != ITEM_PHASE;
    tokens->count = 0;
    if (starts_item(reader->next, reader->after))
        PUSH(reader->arena, *tokens, take(reader));
    do {
        in_body |= reader->next.kind == TOKEN_OPEN_BRACE;
        PUSH(reader->arena, *tokens, take(reader));
    } while (tokens->items[tokens->count - 1].kind != TOKEN_CLOSE_BRACE &&
             reader->next.kind != TOKEN_END && !at_next_item(reader, in_body));
    PUSH(reader->arena, *tokens, (Token){TOKEN_END, {reader->end, 0}});
}

// The last run of `##` lines between two offsets, where there is nothing but comments and space.
static const char *read_doc(const Reader *reader, uint32_t from, uint32_t to) {
    const char *line = reader->source->text + from, *limit = reader->source->text + to;
    Text doc = {.arena = reader->arena};
    bool own_line = from == 0, continues = false;
    for (const char *end; (end = memchr(line, '\n', (size_t)(limit - line))); line = end + 1) {
        line += strspn(line, " \t\f");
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
        .kind = item_kind(first.kind),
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

ItemVec syntax_parse(Arena *arena, const Source *source, Diagnostics *diagnostics,
                     bool only_helpers) {
    Reader reader = {.arena = arena, .source = source, .diagnostics = diagnostics, .line = 1};
    reader.next = syntax_next_token(source, 0);
    reader.after = syntax_next_token(source, end_of(reader.next));
    ItemVec items = {0};
    TokenVec tokens = {0};
    bool lost = false; // Text that follows a syntax error and starts no item is part of that error.
    while (reader.next.kind != TOKEN_END) {
        uint32_t gap = reader.end;
        ItemKind kind = item_kind(reader.next.kind);
        bool is_item = starts_item(reader.next, reader.after);
        take_item(&reader, &tokens);
        // The clauses that a syntax error has cut off from their item end with its brace.
        is_item &=
            kind != ITEM_LET || tokens.items[tokens.count - 2].kind != TOKEN_CLOSE_BRACE || !lost;
        if (only_helpers && (kind < ITEM_DEF || kind >= ITEM_TEST))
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
