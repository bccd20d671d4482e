// The state of the compiler within one item: errors, limits, names and slots.
#include "language/compiler/compiler.h"

#include <stdarg.h>

#include "language/interpret.h"

// Of recursion through all the items that are waiting for one another.
enum { MAX_UNIT_DEPTH = 4 * MAX_NESTING };

Compiler compiler_for(Unit *unit, const Entry *entry) {
    return (Compiler){.unit = unit,
                      .arena = unit->arena,
                      .entry = entry,
                      .inside = entry,
                      .hash = entry->item->hash};
}

Typed compiler_give_up(Compiler *compiler) {
    compiler->failed = true;
    return (Typed){.kinds = KINDS_ANY};
}

Typed compiler_error(Compiler *compiler, Span span, const char *format, ...) {
    if (compiler->exhausted)
        return compiler_give_up(compiler);
    char reason[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);

    Text message = {.arena = compiler->arena};
    if (compiler->label)
        text_format(&message, "with %s: ", compiler->label);
    // The `def` is sound alone, so the blame goes to the call.
    if (compiler->inside != compiler->entry) {
        const Source *source = compiler->inside->file->source;
        text_format(&message, "in '%s' (%s:%d): ", compiler->inside->item->name, source->path,
                    source_line(source, span.offset));
        span = compiler->call;
        compiler->exhausted = true;
    }
    report_error_at(compiler->unit->diagnostics, compiler->entry->file->source, span, "%s%s",
                    text_string(&message), reason);
    return compiler_give_up(compiler);
}

const char *compiler_suggest(Compiler *compiler, const Suggestion *suggestion) {
    return suggestion->best
               ? arena_format(compiler->arena, "; did you mean '%s'?", suggestion->best)
               : "";
}

bool compiler_enter(Compiler *compiler, Span span) {
    compiler->exhausted |= compiler->failed && compiler->unit->depth >= MAX_UNIT_DEPTH;
    if (++compiler->size > MAX_CASE_SIZE)
        compiler_error(compiler, span, "'%s' has more than %d parts once its defs are expanded",
                       compiler->entry->item->name, MAX_CASE_SIZE);
    else if (compiler->depth >= MAX_NESTING)
        compiler_error(compiler, span, "this is nested more than %d deep once defs are expanded",
                       MAX_NESTING);
    else if (compiler->unit->depth >= MAX_UNIT_DEPTH)
        compiler_error(compiler, span, "too many ops and defs are defined through one another");
    else if (!compiler->exhausted) {
        compiler->depth++;
        compiler->unit->depth++;
        return true;
    }
    compiler->exhausted = true;
    return false;
}

void compiler_leave(Compiler *compiler) {
    compiler->depth--;
    compiler->unit->depth--;
}

Span compiler_span(const Compiler *compiler, Span span) {
    if (compiler->inside != compiler->entry)
        span = compiler->call;
    return (Span){span.offset - compiler->entry->item->span.offset, span.length};
}

Typed compiler_node(Compiler *compiler, ExprKind kind, Span span, Kinds kinds, int count,
                    const Expr *args) {
    return (Typed){.expr = {.kind = kind,
                            .arg_count = count,
                            .args = count ? COPY_ARRAY(compiler->arena, Expr, args, count) : NULL,
                            .span = compiler_span(compiler, span)},
                   .kinds = kinds};
}

Typed compiler_operator(Compiler *compiler, ExprKind kind, Span span, Kinds kinds, Expr a, Expr b) {
    return compiler_node(compiler, kind, span, kinds, 2, (Expr[]){a, b});
}

Typed compiler_builtin(Compiler *compiler, Builtin builtin, Span span, Kinds kinds, Expr argument) {
    Typed call = compiler_node(compiler, EXPR_BUILTIN, span, kinds, 1, &argument);
    call.expr.builtin = builtin;
    return call;
}

Typed compiler_variable(Compiler *compiler, int slot, Kinds kinds, Span span) {
    Typed variable = compiler_node(compiler, EXPR_VARIABLE, span, kinds, 0, NULL);
    variable.expr.slot = slot;
    return variable;
}

Typed compiler_integer(Compiler *compiler, int64_t value, Span span) {
    return compiler_scalar(compiler, datum_int(value), span);
}

Typed compiler_decided(Compiler *compiler, bool holds, Span span) {
    return compiler_scalar(compiler, datum_bool(holds), span);
}

