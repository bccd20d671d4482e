// Hover, completion and definitions. They work from tokens, since the item under the cursor is
// usually unfinished.
#include "server/workspace.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "grammar/rules_parser.h"
#include "language/builtins.h"

// The tokens of the item that the cursor is in.
typedef struct Surroundings {
    const Inquiry *query;
    const Source *source;
    const Item *item; // May be NULL.
    VEC(Token) tokens;
    int at;             // The first token that does not end before the cursor.
    const char *name;   // That token, if it is a word and the cursor touches it.
    const char *callee; // Of the innermost bracket that is open there, if that is a call's.
} Surroundings;

static uint32_t end_of(Span span) {
    return span.offset + span.length;
}

static bool is_word(const Source *source, Token token) {
    char first = source->text[token.span.offset];
    return token.span.length && (first == '_' || ((first | 0x20) >= 'a' && (first | 0x20) <= 'z'));
}

static const char *text_of(const Surroundings *around, int index) {
    Span span = around->tokens.items[index].span;
    return arena_string(around->query->arena, around->source->text + span.offset, span.length);
}

static int kind_at(const Surroundings *around, int index) {
    return index >= 0 && index < around->tokens.count ? around->tokens.items[index].kind
                                                      : TOKEN_END;
}

static const char *find_callee(const Surroundings *around) {
    for (int i = around->at - 1, depth = 0; i > 0; i--) {
        int kind = kind_at(around, i);
        depth += kind == TOKEN_CLOSE_PAREN || kind == TOKEN_CLOSE_BRACKET;
        if ((kind == TOKEN_OPEN_PAREN || kind == TOKEN_OPEN_BRACKET) && depth-- == 0)
            return kind == TOKEN_OPEN_PAREN && i > 2 && kind_at(around, i - 1) == TOKEN_NAME
                       ? text_of(around, i - 1)
                       : NULL;
    }
    return NULL;
}

static Surroundings look_around(const Inquiry *query) {
    const RuleFile *file = &query->document->file;
    Surroundings around = {query, &file->source, .item = file_item_at(file, query->offset)};
    uint32_t end = around.item ? end_of(around.item->span) : 0;
    for (Token token = syntax_next_token(around.source, around.item ? around.item->span.offset : 0);
         token.kind != TOKEN_END && (token.span.offset < end || token.span.offset <= query->offset);
         token = syntax_next_token(around.source, end_of(token.span))) {
        bool touches = token.span.offset <= query->offset && query->offset <= end_of(token.span);
        PUSH(query->arena, around.tokens, token);
        if (touches && is_word(around.source, token) && !around.name)
            around.name = text_of(&around, around.at);
        else if (!around.name && end_of(token.span) <= query->offset)
            around.at++;
    }
    around.callee = find_callee(&around);
    return around;
}

static bool is_keyword_argument(const Surroundings *around, int index) {
    int before = kind_at(around, index - 1);
    return kind_at(around, index + 1) == TOKEN_ASSIGN &&
           (before == TOKEN_COMMA || before == TOKEN_OPEN_PAREN);
}

// ---- Signatures

static const Op *library_op(const Inquiry *query, const char *name) {
    const Op *op = op_named(query->workspace->library->ops, name);
    Definition own = document_look_up(query->workspace, query->document, name);
    return op && !(op->flags & OP_HIDDEN) && !(own.item && own.file->uri) ? op : NULL;
}

static const char *describe_param(Arena *arena, const ParamSpec *spec) {
    static const char *const kinds[] = {
        [PARAM_INT] = "int",       [PARAM_FLOAT] = "float",   [PARAM_STRING] = "string",
        [PARAM_DTYPE] = "dtype",   [PARAM_INTS] = "[int]",    [PARAM_FLOATS] = "[float]",
        [PARAM_TENSOR] = "tensor", [PARAM_ELEMENT] = "number"};
    Text text = {.arena = arena};
    text_format(&text, "%s: %s", spec->name, spec->choices ? "one_of(" : kinds[spec->kind]);
    for (int i = 0; spec->choices && spec->choices[i]; i++)
        text_format(&text, "\"%s\"%s", spec->choices[i], spec->choices[i + 1] ? ", " : ")");
    if (spec->fallback.kind != ATTR_NONE) {
        text_add(&text, " = ");
        text_add_attr(&text, spec->fallback);
    }
    return text_string(&text);
}

