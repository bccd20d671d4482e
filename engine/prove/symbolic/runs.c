// Lists of tensors whose length is not known, such as the operands in `Concat(*xs)`.
//
// A *run* is a length and one item, which is described at a position that is a variable. Putting a
// number in the place of that variable gives any other item. A comprehension over a run is
// evaluated once, at a new position that may be any, so whatever is proved there is proved of every
// item.
//
// That is sound only if all items are computed alike. So within such an item no case may be taken
// of a condition on the position, or on an unknown that was made there (see path_branch), and the
// item itself may not hold such an unknown.
#include "prove/symbolic/path.h"
#include "prove/terms/axes.h"

Sym sym_run(Path *path, SymRun run) {
    Sym all = {.kind = SYM_RUN, .run = COPY_ARRAY(path_arena(path), SymRun, &run, 1)};
    return (Sym){.kind = SYM_RUNS, .count = 1, .items = COPY_ARRAY(path_arena(path), Sym, &all, 1)};
}

SymRun *list_as_run(Sym list) {
    return list.kind == SYM_RUNS && list.count == 1 ? list.items[0].run : NULL;
}

const Term *run_any_position(Path *path, const Term *length) {
    const Term *at = path_variable(path, SORT_INTEGER, false);
    path_assume(path, term_within(path->terms, at, length));
    return at;
}

// ---- Another item

typedef struct Move {
    Path *path;
    const Term *from, *to;
    int first_local;   // If it is not 0, the unknowns from this name on are looked for.
    bool is_irregular; // One has been found, or a value that cannot be moved.
} Move;

static const Term *moved_term(Move *move, const Term *term) {
    Terms *terms = move->path->terms;
    term = term_replace(terms, term, move->from, move->to);
    move->is_irregular |= move->first_local && term_has_name_from(terms, term, move->first_local);
    return term;
}

static SymTensor *moved_tensor(Move *move, SymTensor *x) {
    move->is_irregular |= x->sequence || x->dtype == DTYPE_UNKNOWN || !x->rank || x->tag;
    if (move->is_irregular)
        return x;
    SymTensor *moved = tensor_duplicate(move->path, x);
    moved->rank = moved_term(move, x->rank);
    moved->extent = moved_term(move, x->extent);
    moved->elements[0] =
        (Element){moved_term(move, x->elements[0].value), moved_term(move, x->elements[0].defined)};
    moved->contents = NULL;
    moved->support = NULL;
    move->is_irregular |= (moved->elements[0].value->traits & HAS_MARK) != 0;
    return moved;
}

static Sym moved(Move *move, Sym value) {
    Path *path = move->path;
    if (value.kind == SYM_TENSOR)
        return sym_tensor(moved_tensor(move, value.tensor));
    if (value.kind == SYM_RUN) {
        SymRun run = {moved_term(move, value.run->length), value.run->at, .item = value.run->item};
        if (move->first_local) // Its own position is no unknown of the outer item.
            moved(move, run_item(path, value.run, term_integer(path->terms, 0)));
        else
            run.item = moved(move, run.item);
        return sym_run(path, run).items[0];
    }
    move->is_irregular |= value.kind != SYM_LIST && value.kind != SYM_RUNS;
    Sym *items = NEW_ARRAY(path_arena(path), Sym, value.count);
    for (int i = 0; i < value.count && !move->is_irregular; i++)
        items[i] = moved(move, value.items[i]);
    value.items = items;
    return value;
}

Sym run_item(Path *path, const SymRun *run, const Term *position) {
    return moved(&(Move){.path = path, .from = run->at, .to = position}, run->item);
}

Status run_map(Path *path, const Expr *comprehension, Sym source, Sym *result) {
    Terms *terms = path->terms;
    if (path->context || comprehension->arg_count > 2)
        return path_unsupported(path, "a list of any length within a branch, or with a filter");
    SymRun run = {.length = source.kind == SYM_RUN ? source.run->length : source.series->length};
    bool has_items;
    TRY(path_branch(path, term_less(terms, term_integer(terms, 0), run.length), &has_items));
    *result = sym_list(0, NULL);
    if (!has_items)
        return STATUS_OK;
    int outer = path->first_local, first = path->names + 1;
    run.at = run_any_position(path, run.length);
    path->first_local = outer ? outer : first;
    path->slots[comprehension->slot] =
        source.kind == SYM_RUN ? run_item(path, source.run, run.at)
                               : sym_number(term_at(terms, source.series->item, run.at));
    Status status = sym_evaluate(path, &comprehension->args[1], &run.item);
    path->first_local = outer;
    TRY(status);
    Move move = {path, run.at, term_integer(terms, 0), first, false};
    moved(&move, run.item);
    *result = sym_run(path, run);
    return move.is_irregular ? path_unsupported(path, "a list of any length with such items")
                             : STATUS_OK;
}

// ---- The parts of a tensor

SymTensor *tensor_part(Path *path, const SymTensor *x, const Term *axis, const Term *start,
                       const Term *size) {
    Terms *terms = path->terms;
    const Term *k = axes_axis(terms), *own = axes_index(terms, k);
    const Term *is_here = term_same(terms, k, axes_mirror(terms, x->rank, axis));
    const Term *within =
        term_where(terms, term_same_as(terms, size, 1), term_integer(terms, 0), own);
    const Term *index =
        axes_function(terms, term_where(terms, is_here, term_add(terms, start, within), own));
    SymTensor *part = tensor_symbolic(path, x->dtype, 1);
    part->held_in = x->held_in;
    part->rank = x->rank;
    part->extent =
        axes_function(terms, term_where(terms, is_here, size, axes_each(terms, x->extent)));
    part->elements[0] = (Element){axes_reindex(terms, x->elements[0].value, index),
                                  axes_reindex(terms, x->elements[0].defined, index)};
    return part;
}

SymRun run_of_parts(Path *path, SymTensor *whole, const Term *axis, const Series *sizes) {
    Terms *terms = path->terms;
    const Term *at = path_variable(path, SORT_INTEGER, false);
    SymTensor *part = tensor_part(path, whole, axis, series_prefix(path, sizes, at),
                                  term_at(terms, sizes->item, at));
    return (SymRun){sizes->length, at,   sym_tensor(part),
                    whole,         axis, COPY_ARRAY(path_arena(path), Series, sizes, 1),
                    false};
}

Status run_between(Path *path, const SymRun *run, const Term *start, const Term *stop,
                   Sym *result) {
    Terms *terms = path->terms;
    bool has_items;
    TRY(path_branch(path, term_less(terms, start, stop), &has_items));
    *result = sym_list(0, NULL);
    if (!has_items)
        return STATUS_OK;
    SymRun some = {.length = term_subtract(terms, stop, start),
                   .at = path_variable(path, SORT_INTEGER, false)};
    some.item = run_item(path, run, term_add(terms, some.at, start));
    if (run->whole && !run->is_axis_open && !path->context &&
        (term_is_whole(start, 0) || stop == run->length)) {
        const Term *before = series_prefix(path, run->sizes, start);
        const Term *size = term_subtract(terms, series_prefix(path, run->sizes, stop), before);
        const Term *each =
            term_at(terms, run->sizes->item, term_add(terms, axes_axis(terms), start));
        Series sizes = {.length = some.length, .item = axes_function(terms, each)};
        some.whole = tensor_part(path, run->whole, run->axis, before, size);
        some.axis = run->axis;
        some.sizes = COPY_ARRAY(path_arena(path), Series, &sizes, 1);
    }
    *result = sym_run(path, some);
    return STATUS_OK;
}
