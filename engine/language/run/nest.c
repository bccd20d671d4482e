// Making a loop nest, by running an element with unknown coordinates. See language/nest.h.
//
// An integer that depends on the index is a DATUM_STEP. An element is an ordinary draft of rank 0,
// so ops check and type it as they do any tensor, and the nest remembers which step it stands for.
// Both branches of a condition that depends on the index are run, each under a guard.
#include "language/nest.h"

#include <assert.h>

#include "base/checked.h"
#include "language/run/run.h"

static int add_step(Interpreter *in, NestStep step) {
    Arena *arena = in->builder->arena;
    step.args = COPY_ARRAY(arena, int, step.args, step.arg_count);
    step.guard = in->nest->guard;
    PUSH(arena, in->nest->steps, step);
    return in->nest->steps.count - 1;
}

static NestStep *step_at(const Interpreter *in, int number) {
    return &in->nest->steps.items[number];
}

// ---- Integers

static Datum datum_step(int step) {
    return (Datum){.kind = DATUM_STEP, .step = step};
}

static int number_step(Interpreter *in, Dim number) {
    return add_step(in, (NestStep){NEST_NUMBER, .number = number});
}

static int unary(Interpreter *in, NestStepKind kind, int a) {
    return add_step(in, (NestStep){kind, .arg_count = 1, .args = &a});
}

static int binary(Interpreter *in, NestStepKind kind, int a, int b) {
    if (kind == NEST_AND && (a == NEST_ALWAYS || b == NEST_ALWAYS))
        return a == NEST_ALWAYS ? b : a;
    return add_step(in, (NestStep){kind, .arg_count = 2, .args = (int[]){a, b}});
}

static Status integer_step(Interpreter *in, Datum datum, int *step) {
    *step = datum.kind == DATUM_STEP ? datum.step : NEST_ALWAYS;
    if (datum.kind == DATUM_INT || datum.kind == DATUM_BOOL)
        *step = number_step(in, datum_as_dim(datum));
    else if (datum.kind != DATUM_STEP)
        return fail(in->builder->error, STATUS_INVALID,
                    "an integer that depends on the index cannot be combined with %s",
                    datum_kind_name(datum));
    return STATUS_OK;
}

static bool is_truth(const Interpreter *in, Datum datum) {
    NestStepKind kind = datum.kind == DATUM_STEP ? step_at(in, datum.step)->kind : NEST_NUMBER;
    return kind == NEST_LESS || kind == NEST_EQUAL || kind == NEST_NOT || kind == NEST_AND;
}

int64_t nest_integer(const NestStep *step, const int64_t *values) {
    int64_t a = step->arg_count > 0 ? values[step->args[0]] : 0;
    int64_t b = step->arg_count > 1 ? values[step->args[1]] : 0;
    switch (step->kind) {
    case NEST_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case NEST_SUBTRACT:
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case NEST_MULTIPLY:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case NEST_DIVIDE:
        assert(b > 0);
        return floor_div(a, b);
    case NEST_LESS:
        return a < b;
    case NEST_EQUAL:
        return a == b;
    case NEST_NOT:
        return !a;
    case NEST_AND:
        return a && b;
    case NEST_SELECT:
        return a ? b : values[step->args[2]];
    default:
        return step->number.value;
    }
}

// ---- Elements

bool nest_computes_floats(const Nest *nest) {
    for (int i = 0; i < nest->steps.count; i++)
        if (nest->steps.items[i].kind == NEST_APPLY && dtype_is_float(nest->steps.items[i].dtype))
            return true;
    return false;
}

static Datum remember(Interpreter *in, Value *value, int step) {
    *pointer_slot(&in->nest->elements, value) = COPY_ARRAY(in->builder->arena, int, &step, 1);
    return datum_tensor(value);
}

static Datum add_element(Interpreter *in, NestStep step) {
    Type type = {.dtype = step.dtype};
    return remember(in, build_placeholder(in->builder, type), add_step(in, step));
}

