// Verdicts as text, JSON and JUnit XML.
#include "checker/check.h"

#include "search/generate/plan.h"

#include <math.h>

#include "base/json.h"

static const char *const verdict_names[VERDICT_COUNT] = {"proved", "bounded", "tested", "refuted",
                                                         "vacuous"};

const char *verdict_name(Verdict verdict) {
    return verdict_names[verdict];
}

bool verdict_named(const char *name, Verdict *verdict) {
    for (int i = 0; i < VERDICT_COUNT; i++) {
        if (string_equal(name, verdict_names[i])) {
            *verdict = (Verdict)i;
            return true;
        }
    }
    return false;
}

int check_count_failures(const CheckReport *report, Verdict required) {
    int failures = 0;
    for (int i = 0; i < report->count; i++)
        failures += !check_passes(&report->results[i], required);
    return failures;
}

static int count_verdicts(const CheckReport *report, Verdict verdict) {
    int count = 0;
    for (int i = 0; i < report->count; i++)
        count += report->results[i].verdict == verdict;
    return count;
}

static const char *arithmetic_of(const Rule *rule) {
    return rule->real ? "real" : "exact";
}

void check_add_explanation(Text *text, const CheckResult *result) {
    text_add(text, result->explanation ? result->explanation : "");
    if (!result->repair.text)
        return;
    text_format(text, "    repair (%s): %s\n", verdict_name(result->repair.verdict),
                result->repair.summary);
    for (const char *line = result->repair.text, *end; *line; line = end + (*end == '\n')) {
        end = line + strcspn(line, "\n");
        text_format(text, "%s%.*s\n", end > line ? "      " : "", (int)(end - line), line);
    }
}

// In characters, and from 1.
static int rule_column(const Rule *rule, Span span) {
    int column = rule->column;
    for (uint32_t i = 0; i < span.offset; i++)
        column = rule->source[i] == '\n' ? 1 : column + ((rule->source[i] & 0xC0) != 0x80);
    return column;
}

static void add_unneeded(Text *text, const CheckResult *result) {
    const Rule *rule = result->rule;
    for (int i = 0; i < result->unneeded.count; i++) {
        Span span = result->unneeded.items[i];
        text_format(text,
                    "  %s:%d:%d: note: the proof does not need `%s`, which could be a `when`\n",
                    rule->file, rule_line(rule, span), rule_column(rule, span),
                    rule_excerpt(text->arena, rule, span));
    }
}

// An `inplace` item claims nothing about arithmetic.
static const char *arithmetic_in_words(const Rule *rule) {
    if (rule->kind != RULE_REWRITE)
        return "";
    return !rule->real ? "; bit for bit"
           : rule_claims_range(rule)
               ? "; in real arithmetic, and no ordinary input that was tried overflows"
               : "; in real arithmetic only";
}

// A failing rule's place and reason, in the form that editors follow, and its explanation.
static void add_failure(Text *text, const CheckResult *result, Verdict required) {
    const Rule *rule = result->rule;
    if (result->failed_tests)
        text_add(text, result->test_failures);
    if (verdict_passes(result->verdict, required))
        return;
    text_add(text, result->failed_tests ? "  " : "");
    text_format(text, "%s:%d:%d: ", rule->file, rule->line, rule->column);
    if (result->verdict <= VERDICT_TESTED)
        text_format(text, "it must be %s%s: ", verdict_name(required),
                    required == VERDICT_PROVED ? "" : " or proved");
    text_format(text, "%s\n", result->detail);
    check_add_explanation(text, result);
}

void check_add_result(Text *text, const CheckResult *result, Verdict required, bool colour) {
    bool passes = check_passes(result, required);
    if (colour)
        text_add_style(text, !passes                             ? STYLE_RED
                             : result->verdict == VERDICT_TESTED ? STYLE_YELLOW
                                                                 : STYLE_GREEN);
    text_format(text, "%-7s", verdict_name(result->verdict));
    if (colour)
        text_add_style(text, STYLE_PLAIN);
    text_format(text, "  %s", result->rule->name);
    text_add(text, result->rule->real ? " [real]" : "");
    if (passes) {
        text_format(text, "%s%s%s", *result->detail ? ": " : "", result->detail,
                    arithmetic_in_words(result->rule));
        if (result->tests)
            text_format(text, "; %d test%s", result->tests,
                        result->tests == 1 ? " passes" : "s pass");
        text_add(text, "\n");
        add_unneeded(text, result);
        return;
    }
    if (result->failed_tests)
        text_format(text, ": %d of %d tests fail%s", result->failed_tests, result->tests,
                    result->failed_tests == 1 ? "s" : "");
    text_add(text, "\n  ");
    add_failure(text, result, required);
}

void check_add_text(Text *text, const CheckReport *report, Verdict required, bool colour) {
    // Failures come last, where they are seen.
    for (int failing = 0; failing < 2; failing++)
        for (int i = 0; i < report->count; i++)
            if (check_passes(&report->results[i], required) != failing)
                check_add_result(text, &report->results[i], required, colour);
    text_format(text, "%d rule%s", report->count, report->count == 1 ? "" : "s");
    const char *separator = ": ";
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        int count = count_verdicts(report, (Verdict)verdict);
        if (count == 0)
            continue;
        text_format(text, "%s%d %s", separator, count, verdict_names[verdict]);
        separator = ", ";
    }
    int failures = check_count_failures(report, required);
    text_format(text, "; %d passed, %d failed\n", report->count - failures, failures);
}

