// One table describes every option: its spelling, its parser, the modes that take it and its help.
#include "api/options.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "backend/target.h"
#include "passes/training/updates.h"

struct Argument {
    Arena *arena;
    const OptionSpec *spec;
    const char *value; // NULL for an option that takes none.
    void *field;
    Error *error;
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

static Status parse_share(const Argument *argument) {
    if (parse_rate(argument) != STATUS_OK || *(double *)argument->field > 1)
        return refuse_value(argument, "a number above 0 and at most 1");
    return STATUS_OK;
}

// Any other number would round the gradients.
static Status parse_loss_scale(const Argument *argument) {
    const double *scale = argument->field;
    int exponent;
    if (parse_rate(argument) != STATUS_OK || frexp(*scale, &exponent) != 0.5 ||
        *scale < LEAST_LOSS_SCALE || *scale > GREATEST_LOSS_SCALE)
        return refuse_value(argument, "a power of two, up to 32768");
    return STATUS_OK;
}

static Status parse_chips(const Argument *argument) {
    if (parse_positive(argument) != STATUS_OK || *(int *)argument->field > MAX_CHIPS)
        return refuse_value(
            argument, arena_format(argument->arena, "a whole number from 1 to %d", MAX_CHIPS));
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
    const char *wanted = "a name and its sizes, such as x=1,3,H,W or batch=1";
    const char *equals = strrchr(argument->value, '=');
    if (!equals || equals == argument->value)
        return refuse_value(argument, wanted);
    Words sizes = equals[1] ? split(argument->arena, equals + 1, ",") : (Words){0};
    if (sizes.count > MAX_RANK)
        return refuse_value(argument, arena_format(argument->arena, "at most %d sizes", MAX_RANK));
    int64_t *dims = NEW_ARRAY(argument->arena, int64_t, sizes.count);
    const char **names = NEW_ARRAY(argument->arena, const char *, sizes.count);
    for (int i = 0; i < sizes.count; i++) {
        const char *size = sizes.items[i];
        dims[i] = -1;
        if (isalpha((unsigned char)*size) || *size == '_')
            names[i] = size;
        else if (!string_equal(size, "?") && !string_equal(size, "-1") &&
                 (!scan_number(&size, INT64_MAX, &dims[i]) || *size))
            return refuse_value(argument, wanted);
    }
    const char *name =
        arena_string(argument->arena, argument->value, (size_t)(equals - argument->value));
    InputShapeVec *shapes = argument->field;
    PUSH(argument->arena, *shapes, (InputShape){name, sizes.count, dims, names});
    return STATUS_OK;
}

// ---- The table

#define FIELD(name) .field = offsetof(Options, name)

// clang-format off
const OptionSpec OPTIONS[] = {
    {"-o", "OUT", parse_string, FIELD(output), IN(REWRITE) | IN(RUN),
     "write the result as .onnx, .onnxtxt or .dot", "--output", .heading = "Rewriting"},
    {"--verify", NULL, parse_flag, FIELD(verify), IN(REWRITE),
     "write it only if its outputs agree with the original's"},
    {"--prove", NULL, parse_flag, FIELD(prove), IN(REWRITE) | IN(DIFF),
     "prove the result, or the models of --diff, equal"},
    {"--shape", "NAME=1,3,H,W", parse_shape, FIELD(shapes), LOADING,
     "fix sizes of an input, or one named dimension"},
    {"--keep", "NAMES", parse_names, FIELD(kept), LOADING,
     "make these tensors the only outputs"},
    {"--opset", "N", parse_positive, FIELD(opset), LOADING,
     "convert the model to this opset"},
    {"--runtime", "NAME", parse_string, FIELD(runtime), REWRITING & ~IN(RUN),
     "write only what this runtime accepts, such as onnxruntime"},
    {"--inplace", NULL, parse_flag, FIELD(inplace), IN(REWRITE) | IN(RUN),
     "write inplace variants of ops where that is safe"},
    {"--serialize-batch", "N", parse_positive, FIELD(batch_slices), REWRITING,
     "compute the batch in N slices, to need less memory"},
    {"--trace", NULL, parse_flag, FIELD(trace), IN(REWRITE) | IN(RUN),
     "print the nodes that each firing removes and adds"},

    {"--rules", "PATH", parse_repeated, FIELD(rule_paths), SELECTING | IN(DIFF) | IN(SERVE),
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
    {"--optimizer", "'OP(...)'", parse_string, FIELD(optimizer), REWRITING,
     "update the weights with this op, such as 'Adam(rate=0.01)'"},
    {"--loss-scale", "X", parse_loss_scale, FIELD(loss_scale), REWRITING,
     "start scaling a float16 model's loss by X (default: 1024)"},
    {"--sgd", "RATE", parse_rate, FIELD(learning_rate), REWRITING,
     "also output the weights after a step of gradient descent"},
    {"--recompute", NULL, parse_flag, FIELD(recompute), REWRITING,
     "compute activations again, rather than keep them"},

    {"--target", "gc2|gc200|bow|c600|reference", parse_keyword, FIELD(target), IN(RUN),
     "use this chip (default: gc200) or the reference evaluator", .heading = "Running (--run)"},
    {"--estimate", NULL, parse_flag, FIELD(estimate), IN(RUN),
     "report cycles and memory without executing"},
    {"--partials", "float32|float16", parse_keyword, FIELD(partials), IN(RUN),
     "accumulate float16 products in this type (default: float32)"},
    {"--available-memory", "SHARE", parse_share, FIELD(available_memory), IN(RUN),
     "let a product use this share of a tile (default: 0.6)"},
    {"--ipus", "N", parse_chips, FIELD(chips), IN(RUN), "spread the model over N chips"},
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
    {"--counterexamples", "DIR", parse_string, FIELD(check.counterexamples),
     IN(CHECK) | IN(REWRITE) | IN(DIFF), "write what refutes each wrong rule, or a --prove"},
    {"--effort", "N", parse_positive, FIELD(check.effort), IN(CHECK),
     "search N times as long for a counterexample"},
    {"--no-advice", NULL, parse_flag, FIELD(no_advice), IN(CHECK) | REWRITING,
     "look for no repairs and no needless clauses"},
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

const int OPTION_COUNT = COUNT_OF(OPTIONS);
_Static_assert(sizeof OPTIONS / sizeof *OPTIONS <= 64, "Options.stated needs more bits");

Options options_default(void) {
    enum { LOCK_SECONDS = 10 };
    return (Options){.level = LEVEL_UNSTATED,
                     .lock_timeout = LOCK_SECONDS,
                     .tolerance = -1,
                     .shard.count = 1,
                     .required = VERDICT_TESTED};
}

const OptionSpec *option_named(const char *name) {
    for (int i = 0; i < OPTION_COUNT; i++)
        if (string_equal(name, OPTIONS[i].name) ||
            (OPTIONS[i].alias && string_equal(name, OPTIONS[i].alias)))
            return &OPTIONS[i];
    return NULL;
}

Status option_refuse_unknown(Suggestion suggestion, Error *error) {
    for (int i = 0; i < OPTION_COUNT; i++)
        suggestion_offer(&suggestion, OPTIONS[i].alias ? OPTIONS[i].alias : OPTIONS[i].name);
    if (suggestion.best)
        return fail(error, STATUS_INVALID, "unknown option '%s'; did you mean '%s'?",
                    suggestion.word, suggestion.best);
    return fail(error, STATUS_INVALID, "unknown option '%s'; --help lists the options",
                suggestion.word);
}

Status option_set(Arena *arena, Options *options, const OptionSpec *spec, const char *value,
                  Error *error) {
    if (value && !spec->value)
        return fail(error, STATUS_INVALID, "%s takes no value", spec->name);
    if (spec->value && (!value || !*value))
        return fail(error, STATUS_INVALID, "%s needs a value: %s", spec->name, spec->value);
    options->stated |= UINT64_C(1) << (spec - OPTIONS);
    return spec->parse(&(Argument){arena, spec, value, (char *)options + spec->field, error});
}

Status option_parse_count(const char *name, const char *value, int *count, Error *error) {
    return parse_integer(&(Argument){NULL, &(OptionSpec){.name = name}, value, count, error}, 0,
                         "a whole number");
}

const OptionSpec *options_find_misplaced(const Options *options) {
    for (int i = 0; i < OPTION_COUNT; i++)
        if (options->stated >> i & 1 && !(OPTIONS[i].modes >> options->mode & 1))
            return &OPTIONS[i];
    return NULL;
}

Status options_check_idle(const Options *options, Error *error) {
    if (options->mode == MODE_REWRITE && !options->verify && !options->prove &&
        (options_give_inputs(options) || options->tolerance >= 0))
        return fail(error, STATUS_INVALID, "%s has no effect without --verify",
                    options_give_inputs(options) ? "--inputs" : "--tolerance");
    if (options->mode != MODE_CHECK && options->check.counterexamples && !options->prove)
        return fail(error, STATUS_INVALID, "--counterexamples goes only with --check or --prove");
    return STATUS_OK;
}

Status options_check(const Options *options, Error *error) {
    if (options->estimate && options->outputs)
        return fail(error, STATUS_INVALID, "--estimate executes nothing, so it has no --outputs");
    if (!options->loss && (options->weights.count || options_update_weights(options)))
        return fail(error, STATUS_INVALID, "%s has no effect without --grad",
                    options->weights.count ? "--wrt"
                    : options->optimizer   ? "--optimizer"
                                           : "--sgd");
    if (options->optimizer && options->learning_rate > 0)
        return fail(error, STATUS_INVALID,
                    "--sgd is an optimiser too, so it cannot go with --optimizer");
    if (options->loss_scale > 0 && !options_update_weights(options))
        return fail(error, STATUS_INVALID,
                    "--loss-scale has no effect without --optimizer or --sgd");
    if (options->mode == MODE_RUN && options->output &&
        (options->estimate || !(options_update_weights(options) || options->carries.count)))
        return fail(error, STATUS_INVALID, "with --run, -o saves a trained model, so it %s",
                    options->estimate ? "cannot go with --estimate"
                                      : "needs --optimizer, --sgd or --carry");
    if (!options->loss && options->recompute)
        return fail(error, STATUS_INVALID, "--recompute has no effect without --grad");
    if (options->prove && options->loss && options->mode == MODE_REWRITE)
        return fail(error, STATUS_INVALID,
                    "--grad changes what a model computes, so it cannot go with --prove");
    if (options->runtime && options->inplace)
        return fail(error, STATUS_INVALID,
                    "--inplace writes ops for the simulator, so it cannot go with --runtime");
    if (options->carries.count && !options->steps)
        return fail(error, STATUS_INVALID, "--carry has no effect without --steps");
    if (options->estimate && options->steps)
        return fail(error, STATUS_INVALID, "--estimate executes nothing, so it has no --steps");
    bool is_reference = options->target && string_equal(options->target, REFERENCE_TARGET);
    if (is_reference && (options->estimate || options->report || options->dump))
        return fail(error, STATUS_INVALID, "%s needs a chip as --target",
                    options->estimate ? "--estimate"
                    : options->report ? "--report"
                                      : "--dump");
    return STATUS_OK;
}
