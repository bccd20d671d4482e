// Any two models agree where both give NaN, and nearly any where both overflow, so such elements
// show nothing. A tensor's coverage is the share of its elements that are numbers. Where a tensor
// comes from corrects that in three ways:
//
// - An ArgMax, a comparison or a Cast turns NaN into integers that look sound. What follows it is
//   covered no better than its operand. A float op may drop NaN too, but often by design, as a
//   Where does, so that only makes other inputs worth a try.
// - A tensor that depends on no input's elements is covered, whatever it holds.
// - An infinity that the model states, as a mask does, is a value like any other.
#include "api/execution/coverage.h"

#include <math.h>

// Enough to have other inputs tried, and too little to outweigh any other gap.
static const double DROPPED_NAN_WEIGHT = 1e-6;

typedef struct FiniteCounts {
    int64_t all, numbers, infinite, negative_infinite;
} FiniteCounts;

// All zeros suits a constant.
typedef struct Provenance {
    bool varies;       // It depends on the elements of an input, or on chance.
    bool has_infinity; // For a constant, see states_infinity.
    bool overflowed;   // Its infinities may have come from numbers.
    double nan_share;
    double gap;        // The share of it that is not covered.
    double hidden_gap; // The part of that which its own elements may not show.
} Provenance;

static void count_numbers(const Tensor *tensor, FiniteCounts *census) {
    if (tensor->sequence) {
        for (int64_t i = 0; i < tensor->count; i++)
            count_numbers(tensor->sequence[i], census);
        return;
    }
    census->all += tensor->count;
    census->numbers += tensor->count;
    for (int64_t i = 0; tensor->data && dtype_is_float(tensor->dtype) && i < tensor->count; i++) {
        double element = tensor_float(tensor, i);
        if (isfinite(element))
            continue;
        census->numbers--;
        census->infinite += !isnan(element);
        census->negative_infinite += element == -INFINITY;
    }
}

static FiniteCounts census_of(const Tensor *tensor) {
    FiniteCounts census = {0};
    count_numbers(tensor, &census);
    return census;
}

bool tensor_has_number(const Tensor *tensor) {
    return census_of(tensor).numbers > 0;
}

// Whether the node is handed infinities, none of which is an overflow.
static bool states_infinity(const Provenance *known, const Node *node) {
    bool stated = false;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (known[input->id].overflowed)
            return false;
        stated |= input->constant ? census_of(input->constant).infinite > 0
                                  : known[input->id].has_infinity;
    }
    return stated;
}

// Half is enough to pass, but makes other inputs worth a try. A mask that lets nothing through
// counts for that, and so does a computed -inf among numbers, as in the Log of a mask.
static double share_covered(FiniteCounts census, bool overflowed) {
    double covered = (double)census.numbers;
    if (!overflowed)
        covered += (double)census.infinite / (census.numbers ? 1 : 2);
    else if (census.numbers)
        covered += (double)census.negative_infinite / 2;
    return census.all ? covered / (double)census.all : FULL_COVERAGE;
}

static void observe(void *context, const Value *value, const Tensor *tensor) {
    Provenance *known = context, *own = &known[value->id];
    const Node *node = value->producer;
    FiniteCounts census = census_of(tensor);
    own->has_infinity = census.infinite > 0;
    own->varies = !node || node->op->flags & OP_RANDOM || node->subgraph_count;
    if (!node || node->op->flags & OP_READS_SHAPE)
        return;
    bool hides = !tensor->sequence && !dtype_is_float(tensor->dtype);
    for (int i = 0; i < node->input_count; i++) {
        const Provenance *input = &known[node->inputs[i]->id];
        own->varies |= input->varies || node->inputs[i]->flags & VALUE_WEIGHT;
        double hidden = hides ? input->gap : input->nan_share * DROPPED_NAN_WEIGHT;
        own->hidden_gap = fmax(own->hidden_gap, fmax(hidden, input->hidden_gap));
    }
    if (!own->varies)
        return;
    int64_t nans = census.all - census.numbers - census.infinite;
    own->nan_share = nans ? (double)nans / (double)census.all : 0;
    own->overflowed = own->has_infinity && !states_infinity(known, node);
    own->gap = fmax(own->hidden_gap, FULL_COVERAGE - share_covered(census, own->overflowed));
}

EvalObserver coverage_observer(Arena *arena, const Model *model) {
    return (EvalObserver){.computed = observe,
                          .context = NEW_ARRAY(arena, Provenance, model->value_limit)};
}

double coverage_of(const EvalObserver *observer, const Value *value, const Tensor *tensor) {
    const Provenance *known = observer->context;
    return census_of(tensor).all ? FULL_COVERAGE - known[value->id].gap : NO_ELEMENTS;
}
