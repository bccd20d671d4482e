// Inputs that are left out, which the language spells "".
//
// No node has a gap among its operands. An op whose definition asks `given` has one more parameter
// instead, which lists the gaps in its `*xs`: see op_gaps_param. The compiler puts the gaps back
// where the definition or a pattern binds that list, and takes them out of a call. It does so with
// the defs below, so the interpreter and the checker need to know nothing about gaps.
//
// What an alternative leaves out is known when its case is compiled, and costs nothing later.
#include "language/compiler/compiler.h"

#include "ops/declared.h"

static const char HELPERS[] =
    "def with_gaps(xs, gaps) {\n"
    "    let count = len(xs) + len(gaps)\n"
    "    where gaps == [i for i in range(count - 1) if i in gaps]\n"
    "    => [\"\" if i in gaps else xs[i - len([k for k in gaps if k < i])]\n"
    "        for i in range(count)]\n"
    "}\n"
    // The pattern says that the gaps before `start` are `stated`. Only the `inner` ones are
    // followed by an operand of the pattern, and a node has no gap at its end.
    "def run_with_gaps(xs, gaps, start, stated, inner) {\n"
    "    where [i for i in gaps if i < start] == (stated if len(xs) > 0 else inner)\n"
    "    => with_gaps(xs, [i - start for i in gaps if i >= start])\n"
    "}\n"
    "def gaps_in(xs, start) {\n"
    "    => [i - start for i in range(len(xs))\n"
    "        if xs[i] == \"\" and any(x != \"\" for x in xs[i:])]\n"
    "}\n"
    "def without_gaps(xs, start) {\n"
    "    where all(i >= 0 for i in gaps_in(xs, start))\n"
    "    => [x for x in xs if x != \"\"]\n"
    "}\n"
    "def without_last(xs, start) {\n"
    "    where gaps_in(xs, start) == []\n"
    "    => [x for x in xs if x != \"\"]\n"
    "}\n"
    // A recurrent op takes an empty tensor for an operand that is left out.
    "def with_empty_tensors(xs, lengths) {\n"
    "    => [xs[i] if xs[i] != \"\" else tensor([], int32 if i == lengths else dtype(xs[0]))\n"
    "        for i in range(len(xs))]\n"
    "}\n";

static Typed call_helper(Compiler *compiler, const char *name, Span span, Kinds kinds,
                         const Typed *arguments) {
    static const Source source = {"<built in>", HELPERS, sizeof HELPERS - 1};
    Typed result =
        expand_def(compiler, unit_helper(compiler->unit, &source, name), span, arguments);
    result.kinds = kinds;
    return result;
}

#define OPTIONAL_TENSORS KINDS_LIST(KIND_TENSOR | KIND_STRING)

Typed left_out_value(bool is_list) {
    if (is_list)
        return (Typed){.expr.kind = EXPR_LIST, .kinds = KIND_LIST, .left_out = true};
    return (Typed){
        .expr = {.kind = EXPR_STRING, .string = ""}, .kinds = KIND_STRING, .left_out = true};
}

bool is_left_out(Typed value) {
    return value.left_out || (value.expr.kind == EXPR_STRING && !*value.expr.string);
}

bool is_left_out_syntax(const Syntax *syntax) {
    return syntax->kind == EXPR_STRING && string_equal(syntax->name, "\"\"");
}

bool may_be_left_out(Kinds kinds) {
    return kinds & KIND_STRING && !(kinds & KIND_OP);
}

Typed report_left_out(Compiler *compiler, Span span) {
    return compiler_error(compiler, span,
                          "this is left out here; ask given(...) before reading it");
}

// ---- given

static Typed differs_from_left_out(Compiler *compiler, Typed value, Span span) {
    Expr nothing = left_out_value(false).expr;
    nothing.span = compiler_span(compiler, span);
    return compiler_operator(compiler, EXPR_NOT_EQUAL, span, KIND_BOOL, value.expr, nothing);
}

Typed compile_given(Compiler *compiler, const Syntax *call) {
    Typed value = compile_expr(compiler, call->args.items[0], WANT_ANY);
    Span span = call->span;
    compiler->asks_given = true;
    if (is_left_out(value))
        return compiler_decided(compiler, false, span);
    const Expr *item = &value.expr;
    // A list of operands ends with the last one that is given.
    if (item->kind == EXPR_INDEX && item->args[0].kind == EXPR_VARIABLE &&
        item->args[1].kind <= EXPR_VARIABLE) {
        Typed length = compiler_builtin(compiler, BUILTIN_LEN, span, KIND_INT, item->args[0]);
        Typed exists =
            compiler_operator(compiler, EXPR_LESS, span, KIND_BOOL, item->args[1], length.expr);
        return compiler_operator(compiler, EXPR_AND, span, KIND_BOOL, exists.expr,
                                 differs_from_left_out(compiler, value, span).expr);
    }
    if (value.kinds & KIND_STRING)
        return differs_from_left_out(compiler, value, span);
    if (item->kind == EXPR_VARIABLE)
        PUSH(compiler->arena, compiler->asked_slots, item->slot);
    return compiler_decided(compiler, true, span);
}

