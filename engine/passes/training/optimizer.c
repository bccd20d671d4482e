#include "passes/training/optimizer.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum { FIRST_STATE = 2 }; // Among the operands.

// ---- Reading the call

typedef struct CallReader {
    Arena *arena;
    const char *next;
    Error *error;
} CallReader;

static bool take(CallReader *reader, char mark) {
    reader->next += strspn(reader->next, " \t\n");
    bool found = *reader->next == mark;
    reader->next += found && mark;
    return found;
}

// A name or a number; "" if there is none.
static const char *take_word(CallReader *reader) {
    const char *start = reader->next += strspn(reader->next, " \t\n");
    while (isalnum((unsigned char)*reader->next) ||
           (*reader->next && strchr("_.+-", *reader->next)))
        reader->next++;
    return arena_string(reader->arena, start, (size_t)(reader->next - start));
}

static Status expected(const CallReader *reader, const char *wanted) {
    return *reader->next
               ? fail(reader->error, STATUS_INVALID, "expected %s at '%s'", wanted, reader->next)
               : fail(reader->error, STATUS_INVALID, "expected %s at the end", wanted);
}

static bool take_number(CallReader *reader, bool is_float, Attr *value) {
    const char *word = take_word(reader);
    char *end;
    errno = 0;
    *value = is_float ? attr_float(strtod(word, &end)) : attr_int(strtoll(word, &end, 10));
    if (!*word || *end || errno)
        return false;
    double held = is_float ? dtype_round(DTYPE_FLOAT32, value->real) : 0;
    return !is_float || (isfinite(held) && (held == 0) == (value->real == 0));
}

static bool take_list(CallReader *reader, bool of_floats, Attr *list) {
    VEC(int64_t) ints = {0};
    VEC(double) floats = {0};
    if (!take(reader, '['))
        return false;
    while (!take(reader, ']')) {
        Attr item;
        if ((ints.count + floats.count && !take(reader, ',')) ||
            !take_number(reader, of_floats, &item))
            return false;
        if (of_floats)
            PUSH(reader->arena, floats, item.real);
        else
            PUSH(reader->arena, ints, item.integer);
    }
    *list = of_floats ? (Attr){ATTR_FLOATS, floats.count, .floats = floats.items}
                      : attr_ints(reader->arena, ints.count, ints.items);
    return true;
}

static bool take_string(CallReader *reader, Attr *value) {
    const char *start = take(reader, '"') || take(reader, '\'') ? reader->next : NULL;
    const char *end = start ? strchr(start, start[-1]) : NULL;
    if (!end)
        return false;
    *value = attr_string(arena_string(reader->arena, start, (size_t)(end - start)));
    reader->next = end + 1;
    return true;
}

static bool take_flag(CallReader *reader, Attr *value) {
    const char *word = take_word(reader);
    *value = attr_int(string_equal(word, "1") || strcasecmp(word, "true") == 0);
    return value->integer || string_equal(word, "0") || strcasecmp(word, "false") == 0;
}

// Returns NULL, or what the attribute takes instead.
static const char *take_value(CallReader *reader, const ParamSpec *spec, Attr *value) {
    switch (spec->kind) {
    case PARAM_INT:
        if (spec->role == ROLE_FLAG)
            return take_flag(reader, value) ? NULL : "0 or 1";
        return take_number(reader, false, value) ? NULL : "a whole number";
    case PARAM_STRING:
        return take_string(reader, value) ? NULL : "a string in quotes";
    case PARAM_DTYPE:
        *value = attr_dtype(dtype_named(take_word(reader)));
        return value->dtype ? NULL : "a dtype";
    case PARAM_INTS:
    case PARAM_FLOATS:
        return take_list(reader, spec->kind == PARAM_FLOATS, value) ? NULL : "a list of numbers";
    default:
        return take_number(reader, true, value) ? NULL : "a number that float32 can hold";
    }
}

static Status refuse_attribute(const CallReader *reader, const Op *op, const char *name) {
    Text names = {.arena = reader->arena};
    for (int i = 0; i < op->param_count; i++)
        text_format(&names, "%s%s", i ? ", " : "", op->params[i].name);
    return fail(reader->error, STATUS_INVALID, "%s has no attribute '%s'; it has %s", op->name,
                name, op->param_count ? text_string(&names) : "none");
}

static Status take_attribute(CallReader *reader, const Op *op, Attr *params) {
    CallReader start = *reader;
    const char *name = take_word(reader);
    if (!*name || !take(reader, '='))
        return expected(&start, "an attribute such as rate=0.01");
    int index = op_param_index(op, name);
    if (index < 0)
        return refuse_attribute(reader, op, name);
    if (params[index].kind != ATTR_NONE)
        return fail(reader->error, STATUS_INVALID, "'%s' is given twice", name);
    start = *reader;
    const char *wanted = take_value(reader, &op->params[index], &params[index]);
    return wanted ? expected(&start, arena_format(reader->arena, "%s for '%s'", wanted, name))
                  : STATUS_OK;
}

// The library marks a user's op that has a shipped one's name with a prime.
static const Op *find_op(Arena *arena, const OpTable *ops, const char *name, bool shipped) {
    const Op *own = shipped ? NULL : op_named(ops, arena_format(arena, "%s'", name));
    return own ? own : op_named(ops, name);
}

