#!/usr/bin/env bash
# --prove. Each way of reasoning has a pair that it proves, and near misses that it must not.
. "$(dirname "$0")/harness.sh"
. "$(dirname "$0")/fixtures.sh"

# first SIGNATURE BODY: the model that the following ones are held against. They take its signature
# unless $signature is changed.
first() {
    signature=$1
    write a.onnxtxt "$2"
}

write() {
    printf '<ir_version: 10, opset_import: ["" : %s, "my" : %s]>\ng %s {\n%s\n}\n' \
        "${opset:-20}" "${version:-1}" "$signature" "$2" >"$1"
}

# verdict STATUS TEXT BODY
verdict() {
    write b.onnxtxt "$3"
    expect "$1" --diff a.onnxtxt b.onnxtxt --prove --no-db || fail "for: $3"
    has out "$2" || fail "for: $3"
}

exact() { verdict 0 'equal bit for bit' "$1"; }
real() { verdict 0 'equal over the reals' "$1"; }
refuted() { verdict 1 'refuted: ' "$1"; }
unknown() { verdict 1 '# unknown: ' "$1"; }
unproved() { verdict 1 ' a.onnxtxt and b.onnxtxt ' "$1"; }

# float NAME VALUE, floats NAME SHAPE VALUES, ints NAME VALUES: Constant nodes.
float() { echo "$1 = Constant <value_float = $2> ()"; }
floats() { echo "$1 = Constant <value = float[$2] {$3}> ()"; }
ints() { echo "$1 = Constant <value_ints = [$2]> ()"; }

# ---- Views and sizes

test_views_compose_at_any_size() {
    first '(float[N,L,6] x) => (float[N,2,3,L] y)' "$(ints s 0,0,2,3) r = Reshape(x, s)
        t = Transpose <perm = [0,2,1,3]> (r) u = Transpose <perm = [0,1,3,2]> (t) y = Sin(u)"
    exact "$(ints s 0,0,2,3) e = Sin(x) r = Reshape(e, s) y = Transpose <perm = [0,2,3,1]> (r)"
    refuted "$(ints s 0,0,3,2) e = Sin(x) r = Reshape(e, s) y = Transpose <perm = [0,3,2,1]> (r)"
}

test_rows_are_stacked_and_unstacked() {
    local w
    w=$(floats w 2,2 1,2,3,4)
    first '(float[N,L,2] x) => (float[N,L,2] y)' "$w y = MatMul(x, w)"
    local rows="$w $(ints m -1,2) s = Shape(x) r = Reshape(x, m) p = Gemm(r, w)"
    exact "$rows y = Reshape <allowzero = 1> (p, s)"
    # Without allowzero, a length of 0 copies the 2.
    refuted "$rows y = Reshape(p, s)"
    has out 'against float32[0,2,2]'
}

test_a_size_may_not_be_fixed_on_the_way() {
    first '(float[N,2] x) => (float[N,2] y)' 'y = Sin(x)'
    refuted "$(ints k 3,2) s = Shape(x) r = Reshape(x, k) t = Sin(r) y = Reshape <allowzero = 1> (t, s)"
    has out 'only the first model runs'
    signature='(float[3,2] x) => (float[3,2] y)'
    refuted 'y = Sin(x)'
}

test_a_name_may_be_a_sum_of_names() {
    local inputs='float["P + L"] m, float[P] p, float[L] x'
    first "($inputs) => (int64[1] y)" 'j = Concat <axis = 0> (p, x) y = Shape(j)'
    exact 'y = Shape(m)'
    signature='(float["P + P"] m, float[P] p, float[L] x) => (int64[1] y)'
    unproved 'y = Shape(m)'
}

test_a_failure_that_no_run_finds_is_no_proof() {
    first '(float[N] x) => (float[N] y)' 't = my.Op(x) y = Sin(x) z = Add(t, y)'
    unknown 't = my.Op(x) s = Shape(t) e = Expand(x, s) y = Sin(e)'
    first '(float[N] x, float[M] z) => (float[N] y)' 't = my.Op(x) y = Add(t, x)'
    unknown "t = my.Op(x) $(ints i 0) g = Gather(z, i) $(floats c 1 1) j = Concat <axis = 0> (c, g)
        o = Gather(j, i) m = Mul(x, o) y = Add(t, m)"
    has out "node 'g' (Gather) of the second model may fail where the first model runs: it needs M to be at least 1"
}

