// Matching one pattern at one node, by backtracking.
//
// There is a choice wherever an op is commutative, wherever a run `*xs` may have several lengths,
// and wherever `[P, Q]` needs another node. So each function is given a continuation: a chain of
// goals that says what remains to be matched after its own part. It tries each choice with the
// whole chain. Variables that it binds are pushed on a trail, and are unbound again if the choice
// fails. When no goal is left, conclude.c runs the clauses.
//
// A further root of `[P, Q]` is found from a tensor that is already bound. The search picks the one
// with the fewest readers, and climbs through the readers that have the pattern's ops.
//
// The goals live on the C stack, so the depth of recursion depends on the size of the pattern and
// never on that of the graph.
#include "matching/attempt.h"

#include <math.h>
#include <stdarg.h>

// The readers of a shared tensor that one attempt tries as other roots of `[P, Q]`. Up to
// MOST_SIBLINGS of them are tried in every combination, if that takes no more than the attempt's
// share of SHARED_TRIES. So a wide fan-out takes linear time.
enum { MOST_SIBLINGS = 128, SHARED_TRIES = 1 << 16, FEWEST_TRIES = 8 };

typedef enum GoalKind {
    GOAL_OPERANDS,
    GOAL_PARAM_INPUTS,
    GOAL_LATER_ITEMS, // Of a PATTERN_EACH whose first item has been matched.
    GOAL_NOTHING,
    GOAL_ROOTS
} GoalKind;

typedef struct Goal {
    GoalKind kind;
    const Pattern *call;
    const Node *node;
    Value *const *operands; // The node's, perhaps swapped.
    const Datum *listed;    // The same as a list, of which runs are parts.
    int next_pattern, next_operand;
    const struct Goal *then;
} Goal;

static bool solve(Attempt *attempt, const Goal *goal);
static bool match_value(Attempt *attempt, const Pattern *pattern, Value *value, const Node *reader,
                        const Goal *then);

