#!/usr/bin/env bash
# --grad, --steps, and PopART's patterns on the cases from its own tests and on its known faults.
. "$(dirname "$0")/harness.sh"

# model SIGNATURE INITIALIZERS NODES: writes m.onnxtxt. gc. is short for PopART's domain.
model() {
    printf '<ir_version: 10, opset_import: ["" : %s, "ai.graphcore" : 1]>\ng %s %s {\n%s\n}\n' \
        "${OPSET:-18}" "$1" "${2:+<$2>}" "${3//gc./ai.graphcore.}" >m.onnxtxt
}

# gives LINE ARGUMENT...: the evaluator and the simulator both print the line.
gives() {
    local line=$1 target
    shift
    for target in reference gc200; do
        expect 0 --run m.onnxtxt --no-db --target $target "$@"
        has out "$line"
    done
}

# leaves "2 Add 1 Mul" ARGUMENT...: the rewritten model has exactly these ops.
leaves() {
    local wanted=$1
    shift
    expect 0 m.onnxtxt --no-db "$@"
    same "$(sed -nE '/^\{/,$ s/^[^=]* = (ai\.graphcore\.)?([A-Z][A-Za-z0-9]*).*/\2/p' out |
        sort | uniq -c | xargs)" "$wanted"
}

# ---- The options

test_outputs_follow_the_models_own_in_the_order_of_wrt() {
    model '() => (float[2] y)' 'float[2] a = {1, 2}, float b = {3}, float unused = {1}' 'y = Mul(a, b)'
    expect 0 --run m.onnxtxt --no-db --grad y --wrt b,a
    same "$(grep ' = ' out | xargs)" \
        'y = float32[2] {3, 6} Gradient___b = float32[] {3} Gradient___a = float32[2] {3, 3}'
    gives 'Gradient___unused = float32[] {0}' --grad y --wrt unused
}

test_the_loss_may_be_any_tensor() {
    model '() => (float y)' 'float a = {3}' 'square = Mul(a, a) y = Neg(a)'
    gives 'Gradient___a = float32[] {6}' --grad square
}

test_a_weight_that_is_a_parameter_has_a_gradient() {
    model '() => (float[3] y)' 'float[3] x = {1, 5, 6}, float top = {4}' 'y = Clip(x, , top)'
    gives 'Gradient___top = float32[] {2}' --grad y --wrt top
}

test_bad_requests_are_refused() {
    model '(float[2] x, int32[2] i) => (float[2] loss)' '' 'h = Exp(x) loss = Neg(h)'
    expect 2 m.onnxtxt --no-db --grad los --wrt x
    has err "did you mean 'loss'?"
    expect 2 m.onnxtxt --no-db --grad loss
    has err 'no float initializer'
    expect 2 m.onnxtxt --no-db --grad loss --wrt i
    has err "'i' is int32[2]"
    expect 2 m.onnxtxt --no-db --grad loss --wrt h
    has err 'neither an input nor an initializer'
    expect 2 m.onnxtxt --no-db --grad loss --wrt x,x
    has err "two outputs 'Gradient___x'"
    expect 2 m.onnxtxt --no-db --wrt x
    has err 'no effect without --grad'
    expect 2 m.onnxtxt --no-db --disable PowArg0GradOp
    has err mandatory
}

test_an_op_without_a_gradient_is_named() {
    model '(float[2] x, float[2] w) => (float[2] y)' '' '[odd] h = gc.Mystery(x) y = Mul(h, w)'
    sed -i 's/ {$/ <float[2] h> {/' m.onnxtxt
    expect 2 m.onnxtxt --no-db --grad y --wrt w
    has err "cannot be inferred for node 'odd' ("
    expect 2 m.onnxtxt --no-db --grad y --wrt x --disable protect_shapes
    has err "node 'odd' ("
    has err 'Mystery): it has no gradient'
    expect 0 m.onnxtxt --no-db --grad y --wrt w --disable protect_shapes
}

test_a_gradient_is_added_by_a_rule_file() {
    cat >cube.rules <<'EOF'
op Cube(x) [domain="ai.graphcore"] { => x * x * x }
op CubeGrad(g, x) { => grad(Cube(x), x, g) }
rule cube_grad [real, mandatory] { CubeGrad(g, x) => g * 3 * x * x }
EOF
    model '() => (float y)' 'float x = {2}' 'y = gc.Cube(x)'
    gives 'Gradient___x = float32[] {12}' --grad y --rules cube.rules --unchecked
    has out cube_grad
}