static const char *describe_op(Arena *arena, const Op *op) {
    Text text = {.arena = arena};
    text_format(&text, "op %s(", op->name);
    for (int i = 0; i < op->operand_count; i++)
        text_format(&text, "%s%s%s", i ? ", " : "", op->operands[i].arity == ARITY_ONE ? "" : "*",
                    op->operands[i].name);
    for (int i = 0; i < op->param_count; i++)
        text_format(&text, "%s%s", i + op->operand_count ? ", " : "",
                    describe_param(arena, &op->params[i]));
    text_add(&text, ")");
    return text_string(&text);
}

// Up to its brace.
static const char *describe_item(Arena *arena, Definition definition) {
    const Source *source = &definition.file->source;
    Span span = definition.item->span;
    uint32_t end = span.offset;
    for (Token token;
         end < end_of(span) && (token = syntax_next_token(source, end)).kind != TOKEN_OPEN_BRACE;)
        end = end_of(token.span);
    return arena_string(arena, source->text + span.offset, end - span.offset);
}

typedef struct Parameter {
    const char *name, *description;
    const char *const *choices; // May be NULL.
    Span span;                  // In the file that defines it, if one does.
} Parameter;

typedef VEC(Parameter) ParameterVec;

// Those that a call can give by keyword.
static ParameterVec parameters_of(const Inquiry *query, const char *callee) {
    ParameterVec all = {0};
    const Op *op = callee ? library_op(query, callee) : NULL;
    for (int i = 0; op && i < op->param_count; i++)
        PUSH(query->arena, all,
             (Parameter){op->params[i].name, describe_param(query->arena, &op->params[i]),
                         .choices = op->params[i].choices});
    Definition found = callee && !op ? document_look_up(query->workspace, query->document, callee)
                                     : (Definition){0};
    for (int i = 0; found.item && found.item->params && i < found.item->params->args.count; i++) {
        const Syntax *param = found.item->params->args.items[i];
        if (param->kind == EXPR_KEYWORD)
            PUSH(
                query->arena, all,
                (Parameter){param->name,
                            arena_string(query->arena, found.file->source.text + param->span.offset,
                                         param->span.length),
                            .span = param->name_span});
    }
    return all;
}

static Parameter find_parameter(const Inquiry *query, const char *callee, const char *name) {
    ParameterVec all = parameters_of(query, callee);
    for (int i = 0; i < all.count; i++)
        if (string_equal(all.items[i].name, name))
            return all.items[i];
    return (Parameter){0};
}

// A variable may have the name of a def, but is not called.
static Definition definition_at(const Surroundings *around) {
    const Inquiry *query = around->query;
    if (around->at == 1 && around->item)
        return (Definition){&query->document->file, around->item};
    Definition found = document_look_up(query->workspace, query->document, around->name);
    bool needs_call =
        found.item && (found.item->kind == ITEM_DEF || found.item->kind == ITEM_PATTERN);
    return needs_call && kind_at(around, around->at + 1) != TOKEN_OPEN_PAREN ? (Definition){0}
                                                                             : found;
}

// ---- Hover

static const char *describe_builtin(Arena *arena, Builtin builtin) {
    const BuiltinSignature *signature = &builtin_signatures[builtin];
    Text text = {.arena = arena};
    text_format(&text, "%s is built in. It takes ", signature->name);
    for (int i = 0; i < builtin_most_arguments(builtin); i++)
        text_format(&text, "%s%s", i ? ", then " : "", kinds_describe(arena, signature->args[i]));
    if (signature->result)
        text_format(&text, ", and gives %s", kinds_describe(arena, signature->result));
    text_add(&text, ".");
    return text_string(&text);
}

static void describe_name(const Surroundings *around, Text *text) {
    const Inquiry *query = around->query;
    if (around->callee && is_keyword_argument(around, around->at)) {
        const char *description = find_parameter(query, around->callee, around->name).description;
        text_add(text, description ? description : "");
        return;
    }
    Definition found = definition_at(around);
    const Op *op = around->at == 1 ? NULL : library_op(query, around->name);
    Builtin builtin = builtin_named(around->name);
    if (op || found.item)
        text_add(text, op ? describe_op(query->arena, op) : describe_item(query->arena, found));
    else if (builtin != BUILTIN_COUNT && kind_at(around, around->at + 1) == TOKEN_OPEN_PAREN)
        text_add(text, describe_builtin(query->arena, builtin));
    if (found.item && *found.item->doc)
        text_format(text, "\n\n%s", found.item->doc);
    RemarkVec remarks = document_remarks(query->arena, query->document);
    for (int i = 0; i < remarks.count && around->at == 1 && found.item; i++)
        if (remarks.items[i].span.offset == found.item->name_span.offset)
            text_format(text, "\n\n%s", remarks.items[i].message);
}

