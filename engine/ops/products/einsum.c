// Einsum. It expands from left to right: each operand loses its diagonals and the labels that
// nothing else needs, and is then joined to the product so far by one batched MatMul.
#include <ctype.h>

#include "ops/compose.h"
#include "ops/families.h"
#include "ops/sizes/extent.h"

// A label is a letter's ASCII code, or else the place of an axis within the ellipsis, from its end.
enum { LABEL_LIMIT = 128 };

typedef struct EinsumTerm {
    int rank;
    int labels[MAX_RANK];
    Value *value;
} EinsumTerm;

typedef struct EinsumEquation {
    EinsumTerm *operands;
    EinsumTerm result;
    int ellipsis_rank;
    int occurrences[LABEL_LIMIT]; // Among the operands.
    Dim sizes[LABEL_LIMIT];
} EinsumEquation;

static int find_label(const EinsumTerm *term, int label) {
    for (int axis = 0; axis < term->rank; axis++)
        if (term->labels[axis] == label)
            return axis;
    return -1;
}

static Status bad_equation(Builder *builder, const Node *node, const char *reason) {
    return fail(builder->error, STATUS_INVALID, "equation \"%s\": %s",
                node->params[EINSUM_EQUATION].string, reason);
}

// Reads up to a comma, an arrow or the end. An ellipsis stands for `hidden` axes.
static Status read_term(Builder *builder, const Node *node, const char **cursor, int hidden,
                        EinsumTerm *term) {
    bool has_ellipsis = false;
    const char *at = *cursor;
    for (term->rank = 0; *at && *at != ',' && *at != '-'; at++) {
        bool ellipsis = !has_ellipsis && string_starts_with(at, "...");
        if (*at == ' ')
            continue;
        if (!ellipsis && !(isascii(*at) && isalpha(*at)))
            return bad_equation(builder, node, "a term may hold only letters and one ellipsis");
        TRY(check_rank_limit(builder, term->rank + (ellipsis ? hidden : 1)));
        if (!ellipsis)
            term->labels[term->rank++] = (unsigned char)*at;
        for (int place = hidden - 1; ellipsis && place >= 0; place--)
            term->labels[term->rank++] = place;
        has_ellipsis |= ellipsis;
        at += ellipsis ? 2 : 0;
    }
    *cursor = at;
    return STATUS_OK;
}

static Status read_operand(Builder *builder, const Node *node, const char **cursor, Value *value,
                           EinsumEquation *equation, EinsumTerm *term) {
    Type type = value->type;
    const char *start = *cursor;
    TRY(read_term(builder, node, &start, 0, term));
    int hidden = type.rank > term->rank ? type.rank - term->rank : 0;
    TRY(read_term(builder, node, cursor, hidden, term));
    if (term->rank != type.rank)
        return bad_equation(builder, node, "a term does not have its operand's rank");
    if (hidden > equation->ellipsis_rank)
        equation->ellipsis_rank = hidden;
    term->value = value;
    for (int axis = 0; axis < type.rank; axis++) {
        int label = term->labels[axis];
        Dim *size = &equation->sizes[label], first = type.dims[find_label(term, label)];
        if (equation->occurrences[label]++ == 0)
            *size = type.dims[axis];
        if (dim_equal(first, type.dims[axis]) == TRUTH_NO ||
            !dim_broadcast(builder->dims, *size, type.dims[axis], size))
            return bad_equation(builder, node, "the sizes of one label differ");
    }
    return STATUS_OK;
}

// Without an arrow, the result has the ellipsis and then the letters that occur once, in order.
static Status read_result(Builder *builder, const Node *node, const char *at,
                          EinsumEquation *equation) {
    Text implicit = {.arena = builder->arena};
    text_add(&implicit, "->...");
    for (int label = 'A'; label <= 'z'; label++)
        if (equation->occurrences[label] == 1)
            text_format(&implicit, "%c", label);
    at = *at ? at : text_string(&implicit);
    if (!string_starts_with(at, "->"))
        return bad_equation(builder, node, "it must have one term for each operand");
    at += 2;
    EinsumTerm *result = &equation->result;
    TRY(read_term(builder, node, &at, equation->ellipsis_rank, result));
    if (*at)
        return bad_equation(builder, node, "it has more than one result");
    for (int axis = 0; axis < result->rank; axis++) {
        int label = result->labels[axis];
        if (!equation->occurrences[label] || find_label(result, label) != axis)
            return bad_equation(builder, node, "a letter of the result is new or repeated");
    }
    return STATUS_OK;
}

