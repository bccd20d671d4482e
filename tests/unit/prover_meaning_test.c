// What the prover takes the ops to mean, held to the evaluator: the simplifications of terms, their
// encoding for Z3, and the ops of both kinds of symbolic tensor.
#include "tests/support/unit.h"

#include <math.h>

#include "base/random.h"
#include "eval/eval.h"
#include "prove/any_rank/any_rank.h"
#include "prove/sized/sized.h"
#include "search/subject.h"
#include "tests/support/compile.h"
#include "tests/support/world.h"

typedef struct Bench {
    Arena arena;
    Library *library;
    Terms terms;
    Decider decider;
    DimTable dims;
    Error error;
    Builder builder;
    Random random;
} Bench;

static void bench_open(Bench *bench) {
    *bench = (Bench){.random = {1}};
    bench->library = library_shipped(&bench->arena);
    terms_init(&bench->terms, bench->library->ops, (Arena){0});
    bench->decider = decider_new(&bench->terms);
    bench->dims = dim_table(&bench->arena);
    bench->builder = (Builder){.arena = &bench->arena,
                               .ops = bench->library->ops,
                               .dims = &bench->dims,
                               .error = &bench->error};
}

static void bench_close(Bench *bench) {
    decider_close(&bench->decider);
    terms_free(&bench->terms);
    arena_free(&bench->arena);
}

// ---- Random formulas of elementwise ops

static const double SPECIAL[] = {0,       -0.0,       1,       -1,     2,        0.5,       -2.5,
                                 3,       255,        -128,    65504,  1e-7,     1e-40,     0x1p31,
                                 -0x1p31, 0x1p53 + 2, -0x1p63, 0x1p64, INFINITY, -INFINITY, NAN};
static const double MODEST[] = {0, 1, -1, 2, 0.5, -2.5, 3, 0.25, -0.75};

enum { MAX_VARIABLES = 64 };

// One formula, both as a term and as a draft that the evaluator runs.
typedef struct Formula {
    Element element;
    Value *value;
} Formula;

typedef struct Draw {
    Bench *bench;
    Arithmetic arithmetic;
    const Term *variables[MAX_VARIABLES], *values[MAX_VARIABLES];
    int count;
} Draw;

static const Term *constant_of(Arithmetic arithmetic, const Tensor *tensor, int64_t at) {
    return dtype_is_float(tensor->dtype)
               ? element_number(arithmetic, tensor->dtype, tensor_float(tensor, at), false).value
               : element_whole(arithmetic, tensor->dtype, tensor_int(tensor, at)).value;
}

static Formula draw_leaf(Draw *draw, DType dtype) {
    Bench *bench = draw->bench;
    double number = draw->arithmetic.real
                        ? MODEST[random_below(&bench->random, COUNT_OF(MODEST))]
                        : SPECIAL[random_below(&bench->random, COUNT_OF(SPECIAL))];
    const Tensor *tensor = tensor_scalar_float(&bench->arena, dtype, number);
    const Term *term = constant_of(draw->arithmetic, tensor, 0);
    if (random_below(&bench->random, 3) > 0 && draw->count < MAX_VARIABLES) {
        draw->values[draw->count] = term;
        term = draw->variables[draw->count] = term_variable(&bench->terms, draw->count, term->sort);
        draw->count++;
    }
    return (Formula){element_of(draw->arithmetic, term), build_constant(&bench->builder, tensor)};
}

static DType draw_dtype_of(Draw *draw, DTypeSet allowed) {
    allowed &= draw->arithmetic.real ? DTYPES(FLOAT64) | DTYPES(BOOL) : DTYPES_ALL;
    DType dtype = DTYPE_UNKNOWN;
    while (allowed && !dtype_in(dtype, allowed))
        dtype = (DType)random_below(&draw->bench->random, DTYPE_LIMIT);
    return dtype;
}

