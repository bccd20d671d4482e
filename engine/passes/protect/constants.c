// A `real` rule may compute new constants, such as weights times a factor. That is right over the
// reals and can be ruinous in floats, in three ways:
//
// - A number leaves the normal range of its type, or an infinity gets into weights.
// - An epsilon is added to a bias and rounded away, so that Log(x - 1 + 1e-8) is -inf at 1. Or it
//   becomes a bias, and the kernel adds it before the terms that cancel.
// - An offset that the model takes off its data first, exactly, is taken off after a product or a
//   sum instead, where two large numbers cancel and leave their rounding errors.
//
// So the constants of a replacement are computed here, once more than folding will, and judged. The
// last two harms apply only to a term, which is a constant that is added to data. To find the terms
// among the operands of any op, defined ops are expanded, and one pass goes forwards through the
// drafts. It carries with each constant the harm that it would do if it were a term.
#include "passes/protect/constants.h"

#include <math.h>

#include "eval/eval.h"
#include "ir/order.h"
#include "passes/protect/domains.h"
#include "passes/protect/floats.h"

// Data from which an offset is taken may vary by far less than 1, so an offset that moves must be
// this many times smaller than a harmless term: at most 4 in float32.
enum { OFFSET_MARGIN = 64 };

// A constant whose elements are all smaller is taken for an epsilon.
#define LARGEST_EPSILON 0x1p-9

// What is known of one value of the replacement.
typedef struct Fact {
    Value *same_as;         // For a result of a defined op, the result of its expansion.
    const Tensor *contents; // Of a constant, once they are computed.
    const Tensor *computed; // The nearest new numbers that a constant is made of.
    const char *harm_as_term;
    double offset; // Of data: the largest number that the match adds to it or takes off it.
    bool visited;
} Fact;

typedef struct Review {
    Builder *builder;
    Table facts;
    // Whether the rule's own last step adds a term. Otherwise the terms are such as a
    // normalisation's, among thousands of which some are tiny by chance.
    bool adds_term;
    double smallest_term; // Of the nonzero numbers that the match adds or subtracts.
    const char *objection;
} Review;

static Fact *own_fact(Review *review, const Value *value) {
    void **fact = pointer_slot(&review->facts, value);
    return *fact = *fact ? *fact : NEW(review->builder->arena, Fact);
}

static Value *resolved(Review *review, Value *value) {
    while (own_fact(review, value)->same_as)
        value = own_fact(review, value)->same_as;
    return value;
}

static Fact *fact_of(Review *review, Value *value) {
    return own_fact(review, resolved(review, value));
}

static void object(Review *review, const char *objection) {
    review->objection = review->objection ? review->objection : objection;
}

static bool is_sum(const Node *node) {
    return node->op->id == OP_ADD || node->op->id == OP_SUB;
}

static bool only_moves(const Node *node) {
    return node->op->flags & (OP_VIEW | OP_GATHERS);
}

static bool converts(const Node *node) {
    return node->op->id == OP_CAST || node->op->id == OP_CHANGE_PRECISION;
}

static bool scales_or_sums(const Node *node) {
    int id = node->op->id;
    return (node->op->flags & OP_CONTRACTS) || node->op->combine == OP_ADD || id == OP_MUL ||
           id == OP_DIV || id == OP_EINSUM || id == OP_CUM_SUM || id == OP_AVERAGE_POOL;
}

static bool is_linear(const Node *node) {
    return only_moves(node) || converts(node) || is_sum(node) || scales_or_sums(node) ||
           node->op->id == OP_NEG;
}

// ---- Constants

static const Tensor *const *input_contents(Review *review, const Node *node);

// The drafts are not told, since folding them is for the driver and its budget to decide.
static const Tensor *contents_of(Review *review, Value *value) {
    value = resolved(review, value);
    if (value->constant || own_fact(review, value)->contents)
        return value->constant ? value->constant : own_fact(review, value)->contents;
    const Node *node = value->producer;
    const Tensor *const *inputs = input_contents(review, node);
    const Tensor **results = NEW_ARRAY(review->builder->arena, const Tensor *, node->output_count);
    if (!inputs || eval_node(review->builder, node, inputs, results) != STATUS_OK)
        return NULL;
    for (int i = 0; i < node->output_count; i++)
        own_fact(review, node->outputs[i])->contents = results[i];
    return results[value->output_index];
}

