// Writes the compact code of an item. The layout is described in code.h.
#include "language/code.h"

#include "ops/declared.h"

typedef struct RuleEncoder {
    Text *bytes;
    VEC(const Op *) ops;
    uint64_t hash;
    int expr_count;
} RuleEncoder;

static void put_number(RuleEncoder *encoder, uint64_t number) {
    unsigned char bytes[10];
    size_t count = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[count++] = (unsigned char)(number | 0x80);
    bytes[count++] = (unsigned char)number;
    text_add_bytes(encoder->bytes, bytes, count);
}

static void put_signed(RuleEncoder *encoder, int64_t number) {
    put_number(encoder, (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0));
}

static void put_word(RuleEncoder *encoder, uint64_t word) {
    for (int i = 0; i < 8; i++)
        text_add_bytes(encoder->bytes, &(unsigned char){(unsigned char)(word >> 8 * i)}, 1);
}

static void put_float(RuleEncoder *encoder, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_word(encoder, bits);
}

// NULL is written as "".
static void put_string(RuleEncoder *encoder, const char *string) {
    string = string ? string : "";
    put_number(encoder, strlen(string));
    text_add_bytes(encoder->bytes, string, strlen(string) + 1);
}

static void put_strings(RuleEncoder *encoder, const char *const *strings, int count) {
    put_number(encoder, count);
    for (int i = 0; i < count; i++)
        put_string(encoder, strings[i]);
}

static void put_span(RuleEncoder *encoder, Span span) {
    put_number(encoder, span.offset);
    put_number(encoder, span.length);
}

static void put_optional_slot(RuleEncoder *encoder, int slot) {
    put_number(encoder, (uint64_t)slot + 1);
}

uint64_t code_hash_op(uint64_t hash, const Op *op) {
    return op->definition ? hash_mix(hash, hash_string(op->definition->hash)) : hash;
}

const char *code_hash_string(Arena *arena, uint64_t hash) {
    char digits[16];
    for (int i = 0; i < 16; i++)
        digits[i] = "0123456789abcdef"[hash >> (60 - 4 * i) & 15];
    return arena_string(arena, digits, sizeof digits);
}

static void put_op(RuleEncoder *encoder, const Op *op) {
    int index = 0;
    while (index < encoder->ops.count && encoder->ops.items[index] != op)
        index++;
    put_number(encoder, index);
    if (index < encoder->ops.count)
        return;
    PUSH(encoder->bytes->arena, encoder->ops, op);
    put_string(encoder, op->name);
    encoder->hash = code_hash_op(encoder->hash, op);
}

static void put_expr(RuleEncoder *encoder, const Expr *expr, const Expr *parent) {
    encoder->expr_count++;
    put_number(encoder, expr->kind);
    put_span(encoder, expr->span);
    switch (expr->kind) {
    case EXPR_BOOL:
    case EXPR_INT:
        put_signed(encoder, expr->integer);
        break;
    case EXPR_FLOAT:
        put_float(encoder, expr->real);
        break;
    case EXPR_STRING:
        put_string(encoder, expr->string);
        break;
    case EXPR_DTYPE:
        put_number(encoder, expr->dtype);
        break;
    case EXPR_OP_NAME:
    case EXPR_CALL:
        put_op(encoder, expr->op);
        break;
    case EXPR_VARIABLE:
    case EXPR_COMPREHENSION:
    case EXPR_LET:
        put_number(encoder, expr->slot);
        break;
    case EXPR_BUILTIN:
    case EXPR_NDINDEX:
        put_number(encoder, expr->builtin);
        break;
    case EXPR_KEYWORD:
        put_string(encoder, parent->op->params[expr->param].name);
        break;
    default:
        break;
    }
    // The kinds up to EXPR_VARIABLE are leaves.
    if (expr->kind > EXPR_VARIABLE)
        put_number(encoder, expr->arg_count);
    for (int i = 0; i < expr->arg_count; i++)
        put_expr(encoder, &expr->args[i], expr);
}

static void put_tree(RuleEncoder *encoder, const Expr *expr) {
    put_expr(encoder, expr, expr);
}

static void put_pattern(RuleEncoder *encoder, const Pattern *pattern);

