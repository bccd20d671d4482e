// The modes, the help, and reading a command line into Options.
#include "command/arguments.h"

#include <limits.h>
#include <unistd.h>

typedef struct ModeSpec {
    const char *name, *operands;
    int least, most;
    const char *help;
    const char *alias;
} ModeSpec;

// clang-format off
static const ModeSpec MODES[MODE_COUNT] = {
    [MODE_REWRITE] = {.name = "", "MODEL", 1, 1, "apply the rules, and print or write the result"},
    [MODE_RUN] = {.name = "--run", "MODEL", 1, 1, "rewrite, then execute on the IPU simulator"},
    [MODE_CHECK] = {.name = "--check", "[PATH...]", 0, INT_MAX, "prove or refute each rule"},
    [MODE_COMPILE] = {.name = "--compile", "PATH...", 1, INT_MAX, "store rules in the database"},
    [MODE_DIFF] = {.name = "--diff", "A B", 2, 2, "run two models and compare their outputs"},
    [MODE_EXPLAIN] = {.name = "--explain", "RULE MODEL", 2, 2,
                      "show where a rule matches, and why it fails elsewhere"},
    [MODE_BISECT] = {.name = "--bisect", "MODEL", 1, 1,
                     "find the first firing that changes the outputs"},
    [MODE_LIST] = {.name = "--list", "", 0, 0, "list the rules and their verdicts"},
    [MODE_FORGET] = {.name = "--forget", "NAME|PATH...", 1, INT_MAX,
                     "remove your rules from the database"},
    [MODE_PRUNE] = {.name = "--prune", "N", 1, 1,
                    "remove all but the latest N runs from the database"},
    [MODE_FORMAT] = {.name = "--fmt", "PATH...", 1, INT_MAX,
                     "format rule files, or with --check, list those to format"},
    [MODE_SERVE] = {.name = "--lsp", "", 0, 0, "serve an editor on standard input and output"},
    [MODE_HELP] = {.name = "--help", "", 0, INT_MAX, "print this help", "-h"},
    [MODE_VERSION] = {.name = "--version", "", 0, INT_MAX, "print the version"},
};
// clang-format on

// ---- Help

enum { HELP_COLUMN = 41 };

// The completion script takes whatever comes before the first double space for the usage.
static void add_help_line(Text *text, const char *usage, const char *help) {
    text_format(text, "  %-*s  %s\n", HELP_COLUMN - 4, usage, help);
}

void arguments_add_help(Text *text) {
    text_add(text, "Rewrites ONNX models by verified rules.\n\n");
    for (int i = 0; i < MODE_COUNT; i++) {
        const ModeSpec *mode = &MODES[i];
        const char *usage = arena_format(text->arena, PROGRAM_NAME "%s%s %s",
                                         *mode->name ? " " : "", mode->name, mode->operands);
        add_help_line(text, usage, mode->help);
    }
    for (int i = 0; i < OPTION_COUNT; i++) {
        const OptionSpec *spec = &OPTIONS[i];
        if (spec->heading)
            text_format(text, "\n%s:\n", spec->heading);
        const char *usage =
            arena_format(text->arena, "%s%s%s %s", spec->name, spec->alias ? ", " : "",
                         spec->alias ? spec->alias : "", spec->value ? spec->value : "");
        add_help_line(text, usage, spec->help);
    }
    text_add(text,
             "\nThe exit status is 0 for success, 1 for a finding such as a wrong rule, and 2 "
             "for bad usage or\nbad input. See `man " PROGRAM_NAME "` for more.\n");
}

// ---- Parsing

typedef struct ArgumentParser {
    Arena *arena;
    char *const *next, *const *end;
    Options *options;
    Error *error;
} ArgumentParser;

static bool is_spelled(const char *word, const char *name, const char *alias) {
    return string_equal(word, name) || (alias && string_equal(word, alias));
}

static Status refuse_unknown(const char *name, Error *error) {
    Suggestion suggestion = {.word = name};
    for (int i = 1; i < MODE_COUNT; i++)
        suggestion_offer(&suggestion, MODES[i].name);
    return option_refuse_unknown(suggestion, error);
}

static Status choose_mode(ArgumentParser *parser, Mode mode) {
    Mode earlier = parser->options->mode;
    if (earlier == MODE_HELP)
        return STATUS_OK;
    if (((1U << earlier) | (1U << mode)) == (IN(FORMAT) | IN(CHECK))) {
        parser->options->only_checks = true;
        earlier = mode = MODE_FORMAT;
    }
    if (earlier != MODE_REWRITE && earlier != mode && mode != MODE_HELP)
        return fail(parser->error, STATUS_INVALID, "%s and %s cannot be combined",
                    MODES[earlier].name, MODES[mode].name);
    parser->options->mode = mode;
    return STATUS_OK;
}

static Status take_option(ArgumentParser *parser, const OptionSpec *spec, const char *value) {
    if (spec->value && !value && parser->next < parser->end &&
        !string_starts_with(*parser->next, "--"))
        value = *parser->next++;
    return option_set(parser->arena, parser->options, spec, value, parser->error);
}

// A value may be attached, as in --opset=17 and -j4.
static Status parse_option(ArgumentParser *parser, const char *word) {
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word, "=") : 2;
    const char *name = arena_string(parser->arena, word, length);
    const char *value = word[length] ? word + length + is_long : NULL;
    for (int i = 1; i < MODE_COUNT; i++) {
        if (is_spelled(is_long ? name : word, MODES[i].name, MODES[i].alias)) {
            if (value)
                PUSH(parser->arena, parser->options->operands, value);
            return choose_mode(parser, (Mode)i);
        }
    }
    // "-opset" is a slip for "--opset", and no request to write "pset".
    if (option_named(arena_format(parser->arena, "-%s", word)))
        return refuse_unknown(word, parser->error);
    const OptionSpec *spec = option_named(name);
    return spec ? take_option(parser, spec, value)
                : refuse_unknown(is_long ? name : word, parser->error);
}

