#!/usr/bin/env bash
# What it takes for running and comparing models to mean something: outputs that are numbers, loops
# that end, fresh draws in each step, and weights that can be trained.
. "$(dirname "$0")/harness.sh"

# model TEXT [FILE]
model() {
    printf '<ir_version: 10, opset_import: ["" : 18]>\ng %s\n' "$1" >"${2:-m.onnxtxt}"
}

# ---- NaN and infinities

test_a_difference_behind_nan_is_found() {
    local x='(float[100] x, float[100] z) => (float[100] y) <float k = {1000}, float five = {5}>' body
    echo 'rule wrong { Cos(x) => Sin(x) }' >wrong.rules
    for body in 'l = Log(x) s = ReduceSum(l) c = Add(x, s)' \
        'l = Acosh(x) s = ReduceSum(l) c = Add(x, s)' \
        'b = Mul(x, k) e = Exp(b) s = ReduceSum(e) c = Mul(x, s)' \
        'd = Sub(x, five) l = Sqrt(d) s = ReduceSum(l) c = Add(x, s)' \
        'd = Sub(x, z) l = Sqrt(d) s = ReduceSum(l) c = Add(x, s)'; do
        model "$x { $body y = Cos(c) }"
        model "$x { $body y = Sin(c) }" other.onnxtxt
        expect 0 --diff m.onnxtxt m.onnxtxt --no-db
        expect 1 --diff m.onnxtxt other.onnxtxt --no-db
        expect 1 m.onnxtxt -o out.onnx --verify --rules wrong.rules --unchecked --no-db
        expect 1 --bisect m.onnxtxt --rules wrong.rules --no-db
    done
}

test_a_difference_behind_integers_or_among_numbers_is_found() {
    local end op
    for end in 'i = ArgMax(t) y = Cast<to = 1>(i)' 'g = Greater(t, half) y = Where(g, x, half)' \
        'y = Hardmax(t)' 'y = Concat<axis = 0>(t, x, x, x, x)' 'g = Greater(x, nine) y = Compress(t, g)'; do
        for op in Cos Sin; do
            model "(float[100] x) => (float[] y) <float half = {0.5}, float nine = {9}>
                { l = Log(x) s = ReduceSum(l) c = Mul(x, s) t = $op(c) $end }" $op.onnxtxt
        done
        expect 0 --diff Cos.onnxtxt Cos.onnxtxt --no-db
        expect 1 --diff Cos.onnxtxt Sin.onnxtxt --no-db
    done
}

# not_compared ARGUMENT...
not_compared() {
    expect 2 "$@" --no-db
    has err "output 'y' was not compared"
    lacks out 'same'
    lacks out 'agree'
}

test_a_gradient_that_cancels_behind_shared_rounding_agrees() {
    model '(float[4,3] x) => (float loss)
        <float[3,3] w = {0.1, 0.2, 0.3, 0.5, -0.4, 0.2, 0.9, -0.1, 0.3}, float[1] b = {0.3}, float two = {2}>
        { p = MatMul(x, w) s = Add(p, b) t = Mul(s, two) m = Softmax(t) q = Mul(m, x)
          loss = ReduceSum<keepdims = 0>(q) }'
    expect 0 m.onnxtxt --grad loss --wrt w,b --verify -o g.onnx --no-db
    has out 'in float64'
}

test_an_output_of_strings_is_not_said_to_differ() {
    model '(float[2] x) => (float[2] y, string[2] s) <string[2] s = {"a", "b"}> { y = Relu(x) }'
    expect 2 --diff m.onnxtxt m.onnxtxt --no-db
    has err "the type of output 's' cannot be compared"
    expect 2 m.onnxtxt --verify --no-db
    lacks err differs
}

test_an_output_without_numbers_is_not_compared() {
    local body
    for body in 'y = Div(zero, zero)' 'a = Abs(x) y = Div(a, zero)' 'y = Log(zero)' \
        'n = Div(zero, zero) y = Where(first, x, n)' \
        'n = Div(zero, zero) g = Greater(n, x) y = Cast<to = 1>(g)' \
        'low = Log(zero) y = Add(x, low)'; do
        model "(float[4] x) => (float[4] fine, float[4] y) <bool[4] first = {1, 0, 0, 0}>
            { fine = Neg(x) zero = Sub(x, x) $body }"
        not_compared --diff m.onnxtxt m.onnxtxt --format json
        not_compared --bisect m.onnxtxt
        not_compared m.onnxtxt -o out.onnx --verify
        [[ ! -e out.onnx ]] || fail "it was written"
    done
}