static const Tensor *const *input_contents(Review *review, const Node *node) {
    const Tensor **inputs = NEW_ARRAY(review->builder->arena, const Tensor *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        if (!(inputs[i] = contents_of(review, node->inputs[i])))
            return NULL;
    return inputs;
}

static void judge_arithmetic(Review *review, const Node *node, int output) {
    const Tensor *result = contents_of(review, node->outputs[output]);
    if (!result) {
        object(review, "a new constant cannot be computed");
        return;
    }
    const Tensor *const *inputs = input_contents(review, node);
    if (!has_only_normal(result)) {
        object(review, lost_to_range(review->builder, node, inputs, output, result));
        if (!has_only_finite(result) && is_linear(node) && !converts(node))
            object(review, "an infinity or a NaN would spread through a new constant");
    }
    Fact *fact = own_fact(review, node->outputs[output]);
    fact->computed = result;
    if (is_sum(node) && !fact->harm_as_term)
        fact->harm_as_term = lost_in_sum(review->builder, inputs, node->op->id == OP_SUB, result,
                                         !review->adds_term);
}

// A constant that the rule has made from numbers, which it may have computed from the match's own.
static void judge_numbers(Review *review, const Value *value) {
    DType dtype = value->type.dtype;
    Fact *fact = own_fact(review, value);
    for (int64_t i = 0; i < value->constant->count; i++) {
        object(review, number_lost_to_range(review->builder->arena, dtype, value->written[i]));
        double error = fabs(value->written[i] - tensor_float(value->constant, i));
        fact->computed = error > 0 ? value->constant : fact->computed;
        if (!fact->harm_as_term && error > 0)
            fact->harm_as_term = term_lost_to_error(dtype, review->smallest_term, error);
    }
}

// `is_new` is false for what an op computes from its constant operands as it runs.
static void review_constant_node(Review *review, const Node *node, bool is_new) {
    for (int k = 0; k < node->output_count; k++) {
        Fact *fact = own_fact(review, node->outputs[k]);
        for (int i = 0; i < node->operand_count && is_linear(node); i++) {
            const Fact *input = fact_of(review, node->inputs[i]);
            fact->computed = fact->computed ? fact->computed : input->computed;
            fact->harm_as_term = fact->harm_as_term ? fact->harm_as_term : input->harm_as_term;
        }
        if (is_new && !only_moves(node) && dtype_in(node->outputs[k]->type.dtype, DTYPES_FLOAT))
            judge_arithmetic(review, node, k);
    }
}

// ---- Data

static bool may_add_operand(const Node *node, int operand) {
    enum { BIAS = 2 };
    bool is_bias = (node->op->flags & OP_CONTRACTS) && operand == BIAS;
    return is_sum(node) || is_bias || node->op->definition;
}

static bool magnifies_offset(const Node *node) {
    return scales_or_sums(node) || node->op->id == OP_EXP || node->op->id == OP_POW;
}

// Adding a constant is what takes an offset off.
static bool keeps_offset(const Node *node) {
    if (is_sum(node))
        return !value_is_constant(node->inputs[0]) && !value_is_constant(node->inputs[1]);
    return only_moves(node) || converts(node) || node->op->id == OP_NEG;
}

static void note_offset(Fact *data, double offset) {
    data->offset = fmax(data->offset, offset);
}

static void review_data_node(Review *review, const Node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const Fact *input = fact_of(review, node->inputs[i]);
        if (magnifies_offset(node) && dtype_in(node->inputs[i]->type.dtype, DTYPES_FLOAT) &&
            input->offset * OFFSET_MARGIN > largest_harmless_term(node->inputs[i]->type.dtype))
            object(review, "a large offset would move behind a product or a sum, and cancel there");
        for (int k = 0; k < node->output_count && keeps_offset(node); k++)
            note_offset(own_fact(review, node->outputs[k]), input->offset);
        if (!input->computed || !may_add_operand(node, i))
            continue;
        object(review, input->harm_as_term);
        if (largest_magnitude(input->computed) > largest_harmless_term(input->computed->dtype))
            object(review, "a new term is so large that its rounding error would show");
    }
}

// A defined op may take an offset off its operand too, as BatchNormalization does its mean.
static void note_inner_offsets(Review *review, const Node *node) {
    ValueList results;
    NodeVec drafts = {0};
    if (!node->op->definition || expand_node(review->builder, node, &results) != STATUS_OK)
        return;
    draft_collect_nodes(results, review->builder->arena, &drafts);
    for (int n = 0; n < drafts.count; n++) {
        for (int i = 0; i < 2 && is_sum(drafts.items[n]); i++) {
            Value *term = drafts.items[n]->inputs[i], *data = drafts.items[n]->inputs[1 - i];
            while (value_is_draft(data) && data->producer && converts(data->producer))
                data = data->producer->inputs[0];
            if (value_is_draft(data) || data->constant || !value_is_constant(term))
                continue;
            const Tensor *offset = contents_of(review, term);
            note_offset(own_fact(review, data), offset ? largest_magnitude(offset) : 0);
        }
    }
}