static Status refuse_op(const OpTable *ops, const char *name, Error *error) {
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < ops->by_id.count; i++) {
        const Op *op = ops->by_id.items[i];
        if (op->definition && (!(op->flags & OP_SHIPPED) || op_param_index(op, "rate") >= 0))
            suggestion_offer(&suggestion, op->name);
    }
    if (suggestion.best)
        return fail(error, STATUS_INVALID, "there is no op '%s'; did you mean '%s'?", name,
                    suggestion.best);
    return fail(error, STATUS_INVALID,
                "there is no op '%s'; the library has SGD, Adam, AdamW, LAMB, Adagrad and RMSProp, "
                "and --rules adds yours",
                name);
}

// Each attribute of the start takes the value of the optimiser's attribute of the same name.
static void find_start(Arena *arena, const OpTable *ops, const char *name, bool shipped,
                       Optimizer *optimizer) {
    const Op *op = optimizer->op;
    const Op *start = find_op(arena, ops, arena_format(arena, "%sStart", name), shipped);
    if (!start || !start->definition || (start->flags & OP_SHIPPED && !(op->flags & OP_SHIPPED)))
        return;
    Attr *params = NEW_ARRAY(arena, Attr, start->param_count);
    for (int i = 0; i < start->param_count; i++) {
        int index = op_param_index(op, start->params[i].name);
        if (index >= 0)
            params[i] = optimizer->params[index].kind != ATTR_NONE ? optimizer->params[index]
                                                                   : op->params[index].fallback;
    }
    optimizer->start = start;
    optimizer->start_params = params;
}

Status optimizer_parse(Arena *arena, const OpTable *ops, const char *text, bool shipped,
                       Optimizer *optimizer, Error *error) {
    CallReader reader = {arena, text, error};
    const char *name = take_word(&reader);
    if (!*name)
        return expected(&reader, "the name of an op");
    const Op *op = find_op(arena, ops, name, shipped);
    if (!op)
        return refuse_op(ops, name, error);
    if (!op->definition || op->since || op->operand_count < FIRST_STATE)
        return fail(error, STATUS_INVALID,
                    "%s is not an optimiser: that is an 'op' item of a weight, its gradient and "
                    "its states",
                    name);
    Attr *params = NEW_ARRAY(arena, Attr, op->param_count);
    for (bool open = take(&reader, '('); open && !take(&reader, ')');) {
        TRY(take_attribute(&reader, op, params));
        if (!take(&reader, ',') && *reader.next != ')')
            return expected(&reader, "',' or ')'");
    }
    if (!take(&reader, '\0'))
        return expected(&reader, "nothing more");
    *optimizer = (Optimizer){op, .params = params};
    find_start(arena, ops, name, shipped, optimizer);
    return STATUS_OK;
}

// ---- States

Status optimizer_first_states(Builder *builder, const Optimizer *optimizer, Value *weight,
                              ValueList *states) {
    if (optimizer->start) {
        Node *node;
        Call call = {optimizer->start, &weight, 1, .params = optimizer->start_params};
        TRY(build_node(builder, call, &node));
        TRY(expand_node(builder, node, states));
        if (states->items[0] != weight)
            return fail(builder->error, STATUS_INVALID,
                        "%s must give the weight itself, and then the states", call.op->name);
        *states = (ValueList){states->items + 1, states->count - 1};
        return STATUS_OK;
    }
    const Op *op = optimizer->op;
    Type type = weight->type;
    Value *zero = build_number(builder, type.dtype, 0);
    Value *zeros = build_expand(builder, zero, type.rank, type.dims);
    *states = (ValueList){NEW_ARRAY(builder->arena, Value *, op->operand_count), 0};
    for (int i = FIRST_STATE; i < op->operand_count && op->operands[i].arity == ARITY_ONE; i++)
        states->items[states->count++] = string_equal(op->operands[i].name, "step") ? zero : zeros;
    return builder->status;
}

const char *optimizer_state_name(Arena *arena, const Optimizer *optimizer, int state) {
    const Op *op = optimizer->op;
    const OperandSpec *spec = op_operand_spec(op, FIRST_STATE + state);
    return spec->arity == ARITY_ONE ? spec->name
                                    : arena_format(arena, "%s%d", spec->name,
                                                   FIRST_STATE + state - (op->operand_count - 1));
}

Status optimizer_apply(Builder *builder, const Optimizer *optimizer, ValueList operands,
                       Node **node) {
    const Op *op = optimizer->op;
    TRY(build_node(builder, (Call){op, operands.items, operands.count, .params = optimizer->params},
                   node));
    ValueList unused; // Inference passes over a definition that it cannot decide.
    TRY(expand_node(builder, *node, &unused));
    if ((*node)->output_count != operands.count - 1)
        return fail(
            builder->error, STATUS_INVALID,
            "%s must give the new weight and each new state, which makes %d results, not %d",
            op->name, operands.count - 1, (*node)->output_count);
    for (int i = 0; i < (*node)->output_count; i++) {
        int operand = i ? i + 1 : 0;
        Type old = operands.items[operand]->type, new = (*node)->outputs[i]->type;
        if (!type_same(old, new))
            return fail(builder->error, STATUS_INVALID, "%s gives %s for '%s', which is %s",
                        op->name, type_string(builder->arena, new),
                        op_operand_spec(op, operand)->name, type_string(builder->arena, old));
    }
    return STATUS_OK;
}
