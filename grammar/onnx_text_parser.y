// ONNX's text syntax, as onnx.parser reads it. Each rule builds the protobuf fields that its text
// stands for: see onnx/text/tree.h.

%name onnx_text_grammar
%token_prefix TEXT_
%token_type {TextToken}
%default_type {Pieces}
%extra_argument {TextParser *parser}
// A level of subgraphs takes at most 20 entries.
%stack_size 2700

%include {
#include <stdlib.h>

#include "onnx/text/tree.h"

#define NONE ((Pieces){0})
#define STRING_FIELD(number, token) tree_string(parser, (number), tree_text(parser, (token)))
#define MESSAGE(number, ...) tree_message(parser, (number), TREE(__VA_ARGS__))

typedef struct OpName {
    Bytes domain;
    TextToken op;
} OpName;

static Span between(TextToken first, TextToken last) {
    return (Span){first.span.offset, last.span.offset + last.span.length - first.span.offset};
}

static Pieces optional_string(TextParser *parser, uint32_t number, Bytes string) {
    return string.length > 0 ? tree_string(parser, number, string) : NONE;
}
}

// onnx_text_run words the message for these two.
%syntax_error { parser->failed = true; }
%stack_overflow { parser->failed = true; }

// These words are names wherever they cannot start a type or a number.
%fallback NAME ELEMENT SEQ MAP OPTIONAL SPARSE OPAQUE SPECIAL.

// ---- Models and functions

model ::= header(H) graph(G) functions(F). {
    parser->model = TREE(tree_header(parser, H, false), MESSAGE(MODEL_GRAPH, G), F);
}

header(R) ::= . { R = NONE; }
header(R) ::= LEFT_ANGLE header_entries(E) RIGHT_ANGLE. { R = E; }
header_entries(R) ::= header_entry(E). { R = E; }
header_entries(R) ::= header_entries(L) COMMA header_entry(E). { R = tree_join(L, E); }
header_entry(R) ::= NAME(K) COLON INTEGER|STRING(V). { R = tree_header_entry(parser, K, &V, NONE); }
header_entry(R) ::= NAME(K) COLON LEFT_BRACKET RIGHT_BRACKET. {
    R = tree_header_entry(parser, K, NULL, NONE);
}
header_entry(R) ::= NAME(K) COLON LEFT_BRACKET header_pairs(P) RIGHT_BRACKET. {
    R = tree_header_entry(parser, K, NULL, P);
}
header_pairs(R) ::= header_pair(P). { R = P; }
header_pairs(R) ::= header_pairs(L) COMMA header_pair(P). { R = tree_join(L, P); }
header_pair(R) ::= pair(P). { R = P; }
header_pair(R) ::= STRING(K) COLON INTEGER(V). {
    R = MESSAGE(0, STRING_FIELD(OPSET_DOMAIN, K),
                tree_number(parser, OPSET_VERSION, tree_integer(parser, V)));
}

pairs(R) ::= pair(P). { R = P; }
pairs(R) ::= pairs(L) COMMA pair(P). { R = tree_join(L, P); }
pair(R) ::= STRING(K) COLON STRING(V). {
    R = MESSAGE(0, STRING_FIELD(ENTRY_KEY, K), STRING_FIELD(ENTRY_VALUE, V));
}

functions(R) ::= . { R = NONE; }
functions(R) ::= functions(L) header(H) name(N) formals(A) values(I) ARROW values(O) locals(V)
                 body(B). {
    R = tree_join(L, MESSAGE(MODEL_FUNCTION, STRING_FIELD(FUNCTION_NAME, N),
                             tree_function_values(parser, FUNCTION_INPUT, I),
                             tree_function_values(parser, FUNCTION_OUTPUT, O), A,
                             tree_as(FUNCTION_NODE, B), tree_header(parser, H, true),
                             tree_function_values(parser, FUNCTION_VALUE_INFO, V)));
}

