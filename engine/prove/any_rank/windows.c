// The convolutions and the pools, with any number of spatial axes. What they compute is read from
// their definitions. This file does what their `normalize` and `infer` hooks check.
//
// `auto_pad` and `output_shape` stay in a node whose sizes are symbolic. The pads that they stand
// for are then unknown functions of the sizes that decide them.
#include "prove/any_rank/any_rank.h"

static bool is_absent(Path *path, Sym list) {
    return list.kind == SYM_ABSENT || term_is_whole(list_length(path, list), 0);
}

// Checks a list of `count` numbers that are at least `least`, which is also their default.
static Status settle_list(Path *path, Sym *list, const Term *count, int64_t least, Series *series) {
    Terms *terms = path->terms;
    const Term *fallback = term_integer(terms, least);
    if (is_absent(path, *list))
        *list = sym_series(path, (Series){.length = count, .item = axes_function(terms, fallback)});
    TRY(list_as_series(path, *list, series));
    TRY(path_require(path, term_same(terms, series->length, count)));
    return path_require(
        path, series_all(path, count, term_at_most(terms, fallback, series_each(path, series))));
}

static const Term *size_of(Terms *terms, const SymTensor *x, const Term *axis) {
    return term_at(terms, x->extent, axes_mirror(terms, x->rank, axis));
}

static const Term *spatial_size(Terms *terms, const SymTensor *x) {
    return size_of(terms, x, term_offset(terms, axes_axis(terms), 2));
}

static Status check_channels(Path *path, const Application *application) {
    Terms *terms = path->terms;
    const SymTensor *x = application->operands.items[0], *w = application->operands.items[1];
    const Term *zero = term_integer(terms, 0), *one = term_integer(terms, 1);
    const Term *group = application->params[CONV_GROUP].term, *first = size_of(terms, w, zero);
    const Term *grouped = term_multiply(terms, size_of(terms, w, one), group);
    bool is_transposed = application->op->id == OP_CONV_TRANSPOSE;
    const Term *facts[] = {
        term_less(terms, zero, group), term_same(terms, w->rank, x->rank),
        term_same(terms, first,
                  term_multiply(terms, group, term_binary(terms, TERM_FLOOR_DIVIDE, first, group))),
        term_same(terms, size_of(terms, x, one), is_transposed ? first : grouped)};
    for (int i = 0; i < COUNT_OF(facts); i++)
        TRY(path_require(path, facts[i]));
    if (application->operands.count < 3)
        return STATUS_OK;
    const SymTensor *bias = application->operands.items[2];
    return path_require(path, term_and(terms, term_same(terms, bias->rank, one),
                                       term_same(terms, term_at(terms, bias->extent, zero),
                                                 is_transposed ? grouped : first)));
}

// The lists that have an entry, or two, for each spatial axis.
typedef struct WindowLists {
    const Term *count; // Of those axes.
    Series kernel, strides, dilations, pads, extra, shape;
} WindowLists;

typedef enum Amount { AMOUNT_BEFORE, AMOUNT_AFTER, AMOUNT_EXTRA, AMOUNT_IS_VALID } Amount;

// What `auto_pad` and `output_shape` come to, along the spatial axis axes_axis.
static const Term *automatic(Path *path, const Application *application,
                             const WindowLists *geometry, Amount amount) {
    Terms *terms = path->terms;
    // `output_shape` may begin with the batch and the channels, so it is read from its end.
    const Term *skipped = term_subtract(terms, geometry->shape.length, geometry->count);
    const Term *args[] = {
        term_integer(terms, amount + 4 * application->op->id),
        application->params[WINDOW_AUTO_PAD].term,
        spatial_size(terms, application->operands.items[0]),
        series_each(path, &geometry->kernel),
        series_each(path, &geometry->strides),
        series_each(path, &geometry->dilations),
        series_each(path, &geometry->pads),
        term_at(terms, geometry->pads.item, term_add(terms, axes_axis(terms), geometry->count)),
        series_each(path, &geometry->extra),
        term_at(terms, geometry->shape.item, term_add(terms, axes_axis(terms), skipped)),
        skipped,
        term_binary(terms, OP_MIN, geometry->shape.length, term_integer(terms, 1))};
    return term_apply(terms, SYMBOL_OPAQUE, OPAQUE_AUTO_PAD, SORT_INTEGER, COUNT_OF(args), args);
}

