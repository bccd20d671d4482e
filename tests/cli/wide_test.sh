#!/usr/bin/env bash
# Graphs that are wide enough to meet the limits that keep rewriting linear.
. "$(dirname "$0")/harness.sh"

# each COUNT TEMPLATE SEPARATOR: the template for 1 to COUNT, with the number for each &.
each() {
    seq "$1" | sed "s/.*/$2/" | paste -sd "$3"
}

model() {
    printf '<ir_version: 10, opset_import: ["" : 18]>\ng %s\n' "$1" >m.onnxtxt
}

# left OP: how many there are after the run.
left() {
    awk -v op="$1" '$1 == op { print $3 }' out
}

test_siblings_on_a_wide_fan_out_are_merged() {
    model "(float[1,2] x) => ($(each 600 'float[1,2] r&' ,))
        <$(each 600 'float[2,2] w& = {1, 2, 3, &}' ,)> { $(each 600 'r& = MatMul(x, w&)' ' ') }"
    expect 0 m.onnxtxt -o out.onnx --no-db --verify --enable compact
    (($(left MatMul) <= 200)) || fail "$(cat out)"
}

test_a_wide_node_is_rewritten_many_times() {
    model "(float[1] x, float[0] e) => (float[2] y) { y = Concat <axis = 0> (x, $(each 300 e ,), x) }"
    expect 0 m.onnxtxt --no-db
    has out '(x, x)'
}

test_appending_without_end_is_flattened_in_pieces() {
    model "(float[1] s0, float[1] x) => (float[3001] s3000)
        { $(seq 3000 | awk '{ print "s" $1 " = Concat <axis = 0> (s" $1 - 1 ", x)" }') }"
    expect 0 m.onnxtxt -o out.onnx --no-db --verify
    (($(left Concat) > 1 && $(left Concat) < 100)) || fail "$(cat out)"
}

run_tests