test_given_inputs_are_not_replaced() {
    model '() => (float[2] x) { x = Constant<value = float[2] {-1, -2}>() }' inputs.onnxtxt
    expect 0 --run inputs.onnxtxt --target reference --outputs given --no-db
    mv given/output_0.pb given/input_0.pb
    model '(float[2] x) => (float[2] y) { y = Log(x) }'
    not_compared --diff m.onnxtxt m.onnxtxt --inputs given
    has err 'on the inputs in given'
}

test_masked_scores_are_compared() {
    model '(float[4] x) => (float[4] y) <bool[4] first = {1, 0, 0, 0}, float low = {-inf}>
        { y = Where(first, x, low) }'
    expect 0 --diff m.onnxtxt m.onnxtxt --no-db
}

test_stated_infinities_and_constants_are_compared_beside_a_number() {
    local body values='<float low = {-inf}, float high = {inf}, float none = {nan}>'
    for body in 'y = Identity(none)' 'y = Add(x, low)' 'y = Max(x, high)' \
        's = Shape(x) y = ConstantOfShape<value = float[1] {-inf}>(s)'; do
        model "(float[n] x) => (float[n] fine, float[] y) $values { fine = Neg(x) $body }"
        expect 0 m.onnxtxt -o out.onnx --verify --no-db
        model "(float[n] x) => (float[n] fine, float[] y) { fine = Neg(x) y = Abs(x) }" other.onnxtxt
        expect 1 --diff m.onnxtxt other.onnxtxt --no-db
        model "(float[n] x) => (float[] y) $values { $body }"
        not_compared --diff m.onnxtxt m.onnxtxt
    done
}

# ---- Rounding

# regrouped FIRST SECOND: two models that make t, and then magnify its rounding errors 4,000 times.
regrouped() {
    local file
    for file in m other; do
        model "(float[500] x, float[500] z, float[500] w) => (float[500] y)
            <float gain = {1000}, float near = {1.000001}, float far = {64}, float half = {0.5}, float one = {1}>
            { a = Abs(x) b = Abs(z) c = Abs(w) $1 p = Mul(t, gain) y = Sin(p) }" $file.onnxtxt
        shift
    done
}

test_magnified_rounding_is_judged_in_float64() {
    local left='s = Add(a, b) t = Add(s, c)' right='s = Add(b, c) t = Add(a, s)'
    regrouped "$left" "$right"
    expect 0 --diff m.onnxtxt other.onnxtxt --no-db
    has out 'agree on 1 set of random inputs, in float64'
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db --tolerance 1e-4
    echo 'rule regroup [real] { Abs(x) + Abs(y) + Abs(z) where dtype(x) == float32 => Sum(Abs(z), Abs(y), Abs(x)) }' >r.rules
    expect 0 m.onnxtxt -o out.onnx --verify --rules r.rules --unchecked --no-db --format json
    has out '"widened": true'
    expect 0 --bisect m.onnxtxt --rules r.rules --no-db
    has out 'in float64'
    # A constant has the same value whether or not it has been folded.
    regrouped "$left" "$right"
    sed -i 's/p = Mul(t, gain)/r = Sqrt(gain) u = Mul(r, r) d = Sub(u, gain) e = Mul(d, far) o = Mul(t, gain) p = Add(o, e)/' m.onnxtxt other.onnxtxt
    expect 0 other.onnxtxt -o folded.onnxtxt --level minimal --no-db
    expect 0 --diff m.onnxtxt folded.onnxtxt --no-db
    # A fault no larger than the rounding errors.
    regrouped "$left" 's = Add(b, c) n = Mul(a, near) t = Add(n, s)'
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db
    has out 'they also differ in float64'
}

# differs FIRST SECOND: they are equal over the reals, and must be told apart in either order.
differs() {
    local head='(float[200,8] x) => (float[] y) <float far = {60}, float huge = {1e19}, int64[1] k = {1}>'
    model "$head { v = Add(x, far) m = ReduceMean(v, k) $1 }"
    model "$head { v = Add(x, far) m = ReduceMean(v, k) $2 }" other.onnxtxt
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db
    expect 1 --diff other.onnxtxt m.onnxtxt --no-db
}

