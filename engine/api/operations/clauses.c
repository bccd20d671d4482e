// The rule's body is run again, step by step, down to the smallest part that is false or fails:
// through `and`, `if` and `all`, and into the defs that it calls. Compiled code keeps no text of a
// def, so a part that lies in one is written out again from the code.
#include "api/operations/clauses.h"

#include "language/expr_text.h"

enum { MOST_SHOWN_INTEGERS = 16 };

typedef enum Knowledge {
    KNOWLEDGE_NONE,
    KNOWLEDGE_PLAIN,
    KNOWLEDGE_SECRET, // It comes from the elements of weights.
} Knowledge;

typedef struct Inquest {
    Arena *arena;
    const Miss *miss;
    Builder builder;
    Datum *slots;
    Knowledge *knowledge; // Of each slot.
    const Expr *call;     // The outermost def that the search has entered; NULL if none.
    ClauseCause cause;
} Inquest;

// ---- Showing values

// A single number, or a few int64 sizes or indices, configure a model and are not what it has
// learnt.
static bool holds_weights(Datum datum) {
    if (datum.kind != DATUM_TENSOR)
        return false;
    int64_t count = type_static_count(datum.tensor->type);
    return count != 1 &&
           (datum.tensor->type.dtype != DTYPE_INT64 || count < 0 || count > MOST_SHOWN_INTEGERS);
}

static void add_datum(Text *text, Datum datum) {
    if (datum.kind == DATUM_TENSOR && datum.tensor->name)
        text_format(text, "'%s' ", datum.tensor->name);
    if (holds_weights(datum)) {
        text_add(text, datum.tensor->constant ? "constant " : "");
        text_add_type(text, datum.tensor->type);
    } else if (datum.kind == DATUM_LIST && datum.count &&
               (datum.items[0].kind == DATUM_TENSOR || datum.items[0].kind == DATUM_LIST)) {
        for (int i = 0; i < datum.count && i < MOST_SHOWN_INTEGERS; i++) {
            text_add(text, i ? ", " : "[");
            add_datum(text, datum.items[i]);
        }
        text_add(text, datum.count > MOST_SHOWN_INTEGERS ? ", ...]" : "]");
    } else {
        text_add_datum(text, datum);
    }
}

void value_lines_add(Arena *arena, ValueLines *lines, const char *name, Datum datum) {
    if (datum.kind == DATUM_UNBOUND)
        return;
    Text text = {.arena = arena};
    text_format(&text, "%s = ", name);
    add_datum(&text, datum);
    for (int i = 0; i < lines->count; i++)
        if (string_equal(lines->items[i], text_string(&text)))
            return;
    PUSH(arena, *lines, text_string(&text));
}

static bool is_given_setting(Datum datum) {
    return datum.kind == DATUM_TENSOR && !value_is_draft(datum.tensor) && !holds_weights(datum);
}

static bool is_secret(const Inquest *inquest, const Expr *expr) {
    if (expr->kind == EXPR_VARIABLE)
        return inquest->knowledge[expr->slot] == KNOWLEDGE_SECRET;
    if (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_VALUES)
        return expr->args->kind != EXPR_VARIABLE ||
               inquest->knowledge[expr->args->slot] != KNOWLEDGE_PLAIN ||
               !is_given_setting(inquest->slots[expr->args->slot]);
    if (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_LEN)
        return false;
    bool secret = false;
    for (int i = 0; i < expr->arg_count && !secret; i++)
        secret = is_secret(inquest, &expr->args[i]);
    return secret;
}

// A tensor that a clause has computed may be a single one of the weights, so only its type is
// shown.
static void show(Inquest *inquest, const char *name, const Expr *expr, Datum value) {
    Value bare = {0};
    if (value.kind == DATUM_TENSOR && value_is_draft(value.tensor)) {
        bare.type = value.tensor->type;
        value = datum_tensor(&bare);
    }
    if (value.kind == DATUM_BOOL || !is_secret(inquest, expr))
        value_lines_add(inquest->arena, &inquest->cause.values, name, value);
}

static const char *text_of(const Inquest *inquest, const Expr *expr) {
    if (!inquest->call || expr->span.offset != inquest->call->span.offset ||
        expr->span.length != inquest->call->span.length)
        return rule_excerpt(inquest->arena, inquest->miss->rule, expr->span);
    Text text = {.arena = inquest->arena};
    text_add_expr(&text, inquest->miss->rule_case, expr, NULL);
    return text_string(&text);
}

static bool evaluate(Inquest *inquest, const Expr *expr, Datum *value) {
    return interpret(&(Interpreter){&inquest->builder, .slots = inquest->slots}, expr, value) ==
           OUTCOME_VALUE;
}

static bool reads_variables(const Expr *expr) {
    bool reads = expr->kind == EXPR_VARIABLE;
    for (int i = 0; i < expr->arg_count && !reads; i++)
        reads = reads_variables(&expr->args[i]);
    return reads;
}

// Each side of each comparison, and each other test, that a condition is made of.
static void show_terms(Inquest *inquest, const Expr *expr, bool whole) {
    bool joins = expr->kind >= EXPR_OR && expr->kind <= EXPR_NOT_IN;
    for (int i = 0; joins && i < expr->arg_count; i++)
        show_terms(inquest, &expr->args[i], false);
    Datum value;
    if (!joins && !whole && expr->kind != EXPR_VARIABLE && reads_variables(expr) &&
        evaluate(inquest, expr, &value))
        show(inquest, text_of(inquest, expr), expr, value);
}