void answer_hover(const Inquiry *query, Json *json) {
    Surroundings around = look_around(query);
    Text text = {.arena = query->arena};
    if (around.name)
        describe_name(&around, &text);
    if (!text.length) {
        json_null(json, "result");
        return;
    }
    json_object(json, "result");
    json_object(json, "contents");
    json_string(json, "kind", "plaintext");
    json_string(json, "value", text_string(&text));
    json_end_object(json);
    json_range(json, "range", around.source, around.tokens.items[around.at].span);
    json_end_object(json);
}

// ---- Definitions

// A shipped file lies beside the program in a checkout, and with the manual once installed.
static const char *shipped_uri(const Inquiry *query, const Source *shipped) {
    static const char *const folders[] = {"", "../share/doc/rewrite/"};
    char program[PATH_MAX] = {0}, resolved[PATH_MAX];
    if (query->workspace->options.isolated ||
        readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return NULL;
    for (int i = 0; i < COUNT_OF(folders); i++) {
        const char *path = arena_format(query->arena, "%s%s%s", path_folder(query->arena, program),
                                        folders[i], shipped->path);
        Source copy;
        if (realpath(path, resolved) &&
            source_read(query->arena, resolved, &(Diagnostics){0}, &copy) &&
            string_equal(copy.text, shipped->text))
            return path_uri(query->arena, resolved);
    }
    return NULL;
}

// A variable is bound by the nearest `for` that names it, or else where it first appears.
static Span find_binding(const Surroundings *around) {
    int best = around->at, distance = INT_MAX;
    for (int i = around->tokens.count - 1; i > 1; i--) {
        if (!string_equal(text_of(around, i), around->name))
            continue;
        bool is_target = kind_at(around, i - 1) == TOKEN_FOR;
        bool in_signature =
            around->item && around->item->params &&
            around->tokens.items[i].span.offset < end_of(around->item->params->span);
        if (is_target ? abs(i - around->at) < distance
                      : distance == INT_MAX && (in_signature || !is_keyword_argument(around, i))) {
            best = i;
            distance = is_target ? abs(i - around->at) : distance;
        }
    }
    return best == around->at ? (Span){0} : around->tokens.items[best].span;
}

void answer_definition(const Inquiry *query, Json *json) {
    Surroundings around = look_around(query);
    const RuleFile *file = &query->document->file;
    Span span = {0};
    if (around.name && around.callee && is_keyword_argument(&around, around.at)) {
        file = document_look_up(query->workspace, query->document, around.callee).file;
        span = find_parameter(query, around.callee, around.name).span;
    } else if (around.name) {
        Definition found = definition_at(&around);
        bool is_variable = kind_at(&around, around.at) == TOKEN_NAME &&
                           builtin_named(around.name) == BUILTIN_COUNT &&
                           !library_op(query, around.name);
        file = found.item ? found.file : file;
        span = found.item ? found.item->name_span : is_variable ? find_binding(&around) : span;
    }
    const char *uri = !span.length ? NULL
                      : file->uri  ? file->uri
                                   : shipped_uri(query, &file->source);
    if (!uri) {
        json_null(json, "result");
        return;
    }
    json_object(json, "result");
    json_string(json, "uri", uri);
    json_range(json, "range", &file->source, span);
    json_end_object(json);
}

// ---- Completion

// The protocol's numbers.
typedef enum OfferKind {
    OFFER_FUNCTION = 3,
    OFFER_OP = 4,
    OFFER_VARIABLE = 6,
    OFFER_PARAMETER = 10,
    OFFER_VALUE = 12,
    OFFER_KEYWORD = 14,
} OfferKind;

typedef struct Menu {
    Arena *arena;
    Json *json;
    Table offered;
    int section; // Editors sort by this, and then by name.
} Menu;

static void offer(Menu *menu, OfferKind kind, const char *name, const char *detail,
                  const char *doc) {
    const char *inserted = kind == OFFER_PARAMETER ? arena_format(menu->arena, "%s=", name) : name;
    void **mark = map_slot(&menu->offered, inserted);
    if (*mark)
        return;
    *mark = menu;
    json_object(menu->json, NULL);
    json_string(menu->json, "label", name);
    json_int(menu->json, "kind", kind);
    json_string(menu->json, "sortText", arena_format(menu->arena, "%d%s", menu->section, name));
    if (kind == OFFER_PARAMETER)
        json_string(menu->json, "insertText", inserted);
    if (detail)
        json_string(menu->json, "detail", detail);
    if (doc && *doc)
        json_string(menu->json, "documentation", doc);
    json_end_object(menu->json);
}

static void offer_for_call(Menu *menu, const Surroundings *around) {
    int before = kind_at(around, around->at - 1);
    if (before == TOKEN_COMMA || before == TOKEN_OPEN_PAREN) {
        ParameterVec all = parameters_of(around->query, around->callee);
        for (int i = 0; i < all.count; i++)
            offer(menu, OFFER_PARAMETER, all.items[i].name, all.items[i].description, NULL);
    } else if (before == TOKEN_ASSIGN && around->at > 1) {
        const char *const *choices =
            find_parameter(around->query, around->callee, text_of(around, around->at - 2)).choices;
        for (; choices && *choices; choices++)
            offer(menu, OFFER_VALUE, arena_format(menu->arena, "\"%s\"", *choices), NULL, NULL);
    }
}

static void offer_items(Menu *menu, const Inquiry *query, const RuleFile *file) {
    for (int i = 0; i < file->items.count; i++) {
        const Item *item = &file->items.items[i];
        if (document_look_up(query->workspace, query->document, item->name).item != item)
            continue;
        const Op *op = item->kind == ITEM_OP ? library_op(query, item->name) : NULL;
        offer(menu,
              item->kind == ITEM_OP ? OFFER_OP
              : item->params        ? OFFER_FUNCTION
                                    : OFFER_VALUE,
              item->name,
              op ? describe_op(menu->arena, op)
                 : describe_item(menu->arena, (Definition){file, item}),
              item->doc);
    }
}

static void offer_built_in(Menu *menu, const Inquiry *query) {
    static const char *const words[] = {"where",  "when",     "let",  "out",
                                        "floats", "integers", "opset"};
    const OpTable *ops = query->workspace->library->ops;
    for (int i = 0; i < ops->by_id.count; i++) {
        const Op *op = ops->by_id.items[i];
        if (op && !(op->flags & OP_HIDDEN))
            offer(menu, OFFER_OP, op->name, describe_op(menu->arena, op), NULL);
    }
    for (int i = 0; i < BUILTIN_COUNT; i++)
        if (builtin_signatures[i].name)
            offer(menu, OFFER_FUNCTION, builtin_signatures[i].name, NULL,
                  describe_builtin(menu->arena, (Builtin)i));
    for (int i = DTYPE_UNKNOWN + 1; i < DTYPE_LIMIT; i++)
        if (dtype_in((DType)i, DTYPES_ALL))
            offer(menu, OFFER_VALUE, dtype_name((DType)i), NULL, NULL);
    for (int i = 0; i < COUNT_OF(words); i++)
        offer(menu, OFFER_KEYWORD, words[i], NULL, NULL);
    for (int i = 0; i < ITEM_KIND_COUNT; i++)
        offer(menu, OFFER_KEYWORD, item_words[i], NULL, NULL);
}

static bool is_in_comment(const Surroundings *around) {
    uint32_t from = around->at ? end_of(around->tokens.items[around->at - 1].span) : 0;
    for (uint32_t at = around->query->offset; at > from && around->source->text[at - 1] != '\n';
         at--)
        if (around->source->text[at - 1] == '#')
            return true;
    return false;
}

void answer_completion(const Inquiry *query, Json *json) {
    Surroundings around = look_around(query);
    Menu menu = {query->arena, json, .offered = {.arena = query->arena}};
    json_array(json, "result");
    if (!is_in_comment(&around)) {
        offer_for_call(&menu, &around);
        menu.section++;
        offer_items(&menu, query, &query->document->file);
        menu.section++;
        for (int i = 0; i < query->document->neighbours.count; i++)
            offer_items(&menu, query, &query->document->neighbours.items[i]);
        for (int i = 0; i < query->workspace->shipped.count; i++)
            offer_items(&menu, query, &query->workspace->shipped.items[i]);
        offer_built_in(&menu, query);
        menu.section = 1;
        for (int i = 2; i < around.tokens.count; i++)
            if (kind_at(&around, i) == TOKEN_NAME && i != around.at &&
                !is_keyword_argument(&around, i))
                offer(&menu, OFFER_VARIABLE, text_of(&around, i), NULL, NULL);
    }
    json_end_array(json);
}
