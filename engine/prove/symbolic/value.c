// Making symbolic values, and converting them as the language does.
#include <math.h>

#include "prove/symbolic/path.h"
#include "prove/terms/axes.h"

static Sort float_sort(const Path *path) {
    return element_sort(path->arithmetic, DTYPE_FLOAT64);
}

Sym sym_integer(Path *path, int64_t value) {
    return sym_number(term_integer(path->terms, value));
}

Sym sym_float(Path *path, double value, bool single) {
    if (path->arithmetic.real && isnan(value))
        return (Sym){.kind = SYM_NAN};
    Sym number = sym_number(term_number(path->terms, float_sort(path), value, single));
    if (path->arithmetic.real)
        number.rounded = COPY_ARRAY(path_arena(path), double, &value, 1);
    return number;
}

Sym sym_string(Path *path, const char *string) {
    return (Sym){.kind = SYM_STRING,
                 .term = term_integer(path->terms, (int64_t)(hash_string(string) >> 2)),
                 .string = string};
}

Sym sym_tensors(Path *path, TensorList tensors) {
    Sym *items = NEW_ARRAY(path_arena(path), Sym, tensors.count);
    Sym list = sym_list(tensors.count, items);
    for (int i = 0; i < tensors.count; i++) {
        SymRun *run = tensors.items[i]->run;
        items[i] = run ? (Sym){.kind = SYM_RUN, .run = run} : sym_tensor(tensors.items[i]);
        list.kind = run ? SYM_RUNS : list.kind;
    }
    return list;
}

static Status tensor_attr(Path *path, const Tensor *tensor, Sym *sym) {
    if (tensor->count != 1 || tensor->rank > 1)
        return path_unsupported(path, "a tensor as a parameter");
    Sym *only = NEW(path_arena(path), Sym);
    *only = dtype_is_float(tensor->dtype)
                ? sym_float(path, tensor_float(tensor, 0), tensor->dtype == DTYPE_FLOAT32)
                : sym_integer(path, tensor_int(tensor, 0));
    *sym = sym_tensor(NULL);
    return path->domain->constant(path, tensor->rank ? sym_list(1, only) : *only, tensor->dtype,
                                  &sym->tensor);
}

Status sym_of_attr(Path *path, Attr attr, bool single, Sym *sym) {
    *sym = (Sym){0};
    if (attr.kind == ATTR_INT)
        *sym = sym_integer(path, attr.integer);
    else if (attr.kind == ATTR_FLOAT)
        *sym = sym_float(path, attr.real, single && attr.real == (float)attr.real);
    else if (attr.kind == ATTR_STRING)
        *sym = sym_string(path, attr.string);
    else if (attr.kind == ATTR_DTYPE)
        *sym = (Sym){.kind = SYM_DTYPE, .dtype = attr.dtype};
    else if (attr.kind == ATTR_TENSOR)
        return tensor_attr(path, attr.tensor, sym);
    else if (attr.kind == ATTR_INPUT)
        return path_unsupported(path, "a parameter that is not known");
    if (attr.kind != ATTR_INTS && attr.kind != ATTR_FLOATS)
        return STATUS_OK;
    Sym *items = NEW_ARRAY(path_arena(path), Sym, attr.count);
    for (int i = 0; i < attr.count; i++)
        items[i] = attr.kind == ATTR_INTS ? sym_integer(path, attr.ints[i])
                                          : sym_float(path, attr.floats[i], single);
    *sym = sym_list(attr.count, items);
    return STATUS_OK;
}

Status sym_as_tensors(Path *path, Sym sym, TensorList *tensors) {
    Sym list = sym.kind == SYM_LIST || sym.kind == SYM_RUNS ? sym : sym_list(1, &sym);
    *tensors = (TensorList){NEW_ARRAY(path_arena(path), SymTensor *, list.count), list.count};
    for (int i = 0; i < list.count; i++) {
        SymRun *run = list.items[i].kind == SYM_RUN ? list.items[i].run : NULL;
        Sym item = run ? run_item(path, run, term_integer(path->terms, 0)) : list.items[i];
        if (item.kind != SYM_TENSOR)
            return path_unsupported(path, "a result that is not a tensor");
        tensors->items[i] = item.tensor;
        if (run)
            item.tensor->run = run;
    }
    return STATUS_OK;
}

