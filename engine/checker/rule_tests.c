// Running the tests that stand beside the rules.
//
// A test builds its graph in one model and what it expects in another, over the same inputs. The
// driver rewrites the first with that one rule, and gives both its built-in simplifications. The
// outputs must then be computed alike: by the same ops with the same parameters, from the same
// inputs, and from constants that agree up to rounding.
#include "checker/check.h"

#include "base/random.h"
#include "ir/order.h"
#include "onnx/onnx.h"
#include "ops/sizes/materialize.h"
#include "passes/fixed_point.h"

enum { MAX_CONSTANT_ELEMENTS = 1 << 20, MAX_COMPARISONS = 1 << 16 };

typedef struct TestRun {
    Arena arena;
    const Rule *test, *rule;
    Error error;
    bool expects_firing;
    int comparisons;
} TestRun;

// ---- Building the models

// Elements that any rule will take: none is 0 or 1, and floats are positive.
static void fill_at_random(Tensor *tensor, const char *name) {
    Random random = {hash_string(name)};
    for (int64_t i = 0; i < tensor->count; i++)
        tensor_set_float(tensor, i,
                         tensor->dtype == DTYPE_BOOL     ? random_below(&random, 2)
                         : dtype_is_float(tensor->dtype) ? 0.25 + random_uniform(&random) / 2
                                                         : 2 + random_below(&random, 8));
}

static Status make_constant(Builder *builder, Model *model, Type type, const Datum *parts,
                            Value **value) {
    Datum contents = parts[TEST_INPUT_CONTENTS];
    int64_t dims[MAX_RANK], count = type_static_count(type);
    if (!type_static_shape(type, dims) || count < 0 || count > MAX_CONSTANT_ELEMENTS)
        return fail(builder->error, STATUS_INVALID,
                    "a constant needs numbers as sizes, and at most %d elements",
                    MAX_CONSTANT_ELEMENTS);
    Tensor *tensor;
    TRY(tensor_new(&model->arena, type.dtype, type.rank, dims, &tensor, builder->error));
    bool is_list = contents.kind == DATUM_LIST;
    if (is_list && contents.count == 0)
        fill_at_random(tensor, parts[TEST_INPUT_NAME].string);
    else if (is_list && contents.count != count)
        return fail(builder->error, STATUS_INVALID, "it has %d elements, but needs %d",
                    contents.count, (int)count);
    for (int i = 0; i < count && !(is_list && contents.count == 0); i++) {
        Datum element = is_list ? contents.items[i] : contents;
        if (!datum_is_number(element))
            return fail(builder->error, STATUS_INVALID, "its elements must be numbers");
        if (element.kind == DATUM_FLOAT)
            tensor_set_float(tensor, i, element.real);
        else
            tensor_set_int(tensor, i, datum_as_dim(element).value);
    }
    *value = graph_add_constant(model->graph, parts[TEST_INPUT_NAME].string, tensor);
    return STATUS_OK;
}

static Status make_input(Builder *builder, Model *model, const Datum *parts, Value **value) {
    Datum sizes = parts[TEST_INPUT_SIZES], dtype = parts[TEST_INPUT_DTYPE];
    Dim dims[MAX_RANK];
    if (dtype.kind != DATUM_DTYPE || !dtype_in(dtype.dtype, DTYPES_ALL) || sizes.count > MAX_RANK)
        return fail(builder->error, STATUS_INVALID, "no tensor has this type");
    for (int i = 0; i < sizes.count; i++) {
        Datum size = sizes.items[i];
        if (size.kind != DATUM_STRING && (size.kind != DATUM_INT || size.integer.value < 0))
            return fail(builder->error, STATUS_INVALID, "a size is a name, or a number from 0 up");
        dims[i] = size.kind == DATUM_STRING ? dim_named(&model->dims, size.string) : size.integer;
    }
    Type type = type_new(&model->arena, dtype.dtype, sizes.count, dims);
    if (parts[TEST_INPUT_IS_CONSTANT].boolean)
        return make_constant(builder, model, type, parts, value);
    if (type_static_shape(type, NULL) && type_static_count(type) < 0)
        return fail(builder->error, STATUS_INVALID, "its size overflows 64 bits");
    *value = graph_add_input(model->graph, parts[TEST_INPUT_NAME].string, type);
    return STATUS_OK;
}

static Status evaluate(Interpreter *in, const Expr *expr, Datum *result) {
    if (interpret(in, expr, result) == OUTCOME_VALUE)
        return STATUS_OK;
    return in->was_false ? fail(in->builder->error, STATUS_INVALID, "a 'where' is false")
                         : STATUS_INVALID;
}