bool attempt_report_miss(Attempt *attempt, const Node *node, Span span, const char *format, ...) {
    char reason[sizeof(Error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    Miss miss = {attempt->entry.rule, attempt->entry.rule_case, node,  span, NULL,
                 attempt->slots,      attempt->progress,        reason};
    attempt->visited = true;
    attempt->visitor->missed(attempt->visitor->context, &miss);
    return false;
}

// Stricter than ==: the two zeros differ, and NaN is itself.
static bool same_bits(Datum a, Datum b) {
    if (a.kind == DATUM_FLOAT && b.kind == DATUM_FLOAT)
        return attr_equal(attr_float(a.real), attr_float(b.real));
    if (a.kind != DATUM_LIST || b.kind != DATUM_LIST)
        return datum_equal(a, b) == TRUTH_YES;
    for (int i = 0; i < a.count && a.count == b.count; i++)
        if (!same_bits(a.items[i], b.items[i]))
            return false;
    return a.count == b.count;
}

bool attempt_bind(Attempt *attempt, int slot, Datum datum) {
    if (slot == NO_SLOT)
        return true;
    if (attempt->slots[slot].kind != DATUM_UNBOUND)
        return same_bits(attempt->slots[slot], datum);
    attempt->slots[slot] = datum;
    PUSH(attempt->builder->arena, attempt->trail, slot);
    return true;
}

static bool is_free(const Attempt *attempt, int slot) {
    return slot == NO_SLOT || attempt->slots[slot].kind == DATUM_UNBOUND;
}

// The usual case. It writes in place, as copying a Datum that was just made stalls the processor.
static void bind_tensor(Attempt *attempt, int slot, Value *value) {
    if (slot == NO_SLOT)
        return;
    attempt->slots[slot].kind = DATUM_TENSOR;
    attempt->slots[slot].tensor = value;
    PUSH(attempt->builder->arena, attempt->trail, slot);
}

static bool bind_names(Attempt *attempt, const Pattern *pattern, Datum datum, const Node *node) {
    int slot = pattern->slot;
    if (attempt_bind(attempt, slot, datum) && attempt_bind(attempt, slot = pattern->alias, datum))
        return true;
    return MISS(attempt, node, pattern->span, "%s is not the same here as elsewhere in the pattern",
                attempt->entry.rule_case->slot_names[slot]);
}

typedef struct Checkpoint {
    int trail, pairings, progress;
} Checkpoint;

static Checkpoint checkpoint(const Attempt *attempt) {
    return (Checkpoint){attempt->trail.count, attempt->pairings.count, attempt->progress};
}

static void backtrack(Attempt *attempt, Checkpoint to) {
    while (attempt->trail.count > to.trail)
        attempt->slots[attempt->trail.items[--attempt->trail.count]] = (Datum){0};
    attempt->pairings.count = to.pairings;
    attempt->progress = to.progress;
}

static bool element_equals(const Tensor *tensor, int64_t index, long double number,
                           double rounded) {
    if (dtype_is_float(tensor->dtype)) {
        double element = tensor_float(tensor, index);
        return element == rounded || (isnan(element) && isnan(rounded));
    }
    int64_t element = tensor_int(tensor, index);
    return (tensor->dtype == DTYPE_UINT64 ? (long double)(uint64_t)element
                                          : (long double)element) == number;
}

static bool match_literal(Attempt *attempt, const Pattern *pattern, const Value *value,
                          const Node *reader) {
    const Tensor *tensor = value->constant;
    if (!tensor || !tensor->data || tensor->count == 0)
        return MISS(attempt, reader, pattern->span, "the operand is %s",
                    tensor ? "empty" : "not a constant");
    Interpreter in = {.builder = attempt->builder, .slots = attempt->slots};
    Datum number;
    if (interpret(&in, pattern->literal, &number) != OUTCOME_VALUE || !datum_is_number(number))
        return MISS(attempt, reader, pattern->span, "the literal is not a number");
    long double wanted = datum_as_real(number);
    double rounded = dtype_round(tensor->dtype, (double)wanted);
    int64_t count = tensor_is_uniform(tensor) ? 1 : tensor->count;
    for (int64_t i = 0; i < count; i++)
        if (!element_equals(tensor, i, wanted, rounded))
            return count > 1
                       ? MISS(attempt, reader, pattern->span,
                              "the constant's elements are not all %.9g", rounded)
                       : MISS(attempt, reader, pattern->span, "the constant holds %.9g, not %.9g",
                              tensor_float(tensor, i), rounded);
    return true;
}

static bool has_run(const Pattern *call) {
    for (int i = 0; i < call->operand_count; i++)
        if (pattern_is_run(&call->operands[i]))
            return true;
    return false;
}

static bool has_tensor_params(const Pattern *call) {
    for (int i = 0; i < call->op->param_count; i++)
        if (call->params[i].kind == PARAM_PATTERN_TENSOR)
            return true;
    return false;
}

static bool match_in_order(Attempt *attempt, const Pattern *call, const Node *node,
                           Value *const *operands, const Goal *then) {
    Goal inputs = {.kind = GOAL_PARAM_INPUTS, .call = call, .node = node, .then = then};
    Goal goal = {.kind = GOAL_OPERANDS,
                 .call = call,
                 .node = node,
                 .operands = operands,
                 .then = has_tensor_params(call) ? &inputs : then};
    if (has_run(call))
        goal.listed = datum_of_values(attempt->builder->arena, node->operand_count, operands).items;
    return solve(attempt, &goal);
}

static bool has_private_op(const Pattern *pattern) {
    const Op *op = pattern->op;
    if (op && !op->since && !(op->domain && string_equal(op->domain, "com.microsoft")))
        return true;
    for (int i = 0; i < pattern_part_count(pattern); i++)
        if (pattern_part(pattern, i) && has_private_op(pattern_part(pattern, i)))
            return true;
    return false;
}

bool case_must_fire(const Rule *rule, const RuleCase *rule_case) {
    for (int i = 0; rule->mandatory && i < rule_case->root_count; i++)
        if (has_private_op(&rule_case->roots[i]))
            return true;
    return false;
}

static bool match_node(Attempt *attempt, const Pattern *call, Node *node, const Goal *then) {
    if (node->op != call->op)
        return MISS(attempt, node, call->span, "it is %s, not %s", node_op_name(node),
                    call->op->name);
    attempt->progress++;
    if ((node->flags & NODE_LEFT_ALONE) && attempt->entry.rule->kind != RULE_ACCEPT &&
        !case_must_fire(attempt->entry.rule, attempt->entry.rule_case))
        return MISS(attempt, node, call->span,
                    "it is left alone: runtimes may disagree about its result, or it leads to an "
                    "output whose declared shape is wrong");
    if (!has_run(call) && node->operand_count != call->operand_count)
        return MISS(attempt, node, call->span, "it has %d operands, not %d", node->operand_count,
                    call->operand_count);
    if (node->operand_count > 0 &&
        dtype_in(node->inputs[0]->type.dtype, node->op->operands->inner_dtypes))
        return MISS(attempt, node, call->span, "ONNX has no %s of type %s", node->op->name,
                    dtype_name(node->inputs[0]->type.dtype));
    if (!params_match(attempt, call, node))
        return false;
    PUSH(attempt->builder->arena, attempt->pairings, (Pairing){call, node});
    Checkpoint start = checkpoint(attempt);
    if (match_in_order(attempt, call, node, node->inputs, then))
        return true;
    if (!(node->op->flags & OP_COMMUTATIVE) || attempt->entry.rule->kind == RULE_INPLACE ||
        node->operand_count != 2 || node->inputs[0] == node->inputs[1])
        return false;
    backtrack(attempt, start);
    return match_in_order(attempt, call, node, (Value *[]){node->inputs[1], node->inputs[0]}, then);
}

static bool match_outputs(Attempt *attempt, const Pattern *call, Node *node, const Goal *then) {
    Datum outputs = datum_of_values(attempt->builder->arena, node->output_count, node->outputs);
    return bind_names(attempt, call, outputs, node) && match_node(attempt, call, node, then);
}

static bool match_value(Attempt *attempt, const Pattern *pattern, Value *value, const Node *reader,
                        const Goal *then) {
    if (pattern->kind == PATTERN_LITERAL && !match_literal(attempt, pattern, value, reader))
        return false;
    if (pattern->kind == PATTERN_CALL && !value->producer)
        return MISS(attempt, reader, pattern->span, "the operand is %s, not the result of %s",
                    value->constant ? "a constant" : "an input", pattern->op->name);
    if (pattern->kind == PATTERN_CALL && value->producer->op == pattern->op &&
        value->output_index != pattern->output)
        return MISS(attempt, reader, pattern->span, "the operand is output %d, not %d",
                    value->output_index, pattern->output);
    if (pattern->alias == NO_SLOT && is_free(attempt, pattern->slot))
        bind_tensor(attempt, pattern->slot, value);
    else if (!bind_names(attempt, pattern, datum_tensor(value), reader))
        return false;
    if (pattern->kind == PATTERN_CALL)
        return match_node(attempt, pattern, value->producer, then);
    attempt->progress++;
    return solve(attempt, then);
}

static bool match_run(Attempt *attempt, const Goal *goal, Goal rest) {
    const Pattern *run = &goal->call->operands[goal->next_pattern];
    int left = goal->node->operand_count - goal->next_operand;
    bool is_last = rest.next_pattern == goal->call->operand_count;
    Checkpoint start = checkpoint(attempt);
    for (int length = is_last ? left : 0; length <= left; length++) {
        rest.next_operand = goal->next_operand + length;
        Datum list = datum_list(length, goal->listed + goal->next_operand);
        if (bind_names(attempt, run, list, goal->node) && solve(attempt, &rest))
            return true;
        backtrack(attempt, start);
    }
    return false;
}

static bool match_output_run(Attempt *attempt, const Goal *goal, Goal rest) {
    const Pattern *call = &goal->call->operands[goal->next_pattern];
    Value *const *operands = goal->operands + goal->next_operand;
    Node *producer = operands[0]->producer;
    bool whole =
        producer && producer->output_count <= goal->node->operand_count - goal->next_operand;
    for (int i = 0; whole && i < producer->output_count; i++)
        whole = operands[i] == producer->outputs[i];
    if (!whole)
        return MISS(attempt, goal->node, call->span,
                    "the operands are not all the outputs of one %s, in order", call->op->name);
    rest.next_operand = goal->next_operand + producer->output_count;
    return match_outputs(attempt, call, producer, &rest);
}

// Moves what the item at `index` has bound into the run's lists.
static void gather_item(Attempt *attempt, const Pattern *run, int index, int length, Datum *lists) {
    for (int i = 0; i < run->gathering_count; i++)
        lists[(size_t)i * (size_t)length + (size_t)index] = attempt->slots[run->gatherings[i].item];
    for (int i = 0; i < run->gathering_count; i++)
        attempt->slots[run->gatherings[i].item] = (Datum){0};
}

// The first item is matched in every way, since it binds what the items share. Each later one takes
// its first match, so that a long run needs no deep recursion.
static bool solve_later_items(Attempt *attempt, const Goal *goal) {
    const Pattern *run = &goal->call->operands[goal->next_pattern];
    Goal rest = *goal;
    rest.kind = GOAL_OPERANDS;
    rest.next_pattern++;
    rest.next_operand = goal->node->operand_count - (goal->call->operand_count - rest.next_pattern);
    int length = rest.next_operand - goal->next_operand;
    Datum *lists =
        NEW_ARRAY(attempt->builder->arena, Datum, (size_t)run->gathering_count * (size_t)length);
    Checkpoint start = checkpoint(attempt);
    bool matches = true;
    for (int i = 0; i < length && matches; i++) {
        matches =
            i == 0 || match_value(attempt, run->operands, goal->operands[goal->next_operand + i],
                                  goal->node, &(Goal){.kind = GOAL_NOTHING});
        gather_item(attempt, run, i, length, lists);
    }
    for (int i = 0; i < run->gathering_count && matches; i++)
        attempt_bind(attempt, run->gatherings[i].list,
                     datum_list(length, lists + (size_t)i * (size_t)length));
    if (matches && solve(attempt, &rest))
        return true;
    backtrack(attempt, start);
    for (int i = 0; i < run->gathering_count; i++)
        attempt->slots[run->gatherings[i].item] = lists[(size_t)i * (size_t)length];
    return false;
}

static bool match_each(Attempt *attempt, const Goal *goal) {
    const Pattern *run = &goal->call->operands[goal->next_pattern];
    if (goal->node->operand_count < goal->call->operand_count)
        return MISS(attempt, goal->node, run->span, "it has no operand left for this");
    Goal later = *goal;
    later.kind = GOAL_LATER_ITEMS;
    return match_value(attempt, run->operands, goal->operands[goal->next_operand], goal->node,
                       &later);
}

static bool solve_operands(Attempt *attempt, const Goal *goal) {
    const Pattern *call = goal->call;
    bool operands_left = goal->next_operand < goal->node->operand_count;
    if (goal->next_pattern == call->operand_count)
        return operands_left
                   ? MISS(attempt, goal->node, call->span, "it has more operands than the pattern")
                   : solve(attempt, goal->then);
    const Pattern *pattern = &call->operands[goal->next_pattern];
    Goal rest = {GOAL_OPERANDS,          call,         goal->node,
                 goal->operands,         goal->listed, goal->next_pattern + 1,
                 goal->next_operand + 1, goal->then};
    if (pattern->kind == PATTERN_RUN)
        return match_run(attempt, goal, rest);
    if (pattern->kind == PATTERN_EACH)
        return match_each(attempt, goal);
    if (!operands_left)
        return MISS(attempt, goal->node, pattern->span, "it has no operand left for this");
    if (pattern->kind == PATTERN_OUTPUTS)
        return match_output_run(attempt, goal, rest);
    bool is_last =
        rest.next_pattern == call->operand_count && rest.next_operand == goal->node->operand_count;
    return match_value(attempt, pattern, goal->operands[goal->next_operand], goal->node,
                       is_last ? goal->then : &rest);
}

static bool solve_param_inputs(Attempt *attempt, const Goal *goal) {
    const Op *op = goal->call->op;
    for (int i = goal->next_pattern; i < op->param_count; i++) {
        if (goal->call->params[i].kind != PARAM_PATTERN_TENSOR)
            continue;
        const Pattern *pattern = goal->call->params[i].tensor;
        Value *value = params_tensor(attempt->builder, goal->node, i);
        if (!value)
            return MISS(attempt, goal->node, pattern->span, "it has no %s", op->params[i].name);
        Goal rest = *goal;
        rest.next_pattern = i + 1;
        return match_value(attempt, pattern, value, goal->node, &rest);
    }
    return solve(attempt, goal->then);
}

static bool match_root(Attempt *attempt, int index, Node *node) {
    const RuleCase *rule_case = attempt->entry.rule_case;
    const Pattern *root = &rule_case->roots[index];
    for (int i = 0; i < rule_case->root_count; i++)
        if (attempt->roots[i] &&
            (attempt->roots[i] == node || attempt->roots[i]->graph != node->graph))
            return false;
    if (root->kind == PATTERN_CALL && root->output >= node->output_count)
        return MISS(attempt, node, root->span, "it has no output %d", root->output);
    Checkpoint start = checkpoint(attempt);
    Goal then = {.kind = GOAL_ROOTS};
    attempt->roots[index] = node;
    if (root->kind == PATTERN_OUTPUTS
            ? match_outputs(attempt, root, node, &then)
            : match_value(attempt, root, node->outputs[root->output], node, &then))
        return true;
    attempt->roots[index] = NULL;
    backtrack(attempt, start);
    return false;
}

// The calls from a root down to a tensor that is already bound, innermost first.
typedef struct Ladder {
    const Pattern *call;
    const struct Ladder *above;
} Ladder;

// NULL unless the tensor has too many readers to try. Then a search goes from this one, which
// is matched, to those that came later, so that what a rule has just made is not merged again at
// once.
static const Use *matched_use(const Attempt *attempt, const Value *value) {
    for (int n = 0; value->use_count > MOST_SIBLINGS && n < attempt->pairings.count; n++) {
        const Node *node = attempt->pairings.items[n].node;
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] == value && node->graph)
                return &node->uses[i];
    }
    return NULL;
}

