// Choosing guards that exclude every wrong example and keep the most of the others.
#pragma once

#include "repair/examples.h"

// Guards that have been tried in vain.
typedef struct Rejection {
    Conjunction guards;
    unsigned lost_traits; // If that is why; then no narrower guards can do better.
} Rejection;

typedef VEC(Rejection) RejectionVec;

typedef struct Demand {
    unsigned traits;    // That some right example must have.
    double float_share; // Of the examples with floats, that must stay.
} Demand;

// The traits that enough of the rule's matches have for their absence to mean something.
unsigned traits_usual(const Examples *examples);
unsigned traits_kept(const Examples *examples, const ExampleSet *kept);
// Its count is 0 if there is none.
Conjunction learn_guards(const Examples *examples, const RejectionVec *rejections, Demand demand);