Typed compiler_scalar(Compiler *compiler, Datum value, Span span) {
    Typed scalar;
    switch (value.kind) {
    case DATUM_BOOL:
        scalar = (Typed){.expr = {.kind = EXPR_BOOL, .integer = value.boolean},
                         .kinds = KIND_BOOL,
                         .decision = value.boolean ? DECIDED_TRUE : DECIDED_FALSE};
        break;
    case DATUM_INT:
        scalar =
            (Typed){.expr = {.kind = EXPR_INT, .integer = value.integer.value}, .kinds = KIND_INT};
        break;
    case DATUM_FLOAT:
        scalar = (Typed){.expr = {.kind = EXPR_FLOAT, .real = value.real}, .kinds = KIND_FLOAT};
        break;
    case DATUM_STRING:
        scalar =
            (Typed){.expr = {.kind = EXPR_STRING, .string = value.string}, .kinds = KIND_STRING};
        break;
    case DATUM_DTYPE:
        scalar = (Typed){.expr = {.kind = EXPR_DTYPE, .dtype = value.dtype}, .kinds = KIND_DTYPE};
        break;
    case DATUM_OP:
        scalar = (Typed){.expr = {.kind = EXPR_OP_NAME, .op = value.op}, .kinds = KIND_OP};
        break;
    default:
        return compiler_error(compiler, span, "this cannot be %s", datum_kind_name(value));
    }
    scalar.expr.span = compiler_span(compiler, span);
    return scalar;
}

void compiler_alias(Compiler *compiler, const char *name, Span span, Typed value) {
    if (string_equal(name, "_"))
        return;
    if (is_constant_name(name))
        compiler_error(compiler, span, "'%s' is a constant, so it cannot name a variable", name);
    ScopedName *binding = NEW(compiler->arena, ScopedName);
    *binding = (ScopedName){name, value, compiler->scope};
    compiler->scope = binding;
}

int compiler_bind(Compiler *compiler, const char *name, Span span, Typed value) {
    int slot = compiler->slots.count;
    PUSH(compiler->arena, compiler->slots,
         compiler->inside == compiler->entry
             ? name
             : arena_format(compiler->arena, "%s.%s", compiler->inside->item->name, name));
    value.expr = (Expr){.kind = EXPR_VARIABLE, .slot = slot};
    value.unreachable = false;
    compiler_alias(compiler, name, span, value);
    return slot;
}

int compiler_store(Compiler *compiler, const char *name, Span span, Typed value, ExprVec *clauses) {
    Expr let = compiler_node(compiler, EXPR_LET, span, 0, 1, &value.expr).expr;
    let.slot = compiler_bind(compiler, name, span, value);
    PUSH(compiler->arena, *clauses, let);
    return let.slot;
}

void compiler_let(Compiler *compiler, const char *name, Span span, Typed value, ExprVec *clauses) {
    if (value.expr.kind <= EXPR_VARIABLE || value.left_out)
        compiler_alias(compiler, name, span, value);
    else
        compiler_store(compiler, name, span, value, clauses);
}

Caller compiler_step_into(Compiler *compiler, const Entry *entry, Span call) {
    Caller caller = {compiler->inside, compiler->scope};
    if (compiler->inside == compiler->entry)
        compiler->call = call;
    compiler->inside = entry;
    compiler->scope = NULL;
    compiler->hash = hash_mix(compiler->hash, entry->item->hash);
    return caller;
}

void compiler_step_out(Compiler *compiler, Caller caller) {
    compiler->inside = caller.inside;
    compiler->scope = caller.scope;
}

const ScopedName *compiler_lookup(const Compiler *compiler, const char *name) {
    const ScopedName *binding = compiler->scope;
    while (binding && !string_equal(binding->name, name))
        binding = binding->outer;
    return binding;
}

bool compiler_evaluate(Compiler *compiler, const Expr *expr, Span span, Datum *value) {
    if (compiler->failed)
        return false;
    Error error = {"a 'where' is false"};
    DimTable dims = dim_table(compiler->arena);
    Builder builder = {.arena = compiler->arena,
                       .ops = compiler->unit->library->ops,
                       .dims = &dims,
                       .error = &error};
    Interpreter interpreter = {.builder = &builder,
                               .slots = NEW_ARRAY(compiler->arena, Datum, compiler->slots.count)};
    if (interpret(&interpreter, expr, value) == OUTCOME_VALUE)
        return true;
    compiler_error(compiler, span, "this has no value: %s", error.message);
    return false;
}
