// The enumerator: a depth-first search over the stages of a schedule.
//
// A stage is a function that makes its choices through each_between. It is run again and again,
// while a trail counts through the combinations of those choices like an odometer. After each run
// that succeeds, the next stage is enumerated in the same way. So every combination is reached,
// unless one of these ends its branch: the builder refuses a node, a clause is false (clauses.c),
// or it would take more variations than the bounds allow. Nothing else prunes, and nothing is
// random. What cannot be listed ends the whole enumeration as COVERAGE_PARTIAL.
#include "language/interpret.h"
#include "ops/param.h"
#include "prove/enumerate/internal.h"

static const DType DTYPE_ORDER[] = {
    DTYPE_FLOAT32, DTYPE_INT32,  DTYPE_INT64,    DTYPE_FLOAT64,    DTYPE_BOOL,
    DTYPE_INT8,    DTYPE_UINT8,  DTYPE_FLOAT16,  DTYPE_INT16,      DTYPE_UINT16,
    DTYPE_UINT32,  DTYPE_UINT64, DTYPE_BFLOAT16, DTYPE_FLOAT8_143, DTYPE_FLOAT8_152};
_Static_assert(COUNT_OF(DTYPE_ORDER) == __builtin_popcount(DTYPES_ALL), "a dtype is missing");

// ---- Choices

int64_t each_between(Enumerator *enumerator, int64_t low, int64_t high) {
    return low + trail_choose(&enumerator->trails[enumerator->at], (int)(high - low + 1));
}

// 0 for the default, or one of so many others while there are variations `left`.
static int64_t each_within_limit(Enumerator *enumerator, int64_t others, int *left, bool *limited) {
    *limited |= others > 0 && *left == 0;
    int64_t index = others > 0 && *left > 0 ? each_between(enumerator, 0, others) : 0;
    *left -= index > 0;
    return index;
}

int64_t each_variation(Enumerator *enumerator, int64_t low, int64_t high, int64_t fallback) {
    bool is_within = fallback >= low && fallback <= high;
    int64_t index = each_within_limit(enumerator, high - low + 1 - is_within,
                                      &enumerator->bounds.max_variations,
                                      &enumerator->result.limited_variations);
    int64_t other = low + index - 1;
    return index == 0 ? fallback : other + (is_within && other >= fallback);
}

DType each_dtype(Enumerator *enumerator, DTypeSet allowed, DTypeSet preferred) {
    DType candidates[COUNT_OF(DTYPE_ORDER)] = {DTYPE_UNKNOWN};
    int others = 0;
    preferred = allowed & preferred ? allowed & preferred : allowed;
    for (int i = 0; i < COUNT_OF(DTYPE_ORDER); i++) {
        if (candidates[0] == DTYPE_UNKNOWN && dtype_in(DTYPE_ORDER[i], preferred))
            candidates[0] = DTYPE_ORDER[i];
        else if (dtype_in(DTYPE_ORDER[i], allowed))
            candidates[++others] = DTYPE_ORDER[i];
    }
    return candidates[each_within_limit(enumerator, others,
                                        &enumerator->bounds.max_dtype_variations,
                                        &enumerator->result.limited_dtypes)];
}

bool cannot_list(Enumerator *enumerator) {
    enumerator->result.coverage = COVERAGE_PARTIAL;
    return false;
}

// ---- Clauses

// A draft remembers its contents once it is folded. If a later stage did that, they would be lost
// when that stage is run again.
static void forbid_folding(Datum datum) {
    if (datum.kind == DATUM_TENSOR)
        datum.tensor->flags &= ~(unsigned)VALUE_FOLDABLE;
    for (int i = 0; datum.kind == DATUM_LIST && i < datum.count; i++)
        forbid_folding(datum.items[i]);
}

// An answer that comes from const() or values() is not relied on: a model may differ there.
static Outcome evaluate(Enumerator *enumerator, const Clause *clause, Datum *value) {
    for (int i = 0; i < clause->reads.count; i++)
        if (enumerator->frame[clause->reads.items[i]].kind == DATUM_UNBOUND)
            return OUTCOME_UNDECIDED;
    Builder *builder = &enumerator->builder;
    int reads = builder->content_reads;
    builder->status = STATUS_OK;
    Outcome outcome = interpret(&(Interpreter){.builder = builder, .slots = enumerator->frame},
                                &clause->expr, value);
    return builder->content_reads == reads ? outcome : OUTCOME_UNDECIDED;
}

