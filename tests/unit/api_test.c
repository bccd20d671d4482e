// What rewrite.h promises, through the shared library and nothing else.
#include "tests/support/unit.h"

#include <fenv.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rewrite.h"
#include "tests/support/folder.h"

#define HEADER "<ir_version: 10, opset_import: [\"\" : 18]>\n"

// Folding this rounds, so its result shows the rounding mode.
static const char MODEL[] =
    HEADER "g (float[2] x) => (float[2] y) <float a = {0.5}, float b = {3.25}> {\n"
           "  c = Div(a, b)  n = Neg(x)  s = Sin(n)  y = Add(s, c) }";
static const char OTHER[] = HEADER "g (float[2] x) => (float[2] y) { y = Sin(x) }";
static const char ENDLESS[] = HEADER
    "g (float[2] x) => (float[2] y) <bool yes = {1}> { y = Loop(\"\", yes, x) <body =\n"
    "  b (int64 i, bool c, float[2] v) => (bool d, float[2] w) { d = Identity(c) w = Sin(v) }> }";
static const char RIGHT[] = "rule halves [real] { x * 0.5 + x * 0.5 where dtype(x) in floats\n"
                            "    and shape(x) == shape(out) => x }\n"
                            "rule odd_sine [real] { Sin(-x) => -Sin(x) }\n";
static const char WRONG[] = "\n  rule even_sine { Sin(-x) => Sin(x) }\n";

static RewriteSource text(const char *name, const char *string) {
    return rewrite_memory(name, string, strlen(string));
}

static Rewrite *with_rules(const char *rules) {
    Rewrite *rw = rewrite_new();
    require(rw && rewrite_add_rules(rw, text("my.rules", rules)) == REWRITE_OK);
    return rw;
}

static void set(Rewrite *rw, const char *name, const char *value) {
    if (rewrite_set(rw, name, value) != REWRITE_OK)
        fail_msg("%s", rewrite_error(rw)->message);
}

static const RewriteError *assert_error(Rewrite *rw, RewriteStatus got, RewriteStatus kind,
                                        const char *part) {
    const RewriteError *error = rewrite_error(rw);
    assert_int_equal(got, kind);
    require(error && error->kind == kind);
    assert_contains(error->message, part);
    return error;
}

static RewriteResult *applied(Rewrite *rw, RewriteSource model) {
    RewriteResult *result;
    if (rewrite_apply(rw, model, &result) != REWRITE_OK)
        fail_msg("%s", rewrite_error(rw)->message);
    assert_null(rewrite_error(rw));
    return result;
}

static int64_t firings(const RewriteResult *result, const char *rule) {
    const RewriteFired *fired;
    for (size_t i = 0; (fired = rewrite_fired(result, i)); i++)
        if (strcmp(fired->rule, rule) == 0)
            return fired->count;
    return 0;
}

// ---- Operations

TEST(a_model_goes_through_memory_and_files_alike) {
    Rewrite *rw = rewrite_new();
    RewriteResult *first = applied(rw, text("m", MODEL));
    assert_int_equal(firings(first, "constant_folding"), 1);
    assert_contains(rewrite_json(first), "\"nodes_after\": 3");
    const void *bytes, *again;
    size_t length, same_length;
    assert_int_equal(rewrite_save_memory(first, REWRITE_BINARY, &bytes, &length), REWRITE_OK);
    assert_int_equal(rewrite_save(first, "m.onnx"), REWRITE_OK);
    assert_error(rw, rewrite_save(first, "no/such/m.onnx"), REWRITE_CANNOT_WRITE, "no/such");

    RewriteResult *second = applied(rw, rewrite_file("m.onnx")), *compared;
    assert_int_equal(
        rewrite_compare(rw, text("m", MODEL), rewrite_memory("b", bytes, length), &compared),
        REWRITE_OK);
    assert_error(rw, rewrite_save(compared, "m.onnx"), REWRITE_BAD_USAGE, "no model");
    rewrite_free(rw); // The results keep it alive.
    assert_int_equal(rewrite_save_memory(second, REWRITE_BINARY, &again, &same_length), REWRITE_OK);
    assert_int_equal(length, same_length);
    assert_memory_equal(bytes, again, length);
    rewrite_free_result(first);
    rewrite_free_result(second);
    rewrite_free_result(compared);
    assert_int_equal(unlink("m.onnx"), 0);
}

