// The grammar of one item of a rule file. Patterns, parameters and flags are parsed as expressions
// and arguments; the compiler narrows them down, since it can say better what is wrong.

%name rules_parser
%token_prefix TOKEN_
%token_type {Token}
%default_type {Syntax *}
%extra_context {Parser *parser}
%stack_size 1024

%include {
#include <stdlib.h>

#include "language/compiler/syntax.h"

#define rules_parser_ENGINEALWAYSONSTACK

static Span join(Span first, Span last) {
    return (Span){first.offset, last.offset + last.length - first.offset};
}

static Syntax *leaf(Parser *parser, ExprKind kind, Span span) {
    Syntax *node = NEW(parser->arena, Syntax);
    *node = (Syntax){.kind = kind, .span = span, .height = 1};
    return node;
}

static Syntax *add(Parser *parser, Syntax *node, Syntax *child) {
    PUSH(parser->arena, node->args, child);
    if (node->height <= child->height)
        node->height = child->height + 1;
    if (node->height > MAX_NESTING)
        parser->too_deep = true;
    return node;
}

static Syntax *named(Parser *parser, Syntax *node, Token name) {
    node->name = arena_string(parser->arena, parser->source->text + name.span.offset,
                              name.span.length);
    node->name_span = name.span;
    return node;
}

static Syntax *word(Parser *parser, ExprKind kind, Token token) {
    return named(parser, leaf(parser, kind, token.span), token);
}

static Syntax *prefix(Parser *parser, ExprKind kind, Span first, Syntax *operand) {
    return add(parser, leaf(parser, kind, join(first, operand->span)), operand);
}

static Syntax *binary(Parser *parser, ExprKind kind, Syntax *left, Syntax *right) {
    Syntax *node = leaf(parser, kind, join(left->span, right->span));
    return add(parser, add(parser, node, left), right);
}

static Syntax *typed(Parser *parser, Token name, const Syntax *type, Syntax *value) {
    Syntax *node = named(parser, prefix(parser, EXPR_KEYWORD, name.span, value), name);
    node->type = type;
    return node;
}

// A `let`, a `for` or a comprehension binds one name, or unpacks a list.
static Syntax *binding(Syntax *node, const Syntax *target) {
    bool unpacks = target->kind == EXPR_LIST;
    node->name = unpacks ? "_" : target->name;
    node->name_span = target->span;
    node->target = unpacks ? target : NULL;
    return node;
}

static Syntax *spanning(Syntax *node, Span first, Span last) {
    node->span = join(first, last);
    return node;
}
}

%syntax_error { parser->stuck = true; }
%stack_overflow { parser->too_deep = true; }

%fallback NAME RULE INPLACE OP DEF PATTERN PHASE TEST ACCEPT ALIASES MODIFIES WHEN.

// ---- Items

item ::= RULE NAME flags loops OPEN_BRACE pattern body CLOSE_BRACE.
item ::= INPLACE NAME flags loops OPEN_BRACE pattern claim CLOSE_BRACE.
item ::= OP NAME params flags OPEN_BRACE body CLOSE_BRACE.
item ::= OP NAME params flags. { parser->item->body = leaf(parser, EXPR_BLOCK, parser->item->span); }
item ::= DEF NAME params OPEN_BRACE body CLOSE_BRACE.
item ::= PATTERN NAME params OPEN_BRACE pattern clauses(B) CLOSE_BRACE. { parser->item->body = B; }
item ::= TEST NAME params OPEN_BRACE pattern body CLOSE_BRACE.
item ::= ACCEPT NAME loops OPEN_BRACE pattern clauses(B) CLOSE_BRACE. { parser->item->body = B; }
item ::= LET NAME ASSIGN expr(E). { parser->item->body = E; }
item ::= PHASE NAME NAME(W) NAME(N). {
    parser->item->body =
        binary(parser, EXPR_LIST, word(parser, EXPR_VARIABLE, W), word(parser, EXPR_VARIABLE, N));
}

params ::= OPEN_PAREN parameters(A) CLOSE_PAREN. { parser->item->params = A; }

parameters(R) ::= . { R = leaf(parser, EXPR_LIST, parser->item->name_span); }
parameters(R) ::= some_parameters(R).
parameters(R) ::= some_parameters(R) COMMA.
some_parameters(R) ::= parameter(A). { R = prefix(parser, EXPR_LIST, A->span, A); }
some_parameters(R) ::= some_parameters(L) COMMA parameter(A). { R = add(parser, L, A); }

parameter(R) ::= argument(R).
parameter(R) ::= NAME(N) COLON primary(T). {
    R = typed(parser, N, T, leaf(parser, EXPR_NONE, T->span));
}
parameter(R) ::= NAME(N) COLON primary(T) ASSIGN expr(E). { R = typed(parser, N, T, E); }