test_the_firing_is_recorded() {
    model '(float[2] a, float[2] b) => (float[2] y)' '' 'y = Pow(a, b)'
    expect 0 m.onnxtxt --grad y --wrt a -o out.onnx
    same "$(sqlite3 rules.db "select count from fired where rule = 'PowArg0GradOp'")" 1
}

test_dropout_masks_the_gradient_as_it_masked_the_result() {
    model '() => (float[6] y)' 'float[6] x = {1, 1, 1, 1, 1, 1}, float ratio = {0.5}, bool on = {1}' \
        'y = Dropout(x, ratio, on)'
    expect 0 --run m.onnxtxt --no-db --grad y
    has out "Gradient___x$(sed -n 's/^y//p' out)"
    grep -qE '^y = .*(0, 2|2, 0)' out
}

test_a_size_of_one_behind_a_name_is_summed_over() {
    model '(float[n] a, float[m] b) => (float[] y)' '' 'y = Add(a, b)'
    expect 0 m.onnxtxt --no-db --grad y --wrt a -o training.onnx
    expect 0 --run training.onnx --no-db --shape a=1 --shape b=3
    has out 'Gradient___a = float32[1] {3}'
    expect 0 --run training.onnx --no-db --shape a=2 --shape b=2
    has out 'Gradient___a = float32[2] {1, 1}'
}

test_an_old_opset_holds_the_gradient_of_any_batch() {
    OPSET=11 model '(float[2,n] x) => (float[] y)' 'int64[1] s = {-1}' 'f = Reshape(x, s) y = Exp(f)'
    expect 0 m.onnxtxt --no-db --grad y --wrt x -o training.onnx
    expect 0 --run training.onnx --no-db --target reference --shape x=2,0
    has out 'Gradient___x = float32[2,0] {}'
    expect 0 --run training.onnx --no-db --shape x=2,3
    has out 'Gradient___x = float32[2,3]'
}

test_without_rules_the_file_is_still_standard() {
    model '() => (float[2] y)' 'float[2] x = {-1e-10, -2}' 'e = Selu(x) y = Mul(e, e)'
    expect 0 m.onnxtxt --no-db --grad y --level none -o training.onnxtxt
    lacks training.onnxtxt '= ai.graphcore'
    expect 0 --run training.onnxtxt --no-db
    has out 'Gradient___x = float32[2] {-6.1818'
}

test_what_a_definition_computes_is_written_as_standard_ops() {
    echo 'op Both(x) [domain="ai.graphcore"] { => Log1p(x) * Expm1(x) }' >both.rules
    model '() => (float[2] y)' 'float[2] x = {1e-10, 1}' 'y = gc.Both(x)'
    expect 0 m.onnxtxt --no-db --grad y --rules both.rules -o training.onnxtxt
    lacks training.onnxtxt 'graphcore.Log1p'
    lacks training.onnxtxt 'graphcore.Expm1'
    expect 0 --run training.onnxtxt --no-db --rules both.rules
    grep -qE 'Gradient___x = .*\{2(\.0*.)?e-10, 2\.7433' out || fail "$(cat out)"
}

test_steps_carry_outputs_back() {
    model '(float count) => (float next)' 'float count = {1}' 'next = Add(count, count)'
    gives 'step 4' --steps 4 --carry next=count
    has out 'next = float32[] {16}'
    expect 2 --run m.onnxtxt --no-db --steps 2 --carry next=nothing
}

test_the_example_learns() {
    expect 0 --run "$ROOT/examples/train.onnxtxt" --no-db --grad loss --wrt w1,b1,w2,b2 --sgd 0.2 \
        --steps 100
    awk '/^step 1 / { first = $5 } /^step 100 / { last = $5 }
         END { exit !(first > 0.5 && last > 0 && last < 0.001) }' out
}

# ---- Values

test_case_1_and_5_reshape_and_reverse() {
    model '() => (float[2,2] y)' \
        'float[1,4] x = {0, 0, 0, 0}, int64[2] s = {-1, 2}, float[2,2] g = {1, 2, 3, 4}' \
        'r = Reshape(x, s) f = gc.Reverse<dimensions = [1]>(r) y = Mul(f, g)'
    gives 'Gradient___x = float32[1,4] {2, 1, 4, 3}' --grad y --wrt x
    has out ReshapeGradOp
    has out ReverseGradOp
}

