// The command line. To add an option, give it a field here, a row in options.c's table, and an
// entry in docs/command.md and in docs/rewrite.1, which a test asks for.
#pragma once

#include "base/file.h"
#include "checker/check.h"
#include "onnx/onnx.h"

#define REWRITE_VERSION "0.1.0"
#define PROGRAM_NAME "rewrite"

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
    MODE_HELP,
    MODE_VERSION,
    MODE_COUNT
} Mode;

// These follow the order of the words in the option's row.
typedef enum Level { LEVEL_NONE, LEVEL_MINIMAL, LEVEL_DEFAULT, LEVEL_ALL, LEVEL_UNSTATED } Level;
typedef enum Format { FORMAT_TEXT, FORMAT_JSON, FORMAT_JUNIT } Format;

typedef PathList Words;
typedef VEC(InputShape) InputShapeVec;

typedef struct Shard {
    int index, count; // The index is from 0.
} Shard;

typedef struct Options {
    Mode mode;
    Words operands;
    const char *output;
    Format format;

    const char *database; // NULL if it was not stated.
    bool no_database;
    int kept_runs;

    Words rule_paths, only, enable, disable;
    Level level;
    bool exact, unchecked;

    InputShapeVec shapes;
    int opset;
    bool verify, trace, inplace;
    int batch_slices; // 0 without --serialize-batch.

    const char *loss; // NULL without --grad.
    Words weights;
    double learning_rate;
    int steps; // 0 if it was not stated.
    Words carries;

    const char *inputs, *outputs;
    double tolerance;  // Negative if it was not stated.
    double loop_limit; // 0 if it was not stated.

    const char *target, *report, *dump;
    bool estimate;
    const char *partials;

    CheckOptions check;
    Shard shard;
    Verdict required;
} Options;

// Reports what is wrong and returns false.
bool options_parse(Arena *arena, int count, char *const *words, Options *options,
                   Diagnostics *diagnostics);
void options_add_help(Text *text);
