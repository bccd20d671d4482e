// MatMul, the convolutions and the pools, unrolled.
#include "base/checked.h"
#include "prove/sized/sized.h"

typedef VEC(Element) ElementVec;

static int64_t size_of(Type type, int axis) {
    return type.dims[axis].value;
}

static int64_t count_from(Type type, int first_axis) {
    int64_t count = 1;
    for (int axis = first_axis; axis < type.rank; axis++)
        count *= size_of(type, axis);
    return count;
}

// The matrix of an operand that one of the result's is made from.
static int64_t batch_of(Type operand, Type result, int result_axes, int64_t batch) {
    int64_t source = 0, stride = 1;
    for (int back = 1; back <= operand.rank - 2; back++) {
        int64_t size = size_of(result, result_axes - back),
                own = size_of(operand, operand.rank - 2 - back);
        source += own == 1 ? 0 : batch % size * stride;
        batch /= size;
        stride *= own;
    }
    return source;
}

static void multiply_matrices(Path *path, const Node *node, const SymTensor *a, const SymTensor *b,
                              SymTensor *result) {
    int64_t depth = size_of(a->type, a->type.rank - 1);
    int64_t rows = a->type.rank > 1 ? size_of(a->type, a->type.rank - 2) : 1;
    int64_t columns = b->type.rank > 1 ? size_of(b->type, b->type.rank - 1) : 1;
    int batch_axes = result->type.rank - (a->type.rank > 1) - (b->type.rank > 1);
    Element *products = NEW_ARRAY(path_arena(path), Element, depth + 1);
    for (int64_t at = 0; at < result->count; at++) {
        int64_t batch = at / columns / rows;
        int64_t row =
            batch_of(a->type, result->type, batch_axes, batch) * rows + at / columns % rows;
        int64_t first =
            batch_of(b->type, result->type, batch_axes, batch) * depth * columns + at % columns;
        for (int64_t k = 0; k < depth; k++)
            products[k] =
                element_summand(path->arithmetic, (OpCode)node->op->id,
                                a->elements[row * depth + k], b->elements[first + k * columns]);
        result->elements[at] =
            element_total(path->arithmetic, OP_REDUCE_SUM, result->dtype, (int)depth, products);
    }
}

enum { IN_PADS = -1, BEYOND_PADS = -2 };

// The cell of the image under one tap of the window at one position. `stops` has the positions'
// spatial sizes.
static int64_t cell_under(const Attr *params, Type image, Type stops, int64_t position,
                          int64_t tap) {
    int count = image.rank - 2;
    int64_t cell = 0, stride = 1, outside = 0;
    for (int axis = count - 1; axis >= 0; axis--) {
        int64_t taps = params[WINDOW_KERNEL_SHAPE].ints[axis], size = size_of(image, axis + 2);
        int64_t at = position % size_of(stops, axis + 2) * params[WINDOW_STRIDES].ints[axis] +
                     tap % taps * params[WINDOW_DILATIONS].ints[axis] -
                     params[WINDOW_PADS].ints[axis];
        if (at < 0 || at >= size)
            outside =
                min_i64(outside,
                        at < size + params[WINDOW_PADS].ints[axis + count] ? IN_PADS : BEYOND_PADS);
        cell += at * stride;
        stride *= size;
        position /= size_of(stops, axis + 2);
        tap /= taps;
    }
    return outside ? outside : cell;
}