static Status resolve_pads(Path *path, const Application *application, const WindowLists *geometry,
                           Sym *params) {
    Terms *terms = path->terms;
    const Term *amounts[AMOUNT_IS_VALID + 1];
    Sym lists[AMOUNT_IS_VALID];
    for (int i = 0; i < COUNT_OF(amounts); i++)
        amounts[i] = automatic(path, application, geometry, (Amount)i);
    for (int i = 0; i < COUNT_OF(lists); i++)
        lists[i] = sym_series(
            path, (Series){.length = geometry->count, .item = axes_function(terms, amounts[i])});
    TRY(list_join(path, lists[AMOUNT_BEFORE], lists[AMOUNT_AFTER], &params[WINDOW_PADS]));
    if (application->op->id != OP_CONV_TRANSPOSE)
        return STATUS_OK;
    params[CONV_OUTPUT_PADDING] = lists[AMOUNT_EXTRA];
    return path_require(
        path, series_all(path, geometry->count, term_same_as(terms, amounts[AMOUNT_IS_VALID], 1)));
}

static Status settle_geometry(Path *path, Application *application, WindowLists *geometry) {
    Terms *terms = path->terms;
    const SymTensor *x = application->operands.items[0];
    Sym *params = application->params;
    const Term *count = geometry->count = term_offset(terms, x->rank, -2);
    bool has_weights = application->operands.count > 1;
    const Term *taps = spatial_size(terms, application->operands.items[has_weights]);
    if (has_weights && is_absent(path, params[WINDOW_KERNEL_SHAPE]))
        params[WINDOW_KERNEL_SHAPE] =
            sym_series(path, (Series){.length = count, .item = axes_function(terms, taps)});
    if (is_absent(path, params[WINDOW_KERNEL_SHAPE]))
        return path_unsupported(path, "a pool with no kernel");
    TRY(settle_list(path, &params[WINDOW_KERNEL_SHAPE], count, 1, &geometry->kernel));
    if (has_weights)
        TRY(path_require(
            path,
            series_all(path, count, term_same(terms, series_each(path, &geometry->kernel), taps))));
    TRY(settle_list(path, &params[WINDOW_STRIDES], count, 1, &geometry->strides));
    TRY(settle_list(path, &params[WINDOW_DILATIONS], count, 1, &geometry->dilations));
    TRY(settle_list(path, &params[WINDOW_PADS], term_add(terms, count, count), 0, &geometry->pads));
    TRY(list_as_series(path, sym_list(0, NULL), &geometry->shape));
    geometry->extra = geometry->shape;
    if (application->op->id != OP_CONV_TRANSPOSE)
        return STATUS_OK;
    if (params[CONV_OUTPUT_SHAPE].kind != SYM_ABSENT)
        TRY(list_as_series(path, params[CONV_OUTPUT_SHAPE], &geometry->shape));
    TRY(settle_list(path, &params[CONV_OUTPUT_PADDING], count, 0, &geometry->extra));
    const Term *limit = term_binary(terms, OP_MAX, series_each(path, &geometry->strides),
                                    series_each(path, &geometry->dilations));
    return path_require(
        path,
        series_all(path, count,
                   term_and(terms, term_less(terms, series_each(path, &geometry->extra), limit),
                            term_less(terms, term_integer(terms, 0), spatial_size(terms, x)))));
}

Status any_rank_window(Path *path, Application *application, SymTensor **result) {
    Terms *terms = path->terms;
    const Op *op = application->op;
    const SymTensor *x = application->operands.items[0];
    // Only a maximum is the same however the kernel rounds.
    if (op->id != OP_MAX_POOL && sort_is_float(x->elements[0].value->sort))
        return path_unsupported(path, "a convolution or an average in exact arithmetic");
    WindowLists geometry = {0};
    TRY(path_require(path, term_less(terms, term_integer(terms, 2), x->rank)));
    if (application->operands.count > 1)
        TRY(check_channels(path, application));
    TRY(settle_geometry(path, application, &geometry));
    Sym *params = COPY_ARRAY(path_arena(path), Sym, application->params, op->param_count);
    if (params[WINDOW_AUTO_PAD].term != sym_string(path, "NOTSET").term ||
        !term_is_whole(geometry.shape.length, 0))
        TRY(resolve_pads(path, application, &geometry, params));
    TRY(any_rank_defined(path, (OpCode)op->id, application->operands, params, result));
    const Term *least = term_integer(terms, op->id != OP_CONV_TRANSPOSE);
    return path_require(path, series_all(path, geometry.count,
                                         term_at_most(terms, least, spatial_size(terms, *result))));
}