static Status refuse_misplaced(const ArgumentParser *parser, const OptionSpec *spec) {
    Text modes = {.arena = parser->arena};
    for (int i = 0; i < MODE_COUNT; i++)
        if (spec->modes >> i & 1)
            text_format(&modes, "%s%s", modes.length ? ", " : "",
                        i == MODE_REWRITE ? "a plain rewrite" : MODES[i].name);
    return fail(parser->error, STATUS_INVALID, "%s goes only with %s", spec->name,
                text_string(&modes));
}

static bool names_model(const char *word) {
    return string_ends_with(word, ".onnx") || string_ends_with(word, ".onnxtxt");
}

// Recognises the usual slips by the endings of the names.
static Status check_operands(const Options *options, Error *error) {
    Mode mode = options->mode;
    const Words *operands = &options->operands;
    bool takes_rules = mode == MODE_CHECK || mode == MODE_COMPILE || mode == MODE_FORMAT;
    for (int i = 0; i < operands->count; i++) {
        const char *word = operands->items[i];
        bool is_rule_name = mode == MODE_EXPLAIN && i == 0;
        if (string_ends_with(word, ".rules") && LOADING >> mode & 1)
            return fail(error, STATUS_INVALID, "'%s' is a file of rules, not %s; use --rules %s%s",
                        word, is_rule_name ? "a rule's name" : "a model", word,
                        operands->count == 1 ? " with a model, or --check" : "");
        if (names_model(word) && (takes_rules || is_rule_name))
            return fail(error, STATUS_INVALID, "'%s' is a model; usage: " PROGRAM_NAME " %s %s",
                        word, MODES[mode].name, takes_rules ? "FILE.rules" : MODES[mode].operands);
    }
    return STATUS_OK;
}

// As in `rewrite check my.rules`.
static Status check_mode_has_dashes(const Options *options, Error *error) {
    if (options->mode != MODE_REWRITE || !options->operands.count)
        return STATUS_OK;
    const char *word = options->operands.items[0];
    for (int i = 1; i < MODE_COUNT; i++)
        if (string_equal(word, MODES[i].name + strlen("--")) && access(word, F_OK) != 0)
            return fail(error, STATUS_INVALID, "there is no model '%s'; did you mean '%s'?", word,
                        MODES[i].name);
    return STATUS_OK;
}

static Status check_combination(const ArgumentParser *parser) {
    Options *options = parser->options;
    const ModeSpec *mode = &MODES[options->mode];
    Error *error = parser->error;
    TRY(check_mode_has_dashes(options, error));
    TRY(check_operands(options, error));
    const OptionSpec *misplaced = options_find_misplaced(options);
    if (misplaced)
        return refuse_misplaced(parser, misplaced);
    if (options->operands.count > mode->most)
        return fail(error, STATUS_INVALID, "unexpected '%s'; usage: " PROGRAM_NAME " %s%s%s",
                    options->operands.items[mode->most], mode->name, *mode->name ? " " : "",
                    *mode->name ? mode->operands : "MODEL -o OUT");
    if (options->operands.count < mode->least)
        return fail(error, STATUS_INVALID, "%s needs %s; --help shows the usage",
                    *mode->name ? mode->name : PROGRAM_NAME, mode->operands);
    if (options->format == FORMAT_JUNIT && options->mode != MODE_CHECK)
        return fail(error, STATUS_INVALID, "--format junit goes only with --check");
    TRY(options_check_idle(options, error));
    TRY(options_check(options, error));
    if (options->mode == MODE_PRUNE)
        return option_parse_count(mode->name, options->operands.items[0], &options->kept_runs,
                                  error);
    return STATUS_OK;
}

static Status parse_words(ArgumentParser *parser) {
    bool options_ended = false;
    Error *first_error = parser->error, later_error;
    Status status = STATUS_OK;
    while (parser->next < parser->end) {
        const char *word = *parser->next++;
        if (options_ended || word[0] != '-' || !word[1])
            PUSH(parser->arena, parser->options->operands, word);
        else if (string_equal(word, "--"))
            options_ended = true;
        else if (parse_option(parser, word) != STATUS_OK) {
            // The rest is still read, since it may ask for the error as JSON.
            status = STATUS_INVALID;
            parser->error = &later_error;
        }
    }
    parser->error = first_error;
    // "-o -" is standard output, where the graph goes anyway.
    if (parser->options->output && string_equal(parser->options->output, "-"))
        parser->options->output = NULL;
    TRY(status);
    Mode mode = parser->options->mode;
    return mode == MODE_HELP || mode == MODE_VERSION ? STATUS_OK : check_combination(parser);
}

// "-" in place of a model, or of a file to format, is standard input.
static void spell_out_dashes(Options *options) {
    for (int i = 0; i < options->operands.count && (LOADING | IN(FORMAT)) >> options->mode & 1; i++)
        if (string_equal(options->operands.items[i], "-"))
            options->operands.items[i] = "/dev/stdin";
}

Status arguments_parse(Arena *arena, int count, char *const *words, Options *options,
                       Error *error) {
    *options = options_default();
    TRY(parse_words(&(ArgumentParser){arena, words, words + count, options, error}));
    spell_out_dashes(options);
    return STATUS_OK;
}
