// Stops each operation at one allocation after another, by failing it or by cancelling there. The
// call must say so, give back all that it took, and leave the files as they were.
//
// The linker sends the engine's malloc and free here, and SQLite is told to use them too.
#include "tests/support/unit.h"

#include <malloc.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "rewrite.h"
#include "tests/support/folder.h"

// ---- The allocator

static atomic_long live_blocks, countdown; // The allocation that takes it to 0 meets the fault.
static Rewrite *to_cancel;                 // If it is NULL, the fault is to fail.

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void __real_free(void *memory), __wrap_free(void *memory);

void *__wrap_malloc(size_t size) {
    if (size > 1 << 30)
        return NULL;
    if (--countdown == 0) {
        if (!to_cancel)
            return NULL;
        rewrite_cancel(to_cancel);
    }
    live_blocks++;
    return __real_malloc(size);
}

void __wrap_free(void *memory) {
    live_blocks -= memory != NULL;
    __real_free(memory);
}

static void *sql_allocate(int size) {
    return __wrap_malloc((size_t)size);
}

static int sql_size(void *memory) {
    return (int)malloc_usable_size(memory);
}

static void *sql_reallocate(void *old, int size) {
    void *memory = sql_allocate(size);
    if (memory) {
        memcpy(memory, old, (size_t)(size < sql_size(old) ? size : sql_size(old)));
        __wrap_free(old);
    }
    return memory;
}

static int sql_round(int size) {
    return (size + 7) & ~7;
}

static int sql_start(void *context) {
    (void)context;
    return SQLITE_OK;
}

static sqlite3_mem_methods sql_memory = {sql_allocate, __wrap_free, sql_reallocate,
                                         sql_size,     sql_round,   .xInit = sql_start};

// ---- A Z3 whose query is cancelled, and then goes on until it is interrupted

static atomic_bool z3_hangs, z3_interrupted;

static int hang(void *context, void *solver) {
    (void)context, (void)solver;
    rewrite_cancel(to_cancel);
    for (int tries = 0; !z3_interrupted && tries < 60000; tries++)
        usleep(1000);
    return 0;
}

static void interrupt(void *context) {
    (void)context;
    z3_interrupted = true;
}

void *__real_dlsym(void *library, const char *name), *__wrap_dlsym(void *library, const char *name);

