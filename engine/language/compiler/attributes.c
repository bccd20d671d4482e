// Compiles the attributes of an `op` item: their types and their defaults.
#include "language/compiler/compiler.h"

#include "ops/declared.h"
#include "ops/param.h"

// ---- Plain types and defaults

// A type that admits every value of its kind, such as `int` or `[int]`.
static bool read_plain_type(const Syntax *syntax, ParamKind *kind) {
    static const struct {
        const char *name;
        bool is_list;
        ParamKind kind;
    } types[] = {
        {"int", false, PARAM_INT},       {"float", false, PARAM_FLOAT},
        {"string", false, PARAM_STRING}, {"dtype", false, PARAM_DTYPE},
        {"int", true, PARAM_INTS},       {"float", true, PARAM_FLOATS},
    };
    bool is_list = syntax->kind == EXPR_LIST && syntax->args.count == 1;
    const Syntax *name = is_list ? syntax->args.items[0] : syntax;
    for (int i = 0; name->kind == EXPR_VARIABLE && i < COUNT_OF(types); i++) {
        if (types[i].is_list == is_list && string_equal(name->name, types[i].name)) {
            *kind = types[i].kind;
            return true;
        }
    }
    return false;
}

static bool is_whole(Datum value) {
    return value.kind == DATUM_INT || value.kind == DATUM_BOOL;
}

static int64_t whole_of(Datum value) {
    return value.kind == DATUM_BOOL ? value.boolean : value.integer.value;
}

static double float32_of(Datum value) {
    return dtype_round(DTYPE_FLOAT32, is_whole(value) ? (double)whole_of(value) : value.real);
}

static bool read_list_default(Arena *arena, Datum list, ParamSpec *spec) {
    int64_t *ints = NEW_ARRAY(arena, int64_t, list.count);
    double *floats = NEW_ARRAY(arena, double, list.count);
    spec->kind = PARAM_INTS;
    for (int i = 0; i < list.count; i++) {
        if (is_whole(list.items[i]))
            ints[i] = whole_of(list.items[i]);
        else if (list.items[i].kind == DATUM_FLOAT)
            spec->kind = PARAM_FLOATS;
        else
            return false;
        floats[i] = float32_of(list.items[i]);
    }
    spec->fallback = spec->kind == PARAM_INTS
                         ? (Attr){.kind = ATTR_INTS, .count = list.count, .ints = ints}
                         : (Attr){.kind = ATTR_FLOATS, .count = list.count, .floats = floats};
    return true;
}

static bool read_default(Arena *arena, Datum value, ParamSpec *spec) {
    if (is_whole(value))
        *spec = (ParamSpec){.kind = PARAM_INT, .fallback = attr_int(whole_of(value))};
    else if (value.kind == DATUM_FLOAT)
        *spec = (ParamSpec){.kind = PARAM_FLOAT, .fallback = attr_float(float32_of(value))};
    else if (value.kind == DATUM_STRING)
        *spec = (ParamSpec){.kind = PARAM_STRING, .fallback = attr_string(value.string)};
    else if (value.kind == DATUM_DTYPE)
        *spec = (ParamSpec){.kind = PARAM_DTYPE, .fallback = attr_dtype(value.dtype)};
    else
        return value.kind == DATUM_LIST && read_list_default(arena, value, spec);
    return true;
}

// ---- Declared types

int compile_operand_name(Compiler *compiler, const Op *op, const char *name, Span span) {
    for (int i = 0; i < op->operand_count; i++)
        if (string_equal(op->operands[i].name, name))
            return i;
    compiler_error(compiler, span, "%s has no operand '%s'", op->name, name);
    return -1;
}

static const DeclaredType *find_type(Compiler *compiler, const Syntax *syntax) {
    bool is_named = syntax->kind == EXPR_VARIABLE || syntax->kind == EXPR_CALL;
    Text known = {.arena = compiler->arena};
    for (const DeclaredType *type = DECLARED_TYPES; type->name; type++) {
        if (is_named && string_equal(syntax->name, type->name))
            return type;
        text_format(&known, ", %s", type->name);
    }
    compiler_error(compiler, syntax->span,
                   "this is not a type; the types are int, float, string, dtype, [int], [float]%s",
                   text_string(&known));
    return NULL;
}

static void read_choices(Compiler *compiler, const Syntax *type, ParamSpec *spec) {
    const char **choices = NEW_ARRAY(compiler->arena, const char *, type->args.count + 1);
    bool fits = type->args.count > 0;
    for (int i = 0; i < type->args.count && fits; i++) {
        const Syntax *choice = type->args.items[i];
        fits = choice->kind == EXPR_STRING;
        if (fits)
            choices[i] = compile_constant(compiler, choice, WANT_ANY, "a choice").expr.string;
    }
    if (!fits)
        compiler_error(compiler, type->span,
                       "one_of lists strings, as in one_of(\"sum\", \"max\")");
    spec->choices = choices;
}