test_slices_splits_and_sequences() {
    first '(float[N,4] x) => (float[N,4] y)' "$(ints z 0) $(ints h 2) $(ints e 9) $(ints k 1)
        a = Slice(x, z, h, k) b = Slice(x, h, e, k) y = Concat <axis = 1> (b, a)"
    exact 'a, b = Split <axis = 1, num_outputs = 2> (x) y = Concat <axis = 1> (b, a)'
    refuted 'a, b = Split <axis = 1, num_outputs = 2> (x) y = Concat <axis = 1> (a, b)'
    local parts='n = Constant <value_int = 2> () q = SplitToSequence <axis = 1> (x, n)
        i = Constant <value_int = 0> () j = Constant <value_int = -1> () a = SequenceAt(q, i) b = SequenceAt(q, j)'
    exact "$parts y = Concat <axis = 1> (b, a)"
    refuted "$parts y = Concat <axis = 1> (b, b)"
}

test_a_table_of_indices_is_a_view() {
    first '(float[N,2] x) => (float[N,4] y)' "$(ints k 2) $(ints e 1,2,2) $(ints s 0,4)
        u = Unsqueeze(x, k) w = Expand(u, e) y = Reshape(w, s)"
    exact "$(ints i 0,0,1,-1) y = Gather <axis = 1> (x, i)"
    refuted "$(ints i 0,1,0,1) y = Gather <axis = 1> (x, i)"
}

test_broadcasting_symbolic_sizes() {
    first '(float[N] x, float[M] z) => (float[K] y)' 'p = Add(x, z) s = Shape(p) e = Expand(x, s) y = Mul(e, p)'
    exact 'p = Add(z, x) y = Mul(x, p)'
    refuted 'p = Add(z, x) y = Mul(z, p)'
}

# With one row, the first model of each pair stretches x, which the fused op refuses to do.
test_an_op_is_stricter_than_its_definition() {
    local w
    w="$(floats w 2,2 1,2,3,4) $(floats c 3,2 1,2,3,4,5,6)"
    first '(float[N,2] x) => (float[3,2] y)' "$w p = MatMul(x, w) y = Add(p, c)"
    unproved "$w y = Gemm(x, w, c)"
    first '(float[3,2] x) => (float[3,2] y)' "$w p = MatMul(x, w) y = Add(p, c)"
    exact "$w y = Gemm(x, w, c)"
    first '(float[N,2] x) => (float[3,2] y)' "$w y = Gemm(x, w, c)"
    exact "$w a = Neg(x) b = Neg(a) y = Gemm(b, w, c)"
    first '(int8[N] x) => (float[3] y)' "$(floats s 3 1,2,3) f = Cast <to = 1> (x) y = Mul(f, s)"
    unproved "$(floats s 3 1,2,3) y = DequantizeLinear <axis = 0> (x, s)"
    # No node of the definition reads this bias, but it must fit all the same.
    first '(float[2,2] x, float[N] b) => (float[2,2] y)' 'y = MatMul(x, x)'
    unproved 'y = Gemm <beta = 0.0> (x, x, b)'
}

# stretched OP OPERANDS: OP runs if k is first expanded to q's batch, and not on k as it is.
stretched() {
    local wide="n = Shape <end = 1> (q) r = Shape <start = 1> (k) s = Concat <axis = 0> (n, r) e = Expand(k, s)"
    first "$signature" "$wide y = $1(${2//k/e})"
    exact "$wide y = $1(${2//k/e})"
    unproved "y = $1($2)"
}

test_a_definition_may_not_stretch_a_size_of_1() {
    local opset='23, "com.microsoft" : 1' heads='com.microsoft.MultiHeadAttention <num_heads = 2>'
    signature='(float[N,2,2,2] q, float[1,2,2,2] k) => (float[] y)'
    stretched Attention 'q, k, k'
    stretched Attention 'k, q, q'
    signature='(float[N,1,2,2] q, float[1,2,1] k) => (float[] y)'
    stretched RotaryEmbedding 'q, k, k'
    signature='(float[N,2,4] q, float[1,2,4] k, float[4] g) => (float[] y)'
    stretched "$heads" 'q, k, k'
    stretched com.microsoft.SkipLayerNormalization 'k, q, g'
    signature='(float[N,2,4] q, int32[1,2] k) => (float[] y)'
    stretched "$heads" 'q, q, q, "", k'
    signature='(float[N] q, float[1] k) => (float[] y)'
    stretched com.microsoft.BiasGelu 'q, k'
    signature='(int8[N] q, float[N] w, int8[1] k) => (float[] y)'
    stretched 'DequantizeLinear <axis = 0> ' 'q, w, k'
}