// Adds each product of an element of x and a weight to the list of the result that it goes to.
static void list_products(Path *path, const Node *node, TensorList operands, Type out,
                          ElementVec *lists) {
    const SymTensor *x = operands.items[0], *w = operands.items[1];
    bool transposed = node->op->id == OP_CONV_TRANSPOSE;
    // A transposed convolution is one from its result to its operand, read the other way.
    Type image = transposed ? out : x->type, stops = transposed ? x->type : out;
    int64_t taps = count_from(w->type, 2), cells = count_from(image, 2),
            positions = count_from(stops, 2);
    int64_t filters = size_of(w->type, 0), depth = size_of(w->type, 1);
    int64_t per_group = filters / node->params[CONV_GROUP].integer;
    for (int64_t stop = 0; stop < count_from(stops, 0); stop++) {
        int64_t filter = stop / positions % filters, item = stop / positions / filters;
        for (int64_t weight = 0; weight < depth * taps; weight++) {
            int64_t cell = cell_under(node->params, image, stops, stop % positions, weight % taps);
            int64_t channel = filter / per_group * depth + weight / taps;
            int64_t place = (item * size_of(image, 1) + channel) * cells + cell;
            if (cell < 0 && transposed)
                continue;
            Element input = cell < 0 ? element_whole(path->arithmetic, x->dtype, 0)
                                     : x->elements[transposed ? stop : place];
            PUSH(path_arena(path), lists[transposed ? place : stop],
                 element_summand(path->arithmetic, (OpCode)node->op->id, input,
                                 w->elements[filter * depth * taps + weight]));
        }
    }
}

static void convolve(Path *path, const Node *node, TensorList operands, SymTensor *result) {
    ElementVec *lists = NEW_ARRAY(path_arena(path), ElementVec, result->count);
    if (result->count > 0)
        list_products(path, node, operands, result->type, lists);
    for (int at = 0; at < result->count; at++) {
        int64_t channel = at / count_from(result->type, 2) % size_of(result->type, 1);
        if (operands.count > 2)
            PUSH(path_arena(path), lists[at],
                 element_summand(path->arithmetic, (OpCode)node->op->id,
                                 operands.items[2]->elements[channel],
                                 element_whole(path->arithmetic, result->dtype, 1)));
        result->elements[at] = element_total(path->arithmetic, OP_REDUCE_SUM, result->dtype,
                                             lists[at].count, lists[at].items);
    }
}

static Status pool(Path *path, const Node *node, const SymTensor *x, SymTensor *result) {
    bool averages = node->op->id == OP_AVERAGE_POOL;
    int64_t taps = 1, positions = count_from(result->type, 2);
    for (int axis = 0; axis < x->type.rank - 2; axis++)
        if (!checked_mul(taps, node->params[WINDOW_KERNEL_SHAPE].ints[axis], &taps) ||
            taps > INT16_MAX)
            return path_unsupported(path, "a large window");
    Element *window = NEW_ARRAY(path_arena(path), Element, taps);
    for (int at = 0; at < result->count; at++) {
        int count = 0, counted = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t cell = cell_under(node->params, x->type, result->type, at % positions, tap);
            if (cell >= 0)
                window[count++] = x->elements[at / positions * count_from(x->type, 2) + cell];
            counted += cell >= 0 || (averages && cell == IN_PADS &&
                                     node->params[AVERAGE_POOL_COUNT_INCLUDE_PAD].integer);
        }
        for (int i = 0; averages && i < count; i++)
            window[i] = element_summand(path->arithmetic, OP_AVERAGE_POOL, window[i],
                                        element_whole(path->arithmetic, x->dtype, 1));
        Element total = element_total(path->arithmetic, averages ? OP_REDUCE_SUM : OP_REDUCE_MAX,
                                      x->dtype, count, window);
        if (averages && sort_is_float(total.value->sort)) // It is rounded only once.
            total.value =
                term_apply(path->terms, SYMBOL_OPAQUE, OPAQUE_TOTAL, total.value->sort, 2,
                           (const Term *[]){total.value, term_integer(path->terms, counted)});
        else if (averages)
            total = element_binary(path->arithmetic, OP_DIV, total,
                                   element_whole(path->arithmetic, x->dtype, counted));
        result->elements[at] = total;
    }
    return STATUS_OK;
}

Status sized_window_op(Path *path, const Node *node, TensorList operands, SymTensor *result) {
    if (node->op->id == OP_MATMUL)
        multiply_matrices(path, node, operands.items[0], operands.items[1], result);
    else if (node->params[WINDOW_PADS].kind != ATTR_INTS)
        return path_unsupported(path, "pads that are not known");
    else if (node->op->id == OP_CONV || node->op->id == OP_CONV_TRANSPOSE)
        convolve(path, node, operands, result);
    else
        return pool(path, node, operands.items[0], result);
    return STATUS_OK;
}