TEST(weights_can_stay_apart_from_a_model) {
    enum { COUNT = 8192 };
    static char source[2 * COUNT + 200];
    char *end = stpcpy(source, "<ir_version: 10, opset_import: [\"\" : 18]>"
                               "g (int64 i) => (float y) <float[8192] w = {7");
    for (int i = 1; i < COUNT; i++)
        end = stpcpy(end, ",0");
    stpcpy(end, "}> { t = Neg(w) y = Gather(t, i) }");
    Rewrite *rw = rewrite_new();
    RewriteResult *first = applied(rw, text("m", source)), *refused;
    RewriteSource model, again;
    assert_int_equal(rewrite_save_apart(first, &model), REWRITE_OK);
    assert_true(model.length < 1000 && model.weight_count == 1);
    assert_int_equal(model.weights[0].length, COUNT * sizeof(float));
    assert_memory_equal(model.weights[0].data, &(float){-7}, sizeof(float));

    RewriteResult *second = applied(rw, model);
    assert_int_equal(rewrite_save_apart(second, &again), REWRITE_OK);
    assert_ptr_equal(again.weights[0].data, model.weights[0].data);
    model.weights = (RewriteBytes[]){model.weights[0], model.weights[0]};
    model.weight_count = 2;
    assert_error(rw, rewrite_apply(rw, model, &refused), REWRITE_BAD_MODEL, "2 weights");
    rewrite_free_result(second);
    rewrite_free_result(first);
    rewrite_free(rw);
}

TEST(a_wrong_rule_does_not_pass_the_gate) {
    Rewrite *rw = with_rules(WRONG);
    RewriteResult *result;
    const RewriteError *error = assert_error(rw, rewrite_apply(rw, text("m", MODEL), &result),
                                             REWRITE_RULE_FAILS, "even_sine is refuted");
    assert_null(result);
    assert_string_equal(error->place.file, "my.rules");
    assert_int_equal(error->place.line, 2);
    assert_contains(error->detail, "x = ");
    assert_error(rw, rewrite_run(rw, text("m", MODEL), &result), REWRITE_RULE_FAILS, "refuted");
    assert_null(result);

    assert_error(rw, rewrite_check(rw, &result), REWRITE_RULE_FAILS, "refuted");
    assert_string_equal(rewrite_verdict(result, 0)->verdict, "refuted");
    assert_false(rewrite_verdict(result, 0)->passes);
    assert_null(rewrite_verdict(result, 1));
    rewrite_free_result(result);

    set(rw, "unchecked", NULL);
    result = applied(rw, text("m", MODEL));
    assert_int_equal(firings(result, "even_sine"), 1);
    rewrite_free_result(result);
    set(rw, "verify", NULL);
    assert_error(rw, rewrite_apply(rw, text("m", MODEL), &result), REWRITE_DIFFERS, "differs");
    assert_null(result);
    rewrite_free(rw);
}

TEST(stored_rules_meet_the_gate_too) {
    Rewrite *rw = with_rules(WRONG);
    assert_error(rw, rewrite_store_rules(rw), REWRITE_BAD_USAGE, "db");
    set(rw, "db", "rules.db");
    assert_int_equal(rewrite_store_rules(rw), REWRITE_OK);
    rewrite_free(rw);

    rw = rewrite_new();
    RewriteResult *result = applied(rw, text("m", MODEL)); // It has not looked at ./rules.db.
    rewrite_free_result(result);
    set(rw, "db", "rules.db");
    assert_error(rw, rewrite_apply(rw, text("m", MODEL), &result), REWRITE_RULE_FAILS, "even_sine");
    rewrite_free(rw);
    assert_int_equal(unlink("rules.db"), 0);
}

