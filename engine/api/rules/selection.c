// A name stands for a rule, a tag, or a folder or file of rules. Where two options disagree about a
// rule, the one that names it more closely wins, and --disable wins a tie.
#include "api/rules/selection.h"

#include <stdlib.h>

#include "passes/fixed_point.h"

typedef enum Closeness { NOT_NAMED, BY_PLACE, BY_TAG, BY_NAME } Closeness;

// It is done as the model is read, and not by the driver.
static const char INLINE_FUNCTIONS[] = "inline_functions";

static const struct {
    const char *name;
    unsigned skip;
} BUILT_IN[] = {
    {CONSTANT_FOLDING, SKIP_FOLDING}, {COMMON_SUBEXPRESSION, SKIP_MERGING},
    {SHAPE_PROPAGATION, SKIP_SHAPES}, {DEAD_CODE, 0},
    {OP_EXPANSION, SKIP_EXPANSION},   {LOOP_UNROLLING, SKIP_UNROLLING},
};

static const struct {
    const char *name;
    Protection protection;
} PROTECTIONS[] = {
    {"protect_shapes", PROTECT_SHAPES},       {"protect_open_results", PROTECT_OPEN_RESULTS},
    {"protect_constants", PROTECT_CONSTANTS}, {"protect_steps", PROTECT_STEPS},
    {"protect_kernels", PROTECT_KERNELS},     {"protect_quantizers", PROTECT_QUANTIZERS},
    {"protect_hints", PROTECT_HINTS},
};

// Whether `place` is a run of whole parts of the path; the last may lack its ".rules".
static bool path_has(const char *path, const char *place) {
    place += string_starts_with(place, "./") ? strlen("./") : 0;
    size_t length = strlen(place);
    while (length > 1 && place[length - 1] == '/')
        length--;
    for (const char *part = path; part && length;
         part = strchr(part, '/') ? strchr(part, '/') + 1 : NULL)
        if (strncmp(part, place, length) == 0 &&
            (part[length] == '/' || !part[length] || string_equal(part + length, ".rules")))
            return true;
    return false;
}

static Closeness closeness(const char *name, const Rule *rule) {
    if (string_equal(name, rule->name))
        return BY_NAME;
    for (int i = 0; i < rule->tag_count; i++)
        if (string_equal(name, rule->tags[i]))
            return BY_TAG;
    // These two folders also stand for the user's items of their kind.
    if (string_equal(name, "inplace") && rule->kind == RULE_INPLACE)
        return BY_PLACE;
    if (string_equal(name, "lower") && rule->lower)
        return BY_PLACE;
    return path_has(rule->file, name) ? BY_PLACE : NOT_NAMED;
}

unsigned selection_skip(const char *name) {
    for (int i = 0; i < COUNT_OF(BUILT_IN); i++)
        if (string_equal(name, BUILT_IN[i].name))
            return BUILT_IN[i].skip;
    return 0;
}

bool selection_is_built_in(const char *name) {
    for (int i = 0; i < COUNT_OF(BUILT_IN); i++)
        if (string_equal(name, BUILT_IN[i].name))
            return true;
    for (int i = 0; i < COUNT_OF(PROTECTIONS); i++)
        if (string_equal(name, PROTECTIONS[i].name))
            return true;
    return string_equal(name, INLINE_FUNCTIONS);
}

RuleVec selection_candidates(Arena *arena, const Library *library) {
    RuleVec candidates = {0};
    for (int i = 0; i < library->rules.count; i++) {
        const Rule *rule = library->rules.items[i];
        if (rule->kind != RULE_OP && library_find(library, rule->name) == rule)
            PUSH(arena, candidates, rule);
    }
    return candidates;
}

// ---- Names

static void offer_names(Arena *arena, Suggestion *suggestion, const Rule *rule) {
    suggestion_offer(suggestion, rule->name);
    for (int i = 0; i < rule->tag_count; i++)
        suggestion_offer(suggestion, rule->tags[i]);
    for (const char *part = rule->file, *end; (end = strchr(part, '/')); part = end + 1)
        suggestion_offer(suggestion, arena_string(arena, part, (size_t)(end - part)));
}

static bool names_accept_item(const char *name, const Rule *item) {
    return string_equal(name, item->name) || path_has(item->file, name);
}

static bool is_known(const Task *task, const RuleVec *rules, const char *name) {
    for (int i = 0; i < task->library->accepts.count && task->options.mode != MODE_CHECK; i++)
        if (names_accept_item(name, task->library->accepts.items[i]))
            return true;
    for (int i = 0; i < rules->count; i++)
        if (closeness(name, rules->items[i]))
            return true;
    // A shipped folder stays known when it holds only ops, or a user's rules have replaced its own.
    for (int i = 0; i < task->shipped.count && task->options.mode != MODE_CHECK; i++)
        if (path_has(task->shipped.items[i]->file, name))
            return true;
    return selection_is_built_in(name) || string_equal(name, "inplace") ||
           string_equal(name, "lower");
}

