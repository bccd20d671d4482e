// Words for a syntax error: what could have come instead, and a hint for the common slips.
#include "base/text.h"
#include "grammar/rules_parser.h"
#include "language/compiler/syntax.h"

typedef struct Stop {
    Arena *arena;
    const Source *source;
    const Token *tokens;
    int at;
} Stop;

static const char *spelling(const Stop *stop, int index) {
    enum { MAX_SHOWN_LENGTH = 40 };
    Span span = stop->tokens[index].span;
    return arena_string(stop->arena, stop->source->text + span.offset,
                        span.length < MAX_SHOWN_LENGTH ? span.length : MAX_SHOWN_LENGTH);
}

// Asks the grammar itself, by parsing again with another token in the place of the bad one.
static bool would_accept(const Stop *stop, int kind) {
    ArenaMark mark = arena_mark(stop->arena);
    Token *tokens = COPY_ARRAY(stop->arena, Token, stop->tokens, stop->at + 1);
    tokens[stop->at].kind = kind;
    Item item = {0};
    Parser parser = {.arena = stop->arena, .source = stop->source, .item = &item};
    bool accepted = syntax_parse_tokens(&parser, tokens, stop->at + 1) > stop->at;
    arena_rewind(stop->arena, mark);
    return accepted;
}

// Leaves out the operators, which could follow almost anything.
static const char *expectations(const Stop *stop) {
    static const struct {
        int kind, unless;
        const char *words;
    } candidates[] = {
        {TOKEN_INTEGER, 0, "an expression"},
        {TOKEN_NAME, TOKEN_INTEGER, "a name"},
        {TOKEN_ALIASES, TOKEN_NAME, "'aliases'"},
        {TOKEN_MODIFIES, TOKEN_NAME, "'modifies'"},
        {TOKEN_COMMA, 0, "','"},
        {TOKEN_CLOSE_PAREN, 0, "')'"},
        {TOKEN_CLOSE_BRACKET, 0, "']'"},
        {TOKEN_ELSE, 0, "'else'"},
        {TOKEN_WHERE, 0, "'where'"},
        {TOKEN_WHEN, TOKEN_NAME, "'when'"},
        {TOKEN_LET, 0, "'let'"},
        {TOKEN_ARROW, 0, "'=>'"},
        {TOKEN_OPEN_BRACE, 0, "'{'"},
        {TOKEN_CLOSE_BRACE, 0, "'}'"},
        {TOKEN_OPEN_PAREN, TOKEN_MINUS, "'('"},
        {TOKEN_ASSIGN, TOKEN_MINUS, "'='"},
        {TOKEN_IN, TOKEN_MINUS, "'in'"},
    };
    const char *accepted[COUNT_OF(candidates)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(candidates); i++)
        if (would_accept(stop, candidates[i].kind) &&
            !(candidates[i].unless && would_accept(stop, candidates[i].unless)))
            accepted[count++] = candidates[i].words;
    Text text = {.arena = stop->arena};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s%s", i == 0 ? "" : i == count - 1 ? " or " : ", ", accepted[i]);
    return text_string(&text);
}

static const char *hint_for_spelling(const char *word) {
    static const char *const hints[][2] = {
        {"->", "the arrow is '=>'"},
        {"&&", "write 'and'"},
        {"&", "write 'and', or And(a, b) for tensors"},
        {"||", "write 'or'"},
        {"!", "write 'not'"},
        {"~", "write 'not', or Not(x) for a tensor"},
        {"===", "write '=='"},
        {"/*", "a comment starts with '#'"},
        {"//", "a comment starts with '#'"},
        {"^", "a power is Pow(x, y)"},
        {"**", "a power is Pow(x, y)"},
        {"@", "a matrix product is MatMul(a, b)"},
        {";", "nothing is needed between clauses or items"},
        {".", "there are no members: write shape(x), not x.shape"},
        {"'", "strings take double quotes"},
        {"?", "a conditional is 'a if condition else b'"},
        {"return", "the result follows '=>'"},
        {"is", "write '=='"},
    };
    for (int i = 0; i < COUNT_OF(hints); i++)
        if (string_equal(word, hints[i][0]))
            return hints[i][1];
    return NULL;
}

static bool is_comparison(int kind) {
    return kind == TOKEN_EQUAL || kind == TOKEN_NOT_EQUAL || kind == TOKEN_LESS ||
           kind == TOKEN_LESS_EQUAL || kind == TOKEN_GREATER || kind == TOKEN_GREATER_EQUAL ||
           kind == TOKEN_IN || kind == TOKEN_NOT;
}

static int kind_before(const Stop *stop, int distance) {
    return stop->at >= distance ? stop->tokens[stop->at - distance].kind : TOKEN_END;
}

static bool follows(const Stop *stop, int kind) {
    for (int i = 0; i < stop->at; i++)
        if (stop->tokens[i].kind == kind)
            return true;
    return false;
}

