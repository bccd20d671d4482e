// Listing every instance of a pattern within bounds. An instance fixes the dtypes, the shapes and
// the parameters other than floats. Elements, float parameters, and whether a tensor is constant or
// has other readers, are left to the prover as unknowns.
#pragma once

#include <limits.h>

#include "language/datum.h"
#include "language/rule.h"
#include "ops/build.h"

enum { MAX_BOUNDED_INTEGER = 2, MAX_INSTANCE_ELEMENTS = 4096, UNLIMITED_VARIATIONS = INT_MAX };

// tensors.c and params.c say what each member ranges over, and what the defaults are.
typedef struct Bounds {
    int max_rank;
    int min_size, max_size;
    int max_length;     // Of a run `*xs`, and of a Split's list of sizes.
    int max_variations; // How many ranks, sizes and parameter entries may differ from the default.
    int max_dtype_variations; // How many dtypes may.
    // The integer tensors that the rule needs as numbers are enumerated too, and are no unknowns.
    bool integer_contents;
} Bounds;

// A tensor that the pattern leaves open. Its value is a constant if its elements are enumerated or
// dictated, even though the model's may be an input.
typedef struct InstanceLeaf {
    const Pattern *pattern;
    int item; // Its place in a run, or -1.
    Value *value;
} InstanceLeaf;

typedef struct InstanceNode {
    const Pattern *pattern;
    const Node *node; // A draft. Its open float parameters hold samples.
    Value **inputs;   // For each parameter, the tensor that the pattern gives for it, or NULL.
    int output_count; // As in its Call.
    bool is_refused;  // By the builder; only the last node of a probe can be.
} InstanceNode;

typedef struct SizedInstance {
    const InstanceLeaf *leaves;
    int leaf_count;
    const InstanceNode *nodes; // Operands before their readers.
    int node_count;
    const Datum *variables; // For each slot of the rule's case that the pattern binds to tensors.
    ValueList outs;
    // A probe is only a first part of the pattern. It asks the prover to confirm that what the
    // builder said of the last node does not depend on the samples.
    bool is_probe;
} SizedInstance;

typedef enum Coverage {
    COVERAGE_COMPLETE,
    COVERAGE_STOPPED,   // By the visitor.
    COVERAGE_TOO_LARGE, // The steps ran out.
    COVERAGE_PARTIAL,   // Something cannot be listed, such as a sequence or a list of floats.
} Coverage;

typedef struct Enumeration {
    Coverage coverage;
    int64_t instances, probes, steps;
    bool limited_variations, limited_dtypes; // Whether each limit ruled anything out.
    int least_rank;  // That any instance has for its variable of the highest rank.
    DTypeSet dtypes; // Of the variables and literals of all the instances.
} Enumeration;

// The order in which the parts of one case's pattern are chosen.
typedef struct Schedule Schedule;

Schedule *schedule_new(Arena *arena, const RuleCase *rule_case);

// Returns false to stop. The instance is gone afterwards.
typedef bool SizedVisitor(void *context, const SizedInstance *instance);

// Visits every valid instance within the bounds, except some that the rule's clauses are sure to
// reject. With a NULL visitor it only counts them.
Enumeration enumerate_instances(const Schedule *schedule, const OpTable *ops, Bounds bounds,
                                int64_t max_steps, SizedVisitor *visit, void *context);

// What holds for all bounds of a schedule, in words for the report. Each list has a phrase once.
typedef struct BoundsLegend {
    NameList ranges;    // "Conv(strides=1..2, pads=0..2)"
    NameList defaults;  // "strides=1"
    bool has_equations; // A clause dictates a shape or a parameter.
    bool has_lists;     // Bounds.max_length matters.
} BoundsLegend;

void schedule_describe(const Schedule *schedule, Arena *arena, BoundsLegend *legend);
