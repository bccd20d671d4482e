// Questions about a compiled rule that several parts ask.
#include "language/code.h"

#include <stdarg.h>

const char *const rule_warning_names[WARNING_COUNT] = {"unused", "shadowed", "loop",
                                                       "frees_nothing", "variable"};

void rule_warn(Diagnostics *diagnostics, const Rule *rule, RuleWarning warning, const char *format,
               ...) {
    if (rule->allowed & 1U << warning)
        return;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    Arena arena = {0};
    report_warning(diagnostics,
                   arena_format(&arena, "%s:%d:%d", rule->file, rule->line, rule->column),
                   "%s" SILENCING, message, rule_warning_names[warning]);
    arena_free(&arena);
}

bool op_may_have_several_outputs(const Op *op) {
    if (op->definition)
        return op->definition->cases[0].list_result;
    return op->count_outputs || op->flags & OP_LIST_RESULT || op->id == OP_MAX_POOL ||
           op->id == OP_DROPOUT;
}

static bool is_undefined(const Expr *expr) {
    return expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_UNDEFINED;
}

bool op_is_undefined(const Op *op) {
    return op->definition && op->flags & OP_RANDOM &&
           is_undefined(rule_body(op->definition->cases)->args);
}

bool expr_reads_slot(const Expr *expr, int slot) {
    for (int i = 0; i < expr->arg_count; i++)
        if (expr_reads_slot(&expr->args[i], slot))
            return true;
    return expr->kind == EXPR_VARIABLE && expr->slot == slot;
}

bool expr_binds_slots(const Expr *expr) {
    bool binds = expr->kind == EXPR_LET || expr->kind == EXPR_COMPREHENSION;
    for (int i = 0; i < expr->arg_count && !binds; i++)
        binds = expr_binds_slots(&expr->args[i]);
    return binds;
}

static bool same_payload(const Expr *a, const Expr *b) {
    switch (a->kind) {
    case EXPR_BOOL:
    case EXPR_INT:
    case EXPR_FLOAT: // By its bits.
        return a->integer == b->integer;
    case EXPR_STRING:
        return string_equal(a->string, b->string);
    case EXPR_DTYPE:
        return a->dtype == b->dtype;
    case EXPR_OP_NAME:
    case EXPR_CALL:
        return a->op == b->op;
    case EXPR_VARIABLE:
    case EXPR_COMPREHENSION:
    case EXPR_LET:
        return a->slot == b->slot;
    case EXPR_BUILTIN:
    case EXPR_NDINDEX:
        return a->builtin == b->builtin;
    default:
        return a->kind != EXPR_KEYWORD || a->param == b->param;
    }
}

bool expr_same(const Expr *a, const Expr *b) {
    bool same = a->kind == b->kind && a->arg_count == b->arg_count && same_payload(a, b);
    for (int i = 0; i < a->arg_count && same; i++)
        same = expr_same(&a->args[i], &b->args[i]);
    return same;
}

static int count_calls(const Pattern *pattern) {
    int count = pattern->op != NULL;
    for (int i = 0; i < pattern_part_count(pattern); i++)
        count += pattern_part(pattern, i) ? count_calls(pattern_part(pattern, i)) : 0;
    return count;
}

int case_count_calls(const RuleCase *rule_case) {
    int count = 0;
    for (int i = 0; i < rule_case->root_count; i++)
        count += count_calls(&rule_case->roots[i]);
    return count;
}

const char *rule_excerpt(Arena *arena, const Rule *rule, Span span) {
    Text text = {.arena = arena};
    bool in_string = false, in_comment = false, gap = false;
    const char *end = rule->source + span.offset + span.length;
    for (const char *next = rule->source + span.offset; next < end; next++) {
        if (!in_string) {
            in_comment = *next == '#' || (in_comment && *next != '\n');
            if (in_comment || strchr(" \t\r\n\f", *next)) {
                gap = true;
                continue;
            }
        }
        if (gap && text.length)
            text_add(&text, " ");
        gap = false;
        in_string ^= *next == '"';
        if (*next == '\\' && next + 1 < end)
            text_add_bytes(&text, next++, 1);
        text_add_bytes(&text, next, 1);
    }
    return text_string(&text);
}

int rule_line(const Rule *rule, Span span) {
    int line = rule->line;
    for (uint32_t i = 0; i < span.offset; i++)
        line += rule->source[i] == '\n';
    return line;
}

const Op *code_op_named(const OpTable *ops, const char *name, bool in_accept) {
    static const OpCode nesting[] = {OP_IF, OP_LOOP, OP_SCAN};
    const Op *op = op_named(ops, name);
    for (int i = 0; !op && in_accept && i < COUNT_OF(nesting); i++)
        if (string_equal(op_of(ops, nesting[i])->name, name))
            op = op_of(ops, nesting[i]);
    return op;
}

bool body_is_gradient(const Expr *body) {
    while (body->kind == EXPR_BLOCK)
        body = &body->args[body->arg_count - 1];
    return body->kind == EXPR_BUILTIN && body->builtin == BUILTIN_GRAD;
}

bool expr_draws(const Expr *expr) {
    bool draws = (expr->kind == EXPR_CALL && expr->op->flags & OP_RANDOM) || is_undefined(expr);
    for (int i = 0; i < expr->arg_count && !draws; i++)
        draws = expr_draws(&expr->args[i]);
    return draws;
}