static void check_names(Task *task, const RuleVec *rules, const char *option, const Words *names) {
    for (int i = 0; i < names->count; i++) {
        if (is_known(task, rules, names->items[i]))
            continue;
        Suggestion suggestion = {.word = names->items[i]};
        for (int k = 0; k < rules->count; k++)
            offer_names(task->arena, &suggestion, rules->items[k]);
        suggestion_offer(&suggestion, INLINE_FUNCTIONS);
        for (int k = 0; k < COUNT_OF(BUILT_IN); k++)
            suggestion_offer(&suggestion, BUILT_IN[k].name);
        for (int k = 0; k < COUNT_OF(PROTECTIONS); k++)
            suggestion_offer(&suggestion, PROTECTIONS[k].name);
        report_error(&task->diagnostics, PROGRAM_NAME,
                     "%s: no rule, tag or folder is named '%s'; %s", option, names->items[i],
                     suggestion.best
                         ? arena_format(task->arena, "did you mean '%s'?", suggestion.best)
                         : "--list shows the rules");
    }
}

RewriteStatus selection_check_names(Task *task, const RuleVec *rules) {
    int errors = task->diagnostics.errors;
    check_names(task, rules, "--only", &task->options.only);
    check_names(task, rules, "--enable", &task->options.enable);
    check_names(task, rules, "--disable", &task->options.disable);
    return task->diagnostics.errors > errors ? REWRITE_BAD_USAGE : REWRITE_OK;
}

RewriteStatus selection_check_mandatory(Task *task, const RuleVec *rules) {
    const Words *names = &task->options.disable;
    for (int i = 0; i < names->count; i++) {
        int mandatory = 0, others = 0;
        bool by_name = false;
        for (int k = 0; k < rules->count; k++) {
            Closeness named = closeness(names->items[i], rules->items[k]);
            *(rules->items[k]->mandatory ? &mandatory : &others) += named != NOT_NAMED;
            by_name |= named == BY_NAME && rules->items[k]->mandatory;
        }
        if (!by_name && (others || !mandatory) && !string_equal(names->items[i], DEAD_CODE))
            continue;
        report_error(&task->diagnostics, PROGRAM_NAME,
                     "--disable: '%s' is %s and cannot be disabled; --level none applies nothing",
                     names->items[i], mandatory ? "mandatory" : "built in");
        return REWRITE_BAD_USAGE;
    }
    return REWRITE_OK;
}

// ---- Choosing

static bool stands_only_for_off_rules(const char *name, const RuleVec *rules) {
    for (int i = 0; i < rules->count; i++)
        if (!rules->items[i]->off && closeness(name, rules->items[i]))
            return false;
    return true;
}

// How closely the options ask for a rule. Asking for a folder is not asking for the `off` rules
// among its others, unless `every` is set.
static Closeness request(const Options *options, const RuleVec *rules, const Rule *rule,
                         bool every) {
    const Words *lists[] = {&options->only, &options->enable};
    Closeness closest = NOT_NAMED;
    // --runtime adds to the default rules, so --only and a lower --level leave its rules out too.
    for (int i = 0; options->runtime && i < rule->tag_count; i++)
        if (string_equal(options->runtime, rule->tags[i]) && !options->only.count &&
            options->level >= LEVEL_DEFAULT)
            closest = BY_PLACE;
    for (int list = 0; list < COUNT_OF(lists); list++) {
        for (int i = 0; i < lists[list]->count; i++) {
            const char *name = lists[list]->items[i];
            Closeness named = closeness(name, rule);
            if (named > closest &&
                (named > BY_PLACE || !rule->off || every || stands_only_for_off_rules(name, rules)))
                closest = named;
        }
    }
    return closest;
}

static bool is_chosen(const Options *options, Level level, const Rule *rule, Closeness asked) {
    for (int i = 0; i < options->disable.count; i++) {
        Closeness refused = closeness(options->disable.items[i], rule);
        if (refused && refused >= asked)
            return false;
    }
    if (options->exact && rule->real && !rule->mandatory)
        return false;
    if (asked || options->only.count)
        return asked;
    return level >= (rule->mandatory ? LEVEL_MINIMAL : rule->off ? LEVEL_ALL : LEVEL_DEFAULT);
}

static bool lists_name(const Words *names, const char *name) {
    for (int i = 0; i < names->count; i++)
        if (string_equal(names->items[i], name))
            return true;
    return false;
}

unsigned selection_unprotected(const Options *options) {
    unsigned unprotected = 0;
    for (int i = 0; i < COUNT_OF(PROTECTIONS); i++)
        unprotected |=
            lists_name(&options->disable, PROTECTIONS[i].name) ? PROTECTIONS[i].protection : 0U;
    return unprotected;
}

bool selection_inlines(const Options *options) {
    bool asked = options->opset || options->runtime ||
                 lists_name(&options->only, INLINE_FUNCTIONS) ||
                 lists_name(&options->enable, INLINE_FUNCTIONS);
    return (options->level != LEVEL_NONE || asked) &&
           !lists_name(&options->disable, INLINE_FUNCTIONS);
}