test_a_zero_point_is_for_a_whole_row() {
    first '(uint8[2,2] x, uint8[2,2] z) => (int32[2,2] y)' 'a = Cast <to = 6> (x)
        b = Cast <to = 6> (z) d = Sub(a, b) y = MatMul(d, a)'
    unknown 'y = MatMulInteger(x, x, z)'
}

test_rounding_beside_tiny_inputs_refutes_nothing() {
    local rows
    rows="$(floats w 8 1,2,3,4,5,6,7,8) e = Gather(w, i)"
    first '(int64[8] i, float[64] x) => (float[72] y)' "$rows $(float one 1.0) s = Sin(e) c = Cos(e)
        p = Mul(s, s) q = Mul(c, c) r = Add(p, q) d = Sub(r, one) y = Concat <axis = 0> (x, d)"
    unknown "$rows d = Sub(e, e) y = Concat <axis = 0> (x, d)"
    rows="$(floats v 8 1,2,3,4,5,6,7,8) w = Cast <to = 10> (v) e = Gather(w, i)"
    first '(int64[8] i, float16[64] x) => (float16[72] y)' "$rows one = Div(e, e) s = Sin(e) c = Cos(e)
        p = Mul(s, s) q = Mul(c, c) r = Add(p, q) d = Sub(r, one) y = Concat <axis = 0> (x, d)"
    unknown "$rows d = Sub(e, e) y = Concat <axis = 0> (x, d)"
}

test_sizes_of_0_and_1_are_tried() {
    first '(float[N] x) => (int64[1] y)' "$(ints o 1) s = Shape(x) y = Max(s, o)"
    refuted 'y = Shape(x)'
    first '(float[N,M] x) => (int64[1] y)' "$(ints o 1) n = Shape <end = 1> (x) m = Shape <start = 1> (x)
        k = Max(m, o) y = Mul(n, k)"
    refuted 'n = Shape <end = 1> (x) m = Shape <start = 1> (x) y = Mul(n, m)'
}

test_an_old_split_needs_equal_parts() {
    local swap='y = Concat <axis = 0> (b, a)' source
    for source in Sin my.Op; do
        first '(float[N] x) => (float[N] y)' "t = $source(x) a, b = Split <num_outputs = 2> (t) $swap"
        opset=13 unproved "t = $source(x) a, b = Split(t) $swap"
        opset=13 first "$signature" "t = $source(x) a, b = Split(t) $swap"
        opset=13 exact "t = $source(x) a, b = Split(t) $swap"
    done
}

test_an_old_max_does_not_broadcast() {
    first '(float[N] x, float[M] z) => (float[K] y)' 'y = Max(x, z)'
    opset=7 unproved 'y = Max(x, z)'
    opset=7 first "$signature" 'y = Max(x, z)'
    exact 'y = Max(z, x)'
}

# onnxruntime pools three cells with a window of four, and refuses to convolve them.
test_a_window_does_not_bound_its_image() {
    local conv pool='y = AveragePool <kernel_shape = [4]> (x)'
    conv="$(floats w 1,1,4 0.25,0.25,0.25,0.25) y = Conv(x, w)"
    first '(float[1,1,L] x) => (float[1,1,K] y)' "$pool"
    unknown "$conv"
    has out 'it needs L to be at least 4'
    first "$signature" "$conv"
    real "$pool"
    first "$signature" "$(ints p 0,0,1,0,0,1) q = Pad(x, p) y = AveragePool <kernel_shape = [4]> (q)"
    exact 'y = AveragePool <kernel_shape = [4], pads = [1,1], count_include_pad = 1> (x)'
    conv="$(floats w 1,1,2 1,2) y = ConvTranspose(x, w)"
    first "$signature" "$conv"
    unproved "${conv/y =/t =} $(ints z 0) $(ints k 2) g = Gather <axis = 2> (x, z) e = Slice(g, z, z, k)
        y = Concat <axis = 2> (t, e)"
}