void mention_asked_slots(Compiler *compiler, int pattern_slots, Expr *block) {
    ExprVec steps = {0};
    for (int i = 0; i < compiler->asked_slots.count; i++) {
        Expr read = {.kind = EXPR_VARIABLE, .slot = compiler->asked_slots.items[i]};
        if (read.slot >= pattern_slots || expr_reads_slot(block, read.slot))
            continue;
        Expr let = expr_with_args(compiler->arena, (Expr){.kind = EXPR_LET}, 1, &read);
        let.slot = compiler_bind(compiler, "_", (Span){0}, (Typed){0});
        PUSH(compiler->arena, steps, let);
    }
    for (int i = 0; i < block->arg_count; i++)
        PUSH(compiler->arena, steps, block->args[i]);
    *block = expr_with_args(compiler->arena, *block, steps.count, steps.items);
}

// ---- Definitions and patterns

static Typed list_of_positions(Compiler *compiler, Positions positions, Span span) {
    Expr *items = NEW_ARRAY(compiler->arena, Expr, positions.count);
    for (int i = 0; i < positions.count; i++)
        items[i] = compiler_integer(compiler, positions.items[i], span).expr;
    return compiler_node(compiler, EXPR_LIST, span, KINDS_LIST(KIND_INT), positions.count, items);
}

const Expr *compile_gaps(Compiler *compiler, Positions gaps, Span span) {
    Expr list = list_of_positions(compiler, gaps, span).expr;
    return COPY_ARRAY(compiler->arena, Expr, &list, 1);
}

Typed compile_with_gaps(Compiler *compiler, Typed operands, Typed gaps, Span span) {
    return call_helper(compiler, "with_gaps", span, OPTIONAL_TENSORS, (Typed[]){operands, gaps});
}

Typed compile_run_with_gaps(Compiler *compiler, const GappedRun *run) {
    Span span = run->syntax->span;
    Typed arguments[] = {compiler_variable(compiler, run->operands, KINDS_LIST(KIND_TENSOR), span),
                         compiler_variable(compiler, run->gaps, KINDS_LIST(KIND_INT), span),
                         compiler_integer(compiler, run->start, span),
                         list_of_positions(compiler, run->stated, span),
                         list_of_positions(compiler, run->inner, span)};
    return call_helper(compiler, "run_with_gaps", span, OPTIONAL_TENSORS, arguments);
}

// ---- Calls

bool check_gap(Compiler *compiler, const Op *op, int position, Span span) {
    if (position < op_least_operands(op))
        compiler_error(compiler, span, "this operand of %s cannot be left out", op->name);
    else if (op_gaps_param(op) < 0 && !(op->flags & OP_RECURRENT))
        compiler_error(compiler, span, "only the last operands of %s can be left out%s", op->name,
                       op->definition && !op->since ? ", since its definition never asks given(...)"
                                                    : "");
    return !compiler->failed;
}

static Expr gaps_keyword(Compiler *compiler, const Op *op, Expr gaps, Span span) {
    Expr keyword = compiler_node(compiler, EXPR_KEYWORD, span, 0, 1, &gaps).expr;
    keyword.param = op_gaps_param(op);
    return keyword;
}

static Typed operand_list(Compiler *compiler, Syntax *const *operands, int count, Span span) {
    return compile_list(compiler, span, operands, count, WANT_ANY);
}

// For operands that are known only when the rule runs. They are compiled anew for each use.
static ExprVec close_gaps_later(Compiler *compiler, const Op *op, Syntax *const *operands,
                                int count, Span span) {
    bool has_gaps = op_gaps_param(op) >= 0, is_recurrent = op->flags & OP_RECURRENT;
    Typed start = compiler_integer(compiler,
                                   is_recurrent ? RECURRENT_LENGTHS
                                   : has_gaps   ? op->operand_count - 1
                                                : 0,
                                   span);
    const char *helper = is_recurrent ? "with_empty_tensors"
                         : has_gaps   ? "without_gaps"
                                      : "without_last";
    Typed kept = call_helper(compiler, helper, span, KINDS_LIST(KIND_TENSOR),
                             (Typed[]){operand_list(compiler, operands, count, span), start});
    ExprVec args = {0};
    PUSH(compiler->arena, args, compiler_node(compiler, EXPR_SPREAD, span, 0, 1, &kept.expr).expr);
    if (has_gaps) {
        Typed gaps = call_helper(compiler, "gaps_in", span, KINDS_LIST(KIND_INT),
                                 (Typed[]){operand_list(compiler, operands, count, span), start});
        PUSH(compiler->arena, args, gaps_keyword(compiler, op, gaps.expr, span));
    }
    return args;
}

ExprVec close_gaps(Compiler *compiler, const Op *op, const Syntax *call, const Typed *operands,
                   int count) {
    Syntax *const *syntax = call->args.items;
    while (count > 0 && is_left_out(operands[count - 1]))
        count--;
    ExprVec args = {0};
    Positions gaps = {0};
    bool spread = false, known = true;
    for (int i = 0; i < count; i++) {
        spread |= syntax[i]->kind == EXPR_SPREAD;
        if (!is_left_out(operands[i])) {
            known &= !may_be_left_out(operands[i].kinds);
            PUSH(compiler->arena, args, operands[i].expr);
        } else if (spread || check_gap(compiler, op, i, syntax[i]->span)) {
            known &= !spread && op_gaps_param(op) >= 0;
            PUSH(compiler->arena, gaps, i - (op->operand_count - 1));
        }
    }
    // A spread that turns out to be empty would leave a gap at the end.
    known &= !gaps.count || syntax[count - 1]->kind != EXPR_SPREAD;
    if (compiler->failed)
        return args;
    if (!known)
        return close_gaps_later(compiler, op, syntax, count, call->span);
    if (gaps.count)
        PUSH(compiler->arena, args,
             gaps_keyword(compiler, op, *compile_gaps(compiler, gaps, call->span), call->span));
    return args;
}
