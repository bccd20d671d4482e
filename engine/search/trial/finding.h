// What is wrong with a rule on one match, and how people are told.
#pragma once

#include "language/rule.h"

typedef enum Flaw {
    FLAW_NONE,
    FLAW_INVALID, // A `let` or the replacement fails, or the replacement cannot be run.
    FLAW_DTYPE,
    FLAW_SHAPE,
    FLAW_UNDEFINED, // The replacement is undefined, or left open, where the pattern is not.
    FLAW_VALUE,
    FLAW_OVERFLOW, // On ordinary inputs, the replacement exceeds the range or precision of floats.
    FLAW_DRAW,     // See REFUSAL_DRAW.
    FLAW_CLAIM,    // What an `inplace` item claims does not hold.
} Flaw;

static inline bool flaw_is_in_element(Flaw flaw) {
    return flaw == FLAW_VALUE || flaw == FLAW_UNDEFINED || flaw == FLAW_OVERFLOW;
}

typedef struct Finding {
    Flaw flaw;
    int way;    // Which of the instance's matches, in the matcher's order.
    int output; // For a flaw in an element, where it is.
    int64_t element;
    bool overruled;      // The pattern's value is a difference quotient, not the differentiator's.
    bool narrower;       // The replacement has rounded where the pattern does not.
    bool imprecise;      // A FLAW_OVERFLOW is one of precision, and not of range.
    bool beyond_proof;   // It lies in a part of the claim that no proof covers.
    bool on_infinities;  // A `real` rule was given some, so only what floats show of it counts.
    double leeway;       // At a kink, how far from `wanted` the gradient may be.
    double wanted, got;  // The two values in real arithmetic, for a `real` rule.
    const char *message; // What is wrong, unless it is a value.
} Finding;

// One line that says what is wrong, given the results of both sides.
void text_add_finding(Text *detail, const RuleCase *rule_case, bool real, const Finding *finding,
                      const Tensor *const *wanted, const Tensor *const *got);
// An indented line, such as "before: float32[] {1}".
void text_add_results(Text *text, const char *label, const Tensor *const *results, int count);
// An element's place, as "[1,2]"; nothing for rank 0.
void text_add_position(Text *text, const Tensor *tensor, int64_t element);

enum { SHOWN_ELEMENTS = 24 };