test_case_6_reduce_sum_square() {
    model '() => (float[2] y)' 'float[2,2] x = {1, 2, 3, 4}, int64[1] a = {1}, float[2] g = {1, 10}' \
        's = ReduceSumSquare<keepdims = 0>(x, a) y = Mul(s, g)'
    gives 'Gradient___x = float32[2,2] {2, 4, 60, 80}' --grad y --wrt x
    has out ReduceSumSquareGradOp
}

test_case_7_pow_broadcasts() {
    local type
    for type in float:float32 float16:float16; do
        model "() => (${type%:*}[] y)" \
            'float[2,1,2] a = {1, 2, 1, 1}, float[3,1] b = {1, 2, 3}' \
            "p = Cast<to = $([[ $type == float16* ]] && echo 10 || echo 1)>(a)
             q = CastLike(b, p) y = Pow(p, q)"
        gives 'Gradient___a = float32[2,1,2] {6, 17, 6, 6}' --grad y --wrt a,b
        # ln 2 times 2, 4 and 8.
        grep -qE 'Gradient___b = float32\[3,1\] \{1\.38[0-9]*, 2\.77[0-9]*, 5\.54[0-9]*\}' out
    done
}

test_case_8_pow_corners() {
    local a b for_a for_b
    while read -r a b for_a for_b; do
        model '() => (float y)' "float a = {$a}, float b = {$b}" 'y = Pow(a, b)'
        gives "Gradient___a = " --grad y --wrt a,b
        grep -qE "^Gradient___a = float32\[\] \{$for_a\}" out || fail "$a, $b: $(cat out)"
        grep -qE "^Gradient___b = float32\[\] \{$for_b\}" out || fail "$a, $b: $(cat out)"
    done <<'EOF'
0 0 0 0
0 0.5 inf 0
0 1 1 0
0 2 0 0
0 -2 -inf -inf
0 nan nan nan
0.5 2 1 -0.17328[67][0-9]*
0.5 inf nan -?0
-0.5 2 -1 nan
-0.5 0.5 nan nan
inf -2 -?0 nan
nan 0 0 nan
nan 1 1 nan
EOF
}

# unary OP X GRADIENT [TYPE]: the gradient of one op at one point starts with these digits.
unary() {
    model "() => (${4:-float} y)" "float x = {$2}" \
        "t = Cast<to = $([[ $4 ]] && echo 10 || echo 1)>(x) y = $1"
    gives "Gradient___x = float32[] {$3" --grad y --wrt x
}

test_case_10_unary_expansions() {
    unary 'Reciprocal(t)' 2 '-0.25}'
    unary 'gc.Expm1(t)' 1 2.71828
    unary 'gc.Log1p(t)' 1 '0.5}'
    model '(float[2] g, float[2] x) => (float[2] y)' '' 'y = gc.ReciprocalGrad(g, x)'
    leaves '2 Mul 1 Neg 1 Reciprocal' --level minimal
    model '(float[2] g, float[2] x) => (float[2] y)' '' 'y = gc.Expm1Grad(g, x)'
    leaves '1 Exp 1 Mul' --level minimal
    model '(float[2] g, float[2] x) => (float[2] y)' '' 'y = gc.Log1pGrad(g, x)'
    leaves '1 Add 1 Div' --level minimal
}

test_case_11_binary_expansions() {
    model '(float[3,2] g, float[3,2] a, float[2] b) => (float[2] y)' '' 'y = gc.SubArg1Grad(g, a, b)'
    leaves '1 Neg 1 ReduceSum' --only SubtractArg1GradOp
    model '() => (float[2] y)' 'float[2] a = {1, 0}, float[2] b = {1, 2}' 'y = gc.Atan2(a, b)'
    gives 'Gradient___a = float32[2] {0.5, 0.5}' --grad y
    has out 'Gradient___b = float32[2] {-0.5, -0}'
    expect 0 m.onnxtxt --no-db --grad y --level minimal
    same "$(grep -c '= Add' out)" 1
}

