// Gradients for any rank, by the chain rule. Between two ops that are not elementwise, an element
// depends on each marked tensor only at its own index, so it is differentiated as a term and summed
// over the axes that were broadcast. Each other op is put on a tape and has its adjoint here.
#include "prove/any_rank/any_rank.h"

typedef struct Tape {
    const struct Tape *earlier;
    Application application; // With its marked operands; its result has a tag of its own.
} Tape;

// A tensor that the gradient has reached, and that gradient.
typedef struct Sink {
    const SymTensor *tensor, *gradient;
} Sink;

typedef VEC(Sink) SinkVec;

static bool is_marked(const SymTensor *tensor) {
    return tensor->elements[0].value->traits & HAS_MARK;
}

static SymTensor *unmarked(Path *path, const SymTensor *x) {
    return tensor_without_marks(path, x, 1);
}

Status any_rank_apply(Path *path, Application *application) {
    if (path->context)
        return path_unsupported(path, "an op within a branch");
    Application plain = *application;
    bool is_taped = false;
    plain.operands.items = NEW_ARRAY(path_arena(path), SymTensor *, plain.operands.count);
    for (int i = 0; i < plain.operands.count; i++) {
        SymTensor *operand = application->operands.items[i];
        bool hides_marks = is_marked(operand) && plain.op->id != OP_EXPAND;
        plain.operands.items[i] = hides_marks ? unmarked(path, operand) : operand;
        is_taped |= hides_marks;
        if (hides_marks && operand->run)
            return path_unsupported(path, "the gradient of any number of tensors");
    }
    if (plain.op->id == OP_SPLIT)
        return is_taped ? path_unsupported(path, "the gradient of a Split")
                        : any_rank_split(path, application);
    SymTensor *result = NULL;
    TRY(any_rank_op(path, &plain, &result));
    // Marks go through an Expand as they go through broadcasting, which needs the very same term.
    if (plain.op->id == OP_EXPAND && is_marked(plain.operands.items[0]) &&
        result->elements[0].value != plain.operands.items[0]->elements[0].value)
        return path_unsupported(path, "the gradient of this Expand");
    TRY(application_result(path, application, result));
    if (is_taped && result && result->elements[0].value->sort == SORT_REAL) {
        result->tag = ++path->tags;
        result->reshaped_from = NULL;
        result->elements[0].value =
            term_mark(path->terms, result->tag, 0, result->elements[0].value);
        path->tape = COPY_ARRAY(path_arena(path), Tape, (&(Tape){path->tape, *application}), 1);
    }
    return STATUS_OK;
}

// Sums over the axes along which x was broadcast.
static SymTensor *summed_to(Path *path, const SymTensor *wide, const SymTensor *x) {
    Terms *terms = path->terms;
    Element element = wide->elements[0];
    if (wide->extent != x->extent) {
        const Term *is_unit = term_same_as(terms, axes_each(terms, x->extent), 1);
        Block block = any_rank_block(
            path, axes_function(terms, term_where(terms, is_unit, axes_each(terms, wide->extent),
                                                  term_integer(terms, 1))));
        element = any_rank_total(path, OP_REDUCE_SUM, block,
                                 any_rank_element_at(path, wide, block.coordinate));
    }
    return any_rank_like(path, x, x->rank, x->extent, element);
}

// NULL if no sink depends on x.
static Status gather_gradient(Path *path, SinkVec sinks, const SymTensor *x, SymTensor **gradient) {
    Terms *terms = path->terms;
    *gradient = NULL;
    for (int i = 0; i < sinks.count; i++) {
        const SymTensor *y = sinks.items[i].tensor;
        Element element = y->elements[0], slope;
        if (!term_contains(terms, element.value, x->elements[0].value))
            continue;
        if (!term_derivative(terms, element.value, x->elements[0].value, &slope.value,
                             &slope.defined))
            return path_unsupported(path, "a derivative");
        // A whole may have a derivative where a part of it has none.
        if (path->tape &&
            !decide(path->decider, term_and(terms, path->assumed, element.defined), slope.defined))
            return path_unsupported(path, "a kink within a longer chain");
        slope.defined = term_and(terms, slope.defined, element.defined);
        element =
            element_binary(path->arithmetic, OP_MUL, sinks.items[i].gradient->elements[0], slope);
        SymTensor *share =
            summed_to(path, unmarked(path, any_rank_like(path, y, y->rank, y->extent, element)), x);
        if (*gradient)
            share->elements[0] = element_binary(path->arithmetic, OP_ADD, share->elements[0],
                                                (*gradient)->elements[0]);
        *gradient = share;
    }
    return STATUS_OK;
}