void *__wrap_dlsym(void *library, const char *name) {
    if (z3_hangs && strcmp(name, "Z3_solver_check") == 0)
        return (void *)hang;
    if (z3_hangs && strcmp(name, "Z3_interrupt") == 0)
        return (void *)interrupt;
    return __real_dlsym(library, name);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// ---- Scenarios

static const char MODEL[] =
    "<ir_version: 10, opset_import: [\"\" : 18]>\n"
    "g (bool[2] x) => (bool[2] y, float[300,300] z) <int64[2] s = {300, 300}, float one = {1}> {\n"
    "  a = Not(x)  b = Not(a)  y = Xor(b, x)  e = Expand(one, s)  z = Exp(e) }";
static const char RULES[] = "rule twice { Not(Not(x)) => x }";
static const char NEEDS_Z3[] =
    "rule r { BitwiseAnd(a, b) + BitwiseOr(a, b) where dtype(a) == int32 => a + b }";

typedef RewriteStatus Scenario(Rewrite *rw, RewriteResult **result);

static RewriteSource model(void) {
    return rewrite_memory("m", MODEL, strlen(MODEL));
}

static RewriteStatus add_rules(Rewrite *rw) {
    return rewrite_add_rules(rw, rewrite_memory("r", RULES, strlen(RULES)));
}

// Each of these stops at the first status that is not 0.

static RewriteStatus apply_and_save(Rewrite *rw, RewriteResult **result) {
    RewriteStatus status;
    (void)((status = rewrite_set(rw, "verify", NULL)) ||
           (status = rewrite_apply(rw, rewrite_file("in.onnx"), result)) ||
           (status = rewrite_save(*result, "out.onnx")));
    return status;
}

static RewriteStatus check(Rewrite *rw, RewriteResult **result) {
    RewriteStatus status = rewrite_add_rules(rw, rewrite_memory("r", NEEDS_Z3, strlen(NEEDS_Z3)));
    if (status == REWRITE_OK && (status = rewrite_check(rw, result)) == REWRITE_OK)
        assert_string_equal(rewrite_verdict(*result, 0)->verdict, "proved");
    return status;
}

static RewriteStatus run(Rewrite *rw, RewriteResult **result) {
    return rewrite_run(rw, model(), result);
}

static RewriteStatus compare(Rewrite *rw, RewriteResult **result) {
    return rewrite_compare(rw, model(), rewrite_file("in.onnx"), result);
}

static RewriteStatus explain(Rewrite *rw, RewriteResult **result) {
    RewriteStatus status = add_rules(rw);
    return status ? status : rewrite_explain(rw, "twice", model(), result);
}

static RewriteStatus store_and_record(Rewrite *rw, RewriteResult **result) {
    RewriteStatus status;
    (void)((status = add_rules(rw)) || (status = rewrite_set(rw, "db", "rules.db")) ||
           (status = rewrite_set(rw, "unchecked", NULL)) || (status = rewrite_store_rules(rw)) ||
           (status = rewrite_apply(rw, model(), result)));
    return status;
}

// ---- Trying them

// Returns how many allocations there were. An allocation is counted from 1, and 0 is none.
static long try_scenario(Scenario *scenario, long allocation, RewriteStatus fault, int *stopped) {
    long blocks = live_blocks;
    int descriptors = count_entries("/proc/self/fd"), files = count_entries(".");
    Rewrite *rw = rewrite_new();
    RewriteResult *result = NULL;
    to_cancel = fault == REWRITE_CANCELLED ? rw : NULL;
    countdown = allocation;
    RewriteStatus status = scenario(rw, &result);
    long made = allocation - countdown;
    countdown = 0;
    // SQLite can do without some blocks, and a call may finish before it sees the flag.
    if (status != REWRITE_OK && (status != fault || rewrite_error(rw)->kind != fault))
        fail_msg("allocation %ld: status %d: %s", allocation, status, rewrite_error(rw)->message);
    *stopped += status != REWRITE_OK;
    rewrite_free_result(result);
    rewrite_free(rw);
    if (allocation && (live_blocks != blocks || count_entries("/proc/self/fd") != descriptors ||
                       count_entries(".") != files))
        fail_msg("allocation %ld: status %d leaves a block, a descriptor or a file", allocation,
                 status);
    return made;
}

// A long scenario is sampled, at as many allocations as FAULT_TRIES says if it is set.
static void try_faults(Scenario *scenario, long most_tries) {
    int stopped = 0, tries = 0;
    try_scenario(scenario, 0, REWRITE_OK, &stopped); // This makes its files.
    long count = try_scenario(scenario, 0, REWRITE_OK, &stopped);
    const char *stated = getenv("FAULT_TRIES");
    long stride = count / (stated ? strtol(stated, NULL, 10) : most_tries) + 1;
    for (long allocation = 1; allocation <= count; allocation += stride, tries += 2) {
        try_scenario(scenario, allocation, REWRITE_NO_MEMORY, &stopped);
        try_scenario(scenario, allocation, REWRITE_CANCELLED, &stopped);
    }
    print_message("# %ld allocations, %d tries, %d stopped\n", count, tries, stopped);
    assert_true(stopped > tries / 2);
    try_scenario(scenario, 0, REWRITE_OK, &stopped); // Its files are still sound.
}

TEST(applying_and_saving) {
    try_faults(apply_and_save, 200);
}

TEST(checking) {
    try_faults(check, 20);
}

TEST(running) {
    try_faults(run, 100);
}

TEST(comparing) {
    try_faults(compare, 100);
}

TEST(explaining) {
    try_faults(explain, 100);
}

TEST(storing_and_recording) {
    try_faults(store_and_record, 20);
}

TEST(a_tensor_that_is_too_large_is_named) {
    const char *huge =
        "<ir_version: 10, opset_import: [\"\" : 18]>\n"
        "g (float x) => (float[N] y) <int64[1] s = {300000000}> { y = Expand(x, s) }";
    Rewrite *rw = rewrite_new();
    RewriteResult *result;
    assert_int_equal(rewrite_set(rw, "target", "reference"), REWRITE_OK);
    assert_int_equal(rewrite_run(rw, rewrite_memory("m", huge, strlen(huge)), &result),
                     REWRITE_NO_MEMORY);
    assert_contains(rewrite_error(rw)->message, "Expand");
    rewrite_free(rw);
}

TEST(cancelling_interrupts_z3) {
    long blocks = live_blocks;
    RewriteResult *result = NULL;
    to_cancel = rewrite_new();
    z3_hangs = true;
    RewriteStatus status = check(to_cancel, &result);
    z3_hangs = false;
    rewrite_free(to_cancel);
    assert_int_equal(status, REWRITE_CANCELLED);
    assert_true(z3_interrupted);
    assert_int_equal(live_blocks, blocks);
}

TEST(making_a_handle) {
    to_cancel = NULL;
    countdown = 1;
    assert_null(rewrite_new());
}

static bool write_input(void) {
    Rewrite *rw = rewrite_new();
    RewriteResult *result = NULL;
    bool written = !rewrite_set(rw, "level", "none") && !rewrite_apply(rw, model(), &result) &&
                   !rewrite_save(result, "in.onnx");
    rewrite_free_result(result);
    rewrite_free(rw);
    return written;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(applying_and_saving),
        cmocka_unit_test(checking),
        cmocka_unit_test(running),
        cmocka_unit_test(comparing),
        cmocka_unit_test(explaining),
        cmocka_unit_test(storing_and_recording),
        cmocka_unit_test(making_a_handle),
        cmocka_unit_test(cancelling_interrupts_z3),
        cmocka_unit_test(a_tensor_that_is_too_large_is_named),
    };
    char folder[] = "/tmp/api_faults_test.XXXXXX";
    if (sqlite3_config(SQLITE_CONFIG_MALLOC, &sql_memory) != SQLITE_OK || !mkdtemp(folder) ||
        chdir(folder) != 0 || setenv("TMPDIR", folder, 1) != 0 || !write_input())
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink("in.onnx"), unlink("out.onnx"), unlink("rules.db");
    return failures || rmdir(folder) != 0;
}
