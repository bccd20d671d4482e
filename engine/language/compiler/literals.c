// The leaves of expressions: numbers, strings and names.
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "language/compiler/compiler.h"

static Typed compile_integer(Compiler *compiler, const Syntax *syntax, bool negated) {
    errno = 0;
    uint64_t magnitude = strtoull(syntax->name, NULL, 10);
    if (errno || magnitude > (uint64_t)INT64_MAX + negated)
        return compiler_error(compiler, syntax->span, "this integer does not fit in 64 bits");
    Typed result = compiler_node(compiler, EXPR_INT, syntax->span, KIND_INT, 0, NULL);
    result.expr.integer = (int64_t)(negated ? 0 - magnitude : magnitude);
    return result;
}

static Typed compile_float(Compiler *compiler, const Syntax *syntax, bool negated) {
    double value = strtod(syntax->name, NULL);
    if (isinf(value))
        return compiler_error(compiler, syntax->span,
                              "this number is too large for a float64; infinity is 'inf'");
    Typed result = compiler_node(compiler, EXPR_FLOAT, syntax->span, KIND_FLOAT, 0, NULL);
    result.expr.real = negated ? -value : value;
    return result;
}

static Typed compile_string(Compiler *compiler, const Syntax *syntax) {
    static const char escapes[] = "\"\\nt", meanings[] = "\"\\\n\t";
    Text text = {.arena = compiler->arena};
    for (const char *next = syntax->name + 1; *next != '"'; next++) {
        const char *character = next;
        if (*next == '\\') {
            const char *escape = strchr(escapes, *++next);
            if (!escape)
                return compiler_error(compiler, syntax->span,
                                      "the escapes in a string are \\\", \\\\, \\n and \\t");
            character = &meanings[escape - escapes];
        }
        text_add_bytes(&text, character, 1);
    }
    Typed result = compiler_node(compiler, EXPR_STRING, syntax->span, KIND_STRING, 0, NULL);
    result.expr.string = text_string(&text);
    return result;
}

Typed compile_literal(Compiler *compiler, const Syntax *syntax, bool negated) {
    return syntax->kind == EXPR_INT     ? compile_integer(compiler, syntax, negated)
           : syntax->kind == EXPR_FLOAT ? compile_float(compiler, syntax, negated)
                                        : compile_string(compiler, syntax);
}

typedef struct NamedConstant {
    const char *name;
    Kinds kinds;
    Expr expr;
    DType members[9]; // Of a list, ended by DTYPE_UNKNOWN.
} NamedConstant;

static const NamedConstant constants[] = {
    {"true", KIND_BOOL, .expr = {.kind = EXPR_BOOL, .integer = 1}},
    {"false", KIND_BOOL, .expr = {.kind = EXPR_BOOL, .integer = 0}},
    {"inf", KIND_FLOAT, .expr = {.kind = EXPR_FLOAT, .real = INFINITY}},
    {"nan", KIND_FLOAT, .expr = {.kind = EXPR_FLOAT, .real = NAN}},
    {"pi", KIND_FLOAT, .expr = {.kind = EXPR_FLOAT, .real = M_PI}},
    {"undefined", KIND_DTYPE, .expr = {.kind = EXPR_DTYPE, .dtype = DTYPE_UNKNOWN}},
    {"floats", KINDS_LIST(KIND_DTYPE), .expr = {.kind = EXPR_LIST},
     .members = {DTYPE_FLOAT16, DTYPE_BFLOAT16, DTYPE_FLOAT32, DTYPE_FLOAT64}},
    {"integers", KINDS_LIST(KIND_DTYPE), .expr = {.kind = EXPR_LIST},
     .members = {DTYPE_INT8, DTYPE_INT16, DTYPE_INT32, DTYPE_INT64, DTYPE_UINT8, DTYPE_UINT16,
                 DTYPE_UINT32, DTYPE_UINT64}},
};

static const NamedConstant *constant_named(const char *name) {
    for (int i = 0; i < COUNT_OF(constants); i++)
        if (string_equal(name, constants[i].name))
            return &constants[i];
    return NULL;
}

bool is_constant_name(const char *name) {
    return constant_named(name) || dtype_named(name) != DTYPE_UNKNOWN;
}