static const char *hint_for_name(const Stop *stop) {
    static const char *const clauses[] = {"where", "when", "let"};
    static const char *const verbs[] = {"aliases", "modifies"};
    Suggestion suggestion = {.word = spelling(stop, stop->at)};
    for (int i = 0; stop->at == 0 && i < ITEM_KIND_COUNT; i++)
        suggestion_offer(&suggestion, item_words[i]);
    for (int i = 0; kind_before(stop, 1) == TOKEN_ARROW && i < COUNT_OF(verbs); i++)
        suggestion_offer(&suggestion, verbs[i]);
    if (would_accept(stop, TOKEN_WHERE)) {
        if (stop->tokens[stop->at + 1].kind == TOKEN_ASSIGN)
            return "a definition starts with 'let'";
        for (int i = 0; i < COUNT_OF(clauses); i++)
            suggestion_offer(&suggestion, clauses[i]);
    }
    if (suggestion.best)
        return arena_format(stop->arena, "did you mean '%s'?", suggestion.best);
    if (kind_before(stop, 1) == TOKEN_ALIASES || kind_before(stop, 1) == TOKEN_MODIFIES)
        return "only an 'inplace' item aliases or modifies";
    return NULL;
}

static const char *hint_for_place(const Stop *stop) {
    int kind = stop->tokens[stop->at].kind;
    if (kind == TOKEN_NAME)
        return hint_for_name(stop);
    if (kind_before(stop, 2) == TOKEN_AS && kind != TOKEN_END && kind != TOKEN_CLOSE_BRACE)
        return "'as' binds loosest, so write (P as t) within a larger pattern";
    if (kind == TOKEN_ASSIGN && would_accept(stop, TOKEN_EQUAL))
        return "equality is '=='";
    if (is_comparison(kind) && would_accept(stop, TOKEN_AND))
        return "comparisons do not chain: join them with 'and'";
    if (kind == TOKEN_COMMA && would_accept(stop, TOKEN_CLOSE_PAREN))
        return follows(stop, TOKEN_FOR) ? NULL : "there are no tuples: a list is [a, b]";
    if (kind == TOKEN_COMMA && follows(stop, TOKEN_WHERE) && would_accept(stop, TOKEN_WHERE))
        return "join conditions with 'and'";
    if (kind == TOKEN_MINUS && stop->at == 2)
        return "a name has only letters, digits and '_'";
    if (kind == TOKEN_FOR && would_accept(stop, TOKEN_IF))
        return "a comprehension is [e for v in xs if c], with one 'for'";
    if (kind == TOKEN_OPEN_BRACKET && stop->at == 1)
        return "the flags follow the name";
    if (kind == TOKEN_COLON && would_accept(stop, TOKEN_OPEN_BRACE))
        return "an item's body goes in braces";
    if (kind != TOKEN_END && follows(stop, TOKEN_IF) && would_accept(stop, TOKEN_ELSE))
        return "a condition on the whole item starts with 'where'";
    if ((kind == TOKEN_WHERE || kind == TOKEN_WHEN || kind == TOKEN_LET) &&
        follows(stop, TOKEN_ARROW))
        return "clauses go before '=>'";
    if (kind == TOKEN_CLOSE_BRACE && would_accept(stop, TOKEN_ARROW))
        return "every item ends with '=>' and its result";
    return NULL;
}

// These know more than the bad token's spelling tells.
static const char *hint_for_heading(const Stop *stop) {
    if (stop->at == 0 || follows(stop, TOKEN_OPEN_BRACE))
        return NULL;
    if (string_equal(spelling(stop, stop->at), ".") && kind_before(stop, 2) == TOKEN_ASSIGN)
        return "a string takes double quotes";
    if (stop->tokens[0].kind == TOKEN_PHASE)
        return "a phase is declared as in 'phase mine after main'";
    return NULL;
}

void syntax_report(Arena *arena, const Source *source, Diagnostics *diagnostics,
                   const Token *tokens, int stuck_at) {
    Stop stop = {arena, source, tokens, stuck_at};
    Token token = tokens[stuck_at];
    const char *word = spelling(&stop, stuck_at);
    if (token.kind == TOKEN_STRAY) {
        report_stray_character(diagnostics, source, token.span.offset);
    } else if (token.kind == TOKEN_OPEN_STRING) {
        report_error_at(diagnostics, source, token.span, "this string has no closing quote");
    } else if (token.kind == TOKEN_BAD_NUMBER) {
        report_error_at(diagnostics, source, token.span, "'%s' is not a number", word);
    } else {
        const char *hint = hint_for_heading(&stop);
        hint = hint ? hint : hint_for_spelling(word);
        hint = hint ? hint : hint_for_place(&stop);
        report_error_at(diagnostics, source, token.span, "expected %s%s%s%s",
                        stuck_at ? expectations(&stop) : "an item, such as 'rule' or 'op'",
                        *word ? arena_format(arena, ", not '%s'", word) : " after this",
                        hint ? "; " : "", hint ? hint : "");
    }
}
