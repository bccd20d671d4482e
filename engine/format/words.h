// The tokens of one item, with all that the formatter knows and decides about each.
#pragma once

#include "language/compiler/syntax.h"

enum { LINE_WIDTH = 100, INDENT = 4, SAME_LINE = -1 };

// How a word joins the text on its two sides, from the loosest to the tightest.
typedef enum Joint {
    JOINT_HEADING, // The flags, or a `for`, of an item.
    JOINT_FOR,     // The `for` or the filter of a comprehension.
    JOINT_COMMA,
    JOINT_BINDING, // `=`, or the `in` of a `for`.
    JOINT_COLON,
    JOINT_AS,
    JOINT_BAR,
    JOINT_ELSE,
    JOINT_IF,
    JOINT_OR,
    JOINT_AND,
    JOINT_COMPARISON,
    JOINT_SUM,
    JOINT_PRODUCT,
    JOINT_NONE,
} Joint;

typedef struct Word {
    Token token;
    int width;
    Joint joint;
    int last;             // The closing bracket, for an opening one; otherwise this word.
    bool starts_clause;   // `where`, `when`, `let` or the arrow, between an item's braces.
    bool spaced;          // From the word before it, if that is on its line.
    bool follows_comment; // So it must start a line.
    int indent;           // SAME_LINE, until the layout makes it start a line.
} Word;

typedef VEC(Word) WordVec;

static inline uint32_t word_end(const Word *word) {
    return word->token.span.offset + word->token.span.length;
}

// The item must have no syntax error.
WordVec words_of_item(Arena *arena, const Source *source, const Item *item);
// Chooses which of the words after `first` and before `end` start lines.
void layout_lines(Arena *arena, Word *words, int first, int end, int column);
