// Seeded inputs. Floats are standard normal; what an integer may be depends on who reads it.
#include "api/execution/feeds.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/random.h"

enum { PLAIN_INTEGER_LIMIT = 8, UNSURE_INDEX_LIMIT = 2, MAX_FOLLOWED_VALUES = 256 };

#define MAX_OUTLINED_ELEMENTS (INT64_C(1) << 40)

// ---- The range of an integer input

typedef struct Range {
    int64_t least, limit; // The limit is beyond the range; INT64_MAX until something bounds it.
} Range;

typedef struct Followed {
    const Value *value;
    bool unchanged; // It holds the input's own elements.
} Followed;

// The size of the smallest axis that the node's second operand may index; 0 if it is no index.
static int64_t indexed_size(const Node *node) {
    const char *name = node->op->name;
    bool is_loss = string_ends_with(name, "Loss");
    if (!string_starts_with(name, "Gather") && !string_starts_with(name, "Scatter") && !is_loss)
        return 0;
    Type data = node->inputs[0]->type;
    int param = op_param_index(node->op, "axis");
    int64_t axis = is_loss ? 1 : -1, size = data.rank < 1 ? 1 : INT64_MAX;
    if (param >= 0 && node->params[param].kind == ATTR_INT &&
        node->params[param].integer < data.rank)
        axis = node->params[param].integer;
    for (int i = 0; i < data.rank; i++)
        if (axis < 0 || i == axis)
            size = min_i64(size, dim_known(data.dims[i]) ? data.dims[i].value : 1);
    return size == INT64_MAX ? 1 : max_i64(size, 1);
}

static void narrow_for_reader(Range *range, const Node *reader, bool unchanged) {
    int64_t size = indexed_size(reader);
    if (size)
        range->limit = min_i64(range->limit, unchanged ? size : min_i64(size, UNSURE_INDEX_LIMIT));
    if (unchanged && (reader->op->id == OP_DIV || reader->op->id == OP_MOD))
        range->least = 1;
}

static Range integer_range(const Value *input) {
    Range range = {0, INT64_MAX};
    Followed queue[MAX_FOLLOWED_VALUES] = {{input, true}};
    int count = 1;
    for (int next = 0; next < count; next++) {
        for (const Use *use = queue[next].value->uses; use; use = use->next) {
            const Node *reader = use->node;
            if (node_is_results(reader) || reader->op->flags & OP_READS_SHAPE)
                continue;
            if (use - reader->uses == 1 && reader->inputs[0])
                narrow_for_reader(&range, reader, queue[next].unchanged);
            bool unchanged =
                queue[next].unchanged && (reader->op->flags & OP_VIEW || reader->op->id == OP_CAST);
            for (int i = 0; i < reader->output_count && count < MAX_FOLLOWED_VALUES; i++)
                if (reader->outputs[i] && dtype_in(reader->outputs[i]->type.dtype, DTYPES_INTEGER))
                    queue[count++] = (Followed){reader->outputs[i], unchanged};
        }
    }
    if (range.limit == INT64_MAX)
        range.limit = PLAIN_INTEGER_LIMIT;
    if ((uint64_t)range.limit > dtype_max(input->type.dtype))
        range.limit = (int64_t)dtype_max(input->type.dtype);
    range.least = min_i64(range.least, range.limit - 1);
    return range;
}

// ---- Drawing

// Ones, and then padding in the last quarter of each row.
static void fill_mask(Tensor *tensor) {
    int64_t width = tensor->dims[tensor->rank - 1];
    for (int64_t i = 0; i < tensor->count; i++)
        tensor_set_int(tensor, i, i % width < width - width / 4);
}

typedef struct Interval {
    double low, high;
} Interval;

// Floats are uniform in `interval`, or standard normal if it is NULL.
static void fill(Tensor *tensor, const Value *input, const Interval *interval, Random *random) {
    if (tensor->rank && strcasestr(input->name, "mask")) {
        fill_mask(tensor);
    } else if (dtype_is_float(tensor->dtype)) {
        for (int64_t i = 0; i < tensor->count; i++)
            tensor_set_float(tensor, i,
                             interval ? interval->low + (interval->high - interval->low) *
                                                            random_uniform(random)
                                      : random_normal(random));
    } else {
        Range range = tensor->dtype == DTYPE_BOOL ? (Range){0, 2} : integer_range(input);
        if (interval && range.limit > 1)
            range.least = 1;
        uint64_t width = (uint64_t)(range.limit - range.least);
        for (int64_t i = 0; i < tensor->count; i++)
            tensor_set_int(tensor, i, range.least + (int64_t)(random_bits(random) % width));
    }
}