static Status read_tensor(Interpreter *in, Value *tensor, int rank, const int *coordinates,
                          Datum *result) {
    if (tensor->type.rank == RANK_UNKNOWN || tensor->type.dtype == DTYPE_UNKNOWN)
        return run_undecided(in, "the type of a tensor");
    if (tensor->type.rank != rank || tensor->type.sequence)
        return fail(in->builder->error, STATUS_INVALID,
                    "an element of %s needs %d coordinates, not %d",
                    type_string(in->builder->arena, tensor->type), tensor->type.rank, rank);
    *result = add_element(in, (NestStep){NEST_READ, tensor->type.dtype, .arg_count = rank,
                                         .args = coordinates, .tensor = tensor});
    return STATUS_OK;
}

// A tensor of rank 0 from outside the nest is the same element at every index.
static Status element_step(Interpreter *in, Datum datum, int *step) {
    *step = NEST_ALWAYS;
    if (datum.kind != DATUM_TENSOR)
        return run_mismatch(in, "an element", datum);
    if (!pointer_get(&in->nest->elements, datum.tensor))
        TRY(read_tensor(in, datum.tensor, 0, NULL, &datum));
    *step = *(const int *)pointer_get(&in->nest->elements, datum.tensor);
    return STATUS_OK;
}

static Status note_draft(Builder *builder, const Node *node, void *context, ValueList *outputs) {
    (void)builder, (void)outputs;
    return nest_note_node(context, node);
}

Status nest_note_node(Interpreter *in, const Node *node) {
    bool takes_element = false;
    for (int i = 0; i < node->input_count; i++)
        takes_element |= pointer_get(&in->nest->elements, node->inputs[i]) != NULL;
    if (!takes_element)
        return STATUS_OK;
    int *args = NEW_ARRAY(in->builder->arena, int, node->input_count + 1);
    if (node->op->expand) {
        ValueList results;
        TRY(expand_node(in->builder, node, &results));
        TRY(transform_drafts(in->builder, (ValueList){node->inputs, node->input_count}, &results,
                             note_draft, in));
        for (int i = 0; i < node->output_count; i++) {
            TRY(element_step(in, datum_tensor(results.items[i]), args));
            remember(in, node->outputs[i], *args);
        }
        return STATUS_OK;
    }
    if (!(node->op->flags & OP_ELEMENTWISE) && node->op->id != OP_IDENTITY)
        return fail(in->builder->error, STATUS_INVALID,
                    "%s is not elementwise, so it cannot take an element", node->op->name);
    for (int i = 0; i < node->operand_count; i++)
        TRY(element_step(in, datum_tensor(node->inputs[i]), &args[i]));
    NestStep step = {NEST_APPLY, node->outputs[0]->type.dtype, .arg_count = node->operand_count,
                     .args = args, .node = node};
    remember(in, node->outputs[0], add_step(in, step));
    return STATUS_OK;
}

Status nest_convert(Interpreter *in, Datum integer, DType dtype, Value **element) {
    NestStep step = {NEST_CONVERT, DTYPE_INT64, .arg_count = 1, .args = &integer.step};
    Value *whole = add_element(in, step).tensor;
    in->builder->status = STATUS_OK;
    *element = build_cast(in->builder, whole, dtype);
    TRY(in->builder->status);
    return *element == whole ? STATUS_OK : nest_note_node(in, (*element)->producer);
}

Status run_element(Interpreter *in, const Expr *expr, Datum *result) {
    Datum tensor, index;
    TRY(run_expr(in, &expr->args[0], &tensor));
    TRY(run_expr(in, &expr->args[1], &index));
    TRY(run_need_list(in, index));
    if (!in->nest || tensor.kind != DATUM_TENSOR || pointer_get(&in->nest->elements, tensor.tensor))
        return fail(in->builder->error, STATUS_INVALID, "only a whole tensor has elements to read");
    int *coordinates = NEW_ARRAY(in->builder->arena, int, index.count);
    for (int i = 0; i < index.count; i++) {
        bool is_element = index.items[i].kind == DATUM_TENSOR;
        TRY((is_element ? element_step : integer_step)(in, index.items[i], &coordinates[i]));
        if (is_element && !dtype_in(step_at(in, coordinates[i])->dtype, DTYPES_INDEX))
            return fail(in->builder->error, STATUS_INVALID,
                        "an element that is a coordinate must be int32 or int64");
    }
    return read_tensor(in, tensor.tensor, index.count, coordinates, result);
}