static void show_variables(Inquest *inquest, const Expr *expr) {
    if (expr->kind == EXPR_VARIABLE && inquest->knowledge[expr->slot]) {
        Text name = {.arena = inquest->arena};
        text_add_expr(&name, inquest->miss->rule_case, expr, NULL);
        show(inquest, text_string(&name), expr, inquest->slots[expr->slot]);
    }
    for (int i = 0; i < expr->arg_count; i++)
        show_variables(inquest, &expr->args[i]);
}

// ---- Finding the part that is to blame

static void bind(Inquest *inquest, int slot, const Expr *source, Datum value) {
    inquest->knowledge[slot] = is_secret(inquest, source) ? KNOWLEDGE_SECRET : KNOWLEDGE_PLAIN;
    inquest->slots[slot] = value;
}

static bool is_true(Inquest *inquest, const Expr *expr) {
    Datum value;
    return evaluate(inquest, &(Expr){.kind = EXPR_NOT, .arg_count = 1, .args = expr}, &value) &&
           value.kind == DATUM_BOOL && !value.boolean;
}

// If `must_hold` is not set, only a failure to evaluate counts.
static bool passes(Inquest *inquest, const Expr *expr, bool must_hold) {
    return must_hold ? is_true(inquest, expr) : evaluate(inquest, expr, &(Datum){0});
}

static const Expr *blame(Inquest *inquest, const Expr *expr, bool must_hold);

// Runs a block's clauses, and returns the first that stops it, or else its result.
static const Expr *run_clauses(Inquest *inquest, const Expr *block, const Expr *last) {
    const Expr *step = block->args;
    for (Datum value; step < last; step++) {
        if (step->kind == EXPR_LET ? !evaluate(inquest, step->args, &value)
                                   : !is_true(inquest, step->args))
            break;
        if (step->kind == EXPR_LET)
            bind(inquest, step->slot, step->args, value);
    }
    return step;
}

static const Expr *blame_step(Inquest *inquest, const Expr *step, bool must_hold) {
    if (step->kind == EXPR_WHERE || step->kind == EXPR_WHEN || step->kind == EXPR_LET)
        return blame(inquest, step->args, step->kind != EXPR_LET);
    return blame(inquest, step, must_hold);
}

static const Expr *blame_item(Inquest *inquest, const Expr *each, bool must_hold) {
    Datum list;
    if (!evaluate(inquest, each->args, &list))
        return blame(inquest, each->args, false);
    for (int i = 0; list.kind == DATUM_LIST && i < list.count; i++) {
        bind(inquest, each->slot, each->args, list.items[i]);
        if ((each->arg_count < 3 || is_true(inquest, &each->args[2])) &&
            !passes(inquest, &each->args[1], must_hold))
            return blame(inquest, &each->args[1], must_hold);
    }
    return each;
}

static const Expr *blame(Inquest *inquest, const Expr *expr, bool must_hold) {
    const Expr *args = expr->args;
    if (expr->kind == EXPR_BLOCK) {
        inquest->call = inquest->call ? inquest->call : expr;
        return blame_step(inquest, run_clauses(inquest, expr, args + expr->arg_count - 1),
                          must_hold);
    }
    if (expr->kind == EXPR_AND && must_hold)
        return blame(inquest, &args[is_true(inquest, args)], true);
    if (expr->kind == EXPR_IF && passes(inquest, args, false))
        return blame(inquest, &args[is_true(inquest, args) ? 1 : 2], must_hold);
    if (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_ALL &&
        args->kind == EXPR_COMPREHENSION)
        return blame_item(inquest, args, must_hold);
    if (expr->kind == EXPR_COMPREHENSION)
        return blame_item(inquest, expr, false);
    if (expr->kind == EXPR_NDINDEX || expr->kind == EXPR_NEXT || passes(inquest, expr, false))
        return expr;
    for (int i = 0; i < expr->arg_count; i++) {
        bool is_wrapped = args[i].kind == EXPR_SPREAD || args[i].kind == EXPR_KEYWORD;
        const Expr *part = is_wrapped ? args[i].args : &args[i];
        if (part->arg_count && part->kind != EXPR_PARAMS && !passes(inquest, part, false))
            return blame(inquest, part, false);
    }
    return expr;
}

ClauseCause clause_cause(Arena *arena, const Builder *builder, const Miss *miss) {
    const RuleCase *rule_case = miss->rule_case;
    Error error;
    Inquest inquest = {arena, miss, *builder,
                       NEW_ARRAY(builder->arena, Datum, rule_case->slot_count),
                       .knowledge = NEW_ARRAY(builder->arena, Knowledge, rule_case->slot_count)};
    inquest.builder.error = &error;
    for (int slot = 0; slot <= rule_case->out_slot; slot++) {
        inquest.slots[slot] = miss->slots[slot];
        inquest.knowledge[slot] = KNOWLEDGE_PLAIN;
    }
    const Expr *clause = run_clauses(&inquest, rule_body(rule_case), miss->clause);
    bool is_condition = clause->kind == EXPR_WHERE || clause->kind == EXPR_WHEN;
    // The clauses of a named pattern have the span of its call, as all their parts do.
    if (is_condition && clause->span.offset == clause->args->span.offset)
        inquest.call = clause;
    const Expr *part = blame_step(&inquest, clause, false);
    const char *text = text_of(&inquest, part);
    const char *verdict = passes(&inquest, part, false) ? "is false" : "cannot be evaluated";
    if (inquest.call)
        inquest.cause.text =
            arena_format(arena, "in `%s`, `%s` %s",
                         rule_excerpt(arena, miss->rule, inquest.call->span), text, verdict);
    else if (part != clause && part != clause->args)
        inquest.cause.text = arena_format(arena, "`%s` %s", text, verdict);
    show_terms(&inquest, part, true);
    show_variables(&inquest, part);
    return inquest.cause;
}
