// A beam search over conjunctions. Each step extends the most promising ones by every guard. One
// that still admits a wrong example is ranked by the information that it gains, as in FOIL. One
// that admits none is a solution, and is ranked by how many right examples it keeps. A further
// guard must earn its place by a margin, since a longer conjunction fits the examples by chance
// more easily.
#include "repair/learn.h"

#include <math.h>
#include <stdlib.h>

enum { BEAM_WIDTH = 10, USUAL_COUNT = 3, EXPECTED_COUNT = 6 };
static const double WORTH_OF_LONGER = 0.8, WORTH_PER_WORD = 0.995, WORTH_WITHOUT_TRAIT = 0.5;

typedef struct Proposal {
    Conjunction guards;
    ExampleSet admitted;
    double merit;
} Proposal;

typedef struct Beam {
    Proposal items[BEAM_WIDTH];
    int count;
} Beam;

typedef struct Learner {
    const Examples *examples;
    const RejectionVec *rejections;
    Demand demand;
    ExampleSet fair_right, fair_floats;
    Proposal best;
} Learner;

static int set_count(const ExampleSet *set) {
    return set_count_common(set, set);
}

unsigned traits_usual(const Examples *examples) {
    unsigned traits = 0;
    for (int i = 0; i < TRAIT_COUNT; i++)
        traits |= (unsigned)(set_count(&examples->traits[i]) >= USUAL_COUNT) << i;
    return traits;
}

unsigned traits_kept(const Examples *examples, const ExampleSet *kept) {
    unsigned traits = 0;
    for (int i = 0; i < TRAIT_COUNT; i++)
        traits |= (unsigned)(set_count_common(kept, &examples->traits[i]) > 0) << i;
    return traits;
}

// Floats count treble. The examples that were drawn for some guard only break ties.
static double weigh(const Learner *learner, const ExampleSet *admitted) {
    ExampleSet fair = set_common(admitted, &learner->fair_right);
    return set_count(&fair) + 2.0 * set_count_common(&fair, &learner->fair_floats) +
           0.01 * set_count_common(admitted, &learner->examples->right);
}

static bool is_rejected(const Learner *learner, const ExampleSet *admitted) {
    int count = set_count(admitted);
    for (int i = 0; i < learner->rejections->count; i++) {
        Rejection rejection = learner->rejections->items[i];
        ExampleSet theirs = examples_satisfying(learner->examples, rejection.guards);
        if (set_count_common(admitted, &theirs) == count &&
            (rejection.lost_traits ? rejection.lost_traits & learner->demand.traits
                                   : set_count(&theirs) == count))
            return true;
    }
    return false;
}

// A trait may be missing by chance, unless so many examples are kept that it was to be expected.
static double worth_of_traits(const Learner *learner, const ExampleSet *admitted) {
    const Examples *examples = learner->examples;
    unsigned lost = learner->demand.traits & ~traits_kept(examples, admitted);
    double worth = 1,
           share = (double)set_count_common(admitted, &examples->right) / examples->count;
    for (int i = 0; i < TRAIT_COUNT; i++)
        if (lost >> i & 1)
            worth *=
                share * set_count(&examples->traits[i]) >= EXPECTED_COUNT ? 0 : WORTH_WITHOUT_TRAIT;
    return worth;
}

static double worth_of_text(const Learner *learner, Conjunction guards) {
    int length = 0;
    for (int i = 0; i < guards.count; i++)
        length += guard_length(learner->examples->guards, guards.items[i]);
    return pow(WORTH_OF_LONGER, guards.count) * pow(WORTH_PER_WORD, length);
}

// Of two proposals that admit the same examples, only the better is kept.
static void beam_offer(Beam *beam, const Proposal *proposal) {
    int worst = 0;
    for (int i = 0; i < beam->count; i++) {
        if (memcmp(&beam->items[i].admitted, &proposal->admitted, sizeof proposal->admitted) == 0) {
            beam->items[i] = proposal->merit > beam->items[i].merit ? *proposal : beam->items[i];
            return;
        }
        worst = beam->items[i].merit < beam->items[worst].merit ? i : worst;
    }
    if (beam->count < BEAM_WIDTH)
        beam->items[beam->count++] = *proposal;
    else if (proposal->merit > beam->items[worst].merit)
        beam->items[worst] = *proposal;
}

static void extend(Learner *learner, const Proposal *start, Beam *next) {
    const Examples *examples = learner->examples;
    int wrong_before = set_count_common(&start->admitted, &examples->wrong);
    double all_right = weigh(learner, &examples->all), all_wrong = set_count(&examples->wrong);
    double least_floats = learner->demand.float_share * set_count(&learner->fair_floats);
    for (int i = 0; i < guards_count(examples->guards); i++) {
        Proposal proposal = {start->guards, set_common(&start->admitted, &examples->satisfied[i]),
                             0};
        proposal.guards.items[proposal.guards.count++] = i;
        int wrong = set_count_common(&proposal.admitted, &examples->wrong);
        if (wrong == wrong_before || (wrong && proposal.guards.count == MAX_CONJUNCTS))
            continue;
        double right = weigh(learner, &proposal.admitted);
        if (right * WORTH_OF_LONGER <= learner->best.merit ||
            set_count_common(&proposal.admitted, &learner->fair_floats) < least_floats)
            continue;
        proposal.merit = right * worth_of_text(learner, proposal.guards) *
                         worth_of_traits(learner, &proposal.admitted);
        if (proposal.merit <= learner->best.merit)
            continue;
        if (wrong) {
            proposal.merit *= log(right / (right + wrong) * (all_right + all_wrong) / all_right);
            beam_offer(next, &proposal);
        } else if (!is_rejected(learner, &proposal.admitted)) {
            learner->best = proposal;
        }
    }
    *examples->work += guards_count(examples->guards) / 8;
}

static int compare_numbers(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

Conjunction learn_guards(const Examples *examples, const RejectionVec *rejections, Demand demand) {
    Learner learner = {examples, rejections, demand, set_common(&examples->fair, &examples->right),
                       .fair_floats = set_common(&examples->fair, &examples->traits[TRAIT_FLOATS])};
    Beam beam = {{{.admitted = examples->all}}, 1};
    while (beam.count && examples->guards) {
        Beam next = {0};
        for (int i = 0; i < beam.count; i++)
            extend(&learner, &beam.items[i], &next);
        beam = next;
    }
    Conjunction best = learner.best.guards;
    qsort(best.items, (size_t)best.count, sizeof(int), compare_numbers);
    return best;
}