static const Tensor *evaluated(Bench *bench, Value *value) {
    const Tensor *tensor;
    assert_ok(eval_constant(&bench->builder, value, &tensor), &bench->error);
    return tensor;
}

static Formula draw_formula(Draw *draw, DType dtype, int depth);

// False if the op does not give that dtype.
static bool draw_call(Draw *draw, DType dtype, int depth, Formula *result) {
    Bench *bench = draw->bench;
    static const OpCode common[] = {OP_CAST, OP_CAST, OP_NEG,   OP_MUL,
                                    OP_DIV,  OP_MAX,  OP_WHERE, OP_LESS};
    OpCode code = random_below(&bench->random, 2)
                      ? common[random_below(&bench->random, COUNT_OF(common))]
                      : (OpCode)(OP_NEG + random_below(&bench->random, OP_CAST - OP_NEG));
    const Op *op = op_of(bench->library->ops, code);
    int count = code == OP_MAX || code == OP_MIN ? 2 : op->operand_count;
    bool compares = code == OP_IS_NAN || (op->flags & OP_COMPARES);
    DTypeSet allowed =
        op->operands[op->operand_count - 1].dtypes & op->operands[code == OP_WHERE].dtypes;
    DType own = compares || code == OP_CAST ? draw_dtype_of(draw, allowed) : dtype;
    if (!dtype_in(own, allowed) || (compares && dtype != DTYPE_BOOL))
        return false;
    Element elements[3];
    Value *values[3] = {0};
    Formula operand = {0};
    for (int i = 0; i < count; i++) {
        if (i == 0 || i == (code == OP_WHERE) || random_below(&bench->random, 5) > 0)
            operand = draw_formula(draw, code == OP_WHERE && i == 0 ? DTYPE_BOOL : own, depth - 1);
        elements[i] = operand.element;
        values[i] = operand.value;
    }
    // The sign of a zero is no part of real arithmetic.
    if (draw->arithmetic.real && code == OP_ATAN2 &&
        tensor_float(evaluated(bench, values[0]), 0) == 0)
        return false;
    bool flag = random_below(&bench->random, 2) || (code == OP_MOD && dtype_is_float(dtype));
    Attr params[] = {code == OP_CAST  ? attr_dtype(dtype)
                     : code == OP_MOD ? attr_int(flag)
                                      : attr_string(flag ? "RIGHT" : "LEFT"),
                     attr_int(flag)};
    result->value = build_op(&bench->builder, code, count, values, op->param_count, params);
    result->element =
        code == OP_CAST
            ? element_cast(draw->arithmetic, elements[0], own, dtype, flag)
            : element_apply(draw->arithmetic, code, op->param_count && flag, count, elements);
    require(result->value && result->element.value);
    return true;
}

static Formula draw_formula(Draw *draw, DType dtype, int depth) {
    Formula result;
    for (int tries = depth > 0 ? random_below(&draw->bench->random, 6) : 0; tries > 0; tries--)
        if (draw_call(draw, dtype, depth, &result))
            return result;
    return draw_leaf(draw, dtype);
}

static const Term *with_values(Draw *draw, const Term *term) {
    TermMap values = {.arena = &draw->bench->arena};
    for (int i = 0; i < draw->count; i++)
        term_map_put(&values, draw->variables[i], 0, draw->values[i]);
    return term_substitute(&draw->bench->terms, term, &values);
}

// Z3 may be told too little to know the value, but must never rule it out.
static void check_encoding(Draw *draw, const Term *term, const Term *wanted) {
    Terms *terms = &draw->bench->terms;
    const Term *formula = term_same(terms, term, wanted);
    for (int i = 0; i < draw->count; i++)
        formula = term_and(terms, formula, term_same(terms, draw->variables[i], draw->values[i]));
    assert_int_not_equal(
        decide_satisfiable(&draw->bench->decider, (Query){.formula = formula, .limit = 50000}),
        TRUTH_NO);
}

