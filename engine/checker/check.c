// Checking rules. Threads take rules from a queue, and each rule goes through three phases: a short
// search for a counterexample, an attempt at a proof, and a search of all that the proof leaves
// open. The search can only refute, and the prover can only prove. The weakest of a rule's cases
// gives its verdict.
#include "checker/check.h"

#include <pthread.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/guard.h"
#include "checker/independence.h"
#include "checker/witness.h"
#include "language/plain.h"
#include "prove/solve/z3_api.h"
#include "search/subject.h"

// A unit of work is about a microsecond.
enum { SEARCH_BUDGET = 80000, MIN_CASE_BUDGET = 25000, MAX_JOBS = 256 };
// The first search, and that for overflow, get these parts of the budget. While matches are scarce,
// a search takes up to PATIENCE budgets.
enum { FIRST_PART = 6, FLOATS_PART = 6, PATIENCE = 10 };
enum { STACK_BYTES = 16 << 20, WATCH_NANOSECONDS = 20000000 };

typedef struct Queue {
    pthread_mutex_t lock; // Guards all that changes here, and the arena.
    Arena *arena;
    const OpTable *ops;
    const CheckOptions *options;
    CheckReport *report;
    int next, done;
    Status status;
    Error *error;
    Stop stop; // Of the first worker that was stopped.
} Queue;

typedef struct Worker {
    Queue *queue;
    Guard guard;
    pthread_t thread;
} Worker;

// The check of one rule.
typedef struct Job {
    Queue *queue;
    Arena arena;
    const Rule *rule;
    Subject **subjects; // For each case, as are the proofs.
    Proof *proofs;
    Subject *refuted; // It is kept for the review.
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
    job->refuted = subject;
    if (options->counterexamples)
        job->status = counterexample_write(
            subject, options->files,
            arena_format(&job->arena, "%s/%s", options->counterexamples, job->rule->name),
            &job->error);
    job->result.verdict = VERDICT_REFUTED;
    job->result.beyond_proof = subject->counterexample->finding.beyond_proof;
    job->result.detail = text_string(&detail);
    job->result.explanation = text_string(&explanation);
}

// The verdict stays `vacuous`, which does not pass.
static void abandon(Job *job, const char *why) {
    job->result.detail = why;
    job->status = fail(&job->error, STATUS_UNSUPPORTED, "rule %s (%s:%d) cannot be checked: %s",
                       job->rule->name, job->rule->file, job->rule->line, why);
}

static int64_t case_budget(const Job *job) {
    return max_i64(SEARCH_BUDGET / job->rule->case_count, MIN_CASE_BUDGET) *
           max_i64(job->queue->options->effort, 1);
}

// A rule that names large sizes may match no small graph, and then patience would be wasted.
static void search_before_proof(Subject *subject, int64_t budget) {
    const Effort *effort = &subject->effort;
    search_run(subject, budget / FIRST_PART, budget / 2);
    if (subject->matched.count == 0)
        search_real_sizes(subject, budget / 2);
    if (effort->compared == 0 || (effort->full == 0 && subject->matched.count > 0))
        search_run(subject, 0, effort->compared ? budget : PATIENCE * budget);
    search_floats(subject, budget / FLOATS_PART);
}

static void search_after_proof(Subject *subject, int64_t budget) {
    bool matches_small_graphs = subject->matched.count > 0;
    search_run(subject, budget / 2, budget * (matches_small_graphs ? PATIENCE : 1));
    search_widen(subject, budget / 2);
    search_real_sizes(subject, budget / 2);
}

// One phase of the search, over the cases that are not proved. False if one is refuted, or is
// too costly to check, which leaves the rule `vacuous`.
static bool search_cases(Job *job, bool before_proof) {
    job->result.instances = 0;
    for (int i = 0; i < job->rule->case_count && !job->queue->options->no_search; i++) {
        Subject *subject = job->subjects[i];
        if (!before_proof && job->proofs[i].kind == PROOF_NONE)
            influence_start(subject);
        if (before_proof)
            search_before_proof(subject, case_budget(job));
        else if (job->proofs[i].kind != PROOF_COMPLETE || subject->narrows)
            search_after_proof(subject, case_budget(job));
        job->result.instances += subject->effort.compared;
        if (subject->counterexample) {
            refute(job, subject);
            return false;
        }
        if (subject->over_budget) {
            job->result.detail = clause_limit_text(CLAUSE_LIMIT_BUDGET);
            return false;
        }
    }
    return true;
}

