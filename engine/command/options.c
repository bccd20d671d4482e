// One table describes every option: its spelling, its parser, the modes that take it and its help.
#include "command/options.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct OptionSpec OptionSpec;

typedef struct Argument {
    Arena *arena;
    const OptionSpec *spec;
    const char *value; // NULL for an option that takes none.
    void *field;
    Error *error;
} Argument;

struct OptionSpec {
    const char *name;
    const char *value; // How the help calls its value; NULL if it takes none.
    Status (*parse)(const Argument *argument);
    size_t field;
    unsigned modes;
    const char *help;
    const char *alias;
    const char *heading; // The first option of each group in the help has one.
};

// ---- Values

static Status refuse_value(const Argument *argument, const char *wanted) {
    return fail(argument->error, STATUS_INVALID, "%s takes %s, not '%s'", argument->spec->name,
                wanted, argument->value);
}

// Reads digits and moves past them.
static bool scan_number(const char **cursor, int64_t limit, int64_t *number) {
    if (**cursor < '0' || **cursor > '9')
        return false;
    char *end;
    errno = 0;
    *number = strtoll(*cursor, &end, 10);
    *cursor = end;
    return errno == 0 && *number <= limit;
}

static Words split(Arena *arena, const char *list, const char *separator) {
    Words words = {0};
    for (const char *next = list;; next++) {
        size_t length = strcspn(next, separator);
        PUSH(arena, words, arena_string(arena, next, length));
        next += length;
        if (!*next)
            return words;
    }
}

static Status parse_flag(const Argument *argument) {
    *(bool *)argument->field = true;
    return STATUS_OK;
}

static Status parse_string(const Argument *argument) {
    *(const char **)argument->field = argument->value;
    return STATUS_OK;
}

// "-" is standard output, where the graph goes anyway.
static Status parse_output(const Argument *argument) {
    *(const char **)argument->field = string_equal(argument->value, "-") ? NULL : argument->value;
    return STATUS_OK;
}

static Status parse_repeated(const Argument *argument) {
    Words *words = argument->field;
    PUSH(argument->arena, *words, argument->value);
    return STATUS_OK;
}

static Status parse_names(const Argument *argument) {
    Words *words = argument->field, names = split(argument->arena, argument->value, ",");
    for (int i = 0; i < names.count; i++) {
        const char *name = names.items[i] + (i ? strspn(names.items[i], " ") : 0);
        if (!*name)
            return refuse_value(argument, "names with commas between them");
        PUSH(argument->arena, *words, name);
    }
    return STATUS_OK;
}

static Status parse_integer(const Argument *argument, int least, const char *wanted) {
    const char *cursor = argument->value;
    int64_t number;
    if (!scan_number(&cursor, INT_MAX, &number) || *cursor || number < least)
        return refuse_value(argument, wanted);
    *(int *)argument->field = (int)number;
    return STATUS_OK;
}

static Status parse_count(const Argument *argument) {
    return parse_integer(argument, 0, "a whole number");
}

static Status parse_positive(const Argument *argument) {
    return parse_integer(argument, 1, "a whole number from 1");
}

static Status parse_tolerance(const Argument *argument) {
    char *end;
    double number = strtod(argument->value, &end);
    if (*end || !isfinite(number) || number < 0)
        return refuse_value(argument, "a number that is not negative");
    *(double *)argument->field = number;
    return STATUS_OK;
}

static Status parse_rate(const Argument *argument) {
    if (parse_tolerance(argument) != STATUS_OK || *(double *)argument->field == 0)
        return refuse_value(argument, "a positive number");
    return STATUS_OK;
}