formals(R) ::= . { R = NONE; }
formals(R) ::= LEFT_ANGLE formal_list(L) RIGHT_ANGLE. { R = L; }
formal_list(R) ::= formal(F). { R = F; }
formal_list(R) ::= formal_list(L) COMMA formal(F). { R = tree_join(L, F); }
formal(R) ::= name(N). { R = STRING_FIELD(FUNCTION_ATTRIBUTE, N); }
formal(R) ::= attribute(A). { R = tree_as(FUNCTION_DEFAULT, A); }

// ---- Graphs

graph(R) ::= NAME(N) unnamed_graph(G). { R = tree_join(STRING_FIELD(GRAPH_NAME, N), G); }
graph(R) ::= STRING(N) unnamed_graph(G). { R = tree_join(STRING_FIELD(GRAPH_NAME, N), G); }
unnamed_graph(R) ::= values(I) ARROW values(O) locals(V) body(B). {
    R = TREE(B, tree_graph_values(parser, GRAPH_INPUT, I),
             tree_graph_values(parser, GRAPH_OUTPUT, O),
             tree_graph_values(parser, GRAPH_VALUE_INFO, V));
}

values(R) ::= LEFT_PAREN RIGHT_PAREN. { R = NONE; }
values(R) ::= LEFT_PAREN declarations(D) RIGHT_PAREN. { R = D; }
locals(R) ::= . { R = NONE; }
locals(R) ::= LEFT_ANGLE RIGHT_ANGLE. { R = NONE; }
locals(R) ::= LEFT_ANGLE declarations(D) RIGHT_ANGLE. { R = D; }
declarations(R) ::= declaration(D). { R = D; }
declarations(R) ::= declarations(L) COMMA declaration(D). { R = tree_join(L, D); }
declaration(R) ::= name(N). { R = tree_declaration(parser, NONE, N, NULL); }
declaration(R) ::= type(T) name(N). { R = tree_declaration(parser, T, N, NULL); }
declaration(R) ::= type(T) name(N) EQUALS data(D). { R = tree_declaration(parser, T, N, &D); }

%type name {TextToken}
name(R) ::= NAME|STRING(N). { R = N; }

// ---- Types and tensors

type(R) ::= tensor_type(T). { R = MESSAGE(TYPE_TENSOR, T); }
type(R) ::= SPARSE LEFT_PAREN tensor_type(T) RIGHT_PAREN. { R = MESSAGE(TYPE_SPARSE, T); }
type(R) ::= SEQ LEFT_PAREN inner_type(T) RIGHT_PAREN. {
    R = MESSAGE(TYPE_SEQUENCE, tree_as(CONTAINER_ELEMENT, T));
}
type(R) ::= OPTIONAL LEFT_PAREN inner_type(T) RIGHT_PAREN. {
    R = MESSAGE(TYPE_OPTIONAL, tree_as(CONTAINER_ELEMENT, T));
}
type(R) ::= MAP LEFT_PAREN ELEMENT(K) COMMA inner_type(T) RIGHT_PAREN. {
    R = MESSAGE(TYPE_MAP, tree_as(MAP_KEY, tree_tensor_type(parser, K, NONE)),
                tree_as(MAP_VALUE, T));
}
type(R) ::= OPAQUE LEFT_PAREN dotted(N) RIGHT_PAREN. {
    R = MESSAGE(TYPE_OPAQUE, optional_string(parser, OPAQUE_NAME, N));
}
type(R) ::= OPAQUE LEFT_PAREN dotted(D) COMMA dotted(N) RIGHT_PAREN. {
    R = MESSAGE(TYPE_OPAQUE, optional_string(parser, OPAQUE_DOMAIN, D),
                optional_string(parser, OPAQUE_NAME, N));
}
inner_type(R) ::= . { R = NONE; }
inner_type(R) ::= type(T). { R = MESSAGE(0, T); }

