// Rule files as they are written: tokens, and a tree for each item.
#pragma once

#include "language/code.h"

// The grammar numbers its own tokens from 1. It accepts none that is negative.
enum {
    TOKEN_END = 0,
    TOKEN_STRAY = -1,
    TOKEN_FOREIGN = -2,
    TOKEN_OPEN_STRING = -3,
    TOKEN_BAD_NUMBER = -4,
};

typedef struct Token {
    int kind;
    Span span;
} Token;

// `P as t` and `P | Q`. The other kinds of syntax are named for the expressions that they become.
#define SYNTAX_AS EXPR_KIND_COUNT
#define SYNTAX_EITHER ((ExprKind)(EXPR_KIND_COUNT + 1))

typedef struct Syntax {
    ExprKind kind;
    int height;
    Span span;
    const char *name; // What is bound, read or called; for a literal, its text.
    Span name_span;
    VEC(struct Syntax *) args;
    // Of a parameter `name: type = default`, which is a keyword. An absent default is EXPR_NONE.
    const struct Syntax *type;
    // The list of names that a `let`, a `for` or a comprehension unpacks into, if it does.
    const struct Syntax *target;
} Syntax;

typedef enum ItemKind {
    ITEM_RULE,
    ITEM_INPLACE,
    ITEM_OP,
    ITEM_DEF,
    ITEM_PATTERN,
    ITEM_LET,
    ITEM_PHASE,
    ITEM_TEST,
    ITEM_ACCEPT,
    ITEM_KIND_COUNT
} ItemKind;

// The word that starts each kind of item.
extern const char *const item_words[ITEM_KIND_COUNT];

typedef struct Item {
    ItemKind kind;
    const char *name, *doc;
    Span span, name_span;
    int line, column;
    uint64_t hash;        // Of its tokens.
    const Syntax *params; // A list of arguments, as `flags` is. NULL for a part that is absent.
    const Syntax *flags;
    const Syntax *loops;   // A list with each `for F in xs` as a `let`.
    const Syntax *pattern; // In a test, the graph.
    // NULL after a syntax error. Otherwise a block, which lacks the result in a `pattern` and an
    // `accept`, and is empty in an op without a definition. A `let` has its value, and a `phase`
    // its last two words.
    const Syntax *body;
    bool modifies;
} Item;

typedef VEC(Item) ItemVec;

// Reports the first syntax error of each item. Such an item is still listed if it has a name, so
// that its users are not blamed too. `only_helpers` passes over what no other item can name,
// and over ops.
ItemVec syntax_parse(Arena *arena, const Source *source, Diagnostics *diagnostics,
                     bool only_helpers);

// ---- Between the lexer, the grammar and their driver

typedef struct Parser {
    Arena *arena;
    const Source *source;
    Item *item;
    bool stuck, too_deep;
} Parser;

// The first token at or after an offset.
Token syntax_next_token(const Source *source, uint32_t offset);
// Returns how many of the tokens can begin an item, and fills in the item if they end one.
int syntax_parse_tokens(Parser *parser, const Token *tokens, int count);
// Explains why tokens[stuck_at] cannot follow the tokens before it.
void syntax_report(Arena *arena, const Source *source, Diagnostics *diagnostics,
                   const Token *tokens, int stuck_at);