// The choices are the words of the row's `value`.
static Status find_choice(const Argument *argument, int *index) {
    Words choices = split(argument->arena, argument->spec->value, "|");
    Suggestion suggestion = {.word = argument->value};
    for (*index = 0; *index < choices.count; ++*index) {
        if (string_equal(choices.items[*index], argument->value))
            return STATUS_OK;
        suggestion_offer(&suggestion, choices.items[*index]);
    }
    if (!suggestion.best)
        return refuse_value(argument, argument->spec->value);
    return fail(argument->error, STATUS_INVALID, "%s takes %s, not '%s'; did you mean '%s'?",
                argument->spec->name, argument->spec->value, argument->value, suggestion.best);
}

static Status parse_enum(const Argument *argument) {
    return find_choice(argument, argument->field);
}

static Status parse_keyword(const Argument *argument) {
    int index;
    TRY(find_choice(argument, &index));
    return parse_string(argument);
}

static Status parse_shard(const Argument *argument) {
    const char *cursor = argument->value;
    int64_t shard, count;
    if (!scan_number(&cursor, INT_MAX, &shard) || *cursor++ != '/' ||
        !scan_number(&cursor, INT_MAX, &count) || *cursor || shard < 1 || shard > count)
        return refuse_value(argument, "I/N, with I from 1 to N");
    *(Shard *)argument->field = (Shard){(int)shard - 1, (int)count};
    return STATUS_OK;
}

static Status parse_shape(const Argument *argument) {
    const char *wanted = "a name and its sizes, such as x=1,3,224,224";
    const char *equals = strrchr(argument->value, '=');
    if (!equals || equals == argument->value)
        return refuse_value(argument, wanted);
    Words sizes = equals[1] ? split(argument->arena, equals + 1, ",") : (Words){0};
    if (sizes.count > MAX_RANK)
        return refuse_value(argument, arena_format(argument->arena, "at most %d sizes", MAX_RANK));
    int64_t *dims = NEW_ARRAY(argument->arena, int64_t, sizes.count);
    for (int i = 0; i < sizes.count; i++)
        if (!scan_number(&sizes.items[i], INT64_MAX, &dims[i]) || *sizes.items[i])
            return refuse_value(argument, wanted);
    const char *name =
        arena_string(argument->arena, argument->value, (size_t)(equals - argument->value));
    InputShapeVec *shapes = argument->field;
    PUSH(argument->arena, *shapes, (InputShape){name, sizes.count, dims});
    return STATUS_OK;
}

// ---- The tables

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
    [MODE_HELP] = {.name = "--help", "", 0, INT_MAX, "print this help", "-h"},
    [MODE_VERSION] = {.name = "--version", "", 0, INT_MAX, "print the version"},
};
// clang-format on

#define IN(mode) (1U << MODE_##mode)
enum {
    REWRITING = IN(REWRITE) | IN(RUN) | IN(EXPLAIN) | IN(BISECT),
    SELECTING = REWRITING | IN(CHECK) | IN(LIST),
    LOADING = REWRITING | IN(DIFF),
    COMPARING = IN(REWRITE) | IN(DIFF) | IN(BISECT),
    ANY_MODE = (1U << MODE_COUNT) - 1,
};

#define FIELD(name) .field = offsetof(Options, name)