test_fault_2_a_reversing_slice() {
    model '() => (float[3] y)' \
        'float[3] x = {0, 0, 0}, float[3] g = {1, 2, 3}, int64[1] back = {-1}, int64[1] end = {-9}' \
        'r = Slice(x, back, end, back, back) y = Mul(r, g)'
    gives 'Gradient___x = float32[3] {3, 2, 1}' --grad y --wrt x
}

test_fault_3_constants_in_float16() {
    unary 'gc.Log1p(t)' 1 '0.5}' float16
    unary 'gc.Expm1(t)' 1 2.718 float16
}

test_fault_12_a_large_exponent_in_float16() {
    unary 'Pow(t, n) k = Constant<value_float = 4096.0>() n = CastLike(k, t)' -1 '-4096}' float16
}

test_fault_13_nothing_overflows_needlessly() {
    local big='k = Constant<value_float = 300.0>() n = CastLike(k, t)'
    unary "Div(n, t) $big" 300 -0.00333 float16
    unary "gc.Atan2(t, n) $big" 300 0.00166 float16
    unary 'gc.Expm1(t)' -20 2.06115
    model '(float x) => (float y)' 'float x = {89}' 'y = Cosh(x)'
    gives 'y = float32[] {2.2448'
    has out CoshOp
}

# ---- Simplifications

test_case_12_identities() {
    model '(float[2] t0) => (float[2] t2, float[2] t6)' '' 't1 = Identity(t0) t2 = Identity(t1)
        t3 = Identity(t2) t4 = Identity(t3) t5 = Identity(t4) t6 = Identity(t5)'
    leaves '2 Identity' --only PostNRepl
    same "$(grep -cE '\bt[1345]\b' out)" 0
}

test_case_13_zero_pad() {
    model '(float[2] a, float[2] b) => (float[2] y)' 'int64[2] p = {0, 0}' \
        's = Add(a, b) padded = Pad(s, p) y = Identity(padded)'
    leaves '1 Add 1 Identity' --only PreUniRepl
    leaves '1 Add 1 Identity' --only OpToIdentity
    model '(float[2] a) => (float[2] y)' 'int64[2] p = {0, 0}' 'y = Pad(a, p)'
    leaves '1 Identity' --only PreUniRepl
}

test_case_14_small_rewrites() {
    model '(float[2] x) => (float[2] y)' '' 'y = gc.Scale<scale = 1.0>(x)'
    leaves '1 Identity' --only OpToIdentity
    model '(float[2,1,2] x, int32[1] i) => (float[2,1,2] y)' '' 'y = Gather<axis = 1>(x, i)'
    leaves '1 Identity' --only OpToIdentity
    model '(float[2] x) => (float[2] y)' '' 'y = gc.Scale<scale = -1.0>(x)'
    leaves '1 Neg' --only NegativeOneScale --verify
    model '(float[2,2] a, float[2,2] b) => (float[2,2] y)' '' 'y = Sum(a, b)'
    leaves '1 Add' --only SumToAdd --verify
    model '(float[6] x) => (float[1] a, float[2] b, float[3] c)' 'int64[3] s = {1, 2, 3}' \
        'a, b, c = Split(x, s)'
    leaves '3 Slice' --only SplitOp --verify
}

test_case_15_pad_sum() {
    model '(float[2,2,2] a, float[2,2,2] b) => (float[2,4,2] y)' \
        'int64[6] p = {0, 0, 0, 0, 2, 0}, int64[6] q = {0, 2, 0, 0, 0, 0}' \
        'u = Pad(a, p) v = Pad(b, q) y = Sum(u, v)'
    leaves '1 Concat' --only PadSum --verify
    model '(float[2] a, float[2] b, float[2] c) => (float[10] y)' \
        'int64[2] p = {2, 6}, int64[2] q = {4, 4}, int64[2] r = {6, 2}' \
        'u = Pad(a, p) v = Pad(b, q) w = Pad(c, r) y = Sum(u, v, w)'
    leaves '1 Concat 1 Pad' --verify
    model '(float[2,1,2] a, float[2,2,2] b, float[2,3,2] c, float[2,4,2] d) => (float[2,20,2] y)' \
        'int64[1] k = {1}, int64[2] p = {17, 2}, int64[2] q = {8, 10}, int64[2] r = {10, 7},
         int64[2] s = {3, 13}' \
        't = Pad(a, p, , k) u = Pad(b, q, , k) v = Pad(c, r, , k) w = Pad(d, s, , k)
         y = Sum(t, u, v, w)'
    expect 0 m.onnxtxt --no-db --only PadSum --verify
    has out Concat
}

