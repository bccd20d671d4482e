// rewrite: checks rewrite rules, and applies them to ONNX models.
//
// This file is the whole interface of the library. Build with `pkg-config --cflags --libs rewrite`.
//
//     Rewrite *rw = rewrite_new();
//     rewrite_set(rw, "rules", "my.rules");
//
//     RewriteResult *result;
//     if (rewrite_apply(rw, rewrite_file("in.onnx"), &result) != REWRITE_OK ||
//         rewrite_save(result, "out.onnx") != REWRITE_OK)
//         fprintf(stderr, "%s\n", rewrite_error(rw)->message);
//
//     rewrite_free_result(result);
//     rewrite_free(rw);
//
// There are two kinds of handle. A Rewrite holds options and rules. Each of five operations reads
// those, does what one mode of the command does, and gives a RewriteResult:
//
//     rewrite_check      rewrite --check
//     rewrite_apply      rewrite MODEL
//     rewrite_compare    rewrite --diff A B
//     rewrite_run        rewrite --run MODEL
//     rewrite_explain    rewrite --explain RULE MODEL
//
// Threads. A Rewrite and its results may be used by one thread at a time, except that any thread
// may call rewrite_cancel. Different Rewrites share nothing, and may be used at once. A calling
// thread needs the stack that a main thread has, which is 8 MiB.
//
// The process. The library prints nothing, never exits, and handles no signal. It changes no
// setting of the process, and its results do not depend on the locale or on the rounding mode. It
// opens a database only if the option "db" names one.
#ifndef REWRITE_H
#define REWRITE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// The version of this header, and that of the library which the program has loaded.
#define REWRITE_VERSION "0.1.0"
const char *rewrite_version(void);

// ---- Handles

typedef struct Rewrite Rewrite;
typedef struct RewriteResult RewriteResult;

// Makes a handle with the shipped rules and the default options. Returns NULL if there is no
// memory for it.
Rewrite *rewrite_new(void);

// These two accept NULL, and may be called in either order: a result keeps its Rewrite alive.
void rewrite_free(Rewrite *rw);
void rewrite_free_result(RewriteResult *result);

// ---- Errors

// What every function that can fail returns. A later version may add kinds, but these keep their
// numbers.
typedef enum RewriteStatus {
    REWRITE_OK = 0,

    // Findings: the work was done, and the answer is no. The command exits with 1 for these.
    REWRITE_RULE_FAILS = 1, // A rule is refuted, or its verdict is weaker than "require" asks.
    REWRITE_LOOPS = 2,      // The rules never stop firing.
    REWRITE_DIFFERS = 3,    // Two models give different outputs.
    REWRITE_OVERFLOWS = 4,  // The model does not fit in the chip's memory.
    REWRITE_UNPROVED = 5, // Under "prove", two models are neither proved equal nor seen to differ.
    REWRITE_UNACCEPTED = 6, // Nodes are left that the "runtime" does not accept.

    // Failures: the work could not be done. The command exits with 2 for these.
    REWRITE_BAD_USAGE = 16,    // An option or an argument is wrong.
    REWRITE_BAD_RULES = 17,    // Rules cannot be read or do not compile.
    REWRITE_BAD_MODEL = 18,    // A model cannot be read, is invalid or is not supported.
    REWRITE_BAD_DATABASE = 19, // The database cannot be read or changed.
    REWRITE_CANNOT_CHECK = 20, // The checker failed, as it does if Z3 is not installed.
    REWRITE_CANNOT_RUN = 21,   // A model cannot be executed on its inputs.
    REWRITE_CANNOT_WRITE = 22, // A model or another file cannot be written.
    REWRITE_NO_MEMORY = 23,    // Memory ran out. The call has given back all that it took.
    REWRITE_CANCELLED = 24,    // See rewrite_cancel.
} RewriteStatus;

typedef struct RewritePlace {
    const char *file; // NULL if the message is about no file.
    int line, column; // From 1, in characters. Both are 0 if it is about the whole file.
} RewritePlace;

// The strings of an error or a message are UTF-8, and are safe to print: a control character that
// comes from a model or a path is spelt out, as in \x1b.
typedef struct RewriteError {
    RewriteStatus kind;
    RewritePlace place;
    const char *message;
    const char *detail; // Whole lines, such as the source with a caret or a counterexample; or "".
} RewriteError;

// Says why the latest call on this handle or on one of its results did not return REWRITE_OK, or
// returns NULL if it did. If there were several errors, this is the first, and a listener gets them
// all. The error is valid until the next call that returns a status.
const RewriteError *rewrite_error(const Rewrite *rw);

// ---- Messages and cancelling

typedef enum RewriteLevel {
    REWRITE_ERROR = 0,
    REWRITE_WARNING = 1,
    REWRITE_PROGRESS = 2, // What the call is doing, and under "steps", the losses of each step.
    REWRITE_TRACE = 3,    // Under "trace", one line about a firing.
} RewriteLevel;