static Status read_equation(Builder *builder, const Node *node, EinsumEquation *equation) {
    *equation =
        (EinsumEquation){.operands = NEW_ARRAY(builder->arena, EinsumTerm, node->operand_count)};
    const char *at = node->params[EINSUM_EQUATION].string;
    for (int i = 0; i < node->operand_count; i++) {
        if (node->inputs[i]->type.rank == RANK_UNKNOWN)
            return fail(builder->error, STATUS_UNDECIDED, "an operand's rank is not known yet");
        if (i > 0 && *at++ != ',')
            return bad_equation(builder, node, "it must have one term for each operand");
        TRY(read_operand(builder, node, &at, node->inputs[i], equation, &equation->operands[i]));
    }
    return read_result(builder, node, at, equation);
}

static void term_dims(const EinsumEquation *equation, const EinsumTerm *term, Dim *dims) {
    for (int axis = 0; axis < term->rank; axis++)
        dims[axis] = equation->sizes[term->labels[axis]];
}

static Status infer_einsum(Builder *builder, Node *node) {
    node->outputs[0]->type = type_unranked(first_known_dtype(node->operand_count, node->inputs));
    EinsumEquation equation;
    TRY(read_equation(builder, node, &equation));
    Dim dims[MAX_RANK];
    term_dims(&equation, &equation.result, dims);
    return infer_shape(builder, node->outputs[0], equation.result.rank, dims);
}

// ---- Expansion

static void remove_axis(EinsumTerm *term, int axis) {
    term->rank--;
    memmove(&term->labels[axis], &term->labels[axis + 1],
            (size_t)(term->rank - axis) * sizeof(int));
}

static Value *permuted(Builder *builder, Value *x, int rank, const int64_t *perm) {
    for (int axis = 0; axis < rank; axis++)
        if (perm[axis] != axis)
            return build_transpose(builder, x, perm);
    return x;
}

// Moves two axes of size n to the end, flattens them, and takes every (n + 1)th element.
static Status take_diagonal(Builder *builder, const EinsumEquation *equation, EinsumTerm *term,
                            int first, int second) {
    int64_t perm[MAX_RANK], rank = term->rank, kept = 0;
    int label = term->labels[first];
    for (int axis = 0; axis < rank; axis++)
        if (axis != first && axis != second)
            perm[kept++] = axis;
    perm[kept] = first;
    perm[kept + 1] = second;
    remove_axis(term, second);
    remove_axis(term, first);
    term->labels[term->rank++] = label;

    Dim size = equation->sizes[label], dims[MAX_RANK], step;
    term_dims(equation, term, dims);
    TRY(extent_product(builder, 2, (Dim[]){size, size}, &dims[kept]));
    TRY(extent_add(builder, size, dim_of(1), &step));
    Value *flat =
        build_reshape(builder, permuted(builder, term->value, (int)rank, perm), term->rank, dims);
    Attr params[] = {[SLICE_STARTS] = attr_ints(builder->arena, 1, (int64_t[]){0}),
                     [SLICE_ENDS] = attr_ints(builder->arena, 1, (int64_t[]){INT64_MAX}),
                     [SLICE_AXES] = attr_ints(builder->arena, 1, &kept),
                     [SLICE_STEPS] = build_dims_attr(builder, 1, &step)};
    term->value = build_op(builder, OP_SLICE, 1, &flat, COUNT_OF(params), params);
    return STATUS_OK;
}

// Gives an operand the type that it is computed in, its labels' full sizes, and no repeated label.
// `pending` counts each label's occurrences in the result and in the operands still to come.
static Status prepare_operand(Builder *builder, const EinsumEquation *equation, EinsumTerm *term,
                              int *pending) {
    Dim dims[MAX_RANK];
    term_dims(equation, term, dims);
    Value *x = build_widened(builder, term->value);
    if (x && dtype_size(x->type.dtype) < 4)
        x = build_cast(builder, x, DTYPE_INT32);
    term->value = build_expand(builder, x, term->rank, dims);
    for (int axis = 0; axis < term->rank; axis++)
        pending[term->labels[axis]]--;
    for (int axis = 0; axis < term->rank; axis++) {
        int first = find_label(term, term->labels[axis]);
        if (first != axis) {
            TRY(take_diagonal(builder, equation, term, first, axis));
            axis = 0;
        }
    }
    return term->value ? STATUS_OK : builder->status;
}

