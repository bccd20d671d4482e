// Tensors that are defined by their elements, unrolled: the primitives of rules/primitives/, and
// users' ops. The interpreter makes the loop nest, and this file runs it on terms.
#include "base/checked.h"
#include "language/nest.h"
#include "prove/sized/sized.h"

enum { MAX_TURNS = 1 << 18, TURNS_PER_WORK = 4 };

typedef struct Unrolling {
    Path *path;
    const NestStep *steps;
    // The primitive, if its kernel rounds as it likes. Each of its steps is then an unknown
    // function, so a result equals only that primitive's result from the same steps.
    const Op *kernel;
    int64_t *integers; // These three are by step.
    Element *elements;
    SymTensor **tensors;
    int64_t turns;
} Unrolling;

static Element kernel_step(const Unrolling *u, OpCode step, int count, const Element *operands) {
    return element_of_kernel(u->path->arithmetic, (OpCode)u->kernel->id, step, count, operands);
}

static Status read_element(Unrolling *u, int n) {
    const NestStep *step = &u->steps[n];
    const SymTensor *tensor = u->tensors[n];
    int64_t position = 0;
    for (int axis = 0; axis < step->arg_count; axis++) {
        int64_t size = tensor->type.dims[axis].value, at = u->integers[step->args[axis]];
        if (u->steps[step->args[axis]].dtype != DTYPE_UNKNOWN) {
            TRY(sized_choose_index(u->path, u->elements[step->args[axis]], size, &at));
            at += at < 0 ? size : 0;
        }
        if (at < 0 || at >= size)
            return path_unsupported(u->path, "a definition that reads beyond a tensor");
        position = position * size + at;
    }
    u->elements[n] = tensor->elements[position];
    return STATUS_OK;
}

static Status apply_op(Unrolling *u, int n) {
    Path *path = u->path;
    const NestStep *step = &u->steps[n];
    const Op *op = step->node->op;
    Element *operands = NEW_ARRAY(path_arena(path), Element, step->arg_count);
    for (int i = 0; i < step->arg_count; i++)
        operands[i] = u->elements[step->args[i]];
    Sym *params = NEW_ARRAY(path_arena(path), Sym, op->param_count);
    for (int i = 0; i < op->param_count; i++)
        TRY(sym_of_attr(path, step->node->params[i], true, &params[i]));
    if (u->kernel && (op->param_count || step->dtype != u->steps[NEST_RESULT].dtype))
        return path_unsupported_op(path, u->kernel);
    u->elements[n] = u->kernel
                         ? kernel_step(u, (OpCode)op->id, step->arg_count, operands)
                         : elementwise_element(path, op, params, u->steps[step->args[0]].dtype,
                                               step->arg_count, operands);
    return u->elements[n].value ? STATUS_OK : path_unsupported_op(path, op);
}

typedef VEC(Element) ElementVec;

static Status run_loop(Unrolling *u, int loop, ElementVec *items);

static Status run_total(Unrolling *u, int n) {
    const NestStep *step = &u->steps[n];
    ElementVec items = {0};
    TRY(run_loop(u, n, &items));
    for (int i = 0; u->kernel && u->steps[step->args[0]].kind != NEST_APPLY && i < items.count; i++)
        items.items[i] = kernel_step(u, step->loop.reduction, 1, &items.items[i]);
    u->elements[n] = element_total(u->path->arithmetic, step->loop.reduction, step->dtype,
                                   items.count, items.items);
    return STATUS_OK;
}

static Status run_element(Unrolling *u, int n) {
    const NestStep *step = &u->steps[n];
    switch (step->kind) {
    case NEST_READ:
        return read_element(u, n);
    case NEST_APPLY:
        return apply_op(u, n);
    case NEST_LOOP:
        return run_total(u, n);
    case NEST_SELECT:
        u->elements[n] = u->elements[step->args[u->integers[step->args[0]] ? 1 : 2]];
        return STATUS_OK;
    default:
        u->elements[n] =
            element_whole(u->path->arithmetic, DTYPE_INT64, u->integers[step->args[0]]);
        return STATUS_OK;
    }
}