static void put_param_patterns(RuleEncoder *encoder, const Pattern *pattern) {
    const Op *op = pattern->op;
    int named = 0;
    bool has_rest = pattern->rest_slot != NO_SLOT;
    for (int i = 0; i < op->param_count; i++)
        has_rest |= pattern->params[i].kind == PARAM_PATTERN_REST;
    ParamPatternKind unnamed = has_rest ? PARAM_PATTERN_REST : PARAM_PATTERN_DEFAULT;
    for (int i = 0; i < op->param_count; i++)
        named += pattern->params[i].kind != unnamed;
    put_number(encoder, has_rest);
    put_optional_slot(encoder, pattern->rest_slot);
    put_number(encoder, named);
    for (int i = 0; i < op->param_count; i++) {
        const ParamPattern *param = &pattern->params[i];
        if (param->kind == unnamed)
            continue;
        put_string(encoder, op->params[i].name);
        put_number(encoder, param->kind);
        if (param->kind == PARAM_PATTERN_BIND)
            put_optional_slot(encoder, param->slot);
        else if (param->kind == PARAM_PATTERN_EQUAL)
            put_tree(encoder, param->value);
        else if (param->kind == PARAM_PATTERN_TENSOR)
            put_pattern(encoder, param->tensor);
    }
}

static void put_pattern(RuleEncoder *encoder, const Pattern *pattern) {
    put_number(encoder, pattern->kind);
    put_span(encoder, pattern->span);
    put_optional_slot(encoder, pattern->slot);
    put_optional_slot(encoder, pattern->alias);
    if (pattern->kind == PATTERN_LITERAL)
        put_tree(encoder, pattern->literal);
    if (pattern->kind == PATTERN_EACH) {
        put_pattern(encoder, pattern->operands);
        put_number(encoder, pattern->gathering_count);
        for (int i = 0; i < pattern->gathering_count; i++) {
            put_optional_slot(encoder, pattern->gatherings[i].item);
            put_optional_slot(encoder, pattern->gatherings[i].list);
        }
    }
    if (pattern->kind != PATTERN_CALL && pattern->kind != PATTERN_OUTPUTS)
        return;
    put_op(encoder, pattern->op);
    put_number(encoder, pattern->output);
    put_number(encoder, pattern->operand_count);
    for (int i = 0; i < pattern->operand_count; i++)
        put_pattern(encoder, &pattern->operands[i]);
    put_param_patterns(encoder, pattern);
}

static void put_body(RuleEncoder *encoder, const Expr *body) {
    Text bytes = {.arena = encoder->bytes->arena};
    RuleEncoder inner = {.bytes = &bytes, .hash = encoder->hash};
    put_tree(&inner, body);
    encoder->hash = inner.hash;
    put_number(encoder, bytes.length);
    put_number(encoder, inner.expr_count);
    text_add_bytes(encoder->bytes, bytes.data, bytes.length);
}

static void put_case(RuleEncoder *encoder, const RuleCase *rule_case) {
    put_string(encoder, rule_case->label);
    put_strings(encoder, rule_case->slot_names, rule_case->slot_count);
    put_number(encoder, rule_case->list_result);
    put_number(encoder, rule_case->root_count);
    for (int i = 0; i < rule_case->root_count; i++)
        put_pattern(encoder, &rule_case->roots[i]);
    put_optional_slot(encoder, rule_case->out_slot);
    put_body(encoder, rule_body(rule_case));
}

static void put_case_apart(RuleEncoder *encoder, const Rule *rule, int index) {
    Text bytes = {.arena = encoder->bytes->arena};
    RuleEncoder inner = {.bytes = &bytes, .hash = encoder->hash};
    put_case(&inner, rule_case_at(bytes.arena, rule, index));
    encoder->hash = inner.hash;
    encoder->expr_count += inner.expr_count;
    put_number(encoder, bytes.length);
    text_add_bytes(encoder->bytes, bytes.data, bytes.length);
}

static void put_default(RuleEncoder *encoder, Attr attr) {
    if (attr.kind == ATTR_INT)
        put_signed(encoder, attr.integer);
    else if (attr.kind == ATTR_FLOAT)
        put_float(encoder, attr.real);
    else if (attr.kind == ATTR_STRING)
        put_string(encoder, attr.string);
    else if (attr.kind == ATTR_DTYPE)
        put_number(encoder, attr.dtype);
    else
        put_number(encoder, attr.count);
    for (int i = 0; attr.kind == ATTR_INTS && i < attr.count; i++)
        put_signed(encoder, attr.ints[i]);
    for (int i = 0; attr.kind == ATTR_FLOATS && i < attr.count; i++)
        put_float(encoder, attr.floats[i]);
}

static void put_type(RuleEncoder *encoder, const ParamSpec *spec) {
    int choices = 0;
    while (spec->choices && spec->choices[choices])
        choices++;
    put_number(encoder, spec->role);
    put_number(encoder, spec->operand);
    put_number(encoder, spec->empty_means_all);
    put_number(encoder, spec->unless);
    put_strings(encoder, spec->choices, choices);
}