// ---- Operators

Status nest_arithmetic(Interpreter *in, ExprKind kind, Datum left, Datum right, Datum *result) {
    int a, b;
    TRY(integer_step(in, left, &a));
    TRY(integer_step(in, right, &b));
    if (kind == EXPR_ADD || kind == EXPR_SUBTRACT || kind == EXPR_MULTIPLY) {
        *result = datum_step(binary(in,
                                    kind == EXPR_ADD        ? NEST_ADD
                                    : kind == EXPR_SUBTRACT ? NEST_SUBTRACT
                                                            : NEST_MULTIPLY,
                                    a, b));
        return STATUS_OK;
    }
    if (kind == EXPR_DIVIDE || right.kind != DATUM_INT ||
        dim_less(dim_of(0), right.integer) == TRUTH_NO)
        return fail(in->builder->error, STATUS_INVALID,
                    "an index is divided with // or %%, by a positive number that is the same at "
                    "every index");
    int quotient = binary(in, NEST_DIVIDE, a, b);
    *result =
        datum_step(kind == EXPR_FLOOR_DIVIDE
                       ? quotient
                       : binary(in, NEST_SUBTRACT, a, binary(in, NEST_MULTIPLY, quotient, b)));
    return STATUS_OK;
}

Datum nest_not(Interpreter *in, Datum step) {
    return datum_step(unary(in, NEST_NOT, step.step));
}

Status nest_compare(Interpreter *in, ExprKind kind, Datum left, Datum right, Datum *result) {
    int a, b;
    TRY(integer_step(in, left, &a));
    if (kind == EXPR_IN || kind == EXPR_NOT_IN) {
        int absent = NEST_ALWAYS;
        for (int i = 0; i < right.count; i++) {
            TRY(integer_step(in, right.items[i], &b));
            absent =
                binary(in, NEST_AND, absent, unary(in, NEST_NOT, binary(in, NEST_EQUAL, a, b)));
        }
        *result = datum_step(kind == EXPR_IN ? unary(in, NEST_NOT, absent) : absent);
        return STATUS_OK;
    }
    TRY(integer_step(in, right, &b));
    bool swaps = kind == EXPR_GREATER || kind == EXPR_LESS_EQUAL;
    *result = datum_step(kind == EXPR_EQUAL || kind == EXPR_NOT_EQUAL
                             ? binary(in, NEST_EQUAL, a, b)
                             : binary(in, NEST_LESS, swaps ? b : a, swaps ? a : b));
    if (kind == EXPR_NOT_EQUAL || kind == EXPR_LESS_EQUAL || kind == EXPR_GREATER_EQUAL)
        *result = nest_not(in, *result);
    return STATUS_OK;
}

Status nest_select(Interpreter *in, Datum condition, Datum a, Datum b, Datum *result) {
    int args[3] = {condition.step};
    NestStep step = {NEST_SELECT, .arg_count = 3, .args = args};
    bool of_elements = a.kind == DATUM_TENSOR;
    TRY((of_elements ? element_step : integer_step)(in, a, &args[1]));
    TRY((of_elements ? element_step : integer_step)(in, b, &args[2]));
    step.dtype = step_at(in, args[1])->dtype;
    if (step.dtype != step_at(in, args[2])->dtype)
        return fail(in->builder->error, STATUS_INVALID, "one branch gives %s and the other %s",
                    dtype_name(step.dtype), dtype_name(step_at(in, args[2])->dtype));
    if (of_elements)
        *result = add_element(in, step);
    else if (args[2] == args[0] && is_truth(in, condition) && is_truth(in, a))
        *result = datum_step(binary(in, NEST_AND, args[0], args[1]));
    else
        *result = datum_step(add_step(in, step));
    return STATUS_OK;
}