%type dotted {Bytes}
dotted(R) ::= . { R = (Bytes){0}; }
dotted(R) ::= op_name(N). { R = tree_dotted(parser, N.domain, tree_text(parser, N.op)); }

// `float` is a scalar, and `float[]` has any rank.
tensor_type(R) ::= ELEMENT(E). {
    R = tree_tensor_type(parser, E, MESSAGE(TENSOR_TYPE_SHAPE, NONE));
}
tensor_type(R) ::= ELEMENT(E) LEFT_BRACKET RIGHT_BRACKET. { R = tree_tensor_type(parser, E, NONE); }
tensor_type(R) ::= ELEMENT(E) LEFT_BRACKET dimensions(D) RIGHT_BRACKET. {
    R = tree_tensor_type(parser, E, MESSAGE(TENSOR_TYPE_SHAPE, D));
}
dimensions(R) ::= dimension(D). { R = MESSAGE(SHAPE_DIMENSION, D); }
dimensions(R) ::= dimensions(L) COMMA dimension(D). {
    R = tree_join(L, MESSAGE(SHAPE_DIMENSION, D));
}
dimension(R) ::= QUESTION. { R = NONE; }
dimension(R) ::= name(N). { R = STRING_FIELD(DIMENSION_NAME, N); }
dimension(R) ::= INTEGER(V). { R = tree_number(parser, DIMENSION_VALUE, tree_integer(parser, V)); }

%type data {TensorData}
%type inline_data {TensorData}
data(R) ::= inline_data(D). { R = D; }
data(R) ::= LEFT_BRACKET(A) pairs(P) RIGHT_BRACKET(B). { R = (TensorData){between(A, B), P}; }
inline_data(R) ::= LEFT_BRACE(A) RIGHT_BRACE(B). { R = (TensorData){between(A, B), NONE}; }
inline_data(R) ::= LEFT_BRACE(A) literals RIGHT_BRACE(B). { R = (TensorData){between(A, B), NONE}; }
literals ::= INTEGER|FLOAT|SPECIAL|STRING.
literals ::= literals COMMA INTEGER|FLOAT|SPECIAL|STRING.

// ---- Nodes

body(R) ::= LEFT_BRACE nodes(N) RIGHT_BRACE. { R = N; }
nodes(R) ::= . { R = NONE; }
nodes(R) ::= nodes(L) label(N) names(O) EQUALS op_name(P) overload(V) arguments(A). {
    Pieces node = MESSAGE(GRAPH_NODE, tree_as(NODE_OUTPUT, O), N, STRING_FIELD(NODE_OP_TYPE, P.op),
                          A, optional_string(parser, NODE_DOMAIN, P.domain), V);
    R = tree_join(L, tree_at(P.op.span, node));
}

label(R) ::= . { R = NONE; }
label(R) ::= LEFT_BRACKET RIGHT_BRACKET. { R = NONE; }
label(R) ::= LEFT_BRACKET name(N) RIGHT_BRACKET. { R = STRING_FIELD(NODE_NAME, N); }
overload(R) ::= . { R = NONE; }
overload(R) ::= COLON name(N). { R = STRING_FIELD(NODE_OVERLOAD, N); }

%type op_name {OpName}
op_name(R) ::= name(N). { R = (OpName){.op = N}; }
op_name(R) ::= op_name(L) DOT name(N). {
    R = (OpName){tree_dotted(parser, L.domain, tree_text(parser, L.op)), N};
}

arguments(R) ::= inputs(I). { R = I; }
arguments(R) ::= inputs(I) attributes(A). { R = tree_join(I, A); }
arguments(R) ::= attributes(A) inputs(I). { R = tree_join(I, A); }
inputs(R) ::= LEFT_PAREN names(N) RIGHT_PAREN. { R = tree_as(NODE_INPUT, N); }

