// The machine alone: views against brute force, and programs written by hand.
#include "tests/support/unit.h"

#include "backend/lower/array.h"
#include "backend/machine/profile.h"
#include "base/random.h"

static Variable *linear_variable(Program *program, int64_t count, const char *name) {
    const Mapping *mapping =
        mapping_linear(&program->mappings, program->target, DTYPE_INT32, count);
    return program_add_variable(program, DTYPE_INT32, mapping, name, NULL);
}

TEST(linear_mapping_keeps_to_its_grain) {
    static const struct {
        DType dtype;
        int64_t count, tiles, widest;
    } cases[] = {{DTYPE_FLOAT32, 1000, 30, 34},
                 {DTYPE_FLOAT32, 1, 1, 1},
                 {DTYPE_FLOAT16, 127, 2, 64},
                 {DTYPE_FLOAT32, 1472 * INT64_C(1024), 1472, 1024},
                 {DTYPE_BOOL, 255, 2, 128}};
    Arena arena = {0};
    Table mappings = {.arena = &arena};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const Mapping *mapping =
            mapping_linear(&mappings, target_named("gc200"), cases[i].dtype, cases[i].count);
        assert_int_equal(mapping->count, cases[i].tiles);
        assert_int_equal(mapping->widest, cases[i].widest);
        assert_int_equal(mapping->covered, cases[i].count);
    }
    arena_free(&arena);
}

// ---- Views

static void list_run(void *context, const Run *run) {
    int64_t **next = context;
    for (int64_t i = 0; i < run->count; i++)
        *(*next)++ = run->variable->mapping->parts[run->part].begin + run->offset + i * run->stride;
}

static int64_t *elements_of(Arena *arena, const View *view) {
    int64_t *elements = NEW_ARRAY(arena, int64_t, view->count), *next = elements;
    view_walk(view, 0, view->count, list_run, &next);
    assert_int_equal(next - elements, view->count);
    return elements;
}

// A view, and which element of the variable each of its own should be.
typedef struct Traced {
    View *view;
    int64_t *elements;
} Traced;

static void factor(Random *random, int64_t count, int64_t *dims) {
    dims[0] = dims[1] = dims[2] = 1;
    for (int64_t prime = 2; count > 1; prime++)
        for (; count % prime == 0; count /= prime)
            dims[random_below(random, 3)] *= prime;
}

static Traced random_box(Arena *arena, Random *random, Traced from, bool permutes) {
    int64_t shape[3], dims[3], strides[3], offset = 0;
    factor(random, from.view->count, shape);
    int first = random_below(random, 3), turn = 1 + random_below(random, 2);
    for (int i = 0; i < 3; i++) {
        int axis = (first + i * turn) % 3;
        int64_t place = dims_product(shape, axis + 1, 3), step = 1, start = 0;
        if (!permutes && random_below(random, 3) == 0) {
            step = random_below(random, 3);
            start = random_below(random, (int)shape[axis]);
        }
        dims[i] = step ? (shape[axis] - 1 - start) / step + 1 : 3;
        bool reversed = random_below(random, 3) == 0;
        strides[i] = (reversed ? -step : step) * place;
        offset += (start + (reversed ? (dims[i] - 1) * step : 0)) * place;
    }
    View *view = view_strided(arena, from.view, 3, dims, strides, offset);
    int64_t *elements = NEW_ARRAY(arena, int64_t, view->count);
    for (int64_t i = 0; i < view->count; i++)
        elements[i] = from.elements[offset + i / dims[2] / dims[1] * strides[0] +
                                    i / dims[2] % dims[1] * strides[1] + i % dims[2] * strides[2]];
    return (Traced){view, elements};
}

static Traced random_blocks(Arena *arena, Random *random, Traced from) {
    int64_t dims[3], block[3], count = from.view->count, next = 0;
    factor(random, count, dims);
    for (int i = 0; i < 3; i++)
        block[i] = 1 + random_below(random, (int)dims[i]);
    bool undoes = random_below(random, 2);
    int64_t *elements = NEW_ARRAY(arena, int64_t, count);
    Grid grid = {{dims[0], dims[1], dims[2], 1}, {block[0], block[1], block[2], 1}};
    for (int tile = 0; tile < grid_tiles(&grid); tile++) {
        int64_t start[GRID_AXES], size[GRID_AXES];
        grid_block(&grid, tile, start, size);
        for (int64_t i = 0; i < size[0] * size[1] * size[2]; i++, next++) {
            int64_t row =
                (start[0] + i / size[2] / size[1]) * dims[1] + start[1] + i / size[2] % size[1];
            int64_t plain = row * dims[2] + start[2] + i % size[2];
            elements[undoes ? plain : next] = from.elements[undoes ? next : plain];
        }
    }
    return (Traced){(undoes ? view_unblocked : view_blocked)(arena, from.view, 3, dims, block),
                    elements};
}