flags ::= .
flags ::= OPEN_BRACKET arguments(A) CLOSE_BRACKET. { parser->item->flags = A; }

loops(R) ::= . { parser->item->loops = R = leaf(parser, EXPR_LIST, parser->item->name_span); }
loops(R) ::= loops(L) FOR targets(T) IN expr(E). {
    R = add(parser, L, binding(prefix(parser, EXPR_LET, T->span, E), T));
}

targets(R) ::= target(R).
targets(R) ::= some_targets(L) COMMA list_target(A). {
    R = spanning(add(parser, L, A), L->span, A->span);
}
some_targets(R) ::= list_target(A). { R = prefix(parser, EXPR_LIST, A->span, A); }
some_targets(R) ::= some_targets(L) COMMA list_target(A). {
    R = spanning(add(parser, L, A), L->span, A->span);
}
list_target(R) ::= target(R).
list_target(R) ::= STAR(T) NAME(N). {
    R = prefix(parser, EXPR_SPREAD, T.span, word(parser, EXPR_VARIABLE, N));
}
target(R) ::= NAME(N). { R = word(parser, EXPR_VARIABLE, N); }
target(R) ::= OPEN_BRACKET(L) some_targets(A) CLOSE_BRACKET(T). { R = spanning(A, L.span, T.span); }

pattern ::= expr(E). { parser->item->pattern = E; }

body ::= clauses(B) ARROW expr(E). { parser->item->body = add(parser, B, E); }

claim ::= clauses(B) ARROW verb target(T). { parser->item->body = add(parser, B, T); }
verb ::= ALIASES.
verb ::= MODIFIES. { parser->item->modifies = true; }

clauses(R) ::= . { R = leaf(parser, EXPR_BLOCK, parser->item->span); }
clauses(R) ::= clauses(B) WHERE(W) expr(E). {
    R = add(parser, B, prefix(parser, EXPR_WHERE, W.span, E));
}
clauses(R) ::= clauses(B) WHEN(W) expr(E). {
    R = add(parser, B, prefix(parser, EXPR_WHEN, W.span, E));
}
clauses(R) ::= clauses(B) LET(L) targets(T) ASSIGN expr(E). {
    R = add(parser, B, binding(prefix(parser, EXPR_LET, L.span, E), T));
}

// ---- Expressions, from the loosest to the tightest

expr(R) ::= alternatives(R).
expr(R) ::= expr(E) AS NAME(N). {
    R = named(parser, spanning(prefix(parser, SYNTAX_AS, E->span, E), E->span, N.span), N);
}

alternatives(R) ::= conditional(R).
alternatives(R) ::= alternatives(A) BAR conditional(B). { R = binary(parser, SYNTAX_EITHER, A, B); }

conditional(R) ::= disjunction(R).
conditional(R) ::= disjunction(A) IF disjunction(C) ELSE conditional(B). {
    R = spanning(add(parser, binary(parser, EXPR_IF, C, A), B), A->span, B->span);
}

disjunction(R) ::= conjunction(R).
disjunction(R) ::= disjunction(A) OR conjunction(B). { R = binary(parser, EXPR_OR, A, B); }

conjunction(R) ::= negation(R).
conjunction(R) ::= conjunction(A) AND negation(B). { R = binary(parser, EXPR_AND, A, B); }

negation(R) ::= comparison(R).
negation(R) ::= NOT(T) negation(A). { R = prefix(parser, EXPR_NOT, T.span, A); }

comparison(R) ::= sum(R).
comparison(R) ::= sum(A) relation(K) sum(B). { R = binary(parser, K, A, B); }

%type relation {ExprKind}
relation(K) ::= EQUAL.         { K = EXPR_EQUAL; }
relation(K) ::= NOT_EQUAL.     { K = EXPR_NOT_EQUAL; }
relation(K) ::= LESS.          { K = EXPR_LESS; }
relation(K) ::= LESS_EQUAL.    { K = EXPR_LESS_EQUAL; }
relation(K) ::= GREATER.       { K = EXPR_GREATER; }
relation(K) ::= GREATER_EQUAL. { K = EXPR_GREATER_EQUAL; }
relation(K) ::= IN.            { K = EXPR_IN; }
relation(K) ::= NOT IN.        { K = EXPR_NOT_IN; }

sum(R) ::= term(R).
sum(R) ::= sum(A) PLUS term(B).  { R = binary(parser, EXPR_ADD, A, B); }
sum(R) ::= sum(A) MINUS term(B). { R = binary(parser, EXPR_SUBTRACT, A, B); }

