// Tied weights. A language model often looks tokens up in the matrix by which it also multiplies
// its last state, and exporters store that matrix twice, once transposed. The look-ups are pointed
// at the product's copy. The product stays as quantisers and runtimes expect it, and reads the
// whole matrix for each token anyway, so reading a column in place of a row costs nothing beside
// that.
#include "base/guard.h"
#include "onnx/proto/tensor_proto.h"
#include "ops/compose.h"
#include "passes/driver.h"

enum { SMALLEST_TIED_BYTES = 64 << 10, BAND_BYTES = 8 << 20, BLOCK_WIDTH = 64, CACHE_LINE = 64 };

static size_t lesser(size_t a, size_t b) {
    return a < b ? a : b;
}

static bool is_large_matrix(const Value *value) {
    const Tensor *tensor = value->constant;
    return tensor && value->uses && tensor->rank == 2 && dtype_in(tensor->dtype, DTYPES_ALL) &&
           tensor_bytes(tensor) >= SMALLEST_TIED_BYTES;
}

static bool is_only_looked_up(Driver *driver, const Value *table) {
    for (const Use *use = table->uses; use; use = use->next) {
        const Node *node = use->node;
        if (node->op->id != OP_GATHER || use != node->uses || node->graph != table->graph ||
            node->flags & NODE_LEFT_ALONE || node->params[0].integer != 0 ||
            node->outputs[0]->type.rank == RANK_UNKNOWN ||
            !protector_allows_removal(driver->protector, &driver->builder, node))
            return false;
    }
    return true;
}

static bool is_multiplied_by(const Value *weights) {
    for (const Use *use = weights->uses; use; use = use->next)
        if (use->node->graph == weights->graph && use - use->node->uses == 1 &&
            (use->node->op->id == OP_MATMUL || string_equal(use->node->op->name, "Gemm")))
            return true;
    return false;
}

// A part of one matrix, and a copy of the part of another that should be its transpose.
typedef struct Block {
    const uint8_t *rows, *columns;
    size_t height, width, row_bytes, column_bytes;
} Block;

// Inlined, it is compiled for each size of element.
static inline bool block_agrees(Block block, size_t size) {
    enum { ROWS_AHEAD = 16 };
    uint64_t differences = 0;
    for (size_t i = 0; i < block.height; i++) {
        const uint8_t *row = block.rows + i * block.row_bytes;
        for (size_t at = 0; at < block.width * size && i + ROWS_AHEAD < block.height;
             at += CACHE_LINE)
            __builtin_prefetch(row + ROWS_AHEAD * block.row_bytes + at);
        for (size_t j = 0; j < block.width; j++) {
            uint64_t x = 0, y = 0;
            memcpy(&x, row + j * size, size);
            memcpy(&y, block.columns + j * block.column_bytes + i * size, size);
            differences |= x ^ y;
        }
    }
    return differences == 0;
}

// It goes down the taller matrix by bands, and along each band by blocks that stay in the cache.
// The other's part of a band lies in every page of it, and so is copied from the file, not mapped.
static bool is_transpose_of(Driver *driver, const Tensor *a, const Tensor *b) {
    if (a->dims[0] < a->dims[1] && b->dims[0] > b->dims[1])
        return is_transpose_of(driver, b, a);
    size_t height = (size_t)a->dims[0], width = (size_t)a->dims[1];
    size_t size = (size_t)dtype_size(a->dtype), band = BAND_BYTES / (width * size) + 1;
    if (a->dtype != b->dtype || b->dims[0] != a->dims[1] || b->dims[1] != a->dims[0] ||
        memcmp(a->data, b->data, size) != 0)
        return false;
    Pages *pages = model_pages(driver->model);
    ArenaMark mark = arena_mark(&driver->scratch);
    // An odd number of lines apart, the columns do not compete for the same places in the cache.
    size_t column_bytes = ((lesser(band, height) * size / CACHE_LINE + 1) | 1) * CACHE_LINE;
    uint8_t *columns = arena_take(&driver->scratch, lesser(BLOCK_WIDTH, width), column_bytes);
    bool agrees = true;
    for (size_t top = 0; top < height && agrees; top += band) {
        guard_poll();
        const uint8_t *rows = (const uint8_t *)a->data + top * width * size;
        size_t count = lesser(band, height - top);
        for (size_t left = 0; left < width && agrees; left += BLOCK_WIDTH) {
            Block block = {
                rows + left * size, columns,     count, lesser(BLOCK_WIDTH, width - left),
                width * size,       column_bytes};
            for (size_t j = 0; j < block.width; j++)
                pages_copy(pages, tensor_data(b), ((left + j) * height + top) * size, count * size,
                           columns + j * column_bytes);
            agrees = size == 4   ? block_agrees(block, 4)
                     : size == 2 ? block_agrees(block, 2)
                                 : block_agrees(block, size);
        }
        pages_note_read(pages, (Bytes){rows, count * width * size});
    }
    arena_rewind(&driver->scratch, mark);
    return agrees;
}

static bool look_up_columns(Driver *driver, Node *gather, Value *weights) {
    Value *old = gather->outputs[0];
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < old->type.rank; axis++)
        perm[axis] = (axis + 1) % old->type.rank;
    Builder *builder = &driver->builder;
    Value *rows =
        build_transpose(builder, build_gather(builder, weights, gather->inputs[1], 1), perm);
    if (!rows ||
        !protector_allows_drafts(driver->protector, builder, gather, (ValueList){&rows, 1}))
        return false;
    driver_record(driver, COMMON_SUBEXPRESSION, NULL);
    driver_record_node(driver, gather, false);
    NodeVec added = {0};
    graph_adopt(gather->graph, &driver->scratch, (ValueList){&rows, 1}, gather, &added);
    driver_name_new_nodes(driver, gather, added);
    rows->name = old->name;
    for (int n = added.count - 1; n >= 0; n--) {
        driver_record_node(driver, added.items[n], true);
        driver_enqueue_new(driver, added.items[n]);
    }
    driver_replace(driver, old, rows);
    driver_remove(driver, gather);
    return true;
}

void tie_weights(Driver *driver) {
    const ValueVec *constants = &driver->model->graph->constants;
    int64_t budget = driver->size_budget; // Folds are not to spend what this saves.
    for (int t = 0; t < constants->count; t++) {
        Value *table = constants->items[t];
        if (!is_large_matrix(table) || !is_only_looked_up(driver, table))
            continue;
        for (int w = 0; w < constants->count && table->uses; w++) {
            Value *weights = constants->items[w];
            if (!is_large_matrix(weights) || !is_multiplied_by(weights))
                continue;
            if (merge_is_identical(driver->model, table->constant, weights->constant)) {
                driver_record(driver, COMMON_SUBEXPRESSION, NULL);
                journal_note(driver->journal, table->name ? table->name : "", "Constant", false);
                driver_record_value(driver, table, weights);
                driver_replace(driver, table, weights);
            } else if (is_transpose_of(driver, table->constant, weights->constant)) {
                while (table->uses && look_up_columns(driver, table->uses->node, weights))
                    continue;
            }
        }
    }
    driver->size_budget = budget;
}
