#!/usr/bin/env bash
# ONNX's own node tests on the reference evaluator and on the simulator, and the page that reports them.
source "$(dirname "$0")/harness.sh"

NODE_TESTS=/usr/share/libonnx-testdata/data/node

# node_tests TARGET: the log gets the target's name.
node_tests() {
    "$ROOT/tests/compare/conformance/debian.sh" "$BUILD" "$REWRITE" "$1" >"$1"
}

test_node_tests_pass_on_both_targets_and_the_ops_page_is_current() {
    node_tests reference || fail "$(grep -v '^refused' reference)"
    (($(tail -n 1 reference | cut -d ' ' -f 1) >= 800)) || fail "$(tail -n 1 reference)"
    "$BUILD/tests/compare/conformance/ops_page" "$ROOT/docs/ops.md" reference >ops.md
    diff "$ROOT/docs/ops.md" ops.md || fail "docs/ops.md is out of date: run make ops-page"

    node_tests gc200 || true
    (($(tail -n 1 gc200 | cut -d ' ' -f 1) >= 800)) || fail "$(tail -n 1 gc200)"
    awk 'NR == FNR { known[$1, $2]; next }
         /^(refused|FAULT)/ && !(($1, $2) in known) && !/gc200 has no (float64|bfloat16)/' \
        reference gc200 >new
    same "$(cat new)" ''
}

test_the_runner_notices_a_wrong_result() {
    cp -r "$NODE_TESTS/test_abs" .
    cp test_abs/test_data_set_0/{input,output}_0.pb
    ! "$BUILD/tests/compare/conformance/node_tests" "$REWRITE" reference . >log || fail "it passed"
    has log 'FAULT test_abs: element'
}

test_the_runner_notices_a_refusal_that_names_no_op() {
    cp -r "$NODE_TESTS/test_abs" .
    ! "$BUILD/tests/compare/conformance/node_tests" "$REWRITE" no_such_chip . >log || fail "it passed"
    has log 'refused without naming an op'
}

run_tests