// --only leaves them on. Any one of them brings the removal of dead code with it.
static Selection choose_built_in(const Options *options, Level level) {
    Selection selection = {.unprotected = selection_unprotected(options)};
    for (int i = 0; i < COUNT_OF(BUILT_IN); i++) {
        const char *name = BUILT_IN[i].name;
        bool asked = lists_name(&options->only, name) || lists_name(&options->enable, name);
        if ((level > LEVEL_NONE || asked) && !lists_name(&options->disable, name))
            selection.built_in = true;
        else
            selection.skipped |= BUILT_IN[i].skip;
    }
    return selection;
}

Selection selection_make(Arena *arena, const Options *options, const RuleVec *candidates) {
    Level level = options->level == LEVEL_UNSTATED ? LEVEL_DEFAULT : options->level;
    Selection selection = choose_built_in(options, level);
    bool lowers = false;
    for (int i = 0; i < candidates->count; i++) {
        const Rule *rule = candidates->items[i];
        Closeness asked = request(options, candidates, rule, level == LEVEL_ALL);
        if (options->runtime && rule->lower && !rule->mandatory && rule->kind == RULE_REWRITE) {
            // What a runtime needs is not optional, so the minimal level has it too.
            bool chosen =
                is_chosen(options, level == LEVEL_MINIMAL ? LEVEL_DEFAULT : level, rule, asked);
            RuleVec *list = chosen ? &selection.legalizing : &selection.withheld;
            PUSH(arena, *list, rule);
            if (chosen)
                PUSH(arena, selection.all, rule);
            continue;
        }
        if (!(rule->mandatory && level > LEVEL_NONE) && !is_chosen(options, level, rule, asked))
            continue;
        // Together these would loop, so without a runtime each must be named.
        if (rule->legalize && asked != BY_NAME)
            continue;
        if (rule->lower && options->mode != MODE_RUN && !asked)
            continue;
        if (rule->kind == RULE_INPLACE && options->mode != MODE_RUN && !options->inplace)
            continue;
        PUSH(arena, selection.all, rule);
        if (rule->kind == RULE_INPLACE) {
            PUSH(arena, selection.inplace, rule);
            continue;
        }
        if (!rule->lower)
            PUSH(arena, selection.simplifying, rule);
        if (rule->lower || rule->mandatory)
            PUSH(arena, selection.lowering, rule);
        if (rule->mandatory && !rule->lower)
            PUSH(arena, selection.mandatory, rule);
        lowers |= rule->lower;
    }
    if (!lowers)
        selection.lowering.count = 0;
    return selection;
}

void selection_warn_of_exact(Task *task, const RuleVec *rules) {
    const Options *options = &task->options;
    const Words *lists[] = {&options->only, &options->enable};
    for (int list = 0; list < COUNT_OF(lists) && options->exact; list++) {
        for (int i = 0; i < lists[list]->count; i++) {
            const char *name = lists[list]->items[i];
            const Rule *first = NULL;
            int left_out = 0;
            for (int k = 0; k < rules->count; k++) {
                const Rule *rule = rules->items[k];
                if (rule->real && !rule->mandatory && closeness(name, rule) && left_out++ == 0)
                    first = rule;
            }
            if (first && string_equal(name, first->name))
                report_warning(&task->diagnostics, PROGRAM_NAME,
                               "--exact leaves out the rule '%s', since it is `real`", name);
            else if (first)
                report_warning(&task->diagnostics, PROGRAM_NAME,
                               "--exact leaves out the `real` rules of '%s': %d, such as %s", name,
                               left_out, first->name);
        }
    }
}

RuleVec selection_filter(Arena *arena, const Options *options, const RuleVec *rules) {
    Level level = options->level == LEVEL_UNSTATED ? LEVEL_ALL : options->level;
    RuleVec chosen = {0};
    for (int i = 0; i < rules->count; i++) {
        const Rule *rule = rules->items[i];
        if (is_chosen(options, level, rule, request(options, rules, rule, level == LEVEL_ALL)))
            PUSH(arena, chosen, rule);
    }
    return chosen;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

RuntimeListingVec selection_list_runtimes(const Task *task) {
    const Words *only = &task->options.only;
    NameList names = runtime_names(task->arena, task->library);
    RuntimeListingVec listings = {0};
    for (int n = 0; n < names.count; n++) {
        RuntimeListing listing = {.name = names.items[n]};
        RuleVec items = runtime_new(task->arena, task->library, listing.name, true)->items;
        bool is_wanted = !only->count;
        for (int i = 0; i < items.count; i++) {
            name_list_add(task->arena, &listing.files, items.items[i]->file);
            for (int k = 0; k < items.items[i]->tag_count; k++)
                name_list_add(task->arena, &listing.ops, items.items[i]->tags[k]);
            for (int k = 0; k < only->count; k++)
                is_wanted |= names_accept_item(only->items[k], items.items[i]);
        }
        if (listing.ops.count)
            qsort(listing.ops.items, (size_t)listing.ops.count, sizeof(char *), compare_names);
        if (is_wanted)
            PUSH(task->arena, listings, listing);
    }
    return listings;
}