// Older releases print a name that is left out as nothing at all, as in `Clip (x, , high)`.
names(R) ::= . { R = NONE; }
names(R) ::= name_list(L). { R = L; }
names(R) ::= name_list(L) COMMA. { R = L; }
name_list(R) ::= name(N). { R = STRING_FIELD(0, N); }
name_list(R) ::= holes(H) name(N). { R = tree_join(H, STRING_FIELD(0, N)); }
name_list(R) ::= name_list(L) COMMA name(N). { R = tree_join(L, STRING_FIELD(0, N)); }
name_list(R) ::= name_list(L) COMMA holes(H) name(N). { R = TREE(L, H, STRING_FIELD(0, N)); }
holes(R) ::= COMMA. { R = tree_string(parser, 0, (Bytes){0}); }
holes(R) ::= holes(L) COMMA. { R = tree_join(L, tree_string(parser, 0, (Bytes){0})); }

// ---- Attributes

attributes(R) ::= LEFT_ANGLE attribute_list(L) RIGHT_ANGLE. { R = L; }
attribute_list(R) ::= attribute(A). { R = A; }
attribute_list(R) ::= attribute_list(L) COMMA attribute(A). { R = tree_join(L, A); }
attribute(R) ::= name(N) kind(K) EQUALS value(V). { R = tree_attribute(parser, N, K, V, false); }
attribute(R) ::= name(N) kind(K) EQUALS AT name(V). {
    R = tree_attribute(parser, N, K, STRING_FIELD(ATTRIBUTE_REFERENCE, V), false);
}
attribute(R) ::= name(N) kind(K) EQUALS LEFT_BRACKET RIGHT_BRACKET. {
    R = tree_attribute(parser, N, K, NONE, true);
}
attribute(R) ::= name(N) kind(K) EQUALS LEFT_BRACKET value_list(V) RIGHT_BRACKET. {
    R = tree_attribute(parser, N, K, V, true);
}

%type kind {TextToken}
kind(R) ::= . { R = (TextToken){0}; }
kind(R) ::= COLON NAME(K). { R = K; }

value_list(R) ::= value(V). { R = V; }
value_list(R) ::= value_list(L) COMMA value(V). { R = tree_join(L, V); }
value(R) ::= INTEGER|FLOAT|SPECIAL(V). { R = tree_literal(parser, V); }
value(R) ::= STRING(V). { R = tree_literal(parser, V); }
value(R) ::= graph(G). { R = MESSAGE(ATTRIBUTE_GRAPH, G); }
value(R) ::= type(T). { R = MESSAGE(ATTRIBUTE_TYPE, T); }
value(R) ::= tensor(T). { R = MESSAGE(ATTRIBUTE_TENSOR, T); }
tensor(R) ::= type(T) inline_data(D). { R = tree_tensor(parser, T, (TextToken){0}, D); }
tensor(R) ::= type(T) EQUALS data(D). { R = tree_tensor(parser, T, (TextToken){0}, D); }
tensor(R) ::= type(T) name(N) data(D). { R = tree_tensor(parser, T, N, D); }
tensor(R) ::= type(T) name(N) EQUALS data(D). { R = tree_tensor(parser, T, N, D); }