static KnownSizes sizes_fixed_by(Arena *arena, const Graph *graph, const Graph *other) {
    KnownSizes known = {.arena = arena};
    Table twins = {.arena = arena};
    for (int i = 0; other && i < other->inputs.count; i++)
        *map_slot(&twins, other->inputs.items[i]->name) = other->inputs.items[i];
    for (int i = 0; i < graph->inputs.count; i++) {
        Type type = graph->inputs.items[i]->type;
        const Value *twin = map_get(&twins, graph->inputs.items[i]->name);
        for (int axis = 0; twin && twin->type.rank == type.rank && axis < type.rank; axis++)
            if (dim_known(twin->type.dims[axis]))
                feeds_settle_size(&known, type.dims[axis], twin->type.dims[axis].value);
    }
    return known;
}

// Of the symbolic dimension that comes at this place.
static int64_t size_in_trial(int trial, size_t place) {
    // The last trial suits a model whose dimensions must agree although their names differ.
    static const int64_t sizes[FEED_TRIALS][3] = {{1, 1, 1}, {3, 5, 2}, {4, 4, 4}};
    static const int64_t edges[][3] = {{0, 0, 0}, {0, 2, 2}, {2, 0, 2}, {2, 2, 0},
                                       {1, 2, 2}, {2, 1, 2}, {2, 2, 1}};
    static const int64_t further[] = {0, 1, 1, 2, 2, 3, 4, 7};
    Random random = {hash_mix((uint64_t)trial, place << 16)};
    if (trial < FEED_TRIALS)
        return sizes[trial][place % 3];
    return trial - FEED_TRIALS < COUNT_OF(edges)
               ? edges[trial - FEED_TRIALS][place % 3]
               : further[random_below(&random, COUNT_OF(further))];
}

// The first spare trial suits a decoder that names its total length. The rest are for windows and
// strides, with a batch of one.
static const int64_t SPARE_SIZES[FEED_SPARE_TRIALS] = {4, 32, 64, 224, 512, 16000};
enum { TOTAL_TRIAL = -1, LONGEST_PAST = 7, MOST_SPARE_ELEMENTS = 1 << 22 };

typedef struct SizeDraw {
    KnownSizes known;
    DimTable *dims;
    int trial;
    bool no_past;
} SizeDraw;

static int64_t draw_size(SizeDraw *draw, Dim dim, bool is_batch);

// A name such as "past + 1" is no promise, but it is the best guess. -1 if the size is no sum.
static int64_t draw_sum(SizeDraw *draw, Dim dim) {
    enum { LARGEST_TERM = 1 << 20 };
    const char *rest = dim_name(dim);
    int64_t sum = dim.value;
    if (rest ? !strchr(rest, '+') : dim_is_vague(dim))
        return -1;
    for (int i = 0; !rest && i < dim_term_count(dim); i++) {
        DimTerm term = dim_term(dim, i);
        if (!checked_add(sum, term.coefficient * draw_size(draw, term.atoms[0], false), &sum))
            return -1;
    }
    while (rest) {
        const char *term = onnx_next_summand(draw->dims->arena, &rest);
        char *end;
        int64_t size = strtoll(term, &end, 10);
        if (*end || size < 0 || size > LARGEST_TERM)
            size = draw_size(draw, dim_named(draw->dims, term), false);
        if (!checked_add(sum, size, &sum))
            return -1;
    }
    return sum;
}

static int64_t draw_size(SizeDraw *draw, Dim dim, bool is_batch) {
    int64_t size = draw_sum(draw, dim);
    if (size >= 0)
        return feeds_settle_size(&draw->known, dim, size);
    size = draw->trial < 0 ? SPARE_SIZES[-1 - draw->trial]
                           : size_in_trial(draw->trial, draw->known.count);
    const char *name = dim_name(dim) ? dim_name(dim) : "";
    if (draw->no_past)
        size = strcasestr(name, "past") ? 0 : max_i64(size, LONGEST_PAST);
    else if (draw->trial == TOTAL_TRIAL && strcasestr(name, "total"))
        size *= 2;
    return feeds_settle_size(&draw->known, dim, is_batch && draw->trial < TOTAL_TRIAL ? 1 : size);
}