TEST(simplified_and_encoded_terms_have_the_evaluators_bits) {
    enum { FORMULAS = 30000, ENCODED_EVERY = 80 };
    Bench bench;
    bench_open(&bench);
    int compared = 0;
    for (int i = 0; i < FORMULAS; i++) {
        Draw draw = {.bench = &bench, .arithmetic = {&bench.terms, false}};
        Formula formula = draw_formula(&draw, draw_dtype_of(&draw, DTYPES_ALL), 3);
        const Term *wanted = constant_of(draw.arithmetic, evaluated(&bench, formula.value), 0);
        const Term *defined = with_values(&draw, formula.element.defined);
        require(term_is_constant(defined));
        if (!defined->value)
            continue;
        const Term *got = with_values(&draw, formula.element.value);
        if (got != wanted)
            fail_msg("formula %d gives %g, not %g", i, term_double(got), term_double(wanted));
        if (++compared % ENCODED_EVERY == 0)
            check_encoding(&draw, formula.element.value, wanted);
    }
    assert_true(compared > FORMULAS / 2);
    bench_close(&bench);
}

// Computes a closed real term in doubles.
static const Term *in_doubles(void *context, const Term *term, int depth) {
    (void)depth;
    Terms *terms = context;
    if (term->sort == SORT_REAL && term->count == 0)
        return term_number(terms, DTYPE_FLOAT64,
                           term_applies(term, SYMBOL_PI) ? M_PI : term_double(term), false);
    if (term->kind != TERM_SAME || term->args[0]->sort != SORT_REAL)
        return NULL;
    const Term *a = term_rewrite(terms, term->args[0], in_doubles, terms);
    return term_equal(terms, a, term_rewrite(terms, term->args[1], in_doubles, terms));
}

static double real_value(Draw *draw, const Term *term) {
    Terms *terms = &draw->bench->terms;
    return term_double(term_rewrite(terms, with_values(draw, term), in_doubles, terms));
}

static bool is_near(double a, double b, double tolerance) {
    return fabs(a - b) <= tolerance * (1 + fabs(b));
}

static bool just_misses(double number, double edge) {
    return number != edge && is_near(number, edge, 1e-12);
}

// Whether doubles fail to follow the reals at this step: it overflows, or rounding has put its
// argument just beside a jump or the edge of its domain. Being exactly on one is no excuse.
static bool is_beyond_doubles(Draw *draw, const Term *step) {
    if (step->count == 0 || step->args[0]->sort != SORT_REAL)
        return false;
    double a = real_value(draw, step->args[0]), b = real_value(draw, step->args[step->count - 1]);
    switch (step->kind) {
    case OP_FLOOR:
    case OP_ROUND:
        return just_misses(2 * a, round(2 * a));
    case OP_LESS:
    case OP_LESS_OR_EQUAL:
    case TERM_SAME:
        return just_misses(a, b);
    case OP_SQRT:
        return just_misses(a, 0);
    case OP_ASIN:
        return just_misses(fabs(a), 1);
    case OP_DIV: // The evaluator's Mod sees that 1 / 0.1 is not whole.
        return a / b == round(a / b) && fma(a / b, b, -a) != 0;
    default:
        return isinf(real_value(draw, step)) && isfinite(a) && isfinite(b);
    }
}

static bool rounding_explains(Draw *draw, const Term *term) {
    TermVec steps = {0};
    term_collect(term, &(TermMap){.arena = &draw->bench->arena}, &steps);
    for (int i = 0; i < steps.count; i++)
        if (is_beyond_doubles(draw, steps.items[i]))
            return true;
    return false;
}