%code {
static TextToken token_after(const Source *source, TextToken token) {
    return onnx_text_scan(source->text, source->length, token.span.offset + token.span.length);
}

// Whether the parser would shift a token of this kind, after any reductions.
static bool accepts(const yyParser *engine, int kind) {
    YYACTIONTYPE states[YYSTACKDEPTH + 16];
    int top = (int)(engine->yytos - engine->yystack);
    for (int i = 0; i <= top; i++)
        states[i] = engine->yystack[i].stateno;
    for (;;) {
        YYACTIONTYPE action = yy_find_shift_action((YYCODETYPE)kind, states[top]);
        if (action < YY_MIN_REDUCE)
            return action <= YY_MAX_SHIFTREDUCE || action == YY_ACCEPT_ACTION;
        int rule = action - YY_MIN_REDUCE;
        top += yyRuleInfoNRhs[rule];
        states[top + 1] = yy_find_reduce_action(states[top], yyRuleInfoLhs[rule]);
        top++;
    }
}

static const char *describe_expected(const yyParser *engine, Arena *arena) {
    static const struct {
        int kind;
        const char *words;
    } choices[] = {
        {TEXT_NAME, "a name"},      {TEXT_INTEGER, "a number"}, {TEXT_COMMA, "','"},
        {TEXT_EQUALS, "'='"},       {TEXT_ARROW, "'=>'"},       {TEXT_COLON, "':'"},
        {TEXT_LEFT_PAREN, "'('"},   {TEXT_RIGHT_PAREN, "')'"},  {TEXT_LEFT_BRACKET, "'['"},
        {TEXT_RIGHT_BRACKET, "']'"}, {TEXT_LEFT_BRACE, "'{'"},  {TEXT_RIGHT_BRACE, "'}'"},
        {TEXT_LEFT_ANGLE, "'<'"},   {TEXT_RIGHT_ANGLE, "'>'"},
    };
    const char *words[COUNT_OF(choices) + 1];
    int count = 0;
    for (int i = 0; i < COUNT_OF(choices); i++)
        if (accepts(engine, choices[i].kind))
            words[count++] = choices[i].words;
    if (!accepts(engine, TEXT_NAME) && accepts(engine, TEXT_ELEMENT))
        words[count++] = "a type";
    else if (!accepts(engine, TEXT_NAME) && accepts(engine, TEXT_STRING))
        words[count++] = "a string";
    Text text = {.arena = arena};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " or ", words[i]);
    return text_string(&text);
}

// Parses again up to the token that failed, to find what could have stood there.
static void report_syntax_error(TextParser *parser, yyParser *engine, TextToken failed) {
    const Source *source = parser->source;
    TextToken previous = {0};
    onnx_text_grammarInit(engine);
    for (TextToken token = token_after(source, previous); token.span.offset < failed.span.offset;
         token = token_after(source, token)) {
        onnx_text_grammar(engine, token.kind, token, parser);
        previous = token;
    }
    parser->failed = false;
    const char *expected = describe_expected(engine, parser->arena);
    bool declares = accepts(engine, TEXT_COMMA) && !accepts(engine, TEXT_EQUALS) &&
                    !accepts(engine, TEXT_RIGHT_BRACKET);
    if (accepts(engine, failed.kind))
        tree_error(parser, failed.span,
                   "graphs or types are nested too deeply: the limit is %d levels", MAX_NESTING);
    else if (failed.kind == TOKEN_END)
        tree_error(parser, previous.span, "the text ends too soon: expected %s", expected);
    else if (previous.kind == TEXT_NAME && failed.kind == TEXT_LEFT_BRACKET && declares)
        tree_error(parser, previous.span,
                   "'%.*s' is not a type: ONNX has float, double, float16, int64 and so on",
                   SHOWN(tree_text(parser, previous)));
    else
        tree_error(parser, failed.span, "expected %s, not '%.*s'", expected,
                   SHOWN(tree_text(parser, (TextToken){TEXT_NAME, failed.span})));
}

void onnx_text_run(TextParser *parser) {
    yyParser *engine = NEW(parser->arena, yyParser);
    onnx_text_grammarInit(engine);
    int errors = parser->diagnostics->errors;
    TextToken token = {0};
    do {
        token = token_after(parser->source, token);
        if (token.kind == TOKEN_OPEN_STRING) {
            tree_error(parser, token.span, "this string has no end");
        } else if (token.kind == TOKEN_STRAY) {
            report_stray_character(parser->diagnostics, parser->source, token.span.offset);
            parser->failed = true;
        } else {
            onnx_text_grammar(engine, token.kind, token, parser);
        }
    } while (token.kind != TOKEN_END && !parser->failed);
    if (parser->failed && parser->diagnostics->errors == errors)
        report_syntax_error(parser, engine, token);
}
}