// The tensor gets no data.
static Status choose_shape(Arena *arena, const Value *input, SizeDraw *draw, Tensor *tensor,
                           Error *error) {
    Type type = input->type;
    if (type.sequence || !dtype_size(type.dtype))
        return fail(error, STATUS_UNSUPPORTED, "no random tensor can be made for its type");
    if (type.rank == RANK_UNKNOWN)
        return fail(error, STATUS_UNSUPPORTED, "its shape is unknown; give --shape or --inputs");
    int64_t *dims = NEW_ARRAY(arena, int64_t, type.rank);
    for (int axis = 0; axis < type.rank; axis++)
        dims[axis] = draw_size(draw, type.dims[axis], axis == 0 && type.rank > 1);
    *tensor = (Tensor){.dtype = type.dtype, .rank = type.rank, .dims = dims};
    if (!shape_count(type.rank, dims, &tensor->count) ||
        tensor->count > (draw->trial < 0 ? MOST_SPARE_ELEMENTS : MAX_OUTLINED_ELEMENTS))
        return fail(error, STATUS_UNSUPPORTED, "it would be too large");
    return STATUS_OK;
}

Status feeds_outline(Arena *arena, const Graph *graph, FeedVec *feeds, Error *error) {
    SizeDraw draw = {{.arena = arena}, &graph->model->dims, .trial = 0};
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (input->initial)
            continue;
        Tensor *tensor = NEW(arena, Tensor);
        Status status = choose_shape(arena, input, &draw, tensor, error);
        if (status != STATUS_OK)
            return fail_within(error, status, "input '%s'", input->name);
        PUSH(arena, *feeds, (Feed){input->name, tensor});
    }
    return STATUS_OK;
}

static Status draw_feeds(Arena *arena, const Graph *graph, const Graph *other, int trial,
                         bool no_past, FeedVec *feeds, Error *error) {
    SizeDraw draw = {sizes_fixed_by(arena, graph, other), &graph->model->dims, trial, no_past};
    Random random = {no_past ? hash_mix((uint64_t)trial, 1) : (uint64_t)trial};
    int flags = 0;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (input->initial)
            continue;
        Tensor shape = {0}, *tensor = NULL;
        Status status = choose_shape(arena, input, &draw, &shape, error);
        if (status == STATUS_OK)
            status = tensor_new(arena, shape.dtype, shape.rank, shape.dims, &tensor, error);
        if (status != STATUS_OK || !tensor)
            return fail_within(error, status, "input '%s'", input->name);
        // Flags are all true, then all false, then mixed, so that every branch is taken.
        if (tensor->dtype == DTYPE_BOOL && tensor->count == 1)
            tensor_set_int(tensor, 0, trial == 0 || trial == 1 ? !trial : flags++ % 2 == 0);
        else
            fill(tensor, input, NULL, &random);
        PUSH(arena, *feeds, (Feed){input->name, tensor});
    }
    return STATUS_OK;
}

Status feeds_draw(Arena *arena, const Graph *graph, const Graph *other, int trial, FeedVec *feeds,
                  Error *error) {
    return draw_feeds(arena, graph, other, trial, false, feeds, error);
}

Status feeds_draw_prompt(Arena *arena, const Graph *graph, const Graph *other, int trial,
                         FeedVec *feeds, Error *error) {
    return draw_feeds(arena, graph, other, trial, true, feeds, error);
}

Status feeds_redraw(Arena *arena, const Graph *graph, FeedVec drawn, int attempt, FeedVec *feeds,
                    Error *error) {
    // Between them they suit Log, Sqrt, Asin, Acosh, and an Exp that would overflow.
    static const Interval INTERVALS[] = {
        {0.1, 0.9}, {1.1, 2}, {-0.01, 0.01}, {-0.9, -0.1}, {10, 100}};
    Random random = {(uint64_t)(FEED_TRIALS + attempt)};
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (input->initial)
            continue;
        const Tensor *kept = drawn.items[feeds->count].tensor;
        if (kept->dtype != DTYPE_BOOL) { // Flags stay, so that the same branches are taken.
            Tensor *tensor;
            TRY(tensor_new(arena, kept->dtype, kept->rank, kept->dims, &tensor, error));
            // First all inputs share an interval, and then each has its own.
            int count = COUNT_OF(INTERVALS);
            fill(tensor, input,
                 &INTERVALS[attempt < count ? attempt : random_below(&random, count)], &random);
            kept = tensor;
        }
        PUSH(arena, *feeds, (Feed){input->name, kept});
    }
    return STATUS_OK;
}
