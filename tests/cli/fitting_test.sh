#!/usr/bin/env bash
# Gradient accumulation, recomputation, and the remedies for an overflow.
source "$(dirname "$0")/harness.sh"

HEADER='<ir_version: 10, opset_import: ["" : 18]>'

# chain LAYERS TYPE BATCH WIDTH [LAST NODES]: layers that share the weight w, in m.onnxtxt.
chain() {
    {
        echo "$HEADER g ($2[$3,$4] t0, $2[$4,$4] w) => ($2 loss) {"
        for ((i = 0; i < $1; i++)); do
            echo "p$i = MatMul(t$i, w) t$((i + 1)) = Tanh(p$i)"
        done
        echo "${5:-loss = ReduceMean <keepdims = 0> (t$1)} }"
    } >m.onnxtxt
}

# figure NAME: a number of the JSON report in `out`.
figure() {
    sqlite3 :memory: "select cast(readfile('out') as text) ->> '$1'"
}

estimate() {
    expect "${STATUS:-0}" --no-db --run m.onnxtxt --estimate --format json --grad loss --wrt w "$@"
}

# agree TOLERANCE: the tensors in the folders `whole` and `parts` differ by at most that share of the
# largest in their tensor, or of a thousandth of the largest of all.
agree() {
    python3 - "$1" <<'EOF'
import array, pathlib, sys

def read(folder):
    tensors = []
    for path in sorted(pathlib.Path(folder).glob("*.pb")):
        data = path.read_bytes()
        count, at = 1, 0
        while data[at] == 8:  # A size, which takes one or two bytes here.
            low, high = data[at + 1 : at + 3]
            count, at = (count * low, at + 2) if low < 128 else (count * (low - 128 + 128 * high), at + 3)
        tensors.append(array.array("f", data[-4 * count:]))
    return tensors

wanted, got = read("whole"), read("parts")
assert len(wanted) == len(got) > 1
floor = max(abs(x) for tensor in wanted for x in tensor) / 1000
assert floor > 0
for index, (a, b) in enumerate(zip(wanted, got)):
    limit = float(sys.argv[1]) * max(floor, *map(abs, a))
    assert all(abs(x - y) <= limit for x, y in zip(a, b)), (index, a, b)
EOF
}

# keeps_gradients WEIGHTS OPTIONS...: each of OPTIONS gives the outputs that m.onnxtxt has without.
keeps_gradients() {
    local run=(--no-db --run m.onnxtxt --grad loss --wrt "$1" --sgd 0.5) options
    shift
    expect 0 "${run[@]}" --target reference --outputs whole
    for options in "$@"; do
        # shellcheck disable=SC2086
        expect 0 "${run[@]}" $options --outputs parts
        agree 1e-3 || fail "with $options"
    done
}

test_a_transformer_with_dropout_keeps_its_gradients() {
    local weights
    weights=$("$ROOT/tests/support/make_bert.py" m.onnxtxt --layers 2 --width 8 --heads 2 --batch 5 \
        --tokens 4 --vocabulary 11 --dropout 0.25 --dtype float)
    keeps_gradients "$weights" "--serialize-batch 3" "--recompute" "--ipus 3" \
        "--serialize-batch 2 --recompute --ipus 2"
    lacks err warning
}

test_a_residual_network_keeps_its_gradients() {
    cat >m.onnxtxt <<EOF
$HEADER g (float[4,2,4,4] x, float[2,2,3,3] w, float[2,2,1,1] v) => (float loss) {
  a = Conv <pads = [1, 1, 1, 1]> (x, w) b = Elu(a) c = Conv(b, v) d = Add(c, x) e = Tanh(d)
  f = Conv <pads = [1, 1, 1, 1]> (e, w) h = Sin(f) i = Add(h, e)
  p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (i) r = Flatten(p)
  loss = ReduceSumSquare <keepdims = 0> (r)
}
EOF
    keeps_gradients w,v "--serialize-batch 4 --recompute --ipus 2"
    lacks err warning
}

test_a_recurrence_is_sliced() {
    echo "$HEADER g (float[5,3,2] x, float[2,6,2] w, float[2,6,2] r) => (float loss) {
      t = Transpose <perm = [1, 0, 2]> (x) y = GRU <hidden_size = 2, direction = \"bidirectional\"> (t, w, r)
      loss = ReduceSumSquare <keepdims = 0> (y) }" >m.onnxtxt
    keeps_gradients w,r "--serialize-batch 2 --recompute --ipus 2" "--serialize-batch 3"
    lacks err warning
}

