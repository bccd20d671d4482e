// Running terms on the evaluator's own elementwise loops. That folds constants. It also decides a
// formula over a few bits by brute force, with no model of the ops at all: its parts are put in
// order, each variable is given its bits of a counter, and the loops run over batches of the
// counter's values.
#include <math.h>

#include "ops/elementwise/loops.h"
#include "prove/terms/term.h"

enum { MAX_ARGUMENTS = 3, BATCH = 1024 };

static ElementwiseLoop *loop_for(const Terms *terms, int kind, Sort sort, int64_t extra, int count,
                                 const Term *const *args) {
    if (kind >= OP_CODE_COUNT || sort >= SORT_INTEGER)
        return NULL;
    const Op *op = op_of(terms->ops, (OpCode)kind);
    DType dtypes[MAX_ARGUMENTS] = {0};
    for (int i = 0; i < count && i < MAX_ARGUMENTS; i++) {
        dtypes[i] = (DType)args[i]->sort;
        if (!dtype_in(dtypes[i], op_operand_spec(op, i < op->operand_count ? i : 0)->dtypes))
            return NULL;
    }
    Attr params[] = {attr_int(extra), attr_int(extra)};
    if (kind == OP_CAST)
        params[CAST_TO] = attr_dtype((DType)sort);
    if (kind == OP_BIT_SHIFT)
        params[BIT_SHIFT_DIRECTION] = attr_string(extra ? "RIGHT" : "LEFT");
    return elementwise_loop(op, params, dtypes);
}

static Tensor column(Sort sort, int64_t count, void *data) {
    return (Tensor){.dtype = (DType)sort, .count = count, .data = data};
}

static void store(Tensor *tensor, int64_t index, const Term *constant) {
    if (sort_is_float(constant->sort))
        tensor_set_float(tensor, index, term_double(constant));
    else
        tensor_set_int(tensor, index, constant->value);
}

const Term *term_fold(Terms *terms, int kind, Sort sort, int64_t extra, int count,
                      const Term *const *args) {
    ElementwiseLoop *loop = loop_for(terms, kind, sort, extra, count, args);
    if (!loop)
        return NULL;
    // Allocated, so that each loop may read and write it as its own type.
    ArenaMark mark = arena_mark(&terms->scratch);
    int64_t *cells = NEW_ARRAY(&terms->scratch, int64_t, MAX_ARGUMENTS + 1);
    for (int i = 0; i < count; i++) {
        Tensor operand = column(args[i]->sort, 1, &cells[i]);
        store(&operand, 0, args[i]);
    }
    Tensor result = column(sort, 1, &cells[MAX_ARGUMENTS]);
    loop(1, result.data, (const void *[]){&cells[0], &cells[1], &cells[2]}, (const int[]){1, 1, 1});
    const Term *folded = sort_is_float(sort)
                             ? term_number(terms, sort, tensor_float(&result, 0), false)
                             : term_whole(terms, sort, tensor_int(&result, 0));
    arena_rewind(&terms->scratch, mark);
    return folded;
}

// One part of a formula, with room for its values in a batch of trials.
typedef struct MachineStep {
    const Term *term;
    Tensor values;
    ElementwiseLoop *loop;
    int first_bit; // Of a variable, within the number of a trial.
} MachineStep;

static int bits_in(Sort sort) {
    return sort == SORT_BOOL ? 1 : 8 * dtype_size((DType)sort);
}

static void fill_variable(MachineStep *step, int64_t first_trial, int64_t count) {
    int bits = bits_in(step->term->sort);
    for (int64_t i = 0; i < count; i++) {
        int64_t value = (first_trial + i) >> step->first_bit & ((INT64_C(1) << bits) - 1);
        if (bits == 16)
            ((uint16_t *)step->values.data)[i] = (uint16_t)value;
        else
            ((uint8_t *)step->values.data)[i] = (uint8_t)value;
    }
}

static void compare_bits(MachineStep *step, const Tensor *a, const Tensor *b, int64_t count) {
    size_t size = (size_t)dtype_size(a->dtype);
    for (int64_t i = 0; i < count; i++)
        ((uint8_t *)step->values.data)[i] =
            memcmp((char *)a->data + (size_t)i * size, (char *)b->data + (size_t)i * size, size) ==
                0 ||
            (isnan(tensor_float(a, i)) && isnan(tensor_float(b, i)));
}