static const char *for_case(Job *job, int index, const char *detail) {
    const char *label = job->rule->cases[index].label;
    return label && job->rule->case_count > 1
               ? arena_format(&job->arena, "for %s, %s", label, detail)
               : arena_format(&job->arena, "%s", detail);
}

static const char *why_vacuous(const Subject *subject) {
    return subject->obstacle ? subject->obstacle
                             : "the pattern was undefined, or rounding left its value in doubt, on "
                               "every input that was tried";
}

// Stops at the first case that gets no proof. False if one is refuted, or the prover fails.
static bool prove_cases(Job *job) {
    const CheckOptions *options = job->queue->options;
    Prover *prover = prover_new(job->queue->ops, job->rule);
    for (int i = 0; i < job->rule->case_count; i++) {
        Subject *subject = job->subjects[i];
        Proof *proof = &job->proofs[i];
        *proof = (Proof){PROOF_NONE, "no proof was tried"};
        if (subject->effort.compared == 0 && !options->no_search)
            proof->detail = arena_format(&job->arena, "nothing matched: %s", why_vacuous(subject));
        else if (!options->no_proof)
            *proof = prove_case(prover, subject->rule.cases, (Refuter){witness_refutes, subject},
                                &job->arena);
        proof->detail = proof->detail ? proof->detail : "";
        if (subject->counterexample)
            refute(job, subject);
        else if (proof->kind == PROOF_FAILED)
            abandon(job, proof->detail);
        if (subject->counterexample || proof->kind <= PROOF_FAILED)
            break;
    }
    prover_free(prover);
    return job->result.verdict != VERDICT_REFUTED && job->status == STATUS_OK;
}

static void conclude_unproved(Job *job, const char *why) {
    CheckResult *result = &job->result;
    int64_t blind = 0, substantial = 0;
    const char *weakness = NULL;
    bool some_case_is_tested = false;
    for (int i = 0; i < job->rule->case_count; i++) {
        const Subject *subject = job->subjects[i];
        const char *idle = influence_lacking(subject, LEAST_INFLUENCE);
        blind += subject->effort.blind;
        substantial += subject->effort.substantial;
        some_case_is_tested |= !idle && subject->effort.compared > 0;
        if (idle && !weakness)
            weakness = for_case(job, i,
                                arena_format(&job->arena,
                                             "the search found next to no graph in which `%s` "
                                             "affects the result",
                                             idle));
    }
    result->verdict = VERDICT_VACUOUS;
    if (job->queue->options->no_search) {
        result->detail =
            arena_format(&job->arena, "the search is off, and there is no proof: %s", why);
    } else if (blind > 0 && substantial == 0) {
        // Agreeing on empty tensors is no test of a rule that also matches others.
        result->detail = for_case(job, 0, why_vacuous(job->subjects[0]));
    } else if (weakness && !some_case_is_tested) {
        result->detail = arena_format(
            &job->arena, "%s; a `where` that gives the operands' shapes would guide it", weakness);
    } else {
        why = weakness ? arena_format(&job->arena, "%s; %s", weakness, why) : why;
        result->verdict = VERDICT_TESTED;
        result->detail =
            arena_format(&job->arena, "%lld instances%s; %s", (long long)result->instances,
                         substantial > 0 ? "" : ", none with an element to compare", why);
    }
}

