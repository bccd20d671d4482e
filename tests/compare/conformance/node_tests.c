// Runs ONNX's node tests through `rewrite --run`, and judges each as ONNX's own runner does.
//
//     node_tests PROGRAM TARGET FOLDER [PATTERN...]
//
// It prints a line for each test that does not pass, and then the counts. A test may be refused,
// with status 2 and a message that names one of its ops. Anything else that is not a pass is a
// fault, and makes the exit status 1. Tests whose names match a pattern are left out.
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "onnx/onnx.h"
#include "onnx/proto/wire.h"

enum { SECONDS_PER_TEST = 60, REFUSAL_STATUS = 2 };
typedef enum Outcome { PASSED, REFUSED, LEFT_OUT, FAULTY, OUTCOME_COUNT } Outcome;

typedef struct NodeTest {
    Arena *arena;
    const char *program, *target;
    const char *model, *data, *scratch;
    double relative, absolute; // The tolerances.
    const char *remark;        // Why it did not pass.
} NodeTest;

static Outcome conclude(NodeTest *test, Outcome outcome, const char *remark) {
    test->remark = arena_string(test->arena, remark, strcspn(remark, "\n"));
    return outcome;
}

static const char *output_path(const NodeTest *test, const char *folder, int index) {
    return arena_format(test->arena, "%s/output_%d.pb", folder, index);
}

