// Reads the compact code of an item, trusting none of it. What passes has the form that rule.h
// describes: the right arguments for each kind, slots and spans in range, and bounded depth.
#include "language/decoder.h"

#include <assert.h>
#include <pthread.h>

#include "base/guard.h"
#include "language/builtins.h"

struct BodyPool {
    const OpTable *table;
    Expr *free;
    pthread_mutex_t lock;
};

typedef struct DeferredBody {
    BodyPool *pool;
    Rule *rule;
    const unsigned char *code;
    int length, expr_count;
} DeferredBody;

// ---- Names and places

static const char *const *get_names(Decoder *decoder, int *count) {
    *count = get_count(decoder);
    const char **names = NEW_ARRAY(decoder->arena, const char *, *count);
    for (int i = 0; i < *count; i++)
        names[i] = get_name(decoder);
    return names;
}

static inline Span get_span(Decoder *decoder) {
    int64_t length = (int64_t)decoder->source_length;
    int offset = get_bounded(decoder, length, "span");
    return (Span){offset, get_bounded(decoder, length - offset, "span")};
}

// A slot that a pattern gives a value, or NO_SLOT.
static int get_binding(Decoder *decoder) {
    int slot = get_bounded(decoder, decoder->slot_count, "slot") - 1;
    if (slot != NO_SLOT)
        decoder->bound[slot] = true;
    return slot;
}

// Never NULL: after a fault, any op will do.
static const Op *get_op(Decoder *decoder) {
    int index = get_bounded(decoder, decoder->ops.count, "op");
    if (index < decoder->ops.count)
        return decoder->ops.items[index];
    const char *name = get_name(decoder);
    const Op *op = decoder->renamed ? map_get(decoder->renamed, name) : NULL;
    op = op ? op : code_op_named(decoder->table, name, decoder->rule->kind == RULE_ACCEPT);
    if (!op) {
        if (decoder->status == STATUS_OK)
            stop(decoder, fail(decoder->error, STATUS_INVALID, "it needs an op '%s'", name));
        return op_of(decoder->table, OP_ADD);
    }
    PUSH(decoder->arena, decoder->ops, op);
    if (!decoder->shipped)
        decoder->hash = code_hash_op(decoder->hash, op);
    return op;
}

// -1 after a fault.
static int get_param(Decoder *decoder, const Op *op) {
    const char *name = get_name(decoder);
    int index = op_param_index(op, name);
    if (index < 0 && decoder->status == STATUS_OK)
        stop(decoder,
             fail(decoder->error, STATUS_INVALID, "%s has no parameter '%s'", op->name, name));
    return index;
}

// ---- Expressions

static Expr *take_exprs(Decoder *decoder, int count) {
    Expr *exprs = decoder->pool;
    decoder->pool += count;
    decoder->pool_count -= count;
    return exprs;
}

static bool takes_arguments(const Expr *expr) {
    int count = expr->arg_count;
    switch (expr->kind) {
    case EXPR_LIST:
    case EXPR_CALL:
        return true;
    case EXPR_BLOCK:
        return count >= 1;
    case EXPR_BUILTIN:
        return builtin_takes(expr->builtin, count);
    case EXPR_COMPREHENSION:
        return count == 2 || count == 3;
    case EXPR_IF:
        return count == 3;
    case EXPR_SLICE:
        return count == 4;
    case EXPR_SPREAD:
    case EXPR_NOT:
    case EXPR_NEGATE:
    case EXPR_KEYWORD:
    case EXPR_PARAMS:
    case EXPR_LET:
    case EXPR_WHERE:
    case EXPR_WHEN:
    case EXPR_NDINDEX:
    case EXPR_NEXT:
        return count == 1;
    default:
        return count == 2;
    }
}