static Traced joined_with_reordering(Arena *arena, Random *random, Traced left) {
    Traced right = random_box(arena, random, left, true);
    int64_t dims[3], count = left.view->count;
    factor(random, count, dims);
    int64_t width = count / dims[0], *elements = NEW_ARRAY(arena, int64_t, 2 * count);
    for (int64_t i = 0; i < count; i++) {
        elements[i + i / width * width] = left.elements[i];
        elements[i + i / width * width + width] = right.elements[i];
    }
    return (Traced){view_joined(arena, dims[0], 2, (View *[]){left.view, right.view}), elements};
}

static Traced random_view(Program *program, Random *random, bool permutes) {
    Arena *arena = program->arena;
    Traced traced = {view_of_variable(arena, linear_variable(program, 360, "x")), NULL};
    traced.elements = elements_of(arena, traced.view);
    for (int layers = 1 + random_below(random, 5); layers > 0; layers--) {
        int kind = random_below(random, permutes ? 3 : 4);
        traced = kind < 2    ? random_box(arena, random, traced, permutes)
                 : kind == 2 ? random_blocks(arena, random, traced)
                             : joined_with_reordering(arena, random, traced);
    }
    return traced;
}

TEST(views_agree_with_brute_force) {
    for (uint64_t seed = 0; seed < 3000; seed++) {
        Arena arena = {0}, scratch = {0};
        Traced traced =
            random_view(program_new(&arena, target_named("gc2")), &(Random){seed}, false);
        assert_memory_equal(elements_of(&arena, traced.view), traced.elements,
                            (size_t)traced.view->count * sizeof(int64_t));
        bool seen[360] = {0}, repeats = false;
        for (int64_t i = 0; i < traced.view->count; i++) {
            repeats |= seen[traced.elements[i]];
            seen[traced.elements[i]] = true;
        }
        assert_int_equal(view_has_repeats(&scratch, traced.view), repeats);
        require(!view_whole_variable(traced.view) || (!repeats && traced.view->count == 360));
        arena_free(&arena);
        arena_free(&scratch);
    }
}

TEST(permutations_are_inverted) {
    for (uint64_t seed = 0; seed < 1500; seed++) {
        Arena arena = {0};
        Program *program = program_new(&arena, target_named("gc2"));
        Random random = {seed};
        Traced layout = random_view(program, &random, true),
               other = random_view(program, &random, true);
        require(view_whole_variable(layout.view));
        View *arranged = view_arranged(&arena, layout.view, other.view);
        const int64_t *elements = elements_of(&arena, arranged);
        for (int i = 0; i < 360; i++)
            assert_int_equal(elements[layout.elements[i]], other.elements[i]);
        require(views_coincide(view_rebased(&arena, layout.view, arranged), other.view));
        arena_free(&arena);
    }
}

// ---- Programs

enum { COUNT = 128 }; // Four tiles' worth.

static int64_t double_cycles(const Vertex *vertex) {
    return vertex->counts[0];
}

static Status run_double(const Vertex *vertex) {
    for (int64_t i = 0; i < vertex->counts[0]; i++)
        ((int32_t *)vertex->fields[0])[i] = 2 * ((const int32_t *)vertex->fields[1])[i];
    return STATUS_OK;
}

static const Codelet double_codelet = {double_cycles, run_double};

// y = 2 * reverse(x), in an exchange and a compute set.
typedef struct Sample {
    Arena arena;
    Program *program;
    Variable *x, *received, *y;
    Transfer *transfer;
    VertexField fields[3];
    Step *compute;
    int32_t in[COUNT], out[COUNT];
    Error error;
} Sample;

