// Verifying rules: a search for a counterexample, then an attempt at a proof.
// Budgets are counted in work and not in time, so a verdict is the same on every run.
#pragma once

#include "base/run_files.h"
#include "language/library.h"
#include "search/rule_set.h"

// From the strongest to the weakest.
typedef enum Verdict {
    VERDICT_PROVED,
    VERDICT_BOUNDED,
    VERDICT_TESTED,
    VERDICT_REFUTED,
    VERDICT_VACUOUS,
    VERDICT_COUNT
} Verdict;

// A rule of the same name that passes, and claims less.
typedef struct Repair {
    const char *text;    // The whole item; NULL if there is none.
    const char *summary; // What has changed, as in "add `where rank(x) == 2`".
    Verdict verdict;
} Repair;

typedef struct CheckResult {
    const Rule *rule;
    Verdict verdict;
    int64_t instances; // Matching graphs and inputs on which both sides were compared.
    double seconds;
    // One line: what was proved, within which bounds, or what is wrong.
    const char *detail;
    // Indented lines that show the counterexample or the nearest miss; "" if none.
    const char *explanation;
    // A `real` rule is refuted by what floats do, or at a kink, which no proof speaks of.
    bool beyond_proof;
    int tests, failed_tests;   // Those that stand beside the rule, once they have been run.
    const char *test_failures; // Each starts with its place.
    // The checker leaves these two empty, for a review to fill in.
    Repair repair;
    VEC(Span) unneeded; // The `where` clauses without which the verdict is as strong.
} CheckResult;

typedef struct Subject Subject;
// Gets each verdict on the thread that reached it, with an arena for what it adds. `refuted` is the
// case that has a counterexample, or NULL.
typedef void CheckReview(void *context, Arena *arena, const Subject *refuted, CheckResult *result);

// Zeroed options are the defaults.
typedef struct CheckOptions {
    int jobs;       // Threads; 0 means one for each processor.
    int effort;     // Multiplies the search's budget; 0 means 1.
    bool no_search; // Leaves everything to the prover, whose models are still replayed.
    bool no_proof;  // The best verdict is then `tested`.
    bool terse;     // A counterexample is not shrunk.
    const char *counterexamples; // A folder for the files of refuted rules; may be NULL.
    const RunFiles *files;       // What those may not overwrite; may be NULL.
    // Called after each rule, never by two threads at once; may be NULL.
    void (*progress)(void *context, const CheckResult *result, int done, int total);
    CheckReview *review; // May be NULL.
    void *context;
} CheckOptions;

typedef struct CheckReport {
    CheckResult *results; // In the order of the rules.
    int count;
    double seconds;
} CheckReport;

// Checks the `rule` and `inplace` items among `rules`, which belong to the library. Fails with an
// empty report if Z3 cannot be loaded. Fails with a complete one, which must not be stored, if Z3
// runs out of memory or a counterexample's files cannot be written.
Status check_rules(Arena *arena, const Library *library, const Rule *const *rules, int count,
                   const CheckOptions *options, CheckReport *report, Error *error);

// Runs the library's tests of the result's rule.
void check_run_tests(Arena *arena, const Library *library, CheckResult *result);

const char *verdict_name(Verdict verdict);
// False if no verdict has that name.
bool verdict_named(const char *name, Verdict *verdict);

// `required` is the weakest verdict that passes: VERDICT_TESTED unless the user asks for more.
static inline bool verdict_passes(Verdict verdict, Verdict required) {
    return verdict <= required && verdict <= VERDICT_TESTED;
}

static inline bool check_passes(const CheckResult *result, Verdict required) {
    return verdict_passes(result->verdict, required) && result->failed_tests == 0;
}

int check_count_failures(const CheckReport *report, Verdict required);

// One rule for people: a line with its verdict, then its place and explanation if it fails.
void check_add_result(Text *text, const CheckResult *result, Verdict required, bool colour);
// The indented lines that follow a failing verdict: its explanation, and its repair.
void check_add_explanation(Text *text, const CheckResult *result);
// Every rule, then a summary.
void check_add_text(Text *text, const CheckReport *report, Verdict required, bool colour);
void check_add_json(Text *text, const CheckReport *report, Verdict required);
void check_add_junit(Text *text, const CheckReport *report, Verdict required);
// In place of that, for a check that could not be made: each error is a test case.
void check_add_junit_errors(Text *text, const DiagnosticLog *log);
