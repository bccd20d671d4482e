#include "ops/table.h"

#include <assert.h>

#include "ir/graph.h"
#include "ops/families.h"
#include "ops/open_results.h"

static const Op placeholder_ops[] = {
    {.id = OP_OPAQUE, .name = "<opaque>", .flags = OP_PLACEHOLDER | OP_INTERNAL | OP_HIDDEN},
    {.id = OP_SIZES, .name = "<sizes>", .flags = OP_PLACEHOLDER | OP_INTERNAL | OP_HIDDEN},
};
static const OpFamily placeholder_family = {placeholder_ops, COUNT_OF(placeholder_ops)};

static const OpFamily *const families[] = {
    &placeholder_family, &reshape_family,
    &layout_family,      &slice_family,
    &pad_family,         &indexing_family,
    &generate_family,    &random_family,
    &resize_family,      &einsum_family,
    &sequence_family,    &control_family,
    &recurrent_family,   &algorithm_family,
    &elementwise_family, &clip_family,
    &reduce_family,      &along_axis_family,
    &matmul_family,      &conv_family,
    &pool_family,        &linear_recurrence_family,
    &packed_family,
};

typedef struct SpellingKey {
    const char *domain, *name;
} SpellingKey;

static SpellingKey spelling_of(const Op *op) {
    return (SpellingKey){op->domain ? op->domain : "", op->file_name ? op->file_name : op->name};
}

static bool is_spelled(const void *op, const void *key) {
    SpellingKey spelling = spelling_of(op);
    const SpellingKey *wanted = key;
    return string_equal(spelling.name, wanted->name) &&
           string_equal(spelling.domain, wanted->domain);
}

static bool is_named(const void *op, const void *name) {
    return string_equal(((const Op *)op)->name, name);
}

static void enter(OpTable *table, const Op *op) {
    while (table->open_cases.count <= op->id)
        PUSH(table->arena, table->open_cases, NULL);
    table->open_cases.items[op->id] = open_cases_of(op);
    if (!(op->flags & OP_HIDDEN))
        table_add(&table->by_name, hash_string(op->name), (void *)op);
    if (!(op->flags & OP_INTERNAL))
        table_add(&table->by_spelling, hash_string(spelling_of(op).name), (void *)op);
}

OpTable *op_table_new(Arena *arena) {
    enum { EXPECTED_OPS = 400 };
    OpTable *table = NEW(arena, OpTable);
    *table = (OpTable){.arena = arena, .by_name.arena = arena, .by_spelling.arena = arena};
    table_reserve(&table->by_name, EXPECTED_OPS);
    table_reserve(&table->by_spelling, EXPECTED_OPS);
    table->by_id.items = NEW_ARRAY(arena, const Op *, EXPECTED_OPS);
    table->by_id.capacity = EXPECTED_OPS;
    table->by_id.count = OP_CODE_COUNT;
    assert(results_op.id == OP_RESULTS);
    table->by_id.items[OP_RESULTS] = &results_op;
    for (int f = 0; f < COUNT_OF(families); f++) {
        for (int i = 0; i < families[f]->count; i++) {
            const Op *op = &families[f]->ops[i];
            table->by_id.items[op->id] = op;
            enter(table, op);
        }
    }
    return table;
}

void op_table_add(OpTable *table, Op *op) {
    // A user's op takes its spelling from any earlier one. The library decides when it may.
    if (!(op->flags & (OP_SHIPPED | OP_INTERNAL))) {
        SpellingKey spelling = spelling_of(op);
        const Op *earlier = op_spelled(table, spelling.domain, spelling.name);
        if (earlier)
            table_remove(&table->by_spelling, hash_string(spelling.name), earlier);
    }
    op->id = table->by_id.count;
    PUSH(table->arena, table->by_id, op);
    enter(table, op);
}

const Op *op_named(const OpTable *table, const char *name) {
    return table_find(&table->by_name, hash_string(name), is_named, name);
}

const Op *op_spelled(const OpTable *table, const char *domain, const char *name) {
    return table_find(&table->by_spelling, hash_string(name), is_spelled,
                      &(SpellingKey){domain, name});
}
