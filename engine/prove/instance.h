// Instances: concrete graphs that have the form of a rule's pattern. This is what the search and
// the prover share: the search draws instances at random, the prover has them all enumerated
// within bounds, and whatever either finds is judged and replayed by the same code.
#pragma once

#include "matching/matcher.h"

// A tensor that the pattern leaves open: a variable, an item of a run, a literal, or a parameter
// input.
typedef struct Leaf {
    const char *name;       // As the rule spells it: "x", "xs[1]".
    const Pattern *pattern; // For a PATTERN_LITERAL, `written` is the number as written.
    double written;
    Value *value;       // An input or a constant of the model.
    const Tensor *data; // Always there, also for an input.
    // The contents are part of the instance's structure: a literal, a parameter input, or integers
    // that were enumerated. Otherwise `data` is only a sample, also if the value is a constant.
    bool fixed;
} Leaf;

// A call of the pattern.
typedef struct Site {
    const Pattern *pattern;
    Node *node;         // In the model. Calls that are alike may have the same one.
    const Attr *params; // All known, also where the node takes them from inputs.
    // Bit i: parameter i is a PARAM_FLOAT, PARAM_FLOATS or PARAM_ELEMENT that the pattern leaves
    // open, so its value is only a sample.
    uint64_t sampled;
} Site;

typedef struct Instance {
    const Rule *rule;
    const RuleCase *rule_case;
    Model *model;     // Its graph's first outputs are the pattern's.
    Builder *builder; // For drafts over the model. Its arena is released with the instance.
    Leaf *leaves;
    int leaf_count;
    Site *sites; // Operands before their readers.
    int site_count;
    Node *root; // Where to run the matcher.
    // The pattern's variables and `out`, as the generator meant them, over the model's values: a
    // frame on which to interpret the case's body. The slots of `let`s are unbound.
    const Datum *slots;
    const struct Sketch *sketch; // What it was built from.
} Instance;

// One case of one rule, being checked on one thread.
typedef struct Subject Subject;

const Rule *subject_rule(const Subject *subject);
const RuleCase *subject_case(const Subject *subject);

// ---- Enumeration

// What an enumeration covers: every combination of the following that is a valid graph.
//
// - Each leaf has its plain dtype and every other of `dtypes` that its op allows (all that it
//   allows, if none of them is in `dtypes`), every rank to `max_rank`, and every size from
//   `min_size` to `max_size`. A dtype or a shape that a clause dictates, as in `shape(g) ==
//   shape(y)`, is taken instead, even beyond the bounds. The same goes for parameters.
// - A leaf of which the rule asks const() or values() is both an input and a constant. Any other
//   parameter input is a constant only.
// - A run has every length to `max_run`.
// - Flags, choices and dtypes (of `dtypes`) take every value. Axes, lists of axes in every order,
//   permutations and splits (into at most `max_run` parts) take every value, counted from the
//   front. A Reshape's shape is every one of rank to `max_rank` (with sizes to `max_size` if it is
//   empty), in every spelling with 0 and -1 if the rule can see the spelling. Starts and ends take
//   every value from -size - 1 to size + 1, and both int64 limits. Every other integer, such as a
//   step, a pad, a stride or a count, is at most `max_integer` in magnitude.
// - A string that is not one of an op's choices is each of those that the rule and its ops name.
// - Tensor contents and float parameters are not enumerated: see Leaf.fixed and Site.sampled.
//
// Variables are distinct tensors, unless the rule compares tensors with == or `in`: then each is
// also every earlier one. No value has readers beyond the pattern's, so uses() is the least that it
// can be, and a proof must not lean on it.
//
// Instances that a `where` rejects on their structure alone are left out, provided that no `let`
// before it fails. Clauses that read uses(), sampled parameters or contents that are not fixed are
// never used for that, so an instance may or may not match with the samples that it holds.
typedef struct Bounds {
    DTypeSet dtypes;
    int max_rank;
    int min_size, max_size;
    int max_run;
    int max_integer;
    // Integer and bool constants that the rule reads with values() become `fixed`, with every
    // element from -max_integer to max_integer.
    bool integer_contents;
    // If it is above 0: how many things may be other than plain at once. Plain are the dtype of the
    // data so far, or else the simplest that the op takes; the rank and each size of the operand
    // before, or sizes of 1 for the first; the least stride, step, pad or other free integer; a
    // Slice's start at the front and its end at the back; axes in ascending order; and an axis or a
    // shape that is spelt as it is. Another dtype counts as two.
    int max_departures;
    int64_t max_steps; // Gives up after drawing so many leaves, parameters and nodes.
} Bounds;

typedef enum Coverage {
    COVERAGE_COMPLETE,
    COVERAGE_STOPPED,   // By the visitor.
    COVERAGE_TOO_LARGE, // `max_steps` ran out.
    // Something could not be enumerated: a sequence, a tensor parameter, or a node that
    // is invalid with the samples but might not be with other values.
    COVERAGE_PARTIAL,
} Coverage;

// Returns false to stop. The instance is gone afterwards.
typedef bool InstanceVisitor(void *context, const Instance *instance);

typedef struct Census {
    int64_t instances, steps;
} Census;

// With a NULL visitor it only counts, which is cheaper.
Coverage instances_enumerate(Subject *subject, const Bounds *bounds, InstanceVisitor *visit,
                             void *context, Census *census);
// Visits up to `count` random instances, the same on every run, that pass the clauses.
void instances_sample(Subject *subject, int count, InstanceVisitor *visit, void *context);

// ---- Replay

typedef struct SampledParam {
    int site, param;
    Attr value;
} SampledParam;

// Values for an instance's samples.
typedef struct Witness {
    // One for each leaf, of its dtype and shape; a NULL entry, or NULL, keeps the sample.
    const Tensor *const *leaves;
    const SampledParam *params;
    int param_count;
} Witness;

// Rebuilds the instance with the witness, which may be NULL, and puts it through the matcher, the
// driver and the evaluator. True if that shows the rule to be wrong: the subject then keeps the
// counterexample, and the verdict is `refuted` whatever the prover returns.
bool instance_refutes(Subject *subject, const Instance *instance, const Witness *witness);

// ---- The prover, which is called once for each case that the search has not refuted

// PROOF_FAILED: Z3 could not do its work, so there can be no verdict.
typedef enum ProofKind { PROOF_NONE, PROOF_FAILED, PROOF_BOUNDED, PROOF_COMPLETE } ProofKind;

typedef struct Proof {
    ProofKind kind;
    // For people: the argument, the bounds, or why there is no proof. In the arena that was given.
    const char *detail;
} Proof;

// Serves the cases of one rule, in order: the bounds of a proof hold for the cases before it too.
// Making one is cheap.
typedef struct Prover Prover;

Prover *prover_new(const OpTable *ops, int case_count);
void prover_free(Prover *prover);
Proof prove_case(Prover *prover, Subject *subject, Arena *arena);