static void run_step(MachineStep *step, const TermMap *steps, int64_t count) {
    const Term *term = step->term;
    const MachineStep *args[MAX_ARGUMENTS];
    const void *operands[MAX_ARGUMENTS];
    for (int i = 0; i < MAX_ARGUMENTS; i++) {
        args[i] = term_map_get(steps, term->args[i < term->count ? i : 0], 0);
        operands[i] = args[i]->values.data;
    }
    if (term->kind == TERM_SAME) {
        compare_bits(step, &args[0]->values, &args[1]->values, count);
        return;
    }
    step->loop(count, step->values.data, operands, (const int[]){1, 1, 1});
    for (int i = 2; term->kind != OP_WHERE && i < term->count; i++) {
        const MachineStep *next = term_map_get(steps, term->args[i], 0);
        step->loop(count, step->values.data, (const void *[]){step->values.data, next->values.data},
                   (const int[]){1, 1});
    }
}

// Returns the number of bits that the variables have, or -1 if a part cannot be run.
static int plan_steps(Terms *terms, TermVec parts, MachineStep *steps) {
    int bits = 0;
    for (int i = 0; i < parts.count; i++) {
        const Term *term = steps[i].term = parts.items[i];
        steps[i].first_bit = bits;
        if (term_is_variable(term))
            bits += bits_in(term->sort);
        else if (!term_is_constant(term) && term->kind != TERM_SAME) {
            steps[i].loop =
                loop_for(terms, term->kind, term->sort, term->extra, term->count, term->args);
            if (!steps[i].loop)
                return -1;
        }
        if (term->sort >= SORT_INTEGER)
            return -1;
    }
    return bits;
}

// The trials on which a formula is true, up to a few.
typedef struct Hits {
    int64_t trials[MAX_SOLUTIONS + 1];
    int count, most;
} Hits;

static void run_trials(Terms *terms, MachineStep *steps, int step_count, int64_t trials,
                       Hits *hits) {
    int64_t count = trials < BATCH ? trials : BATCH;
    TermMap by_term = {.arena = &terms->scratch};
    for (MachineStep *step = steps; step < steps + step_count; step++) {
        step->values = column(step->term->sort, count, NEW_ARRAY(&terms->scratch, int64_t, count));
        term_map_put(&by_term, step->term, 0, step);
        for (int64_t i = 0; i < count && term_is_constant(step->term); i++)
            store(&step->values, i, step->term);
    }
    const uint8_t *truths = steps[step_count - 1].values.data;
    for (int64_t first = 0; first < trials && hits->count <= hits->most; first += count) {
        for (MachineStep *step = steps; step < steps + step_count; step++)
            if (term_is_variable(step->term))
                fill_variable(step, first, count);
            else if (!term_is_constant(step->term))
                run_step(step, &by_term, count);
        terms->work += count * step_count / 16;
        for (int64_t i = 0; i < count && hits->count <= hits->most; i++)
            if (truths[i])
                hits->trials[hits->count++] = first + i;
    }
}

// False if the formula cannot be run, or its variables have too many bits.
static bool find_hits(Terms *terms, const Term *formula, int max_bits, Hits *hits) {
    if (formula->traits & (HAS_CALL | HAS_BINDER | HAS_INTEGER))
        return false;
    ArenaMark mark = arena_mark(&terms->scratch);
    TermVec parts = {0};
    term_collect(formula, &(TermMap){.arena = &terms->scratch}, &parts);
    MachineStep *steps = NEW_ARRAY(&terms->scratch, MachineStep, parts.count);
    int bits = plan_steps(terms, parts, steps);
    if (bits >= 0 && bits <= max_bits)
        run_trials(terms, steps, parts.count, INT64_C(1) << bits, hits);
    arena_rewind(&terms->scratch, mark);
    return bits >= 0 && bits <= max_bits;
}

Truth term_always_holds(Terms *terms, const Term *formula, int max_bits) {
    Hits failures = {0};
    if (!find_hits(terms, term_not(terms, formula), max_bits, &failures))
        return TRUTH_MAYBE;
    return failures.count == 0 ? TRUTH_YES : TRUTH_NO;
}

int term_solutions(Terms *terms, const Term *formula, Sort sort, const Term **values) {
    Hits hits = {.most = MAX_SOLUTIONS};
    if (sort >= SORT_INTEGER || bits_in(sort) > 16 ||
        !find_hits(terms, formula, bits_in(sort), &hits) || hits.count > MAX_SOLUTIONS)
        return -1;
    for (int i = 0; i < hits.count; i++)
        values[i] =
            sort_is_float(sort)
                ? term_number(terms, sort,
                              narrow_float_decode((DType)sort, (uint16_t)hits.trials[i]), false)
                : term_whole(terms, sort, hits.trials[i]);
    return hits.count;
}