test_what_a_concat_tells_of_sizes_is_an_assumption() {
    first '(float[N,M] x, float[K,J] z) => (int64[1] y)' 'c = Concat <axis = 0> (x, z) y = Shape <start = 1> (c)'
    exact 'y = Shape <start = 1> (x)'
    has out 'the operands of each Concat fit together'
}

# ---- Constants

test_each_step_of_a_sum_looks_up_its_own_row() {
    local sum='g = Gather(t, i) y = MatMul(g, w)'
    first '(int64[2] i) => (float[1] y)' "$(floats t 3 1,2,4) $(floats w 2,1 1,-1) $sum"
    unproved "$(floats t 3 5,-1,9) $(floats w 2,1 1,-1) $sum"
    real "$(floats t 3 2,4,8) $(floats w 2,1 0.5,-0.5) $sum"
}

test_a_scale_folds_into_weights() {
    first '(float[N,2] x) => (float[N,2] y)' "$(floats w 2,2 1,2,3,4) $(float c 0.1) p = MatMul(x, w) y = Mul(p, c)"
    real "$(floats w 2,2 0.1,0.2,0.3,0.4) y = MatMul(x, w)"
    has out 'assuming that 1 folded number stands for its exact value'
    unproved "$(floats w 2,2 0.1,0.2,0.30003,0.4) y = MatMul(x, w)"
    unknown "$(floats w 2,2 0.1,0.2,0.3000003,0.4) y = MatMul(x, w)"
    refuted "$(floats w 2,2 0.1,0.3,0.2,0.4) y = MatMul(x, w)"
    # Nothing is folded here, so one unit in the last place is a change.
    unknown "$(floats w 2,2 1,2,3.0000002,4) $(float c 0.1) p = Mul(x, c) y = MatMul(p, w)"
    unknown "$(floats w 2,2 1,2,3.0000002,4) $(float c 0.10000001) p = Mul(x, c) y = MatMul(p, w)"
}

test_halving_rounds_only_a_subnormal_weight() {
    first '(float[2] x) => (float[2] y)' "$(floats w 2 3,4.2e-45) $(float h 0.5) t = Mul(x, h) y = Mul(t, w)"
    real "$(floats w 2 1.5,2.8e-45) y = Mul(x, w)"
    unproved "$(floats w 2 1.5000001,2.8e-45) y = Mul(x, w)"
    # These are bits: 1 and 4 units are halved.
    local w='w = Constant <value = float16[2]'
    first '(float16[2] x) => (float16[2] y)' "$w {15360, 4}> () h = Constant <value = float16 {14336}> ()
        t = Mul(x, h) y = Mul(t, w)"
    real "$w {14336, 2}> () y = Mul(x, w)"
    unproved "$w {14336, 3}> () y = Mul(x, w)"
}

test_addends_that_cancel_earn_no_allowance() {
    local big off
    big="$(float k 1e6) $(float h 5e5) a = Mul(x, k) b = Mul(x, h) p = Mul(x, w)"
    off=$(floats w 2 1.1,2.1)
    first '(float[2] x) => (float[2] y)' "$(floats w 2 1,2) y = Mul(x, w)"
    unproved "$off $big c = Sub(a, b) d = Sub(c, b) y = Add(p, d)"
    first "$signature" "$(floats w 2 1,2) $big d = Sub(a, a) y = Add(p, d)"
    unproved "$off y = Mul(x, w)"
    real "$(floats w 2 1,2) y = Mul(x, w)"
}

# In float32, c is 16, and its exact value is 12. The unknown op keeps the models from being run.
test_a_number_is_not_the_fold_that_has_its_bits() {
    local c n
    c="$(float k 1e8) $(float t 12.0) s = Add(k, t) c = Sub(s, k)"
    n="$(float l 16.0) $(float m 13.0) u = my.Op(x)"
    first '(float[2] x) => (float[2] u, float[2] y, float[2] z)' "$c $n y = Mul(x, c) z = Add(x, l)"
    unknown "$c $n y = Mul(x, c) z = Add(x, t)"
    first "$signature" "$c $n y = Mul(x, c) z = Add(x, t)"
    unknown "$n y = Mul(x, l) z = Add(x, l)"
    real "$(float t 12.0) $n y = Mul(x, t) z = Add(x, t)"
    first '(float[2] x) => (float[2] u, float y, float[2] z)' "$c $n y = Identity(c) z = Add(x, m)"
    unknown "$n y = Identity(m) z = Add(x, l)"
}

