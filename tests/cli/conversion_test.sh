#!/usr/bin/env bash
# What changes a model's form as it is read or written: its opset, its interface, its functions and
# its tied weights. And the inputs on which --verify runs it.
. "$(dirname "$0")/harness.sh"
. "$ROOT/tests/cli/fixtures.sh"

# converts FROM TO SIGNATURE BODY TEXT: the result agrees with the original, and has the text.
converts() {
    model m.onnxtxt "$3" "$4" "$1"
    expect 0 m.onnxtxt -o out.onnxtxt --no-db --level none --verify --opset "$2"
    has out.onnxtxt "\"\" : $2"
    has out.onnxtxt "$5"
}

# refuses FROM TO SIGNATURE BODY MESSAGE
refuses() {
    model m.onnxtxt "$3" "$4" "$1"
    expect 2 m.onnxtxt -o refused.onnx --no-db --level none --opset "$2"
    has err "$5"
}

test_an_opset_is_lowered() {
    converts 20 11 '(float[N,4] x, float[4] g) => (float[N,4] y)' 't = Gelu(x) y = LayerNormalization(t, g)' Erf
    has out.onnxtxt 'ir_version: 6'
    converts 18 13 '(float[N,M,2] x) => (int64[1] y)' 'y = Shape<start = 1, end = -1>(x)' Slice
    converts 29 18 '(float[N,2,3] x, float[3,4] w) => (float[N,2,4] y)' 'y = Gemm(x, w)' Flatten
    converts 28 18 '(int8[8] a, int8[8] b) => (int8[8] y)' 'y = BitShift<direction = "RIGHT">(a, b)' BitwiseXor
    converts 29 18 '(float[8] x) => (float[8] y)' 'y = Expm1(x)' Tanh
}

test_what_an_older_opset_cannot_say_is_refused() {
    refuses 21 19 '(int4[2] x, float s) => (float[2] y)' 'y = DequantizeLinear(x, s)' 'int4 needs opset 21'
    refuses 18 13 '(float[N] x) => (float[] y, float[] z)' 'y, z = Split<num_outputs = 2>(x)' '(Split) cannot be written'
    refuses 18 6 '(float[2] x) => (float[2] y)' 'y = Neg(x)' 'from 7 to 29'
}

test_a_later_type_of_a_second_input_is_not_written() {
    converts 21 18 '(uint8[2,2] x, float16 s, uint8 z) => (uint8[2,2] y)' 'y = QLinearMatMul(x, s, z, x, s, z, s, z)' '= MatMul'
    converts 23 21 '(float[2] x, float16 s) => (uint8[2] y)' 'y = QuantizeLinear(x, s)' Div
    refuses 15 14 '(float[2] x, bfloat16 e) => (float[2] y)' 'y = Pow(x, e)' 'second input needs opset 15'
}

test_a_kernel_that_an_older_opset_needs_is_warned_of() {
    converts 14 13 '(bool[3,3] x) => (bool[3,3] y)' 'y = Trilu(x)' And
    lacks err warning
    converts 18 17 '(double[2] x) => (double[2] y)' 'y = Mish(x)' Softplus
    has err 'none in opset 17, where it needs Softplus of float64[2]'
}

test_a_change_of_meaning_is_carried_across() {
    converts 12 13 '(float[N,1,3,4] x) => (float[] y)' 'a = Squeeze(x) y = LogSoftmax<axis = 1>(a)' Flatten
    converts 10 16 '(float[1,1,4,4] x, float[2,4] r) => (float[] y) <int64[2] i = {0, 0}>' \
        'y = RoiAlign(x, r, i)' output_half_pixel
    converts 17 29 '() => (float[5] y) <int64 n = {5}>' 'y = HammingWindow(n)' Cos
    # Opset 23 broadcasts this mask over the keys, and opset 24 pads it.
    local attention='(float[1,1,2,2] x, float[2,1] m) => (float[1,1,2,2] y)'
    converts 23 24 "$attention" 'y = Attention(x, x, x, m)' MatMul
    converts 24 23 "$attention" 'y = Attention(x, x, x, m)' Gather
    converts 23 24 '(float[2] x) => (float[2] y) <float[2] big = {inf, 1000}>' \
        't = Cast<to = 18>(big) y = Cast<to = 1>(t) ' Sub
}