static SymTensor *matrices_transposed(Path *path, const SymTensor *x) {
    Terms *terms = path->terms;
    const Term *k = axes_axis(terms), *two = term_integer(terms, 2);
    const Term *other = term_where(terms, term_less(terms, k, two), axes_mirror(terms, two, k), k);
    return any_rank_like(path, x, x->rank, axes_function(terms, term_at(terms, x->extent, other)),
                         any_rank_element_at(path, x, axes_index(terms, other)));
}

static Status matmul_adjoint(Path *path, TensorList operands, int which, const SymTensor *g,
                             SymTensor **adjoint) {
    for (int i = 0; i < 2; i++)
        if (!path_knows(path, term_less(path->terms, term_integer(path->terms, 1),
                                        operands.items[i]->rank)))
            return path_unsupported(path, "the gradient of a product with a vector");
    const SymTensor *other = matrices_transposed(path, unmarked(path, operands.items[1 - which]));
    TRY(any_rank_matmul(path, which ? other : g, which ? g : other, adjoint));
    *adjoint = summed_to(path, *adjoint, operands.items[which]);
    return STATUS_OK;
}

static Status adjoint_of(Path *path, const Application *application, int which, SymTensor *g,
                         SymTensor **adjoint) {
    Terms *terms = path->terms;
    const SymTensor *x = application->operands.items[which];
    int code = application->op->id;
    Sym first = application->op->param_count ? application->params[0] : (Sym){0};
    Series axes;
    if (code == OP_TRANSPOSE || code == OP_REVERSE || code == OP_REDUCE_SUM)
        TRY(any_rank_axes(path, &first, x->rank, &axes));
    switch (code) {
    case OP_RESHAPE:
    case OP_SQUEEZE:
    case OP_UNSQUEEZE:
    case OP_FLATTEN:
        *adjoint = any_rank_reshaped(path, g, x->rank, x->extent);
        return STATUS_OK;
    case OP_TRANSPOSE:
        first =
            sym_series(path, (Series){axes.length, .item = axes.position, .position = axes.item});
        return any_rank_defined(path, OP_TRANSPOSE, (TensorList){&g, 1}, &first, adjoint);
    case OP_REVERSE:
        return any_rank_defined(path, OP_REVERSE, (TensorList){&g, 1}, &first, adjoint);
    case OP_REDUCE_SUM: {
        const Term *size = term_where(terms, any_rank_is_listed(path, &axes),
                                      term_integer(terms, 1), axes_each(terms, x->extent));
        *adjoint = any_rank_reshaped(path, g, x->rank, axes_function(terms, size));
        return STATUS_OK;
    }
    case OP_MATMUL:
        return matmul_adjoint(path, application->operands, which, g, adjoint);
    default:
        return path_unsupported(path, "the gradient of an op for any rank");
    }
}

Status any_rank_gradient(Path *path, SymTensor *y, SymTensor *x, SymTensor *g, SymTensor **result) {
    // The result has no marks, so it could not be differentiated again.
    if (!x->stands_for || path->has_differentiated)
        return path_unsupported(path, "a second gradient in one definition");
    path->has_differentiated = true;
    SinkVec sinks = {0};
    PUSH(path_arena(path), sinks, (Sink){y, unmarked(path, g)});
    for (const Tape *entry = path->tape; entry; entry = entry->earlier) {
        const Application *application = &entry->application;
        SymTensor *incoming, *adjoint;
        TRY(gather_gradient(path, sinks, application->results.items[0], &incoming));
        for (int i = 0; incoming && i < application->operands.count; i++) {
            if (!is_marked(application->operands.items[i]))
                continue;
            TRY(adjoint_of(path, application, i, incoming, &adjoint));
            PUSH(path_arena(path), sinks, (Sink){application->operands.items[i], adjoint});
        }
    }
    TRY(gather_gradient(path, sinks, x, result));
    if (!*result)
        *result = any_rank_like(path, x, x->rank, x->extent,
                                element_whole(path->arithmetic, x->dtype, 0));
    (*result)->held_in = x->dtype;
    return STATUS_OK;
}