Status sym_as_truth(Path *path, Sym sym, const Term **truth) {
    *truth = term_bool(path->terms, sym.kind == SYM_RUNS);
    if (sym.kind == SYM_RUNS)
        return STATUS_OK;
    if (sym.kind != SYM_NUMBER && !sym_is_list(sym))
        return path_unsupported(path, "a condition of this kind");
    if (sym.kind == SYM_NUMBER && sym.rounded) {
        *truth = term_bool(path->terms, *sym.rounded != 0);
        return STATUS_OK;
    }
    *truth = term_cast(path->terms, sym_is_list(sym) ? list_length(path, sym) : sym.term, SORT_BOOL,
                       false);
    return STATUS_OK;
}

Status sym_as_integer(Path *path, Sym sym, const Term **integer) {
    *integer = path->terms->no;
    if (sym.kind != SYM_NUMBER || sym.term->sort == float_sort(path))
        return path_unsupported(path, "an integer of this kind");
    *integer = term_cast(path->terms, sym.term, SORT_INTEGER, false);
    return STATUS_OK;
}

Status sym_as_float(Path *path, Sym sym, const Term **number) {
    *number = path->terms->no;
    if (sym.kind != SYM_NUMBER)
        return path_unsupported(path, "a number of this kind");
    *number = term_cast(path->terms, sym.term, float_sort(path), false);
    return STATUS_OK;
}

static const Term *integer_fits(Terms *terms, const Term *integer, DType dtype) {
    if (integer->kind == OP_CAST && sort_holds(dtype, integer->args[0]->sort))
        return terms->yes;
    // Every integer of the language fits in 64 bits.
    const Term *fits = terms->yes;
    if (dtype != DTYPE_INT64)
        fits = term_at_most(terms, term_integer(terms, dtype_min(dtype)), integer);
    if (dtype_size(dtype) < 8)
        fits =
            term_and(terms, fits,
                     term_at_most(terms, integer, term_integer(terms, (int64_t)dtype_max(dtype))));
    return fits;
}

Status sym_as_element(Path *path, Sym sym, DType dtype, Element *element) {
    Terms *terms = path->terms;
    Sort sort = element_sort(path->arithmetic, dtype);
    *element = element_whole(path->arithmetic, dtype, 0);
    if (sym.kind == SYM_NAN) {
        element->defined = terms->no;
        return dtype_is_float(dtype) ? STATUS_OK : STATUS_INVALID;
    }
    if (sym.kind != SYM_NUMBER)
        return path_unsupported(path, "an operand of this kind");
    const Term *number = sym.term;
    if (sym.rounded && !dtype_is_float(dtype)) // It is the double that must be whole.
        number = term_number(terms, DTYPE_FLOAT64, *sym.rounded, false);
    element->value = term_cast(terms, number, sort, false);
    if (dtype_is_float(dtype) || number->sort == SORT_BOOL)
        return STATUS_OK;
    if (number->sort == SORT_INTEGER)
        return path_require(path, integer_fits(terms, number, dtype));
    const Term *whole = term_equal(terms, term_unary(terms, OP_FLOOR, number), number);
    if (dtype == DTYPE_BOOL)
        return path_require(
            path, term_equal(terms, number, term_cast(terms, element->value, number->sort, false)));
    Element cast = element_cast(path->arithmetic, element_of(path->arithmetic, number),
                                DTYPE_FLOAT64, dtype, false);
    return path_require(path, term_and(terms, whole, cast.defined));
}

Sym sym_of_element(Path *path, const Term *value) {
    value = term_unmark(path->terms, term_substitute(path->terms, value, &path->fixed), 1);
    Sort sort = value->sort == SORT_BOOL    ? SORT_BOOL
                : sort_is_word(value->sort) ? SORT_INTEGER
                                            : float_sort(path);
    return sym_number(term_cast(path->terms, value, sort, false));
}

SymTensor *tensor_symbolic(Path *path, DType dtype, int count) {
    SymTensor *tensor = NEW(path_arena(path), SymTensor);
    tensor->dtype = tensor->held_in = tensor->type.dtype = dtype;
    tensor->count = count;
    tensor->elements = NEW_ARRAY(path_arena(path), Element, count);
    path->terms->work += 4 + count;
    return tensor;
}