test_attention_is_fused_in_the_later_opsets() {
    model m.onnxtxt '(float[1,2,3,4] q, float[1,2,4,3] k, float[1,2,3,4] v) => (float[1,2,3,4] y)' \
        's = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)' 25
    expect 0 m.onnxtxt --no-db --verify
    has out '= Attention'
    lacks err warning
    expect 0 m.onnxtxt --no-db --opset 29
    has err 'loads no opset newer than 28'
}

test_rules_about_matrices_spare_a_batched_gemm() {
    model m.onnxtxt '(float[2,2,2] x) => (float[2,2,2] y) <float[2,2] w = {1, 2, 3, 4}, float[2] c = {1, 2}>' \
        't = Gemm(x, w) y = Add(t, c)' 29
    expect 0 m.onnxtxt --no-db --verify
    has out 't = Gemm (x, w)'
}

test_packed_types_are_computed_and_never_folded() {
    # The bytes hold 1, -2, 7 and -8.
    model m.onnxtxt '() => (float[4] y, float[2] z) <int4[4] w = {225, 135}, float s = {0.5}, float[2] v = {500, 0.3}>' \
        'y = DequantizeLinear(w, s) e = Cast<to = 17>(v) z = Cast<to = 1>(e)' 21
    model wanted.onnxtxt '() => (float[4] y, float[2] z) <float[4] y = {0.5, -1, 3.5, -4}, float[2] z = {448, 0.3125}>' '' 21
    expect 0 --diff m.onnxtxt wanted.onnxtxt --tolerance 0 --no-db
    expect 0 m.onnxtxt --no-db --verify
    has out DequantizeLinear
}

# runtime_model BODY: m.onnxtxt, in which t is x scaled twice.
runtime_model() {
    cat >m.onnxtxt <<END
<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
g (float[2,16] x, uint8[1,1,8] b, float[1] s, int8[16,1] w) => (float[] y) <float p = {0.9}, float q = {0.7}>
{ u = Mul(x, p) t = Mul(u, q) $1 }
END
    expect 0 m.onnxtxt --no-db --verify
}

test_an_op_that_rounds_its_input_is_a_step() {
    runtime_model 'y = com.microsoft.MatMulNBits<K = 16, N = 1, block_size = 16>(t, b, s)'
    same "$(grep -c '= Mul' out)" 1
    runtime_model 'y = com.microsoft.MatMulNBits<K = 16, N = 1, block_size = 16, accuracy_level = 4>(t, b, s)'
    same "$(grep -c '= Mul' out)" 2
    runtime_model 'y = com.microsoft.DynamicQuantizeMatMul(t, w, s)'
    same "$(grep -c '= Mul' out)" 2
}

test_a_rule_cannot_bring_in_an_op_of_onnxruntime() {
    echo 'rule own { RMSNormalization(x, g) => SimplifiedLayerNormalization(x, g) }' >r.rules
    model m.onnxtxt '(float[2,4] x, float[4] g) => (float[2,4] y)' 'y = RMSNormalization(x, g)' 23
    expect 0 m.onnxtxt --no-db --rules r.rules --unchecked
    has out RMSNormalization
}

test_an_op_of_yours_may_keep_a_name_that_onnx_took_later() {
    echo 'op Swish(x) [domain="mine"] { => x * Sigmoid(x) } rule own { x * Sigmoid(x) => Swish(x) }' >r.rules
    model m.onnxtxt '(float[4] x) => (float[4] y)' 's = Sigmoid(x) y = Mul(x, s)'
    expect 0 m.onnxtxt --no-db --rules r.rules --unchecked
    has out mine.Swish
}

# ---- The interface

