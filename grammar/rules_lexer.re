// The tokens of the rule language. The NUL after a source is the sentinel; one inside it is a stray.
#include "grammar/rules_parser.h"
#include "language/compiler/syntax.h"

typedef const unsigned char *Cursor;

// Moves the cursor past one token, and sets `start` to where that began.
static int scan(Cursor *start, Cursor *position, Cursor limit) {
    Cursor marker;
    for (;;) {
        *start = *position;
        /*!re2c
        re2c:api:style = free-form;
        re2c:define:YYCTYPE = "unsigned char";
        re2c:define:YYCURSOR = "(*position)";
        re2c:define:YYMARKER = marker;
        re2c:define:YYLIMIT = limit;
        re2c:yyfill:enable = 0;
        re2c:eof = 0;

        digits = [0-9]+;
        exponent = [eE] [+-]? digits;
        float = (digits "." [0-9]* | "." digits) exponent? | digits exponent;
        letter = [a-zA-Z_];
        string_body = ([^"\\\n\x00] | "\\" [^\n\x00])*;

        $                        { return TOKEN_END; }
        [ \t\r\n\f]+             { continue; }
        "#" [^\n\x00]*           { continue; }

        "rule"                   { return TOKEN_RULE; }
        "inplace"                { return TOKEN_INPLACE; }
        "op"                     { return TOKEN_OP; }
        "def"                    { return TOKEN_DEF; }
        "pattern"                { return TOKEN_PATTERN; }
        "phase"                  { return TOKEN_PHASE; }
        "test"                   { return TOKEN_TEST; }
        "accept"                 { return TOKEN_ACCEPT; }
        "aliases"                { return TOKEN_ALIASES; }
        "modifies"               { return TOKEN_MODIFIES; }
        "where"                  { return TOKEN_WHERE; }
        "when"                   { return TOKEN_WHEN; }
        "let"                    { return TOKEN_LET; }
        "as"                     { return TOKEN_AS; }
        "for"                    { return TOKEN_FOR; }
        "in"                     { return TOKEN_IN; }
        "if"                     { return TOKEN_IF; }
        "else"                   { return TOKEN_ELSE; }
        "or"                     { return TOKEN_OR; }
        "and"                    { return TOKEN_AND; }
        "not"                    { return TOKEN_NOT; }
        letter (letter | [0-9])* { return TOKEN_NAME; }

        digits                   { return TOKEN_INTEGER; }
        float                    { return TOKEN_FLOAT; }
        ["] string_body ["]      { return TOKEN_STRING; }
        ["] string_body          { return TOKEN_OPEN_STRING; }

        "{"                      { return TOKEN_OPEN_BRACE; }
        "}"                      { return TOKEN_CLOSE_BRACE; }
        "("                      { return TOKEN_OPEN_PAREN; }
        ")"                      { return TOKEN_CLOSE_PAREN; }
        "["                      { return TOKEN_OPEN_BRACKET; }
        "]"                      { return TOKEN_CLOSE_BRACKET; }
        ","                      { return TOKEN_COMMA; }
        ":"                      { return TOKEN_COLON; }
        "=>"                     { return TOKEN_ARROW; }
        "="                      { return TOKEN_ASSIGN; }
        "=="                     { return TOKEN_EQUAL; }
        "!="                     { return TOKEN_NOT_EQUAL; }
        "<"                      { return TOKEN_LESS; }
        "<="                     { return TOKEN_LESS_EQUAL; }
        ">"                      { return TOKEN_GREATER; }
        ">="                     { return TOKEN_GREATER_EQUAL; }
        "+"                      { return TOKEN_PLUS; }
        "-"                      { return TOKEN_MINUS; }
        "*"                      { return TOKEN_STAR; }
        "**"                     { return TOKEN_STAR_STAR; }
        "/"                      { return TOKEN_SLASH; }
        "//"                     { return TOKEN_SLASH_SLASH; }
        "%"                      { return TOKEN_PERCENT; }
        "|"                      { return TOKEN_BAR; }

        // What other languages spell so is one token, so that its error can have a hint.
        "->" | "&&" | "||" | "/*" | "===" | "<<" | ">>" | [!&^~@;.'?] { return TOKEN_FOREIGN; }
        (digits | float) letter (letter | [0-9])* { return TOKEN_BAD_NUMBER; }
        *                        { return TOKEN_STRAY; }
        */
    }
}

Token syntax_next_token(const Source *source, uint32_t offset) {
    Cursor text = (Cursor)source->text, position = text + offset, start = position;
    int kind = scan(&start, &position, text + source->length);
    if (kind == TOKEN_END)
        return (Token){kind, {(uint32_t)source->length, 0}};
    return (Token){kind, {(uint32_t)(start - text), (uint32_t)(position - start)}};
}