// clang-format off
static const OptionSpec OPTIONS[] = {
    {"-o", "OUT", parse_output, FIELD(output), IN(REWRITE),
     "write the result as .onnx, .onnxtxt or .dot", "--output", .heading = "Rewriting"},
    {"--verify", NULL, parse_flag, FIELD(verify), IN(REWRITE),
     "write it only if its outputs agree with the original's"},
    {"--shape", "NAME=1,3,224,224", parse_shape, FIELD(shapes), LOADING,
     "fix the dimensions of an input"},
    {"--opset", "N", parse_positive, FIELD(opset), LOADING,
     "raise the opset, so that rules can use newer ops"},
    {"--inplace", NULL, parse_flag, FIELD(inplace), IN(REWRITE) | IN(RUN),
     "write inplace variants of ops where that is safe"},
    {"--serialize-batch", "N", parse_positive, FIELD(batch_slices), REWRITING,
     "compute the batch in N slices, to need less memory"},
    {"--trace", NULL, parse_flag, FIELD(trace), IN(REWRITE) | IN(RUN),
     "print the nodes that each firing removes and adds"},

    {"--rules", "PATH", parse_repeated, FIELD(rule_paths), SELECTING | IN(DIFF),
     "add a file or a folder of rules",
     .heading = "Choosing rules (NAMES lists rules, tags, files or folders, with commas)"},
    {"--level", "none|minimal|default|all", parse_enum, FIELD(level), SELECTING,
     "start from this set of rules"},
    {"--only", "NAMES", parse_names, FIELD(only), SELECTING,
     "use only these rules and the mandatory ones"},
    {"--enable", "NAMES", parse_names, FIELD(enable), SELECTING, "turn these rules on"},
    {"--disable", "NAMES", parse_names, FIELD(disable), SELECTING, "turn these rules off"},
    {"--exact", NULL, parse_flag, FIELD(exact), SELECTING,
     "leave out the rules that may change rounding"},
    {"--unchecked", NULL, parse_flag, FIELD(unchecked), REWRITING,
     "apply your rules without checking them first"},

    {"--grad", "LOSS", parse_string, FIELD(loss), REWRITING,
     "add the gradients of the tensor LOSS as outputs", .heading = "Training"},
    {"--wrt", "NAMES", parse_names, FIELD(weights), REWRITING,
     "differentiate for these inputs and initializers"},
    {"--sgd", "RATE", parse_rate, FIELD(learning_rate), REWRITING,
     "also output the weights after a step of gradient descent"},

    {"--target", "gc2|gc200|bow|c600|reference", parse_keyword, FIELD(target), IN(RUN),
     "use this chip (default: gc200) or the reference evaluator", .heading = "Running (--run)"},
    {"--estimate", NULL, parse_flag, FIELD(estimate), IN(RUN),
     "report cycles and memory without executing"},
    {"--partials", "float32|float16", parse_keyword, FIELD(partials), IN(RUN),
     "accumulate float16 products in this type (default: float32)"},
    {"--report", "FILE.html", parse_string, FIELD(report), IN(RUN),
     "write a page that charts cycles and memory"},
    {"--dump", "program", parse_keyword, FIELD(dump), IN(RUN), "print the lowered program"},
    {"--steps", "N", parse_positive, FIELD(steps), IN(RUN),
     "run N times, feeding updated weights back"},
    {"--carry", "OUTPUT=INPUT", parse_names, FIELD(carries), IN(RUN),
     "feed an output of each step to an input of the next"},

    {"--inputs", "DIR", parse_string, FIELD(inputs), COMPARING | IN(RUN),
     "read inputs from .pb or .npy files (default: random)",
     .heading = "Running and comparing (--run, --diff, --verify, --bisect)"},
    {"--outputs", "DIR", parse_string, FIELD(outputs), IN(RUN) | IN(DIFF),
     "write the outputs of --run or --diff as .pb files"},
    {"--tolerance", "X", parse_tolerance, FIELD(tolerance), COMPARING,
     "compare floats with this relative tolerance"},
    {"--loop-limit", "WORK", parse_rate, FIELD(loop_limit), COMPARING | IN(RUN),
     "stop a model's loops after this much work (default: 4e9)"},

    {"--require", "proved|bounded|tested", parse_enum, FIELD(required), IN(CHECK) | REWRITING,
     "fail any weaker verdict (default: tested)", .heading = "Checking (--check)"},
    {"--counterexamples", "DIR", parse_string, FIELD(check.counterexamples), IN(CHECK),
     "write the models and inputs that refute each wrong rule"},
    {"--effort", "N", parse_positive, FIELD(check.effort), IN(CHECK),
     "search N times as long for a counterexample"},
    {"-j", "N", parse_positive, FIELD(check.jobs), IN(CHECK) | REWRITING,
     "use N threads (default: one for each processor)", "--jobs"},
    {"--shard", "I/N", parse_shard, FIELD(shard), IN(CHECK),
     "divide the rules into N parts, and check part I"},

    {"--db", "PATH", parse_string, FIELD(database), ANY_MODE,
     "use this database (default: $REWRITE_DB, else ./rules.db)",
     .heading = "The database and the report"},
    {"--no-db", NULL, parse_flag, FIELD(no_database), LOADING | SELECTING,
     "use no stored rules, and record nothing"},
    {"--format", "text|json|junit", parse_enum, FIELD(format), ANY_MODE,
     "print the report in this format; junit needs --check"},
};
// clang-format on