TEST(models_run_and_are_compared_on_given_inputs) {
    Rewrite *rw = rewrite_new();
    RewriteTensor input = {"x", 1, 1, (int64_t[]){2}, (float[]){0, 0}, 2 * sizeof(float)};
    rewrite_set_inputs(rw, &input, 1);
    RewriteResult *result;
    assert_int_equal(rewrite_run(rw, text("m", MODEL), &result), REWRITE_OK);
    const RewriteTensor *y = rewrite_output(result, 0);
    require(y && y->dtype == 1 && y->rank == 1 && y->dims[0] == 2 && y->length == input.length);
    assert_true(((const float *)y->data)[1] == 0.5F / 3.25F);
    assert_null(rewrite_output(result, 1));
    rewrite_free_result(result);

    const RewriteError *error =
        assert_error(rw, rewrite_compare(rw, text("m", MODEL), text("o", OTHER), &result),
                     REWRITE_DIFFERS, "differ");
    assert_contains(error->detail, "y");
    assert_contains(rewrite_json(result), "\"same\": false");
    rewrite_free_result(result);
    input.length--;
    assert_error(rw, rewrite_run(rw, text("m", MODEL), &result), REWRITE_CANNOT_RUN, "7 bytes");
    rewrite_free(rw);
}

TEST(a_rule_is_explained) {
    Rewrite *rw = with_rules(WRONG);
    RewriteResult *result;
    assert_int_equal(rewrite_explain(rw, "even_sine", text("m", MODEL), &result), REWRITE_OK);
    assert_contains(rewrite_json(result), "\"firings\": 1");
    assert_error(rw, rewrite_save(result, "m.onnx"), REWRITE_BAD_USAGE, "no model");
    rewrite_free_result(result);
    assert_int_equal(rewrite_explain(rw, "even_sine", text("o", OTHER), &result), REWRITE_OK);
    assert_contains(rewrite_json(result), "\"matches\": []");
    rewrite_free_result(result);
    assert_error(rw, rewrite_explain(rw, "even_sin", text("m", MODEL), &result), REWRITE_BAD_USAGE,
                 "did you mean 'even_sine'");
    assert_error(rw, rewrite_explain(rw, NULL, text("m", MODEL), &result), REWRITE_BAD_USAGE,
                 "name");
    assert_null(result);
    rewrite_free(rw);
}

TEST(errors_have_a_kind_and_a_place) {
    Rewrite *rw = rewrite_new();
    RewriteResult *result;
    assert_error(rw, rewrite_set(rw, "verfy", NULL), REWRITE_BAD_USAGE, "verify");
    assert_error(rw, rewrite_set(rw, "format", "text"), REWRITE_BAD_USAGE, "JSON");
    assert_error(rw, rewrite_set(rw, "disable", "nonesuch,"), REWRITE_BAD_USAGE, "commas");
    rewrite_free_result(applied(rw, text("m", MODEL))); // The first of those names was not kept.
    const RewriteError *error = assert_error(rw, rewrite_apply(rw, rewrite_file("\033"), &result),
                                             REWRITE_BAD_MODEL, "No such file");
    assert_string_equal(error->place.file, "\\x1b");
    assert_int_equal(rewrite_add_rules(rw, text("r", "\nrule r { Sine(x) => x }")), REWRITE_OK);
    error = assert_error(rw, rewrite_check(rw, &result), REWRITE_BAD_RULES, "Sine");
    require(error->place.line == 2 && error->place.column == 10);
    assert_contains(error->detail, "^~~~");
    rewrite_free(rw);
}

TEST(only_a_strict_handle_refuses_an_option_that_would_be_ignored) {
    Rewrite *rw = rewrite_new();
    RewriteResult *result;
    set(rw, "verify", NULL);
    assert_int_equal(rewrite_run(rw, text("m", MODEL), &result), REWRITE_OK);
    rewrite_free_result(result);
    rewrite_be_strict(rw);
    assert_error(rw, rewrite_run(rw, text("m", MODEL), &result), REWRITE_BAD_USAGE,
                 "--verify has no effect on a run");
    rewrite_free_result(applied(rw, text("m", MODEL)));
    rewrite_free(rw);
}

TEST(rules_that_loop_are_a_finding) {
    Rewrite *rw = with_rules("rule swap { Sin(x) => Cos(x) } rule back { Cos(x) => Sin(x) }");
    set(rw, "unchecked", NULL);
    RewriteResult *result;
    assert_error(rw, rewrite_apply(rw, text("o", OTHER), &result), REWRITE_LOOPS, "swap");
    rewrite_free(rw);
}

// ---- The process