Status nest_run_if(Interpreter *in, Datum condition, const Expr *expr, Datum *result) {
    int outer = in->nest->guard;
    in->nest->guard = binary(in, NEST_AND, outer, condition.step);
    Status status = run_expr(in, expr, result);
    in->nest->guard = outer;
    return status;
}

bool nest_takes_builtin(Builtin builtin, Datum argument) {
    bool of_list = builtin == BUILTIN_ALL || builtin == BUILTIN_ANY || builtin == BUILTIN_MIN ||
                   builtin == BUILTIN_MAX;
    for (int i = 0; of_list && argument.kind == DATUM_LIST && i < argument.count; i++)
        if (argument.items[i].kind == DATUM_STEP)
            return true;
    return builtin == BUILTIN_ABS && argument.kind == DATUM_STEP;
}

Status nest_builtin(Interpreter *in, Builtin builtin, Datum argument, Datum *result) {
    if (builtin == BUILTIN_ABS) {
        Datum both[2] = {argument};
        TRY(run_negate(in, argument, &both[1]));
        return nest_builtin(in, BUILTIN_MAX, datum_list(2, both), result);
    }
    if (builtin == BUILTIN_ALL || builtin == BUILTIN_ANY) {
        int all = NEST_ALWAYS, one;
        for (int i = 0; i < argument.count; i++) {
            TRY(integer_step(in, argument.items[i], &one));
            if (builtin == BUILTIN_ANY)
                one = unary(in, NEST_NOT, one);
            else if (!is_truth(in, datum_step(one)))
                one = unary(in, NEST_NOT, unary(in, NEST_NOT, one));
            all = binary(in, NEST_AND, all, one);
        }
        *result = builtin == BUILTIN_ALL ? datum_step(all) : nest_not(in, datum_step(all));
        return STATUS_OK;
    }
    *result = argument.items[0];
    for (int i = 1; i < argument.count; i++) {
        Datum better, item = argument.items[i];
        TRY(nest_compare(in, builtin == BUILTIN_MAX ? EXPR_GREATER : EXPR_LESS, item, *result,
                         &better));
        TRY(nest_select(in, better, item, *result, result));
    }
    return STATUS_OK;
}

// ---- Comprehensions

// Binds a comprehension's variable and runs its filter, which may never hold: then `passes` is -1.
static Status run_filter(Interpreter *in, const Expr *each, Datum value, int *passes) {
    Datum filter = datum_bool(true);
    bool holds = true;
    in->slots[each->slot] = value;
    if (each->arg_count > 2)
        TRY(run_expr(in, &each->args[2], &filter));
    if (filter.kind != DATUM_STEP)
        TRY(run_need_truth(in, filter, &holds));
    *passes = filter.kind == DATUM_STEP ? filter.step : holds ? NEST_ALWAYS : -1;
    return STATUS_OK;
}

// Where no item passes, the result is read from an empty tensor, which is an error.
Status run_next(Interpreter *in, const Expr *expr, Datum *result) {
    const Expr *each = &expr->args[0];
    Datum source;
    TRY(run_expr(in, &each->args[0], &source));
    TRY(run_need_list(in, source));
    if (!in->nest)
        return fail(in->builder->error, STATUS_INVALID, "next() stands only within an element");
    Datum *items = NEW_ARRAY(in->builder->arena, Datum, source.count + 1);
    int *passes = NEW_ARRAY(in->builder->arena, int, source.count + 1);
    int count = 0, outer = in->nest->guard;
    for (int i = 0; i < source.count && (count == 0 || passes[count - 1] != NEST_ALWAYS); i++) {
        TRY(run_filter(in, each, source.items[i], &passes[count]));
        if (passes[count] < 0)
            continue;
        TRY(nest_run_if(in, datum_step(passes[count]), &each->args[1], &items[count]));
        in->nest->guard =
            binary(in, NEST_AND, in->nest->guard, unary(in, NEST_NOT, passes[count++]));
    }
    if (count == 0 || items[0].kind != DATUM_TENSOR)
        return fail(in->builder->error, STATUS_INVALID, "next() finds no element");
    Value *empty;
    TRY(run_make_tensor(in, datum_list(0, NULL), items[0].tensor->type.dtype, &empty));
    TRY(read_tensor(in, empty, 1, (int[]){NEST_ALWAYS}, result));
    in->nest->guard = outer;
    while (count-- > 0)
        TRY(nest_select(in, datum_step(passes[count]), items[count], *result, result));
    return STATUS_OK;
}