test_a_coefficient_does_not_underflow() {
    local number='Constant <value = double'
    first '(double[2] x) => (double[2] y)' "s = $number {1e-170}> () l = $number {1e170}> ()
        a = Mul(x, l) b = Mul(s, a) c = Mul(b, l) y = Mul(s, c)"
    unproved "o = $number {0}> () y = Mul(x, o)"
}

test_an_epsilon_is_never_rounding() {
    first '(float[2] x) => (float[2] y)' "$(float e 1e-8) t = Add(x, e) y = Sqrt(t)"
    refuted 'y = Sqrt(x)'
    first '(float[2] x) => (float[2] y)' "$(float a 1.5) $(float b 0.25) $(float e 1e-8)
        s = Add(x, a) t = Add(s, e) y = Add(t, b)"
    unknown "$(float c 1.75) y = Add(x, c)"
    real "$(float c 1.75) $(float e 1e-8) t = Add(x, c) y = Add(t, e)"
    # The least float16 above 0, in one channel.
    first '(float16[2] x) => (float16[2] y)' 'e = Constant <value = float16[2] {1, 0}> ()
        a = Abs(x) t = Add(a, e) y = Div(x, t)'
    unproved 'a = Abs(x) y = Div(x, a)'
}

test_a_factor_of_nearly_one_shows_at_whole_numbers() {
    first '(float[4] x) => (float[4] y)' "$(float c 0.9999999) t = Mul(x, c) y = Floor(t)"
    write b.onnxtxt 'y = Floor(x)'
    expect 0 --diff a.onnxtxt b.onnxtxt --no-db
    refuted 'y = Floor(x)'
}

test_a_normalisation_and_a_pad_fold_into_a_convolution() {
    first '(float[N,1,L] x) => (float[N,2,K] y)' "$(floats w 2,1,2 1,2,3,4) $(ints p 0,0,1,0,0,0)
        $(floats s 2 1,3) $(floats m 2 1,2) $(floats v 2 3.75,8.75) q = Pad(x, p) c = Conv(q, w)
        y = BatchNormalization <epsilon = 0.25> (c, s, s, m, v)"
    local folded
    folded="$(floats w 2,1,2 0.5,1,3,4) $(floats b 2 0.5,1)"
    real "$folded y = Conv <pads = [1,0]> (x, w, b)"
    refuted "$folded y = Conv <pads = [0,1]> (x, w, b)"
    refuted "$folded y = Conv <pads = [1,0]> (x, w)"
}

test_transposed_convolutions_and_pools() {
    local w
    w=$(floats w 2,1,3 1,2,3,4,5,6)
    first '(float[1,2,3] x) => (float[1,2,7] y)' "$w $(floats c 2,1 2,3)
        t = ConvTranspose <strides = [2], group = 2> (x, w) y = Mul(t, c)"
    real "$(floats w 2,1,3 2,4,6,12,15,18) y = ConvTranspose <strides = [2], group = 2> (x, w)"
    refuted "$(floats w 2,1,3 2,4,6,12,15,18) y = ConvTranspose <dilations = [2], group = 2> (x, w)"
    first '(float[1,1,4] x) => (float[1,1,4] y)' "$(ints p 0,0,1,0,0,1) q = Pad(x, p) y = AveragePool <kernel_shape = [3]> (q)"
    exact 'y = AveragePool <kernel_shape = [3], pads = [1,1], count_include_pad = 1> (x)'
    refuted 'y = AveragePool <kernel_shape = [3], pads = [1,1]> (x)'
}

test_two_linear_layers_are_one() {
    first '(float[N,2] x) => (float[N,2] y)' "$(floats v 2,3 1,2,3,4,5,6) $(floats w 3,2 1,0,0,1,1,1)
        p = MatMul(x, v) y = MatMul(p, w)"
    real "$(floats w 2,2 4,5,10,11) y = MatMul(x, w)"
    refuted "$(floats w 2,2 4,10,5,11) y = MatMul(x, w)"
}

# ---- Elements

