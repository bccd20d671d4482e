#!/usr/bin/env bash
# ONNX's own node tests on the reference evaluator, and the page that reports them.
source "$(dirname "$0")/harness.sh"

NODE_TESTS=/usr/share/libonnx-testdata/data/node

test_node_tests_pass_and_the_ops_page_is_current() {
    "$ROOT/tests/compare/conformance/debian.sh" "$BUILD" "$REWRITE" reference >log || fail "$(grep -v '^refused' log)"
    (($(tail -n 1 log | cut -d ' ' -f 1) >= 760)) || fail "$(tail -n 1 log)"
    "$BUILD/tests/compare/conformance/ops_page" "$ROOT/docs/ops.md" log >ops.md
    diff "$ROOT/docs/ops.md" ops.md || fail "docs/ops.md is out of date: run make ops-page"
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