bool clause_value(Enumerator *enumerator, const Clause *clause, Datum *value) {
    return evaluate(enumerator, clause, value) == OUTCOME_VALUE;
}

bool closed_value(Enumerator *enumerator, const Expr *expr, Datum *value) {
    Builder *builder = &enumerator->builder;
    Datum *slots = NEW_ARRAY(builder->arena, Datum, enumerator->schedule->rule_case->slot_count);
    return interpret(&(Interpreter){.builder = builder, .slots = slots}, expr, value) ==
               OUTCOME_VALUE ||
           cannot_list(enumerator);
}

static bool clauses_allow(Enumerator *enumerator) {
    const Stage *stage = current_stage(enumerator);
    for (int i = 0; i < stage->clauses.count; i++) {
        const Clause *clause = &stage->clauses.items[i];
        Datum value;
        Outcome outcome = evaluate(enumerator, clause, &value);
        if (clause->is_required && (outcome == OUTCOME_REJECTED || outcome == OUTCOME_FAULT))
            return false;
        value = outcome == OUTCOME_VALUE ? value : (Datum){0};
        if (clause->slot != NO_SLOT)
            forbid_folding(enumerator->frame[clause->slot] = value);
        else if (value.kind == DATUM_BOOL && !value.boolean)
            return false;
    }
    return true;
}

// Sizes that come from unknown contents are symbolic, and dictate nothing.
static bool is_known(Datum datum) {
    for (int i = 0; datum.kind == DATUM_LIST && i < datum.count; i++)
        if (datum.items[i].kind != DATUM_INT || !is_known(datum.items[i]))
            return false;
    return !datum_is_symbolic(datum);
}

bool dictated(Enumerator *enumerator, Builtin property, DatumKind kind, Datum *value) {
    const Stage *stage = current_stage(enumerator);
    for (int i = 0; i < stage->equations.count; i++) {
        const Equation *equation = &stage->equations.items[i];
        if (equation->property == property && !equation->index &&
            clause_value(enumerator, &equation->wanted, value) && value->kind == kind &&
            is_known(*value))
            return true;
    }
    return false;
}

int dictated_count(Enumerator *enumerator, Builtin property) {
    Datum count;
    bool found = dictated(enumerator, property, DATUM_INT, &count);
    return found && count.integer.value >= 0 && count.integer.value <= MAX_RANK
               ? (int)count.integer.value
               : -1;
}

// ---- Nodes

ValueVec call_operands(Enumerator *enumerator, int first, int end) {
    const ScheduledCall *call = current_stage(enumerator)->call;
    Builder *builder = &enumerator->builder;
    ValueVec operands = {0};
    for (int i = first; i < end; i++) {
        Datum datum = enumerator->frame[call->operands[i]];
        if (enumerator->schedule->slots.items[call->operands[i]].ready >= enumerator->at)
            datum = datum_tensor(build_placeholder(builder, type_unranked(DTYPE_UNKNOWN)));
        Datum list = datum.kind == DATUM_LIST ? datum : datum_list(1, &datum);
        for (int k = 0; k < list.count; k++)
            PUSH(builder->arena, operands, list.items[k].tensor);
    }
    return operands;
}

// `inputs` gets the tensors that give parameters.
static Call gather_call(Enumerator *enumerator, Value ***inputs) {
    const ScheduledCall *call = current_stage(enumerator)->call;
    const Pattern *pattern = call->pattern;
    const Op *op = pattern->op;
    ValueVec operands = call_operands(enumerator, 0, pattern->operand_count);
    Attr *params = NEW_ARRAY(enumerator->builder.arena, Attr, op->param_count);
    *inputs = NEW_ARRAY(enumerator->builder.arena, Value *, op->param_count);
    for (int i = 0; i < op->param_count; i++) {
        const ScheduledParam *param = &call->params[i];
        if (param->input != NO_SLOT)
            params[i] = attr_input((*inputs)[i] = enumerator->frame[param->input].tensor);
        if (param->stage != NO_STAGE)
            params[i] = enumerator->chosen[param->stage];
    }
    // An optional output, such as MaxPool's indices, is there only if it is asked for.
    bool asks = pattern->output > 0 && !op->definition && !op->count_outputs;
    return (Call){op, operands.items, operands.count, params,
                  .output_count = asks ? pattern->output + 1 : 0};
}