test_a_defined_op_is_its_definition() {
    local clip
    clip="$(float t 3.0) $(float z 0.0) $(float s 6.0) a = Add(x, t) c = Clip(a, z, s)"
    first '(float[N] x) => (float[N] y)' "$clip m = Mul(x, c) y = Div(m, s)"
    real 'y = HardSwish(x)'
    unproved 'h = HardSigmoid <alpha = 0.16668, beta = 0.5> (x) y = Mul(x, h)'
}

test_the_prover_of_rules_decides_elementwise_pieces() {
    first '(int32[N] i, int32[N] j) => (bool[N] y)' 'l = Less(i, j) e = Equal(i, j) y = Or(l, e)'
    exact 'g = Greater(i, j) y = Not(g)'
    refuted 'g = GreaterOrEqual(i, j) y = Not(g)'
}

test_no_infinity_or_nan_is_hidden() {
    first '(float[N] x, float[N] z) => (float[N] y)' 'y = Sin(x)'
    unproved "s = Sin(x) l = Log(z) $(float o 0.0) m = Mul(l, o) y = Add(s, m)"
    unproved 's = Sin(x) m = Mul(s, z) y = Div(m, z)'
    local compare
    for compare in Equal GreaterOrEqual; do
        first '(float[N] x) => (float[N] y)' "$(float o 0.0) e = $compare(x, x) y = Where(e, x, o)"
        unproved 'y = Identity(x)'
    done
    local zero
    for zero in 'Sub(x, x)' 'Mul(x, o)'; do
        first "$signature" "$(float o 0.0) d = $zero e = Equal(d, o) y = Where(e, x, o)"
        unproved 'y = Identity(x)'
    done
    first '(float[2,2] x, bool[2,2] k) => (float[2,2] y)' "$(float o 0.0) $(float i -inf)
        m = Where(k, o, i) a = Add(x, m) p = Softmax(a) n = IsNaN(p) y = Where(n, o, p)"
    unproved "$(float o 0.0) $(float i -inf) m = Where(k, o, i) a = Add(x, m) y = Softmax(a)"
}

# ---- Unknown ops, random ops and subgraphs

test_an_unknown_op_is_a_function() {
    first '(float[2] x) => (float[2] y)' 'a = Neg(x) b = Neg(a) y = my.Op <k = 1, f = [0.5]> (b)'
    exact 'y = my.Op <f = [0.5], k = 1> (x)'
    has out 'the results of my.Op depend only on their inputs and attributes'
    unknown 'y = my.Op <f = [0.5], k = 2> (x)'
    unknown 'y = my.Other <f = [0.5], k = 1> (x)'
    unknown 'a = Neg(x) y = my.Op <f = [0.5], k = 1> (a)'
    version=2 unknown 'y = my.Op <f = [0.5], k = 1> (x)'
}

test_two_draws_are_not_one() {
    first '(float[2] x) => (float[2] y)' 'a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)'
    exact 'n = Neg(x) p = RandomNormalLike(n) q = RandomNormalLike(x) y = Sub(p, q)'
    has out 'each random op draws the same numbers'
    unknown 'a = RandomNormalLike(x) y = Sub(a, a)'
}

branches() {
    echo "y = If(c) <then_branch = t () => (float[N] p) { $1 }, else_branch = e () => (float[N] q) { $2 }>"
}

test_branches_are_compared() {
    first '(float[N] x, bool c) => (float[N] y)' "$(branches 'a = Neg(x) p = Abs(a)' 'q = Sin(x)')"
    exact "s = Sin(x) $(branches 'p = Abs(x)' 'q = Identity(s)')"
    refuted "$(branches 'p = Sin(x)' 'q = Abs(x)')"
    # What may fail in a branch cannot be done before it.
    first '(float[N] x, bool c) => (float[N] y)' "$(ints i 5) $(branches 'p = Gather(x, i)' 'q = Sin(x)')"
    refuted "$(ints i 5) g = Gather(x, i) $(branches 'p = Identity(g)' 'q = Sin(x)')"
}

# Within the branch, where N is 2, its first two elements are all of x. That must not leak out.
test_what_holds_in_a_branch_stays_there() {
    local inside="$(ints two 2) s = Shape(x) r = Reshape(x, two) p = Reshape <allowzero = 1> (r, s)"
    signature='(float[N] x, bool c) => (float[N] y, float[N] z)'
    first "$signature" "$(branches "$inside" 'q = Sin(x)') z = Neg(x)"
    exact "$(branches 'p = Identity(x)' 'q = Sin(x)') z = Neg(x)"
    refuted "$inside $(branches 'u = Identity(p)' 'q = Sin(x)' | sed 's/\] p)/] u)/') z = Neg(p)"
}