// `parent` has its kind and count, and its arguments before `position`.
static bool may_stand(ExprKind kind, const Expr *parent, int position) {
    if (parent->kind == EXPR_BLOCK && position < parent->arg_count - 1)
        return kind == EXPR_LET || kind == EXPR_WHERE || kind == EXPR_WHEN;
    if (kind == EXPR_KEYWORD || kind == EXPR_PARAMS)
        return parent->kind == EXPR_CALL;
    if (parent->kind == EXPR_CALL && position > 0 &&
        (parent->args[position - 1].kind == EXPR_KEYWORD ||
         parent->args[position - 1].kind == EXPR_PARAMS))
        return false;
    if (parent->kind == EXPR_BUILTIN && parent->builtin == BUILTIN_OUTPUTS)
        return kind == EXPR_CALL;
    if (parent->kind == EXPR_NDINDEX || parent->kind == EXPR_NEXT)
        return kind == EXPR_COMPREHENSION;
    if (kind == EXPR_SPREAD)
        return parent->kind == EXPR_LIST || parent->kind == EXPR_CALL;
    if (kind == EXPR_NONE)
        return parent->kind == EXPR_SLICE && position > 0;
    return kind != EXPR_LET && kind != EXPR_WHERE && kind != EXPR_WHEN;
}

static void get_payload(Decoder *decoder, Expr *expr, const Expr *parent) {
    switch (expr->kind) {
    case EXPR_BOOL:
    case EXPR_INT:
        expr->integer = get_signed(decoder);
        expect(decoder, expr->kind == EXPR_INT || (uint64_t)expr->integer <= 1, "truth value");
        break;
    case EXPR_FLOAT:
        expr->real = get_float(decoder);
        break;
    case EXPR_STRING:
        expr->string = get_string(decoder);
        break;
    case EXPR_DTYPE:
        expr->dtype = get_dtype(decoder);
        break;
    case EXPR_OP_NAME:
    case EXPR_CALL:
        expr->op = get_op(decoder);
        break;
    case EXPR_VARIABLE:
    case EXPR_COMPREHENSION:
    case EXPR_LET:
        // `bound` has room for slot 0 even in a case with none.
        expr->slot = get_bounded(decoder, decoder->slot_count - 1, "slot");
        expect(decoder,
               decoder->shipped || decoder->bound[expr->slot] == (expr->kind == EXPR_VARIABLE),
               "slot");
        decoder->bound[expr->slot] = true;
        break;
    case EXPR_BUILTIN:
        expr->builtin = (Builtin)get_bounded(decoder, BUILTIN_COUNT - 1, "function");
        expect(decoder,
               decoder->rule->kind == RULE_OP
                   ? expr->builtin != BUILTIN_STATIC && expr->builtin != BUILTIN_VALID &&
                         expr->builtin != BUILTIN_HINT && expr->builtin != BUILTIN_HINTED
                   : expr->builtin != BUILTIN_GRAD && expr->builtin != BUILTIN_UNDEFINED,
               "function");
        expect(decoder,
               decoder->rule->kind == RULE_ACCEPT ||
                   (expr->builtin != BUILTIN_OPSET && expr->builtin != BUILTIN_ASKED),
               "function");
        break;
    case EXPR_WHEN:
        expect(decoder, decoder->rule->kind != RULE_OP, "clause");
        break;
    case EXPR_NDINDEX:
        expr->builtin = (Builtin)get_bounded(decoder, BUILTIN_COUNT - 1, "function");
        expect(decoder, ndindex_reduction(expr) != OP_OPAQUE && decoder->rule->kind == RULE_OP,
               "function");
        break;
    case EXPR_KEYWORD:
        expr->param = get_param(decoder, parent->op);
        break;
    default:
        break;
    }
}

static void get_expr(Decoder *decoder, Expr *expr, const Expr *parent, int position, int depth) {
    expr->kind = (ExprKind)get_bounded(decoder, EXPR_KIND_COUNT - 1, "expression");
    expr->span = get_span(decoder);
    if (!expect(decoder, depth < MAX_EXPR_DEPTH && may_stand(expr->kind, parent, position),
                "nesting"))
        return;
    get_payload(decoder, expr, parent);
    if (expr->kind <= EXPR_VARIABLE)
        return;
    expr->arg_count = get_bounded(decoder, decoder->pool_count, "count");
    Expr *args = take_exprs(decoder, expr->arg_count);
    expr->args = args;
    expect(decoder, takes_arguments(expr), "count of arguments");
    for (int i = 0; i < expr->arg_count && decoder->status == STATUS_OK; i++)
        get_expr(decoder, &args[i], expr, i, depth + 1);
}