static Status run_body(Unrolling *u, int first, int end) {
    for (int n = first; n < end; n++) {
        const NestStep *step = &u->steps[n];
        if (step->dtype == DTYPE_UNKNOWN)
            u->integers[n] = nest_integer(step, u->integers);
        else if (u->integers[step->guard])
            TRY(run_element(u, n));
        if (step->kind == NEST_LOOP)
            n = step->loop.end - 1;
    }
    return STATUS_OK;
}

static Status run_loop(Unrolling *u, int loop, ElementVec *items) {
    const NestStep *step = &u->steps[loop];
    int body = loop + 1 + step->loop.rank, axis;
    for (axis = loop + 1; axis < body; axis++) {
        u->integers[axis] = 0;
        if (u->steps[axis].number.value == 0)
            return STATUS_OK;
    }
    do {
        if (++u->turns > MAX_TURNS)
            return path_unsupported(u->path, "a long loop");
        TRY(run_body(u, body, step->loop.end));
        if (u->integers[step->args[1]])
            PUSH(path_arena(u->path), *items, u->elements[step->args[0]]);
        for (axis = body - 1; axis > loop && ++u->integers[axis] == u->steps[axis].number.value;
             axis--)
            u->integers[axis] = 0;
    } while (axis > loop);
    return STATUS_OK;
}

// `drafts` has the tensors that the nest was made over.
static Status unroll(Path *path, const Nest *nest, const Op *kernel, DraftVec drafts,
                     SymTensor **result) {
    Arena *arena = path_arena(path);
    int count = nest->steps.count;
    Unrolling u = {.path = path,
                   .steps = nest->steps.items,
                   .kernel = kernel,
                   .integers = NEW_ARRAY(arena, int64_t, count),
                   .elements = NEW_ARRAY(arena, Element, count),
                   .tensors = NEW_ARRAY(arena, SymTensor *, count)};
    const NestStep *loop = &u.steps[NEST_RESULT];
    Dim *shape = NEW_ARRAY(arena, Dim, loop->loop.rank);
    for (int axis = 0; axis < loop->loop.rank; axis++)
        shape[axis] = loop[1 + axis].number;
    TRY(sized_tensor(path, (Type){loop->dtype, loop->loop.rank, shape, NULL}, result));
    for (int n = 0; n < count; n++)
        if (u.steps[n].kind == NEST_READ)
            TRY(sized_draft(path, &drafts, u.steps[n].tensor, &u.tensors[n]));
    if (u.tensors[loop->args[0]])
        (*result)->held_in = u.tensors[loop->args[0]]->held_in;
    u.integers[NEST_ALWAYS] = 1;
    ElementVec elements = {(*result)->elements, 0, (*result)->count};
    TRY(run_loop(&u, NEST_RESULT, &elements));
    path->terms->work += (count + u.turns) / TURNS_PER_WORK;
    // What the kernel holds between its steps is wider than any result of its own.
    for (int i = 0; kernel && i < elements.count; i++)
        if (!term_is_constant(elements.items[i].value))
            elements.items[i] = kernel_step(&u, OP_IDENTITY, 1, &elements.items[i]);
    return STATUS_OK;
}

// A stand-in for a tensor, to make a nest over.
static Value *stand_in(Path *path, DraftVec *drafts, SymTensor *tensor) {
    Value *value = build_placeholder(path->builder, tensor->type);
    PUSH(path_arena(path), *drafts, (Draft){value, tensor});
    return value;
}