test_case_16_transpose_pairs() {
    model '(float[10,20] x) => (float[10,20] y)' '' 't = Transpose(x) y = Transpose(t)'
    leaves '1 Identity' --verify
    model '(float[10,20] x) => (float[1,40,5] y)' 'int64[3] s = {1, 5, 40}' \
        't = Transpose(x) r = Reshape(t, s) y = Transpose<perm = [0, 2, 1]>(r)'
    leaves '1 Reshape 2 Transpose' --verify
    # PopART keeps both of these.
    model '(float[10,20,30] x) => (float[30,20,10] y)' '' \
        't = Transpose<perm = [0, 2, 1]>(x) y = Transpose<perm = [1, 2, 0]>(t)'
    leaves '1 Transpose' --verify
}

test_case_17_view_simplify() {
    local first second
    for first in 'Identity(x)' 'Reshape(x, s)'; do
        model '(float[10,20] x) => (float[20,10] y)' 'int64[3] s = {1, 10, 20}, int64[2] t = {20, 10}' \
            "h = $first y = Reshape(h, t)"
        leaves '1 Reshape' --verify
    done
    for second in '1 Reshape:Reshape(x, s)' '1 Identity:Identity(x)'; do
        model '(float[10,20] x) => (float[] y)' 'int64[3] s = {1, 10, 20}' \
            "h = ${second#*:} y = Identity(h)"
        leaves "${second%:*}" --verify
    done
}

test_case_18_matmul_folding() {
    model '(float[2,384,1024] a, float[1024,1024] b) => (float[2,384,1024] y)' '' 'y = MatMul(a, b)'
    expect 0 m.onnxtxt --no-db --grad y --wrt a,b --enable MatMulOp
    same "$(grep -cE '= (MatMul|Gemm)' out)" 3
    lacks out ReduceSum
    has out '{768, 1024}'
    model '() => (float[2,1,1] y)' 'float[2,1,2] a = {1, 2, 3, 4}, float[2,1] b = {5, 6}' \
        'y = MatMul(a, b)'
    gives 'Gradient___b = float32[2,1] {4, 6}' --grad y
    has out 'Gradient___a = float32[2,1,2] {5, 6, 5, 6}'
}

# PopART's own differentiable ops, against the evaluator with no rule at all.
test_graphcore_ops_have_gradients() {
    local node
    for node in 'gc.Scale<scale = 3.0>(x)' 'gc.Gelu(x)' 'gc.GeluErf(x)' 'gc.Swish(x)' 'gc.Fmod(x, c)' \
        'gc.Subsample<strides = [1, 2]>(x)' 'gc.L1(x)' 'gc.IdentityLoss(x)' 'gc.NearbyInt(x)' \
        'gc.Nll(x, label)' 'gc.GroupNormalization<num_groups = 1>(x, c, c)' 'gc.Detach(x)'; do
        model '() => (float[] y)' \
            'float[1,3] x = {0.5, 2.25, 3}, float[3] c = {2, -1, 4}, int32[1] label = {1}' "y = $node"
        expect 0 m.onnxtxt --no-db --grad y --wrt x --level none -o plain.onnx
        expect 0 m.onnxtxt --no-db --grad y --wrt x -o rewritten.onnx
        expect 0 --diff plain.onnx rewritten.onnx
        expect 0 --run m.onnxtxt --no-db --grad y --wrt x
    done
}

test_softmax_and_nll_gradients_fuse() {
    model '() => (float y)' 'float[1,2] x = {0, -200}, int32[1] label = {1}' \
        'p = Softmax(x) y = gc.Nll(p, label)'
    gives 'Gradient___x = float32[1,2] {1, -1}' --grad y
    has out SoftmaxGradDirect
    gives 'Gradient___x = float32[1,2] {1, -1}' --grad y --enable NlllWithSoftmaxGradDirect
    has out NlllWithSoftmaxGradDirect
}

test_fault_1_a_reduction_that_keeps_the_shape() {
    model '(float[2,1] x) => (float[2,1] y)' 'float[2,1] x = {-3, 2}, int64[1] a = {1}' \
        'y = ReduceSumSquare(x, a)'
    gives 'y = float32[2,1] {9, 4}'
}

