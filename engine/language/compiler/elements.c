// Compiles the definition of a tensor by its elements: `tensor(e for i in ndindex(shape))`, and
// within `e`, the reads `x[i]`, the totals over further indices, and `next`.
//
// `ndindex` and `next` are not reserved. They have this meaning only where no def or op has the
// name.
#include "language/compiler/compiler.h"

#define COORDINATES KINDS_LIST(KINDS_WHOLE | KIND_TENSOR)

// A def that is checked alone may yet be called anywhere.
static bool may_be_in_element(const Compiler *compiler) {
    return compiler->in_element || compiler->entry->item->kind == ITEM_DEF;
}

// One list, or else its items.
static Typed compile_index(Compiler *compiler, Span span, Syntax *const *parts, int count,
                           Want want) {
    if (count != 1 || parts[0]->kind == EXPR_SPREAD)
        return compile_list(compiler, span, parts, count, want);
    Typed only = compile_expr(compiler, parts[0],
                              (Want){want.kinds | kinds_elements(want.kinds), want.role, 0});
    return only.kinds & KIND_LIST
               ? only
               : compiler_node(compiler, EXPR_LIST, span, kinds_list(only.kinds), 1, &only.expr);
}

bool is_read_of_element(const Compiler *compiler, Typed subject) {
    if (subject.kinds == KINDS_ANY)
        return compiler->entry->item->kind == ITEM_DEF;
    return may_be_in_element(compiler) && subject.kinds == KIND_TENSOR;
}

Typed compile_read(Compiler *compiler, const Syntax *syntax, Typed tensor) {
    Typed index = compile_index(compiler, syntax->span, &syntax->args.items[1], 1,
                                (Want){COORDINATES, "an index", 0});
    return compiler_node(compiler, EXPR_ELEMENT, syntax->span, tensor.kinds, 2,
                         (Expr[]){tensor.expr, index.expr});
}

// The comprehension `each`, whose variable has these kinds and whose items are elements.
static Typed compile_elements(Compiler *compiler, ExprKind kind, const Syntax *call, Typed source,
                              Kinds variable) {
    bool in_element = compiler->in_element;
    compiler->in_element = true;
    Typed each = compile_each(compiler, call->args.items[0], source, variable,
                              (Want){KIND_TENSOR, "an element", 0});
    compiler->in_element = in_element;
    return compiler_node(compiler, kind, call->span, KIND_TENSOR, 1, &each.expr);
}

static Typed compile_ndindex(Compiler *compiler, const Syntax *call, Builtin builtin) {
    const Syntax *each = call->args.items[0], *source = each->args.items[0];
    ItemKind item = compiler->entry->item->kind;
    if (builtin == BUILTIN_TENSOR && (compiler->constant || (item != ITEM_OP && item != ITEM_DEF)))
        return compiler_error(compiler, call->name_span,
                              "only the body of an 'op' can define a tensor by its elements");
    if (builtin == BUILTIN_TENSOR && compiler->in_element)
        return compiler_error(compiler, call->name_span,
                              "an element cannot hold a tensor; name it with 'let' first");
    if (builtin == BUILTIN_TENSOR && each->args.count > 2)
        return compiler_error(compiler, each->args.items[2]->span,
                              "a tensor has an element at every index, so it takes no filter");
    if (builtin != BUILTIN_TENSOR && !may_be_in_element(compiler))
        return compiler_error(compiler, call->name_span,
                              "this gives an element, so it must stand within "
                              "tensor(... for i in ndindex(...))");
    Typed shape = compile_index(compiler, source->span, source->args.items, source->args.count,
                                (Want){KINDS_LIST(KIND_INT), "a shape", 0});
    Typed result = compile_elements(compiler, EXPR_NDINDEX, call, shape, KINDS_LIST(KIND_INT));
    result.expr.builtin = builtin;
    return result;
}

bool compile_element_call(Compiler *compiler, const Syntax *call, Typed *result) {
    const Syntax *each = call->args.count == 1 ? call->args.items[0] : NULL;
    Builtin builtin = builtin_named(call->name);
    bool iterates = each && each->kind == EXPR_COMPREHENSION;
    if (calls_word(compiler, call, "ndindex")) {
        *result = compiler_error(compiler, call->name_span,
                                 "ndindex stands only in tensor, sum, product, min or max, as in "
                                 "tensor(x[i] for i in ndindex(shape(x)))");
    } else if (iterates && calls_word(compiler, call, "next") && may_be_in_element(compiler)) {
        Typed list = compile_expr(compiler, each->args.items[0],
                                  (Want){KINDS_LIST(KINDS_ANY), "what follows 'in'", 0});
        *result = compile_elements(compiler, EXPR_NEXT, call, list, kinds_elements(list.kinds));
    } else if (iterates && ndindex_reduction(&(Expr){.builtin = builtin}) != OP_OPAQUE &&
               calls_word(compiler, each->args.items[0], "ndindex")) {
        *result = compile_ndindex(compiler, call, builtin);
    } else {
        return false;
    }
    return true;
}
