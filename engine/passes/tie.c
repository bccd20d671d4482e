// Tied weights. A language model often looks tokens up in the matrix by which it also multiplies
// its last state, and exporters store that matrix twice, once transposed. The look-ups are pointed
// at the product's copy. The product stays as quantisers and runtimes expect it, and reads the
// whole matrix for each token anyway, so reading a column in place of a row costs nothing beside
// that.
#include "base/checked.h"
#include "ops/compose.h"
#include "passes/driver.h"

enum { SMALLEST_TIED_BYTES = 64 << 10, TILE = 64 };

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

// It goes by tiles, to stay in the cache. Unrelated weights differ in the first.
static bool is_transpose_of(const Tensor *a, const Tensor *b) {
    int64_t rows = a->dims[0], columns = a->dims[1], size = dtype_size(a->dtype);
    if (a->dtype != b->dtype || b->dims[0] != columns || b->dims[1] != rows)
        return false;
    const char *left = a->data, *right = b->data;
    for (int64_t first = 0; first < rows; first += TILE) {
        for (int64_t column = 0; column < columns; column++) {
            for (int64_t row = first; row < min_i64(first + TILE, rows); row++) {
                const char *x = left + (row * columns + column) * size;
                const char *y = right + (column * rows + row) * size;
                if (size == sizeof(float) ? memcmp(x, y, sizeof(float)) != 0
                                          : memcmp(x, y, (size_t)size) != 0)
                    return false;
            }
        }
    }
    return true;
}

static bool look_up_columns(Driver *driver, Node *gather, Value *weights) {
    Value *old = gather->outputs[0];
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < old->type.rank; axis++)
        perm[axis] = (axis + 1) % old->type.rank;
    Builder *builder = &driver->builder;
    Value *rows =
        build_transpose(builder, build_gather(builder, weights, gather->inputs[1], 1), perm);
    if (!rows)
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
            if (tensor_identical(table->constant, weights->constant)) {
                driver_record(driver, COMMON_SUBEXPRESSION, NULL);
                journal_note(driver->journal, table->name ? table->name : "", "Constant", false);
                driver_record_value(driver, table, weights);
                driver_replace(driver, table, weights);
            } else if (is_transpose_of(table->constant, weights->constant)) {
                while (table->uses && look_up_columns(driver, table->uses->node, weights))
                    continue;
            }
        }
    }
    driver->size_budget = budget;
}