// Returns the status of waitpid, or -1.
static int run_program(const NodeTest *test, const char *log) {
    pid_t child = fork();
    if (child == 0) {
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        dup2(open(log, O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
        alarm(SECONDS_PER_TEST);
        execl(test->program, test->program, "--run", test->model, "--target", test->target,
              "--inputs", test->data, "--outputs", test->scratch, "--no-db", (char *)NULL);
        _exit(127);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child ? status : -1;
}

static bool graph_has_op_in(Bytes graph, const char *message) {
    enum { NODE = 1, OP_TYPE = 4, ATTRIBUTE = 5, SUBGRAPH = 6 };
    FOR_REPEATED (node, graph, NODE) {
        Bytes op = wire_bytes(node.bytes, OP_TYPE);
        if (op.data && memmem(message, strlen(message), op.data, op.length))
            return true;
        FOR_REPEATED (attribute, node.bytes, ATTRIBUTE) {
            if (graph_has_op_in(wire_bytes(attribute.bytes, SUBGRAPH), message))
                return true;
        }
    }
    return false;
}

static Outcome judge_refusal(NodeTest *test, const char *log) {
    enum { GRAPH = 7 };
    char *model;
    size_t length;
    Error error;
    const char *message = strstr(log, "error: ");
    if (file_read(test->arena, test->model, &model, &length, &error) != STATUS_OK)
        return conclude(test, FAULTY, error.message);
    if (message && graph_has_op_in(wire_bytes((Bytes){(uint8_t *)model, length}, GRAPH), message))
        return conclude(test, REFUSED, message + strlen("error: "));
    return conclude(test, FAULTY,
                    arena_format(test->arena, "refused without naming an op: %s", log));
}

static bool elements_agree(const NodeTest *test, const Tensor *got, const Tensor *wanted,
                           int64_t index) {
    double a = tensor_float(got, index), b = tensor_float(wanted, index);
    if (!dtype_in(wanted->dtype, DTYPES_ALL)) // A packed type.
        return a == b || (isnan(a) && isnan(b));
    if (!dtype_is_float(wanted->dtype))
        return tensor_int(got, index) == tensor_int(wanted, index);
    double relative =
        wanted->dtype == DTYPE_BFLOAT16 ? fmax(test->relative, 0x1p-6) : test->relative;
    return isfinite(b) ? fabs(a - b) <= test->absolute + relative * fabs(b)
                       : a == b || (isnan(a) && isnan(b));
}

static Outcome compare(NodeTest *test, int index, const Tensor *got, const Tensor *wanted) {
    if (got->sequence || wanted->sequence) {
        if (!got->sequence || !wanted->sequence || got->count != wanted->count)
            return conclude(test, FAULTY, "a sequence has the wrong length");
        Outcome outcome = PASSED;
        for (int64_t i = 0; outcome == PASSED && i < wanted->count; i++)
            outcome = compare(test, index, got->sequence[i], wanted->sequence[i]);
        return outcome;
    }
    Text text = {.arena = test->arena};
    if (got->dtype != wanted->dtype || !tensor_same_shape(got, wanted)) {
        text_format(&text, "output %d is %s, not %s", index,
                    type_string(test->arena, type_of_tensor(test->arena, got)),
                    type_string(test->arena, type_of_tensor(test->arena, wanted)));
        return conclude(test, FAULTY, text_string(&text));
    }
    for (int64_t i = 0; i < wanted->count; i++) {
        if (elements_agree(test, got, wanted, i))
            continue;
        text_format(&text, "element %lld of output %d is ", (long long)i, index);
        text_add_element(&text, got, i);
        text_add(&text, ", not ");
        text_add_element(&text, wanted, i);
        return conclude(test, FAULTY, text_string(&text));
    }
    return PASSED;
}

static Outcome judge_output(NodeTest *test, int index) {
    const Tensor *got, *wanted;
    const char *name;
    Error error;
    if (tensor_file_read(test->arena, output_path(test, test->data, index), &wanted, &name,
                         &error) != STATUS_OK ||
        tensor_file_read(test->arena, output_path(test, test->scratch, index), &got, &name,
                         &error) != STATUS_OK)
        return conclude(test, FAULTY, error.message);
    return compare(test, index, got, wanted);
}

static Outcome judge(NodeTest *test) {
    const char *log_path = arena_format(test->arena, "%s/log", test->scratch);
    int status = run_program(test, log_path);
    char *log;
    size_t length;
    Error error;
    if (file_read(test->arena, log_path, &log, &length, &error) != STATUS_OK)
        return conclude(test, FAULTY, error.message);
    unlink(log_path);
    if (WIFEXITED(status) && WEXITSTATUS(status) == REFUSAL_STATUS)
        return judge_refusal(test, log);
    if (status != 0)
        return conclude(test, FAULTY,
                        arena_format(test->arena, "wait status %#x: %s", status, log));
    Outcome outcome = judge_output(test, 0);
    for (int i = 1; outcome == PASSED && access(output_path(test, test->data, i), F_OK) == 0; i++)
        outcome = judge_output(test, i);
    return outcome;
}

// A test may state its own tolerances in data.json.
static double tolerance(Arena *arena, const char *folder, const char *key, double usual) {
    char *json;
    size_t length;
    Error error;
    if (file_read(arena, arena_format(arena, "%s/data.json", folder), &json, &length, &error) !=
        STATUS_OK)
        return usual;
    const char *entry = strstr(json, key);
    return entry ? strtod(entry + strlen(key), NULL) : usual;
}

static Outcome run_test(NodeTest test, const char *folder, char *const *patterns) {
    const char *name = strrchr(folder, '/') + 1;
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, 0) == 0)
            return LEFT_OUT;
    Arena arena = {0};
    test.arena = &arena;
    test.model = arena_format(&arena, "%s/model.onnx", folder);
    test.data = arena_format(&arena, "%s/test_data_set_0", folder);
    test.relative = tolerance(&arena, folder, "\"rtol\":", 1e-3);
    test.absolute = tolerance(&arena, folder, "\"atol\":", 1e-7);
    Outcome outcome = judge(&test);
    if (outcome != PASSED)
        printf("%s %s: %s\n", outcome == REFUSED ? "refused" : "FAULT", name, test.remark);
    for (int i = 0; unlink(output_path(&test, test.scratch, i)) == 0;)
        i++;
    arena_free(&arena);
    return outcome;
}

int main(int argc, char **argv) {
    Arena arena = {0};
    glob_t folders;
    if (argc < 4 || glob(arena_format(&arena, "%s/test_*", argv[3]), 0, NULL, &folders) != 0) {
        fprintf(stderr, "usage: %s PROGRAM TARGET FOLDER-OF-TESTS [PATTERN...]\n", argv[0]);
        arena_free(&arena);
        return 2;
    }
    const char *temporary = getenv("TMPDIR");
    NodeTest test = {.program = argv[1], .target = argv[2]};
    test.scratch =
        mkdtemp(arena_format(&arena, "%s/node_tests.XXXXXX", temporary ? temporary : "/tmp"));
    int counts[OUTCOME_COUNT] = {0};
    for (size_t i = 0; test.scratch && i < folders.gl_pathc; i++)
        counts[run_test(test, folders.gl_pathv[i], argv + 4)]++;
    printf("%d of %zu pass (refused: %d, left out: %d, faulty: %d)\n", counts[PASSED],
           folders.gl_pathc, counts[REFUSED], counts[LEFT_OUT], counts[FAULTY]);
    bool sound = test.scratch && rmdir(test.scratch) == 0 && counts[FAULTY] == 0;
    globfree(&folders);
    arena_free(&arena);
    return sound ? 0 : 1;
}
