// Checking rules, each on one thread: for each case the search, and then the prover.
#include "checker/check.h"

#include <pthread.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/clock.h"
#include "checker/subject.h"

// A unit of work is about a microsecond.
enum { SEARCH_BUDGET = 80000, LEAST_CASE_BUDGET = 25000, HINT_BUDGET = 30000, MOST_JOBS = 256 };
enum { STACK_BYTES = 16 << 20 };

typedef struct Queue {
    pthread_mutex_t lock; // Guards all that changes here, and the arena.
    Arena *arena;
    const OpTable *ops;
    const CheckOptions *options;
    CheckReport *report;
    int next, done;
    Status status;
    Error *error;
} Queue;

// The check of one rule.
typedef struct Job {
    Queue *queue;
    Arena arena;
    const Rule *rule;
    Subject **subjects;
    CheckResult result;
    Status status;
    Error error;
} Job;

static void refute(Job *job, Subject *subject) {
    const CheckOptions *options = job->queue->options;
    Text detail = {.arena = &job->arena}, explanation = {.arena = &job->arena};
    if (!options->terse)
        shrink_counterexample(subject);
    explain_counterexample(subject, &detail, &explanation);
    if (!options->no_search && !options->terse)
        suggest_repair(subject, HINT_BUDGET, &explanation);
    if (options->counterexamples)
        job->status = counterexample_write(
            subject, arena_format(&job->arena, "%s/%s", options->counterexamples, job->rule->name),
            &job->error);
    job->result.verdict = VERDICT_REFUTED;
    job->result.detail = text_string(&detail);
    job->result.explanation = text_string(&explanation);
}

// False if a case is refuted.
static bool search_cases(Job *job) {
    const CheckOptions *options = job->queue->options;
    int cases = job->rule->case_count;
    int64_t budget =
        max_i64(SEARCH_BUDGET / cases, LEAST_CASE_BUDGET) * max_i64(options->effort, 1);
    for (int i = 0; i < cases && !options->no_search; i++) {
        Subject *subject = job->subjects[i];
        search_run(subject, budget, true);
        job->result.instances += subject->effort.compared;
        if (subject->counterexample) {
            refute(job, subject);
            return false;
        }
    }
    return true;
}

static const char *for_case(Job *job, int index, const char *detail) {
    const char *label = job->rule->cases[index].label;
    return label && job->rule->case_count > 1
               ? arena_format(&job->arena, "for %s, %s", label, detail)
               : detail;
}

static const char *why_vacuous(const Subject *subject) {
    return subject->obstacle ? subject->obstacle
                             : "the pattern was undefined on every input that was tried";
}

// The verdict is that of the weakest case. One that never matched leaves the rule `tested`.
static void prove_cases(Job *job, Prover *prover) {
    const CheckOptions *options = job->queue->options;
    Proof weakest = {PROOF_COMPLETE, NULL};
    int weakest_case = 0;
    bool differ = false;
    for (int i = 0; i < job->rule->case_count && weakest.kind != PROOF_NONE; i++) {
        Subject *subject = job->subjects[i];
        Proof proof = {PROOF_NONE, "no proof was tried"};
        if (subject->effort.compared == 0 && !options->no_search)
            proof.detail = arena_format(&job->arena, "nothing matched: %s", why_vacuous(subject));
        else if (!options->no_proof)
            proof = prove_case(prover, subject, &job->arena);
        if (subject->counterexample) {
            refute(job, subject);
            return;
        }
        proof.detail = proof.detail ? proof.detail : "";
        differ |= weakest.detail && !string_equal(weakest.detail, proof.detail);
        if (!weakest.detail || proof.kind < weakest.kind) {
            weakest = proof;
            weakest_case = i;
        }
    }
    static const Verdict verdicts[] = {[PROOF_NONE] = VERDICT_TESTED,
                                       [PROOF_BOUNDED] = VERDICT_BOUNDED,
                                       [PROOF_COMPLETE] = VERDICT_PROVED};
    job->result.verdict = verdicts[weakest.kind];
    job->result.detail = differ || weakest.kind == PROOF_NONE
                             ? for_case(job, weakest_case, weakest.detail)
                             : weakest.detail;
    if (weakest.kind != PROOF_NONE)
        return;
    if (options->no_search)
        job->result.verdict = VERDICT_VACUOUS;
    job->result.detail =
        options->no_search
            ? arena_format(&job->arena, "the search is off, and there is no proof: %s",
                           job->result.detail)
            : arena_format(&job->arena, "%lld instances; %s", (long long)job->result.instances,
                           job->result.detail);
}