// Adds the coordinates, and guards the body against a loop that has no turns.
static Status add_coordinates(Interpreter *in, Datum shape, Datum *index) {
    Datum *coordinates;
    TRY(run_new_list(in, shape.count, &coordinates, index));
    for (int i = 0; i < shape.count; i++) {
        Datum size = shape.items[i];
        if (size.kind != DATUM_INT)
            return run_mismatch(in, "a size", size);
        if (dim_less(size.integer, dim_of(0)) == TRUTH_YES)
            return fail(in->builder->error, STATUS_INVALID, "ndindex is given a negative size");
        coordinates[i] =
            datum_step(add_step(in, (NestStep){NEST_COORDINATE, .number = size.integer}));
    }
    for (int i = 0; i < shape.count; i++) {
        Dim size = shape.items[i].integer;
        if (dim_less(dim_of(0), size) != TRUTH_YES)
            in->nest->guard =
                binary(in, NEST_AND, in->nest->guard,
                       binary(in, NEST_LESS, number_step(in, dim_of(0)), number_step(in, size)));
    }
    return STATUS_OK;
}

// Corrupt code could otherwise read a step after its loop has ended.
static void forget_variables(Interpreter *in, const Expr *expr) {
    if (expr->kind == EXPR_LET || expr->kind == EXPR_COMPREHENSION)
        in->slots[expr->slot] = (Datum){0};
    for (int i = 0; i < expr->arg_count; i++)
        forget_variables(in, &expr->args[i]);
}

static Status run_loop(Interpreter *in, const Expr *expr, Datum *result) {
    const Expr *each = &expr->args[0];
    Datum shape, index, item;
    TRY(run_expr(in, &each->args[0], &shape));
    TRY(run_need_list(in, shape));
    int outer = in->nest->guard, args[2];
    int loop = add_step(in, (NestStep){.kind = NEST_LOOP});
    TRY(add_coordinates(in, shape, &index));
    TRY(run_filter(in, each, index, &args[1]));
    if (args[1] < 0) // The item still says what the dtype is.
        args[1] = number_step(in, dim_of(0));
    TRY(nest_run_if(in, datum_step(args[1]), &each->args[1], &item));
    TRY(element_step(in, item, &args[0]));
    in->nest->guard = outer;
    forget_variables(in, each);
    NestStep *step = step_at(in, loop);
    *step = (NestStep){NEST_LOOP,
                       step_at(in, args[0])->dtype,
                       outer,
                       COUNT_OF(args),
                       COPY_ARRAY(in->builder->arena, int, args, COUNT_OF(args)),
                       .loop = {ndindex_reduction(expr), shape.count, in->nest->steps.count}};
    const Op *reduction = op_of(in->builder->ops, step->loop.reduction);
    if (!dtype_in(step->dtype, reduction->operands[0].dtypes))
        return fail(in->builder->error, STATUS_INVALID, "%s cannot take %s", reduction->name,
                    dtype_name(step->dtype));
    *result = remember(in, build_placeholder(in->builder, (Type){.dtype = step->dtype}), loop);
    return STATUS_OK;
}

Status run_ndindex(Interpreter *in, const Expr *expr, Datum *result) {
    if ((expr->builtin == BUILTIN_TENSOR) != !in->nest)
        return fail(in->builder->error, STATUS_INVALID, "the compiled rule is malformed");
    if (in->nest)
        return run_loop(in, expr, result);
    Nest own, *nest = in->unexpanded ? in->unexpanded : &own;
    *nest = (Nest){.elements = {.arena = in->builder->arena}};
    in->nest = nest;
    number_step(in, dim_of(1));
    Status status = run_loop(in, expr, result);
    in->nest = NULL;
    TRY(status);
    *result = datum_tensor(NULL);
    return in->unexpanded ? STATUS_OK : nest_expand(in->builder, nest, &result->tensor);
}
