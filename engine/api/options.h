// The options of the command and of the library. To add one, give it a field here, a row in
// options.c's table, and an entry in docs/command.md and in docs/rewrite.1, which a test asks for.
#pragma once

#include "base/file.h"
#include "checker/check.h"
#include "onnx/onnx.h"
#include "rewrite.h"

#define PROGRAM_NAME "rewrite" // Also the place of a message that is about no file.
#define REFERENCE_TARGET "reference"

typedef enum Mode {
    MODE_REWRITE,
    MODE_RUN,
    MODE_CHECK,
    MODE_COMPILE,
    MODE_DIFF,
    MODE_EXPLAIN,
    MODE_BISECT,
    MODE_LIST,
    MODE_FORGET,
    MODE_PRUNE,
    MODE_FORMAT,
    MODE_SERVE,
    MODE_HELP,
    MODE_VERSION,
    MODE_COUNT
} Mode;

// Sets of modes.
#define IN(mode) (1U << MODE_##mode)
enum {
    REWRITING = IN(REWRITE) | IN(RUN) | IN(EXPLAIN) | IN(BISECT),
    SELECTING = REWRITING | IN(CHECK) | IN(LIST),
    LOADING = REWRITING | IN(DIFF),
    COMPARING = IN(REWRITE) | IN(DIFF) | IN(BISECT),
    ANY_MODE = (1U << MODE_COUNT) - 1,
};

// These follow the order of the words in the option's row.
typedef enum Level { LEVEL_NONE, LEVEL_MINIMAL, LEVEL_DEFAULT, LEVEL_ALL, LEVEL_UNSTATED } Level;
typedef enum Format { FORMAT_TEXT, FORMAT_JSON, FORMAT_JUNIT } Format;

typedef PathList Words;
typedef VEC(RewriteSource) SourceVec;
typedef VEC(InputShape) InputShapeVec;

typedef struct Shard {
    int index, count; // The index is from 0.
} Shard;

typedef struct Options {
    Mode mode;
    uint64_t stated; // A bit for each row of OPTIONS.
    bool strict;     // See rewrite_be_strict.

    // Only the command sets these.
    Words operands;
    Format format;
    int kept_runs;
    bool only_checks; // --fmt --check

    const char *output;
    const char *database; // NULL if it was not stated.
    bool no_database;
    double lock_timeout; // In seconds.

    Words rule_paths, only, enable, disable;
    SourceVec rule_texts;
    Level level;
    bool exact, unchecked;

    InputShapeVec shapes;
    Words kept;
    int opset;
    const char *runtime; // NULL without --runtime.
    bool verify, prove, trace, inplace;
    int batch_slices; // 0 without --serialize-batch.

    const char *loss; // NULL without --grad.
    Words weights;
    const char *optimizer;
    double learning_rate, loss_scale; // 0 if they were not stated.
    int steps;                        // 0 if it was not stated.
    bool recompute;
    Words carries;

    const char *inputs, *outputs;
    const RewriteTensor *tensors; // Unless NULL, they take the place of `inputs`.
    size_t tensor_count;
    double tolerance;  // Negative if it was not stated.
    double loop_limit; // 0 if it was not stated.

    const char *target, *report, *dump;
    bool estimate;
    const char *partials;
    double available_memory; // 0 if it was not stated, as the next is.
    int chips;

    CheckOptions check;
    bool no_advice;
    Shard shard;
    Verdict required;
} Options;

typedef struct Argument Argument;

typedef struct OptionSpec {
    const char *name;
    const char *value; // How the help calls its value; NULL if it takes none.
    Status (*parse)(const Argument *argument);
    size_t field;
    unsigned modes;
    const char *help;
    const char *alias;
    const char *heading; // The first option of each group in the help has one.
} OptionSpec;

extern const OptionSpec OPTIONS[];
extern const int OPTION_COUNT;

Options options_default(void);
// The name has its dashes. NULL if there is no such option.
const OptionSpec *option_named(const char *name);
// The suggestion may have been offered other words already.
Status option_refuse_unknown(Suggestion suggestion, Error *error);
// The options keep `value`, which is NULL if none was given.
Status option_set(Arena *arena, Options *options, const OptionSpec *spec, const char *value,
                  Error *error);
Status option_parse_count(const char *name, const char *value, int *count, Error *error);
// The first option that was stated but does not concern the mode, or NULL.
const OptionSpec *options_find_misplaced(const Options *options);
// Refuses options that concern the mode only together with another, which was not stated.
Status options_check_idle(const Options *options, Error *error);
// Refuses options that contradict one another, or lack another that they need.
Status options_check(const Options *options, Error *error);

static inline bool options_update_weights(const Options *options) {
    return options->optimizer || options->learning_rate > 0;
}

// Otherwise models run on random inputs.
static inline bool options_give_inputs(const Options *options) {
    return options->inputs || options->tensors;
}