test_a_recurrence_joins_the_products_for_its_weights() {
    local type rule
    while read -r type rule; do
        echo "$HEADER g ($type[12,1,8] x, float[1,32,8] w, float[1,32,8] r) => (float loss)
          <$type k = {0}> { u = CastLike(w, k) v = CastLike(r, k) y = LSTM <hidden_size = 8> (x, u, v)
          f = Cast <to = 1> (y) loss = ReduceSum <keepdims = 0> (f) }" >m.onnxtxt
        expect 0 --no-db m.onnxtxt --grad loss --wrt w,r --level minimal -o plain.onnx
        expect 0 --no-db --run plain.onnx --target reference --outputs whole
        expect 0 --no-db --run m.onnxtxt --grad loss --wrt w,r --outputs parts
        has out "$rule"
        agree "$([[ $type == float ]] && echo 1e-5 || echo 5e-3)"
    done <<<$'float join_thin_products\nfloat16 join_wide_products'
}

# So little memory makes the products work in stripes, and some rows at a time.
test_products_in_little_memory_are_right() {
    echo "$HEADER g (float16[100,90] x, float16[90,120] w) => (float loss, float[100,120] y) {
      p = MatMul(x, w) y = Cast <to = 1> (p) loss = ReduceSum <keepdims = 0> (y) }" >m.onnxtxt
    local run=(--no-db --run m.onnxtxt --grad loss --wrt w)
    expect 0 "${run[@]}" --target reference --outputs whole
    expect 0 "${run[@]}" --recompute --available-memory 0.00004 --outputs parts --dump program
    has out "write back"
    rm {whole,parts}/output_2.pb
    agree 1e-3
}

test_a_large_operand_is_reduced_and_gathered_by_rows() {
    echo "$HEADER g (float[1001,1] a, float[1,10100] b, int64[1001,2] i) => (float[1001] y, float[1001,2] z)
      <int64[1] last = {1}> {
      p = Mul(a, b) y = ReduceMax <keepdims = 0> (p, last) z = GatherElements <axis = 1> (p, i) }" >m.onnxtxt
    expect 0 --no-db --run m.onnxtxt --target reference --outputs whole
    expect 0 --no-db --run m.onnxtxt --target gc2 --outputs parts --dump program
    (($(grep -c 'compute  gather' out) >= 4))
    agree 0
}

test_what_couples_the_batch_is_named_and_stays_right() {
    cat >m.onnxtxt <<EOF
$HEADER g (float[6,3] x, float[3,3] w) => (float loss) <float[3] k = {1, 2, 3}> {
  a = MatMul(x, w) n, m, v = BatchNormalization <training_mode = 1> (a, k, k, k, k)
  s = Sin(n) loss = ReduceMean <keepdims = 0> (s)
}
EOF
    keeps_gradients w "--serialize-batch 2"
    has err "saves no memory: node 'n' (BatchNormalization) needs the whole batch"
    chain 1 float 6 3 "loss = ReduceL2 <keepdims = 0> (t1)"
    keeps_gradients w "--serialize-batch 3"
    has err "saves no memory"
}

test_slices_need_the_memory_of_one() {
    chain 8 float16 512 32
    estimate
    local one
    one=$(figure total_bytes)
    chain 8 float16 4096 32
    estimate --serialize-batch 8
    (($(figure total_bytes) < one * 5 / 4)) || fail "$(figure total_bytes) bytes against $one"
}

# In float16, 2048 + 1 is 2048.
test_float16_gradients_are_summed_in_float32() {
    echo "$HEADER g (float16[5,1] x, float16[1] w) => (float16 loss) {
      y = Mul(x, w) loss = ReduceSum <keepdims = 0> (y) }" >m.onnxtxt
    mkdir in
    python3 -c 'import struct
for name, shape, values in ("x", "(5, 1)", (2048, 1, 1, 1, 1)), ("w", "(1,)", (0,)):
    header = ("{\x27descr\x27: \x27<f2\x27, \x27fortran_order\x27: False, \x27shape\x27: %s}" % shape).ljust(117) + "\n"
    open(f"in/{name}.npy", "wb").write(b"\x93NUMPY\1\0v\0" + header.encode() + struct.pack(f"<{len(values)}e", *values))'
    expect 0 --no-db --run m.onnxtxt --grad loss --wrt w --serialize-batch 5 --inputs in
    has out "Gradient___w = float16[1] {2052}"
}

test_a_constant_square_costs_no_pow_in_either_pass() {
    echo "$HEADER g (float16[4,2] w) => (float16 loss) <float16 two = {16384}> {
      p = Pow(w, two) s = Sin(p) loss = ReduceSum <keepdims = 0> (s) }" >m.onnxtxt
    expect 0 --no-db --run m.onnxtxt --grad loss --wrt w --estimate --dump program
    ! grep 'map.*Pow' out
}