static void put_signature(RuleEncoder *encoder, const Op *op) {
    const Expr *body = rule_body(op->definition->cases);
    put_string(encoder, op->name);
    put_string(encoder, op->domain);
    put_string(encoder, op->file_name);
    put_number(encoder, op->since);
    put_number(encoder, (op->flags & OP_INTERNAL ? CODE_INTERNAL : 0) |
                            (op->window ? CODE_WINDOW : 0) |
                            (op->flags & OP_QUANTIZES ? CODE_QUANTIZES : 0) |
                            (op->flags & OP_DEQUANTIZES ? CODE_DEQUANTIZES : 0) |
                            (body_is_gradient(body) ? CODE_GRADIENT : 0) |
                            (expr_draws(body) ? CODE_RANDOM : 0));
    put_number(encoder, op->operand_count);
    for (int i = 0; i < op->operand_count; i++) {
        put_string(encoder, op->operands[i].name);
        put_number(encoder, op->operands[i].arity == ARITY_ANY);
    }
    put_number(encoder, op->param_count);
    for (int i = 0; i < op->param_count; i++) {
        const ParamSpec *spec = &op->params[i];
        put_string(encoder, spec->name);
        put_number(encoder, spec->kind);
        put_number(encoder, (spec->required ? CODE_REQUIRED : 0) |
                                (spec->is_input ? CODE_IS_INPUT : 0) |
                                (param_is_declared(spec) ? CODE_DECLARED : 0));
        if (!spec->required)
            put_default(encoder, spec->fallback);
        if (param_is_declared(spec))
            put_type(encoder, spec);
    }
    if (op->window) {
        put_number(encoder, op->window->operand);
        put_number(encoder, (uint64_t)op->window->weights + 1);
    }
}

static RuleEncoder put_item(Text *bytes, const Rule *rule) {
    RuleEncoder encoder = {.bytes = bytes, .hash = rule->text_hash};
    bool has_phase = rule->phase != phase_of_priority(rule->priority);
    put_number(&encoder, rule->kind);
    put_string(&encoder, rule->name);
    put_string(&encoder, rule->file);
    put_number(&encoder, rule->line);
    put_number(&encoder, rule->column);
    put_string(&encoder, rule->doc);
    put_string(&encoder, rule->source);
    put_word(&encoder, rule->text_hash);
    put_number(&encoder, (rule->real ? CODE_REAL : 0) | (rule->mandatory ? CODE_MANDATORY : 0) |
                             (rule->lower ? CODE_LOWER : 0) | (rule->off ? CODE_OFF : 0) |
                             (rule->legalize ? CODE_LEGALIZE : 0) |
                             (rule->modifies ? CODE_MODIFIES : 0) |
                             (rule->primitive ? CODE_PRIMITIVE : 0) | (has_phase ? CODE_PHASE : 0) |
                             rule->allowed << CODE_ALLOWED_SHIFT);
    put_signed(&encoder, rule->priority);
    if (has_phase)
        put_signed(&encoder, rule->phase);
    put_strings(&encoder, rule->tags, rule->tag_count);
    if (rule->kind == RULE_OP && !rule->primitive)
        put_signature(&encoder, rule->op);
    put_number(&encoder, rule->case_count);
    for (int i = 0; i < rule->case_count; i++) {
        if (rule->kind == RULE_ACCEPT)
            put_case_apart(&encoder, rule, i);
        else
            put_case(&encoder, &rule->cases[i]);
    }
    return encoder;
}

const char *rule_hash(Arena *arena, const Rule *rule) {
    Arena scratch = {0};
    Text bytes = {.arena = &scratch};
    uint64_t hash = put_item(&bytes, rule).hash;
    arena_free(&scratch);
    return code_hash_string(arena, hash);
}

void rule_encode(const Rule *rule, Text *bytes) {
    Arena scratch = {0};
    Text item = {.arena = &scratch};
    RuleEncoder totals = put_item(&item, rule);

    size_t start = bytes->length;
    RuleEncoder encoder = {.bytes = bytes};
    text_add(bytes, CODE_MAGIC);
    put_number(&encoder, CODE_VERSION);
    put_string(&encoder, code_hash_string(&scratch, totals.hash));
    put_number(&encoder, totals.expr_count);
    text_add_bytes(bytes, item.data, item.length);
    put_word(&encoder, hash_bytes(0, bytes->data + start, bytes->length - start));
    arena_free(&scratch);
}