test_layouts_may_differ_for_a_long_way() {
    local i plain=''
    for ((i = 0; i < 100; i++)); do
        plain+="s$i = Sin(v$i) v$((i + 1)) = Add(s$i, v$i) "
    done
    first '(float[N,3] x) => (float[3,N] y)' "v0 = Identity(x) $plain y = Transpose(v100)"
    exact "v0 = Transpose(x) $plain y = Identity(v100)"
    refuted "v0 = Transpose(x) ${plain/Sin(v50)/Cos(v50)} y = Identity(v100)"
}

loop() {
    echo "n = Constant <value_int = $1> () y = Loop(n, , x) <body = b (int64 i, bool go, float[N] v)
        => (bool again, float[N] w) { again = Identity(go) $2 }>"
}

test_the_bodies_of_loops_are_compared() {
    first '(float[N] x) => (float[N] y)' "$(loop 3 'a = Neg(v) d = Neg(a) w = Add(d, x)')"
    exact "$(loop 3 'w = Add(x, v)')"
    refuted "$(loop 2 'w = Add(x, v)')"
    refuted "$(loop 3 'w = Add(x, x)')"
    refuted "$(loop 3 'w = Add(v, v)')"
}

# After no trip, onnxruntime gives the shapes [0,2] and [0,0].
test_an_empty_stack_has_its_declared_shape() {
    local loop='w, y = Loop(n, , s) <body = b (int64 i, bool go, string[1] v)
        => (bool again, string[1] u, float[2] o) { again = Identity(go) u = Identity(v) o = Neg(x) }>'
    first '(int64 n, string[1] s, float[N] x) => (float[A,B] y)' "$loop"
    exact "$loop"
    lacks out 'at least once'
    unknown "${loop/float\[2\]/float[N]}"
    first "$signature" "${loop/float\[2\]/float[N]}"
    exact "${loop/float\[2\]/float[N]}"
    has out 'each Loop runs at least once'
}

# calls DOMAIN IMPORTS BODY STATUS TEXT: the second model calls a function with this body.
calls() {
    write b.onnxtxt "y = $1.Gelu(x)"
    echo "<domain: \"$1\", opset_import: [$2]> Gelu (x) => (y) { $3 }" >>b.onnxtxt
    expect "$4" --diff a.onnxtxt b.onnxtxt --prove --no-db
    has out "$5"
}

test_a_call_may_not_mean_its_body() {
    local body='y = Softmax <axis = 1> (x)'
    first '(float[1,2,2] x) => (float[1,2,2] y)' "$body"
    calls my '"" : 20' "$body" 0 'bit for bit'
    calls com.microsoft '"" : 20' "$body" 1 'its own kernel'
    opset=12 calls my '"" : 20' "$body" 1 "differs between its opset 20 and the model's 12"
    first "$signature" 'y = my.Op(x)'
    calls my '"my" : 2' 'y = my.Op(x)' 1 "another version of 'my'"
}

test_attention_needs_its_outputs_to_read_its_past() {
    local call='com.microsoft.MultiHeadAttention <num_heads = 1> (x, x, x, , , , p, p)'
    first '(float[1,1,2] x, float[1,1,1,2] p) => (float[1,1,2] y)' "y, k, v = $call"
    exact "y, a, b = $call"
    unknown "y = $call"
}

test_inputs_and_outputs_go_by_name() {
    first '(float[2] x, float[2] z) => (float[2] y, float[2] w)' 'y = Sub(x, z) w = Sin(x)'
    signature='(float[2] z, float[2] x) => (float[2] w, float[2] y)'
    exact 'y = Sub(x, z) w = Sin(x)'
    refuted 'y = Sub(z, x) w = Sin(z)'
    first '(float[2] x, float[2] d) => (float[2] y) <float[2] d = {1, 2}>' 'y = Add(x, d)'
    signature='(float[2] x, float[2] d) => (float[2] y) <float[2] d = {1, 3}>'
    refuted 'y = Add(x, d)'
    signature='(float[2] x) => (float[2] y) <float[2] d = {1, 2}>'
    unknown 'y = Add(x, d)'
}