// False if the pattern names a parameter that is absent, which is no match.
static bool bind_params(Enumerator *enumerator, const Node *node) {
    const ScheduledCall *call = current_stage(enumerator)->call;
    for (int i = 0; i < node->op->param_count; i++) {
        const ParamPattern *pattern = &call->pattern->params[i];
        Attr param = node->params[i];
        if (param.kind == ATTR_NONE && pattern->kind == PARAM_PATTERN_BIND &&
            pattern->slot != NO_SLOT)
            return false;
        enumerator->frame[call->params[i].slot] =
            param.kind == ATTR_INPUT ? (Datum){0} : datum_of_attr(&enumerator->builder, param);
    }
    return true;
}

static bool accepted(Enumerator *enumerator, Status status) {
    return status == STATUS_UNDECIDED ? cannot_list(enumerator) : status == STATUS_OK;
}

// The first half of build_node.
static bool normalize_params(Enumerator *enumerator) {
    Builder *builder = &enumerator->builder;
    Value **inputs;
    Call call = gather_call(enumerator, &inputs);
    const Op *op = call.op;
    Node node = {.op = op,
                 .inputs = (Value **)call.operands,
                 .operand_count = call.operand_count,
                 .input_count = call.operand_count,
                 .params = (Attr *)call.params};
    Status status = call.operand_count < op_least_operands(op) ? STATUS_INVALID : STATUS_OK;
    for (int i = 0; i < op->param_count && status == STATUS_OK; i++)
        status = param_settle(builder, &node, &op->params[i], &node.params[i]);
    if (status == STATUS_OK && op->normalize)
        status = op->normalize(builder, &node);
    return accepted(enumerator, status) && bind_params(enumerator, &node);
}

static void count_instance(Enumerator *enumerator) {
    Enumeration *result = &enumerator->result;
    int rank = 0;
    for (int i = 0; i < enumerator->leaves.count; i++) {
        Type type = enumerator->leaves.items[i].value->type;
        result->dtypes |= 1U << type.dtype;
        rank = type.rank > rank ? type.rank : rank;
    }
    if (result->instances++ == 0 || rank < result->least_rank)
        result->least_rank = rank;
}

static void visit_instance(Enumerator *enumerator, bool is_probe) {
    const Schedule *schedule = enumerator->schedule;
    const RuleCase *rule_case = schedule->rule_case;
    Arena *arena = enumerator->builder.arena;
    if (is_probe)
        enumerator->result.probes++;
    else
        count_instance(enumerator);
    if (!enumerator->visit)
        return;
    Datum *variables = NEW_ARRAY(arena, Datum, rule_case->slot_count);
    ValueVec outs = {0};
    for (int i = 0; i < rule_case->slot_count && !is_probe; i++)
        if (schedule->variables[i] != NO_SLOT && !schedule->is_param[i])
            variables[i] = enumerator->frame[schedule->variables[i]];
    for (int i = 0; i < rule_case->root_count && !is_probe; i++) {
        ValueList values;
        datum_tensors(arena, enumerator->frame[schedule->roots[i]], &values);
        for (int k = 0; k < values.count; k++)
            PUSH(arena, outs, values.items[k]);
    }
    SizedInstance instance = {enumerator->leaves.items,
                              enumerator->leaves.count,
                              enumerator->nodes.items,
                              enumerator->nodes.count,
                              variables,
                              {outs.items, outs.count},
                              is_probe};
    if (!enumerator->visit(enumerator->context, &instance))
        enumerator->result.coverage = COVERAGE_STOPPED;
}