// The operand, as in `axis(x)`, and the flag of `axes_or_all(unless=flag)`.
static void read_type_arguments(Compiler *compiler, const Op *op, const Syntax *type,
                                ParamSpec *spec) {
    if (param_counts_axes(spec) && op->operand_count == 0)
        compiler_error(compiler, type->span, "%s has no operand, so it has no axes", op->name);
    for (int i = 0; i < type->args.count; i++) {
        const Syntax *argument = type->args.items[i];
        if (i == 0 && argument->kind == EXPR_VARIABLE && param_counts_axes(spec)) {
            spec->operand = compile_operand_name(compiler, op, argument->name, argument->span);
        } else if (argument->kind == EXPR_KEYWORD && string_equal(argument->name, "unless") &&
                   spec->empty_means_all && !spec->unless &&
                   argument->args.items[0]->kind == EXPR_VARIABLE) {
            spec->unless = 1 + op_param_index(op, argument->args.items[0]->name);
            if (!spec->unless || op->params[spec->unless - 1].role != ROLE_FLAG)
                compiler_error(compiler, argument->span, "%s has no flag '%s'", op->name,
                               argument->args.items[0]->name);
        } else {
            compiler_error(compiler, argument->span, "'%s' takes %s", type->name,
                           spec->empty_means_all     ? "an operand's name, and unless=FLAG"
                           : param_counts_axes(spec) ? "only an operand's name"
                                                     : "no arguments");
        }
    }
}

// ---- Attributes

// All but the arguments of its type, which may name a later attribute.
static void compile_attribute(Compiler *compiler, const Syntax *keyword, ParamSpec *spec) {
    const Syntax *syntax = keyword->args.items[0];
    ParamSpec plain = {0};
    plain.required =
        keyword->type ? syntax->kind == EXPR_NONE : read_plain_type(syntax, &plain.kind);
    if (!plain.required) {
        Typed typed = compile_constant(compiler, syntax, WANT_ANY, "a default");
        Datum value;
        if (compiler_evaluate(compiler, &typed.expr, syntax->span, &value) &&
            !read_default(compiler->arena, value, &plain))
            compiler_error(compiler, syntax->span,
                           "an attribute is a number, a string, a dtype or a list of numbers");
    }
    *spec = plain;
    spec->name = keyword->name;
    if (!keyword->type || read_plain_type(keyword->type, &spec->kind))
        return;
    const DeclaredType *type = find_type(compiler, keyword->type);
    if (!type)
        return;
    spec->kind = type->kind;
    spec->role = type->role;
    spec->empty_means_all = type->empty_means_all;
}

static void check_default(Compiler *compiler, const Op *op, const Syntax *value, ParamSpec *spec) {
    Error error;
    Builder builder = {.arena = compiler->arena, .error = &error};
    if (!compiler->failed && !spec->required &&
        param_settle(&builder, &(Node){.op = op}, spec, &spec->fallback) != STATUS_OK)
        compiler_error(compiler, value->span, "this default does not suit its type: %s",
                       error.message);
}

static const Syntax *attribute_syntax(const Compiler *compiler, const Op *op, int index) {
    return compiler->entry->item->params->args.items[op->operand_count + index];
}

void compile_attributes(Compiler *compiler, const Op *op, ParamSpec *params) {
    for (int i = 0; i < op->param_count; i++)
        compile_attribute(compiler, attribute_syntax(compiler, op, i), &params[i]);
    for (int i = 0; i < op->param_count; i++) {
        const Syntax *keyword = attribute_syntax(compiler, op, i);
        if (params[i].role == ROLE_CHOICE)
            read_choices(compiler, keyword->type, &params[i]);
        else if (params[i].role != ROLE_ANY)
            read_type_arguments(compiler, op, keyword->type, &params[i]);
        if (keyword->type)
            check_default(compiler, op, keyword->args.items[0], &params[i]);
    }
}

// The body of a standard op may count on normalised values, and would be wrong without them.
void check_undeclared_attributes(Compiler *compiler, const Op *op) {
    static const struct {
        const char *name, *type, *plain;
        ParamKind kind;
    } suspects[] = {{"axis", "axis", "int", PARAM_INT},
                    {"axes", "axes", "[int]", PARAM_INTS},
                    {"dimensions", "axes", "[int]", PARAM_INTS}};
    for (int i = 0; i < COUNT_OF(suspects) && !compiler->failed; i++) {
        int at = op_param_index(op, suspects[i].name);
        const Syntax *keyword = at >= 0 ? attribute_syntax(compiler, op, at) : NULL;
        if (!keyword || keyword->type || op->params[at].kind != suspects[i].kind ||
            op->operand_count == 0)
            continue;
        const char *message = arena_format(
            compiler->arena,
            "a name does not make an axis: declare '%s: %s'%s, or '%s: %s' for plain integers",
            keyword->name, suspects[i].type,
            suspects[i].kind == PARAM_INTS ? " ('axes_or_all' if an empty list means all)" : "",
            keyword->name, suspects[i].plain);
        if (op->since || op->flags & OP_SHIPPED)
            compiler_error(compiler, keyword->name_span, "%s", message);
        else
            report_warning_at(compiler->unit->diagnostics, compiler->entry->file->source,
                              keyword->name_span, "%s", message);
    }
    int auto_pad = op_param_index(op, "auto_pad");
    if ((op->since || op->flags & OP_SHIPPED) && auto_pad >= 0 && !op->window &&
        !compiler->failed && !attribute_syntax(compiler, op, auto_pad)->type)
        compiler_error(compiler, attribute_syntax(compiler, op, auto_pad)->name_span,
                       "a name does not make a window: add the flag window=[\"x\"], or declare "
                       "'auto_pad: string'");
}