static void start_sample(Sample *sample) {
    *sample = (Sample){0};
    Arena *arena = &sample->arena;
    Program *program = sample->program = program_new(arena, target_named("gc200"));
    sample->x = linear_variable(program, COUNT, "x");
    sample->x->kind = VARIABLE_INPUT;
    sample->received = linear_variable(program, COUNT, "received");
    sample->y = linear_variable(program, COUNT, "y");
    Array x = {view_of_variable(arena, sample->x), 1, (int64_t[]){COUNT}};
    Step *exchange = program_add_step(program, STEP_COPY, "operands", NULL);
    PUSH(arena, exchange->transfers,
         (Transfer){array_reversed(arena, x, 0).view, sample->y->mapping, sample->received,
                    .scatters = false});
    sample->transfer = exchange->transfers.items;
    sample->fields[0] = field_of(sample->y);
    sample->fields[1] = field_of(sample->received);
    sample->compute = program_add_step(program, STEP_COMPUTE, "double", NULL);
    sample->compute->set = (ComputeSet){&double_codelet, NULL, sample->fields, 2, 1};
    for (int i = 0; i < COUNT; i++)
        sample->in[i] = i;
    PUSH(arena, program->inputs, (Stream){x.view, .data = sample->in});
    PUSH(arena, program->outputs,
         (Stream){view_of_variable(arena, sample->y), .data = sample->out});
}

TEST(exchange_moves_the_bytes_and_is_priced) {
    Sample sample;
    start_sample(&sample);
    assert_ok(program_validate(sample.program, &sample.error), &sample.error);
    Profile profile = {.program = sample.program, .liveness = program_liveness(sample.program)};
    int64_t executions[2] = {0};
    assert_ok(
        program_execute(sample.program, &profile.liveness, false, 0, executions, &sample.error),
        &sample.error);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(sample.out[i], 2 * (COUNT - 1 - i));
    // Each tile gathers 32 elements and puts them in order, and hears 128 bytes from one other.
    const StepCost *costs = program_costs(sample.program);
    assert_int_equal(costs[0].cycles.sync, 2 * 150);
    assert_int_equal(costs[0].cycles.exchange, 2 * (100 + 128 / 4) + 2);
    assert_int_equal(costs[0].cycles.compute, 70 + 288 + 40);
    assert_int_equal(costs[0].exchanged_bytes, 4 * COUNT);
    assert_int_equal(cycles_total(costs[1].cycles), 70 + 32);
    // Of the three variables, two are live at a time.
    profile_measure_memory(&profile);
    assert_int_equal(profile.tile_peak_bytes[3], 2 * 128);
    assert_int_equal(profile.tile_peak_bytes[4], 0);
    arena_free(&sample.arena);
}

static void forget_the_exchange(Sample *sample) {
    Part parts[] = {{96, 32, 0}, {64, 32, 1}, {32, 32, 2}, {0, 32, 3}};
    sample->fields[1] =
        (VertexField){sample->x, mapping_intern(&sample->program->mappings, 0, 4, parts)};
}

static void leave_the_buffer_empty(Sample *sample) {
    sample->program->steps.items[0]->transfers.count = 0;
}

static void wire_an_output_twice(Sample *sample) {
    sample->fields[2] = sample->fields[1];
    sample->fields[1] = sample->fields[0];
    sample->compute->set.field_count = 3;
    sample->compute->set.output_count = 2;
}

static void scatter_to_a_broadcast(Sample *sample) {
    Arena *arena = &sample->arena;
    View *twice = view_strided(arena, view_of_variable(arena, sample->received), 2,
                               (int64_t[]){2, COUNT / 2}, (int64_t[]){0, 1}, 0);
    *sample->transfer = (Transfer){twice, sample->x->mapping, sample->x, .scatters = true};
}

static void exchange_in_place(Sample *sample) {
    sample->transfer->buffer = sample->x;
}

static void write_a_constant(Sample *sample) {
    sample->y->kind = VARIABLE_CONSTANT;
}

TEST(faulty_lowerings_are_caught) {
    static const struct {
        void (*spoil)(Sample *);
        const char *message;
    } cases[] = {
        {forget_the_exchange, "step 1 (double): the vertex on tile 0 uses element 96 of 'x', which "
                              "is on tile 3, and no exchange brought it"},
        {leave_the_buffer_empty, "'received' is read before it is written"},
        {wire_an_output_twice, "an element of 'y' is written twice"},
        {scatter_to_a_broadcast, "step 0 (operands): an element is written twice"},
        {exchange_in_place, "'x' is read while it is written"},
        {write_a_constant, "the constant 'y' is written"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Sample sample;
        start_sample(&sample);
        cases[i].spoil(&sample);
        assert_int_equal(program_validate(sample.program, &sample.error), STATUS_INVALID);
        assert_contains(sample.error.message, cases[i].message);
        arena_free(&sample.arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linear_mapping_keeps_to_its_grain),
        cmocka_unit_test(views_agree_with_brute_force),
        cmocka_unit_test(permutations_are_inverted),
        cmocka_unit_test(exchange_moves_the_bytes_and_is_priced),
        cmocka_unit_test(faulty_lowerings_are_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