static Status make_inputs(Interpreter *in, Model *model, const Expr *let) {
    Datum inputs;
    TRY(evaluate(in, let->args, &inputs));
    Value **values = NEW_ARRAY(in->builder->arena, Value *, inputs.count);
    for (int i = 0; i < inputs.count; i++) {
        const Datum *parts = inputs.items[i].items;
        if (make_input(in->builder, model, parts, &values[i]) != STATUS_OK)
            return fail_within(in->builder->error, STATUS_INVALID, "input '%s'",
                               parts[TEST_INPUT_NAME].string);
    }
    in->slots[let->slot] = datum_of_values(in->builder->arena, inputs.count, values);
    return STATUS_OK;
}

// Side 0 is the graph, and side 1 what is expected of it.
static Status build_side(TestRun *run, int side, Model *model) {
    Arena *arena = &run->arena;
    Builder builder = builder_for(model, arena, &run->error);
    Interpreter in = {&builder, .slots = NEW_ARRAY(arena, Datum, run->test->cases->slot_count)};
    Expr rest = *rule_body(run->test->cases);
    TRY(make_inputs(&in, model, rest.args++));
    rest.arg_count--;
    Datum sides;
    ValueList outputs;
    TRY(evaluate(&in, &rest, &sides));
    run->expects_firing = sides.count > 1;
    if (!datum_tensors(arena, sides.items[run->expects_firing ? side : 0], &outputs) ||
        outputs.count == 0)
        return fail(&run->error, STATUS_INVALID, "a graph must give a tensor or a list of tensors");
    TRY(sizes_materialize(&builder, model, (ValueList){0}, outputs));
    graph_adopt(model->graph, arena, outputs, NULL, NULL);
    Port *ports = NEW_ARRAY(arena, Port, outputs.count);
    for (int i = 0; i < outputs.count; i++)
        ports[i] = (Port){.name = outputs.count > 1 ? arena_format(arena, "out%d", i) : "out",
                          .declared = outputs.items[i]->type};
    graph_set_outputs(model->graph, outputs.count, outputs.items, ports);
    return STATUS_OK;
}

// `rule` may be NULL.
static Status rewrite(TestRun *run, const Rule *rule, Model *model, bool *fired) {
    Journal journal = {.arena = &run->arena};
    DriverOptions options = {.matcher = matcher_new(&run->arena, &rule, rule != NULL),
                             .simplify = true,
                             .fold_freely = true};
    if (driver_run(model, &options, &journal, &run->error) != DRIVER_DONE)
        return STATUS_INVALID;
    for (int i = 0; i < journal.tallies.count; i++)
        *fired |= journal.tallies.items[i].rule != NULL;
    return STATUS_OK;
}

// ---- Comparing

static bool nearly_equal(const Tensor *a, const Tensor *b) {
    if (a->dtype != b->dtype || !dtype_is_float(a->dtype) || a->sequence || b->sequence ||
        !tensor_same_shape(a, b))
        return tensor_identical(a, b);
    double tolerance = dtype_size(a->dtype) < 4 ? 2e-2 : 1e-5;
    for (int64_t i = 0; i < a->count; i++) {
        double x = tensor_float(a, i), y = tensor_float(b, i);
        if (!(x == y || (isnan(x) && isnan(y)) ||
              fabs(x - y) <= tolerance * fmin(fabs(x), fabs(y))))
            return false;
    }
    return true;
}

static bool computed_alike(TestRun *run, const Value *a, const Value *b);

static bool reads_alike(TestRun *run, const Node *a, const Node *b, bool swapped) {
    for (int i = 0; i < a->input_count; i++)
        if (!computed_alike(run, a->inputs[i], b->inputs[swapped ? 1 - i : i]))
            return false;
    return true;
}

static bool computed_alike(TestRun *run, const Value *a, const Value *b) {
    const Node *p = a->producer, *q = b->producer;
    if (a->constant || b->constant)
        return a->constant && b->constant && nearly_equal(a->constant, b->constant);
    if (!p || !q)
        return !p && !q && string_equal(a->name, b->name);
    if (++run->comparisons > MAX_COMPARISONS || p->op != q->op ||
        a->output_index != b->output_index || p->operand_count != q->operand_count)
        return false;
    for (int i = 0; i < p->op->param_count; i++)
        if (p->params[i].kind == ATTR_INPUT ? q->params[i].kind != ATTR_INPUT
                                            : !attr_equal(p->params[i], q->params[i]))
            return false;
    return reads_alike(run, p, q, false) ||
           (p->op->flags & OP_COMMUTATIVE && p->input_count == 2 && reads_alike(run, p, q, true));
}

static bool outputs_alike(TestRun *run, const Model *a, const Model *b) {
    const Node *p = a->graph->results, *q = b->graph->results;
    return p->input_count == q->input_count && reads_alike(run, p, q, false);
}

// ---- Reporting