test_float64_does_not_excuse_a_loss_of_precision_or_range() {
    differs 'd = Sub(v, m) q = Mul(d, d) y = ReduceMean(q, k)' \
        'q = Mul(v, v) e = ReduceMean(q, k) n = Mul(m, m) y = Sub(e, n)'
    differs 'y = Identity(v)' 'b = Constant<value_float = 1e6>() p = Add(v, b) y = Sub(p, b)'
    has out 'they agree in float64'
    differs 'y = Identity(v)' 'h = Mul(v, huge) g = Mul(h, huge) d = Div(g, huge) y = Div(d, huge)'
    model '(float[200,8] x) => (float[] y) <float far = {60}> { v = Add(x, far) h = Cast<to = 10>(v) y = Cast<to = 1>(h) }' other.onnxtxt
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db
}

test_float64_does_not_excuse_a_branch_that_it_does_not_take() {
    local body='s = Add(x, tiny) c = Equal(s, x) a = Mul(x, k) n = Neg(x) y = Where(c, a, n)'
    model "(float[200] x) => (float[200] y) <float tiny = {1e-12}, float k = {1}> { $body }"
    sed 's/k = {1}/k = {1.008}/' m.onnxtxt >other.onnxtxt
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db
    has out 'they also differ in float64'
    # These sums differ, so the second run does take the other branch.
    sed -i 's/s = Add(x, tiny) c = Equal(s, x) a = Mul(x, k)/a = Mul(x, k) s = Add(a, tiny) c = Equal(s, a)/' other.onnxtxt
    sed 's/k = {1.008}/k = {1.002}/' other.onnxtxt >m.onnxtxt
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db
    has out 'rounding moves the first'
}

test_rounding_that_both_models_share_stays_in_the_second_run() {
    local step='h = Add(x, huge) g = Sub(h, huge) f = Floor(g)'
    regrouped 's = Add(a, b) t = Add(s, c)' 's = Add(b, c) t = Add(a, s)'
    sed -i "s/y = Sin(p)/v = Sin(p) $step e = Mul(f, far) y = Add(v, e)/; s/<float gain/<float huge = {1e9}, float gain/" \
        m.onnxtxt other.onnxtxt
    expect 0 --diff m.onnxtxt other.onnxtxt --no-db
    has out 'in float64'
}

# half FILE OFFSET GAIN: in float16, the sum rounds by up to a 2,048th of the offset.
half() {
    model "(float16[500] x) => (float16[500] y) <float offset = {$2}, float gain = {$3}>
        { c = Cast<to = 10>(offset) k = Cast<to = 10>(gain) s = Add(x, c) d = Sub(s, c) y = Mul(d, k) }" "$1"
}

test_float16_rounding_is_judged_in_float64() {
    half m.onnxtxt 40 1
    half other.onnxtxt 0 1
    expect 0 --diff m.onnxtxt other.onnxtxt --no-db
    has out 'in float64'
    expect 1 --diff other.onnxtxt m.onnxtxt --no-db
    has out 'they agree in float64'
    half other.onnxtxt 0 1.02
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db
    has out 'they also differ in float64'
    half m.onnxtxt 1000 1
    half other.onnxtxt 0 1
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db
}

test_a_decoder_is_given_a_cache_of_its_own() {
    model '(float[new,9] x, float[past,9] past_0) => (float[] present_0)
        { e = Sign(x) present_0 = Concat<axis = 0>(past_0, e) }'
    sed 's/(past_0, e)/(e, past_0)/' m.onnxtxt >other.onnxtxt
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db
    # The first trial has a random cache, which is not all signs.
    sed 's/present_0 = Concat<axis = 0>(past_0/s = Sign(past_0) &/; s/(past_0, e)/(s, e)/' m.onnxtxt >other.onnxtxt
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db
    # These differ only from the second row on, so a later trial shows what it had.
    sed 's/present_0 = .*/k = Constant<value_int = 0>() s = CumSum(past_0, k)\
        present_0 = Concat<axis = 0>(s, e) }/' m.onnxtxt >other.onnxtxt
    expect 1 --diff m.onnxtxt other.onnxtxt --no-db
    grep -qE 'present_0.*at \[1,.\], -?1 against -?[02]$' out || fail "$(cat out)"
}