TEST(real_terms_their_normal_forms_and_their_derivatives_agree_with_doubles) {
    enum { FORMULAS = 20000 };
    const double step = 0x1p-20;
    Bench bench;
    bench_open(&bench);
    Terms *terms = &bench.terms;
    int compared = 0, differentiated = 0, explained = 0;
    for (int i = 0; i < FORMULAS; i++) {
        Draw draw = {.bench = &bench, .arithmetic = {terms, true}};
        Formula formula = draw_formula(&draw, DTYPE_FLOAT64, 3);
        double wanted = tensor_float(evaluated(&bench, formula.value), 0);
        const Term *value = formula.element.value, *slope, *exists;
        if (real_value(&draw, formula.element.defined) == 0 || fabs(wanted) > 1e4)
            continue;
        compared++;
        const Term *normal = algebra_normalize(&bench.decider.algebra, value);
        const Term *differing = !is_near(real_value(&draw, value), wanted, 1e-7)    ? value
                                : !is_near(real_value(&draw, normal), wanted, 1e-7) ? normal
                                                                                    : NULL;
        if (differing && !rounding_explains(&draw, differing))
            fail_msg("formula %d gives %g, not %g", i, real_value(&draw, differing), wanted);
        explained += differing != NULL;
        const Term *x =
            draw.count > 0 && draw.variables[0]->sort == SORT_REAL ? draw.variables[0] : NULL;
        const Term *mark = x ? term_mark(terms, 1, 0, x) : NULL;
        if (x &&
            term_derivative(terms, term_replace(terms, value, x, mark), mark, &slope, &exists) &&
            real_value(&draw, term_unmark(terms, exists, 1)) == 1) {
            double derivative = real_value(&draw, term_unmark(terms, slope, 1)),
                   at = term_double(draw.values[0]), sides[2];
            for (int side = 0; side < 2; side++) {
                draw.values[0] = term_number(terms, SORT_REAL, at + (side ? step : -step), false);
                sides[side] = (real_value(&draw, value) - wanted) / (side ? step : -step);
            }
            differentiated += is_near(sides[0], sides[1], 1e-4);
            if (is_near(sides[0], sides[1], 1e-4) && !is_near(derivative, sides[0], 1e-3))
                fail_msg("formula %d has the slope %g, not %g", i, derivative, sides[0]);
        }
    }
    assert_true(compared > FORMULAS / 2 && differentiated > FORMULAS / 4);
    // Every disagreement has been traced to a step. That explanation must not become the norm.
    assert_true(explained <= compared / 2000);
    bench_close(&bench);
}

// ---- Ops on tensors

enum { MAX_ELEMENTS = 40, MAX_OPERANDS = 8 };

// Operand i is the variable i + 1.
static const Term *read_operand(World *world, const Term *variable) {
    const Tensor *operand =
        ((const Tensor *const *)world->context)[variable->extra % FIRST_WIDE - 1];
    int64_t at = world_value(world, variable->args[0])->value;
    if (variable->sort == SORT_INTEGER)
        return term_integer(world->terms,
                            at >= 0 && at < operand->count ? tensor_int(operand, at) : 99);
    return at >= 0 && at < operand->count
               ? constant_of((Arithmetic){world->terms, true}, operand, at)
               : term_whole(world->terms, variable->sort, 99);
}

static SymTensor *any_rank_operand(Path *path, const Tensor *data, int name) {
    Sym shape;
    Series sizes;
    require(sym_of_attr(path, attr_ints(path_arena(path), data->rank, data->dims), false, &shape) ==
            STATUS_OK);
    require(list_as_series(path, shape, &sizes) == STATUS_OK);
    SymTensor *tensor = tensor_symbolic(path, data->dtype, 1);
    tensor->name = name;
    tensor->rank = sizes.length;
    tensor->extent = series_extent(path, &sizes);
    require(leaf_element(path, tensor, axes_own_position(path->terms, tensor->extent),
                         tensor->elements) == STATUS_OK);
    return tensor;
}