// Sums over the labels that neither `other` nor anything later has.
static void sum_unneeded(Builder *builder, EinsumTerm *term, const EinsumTerm *other,
                         const int *pending) {
    int64_t axes[MAX_RANK];
    int count = 0;
    for (int axis = term->rank - 1; axis >= 0; axis--)
        if (!pending[term->labels[axis]] && find_label(other, term->labels[axis]) < 0) {
            axes[count++] = axis;
            remove_axis(term, axis);
        }
    if (count > 0)
        term->value = build_reduce(builder, OP_REDUCE_SUM, term->value, count, axes, false);
}

// The term as a stack of matrices, whose three axes are these groups of its labels.
static Status as_matrices(Builder *builder, const EinsumEquation *equation, const EinsumTerm *term,
                          const EinsumTerm *const groups[3], Value **matrices) {
    int64_t perm[MAX_RANK];
    Dim dims[MAX_RANK], sizes[3];
    int rank = 0;
    for (int i = 0; i < 3; i++) {
        for (int axis = 0; axis < groups[i]->rank; axis++)
            perm[rank++] = find_label(term, groups[i]->labels[axis]);
        term_dims(equation, groups[i], dims);
        TRY(extent_product(builder, groups[i]->rank, dims, &sizes[i]));
    }
    *matrices = build_reshape(builder, permuted(builder, term->value, rank, perm), 3, sizes);
    return STATUS_OK;
}

static void append_labels(EinsumTerm *term, const EinsumTerm *more) {
    for (int axis = 0; axis < more->rank; axis++)
        term->labels[term->rank++] = more->labels[axis];
}

static Status contract(Builder *builder, const EinsumEquation *equation, EinsumTerm *left,
                       const EinsumTerm *right, const int *pending) {
    EinsumTerm batch = {0}, rows = {0}, summed = {0}, columns = {0};
    for (int axis = 0; axis < left->rank; axis++) {
        int label = left->labels[axis];
        EinsumTerm *group = find_label(right, label) < 0 ? &rows
                            : pending[label]             ? &batch
                                                         : &summed;
        group->labels[group->rank++] = label;
    }
    for (int axis = 0; axis < right->rank; axis++)
        if (find_label(left, right->labels[axis]) < 0)
            columns.labels[columns.rank++] = right->labels[axis];
    TRY(check_rank_limit(builder, batch.rank + rows.rank + columns.rank));
    Value *a, *b;
    TRY(as_matrices(builder, equation, left, (const EinsumTerm *[]){&batch, &rows, &summed}, &a));
    TRY(as_matrices(builder, equation, right, (const EinsumTerm *[]){&batch, &summed, &columns},
                    &b));
    *left = batch;
    append_labels(left, &rows);
    append_labels(left, &columns);
    Dim dims[MAX_RANK];
    term_dims(equation, left, dims);
    left->value = build_reshape(builder, build_binary(builder, OP_MATMUL, a, b), left->rank, dims);
    return left->value ? STATUS_OK : builder->status;
}

static Status expand_einsum(Builder *builder, const Node *node, ValueList *results) {
    EinsumEquation equation;
    TRY(read_equation(builder, node, &equation));
    const EinsumTerm *result = &equation.result;
    int *pending = equation.occurrences;
    for (int axis = 0; axis < result->rank; axis++)
        pending[result->labels[axis]]++;
    EinsumTerm *product = &equation.operands[0];
    TRY(prepare_operand(builder, &equation, product, pending));
    sum_unneeded(builder, product, result, pending);
    for (int i = 1; i < node->operand_count; i++) {
        EinsumTerm *next = &equation.operands[i];
        TRY(prepare_operand(builder, &equation, next, pending));
        sum_unneeded(builder, next, product, pending);
        TRY(contract(builder, &equation, product, next, pending));
    }
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < result->rank; axis++)
        perm[axis] = find_label(product, result->labels[axis]);
    Value *y = permuted(builder, product->value, result->rank, perm);
    DType dtype = node->outputs[0]->type.dtype;
    y = dtype_is_float(dtype) ? build_narrowed(builder, y, dtype) : build_cast(builder, y, dtype);
    return build_single_result(builder, y, results);
}

static const Op einsum_ops[] = {
    {.id = OP_EINSUM,
     .name = "Einsum",
     .since = 12,
     OPERANDS({.name = "Inputs", .dtypes = DTYPES_NUMBER, .tie = 1, .arity = ARITY_ONE_OR_MORE}),
     PARAMS({"equation", PARAM_STRING, ROLE_ANY, .required = true}),
     .infer = infer_einsum,
     .expand = expand_einsum},
};

const OpFamily einsum_family = {einsum_ops, COUNT_OF(einsum_ops)};
