// The backend's interface: lowers a graph to tiles, runs it, and reports what that cost.
#pragma once

#include "backend/target.h"
#include "ops/build.h"

typedef struct Profile Profile; // The program, with the cost of each step and the use of each tile.

typedef struct RunOptions {
    const Target *target;
    bool estimate;           // Gives the same report, and no outputs.
    bool half_partials;      // Products of float16 add up in float16, which is faster than float32.
    double available_memory; // The share of a tile for a product's temporaries; 0 for the usual.
    // A product gives up a little speed for much less memory. Without an `available_memory`, it
    // also makes do with the share that is left, if the program would overflow.
    bool thrifty;
    int chips;         // With more than one, nodes run where their hints say.
    int step;          // From 0. Random ops draw other numbers in each step.
    double loop_limit; // Of a LoopBudget, for unrolling and again for executing.
} RunOptions;

typedef struct ChipReport {
    int64_t cycles; // For which it is busy. A copy between two chips keeps both busy.
    int64_t peak_tile_bytes, total_bytes;
    int64_t pipeline_tile_bytes; // With what a full pipeline keeps for its other runs.
} ChipReport;

typedef struct RunReport {
    const Target *target;
    int64_t cycles; // The sum of the next three. Transfers to and from the host are not counted.
    int64_t compute_cycles, exchange_cycles, sync_cycles;
    int64_t peak_tile_bytes; // Of the fullest tile, at its fullest.
    int peak_chip, peak_tile;
    const ChipReport *chips;
    int chip_count;
    int64_t pipeline_cycles;     // Of the busiest chip: a full pipeline finishes a run that often.
    int64_t pipeline_tile_bytes; // The largest of the chips'.
    int64_t total_bytes;         // The sum of every tile's own peak.
    bool fits;
    bool executed;  // Otherwise there are no outputs.
    int64_t copies; // Of whole tensors: views that were not made inplace, for the most part.
    int64_t rearrangements; // Steps that had to reorder elements for their consumer.
    int steps;
    bool specialized;  // A shape or a trip count was taken from these inputs.
    bool needs_inputs; // An estimate failed for lack of an input's elements.
    const Profile *profile;
    const Node *culprit; // After a failure, the node that could not be lowered; may be NULL.
} RunReport;

// Runs a sorted graph, in list order, given a tensor for each of its inputs (NULL takes the input's
// default). For an estimate a tensor may have no data, unless it steers shapes or control flow.
// `outputs` gets a tensor for each of the graph's, and may be NULL for an estimate.
//
// A program that does not fit is no failure: the report says so, and it runs all the same unless it
// is too large for this computer as well. A failure names the node and its op. The outputs and the
// report live in the builder's arena, and the report also needs the model.
Status run_graph(Builder *builder, const Graph *graph, const Tensor *const *inputs,
                 const RunOptions *options, const Tensor **outputs, RunReport *report);

// The share of the fullest tile that all else leaves for the temporaries of products, or 0.
double run_share_for_products(const RunReport *report);

// Whether the backend knows a primitive. It refuses a graph with one that it does not know.
bool run_has_lowering(const Op *primitive);

// What the model would cost more without one rule.
typedef struct RuleGain {
    const char *name;
    int64_t firings, cycles, peak_tile_bytes;
    const char *unmeasured; // If not NULL, why there are no figures.
} RuleGain;

typedef VEC(RuleGain) RuleGainVec;

// Each of these adds whole lines.

// Cycles, memory and the costliest nodes, for a terminal.
void text_add_run_summary(Text *text, const RunReport *report);
// The fullest tile, the step at which it is fullest, its largest variables then, and the nodes that
// made them. The first line is a message to follow "error: ".
void text_add_run_overflow(Text *text, const RunReport *report);
// That the program fits with these options, and what they cost.
void text_add_run_remedy(Text *text, const char *options, const RunReport *with,
                         const RunReport *without);
// The lowered steps.
void text_add_run_program(Text *text, const RunReport *report);
// One self-contained HTML page. `baseline` is the same model with only the mandatory rules, or
// NULL.
void text_add_run_page(Text *text, const char *title, const RunReport *report,
                       const RunReport *baseline, RuleGainVec gains);