// Tries as the root each node that is reached from `value` through readers with the ladder's ops.
static bool climb(Attempt *attempt, int root, const Value *value, const Ladder *ladder) {
    const Use *matched = matched_use(attempt, value), *use = matched ? matched : value->uses;
    int readers = value->use_count;
    attempt->widest = readers > attempt->widest ? readers : attempt->widest;
    for (int i = 0; use && i < MOST_SIBLINGS; i++, use = matched ? use->previous : use->next) {
        Node *reader = use->node;
        if (reader->op != ladder->call->op)
            continue;
        if (++attempt->siblings_tried > FEWEST_TRIES + SHARED_TRIES / attempt->widest)
            return false;
        if (!ladder->above && match_root(attempt, root, reader))
            return true;
        for (int o = 0; ladder->above && o < reader->output_count; o++)
            if (climb(attempt, root, reader->outputs[o], ladder->above))
                return true;
    }
    return false;
}

static const Value *bound_tensor(const Attempt *attempt, const Pattern *pattern) {
    Datum datum = pattern->slot == NO_SLOT ? (Datum){0} : attempt->slots[pattern->slot];
    if (datum.kind == DATUM_LIST && datum.count > 0)
        datum = datum.items[0];
    return datum.kind == DATUM_TENSOR ? datum.tensor : NULL;
}