SymTensor *tensor_duplicate(Path *path, const SymTensor *tensor) {
    SymTensor *copy = COPY_ARRAY(path_arena(path), SymTensor, tensor, 1);
    copy->elements = COPY_ARRAY(path_arena(path), Element, tensor->elements, tensor->count);
    copy->name = copy->tag = 0;
    copy->is_constant = NULL;
    copy->reshaped_from = NULL;
    copy->run = NULL;
    copy->kept = NULL;
    return copy;
}

Status leaf_element(Path *path, const SymTensor *leaf, const Term *position, Element *element) {
    Terms *terms = path->terms;
    Sort sort = element_sort(path->arithmetic, leaf->dtype);
    bool is_zero = false;
    if (leaf->literal) {
        TRY(sym_as_element(path, *leaf->literal, leaf->dtype, element));
        is_zero = dtype_in((DType)sort, DTYPES_FLOAT) && term_is_constant(element->value) &&
                  term_double(element->value) == 0;
        if (!is_zero)
            return STATUS_OK;
    }
    // With known sizes, each element is a variable of its own.
    const Term *unknown = leaf->rank
                              ? term_apply(terms, SYMBOL_VARIABLE, leaf->name,
                                           is_zero ? SORT_BOOL : sort, 1, &position)
                              : term_variable(terms, (int64_t)leaf->name << 16 | position->value,
                                              is_zero ? SORT_BOOL : sort);
    *element = element_of(path->arithmetic, unknown);
    if (is_zero) // The literal matches either zero.
        element->value = term_where(terms, unknown, term_number(terms, sort, -0.0, false),
                                    term_whole(terms, sort, 0));
    return STATUS_OK;
}

void tensor_take_marks(Path *path, SymTensor *marked) {
    const SymTensor *operand = marked->stands_for;
    marked->dtype = operand->dtype;
    marked->held_in = operand->held_in;
    for (int i = 0; i < marked->count; i++) {
        marked->elements[i] = operand->elements[i];
        if (marked->elements[i].value->sort == SORT_REAL)
            marked->elements[i].value =
                term_mark(path->terms, marked->tag, i, marked->elements[i].value);
    }
}

SymTensor *tensor_without_marks(Path *path, const SymTensor *tensor, int first_tag) {
    SymTensor *plain = tensor_duplicate(path, tensor);
    for (Element *element = plain->elements; element < plain->elements + plain->count; element++)
        *element = (Element){term_unmark(path->terms, element->value, first_tag),
                             term_unmark(path->terms, element->defined, first_tag)};
    if (plain->rank && !(tensor->elements[0].value->traits & HAS_MARK)) {
        plain->reshaped_from = tensor_origin(tensor);
        plain->is_by_position = tensor->reshaped_from && tensor->is_by_position;
    }
    return plain;
}

Status tensor_settle(Path *path, SymTensor *tensor, DTypeSet allowed) {
    if (tensor->dtype == DTYPE_UNKNOWN && tensor->stands_for) {
        TRY(tensor_settle(path, tensor->stands_for, allowed));
        tensor_take_marks(path, tensor);
    }
    if (tensor->dtype != DTYPE_UNKNOWN || allowed == 0)
        return dtype_in(tensor->dtype, allowed) ? STATUS_OK : STATUS_INVALID;
    if (path->context)
        return path_unsupported(path, "a dtype that only a branch asks for");
    // On the right side, a dtype that is not allowed is a case that must fail.
    if (tensor->typed_like)
        TRY(tensor_settle(path, tensor->typed_like, allowed));
    tensor->dtype = tensor->held_in =
        tensor->typed_like ? tensor->typed_like->dtype
                           : path_choose_dtype(path, path->proving ? DTYPES_ALL : allowed);
    // A literal that its type cannot hold is no match, on whichever side it is first asked for.
    bool proving = path->proving;
    path->proving = false;
    const Term *defined = tensor->elements[0].defined;
    Status status = leaf_element(path, tensor, axes_own_position(path->terms, tensor->extent),
                                 &tensor->elements[0]);
    if (defined)
        tensor->elements[0].defined = defined;
    path->proving = proving;
    path->rejected |= status == STATUS_INVALID;
    return status == STATUS_OK ? tensor_settle(path, tensor, allowed) : status;
}