test_single_sizes_are_fixed() {
    model m.onnxtxt '(float[N,3,?,?] x, float[N] u) => (float[N,3,?,?] y)' 'y = Neg(x)'
    expect 0 m.onnxtxt --no-db --shape x=1,3,H,-1
    has out '(float[1,3,H,?] x, float[1] u) => (float[1,3,H,?] y)'
    expect 0 m.onnxtxt --no-db --shape N=2
    has out '(float[2,3,?,?] x, float[2] u)'
    expect 2 m.onnxtxt --no-db --shape N=2 --shape u=3
    has err 'cannot be'
    expect 2 m.onnxtxt --no-db --shape x=1,C,H,W
    has err 'cannot be float32[1,C,H,W]'
    expect 2 m.onnxtxt --no-db --shape N=2,3
    has err "the dimension 'N' takes one number"
}

test_only_some_outputs_are_kept() {
    model m.onnxtxt '(float[N] x) => (float[N] first, float[N] second)' \
        't = Sin(x) first = Cos(t) second = Unknown(t)'
    expect 0 m.onnxtxt --no-db --keep first,t --verify
    has out '=> (float[N] first, float[N] t)'
    lacks out Unknown
    expect 2 m.onnxtxt --no-db --keep frist
    has err "did you mean 'first'?"
}

# mask_of NAME [INPUT NODE]: rewrites a model that subtracts the length of its keys from this length.
mask_of() {
    model m.onnxtxt "(float[past] old, float[new] x, float[\"$1\"] mask$2) => (float[?] y) <int64[1] zero = {0}>" \
        "keys = Concat<axis = 0>(old, x) n = Shape(keys) m = Shape(mask) d = Sub(m, n) e = Cast<to = 1>(d) $3
         y = Add(keys, e)"
    expect 0 m.onnxtxt --no-db --verify
}

test_a_sum_is_believed_only_where_exporters_state_it_truly() {
    mask_of 'past + new'
    lacks out Shape
    mask_of 'past + 1'
    has out Shape
    mask_of 'past + new' ', bool c' \
        'z = If(c) <then_branch = a () => (bool p) { p = Not(c) }, else_branch = b () => (bool q) { q = Not(c) }>'
    has out Shape
}

test_verify_finds_sizes_that_suit_the_model() {
    model m.onnxtxt '(float[N,1,L] x) => (float[N,1,?] y)' 't = Identity(x) y = MaxPool<kernel_shape = [100]>(t)'
    expect 0 m.onnxtxt --no-db --verify
    model m.onnxtxt '(float[past] old, float[new] x, float[total_length] mask) => (float[?] y)' \
        'keys = Concat<axis = 0>(old, x) t = Identity(mask) y = MatMul(keys, t)'
    expect 0 m.onnxtxt --no-db --verify
    model m.onnxtxt '(float[N,1,L] x) => (float[?] y)' 't = MaxPool<kernel_shape = [100]>(x) y = my.Blur(t)'
    sed -i 's/"" : /"my" : 1, &/' m.onnxtxt
    expect 2 m.onnxtxt --no-db --verify
    has err 'the op is not known'
}

test_a_float16_weight_does_not_loosen_the_tolerance() {
    local signature='(float[8] x) => (float[8] y) <float16 w = {15360}, float k = {1.001}>'
    model a.onnxtxt "$signature" 'v = Cast<to = 1>(w) y = Mul(x, v)'
    model b.onnxtxt "$signature" 'y = Mul(x, k)'
    expect 1 --diff a.onnxtxt b.onnxtxt --no-db
}

test_magnified_rounding_is_a_difference() {
    local signature='(float[64] x) => (float[64] y) <float big = {3000}>'
    model a.onnxtxt "$signature" 't = Add(x, big) y = Sub(t, big)'
    model b.onnxtxt "$signature" 'y = Identity(x)'
    expect 1 --diff a.onnxtxt b.onnxtxt --no-db
    expect 0 --diff a.onnxtxt b.onnxtxt --no-db --tolerance 1e-2
}

# ---- Functions