// The verdict is that of the weakest case. One that never matched leaves the rule `tested`. The
// bounds of the last case hold for them all.
static void conclude(Job *job) {
    const Proof *proofs = job->proofs;
    int weakest = 0;
    bool alike = true;
    for (int i = 1; i < job->rule->case_count && proofs[weakest].kind != PROOF_NONE; i++) {
        alike &= string_equal(proofs[i].detail, proofs[0].detail);
        weakest =
            proofs[i].kind < proofs[weakest].kind || proofs[i].kind == PROOF_BOUNDED ? i : weakest;
    }
    const char *labelled = for_case(job, weakest, proofs[weakest].detail);
    if (proofs[weakest].kind == PROOF_NONE) {
        conclude_unproved(job, labelled);
        return;
    }
    job->result.verdict = proofs[weakest].kind == PROOF_COMPLETE ? VERDICT_PROVED : VERDICT_BOUNDED;
    job->result.detail =
        alike || proofs[weakest].kind == PROOF_BOUNDED ? proofs[weakest].detail : labelled;
}

static void judge_cases(Job *job) {
    if (!search_cases(job, true))
        return;
    if (job->result.instances == 0 && !job->queue->options->no_search)
        job->result.detail = for_case(job, 0, why_vacuous(job->subjects[0]));
    else if (prove_cases(job) && search_cases(job, false))
        conclude(job);
}

// A rule may match, or fail, only at a size that it names.
static void mention_size_limit(Job *job) {
    CheckResult *result = &job->result;
    for (int i = 0; i < job->rule->case_count; i++)
        if (job->subjects[i]->over_budget)
            return;
    if (job->subjects[0]->plan->names_huge_sizes && result->verdict != VERDICT_PROVED &&
        result->verdict != VERDICT_REFUTED)
        result->detail = arena_format(&job->arena,
                                      "%s; the rule names a larger number, but no axis of more "
                                      "than %d elements was tried",
                                      result->detail, 2 * MAX_LONG_AXIS);
}

static void judge_rule(Job *job) {
    const Rule *rule = job->rule;
    job->result = (CheckResult){.rule = rule, .verdict = VERDICT_VACUOUS, .explanation = ""};
    job->result.detail =
        rule->case_count == 0 ? "its `for` has no case" : "the pattern is too large to check";
    job->subjects = NEW_ARRAY(&job->arena, Subject *, rule->case_count + 1);
    job->proofs = NEW_ARRAY(&job->arena, Proof, rule->case_count + 1);
    bool planned = rule->case_count > 0;
    for (int i = 0; i < rule->case_count; i++) {
        job->subjects[i] = subject_new(job->queue->ops, rule, i);
        planned &= job->subjects[i] != NULL;
    }
    if (planned) {
        judge_cases(job);
        mention_size_limit(job);
    }
    for (int i = 0; i < rule->case_count; i++)
        if (job->subjects[i] != job->refuted)
            subject_free(job->subjects[i]);
}

static bool prove_lemma(void *context, const Rule *lemma) {
    const Job *owner = context;
    CheckOptions options = {.terse = true};
    Queue queue = {.ops = owner->queue->ops, .options = &options};
    Job job = {.queue = &queue, .rule = lemma};
    judge_rule(&job);
    subject_free(job.refuted);
    arena_free(&job.arena);
    return job.result.verdict == VERDICT_PROVED;
}

// The search and the prover see only the rule's plain form.
static void judge_plain_form(Job *job) {
    const Rule *rule = job->rule;
    PlainRule plain = rule_made_plain(&job->arena, rule);
    job->result =
        (CheckResult){.verdict = VERDICT_VACUOUS, .detail = plain.obstacle, .explanation = ""};
    job->result.rule = rule;
    if (!plain.rule)
        return;
    job->rule = job->queue->options->no_proof
                    ? plain.rule
                    : rule_without_implied_cases(&job->arena, plain.rule, prove_lemma, job);
    judge_rule(job);
    int implied = plain.rule->case_count - job->rule->case_count;
    job->rule = job->result.rule = rule;
    if (implied > 0 && job->result.verdict <= VERDICT_TESTED)
        job->result.detail =
            arena_format(&job->arena, "%s; %d of its %d cases follow from the others",
                         job->result.detail, implied, plain.rule->case_count);
    if (plain.longest_run == 0 || job->result.verdict > VERDICT_BOUNDED)
        return;
    job->result.verdict = VERDICT_BOUNDED;
    job->result.detail = arena_format(&job->arena, "for runs of 1 to %d operands, %s",
                                      plain.longest_run, job->result.detail);
}