static const Expr *get_tree(Decoder *decoder) {
    static const Expr nothing = {.kind = EXPR_NONE};
    if (!expect(decoder, decoder->pool_count > 0, "count"))
        return &nothing;
    Expr *expr = take_exprs(decoder, 1);
    get_expr(decoder, expr, &nothing, 0, 0);
    return expr;
}

// ---- Patterns

static void get_pattern(Decoder *decoder, Pattern *pattern, int depth);

static void get_param_pattern(Decoder *decoder, const Op *op, ParamPattern *params, int depth) {
    int index = get_param(decoder, op);
    if (index < 0 || !expect(decoder, params[index].kind <= PARAM_PATTERN_REST, "parameter"))
        return;
    ParamPattern *param = &params[index];
    param->kind = (ParamPatternKind)get_bounded(decoder, PARAM_PATTERN_TENSOR, "parameter");
    if (param->kind == PARAM_PATTERN_BIND) {
        param->slot = get_binding(decoder);
    } else if (param->kind == PARAM_PATTERN_EQUAL) {
        param->value = get_tree(decoder);
    } else if (param->kind != PARAM_PATTERN_DEFAULT &&
               expect(decoder, param->kind == PARAM_PATTERN_TENSOR && op->params[index].is_input,
                      "parameter")) {
        Pattern *tensor = NEW(decoder->arena, Pattern);
        get_pattern(decoder, tensor, depth + 1);
        expect(decoder, !pattern_is_run(tensor), "parameter");
        param->tensor = tensor;
    }
}

static void get_call_pattern(Decoder *decoder, Pattern *pattern, int depth) {
    const Op *op = pattern->op = get_op(decoder);
    pattern->output = get_bounded(decoder, pattern->kind == PATTERN_CALL ? INT32_MAX : 0, "output");
    pattern->operand_count = get_count(decoder);
    if (!expect(decoder, pattern->operand_count <= MAX_CASE_SIZE, "count"))
        return;
    Pattern *operands = NEW_ARRAY(decoder->arena, Pattern, pattern->operand_count);
    pattern->operands = operands;
    int runs = 0;
    bool has_each = false;
    for (int i = 0; i < pattern->operand_count && decoder->status == STATUS_OK; i++) {
        get_pattern(decoder, &operands[i], depth + 1);
        runs += pattern_is_run(&operands[i]);
        has_each |= operands[i].kind == PATTERN_EACH;
    }
    expect(decoder, !has_each || runs == 1, "run");

    bool has_rest = get_bounded(decoder, 1, "flag");
    pattern->rest_slot = get_binding(decoder);
    ParamPattern *params = NEW_ARRAY(decoder->arena, ParamPattern, op->param_count);
    pattern->params = params;
    for (int i = 0; i < op->param_count; i++)
        params[i] = (ParamPattern){.kind = has_rest ? PARAM_PATTERN_REST : PARAM_PATTERN_DEFAULT,
                                   .slot = NO_SLOT};
    for (int named = get_bounded(decoder, op->param_count, "count"); named > 0; named--)
        get_param_pattern(decoder, op, params, depth);
}

static void get_each(Decoder *decoder, Pattern *pattern, int depth) {
    if (!expect(decoder, !decoder->in_each && ++decoder->each_runs <= MAX_EACH_RUNS, "run"))
        return;
    Pattern *item = NEW(decoder->arena, Pattern);
    decoder->in_each = true;
    get_pattern(decoder, item, depth + 1);
    decoder->in_each = false;
    expect(decoder, !pattern_is_run(item), "run");
    pattern->operands = item;
    pattern->operand_count = 1;
    pattern->gathering_count = get_count(decoder);
    Gathering *gatherings = NEW_ARRAY(decoder->arena, Gathering, pattern->gathering_count);
    pattern->gatherings = gatherings;
    for (int i = 0; i < pattern->gathering_count; i++) {
        gatherings[i].item = get_binding(decoder);
        gatherings[i].list = get_binding(decoder);
        expect(decoder, gatherings[i].item != NO_SLOT, "slot");
    }
}