// The bound tensor below a root that has the fewest readers.
typedef struct Anchor {
    int root;
    const Value *value;
    const Ladder *ladder;
} Anchor;

static void find_anchor(Attempt *attempt, int root, const Pattern *pattern, const Ladder *above,
                        Anchor *best) {
    const Value *value = above ? bound_tensor(attempt, pattern) : NULL;
    if (value && (!best->value || value->use_count < best->value->use_count))
        *best = (Anchor){root, value, above};
    if (value || (pattern->kind != PATTERN_CALL && pattern->kind != PATTERN_OUTPUTS))
        return;
    const Ladder *ladder =
        COPY_ARRAY(attempt->builder->arena, Ladder, (&(Ladder){pattern, above}), 1);
    for (int i = 0; i < pattern->operand_count; i++)
        find_anchor(attempt, root, &pattern->operands[i], ladder, best);
}

static bool solve_roots(Attempt *attempt) {
    const RuleCase *rule_case = attempt->entry.rule_case;
    const Pattern *missing = NULL;
    Anchor anchor = {0};
    for (int i = 0; i < rule_case->root_count; i++) {
        // A root whose result another root has named needs no search.
        const Value *named = attempt->roots[i] ? NULL : bound_tensor(attempt, &rule_case->roots[i]);
        if (named && named->producer)
            return match_root(attempt, i, named->producer);
        if (!attempt->roots[i]) {
            missing = &rule_case->roots[i];
            find_anchor(attempt, i, missing, NULL, &anchor);
        }
    }
    if (!missing)
        return attempt_conclude(attempt);
    return (anchor.value && climb(attempt, anchor.root, anchor.value, anchor.ladder)) ||
           MISS(attempt, attempt->roots[attempt->entry.root], missing->span,
                "no other node matches this part of the pattern");
}