static void judge_rule(Job *job) {
    const Rule *rule = job->rule;
    job->result = (CheckResult){.rule = rule, .verdict = VERDICT_VACUOUS, .explanation = ""};
    job->result.detail =
        rule->case_count == 0 ? "its `for` has no case" : "the pattern is too large to check";
    job->subjects = NEW_ARRAY(&job->arena, Subject *, rule->case_count + 1);
    bool planned = rule->case_count > 0;
    for (int i = 0; i < rule->case_count; i++) {
        job->subjects[i] = subject_new(job->queue->ops, rule, i);
        planned &= job->subjects[i] != NULL;
    }
    if (planned && search_cases(job)) {
        Prover *prover = prover_new(job->queue->ops, rule->case_count);
        if (job->result.instances > 0 || job->queue->options->no_search)
            prove_cases(job, prover);
        else
            job->result.detail =
                arena_format(&job->arena, "%s", for_case(job, 0, why_vacuous(job->subjects[0])));
        prover_free(prover);
    }
    for (int i = 0; i < rule->case_count; i++)
        subject_free(job->subjects[i]);
}

static void publish(Queue *queue, int index, const Job *job) {
    pthread_mutex_lock(&queue->lock);
    CheckResult *result = &queue->report->results[index];
    *result = job->result;
    result->detail = arena_format(queue->arena, "%s", result->detail);
    result->explanation = arena_format(queue->arena, "%s", result->explanation);
    if (job->status != STATUS_OK && queue->status == STATUS_OK) {
        queue->status = job->status;
        *queue->error = job->error;
    }
    queue->done++;
    if (queue->options->progress)
        queue->options->progress(queue->options->context, result, queue->done,
                                 queue->report->count);
    pthread_mutex_unlock(&queue->lock);
}

static void *work(void *context) {
    Queue *queue = context;
    for (;;) {
        pthread_mutex_lock(&queue->lock);
        int index = queue->next++;
        pthread_mutex_unlock(&queue->lock);
        if (index >= queue->report->count)
            break;
        Job job = {.queue = queue, .rule = queue->report->results[index].rule};
        double start = clock_seconds();
        judge_rule(&job);
        job.result.seconds = clock_seconds() - start;
        publish(queue, index, &job);
        arena_free(&job.arena);
    }
    return NULL;
}

Status check_rules(Arena *arena, const Library *library, const Rule *const *rules, int count,
                   const CheckOptions *options, CheckReport *report, Error *error) {
    double start = clock_seconds();
    *report = (CheckReport){.results = NEW_ARRAY(arena, CheckResult, count + 1)};
    for (int i = 0; i < count; i++)
        if (rules[i]->kind != RULE_OP)
            report->results[report->count++].rule = rules[i];
    Queue queue = {PTHREAD_MUTEX_INITIALIZER, arena, library->ops, options, report, .error = error};
    int64_t jobs = options->jobs > 0 ? options->jobs : sysconf(_SC_NPROCESSORS_ONLN);
    jobs = min_i64(min_i64(jobs, report->count), MOST_JOBS);
    pthread_t helpers[MOST_JOBS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int started = 0;
    while (started < jobs - 1 && pthread_create(&helpers[started], &attributes, work, &queue) == 0)
        started++;
    work(&queue);
    for (int i = 0; i < started; i++)
        pthread_join(helpers[i], NULL);
    pthread_attr_destroy(&attributes);
    report->seconds = clock_seconds() - start;
    return queue.status;
}