static void get_pattern(Decoder *decoder, Pattern *pattern, int depth) {
    pattern->kind = (PatternKind)get_bounded(decoder, PATTERN_EACH, "pattern");
    pattern->span = get_span(decoder);
    pattern->slot = get_binding(decoder);
    pattern->alias = get_binding(decoder);
    pattern->rest_slot = NO_SLOT;
    if (!expect(decoder, depth <= MAX_NESTING, "nesting"))
        return;
    if (pattern->kind == PATTERN_LITERAL)
        pattern->literal = get_tree(decoder);
    else if (pattern->kind == PATTERN_CALL || pattern->kind == PATTERN_OUTPUTS)
        get_call_pattern(decoder, pattern, depth);
    else if (pattern->kind == PATTERN_EACH)
        get_each(decoder, pattern, depth);
}

static bool has_pattern(const Rule *rule) {
    return rule->kind != RULE_OP && rule->kind != RULE_TEST;
}

static void get_roots(Decoder *decoder, RuleCase *rule_case) {
    RuleKind kind = decoder->rule->kind;
    int most = kind == RULE_REWRITE ? MAX_ROOTS : has_pattern(decoder->rule);
    int count = rule_case->root_count = get_bounded(decoder, most, "count of roots");
    expect(decoder, (count > 0 || most == 0) && (count < 2 || rule_case->list_result), "root");
    Pattern *roots = NEW_ARRAY(decoder->arena, Pattern, count);
    rule_case->roots = roots;
    for (int i = 0; i < count; i++) {
        get_pattern(decoder, &roots[i], 0);
        expect(
            decoder,
            roots[i].kind == PATTERN_CALL ||
                (roots[i].kind == PATTERN_OUTPUTS && rule_case->list_result) ||
                (kind == RULE_ACCEPT && roots[i].literal && roots[i].literal->kind == EXPR_STRING),
            "root");
    }
    if (count > 1 && decoder->status == STATUS_OK && !decoder->shipped)
        expect(decoder, roots_are_joined(decoder->arena, roots, count, decoder->slot_count),
               "root");
}

// ---- Bodies

// Reads a body that ends where the decoder's input does, into `exprs`, which is zeroed.
static const Expr *get_block(Decoder *decoder, Expr *exprs, int count) {
    decoder->ops = (OpVec){0};
    decoder->pool = exprs;
    decoder->pool_count = count;
    const Expr *body = get_tree(decoder);
    if (expect(decoder, body->kind == EXPR_BLOCK && decoder->next == decoder->end, "body") &&
        decoder->rule->kind == RULE_INPLACE)
        expect(decoder,
               body->args[body->arg_count - 1].kind == EXPR_VARIABLE ||
                   (decoder->rule->modifies && body->args[body->arg_count - 1].kind == EXPR_LIST),
               "claim");
    return body;
}

BodyPool *body_pool_new(Arena *arena, const OpTable *ops, int expr_count) {
    BodyPool *pool = NEW(arena, BodyPool);
    // Not zeroed, so that its pages stay untouched.
    *pool = (BodyPool){ops, arena_try(arena, (size_t)expr_count * sizeof(Expr)),
                       PTHREAD_MUTEX_INITIALIZER};
    if (!pool->free)
        arena_exhausted();
    return pool;
}

static const Expr *get_deferred_body(const RuleCase *rule_case) {
    const DeferredBody *deferred = rule_case->deferred_body;
    Expr *exprs = memset(deferred->pool->free, 0, (size_t)deferred->expr_count * sizeof(Expr));
    Arena scratch = {0};
    Error error;
    Decoder decoder = {.arena = &scratch,
                       .table = deferred->pool->table,
                       .next = deferred->code,
                       .end = deferred->code + deferred->length,
                       .error = &error,
                       .rule = deferred->rule,
                       .source_length = strlen(deferred->rule->source),
                       .shipped = deferred->pool,
                       .slot_count = rule_case->slot_count,
                       .bound = NEW_ARRAY(&scratch, bool, rule_case->slot_count + 1)};
    const Expr *body = get_block(&decoder, exprs, deferred->expr_count);
    assert(decoder.status == STATUS_OK && "embed_rules has loaded the same code");
    arena_free(&scratch);
    deferred->pool->free += deferred->expr_count; // Last, in case the work is stopped.
    return body;
}