// Reads an option, rules and a model with fractions, proves, folds, runs and prints. It returns
// what came out, or NULL, and asserts nothing, so any thread may call it.
static void *transcript(void *listener) {
    Rewrite *rw = rewrite_new();
    RewriteResult *result = NULL, *run = NULL;
    const void *model;
    size_t length;
    char *all = NULL;
    rewrite_listen(rw, listener ? *(RewriteListener **)listener : NULL, NULL);
    if (!rewrite_add_rules(rw, text("my.rules", RIGHT)) && !rewrite_set(rw, "tolerance", "0.001") &&
        !rewrite_set(rw, "verify", NULL) && !rewrite_set(rw, "trace", NULL) &&
        !rewrite_apply(rw, text("m", MODEL), &result) &&
        !rewrite_save_memory(result, REWRITE_TEXT, &model, &length) &&
        !rewrite_set(rw, "unchecked", NULL) && !rewrite_run(rw, text("m", MODEL), &run)) {
        const uint32_t *y = rewrite_output(run, 0)->data;
        if (asprintf(&all, "%s %x %x", (const char *)model, y[0], y[1]) < 0)
            all = NULL;
    }
    rewrite_free_result(result);
    rewrite_free_result(run);
    rewrite_free(rw);
    return all;
}

static char *usual;
static int callers_settings, other_settings;

static void assert_usual(char *got) {
    require(got);
    assert_string_equal(got, usual);
    free(got);
}

static bool has_odd_settings(void) {
    return fegetround() == FE_DOWNWARD && strtod("0,5", NULL) == 0.5;
}

static void count_settings(void *context, const RewriteMessage *message) {
    (void)context;
    if (message->level == REWRITE_TRACE)
        ++*(has_odd_settings() ? &callers_settings : &other_settings);
}

TEST(the_locale_and_the_rounding_mode_do_not_matter_and_are_kept) {
    assert_contains(usual, "0.15384616"); // Rounding down would give 0.15384614.
    require(setlocale(LC_ALL, "de_DE") && fesetround(FE_DOWNWARD) == 0 && has_odd_settings());
    char *got = transcript(&(RewriteListener *){count_settings});
    bool kept = has_odd_settings();
    setlocale(LC_ALL, "C");
    fesetround(FE_TONEAREST);
    assert_true(kept && callers_settings && !other_settings);
    assert_usual(got);
}

TEST(handles_work_on_several_threads_at_once) {
    pthread_t threads[3];
    void *got[3];
    for (int i = 0; i < 3; i++)
        require(pthread_create(&threads[i], NULL, transcript, NULL) == 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], &got[i]);
    for (int i = 0; i < 3; i++)
        assert_usual(got[i]);
}

static void ignore(int number, siginfo_t *facts, void *context) {
    (void)number, (void)facts, (void)context;
}

// Z3 would take SIGINT with signal(), and giving the handler back that way loses its flags.
TEST(nothing_is_printed_and_nothing_is_left_behind) {
    struct sigaction old, after;
    sigaction(SIGINT, &(struct sigaction){.sa_sigaction = ignore, .sa_flags = SA_SIGINFO}, &old);
    FILE *printed = tmpfile();
    require(printed);
    fflush(NULL);
    int out = dup(1), err = dup(2), descriptors = count_entries("/proc/self/fd");
    dup2(fileno(printed), 1);
    dup2(fileno(printed), 2);

    char *got = transcript(NULL);
    Rewrite *rw = with_rules(WRONG);
    RewriteResult *result;
    RewriteStatus refuted = rewrite_apply(rw, text("m", MODEL), &result);
    RewriteStatus unread = rewrite_apply(rw, text("m", HEADER "g ("), &result);
    rewrite_free(rw);

    fflush(NULL);
    dup2(out, 1);
    dup2(err, 2);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    assert_int_equal(lseek(fileno(printed), 0, SEEK_END), 0);
    close(out), close(err), fclose(printed);
    sigaction(SIGINT, &old, &after);
    assert_true(after.sa_sigaction == ignore && (after.sa_flags & SA_SIGINFO));
    assert_true(refuted == REWRITE_RULE_FAILS && unread == REWRITE_BAD_MODEL);
    assert_int_equal(count_entries("."), 2);
    assert_usual(got);
}

// ---- Cancelling

typedef struct Canceller {
    Rewrite *rw;
    RewriteLevel level;
    int messages;
} Canceller;

