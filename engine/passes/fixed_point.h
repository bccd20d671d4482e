// The driver: applies rules, and the four built-in simplifications, until nothing changes.
#pragma once

#include "matching/matcher.h"
#include "passes/journal.h"
#include "passes/protect/protect.h"

// The built-in simplifications that can be left out by themselves.
typedef enum Skip {
    SKIP_FOLDING = 1 << 0,
    SKIP_MERGING = 1 << 1,
    SKIP_SHAPES = 1 << 2,
    SKIP_EXPANSION = 1 << 3, // These two belong to legalisation.
    SKIP_UNROLLING = 1 << 4,
} Skip;

typedef struct DriverOptions {
    const Matcher *matcher;
    bool simplify;    // Constant folding, common subexpressions, dead code and shape propagation.
    unsigned skipped; // Of those.
    unsigned unprotected; // The Protections that are switched off.
    RuntimeSpec *runtime; // Whose kernels are protected, or which has a veto; may be NULL.
    bool for_file;        // Only rules whose result the model's opset can express fire.
    bool fold_freely; // Folds may make the model larger, as they may when it is not to be written.
    int64_t stop_after;       // Stops once the journal has this many steps; 0 for no limit.
    Diagnostics *diagnostics; // Gets a warning for each rule that is refused as wrong; may be NULL.
    // Called now and then during a long run; may be NULL.
    void (*progress)(void *context, int64_t steps);
    // Whether a rule that the driver has derived passes the check. If this is NULL, none does.
    bool (*passes)(void *context, const Rule *rule);
    // Has the last word on each firing, and ends the run if it returns false; may be NULL.
    bool (*approves)(void *context, const Builder *builder, const Match *match,
                     ValueList replacement);
    void *context;
} DriverOptions;

typedef enum DriverResult {
    DRIVER_DONE,
    DRIVER_LOOPS,   // The firing budget ran out; the error names the rules.
    DRIVER_INVALID, // Simplification showed that a node is invalid; the error names it.
    DRIVER_VETOED,  // By `approves`. The error says nothing.
} DriverResult;

// Leaves the model sorted.
DriverResult driver_run(Model *model, const DriverOptions *options, Journal *journal, Error *error);

// Why the driver would not apply a match.
typedef enum Refusal {
    REFUSAL_NONE,
    // These make the rule wrong.
    REFUSAL_FAULT,
    REFUSAL_DTYPE,
    REFUSAL_SHAPE,
    REFUSAL_DRAW, // A random node would stay for another reader, and be drawn again for this one.
    // These do not.
    REFUSAL_IDENTICAL,
    REFUSAL_CYCLE,
    REFUSAL_UNDECIDED,
    REFUSAL_OPSET,
} Refusal;

// Decides as the driver does, and leaves the reason in the builder's error. If the match can be
// applied, `replacement` gets its drafts, ready for graph_adopt.
Refusal match_prepare(Builder *builder, const Match *match, bool for_file, ValueList *replacement);