// Another thread may have decoded it first.
static const Expr *decode_body(const RuleCase *rule_case) {
    const Expr **place = &((RuleCase *)rule_case)->decoded_body;
    pthread_mutex_t *lock = &rule_case->deferred_body->pool->lock;
    guard_lock(lock);
    if (!*place)
        __atomic_store_n(place, get_deferred_body(rule_case), __ATOMIC_RELEASE);
    guard_unlock(lock);
    return *place;
}

static void get_body(Decoder *decoder, RuleCase *rule_case) {
    int length = get_count(decoder), count = get_bounded(decoder, length, "count");
    if (!expect(decoder, length <= decoder->end - decoder->next, "length"))
        return;
    Decoder inner = *decoder;
    inner.end = decoder->next += length;
    if (decoder->shipped) {
        DeferredBody body = {decoder->shipped, decoder->rule, inner.next, length, count};
        rule_case->deferred_body = COPY_ARRAY(decoder->arena, DeferredBody, &body, 1);
        rule_case->decode_body = decode_body;
        return;
    }
    rule_case->decoded_body = get_block(&inner, NEW_ARRAY(decoder->arena, Expr, count), count);
    decoder->hash = inner.hash;
    if (inner.status != STATUS_OK)
        stop(decoder, inner.status);
}

// ---- Items

static void get_case(Decoder *decoder, RuleCase *rule_case) {
    const Op *op = decoder->rule->op;
    rule_case->label = get_optional_string(decoder);
    rule_case->slot_names = get_names(decoder, &rule_case->slot_count);
    decoder->slot_count = rule_case->slot_count;
    decoder->bound = NEW_ARRAY(decoder->arena, bool, rule_case->slot_count + 1);
    int inputs = op ? op->operand_count + op->param_count : 0;
    if (expect(decoder, inputs <= rule_case->slot_count, "count of slots"))
        memset(decoder->bound, true, (size_t)inputs);
    rule_case->list_result = get_bounded(decoder, 1, "flag");
    decoder->each_runs = 0;
    get_roots(decoder, rule_case);
    rule_case->out_slot = get_binding(decoder);
    expect(decoder, (rule_case->out_slot != NO_SLOT) == has_pattern(decoder->rule), "slot");
    get_body(decoder, rule_case);
}

static void get_case_apart(Decoder *decoder, RuleCase *rule_case) {
    int length = get_count(decoder);
    if (!expect(decoder, length <= decoder->end - decoder->next, "length"))
        return;
    const unsigned char *end = decoder->end;
    decoder->end = decoder->next + length;
    decoder->ops = (OpVec){0};
    get_case(decoder, rule_case);
    if (expect(decoder, decoder->next == decoder->end, "length"))
        decoder->end = end;
}

const RuleCase *rule_case_at(Arena *arena, const Rule *rule, int index) {
    if (rule->cases)
        return &rule->cases[index];
    Error error;
    Decoder decoder = *rule->deferred_cases;
    decoder.arena = arena;
    decoder.error = &error;
    decoder.shipped = NULL; // The pool has no room for these bodies.
    decoder.pool = NEW_ARRAY(arena, Expr, decoder.pool_count);
    for (int i = 0; i < index; i++) {
        int length = get_count(&decoder);
        decoder.next += length;
    }
    RuleCase *rule_case = NEW(arena, RuleCase);
    get_case_apart(&decoder, rule_case);
    assert(decoder.status == STATUS_OK && "embed_rules has loaded the same code");
    return rule_case;
}