Status sized_primitive(Path *path, const Application *application, Node *node, SymTensor **result) {
    DraftVec drafts = {0};
    Nest nest;
    for (int i = 0; i < node->operand_count; i++)
        PUSH(path_arena(path), drafts, (Draft){node->inputs[i], application->operands.items[i]});
    for (int i = 0; i < node->op->param_count; i++) {
        if (node->op->params[i].kind != PARAM_ELEMENT)
            continue;
        TRY(path->domain->constant(path, application->params[i], node->inputs[0]->type.dtype,
                                   result));
        node->params[i] = attr_input(stand_in(path, &drafts, *result));
    }
    if (nest_of_primitive(path->builder, node, &nest) != STATUS_OK)
        return path_unsupported_op(path, node->op);
    bool rounds = !path->arithmetic.real && nest_computes_floats(&nest);
    return unroll(path, &nest, rounds ? node->op : NULL, drafts, result);
}

// ---- Users' ops

// The interpreter must know all that an element depends on, but for the elements of tensors.
static Status known_datum(Path *path, DraftVec *drafts, Sym sym, Datum *datum) {
    Datum *items = NEW_ARRAY(path_arena(path), Datum, sym.kind == SYM_LIST ? sym.count : 0);
    *datum = sym.kind == SYM_LIST ? datum_list(sym.count, items) : (Datum){0};
    for (int i = 0; i < datum->count; i++)
        TRY(known_datum(path, drafts, sym.items[i], &items[i]));
    if (sym.kind == SYM_TENSOR && !sym.tensor->sequence)
        *datum = datum_tensor(stand_in(path, drafts, sym.tensor));
    else if (sym.kind == SYM_DTYPE)
        *datum = (Datum){.kind = DATUM_DTYPE, .dtype = sym.dtype};
    else if (sym.kind == SYM_STRING && sym.string)
        *datum = (Datum){.kind = DATUM_STRING, .string = sym.string};
    else if (sym.kind == SYM_NUMBER &&
             (sym.rounded || (sort_is_float(sym.term->sort) && term_is_constant(sym.term))))
        *datum = datum_float(sym.rounded ? *sym.rounded : term_double(sym.term));
    else if (sym.kind == SYM_NUMBER && sym.term->sort != SORT_REAL &&
             !sort_is_float(sym.term->sort)) {
        int64_t value;
        TRY(path_known_integer(path, sym.term, &value));
        *datum = sym.term->sort == SORT_BOOL ? datum_bool(value) : datum_int(value);
    }
    return datum->kind ? STATUS_OK
                       : path_unsupported(path, "an element that reads a float attribute");
}

static int count_slots(const Expr *expr) {
    bool has_slot =
        expr->kind == EXPR_VARIABLE || expr->kind == EXPR_LET || expr->kind == EXPR_COMPREHENSION;
    int count = has_slot ? expr->slot + 1 : 0;
    for (int i = 0; i < expr->arg_count; i++)
        count = (int)max_i64(count, count_slots(&expr->args[i]));
    return count;
}

static Status bind_variables(Path *path, const Expr *expr, DraftVec *drafts, Datum *slots) {
    if (expr->kind == EXPR_VARIABLE && !slots[expr->slot].kind && path->slots[expr->slot].kind)
        TRY(known_datum(path, drafts, path->slots[expr->slot], &slots[expr->slot]));
    for (int i = 0; i < expr->arg_count; i++)
        TRY(bind_variables(path, &expr->args[i], drafts, slots));
    return STATUS_OK;
}

Status sized_elements(Path *path, const Expr *expr, SymTensor **result) {
    DraftVec drafts = {0};
    Nest nest;
    Interpreter interpreter = {.builder = path->builder,
                               .slots = NEW_ARRAY(path_arena(path), Datum, count_slots(expr)),
                               .in_definition = true,
                               .unexpanded = &nest};
    TRY(bind_variables(path, expr, &drafts, interpreter.slots));
    if (interpret(&interpreter, expr, &(Datum){0}) != OUTCOME_VALUE)
        return path_unsupported(path, "an element that may fail");
    return unroll(path, &nest, NULL, drafts, result);
}
