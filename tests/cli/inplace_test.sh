#!/usr/bin/env bash
# The inplace pass and batch slicing, from the command line.
. "$(dirname "$0")/harness.sh"

model() {
    printf '<ir_version: 10, opset_import: ["" : 18, "mine" : 1]>\ng %s\n' "$1" >m.onnxtxt
}

figure() {
    sed -nE "s/.*\"$1\": ([0-9a-z]+).*/\1/p" out
}

test_aliasing_corpus_gives_the_same_bits() {
    for graph in "$ROOT"/tests/graphs/aliasing/*.onnxtxt; do
        expect 0 --run "$graph" --no-db --outputs shared
        expect 0 --run "$graph" --no-db --outputs copied --disable inplace
        diff -r shared copied
        rm -r shared copied
    done
}

test_outplace_reshape_copies_and_inplace_is_a_view() {
    model '(float[4,6] x) => (float[6] y) <int64[2] s = {6, 4}, int64[1] a = {1}>
        { r = Reshape(x, s) y = ReduceSum <keepdims = 0> (r, a) }'
    expect 0 --run m.onnxtxt --no-db --format json --disable inplace
    same "$(figure copies)" 1
    expect 0 --run m.onnxtxt --format json --db rules.db
    same "$(figure copies)" 0
    same "$(sqlite3 rules.db 'select rule, count from fired')" 'ReshapeInplace|1'
}

test_transformer_gains() {
    expect 0 --run "$ROOT/examples/tiny_bert.onnx" --estimate --no-db --format json --disable inplace
    local copies=$(figure copies) cycles=$(figure cycles) bytes=$(figure peak_tile_bytes)
    expect 0 --run "$ROOT/examples/tiny_bert.onnx" --estimate --no-db --format json
    (($(figure copies) * 2 <= copies && $(figure cycles) < cycles && $(figure peak_tile_bytes) <= bytes))
}

test_files_hold_variants_only_on_request() {
    model '(float[2] x) => (float[2] y) { y = Relu(x) }'
    expect 0 m.onnxtxt --no-db
    lacks out Inplace
    expect 0 m.onnxtxt --no-db --inplace
    has out ai.graphcore.ReluInplace
}

test_explain_gives_the_hazard() {
    model '(float[2] x) => (float[2] t, float[2] y) { t = Sin(x) e = Tanh(t) r = Relu(e) y = Mul(e, r) }'
    expect 0 --explain TanhInplace m.onnxtxt --no-db
    has out "it would change the output 't'"
    expect 0 --explain ReluInplace m.onnxtxt --no-db
    has out "'y' overwrites the same elements"
}

test_variant_of_a_new_op_needs_no_c() {
    cat >cube.rules <<'END'
op Cube(x) [domain="mine"] { where dtype(x) in floats => x * x * x }
inplace CubeInplace { Cube(x) => modifies x }
END
    model '(float[9] x) => (float[9] y) { y = mine.Cube(x) }'
    expect 0 --run m.onnxtxt --rules cube.rules --no-db --format json --outputs shared
    has out '"CubeInplace": 1'
    expect 0 --run m.onnxtxt --rules cube.rules --no-db --target reference --outputs plain
    diff -r shared plain
}

test_slicing_the_batch_makes_a_model_fit() {
    model '(float[64,2048,1] x, float[1,2048] w) => (float[64,2048,1] y) <int64[1] a = {2}>
        { p = MatMul(x, w) s = Softmax(p) y = ReduceMax(s, a) }'
    expect 1 --run m.onnxtxt --estimate --no-db --format json
    same "$(figure fits)" false
    expect 0 --run m.onnxtxt --estimate --no-db --format json --serialize-batch 8
    same "$(figure fits)" true
}

test_batch_that_cannot_be_sliced() {
    model '(float[N,2] x) => (float[N,2] y) { y = Relu(x) }'
    expect 2 m.onnxtxt --no-db --serialize-batch 2
    has err 'fix its sizes with --shape'
    expect 2 m.onnxtxt --no-db --serialize-batch 4 --shape x=3,2
    has err 'cannot be cut into 4 slices'
}

run_tests