test_float16_attention_costs_no_more_than_its_parts() {
    local t='float16[2,4,32,80]' header=${HEADER/18/23} parts
    echo "$header g ($t q, $t k, $t v) => ($t y) <float16 c = {12072}> { s = Transpose <perm = [0, 1, 3, 2]> (k)
      d = MatMul(q, s) e = Mul(d, c) p = Softmax(e) y = MatMul(p, v) }" >m.onnxtxt
    expect 0 --no-db --run m.onnxtxt --estimate --format json --only inplace
    parts=$(figure cycles)
    echo "$header g ($t q, $t k, $t v) => ($t y) { y = Attention(q, k, v) }" >m.onnxtxt
    expect 0 --no-db --run m.onnxtxt --estimate --format json
    (($(figure cycles) <= parts)) || fail "$(figure cycles) cycles against $parts"
}

test_float16_gelu_costs_about_the_chips_own_kernel() {
    echo "${HEADER/18/20} g (float16[1472,6000] x) => (float16[1472,6000] y) { y = Gelu(x) }" >m.onnxtxt
    expect 0 --no-db --run m.onnxtxt --estimate --format json
    (($(figure cycles) < 6000 * 20)) || fail "$(figure cycles) cycles"
}

test_a_plain_gemm_and_loss_have_gradient_ops_and_others_their_definitions() {
    local inputs='float16[4,3] x, float16[2,3] w, float16[2] c, float16[2] shares, int64[4] label' rule
    echo "$HEADER g ($inputs) => (float16 loss) {
      y = Gemm <transB = 1> (x, w, c) loss = SoftmaxCrossEntropyLoss(y, label) }" >m.onnxtxt
    estimate --wrt x,c
    for rule in GemmLhs GemmRhs GemmBias SoftmaxCrossEntropyLoss; do has out "${rule}GradOp"; done
    echo "$HEADER g ($inputs) => (float16 loss) {
      y = Gemm <transB = 1, alpha = 2.0> (x, w, c) loss = SoftmaxCrossEntropyLoss(y, label, shares) }" >m.onnxtxt
    estimate --wrt x,c
    for rule in GemmLhs GemmRhs GemmBias SoftmaxCrossEntropyLoss; do lacks out "${rule}GradOp"; done
}

test_recomputation_halves_a_deep_chain() {
    chain 64 float16 4096 32
    estimate
    local bytes cycles
    bytes=$(figure peak_tile_bytes) cycles=$(figure cycles)
    estimate --recompute
    (($(figure peak_tile_bytes) <= bytes / 2)) || fail "$(figure peak_tile_bytes) bytes against $bytes"
    (($(figure cycles) <= cycles * 3 / 2)) || fail "$(figure cycles) cycles against $cycles"
}

test_recomputation_follows_hints_and_outlasts_merging() {
    local hint=__recompute_output_in_backward_pass
    echo "$HEADER g (float[4,2] x, float[2,2] w) => (float loss) {
      a = MatMul(x, w) r = RandomUniformLike <$hint = 1> (a) b = Exp <$hint = 1> (a)
      c = Mul(b, r) d = Tanh(c) loss = ReduceSum <keepdims = 0> (d) }" >m.onnxtxt
    expect 0 --no-db m.onnxtxt --grad loss --wrt w --recompute -o once.onnxtxt
    expect 0 --no-db once.onnxtxt -o twice.onnxtxt
    same "$(grep -oE '= (Exp|Tanh|RandomUniform)' twice.onnxtxt | sort | xargs)" "= Exp = Exp = RandomUniform = Tanh"
    expect 2 --no-db m.onnxtxt --recompute
    has err "--recompute has no effect without --grad"
}

test_each_update_follows_its_gradient() {
    echo "$HEADER g (float[4,2] x, float[2,2] v, float[2,2] w) => (float loss) {
      a = MatMul(x, v) b = Sin(a) c = MatMul(b, w) loss = ReduceSumSquare <keepdims = 0> (c) }" >m.onnxtxt
    expect 0 --no-db m.onnxtxt --grad loss --wrt v,w --sgd 0.1 -o t.onnxtxt
    same "$(grep -oE 'Updated___. =|= Cos' t.onnxtxt | xargs)" "Updated___w = = Cos Updated___v ="
}

test_a_pipeline_keeps_the_activations_of_its_other_runs() {
    chain 16 float16 4096 32
    estimate --ipus 4
    (($(figure '$.chips[1].pipeline_tile_bytes') > $(figure '$.chips[1].peak_tile_bytes') * 5 / 4))
    estimate
    same "$(figure pipeline_tile_bytes)" "$(figure peak_tile_bytes)"
}

test_the_remedy_for_an_overflow_fits() {
    local i remedy
    {
        echo "$HEADER g (float[4096,4096] t0, float w) => (float loss) {"
        for i in 0 1 2 3 4 5; do echo "p$i = Mul(t$i, w) t$((i + 1)) = Tanh(p$i)"; done
        echo "loss = ReduceSum <keepdims = 0> (t6) }"
    } >m.onnxtxt
    STATUS=1 estimate --target gc2
    remedy=$(figure remedy)
    has err "It fits with $remedy:"
    # shellcheck disable=SC2086
    estimate --target gc2 $remedy
}

run_tests