static Typed compile_constant_name(Compiler *compiler, const char *name, Span span) {
    const NamedConstant *constant = constant_named(name);
    if (!constant)
        return (Typed){.expr = {.kind = EXPR_DTYPE, .dtype = dtype_named(name)},
                       .kinds = KIND_DTYPE};
    ExprVec members = {0};
    for (const DType *member = constant->members; *member != DTYPE_UNKNOWN; member++)
        PUSH(compiler->arena, members, (Expr){.kind = EXPR_DTYPE, .dtype = *member, .span = span});
    Typed result = {.expr = constant->expr, .kinds = constant->kinds};
    result.expr.args = members.items;
    result.expr.arg_count = members.count;
    return result;
}

static void offer_dtypes(Suggestion *suggestion) {
    for (int dtype = 0; dtype < DTYPE_LIMIT; dtype++)
        if (dtype_in((DType)dtype, DTYPES_ALL))
            suggestion_offer(suggestion, dtype_name((DType)dtype));
}

const char *constant_meant_by(const char *name) {
    static const char *const foreign[][2] = {
        {"float", "float32"}, {"double", "float64"}, {"fp16", "float16"},
        {"fp32", "float32"},  {"int", "int64"},      {"infinity", "inf"},
    };
    for (int i = 0; i < COUNT_OF(foreign); i++)
        if (strcasecmp(name, foreign[i][0]) == 0)
            return foreign[i][1];
    for (int i = 0; i < COUNT_OF(constants); i++)
        if (strcasecmp(name, constants[i].name) == 0)
            return constants[i].name;
    // A dtype's digits set it apart from any likely variable, so it may be misspelt too.
    Suggestion suggestion = {.word = name};
    offer_dtypes(&suggestion);
    return strlen(name) >= 4 && strpbrk(name, "2468") ? suggestion.best : NULL;
}

static const char *hint_for_name(Compiler *compiler, const char *name) {
    if (string_equal(name, "out") && compiler->inside->item->kind == ITEM_DEF)
        return "; a def sees only its parameters";
    if (string_equal(name, "None"))
        return "; leave out what is absent";
    Suggestion suggestion = {.word = name};
    for (const ScopedName *binding = compiler->scope; binding; binding = binding->outer)
        suggestion_offer(&suggestion, binding->name);
    for (int i = 0; i < COUNT_OF(constants); i++)
        suggestion_offer(&suggestion, constants[i].name);
    offer_dtypes(&suggestion);
    if (name[0] >= 'A' && name[0] <= 'Z')
        unit_offer_ops(compiler, &suggestion);
    if (constant_meant_by(name))
        suggestion.best = constant_meant_by(name);
    if (!suggestion.best && compiler->constant)
        return arena_format(compiler->arena, "; %s cannot read variables", compiler->constant);
    return compiler_suggest(compiler, &suggestion);
}

static Typed resolve_name(Compiler *compiler, const char *name, Span span) {
    const ScopedName *binding = compiler_lookup(compiler, name);
    if (binding)
        return binding->value;
    if (is_constant_name(name))
        return compile_constant_name(compiler, name, compiler_span(compiler, span));
    Typed constant;
    if (compile_file_constant(compiler, name, span, &constant))
        return constant;
    if (unit_has_op(compiler, name)) {
        const Op *op = unit_use_op(compiler, name, span);
        return op ? (Typed){.expr = {.kind = EXPR_OP_NAME, .op = op}, .kinds = KIND_OP}
                  : compiler_give_up(compiler);
    }
    if (string_equal(name, "_"))
        return compiler_error(compiler, span, "'_' binds nothing, so it cannot be read");
    if (builtin_named(name) != BUILTIN_COUNT || unit_find_def(compiler, name))
        return compiler_error(compiler, span, "'%s' is a function; call it as %s(...)", name, name);
    return compiler_error(compiler, span, "unknown name '%s'%s", name,
                          hint_for_name(compiler, name));
}

Typed compile_name(Compiler *compiler, const Syntax *syntax) {
    Typed result = resolve_name(compiler, syntax->name, syntax->name_span);
    result.expr.span = compiler_span(compiler, syntax->span);
    return result;
}