static void add_seconds(Json *json, double seconds) {
    json_float(json, "seconds", round(seconds * 1000) / 1000);
}

static void add_advice(Json *json, Arena *arena, const CheckResult *result) {
    json_string(json, "repair", result->repair.text);
    json_string(json, "repair_summary", result->repair.summary);
    json_array(json, "unneeded");
    for (int i = 0; i < result->unneeded.count; i++) {
        Span span = result->unneeded.items[i];
        json_object(json, NULL);
        json_int(json, "line", rule_line(result->rule, span));
        json_int(json, "column", rule_column(result->rule, span));
        json_string(json, "text", rule_excerpt(arena, result->rule, span));
        json_end_object(json);
    }
    json_end_array(json);
}

void check_add_json(Text *text, const CheckReport *report, Verdict required) {
    Json *json = json_report(text);
    json_array(json, "rules");
    for (int i = 0; i < report->count; i++) {
        const CheckResult *result = &report->results[i];
        json_row(json);
        json_string(json, "name", result->rule->name);
        json_string(json, "file", result->rule->file);
        json_int(json, "line", result->rule->line);
        json_string(json, "verdict", verdict_name(result->verdict));
        json_string(json, "arithmetic", arithmetic_of(result->rule));
        json_int(json, "instances", result->instances);
        add_seconds(json, result->seconds);
        json_string(json, "detail", result->detail);
        json_string(json, "explanation", result->explanation ? result->explanation : "");
        add_advice(json, text->arena, result);
        json_int(json, "tests", result->tests);
        json_string(json, "test_failures", result->failed_tests ? result->test_failures : "");
        json_bool(json, "passed", check_passes(result, required));
        json_end_object(json);
    }
    json_end_array(json);
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        json_int(json, verdict_names[verdict], count_verdicts(report, (Verdict)verdict));
    json_int(json, "failed", check_count_failures(report, required));
    add_seconds(json, report->seconds);
    json_end_report(json);
}

static void add_attribute(Text *text, const char *name, const char *value) {
    text_format(text, " %s=\"", name);
    text_add_markup(text, value);
    text_add(text, "\"");
}

static void add_test_case(Text *text, const CheckResult *result, Verdict required) {
    const Rule *rule = result->rule;
    Text body = {.arena = text->arena};
    text_add(text, "    <testcase");
    add_attribute(text, "name", rule->name);
    add_attribute(text, "classname", rule->file);
    add_attribute(text, "file", rule->file);
    text_format(text, " line=\"%d\" time=\"%.3f\">\n      ", rule->line, result->seconds);
    if (check_passes(result, required)) {
        text_format(&body, "%s: %s%s", verdict_name(result->verdict), result->detail,
                    arithmetic_in_words(rule));
        text_add(text, "<system-out>");
        text_add_markup(text, text_string(&body));
        text_add(text, "</system-out>");
    } else {
        add_failure(&body, result, required);
        text_add(text, "<failure");
        bool only_tests = verdict_passes(result->verdict, required);
        add_attribute(text, "type", only_tests ? "test" : verdict_name(result->verdict));
        add_attribute(text, "message", only_tests ? "a test of the rule fails" : result->detail);
        text_add(text, ">");
        text_add_markup(text, text_string(&body));
        text_add(text, "</failure>");
    }
    text_add(text, "\n    </testcase>\n");
}

static void add_suite(Text *text, const char *totals, const Text *cases) {
    text_add(text, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    text_format(text, "<testsuites %s>\n  <testsuite name=\"rewrite --check\" %s>\n", totals,
                totals);
    text_add(text, text_string(cases));
    text_add(text, "  </testsuite>\n</testsuites>\n");
}

void check_add_junit(Text *text, const CheckReport *report, Verdict required) {
    Text cases = {.arena = text->arena};
    for (int i = 0; i < report->count; i++)
        add_test_case(&cases, &report->results[i], required);
    add_suite(text,
              arena_format(text->arena, "tests=\"%d\" failures=\"%d\" errors=\"0\" time=\"%.3f\"",
                           report->count, check_count_failures(report, required), report->seconds),
              &cases);
}

void check_add_junit_errors(Text *text, const DiagnosticLog *log) {
    Text cases = {.arena = text->arena};
    int errors = 0;
    for (int i = 0; i < log->messages.count; i++) {
        const Diagnostic *message = &log->messages.items[i];
        if (!message->is_error)
            continue;
        errors++;
        text_add(&cases, "    <testcase");
        add_attribute(&cases, "name",
                      message->line ? arena_format(text->arena, "%s:%d:%d", message->place,
                                                   message->line, message->column)
                                    : message->place);
        add_attribute(&cases, "classname", message->place);
        if (message->line) {
            add_attribute(&cases, "file", message->place);
            text_format(&cases, " line=\"%d\"", message->line);
        }
        text_add(&cases, ">\n      <error");
        add_attribute(&cases, "message", message->text);
        text_add(&cases, "/>\n    </testcase>\n");
    }
    add_suite(
        text,
        arena_format(text->arena, "tests=\"%d\" failures=\"0\" errors=\"%d\"", errors, errors),
        &cases);
}