test_a_function_with_two_meanings_is_pointed_out() {
    echo '<ir_version: 10, opset_import: ["" : 12, "my" : 1]> g (float[2,2,2] x) => (float[2,2,2] y) { y = my.F(x) }
        <domain: "my", opset_import: ["" : 18]> F (a) => (b) { b = Softmax<axis = 1>(a) }' >m.onnxtxt
    expect 0 m.onnxtxt -o out.onnx --opset 18 --verify --no-db
    has err 'onnxruntime may compute something else'
}

test_a_sum_is_not_believed_beside_an_if_in_a_function() {
    local body='s = Shape(m) p = Shape(a) n = Shape(b) t = Add(p, n) y = Equal(s, t)'
    local head='g (float[past] a, float[new] b, float["past + new"] m, bool c) => (bool[1] y, float[] z)'
    echo "<ir_version: 10, opset_import: [\"\" : 18, \"my\" : 1]> $head { $body z = my.F(a, c) }
        <domain: \"my\", opset_import: [\"\" : 18]> F (v, f) => (w) { w = If(f) <then_branch = t () => (float[] p1)
        { p1 = Neg(v) }, else_branch = e () => (float[] p2) { p2 = Abs(v) }> }" >m.onnxtxt
    expect 0 m.onnxtxt --no-db
    has out 'Equal'
    model "${head#g } { $body z = Neg(a) }"
    expect 0 m.onnxtxt --no-db
    lacks out 'Equal'
}

# ---- Loops

# loop TRIPS BODY [MORE_RESULTS MORE_OUTPUTS]: the body makes t from s, and its condition stays true.
loop() {
    model "(float[2] x) => (float[] y) <int64 n = {$1}, bool go = {1}>
        { y $3 = Loop(n, go, x) <body = b (int64 i, bool c, float[] s) => (bool d, float[] t $4)
            { d = Identity(c) $2 }> }"
}

refused_everywhere() {
    local how
    for how in '--run' '--run --target reference' '--run --estimate' '--bisect' \
        '--diff m.onnxtxt' '--verify -o out.onnx'; do
        expect 2 $how m.onnxtxt --no-db --loop-limit 1e7
        has err '(Loop): the loop has not ended within the limit of 10000000 units of work'
    done
}

test_endless_loops_are_refused() {
    local forever=9223372036854775807
    loop $forever 't = Cos(s)'
    refused_everywhere
    loop $forever 't = Identity(s)'
    refused_everywhere
    loop $forever 't = Cos(s) u = Neg(t)' ', stack' ', float[2] u'
    refused_everywhere
}

test_nested_loops_share_the_limit() {
    local inner='t = Loop(n, c, s) <body = e (int64 j, bool f, float[2] p) => (bool h, float[2] q)
        { h = Identity(f) q = Cos(p) }>'
    loop 2000 't = Cos(s)'
    expect 0 --run m.onnxtxt --no-db --loop-limit 1e7
    expect 0 --diff m.onnxtxt m.onnxtxt --no-db --loop-limit 1e7
    loop 2000 "$inner"
    refused_everywhere
}

test_a_trip_costs_what_it_computes() {
    loop 100 'size = Constant<value_ints = [200000, 2]>() e = Expand(s, size) q = Cos(e)
        first = Constant<value_ints = [0]>() t = ReduceMax<keepdims = 0>(q, first)'
    expect 2 --run m.onnxtxt --no-db --loop-limit 1e7
    expect 2 --run m.onnxtxt --no-db --loop-limit 1e7 --target reference
    has err 'has not ended'
}

test_there_is_a_limit_by_default() {
    loop 9223372036854775807 't = Cos(s)'
    expect 2 --run m.onnxtxt --no-db --estimate
    has err 'limit of 4000000000 units'
}

test_folding_leaves_an_endless_loop_alone() {
    model '() => (float y) <int64 n = {9223372036854775807}, bool go = {1}, float x = {1}>
        { y = Loop(n, go, x) <body = b (int64 i, bool c, float s) => (bool d, float t)
            { d = Identity(c) t = Cos(s) }> }'
    expect 0 m.onnxtxt --no-db
    has out 'Loop'
}

test_bisect_finds_the_firing_that_makes_a_loop_endless() {
    model '(float x) => (float y) <int64 n = {9223372036854775807}, bool go = {1}, float top = {9}>
        { y = Loop(n, go, x) <body = b (int64 i, bool c, float s) => (bool d, float t)
            { t = Exp(s) d = Less(t, top) }> }'
    echo 'rule wrong { Exp(x) => Sin(x) }' >wrong.rules
    expect 1 --bisect m.onnxtxt --rules wrong.rules --no-db --loop-limit 1e6
    has out 'wrong (wrong.rules:1)'
    has out 'has not ended'
}