static void cancel_at_once(void *context, const RewriteMessage *message) {
    Canceller *canceller = context;
    if (message->level == canceller->level && ++canceller->messages == 1)
        rewrite_cancel(canceller->rw);
}

TEST(a_rewrite_is_cancelled_and_the_handle_lives_on) {
    Rewrite *rw = rewrite_new();
    RewriteResult *result;
    rewrite_cancel(rw);
    set(rw, "trace", NULL);
    assert_error(rw, rewrite_apply(rw, text("m", MODEL), &result), REWRITE_CANCELLED, "cancelled");
    Canceller canceller = {rw, .level = REWRITE_TRACE};
    rewrite_listen(rw, cancel_at_once, &canceller);
    assert_error(rw, rewrite_apply(rw, text("m", MODEL), &result), REWRITE_CANCELLED, "cancelled");
    assert_null(result);

    result = applied(rw, text("m", MODEL));
    rewrite_cancel(rw);
    assert_error(rw, rewrite_save(result, "m.onnx"), REWRITE_CANCELLED, "cancelled");
    assert_int_equal(count_entries("."), 2);
    assert_int_equal(firings(result, "constant_folding"), 1);
    rewrite_free_result(result);
    rewrite_free(rw);
}

TEST(a_check_is_cancelled) {
    Rewrite *rw = with_rules(RIGHT);
    Canceller canceller = {rw, .level = REWRITE_PROGRESS};
    rewrite_listen(rw, cancel_at_once, &canceller);
    set(rw, "jobs", "1");
    RewriteResult *result;
    assert_error(rw, rewrite_check(rw, &result), REWRITE_CANCELLED, "cancelled");
    assert_int_equal(canceller.messages, 1);
    assert_int_equal(rewrite_check(rw, &result), REWRITE_OK);
    assert_int_equal(canceller.messages, 3);
    rewrite_free_result(result);
    rewrite_free(rw);
}

// Any moment will do, but by this one the loop has probably begun.
static void *cancel_soon(void *rw) {
    usleep(50000);
    rewrite_cancel(rw);
    return NULL;
}

TEST(an_endless_run_is_cancelled_from_another_thread) {
    const char *const targets[] = {"reference", "gc2"};
    for (int i = 0; i < 2; i++) {
        Rewrite *rw = rewrite_new();
        set(rw, "target", targets[i]);
        set(rw, "loop-limit", "1e300");
        pthread_t thread;
        require(pthread_create(&thread, NULL, cancel_soon, rw) == 0);
        RewriteResult *result;
        RewriteStatus status = rewrite_run(rw, text("m", ENDLESS), &result);
        pthread_join(thread, NULL);
        assert_error(rw, status, REWRITE_CANCELLED, "cancelled");
        rewrite_free(rw);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_goes_through_memory_and_files_alike),
        cmocka_unit_test(weights_can_stay_apart_from_a_model),
        cmocka_unit_test(a_wrong_rule_does_not_pass_the_gate),
        cmocka_unit_test(stored_rules_meet_the_gate_too),
        cmocka_unit_test(models_run_and_are_compared_on_given_inputs),
        cmocka_unit_test(a_rule_is_explained),
        cmocka_unit_test(errors_have_a_kind_and_a_place),
        cmocka_unit_test(only_a_strict_handle_refuses_an_option_that_would_be_ignored),
        cmocka_unit_test(rules_that_loop_are_a_finding),
        cmocka_unit_test(the_locale_and_the_rounding_mode_do_not_matter_and_are_kept),
        cmocka_unit_test(handles_work_on_several_threads_at_once),
        cmocka_unit_test(nothing_is_printed_and_nothing_is_left_behind),
        cmocka_unit_test(a_rewrite_is_cancelled_and_the_handle_lives_on),
        cmocka_unit_test(a_check_is_cancelled),
        cmocka_unit_test(an_endless_run_is_cancelled_from_another_thread),
    };
    char folder[] = "/tmp/api_test.XXXXXX", locales[PATH_MAX];
    snprintf(locales, sizeof locales, "%s/locales", getenv("BUILD") ? getenv("BUILD") : "");
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    setenv("TMPDIR", folder, 1);
    setenv("LOCPATH", locales, 1);
    usual = transcript(NULL);
    int failures = usual ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
    free(usual);
    return failures || rmdir(folder) != 0;
}
