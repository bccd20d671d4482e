// Works out the part that each token plays. The syntax tree cannot tell, since it has dropped the
// punctuation. The token before it and the innermost open bracket are enough.
#include "format/words.h"

#include "grammar/rules_parser.h"

// An open bracket, or the item outside all brackets.
typedef struct Nesting {
    int opener;
    bool in_targets; // Between `for` and `in`, or `let` and `=`.
    bool has_for;
    bool has_type; // The parameter that is being read has one.
} Nesting;

typedef struct WordReader {
    WordVec words;
    VEC(Nesting) scopes;
    bool in_heading, after_arrow;
    bool after_operand; // An operator that follows is binary, and a bracket is a call or an index.
    bool binds_next;    // No space may follow the last word.
} WordReader;

static Joint binary_joint(int kind) {
    switch (kind) {
    case TOKEN_COMMA:
        return JOINT_COMMA;
    case TOKEN_ASSIGN:
        return JOINT_BINDING;
    case TOKEN_COLON:
        return JOINT_COLON;
    case TOKEN_FOR:
        return JOINT_FOR;
    case TOKEN_AS:
        return JOINT_AS;
    case TOKEN_BAR:
        return JOINT_BAR;
    case TOKEN_ELSE:
        return JOINT_ELSE;
    case TOKEN_IF:
        return JOINT_IF;
    case TOKEN_OR:
        return JOINT_OR;
    case TOKEN_AND:
        return JOINT_AND;
    case TOKEN_EQUAL:
    case TOKEN_NOT_EQUAL:
    case TOKEN_LESS:
    case TOKEN_LESS_EQUAL:
    case TOKEN_GREATER:
    case TOKEN_GREATER_EQUAL:
    case TOKEN_NOT:
    case TOKEN_IN:
        return JOINT_COMPARISON;
    case TOKEN_PLUS:
    case TOKEN_MINUS:
        return JOINT_SUM;
    case TOKEN_STAR:
    case TOKEN_STAR_STAR:
    case TOKEN_SLASH:
    case TOKEN_SLASH_SLASH:
    case TOKEN_PERCENT:
        return JOINT_PRODUCT;
    default:
        return JOINT_NONE;
    }
}

static Nesting *scope_of(const WordReader *reader) {
    return &reader->scopes.items[reader->scopes.count - 1];
}

// Returns whether no space may follow.
static bool read_operator(WordReader *reader, Word *word) {
    Nesting *scope = scope_of(reader);
    bool outermost = reader->scopes.count == 1;
    int kind = word->token.kind;
    if (reader->after_operand)
        word->joint = binary_joint(kind);
    switch (kind) {
    case TOKEN_COMMA:
        word->joint = scope->in_targets ? JOINT_NONE : JOINT_COMMA;
        word->spaced = scope->has_type = false;
        return false;
    case TOKEN_COLON:
        word->spaced = false;
        scope->has_type = reader->words.items[scope->opener].token.kind == TOKEN_OPEN_PAREN;
        return !scope->has_type;
    case TOKEN_ASSIGN:
        scope->in_targets = false;
        word->spaced = outermost || scope->has_type;
        return !word->spaced;
    case TOKEN_FOR:
        word->joint = outermost ? JOINT_HEADING : JOINT_FOR;
        scope->in_targets = true;
        scope->has_for = !outermost;
        return false;
    case TOKEN_IN:
        word->joint = scope->in_targets ? JOINT_BINDING : word->joint;
        scope->in_targets = false;
        return false;
    case TOKEN_IF:
        word->joint = scope->has_for ? JOINT_FOR : JOINT_IF;
        return false;
    default:
        return !reader->after_operand && kind != TOKEN_NOT;
    }
}

// Flags follow an item's name, or its parameters.
static bool opens_flags(const WordReader *reader, int index) {
    const Word *words = reader->words.items;
    return reader->in_heading && words[index].token.kind == TOKEN_OPEN_BRACKET &&
           (index == 2 ||
            (index > 2 && words[2].token.kind == TOKEN_OPEN_PAREN && words[2].last == index - 1));
}

// In any other item, `modifies` is a name, which may be indexed.
static bool opens_targets(const WordReader *reader, int index) {
    const Word *words = reader->words.items;
    return words[0].token.kind == TOKEN_INPLACE && index > 2 &&
           words[index - 2].token.kind == TOKEN_ARROW;
}

static bool starts_clause(const WordReader *reader, int kind) {
    return !reader->in_heading &&
           (kind == TOKEN_WHERE || kind == TOKEN_LET || kind == TOKEN_ARROW ||
            (kind == TOKEN_WHEN && reader->after_operand && !reader->after_arrow));
}

static void read_word(Arena *arena, WordReader *reader, int index) {
    Word *word = &reader->words.items[index];
    int kind = word->token.kind;
    bool is_operand = false, binds_next = false;
    word->spaced = !reader->binds_next;
    if (kind == TOKEN_OPEN_PAREN || kind == TOKEN_OPEN_BRACKET) {
        if (opens_flags(reader, index))
            word->joint = JOINT_HEADING;
        else if (reader->after_operand && !opens_targets(reader, index))
            word->spaced = false;
        PUSH(arena, reader->scopes, (Nesting){.opener = index});
        binds_next = true;
    } else if (kind == TOKEN_CLOSE_PAREN || kind == TOKEN_CLOSE_BRACKET) {
        reader->words.items[scope_of(reader)->opener].last = index;
        reader->scopes.count--;
        word->spaced = false;
        is_operand = true;
    } else if (kind == TOKEN_OPEN_BRACE) {
        reader->in_heading = false;
    } else if (starts_clause(reader, kind)) {
        word->starts_clause = true;
        scope_of(reader)->in_targets = kind == TOKEN_LET;
        reader->after_arrow = kind == TOKEN_ARROW;
    } else if (binary_joint(kind) != JOINT_NONE) {
        binds_next = read_operator(reader, word);
    } else {
        is_operand = true;
    }
    reader->after_operand = is_operand;
    reader->binds_next = binds_next;
}

static int count_characters(const char *text, uint32_t length) {
    int count = 0;
    for (uint32_t i = 0; i < length; i++)
        count += (text[i] & 0xC0) != 0x80;
    return count;
}

WordVec words_of_item(Arena *arena, const Source *source, const Item *item) {
    WordReader reader = {.in_heading = true};
    PUSH(arena, reader.scopes, (Nesting){0});
    for (uint32_t end = item->span.offset; end < item->span.offset + item->span.length;) {
        Token token = syntax_next_token(source, end);
        int index = reader.words.count;
        PUSH(arena, reader.words,
             (Word){token, count_characters(source->text + token.span.offset, token.span.length),
                    JOINT_NONE, index,
                    .follows_comment = memchr(source->text + end, '#', token.span.offset - end),
                    .indent = SAME_LINE});
        read_word(arena, &reader, index);
        end = word_end(&reader.words.items[index]);
    }
    return reader.words;
}