static bool solve(Attempt *attempt, const Goal *goal) {
    switch (goal->kind) {
    case GOAL_OPERANDS:
        return solve_operands(attempt, goal);
    case GOAL_PARAM_INPUTS:
        return solve_param_inputs(attempt, goal);
    case GOAL_LATER_ITEMS:
        return solve_later_items(attempt, goal);
    case GOAL_NOTHING:
        return true;
    case GOAL_ROOTS:
        break;
    }
    return solve_roots(attempt);
}

bool attempt_entry(PatternEntry entry, Builder *builder, Node *root, const MatchVisitor *visitor) {
    if (visitor->wants && !visitor->wants(visitor->context, entry.rule))
        return false;
    ArenaMark mark = arena_mark(builder->arena);
    Attempt attempt = {.entry = entry,
                       .builder = builder,
                       .visitor = visitor,
                       .slots = NEW_ARRAY(builder->arena, Datum, entry.rule_case->slot_count),
                       .roots = NEW_ARRAY(builder->arena, Node *, entry.rule_case->root_count)};
    bool ended = match_root(&attempt, entry.root, root);
    if (!attempt.visited) // A visitor may have put something of its own in the arena.
        arena_rewind(builder->arena, mark);
    return ended;
}

bool matcher_run_case(const Rule *rule, const RuleCase *rule_case, Builder *builder, Node *root,
                      const MatchVisitor *visitor) {
    return attempt_entry((PatternEntry){.rule = rule, .rule_case = rule_case}, builder, root,
                         visitor);
}

bool matcher_run(const Matcher *matcher, Builder *builder, Node *root,
                 const MatchVisitor *visitor) {
    if (visitor->missed) {
        for (int i = 0; i < matcher->entries.count; i++)
            if (attempt_entry(matcher->entries.items[i], builder, root, visitor))
                return true;
        return false;
    }
    EntryIndices candidates = tree_candidates(matcher, builder->arena, root, visitor->depth);
    for (int i = 0; i < candidates.count; i++)
        if (attempt_entry(matcher->entries.items[candidates.items[i]], builder, root, visitor))
            return true;
    return false;
}
