// What a bounded proof has covered, and the words for it. They must never claim a graph that was
// not proved: docs/proofs.md says what each means.
#include <limits.h>

#include "base/checked.h"
#include "prove/sized/sized.h"

static bool takes_any_integer(const ParamSpec *spec) {
    const unsigned free_roles = 1U << ROLE_ANY | 1U << ROLE_COUNT | 1U << ROLE_STEPS |
                                1U << ROLE_PADS | 1U << ROLE_PER_AXIS | 1U << ROLE_WINDOW |
                                1U << ROLE_WINDOW_EXTRA | 1U << ROLE_WINDOW_PADS |
                                1U << ROLE_AXIS_OR_INT;
    bool is_free = free_roles >> spec->role & 1;
    return is_free && (spec->kind == PARAM_INT || spec->kind == PARAM_INTS);
}

static void note_pattern(Reach *reach, const Pattern *pattern) {
    reach->has_runs |= pattern->kind == PATTERN_RUN;
    if (pattern->kind != PATTERN_CALL && pattern->kind != PATTERN_OUTPUTS)
        return;
    reach->has_runs |= (pattern->op->flags & OP_LIST_RESULT) != 0;
    for (int i = 0; i < pattern->operand_count; i++)
        note_pattern(reach, &pattern->operands[i]);
    for (int i = 0; i < pattern->op->param_count; i++) {
        const ParamSpec *spec = &pattern->op->params[i];
        ParamPatternKind kind = pattern->params[i].kind;
        if (kind == PARAM_PATTERN_DEFAULT || kind == PARAM_PATTERN_EQUAL)
            continue;
        reach->has_integers |= takes_any_integer(spec);
        reach->has_strings |= spec->kind == PARAM_STRING && !spec->choices;
        reach->has_unknown_axes |= spec->role == ROLE_AXES && pattern_may_be_unknown(pattern, i);
        if (kind == PARAM_PATTERN_TENSOR)
            note_pattern(reach, pattern->params[i].tensor);
    }
}

Reach reach_new(const RuleCase *rule_case) {
    Reach reach = {0};
    for (int i = 0; i < rule_case->root_count; i++)
        note_pattern(&reach, &rule_case->roots[i]);
    return reach;
}

static int departures_of(Bounds bounds) {
    return bounds.max_departures > 0 ? bounds.max_departures : INT_MAX;
}

bool bounds_include(Bounds a, Bounds b) {
    return !(b.dtypes & ~a.dtypes) && a.max_rank >= b.max_rank && a.min_size <= b.min_size &&
           a.max_size >= b.max_size && a.max_run >= b.max_run &&
           departures_of(a) >= departures_of(b);
}

bool reach_includes(const Reach *reach, Bounds bounds) {
    for (int i = 0; i < DIRECTION_COUNT; i++)
        if (bounds_include(reach->boxes[i], bounds))
            return true;
    return false;
}

static Bounds common_bounds(Bounds a, Bounds b) {
    a.dtypes &= b.dtypes;
    a.max_rank = (int)min_i64(a.max_rank, b.max_rank);
    a.min_size = (int)max_i64(a.min_size, b.min_size);
    a.max_size = (int)min_i64(a.max_size, b.max_size);
    a.max_run = (int)min_i64(a.max_run, b.max_run);
    a.max_departures = departures_of(a) < departures_of(b) ? a.max_departures : b.max_departures;
    a.integer_contents |= b.integer_contents;
    return a;
}

void reach_narrow(Reach *reach, const Reach *other) {
    for (int i = 0; i < DIRECTION_COUNT; i++)
        reach->boxes[i] = common_bounds(reach->boxes[i], other->boxes[i]);
    reach->has_runs |= other->has_runs;
    reach->has_integers |= other->has_integers;
    reach->has_strings |= other->has_strings;
    reach->has_unknown_axes |= other->has_unknown_axes;
}

// Of two that are the same, the first stays. The core's dtypes and empty tensors would add little
// to the wider bounds for each.
static bool is_redundant(const Reach *reach, int index) {
    if (index == DIRECTION_CORE_DTYPES && reach->boxes[DIRECTION_DTYPES].dtypes &&
        reach->boxes[DIRECTION_SIZES].dtypes)
        return true;
    for (int i = 0; i < DIRECTION_COUNT; i++)
        if (i != DIRECTION_CORE_DTYPES && bounds_include(reach->boxes[i], reach->boxes[index]) &&
            (i < index || !bounds_include(reach->boxes[index], reach->boxes[i])))
            return true;
    return reach->boxes[index].dtypes == 0;
}

// Returns whether the word "changes" has been explained by now.
static bool add_bounds(Text *text, Bounds bounds, bool has_runs, bool is_explained) {
    text_format(text, "%s, ranks to %d, sizes %d to %d",
                bounds.dtypes == DTYPES_ALL ? "any dtype" : "usual dtypes", bounds.max_rank,
                bounds.min_size, bounds.max_size);
    if (has_runs)
        text_format(text, ", lists to %d", bounds.max_run);
    if (bounds.max_departures > 0)
        text_format(text, ", %d changes%s", bounds.max_departures,
                    is_explained ? "" : " from the plainest graph");
    return is_explained || bounds.max_departures > 0;
}

const char *reach_describe(const Reach *reach, Arena *arena) {
    Text text = {.arena = arena};
    Bounds core = reach->boxes[DIRECTION_CORE_RANK];
    text_add(&text, "for all values");
    if (reach->has_integers || core.integer_contents)
        text_format(&text, ", with integer %s to %d",
                    core.integer_contents ? "constants and parameters" : "parameters",
                    core.max_integer);
    text_add(&text, reach->has_strings ? ", with the strings that are named" : "");
    text_add(&text, reach->has_unknown_axes ? ", with constant axes" : "");
    bool is_first = true, is_explained = false;
    for (int i = 0; i < DIRECTION_COUNT; i++) {
        if (is_redundant(reach, i))
            continue;
        text_add(&text, is_first ? ": " : "; ");
        is_explained = add_bounds(&text, reach->boxes[i], reach->has_runs, is_explained);
        is_first = false;
    }
    return text_string(&text);
}