term(R) ::= factor(R).
term(R) ::= term(A) STAR factor(B).        { R = binary(parser, EXPR_MULTIPLY, A, B); }
term(R) ::= term(A) SLASH factor(B).       { R = binary(parser, EXPR_DIVIDE, A, B); }
term(R) ::= term(A) SLASH_SLASH factor(B). { R = binary(parser, EXPR_FLOOR_DIVIDE, A, B); }
term(R) ::= term(A) PERCENT factor(B).     { R = binary(parser, EXPR_MODULO, A, B); }

factor(R) ::= primary(R).
factor(R) ::= MINUS(T) factor(A). { R = prefix(parser, EXPR_NEGATE, T.span, A); }

primary(R) ::= NAME(T).    { R = word(parser, EXPR_VARIABLE, T); }
primary(R) ::= INTEGER(T). { R = word(parser, EXPR_INT, T); }
primary(R) ::= FLOAT(T).   { R = word(parser, EXPR_FLOAT, T); }
primary(R) ::= STRING(T).  { R = word(parser, EXPR_STRING, T); }
primary(R) ::= OPEN_PAREN(L) expr(E) CLOSE_PAREN(T). { R = spanning(E, L.span, T.span); }
primary(R) ::= OPEN_BRACKET(L) arguments(E) CLOSE_BRACKET(T). { R = spanning(E, L.span, T.span); }
primary(R) ::= OPEN_BRACKET(L) comprehension(E) CLOSE_BRACKET(T). {
    R = spanning(E, L.span, T.span);
}
primary(R) ::= NAME(N) OPEN_PAREN arguments(A) CLOSE_PAREN(T). {
    R = named(parser, spanning(A, N.span, T.span), N);
    R->kind = EXPR_CALL;
}
primary(R) ::= NAME(N) OPEN_PAREN comprehension(E) CLOSE_PAREN(T). {
    R = spanning(add(parser, word(parser, EXPR_CALL, N), E), N.span, T.span);
}
primary(R) ::= primary(A) OPEN_BRACKET subscript(I) CLOSE_BRACKET(T). {
    R = spanning(binary(parser, EXPR_INDEX, A, I), A->span, T.span);
}
primary(R) ::= primary(A) OPEN_BRACKET bound(I) COLON bound(J) step(K) CLOSE_BRACKET(T). {
    R = add(parser, leaf(parser, EXPR_SLICE, join(A->span, T.span)), A);
    add(parser, add(parser, add(parser, R, I), J), K);
}

// The coordinates of an element need no brackets of their own.
subscript(R) ::= comprehension(R).
subscript(R) ::= some_arguments(L). {
    R = L->args.count == 1 && L->args.items[0]->kind != EXPR_SPREAD ? L->args.items[0] : L;
}

bound(R) ::= . { R = leaf(parser, EXPR_NONE, parser->item->name_span); }
bound(R) ::= expr(R).
step(R) ::= . { R = leaf(parser, EXPR_NONE, parser->item->name_span); }
step(R) ::= COLON bound(B). { R = B; }

comprehension(R) ::= unfiltered(R).
comprehension(R) ::= unfiltered(U) IF disjunction(C). {
    R = spanning(add(parser, U, C), U->span, C->span);
}
unfiltered(R) ::= expr(E) FOR targets(T) IN disjunction(L). {
    R = binding(spanning(binary(parser, EXPR_COMPREHENSION, L, E), E->span, L->span), T);
}

arguments(R) ::= . { R = leaf(parser, EXPR_LIST, parser->item->name_span); }
arguments(R) ::= some_arguments(R).
arguments(R) ::= some_arguments(R) COMMA.
some_arguments(R) ::= argument(A). { R = prefix(parser, EXPR_LIST, A->span, A); }
some_arguments(R) ::= some_arguments(L) COMMA argument(A). {
    R = spanning(add(parser, L, A), L->span, A->span);
}

argument(R) ::= expr(R).
argument(R) ::= STAR(T) expr(E). { R = prefix(parser, EXPR_SPREAD, T.span, E); }
argument(R) ::= STAR_STAR(T) NAME(N). {
    R = prefix(parser, EXPR_PARAMS, T.span, word(parser, EXPR_VARIABLE, N));
}
argument(R) ::= NAME(N) ASSIGN expr(E). {
    R = named(parser, prefix(parser, EXPR_KEYWORD, N.span, E), N);
}

%code {
int syntax_parse_tokens(Parser *parser, const Token *tokens, int count) {
    yyParser machine;
    rules_parserInit(&machine, parser);
    int taken = 0;
    for (; taken < count; taken++) {
        if (tokens[taken].kind < 0)
            break;
        rules_parser(&machine, tokens[taken].kind, tokens[taken]);
        if (parser->stuck || parser->too_deep)
            break;
    }
    rules_parserFinalize(&machine);
    return taken;
}
}