static void note_offsets(Review *review, const Match *match) {
    for (int n = 0; n < match->node_count; n++) {
        const Node *node = match->nodes[n];
        note_inner_offsets(review, node);
        for (int i = 0; i < 2 && is_sum(node); i++) {
            const Tensor *offset = node->inputs[i]->constant;
            Fact *data = own_fact(review, node->inputs[1 - i]);
            for (int64_t k = 0; offset && k < offset->count; k++) {
                double term = fabs(tensor_float(offset, k));
                note_offset(data, term);
                review->smallest_term = fmin(review->smallest_term, term > 0 ? term : INFINITY);
            }
        }
    }
}

// ---- The walk

// Otherwise nothing within a node of data can be objected to, and it need not be expanded.
static bool reads_offset_or_new_numbers(Review *review, const Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const Fact *input = fact_of(review, node->inputs[i]);
        if (input->offset > 0 || input->computed)
            return true;
    }
    return false;
}

static void review_value(Review *review, Value *value, bool is_new) {
    const Node *node = value->producer;
    if (!value_is_draft(value) || review->objection || own_fact(review, value)->visited)
        return;
    own_fact(review, value)->visited = true;
    if (is_new && value->written && dtype_in(value->type.dtype, DTYPES_FLOAT))
        judge_numbers(review, value);
    if (!node)
        return;
    if (is_new && (node->flags & NODE_PARAM_LOST))
        object(review, "an attribute, which is a float32, cannot hold its number");
    for (int i = 0; i < node->output_count; i++)
        own_fact(review, node->outputs[i])->visited = true;
    for (int i = 0; i < node->input_count; i++)
        review_value(review, node->inputs[i], is_new);
    bool is_constant = value_is_constant(value);
    if (!is_constant && !reads_offset_or_new_numbers(review, node))
        return;
    ValueList results;
    if (node->op->definition && expand_node(review->builder, node, &results) == STATUS_OK) {
        for (int i = 0; i < results.count; i++) {
            own_fact(review, node->outputs[i])->same_as = results.items[i];
            review_value(review, results.items[i], is_new && is_constant);
        }
    } else if (is_constant) {
        review_constant_node(review, node, is_new);
    } else {
        review_data_node(review, node);
    }
}

static bool ends_in_epsilon(Review *review, const Value *value) {
    const Node *node = value->producer;
    for (int i = 0; i < 2 && node && is_sum(node); i++) {
        const Tensor *term = value_is_constant(node->inputs[i]) && may_be_float(value)
                                 ? contents_of(review, node->inputs[i])
                                 : NULL;
        double largest = term ? largest_magnitude(term) : 0;
        if (largest > 0 && largest < LARGEST_EPSILON)
            return true;
    }
    return false;
}

static bool decide(Builder *builder, const char *objection) {
    if (objection)
        fail(builder->error, STATUS_INVALID, "%s", objection);
    return !objection;
}

bool constants_allow_firing(Builder *builder, const Match *match, ValueList replacement) {
    Builder unlimited = *builder;
    unlimited.opset_limit = 0;
    Review review = {.builder = &unlimited,
                     .facts = {.arena = builder->arena},
                     .adds_term = is_sum(match->outs.items[0]->producer),
                     .smallest_term = INFINITY};
    note_offsets(&review, match);
    for (int i = 0; i < replacement.count; i++)
        review_value(&review, replacement.items[i], true);
    for (int i = 0; i < replacement.count && !review.objection; i++) {
        Value *last = replacement.items[i];
        while (value_is_draft(last) && last->producer && only_moves(last->producer) &&
               last->producer->operand_count > 0)
            last = last->producer->inputs[0];
        if (ends_in_epsilon(&review, match->outs.items[i]) && !ends_in_epsilon(&review, last))
            object(&review, "an epsilon that the model adds last could be rounded away");
    }
    return decide(builder, review.objection);
}

bool constants_allow_fold(Builder *builder, const Node *node, const Tensor *const *results) {
    if (only_moves(node) || node->input_count == 0)
        return true;
    const Tensor **inputs = NEW_ARRAY(builder->arena, const Tensor *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i]->constant;
    const char *loss = NULL;
    for (int i = 0; i < node->output_count && !loss; i++)
        if (dtype_in(results[i]->dtype, DTYPES_FLOAT))
            loss = lost_to_range(builder, node, inputs, i, results[i]);
    // A wider sum has the bits that any runtime gives it. A narrow one may be kept in float32
    // there.
    if (!loss && is_sum(node) && dtype_in(results[0]->dtype, DTYPES(FLOAT16) | DTYPES(BFLOAT16)))
        loss = lost_in_sum(builder, inputs, node->op->id == OP_SUB, results[0], true);
    return decide(builder, loss);
}
