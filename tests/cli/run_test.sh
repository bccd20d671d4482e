#!/usr/bin/env bash
# The --run mode: its inputs, its outputs and its reports.
. "$(dirname "$0")/harness.sh"
. "$ROOT/tests/cli/fixtures.sh"

# npy FILE SHAPE BYTES: float32 data in NumPy's format.
ONE='\x00\x00\x80\x3f' THREE='\x00\x00\x40\x40'
npy() {
    mkdir -p "$(dirname "$1")"
    printf "\x93NUMPY\x01\x00\x76\x00%-117s\n$3" \
        "{'descr': '<f4', 'fortran_order': False, 'shape': ($2), }" >"$1"
}

difference() {
    model m.onnxtxt '(float[N] a, float[N] b) => (float[N] y)' 'y = Sub(a, b)'
}

test_inputs_in_order_fix_the_sizes() {
    difference
    npy in/input_0.npy 2, "$THREE$ONE"
    npy in/input_1.npy 2, "$ONE$THREE"
    for target in reference gc200; do
        expect 0 --run m.onnxtxt --inputs in --outputs "made/$target" --target $target
        has out 'y = float32[2] {2, -2}'
        same "$(cat err)" ''
    done
    cmp made/reference/output_0.pb made/gc200/output_0.pb
}

test_inputs_by_name() {
    model source.onnxtxt '() => (float[1] b, float[1] a)' \
        'b = Constant<value = float[1] {1}>() a = Constant<value = float[1] {5}>()'
    expect 0 --run source.onnxtxt --target reference --outputs in
    mv in/output_0.pb in/input_0.pb
    mv in/output_1.pb in/input_1.pb
    difference
    expect 0 --run m.onnxtxt --inputs in --target reference
    has out '{4}'
    rm in/input_1.pb
    npy in/a.npy 1, "$THREE"
    expect 0 --run m.onnxtxt --inputs in --target reference
    has out '{2}'
}

test_an_input_with_a_default() {
    model m.onnxtxt '(float[1] a = {10}, float[1] b) => (float[1] y)' 'y = Sub(a, b)'
    npy in/input_0.npy 1, "$THREE"
    expect 0 --run m.onnxtxt --inputs in --target reference
    has out '{7}'
    npy in/input_1.npy 1, "$ONE"
    expect 0 --run m.onnxtxt --inputs in --target reference
    has out '{2}'
}

test_inputs_that_do_not_fit() {
    difference
    refused() {
        expect 2 --run m.onnxtxt --inputs in --outputs made
        has err "$1"
        absent made
        absent rules.db
    }
    refused "no folder 'in'"
    npy in/input_0.npy 1, "$ONE"
    refused "no tensor for input 'b'"
    npy in/input_1.npy 2, "$ONE$ONE"
    refused 'N is 1 elsewhere'
    npy in/input_1.npy '1, 1' "$ONE"
    refused "input 'b' is float32[N], but its tensor is float32[1,1]"
    npy in/input_1.npy 2, "$ONE"
    refused input_1.npy
    npy in/input_1.npy 1, "$ONE"
    npy in/input_2.npy 1, "$ONE"
    refused 'more tensors'
}

test_random_inputs_repeat_and_are_valid_indices() {
    model m.onnxtxt '(float[3,2] table, int32[N,50] ids) => (float[N,50,2] y)' \
        'wide = Cast<to = 7>(ids) y = Gather(table, wide)'
    expect 0 --run m.onnxtxt --target reference --outputs first
    has err 'is run as int32[1,50]'
    expect 0 --run m.onnxtxt --target reference --outputs second --shape ids=1,50
    same "$(cat err)" ''
    cmp first/output_0.pb second/output_0.pb
}

test_costs() {
    fixtures
    expect 0 --run m.onnxtxt --format json "${MINE[@]}"
    same "$(json target) $(json fits) $(json fired.my_neg) $(json run)" 'gc200 1 1 1'
    (($(json cycles) > 0 && $(json total_bytes) >= $(json peak_tile_bytes) && $(json copies) == 0))
    local cycles
    cycles=$(json cycles)
    expect 0 --run m.onnxtxt --format json --estimate --report page.html --dump program "${MINE[@]}"
    same "$(json cycles)" "$cycles"
    has page.html '</html>'
    json program | grep -q .
}

test_the_report_of_several_steps_has_its_baseline() {
    fixtures
    expect 0 --run m.onnxtxt --steps 2 --carry y=x --report page.html
    same "$(cat err)" ''
}

test_a_program_that_does_not_fit() {
    model m.onnxtxt '(float[1] x) => (float[100000000] y) <int64[1] size = {100000000}>' \
        'wide = Expand(x, size) y = Sin(wide)'
    expect 1 --run m.onnxtxt --target gc2 --estimate --format json
    same "$(json fits)" 0
    has err 'error: '
    has err tile
    same "$(sql 'select status from runs')" overflows
}

run_tests