test_an_output_that_stands_twice_hides_no_other() {
    first '(float[2] x) => (float[2] y, float[2] y)' 'y = Sin(x)'
    exact 'y = Sin(x)'
    signature='(float[2] x) => (float[2] y, float[2] z)'
    unproved 'y = Sin(x) z = Cos(x)'
}

test_optional_inputs_have_types() {
    first '(optional(float[2]) x) => (bool y)' 'y = OptionalHasElement(x)'
    exact 'y = OptionalHasElement(x)'
    signature='(optional(int64[2]) x) => (bool y)'
    unknown 'y = OptionalHasElement(x)'
    has out "input 'x' has another type"
}

# ---- Reports

test_a_counterexample_replays() {
    first '(float[N] x) => (float[N] y)' "$(float e 1e-9) s = Abs(x) t = Add(s, e) y = Log(t)"
    write b.onnxtxt 's = Abs(x) y = Log(s)'
    expect 1 --diff a.onnxtxt b.onnxtxt --prove --no-db --counterexamples found --format json
    same "$(json proof) $(json same) $(json 'counterexample.inputs[0].values[0]')" 'refuted 0 0'
    same "$(json 'counterexample.first_model_nodes[0]')" "node 't' (Add)"
    expect 0 --diff a.onnxtxt b.onnxtxt --no-db
    expect 1 --diff a.onnxtxt b.onnxtxt --no-db --inputs found
    expect 2 --diff a.onnxtxt b.onnxtxt --no-db --counterexamples found
}

test_an_open_piece_is_a_rule() {
    local twice='a = Sin(x) r = ReduceMax <keepdims = 0> (a, k) m = ReduceMax <keepdims = 0> (r, k) y = Cos(m)'
    first '(float[2,3,2] x) => (float[2] y)' "$(ints k 0) $twice"
    unknown "$(ints k 0,1) a = Sin(x) m = ReduceMax <keepdims = 0> (a, k) y = Cos(m)"
    has out "2 of the second model's 3 nodes are proved"
    lacks out Sin
    lacks out Cos
    cp out open.rules
    expect 0 --check open.rules --no-db
    has out piece_1

    # No input that is tried shows this one, but the checker does.
    first '(float[N] x) => (float[N] y)' "$(float c 1234.5) e = Equal(x, c) n = Neg(x) y = Where(e, n, x)"
    unknown 'y = Identity(x)'
    cp out open.rules
    expect 1 --check open.rules --no-db
    has out refuted
}

test_a_rewrite_is_kept_only_if_it_is_proved() {
    fixtures
    expect 0 m.onnxtxt -o good.onnx --prove "${MINE[@]}" --format json
    same "$(json proof) $(json arithmetic)" 'proved exact'
    expect 1 m.onnxtxt -o bad.onnx --prove --rules wrong.rules --only abs_goes --unchecked --format json
    same "$(json proof)" refuted
    echo 'rule nudge { Sin(x) => Where(Equal(x, 1234.5), x, Tan(x) * Cos(x)) }' >near.rules
    expect 1 m.onnxtxt -o bad.onnx --prove --rules near.rules --only nudge --unchecked
    has err 'rule piece_1'
    absent bad.onnx
    expect 0 m.onnxtxt -o plain.onnx
    same "$(sql 'select status, proof from runs' | xargs)" 'ok|proved differs|refuted unproved|unknown ok|'
    same "$(sql 'select proof_detail from runs where id = 1' | head -1)" 'bit for bit'
    expect 2 m.onnxtxt --prove --grad y
}

test_declared_shapes_are_not_believed() {
    local name
    for name in stale_batch_in_branches loop_stale_batch_in_body stale_value_info; do
        expect 0 "$ROOT/tests/graphs/defaults/$name.onnxtxt" -o out.onnx --prove --no-db
        expect 1 "$ROOT/tests/graphs/defaults/$name.onnxtxt" -o out.onnx --prove --no-db --disable protect_shapes
    done
}

test_a_small_transformer() {
    expect 0 "$ROOT/examples/tiny_bert.onnx" -o out.onnx --prove --no-db
    expect 0 "$ROOT/examples/tiny_bert.onnx" -o out.onnxtxt --prove --no-db --exact
    has out 'equal bit for bit'
}

run_tests
