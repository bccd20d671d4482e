// Region maps against brute force: the evaluator moves each element's own number.
#include "tests/support/unit.h"

#include "language/library.h"
#include "ops/kernel.h"
#include "regions/region.h"
#include "tests/support/random_view.h"

enum { TRIALS = 30000 };

typedef struct Bench {
    Arena arena;
    DimTable dims;
    Error error;
    Builder builder;
    RegionMapper mapper;
    Random random;
} Bench;

static void bench_start(Bench *bench) {
    *bench = (Bench){.random = {5}};
    bench->dims = dim_table(&bench->arena);
    bench->builder = (Builder){.arena = &bench->arena,
                               .ops = library_shipped(&bench->arena)->ops,
                               .dims = &bench->dims,
                               .error = &bench->error};
    bench->mapper = (RegionMapper){&bench->builder, {.arena = &bench->arena}};
}

static Value *numbered(Bench *bench, int rank, const int64_t *dims, int64_t first) {
    Tensor *tensor;
    assert_ok(tensor_new(&bench->arena, DTYPE_INT32, rank, dims, &tensor, &bench->error),
              &bench->error);
    for (int64_t i = 0; i < tensor->count; i++)
        tensor_set_int(tensor, i, first + i);
    return build_constant(&bench->builder, tensor);
}

// One box, or now and then none.
static Region some_region(Bench *bench, const Tensor *of) {
    Stripe box[MAX_RANK];
    for (int axis = 0; axis < of->rank; axis++) {
        int size = (int)of->dims[axis], step = 1 + random_below(&bench->random, 3);
        int start = size ? random_below(&bench->random, size) : 0,
            most = (size - start + step - 1) / step;
        box[axis] = random_below(&bench->random, 2) || most == 0
                        ? (Stripe){0, size, 1}
                        : (Stripe){start, 1 + random_below(&bench->random, most), step};
    }
    Region region = {.rank = of->rank};
    if (random_below(&bench->random, 20))
        region_add(&bench->arena, &region, box);
    return region;
}

// How many of the boxes hold the element.
static int times_in(Region region, const Tensor *of, int64_t index) {
    int times = 0;
    for (int b = 0; b < region.boxes.count; b++) {
        bool inside = true;
        int64_t rest = index;
        for (int axis = of->rank - 1; axis >= 0; rest /= of->dims[axis--]) {
            Stripe stripe = region.boxes.items[b][axis];
            int64_t offset = rest % of->dims[axis] - stripe.start;
            inside &=
                offset >= 0 && offset % stripe.step == 0 && offset / stripe.step < stripe.count;
        }
        times += inside;
    }
    return times;
}

// `moved` holds, at each place, the number of the element of `x` that is there.
static void check_maps(Bench *bench, const Value *view, int operand, const Tensor *x,
                       const Tensor *moved) {
    Region from = some_region(bench, x), to = some_region(bench, moved), forward, backward;
    require(region_forward(&bench->mapper, view->producer, operand, view->output_index, from,
                           &forward));
    require(region_backward(&bench->mapper, view->producer, operand, view->output_index, to,
                            &backward));
    require(forward.rank == moved->rank && backward.rank == x->rank);
    bool *held = NEW_ARRAY(&bench->arena, bool, x->count);
    int64_t reached = 0, holding = 0;
    bool meet = false;
    for (int64_t i = 0; i < moved->count; i++) {
        int64_t source = tensor_int(moved, i);
        bool from_x = source >= 0 && source < x->count;
        assert_int_equal(times_in(forward, moved, i), from_x && times_in(from, x, source));
        reached += times_in(forward, moved, i);
        meet |= times_in(forward, moved, i) && times_in(to, moved, i);
        if (from_x && times_in(to, moved, i))
            held[source] = true;
    }
    for (int64_t i = 0; i < x->count; i++) {
        assert_int_equal(times_in(backward, x, i), held[i]);
        holding += held[i];
    }
    // So no box reaches outside its tensor.
    require(region_volume(forward) == reached && region_volume(backward) == holding);
    require(regions_overlap(forward, to) == meet && !region_repeats(forward));
}

TEST(every_view_maps_regions_element_by_element) {
    Bench bench;
    bench_start(&bench);
    int checked[OP_CODE_COUNT] = {0};
    for (int trial = 0; trial < TRIALS; trial++) {
        ArenaMark mark = arena_mark(&bench.arena);
        int64_t dims[3];
        int rank = random_below(&bench.random, 4), operand = random_below(&bench.random, 2);
        for (int axis = 0; axis < rank; axis++)
            dims[axis] = random_below(&bench.random, 40) ? 1 + random_below(&bench.random, 6) : 0;
        Value *x = numbered(&bench, rank, dims, 0), *other = numbered(&bench, rank, dims, 1000);
        Value *view =
            random_view(&bench.builder, &bench.random, operand ? other : x, operand ? x : other);
        if (view && operand < view->producer->operand_count) {
            const Tensor *moved;
            assert_ok(eval_constant(&bench.builder, view, &moved), &bench.error);
            check_maps(&bench, view, operand, x->constant, moved);
            checked[view->producer->op->id]++;
        }
        arena_rewind(&bench.arena, mark);
    }
    const OpCode views[] = {OP_IDENTITY, OP_RESHAPE, OP_TRANSPOSE, OP_SLICE,
                            OP_REVERSE,  OP_EXPAND,  OP_PAD,       OP_CONCAT,
                            OP_SPLIT,    OP_SQUEEZE, OP_UNSQUEEZE};
    for (int i = 0; i < COUNT_OF(views); i++)
        require(checked[views[i]] > 30);
    arena_free(&bench.arena);
}

TEST(box_through_a_reshape_becomes_a_list) {
    Bench bench;
    bench_start(&bench);
    Value *flat = build_reshape(&bench.builder, numbered(&bench, 2, (int64_t[]){2, 3}, 0), 1,
                                (Dim[]){dim_of(6)});
    Region columns = region_whole(&bench.arena, 2, (int64_t[]){2, 2}), mapped;
    require(region_forward(&bench.mapper, flat->producer, 0, 0, columns, &mapped));
    require(mapped.boxes.count == 2);
    assert_memory_equal(mapped.boxes.items[0], (&(Stripe){0, 2, 1}), sizeof(Stripe));
    assert_memory_equal(mapped.boxes.items[1], (&(Stripe){3, 2, 1}), sizeof(Stripe));
    arena_free(&bench.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_view_maps_regions_element_by_element),
        cmocka_unit_test(box_through_a_reshape_becomes_a_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