// ---- Help

enum { HELP_COLUMN = 41 };

// The completion script takes whatever comes before the first double space for the usage.
static void add_help_line(Text *text, const char *usage, const char *help) {
    text_format(text, "  %-*s  %s\n", HELP_COLUMN - 4, usage, help);
}

void options_add_help(Text *text) {
    text_add(text, "Rewrites ONNX models by verified rules.\n\n");
    for (int i = 0; i < MODE_COUNT; i++) {
        const ModeSpec *mode = &MODES[i];
        const char *usage = arena_format(text->arena, PROGRAM_NAME "%s%s %s",
                                         *mode->name ? " " : "", mode->name, mode->operands);
        add_help_line(text, usage, mode->help);
    }
    for (int i = 0; i < COUNT_OF(OPTIONS); i++) {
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

typedef struct Parser {
    Arena *arena;
    char *const *next, *const *end;
    Options *options;
    bool seen[COUNT_OF(OPTIONS)];
    Error *error;
} Parser;

static bool is_spelled(const char *word, const char *name, const char *alias) {
    return string_equal(word, name) || (alias && string_equal(word, alias));
}

static Status refuse_unknown(const char *name, Error *error) {
    Suggestion suggestion = {.word = name};
    for (int i = 1; i < MODE_COUNT; i++)
        suggestion_offer(&suggestion, MODES[i].name);
    for (int i = 0; i < COUNT_OF(OPTIONS); i++)
        suggestion_offer(&suggestion, OPTIONS[i].alias ? OPTIONS[i].alias : OPTIONS[i].name);
    if (suggestion.best)
        return fail(error, STATUS_INVALID, "unknown option '%s'; did you mean '%s'?", name,
                    suggestion.best);
    return fail(error, STATUS_INVALID, "unknown option '%s'; --help lists the options", name);
}

static Status choose_mode(Parser *parser, Mode mode) {
    Mode earlier = parser->options->mode;
    if (earlier == MODE_HELP)
        return STATUS_OK;
    if (earlier != MODE_REWRITE && earlier != mode && mode != MODE_HELP)
        return fail(parser->error, STATUS_INVALID, "%s and %s cannot be combined",
                    MODES[earlier].name, MODES[mode].name);
    parser->options->mode = mode;
    return STATUS_OK;
}

static Status take_option(Parser *parser, const OptionSpec *spec, const char *value) {
    if (value && !spec->value)
        return fail(parser->error, STATUS_INVALID, "%s takes no value", spec->name);
    if (spec->value && !value && parser->next < parser->end &&
        !string_starts_with(*parser->next, "--"))
        value = *parser->next++;
    if (spec->value && (!value || !*value))
        return fail(parser->error, STATUS_INVALID, "%s needs a value: %s", spec->name, spec->value);
    parser->seen[spec - OPTIONS] = true;
    void *field = (char *)parser->options + spec->field;
    return spec->parse(&(Argument){parser->arena, spec, value, field, parser->error});
}

// A value may be attached, as in --opset=17 and -j4.
static Status parse_option(Parser *parser, const char *word) {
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
    const char *doubled = arena_format(parser->arena, "-%s", word);
    for (int i = 0; i < COUNT_OF(OPTIONS); i++)
        if (is_spelled(doubled, OPTIONS[i].name, OPTIONS[i].alias))
            return refuse_unknown(word, parser->error);
    for (int i = 0; i < COUNT_OF(OPTIONS); i++)
        if (is_spelled(name, OPTIONS[i].name, OPTIONS[i].alias))
            return take_option(parser, &OPTIONS[i], value);
    return refuse_unknown(is_long ? name : word, parser->error);
}

static Status refuse_misplaced(const Parser *parser, const OptionSpec *spec) {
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
    bool takes_rules = mode == MODE_CHECK || mode == MODE_COMPILE;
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

static Status check_combination(const Parser *parser) {
    Options *options = parser->options;
    const ModeSpec *mode = &MODES[options->mode];
    Error *error = parser->error;
    TRY(check_mode_has_dashes(options, error));
    TRY(check_operands(options, error));
    for (int i = 0; i < COUNT_OF(OPTIONS); i++)
        if (parser->seen[i] && !(OPTIONS[i].modes >> options->mode & 1))
            return refuse_misplaced(parser, &OPTIONS[i]);
    if (options->operands.count > mode->most)
        return fail(error, STATUS_INVALID, "unexpected '%s'; usage: " PROGRAM_NAME " %s%s%s",
                    options->operands.items[mode->most], mode->name, *mode->name ? " " : "",
                    *mode->name ? mode->operands : "MODEL -o OUT");
    if (options->operands.count < mode->least)
        return fail(error, STATUS_INVALID, "%s needs %s; --help shows the usage",
                    *mode->name ? mode->name : PROGRAM_NAME, mode->operands);
    if (options->format == FORMAT_JUNIT && options->mode != MODE_CHECK)
        return fail(error, STATUS_INVALID, "--format junit goes only with --check");
    if (options->mode == MODE_REWRITE && !options->verify &&
        (options->inputs || options->tolerance >= 0))
        return fail(error, STATUS_INVALID, "%s has no effect without --verify",
                    options->inputs ? "--inputs" : "--tolerance");
    if (options->estimate && options->outputs)
        return fail(error, STATUS_INVALID, "--estimate executes nothing, so it has no --outputs");
    if (!options->loss && (options->weights.count || options->learning_rate > 0))
        return fail(error, STATUS_INVALID, "%s has no effect without --grad",
                    options->weights.count ? "--wrt" : "--sgd");
    if (options->carries.count && !options->steps)
        return fail(error, STATUS_INVALID, "--carry has no effect without --steps");
    if (options->estimate && options->steps)
        return fail(error, STATUS_INVALID, "--estimate executes nothing, so it has no --steps");
    if (options->mode == MODE_PRUNE)
        return parse_count(&(Argument){parser->arena, &(OptionSpec){.name = mode->name},
                                       options->operands.items[0], &options->kept_runs, error});
    return STATUS_OK;
}

static Status parse_words(Parser *parser) {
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
    TRY(status);
    Mode mode = parser->options->mode;
    return mode == MODE_HELP || mode == MODE_VERSION ? STATUS_OK : check_combination(parser);
}

// "-" in place of a model is standard input.
static void spell_out_dashes(Options *options) {
    for (int i = 0; i < options->operands.count && LOADING >> options->mode & 1; i++)
        if (string_equal(options->operands.items[i], "-"))
            options->operands.items[i] = "/dev/stdin";
}

bool options_parse(Arena *arena, int count, char *const *words, Options *options,
                   Diagnostics *diagnostics) {
    *options = (Options){
        .level = LEVEL_UNSTATED, .tolerance = -1, .shard.count = 1, .required = VERDICT_TESTED};
    Error error;
    Parser parser = {.arena = arena, words, words + count, options, .error = &error};
    if (parse_words(&parser) == STATUS_OK) {
        spell_out_dashes(options);
        return true;
    }
    report_error(diagnostics, PROGRAM_NAME, "%s", error.message);
    return false;
}