test_fault_4_an_integer_scalar() {
    model '(int32[1] x) => (int32[1] y)' 'int32[1] x = {1}' \
        'y = gc.BinaryConstScalar<op = "Mul", value = 2.0, scalar_in_index = 1>(x)'
    gives 'y = int32[1] {2}'
    has out DecomposeBinaryConstScalar
}

test_fault_14_a_pad_with_another_reader_stays() {
    model '(float[2] a, float[2] b) => (float[4] y, float[4] z)' \
        'int64[2] p = {0, 2}, int64[2] q = {2, 0}' \
        'u = Pad(a, p) v = Pad(b, q) y = Add(u, v) z = Relu(u)'
    leaves '1 Concat 1 Pad 1 Relu' --only PadSum --verify
}

test_fault_15_pads_that_broadcast_or_crop_stay() {
    model '(float[1,2] a, float[3,2] b) => (float[3,4] y)' \
        'int64[4] p = {0, 0, 0, 2}, int64[4] q = {0, 2, 0, 0}' \
        'u = Pad(a, p) v = Pad(b, q) y = Add(u, v)'
    leaves '1 Add 2 Pad' --only PadSum
    model '(float[2] a, float[2] b) => (float[3] y)' 'int64[2] p = {-1, 2}, int64[2] q = {1, 0}' \
        'u = Pad(a, p) v = Pad(b, q) y = Add(u, v)'
    leaves '1 Add 2 Pad' --only PadSum
}

test_fault_17_an_appended_axis_between_transposes() {
    model '(float[10,20] x) => (float[10,20,1] y)' 'int64[3] s = {20, 10, 1}' \
        't = Transpose(x) r = Reshape(t, s) y = Transpose<perm = [1, 0, 2]>(r)'
    leaves '1 Reshape' --only TransposeToIdentityOrReshapePattern --verify
}

test_fault_22_a_scale_near_minus_one() {
    model '(float x) => (float y)' 'float x = {1}' 'y = gc.Scale<scale = -0.99999994>(x)'
    gives 'y = float32[] {-0.99999994}'
}

test_a_gradient_that_cancels_is_verified_in_float64() {
    local inputs='(float[4,6,8] q, float[4,6,8] x, float[4,6,6] t, float[8] b) => (float loss)'
    local nodes='k = Add(x, b) kt = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, kt) p = Softmax(s)
        m = Mul(p, t) total = ReduceSum<keepdims = 0>(m)'
    model "$inputs" '' "$nodes loss = Identity(total)"
    expect 0 --no-db m.onnxtxt --grad loss --wrt b --verify -o right.onnx
    has out 'in float64'
    # This gradient is wrong by less than the rounding errors.
    model "$inputs" 'float c = {1e-9}' "$nodes u = ReduceSum<keepdims = 0>(b) v = Mul(u, c) loss = Add(total, v)"
    expect 0 --no-db m.onnxtxt --grad loss --wrt b --level minimal -o wrong.onnx
    expect 1 --no-db --diff right.onnx wrong.onnx
    has out Gradient___b
}

test_the_gradient_of_one_picked_row_is_padded() {
    local index
    for index in 1 -2; do
        model '() => (float[2] y)' "float[2,3] x = {1, 2, 3, 4, 5, 6}, int64 i = {$index}" \
            'r = Gather<axis = 1>(x, i) y = Mul(r, r)'
        gives 'Gradient___x = float32[2,3] {0, 4, 0, 0, 10, 0}' --grad y
    done
    OPSET=13 model '(float[2,3] x) => (float[2] y)' 'int64 i = {1}' 'r = Gather<axis = 1>(x, i) y = Sin(r)'
    expect 0 --no-db m.onnxtxt --grad y --wrt x
    has out '= Pad'
}

# Every name in the table of docs/gradients.md that is not left out selects a rule.
test_the_patterns_are_known_by_name() {
    local names
    names=$(sed -n '/^## PopART/,/^### Left out/p' "$ROOT/docs/gradients.md" | grep '^| `' |
        cut -d '|' -f 2 | grep -oE '[A-Za-z0-9]+')
    same "$(wc -l <<<"$names")" 52
    expect 0 --list --no-db --only "$(paste -sd , <<<"$names")"
}

run_tests