// As a rule would write it, with "..." for what lies too deep.
static void add_expression(Text *text, const Value *value, int *budget) {
    enum { MOST_ELEMENTS_SHOWN = 4 };
    const Node *node = value->producer;
    if (value->constant && (!value->name || value->constant->count <= MOST_ELEMENTS_SHOWN)) {
        text_add_tensor(text, value->constant, MOST_ELEMENTS_SHOWN);
        return;
    }
    if (!node || --*budget < 0) {
        text_add(text, node ? "..." : value->name);
        return;
    }
    text_format(text, "%s(", node->op->name);
    for (int i = 0; i < node->input_count; i++) {
        text_add(text, i ? ", " : "");
        add_expression(text, node->inputs[i], budget);
    }
    for (int i = 0; i < node->op->param_count; i++) {
        Attr param = node->params[i];
        if (param.kind == ATTR_NONE || param.kind == ATTR_INPUT ||
            attr_equal(param, node->op->params[i].fallback))
            continue;
        text_format(text, ", %s=", node->op->params[i].name);
        text_add_attr(text, param);
    }
    text_add(text, ")");
    if (value->output_index)
        text_format(text, "[%d]", value->output_index);
}

static void add_outputs(Text *text, const char *heading, const Model *model) {
    const Node *results = model->graph->results;
    int budget = 40;
    text_format(text, "\n    %s: ", heading);
    for (int i = 0; i < results->input_count; i++) {
        text_add(text, i ? ", " : "");
        add_expression(text, results->inputs[i], &budget);
    }
}

typedef struct NearestMiss {
    Arena *arena;
    int progress;
    const char *reason;
} NearestMiss;

static void note_miss(void *context, const Miss *miss) {
    NearestMiss *nearest = context;
    if (miss->progress <= nearest->progress)
        return;
    nearest->progress = miss->progress;
    nearest->reason =
        arena_format(nearest->arena, "line %d, `%s`: %s", rule_line(miss->rule, miss->span),
                     rule_excerpt(nearest->arena, miss->rule, miss->span), miss->reason);
}

static bool note_refused_match(void *context, const Match *match) {
    NearestMiss *nearest = context;
    nearest->progress = INT32_MAX;
    nearest->reason = arena_format(nearest->arena, "it matches, but is not applied%s%s",
                                   match->fault ? ": " : "", match->fault ? match->fault : "");
    return true;
}

static const char *why_no_firing(TestRun *run, Model *model) {
    NearestMiss nearest = {&run->arena, 0, "no node has the op that the pattern starts with"};
    const Matcher *matcher = matcher_new(&run->arena, &run->rule, 1);
    MatchVisitor visitor = {
        .matched = note_refused_match, .missed = note_miss, .context = &nearest};
    Builder builder = builder_for(model, &run->arena, &run->error);
    for (Node *node = model->graph->first; node; node = node->next)
        matcher_run(matcher, &builder, node, &visitor);
    return nearest.reason;
}

// Adds nothing if the test passes.
static void judge(TestRun *run, Model *got, Model *wanted, Text *flaw) {
    bool fired = false;
    if (build_side(run, 0, got) != STATUS_OK || build_side(run, 1, wanted) != STATUS_OK) {
        text_format(flaw, "the test's graphs cannot be built: %s", run->error.message);
    } else if (rewrite(run, run->rule, got, &fired) != STATUS_OK ||
               rewrite(run, NULL, wanted, &fired) != STATUS_OK) {
        text_format(flaw, "the test's graph cannot be rewritten: %s", run->error.message);
    } else if (!fired && run->expects_firing) {
        text_format(flaw, "the rule does not fire in this test\n    %s", why_no_firing(run, got));
    } else if (fired && !run->expects_firing) {
        text_add(flaw, "the rule fires in this test, and must not");
        add_outputs(flaw, "it gives", got);
    } else if (fired && !outputs_alike(run, got, wanted)) {
        text_add(flaw, "the rule gives another graph than this test expects");
        add_outputs(flaw, "it gives", got);
        add_outputs(flaw, "expected", wanted);
    }
}

void check_run_tests(Arena *arena, const Library *library, CheckResult *result) {
    Text failures = {.arena = arena};
    for (int i = 0; i < library->tests.count; i++) {
        const Rule *test = library->tests.items[i];
        if (!string_equal(test->name, result->rule->name) ||
            !string_equal(test->file, result->rule->file))
            continue;
        TestRun run = {.test = test, .rule = result->rule};
        Model *got = model_new(library->ops, DEFAULT_OPSET),
              *wanted = model_new(library->ops, DEFAULT_OPSET);
        Text flaw = {.arena = arena};
        judge(&run, got, wanted, &flaw);
        model_free(got);
        model_free(wanted);
        arena_free(&run.arena);
        result->tests++;
        result->failed_tests += flaw.length > 0;
        if (flaw.length)
            text_format(&failures, "%s%s:%d:%d: %s\n", failures.length ? "  " : "", test->file,
                        test->line, test->column, text_string(&flaw));
    }
    result->test_failures = text_string(&failures);
}
