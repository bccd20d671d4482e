// What the search keeps for one case of one rule, and the parts that work on it.
#pragma once

#include "base/run_files.h"
#include "search/generate/generator.h"
#include "search/trial/trial.h"

typedef struct Counterexample {
    const Sketch *sketch; // With the data that shows the flaw.
    const Recipe *recipe; // NULL if it is not the search's.
    Finding finding;
} Counterexample;

// How much has been tried.
typedef struct Effort {
    int64_t work;
    int64_t matches;     // Graphs that matched.
    int64_t compared;    // Samples on which both sides were compared.
    int64_t substantial; // Those of them with at least one element to compare.
    int64_t full;        // Those of them in which no tensor is empty.
    int64_t blind;       // Samples that gave elements, but none that could be compared.
    int64_t influential; // The sum of the variables' influences.
} Effort;

// How often a variable has been seen to matter: see influence.c.
typedef struct Influence {
    const char *name; // NULL until the pattern has been seen to read its elements.
    int probes, samples;
} Influence;

typedef struct Subject {
    Arena arena;   // Lives as long as the subject.
    Arena scratch; // For one instance at a time.
    const OpTable *ops;
    Rule rule; // With this case alone.
    const Plan *plan;
    const Matcher *matcher;
    uint64_t seed;
    Effort effort;
    Influence *influences;       // By slot; NULL unless they are being counted.
    VEC(const Recipe *) matched; // Some of the small graphs that have matched.
    int rounds;
    int64_t fewest_elements; // In any graph that has been generated.
    const char *obstacle;    // Why the last graph that got to the matcher was not compared.
    Counterexample *counterexample;
    bool narrows;     // The replacement computes in a narrower type, which a proof does not see.
    bool over_budget; // The clauses were too costly on some graph, so there can be no verdict.
} Subject;

// NULL if the pattern is not plain, or is too large to plan. A `when` counts as a `where`.
Subject *subject_new(const OpTable *ops, const Rule *rule, int case_index);
void subject_free(Subject *subject);
// Returns false to stop. The instance is gone afterwards.
typedef bool InstanceVisitor(void *context, const Instance *instance);
// Visits up to `count` random instances, the same on every run, that pass the clauses.
void instances_sample(Subject *subject, int count, InstanceVisitor *visit, void *context);

// judge.c
enum { TYPES_ALONE = -1 };
// Compares both sides of every match in the sketch's graph, on its own data and then on `samples`
// more, or else by TYPES_ALONE. Returns what it finds, once it has been replayed; NULL if nothing.
Counterexample *judge_sketch(Subject *subject, const Sketch *sketch, int samples, uint64_t seed);

// influence.c
// The search aims at the first number of samples for each variable, and `tested` needs the second.
enum { AMPLE_INFLUENCE = 40, LEAST_INFLUENCE = 3 };
// Counts from now on, unless the rule is about empty tensors.
void influence_start(Subject *subject);
// For a sample on which both sides have just agreed.
void influence_probe(Subject *subject, MatchTrial *trial);
// A variable that has mattered in fewer samples than that; NULL if there is none.
const char *influence_lacking(const Subject *subject, int samples);

// claims.c
// Whether an `inplace` item's claim holds of a match, given the data of each leaf.
Status judge_claim(Subject *subject, const Instance *instance, const Match *match,
                   const Tensor *const *data, Finding *finding);

// replay.c
typedef struct Replay {
    Instance *before, *after; // `after` is NULL if the rule gives no replacement.
    const Tensor **inputs;
    int out_count;                // The first outputs are the match's.
    const Tensor **wanted, **got; // For each output; `got` is NULL if it cannot be computed.
    const char *failure;          // Why it cannot.
} Replay;

// Rewrites the counterexample's model and evaluates it before and after. Returns whether the flaw
// shows. The replay must be freed either way.
bool replay_run(Subject *subject, const Counterexample *counterexample, Replay *replay);
void replay_free(Replay *replay);
// Calls `visit` with the instance's `way`th match, and returns whether there is one.
bool visit_way(const Subject *subject, const Instance *instance, int way,
               void (*visit)(void *context, const Match *match), void *context);

// search.c
// Each round sets the subject's counterexample if it finds one, and adds to its effort.
// Small graphs with hostile numbers. It spends `budget`, and up to `limit` while matches are
// scarce.
void search_run(Subject *subject, int64_t budget, int64_t limit);
// The same, but only graphs of a new kind. It is longer than `budget` if they are expensive.
void search_widen(Subject *subject, int64_t budget);
// What a proof over the real numbers says nothing about: overflow, on ordinary inputs.
void search_floats(Subject *subject, int64_t budget);
// A few graphs with the large sizes that the rule names, or that outgrow a type that it casts to.
void search_real_sizes(Subject *subject, int64_t budget);

// shrink.c
void shrink_counterexample(Subject *subject);

// explain.c
// One line that says what is wrong, and the lines that show it.
void explain_counterexample(Subject *subject, Text *detail, Text *explanation);
#define COUNTEREXAMPLE_FILES "@(before.onnx|after.onnx|input_+([0-9]).pb)"
// Writes those files into `folder`.
Status counterexample_write(Subject *subject, const RunFiles *files, const char *folder,
                            Error *error);