# calls BODY: m.onnxtxt calls a function with this body twice.
calls() {
    cat >m.onnxtxt <<END
<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
g (float[4] x) => (float[4] y) { t = local.F(x) y = local.F(t) }
<domain: "local", opset_import: ["" : 18, "local" : 1, "other" : 3]> F (a) => (b) { $1 }
END
}

test_functions_are_inlined_unless_that_is_declined() {
    calls 't = RandomNormalLike(a) b = Add(a, t)'
    expect 0 m.onnxtxt --no-db --verify
    lacks out 'local.F'
    lacks out 'F (a)'
    for option in '--level none' '--disable inline_functions'; do
        expect 0 m.onnxtxt --no-db $option
        has out 'local.F (x)'
        has out 'F (a)'
    done
}

test_an_inlined_node_keeps_the_version_of_its_domain() {
    calls 'b = other.G(a)'
    expect 0 m.onnxtxt --no-db
    has out '"other" : 3'
    has out 'y = other.G (t)'
}

test_a_function_that_cannot_be_inlined_stays() {
    calls 'b = local.F(a)'
    expect 0 m.onnxtxt --no-db
    has out 'y = local.F (t)'
}

test_a_function_stays_if_its_op_differs_in_the_models_opset() {
    for opset in 11 13; do
        calls 'b = Softmax <axis = 0> (a)'
        sed -i "3s/18/$opset/" m.onnxtxt
        expect 0 m.onnxtxt --no-db
        if ((opset == 11)); then has out 'y = local.F (t)'; else lacks out local.F; fi
        expect 0 m.onnxtxt --no-db --opset 19
        lacks out local.F
    done
}

test_a_function_stays_if_a_runtime_may_have_its_kernel() {
    for domain in ai.onnx.ml com.microsoft.nchwc; do
        calls 'b = Neg(a)'
        sed -i "s/local/$domain/g" m.onnxtxt
        expect 0 m.onnxtxt --no-db
        has out "y = $domain.F (t)"
    done
}

# ---- onnxruntime's ops

# on_constants NODE: rewrites a model whose one node reads only constants.
on_constants() {
    cat >m.onnxtxt <<END
<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
g () => (float[] y) <float[1,1,4] x = {1, 2, 3, 4}, float[1,1,1] w = {3}, float[1,1,1,4] past = {4, 3, 2, 1}>
{ y = com.microsoft.$1 }
END
    expect 0 m.onnxtxt --no-db
}

test_a_runtime_op_is_folded_only_where_its_kernel_agrees() {
    on_constants 'FusedConv <auto_pad = "SAME_UPPER", strides = [2]> (x, w)'
    lacks out '= com.microsoft'
    on_constants 'FusedConv <auto_pad = "SAME_UPPER", strides = [4]> (x, w)'
    has out '= com.microsoft'
    on_constants 'MultiHeadAttention <num_heads = 1> (x, x, x)'
    lacks out '= com.microsoft'
    on_constants 'MultiHeadAttention <num_heads = 1> (x, x, x, "", "", "", past, past)'
    has out '= com.microsoft'
}

# ---- Tied weights

# tied LAST: m.onnxtxt has a table and its transpose, whose last element is off by LAST.
tied() {
    model m.onnxtxt "(int64[N,3] ids) => (float[N,3,256] y) <$(awk -v last="$1" 'BEGIN {
        printf "float[256,64] table = {"; for (i = 0; i < 16384; i++) printf "%s%d", i ? "," : "", i
        printf "}, float[64,256] w = {"
        for (i = 0; i < 16384; i++) printf "%s%d", i ? "," : "", i % 256 * 64 + int(i / 256) + (i == 16383) * last
        printf "}" }')>" 'e = Gather(table, ids) h = Sin(e) y = MatMul(h, w)'
    expect 0 m.onnxtxt -o out.onnxtxt --no-db --verify
}

test_tied_weights_are_stored_once() {
    tied 0
    lacks out.onnxtxt table
    lacks out.onnxtxt '[256,64]'
    tied 1
    has out.onnxtxt table
}

run_tests