typedef struct RewriteMessage {
    RewriteLevel level;
    RewritePlace place;
    const char *text, *detail;
} RewriteMessage;

// The message is valid until the listener returns. A listener may be called on a thread that the
// library has started, but never on two at once. Of the functions that take its own Rewrite, it may
// call only rewrite_cancel. It must return, and may not throw or jump out.
typedef void RewriteListener(void *context, const RewriteMessage *message);

// Sends all messages to the listener from now on. With NULL, which is the default, they are
// dropped.
void rewrite_listen(Rewrite *rw, RewriteListener *listener, void *context);

// Makes the operation or the save that is in progress return REWRITE_CANCELLED. If there is none,
// or it finishes first, the next one does so. The handle can then be used again.
//
// This only sets a flag, so it is safe in a signal handler. The call stops before its next node,
// step or trip of a loop, and Z3 is interrupted. A file that it was writing is as it was, or whole.
void rewrite_cancel(Rewrite *rw);

// ---- Sources

typedef struct RewriteBytes {
    const void *data;
    size_t length;
} RewriteBytes;

// Where a model or some rules come from. Use one of the two functions below to make one.
typedef struct RewriteSource {
    const char *name;
    const void *bytes; // NULL for a file.
    size_t length;
    const char *folder; // You may set this for a model in memory: its external data is there.
    // You may set these to spare copying weights into a binary model in memory. Unless its data is
    // NULL, item i is the raw_data of the main graph's initializer i. They must last as the bytes
    // do.
    const RewriteBytes *weights;
    size_t weight_count;
} RewriteSource;

// A model is read as ONNX text if its path ends in .onnxtxt, and as binary otherwise. Its files are
// mapped into memory, so they must not be truncated until the result is freed.
RewriteSource rewrite_file(const char *path);

// The name stands for the bytes in messages and in the database. A model may be binary or text,
// and may be over 2 GB. Its bytes are not copied, and must stay as they are until the result is
// freed.
RewriteSource rewrite_memory(const char *name, const void *bytes, size_t length);

// ---- Options, rules and inputs

// Sets one of the command's long options, which `man rewrite` describes. The name has no leading
// dashes. The value is spelt as on the command line and is copied; for a flag, it is NULL.
//
//     rewrite_set(rw, "opset", "23");
//     rewrite_set(rw, "shape", "x=1,3,224,224");
//     rewrite_set(rw, "verify", NULL);
//
// An option that takes a list, such as "rules" or "disable", adds to it. Any other replaces its
// earlier value. Each operation ignores the options that do not concern it. With "output",
// rewrite_apply and rewrite_run save the model as rewrite_save does, and training does not start
// unless it can be saved. There is no "format": see rewrite_json. After a failure, the options are
// as they were.
RewriteStatus rewrite_set(Rewrite *rw, const char *name, const char *value);

// From now on, an operation refuses an option that it would ignore, as the command does.
void rewrite_be_strict(Rewrite *rw);

// Adds a file or a folder of rules, as the option "rules" does, or adds a copy of rules in memory.
// All of them are compiled together by each operation, which is what reports their errors.
RewriteStatus rewrite_add_rules(Rewrite *rw, RewriteSource rules);

// Stores the rules that have been added in the database that "db" names, and makes that if need
// be. Like --compile, it replaces whatever was stored earlier from sources of the same names.
RewriteStatus rewrite_store_rules(Rewrite *rw);

// Dense, in row-major order and in this machine's byte order. Elements of less than a byte are
// packed as in ONNX's raw_data.
typedef struct RewriteTensor {
    const char *name;
    int dtype; // The number of its type in ONNX's TensorProto: 1 is float32, and 7 is int64.
    int rank;  // -1 for an output that is a sequence or holds strings or complex numbers.
    const int64_t *dims;
    const void *data; // NULL if the rank is -1.
    size_t length;    // Of the data, in bytes.
} RewriteTensor;

// Gives the inputs on which models are run, compared and verified. They take the place of the
// option "inputs" and of random ones. A tensor whose name is NULL goes to the next input that has
// none. Nothing is copied until an operation starts, so the array and all that it points to must
// stay valid until it is replaced. NULL takes the inputs away.
void rewrite_set_inputs(Rewrite *rw, const RewriteTensor *inputs, size_t count);

// ---- Operations
//
// Each of these sets *result, which the caller passes to rewrite_free_result. It is NULL unless the
// status is REWRITE_OK or a finding that the function's comment names.

// Proves or refutes each rule that has been added, or if there are none, those of the database and
// the shipped ones. If any fails, the status is REWRITE_RULE_FAILS. See rewrite_verdict.
RewriteStatus rewrite_check(Rewrite *rw, RewriteResult **result);