static void check_element(Path *path, World *world, Element element, const Tensor *wanted,
                          int64_t at) {
    double number = tensor_float(wanted, at);
    const Term *value = world ? world_value(world, element.value) : element.value;
    if (isnan(number))
        return;
    require(value->kind == TERM_CONSTANT || value->kind == TERM_NUMERAL);
    if (term_double(value) != number && !is_near(term_double(value), number, 1e-2))
        fail_msg("%s: element %d is %g, not %g", path->rule->source, (int)at, term_double(value),
                 number);
}

static void check_any_rank_result(Path *path, const Tensor *const *operands,
                                  const SymTensor *result, const Tensor *wanted) {
    int64_t index[WORLD_AXES] = {0};
    World world = {path->terms, read_operand, operands, index};
    assert_int_equal(world_value(&world, result->rank)->value, wanted->rank);
    for (int k = 0; k < WORLD_AXES; k++)
        assert_int_equal(world_integer_at(&world, result->extent, k),
                         k < wanted->rank ? wanted->dims[wanted->rank - 1 - k] : 1);
    // What it has required of the node, and what it has taken for granted besides.
    assert_ptr_equal(world_value(&world, path->assumed), path->terms->yes);
    for (int64_t at = 0; at < wanted->count; at++) {
        // Along an axis of size 1, any coordinate must do.
        for (int64_t k = 0, rest = at; k < WORLD_AXES; k++) {
            int64_t size = k < wanted->rank ? wanted->dims[wanted->rank - 1 - k] : 1;
            index[k] = size == 1 ? 5 : rest % size;
            rest /= size;
        }
        check_element(path, &world, result->elements[0], wanted, at);
    }
}

typedef struct Trial {
    Bench *bench;
    const Domain *domain;
    int compared;
} Trial;

// Small whole numbers, which every dtype holds and real arithmetic follows.
static const Tensor *small_numbers(Bench *bench, const Node *node, int position, const Leaf *leaf) {
    Tensor *data = tensor_copy(&bench->arena, leaf->data);
    bool is_index = position == 1 && (node->op->flags & (OP_GATHERS | OP_SCATTERS));
    for (int64_t i = 0; !is_index && i < data->count; i++)
        tensor_set_int(data, i,
                       random_below(&bench->random, node->op->id == OP_REDUCE_PROD ? 2 : 5));
    return data;
}

static Application application_of(Trial *trial, Path *path, const Node *node,
                                  const Tensor *const *operands) {
    Application application = {
        .op = node->op,
        .operands = {NEW_ARRAY(path_arena(path), SymTensor *, node->operand_count),
                     node->operand_count},
        .params = NEW_ARRAY(path_arena(path), Sym, node->op->param_count),
        .output_count = node->op->flags & OP_LIST_RESULT ? node->output_count : 1};
    path->names = node->operand_count;
    for (int i = 0; i < node->operand_count; i++) {
        if (trial->domain == &any_rank_domain)
            application.operands.items[i] = any_rank_operand(path, operands[i], i + 1);
        else
            require(sized_constant(path, operands[i], &application.operands.items[i]) == STATUS_OK);
    }
    for (int i = 0; i < node->op->param_count; i++)
        require(sym_of_attr(path, node->params[i], true, &application.params[i]) == STATUS_OK);
    return application;
}

static void compare_on_path(Trial *trial, Path *path, const Node *node,
                            const Tensor *const *operands, const Tensor *wanted) {
    Application application = application_of(trial, path, node, operands);
    Status status = sym_apply(path, &application);
    if (status != STATUS_OK)
        fail_msg("%s: %s", path->rule->source,
                 status == STATUS_INVALID ? "it is taken to be invalid" : path->obstacle.what);
    const SymTensor *result = application.results.items[0];
    assert_int_equal(result->dtype, wanted->dtype);
    if (trial->domain == &any_rank_domain)
        check_any_rank_result(path, operands, result, wanted);
    else
        require(type_same(result->type, type_of_tensor(path_arena(path), wanted)));
    for (int i = 0; trial->domain == &sized_domain && i < result->count; i++)
        check_element(path, NULL, result->elements[i], wanted, i);
}