static bool build_call(Enumerator *enumerator) {
    const Stage *stage = current_stage(enumerator);
    const Pattern *pattern = stage->pattern;
    const Op *op = pattern->op;
    Builder *builder = &enumerator->builder;
    Value **inputs;
    Call call = gather_call(enumerator, &inputs);
    if (call.operand_count > 0 && op->operand_count > 0 &&
        dtype_in(call.operands[0]->type.dtype, op->operands->inner_dtypes))
        return false; // No pattern matches these.
    Node *node;
    int reads = builder->content_reads;
    bool is_valid = accepted(enumerator, build_node(builder, call, &node));
    enumerator->result.steps += op->definition ? 3 : 0; // Expanding it takes that much longer.
    PUSH(enumerator->arena, enumerator->nodes,
         (InstanceNode){pattern, node, inputs, call.output_count, !is_valid});
    // A definition may test a sample, or ask what is constant. The types that the library's
    // definitions give depend on neither.
    if (op->definition && (pattern_has_samples(pattern) || builder->content_reads != reads) &&
        !(is_valid && (op->flags & OP_SHIPPED)) && enumerator->result.coverage == COVERAGE_COMPLETE)
        visit_instance(enumerator, true);
    if (!is_valid || (pattern->kind == PATTERN_CALL && pattern->output >= node->output_count))
        return false;
    enumerator->built[stage->call->index] = node;
    Datum outputs = datum_of_values(builder->arena, node->output_count, node->outputs);
    forbid_folding(outputs);
    enumerator->frame[stage->slot] =
        pattern->kind == PATTERN_CALL ? outputs.items[pattern->output] : outputs;
    return op->definition || bind_params(enumerator, node);
}

// ---- The search

static void enumerate_from(Enumerator *enumerator, int at) {
    static bool (*const RUN_STAGE[])(Enumerator *) = {[STAGE_TENSORS] = choose_tensors,
                                                      [STAGE_PARAM] = choose_param,
                                                      [STAGE_NORMALIZE] = normalize_params,
                                                      [STAGE_NODE] = build_call};
    Enumeration *result = &enumerator->result;
    if (at == enumerator->schedule->stages.count) {
        visit_instance(enumerator, false);
        return;
    }
    ArenaMark mark = arena_mark(enumerator->builder.arena);
    int leaves = enumerator->leaves.count, nodes = enumerator->nodes.count;
    Bounds bounds = enumerator->bounds;
    do {
        if (result->steps++ >= enumerator->max_steps) {
            result->coverage = COVERAGE_TOO_LARGE;
            return;
        }
        arena_rewind(enumerator->builder.arena, mark);
        enumerator->builder.status = STATUS_OK;
        enumerator->leaves.count = leaves;
        enumerator->nodes.count = nodes;
        enumerator->bounds = bounds;
        enumerator->at = at;
        bool passes = RUN_STAGE[current_stage(enumerator)->kind](enumerator) &&
                      result->coverage == COVERAGE_COMPLETE && clauses_allow(enumerator);
        if (enumerator->builder.exceeded == CLAUSE_LIMIT_BUDGET)
            cannot_list(enumerator);
        else if (passes && result->coverage == COVERAGE_COMPLETE)
            enumerate_from(enumerator, at + 1);
    } while (result->coverage == COVERAGE_COMPLETE && trail_advance(&enumerator->trails[at]));
}

Enumeration enumerate_instances(const Schedule *schedule, const OpTable *ops, Bounds bounds,
                                int64_t max_steps, SizedVisitor *visit, void *context) {
    Arena arena = {0}, drafts = {0};
    DimTable dims = dim_table(&arena);
    Error error;
    int stages = schedule->stages.count;
    Enumerator enumerator = {
        .schedule = schedule,
        .bounds = bounds,
        .arena = &arena,
        .builder = {.arena = &drafts, .ops = ops, .dims = &dims, .error = &error},
        .frame = NEW_ARRAY(&arena, Datum, schedule->slots.count),
        .trails = NEW_ARRAY(&arena, Trail, stages),
        .chosen = NEW_ARRAY(&arena, Attr, stages),
        .built = NEW_ARRAY(&arena, const Node *, schedule->calls.count),
        .max_steps = max_steps,
        .visit = visit,
        .context = context};
    for (int i = 0; i < stages; i++)
        enumerator.trails[i].arena = &arena;
    enumerate_from(&enumerator, 0);
    arena_free(&drafts);
    arena_free(&arena);
    return enumerator.result;
}