// Loads a model and rewrites it until no rule fires. See rewrite_save and rewrite_fired.
//
// A rule of yours is checked before it is applied, unless the database holds a passing verdict on
// it or "unchecked" is set. If one fails, nothing is rewritten, there is no result, and the error
// holds the counterexample. With "verify", there is also none if the model's outputs have changed.
// With "prove", there is none unless the rewritten model is proved equal to the original: the
// status is REWRITE_DIFFERS or REWRITE_UNPROVED, and the error's detail says why.
// If nodes are left that the "runtime" does not accept, the status is REWRITE_UNACCEPTED. The
// result then has no model, and its JSON lists them as "unaccepted".
RewriteStatus rewrite_apply(Rewrite *rw, RewriteSource model, RewriteResult **result);

// Executes two models on the same inputs. If their outputs are not the same but for rounding, the
// status is REWRITE_DIFFERS, and the error's detail names the first tensor that differs.
//
// With "prove", the status is REWRITE_OK only if the models are proved equal for all inputs. It is
// REWRITE_DIFFERS if they are refuted, and REWRITE_UNPROVED if neither is shown. All three leave a
// result, whose JSON has the member "proof".
RewriteStatus rewrite_compare(Rewrite *rw, RewriteSource a, RewriteSource b,
                              RewriteResult **result);

// Rewrites a model, with the same check of your rules, and executes it on the "target". If it does
// not fit there, the status is REWRITE_OVERFLOWS. See rewrite_output.
RewriteStatus rewrite_run(Rewrite *rw, RewriteSource model, RewriteResult **result);

// Finds where the rule of this name matches a model, and why it does not match elsewhere. Since
// there is no model to save, your rules are not checked first. If they never stop firing, the
// status is REWRITE_LOOPS. See rewrite_json.
RewriteStatus rewrite_explain(Rewrite *rw, const char *rule, RewriteSource model,
                              RewriteResult **result);

// ---- Reading results
//
// What these return belongs to the result. Those that take an index count from 0, and return NULL
// after the last item. A later version may add members at the ends of their structures.

// The whole report, as the command prints it under --format json.
const char *rewrite_json(const RewriteResult *result);

typedef struct RewriteVerdict {
    const char *rule;
    RewritePlace place;
    const char *verdict;     // "proved", "bounded", "tested", "refuted" or "vacuous".
    int passes;              // Whether that is as strong as "require" asks, and its tests pass.
    const char *summary;     // One line: what was proved, within which bounds, or what is wrong.
    const char *explanation; // Whole lines with the counterexample; or "".
    const char *repair;      // For a refuted rule, the whole text of one that passes; or NULL.
} RewriteVerdict;

// After rewrite_check: the verdicts, in the order of the rules.
const RewriteVerdict *rewrite_verdict(const RewriteResult *result, size_t index);

typedef struct RewriteFired {
    const char *rule; // Or a built-in simplification, such as "constant_folding".
    int64_t count;
} RewriteFired;

// After rewrite_apply or rewrite_run: the rules that fired, the most frequent first.
const RewriteFired *rewrite_fired(const RewriteResult *result, size_t index);

// After rewrite_run: the model's outputs, in their order. There are none under "estimate", or if
// the model is too large for this computer as well as for the chip.
const RewriteTensor *rewrite_output(const RewriteResult *result, size_t index);

// ---- Saving
//
// These take a result of rewrite_apply, or one of rewrite_run that has trained a model. That is
// saved as it was given, with its trained weights. If one of them is cancelled or runs out of
// memory, the result can still be read but not saved, and the call's memory is freed along with it.

// Writes the model as text if the path ends in .onnxtxt, for Graphviz if it ends in .dot, and as
// binary otherwise. External data goes beside it. An old file is replaced whole or not at all, and
// the only input that may be replaced is the model itself.
RewriteStatus rewrite_save(RewriteResult *result, const char *path);

// The file that the latest save put external data in, or NULL if it needed none.
const char *rewrite_data_file(const RewriteResult *result);

typedef enum RewriteFormat {
    // In these two, external tensors stay in their old files, and are named as they were.
    REWRITE_BINARY = 0,
    REWRITE_TEXT = 1,
    // Binary, with every tensor inside. It may be over 2 GB, which protobuf libraries cannot parse
    // in one piece.
    REWRITE_WHOLE = 2,
} RewriteFormat;

// Gives the model as bytes, which belong to the result and are followed by a NUL.
RewriteStatus rewrite_save_memory(RewriteResult *result, RewriteFormat format, const void **bytes,
                                  size_t *length);

// Gives what REWRITE_WHOLE does, but with large initializers left out of the bytes and listed in
// `weights`, which are not copied. They belong to the result, or lie in the source's own memory.
RewriteStatus rewrite_save_apart(RewriteResult *result, RewriteSource *model);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