OpCode ndindex_reduction(const Expr *expr) {
    static const OpCode reductions[BUILTIN_COUNT + 1] = {[BUILTIN_TENSOR] = OP_IDENTITY,
                                                         [BUILTIN_SUM] = OP_REDUCE_SUM,
                                                         [BUILTIN_PRODUCT] = OP_REDUCE_PROD,
                                                         [BUILTIN_MIN] = OP_REDUCE_MIN,
                                                         [BUILTIN_MAX] = OP_REDUCE_MAX};
    return reductions[expr->builtin];
}

// ---- Slots

static void count_slot(int *counts, int slot) {
    if (slot != NO_SLOT)
        counts[slot]++;
}

void pattern_count_names(const Pattern *pattern, bool params, int *counts) {
    count_slot(counts, pattern->slot);
    count_slot(counts, pattern->alias);
    // An item's slots are read by being gathered, and join no roots.
    for (int i = 0; params && i < pattern->gathering_count; i++) {
        count_slot(counts, pattern->gatherings[i].item);
        count_slot(counts, pattern->gatherings[i].list);
    }
    if (params && pattern->kind == PATTERN_EACH)
        pattern_count_names(pattern->operands, params, counts);
    if (!pattern->op)
        return;
    for (int i = 0; i < pattern->operand_count; i++)
        pattern_count_names(&pattern->operands[i], params, counts);
    for (int i = 0; i < pattern->op->param_count; i++) {
        if (pattern->params[i].kind == PARAM_PATTERN_TENSOR)
            pattern_count_names(pattern->params[i].tensor, params, counts);
        else if (params)
            count_slot(counts, pattern->params[i].slot);
    }
    if (params)
        count_slot(counts, pattern->rest_slot);
}

bool roots_are_joined(Arena *arena, const Pattern *roots, int count, int slot_count) {
    uint32_t *users = NEW_ARRAY(arena, uint32_t, slot_count); // A bit for each root.
    for (int i = 0; i < count; i++) {
        int *counts = NEW_ARRAY(arena, int, slot_count);
        pattern_count_names(&roots[i], false, counts);
        for (int slot = 0; slot < slot_count; slot++)
            users[slot] |= (uint32_t)(counts[slot] > 0) << i;
    }
    uint32_t reached = 1;
    for (int round = 1; round < count; round++)
        for (int slot = 0; slot < slot_count; slot++)
            reached |= users[slot] & reached ? users[slot] : 0;
    return reached == (1U << count) - 1;
}

// A `let` counts as a mention, so that a slot with a single mention is one that nothing reads.
static void count_mentions(const Expr *expr, int *counts) {
    if (expr->kind == EXPR_VARIABLE || expr->kind == EXPR_LET)
        counts[expr->slot]++;
    // The variable of a comprehension may be there only to count.
    if (expr->kind == EXPR_COMPREHENSION)
        counts[expr->slot] += 2;
    for (int i = 0; i < expr->arg_count; i++)
        count_mentions(&expr->args[i], counts);
}

static int *count_case(Arena *arena, const Rule *rule, const RuleCase *rule_case) {
    int *counts = NEW_ARRAY(arena, int, rule_case->slot_count);
    for (int i = 0; rule->op && i < rule->op->operand_count + rule->op->param_count; i++)
        counts[i]++;
    for (int i = 0; i < rule_case->root_count; i++)
        pattern_count_names(&rule_case->roots[i], true, counts);
    count_mentions(rule_body(rule_case), counts);
    if (rule_case->out_slot != NO_SLOT)
        counts[rule_case->out_slot] = 0;
    return counts;
}

NameList rule_unused_variables(Arena *arena, const Rule *rule) {
    NameList candidates = {0}, unused = {0};
    Table settled = {.arena = arena}; // Names that some case reads, or that have been listed.
    for (int i = 0; i < rule->case_count; i++) {
        const RuleCase *rule_case = &rule->cases[i];
        const int *counts = count_case(arena, rule, rule_case);
        for (int slot = 0; slot < rule_case->slot_count; slot++) {
            const char *name = rule_case->slot_names[slot];
            // The variables of a `def` are called "def.name".
            if (counts[slot] > 1)
                *map_slot(&settled, name) = &settled;
            else if (counts[slot] == 1 && name[0] != '_' && !strchr(name, '.'))
                PUSH(arena, candidates, name);
        }
    }
    for (int i = 0; i < candidates.count; i++) {
        void **mark = map_slot(&settled, candidates.items[i]);
        if (!*mark)
            PUSH(arena, unused, candidates.items[i]);
        *mark = &settled;
    }
    return unused;
}

Expr expr_with_args(Arena *arena, Expr expr, int count, const Expr *args) {
    expr.arg_count = count;
    expr.args = COPY_ARRAY(arena, Expr, args, count);
    return expr;
}

void name_list_add(Arena *arena, NameList *list, const char *name) {
    for (int i = 0; i < list->count; i++)
        if (string_equal(list->items[i], name))
            return;
    PUSH(arena, *list, name);
}

bool pattern_param_is_sampled(const Pattern *call, int index) {
    const ParamPattern *param = &call->params[index];
    ParamKind kind = call->op->params[index].kind;
    return (kind == PARAM_FLOAT || kind == PARAM_FLOATS || kind == PARAM_ELEMENT) &&
           param->kind != PARAM_PATTERN_DEFAULT && param->kind != PARAM_PATTERN_EQUAL &&
           (param->kind != PARAM_PATTERN_TENSOR || param->tensor->kind != PATTERN_LITERAL);
}

bool pattern_has_samples(const Pattern *call) {
    for (int i = 0; i < call->op->param_count; i++)
        if (pattern_param_is_sampled(call, i))
            return true;
    return false;
}