// Changes one integer among the node's parameters, or the length of a list.
static Node spoilt(Bench *bench, const Node *node) {
    require(node->op->param_count > 0);
    Node changed = *node;
    changed.params = COPY_ARRAY(&bench->arena, Attr, node->params, node->op->param_count);
    int index = random_below(&bench->random, node->op->param_count),
        number = random_below(&bench->random, 9) - 4;
    Attr *param = &changed.params[index];
    if (param->kind == ATTR_INT)
        param->integer = number;
    if (param->kind == ATTR_INTS) {
        require(param->count >= 0);
        int64_t *ints = NEW_ARRAY(&bench->arena, int64_t, param->count + 1);
        for (int i = 0; i < param->count; i++)
            ints[i] = param->ints[i];
        int at = random_below(&bench->random, param->count + 1);
        ints[at] = number;
        *param =
            (Attr){.kind = ATTR_INTS, .count = param->count + (at == param->count), .ints = ints};
    }
    return changed;
}

// The prover must take a node for valid exactly if the builder does.
static void compare_validity(Trial *trial, Path path, const Node *node,
                             const Tensor *const *operands) {
    Node changed = spoilt(trial->bench, node), *built;
    Call call = node_call(&changed);
    Value **inputs = NEW_ARRAY(path_arena(&path), Value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        inputs[i] = build_constant(path.builder, operands[i]);
    call.operands = inputs;
    call.output_count *= !(node->op->flags & OP_LIST_RESULT);
    bool is_valid = build_node(path.builder, call, &built) == STATUS_OK;
    if (is_valid && (node->op->flags & OP_GATHERS)) // Only running it checks the indices.
        is_valid = eval_node(path.builder, built, operands, &(const Tensor *){NULL}) == STATUS_OK;
    Application application = application_of(trial, &path, &changed, operands);
    World world = {path.terms, read_operand, operands, (int64_t[WORLD_AXES]){0}};
    bool is_accepted = sym_apply(&path, &application) == STATUS_OK &&
                       world_value(&world, path.assumed) == path.terms->yes;
    if (is_accepted != is_valid)
        fail_msg("%s: %s", path.rule->source,
                 is_valid ? "a valid node is refused" : path.builder->error->message);
}

// A uint64 parameter may be beyond the language's integers, and the prover does not follow a
// scatter that combines what is not a number.
static bool is_left_out(const Op *op, DType dtype) {
    if (op->id == OP_CLIP || op->id == OP_PAD)
        return dtype == DTYPE_UINT64;
    return op->id == OP_SCATTER_ELEMENTS && !dtype_in(dtype, DTYPES_NUMBER);
}

static bool compare_instance(void *context, const Instance *instance) {

    Trial *trial = context;
    Bench *bench = trial->bench;
    const Node *node = instance->root;
    const Tensor *operands[MAX_OPERANDS] = {0}, *results[MAX_ELEMENTS];
    if (node->input_count > node->operand_count || node->input_count > MAX_OPERANDS ||
        node->output_count > MAX_ELEMENTS)
        return true;
    for (int i = 0; i < node->operand_count; i++)
        for (const Leaf *leaf = instance->leaves; leaf < instance->leaves + instance->leaf_count;
             leaf++)
            if (leaf->value == node->inputs[i] && leaf->data->count <= MAX_ELEMENTS)
                operands[i] = small_numbers(bench, node, i, leaf);
    for (int i = 0; i < node->operand_count; i++)
        if (!operands[i] || is_left_out(node->op, operands[i]->dtype))
            return true;
    if (eval_node(instance->builder, node, operands, results) != STATUS_OK ||
        results[0]->count > MAX_ELEMENTS || results[0]->rank >= WORLD_AXES)
        return true;
    Trail trail = {.arena = &bench->arena};
    Path path = path_new(&bench->decider, &bench->builder, instance->rule, instance->rule_case);
    path.domain = trial->domain;
    path.trail = &trail;
    for (int i = 0; i < 3 && trial->domain == &any_rank_domain && node->op->param_count > 0; i++)
        compare_validity(trial, path, node, operands);
    compare_on_path(trial, &path, node, operands, results[0]);
    trial->compared++;
    return true;
}

static void compare_ops(const Domain *domain, const char *const *patterns, int pattern_count,
                        int samples) {
    Bench bench;
    bench_open(&bench);
    for (int i = 0; i < pattern_count; i++) {
        const Rule *rule = compile_item(
            bench.library, arena_format(&bench.arena, "rule r [real] { %s => out }", patterns[i]));
        Subject *subject = subject_new(bench.library->ops, rule, 0);
        Trial trial = {&bench, domain, 0};
        instances_sample(subject, samples, compare_instance, &trial);
        subject_free(subject);
        if (trial.compared < samples / 10)
            fail_msg("%s: only %d instances", patterns[i], trial.compared);
    }
    bench_close(&bench);
}

TEST(ops_of_known_sizes_compute_what_the_evaluator_does) {
    static const char *const undefined[] = {
        "Sub(_, _)",
        "Where(_, _, _)",
        "Clip(_, **_)",
        "Split(_, **_)[0]",
        "ScatterElements(_, _, _, **_)",
        "ScatterND(_, _, _)",
        "ArgMax(_, **_)",
        "ArgMin(_, **_)",
        "Shape(_, **_)",
        "Size(_)",
        "ReduceSumSquare(_, **_)",
    };
    Arena arena = {0};
    const OpTable *ops = library_shipped(&arena)->ops;
    NameList defined = {0};
    for (int code = 0; code < OP_CODE_COUNT; code++)
        if (ops->primitive_definitions[code])
            PUSH(&arena, defined, arena_format(&arena, "%s(*_, **_)", op_of(ops, code)->name));
    compare_ops(&sized_domain, undefined, COUNT_OF(undefined), 400);
    compare_ops(&sized_domain, defined.items, defined.count, 300);
    arena_free(&arena);
}

TEST(ops_of_any_rank_compute_what_the_evaluator_does) {
    static const char *const patterns[] = {
        "Sub(_, _)",           "Reshape(_, **_)",        "Squeeze(_, **_)",
        "Unsqueeze(_, **_)",   "Flatten(_, **_)",        "Transpose(_, **_)",
        "Reverse(_, **_)",     "Expand(_, **_)",         "Slice(_, **_)",
        "Pad(_, **_)",         "Concat(*_, **_)",        "ReduceSum(_, **_)",
        "ReduceMax(_, **_)",   "MatMul(_, _)",           "Tile(_, **_)",
        "Split(_, **_)[0]",    "Gather(_, _, **_)",      "GatherElements(_, _, **_)",
        "Conv(*_, **_)",       "ConvTranspose(*_, **_)", "MaxPool(_, **_)",
        "AveragePool(_, **_)",
    };
    compare_ops(&any_rank_domain, patterns, COUNT_OF(patterns), 60);
}

// ---- Every op that is defined in the language

// The instance's own operands; false if it has other inputs, or is large.
static bool sampled_operands(const Instance *instance, const Tensor **operands) {
    const Node *node = instance->root;
    bool fits = node->input_count == node->operand_count && node->input_count <= MAX_OPERANDS &&
                node->output_count <= MAX_ELEMENTS;
    for (int i = 0; fits && i < node->operand_count; i++) {
        for (const Leaf *leaf = instance->leaves; leaf < instance->leaves + instance->leaf_count;
             leaf++)
            if (leaf->value == node->inputs[i] && leaf->data->count <= MAX_ELEMENTS &&
                !leaf->data->sequence)
                operands[i] = leaf->data;
        fits = operands[i] != NULL;
    }
    return fits;
}

// The node has been normalised, so doing it again must accept it and change nothing.
static void check_normal(Bench *bench, Path path, const Node *node, const Tensor *const *operands) {
    path.domain = &any_rank_domain;
    Application application =
        application_of(&(Trial){bench, &any_rank_domain, 0}, &path, node, operands);
    const Sym *given =
        COPY_ARRAY(path_arena(&path), Sym, application.params, node->op->param_count);
    Status status = any_rank_domain.normalize(&path, &application);
    if (status == STATUS_INVALID)
        fail_msg("%s: a valid node is refused", node->op->name);
    for (int i = 0; status == STATUS_OK && i < node->op->param_count; i++) {
        const Term *same;
        if (node->params[i].kind != ATTR_INT && node->params[i].kind != ATTR_INTS)
            continue;
        require(sym_compare(&path, EXPR_EQUAL, given[i], application.params[i], &same) ==
                STATUS_OK);
        assert_ptr_equal(same, path.terms->yes);
    }
}

static bool compare_definition(void *context, const Instance *instance) {
    Trial *trial = context;
    Bench *bench = trial->bench;
    const Node *node = instance->root;
    const Tensor *operands[MAX_OPERANDS] = {0}, *results[MAX_ELEMENTS];
    if (!sampled_operands(instance, operands) ||
        eval_node(instance->builder, node, operands, results) != STATUS_OK)
        return true;
    Path path = path_new(&bench->decider, &bench->builder, instance->rule, instance->rule_case);
    path.domain = &sized_domain;
    path.trail = &(Trail){.arena = &bench->arena};
    if (node->op->normalize)
        check_normal(bench, path, node, operands);
    Application application = application_of(trial, &path, node, operands);
    Status status = sym_apply(&path, &application);
    if (status == STATUS_INVALID)
        fail_msg("%s: a valid node is refused", node->op->name);
    if (status != STATUS_OK)
        return true;
    const SymTensor *result = application.results.items[0];
    require(type_same(result->type, type_of_tensor(&bench->arena, results[0])));
    for (int i = 0; i < result->count; i++) {
        Element element = result->elements[i];
        // A float sum stays a formula.
        if (element.defined != bench->terms.yes || !term_is_constant(element.value))
            continue;
        if (element.value != constant_of(path.arithmetic, results[0], i))
            fail_msg("%s: element %d is %g, not %g", node->op->name, i, term_double(element.value),
                     tensor_float(results[0], i));
        trial->compared++;
    }
    return true;
}

TEST(definitions_give_the_evaluators_bits) {
    enum { SAMPLES = 20 };
    Bench bench;
    bench_open(&bench);
    Trial trial = {&bench, &sized_domain, 0};
    for (int i = 0, count = bench.library->rules.count; i < count; i++) {
        const Rule *definition = bench.library->rules.items[i];
        if (definition->kind != RULE_OP ||
            (op_named(bench.library->ops, definition->name)->flags & OP_GRADIENT))
            continue;
        const Rule *rule = compile_item(
            bench.library,
            arena_format(&bench.arena, "rule r%d { %s(*_, **_) => out }", i, definition->name));
        Subject *subject = subject_new(bench.library->ops, rule, 0);
        instances_sample(subject, SAMPLES, compare_definition, &trial);
        subject_free(subject);
    }
    assert_true(trial.compared > 100 * SAMPLES);
    bench_close(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simplified_and_encoded_terms_have_the_evaluators_bits),
        cmocka_unit_test(real_terms_their_normal_forms_and_their_derivatives_agree_with_doubles),
        cmocka_unit_test(ops_of_known_sizes_compute_what_the_evaluator_does),
        cmocka_unit_test(ops_of_any_rank_compute_what_the_evaluator_does),
        cmocka_unit_test(definitions_give_the_evaluators_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