static void get_heading(Decoder *decoder, Rule *rule) {
    rule->kind = (RuleKind)get_bounded(decoder, RULE_ACCEPT, "kind");
    rule->name = get_name(decoder);
    rule->file = get_string(decoder);
    rule->line = get_bounded(decoder, INT32_MAX / 2, "line");
    rule->column = get_bounded(decoder, INT32_MAX, "column");
    rule->doc = get_string(decoder);
    rule->source = get_string(decoder);
    decoder->source_length = strlen(rule->source);
    decoder->hash = rule->text_hash = get_word(decoder);
    int flags = get_bounded(decoder, (1 << (CODE_ALLOWED_SHIFT + WARNING_COUNT)) - 1, "flag");
    rule->real = flags & CODE_REAL;
    rule->mandatory = flags & CODE_MANDATORY;
    rule->lower = flags & CODE_LOWER;
    rule->legalize = flags & CODE_LEGALIZE;
    rule->off = flags & CODE_OFF;
    rule->modifies = flags & CODE_MODIFIES;
    rule->primitive = flags & CODE_PRIMITIVE;
    int64_t priority = get_signed(decoder);
    if (expect(decoder, priority >= -MAX_FLAG_NUMBER && priority <= MAX_FLAG_NUMBER, "priority"))
        rule->priority = (int)priority;
    rule->phase = flags & CODE_PHASE ? get_signed(decoder) : phase_of_priority(rule->priority);
    rule->allowed = (unsigned)flags >> CODE_ALLOWED_SHIFT;
    rule->tags = get_names(decoder, &rule->tag_count);
}

static void get_item(Decoder *decoder, Rule *rule) {
    rule->hash = get_name(decoder);
    decoder->pool_count = get_count(decoder);
    decoder->pool = NEW_ARRAY(decoder->arena, Expr, decoder->pool_count);
    get_heading(decoder, rule);
    Op *op = rule->kind == RULE_OP && !rule->primitive ? decode_signature(decoder) : NULL;
    rule->op = rule->primitive ? op_named(decoder->table, rule->name) : op;
    expect(decoder, !rule->primitive || (rule->kind == RULE_OP && rule->op), "primitive");
    rule->case_count = get_bounded(decoder, rule->op ? 1 : MAX_CASES, "count of cases");
    expect(decoder, rule->kind != RULE_ACCEPT || rule->tag_count == rule->case_count, "count");
    if (rule->kind == RULE_ACCEPT && decoder->shipped) {
        rule->deferred_cases = COPY_ARRAY(decoder->arena, Decoder, decoder, 1);
        return;
    }
    RuleCase *cases = NEW_ARRAY(decoder->arena, RuleCase, rule->case_count);
    rule->cases = cases;
    for (int i = 0; i < rule->case_count; i++)
        (rule->kind == RULE_ACCEPT ? get_case_apart : get_case)(decoder, &cases[i]);
    if (!expect(decoder, rule->case_count > 0 && decoder->next == decoder->end, "length") ||
        decoder->shipped)
        return;
    expect(decoder, !op || body_is_gradient(rule_body(cases)) == !!(op->flags & OP_GRADIENT),
           "flag");
    if (op && expr_draws(rule_body(cases))) // The ops that it calls may have changed since.
        op->flags |= OP_RANDOM;
    rule->hash = code_hash_string(decoder->arena, decoder->hash);
}

Status rule_decode(Arena *arena, const OpTable *ops, const Table *renamed,
                   const unsigned char *bytes, size_t length, BodyPool *pool, Rule **rule,
                   Error *error) {
    size_t magic = strlen(CODE_MAGIC);
    if (length <= magic || length > INT32_MAX / 2 || memcmp(bytes, CODE_MAGIC, magic) != 0)
        return fail(error, STATUS_INVALID, "this is not the code of a rule");
    if (bytes[magic] != CODE_VERSION)
        return fail(error, STATUS_UNSUPPORTED,
                    "its code has version %d, and this program reads version %d; compile it again",
                    bytes[magic], CODE_VERSION);
    *rule = NEW(arena, Rule);
    (*rule)->shipped = pool != NULL;
    Decoder decoder = {.arena = arena,
                       .table = ops,
                       .renamed = renamed,
                       .next = bytes + magic + 1,
                       .end = bytes + length,
                       .error = error,
                       .rule = *rule,
                       .shipped = pool};
    get_item(&decoder, *rule);
    return decoder.status;
}