static void publish(Queue *queue, int index, const Job *job) {
    guard_lock(&queue->lock);
    CheckResult *result = &queue->report->results[index];
    *result = job->result;
    result->detail = arena_format(queue->arena, "%s", result->detail);
    result->explanation = arena_format(queue->arena, "%s", result->explanation);
    if (result->repair.text) {
        result->repair.text = arena_format(queue->arena, "%s", result->repair.text);
        result->repair.summary = arena_format(queue->arena, "%s", result->repair.summary);
    }
    result->unneeded.items =
        COPY_ARRAY(queue->arena, Span, result->unneeded.items, result->unneeded.capacity);
    if (job->status != STATUS_OK && queue->status == STATUS_OK) {
        queue->status = job->status;
        *queue->error = job->error;
    }
    queue->done++;
    if (queue->options->progress)
        queue->options->progress(queue->options->context, result, queue->done,
                                 queue->report->count);
    guard_unlock(&queue->lock);
}

static void work(void *context) {
    Queue *queue = context;
    for (;;) {
        pthread_mutex_lock(&queue->lock);
        int index = queue->stop ? queue->report->count : queue->next++;
        pthread_mutex_unlock(&queue->lock);
        if (index >= queue->report->count)
            break;
        Job job = {.queue = queue, .rule = queue->report->results[index].rule};
        double start = clock_seconds();
        judge_plain_form(&job);
        job.result.seconds = clock_seconds() - start;
        if (queue->options->review && job.status == STATUS_OK)
            queue->options->review(queue->options->context, &job.arena, job.refuted, &job.result);
        subject_free(job.refuted);
        publish(queue, index, &job);
        arena_free(&job.arena);
    }
}

static void *run_worker(void *context) {
    Worker *worker = context;
    Queue *queue = worker->queue;
    Stop stop = guard_run(&worker->guard, work, queue);
    pthread_mutex_lock(&queue->lock);
    queue->stop = queue->stop ? queue->stop : stop;
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

// Z3 cannot poll, and a signal handler cannot interrupt it, so the thread that waits does both.
static void await_worker(Worker *workers, int awaited, int count) {
    for (;;) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        int64_t nanoseconds = until.tv_nsec + WATCH_NANOSECONDS;
        until =
            (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
        if (pthread_timedjoin_np(workers[awaited].thread, NULL, &until) == 0)
            return;
        for (int i = awaited; i < count && guard_is_cancelled(); i++)
            guard_interrupt(&workers[i].guard);
    }
}

// This thread is the last worker, unless it may have to interrupt the others.
static void run_workers(Queue *queue, int count) {
    Worker *workers = NEW_ARRAY(queue->arena, Worker, count + 1);
    for (int i = 0; i <= count; i++) {
        workers[i].queue = queue;
        guard_init(&workers[i].guard, true);
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool watches = workers[0].guard.cancelled;
    int started = 0;
    while (started < count - !watches && pthread_create(&workers[started].thread, &attributes,
                                                        run_worker, &workers[started]) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    if (!watches || !started)
        run_worker(&workers[started]);
    for (int i = 0; i < started; i++)
        await_worker(workers, i, started);
    for (int i = 0; i <= started; i++)
        guard_adopt(&workers[i].guard);
    if (queue->stop)
        guard_stop(queue->stop);
}

Status check_rules(Arena *arena, const Library *library, const Rule *const *rules, int count,
                   const CheckOptions *options, CheckReport *report, Error *error) {
    double start = clock_seconds();
    *report = (CheckReport){.results = NEW_ARRAY(arena, CheckResult, count + 1)};
    if (count > 0 && !options->no_proof)
        TRY(z3_load(&(Z3Api){0}, error));
    for (int i = 0; i < count; i++)
        if (rules[i]->kind != RULE_OP)
            report->results[report->count++].rule = rules[i];
    Queue queue = {PTHREAD_MUTEX_INITIALIZER, arena, library->ops, options, report, .error = error};
    int64_t jobs = options->jobs > 0 ? options->jobs : sysconf(_SC_NPROCESSORS_ONLN);
    run_workers(&queue, (int)min_i64(min_i64(jobs, report->count), MAX_JOBS));
    report->seconds = clock_seconds() - start;
    return queue.status;
}