# ---- Steps and weights

test_each_step_draws_anew_and_alike_on_every_target() {
    model '() => (float kept, float noise)
        <float[16] x = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768},
         float ratio = {0.5}, bool training = {1}>
        { d = Dropout(x, ratio, training) kept = ReduceSum<keepdims = 0>(d)
          n = RandomNormal<shape = [1], seed = 3.0>() noise = ReduceSum<keepdims = 0>(n) }'
    expect 0 --run m.onnxtxt --no-db --steps 4
    grep '^step ' out >steps
    same "$(awk '{ print $5 }' steps | sort -u | wc -l) $(awk '{ print $8 }' steps | sort -u | wc -l)" '4 4'
    expect 0 --run m.onnxtxt --no-db --steps 4 --target reference
    same "$(grep '^step ' out)" "$(cat steps)"
}

test_a_training_graph_with_dropout_is_verified() {
    model '(float[16] x) => (float loss) <float ratio = {0.5}, bool training = {1}>
        { d = Dropout(x, ratio, training) s = Sin(d) loss = ReduceSum<keepdims = 0>(s) }'
    expect 0 m.onnxtxt -o out.onnx --grad loss --wrt x --verify --no-db
}

test_statistics_exponents_and_scalars_are_not_trained() {
    model '(float[4,1] x) => (float loss) <float[1] scale = {1}, float[1] shift = {0},
        float[1] mean = {0}, float[1] var = {1}, int64[1] one = {1}, float[1,1] two = {2},
        float half = {0.5}, float top = {3}>
        { v = Identity(var) y = BatchNormalization(x, scale, shift, mean, v) c = Clip(y, , top)
          e = Reshape(two, one) s = Pow(c, e) t = ReduceMean<keepdims = 0>(s) loss = Mul(t, half) }'
    expect 0 --run m.onnxtxt --no-db --grad loss
    same "$(grep -o '^Gradient___[a-z]*' out | xargs)" 'Gradient___scale Gradient___shift'
    expect 0 m.onnxtxt --no-db --grad loss -o default.onnxtxt
    expect 0 m.onnxtxt --no-db --grad loss --wrt scale,shift -o named.onnxtxt
    same "$(grep -o "grad/[A-Za-z0-9]*" default.onnxtxt)" "$(grep -o "grad/[A-Za-z0-9]*" named.onnxtxt)"
    expect 0 --run m.onnxtxt --no-db --grad loss --wrt half,mean
    has out 'Gradient___half'
}

test_the_example_learns_with_the_default_weights() {
    expect 0 --run "$ROOT/examples/train.onnxtxt" --no-db --grad loss --sgd 0.2 --steps 100 --target reference
    has out 'step 100  loss = 0.0001'
    same "$(grep -o '^Updated___[a-z0-9]*' out | cut -c11- | xargs)" 'w1 b1 w2 b2'
}

# ---- Sizes

# The cap on processor time only ends a quadratic run, which would take a hundred times as long.
test_many_inputs_and_outputs_are_verified() {
    local count=40000
    model "($(seq $count | sed 's/.*/float[n&] x&/' | paste -sd,))
        => ($(seq $count | sed 's/.*/float[n&] y&/' | paste -sd,))
        { $(seq $count | sed 's/.*/y& = Neg(x&)/') }"
    ulimit -t 30
    expect 0 m.onnxtxt -o out.onnx --no-db --verify
}

test_a_row_of_a_product_has_the_same_bits_in_any_product() {
    local head='(float[300,300] a, float[300,300] b) => (float[300] y) <int64 first = {0}>'
    model "$head { p = MatMul(a, b) y = Gather(p, first) }"
    model "$head { r = Gather(a, first) y = MatMul(r, b) }" other.onnxtxt
    expect 0 --diff m.onnxtxt other.onnxtxt --no-db --tolerance 0
}

test_a_large_product_needs_little_address_space() {
    if grep -q __asan_init "$REWRITE"; then return; fi # The sanitizer reserves terabytes.
    model '(float[300,300] x) => (float[300,300] y) { y = MatMul(x, x) }'
    ulimit -v 150000 -t 20
    expect 0 --run m.onnxtxt --no-db --target reference
}

run_tests
